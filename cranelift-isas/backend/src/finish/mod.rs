//! The passes after register allocation: shrinking, fusing and scheduling. They know an
//! instruction only by its behaviour and timing.

mod behaviour;
mod catalogue;
mod facts;
mod fuse;
mod operands;
mod schedule;
mod shrink;
mod stack;
mod terms;

use crate::code::{Code, Inst};
use crate::memo::Memo;
use crate::{Options, Reason};
use catalogue::{Catalogue, Found};
use ccgen_model::{Action, ExprId, FieldValues, FileId, Instruction, InstructionId, Inverse, Isa};
use ccgen_tables::{Link, Machine, Yield};
use facts::Facts;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// What has been worked out about an instruction with known fields.
struct Knowledge {
    /// No other has the same.
    number: u64,
    facts: Facts,
    /// The shortest equivalent, if the status that it leaves is live and if it is dead.
    shorter: [OnceLock<Option<Found>>; 2],
    /// The equivalents in other issue slots.
    twins: OnceLock<Vec<Found>>,
}

type Key = (InstructionId, FieldValues, Option<ExprId>);

/// The passes, with the tables that they build for one machine as they need them.
pub(crate) struct Finisher {
    /// The files that hold flags, which live only from one instruction to the next.
    status: Vec<FileId>,
    /// The length of the shortest instruction.
    least_bytes: u8,
    /// The instructions with one effect beside the status, and those with more.
    simple: OnceLock<Catalogue>,
    compound: OnceLock<Catalogue>,
    /// For each instruction, how to fill in its jump's distance.
    reaches: Vec<OnceLock<Option<Inverse>>>,
    pipeline: Option<OnceLock<schedule::Tables>>,
    parts: Vec<fuse::Part>,
    known: Memo<Key, Arc<Knowledge>>,
    next_number: AtomicU64,
    /// What two instructions fuse to, by whether the status is dead and whether size counts.
    pairs: Memo<([u64; 2], bool, bool), Option<Found>>,
}

fn written_files(instruction: &Instruction) -> impl Iterator<Item = FileId> {
    instruction.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, .. } => Some(file),
        _ => None,
    })
}

impl Finisher {
    pub fn new(machine: &Machine) -> Self {
        let isa = &machine.isa;
        let convention = &machine.convention;
        let holds_values = |file| {
            machine.banks.iter().any(|bank| bank.file == file)
                || file == convention.stack_pointer.file
                || matches!(convention.link, Link::Special(link) if link.file == file)
        };
        let forms = machine.forms.iter().filter(|it| it.writes_flags && it.yields != Yield::Effect);
        let files = forms.flat_map(|form| written_files(&isa[form.instruction]));
        let mut status: Vec<_> = files.filter(|&file| !holds_values(file)).collect();
        status.sort_unstable();
        status.dedup();
        Self {
            status,
            least_bytes: isa.instructions.iter().map(|it| it.bytes).min().unwrap_or(0),
            simple: OnceLock::new(),
            compound: OnceLock::new(),
            reaches: isa.instructions.iter().map(|_| OnceLock::new()).collect(),
            pipeline: schedule::is_exposed(isa).then(OnceLock::new),
            parts: isa.instructions.iter().map(fuse::Part::of).collect(),
            known: Memo::default(),
            next_number: AtomicU64::new(0),
            pairs: Memo::default(),
        }
    }

    /// Replaces instructions by fewer or shorter ones that do the same.
    pub fn tidy(&self, machine: &Machine, code: &mut Code, options: &Options) {
        for block in &mut code.blocks {
            self.shrink(&machine.isa, &mut block.insts);
            if !self.compound(&machine.isa).is_empty() {
                self.fuse_saves(machine, &mut block.insts, options);
                self.fuse(machine, &mut block.insts, options);
            }
        }
    }

    /// Whether one instruction can save more than two registers.
    pub fn saves_ranges(&self, machine: &Machine) -> bool {
        self.compound(&machine.isa).most_accesses > 2
    }

    /// Whether the machine's pipeline is exposed.
    pub fn schedules(&self) -> bool {
        self.pipeline.is_some()
    }

    /// The code in bundles and with every wait filled or padded, unless the machine interlocks.
    pub fn schedule(
        &self,
        machine: &Machine,
        code: &Code,
        options: &Options,
    ) -> Result<Option<Code>, Reason> {
        let Some(tables) = &self.pipeline else { return Ok(None) };
        let tables = tables.get_or_init(|| schedule::Tables::new(machine));
        schedule::Scheduler::new(self, machine, tables, code).run(code, options).map(Some)
    }

    fn is_compound(&self, instruction: &Instruction) -> bool {
        let effects = || instruction.effects.iter().map(|effect| &effect.action);
        let stores = effects().filter(|action| matches!(action, Action::Memory { .. }));
        let results = written_files(instruction).filter(|file| !self.status.contains(file));
        !effects().any(|action| matches!(action, Action::Jump { .. }))
            && stores.count() + results.count() > 1
    }

    fn simple(&self, isa: &Isa) -> &Catalogue {
        self.simple.get_or_init(|| Catalogue::new(isa, &self.status, |it| !self.is_compound(it)))
    }

    fn compound(&self, isa: &Isa) -> &Catalogue {
        self.compound.get_or_init(|| Catalogue::new(isa, &self.status, |it| self.is_compound(it)))
    }

    /// The catalogue that lists `instruction`, and so its equivalents.
    fn catalogue_of(&self, isa: &Isa, instruction: &Instruction) -> &Catalogue {
        if self.is_compound(instruction) { self.compound(isa) } else { self.simple(isa) }
    }

    fn knowledge(&self, isa: &Isa, inst: &Inst) -> Arc<Knowledge> {
        let operand = inst.reference.map(|reference| reference.fixup.operand);
        self.known.get(&(inst.instruction, FieldValues::from_slice(&inst.fields), operand), || {
            let (number, facts) =
                (self.next_number.fetch_add(1, Ordering::Relaxed), Facts::of(isa, inst));
            Arc::new(Knowledge { number, facts, shorter: <_>::default(), twins: OnceLock::new() })
        })
    }

    fn reads_status(&self, facts: &Facts) -> bool {
        facts.reads.iter().any(|it| self.status.contains(&it.file))
    }

    /// Whether nothing reads the status after the instruction at `position`.
    fn status_is_dead(&self, isa: &Isa, insts: &[Inst], position: usize) -> bool {
        let reads_status = |next| self.reads_status(&self.knowledge(isa, next).facts);
        self.status.is_empty() || !insts.get(position + 1).is_some_and(reads_status)
    }
}

impl Found {
    /// This instruction, in the place of `original`.
    fn replacing(&self, original: &Inst) -> Inst {
        let (instruction, fields) = (self.instruction, FieldValues::from_slice(&self.fields));
        Inst { instruction, fields, form: None, ..*original }
    }
}

/// Whether `new` asks no more of its operands, and promises no less, than `old` does.
fn may_replace(isa: &Isa, new: &Instruction, old: &Instruction, facts: &Facts) -> bool {
    let alignment = |instruction: &Instruction, bytes: u8| {
        let usual = isa.platform.access_alignment.map(|most| most.min(bytes));
        instruction.traits.alignment.or(usual).unwrap_or(1)
    };
    (old.traits.inexact_float || !new.traits.inexact_float)
        && new.timing.branch_delay == old.timing.branch_delay
        && facts.accesses.iter().all(|it| alignment(new, it.bytes) <= alignment(old, it.bytes))
}
