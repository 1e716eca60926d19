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
