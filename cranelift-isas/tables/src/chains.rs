//! The instructions that pass a carry from one part of a wide value to the next.

use crate::FormId;
use ccgen_ir::{LinkResult, Op};
use ccgen_model::{Inverse, Register};
use serde::{Deserialize, Serialize};

/// What a machine makes carry chains of. It has a job's first and later links together, or neither.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chains {
    /// The most links in one chain. All its operands are in registers at once.
    pub most_links: u8,
    /// The links, the best first.
    pub links: Vec<ChainLink>,
    /// The branches that can end a chain.
    pub branches: Vec<ChainBranch>,
}

/// What a link computes from `x`, a second operand `y` and a carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChainJob {
    /// `x + y + carry`, and whether that does not fit.
    Add,
    /// `x - y - carry`, and whether that is below zero.
    Subtract,
    /// Only whether it is.
    Compare,
    /// `x` shifted right by one bit with the carry on top, and the bit that leaves.
    Shift,
    /// The same with the sign of `x` on top. It is always a first link.
    SignedShift,
}

/// One bit of a register outside the banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CarryFlag {
    /// The register.
    pub register: Register,
    /// The bit's position.
    pub bit: u8,
    /// Whether the bit is clear for a carry, as on machines that subtract by adding.
    pub is_inverted: bool,
}

/// Where a link has its second operand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Second {
    /// In the register input that is not `x`.
    Register,
    /// It is `x` again, or there is none.
    Same,
    /// It is this constant.
    Constant(u64),
    /// It is a constant, whose fields this gives for the last input.
    Immediate(Inverse),
}

/// One instruction of a carry chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainLink {
    /// What it computes.
    pub job: ChainJob,
    /// Whether it reads a carry. A first link takes that to be zero.
    pub continues: bool,
    /// For a first link whose form reads the carry all the same, the one that clears it beforehand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clear: Option<FormId>,
    /// The form. It yields flags, and has one output unless it only compares.
    pub form: FormId,
    /// The position of `x` among its inputs. An output is tied to no other.
    pub first: u8,
    /// Its second operand.
    pub second: Second,
    /// Where it finds and leaves the carry.
    pub flag: CarryFlag,
}

/// A branch that may follow any link of its kind that reads a carry, and a first one if it tests no sign.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainBranch {
    /// What it tests: `Carry`, `Borrow` or `SignedBorrow`.
    pub test: Op,
    /// The form that branches if that is 0, and the one that branches if it is 1.
    pub forms: [FormId; 2],
}

/// The second operand for which a link is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecondValue {
    /// Any value in a register.
    Register,
    /// The first operand again, or none.
    Same,
    /// A constant that the instruction must hold.
    Constant(u64),
}

impl ChainJob {
    /// The operation that gives its carry.
    pub fn carry(self) -> Op {
        match self {
            Self::Add => Op::Carry,
            Self::Subtract | Self::Compare => Op::Borrow,
            Self::Shift | Self::SignedShift => Op::ShiftOut,
        }
    }
}

impl Chains {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Whether there are chains of `Carry`, `Borrow` or `ShiftOut`.
    pub fn has(&self, carry: Op) -> bool {
        self.links.iter().any(|it| it.job.carry() == carry)
    }

    /// The branch on a carry.
    pub fn branch(&self, test: Op) -> Option<&ChainBranch> {
        self.branches.iter().find(|it| it.test == test)
    }

    /// The best link for a node of the operation `op`, with the packed fields of its constant.
    pub fn link(
        &self,
        op: Op,
        result: LinkResult,
        continues: bool,
        second: SecondValue,
    ) -> Option<(&ChainLink, u64)> {
        let gives = |link: &&ChainLink| match (link.job, result) {
            (_, LinkResult::None) => true,
            (job, LinkResult::Signed) => job == ChainJob::SignedShift,
            (job, LinkResult::Plain) => !matches!(job, ChainJob::Compare | ChainJob::SignedShift),
        };
        let is_kind =
            |it: &&ChainLink| Some(it.job.carry()) == op.carried_by() && it.continues == continues;
        self.links.iter().filter(is_kind).filter(gives).find_map(|link| {
            match (&link.second, second) {
                (Second::Register, SecondValue::Register | SecondValue::Same)
                | (Second::Same, SecondValue::Same) => Some((link, 0)),
                (&Second::Constant(own), SecondValue::Constant(k)) if own == k => Some((link, 0)),
                (Second::Immediate(fields), SecondValue::Constant(k)) => {
                    Some((link, fields.solve(&[k])?))
                }
                _ => None,
            }
        })
    }
}
