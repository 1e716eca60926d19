//! An instruction's uses and definitions say no less than it does.
//!
//! That something does not matter is claimed by running the instruction a second time with it changed.

use super::effects::Effects;
use super::word::{Behaviour, INDEX, Word, in_ranges, other_register, register};
use crate::claim::{Claim, Store};
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, FileId, InstructionId};
use ccgen_tables::{Displaced, Formula, Machine, RegisterName, Use, UseDef};

pub fn claim<'m>(machine: &'m Machine, id: InstructionId, entry: &'m UseDef) -> Claim<'m> {
    let mut claim = Claim::default();
    let word = Word::new(&mut claim, &machine.isa, &machine.isa[id], |_| None);
    let first = word.run(&mut claim.terms);
    let mut subject = Subject { claim, entry, word, first };
    subject.traits();
    subject.shadows();
    subject.own_address();
    subject.renaming();
    if !entry.is_opaque {
        subject.uses();
        subject.definitions();
        subject.accesses();
        subject.sums();
        entry.uses.iter().filter(|it| it.is_base).for_each(|base| subject.base(base));
    }
    subject.claim
}

struct Subject<'m> {
    claim: Claim<'m>,
    entry: &'m UseDef,
    word: Word<'m>,
    first: Behaviour,
}

impl Subject<'_> {
    fn expect_never(&mut self, what: &'static str, condition: Term) {
        let never = self.claim.terms.truth(false);
        self.claim.expect_if(self.first.valid, what, never, condition);
    }

    /// Adds the goals that another run has the same guards and values for its stores and jumps.
    fn expect_same_stores_and_jumps(
        &mut self,
        what: &'static str,
        condition: Term,
        second: &Effects,
    ) {
        let (claim, first) = (&mut self.claim, &self.first.effects);
        let stores =
            |it: &Effects| Vec::from_iter(it.stores.iter().map(|it| (it.guard, it.access.value)));
        let own = stores(first).into_iter().chain(first.jumps.iter().copied());
        for (a, b) in own.zip(stores(second).into_iter().chain(second.jumps.iter().copied())) {
            expect_guarded(claim, what, condition, a, b);
        }
    }

    /// The same, and for their addresses and exceptions too.
    fn expect_same_outside_registers(
        &mut self,
        what: &'static str,
        condition: Term,
        second: &Effects,
    ) {
        self.expect_same_stores_and_jumps(what, condition, second);
        let (claim, first) = (&mut self.claim, &self.first.effects);
        for (a, b) in first.stores.iter().zip(&second.stores) {
            let [a, b] = [a, b].map(|it| (it.guard, it.access.address));
            expect_guarded(claim, what, condition, a, b);
        }
        let [a, b] = [first, second].map(|it| it.raises(&mut claim.terms));
        claim.expect_if(condition, what, a, b);
    }

    /// It is a barrier, is partial and has a bundle field only as its entry says.
    fn traits(&mut self) {
        let Self { entry, word: Word { isa, instruction, .. }, .. } = *self;
        if !entry.is_barrier {
            let traits = &instruction.traits;
            let special = self.claim.terms.truth(traits.trap || traits.fence || traits.atomic);
            let raises = self.first.effects.raises(&mut self.claim.terms);
            let is_barrier = self.claim.terms.or(special, raises);
            self.expect_never("whether it is a barrier", is_barrier);
        }
        if !entry.is_partial {
            let elsewhere = self.claim.terms.variable(isa.address_width);
            let second =
                self.word.run_with(&mut self.claim.terms, |terms, place, read| match read {
                    Expr::Register(file, index) => Some(other_register(terms, isa, file, index)),
                    Expr::Pc => Some(elsewhere),
                    _ => Some(terms.variable(instruction.graph[place].width)),
                });
            let what = "whether it is undefined, in another state";
            self.claim.expect(what, self.first.undefined, second.undefined);
        }
        let bundle = isa.pipeline.bundle_field.as_ref();
        let bundle = instruction.fields.iter().position(|field| Some(&field.name) == bundle);
        let is_wrong = self.claim.terms.truth(bundle != entry.bundle_field.map(|it| it.index()));
        self.expect_never("whether its bundle field is another", is_wrong);
    }

    /// No word of it is an instruction that fixes more bits, unless that is listed.
    fn shadows(&mut self) {
        let Word { isa, instruction: own, .. } = self.word;
        for (number, other) in isa.instructions.iter().enumerate() {
            let overlaps = other.bytes == own.bytes
                && (other.fixed_bits ^ own.fixed_bits) & other.fixed_mask & own.fixed_mask == 0
                && other.fixed_mask.count_ones() > own.fixed_mask.count_ones();
            if !overlaps || self.entry.shadowed_by.contains(&InstructionId::new(number)) {
                continue;
            }
            let terms = &mut self.claim.terms;
            let bits = self.word.bits(terms);
            let fixed = terms.with(BinaryOp::And, bits, other.fixed_mask);
            let matches = terms.with(BinaryOp::Eq, fixed, other.fixed_bits);
            let values = Word::of_bits(terms, isa, other, bits).run(terms).values;
            let decodes = terms.all(other.selected_when.map(|id| values[id.index()]));
            let decodes = terms.and(matches, decodes);
            self.expect_never("whether it decodes as another instruction", decodes);
        }
    }

    /// What it writes depends on its address only if it says so, or as a call's link.
    fn own_address(&mut self) {
        let Word { isa, instruction, .. } = self.word;
        let (terms, first) = (&mut self.claim.terms, &self.first.effects);
        // Nothing replaces a jump that is a barrier, so its link matters only to delay slots.
        let is_left_alone = self.entry.is_barrier
            && !first.jumps.is_empty()
            && instruction.timing.branch_delay == 0;
        if self.entry.is_pc_relative || is_left_alone && self.entry.link_offset.is_none() {
            return;
        }
        let (pc, distance) =
            (terms.make(Expr::Pc, isa.address_width), terms.variable(isa.address_width));
        let moved = terms.binary(BinaryOp::Add, pc, distance);
        let second = self.word.run_with(terms, |_, _, read| (read == Expr::Pc).then_some(moved));
        // An exception records where it was raised, wherever that is.
        let raises = first.raises(terms);
        let completes = terms.not(raises);
        let condition = terms.and(self.first.valid, completes);
        let link = self.entry.link_offset.map(|offset| {
            let past = i128::from(instruction.bytes) + i128::from(offset);
            let back = terms.with(BinaryOp::Add, pc, past as u128);
            let back = terms.with(BinaryOp::Or, back, isa.mode_bits().into());
            terms.with(BinaryOp::LShr, back, isa.code_shift().into())
        });
        let written = |it: &Effects| {
            let stores = it.stores.iter().map(|it| (it.guard, it.access.value));
            Vec::from_iter(it.writes.iter().map(|it| (it.guard, it.value)).chain(stores))
        };
        let (first, mut links) = (written(first), false);
        for (a, b) in first.into_iter().zip(written(&second.effects)).filter(|(a, b)| a != b) {
            match link {
                Some(link) => {
                    let link = share_of_link(&mut self.claim.terms, link, a.1);
                    expect_guarded(&mut self.claim, "its link", condition, (a.0, link), a);
                    links = true;
                }
                None => expect_guarded(
                    &mut self.claim,
                    "an effect, at another address",
                    condition,
                    a,
                    b,
                ),
            }
        }
        let lacks_link = self.claim.terms.truth(link.is_some() && !links);
        self.expect_never("whether it leaves no link", lacks_link);
    }

    /// With other registers that hold the same values, it does the same.
    fn renaming(&mut self) {
        const WHAT: &str = "an effect, with registers renamed";
        let mut renamed = self.word.clone();
        for ranges in &self.entry.renamable {
            let (place, old) = (ranges.field.index(), self.word.fields[ranges.field.index()]);
            let name = format!("{} renamed", self.word.instruction.fields[place].name);
            let new = self.claim.input(name, self.claim.terms.width(old));
            let both = [old, new].map(|value| in_ranges(&mut self.claim.terms, value, ranges));
            let both = self.claim.terms.all(both);
            renamed.fields[place] = self.claim.terms.select(both, new, old);
        }
        let second = renamed.run_with(&mut self.claim.terms, |_, place, read| {
            matches!(read, Expr::Register(..)).then(|| self.first.values[place.index()])
        });
        let condition = self.claim.terms.and(self.first.valid, second.valid);
        self.expect_same_outside_registers(WHAT, condition, &second.effects);
        for (a, b) in self.first.effects.writes.iter().zip(&second.effects.writes) {
            expect_guarded(
                &mut self.claim,
                WHAT,
                condition,
                (a.guard, a.value),
                (b.guard, b.value),
            );
        }
    }

    /// With other values in every register that is no use, it does the same.
    fn uses(&mut self) {
        const WHAT: &str = "an effect, with other values in the registers that are not its uses";
        let (word, entry) = (self.word.clone(), self.entry);
        let read = |terms: &mut Terms, file: FileId, index: Term| {
            let named = entry
                .uses
                .iter()
                .map(|it| word.names(terms, (&it.register, &it.when), file, index));
            let named: Vec<Term> = named.collect();
            let is_use = terms.any(named);
            let [own, other] =
                [register, other_register].map(|read| read(terms, word.isa, file, index));
            terms.select(is_use, own, other)
        };
        let second = word.run_with(&mut self.claim.terms, |terms, _, expr| match expr {
            Expr::Register(file, index) => Some(read(terms, file, index)),
            _ => None,
        });
        self.expect_same_outside_registers(WHAT, self.first.valid, &second.effects);
        // What it clobbers may hold anything afterwards, even what it held before.
        let clobbered = Vec::from_iter(
            word.instruction
                .traits
                .clobbers
                .iter()
                .map(|it| RegisterName(it.file, Formula::Constant(it.index.into()))),
        );
        let parts = entry
            .defs
            .iter()
            .filter(|def| !clobbered.contains(&def.register))
            .flat_map(|def| word.isa.parts(def.register.0).map(move |file| (def, file)));
        for (def, file) in parts {
            let (terms, formula) = (&mut self.claim.terms, &def.register.1);
            let (index, when) = (word.formula(terms, formula, INDEX), word.holds(terms, &def.when));
            let before = [register(terms, word.isa, file, index), read(terms, file, index)];
            let a = self.first.effects.after(terms, file, index, before[0]);
            let b = second.effects.after(terms, file, index, before[1]);
            let condition = terms.and(self.first.valid, when);
            self.claim.expect_if(condition, WHAT, a, b);
        }
    }

    /// Whether each definition names a register.
    fn defined_by(&mut self, file: FileId, index: Term) -> Vec<Term> {
        let (terms, defs) = (&mut self.claim.terms, self.entry.defs.iter());
        defs.map(|it| self.word.names(terms, (&it.register, &it.when), file, index)).collect()
    }

    /// Every register that it changes is among its definitions.
    fn definitions(&mut self) {
        for write in self.first.effects.writes.clone() {
            let (file, index) = (write.file, write.index);
            let named = self.defined_by(file, index);
            let terms = &mut self.claim.terms;
            let is_named = terms.any(named);
            let is_other = terms.not(is_named);
            let condition = terms.and(self.first.valid, is_other);
            let before = register(terms, self.word.isa, file, index);
            let after = self.first.effects.after(terms, file, index, before);
            self.claim.expect_if(
                condition,
                "a register that is not among its definitions",
                before,
                after,
            );
        }
    }

    fn displaced(&mut self, Displaced { base, offset }: &Displaced, width: u8) -> Term {
        let terms = &mut self.claim.terms;
        let index = self.word.formula(terms, &base.1, INDEX);
        let base = register(terms, self.word.isa, base.0, index);
        let (base, offset) =
            (terms.resize(base, width, false), self.word.formula(terms, offset, width));
        terms.binary(BinaryOp::Add, base, offset)
    }

    /// Every access that it makes lies within one that is listed.
    fn accesses(&mut self) {
        let loads =
            self.first.effects.loads(&mut self.claim.terms).into_iter().map(|it| (it, false));
        let stores = self.first.effects.stores.clone().into_iter().map(|it| (it, true));
        for (Store { guard, access }, writes) in loads.chain(stores) {
            let mut covered = Vec::new();
            for listed in self.entry.accesses.iter().filter(|it| it.writes == writes) {
                let start = listed
                    .address
                    .as_ref()
                    .map(|it| self.displaced(it, self.word.isa.address_width));
                let (terms, start) = (&mut self.claim.terms, start.unwrap_or(access.address));
                let within = access.lies_within(terms, start, listed.bytes);
                let when = self.word.holds(terms, &listed.when);
                covered.push(terms.and(when, within));
            }
            let covered = self.claim.terms.any(covered);
            let uncovered = self.claim.terms.not(covered);
            let missing = self.claim.terms.and(guard, uncovered);
            self.expect_never("whether it makes an access that is not listed", missing);
        }
    }

    /// Each listed sum is what its register holds afterwards, unless two definitions name that register.
    fn sums(&mut self) {
        for sum in &self.entry.sums {
            let (isa, RegisterName(file, formula)) = (self.word.isa, &sum.to);
            let index = self.word.formula(&mut self.claim.terms, formula, INDEX);
            let (named, value) =
                (self.defined_by(*file, index), self.displaced(&sum.value, isa[*file].width));
            let terms = &mut self.claim.terms;
            let (mut once, mut twice) = (terms.truth(false), terms.truth(false));
            for next in named {
                let again = terms.and(once, next);
                (once, twice) = (terms.or(once, next), terms.or(twice, again));
            }
            let conditions =
                [self.first.valid, self.word.holds(terms, &sum.when), terms.not(twice)];
            let (condition, before) = (terms.all(conditions), register(terms, isa, *file, index));
            let after = self.first.effects.after(terms, *file, index, before);
            self.claim.expect_if(condition, "a sum", value, after);
        }
    }

    /// With another base and the same values loaded, it writes the same to memory and other registers.
    fn base(&mut self, base: &Use) {
        const WHAT: &str = "a value, with another base";
        let (terms, word, RegisterName(own_file, formula)) =
            (&mut self.claim.terms, &self.word, &base.register);
        let own = word.formula(terms, formula, INDEX);
        let others = self.entry.uses.iter().filter(|it| !it.is_base);
        let others = Vec::from_iter(
            others.map(|it| word.names(terms, (&it.register, &it.when), *own_file, own)),
        );
        let is_also_data = terms.any(others);
        let conditions = [self.first.valid, word.holds(terms, &base.when), terms.not(is_also_data)];
        let condition = terms.all(conditions);
        let second = word.run_with(terms, |terms, place, read| match read {
            Expr::Register(file, index) if file == *own_file => {
                let (is_base, other) =
                    (terms.equal(index, own), other_register(terms, word.isa, file, index));
                Some(terms.select(is_base, other, self.first.values[place.index()]))
            }
            _ => Some(self.first.values[place.index()]),
        });
        self.expect_same_stores_and_jumps(WHAT, condition, &second.effects);
        for (a, b) in self.first.effects.writes.iter().zip(&second.effects.writes) {
            let terms = &mut self.claim.terms;
            let is_other =
                if a.file == *own_file { terms.differ(a.index, own) } else { terms.truth(true) };
            let condition = terms.and(condition, is_other);
            expect_guarded(
                &mut self.claim,
                WHAT,
                condition,
                (a.guard, a.value),
                (b.guard, b.value),
            );
        }
    }
}

/// What a write of `written` must be to count as the return address `link`. An 8-bit machine leaves
/// that as two bytes, so a byte may be either.
fn share_of_link(terms: &mut Terms, link: Term, written: Term) -> Term {
    let width = terms.width(written);
    let high = terms.with(BinaryOp::LShr, link, 8);
    let [low, high] = [link, high].map(|it| terms.resize(it, width, false));
    if width != 8 {
        return low;
    }
    let is_high = terms.equal(written, high);
    terms.select(is_high, high, low)
}

/// Adds the goals that two guards agree and, where they hold, two values.
fn expect_guarded(
    claim: &mut Claim,
    what: &'static str,
    condition: Term,
    a: (Term, Term),
    b: (Term, Term),
) {
    claim.expect_if(condition, what, a.0, b.0);
    let happens = claim.terms.and(condition, a.0);
    claim.expect_if(happens, what, a.1, b.1);
}
