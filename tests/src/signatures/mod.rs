//! Random signatures, called both ways between ccgen's code and a C compiler's.
//!
//! Every argument and result comes from a table of random bits, `given`. Its receiver widens it
//! both with and without its sign into `seen`, which the program prints after each call. Wherever
//! the platform lets a sender leave upper bits unspecified, they are the table's random ones, so a
//! receiver that trusts too much shows it. The expected output is computed here, from the table.

mod c;
mod clif;
mod random;

use crate::targets::Runner;
use crate::{Folder, Run, tool};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64};
use random::{Case, Value};
use std::path::PathBuf;
use std::process::Command;

/// A target that C compilers support, and what the generator must know of its convention.
pub struct Platform {
    /// The built-in target, or the combination.
    pub isa: &'static str,
    word_bits: u32,
    /// Whether floats have argument registers of their own.
    hard_float: bool,
    /// The most floats of a structure that come back in registers of their own.
    float_results: usize,
    /// The widest float that such a register takes.
    widest_float: Type,
    /// Whether the sender of a narrow integer extends it.
    sender_extends: bool,
    /// Whether an argument on the stack takes only its own bytes, so that no wider type travels alike.
    byte_stack: bool,
    big_endian: bool,
    /// Whether C has a scalar of 128 bits.
    has_widest: bool,
    /// Whether a structure of two words comes back in registers.
    returns_pairs: bool,
    /// GCC and its flags. Without it, LLVM's linker links, or ours for a small machine.
    gcc: Option<(&'static str, &'static str)>,
    clang_flags: &'static str,
}

/// What most platforms have in common.
const PLAIN: Platform = Platform {
    isa: "",
    word_bits: 32,
    hard_float: false,
    float_results: 0,
    widest_float: F64,
    sender_extends: true,
    byte_stack: false,
    big_endian: false,
    has_widest: true,
    returns_pairs: true,
    gcc: None,
    clang_flags: "",
};

impl Platform {
    fn is_small(&self) -> bool {
        self.word_bits == 16
    }

    /// The width of an address in Cranelift IR.
    fn pointer_bits(&self) -> u32 {
        self.word_bits.max(32)
    }

    /// Its start-up code and its emulator.
    fn runtime(&self) -> Option<(String, ccgen_isa_specs::Emulator)> {
        match ccgen_isa_specs::find(self.isa) {
            Some(target) => Some((target.startup()?.to_owned(), target.emulator?)),
            None => ccgen_isa_specs::combine(self.isa)?
                .ok()
                .and_then(|it| Some((it.startup, it.emulator?))),
        }
    }
}

/// The platforms that are tested.
pub const PLATFORMS: [Platform; 11] = [
    Platform {
        isa: "rv32im",
        word_bits: 32,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv32im -mabi=ilp32 -mno-relax")),
        clang_flags: "--target=riscv32 -march=rv32im -mabi=ilp32 -mno-relax -fforce-enable-int128",
        ..PLAIN
    },
    Platform {
        isa: "rv64im",
        word_bits: 64,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv64im -mabi=lp64 -mno-relax")),
        clang_flags: "--target=riscv64 -march=rv64im -mabi=lp64 -mno-relax",
        ..PLAIN
    },
    Platform {
        isa: "aarch64",
        word_bits: 64,
        hard_float: true,
        float_results: 4,
        sender_extends: false,
        gcc: Some(("aarch64-linux-gnu-gcc", "-fno-pie -no-pie")),
        clang_flags: "--target=aarch64-none-elf",
        ..PLAIN
    },
    Platform {
        isa: "rv64gc",
        word_bits: 64,
        hard_float: true,
        float_results: 2,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv64gc -mabi=lp64d -mno-relax")),
        clang_flags: "--target=riscv64 -march=rv64gc -mabi=lp64d -mno-relax",
        ..PLAIN
    },
    Platform {
        isa: "rv32ec",
        word_bits: 32,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv32ec -mabi=ilp32e -mno-relax")),
        clang_flags: "--target=riscv32 -march=rv32ec -mabi=ilp32e -mno-relax -fforce-enable-int128",
        ..PLAIN
    },
    Platform {
        isa: "rv32imafc",
        hard_float: true,
        float_results: 2,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv32imafc -mabi=ilp32f -mno-relax")),
        clang_flags: "--target=riscv32 -march=rv32imafc -mabi=ilp32f -mno-relax -fforce-enable-int128",
        widest_float: F32,
        ..PLAIN
    },
    Platform {
        isa: "rv32imafdc",
        hard_float: true,
        float_results: 2,
        gcc: Some(("riscv64-unknown-elf-gcc", "-march=rv32imafdc -mabi=ilp32d -mno-relax")),
        clang_flags: "--target=riscv32 -march=rv32imafdc -mabi=ilp32d -mno-relax -fforce-enable-int128",
        ..PLAIN
    },
    Platform {
        isa: "armv6m",
        has_widest: false,
        returns_pairs: false,
        clang_flags: "--target=thumbv6m-none-eabi",
        ..PLAIN
    },
    Platform {
        isa: "mips32",
        big_endian: true,
        has_widest: false,
        returns_pairs: false,
        clang_flags: "--target=mips-unknown-elf -march=mips32r2 -msoft-float -mno-abicalls -G0",
        ..PLAIN
    },
    Platform {
        isa: "msp430",
        word_bits: 16,
        has_widest: false,
        returns_pairs: false,
        clang_flags: "--target=msp430",
        ..PLAIN
    },
    Platform {
        isa: "avr",
        word_bits: 16,
        byte_stack: true,
        has_widest: false,
        returns_pairs: false,
        clang_flags: "--target=avr -mmcu=atmega1284p -mdouble=64",
        ..PLAIN
    },
];

/// Who makes a call.
#[derive(Clone, Copy, Debug)]
enum Caller {
    C,
    Ccgen,
}

/// The order in which the program makes each case's calls.
const CALLERS: [Caller; 2] = [Caller::C, Caller::Ccgen];
/// The bytes that a value has in `given` and in `seen`.
const CELL: usize = 16;
/// The signatures that surely fit in one executable of a small machine.
const SMALL_BATCH: usize = 6;

/// The programs that build and run a platform's executables.
pub struct Toolchain {
    platform: &'static Platform,
    /// GCC or, without it, LLVM's linker.
    linker: PathBuf,
    clang: PathBuf,
    emulator: Runner,
}

impl Toolchain {
    /// Finds the programs, or says which is missing.
    pub fn find(platform: &'static Platform) -> Option<Self> {
        let emulator = Runner::under(platform.isa, platform.runtime()?.1)?;
        let linker = tool(platform.gcc.map_or("ld.lld-19", |gcc| gcc.0))?;
        Some(Self { platform, linker, clang: tool(crate::programs::CLANG)?, emulator })
    }

    /// Tries `count` signatures with each C compiler, and describes the calls that go wrong. The
    /// seed also chooses ccgen's optimisation level.
    pub fn trial(&self, seed: u64, count: usize) -> Vec<String> {
        let platform = self.platform;
        let mut rng = fastrand::Rng::with_seed(seed);
        let cases = Vec::from_iter((0..count).map(|_| Case::new(platform, &mut rng)));
        let batch = if platform.is_small() { SMALL_BATCH } else { count };
        cases.chunks(batch).flat_map(|cases| self.executables(seed, cases)).collect()
    }

    fn executables(&self, seed: u64, cases: &[Case]) -> Vec<String> {
        let platform = self.platform;
        let startup = platform.runtime().map(|runtime| runtime.0);
        let stack = "\n.bss\n.balign 16\n.zero 65536\n__stack_top:\n";
        let folder = Folder::with(&[
            ("start.s", &format!("{}{stack}", startup.expect("it is built in"))),
            ("ours.clif", &clif::program(platform, cases)),
            ("theirs.c", &c::program(platform, cases)),
        ]);
        let (isa, level) = (platform.isa, ["speed", "none", "size"][(seed % 3) as usize]);
        let lower = format!("lower --isa {isa} --opt {level} --emit obj ours.clif -o ours.o");
        folder.ccgen(&lower).succeeds();

        let command = |program: &PathBuf, words: &str| {
            let mut command = Command::new(program);
            command.current_dir(folder.path(".")).args(words.split_whitespace());
            command
        };
        let gcc = platform.gcc.map(|(_, flags)| ("GCC", &self.linker, flags));
        let compilers = gcc.into_iter().chain([("clang", &self.clang, platform.clang_flags)]);
        let start = match platform.gcc {
            Some((_, flags)) => format!("{flags} -nostdlib start.s"),
            None if platform.is_small() => String::new(),
            None => {
                folder.ccgen(&format!("asm --isa {isa} start.s -o start.o")).succeeds();
                "-e _start start.o".into()
            }
        };
        let mut failures = Vec::new();
        for (name, compiler, flags) in compilers {
            command(compiler, &format!("{flags} -O2 -ffreestanding -c theirs.c")).succeeds();
            let inputs = "theirs.o ours.o -o program";
            match platform.is_small() {
                true => folder.ccgen(&format!("link --isa {isa} {inputs}")).succeeds(),
                false => command(&self.linker, &format!("{start} -static {inputs}")).succeeds(),
            };
            let output = self.emulator.finish(&folder.path("program"));
            let context = format!("{isa}, seed {seed}, --opt {level}, {name}");
            let wrong = compare(platform, cases, &output.stdout).into_iter();
            let ending = (output.status != Some(0)).then(|| format!("status {:?}", output.status));
            failures.extend(wrong.chain(ending).map(|it| format!("{context}: {it}")));
        }
        failures
    }
}

/// What `seen` must hold for a value: its two widenings to 64 bits, or all of an `i128`.
fn expected(value: &Value) -> u128 {
    let Some(unused) = 64u32.checked_sub(value.ty.bits()) else { return value.bits };
    let raised = (value.bits as u64) << unused;
    u128::from(raised >> unused) << 64 | u128::from((raised as i64 >> unused) as u64)
}

/// Describes the first wrong value of each call.
fn compare(platform: &Platform, cases: &[Case], output: &[u8]) -> Vec<String> {
    let mut cells = output.as_chunks::<CELL>().0.iter().map(|&cell| match platform.big_endian {
        // The low half of a cell comes first in either order.
        true => u128::from_be_bytes(cell).rotate_left(64),
        false => u128::from_le_bytes(cell),
    });
    let mut failures = Vec::new();
    for case in cases {
        for caller in CALLERS {
            let call = || format!("{caller:?} calls {}", clif::signature(platform, case));
            let seen = Vec::from_iter(cells.by_ref().take(case.values().count()));
            if seen.len() < case.values().count() {
                failures.push(format!("{}: the program ended", call()));
                return failures;
            }
            let mut pairs = case.values().map(expected).zip(seen).enumerate();
            if let Some((n, (wanted, got))) = pairs.find(|(_, (wanted, got))| wanted != got) {
                failures.push(format!("{}: value {n} is {got:#x}, not {wanted:#x}", call()));
            }
        }
    }
    failures
}
