//! An instruction word with unknown fields, and what the tables' formulas come to in it.

use super::effects::{Effects, Write};
use crate::claim::{Access, Claim, Store};
use crate::terms::{Term, Terms};
use ccgen_model::{Action, BinaryOp, Expr, ExprId, FieldId, FileId, Instruction, Isa, Node};
use ccgen_tables::{Condition, FieldRanges, Formula, RegisterName};

/// The width of a register's index. It leaves room above the largest file for a second state.
pub const INDEX: u8 = 24;

#[derive(Clone)]
pub struct Word<'m> {
    pub isa: &'m Isa,
    pub instruction: &'m Instruction,
    pub fields: Vec<Term>,
}

/// What a word does.
pub struct Behaviour {
    /// The term of each of the instruction's expressions.
    pub values: Vec<Term>,
    /// Every effect has its place here, whatever its guard, so two behaviours of one instruction can
    /// be compared one by one.
    pub effects: Effects,
    pub undefined: Term,
    /// Whether the word is this instruction, and defined.
    pub valid: Term,
}

/// The value of a register at the start.
pub fn register(terms: &mut Terms, isa: &Isa, file: FileId, index: Term) -> Term {
    terms.make(Expr::Register(file, index), isa[file].width)
}

/// The value of a register in a state that has nothing to do with the first.
pub fn other_register(terms: &mut Terms, isa: &Isa, file: FileId, index: Term) -> Term {
    let index = terms.with(BinaryOp::Or, index, 1 << (INDEX - 1));
    register(terms, isa, file, index)
}

pub fn in_ranges(terms: &mut Terms, value: Term, FieldRanges { ranges, .. }: &FieldRanges) -> Term {
    let within = ranges.iter().map(|&(first, last)| {
        let offset = terms.with(BinaryOp::Sub, value, first.into());
        let span = terms.constant(last.wrapping_sub(first).into(), terms.width(value));
        let beyond = terms.binary(BinaryOp::ULt, span, offset);
        terms.not(beyond)
    });
    let within: Vec<Term> = within.collect();
    terms.any(within)
}

impl<'m> Word<'m> {
    /// A word in which `known` tells the fields that are not unknowns.
    pub fn new(
        claim: &mut Claim,
        isa: &'m Isa,
        instruction: &'m Instruction,
        known: impl Fn(FieldId) -> Option<u64>,
    ) -> Self {
        let fields =
            instruction.fields.iter().enumerate().map(|(n, field)| match known(FieldId::new(n)) {
                Some(value) => claim.terms.constant(value.into(), field.width()),
                None => claim.input(&field.name, field.width()),
            });
        Self { isa, instruction, fields: fields.collect() }
    }

    pub fn holds(&self, terms: &mut Terms, condition: &Condition) -> Term {
        let parts =
            condition.0.iter().map(|it| in_ranges(terms, self.fields[it.field.index()], it));
        let parts: Vec<Term> = parts.collect();
        terms.all(parts)
    }

    /// The value of a formula, wrapped or with its sign extended to a width.
    pub fn formula(&self, terms: &mut Terms, formula: &Formula, width: u8) -> Term {
        let own = width.min(64);
        let value = match formula {
            &Formula::Constant(value) => terms.constant(value as u128, own),
            Formula::Field(field) => terms.resize(self.fields[field.index()], own, false),
            Formula::Sum { bias, digits } => {
                let bias = terms.constant(*bias as u128, own);
                digits.iter().fold(bias, |sum, digit| {
                    let bits = terms.slice(self.fields[digit.field.index()], digit.low, digit.bits);
                    let value = terms.resize(bits, own, digit.signed);
                    let scaled = terms.with(BinaryOp::Mul, value, digit.scale as u128);
                    terms.binary(BinaryOp::Add, sum, scaled)
                })
            }
            Formula::Table(field, values) => {
                let mut found = terms.constant(0, own);
                for (at, &value) in values.iter().enumerate() {
                    let here = terms.with(BinaryOp::Eq, self.fields[field.index()], at as u128);
                    let value = terms.constant(value as u128, own);
                    found = terms.select(here, value, found);
                }
                found
            }
        };
        terms.resize(value, width, true)
    }

    /// Whether a register is the one that the tables name, under their condition.
    pub fn names(
        &self,
        terms: &mut Terms,
        (RegisterName(own_file, formula), when): (&RegisterName, &Condition),
        file: FileId,
        index: Term,
    ) -> Term {
        if *own_file != self.isa.whole(file) {
            return terms.truth(false);
        }
        let (own, holds) = (self.formula(terms, formula, INDEX), self.holds(terms, when));
        let same = terms.equal(own, index);
        terms.and(holds, same)
    }

    /// Its behaviour in the first state.
    pub fn run(&self, terms: &mut Terms) -> Behaviour {
        self.run_with(terms, |_, _, _| None)
    }

    /// Its behaviour where `state` may stand in for a read, given the expression's place in the
    /// instruction's graph and the read in the first state.
    pub fn run_with(
        &self,
        terms: &mut Terms,
        mut state: impl FnMut(&mut Terms, ExprId, Expr) -> Option<Term>,
    ) -> Behaviour {
        let instruction = self.instruction;
        let values = terms.import(&instruction.graph, |terms, place, Node { expr, width }| {
            let expr = match expr {
                Expr::Field(field) => return Some(self.fields[field.index()]),
                Expr::Register(file, index) => Expr::Register(file, self.index(terms, file, index)),
                Expr::Pc | Expr::Memory(_) => expr,
                _ => return None,
            };
            Some(state(terms, place, expr).unwrap_or_else(|| terms.make(expr, width)))
        });
        let (value, always) = (|id: ExprId| values[id.index()], terms.truth(true));
        let mut effects = Effects::default();
        for effect in &instruction.effects {
            let guard = effect.guard.map_or(always, value);
            match effect.action {
                Action::Register { file, index, low, value: written } => {
                    let index = self.index(terms, file, value(index));
                    effects.writes.push(Write { guard, file, index, low, value: value(written) });
                }
                Action::Memory { address, value: written } => {
                    let access = Access { address: value(address), value: value(written) };
                    effects.stores.push(Store { guard, access });
                }
                Action::Jump { target } => effects.jumps.push((guard, value(target))),
                Action::Raise { .. } => effects.raises.push(guard),
            }
        }
        let undefined = terms.any(instruction.undefined_when.map(value));
        let defined = terms.not(undefined);
        let valid = terms.all(instruction.selected_when.map(value).into_iter().chain([defined]));
        Behaviour { values, effects, undefined, valid }
    }

    /// An index past the end of its file wraps around.
    fn index(&self, terms: &mut Terms, file: FileId, index: Term) -> Term {
        let count = self.isa[file].names.len() as u128;
        let wraps = ccgen_model::mask(terms.width(index)) >= count;
        let index = if wraps { terms.with(BinaryOp::URem, index, count) } else { index };
        terms.resize(index, INDEX, false)
    }

    /// All its bits.
    pub fn bits(&self, terms: &mut Terms) -> Term {
        let width = 8 * self.instruction.bytes;
        let mut word = terms.constant(self.instruction.fixed_bits, width);
        for (field, &value) in self.instruction.fields.iter().zip(&self.fields) {
            let mut from = 0;
            for &(low, length) in field.pieces.iter().rev() {
                let piece = terms.slice(value, from, length);
                let piece = terms.resize(piece, width, false);
                let placed = terms.with(BinaryOp::Shl, piece, low.into());
                (word, from) = (terms.or(word, placed), from + length);
            }
        }
        word
    }

    /// Some bits, read as a word of an instruction.
    pub fn of_bits(
        terms: &mut Terms,
        isa: &'m Isa,
        instruction: &'m Instruction,
        bits: Term,
    ) -> Self {
        let fields = instruction.fields.iter().map(|field| {
            let pieces = field.pieces.iter().map(|&(low, length)| terms.slice(bits, low, length));
            let pieces: Vec<Term> = pieces.collect();
            terms.join(&pieces)
        });
        Self { isa, instruction, fields: fields.collect() }
    }
}
