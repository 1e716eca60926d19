//! Respells operations so that they meet the rule of an instruction that does two.
//!
//! Programs have shifts and masks, where a machine may have only a rotation under a mask. And they
//! scale an index by masking it, where a machine may shift as it adds.

use crate::Expander;
use crate::legality::INSTRUCTION;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Node, Ty, Value};
use ccgen_tables::Operation;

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

    /// `value` as a left shift that an addition can make, if it is a mask that only clears low bits
    /// of another shift, and nothing else needs it.
    fn rescaled(&mut self, value: Value) -> Option<Value> {
        let Node { op: Band, ty, args: [shifted, mask, _], .. } = self.graph[value] else {
            return None;
        };
        let mask = self.graph.known(mask).value(ty).filter(|_| !self.graph.is_shared(value))?;
        let (scale, op) = (u64::from(mask.trailing_zeros()), self.graph[shifted].op);
        let (source, count) = self.graph.as_with_constant(op, shifted)?;
        let (lowered, kept) = match op {
            Ushr => (count + scale, ty.mask().unbounded_shr(count as u32)),
            Ishl if count < scale => (scale - count, ty.mask()),
            _ => return None,
        };
        let is_scaled = lowered < ty.bits().into()
            && self.legality.shifts_operand(Iadd, ty, scale)
            && (kept & !mask) >> scale == 0;
        is_scaled.then(|| {
            let index = self.with(Ushr, source, lowered);
            self.with(Ishl, index, scale)
        })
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
            let [first, second] = [x, y].map(|operand| self.rescaled(operand));
            return first
                .or(second)
                .map(|_| self.binary(Iadd, first.unwrap_or(x), second.unwrap_or(y)));
        }
        let are_disjoint = self.graph.known(x).most(ty) & self.graph.known(y).most(ty) == 0;
        (are_disjoint && [x, y].iter().any(|&it| self.is_scaled(it, Some(Bor))))
            .then(|| self.binary(Iadd, x, y))
    }
}
