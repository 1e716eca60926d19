//! The extern terms of the ISLE prelude and of the generated declarations.

use super::{Pending, Reg, Selector};
use crate::mir::VReg;
use crate::{Reason, RulePlace};
use ccgen_ir::{Node, Op, Role, Ty, Value};
use ccgen_tables::{BankId, FormId, ImmediateId, Input, Yield};

impl Selector<'_> {
    /// The operation, type, constant and operands of a value, if the rule may take it apart.
    #[inline]
    pub fn node(&self, value: u64) -> Option<(Op, Ty, u64, u64, u64, u64)> {
        let node = self.function.nodes.get(value as usize)?;
        let value = Value(value as u32);
        let [a, b, c] = node.args.map(|arg| u64::from(arg.0));
        (value == self.root || node.op == Op::Iconst || self.may_fold(value, node))
            .then_some((node.op, node.ty, node.imm, a, b, c))
    }

    fn may_fold(&self, value: Value, node: &Node) -> bool {
        let (usage, role) = (&self.usage.values[value.index()], self.function.role(value));
        let op_of = |value: Value| self.function.nodes[value.index()].op;
        match node.op {
            _ if role == Role::Fused => true,
            _ if role == Role::TileRoot => false,
            Op::Param | Op::CallResult => false,
            _ if value == self.barred => false,
            _ if self.barred == self.root && self.root != Value::NONE && role != Role::Part => {
                false
            }
            Op::Load(_) => {
                usage.uses == 1 && usage.epoch + u32::from(node.has_effect()) == self.here.epoch
            }
            _ if node.has_effect() => false,
            _ if self.fold_everything => true,
            Op::Icmp(_) | Op::Fcmp(_) if op_of(self.root) == Op::Select => true,
            Op::Iadd if op_of(node.args[0]) == Op::StackPointer => true,
            // Folding what is computed anyway only keeps its operands alive for longer.
            _ if usage.in_register => false,
            _ if usage.loop_depth < self.here.loop_depth => {
                node.operands().filter(|&operand| op_of(operand) != Op::Iconst).count() < 2
            }
            _ => true,
        }
    }

    /// The value's type, and the value.
    #[inline]
    pub fn typed(&self, value: u64) -> (Ty, u64) {
        (self.function.nodes.get(value as usize).map_or(Ty::I32, |node| node.ty), value)
    }

    /// The value itself, if it is kept in `bank`.
    #[inline]
    pub fn in_bank(&self, value: u64, bank: BankId) -> Option<u64> {
        (self.function.banks.get(value as usize) == Some(&bank)).then_some(value)
    }

    /// A register of `bank` that holds the value.
    pub fn to_bank(&mut self, value: u64, bank: BankId) -> u64 {
        if value as usize >= self.function.nodes.len() {
            return self
                .fail(Reason::internal("a rule uses an operand that its node lacks"))
                .into();
        }
        self.taken.push(Value(value as u32));
        self.register(Value(value as u32), bank).into()
    }

    /// The packed fields that give these constants.
    #[inline]
    pub fn immediate(&self, kind: ImmediateId, constants: &[u64]) -> Option<u64> {
        if self.probe.is_some_and(|probe| probe.bars(kind, constants)) {
            return None;
        }
        self.machine.immediates[kind.index()].encoder.solve(constants)
    }

    /// Whether rules that depart from IEEE 754 may fire.
    pub fn inexact_floats(&self) -> bool {
        self.options.inexact_floats
    }

    /// Notes that a rule fired.
    pub fn fired(&mut self, place: RulePlace) {
        if self.options.log_rules {
            self.log.push(place);
        }
    }

    /// Stops the compilation, for a fault in the rules.
    pub fn refuse(&mut self, message: &str) {
        self.fail(Reason::internal(message));
    }

    /// Whether the compilation is going to stop, so that no rule need run.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Emits an instruction, and gives what it yields. One that yields flags waits until they are
    /// read, so that nothing comes between it and their reader.
    pub fn emit(&mut self, id: FormId, args: &[u64]) -> u64 {
        let machine = self.machine;
        let form = &machine.forms[id.index()];
        let mut pending = Pending {
            form: id,
            args: smallvec::SmallVec::from_slice(args),
            outputs: 0,
            glued: false,
            tie: None,
        };
        for (position, (input, arg)) in form.inputs.iter().zip(&mut pending.args).enumerate() {
            match (input, Reg::from(*arg)) {
                (Input::Register(operand), Reg::Fixed(register)) => {
                    let tied = form.outputs.iter().any(|out| out.tied == Some(position as u8));
                    let repeats = |pair: &[u8; 2]| {
                        usize::from(pair[1]) == position && args[usize::from(pair[0])] == *arg
                    };
                    if tied
                        || !machine.holds(operand.class, register)
                        || form.distinct.iter().any(repeats)
                    {
                        let bank = machine.classes[operand.class.index()].bank;
                        *arg = self.copy(Reg::Fixed(register), bank, machine.word).into();
                    }
                }
                (Input::Immediate(fields), _) => {
                    let bits: u32 = fields.iter().map(|field| u32::from(field.1)).sum();
                    if arg.unbounded_shr(bits) != 0 {
                        self.refuse(&format!(
                            "a rule gives `{}` {arg:#x} for {bits} bits",
                            form.name
                        ));
                    }
                }
                _ => {}
            }
        }
        if form.yields == Yield::Flags {
            self.flags.push(pending);
            return self.flags.len() as u64 - 1;
        }
        self.append(pending).0.into()
    }

    /// Appends an instruction after the writers of the flags that it reads.
    pub(super) fn append(&mut self, mut pending: Pending) -> VReg {
        let machine = self.machine;
        let form = &machine.forms[pending.form.index()];
        if let Some(position) = form.inputs.iter().position(|input| matches!(input, Input::Flags)) {
            self.append(self.flags[pending.args[position] as usize].clone());
            pending.glued = true;
        }
        let outputs = self.code.banks.len() as u32;
        for output in &form.outputs {
            self.fresh(machine.classes[output.register.class.index()].bank);
        }
        self.body.push(Pending { outputs, ..pending });
        VReg(outputs)
    }
}
