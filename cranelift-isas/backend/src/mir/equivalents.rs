//! Reading an instruction as a meaning with operands, and writing a meaning as an instruction.
//!
//! Every replacement after allocation is one reading followed by one writing. Writing is checked by
//! reading the result back, so it relies only on the direction that `ccgen verify` proves.

use super::{Inst, Reference, Span, Subtarget};
use ccgen_model::{Fixup, Instruction, Register};
use ccgen_tables::{
    Enabled, Encoding, Formula, Fusion, Hole, Instance, Machine, MeaningId, Outcome, Predicate,
    field_of, with_field,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) type Operands = SmallVec<[i64; 8]>;

/// What an instruction does, in the terms of one of its encodings.
pub(crate) struct Reading<'a> {
    pub encoding: &'a Encoding,
    pub operands: Operands,
}

/// What is looked up by instruction.
#[derive(Clone, Default)]
struct Entry {
    encodings: SmallVec<[u32; 2]>,
    has_shorter: bool,
    is_fusable: bool,
}

/// The indices over the peephole tables.
pub(super) struct EquivalenceIndex {
    instructions: Vec<Entry>,
    /// The encodings of each meaning, and the fusions of each pair.
    encodings: Vec<Span>,
    fusions: FxHashMap<(MeaningId, MeaningId), Span>,
}

/// Where each key's run lies in a list that is sorted by key.
fn runs(keys: impl Iterator<Item = MeaningId>, count: usize) -> Vec<Span> {
    let mut spans = vec![Span::default(); count];
    for (at, key) in (0..).zip(keys) {
        let span = &mut spans[key.index()];
        *span = Span { start: if span.end == 0 { at } else { span.start }, end: at + 1 };
    }
    spans
}

impl EquivalenceIndex {
    pub fn new(machine: &Machine) -> Self {
        let (tables, bytes) =
            (&machine.peepholes, |it: &Encoding| machine.isa[it.instruction].bytes);
        let encodings =
            runs(tables.encodings.iter().map(|it| it.effects.meaning), tables.meanings.len());
        let mut is_fusable = vec![false; tables.meanings.len()];
        tables
            .fusions
            .iter()
            .flat_map(|it| [it.first, it.second])
            .for_each(|it| is_fusable[it.index()] = true);
        let mut instructions = vec![Entry::default(); machine.isa.instructions.len()];
        for (index, encoding) in (0..).zip(&tables.encodings) {
            let (entry, meaning) =
                (&mut instructions[encoding.instruction.index()], encoding.effects.meaning.index());
            entry.encodings.push(index);
            entry.has_shorter |=
                bytes(&tables.encodings[encodings[meaning].start as usize]) < bytes(encoding);
            entry.is_fusable |= is_fusable[meaning];
        }
        let mut fusions = FxHashMap::default();
        for (at, it) in tables.fusions.iter().enumerate() {
            fusions.entry((it.first, it.second)).or_insert(Span::new(at, at)).end += 1;
        }
        Self { instructions, encodings, fusions }
    }
}

fn operands_of(instance: &Instance, instruction: &Instruction, word: u128) -> Operands {
    let mut operands = Operands::new();
    instance.operands.iter().for_each(|it| operands.push(it.evaluate(instruction, word)));
    operands
}

impl Subtarget {
    pub fn has_shorter(&self, inst: &Inst) -> bool {
        self.equivalents.instructions[inst.instruction.index()].has_shorter
    }

    pub fn is_fusable(&self, inst: &Inst) -> bool {
        self.equivalents.instructions[inst.instruction.index()].is_fusable
    }

    /// The ways to read an instruction. The linker or the layout will change the fields of one that
    /// names a place, so that has none, unless the place is its jump target. Nor has a primitive.
    pub fn readings<'a>(&'a self, inst: &Inst) -> impl Iterator<Item = Reading<'a>> + use<'a> {
        let (instruction, word, is_jump) =
            (self.instruction(inst), inst.word, inst.target().is_some());
        let count = if inst.reference.is_some() && !is_jump || inst.is_primitive() {
            0
        } else {
            usize::MAX
        };
        let indices =
            self.equivalents.instructions[inst.instruction.index()].encodings.iter().take(count);
        let encodings = indices.map(|&index| &self.machine.peepholes.encodings[index as usize]);
        let encodings = encodings
            .filter(move |it| it.target.is_some() == is_jump && it.when.holds(instruction, word));
        encodings.map(move |encoding| Reading {
            encoding,
            operands: operands_of(&encoding.effects, instruction, word),
        })
    }

    /// The encodings of a meaning, shortest first.
    pub fn encodings(&self, meaning: MeaningId) -> &[Encoding] {
        &self.machine.peepholes.encodings[self.equivalents.encodings[meaning.index()].range()]
    }

    /// The fusions of two meanings in a row.
    #[inline]
    pub fn fusions(&self, first: MeaningId, second: MeaningId) -> &[Fusion] {
        let index = &self.equivalents;
        let span = index.fusions.get(&(first, second)).copied().unwrap_or_default();
        &self.machine.peepholes.fusions[span.range()]
    }

    /// Whether a register is no operand of what an instruction means, although a field may name it.
    pub fn ignores(&self, inst: &Inst, register: Register) -> bool {
        // It may be among the operands only as the destination.
        let is_overwritten = self.defs(inst).any(|it| it == register)
            && self
                .equivalents(*inst, true, |_| true)
                .any(|it| self.uses(&it.0).all(|it| it != register));
        is_overwritten
            || self.readings(inst).any(|Reading { encoding, operands }| {
                let holes =
                    &self.machine.peepholes.meanings[encoding.effects.meaning.index()].operands;
                let wanted = (&Hole::Register(register.file), i64::from(register.index));
                !holes.iter().zip(operands).any(|operand| operand == wanted)
            })
    }

    /// The formula for the distance that an encoding jumps.
    pub fn distance_formula<'a>(&self, encoding: &'a Encoding) -> Option<&'a Formula> {
        let holes = &self.machine.peepholes.meanings[encoding.effects.meaning.index()].operands;
        Some(&encoding.effects.operands[holes.iter().position(|&hole| hole == Hole::Target)?])
    }

    /// An encoding with these operands, in the place of `original`. A jump's distance is left open.
    pub fn encode(&self, encoding: &Encoding, operands: &[i64], original: &Inst) -> Option<Inst> {
        let (id, meaning) = (
            encoding.instruction,
            &self.machine.peepholes.meanings[encoding.effects.meaning.index()],
        );
        let instruction = &self.machine.isa[id];
        let wanted = || {
            let all = encoding.effects.operands.iter().zip(operands).zip(&meaning.operands);
            all.filter(|it| *it.1 != Hole::Target).map(|it| it.0)
        };
        let first = |word, it: &ccgen_tables::FieldRanges| {
            with_field(instruction, word, it.field, it.ranges[0].0)
        };
        let start = encoding.when.0.iter().fold(instruction.fixed_bits, first);
        let word = wanted().try_fold(start, |word, (formula, &value)| {
            formula.solve(instruction, word, value, &encoding.when)
        })?;
        let written = meaning.effects.iter().filter_map(|effect| match *effect {
            Outcome::Write { operand, .. } => {
                Some((meaning.operands[usize::from(operand)], operands[usize::from(operand)]))
            }
            _ => None,
        });
        let writes_twice = written
            .clone()
            .enumerate()
            .any(|(at, it)| written.clone().take(at).any(|other| other == it));
        let reads_back = wanted()
            .all(|(formula, &value)| formula.evaluate(instruction, word) == value)
            && encoding.when.holds(instruction, word);
        if writes_twice || !reads_back || !self.is_valid(id, word) {
            return None;
        }
        let reference = original.reference.zip(encoding.target).map(|(reference, operand)| {
            Reference { fixup: Fixup { instruction: id, operand, relocation: None }, ..reference }
        });
        Some(Inst { word, instruction: id, form: None, reference, ..*original })
    }

    /// The other instructions that do what `inst` does and that `admits` takes, shortest first for
    /// each reading. They may set other flags if those are dead.
    pub fn equivalents<'a>(
        &'a self,
        inst: Inst,
        flags_are_dead: bool,
        admits: impl Fn(&Instruction) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = (Inst, &'a Encoding)> {
        let flags = |encoding: &Encoding, inst: &Inst| {
            encoding
                .flags
                .as_ref()
                .map(|it| (it.meaning, operands_of(it, self.instruction(inst), inst.word)))
        };
        self.readings(&inst).flat_map(move |Reading { encoding: own, operands }| {
            let others = self.encodings(own.effects.meaning).iter();
            others.filter(move |it| admits(&self.machine.isa[it.instruction])).filter_map(
                move |other| {
                    let new = self
                        .encode(other, &operands, &inst)
                        .filter(|new| self.may_replace(new, &inst))?;
                    (flags_are_dead || flags(own, &inst) == flags(other, &new))
                        .then_some((new, other))
                },
            )
        })
    }

    /// Whether `new` asks no more of its operands, and promises no less, than `old` does.
    pub fn may_replace(&self, new: &Inst, old: &Inst) -> bool {
        let (accesses, [new, old]) =
            (&self.use_def(old).accesses, [new, old].map(|it| self.instruction(it)));
        let alignment = |instruction: &Instruction, bytes: u8| {
            let usual = self.machine.isa.platform.access_alignment.map(|most| most.min(bytes));
            instruction.traits.alignment.or(usual).unwrap_or(1)
        };
        (old.traits.inexact_float || !new.traits.inexact_float)
            && new.timing.branch_delay == old.timing.branch_delay
            && accesses.iter().all(|it| alignment(new, it.bytes) <= alignment(old, it.bytes))
    }

    pub fn reads_flags(&self, inst: &Inst) -> bool {
        let files = &self.machine.peepholes.flag_files;
        self.use_def(inst).uses.iter().any(|it| files.contains(&it.register.0))
    }

    /// When an instruction takes effect, as far as its guard fields say.
    pub fn enabled(&self, inst: &Inst) -> Enabled {
        let Some(guard) = self.use_def(inst).guard else { return Enabled::Other };
        let guard = &self.machine.predication.guards[guard.index()];
        let pack = |packed: u64, &(field, width): &(_, u8)| {
            packed << width | field_of(self.instruction(inst), inst.word, field)
        };
        guard.settings[guard.fields.iter().rev().fold(0, pack) as usize]
    }

    /// The predicate on which an instruction takes effect, if it has one.
    pub fn predicate(&self, inst: &Inst) -> Option<Predicate> {
        if let Enabled::If(predicate) = self.enabled(inst) { Some(predicate) } else { None }
    }

    /// `inst` with its guard fields set to mean `wanted`, whatever they mean now.
    pub fn with_guard(&self, inst: &Inst, wanted: Enabled) -> Option<Inst> {
        let guard = &self.machine.predication.guards[self.use_def(inst).guard?.index()];
        let settings = (0..).zip(&guard.settings).filter(|it| *it.1 == wanted);
        let mut changed = settings.map(|(packed, _)| Inst {
            form: None,
            ..self.with_fields(inst, &guard.fields, packed)
        });
        changed.find(|it| self.is_valid(it.instruction, it.word))
    }

    /// `inst`, taking effect only on `predicate`. It must have no other.
    pub fn predicated(&self, inst: &Inst, predicate: Predicate) -> Option<Inst> {
        match self.enabled(inst) {
            Enabled::Always => self.with_guard(inst, Enabled::If(predicate)),
            enabled => (enabled == Enabled::If(predicate)).then_some(*inst),
        }
    }
}
