//! The marks that start a comment and end a statement.

use ccgen_model::{Isa, Text};

pub(crate) struct Dialect {
    /// What starts a comment; the first is the one to print.
    pub comments: Vec<String>,
    /// Whether `;` ends a statement.
    pub has_separator: bool,
    /// Whether a line that starts with `#` is a comment, even if `#` is none elsewhere.
    pub has_hash_lines: bool,
}

impl Dialect {
    /// A mark serves only if no instruction's text, and no directive, needs it.
    pub fn new(isa: &Isa) -> Self {
        let mut used: Vec<&str> = Vec::new();
        let pseudos = isa.pseudos.iter().filter_map(|pseudo| pseudo.assembly.as_ref());
        let mut starts_with_hash = false;
        for text in isa.instructions.iter().map(|it| &it.assembly).chain(pseudos) {
            let first = used.len();
            text.visit(&mut |part| {
                if let Text::Literal(literal) = part {
                    used.push(literal);
                }
            });
            starts_with_hash |= used.get(first).is_some_and(|it| it.trim_start().starts_with('#'));
        }
        used.extend(isa.files.iter().flat_map(|file| &file.names).flatten().map(String::as_str));
        let brackets = isa.relocations.iter().filter_map(|relocation| relocation.syntax.as_ref());
        used.extend(brackets.flat_map(|(before, after)| [before.as_str(), after]));

        let is_free = |mark: &str| used.iter().all(|text| !text.contains(mark));
        let is_mark = |mark: &&str| {
            *mark == "--" || !mark.is_empty() && mark.chars().all(|it| "#;/@!|*~^&?`".contains(it))
        };
        let described =
            isa.platform.comment.as_deref().filter(is_mark).filter(|mark| is_free(mark));
        let first = described.or(["#", ";"].into_iter().find(|mark| is_free(mark)));
        let mut comments: Vec<String> = first.into_iter().map(String::from).collect();
        comments.extend((comments.is_empty() || is_free("//")).then(|| "//".to_owned()));
        Self {
            has_separator: is_free(";") && !comments[0].starts_with(';'),
            has_hash_lines: !starts_with_hash,
            comments,
        }
    }

    /// Splits a line into statements and its closing comment. `in_block` tracks `/* */` comments.
    pub fn split<'t>(&self, line: &'t str, in_block: &mut bool) -> (Vec<String>, &'t str) {
        use super::expression::{character, string};
        let (mut statements, mut current) = (Vec::new(), String::new());
        let mut rest = line;
        if !*in_block && self.has_hash_lines && line.trim_start().starts_with('#') {
            return (statements, "");
        }
        while let Some(first) = rest.chars().next() {
            let mut after = &rest[first.len_utf8()..];
            if *in_block {
                *in_block = !rest.starts_with("*/");
                after = rest.strip_prefix("*/").unwrap_or(after);
            } else if let Some(inside) = rest.strip_prefix("/*") {
                (*in_block, after) = (true, inside);
                current.push(' ');
            } else if self.comments.iter().any(|mark| rest.starts_with(mark.as_str())) {
                break;
            } else if first == ';' && self.has_separator {
                statements.push(std::mem::take(&mut current));
            } else {
                after = match first {
                    '"' => string(rest).map_or("", |found| found.1),
                    '\'' => character(rest).map_or(after, |found| found.1),
                    _ => after,
                };
                current.push_str(&rest[..rest.len() - after.len()]);
            }
            rest = after;
        }
        statements.push(current);
        statements.retain(|statement| !statement.trim().is_empty());
        (statements, rest)
    }
}

/// The comment that tells the assembler which of several instructions that read alike is meant.
pub(crate) fn hint(name: &str) -> String {
    format!("[as {name}]")
}

/// The instruction that a comment names with a [`hint`].
pub(crate) fn hinted(comment: &str) -> Option<&str> {
    let name = comment.trim_end().strip_suffix(']')?.rsplit_once("[as ")?.1;
    name.chars().all(super::expression::is_word).then_some(name)
}
