//! Random signatures, called both ways between ccgen's code and clang's on the 8- and 16-bit targets.
//!
//! Each receiver compares what arrives with the constants that were sent, and the program prints a
//! letter for each call: `y` if all agreed.

use ccgen_tests::programs::CLANG;
use ccgen_tests::targets::Runner;
use ccgen_tests::{Folder, Run, tool};
use fastrand::Rng;
use std::process::Command;

const CASES: usize = 30;

/// A type as CLIF and C write it. A narrow one has the flag that clang gives it.
#[derive(Clone, Copy)]
struct Kind {
    clif: &'static str,
    flag: &'static str,
    c: &'static str,
    bits: u32,
}

const KINDS: [Kind; 6] = [
    Kind { clif: "i8", flag: "sext", c: "int8_t", bits: 8 },
    Kind { clif: "i8", flag: "uext", c: "uint8_t", bits: 8 },
    Kind { clif: "i16", flag: "", c: "uint16_t", bits: 16 },
    Kind { clif: "i32", flag: "", c: "uint32_t", bits: 32 },
    Kind { clif: "f32", flag: "", c: "float", bits: 32 },
    Kind { clif: "i64", flag: "", c: "uint64_t", bits: 64 },
];

#[derive(Clone, Copy)]
struct Value(Kind, u64);

impl Value {
    fn new(kinds: &[Kind], rng: &mut Rng) -> Self {
        let kind = kinds[rng.usize(..kinds.len())];
        Self(kind, rng.u64(..) >> (64 - kind.bits))
    }

    fn in_c(self) -> String {
        let Self(Kind { c, bits, .. }, value) = self;
        format!("CAST({c}, uint{bits}_t, {value}u)")
    }

    /// A narrow value is compared as an `int`, for which clang trusts the extension of its sender.
    fn arrives_in_c(self, name: &str) -> String {
        match self.0.c {
            "float" => format!("CAST(uint32_t, float, {name}) == {}u", self.1),
            _ => format!("{name} == {}", self.in_c()),
        }
    }

    /// Defines `v{n}` as the value, with other bits above a narrow one. `v{n}0` and `v{n}1` are taken too.
    fn in_clif(self, n: usize) -> String {
        let Self(Kind { clif, bits, .. }, value) = self;
        match clif {
            "i8" => format!("v{n}0 = iconst.i16 {}\nv{n} = ireduce.i8 v{n}0\n", value | 0x5a00),
            _ => format!("v{n}0 = iconst.i{bits} {value:#x}\nv{n} = bitcast.{clif} v{n}0\n"),
        }
    }

    /// Goes on in the block `n` if `v{n}` is the value, and otherwise to block 1.
    fn arrives_in_clif(self, n: usize) -> String {
        let Self(Kind { bits, .. }, value) = self;
        format!(
            "v{n}0 = iconst.i{bits} {value:#x}\nv{n}1 = bitcast.i{bits} v{n}\nv{n}2 = icmp eq v{n}0, v{n}1\n\
             brif v{n}2, block{n}, block1\nblock{n}:\n"
        )
    }
}

struct Case {
    parameters: Vec<Value>,
    result: Value,
    /// Whether the result is the first field of a structure that is too large for registers.
    is_in_memory: bool,
}

fn list<T>(
    items: impl IntoIterator<Item = T>,
    show: impl Fn(usize, T) -> String,
    gap: &str,
) -> String {
    Vec::from_iter(items.into_iter().enumerate().map(|(n, it)| show(100 + n, it))).join(gap)
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        // A few kinds at a time make the long runs that reach each way to run out of registers.
        let kinds = rng.choose_multiple(KINDS, 3);
        let parameters = (0..rng.usize(1..13)).map(|_| Value::new(&kinds, rng)).collect();
        Self { parameters, result: Value::new(&KINDS, rng), is_in_memory: rng.u8(..5) == 0 }
    }

    fn c(&self, id: usize) -> String {
        let (all, Self { result, is_in_memory, .. }) = (|| self.parameters.iter(), self);
        let (ty, field) = match is_in_memory {
            true => (format!("struct {{ {} first; char rest[9]; }}", result.0.c), ".first"),
            false => (result.0.c.into(), ""),
        };
        let parameters = list(all(), |n, it| format!("{} p{n}", it.0.c), ", ");
        format!(
            "typedef {ty} result{id};\nresult{id} ours{id}({parameters});\nvoid calls{id}(void);\n\
             result{id} theirs{id}({parameters}) {{ agreed = {}; result{id} r; r{field} = {}; return r; }}\n\
             __attribute__((noinline)) void case{id}(void) {{ FRAME;\n\
             result{id} r = ours{id}({}); agreed &= {}; report(); calls{id}(); report(); }}\n",
            list(all(), |n, it| it.arrives_in_c(&format!("p{n}")), " && "),
            result.in_c(),
            list(all(), |_, it| it.in_c(), ", "),
            result.arrives_in_c(&format!("r{field}")),
        )
    }

    fn clif(&self, id: usize) -> String {
        let (all, Self { result, is_in_memory, .. }) = (|| self.parameters.iter(), self);
        let (types, ty) =
            (list(all(), |_, it| format!("{} {}", it.0.clif, it.0.flag), ", "), result.0.clif);
        let arguments = list(all(), |n, _| format!("v{n}"), ", ");
        let (signature, address, leave, call) = match is_in_memory {
            true => (
                format!("(i32 sret, {types})"),
                "v0: i32, ",
                "store notrap v99, v0\nreturn",
                format!(
                    "v0 = stack_addr.i32 ss0\ncall fn0(v0, {arguments})\nv99 = load.{ty} notrap v0"
                ),
            ),
            false => (
                format!("({types}) -> {ty} {}", result.0.flag),
                "",
                "return v99",
                format!("v99 = call fn0({arguments})"),
            ),
        };
        let set = |n: u8| {
            format!(
                "v{n}5 = symbol_value.i32 gv0\nv{n}6 = iconst.i8 {}\nstore notrap v{n}6, v{n}5",
                n % 2
            )
        };
        format!(
            "function %ours{id}{signature} system_v {{\ngv0 = symbol %agreed\nblock0({address}{}):\n{}{}\njump block1\n\
             block1:\n{}{leave}\n}}\n\
             function %calls{id}() system_v {{\nss0 = explicit_slot 24\ngv0 = symbol %agreed\nfn0 = %theirs{id}{signature} system_v\n\
             block0:\n{}{call}\n{}return\nblock1:\n{}\nreturn\n}}\n",
            list(all(), |n, it| format!("v{n}: {}", it.0.clif), ", "),
            list(all(), |n, it| it.arrives_in_clif(n), ""),
            set(1),
            result.in_clif(99),
            list(all(), |n, it| it.in_clif(n), ""),
            result.arrives_in_clif(99),
            set(2),
        )
    }
}

const PRELUDE: &str = r#"
#include <stdint.h>
#define CAST(to, from, value) ((union { from given; to taken; }){value}.taken)
/* Without a frame, clang 19 for AVR may overwrite the pointer through which it stores arguments. */
#define FRAME volatile char local = 0
int __ccgen_write(int, const void *, int);
void __ccgen_exit(int);
volatile char agreed;
__attribute__((noinline)) static void report(void) { __ccgen_write(1, agreed ? "y" : "n", 1); agreed = 0; }
"#;

fn agrees_with_clang(target: &str, flags: &str) {
    let (Some(clang), Some(runner)) = (tool(CLANG), Runner::emulator(target, target)) else {
        return;
    };
    for (seed, level) in (0..).zip(["speed", "size", "none"]) {
        let mut rng = Rng::with_seed(seed);
        let cases = Vec::from_iter((0..CASES).map(|_| Case::new(&mut rng)));
        let numbered = || cases.iter().enumerate();
        let main = String::from_iter(numbered().map(|(id, _)| format!("case{id}(); ")));
        let c = String::from_iter(numbered().map(|(id, case)| case.c(id)));
        let folder = Folder::with(&[
            (
                "theirs.c",
                &format!("{PRELUDE}{c}void __ccgen_main(void) {{ {main}__ccgen_exit(0); }}\n"),
            ),
            ("ours.clif", &String::from_iter(numbered().map(|(id, case)| case.clif(id)))),
        ]);
        let flags = format!("{flags} -Os -ffreestanding -nostdlibinc -c theirs.c");
        Command::new(&clang).current_dir(folder.path(".")).args(flags.split(' ')).succeeds();
        folder
            .ccgen(&format!("lower --isa {target} --opt {level} --emit obj ours.clif -o ours.o"))
            .succeeds();
        folder.ccgen(&format!("link --isa {target} theirs.o ours.o -o program")).succeeds();
        let letters = runner.output(&folder.path("program"));
        assert_eq!(letters.len(), 2 * CASES);
        for ((id, case), letters) in numbered().zip(letters.chunks(2)) {
            assert_eq!(letters, b"yy", "C's call and then ours, at --opt {level}:\n{}", case.c(id));
        }
    }
}

#[test]
fn msp430() {
    agrees_with_clang("msp430", "--target=msp430");
}

#[test]
fn avr() {
    agrees_with_clang("avr", "--target=avr -mmcu=atmega1284p");
}
