//! `asm` and `link` on what GCC and clang produce.

use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Folder, Run, shared, tool};
use std::path::PathBuf;
use std::process::Command;

/// A target, a compiler for it, and what that must be told.
struct Toolchain {
    isa: &'static str,
    compiler: &'static str,
    flags: &'static str,
}

const RISCV_GCC: &str = "riscv64-unknown-elf-gcc";
const TOOLCHAINS: [Toolchain; 6] = [
    Toolchain { isa: "rv32im", compiler: RISCV_GCC, flags: "-march=rv32im -mabi=ilp32" },
    Toolchain { isa: "rv64im", compiler: RISCV_GCC, flags: "-march=rv64im -mabi=lp64 -fPIC" },
    Toolchain { isa: "aarch64", compiler: "aarch64-linux-gnu-gcc", flags: "" },
    Toolchain { isa: "rv32im", compiler: CLANG, flags: "--target=riscv32 -march=rv32im -fPIC" },
    Toolchain {
        isa: "rv64im",
        compiler: CLANG,
        flags: "--target=riscv64 -march=rv64im -mabi=lp64",
    },
    Toolchain { isa: "aarch64", compiler: CLANG, flags: "--target=aarch64-linux-gnu -fPIC" },
];

impl Toolchain {
    fn command(&self, folder: &Folder, words: &str) -> Option<Command> {
        let mut command = Command::new(tool(self.compiler)?);
        command.current_dir(folder.path(".")).args(self.flags.split_whitespace());
        command.args(["-O2", "-w", "-ffreestanding"]).args(words.split_whitespace());
        command.arg("-I").arg(programs::source_folder().join("runtime"));
        Some(command)
    }

    /// GCC's library of software floats and wide division, which clang's code calls too.
    fn library(&self) -> Option<PathBuf> {
        let gcc = TOOLCHAINS.iter().find(|it| it.isa == self.isa)?;
        let mut command = gcc.command(&Folder::default(), "-print-libgcc-file-name")?;
        Some(command.current_dir("/").succeeds().trim().into())
    }
}

fn emulator(isa: &str, folder: &Folder) -> Option<Command> {
    let mut command = Command::new(tool(ccgen_isa_specs::find(isa)?.emulator?.program)?);
    command.arg(folder.path("program"));
    Some(command)
}

#[track_caller]
fn expect_status(isa: &str, folder: &Folder, status: i32) {
    if let Some(mut emulator) = emulator(isa, folder) {
        emulator.fails(status);
    }
}

/// Builds each benchmark from objects, with the runtime in an archive, and again from assembly.
fn benchmarks_run(toolchain: &Toolchain, names: &[&str]) -> Option<()> {
    let (folder, isa, library) = (Folder::default(), toolchain.isa, toolchain.library()?);
    let runtime = programs::files_in(&programs::source_folder().join("runtime"), "c").unwrap();
    toolchain.command(&folder, "-c")?.args(runtime).succeeds();
    folder.shell("ar rcs runtime.a *.o").succeeds();
    for name in names {
        let module = programs::benchmark(name, None, "-O2").unwrap();
        let expected = folder.ccgen("run --isa rv32im").arg(module).succeeds();
        // The description has only those vector instructions that our compiler needs.
        let scalar = "-S -fno-tree-vectorize -fno-tree-slp-vectorize -o main.s";
        for (words, file) in [("-c -g -o main.o", "main.o"), (scalar, "main.s")] {
            let source = programs::source_folder().join(format!("benchmarks/{name}.c"));
            toolchain.command(&folder, words)?.arg(source).succeeds();
            folder
                .ccgen(&format!("link --isa {isa} runtime.a {file} -o program"))
                .arg(&library)
                .succeeds();
            assert_eq!(emulator(isa, &folder)?.succeeds(), expected, "{name} {isa} {file}");
        }
    }
    Some(())
}

#[test]
fn benchmarks_link_and_assemble_as_gcc_and_clang_write_them() {
    for toolchain in &TOOLCHAINS {
        // These have jump tables and 64-bit division. A missing tool has said that it is.
        benchmarks_run(toolchain, &["interpreter", "wide"]);
    }
}

#[test]
fn padding_for_a_relaxing_linker_is_trimmed() {
    let Some(assembler) = tool("riscv64-unknown-elf-as") else { return };
    let text = ".globl _start\n_start: call f\n.balign 64\nli a7, 93\necall\nnop\n.balign 32\n\
                f: auipc a0, 0\nandi a0, a0, 63\nlw a1, distance\nadd a0, a0, a1\nret\n\
                .data\ndistance: .word f - _start\n";
    let folder = Folder::with(&[("a.s", text)]);
    let mut assembler = Command::new(assembler);
    assembler
        .current_dir(folder.path("."))
        .args(["-march=rv32im", "-mabi=ilp32", "a.s", "-o", "a.o"])
        .succeeds();
    folder.ccgen("link --isa rv32im a.o -o program").succeeds();
    expect_status("rv32im", &folder, 32 + 96);
}

#[test]
fn an_archive_gives_only_the_members_that_are_needed() {
    let Some(archiver) = tool("llvm-ar-19") else { return };
    let folder = Folder::with(&[
        (
            "main.s",
            ".globl _start\n.weak maybe\n_start: call f\nlui a1, %hi(maybe)\nadd a0, a0, a1\nli a7, 93\necall",
        ),
        ("f.s", ".globl f\nf: tail g"),
        ("g.s", ".globl g\ng: li a0, 42\nret"),
        ("spare.s", ".globl maybe\nmaybe: call missing"),
    ]);
    let archiver = archiver.display();
    let script = format!(
        "for x in f g spare; do ccgen asm --isa rv32im $x.s -o $x.o; done
         {archiver} rcs first.a g.o spare.o && {archiver} rcs second.a f.o && {archiver} rcS bare.a f.o"
    );
    folder.shell(&script).succeeds();
    folder.ccgen("link --isa rv32im first.a second.a main.s -o program").succeeds();
    expect_status("rv32im", &folder, 42);
    assert!(
        folder.ccgen("link --isa rv32im main.s second.a -o x").fails(1).contains("second.a(f.o)")
    );
    assert!(folder.ccgen("link --isa rv32im main.s bare.a -o x").fails(1).contains("ranlib"));
    folder.write("cut.a", &folder.read("second.a")[..200]);
    assert!(folder.ccgen("link --isa rv32im main.s cut.a -o x").fails(1).contains("cut.a"));
}

/// The bytes of the code that `llvm-mc` and we make of the same text.
fn both_assemble(isa: &str, triple: &str, text: &str) -> Option<[Vec<u8>; 2]> {
    use object::{Object, ObjectSection};
    let folder = Folder::with(&[("a.s", text)]);
    folder.ccgen("asm a.s -o ours.o --isa").arg(isa).succeeds();
    let mut theirs = Command::new(tool("llvm-mc-19")?);
    theirs
        .current_dir(folder.path("."))
        .args(["-filetype=obj", "-triple", triple, "a.s", "-o", "theirs.o"])
        .succeeds();
    Some(["ours.o", "theirs.o"].map(|name| {
        let bytes = folder.read(name);
        object::File::parse(&*bytes)
            .unwrap()
            .section_by_name(".text")
            .unwrap()
            .data()
            .unwrap()
            .to_vec()
    }))
}

#[test]
fn other_spellings_give_the_bytes_that_llvm_gives() {
    let text = "top: bne top\nbcs top\nb.cc top\ncset x1, cc\ncsel w2, w2, w4, cs\ncinc w0, w25, eq\n\
                cinv x0, x1, lt\ncneg x12, x9, mi\nadd x23, x19, 8192\nsub sp, sp, #65536\ncmn w2, #32768\n\
                subs x1, x2, 4096\nadd sp, sp, x9\nsub x0, sp, x1\nmov w2, 998244352\nmov w2, -65536\n\
                mov w3, 4294967294\nmov x21, -1026\nmov x1, 0x7fffffffffffffff\nmov x1, 0x500000000\n\
                mov x14, #-3689348814741910324\nmov w4, 0x55555555\nmov x5, -65537\nmovk w22, 0xaaaa, lsl 16\n\
                ldr w7, [x3, -4]\nstr d0, [x21, 3]\nldrsh x1, [sp, -2]\nldr w2, [x9, w2, sxtw 2]\n\
                ror w1, w4, 11\nneg x0, x1, lsl 3\nmvn w0, w1, lsr 2\nnegs w0, w1\nfmov d7, 4.0e+0\n\
                fmov s1, -1.0e+1\nfmov d8, #-0.25000000\nfcmpe d1, d0\nfcmpe s0, #0.0\nscvtf s3, w8, #8\n\
                ucvtf d3, x8, #64\n";
    let Some([ours, theirs]) = both_assemble("aarch64", "aarch64", text) else { return };
    for ((ours, theirs), line) in ours.chunks(4).zip(theirs.chunks(4)).zip(text.lines()) {
        assert_eq!(ours, theirs, "{line}");
    }
    let Some([ours, theirs]) =
        both_assemble("rv64im", "riscv64", "sgt a0, a5, a4\nsgtu a1, a2, a3")
    else {
        return;
    };
    assert_eq!(ours, theirs);
    for wrong in [
        "mov w0, 0x12345",
        "add x0, x1, 4097",
        "ldr x0, [x1, -257]",
        "fmov d0, 4.1",
        "ror w0, w1, 32",
    ] {
        Folder::with(&[("a.s", wrong)]).ccgen("asm --isa aarch64 a.s -o a.o").fails(1);
    }
}

#[test]
fn ordinary_assembly_runs() {
    let cases = [
        ("aarch64-lo12-load", "aarch64", 42),
        ("far-branch", "rv32im", 5),
        ("load-by-symbol", "rv64im", 9),
    ];
    for (name, isa, status) in cases {
        let Some(path) = shared(&format!("cases/assembly/{name}.s")) else { return };
        let folder = Folder::default();
        folder.ccgen(&format!("asm --isa {isa} -o a.o")).arg(path).succeeds();
        folder.ccgen(&format!("link --isa {isa} a.o -o program")).succeeds();
        expect_status(isa, &folder, status);
        // Another linker knows each of our relocations.
        let Some(linker) = tool("ld.lld-19") else { return };
        Command::new(linker)
            .arg(folder.path("a.o"))
            .arg("-o")
            .arg(folder.path("program"))
            .succeeds();
        expect_status(isa, &folder, status);
    }
}

#[test]
fn a_far_branch_that_is_not_taken_falls_through() {
    let text = ".globl _start\n_start: li a0, 5\nbeqz a0, far\naddi a0, a0, 1\nli a7, 93\necall\n.zero 5000\nfar: unimp";
    let folder = Folder::with(&[("a.s", text)]);
    folder.ccgen("link --isa rv32im a.s -o program").succeeds();
    expect_status("rv32im", &folder, 6);
}

#[test]
fn thumb_and_mips_assembly_is_taken() {
    let (Some(cases), Some(machines)) = (shared("cases/assembly"), shared("cases/machines")) else {
        return;
    };
    let read = |name| std::fs::read_to_string(cases.join(name)).unwrap();
    let (folder, thumb) = (Folder::default(), machines.join("armv6m.vadl"));
    folder.write("t.s", format!(".globl _start\n_start:\n{}", read("thumb-asm.s")));
    folder.ccgen("link t.s --emit bin -o t.bin --isa").arg(thumb).succeeds();
    assert_eq!(folder.read("t.bin")[..6], [0xf0, 0xb5, 0x78, 0x46, 0x00, 0x49]);

    folder.write("m.s", read("mips-noreorder.s") + "\nnop\n.set reorder\n");
    folder.ccgen("asm m.s -o m.o --isa rv32im").succeeds();
    folder.write("m.s", ".set reorder\nnop\n");
    assert!(folder.ccgen("asm m.s -o m.o --isa rv32im").fails(1).contains("delay slots"));
}

#[test]
fn a_relocation_may_point_inside_its_instruction() {
    let text = ".globl _start\n_start: lis %r4, d+0x8004@ha\nlwz %r3, d+0x8004@l(%r4)\nli %r0, 1\nsc\n\
                .data\nd: .zero 0x8004\n.long 42\n";
    let (folder, isa) = (Folder::with(&[("a.s", text)]), "tests/machines/power.vadl");
    folder.copy(isa);
    folder.ccgen(&format!("asm --isa {isa} a.s -o ours.o")).succeeds();
    if ["llvm-mc-19", "ld.lld-19", "qemu-ppc"].into_iter().any(|it| tool(it).is_none()) {
        return;
    }
    folder.shell("llvm-mc-19 -triple=powerpc -filetype=obj a.s -o theirs.o").succeeds();
    for link in ["ld.lld-19 ours.o".to_owned(), format!("ccgen link --isa {isa} theirs.o")] {
        folder.shell(&format!("{link} -o program && qemu-ppc program")).fails(42);
    }
}
