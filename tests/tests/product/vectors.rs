//! Vectors, on machines with and without instructions for them.

use ccgen_tests::TARGETS;
use ccgen_tests::random_clif::{Subject, Upstream, vector_programs};

#[test]
fn random_functions_agree_with_upstream() {
    let Some(_) = Upstream::for_vectors() else { return };
    for (target, seed) in TARGETS.into_iter().zip((0..).step_by(1000)) {
        for (level, seed) in [("speed", seed), ("none", seed + 500)] {
            let subject = Subject::new(target, &["--opt", level], None);
            if let Some(failure) = subject.first_failure(&vector_programs(seed, 4)) {
                panic!("{}", failure.clif);
            }
        }
    }
}
