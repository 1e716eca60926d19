//! Checks the simplifier against the evaluator, on seeded random input.

mod random;
mod simplify;
