//! From placed instructions to bytes, and the records that go with them.

use super::pools::Pool;
use super::{Offsets, entry_bytes};
use crate::mir::{CallId, Flow, Function, Handler, Inst, Place, Subtarget};
use crate::translate::SlotRecords;
use crate::{
    CallSite, CompiledFunction, ExceptionHandler, Line, Options, Relocation, RelocationKind,
    RelocationTarget, StackMap, Trap,
};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use std::collections::BTreeSet;

struct Encoder<'a> {
    subtarget: &'a Subtarget,
    options: &'a Options,
    function: &'a Function,
    offsets: &'a Offsets,
    slots: &'a SlotRecords,
    out: CompiledFunction,
    /// The frame state of the last instruction.
    state: Option<u16>,
}

pub(crate) fn encode(
    subtarget: &Subtarget,
    options: &Options,
    function: &Function,
    offsets: &Offsets,
    slots: &SlotRecords,
) -> CompiledFunction {
    let count: usize = function.blocks.iter().map(|block| block.insts.len()).sum();
    let has_words = !function.tables.is_empty() || !offsets.literals.pools.is_empty();
    let out = CompiledFunction {
        bytes: Vec::with_capacity(4 * count + 16),
        locations: Vec::with_capacity(count),
        alignment: subtarget.code_alignment.max(if has_words { entry_bytes(subtarget) } else { 1 }),
        frame_size: function.frame.size,
        frame_pointer_offset: function.frame.pointer_offset,
        stack_slots: slots.offsets.clone(),
        ..CompiledFunction::default()
    };
    let mut encoder = Encoder { subtarget, options, function, offsets, slots, out, state: None };
    let mut pools = offsets.literals.pools.iter().peekable();
    for (index, block) in function.blocks.iter().enumerate() {
        for (position, inst) in block.insts.iter().enumerate() {
            encoder.inst(inst);
            if let Some(pool) = pools.next_if(|pool| pool.after == (index, position)) {
                encoder.pool(pool, inst);
            }
        }
    }
    encoder.out.code_size = encoder.out.bytes.len() as u32;
    encoder.tables();
    let mut out = encoder.out;
    if options.listing {
        out.listing = with_labels(std::mem::take(&mut out.listing), out.code_size);
    }
    out
}

impl Encoder<'_> {
    /// What a place stands for. If it `is_held` in a register, the address of code has the mode in it.
    fn target(&self, place: Place, is_held: bool) -> Option<RelocationTarget> {
        Some(match place {
            Place::Label(label) => {
                let is_code = || self.function.tables.iter().all(|table| table.label != label);
                let mode =
                    Some(self.subtarget.mode_bits).filter(|&it| it != 0 && is_held && is_code());
                RelocationTarget::Local(self.offsets[label] | mode.unwrap_or(0))
            }
            Place::Symbol(index) => {
                RelocationTarget::Symbol(self.function.symbols[index as usize].clone())
            }
            Place::Constant(_) => return None,
        })
    }

    /// Appends a word of data, which the linker fills in if it has a target.
    fn word(&mut self, value: u32, target: Option<RelocationTarget>) {
        let (offset, kind) = (self.out.bytes.len() as u32, RelocationKind::Address32);
        self.out.relocations.extend(target.map(|target| Relocation { offset, kind, target }));
        let mut bytes = value.to_le_bytes();
        let bytes = &mut bytes[..entry_bytes(self.subtarget) as usize];
        if self.subtarget.machine.isa.big_endian {
            bytes.reverse();
        }
        self.out.bytes.extend_from_slice(bytes);
    }

    fn pool(&mut self, pool: &Pool, before: &Inst) {
        if let Some(jump) = pool.jump {
            self.inst(&Inst { frame: before.frame, location: before.location, ..jump });
        }
        let start = self.out.bytes.len() as u32;
        self.out.bytes.resize(pool.start as usize, 0);
        for &entry in &pool.entries {
            let value = if let Place::Constant(value) = entry { value } else { 0 };
            self.word(value, self.target(entry, true));
        }
        self.out.literal_pools.push(start..self.out.bytes.len() as u32);
    }

    fn inst(&mut self, inst: &Inst) {
        let holds_distance = inst.reference.is_some() && self.holds_distance(inst);
        match self.subtarget.parts(inst) {
            Some(parts) => parts.for_each(|part| self.machine_inst(&part, holds_distance)),
            None => self.machine_inst(inst, holds_distance),
        }
    }

    /// Appends an instruction that is no compound.
    fn machine_inst(&mut self, inst: &Inst, holds_distance: bool) {
        let (instruction, offset) = (self.subtarget.instruction(inst), self.out.bytes.len() as u32);
        let (length, end) = (usize::from(instruction.bytes), offset + u32::from(instruction.bytes));
        let bytes = match self.subtarget.machine.isa.big_endian {
            true => (inst.word << (128 - 8 * length)).to_be_bytes(),
            false => inst.word.to_le_bytes(),
        };
        self.out.bytes.extend_from_slice(&bytes);
        self.out.bytes.truncate(end as usize);
        // The reference of a load from a pool is its entry's.
        let reference = inst.reference.filter(|_| self.subtarget.literal(inst).is_none());
        let reference = reference
            .and_then(|to| Some((to.fixup, self.target(to.place, inst.flow == Flow::Next)?)));
        if let Some((fixup, target)) = reference.as_ref().filter(|_| !holds_distance) {
            let (kind, target) = (RelocationKind::Instruction(*fixup), target.clone());
            self.out.relocations.push(Relocation { offset, kind, target });
        }
        if let Some(code) = inst.trap {
            self.out.traps.push(Trap { offset, code: TrapCode::from_raw(code) });
        }
        if let Flow::Call(call) = inst.flow {
            self.call_site(call, end);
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
            let fields = instruction.fields_of(inst.word);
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

    fn call_site(&mut self, id: CallId, end: u32) {
        let call = &self.function.calls[id.index()];
        let return_offset = call.returns_to.map_or(end, |label| self.offsets[label]);
        let references = self.slots.stack_maps.get(&id.0).cloned();
        self.out
            .stack_maps
            .extend(references.map(|references| StackMap { return_offset, references }));
        let handlers = call.handlers.iter().map(|handler| match *handler {
            Handler::Catch(tag, label) => {
                ExceptionHandler::Catch { tag, offset: self.offsets[label] }
            }
            Handler::Context(offset) => ExceptionHandler::Context(offset),
        });
        self.out.call_sites.extend((!call.is_fatal).then(|| CallSite {
            return_offset,
            frame_offset: self.function.frame.pointer_offset,
            handlers: handlers.collect(),
        }));
    }

    fn tables(&mut self) {
        let (at, mode) = (self.offsets, self.subtarget.mode_bits);
        let is_absolute = self.options.absolute_tables(&self.subtarget.machine);
        for table in &self.function.tables {
            let start = at[table.label];
            self.out.bytes.resize(start as usize, 0);
            for address in table.entries.iter().map(|&entry| at[entry] | mode) {
                match is_absolute {
                    true => self.word(0, Some(RelocationTarget::Local(address))),
                    false => self.word(address.wrapping_sub(start), None),
                }
            }
            if self.options.listing {
                let base = (!is_absolute).then_some(start);
                self.out
                    .listing
                    .extend([Line::Align(entry_bytes(self.subtarget)), Line::Label(start)]);
                self.out.listing.extend(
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
