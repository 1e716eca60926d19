//! Register allocation, by regalloc2.

use crate::registers::Registers;
use crate::vcode::VCode;
use crate::{Options, Reason};
use regalloc2::checker::Checker;
use regalloc2::{OperandConstraint, Output, PRegSet, RegAllocError, RegallocOptions};
use std::cell::RefCell;

/// The allocator's tables are kept from one function to the next, unless they grow past this
/// many instructions.
const MOST_UNITS_KEPT: usize = 1 << 14;

thread_local! {
    static CONTEXT: RefCell<regalloc2::Ctx> = RefCell::default();
}

pub(crate) fn allocate(
    registers: &Registers,
    options: &Options,
    code: &VCode,
    reserved: PRegSet,
) -> Result<Output, Reason> {
    let environment = registers.environment(reserved);
    let settings = RegallocOptions { validate_ssa: options.check_allocation, ..Default::default() };
    let mut context = CONTEXT.take();
    let result = regalloc2::run_with_ctx(code, &environment, &settings, &mut context).cloned();
    if result.is_ok() && code.units.len() <= MOST_UNITS_KEPT {
        CONTEXT.set(context);
    }
    let output = result.map_err(|error| match error {
        RegAllocError::TooManyLiveRegs => {
            Reason::Unsupported("an instruction needs more registers than are left".into())
        }
        RegAllocError::TooManyOperands => Reason::TooLarge("a call has too many operands".into()),
        error => Reason::internal(format!("register allocation failed: {error}")),
    })?;
    if options.check_allocation {
        let mut checker = Checker::new(code, &environment);
        checker.prepare(&output);
        checker
            .run()
            .map_err(|errors| Reason::internal(format!("wrong allocation: {errors:?}")))?;
    }
    Ok(output)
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
