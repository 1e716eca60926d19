//! Checks the described calling convention against the instructions, and infers what it omits.

use super::control::{Control, Linkage, find_control, pushed_on};
use super::pushes::{Pushes, find_pushes};
use super::special::{SpecialMoves, special_moves};
use crate::Gap;
use crate::forms::Forms;
use ccgen_model::{Abi, Register};
use ccgen_tables::{BankId, CallingConvention, Link};

/// Enough for every machine whose description does not say.
const DEFAULT_STACK_ALIGNMENT: u32 = 16;
/// A store with an index, or a selection, needs this many registers at once, and a scratch.
const FEWEST_REGISTERS: usize = 4;

/// How functions call each other.
pub struct Calling {
    pub convention: CallingConvention,
    pub control: Control,
    pub pushes: Pushes,
    /// Where the ABI section contradicts the instructions.
    pub warnings: Vec<Gap>,
}

fn allocatable(forms: &Forms, bank: BankId) -> Vec<Register> {
    let bank = &forms.datapath.banks[bank.index()];
    bank.allocatable.iter().map(|&index| Register { file: bank.file, index }).collect()
}

fn can_address(forms: &Forms, register: Register) -> bool {
    let mut loads =
        forms.ids().filter(|&id| forms[id].loads && forms.behaviour(id).result.is_some());
    register.file == forms.datapath.banks[forms.datapath.address_bank.index()].file
        && loads.any(|id| forms.registers(id).any(|base| forms.encoding(base, register).is_some()))
}

/// A register that loads can use and some instruction can write, but that is no use for values.
fn set_apart_for_stack(forms: &Forms, abi: &Abi) -> Option<Register> {
    let written = forms.ids().flat_map(|id| forms[id].outputs.iter());
    let named = written.filter(|output| output.register.field.is_some());
    let mut members = named.flat_map(|output| forms.members(output.register));
    members.find(|&register| {
        !forms.is_allocatable(register)
            && !abi.reserved.contains(&register)
            && can_address(forms, register)
    })
}

/// The last register that can hold an address, and that no instruction needs for itself.
fn spare_register(forms: &Forms, link: Link) -> Option<Register> {
    let fixed: Vec<Register> = (forms.ids().flat_map(|id| forms.operands(id)))
        .filter(|operand| operand.field.is_none())
        .flat_map(|operand| forms.members(operand))
        .collect();
    let free = allocatable(forms, forms.datapath.address_bank).into_iter();
    free.filter(|&r| link != Link::Register(r) && can_address(forms, r))
        .max_by_key(|r| !fixed.contains(r))
}

fn names(forms: &Forms, registers: &[Register]) -> String {
    let names: Vec<_> = registers.iter().map(|&r| forms.isa.register_name(r)).collect();
    if names.is_empty() { "none".into() } else { names.join(" ") }
}

/// Assigns the registers of each bank their roles.
fn assign(forms: &Forms, abi: &Abi, linkage: &Linkage, convention: &mut CallingConvention) {
    for bank in (0..forms.datapath.banks.len()).map(BankId::new) {
        let mut usable = allocatable(forms, bank);
        usable.retain(|&register| {
            linkage.link != Link::Register(register) && register != convention.stack_pointer
        });
        let among = |listed: &[Register], excluded: &[Register]| {
            let mut found: Vec<Register> = Vec::new();
            for register in listed.iter().filter(|r| usable.contains(r) && !excluded.contains(r)) {
                found.extend((!found.contains(register)).then_some(*register));
            }
            found
        };
        let (mut arguments, mut results) =
            (among(&abi.arguments, &[]), among(&abi.results, &linkage.saved));
        let volatile = among(&usable, &[&linkage.saved[..], &abi.callee_saved].concat());
        if bank == BankId::GENERAL && arguments.is_empty() {
            arguments = volatile.iter().copied().take((usable.len() / 2).clamp(2, 8)).collect();
        }
        if bank == BankId::GENERAL && results.is_empty() {
            results = among(&arguments, &linkage.saved).into_iter().take(2).collect();
        }
        let mut saved = among(&abi.callee_saved, &results);
        if abi.callee_saved.is_empty() && linkage.saved.is_empty() {
            let taken = [&arguments[..], &results, &abi.caller_saved].concat();
            saved = among(&usable, &taken);
            saved.drain(..if abi.caller_saved.is_empty() { saved.len().div_ceil(3) } else { 0 });
        }
        let frame_pointer =
            among(&Vec::from_iter(abi.frame_pointer), &[&arguments[..], &results].concat());
        convention
            .callee_saved
            .extend(among(&[saved, frame_pointer, linkage.saved.clone()].concat(), &[]));
        convention.arguments.push(arguments);
        convention.results.push(results);
    }
    let is_kept = |r: &Register| {
        abi.callee_saved.contains(r)
            && linkage.link != Link::Register(*r)
            && *r != convention.stack_pointer
    };
    convention.callee_saved.extend(forms.copy_only.iter().copied().filter(is_kept));
    let kept = convention.callee_saved.iter().copied();
    // Beside a frame base there may be no other that loads can use, and a copy will do for that.
    let can_chain = |r| can_address(forms, r) || convention.own_stack_pointer.is_some();
    let kept = kept.filter(|&r| can_chain(r) && !convention.arguments.concat().contains(&r));
    convention.frame_pointer = kept.max_by_key(|&r| Some(r) == abi.frame_pointer);
}

fn contradictions(forms: &Forms, abi: &Abi, convention: &CallingConvention) -> Vec<Gap> {
    let isa = forms.isa;
    let warning = |message: String| Gap { origin: abi.origin.clone(), ..Gap::new(isa, message) };
    let mut warnings = Vec::new();
    if let Some(described) = abi.return_address.filter(
        |&r| !matches!(convention.link, Link::Register(link) | Link::Special(link) if link == r),
    ) {
        let name = isa.register_name(described);
        warnings.push(
            warning(format!(
                "the ABI names `{name}` as the return address, but calls do not put it there"
            ))
            .note(format!(
                "compiled code follows the instructions: it is {}",
                describe_link(forms, convention.link)
            )),
        );
    }
    if let Link::Register(link) = convention.link
        && abi.callee_saved.contains(&link)
        && !convention.saved_by_call.contains(&link)
    {
        let name = isa.register_name(link);
        warnings.push(
            warning(format!(
                "the ABI lists `{name}` as callee saved, but every call overwrites it"
            ))
            .note("compiled code treats it as caller saved"),
        );
    }
    warnings
}

fn describe_link(forms: &Forms, link: Link) -> String {
    match link {
        Link::Register(r) | Link::Special(r) => format!("in {}", names(forms, &[r])),
        Link::Stack(_) => "on the stack".into(),
    }
}

/// The convention in the user's terms.
pub fn describe_convention(forms: &Forms, convention: &CallingConvention) -> Vec<String> {
    let (stack, alignment) = (names(forms, &[convention.pushed_on()]), convention.stack_alignment);
    let mut lines = vec![
        format!("stack pointer: {stack}, aligned to {alignment} bytes"),
        format!("return address: {}", describe_link(forms, convention.link)),
        format!("arguments: {}", names(forms, &convention.arguments.concat())),
        format!("results: {}", names(forms, &convention.results.concat())),
        format!("callee saved: {}", names(forms, &convention.callee_saved)),
    ];
    if convention.own_stack_pointer.is_some() {
        lines.push(format!("frame base: {}", names(forms, &[convention.stack_pointer])));
    }
    if convention.linkage_bytes > 0 {
        lines.push(format!("linkage area: {} bytes", convention.linkage_bytes));
    }
    lines
}

/// The register that stands in for a stack pointer which is in no bank, and the copies between the two.
fn frame_base(forms: &Forms, abi: &Abi, own: Register) -> Option<(Register, SpecialMoves)> {
    let is_kept = |it: &Register| {
        let is_taken =
            abi.caller_saved.contains(it) || abi.results.contains(it) || abi.arguments.contains(it);
        !is_taken
            && (abi.callee_saved.is_empty()
                || abi.callee_saved.contains(it)
                || abi.frame_pointer == Some(*it))
    };
    let usable = allocatable(forms, forms.datapath.address_bank).into_iter().filter(is_kept);
    let usable =
        usable.filter(|&it| can_address(forms, it) && forms.datapath.bank_of(own.file).is_none());
    let found = usable.filter_map(|base| Some((base, special_moves(forms, own, Some(base))?)));
    found.max_by_key(|it| Some(it.0) == abi.frame_pointer)
}

fn unusable_stack_pointer(forms: &Forms, abi: &Abi, stack: Register) -> Gap {
    let name = names(forms, &[stack]);
    let message =
        format!("no load can use the stack pointer `{name}` as it uses any other address");
    Gap { origin: abi.origin.clone(), ..Gap::new(forms.isa, message) }.help(
            "make it a register of the file that holds addresses, which a load can name; or add a push, a pop, and copies to and from a callee-saved register that loads can use",
        )
}

fn check_register_count(forms: &Forms, abi: &Abi, stack_pointer: Register) -> Result<(), Gap> {
    if allocatable(forms, BankId::GENERAL).into_iter().filter(|&r| r != stack_pointer).count()
        < FEWEST_REGISTERS
    {
        let isa = forms.isa;
        let note = format!(
            "compiled code needs {FEWEST_REGISTERS}, or as many pairs of 8-bit ones, beside the reserved ones and `{}`, through which it reaches the stack",
            names(forms, &[stack_pointer])
        );
        let help =
            if abi.reserved.is_empty() { "add registers" } else { "reserve fewer registers" };
        let message = format!("`{}` has too few general registers", isa.name);
        return Err(Gap::new(isa, message).note(note).help(help));
    }
    Ok(())
}

/// Sets the stack's bias, and gives the pushes and pops that agree with it.
fn settle_pushes(forms: &Forms, linkage: &Linkage, convention: &mut CallingConvention) -> Pushes {
    let mut pushes = find_pushes(forms, convention.pushed_on(), convention);
    // A call that pushes says where the top of the stack is, whatever other instructions do.
    if matches!(linkage.link, Link::Stack(_)) && pushes.bias != Some(linkage.bias) {
        pushes = Pushes { bias: Some(linkage.bias), ..Pushes::default() };
    }
    // A bias is taken on only where the call, or a frame base, leaves no choice.
    let must_follow = convention.own_stack_pointer.is_some() || linkage.bias > 0;
    convention.stack_bias = pushes.bias.filter(|_| must_follow).unwrap_or(0);
    if pushes.bias == Some(convention.stack_bias) { pushes } else { Pushes::default() }
}

/// The calling convention, and the forms that jump, call and return.
pub fn settle_convention(forms: &Forms) -> Result<Calling, Gap> {
    let abi = forms.isa.abi.clone().unwrap_or_default();
    let own = abi.stack_pointer.filter(|&stack| !can_address(forms, stack));
    let base = own
        .map(|own| {
            frame_base(forms, &abi, own).ok_or_else(|| unusable_stack_pointer(forms, &abi, own))
        })
        .transpose()?;
    let known =
        abi.stack_pointer.or_else(|| pushed_on(forms)).or_else(|| set_apart_for_stack(forms, &abi));
    let control = Control { stack_moves: base.map(|it| it.1), ..find_control(forms, known)? };
    let linkage = &control.linkage;
    // A prologue pushes its saves before it has a frame base, and so has no place for a copy.
    if let (Some(own), Link::Special(link)) = (own, linkage.link) {
        let [own, link] = [own, link].map(|it| names(forms, &[it]));
        return Err(Gap::new(forms.isa, format!("no function can save its return address, `{link}`"))
            .note(format!("no load can use the stack pointer `{own}`, so only general registers can be saved"))
            .help("a call that leaves its return address on the stack, or in a general register, would do"));
    }
    let stack_pointer =
        base.map(|it| it.0).or(known).or_else(|| spare_register(forms, linkage.link)).ok_or_else(
            || {
                Gap::cannot(forms.isa, "load")
                    .help("a load of a whole register, from an address in a register, would do")
            },
        )?;
    check_register_count(forms, &abi, stack_pointer)?;
    let word_bytes = u32::from(forms.datapath.word.bits() / 8);
    // Stack is scarce where addresses have 16 bits.
    let usual = if word_bytes == 2 { word_bytes } else { DEFAULT_STACK_ALIGNMENT };
    let mut convention = CallingConvention {
        stack_pointer,
        own_stack_pointer: own,
        stack_alignment: abi.stack_alignment.unwrap_or(usual).max(word_bytes),
        link: linkage.link,
        wide: abi.wide,
        struct_return: abi.struct_return.filter(|&r| forms.is_allocatable(r) && r != stack_pointer),
        linkage_bytes: abi.linkage_bytes,
        spare: abi.spare.clone(),
        passing: abi.passing.clone(),
        saved_by_call: linkage.saved.clone(),
        ..CallingConvention::default()
    };
    assign(forms, &abi, linkage, &mut convention);
    let pushes = settle_pushes(forms, linkage, &mut convention);
    // A function must push the frame base before it can set it.
    if let Some(own) =
        own.filter(|_| pushes.pushes.iter().all(|it| it.registers != [stack_pointer]))
    {
        return Err(unusable_stack_pointer(forms, &abi, own));
    }
    Ok(Calling { warnings: contradictions(forms, &abi, &convention), convention, control, pushes })
}
