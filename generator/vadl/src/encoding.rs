//! Text files as editors save them.

/// Stands for bytes that are not text in their file's encoding. It is ASCII's own substitute, a
/// control character, so that each language that we read accepts it in a comment and nowhere else.
const SUBSTITUTE: char = '\u{1a}';

/// Reads UTF-8, or the encoding that a byte order mark names, and turns every line ending into `\n`.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed { text.replace('\u{fffd}', SUBSTITUTE.encode_utf8(&mut [0])) } else { text }
}

/// What to do about a message that quotes this text, if its file was not saved as we read it.
pub fn encoding_help(quoted: &str) -> Option<&'static str> {
    quoted.contains([SUBSTITUTE, '\0']).then_some("this is not UTF-8 text; save the file as UTF-8")
}
