//! Finds jumps, calls and returns by experiment: a call and a return are whatever pair comes back.

use crate::Gap;
use crate::catalogue::Catalogue;
use crate::inverses::sample;
use crate::rank::span;
use crate::world::World;
use ccgen_model::{Callable, FieldValues, InstructionId, Register};
use ccgen_tables::{Form, FormId, Input, Link, Sequence, Source, Step};
use std::cmp::Reverse;

pub const CALLER: u64 = 0x1_2340;
pub const CALLEE: u64 = 0x5_6780;

/// What a call and its return do between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Linkage {
    pub link: Link,
    pub saved: Vec<Register>,
}

impl Catalogue {
    pub fn jumps_always(&self, id: FormId) -> bool {
        matches!(self.behaviour(id).jump, Some((None, _))) && self.registers(id).count() <= 1
    }

    fn only_jumps(&self, id: FormId) -> bool {
        let form = &self[id];
        self.jumps_always(id)
            && form.outputs.is_empty()
            && !form.stores
            && !form.writes_flags
            && !form.loads
    }

    pub fn has_target(&self, id: FormId) -> bool {
        matches!(self[id].inputs.last(), Some(Input::Target(_)))
    }

    fn hinted(&self, hint: Option<Callable>) -> Vec<InstructionId> {
        match hint {
            Some(Callable::Instruction(id)) => vec![id],
            Some(Callable::Pseudo(id)) => self.machine.isa.pseudos[id.index()]
                .body
                .iter()
                .map(|step| step.instruction)
                .collect(),
            None => Vec::new(),
        }
    }

    /// Relative forms first, then the short ones.
    fn shortest_first(&self, ids: &mut [FormId]) {
        ids.sort_by_key(|&id| match self[id].inputs.last() {
            Some(Input::Target(target)) => {
                (!target.relative, self.instruction(id).bytes, Reverse(span(target)))
            }
            _ => (false, self.instruction(id).bytes, Reverse(0)),
        });
    }

    /// Drops each form that reaches no further than a shorter one.
    fn keep_longer_reaches(&self, ids: &mut Vec<FormId>) {
        let mut furthest = None;
        ids.retain(|&id| {
            let Some(Input::Target(target)) = self[id].inputs.last() else { return false };
            let further = Some(span(target)) > furthest;
            furthest = furthest.max(Some(span(target)));
            further
        });
    }

    /// The fields of a control form that reads `input` and writes `output`, where it has the choice.
    fn aimed(
        &self,
        id: FormId,
        input: Option<Register>,
        output: Option<Register>,
    ) -> Option<FieldValues> {
        let mut fields = self.fields(id, std::iter::empty());
        let inputs = self.registers(id).map(|operand| (operand, input));
        for (operand, register) in
            inputs.chain(self[id].outputs.iter().map(|o| (o.register, output)))
        {
            if let Some(field) = operand.field {
                fields[field.index()] = self.encoding(operand, register?)?.into();
            }
        }
        if let Some(Input::Target(target)) = self[id].inputs.last() {
            let row = sample(&target.reach, &mut fastrand::Rng::with_seed(5))?;
            target.reach.store(row[1], &mut fields);
        }
        Some(fields)
    }

    fn bank_registers(&self) -> impl Iterator<Item = Register> {
        let isa = &self.machine.isa;
        let files = self.machine.banks.iter().map(|bank| bank.file);
        files.flat_map(|file| {
            (0..isa[file].names.len() as u16).map(move |index| Register { file, index })
        })
    }

    /// Runs a jump or call, and checks that one through a register goes there.
    fn leap<'a>(
        &self,
        id: FormId,
        world: &mut World<'a>,
        link: Option<Register>,
        stack: Option<Register>,
    ) -> Option<World<'a>> {
        let through =
            self.registers(id).next().filter(|_| !self.has_target(id)).and_then(|operand| {
                self.members(operand)
                    .find(|&r| self.is_allocatable(r) && Some(r) != link && Some(r) != stack)
            });
        let through = through.or_else(|| Some(self.relay(id)?.0));
        (through.is_some() || self.has_target(id)).then_some(())?;
        through.into_iter().for_each(|register| world.set(register, CALLEE.into()));
        let mut after = world.clone();
        let ran = after.run(self.instruction(id), &self.aimed(id, through, link)?);
        (ran && (through.is_none() || after.pc == CALLEE)).then_some(after)
    }

    fn round_trip(
        &self,
        call: FormId,
        ret: FormId,
        chosen: Option<Register>,
        stack: Option<Register>,
        seed: u64,
    ) -> Option<Linkage> {
        let (isa, instruction) = (&self.machine.isa, self.instruction(call));
        let back = CALLER
            + u64::from(instruction.bytes) * (1 + u64::from(instruction.timing.branch_delay));
        let mut before = World::new(isa, seed, CALLER);
        let mut world = self.leap(call, &mut before, chosen, stack)?;
        let holders: Vec<_> =
            world.written().into_iter().filter(|&r| world.get(r) == back.into()).collect();
        let link = match holders.iter().find(|&&r| self.bank_registers().any(|other| other == r)) {
            Some(&register) => Link::Register(register),
            None if !holders.is_empty() => Link::Special(holders[0]),
            None => {
                let (top, bytes) = (world.get(stack?), isa.address_width / 8);
                (world.load(top as u64, bytes) == back.into()).then_some(())?;
                Link::Stack(u8::try_from(before.get(stack?).checked_sub(top)?).ok()?)
            }
        };
        let held = if let Link::Register(register) = link { Some(register) } else { None };
        let moved = if let Link::Stack(_) = link { stack } else { held };
        let disturbed =
            self.bank_registers().any(|r| Some(r) != moved && world.get(r) != before.get(r));
        if disturbed || held.is_some_and(|r| !self.is_allocatable(r) || Some(r) == stack) {
            return None;
        }
        for register in self.bank_registers().filter(|&r| Some(r) != held && Some(r) != stack) {
            world.set(register, world.get(register) ^ 0x5550);
        }
        world.pc = CALLEE + 0x40;
        let fields = self.aimed(ret, held, None)?;
        let returned = |from: &World<'_>| -> Option<(bool, Vec<u128>)> {
            let mut after = from.clone();
            let ran = after.run(self.instruction(ret), &fields) && after.pc == back;
            let balanced = stack.is_none_or(|sp| after.get(sp) == before.get(sp));
            ran.then(|| (balanced, self.bank_registers().map(|r| after.get(r)).collect()))
        };
        let (balanced, values) = returned(&world)?;
        let mut saved = Vec::new();
        for (register, value) in
            self.bank_registers().zip(values).filter(|entry| Some(entry.0) != stack)
        {
            match (value == before.get(register), value == world.get(register)) {
                (true, _) => saved.push(register),
                (false, kept) => kept.then_some(())?,
            }
        }
        if let Some(sp) = stack {
            world.set(sp, world.get(sp).wrapping_sub(64));
            saved.extend(returned(&world).is_some_and(|outcome| outcome.0).then_some(sp));
        }
        balanced.then_some(Linkage { link, saved })
    }

    /// What the pair does, in a state where neither raises an exception.
    fn linkage(
        &self,
        call: FormId,
        ret: FormId,
        chosen: Option<Register>,
        stack: Option<Register>,
    ) -> Option<Linkage> {
        let tries = if self[call].stores { 16 } else { 1 };
        (0..tries).find_map(|seed| self.round_trip(call, ret, chosen, stack, seed))
    }

    /// The form as one step, with nothing left open but its target or operand 0.
    pub fn control_step(&mut self, id: FormId, change: impl FnOnce(&mut Form)) -> Sequence {
        let form = self.vary(id, |form| {
            form.inputs.retain(|input| *input != Input::Flags);
            change(form);
        });
        let inputs = self[form].inputs.iter().map(|input| match input {
            Input::Register(_) => Source::Operand(0),
            Input::Target(_) => Source::Target,
            Input::Immediate(_) | Input::Flags => Source::Fields(0),
        });
        vec![Step { form, inputs: inputs.collect() }]
    }

    fn call_step(&mut self, id: FormId, link: Link) -> Sequence {
        let held = if let Link::Register(register) = link { Some(register) } else { None };
        let mut outputs = self[id].outputs.clone();
        outputs.retain(|output| held.is_some_and(|r| self.encoding(output.register, r).is_some()));
        for output in &mut outputs {
            (output.register, output.tied) =
                (self.restrict(output.register, |r| Some(r) == held), None);
        }
        // Hardware may write the link before it reads the target.
        let through = self.registers(id).next();
        let through = through.map(|operand| self.restrict(operand, |r| Some(r) != held));
        self.control_step(id, |form| {
            form.outputs = outputs;
            through.into_iter().for_each(|operand| form.inputs[0] = Input::Register(operand));
        })
    }

    /// The register on which some call pushes its return address.
    pub fn pushed_on(&self) -> Option<Register> {
        let mut pushes = self
            .ids()
            .filter(|&id| self.jumps_always(id) && self[id].stores && self[id].outputs.len() == 1);
        pushes.find_map(|id| {
            let stack = self.members(self[id].outputs[0].register).next()?;
            let mut returns = self.ids().filter(|&ret| self.jumps_always(ret) && self[ret].loads);
            returns.any(|ret| self.linkage(id, ret, None, Some(stack)).is_some()).then_some(stack)
        })
    }

    fn find_jumps(&mut self, returns: &[InstructionId]) -> Result<(), Gap> {
        let isa = &self.machine.isa;
        let works = |&id: &FormId| {
            self.only_jumps(id)
                && (!self[id].inputs.contains(&Input::Flags) || self.relay(id).is_some())
                && self.leap(id, &mut World::new(isa, 0, CALLER), None, None).is_some()
        };
        let mut all: Vec<FormId> = self.ids().filter(works).collect();
        self.shortest_first(&mut all);
        let (mut direct, through): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|&id| self.has_target(id));
        self.keep_longer_reaches(&mut direct);
        let through = through.into_iter().min_by_key(|&id| {
            (self.relay(id).is_some(), self.cost(id), returns.contains(&self[id].instruction))
        });
        let missing = |what: &str, help: &str| Gap::cannot(isa, what).help(help);
        if direct.is_empty() {
            return Err(missing(
                "jump",
                "an instruction that sets the program counter from a field would do",
            ));
        }
        let through = through.ok_or_else(|| {
            missing(
                "br_table",
                "an instruction that sets the program counter from a register would do",
            )
        })?;
        let steps = self.control_step(through, |_| {});
        self.machine.glue.jump_register = self.relayed(through, steps);
        self.machine.glue.jumps =
            direct.into_iter().map(|id| self.control_step(id, |_| {})).collect();
        Ok(())
    }

    /// Fills in the jumps, the calls and the return.
    pub fn find_control(&mut self, stack: Option<Register>) -> Result<Linkage, Gap> {
        let abi = self.machine.isa.abi.clone().unwrap_or_default();
        let (call_hints, return_hints) = (self.hinted(abi.call), self.hinted(abi.ret));
        self.find_jumps(&return_hints)?;
        let (mut returns, mut calls): (Vec<FormId>, Vec<FormId>) = Default::default();
        for id in self.ids().filter(|&id| self.jumps_always(id)) {
            calls.extend((!self.only_jumps(id)).then_some(id));
            returns.extend(
                (!self.has_target(id)
                    && self[id].outputs.iter().all(|o| o.register.field.is_none()))
                .then_some(id),
            );
        }
        self.shortest_first(&mut calls);
        let open = |id: FormId| self.operands(id).filter(|operand| operand.field.is_some()).count();
        returns.sort_by_key(|&id| {
            (!return_hints.contains(&self[id].instruction), open(id), self.instruction(id).bytes)
        });
        let mut choices: Vec<(FormId, Option<Register>)> = Vec::new();
        for &call in &calls {
            match self[call].outputs.iter().find(|output| output.register.field.is_some()) {
                None => choices.push((call, None)),
                Some(output) => {
                    let last = self
                        .members(output.register)
                        .rfind(|&r| self.is_allocatable(r) && Some(r) != stack);
                    choices.extend(
                        [abi.return_address, last].into_iter().flatten().map(|r| (call, Some(r))),
                    );
                }
            }
        }
        let pairs = choices.iter().filter_map(|&(call, chosen)| {
            returns
                .iter()
                .find_map(|&ret| Some((call, ret, self.linkage(call, ret, chosen, stack)?)))
        });
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_by_key(|(call, _, linkage)| {
            let as_described =
                abi.return_address.is_some_and(|r| linkage.link == Link::Register(r));
            (
                !call_hints.contains(&self[*call].instruction),
                !as_described,
                !self.has_target(*call),
                self[*call].stores,
                open(*call),
            )
        });
        for (_, ret, linkage) in pairs {
            if matches!(linkage.link, Link::Special(link) if self.find_link_moves(link).is_none()) {
                continue;
            }
            let held =
                if let Link::Register(register) = linkage.link { Some(register) } else { None };
            calls.retain(|&call| self.linkage(call, ret, held, stack).as_ref() == Some(&linkage));
            let (mut direct, through): (Vec<_>, Vec<_>) =
                calls.into_iter().partition(|&id| self.has_target(id));
            let through =
                through.into_iter().min_by_key(|&id| (self.relay(id).is_some(), self.cost(id)));
            self.keep_longer_reaches(&mut direct);
            if through.is_none() && (held.is_none() || !linkage.saved.is_empty()) {
                let help = "a call like the direct one, to the address in a register, would do";
                return Err(Gap::cannot(&self.machine.isa, "call_indirect").help(help));
            }
            self.machine.glue.calls =
                direct.into_iter().map(|id| self.call_step(id, linkage.link)).collect();
            self.machine.glue.call_register = through.map(|id| {
                let steps = self.call_step(id, linkage.link);
                self.relayed(id, steps)
            });
            self.machine.glue.ret = self.control_step(ret, |form| {
                form.outputs.clear();
                form.inputs.retain(|input| held.is_some() || !matches!(input, Input::Register(_)));
            });
            return Ok(linkage);
        }
        // With no call instruction, the caller loads the link register itself and jumps.
        self.machine.glue.ret = self.machine.glue.jump_register.clone();
        let operand = self.registers(self.machine.glue.ret[0].form).next();
        let usable = operand.into_iter().flat_map(|operand| self.members(operand));
        let usable = usable.filter(|&r| self.is_allocatable(r) && Some(r) != stack);
        let link = usable.max_by_key(|&r| Some(r) == abi.return_address);
        let link = link.ok_or_else(|| Gap::cannot(&self.machine.isa, "return"))?;
        Ok(Linkage { link: Link::Register(link), saved: Vec::new() })
    }
}
