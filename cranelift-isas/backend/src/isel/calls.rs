//! Entry, calls and returns.

use super::{Reg, Selector};
use crate::Reason;
use crate::mir::{
    self, Block, CallId, Constraint, Label, NO_LOCATION, Operand, Place, Pseudo, RegSet, Role,
    StackPlace, VReg, sequences,
};
use ccgen_ir::{BankId, BlockId, Call, Callee, Convention, Exit, Handler, Location, Ty, Value};
use ccgen_model::Register;
use ccgen_tables::Link;
use smallvec::SmallVec;

type Operands = SmallVec<[Operand; 12]>;

impl Selector<'_> {
    pub(super) fn find_landings(&mut self) {
        for id in &self.function.layout {
            if let Exit::TryCall { call, normal, handlers } = &self.function.blocks[id.index()].exit
            {
                self.landings.insert(*normal, (*call, false));
                for handler in handlers {
                    if let Handler::Catch(_, block) = handler {
                        self.landings.insert(*block, (*call, true));
                    }
                }
            }
        }
    }

    /// Gives a block's parameters their registers.
    pub(super) fn entrance(&mut self, id: BlockId, block: &mut Block) {
        let parameters =
            SmallVec::<[Value; 16]>::from_slice(&self.function.blocks[id.index()].parameters);
        if id == self.function.layout[0] {
            self.location = NO_LOCATION;
            let locations = std::mem::take(&mut self.function.parameters);
            self.arrive(&parameters, &locations, block);
        } else if let Some(&(call, is_handler)) = self.landings.get(&id) {
            let registers = match is_handler {
                true => &self.machine.convention.arguments[BankId::GENERAL.index()],
                false => &self.function.calls[call as usize].results,
            };
            let locations: Vec<_> = registers.iter().copied().map(Location::Register).collect();
            if locations.len() < parameters.len() {
                self.fail(Reason::Unsupported("no register is left for a payload".into()));
            }
            self.arrive(&parameters, &locations, block);
        } else {
            block.parameters.extend(parameters.into_iter().map(|value| self.parameter(value)));
        }
    }

    /// Takes the values that are needed from where a calling convention leaves them.
    fn arrive(&mut self, values: &[Value], locations: &[Location], block: &mut Block) {
        let mut operands = Operands::new();
        let mut arrived: SmallVec<[(Value, Location, VReg); 8]> = SmallVec::new();
        for (&value, &location) in values.iter().zip(locations) {
            match location {
                _ if !self.is_wanted(value) => {}
                Location::Register(register) => {
                    let vreg = self.fresh(self.bank_of(Reg::Fixed(register)));
                    operands.push(self.fixed(Role::Def, vreg, register));
                    arrived.push((value, location, vreg));
                }
                Location::Stack(_) => arrived.push((value, location, VReg::NONE)),
            }
        }
        block.arrivals = self.operand_list(operands);
        for (value, location, vreg) in arrived {
            let reg = match location {
                Location::Register(_) => Reg::Virtual(vreg),
                Location::Stack(offset) => {
                    let load = Pseudo::Load(StackPlace::Incoming(offset as i32));
                    self.define(load, self.stack_bank(value))
                }
            };
            self.provide(value, reg);
        }
    }

    /// The bank through which a value travels to or from a word of the stack.
    fn stack_bank(&self, value: Value) -> BankId {
        let home = self.home(value);
        // A whole register is moved, and one that floats share with vectors exceeds the word.
        let holds_vectors = self.machine.vectors.is_some_and(|unit| unit.bank == home);
        if self.machine.banks[home.index()].ty == self.machine.word && !holds_vectors {
            home
        } else {
            BankId::GENERAL
        }
    }

    fn fixed(&mut self, role: Role, vreg: VReg, register: Register) -> Operand {
        let Some(preg) =
            self.registers.preg(register).filter(|&it| self.allocatable().contains(it))
        else {
            let name = self.machine.isa.register_name(register);
            self.fail(Reason::Unsupported(format!("{name} is reserved, yet passes values")));
            return Operand::new(role, vreg, Constraint::Class);
        };
        Operand::allocated(role, vreg, preg)
    }

    fn pass(&mut self, value: Value, register: Register) -> Operand {
        let vreg = self.movable(value, self.bank_of(Reg::Fixed(register)));
        self.fixed(Role::Use, vreg, register)
    }

    /// The virtual register for what the call before this point leaves in `register`.
    pub(super) fn result_in(&mut self, register: Register) -> VReg {
        if let Some(known) = self.results.iter().find(|known| known.0 == register) {
            return known.1;
        }
        let vreg = self.fresh(self.bank_of(Reg::Fixed(register)));
        self.results.push((register, vreg));
        vreg
    }

    /// Stores the stack arguments, and gives the operands for the address and the others.
    fn arguments(
        &mut self,
        index: u32,
        place: impl Fn(u32) -> StackPlace,
        is_tail: bool,
    ) -> Operands {
        let Call { callee, convention, stack_bytes, .. } = self.function.calls[index as usize];
        let args = std::mem::take(&mut self.function.calls[index as usize].args);
        let symbol = match callee {
            Callee::Symbol(symbol) if !self.needs_address(symbol, is_tail) => Some(symbol),
            _ => None,
        };
        self.code.calls[index as usize] =
            mir::Call { symbol, convention, stack_bytes, ..mir::Call::default() };
        for &(location, value) in &args {
            if let Location::Stack(offset) = location {
                // A whole register is stored, whichever half of 64 bits the value is said to take.
                let offset =
                    if self.machine.word == Ty::I64 { offset - offset % 8 } else { offset };
                let source = self.movable(value, self.stack_bank(value));
                self.pseudo(
                    Pseudo::Store(place(offset)),
                    [Operand::new(Role::Use, source, Constraint::Class)],
                );
            }
        }
        let mut operands = Operands::new();
        for &(location, value) in &args {
            if let Location::Register(register) = location {
                operands.push(self.pass(value, register));
            }
        }
        if symbol.is_none() {
            let taken = self.registers.link | operands.iter().map(|it| it.register).collect();
            operands.insert_many(0, self.callee(callee, taken, is_tail));
        }
        operands
    }

    /// Whether the allocator must find a register for a symbol's address, as no direct call reaches it
    /// and the frame phase may find none free.
    fn needs_address(&self, symbol: u32, is_tail: bool) -> bool {
        let (subtarget, glue) = (self.subtarget, &self.machine.glue);
        let reach = || subtarget.call_reach(self.options, &self.function.symbols[symbol as usize]);
        let direct = if is_tail { &glue.jumps } else { &glue.calls };
        !subtarget.has_spare_for_address()
            && sequences::reaching(self.machine, self.options, direct, reach()).is_none()
    }

    /// The operand for the address of an indirect call.
    fn callee(&mut self, callee: Callee, taken: RegSet, is_tail: bool) -> Option<Operand> {
        let (machine, glue) = (self.machine, &self.machine.glue);
        let call = glue.call_register.as_ref().filter(|_| !is_tail);
        let Some(class) = machine.operand_class(call.unwrap_or(&glue.jump_register)) else {
            self.refuse("the call through a register has no operand");
            return None;
        };
        let bank = machine.classes[class.index()].bank;
        let vreg = match callee {
            Callee::Address(address) => self.movable(address, bank),
            Callee::Intrinsic(_) => return None,
            Callee::Symbol(symbol) => {
                let address = self.address(Place::Symbol(symbol));
                self.virtual_in(address, bank, machine.word)
            }
        };
        let reads_first = call.is_some_and(|steps| {
            steps.len() == 1
                && machine.forms[steps[0].form.index()].outputs.iter().all(|o| !o.early)
        });
        if reads_first {
            return Some(Operand {
                class: Some(class),
                ..Operand::new(Role::Use, vreg, Constraint::Class)
            });
        }
        // The address must outlast the setting of the link or, for a tail call, the epilogue.
        let choices = (self.registers.class(class) & self.allocatable()) - taken;
        let unsaved = choices - self.registers.preserved;
        let chosen = unsaved.iter().chain(choices.iter().filter(|_| !is_tail)).next();
        if chosen.is_none() {
            self.fail(Reason::Unsupported("no register is left for the address of a call".into()));
        }
        Some(Operand::allocated(Role::Use, vreg, chosen?))
    }

    pub(super) fn call(&mut self, index: u32) {
        if let Callee::Intrinsic(direct) = self.function.calls[index as usize].callee {
            return self.direct(index, direct);
        }
        let results = std::mem::take(&mut self.results);
        let mut operands = self.arguments(index, StackPlace::Outgoing, false);
        let registers = self.registers;
        let mut clobbers = match self.code.calls[index as usize].convention {
            Convention::PreserveAll => registers.clobbered & (registers.link | registers.spare),
            _ => registers.clobbered,
        };
        for (register, vreg) in results {
            let result = self.fixed(Role::Def, vreg, register);
            clobbers.remove(result.register);
            operands.push(result);
        }
        self.code.calls[index as usize].clobbers = clobbers & self.allocatable();
        self.pseudo(Pseudo::Call(CallId(index)), operands);
    }

    pub(super) fn try_call(&mut self, index: u32, handlers: &[Handler]) {
        let mut operands = self.arguments(index, StackPlace::Outgoing, false);
        let handlers = handlers.iter().map(|handler| match *handler {
            Handler::Catch(tag, block) => mir::Handler::Catch(tag, Label(block.0)),
            Handler::Context(context) => {
                let vreg = self.movable(context, self.home(context));
                let on_stack = Operand::new(Role::Use, vreg, Constraint::Stack);
                operands.push(Operand { overlaps: true, ..on_stack });
                mir::Handler::Context(0)
            }
        });
        let handlers = handlers.collect();
        // An unwinder restores no register, so everything that lives on is on the stack.
        let clobbers = self.allocatable();
        let call = &mut self.code.calls[index as usize];
        (call.handlers, call.clobbers, call.may_throw) = (handlers, clobbers, true);
        self.pseudo(Pseudo::Call(CallId(index)), operands);
    }

    /// Runs `leave`, and moves a return address that is on the stack up by `shift` bytes.
    fn shifting_link(&mut self, shift: i64, leave: impl FnOnce(&mut Self) -> Operands) -> Operands {
        let (Link::Stack(bytes), true) = (self.machine.convention.link, shift != 0) else {
            return leave(self);
        };
        let at = |shift: i64| StackPlace::Incoming((shift - i64::from(bytes)) as i32);
        let link = self.fresh(BankId::GENERAL);
        self.pseudo(Pseudo::Load(at(0)), [Operand::new(Role::Def, link, Constraint::Class)]);
        let operands = leave(self);
        self.pseudo(Pseudo::Store(at(shift)), [Operand::new(Role::Use, link, Constraint::Class)]);
        operands
    }

    pub(super) fn tail_call(&mut self, index: u32) {
        let stack_bytes = self.function.calls[index as usize].stack_bytes;
        let shift = self.code.frame.popped_bytes() - i64::from(stack_bytes);
        let place = |offset| StackPlace::Incoming((shift + i64::from(offset)) as i32);
        let operands = self.shifting_link(shift, |this| this.arguments(index, place, true));
        self.pseudo(Pseudo::TailCall(CallId(index)), operands);
    }

    pub(super) fn ret(&mut self, results: &[(Register, Value)]) {
        let operands = self.shifting_link(self.code.frame.popped_bytes(), |this| {
            results.iter().map(|&(register, value)| this.pass(value, register)).collect()
        });
        self.pseudo(Pseudo::Return, operands);
    }
}
