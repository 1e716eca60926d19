//! The rewrites that give each computation one form.
//!
//! A node is simplified as it is built, so its operands already are. It is folded if its value is
//! known, a constant goes to the right, and then at most one rewrite applies, whose nodes are built in
//! the same way. Every rewrite is an identity in wrapping arithmetic. Most of those that rebuild an
//! operand first check that nothing else uses it, as both forms would then be computed.

use crate::Op::*;
use crate::{Builder, Cond, Node, Op, Ty, Value, evaluate, low_bits};

/// How far one rewrite may lead to another. Only a long chain of masked ors comes near it.
const MOST_DEPTH: u8 = 32;

impl Builder {
    /// The value of `node`, in canonical form.
    pub fn simplified(&mut self, mut node: Node) -> Value {
        let [x, y, _] = node.args;
        if node.op == Iconst {
            return self.constant(node.ty, node.imm);
        }
        if matches!(node.op, Select | Brif) && !self[x].op.is_comparison() {
            let test = self.with_constant(Icmp(Cond::Ne), x, 0);
            if self[test].op.is_comparison() || node.op == Select {
                node.args[0] = test;
            }
        }
        if x == Value::NONE || !node.op.is_pure() {
            return self.exact(node);
        }
        if self[x].op == Iconst
            && let Some(value) = self.folded(&node)
        {
            return self.constant(node.ty, value);
        }
        let known = self.infer(&node);
        if let Some(value) = known.value(node.ty) {
            return self.constant(node.ty, value);
        }
        if node.op.is_commutative() && self.rank(x) > self.rank(y) {
            node.args.swap(0, 1);
        }
        self.depth += 1;
        let rewritten = if self.depth <= MOST_DEPTH { self.rewritten(node) } else { None };
        self.depth -= 1;
        rewritten.unwrap_or_else(|| self.exact_knowing(node, known))
    }

    /// Of a commutative operation's operands, the one of lower rank comes first.
    fn rank(&self, value: Value) -> (u8, Value) {
        match self[value].op {
            Iconst => (2, value),
            Immediate => (1, value),
            _ => (0, value),
        }
    }

    /// The result of a node whose operands are all constants.
    pub fn folded(&self, node: &Node) -> Option<u64> {
        let mut operands = [0; 3];
        for (slot, operand) in operands.iter_mut().zip(node.operands()) {
            *slot = self.as_constant(operand)?;
        }
        evaluate(node.op, node.ty, self[node.operands().next()?].ty, operands)
    }

    /// A simpler value for a node whose operands are in order, if there is one.
    fn rewritten(&mut self, node: Node) -> Option<Value> {
        let [x, y, z] = node.args;
        let ty = node.ty;
        if (node.op == Bswap || matches!(self[x].op, Bswap | Ushr))
            && let Some(simpler) = self.without_swap(&node)
        {
            return Some(simpler);
        }
        match (node.op, self.as_constant(y)) {
            (LowHalf | HighHalf, _) => {
                (self[x].op == Iconcat).then(|| self[x].args[usize::from(node.op == HighHalf)])
            }
            (Iconcat, _) => {
                let (low, high) = (self[x], self[y]);
                ((low.op, high.op, low.args) == (LowHalf, HighHalf, high.args))
                    .then_some(low.args[0])
            }
            (op, _) if op.carried_by().is_some() => self.without_carry(&node),
            (Select, _) => self.select(ty, x, y, z),
            (Icmp(cond), _) => self.comparison(cond, x, y),
            (Uextend | Sextend | Ireduce, _) => self.conversion(node.op, x),
            (Fneg, _) if self[x].op == Fneg => Some(self[x].args[0]),
            (Iabs, _) if self.known(x).non_negative(ty) => Some(x),
            (Bitrev, _) if self[x].op == Bitrev => Some(self[x].args[0]),
            (Sdiv | Srem | Sshr, _)
                if self.known(x).non_negative(ty)
                    && (node.op == Sshr || self.known(y).non_negative(ty)) =>
            {
                let unsigned = [(Sdiv, Udiv), (Srem, Urem), (Sshr, Ushr)];
                Some(self.binary(unsigned.iter().find(|pair| pair.0 == node.op)?.1, x, y))
            }
            (Ishl | Ushr | Sshr | Rotl | Rotr, Some(0)) => Some(x),
            (Ishl | Ushr | Sshr | Rotl | Rotr, Some(n)) if n < ty.bits().into() => {
                self.shift(node.op, ty, x, n)
            }
            (Band | Bor | Bxor, Some(k)) => self.logic_with_constant(node.op, ty, x, k),
            (Bor, None) if let Some(swap) = self.as_swap(ty, x, y) => Some(swap),
            (Band | Bor | Bxor, None) => self.logic(node.op, ty, x, y),
            (_, Some(k)) => self.arithmetic_with_constant(node.op, ty, x, k),
            (Iadd | Isub, None) => self.sum(node.op, ty, x, y),
            (Smin | Smax | Umin | Umax, None) if x == y => Some(x),
            _ => None,
        }
    }

    /// As [`Builder::as_with_constant`], for a value that nothing else needs.
    fn owned_with_constant(&self, op: Op, value: Value) -> Option<(Value, u64)> {
        self.as_with_constant(op, value).filter(|_| !self.is_shared(value))
    }

    /// `x`, if `value` is `0 - x`.
    fn negated(&self, value: Value) -> Option<Value> {
        let node = &self[value];
        (node.op == Isub && self.as_constant(node.args[0]) == Some(0)).then_some(node.args[1])
    }

    fn arithmetic_with_constant(&mut self, op: Op, ty: Ty, x: Value, k: u64) -> Option<Value> {
        let log = k.trailing_zeros().into();
        Some(match op {
            Iadd if k == 0 => x,
            Isub => self.with_constant(Iadd, x, k.wrapping_neg()),
            Iadd => {
                let Node { op, args: [left, right, _], .. } = self[x];
                if let Some((inner, first)) = self.as_with_constant(Iadd, x) {
                    return Some(self.with_constant(Iadd, inner, first.wrapping_add(k)));
                }
                let (first, negated) = match op {
                    Isub if !self.is_shared(x) => (self.as_constant(left)?, right),
                    Bxor if k == 1 && self.as_constant(right) == Some(ty.mask()) => (!0, left),
                    _ => return None,
                };
                let total = self.constant(ty, first.wrapping_add(k));
                self.binary(Isub, total, negated)
            }
            Imul | Sdiv if k == ty.mask() => {
                let zero = self.constant(ty, 0);
                self.binary(Isub, zero, x)
            }
            Imul if k.is_power_of_two() => self.with_constant(Ishl, x, log),
            Udiv if k.is_power_of_two() => self.with_constant(Ushr, x, log),
            Urem if k.is_power_of_two() => self.with_constant(Band, x, k - 1),
            Umulhi if k.is_power_of_two() && k > 1 => {
                self.with_constant(Ushr, x, u64::from(ty.bits()) - log)
            }
            Sdiv if k == 1 => x,
            Umin if self.known(x).most(ty) <= k => x,
            // A clamp applies its upper limit first.
            Smin => {
                let (inner, least) = self.owned_with_constant(Smax, x)?;
                (ty.signed(least) <= ty.signed(k)).then(|| self.clamp(inner, least, k))?
            }
            _ => return None,
        })
    }

    fn clamp(&mut self, x: Value, least: u64, most: u64) -> Value {
        let capped = self.with_constant(Smin, x, most);
        self.with_constant(Smax, capped, least)
    }

    /// `v`, if `sign` is `v >> (bits - 1)` with its sign, and `x` is `v op sign`. Both idioms for a
    /// magnitude start so.
    fn beside_own_sign(&self, op: Op, ty: Ty, x: Value, sign: Value) -> Option<Value> {
        let (of, count) = self.as_with_constant(Sshr, sign)?;
        let Node { op: inner, args: [a, b, _], .. } = self[x];
        let is_whole = count == u64::from(ty.bits()) - 1;
        (is_whole && inner == op && [[of, sign], [sign, of]].contains(&[a, b])).then_some(of)
    }

    fn sum(&mut self, op: Op, ty: Ty, x: Value, y: Value) -> Option<Value> {
        let (left, right) = (self[x], self[y]);
        if let Some(y) = self.negated(y) {
            return Some(self.binary(if op == Iadd { Isub } else { Iadd }, x, y));
        }
        match op {
            Iadd if let Some(x) = self.negated(x) => return Some(self.binary(Isub, y, x)),
            Iadd if left.op == Isub && left.args[1] == y => return Some(left.args[0]),
            Iadd if right.op == Isub && right.args[1] == x => return Some(right.args[0]),
            Isub if x == y => return Some(self.constant(ty, 0)),
            Isub if let Some(of) = self.beside_own_sign(Bxor, ty, x, y) => {
                return Some(self.node(Iabs, ty, &[of], 0));
            }
            Isub if left.op == Iadd && left.args[0] == y => return Some(left.args[1]),
            Isub if left.op == Iadd && left.args[1] == y => return Some(left.args[0]),
            _ => {}
        }
        if matches!(right.op, Iconst | Immediate) {
            return None;
        }
        // A constant term moves outwards, where it can join another or become an offset.
        let offset = |b: &Self, value: Value| {
            let node = b[value];
            let fixed = node.op == Iadd && matches!(b[node.args[1]].op, Iconst | Immediate);
            (fixed && !b.is_shared(value)).then_some((node.args[0], node.args[1]))
        };
        if let Some((x, k)) = offset(self, x) {
            let inner = self.binary(op, x, y);
            return Some(self.binary(Iadd, inner, k));
        }
        let (y, k) = offset(self, y)?;
        let inner = self.binary(op, x, y);
        Some(self.binary(op, inner, k))
    }

    fn logic_with_constant(&mut self, op: Op, ty: Ty, x: Value, k: u64) -> Option<Value> {
        let known = self.known(x);
        let unchanged = match op {
            Band => known.most(ty) & !k == 0,
            Bor => k & !known.ones == 0,
            _ => k == 0,
        };
        if unchanged {
            return Some(x);
        }
        if let Some((inner, first)) = self.as_with_constant(op, x) {
            return Some(self.with_constant(op, inner, evaluate(op, ty, ty, [first, k, 0])?));
        }
        let inner = self[x];
        if let (Bxor, 1, Some(inverse)) = (op, k, inner.op.inverse()) {
            return Some(self.node(inverse, ty, &inner.args[..2], 0));
        }
        if op != Band {
            return None;
        }
        // An operand that has no bit under the mask makes no difference.
        if matches!(inner.op, Bor | Bxor) {
            let hidden = (0..2).find(|&n| self.known(inner.args[n]).most(ty) & k == 0)?;
            return Some(self.with_constant(Band, inner.args[1 - hidden], k));
        }
        // A mask that hides the copies of the sign makes the shift a logical one.
        let (shifted, n) = self.as_with_constant(Sshr, x)?;
        if k & !ty.mask().unbounded_shr(n as u32) != 0 {
            return None;
        }
        let field = match self.as_with_constant(Ishl, shifted) {
            Some((original, up)) if up == n => original,
            _ if self.is_shared(x) => return None,
            _ => self.with_constant(Ushr, shifted, n),
        };
        Some(self.with_constant(Band, field, k))
    }

    fn logic(&mut self, op: Op, ty: Ty, x: Value, y: Value) -> Option<Value> {
        if x == y {
            return Some(if op == Bxor { self.constant(ty, 0) } else { x });
        }
        // `a == 0 & b == 0` is `(a | b) == 0`, and likewise for its opposite.
        let test = Icmp(if op == Band { Cond::Eq } else { Cond::Ne });
        if let [Some((a, 0)), Some((b, 0))] = [x, y].map(|it| self.owned_with_constant(test, it))
            && op != Bxor
            && self[a].ty == self[b].ty
        {
            let either = self.binary(Bor, a, b);
            return Some(self.with_constant(test, either, 0));
        }
        [(x, y), (y, x)].into_iter().find_map(|(x, y)| {
            let (left, right) = (self[x], self[y]);
            if op == Bxor && left.op == Bxor && left.args[..2].contains(&y) {
                return Some(left.args[usize::from(left.args[0] == y)]);
            }
            if op == Bxor
                && let Some(of) = self.beside_own_sign(Iadd, ty, x, y)
            {
                return Some(self.node(Iabs, ty, &[of], 0));
            }
            let halves = op != Band && left.op == Ishl && right.op == Ushr;
            (halves && left.args[0] == right.args[0])
                .then(|| self.rotation(op, ty, left.args[0], left.args[1], right.args[1]))?
        })
    }

    /// `(x << up) op (x >> down)` as a rotation, if the counts add up to the width. Variable counts may
    /// both be zero, where only `Bor` gives `x`.
    fn rotation(&mut self, op: Op, ty: Ty, x: Value, up: Value, down: Value) -> Option<Value> {
        let bits = u64::from(ty.bits());
        if let (Some(up), Some(count)) = (self.as_constant(up), self.as_constant(down)) {
            return (up.wrapping_add(count) == bits).then(|| self.binary(Rotr, x, down));
        }
        let unmasked = |value| match self.as_with_constant(Band, value) {
            Some((count, mask)) if mask == bits - 1 => count,
            _ => value,
        };
        let complements = |value: Value, count: Value| {
            let node = self[unmasked(value)];
            node.op == Isub
                && self.as_constant(node.args[0]).is_some_and(|total| total % bits == 0)
                && unmasked(node.args[1]) == unmasked(count)
        };
        match op {
            Bor if complements(down, up) => Some(self.binary(Rotl, x, up)),
            Bor if complements(up, down) => Some(self.binary(Rotr, x, down)),
            _ => None,
        }
    }

    /// A shift or a rotation by a constant `n` that is above zero and below the width.
    fn shift(&mut self, op: Op, ty: Ty, x: Value, n: u64) -> Option<Value> {
        let bits = u64::from(ty.bits());
        if op == Rotl {
            return Some(self.with_constant(Rotr, x, bits - n));
        }
        if (op, ty, n) == (Rotr, Ty::I16, 8) {
            return Some(self.node(Bswap, ty, &[x], 0));
        }
        if op == Sshr && self.known(x).signs == ty.bits() {
            return Some(x);
        }
        if let (Ushr, Some((inner, mask))) = (op, self.owned_with_constant(Band, x)) {
            let moved = self.with_constant(Ushr, inner, n);
            return Some(self.with_constant(Band, moved, mask >> n));
        }
        if op == Ushr
            && self[x].op == Ireduce
            && !self.is_shared(x)
            && let Some((wide, first @ 32..)) = self.as_with_constant(Ushr, self[x].args[0])
            && first < 64 - n
        {
            let lowered = self.with_constant(Ushr, wide, first + n);
            return Some(self.node(Ireduce, ty, &[lowered], 0));
        }
        let first_op = self[x].op;
        let (inner, first) = self.as_with_constant(first_op, x).filter(|found| found.1 < bits)?;
        Some(match (first_op, op) {
            (Ishl, Ishl) | (Ushr, Ushr) if first + n < bits => {
                self.with_constant(op, inner, first + n)
            }
            (Sshr, Sshr) => self.with_constant(op, inner, (first + n).min(bits - 1)),
            (Rotr, Rotr) => self.with_constant(op, inner, (first + n) % bits),
            (Sshr, Ushr) if n == bits - 1 => self.with_constant(op, inner, n),
            (Ishl, Sshr) if u64::from(self.known(inner).signs) > first => match n >= first {
                true => self.with_constant(Sshr, inner, n - first),
                false => self.with_constant(Ishl, inner, first - n),
            },
            (Ishl, Ushr) if n == first || n > first && !self.is_shared(x) => {
                let moved = self.with_constant(Ushr, inner, n - first);
                self.with_constant(Band, moved, ty.mask() >> n)
            }
            (Ushr | Sshr, Ishl) if n == first => self.with_constant(Band, inner, ty.mask() << n),
            _ => return None,
        })
    }

    fn conversion(&mut self, op: Op, x: Value) -> Option<Value> {
        let Node { op: inner_op, args: [inner, ..], .. } = self[x];
        Some(match (inner_op, op) {
            (Uextend | Sextend, Ireduce) => inner,
            (Ireduce, Uextend) => self.with_constant(Band, inner, low_bits(32)),
            (Ireduce, Sextend) if self.known(inner).signs > 32 => inner,
            (Band, Ireduce) if self.as_with_constant(Band, x)?.1 as u32 == u32::MAX => {
                self.node(Ireduce, Ty::I32, &[inner], 0)
            }
            _ => return None,
        })
    }

    /// The result of a comparison, if known bits settle it.
    fn settled(&self, cond: Cond, x: Value, y: Value) -> Option<bool> {
        let (ty, a, b) = (self[x].ty, self.known(x), self.known(y));
        let below = |always: bool, never: bool| (always || never || x == y).then_some(always);
        match cond {
            Cond::Eq if x == y => Some(true),
            Cond::Eq => (a.ones & b.zeros | a.zeros & b.ones != 0).then_some(false),
            Cond::Ult => below(a.most(ty) < b.ones, a.ones >= b.most(ty)),
            Cond::Slt => {
                let (a, b) = (a.signed_range(ty), b.signed_range(ty));
                below(a.1 < b.0, a.0 >= b.1)
            }
            _ => self.settled(cond.inverse(), x, y).map(|holds| !holds),
        }
    }

    fn comparison(&mut self, cond: Cond, x: Value, y: Value) -> Option<Value> {
        if let Some(holds) = self.settled(cond, x, y) {
            return Some(self.constant(self[x].ty.narrowest(), holds.into()));
        }
        if let Some(k) = self.as_constant(x) {
            // The greatest constant settles the comparison, so this cannot wrap.
            return Some(self.with_constant(Icmp(cond.inverse()), y, k.wrapping_add(1)));
        }
        let (left, right) = (self[x], self[y]);
        let keeps_order = match left.op {
            Sextend => true,
            Uextend => !matches!(cond, Cond::Slt | Cond::Sge),
            _ => false,
        };
        if keeps_order && right.op == left.op {
            return Some(self.binary(Icmp(cond), left.args[0], right.args[0]));
        }
        let k = self.as_constant(y)?;
        if keeps_order && evaluate(left.op, Ty::I64, Ty::I32, [k, 0, 0]) == Some(k) {
            return Some(self.with_constant(Icmp(cond), left.args[0], k));
        }
        let most = self.known(x).most(left.ty);
        Some(match (cond, k, left.op) {
            (Cond::Ult, 1, _) => self.with_constant(Icmp(Cond::Eq), x, 0),
            (Cond::Uge, 1, _) => self.with_constant(Icmp(Cond::Ne), x, 0),
            (Cond::Eq | Cond::Ne, ..) if k == most && k.is_power_of_two() => {
                self.with_constant(Icmp(cond.inverse()), x, 0)
            }
            (Cond::Eq | Cond::Ne, 0, Borrow) => self.as_order(cond, &left)?,
            (Cond::Ne, 0, Icmp(_) | Fcmp(_)) => x,
            (Cond::Eq, 0, Icmp(_) | Fcmp(_)) => self.with_constant(Bxor, x, 1),
            (Cond::Eq | Cond::Ne, 0, Isub | Bxor) if !self.is_shared(x) => {
                self.binary(Icmp(cond), left.args[0], left.args[1])
            }
            (Cond::Slt | Cond::Sge, 0, Sshr) => self.with_constant(Icmp(cond), left.args[0], 0),
            (Cond::Eq | Cond::Ne, 0, Band)
                if self.as_constant(left.args[1]) == Some(1 << (left.ty.bits() - 1)) =>
            {
                let sign = if cond == Cond::Ne { Cond::Slt } else { Cond::Sge };
                self.with_constant(Icmp(sign), left.args[0], 0)
            }
            (Cond::Eq | Cond::Ne, 0, Ushr | Sshr)
                if self.as_constant(left.args[1]) == Some(u64::from(left.ty.bits()) - 1) =>
            {
                let sign = if cond == Cond::Ne { Cond::Slt } else { Cond::Sge };
                self.with_constant(Icmp(sign), left.args[0], 0)
            }
            _ => return None,
        })
    }

    fn select(&mut self, ty: Ty, test: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some(holds) = self.as_constant(test) {
            return Some(if holds != 0 { yes } else { no });
        }
        if yes == no {
            return Some(yes);
        }
        if let (Some(a @ 0..=1), Some(0..=1)) = (self.as_constant(yes), self.as_constant(no)) {
            let bit = self.with_constant(Bxor, test, a ^ 1);
            return Some(if ty <= Ty::I32 { bit } else { self.node(Uextend, ty, &[bit], 0) });
        }
        // What is left finds minima, maxima, clamps and magnitudes.
        let Node { op: Icmp(cond), args: [x, y, _], .. } = self[test] else { return None };
        let (least, most, below, above) = match cond {
            Cond::Slt => (Smin, Smax, yes, no),
            Cond::Sge => (Smin, Smax, no, yes),
            Cond::Ult => (Umin, Umax, yes, no),
            Cond::Uge => (Umin, Umax, no, yes),
            _ if (x, y) != (yes, no) && (y, x) != (yes, no) => return None,
            Cond::Eq => return Some(no),
            Cond::Ne => return Some(yes),
        };
        // `x < k` is also `x <= k - 1`; the least `k` would have settled the comparison.
        let limit = self.as_constant(y).map(|k| k.wrapping_sub(1) & ty.mask());
        let is_limit = |value| value == y || limit.is_some() && self.as_constant(value) == limit;
        // One limit of a clamp may be tested on the value from before the other was applied.
        let limited =
            |op, arm| self.as_with_constant(op, arm).filter(|it| it.0 == x).map(|it| it.1);
        let limit_of = |arm| self.as_constant(arm).filter(|_| is_limit(arm));
        let limits = (limit_of(below).zip(limited(Smin, above)))
            .or(limited(Smax, below).zip(limit_of(above)))
            .filter(|&(low, high)| least == Smin && ty.signed(low) <= ty.signed(high));
        if let Some((low, high)) = limits {
            Some(self.clamp(x, low, high))
        } else if below == x && is_limit(above) {
            Some(self.binary(least, x, above))
        } else if above == x && is_limit(below) {
            Some(self.binary(most, x, below))
        } else if least == Smin && above == x && self.negated(below) == Some(x) {
            matches!(self.as_constant(y), Some(0 | 1)).then(|| self.node(Iabs, ty, &[x], 0))
        } else {
            None
        }
    }
}
