//! The forms that a person would choose on AArch64 are the ones that the derived rules choose.

use ccgen_tests::{Run, ccgen};

/// Each function is named after the instruction that it should use.
const CASES: &str = include_str!("aarch64_forms.clif");

#[test]
fn good_forms_are_chosen() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CASES).unwrap();
    let assembly = ccgen().args(["lower", "--isa", "aarch64"]).arg(file.path()).succeeds();
    let code: Vec<&str> = assembly
        .lines()
        .filter(|line| !line.trim_start().starts_with('.') || line.ends_with(':'))
        .collect();
    for name in
        CASES.lines().filter_map(|line| Some(line.strip_prefix("function %")?.split_once('(')?.0))
    {
        let body = code.iter().skip_while(|line| **line != format!("{name}:")).skip(1);
        let mut body = body.take_while(|line| line.starts_with([' ', '\t', '.']));
        let wanted = name.split('_').next();
        assert!(
            body.any(|line| line.split_whitespace().next() == wanted),
            "{name} in\n{}",
            code.join("\n")
        );
    }
    insta::assert_snapshot!(code.join("\n"));
}
