//! Narrows the `i32` values of Cranelift IR to the 16 bits that matter, for machines on which an `i32`
//! takes two words. It takes every address to have 16 bits.
//!
//! A range analysis finds the values that fit. Each is then rebuilt from its low half, and comparisons,
//! divisions and shifts of such values become `i16`. That leaves many upper halves that nothing demands.
//! The back end drops those within a function; [`Interfaces`] also takes them out of signatures and variables.
//!
//! This crate is a part of ccgen's back end, and its interface may change in any release.

mod demand;
mod facts;
mod graph;
mod interfaces;
mod loops;
mod operations;
mod range;
mod rewrite;
mod solve;
mod sum;

use cranelift_codegen::ir::{Function, Inst, Value};
pub use interfaces::Interfaces;

/// The width to which values are narrowed.
const WORD_BITS: u32 = 16;

/// A function, and what its maker knows of it.
#[derive(Clone)]
pub struct Unit {
    /// The function, which must be valid.
    pub function: Function,
    /// Whether only the other units call it, by its name.
    pub is_private: bool,
    /// What a correct run never contradicts.
    pub assumptions: Vec<Assumption>,
    /// Every `load.i32` and `store` of a variable that only the units can reach, with the variable's
    /// number. A variable is stored before it is loaded.
    pub variables: Vec<(Inst, u32)>,
}

/// Whenever `inst` is reached, the unsigned `i32` `value` is at most `most`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Assumption {
    pub inst: Inst,
    pub value: Value,
    pub most: u32,
}

impl Unit {
    /// A function that anything may call, and of which nothing is assumed.
    pub fn new(function: Function) -> Self {
        Self { function, is_private: false, assumptions: Vec::new(), variables: Vec::new() }
    }
}
