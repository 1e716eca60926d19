//! A slice of the campaign of random CLIF functions.

use ccgen_tests::TARGETS;
use ccgen_tests::random_clif::{Program, Subject, Upstream, programs};
use cranelift_codegen::ir::types::I64;

#[test]
fn random_functions_agree_with_the_interpreter_and_upstream() {
    for (target, seed) in TARGETS.into_iter().zip((0..).step_by(1000)) {
        for (level, seed) in [("speed", seed), ("none", seed + 500)] {
            let upstream = Upstream::new(target);
            let place = if upstream.is_some() { "qemu" } else { "sim" };
            let subject = Subject::new(target, &["--opt", level, "--on", place], upstream);
            if let Some(failure) = subject.first_failure(&programs(seed, 20)) {
                panic!("{}", failure.clif);
            }
        }
    }
}

#[test]
fn shrinking_keeps_the_fault_and_little_else() {
    let faulty = |program: &Program| program.clif(I64).contains("popcnt");
    let large = programs(0, 100)
        .into_iter()
        .filter(faulty)
        .max_by_key(|program| program.clif(I64).len())
        .unwrap();
    let small = large.clone().shrink(faulty);
    assert!(faulty(&small));
    assert!(3 * small.clif(I64).len() < large.clif(I64).len());
}
