//! Splits an instruction on the conditions that one narrow field decides: zero registers, modes,
//! condition codes and predicates.
//!
//! Unlike the rule generator's cases, these cover every word of the instruction, so what holds in all
//! of them always holds. A condition that is left unsplit only makes the results say less.

use crate::formula::tabulate;
use ccgen_model::{Action, Effect, Expr, ExprId, FieldId, FileId, Instruction, Terms, fields_in};
use ccgen_tables::{Condition, FieldRanges};

/// Fields up to this width have their values tracked one by one.
pub const MOST_TRACKED_BITS: u8 = 8;
/// No instruction is split into more cases than this.
const MOST_CASES: usize = 1024;
/// A field this narrow is taken to choose among the ways to read a wide constant.
const MOST_MODE_BITS: u8 = 2;

/// A set of values of a narrow field. A wide field has them all, or only zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Domain([u128; 2]);

impl Domain {
    const ZERO: Self = Self([1, 0]);

    fn full(width: u8) -> Self {
        (0..1 << width.min(MOST_TRACKED_BITS)).collect()
    }

    pub fn contains(self, value: u64) -> bool {
        value < 256 && self.0[value as usize / 128] >> (value % 128) & 1 == 1
    }

    pub fn values(self) -> impl Iterator<Item = u64> + Clone {
        let end = if self.0[1] == 0 { 128 - self.0[0].leading_zeros() } else { 256 };
        (0..end.into()).filter(move |&value| self.contains(value))
    }

    pub fn len(self) -> u32 {
        self.0[0].count_ones() + self.0[1].count_ones()
    }

    pub fn zip(self, other: Self, join: impl Fn(u128, u128) -> u128) -> Self {
        Self([0, 1].map(|half| join(self.0[half], other.0[half])))
    }

    pub fn ranges(self, field: FieldId) -> FieldRanges {
        let mut ranges: Vec<(u64, u64)> = Vec::new();
        for value in self.values() {
            match ranges.last_mut() {
                Some(last) if last.1 + 1 == value => last.1 = value,
                _ => ranges.push((value, value)),
            }
        }
        FieldRanges { field, ranges }
    }
}

impl FromIterator<u64> for Domain {
    fn from_iter<T: IntoIterator<Item = u64>>(values: T) -> Self {
        let mut set = Self::default();
        values.into_iter().for_each(|value| set.0[value as usize / 128] |= 1 << (value % 128));
        set
    }
}

/// The words whose fields each lie in a domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domains(pub Vec<Domain>);

impl Domains {
    /// Grows to the smallest such set that has `other` too.
    pub fn widen(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(own, &other)| *own = own.zip(other, |a, b| a | b));
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let both = || self.0.iter().zip(&other.0).map(|(a, &b)| a.zip(b, |a, b| a & b));
        both().all(|domain| domain.len() > 0).then(|| Self(both().collect()))
    }

    /// The condition that picks these out of `all`.
    pub fn condition(&self, all: &Self) -> Condition {
        let narrowed = self.0.iter().zip(&all.0).enumerate().filter(|(_, (own, all))| own != all);
        Condition(narrowed.map(|(field, (own, _))| own.ranges(FieldId::new(field))).collect())
    }
}

/// An instruction for some values of its fields.
#[derive(Clone)]
pub struct Case {
    pub domains: Domains,
    pub effects: Vec<Effect>,
}

/// The new value of a whole register.
#[derive(Clone, Copy)]
pub struct Write {
    pub file: FileId,
    pub index: ExprId,
    pub value: ExprId,
}

pub struct Cases {
    pub terms: Terms,
    /// The instruction before any splitting.
    pub whole: Case,
    /// The most general first.
    pub cases: Vec<Case>,
}

fn roots_mut(effects: &mut [Effect]) -> Vec<&mut ExprId> {
    let mut roots = Vec::new();
    for Effect { guard, action } in effects {
        roots.extend(guard);
        match action {
            Action::Register { index: a, value: b, .. }
            | Action::Memory { address: a, value: b } => roots.extend([a, b]),
            Action::Jump { target } => roots.push(target),
            Action::Raise { .. } => {}
        }
    }
    roots
}

impl Case {
    /// The expressions that its effects name.
    pub fn roots(&self) -> Vec<ExprId> {
        roots_mut(&mut self.effects.clone()).into_iter().map(|root| *root).collect()
    }

    /// Replaces the terms for which `replace` gives another.
    pub fn rewrite(
        &mut self,
        terms: &mut Terms,
        replace: impl FnMut(&mut Terms, ExprId) -> Option<ExprId>,
    ) {
        let places = roots_mut(&mut self.effects);
        let mut roots: Vec<ExprId> = places.iter().map(|place| **place).collect();
        terms.substitute(&mut roots, replace);
        places.into_iter().zip(roots).for_each(|(place, root)| *place = root);
        self.effects.retain_mut(|effect| {
            let decided = effect.guard.and_then(|guard| terms.value(guard));
            effect.guard = effect.guard.filter(|_| decided.is_none());
            decided != Some(0)
        });
    }

    /// The case with one value in a field, which for a wide field must be zero.
    pub fn settled(&self, terms: &mut Terms, field: FieldId, value: u64) -> Self {
        let mut case = self.clone();
        case.domains.0[field.index()] =
            if value == 0 { Domain::ZERO } else { [value].into_iter().collect() };
        case.rewrite(terms, |terms, id| {
            (terms[id].expr == Expr::Field(field))
                .then(|| terms.constant(value.into(), terms.width(id)))
        });
        case
    }

    /// The effects of the case with these values in its fields. Its domains stay as they are.
    pub fn with_fields(&self, terms: &mut Terms, fields: &[u64]) -> Self {
        let mut case = self.clone();
        case.rewrite(terms, |terms, id| {
            let Expr::Field(field) = terms[id].expr else { return None };
            Some(terms.constant(fields[field.index()].into(), terms.width(id)))
        });
        case
    }

    /// Its writes to registers, each made whole. Those that change nothing are left out.
    pub fn writes(&self, terms: &mut Terms, isa: &ccgen_model::Isa) -> Vec<Write> {
        let mut writes: Vec<Write> = Vec::new();
        for effect in &self.effects {
            let Action::Register { file, index, low, value } = effect.action else { continue };
            let at = writes
                .iter()
                .position(|it| (it.file, it.index) == (file, index))
                .unwrap_or_else(|| {
                    writes.push(Write {
                        file,
                        index,
                        value: terms.node(Expr::Register(file, index), isa[file].width),
                    });
                    writes.len() - 1
                });
            let (old, new) = (writes[at].value, terms.insert(writes[at].value, low, value));
            writes[at].value = effect.guard.map_or(new, |guard| terms.select(guard, new, old));
        }
        writes.retain(|it| terms[it.value].expr != Expr::Register(it.file, it.index));
        writes
    }

    /// A condition on one narrow field that steers what the instruction does.
    fn open_condition(
        &self,
        terms: &Terms,
        instruction: &Instruction,
    ) -> Option<(ExprId, FieldId)> {
        let bits = |id: ExprId| {
            fields_in(terms.reads(id).fields)
                .map(|it| u32::from(instruction.fields[it.index()].width()))
                .sum::<u32>()
        };
        let is_open =
            |id: ExprId| terms.width(id) == 1 && terms.is_static(id) && terms.reads(id).fields != 0;
        let mut pending: Vec<ExprId> =
            self.effects.iter().filter_map(|effect| effect.guard).collect();
        for id in terms.graph.reachable(self.roots()) {
            match terms[id].expr {
                Expr::Select(condition, ..) if terms.is_static(id) => {
                    let is_mode = bits(condition) <= MOST_MODE_BITS.into()
                        && bits(id) > MOST_TRACKED_BITS.into();
                    pending.extend(is_mode.then_some(condition));
                }
                Expr::Select(condition, ..) => pending.push(condition),
                Expr::Binary(_, a, b) if !terms.is_static(id) && terms.width(a) == 1 => {
                    pending.extend([a, b])
                }
                _ => {}
            }
        }
        pending.retain(|&id| is_open(id));
        // A condition on several fields may have parts that read one each.
        let parts = terms.graph.reachable(pending).into_iter().rev();
        let mut parts = parts.filter(|&id| is_open(id) && terms.reads(id).fields.is_power_of_two());
        let condition = parts.find(|&id| bits(id) <= MOST_TRACKED_BITS.into())?;
        Some((condition, fields_in(terms.reads(condition).fields).next()?))
    }

    /// The cases in which a condition holds, and does not, as far as they can be.
    fn halves(&self, terms: &mut Terms, condition: ExprId, field: FieldId) -> Vec<Self> {
        let domain = self.domains.0[field.index()];
        let outcomes = tabulate(terms, condition, domain.values());
        let half = |holds: bool| {
            let left: Domain = domain
                .values()
                .zip(&outcomes)
                .filter(|it| (*it.1 != 0) == holds)
                .map(|it| it.0)
                .collect();
            let first = left.values().next()?;
            if left.len() == 1 {
                return Some(self.settled(terms, field, first));
            }
            let mut case = self.clone();
            case.domains.0[field.index()] = left;
            case.rewrite(terms, |terms, id| (id == condition).then(|| terms.truth(holds)));
            Some(case)
        };
        let mut halves: Vec<Self> = [true, false].into_iter().filter_map(half).collect();
        halves.sort_by_key(|half| half.domains.0[field.index()].len());
        halves
    }
}

impl Cases {
    pub fn of(instruction: &Instruction) -> Self {
        let (mut terms, mut effects) = (Terms::normalising(), instruction.effects.clone());
        let places = roots_mut(&mut effects);
        let roots: Vec<ExprId> = places.iter().map(|place| **place).collect();
        places
            .into_iter()
            .zip(terms.import(&instruction.graph, &roots, |_, _| None))
            .for_each(|(place, copy)| *place = copy);
        let domains =
            Domains(instruction.fields.iter().map(|field| Domain::full(field.width())).collect());
        let mut whole = Case { domains, effects };
        whole.rewrite(&mut terms, |_, _| None);

        let (mut pending, mut cases) = (vec![whole.clone()], Vec::new());
        while let Some(case) = pending.pop() {
            let has_room = cases.len() + pending.len() + 2 <= MOST_CASES;
            match has_room.then(|| case.open_condition(&terms, instruction)).flatten() {
                Some((condition, field)) => {
                    pending.extend(case.halves(&mut terms, condition, field))
                }
                None => cases.push(case),
            }
        }
        Self { terms, whole, cases }
    }
}
