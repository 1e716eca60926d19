//! From placed instructions to bytes, and the records that go with them.

use crate::backend::Tables;
use crate::code::{Label, Place};
use crate::expand::{Records, SiteHandler};
use crate::layout::{ENTRY_BYTES, Placed};
use crate::{
    CallSite, CompiledFunction, ExceptionHandler, Line, Options, Relocation, RelocationKind,
    RelocationTarget, Trap,
};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use std::collections::BTreeSet;

pub(crate) fn encode(
    tables: &Tables,
    options: &Options,
    Placed { code, offsets }: &Placed,
    records: &Records,
) -> CompiledFunction {
    let isa = &tables.machine.isa;
    let at = |label: Label| offsets[label.index()];
    let mut out = CompiledFunction {
        alignment: tables.alignment.max(if code.tables.is_empty() { 1 } else { ENTRY_BYTES }),
        frame_size: records.frame_size,
        ..CompiledFunction::default()
    };
    let count: usize = code.blocks.iter().map(|block| block.insts.len()).sum();
    out.bytes.reserve(4 * count + 16);
    out.locations.reserve(count);
    let mut state = None;
    for inst in code.blocks.iter().flat_map(|block| &block.insts) {
        let offset = out.bytes.len() as u32;
        isa[inst.instruction].encode(&inst.fields, isa.big_endian, &mut out.bytes);
        let target = |place| match place {
            Place::Label(label) => RelocationTarget::Local(at(label)),
            Place::Symbol(index) => {
                RelocationTarget::Symbol(records.symbols[index as usize].clone())
            }
        };
        if let Some(reference) = inst.reference.filter(|_| tables.distance_of(inst).is_none()) {
            let kind = RelocationKind::Instruction(reference.fixup);
            out.relocations.push(Relocation { offset, kind, target: target(reference.place) });
        }
        out.traps.extend(inst.trap.map(|code| Trap { offset, code: TrapCode::from_raw(code) }));
        let (location, end) = (SourceLoc::new(inst.location), out.bytes.len() as u32);
        match out.locations.last_mut() {
            _ if location.is_default() => {}
            Some((run, last)) if *last == location && run.end == offset => run.end = end,
            _ => out.locations.push((offset..end, location)),
        }
        if state.replace(inst.frame) != Some(inst.frame) {
            out.frames.push((offset, records.states[usize::from(inst.frame)].clone()));
        }
        if options.listing {
            let reference = inst.reference.map(|to| (to.fixup, target(to.place)));
            let (instruction, fields) = (inst.instruction, inst.fields.clone());
            out.listing.push(Line::Instruction { offset, instruction, fields, reference });
        }
    }
    out.code_size = out.bytes.len() as u32;

    let absolute = options.absolute_tables(&tables.machine);
    for &(table, ref entries) in &code.tables {
        out.bytes.resize(at(table) as usize, 0);
        for &entry in entries {
            if absolute {
                let (offset, target) = (out.bytes.len() as u32, RelocationTarget::Local(at(entry)));
                out.relocations.push(Relocation {
                    offset,
                    kind: RelocationKind::Address32,
                    target,
                });
            }
            let word = if absolute { 0 } else { at(entry).wrapping_sub(at(table)) };
            out.bytes.extend(if isa.big_endian { word.to_be_bytes() } else { word.to_le_bytes() });
        }
        if options.listing {
            let base = (!absolute).then(|| at(table));
            out.listing.extend([Line::Align(ENTRY_BYTES), Line::Label(at(table))]);
            out.listing
                .extend(entries.iter().map(|&entry| Line::Entry { target: at(entry), base }));
        }
    }

    for site in &records.sites {
        let handlers = site.handlers.iter().map(|handler| match *handler {
            SiteHandler::Catch(tag, label) => ExceptionHandler::Catch { tag, offset: at(label) },
            SiteHandler::Context(offset) => ExceptionHandler::Context(offset),
        });
        let (return_offset, frame_offset) = (at(site.returns_to), records.frame_offset);
        out.call_sites.push(CallSite { return_offset, frame_offset, handlers: handlers.collect() });
    }
    out.call_sites.sort_by_key(|site| site.return_offset);
    out.listing = with_labels(std::mem::take(&mut out.listing), out.code_size);
    out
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
