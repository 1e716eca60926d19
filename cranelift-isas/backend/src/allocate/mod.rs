//! Register allocation.
//!
//! regalloc2 can allocate every function, but cuts a value's life at each call and each fixed
//! register, and leaves moves at the cuts. So optimised code is first offered to a colouring that
//! keeps lives whole where it can. Both give regalloc2's output, and its checker checks either.

mod colour;
mod lives;
mod occupancy;
mod resolve;
mod shape;

use crate::backend::Tables;
use crate::registers::Registers;
use crate::vcode::{Kind, Reg, VCode, span};
use crate::{OptLevel, Options, Reason};
use ccgen_tables::{Input, Machine};
use regalloc2::checker::Checker;
use regalloc2::{
    Block, MachineEnv, OperandConstraint, Output, PRegSet, RegAllocError, RegallocOptions,
    SpillSlot,
};
use resolve::FIRST_REMADE;

/// Where everything is kept.
pub(crate) struct Assignment {
    pub output: Output,
    /// The unit that defines each virtual register, if any is made afresh in place of a load.
    defining_units: Vec<u32>,
    /// The units, in order, whose result is only ever made afresh.
    idle: Vec<u32>,
}

impl Assignment {
    /// The unit to repeat in place of loading from a slot. Stores to such a slot are dropped.
    pub fn remade_by(&self, slot: SpillSlot) -> Option<usize> {
        let vreg = slot.index().checked_sub(FIRST_REMADE as usize)?;
        self.defining_units.get(vreg).map(|&unit| unit as usize)
    }

    pub fn is_idle(&self, unit: usize) -> bool {
        self.idle.binary_search(&(unit as u32)).is_ok()
    }
}

pub(crate) fn allocate(
    tables: &Tables,
    options: &Options,
    code: &VCode,
    reserved: PRegSet,
) -> Result<Assignment, Reason> {
    let environment = || tables.registers.environment(reserved);
    let assignment = match colour(tables, options, code, reserved) {
        Some(assignment) => assignment,
        None => with_regalloc2(code, &environment(), options)?,
    };
    if options.check_allocation {
        let (environment, code) = (environment(), in_order_of_reach(code));
        let mut checker = Checker::new(&code, &environment);
        checker.prepare(&assignment.output);
        checker
            .run()
            .map_err(|faults| Reason::internal(format!("wrong allocation: {faults:?}")))?;
    }
    Ok(assignment)
}

/// The same code with each block after one of its predecessors, which the checker relies on.
fn in_order_of_reach(code: &VCode) -> VCode {
    let mut positions = vec![Block::invalid(); code.blocks.len()];
    let (mut blocks, mut pending) = (Vec::new(), vec![Block::new(0)]);
    while let Some(block) = pending.pop() {
        if positions[block.index()].is_invalid() {
            positions[block.index()] = Block::new(blocks.len());
            pending.extend(code.blocks[block.index()].successors.iter().copied());
            blocks.push(code.blocks[block.index()].clone());
        }
    }
    for block in &mut blocks {
        let neighbours = block.successors.iter_mut().chain(&mut block.predecessors);
        neighbours.for_each(|neighbour| *neighbour = positions[neighbour.index()]);
    }
    VCode { blocks, ..code.clone() }
}

fn with_regalloc2(
    code: &VCode,
    environment: &MachineEnv,
    options: &Options,
) -> Result<Assignment, Reason> {
    let settings = RegallocOptions { validate_ssa: options.check_allocation, ..Default::default() };
    let output = regalloc2::run(code, environment, &settings).map_err(|error| match error {
        RegAllocError::TooManyLiveRegs => {
            Reason::Unsupported("an instruction needs more registers than are left".into())
        }
        RegAllocError::TooManyOperands => Reason::TooLarge("a call has too many operands".into()),
        error => Reason::internal(format!("register allocation failed: {error}")),
    })?;
    Ok(Assignment { output, defining_units: Vec::new(), idle: Vec::new() })
}

fn colour(
    tables: &Tables,
    options: &Options,
    code: &VCode,
    reserved: PRegSet,
) -> Option<Assignment> {
    let is_huge = code.banks.len().max(code.units.len()) >= FIRST_REMADE as usize;
    if options.opt_level == OptLevel::None || !code.handlers.is_empty() || is_huge {
        return None;
    }
    let shape = shape::Shape::new(code, options.opt_level == OptLevel::Size);
    let lives = lives::Lives::new(code, &shape)?;
    let mut remade = vec![false; lives.webs.len()];
    for mention in lives.mentions.iter().filter(|mention| mention.is_def) {
        remade[mention.vreg as usize] = lives.webs[mention.vreg as usize].members == 1
            && can_repeat(&tables.machine, code, mention.unit as usize);
    }
    let usable = tables.registers.all & reserved.invert();
    let mut colouring =
        colour::Colouring::new(&tables.registers, usable, (code, &shape, &lives), &remade);
    colouring.run()?;
    resolve::resolve(colouring)
}

/// Whether a unit is one instruction that gives the same value anywhere, in any register.
fn can_repeat(machine: &Machine, code: &VCode, unit: usize) -> bool {
    let unit = &code.units[unit];
    let (Kind::Steps(steps, _), [result]) = (&unit.kind, &code.operands[span(&unit.operands)])
    else {
        return false;
    };
    let [step] = &code.steps[span(steps)] else { return false };
    let form = &machine.forms[step.form.index()];
    let stack_pointer = u64::from(Reg::Fixed(machine.convention.stack_pointer));
    let is_constant = |(input, &arg): (&Input, &u64)| match input {
        Input::Register(_) => arg == stack_pointer,
        input => matches!(input, Input::Immediate(_)),
    };
    result.constraint() == OperandConstraint::Reg
        && !(form.loads || form.stores)
        && form.inputs.iter().zip(&step.args).all(is_constant)
}

/// One of `wanted` that the allocator can spare, beside the `taken` ones.
pub(crate) fn scratch(
    registers: &Registers,
    code: &VCode,
    wanted: PRegSet,
    taken: PRegSet,
) -> Option<PRegSet> {
    let fixed = code.operands.iter().filter_map(|operand| match operand.constraint() {
        OperandConstraint::FixedReg(preg) => Some(preg),
        _ => None,
    });
    let choices = wanted & (taken | registers.link | fixed.collect()).invert();
    let by_cost = [registers.spare, registers.preserved.invert(), choices];
    let chosen = by_cost.into_iter().find_map(|set| (set & choices).into_iter().last())?;
    Some(PRegSet::empty().with(chosen))
}
