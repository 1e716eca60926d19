//! Reduced ordered binary decision diagrams. Equal functions are one node.

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Most proofs need no more nodes than this.
const ROOM: usize = 1500;

/// A Boolean function of the variables: twice the number of a node, plus one for its complement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Bit(u32);

pub(super) const FALSE: Bit = Bit(0);
pub(super) const TRUE: Bit = Bit(1);

impl std::ops::Not for Bit {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

impl Bit {
    fn is_complement(self) -> bool {
        self.0 & 1 == 1
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Decision {
    /// The variable that is tested. Lower numbers are tested first.
    variable: u32,
    set: Bit,
    /// It is never a complement, so that a function has one form.
    clear: Bit,
}

pub(super) struct Diagrams {
    nodes: Vec<Decision>,
    unique: FxHashMap<Decision, Bit>,
    chosen: FxHashMap<[Bit; 3], Bit>,
    budget: usize,
}

impl Diagrams {
    /// Diagrams that give up after `budget` steps.
    pub fn new(budget: usize) -> Self {
        let mut nodes = Vec::with_capacity(ROOM);
        nodes.push(Decision { variable: u32::MAX, set: FALSE, clear: FALSE });
        let unique = FxHashMap::with_capacity_and_hasher(ROOM, FxBuildHasher);
        let chosen = FxHashMap::with_capacity_and_hasher(ROOM, FxBuildHasher);
        Self { nodes, unique, chosen, budget }
    }

    /// Whether the budget ran out. From then on, results mean nothing.
    pub fn gave_up(&self) -> bool {
        self.chosen.len() >= self.budget
    }

    pub fn variable(&mut self, variable: u32) -> Bit {
        self.node(Decision { variable, set: TRUE, clear: FALSE })
    }

    fn node(&mut self, decision: Decision) -> Bit {
        if decision.set == decision.clear {
            return decision.set;
        }
        if decision.clear.is_complement() {
            return !self.node(Decision { set: !decision.set, clear: !decision.clear, ..decision });
        }
        *self.unique.entry(decision).or_insert_with(|| {
            self.nodes.push(decision);
            Bit((self.nodes.len() as u32 - 1) << 1)
        })
    }

    fn decision(&self, bit: Bit) -> Decision {
        let node = self.nodes[bit.0 as usize >> 1];
        if bit.is_complement() {
            Decision { set: !node.set, clear: !node.clear, ..node }
        } else {
            node
        }
    }

    /// `yes` where `test` holds, and `no` elsewhere.
    pub fn choose(&mut self, test: Bit, yes: Bit, no: Bit) -> Bit {
        if test.is_complement() {
            return self.choose(!test, no, yes);
        }
        let given = |arm: Bit, outcome: Bit| {
            if arm.0 >> 1 == test.0 >> 1 { Bit(outcome.0 ^ arm.0 & 1) } else { arm }
        };
        if test == FALSE {
            return no;
        }
        let (yes, no) = (given(yes, TRUE), given(no, FALSE));
        match (yes, no) {
            _ if yes == no || self.gave_up() => no,
            (TRUE, FALSE) => test,
            _ if no.is_complement() => !self.choose(test, !yes, !no),
            _ => self.expand([test, yes, no]),
        }
    }

    /// Splits a choice on the first variable of its three functions.
    fn expand(&mut self, key: [Bit; 3]) -> Bit {
        if let Some(&known) = self.chosen.get(&key) {
            return known;
        }
        let [a, b, c] = [self.decision(key[0]), self.decision(key[1]), self.decision(key[2])];
        let variable = a.variable.min(b.variable).min(c.variable);
        let halves = |node: Decision, whole| {
            if node.variable == variable { (node.set, node.clear) } else { (whole, whole) }
        };
        let (test, yes, no) = (halves(a, key[0]), halves(b, key[1]), halves(c, key[2]));
        let (set, clear) = (self.choose(test.0, yes.0, no.0), self.choose(test.1, yes.1, no.1));
        let result = self.node(Decision { variable, set, clear });
        self.chosen.insert(key, result);
        result
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        self.choose(a.min(b), a.max(b), FALSE)
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        self.choose(a.min(b), !a.max(b), a.max(b))
    }
}
