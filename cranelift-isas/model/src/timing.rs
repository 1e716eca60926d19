//! Exposed pipelines. On a machine that interlocks, everything here keeps its default.

use serde::{Deserialize, Serialize};

/// How the machine issues instructions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The name of each kind of issue slot, and how many of it a bundle has.
    pub slots: Vec<(String, u8)>,
    /// The name of the 1-bit field that issues an instruction together with the one before it.
    pub bundle_field: Option<String>,
}

/// When an instruction's effects take place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The cycles after the next one in which its results may not yet be read.
    pub result_delay: u8,
    /// The cycles that still issue after it, before its jump is taken.
    pub branch_delay: u8,
    /// Its kind of issue slot, as an index into [`Pipeline::slots`].
    pub slot: Option<u8>,
    /// The number of cycles that it occupies, as an expression of its fields; one, without it.
    pub cycles: Option<crate::ExprId>,
}
