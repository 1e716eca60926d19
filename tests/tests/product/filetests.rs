//! Runs `tests/filetests`, whose README gives the format.

use ccgen::target::Target;
use ccgen_backend::midend::{Midend, PASSES};
use ccgen_backend::{Backend, OptLevel, Options};
use ccgen_ir::Function;
use ccgen_tests::repository;
use rayon::prelude::*;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// The lines of the form `; name: text`.
fn directives(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let comments = text.lines().filter_map(|line| line.strip_prefix("; ")?.split_once(": "));
    comments.filter(|(name, _)| !name.contains(' '))
}

fn tokens(line: &str) -> Vec<&str> {
    line.split(|it: char| it.is_whitespace() || "(),:=".contains(it))
        .filter(|it| !it.is_empty())
        .collect()
}

type Names<'a> = HashMap<&'a str, &'a str>;

/// The names with those that the pattern binds, if its words occur together in the line.
fn matched<'a>(pattern: &'a str, line: &'a str, names: &Names<'a>) -> Option<Names<'a>> {
    let (pattern, line) = (tokens(pattern), tokens(line));
    line.windows(pattern.len()).find_map(|words| {
        let mut names = names.clone();
        let fits = pattern.iter().zip(words).all(|(&wanted, &word)| match wanted {
            "_" => true,
            _ if wanted.starts_with('$') => *names.entry(wanted).or_insert(word) == word,
            _ => wanted == word,
        });
        fits.then_some(names)
    })
}

/// Says which directive of a test its output does not meet.
fn check(test: &str, output: &str) -> Result<(), String> {
    let (lines, mut names) = (Vec::from_iter(output.lines()), Names::new());
    let (mut start, mut forbidden, mut count) = (0, Vec::new(), 0);
    let forbid = |patterns: &mut Vec<&str>, lines: &[&str], names: &Names| {
        let occurs = |it: &&str| lines.iter().any(|line| matched(it, line, names).is_some());
        patterns.drain(..).find(occurs).map_or(Ok(()), |it| Err(format!("not: {it}")))
    };
    for (kind, pattern) in directives(test).filter(|it| !["isa", "opt"].contains(&it.0)) {
        count += 1;
        let reach = match kind {
            "check" => lines.len(),
            "next" => 1,
            "not" => {
                forbidden.push(pattern);
                continue;
            }
            _ => return Err(format!("there is no directive `{kind}`")),
        };
        let mut candidates = lines.iter().enumerate().skip(start).take(reach);
        let found = candidates.find_map(|(at, line)| Some((at, matched(pattern, line, &names)?)));
        let (at, bound) = found.ok_or_else(|| format!("{kind}: {pattern}"))?;
        forbid(&mut forbidden, &lines[start..at], &bound)?;
        (start, names) = (at + 1, bound);
    }
    forbid(&mut forbidden, &lines[start..], &names)?;
    if count == 0 { Err("it checks nothing".into()) } else { Ok(()) }
}

/// Prints a function, and checks that the text reads back as the same.
fn printed(function: &Function) -> String {
    let text = function.to_string();
    let parsed: Function = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
    parsed.verify().unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(parsed.to_string(), text);
    text
}

/// What `pass` makes of a test's function.
fn output(pass: &str, path: &Path, test: &str) -> anyhow::Result<String> {
    let setting = |name| directives(test).find(|it| it.0 == name).map(|it| it.1);
    let target = Target::load(setting("isa").unwrap_or("rv32im"), None)?;
    let opt_level = match setting("opt") {
        None | Some("speed") => OptLevel::Speed,
        Some("size") => OptLevel::Size,
        Some("none") => OptLevel::None,
        Some(other) => anyhow::bail!("there is no level `{other}`"),
    };
    let options = Options { opt_level, check_allocation: true, ..Options::default() };
    let machine = target.backend.tables();
    let midend = Midend::new(machine);
    if path.extension().is_some_and(|it| it == "ir") {
        let mut function = test.parse()?;
        midend.run_pass(pass, &mut function, machine, &options)?;
        return Ok(printed(&function));
    }
    let mut output = String::new();
    for source in cranelift_reader::parse_functions(test)? {
        if !PASSES.contains(&pass) {
            target.backend.compile_observed(&source, &options, &mut |name, function| {
                output.extend((name == pass).then(|| function.to_string()));
            })?;
            continue;
        }
        midend.run(&source, machine, &options, &mut |name, function| {
            let text = printed(function);
            output.extend((name == pass).then_some(text));
        })?;
    }
    Ok(output)
}

#[test]
fn each_pass_does_what_its_files_say() {
    let root = repository().join("tests/filetests");
    let folders = Vec::from_iter(entries(&root).into_iter().filter(|path| path.is_dir()));
    for pass in Backend::phases() {
        assert!(folders.contains(&root.join(pass)), "`{pass}` has no tests");
    }
    let run = |path: &PathBuf| {
        let pass = path.parent().unwrap().file_name().unwrap().to_str().unwrap();
        let test = std::fs::read_to_string(path).unwrap();
        let outcome = output(pass, path, &test).map_err(|error| error.to_string());
        let outcome =
            outcome.and_then(|it| check(&test, &it).map_err(|why| format!("{why}\n{it}")));
        outcome.err().map(|why| format!("{}: {why}", path.display()))
    };
    let files = Vec::from_iter(folders.iter().flat_map(|folder| entries(folder)));
    let failures: Vec<_> = files.par_iter().filter_map(run).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_directive_that_is_not_met_fails() {
    let output = "v1 = iadd.i32 v0, v0\nv2 = isub.i32 v1, v0\nreturn r0.10=v2";
    assert_eq!(
        check("; check: $sum = iadd.i32\n; not: imul.i32\n; next: isub.i32 $sum", output),
        Ok(())
    );
    for unmet in [
        "; check: isub.i32\n; check: iadd.i32",
        "; check: iadd.i32\n; next: return",
        "; check: $sum = iadd.i32\n; check: return _ $sum",
        "; not: isub.i32\n; check: return",
        "; check: iadd.i32\n; not: return",
        "; chekc: iadd.i32",
        "",
    ] {
        assert!(check(unmet, output).is_err(), "{unmet}");
    }
}
