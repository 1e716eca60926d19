//! Every described instruction, with random operands, against an outside assembler and emulator.
//!
//! The compiler and the simulator share a description, so only outside tools find its mistakes.

mod behaviour;
mod harness;

pub use behaviour::compare_behaviour;
pub use harness::{Harness, aarch64, is_tricore_float, riscv, tricore};

use crate::Run;
use ccgen_model::{Decoder, FieldValues, InstructionId, Isa, Placed, mask};
use fastrand::Rng;
use std::path::Path;
use std::process::Command;

/// What a comparison found.
#[derive(Debug, Default)]
pub struct Findings {
    /// The number of cases that were compared.
    pub compared: usize,
    /// The instructions that were left out, each with the reason.
    pub skipped: Vec<(String, &'static str)>,
    /// A line for each case on which the two sides differ.
    pub differences: Vec<String>,
}

/// A number of `width` bits that is often small, or near an end of its signed or unsigned range.
pub fn random_bits(rng: &mut Rng, width: u8) -> u64 {
    let near = rng.i64(-4..=4) as u64;
    let value = match rng.u8(..8) {
        0 | 1 => near,
        2 => (1u64 << (width - 1)).wrapping_add(near),
        3 => (1u64 << rng.u8(..width)).wrapping_add(near),
        4 => (rng.i64(..) >> rng.u8(..64)) as u64,
        _ => rng.u64(..),
    };
    value & mask(width) as u64
}

/// Random fields, if they encode this instruction and no other, and its behaviour is defined.
pub fn random_fields(
    isa: &Isa,
    decoder: &Decoder,
    id: InstructionId,
    rng: &mut Rng,
) -> Option<FieldValues> {
    let instruction = &isa[id];
    let fields: FieldValues =
        instruction.fields.iter().map(|field| random_bits(rng, field.width())).collect();
    let mut bytes = Vec::new();
    instruction.encode(&fields, isa.big_endian, &mut bytes);
    let holds = |condition| {
        instruction.graph.evaluate(condition, &mut Placed { fields: &fields, pc: 0 }) != 0
    };
    let undefined =
        !instruction.traits.assembly_only && instruction.undefined_when.is_some_and(holds);
    (decoder.decode(isa, &bytes)?.instruction == id && !undefined).then_some(fields)
}

/// The most random draws spent on one case.
const MOST_DRAWS: usize = 20_000;

/// The text and the bytes of `count` random cases of each instruction.
pub fn encodings(isa: &Isa, seed: u64, count: usize) -> Vec<(String, Vec<u8>)> {
    let (decoder, mut rng) = (Decoder::new(isa), Rng::with_seed(seed));
    let ids = (0..isa.instructions.len()).map(InstructionId::new);
    let case = |id| {
        let fields = (0..MOST_DRAWS).find_map(|_| random_fields(isa, &decoder, id, &mut rng));
        let fields = fields.unwrap_or_else(|| panic!("no fields encode {}", isa[id].name));
        let mut bytes = Vec::new();
        isa[id].encode(&fields, isa.big_endian, &mut bytes);
        (isa.print(id, &fields, 0), bytes)
    };
    ids.flat_map(|id| std::iter::repeat_n(id, count)).map(case).collect()
}

/// Gives the text of each case to `llvm-mc`, and compares the bytes.
pub fn compare_encodings(
    llvm_mc: &Path,
    arguments: &[&str],
    cases: &[(String, Vec<u8>)],
) -> Findings {
    let source = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&source, cases.iter().map(|case| case.0.clone() + "\n").collect::<String>())
        .unwrap();
    let listing =
        Command::new(llvm_mc).args(arguments).arg("-show-encoding").arg(source.path()).succeeds();
    let theirs: Vec<&str> = listing
        .lines()
        .filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'))
        .collect();
    assert_eq!(theirs.len(), cases.len(), "llvm-mc gave other than one instruction a line");
    let differences = cases.iter().zip(theirs).filter_map(|((text, bytes), theirs)| {
        let ours = bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(",");
        (ours != theirs).then(|| format!("{text}: ours {ours}, llvm-mc {theirs}"))
    });
    Findings { compared: cases.len(), skipped: Vec::new(), differences: differences.collect() }
}
