//! Text files as editors save them.

use std::fmt;

/// Why bytes could not be read as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextError {
    /// They hold zero bytes that no text encoding explains.
    Binary,
    /// They start as UTF-16 or UTF-32 text, but do not go on as such.
    Broken(&'static str),
}

impl fmt::Display for TextError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Binary => write!(f, "it holds zero bytes, so it is not a text file"),
            Self::Broken(encoding) => {
                write!(f, "it starts as {encoding} but is cut off or damaged; save it as UTF-8")
            }
        }
    }
}

impl std::error::Error for TextError {}

/// Reads a text file's bytes, with every line ending turned into `\n`.
///
/// A byte order mark selects UTF-8, UTF-16 or UTF-32 and is dropped. Without one, text that starts
/// with two ASCII characters in UTF-16 is UTF-16, and anything else is UTF-8 or, failing that,
/// Latin-1.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, rest @ ..] => utf32(rest, u32::from_le_bytes)?,
        [0, 0, 0xfe, 0xff, rest @ ..] => utf32(rest, u32::from_be_bytes)?,
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [9..=126, 0, 9..=126, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 9..=126, 0, 9..=126, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => {
            let rest = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
            let latin1 = |_| rest.iter().map(|&byte| char::from(byte)).collect();
            str::from_utf8(rest).map_or_else(latin1, str::to_owned)
        }
    };
    if text.contains('\0') {
        return Err(TextError::Binary);
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, TextError> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> =
        char::decode_utf16(units.iter().map(|&pair| unit(pair))).map(Result::ok).collect();
    text.filter(|_| rest.is_empty()).ok_or(TextError::Broken("UTF-16"))
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, TextError> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> = units.iter().map(|&quad| char::from_u32(unit(quad))).collect();
    text.filter(|_| rest.is_empty()).ok_or(TextError::Broken("UTF-32"))
}
