//! Zero-overhead loops: the machine goes back by itself when it gets to a loop's end.
//!
//! A test after every instruction would make each a block of its own. But programs nearly always
//! set an end to a constant, and an instruction is translated before it runs. So only the addresses
//! that some instruction has been seen to write are tested.

use super::Translator;
use super::behaviour::Change;
use super::values::{FALSE, Value, low_bits};
use crate::Cause;
use crate::uop::Code;
use ccgen_model::{Isa, Register};
use rustc_hash::FxHashSet;

/// The addresses at which a loop may end.
#[derive(Default)]
pub struct LoopEnds {
    known: FxHashSet<u64>,
    /// Whether a program computes an end, so that it may be any address.
    anywhere: bool,
    /// The addresses that a block gets to without a test.
    untested: FxHashSet<u64>,
    is_stale: bool,
}

impl LoopEnds {
    /// Notes a write to a register. The value is missing if it is no constant.
    pub fn note(&mut self, isa: &Isa, register: Register, value: Option<u64>) {
        if !isa.pipeline.hardware_loops.iter().any(|it| it.end == register) {
            return;
        }
        self.is_stale |= value.map_or(!self.untested.is_empty(), |it| self.untested.contains(&it));
        self.anywhere |= value.is_none();
        self.known.extend(value);
    }

    /// Whether a block lacks a test that has turned out to be needed. None may run then.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn forget_blocks(&mut self) {
        self.untested.clear();
        self.is_stale = false;
    }

    fn needs_test(&mut self, address: u64) -> bool {
        // Registers start as zero.
        let is_needed = self.anywhere || address == 0 || self.known.contains(&address);
        if !is_needed {
            self.untested.insert(address);
        }
        is_needed
    }
}

impl Translator<'_> {
    pub(super) fn note_loop_ends(&mut self, changes: &[(Value, Change)]) {
        for (_, change) in changes {
            if let Change::Register { register, width, value, .. } = *change {
                let constant = match value.low {
                    Value::Const(it) if width == self.isa[register.file].width => Some(it),
                    _ => None,
                };
                self.loop_ends.note(self.isa, register, constant);
            }
        }
    }

    /// Adds the ways back to a jump, for a bundle that `next` follows.
    pub(super) fn close_loops(
        &mut self,
        (mut taken, mut target): (Value, Value),
        next: u64,
    ) -> Result<(Value, Value), Cause> {
        let (isa, may_jump) = (self.isa, taken != FALSE);
        let loops = &isa.pipeline.hardware_loops;
        let always_jumps = may_jump && matches!(taken, Value::Const(_));
        if loops.is_empty() || always_jumps || !self.loop_ends.needs_test(next) {
            return Ok((taken, target));
        }
        for hardware in loops {
            let start = self.read_register(hardware.start)?.low;
            let end = self.read_register(hardware.end)?.low;
            let count = self.read_register(hardware.count)?.low;
            let (values, width) = (&mut self.values, isa[hardware.count.file].width);
            let is_there = values.op(Code::Eq, end, Value::Const(next), 1);
            let goes_on = values.not(taken);
            let arrives = values.both(is_there, goes_on);
            let [has_round, has_more] =
                [0, 1].map(|it| values.op(Code::ULt, Value::Const(it), count, 1));
            let (counts, back) = (values.both(arrives, has_round), values.both(arrives, has_more));
            let less = values.op(Code::Sub, count, counts, low_bits(width));
            target = if taken == FALSE { start } else { values.select(taken, target, start) };
            taken = values.op(Code::Or, taken, back, 1);
            self.write_register(Value::Const(1), hardware.count, (0, width), less.into())?;
        }
        if !may_jump && taken != FALSE {
            let last = self.timeline.issues.len() - 1;
            self.timeline.issues[last].penalty = 0;
            self.last_jump = Some(last);
        }
        Ok((taken, self.values.masked(target, low_bits(isa.address_width))))
    }
}
