//! Instructions: their fields, behaviour and assembly syntax.

use crate::{ExprId, FileId, Graph, Origin, Register, Timing, index_type};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

index_type! {
    /// An instruction of an [`Isa`](crate::Isa).
    InstructionId(u32)
}
index_type! {
    /// A pseudo instruction of an [`Isa`](crate::Isa).
    PseudoId(u32)
}
index_type! {
    /// A field of one [`Instruction`].
    FieldId(u8)
}
index_type! {
    /// A relocation of an [`Isa`](crate::Isa).
    RelocationId(u16)
}

/// One instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// Its name in the description.
    pub name: String,
    /// Where it is defined or, if a model defines it, where the outermost one is used.
    pub origin: Origin,
    /// If a model defines it, the place in that model's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Origin>,
    /// The name of its format.
    pub format: String,
    /// Its length in bytes, at most 16.
    pub bytes: u8,
    /// The bits of the instruction word that the encoding fixes.
    pub fixed_mask: u128,
    /// The values of those bits.
    pub fixed_bits: u128,
    /// The fields that the encoding leaves open, in the format's order.
    pub fields: Vec<Field>,
    /// The expressions that the members below refer to. Fixed fields are constants in it.
    pub graph: Graph,
    /// The format's access functions, by name.
    pub access_functions: Vec<(String, ExprId)>,
    /// The format's encoding functions, as expressions of the fields: each gives its field's value in
    /// the encoding that is preferred among those with the same operands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub encoders: Vec<(FieldId, ExprId)>,
    /// What the instruction does, in source order. Where two effects write one place, the later
    /// one wins.
    pub effects: Vec<Effect>,
    /// The condition on the fields under which this encoding is this instruction.
    pub selected_when: Option<ExprId>,
    /// The condition under which the behaviour is undefined, so that no compiler may emit it.
    pub undefined_when: Option<ExprId>,
    /// How it is written.
    pub assembly: Text,
    /// When its results arrive, and where it issues.
    pub timing: Timing,
    /// What its behaviour cannot say.
    pub traits: Traits,
}

impl Instruction {
    /// Whether it may read or write a register of a file.
    pub fn names_file(&self, file: FileId) -> bool {
        let reads =
            |it: &crate::Node| matches!(it.expr, crate::Expr::Register(own, _) if own == file);
        let writes =
            |it: &Effect| matches!(it.action, Action::Register { file: own, .. } if own == file);
        self.graph.nodes.iter().any(reads) || self.effects.iter().any(writes)
    }
}

/// Facts about an instruction that come from annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    /// It is the instruction with which compiled code traps.
    pub trap: bool,
    /// It assembles and simulates, but the compiler never emits it: `undefined_when` always holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assembly_only: bool,
    /// It was added to a description that others already extend, so it gives way to what they define.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaceable: bool,
    /// It orders all memory accesses before it ahead of all after it.
    pub fence: bool,
    /// Its memory access is indivisible and sequentially consistent.
    pub atomic: bool,
    /// It is a load that reserves its address, or a store that happens only if nothing has written there since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    /// The ISA flag without which Cranelift's users do not get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cranelift_needs: Option<String>,
    /// Its floating-point result is not IEEE 754's, so it is used only on request.
    pub inexact_float: bool,
    /// Its encoding was assigned by the description's author, and is not the vendor's.
    pub assigned_encoding: bool,
    /// The alignment in bytes that its memory access needs, if the machine's own does not apply.
    pub alignment: Option<u8>,
    /// The ELF relocation that makes it branch to, or compute the address of, a symbol.
    pub elf_relocation: Option<u32>,
    /// The registers that it leaves unpredictable, though its behaviour leaves them alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clobbers: Vec<Register>,
}

/// A group of bits in an instruction word, at most 64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name in the format.
    pub name: String,
    /// The lowest bit and the length of each piece, the field's highest piece first.
    pub pieces: Vec<(u8, u8)>,
}

impl Field {
    /// The number of bits in the field.
    pub fn width(&self) -> u8 {
        self.pieces.iter().map(|piece| piece.1).sum()
    }
}

/// The value of each open field of an instruction, indexed by [`FieldId`].
pub type FieldValues = SmallVec<[u64; 5]>;

/// One change of state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// The condition under which it happens; always, if there is none.
    pub guard: Option<ExprId>,
    /// What happens.
    pub action: Action,
}

/// What an [`Effect`] does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Action {
    /// Writes `value` over the bits of a register from `low` upwards, and keeps the others.
    Register { file: FileId, index: ExprId, low: u8, value: ExprId },
    /// Writes the bytes of `value`, in the machine's byte order.
    Memory { address: ExprId, value: ExprId },
    /// Writes the program counter.
    Jump { target: ExprId },
    /// Raises the named exception. The effects of the exception's body follow, with this guard.
    Raise { name: String },
}

/// Assembly syntax, as a function of an instruction's fields or a pseudo instruction's parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Text {
    Literal(String),
    /// The digits of a value, without a prefix.
    Number {
        value: ExprId,
        signed: bool,
        radix: u8,
    },
    /// The name of a register.
    Register {
        file: FileId,
        index: ExprId,
    },
    Sequence(Vec<Text>),
    Choice {
        condition: ExprId,
        then: Box<Text>,
        otherwise: Box<Text>,
    },
}

impl Default for Text {
    fn default() -> Self {
        Self::Sequence(Vec::new())
    }
}

/// A named list of instructions: a pseudo instruction, or one of the ABI's sequences.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pseudo {
    /// Its name in the description.
    pub name: String,
    /// Where it is defined.
    pub origin: Origin,
    /// Its parameters, which its graph reads as [`Expr::Param`](crate::Expr::Param).
    pub parameters: Vec<Parameter>,
    /// The expressions that the members below refer to.
    pub graph: Graph,
    /// Its instructions, with nested pseudo instructions expanded.
    pub body: Vec<PseudoStep>,
    /// How it is written; a sequence or compiler instruction has no syntax.
    pub assembly: Option<Text>,
}

/// A parameter of a [`Pseudo`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Parameter {
    pub name: String,
    pub width: u8,
    pub signed: bool,
}

/// One instruction of a [`Pseudo`]. Fields that no argument sets are zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PseudoStep {
    /// The instruction.
    pub instruction: InstructionId,
    /// A field or access function in the instruction's graph, and its value in the pseudo's.
    pub arguments: Vec<(ExprId, ExprId)>,
}

/// A function from a symbol's address to the value of an operand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relocation {
    /// Its name in the description, and in assembly.
    pub name: String,
    /// What the first parameter is.
    pub kind: RelocationKind,
    /// Reads the symbol as parameter 0, and the instruction's address as parameter 1.
    pub graph: Graph,
    /// The function's value.
    pub value: ExprId,
    /// Its ELF number, in the named instruction or format or, with no name, in every other.
    pub elf: Vec<(Option<String>, u32)>,
    /// What assembly writes before and after the symbol, if not `%name(` and `)`.
    pub syntax: Option<(String, String)>,
}

/// What a [`Relocation`] is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelocationKind {
    /// The symbol's address.
    #[default]
    Absolute,
    /// The symbol's distance from the instruction.
    Relative,
    /// The symbol's distance from the instruction before this one, which holds the other part.
    Paired,
    /// The address of the symbol's entry in the global offset table.
    GlobalOffset,
}

/// How an instruction refers to a symbol: its fields are chosen so that `operand` has the value of
/// `relocation` or, without one, exactly the symbol's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fixup {
    /// The instruction.
    pub instruction: InstructionId,
    /// An expression in its graph of fields and perhaps the program counter: a field, an access
    /// function or a branch target.
    pub operand: ExprId,
    /// The function applied to the symbol.
    pub relocation: Option<RelocationId>,
}
