//! Several rule files as one, for a description that inherits its bases' rules.
//!
//! They are joined, so that the interpreter and a generated crate see the same text. A comment marks
//! where each inherited file starts, which lets a message name that file and its own line.

use crate::HandWritten;

const MARK: &str = "\n;;;; Inherited from ";

impl HandWritten {
    /// The files in a row, the description's own or nearest first.
    pub fn join(files: &[Self]) -> Option<Self> {
        let (first, inherited) = files.split_first()?;
        let mut joined = first.clone();
        for Self { name, text } in inherited {
            joined.text += &format!("{MARK}{}\n{text}", name.replace(char::is_control, " "));
        }
        Some(joined)
    }

    /// The files that were joined: the name of each, where its text starts, and that text.
    pub fn parts(&self) -> Vec<(&str, usize, &str)> {
        let (mut parts, mut name, mut start) = (Vec::new(), &*self.name, 0);
        while let Some((text, rest)) = self.text[start..].split_once(MARK)
            && let Some((next, rest)) = rest.split_once('\n')
        {
            parts.push((name, start, text));
            (name, start) = (next, self.text.len() - rest.len());
        }
        parts.push((name, start, &self.text[start..]));
        parts
    }
}
