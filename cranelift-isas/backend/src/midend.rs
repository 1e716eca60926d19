//! From Cranelift IR to the legal function that instruction selection takes.
//!
//! | phase | job |
//! | --- | --- |
//! | `translate` | Splits values into register-sized parts. |
//! | `opt` | Simplifies across blocks, and improves loops and calls. |
//! | `legalise` | Expands what no rule covers. |
//! | `linearise` | Gives each node its place, and each block its place in the code. |
//!
//! Every pass takes the one [`Function`] type, and runs at most once. Until `linearise` the pure
//! nodes float, merged wherever they are equal, so no earlier pass has to move code.

use crate::context::Context;
use crate::translate::{Frontend, SlotRecords};
use crate::{OptLevel, Options, Reason, legalise, linearise, opt};
use ccgen_expand::Legality;
use ccgen_ir::{Cfg, Function, Stage};
use ccgen_tables::Machine;
use cranelift_codegen::ir as clif;

/// Is called after each pass, with its name and its result.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, &Function);

/// At which levels of optimisation a pass runs.
#[derive(Clone, Copy)]
enum When {
    Always,
    Optimising,
    ForSize,
}

/// A pass. It may count on the graph describing the function, and must leave that so.
struct Pass {
    name: &'static str,
    when: When,
    /// The stage of the function that it takes.
    takes: Stage,
    run: fn(&mut Function, &mut Cfg, Context) -> Result<(), Reason>,
}

const PIPELINE: [Pass; 16] = {
    use {Stage::*, When::*};
    const fn pass(
        name: &'static str,
        when: When,
        takes: Stage,
        run: fn(&mut Function, &mut Cfg, Context) -> Result<(), Reason>,
    ) -> Pass {
        Pass { name, when, takes, run }
    }
    [
        pass("simplify", Optimising, Floating, opt::simplify),
        pass("sibling-calls", Optimising, Floating, opt::jump_to_siblings),
        pass("merge-returns", ForSize, Floating, opt::merge_returns),
        pass("preheaders", Optimising, Floating, opt::add_preheaders),
        pass("induction", Optimising, Floating, opt::simplify_induction),
        pass("invariants", Optimising, Floating, opt::group_invariants),
        pass("tested-values", Optimising, Floating, opt::pass_tested_values),
        pass("counted-loops", Optimising, Floating, opt::count_loops),
        pass("chains", Always, Floating, legalise::join_chains),
        pass("legalise", Always, Floating, legalise::expand),
        pass("code-motion", Always, Floating, linearise::schedule),
        pass("control", Always, Scheduled, linearise::add_control_flow),
        pass("cleanup", Always, Scheduled, linearise::remove_empty_blocks),
        pass("steps", Optimising, Scheduled, linearise::follow_steps),
        pass("layout", Always, Scheduled, linearise::lay_out),
        pass("banks", Always, Scheduled, linearise::assign_banks),
    ]
};

/// The names that an [`Observer`] may be given, in order.
pub const PASSES: [&str; PIPELINE.len() + 1] = {
    let mut names = ["translate"; PIPELINE.len() + 1];
    let mut position = 0;
    while position < PIPELINE.len() {
        names[position + 1] = PIPELINE[position].name;
        position += 1;
    }
    names
};

/// The passes before instruction selection, ready for one machine. Nothing in it ever changes.
pub struct Midend {
    /// Without and with the float instructions that depart from IEEE 754.
    legality: [Legality; 2],
    /// The same for [`OptLevel::Speed`], where that differs.
    for_speed: [Option<Legality>; 2],
    frontend: Frontend,
    has_slow_branches: bool,
}

impl Midend {
    /// Indexes a machine's tables.
    pub fn new(machine: &Machine) -> Self {
        Self {
            legality: machine.plans.each_ref().map(|plan| Legality::with_plan(machine, plan)),
            for_speed: machine.plans.each_ref().map(|plan| Legality::for_speed(machine, plan)),
            frontend: Frontend::new(machine),
            has_slow_branches: machine.isa.instructions.iter().any(|it| it.timing.branch_delay > 1),
        }
    }

    /// What the machine's rules cover, and how it gets the rest.
    pub fn legality(&self, inexact_floats: bool) -> &Legality {
        &self.legality[usize::from(inexact_floats)]
    }

    fn context<'a>(&'a self, machine: &'a Machine, options: &'a Options) -> Context<'a> {
        let legality = match &self.for_speed[usize::from(options.inexact_floats)] {
            Some(legality) if options.opt_level == OptLevel::Speed => legality,
            _ => self.legality(options.inexact_floats),
        };
        Context { machine, legality, options, has_slow_branches: self.has_slow_branches }
    }

    /// Checks and optimises a function, and leaves only operations that the machine's rules cover.
    pub fn run(
        &self,
        source: &clif::Function,
        machine: &Machine,
        options: &Options,
        observer: Observer,
    ) -> Result<Function, Reason> {
        Ok(self.run_recording(source, machine, options, observer)?.0)
    }

    /// As [`Midend::run`], with the result's graph and what is known of the stack slots.
    pub(crate) fn run_recording(
        &self,
        source: &clif::Function,
        machine: &Machine,
        options: &Options,
        observer: Observer,
    ) -> Result<(Function, Cfg, SlotRecords), Reason> {
        let context = self.context(machine, options);
        let (function, slots) = self.frontend.translate(source, context)?;
        let (function, cfg) = run_pipeline(function, context, observer)?;
        Ok((function, cfg, slots))
    }

    /// Runs one of the [`PASSES`] after the first on its own, as a test of that pass does.
    pub fn run_pass(
        &self,
        name: &str,
        function: &mut Function,
        machine: &Machine,
        options: &Options,
    ) -> Result<(), Reason> {
        let pass = PIPELINE.iter().find(|pass| pass.name == name && pass.takes == function.stage);
        let pass = pass.ok_or_else(|| Reason::Invalid(format!("no pass `{name}` takes it")))?;
        function.verify().map_err(|error| Reason::Invalid(error.to_string()))?;
        (pass.run)(function, &mut Cfg::default(), self.context(machine, options))?;
        verify(pass.name, function)
    }
}

fn run_pipeline(
    mut function: Function,
    context: Context,
    observer: Observer,
) -> Result<(Function, Cfg), Reason> {
    let (options, mut cfg) = (context.options, Cfg::default());
    let mut done = |name, function: &Function| {
        observer(name, function);
        if options.checks_itself() { verify(name, function) } else { Ok(()) }
    };
    done(PASSES[0], &function)?;
    for pass in &PIPELINE {
        let is_wanted = match pass.when {
            When::Always => true,
            When::Optimising => options.opt_level != OptLevel::None,
            When::ForSize => options.opt_level == OptLevel::Size,
        };
        if is_wanted {
            (pass.run)(&mut function, &mut cfg, context)?;
            done(pass.name, &function)?;
        }
    }
    cfg.find_loops(&function);
    Ok((function, cfg))
}

fn verify(pass: &str, function: &Function) -> Result<(), Reason> {
    function.verify().map_err(|error| Reason::Internal(format!("after `{pass}`, {error}")))
}
