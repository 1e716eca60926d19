//! Cheaper ways to apply a constant that no instruction holds.
//!
//! Apart from multiplication, which no other expansion rests on, these use only operations that rules
//! cover, so they cannot lead back to themselves.

use crate::Expander;
use crate::expander::{Site, Way};
use crate::legality::INSTRUCTION;
use ccgen_ir::Op::*;
use ccgen_ir::{Cond, Value};
use smallvec::SmallVec;

impl Expander<'_> {
    /// The operation at `site`, whose second operand is the constant `k`.
    pub(crate) fn with_constant_operand(&mut self, site: Site, k: u64) -> Value {
        let others: &[Way] = match site.comparison() {
            Iadd => &[subtraction, two_additions],
            Band => &[wider_mask, mask_by_shifts],
            Imul if self.legality.shifts_by_one() => &[product_by_doubling],
            Imul => &[product_by_shifts],
            Ushr if self.graph.known(site.x).non_negative(site.ty) => &[arithmetic_steps],
            Icmp(Cond::Slt | Cond::Sge | Cond::Ult | Cond::Uge) => &[turned_round],
            _ => &[],
        };
        if others.is_empty() || self.legality.immediate_cost(site.key(), k).is_some() {
            return self.planned(site);
        }
        let planned: Way = |e, s| e.planned(s);
        match site.op {
            // Additions are quicker than a multiplication of the same cost.
            Imul => self.cheapest(site, others.iter().copied().chain([planned])),
            _ => self.cheapest(site, [planned].into_iter().chain(others.iter().copied())),
        }
    }
}

fn constant(e: &Expander, s: Site) -> u64 {
    e.graph[s.y].imm
}

/// A mask may as well keep the bits that are clear already.
fn wider_mask(e: &mut Expander, s: Site) -> Value {
    let clear_top = !u64::MAX.unbounded_shr(e.graph.known(s.x).most(s.ty).leading_zeros());
    let mask = (constant(e, s) | clear_top) & s.ty.mask();
    match e.legality.immediate_cost(s.key(), mask) {
        Some(_) => e.native_with(Band, s.x, mask),
        None => e.fail(s.op, s.ty),
    }
}

fn subtraction(e: &mut Expander, s: Site) -> Value {
    e.native_with(Isub, s.x, constant(e, s).wrapping_neg())
}

fn two_additions(e: &mut Expander, s: Site) -> Value {
    let k = s.ty.signed(constant(e, s));
    let fits = |part: i64| e.legality.immediate_cost(s.key(), part as u64 & s.ty.mask()).is_some();
    let lows =
        [12, 16, 8].into_iter().flat_map(|n| [k & ((1 << n) - 1), k << (64 - n) >> (64 - n)]);
    let mut firsts = [k / 2].into_iter().chain(lows).chain([-(k.wrapping_neg() & 0xfff)]);
    match firsts.find(|&first| fits(first) && fits(k.wrapping_sub(first))) {
        Some(first) => {
            let partly = e.native_with(Iadd, s.x, k.wrapping_sub(first) as u64);
            e.native_with(Iadd, partly, first as u64)
        }
        None => e.fail(s.op, s.ty),
    }
}

fn mask_by_shifts(e: &mut Expander, s: Site) -> Value {
    let k = constant(e, s);
    let (low, ones) = (u64::from(k.trailing_zeros()), u64::from(k.count_ones()));
    if (k >> low).trailing_ones() != k.count_ones() {
        return e.fail(s.op, s.ty);
    }
    let high = s.bits() - low - ones;
    if high == 0 {
        let lowered = e.native_with(Ushr, s.x, low);
        return e.native_with(Ishl, lowered, low);
    }
    let (source, skipped) = match e.graph.as_with_constant(Ushr, s.x) {
        _ if low != 0 => return e.fail(s.op, s.ty),
        Some((source, count)) if count < high => (source, count),
        _ => (s.x, 0),
    };
    let raised = e.native_with(Ishl, source, high - skipped);
    if skipped != 0 && !e.legality.covers_constant(s.ty, k) {
        e.refund_instruction();
    }
    e.native_with(Ushr, raised, high)
}

/// Either right shift serves a value without a sign, and some machines have only this one.
fn arithmetic_steps(e: &mut Expander, s: Site) -> Value {
    (0..constant(e, s)).fold(s.x, |value, _| e.native_with(Sshr, value, 1))
}

/// The digits of `k` in the signed binary form that has the fewest: whether each is negative, and
/// its place. The lowest comes first, and those from the place `bits` on are left out.
pub fn signed_digits(mut k: i128, bits: u32) -> SmallVec<[(bool, u64); 16]> {
    let mut digits = SmallVec::new();
    while k.trailing_zeros() < bits {
        let place = k.trailing_zeros();
        let negative = k >> place & 3 == 3 && k >> place != 3;
        k = k.wrapping_add(if negative { 1 << place } else { -1 << place });
        digits.push((negative, u64::from(place)));
    }
    digits
}

/// Horner's rule, which shifts each place only once.
fn product_by_doubling(e: &mut Expander, s: Site) -> Value {
    let digits = signed_digits(s.ty.signed(constant(e, s)).into(), s.ty.bits().into());
    let (mut sum, mut above) = (e.constant(s.ty, 0), digits.last().map_or(0, |it| it.1));
    for &(negative, place) in digits.iter().rev() {
        let raised = e.with(Ishl, sum, above - place);
        (sum, above) = (e.binary(if negative { Isub } else { Iadd }, raised, s.x), place);
    }
    e.with(Ishl, sum, above)
}

/// Sums shifted copies for the constant's digits.
fn product_by_shifts(e: &mut Expander, s: Site) -> Value {
    let mut terms = signed_digits(s.ty.signed(constant(e, s)).into(), s.ty.bits().into());
    // Each term but one needs an addition, and each but one a shift, so a long sum cannot win.
    if let Some(product) = e.legality.register_cost(s.key())
        && 2 * INSTRUCTION * (terms.len() as u32).saturating_sub(1)
            > product + e.build_constant(s.ty, constant(e, s)).1
    {
        return e.fail(s.op, s.ty);
    }
    terms.sort_unstable();
    let zero = e.constant(s.ty, 0);
    terms.into_iter().fold(zero, |sum, (negative, place)| {
        let term = e.with(Ishl, s.x, place);
        e.binary(if negative { Isub } else { Iadd }, sum, term)
    })
}

/// `x < k` is `k - 1 >= x`, which may suit the machine's comparisons or a zero register.
fn turned_round(e: &mut Expander, s: Site) -> Value {
    let (Icmp(cond), k) = (s.comparison(), constant(e, s)) else { return e.fail(s.op, s.ty) };
    if k == if matches!(cond, Cond::Slt | Cond::Sge) { s.sign() } else { 0 } {
        return e.fail(s.op, s.ty);
    }
    let (inverse, below) = (Icmp(cond.inverse()), e.constant(s.from, k.wrapping_sub(1)));
    let (op, on) = if s.op == Brif { (Brif, Some(inverse)) } else { (inverse, None) };
    let mut site = Site { op, on, x: below, y: s.x, ..s };
    let free = e.legality.free_extension();
    let keeps_order = free == Sextend || matches!(cond, Cond::Ult | Cond::Uge);
    if s.from != e.legality.word && keeps_order && e.legality.register_cost(site.key()).is_none() {
        site.from = e.legality.word;
        (site.x, site.y) = (e.resize(site.x, site.from, free), e.resize(site.y, site.from, free));
    }
    e.by_rule(site).unwrap_or_else(|| e.fail(s.op, s.ty))
}
