//! Our objects and assembly beside GCC, GNU binutils and lld.

use ccgen_tests::{Folder, Run, TARGETS, ccgen, repository, tool};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A target, the prefix of its GNU tools and what GCC must be told.
const GNU: [(&str, &str, &[&str]); 3] = [
    ("rv32im", "riscv64-unknown-elf", &["-march=rv32im", "-mabi=ilp32", "-mno-relax"]),
    ("rv64im", "riscv64-unknown-elf", &["-march=rv64im", "-mabi=lp64", "-mno-relax"]),
    ("aarch64", "aarch64-linux-gnu", &["-fno-pie", "-no-pie"]),
];

/// A scratch folder in which commands run, for one target.
pub struct Bench {
    pub isa: &'static str,
    folder: Folder,
}

pub fn source(name: &str) -> PathBuf {
    repository().join("tests/programs/embedding").join(name)
}

impl Bench {
    pub fn new(isa: &'static str) -> Self {
        Self { isa, folder: Folder::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    pub fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(".")).args(words.split_whitespace());
        command
    }

    pub fn gnu(&self, program: &str, words: &str) -> Option<Command> {
        let (_, prefix, flags) = GNU.into_iter().find(|it| it.0 == self.isa)?;
        let mut command = self.command(&tool(&format!("{prefix}-{program}"))?, "");
        command.args(if program == "gcc" { flags } else { &[] }).args(words.split_whitespace());
        Some(command)
    }

    fn ccgen(&self, words: &str) -> Command {
        let mut command = self.folder.ccgen(words);
        command.args(["--isa", self.isa]);
        command
    }

    /// A CLIF file, for this target's addresses.
    pub fn clif(&self, name: &str) -> String {
        let pointer = if ["rv64im", "aarch64", "ftmx"].contains(&self.isa) { "i64" } else { "i32" };
        std::fs::read_to_string(source(name)).unwrap().replace("PTR", pointer)
    }

    fn lower(&self, name: &str, words: &str) {
        std::fs::write(self.path(name), self.clif(name)).unwrap();
        self.ccgen(&format!("lower {name} {words}")).succeeds();
    }

    /// Compiles C and the start-up code to `c.o` and `start.o`.
    pub fn compile_c(&self, name: &str) -> Option<()> {
        let startup = ccgen_isa_specs::find(self.isa)?.startup()?;
        let stack = "\n.bss\n.balign 16\n.zero 65536\n__stack_top:\n";
        std::fs::write(self.path("start.s"), format!("{startup}{stack}")).unwrap();
        self.gnu("gcc", "-c start.s")?.succeeds();
        self.gnu("gcc", "-O2 -DBARE -ffreestanding -c -o c.o")?.arg(source(name)).succeeds();
        Some(())
    }

    pub fn expect_42(&self, words: &str) -> Option<()> {
        let emulator = tool(ccgen_isa_specs::find(self.isa)?.emulator?.program)?;
        self.command(&emulator, words).fails(42);
        Some(())
    }

    fn section(&self, file: &str, name: &str) -> Vec<u8> {
        let bytes = std::fs::read(self.path(file)).unwrap();
        object::File::parse(&*bytes)
            .unwrap()
            .section_by_name(name)
            .unwrap()
            .data()
            .unwrap()
            .to_vec()
    }
}

fn with_gnu(test: impl Fn(&Bench) -> Option<()>) {
    for (isa, ..) in GNU {
        // A missing tool has said that it is missing.
        test(&Bench::new(isa));
    }
}

#[test]
fn calls_work_both_ways_with_gcc_under_gnu_ld_and_lld() {
    with_gnu(|bench| {
        bench.compile_c("calls.c")?;
        bench.lower("calls.clif", "--emit obj -o ours.o");
        bench.lower("calls.clif", "-o ours.s");
        bench.gnu("gcc", "-c ours.s -o theirs.o")?.succeeds();
        for object in ["ours.o", "theirs.o"] {
            let link =
                format!("-nostdlib -static -Wl,--fatal-warnings start.o c.o {object} -lgcc -o gnu");
            bench.gnu("gcc", &link)?.succeeds();
            bench.expect_42("gnu")?;
        }
        let libgcc = bench.gnu("gcc", "-print-libgcc-file-name")?.succeeds();
        bench
            .command(&tool("ld.lld-19")?, "--fatal-warnings start.o c.o ours.o -o lld")
            .arg(libgcc.trim())
            .succeeds();
        bench.expect_42("lld")
    });
}

#[test]
fn binutils_read_our_files_without_complaint() {
    with_gnu(|bench| {
        bench.lower("calls.clif", "--emit obj -o ours.o");
        std::fs::write(bench.path("rest.s"), ".globl __ccgen_main, c_mix, c_twice, c_table\n__ccgen_main: c_mix: c_twice: c_table: nop").unwrap();
        bench.ccgen("link ours.o rest.s -o program").succeeds();
        for file in ["ours.o", "program"] {
            let read =
                bench.gnu("readelf", &format!("--all --wide --debug-dump=frames {file}"))?.finish();
            assert_eq!((read.status, read.stderr.as_str()), (Some(0), ""));
            assert!(
                !read.stdout.contains("unrecognized") && read.stdout.matches(" FDE ").count() >= 5,
                "{}",
                read.stdout
            );
            assert!(
                read.stdout
                    .lines()
                    .any(|line| line.contains(" FUNC ") && line.ends_with(" clif_pick"))
            );
            let dump = bench.gnu("objdump", &format!("-dr {file}"))?.succeeds();
            assert!(dump.contains("<clif_mix>:") && dump.contains("\tret"), "{dump}");
        }
        Some(())
    });
}

#[test]
fn an_unwinder_walks_through_our_frames() {
    let bench = Bench::new("aarch64");
    bench.lower("backtrace.clif", "--emit obj -o ours.o");
    let Some(mut gcc) = bench.gnu("gcc", "-O1 -static ours.o -o program") else { return };
    gcc.arg(source("backtrace.c")).succeeds();
    bench.expect_42("program");
}

#[test]
fn position_independent_objects_make_shared_libraries() {
    with_gnu(|bench| {
        bench.compile_c("calls.c")?;
        bench.lower("calls.clif", "--pic --emit obj -o ours.o");
        bench
            .command(&tool("ld.lld-19")?, "-shared -z text --fatal-warnings ours.o -o lld.so")
            .succeeds();
        bench.gnu("gcc", "-nostdlib -static start.o c.o ours.o -lgcc -o static")?.succeeds();
        bench.expect_42("static")?;
        // The tools for RISC-V have no dynamic loader.
        if bench.isa == "aarch64" {
            bench.gnu("ld", "-shared -z text --fatal-warnings ours.o -o gnu.so")?.succeeds();
            for library in ["./gnu.so", "./lld.so"] {
                bench.gnu("gcc", "-o dynamic")?.arg(source("calls.c")).arg(library).succeeds();
                bench.expect_42("-L /usr/aarch64-linux-gnu dynamic")?;
            }
        }
        Some(())
    });
}

#[test]
fn directives_mean_what_they_mean_to_gnu_as() {
    let bench = Bench::new("rv32im");
    let Some(mut gcc) = bench.gnu("gcc", "-c -o theirs.o") else { return };
    gcc.arg(source("directives.s")).succeeds();
    bench.ccgen("asm -o ours.o").arg(source("directives.s")).succeeds();
    bench
        .ccgen("link ours.o -o linked-by-us --data-memory 0x20000,64K --code-memory 0x10000,64K")
        .succeeds();
    let ours = bench.section("linked-by-us", ".text");
    for name in ["ours", "theirs"] {
        let words = format!("-nostdlib -Wl,-Ttext=0x10000,-Tdata=0x20000 {name}.o -o {name}");
        bench.gnu("gcc", &words).unwrap().succeeds();
    }
    for name in [".text", ".rodata", ".data"] {
        let theirs = bench.section("theirs", name);
        assert_eq!(bench.section("ours", name), theirs, "{name}");
        assert!(bench.section("linked-by-us", name).starts_with(&theirs), "{name}: {ours:x?}");
    }
}

#[test]
fn assembling_the_text_gives_the_object() {
    let machines = ["eight", "lengths", "delayed"]
        .map(|it| repository().join(format!("tests/machines/{it}.vadl")));
    for isa in TARGETS.into_iter().chain(machines.map(|path| &*path.display().to_string().leak())) {
        let bench = Bench::new(isa);
        let program = repository().join("tests/programs/embedding/mixed.wat");
        bench.ccgen("lower --emit obj -o direct.o").arg(&program).succeeds();
        let text = bench.ccgen("lower").arg(&program).succeeds();
        assert!(!text.contains(".reloc"), "{text}");
        std::fs::write(bench.path("text.s"), text).unwrap();
        bench.ccgen("asm text.s -o assembled.o").succeeds();
        assert!(
            bench.section("direct.o", ".text") == bench.section("assembled.o", ".text"),
            "{isa}"
        );
        bench.ccgen("link assembled.o -o program").succeeds();
        bench.ccgen("run program").fails(42);
    }
}

#[test]
fn patch_cranelift_copies_the_locked_version_and_keeps_what_is_not_its_own() {
    let manifest = "[package]\nname = \"a\"\n[workspace]\n[dependencies]\ncranelift-codegen = { path = \"stock\" }";
    let lookup = "pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {\n}";
    let folder = Folder::with(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", ""),
        ("stock/Cargo.toml", "[package]\nname = \"cranelift-codegen\"\nversion = \"0.135.3\""),
        ("stock/src/lib.rs", ""),
        ("stock/src/isa/mod.rs", lookup),
    ]);
    for _ in 0..2 {
        let lines = folder.ccgen("patch-cranelift").succeeds();
        assert_eq!(
            lines,
            "\n[patch.crates-io]\ncranelift-codegen = { path = \"cranelift-codegen-patched\" }\n"
        );
    }
    let patched =
        String::from_utf8(folder.read("cranelift-codegen-patched/src/isa/mod.rs")).unwrap();
    assert_eq!(patched.matches("outside::lookup").count(), 1);
    assert!(folder.ccgen("patch-cranelift -o src").fails(1).contains("did not make it"));
    assert!(Folder::default().ccgen("patch-cranelift").fails(1).contains("run this in the crate"));
}

#[test]
fn patch_cranelift_updates_a_copy_that_the_first_release_made() {
    let manifest = "[package]\nname = \"a\"\n[workspace]\n[dependencies]\ncranelift-codegen = { path = \"old\" }";
    let hooked = "pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {\n    if let Some(builder) = outside::lookup(&triple) {\n        return Ok(builder);\n    }\n}\npub mod outside;\n";
    let folder = Folder::with(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", ""),
        ("old/Cargo.toml", "[package]\nname = \"cranelift-codegen\"\nversion = \"0.135.3\""),
        ("old/src/lib.rs", ""),
        ("old/src/isa/mod.rs", hooked),
        ("old/src/isa/outside.rs", ""),
    ]);
    assert_eq!(folder.ccgen("patch-cranelift").succeeds(), "");
    assert_eq!(folder.read("old/src/isa/mod.rs"), hooked.as_bytes());
    let added = String::from_utf8(folder.read("old/src/isa/outside.rs")).unwrap();
    assert!(added.contains("pub struct Constructors"));
}

#[test]
fn patch_wasmtime_refuses_what_it_does_not_know_and_then_writes_nothing() {
    let manifest =
        "[package]\nname = \"a\"\n[workspace]\n[dependencies]\nwasmtime = { path = \"stock\" }";
    for (version, complaint) in [("49.0.0", "ccgen needs 48.0.x"), ("48.0.1", "`build.rs` lacks")] {
        let stock = format!("[package]\nname = \"wasmtime\"\nversion = \"{version}\"");
        let folder = Folder::with(&[
            ("Cargo.toml", manifest),
            ("src/lib.rs", ""),
            ("stock/Cargo.toml", &stock),
            ("stock/src/lib.rs", ""),
        ]);
        let message = folder.ccgen("patch-wasmtime").fails(1);
        assert!(message.contains(complaint), "{message}");
        assert!(!folder.path("wasmtime-patched").exists());
    }
}

#[test]
fn a_file_for_another_machine_is_recognised() {
    let bench = Bench::new("rv32im");
    bench.ccgen("asm -o rv32.o").arg(source("directives.s")).succeeds();
    for command in ["disasm", "link"] {
        let message = ccgen().args([command, "--isa", "reisc"]).arg(bench.path("rv32.o")).fails(1);
        assert!(
            message.contains("for another machine: 32-bit little-endian ELF for machine 243"),
            "{message}"
        );
    }
    assert!(bench.ccgen("asm").arg(source("calls.c")).fails(1).contains("looks like C"));
}
