//! Bit-vector expressions.

use crate::{FieldId, FileId, index_type};
use serde::{Deserialize, Serialize};

index_type! {
    /// An expression within one [`Graph`].
    ExprId(u32)
}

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
    /// The bytes at an address, in the machine's byte order. In a memory that holds only code,
    /// the address has one more bit, which is set: see [`Isa::code_is_apart`](crate::Isa::code_is_apart).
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
    Relocated(crate::RelocationId, ExprId),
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

impl Expr {
    /// The expressions that this one reads.
    pub fn operands(&self) -> impl Iterator<Item = ExprId> + use<> {
        let none = ExprId(0);
        let (all, count) = match *self {
            Self::Const(_) | Self::Field(_) | Self::Param(_) | Self::Pc => ([none; 3], 0),
            Self::Register(_, a)
            | Self::Memory(a)
            | Self::Unary(_, a)
            | Self::Slice(a, _)
            | Self::ZeroExtend(a)
            | Self::SignExtend(a)
            | Self::Relocated(_, a) => ([a; 3], 1),
            Self::Binary(_, a, b) | Self::Concat(a, b) => ([a, b, b], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
            Self::Float(_, operands) => (operands, 3),
        };
        all.into_iter().take(count)
    }

    /// The same operation on other operands.
    pub fn map(self, mut f: impl FnMut(ExprId) -> ExprId) -> Self {
        match self {
            Self::Const(_) | Self::Field(_) | Self::Param(_) | Self::Pc => self,
            Self::Register(file, a) => Self::Register(file, f(a)),
            Self::Memory(a) => Self::Memory(f(a)),
            Self::Unary(op, a) => Self::Unary(op, f(a)),
            Self::Binary(op, a, b) => Self::Binary(op, f(a), f(b)),
            Self::Slice(a, low) => Self::Slice(f(a), low),
            Self::Concat(a, b) => Self::Concat(f(a), f(b)),
            Self::ZeroExtend(a) => Self::ZeroExtend(f(a)),
            Self::SignExtend(a) => Self::SignExtend(f(a)),
            Self::Select(a, b, c) => Self::Select(f(a), f(b), f(c)),
            Self::Float(op, operands) => Self::Float(op, operands.map(f)),
            Self::Relocated(relocation, a) => Self::Relocated(relocation, f(a)),
        }
    }
}

impl Graph {
    /// Appends an expression whose operands are already in the graph.
    pub fn push(&mut self, expr: Expr, width: u8) -> ExprId {
        self.nodes.push(Node { expr, width });
        ExprId::new(self.nodes.len() - 1)
    }

    /// The expressions that `roots` depend on, themselves included, operands first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending: Vec<ExprId> = roots.into_iter().collect();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                found.push(id);
                pending.extend(self[id].expr.operands());
            }
        }
        found.sort_unstable();
        found
    }
}

impl std::ops::Index<ExprId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: ExprId) -> &Node {
        &self.nodes[id.index()]
    }
}

/// The low `width` bits set.
#[inline]
pub fn mask(width: u8) -> u128 {
    u128::MAX.unbounded_shr(128 - u32::from(width))
}

/// The low `width` bits of `value`, read as signed.
pub fn signed(value: u128, width: u8) -> i128 {
    let unused = 128 - u32::from(width);
    (value << unused) as i128 >> unused
}
