//! ISLE's patterns and expressions, with variables that are named only when they are printed.

use std::fmt;

/// What a variable stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Register,
    /// The packed fields of an immediate.
    Fields,
    Constant,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Syntax {
    Word(String),
    Variable(Kind, usize),
    /// A term and its arguments.
    Term(String, Vec<Syntax>),
}

pub fn word(text: impl Into<String>) -> Syntax {
    Syntax::Word(text.into())
}

pub fn term(name: impl Into<String>, arguments: impl IntoIterator<Item = Syntax>) -> Syntax {
    Syntax::Term(name.into(), arguments.into_iter().collect())
}

pub fn number(value: u64) -> Syntax {
    word(if value < 1024 { value.to_string() } else { format!("{value:#x}") })
}

impl Syntax {
    /// The name of a term.
    pub fn name(&self) -> &str {
        if let Self::Term(name, _) = self { name } else { "" }
    }

    pub fn arguments(&self) -> &[Self] {
        if let Self::Term(_, arguments) = self { arguments } else { &[] }
    }

    pub fn arguments_mut(&mut self) -> &mut [Self] {
        if let Self::Term(_, arguments) = self { arguments } else { &mut [] }
    }

    /// Itself and all within it, in the order in which they are written.
    pub fn parts(&self) -> Vec<&Self> {
        let (mut parts, mut pending) = (Vec::new(), vec![self]);
        while let Some(part) = pending.pop() {
            parts.push(part);
            pending.extend(part.arguments().iter().rev());
        }
        parts
    }

    pub fn variables(&self) -> impl Iterator<Item = &Self> {
        self.parts().into_iter().filter(|part| matches!(part, Self::Variable(..)))
    }

    /// Offers itself and then each part within it to `change`.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Self)) {
        change(self);
        self.arguments_mut().iter_mut().for_each(|argument| argument.rewrite(change));
    }

    /// Whether some value might match both patterns.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let is_plain = |name: &str| name == "iconst" || name.starts_with("in_");
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => a == b,
            (Self::Term(a, _), Self::Term(b, _)) if a != b => {
                a.starts_with("in_") || b.starts_with("in_")
            }
            (Self::Term(name, a), Self::Term(_, b)) => {
                is_plain(name) || a.iter().zip(b).all(|(a, b)| a.may_overlap(b))
            }
            _ => true,
        }
    }
}

/// Numbers the variables of each kind in order of appearance, so that alike rules compare equal.
pub fn renumber<'a>(all: impl IntoIterator<Item = &'a mut Syntax>) {
    let mut seen: Vec<(Kind, usize)> = Vec::new();
    for syntax in all {
        syntax.rewrite(&mut |part| {
            let Syntax::Variable(kind, number) = part else { return };
            let old = (*kind, *number);
            if !seen.contains(&old) {
                seen.push(old);
            }
            *number = seen.iter().take_while(|it| **it != old).filter(|it| it.0 == old.0).count();
        });
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) => f.write_str(text),
            Self::Variable(kind, number) => {
                let names = match kind {
                    Kind::Register => "xyzuvw",
                    Kind::Fields => "klmn",
                    Kind::Constant => "abcdefgh",
                };
                f.write_str(&names[number % names.len()..][..1])?;
                if *number < names.len() { Ok(()) } else { write!(f, ".{number}") }
            }
            Self::Term(name, arguments) => {
                write!(f, "({name}")?;
                for (position, argument) in arguments.iter().enumerate() {
                    // A term with no name is a list, as of a `let`'s bindings.
                    write!(
                        f,
                        "{}{argument}",
                        if position == 0 && name.is_empty() { "" } else { " " }
                    )?;
                }
                f.write_str(")")
            }
        }
    }
}
