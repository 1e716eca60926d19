//! What one instruction touches: its row of the use and definition table, with its fields filled in.

use super::{Inst, Subtarget, Tag};
use ccgen_model::{Instruction, Register};
use ccgen_tables::{Displaced, RegisterName, SideEffects};
use smallvec::SmallVec;

/// Accesses through one base are known to be apart only if they are nearer than this, as
/// addresses wrap.
const NEAR: i128 = 1 << 15;

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    /// The register that `offset` is added to, if the address has that form.
    pub base: Option<Register>,
    pub offset: i64,
    pub bytes: u8,
    pub writes: bool,
}

impl Access {
    /// Whether the two may share a byte, given that their bases have one value.
    pub fn overlaps(&self, other: &Self) -> bool {
        let distance = i128::from(other.offset) - i128::from(self.offset);
        distance.abs() >= NEAR
            || (-i128::from(other.bytes) < distance && distance < self.bytes.into())
    }
}

/// A register that becomes another plus a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub to: Register,
    pub from: Register,
    pub amount: i64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    /// A register that is written only in part, or on a condition, is also used.
    pub uses: SmallVec<[Register; 4]>,
    pub defs: SmallVec<[Register; 4]>,
    pub accesses: SmallVec<[Access; 1]>,
    pub steps: SmallVec<[Step; 1]>,
    /// It may have effects beyond these, so that nothing may pass it.
    pub is_barrier: bool,
    pub is_pc_relative: bool,
}

/// The register that a name stands for in an instruction word.
pub(crate) fn resolve(name: &RegisterName, instruction: &Instruction, word: u128) -> Register {
    Register { file: name.0, index: name.1.evaluate(instruction, word) as u16 }
}

impl Subtarget {
    pub fn uses(&self, inst: &Inst) -> impl Iterator<Item = Register> {
        let (instruction, word) = (self.instruction(inst), inst.word);
        let uses =
            self.use_def(inst).uses.iter().filter(move |it| it.when.holds(instruction, word));
        let listed = self.listed(inst, false);
        uses.map(move |it| resolve(&it.register, instruction, word)).filter(listed)
    }

    pub fn defs(&self, inst: &Inst) -> impl Iterator<Item = Register> {
        let (instruction, word) = (self.instruction(inst), inst.word);
        let defs =
            self.use_def(inst).defs.iter().filter(move |it| it.when.holds(instruction, word));
        let listed = self.listed(inst, true);
        defs.map(move |it| resolve(&it.register, instruction, word)).filter(listed)
    }

    /// Tells whether a register may be read, or else written. The table's conditions cannot follow a
    /// wide mask of registers, but what a push or a pop of the frame touches is known exactly.
    #[inline]
    fn listed(&self, inst: &Inst, written: bool) -> impl Fn(&Register) -> bool {
        let list = (self.use_def(inst).uses.len() > 8)
            .then(|| self.lists.get(&(inst.instruction, inst.word)))
            .flatten();
        move |&register| {
            let preg = list.and_then(|_| self.registers.preg(register));
            list.zip(preg).is_none_or(|(sets, preg)| sets[usize::from(written)].contains(preg))
        }
    }

    /// Whether the value of `register` may reach another register or memory.
    pub fn leaks(&self, inst: &Inst, register: Register) -> bool {
        let (instruction, use_def) = (self.instruction(inst), self.use_def(inst));
        let mut uses = use_def.uses.iter().filter(|it| it.when.holds(instruction, inst.word));
        // Moving it by another register's value passes nothing on either.
        let writes_elsewhere =
            || !use_def.accesses.is_empty() || self.defs(inst).any(|it| it != register);
        use_def.is_opaque
            || uses
                .any(|it| !it.is_base && resolve(&it.register, instruction, inst.word) == register)
                && writes_elsewhere()
    }

    pub fn footprint(&self, inst: &Inst) -> Footprint {
        let (instruction, use_def, word) = (self.instruction(inst), self.use_def(inst), inst.word);
        let displaced = |it: &Displaced| {
            (resolve(&it.base, instruction, word), it.offset.evaluate(instruction, word))
        };
        // The linker will change the fields of an instruction that names a symbol.
        let is_settled = inst.reference.is_none();
        let accesses = use_def.accesses.iter().filter(|it| it.when.holds(instruction, word));
        let accesses = accesses.map(|it| {
            let (base, offset) = it.address.as_ref().filter(|_| is_settled).map(displaced).unzip();
            Access { base, offset: offset.unwrap_or(0), bytes: it.bytes, writes: it.writes }
        });
        let defs: SmallVec<[Register; 4]> = self.defs(inst).collect();
        let sums = use_def.sums.iter().filter(|it| is_settled && it.when.holds(instruction, word));
        let steps = sums.map(|it| {
            let (from, amount) = displaced(&it.value);
            Step { to: resolve(&it.to, instruction, word), from, amount }
        });
        let is_sole_def = |step: &Step| defs.iter().filter(|&&it| it == step.to).count() == 1;
        Footprint {
            uses: self.uses(inst).collect(),
            accesses: accesses.collect(),
            steps: steps.filter(is_sole_def).collect(),
            is_barrier: use_def.is_barrier
                || use_def.is_opaque
                || inst.tag == Tag::Intrinsic(SideEffects::Any),
            is_pc_relative: use_def.is_pc_relative,
            defs,
        }
    }
}

impl Footprint {
    pub fn loads(&self) -> bool {
        self.accesses.iter().any(|access| !access.writes)
    }

    pub fn stores(&self) -> bool {
        self.accesses.iter().any(|access| access.writes)
    }

    pub fn touches(&self, register: Register) -> bool {
        self.uses.contains(&register) || self.defs.contains(&register)
    }

    /// Whether the two may change places.
    pub fn commutes(&self, other: &Self) -> bool {
        let are_apart = |a: &Access, b: &Access| {
            !(a.writes || b.writes) || (a.base.is_some() && a.base == b.base && !a.overlaps(b))
        };
        [self, other].iter().all(|it| !it.is_barrier && !it.is_pc_relative)
            && self.defs.iter().all(|&register| !other.touches(register))
            && other.defs.iter().all(|register| !self.uses.contains(register))
            && self.accesses.iter().all(|a| other.accesses.iter().all(|b| are_apart(a, b)))
    }
}
