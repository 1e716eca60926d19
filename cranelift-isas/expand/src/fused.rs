//! Respells operations so that they meet the rule of an instruction that does two.
//!
//! Programs have shifts and masks, where a machine may have only a rotation under a mask. And they
//! scale an index by masking it, where a machine may shift as it adds.

use crate::Expander;
use crate::legality::INSTRUCTION;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Node, Ty, Value};
use ccgen_tables::{Operation, Tree};

/// `source` rotated right by `count`, under `mask`.
#[derive(Clone, Copy)]
struct MaskedRotation {
    source: Value,
    count: u64,
    mask: u64,
}

impl MaskedRotation {
    /// The same after `op` with the constant `k`.
    fn then(self, op: Op, ty: Ty, k: u64) -> Option<Self> {
        let (bits, Self { source, count, mask }) = (u64::from(ty.bits()), self);
        let (further, mask) = match op {
            Band => (0, mask & k),
            _ if !(1..bits).contains(&k) => return None,
            Ushr => (k, mask >> k),
            Ishl => (bits - k, mask << k),
            _ => (k, mask >> k | mask << (bits - k)),
        };
        Some(Self { source, count: (count + further) % bits, mask: mask & ty.mask() })
    }
}

impl Expander<'_> {
    /// The value of `node` in a spelling that a fused rule matches, if it has one.
    #[inline]
    pub(crate) fn respelled(&mut self, node: &Node) -> Option<Value> {
        let [x, y, _] = node.args;
        match node.op {
            _ if self.planning => None,
            Ushr | Ishl | Rotr | Band if !self.legality.masked_rotations.is_empty() => {
                self.by_masked_rotation(node.op, node.ty, x, self.graph.as_constant(y)?)
            }
            Sshr if !self.legality.masked_rotations.is_empty() => self.sign_extension(node),
            Iadd | Bor if !self.legality.shifted_operands.is_empty() => self.scaled_sum(node),
            _ => None,
        }
    }

    /// The node at the top of a tile whose one operand is `x`.
    fn instance(&mut self, tree: &Tree, x: Value) -> Node {
        let Tree::Operation(op, ty, operands) = tree else { return self.graph[x] };
        let operands = Vec::from_iter(operands.iter().map(|operand| match *operand {
            Tree::Constant(ty, k) => self.immediate(ty, k),
            Tree::Operation(..) => {
                let inner = self.instance(operand, x);
                self.fused(inner)
            }
            Tree::Operand(..) | Tree::Immediate(..) => x,
        }));
        Node::new(*op, *ty, &operands, 0)
    }

    /// The value of a tile whose one operand is in the register `x`.
    pub(crate) fn by_tile(&mut self, tree: &Tree, x: Value) -> Value {
        let top = self.instance(tree, x);
        self.spend(INSTRUCTION);
        self.tile(top)
    }

    /// `x` with its upper `unused` bits filled by the sign below them, if the machine has an
    /// instruction for that though it lacks the two shifts.
    pub(crate) fn sign_extension_by_tile(&mut self, x: Value, unused: u64) -> Option<Value> {
        let (ty, mut tiles) = (self.graph[x].ty, self.legality.tiles(Sshr).iter());
        let tile = tiles.find(|it| {
            it.tree.ty() == ty && it.tree.as_sign_extension().is_some_and(|it| it.1 == unused)
        })?;
        let x = self.register(x);
        Some(self.by_tile(&tile.tree, x))
    }

    fn as_masked_rotation(&self, value: Value) -> MaskedRotation {
        let all = self.graph[value].ty.mask();
        let (rotated, mask) = self.graph.as_with_constant(Band, value).unwrap_or((value, all));
        let (source, count) = self.graph.as_with_constant(Rotr, rotated).unwrap_or((rotated, 0));
        MaskedRotation { source, count, mask }
    }

    /// A shift, a rotation or a mask of `x`, together with the one that gave `x` if that can be.
    fn by_masked_rotation(&mut self, op: Op, ty: Ty, x: Value, k: u64) -> Option<Value> {
        let legality = self.legality;
        let has_rule = legality.immediate_cost(Operation::plain(op, ty), k).is_some();
        let alone = MaskedRotation { source: x, count: 0, mask: ty.mask() };
        let starts = [Some(self.as_masked_rotation(x)), (!has_rule).then_some(alone)];
        let mut results = starts.into_iter().flatten().filter(|it| it.source != x || !has_rule);
        let MaskedRotation { source, count, mask } = results.find_map(|start| {
            start.then(op, ty, k).filter(|it| {
                it.count != 0
                    && it.mask != ty.mask()
                    && legality.rotates_under(ty, it.count, it.mask)
            })
        })?;
        self.spend(INSTRUCTION);
        let operands = [self.register(source), self.immediate(ty, count)];
        let operands = [self.part(Rotr, ty, &operands), self.immediate(ty, mask)];
        Some(self.graph.exact(Node::new(Band, ty, &operands, 0)))
    }

    /// Turns the left shift of a sign extension back from a rotation, since its rule matches a shift.
    fn sign_extension(&mut self, &Node { ty, args: [x, y, _], .. }: &Node) -> Option<Value> {
        let (bits, raised) = (u64::from(ty.bits()), self.as_masked_rotation(x));
        let count = self.graph.as_constant(y).filter(|it| [bits - 8, bits - 16].contains(it))?;
        let is_shift =
            (raised.count, raised.mask) == (bits - count, ty.mask() << count & ty.mask());
        let has_rules = [Ishl, Sshr]
            .iter()
            .all(|&op| self.legality.native_cost(Operation::plain(op, ty), Some(count)).is_some());
        (is_shift && has_rules).then(|| {
            let raised = self.native_with(Ishl, raised.source, count);
            self.native_with(Sshr, raised, count)
        })
    }

    /// Whether a value is only needed here, and is a shift that an addition can make and `op` cannot.
    fn is_scaled(&self, value: Value, op: Option<Op>) -> bool {
        let shifts = |op, count| self.legality.shifts_operand(op, self.graph[value].ty, count);
        self.graph.as_with_constant(Ishl, value).is_some_and(|(_, count)| {
            shifts(Iadd, count) && !op.is_some_and(|op| shifts(op, count))
        }) && !self.graph.is_shared(value)
    }

    /// `value` as a left shift that an addition can make, if it is another shift under a mask that clears
    /// low bits. `admits` says which counts it can make, in a type.
    fn rescaled(&mut self, value: Value, admits: impl Fn(Ty, u64) -> bool) -> Option<Value> {
        let Node { op, ty: outer, args: [inner, ..], .. } = self.graph[value];
        let is_extended = op == self.legality.free_extension();
        let masked =
            if is_extended { Some(inner).filter(|&it| !self.graph.is_shared(it))? } else { value };
        let Node { op: Band, ty, args: [shifted, mask, _], .. } = self.graph[masked] else {
            return None;
        };
        let mask = self.graph.known(mask).value(ty)?;
        let (scale, shift) = (u64::from(mask.trailing_zeros()), self.graph[shifted].op);
        let (source, count) = self.graph.as_with_constant(shift, shifted)?;
        let (lowered, kept) = match shift {
            Ushr => (count + scale, ty.mask().unbounded_shr(count as u32)),
            Ishl if count < scale => (scale - count, ty.mask()),
            _ => return None,
        };
        let is_scaled = scale > 0
            && lowered < ty.bits().into()
            && admits(outer, scale)
            && (!is_extended || self.graph.known(masked).non_negative(ty));
        let field = is_scaled.then(|| mask >> scale)?;
        // A mask that remains may make one instruction with the shift, and is otherwise no worse.
        let is_whole = (kept & !mask) >> scale == 0;
        let is_held = self.legality.immediate_cost(Operation::plain(Band, ty), field).is_some();
        (is_whole || is_held && shift == Ushr && !self.graph.is_shared(shifted)).then(|| {
            let mut index = self.with(Ushr, source, lowered);
            if !is_whole {
                index = self.with(Band, index, field);
            }
            let index = self.resize(index, outer, op);
            self.with(Ishl, index, scale)
        })
    }

    /// The address `base + offset` with the offset in a register, if an access of `bytes` can then shift or
    /// extend an index that would otherwise take an instruction. Nothing else may need `base`.
    pub fn indexed(&mut self, base: Value, offset: u64, bytes: u8) -> Option<Value> {
        let (legality, scale) = (self.legality, bytes.ilog2().into());
        let (word, op) = (legality.word, self.graph[base].op);
        if !legality.has_indexed_loads() || !self.in_loop && !legality.covers_constant(word, offset)
        {
            return None;
        }
        let admits = |ty, count| count == scale && legality.shifts_operand(Iadd, ty, count);
        let index = match self.graph.as_with_constant(Ishl, base) {
            Some((_, count)) => admits(word, count).then_some(base),
            None if matches!(op, Sextend | Uextend) && op != legality.free_extension() => {
                Some(base)
            }
            None => self.rescaled(base, admits),
        }?;
        let offset = self.constant(word, offset);
        let operands = [self.register(offset), index];
        Some(self.graph.exact(Node::new(Iadd, word, &operands, 0)))
    }

    /// The same where addresses have a bank of their own. The index has to move there, and a sum with
    /// the constant `start` shifts it on the way. That pays in a loop, which can keep the constant.
    pub fn scaled_address(&mut self, index: Value, start: u64) -> Option<Value> {
        let legality = self.legality;
        if !legality.has_scaled_indices() || !self.in_loop {
            return None;
        }
        let index = match self.graph.as_with_constant(Ishl, index) {
            Some((_, count)) => legality.scales_index(count).then_some(index),
            None => self.rescaled(index, |_, count| legality.scales_index(count)),
        }?;
        let operands = [self.constant(legality.word, start), index];
        Some(self.graph.exact(Node::new(Iadd, legality.word, &operands, 0)))
    }

    /// A sum with a rescaled operand, or an or of disjoint bits as a sum that shifts one of them.
    fn scaled_sum(&mut self, &Node { op, ty, args: [x, y, _], .. }: &Node) -> Option<Value> {
        let (legality, constant) = (self.legality, self.graph.as_constant(y));
        if constant.is_some_and(|k| legality.immediate_cost(Operation::plain(op, ty), k).is_some())
        {
            return None;
        }
        // Each of two additions can shift one operand.
        if let Node { op: Iadd, args: [first, second, _], .. } = self.graph[x]
            && op == Iadd
            && !self.graph.is_shared(x)
            && [first, second].iter().all(|&it| self.is_scaled(it, None))
        {
            let partly = self.binary(Iadd, first, y);
            return Some(self.binary(Iadd, second, partly));
        }
        if op == Iadd {
            let [first, second] = [x, y].map(|it| {
                (!self.graph.is_shared(it)).then(|| {
                    self.rescaled(it, |ty, count| legality.shifts_operand(Iadd, ty, count))
                })?
            });
            return first
                .or(second)
                .map(|_| self.binary(Iadd, first.unwrap_or(x), second.unwrap_or(y)));
        }
        let are_disjoint = self.graph.known(x).most(ty) & self.graph.known(y).most(ty) == 0;
        (are_disjoint && [x, y].iter().any(|&it| self.is_scaled(it, Some(Bor))))
            .then(|| self.binary(Iadd, x, y))
    }
}
