//! What is known of a value's bits.

use crate::{LaneOp, LoadKind, Node, Op, Ty, Value};

/// Facts that hold whenever a value is computed. No bit past the value's type is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    /// The bits that are clear.
    pub zeros: u64,
    /// The bits that are set.
    pub ones: u64,
    /// How many of the highest bits equal the sign, the sign included.
    pub signs: u8,
}

/// A number whose lowest `bits` bits are set.
#[inline]
pub fn low_bits(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

impl Known {
    /// Nothing is known.
    pub const NOTHING: Self = Self { zeros: 0, ones: 0, signs: 1 };

    /// The facts of a constant.
    #[inline]
    pub fn constant(ty: Ty, value: u64) -> Self {
        let signed = ty.signed(value);
        let signs = (signed ^ signed >> 63).leading_zeros() as u8 - (64 - ty.bits());
        Self { zeros: !value & ty.mask(), ones: value & ty.mask(), signs }
    }

    /// The facts of a value that fits in `bits` bits, with or without a sign.
    #[inline]
    pub fn fitting(ty: Ty, bits: u8, signed: bool) -> Self {
        if signed {
            Self { signs: ty.bits().saturating_sub(bits) + 1, ..Self::NOTHING }
        } else {
            Self::bits(ty, !low_bits(bits.into()), 0)
        }
    }

    #[inline]
    fn bits(ty: Ty, zeros: u64, ones: u64) -> Self {
        // The greater of the two has the longer run of ones at the top.
        let (top_zeros, top_ones) = (zeros << (64 - ty.bits()), ones << (64 - ty.bits()));
        let signs = top_zeros.max(top_ones).leading_ones().max(1) as u8;
        Self { zeros: zeros & ty.mask(), ones: ones & ty.mask(), signs }
    }

    /// The facts of a value of which both hold.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        let signs = self.signs.max(other.signs);
        Self { zeros: self.zeros | other.zeros, ones: self.ones | other.ones, signs }
    }

    fn with_signs(self, signs: u8) -> Self {
        Self { signs: self.signs.max(signs), ..self }
    }

    /// The facts of a value that is one of two.
    #[inline]
    pub fn either(self, other: Self) -> Self {
        let signs = self.signs.min(other.signs);
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones, signs }
    }

    /// The largest unsigned value possible, which is also the bits that may be set.
    #[inline]
    pub fn most(self, ty: Ty) -> u64 {
        !self.zeros & ty.mask()
    }

    /// Whether the sign is clear.
    #[inline]
    pub fn non_negative(self, ty: Ty) -> bool {
        self.zeros >> (ty.bits() - 1) == 1
    }

    /// The value, if every bit is known.
    #[inline]
    pub fn value(self, ty: Ty) -> Option<u64> {
        (self.zeros | self.ones == ty.mask()).then_some(self.ones)
    }

    /// The least and the greatest signed value possible.
    pub fn signed_range(self, ty: Ty) -> (i64, i64) {
        let sign = 1 << (ty.bits() - 1);
        let least = ty.signed(self.ones | sign & !self.zeros);
        let most = ty.signed(self.most(ty) & (!sign | self.ones));
        let limit = low_bits((ty.bits() - self.signs).into()) as i64;
        (least.max(!limit), most.min(limit))
    }

    fn at_most(ty: Ty, most: u128) -> Self {
        Self::bits(ty, !low_bits(128 - most.leading_zeros()), 0)
    }

    fn sum(ty: Ty, a: Self, b: Self, carry: u64) -> Self {
        // A carry is known where the least and the greatest sum have the same one.
        let most = (!a.zeros).wrapping_add(!b.zeros).wrapping_add(carry);
        let least = a.ones.wrapping_add(b.ones).wrapping_add(carry);
        let carries = !(most ^ a.zeros ^ b.zeros) | (least ^ a.ones ^ b.ones);
        let known = (a.zeros | a.ones) & (b.zeros | b.ones) & carries;
        Self::bits(ty, !most & known, least & known).with_signs(a.signs.min(b.signs) - 1)
    }

    fn product(ty: Ty, a: Self, b: Self) -> Self {
        let high = Self::at_most(ty, u128::from(a.most(ty)) * u128::from(b.most(ty))).zeros;
        let low = low_bits(a.zeros.trailing_ones() + b.zeros.trailing_ones());
        Self::bits(ty, high | low, 0).with_signs((a.signs + b.signs).saturating_sub(ty.bits() + 1))
    }

    fn shifted(op: Op, ty: Ty, a: Self, count: Self) -> Self {
        let Some(n) = count.value(ty).filter(|&n| n < ty.bits().into()) else {
            return match op {
                Op::Ishl => Self::bits(ty, low_bits(a.zeros.trailing_ones()), 0),
                Op::Sshr if !a.non_negative(ty) => Self::NOTHING.with_signs(a.signs),
                _ => Self::at_most(ty, a.most(ty).into()),
            };
        };
        match op {
            Op::Ishl => Self::bits(ty, a.zeros << n | low_bits(n as u32), a.ones << n)
                .with_signs(a.signs.saturating_sub(n as u8)),
            Op::Ushr => Self::bits(ty, !(a.most(ty) >> n), a.ones >> n),
            _ => Self::bits(ty, (ty.signed(a.zeros) >> n) as u64, (ty.signed(a.ones) >> n) as u64)
                .with_signs((a.signs + n as u8).min(ty.bits())),
        }
    }

    /// The facts of a node, given those of values by their numbers. Nothing is known of a value
    /// past the end.
    pub fn infer(node: &Node, values: &[Self]) -> Self {
        let of = |value: Value| *values.get(value.index()).unwrap_or(&Self::NOTHING);
        Self::of(node, [of(node.args[0]), of(node.args[1]), of(node.args[2])])
    }

    /// The facts of a node, from those of its operands.
    #[inline(always)]
    pub fn of(node: &Node, [a, b, c]: [Self; 3]) -> Self {
        let ty = node.ty;
        let signs = a.signs.min(b.signs);
        let loaded = |kind: LoadKind| Self::fitting(ty, kind.bytes(ty) * 8, kind.is_signed());
        match node.op {
            Op::Iconst => Self::constant(ty, node.imm),
            Op::Iadd => Self::sum(ty, a, b, 0),
            Op::Isub => Self::sum(ty, a, Self { zeros: b.ones, ones: b.zeros, ..b }, 1),
            Op::Imul => Self::product(ty, a, b),
            Op::Umulhi => {
                Self::at_most(ty, (u128::from(a.most(ty)) * u128::from(b.most(ty))) >> ty.bits())
            }
            Op::Udiv => Self::at_most(ty, (a.most(ty) / b.ones.max(1)).into()),
            Op::Urem | Op::Umin => Self::at_most(ty, a.most(ty).min(b.most(ty)).into()),
            Op::Band => Self::bits(ty, a.zeros | b.zeros, a.ones & b.ones).with_signs(signs),
            Op::Bor => Self::bits(ty, a.zeros & b.zeros, a.ones | b.ones).with_signs(signs),
            Op::Bxor => {
                let zeros = a.zeros & b.zeros | a.ones & b.ones;
                Self::bits(ty, zeros, a.zeros & b.ones | a.ones & b.zeros).with_signs(signs)
            }
            Op::Ishl | Op::Ushr | Op::Sshr => Self::shifted(node.op, ty, a, b),
            Op::Bswap => {
                let swap = |bits: u64| bits.swap_bytes() >> (64 - ty.bits());
                Self::bits(ty, swap(a.zeros), swap(a.ones))
            }
            Op::Rotr if let Some(n) = b.value(ty).filter(|&n| n < ty.bits().into()) => {
                let rotate =
                    |bits: u64| bits >> n | bits.unbounded_shl(u32::from(ty.bits()) - n as u32);
                Self::bits(ty, rotate(a.zeros), rotate(a.ones))
            }
            Op::Smin | Op::Smax | Op::Umax => a.either(b),
            Op::Select => b.either(c),
            Op::Clz | Op::Ctz | Op::Cls | Op::Popcnt => Self::at_most(ty, ty.bits().into()),
            Op::Icmp(_) | Op::Fcmp(_) => Self::at_most(ty, 1),
            op if op.carried_by().is_some() => crate::carries::known(node, [a, b, c]),
            Op::Uextend => Self::bits(ty, a.zeros | !Ty::I32.mask(), a.ones),
            Op::Sextend => {
                let extend = |bits| Ty::I32.signed(bits) as u64;
                Self::bits(ty, extend(a.zeros), extend(a.ones)).with_signs(a.signs + 32)
            }
            Op::Ireduce | Op::Retype => {
                Self::bits(ty, a.zeros, a.ones).with_signs(a.signs.saturating_sub(32))
            }
            Op::Lanes(LaneOp::Extractlane, lane) => Self::fitting(ty, lane.bits(), false),
            Op::Load(LoadKind::Full) => Self::NOTHING,
            Op::Load(kind) | Op::AtomicLoad(kind) => loaded(kind),
            Op::AtomicRmw(_, kind) | Op::AtomicCas(kind) => {
                Self::fitting(ty, kind.bytes(ty) * 8, false)
            }
            _ => Self::NOTHING,
        }
    }
}
