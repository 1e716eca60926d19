//! Finds jumps, calls and returns by experiment: a call and a return are whatever pair comes back.
//!
//! Each call is run, the callee scrambles every register, and each return is run. Where the pair
//! comes back, the state in between shows where the link is, and the state after it what the
//! hardware saved. Only instructions that act alike at every address take part.

use super::special::{SpecialMoves, relay, special_moves};
use super::uniform::is_uniform;
use super::world::World;
use crate::Gap;
use crate::forms::inverses::sample;
use crate::forms::{Forms, span};
use ccgen_model::{Action, Callable, FieldValues, InstructionId, Register};
use ccgen_tables::{FormId, Input, Link, RegisterOperand};
use std::cmp::Reverse;

/// Two places that any machine's addresses hold.
pub const CALLER: u64 = 0x2340;
pub const CALLEE: u64 = 0x6780;

/// What a call and its return do between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Linkage {
    pub link: Link,
    pub saved: Vec<Register>,
    /// How far a return address on the stack lies above the stack pointer.
    pub bias: u8,
}

impl Linkage {
    /// The register of a bank that holds the return address.
    pub fn held(&self) -> Option<Register> {
        if let Link::Register(register) = self.link { Some(register) } else { None }
    }
}

/// A jump or call to the address in a register.
#[derive(Clone, Copy)]
pub struct Indirect {
    /// The form that first copies the address to the register outside the banks that `form` reads.
    pub relay: Option<FormId>,
    pub form: FormId,
}

/// The forms that transfer control. Those with targets are listed shortest first.
pub struct Control {
    pub jumps: Vec<FormId>,
    pub jump_register: Indirect,
    pub calls: Vec<FormId>,
    pub call_register: Option<Indirect>,
    /// Without one, a return is a jump to the link register.
    pub ret: Option<FormId>,
    pub link_moves: Option<SpecialMoves>,
    /// The copies between the machine's own stack pointer and the frame base.
    pub stack_moves: Option<SpecialMoves>,
    pub linkage: Linkage,
}

/// The pair of a call and a return, with what they do.
struct Pair {
    call: FormId,
    ret: FormId,
    linkage: Linkage,
}

/// The register inputs of a jump, but for the stack pointer.
fn addresses(forms: &Forms, id: FormId) -> impl Iterator<Item = RegisterOperand> {
    forms.registers(id).filter(move |&it| !forms.is_stack_operand(id, it))
}

pub fn jumps_always(forms: &Forms, id: FormId) -> bool {
    matches!(forms.behaviour(id).jump, Some((None, _))) && addresses(forms, id).count() <= 1
}

fn only_jumps(forms: &Forms, id: FormId) -> bool {
    let form = &forms[id];
    jumps_always(forms, id)
        && form.outputs.is_empty()
        && !form.stores
        && !form.writes_flags
        && !form.loads
}

/// Whether the form's instruction writes no register, whatever its fields are.
fn only_ever_jumps(forms: &Forms, id: FormId) -> bool {
    forms.instruction(id).effects.iter().all(|it| !matches!(it.action, Action::Register { .. }))
}

fn hinted(forms: &Forms, hint: Option<Callable>) -> Vec<InstructionId> {
    match hint {
        Some(Callable::Instruction(id)) => vec![id],
        Some(Callable::Pseudo(id)) => {
            forms.isa.pseudos[id.index()].body.iter().map(|step| step.instruction).collect()
        }
        None => Vec::new(),
    }
}

/// Relative forms first, then the short ones.
fn shortest_first(forms: &Forms, ids: &mut [FormId]) {
    ids.sort_by_key(|&id| match forms.target(id) {
        Some(target) => (!target.relative, forms.instruction(id).bytes, Reverse(span(target))),
        _ => (false, forms.instruction(id).bytes, Reverse(0)),
    });
}

/// Drops each form that reaches no further than a shorter one.
fn keep_longer_reaches(forms: &Forms, ids: &mut Vec<FormId>) {
    let mut furthest = None;
    ids.retain(|&id| {
        let Some(target) = forms.target(id) else { return false };
        let further = Some(span(target)) > furthest;
        furthest = furthest.max(Some(span(target)));
        further
    });
}

/// The fields of a control form that reads `input` and writes `output`, where it has the choice.
fn aimed(
    forms: &Forms,
    id: FormId,
    input: Option<Register>,
    output: Option<Register>,
) -> Option<FieldValues> {
    let mut fields = forms.fields(id, []);
    let inputs = forms.registers(id).map(|operand| (operand, input));
    for (operand, register) in inputs.chain(forms[id].outputs.iter().map(|o| (o.register, output)))
    {
        if let Some(field) = operand.field {
            fields[field.index()] = forms.encoding(operand, register?)?.into();
        }
    }
    if let Some(target) = forms.target(id) {
        let row = sample(&target.reach, &mut fastrand::Rng::with_seed(5))?;
        target.reach.store(row[1], &mut fields);
    }
    Some(fields)
}

fn bank_registers(forms: &Forms) -> impl Iterator<Item = Register> {
    let isa = forms.isa;
    let files = forms.datapath.banks.iter().map(|bank| bank.file);
    files.flat_map(|file| {
        (0..isa[file].names.len() as u16).map(move |index| Register { file, index })
    })
}

/// Runs a jump or call, and checks that one through a register goes there.
fn leap<'a>(
    forms: &Forms,
    id: FormId,
    world: &mut World<'a>,
    link: Option<Register>,
    stack: Option<Register>,
) -> Option<World<'a>> {
    let through =
        addresses(forms, id).next().filter(|_| forms.target(id).is_none()).and_then(|operand| {
            forms
                .members(operand)
                .find(|&r| forms.is_allocatable(r) && Some(r) != link && Some(r) != stack)
        });
    let through = through.or_else(|| Some(relay(forms, id)?.0));
    (through.is_some() || forms.target(id).is_some()).then_some(())?;
    let address = (CALLEE | forms.mode_bits) >> forms.code_shift;
    through.into_iter().for_each(|register| world.set(register, address.into()));
    let mut after = world.clone();
    let fields = aimed(forms, id, through, link)?;
    let arrived =
        after.run(forms.instruction(id), &fields) && (through.is_none() || after.pc == CALLEE);
    (arrived && is_uniform(forms, id, &fields)).then_some(after)
}

fn round_trip(
    forms: &Forms,
    call: FormId,
    ret: FormId,
    chosen: Option<Register>,
    stack: Option<Register>,
    seed: u64,
) -> Option<Linkage> {
    let (isa, instruction) = (forms.isa, forms.instruction(call));
    let back =
        CALLER + u64::from(instruction.bytes) * (1 + u64::from(instruction.timing.branch_delay));
    let held_back = u128::from((back | forms.mode_bits) >> forms.code_shift);
    let mut before = World::new(isa, seed, CALLER);
    let mut world = leap(forms, call, &mut before, chosen, stack)?;
    let holders: Vec<_> =
        world.written().into_iter().filter(|&r| world.get(r) == held_back).collect();
    let mut bias = 0;
    let link = match holders.iter().find(|&&r| bank_registers(forms).any(|other| other == r)) {
        Some(&register) => Link::Register(register),
        None if !holders.is_empty() => Link::Special(holders[0]),
        None => {
            let top = world.get(stack?);
            // In whichever form it lies there, the return shows that it is the return address.
            bias = u8::try_from(world.lowest_store()?.checked_sub(top)?).ok()?;
            Link::Stack(u8::try_from(before.get(stack?).checked_sub(top)?).ok()?)
        }
    };
    let held = if let Link::Register(register) = link { Some(register) } else { None };
    let moved = if let Link::Stack(_) = link { stack } else { held };
    let disturbed =
        bank_registers(forms).any(|r| Some(r) != moved && world.get(r) != before.get(r));
    let holds_values = |r| forms.is_allocatable(r) || forms.copy_only.contains(&r);
    if disturbed || held.is_some_and(|r| !holds_values(r) || Some(r) == stack) {
        return None;
    }
    for register in bank_registers(forms).filter(|&r| Some(r) != held && Some(r) != stack) {
        world.set(register, world.get(register) ^ 0x5550);
    }
    world.pc = CALLEE + 0x40;
    let fields = aimed(forms, ret, held, None)?;
    let returned = |from: &World<'_>| -> Option<(bool, Vec<u128>)> {
        let mut after = from.clone();
        let ran = after.run(forms.instruction(ret), &fields) && after.pc == back;
        let balanced = stack.is_none_or(|sp| after.get(sp) == before.get(sp));
        ran.then(|| (balanced, bank_registers(forms).map(|r| after.get(r)).collect()))
    };
    let (balanced, values) = returned(&world)?;
    let mut saved = Vec::new();
    for (register, value) in
        bank_registers(forms).zip(values).filter(|entry| Some(entry.0) != stack)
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
    (balanced && is_uniform(forms, ret, &fields)).then_some(Linkage { link, saved, bias })
}

/// What the pair does, in a state where neither raises an exception.
fn linkage(
    forms: &Forms,
    call: FormId,
    ret: FormId,
    chosen: Option<Register>,
    stack: Option<Register>,
) -> Option<Linkage> {
    let tries = if forms[call].stores { 16 } else { 1 };
    (0..tries).find_map(|seed| round_trip(forms, call, ret, chosen, stack, seed))
}

/// The register on which some call pushes its return address.
pub fn pushed_on(forms: &Forms) -> Option<Register> {
    let mut pushes = forms
        .ids()
        .filter(|&id| jumps_always(forms, id) && forms[id].stores && forms[id].outputs.len() == 1);
    pushes.find_map(|id| {
        let stack = forms.members(forms[id].outputs[0].register).next()?;
        let mut returns = forms.ids().filter(|&ret| jumps_always(forms, ret) && forms[ret].loads);
        returns.any(|ret| linkage(forms, id, ret, None, Some(stack)).is_some()).then_some(stack)
    })
}

/// The forms with targets that are worth having, and the best one that goes through a register.
fn direct_and_indirect(
    forms: &Forms,
    all: Vec<FormId>,
    avoided: &[InstructionId],
) -> (Vec<FormId>, Option<Indirect>) {
    let (mut direct, through): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|&id| forms.target(id).is_some());
    keep_longer_reaches(forms, &mut direct);
    let through =
        through.into_iter().map(|form| Indirect { relay: relay(forms, form).map(|it| it.1), form });
    let price = |it: &Indirect| {
        (it.relay.is_some(), forms.cost(it.form), avoided.contains(&forms[it.form].instruction))
    };
    (direct, through.min_by_key(price))
}

fn find_jumps(forms: &Forms, returns: &[InstructionId]) -> Result<(Vec<FormId>, Indirect), Gap> {
    let works = |&id: &FormId| {
        only_jumps(forms, id)
            && (!forms[id].inputs.contains(&Input::Flags) || relay(forms, id).is_some())
            && leap(forms, id, &mut World::new(forms.isa, 0, CALLER), None, None).is_some()
    };
    let mut all: Vec<FormId> = forms.ids().filter(works).collect();
    shortest_first(forms, &mut all);
    let missing = |what: &str, source: &str| {
        Gap::cannot(forms.isa, what)
            .help(format!("an instruction that sets the program counter from {source} would do"))
    };
    match direct_and_indirect(forms, all, returns) {
        (direct, _) if direct.is_empty() => Err(missing("jump", "a field")),
        (direct, through) => {
            Ok((direct, through.ok_or_else(|| missing("br_table", "a register"))?))
        }
    }
}

/// Each of `calls` with the first return that comes back from it, the most likely pair first.
fn pairs(forms: &Forms, calls: &[FormId], stack: Option<Register>) -> Vec<Pair> {
    let abi = forms.isa.abi.clone().unwrap_or_default();
    let (call_hints, return_hints) = (hinted(forms, abi.call), hinted(forms, abi.ret));
    let open = |id: FormId| forms.operands(id).filter(|operand| operand.field.is_some()).count();
    let may_return = |&id: &FormId| {
        jumps_always(forms, id)
            && forms.target(id).is_none()
            && forms[id].outputs.iter().all(|output| output.register.field.is_none())
    };
    let mut returns: Vec<FormId> = forms.ids().filter(may_return).collect();
    returns.sort_by_key(|&id| {
        // The usual return is no special case of another instruction, as a copy to the PC is.
        let is_hinted = return_hints.contains(&forms[id].instruction);
        (!is_hinted, open(id), forms.instruction(id).bytes, !only_ever_jumps(forms, id))
    });
    let mut pairs = Vec::new();
    for &call in calls {
        // A call that can link in any register is tried with the ABI's, and with the last.
        let mut links = vec![None];
        if let Some(output) =
            forms[call].outputs.iter().find(|output| output.register.field.is_some())
        {
            let last = forms
                .members(output.register)
                .rfind(|&r| forms.is_allocatable(r) && Some(r) != stack);
            links = [abi.return_address, last].into_iter().filter(Option::is_some).collect();
        }
        pairs.extend(links.into_iter().filter_map(|link| {
            let with =
                |&ret| Some(Pair { call, ret, linkage: linkage(forms, call, ret, link, stack)? });
            returns.iter().find_map(with)
        }));
    }
    pairs.sort_by_key(|&Pair { call, ref linkage, .. }| {
        let as_described = abi.return_address.is_some() && linkage.held() == abi.return_address;
        let is_hinted = call_hints.contains(&forms[call].instruction);
        (!is_hinted, !as_described, forms.target(call).is_none(), forms[call].stores, open(call))
    });
    pairs
}

/// The jumps, the calls and the return. `stack` is the stack pointer, if that is known.
pub fn find_control(forms: &Forms, stack: Option<Register>) -> Result<Control, Gap> {
    let abi = forms.isa.abi.clone().unwrap_or_default();
    let (jumps, jump_register) = find_jumps(forms, &hinted(forms, abi.ret))?;
    let mut calls: Vec<FormId> =
        forms.ids().filter(|&id| jumps_always(forms, id) && !only_jumps(forms, id)).collect();
    shortest_first(forms, &mut calls);
    for Pair { ret, linkage: found, .. } in pairs(forms, &calls, stack) {
        let link_moves = match found.link {
            Link::Special(link) if let Some(moves) = special_moves(forms, link, None) => {
                Some(moves)
            }
            Link::Special(_) => continue,
            _ => None,
        };
        calls.retain(|&call| {
            linkage(forms, call, ret, found.held(), stack).as_ref() == Some(&found)
        });
        let (calls, call_register) = direct_and_indirect(forms, calls, &[]);
        if call_register.is_none() && (found.held().is_none() || !found.saved.is_empty()) {
            let help = "a call like the direct one, to the address in a register, would do";
            return Err(Gap::cannot(forms.isa, "call_indirect").help(help));
        }
        return Ok(Control {
            jumps,
            jump_register,
            calls,
            call_register,
            ret: Some(ret),
            link_moves,
            stack_moves: None,
            linkage: found,
        });
    }
    // With no call instruction, the caller loads the link register itself and jumps.
    let operand = forms.registers(jump_register.relay.unwrap_or(jump_register.form)).next();
    let usable = operand.into_iter().flat_map(|operand| forms.members(operand));
    let usable = usable.filter(|&r| forms.is_allocatable(r) && Some(r) != stack);
    let link = usable.max_by_key(|&r| Some(r) == abi.return_address);
    let link = link.ok_or_else(|| Gap::cannot(forms.isa, "return"))?;
    let linkage = Linkage { link: Link::Register(link), saved: Vec::new(), bias: 0 };
    Ok(Control {
        jumps,
        jump_register,
        calls: Vec::new(),
        call_register: None,
        ret: None,
        link_moves: None,
        stack_moves: None,
        linkage,
    })
}
