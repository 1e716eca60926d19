//! Linear combinations of values, in which common terms cancel.
//!
//! Ranges alone lose such relations: that of `(start + 8) - start` is as wide as `start`'s twice over.

use crate::facts::Bound;
use crate::graph::{as_multiple, constant, definition};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, Value};

/// How many operations deep a value is taken apart.
const MOST_DEPTH: u32 = 4;

/// A constant and multiples of values, all of one width and modulo that.
#[derive(Clone, Default)]
pub struct Sum {
    pub constant: i128,
    /// No value has two.
    pub terms: Vec<Term>,
}

/// A value times a factor, which is not zero.
#[derive(Clone, Copy)]
pub struct Term {
    pub value: Value,
    pub factor: i128,
}

impl Sum {
    /// `value - bound`.
    pub fn difference(function: &Function, value: Value, bound: Bound) -> Self {
        let mut sum = Self::default();
        sum.add(function, value, 1);
        match bound {
            Bound::Value(bound) => sum.add(function, bound, -1),
            Bound::Number(number) => sum.constant -= number,
        }
        sum
    }

    /// Adds `factor * value`.
    pub fn add(&mut self, function: &Function, value: Value, factor: i128) {
        self.add_parts(function, value, factor, MOST_DEPTH);
    }

    fn add_parts(&mut self, function: &Function, value: Value, factor: i128, depth: u32) {
        // No value is wider, and this keeps products of factors small.
        let factor = i128::from(factor as i32);
        match definition(function, value).filter(|_| depth > 0) {
            _ if let Some(number) = constant(function, value) => self.constant += factor * number,
            Some(_) if let Some((x, by)) = as_multiple(function, value) => {
                self.add_parts(function, x, factor * by, depth - 1)
            }
            Some(InstructionData::Binary {
                opcode: opcode @ (Opcode::Iadd | Opcode::Isub),
                args: [x, y],
            }) => {
                let y_factor = if opcode == Opcode::Iadd { factor } else { -factor };
                self.add_parts(function, x, factor, depth - 1);
                self.add_parts(function, y, y_factor, depth - 1);
            }
            _ => {
                let factor = factor + self.take(value);
                self.terms.extend((factor != 0).then_some(Term { value, factor }));
            }
        }
    }

    /// Removes a value's term, and gives its factor.
    pub fn take(&mut self, value: Value) -> i128 {
        let index = self.terms.iter().position(|it| it.value == value);
        index.map_or(0, |index| self.terms.swap_remove(index).factor)
    }

    pub fn scaled(mut self, factor: i128) -> Self {
        self.terms.iter_mut().for_each(|term| term.factor *= factor);
        Self { constant: self.constant * factor, ..self }
    }

    /// The `factor` and the `rest` with which this is `factor * other + rest`.
    pub fn in_terms_of(&self, other: &Self) -> Option<(i128, i128)> {
        let (mut left, first) = (self.clone(), other.terms.first()?);
        let factor = self.terms.iter().find(|it| it.value == first.value)?.factor / first.factor;
        let is_multiple = other.terms.iter().all(|it| left.take(it.value) == factor * it.factor);
        (is_multiple && left.terms.is_empty())
            .then(|| (factor, self.constant - factor * other.constant))
    }
}
