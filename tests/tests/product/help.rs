//! Help and completions.

use ccgen_tests::{Run, ccgen};

fn subcommands() -> Vec<String> {
    let help = ccgen().arg("--help").succeeds();
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<String> = names.filter(|&name| name != "help").map(String::from).collect();
    assert!(!names.is_empty(), "{help}");
    names
}

#[test]
fn every_command_has_an_example() {
    for name in subcommands() {
        let help = ccgen().args([&name, "--help"]).succeeds();
        let example = help.split_once("Example").map_or("", |(_, example)| example);
        assert!(example.contains(&format!("ccgen {name}")), "{help}");
    }
}

#[test]
fn completions_name_every_command() {
    let names = subcommands();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = ccgen().args(["completions", shell]).succeeds();
        assert!(names.iter().all(|name| script.contains(name)), "{script}");
    }
}

#[test]
fn a_bad_command_line_gives_status_2() {
    assert!(ccgen().arg("frobnicate").fails(2).contains("frobnicate"));
}
