//! The multipliers that stand for divisions, after Granlund and Montgomery.
//!
//! `2^shift / divisor`, rounded up, is too great by `excess / divisor`. Its product with `x`, shifted
//! down, is then too great by less than `1 / divisor` as long as `excess * x < 2^shift`, and that is too
//! little to reach the next whole number. The least shift with that property is taken.

/// `x / divisor` is `x * multiplier >> shift`.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal {
    pub multiplier: u128,
    pub shift: u32,
}

impl Reciprocal {
    /// For dividends of up to 64 bits, and a divisor below 2^63 that is not a power of two.
    pub fn unsigned(divisor: u128, width: u32) -> Self {
        Self::up_to(divisor, (1 << width) - 1)
    }

    /// The same with a sign. For a negative dividend it gives one less than the quotient.
    pub fn signed(divisor: u128, width: u32) -> Self {
        Self::up_to(divisor, 1 << (width - 1))
    }

    fn up_to(divisor: u128, most: u128) -> Self {
        let excess = |shift: u32| divisor - (1 << shift) % divisor;
        let shift = (0..127).find(|&it| excess(it) * most < 1 << it).unwrap_or(127);
        Self { multiplier: (1u128 << shift).div_ceil(divisor), shift }
    }

    /// Whether the whole product with a value of `width` bits fits in `bits`.
    pub fn has_room(self, width: u32, bits: u32) -> bool {
        width < bits && self.multiplier >> (bits - width) == 0 && self.shift < bits
    }

    /// The same with a shift that follows taking the upper `bits` of the product.
    pub fn for_high_half(self, bits: u32) -> Self {
        let multiplier = self.multiplier << bits.saturating_sub(self.shift);
        Self { multiplier, shift: self.shift.saturating_sub(bits) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quotient_of_ten_bits_is_exact() {
        for divisor in (3..1024i128).filter(|it| it.count_ones() > 1) {
            let quotient = |it: Reciprocal, x: i128| (x * it.multiplier as i128) >> it.shift;
            let [unsigned, signed] =
                [Reciprocal::unsigned, Reciprocal::signed].map(|it| it(divisor as u128, 10));
            for x in 0..1024 {
                assert_eq!(quotient(unsigned, x), x / divisor);
                assert_eq!(quotient(signed, x - 512) + i128::from(x < 512), (x - 512) / divisor);
            }
            assert!(unsigned.for_high_half(10).multiplier >> 11 == 0);
            assert!(signed.for_high_half(10).multiplier >> 10 == 0);
        }
    }
}
