//! Numbers and conditions that follow from an instruction's fields, in closed form.

use ccgen_model::{FieldId, Instruction, mask, signed};
use serde::{Deserialize, Serialize};

/// A number that follows from an instruction's fields: a register's index, a constant or a distance.
///
/// A constant narrower than 64 bits is given with its sign extended. As the operand of a meaning it
/// need only be right modulo its width.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Formula {
    /// This number.
    Constant(i64),
    /// A whole field, without a sign.
    Field(FieldId),
    /// `bias` plus the digits.
    Sum {
        /// The value when every digit is zero.
        bias: i64,
        /// By ascending magnitude of their scales.
        digits: Vec<Digit>,
    },
    /// One number for each value of a field.
    Table(FieldId, Vec<i64>),
}

/// Some bits of a field, times a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digit {
    /// The field.
    pub field: FieldId,
    /// The lowest of its bits that are read.
    pub low: u8,
    /// How many are read.
    pub bits: u8,
    /// Whether the highest of them is a sign.
    pub signed: bool,
    /// What they are multiplied by. It is never zero.
    pub scale: i64,
}

/// The value of a field in an instruction word.
#[inline]
pub fn field_of(instruction: &Instruction, word: u128, field: FieldId) -> u64 {
    instruction.fields[field.index()].extract(word)
}

/// `word` with another value in a field.
#[inline]
pub fn with_field(instruction: &Instruction, word: u128, field: FieldId, value: u64) -> u128 {
    let field = &instruction.fields[field.index()];
    word & !field.place(u64::MAX) | field.place(value)
}

impl Digit {
    fn read(&self, field: u64) -> i64 {
        let bits = u128::from(field >> self.low) & mask(self.bits);
        if self.signed { signed(bits, self.bits) as i64 } else { bits as i64 }
    }
}

impl Formula {
    /// Its value in an instruction word.
    #[inline]
    pub fn evaluate(&self, instruction: &Instruction, word: u128) -> i64 {
        match self {
            Self::Constant(value) => *value,
            Self::Field(field) => field_of(instruction, word, *field) as i64,
            Self::Sum { bias, digits } => digits.iter().fold(*bias, |sum, digit| {
                let value = digit.read(field_of(instruction, word, digit.field));
                sum.wrapping_add(value.wrapping_mul(digit.scale))
            }),
            Self::Table(field, values) => values[field_of(instruction, word, *field) as usize],
        }
    }

    /// `word` with the fields that give `value`, if any do. Of several settings of a table's field,
    /// it takes the first that `allowed` leaves.
    pub fn solve(
        &self,
        instruction: &Instruction,
        mut word: u128,
        value: i64,
        allowed: &Condition,
    ) -> Option<u128> {
        match self {
            Self::Constant(_) => {}
            Self::Field(field) => word = with_field(instruction, word, *field, value as u64),
            Self::Sum { bias, digits } => {
                let mut rest = value.wrapping_sub(*bias);
                for digit in digits {
                    let bits = (mask(digit.bits) as u64) << digit.low;
                    let wanted = (rest.wrapping_div(digit.scale) as u64) << digit.low;
                    let field = field_of(instruction, word, digit.field) & !bits | wanted & bits;
                    word = with_field(instruction, word, digit.field, field);
                    rest = rest.wrapping_sub(digit.read(field).wrapping_mul(digit.scale));
                }
            }
            Self::Table(field, values) => {
                let gives = |&at: &u64| values[at as usize] == value && allowed.allows(*field, at);
                word = with_field(instruction, word, *field, (0..values.len() as u64).find(gives)?);
            }
        }
        (self.evaluate(instruction, word) == value).then_some(word)
    }
}

/// Some values of a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldRanges {
    /// The field.
    pub field: FieldId,
    /// The first and the last value of each run, in ascending order.
    pub ranges: Vec<(u64, u64)>,
}

impl FieldRanges {
    /// Whether `value` is one of them.
    #[inline]
    pub fn contains(&self, value: u64) -> bool {
        self.ranges.iter().any(|&(first, last)| (first..=last).contains(&value))
    }
}

/// A condition on an instruction's fields: each listed field has one of its listed values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Condition(pub Vec<FieldRanges>);

impl Condition {
    /// Whether it holds in an instruction word.
    #[inline]
    pub fn holds(&self, instruction: &Instruction, word: u128) -> bool {
        self.0.iter().all(|part| part.contains(field_of(instruction, word, part.field)))
    }

    /// Whether it can hold with this value in a field.
    pub fn allows(&self, field: FieldId, value: u64) -> bool {
        self.0.iter().all(|part| part.field != field || part.contains(value))
    }

    /// Whether it says nothing.
    pub fn is_always(&self) -> bool {
        self.0.is_empty()
    }
}

/// For serde, which leaves out of the stored tables what has its default value.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
