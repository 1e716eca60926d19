//! A statement to prove: under some assumptions, pairs of terms are equal.

use crate::terms::{Assignment, Term, Terms};
use ccgen_model::{BinaryOp, Expr};
use rustc_hash::FxHashMap;

/// Two terms that must be equal.
#[derive(Clone)]
pub struct Goal {
    pub what: &'static str,
    pub expected: Term,
    pub actual: Term,
}

/// Variables that take their values together, from one of the rows.
#[derive(Clone)]
pub struct Table<'m> {
    pub variables: Vec<usize>,
    pub cells: &'m [u64],
}

impl<'m> Table<'m> {
    pub fn rows(&self) -> std::slice::ChunksExact<'m, u64> {
        self.cells.chunks_exact(self.variables.len())
    }
}

/// Some bytes of memory, and their value.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: Term,
    pub value: Term,
}

/// A write to memory, which happens if `guard` holds.
#[derive(Clone, Copy)]
pub struct Store {
    pub guard: Term,
    pub access: Access,
}

#[derive(Clone, Default)]
pub struct Claim<'m> {
    pub terms: Terms,
    pub assumptions: Vec<Term>,
    pub goals: Vec<Goal>,
    pub tables: Vec<Table<'m>>,
    /// What a counterexample lists.
    pub inputs: Vec<(String, Term)>,
    /// The terms that some variables stand for.
    definitions: FxHashMap<Term, Term>,
    memory: Vec<Access>,
    /// The further parts of values that are wider than a term, by the lowest part and their number.
    pub(crate) upper_parts: FxHashMap<(Term, usize), Term>,
}

impl<'m> Claim<'m> {
    pub fn input(&mut self, name: impl Into<String>, width: u8) -> Term {
        let variable = self.terms.variable(width);
        self.inputs.push((name.into(), variable));
        variable
    }

    pub fn expect(&mut self, what: &'static str, expected: Term, actual: Term) {
        if expected != actual {
            self.goals.push(Goal { what, expected, actual });
        }
    }

    /// Adds a goal that has to hold only where a condition does.
    pub fn expect_if(&mut self, condition: Term, what: &'static str, expected: Term, actual: Term) {
        let actual = self.terms.select(condition, actual, expected);
        self.expect(what, expected, actual);
    }

    /// Adds the goal that a condition has this value.
    pub fn expect_truth(&mut self, what: &'static str, expected: bool, actual: Term) {
        let expected = self.terms.truth(expected);
        self.expect(what, expected, actual);
    }

    /// Assumes that two terms are equal. Where one is a variable it is defined as the other, so that
    /// random values meet the assumption too.
    pub fn equate(&mut self, a: Term, b: Term) {
        let is_free = |term: Term| {
            let tabled = |number| self.tables.iter().any(|table| table.variables.contains(&number));
            self.terms.number(term).is_some_and(|number| !tabled(number))
        };
        match self.terms.graph[a].expr {
            _ if a == b => {}
            _ if self.definitions.contains_key(&a) => self.equate(self.definitions[&a], b),
            _ if is_free(a) && !self.depends_on(b, a) => drop(self.definitions.insert(a, b)),
            Expr::ZeroExtend(inner) => {
                let low = self.terms.slice(b, 0, self.terms.width(inner));
                let extended = self.terms.resize(low, self.terms.width(b), false);
                self.assumptions.push(self.terms.equal(extended, b));
                self.equate(inner, low);
            }
            _ => self.assumptions.push(self.terms.equal(a, b)),
        }
    }

    /// Has a term stand for another, which must not depend on it.
    pub fn define(&mut self, term: Term, value: Term) {
        self.definitions.insert(term, value);
    }

    fn depends_on(&self, term: Term, variable: Term) -> bool {
        let through =
            |part| self.definitions.get(&part).is_some_and(|&it| self.depends_on(it, variable));
        self.terms.graph.reachable([term]).into_iter().any(|part| part == variable || through(part))
    }

    /// Whether a term is a variable that nothing has been equated with.
    pub fn is_undefined_variable(&self, term: Term) -> bool {
        self.terms.number(term).is_some() && !self.definitions.contains_key(&term)
    }

    /// What a load finds after some stores.
    pub fn read(&mut self, stores: &[Store], address: Term, width: u8, big_endian: bool) -> Term {
        let value = self.first_contents(address, width, big_endian);
        Access { address, value }.after(&mut self.terms, stores, big_endian)
    }

    /// A new variable, but for the bytes that earlier reads have seen.
    fn first_contents(&mut self, address: Term, width: u8, big_endian: bool) -> Term {
        let terms = &mut self.terms;
        let is_same = |it: &&Access| it.address == address && terms.width(it.value) == width;
        if let Some(same) = self.memory.iter().find(is_same) {
            return same.value;
        }
        let (value, guard) = (terms.variable(width), terms.truth(true));
        let seen = Vec::from_iter(self.memory.iter().map(|&access| Store { guard, access }));
        let value = Access { address, value }.after(terms, &seen, big_endian);
        self.memory.push(Access { address, value });
        self.inputs.push(("memory".to_owned(), value));
        value
    }

    /// Adds the goal that each load lies within one that is expected.
    pub fn expect_loads(&mut self, expected: &[Access], actual: &[Access]) {
        for &load in actual {
            let terms = &mut self.terms;
            if let [only] = expected
                && terms.width(only.value) == terms.width(load.value)
            {
                self.expect("the address read", only.address, load.address);
                continue;
            }
            let within = expected
                .iter()
                .map(|it| load.lies_within(terms, it.address, terms.width(it.value) / 8));
            let within: Vec<Term> = within.collect();
            let within = terms.any(within);
            self.expect_truth("whether it reads only the bytes that it should", true, within);
        }
    }

    /// Adds the goal that two lists of stores leave memory the same.
    pub fn expect_stores(&mut self, expected: &[Store], actual: &[Store], big_endian: bool) {
        let width = |store: &Store| self.terms.width(store.access.value);
        match (expected, actual) {
            ([], _) => {
                let any = self.terms.any(actual.iter().map(|store| store.guard));
                self.expect_truth("whether it writes memory", false, any);
            }
            // The parts of a wide value are expected in their order.
            _ if expected.iter().map(width).eq(actual.iter().map(width))
                && (expected.len() == 1 || expected.iter().all(|it| width(it) == 128)) =>
            {
                for (a, b) in expected.iter().zip(actual) {
                    self.expect("whether it writes memory", a.guard, b.guard);
                    self.expect_if(
                        a.guard,
                        "the address written",
                        a.access.address,
                        b.access.address,
                    );
                    self.expect_if(a.guard, "the value written", a.access.value, b.access.value);
                }
            }
            ([first, ..], _) => {
                let offset = self.input("offset", self.terms.width(first.access.address));
                let probe = self.terms.binary(BinaryOp::Add, first.access.address, offset);
                let [expected, actual] =
                    [expected, actual].map(|stores| self.byte_after(stores, probe, big_endian));
                self.expect("the byte at `offset` from the address", expected, actual);
            }
        }
    }

    /// The byte at an address, after some stores.
    pub fn byte_after(&mut self, stores: &[Store], address: Term, big_endian: bool) -> Term {
        self.read(stores, address, 8, big_endian)
    }

    /// Puts each defined variable's term in its place, and drops the goals that then hold trivially.
    pub fn settle(&mut self) {
        let mut settled = FxHashMap::default();
        let (old, definitions) = (self.terms.graph.clone(), std::mem::take(&mut self.definitions));
        let mut terms = self.terms.emptied();
        let pairs = self.goals.iter_mut().flat_map(|goal| [&mut goal.expected, &mut goal.actual]);
        for root in pairs
            .chain(&mut self.assumptions)
            .chain(self.inputs.iter_mut().map(|input| &mut input.1))
        {
            let mut pending = vec![*root];
            while let Some(&term) = pending.last() {
                let (node, defined) = (old[term], definitions.get(&term));
                let mut needed = node.expr.operands().chain(defined.copied());
                if let Some(missing) = needed.find(|needed| !settled.contains_key(needed)) {
                    pending.push(missing);
                    continue;
                }
                let new = match defined {
                    Some(definition) => settled[definition],
                    None => terms.make(node.expr.map(|operand| settled[&operand]), node.width),
                };
                settled.insert(term, new);
                pending.pop();
            }
            *root = settled[root];
        }
        self.terms = terms;
        self.goals.retain(|goal| goal.expected != goal.actual);
    }

    /// The condition under which the claim is false.
    pub fn violation(&mut self) -> Term {
        let terms = &mut self.terms;
        let mut violated = terms.truth(false);
        for goal in &self.goals {
            let equal = terms.equal(goal.expected, goal.actual);
            let differ = terms.not(equal);
            violated = terms.or(violated, differ);
        }
        self.assumptions.iter().fold(violated, |all, &assumption| terms.and(all, assumption))
    }

    /// Tries the claim on these values of its variables. `values` is scratch space.
    pub fn try_on(&self, assignment: &[u128], values: &mut Vec<u128>) -> Trial {
        self.terms.graph.evaluate_all(&mut Assignment(assignment), values);
        let value = |term: Term| values[term.index()];
        if self.assumptions.iter().any(|&assumption| value(assumption) == 0) {
            return Trial::Excluded;
        }
        let Some(goal) = self.goals.iter().find(|goal| value(goal.expected) != value(goal.actual))
        else {
            return Trial::Held;
        };
        let mut inputs = Vec::from_iter(
            self.inputs.iter().map(|(name, term)| (name.clone(), format!("{:#x}", value(*term)))),
        );
        inputs.dedup();
        Trial::Failed(crate::Counterexample {
            inputs,
            what: goal.what.to_owned(),
            expected: format!("{:#x}", value(goal.expected)),
            actual: format!("{:#x}", value(goal.actual)),
            through: Vec::new(),
        })
    }
}

impl Access {
    /// Its value, with each byte that the stores cover taken from the last of those.
    pub fn after(self, terms: &mut Terms, stores: &[Store], big_endian: bool) -> Term {
        // Each byte with its offset, the highest first.
        let bytes_of = |terms: &mut Terms, value: Term| {
            let count = terms.width(value) / 8;
            Vec::from_iter((0..count).rev().map(|byte| {
                let offset = if big_endian { count - 1 - byte } else { byte };
                (u128::from(offset), terms.slice(value, 8 * byte, 8))
            }))
        };
        stores.iter().fold(self.value, |value, store| {
            let distance = terms.binary(BinaryOp::Sub, self.address, store.access.address);
            let (old, new) = (bytes_of(terms, value), bytes_of(terms, store.access.value));
            let bytes = Vec::from_iter(old.iter().map(|&(own, old)| {
                new.iter().fold(old, |byte, &(other, written)| {
                    let same = terms.with(BinaryOp::Eq, distance, other.wrapping_sub(own));
                    let hits = terms.and(store.guard, same);
                    terms.select(hits, written, byte)
                })
            }));
            let is_untouched = bytes.iter().eq(old.iter().map(|byte| &byte.1));
            if is_untouched { value } else { terms.join(&bytes) }
        })
    }

    /// Whether its bytes lie among those from `start`.
    pub fn lies_within(self, terms: &mut Terms, start: Term, bytes: u8) -> Term {
        let Some(spare) = bytes.checked_sub(terms.width(self.value) / 8) else {
            return terms.truth(false);
        };
        let offset = terms.binary(BinaryOp::Sub, self.address, start);
        terms.with(BinaryOp::ULt, offset, u128::from(spare) + 1)
    }
}

/// What one set of values shows.
pub enum Trial {
    /// They do not meet the assumptions.
    Excluded,
    Held,
    Failed(crate::Counterexample),
}
