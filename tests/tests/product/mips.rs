//! MIPS32, which has delay slots, REL objects and the byte order that WebAssembly does not.

use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Folder, Run, ccgen, shared, tool};
use std::process::Command;

const CLANG_FLAGS: &str = "--target=mips-unknown-elf -march=mips32r2 -msoft-float -mno-abicalls -G0 -O2 -w -ffreestanding";

fn outside(folder: &Folder, program: &str, words: &str) -> Option<Command> {
    let mut command = Command::new(tool(program)?);
    command.current_dir(folder.path(".")).args(words.split_whitespace());
    Some(command)
}

#[test]
fn the_suites_pass_under_qemu() {
    let (Some(_), Some(root)) = (tool("qemu-mips"), shared("runtests")) else { return };
    let test = || {
        let mut command = ccgen();
        command.args(["test", "--isa", "mips32", "--on", "qemu"]);
        command
    };
    let runtests = ["any", "32"].map(|it| root.join(it));
    for summary in [test().succeeds(), test().args(runtests).succeeds()] {
        assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n"), "{summary}");
    }
}

#[test]
fn its_rules_and_tables_are_proved() {
    if tool("z3").is_some() {
        ccgen().args(["verify", "--isa", "mips32"]).succeeds();
    }
}

#[test]
fn addends_in_place_mean_the_same_to_llvm() {
    // A high part that its low part rounds, one with two low parts, a branch and a datum.
    let text = ".set noreorder\n.globl _start, d\n_start: lui $t0, %hi(d+0x18000)\nlui $t1, %hi(d+4)\n\
                lw $a0, %lo(d+0x18000)($t0)\nlw $a1, %lo(d+4)($t1)\nlw $a2, %lo(d+8)($t1)\n\
                lw $a2, 0($a2)\nb f+4\nnop\n.section .text.f, \"ax\"\nf: break\naddu $a0, $a0, $a1\n\
                addu $a0, $a0, $a2\nli $v0, 4001\nsyscall\n\
                .data\n.balign 16\nd: .word 0, 2, d+12, 10\n.zero 0x18000-16\n.word 30\n";
    let folder = Folder::with(&[("a.s", text)]);
    folder.ccgen("asm --isa mips32 a.s -o ours.o").succeeds();
    let assembler = "-triple=mips -mcpu=mips32r2 -filetype=obj a.s -o theirs.o";
    let Some(mut assembler) = outside(&folder, "llvm-mc-19", assembler) else { return };
    assembler.succeeds();
    for object in ["ours.o", "theirs.o"] {
        let theirs = outside(&folder, "ld.lld-19", &format!("-e _start {object} -o program"));
        let ours = folder.ccgen(&format!("link --isa mips32 {object} -o program"));
        for mut linker in theirs.into_iter().chain([ours]) {
            linker.succeeds();
            let Some(mut emulator) = outside(&folder, "qemu-mips", "program") else { return };
            emulator.fails(42);
        }
    }
}

#[test]
fn an_addend_without_room_takes_a_label_or_is_refused() {
    let far = ".globl _start\n_start: b f+0x40000\nnop\n";
    let body = ".section .text.f, \"ax\"\n.globl f\nf: .zero 0x40000\nnop\n";
    let folder = Folder::with(&[("undefined.s", far), ("defined.s", &format!("{far}{body}"))]);
    let message = folder.ccgen("asm --isa mips32 undefined.s -o a.o").fails(1);
    assert!(message.contains("`f+262144`") && message.contains("no room"), "{message}");
    folder.ccgen("asm --isa mips32 defined.s -o a.o").succeeds();
}

#[test]
fn a_benchmark_links_as_clang_writes_it() {
    // No libgcc with soft floats is packaged, and printing needs this of it.
    let division = "typedef unsigned long long wide;
        wide __udivdi3(wide n, wide d) {
          wide rest = 0;
          for (int i = 0; i < 64; i++) {
            rest = rest << 1 | n >> 63, n <<= 1;
            if (rest >= d) rest -= d, n++;
          }
          return n;
        }";
    let (folder, sources) = (Folder::with(&[("division.c", division)]), programs::source_folder());
    let Some(mut clang) = outside(&folder, CLANG, CLANG_FLAGS) else { return };
    let runtime = programs::files_in(&sources.join("runtime"), "c").unwrap();
    clang.arg("-I").arg(sources.join("runtime")).args(["-c", "division.c"]).args(runtime);
    clang.arg(sources.join("benchmarks/interpreter.c")).succeeds();
    folder.shell("ccgen link --isa mips32 *.o -o program").succeeds();
    let Some(mut emulator) = outside(&folder, "qemu-mips", "program") else { return };
    let module = programs::benchmark("interpreter", None, "-O2").unwrap();
    let expected = folder.ccgen("run --isa rv32im").arg(&module).succeeds();
    assert_eq!(emulator.succeeds(), expected);
    assert_eq!(folder.ccgen("run --isa mips32").arg(&module).succeeds(), expected);
}

/// `sc` gives 1 for success, and no branch compares with a constant.
#[test]
fn a_compare_and_swap_needs_no_spare_register() {
    let each = |line: &dyn Fn(i32) -> String| String::from_iter((0..40).map(line));
    let text = format!(
        "function %f(i32) -> i32 {{\nss0 = explicit_slot 4, align = 4\nblock0(v0: i32):
         v1 = stack_addr.i32 ss0\nstore v0, v1\n{}v2 = iadd v0, v0\nv3 = atomic_cas v1, v0, v2
         v4 = load.i32 v1\nv200 = iadd v3, v4\n{}return v240\n}}\n; run: %f(2) == 86",
        each(&|at| format!("v{} = atomic_load.i32 v1\n", 100 + at)),
        each(&|at| format!("v{} = iadd v{}, v{}\n", 201 + at, 200 + at, 100 + at)),
    );
    let summary = Folder::with(&[("a.clif", &text)]).ccgen("test --isa mips32 a.clif").succeeds();
    assert!(summary.starts_with("1 passed"), "{summary}");
}
