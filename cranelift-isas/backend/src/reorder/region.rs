//! The dependence graph of a region. Its nodes are glued groups, and a set of them is one word.

use super::pressure::BANKS;
use super::{Scheduler, Timing, reads_at_once};
use crate::mir::{Access, Constraint, Flow, Inst, Role, Span, Subtarget, VReg};
use ccgen_tables::{Condition, Formula, RegisterName, field_of};
use smallvec::SmallVec;

/// The most nodes in a region.
pub(super) const MOST_NODES: usize = u64::BITS as usize;

/// The members of a set of nodes, the first first.
pub(super) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

pub(super) struct Node {
    /// Its instructions, counted from the region's first.
    pub insts: Span,
    pub timing: Timing,
    /// The nodes that must come before it, and those that must come after it.
    pub neighbours: [u64; 2],
    /// The values that it reads, and those that it defines, as ranges of [`Region::operands`].
    pub values: [Span; 2],
    /// Whether it waits for those that it reads.
    pub waits: bool,
}

/// A virtual register that the region reads or defines.
pub(super) struct Value {
    vreg: VReg,
    pub bank: usize,
    /// The node that defines it, if it is not from above, and the nodes that read it.
    pub writer: u64,
    pub readers: u64,
    /// The cycles from its definition, or from the region's start, until it is ready.
    pub latency: u32,
    pub is_live_out: bool,
}

#[derive(Default)]
pub(super) struct Region {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// Indices of `values`.
    pub operands: Vec<u16>,
    /// The registers of each bank that are free at its start.
    pub free: [i32; BANKS],
    /// For each virtual register, its index in `values`, if that has it there.
    indices: Vec<u16>,
    accesses: Vec<Located>,
}

/// What an address is an offset from.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Virtual(VReg),
    Fixed(ccgen_model::Register),
}

struct Located {
    node: u64,
    base: Option<Base>,
    access: Access,
}

impl Located {
    /// Stores keep their order even where they are apart, for the sake of devices.
    fn conflicts(&self, later: &Self) -> bool {
        let is_apart = self.base.is_some()
            && self.base == later.base
            && !self.access.overlaps(&later.access)
            && self.access.writes != later.access.writes;
        (self.access.writes || later.access.writes) && !is_apart
    }
}

/// The nodes so far that a trap must keep its place among.
#[derive(Default)]
struct Effects {
    /// Those that may trap, by a branch or by an access.
    traps: u64,
    /// Those that branch to a trap. Such a check may be what makes a later instruction safe.
    checks: u64,
    stores: u64,
}

impl Region {
    fn find(&self, vreg: VReg) -> Option<&Value> {
        self.values.get(usize::from(self.indices[vreg.index()])).filter(|it| it.vreg == vreg)
    }

    fn readers(&self, vreg: VReg) -> u64 {
        self.find(vreg).map_or(0, |value| value.readers)
    }
}

impl Scheduler<'_> {
    /// Makes [`Scheduler::region`] that of some instructions, which start in `cycle`.
    pub(super) fn describe(&mut self, insts: &[Inst], cycle: u32) {
        let mut region = std::mem::take(&mut self.region);
        region.nodes.clear();
        region.values.clear();
        region.operands.clear();
        region.accesses.clear();
        region.indices.resize(self.function.banks.len(), 0);
        let (mut effects, mut start) = (Effects::default(), 0);
        for group in insts.chunk_by(|_, next| next.glued) {
            let (bit, end) = (1 << region.nodes.len(), start + group.len());
            let mut before = self.order_effects(group, bit, &mut effects, &mut region.accesses);
            // Only the last group can be a barrier.
            if end == insts.len() && group.iter().any(|inst| self.is_barrier(inst)) {
                before = bit - 1;
            }
            let values = self.link_values(group, (bit, &mut before), cycle, &mut region);
            members(before & !bit).for_each(|earlier| region.nodes[earlier].neighbours[1] |= bit);
            let mut timing = self.interlocks.timing(&group[0]);
            for inst in &group[1..] {
                timing.cycles = timing.cycles.saturating_add(self.interlocks.timing(inst).cycles);
            }
            let (insts, waits) = (Span::new(start, end), reads_at_once(&group[0]));
            region.nodes.push(Node {
                insts,
                timing,
                neighbours: [before & !bit, 0],
                values,
                waits,
            });
            start = end;
        }
        if let Some(pressure) = &self.pressure {
            region.free = pressure.free;
            let values = region.values.iter_mut();
            values.for_each(|it| it.is_live_out = pressure.outlives(it.vreg, insts.len()));
        }
        self.region = region;
    }

    /// Lists the values that a group reads and defines, and adds the nodes that they put before it.
    fn link_values(
        &self,
        group: &[Inst],
        (bit, before): (u64, &mut u64),
        cycle: u32,
        region: &mut Region,
    ) -> [Span; 2] {
        let add = |region: &mut Region, vreg: VReg, writer: u64, latency: u32| {
            let bank = self.function.banks[vreg.index()].index();
            region.indices[vreg.index()] = region.values.len() as u16;
            region.values.push(Value {
                vreg,
                bank,
                writer,
                readers: 0,
                latency,
                is_live_out: false,
            });
        };
        let first = region.operands.len();
        let operands = group.iter().flat_map(|inst| self.function.operands_of(inst));
        for operand in operands.filter(|it| it.role == Role::Use) {
            if region.find(operand.vreg).is_none() {
                add(
                    region,
                    operand.vreg,
                    0,
                    self.ready[operand.vreg.index()].saturating_sub(cycle),
                );
            }
            let index = region.indices[operand.vreg.index()];
            let value = &mut region.values[usize::from(index)];
            // If it overwrote a value that is still to be read, that would need a copy.
            let is_tied = matches!(operand.constraint, Constraint::Tied(_));
            *before |= value.writer | if is_tied { value.readers } else { 0 };
            region.operands.extend((value.readers & bit == 0).then_some(index));
            value.readers |= bit;
        }
        let (middle, mut offset) = (region.operands.len(), 0);
        for inst in group {
            let timing = self.interlocks.timing(inst);
            let defs = self.function.operands_of(inst).iter().filter(|it| !it.reads());
            for (number, def) in defs.enumerate() {
                // So would the next value of a loop's variable, were it made while the old one is needed.
                let parameters = self.pressure.iter().flat_map(|it| it.parameters(def.vreg));
                *before |= parameters.fold(0, |all, parameter| all | region.readers(parameter));
                region.operands.push(region.values.len() as u16);
                add(region, def.vreg, bit, offset + u32::from(timing.latencies[number.min(1)]));
            }
            offset += u32::from(timing.cycles);
        }
        [Span::new(first, middle), Span::new(middle, region.operands.len())]
    }

    /// The nodes that a group must follow for the sake of memory and of traps. A trap sees all the
    /// stores before it and none after, and the first of two traps stays the first.
    fn order_effects(
        &self,
        group: &[Inst],
        bit: u64,
        effects: &mut Effects,
        accesses: &mut Vec<Located>,
    ) -> u64 {
        let mut before = 0;
        for inst in group.iter().filter(|inst| inst.pseudo.is_none()) {
            let (instruction, use_def) =
                (self.subtarget.instruction(inst), self.subtarget.use_def(inst));
            let is_check = inst.flow != Flow::Next;
            if !use_def.accesses.is_empty() || instruction.undefined_when.is_some() {
                before |= effects.checks;
            }
            for located in self.locate(inst, bit) {
                let conflicts = accesses.iter().filter(|earlier| earlier.conflicts(&located));
                before = conflicts.fold(before, |all, earlier| all | earlier.node);
                if located.access.writes {
                    (before, effects.stores) = (before | effects.traps, effects.stores | bit);
                }
                accesses.push(located);
            }
            if is_check || inst.trap.is_some() {
                before |= effects.traps | effects.stores;
                effects.traps |= bit;
                effects.checks |= if is_check { bit } else { 0 };
            }
        }
        before
    }

    /// Whether a condition can hold, with any registers that the allocator may yet choose.
    fn may_hold(&self, inst: &Inst, when: &Condition) -> bool {
        let Subtarget { machine, registers, .. } = self.subtarget;
        when.0.iter().all(|part| {
            let mut operands = self.function.operands_of(inst).iter();
            let Some(operand) = operands.find(|it| it.field == Some(part.field)) else {
                let value = field_of(self.subtarget.instruction(inst), inst.word, part.field);
                // The linker has yet to fill in a reference.
                return inst.reference.is_some() || part.contains(value);
            };
            operand.class.is_none_or(|class| {
                let encodings = &machine.classes[class.index()].encodings;
                let encoding = |it| encodings[usize::from(registers.register(it).index)];
                registers
                    .class(class)
                    .iter()
                    .filter_map(encoding)
                    .any(|it| part.contains(it.into()))
            })
        })
    }

    /// The accesses that an instruction may make.
    fn locate(&self, inst: &Inst, node: u64) -> SmallVec<[Located; 1]> {
        let (instruction, use_def) =
            (self.subtarget.instruction(inst), self.subtarget.use_def(inst));
        let base_of = |RegisterName(file, index): &RegisterName| {
            let Formula::Field(field) = *index else { return None };
            let mut operands = self.function.operands_of(inst).iter();
            Some(match operands.find(|it| it.field == Some(field) && it.reads()) {
                Some(operand) => Base::Virtual(operand.vreg),
                None => {
                    let index = index.evaluate(instruction, inst.word) as u16;
                    Base::Fixed(ccgen_model::Register { file: *file, index })
                }
            })
        };
        let locate = |it: &ccgen_tables::MemoryAccess| {
            let address = it.address.as_ref().filter(|_| inst.reference.is_none());
            let offset = address.map_or(0, |it| it.offset.evaluate(instruction, inst.word));
            let access = Access { base: None, offset, bytes: it.bytes, writes: it.writes };
            Located { node, base: address.and_then(|it| base_of(&it.base)), access }
        };
        use_def.accesses.iter().filter(|it| self.may_hold(inst, &it.when)).map(locate).collect()
    }
}
