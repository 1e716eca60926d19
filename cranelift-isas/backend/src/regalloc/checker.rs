//! Checks that every instruction finds its operands, after the last pass that changes a register.
//!
//! This is an abstract interpretation. The state says which virtual registers each register and
//! each stack slot is known to hold, and is intersected where paths meet. Moves carry those names
//! along, a definition makes every older copy of its name stale, and whatever else an instruction
//! writes holds nothing. What it writes comes from the use and definition table, which is derived
//! from behaviours and not from the forms that the allocator went by.
//!
//! Each register that the function must preserve starts with a name of its own, and must have it
//! again at every exit. So the saves, the restores and the scavenger are checked too.

use crate::Reason;
use crate::mir::{
    BlockKind, Constraint, Flow, Function, Handler, Inst, Label, Operand, PReg, RegSet, Role,
    Subtarget, VReg, is_copy_place, stack_place,
};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Register(PReg),
    /// A stack slot, or the way of a copy, by the number that the frame phase gave it.
    Place(VReg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Virtual(VReg),
    /// What this register held on entry.
    Entry(PReg),
}

/// Who holds what, indexed both ways.
#[derive(Clone, Default, PartialEq)]
struct State {
    by_holder: BTreeSet<(Holder, Name)>,
    by_name: BTreeSet<(Name, Holder)>,
}

impl State {
    fn add(&mut self, holder: Holder, name: Name) {
        self.by_holder.insert((holder, name));
        self.by_name.insert((name, holder));
    }

    fn names(&self, holder: Holder) -> Vec<Name> {
        let from = self.by_holder.range((holder, Name::Virtual(VReg(0)))..);
        from.take_while(|it| it.0 == holder).map(|it| it.1).collect()
    }

    fn holders(&self, name: Name) -> Vec<Holder> {
        let from = self.by_name.range((name, Holder::Register(PReg::default()))..);
        from.take_while(|it| it.0 == name).map(|it| it.1).collect()
    }

    fn remove(&mut self, holder: Holder, name: Name) {
        self.by_holder.remove(&(holder, name));
        self.by_name.remove(&(name, holder));
    }

    fn set(&mut self, holder: Holder, names: Vec<Name>) {
        self.names(holder).into_iter().for_each(|old| self.remove(holder, old));
        names.into_iter().for_each(|name| self.add(holder, name));
    }

    fn forget(&mut self, name: Name) {
        self.holders(name).into_iter().for_each(|holder| self.remove(holder, name));
    }

    /// Keeps what `other` knows too, and tells whether that is less.
    fn meet(&mut self, other: &Self) -> bool {
        let lost: Vec<_> = self.by_holder.difference(&other.by_holder).copied().collect();
        lost.iter().for_each(|&(holder, name)| self.remove(holder, name));
        !lost.is_empty()
    }
}

struct Checker<'a> {
    subtarget: &'a Subtarget,
    function: &'a Function,
    positions: Vec<u32>,
    /// The state at the start of each block that has been reached.
    states: Vec<Option<State>>,
    pending: BTreeSet<usize>,
    /// The first fault. States only shrink, so one that shows on the way would show at the end too.
    fault: Option<String>,
}

/// Checks a function whose frame is made, and whose instructions still have their operands.
pub(crate) fn check(subtarget: &Subtarget, function: &Function) -> Result<(), Reason> {
    let mut entry = State::default();
    let preserved =
        subtarget.registers.preserved_under(function.frame.convention) - function.reserved;
    preserved.iter().for_each(|preg| entry.add(Holder::Register(preg), Name::Entry(preg)));
    let mut checker = Checker {
        subtarget,
        function,
        positions: function.positions(),
        states: vec![None; function.blocks.len()],
        pending: BTreeSet::new(),
        fault: None,
    };
    checker.reach(function.blocks[0].label, &entry);
    while let Some(position) = checker.pending.pop_first().filter(|_| checker.fault.is_none()) {
        checker.block(position);
    }
    checker
        .fault
        .map_or(Ok(()), |fault| Err(Reason::internal(format!("wrong allocation: {fault}"))))
}

impl Checker<'_> {
    fn reach(&mut self, label: Label, state: &State) {
        let position = self.positions[label.index()] as usize;
        if self.function.blocks[position].kind == BlockKind::TrapStub {
            return;
        }
        let has_changed = match &mut self.states[position] {
            Some(known) => known.meet(state),
            unknown => unknown.replace(state.clone()).is_none(),
        };
        self.pending.extend(has_changed.then_some(position));
    }

    fn block(&mut self, position: usize) {
        let (function, block) = (self.function, &self.function.blocks[position]);
        let mut state = self.states[position].clone().unwrap_or_default();
        for arrival in &function.operands[block.arrivals.range()] {
            // A value may arrive in a register that is also to be preserved.
            state.forget(Name::Virtual(arrival.vreg));
            state.add(Holder::Register(arrival.register), Name::Virtual(arrival.vreg));
        }
        for inst in &block.insts {
            if let Err(fault) = self.step(inst, &mut state) {
                let text = function.display(self.subtarget, true).inst(inst);
                self.fault.get_or_insert(format!("at `{text}` in L{}, {fault}", block.label.0));
            }
            let mut targets = Vec::new();
            function.for_each_target(inst, |label| targets.push(label));
            targets.dedup();
            targets.into_iter().for_each(|label| self.reach(label, &state));
        }
        let Some(next) = block.next else { return };
        let parameters = &function.blocks[self.positions[next.index()] as usize].parameters;
        let holders: Vec<_> =
            block.args.iter().map(|&arg| state.holders(Name::Virtual(arg))).collect();
        for (&parameter, holders) in parameters.iter().zip(holders) {
            state.forget(Name::Virtual(parameter));
            holders.into_iter().for_each(|holder| state.add(holder, Name::Virtual(parameter)));
        }
        self.reach(next, &state);
    }

    fn step(&self, inst: &Inst, state: &mut State) -> Result<(), String> {
        let (subtarget, registers) = (self.subtarget, &self.subtarget.registers);
        let name = |preg| subtarget.machine.isa.register_name(registers.register(preg));
        let operands = self.function.operands_of(inst);
        let (reads, mut writes) =
            (registers.set(subtarget.uses(inst)), registers.set(subtarget.defs(inst)));
        // The operands of a call or an exit are the convention's, and not the instruction's own.
        // A primitive has those of all its modes.
        let is_plain = inst.flow.falls_through() && !inst.is_primitive();
        let mut written = RegSet::EMPTY;
        for operand in operands.iter().filter(|it| it.constraint != Constraint::Stack) {
            let Operand { vreg, register, role, .. } = *operand;
            let holder = Holder::Register(register);
            if is_plain
                && !(if operand.reads() { reads | written } else { writes }).contains(register)
            {
                return Err(format!(
                    "{} is not the operand that it is meant to be",
                    name(register)
                ));
            }
            match role {
                Role::Use | Role::Forwarded
                    if !state.by_holder.contains(&(holder, Name::Virtual(vreg))) =>
                {
                    return Err(format!("{} does not hold v{}", name(register), vreg.0));
                }
                Role::Use | Role::Forwarded => {}
                Role::MoveOut => state.set(Holder::Place(vreg), state.names(holder)),
                Role::MoveIn => {
                    state.set(holder, state.names(Holder::Place(vreg)));
                    // The way of a copy is used once, and would only swell the state.
                    if is_copy_place(vreg) {
                        state.set(Holder::Place(vreg), Vec::new());
                    }
                }
                Role::Def | Role::Remat => {
                    if role == Role::Def {
                        state.forget(Name::Virtual(vreg));
                    }
                    state.set(holder, vec![Name::Virtual(vreg)]);
                }
            }
            if !operand.reads() {
                written.insert(register);
            }
        }
        match inst.flow {
            Flow::Call(call) => {
                let call = &self.function.calls[call.index()];
                writes = (writes | call.clobbers) - (registers.restored_by_return - call.clobbers);
                self.check_contexts(operands, &call.handlers, state)?;
            }
            Flow::Leave => {
                let results: RegSet =
                    operands.iter().filter(|it| it.reads()).map(|it| it.register).collect();
                let preserved = registers.preserved_under(self.function.frame.convention);
                let is_lost = |&preg: &PReg| {
                    !state.by_holder.contains(&(Holder::Register(preg), Name::Entry(preg)))
                };
                if let Some(lost) =
                    (preserved - self.function.reserved - results).iter().find(is_lost)
                {
                    return Err(format!("{} is not restored", name(lost)));
                }
            }
            _ => {}
        }
        (writes - written).iter().for_each(|preg| state.set(Holder::Register(preg), Vec::new()));
        Ok(())
    }

    fn check_contexts(
        &self,
        operands: &[Operand],
        handlers: &[Handler],
        state: &State,
    ) -> Result<(), String> {
        let offsets = handlers
            .iter()
            .filter_map(|it| if let Handler::Context(at) = it { Some(*at) } else { None });
        for (operand, offset) in
            operands.iter().filter(|it| it.constraint == Constraint::Stack).zip(offsets)
        {
            let slot = stack_place(i64::from(offset) - i64::from(self.function.frame.size));
            if !state.by_holder.contains(&(Holder::Place(slot), Name::Virtual(operand.vreg))) {
                return Err(format!("the context v{} is not in its slot", operand.vreg.0));
            }
        }
        Ok(())
    }
}
