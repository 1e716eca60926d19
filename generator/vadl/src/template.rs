//! The description that a new user starts from.

/// A small, commented description of an 8-, 16-, 32- or 64-bit machine. Whatever of `name` cannot be
/// part of a VADL name is dropped.
pub fn template(name: &str, bits: u8, big_endian: bool) -> String {
    let mut name: String =
        name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "Machine");
    }
    name[..1].make_ascii_uppercase();
    let text = match bits {
        8 => include_str!("template8.vadl"),
        16 => include_str!("template16.vadl"),
        _ => include_str!("template.vadl"),
    };
    // A line that starts with a mark is only for some machines.
    let marks = [("@64@", bits == 64), ("@big@", big_endian), ("@little@", !big_endian)];
    let kept = text.split_inclusive('\n').filter_map(|line| {
        let marked = marks.iter().find_map(|it| Some((line.strip_prefix(it.0)?, it.1)));
        marked.map_or(Some(line), |(rest, is_wanted)| is_wanted.then_some(rest))
    });
    kept.collect::<String>()
        .replace("@BITS@", &bits.to_string())
        .replace("@ORDER@", if big_endian { "big" } else { "little" })
        .replace("@NAME@", &name)
}
