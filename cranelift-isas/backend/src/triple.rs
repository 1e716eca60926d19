//! Matching target triples.

use target_lexicon::Triple;

/// An architecture's name up to the end of its width, and the letters of its extensions.
fn family_and_extensions(architecture: &str) -> (&str, &str) {
    let digits = architecture.rfind(|c: char| c.is_ascii_digit());
    architecture.split_at(digits.map_or(architecture.len(), |last| last + 1))
}

/// Whether code for the triple `own` runs on the architecture of `other`: both are of one family
/// and byte order, and `other` lists no extensions or all that `own` does.
pub fn runs_on(own: &str, other: &Triple) -> bool {
    let theirs = other.architecture.to_string();
    let (family, has) = family_and_extensions(&theirs);
    let (own_family, needs) = family_and_extensions(own.split('-').next().unwrap_or(own));
    let same_order = own.parse::<Triple>().is_ok_and(|own| own.endianness() == other.endianness());
    family == own_family && same_order && (has.is_empty() || needs.chars().all(|c| has.contains(c)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_triple_must_have_the_family_the_byte_order_and_the_extensions() {
        let cases = [
            ("riscv32im-unknown-none-elf", "riscv32imac-unknown-none-elf", true),
            ("riscv32im-unknown-none-elf", "riscv32-unknown-linux-gnu", true),
            ("riscv32im-unknown-none-elf", "riscv32i-unknown-none-elf", false),
            ("riscv32im-unknown-none-elf", "riscv64gc-unknown-linux-gnu", false),
            ("aarch64-unknown-none-elf", "aarch64-unknown-linux-gnu", true),
            ("aarch64-unknown-none-elf", "aarch64_be-unknown-linux-gnu", false),
        ];
        for (own, other, expected) in cases {
            assert_eq!(super::runs_on(own, &other.parse().unwrap()), expected, "{own} on {other}");
        }
    }
}
