//! Operations on lanes, from those that a machine has.
//!
//! Whether a vector stays in its register or is taken apart depends on whether its operations can
//! be had at all. So translation asks here, and gets either nodes that rules cover, or nothing.
//! An expansion calls [`LaneBuilder::build`] only for operations that are simpler than its own, and
//! [`LaneBuilder::rule`] for any other, so expanding always ends.

use crate::{Expander, Legality};
use ccgen_ir::LaneOp::{self, *};
use ccgen_ir::{Builder, Lane, Node, Op, Ty, Value};
use ccgen_tables::Operation;

/// Builds operations on the lanes of one kind of register.
pub struct LaneBuilder<'a> {
    /// The graph that the nodes go into.
    pub graph: &'a mut Builder,
    /// What the machine's rules cover.
    pub legality: &'a Legality,
    /// The type of the registers: a vector, or the machine's word.
    pub ty: Ty,
    /// Whether ordinary arithmetic may stand in for packed arithmetic, by masking the carries.
    pub masks_carries: bool,
}

impl LaneBuilder<'_> {
    /// The operation, if a rule covers it.
    pub fn rule(&mut self, op: LaneOp, lane: Lane, operands: &[Value]) -> Option<Value> {
        let constant = self.graph.as_constant(*operands.last()?);
        self.legality.native_cost(Operation::plain(Op::Lanes(op, lane), self.ty), constant)?;
        let ty = if op == Extractlane { lane.scalar() } else { self.ty };
        Some(self.graph.exact(Node::new(Op::Lanes(op, lane), ty, operands, 0)))
    }

    /// The operation, by a rule or from others.
    pub fn build(&mut self, op: LaneOp, lane: Lane, operands: &[Value]) -> Option<Value> {
        let [x, y, z] = [0, 1, 2].map(|n| operands.get(n).copied().unwrap_or(Value::NONE));
        match op {
            _ if !op.suits(lane, self.ty.bytes()) && !(Band..=Bitselect).contains(&op) => None,
            Bor | Bxor if let Some(value) = self.joined_shifts(x, y) => Some(value),
            Unarrow | Uunarrow if let Some(value) = self.truncation(lane, x, y) => Some(value),
            Band | Bor | Bxor | Bnot | Bitselect => self.bitwise(op, operands),
            Splat => self.splat(lane, x),
            _ if let Some(value) = self.rule(op, lane, operands) => Some(value),
            Eq | Slt | Sle | Ult | Ule => self.comparison(op, lane, x, y),
            Ishl | Ushr | Sshr => self.shift(op, lane, x, y),
            _ if op.is_float() => self.float(op, lane, x, y),
            _ if op < Eq => self.arithmetic(op, lane, x, y),
            _ => self.resizing(op, lane, [x, y, z]),
        }
    }

    /// The low bits of `k` in every lane.
    pub fn constant(&mut self, lane: Lane, k: u64) -> Option<Value> {
        let bits = lane.repeated(k);
        if !self.ty.is_vector() {
            return Some(self.graph.constant(self.ty, bits));
        }
        let lanes = Lane::ALL.into_iter().filter(|it| it.repeated(bits) == bits);
        let lanes = lanes.filter(|it| it.scalar() <= self.legality.word);
        let is_held = |it: &Lane| {
            let splat = Operation::plain(Op::Lanes(Splat, *it), self.ty);
            self.legality.immediate_cost(splat, bits & it.mask()).is_some()
        };
        let held = lanes.clone().find(is_held);
        held.into_iter().chain(lanes).find_map(|lane| {
            let scalar = self.graph.constant(lane.scalar(), bits & lane.mask());
            self.rule(Splat, lane, &[scalar])
        })
    }

    /// The complement.
    pub fn not(&mut self, x: Value) -> Option<Value> {
        self.bitwise(Bnot, &[x])
    }

    /// `op` of a register and a constant in every lane.
    pub fn with(&mut self, op: LaneOp, lane: Lane, x: Value, k: u64) -> Option<Value> {
        let k = match op {
            Ishl | Ushr | Sshr => self.graph.constant(Ty::I32, k),
            _ => self.constant(lane, k)?,
        };
        self.build(op, lane, &[x, k])
    }

    /// A scalar's low bits twice over, as a scalar for lanes of twice the width.
    pub fn doubled(graph: &mut Builder, lane: Lane, scalar: Value) -> Value {
        let mut low = graph.with_constant(Op::Band, scalar, lane.mask());
        if lane == Lane::B32 {
            low = graph.node(Op::Uextend, Ty::I64, &[low], 0);
        }
        let high = graph.with_constant(Op::Ishl, low, lane.bits().into());
        graph.binary(Op::Bor, high, low)
    }

    /// The operand and the constant, if a value is `op` of the two on these lanes.
    fn as_with_constant(&self, op: LaneOp, lane: Lane, value: Value) -> Option<(Value, u64)> {
        self.graph.as_with_constant(Op::Lanes(op, lane), value)
    }

    /// The 64 bits that a constant register repeats.
    fn as_constant(&self, value: Value) -> Option<u64> {
        let Node { op: Op::Lanes(Splat, lane), args: [scalar, ..], .. } = self.graph[value] else {
            return None;
        };
        Some(lane.repeated(self.graph.as_constant(scalar)?))
    }

    /// Two shifts with no bit in common, as the halves of a rotation are. Their sum is the same, and a
    /// machine may add as it shifts. A rotation by half a lane only swaps narrower ones.
    fn joined_shifts(&mut self, x: Value, y: Value) -> Option<Value> {
        let Op::Lanes(_, lane) = self.graph[x].op else { return None };
        let shifts =
            |a, b| self.as_with_constant(Ishl, lane, a).zip(self.as_with_constant(Ushr, lane, b));
        let ((raised, up), (lowered, down)) = shifts(x, y).or(shifts(y, x))?;
        let bits = u64::from(lane.bits());
        let half = lane.narrower().filter(|_| raised == lowered && [2 * up, 2 * down] == [bits; 2]);
        let swapped = half.and_then(|half| self.rule(Reverse2, half, &[raised]));
        swapped.or_else(|| (up + down >= bits).then(|| self.rule(Iadd, lane, &[x, y]))?)
    }

    /// A narrowing of lanes that are known to fit. WebAssembly has no other way to drop upper halves
    /// than to clear them first.
    fn truncation(&mut self, lane: Lane, x: Value, y: Value) -> Option<Value> {
        let narrow = lane.narrower()?;
        let low_halves = |value: Value| {
            let Node { op, args: [a, b, _], .. } = self.graph[value];
            let is_mask = |it| {
                op == Op::Lanes(Band, Lane::B8)
                    && self.as_constant(it) == Some(lane.repeated(narrow.mask()))
            };
            let is_lowered = self
                .as_with_constant(Ushr, lane, value)
                .is_some_and(|it| it.1 >= narrow.bits().into());
            let unmasked =
                [(a, b), (b, a)].into_iter().find(|pair| is_mask(pair.1)).map(|pair| pair.0);
            unmasked.or((is_lowered || self.as_constant(value) == Some(0)).then_some(value))
        };
        let operands = [low_halves(x)?, low_halves(y)?];
        self.rule(UnzipEven, narrow, &operands)
    }

    fn splat(&mut self, lane: Lane, scalar: Value) -> Option<Value> {
        if let Some(k) = self.graph.as_constant(scalar) {
            return self.constant(lane, k);
        }
        self.rule(Splat, lane, &[scalar]).or_else(|| {
            let wider = lane.wider().filter(|it| it.scalar() <= self.legality.word)?;
            let pair = Self::doubled(self.graph, lane, scalar);
            let is_whole = wider.bits() / 8 == self.ty.bytes() && !self.ty.is_vector();
            if is_whole { Some(pair) } else { self.splat(wider, pair) }
        })
    }

    fn bitwise(&mut self, op: LaneOp, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            _ if let Some(value) = self.rule(op, Lane::B8, operands) => Some(value),
            (Bnot, &[x]) => self.with(Bxor, Lane::B8, x, !0),
            (Bitselect, &[mask, set, clear]) => {
                let differing = self.bitwise(Bxor, &[set, clear])?;
                let changes = self.bitwise(Band, &[differing, mask])?;
                self.bitwise(Bxor, &[clear, changes])
            }
            _ if self.ty.is_vector() => None,
            (Band, &[x, y]) => Some(self.graph.binary(Op::Band, x, y)),
            (Bor, &[x, y]) => Some(self.graph.binary(Op::Bor, x, y)),
            (_, &[x, y]) => Some(self.graph.binary(Op::Bxor, x, y)),
            _ => None,
        }
    }

    fn comparison(&mut self, op: LaneOp, lane: Lane, x: Value, y: Value) -> Option<Value> {
        let (opposite, least, signed) = match op {
            Slt => (Sle, Smin, Slt),
            Sle => (Slt, Smin, Sle),
            Ult => (Ule, Umin, Slt),
            Ule => (Ult, Umin, Sle),
            _ => return None,
        };
        if let Some(fails) = self.rule(opposite, lane, &[y, x]) {
            return self.not(fails);
        }
        if let Some(least) = self.rule(least, lane, &[x, y])
            && let Some(same) = self.rule(Eq, lane, &[least, if signed == Sle { x } else { y }])
        {
            return if signed == Sle { Some(same) } else { self.not(same) };
        }
        (op != signed).then_some(())?;
        let flipped =
            [self.with(Bxor, lane, x, lane.sign())?, self.with(Bxor, lane, y, lane.sign())?];
        self.build(signed, lane, &flipped)
    }

    fn shift(&mut self, op: LaneOp, lane: Lane, x: Value, count: Value) -> Option<Value> {
        let constant = self.graph.as_constant(count);
        if constant == Some(0) {
            return Some(x);
        }
        let each = match op {
            Ishl => IshlEach,
            Ushr => UshrEach,
            _ => SshrEach,
        };
        if self.legality.covers(Op::Lanes(each, lane), self.ty) {
            let scalar = match lane.scalar() {
                Ty::I64 if self.legality.word == Ty::I32 => return None,
                Ty::I64 => self.graph.node(Op::Uextend, Ty::I64, &[count], 0),
                _ => count,
            };
            let counts = self.splat(lane, scalar)?;
            return self.rule(each, lane, &[x, counts]);
        }
        let n = constant?;
        if op == Sshr {
            // Taking away twice the sign bit, from where it has moved to, fills the bits above it.
            let lowered = self.with(Ushr, lane, x, n)?;
            let flipped = self.with(Bxor, lane, lowered, lane.sign() >> n)?;
            return self.with(Isub, lane, flipped, lane.sign() >> n);
        }
        // A wider shift does the same, but for the bits that cross into the next lane.
        let mut wider = Lane::ALL.into_iter().filter(|&it| it > lane);
        let shifted = wider.find_map(|it| self.rule(op, it, &[x, count])).or_else(|| {
            let whole = if op == Ishl { Op::Ishl } else { Op::Ushr };
            self.masks_carries.then(|| self.graph.with_constant(whole, x, n))
        })?;
        self.with(Band, lane, shifted, if op == Ishl { !0 << n } else { lane.mask() >> n })
    }

    /// A sum or a difference in a general register. The highest bit of each lane is left out, so that
    /// no carry leaves the lane, and is then put right.
    fn without_carries(&mut self, op: LaneOp, lane: Lane, x: Value, y: Value) -> Value {
        let (graph, signs) = (&mut *self.graph, lane.repeated(lane.sign()));
        let rest = graph.with_constant(Op::Band, y, !signs);
        let differing = graph.binary(Op::Bxor, x, y);
        let tops = graph.with_constant(Op::Band, differing, signs);
        let (partial, tops) = if op == Iadd {
            let cleared = graph.with_constant(Op::Band, x, !signs);
            (graph.binary(Op::Iadd, cleared, rest), tops)
        } else {
            let set = graph.with_constant(Op::Bor, x, signs);
            (graph.binary(Op::Isub, set, rest), graph.with_constant(Op::Bxor, tops, signs))
        };
        graph.binary(Op::Bxor, partial, tops)
    }

    fn arithmetic(&mut self, op: LaneOp, lane: Lane, x: Value, y: Value) -> Option<Value> {
        match op {
            Iadd | Isub if self.masks_carries => Some(self.without_carries(op, lane, x, y)),
            Ineg => {
                let zero = self.constant(lane, 0)?;
                self.build(Isub, lane, &[zero, x])
            }
            Iabs => {
                let negated = self.build(Ineg, lane, &[x])?;
                self.build(Smax, lane, &[x, negated])
            }
            Smin | Smax | Umin | Umax => {
                let less = if matches!(op, Smin | Smax) { Slt } else { Ult };
                let order = if matches!(op, Smin | Umin) { [x, y] } else { [y, x] };
                let takes_first = self.build(less, lane, &order)?;
                self.bitwise(Bitselect, &[takes_first, x, y])
            }
            UaddSat => {
                let room = self.not(y)?;
                let fitting = self.build(Umin, lane, &[x, room])?;
                self.build(Iadd, lane, &[fitting, y])
            }
            UsubSat => {
                let enough = self.build(Umax, lane, &[x, y])?;
                self.build(Isub, lane, &[enough, y])
            }
            AvgRound => {
                let (either, differing) =
                    (self.bitwise(Bor, &[x, y])?, self.bitwise(Bxor, &[x, y])?);
                let half = self.with(Ushr, lane, differing, 1)?;
                // No lane borrows, so a general register needs no packed subtraction.
                match self.ty.is_vector() {
                    true => self.build(Isub, lane, &[either, half]),
                    false => Some(self.graph.binary(Op::Isub, either, half)),
                }
            }
            Popcnt => {
                let counts = self.build(Popcnt, lane.narrower()?, &[x])?;
                self.build(UaddPairs, lane.narrower()?, &[counts])
            }
            Umulhi | Smulhi => {
                let halves =
                    if op == Smulhi { [SwidenLow, SwidenHigh] } else { [UwidenLow, UwidenHigh] };
                let [low, high] = halves.map(|widen| {
                    let factors = [self.build(widen, lane, &[x])?, self.build(widen, lane, &[y])?];
                    self.rule(Imul, lane.wider()?, &factors)
                });
                self.rule(UnzipOdd, lane, &[low?, high?])
            }
            _ => None,
        }
    }

    fn float(&mut self, op: LaneOp, lane: Lane, x: Value, y: Value) -> Option<Value> {
        let one = if lane == Lane::B32 { 1f32.to_bits().into() } else { 1f64.to_bits() };
        // Multiplying by one and adding minus zero are exact, so the one rounding is the wanted one.
        let operands = match op {
            Fneg => return self.with(Bxor, lane, x, lane.sign()),
            Fabs => return self.with(Band, lane, x, !lane.sign()),
            Fadd => [x, self.constant(lane, one)?, y],
            Fsub => [y, self.constant(lane, one | lane.sign())?, x],
            Fmul => [x, y, self.constant(lane, lane.sign())?],
            _ => return None,
        };
        self.rule(Fma, lane, &operands)
    }

    fn resizing(&mut self, op: LaneOp, lane: Lane, [x, y, _]: [Value; 3]) -> Option<Value> {
        let bits = u64::from(lane.bits());
        match op {
            UwidenLow | UwidenHigh => {
                let zero = self.constant(lane, 0)?;
                self.rule(if op == UwidenLow { ZipLow } else { ZipHigh }, lane, &[x, zero])
            }
            SwidenLow | SwidenHigh => {
                let twice =
                    self.rule(if op == SwidenLow { ZipLow } else { ZipHigh }, lane, &[x, x])?;
                self.with(Sshr, lane.wider()?, twice, bits)
            }
            Snarrow | Unarrow | Uunarrow => {
                let narrow = lane.narrower()?;
                let [x, y] = [x, y].map(|wide| {
                    let (least, most) = match op {
                        Uunarrow => return self.with(Umin, lane, wide, narrow.mask()),
                        Unarrow => (0, narrow.mask()),
                        _ => (narrow.sign().wrapping_neg(), narrow.sign() - 1),
                    };
                    let lowered = self.with(Smin, lane, wide, most)?;
                    self.with(Smax, lane, lowered, least)
                });
                self.rule(UnzipEven, narrow, &[x?, y?])
            }
            IaddPairwise => {
                let halves =
                    [self.rule(UnzipEven, lane, &[x, y])?, self.rule(UnzipOdd, lane, &[x, y])?];
                self.build(Iadd, lane, &halves)
            }
            UaddPairs => {
                let wide = lane.wider()?;
                let halves =
                    [self.with(Band, wide, x, lane.mask())?, self.with(Ushr, wide, x, bits)?];
                self.build(Iadd, wide, &halves)
            }
            _ => None,
        }
    }
}

impl Expander<'_> {
    /// A node from a [`LaneBuilder`], on values from this expander. Only its last operand can be a
    /// constant that its instruction holds.
    pub fn lane_operation(&mut self, mut node: Node) -> Value {
        let last = node.op.arity() - 1;
        let register = if node.ty.is_vector() { node.ty } else { self.graph[node.args[0]].ty };
        let operation = Operation::plain(node.op, register);
        for (position, operand) in node.args[..=last].iter_mut().enumerate() {
            let constant = self.graph.as_constant(*operand).filter(|_| position == last);
            *operand = match constant {
                Some(k) if self.legality.immediate_cost(operation, k).is_some() => {
                    self.immediate(self.graph[*operand].ty, k)
                }
                _ => self.register(*operand),
            };
        }
        self.graph.exact(node)
    }
}
