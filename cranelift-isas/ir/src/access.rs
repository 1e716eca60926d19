//! The kinds of access to memory.

use crate::Ty;
use serde::{Deserialize, Serialize};

/// What a load reads, and how it fills the rest of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum LoadKind {
    /// As many bytes as the type has.
    Full,
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    /// As `Full`, with the bytes in the order that the machine does not have.
    Reversed,
    /// As `U16`, in that order.
    ReversedU16,
}

/// How much of its value a store writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum StoreKind {
    /// As many bytes as the type has.
    Full,
    Low8,
    Low16,
    Low32,
    /// As `Full`, with the bytes in the order that the machine does not have.
    Reversed,
    /// As `Low16`, in that order.
    ReversedLow16,
}

/// The change that an atomic read-modify-write makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Rmw {
    Add,
    /// Clears the operand's bits.
    Clear,
    And,
    Or,
    Xor,
    Swap,
    Smin,
    Smax,
    Umin,
    Umax,
}

/// What is known of a memory access; the `imm` of a load, a store or an atomic operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Cranelift's trap code, if the access may fault; then it keeps its order and is never dropped.
    pub trap: Option<std::num::NonZeroU8>,
    /// The address is a multiple of the size.
    pub aligned: bool,
    /// The memory never changes.
    pub readonly: bool,
}

impl From<Access> for u64 {
    #[inline]
    fn from(access: Access) -> u64 {
        let trap = access.trap.map_or(0, |code| code.get());
        u64::from(trap) | u64::from(access.aligned) << 8 | u64::from(access.readonly) << 9
    }
}

impl From<u64> for Access {
    #[inline]
    fn from(imm: u64) -> Self {
        let trap = std::num::NonZeroU8::new(imm as u8);
        Self { trap, aligned: imm >> 8 & 1 == 1, readonly: imm >> 9 & 1 == 1 }
    }
}

impl LoadKind {
    /// The number of bytes that a load of type `ty` reads.
    #[inline]
    pub fn bytes(self, ty: Ty) -> u8 {
        match self {
            Self::Full | Self::Reversed => ty.bytes(),
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 | Self::ReversedU16 => 2,
            Self::U32 | Self::S32 => 4,
        }
    }

    /// Whether it fills the rest of its type with the sign.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32)
    }

    /// Whether it takes the bytes in the order that the machine does not have.
    pub fn is_reversed(self) -> bool {
        matches!(self, Self::Reversed | Self::ReversedU16)
    }

    /// The kind that reads `bytes` bytes into `ty` in that order, if there is one.
    pub fn reversed(bytes: u8, ty: Ty) -> Option<Self> {
        [Self::Reversed, Self::ReversedU16].into_iter().find(|kind| kind.bytes(ty) == bytes)
    }

    /// The kind that reads `bytes` bytes into `ty`.
    pub fn of(bytes: u8, signed: bool, ty: Ty) -> Self {
        match (bytes, signed) {
            _ if bytes * 8 >= ty.bits() => Self::Full,
            (1, false) => Self::U8,
            (1, true) => Self::S8,
            (2, false) => Self::U16,
            (2, true) => Self::S16,
            (_, false) => Self::U32,
            (_, true) => Self::S32,
        }
    }
}

impl StoreKind {
    /// The number of bytes that a store of type `ty` writes.
    #[inline]
    pub fn bytes(self, ty: Ty) -> u8 {
        match self {
            Self::Full | Self::Reversed => ty.bytes(),
            Self::Low8 => 1,
            Self::Low16 | Self::ReversedLow16 => 2,
            Self::Low32 => 4,
        }
    }

    /// Whether it puts the bytes in the order that the machine does not have.
    pub fn is_reversed(self) -> bool {
        matches!(self, Self::Reversed | Self::ReversedLow16)
    }

    /// The kind that writes `bytes` bytes of `ty` in that order, if there is one.
    pub fn reversed(bytes: u8, ty: Ty) -> Option<Self> {
        [Self::Reversed, Self::ReversedLow16].into_iter().find(|kind| kind.bytes(ty) == bytes)
    }

    /// The kind that writes `bytes` bytes of `ty`.
    pub fn of(bytes: u8, ty: Ty) -> Self {
        match bytes {
            _ if bytes * 8 >= ty.bits() => Self::Full,
            1 => Self::Low8,
            2 => Self::Low16,
            _ => Self::Low32,
        }
    }
}
