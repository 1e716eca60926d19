//! What the host computes for each arithmetic helper, and operands that probe it.

use ccgen_backend::helpers::{Float, Helper, Int};
use fastrand::Rng;

/// The kind of an operand or a result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Float(Float),
    Int(Int),
}

impl Kind {
    /// The width in bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::Float(float) => float.bits_type().bits(),
            Self::Int(int) => int.clif_type().bits(),
        }
    }

    /// All bits set.
    pub fn mask(self) -> u128 {
        u128::MAX >> (128 - self.bits())
    }

    fn signed(self, bits: u128) -> i128 {
        (bits << (128 - self.bits())) as i128 >> (128 - self.bits())
    }

    /// Whether a result is the expected one, or both are NaNs and the result is quiet.
    pub fn agrees(self, result: u128, expected: u128) -> bool {
        let Self::Float(float) = self else { return result == expected };
        let quiet = result >> (fraction_bits(float) - 1) & 1 == 1;
        let nan = |bits| as_f64(float, bits).is_nan();
        if nan(expected) { nan(result) && quiet } else { result == expected }
    }

    /// The values at which behaviour changes.
    pub fn edges(self) -> Vec<u128> {
        let top = 1 << (self.bits() - 1);
        let around = |value: u128| [value.wrapping_sub(1), value, value + 1];
        let centres = match self {
            Self::Int(_) => vec![0, 3, 1 << (self.bits() / 4), 1 << (self.bits() / 2), top],
            Self::Float(float) => {
                let (shift, bias) = (fraction_bits(float), (top >> fraction_bits(float)) / 2 - 1);
                let powers = [0, 1, 31, 32, 63, 64, 127, shift.into()].map(|power| bias + power);
                let exponents = [0, 1, 2, bias - 1, 2 * bias + 1].into_iter().chain(powers);
                exponents
                    .map(|exponent| exponent << shift)
                    .chain([(2 * bias + 1) << (shift - 1)])
                    .collect()
            }
        };
        let positive = centres.into_iter().flat_map(around);
        positive.flat_map(|value| [value, value ^ top]).map(|value| value & self.mask()).collect()
    }

    /// A random value, often with long runs of equal bits. A float's exponent is often near that of
    /// `near`, or near an end of its range.
    pub fn random(self, rng: &mut Rng, near: u128) -> u128 {
        let bits = self.bits();
        let run = |rng: &mut Rng| self.mask() >> rng.u32(..bits);
        let pattern = match rng.u8(..6) {
            0 => run(rng) ^ run(rng) ^ run(rng),
            1 => rng.u128(..) & !run(rng),
            2 => rng.u128(..) | run(rng),
            3 => near ^ rng.u128(..) & run(rng),
            _ => rng.u128(..),
        } & self.mask();
        let Self::Float(float) = self else {
            let value = if rng.bool() { pattern >> rng.u32(..bits) } else { pattern };
            return if rng.u8(..4) == 0 { value.wrapping_neg() & self.mask() } else { value };
        };
        let shift = fraction_bits(float);
        let limit = 1 << (bits - 1 - shift);
        let (centre, spread) = match rng.u8(..8) {
            0 => (0, i128::from(shift)),
            1 => (0, 2),
            2 | 3 => (limit / 2, 130),
            4 => ((near >> shift) as i128, 2),
            5 => ((near >> shift) as i128, 60),
            _ => (0, limit),
        };
        let exponent = (centre + rng.i128(-spread..=spread)) & (limit - 1);
        u128::from(rng.bool()) << (bits - 1)
            | (exponent as u128) << shift
            | pattern & ((1 << shift) - 1)
    }
}

fn fraction_bits(float: Float) -> u32 {
    if float == Float::F32 { 23 } else { 52 }
}

fn as_f64(float: Float, bits: u128) -> f64 {
    if float == Float::F32 {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits as u64)
    }
}

/// The kinds of a helper's operands and result; the memory helpers have none.
pub fn kinds(helper: Helper) -> Option<(Vec<Kind>, Kind)> {
    use Helper::*;
    let (float, int) = (Kind::Float, Kind::Int);
    Some(match helper {
        Sqrt(f) | Ceil(f) | Floor(f) | Trunc(f) | Nearest(f) => (vec![float(f)], float(f)),
        Fadd(f) | Fsub(f) | Fmul(f) | Fdiv(f) | Fmin(f) | Fmax(f) => (vec![float(f); 2], float(f)),
        Fma(f) => (vec![float(f); 3], float(f)),
        Feq(f) | Flt(f) | Fle(f) | Fone(f) | Ford(f) => (vec![float(f); 2], int(Int::I32)),
        Fpromote => (vec![float(Float::F32)], float(Float::F64)),
        Fdemote => (vec![float(Float::F64)], float(Float::F32)),
        FromSint(i, f) | FromUint(i, f) => (vec![int(i)], float(f)),
        ToSintSat(f, i) | ToUintSat(f, i) => (vec![float(f)], int(i)),
        Imul(i) | Udiv(i) | Sdiv(i) | Urem(i) | Srem(i) => (vec![int(i); 2], int(i)),
        Memcpy | Memmove | Memset | Memcmp | Library(..) => return None,
    })
}

/// Every pair of edge values, then `count` random cases, each with the host's result.
pub fn cases(helper: Helper, seed: u64, count: usize) -> impl Iterator<Item = ([u128; 3], u128)> {
    let (operands, _) = kinds(helper).expect("an arithmetic helper");
    let (kind, mut rng) = (operands[0], Rng::with_seed(seed));
    let edges = kind.edges();
    let partners = if operands.len() == 1 { &edges[..1] } else { &edges[..] };
    let pairs = edges.iter().flat_map(|&a| partners.iter().map(move |&b| (a, b)));
    let edge_cases: Vec<_> = pairs.map(|(a, b)| [a, b, edges[rng.usize(..edges.len())]]).collect();
    let random = std::iter::repeat_with(move || {
        let a = kind.random(&mut rng, 0);
        let b = kind.random(&mut rng, a);
        // An addend near the product makes a fused sum cancel.
        let Helper::Fma(float) = helper else { return [a, b, 0] };
        let product = result(Helper::Fmul(float), [a, b, 0]).expect("products are defined");
        let opposite = (product ^ 1 << (kind.bits() - 1)) ^ rng.u128(..4);
        [a, b, if rng.u8(..4) == 0 { opposite } else { kind.random(&mut rng, product) }]
    });
    let answered = move |operands| Some((operands, result(helper, operands)?));
    edge_cases.into_iter().filter_map(answered).chain(random.filter_map(answered).take(count))
}

/// The host's result, if the helper is defined for these operands.
fn result(helper: Helper, operands: [u128; 3]) -> Option<u128> {
    use Helper::*;
    let (inputs, output) = kinds(helper)?;
    let [a, b, _] = operands;
    let [signed_a, signed_b, _] = operands.map(|bits| inputs[0].signed(bits));
    let overflows = a == 1 << (inputs[0].bits() - 1) && signed_b == -1;
    macro_rules! float {
        ($format:expr, |$pattern:pat_param| $body:expr) => {
            if $format == Float::F32 {
                let $pattern = operands.map(|bits| f32::from_bits(bits as u32));
                u128::from($body)
            } else {
                let $pattern = operands.map(|bits| f64::from_bits(bits as u64));
                u128::from($body)
            }
        };
    }
    let bits = match helper {
        Fadd(f) => float!(f, |[x, y, _]| (x + y).to_bits()),
        Fsub(f) => float!(f, |[x, y, _]| (x - y).to_bits()),
        Fmul(f) => float!(f, |[x, y, _]| (x * y).to_bits()),
        Fdiv(f) => float!(f, |[x, y, _]| (x / y).to_bits()),
        Sqrt(f) => float!(f, |[x, ..]| x.sqrt().to_bits()),
        Fma(f) => float!(f, |[x, y, z]| x.mul_add(y, z).to_bits()),
        Fmin(f) | Fmax(f) => float!(f, |[x, y, _]| match x.total_cmp(&y).is_lt() {
            _ if x.is_nan() || y.is_nan() => (x + y).to_bits(),
            less => if less == (helper == Fmin(f)) { x } else { y }.to_bits(),
        }),
        Ceil(f) => float!(f, |[x, ..]| x.ceil().to_bits()),
        Floor(f) => float!(f, |[x, ..]| x.floor().to_bits()),
        Trunc(f) => float!(f, |[x, ..]| x.trunc().to_bits()),
        Nearest(f) => float!(f, |[x, ..]| x.round_ties_even().to_bits()),
        Feq(f) => float!(f, |[x, y, _]| x == y),
        Flt(f) => float!(f, |[x, y, _]| x < y),
        Fle(f) => float!(f, |[x, y, _]| x <= y),
        Fone(f) => float!(f, |[x, y, _]| x.partial_cmp(&y).is_some_and(|order| order.is_ne())),
        Ford(f) => float!(f, |[x, y, _]| x.partial_cmp(&y).is_some()),
        Fpromote => as_f64(Float::F32, a).to_bits().into(),
        Fdemote => (as_f64(Float::F64, a) as f32).to_bits().into(),
        FromSint(_, Float::F32) => (signed_a as f32).to_bits().into(),
        FromSint(_, Float::F64) => (signed_a as f64).to_bits().into(),
        FromUint(_, Float::F32) => (a as f32).to_bits().into(),
        FromUint(_, Float::F64) => (a as f64).to_bits().into(),
        ToSintSat(f, _) => {
            let greatest = (output.mask() >> 1) as i128;
            (as_f64(f, a) as i128).clamp(!greatest, greatest) as u128
        }
        // Cranelift's own run tests make this one stop at the greatest signed value.
        ToUintSat(f, Int::I128) => (as_f64(f, a) as i128).max(0) as u128,
        ToUintSat(f, _) => (as_f64(f, a) as u128).min(output.mask()),
        Imul(_) => a.wrapping_mul(b),
        Udiv(_) => a.checked_div(b)?,
        Urem(_) => a.checked_rem(b)?,
        Sdiv(_) | Srem(_) if overflows => return None,
        Sdiv(_) => signed_a.checked_div(signed_b)? as u128,
        Srem(_) => signed_a.checked_rem(signed_b)? as u128,
        Memcpy | Memmove | Memset | Memcmp | Library(..) => return None,
    };
    Some(bits & output.mask())
}
