//! What happens to a text before Cranelift's parser sees it.

/// How many value numbers a file may leave unused.
const MOST_UNUSED: usize = 16 << 20;
/// Another entity takes about as much memory as this many values.
const ENTITY_WEIGHT: usize = 16;

/// Empties the lines that are meant for Cranelift's own test tool and back ends, and says whether
/// one of them asks for frame pointers.
pub fn without_preamble(text: &str) -> (String, bool) {
    let (mut body, mut frame_pointers, mut in_preamble) = (String::new(), false, true);
    for line in text.lines() {
        let mut words = line.split(';').next().unwrap_or_default().split_whitespace();
        match words.next() {
            Some("test" | "target" | "set" | "feature") if in_preamble => {
                let asks = ["preserve_frame_pointers", "preserve_frame_pointers=true"];
                frame_pointers |= words.any(|word| asks.contains(&word));
            }
            first => {
                in_preamble &= first.is_none();
                body.push_str(line);
            }
        }
        body.push('\n');
    }
    (body, frame_pointers)
}

/// The line and the name at which gaps in the numbering pass the limit. The parser makes an entity
/// for every number up to the highest, so `v4000000000` alone would take 32 GB.
pub fn too_sparse(text: &str) -> Option<(usize, &str)> {
    let (mut finished, mut highest) = (0, 0);
    for (line, number) in text.lines().zip(1..) {
        let code = line.split(';').next().unwrap_or_default();
        for word in code.split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '%' | '_')) {
            let (prefix, digits) =
                word.split_at(word.trim_end_matches(|it: char| it.is_ascii_digit()).len());
            let weight = match prefix {
                "function" => {
                    finished += std::mem::take(&mut highest);
                    continue;
                }
                "v" | "block" => 1,
                "ss" | "dss" | "gv" | "sig" | "fn" | "dt" | "region" => ENTITY_WEIGHT,
                _ => continue,
            };
            highest = highest.max(digits.parse().unwrap_or(0usize).saturating_mul(weight));
            if highest.saturating_add(finished) > MOST_UNUSED + text.len() {
                return Some((number, word));
            }
        }
    }
    None
}
