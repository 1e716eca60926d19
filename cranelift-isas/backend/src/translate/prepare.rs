//! Checks a function, and runs Cranelift's optimiser on it if that has something to add.
//!
//! Our own passes do as well on scalar code, in less time. They neither simplify vectors nor move loads.

use crate::{OptLevel, Options, Reason};
use ccgen_ir::Ty;
use ccgen_narrow::{Interfaces, Unit};
use ccgen_tables::Machine;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, MemFlags, Type, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenResult, Context, verify_function};
use std::cell::RefCell;

/// The most steps of searching, for each instruction, that the e-graph pass is given. At this many
/// it takes about three times as long as on a flat function.
const MOST_STEPS: u64 = 1500;

/// What a function's types ask of translation.
#[derive(Clone, Copy)]
pub(super) struct Types {
    /// The bits of the widest scalar that it may compute with.
    pub widest: u32,
    pub has_vectors: bool,
    /// Whether any vector has other than 128 bits. Cranelift's optimiser panics when it needs a
    /// constant of such a type.
    has_odd_vectors: bool,
}

/// Cranelift's verifier and optimiser. They ask their target only for flags, pointer width and byte
/// order, so Pulley stands in for the machine.
pub(super) struct Optimiser {
    stand_in: Result<OwnedTargetIsa, String>,
    /// Whether an `i32` takes two words, so that it pays to find those that need only one.
    narrows: bool,
}

impl Optimiser {
    pub fn new(machine: &Machine) -> Self {
        let name = match (machine.word, machine.isa.big_endian) {
            (Ty::I16 | Ty::I32, false) => "pulley32",
            (Ty::I16 | Ty::I32, true) => "pulley32be",
            (_, false) => "pulley64",
            (_, true) => "pulley64be",
        };
        let build = || -> Result<_, Box<dyn std::error::Error>> {
            let mut flags = settings::builder();
            flags.set("opt_level", "speed")?;
            flags.set("enable_verifier", "false")?;
            flags.enable("enable_pinned_reg")?;
            flags.enable("preserve_frame_pointers")?;
            Ok(isa::lookup_by_name(name)?.finish(settings::Flags::new(flags))?)
        };
        Self {
            stand_in: build().map_err(|error| error.to_string()),
            narrows: machine.word == Ty::I16,
        }
    }

    fn isa(&self) -> Result<&dyn TargetIsa, Reason> {
        self.stand_in.as_deref().map_err(|error| Reason::Internal(error.clone()))
    }

    /// Refuses a function that is invalid or has other types than ours.
    pub fn check(&self, function: &Function, options: &Options) -> Result<Types, Reason> {
        if function.layout.entry_block().is_none() {
            return Err(Reason::Invalid("it has no blocks".into()));
        }
        if options.verify {
            verify_function(function, self.isa()?).map_err(|errors| {
                Reason::Invalid(errors.to_string().trim_start_matches("- ").trim_end().into())
            })?;
        }
        check_types(function)
    }

    /// Gives `take` the function as the options would have it optimised.
    pub fn with_optimised<T>(
        &self,
        function: &Function,
        types: Types,
        options: &Options,
        take: impl FnOnce(&Function) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        let take = |function: &Function| match self.narrows && options.opt_level != OptLevel::None {
            true => take(&Interfaces::default().narrow(Unit::new(function.clone()))),
            false => take(function),
        };
        let is_wanted = options.opt_level != OptLevel::None && !options.is_optimised;
        if !is_wanted || types.has_odd_vectors || !types.has_vectors && !has_movable_loads(function)
        {
            return take(function);
        }
        thread_local! {
            /// Keeps the room that its analyses have taken.
            static CONTEXT: RefCell<Context> = RefCell::new(Context::new());
        }
        let isa = self.isa()?;
        let optimised = CONTEXT.with_borrow_mut(|context| {
            context.clear();
            context.func = function.clone();
            let outcome = optimise(context, isa);
            let optimised = std::mem::replace(&mut context.func, Function::new());
            outcome.map(|()| optimised).map_err(|error| Reason::Invalid(error.to_string()))
        });
        take(&optimised?)
    }
}

fn has_movable_loads(function: &Function) -> bool {
    let all = &function.dfg.mem_flags;
    let flags = (0..).map_while(MemFlags::with_number).take_while(|&it| all.is_valid(it));
    flags.map(|it| all[it]).any(|it| it.can_move())
}

/// The steps of `Context::optimize`, with a bound on the last.
fn optimise(context: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<()> {
    context.flowgraph();
    context.eliminate_unreachable_code(isa)?;
    context.remove_constant_phis(isa)?;
    context.func.dfg.resolve_all_aliases();
    if is_too_deep(context) {
        return Ok(());
    }
    context.egraph_pass(isa, &mut ControlPlane::default())
}

/// Whether the e-graph pass would take far more than linear time. For each instruction it searches
/// the dominators above it, and for each loop around it, the loops around it again. A function that
/// is too deep for that is left to our own passes, which number values and move code too.
fn is_too_deep(context: &Context) -> bool {
    #[derive(Clone, Default)]
    struct Depth {
        position: u32,
        dominators: u64,
        /// The loops that end here, each taken to span the blocks from its header to its last latch.
        loops_ended: u64,
    }
    let (order, layout) = (context.domtree.cfg_postorder(), &context.func.layout);
    let blocks = order.len() as u64;
    if blocks + blocks * blocks <= MOST_STEPS {
        return false;
    }
    let mut depths = SecondaryMap::<Block, Depth>::with_capacity(context.func.dfg.num_blocks());
    (1..).zip(order.iter().rev()).for_each(|(position, &block)| depths[block].position = position);
    let (mut loops, mut instructions, mut steps) = (0u64, 0, 0u64);
    for &block in order.iter().rev() {
        let dominators = context.domtree.idom(block).map_or(0, |it| depths[it].dominators + 1);
        depths[block].dominators = dominators;
        let sources = context.cfg.pred_iter(block).map(|source| source.block);
        if let Some(last) = sources.max_by_key(|&source| depths[source].position)
            && depths[last].position >= depths[block].position
        {
            loops += 1;
            depths[last].loops_ended += 1;
        }
        let count = layout.block_insts(block).count() as u64;
        instructions += count;
        steps = steps.saturating_add(count.saturating_mul(dominators + loops * loops));
        loops -= depths[block].loops_ended;
    }
    steps > MOST_STEPS * instructions
}

fn is_supported(ty: Type) -> bool {
    let lane = ty.lane_type();
    !ty.is_dynamic_vector() && (lane.is_int() || lane == types::F32 || lane == types::F64)
}

/// Runs before the optimiser, so that a message quotes the instruction as it was written.
fn check_types(function: &Function) -> Result<Types, Reason> {
    let dfg = &function.dfg;
    let refuse = |place: String, ty: Type| {
        let supported = "only i8 to i128, f32, f64 and fixed vectors of them are supported";
        Err(Reason::Unsupported(format!("{place} has the type `{ty}`; {supported}")))
    };
    let (mut found, mut has_others) =
        (Types { widest: 32, has_vectors: false, has_odd_vectors: false }, false);
    for value in dfg.values() {
        match dfg.value_type(value) {
            types::I8 | types::I16 | types::I32 | types::F32 => {}
            types::I64 | types::F64 => found.widest = found.widest.max(64),
            types::I128 => found.widest = 128,
            ty if ty.is_vector() && is_supported(ty) => {
                // A fixed-point product of 32-bit lanes takes 64 bits.
                found.widest = found.widest.max(ty.lane_bits()).max(64);
                found.has_vectors = true;
                found.has_odd_vectors |= ty.bits() != 128;
            }
            _ => has_others = true,
        }
    }
    // Such a value may be in no block.
    if has_others {
        let unsupported = |value| Some(dfg.value_type(value)).filter(|&ty| !is_supported(ty));
        for inst in function.layout.blocks().flat_map(|block| function.layout.block_insts(block)) {
            let mut values = dfg.inst_values(inst).chain(dfg.inst_results(inst).iter().copied());
            if let Some(ty) = values.find_map(unsupported) {
                return refuse(format!("a value in `{}`", dfg.display_inst(inst)), ty);
            }
        }
        for block in function.layout.blocks() {
            if let Some(ty) = dfg.block_params(block).iter().copied().find_map(unsupported) {
                return refuse(format!("a parameter of `{block}`"), ty);
            }
        }
    }
    match function.signature.returns.iter().find(|result| !is_supported(result.value_type)) {
        Some(result) => refuse("a result".into(), result.value_type),
        None => Ok(found),
    }
}

/// A vector would take all the registers of a 16-bit machine.
pub(super) fn refuse_vectors(function: &Function) -> Result<(), Reason> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    for block in layout.blocks() {
        let results = layout.block_insts(block).flat_map(|inst| dfg.inst_results(inst));
        let mut values = dfg.block_params(block).iter().chain(results);
        if let Some(&value) = values.find(|&&it| dfg.value_type(it).is_vector()) {
            return Err(Reason::Unsupported(format!(
                "`{value}` has the type `{}`, and vectors need registers of at least 32 bits",
                dfg.value_type(value)
            )));
        }
    }
    Ok(())
}
