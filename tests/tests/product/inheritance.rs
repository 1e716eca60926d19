//! An extension takes its start-up code, rule files and emulator from the descriptions it extends.

use ccgen_tests::{Folder, Run, tool};

const SHIFTS: &str = "function %f(i32, i32) -> i32, i32 {
block0(v0: i32, v5: i32):
    v1 = iconst.i32 1
    v2 = ishl v0, v1
    v3 = iconst.i32 31
    v4 = ushr v5, v3
    return v2, v4
}
";
const DOUBLING: &str = "(decl twice (Gpr) Gpr)
(rule (twice x) (add x x))
(rule 1 (lower (ishl $I32 x (iconst $I32 1))) (twice x))";
const SIGN: &str = "(rule 1 (lower (ushr $I32 x (iconst $I32 31))) (slti x 0))";

fn extension(name: &str, file: &str, base: &str) -> String {
    format!(
        "import \"{file}\"::{base}\ninstruction set architecture {name} extending {base} = {{ }}"
    )
}

/// `leaf.vadl` extends `lib/middle.vadl`, which extends `lib/base.vadl`, which extends rv32im.
fn chain() -> Folder {
    let folder = Folder::with(&[
        ("leaf.vadl", &extension("Leaf", "lib/middle", "Middle")),
        ("lib/middle.vadl", &extension("Middle", "base", "Base")),
        ("lib/base.vadl", &extension("Base", "rv32im", "RV32IM")),
        ("f.clif", SHIFTS),
    ]);
    folder.copy("examples/hello.wat");
    folder
}

fn executable(folder: &Folder, isa: &str) -> Vec<u8> {
    let finished =
        folder.ccgen(&format!("lower --isa {isa} examples/hello.wat --emit exe -o a")).finish();
    assert_eq!((finished.status, &*finished.stderr), (Some(0), ""));
    folder.read("a")
}

#[test]
fn an_extension_that_adds_nothing_gives_the_same_bytes() {
    let folder = chain();
    for target in ccgen_isa_specs::TARGETS {
        let base = ccgen_tests::targets::model(target.name).name;
        folder.write("same.vadl", extension("Same", target.name, &base));
        assert!(executable(&folder, "same.vadl") == executable(&folder, target.name), "{base}");
    }
    assert!(executable(&folder, "leaf.vadl") == executable(&folder, "rv32im"));
    if tool("qemu-riscv32").is_some() {
        folder.copy("examples/gcd.clif");
        let tested = folder.ccgen("test --isa leaf.vadl --on qemu examples/gcd.clif").succeeds();
        assert_eq!(tested, "2 passed, 0 failed, 0 skipped\n");
    }
}

#[test]
fn the_nearest_start_up_code_is_taken() {
    let folder = chain();
    let original = ccgen_isa_specs::find("rv32im").unwrap().startup().unwrap();
    let has = |name: &str| {
        executable(&folder, "leaf.vadl").windows(name.len()).any(|it| it == name.as_bytes())
    };
    for (file, mark) in [("lib/base.s", "far"), ("lib/middle.s", "near"), ("leaf.s", "own")] {
        let mark = format!("from_{mark}_file");
        assert!(!has(&mark));
        folder.write(file, format!("{original}\n.text\n.ascii \"{mark}\"\n.balign 4\n"));
        assert!(has(&mark));
    }
    assert!(!has("from_far_file"));
}

#[test]
fn rule_files_add_up_along_the_chain() {
    let folder = chain();
    let lower = || folder.ccgen("lower --isa leaf.vadl f.clif --opt none").finish();
    assert!(lower().stdout.contains("slli") && lower().stdout.contains("srli"));
    folder.write("lib/base.isle", DOUBLING);
    folder.write("lib/middle.isle", SIGN);
    let both = lower();
    assert!(!both.stdout.contains("slli") && both.stdout.contains("slti"), "{both:?}");
    assert_eq!(both.stderr, "");

    folder.ccgen("generate --isa leaf.vadl -o crate").succeeds();
    let written = String::from_utf8(folder.read("crate/isle/hand_written.isle")).unwrap();
    assert!(written.contains(DOUBLING) && written.contains(SIGN), "{written}");

    // Its own rule uses an inherited term, and overrides the inherited rule.
    let own = "(rule 2 (lower (ishl $I32 x (iconst $I32 1))) (xori (twice x) 0))";
    folder.write("leaf.isle", own);
    let overridden = lower();
    assert!(overridden.stdout.contains("xori") && overridden.stderr.is_empty(), "{overridden:?}");
    folder.write("leaf.isle", format!("\n{}", own.replace("xori", "xorri")));
    let error = folder.ccgen("check --isa leaf.vadl").fails(1);
    assert!(error.contains("leaf.isle:2:") && !error.contains("twice`"), "{error}");

    if tool("z3").is_some() {
        folder.write("leaf.isle", "");
        folder.write("lib/base.isle", DOUBLING.replace("(add x x)", "(sub x x)"));
        let verified = folder.ccgen("verify --rules-only --isa leaf.vadl").finish();
        assert!(verified.stdout.contains("REFUTED lib/base.isle:3:"), "{verified:?}");
    }
}

#[test]
fn an_extension_that_repeats_its_bases_rules_still_loads() {
    let folder = chain();
    folder.write("lib/base.isle", DOUBLING);
    folder.write("lib/middle.isle", format!("{DOUBLING}\n{SIGN}"));
    let lowered = folder.ccgen("lower --isa leaf.vadl f.clif --opt none").finish();
    assert!(lowered.stdout.contains("slti") && !lowered.stdout.contains("slli"), "{lowered:?}");
    assert!(lowered.stderr.contains("warning: `lib/base.isle` is not inherited"), "{lowered:?}");
}

#[test]
fn start_up_code_for_another_convention_is_left_out() {
    let folder = chain();
    let abi = "application binary interface Own for Base = {
        stack pointer = X(3)  return address = X(1)
        function argument = [X(20), X(21), X(22), X(23)]  return value = [X(20), X(21)] }";
    folder.write("own.vadl", extension("Base", "rv32im", "RV32IM") + abi);
    let run = folder.ccgen("run --isa own.vadl examples/hello.wat").finish();
    assert_eq!(run.stdout, "Hello, world!\n");
    assert!(run.stderr.contains("`rv32im.s` is not inherited, as the calling"), "{run:?}");
}

#[test]
fn nothing_is_inherited_from_a_base_that_the_import_changes() {
    let folder = Folder::with(&[("my.isle", DOUBLING), ("f.clif", SHIFTS)]);
    folder.ccgen("new my.vadl").succeeds();
    let text = String::from_utf8(folder.read("my.vadl")).unwrap();
    let text = text.replace("constant Width", "model Extra () : Id = { 0 }\n  constant Width");
    let text = text.replace(": Id = { 0 }", ": Id = { Zero }  constant Zero = 0  constant One = 1");
    folder.write("my.vadl", text.replace("R(a) + R(b))", "R(a) + R(b) + $Extra())"));
    let changed = extension("Mine", "my", "My").replacen('\n', " with (\"Extra=One\")\n", 1);
    folder.write("mine.vadl", changed);
    let checked = folder.ccgen("check --isa mine.vadl").finish();
    assert!(checked.stderr.contains("`my.isle` is not inherited, as `ADD` does"), "{checked:?}");
}

#[test]
fn an_extension_keeps_a_name_that_a_built_in_pseudo_instruction_took_later() {
    let description = r#"import aarch64::{AArch64}
        instruction set architecture Own extending AArch64 = {
          pseudo instruction MOV_RX (to : Index) = { ORR_X{rd = to, rn = 31, rm = 31} }
          assembly MOV_RX = ("clear ", decimal(to)) }"#;
    let folder = Folder::with(&[("own.vadl", description), ("a.s", "clear 3\n")]);
    folder.ccgen("asm --isa own.vadl a.s -o a.o").succeeds();
    assert!(folder.read("a.o").windows(4).any(|it| it == 0xaa1f_03e3u32.to_le_bytes()));
}
