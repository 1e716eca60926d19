//! Text to tokens. Keywords are ordinary names here: the parser knows them by their place.

use crate::diagnostics::{Checked, Problem};
use crate::encoding_help;
use crate::source::Span;
use crate::syntax::{Symbol, Symbols};

/// A token's kind and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    Name(Symbol),
    Text(Symbol),
    /// Its value is read from the source, by [`number`].
    Number,
    /// `>` always stands alone, as it may close a size; the parser joins `>>` and `>=`.
    Mark(&'static str),
    /// Raw text or a stray character, which only skipped sections may hold.
    Other,
    End,
}

/// A lexeme and its bytes in the file.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub lexeme: Lexeme,
    pub start: u32,
    pub end: u32,
}

/// Longer marks come first.
const MARKS: &[&str] = &[
    "<<>", "<>>", "*#", "+|", "-|", ":=", ":-", "::", "..", "=>", "->", "<<", "<=", "!=", "&&",
    "||", "∈", "∉", "(", ")", ",", ";", "$", ".", "=", ":", "{", "}", "[", "]", "<", ">", "+", "-",
    "*", "/", "%", "&", "|", "^", "~", "!", "_",
];

/// The tokens of a file, the last of them [`Lexeme::End`].
pub fn tokenise(file: u32, text: &str, symbols: &mut Symbols) -> Checked<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let fault = |text: &str| {
            let start = at as u32;
            Problem::new(Span { file, start, end: start + 1, expansion: 0 }, text)
        };
        let (lexeme, length) = match first {
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            '/' if rest.starts_with("//") => (None, rest.find('\n').unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => {
                (None, comment(rest).ok_or_else(|| fault("this comment is never closed"))?)
            }
            '-' if rest.starts_with("-<{") => {
                let end = rest.find("}>-").ok_or_else(|| fault("this raw text is never closed"))?;
                (Some(Lexeme::Other), end + 3)
            }
            '"' | '\'' => {
                let (value, length) = string(rest, first).map_err(fault)?;
                if let Some(help) = encoding_help(&rest[..length]) {
                    return Err(fault("this string cannot be read").help(help));
                }
                (Some(Lexeme::Text(symbols.intern(&value))), length)
            }
            _ if first.is_control()
                && let Some(help) = encoding_help(&rest[..first.len_utf8()]) =>
            {
                return Err(fault("this character cannot be read").help(help));
            }
            '0'..='9' => (Some(Lexeme::Number), run(rest, b'\'')),
            'a'..='z' | 'A'..='Z' => {
                let mut length = run(rest, b'_');
                let hyphenated = matches!(&rest[..length], "model" | "float");
                if hyphenated && rest[length..].starts_with("-type") {
                    length += 1 + run(&rest[length + 1..], b'_');
                }
                (Some(Lexeme::Name(symbols.intern(&rest[..length]))), length)
            }
            _ => {
                let lead = rest.as_bytes()[0];
                match MARKS.iter().find(|m| m.as_bytes()[0] == lead && rest.starts_with(**m)) {
                    Some(mark) => (Some(Lexeme::Mark(mark)), mark.len()),
                    None => (Some(Lexeme::Other), first.len_utf8()),
                }
            }
        };
        let (start, end) = (at as u32, (at + length) as u32);
        tokens.extend(lexeme.map(|lexeme| Token { lexeme, start, end }));
        at += length;
    }
    let end = tokens.last().map_or(0, |last| last.end);
    tokens.push(Token { lexeme: Lexeme::End, start: end, end });
    Ok(tokens)
}

/// The length of the leading letters, digits and `extra`s.
fn run(text: &str, extra: u8) -> usize {
    text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == extra).count()
}

/// The length of the block comment that starts `text`.
fn comment(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

/// The value and the length of the string that starts `text`.
fn string(text: &str, quote: char) -> Result<(String, usize), &'static str> {
    let mut value = String::new();
    let mut chars = text[1..].chars();
    loop {
        let next = chars.next().filter(|&c| c != '\n').ok_or("this string is never closed")?;
        value.push(match next {
            _ if next == quote => return Ok((value, text.len() - chars.as_str().len())),
            '\\' => escape(&mut chars).ok_or("this string has an unknown escape")?,
            _ => next,
        });
    }
}

fn escape(chars: &mut std::str::Chars) -> Option<char> {
    Some(match chars.next()? {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'u' => {
            let code = (0..4).try_fold(0, |code, _| Some(code << 4 | chars.next()?.to_digit(16)?));
            char::from_u32(code?)?
        }
        same @ ('\\' | '"' | '\'') => same,
        _ => return None,
    })
}

/// The value of a number token.
pub fn number(text: &str) -> Result<u128, &'static str> {
    const MALFORMED: &str = "this is not a number; write `12`, `0x1F` or `0b101`";
    let (radix, digits) = match text.get(..2) {
        Some("0x" | "0X") => (16, &text[2..]),
        Some("0b" | "0B") => (2, &text[2..]),
        _ => (10, text),
    };
    let mut digits = digits.chars().filter(|&c| c != '\'').peekable();
    digits.peek().ok_or(MALFORMED)?;
    digits.try_fold(0u128, |value, digit| {
        let digit = digit.to_digit(radix).ok_or(MALFORMED)?;
        let next = value.checked_mul(radix.into()).and_then(|v| v.checked_add(digit.into()));
        next.ok_or("this number has more than 128 bits")
    })
}
