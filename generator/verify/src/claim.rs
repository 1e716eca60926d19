//! A statement to prove: under some assumptions, pairs of terms are equal.

use crate::terms::{Assignment, Term, Terms};
use ccgen_model::{BinaryOp, Expr, Inverse, Linear, Method};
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
    /// It takes in cases that cannot arise, so a counterexample refutes nothing.
    pub approximate: bool,
    /// The terms that some variables stand for.
    definitions: FxHashMap<Term, Term>,
    memory: Vec<Access>,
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

    fn depends_on(&self, term: Term, variable: Term) -> bool {
        let through =
            |part| self.definitions.get(&part).is_some_and(|&it| self.depends_on(it, variable));
        self.terms.graph.reachable([term]).into_iter().any(|part| part == variable || through(part))
    }

    /// Assumes that an encoder takes these 64-bit constants, and gives their packed fields.
    pub fn encode(&mut self, encoder: &'m Inverse, constants: &[Term]) -> Term {
        let (values, packed) = match &encoder.method {
            Method::Table(cells) => {
                let first = self.terms.variables.len();
                let values: Vec<Term> =
                    encoder.widths.iter().map(|&width| self.terms.variable(width)).collect();
                let packed = self.terms.variable(64);
                self.tables.push(Table {
                    variables: (first..self.terms.variables.len()).collect(),
                    cells,
                });
                (values, packed)
            }
            Method::Linear(lines) => {
                let (value, packed) = self.on_any_line(lines, encoder.widths[0]);
                (vec![value], packed)
            }
        };
        // An encoder looks only at the low bits of a constant.
        for (&constant, value) in constants.iter().zip(values) {
            let constant = match self.terms.graph[constant].expr {
                Expr::ZeroExtend(inner) if self.terms.width(inner) >= self.terms.width(value) => {
                    inner
                }
                _ => constant,
            };
            if self.terms.width(constant) == self.terms.width(value)
                || self.is_undefined_variable(constant)
            {
                let value = self.terms.under_noise(value, self.terms.width(constant));
                self.equate(constant, value);
            } else {
                let low = self.terms.slice(constant, 0, self.terms.width(value));
                self.equate(low, value);
            }
        }
        packed
    }

    fn is_undefined_variable(&self, term: Term) -> bool {
        self.terms.number(term).is_some() && !self.definitions.contains_key(&term)
    }

    /// Any value that the lines hold, and its packed fields.
    fn on_any_line(&mut self, lines: &[Linear], width: u8) -> (Term, Term) {
        let terms = &mut self.terms;
        let longest = lines.iter().map(|line| line.flips.len()).max().unwrap_or(0);
        let (which, count) = (
            terms.variable(lines.len().max(2).next_power_of_two().ilog2() as u8),
            terms.variable(longest.max(1) as u8),
        );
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
            let bits = (0..64).rev().map(|bit| {
                let base = terms.constant((line.base >> bit).into(), 1);
                let flips = line.flips.iter().enumerate().filter(|flip| *flip.1 == bit);
                flips.fold(base, |all, (place, _)| {
                    let flip = terms.slice(n, place as u8, 1);
                    terms.binary(BinaryOp::Xor, all, flip)
                })
            });
            let bits: Vec<Term> = bits.collect();
            let packed = terms.join(&bits);
            let chosen = terms.with(BinaryOp::Eq, which, number as u128);
            found = Some(found.map_or((value, packed), |(a, b)| {
                (terms.select(chosen, value, a), terms.select(chosen, packed, b))
            }));
        }
        found.unwrap_or_else(|| {
            self.assumptions.push(self.terms.truth(false));
            (self.terms.constant(0, width), self.terms.constant(0, 64))
        })
    }

    /// The first contents of memory. Reads of different widths are unrelated.
    pub fn read(&mut self, address: Term, width: u8) -> Term {
        let alike = |access: &&Access| self.terms.width(access.value) == width;
        let earlier: Vec<Access> = self.memory.iter().filter(alike).copied().collect();
        if let Some(same) = earlier.iter().find(|access| access.address == address) {
            return same.value;
        }
        let mut value = self.terms.variable(width);
        for access in earlier {
            let same = self.terms.equal(access.address, address);
            value = self.terms.select(same, access.value, value);
        }
        self.memory.push(Access { address, value });
        self.inputs.push(("memory".to_owned(), value));
        value
    }

    /// Adds the goal that two lists of stores leave memory the same.
    pub fn expect_stores(&mut self, expected: &[Store], actual: &[Store], big_endian: bool) {
        let width = |store: &Store| self.terms.width(store.access.value);
        match (expected, actual) {
            ([], _) => {
                let any = self.terms.any(actual.iter().map(|store| store.guard));
                self.expect_truth("whether it writes memory", false, any);
            }
            ([a], [b]) if width(a) == width(b) => {
                self.expect("whether it writes memory", a.guard, b.guard);
                let address = self.terms.select(a.guard, b.access.address, a.access.address);
                self.expect("the address written", a.access.address, address);
                let value = self.terms.select(a.guard, b.access.value, a.access.value);
                self.expect("the value written", a.access.value, value);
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
    pub fn byte_after(&mut self, stores: &[Store], probe: Term, big_endian: bool) -> Term {
        let mut byte = self.read(probe, 8);
        let terms = &mut self.terms;
        for &Store { guard, access } in stores {
            let bytes = terms.width(access.value) / 8;
            for offset in 0..bytes {
                let address = terms.with(BinaryOp::Add, access.address, offset.into());
                let same = terms.equal(address, probe);
                let hits = terms.and(guard, same);
                let written = terms.slice(
                    access.value,
                    8 * if big_endian { bytes - 1 - offset } else { offset },
                    8,
                );
                byte = terms.select(hits, written, byte);
            }
        }
        byte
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
        })
    }
}

/// What one set of values shows.
pub enum Trial {
    /// They do not meet the assumptions.
    Excluded,
    Held,
    Failed(crate::Counterexample),
}
