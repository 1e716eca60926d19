//! Moves short-lived values to the registers that have been idle longest. The allocator reuses a
//! few registers, and each reuse would be a dependence.

use super::liveness::{Liveness, Set};
use super::{Knowledge, Scheduler};
use crate::code::{Code, Flow, Inst};
use crate::finish::behaviour::{Behaviour, Translation, is_valid};
use crate::finish::terms::Terms;
use ccgen_model::Register;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// The most instructions that a renamed value may live through.
const MOST_SPANNED: usize = 48;

/// The most registers that are tried for one value.
const MOST_TRIES: usize = 3;

struct Renamer<'a> {
    scheduler: &'a Scheduler<'a>,
    liveness: &'a Liveness<'a>,
    reserved: &'a [Register],
    /// When each register was last touched, counting instructions in layout order.
    touched: FxHashMap<Register, usize>,
    clock: usize,
}

/// A block, with what is known of each instruction and what is live after it.
struct Listing<'a> {
    insts: &'a mut [Inst],
    known: Vec<Arc<Knowledge>>,
    live: Vec<Set>,
}

impl Scheduler<'_> {
    pub(super) fn rename(&self, code: &mut Code, liveness: &Liveness) {
        let (reserved, touched) = (&code.boundary.reserved[..], FxHashMap::default());
        let mut renamer = Renamer { scheduler: self, liveness, reserved, touched, clock: 0 };
        for index in 0..code.blocks.len() {
            let live = liveness.after_each(&code.blocks[index], code.blocks.get(index + 1));
            let insts = &mut code.blocks[index].insts[..];
            let known = insts.iter().map(|inst| self.knowledge(inst)).collect();
            renamer.block(Listing { insts, known, live });
        }
    }

    /// `inst` writing `to` in place of `from`, or else reading it, if it does the same otherwise.
    pub(super) fn renamed(
        &self,
        inst: &Inst,
        (from, to): (Register, Register),
        writes: bool,
    ) -> Option<Inst> {
        let isa = self.isa();
        let instruction = &isa[inst.instruction];
        let mut new = Inst { form: None, ..inst.clone() };
        for operand in self.tables.register_fields(inst.instruction) {
            let field = operand.field.index();
            if operand.written == writes && operand.registers[new.fields[field] as usize] == from {
                let value = operand.registers.iter().position(|&it| it == to)? as u64;
                let old = std::mem::replace(&mut new.fields[field], value);
                // A field that this mode does not use may have to keep its value.
                if !is_valid(isa, instruction, &new.fields) {
                    new.fields[field] = old;
                }
            }
        }
        let terms = &mut Terms::default();
        let [mut before, after] = [inst, &new].map(|inst| {
            let mut behaviour = Behaviour::default();
            if !writes {
                behaviour.writes.push((from, terms.register(to, isa[to.file].width)));
            }
            behaviour.run(terms, Translation::of(isa, inst));
            behaviour
        });
        if writes {
            before.writes[0].0 = to;
        }
        (before.equals(&after, &[]) && (writes || !after.reads.contains(&from))).then_some(new)
    }
}

impl Renamer<'_> {
    fn block(&mut self, mut block: Listing) {
        // The instruction at which each renamed value dies. The sets of live registers lack those.
        let mut busy: FxHashMap<Register, usize> = FxHashMap::default();
        for position in 0..block.insts.len() {
            if let Some((from, readers)) = self.value_at(&block, position) {
                let last = readers.last().copied().unwrap_or(position);
                let idle = |it: &Register| busy.get(it).is_none_or(|&end| end < position);
                let candidates = self.candidates(&block, position, &readers, from);
                let mut candidates = candidates.into_iter().filter(idle).take(MOST_TRIES);
                if let Some(to) =
                    candidates.find(|&to| self.apply(&mut block, position, &readers, (from, to)))
                {
                    busy.insert(to, last);
                }
            }
            self.clock += 1;
            let facts = &block.known[position].facts;
            self.touched
                .extend(facts.reads.iter().chain(&facts.writes).map(|&it| (it, self.clock)));
        }
    }

    /// The register that the instruction defines, and all its readers, if they are in this block.
    fn value_at(
        &self,
        block: &Listing,
        position: usize,
    ) -> Option<(Register, SmallVec<[usize; 4]>)> {
        let [register] = block.known[position].facts.writes[..] else { return None };
        let is_fixed = self.reserved.contains(&register)
            || register == self.scheduler.machine.convention.stack_pointer;
        if block.insts[position].flow != Flow::Next || is_fixed {
            return None;
        }
        let mut readers = SmallVec::new();
        for later in (position + 1..block.insts.len()).take(MOST_SPANNED) {
            let facts = &block.known[later].facts;
            let escapes = self.liveness.elsewhere(&block.insts[later]);
            if facts.opaque || self.liveness.contains(escapes, register) {
                return None;
            }
            readers.extend(facts.reads.contains(&register).then_some(later));
            // The sets predate the renaming, which has touched neither this value nor its readers.
            if facts.writes.contains(&register)
                || !self.liveness.contains(block.live[later], register)
            {
                return Some((register, readers));
            }
        }
        None
    }

    /// The registers that could hold the value and are better than `from`, best first.
    fn candidates(
        &self,
        block: &Listing,
        position: usize,
        readers: &[usize],
        from: Register,
    ) -> Vec<Register> {
        let (machine, tables) = (self.scheduler.machine, self.scheduler.tables);
        let Some(bank) = machine.banks.iter().find(|bank| bank.file == from.file) else {
            return Vec::new();
        };
        let end = *readers.last().unwrap_or(&position);
        let mut taken: Vec<Register> = self.reserved.to_vec();
        for known in &block.known[position..=end] {
            taken.extend(known.facts.reads.iter().chain(&known.facts.writes));
        }
        let is_condition = readers.iter().any(|&reader| {
            let predicate = tables.predicate(&block.insts[reader]).flatten();
            predicate.is_some_and(|it| tables.reads(it).contains(&from))
        });
        let all = bank.allocatable.iter().map(|&index| Register { file: bank.file, index });
        let mut free: Vec<Register> = all
            .filter(|&it| !self.liveness.contains(block.live[position], it) && !taken.contains(&it))
            .collect();
        // The few registers that can be conditions are kept for those.
        free.sort_by_key(|it| {
            (tables.is_condition(*it) != is_condition, self.touched.get(it).copied())
        });
        free
    }

    fn apply(
        &self,
        block: &mut Listing,
        position: usize,
        readers: &[usize],
        change: (Register, Register),
    ) -> bool {
        let sites = std::iter::once(position).chain(readers.iter().copied());
        let rename =
            |at| Some((at, self.scheduler.renamed(&block.insts[at], change, at == position)?));
        let Some(renamed) = sites.map(rename).collect::<Option<Vec<_>>>() else { return false };
        for (at, inst) in renamed {
            block.known[at] = self.scheduler.knowledge(&inst);
            block.insts[at] = inst;
        }
        true
    }
}
