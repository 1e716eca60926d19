//! Operand expressions, with the operators and precedence of GNU as.

use std::borrow::Cow;

/// The most operators and parentheses in one expression, which bounds recursion over it.
const MOST_OPERATORS: u32 = 200;

/// An expression whose constant parts are folded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expression {
    Number(i128),
    Symbol(usize),
    Binary(Operator, Box<[Expression; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Both,
    Either,
}

/// Each operator and how tightly it binds. One that starts another comes after it.
const OPERATORS: [(&str, Operator, u8); 18] = {
    use Operator::*;
    [
        ("<<", Shl, 5),
        (">>", Shr, 5),
        ("*", Mul, 5),
        ("/", Div, 5),
        ("%", Rem, 5),
        ("&&", Both, 1),
        ("||", Either, 0),
        ("&", And, 4),
        ("|", Or, 4),
        ("^", Xor, 4),
        ("+", Add, 3),
        ("-", Sub, 3),
        ("==", Eq, 2),
        ("!=", Ne, 2),
        ("<=", Le, 2),
        (">=", Ge, 2),
        ("<", Lt, 2),
        (">", Gt, 2),
    ]
};

impl Operator {
    /// The result, unless it is a division by zero or too large. A true comparison is -1.
    pub fn apply(self, a: i128, b: i128) -> Option<i128> {
        let count = || u32::try_from(b).ok().filter(|&count| count < 127);
        Some(match self {
            Self::Add => a.checked_add(b)?,
            Self::Sub => a.checked_sub(b)?,
            Self::Mul => a.checked_mul(b)?,
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::Shl => a.checked_mul(1 << count()?)?,
            Self::Shr => i128::from(a as u64) >> count()?,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Eq => -i128::from(a == b),
            Self::Ne => -i128::from(a != b),
            Self::Lt => -i128::from(a < b),
            Self::Le => -i128::from(a <= b),
            Self::Gt => -i128::from(a > b),
            Self::Ge => -i128::from(a >= b),
            Self::Both => i128::from(a != 0 && b != 0),
            Self::Either => i128::from(a != 0 || b != 0),
        })
    }
}

impl Expression {
    fn binary(operator: Operator, a: Self, b: Self) -> Self {
        let folded = a.constant().zip(b.constant()).and_then(|(a, b)| operator.apply(a, b));
        folded.map_or_else(|| Self::Binary(operator, Box::new([a, b])), Self::Number)
    }

    pub fn constant(&self) -> Option<i128> {
        if let Self::Number(value) = *self { Some(value) } else { None }
    }
}

/// A name in an expression.
pub(crate) enum Name<'a> {
    /// `.`, the address of the statement.
    Here,
    Symbol(&'a str),
    /// A numbered label, such as `1b` or `1f`, and whether it lies ahead.
    Numbered(&'a str, bool),
}

/// Gives names their meaning.
pub(crate) trait Scope {
    fn lookup(&mut self, name: Name) -> Expression;
}

pub(crate) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.' | '$')
}

/// Splits `text` after its first characters that satisfy `belongs`.
pub(crate) fn split_run(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|character| !belongs(character)).unwrap_or(text.len()))
}

/// The bytes of one character of a string, which may be an escape, and what follows it.
fn unit(text: &str) -> Option<(Cow<'_, [u8]>, &str)> {
    // ASCII's substitute stands for bytes that could not be decoded, and must not become data.
    let first = text.chars().next().filter(|&first| first != '\u{1a}')?;
    let Some(escape) = text.strip_prefix('\\') else {
        let (unit, rest) = text.split_at(first.len_utf8());
        return Some((unit.as_bytes().into(), rest));
    };
    let digits = |text: &'_ str, radix, most: usize| {
        let length = split_run(text, |it| it.is_digit(radix)).0.len().min(most);
        Some((u32::from_str_radix(&text[..length], radix).ok()? as u8, length))
    };
    let (byte, length) = match escape.chars().next()? {
        '0'..='7' => digits(escape, 8, 3)?,
        'x' | 'X' => digits(&escape[1..], 16, 2).map(|(byte, length)| (byte, length + 1))?,
        'n' => (b'\n', 1),
        't' => (b'\t', 1),
        'r' => (b'\r', 1),
        'b' => (8, 1),
        'f' => (12, 1),
        other => (u8::try_from(other).ok().filter(u8::is_ascii)?, 1),
    };
    Some((vec![byte].into(), &escape[length..]))
}

/// The bytes of the quoted string that starts `text`, and what follows it.
pub(crate) fn string(text: &str) -> Option<(Vec<u8>, &str)> {
    let (mut bytes, mut rest) = (Vec::new(), text.strip_prefix('"')?);
    while !rest.starts_with('"') {
        let (next, after) = unit(rest)?;
        bytes.extend_from_slice(&next);
        rest = after;
    }
    Some((bytes, &rest[1..]))
}

/// The value of the quoted character that starts `text`, and what follows it.
pub(crate) fn character(text: &str) -> Option<(u8, &str)> {
    let (bytes, rest) = unit(text.strip_prefix('\'')?)?;
    (bytes.len() == 1).then(|| (bytes[0], rest.strip_prefix('\'').unwrap_or(rest)))
}

/// The plain or quoted symbol that starts `text`, and what follows it.
pub(crate) fn symbol(text: &str) -> Option<(Cow<'_, str>, &str)> {
    if let Some((bytes, rest)) = string(text) {
        return Some((String::from_utf8(bytes).ok()?.into(), rest));
    }
    let (name, rest) = split_run(text, is_word);
    name.starts_with(|first: char| !first.is_ascii_digit()).then_some((name.into(), rest))
}

/// `bytes` as a string that [`string`] reads back.
pub(crate) fn quote(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".to_owned(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(spell).collect::<String>())
}

struct Parser<'a> {
    scope: &'a mut dyn Scope,
    is_reserved: &'a dyn Fn(&str) -> bool,
    operators: u32,
}

/// The longest expression that starts `text`, and what follows it. A reserved word is no symbol.
pub(crate) fn parse<'t>(
    text: &'t str,
    scope: &mut dyn Scope,
    is_reserved: &dyn Fn(&str) -> bool,
) -> Option<(Expression, &'t str)> {
    Parser { scope, is_reserved, operators: 0 }.binary(text, 0)
}

impl Parser<'_> {
    fn binary<'t>(&mut self, text: &'t str, least: u8) -> Option<(Expression, &'t str)> {
        let (mut left, mut rest) = self.term(text)?;
        loop {
            let ahead = rest.trim_start();
            let next =
                OPERATORS.iter().find(|it| ahead.starts_with(it.0)).filter(|it| it.2 >= least);
            let Some(&(spelling, operator, level)) = next else { return Some((left, rest)) };
            let Some((right, after)) = self.binary(&ahead[spelling.len()..], level + 1) else {
                return Some((left, rest));
            };
            (left, rest) = (Expression::binary(operator, left, right), after);
        }
    }

    fn term<'t>(&mut self, text: &'t str) -> Option<(Expression, &'t str)> {
        self.operators += 1;
        let text = text.trim_start();
        let first = text.chars().next().filter(|_| self.operators <= MOST_OPERATORS)?;
        let mut unary = |operator, constant| {
            let (operand, rest) = self.term(&text[1..])?;
            Some((Expression::binary(operator, Expression::Number(constant), operand), rest))
        };
        match first {
            '-' => unary(Operator::Sub, 0),
            '+' => unary(Operator::Add, 0),
            '~' => unary(Operator::Xor, -1),
            '!' => unary(Operator::Eq, 0).map(|(truth, rest)| {
                (Expression::binary(Operator::And, truth, Expression::Number(1)), rest)
            }),
            '(' => {
                let (inner, rest) = self.binary(&text[1..], 0)?;
                Some((inner, rest.trim_start().strip_prefix(')')?))
            }
            '\'' => character(text).map(|(byte, rest)| (Expression::Number(byte.into()), rest)),
            '0'..='9' => self.number(text),
            _ => {
                let (name, rest) = symbol(text)?;
                let name = match first {
                    '.' if name == "." => Name::Here,
                    _ if first != '"' && (self.is_reserved)(&name) => return None,
                    _ => Name::Symbol(&name),
                };
                Some((self.scope.lookup(name), rest))
            }
        }
    }

    fn number<'t>(&mut self, text: &'t str) -> Option<(Expression, &'t str)> {
        let (word, rest) = split_run(text, |it| it.is_ascii_alphanumeric());
        let (digits, suffix) = split_run(word, |it| it.is_ascii_digit());
        let (digits, radix) = match (digits, suffix.as_bytes()) {
            (_, b"b" | b"f") => {
                return Some((self.scope.lookup(Name::Numbered(digits, suffix == "f")), rest));
            }
            ("0", [b'x' | b'X', ..]) => (&suffix[1..], 16),
            ("0", [b'b' | b'B', ..]) => (&suffix[1..], 2),
            ("0", [b'o' | b'O', ..]) => (&suffix[1..], 8),
            _ => (word, if word.starts_with('0') { 8 } else { 10 }),
        };
        Some((Expression::Number(i128::from_str_radix(digits, radix).ok()?), rest))
    }
}
