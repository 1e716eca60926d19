//! From Cranelift IR to the register-width IR.
//!
//! Until [`place`], only effects belong to blocks. Pure nodes float, merged wherever they are equal.

mod abi;
mod banks;
mod branches;
mod cfg;
mod facts;
mod layout;
mod lower;
mod optimise;
mod order;
mod place;
mod program;
mod simplify;
mod snippet;
mod tidy;
mod translate;

use crate::{Machine, Options, Reason};
use ccgen_ir::Function;
use ccgen_ir::expand::Plan;
use cranelift_codegen::ir;
use std::sync::OnceLock;

/// What legalisation works out once for a machine.
pub(crate) struct Legaliser {
    /// Without and with inexact float instructions.
    plans: [OnceLock<Plan>; 2],
}

/// What every pass may consult.
#[derive(Clone, Copy)]
struct Target<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    options: &'a Options,
}

impl Legaliser {
    pub fn new(_: &Machine) -> Self {
        Self { plans: Default::default() }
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
        let target = Target { machine, plan: self.plan(machine, options.inexact_floats), options };
        let optimised = optimise::optimise(function, target)?;
        let program = translate::translate(&optimised, target)?;
        drop(optimised);
        let mut program = simplify::simplify(program, target);
        let cfg = tidy::prepare_loops(&mut program);
        let lowered = lower::lower(program, &cfg, target)?;
        let mut placed = place::place(lowered, &cfg, target);
        branches::expand(&mut placed, &cfg.order, target)?;
        let mut function = placed.function;
        tidy::remove_empty_blocks(&mut function);
        let cfg = cfg::Cfg::new(&function);
        layout::lay_out(&mut function, &cfg, target);
        banks::assign(&mut function, &cfg, machine);
        Ok(function)
    }

    /// Legalises one block of constants, additions, loads and stores, keeping their banks.
    pub fn snippet(&self, machine: &Machine, function: Function) -> Result<Function, Reason> {
        snippet::legalise(function, self.plan(machine, false))
    }
}
