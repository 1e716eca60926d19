//! Strided intervals.
//!
//! A range is a set of true integers. A value of some width lies in it if one of them is congruent to the
//! value, so a range is neither signed nor unsigned, and sums and products of ranges never overflow.

/// The numbers from `low` to `high`, in steps of `stride`. The stride of a single number is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
    pub stride: i128,
}

/// Where a bound that keeps moving is put, so that it settles soon but may still fit a word.
const LOW_STOPS: [i128; 6] = [1, 0, -0x80, -0x8000, -1 << 24, -1 << 31];
const HIGH_STOPS: [i128; 6] = [0, 0xff, 0x7fff, 0xffff, 1 << 24, (1 << 31) - 1];

pub fn gcd(x: i128, y: i128) -> i128 {
    let (mut x, mut y) = (x.abs(), y.abs());
    while y != 0 {
        (x, y) = (y, x % y);
    }
    x
}

/// The least signed number of this width.
pub fn least_signed(bits: u32) -> i128 {
    -1 << (bits - 1)
}

impl Range {
    pub fn single(number: i128) -> Self {
        Self { low: number, high: number, stride: 0 }
    }

    pub fn between(low: i128, high: i128) -> Self {
        Self::strided(low, high, 1)
    }

    /// The numbers from `low` in steps of `stride`, as far as `high`.
    pub fn strided(low: i128, high: i128, stride: i128) -> Self {
        if stride == 0 || high - low < stride {
            return Self::single(low);
        }
        Self { low, high: high - (high - low) % stride, stride }
    }

    /// Every value of this width.
    pub fn any(bits: u32) -> Self {
        Self::between(0, (1 << bits) - 1)
    }

    pub fn span(self) -> i128 {
        self.high - self.low
    }

    pub fn as_single(self) -> Option<i128> {
        (self.stride == 0).then_some(self.low)
    }

    /// The greatest number of which all are multiples.
    pub fn factor(self) -> i128 {
        gcd(self.low, self.stride)
    }

    pub fn plus(self, other: Self) -> Self {
        Self::strided(self.low + other.low, self.high + other.high, gcd(self.stride, other.stride))
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.scaled(-1))
    }

    pub fn scaled(self, factor: i128) -> Self {
        self.times(Self::single(factor))
    }

    pub fn times(self, other: Self) -> Self {
        let [a, b, c, d] = [self.low, self.high, other.low, other.high];
        // With strides s and t, (a + i s)(c + j t) differs from a c by multiples of a t, c s and s t.
        let stride = gcd(gcd(a * other.stride, c * self.stride), self.stride * other.stride);
        let (low, high) =
            ((a * c).min(a * d).min(b * c).min(b * d), (a * c).max(a * d).max(b * c).max(b * d));
        Self::strided(low, high, stride)
    }

    /// The numbers whose products with a positive `factor` are in this range, which holds only such.
    pub fn divided(self, factor: i128) -> Self {
        Self::strided(self.low / factor, self.high / factor, self.stride / factor)
    }

    /// The same values of this width, in the one form that they have: it starts as near to zero as it can.
    pub fn wrapped(self, bits: u32) -> Self {
        let (modulus, step) = (1 << bits, gcd(self.stride, 1 << bits));
        // A range that goes all the way round keeps only its remainder by a power of two.
        if self.stride != 0 && self.span() + step >= modulus {
            let low = self.low.rem_euclid(step);
            return Self::strided(low, modulus - 1, step);
        }
        self.moved_to(least_signed(bits), bits)
    }

    /// Moves it by a multiple of `2^bits`, so that it starts at `least` or as little above as it can.
    fn moved_to(self, least: i128, bits: u32) -> Self {
        let low = least + (self.low - least).rem_euclid(1 << bits);
        Self { low, high: low + self.span(), ..self }
    }

    /// The same values as numbers from `least` on, and below `least + 2^bits`. If it straddles that
    /// end, only its remainder by a power of two is kept.
    pub fn starting_at(self, least: i128, bits: u32) -> Self {
        let (moved, end) = (self.moved_to(least, bits), least + (1 << bits));
        if moved.high < end {
            return moved;
        }
        let step = gcd(self.stride, 1 << bits);
        Self::strided(least + (self.low - least).rem_euclid(step), end - 1, step)
    }

    pub fn unsigned(self, bits: u32) -> Self {
        self.starting_at(0, bits)
    }

    pub fn signed(self, bits: u32) -> Self {
        self.starting_at(least_signed(bits), bits)
    }

    /// Whether each `i32` of it is one of the numbers from `low` to `high`.
    pub fn is_within(self, low: i128, high: i128) -> bool {
        self.moved_to(low, 32).high <= high
    }

    /// The least range that holds the numbers of both.
    pub fn hull(self, other: Self) -> Self {
        let stride = gcd(gcd(self.stride, other.stride), self.low - other.low);
        Self::strided(self.low.min(other.low), self.high.max(other.high), stride)
    }

    /// A range that holds the values of both, which are wrapped.
    pub fn join(self, other: Self, bits: u32) -> Self {
        // Values lie on a circle, so the shortest hull may go round either way.
        let hulls = [0, 1 << bits, -1 << bits].map(|by| self.hull(other.plus(Self::single(by))));
        hulls.into_iter().min_by_key(|hull| hull.span()).unwrap_or(self).wrapped(bits)
    }

    /// Moves each end at which it has outgrown `old` on to the next stop.
    pub fn widened(self, old: Self, bits: u32) -> Self {
        let stop =
            |stops: [i128; 6], reaches: &dyn Fn(&i128) -> bool| stops.into_iter().find(reaches);
        let low = if self.low < old.low {
            stop(LOW_STOPS, &|&it| it <= self.low)
        } else {
            Some(self.low)
        };
        let high = if self.high > old.high {
            stop(HIGH_STOPS, &|&it| it >= self.high)
        } else {
            Some(self.high)
        };
        match low.zip(high) {
            Some((low, high)) if self.stride != 0 => {
                Self::strided(low + (self.low - low) % self.stride, high, self.stride).wrapped(bits)
            }
            _ => Self::any(bits),
        }
    }

    /// Cuts off the numbers at each end whose low `bits` are not in `allowed`. Gives nothing if that is all.
    pub fn trimmed(self, allowed: Self, bits: u32) -> Option<Self> {
        let modulus = 1 << bits;
        // How far a number is past the start of `allowed`, round the circle.
        let offset = |number: i128| (number - allowed.low).rem_euclid(modulus);
        let up = if offset(self.low) > allowed.span() { modulus - offset(self.low) } else { 0 };
        let down = (offset(self.high) - allowed.span()).max(0);
        let stride = self.stride.max(1);
        let (low, high) = (self.low + (up + stride - 1) / stride * stride, self.high - down);
        (low <= high).then(|| Self::strided(low, high, self.stride))
    }

    /// A range that holds the values that are in both, if there are any.
    pub fn meet(self, other: Self, bits: u32) -> Option<Self> {
        // Each may go round through both ends of the other, and then neither trims the other.
        let (own, others) = (self.trimmed(other, bits)?, other.trimmed(self, bits)?);
        // Either will do. The other's is taken if it is much shorter, or no longer and sparser.
        let is_better = 2 * others.span() < own.span()
            || others.span() <= own.span() && others.stride > own.stride;
        Some(if is_better { others } else { own }.wrapped(bits))
    }
}

/// The join of ranges, of which `None` is the empty one.
pub fn join_all(ranges: impl IntoIterator<Item = Option<Range>>, bits: u32) -> Option<Range> {
    ranges.into_iter().flatten().reduce(|x, y| x.join(y, bits))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const BITS: u32 = 4;

    /// Ranges of 4-bit values, at every place.
    pub fn samples() -> Vec<Range> {
        let shapes = [(0, 0), (1, 1), (3, 1), (4, 2), (9, 3), (12, 4), (11, 1), (15, 1)];
        let at = |low| {
            shapes.map(|(span, stride)| Range::strided(low, low + span, stride).wrapped(BITS))
        };
        (-8..8).flat_map(at).collect()
    }

    pub fn members(range: Range) -> impl Iterator<Item = i128> + Clone {
        (range.low..=range.high)
            .step_by(range.stride.max(1) as usize)
            .map(|it| it.rem_euclid(1 << BITS))
    }

    pub fn holds(range: Range, number: i128) -> bool {
        members(range).any(|it| it == number.rem_euclid(1 << BITS))
    }

    #[test]
    fn no_operation_on_sets_loses_a_member() {
        for x in samples() {
            assert!(members(x).all(|it| holds(x.signed(BITS), it) && holds(x.unsigned(BITS), it)));
            for y in samples() {
                let (join, meet) = (x.join(y, BITS), x.meet(y, BITS));
                assert!(members(x).chain(members(y)).all(|it| holds(join, it)), "{x:?} {y:?}");
                assert!(join == x || members(join).all(|it| holds(join.widened(x, BITS), it)));
                let mut common = members(x).filter(|&it| holds(y, it));
                assert!(common.all(|it| meet.is_some_and(|meet| holds(meet, it))), "{x:?} {y:?}");
            }
        }
    }
}
