//! Bit-vector expressions, and their inverses.

use super::{ExprId, FieldId, FileId, RelocationId};
use serde::{Deserialize, Serialize};

/// Expressions that share their operands. An operand always precedes its users.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// The expressions, indexed by [`ExprId`].
    pub nodes: Vec<Node>,
}

/// An expression and the width of its value, 1 to 128 bits. A condition is 1 bit wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// What is computed.
    pub expr: Expr,
    /// The width of the value in bits.
    pub width: u8,
}

/// One operation. Every read sees the state before the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// A constant, with no bits set past its width.
    Const(u128),
    /// A field of the instruction.
    Field(FieldId),
    /// A parameter of a relocation or a pseudo instruction.
    Param(u8),
    /// The address of the instruction.
    Pc,
    /// A whole register, by file and index. A register that reads as a constant appears as a
    /// `Select` around this, so that no other code needs to know of zero registers or aliases.
    Register(FileId, ExprId),
    /// The bytes at an address, in the machine's byte order.
    Memory(ExprId),
    /// An operation on one value of the node's width.
    Unary(UnaryOp, ExprId),
    /// An operation on two values; see [`BinaryOp`] for the widths.
    Binary(BinaryOp, ExprId, ExprId),
    /// The node's width in bits of a value, from the given bit upwards.
    Slice(ExprId, u8),
    /// The first value above the second.
    Concat(ExprId, ExprId),
    /// A narrower value padded with zeros.
    ZeroExtend(ExprId),
    /// A narrower value padded with its sign.
    SignExtend(ExprId),
    /// The second value if the first is set, else the third.
    Select(ExprId, ExprId, ExprId),
    /// An IEEE 754 operation on 32- or 64-bit patterns. Unused operands repeat the first.
    Float(FloatOp, [ExprId; 3]),
    /// The value of a relocation for the given symbol address; only in pseudo instructions.
    Relocated(RelocationId, ExprId),
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum UnaryOp {
    Not,
    Neg,
    /// The width, for zero.
    LeadingZeros,
    /// The width, for zero.
    TrailingZeros,
    /// The copies of the sign bit below the top one.
    LeadingSigns,
    CountOnes,
}

/// An operation on two values of one width. Comparisons give 1 bit, and the rest that width.
///
/// The count of a shift or rotation may have any width, and is taken modulo the value's width.
/// Division is total, as in SMT-LIB: by zero, the unsigned quotient is all ones, the signed
/// quotient is -1 for a dividend of at least zero and else 1, and the remainder is the dividend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    Rotl,
    Rotr,
    Eq,
    ULt,
    SLt,
}

/// A floating-point operation. Arithmetic rounds to nearest, ties to even, and any NaN result is
/// the positive quiet NaN without payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// `a * b + c`, rounded once.
    MulAdd,
    /// NaN if either operand is; -0 is below +0.
    Min,
    /// NaN if either operand is; -0 is below +0.
    Max,
    /// The comparisons give 1 bit, clear if either operand is a NaN.
    Eq,
    Lt,
    Le,
    /// To an integral value of the same format.
    Round(Rounding),
    /// To the format of the node's width.
    Convert,
    FromSigned,
    FromUnsigned,
    /// Saturates, and gives 0 for a NaN.
    ToSigned(Rounding),
    /// Saturates, and gives 0 for a NaN.
    ToUnsigned(Rounding),
}

/// How a value between two integers is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    Down,
    Up,
}

/// Finds the fields for which one or more expressions have given values.
///
/// The fields are *packed* into one number, the first of [`Inverse::fields`] lowest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inverse {
    /// The fields that the expressions read, in ascending order, with their widths.
    pub fields: Vec<(FieldId, u8)>,
    /// The width of each expression, at most 64.
    pub widths: Vec<u8>,
    /// How the fields are found.
    pub method: Method,
}

/// How an [`Inverse`] works.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Method {
    /// Rows of the expressions' values followed by the packed fields, in ascending order.
    Table(Vec<u64>),
    /// For a single expression: the first of these that holds the value.
    Linear(Vec<Linear>),
}

/// The values `first + step * n` for each `n` of a number of bits, wrapping at the operand's width.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Linear {
    /// The value when `n` is zero.
    pub first: u64,
    /// The distance between values.
    pub step: u64,
    /// The packed fields when `n` is zero.
    pub base: u64,
    /// For each bit of `n`, lowest first, the bit of the packed fields that it flips.
    pub flips: Vec<u8>,
}
