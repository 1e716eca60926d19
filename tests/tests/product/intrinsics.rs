//! Programs that call instructions by name.

use ccgen::target::Target;
use ccgen_analysis::{INTRINSIC_PREFIX, Intrinsic, Parameter, intrinsic_names};
use ccgen_backend::{Line, Options};
use ccgen_model::InstructionId;
use ccgen_tests::programs::CLANG;
use ccgen_tests::{Folder, Run, TARGETS, repository, tool};
use rayon::prelude::*;
use serde_json::Value;

const ACCELERATOR: &str = "tests/machines/extensions/accelerator.vadl";

fn folder(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(files);
    folder.write("a.vadl", std::fs::read(repository().join(ACCELERATOR)).unwrap());
    folder
}

/// Builds `a.c` into `a.wasm`, with the header of a target.
fn build(folder: &Folder, isa: &str, flags: &str) -> Option<()> {
    tool(CLANG)?;
    let clang = format!(
        "{CLANG} --target=wasm32-wasi -Wall -Wextra -pedantic -Werror {flags} a.c -o a.wasm"
    );
    folder.shell(&format!("ccgen intrinsics --isa {isa} -o isa.h && {clang}")).succeeds();
    Some(())
}

fn executed(folder: &Folder, instruction: &str) -> u64 {
    let report: Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    report["by_instruction"][instruction].as_u64().unwrap_or(0)
}

const PROGRAM: &str = r#"
#include <stdio.h>
#include "isa.h"

__attribute__((noinline)) static uint32_t crc(const char *text) {
    uint32_t sum = ~0u;
    while (*text) sum = isa_crc32b(sum, (unsigned char)*text++);
    return ~sum;
}

__attribute__((noinline)) static void add(int a, int b) { isa_acc_mac(a, b); }

__attribute__((noinline)) static uint32_t read(int is_high) {
    if (is_high) return isa_acc_read(31);
    return isa_acc_read(1);
}

int main(int count, char **words) {
    printf("%x\n", crc(words[1]));
    isa_acc_clr();
    add(1 << 30, 1 << 10);
    uint32_t first = read(count);
    isa_acc_mac(-3, 4);
    printf("%u %d %u\n", first, (int)read(count - 2), read(count));
    struct isa_butterfly_results both = isa_butterfly(count, 100);
    printf("%u %u\n", both.r0, both.r1);
    printf("%d %d\n", (int)isa_nudge(0, count, -8), (int)isa_nudge(1, count, 4092));
}
"#;

#[test]
fn c_has_constants_state_and_several_results_at_each_level() {
    let folder = folder(&[("a.c", PROGRAM)]);
    for (level, options) in [("-O2", ""), ("-O0", "--opt none"), ("-Os -mtail-call", "--opt size")]
    {
        let Some(()) = build(&folder, "a.vadl", level) else { return };
        let run = format!("run --isa a.vadl a.wasm --report r.json {options} -- 123456789");
        // The first is the check value of CRC-32.
        assert_eq!(folder.ccgen(&run).succeeds(), "cbf43926\n512 -6 511\n106 94\n-6 -4090\n");
        let counts = ["CRC32B", "ACC_MAC", "ACC_READ", "BUTTERFLY"].map(|it| executed(&folder, it));
        assert_eq!(counts, [9, 2, 3, 1], "{level}");
    }
}

#[test]
fn a_step_is_one_instruction_and_no_call() {
    let text = r#"(module (import "ccgen:isa" "crc32b" (func $step (param i32 i32) (result i32)))
        (func (export "f") (param i32 i32) (result i32)
          (call $step (call $step (local.get 0) (local.get 1)) (i32.const 0))))"#;
    let assembly = folder(&[("a.wat", text)]).ccgen("lower --isa a.vadl a.wat --pic").succeeds();
    let body = assembly.lines().skip_while(|&it| it != "f:").take_while(|it| !it.contains(".size"));
    let words = body.filter_map(|it| it.strip_prefix("    ")?.split(' ').next());
    let words = Vec::from_iter(
        words.filter(|it| !it.starts_with('.') && !matches!(*it, "addi" | "li" | "mv")),
    );
    assert_eq!(words[..2], ["crc32b"; 2], "{assembly}");
    assert_eq!(words.len(), 3, "{assembly}");
}

#[test]
fn a_flat_module_passes_pointers_wherever_its_memory_is() {
    let text = r#"#include "isa.h"
        static int numbers[] = {5, 30, 7};
        int main(void) {
            struct isa_lw_next_results first = isa_lw_next(numbers, 8);
            isa_sw(isa_lw(-4, first.r1) + first.r0, 4, numbers);
            return numbers[1] + *(int *)first.r1;
        }"#;
    let folder = folder(&[("a.c", &format!("{text}\n"))]);
    let Some(()) = build(&folder, "a.vadl", "-O2") else { return };
    for base in ["", "--memory-base 0"] {
        folder.ccgen(&format!("run --isa a.vadl a.wasm --memory flat {base}")).fails(42);
    }
}

#[test]
fn a_checked_module_cannot_touch_memory_control_or_reserved_registers() {
    let cases = [
        ("lw", "(param i32 i32) (result i32)", "touches memory"),
        ("fence", "(param i32 i32)", "memory"),
        ("stack", "(result i32)", "a reserved register"),
        ("auipc", "(param i32) (result i32)", "the program counter"),
        ("ecall", "", "an exception"),
        ("enter_handler", "", "it jumps"),
        ("set_handler", "(param i32)", "`HANDLER`, which steers jumps"),
    ];
    for (name, ty, why) in cases {
        let text = format!(r#"(module (import "ccgen:isa" "{name}" (func {ty})) (memory 1))"#);
        let message = folder(&[("a.wat", &text)]).ccgen("lower --isa a.vadl a.wat").fails(1);
        assert!(message.contains("a checked module cannot") && message.contains(why), "{message}");
    }
}

#[test]
fn a_wrong_import_or_operand_is_named() {
    let read = "(param i32) (result i32)";
    let nudge = "(param i32 i32 i32) (result i32)";
    let cases = [
        ("acc_read", read, "(i32.const 32)", "a constant from 0 to 31, but is 32"),
        ("acc_read", read, "(i32.const -1)", "a constant from 0 to 31, but is -1"),
        ("acc_read", read, "(local.get 0)", "computed when the program runs"),
        (
            "nudge",
            nudge,
            "(i32.const 0) (local.get 0) (i32.const 6)",
            "operand 3 of the intrinsic `nudge` must be a constant from -4096 to 4092 in steps of 4",
        ),
        ("crc32b", read, "(local.get 0)", "but is `(func (param i32 i32) (result i32))`"),
        ("crc32", read, "(local.get 0)", "did you mean `crc32b`"),
        ("beq", read, "(local.get 0)", "it branches"),
        ("butterfly.1", "(result i32)", "", "has not run it yet"),
        ("butterfly.2", "(result i32)", "", "has 2 result(s)"),
    ];
    for (name, ty, operands, expected) in cases {
        let text = format!(
            r#"(module (import "ccgen:isa" "{name}" (func $it {ty}))
               (func (export "f") (param i32) (result i32) (call $it {operands})))"#
        );
        let message = folder(&[("a.wat", &text)]).ccgen("lower --isa a.vadl a.wat").fails(1);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_table_may_hold_an_intrinsic_and_other_imports_stay_symbols() {
    let text = r#"(module (import "ccgen:isa" "mulhu" (func $high (param i32 i32) (result i32)))
        (table funcref (elem $high))
        (func (export "f") (param i32) (result i32)
          (call_indirect (param i32 i32) (result i32) (local.get 0) (local.get 0) (i32.const 0))))"#;
    let other = r#"(module (import "isa" "add" (func $add)) (func (export "f") (call $add)))"#;
    let folder = Folder::with(&[("a.wat", text), ("b.wat", other)]);
    assert_eq!(folder.ccgen("run --isa rv32im a.wat --invoke f -- 1048576").succeeds(), "256\n");
    assert!(folder.ccgen("lower --isa rv32im b.wat").succeeds().contains("isa_add"));
}

#[test]
fn clif_calls_them_and_nothing_else_names_them() {
    let text = "function %f(i32, i32) -> i32, i32 {
            fn0 = %__ccgen_isa_butterfly(i32, i32) -> i32, i32
        block0(v0: i32, v1: i32):
            v2, v3 = call fn0(v0, v1)
            v4, v5 = call fn0(v2, v2)
            v6 = iadd v3, v1
            return v5, v6
        }
        ; run: %f(1, 10) == [-26, 17]";
    let folder = folder(&[("a.clif", text)]);
    assert!(folder.ccgen("test --isa a.vadl a.clif").succeeds().starts_with("1 passed"));
    let wrong = [
        ("fn0 = %__ccgen_isa_mul(i32) -> i32", "call fn0(v0)", "but is `(i32, i32) -> i32`"),
        ("fn0 = %__ccgen_isa_mul(i32, i32) -> i32", "func_addr.i32 fn0", "only `call` can name it"),
        ("fn0 = %__ccgen_isa_frob(i32) -> i32", "call fn0(v0)", "has no intrinsic `frob`"),
    ];
    for (declared, body, expected) in wrong {
        let text = format!(
            "function %f(i32) -> i32 {{\n{declared}\nblock0(v0: i32):\nv1 = {body}\nreturn v1\n}}"
        );
        folder.write("b.clif", text);
        let message = folder.ccgen("lower --isa rv32im b.clif").fails(1);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn state_that_compiled_code_takes_too_is_kept_or_the_function_is_refused() {
    let function = |between: &str| {
        format!(
            "function %f(i32, i32) -> i32 {{
                fn0 = %__ccgen_isa_multu(i32, i32)
                fn1 = %__ccgen_isa_mfhi() -> i32
                fn2 = %f(i32, i32) -> i32
                fn3 = %__ccgen_isa_addu(i32, i32) -> i32
            block0(v0: i32, v1: i32):
                call fn0(v0, v1)
                v2 = {between}
                v3 = call fn3(v2, v0)
                v4 = call fn1()
                v5 = iadd v3, v4
                return v5
            }}
            ; run: %f(0x10000, 0x30000) == 0x50003"
        )
    };
    let folder = Folder::with(&[("a.clif", &function("iadd v0, v1"))]);
    assert!(folder.ccgen("test --isa mips32 a.clif").succeeds().starts_with("1 passed"));
    for (between, why) in [("imul v0, v1", "own `MUL` changes"), ("call fn2(v1, v0)", "a call may")]
    {
        folder.write("b.clif", function(between));
        let message = folder.ccgen("lower --isa mips32 b.clif").fails(1);
        assert!(message.contains("`MFHI` reads HI") && message.contains(why), "{message}");
    }
}

#[test]
fn check_and_explain_say_that_an_intrinsic_reaches_it() {
    let folder = folder(&[]);
    let findings = folder.ccgen("check --isa a.vadl --json").succeeds();
    let findings: Value = serde_json::from_str(&findings).unwrap();
    let mut unused = findings["unused"].as_array().unwrap().iter();
    assert_eq!(
        unused.find(|it| it["instruction"] == "ACC_MAC").unwrap()["intrinsic"],
        "isa_acc_mac"
    );
    assert!(folder.ccgen("check --isa a.vadl").succeeds().contains("an intrinsic reaches it"));
    assert!(
        folder.ccgen("explain --isa a.vadl CRC32B").succeeds().contains("`isa_crc32b` reaches it")
    );
    assert!(folder.ccgen("explain --isa a.vadl BEQ").succeeds().contains("It has no intrinsic"));
}

/// A function that passes its parameters to an intrinsic, and these constants, and returns the results.
fn caller(name: &str, intrinsic: &Intrinsic, constants: &[i64]) -> String {
    let of_value = |value: &ccgen_analysis::Value| match value.bits() {
        bits if value.ty.is_vector() => format!("i32x{}", bits / 32),
        bits => format!("{}{bits}", if value.is_float { 'f' } else { 'i' }),
    };
    let (mut own, mut types, mut body, mut constants) =
        (Vec::new(), Vec::new(), String::new(), constants.iter());
    for (at, parameter) in intrinsic.parameters.iter().enumerate() {
        types.push(match parameter {
            Parameter::Value(value) => {
                own.push((at, of_value(value)));
                of_value(value)
            }
            Parameter::Constant { bits, .. } => {
                let ty = if *bits > 32 { "i64" } else { "i32" };
                body += &format!("v{at} = iconst.{ty} {}\n", constants.next().unwrap());
                ty.into()
            }
        });
    }
    let list = |items: &mut dyn Iterator<Item = String>| Vec::from_iter(items).join(", ");
    let returns = list(&mut intrinsic.results.iter().map(of_value));
    let results = list(&mut (0..intrinsic.results.len()).map(|at| format!("v{}", 100 + at)));
    let [arrow, equals] = if results.is_empty() { [""; 2] } else { ["->", "="] };
    format!(
        "function %f({}) {arrow} {returns} system_v {{\nfn0 = %{INTRINSIC_PREFIX}{name}({}) {arrow} {returns}\n\
         block0({}):\n{body}{results} {equals} call fn0({})\nreturn {results}\n}}",
        list(&mut own.iter().map(|it| it.1.clone())),
        types.join(", "),
        list(&mut own.iter().map(|(at, ty)| format!("v{at}: {ty}"))),
        list(&mut (0..types.len()).map(|at| format!("v{at}"))),
    )
}

/// Each intrinsic compiles to code that the checker passes, and that the decoder reads as its instruction.
#[test]
fn every_instruction_but_a_branch_has_one() {
    let a32 = repository().join("tests/machines/a32.vadl");
    for isa in TARGETS.into_iter().chain(["mips32", "armv6m", "rv32imafdc", a32.to_str().unwrap()])
    {
        let backend = Target::load(isa, None).unwrap().backend;
        let (machine, names) = (backend.tables(), intrinsic_names(backend.description()));
        let decoder = ccgen_model::Decoder::new(&machine.isa);
        let compile = |(at, name): (usize, &String)| {
            let id = InstructionId::new(at);
            let intrinsic = Intrinsic::of(machine, id).map_err(|why| (id, why))?;
            let count = intrinsic
                .parameters
                .iter()
                .filter(|it| matches!(it, Parameter::Constant { .. }))
                .count();
            let mut rng = fastrand::Rng::with_seed(1);
            let constant = |rng: &mut fastrand::Rng| {
                (rng.i64(-1..4) << rng.u32(..4)) << rng.choice([0, 0, 1, 12, 16]).unwrap()
            };
            let mut tries =
                (0..20_000).map(|_| Vec::from_iter((0..count).map(|_| constant(&mut rng))));
            let constants = tries.find(|it| intrinsic.with_constants(&machine.isa, it).is_ok());
            let text =
                caller(name, &intrinsic, &constants.unwrap_or_else(|| panic!("{isa} {name}")));
            let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
            let options = Options { listing: true, check_allocation: true, ..Options::default() };
            let code = backend
                .compile(&function, &options)
                .unwrap_or_else(|it| panic!("{isa}: {it}\n{text}"));
            let is_there = code.listing.iter().any(|line| {
                let &Line::Instruction { offset, .. } = line else { return false };
                decoder
                    .decode(&machine.isa, &code.bytes[offset as usize..])
                    .is_some_and(|it| it.instruction == id)
            });
            assert!(is_there, "{isa}\n{text}");
            Ok(())
        };
        let missing: Vec<_> =
            names.par_iter().enumerate().filter_map(|it| compile(it).err()).collect();
        for (id, why) in missing {
            let is_expected = [
                "it branches",
                "it jumps after",
                "it takes a list",
                "it names a register by",
                "no ordinary registers",
            ]
            .iter()
            .any(|it| why.starts_with(it));
            assert!(is_expected, "{isa} {}: {why}", machine.isa[id].name);
        }
    }
}

/// The same C gives the same results as plain C does, in the simulator and under QEMU.
#[test]
fn real_instructions_do_what_their_manuals_say() {
    let cases = [
        ("rv64im", "isa_mulhu(x << 40, x << 40) == x * x << 16 && isa_sraiw(-x, 1) == -(x / 2)"),
        ("tricore", "isa_madd_u_rr(x << 32 | 1, x, -1) == (x << 33) + 1 - x && isa_clz(x) == 28"),
        (
            "mips32",
            "(isa_mthi(1), isa_mtlo(2), isa_maddu(x, 3), isa_mflo() == 32) && isa_ext(x, 1, 2) == 1",
        ),
        (
            "aarch64",
            "isa_rbit_x(x) == 0x5ull << 60 && isa_fmul_d(x, 0.5) == 5.0 && isa_fsqrt_s(x - 1) == 3.0f",
        ),
    ];
    for (isa, claim) in cases {
        let text = format!(
            "#include \"isa.h\"\nvolatile uint64_t ten = 10;\n\
             int main(void) {{ uint64_t x = ten; return {claim} ? 42 : 1; }}\n"
        );
        let folder = Folder::with(&[("a.c", &text)]);
        let Some(()) = build(&folder, isa, "-O2 -msimd128") else { return };
        folder.ccgen(&format!("run --isa {isa} a.wasm")).fails(42);
        folder.ccgen(&format!("lower --isa {isa} a.wasm --emit exe -o program")).succeeds();
        if let Some(mut emulator) = ccgen_tests::toolchains::emulator(isa, &folder) {
            emulator.fails(42);
        }
    }
}

#[test]
fn an_exposed_pipeline_waits_for_their_results() {
    let extension = "import rv32im::{RV32IM}
        instruction set architecture Late extending RV32IM = {
          register ACC : Word
          [latency : 4] instruction MAC : Rtype = ACC := ACC + X(rs1) * X(rs2)
          encoding MAC = { opcode = 0x0b, funct7 = 0, funct3 = 0, rd = 0 }
          assembly MAC = (\"mac \", register(rs1), \", \", register(rs2))
          [latency : 3] instruction TAKE : Rtype = { X(rd) := ACC  ACC := 0 }
          encoding TAKE = { opcode = 0x0b, funct7 = 0, funct3 = 1, rs1 = 0, rs2 = 0 }
          assembly TAKE = (\"take \", register(rd))
        }";
    let text = "function %f(i32) -> i32 {
            fn0 = %__ccgen_isa_mac(i32, i32)
            fn1 = %__ccgen_isa_take() -> i32
        block0(v0: i32):
            v9 = call fn1()
            jump block1(v0)
        block1(v1: i32):
            call fn0(v1, v1)
            call fn0(v1, v0)
            v8 = iconst.i32 -1
            v2 = iadd v1, v8
            brif v2, block1(v2), block2
        block2:
            v3 = call fn1()
            v4 = call fn1()
            v5 = isub v3, v4
            return v5
        }
        ; run: %f(3) == 32";
    let folder = Folder::with(&[("late.vadl", extension), ("a.clif", text)]);
    for options in ["", "--no-schedule"] {
        let summary = folder.ccgen(&format!("test --isa late.vadl a.clif {options}")).succeeds();
        assert!(summary.starts_with("1 passed"), "{summary}");
    }
}
