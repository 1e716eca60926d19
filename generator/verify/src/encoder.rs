//! What the encoder of an immediate does, on terms.
//!
//! A rule that uses an encoder is given any constant that it takes, which is a small formula that
//! samples can meet. Only a rule that is reached because an encoder failed needs the function itself.

use crate::claim::{Claim, Table};
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, Inverse, Linear, Method};

/// Assumes that an encoder takes these 64-bit constants, and gives their packed fields.
pub fn assume_fit<'m>(claim: &mut Claim<'m>, encoder: &'m Inverse, constants: &[Term]) -> Term {
    let terms = &mut claim.terms;
    let (values, packed) = match &encoder.method {
        Method::Table(cells) => {
            let first = terms.variables.len();
            let values = Vec::from_iter(encoder.widths.iter().map(|&width| terms.variable(width)));
            let packed = terms.variable(64);
            claim.tables.push(Table { variables: (first..terms.variables.len()).collect(), cells });
            (values, packed)
        }
        Method::Linear(lines) => {
            let (value, packed) = on_any_line(claim, lines, encoder.widths[0]);
            (vec![value], packed)
        }
    };
    // An encoder looks only at the low bits of a constant.
    for (&constant, value) in constants.iter().zip(values) {
        let width = claim.terms.width(value);
        let constant = match claim.terms.graph[constant].expr {
            Expr::ZeroExtend(inner) if claim.terms.width(inner) >= width => inner,
            _ => constant,
        };
        if claim.terms.width(constant) == width || claim.is_undefined_variable(constant) {
            let value = claim.terms.under_noise(value, claim.terms.width(constant));
            claim.equate(constant, value);
        } else {
            let low = claim.terms.slice(constant, 0, width);
            claim.equate(low, value);
        }
    }
    packed
}

/// Any value that the lines hold, and its packed fields.
fn on_any_line(claim: &mut Claim, lines: &[Linear], width: u8) -> (Term, Term) {
    let terms = &mut claim.terms;
    let longest = lines.iter().map(|line| line.flips.len()).max().unwrap_or(0);
    let which = terms.variable(lines.len().max(2).next_power_of_two().ilog2() as u8);
    let count = terms.variable(longest.max(1) as u8);
    let mut found: Option<(Term, Term)> = None;
    for (number, line) in lines.iter().enumerate() {
        let n = match line.flips.len() {
            0 => terms.constant(0, 1),
            bits => terms.slice(count, 0, bits as u8),
        };
        let wide = terms.resize(n, width, false);
        let distance = match line.step.is_power_of_two() && line.step.ilog2() < width.into() {
            true => terms.with(BinaryOp::Shl, wide, line.step.ilog2().into()),
            false => terms.with(BinaryOp::Mul, wide, line.step.into()),
        };
        let value = terms.with(BinaryOp::Add, distance, line.first.into());
        let packed = fields_at(terms, line, n);
        let chosen = terms.with(BinaryOp::Eq, which, number as u128);
        found = Some(found.map_or((value, packed), |(a, b)| {
            (terms.select(chosen, value, a), terms.select(chosen, packed, b))
        }));
    }
    found.unwrap_or_else(|| {
        claim.assumptions.push(terms.truth(false));
        (terms.constant(0, width), terms.constant(0, 64))
    })
}

/// The packed fields of a line's value number `n`.
fn fields_at(terms: &mut Terms, line: &Linear, n: Term) -> Term {
    let bits = (0..64).rev().map(|bit| {
        let base = terms.constant((line.base >> bit).into(), 1);
        let flips = line.flips.iter().enumerate().filter(|flip| *flip.1 == bit);
        flips.fold(base, |all, (place, _)| {
            let flip = terms.slice(n, place as u8, 1);
            terms.binary(BinaryOp::Xor, all, flip)
        })
    });
    let bits: Vec<Term> = bits.collect();
    terms.join(&bits)
}

/// Whether an encoder takes these 64-bit constants and, if so, their packed fields.
pub fn solve(terms: &mut Terms, encoder: &Inverse, constants: &[Term]) -> (Term, Term) {
    let low = constants.iter().zip(&encoder.widths).map(|(&it, &width)| terms.slice(it, 0, width));
    let low: Vec<Term> = low.collect();
    let ways: Vec<(Term, Term)> = match &encoder.method {
        Method::Table(cells) => Vec::from_iter(cells.chunks_exact(low.len() + 1).map(|row| {
            let cells = low.iter().zip(row);
            let equal = Vec::from_iter(cells.map(|(&a, &b)| terms.with(BinaryOp::Eq, a, b.into())));
            (terms.all(equal), terms.constant(row[low.len()].into(), 64))
        })),
        Method::Linear(lines) => Vec::from_iter(lines.iter().map(|line| {
            let distance = terms.with(BinaryOp::Sub, low[0], line.first.into());
            let distance = terms.resize(distance, 64, false);
            let [n, rest] = match line.step.is_power_of_two() {
                true => {
                    [(BinaryOp::LShr, line.step.ilog2().into()), (BinaryOp::And, line.step - 1)]
                }
                false => [(BinaryOp::UDiv, line.step), (BinaryOp::URem, line.step)],
            }
            .map(|(op, by)| terms.with(op, distance, by.into()));
            let beyond = terms.with(BinaryOp::And, n, (!line.last()).into());
            let off_the_line = terms.or(rest, beyond);
            (terms.with(BinaryOp::Eq, off_the_line, 0), fields_at(terms, line, n))
        })),
    };
    let none = (terms.truth(false), terms.constant(0, 64));
    ways.into_iter().rev().fold(none, |later, (fits, packed)| {
        (terms.or(fits, later.0), terms.select(fits, packed, later.1))
    })
}
