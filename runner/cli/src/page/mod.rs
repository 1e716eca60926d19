//! A report as one HTML file, which loads nothing and holds no script.

use std::fmt::{self, Display, Write};

/// Text that is not ours, such as a name. It can stand in an element or in a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        crate::output::printable(self.0).chars().try_for_each(|it| match it {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(it)),
            _ => out.write_char(it),
        })
    }
}

/// The contents of a table's cell.
pub enum Cell {
    /// A name, or code.
    Code(String),
    Number(u64),
    /// A number that is already text.
    Figure(String),
    /// A bar that fills this much of its cell, and its label.
    Bar(f64, String),
}

impl Cell {
    /// A bar for a part of a whole.
    pub fn share(part: u64, whole: u64) -> Self {
        Self::Bar(part as f64 / whole.max(1) as f64, crate::messages::percentage(part, whole))
    }
}

impl Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(text) => write!(out, "<td class=code>{}", Text(text)),
            Self::Number(0) => write!(out, "<td class=nil>0"),
            Self::Number(number) => write!(out, "<td>{}", grouped(*number)),
            Self::Figure(text) => write!(out, "<td>{}", Text(text)),
            Self::Bar(fill, label) => {
                write!(
                    out,
                    "<td class=bar style='--fill:{:.1}%'>{}",
                    100.0 * fill.min(1.0),
                    Text(label)
                )
            }
        }
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

/// A page that is being written.
pub struct Page(String);

impl Page {
    pub fn new(title: &str) -> Self {
        let (title, style) = (Text(title), include_str!("page.css"));
        Self(format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta name=viewport content='width=device-width, initial-scale=1'>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n"
        ))
    }

    /// Adds HTML, in which the caller has wrapped all that is not ours in [`Text`].
    pub fn markup(&mut self, html: impl Display) {
        self.0 += &html.to_string();
    }

    /// Starts a section, with a sentence on what it shows.
    pub fn section(&mut self, heading: &str, note: &str) {
        self.markup(format_args!("<h2>{}</h2>\n<p>{}</p>\n", Text(heading), Text(note)));
    }

    /// Adds a table. A row with fewer cells than there are headings is a note across the others.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let rows = Vec::from_iter(rows);
        let model = rows.iter().find(|row| row.len() == headings.len());
        self.markup("<div class=scroll><table>\n<thead><tr>");
        for (at, heading) in headings.iter().enumerate() {
            let is_code = model.is_some_and(|row| matches!(row[at], Cell::Code(_)));
            self.markup(format_args!(
                "<th{}>{}",
                if is_code { " class=left" } else { "" },
                Text(heading)
            ));
        }
        self.markup("\n<tbody>\n");
        for row in &rows {
            match &row[..] {
                [Cell::Code(note)] if headings.len() > 1 => self.markup(format_args!(
                    "<tr><td class=note colspan={}>{}\n",
                    headings.len(),
                    Text(note)
                )),
                cells => self.markup(format_args!(
                    "<tr>{}\n",
                    String::from_iter(cells.iter().map(Cell::to_string))
                )),
            }
        }
        self.markup("</table></div>\n");
    }

    pub fn finish(self) -> String {
        self.0 + "</html>\n"
    }
}
