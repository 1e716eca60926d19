//! The frame phase: lays the stack frame out, and replaces every pseudo instruction by real ones.
//!
//! All its code comes from templates and sequences in the machine's tables, so no machine needs
//! any of its own. [`scavenge`] says where that code finds registers.

mod clobbers;
mod constant;
mod control;
mod layout;
mod lists;
mod loops;
mod prologue;
mod scavenge;
mod split;
mod stacking;
mod templates;
mod wrap;
mod writer;

pub(crate) use scavenge::{parking_scratch, reserve_scratch};
pub(crate) use writer::{Binding, Stop, Writer};

use crate::mir::{
    Call, CallId, Constraint, Flow, Function, Handler, Inst, Liveness, Operand, Place, Pseudo,
    RegSet, Role, Span, StackPlace, Subtarget, VReg, copy_place,
};
use crate::{FrameState, Options, Reason, Symbol, SymbolName, TRAP_SYMBOL, Traps};
use ccgen_ir::Convention;
use ccgen_model::Register;
use ccgen_tables::{BankId, Link};
use control::Destination;
use layout::Layout;
use scavenge::Code;
use std::num::NonZeroU8;
use wrap::Wrap;
use writer::Notes;

struct Framer<'a> {
    writer: Writer<'a>,
    function: &'a mut Function,
    layout: Layout<'a>,
    /// The registers that the function must give back, and those of them that are saved.
    preserved: RegSet,
    saved: RegSet,
    /// Whether the frame exists at this point.
    is_framed: bool,
    /// While it is made or taken down, the registers that are in their slots.
    stashed: RegSet,
    /// The block that is being replaced, and the position in it.
    block: usize,
    position: usize,
    /// Worked out when the scavenger first needs them: for the function, and for that block.
    liveness: Option<Liveness>,
    live: Vec<RegSet>,
    /// The labels that have been put inside blocks.
    starts: Vec<split::Start>,
    trap_symbol: Option<u32>,
    trap_operands: Span,
}

/// Makes the frame of an allocated function, and leaves no pseudo instruction in it.
pub(crate) fn make_frame(
    subtarget: &Subtarget,
    options: &Options,
    function: &mut Function,
) -> Result<(), Reason> {
    let mut writer = Writer::new(subtarget, options, RegSet::EMPTY);
    writer.bank_types = function.frame.bank_types;
    let trap_operands = trap_operands(subtarget, function);
    let first = function.operands.len();
    writer.notes =
        options.checks_itself().then(|| Notes { first, operands: Vec::new(), copies: 0 });
    let layout = Layout::new(&writer, function)?;
    let wraps = wrap::shrink_wrap(subtarget, options, function, &layout);
    describe(&layout, function);
    let mut framer = Framer {
        preserved: subtarget.registers.preserved_under(function.frame.convention),
        saved: subtarget.registers.set(layout.saves.iter().map(|save| save.register)),
        writer,
        function,
        layout,
        is_framed: false,
        stashed: RegSet::EMPTY,
        block: 0,
        position: 0,
        liveness: None,
        live: Vec::new(),
        starts: Vec::new(),
        trap_symbol: None,
        trap_operands,
    };
    let body = framer.state(framer.layout.depth, framer.layout.saves.len());
    for (block, wrap) in wraps.into_iter().enumerate() {
        framer.replace_block(block, wrap, body)?;
    }
    let (notes, starts) = (framer.writer.notes.take(), framer.starts);
    function.operands.extend(notes.into_iter().flat_map(|notes| notes.operands));
    split::split_blocks(function, starts);
    Ok(())
}

/// The operands of a call that reports a trap, which keep its code live.
fn trap_operands(subtarget: &Subtarget, function: &mut Function) -> Span {
    let (argument, first) = (
        subtarget.machine.convention.arguments[BankId::GENERAL.index()].first(),
        function.operands.len(),
    );
    let register = argument.and_then(|&register| subtarget.registers.preg(register));
    function
        .operands
        .extend(register.map(|it| Operand::allocated(Role::MoveOut, copy_place(0), it)));
    Span::new(first, function.operands.len())
}

/// Records what runtimes are told of the frame.
fn describe(layout: &Layout<'_>, function: &mut Function) {
    let frame = &mut function.frame;
    frame.size = layout.depth as u32;
    frame.pointer_offset =
        frame.pointer.and_then(|it| layout.slot_of(it)).map(|it| (layout.depth + it) as u32);
    frame.states = vec![FrameState { depth: layout.entry_depth as i32, saved: Vec::new() }];
    for handler in function.calls.iter_mut().flat_map(|call| &mut call.handlers) {
        if let Handler::Context(offset) = handler {
            *offset = (layout.depth + layout.distance(StackPlace::Spill(*offset))) as u32;
        }
    }
}

impl<'a> Framer<'a> {
    fn replace_block(&mut self, block: usize, wrap: Wrap, body: u16) -> Result<(), Reason> {
        self.is_framed = wrap == Wrap::Framed;
        let (frame, depth) =
            if self.is_framed { (body, self.layout.depth) } else { (0, self.layout.entry_depth) };
        let own = &mut self.function.blocks[block];
        own.frame = frame;
        let makes_frame = matches!(wrap, Wrap::MakesAtStart | Wrap::MakesAtEnd);
        if !makes_frame && own.insts.iter().all(|inst| inst.pseudo.is_none()) {
            own.insts.iter_mut().for_each(|inst| inst.frame = frame);
            return Ok(());
        }
        let count = own.insts.len();
        (self.block, self.position) = (block, 0);
        self.live.clear();
        self.writer.insts =
            Vec::with_capacity(count + 4 + if makes_frame { self.layout.saves.len() } else { 0 });
        (self.writer.frame, self.writer.depth, self.writer.location) =
            (frame, depth, crate::mir::NO_LOCATION);
        self.writer.base_depth = (self.is_framed && self.layout.has_base).then_some(depth);
        if wrap == Wrap::MakesAtStart {
            self.prologue()?;
        }
        for position in 0..count {
            let inst = &self.function.blocks[block].insts[position];
            match inst.pseudo {
                None => self.writer.insts.push(Inst { frame: self.writer.frame, ..*inst }),
                Some(pseudo) => {
                    (self.position, self.writer.location) = (position, inst.location);
                    self.replace(pseudo, inst.operands)?;
                }
            }
        }
        if wrap == Wrap::MakesAtEnd {
            self.position = count;
            self.prologue()?;
        }
        let own = &mut self.function.blocks[block];
        (own.insts, own.frame) = (std::mem::take(&mut self.writer.insts), self.writer.frame);
        Ok(())
    }

    /// Puts a label before the instruction at `position` of those that are being written.
    fn start_block(&mut self, position: usize, label: crate::mir::Label) {
        self.starts.push(split::Start { block: self.block, position, label });
    }

    /// The index of the call-frame state at a depth, with so many of the highest saves made.
    fn state(&mut self, depth: i64, saves: usize) -> u16 {
        let states = &mut self.function.frame.states;
        let is_it =
            |state: &FrameState| i64::from(state.depth) == depth && state.saved.len() == saves;
        states.iter().position(is_it).unwrap_or_else(|| {
            let made = self.layout.saves[self.layout.saves.len() - saves..].iter();
            let saved = made.map(|save| (save.register, save.distance as i32)).collect();
            states.push(FrameState { depth: depth as i32, saved });
            states.len() - 1
        }) as u16
    }

    /// The registers that code may change here, if they are dead.
    fn touchable(&self) -> RegSet {
        let unsaved = self.preserved - if self.is_framed { self.saved } else { self.stashed };
        self.writer.subtarget.registers.all - self.function.reserved - unsaved
    }

    /// The registers that are live just before the present position, or just after it.
    fn live_here(&mut self) -> RegSet {
        let (subtarget, function) = (self.writer.subtarget, &mut *self.function);
        if self.live.is_empty() {
            // The blocks that are done refer to the checker's notes, as if they were appended already.
            let own = function.operands.len();
            function.operands.extend(self.writer.notes.iter().flat_map(|it| &it.operands));
            let liveness = self
                .liveness
                .get_or_insert_with(|| Liveness::new(subtarget, function, RegSet::EMPTY));
            self.live = liveness.through(subtarget, function, self.block);
            function.operands.truncate(own);
        }
        self.live[self.position] | self.live.get(self.position + 1).copied().unwrap_or_default()
    }

    /// Writes code with the registers that are `known` to be free or, if those are too few, with all
    /// that are. `busy` ones are left alone, whether or not they are live.
    fn write(&mut self, known: RegSet, busy: RegSet, code: Code<'_, 'a>) -> Result<(), Stop> {
        let known = (known | self.function.scratch) & (self.touchable() - busy);
        match self.writer.attempt(known, code) {
            Err(Stop::Short(_)) => {
                let free = known | (self.touchable() - self.live_here() - busy);
                self.writer.attempt(free, code)
            }
            outcome => outcome,
        }
    }

    /// As [`Framer::write`], for code that neither jumps nor moves the stack pointer, and so can park.
    fn write_parking(
        &mut self,
        known: RegSet,
        busy: RegSet,
        code: Code<'_, 'a>,
    ) -> Result<(), Stop> {
        match self.write(known, busy, code) {
            Err(Stop::Short(_)) => {
                let free = (self.touchable() - busy) - (self.live_here() - known);
                let parkable = self.writer.subtarget.registers.all - self.function.reserved - busy;
                let parked = self.writer.park_for(free, parkable, code)?;
                self.writer.unpark_all(free, &parked)
            }
            outcome => outcome,
        }
    }

    /// The registers of some operands: those that are read, and those that are written.
    fn registers_of(&self, operands: Span) -> [RegSet; 2] {
        let mut sets = [RegSet::EMPTY; 2];
        for operand in self.function.operands[operands.range()]
            .iter()
            .filter(|it| it.constraint != Constraint::Stack)
        {
            sets[usize::from(!operand.reads())].insert(operand.register);
        }
        sets
    }

    fn operand(&self, operands: Span, position: usize) -> Register {
        let operand = self.function.operands[operands.range()].get(position);
        operand.map(|it| self.writer.subtarget.registers.register(it.register)).unwrap_or_default()
    }

    fn replace(&mut self, pseudo: Pseudo, operands: Span) -> Result<(), Stop> {
        let (first, start) = (self.operand(operands, 0), self.writer.insts.len());
        let [uses, defs] = self.registers_of(operands);
        let (machine, none, busy) = (self.writer.machine, RegSet::EMPTY, uses | defs);
        let distance = |place| self.layout.distance(place);
        match pseudo {
            Pseudo::Copy => {
                let to = self.operand(operands, 1);
                return self.write_parking(none, busy, &mut |it| it.copy(first, to));
            }
            Pseudo::CopyTo(to) => self.write_parking(none, busy, &mut |it| it.copy(first, to))?,
            Pseudo::Constant(k) => {
                self.write_parking(none, busy, &mut |it| it.constant(first, k))?
            }
            Pseudo::Address(place) => {
                self.write_parking(none, busy, &mut |it| it.address(place, first))?
            }
            Pseudo::ReturnAddress => {
                let slot = match machine.convention.link {
                    Link::Register(link) | Link::Special(link) => {
                        self.layout.slot_of(link).unwrap_or(0)
                    }
                    Link::Stack(bytes) => -i64::from(bytes),
                };
                self.write_parking(none, busy, &mut |it| it.load(first, slot))?;
            }
            Pseudo::StackAddress(place) => {
                let distance = distance(place);
                self.write_parking(none, busy, &mut |it| it.stack_address(first, distance))?;
            }
            Pseudo::Load(place) => {
                let distance = distance(place);
                self.write_parking(none, busy, &mut |it| it.load(first, distance))?;
            }
            Pseudo::Store(place) => {
                let distance = distance(place);
                self.write_parking(none, busy, &mut |it| it.store(first, distance))?;
            }
            Pseudo::Call(call) => return self.call(call, operands),
            Pseudo::TailCall(call) => return self.tail_call(call, operands),
            Pseudo::Return => return self.ret(operands),
            Pseudo::Switch(table) => {
                let binding =
                    Binding { operands: &[first], flow: Flow::Switch(table), ..Binding::default() };
                self.write(RegSet::EMPTY, busy, &mut |it| {
                    it.sequence(&machine.glue.jump_register, binding)
                })?;
            }
            Pseudo::CompareAndSwap(ty, trap) => return self.compare_and_swap(ty, trap, operands),
            Pseudo::Trap(code) => return self.trap(code),
        }
        if self.writer.notes.is_some() {
            let operand = self.function.operands[operands.start as usize];
            if operand.vreg != VReg::NONE {
                self.writer.note(start, operand.role, operand.vreg, first);
            }
        }
        Ok(())
    }

    fn destination(&self, call: CallId, operands: Span) -> Destination {
        let Some(index) = self.function.calls[call.index()].symbol else {
            return Destination::Address(self.operand(operands, 0));
        };
        let symbol = &self.function.symbols[index as usize];
        let reach = self.writer.subtarget.call_reach(self.writer.options, symbol);
        Destination::Symbol(Place::Symbol(index), reach)
    }

    /// Leaves a call's or an exit's operands with its last instruction, for liveness and the checker.
    fn hand_on(&mut self, operands: Span) {
        self.writer.insts.last_mut().into_iter().for_each(|last| last.operands = operands);
    }

    /// The label that a call returns to, if it needs one.
    fn return_label(
        &mut self,
        call: CallId,
        destination: Destination,
    ) -> Option<crate::mir::Label> {
        let needs_label =
            self.writer.subtarget.is_exposed || self.writer.links_by_label(destination);
        let label = needs_label.then(|| self.function.new_label());
        self.function.calls[call.index()].returns_to = label;
        label
    }

    fn call(&mut self, call: CallId, operands: Span) -> Result<(), Stop> {
        let (convention, link) =
            (&self.writer.machine.convention, self.writer.subtarget.registers.link);
        let ([uses, results], destination) =
            (self.registers_of(operands), self.destination(call, operands));
        let returns_to = self.return_label(call, destination);
        let Call { clobbers, stack_bytes, convention: callee, may_throw, .. } =
            self.function.calls[call.index()];
        self.write(clobbers | results, uses | link, &mut |it| {
            it.call(destination, Flow::Call(call), returns_to)
        })?;
        self.hand_on(operands);
        if callee == Convention::Tail
            && stack_bytes > 0
            && !convention.saved_by_call.contains(&convention.stack_pointer)
        {
            let (depth, body) = (self.layout.depth, self.writer.frame);
            self.writer.depth -= i64::from(stack_bytes);
            self.writer.frame = self.state(self.writer.depth, self.layout.saves.len());
            // The results of a `try_call` are not among its operands, but they are live.
            let known = if may_throw { RegSet::EMPTY } else { clobbers };
            self.write(known, results, &mut |it| it.move_stack_pointer(depth))?;
            self.writer.frame = body;
        }
        Ok(())
    }

    fn tail_call(&mut self, call: CallId, operands: Span) -> Result<(), Stop> {
        let ([uses, _], destination) =
            (self.registers_of(operands), self.destination(call, operands));
        let shift = self.function.frame.popped_bytes()
            - i64::from(self.function.calls[call.index()].stack_bytes);
        self.epilogue(uses, Some(self.layout.entry_depth - shift))?;
        self.write(self.writer.subtarget.registers.all, uses, &mut |it| {
            it.jump_out(destination, Flow::Leave)
        })?;
        self.hand_on(operands);
        Ok(())
    }

    fn ret(&mut self, operands: Span) -> Result<(), Stop> {
        let (machine, [uses, _]) = (self.writer.machine, self.registers_of(operands));
        let restores_pointer =
            machine.convention.saved_by_call.contains(&machine.convention.stack_pointer);
        let depth = self.layout.entry_depth - self.function.frame.popped_bytes();
        let pop = self.layout.lists.and_then(|it| it.ret);
        if let Some(pop) = pop.filter(|_| self.is_framed && depth == self.layout.top) {
            return self.pop_and_return(pop, operands);
        }
        self.epilogue(uses, Some(depth).filter(|_| !restores_pointer))?;
        let link = self.writer.link_register();
        let binding =
            Binding { operands: link.as_slice(), flow: Flow::Leave, ..Binding::default() };
        self.write(self.writer.subtarget.registers.all, uses, &mut |it| {
            it.sequence(&machine.glue.ret, binding)
        })?;
        self.hand_on(operands);
        Ok(())
    }

    fn trap(&mut self, code: NonZeroU8) -> Result<(), Stop> {
        let (machine, registers) = (self.writer.machine, &self.writer.subtarget.registers);
        if let (Traps::Instruction, Some(steps)) = (self.writer.options.traps, &machine.glue.trap) {
            self.writer.sequence(steps, Binding { flow: Flow::Stop, ..Binding::default() })?;
            self.writer.insts.last_mut().into_iter().for_each(|inst| inst.trap = Some(code));
            return Ok(());
        }
        let symbols = &mut self.function.symbols;
        let symbol = Some(*self.trap_symbol.get_or_insert_with(|| {
            symbols.push(Symbol {
                name: SymbolName::Named(TRAP_SYMBOL.into()),
                offset: 0,
                colocated: true,
            });
            symbols.len() as u32 - 1
        }));
        let call = CallId::new(self.function.calls.len());
        self.function.calls.push(Call { symbol, is_fatal: true, ..Call::default() });
        let destination = self.destination(call, Span::default());
        let returns_to = self.return_label(call, destination);
        let argument = machine.convention.arguments[BankId::GENERAL.index()].first().copied();
        // Nothing runs here afterwards, so every register is free.
        self.writer.with_free(registers.all - self.function.reserved - registers.link, |it| {
            let holder = argument
                .map_or_else(|| it.temporary_in(registers.all.in_bank(BankId::GENERAL)), Ok)?;
            it.constant(holder, code.get().into())?;
            if argument.is_none() {
                it.store(holder, i64::from(machine.convention.linkage_bytes) - it.depth)?;
            }
            it.holding(holder, |it| it.call(destination, Flow::Call(call), returns_to))
        })?;
        self.hand_on(self.trap_operands);
        Ok(())
    }
}
