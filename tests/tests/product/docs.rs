//! The examples in the README and the docs.
//!
//! A `console` block is a transcript: `$ ` starts a command, and the other lines are what it
//! prints, where `...` stands for anything. A block tagged with a language and a file name is saved
//! under that name. Each page runs in a folder of its own.

use ccgen_tests::programs::CLANG;
use ccgen_tests::{Folder, Run, repository, tool};
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// How the README runs ccgen before it is installed.
const THROUGH_CARGO: [&str; 3] = ["cargo run --release --", "cargo run -q --", "cargo run --"];

fn pages() -> Vec<PathBuf> {
    let folders = ["docs", "docs/targets"].map(|name| repository().join(name).read_dir().unwrap());
    let docs = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain([repository().join("README.md")]).collect()
}

/// Each fenced block's tag and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn matches(expected: &str, printed: &str) -> bool {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let (printed, parts) = (words(printed), Vec::from_iter(expected.split("...").map(words)));
    let [first, middle @ .., last] = parts.as_slice() else { return parts[0] == printed };
    let rest = printed.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let skip_past = |rest, part| str::split_once(rest, part).map(|split| split.1);
    rest.and_then(|rest| middle.iter().try_fold(rest, skip_past)).is_some()
}

/// The number of commands that ran, and a message for each that printed something else.
fn run_page(path: &Path) -> (usize, Vec<String>) {
    let page = std::fs::read_to_string(path).unwrap();
    let folder = Folder::default();
    folder.copy("examples");
    folder.copy("isa-specs");
    let (mut ran, mut failures) = (0, Vec::new());
    for (tag, text) in blocks(&page) {
        if let Some((_, name)) = tag.split_once(' ') {
            folder.write(name, format!("{text}\n"));
        }
        let transcript = if tag == "console" { format!("\n{text}\n") } else { String::new() };
        for exchange in transcript.replace("\\\n", " ").split("\n$ ").skip(1) {
            let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let script = THROUGH_CARGO
                .iter()
                .fold(command.to_owned(), |it, cargo| it.replace(cargo, "ccgen"));
            let finished = folder.shell(&format!("exec 2>&1\n{script}")).finish();
            let shows_failure =
                ["error", "FAILED", "refuted:"].iter().any(|it| expected.contains(it));
            if !matches(expected, &finished.stdout) || finished.status != Some(0) && !shows_failure
            {
                failures.push(format!("{}: $ {command}\n{}", path.display(), finished.stdout));
            }
            ran += 1;
        }
    }
    (ran, failures)
}

#[test]
fn transcripts_show_what_happens() {
    let Some(_) = tool("z3").and(tool(CLANG)) else { return };
    let (ran, failures): (Vec<_>, Vec<_>) = pages().par_iter().map(|page| run_page(page)).unzip();
    assert!(ran.iter().sum::<usize>() > 10);
    assert!(failures.iter().all(Vec::is_empty), "{}", failures.concat().join("\n"));
}

#[test]
fn a_transcript_can_fail_to_match() {
    assert!(matches("a ...\nd", "a b\nc\n d\n") && matches("...", ""));
    assert!(!matches("a\n...\nc\n...\nb", "a b c") && !matches("", "a") && !matches("a", "a b"));
}

#[test]
fn links_lead_to_files() {
    for path in pages() {
        let page = std::fs::read_to_string(&path).unwrap();
        let prose = String::from_iter(page.split('`').step_by(2));
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://") && !target.is_empty()) {
            assert!(path.with_file_name(target).exists(), "{}: {target}", path.display());
        }
    }
}
