//! From Cranelift IR to the register-width IR.
//!
//! Until [`place`], only effects belong to blocks. Pure nodes float, merged wherever they are equal.

mod banks;
mod branches;
mod cfg;
mod facts;
mod induction;
mod layout;
mod lower;
mod optimise;
mod order;
mod place;
pub(crate) mod program;
mod siblings;
mod simplify;
mod snippet;
mod steps;
mod tidy;

use crate::{OptLevel, Options, Reason, translate};
use ccgen_expand::Plan;
use ccgen_ir::Function;
use ccgen_tables::Machine;
use cranelift_codegen::ir;
use std::sync::OnceLock;

/// What legalisation works out once for a machine.
pub(crate) struct Legaliser {
    /// Without and with inexact float instructions.
    plans: [OnceLock<Plan>; 2],
    has_slow_branches: bool,
}

/// What every pass may consult.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub machine: &'a Machine,
    pub plan: &'a Plan,
    pub options: &'a Options,
    /// Whether a branch has delay cycles.
    pub has_slow_branches: bool,
}

impl Legaliser {
    pub fn new(machine: &Machine) -> Self {
        let has_slow_branches =
            machine.isa.instructions.iter().any(|it| it.timing.branch_delay > 1);
        Self { plans: Default::default(), has_slow_branches }
    }

    fn plan(&self, machine: &Machine, inexact_floats: bool) -> &Plan {
        self.plans[usize::from(inexact_floats)].get_or_init(|| Plan::new(machine, inexact_floats))
    }

    /// Checks and optimises a function, and leaves only operations that the machine's rules cover.
    pub fn legalise(
        &self,
        function: &ir::Function,
        machine: &Machine,
        options: &Options,
    ) -> Result<Function, Reason> {
        let target = self.target(machine, options);
        let optimised = optimise::optimise(function, target)?;
        let program = translate::translate(&optimised, target)?;
        drop(optimised);
        run_passes(program, target)
    }

    /// Code that traps unless `frame_size` bytes are left above the function's stack limit, and
    /// leaves its arguments where they are.
    pub fn guard(
        &self,
        function: &ir::Function,
        frame_size: u32,
        machine: &Machine,
        options: &Options,
    ) -> Result<Function, Reason> {
        let target = self.target(machine, options);
        run_passes(translate::guard(function, frame_size, target)?, target)
    }

    fn target<'a>(&'a self, machine: &'a Machine, options: &'a Options) -> Target<'a> {
        let plan = self.plan(machine, options.inexact_floats);
        Target { machine, plan, options, has_slow_branches: self.has_slow_branches }
    }

    /// Legalises one block of constants, additions, loads and stores, keeping their banks.
    pub fn snippet(&self, machine: &Machine, function: Function) -> Result<Function, Reason> {
        snippet::legalise(function, self.plan(machine, false))
    }
}

fn run_passes(program: program::Program, target: Target) -> Result<Function, Reason> {
    let mut program = simplify::simplify(program, target);
    if target.options.opt_level != OptLevel::None {
        siblings::jump_to_siblings(&mut program, target);
    }
    if target.options.opt_level == OptLevel::Size && !program.function.calls.is_empty() {
        tidy::merge_returns(&mut program);
    }
    let cfg = tidy::prepare_loops(&mut program);
    let is_reordered = induction::optimise(&mut program, &cfg, target);
    tidy::pass_tested_values(&mut program, &cfg);
    let lowered = lower::lower(program, is_reordered, &cfg, target)?;
    let mut placed = place::place(lowered, &cfg, target);
    branches::expand(&mut placed, &cfg.order, target)?;
    let mut function = placed.function;
    tidy::remove_empty_blocks(&mut function);
    let cfg = cfg::Cfg::new(&function);
    steps::follow_steps(&mut function, &cfg, target);
    layout::lay_out(&mut function, &cfg, target);
    tidy::clear_unreachable(&mut function);
    banks::assign(&mut function, &cfg, target.machine);
    Ok(function)
}
