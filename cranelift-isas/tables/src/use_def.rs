//! What each instruction reads and writes.

use crate::formula::is_default;
use crate::{Condition, FieldRanges, Formula, GuardId};
use ccgen_model::{FieldId, FileId, InstructionId};
use serde::{Deserialize, Serialize};

/// The uses and definitions of one instruction, and the other facts that a pass needs in order to
/// move it or to change its fields.
///
/// An item counts if its `when` holds. The lists of uses, definitions and accesses may then say too
/// much, but never too little; a [`Sum`] is exact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UseDef {
    /// The registers on which its effects depend. A register that it may leave unchanged, wholly or
    /// in part, is among them if it is among the definitions.
    #[serde(skip_serializing_if = "is_default")]
    pub uses: Vec<Use>,
    /// The registers that it may change.
    #[serde(skip_serializing_if = "is_default")]
    pub defs: Vec<Def>,
    /// The memory that it may read or write.
    #[serde(skip_serializing_if = "is_default")]
    pub accesses: Vec<MemoryAccess>,
    /// The registers that become another plus a constant.
    #[serde(skip_serializing_if = "is_default")]
    pub sums: Vec<Sum>,
    /// The fields that only choose registers, each with values between which nothing else changes.
    #[serde(skip_serializing_if = "is_default")]
    pub renamable: Vec<FieldRanges>,
    /// For a call, how far past its own end the return address that it leaves is.
    #[serde(skip_serializing_if = "is_default")]
    pub link_offset: Option<i64>,
    /// It may raise an exception, order memory or do more than its behaviour says.
    #[serde(skip_serializing_if = "is_default")]
    pub is_barrier: bool,
    /// It touches registers that its fields do not tell, so the lists above are incomplete.
    #[serde(skip_serializing_if = "is_default")]
    pub is_opaque: bool,
    /// It is no jump, and depends on its own address.
    #[serde(skip_serializing_if = "is_default")]
    pub is_pc_relative: bool,
    /// Whether its behaviour is undefined depends on more than its fields.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial: bool,
    /// The instructions that some of its words decode as, since they fix more bits.
    #[serde(skip_serializing_if = "is_default")]
    pub shadowed_by: Vec<InstructionId>,
    /// The fields that can make it conditional.
    #[serde(skip_serializing_if = "is_default")]
    pub guard: Option<GuardId>,
    /// The field that issues it together with the instruction before it.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle_field: Option<FieldId>,
    /// The cycles that it takes to issue, if not one.
    #[serde(skip_serializing_if = "is_default")]
    pub cycles: Option<Formula>,
}

/// A register that an instruction's fields choose.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RegisterName(pub FileId, pub Formula);

/// A register that is read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    /// The register.
    pub register: RegisterName,
    /// When it is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
    /// It is read only as the base of accesses, or to be moved by a constant, so that its value
    /// reaches no other register and no memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_base: bool,
}

/// A register that is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Def {
    /// The register.
    pub register: RegisterName,
    /// When it may be written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
}

/// A register plus a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Displaced {
    pub base: RegisterName,
    pub offset: Formula,
}

/// A read or a write of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryAccess {
    /// Its address, if that is a register plus a constant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<Displaced>,
    /// Its size.
    pub bytes: u8,
    /// Whether it writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: bool,
    /// When it may happen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
}

/// A register that becomes another plus a constant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    /// The register that is written. The sum holds unless another definition names it too.
    pub to: RegisterName,
    /// Its new value.
    pub value: Displaced,
    /// When that is so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
}
