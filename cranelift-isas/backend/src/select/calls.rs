//! Entry, calls and returns.

use super::Selector;
use crate::Reason;
use crate::glue::operand_class;
use crate::vcode::{Block, Kind, Reg, Slot};
use ccgen_ir::{BlockId, Call, Callee, Convention, Exit, Handler, Location, Ty, Value};
use ccgen_model::Register;
use ccgen_tables::{BankId, Link};
use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, PRegSet};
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
    pub(super) fn entrance(&mut self, id: BlockId, part: &mut Block) {
        let parameters =
            SmallVec::<[Value; 16]>::from_slice(&self.function.blocks[id.index()].parameters);
        if id == self.function.layout[0] {
            self.enter(&parameters);
        } else if let Some(&(call, is_handler)) = self.landings.get(&id) {
            for (position, &value) in parameters.iter().enumerate() {
                let registers = match is_handler {
                    true => &self.machine.convention.arguments[BankId::GENERAL.index()],
                    false => &self.function.calls[call as usize].results,
                };
                let reg = match registers.get(position) {
                    Some(&register) => Reg::Virtual(self.result_of(call, register)),
                    None => self.fail(Reason::Unsupported("no register for a payload".into())),
                };
                self.provide(value, reg);
            }
        } else {
            for value in parameters {
                let number = self.parameter(value);
                part.parameters.push(self.vreg(number));
            }
        }
    }

    fn enter(&mut self, parameters: &[Value]) {
        self.location = cranelift_codegen::ir::SourceLoc::default().bits();
        let used = parameters.iter().copied().zip(self.function.parameters.clone());
        let used: Vec<_> = used.filter(|&(value, _)| self.is_wanted(value)).collect();
        let (mut operands, mut arrived) = (Operands::new(), Vec::new());
        for &(value, location) in &used {
            if let Location::Register(register) = location {
                let number = self.fresh(self.registers.bank(register).unwrap_or_default());
                operands.push(self.fixed(number, register, OperandKind::Def));
                arrived.push((value, number));
            }
        }
        self.unit(Kind::Enter, operands);
        for (value, number) in arrived {
            self.provide(value, Reg::Virtual(number));
        }
        for (value, location) in used {
            if let Location::Stack(offset) = location {
                let ty = self.function.nodes[value.index()].ty;
                let load = Kind::Load(Slot::Incoming(offset.into()), ty);
                let reg = self.define(load, self.stack_bank(value));
                self.provide(value, reg);
            }
        }
    }

    /// The bank through which a value travels to or from the stack.
    fn stack_bank(&self, value: Value) -> BankId {
        let home = self.home(value);
        let direct = self.machine.coverage.shapes.iter().any(|shape| {
            let ty = self.function.nodes[value.index()].ty;
            shape.bank == home && shape.ty == ty && matches!(shape.op, ccgen_ir::Op::Store(_))
        });
        if direct { home } else { BankId::GENERAL }
    }

    fn fixed(&mut self, number: u32, register: Register, kind: OperandKind) -> Operand {
        let vreg = self.vreg(number);
        match (self.registers.preg(register), kind) {
            (Some(preg), OperandKind::Use) => Operand::reg_fixed_use(vreg, preg),
            (Some(preg), OperandKind::Def) => Operand::reg_fixed_def(vreg, preg),
            (None, _) => {
                let name = self.machine.isa.register_name(register);
                self.fail(Reason::Unsupported(format!("{name} is reserved, yet passes values")));
                Operand::reg_use(vreg)
            }
        }
    }

    fn pass(&mut self, value: Value, register: Register) -> Operand {
        let vreg = self.movable(value, self.registers.bank(register).unwrap_or_default());
        self.fixed(vreg.vreg() as u32, register, OperandKind::Use)
    }

    /// The virtual register for what `call` leaves in `register`.
    pub(super) fn result_of(&mut self, call: u32, register: Register) -> u32 {
        if let Some(known) = self.results[call as usize].iter().find(|known| known.0 == register) {
            return known.1;
        }
        let number = self.fresh(self.registers.bank(register).unwrap_or_default());
        self.results[call as usize].push((register, number));
        number
    }

    /// Stores the stack arguments, and gives the operands for the address and the others.
    fn arguments(&mut self, call: &Call, slot: impl Fn(u32) -> Slot, is_tail: bool) -> Operands {
        for &(location, value) in &call.args {
            if let Location::Stack(offset) = location {
                let source = self.movable(value, self.stack_bank(value));
                let ty = self.function.nodes[value.index()].ty;
                self.unit(Kind::Store(slot(offset), ty), [Operand::reg_use(source)]);
            }
        }
        let (mut operands, mut taken) = (Operands::new(), self.registers.link);
        for &(location, value) in &call.args {
            if let Location::Register(register) = location {
                operands.push(self.pass(value, register));
                taken.union_from(self.registers.set([&register]));
            }
        }
        if let Callee::Address(address) = call.callee {
            operands.insert_many(0, self.callee(address, taken, is_tail));
        }
        operands
    }

    fn callee(&mut self, address: Value, mut taken: PRegSet, is_tail: bool) -> Option<Operand> {
        let (machine, glue) = (self.machine, &self.machine.glue);
        let call = glue.call_register.as_ref().filter(|_| !is_tail);
        let Some(class) = operand_class(machine, call.unwrap_or(&glue.jump_register)) else {
            self.refuse("the call through a register has no operand");
            return None;
        };
        let vreg = self.movable(address, machine.classes[class.index()].bank);
        let reads_first = call.is_some_and(|steps| {
            steps.len() == 1
                && machine.forms[steps[0].form.index()].outputs.iter().all(|o| !o.early)
        });
        let mut choices = self.registers.allocatable(class);
        if is_tail {
            choices.intersect_from(self.registers.preserved.invert());
        }
        let constraint = match reads_first {
            true => self.constraint(class, &mut taken),
            false => self.pick(choices, &mut taken),
        };
        Some(Operand::new(vreg, constraint, OperandKind::Use, OperandPos::Early))
    }

    /// Adds a call's results to its operands, and records what else it changes.
    fn results(&mut self, call: u32, mut clobbered: PRegSet, operands: &mut Operands) {
        for (register, number) in self.results[call as usize].clone() {
            let operand = self.fixed(number, register, OperandKind::Def);
            if let OperandConstraint::FixedReg(preg) = operand.constraint() {
                clobbered.remove(preg);
            }
            operands.push(operand);
        }
        self.code.clobbers[call as usize] = clobbered & self.reserved.invert();
    }

    pub(super) fn call(&mut self, index: u32) {
        let call = self.function.calls[index as usize].clone();
        let mut operands = self.arguments(&call, Slot::Outgoing, false);
        let registers = self.registers;
        let clobbered = match call.convention {
            Convention::PreserveAll => registers.clobbered & (registers.link | registers.spare),
            _ => registers.clobbered,
        };
        self.results(index, clobbered, &mut operands);
        self.unit(Kind::Call(index), operands);
    }

    pub(super) fn try_call(&mut self, index: u32, handlers: &[Handler]) {
        let call = self.function.calls[index as usize].clone();
        let mut operands = self.arguments(&call, Slot::Outgoing, false);
        // An unwinder restores no register, so everything that lives on is on the stack.
        self.results(index, self.registers.all, &mut operands);
        for handler in handlers {
            if let Handler::Context(context) = *handler {
                let vreg = self.movable(context, self.home(context));
                let any = OperandConstraint::Stack;
                operands.push(Operand::new(vreg, any, OperandKind::Use, OperandPos::Late));
            }
        }
        self.code.handlers.insert(index, handlers.to_vec());
        self.unit(Kind::TryCall(index), operands);
    }

    /// Runs `leave`, and moves a return address that is on the stack up by `shift` bytes.
    fn shifting_link(&mut self, shift: i64, leave: impl FnOnce(&mut Self) -> Operands) -> Operands {
        let (Link::Stack(bytes), true) = (self.machine.convention.link, shift != 0) else {
            return leave(self);
        };
        let (ty, offset) = (if bytes == 8 { Ty::I64 } else { Ty::I32 }, -i64::from(bytes));
        let link = self.define(Kind::Load(Slot::Incoming(offset), ty), BankId::GENERAL);
        let operands = leave(self);
        let link = Operand::reg_use(self.vreg(u64::from(link) as u32));
        self.unit(Kind::Store(Slot::Incoming(offset + shift), ty), [link]);
        operands
    }

    pub(super) fn tail_call(&mut self, index: u32) {
        let call = self.function.calls[index as usize].clone();
        let shift = crate::frame::popped(self.function) - i64::from(call.stack_bytes);
        let slot = |offset| Slot::Incoming(shift + i64::from(offset));
        let operands = self.shifting_link(shift, |this| this.arguments(&call, slot, true));
        self.unit(Kind::TailCall(index), operands);
    }

    pub(super) fn ret(&mut self, results: &[(Register, Value)]) {
        let operands = self.shifting_link(crate::frame::popped(self.function), |this| {
            results.iter().map(|&(register, value)| this.pass(value, register)).collect()
        });
        self.unit(Kind::Return, operands);
    }
}
