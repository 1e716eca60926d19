//! What the scheduler knows beside the description's timing: how to predicate, and how to wait.

use crate::{Formula, Machine};
use ccgen_model::{FieldId, FieldValues, Graph, InstructionId, Register, index_type};
use serde::{Deserialize, Serialize};

index_type! {
    /// A guard of the [`Predication`].
    GuardId(u16)
}
index_type! {
    /// A test of the [`Predication`].
    TestId(u16)
}

/// The ways to make instructions conditional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Predication {
    /// The conditions on registers that instructions can depend on.
    pub tests: Vec<Test>,
    /// The layouts of fields that choose among them. Instructions share these.
    pub guards: Vec<Guard>,
}

/// A condition on registers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    /// The registers that it reads.
    pub reads: Vec<Register>,
    /// The condition is the last expression.
    pub graph: Graph,
}

/// A test, or its opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Predicate {
    pub test: TestId,
    pub holds: bool,
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}

/// The fields that decide only whether all of an instruction's effects happen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    /// The fields, with their widths.
    pub fields: Vec<(FieldId, u8)>,
    /// What each of their values means, packed with the first field lowest.
    pub settings: Vec<Enabled>,
}

/// When an instruction takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enabled {
    /// Always.
    Always,
    /// Exactly when the predicate holds.
    If(Predicate),
    /// Never, or on a condition that is no [`Test`].
    Other,
}

/// An instruction that only lets time pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The instruction.
    pub instruction: InstructionId,
    /// Its fields, for a wait of one cycle.
    pub fields: FieldValues,
    /// The cycles that it waits, if its fields can choose them.
    pub cycles: Option<Formula>,
}

impl Predication {
    /// A guard, by its number.
    pub fn guard(&self, id: GuardId) -> &Guard {
        &self.guards[id.index()]
    }
}

impl Machine {
    /// The cycles by which a branch that is taken is slower than one that is not.
    pub fn branch_penalty(&self) -> u8 {
        let jump = self.glue.jumps.first().and_then(|steps| steps.last());
        let timing = jump.map(|step| &self.isa[self.forms[step.form.index()].instruction].timing);
        timing.map_or(0, |timing| self.isa.pipeline.penalty(timing))
    }
}
