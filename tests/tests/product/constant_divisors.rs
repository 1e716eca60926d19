//! Quotients and remainders by constants, against the host's.

use ccgen_tests::{Folder, Run};
use std::fmt::Write;

/// Powers of two, divisors whose multiplier needs a bit more than the type has, and the largest.
const DIVISORS: [i64; 12] =
    [2, 3, 7, 10, 14, 64, -2, -7, 641, 0x7fff_ffff, 0x1_0000_0001, i64::MAX];

/// One function for each operation and divisor, on a dividend of which `mask` is left.
fn runtests(bits: u32, mask: i64) -> String {
    let signed = |x: i64| x << (64 - bits) >> (64 - bits);
    let unsigned = |x: i64| x as u64 & u64::MAX >> (64 - bits);
    let (least, mut random, mut text) =
        (1 << (bits - 1), fastrand::Rng::with_seed(1), String::new());
    let divisors =
        DIVISORS.into_iter().chain([least]).map(signed).filter(|it| !(-1..=0).contains(it));
    for (n, k) in divisors.enumerate() {
        // An error in the multiplier shows first beside the largest multiples.
        let tops = [unsigned(mask), unsigned(mask) / 2].map(|top| (top - top % unsigned(k)) as i64);
        let edges = [
            0,
            k,
            k.wrapping_neg(),
            least,
            tops[0],
            tops[1],
            tops[1].wrapping_neg(),
            random.i64(..),
        ];
        for op in ["udiv", "urem", "sdiv", "srem"] {
            let (name, ty) = (format!("%{op}{n}"), format!("i{bits}"));
            let (mask, constant) = (signed(mask), |it| format!("iconst.{ty} {it}"));
            writeln!(
                text,
                "function {name}({ty}) -> {ty} {{\nblock0(v0: {ty}):\n v1 = {}\n v2 = {}\n \
                 v3 = band v0, v1\n v4 = {op} v3, v2\n return v4\n}}",
                constant(mask),
                constant(k)
            )
            .unwrap();
            for argument in edges.iter().flat_map(|it| [it.wrapping_sub(1), *it]).map(signed) {
                let x = argument & mask;
                let result = match op {
                    "udiv" => (unsigned(x) / unsigned(k)) as i64,
                    "urem" => (unsigned(x) % unsigned(k)) as i64,
                    "sdiv" => x / k,
                    _ => x % k,
                };
                writeln!(text, "; run: {name}({argument}) == {}", signed(result)).unwrap();
            }
        }
    }
    text
}

#[test]
fn results_are_exact_for_whole_and_narrow_dividends() {
    let cases = [(8, -1), (16, -1), (32, -1), (32, 0xffff), (64, -1), (64, 0xffff_ffff)];
    let texts = cases.map(|(bits, mask)| (format!("{bits}-{mask}.clif"), runtests(bits, mask)));
    let count: usize = texts.iter().map(|it| it.1.matches("; run").count()).sum();
    let folder = Folder::with(&texts.each_ref().map(|it| (&it.0[..], &it.1[..])));
    for target in ["rv32im", "rv64im", "aarch64", "reisc", "ftmx"] {
        let mut command = folder.ccgen(&format!("test --isa {target}"));
        let summary = command.args(texts.iter().map(|it| &it.0)).succeeds();
        assert_eq!(summary, format!("{count} passed, 0 failed, 0 skipped\n"), "{target}");
    }
}

#[test]
fn a_product_is_taken_for_speed_and_the_division_for_size() {
    let folder = Folder::with(&[("all.clif", &runtests(32, -1))]);
    let divides = |level| {
        let assembly =
            folder.ccgen(&format!("lower --isa rv32im --opt {level} all.clif")).succeeds();
        assembly.contains("divu ")
    };
    assert_eq!(["speed", "size"].map(divides), [false, true]);
}
