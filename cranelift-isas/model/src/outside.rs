//! What a description says for the sake of other people's tools.

use crate::Register;
use serde::{Deserialize, Serialize};

/// What outside assemblers, disassemblers, linkers and debuggers expect of a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outside {
    /// The lines that come first in assembly, so that other assemblers read it as we do.
    pub assembly_header: Vec<String>,
    /// The name of the section of build attributes, and the vendor within it.
    pub attribute_section: Option<(String, String)>,
    /// The build attributes, each with its tag.
    pub attributes: Vec<(u32, Attribute)>,
    /// The bits of the ELF header's flags that name a calling convention.
    pub abi_flags: u32,
    /// For each of gdb's registers, what it is made of, highest bits first.
    pub gdb_registers: Vec<Vec<DebugPart>>,
}

impl Outside {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The value of a build attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Attribute {
    Number(u32),
    Text(String),
}

/// Some bits of a debugger's register.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum DebugPart {
    Register(Register),
    Pc,
    Constant { value: u64, width: u8 },
}
