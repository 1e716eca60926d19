//! regalloc2 in place of our allocator, so that the two can be measured against each other.

use super::numbering::Numbering;
use super::{Assignment, Home, Move, out_of_registers};
use crate::Reason;
use crate::mir::{self, Constraint, Function, RegSet, Role, Subtarget};
use ccgen_ir::BankId;
use regalloc2::{
    Allocation, Block, Edit, Inst, InstPosition, InstRange, MachineEnv, Operand, OperandConstraint,
    OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg,
};

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

fn preg(own: mir::PReg) -> PReg {
    PReg::new(own.number() as usize, CLASSES[own.bank().index()])
}

fn own(preg: PReg) -> mir::PReg {
    mir::PReg::new(BankId(preg.class() as u8), preg.hw_enc() as u32)
}

/// The function as regalloc2 sees it.
struct View<'a> {
    function: &'a Function,
    numbering: &'a Numbering,
    operands: Vec<Vec<Operand>>,
    clobbers: Vec<PRegSet>,
    successors: Vec<Vec<Block>>,
    predecessors: Vec<Vec<Block>>,
    parameters: Vec<Vec<VReg>>,
    args: Vec<Vec<VReg>>,
}

fn vreg(function: &Function, own: mir::VReg) -> VReg {
    VReg::new(own.index(), CLASSES[function.banks[own.index()].index()])
}

/// regalloc2 knows no classes but whole banks, so this refuses a machine that has others.
fn convert(
    subtarget: &Subtarget,
    function: &Function,
    usable: RegSet,
    group: &[mir::Operand],
) -> Option<Vec<Operand>> {
    let operand = |(at, it): (usize, &mir::Operand)| {
        let class = it.class.map_or(usable, |class| subtarget.registers.class(class));
        let is_whole = (usable - class).mask(function.banks[it.vreg.index()]) == 0;
        let tied_here = |(from, other): (usize, &mir::Operand)| matches!(other.constraint, Constraint::Tied(distance) if from + usize::from(distance) == at);
        let (constraint, overlaps) =
            match (it.constraint, group.iter().enumerate().position(tied_here)) {
                _ if !is_whole || it.role == Role::Forwarded => return None,
                (Constraint::Apart, _) => return None,
                (_, Some(input)) => (OperandConstraint::Reuse(input), false),
                (Constraint::Fixed(register), _) => {
                    (OperandConstraint::FixedReg(preg(register)), false)
                }
                (Constraint::Stack, _) => (OperandConstraint::Stack, it.overlaps),
                (Constraint::Class | Constraint::Tied(_), _) => {
                    (OperandConstraint::Reg, it.overlaps)
                }
            };
        let kind = if it.reads() { OperandKind::Use } else { OperandKind::Def };
        let when = if it.reads() == overlaps { OperandPos::Late } else { OperandPos::Early };
        Some(Operand::new(vreg(function, it.vreg), constraint, kind, when))
    };
    group.iter().enumerate().map(operand).collect()
}

pub(super) fn allocate(
    subtarget: &Subtarget,
    function: &mut Function,
    numbering: &Numbering,
    usable: RegSet,
) -> Result<Assignment, Reason> {
    let unsuited =
        || Reason::Unsupported("regalloc2 cannot express this machine's register classes".into());
    let operands = numbering.groups.iter().map(|group| {
        convert(subtarget, function, usable, &function.operands[group.operands.range()])
            .ok_or_else(unsuited)
    });
    let mut clobbers = vec![PRegSet::empty(); numbering.groups.len()];
    for &(at, call) in &numbering.calls {
        clobbers[super::numbering::point::group(at) as usize] =
            (function.calls[call.index()].clobbers & usable).iter().map(preg).collect();
    }
    let blocks = |list: &[u32]| list.iter().map(|&it| Block(it)).collect();
    let vregs = |list: &[mir::VReg]| list.iter().map(|&it| vreg(function, it)).collect();
    let all = 0..numbering.blocks.len();
    let view = View {
        function,
        numbering,
        operands: operands.collect::<Result<_, _>>()?,
        clobbers,
        successors: all.clone().map(|it| blocks(numbering.successors(it))).collect(),
        predecessors: all.clone().map(|it| blocks(numbering.predecessors(it))).collect(),
        parameters: all.clone().map(|it| vregs(&function.blocks[it].parameters)).collect(),
        args: all.map(|it| vregs(&function.blocks[it].args)).collect(),
    };
    let by_class =
        |set: RegSet| [0, 1, 2].map(|it| set.in_bank(BankId(it)).iter().map(preg).collect());
    let environment = MachineEnv {
        preferred_regs_by_class: by_class(usable - subtarget.registers.preserved),
        non_preferred_regs_by_class: by_class(usable & subtarget.registers.preserved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let output =
        regalloc2::run(&view, &environment, &Default::default()).map_err(|_| out_of_registers())?;

    let slot_bytes =
        subtarget.machine.banks.iter().map(|bank| u32::from(bank.ty.bits() / 8)).max().unwrap_or(8);
    let home = |it: Allocation| match it.as_stack() {
        Some(slot) => Home::Slot(slot.index() as u32 * slot_bytes),
        None => Home::Register(it.as_reg().map(own).unwrap_or_default()),
    };
    let mut assignment =
        Assignment { spill_bytes: output.num_spillslots as u32 * slot_bytes, ..<_>::default() };
    for (index, group) in numbering.groups.iter().enumerate() {
        let operands = &mut function.operands[group.operands.range()];
        for (operand, &allocation) in operands.iter_mut().zip(output.inst_allocs(Inst::new(index)))
        {
            match home(allocation) {
                Home::Register(register) => operand.register = register,
                Home::Slot(offset) => assignment.stack_operands.push(offset),
                Home::Remat(_) => {}
            }
        }
    }
    assignment.moves.extend(output.edits.iter().map(|&(at, Edit::Move { from, to })| Move {
        group: at.inst().0,
        is_after: at.pos() == InstPosition::After,
        from: home(from),
        to: home(to),
    }));
    Ok(assignment)
}

impl View<'_> {
    /// The block that `inst` ends, if it ends one.
    fn ended_by(&self, inst: Inst) -> Option<usize> {
        let block = self.numbering.groups[inst.index()].block as usize;
        (self.numbering.blocks[block].groups.end == inst.0 + 1).then_some(block)
    }
}

impl regalloc2::Function for View<'_> {
    fn num_insts(&self) -> usize {
        self.numbering.groups.len()
    }

    fn num_blocks(&self) -> usize {
        self.numbering.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let groups = self.numbering.blocks[block.index()].groups;
        InstRange::new(Inst(groups.start), Inst(groups.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.parameters[block.index()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.ended_by(inst).is_some_and(|block| self.successors[block].is_empty())
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.ended_by(inst).is_some_and(|block| !self.successors[block].is_empty())
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.args[block.index()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[inst.index()]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[inst.index()]
    }

    fn num_vregs(&self) -> usize {
        self.function.banks.len()
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.numbering.blocks[block.index()].cold
    }
}
