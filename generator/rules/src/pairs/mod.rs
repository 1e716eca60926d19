//! Before all else on an 8-bit machine: makes a 16-bit machine of it.
//!
//! Neighbouring registers become pairs, and short runs of instructions become *compounds* on those,
//! each with the behaviour that running its parts gives. Every later phase takes the result for an
//! ordinary description, in which the instructions on single bytes have no use.

mod compound;
mod fixups;
mod goals;
mod primitives;
mod probe;
mod recipes;
mod run;
mod search;
mod sequences;

pub use fixups::share_fixups;

use crate::Gap;
use crate::forms::{byte_file, split};
use ccgen_model::{Abi, BinaryOp, Expr, FileId, Instruction, Isa, Register, RegisterFile, Text};
use ccgen_tables::{Pairing, Variant};
use compound::Draft;
use primitives::Primitive;
use rayon::prelude::*;
use recipes::Goal;
use run::{Operand, Run};

/// A class of pairs is a mask in one word.
const MOST_PAIRS: usize = 63;
/// The bits of a compound's word from here on hold its number, which no real instruction has there.
const NUMBER_BIT: u32 = 64;

/// The byte registers of a machine, and how they pair up.
#[derive(Clone, Copy)]
struct Bytes<'a> {
    isa: &'a Isa,
    file: FileId,
    pairs: FileId,
    /// See [`Pairing::pairs`].
    unknown: FileId,
    high_first: bool,
    /// The pairs that an operand may be, as a mask.
    usable: u64,
    /// The pair of the zero register, and whether that is its high byte.
    zero: Option<(u16, bool)>,
    /// The stack pointer, if it is a 16-bit register of its own.
    stack_pointer: Option<Register>,
}

impl<'a> Bytes<'a> {
    fn new(isa: &'a Isa, file: FileId, high_first: bool) -> Self {
        let abi = isa.abi.as_ref();
        let zero = abi.and_then(|abi| abi.zero).filter(|it| it.file == file);
        let zero = zero.map(|it| (it.index / 2, (it.index % 2 == 1) != high_first));
        let all = (1 << (isa[file].names.len() / 2).min(MOST_PAIRS)) - 1;
        Self {
            isa,
            file,
            pairs: FileId::new(isa.files.len()),
            unknown: FileId::new(isa.files.len() + 1),
            high_first,
            usable: all & !zero.map_or(0, |it| 1u64.unbounded_shl(it.0.into())),
            zero: zero.filter(|it| usize::from(it.0) < MOST_PAIRS),
            stack_pointer: abi
                .and_then(|abi| abi.stack_pointer)
                .filter(|it| isa[it.file].width == 16),
        }
    }

    /// The index of a half of a pair.
    fn half(&self, pair: u16, is_high: bool) -> u16 {
        2 * pair + u16::from(is_high != self.high_first)
    }

    /// The pair that a register is in, if it is a byte.
    fn paired(&self, register: Register) -> Register {
        match register.file == self.file {
            true => Register { file: self.pairs, index: register.index / 2 },
            false => register,
        }
    }

    fn paired_abi(&self, mut abi: Abi) -> Abi {
        // A pair survives a call only if both halves do, but an ABI may name it by its low one.
        let is_lost = |pair: Register| abi.caller_saved.iter().any(|&it| self.paired(it) == pair);
        let kept = abi.callee_saved.iter().copied().filter(|&it| !is_lost(self.paired(it)));
        abi.callee_saved = kept.collect();
        abi.reserved.extend(abi.zero.take());
        let Abi { reserved, arguments, results, callee_saved, caller_saved, spare, .. } = &mut abi;
        for list in
            [reserved, arguments, results, callee_saved, caller_saved].into_iter().chain(spare)
        {
            let mut seen = Vec::new();
            list.iter_mut().for_each(|it| *it = self.paired(*it));
            list.retain(|it| (!seen.contains(it)).then(|| seen.push(*it)).is_some());
        }
        let Abi { stack_pointer, frame_pointer, return_address, struct_return, .. } = &mut abi;
        for register in
            [stack_pointer, frame_pointer, return_address, struct_return].into_iter().flatten()
        {
            *register = self.paired(*register);
        }
        // Its sequences are on bytes.
        (abi.absolute_address, abi.local_address, abi.global_address) = (None, None, None);
        abi
    }
}

/// The runs for each goal that no other is as good as, each with the operands that are its results.
fn runs<'a>(bytes: &Bytes, primitives: &'a [Primitive<'a>]) -> Vec<(Run<'a>, Vec<Operand>)> {
    let alone = primitives.iter().flat_map(|it| search::alone(bytes, it));
    let mut all = Vec::from_iter(alone.map(|run| (run, Operand::ALL.to_vec())));
    let recipes = recipes::all();
    let found: Vec<_> =
        recipes.par_iter().map(|it| search::follow(bytes, primitives, it)).collect();
    let mut found = Vec::from_iter(
        recipes
            .iter()
            .zip(found)
            .flat_map(|(recipe, runs)| runs.into_iter().map(move |it| (recipe, it))),
    );
    found.sort_by_key(|it| it.1.length);
    let mut kept: Vec<(&recipes::Recipe, Run)> = Vec::new();
    for (recipe, run) in found {
        let is_beaten =
            kept.iter().any(|it| it.0.goal == recipe.goal && search::is_as_good(&it.1, &run));
        kept.extend((!is_beaten).then_some((recipe, run)));
    }
    all.extend(kept.into_iter().map(|(recipe, run)| {
        let results = match recipe.goal {
            Goal::Load { .. } | Goal::Store { .. } | Goal::ToWide => {
                vec![Operand::Result, Operand::Left, Operand::Wide]
            }
            Goal::Compare { .. } | Goal::CompareByte(_) | Goal::Test(_) | Goal::Sign => Vec::new(),
            _ => vec![recipe.result],
        };
        (run, results)
    }));
    all
}

/// Keeps a stack pointer that is a pair from being written a byte at a time, if one instruction can
/// copy to it. An interrupt between the two bytes would find it anywhere.
fn protect_stack_pointer(bytes: &Bytes, runs: &mut [(Run, Vec<Operand>)]) {
    let pointer = bytes.isa.abi.as_ref().and_then(|abi| abi.stack_pointer);
    let Some(pointer) = pointer.filter(|it| it.file == bytes.file) else { return };
    let bit = 1u64.unbounded_shl((pointer.index / 2).into());
    let copies = |run: &Run, to: Operand| {
        matches!(run.terms[run.values[to as usize]].expr, Expr::Param(from) if from != to as u8)
            && run.classes[to as usize] & bit != 0
    };
    if !runs
        .iter()
        .any(|(run, _)| run.steps.len() == 1 && Operand::ALL.iter().any(|&it| copies(run, it)))
    {
        return;
    }
    for (run, _) in runs {
        for step in &run.steps {
            let ports = step.primitive.ports.iter().zip(&step.halves);
            let written = Vec::from_iter(ports.filter(|it| it.0.is_written).map(|it| *it.1));
            for half in written
                .iter()
                .filter(|it| it.0 != Operand::Wide && !written.contains(&(it.0, !it.1)))
            {
                run.classes[half.0 as usize] &= !bit;
            }
        }
    }
}

/// Joins the drafts that do the same with other registers in one operand, as loads through two
/// pointers do.
fn merged(drafts: Vec<Draft>) -> Vec<(Instruction, Vec<u64>, Vec<Variant>)> {
    let mut all: Vec<(Instruction, Vec<u64>, Vec<Variant>)> = Vec::new();
    for Draft { instruction, variant } in drafts {
        let joins = |(known, classes, _): &&mut (Instruction, Vec<u64>, Vec<Variant>)| {
            Instruction { origin: known.origin.clone(), ..instruction.clone() } == *known
                && classes.iter().zip(&variant.classes).filter(|(a, b)| a != b).count() <= 1
        };
        match all.iter_mut().find(joins) {
            Some((_, classes, _)) if *classes == variant.classes => {}
            Some((_, classes, variants)) => {
                classes.iter_mut().zip(&variant.classes).for_each(|(class, own)| *class |= own);
                variants.push(variant);
            }
            None => all.push((instruction, variant.classes.clone(), vec![variant])),
        }
    }
    all
}

fn is_addressed(runs: &[(Run, Vec<Operand>)]) -> bool {
    runs.iter().any(|(run, _)| {
        !run.loads.is_empty() && (run.names(Operand::Left) || run.wide_file.is_some())
    })
}

fn adds(runs: &[(Run, Vec<Operand>)]) -> bool {
    runs.iter().any(|(run, _)| {
        let cone = run.terms.graph.reachable(run.values);
        cone.into_iter().any(|id| {
            matches!(run.terms[id].expr, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
                && run.terms.width(id) >= 16
                && run.loads.is_empty()
                && run.stores.is_empty()
        })
    })
}

/// Refuses an ABI that gives a role to a byte which is in no pair.
fn check_roles(isa: &Isa, file: FileId, pairs: u16) -> Result<(), Gap> {
    let Some(abi) = &isa.abi else { return Ok(()) };
    let single = [abi.stack_pointer, abi.frame_pointer, abi.return_address, abi.struct_return];
    let listed = abi.arguments.iter().chain(&abi.results).copied();
    let mut roles = single.into_iter().flatten().chain(abi.zero).chain(listed);
    let Some(stray) = roles.find(|it| it.file == file && it.index / 2 >= pairs) else {
        return Ok(());
    };
    let message =
        format!("`{}` is in no pair that compiled code can use", isa.register_name(stray));
    Err(Gap { origin: abi.origin.clone(), ..Gap::new(isa, message) }
        .help(format!("give its role to one of the first {} registers", 2 * pairs)))
}

/// The description with pairs and compounds added, if its general registers are bytes.
pub fn pair(isa: &Isa) -> Result<Option<(Isa, Pairing)>, Gap> {
    let Some(file) = byte_file(isa) else { return Ok(None) };
    let count = (isa[file].names.len() / 2).min(MOST_PAIRS) as u16;
    check_roles(isa, file, count)?;
    let splits = split(isa, Some(file));
    let primitives = primitives::find(isa, file, &splits);
    // The pairs that addresses are in show which register is the low one.
    let with_order = |high_first| {
        let bytes = Bytes::new(isa, file, high_first);
        Some((bytes, runs(&bytes, &primitives))).filter(|it| is_addressed(&it.1))
    };
    let (bytes, mut runs) = with_order(false).or_else(|| with_order(true)).ok_or_else(|| {
        Gap::cannot(isa, "load")
            .note("no load takes its address from two neighbouring registers, of which the first is even")
            .help("a load through such a pair would do; so would one through a file of four 16-bit registers")
    })?;
    if !adds(&runs) {
        return Err(Gap::cannot(isa, "iadd")
            .note("no run of instructions adds or subtracts two pairs of registers")
            .help("an addition that takes in a carry flag would do; so would a comparison that gives 0 or 1"));
    }
    protect_stack_pointer(&bytes, &mut runs);
    let is_possible =
        |run: &Run| Operand::ALL.iter().all(|&it| !run.names(it) || run.classes[it as usize] != 0);
    let drafts = runs
        .iter()
        .filter(|it| is_possible(&it.0))
        .map(|(run, kept)| compound::draft(&bytes, run, kept));
    let drafts = sequences::with_stack_writes(&bytes, drafts.collect());

    let mut paired = Isa { abi: isa.abi.clone().map(|abi| bytes.paired_abi(abi)), ..isa.clone() };
    let name = |pair: u16| {
        let [high, low] = [true, false]
            .map(|it| isa.register_name(Register { file, index: bytes.half(pair, it) }));
        vec![format!("{high}:{low}")]
    };
    for (name, names) in [
        (format!("{}_PAIRS", isa[file].name), (0..count).map(name).collect()),
        ("UNKNOWN".to_owned(), vec![vec!["unknown".to_owned()]]),
    ] {
        paired.files.push(RegisterFile { name, width: 16, names, ..RegisterFile::default() });
    }
    let mut compounds = Vec::new();
    for (mut instruction, classes, variants) in merged(drafts) {
        let names = variants[0].parts.iter().map(|it| isa[it.instruction].name.as_str());
        let stem = Vec::from_iter(names.take(3).chain(["PAIR"])).join("_");
        let is_free = |name: &String| paired.instructions.iter().all(|it| it.name != *name);
        let numbered = (2..).map(|number| format!("{stem}{number}"));
        instruction.name =
            [stem.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        let operands = std::mem::take(&mut instruction.assembly);
        instruction.assembly =
            Text::Sequence(vec![Text::Literal(instruction.name.to_lowercase()), operands]);
        instruction.fixed_mask = u128::MAX << NUMBER_BIT;
        instruction.fixed_bits = (compounds.len() as u128 + 1) << NUMBER_BIT;
        compound::restrict(&mut instruction, &classes);
        paired.instructions.push(instruction);
        compounds.push(variants);
    }
    let pairing = Pairing {
        bytes: file,
        pairs: bytes.pairs,
        high_first: bytes.high_first,
        zero: bytes.zero.map(|(pair, is_high)| bytes.half(pair, is_high)),
        compounds,
        description: isa.clone(),
    };
    Ok(Some((paired, pairing)))
}

/// Why an instruction on bytes is unused, if it is in no compound.
pub const UNPAIRED: &str = "compiled code works on pairs of registers, and no way to do that takes this instruction; it would be used if it did one byte of an operation on a pair, and no other did so in as few bytes";
