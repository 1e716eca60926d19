//! Wording that several commands share.

use anyhow::anyhow;

/// The longest source line that a message quotes.
const LONGEST_QUOTED: usize = 200;

/// An error at a line, counted from 1, of a text file.
pub fn at_line(file: &str, text: &str, line: usize, message: &str) -> anyhow::Error {
    let margin = " ".repeat(line.to_string().len());
    let source = text.lines().nth(line.wrapping_sub(1));
    let quoted = source.filter(|source| source.len() <= LONGEST_QUOTED);
    let quoted =
        quoted.map(|source| format!("\n{margin} |\n{line} | {source}")).unwrap_or_default();
    let help = source.and_then(ccgen_vadl::encoding_help).map(|help| format!("\n  = help: {help}"));
    anyhow!("{message}\n{margin}--> {file}:{line}{quoted}{}", help.unwrap_or_default())
}

/// A question that offers the known name nearest to `name`, if one is near.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let name = name.to_lowercase();
    let distance = |other: &'a str| (strsim::osa_distance(&name, &other.to_lowercase()), other);
    let (distance, nearest) = known.into_iter().map(distance).min()?;
    (distance <= name.len().div_ceil(3)).then(|| format!("did you mean `{nearest}`?"))
}

/// A part of a whole, in per cent.
pub fn percentage(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Rows in columns, with those that `numeric` picks set to the right.
pub fn table(rows: &[Vec<String>], numeric: impl Fn(usize) -> bool) -> String {
    let cell = |text: &String| crate::output::printable(text).replace('\n', "\\n");
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(cell).collect()).collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|text| text.chars().count().min(LONGEST_QUOTED)).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
            if numeric(column) { format!("{text:>width$}") } else { format!("{text:width$}") }
        });
        format!("{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Words in indented lines that fit a terminal.
pub fn wrapped(words: &[impl AsRef<str>], indent: &str) -> String {
    const COLUMNS: usize = 80;
    let mut lines: Vec<String> = Vec::new();
    for word in words.iter().map(AsRef::as_ref) {
        match lines.last_mut().filter(|line| line.len() + word.len() < COLUMNS) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
