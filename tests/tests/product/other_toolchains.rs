//! `asm` and `link` on what GCC and clang produce.

use ccgen_tests::toolchains::{self, TOOLCHAINS, emulator};
use ccgen_tests::{Folder, Run, shared, tool};
use std::process::Command;

#[track_caller]
fn expect_status(isa: &str, folder: &Folder, status: i32) {
    if let Some(mut emulator) = emulator(isa, folder) {
        emulator.fails(status);
    }
}

/// A slice of `ccgen-lab toolchains`.
#[test]
fn benchmarks_link_and_assemble_as_gcc_and_clang_write_them() {
    for toolchain in &TOOLCHAINS {
        // These have jump tables and 64-bit division, floats, and vectors. A missing tool has said that it is.
        let names: &[_] = match toolchain.isa {
            "rv64gc" => &["nbody"],
            "aarch64" => &["interpreter", "image"],
            _ => &["interpreter", "wide"],
        };
        toolchain.check("-O2", names);
    }
}

#[test]
fn llvm_reads_our_text_and_our_objects() {
    if tool(ccgen_tests::programs::CLANG).is_some() {
        for (isa, flags) in toolchains::machines() {
            toolchains::llvm_reads_ours(isa, flags, "interpreter");
        }
    }
}

#[test]
fn an_object_of_another_convention_is_pointed_out() {
    let folder = Folder::with(&[
        ("a.s", ".globl _start\n_start: ret"),
        ("b.s", "f: ret"),
        ("c.s", ".data\n.word 1"),
    ]);
    folder
        .shell("for x in b c; do ccgen asm --isa rv64gc $x.s -o $x.o; done; ar rcs b.a b.o")
        .succeeds();
    let warning = |file| folder.ccgen("link --isa rv64im a.s -o program").arg(file).fails(0);
    assert!(warning("b.o").contains("`b.o` follows another calling convention"));
    assert!(warning("b.a").contains("`b.a(b.o)`"));
    assert_eq!(warning("c.o"), "");
}

#[test]
fn of_encodings_that_read_alike_the_encoding_function_decides_or_else_the_lowest() {
    let description = "instruction set architecture Alike = {
          register R : Bits<4> -> Bits<32>
          register C : Bits<1>
          program counter PC : Bits<32>
          [big endian] memory M : Bits<32> -> Bits<8>
          format Rotated : Bits<24> =
            { op : Bits<8>, d : Bits<4>, rot : Bits<4>, imm : Bits<8>, value = imm as Bits<32> <>> (rot, 0 as Bits<1>) }
          format Low : Bits<24> = { op [23..16], d [15..12], b [3..0], gap [11..8], a [7..4], value = a as Bits<32> + b as Bits<32> }
          format Halved : Bits<24> = { op : Bits<8>, d : Bits<4>, gap : Bits<4>, a : Bits<4>, b : Bits<4>
            , value = a as Bits<32> + b as Bits<32>, a := value(4..1), b := value(3..0) - value(4..1) }
          instruction rotated : Rotated = { R(d) := value  if rot != 0 then C := value(31) }
          instruction low : Low = { R(d) := value  C := a(0) }
          instruction halved : Halved = { R(d) := value  C := a(0) }
          encoding rotated = { op = 1 }
          encoding low = { op = 2, gap = 0 }
          encoding halved = { op = 3, gap = 0 }
          assembly rotated, low, halved = (mnemonic, \" \", register(d), \", \", decimal(value)) }";
    let text =
        "_start: rotated R0, 4\nrotated R0, 0x40000000\nlow R0, 17\nhalved R0, 7\n.globl _start";
    let folder = Folder::with(&[("alike.vadl", description), ("a.s", text)]);
    folder.ccgen("link --isa alike.vadl a.s --emit bin -o a.bin").succeeds();
    assert_eq!(folder.read("a.bin")[..12], [1, 0, 4, 1, 1, 1, 2, 0, 0x2f, 3, 0, 0x34]);
}

#[test]
fn the_vendors_forms_of_ftmx_are_taken() {
    let Some(path) = shared("cases/assembly/ftmx-forms.s") else { return };
    let folder = Folder::default();
    folder.ccgen("asm --isa ftmx -o a.o").arg(path).succeeds();
    let text = folder.ccgen("disasm --isa ftmx a.o").succeeds();
    assert!(text.contains("r12, ar0") && text.matches("sldw").count() == 2, "{text}");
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
                ucvtf d3, x8, #64\nmov v4.16b, v0.16b\nins v0.s[1], w5\ndup d1, v0.d[1]\nuxtl2 v4.8h, v0.16b\n\
                sxtl v2.4s, v2.4h\nld2 {v0.4s - v1.4s}, [x22], 32\nldr q1, [x0, -56]\nmovk x10, 0xcccd, lsl 0\n";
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
