//! The builder, the prover and the inverses, against evaluation.

mod inverses;
mod terms;
