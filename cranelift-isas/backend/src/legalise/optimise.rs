//! Checks a function and runs Cranelift's optimiser on it.

use super::Target;
use crate::{OptLevel, Reason};
use ccgen_ir::Ty;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Type, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, verify_function};
use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::OnceLock;

pub(super) fn optimise<'a>(
    function: &'a Function,
    target: Target,
) -> Result<Cow<'a, Function>, Reason> {
    let isa = stand_in(target)?;
    if function.layout.entry_block().is_none() {
        return Err(Reason::Invalid("it has no blocks".into()));
    }
    if target.options.verify {
        let invalid = |errors: cranelift_codegen::verifier::VerifierErrors| {
            Reason::Invalid(errors.to_string().trim_start_matches("- ").trim_end().into())
        };
        verify_function(function, &**isa).map_err(invalid)?;
    }
    check_types(function)?;
    if target.options.opt_level == OptLevel::None {
        return Ok(Cow::Borrowed(function));
    }
    thread_local! {
        /// Keeps the room that its analyses have taken.
        static CONTEXT: RefCell<Context> = RefCell::new(Context::new());
    }
    CONTEXT.with_borrow_mut(|context| {
        context.clear();
        context.func = function.clone();
        let outcome = context.optimize(&**isa, &mut ControlPlane::default());
        let optimised = std::mem::replace(&mut context.func, Function::new());
        outcome.map(|()| Cow::Owned(optimised)).map_err(|error| Reason::Invalid(error.to_string()))
    })
}

/// The optimiser asks its target only for flags, pointer width and byte order.
fn stand_in(target: Target) -> Result<&'static OwnedTargetIsa, Reason> {
    const NAMES: [&str; 4] = ["pulley32", "pulley32be", "pulley64", "pulley64be"];
    static ISAS: [OnceLock<Result<OwnedTargetIsa, String>>; 4] = [const { OnceLock::new() }; 4];
    let machine = target.machine;
    let index = usize::from(machine.word == Ty::I64) * 2 + usize::from(machine.isa.big_endian);
    let build = || -> Result<_, Box<dyn std::error::Error>> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        flags.set("enable_verifier", "false")?;
        flags.enable("enable_pinned_reg")?;
        flags.enable("preserve_frame_pointers")?;
        Ok(isa::lookup_by_name(NAMES[index])?.finish(settings::Flags::new(flags))?)
    };
    let isa = ISAS[index].get_or_init(|| build().map_err(|error| error.to_string()));
    isa.as_ref().map_err(|error| Reason::Internal(error.clone()))
}

pub(super) fn is_supported(ty: Type) -> bool {
    ty.is_int() || ty == types::F32 || ty == types::F64
}

/// Runs before the optimiser, so that a message quotes the instruction as it was written.
fn check_types(function: &Function) -> Result<(), Reason> {
    let dfg = &function.dfg;
    let refuse = |place: String, ty: Type| {
        let supported = "only i8 to i128, f32 and f64 are supported";
        Err(Reason::Unsupported(format!("{place} has the type `{ty}`; {supported}")))
    };
    let unsupported = |value| Some(dfg.value_type(value)).filter(|&ty| !is_supported(ty));
    if dfg.values().any(|value| unsupported(value).is_some()) {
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
        None => Ok(()),
    }
}
