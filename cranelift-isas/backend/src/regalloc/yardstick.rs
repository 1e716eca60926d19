//! regalloc2 in place of our allocator, so that the two can be measured against each other.

use super::numbering::{Numbering, point};
use super::{Assignment, Home, Move, out_of_registers};
use crate::Reason;
use crate::mir::{self, CallId, Constraint, Function, RegSet, Role, Subtarget};
use ccgen_ir::BankId;
use regalloc2::{
    Allocation, Block, Edit, Inst, InstPosition, InstRange, MachineEnv, Operand, OperandConstraint,
    OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg,
};
use smallvec::SmallVec;
use std::cell::RefCell;

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

fn preg(own: mir::PReg) -> PReg {
    PReg::new(own.number() as usize, CLASSES[own.bank().index()])
}

fn own(preg: PReg) -> mir::PReg {
    mir::PReg::new(BankId(preg.class() as u8), preg.hw_enc() as u32)
}

/// A list for each index, all in one allocation, as Cranelift keeps them for regalloc2.
struct Rows<T> {
    items: Vec<T>,
    ends: Vec<u32>,
}

impl<T> Rows<T> {
    fn new<I: Iterator<Item = T>>(rows: usize, row: impl Fn(usize) -> I) -> Self {
        let mut this = Self::with_capacity(rows, 2 * rows);
        for index in 0..rows {
            this.items.extend(row(index));
            this.end_row();
        }
        this
    }

    fn with_capacity(rows: usize, items: usize) -> Self {
        let mut this =
            Self { items: Vec::with_capacity(items), ends: Vec::with_capacity(rows + 1) };
        this.end_row();
        this
    }

    fn end_row(&mut self) {
        self.ends.push(self.items.len() as u32);
    }

    fn row(&self, index: usize) -> &[T] {
        &self.items[self.ends[index] as usize..self.ends[index + 1] as usize]
    }
}

/// The function as regalloc2 sees it.
struct View<'a> {
    function: &'a Function,
    numbering: &'a Numbering,
    operands: Rows<Operand>,
    /// What each of the function's calls changes.
    clobbers: Vec<PRegSet>,
    /// The call that each group is.
    calls: Vec<Option<CallId>>,
    successors: Rows<Block>,
    predecessors: Rows<Block>,
    parameters: Rows<VReg>,
    args: Rows<VReg>,
}

fn vreg(function: &Function, own: mir::VReg) -> VReg {
    VReg::new(own.index(), CLASSES[function.banks[own.index()].index()])
}

/// Appends a group's operands. One that is forwarded is left out, as it shares its definition's
/// register. regalloc2 knows no classes but whole banks, so an operand of a smaller class gets one fixed
/// register, as it does in Cranelift. Fails if a value must be in two registers at once.
fn convert(
    subtarget: &Subtarget,
    function: &Function,
    usable: RegSet,
    group: &[mir::Operand],
    out: &mut Vec<Operand>,
) -> Option<()> {
    let mut taken = RegSet::EMPTY;
    let mut reused: SmallVec<[(usize, usize); 2]> = SmallVec::new();
    let visible = group.iter().enumerate().filter(|it| it.1.role != Role::Forwarded);
    for (position, (at, it)) in visible.enumerate() {
        let class = it.class.map_or(usable, |class| subtarget.registers.class(class));
        let is_whole = (usable - class).mask(function.banks[it.vreg.index()]) == 0;
        let input = reused.iter().find(|tie| tie.0 == at).map(|tie| tie.1);
        let constraint = match (it.constraint, input) {
            (Constraint::Fixed(register), _) => OperandConstraint::FixedReg(preg(register)),
            (Constraint::Stack, _) => OperandConstraint::Stack,
            (Constraint::Apart, _) if group[..at].iter().any(|other| other.vreg == it.vreg) => {
                return None;
            }
            (Constraint::Tied(_), _) | (_, Some(_)) if !is_whole => return None,
            (_, Some(input)) => OperandConstraint::Reuse(input),
            _ if is_whole => OperandConstraint::Reg,
            _ => {
                let fixed = group.iter().filter(|it| matches!(it.constraint, Constraint::Fixed(_)));
                let choices = (class & usable) - taken - fixed.map(|it| it.register).collect();
                let spare = (choices & subtarget.registers.spare).iter().last();
                let register = spare.or(choices.iter().next())?;
                taken.insert(register);
                OperandConstraint::FixedReg(preg(register))
            }
        };
        if let Constraint::Tied(distance) = it.constraint {
            reused.push((at + usize::from(distance), position));
        }
        let overlaps = it.overlaps && input.is_none();
        let kind = if it.reads() { OperandKind::Use } else { OperandKind::Def };
        let when = if it.reads() == overlaps { OperandPos::Late } else { OperandPos::Early };
        out.push(Operand::new(vreg(function, it.vreg), constraint, kind, when));
    }
    Some(())
}

pub(super) fn allocate(
    subtarget: &Subtarget,
    function: &mut Function,
    numbering: &Numbering,
    usable: RegSet,
) -> Result<Assignment, Reason> {
    let unsuited =
        || Reason::Unsupported("regalloc2 cannot express an operand's constraint".into());
    let mut operands = Rows::with_capacity(numbering.groups.len(), function.operands.len());
    for group in &numbering.groups {
        let own = &function.operands[group.operands.range()];
        convert(subtarget, function, usable, own, &mut operands.items).ok_or_else(unsuited)?;
        operands.end_row();
    }
    let mut calls = vec![None; numbering.groups.len()];
    numbering.calls.iter().for_each(|&(at, call)| calls[point::group(at) as usize] = Some(call));
    let clobbers = |call: &mir::Call| (call.clobbers & usable).iter().map(preg).collect();
    let (count, own) = (numbering.blocks.len(), &*function);
    let view = View {
        function: own,
        numbering,
        operands,
        clobbers: own.calls.iter().map(clobbers).collect(),
        calls,
        successors: Rows::new(count, |at| numbering.successors(at).iter().copied().map(Block)),
        predecessors: Rows::new(count, |at| numbering.predecessors(at).iter().copied().map(Block)),
        parameters: Rows::new(count, |at| {
            own.blocks[at].parameters.iter().map(|&it| vreg(own, it))
        }),
        args: Rows::new(count, |at| own.blocks[at].args.iter().map(|&it| vreg(own, it))),
    };
    let by_class =
        |set: RegSet| [0, 1, 2].map(|it| set.in_bank(BankId(it)).iter().map(preg).collect());
    let environment = MachineEnv {
        preferred_regs_by_class: by_class(usable - subtarget.registers.preserved),
        non_preferred_regs_by_class: by_class(usable & subtarget.registers.preserved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    thread_local! {
        /// Keeps its room from one function to the next, as Cranelift's context does.
        static CONTEXT: RefCell<regalloc2::Ctx> = RefCell::default();
    }
    CONTEXT
        .with_borrow_mut(|context| {
            regalloc2::run_with_ctx(&view, &environment, &Default::default(), context).map(drop)
        })
        .map_err(|_| out_of_registers())?;
    Ok(CONTEXT.with_borrow(|context| read_back(function, numbering, &context.output)))
}

/// Writes regalloc2's registers into the operands, and gives the rest of what it decided.
fn read_back(
    function: &mut Function,
    numbering: &Numbering,
    output: &regalloc2::Output,
) -> Assignment {
    let slot_bytes =
        function.frame.bank_types.iter().map(|ty| u32::from(ty.bytes())).max().unwrap_or(8);
    let home = |it: Allocation| match it.as_stack() {
        Some(slot) => Home::Slot(slot.index() as u32 * slot_bytes),
        None => Home::Register(it.as_reg().map(own).unwrap_or_default()),
    };
    let mut assignment =
        Assignment { spill_bytes: output.num_spillslots as u32 * slot_bytes, ..<_>::default() };
    for (index, group) in numbering.groups.iter().enumerate() {
        let operands = &mut function.operands[group.operands.range()];
        let mut allocations = output.inst_allocs(Inst::new(index)).iter().map(|&it| home(it));
        for at in 0..operands.len() {
            let mir::Operand { vreg, role, .. } = operands[at];
            let defined = || operands.iter().find(|it| it.vreg == vreg).map(|it| it.register);
            match if role == Role::Forwarded {
                defined().map(Home::Register)
            } else {
                allocations.next()
            } {
                Some(Home::Register(register)) => operands[at].register = register,
                Some(Home::Slot(offset)) => assignment.stack_operands.push(offset),
                Some(Home::Remat(_) | Home::Aside(_)) | None => {}
            }
        }
    }
    assignment.moves.extend(output.edits.iter().map(|&(at, Edit::Move { from, to })| Move {
        group: at.inst().0,
        is_after: at.pos() == InstPosition::After,
        from: home(from),
        to: home(to),
    }));
    assignment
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
        self.successors.row(block.index())
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        self.predecessors.row(block.index())
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        self.parameters.row(block.index())
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.ended_by(inst).is_some_and(|block| self.successors.row(block).is_empty())
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.ended_by(inst).is_some_and(|block| !self.successors.row(block).is_empty())
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        self.args.row(block.index())
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        self.operands.row(inst.index())
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.calls[inst.index()].map_or(PRegSet::empty(), |call| self.clobbers[call.index()])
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
