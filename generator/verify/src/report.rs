//! What was checked, and what came of it.

use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// Values for which code does not do what it should. Numbers are in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Counterexample {
    /// The name and the value of each input.
    pub inputs: Vec<(String, String)>,
    /// What differs, such as "the result".
    pub what: String,
    /// What it should be.
    pub expected: String,
    /// What the instructions make it.
    pub actual: String,
    /// Where the rules of helper terms are that the values go through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<String>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (place, (name, value)) in self.inputs.iter().enumerate() {
            write!(f, "{}{name} = {value}, ", if place == 0 { "with " } else { "" })?;
        }
        write!(f, "{} should be {}, but is {}", self.what, self.expected, self.actual)
    }
}

/// How far something is known to be right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "verdict", content = "detail")]
pub enum Verdict {
    /// It is right for all values.
    Proved,
    /// It is right for the edge and random values that were tried.
    Tested {
        /// Why it is not proved.
        reason: String,
        /// The number of those values.
        samples: usize,
    },
    /// It could be neither proved nor tested, for this reason.
    Unchecked(String),
    /// It is wrong.
    Refuted(Counterexample),
}

impl Verdict {
    /// The verdict on two things together.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (refuted @ Self::Refuted(_), _) | (_, refuted @ Self::Refuted(_)) => refuted,
            (unchecked @ Self::Unchecked(_), _) | (_, unchecked @ Self::Unchecked(_)) => unchecked,
            (Self::Tested { reason, samples }, Self::Tested { samples: more, .. }) => {
                Self::Tested { reason, samples: samples + more }
            }
            (verdict, Self::Proved) | (Self::Proved, verdict) => verdict,
        }
    }
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A rule whose pattern has no floating point.
    IntegerRule,
    /// A rule whose pattern has.
    FloatRule,
    /// A copy, a jump or an address.
    Sequence,
    /// The legaliser's code for an operation or for constants.
    Expansion,
    /// An instruction's constructor, which must not depend on the registers that it is given. These
    /// are a part of the rules' proofs, and are listed only where they fail.
    Constructor,
    /// What an instruction reads and writes.
    UseDef,
    /// A way to encode some effects, to fuse two instructions, or to make one conditional.
    Peephole,
    /// The code for a step of a frame or a spill, or for a wait.
    Template,
}

/// One thing that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What it is.
    pub kind: Kind,
    /// A rule's file and line, or else a description.
    pub name: String,
    /// A rule's text.
    pub text: Option<String>,
    /// The operations and types that a rule is for, such as `iadd.i32`.
    pub operations: Vec<String>,
    /// What came of it.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Finding {
    pub(crate) fn new(kind: Kind, name: String, verdict: Verdict) -> Self {
        Self { kind, name, text: None, operations: Vec::new(), verdict }
    }
}

/// The number of findings with each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub proved: usize,
    pub tested: usize,
    pub unchecked: usize,
    pub refuted: usize,
}

impl Tally {
    /// Counts findings.
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        findings.into_iter().fold(Self::default(), |mut tally, finding| {
            tally.add(&finding.verdict);
            tally
        })
    }

    /// Counts the rules of each operation and type.
    pub fn by_operation(findings: &[Finding]) -> BTreeMap<&str, Self> {
        let mut tallies = BTreeMap::<&str, Self>::new();
        for finding in findings {
            finding
                .operations
                .iter()
                .for_each(|operation| tallies.entry(operation).or_default().add(&finding.verdict));
        }
        tallies
    }

    fn add(&mut self, verdict: &Verdict) {
        *match verdict {
            Verdict::Proved => &mut self.proved,
            Verdict::Tested { .. } => &mut self.tested,
            Verdict::Unchecked(_) => &mut self.unchecked,
            Verdict::Refuted(_) => &mut self.refuted,
        } += 1;
    }

    /// Whether each finding is proved or tested.
    pub fn passes(self) -> bool {
        self.refuted + self.unchecked == 0
    }

    /// The number of findings.
    pub fn total(self) -> usize {
        self.proved + self.tested + self.unchecked + self.refuted
    }
}

/// Leaves out what is unchecked, which is neither of the three.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} proved, {} tested, {} refuted", self.proved, self.tested, self.refuted)
    }
}
