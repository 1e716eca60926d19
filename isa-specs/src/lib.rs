//! The processor descriptions that ship with ccgen, and the one table of built-in targets.
//!
//! ```
//! let target = ccgen_isa_specs::find("RV32IM").unwrap();
//! assert_eq!(target.description().name, "rv32im.vadl");
//! ```

macro_rules! files {
    ($family:literal: $($name:literal),+) => {
        &[$(File { name: $name, text: include_str!(concat!("../", $family, "/", $name)) }),+]
    };
}

mod emulator;
mod riscv;

pub use emulator::{Console, Emulator, Output};

/// A file that is embedded in the binary.
#[derive(Clone, Copy, Debug)]
pub struct File {
    /// Its name within its family's folder.
    pub name: &'static str,
    /// Its contents.
    pub text: &'static str,
}

/// A built-in target.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The name that `--isa` takes, in lower case.
    pub name: &'static str,
    /// One line about it.
    pub summary: &'static str,
    /// Its folder within this crate.
    pub family: &'static str,
    /// Its description, then what that imports, its start-up assembly and its own rules.
    pub files: &'static [File],
    /// The outside program that runs its executables, if there is one.
    pub emulator: Option<Emulator>,
}

impl Target {
    /// The file that describes the target.
    pub fn description(&self) -> &'static File {
        &self.files[0]
    }

    /// The contents of one of the target's files.
    pub fn file(&self, name: &str) -> Option<&'static str> {
        self.files.iter().find(|file| file.name == name).map(|file| file.text)
    }

    /// The assembly that defines `_start` and the host calls.
    pub fn startup(&self) -> Option<&'static str> {
        self.file(&format!("{}.s", self.name))
    }

    /// The hand-written ISLE rules.
    pub fn rules(&self) -> Option<&'static str> {
        self.file(&format!("{}.isle", self.name))
    }
}

/// The built-in target of this name, in any letter case.
pub fn find(name: &str) -> Option<&'static Target> {
    targets().find(|target| target.name.eq_ignore_ascii_case(name))
}

/// Every built-in target: the [`TARGETS`], then the [`DERIVED_TARGETS`].
pub fn targets() -> impl Iterator<Item = &'static Target> + Clone {
    TARGETS.iter().chain(DERIVED_TARGETS)
}

/// Every file that a description can import.
pub fn library() -> impl Iterator<Item = &'static File> {
    targets().flat_map(|target| target.files).chain(riscv::EXTENSIONS)
}

/// A machine that is put together from the files of the [`library`], and has no crate of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Combination {
    /// The name that `--isa` takes, in lower case.
    pub name: String,
    /// Its description.
    pub text: String,
    /// The assembly that defines `_start` and the host calls.
    pub startup: String,
    /// The outside program that runs its executables, if there is one.
    pub emulator: Option<Emulator>,
}

/// The combination of this name, in any letter case. For a name that only starts like one, the
/// error says what is wrong with it.
pub fn combine(name: &str) -> Option<Result<Combination, String>> {
    riscv::combine(&name.to_ascii_lowercase()).filter(|_| find(name).is_none())
}

/// Some machines that [`combine`] makes, each with one line about it.
pub const COMMON_COMBINATIONS: &[(&str, &str)] = &[
    ("rv32imac", "32-bit RISC-V for microcontrollers, with atomics and short instructions"),
    ("rv32ec", "32-bit RISC-V with 16 registers and no multiplier"),
    ("rv32gc", "32-bit RISC-V with floats and doubles"),
    ("rv64gc", "64-bit RISC-V as Linux has it"),
];

/// How the names that [`combine`] takes are formed.
pub const COMBINATION_GRAMMAR: &str = riscv::GRAMMAR;

/// Examples of the names that [`combine`] takes.
pub const COMBINATIONS: &str = "rv32imac, rv32ec, rv64gc, rv32imc_zba_zbb_zbs_zicond";

const fn qemu_user(program: &'static str, address_zero: &'static [&'static str]) -> Emulator {
    Emulator {
        program,
        package: "qemu-user",
        arguments: &[],
        address_zero,
        console: Console::Direct,
    }
}

/// Moves a guest's addresses away from the host's unmappable first page.
const GUEST_BASE: &[&str] = &["-B", "0x100000000"];

/// The built-in targets that have no crate. Their back ends are derived when they are asked for.
pub static DERIVED_TARGETS: &[Target] = &[
    Target {
        name: "mips32",
        summary: "big-endian MIPS32 release 2, with floats in software",
        family: "mips",
        files: files!("mips": "mips32.vadl", "mips32.s"),
        emulator: Some(qemu_user("qemu-mips", GUEST_BASE)),
    },
    Target {
        name: "armv6m",
        summary: "ARMv6-M, the Thumb instructions of the Cortex-M0",
        family: "arm",
        files: files!("arm": "armv6m.vadl", "armv6m.s"),
        emulator: Some(qemu_user("qemu-arm", GUEST_BASE)),
    },
    Target {
        name: "msp430",
        summary: "Texas Instruments' 16-bit MSP430",
        family: "msp430",
        files: files!("msp430": "msp430.vadl", "msp430.s"),
        emulator: Some(Emulator {
            program: "mspdebug",
            package: "mspdebug",
            arguments: &["-n", "sim", "simio add console out", "prog {}", "run"],
            address_zero: &[],
            console: Console::Records,
        }),
    },
    Target {
        name: "avr",
        summary: "the 8-bit AVR of an ATmega1284P, with up to 64 KiB of code",
        family: "avr",
        files: files!("avr": "avr.vadl", "avr.s"),
        emulator: Some(Emulator {
            program: "simavr",
            package: "simavr",
            arguments: &["-m", "atmega1284p", "-f", "16000000"],
            address_zero: &[],
            console: Console::Records,
        }),
    },
];

/// The built-in targets that have generated crates.
pub static TARGETS: &[Target] = &[
    Target {
        name: "rv32im",
        summary: "32-bit RISC-V with multiply and divide",
        family: "riscv",
        files: files!("riscv": "rv32im.vadl", "riscv.vadl", "rv32im.s"),
        emulator: Some(qemu_user("qemu-riscv32", &[])),
    },
    Target {
        name: "rv64im",
        summary: "64-bit RISC-V with multiply and divide",
        family: "riscv",
        files: files!("riscv": "rv64im.vadl", "riscv.vadl", "rv64im.s"),
        emulator: Some(qemu_user("qemu-riscv64", GUEST_BASE)),
    },
    Target {
        name: "aarch64",
        summary: "64-bit Arm with floats, vectors and atomics",
        family: "aarch64",
        files: files!("aarch64":
            "aarch64.vadl", "state.vadl", "arithmetic.vadl", "bits.vadl", "control.vadl",
            "float.vadl", "memory.vadl", "lanes.vadl", "vector_integer.vadl", "vector_moves.vadl",
            "vector_float.vadl", "spellings.vadl", "vector_spellings.vadl", "aarch64.s"
        ),
        emulator: Some(qemu_user("qemu-aarch64", GUEST_BASE)),
    },
    Target {
        name: "tricore",
        summary: "Infineon TriCore 1.6",
        family: "tricore",
        files: files!("tricore": "tricore.vadl", "tricore.s"),
        emulator: Some(Emulator {
            program: "qemu-system-tricore",
            package: "qemu-system-misc",
            arguments: &[
                "-M",
                "tricore_testboard",
                "-cpu",
                "tc27x",
                "-display",
                "none",
                "-monitor",
                "none",
                "-d",
                "guest_errors",
                "-kernel",
            ],
            address_zero: &[],
            console: Console::LoggedStores(0xe000_0000),
        }),
    },
    Target {
        name: "reisc",
        summary: "STMicroelectronics' ReISC, with partly assigned encodings",
        family: "reisc",
        files: files!("reisc": "reisc.vadl", "reisc.s"),
        emulator: None,
    },
    Target {
        name: "ftmx",
        summary: "NUDT's FT_MX VLIW DSP, with assigned encodings",
        family: "ftmx",
        files: files!("ftmx": "ftmx.vadl", "ftmx.s"),
        emulator: None,
    },
];
