//! Operations.

use crate::{Lane, LaneOp, LoadKind, Rmw, StoreKind};
use serde::{Deserialize, Serialize};

/// An integer comparison. The other four are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Cond {
    Eq,
    Ne,
    Slt,
    Sge,
    Ult,
    Uge,
}

/// A float comparison. Each is the complement of its neighbour; those that start with `U`, and
/// `Ne`, hold for a NaN. Cranelift's others are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum FloatCond {
    Eq,
    Ne,
    Lt,
    Uge,
    Le,
    Ugt,
    Ord,
    Uno,
    One,
    Ueq,
}

/// An operation. Unless it says otherwise, it means what Cranelift's of the same name does, and
/// its operands have the type of its result.
///
/// Nothing traps. The count of a shift or rotation must be below the width, a divisor must not be
/// zero, and signed division and remainder must not be of the least value by -1: the legaliser
/// masks and checks first, and a rule may give any result for other operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
// A tag of its own makes a `match` one load, which niches in the payloads would not.
#[repr(u8)]
pub enum Op {
    /// The constant `imm`, with no bits set past its type.
    Iconst,
    /// A block's parameter or, in a rule's pattern, the register operand numbered `imm`.
    Param,
    /// In a rule's pattern, the constant operand numbered `imm`. It is placed as constants are,
    /// but nothing is known of its value.
    Immediate,
    /// The address of `Function::symbols[imm]`.
    Symbol,
    /// The address of `Function::tables[imm]`.
    TableAddress,
    /// The address of the block numbered `imm`.
    BlockAddress,
    /// The stack pointer, which is constant in a function's body.
    StackPointer,
    /// The address of the arguments that the caller passed on the stack.
    IncomingArguments,
    FramePointer,
    ReturnAddress,

    Iadd,
    Isub,
    Imul,
    Umulhi,
    Smulhi,
    Udiv,
    Sdiv,
    Urem,
    Srem,
    Band,
    Bor,
    Bxor,
    Ishl,
    Ushr,
    Sshr,
    Rotl,
    Rotr,
    Smin,
    Smax,
    Umin,
    Umax,
    Iabs,
    Clz,
    Ctz,
    Cls,
    Popcnt,
    Bswap,
    Bitrev,
    /// `I32` to `I64`.
    Uextend,
    /// `I32` to `I64`.
    Sextend,
    /// `I64` to `I32`.
    Ireduce,
    /// A change of type that is known to need no instruction.
    Retype,
    /// Two `I32`s, the low one first, as the `I64` of a float register that is wider than the others.
    Iconcat,
    /// The low `I32` of such an `I64`.
    LowHalf,
    /// The high `I32` of such an `I64`.
    HighHalf,
    /// 0 or 1 in the [narrowest](crate::Ty::narrowest) type, from operands of any.
    Icmp(Cond),
    /// 0 or 1 in the [narrowest](crate::Ty::narrowest) type, from operands of any.
    Fcmp(FloatCond),
    /// The first operand is always an `Icmp` or an `Fcmp`.
    Select,

    /// `x + y + carry`. Here and below the last operand is a carry, which must be 0 or 1.
    AddCarry,
    /// 1 if that sum does not fit, and otherwise 0.
    Carry,
    /// `x - y - carry`.
    SubBorrow,
    /// 1 if that difference is below zero, and otherwise 0.
    Borrow,
    /// The same for an `x` and a `y` that have signs.
    SignedBorrow,
    /// `x` shifted right by one bit, with the carry as its highest.
    ShiftIn,
    /// The lowest bit of `x`. The carry only says which shift comes before it.
    ShiftOut,
    /// Carries out a carry chain, given its last [link](Op::is_link). It has no value of its own.
    Chain,
    /// The sum, difference or shifted value of link number `imm` of a `Chain`.
    ChainResult,

    Fadd,
    Fsub,
    Fmul,
    Fdiv,
    Sqrt,
    Fma,
    Fneg,
    Fabs,
    Fmin,
    Fmax,
    Ceil,
    Floor,
    Trunc,
    Nearest,
    Fpromote,
    Fdemote,
    /// From an integer of either type.
    FcvtFromSint,
    /// From an integer of either type.
    FcvtFromUint,
    /// From a float of either type.
    FcvtToSintSat,
    /// From a float of either type.
    FcvtToUintSat,

    /// Reads at the address in the first operand. `imm` is an [`Access`](crate::Access).
    Load(LoadKind),
    /// Writes the first operand, whose type the node has, at the address in the second.
    Store(StoreKind),
    /// As `Load`, with zero extension only.
    AtomicLoad(LoadKind),
    /// As `Store`.
    AtomicStore(StoreKind),
    /// Of an address and an operand; gives the old value, zero-extended.
    AtomicRmw(Rmw, StoreKind),
    /// Of an address, the expected value and its replacement; gives the old value, zero-extended.
    AtomicCas(StoreKind),
    /// As `AtomicCas` of a whole value, by a loop of an exclusive load and store. It orders nothing.
    ExclusiveCas,
    Fence,
    GetPinned,
    SetPinned,
    /// Makes `Function::calls[imm]`.
    Call,
    /// Result number `imm` of the `Call` in the first operand, which it directly follows.
    CallResult,
    /// In a rule's pattern, a jump taken if the `Icmp` or `Fcmp` in the first operand holds.
    Brif,
    /// An operation on the lanes of a vector register, or on lanes packed in a general one.
    Lanes(LaneOp, Lane),
}

impl Cond {
    /// The comparison that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Slt => Self::Sge,
            Self::Sge => Self::Slt,
            Self::Ult => Self::Uge,
            Self::Uge => Self::Ult,
        }
    }
}

impl FloatCond {
    /// The comparison that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Uge,
            Self::Uge => Self::Lt,
            Self::Le => Self::Ugt,
            Self::Ugt => Self::Le,
            Self::Ord => Self::Uno,
            Self::Uno => Self::Ord,
            Self::One => Self::Ueq,
            Self::Ueq => Self::One,
        }
    }
}

/// The name of a variant, from its `Debug` form.
fn snake_case(variant: &str) -> String {
    let mut name = String::new();
    for letter in variant.chars().take_while(|&letter| letter != '(') {
        name.extend((letter.is_ascii_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Op {
    /// Its name in ISLE, which is also Cranelift's where that has the operation.
    pub fn name(self) -> String {
        match self {
            Self::Lanes(op, _) => format!("lanes.{}", snake_case(&format!("{op:?}"))),
            _ => snake_case(&format!("{self:?}")),
        }
    }

    /// The number of its operands. Those of a `Call` are in its [`Call`](crate::Call).
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Iconst | Param | Immediate | Symbol | TableAddress | BlockAddress | StackPointer
            | IncomingArguments | FramePointer | ReturnAddress | Fence | GetPinned | Call => 0,
            LowHalf | HighHalf | Chain | ChainResult => 1,
            AddCarry | Carry | SubBorrow | Borrow | SignedBorrow => 3,
            Iabs | Clz | Ctz | Cls | Popcnt | Bswap | Bitrev | Uextend | Sextend | Ireduce
            | Retype | Sqrt | Fneg | Fabs | Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote
            | FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat | Load(_)
            | AtomicLoad(_) | SetPinned | CallResult | Brif => 1,
            Select | Fma | AtomicCas(_) | ExclusiveCas => 3,
            Lanes(op, _) => op.arity(),
            _ => 2,
        }
    }

    /// Whether its first two operands may be swapped.
    #[inline]
    pub fn is_commutative(self) -> bool {
        use {FloatCond as F, Op::*};
        matches!(self, Iadd | Imul | Umulhi | Smulhi | Band | Bor | Bxor | AddCarry | Carry)
            || matches!(self, Smin | Smax | Umin | Umax | Fadd | Fmul | Fma | Fmin | Fmax)
            || matches!(self, Icmp(Cond::Eq | Cond::Ne))
            || matches!(self, Fcmp(F::Eq | F::Ne | F::Ord | F::Uno | F::One | F::Ueq))
    }

    /// Whether it depends on its operands alone and changes nothing, so that it may be merged,
    /// moved and dropped.
    #[inline]
    pub fn is_pure(self) -> bool {
        use Op::*;
        !matches!(self, Load(_) | Store(_) | AtomicLoad(_) | AtomicStore(_) | AtomicRmw(..))
            && !matches!(self, AtomicCas(_) | Fence | GetPinned | SetPinned | Call | CallResult)
            && !matches!(self, ExclusiveCas | Brif)
    }

    /// Whether it is an `Icmp` or an `Fcmp`.
    #[inline]
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Icmp(_) | Self::Fcmp(_))
    }

    /// For a comparison, the one that holds exactly when it does not.
    pub fn inverse(self) -> Option<Self> {
        match self {
            Self::Icmp(cond) => Some(Self::Icmp(cond.inverse())),
            Self::Fcmp(cond) => Some(Self::Fcmp(cond.inverse())),
            _ => None,
        }
    }

    /// Whether its operands are floats.
    #[inline]
    pub fn reads_floats(self) -> bool {
        use Op::*;
        matches!(self, Fcmp(_) | FcvtToSintSat | FcvtToUintSat)
            || self.gives_float() && !matches!(self, FcvtFromSint | FcvtFromUint)
    }

    /// Whether its result is a float.
    #[inline]
    pub fn gives_float(self) -> bool {
        use Op::*;
        matches!(self, Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fneg | Fabs | Fmin | Fmax)
            || matches!(self, Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote)
            || matches!(self, FcvtFromSint | FcvtFromUint)
    }

    /// For an access to memory, the position of the address among its operands.
    #[inline]
    pub fn address_operand(self) -> Option<usize> {
        match self {
            Self::Load(_) | Self::AtomicLoad(_) | Self::AtomicRmw(..) | Self::AtomicCas(_) => {
                Some(0)
            }
            Self::ExclusiveCas => Some(0),
            Self::Store(_) | Self::AtomicStore(_) => Some(1),
            _ => None,
        }
    }
}
