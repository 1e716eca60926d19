//! Registers outside the banks that hold a return address or the target of a jump.

use crate::catalogue::Catalogue;
use crate::control::{CALLEE, CALLER};
use crate::world::World;
use ccgen_model::{Expr, ExprId, Register};
use ccgen_tables::{FormId, Sequence, Yield};

impl Catalogue {
    /// The register outside the banks to which the form copies its operand.
    fn special_written(&self, id: FormId) -> Option<Register> {
        let behaviour = self.behaviour(id);
        let [(register, value)] = behaviour.flags[..] else { return None };
        (self.is_allocatable_form(id) && behaviour.terms[value].expr == Expr::Param(0))
            .then_some(register)
    }

    /// For a jump to the address in a register outside the banks: that register, and the form that
    /// writes it. A register that a call writes may hold a return address, so it does not count.
    pub fn relay(&self, id: FormId) -> Option<(Register, FormId)> {
        if self.has_target(id) || self.registers(id).next().is_some() {
            return None;
        }
        let is_link = |special: Register| {
            self.ids().filter(|&call| self.jumps_always(call)).any(|call| {
                let mut world = World::new(&self.machine.isa, 0, CALLER);
                world.run(self.instruction(call), &self.fields(call, std::iter::empty()))
                    && world.written().contains(&special)
            })
        };
        let mut writers = self.ids().filter_map(|form| Some((self.special_written(form)?, form)));
        writers.find(|&(special, _)| {
            let mut world = World::new(&self.machine.isa, 0, CALLER);
            world.set(special, CALLEE.into());
            world.run(self.instruction(id), &self.fields(id, std::iter::empty()))
                && world.pc == CALLEE
                && !is_link(special)
        })
    }

    /// Puts the write of its relay, if it has one, before a jump or call.
    pub fn relayed(&mut self, id: FormId, steps: Sequence) -> Sequence {
        let Some((_, write)) = self.relay(id) else { return steps };
        [self.control_step(write, |form| form.yields = Yield::Effect), steps].concat()
    }

    /// Copies between a link register outside the banks and a general one.
    pub fn find_link_moves(&mut self, link: Register) -> Option<()> {
        let read = self.ids().find(|&id| {
            let terms = &self.behaviour(id).terms;
            let is_link = |result: ExprId| match terms[result].expr {
                Expr::Register(file, at) => {
                    file == link.file && terms.value(at) == Some(link.index.into())
                }
                _ => false,
            };
            self.is_allocatable_form(id) && self.behaviour(id).result.is_some_and(is_link)
        })?;
        let write = self.ids().find(|&id| self.special_written(id) == Some(link))?;
        self.machine.glue.read_link = Some(self.control_step(read, |_| {}));
        self.machine.glue.write_link =
            Some(self.control_step(write, |form| form.yields = Yield::Effect));
        Some(())
    }
}
