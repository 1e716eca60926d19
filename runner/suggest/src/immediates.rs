//! Fits the constants of a shape into the bits that its registers leave.
//!
//! Each constant starts as a field that holds all its values. Then the narrowing that loses least for
//! each bit is made, until the fields fit and any further one would lose something.

use crate::mine::Uses;
use crate::shape::Shape;
use ccgen_model::{Expr, signed};
use rustc_hash::FxHashMap;

/// A narrowing that loses less than this share is made even if there is room.
const NEGLIGIBLE: f64 = 0.005;
/// Offsets and addends grow into spare bits up to this width, as other programs have other ones.
const USUAL_BITS: u8 = 12;
const LARGEST_SCALE: u8 = 3;
/// A larger addend is most likely an address in one build of one program, and no use wired into a processor.
const LARGEST_FIXED_ADDEND: u128 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Immediate {
    Fixed(u64),
    /// A field, extended and then shifted left by `scale`.
    Field {
        bits: u8,
        is_signed: bool,
        scale: u8,
    },
}

impl Immediate {
    pub fn bits(self) -> u8 {
        if let Self::Field { bits, .. } = self { bits } else { 0 }
    }

    fn holds(self, value: u64, width: u8) -> bool {
        match self {
            Self::Fixed(fixed) => value == fixed,
            Self::Field { scale, .. } if value.trailing_zeros() < scale.into() => false,
            Self::Field { bits, is_signed: true, scale } => {
                matches!(signed(value.into(), width) >> (scale + bits - 1), 0 | -1)
            }
            Self::Field { bits, scale, .. } => u128::from(value) >> (scale + bits) == 0,
        }
    }
}

type Savings<'a> = Vec<(&'a [u64], f64)>;

/// For each width below `below`, the choice for one constant that keeps most, and what it keeps.
fn narrower(
    savings: &Savings,
    at: usize,
    width: u8,
    below: u8,
    is_addend: bool,
) -> Vec<(Immediate, f64)> {
    let mut by_value = FxHashMap::<u64, f64>::default();
    savings
        .iter()
        .for_each(|(constants, saving)| *by_value.entry(constants[at]).or_default() += saving);
    let kept = |it: Immediate| {
        (
            it,
            by_value
                .iter()
                .filter(|value| it.holds(*value.0, width))
                .map(|value| value.1)
                .sum::<f64>(),
        )
    };
    // Of equals the last is taken, which is the plainest.
    let most = |a: &(Immediate, f64), b: &(Immediate, f64)| a.1.total_cmp(&b.1);
    let is_small =
        |&value: &u64| signed(value.into(), width).unsigned_abs() <= LARGEST_FIXED_ADDEND;
    let fixed = by_value.iter().filter(|it| !is_addend || is_small(it.0));
    let fixed = fixed.map(|(&value, &saving)| (Immediate::Fixed(value), saving)).max_by(most);
    let (fixed, scales) =
        (fixed.unwrap_or((Immediate::Fixed(0), 0.0)), if is_addend { LARGEST_SCALE } else { 0 });
    let field = |bits: u8| {
        let scales = (0..=scales.min(width - bits)).rev();
        let all = scales.flat_map(|scale| {
            [true, false].map(|is_signed| Immediate::Field { bits, is_signed, scale })
        });
        all.map(kept).max_by(most)
    };
    [fixed].into_iter().chain((1..below).filter_map(field)).collect()
}

/// The immediates for a shape in at most `room` bits, and what it then saves.
pub fn fit(shape: &Shape, uses: &Uses, room: u32) -> (Vec<Immediate>, f64) {
    let mut savings: Savings =
        uses.savings.iter().map(|(constants, &saving)| (&constants[..], saving)).collect();
    let count = savings.first().map_or(0, |it| it.0.len());
    let roles = Vec::from_iter((0..count).map(|at| {
        let (user, own) = shape.user_of(at);
        (own.width, matches!(user, Some(Expr::Binary(ccgen_model::BinaryOp::Add, ..))))
    }));
    let whole = |&(bits, _): &(u8, bool)| Immediate::Field { bits, is_signed: false, scale: 0 };
    let mut immediates = Vec::from_iter(roles.iter().map(whole));
    let used =
        |immediates: &[Immediate]| immediates.iter().map(|it| u32::from(it.bits())).sum::<u32>();
    loop {
        let total: f64 = savings.iter().map(|it| it.1).sum();
        let mut best: Option<(f64, usize, Immediate)> = None;
        for (at, &(width, is_addend)) in
            roles.iter().enumerate().filter(|it| immediates[it.0].bits() > 0)
        {
            let bits = immediates[at].bits();
            for (choice, kept) in narrower(&savings, at, width, bits, is_addend) {
                let lost = (total - kept).max(total * 1e-9);
                let price = lost / f64::from(bits - choice.bits());
                let is_wanted = used(&immediates) > room || lost <= total * NEGLIGIBLE;
                if is_wanted && best.is_none_or(|best| price < best.0) {
                    best = Some((price, at, choice));
                }
            }
        }
        let Some((_, at, choice)) = best else { break };
        immediates[at] = choice;
        savings.retain(|it| choice.holds(it.0[at], roles[at].0));
    }
    for (at, &(width, _)) in roles.iter().enumerate().filter(|it| it.1.1) {
        let spare = (room - used(&immediates)).min(USUAL_BITS.into()) as u8;
        if let Immediate::Field { bits, scale, .. } = &mut immediates[at] {
            *bits = (*bits + spare).min(USUAL_BITS).min(width - *scale).max(*bits);
        }
    }
    (immediates, savings.iter().map(|it| it.1).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use ccgen_model::{BinaryOp, FieldId};

    /// Fits `(x << constants[0]) + constants[1]`.
    fn fitted(savings: &[([i32; 2], f64)], room: u32) -> (Vec<Immediate>, f64) {
        let mut shape = Shape::default();
        let mut value = shape.push(Expr::Param(0), 32);
        for (at, op) in [BinaryOp::Shl, BinaryOp::Add].into_iter().enumerate() {
            let constant = shape.push(Expr::Field(FieldId::new(at)), 32);
            value = shape.push(Expr::Binary(op, value, constant), 32);
        }
        let savings = savings.iter().map(|it| (it.0.map(|it| u64::from(it as u32)).into(), it.1));
        fit(&shape, &Uses { savings: savings.collect(), ..Uses::default() }, room)
    }

    #[test]
    fn what_does_not_fit_is_what_saves_least() {
        use Immediate::{Field, Fixed};
        let savings = [([2, -8], 4.0), ([2, 4], 4.0), ([3, 4], 2.0), ([2, 4000], 1.0)];
        let offset = |bits| Field { bits, is_signed: true, scale: 2 };
        let count = Field { bits: 2, is_signed: false, scale: 0 };
        assert_eq!(fitted(&savings, 20), (vec![count, offset(12)], 11.0));
        assert_eq!(fitted(&savings, 4), (vec![count, offset(2)], 10.0));
        assert_eq!(fitted(&savings, 2), (vec![Fixed(2), offset(2)], 8.0));
        assert!(
            matches!(fitted(&savings, 0), (fixed, 4.0..) if fixed.iter().all(|it| it.bits() == 0))
        );
    }
}
