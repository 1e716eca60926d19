//! Why a link failed.

use ccgen_object::{Format, Object, Patch, Place, Symbol};
use std::fmt;

pub(super) const MOST_SHOWN: usize = 20;

/// One reason why a link failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum LinkError {
    #[error("undefined symbol `{symbol}`, used by {user}")]
    Undefined { symbol: String, user: String },
    #[error("duplicate symbol `{symbol}`, defined in {first} and in {second}")]
    Duplicate { symbol: String, first: String, second: String },
    #[error(
        "`{symbol}` at {target:#x} is out of range, or misaligned, for {through} at {pc:#x}, \
         in {user}"
    )]
    OutOfRange { symbol: String, user: String, through: String, target: u64, pc: u64 },
    #[error(
        "`{symbol}` at {target:#x} overflows {through} at {pc:#x}, in {user}: no high part of \
         the address goes with it\n  = help: give both parts the same addend, or align the symbol"
    )]
    LowPart { symbol: String, user: String, through: String, target: u64, pc: u64 },
    #[error(
        "{input} was compiled for `{section}` at {wanted:#x}, but this link puts it at \
         {found:#x}\n  = help: link with no other address for it, or compile with another \
         `--memory-base`; only one module of a program can have one"
    )]
    Displaced { input: String, section: String, wanted: u64, found: u64 },
    #[error("cannot use `{name}`: {why}")]
    Archive { name: String, why: String },
    #[error("undefined entry symbol `{0}`: define it and make it global, or name another entry")]
    NoEntry(String),
    #[error("`{section}` of {size} bytes does not fit in {memory}")]
    DoesNotFit { section: String, size: u64, memory: String },
    #[error("`{section}` cannot be at {address:#x}: {why}")]
    Misplaced { section: String, address: u64, why: String },
    #[error(
        "a raw image would span {start:#x} to {end:#x}: store the initial values with the code, \
         or write ELF"
    )]
    SparseImage { start: u64, end: u64 },
}

/// The reasons why a link failed. Collection stops after the first few.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct LinkErrors(pub Vec<LinkError>);

impl fmt::Display for LinkErrors {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shown: Vec<_> = self.0.iter().take(MOST_SHOWN).map(LinkError::to_string).collect();
        out.write_str(&shown.join("\nerror: "))?;
        if self.0.len() > MOST_SHOWN {
            out.write_str("\nnote: further errors are not shown")
        } else {
            Ok(())
        }
    }
}

/// Names the function or variable that holds a place.
pub(super) fn user(input: &str, object: &Object, section: usize, offset: u64) -> String {
    let before = |symbol: &Symbol| match symbol.place {
        Place::Section(home, at) if home == section && at <= offset && !symbol.is_temporary() => {
            Some(at)
        }
        _ => None,
    };
    match object.symbols.iter().filter_map(|it| Some((before(it)?, &it.name))).max_by_key(|it| it.0)
    {
        Some((at, name)) => format!("`{name}`+{:#x} of {input}", offset - at),
        None => format!("`{}`+{offset:#x} of {input}", object.sections[section].name),
    }
}

pub(super) fn describe(format: &Format, patch: Patch) -> String {
    let isa = format.description();
    match patch {
        Patch::CODE_ADDRESS => "the 16-bit code address".into(),
        Patch::Address(bytes) => format!("the {}-bit address", bytes * 8),
        Patch::Distance(bytes) => format!("the {}-bit distance", bytes * 8),
        Patch::Instruction(fixup) => {
            let relocation = fixup.relocation.map(|id| &isa.relocations[id.index()].name);
            let named = relocation.map(|name| format!(" `{name}`")).unwrap_or_default();
            format!("the relocation{named} of {}", isa[fixup.instruction].name)
        }
    }
}
