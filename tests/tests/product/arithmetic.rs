//! A slice of the comparison of floats and wide integers with the host's.

use ccgen_tests::helper_oracle::{Calculator, arithmetic_helpers};
use ccgen_tests::targets::Runner;

fn check(target: &str) {
    let (helpers, random) = (arithmetic_helpers(), 2000);
    let (compared, wrong) = Calculator::new(Runner::simulator(target)).compare(&helpers, 1, random);
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(20)].join("\n")
    );
    assert!(compared > helpers.len() * random);
}

#[test]
fn software_on_32_bits_matches_the_host() {
    check("rv32im");
}

#[test]
fn software_on_64_bits_matches_the_host() {
    check("rv64im");
}

#[test]
fn hardware_floats_match_the_host() {
    check("aarch64");
}

/// The helpers that are written apart for a 16-bit machine.
#[test]
fn software_on_16_bits_matches_the_host() {
    use ccgen_backend::helpers::Helper::*;
    let isa = ccgen_tests::repository().join("tests/machines/small/bitwise.vadl");
    let mut helpers = arithmetic_helpers();
    helpers.retain(|it| {
        matches!(it, Fmul(_) | Fdiv(_) | Sqrt(_) | Imul(_) | Udiv(_) | Urem(_) | Sdiv(_) | Srem(_))
    });
    let (compared, wrong) =
        Calculator::new(Runner::simulator(isa.to_str().unwrap())).compare(&helpers, 1, 100);
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(20)].join("\n"));
    assert!(compared > helpers.len() * 100);
}
