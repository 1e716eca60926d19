//! Scheduling for machines that do not interlock.
//!
//! The code is cut into regions, which are entered only at the top, and each is scheduled into
//! rows of one cycle. A branch's *window* is its own row and the rows of its delay. The window holds
//! what precedes the branch, what follows it if that is harmless or can be predicated, and copies of the first
//! rows at its target. Last, stalls are added for results that cross from one region to another.
//! Every result has arrived when a call, a return or an indirect jump does.

mod convert;
mod dependence;
mod emit;
mod list;
mod liveness;
mod merge;
mod overlay;
mod region;
mod rename;
mod stall;
mod tables;

use super::behaviour::Behaviour;
use super::catalogue::{Found, Wanted};
use super::terms::Terms;
use super::{Finisher, Knowledge, may_replace};
use crate::code::{Code, Flow, Inst, Label, Place};
use crate::{Options, Reason};
use ccgen_model::{Instruction, Isa, Placed, Register, RelocationKind};
use ccgen_tables::Machine;
use liveness::Liveness;
use region::{Op, Path, Region};
use std::sync::Arc;
pub(super) use tables::Tables;

/// Whether code for this machine must be scheduled.
pub(super) fn is_exposed(isa: &Isa) -> bool {
    isa.pipeline.bundle_field.is_some()
        || isa
            .instructions
            .iter()
            .any(|it| it.timing.result_delay > 0 || it.timing.branch_delay > 0)
}

pub(super) struct Scheduler<'a> {
    finisher: &'a Finisher,
    machine: &'a Machine,
    tables: &'a Tables,
    /// The stack pointer, if it is the only way to the frame.
    private: Option<Register>,
}

/// The label that `inst` refers to.
fn label_of(inst: &Inst) -> Option<Label> {
    if let Place::Label(label) = inst.reference?.place { Some(label) } else { None }
}

/// The label that `inst` jumps or branches to.
fn target_of(inst: &Inst) -> Option<Label> {
    let direct = inst.reference.is_some_and(|it| it.fixup.relocation.is_none());
    label_of(inst).filter(|_| direct && matches!(inst.flow, Flow::Branch | Flow::Jump))
}

/// For each label, how many instructions, table entries and call sites name it.
fn count_uses(code: &Code) -> Vec<u32> {
    let mut uses = vec![0; code.labels as usize];
    let insts = code.blocks.iter().flat_map(|block| &block.insts);
    let entries = code.tables.iter().flat_map(|table| table.1.iter().copied());
    let entries = entries.chain(code.handlers.iter().copied());
    insts.filter_map(label_of).chain(entries).for_each(|label| uses[label.index()] += 1);
    uses
}

impl<'a> Scheduler<'a> {
    pub fn new(
        finisher: &'a Finisher,
        machine: &'a Machine,
        tables: &'a Tables,
        code: &Code,
    ) -> Self {
        let this = Self { finisher, machine, tables, private: None };
        Self {
            private: this.stack_is_private(code).then_some(machine.convention.stack_pointer),
            ..this
        }
    }

    pub fn run(&self, code: &Code, options: &Options) -> Result<Code, Reason> {
        let mut code = code.clone();
        let mut regions: Vec<Region> = if options.schedule {
            self.fill(&mut code, options)
        } else {
            self.cut(&code).into_iter().map(|(labels, ops)| Region::padded(labels, ops)).collect()
        };
        stall::insert(&mut regions, code.labels as usize);
        self.emit(regions, code)
    }

    fn fill(&self, code: &mut Code, options: &Options) -> Vec<Region> {
        convert::join_blocks(code);
        // Neither renaming nor predication changes what is live at a label.
        let liveness = Liveness::new(self, code);
        self.rename(code, &liveness);
        self.merge_branches(code, &liveness);
        self.convert_branches(code);
        let schedule = |(labels, ops)| self.list_schedule(labels, ops, &liveness);
        let mut regions: Vec<Region> = self.cut(code).into_iter().map(schedule).collect();
        self.overlay(&mut regions, code, options);
        regions
    }

    fn isa(&self) -> &Isa {
        &self.machine.isa
    }

    fn knowledge(&self, inst: &Inst) -> Arc<Knowledge> {
        self.finisher.knowledge(self.isa(), inst)
    }

    fn op(&self, inst: &Inst) -> Op {
        let isa = self.isa();
        let (instruction, known) = (&isa[inst.instruction], self.knowledge(inst));
        let placed = &mut Placed { fields: &inst.fields, pc: 0 };
        let cycles =
            instruction.timing.cycles.map_or(1, |it| instruction.graph.evaluate(it, placed));
        let relocation = inst.reference.and_then(|reference| reference.fixup.relocation);
        let paired =
            relocation.is_some_and(|id| isa.relocations[id.index()].kind == RelocationKind::Paired);
        let extra_cycles = usize::try_from(cycles.saturating_sub(1)).unwrap_or(usize::MAX);
        Op {
            inst: inst.clone(),
            latency: usize::from(instruction.timing.result_delay) + 1,
            delay: usize::from(instruction.timing.branch_delay).saturating_sub(extra_cycles),
            is_barrier: known.facts.opaque || known.facts.anchored || paired,
            is_slow: cycles > 1,
            is_private: self.private.is_some()
                && known.facts.accesses.first().is_some_and(|it| it.base == self.private),
            path: Path::Both,
            known,
        }
    }

    /// The instructions that do the same as `op` in other issue slots.
    fn twins<'o>(&self, op: &'o Op) -> &'o [Found] {
        let isa = self.isa();
        op.known.twins.get_or_init(|| {
            let old = &isa[op.inst.instruction];
            let mut twins: Vec<Found> = Vec::new();
            if op.inst.reference.is_some() || old.timing.slot.is_none() || op.is_control() {
                return twins;
            }
            let terms = &mut Terms::default();
            let behaviour = &Behaviour::of(isa, terms, [&op.inst]);
            let admits = &|new: &Instruction| {
                new.timing.slot != old.timing.slot
                    && new.timing.result_delay == old.timing.result_delay
                    && new.timing.cycles.is_none()
                    && new.bytes <= old.bytes
                    && self.isa().pipeline.bundle_field.is_some()
                    && may_replace(isa, new, old, &op.known.facts)
            };
            let wanted = Wanted { behaviour, status_is_dead: false, admits };
            self.finisher.catalogue_of(isa, old).search(isa, terms, &wanted, |found| {
                let slot = |it: &Found| isa[it.instruction].timing.slot;
                // An operand that makes no difference to the value must still have arrived.
                let reads = &self.knowledge(&found.replacing(&op.inst)).facts.reads;
                if reads.iter().all(|it| op.known.facts.reads.contains(it))
                    && twins.iter().all(|twin| slot(twin) != slot(&found))
                {
                    twins.push(found);
                }
                true
            });
            twins
        })
    }

    /// Whether the stack pointer's value is never copied, so that only it reaches the frame.
    fn stack_is_private(&self, code: &Code) -> bool {
        let pointer = self.machine.convention.stack_pointer;
        code.blocks.iter().flat_map(|block| &block.insts).all(|inst| {
            let facts = &self.knowledge(inst).facts;
            let as_base = facts.accesses.iter().all(|access| access.base == Some(pointer));
            let adjusts = facts.accesses.is_empty() && facts.writes[..] == [pointer];
            let accesses = !facts.accesses.is_empty()
                && as_base
                && !facts.stored.contains(&pointer)
                && facts.sums.iter().all(|sum| sum.0 == pointer);
            !facts.reads.contains(&pointer) || adjusts || accesses
        })
    }
}
