//! Tests a claim on edge and random values.

use crate::Counterexample;
use crate::claim::{Claim, Trial};
use ccgen_model::{Expr, mask, signed};
use fastrand::Rng;

const FLOATS: [f64; 18] = [
    0.0,
    0.5,
    1.0,
    1.5,
    2.5,
    3.0,
    1e-45,
    1.2e-38,
    5e-324,
    2.3e-308,
    8388608.5,
    2147483648.0,
    4294967296.0,
    9223372036854775808.0,
    18446744073709551616.0,
    f64::MAX,
    f64::INFINITY,
    f64::NAN,
];

struct Sampler {
    rng: Rng,
    /// The claim's own constants, near which its behaviour may change.
    constants: Vec<u128>,
    floats: bool,
}

impl Sampler {
    fn value(&mut self, width: u8, earlier: &[u128]) -> u128 {
        let rng = &mut self.rng;
        let near = |rng: &mut Rng, value: u128| value.wrapping_add(rng.u128(..3)).wrapping_sub(1);
        let value = match rng.u8(..if self.floats { 16 } else { 10 }) {
            0 | 1 => rng.u128(..),
            2 => rng.u128(..u128::from(width) + 2),
            3 => {
                let bits = rng.u8(1..=width);
                signed(rng.u128(..), bits) as u128
            }
            4 => {
                let power = 1 << rng.choice([7, 8, 15, 16, 31, 32, 63, width - 1]).unwrap_or(0);
                near(rng, power)
            }
            5 => near(rng, 0),
            6 => 1 << rng.u8(..width),
            7 => rng.choice(&self.constants).map_or(0, |&constant| near(rng, constant)),
            8 | 9 => rng.choice(earlier).map_or(0, |&other| near(rng, other)),
            _ => {
                let float = rng.choice(FLOATS).unwrap_or(0.0) * if rng.bool() { -1.0 } else { 1.0 };
                let bits =
                    if width == 32 { (float as f32).to_bits().into() } else { float.to_bits() };
                if rng.u8(..4) == 0 { near(rng, bits.into()) } else { bits.into() }
            }
        };
        value & mask(width)
    }
}

/// Tries one claim on a seeded series of values.
pub struct Tester<'c, 'm> {
    claim: &'c Claim<'m>,
    sampler: Sampler,
    /// The value of each term in the last trial.
    pub values: Vec<u128>,
    /// The number of trials that met the assumptions.
    pub held: usize,
}

impl<'c, 'm> Tester<'c, 'm> {
    pub fn new(claim: &'c Claim<'m>, seed: u64) -> Self {
        let exprs = || claim.terms.graph.nodes.iter().map(|node| node.expr);
        let constant = |expr| if let Expr::Const(value) = expr { Some(value) } else { None };
        let sampler = Sampler {
            rng: Rng::with_seed(seed),
            constants: exprs().filter_map(constant).collect(),
            floats: exprs().any(|expr| matches!(expr, Expr::Float(..))),
        };
        Self { claim, sampler, values: Vec::new(), held: 0 }
    }

    /// Makes one trial, in which some variables have given values. Gives whether it met the
    /// assumptions.
    pub fn trial(&mut self, given: &[(usize, u128)]) -> Result<bool, Counterexample> {
        let mut assignment = Vec::with_capacity(self.claim.terms.variables.len());
        for &width in &self.claim.terms.variables {
            assignment.push(self.sampler.value(width, &assignment));
        }
        for table in &self.claim.tables {
            let Some(row) = self.sampler.rng.choice(table.rows()) else { return Ok(false) };
            for (&variable, &cell) in table.variables.iter().zip(row) {
                assignment[variable] = cell.into();
            }
        }
        given.iter().for_each(|&(variable, value)| assignment[variable] = value);
        match self.claim.try_on(&assignment, &mut self.values) {
            Trial::Excluded => Ok(false),
            Trial::Held => {
                self.held += 1;
                Ok(true)
            }
            Trial::Failed(counterexample) => Err(counterexample),
        }
    }

    pub fn trials(&mut self, count: usize, given: &[(usize, u128)]) -> Result<(), Counterexample> {
        (0..count).try_for_each(|_| self.trial(given).map(drop))
    }
}
