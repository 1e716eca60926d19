//! Checks the simplifier against the evaluator, and the text form and the verifier.

mod random;
mod simplify;
mod text;
