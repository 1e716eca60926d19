//! Text that is neither UTF-8 nor marked as UTF-16 is never misread, in any kind of input.

use ccgen_tests::{Folder, Run};

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

#[test]
fn a_file_in_another_encoding_is_to_be_saved_as_utf_8() {
    let folder = Folder::default();
    folder.ccgen("new my.vadl").succeeds();
    let long = format!("(module (memory 1) (data (i32.const 0) \"{}é\"))", "a".repeat(300));
    for (file, command, text) in [
        ("a.wat", "lower a.wat", "(module (memory 1) (data (i32.const 0) \"café\"))"),
        ("b.wat", "lower b.wat", &long),
        ("a.wast", "test a.wast", "(module (func (export \"café\")))"),
        ("a.clif", "lower a.clif", "function %café() {\nblock0:\n    return\n}"),
        ("a.s", "asm a.s -o a.o", ".data\n.ascii \"café\"\n"),
        ("my.isle", "check", "(rule 1 (lower (iadd $I32 x y)) (café x y))"),
    ] {
        let wide =
            |text: &str| Vec::from_iter(text.chars().flat_map(|c| u32::from(c).to_le_bytes()));
        let unmarked = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [latin1(text), unmarked, wide(&format!("\u{feff}{text}"))] {
            folder.write(file, bytes);
            let finished = folder.ccgen(&format!("{command} --isa my.vadl")).finish();
            let said = finished.stdout + &finished.stderr;
            assert_eq!(finished.status, Some(1), "{file}: {said}");
            assert!(said.contains(file) && said.contains(" as UTF-8"), "{file}: {said}");
        }
    }
}

#[test]
fn a_replacement_character_that_is_meant_stays() {
    let folder = Folder::with(&[("a.s", ".data\n.ascii \"<\u{fffd}>\"\n")]);
    folder.ccgen("asm --isa rv32im a.s -o a.o").succeeds();
    assert!(folder.read("a.o").windows(5).any(|bytes| bytes == "<\u{fffd}>".as_bytes()));
}

#[test]
fn a_rule_file_s_error_looks_like_a_description_s() {
    let folder = Folder::with(&[("my.isle", ";; mine\n(rule 1 (lower (iadd $I32 x y)) (ad x y))")]);
    folder.ccgen("new my.vadl").succeeds();
    let message = folder.ccgen("check --isa my.vadl").fails(1);
    let excerpt = "\n2 | (rule 1 (lower (iadd $I32 x y)) (ad x y))\n  | ";
    assert!(message.starts_with("error: ") && message.contains("--> my.isle:2:"), "{message}");
    assert!(message.contains(excerpt) && message.contains(" ^^"), "{message}");
}
