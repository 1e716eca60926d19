//! The instructions of calls, jumps and addresses.

use super::writer::{Binding, Stop, Writer};
use crate::Reason;
use crate::mir::sequences::{self, Reach};
use crate::mir::{Flow, Label, Place};
use ccgen_model::Register;
use ccgen_tables::{BankId, Link, Sequence};

/// Where a call or a tail call goes.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    Symbol(Place, Reach),
    Address(Register),
}

impl Writer<'_> {
    pub fn address(&mut self, place: Place, to: Register) -> Result<(), Stop> {
        let steps = sequences::address(self.subtarget, self.options, place)?;
        self.sequence(steps, Binding { result: Some(to), place: Some(place), ..Binding::default() })
    }

    /// Applies `steps` to the address of a place.
    fn through_register(
        &mut self,
        steps: &Sequence,
        place: Place,
        binding: Binding<'_>,
    ) -> Result<(), Stop> {
        let machine = self.machine;
        let class = machine.operand_class(steps);
        // A call that reads its operand before it links can do with the link register.
        let reads_first = matches!(&steps[..], [step] if machine.forms[step.form.index()].outputs.iter().all(|it| !it.early));
        let link = binding
            .result
            .filter(|&link| reads_first && class.is_some_and(|it| machine.holds(it, link)));
        let holder = self.temporary(class).or_else(|short| link.ok_or(short))?;
        let address = sequences::far_address(machine, self.options)?;
        self.sequence(
            address,
            Binding { result: Some(holder), place: Some(place), ..Binding::default() },
        )?;
        self.sequence(steps, Binding { operands: &[holder], ..binding })
    }

    /// Jumps within the function, with the first usable one of the machine's jumps from number `first` on.
    pub fn jump(&mut self, label: Label, first: usize) -> Result<(), Stop> {
        let (machine, options, place) = (self.machine, self.options, Place::Label(label));
        let mut jumps = machine.glue.jumps.iter().skip(first);
        let binding = Binding { place: Some(place), flow: Flow::Jump, ..Binding::default() };
        match jumps.find(|steps| sequences::is_usable(machine, options, steps)) {
            Some(steps) => self.sequence(steps, binding),
            None if let Some(call) = self.subtarget.jump_by_call(options)
                && (self.subtarget.registers.link - self.free).is_empty() =>
            {
                self.sequence(call, Binding { result: self.link_register(), ..binding })
            }
            None => self.through_register(&machine.glue.jump_register, place, binding),
        }
    }

    /// Jumps to another function.
    pub(super) fn jump_out(&mut self, destination: Destination, flow: Flow) -> Result<(), Stop> {
        let (glue, binding) = (&self.machine.glue, Binding { flow, ..Binding::default() });
        match destination {
            Destination::Address(address) => {
                self.sequence(&glue.jump_register, Binding { operands: &[address], ..binding })
            }
            Destination::Symbol(place, reach) => {
                match sequences::reaching(self.machine, self.options, &glue.jumps, reach) {
                    Some(steps) => self.sequence(steps, Binding { place: Some(place), ..binding }),
                    None => self.through_register(&glue.jump_register, place, binding),
                }
            }
        }
    }

    /// Whether a call must put a label's address in the link by itself, and then jump.
    pub(super) fn links_by_label(&self, destination: Destination) -> bool {
        self.machine.glue.call_register.is_none() && self.direct_call(destination).is_none()
    }

    fn direct_call(&self, destination: Destination) -> Option<(&Sequence, Place)> {
        let Destination::Symbol(place, reach) = destination else { return None };
        Some((
            sequences::reaching(self.machine, self.options, &self.machine.glue.calls, reach)?,
            place,
        ))
    }

    pub(super) fn link_register(&self) -> Option<Register> {
        if let Link::Register(link) = self.machine.convention.link { Some(link) } else { None }
    }

    /// Calls. `returns_to` must be given if [`Writer::links_by_label`].
    pub(super) fn call(
        &mut self,
        destination: Destination,
        flow: Flow,
        returns_to: Option<Label>,
    ) -> Result<(), Stop> {
        let (machine, depth) = (self.machine, self.depth);
        let binding = Binding { result: self.link_register(), flow, ..Binding::default() };
        if let Destination::Symbol(place, reach) = destination
            && let Some(steps) =
                sequences::reaching(machine, self.options, &machine.glue.calls, reach)
        {
            return self.sequence(steps, Binding { place: Some(place), ..binding });
        }
        match (&machine.glue.call_register, destination, returns_to) {
            (Some(steps), Destination::Symbol(place, _), _) => {
                self.through_register(steps, place, binding)
            }
            (Some(steps), Destination::Address(address), _) => {
                self.sequence(steps, Binding { operands: &[address], ..binding })
            }
            (None, _, Some(label)) => {
                self.set_link(Place::Label(label))?;
                // The return takes a pushed address off the stack again.
                self.depth = depth;
                self.jump_out(destination, flow)
            }
            (None, _, None) => Err(Reason::internal("a call has no place to return to").into()),
        }
    }

    fn set_link(&mut self, place: Place) -> Result<(), Stop> {
        let machine = self.machine;
        match (machine.convention.link, &machine.glue.write_link) {
            (Link::Register(link), _) => self.address(place, link),
            (Link::Special(_), Some(write)) => {
                let holder = self.temporary(machine.operand_class(write))?;
                self.address(place, holder)?;
                self.sequence(write, Binding { operands: &[holder], ..Binding::default() })
            }
            (Link::Special(_), None) => {
                Err(Reason::Unsupported("the machine cannot call through a register".into()).into())
            }
            (Link::Stack(bytes), _) => {
                self.move_stack_pointer(self.depth + i64::from(bytes))?;
                let holder =
                    self.temporary_in(self.subtarget.registers.all.in_bank(BankId::GENERAL))?;
                self.address(place, holder)?;
                self.store(holder, -self.depth)
            }
        }
    }
}
