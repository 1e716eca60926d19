//! From allocated units to instructions, with the frame's code around them.

use crate::arrange::Piece;
use crate::backend::Tables;
use crate::code::{Flow, Label, Place};
use crate::copies::Copies;
use crate::frame::{Allocated, Frame, popped};
use crate::glue::Reach;
use crate::registers::{holds, members};
use crate::snippets::Job;
use crate::vcode::{Kind, Reg, Step, Unit, span};
use crate::writer::{Applied, Arg, Stop, Writer};
use crate::{FrameState, Options, Reason, Symbol, SymbolName, TRAP_SYMBOL, Traps};
use ccgen_ir::{Callee, Convention, Handler, Ty};
use ccgen_model::Register;
use ccgen_tables::{BankId, Input, Link};
use regalloc2::{Allocation, Edit, Function as _, InstOrEdit, OperandKind, PRegSet, ProgPoint};
use smallvec::SmallVec;
use std::num::NonZeroU8;

/// The most places in one function at which the frame is made.
const MOST_PROLOGUES: usize = 3;

/// A call that returns to a label.
pub(crate) struct Site {
    pub returns_to: Label,
    pub handlers: Vec<SiteHandler>,
}

pub(crate) enum SiteHandler {
    Catch(Option<u32>, Label),
    Context(u32),
}

/// What the encoder needs beside the instructions.
pub(crate) struct Records {
    pub symbols: Vec<Symbol>,
    pub sites: Vec<Site>,
    pub states: Vec<FrameState>,
    pub frame_size: u32,
    pub frame_offset: Option<u32>,
}

pub(crate) struct Expanded {
    pub pieces: Vec<Piece>,
    pub labels: u32,
    pub records: Records,
}

struct Expander<'a> {
    writer: Writer<'a>,
    allocated: Allocated<'a>,
    frame: Frame,
    /// Whether the frame exists at this point.
    is_framed: bool,
    current: Piece,
    pieces: Vec<Piece>,
    labels: u32,
    symbols: Vec<Symbol>,
    sites: Vec<Site>,
}

pub(crate) fn expand(
    tables: &Tables,
    options: &Options,
    allocated: Allocated<'_>,
) -> Result<Expanded, Stop> {
    let code = allocated.code;
    let writer = Writer::new(tables, options, allocated.scratch);
    let mut this = Expander {
        frame: Frame::new(&writer, allocated)?,
        writer,
        allocated,
        is_framed: false,
        current: Piece::default(),
        pieces: Vec::with_capacity(code.blocks.len() + code.clobbers.len() + 2 * code.traps.len()),
        labels: code.labels,
        symbols: allocated.function.symbols.clone(),
        sites: Vec::new(),
    };
    let framed = this.framed_blocks();
    for block in 0..code.blocks.len() {
        this.block(block, &framed)?;
    }
    let state = this.frame.state(this.frame.depth, true);
    for &(label, trap, location) in &code.traps {
        this.current = Piece { label, cold: true, ..Piece::default() };
        (this.writer.location, this.writer.frame) = (location, state);
        this.trap(trap)?;
        this.finish(None);
    }
    let records = Records {
        symbols: this.symbols,
        sites: this.sites,
        frame_size: this.frame.depth as u32,
        frame_offset: this.frame.frame_offset().map(|offset| offset as u32),
        states: this.frame.states,
    };
    Ok(Expanded { pieces: this.pieces, labels: this.labels, records })
}

impl Expander<'_> {
    /// The blocks in which the frame exists: all, unless some way out can do without it.
    fn framed_blocks(&mut self) -> Vec<bool> {
        let Allocated { code, scratch, frame_pointer, .. } = self.allocated;
        let (tables, blocks) = (self.writer.tables, &code.blocks);
        let everywhere = vec![true; blocks.len()];
        let is_needed = |&block: &usize| self.frame.is_needed_in(tables, self.allocated, block);
        let is_plain = frame_pointer.is_none() && scratch == PRegSet::empty();
        if self.frame.is_empty() || !is_plain || is_needed(&0) {
            return everywhere;
        }
        let mut framed = vec![false; blocks.len()];
        let mut pending = Vec::new();
        for start in 0..blocks.len() {
            pending.extend(Some(start).filter(|start| !framed[*start] && is_needed(start)));
            while let Some(block) = pending.pop() {
                if !std::mem::replace(&mut framed[block], true) {
                    pending.extend(blocks[block].successors.iter().map(|next| next.index()));
                }
            }
        }
        let bare = || blocks.iter().zip(&framed).filter(|block| !block.1).map(|block| block.0);
        let prologues = bare().flat_map(|b| &b.successors).filter(|b| framed[b.index()]).count();
        let most =
            if self.writer.options.opt_level == crate::OptLevel::Size { 1 } else { MOST_PROLOGUES };
        let mut trial = Writer::new(tables, self.writer.options, PRegSet::empty());
        let pays = bare().any(|block| block.successors.is_empty())
            && prologues <= most
            && self.frame.prologue(&mut trial, tables.registers.all).is_ok();
        if pays { framed } else { everywhere }
    }

    fn block(&mut self, index: usize, framed: &[bool]) -> Result<(), Stop> {
        let Allocated { code, output, assignment, .. } = self.allocated;
        let block = &code.blocks[index];
        self.current =
            Piece { label: block.label, cold: block.cold, edge: block.edge, ..Piece::default() };
        self.writer.insts.reserve(block.units.len() + 2);
        self.is_framed = framed[index];
        self.writer.frame = 0;
        match block.predecessors[..] {
            _ if !self.is_framed => {}
            [] => {
                let live = self.live(0);
                let free = self.dead(live) | self.allocated.scratch & self.frame.preserved.invert();
                self.writer.with_free(free, |writer| self.frame.prologue(writer, live))?;
            }
            [only] if !framed[only.index()] => self.late_prologue()?,
            _ => self.writer.frame = self.frame.state(self.frame.depth, true),
        }
        let label = |n: usize| code.blocks[block.successors[n].index()].label;
        let (mut next, mut copies) = (None, Copies::default());
        for item in output.block_insts_and_edits(code, regalloc2::Block::new(index)) {
            let inst = match item {
                InstOrEdit::Inst(inst) if assignment.is_idle(inst.index()) => {
                    continue;
                }
                InstOrEdit::Inst(inst) => inst,
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    let remade = to.as_stack().and_then(|slot| assignment.remade_by(slot));
                    if remade.is_none() && copies.note(from, to) {
                        self.transfer(from, to)?;
                    }
                    continue;
                }
            };
            let unit = &code.units[inst.index()];
            self.writer.location = unit.location;
            self.unit(unit, inst.index())?;
            if !copies.is_empty() {
                copies.clobber(code.inst_clobbers(inst));
                let operands = code.inst_operands(inst).iter().zip(output.inst_allocs(inst));
                operands
                    .filter(|it| it.0.kind() == OperandKind::Def)
                    .for_each(|it| copies.overwrite(*it.1));
            }
            match unit.kind {
                Kind::Jump => {
                    let target = block.successors[0].index();
                    if framed[target]
                        && !self.is_framed
                        && code.blocks[target].predecessors.len() > 1
                    {
                        self.late_prologue()?;
                    }
                    next = Some(label(0));
                }
                Kind::Return if self.allocated.function.is_guard => next = Some(crate::guard::BODY),
                Kind::TryCall(_) => next = Some(label(0)),
                Kind::Branch(..) => next = Some(label(1)),
                _ => {}
            }
        }
        self.finish(next);
        Ok(())
    }

    fn late_prologue(&mut self) -> Result<(), Stop> {
        let all = self.writer.tables.registers.all;
        self.frame.prologue(&mut self.writer, all)
    }

    fn finish(&mut self, next: Option<Label>) {
        let insts = std::mem::take(&mut self.writer.insts);
        let (frame, location) = (self.writer.frame, self.writer.location);
        self.pieces.push(Piece { insts, next, frame, location, ..self.current.clone() });
    }

    /// The registers of a unit's operands.
    fn live(&self, unit: usize) -> PRegSet {
        let allocations = self.allocated.output.inst_allocs(regalloc2::Inst::new(unit));
        allocations.iter().filter_map(|allocation| allocation.as_reg()).collect()
    }

    /// The registers that hold nothing at the function's entry or at one of its exits.
    fn dead(&self, live: PRegSet) -> PRegSet {
        let taken = live | self.frame.preserved | self.allocated.reserved;
        self.writer.tables.registers.all & taken.invert()
    }

    fn register(&self, allocation: Option<&Allocation>) -> Result<Register, Reason> {
        let preg = allocation.and_then(|allocation| allocation.as_reg());
        let preg = preg.ok_or_else(|| Reason::internal("an operand has no register"))?;
        Ok(self.writer.tables.registers.register(preg))
    }

    fn transfer(&mut self, from: Allocation, to: Allocation) -> Result<(), Stop> {
        let Allocated { code, assignment, .. } = self.allocated;
        let remade = from.as_stack().and_then(|slot| assignment.remade_by(slot));
        if let Some(Kind::Steps(steps, _)) = remade.map(|unit| &code.units[unit].kind) {
            return self.steps(&code.steps[span(steps)], &[to], None);
        }
        let (job, register, slot): (fn(Ty) -> Job, _, _) = match (from.as_stack(), to.as_stack()) {
            (Some(slot), _) => (Job::Load, self.register(Some(&to))?, slot),
            (_, Some(slot)) => (Job::Store, self.register(Some(&from))?, slot),
            _ => return self.writer.copy(self.register(Some(&from))?, self.register(Some(&to))?),
        };
        self.writer.snippet(job(self.writer.width(register)), register, self.frame.spill(slot))
    }

    fn unit(&mut self, unit: &Unit, position: usize) -> Result<(), Stop> {
        let Allocated { function, code, output, .. } = self.allocated;
        let machine = self.writer.machine;
        let allocations = output.inst_allocs(regalloc2::Inst::new(position));
        let first = || self.register(allocations.first());
        match unit.kind {
            Kind::Steps(ref steps, trap) | Kind::Branch(ref steps, trap) => {
                self.steps(&code.steps[span(steps)], allocations, trap)
            }
            Kind::Jump | Kind::Enter => Ok(()),
            Kind::Address(place) => self.writer.address(place, first()?),
            Kind::ReturnAddress => {
                self.writer.snippet(Job::Load(machine.word), first()?, self.frame.return_address())
            }
            Kind::Incoming => self.writer.snippet(Job::Offset, first()?, self.frame.depth),
            Kind::Load(slot, ty) => {
                self.writer.snippet(Job::Load(ty), first()?, self.frame.offset(slot))
            }
            Kind::Store(slot, ty) => {
                self.writer.snippet(Job::Store(ty), first()?, self.frame.offset(slot))
            }
            Kind::Set(register, is_private) => {
                let source = first()?;
                if is_private && self.redirect(position, register) {
                    Ok(())
                } else {
                    self.writer.copy(source, register)
                }
            }
            Kind::Call(call) | Kind::TryCall(call) => self.call(call, unit, allocations),
            Kind::TailCall(call) => {
                let call = &function.calls[call as usize];
                let operand = matches!(call.callee, Callee::Address(_)).then(first).transpose()?;
                self.leave(position, popped(function) - i64::from(call.stack_bytes), true)?;
                let free = self.dead(self.live(position));
                let symbol = self.symbol_of(call.callee);
                let applied = Applied { operand, flow: Flow::Leave, ..Applied::default() };
                self.writer.with_free(free, |writer| writer.transfer_control(symbol, applied))
            }
            Kind::Return if function.is_guard => self.leave(position, 0, true),
            Kind::Return => {
                let convention = &machine.convention;
                let moves = !convention.saved_by_call.contains(&convention.stack_pointer);
                self.leave(position, popped(function), moves)?;
                let applied =
                    Applied { operand: self.link(), flow: Flow::Leave, ..Applied::default() };
                let free = self.dead(self.live(position));
                self.writer.with_free(free, |writer| writer.sequence(&machine.glue.ret, applied))
            }
            Kind::Table => {
                let applied =
                    Applied { operand: Some(first()?), flow: Flow::Jump, ..Applied::default() };
                self.writer.sequence(&machine.glue.jump_register, applied)
            }
            Kind::Trap(trap) => self.trap(trap),
            Kind::Unreachable => Ok(()),
        }
    }

    fn steps(
        &mut self,
        steps: &[Step],
        allocations: &[Allocation],
        trap: Option<NonZeroU8>,
    ) -> Result<(), Stop> {
        let (machine, registers) = (self.writer.machine, &self.writer.tables.registers);
        let mut allocations = allocations.iter();
        // The outputs of all the unit's steps, whose virtual registers are consecutive.
        let mut outputs: SmallVec<[Register; 4]> = SmallVec::new();
        for step in steps {
            let form = &machine.forms[step.form.index()];
            let mut flow = Flow::Next;
            let mut args: SmallVec<[Arg; 4]> = SmallVec::new();
            for (input, &arg) in form.inputs.iter().zip(&step.args) {
                args.push(match (input, Reg::from(arg)) {
                    (Input::Register(_), Reg::Fixed(register)) => Arg::Register(register),
                    (Input::Register(_), Reg::Virtual(number)) => {
                        Arg::Register(match (steps[0].outputs..step.outputs).contains(&number) {
                            true => outputs[(number - steps[0].outputs) as usize],
                            false => self.register(allocations.next())?,
                        })
                    }
                    (Input::Target(_), _) => {
                        flow = Flow::Branch;
                        Arg::Place(Place::Label(Label(arg as u32)))
                    }
                    _ => Arg::Fields(arg),
                });
            }
            let own = outputs.len();
            for output in &form.outputs {
                let class = output.register.class;
                outputs.push(match registers.allocatable(class) == PRegSet::empty() {
                    true => members(machine, class).next().unwrap_or_default(),
                    false => self.register(allocations.next())?,
                });
            }
            let inst = self.writer.push(step.form, &args, &outputs[own..]);
            (inst.flow, inst.trap) = (flow, trap.filter(|_| form.loads || form.stores));
        }
        Ok(())
    }

    /// Has the instruction that has just made the operand of unit `position` write `to` instead.
    fn redirect(&mut self, position: usize, to: Register) -> bool {
        let (Allocated { code, output, .. }, machine) = (self.allocated, self.writer.machine);
        let vreg = code.operands[code.units[position].operands.start as usize].vreg();
        let Kind::Steps(steps, _) = &code.units[position - 1].kind else { return false };
        let step = &code.steps[steps.end as usize - 1];
        let (form, here) = (&machine.forms[step.form.index()], regalloc2::Inst::new(position));
        let next_edit = output.edits.partition_point(|it| it.0 < ProgPoint::after(here.prev()));
        let follows = output.edits.get(next_edit).is_none_or(|it| it.0 > ProgPoint::before(here))
            && !self.allocated.assignment.is_idle(position - 1)
            && step.outputs as usize == vreg.vreg();
        if let ([result], Some(last), true) =
            (&form.outputs[..], self.writer.insts.last_mut(), follows)
            && let (Some(field), None, false) = (result.register.field, result.tied, result.early)
            && holds(machine, result.register.class, to)
        {
            let encoding =
                machine.classes[result.register.class.index()].encodings[usize::from(to.index)];
            return encoding.map(|it| last.fields[field.index()] = it.into()).is_some();
        }
        false
    }

    fn link(&self) -> Option<Register> {
        match self.writer.machine.convention.link {
            Link::Register(link) => Some(link),
            _ => None,
        }
    }

    /// Takes the frame down and, if `moves`, leaves the stack pointer `shift` bytes above its
    /// value on entry.
    fn leave(&mut self, unit: usize, shift: i64, moves: bool) -> Result<(), Stop> {
        let free = self.dead(self.live(unit));
        self.writer.with_free(free, |writer| match self.is_framed {
            true => self.frame.epilogue(writer, moves.then_some(self.frame.entry_depth - shift)),
            false if moves => writer.move_stack_pointer(shift),
            false => Ok(()),
        })
    }

    fn symbol_of(&self, callee: Callee) -> Option<(Place, Reach)> {
        let Callee::Symbol(index) = callee else { return None };
        let reach = match self.symbols[index as usize].colocated {
            _ if self.writer.options.far_calls => Reach::Anywhere,
            true => Reach::Near,
            false => Reach::Wide,
        };
        Some((Place::Symbol(index), reach))
    }

    /// Calls, and starts the piece that the callee returns to.
    fn call_out(
        &mut self,
        callee: Callee,
        operand: Option<Register>,
        free: PRegSet,
    ) -> Result<(), Stop> {
        let returns_to = Label(self.labels);
        self.labels += 1;
        let symbol = self.symbol_of(callee);
        let applied = Applied { operand, result: self.link(), flow: Flow::Call, place: None };
        self.writer.with_free(free, |writer| writer.call(symbol, applied, returns_to))?;
        self.finish(Some(returns_to));
        self.current =
            Piece { label: returns_to, after_call: true, edge: false, ..self.current.clone() };
        Ok(())
    }

    fn call(&mut self, index: u32, unit: &Unit, allocations: &[Allocation]) -> Result<(), Stop> {
        let Allocated { function, code, scratch, .. } = self.allocated;
        let (call, convention) = (&function.calls[index as usize], &self.writer.machine.convention);
        let of_kind = |kind: OperandKind| -> PRegSet {
            let operands = code.operands[span(&unit.operands)].iter().zip(allocations);
            operands
                .filter(|pair| pair.0.kind() == kind)
                .filter_map(|pair| pair.1.as_reg())
                .collect()
        };
        let (uses, results) = (of_kind(OperandKind::Use), of_kind(OperandKind::Def));
        let link = self.writer.tables.registers.link;
        let changed = code.clobbers[index as usize] & link.invert() | scratch;
        let operand = match call.callee {
            Callee::Address(_) => Some(self.register(allocations.first())?),
            Callee::Symbol(_) => None,
        };
        self.call_out(call.callee, operand, (changed | results) & uses.invert())?;

        let mut handlers = Vec::new();
        if let Kind::TryCall(_) = unit.kind {
            let mut contexts = allocations.iter().filter_map(|allocation| allocation.as_stack());
            for handler in self.allocated.code.handlers.get(&index).into_iter().flatten() {
                handlers.push(match *handler {
                    Handler::Catch(tag, block) => SiteHandler::Catch(tag, Label(block.0)),
                    Handler::Context(_) => {
                        let slot =
                            contexts.next().ok_or_else(|| Reason::internal("a lost context"))?;
                        SiteHandler::Context(self.frame.spill(slot) as u32)
                    }
                });
            }
        }
        self.sites.push(Site { returns_to: self.current.label, handlers });

        let restored = convention.saved_by_call.contains(&convention.stack_pointer);
        if call.convention == Convention::Tail && call.stack_bytes > 0 && !restored {
            let (bytes, body) = (i64::from(call.stack_bytes), self.writer.frame);
            self.writer.frame = self.frame.state(self.frame.depth - bytes, true);
            self.writer.with_free(changed, |writer| writer.move_stack_pointer(-bytes))?;
            self.writer.frame = body;
        }
        Ok(())
    }

    fn trap(&mut self, code: NonZeroU8) -> Result<(), Stop> {
        let (machine, registers) = (self.writer.machine, &self.writer.tables.registers);
        if let (Traps::Instruction, Some(steps)) = (self.writer.options.traps, &machine.glue.trap) {
            self.writer.sequence(steps, Applied { flow: Flow::Leave, ..Applied::default() })?;
            self.writer.insts.last_mut().into_iter().for_each(|inst| inst.trap = Some(code));
            return Ok(());
        }
        let name = SymbolName::Named(TRAP_SYMBOL.into());
        let symbol = Symbol { name, offset: 0, colocated: true };
        let index = self.symbols.iter().rposition(|known| *known == symbol).unwrap_or_else(|| {
            self.symbols.push(symbol);
            self.symbols.len() - 1
        });
        // Nothing runs here afterwards, so every register is free.
        let free = registers.all & (self.allocated.reserved | registers.link).invert();
        let argument = machine.convention.arguments[BankId::GENERAL.index()].first();
        self.writer.with_free(free, |writer| {
            let holder = match argument {
                Some(&argument) => argument,
                None => writer.temporary_in(registers.in_bank(BankId::GENERAL))?,
            };
            writer.snippet(Job::Constant(machine.word), holder, code.get().into())?;
            argument.map_or_else(|| writer.snippet(Job::Store(machine.word), holder, 0), |_| Ok(()))
        })?;
        self.call_out(Callee::Symbol(index as u32), None, free & registers.set(argument).invert())
    }
}
