//! From instructions to a [`Block`], a bundle at a time.
//!
//! Nothing may read a delayed result before it arrives, so it is written at once and
//! `pipeline` adds the checks.

mod allocate;
mod behaviour;
mod bits;
mod loops;
mod pipeline;
mod state;
mod values;

use crate::block::{Block, Entry};
use crate::memory::PAGE;
use crate::slots::{Layout, Slot, State};
use crate::timing::{Issue, Timeline};
use crate::uop::{Code, Rare};
use crate::{Cause, Fault, Memory};
use behaviour::{Behaviour, Change};
use ccgen_model::{Decoded, Decoder, InstructionId, Isa, Placed};
pub use loops::LoopEnds;
use pipeline::{Delays, Hazards};
use rustc_hash::FxHashMap;
use values::{FALSE, Value, Values, low_bits};

/// No block has more instructions.
pub const MOST_INSTRUCTIONS: usize = 128;
const MOST_IN_BUNDLE: usize = 64;
/// A block takes no further bundle once it has this many values.
const ENOUGH_VALUES: usize = 2000;

/// What is worked out once for a description.
pub struct Processor<'a> {
    pub isa: &'a Isa,
    decoder: Decoder,
    delays: Delays,
}

/// Which block to make.
pub struct Request<'a> {
    pub entry: Entry,
    pub one_bundle: bool,
    /// The addresses that no block runs through.
    pub breakpoints: &'a [u64],
    /// The slots that nothing reads after the block.
    pub dead: &'a [Slot],
}

/// An instruction at its address.
pub struct Fetched {
    pub pc: u64,
    pub decoded: Decoded,
    /// The code from its first byte on, of which a skip reads more than its own.
    ahead: smallvec::SmallVec<[u8; 16]>,
}

impl<'a> Processor<'a> {
    pub fn new(isa: &'a Isa) -> Self {
        Self { isa, decoder: Decoder::new(isa), delays: Delays::of(isa) }
    }

    pub fn address_mask(&self) -> u64 {
        low_bits(self.isa.address_width)
    }

    /// Whether programs must wait for results by themselves.
    pub fn is_exposed(&self) -> bool {
        self.delays.are_exposed()
    }

    pub fn fetch(&self, memory: &mut Memory, pc: u64) -> Result<Fetched, Fault> {
        let (memory, mut bytes) = (memory.code(), [0; 16]);
        let in_page = bytes.len().min((PAGE - pc % PAGE) as usize);
        memory.read(pc, &mut bytes[..in_page]).map_err(|cause| Fault { pc, cause })?;
        let rest = memory.read(pc.wrapping_add(in_page as u64), &mut bytes[in_page..]);
        let bytes = if rest.is_ok() { &bytes[..] } else { &bytes[..in_page] };
        let unknown = || {
            let longest = self.isa.instructions.iter().map(|known| known.bytes.into()).max();
            let shown = bytes.iter().copied().take(longest.unwrap_or(0)).collect();
            Fault { pc, cause: Cause::UnknownInstruction(shown) }
        };
        let decoded = self.decoder.decode(self.isa, bytes).ok_or_else(unknown)?;
        Ok(Fetched { pc, decoded, ahead: bytes.into() })
    }

    fn after(&self, fetched: &Fetched) -> u64 {
        let bytes = self.isa[fetched.decoded.instruction].bytes;
        fetched.pc.wrapping_add(bytes.into()) & low_bits(self.isa.address_width)
    }

    /// The instructions that issue together from `pc`.
    pub fn fetch_bundle(&self, memory: &mut Memory, pc: u64) -> Result<Vec<Fetched>, Fault> {
        let mut bundle = vec![self.fetch(memory, pc)?];
        while let Some(name) = &self.isa.pipeline.bundle_field
            && let Ok(next) = self.fetch(memory, self.after(&bundle[bundle.len() - 1]))
        {
            let mut fields =
                self.isa[next.decoded.instruction].fields.iter().zip(&next.decoded.fields);
            if !fields.any(|(field, &value)| field.name == *name && value != 0) {
                break;
            }
            if bundle.len() == MOST_IN_BUNDLE {
                let cause = Cause::Unsupported("a bundle of over 64 instructions");
                return Err(Fault { pc, cause });
            }
            bundle.push(next);
        }
        pipeline::check_slots(self.isa, &bundle)?;
        Ok(bundle)
    }

    pub fn translate(
        &self,
        memory: &mut Memory,
        (layout, loop_ends): (&mut Layout, &mut LoopEnds),
        request: &Request,
    ) -> Result<Block, Fault> {
        let mut pc = request.entry.pc;
        let mut translator = Translator::new(self, layout, loop_ends);
        translator.inherit_jumps(request.entry.jumps_due).map_err(|cause| Fault { pc, cause })?;
        let mut bundle = self.fetch_bundle(memory, pc)?;
        let (taken, target) = loop {
            translator.issue(&bundle)?;
            // The pipeline does not know what earlier instructions have computed. So the cycles do
            // not depend on where a block starts, and single steps count the same.
            if std::mem::take(&mut translator.foresees) {
                let mut unseen = LoopEnds::default();
                let mut alone = Translator::new(self, translator.layout, &mut unseen);
                alone.issue(&bundle)?;
                let issues =
                    [&mut alone.timeline, &mut translator.timeline].map(|it| it.issues.last_mut());
                if let [Some(alone), Some(issue)] = issues {
                    std::mem::swap(&mut issue.reads, &mut alone.reads);
                    std::mem::swap(&mut issue.writes, &mut alone.writes);
                }
            }
            pc = self.after(&bundle[bundle.len() - 1]);
            let jump = translator.jump_now();
            match translator.close_loops(jump, pc).map_err(|cause| Fault { pc, cause })? {
                (FALSE, _) => {}
                (Value::Const(_), Value::Const(target)) => {
                    translator.follow_jump();
                    pc = target;
                }
                jump => break jump,
            }
            let ends = request.one_bundle
                || translator.instructions.len() + MOST_IN_BUNDLE > MOST_INSTRUCTIONS
                || translator.values.nodes.len() > ENOUGH_VALUES
                || translator.always_fails
                || translator.cut_short > 0
                || request.breakpoints.contains(&pc)
                || translator.instructions.iter().any(|earlier| earlier.0 == pc)
                || memory.code().is_writable(pc);
            // A bundle that cannot be fetched faults only if it is reached, in a block of its own.
            match (!ends).then(|| self.fetch_bundle(memory, pc)) {
                Some(Ok(next)) => bundle = next,
                _ => break (FALSE, Value::Const(pc)),
            }
        };
        let exits = [Value::Const(pc), target];
        translator
            .finish(request, taken, exits)
            .map_err(|cause| Fault { pc: request.entry.pc, cause })
    }
}

/// A jump that has issued, and takes effect at the start of cycle `due`.
struct Jump {
    taken: Value,
    target: Value,
    due: u64,
}

struct Translator<'a> {
    isa: &'a Isa,
    layout: &'a mut Layout,
    loop_ends: &'a mut LoopEnds,
    values: Values,
    /// What each slot holds now, if it was read or written.
    current: FxHashMap<Slot, Value>,
    /// The node that computes the new content of each written slot.
    written: Vec<(Slot, Value)>,
    instructions: Vec<(u64, InstructionId)>,
    issue_cycles: Vec<u64>,
    timeline: Timeline,
    /// The bundle in hand, as the pipeline sees it.
    issuing: Issue,
    /// Whether it makes a choice by registers whose contents are known.
    foresees: bool,
    /// The place in the timeline of the latest bundle that may jump.
    last_jump: Option<usize>,
    /// The cycle in which the next bundle issues.
    cycle: u64,
    jumps: Vec<Jump>,
    hazards: Hazards,
    always_fails: bool,
    /// The most cycles by which a jump may shorten the last bundle.
    cut_short: u64,
}

impl<'a> Translator<'a> {
    fn new(processor: &Processor<'a>, layout: &'a mut Layout, loop_ends: &'a mut LoopEnds) -> Self {
        Self {
            isa: processor.isa,
            layout,
            loop_ends,
            values: Values::default(),
            current: FxHashMap::default(),
            written: Vec::new(),
            instructions: Vec::new(),
            issue_cycles: Vec::new(),
            timeline: Timeline::default(),
            issuing: Issue::default(),
            foresees: false,
            last_jump: None,
            cycle: 0,
            jumps: Vec::new(),
            hazards: Hazards::new(processor.delays),
            always_fails: false,
            cut_short: 0,
        }
    }

    fn inherit_jumps(&mut self, jumps_due: u64) -> Result<(), Cause> {
        for due in (0..64).filter(|due| jumps_due >> due & 1 == 1) {
            let taken = self.read_slot(State::JumpTaken(due), 1)?;
            let target = self.read_slot(State::JumpTarget(due), u64::MAX)?;
            self.jumps.push(Jump { taken, target, due: due.into() });
        }
        Ok(())
    }

    /// Every member of a bundle reads before any writes.
    fn issue(&mut self, bundle: &[Fetched]) -> Result<(), Fault> {
        let isa = self.isa;
        let first = self.instructions.len();
        let mut cycles = 1;
        let mut changes = Vec::new();
        let (timing, penalty) =
            (&isa[bundle[0].decoded.instruction].timing, isa.pipeline.branch_penalty);
        // The slots of a bundle are checked, and never waited for.
        let slot = timing.slot.filter(|_| isa.pipeline.bundle_field.is_none());
        self.issuing = Issue {
            address: bundle[0].pc,
            end: first + bundle.len(),
            slot: slot.map(|kind| (kind, timing.busy.unwrap_or(1))),
            cycles: 1,
            penalty: penalty.unwrap_or(0),
            ..Issue::default()
        };
        for fetched @ &Fetched { pc, ref decoded, .. } in bundle {
            let instruction = &isa[decoded.instruction];
            self.values.instruction = self.instructions.len() as u16;
            self.instructions.push((pc, decoded.instruction));
            self.issue_cycles.push(self.cycle);
            if let Some(count) = instruction.timing.cycles {
                let mut leaves = Placed { fields: &decoded.fields, pc };
                // Exposed latencies are counted as the compiler counts them, with registers as zero.
                let at_reset = instruction.graph.evaluate(count, &mut leaves) as u32;
                cycles = cycles.max(at_reset);
                if !instruction.has_varying_cycles() {
                    self.issuing.cycles = self.issuing.cycles.max(at_reset.into());
                }
            }
            let behaviour = Behaviour::new(self, fetched);
            changes.push(behaviour.changes().map_err(|cause| Fault { pc, cause })?);
        }
        for (place, (fetched, changes)) in bundle.iter().zip(changes).enumerate() {
            self.values.instruction = (first + place) as u16;
            let committed = self.commit(fetched.decoded.instruction, changes, cycles.into());
            committed.map_err(|cause| Fault { pc: fetched.pc, cause })?;
        }
        self.cycle += u64::from(cycles);
        self.timeline.issues.push(std::mem::take(&mut self.issuing));
        Ok(())
    }

    /// The bundle that pays for a jump that takes effect now. One that issued in an earlier block
    /// is out of sight, so the last of its delay stands in for it.
    fn jumper(&self) -> usize {
        self.last_jump.unwrap_or(self.timeline.issues.len() - 1)
    }

    /// Notes that the block goes on at the target of a jump.
    fn follow_jump(&mut self) {
        let (jump, last) = (self.jumper(), self.timeline.issues.len() - 1);
        self.timeline.issues[last].jump = Some(jump);
    }

    fn commit(
        &mut self,
        instruction: InstructionId,
        changes: Vec<(Value, Change)>,
        cycles: u64,
    ) -> Result<(), Cause> {
        let instruction = &self.isa[instruction];
        let (mut taken, mut destination) = (FALSE, FALSE);
        self.note_loop_ends(&changes);
        self.check_writes(&changes, instruction.timing.result_delay);
        for (guard, change) in changes {
            match change {
                Change::Register { register, low, width, value } => {
                    self.write_register(guard, register, (low, width), value)?;
                }
                Change::Memory { address, bytes, value } => {
                    self.store(guard, address, bytes, value, instruction);
                }
                Change::Jump(target) if taken == FALSE => (taken, destination) = (guard, target),
                Change::Jump(target) => {
                    destination = self.values.select(guard, target, destination);
                    taken = self.values.op(Code::Or, taken, guard, 1);
                }
            }
        }
        if taken == FALSE {
            return Ok(());
        }
        self.issuing.penalty = self.isa.pipeline.penalty(&instruction.timing);
        self.last_jump = Some(self.timeline.issues.len());
        for earlier in 0..self.jumps.len() {
            let both = self.values.both(self.jumps[earlier].taken, taken);
            self.fail_if(both, || Cause::JumpsOverlap);
        }
        let wait = match instruction.timing.branch_delay {
            0 => cycles,
            delay @ ..63 => u64::from(delay) + 1,
            _ => return Err(Cause::Unsupported("a jump with over 62 delay cycles")),
        };
        let target = self.values.masked(destination, low_bits(self.isa.address_width));
        self.jumps.push(Jump { taken, target, due: self.cycle + wait });
        Ok(())
    }

    fn fail_if(&mut self, condition: Value, cause: impl FnOnce() -> Cause) {
        if condition != FALSE {
            self.always_fails |= matches!(condition, Value::Const(_));
            self.values.effect(Rare::Fail(cause()), &[condition], true);
        }
    }

    /// Whether a jump takes effect before the next bundle, and where it goes.
    fn jump_now(&mut self) -> (Value, Value) {
        let (mut any, mut destination) = (FALSE, FALSE);
        let now = self.cycle;
        for Jump { taken, target, due } in self.jumps.extract_if(.., |jump| jump.due <= now) {
            if due < now {
                self.cut_short = self.cut_short.max(now - due);
                self.values.effect(Rare::CutShort(now - due), &[taken], true);
            }
            destination = match any {
                FALSE => target,
                _ => self.values.select(taken, target, destination),
            };
            any = self.values.op(Code::Or, any, taken, 1);
        }
        (any, destination)
    }

    fn finish(
        mut self,
        request: &Request,
        taken: Value,
        exits: [Value; 2],
    ) -> Result<Block, Cause> {
        let mut jumps_due = 0;
        for Jump { mut taken, mut target, due } in std::mem::take(&mut self.jumps) {
            let left = (due - self.cycle) as u8;
            if jumps_due >> left & 1 == 1 {
                let other = self.read_slot(State::JumpTarget(left), u64::MAX)?;
                target = self.values.select(taken, target, other);
                let other = self.read_slot(State::JumpTaken(left), 1)?;
                taken = self.values.op(Code::Or, taken, other, 1);
            }
            jumps_due |= 1 << left;
            self.write_slot(State::JumpTaken(left), taken)?;
            self.write_slot(State::JumpTarget(left), target)?;
        }
        self.keep_promises_after(self.cycle - self.cut_short);
        self.timeline.last_jump = self.jumper();
        self.timeline.varies |= self.cut_short > 0;
        let ending = allocate::Ending { taken, exits, written: self.written, dead: request.dead };
        let mut block = allocate::allocate(self.values, ending, low_bits(self.isa.address_width))?;
        block.cycles = self.cycle;
        block.instructions = self.instructions.into();
        block.details.issue_cycles = self.issue_cycles;
        block.details.timeline = self.timeline;
        block.details.entry = request.entry;
        block.details.jumps_due = jumps_due;
        Ok(block)
    }
}
