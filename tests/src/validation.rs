//! `ccgen validate`, with the outside tools of each built-in target.

use crate::{Run, ccgen, tool};
use serde_json::Value;

/// For each target that `llvm-mc` knows, what it must be told.
pub const LLVM_FLAGS: &[(&str, &str)] = &[
    ("rv32im", "-triple=riscv32 -mattr=+m"),
    ("rv64im", "-triple=riscv64 -mattr=+m"),
    ("aarch64", "-triple=aarch64 -mattr=+lse"),
    ("mips32", "-triple=mips -mcpu=mips32r2"),
    ("armv6m", "-triple=thumbv6m"),
    ("msp430", "-triple=msp430"),
    ("avr", "-triple=avr -mcpu=atmega1284p"),
];

/// The options that name an emulator and an assembler.
pub struct Oracles(pub Vec<String>);

impl Oracles {
    /// The emulator of the built-in target `like`, and `llvm-mc` if there are flags for it.
    pub fn new(like: &str, llvm_flags: Option<&str>) -> Option<Self> {
        let emulator = ccgen_isa_specs::find(like)?.emulator?;
        let command =
            |program, arguments| Some(format!("'{}' {arguments}", tool(program)?.display()));
        let words = Vec::from_iter(emulator.arguments.iter().map(|word| format!("'{word}'")));
        let mut options = vec!["--emulator".into(), command(emulator.program, words.join(" "))?];
        if let Some(flags) = llvm_flags {
            options.extend(["--assembler".into(), command("llvm-mc-19", flags.into())?]);
        }
        Some(Self(options))
    }

    /// Those of a built-in target.
    pub fn of(target: &str) -> Option<Self> {
        Self::new(target, LLVM_FLAGS.iter().find(|it| it.0 == target).map(|it| it.1))
    }

    /// Validates a description, with further options.
    pub fn validate(&self, isa: &str, options: &[&str]) -> Validation {
        let finished =
            ccgen().args(["validate", "--json", "--isa", isa]).args(&self.0).args(options).finish();
        let report: Value = serde_json::from_str(&finished.stdout).unwrap_or_default();
        let instructions = report["instructions"].as_array().cloned().unwrap_or_default();
        Validation { status: finished.status, errors: finished.stderr, instructions }
    }
}

/// What `validate` said.
pub struct Validation {
    /// Its exit status.
    pub status: Option<i32>,
    /// Its standard error.
    pub errors: String,
    /// Its verdicts on each instruction.
    pub instructions: Vec<Value>,
}

impl Validation {
    /// The instructions with this verdict from one of `tools`.
    pub fn names(&self, tools: &[&str], verdict: &str) -> Vec<&str> {
        let has_it = |it: &&Value| tools.iter().any(|&tool| it[tool]["verdict"] == verdict);
        self.instructions.iter().filter(has_it).filter_map(|it| it["name"].as_str()).collect()
    }

    /// The instructions that differ.
    pub fn differing(&self) -> Vec<&str> {
        self.names(&["assembler", "emulator"], "differs")
    }

    /// Each case that differs, after the name of its instruction.
    pub fn differences(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.instructions.iter().flat_map(|it| {
            let lists = ["assembler", "emulator"].map(|tool| it[tool]["differences"].as_array());
            lists
                .into_iter()
                .flatten()
                .flatten()
                .map(|case| (it["name"].as_str().unwrap_or_default(), case))
        })
    }
}
