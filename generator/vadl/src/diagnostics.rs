//! Errors and warnings, and how they are shown.

use crate::limits;
use crate::source::{Sources, Span};
use ccgen_model::Origin;
use codespan_reporting::diagnostic::{Diagnostic, Label, Severity};
use codespan_reporting::files::SimpleFiles;
use codespan_reporting::term::{self, termcolor};
use std::fmt;

/// One error or warning, while it is being put together.
#[derive(Clone, Debug, Default)]
pub struct Problem(Box<Parts>);

#[derive(Clone, Debug, Default)]
struct Parts {
    text: String,
    span: Option<Span>,
    related: Vec<(Span, String)>,
    help: Option<String>,
    unsupported: bool,
}

/// The outcome of a step that can find an error.
pub type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn new(span: Span, text: impl Into<String>) -> Self {
        Self(Box::new(Parts { text: text.into(), span: Some(span), ..Parts::default() }))
    }

    pub fn unplaced(text: impl Into<String>) -> Self {
        Self(Box::new(Parts { text: text.into(), ..Parts::default() }))
    }

    /// Stands for an error that has been reported already.
    pub fn reported() -> Self {
        Self::default()
    }

    /// A construct that is valid VADL, but has no meaning in the model.
    pub fn unsupported(span: Span, what: &str) -> Self {
        let mut problem = Self::new(span, format!("{what} is not supported"));
        problem.0.unsupported = true;
        problem
    }

    pub fn is_unsupported(&self) -> bool {
        self.0.unsupported
    }

    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.0.related.push((span, label.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Proposes the candidate that is nearest to a misspelt name, if any is near.
    pub fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let name = name.to_lowercase();
        let most = name.len().div_ceil(3).min(4);
        let near =
            known.into_iter().filter(|other| other.as_ref().len().abs_diff(name.len()) <= most);
        let scored = near.filter(|_| name.len() <= 100).map(|other| {
            let other = other.as_ref();
            (strsim::osa_distance(&name, &other.to_lowercase()), other.to_owned())
        });
        match scored.min() {
            Some((distance, best)) if distance <= most && distance < name.len() => {
                self.help(format!("did you mean `{best}`?"))
            }
            _ => self,
        }
    }
}

/// The problems found so far. One in a model's body is kept once, however often that is expanded.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Problems {
    pub fn error(&mut self, problem: Problem) {
        keep(&mut self.errors, problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        keep(&mut self.warnings, problem);
    }

    /// Adds warnings that no number of others may crowd out.
    pub fn warn_first(&mut self, problems: impl IntoIterator<Item = Problem>) {
        let others = std::mem::take(&mut self.warnings);
        problems.into_iter().chain(others).for_each(|problem| self.warn(problem));
    }

    /// The place and the text of the first error that has a place.
    pub fn first_error(&self) -> Option<(Span, &str)> {
        self.errors.iter().find_map(|problem| Some((problem.0.span?, &*problem.0.text)))
    }

    pub fn failed(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn has_enough_warnings(&self) -> bool {
        self.warnings.len() >= limits::MESSAGES
    }

    /// Whether no further error would be kept, so that looking for more is a waste.
    pub fn full(&self) -> bool {
        self.errors.len() >= limits::MESSAGES
    }
}

fn keep(list: &mut Vec<Problem>, problem: Problem) {
    let place = |problem: &Problem| problem.0.span.map(|span| (span.file, span.start));
    let repeats =
        |other: &Problem| place(other) == place(&problem) && other.0.text == problem.0.text;
    if !problem.0.text.is_empty() && list.len() < limits::MESSAGES && !list.iter().any(repeats) {
        list.push(problem);
    }
}

/// One error or warning, as plain data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Whether it is an error rather than a warning.
    pub is_error: bool,
    /// What is wrong.
    pub text: String,
    /// What to do about it.
    pub help: Option<String>,
    /// Where it is or, within a macro, where that is used.
    pub origin: Option<Origin>,
}

/// A byte of one of the files that are given to [`Diagnostics::of_files`].
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The file's place in the list.
    pub file: usize,
    /// The byte.
    pub offset: usize,
}

/// An error in a file that goes with a description.
#[derive(Clone, Debug)]
pub struct FileError {
    /// What is wrong.
    pub text: String,
    /// Where. The word that starts there is marked.
    pub at: Position,
    /// Another place that has a part in it, and its label.
    pub related: Option<(Position, &'static str)>,
    /// What to do about it.
    pub help: Option<&'static str>,
}

/// The errors and warnings of a description, with the text that they point into.
///
/// `Display` gives the rendering without colour.
#[derive(Clone, Default)]
pub struct Diagnostics(Box<(Problems, Sources)>);

impl Diagnostics {
    pub(crate) fn new(problems: Problems, sources: Sources) -> Self {
        Self(Box::new((problems, sources)))
    }

    /// Errors in other files than a description's own, each given by its name and its text.
    pub fn of_files(files: &[(&str, &str)], errors: impl IntoIterator<Item = FileError>) -> Self {
        let (mut problems, mut sources) = (Problems::default(), Sources::default());
        for &(name, text) in files {
            sources.add(name.into(), text.into());
        }
        let word = |Position { file, offset }| {
            let text = files[file].1;
            let start = text.floor_char_boundary(offset);
            let ends = |c: char| c.is_whitespace() || "()".contains(c);
            let length = text[start..].char_indices().skip(1).find(|it| ends(it.1));
            let end = length.map_or(text.len(), |length| start + length.0);
            Span { file: file as u32, start: start as u32, end: end as u32, expansion: 0 }
        };
        for FileError { text, at, related, help } in errors {
            let span = word(at);
            let mut problem = Problem::new(span, text);
            let marked = &files[at.file].1[span.start as usize..span.end as usize];
            problem.0.help = crate::encoding_help(marked).or(help).map(str::to_owned);
            problem.0.related.extend(related.map(|(at, label)| (word(at), label.to_owned())));
            problems.error(problem);
        }
        Self::new(problems, sources)
    }

    /// Adds a warning about the description as a whole.
    pub fn warn(&mut self, text: impl Into<String>, help: &str) {
        self.0.0.warn_first([Problem::unplaced(text).help(help)]);
    }

    fn problems(&self) -> impl Iterator<Item = (bool, &Parts)> {
        let Problems { errors, warnings } = &self.0.0;
        let warnings = warnings.iter().map(|problem| (false, &*problem.0));
        warnings.chain(errors.iter().map(|problem| (true, &*problem.0)))
    }

    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        self.problems().next().is_none()
    }

    /// The warnings, then the errors.
    pub fn messages(&self) -> Vec<Message> {
        let message = |(is_error, parts): (bool, &Parts)| Message {
            is_error,
            text: parts.text.clone(),
            help: parts.help.clone(),
            origin: parts.span.map(|span| self.0.1.origin(span)),
        };
        self.problems().map(message).collect()
    }

    /// Every message with its source lines, for a terminal.
    pub fn render(&self, colour: bool) -> String {
        let mut files = SimpleFiles::new();
        for file in &self.0.1.files {
            files.add(printable(&file.path.display().to_string()), printable_source(&file.text));
        }
        let mut out =
            if colour { termcolor::Buffer::ansi() } else { termcolor::Buffer::no_color() };
        let config = term::Config { chars: term::Chars::ascii(), ..term::Config::default() };
        for (is_error, parts) in self.problems() {
            let diagnostic = self.diagnostic(is_error, parts);
            // Writing to memory cannot fail, and every span lies in its file.
            let _ = term::emit_to_write_style(&mut out, &config, &files, &diagnostic);
        }
        String::from_utf8_lossy(out.as_slice()).into_owned()
    }

    fn diagnostic(&self, is_error: bool, parts: &Parts) -> Diagnostic<usize> {
        const LONGEST_TRAIL: usize = 8;
        const LONGEST_LINE: u32 = 1000;
        let sources = &self.0.1;
        let range = |span: Span| span.start as usize..span.end as usize;
        let severity = if is_error { Severity::Error } else { Severity::Warning };
        let mut diagnostic = Diagnostic::new(severity).with_message(printable(&parts.text));
        if let Some(span) = parts.span {
            let file = &sources.files[span.file as usize];
            let line = file.line_of(span.start);
            let end = file.line_starts.get(line + 1).map_or(file.text.len() as u32, |&end| end);
            if end - file.line_starts[line] > LONGEST_LINE {
                let Origin { file, line, column } = sources.origin(span);
                diagnostic.notes.push(printable(&format!("at {file}:{line}:{column}")));
            } else {
                diagnostic.labels.push(Label::primary(span.file as usize, range(span)));
                let trail = sources.trail(span).take(LONGEST_TRAIL);
                let trail = trail.map(|span| (span, "in this expansion".to_owned()));
                for (span, text) in parts.related.iter().cloned().chain(trail) {
                    let label = Label::secondary(span.file as usize, range(span));
                    diagnostic.labels.push(label.with_message(printable(&text)));
                }
            }
        }
        diagnostic.notes.extend(parts.help.iter().map(|help| printable(&format!("help: {help}"))));
        diagnostic
    }
}

/// Keeps a description's text from sending commands to the terminal.
fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Like [`printable`], but keeps every byte in its place.
fn printable_source(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => c,
        _ if !c.is_control() => c,
        _ if c.is_ascii() => '?',
        _ => '¿',
    };
    text.chars().map(visible).collect()
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}
