//! Gives a scaled index a variable of its own, on a machine where scaling takes a shift for each bit.
//!
//! This is strength reduction: if `i` steps by `k`, then `base + (i << n)` steps by `k << n`, also when
//! either wraps.

use super::{Loop, Optimiser, Variable};
use ccgen_ir::{Node, Op, Value};

/// Each new variable takes a register throughout its loop.
const MOST_NEW: usize = 2;

/// `sum` is `base + scaled`, where `scaled` is `variable << count` and `base` is invariant.
struct ScaledSum {
    variable: Variable,
    scaled: Value,
    count: u64,
    sum: Value,
    base: Value,
}

impl Optimiser<'_> {
    /// The sum with an invariant that is the only use of `scaled`, if that is a shift of `variable`.
    fn scaled_sum(&self, this: &Loop, variable: Variable, scaled: Value) -> Option<ScaledSum> {
        let (_, count) = self.graph.as_with_constant(Op::Ishl, scaled)?;
        let mut users = self.users.iter(scaled.index());
        let sum = users.next().filter(|&it| self.graph[it].op == Op::Iadd)?;
        let is_alone = users.next().is_none() && self.readers.is_empty(scaled.index());
        // A step is made in every round, so it must save work in most.
        let rounds = self.cfg[this.header].frequency;
        let is_usual = self.is_inside(sum, this.header)
            && 2.0 * self.cfg[self.latest[sum.index()]?].frequency >= rounds;
        self.invariant_beside(sum, scaled, this.header)
            .filter(|_| is_alone && is_usual)
            .map(|base| ScaledSum { variable, scaled, count, sum, base })
    }

    /// Steps `base + (variable << count)` along with each variable.
    pub(super) fn step_scaled_sums(&mut self, this: &Loop, variables: &[Variable]) {
        let mut found = Vec::new();
        for &variable in variables {
            let users = self.users.iter(variable.value.index());
            found.extend(users.filter_map(|scaled| self.scaled_sum(this, variable, scaled)));
        }
        for ScaledSum { variable: old, scaled, count, sum, base } in
            found.into_iter().take(MOST_NEW)
        {
            let (ty, graph) = (self.graph[sum].ty, &mut self.graph);
            let value = graph.unique(Node::new(Op::Param, ty, &[], 0));
            let next = graph.with_constant(Op::Iadd, value, old.step.unbounded_shl(count as u32));
            let start = graph.with_constant(Op::Ishl, old.first, count);
            let (first, zero) = (graph.binary(Op::Iadd, start, base), graph.constant(ty, 0));
            self.function[this.header].parameters.push(value);
            self.each_edge(this.header, |is_back, args| {
                args.push(if is_back { next } else { first })
            });
            self.redefine(sum, Op::Iadd, [value, zero]);
            self.latest[scaled.index()] = None;
        }
        self.earliest.resize(self.graph.nodes().len(), this.header);
    }
}
