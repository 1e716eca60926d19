//! The forms that a person would choose on AArch64 are the ones that the derived rules choose.

use ccgen_tests::{Run, ccgen};

/// Each function is named after the instruction that it should use.
const CASES: &str = include_str!("aarch64_forms.clif");

/// An instruction without its register numbers and labels, which are the allocator's business.
fn shape(line: &str) -> String {
    let words = line.trim().split_inclusive([' ', '[']).map(|word| {
        let numbered = word.starts_with(['w', 'x', 's', 'd', '.']);
        word.chars().filter(move |letter| !(numbered && letter.is_ascii_digit()))
    });
    words.flatten().collect()
}

#[test]
fn good_forms_are_chosen() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CASES).unwrap();
    let assembly = ccgen().args(["lower", "--isa", "aarch64"]).arg(file.path()).succeeds();
    let names = CASES.lines().filter_map(|line| line.strip_prefix("function %")?.split('(').next());
    let chosen = names.map(|name| {
        let body = assembly.lines().skip_while(|line| *line != format!("{name}:"));
        let mut body = body.take_while(|line| line.trim() != "ret");
        let line = body.find(|line| line.split_whitespace().next() == name.split('_').next());
        shape(line.unwrap_or_else(|| panic!("{name} is without its instruction in\n{assembly}")))
    });
    insta::assert_snapshot!(chosen.collect::<Vec<_>>().join("\n"));
}
