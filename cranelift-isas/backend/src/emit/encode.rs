//! From placed instructions to bytes, and the records that go with them.

use super::{ENTRY_BYTES, Offsets};
use crate::mir::{Call, Flow, Function, Handler, Inst, Place, Subtarget};
use crate::{
    CallSite, CompiledFunction, ExceptionHandler, Line, Options, Relocation, RelocationKind,
    RelocationTarget, Trap,
};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use std::collections::BTreeSet;

struct Encoder<'a> {
    subtarget: &'a Subtarget,
    options: &'a Options,
    function: &'a Function,
    offsets: &'a Offsets,
    out: CompiledFunction,
    /// The frame state of the last instruction.
    state: Option<u16>,
}

pub(crate) fn encode(
    subtarget: &Subtarget,
    options: &Options,
    function: &Function,
    offsets: &Offsets,
) -> CompiledFunction {
    let count: usize = function.blocks.iter().map(|block| block.insts.len()).sum();
    let out = CompiledFunction {
        bytes: Vec::with_capacity(4 * count + 16),
        locations: Vec::with_capacity(count),
        alignment: subtarget.code_alignment.max(if function.tables.is_empty() {
            1
        } else {
            ENTRY_BYTES
        }),
        frame_size: function.frame.size,
        ..CompiledFunction::default()
    };
    let mut encoder = Encoder { subtarget, options, function, offsets, out, state: None };
    function.blocks.iter().flat_map(|block| &block.insts).for_each(|inst| encoder.inst(inst));
    encoder.out.code_size = encoder.out.bytes.len() as u32;
    encoder.tables();
    let mut out = encoder.out;
    if options.listing {
        out.listing = with_labels(std::mem::take(&mut out.listing), out.code_size);
    }
    out
}

impl Encoder<'_> {
    fn target(&self, place: Place) -> RelocationTarget {
        match place {
            Place::Label(label) => RelocationTarget::Local(self.offsets[label]),
            Place::Symbol(index) => {
                RelocationTarget::Symbol(self.function.symbols[index as usize].clone())
            }
        }
    }

    fn inst(&mut self, inst: &Inst) {
        let (instruction, offset) = (self.subtarget.instruction(inst), self.out.bytes.len() as u32);
        let (length, end) = (usize::from(instruction.bytes), offset + u32::from(instruction.bytes));
        let bytes = match self.subtarget.machine.isa.big_endian {
            true => (inst.word << (128 - 8 * length)).to_be_bytes(),
            false => inst.word.to_le_bytes(),
        };
        self.out.bytes.extend_from_slice(&bytes);
        self.out.bytes.truncate(end as usize);
        if let Some(reference) = inst.reference.filter(|_| !self.holds_distance(inst)) {
            let (kind, target) =
                (RelocationKind::Instruction(reference.fixup), self.target(reference.place));
            self.out.relocations.push(Relocation { offset, kind, target });
        }
        if let Some(code) = inst.trap {
            self.out.traps.push(Trap { offset, code: TrapCode::from_raw(code) });
        }
        if let Flow::Call(call) = inst.flow {
            self.call_site(&self.function.calls[call.index()], end);
        }
        let location = SourceLoc::new(inst.location);
        match self.out.locations.last_mut() {
            _ if location.is_default() => {}
            Some((run, last)) if *last == location && run.end == offset => run.end = end,
            _ => self.out.locations.push((offset..end, location)),
        }
        if self.state.replace(inst.frame) != Some(inst.frame) {
            self.out
                .frames
                .push((offset, self.function.frame.states[usize::from(inst.frame)].clone()));
        }
        if self.options.listing {
            let (fields, reference) = (
                instruction.fields_of(inst.word),
                inst.reference.map(|to| (to.fixup, self.target(to.place))),
            );
            self.out.listing.push(Line::Instruction {
                offset,
                instruction: inst.instruction,
                fields,
                reference,
            });
        }
    }

    /// Whether relaxation has filled in the instruction's reference: that of a form that holds a
    /// distance, or of a short encoding, which always does.
    fn holds_distance(&self, inst: &Inst) -> bool {
        self.subtarget.reach(inst).is_some() || self.subtarget.readings(inst).next().is_some()
    }

    fn call_site(&mut self, call: &Call, end: u32) {
        let handlers = call.handlers.iter().map(|handler| match *handler {
            Handler::Catch(tag, label) => {
                ExceptionHandler::Catch { tag, offset: self.offsets[label] }
            }
            Handler::Context(offset) => ExceptionHandler::Context(offset),
        });
        self.out.call_sites.extend((!call.is_fatal).then(|| CallSite {
            return_offset: call.returns_to.map_or(end, |label| self.offsets[label]),
            frame_offset: self.function.frame.pointer_offset,
            handlers: handlers.collect(),
        }));
    }

    fn tables(&mut self) {
        let (machine, at, out) = (&self.subtarget.machine, self.offsets, &mut self.out);
        let is_absolute = self.options.absolute_tables(machine);
        for table in &self.function.tables {
            let start = at[table.label];
            out.bytes.resize(start as usize, 0);
            for &entry in &table.entries {
                if is_absolute {
                    let (offset, target) =
                        (out.bytes.len() as u32, RelocationTarget::Local(at[entry]));
                    out.relocations.push(Relocation {
                        offset,
                        kind: RelocationKind::Address32,
                        target,
                    });
                }
                let word = if is_absolute { 0 } else { at[entry].wrapping_sub(start) };
                out.bytes.extend(if machine.isa.big_endian {
                    word.to_be_bytes()
                } else {
                    word.to_le_bytes()
                });
            }
            if self.options.listing {
                let base = (!is_absolute).then_some(start);
                out.listing.extend([Line::Align(ENTRY_BYTES), Line::Label(start)]);
                out.listing.extend(
                    table.entries.iter().map(|&entry| Line::Entry { target: at[entry], base }),
                );
            }
        }
    }
}

/// Adds a label at each instruction that a line refers to.
fn with_labels(lines: Vec<Line>, code_size: u32) -> Vec<Line> {
    let targets = lines.iter().filter_map(|line| match *line {
        Line::Instruction { reference: Some((_, RelocationTarget::Local(target))), .. }
        | Line::Entry { target, .. } => Some(target),
        _ => None,
    });
    let mut targets: BTreeSet<u32> = targets.collect();
    let table_at_end = lines.contains(&Line::Label(code_size));
    let mut labelled = Vec::with_capacity(lines.len() + targets.len());
    let mut label = |labelled: &mut Vec<Line>, offset| {
        let is_target = targets.remove(&offset) && !(table_at_end && offset == code_size);
        labelled.extend(is_target.then_some(Line::Label(offset)));
    };
    for line in lines {
        let offset = if let Line::Instruction { offset, .. } = line { offset } else { code_size };
        label(&mut labelled, offset);
        labelled.push(line);
    }
    label(&mut labelled, code_size);
    labelled
}
