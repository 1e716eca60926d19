//! Adds the pairs and the compounds to a description.

use super::bytes::{Bytes, pair_count};
use super::compound::{Draft, OPERAND_BITS};
use ccgen_model::{BinaryOp, Expr, FieldId, Instruction, Isa, Register, RegisterFile, Text};
use ccgen_tables::{Pairing, Variant};

/// The bits of a compound's word from here on hold its number, which no real instruction has there.
const NUMBER_BIT: u32 = 64;

/// An instruction on pairs, with all the ways to write it.
struct Compound {
    instruction: Instruction,
    /// For each operand, the registers that some variant can name.
    classes: Vec<u64>,
    variants: Vec<Variant>,
}

/// Joins the drafts that do the same with other registers in one operand, as loads through two
/// pointers do. If two operands differed, some choices of registers would have no variant.
fn merged(drafts: Vec<Draft>) -> Vec<Compound> {
    let mut all: Vec<Compound> = Vec::new();
    for Draft { instruction, variant } in drafts {
        let joins = |known: &&mut Compound| {
            let origin = known.instruction.origin.clone();
            Instruction { origin, ..instruction.clone() } == known.instruction
                && known.classes.iter().zip(&variant.classes).filter(|(a, b)| a != b).count() <= 1
        };
        match all.iter_mut().find(joins) {
            Some(known) if known.classes == variant.classes => {}
            Some(Compound { classes, variants, .. }) => {
                classes.iter_mut().zip(&variant.classes).for_each(|(class, own)| *class |= own);
                variants.push(variant);
            }
            None => {
                let classes = variant.classes.clone();
                all.push(Compound { instruction, classes, variants: vec![variant] });
            }
        }
    }
    all
}

/// Restricts a compound to the registers that some of its variants can name.
fn restrict(instruction: &mut Instruction, classes: &[u64]) {
    let graph = &mut instruction.graph;
    for (at, &class) in classes.iter().enumerate() {
        let field = graph.push(Expr::Field(FieldId::new(at)), OPERAND_BITS);
        let others = graph.push(Expr::Const((!class).into()), 64);
        let shifted = graph.push(Expr::Binary(BinaryOp::LShr, others, field), 64);
        let excluded = graph.push(Expr::Slice(shifted, 0), 1);
        let either = |other| graph.push(Expr::Binary(BinaryOp::Or, other, excluded), 1);
        instruction.undefined_when = Some(instruction.undefined_when.map_or(excluded, either));
    }
}

/// A name that `isa` does not have yet, made from those of a variant's first parts.
fn free_name(isa: &Isa, variant: &Variant) -> String {
    let names = variant.parts.iter().map(|it| isa[it.instruction].name.as_str());
    let stem = Vec::from_iter(names.take(3).chain(["PAIR"])).join("_");
    let is_free = |name: &String| isa.instructions.iter().all(|it| it.name != *name);
    let numbered = (2..).map(|number| format!("{stem}{number}"));
    [stem.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

/// The files [`Bytes::pairs`] and [`Bytes::unknown`].
fn added_files(bytes: &Bytes) -> [RegisterFile; 2] {
    let Bytes { isa, file, .. } = *bytes;
    let name = |pair: u16| {
        let [high, low] = [true, false]
            .map(|it| isa.register_name(Register { file, index: bytes.half(pair, it) }));
        vec![format!("{high}:{low}")]
    };
    [
        (format!("{}_PAIRS", isa[file].name), (0..pair_count(isa, file)).map(name).collect()),
        ("UNKNOWN".to_owned(), vec![vec!["unknown".to_owned()]]),
    ]
    .map(|(name, names)| RegisterFile { name, width: 16, names, ..RegisterFile::default() })
}

/// The description with pairs and compounds, and the table that leads back from them.
pub fn with_compounds(bytes: &Bytes, drafts: Vec<Draft>) -> (Isa, Pairing) {
    let isa = bytes.isa;
    let mut paired = Isa { abi: isa.abi.clone().map(|abi| bytes.paired_abi(abi)), ..isa.clone() };
    paired.files.extend(added_files(bytes));
    let mut compounds = Vec::new();
    for Compound { mut instruction, classes, variants } in merged(drafts) {
        instruction.name = free_name(&paired, &variants[0]);
        let operands = std::mem::take(&mut instruction.assembly);
        instruction.assembly =
            Text::Sequence(vec![Text::Literal(instruction.name.to_lowercase()), operands]);
        instruction.fixed_mask = u128::MAX << NUMBER_BIT;
        instruction.fixed_bits = (compounds.len() as u128 + 1) << NUMBER_BIT;
        restrict(&mut instruction, &classes);
        paired.instructions.push(instruction);
        compounds.push(variants);
    }
    let pairing = Pairing {
        bytes: bytes.file,
        pairs: bytes.pairs,
        high_first: bytes.high_first,
        zero: bytes.zero.map(|it| bytes.half(it.pair, it.half.is_high)),
        compounds,
        description: isa.clone(),
    };
    (paired, pairing)
}
