//! Takes two results from one instruction, where rules have asked for each by itself.
//!
//! A rule gives one value, so a quotient and its remainder are selected as two divisions. While
//! registers are virtual, the same instruction on the same operands gives the same results, and the
//! later one's definition can always move up to the earlier.

use crate::mir::{Flow, Function, Inst, Operand, Role, Span};
use ccgen_tables::{Form, Input, Machine, Yield};
use rustc_hash::FxHashSet;

/// How far a definition may move up, and so how much longer its value may live.
const WINDOW: usize = 16;

struct Merger<'a> {
    machine: &'a Machine,
    operands: &'a mut Vec<Operand>,
    /// The second results that are in use, by their positions among the operands.
    taken: FxHashSet<usize>,
}

pub(super) fn merge_twins(machine: &Machine, function: &mut Function) {
    let mut merger =
        Merger { machine, operands: &mut function.operands, taken: FxHashSet::default() };
    for block in &mut function.blocks {
        if block.insts.iter().filter(|inst| merger.has_several_results(inst)).nth(1).is_some() {
            block.insts = merger.merge(&block.insts);
        }
    }
}

impl<'a> Merger<'a> {
    fn form(&self, inst: &Inst) -> Option<&'a Form> {
        let form = &self.machine.forms[inst.form?.index()];
        (inst.flow == Flow::Next && !form.loads && !form.stores).then_some(form)
    }

    fn uses(&self, inst: &Inst) -> impl Iterator<Item = &Operand> {
        self.operands[inst.operands.range()].iter().filter(|it| it.role == Role::Use)
    }

    /// Whether it computes several registers, or special ones, from virtual registers alone.
    fn has_several_results(&self, inst: &Inst) -> bool {
        self.form(inst).is_some_and(|form| {
            let registers = form.inputs.iter().filter(|it| matches!(it, Input::Register(_)));
            form.outputs.len() == if form.yields == Yield::Flags { 0 } else { 2 }
                && !inst.glued
                && form.outputs.iter().all(|output| output.tied.is_none())
                && registers.count() == self.uses(inst).count()
        })
    }

    /// Whether it only copies out what the instruction before it left in special registers.
    fn fetches(&self, inst: &Inst) -> bool {
        let is_fetch = |form: &Form| form.inputs == [Input::Flags] && !form.writes_flags;
        inst.glued && self.form(inst).is_some_and(is_fetch)
    }

    fn are_twins(&self, a: &Inst, b: &Inst) -> bool {
        (a.instruction, a.word) == (b.instruction, b.word)
            && self.has_several_results(a)
            && self.uses(a).map(|it| it.vreg).eq(self.uses(b).map(|it| it.vreg))
    }

    fn merge(&mut self, insts: &[Inst]) -> Vec<Inst> {
        let mut merged = Vec::with_capacity(insts.len());
        for group in insts.chunk_by(|_, next| next.glued) {
            if !(self.has_several_results(&group[0]) && self.absorb(&mut merged, group)) {
                merged.extend_from_slice(group);
            }
        }
        merged
    }

    /// Has a recent twin of a glued group's first instruction do the group's work, if there is one.
    fn absorb(&mut self, before: &mut Vec<Inst>, group: &[Inst]) -> bool {
        let recent = (0..before.len()).rev().take(WINDOW);
        let mut recent = recent.take_while(|&at| before[at].pseudo.is_none());
        let Some(twin) = recent.find(|&at| self.are_twins(&before[at], &group[0])) else {
            return false;
        };
        let end = twin + 1 + before[twin + 1..].iter().take_while(|it| it.glued).count();
        match (&before[twin + 1..end], group) {
            ([], [later]) => self.take_second_result(&before[twin], later),
            (earlier @ [_, ..], [_, fetch])
                if earlier.iter().chain([fetch]).all(|it| self.fetches(it)) =>
            {
                before.insert(end, *fetch);
                // The allocator takes a glued group's operands as one run.
                for inst in &mut before[twin..=end] {
                    let start = self.operands.len();
                    self.operands.extend_from_within(inst.operands.range());
                    inst.operands = Span::new(start, self.operands.len());
                }
                true
            }
            _ => false,
        }
    }

    /// Makes the result that nothing reads of `earlier` the one that `later` was selected for.
    fn take_second_result(&mut self, earlier: &Inst, later: &Inst) -> bool {
        let definitions = |inst: &Inst| {
            Vec::from_iter(inst.operands.range().filter(|&at| self.operands[at].role == Role::Def))
        };
        let (&[_, spare], &[wanted, _]) = (&definitions(earlier)[..], &definitions(later)[..])
        else {
            return false;
        };
        let (held, wanted) = (self.operands[spare], self.operands[wanted]);
        let is_same = (held.class, held.field) == (wanted.class, wanted.field)
            && !self.taken.contains(&spare);
        if is_same {
            self.taken.insert(spare);
            self.operands[spare].vreg = wanted.vreg;
        }
        is_same
    }
}
