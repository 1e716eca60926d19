//! The builder of a description's graphs, which merges equal expressions and folds constants.

pub use ccgen_model::{NoLeaves as Reset, Terms as Builder};
