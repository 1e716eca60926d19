//! Hoists comparisons out of innermost loops, on a machine with several condition registers.
//!
//! Selection glues each comparison to its reader, in the first of those registers. One whose operands
//! the loop does not change is here made once, before the loop, into another that nothing else uses.

use super::flowgraph::Flowgraph;
use crate::mir::{Flow, Function, Inst, Subtarget};
use ccgen_model::Register;
use ccgen_tables::{Condition, Machine, RegisterName, field_of};
use rustc_hash::FxHashSet;

/// The condition registers that a function may change, the first of each file aside. Other code may
/// expect any of them to be kept, unless the ABI says which.
fn spare_conditions(machine: &Machine) -> Vec<Register> {
    let Some(abi) = &machine.isa.abi else { return Vec::new() };
    let all = machine.scratch_files.iter().flat_map(|&file| {
        (1..machine.isa[file].names.len()).map(move |index| Register { file, index: index as u16 })
    });
    let is_free = |register: &Register| {
        let names_kept = abi.callee_saved.iter().any(|it| it.file == register.file);
        (abi.caller_saved.contains(register) || names_kept && !abi.callee_saved.contains(register))
            && !abi.reserved.contains(register)
    };
    all.filter(is_free).collect()
}

/// `inst` with `to` in the place of `from`, if a field that does nothing else chooses that.
fn renamed(subtarget: &Subtarget, inst: &Inst, from: Register, to: Register) -> Option<Inst> {
    let (instruction, use_def, mut word) =
        (subtarget.instruction(inst), subtarget.use_def(inst), inst.word);
    let names = use_def
        .uses
        .iter()
        .map(|it| &it.register)
        .chain(use_def.defs.iter().map(|it| &it.register));
    for RegisterName(file, index) in names {
        if (*file, index.evaluate(instruction, inst.word)) == (from.file, from.index.into()) {
            word = index.solve(instruction, word, to.index.into(), &Condition::default())?;
        }
    }
    let renamable = use_def.renamable.iter().filter(|it| {
        [inst.word, word].iter().all(|&word| it.contains(field_of(instruction, word, it.field)))
    });
    let bits =
        renamable.fold(0, |all, it| all | instruction.fields[it.field.index()].place(u64::MAX));
    // Its form names the first register, so it has none now.
    ((word ^ inst.word) & !bits == 0 && subtarget.is_valid(inst.instruction, word))
        .then_some(Inst { word, form: None, ..*inst })
}

pub(crate) fn hoist_comparisons(subtarget: &Subtarget, function: &mut Function) {
    let spare = spare_conditions(&subtarget.machine);
    if spare.is_empty() || function.blocks.iter().all(|it| it.loop_depth == 0) {
        return;
    }
    let insts = function.blocks.iter().flat_map(|it| &it.insts);
    let taken =
        FxHashSet::from_iter(insts.flat_map(|it| subtarget.uses(it).chain(subtarget.defs(it))));
    let spare = Vec::from_iter(spare.iter().copied().filter(|it| !taken.contains(it)));
    let (graph, blocks) = (Flowgraph::new(function), &function.blocks);
    let innermost = |header: usize| {
        let (latches, entries): (Vec<_>, Vec<_>) =
            graph.predecessors[header].iter().partition(|&&it| it >= header);
        let ([entry], false) = (&entries[..], latches.is_empty()) else { return None };
        let is_leaf = |at: usize| {
            let calls = blocks[at].insts.iter().any(|it| matches!(it.flow, Flow::Call(_)));
            blocks[at].loop_depth <= blocks[header].loop_depth && !calls
        };
        let body = graph.body(header, latches, is_leaf).filter(|_| is_leaf(header))?;
        Some((header, *entry, body))
    };
    let loops = Vec::from_iter((0..blocks.len()).filter_map(innermost));
    let in_loops = FxHashSet::from_iter(loops.iter().flat_map(|it| it.2.iter().copied()));
    let mut entries = FxHashSet::default();
    for (header, entry, body) in loops {
        // Loops that overlap, or that share a way in, would share the registers.
        let is_alone = body
            .iter()
            .all(|&it| it == header || graph.predecessors[it].iter().all(|&from| from < it));
        if is_alone && !in_loops.contains(&entry) && entries.insert(entry) {
            hoist(subtarget, function, (header, entry), &body, &spare);
        }
    }
}

fn hoist(
    subtarget: &Subtarget,
    function: &mut Function,
    (header, entry): (usize, usize),
    body: &FxHashSet<usize>,
    spare: &[Register],
) -> Option<()> {
    // The comparisons go before the entry's closing branches, of which one must be the way in.
    let insts = &function.blocks[entry].insts;
    let closing = insts.iter().rev().take_while(|it| matches!(it.flow, Flow::Branch | Flow::Jump));
    let place = insts.len() - closing.count();
    let (label, mut enters_early) = (function.blocks[header].label, false);
    insts[..place]
        .iter()
        .for_each(|it| function.for_each_target(it, |it| enters_early |= it == label));
    let inside = body.iter().flat_map(|&it| &function.blocks[it].insts).chain(&insts[place..]);
    (!enters_early && inside.clone().all(|it| !subtarget.use_def(it).is_opaque)).then_some(())?;
    let changed = FxHashSet::from_iter(inside.flat_map(|it| subtarget.defs(it)));
    let frame = insts.get(place).map_or(function.blocks[entry].frame, |it| it.frame);

    let mut hoisted: Vec<(Inst, Register)> = Vec::new();
    let mut positions =
        Vec::from_iter(body.iter().copied().filter(|&it| !function.blocks[it].cold));
    positions.sort_unstable();
    for position in positions {
        let insts = &mut function.blocks[position].insts;
        for at in (0..insts.len()).rev() {
            let (inst, footprint) = (insts[at], subtarget.footprint(&insts[at]));
            let [condition] = footprint.defs[..] else { continue };
            let is_invariant = inst.flow == Flow::Next
                && inst.reference.is_none()
                && footprint.accesses.is_empty()
                && !(footprint.is_barrier || footprint.is_pc_relative || inst.is_primitive())
                && footprint.uses.iter().all(|it| !changed.contains(it) && !spare.contains(it));
            let is_free =
                |it: &Register| it.file == condition.file && hoisted.iter().all(|own| own.1 != *it);
            let twin = hoisted
                .iter()
                .find(|it| (it.0.instruction, it.0.word) == (inst.instruction, inst.word));
            let to = twin.map(|it| it.1).or_else(|| spare.iter().copied().find(is_free));
            let Some(to) =
                to.filter(|&to| is_invariant && renamed(subtarget, &inst, condition, to).is_some())
            else {
                continue;
            };
            // A condition lives no further than its block, nor past the next write.
            let later = &insts[at + 1..];
            let end = later.iter().position(|it| subtarget.defs(it).any(|it| it == condition));
            let reads = |it: &Inst| subtarget.uses(it).any(|it| it == condition);
            let rename = |it: &Inst| {
                if reads(it) { renamed(subtarget, it, condition, to) } else { Some(*it) }
            };
            let readers =
                later[..end.unwrap_or(later.len())].iter().map(rename).collect::<Option<Vec<_>>>();
            if let Some(readers) = readers.filter(|_| end.is_none_or(|end| !reads(&later[end]))) {
                hoisted.extend(twin.is_none().then_some((inst, to)));
                insts.splice(at..=at + readers.len(), readers);
            }
        }
    }
    let hoisted = hoisted.into_iter().filter_map(|(inst, to)| {
        Some(Inst { frame, ..renamed(subtarget, &inst, subtarget.defs(&inst).next()?, to)? })
    });
    function.blocks[entry].insts.splice(place..place, hoisted);
    Some(())
}
