//! Propagates copies of bytes within a block: a reader takes the original while that is still there,
//! and a copy of what a register holds already is deleted. Most other copies are then dead.

use super::tracked::{RegMask, Summary, Tracked, members};
use crate::mir::{Flow, Inst};
use ccgen_tables::with_field;

/// For each tracked register, the one whose value it has a copy of, or else itself.
struct Originals(Vec<usize>);

impl Originals {
    fn overwrite(&mut self, register: usize) {
        // Its copies stay equal, with the first of them as their original.
        self.0[register] = register;
        let mut copies = (0..self.0.len()).filter(|&it| it != register && self.0[it] == register);
        let heir = copies.next().unwrap_or(register);
        for (number, original) in self.0.iter_mut().enumerate() {
            if *original == register && number != register {
                *original = heir;
            }
        }
    }
}

impl Tracked<'_> {
    /// The same instruction, reading originals where its fields can name them.
    fn with_originals(&self, mut inst: Inst, originals: &Originals) -> Inst {
        let (subtarget, instruction) = (self.subtarget, self.subtarget.instruction(&inst));
        let original =
            |it| self.number(it).map_or(it, |number| self.registers[originals.0[number]]);
        for field in &subtarget.use_def(&inst).renamable {
            if subtarget.uses(&inst).all(|it| original(it) == it) {
                break;
            }
            let old = inst;
            let reads_originals = |new: &Inst| {
                let mut pairs = subtarget.uses(&old).zip(subtarget.uses(new));
                new.word != old.word
                    && pairs.all(|(before, now)| now == before || now == original(before))
                    && subtarget.uses(&old).count() == subtarget.uses(new).count()
                    && subtarget.defs(&old).eq(subtarget.defs(new))
                    && subtarget.is_valid(new.instruction, new.word)
            };
            let own = ccgen_tables::field_of(instruction, old.word, field.field);
            let ranges = field
                .ranges
                .iter()
                .filter(|_| field.ranges.iter().any(|it| (it.0..=it.1).contains(&own)));
            let values = ranges.flat_map(|&(first, last)| first..=last);
            let mut others = values
                .map(|it| Inst { word: with_field(instruction, old.word, field.field, it), ..old });
            inst = others.find(reads_originals).unwrap_or(old);
        }
        inst
    }

    /// Has an instruction read originals, notes the copies that it makes, and tells whether it is
    /// still needed.
    fn follow_copies(&self, item: &mut Summary, originals: &mut Originals) -> bool {
        let subtarget = self.subtarget;
        let is_compound = subtarget.machine.variants(item.inst.instruction).is_some();
        if !is_compound && item.inst.flow == Flow::Next && item.uses != RegMask::MAX {
            *item = self.summarise(self.with_originals(item.inst, originals), item.kills_flags);
        }
        // A copy is a step by zero from one register to another.
        let steps = subtarget.footprint(&item.inst).steps.into_iter().filter(|it| it.amount == 0);
        let copies = steps.filter_map(|it| Some((self.number(it.to)?, self.number(it.from)?)));
        let copies = copies.filter(|&(to, _)| self.flags >> to & 1 == 0);
        let copies = Vec::from_iter(copies.map(|(to, from)| (to, originals.0[from])));
        let copied = copies.iter().fold(0, |set, &(to, _)| set | 1 << to);
        if item.is_removable
            && copied == item.defs
            && copies.iter().all(|&(to, from)| originals.0[to] == from)
        {
            return false;
        }
        let lost = self.clobbers(item);
        members(lost)
            .filter(|&it| it < self.registers.len())
            .for_each(|it| originals.overwrite(it));
        for (to, from) in copies.into_iter().filter(|&(_, from)| lost >> from & 1 == 0) {
            originals.0[to] = from;
        }
        true
    }
}

pub(super) fn propagate(tracked: &Tracked, blocks: &mut [Vec<Summary>]) {
    for items in blocks {
        let mut originals = Originals((0..tracked.registers.len()).collect());
        items.retain_mut(|item| tracked.follow_copies(item, &mut originals));
    }
}
