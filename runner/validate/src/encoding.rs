//! The text of each instruction, through an outside assembler.
//!
//! All cases go into one source file, with a marker of data between them. The markers show where
//! each one's bytes end, in an object or a raw image, whatever its length.

use crate::step::{Op, State};
use crate::{Difference, Options, Verdict, random};
use anyhow::{Result, bail};
use ccgen_model::{Action, Decoded, Decoder, InstructionId, Isa, signed};
use ccgen_object::{Format, Patch};
use object::{Object, ObjectSection};
use rayon::prelude::*;
use std::ops::Range;

/// Unlike any code, and as long as the strictest alignment of code.
const MARKER: [u8; 8] = [0xc3, 0x5a, 0xa5, 0x3c, 0x96, 0xe1, 0x1e, 0x69];
/// What starts a result that is an error message.
const REFUSED: &str = "refuses it: ";
/// The instructions in one source file.
const BATCH: usize = 64;

/// What an assembler made of a source file.
#[derive(Clone, Debug)]
pub enum Assembled {
    /// An ELF file, or the bare bytes.
    Output(Vec<u8>),
    /// It refused the file.
    Refused {
        /// The lines that it has an error for, counted from 1, each with the message.
        lines: Vec<(usize, String)>,
        /// What it said, for when that names no line.
        message: String,
    },
}

/// Runs an outside assembler on a source text.
pub type Assembler<'a> = &'a (dyn Fn(&str) -> Result<Assembled> + Sync);

/// The text and the bytes of random cases of an instruction, as at address 0.
pub fn samples(isa: &Isa, id: InstructionId, count: usize, seed: u64) -> Vec<(String, Vec<u8>)> {
    let ops = draw(isa, &Decoder::new(isa), id, count, seed);
    ops.iter().map(|op| (op.text(isa, 0), op.bytes(isa))).collect()
}

fn draw(isa: &Isa, decoder: &Decoder, id: InstructionId, count: usize, seed: u64) -> Vec<Op> {
    let rng = &mut random::generator(seed, id);
    (0..count).map_while(|_| random::op(isa, decoder, id, rng)).collect()
}

/// A verdict on the encoding and the syntax of each instruction of `options`, in order.
pub fn encodings(format: &Format, assembler: Assembler, options: &Options) -> Result<Vec<Verdict>> {
    let (isa, ids) = (format.description(), &options.instructions);
    let header = &isa.platform.outside.assembly_header;
    let assembler = &|text: &str| {
        let mut assembled =
            assembler(&(String::from_iter(header.iter().map(|it| format!(" {it}\n"))) + text))?;
        if let Assembled::Refused { lines, .. } = &mut assembled {
            lines.iter_mut().for_each(|line| line.0 = line.0.saturating_sub(header.len()));
        }
        Ok(assembled)
    };
    if let Err(message) = assemble_once(assembler, &[])? {
        bail!("the assembler fails on a file without instructions: {}", message.1);
    }
    let mut verdicts = compare(format, assembler, options, ids, &|op| op.text(isa, 0))?;

    // Some assemblers take a branch's target only as a label, and refuse or misread a number. One
    // that reads any branch's number as we do is held to all the numbers that it accepts.
    let target = |id| {
        format
            .fixups(id, None)
            .iter()
            .copied()
            .find(|&it| format.is_distance(Patch::Instruction(it)))
    };
    let branches = || ids.iter().zip(&verdicts).enumerate().filter(|it| target(*it.1.0).is_some());
    let jumps = |id: InstructionId| {
        isa[id].effects.iter().any(|it| matches!(it.action, Action::Jump { .. }))
    };
    let takes_numbers =
        branches().any(|it| jumps(*it.1.0) && matches!(it.1.1, Verdict::Agrees { .. }));
    let (places, again): (Vec<_>, Vec<_>) = branches()
        .filter(|(_, (_, verdict))| match verdict {
            Verdict::Differs { differences, .. } => {
                !takes_numbers
                    || differences.iter().all(|it| it.results[0].found.starts_with(REFUSED))
            }
            _ => false,
        })
        .map(|it| (it.0, *it.1.0))
        .unzip();
    let labelled = |op: &Op| {
        let Some(fixup) = target(op.id) else { return op.text(isa, 0) };
        let distance = State::default().value(isa, op, 0, fixup.operand);
        let label = format!(".Lto{}_{:x}", op.id.0, isa[op.id].word(&op.fields));
        let text = isa.print_symbolic(fixup, &op.fields, &label);
        format!(".set {label}, .{:+}\n{text}", signed(distance, isa.address_width))
    };
    for (at, verdict) in
        places.into_iter().zip(compare(format, assembler, options, &again, &labelled)?)
    {
        if !matches!(verdict, Verdict::Differs { .. }) || !takes_numbers {
            verdicts[at] = verdict;
        }
    }
    Ok(verdicts)
}

/// Compares the bytes of instructions with those that the assembler makes of `text`.
fn compare(
    format: &Format,
    assembler: Assembler,
    options: &Options,
    ids: &[InstructionId],
    text: &(dyn Fn(&Op) -> String + Sync),
) -> Result<Vec<Verdict>> {
    let (isa, decoder) = (format.description(), format.instruction_decoder());
    let batch = |ids: &[InstructionId]| {
        let cases = Vec::from_iter(ids.iter().map(|&id| {
            let count = if isa[id].traits.assigned_encoding { 0 } else { options.cases };
            let mut ops = draw(isa, decoder, id, count, options.seed);
            if ops.is_empty() {
                let rng = &mut random::generator(options.seed, id);
                ops.extend((0..count).map_while(|_| random::hidden_op(isa, id, rng)));
            }
            let mut seen = rustc_hash::FxHashSet::default();
            ops.retain(|op| seen.insert(op.fields.clone()));
            ops
        }));
        let texts = Vec::from_iter(cases.iter().flatten().map(text));
        let mut theirs = texts.iter().zip(assemble(assembler, &texts)?);
        let verdicts = ids.iter().zip(&cases).map(|(&id, ops)| match ops.len() {
            0 if isa[id].traits.assigned_encoding => {
                Verdict::skipped("its encoding is the description's own")
            }
            0 => Verdict::skipped(random::NO_FIELDS),
            count => judge(isa, decoder, ops, theirs.by_ref().take(count)),
        });
        Ok(Vec::from_iter(verdicts))
    };
    Ok(ids.par_chunks(BATCH).map(batch).collect::<Result<Vec<_>>>()?.concat())
}

/// The bytes of a line, or the message with which it was refused.
type Line = Result<Vec<u8>, String>;
/// The places of refused lines in a list, each with its message; and the message as a whole.
type Refusal = (Vec<(usize, String)>, String);

fn assemble_once(assembler: Assembler, texts: &[&str]) -> Result<Result<Vec<Line>, Refusal>> {
    let marker = format!(".byte {}\n", MARKER.map(|byte| byte.to_string()).join(", "));
    // Each case takes three lines: a directive or nothing, the instruction, and the marker.
    let lines = texts.iter().map(|text| {
        let (directive, instruction) = text.split_once('\n').unwrap_or(("", text));
        format!(" {directive}\n {}\n {marker}", instruction.replace('\n', " "))
    });
    let output = match assembler(&format!(" {marker}{}", String::from_iter(lines)))? {
        Assembled::Output(output) => output,
        Assembled::Refused { lines, message } => {
            let ours = lines.into_iter().filter(|it| it.0 > 1 && (it.0 - 2) / 3 < texts.len());
            return Ok(Err((ours.map(|it| ((it.0 - 2) / 3, it.1)).collect(), message)));
        }
    };
    let code = match object::File::parse(&output[..]) {
        Ok(file) => {
            let mut contents = file.sections().filter_map(|section| section.data().ok());
            contents.find(|bytes| bytes.starts_with(&MARKER)).unwrap_or_default()
        }
        Err(_) => &output[..],
    };
    let starts = code.windows(MARKER.len()).enumerate().filter(|it| it.1 == MARKER);
    let starts = Vec::from_iter(starts.map(|it| it.0));
    if starts.len() != texts.len() + 1 {
        return Ok(Err((Vec::new(), "its output lacks the bytes that it was given".into())));
    }
    let between = |pair: &[usize]| Ok(code[pair[0] + MARKER.len()..pair[1]].to_vec());
    Ok(Ok(starts.windows(2).map(between).collect()))
}

/// Assembles all the lines that can be: those that an error names are taken out, and if it names
/// none, each half is tried alone.
fn assemble(assembler: Assembler, texts: &[String]) -> Result<Vec<Line>> {
    let mut results: Vec<Option<Line>> = vec![None; texts.len()];
    let mut pending: Vec<Range<usize>> = std::iter::once(0..texts.len()).collect();
    while let Some(range) = pending.pop() {
        let open = Vec::from_iter(range.clone().filter(|&at| results[at].is_none()));
        let Some(&middle) = open.get(open.len() / 2) else { continue };
        match assemble_once(assembler, &Vec::from_iter(open.iter().map(|&at| &*texts[at])))? {
            Ok(lines) => open.iter().zip(lines).for_each(|(&at, line)| results[at] = Some(line)),
            Err((lines, _)) if !lines.is_empty() => {
                lines.into_iter().rev().for_each(|it| results[open[it.0]] = Some(Err(it.1)));
                pending.push(range);
            }
            Err((_, message)) if open.len() == 1 => results[middle] = Some(Err(message)),
            Err(_) => pending.extend([range.start..middle, middle..range.end]),
        }
    }
    Ok(results.into_iter().flatten().collect())
}

fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

fn judge<'a>(
    isa: &Isa,
    decoder: &Decoder,
    ops: &[Op],
    theirs: impl Iterator<Item = (&'a String, Line)>,
) -> Verdict {
    let (mut differences, mut same, mut substitute) = (Vec::new(), 0, None);
    for (op, (text, line)) in ops.iter().zip(theirs) {
        let ours = op.bytes(isa);
        let found = match line {
            // Unless it is told not to, an assembler fills delay slots.
            Ok(bytes)
                if bytes == ours
                    || isa[op.id].timing.branch_delay > 0 && bytes.starts_with(&ours) =>
            {
                same += 1;
                continue;
            }
            Ok(bytes) => {
                let decoded = decoder.decode(isa, &bytes);
                let other =
                    decoded.map(|Decoded { instruction, fields }| Op { id: instruction, fields });
                match other.filter(|other| other.bytes(isa) == bytes) {
                    Some(other) if stands_for(isa, &other, op) => {
                        substitute = Some(other.id);
                        continue;
                    }
                    Some(other) => {
                        format!("{}, described as `{}`", hex(&bytes), other.text(isa, 0))
                    }
                    None => hex(&bytes),
                }
            }
            Err(message) => format!("{REFUSED}{message}"),
        };
        differences.push(Difference::single(
            text.replace('\n', "; "),
            "bytes",
            &hex(&ours),
            &found,
        ));
    }
    match substitute.filter(|_| same == 0 && differences.is_empty()) {
        Some(other) => {
            Verdict::skipped(format!("it takes `{}`, which does the same", isa[other].name))
        }
        None => Verdict::of(same + differences.len(), differences),
    }
}

/// Whether an assembler may choose `other` for the text of `op`, as it chooses a shorter form.
fn stands_for(isa: &Isa, other: &Op, op: &Op) -> bool {
    const PC: u64 = 0x1000;
    let effects = |op: &Op, state: &State| {
        let (outcome, mut after) = (state.step(isa, op, PC), state.clone());
        after.apply(isa, &outcome);
        let stores = outcome.active().filter(|it| it.is_store);
        let stores = Vec::from_iter(stores.map(|it| (it.address, it.bytes, it.value)));
        // A link points past the instruction, and so depends on its length.
        let length = if outcome.target().is_some() { isa[op.id].bytes.into() } else { 0 };
        let changed =
            after.registers.into_iter().filter(|it| it.1.value != state.get(isa, it.0).value);
        let mut changed = Vec::from_iter(changed.map(|it| (it.0, it.1.value.wrapping_sub(length))));
        changed.sort_unstable();
        (changed, stores, outcome.target(), outcome.raises)
    };
    let behave_alike = |noise| {
        // Noise alone would never make two registers equal, or one zero.
        let mut state = State::of_noise(noise);
        let rng = &mut fastrand::Rng::with_seed(noise);
        let reads = [op, other].map(|it| state.step(isa, it, PC).reads).concat();
        for (register, _) in reads.into_iter().filter(|_| noise % 2 == 1) {
            state.set(isa, register, random::edges(isa[register.file].width)[rng.usize(..5)]);
        }
        effects(op, &state) == effects(other, &state)
    };
    let tells_nothing = isa[op.id].effects.is_empty() || State::default().step(isa, op, PC).raises;
    let reads_alike = other.text(isa, 0) == op.text(isa, 0);
    let is_other_form =
        other.id != op.id && (!tells_nothing || isa[other.id].bytes != isa[op.id].bytes);
    (reads_alike || is_other_form) && (0..64).all(behave_alike)
}
