//! Bytes that are not instructions, as directives.

use crate::syntax::expression::quote;

const LEAST_ZEROS: usize = 8;
const LEAST_TEXT: usize = 6;
const BYTES_IN_ROW: usize = 16;
const TEXT_IN_ROW: usize = 64;

pub(super) fn byte_row(bytes: &[u8]) -> String {
    let values: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
    format!(".byte {}", values.join(", "))
}

fn run(bytes: &[u8], most: usize, belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take(most).take_while(|&&byte| belongs(byte)).count()
}

/// A directive for the first of `bytes`, and how many it covers.
pub(super) fn row(bytes: &[u8]) -> (String, usize) {
    let zeros = |bytes, most| run(bytes, most, |byte| byte == 0);
    let text = |bytes, most| run(bytes, most, |byte| matches!(byte, b' '..=b'~' | b'\n'));
    match (zeros(bytes, usize::MAX), text(bytes, TEXT_IN_ROW)) {
        (count, _) if count >= LEAST_ZEROS.min(bytes.len()) => (format!(".zero {count}"), count),
        (_, count @ LEAST_TEXT..) if bytes.get(count) == Some(&0) => {
            (format!(".asciz {}", quote(&bytes[..count])), count + 1)
        }
        (_, count @ LEAST_TEXT..) => (format!(".ascii {}", quote(&bytes[..count])), count),
        _ => {
            let starts_run = |&at: &usize| {
                zeros(&bytes[at..], LEAST_ZEROS) == LEAST_ZEROS
                    || text(&bytes[at..], LEAST_TEXT) == LEAST_TEXT
            };
            let most = bytes.len().min(BYTES_IN_ROW);
            let count = (1..most).find(starts_run).unwrap_or(most);
            (byte_row(&bytes[..count]), count)
        }
    }
}
