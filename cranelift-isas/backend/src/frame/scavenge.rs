//! The register scavenger, which finds the temporaries of code that is written after allocation.
//!
//! Most such code needs none. Otherwise it takes a register that is dead there. If all are live,
//! one is *parked* just below the stack pointer for the while, which needs no room in the frame.
//! That leaves two cases, for which a scratch register is kept from the allocator: a machine that
//! needs a register even to park one, and code after which nothing could be unparked.

use super::control::Destination;
use super::writer::{Stop, Writer};
use crate::Options;
use crate::mir::sequences::{self, Reach};
use crate::mir::{CallId, Constraint, Flow, Function, Label, Place, RegSet, Subtarget};
use ccgen_model::Register;
use ccgen_tables::Sequence;

/// The most registers that are parked, or set aside, for one piece of code.
const MOST_TEMPORARIES: usize = 6;

/// How many of the shortest instructions a selected one is taken to grow to, with its share of spill
/// code. Being wrong costs speed only: a far jump without a scratch register parks one.
const GROWTH: u64 = 4;

/// A piece of code, which may be written several times over until it has enough registers.
pub(super) type Code<'c, 'a> = &'c mut dyn FnMut(&mut Writer<'a>) -> Result<(), Stop>;

impl<'a> Writer<'a> {
    /// Writes `code` with `free` registers. If it stops, nothing of it stays.
    pub(crate) fn attempt(&mut self, free: RegSet, code: Code<'_, 'a>) -> Result<(), Stop> {
        let (length, state) = (self.insts.len(), (self.depth, self.base_depth, self.frame));
        self.with_free(free, code).inspect_err(|_| {
            self.insts.truncate(length);
            (self.depth, self.base_depth, self.frame) = state;
        })
    }

    /// Writes `code` with `free` registers, after parking as many of `parkable` as it needs beside.
    /// Gives those, for the caller to unpark in reverse order.
    pub(crate) fn park_for(
        &mut self,
        free: RegSet,
        parkable: RegSet,
        code: Code<'_, 'a>,
    ) -> Result<Vec<Register>, Stop> {
        let (registers, mut parked) = (&self.subtarget.registers, Vec::new());
        loop {
            let outcome = self.attempt(free, &mut |this| {
                parked.iter().try_for_each(|&victim| this.park(victim))?;
                code(this)
            });
            match outcome {
                Err(Stop::Short(wanted)) if parked.len() < MOST_TEMPORARIES => {
                    let victims =
                        (wanted & parkable) - free - registers.set(parked.iter().copied());
                    let victim =
                        registers.register(victims.iter().next().ok_or(Stop::Short(wanted))?);
                    // A general register may be what it takes to park one of another bank.
                    parked.insert(
                        if victims.mask(Default::default()) == 0 { parked.len() } else { 0 },
                        victim,
                    );
                }
                outcome => return outcome.map(|()| parked),
            }
        }
    }

    pub(crate) fn unpark_all(&mut self, free: RegSet, parked: &[Register]) -> Result<(), Stop> {
        let free = free | self.subtarget.registers.set(parked.iter().copied());
        self.with_free(free, |this| parked.iter().rev().try_for_each(|&victim| this.unpark(victim)))
    }

    /// Adds to `scratch` what `code` needs of `candidates`, if they suffice. Writes nothing.
    fn set_aside(&mut self, scratch: &mut RegSet, candidates: RegSet, code: Code<'_, 'a>) {
        let (registers, mut trial) = (&self.subtarget.registers, *scratch);
        for _ in 0..MOST_TEMPORARIES {
            let outcome = self.attempt(trial, code);
            self.insts.clear();
            let Err(Stop::Short(wanted)) = outcome else { return *scratch = trial };
            let choices = (wanted & candidates) - trial;
            let by_cost = [choices & registers.spare, choices - registers.preserved, choices];
            let Some(chosen) = by_cost.into_iter().find_map(|set| set.iter().last()) else {
                return;
            };
            trial.insert(chosen);
        }
    }
}

/// The registers that every function of a machine sets aside, so that any other can be parked.
pub(crate) fn parking_scratch(subtarget: &Subtarget) -> RegSet {
    let (options, registers) = (Options::default(), &subtarget.registers);
    let candidates = registers.spare - registers.indispensable() - registers.set(registers.pinned);
    let (mut writer, mut scratch) =
        (Writer::new(subtarget, &options, RegSet::EMPTY), RegSet::EMPTY);
    let general = registers.all.in_bank(Default::default()).iter().next();
    if let Some(victim) = general.map(|preg| registers.register(preg)) {
        writer.set_aside(&mut scratch, candidates - registers.set([victim]), &mut |it| {
            it.park(victim).and_then(|()| it.unpark(victim))
        });
    }
    scratch
}

/// Chooses the registers that a function keeps from the allocator, beside the machine's `parking` ones.
pub(crate) fn reserve_scratch(
    subtarget: &Subtarget,
    options: &Options,
    parking: RegSet,
    function: &mut Function,
) {
    let (machine, registers) = (&subtarget.machine, &subtarget.registers);
    let needs_no_register = |steps: &&Sequence| {
        let mut outputs = steps.iter().flat_map(|step| &machine.forms[step.form.index()].outputs);
        sequences::is_usable(machine, options, steps)
            && outputs.all(|it| registers.class(it.register.class).is_empty())
    };
    let reach = machine
        .glue
        .jumps
        .iter()
        .filter(needs_no_register)
        .map(|it| sequences::span(machine, it) / 2)
        .max();
    // Each selected instruction has about two operands.
    let bytes =
        function.operands.len() as u64 / 2 * GROWTH * u64::from(subtarget.code_alignment.max(2));
    let jumps_far = function.blocks.len() > 1 && bytes >= reach.unwrap_or(0);
    // Selection has seen to the calls of a machine with no spare register for an address.
    let lacks_spares = registers.spare.len() < 2 && subtarget.has_spare_for_address();
    if parking.is_empty() && !jumps_far && !lacks_spares {
        return;
    }
    let fixed = function.operands.iter().filter(|it| matches!(it.constraint, Constraint::Fixed(_)));
    let fixed: RegSet = fixed.map(|operand| operand.register).collect();
    let candidates =
        registers.all - fixed - function.reserved - registers.link - registers.indispensable();
    let (mut writer, mut scratch) =
        (Writer::new(subtarget, options, RegSet::EMPTY), parking & candidates);
    if scratch != parking {
        let victim = registers.register(registers.all.iter().next().unwrap_or_default());
        let others = candidates - registers.set([victim]);
        writer.set_aside(&mut scratch, others, &mut |it| {
            it.park(victim).and_then(|()| it.unpark(victim))
        });
    }
    if jumps_far {
        if subtarget.jump_by_call(options).is_some() {
            scratch |= registers.link - fixed;
        }
        for first in 0..=machine.glue.jumps.len() {
            writer.set_aside(&mut scratch, candidates, &mut |it| it.jump(Label(0), first));
        }
    }
    if lacks_spares && !function.calls.is_empty() {
        // The arguments may leave a call no register that it clobbers anyway.
        let (callee, flow) =
            (Destination::Symbol(Place::Symbol(0), Reach::ANYWHERE), Flow::Call(CallId(0)));
        let unused = (registers.clobbered - fixed - registers.link) & candidates;
        let mut with_unused = scratch | unused;
        writer.set_aside(&mut with_unused, candidates, &mut |it| {
            it.call(callee, flow, Some(Label(0)))
        });
        scratch |= with_unused - unused;
    }
    function.scratch = scratch;
}
