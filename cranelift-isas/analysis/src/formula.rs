//! Closed forms for terms that read only fields.
//!
//! A term of one narrow field is tabulated, and becomes a line if all its values lie on one. Any other
//! must be a sum of digits by its structure.

use crate::cases::MOST_TRACKED_BITS;
use ccgen_model::{
    BinaryOp, Expr, ExprId, FieldId, FileId, Instruction, Isa, Leaves, Terms, UnaryOp, fields_in,
    signed,
};
use ccgen_tables::{Digit, Displaced, Formula, RegisterName};

/// The deepest term that is taken apart.
const MOST_DEPTH: u32 = 32;

struct OneField(u64);

impl Leaves for OneField {
    fn field(&mut self, _: FieldId) -> u128 {
        self.0.into()
    }
}

/// The value of `root`, which reads one field, for each of that field's `values`.
pub fn tabulate(terms: &Terms, root: ExprId, values: impl Iterator<Item = u64>) -> Vec<u128> {
    let (graph, _) = terms.graph.extract([root]);
    let mut scratch = Vec::new();
    let at = |value| {
        graph.evaluate_all(&mut OneField(value), &mut scratch);
        scratch.last().copied().unwrap_or(0)
    };
    values.map(at).collect()
}

/// The set of fields that a formula reads.
pub fn fields_of(formula: &Formula) -> u128 {
    match formula {
        Formula::Constant(_) => 0,
        Formula::Field(field) | Formula::Table(field, _) => 1 << field.0,
        Formula::Sum { digits, .. } => digits.iter().fold(0, |all, digit| all | 1 << digit.field.0),
    }
}

/// A sum of digits that equals a term modulo its width.
#[derive(Clone, Default)]
struct Linear {
    bias: i128,
    /// Each digit's own `scale` is not used; the number beside it is wide enough for any.
    digits: Vec<(Digit, i128)>,
}

impl Linear {
    fn digit(field: FieldId, low: u8, bits: u8) -> Self {
        Self { bias: 0, digits: vec![(Digit { field, low, bits, signed: false, scale: 1 }, 1)] }
    }

    fn times(mut self, factor: i128, width: u8) -> Self {
        let scaled = |value: i128| signed(value.wrapping_mul(factor) as u128, width);
        self.bias = scaled(self.bias);
        self.digits.iter_mut().for_each(|digit| digit.1 = scaled(digit.1));
        self.digits.retain(|digit| digit.1 != 0);
        self
    }

    fn plus(mut self, other: Self) -> Self {
        self.bias += other.bias;
        self.digits.extend(other.digits);
        self
    }

    /// Its least and its greatest value.
    fn range(&self) -> Option<(i128, i128)> {
        self.digits.iter().try_fold((self.bias, self.bias), |(least, most), &(digit, scale)| {
            let first = if digit.signed { -(1i128 << (digit.bits - 1)) } else { 0 };
            let (a, b) =
                (first.checked_mul(scale)?, (first + (1 << digit.bits) - 1).checked_mul(scale)?);
            Some((least.checked_add(a.min(b))?, most.checked_add(a.max(b))?))
        })
    }

    /// An equal sum that never wraps, when the term is read with a sign or without.
    fn exact(mut self, width: u8, is_signed: bool) -> Option<Self> {
        let (modulus, least) =
            (1i128 << width, if is_signed { -(1i128 << (width - 1)) } else { 0 });
        // The sign of a digit that ends at the top makes no difference modulo the width.
        for (digit, scale) in &mut self.digits {
            if scale.abs().checked_shl(digit.bits.into()) == Some(modulus)
                && (*scale > 0 || digit.bits == 1)
            {
                (digit.signed, *scale) = (is_signed, scale.abs());
            }
        }
        let (low, high) = self.range()?;
        let shift = (low - least).div_euclid(modulus) * modulus;
        self.bias -= shift;
        (high - shift < least + modulus).then_some(self)
    }
}

fn linear(terms: &Terms, id: ExprId, depth: u32) -> Option<Linear> {
    let width = Some(terms.width(id)).filter(|&width| width <= 64 && depth < MOST_DEPTH)?;
    let of = |operand| linear(terms, operand, depth + 1);
    let exactly = |operand, is_signed| of(operand)?.exact(terms.width(operand), is_signed);
    let sum = match terms[id].expr {
        Expr::Const(value) => Linear { bias: value as i128, digits: Vec::new() },
        Expr::Field(field) => Linear::digit(field, 0, width),
        Expr::Slice(whole, low) => match terms[whole].expr {
            Expr::Field(field) => Linear::digit(field, low, width),
            _ => of(whole).filter(|_| low == 0)?.times(1, width),
        },
        Expr::ZeroExtend(a) => exactly(a, false)?,
        Expr::SignExtend(a) => exactly(a, true)?,
        Expr::Concat(high, low) => {
            of(high)?.times(1 << terms.width(low), width).plus(exactly(low, false)?)
        }
        Expr::Unary(UnaryOp::Neg, a) => of(a)?.times(-1, width),
        Expr::Unary(UnaryOp::Not, a) => {
            of(a)?.times(-1, width).plus(Linear { bias: -1, digits: Vec::new() })
        }
        Expr::Binary(BinaryOp::Add, a, b) => of(a)?.plus(of(b)?),
        Expr::Binary(BinaryOp::Sub, a, b) => of(a)?.plus(of(b)?.times(-1, width)),
        Expr::Binary(BinaryOp::Mul, a, b) => of(a)?.times(terms.value(b)? as i128, width),
        Expr::Binary(BinaryOp::Shl, a, b) => {
            of(a)?.times(1 << (terms.value(b)? % u128::from(width)), width)
        }
        _ => return None,
    };
    Some(sum).filter(|sum| sum.digits.len() <= 64)
}

fn from_linear(sum: Linear) -> Option<Formula> {
    let digit =
        |&(digit, scale): &(Digit, i128)| Some(Digit { scale: scale.try_into().ok()?, ..digit });
    let mut digits: Vec<Digit> = sum.digits.iter().map(digit).collect::<Option<_>>()?;
    digits.sort_by_key(|digit| digit.scale.unsigned_abs());
    Some(Formula::Sum { bias: sum.bias.try_into().ok()?, digits })
}

fn from_table(field: FieldId, bits: u8, values: Vec<i64>) -> Formula {
    let (bias, scale) = (values[0], values[1].wrapping_sub(values[0]));
    let lies_on_line = |is_signed: bool| {
        let digit = |at: usize| if is_signed { signed(at as u128, bits) as i64 } else { at as i64 };
        values
            .iter()
            .enumerate()
            .all(|(at, &value)| value == bias.wrapping_add(scale.wrapping_mul(digit(at))))
    };
    match [false, true].into_iter().find(|&is_signed| lies_on_line(is_signed)) {
        Some(_) if scale == 0 => Formula::Constant(bias),
        Some(false) if (bias, scale) == (0, 1) => Formula::Field(field),
        Some(signed) => {
            Formula::Sum { bias, digits: vec![Digit { field, low: 0, bits, signed, scale }] }
        }
        None => Formula::Table(field, values),
    }
}

/// Finds the formulas of one instruction's terms.
pub struct Formulas<'a> {
    pub isa: &'a Isa,
    instruction: &'a Instruction,
    /// By term, and by the number of registers if it is an index.
    known: rustc_hash::FxHashMap<(ExprId, Option<usize>), Option<Formula>>,
}

impl<'a> Formulas<'a> {
    pub fn new(isa: &'a Isa, instruction: &'a Instruction) -> Self {
        Self { isa, instruction, known: Default::default() }
    }

    fn find(&mut self, terms: &Terms, id: ExprId, count: Option<usize>) -> Option<Formula> {
        let (width, fields) = (terms.width(id), terms.reads(id).fields);
        if !terms.is_static(id) || width > 64 {
            return None;
        }
        let read = |value: u128| {
            count
                .map_or_else(|| signed(value, width) as i64, |count| (value % count as u128) as i64)
        };
        let instruction = self.instruction;
        let derive = || {
            let Some(field) = fields_in(fields).next() else {
                return Some(Formula::Constant(read(terms.value(id)?)));
            };
            let bits = instruction.fields[field.index()].width();
            if fields.is_power_of_two() && bits <= MOST_TRACKED_BITS {
                return Some(from_table(
                    field,
                    bits,
                    tabulate(terms, id, 0..1 << bits).into_iter().map(read).collect(),
                ));
            }
            let sum = linear(terms, id, 0)?.exact(width, count.is_none())?;
            let never_wraps =
                count.is_none_or(|count| sum.range().is_some_and(|range| range.1 < count as i128));
            from_linear(sum).filter(|_| never_wraps)
        };
        self.known.entry((id, count)).or_insert_with(derive).clone()
    }

    pub fn constant(&mut self, terms: &Terms, id: ExprId) -> Option<Formula> {
        self.find(terms, id, None)
    }

    /// As [`Self::constant`], or else a formula that is right modulo the term's width. A negated field
    /// as wide as the term needs this, since its least value has no negative.
    pub fn modular(&mut self, terms: &Terms, id: ExprId) -> Option<Formula> {
        self.constant(terms, id).or_else(|| {
            let mut sum = linear(terms, id, 0)?;
            for (digit, scale) in &mut sum.digits {
                digit.signed |=
                    scale.abs().checked_shl(digit.bits.into()) == Some(1 << terms.width(id));
            }
            from_linear(sum)
        })
    }

    /// The value of a term, read without a sign.
    pub fn count(&mut self, terms: &mut Terms, id: ExprId) -> Option<Formula> {
        let wide = terms.resize(id, 64, false);
        self.constant(terms, wide)
    }

    /// Every part of a wide register goes by the name of the first.
    pub fn register(&mut self, terms: &Terms, file: FileId, index: ExprId) -> Option<RegisterName> {
        Some(RegisterName(
            self.isa.whole(file),
            self.find(terms, index, Some(self.isa[file].names.len()))?,
        ))
    }

    /// A term as a register plus a constant, with the term for that register.
    pub fn displaced(&mut self, terms: &Terms, id: ExprId) -> Option<(ExprId, Displaced)> {
        let (base, offset) = match terms[id].expr {
            Expr::Binary(BinaryOp::Add, base, offset) => (base, self.constant(terms, offset)?),
            _ => (id, Formula::Constant(0)),
        };
        let Expr::Register(file, index) = terms[base].expr else { return None };
        if self.isa.register_bits(file) > 128 {
            return None;
        }
        Some((base, Displaced { base: self.register(terms, file, index)?, offset }))
    }
}
