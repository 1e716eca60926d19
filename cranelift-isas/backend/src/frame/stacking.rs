//! Pushes and pops of single registers, and the moves of a stack pointer that has a frame base.
//!
//! Where no load can use the stack pointer, a function that reaches into the stack pushes the frame
//! base with its other saves, and then keeps a copy of the stack pointer there. It moves the stack
//! pointer by changing that copy and writing it back. Any other function only pushes and pops.

use super::layout::Save;
use super::writer::{Binding, Stop, Writer};
use crate::Reason;
use crate::mir::Role;
use ccgen_model::Register;
use ccgen_tables::{Machine, RegisterList};

/// The push of one register, and its pop.
pub(super) fn push_and_pop(machine: &Machine, register: Register) -> Option<[&RegisterList; 2]> {
    let tables = &machine.frame;
    let at = tables.single_pushes.iter().position(|it| it.registers == [register])?;
    Some([&tables.single_pushes[at], &tables.single_pops[at]])
}

fn cannot_push() -> Reason {
    Reason::Unsupported("the machine cannot push one of the registers that it must save".into())
}

impl Writer<'_> {
    pub(super) fn push_register(&mut self, register: Register) -> Result<(), Stop> {
        let [push, _] = push_and_pop(self.machine, register).ok_or_else(cannot_push)?;
        let depth = self.depth + i64::from(push.bytes);
        self.move_list(push, &[Save { register, distance: -depth }], Role::MoveOut, depth);
        Ok(())
    }

    pub(super) fn pop_register(&mut self, register: Register) -> Result<(), Stop> {
        let [_, pop] = push_and_pop(self.machine, register).ok_or_else(cannot_push)?;
        let save = Save { register, distance: -self.depth };
        self.move_list(pop, &[save], Role::MoveIn, self.depth - i64::from(pop.bytes));
        Ok(())
    }

    /// Copies the stack pointer to the frame base.
    pub(super) fn set_frame_base(&mut self) -> Result<(), Stop> {
        let (machine, depth) = (self.machine, self.depth);
        let Some([read, _]) = &machine.glue.stack_moves else { return Ok(()) };
        self.base_depth = Some(depth);
        self.sequence(
            read,
            Binding { result: Some(machine.convention.stack_pointer), ..<_>::default() },
        )
    }

    /// Puts the stack pointer at `depth` bytes below the caller's.
    pub fn move_stack_pointer(&mut self, depth: i64) -> Result<(), Stop> {
        let (machine, pointer) = (self.machine, self.machine.convention.stack_pointer);
        match (&machine.glue.stack_moves, self.base_depth) {
            (None, _) => self.add(pointer, pointer, self.depth - depth)?,
            (Some([_, write]), Some(base)) => {
                self.add(pointer, pointer, base - depth)?;
                self.sequence(write, Binding { operands: &[pointer], ..Binding::default() })?;
                self.base_depth = Some(depth);
            }
            // The frame base is still, or again, the caller's, so only pushes and pops can move the
            // stack pointer. That is needed only for the arguments of the `tail` convention.
            (Some(_), None) => {
                let registers = &self.subtarget.registers;
                let popped =
                    registers.set(machine.frame.single_pops.iter().map(|it| it.registers[0]));
                while self.depth < depth {
                    self.push_register(pointer)?;
                }
                while self.depth > depth {
                    self.pop_register(self.temporary_in(popped)?)?;
                }
                if self.depth != depth {
                    return Err(Reason::internal("the stack moves by part of a word").into());
                }
            }
        }
        self.depth = depth;
        Ok(())
    }

    /// Turns a distance from the top of the caller's stack into an offset from the stack pointer, or
    /// from the frame base if that is set.
    pub(super) fn offset(&self, distance: i64) -> i64 {
        self.base_depth.unwrap_or(self.depth)
            + distance
            + i64::from(self.machine.convention.stack_bias)
    }
}
