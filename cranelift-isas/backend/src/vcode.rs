//! Selected instructions on virtual registers, as regalloc2 sees them.

use crate::code::{Label, Place};
use ccgen_ir::Ty;
use ccgen_model::{FileId, Register};
use ccgen_tables::{BankId, FormId};
use regalloc2::{InstRange, Operand, PRegSet, RegClass, VReg};
use smallvec::SmallVec;
use std::num::NonZeroU8;
use std::ops::Range;

/// A register before allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reg {
    Virtual(u32),
    /// One that the allocator does not manage, such as the stack pointer.
    Fixed(Register),
}

impl From<Reg> for u64 {
    fn from(reg: Reg) -> u64 {
        match reg {
            Reg::Virtual(number) => number.into(),
            Reg::Fixed(Register { file, index }) => {
                1 << 32 | u64::from(file.0) << 16 | u64::from(index)
            }
        }
    }
}

impl From<u64> for Reg {
    fn from(bits: u64) -> Self {
        match u32::try_from(bits) {
            Ok(number) => Self::Virtual(number),
            Err(_) => {
                Self::Fixed(Register { file: FileId((bits >> 16) as u16), index: bits as u16 })
            }
        }
    }
}

/// One instruction.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub form: FormId,
    /// For each input a [`Reg`], packed fields or a label.
    pub args: SmallVec<[u64; 4]>,
    /// The virtual register of the first output. The others follow it.
    pub outputs: u32,
    /// Whether it must directly follow the step before it.
    pub glued: bool,
}

/// What the allocator takes for one instruction. Spill code may land between any two.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    pub kind: Kind,
    pub operands: Range<u32>,
    pub location: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Steps, with the trap code of their memory access. Their operands are the virtual inputs
    /// that come from outside the unit and the allocatable outputs, step by step.
    Steps(Range<u32>, Option<NonZeroU8>),
    /// Steps that may branch to the block's first successor, which falls to its second.
    Branch(Range<u32>, Option<NonZeroU8>),
    Jump,
    /// Defines the parameters that arrive in registers.
    Enter,
    Address(Place),
    ReturnAddress,
    /// Defines the address of the stack arguments.
    Incoming,
    Load(Slot, Ty),
    Store(Slot, Ty),
    /// Copies its operand to a register that is not allocated, and says whether nothing else reads it.
    Set(Register, bool),
    /// An indirect call's first operand is the address; any contexts are the last.
    Call(u32),
    /// A call whose successors are the normal block and then the handlers' blocks.
    TryCall(u32),
    TailCall(u32),
    Return,
    Table,
    Trap(NonZeroU8),
    Unreachable,
}

/// A place on the stack, before the frame's size is known.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    /// At this distance from the stack pointer.
    Outgoing(u32),
    /// At this distance from the function's own stack arguments.
    Incoming(i64),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub label: Label,
    pub units: Range<u32>,
    pub parameters: SmallVec<[VReg; 4]>,
    /// The arguments of a [`Kind::Jump`].
    pub args: SmallVec<[VReg; 4]>,
    pub successors: SmallVec<[regalloc2::Block; 4]>,
    pub predecessors: SmallVec<[regalloc2::Block; 4]>,
    pub cold: bool,
    pub loop_depth: u8,
    /// Whether it was made to split an edge.
    pub edge: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct VCode {
    pub blocks: Vec<Block>,
    pub units: Vec<Unit>,
    pub steps: Vec<Step>,
    pub operands: Vec<Operand>,
    /// The bank of each virtual register.
    pub banks: Vec<BankId>,
    /// What each call changes beside its results.
    pub clobbers: Vec<PRegSet>,
    /// The trap that each label outside `blocks` leads to, with its source location.
    pub traps: Vec<(Label, NonZeroU8, u32)>,
    /// Each jump table's own label, and its entries.
    pub tables: Vec<(Label, Vec<Label>)>,
    /// The exception table of each `try_call`.
    pub handlers: rustc_hash::FxHashMap<u32, Vec<ccgen_ir::Handler>>,
    pub labels: u32,
}

pub(crate) fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl regalloc2::Function for VCode {
    fn num_insts(&self) -> usize {
        self.units.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> regalloc2::Block {
        regalloc2::Block::new(0)
    }

    fn block_insns(&self, block: regalloc2::Block) -> InstRange {
        let units = &self.blocks[block.index()].units;
        InstRange::new(regalloc2::Inst(units.start), regalloc2::Inst(units.end))
    }

    fn block_succs(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: regalloc2::Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        let kind = &self.units[inst.index()].kind;
        matches!(kind, Kind::Return | Kind::TailCall(_) | Kind::Trap(_) | Kind::Unreachable)
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        let kind = &self.units[inst.index()].kind;
        matches!(kind, Kind::Jump | Kind::Branch(..) | Kind::Table | Kind::TryCall(_))
    }

    fn branch_blockparams(&self, block: regalloc2::Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[span(&self.units[inst.index()].operands)]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        match self.units[inst.index()].kind {
            Kind::Call(call) | Kind::TryCall(call) => self.clobbers[call as usize],
            _ => PRegSet::empty(),
        }
    }

    fn num_vregs(&self) -> usize {
        self.banks.len()
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: regalloc2::Block) -> bool {
        self.blocks[block.index()].cold
    }
}
