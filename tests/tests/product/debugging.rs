//! `ccgen profile`, the pages, and `ccgen run --gdb`.

use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Finished, Folder, Run, tool};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// A folder with `hot.wasm`, which has DWARF.
fn with_module(level: &str) -> Option<Folder> {
    tool(CLANG)?;
    let source = programs::source_folder().join("debugging/hot.c");
    let (module, folder) =
        (programs::hosted(&source, true, &["-g", level]).unwrap(), Folder::default());
    folder.write("hot.wasm", std::fs::read(module).unwrap());
    Some(folder)
}

/// The number of the line of `hot.c` that holds a text.
fn line_of(text: &str) -> usize {
    let source = include_str!("../../programs/debugging/hot.c");
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

fn list<'a>(profile: &'a Value, name: &str) -> &'a [Value] {
    profile[name].as_array().unwrap()
}

#[test]
fn a_profile_adds_up_to_the_run_and_finds_the_hot_loop() {
    let Some(folder) = with_module("-O1") else { return };
    // Between them these have delay slots, calls that save a context, and bundles. Optimising would inline.
    for isa in ["rv32im", "aarch64", "mips32", "tricore", "ftmx"] {
        folder.ccgen(&format!("run --isa {isa} --opt none hot.wasm --report run.json")).succeeds();
        let run: Value = serde_json::from_slice(&folder.read("run.json")).unwrap();
        let text =
            folder.ccgen(&format!("profile --isa {isa} --opt none hot.wasm --json")).succeeds();
        let profile: Value = serde_json::from_str(&text).unwrap();
        for count in ["instructions", "cycles", "stall_cycles", "branch_penalty_cycles"] {
            assert_eq!(profile[count], run[count], "{isa} {count}");
            for name in ["functions", "mix", "addresses"] {
                let sum: u64 =
                    list(&profile, name).iter().map(|it| it[count].as_u64().unwrap()).sum();
                assert_eq!(sum, run[count], "{isa} {name} {count}");
            }
        }
        let hottest = &list(&profile, "loops")[0];
        assert_eq!(hottest["function"], "checksum", "{isa}");
        // A rotated or pipelined loop may have one iteration outside it.
        assert!(
            (30_900..=31_031).contains(&hottest["iterations"].as_u64().unwrap()),
            "{isa} {hottest}"
        );
        // Recursion is no loop, on a machine that has a call instruction to tell them apart by.
        let loops_in_deep = list(&profile, "loops").iter().any(|it| it["function"] == "deep");
        assert_eq!(loops_in_deep, isa == "ftmx", "{isa}");
        let lines = &list(&profile, "lines")[..2];
        assert!(lines.iter().any(|it| it["line"] == line_of("// hot")), "{isa} {lines:?}");
        assert!(lines[0]["file"].as_str().unwrap().ends_with("debugging/hot.c"));

        let calls = list(&profile, "calls");
        assert_eq!(calls[0]["cycles"], run["cycles"], "{isa}");
        let caller = |it: &Value| &calls[it["caller"].as_u64().unwrap() as usize]["function"];
        let checksums = Vec::from_iter(calls.iter().filter(|it| it["function"] == "checksum"));
        assert_eq!(
            Vec::from_iter(checksums.iter().map(|it| caller(it))),
            ["often", "deep"],
            "{isa}"
        );
        let [often, once] = [0, 1].map(|at| checksums[at]["cycles"].as_f64().unwrap());
        assert!((often / once - 30.0).abs() < 0.1, "{isa}: {often} and {once}");
    }
    let report = folder.ccgen("profile --isa rv32im hot.wasm -o trapped.html -- trap").finish();
    assert!(
        report.status == Some(134) && report.stdout.contains("checksum at hot.c:"),
        "{report:?}"
    );
    assert!(folder.names().contains(&"trapped.html".into()));
}

/// The document that Chromium makes of a page, with no way to any other host.
fn in_chromium(folder: &Folder, page: &str) -> Option<String> {
    let mut command = Command::new(tool("chromium")?);
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]);
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    command.arg(format!("--user-data-dir={}", folder.path("chromium").display()));
    Some(command.arg("--dump-dom").arg(folder.path(page)).succeeds())
}

#[test]
fn the_pages_stand_alone_and_keep_names_as_text() {
    let Some(folder) = with_module("-O1") else { return };
    let name = "<img src=x>'\"&.wasm";
    folder.write(name, folder.read("hot.wasm"));
    folder.ccgen("profile --isa rv32im -o profile.html").arg(name).succeeds();
    folder.ccgen("compare --isa rv32im --isa rv64im -o compare.html hot.wasm").arg(name).succeeds();
    let hot_line = "sum = sum * 33 + bytes[i]; // hot &lt;b&gt;line&lt;/b&gt;";
    for (page, expected) in [
        (
            "profile.html",
            &[
                "class=\"flame\"",
                "title=\"checksum: ",
                "<details open",
                hot_line,
                "Instruction mix",
            ][..],
        ),
        ("compare.html", &["geometric mean", "<td class=\"code\">checksum</td>"]),
    ] {
        let Some(document) = in_chromium(&folder, page) else { return };
        for text in expected.iter().chain(&["&lt;img src=x&gt;'\"&amp;.wasm"]) {
            assert!(document.contains(text), "{page}: {text}");
        }
        for text in ["<img", "<b>", "<script", "<link", "url(", "href="] {
            assert!(!document.contains(text), "{page}: {text}");
        }
    }
}

#[test]
fn damaged_dwarf_is_left_out_with_a_warning() {
    let module = r#"(module (@custom ".debug_info" "\ff\ff\ff\ff\00") (func (export "_start")))"#;
    let finished = Folder::with(&[("a.wat", module)]).ccgen("profile --isa rv32im a.wat").finish();
    assert!(
        finished.status == Some(0) && finished.stderr.contains("DWARF cannot be read"),
        "{finished:?}"
    );
    assert!(finished.stdout.contains("`-g`"), "{finished:?}");
}

/// What gdb prints for some commands, and the exit status of `ccgen run` with these words.
fn under_gdb(folder: &Folder, words: &str, commands: &[&str]) -> Option<(String, Option<i32>)> {
    let mut gdb = Command::new(tool("gdb-multiarch")?);
    let mut server = folder.ccgen(&format!("run --gdb 0 {words}"));
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(server.stderr.take().unwrap()).lines();
    let waiting = messages.next().unwrap().unwrap();
    let connect = waiting.strip_prefix("waiting for gdb: ").expect(&waiting);
    assert!(connect.starts_with("target remote 127.0.0.1:"), "{connect}");
    gdb.args(["-batch", "-nx", "-iex", "set debuginfod enabled off"]);
    gdb.args([connect].iter().chain(commands).flat_map(|command| ["-ex", command]));
    let Finished { stdout, stderr, .. } = gdb.finish();
    Some((stdout + &stderr, server.wait().unwrap().code()))
}

#[test]
fn gdb_stops_at_a_line_of_c_and_shows_the_calls() {
    let Some(folder) = with_module("-O0") else { return };
    let (hot, caller) = (line_of("// hot"), line_of("// called often"));
    let (at_hot, at_return) =
        (format!("break hot.c:{hot}"), format!("break hot.c:{}", line_of("return sum")));
    for (isa, register) in [("rv32im", "t6"), ("aarch64", "x18"), ("mips32", "k0")] {
        let (set, show) = (format!("set ${register} = 1234"), format!("print/d ${register}"));
        let poke = ["set *(int *)($sp - 256) = 77", "print *(int *)($sp - 256)"];
        let commands =
            [&at_hot, "continue", "backtrace", &set, "stepi", &show, poke[0], poke[1], "delete"];
        let commands =
            [&commands[..], &[&at_return, "continue", "delete", "finish", "continue"]].concat();
        let Some((text, status)) =
            under_gdb(&folder, &format!("--isa {isa} --opt none hot.wasm"), &commands)
        else {
            return;
        };
        let frame = |number: &str, function: &str, line: usize| {
            let is_it = |it: &str| it.contains(function) && it.ends_with(&format!("hot.c:{line}"));
            text.lines().any(|it| it.starts_with(number) && is_it(it))
        };
        assert!(frame("#0", "checksum", hot) && frame("#1", "often", caller), "{isa}: {text}");
        for expected in ["sum = sum * 33", "$1 = 1234", "$2 = 77", "return sum;", "exited normally"]
        {
            assert!(text.contains(expected), "{isa}: {expected} in {text}");
        }
        assert_eq!(status, Some(0));
    }
}

#[test]
fn a_trap_stops_in_gdb_and_lines_survive_our_linker() {
    let Some(folder) = with_module("-O0") else { return };
    folder.ccgen("lower --isa rv64im hot.wasm --emit obj -o hot.o").succeeds();
    folder.ccgen("link --isa rv64im hot.o -o hot").succeeds();
    let commands = ["continue", "backtrace", "continue"];
    let Some((text, status)) = under_gdb(&folder, "--isa rv64im hot -- trap", &commands) else {
        return;
    };
    assert!(
        text.contains("received signal SIGABRT") && text.contains("terminated with signal"),
        "{text}"
    );
    assert!(
        text.lines().any(|it| it.starts_with("#1") && it.contains("main") && it.contains("hot.c:")),
        "{text}"
    );
    assert_eq!(status, Some(134));
}
