//! The instructions that can stand in for others: short forms, alternate opcodes and fusions.
//!
//! A [`Meaning`] is a behaviour with holes for its registers and constants, and an [`Encoding`] is
//! one way to write it as an instruction. Two encodings of one meaning do the same when their
//! operands are equal, so a short form is just a shorter encoding. A [`Fusion`] says when two
//! meanings in a row amount to a third. Only what takes part in some replacement is listed.

use crate::formula::is_default;
use crate::{Condition, FormId, Formula};
use ccgen_model::{ExprId, FileId, Graph, InstructionId, index_type};
use serde::{Deserialize, Serialize};

index_type! {
    /// A meaning of the [`Peepholes`].
    MeaningId(u32)
}

/// All that the peephole passes know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peepholes {
    /// The register files that hold flags. Those live only from one instruction to the next.
    pub flag_files: Vec<FileId>,
    /// The meanings.
    pub meanings: Vec<Meaning>,
    /// The encodings, by ascending meaning, and the shortest of each first.
    pub encodings: Vec<Encoding>,
    /// The fusions, by ascending `first` and `second`.
    pub fusions: Vec<Fusion>,
    /// The forms that give a result and flags at once, by ascending `flags`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flag_setters: Vec<FlagSetter>,
}

/// Three forms with the same inputs, of which one does the work of the other two: `subs` gives what
/// `sub` does, and sets the flags as `cmp` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FlagSetter {
    /// The form that yields the flags.
    pub flags: FormId,
    /// The form that yields the result.
    pub result: FormId,
    /// The form that yields those flags, and has that result as its output.
    pub both: FormId,
    /// Whether `result` gives the same with its two inputs swapped.
    pub commutes: bool,
}

/// Effects that happen at once, in terms of operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Meaning {
    /// The effects for people to read, as in `r0 := mem64[(r1 + k2)]`.
    pub text: String,
    /// What each operand is.
    pub operands: Vec<Hole>,
    /// The expressions of the effects, operands first. `Expr::Param(n)` is operand `n`: a register's
    /// value, a constant, or a target's address. `Expr::Pc` is the address after the instruction.
    pub nodes: Vec<ccgen_model::Node>,
    /// The effects. Stores happen in this order, and the registers written are all different.
    pub effects: Vec<Outcome>,
}

impl Meaning {
    /// The expressions of the effects.
    pub fn graph(&self) -> Graph {
        Graph { nodes: self.nodes.clone() }
    }
}

/// An operand of a [`Meaning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Hole {
    /// The index of a register of this file.
    Register(FileId),
    /// A constant of this many bits.
    Constant(u8),
    /// A jump's distance from the start of the instruction.
    Target,
}

/// One effect of a [`Meaning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Outcome {
    /// Writes the whole of the register that the operand names.
    Write {
        operand: u8,
        value: ExprId,
    },
    Store {
        guard: Option<ExprId>,
        address: ExprId,
        value: ExprId,
    },
    Jump {
        guard: Option<ExprId>,
        target: ExprId,
    },
}

/// A meaning, with its operands as they follow from an instruction's fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Instance {
    pub meaning: MeaningId,
    pub operands: Vec<Formula>,
}

/// A way to write a meaning. A valid word of `instruction` for which `when` holds does exactly
/// `effects` and `flags`, provided that the registers which it writes are all different.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    /// The instruction.
    pub instruction: InstructionId,
    /// What its fields must be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
    /// What it does, apart from setting flags. For an instruction that only sets flags, that.
    pub effects: Instance,
    /// How it sets flags beside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flags: Option<Instance>,
    /// The expression of the instruction's graph that a [`Hole::Target`] stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<ExprId>,
}

/// `first` and then `second` do what `fused` does, if the requirements hold and no two of the
/// registers that they write are the same.
///
/// Operands are numbered through both: those of `first`, and then those of `second`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Fusion {
    pub first: MeaningId,
    pub second: MeaningId,
    pub fused: MeaningId,
    pub requires: Vec<Requirement>,
    /// For each operand of `fused`, the operands of which it is the sum, wrapping at its width.
    pub operands: Vec<Vec<u8>>,
}

/// A condition on the operands of a [`Fusion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Requirement {
    /// The two are the same register.
    Same(u8, u8),
    /// The two are different registers.
    Different(u8, u8),
    /// The second constant is the first plus this number.
    Apart(u8, u8, i64),
}
