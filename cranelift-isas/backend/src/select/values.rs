//! Giving values their registers: running rules, and copying between banks.

use super::usage::has_effect;
use super::{NONE, Selector};
use crate::Reason;
use crate::code::{Label, Place};
use crate::glue::{operand_class, result_class};
use crate::registers::holds;
use crate::selection::Entry;
use crate::snippets::Job;
use crate::vcode::{Kind, Reg, Step};
use ccgen_ir::{Access, Op, Ty, Value};
use ccgen_tables::{BankId, Extension, Input, Source};
use regalloc2::{Operand, OperandKind, OperandPos, PRegSet, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::num::NonZeroU8;

/// How deep in a rule's pattern a folded load is looked for.
const DEEPEST_PATTERN: u8 = 8;

impl Selector<'_> {
    pub(super) fn home(&self, value: Value) -> BankId {
        self.function.banks[value.index()]
    }

    pub(super) fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value.index()] != [NONE; 3]
    }

    /// Asks that the value's definition leave it in a register of `bank`.
    pub(super) fn want(&mut self, value: Value, bank: BankId) -> u32 {
        if self.wanted[value.index()][bank.index()] == NONE {
            self.wanted[value.index()][bank.index()] = self.fresh(bank);
            let in_register = &mut self.usage.values[value.index()].in_register;
            self.asked.push((value, bank, std::mem::replace(in_register, true)));
        }
        self.wanted[value.index()][bank.index()]
    }

    /// A register of `bank` that holds the value here.
    pub(super) fn register(&mut self, value: Value, bank: BankId) -> Reg {
        let node = self.function.nodes[value.index()];
        let facts = self.usage.values[value.index()];
        let fixed = match node.op {
            Op::StackPointer => Some(self.machine.convention.stack_pointer),
            Op::GetPinned if facts.pinned_epoch == self.here.pinned_epoch => self.registers.pinned,
            _ => None,
        };
        if let Some(register) = fixed.filter(|&fixed| self.registers.bank(fixed) == Ok(bank)) {
            return Reg::Fixed(register);
        }
        let home = self.home(value);
        if bank != home && facts.loop_depth > self.here.loop_depth {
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
        let number = self.virtual_in(reg, bank, node.ty);
        self.vreg(number)
    }

    fn bank_of(&self, reg: Reg) -> BankId {
        match reg {
            Reg::Virtual(number) => self.code.banks[number as usize],
            Reg::Fixed(register) => self.registers.bank(register).unwrap_or_default(),
        }
    }

    fn virtual_in(&mut self, reg: Reg, bank: BankId, ty: Ty) -> u32 {
        match reg {
            Reg::Virtual(number) if self.bank_of(reg) == bank => number,
            _ => u64::from(self.copy(reg, bank, ty)) as u32,
        }
    }

    /// Copies a register to a new one of `to`.
    pub(super) fn copy(&mut self, reg: Reg, to: BankId, ty: Ty) -> Reg {
        let (machine, from) = (self.machine, self.bank_of(reg));
        let copies = machine.glue.copies.iter().filter(|copy| {
            let reads = |class| match reg {
                Reg::Fixed(register) => holds(machine, class, register),
                Reg::Virtual(_) => self.registers.allocatable(class) != PRegSet::empty(),
            };
            (copy.from, copy.to) == (from, to)
                && (from == to || copy.ty == ty)
                && operand_class(machine, &copy.code).is_some_and(reads)
        });
        let choices = |class: Option<_>| class.map_or(0, |id| self.registers.allocatable(id).len());
        let widest = copies.min_by_key(|copy| {
            let classes = [operand_class(machine, &copy.code), result_class(machine, &copy.code)];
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
            if wanted != NONE && reg != Reg::Virtual(wanted) {
                self.aliases[wanted as usize] = self.virtual_in(reg, BankId::new(bank), ty);
            }
        }
    }

    /// The register in which a block's parameter arrives.
    pub(super) fn parameter(&mut self, value: Value) -> u32 {
        let number = self.want(value, self.home(value));
        self.provide(value, Reg::Virtual(number));
        number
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
            self.wanted[value.index()][bank.index()] = NONE;
            self.usage.values[value.index()].in_register = in_register;
        }
    }

    /// A constant for this instruction alone that the rule put in a register, and the operand
    /// beside it that the rule folded in its place. The other way round is never longer.
    fn displaced_constant(&self) -> Option<(Value, Value)> {
        let nodes = &self.function.nodes;
        let is_own = |value: &&Value| {
            let facts = &self.usage.values[value.index()];
            nodes[value.index()].op == Op::Iconst
                && facts.uses == 1
                && facts.epoch == self.here.epoch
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
        has_effect(&node).then(|| Access::from(node.imm).trap).flatten().or(folded)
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

    /// Selects a node of a block's body, if anything needs it.
    pub(super) fn node_in_body(&mut self, value: Value) {
        let node = self.function.nodes[value.index()];
        if !self.is_wanted(value) && (!has_effect(&node) || self.folded[value.index()]) {
            return;
        }
        self.here = self.usage.values[value.index()];
        self.location = self.function.locations[value.index()];
        let machine = self.machine;
        let reg = match (node.op, machine.narrow) {
            (Op::Retype, _) => self.register(node.args[0], self.home(value)),
            (Op::Sextend, Extension::Sign) | (Op::Uextend, Extension::Zero) => {
                self.register(node.args[0], BankId::GENERAL)
            }
            (Op::StackPointer, _) => Reg::Fixed(machine.convention.stack_pointer),
            (Op::FramePointer, _) => {
                self.special(machine.convention.frame_pointer, "frame pointer")
            }
            (Op::GetPinned, _) => self.special(self.registers.pinned, "register to pin"),
            (Op::SetPinned, _) => return self.set_pinned(node.args[0]),
            (Op::Symbol, _) => self.address(Place::Symbol(node.imm as u32)),
            (Op::BlockAddress, _) => self.address(Place::Label(Label(node.imm as u32))),
            (Op::TableAddress, _) => {
                let table = self.code.tables[node.imm as usize].0;
                self.address(Place::Label(table))
            }
            (Op::ReturnAddress, _) => self.define(Kind::ReturnAddress, machine.address_bank),
            (Op::IncomingArguments, _) => self.define(Kind::Incoming, machine.address_bank),
            (Op::Call, _) => return self.call(node.imm as u32),
            (Op::CallResult, _) => {
                let call = self.function.nodes[node.args[0].index()].imm as u32;
                let register = self.function.calls[call as usize].results[node.imm as usize];
                Reg::Virtual(self.result_of(call, register))
            }
            (Op::Store(_) | Op::AtomicStore(_) | Op::Fence, _) => {
                if self.run(Entry::Effect, value).is_none() {
                    self.no_rule(value);
                }
                let trap = self.settle_access(value);
                return self.flush(trap, false);
            }
            _ => self.compute(value),
        };
        self.provide(value, reg);
    }

    fn compute(&mut self, value: Value) -> Reg {
        let (home, wanted) = (self.home(value), self.wanted[value.index()]);
        let banks = (0..self.machine.banks.len()).map(BankId::new);
        // These have no operand that would have to follow them to another bank.
        let is_free = matches!(self.function.nodes[value.index()].op, Op::Iconst | Op::Load(_));
        let elsewhere = (is_free && wanted[home.index()] == NONE)
            .then(|| banks.clone().find(|bank| wanted[bank.index()] != NONE))
            .flatten();
        let mut order = elsewhere.into_iter().chain([home]).chain(banks.filter(|&b| b != home));
        let Some(result) = order.find_map(|bank| self.run(Entry::Value(bank), value)) else {
            return self.build_constant(value).unwrap_or_else(|| self.no_rule(value));
        };
        let trap = self.settle_access(value);
        self.flush(trap, false);
        result.into()
    }

    /// Builds a constant that was meant for an immediate operand, but that a rule took whole.
    fn build_constant(&mut self, value: Value) -> Option<Reg> {
        let node = Some(self.function.nodes[value.index()]).filter(|node| node.op == Op::Iconst)?;
        let general = self.registers.in_bank(BankId::GENERAL).into_iter().next()?;
        let job = Job::Constant(node.ty);
        let code = self.snippets?.snippet(job, self.registers.register(general), node.imm as i64);
        let code = code.ok()?;
        let mut renamed = FxHashMap::default();
        for step in &code.steps {
            let form = &self.machine.forms[step.form.index()];
            let mut copy = Step { outputs: self.code.banks.len() as u32, ..step.clone() };
            for (input, arg) in form.inputs.iter().zip(&mut copy.args) {
                if let Input::Register(_) = input {
                    *arg = *renamed.get(arg)?;
                }
            }
            for (old, output) in (step.outputs..).zip(&form.outputs) {
                let new = self.fresh(self.machine.classes[output.register.class.index()].bank);
                renamed.insert(u64::from(old), u64::from(new));
            }
            self.body.push(copy);
        }
        renamed.get(&code.result?.into()).map(|&result| result.into())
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
            self.unit(Kind::Set(pinned, false), [Operand::reg_use(source)]);
        }
    }

    /// Emits a unit whose only operand is its result.
    pub(super) fn define(&mut self, kind: Kind, bank: BankId) -> Reg {
        let number = self.fresh(bank);
        self.unit(kind, [Operand::reg_def(self.vreg(number))]);
        Reg::Virtual(number)
    }

    fn address(&mut self, place: Place) -> Reg {
        let machine = self.machine;
        let sequence = crate::glue::address(machine, self.options, place);
        let class = match sequence.map(|sequence| result_class(machine, sequence)) {
            Ok(Some(class)) => class,
            Ok(None) => return self.fail(Reason::internal("an address has no register")),
            Err(reason) => return self.fail(reason),
        };
        let number = self.fresh(machine.classes[class.index()].bank);
        let constraint = self.constraint(class, &mut PRegSet::empty());
        let result =
            Operand::new(self.vreg(number), constraint, OperandKind::Def, OperandPos::Late);
        self.unit(Kind::Address(place), [result]);
        Reg::Virtual(number)
    }
}
