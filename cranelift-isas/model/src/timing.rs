//! When instructions issue, and when their effects take place.
//!
//! Two things are described, and a machine may have both. What is *exposed* is part of the meaning of
//! a program, which is wrong if it reads a result too early. What *interlocks* only costs time: the
//! whole pipeline stalls, so such cycles do not count toward an exposed latency or delay.

use crate::{Expr, ExprId, Instruction, Placed, Register};
use serde::{Deserialize, Serialize};

/// How the machine issues instructions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The name of each kind of issue slot, and how many of it a cycle has.
    pub slots: Vec<(String, u8)>,
    /// The name of the 1-bit field that issues an instruction together with the one before it.
    pub bundle_field: Option<String>,
    /// The most instructions that issue in one cycle, in order, on a machine without bundles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue_width: Option<u8>,
    /// The [`Timing::ready_after`] of every result that comes from memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loads_ready_after: Option<u8>,
    /// The [`Timing::branch_penalty`] of every instruction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_penalty: Option<u8>,
    /// The loops that go round without an instruction. Of several that end at one place, the first
    /// with rounds left does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hardware_loops: Vec<HardwareLoop>,
}

/// The registers of a zero-overhead loop.
///
/// They are checked after each instruction that neither jumps nor raises an exception. If the next
/// address is `end` and `count` is not zero, then `count` goes down by one, and unless that makes it
/// zero, the next instruction is the one at `start`. This takes no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct HardwareLoop {
    pub start: Register,
    pub end: Register,
    pub count: Register,
}

/// When an instruction's effects take place. Its interlocks override the [`Pipeline`]'s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The cycles after the next one in which its results may not yet be read.
    pub result_delay: u8,
    /// The cycles that still issue after it, before its jump is taken.
    pub branch_delay: u8,
    /// Its kind of issue slot, as an index into [`Pipeline::slots`].
    pub slot: Option<u8>,
    /// The number of cycles for which nothing else issues; one, without it. It may depend on registers.
    pub cycles: Option<ExprId>,
    /// A reader of its results stalls until this many cycles after it has issued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_after: Option<u8>,
    /// The cycles for which it keeps its issue slot, while the other slots go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy: Option<u8>,
    /// The cycles that are lost when its jump is taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_penalty: Option<u8>,
}

impl Pipeline {
    /// The most instructions, or bundles, that issue in one cycle.
    pub fn width(&self) -> u8 {
        self.issue_width.unwrap_or(1)
    }

    /// The cycles from an instruction's issue to that of the first that can use a result of it
    /// without a stall.
    pub fn ready_after(&self, timing: &Timing, is_loaded: bool) -> u8 {
        timing.ready_after.or(self.loads_ready_after.filter(|_| is_loaded)).unwrap_or(1)
    }

    /// The cycles that are lost when an instruction's jump is taken.
    pub fn penalty(&self, timing: &Timing) -> u8 {
        timing.branch_penalty.or(self.branch_penalty).unwrap_or(0)
    }
}

impl Instruction {
    /// Whether the value of an expression depends on memory.
    pub fn is_loaded(&self, value: ExprId) -> bool {
        self.reads(value, |it| matches!(it, Expr::Memory(_)))
    }

    /// Its [`Timing::cycles`] with these fields, if every register is zero.
    pub fn cycles_at_reset(&self, fields: &[u64]) -> u32 {
        let evaluate = |cycles| self.graph.evaluate(cycles, &mut Placed { fields, pc: 0 }) as u32;
        self.timing.cycles.map_or(1, evaluate).max(1)
    }

    /// Whether its [`Timing::cycles`] are known only when it runs.
    pub fn has_varying_cycles(&self) -> bool {
        let is_state = |it| matches!(it, Expr::Register(..) | Expr::Memory(_));
        self.timing.cycles.is_some_and(|cycles| self.reads(cycles, is_state))
    }

    fn reads(&self, value: ExprId, is_wanted: impl Fn(Expr) -> bool) -> bool {
        self.graph.reachable([value]).into_iter().any(|it| is_wanted(self.graph[it].expr))
    }
}
