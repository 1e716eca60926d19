//! The types and operations that rules match.

use serde::{Deserialize, Serialize};

/// Declares an enum, each of whose variants the live enum of the same name has too.
macro_rules! frozen {
    ($(#[$attribute:meta])* $name:ident {
        $($(#[$default:meta])? $variant:ident $(($($field:ident: $ty:ident),+))?),+ $(,)?
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[allow(missing_docs)]
        pub enum $name {
            $($(#[$default])? $variant $(($($ty),+))?),+
        }

        impl $name {
            #[inline]
            fn live(self) -> ccgen_ir::$name {
                match self {
                    $(Self::$variant $(($($field),+))? => {
                        ccgen_ir::$name::$variant $(($($field.live()),+))?
                    })+
                }
            }

            /// The live value, if format 1 has it.
            #[inline]
            pub(super) fn view(live: ccgen_ir::$name) -> Option<Self> {
                #[allow(unreachable_patterns, reason = "the live enum may gain variants")]
                match live {
                    $(ccgen_ir::$name::$variant $(($($field),+))? => {
                        Some(Self::$variant $(($($ty::view($field)?),+))?)
                    })+
                    _ => None,
                }
            }
        }
    };
}

frozen! {
    /// The width of a value. A float is its bits; `I64` exists only on 64-bit machines.
    #[derive(Default)]
    Ty { #[default] I32, I64 }
}
frozen! {
    /// An integer comparison. The other four are these with their operands swapped.
    Cond { Eq, Ne, Slt, Sge, Ult, Uge }
}
frozen! {
    /// A float comparison. Those that start with `U`, and `Ne`, hold for a NaN.
    FloatCond { Eq, Ne, Lt, Uge, Le, Ugt, Ord, Uno, One, Ueq }
}
frozen! {
    /// What a load reads, and how it fills the rest of its type.
    LoadKind { Full, U8, S8, U16, S16, U32, S32 }
}
frozen! {
    /// How much of its value a store writes.
    StoreKind { Full, Low8, Low16, Low32 }
}
frozen! {
    /// The change that an atomic read-modify-write makes.
    Rmw { Add, Clear, And, Or, Xor, Swap, Smin, Smax, Umin, Umax }
}
frozen! {
    /// An operation. The `isle/prelude.isle` of a generated crate gives the operands of each.
    Op {
        Iconst, Param, Immediate, Symbol, TableAddress, BlockAddress, StackPointer,
        IncomingArguments, FramePointer, ReturnAddress,

        Iadd, Isub, Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem, Band, Bor, Bxor, Ishl, Ushr, Sshr,
        Rotl, Rotr, Smin, Smax, Umin, Umax, Iabs, Clz, Ctz, Cls, Popcnt, Bswap, Bitrev, Uextend,
        Sextend, Ireduce, Retype, Icmp(cond: Cond), Fcmp(cond: FloatCond), Select,

        Fadd, Fsub, Fmul, Fdiv, Sqrt, Fma, Fneg, Fabs, Fmin, Fmax, Ceil, Floor, Trunc, Nearest,
        Fpromote, Fdemote, FcvtFromSint, FcvtFromUint, FcvtToSintSat, FcvtToUintSat,

        Load(kind: LoadKind), Store(kind: StoreKind), AtomicLoad(kind: LoadKind),
        AtomicStore(kind: StoreKind), AtomicRmw(change: Rmw, kind: StoreKind),
        AtomicCas(kind: StoreKind), Fence, GetPinned, SetPinned, Call, CallResult, Brif,
    }
}

/// Declares methods that the live enum answers.
macro_rules! delegated {
    ($name:ident { $($(#[$doc:meta])* $method:ident($($arg:ident: $ty:ty),*) -> $result:ty;)+ }) => {
        impl $name {
            $($(#[$doc])*
            pub fn $method(self, $($arg: $ty),*) -> $result {
                self.live().$method($($arg.into()),*)
            })+
        }
    };
}

delegated!(Ty {
    /// The width in bits.
    bits() -> u8;
    /// All bits of the type set.
    mask() -> u64;
    /// A value of this type, read as signed.
    signed(value: u64) -> i64;
});
delegated!(LoadKind {
    /// The number of bytes that a load of type `ty` reads.
    bytes(ty: Ty) -> u8;
    /// Whether it fills the rest of its type with the sign.
    is_signed() -> bool;
});
delegated!(StoreKind {
    /// The number of bytes that a store of type `ty` writes.
    bytes(ty: Ty) -> u8;
});
delegated!(Op {
    /// Its name in ISLE, which is also Cranelift's where that has the operation.
    name() -> String;
    /// Whether its first two operands may be swapped.
    is_commutative() -> bool;
    /// Whether it depends on its operands alone and changes nothing.
    is_pure() -> bool;
    /// Whether it is an `Icmp` or an `Fcmp`.
    is_comparison() -> bool;
    /// Whether its operands are floats.
    reads_floats() -> bool;
    /// Whether its result is a float.
    gives_float() -> bool;
    /// For an access to memory, the position of the address among its operands.
    address_operand() -> Option<usize>;
});

impl From<Ty> for ccgen_ir::Ty {
    fn from(ty: Ty) -> Self {
        ty.live()
    }
}

const CLOSED: &str = "format 1 has every result for its own operands";

impl Cond {
    /// The comparison that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        Self::view(self.live().inverse()).expect(CLOSED)
    }
}

impl FloatCond {
    /// The comparison that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        Self::view(self.live().inverse()).expect(CLOSED)
    }
}

impl LoadKind {
    /// The kind that reads `bytes` bytes into `ty`.
    pub fn of(bytes: u8, signed: bool, ty: Ty) -> Self {
        Self::view(ccgen_ir::LoadKind::of(bytes, signed, ty.live())).expect(CLOSED)
    }
}

impl StoreKind {
    /// The kind that writes `bytes` bytes of `ty`.
    pub fn of(bytes: u8, ty: Ty) -> Self {
        Self::view(ccgen_ir::StoreKind::of(bytes, ty.live())).expect(CLOSED)
    }
}

impl Op {
    /// For a comparison, the one that holds exactly when it does not.
    pub fn inverse(self) -> Option<Self> {
        Self::view(self.live().inverse()?)
    }
}
