//! Stack frames. From the caller's stack pointer downwards, a frame holds: the return address if
//! the call pushed it, room for the arguments of tail calls, the saved registers, the spill slots,
//! the stack slots and the outgoing arguments.

use crate::allocate::Assignment;
use crate::backend::Tables;
use crate::glue::{operand_class, result_class};
use crate::snippets::Job;
use crate::vcode::{Kind, Reg, Slot, VCode, span};
use crate::writer::{Applied, Stop, Writer};
use crate::{FrameState, OptLevel, Reason};
use ccgen_ir::{Convention, Function, Op};
use ccgen_model::Register;
use ccgen_tables::{Input, Link};
use regalloc2::{Edit, OperandKind, Output, PRegSet, SpillSlot};

/// The largest frame, in bytes.
const MOST_BYTES: i64 = 1 << 30;

/// The bytes of arguments that the function takes off the stack.
pub(crate) fn popped(function: &Function) -> i64 {
    if function.convention == Convention::Tail { function.incoming_bytes.into() } else { 0 }
}

/// A function after register allocation.
#[derive(Clone, Copy)]
pub(crate) struct Allocated<'a> {
    pub function: &'a Function,
    pub code: &'a VCode,
    pub output: &'a Output,
    pub assignment: &'a Assignment,
    /// The registers set aside for frame code and far jumps.
    pub scratch: PRegSet,
    /// The frame pointer and the pinned register, if they are in use.
    pub reserved: PRegSet,
    pub frame_pointer: Option<Register>,
}

pub(crate) struct Frame {
    /// How far the stack pointer is below the caller's: on entry, and in the body.
    pub entry_depth: i64,
    pub depth: i64,
    /// The depth at which registers are saved, which is smaller if the body's is out of reach.
    save_depth: i64,
    /// The saved registers, each with its slot's distance from the caller's stack pointer.
    saves: Vec<(Register, i64)>,
    frame_pointer: Option<Register>,
    spills: i64,
    word: i64,
    /// The registers that the function may not change without saving them.
    pub preserved: PRegSet,
    pub states: Vec<FrameState>,
}

impl Frame {
    pub fn new(writer: &Writer<'_>, allocated: Allocated<'_>) -> Result<Self, Reason> {
        let Allocated { function, code, output, frame_pointer, .. } = allocated;
        let (machine, registers) = (writer.machine, &writer.tables.registers);
        let convention = &machine.convention;
        let preserved = match function.convention {
            Convention::PreserveAll => registers.all & registers.restored_by_return.invert(),
            _ => registers.preserved,
        } | registers.link;

        let (mut written, mut calls, mut reads_link, mut growth) =
            (allocated.scratch, false, false, 0);
        for (position, unit) in code.units.iter().enumerate() {
            let allocations = output.inst_allocs(regalloc2::Inst::new(position));
            for (operand, allocation) in code.operands[span(&unit.operands)].iter().zip(allocations)
            {
                if operand.kind() == OperandKind::Def && !matches!(unit.kind, Kind::Enter) {
                    allocation.as_reg().into_iter().for_each(|preg| written.add(preg));
                }
            }
            match unit.kind {
                Kind::Call(call) | Kind::TryCall(call) => {
                    calls = true;
                    written.union_from(code.clobbers[call as usize]);
                }
                Kind::TailCall(call) => {
                    let bytes = i64::from(function.calls[call as usize].stack_bytes);
                    growth = growth.max(bytes - popped(function));
                }
                Kind::ReturnAddress => reads_link = true,
                _ => {}
            }
        }
        for (_, Edit::Move { to, .. }) in &output.edits {
            to.as_reg().into_iter().for_each(|preg| written.add(preg));
        }

        // Nothing is given back by a function that never returns.
        let returns =
            code.units.iter().any(|unit| matches!(unit.kind, Kind::Return | Kind::TailCall(_)));
        let saves_nothing = !returns
            && !reads_link
            && frame_pointer.is_none()
            && allocated.scratch == PRegSet::empty()
            && writer.options.opt_level == OptLevel::Size;
        if saves_nothing {
            written = PRegSet::empty();
        }
        let others = written & preserved & registers.link.invert();
        let mut saved: Vec<_> = others.into_iter().map(|preg| registers.register(preg)).collect();
        saved.sort_unstable();
        saved.extend(frame_pointer);
        let mut entry_depth = 0;
        match convention.link {
            Link::Stack(bytes) => entry_depth = bytes.into(),
            Link::Register(link) | Link::Special(link) => {
                let lost = calls && !saves_nothing && !convention.saved_by_call.contains(&link);
                let reused = written & registers.link != PRegSet::empty();
                if lost || reused || reads_link || frame_pointer.is_some() {
                    saved.push(link);
                }
            }
        }

        let word = i64::from(machine.word.bits() / 8);
        let round = |bytes: i64, unit: i64| (bytes + unit - 1) / unit * unit;
        let align = |bytes| round(bytes, i64::from(convention.stack_alignment).max(word));
        let bottom = round(entry_depth + growth, word) + saved.len() as i64 * word;
        let spills = round(function.frame_bytes.into(), word);
        let mut needed = bottom + output.num_spillslots as i64 * word + spills;
        // A check of the stack must also bound whatever else the machine's calls use up.
        let checks_stack = || function.nodes.iter().any(|node| node.op == Op::StackPointer);
        if calls && machine.isa.platform.call_depth.is_some() && checks_stack() {
            needed = needed.max(ccgen_model::STACK_BYTES_PER_CALL.into());
        }
        let depth = if needed == entry_depth && !calls { needed } else { align(needed) };
        if depth > MOST_BYTES {
            return Err(Reason::TooLarge(format!("its frame is over {MOST_BYTES} bytes")));
        }
        let saves: Vec<_> = (0..).zip(saved).map(|(n, saved)| (saved, n * word - bottom)).collect();
        let in_reach = |&(register, slot): &(Register, i64)| {
            registers.bank(register).is_err()
                || writer.is_direct(Job::Store(writer.width(register)), register, depth + slot)
        };
        let moves_directly = |distance: i64| {
            [distance, -distance]
                .into_iter()
                .all(|it| writer.is_direct(Job::Offset, convention.stack_pointer, it))
        };
        // A first, short step gains nothing if it too needs a register.
        let near = [saves.first(), saves.last()].into_iter().flatten().all(in_reach)
            && (moves_directly(depth - entry_depth)
                || registers.spare != PRegSet::empty()
                    && !moves_directly(align(bottom) - entry_depth));
        Ok(Self {
            entry_depth,
            depth,
            save_depth: if saves.is_empty() || near { depth } else { align(bottom) },
            saves,
            frame_pointer,
            spills,
            word,
            preserved,
            states: vec![FrameState { depth: entry_depth as i32, saved: Vec::new() }],
        })
    }

    pub fn is_empty(&self) -> bool {
        self.depth == self.entry_depth
    }

    pub fn spill(&self, slot: SpillSlot) -> i64 {
        self.spills + slot.index() as i64 * self.word
    }

    pub fn offset(&self, slot: Slot) -> i64 {
        match slot {
            Slot::Outgoing(offset) => offset.into(),
            Slot::Incoming(offset) => self.depth + offset,
        }
    }

    /// Where the return address is kept, in a function that asks for it.
    pub fn return_address(&self) -> i64 {
        match self.entry_depth {
            0 => self.depth + self.saves.last().map_or(0, |link| link.1),
            pushed => self.depth - pushed,
        }
    }

    /// How far the frame pointer is above the stack pointer.
    pub fn frame_offset(&self) -> Option<i64> {
        let saved = self.saves.iter().find(|saved| Some(saved.0) == self.frame_pointer);
        saved.map(|saved| self.depth + saved.1)
    }

    pub fn state(&mut self, depth: i64, has_saved: bool) -> u16 {
        let saves = self.saves.iter().filter(|_| has_saved);
        let saved = saves.map(|&(register, slot)| (register, slot as i32)).collect();
        let state = FrameState { depth: depth as i32, saved };
        self.states.iter().position(|known| *known == state).unwrap_or_else(|| {
            self.states.push(state);
            self.states.len() - 1
        }) as u16
    }

    /// The registers that may serve as temporaries between their saving and their restoring.
    fn borrowable(&self, tables: &Tables) -> PRegSet {
        let saved = self.saves.iter().map(|saved| &saved.0);
        tables.registers.set(saved.filter(|&&saved| Some(saved) != self.frame_pointer))
    }

    /// Makes the frame. The `live` registers hold values.
    pub fn prologue(&mut self, writer: &mut Writer<'_>, live: PRegSet) -> Result<(), Stop> {
        let (machine, tables) = (writer.machine, writer.tables);
        writer.move_stack_pointer(self.entry_depth - self.save_depth)?;
        writer.frame = self.state(self.save_depth, false);
        let free = writer.free | self.borrowable(tables) & live.invert();
        for &(register, slot) in &self.saves {
            let offset = self.save_depth + slot;
            if machine.convention.link != Link::Special(register) {
                writer.snippet(Job::Store(writer.width(register)), register, offset)?;
                continue;
            }
            let read = machine.glue.read_link.as_ref().ok_or_else(unreachable_link)?;
            writer.with_free(free, |writer| {
                let holder = writer.temporary(result_class(machine, read))?;
                writer.sequence(read, Applied { result: Some(holder), ..Applied::default() })?;
                writer.snippet(Job::Store(machine.word), holder, offset)
            })?;
        }
        writer.frame = self.state(self.save_depth, true);
        writer.with_free(free, |writer| {
            if let (Some(pointer), Some(offset)) = (self.frame_pointer, self.frame_offset()) {
                writer.snippet(Job::Offset, pointer, offset - self.depth + self.save_depth)?;
            }
            writer.move_stack_pointer(self.save_depth - self.depth)
        })?;
        writer.frame = self.state(self.depth, true);
        Ok(())
    }

    /// Restores the registers, and leaves the stack pointer at `final_depth` if that is given.
    pub fn epilogue(
        &mut self,
        writer: &mut Writer<'_>,
        final_depth: Option<i64>,
    ) -> Result<(), Stop> {
        let machine = writer.machine;
        let free = writer.free | self.borrowable(writer.tables);
        writer.with_free(free, |writer| writer.move_stack_pointer(self.depth - self.save_depth))?;
        writer.frame = self.state(self.save_depth, true);
        let is_special =
            |saved: &&(Register, i64)| machine.convention.link == Link::Special(saved.0);
        if let Some(&(_, slot)) = self.saves.iter().find(is_special) {
            let write = machine.glue.write_link.as_ref().ok_or_else(unreachable_link)?;
            writer.with_free(free, |writer| {
                let holder = writer.temporary(operand_class(machine, write))?;
                writer.snippet(Job::Load(machine.word), holder, self.save_depth + slot)?;
                writer.sequence(write, Applied { operand: Some(holder), ..Applied::default() })
            })?;
        }
        for &(register, slot) in self.saves.iter().filter(|saved| !is_special(saved)) {
            writer.snippet(Job::Load(writer.width(register)), register, self.save_depth + slot)?;
        }
        let final_depth = final_depth.unwrap_or(self.save_depth);
        writer.move_stack_pointer(self.save_depth - final_depth)?;
        writer.frame = self.state(final_depth, false);
        Ok(())
    }

    /// Whether a block's own code depends on the frame.
    pub fn is_needed_in(&self, tables: &Tables, allocated: Allocated<'_>, block: usize) -> bool {
        let Allocated { code, output, assignment, .. } = allocated;
        let touches = |allocation: &regalloc2::Allocation| {
            allocation.as_reg().is_none_or(|preg| self.preserved.contains(preg))
        };
        let stack_pointer = u64::from(Reg::Fixed(tables.machine.convention.stack_pointer));
        let reads_stack_pointer = |step: &crate::vcode::Step| {
            let mut inputs = tables.machine.forms[step.form.index()].inputs.iter().zip(&step.args);
            inputs.any(|(input, &arg)| matches!(input, Input::Register(_)) && arg == stack_pointer)
        };
        let is_framed = |unit: usize| match &code.units[unit].kind {
            Kind::Steps(steps, _) | Kind::Branch(steps, _) => {
                code.steps[span(steps)].iter().any(reads_stack_pointer)
            }
            Kind::Call(_) | Kind::TryCall(_) | Kind::Load(..) | Kind::Store(..) => true,
            kind => matches!(kind, Kind::ReturnAddress | Kind::Incoming),
        };
        let remade_by = |place: &regalloc2::Allocation| assignment.remade_by(place.as_stack()?);
        output.block_insts_and_edits(code, regalloc2::Block::new(block)).any(|item| match item {
            regalloc2::InstOrEdit::Edit(Edit::Move { from, to }) => {
                match (remade_by(from), remade_by(to)) {
                    (Some(unit), _) => touches(to) || is_framed(unit),
                    (_, Some(_)) => false,
                    _ => touches(from) || touches(to),
                }
            }
            regalloc2::InstOrEdit::Inst(inst) => {
                !assignment.is_idle(inst.index())
                    && (output.inst_allocs(inst).iter().any(touches) || is_framed(inst.index()))
            }
        })
    }
}

fn unreachable_link() -> Reason {
    Reason::Unsupported("nothing copies the return address to or from a register".into())
}

impl Writer<'_> {
    /// The type that fills a register.
    pub fn width(&self, register: Register) -> ccgen_ir::Ty {
        let bank = self.tables.registers.bank(register).unwrap_or_default();
        self.machine.banks[bank.index()].ty
    }
}
