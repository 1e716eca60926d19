//! Types.

use serde::{Deserialize, Serialize};

/// The width of a value. A float is its bits; `I64` exists on 64-bit machines, and in float
/// registers of that width. A machine with `I16` has no other type. Any other has at most one of the
/// `V` types, which is that of a whole vector register.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[allow(missing_docs)]
pub enum Ty {
    I16,
    #[default]
    I32,
    I64,
    V64,
    V128,
    V256,
    V512,
    V1024,
}

impl Ty {
    /// The types of vector registers.
    pub const VECTORS: [Self; 5] = [Self::V64, Self::V128, Self::V256, Self::V512, Self::V1024];

    /// The type with this name in ISLE, such as `I32`.
    pub fn named(name: &str) -> Option<Self> {
        Self::SCALARS.into_iter().chain(Self::VECTORS).find(|ty| format!("{ty:?}") == name)
    }

    /// The narrowest type of a machine that has this one. It is that of a comparison's result.
    #[inline]
    pub fn narrowest(self) -> Self {
        self.min(Self::I32)
    }

    /// The scalar types of a machine whose widest is this one.
    pub fn scalars(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        Self::SCALARS.into_iter().filter(move |ty| (self.narrowest()..=self).contains(ty))
    }

    /// The width of a scalar in bits. Masks of bits, such as [`Known`](crate::Known)'s, have 64 for
    /// a vector too, and say the same of all its bits.
    #[inline]
    pub fn bits(self) -> u8 {
        16 << (self as u8).min(2)
    }

    /// The size in bytes.
    #[inline]
    pub fn bytes(self) -> u8 {
        [2, 4, 8, 8, 16, 32, 64, 128][self as usize]
    }

    /// Whether it is the type of a vector register.
    #[inline]
    pub fn is_vector(self) -> bool {
        self > Self::I64
    }

    /// All bits of the type set.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// A value of this type, read as signed.
    #[inline]
    pub fn signed(self, value: u64) -> i64 {
        match self {
            Self::I16 => (value as i16).into(),
            Self::I32 => (value as i32).into(),
            _ => value as i64,
        }
    }
}
