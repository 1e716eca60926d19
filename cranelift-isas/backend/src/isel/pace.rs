//! Passes over a rule whose instruction is slower than the operations that it stands for.
//!
//! Rules are ranked by the instructions that they save, which is right for size and nearly always for
//! speed. Only one that emits an instruction of several cycles is weighed again here.

use super::Selector;
use crate::OptLevel;
use ccgen_ir::{Op, Role, Value};

impl Selector<'_> {
    /// Whether the instructions from `first` on take longer than the root and the operands that they
    /// fold would, each by its own rule.
    pub(super) fn is_too_slow(&self, first: usize) -> bool {
        let (machine, body) = (self.machine, &self.body[first..]);
        let extra = body.iter().filter_map(|pending| {
            let inst = self.subtarget.blank(pending.form);
            let cycles = machine.use_defs[inst.instruction.index()].cycles.as_ref()?;
            Some(cycles.evaluate(self.subtarget.instruction(&inst), inst.word).max(1) as usize - 1)
        });
        let extra: usize = extra.sum();
        if extra == 0 || self.options.opt_level != OptLevel::Speed {
            return false;
        }
        let (own, all) = (self.cycles_alone(self.root), self.cycles_apart(self.root, 0));
        all != own && all.is_some_and(|apart| apart < body.len() + extra)
    }

    /// The cycles of a node's quickest rule, if it has one.
    fn cycles_alone(&self, value: Value) -> Option<usize> {
        let node = &self.function[value];
        let shapes = self.machine.coverage.shapes.iter();
        let own = shapes.filter(|it| (it.op, it.ty) == (node.op, node.ty));
        own.map(|it| usize::from(it.cost) + usize::from(it.extra_cycles)).min()
    }

    /// The same, with those of the nodes below it that the rule has folded.
    fn cycles_apart(&self, value: Value, depth: u8) -> Option<usize> {
        let (node, role) = (&self.function[value], self.function.role(value));
        let own = if role == Role::Part { 0 } else { self.cycles_alone(value)? };
        let is_folded = |it: &Value| {
            depth < super::values::DEEPEST_PATTERN
                && self.function[*it].op != Op::Iconst
                && !self.taken.contains(it)
                && self.node(it.0.into()).is_some()
        };
        let mut folded = node.operands().filter(is_folded);
        folded.try_fold(own, |total, it| Some(total + self.cycles_apart(it, depth + 1)?))
    }
}
