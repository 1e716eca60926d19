//! Reduced ordered binary decision diagrams. Equal functions are one node.

use rustc_hash::FxHashMap;

/// A Boolean function of the variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Bit(u32);

pub(super) const FALSE: Bit = Bit(0);
pub(super) const TRUE: Bit = Bit(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Decision {
    /// The variable that is tested. Lower numbers are tested first.
    variable: u32,
    set: Bit,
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
        let leaf = |bit| Decision { variable: u32::MAX, set: bit, clear: bit };
        let (unique, chosen) = Default::default();
        Self { nodes: vec![leaf(FALSE), leaf(TRUE)], unique, chosen, budget }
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
        *self.unique.entry(decision).or_insert_with(|| {
            self.nodes.push(decision);
            Bit(self.nodes.len() as u32 - 1)
        })
    }

    /// `yes` where `test` holds, and `no` elsewhere.
    pub fn choose(&mut self, test: Bit, yes: Bit, no: Bit) -> Bit {
        match (test, yes, no) {
            (TRUE, ..) => return yes,
            (FALSE, ..) => return no,
            (_, TRUE, FALSE) => return test,
            _ if yes == no || self.gave_up() => return no,
            _ => {}
        }
        let key = [test, yes, no];
        if let Some(&known) = self.chosen.get(&key) {
            return known;
        }
        let nodes = key.map(|bit| self.nodes[bit.0 as usize]);
        let variable = nodes[0].variable.min(nodes[1].variable).min(nodes[2].variable);
        let [set, clear] = [true, false].map(|set| {
            let [test, yes, no] = std::array::from_fn(|n| match nodes[n] {
                node if node.variable != variable => key[n],
                node if set => node.set,
                node => node.clear,
            });
            self.choose(test, yes, no)
        });
        let result = self.node(Decision { variable, set, clear });
        self.chosen.insert(key, result);
        result
    }

    pub fn not(&mut self, a: Bit) -> Bit {
        self.choose(a, FALSE, TRUE)
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        if a == b { a } else { self.choose(a.min(b), a.max(b), FALSE) }
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        if a == b { a } else { self.choose(a.min(b), TRUE, a.max(b)) }
    }

    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        match (a.min(b), a.max(b)) {
            _ if a == b => FALSE,
            (FALSE, other) => other,
            // The older function is usually the smaller, and so the cheaper to complement.
            (older, newer) => {
                let opposite = self.not(older);
                self.choose(newer, opposite, older)
            }
        }
    }
}
