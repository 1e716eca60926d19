//! What a form does, as the derivation of rules and tables reads it.

use super::banks::has_lanes;
use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, Guard, Register, Store, Terms};

/// What a form does. Register input `n` is `Param(n)`; other state is read as in the model.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub terms: Terms,
    /// The new value of the first output.
    pub result: Option<ExprId>,
    pub store: Option<Store>,
    /// The condition and the target.
    pub jump: Option<(Guard, ExprId)>,
    /// The new value of each register outside the banks, if the form yields flags.
    pub flags: Vec<(Register, ExprId)>,
    /// The registers outside the banks that it writes, whatever it yields.
    pub clobbers: Vec<Register>,
    /// Whether it also loads for an output that nothing reads. That may fault, so no rule uses it.
    pub hides_loads: bool,
    /// The states in which the form must not run.
    pub undefined: ExprId,
    /// The conditions on its immediate fields.
    pub constraints: Vec<ExprId>,
    /// The fields that were given a value to make this form.
    pub settled: Vec<(FieldId, u64)>,
    /// Whether it works on more of a vector register than a scalar there would fill.
    pub is_for_vectors: bool,
    /// Whether it does the same to each part of a register that has several.
    pub is_alike_in_parts: bool,
}

impl Behaviour {
    /// Whether it may run with any operands.
    pub fn is_total(&self) -> bool {
        self.terms.value(self.undefined) == Some(0) && self.constraints.is_empty()
    }

    /// Whether its result has lanes, or is a sum of several products, which may be of lanes.
    pub fn may_have_lanes(&self) -> bool {
        let products = self
            .terms
            .graph
            .nodes
            .iter()
            .filter(|it| matches!(it.expr, Expr::Binary(BinaryOp::Mul, ..)));
        self.result.is_some_and(|result| has_lanes(&self.terms, result)) || products.count() > 1
    }
}
