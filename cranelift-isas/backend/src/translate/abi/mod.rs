//! Assigns a signature's arguments and results to registers and stack slots.
//!
//! The C convention must agree with other compilers, so it follows the description to the letter.
//! `fast` and `tail` connect only our own code. They add registers, and drop the rules that exist
//! for other compilers' sake.

mod assigner;

pub(crate) use assigner::argument_registers;

use crate::Reason;
use assigner::assign;
use ccgen_ir::{Convention, Location, Ty};
use ccgen_model::Register;
use ccgen_tables::{Extension, Link, Machine};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Signature, Type};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;
use std::cell::OnceCell;

type Locations = SmallVec<[Location; 2]>;

/// How a value crosses a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PassMode {
    /// Each register-sized part has a location, the least significant first.
    Direct,
    /// The one location holds the address of a copy, which the callee may overwrite.
    Indirect,
    /// A structure of this many bytes lies among the stack arguments, from this offset.
    Structure { bytes: u32, offset: u32 },
}

/// Where one argument or result travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub mode: PassMode,
    pub locations: Locations,
}

impl std::ops::Deref for Assignment {
    type Target = [Location];

    fn deref(&self) -> &[Location] {
        &self.locations
    }
}

/// Where all the values of a signature travel.
pub(crate) struct Layout {
    pub convention: Convention,
    /// Whether another compiler's code may be at the other end.
    pub is_public: bool,
    /// Whether a byte argument on the stack takes one byte there, and not a whole word.
    pub packs_bytes: bool,
    pub parameters: Vec<Assignment>,
    /// These are all direct, and `Location::Stack` is an offset in the result area.
    pub results: Vec<Assignment>,
    /// The location of the result area's address, and the area's size, if there is one.
    pub result_area: Option<(Location, u32)>,
    /// The linkage area and the stack arguments, rounded up to the stack's alignment.
    pub stack_bytes: u32,
    /// Where a caller's frame holds the result area and the copies of indirect arguments. They are
    /// dead between calls, so all its calls with this signature share them.
    pub temporaries: OnceCell<u64>,
}

/// The type of each part of a CLIF value, and their number.
pub(crate) fn split(ty: Type, word: Ty) -> (Ty, usize) {
    match ty.bits() {
        bits if bits <= word.narrowest().bits().into() => (word.narrowest(), 1),
        bits => (word, (bits / u32::from(word.bits())) as usize),
    }
}

/// Whether another compiler leaves `value` in a general register as our own code would hold it.
///
/// Conventions that extend at all widen an integer to 32 bits by its own signedness, and then with
/// the sign. Cranelift's back ends fill the rest of an `i32 uext` with zeros instead, so that one
/// could arrive either way. Nothing is promised of a value without a flag, or of a float.
pub(crate) fn arrives_extended(value: &AbiParam, machine: &Machine) -> bool {
    let is_promised = match value.extension {
        ArgumentExtension::Sext => true,
        ArgumentExtension::Uext => value.value_type.bits() < 32,
        ArgumentExtension::None => false,
    };
    is_promised
        && value.value_type.is_int()
        && machine.narrow == Extension::Sign
        && !machine.convention.passing.unspecified_upper_bits
}

/// The registers that can hold the address of a jump after an epilogue.
pub(crate) fn unsaved_jump_registers(machine: &Machine) -> impl Iterator<Item = Register> {
    let convention = &machine.convention;
    machine.operand_class(&machine.glue.jump_register).into_iter().flat_map(move |class| {
        let bank = &machine.banks[machine.classes[class.index()].bank.index()];
        machine.members(class).filter(move |register| {
            bank.allocatable.contains(&register.index)
                && !convention.callee_saved.contains(register)
                && convention.link != Link::Register(*register)
        })
    })
}

/// Assigns a signature, or says why its convention cannot be honoured on this machine.
pub(crate) fn lay_out(signature: &Signature, machine: &Machine) -> Result<Layout, Reason> {
    let (convention, is_public) = match signature.call_conv {
        CallConv::Fast => (Convention::Plain, false),
        CallConv::Tail => (Convention::Tail, false),
        CallConv::SystemV => (Convention::Plain, true),
        CallConv::PreserveAll => (Convention::PreserveAll, true),
        _ => return lay_out_compatible(signature, machine),
    };
    assign(signature, machine, convention, is_public)
}

/// Another platform's convention is accepted only as far as the description says that it is ours.
fn lay_out_compatible(signature: &Signature, machine: &Machine) -> Result<Layout, Reason> {
    let name = signature.call_conv.to_string();
    let refuse = |problem: &str| {
        Err(Reason::Unsupported(format!(
            "the calling convention `{name}` {problem}; `system_v` is this machine's C convention"
        )))
    };
    if !machine.convention.passing.register_compatible.contains(&name) {
        return refuse("is not supported");
    }
    let layout = assign(signature, machine, Convention::Plain, true)?;
    let takes_one_register = |value: &Assignment| {
        value.mode == PassMode::Direct && matches!(value.locations[..], [Location::Register(_)])
    };
    if !layout.parameters.iter().chain(&layout.results).all(takes_one_register) {
        return refuse("is supported only where each argument and result takes one register");
    }
    Ok(layout)
}
