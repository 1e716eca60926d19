//! The code that makes a frame and takes it down.

use super::Framer;
use super::layout::Save;
use super::lists::Lists;
use super::writer::{Binding, Stop, Writer};
use crate::Reason;
use crate::mir::{
    Block, BlockKind, Flow, Inst, Label, NO_LOCATION, Operand, Place, RegSet, Role, Span,
    stack_place,
};
use ccgen_ir::{LimitBase, LimitStep, Location, StackLimit};
use ccgen_tables::{BankId, Job, Link, RegisterList};
use cranelift_codegen::ir::TrapCode;

fn unreachable_link() -> Reason {
    Reason::Unsupported("nothing copies the return address to or from a register".into())
}

impl Writer<'_> {
    /// Saves a register, which may be a link outside the banks.
    fn save(&mut self, Save { register, distance }: Save) -> Result<(), Stop> {
        let machine = self.machine;
        if machine.convention.link != Link::Special(register) {
            return self.store(register, distance);
        }
        let read = machine.glue.read_link.as_ref().ok_or_else(unreachable_link)?;
        let holder = self.temporary(machine.result_class(read))?;
        self.sequence(read, Binding { result: Some(holder), ..Binding::default() })?;
        self.store(holder, distance)
    }

    fn restore(&mut self, Save { register, distance }: Save) -> Result<(), Stop> {
        let machine = self.machine;
        if machine.convention.link != Link::Special(register) {
            return self.load(register, distance);
        }
        let write = machine.glue.write_link.as_ref().ok_or_else(unreachable_link)?;
        let holder = self.temporary(machine.operand_class(write))?;
        self.load(holder, distance)?;
        self.sequence(write, Binding { operands: &[holder], ..Binding::default() })
    }

    /// Pushes or pops `saves`, after which the stack pointer is at `depth`.
    pub(super) fn move_list(
        &mut self,
        list: &RegisterList,
        saves: &[Save],
        role: Role,
        depth: i64,
    ) {
        let (start, instruction) = (self.insts.len(), list.instruction);
        self.push(Inst {
            instruction,
            word: self.machine.isa[instruction].word(&list.fields),
            ..Inst::default()
        });
        saves
            .iter()
            .for_each(|save| self.note(start, role, stack_place(save.distance), save.register));
        self.depth = depth;
    }

    /// Branches to `trap` unless `bytes` are left between the stack pointer and its limit.
    fn guard(&mut self, limit: &StackLimit, bytes: i64, trap: Label) -> Result<(), Stop> {
        let (machine, registers) = (self.machine, &self.subtarget.registers);
        let general = registers.all.in_bank(BankId::GENERAL);
        let value = self.temporary_in(general)?;
        self.holding(value, |this| {
            match limit.base {
                LimitBase::Parameter(Location::Register(register)) => {
                    this.transfer(register, value)?
                }
                LimitBase::Parameter(Location::Stack(offset)) => this.load(value, offset.into())?,
                LimitBase::Symbol(index) => this.address(Place::Symbol(index), value)?,
            }
            for &step in &limit.steps {
                match step {
                    LimitStep::Add(k) => this.add(value, value, k)?,
                    LimitStep::Load(offset) => {
                        let base = match machine.address_bank {
                            BankId::GENERAL => value,
                            bank => this.temporary_in(registers.all.in_bank(bank))?,
                        };
                        this.transfer(value, base)?;
                        this.access(Job::Load, machine.word, value, base, offset)?;
                    }
                }
            }
            // Comparing twice keeps both a limit above the pointer and a huge frame from wrapping.
            let room = this.temporary_in(general)?;
            this.holding(room, |this| {
                this.transfer(machine.convention.stack_pointer, room)?;
                this.branch_below(room, value, trap)?;
                this.combine(Job::Subtract, room, room, value)?;
                this.constant(value, bytes)?;
                this.branch_below(room, value, trap)
            })
        })
    }
}

impl Framer<'_> {
    fn set_state(&mut self, saves: usize) {
        self.writer.frame = self.state(self.writer.depth, saves);
    }

    /// Moves the stack pointer, while so many of the highest saves are in their slots.
    fn move_to(
        &mut self,
        depth: i64,
        saves: usize,
        known: RegSet,
        busy: RegSet,
    ) -> Result<(), Stop> {
        if depth != self.writer.depth {
            self.write(known, busy, &mut |it| it.move_stack_pointer(depth))?;
            self.set_state(saves);
        }
        Ok(())
    }

    pub(super) fn prologue(&mut self) -> Result<(), Stop> {
        let registers = &self.writer.subtarget.registers;
        let (count, singles) = (self.layout.saves.len(), self.layout.single_saves().len());
        let limit = self.function.frame.stack_limit.take().filter(|_| self.layout.is_guarded);
        let busy = match limit {
            Some(StackLimit {
                base: LimitBase::Parameter(Location::Register(register)), ..
            }) => registers.set([register]),
            _ => RegSet::EMPTY,
        };
        // On entry, nothing is live but what arrives.
        let is_entry = (self.block, self.position) == (0, 0);
        let arrivals = self.registers_of(self.function.blocks[0].arrivals)[1];
        let known = if is_entry { registers.all - arrivals } else { RegSet::EMPTY };

        if let Some(Lists { push, .. }) = self.layout.lists {
            self.move_to(self.layout.top, 0, known, busy)?;
            let depth = self.layout.top + i64::from(push.bytes);
            self.writer.move_list(push, &self.layout.saves[singles..], Role::MoveOut, depth);
            self.set_state(count - singles);
            self.stashed = registers.set(push.registers.iter().copied());
        }
        let pushes_singly = self.layout.pushes_singly;
        let depth = if pushes_singly { self.layout.top } else { self.layout.save_depth };
        self.move_to(depth, count - singles, known, busy)?;
        for at in (0..singles).rev().filter(|_| pushes_singly) {
            self.writer.push_register(self.layout.saves[at].register)?;
            self.set_state(count - at);
        }
        for at in (0..singles).filter(|_| !pushes_singly) {
            let save = self.layout.saves[at];
            let busy = busy | registers.set([save.register]);
            self.write_parking(known, busy, &mut |it| it.save(save))?;
            self.stashed |= registers.set([save.register]);
        }
        self.stashed = RegSet::EMPTY;
        self.set_state(count);
        self.is_framed = true;
        if self.layout.has_base {
            self.writer.set_frame_base()?;
        }

        if let Some(pointer) = self.function.frame.pointer {
            let record = self.layout.slot_of(pointer).unwrap_or_default();
            self.write_parking(known, busy, &mut |it| it.stack_address(pointer, record))?;
        }
        if let Some(limit) = limit {
            let (trap, bytes) = (self.function.new_label(), self.layout.depth - self.writer.depth);
            self.write(known, busy, &mut |it| it.guard(&limit, bytes, trap))?;
            self.add_overflow_stub(trap)?;
        }
        self.probe_stack(known)?;
        self.move_to(self.layout.depth, count, known, RegSet::EMPTY)
    }

    /// Adds the block that reports an overflow of the stack from the present state.
    fn add_overflow_stub(&mut self, label: Label) -> Result<(), Stop> {
        let before = std::mem::take(&mut self.writer.insts);
        self.trap(TrapCode::STACK_OVERFLOW.as_raw())?;
        let insts = std::mem::replace(&mut self.writer.insts, before);
        let (kind, frame, location) = (BlockKind::TrapStub, self.writer.frame, NO_LOCATION);
        self.function.blocks.push(Block {
            label,
            insts,
            kind,
            cold: true,
            frame,
            location,
            ..Block::default()
        });
        Ok(())
    }

    /// Restores the lowest `count` of the saves one by one. Only the `live` registers hold anything.
    fn restore_singly(&mut self, count: usize, live: RegSet) -> Result<(), Stop> {
        let registers = &self.writer.subtarget.registers;
        self.move_to(self.layout.save_depth, self.layout.saves.len(), registers.all, live)?;
        (self.is_framed, self.stashed) = (false, self.saved);
        if self.layout.pushes_singly {
            self.writer.base_depth = None;
            for at in 0..count {
                self.writer.pop_register(self.layout.saves[at].register)?;
                self.set_state(count - at - 1);
            }
            return Ok(());
        }
        // What no load can name goes first, while the other saved registers can still carry it.
        let is_carried = |save: &Save| {
            registers.preg(save.register).is_none_or(|it| registers.copy_only.contains(it))
        };
        for carried in [true, false] {
            for at in 0..count {
                let save = self.layout.saves[at];
                if is_carried(&save) == carried {
                    let own = registers.set([save.register]);
                    self.write_parking(registers.all, live | own, &mut |it| it.restore(save))?;
                    self.stashed = self.stashed - own;
                }
            }
        }
        Ok(())
    }

    /// Restores the registers, the last of them by `pop`.
    fn restore_by(&mut self, pop: &RegisterList, live: RegSet) -> Result<(), Stop> {
        let (all, singles) =
            (self.writer.subtarget.registers.all, self.layout.single_saves().len());
        self.restore_singly(singles, live)?;
        self.move_to(self.layout.top + i64::from(pop.bytes), pop.registers.len(), all, live)?;
        self.writer.move_list(pop, &self.layout.saves[singles..], Role::MoveIn, self.layout.top);
        Ok(())
    }

    /// Takes the frame down with a pop that returns. `results` are the operands of the return.
    pub(super) fn pop_and_return(&mut self, pop: &RegisterList, results: Span) -> Result<(), Stop> {
        self.restore_by(pop, self.registers_of(results)[0])?;
        self.stashed = RegSet::EMPTY;
        let (writer, mut operands) = (&mut self.writer, results);
        if let Some(notes) = &mut writer.notes {
            // For the checker the link is restored too, as that is where the pop goes.
            let start = notes.first + notes.operands.len();
            notes.operands.extend(&self.function.operands[results.range()]);
            let popped = &self.layout.saves[self.layout.saves.len() - pop.registers.len()..];
            notes.operands.extend(popped.iter().filter_map(|save| {
                let preg = writer.subtarget.registers.preg(save.register)?;
                Some(Operand::allocated(Role::MoveIn, stack_place(save.distance), preg))
            }));
            operands = Span::new(start, notes.first + notes.operands.len());
        }
        writer
            .insts
            .last_mut()
            .into_iter()
            .for_each(|it| (it.flow, it.operands) = (Flow::Leave, operands));
        self.set_state(0);
        Ok(())
    }

    /// Restores the registers, and leaves the stack pointer at `final_depth` if that is given. Only
    /// the `live` registers hold anything.
    pub(super) fn epilogue(&mut self, live: RegSet, final_depth: Option<i64>) -> Result<(), Stop> {
        if self.is_framed && !self.layout.saves.is_empty() {
            match self.layout.lists.and_then(|it| it.pop) {
                Some(pop) => {
                    self.restore_by(pop, live)?;
                    self.set_state(0);
                }
                None => self.restore_singly(self.layout.saves.len(), live)?,
            }
        }
        (self.is_framed, self.stashed) = (false, RegSet::EMPTY);
        let all = self.writer.subtarget.registers.all;
        self.move_to(final_depth.unwrap_or(self.writer.depth), 0, all, live)?;
        self.set_state(0);
        Ok(())
    }
}
