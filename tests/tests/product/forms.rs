//! The instructions that are chosen on TriCore, ReISC, FT_MX and the machine with delay slots.

use ccgen_model::Decoder;
use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, programs, repository, tool};
use object::{Object, ObjectSection};

fn folder() -> Folder {
    let folder = Folder::default();
    folder.copy("tests/forms");
    folder.copy("tests/machines/delayed.vadl");
    folder
}

/// The code of a file of `tests/forms`, which has been run and holds all that is `wanted`.
fn code(isa: &str, file: &str, wanted: &[&str]) -> String {
    let folder = folder();
    let summary = folder.ccgen(&format!("test --isa {isa} tests/forms/{file}.clif")).succeeds();
    assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n") && !summary.starts_with('0'));
    let assembly = folder.ccgen(&format!("lower --isa {isa} tests/forms/{file}.clif")).succeeds();
    wanted.iter().for_each(|text| assert!(assembly.contains(text), "{text} in\n{assembly}"));
    let is_code = |line: &&str| !line.trim_start().starts_with('.') || line.ends_with(':');
    assembly.lines().filter(is_code).collect::<Vec<_>>().join("\n")
}

#[test]
fn tricore() {
    let wanted = ["addsc.a ", "madd ", "extr.u ", "extr ", "sel ", "jz.t ", "mul.u e", "+]"];
    insta::assert_snapshot!(code("tricore", "tricore", &wanted));
}

#[test]
fn tricore_takes_16_bit_forms_where_they_fit() {
    let folder = folder();
    folder.ccgen("lower --isa tricore --emit obj -o out tests/forms/tricore.clif").succeeds();
    let (isa, object) = (model("tricore"), folder.read("out"));
    let (decoder, file) = (Decoder::new(&isa), object::File::parse(&object[..]).unwrap());
    let mut names = Vec::new();
    for section in file.sections().filter(|it| it.name().unwrap().starts_with(".text")) {
        let mut bytes = section.data().unwrap();
        while let Some(decoded) = decoder.decode(&isa, bytes) {
            names.push(isa[decoded.instruction].name.as_str());
            bytes = &bytes[isa[decoded.instruction].bytes.into()..];
        }
    }
    for short in ["MOV_A_S", "LD_W_S", "LD_W_S_POST", "ADD_S", "RET_S"] {
        assert!(names.contains(&short), "{short} in {names:?}");
    }
}

#[test]
fn reisc() {
    let wanted = ["subw %r0, [%r1]", "#16", "mpushw %r11, %r14", "mpopw %r11, %r14", "jpdne "];
    insta::assert_snapshot!(code("reisc", "reisc", &wanted));
}

#[test]
fn ftmx() {
    insta::assert_snapshot!(code("ftmx", "ftmx", &["| ", ".M2 ", "[!r", "sfmulad", "sbr r63"]));
}

#[test]
fn delay_slots() {
    insta::assert_snapshot!(code("tests/machines/delayed.vadl", "reisc", &["jal "]));
}

#[test]
fn the_papers_programs_run() {
    let Some(_) = tool(programs::CLANG) else { return };
    let expected = "4 5 42 30 144\n1 8 7 281 6\n7,2.500000\n32\n";
    for level in ["-O0", "-O2"] {
        let module =
            programs::hosted(&repository().join("tests/papers/programs.c"), true, &[level])
                .unwrap();
        for isa in ["reisc", "ftmx"] {
            let output = ccgen_tests::ccgen().args(["run", "--isa", isa]).arg(&module).succeeds();
            assert_eq!(output, expected, "{isa} {level}");
        }
    }
}
