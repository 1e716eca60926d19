//! Operations on the lanes of a register.
//!
//! A type says only how wide a register is, and each operation says how it divides one into lanes.
//! So a `bitcast` is no node at all, and one set of operations serves for vector registers and for
//! lanes that are packed in a general register. Lane 0 is the least significant.

use serde::{Deserialize, Serialize};

/// The width of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Lane {
    B8,
    B16,
    B32,
    B64,
}

impl Lane {
    /// Every width, the narrowest first.
    pub const ALL: [Self; 4] = [Self::B8, Self::B16, Self::B32, Self::B64];

    /// The lane of this many bits.
    pub fn of(bits: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|lane| u32::from(lane.bits()) == bits)
    }

    /// The width in bits.
    pub fn bits(self) -> u8 {
        8 << self as u8
    }

    /// All bits of a lane set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The highest bit of a lane.
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The lane of twice the width.
    pub fn wider(self) -> Option<Self> {
        Self::ALL.get(self as usize + 1).copied()
    }

    /// The lane of half the width.
    pub fn narrower(self) -> Option<Self> {
        Some(Self::ALL[(self as usize).checked_sub(1)?])
    }

    /// The type of a scalar that holds one lane in its low bits.
    pub fn scalar(self) -> crate::Ty {
        if self == Self::B64 { crate::Ty::I64 } else { crate::Ty::I32 }
    }

    /// The low bits of `k` in every lane of 64 bits.
    pub fn repeated(self, k: u64) -> u64 {
        (k & self.mask()) * (u64::MAX / self.mask())
    }
}

macro_rules! lane_operations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// An operation on lanes. Unless it says otherwise, it means what Cranelift's of the same
        /// name does. The [`Lane`] that goes with it is that of its operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[allow(missing_docs)]
        pub enum LaneOp { $($(#[$doc])* $name,)* }

        impl LaneOp {
            /// Every operation, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

lane_operations! {
    Iadd,
    Isub,
    Imul,
    Umulhi,
    Smulhi,
    SaddSat,
    UaddSat,
    SsubSat,
    UsubSat,
    Smin,
    Smax,
    Umin,
    Umax,
    AvgRound,
    SqmulRoundSat,
    Ineg,
    Iabs,
    Popcnt,
    /// The comparisons fill a lane with ones if they hold, and otherwise with zeros.
    Eq,
    Slt,
    Sle,
    Ult,
    Ule,
    /// Bitwise operations are always on [`Lane::B8`], and only on a vector register.
    Band,
    Bor,
    Bxor,
    Bnot,
    Bitselect,
    /// These three shift by an `I32`, which must be below the lane's width.
    Ishl,
    Ushr,
    Sshr,
    /// These three shift each lane by that of the second operand, which must be below the width.
    IshlEach,
    UshrEach,
    SshrEach,

    Fadd,
    Fsub,
    Fmul,
    Fdiv,
    Fmin,
    Fmax,
    Fma,
    Fneg,
    Fabs,
    Sqrt,
    Ceil,
    Floor,
    Trunc,
    Nearest,
    Feq,
    Flt,
    Fle,
    /// The four conversions keep the width of a lane.
    FcvtFromSint,
    FcvtFromUint,
    FcvtToSintSat,
    FcvtToUintSat,
    FvpromoteLow,
    Fvdemote,

    SwidenLow,
    SwidenHigh,
    UwidenLow,
    UwidenHigh,
    Snarrow,
    Unarrow,
    Uunarrow,
    IaddPairwise,
    /// The sum of each two neighbouring lanes, in a lane as wide as both.
    SaddPairs,
    UaddPairs,
    /// The sum of the products of each two neighbouring lanes, in a lane as wide as both.
    Sdot2,
    Udot2,
    /// The same for each four.
    Sdot4,
    Udot4,

    /// [`LaneOp::source`] defines the permutations, which are those up to `Reverse8`.
    ZipLow,
    ZipHigh,
    UnzipEven,
    UnzipOdd,
    TransposeEven,
    TransposeOdd,
    Reverse2,
    Reverse4,
    Reverse8,
    /// The bytes of two operands in a row, from the one that the third operand numbers. That is a
    /// constant `I32` below the size of a register.
    Slide,
    Swizzle,

    /// These two take the low bits of a scalar.
    Splat,
    ScalarToVector,
    /// Of a register, a scalar, and a constant `I32` below the number of lanes.
    Insertlane,
    /// Of a register and such a constant. It gives a scalar, with zeros above the lane.
    Extractlane,
}

impl LaneOp {
    /// The number of its operands.
    pub fn arity(self) -> usize {
        use LaneOp::*;
        match self {
            Ineg | Iabs | Popcnt | Bnot | Fneg | Fabs | Sqrt | Ceil | Floor | Trunc | Nearest
            | FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat | FvpromoteLow
            | Fvdemote | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | SaddPairs
            | UaddPairs | Reverse2 | Reverse4 | Reverse8 | Splat | ScalarToVector => 1,
            Bitselect | Fma | Slide | Insertlane => 3,
            _ => 2,
        }
    }

    /// The type of each operand, where registers have the type `register`.
    pub fn operand_types(self, lane: Lane, register: crate::Ty) -> Vec<crate::Ty> {
        use {crate::Ty::I32, LaneOp::*};
        match self {
            Ishl | Ushr | Sshr | Extractlane => vec![register, I32],
            Slide => vec![register, register, I32],
            Splat | ScalarToVector => vec![lane.scalar()],
            Insertlane => vec![register, lane.scalar(), I32],
            _ => vec![register; self.arity()],
        }
    }

    /// Whether it has a meaning for this lane, in a register of `bytes` bytes.
    pub fn suits(self, lane: Lane, bytes: u8) -> bool {
        use LaneOp::*;
        let count = u32::from(bytes) * 8 / u32::from(lane.bits());
        count >= 2
            && match self {
                Band | Bor | Bxor | Bnot | Bitselect | Slide => lane == Lane::B8,
                Swizzle => lane == Lane::B8 && bytes == 16,
                FvpromoteLow => lane == Lane::B32,
                Fvdemote => lane == Lane::B64,
                SqmulRoundSat => matches!(lane, Lane::B16 | Lane::B32),
                SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | SaddPairs | UaddPairs | Sdot2
                | Udot2 => lane < Lane::B64,
                Snarrow | Unarrow | Uunarrow => lane > Lane::B8,
                Sdot4 | Udot4 => lane < Lane::B32 && count >= 4,
                Reverse4 => count >= 4,
                Reverse8 => count >= 8,
                _ => !self.is_float() || lane >= Lane::B32,
            }
    }

    /// Whether it reads or gives floats.
    pub fn is_float(self) -> bool {
        (Self::Fadd..=Self::Fvdemote).contains(&self)
    }

    /// The lane in which it gives the results of float arithmetic, whose NaNs may be any.
    pub fn float_result(self, lane: Lane) -> Option<Lane> {
        use LaneOp::*;
        match self {
            FvpromoteLow => Some(Lane::B64),
            Fvdemote => Some(Lane::B32),
            Fneg | Fabs | Feq | Flt | Fle | FcvtToSintSat | FcvtToUintSat => None,
            _ => self.is_float().then_some(lane),
        }
    }

    /// Whether each lane of its result depends only on the bits in the same place of its register
    /// operands. Such an operation on a wide register is the same operation on each part of it.
    pub fn is_local(self) -> bool {
        use LaneOp::*;
        self <= FcvtToUintSat || (SaddPairs..=Udot4).contains(&self) || self == Splat
    }

    /// For a permutation of `count` lanes, which lane becomes lane `n`. Those of the second
    /// operand are numbered after those of the first.
    pub fn source(self, n: usize, count: usize) -> Option<usize> {
        Some(match self {
            Self::ZipLow => n / 2 + n % 2 * count,
            Self::ZipHigh => n / 2 + n % 2 * count + count / 2,
            Self::UnzipEven => 2 * n,
            Self::UnzipOdd => 2 * n + 1,
            Self::TransposeEven => (n & !1) + n % 2 * count,
            Self::TransposeOdd => (n | 1) + n % 2 * count,
            Self::Reverse2 => n ^ 1,
            Self::Reverse4 => n ^ 3,
            Self::Reverse8 => n ^ 7,
            _ => return None,
        })
    }
}
