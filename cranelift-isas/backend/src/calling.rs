//! The instructions of a call or a tail call.

use crate::Reason;
use crate::code::{Label, Place};
use crate::glue::{self, Reach, operand_class};
use crate::snippets::Job;
use crate::writer::{Applied, Stop, Writer};
use ccgen_ir::Ty;
use ccgen_tables::{BankId, Link};

impl Writer<'_> {
    /// Jumps to a symbol, or else to the operand.
    pub fn transfer_control(
        &mut self,
        symbol: Option<(Place, Reach)>,
        applied: Applied,
    ) -> Result<(), Stop> {
        let glue = &self.machine.glue;
        let Some((place, reach)) = symbol else {
            return self.sequence(&glue.jump_register, applied);
        };
        match glue::reaching(self.machine, self.options, &glue.jumps, reach) {
            Some(steps) => self.sequence(steps, Applied { place: Some(place), ..applied }),
            None => self.through_register(&glue.jump_register, place, applied),
        }
    }

    /// Calls a symbol, or else the operand.
    pub fn call(
        &mut self,
        symbol: Option<(Place, Reach)>,
        applied: Applied,
        returns_to: Label,
    ) -> Result<(), Stop> {
        let (machine, glue) = (self.machine, &self.machine.glue);
        if let Some((place, reach)) = symbol
            && let Some(steps) = glue::reaching(machine, self.options, &glue.calls, reach)
        {
            return self.sequence(steps, Applied { place: Some(place), ..applied });
        }
        match (&glue.call_register, symbol) {
            (Some(steps), Some((place, _))) => self.through_register(steps, place, applied),
            (Some(steps), None) => self.sequence(steps, applied),
            (None, _) => {
                self.set_link(Place::Label(returns_to))?;
                self.transfer_control(symbol, Applied { result: None, ..applied })
            }
        }
    }

    fn set_link(&mut self, place: Place) -> Result<(), Stop> {
        let machine = self.machine;
        match (machine.convention.link, &machine.glue.write_link) {
            (Link::Register(link), _) => self.address(place, link),
            (Link::Special(_), Some(write)) => {
                let holder = self.temporary(operand_class(machine, write))?;
                self.address(place, holder)?;
                self.sequence(write, Applied { operand: Some(holder), ..Applied::default() })
            }
            (Link::Special(_), None) => {
                Err(Reason::Unsupported("the machine cannot call through a register".into()).into())
            }
            (Link::Stack(bytes), _) => {
                self.move_stack_pointer(-i64::from(bytes))?;
                let holder = self.temporary_in(self.tables.registers.in_bank(BankId::GENERAL))?;
                self.address(place, holder)?;
                self.snippet(Job::Store(if bytes == 8 { Ty::I64 } else { Ty::I32 }), holder, 0)
            }
        }
    }
}
