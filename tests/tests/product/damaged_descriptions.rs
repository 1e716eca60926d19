//! Damaged descriptions give an error or a compiler, and never a panic.

use ccgen_tests::description_mutation::{Stage, exercise, mutant};
use std::ops::Range;

/// The number of the seeds' descriptions that reach `stage`.
fn reaching(stage: Stage, seeds: Range<u64>) -> usize {
    let reaches = |&seed: &u64| {
        let text = mutant(seed);
        let outcome = std::panic::catch_unwind(|| exercise(&text, stage));
        outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")) == stage
    };
    seeds.filter(reaches).count()
}

#[test]
fn in_the_front_end() {
    assert!((150..1500).contains(&reaching(Stage::Model, 0..3000)));
}

#[test]
fn in_the_generator() {
    assert!((20..200).contains(&reaching(Stage::Compiler, 3000..3300)));
}

/// Its jump cannot reach the island after it, so that each round of relaxation adds more.
#[test]
fn relaxation_that_cannot_end_is_an_error() {
    assert_eq!(exercise(&mutant(12278), Stage::Compiler), Stage::Model);
}
