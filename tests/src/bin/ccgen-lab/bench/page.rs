//! The parts of the documentation that hold figures.
//!
//! Each stands between `<!-- NAME -->` and `<!-- /NAME -->`. The prose around it is written by hand,
//! and holds no figure.

use anyhow::{Context, Result};
use ccgen_tests::repository;

/// The text of one part.
pub struct Part {
    page: &'static str,
    name: &'static str,
    pub text: String,
}

impl Part {
    pub fn of_performance(name: &'static str, text: String) -> Self {
        Self { page: "docs/performance.md", name, text }
    }

    pub fn of_page(page: &'static str, name: &'static str, text: String) -> Self {
        Self { page, name, text }
    }

    pub fn of_readme(name: &'static str, text: String) -> Self {
        Self { page: "README.md", name, text }
    }

    /// Puts it in its page.
    pub fn write(&self) -> Result<()> {
        let Self { page, name, text } = self;
        let (path, open, close) =
            (repository().join(page), format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
        let old = std::fs::read_to_string(&path)?;
        let around = || Some((old.split_once(&open)?.0, old.split_once(&close)?.1));
        let (before, after) = around().with_context(|| format!("{page} has no {open}"))?;
        Ok(std::fs::write(path, format!("{before}{open}\n\n{text}\n{close}{after}"))?)
    }
}

pub type Row = Vec<String>;

/// A [`Row`] of anything that can be displayed.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}
pub(super) use row;

pub fn table(header: Row, rows: impl IntoIterator<Item = Row>) -> String {
    let rule = vec!["---".to_owned(); header.len()];
    let lines = [header, rule].into_iter().chain(rows);
    lines.map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}

pub fn ratio(ratio: f64) -> String {
    format!("{ratio:.2}")
}

/// Follows a table of times with where they were taken.
pub fn timed(table: String) -> String {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |model| model.1);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) {
        "a development build, with its assertions"
    } else {
        "a release build"
    };
    format!("{table}\nTimed on {cores} cores ({model}), with {build}.\n")
}
