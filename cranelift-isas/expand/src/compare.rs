//! Comparisons, as values and as the conditions of branches and selections.

use crate::Expander;
use crate::expander::{Site, Way};
use ccgen_ir::Cond::{self, *};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Node, Role, Ty, Value};

impl Site {
    pub(crate) fn comparison(&self) -> Op {
        self.on.unwrap_or(self.op)
    }

    fn inverse(&self) -> Op {
        self.comparison().inverse().unwrap_or(self.op)
    }

    fn cond(&self) -> Option<Cond> {
        if let Icmp(cond) = self.comparison() { Some(cond) } else { None }
    }
}

/// The machine's branch on the inverse serves, with the targets exchanged.
pub(crate) fn inverse_branch(e: &mut Expander, s: Site) -> Value {
    match e.by_rule(Site { on: Some(s.inverse()), ..s }) {
        Some(inverse) => {
            let operands = e.graph[inverse].args;
            e.part(s.comparison(), e.truth_type(), &operands[..2])
        }
        None => e.fail(s.op, s.ty),
    }
}

pub(crate) fn on_value(e: &mut Expander, s: Site, inverted: bool) -> Value {
    let (op, test) = if inverted { (s.inverse(), Eq) } else { (s.comparison(), Ne) };
    let (value, zero) = (e.binary(op, s.x, s.y), e.constant(e.truth_type(), 0));
    e.condition(Icmp(test), value, zero)
}

pub(crate) fn inverse_value(e: &mut Expander, s: Site) -> Value {
    let inverse = e.binary(s.inverse(), s.x, s.y);
    e.with(Bxor, inverse, 1)
}

pub(crate) fn equality_by(e: &mut Expander, s: Site, difference: Op) -> Value {
    let Some(Eq | Ne) = s.cond() else { return e.fail(s.op, s.ty) };
    let (difference, zero) = (e.binary(difference, s.x, s.y), e.constant(s.from, 0));
    e.compared(s, s.comparison(), difference, zero)
}

pub(crate) fn zero_by_order(e: &mut Expander, s: Site) -> Value {
    let one = e.constant(s.from, 1);
    match (s.cond(), e.graph.as_constant(s.y)) {
        (Some(Eq), Some(0)) => e.compared(s, Icmp(Ult), s.x, one),
        (Some(Ne), Some(0)) => e.compared(s, Icmp(Ult), s.y, s.x),
        _ => e.fail(s.op, s.ty),
    }
}

pub(crate) fn other_signedness(e: &mut Expander, s: Site) -> Value {
    let cond = match s.cond() {
        Some(Slt) => Ult,
        Some(Sge) => Uge,
        Some(Ult) => Slt,
        Some(Uge) => Sge,
        _ => return e.fail(s.op, s.ty),
    };
    let (x, y) = (e.with(Iadd, s.x, s.sign()), e.with(Iadd, s.y, s.sign()));
    e.compared(s, Icmp(cond), x, y)
}

/// Computes a value whose sign is the answer.
pub(crate) fn by_sign_bit(e: &mut Expander, s: Site) -> Value {
    let Some(cond) = s.cond() else { return e.fail(s.op, s.ty) };
    let difference = e.binary(Isub, s.x, s.y);
    let answer = if matches!(cond, Eq | Ne) {
        let negated = e.subtracted_from(0, difference);
        e.binary(Bor, difference, negated)
    } else {
        // Where the signs differ, an operand's sign decides; elsewhere the difference's.
        let decider = if matches!(cond, Slt | Sge) { s.x } else { s.y };
        let (differ, change) = (e.binary(Bxor, s.x, s.y), e.binary(Bxor, difference, decider));
        let change = e.binary(Band, differ, change);
        e.binary(Bxor, difference, change)
    };
    let zero = e.constant(s.from, 0);
    e.compared(s, Icmp(if matches!(cond, Ne | Slt | Ult) { Slt } else { Sge }), answer, zero)
}

pub(crate) fn sign_as_value(e: &mut Expander, s: Site) -> Value {
    if (s.cond(), e.graph.as_constant(s.y)) != (Some(Slt), Some(0)) {
        return e.fail(s.op, s.ty);
    }
    let sign = e.with(Ushr, s.x, s.bits() - 1);
    e.resize(sign, e.truth_type(), Uextend)
}

pub(crate) fn by_select(e: &mut Expander, s: Site) -> Value {
    let (one, zero) = (e.constant(e.truth_type(), 1), e.constant(e.truth_type(), 0));
    e.select(s.op, s.x, s.y, one, zero)
}

/// A selection is the comparison's site, with the two values in a node at `z`.
fn arms(e: &Expander, s: Site) -> (Value, Value) {
    let [yes, no, _] = e.graph[s.z].args;
    (yes, no)
}

fn selected(e: &mut Expander, condition: Value, yes: Value, no: Value) -> Value {
    let operands = [condition, e.register(yes), e.register(no)];
    e.graph.unique(Node::new(Select, e.graph[yes].ty, &operands, 0))
}

fn select_natively(e: &mut Expander, s: Site) -> Value {
    let (yes, no) = arms(e, s);
    let site = Site { z: Value::NONE, ..s };
    if let Some(condition) = e.by_rule(site) {
        return selected(e, condition, yes, no);
    }
    match e.by_rule(Site { on: Some(s.inverse()), ..site }) {
        Some(condition) => selected(e, condition, no, yes),
        None => e.fail(s.op, s.ty),
    }
}

fn select_on_value(e: &mut Expander, s: Site) -> Value {
    let zero = e.constant(e.truth_type(), 0);
    let site = Site { from: e.truth_type(), on: Some(Icmp(Ne)), y: zero, ..s };
    let covered =
        |on| e.legality.native_cost(Site { on: Some(on), ..site }.key(), Some(0)).is_some();
    if !covered(Icmp(Ne)) && !covered(Icmp(Eq)) {
        return e.fail(s.op, s.ty);
    }
    let x = e.comparison_without_select(s);
    select_natively(e, Site { x, ..site })
}

fn select_by_branch(e: &mut Expander, s: Site) -> Value {
    let (yes, no) = arms(e, s);
    let condition = e.condition(s.comparison(), s.x, s.y);
    if let Some(holds) = e.graph.as_constant(condition) {
        return if holds != 0 { yes } else { no };
    }
    e.spend(e.legality.branching_cost);
    let value = selected(e, condition, yes, no);
    e.cast(value, Role::Branching)
}

/// A branch is the last resort, as its condition may itself be built from selections.
fn select_in_general(e: &mut Expander, s: Site) -> Value {
    let without_branch =
        e.if_possible(s, select_natively).or_else(|| e.if_possible(s, select_on_value));
    without_branch.unwrap_or_else(|| select_by_branch(e, s))
}

/// For two constants a power of two apart, or a value and zero.
fn select_by_arithmetic(e: &mut Expander, s: Site) -> Value {
    let (yes, no) = arms(e, s);
    let (Some(base), false) = (e.graph.as_constant(no), e.planning) else {
        return e.fail(s.op, s.ty);
    };
    let step = e.graph.as_constant(yes).map(|k| k.wrapping_sub(base) & s.ty.mask());
    if base != 0 && step.is_none() {
        return e.fail(s.op, s.ty);
    }
    let bit = e.comparison_without_select(s);
    let bit = e.resize(bit, s.ty, e.legality.free_extension());
    let offset = match step {
        Some(step) if step.is_power_of_two() => e.native_shift(bit, step.ilog2()),
        _ => {
            let zero = e.constant(s.ty, 0);
            let mask = e.native(Isub, zero, bit);
            match step {
                Some(step) if step == s.ty.mask() => mask,
                Some(step) => e.native_with(Band, mask, step),
                None => e.native(Band, mask, yes),
            }
        }
    };
    if base == 0 { offset } else { e.native_with(Iadd, offset, base) }
}

fn select_by_inverse_arithmetic(e: &mut Expander, s: Site) -> Value {
    let (yes, no) = arms(e, s);
    let z = e.graph.unique(Node::new(Select, s.ty, &[no, yes], 0));
    select_by_arithmetic(e, Site { on: Some(s.inverse()), z, ..s })
}

impl Expander<'_> {
    /// A comparison on which, or on whose inverse, the machine branches; or a constant.
    pub fn condition(&mut self, on: Op, x: Value, y: Value) -> Value {
        if let Some(holds) = self.graph.folded(&Node::new(on, self.truth_type(), &[x, y], 0)) {
            return self.constant(self.truth_type(), holds);
        }
        let from = self.graph[x].ty;
        if self.graph[x].op.is_link() {
            let zero = self.immediate(from, 0);
            return self.part(on, self.truth_type(), &[x, zero]);
        }
        let site =
            Site { op: Brif, ty: self.truth_type(), from, on: Some(on), x, y, z: Value::NONE };
        match self.graph.as_constant(y) {
            Some(k) if !self.planning => self.with_constant_operand(site, k),
            _ => self.planned(site),
        }
    }

    /// Another comparison, used as the one at `site` is.
    pub(crate) fn compared(&mut self, site: Site, on: Op, x: Value, y: Value) -> Value {
        if site.op == Brif { self.condition(on, x, y) } else { self.binary(on, x, y) }
    }

    /// The value of a selection's comparison, where rules give it. An expansion might
    /// lead back to a selection.
    fn comparison_without_select(&mut self, s: Site) -> Value {
        let op = s.comparison();
        let site = Site { op, ty: self.truth_type(), on: None, z: Value::NONE, ..s };
        let wide = |e: &mut Self| {
            let Icmp(cond) = op else { return None };
            let free = e.legality.free_extension();
            let keeps_order = free == Sextend || !matches!(cond, Slt | Sge);
            (s.from != e.legality.word && keeps_order).then_some(())?;
            let [x, y] = [s.x, s.y].map(|value| e.resize(value, Ty::I64, free));
            e.by_rule(Site { from: Ty::I64, x, y, ..site })
        };
        // Equality is that of a difference with zero, and that is being below one.
        let by_order = |e: &mut Self| {
            matches!(op, Icmp(Eq | Ne)).then_some(())?;
            let difference =
                if e.graph.as_constant(s.y) == Some(0) { s.x } else { e.native(Bxor, s.x, s.y) };
            let [zero, one] = [0, 1].map(|k| e.constant(s.from, k));
            let (x, y) = if op == Icmp(Eq) { (difference, one) } else { (zero, difference) };
            e.by_rule(Site { x: difference, y: zero, ..site })
                .or_else(|| e.by_rule(Site { op: Icmp(Ult), x, y, ..site }))
        };
        self.by_rule(site)
            .or_else(|| wide(self))
            .or_else(|| by_order(self))
            .unwrap_or_else(|| self.fail(op, self.truth_type()))
    }

    fn native_shift(&mut self, value: Value, count: u32) -> Value {
        if count == 0 { value } else { self.native_with(Ishl, value, count.into()) }
    }

    /// `yes` if the comparison `on` of `x` and `y` holds, and otherwise `no`.
    pub fn select(&mut self, on: Op, x: Value, y: Value, yes: Value, no: Value) -> Value {
        if let Some(holds) = self.graph.folded(&Node::new(on, self.truth_type(), &[x, y], 0)) {
            return if holds != 0 { yes } else { no };
        }
        let (ty, from) = (self.graph[yes].ty, self.graph[x].ty);
        let z = self.graph.unique(Node::new(Select, ty, &[yes, no], 0));
        let site = Site { op: Select, ty, from, on: Some(on), x, y, z };
        let ways: [Way; 3] =
            [select_by_arithmetic, select_by_inverse_arithmetic, select_in_general];
        let value = match self.graph[x].op.is_link() {
            true => select_by_branch(self, site),
            false => self.cheapest(site, ways),
        };
        self.learn(value, self.graph.known(yes).either(self.graph.known(no)));
        value
    }
}
