//! Dense numbers for types and operations, so that tables need no hashing.

use crate::{Cond, FloatCond, Lane, LaneOp, LoadKind, Op, Rmw, StoreKind, Ty};

const CONDS: [Cond; 6] = [Cond::Eq, Cond::Ne, Cond::Slt, Cond::Sge, Cond::Ult, Cond::Uge];
const FLOAT_CONDS: [FloatCond; 10] = {
    use FloatCond::*;
    [Eq, Ne, Lt, Uge, Le, Ugt, Ord, Uno, One, Ueq]
};
const LOADS: [LoadKind; 9] = {
    use LoadKind::*;
    [Full, U8, S8, U16, S16, U32, S32, Reversed, ReversedU16]
};
const STORES: [StoreKind; 6] = {
    use StoreKind::*;
    [Full, Low8, Low16, Low32, Reversed, ReversedLow16]
};
const CHANGES: [Rmw; 10] = {
    use Rmw::*;
    [Add, Clear, And, Or, Xor, Swap, Smin, Smax, Umin, Umax]
};

// Where each family of operations starts. The comparisons come first.
const FCMP: usize = CONDS.len();
const LOAD: usize = FCMP + FLOAT_CONDS.len();
const ATOMIC_LOAD: usize = LOAD + LOADS.len();
const STORE: usize = ATOMIC_LOAD + LOADS.len();
const ATOMIC_STORE: usize = STORE + STORES.len();
const ATOMIC_CAS: usize = ATOMIC_STORE + STORES.len();
const ATOMIC_RMW: usize = ATOMIC_CAS + STORES.len();
const LANES: usize = ATOMIC_RMW + CHANGES.len() * STORES.len();
const PLAIN: usize = LANES + LaneOp::ALL.len() * Lane::ALL.len();

/// Numbers the operations without a payload. The `match` fails to compile if one is left out.
macro_rules! number {
    ($($name:ident)*) => {
        enum Plain { $($name),* }
        const PLAIN_OPS: &[Op] = &[$(Op::$name),*];

        impl Op {
            /// Its position in [`Op::all`].
            #[inline]
            pub fn index(self) -> usize {
                match self {
                    Self::Icmp(cond) => cond as usize,
                    Self::Fcmp(cond) => FCMP + cond as usize,
                    Self::Load(kind) => LOAD + kind as usize,
                    Self::AtomicLoad(kind) => ATOMIC_LOAD + kind as usize,
                    Self::Store(kind) => STORE + kind as usize,
                    Self::AtomicStore(kind) => ATOMIC_STORE + kind as usize,
                    Self::AtomicCas(kind) => ATOMIC_CAS + kind as usize,
                    Self::AtomicRmw(change, kind) => {
                        ATOMIC_RMW + change as usize * STORES.len() + kind as usize
                    }
                    Self::Lanes(op, lane) => LANES + op as usize * Lane::ALL.len() + lane as usize,
                    $(Self::$name => PLAIN + Plain::$name as usize,)*
                }
            }
        }
    };
}

number! {
    Iconcat LowHalf HighHalf
    Iconst Param Immediate Symbol TableAddress BlockAddress StackPointer IncomingArguments
    FramePointer ReturnAddress Iadd Isub Imul Umulhi Smulhi Udiv Sdiv Urem Srem Band Bor Bxor
    Ishl Ushr Sshr Rotl Rotr Smin Smax Umin Umax Iabs Clz Ctz Cls Popcnt Bswap Bitrev Uextend
    Sextend Ireduce Retype Select Fadd Fsub Fmul Fdiv Sqrt Fma Fneg Fabs Fmin Fmax Ceil Floor
    Trunc Nearest Fpromote Fdemote FcvtFromSint FcvtFromUint FcvtToSintSat FcvtToUintSat Fence
    GetPinned SetPinned Call CallResult Brif ExclusiveCas
    AddCarry Carry SubBorrow Borrow SignedBorrow ShiftIn ShiftOut Chain ChainResult
}

impl Op {
    /// The number of operations.
    pub const COUNT: usize = PLAIN + PLAIN_OPS.len();
    /// The number of comparisons, which have the lowest indices.
    pub const COMPARISONS: usize = LOAD;

    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        let changes = CHANGES.map(|change| STORES.map(|kind| Self::AtomicRmw(change, kind)));
        (CONDS.map(Self::Icmp).into_iter())
            .chain(FLOAT_CONDS.map(Self::Fcmp))
            .chain(LOADS.map(Self::Load))
            .chain(LOADS.map(Self::AtomicLoad))
            .chain(STORES.map(Self::Store))
            .chain(STORES.map(Self::AtomicStore))
            .chain(STORES.map(Self::AtomicCas))
            .chain(changes.into_iter().flatten())
            .chain(LaneOp::ALL.iter().flat_map(|&op| Lane::ALL.map(|lane| Self::Lanes(op, lane))))
            .chain(PLAIN_OPS.iter().copied())
    }
}

impl Ty {
    /// The scalar types.
    pub const SCALARS: [Self; 3] = [Self::I16, Self::I32, Self::I64];
    /// The most types that one machine has.
    pub const COUNT: usize = 3;

    /// A number below [`Ty::COUNT`], which differs for the types of one machine.
    #[inline]
    pub fn index(self) -> usize {
        (self as usize).saturating_sub(1).min(2)
    }
}
