//! Keeps the fixed registers that an instruction overwrites on the side.
//!
//! Such a register may hold anything where frame code runs, even the value that is being spilled. So
//! it is copied to a temporary before the instruction, and back after it. Any free register will do
//! for that, and the scavenger can always find one.

use super::writer::{Stop, Writer};
use crate::mir::RegSet;
use ccgen_model::Register;
use ccgen_tables::{Form, Output, Yield};
use smallvec::SmallVec;

/// A register, and the temporary that has its value meanwhile.
pub(super) struct Kept {
    register: Register,
    pub keeper: Register,
}

impl Writer<'_> {
    /// The fixed registers that a form overwrites beside its result, of the outputs that `counts` takes.
    pub(super) fn clobbers(&self, form: &Form, counts: impl Fn(&Output) -> bool) -> RegSet {
        let beside = form.outputs.iter().skip(usize::from(form.yields == Yield::Register));
        let classes = beside
            .filter(|output| output.tied.is_none() && counts(output))
            .map(|output| self.subtarget.registers.class(output.register.class));
        classes.filter(|class| class.len() == 1).fold(RegSet::EMPTY, |all, class| all | class)
    }

    /// Copies each of `endangered` to a free register outside `barred`, which is then no longer free.
    pub(super) fn keep(
        &mut self,
        endangered: RegSet,
        barred: RegSet,
    ) -> Result<SmallVec<[Kept; 1]>, Stop> {
        let registers = &self.subtarget.registers;
        let keep = |preg: crate::mir::PReg| {
            let keeper = self.temporary_in(registers.all.in_bank(preg.bank()) - barred)?;
            self.free = self.free - registers.set([keeper]);
            let register = registers.register(preg);
            self.copy(register, keeper).map(|()| Kept { register, keeper })
        };
        endangered.iter().map(keep).collect()
    }

    /// Undoes [`Writer::keep`].
    pub(super) fn give_back(&mut self, kept: &[Kept]) -> Result<(), Stop> {
        kept.iter().try_for_each(|it| self.copy(it.keeper, it.register))
    }
}
