//! Register allocation.
//!
//! The allocator is a priority-based colouring of live ranges, which keeps each value in one
//! register for as long as it can. [`numbering`] puts the code on a line of points, [`ranges`] finds
//! where each value is live and coalesces copies, [`colour`] hands out registers, [`resolve`] adds the
//! moves, and [`rewrite`] puts all that into the function.
//!
//! regalloc2 can stand in for the middle three, as a yardstick. It splits a range at every call and
//! every fixed register, and so leaves more copies in hot code.

mod checker;
mod colour;
mod copy_only;
mod numbering;
mod occupancy;
mod ranges;
mod remat;
mod resolve;
mod rewrite;
mod slots;
mod state;
mod yardstick;

pub(crate) use checker::check;
pub(crate) use state::check_state;

use crate::mir::{Function, PReg, Subtarget, VReg};
use crate::{OptLevel, Options, Reason};
use numbering::Numbering;

/// Who chooses the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allocator {
    Own,
    /// Our own without rematerialisation, which regalloc2 lacks. These two only serve to compare them.
    Spilling,
    Regalloc2,
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Register(PReg),
    /// At this offset among the spill slots.
    Slot(u32),
    /// In a register that stands in for a spill slot; see [`copy_only`].
    Aside(PReg),
    /// Nowhere: this virtual register's definition is repeated when it is needed.
    Remat(VReg),
}

impl Home {
    fn is_register(self) -> bool {
        matches!(self, Self::Register(_))
    }
}

/// A copy, a spill or a reload. One of its ends is a register.
#[derive(Clone, Copy, Debug)]
struct Move {
    /// The glued group that it goes before or after.
    group: u32,
    is_after: bool,
    from: Home,
    to: Home,
}

/// What an allocator decides, beside the register that it writes into each operand.
#[derive(Default)]
struct Assignment {
    /// In the order in which they run.
    moves: Vec<Move>,
    /// The groups whose result is only ever rematerialised, in ascending order.
    dropped: Vec<u32>,
    /// The slot of each operand that must be on the stack, in the order of the code.
    stack_operands: Vec<u32>,
    spill_bytes: u32,
}

fn out_of_registers() -> Reason {
    Reason::Unsupported("an instruction needs more registers than are left".into())
}

/// Gives every operand a register, and adds the copies, spills and reloads that this takes.
pub(crate) fn allocate(
    subtarget: &Subtarget,
    options: &Options,
    allocator: Allocator,
    function: &mut Function,
) -> Result<(), Reason> {
    let usable = subtarget.registers.all - function.reserved - function.scratch;
    let ordinary = usable - subtarget.registers.copy_only;
    let numbering = Numbering::new(function, options.opt_level == OptLevel::Size);
    let recipes = match allocator {
        Allocator::Own => remat::Recipes::new(subtarget, function, &numbering, ordinary),
        Allocator::Spilling | Allocator::Regalloc2 => remat::Recipes::default(),
    };
    let assignment = if allocator == Allocator::Regalloc2 {
        yardstick::allocate(subtarget, function, &numbering, ordinary)?
    } else {
        let ranges = ranges::LiveRanges::new(subtarget, function, &numbering, ordinary)?;
        let colouring = colour::colour(subtarget, function, &numbering, &ranges, &recipes, usable)?;
        resolve::resolve(subtarget, function, colouring, usable - ordinary)
    };
    rewrite::rewrite(subtarget, function, &numbering, &recipes, assignment);
    Ok(())
}
