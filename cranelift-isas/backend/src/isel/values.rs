//! Giving values their registers: running rules, and copying between banks.

use super::{Reg, Selector};
use crate::Reason;
use crate::mir::{Constraint, Label, Operand, Place, Pseudo, Role, StackPlace, VReg, sequences};
use crate::selection::Entry;
use ccgen_ir::{Access, Op, Ty, Value};
use ccgen_tables::{BankId, Extension, Source};
use smallvec::SmallVec;
use std::num::NonZeroU8;

/// How deep in a rule's pattern a folded load is looked for.
pub(super) const DEEPEST_PATTERN: u8 = 8;

impl Selector<'_> {
    pub(super) fn home(&self, value: Value) -> BankId {
        self.function.banks[value.index()]
    }

    pub(super) fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value.index()] != [VReg::NONE; 3]
    }

    /// Asks that the value's definition leave it in a register of `bank`.
    pub(super) fn want(&mut self, value: Value, bank: BankId) -> VReg {
        if self.wanted[value.index()][bank.index()] == VReg::NONE {
            self.wanted[value.index()][bank.index()] = self.fresh(bank);
            let in_register = &mut self.usage.values[value.index()].in_register;
            self.asked.push((value, bank, std::mem::replace(in_register, true)));
        }
        self.wanted[value.index()][bank.index()]
    }

    /// A register of `bank` that holds the value here.
    pub(super) fn register(&mut self, value: Value, bank: BankId) -> Reg {
        let node = self.function.nodes[value.index()];
        let usage = self.usage.values[value.index()];
        let fixed = match node.op {
            Op::StackPointer => Some(self.machine.convention.stack_pointer),
            Op::GetPinned if usage.pinned_epoch == self.here.pinned_epoch => self.registers.pinned,
            _ => None,
        };
        if let Some(register) = fixed.filter(|&fixed| self.registers.bank(fixed) == Ok(bank)) {
            return Reg::Fixed(register);
        }
        let home = self.home(value);
        if bank != home && usage.loop_depth > self.here.loop_depth {
            let at_home = self.want(value, home);
            return self.copy(Reg::Virtual(at_home), bank, node.ty);
        }
        Reg::Virtual(self.want(value, bank))
    }

    /// The value in a register that the allocator manages. A constant is made afresh, which costs
    /// no more than the move that it saves.
    pub(super) fn movable(&mut self, value: Value, bank: BankId) -> VReg {
        let node = self.function.nodes[value.index()];
        let remade = (node.op == Op::Iconst).then(|| self.run(Entry::Value(bank), value)).flatten();
        let reg = remade.map_or_else(|| self.register(value, bank), Reg::from);
        self.virtual_in(reg, bank, node.ty)
    }

    pub(super) fn bank_of(&self, reg: Reg) -> BankId {
        match reg {
            Reg::Virtual(vreg) => self.code.banks[vreg.index()],
            Reg::Fixed(register) => self.registers.bank(register).unwrap_or_default(),
        }
    }

    pub(super) fn virtual_in(&mut self, reg: Reg, bank: BankId, ty: Ty) -> VReg {
        match reg {
            Reg::Virtual(vreg) if self.bank_of(reg) == bank => vreg,
            _ => VReg(u64::from(self.copy(reg, bank, ty)) as u32),
        }
    }

    /// Copies a register to a new one of `to`.
    pub(super) fn copy(&mut self, reg: Reg, to: BankId, ty: Ty) -> Reg {
        let (machine, from) = (self.machine, self.bank_of(reg));
        let copies = machine.glue.copies.iter().filter(|copy| {
            let reads = |class| match reg {
                Reg::Fixed(register) => machine.holds(class, register),
                Reg::Virtual(_) => !self.registers.class(class).is_empty(),
            };
            (copy.from, copy.to) == (from, to)
                && (copy.ty == ty || from == to && !ty.is_vector() && !copy.ty.is_vector())
                && machine.operand_class(&copy.code).is_some_and(reads)
        });
        let choices = |class: Option<_>| class.map_or(0, |id| self.registers.class(id).len());
        let widest = copies.min_by_key(|copy| {
            let classes = [machine.operand_class(&copy.code), machine.result_class(&copy.code)];
            let from_any = if matches!(reg, Reg::Fixed(_)) { 0 } else { choices(classes[0]) };
            std::cmp::Reverse(from_any + choices(classes[1]))
        });
        let Some(copy) = widest else {
            if from != BankId::GENERAL && to != BankId::GENERAL {
                let between = self.copy(reg, BankId::GENERAL, ty);
                return self.copy(between, to, ty);
            }
            let [from, to] = [from, to].map(|bank| &machine.banks[bank.index()].name);
            return self.fail(Reason::Unsupported(format!("nothing copies from {from} to {to}")));
        };
        let mut yielded: SmallVec<[u64; 4]> = SmallVec::new();
        for step in &copy.code {
            let args = step.inputs.iter().map(|source| match *source {
                Source::Step(step) => yielded[usize::from(step)],
                Source::Fields(packed) => packed,
                _ => reg.into(),
            });
            let args: SmallVec<[u64; 4]> = args.collect();
            yielded.push(self.emit(step.form, &args));
        }
        yielded.last().map_or(reg, |&last| last.into())
    }

    /// Meets every request for the value from the register that it was computed in.
    pub(super) fn provide(&mut self, value: Value, reg: Reg) {
        let ty = self.function.nodes[value.index()].ty;
        for (bank, wanted) in self.wanted[value.index()].into_iter().enumerate() {
            if wanted != VReg::NONE && reg != Reg::Virtual(wanted) {
                self.aliases[wanted.index()] = self.virtual_in(reg, BankId::new(bank), ty);
            }
        }
    }

    /// The register in which a block's parameter arrives.
    pub(super) fn parameter(&mut self, value: Value) -> VReg {
        let vreg = self.want(value, self.home(value));
        self.provide(value, Reg::Virtual(vreg));
        vreg
    }

    /// Runs the rules of `entry`. If none matches, tries again with every operand open to folding.
    pub(super) fn run(&mut self, entry: Entry, value: Value) -> Option<u64> {
        let emitted = self.body.len();
        (self.root, self.barred, self.fold_everything) = (value, Value::NONE, false);
        self.asked.clear();
        let Some(result) = self.attempt(entry, emitted) else {
            self.fold_everything = true;
            return self.attempt(entry, emitted);
        };
        if self.is_too_slow(emitted) {
            self.barred = value;
            return self.attempt(entry, emitted).or_else(|| {
                self.barred = Value::NONE;
                self.attempt(entry, emitted)
            });
        }
        let Some((constant, rival)) = self.displaced_constant() else { return Some(result) };
        let length = self.body.len();
        self.barred = rival;
        match self.attempt(entry, emitted) {
            Some(result) if self.body.len() <= length && !self.taken.contains(&constant) => {
                Some(result)
            }
            _ => {
                self.barred = Value::NONE;
                self.attempt(entry, emitted)
            }
        }
    }

    /// Takes back what the last attempt emitted and asked for, and runs the rules again.
    fn attempt(&mut self, entry: Entry, emitted: usize) -> Option<u64> {
        self.retract(emitted);
        let rules = self.rules;
        let result = rules.lower(self, entry, self.root.0.into());
        if result.is_none() {
            self.retract(emitted);
        }
        result
    }

    fn retract(&mut self, emitted: usize) {
        self.body.truncate(emitted);
        self.taken.clear();
        self.flags.clear();
        while let Some((value, bank, in_register)) = self.asked.pop() {
            self.wanted[value.index()][bank.index()] = VReg::NONE;
            self.usage.values[value.index()].in_register = in_register;
        }
    }

    /// A constant for this instruction alone that the rule put in a register, and the operand
    /// beside it that the rule folded in its place. The other way round is never longer.
    fn displaced_constant(&self) -> Option<(Value, Value)> {
        let nodes = &self.function.nodes;
        let is_own = |value: &&Value| {
            let usage = &self.usage.values[value.index()];
            nodes[value.index()].op == Op::Iconst
                && usage.uses == 1
                && usage.epoch == self.here.epoch
        };
        let constant = *self.taken.iter().find(is_own)?;
        let folded =
            |value: &Value| !self.taken.contains(value) && nodes[value.index()].op != Op::Iconst;
        let mut parents = nodes[self.root.index()].operands().filter(folded).chain([self.root]);
        let parent = parents.find(|parent| nodes[parent.index()].args[1] == constant)?;
        Some(nodes[parent.index()].args[0]).filter(folded).map(|rival| (constant, rival))
    }

    /// Notes the loads that the last rule took over, and gives the trap code of its access.
    pub(super) fn settle_access(&mut self, root: Value) -> Option<NonZeroU8> {
        let node = self.function.nodes[root.index()];
        let loads = self.body.iter().any(|step| self.machine.forms[step.form.index()].loads);
        let folded = if loads { self.fold_loads(root, DEEPEST_PATTERN) } else { None };
        node.has_effect().then(|| Access::from(node.imm).trap).flatten().or(folded)
    }

    fn fold_loads(&mut self, parent: Value, depth: u8) -> Option<NonZeroU8> {
        let mut trap = None;
        for value in self.function.nodes[parent.index()].operands() {
            if depth == 0 || self.taken.contains(&value) || self.node(value.0.into()).is_none() {
                continue;
            }
            let node = self.function.nodes[value.index()];
            if let Op::Load(_) = node.op {
                self.folded[value.index()] = true;
                trap = trap.or(Access::from(node.imm).trap);
            }
            trap = trap.or(self.fold_loads(value, depth - 1));
        }
        trap
    }

    pub(super) fn no_rule(&mut self, value: Value) -> Reg {
        let node = self.function.nodes[value.index()];
        let operands = node.operands().map(|operand| &self.function.nodes[operand.index()]);
        let describe = |node: &ccgen_ir::Node| match node.op {
            Op::Iconst => format!("{:#x}", node.imm),
            op => format!("{op:?}.{:?}", node.ty).to_lowercase(),
        };
        let operands: Vec<_> = operands.map(describe).collect();
        let message = format!("no rule matches `{}` of ({})", describe(&node), operands.join(", "));
        self.fail(Reason::Unsupported(message))
    }

    /// Whether a node of a block's body must be selected, now that all its users are.
    #[inline]
    pub(super) fn is_needed(&self, value: Value) -> bool {
        self.is_wanted(value)
            || self.function.nodes[value.index()].has_effect() && !self.folded[value.index()]
    }

    pub(super) fn node_in_body(&mut self, value: Value) {
        let node = self.function.nodes[value.index()];
        self.here = self.usage.values[value.index()];
        self.location = self.function.locations[value.index()];
        let machine = self.machine;
        if !machine.frame.stack_templates.is_empty() && self.on_stack(value) {
            return;
        }
        let reg = match node.op {
            op if self.is_free_conversion(op) => self.converted(value),
            Op::StackPointer => Reg::Fixed(machine.convention.stack_pointer),
            Op::FramePointer => self.special(machine.convention.frame_pointer, "frame pointer"),
            Op::GetPinned => self.special(self.registers.pinned, "register to pin"),
            Op::SetPinned => return self.set_pinned(node.args[0]),
            Op::Symbol => self.address(Place::Symbol(node.imm as u32)),
            Op::BlockAddress => self.address(Place::Label(Label(node.imm as u32))),
            Op::TableAddress => {
                let table = self.code.tables[node.imm as usize].label;
                self.address(Place::Label(table))
            }
            Op::Iconcat | Op::LowHalf | Op::HighHalf => self.change_banks(node),
            Op::ReturnAddress => self.define(Pseudo::ReturnAddress, machine.address_bank),
            Op::IncomingArguments => {
                self.define(Pseudo::StackAddress(StackPlace::Incoming(0)), machine.address_bank)
            }
            Op::ExclusiveCas => self.compare_and_swap(value),
            Op::Chain => return self.chain(value),
            Op::ChainResult => self.chain_result(&node),
            Op::Call => return self.call(node.imm as u32),
            Op::CallResult => {
                let call = self.function.nodes[node.args[0].index()].imm as u32;
                let register = self.function.calls[call as usize].results[node.imm as usize];
                Reg::Virtual(self.result_in(register))
            }
            Op::Store(_) | Op::AtomicStore(_) | Op::Fence => {
                if self.run(Entry::Effect, value).is_none() {
                    self.no_rule(value);
                }
                let trap = self.settle_access(value);
                return self.flush(trap);
            }
            _ => self.compute(value),
        };
        self.provide(value, reg);
    }

    /// Whether an operation changes only a value's type, and not what its register holds.
    pub(super) fn is_free_conversion(&self, op: Op) -> bool {
        matches!(
            (op, self.machine.narrow),
            (Op::Retype, _) | (Op::Sextend, Extension::Sign) | (Op::Uextend, Extension::Zero)
        )
    }

    pub(super) fn converted(&mut self, value: Value) -> Reg {
        let node = self.function.nodes[value.index()];
        // Only general registers are known to hold an `I32` extended.
        let bank = if node.op == Op::Retype { self.home(value) } else { BankId::GENERAL };
        self.register(node.args[0], bank)
    }

    fn compute(&mut self, value: Value) -> Reg {
        let Some(result) = self.run_in_some_bank(value) else {
            return self.build_constant(value).unwrap_or_else(|| self.no_rule(value));
        };
        let trap = self.settle_access(value);
        self.flush(trap);
        result.into()
    }

    /// Runs the rules of the first bank that has one for the value, its own before the others.
    pub(super) fn run_in_some_bank(&mut self, value: Value) -> Option<u64> {
        let (home, wanted) = (self.home(value), self.wanted[value.index()]);
        let banks = (0..self.machine.banks.len()).map(BankId::new);
        // These have no operand that would have to follow them to another bank.
        let is_free = matches!(self.function.nodes[value.index()].op, Op::Iconst | Op::Load(_));
        let elsewhere = (is_free && wanted[home.index()] == VReg::NONE)
            .then(|| banks.clone().find(|bank| wanted[bank.index()] != VReg::NONE))
            .flatten();
        let mut order = elsewhere.into_iter().chain([home]).chain(banks.filter(|&b| b != home));
        order.find_map(|bank| self.run(Entry::Value(bank), value))
    }

    /// Builds a constant that was meant for an immediate operand, but that a rule took whole.
    fn build_constant(&mut self, value: Value) -> Option<Reg> {
        let node = Some(self.function.nodes[value.index()]).filter(|node| node.op == Op::Iconst)?;
        let is_signed = node.ty == self.machine.word || self.machine.narrow == Extension::Sign;
        let held = if is_signed { node.ty.signed(node.imm) } else { node.imm as i64 };
        Some(self.define(Pseudo::Constant(held), BankId::GENERAL))
    }

    fn special(&mut self, register: Option<ccgen_model::Register>, name: &str) -> Reg {
        match register {
            Some(register) => Reg::Fixed(register),
            None => self.fail(Reason::Unsupported(format!("the machine has no {name}"))),
        }
    }

    fn set_pinned(&mut self, value: Value) {
        if let Reg::Fixed(pinned) = self.special(self.registers.pinned, "register to pin") {
            let source = self.movable(value, self.bank_of(Reg::Fixed(pinned)));
            self.pseudo(
                Pseudo::CopyTo(pinned),
                [Operand::new(Role::Use, source, Constraint::Class)],
            );
        }
    }

    /// Emits a pseudo instruction whose only operand is its result.
    pub(super) fn define(&mut self, pseudo: Pseudo, bank: BankId) -> Reg {
        let vreg = self.fresh(bank);
        self.pseudo(pseudo, [Operand::new(Role::Def, vreg, Constraint::Class)]);
        Reg::Virtual(vreg)
    }

    /// The loop may go round again, so what it writes is apart from all that it reads.
    fn compare_and_swap(&mut self, value: Value) -> Reg {
        let node = self.function.nodes[value.index()];
        let uses = node.args.map(|operand| self.movable(operand, BankId::GENERAL));
        let defs = [(); 2].map(|()| self.fresh(BankId::GENERAL));
        let written = defs
            .map(|it| Operand { overlaps: true, ..Operand::new(Role::Def, it, Constraint::Class) });
        let read = uses.map(|it| Operand::new(Role::Use, it, Constraint::Class));
        let pseudo = Pseudo::CompareAndSwap(node.ty, Access::from(node.imm).trap);
        self.pseudo(pseudo, written.into_iter().chain(read));
        Reg::Virtual(defs[0])
    }

    pub(super) fn address(&mut self, place: Place) -> Reg {
        let sequence = sequences::address(self.subtarget, self.options, place);
        let class = match sequence.map(|sequence| self.machine.result_class(sequence)) {
            Ok(Some(class)) => class,
            Ok(None) => return self.fail(Reason::internal("an address has no register")),
            Err(reason) => return self.fail(reason),
        };
        let vreg = self.fresh(self.machine.classes[class.index()].bank);
        let result =
            Operand { class: Some(class), ..Operand::new(Role::Def, vreg, Constraint::Class) };
        self.pseudo(Pseudo::Address(place), [result]);
        Reg::Virtual(vreg)
    }
}
