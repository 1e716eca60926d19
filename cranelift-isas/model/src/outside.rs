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
    /// The ELF header's operating system and ABI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os_abi: Option<u8>,
    /// How the names of sections start that belong with the code, though they hold constants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code_sections: Vec<String>,
    /// The size of `.word` in assembly, if it is not 4 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_bytes: Option<u8>,
    /// In an instruction's operand, `.` is the address after that instruction.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dot_is_after: bool,
    /// The functions by which assembly puts a shifted code address in data. The first is printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code_address_names: Vec<String>,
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
