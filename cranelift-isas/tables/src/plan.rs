//! How a machine gets the operations that no rule of its own covers.
//!
//! `ccgen_expand::plan` prices every expansion of every missing operation and keeps the cheapest.
//! The back end only follows the outcome. The names of [`Expansion`]s are part of the stored format.

use crate::{Coverage, ImmediateId, Right};
use ccgen_ir::{Node, Op, Ty, Value};
use serde::{Deserialize, Serialize};

/// The cheapest way to get each operation that a machine lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// Whether it counts on the float instructions that depart from IEEE 754.
    pub inexact_floats: bool,
    /// One entry for each missing operation that can be had at all, the simplest operations first.
    pub choices: Vec<Choice>,
    /// The operations with which the building of a constant can end.
    pub low_parts: Vec<LowPart>,
}

/// An operation with its types, as a [`Shape`](crate::Shape) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operation {
    /// The operation.
    pub op: Op,
    /// The type of the node; the narrowest for `Brif`.
    pub ty: Ty,
    /// The type of its first operand, or of the comparison's.
    pub operand_ty: Ty,
    /// The comparison that a `Brif` or a `Select` depends on.
    pub on: Option<Op>,
}

impl Operation {
    /// An operation whose operands have the type of its result.
    #[inline]
    pub fn plain(op: Op, ty: Ty) -> Self {
        Self { op, ty, operand_ty: ty, on: None }
    }

    /// A branch on a comparison.
    #[inline]
    pub fn branch(on: Op, operand_ty: Ty) -> Self {
        Self { op: Op::Brif, ty: operand_ty.narrowest(), operand_ty, on: Some(on) }
    }
}

/// The expansion that was chosen for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The missing operation.
    pub operation: Operation,
    /// The one second operand for which this choice holds, if it does not hold for all.
    pub constant: Option<u64>,
    /// What replaces it.
    pub expansion: Expansion,
    /// Its cost in sixteenths of an instruction. It exceeds the cost of each operation in the
    /// expansion, so following choices always ends.
    pub cost: u32,
}

/// An operation that can give any value to a constant's low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LowPart {
    /// The type of the constant.
    pub ty: Ty,
    /// An addition, an or or an exclusive or.
    pub op: Op,
    /// How many low bits it supplies.
    pub bits: u32,
    /// Whether its operand is extended with the sign.
    pub signed: bool,
}

/// An identity that replaces an operation on `x` and `y` by others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expansion {
    /// A call of one of the back end's helper functions.
    HelperCall,
    /// The 64-bit operation, for a 32-bit one.
    Widen,

    /// `x + y` is `x - (0 - y)`.
    SumByDifference,
    /// `x - y` is `!(!x + y)`.
    DifferenceBySum,
    /// `x & y` is `!(!x | !y)`, and the dual.
    DeMorgan,
    /// `x & y` is `x + y - (x | y)`, and the dual.
    LogicBySum,
    /// `x & y` is `x ^ y ^ (x | y)`, and the dual.
    LogicByXor,
    /// `!x` is `-1 - x`.
    ComplementByDifference,
    /// `x ^ y` is `(x | y) - (x & y)`.
    XorByDifference,
    /// `x ^ y` is `(x | y) & !(x & y)`.
    XorByMasking,
    /// A high product from four products of halves.
    HighProductByHalves,
    /// A high product from that of the other signedness.
    HighProductByOtherSign,
    /// `x % y` is `x - x / y * y`.
    RemainderByQuotient,
    /// A signed quotient from that of the magnitudes.
    QuotientByUnsigned,
    /// An unsigned quotient from the signed one of half the dividend.
    QuotientBySigned,
    /// A minimum or maximum as a selection.
    ExtremeBySelect,
    /// `|x|` is `(x ^ sign) - sign`.
    MagnitudeBySign,
    /// `|x|` as a selection.
    MagnitudeBySelect,
    /// An extension as a shift up and down.
    ResizeByShifts,
    /// A zero extension as a mask.
    ResizeByMask,
    /// An extension as a mask between an addition and a subtraction of the sign's weight.
    ResizeByBias,

    /// `x << 1` is `x + x`.
    ShiftByDoubling,
    /// A shift or rotation by a constant as two shorter ones.
    ShiftInTwoSteps,
    /// A shift by a constant as a product or a quotient.
    ShiftByScaling,
    /// A shift by a constant as a rotation and a mask.
    ShiftByRotation,
    /// A logical right shift as an arithmetic one and a mask.
    ShiftByArithmetic,
    /// An arithmetic right shift as a logical one of the biased value.
    ShiftByLogical,
    /// A shift or rotation of two bytes by eight bits or more as their swap, and a shorter one.
    ShiftBySwap,
    /// A logical right shift as one by a single bit, which clears the sign, and an arithmetic one.
    ShiftThenArithmetic,
    /// A right shift that leaves only the sign as a selection between two constants.
    SignBySelect,
    /// One conditional shift for each bit of the count.
    ShiftBitByBit,
    /// A rotation as one in the other direction.
    RotationReversed,
    /// A rotation as two shifts.
    RotationByShifts,
    /// Bits summed within bytes, and the bytes by a product.
    PopulationByProduct,
    /// Bits summed within bytes, and the bytes by shifts.
    PopulationByShifts,
    /// Leading zeros as the trailing zeros of the reversed bits, or the other way round.
    CountReversed,
    /// Leading zeros as the population above the highest set bit.
    LeadingBySmearing,
    /// Trailing zeros from the leading zeros of `!x & (x - 1)`.
    TrailingByLeading,
    /// Trailing zeros as the population of `!x & (x - 1)`.
    TrailingByPopulation,
    /// Leading signs from the leading zeros of `x ^ sign`.
    SignsByLeading,
    /// A byte swap as swaps of ever larger groups.
    BytesBySwaps,
    /// A byte swap that moves each byte to its place.
    BytesOneByOne,
    /// A bit reversal as a byte swap and swaps within bytes.
    BitsBySwaps,

    /// A branch on the inverse condition, with its targets exchanged.
    InverseBranch,
    /// A branch on whether the comparison's value is not zero.
    BranchOnValue,
    /// A branch on whether the inverse comparison's value is zero.
    BranchOnInverseValue,
    /// A comparison's value as the complement of its inverse's.
    InverseValue,
    /// `x == y` is `x ^ y == 0`.
    EqualityByXor,
    /// `x == y` is `x - y == 0`.
    EqualityByDifference,
    /// `x == 0` is `x < 1` without a sign.
    ZeroByOrder,
    /// An order as that of the other signedness, with both signs flipped.
    OtherSignedness,
    /// A comparison as the sign of a computed value.
    CompareBySignBit,
    /// `x < 0` is the sign, shifted down.
    SignAsValue,
    /// A comparison's value as a selection between 1 and 0.
    CompareBySelect,

    /// A float's negation or magnitude, on its bits.
    SignByMask,
    /// A float sum or difference as the other, with `y` negated.
    FloatSumByNegation,
    /// A float minimum or maximum as three selections.
    FloatExtremeBySelect,
    /// A conversion to 32 bits as a clamped one to 64.
    ConversionByClamping,
    /// A conversion by an instruction that gives a NaN another result, which is then masked away.
    ConversionByMasking,
    /// A float comparison as two others.
    FloatCompareByPair,
}

/// The pattern of a rule that has in it an operation with no rule of its own. Where it matches,
/// legalisation leaves that operation for the rule, and does not expand it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tile {
    /// What the rule matches. It is [pure](Tree::is_pure).
    pub tree: Tree,
    /// What the tree's [`Tree::Immediate`]s must be.
    pub immediates: Vec<TileImmediate>,
    /// Whether the rule gives other results than IEEE 754's, and is used only on request.
    pub inexact_float: bool,
}

/// Constants of a [`Tile`] that one immediate operand must hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TileImmediate {
    /// The kind of immediate.
    pub kind: ImmediateId,
    /// The numbers of the [`Tree::Immediate`]s, in the order that its encoder takes them.
    pub leaves: Vec<u8>,
}

/// A tree of operations. Leaves of one kind with the same number match the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tree {
    /// Any value.
    Operand(Ty, u8),
    /// This constant.
    Constant(Ty, u64),
    /// A constant that [`Tile::immediates`] allows.
    Immediate(Ty, u8),
    /// An operation with its operands.
    Operation(Op, Ty, Vec<Tree>),
}

impl Tree {
    /// The tree at `root` of a pattern whose leaves are `Param`s, `Immediate`s and `Iconst`s.
    pub fn of(nodes: &[Node], root: Value) -> Self {
        let node = &nodes[root.index()];
        match node.op {
            Op::Param => Self::Operand(node.ty, node.imm as u8),
            Op::Iconst => Self::Constant(node.ty, node.imm),
            Op::Immediate => Self::Immediate(node.ty, node.imm as u8),
            op => {
                let operands = node.operands().map(|operand| Self::of(nodes, operand));
                Self::Operation(op, node.ty, operands.collect())
            }
        }
    }

    /// The type of its value.
    pub fn ty(&self) -> Ty {
        match *self {
            Self::Operand(ty, _)
            | Self::Constant(ty, _)
            | Self::Immediate(ty, _)
            | Self::Operation(_, ty, _) => ty,
        }
    }

    /// If it extends the sign of an operand's low bits: that operand's number, and the bits that it drops.
    pub fn as_sign_extension(&self) -> Option<(u8, u64)> {
        let Self::Operation(Op::Sshr, _, lowering) = self else { return None };
        let [Self::Operation(Op::Ishl, _, raising), count] = &lowering[..] else { return None };
        match raising[..] {
            [Self::Operand(_, leaf), Self::Constant(_, bits)] if raising[1] == *count => {
                Some((leaf, bits))
            }
            _ => None,
        }
    }

    /// Whether it has a product of two such extensions.
    pub fn has_narrow_product(&self) -> bool {
        let Self::Operation(op, _, operands) = self else { return false };
        *op == Op::Imul && operands.iter().all(|it| it.as_sign_extension().is_some())
            || operands.iter().any(Self::has_narrow_product)
    }

    /// Whether it has no access and no branch. Selection can always fold such a tree, whereas a
    /// load may have to stay where it is.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Operation(op, _, operands) => op.is_pure() && operands.iter().all(Self::is_pure),
            _ => true,
        }
    }
}

impl Coverage {
    /// How many operations of a tree no [`Shape`](crate::Shape) covers. A selection and its
    /// comparison count as one, and changes of width are never counted, as they are often free.
    pub fn uncovered(&self, tree: &Tree) -> usize {
        let Tree::Operation(op, ty, operands) = tree else { return 0 };
        let (on, compared, arms) = match (op, operands.split_first()) {
            (Op::Select, Some((Tree::Operation(on, _, compared), arms))) => {
                (Some(*on), &compared[..], arms)
            }
            _ => (None, &operands[..], &[][..]),
        };
        let fits = |right: Right| match (right, compared.get(1)) {
            (Right::Any, _) | (Right::Immediate(_), Some(Tree::Immediate(..))) => true,
            (Right::Immediate(_), Some(Tree::Constant(..))) => true,
            (Right::Constant(only), Some(&Tree::Constant(_, k))) => only == k,
            _ => false,
        };
        let operand_ty = compared.first().map_or(*ty, Tree::ty);
        let is_covered = matches!(op, Op::Uextend | Op::Sextend | Op::Ireduce | Op::Retype)
            || self.shapes.iter().any(|shape| {
                (shape.op, shape.ty, shape.operand_ty) == (*op, *ty, operand_ty)
                    && (shape.on == on || shape.on == on.and_then(Op::inverse))
                    && fits(shape.right)
            });
        let below = compared.iter().chain(arms).map(|operand| self.uncovered(operand));
        usize::from(!is_covered) + below.sum::<usize>()
    }
}
