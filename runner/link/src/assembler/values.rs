//! The values of expressions, given a place for each label.

use super::program::Declaration;
use crate::syntax::Value;
use crate::syntax::expression::{Expression, Operator};

/// What is known of a symbol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// It is defined, but has no value yet.
    Pending,
    External,
    Constant(i128),
    At {
        section: usize,
        offset: u64,
    },
    /// An external symbol and a distance from it.
    Beside(usize, i128),
}

/// One symbol less another, plus a constant.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub plus: Option<usize>,
    pub minus: Option<usize>,
    pub constant: i128,
}

pub(super) struct Values<'a> {
    pub declarations: &'a [Declaration],
    pub meanings: Vec<Meaning>,
}

const NOT_LINEAR: &str =
    "a linker can only add a constant to an address, or subtract one address from another";

impl Values<'_> {
    pub fn sum(&self, expression: &Expression) -> Result<Sum, String> {
        let constant = |constant| Sum { constant, ..Sum::default() };
        let (operator, [a, b]) = match expression {
            &Expression::Number(number) => return Ok(constant(number)),
            &Expression::Symbol(symbol) => {
                return match self.meanings[symbol] {
                    Meaning::Pending => Err(format!(
                        "`{}` is defined in terms of itself",
                        self.declarations[symbol].written()
                    )),
                    Meaning::Constant(number) => Ok(constant(number)),
                    Meaning::Beside(other, distance) => {
                        Ok(Sum { plus: Some(other), ..constant(distance) })
                    }
                    Meaning::External | Meaning::At { .. } => {
                        Ok(Sum { plus: Some(symbol), ..Sum::default() })
                    }
                };
            }
            Expression::Binary(operator, operands) => (*operator, &**operands),
        };
        let (a, b) = (self.sum(a)?, self.sum(b)?);
        let one_of = |a: Option<usize>, b: Option<usize>| {
            if a.and(b).is_some() { Err(NOT_LINEAR) } else { Ok(a.or(b)) }
        };
        let (plus, minus) = match operator {
            Operator::Add => (one_of(a.plus, b.plus)?, one_of(a.minus, b.minus)?),
            Operator::Sub => (one_of(a.plus, b.minus)?, one_of(a.minus, b.plus)?),
            _ if [a.plus, a.minus, b.plus, b.minus] == [None; 4] => (None, None),
            _ => return Err(NOT_LINEAR.into()),
        };
        let overflow = "this expression divides by zero, or overflows";
        let number = operator.apply(a.constant, b.constant).ok_or(overflow)?;
        if let Some((Meaning::At { section, offset }, Meaning::At { section: other, offset: base })) =
            plus.zip(minus).map(|(plus, minus)| (self.meanings[plus], self.meanings[minus]))
            && section == other
        {
            return Ok(constant(
                number.checked_add(i128::from(offset) - i128::from(base)).ok_or(overflow)?,
            ));
        }
        Ok(Sum { plus, minus, constant: number })
    }

    pub fn constant(&self, expression: &Expression) -> Result<i128, String> {
        match self.meaning(expression)? {
            Meaning::Constant(number) => Ok(number),
            _ => Err("this must be a constant, and not an address".into()),
        }
    }

    pub fn meaning(&self, expression: &Expression) -> Result<Meaning, String> {
        let sum = self.sum(expression)?;
        match sum.plus.map(|symbol| (symbol, self.meanings[symbol])) {
            _ if sum.minus.is_some() => Err(NOT_LINEAR.into()),
            None => Ok(Meaning::Constant(sum.constant)),
            Some((_, Meaning::At { section, offset })) => {
                Ok(Meaning::At { section, offset: offset.wrapping_add(sum.constant as u64) })
            }
            Some((symbol, _)) => Ok(Meaning::Beside(symbol, sum.constant)),
        }
    }

    /// The offset of a symbol that is in `section`.
    pub fn offset_in(&self, section: usize, symbol: usize) -> Option<u64> {
        match self.meanings[symbol] {
            Meaning::At { section: home, offset } if home == section => Some(offset),
            _ => None,
        }
    }

    /// The value of an operand of an instruction in `section`.
    pub fn operand(&self, section: usize, expression: &Expression) -> Result<Value, String> {
        let sum = self.sum(expression)?;
        match (sum.plus, sum.minus) {
            (None, None) => Ok(Value::Constant(sum.constant)),
            (Some(symbol), None) => {
                let is_local = !self.declarations[symbol].global && !self.declarations[symbol].weak;
                let offset = self.offset_in(section, symbol).filter(|_| is_local);
                Ok(Value::Address { symbol, addend: addend(sum.constant)?, offset })
            }
            _ => Err("an instruction can hold the distance between two labels only if they share a section".into()),
        }
    }
}

pub(super) fn addend(constant: i128) -> Result<i64, String> {
    i64::try_from(constant).map_err(|_| format!("{constant} is too large to add to an address"))
}
