//! The description that a new user starts from.

/// A small, commented description of a 32- or 64-bit machine. Whatever of `name` cannot be part of
/// a VADL name is dropped.
pub fn template(name: &str, bits: u8, big_endian: bool) -> String {
    let mut name: String =
        name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "Machine");
    }
    name[..1].make_ascii_uppercase();
    let lines = include_str!("template.vadl").split_inclusive('\n');
    let kept = lines.filter_map(|line| match line.strip_prefix("@64@") {
        Some(rest) => (bits == 64).then_some(rest),
        None => Some(line),
    });
    kept.collect::<String>()
        .replace("@BITS@", &bits.to_string())
        .replace("@ORDER@", if big_endian { "big" } else { "little" })
        .replace("@NAME@", &name)
}
