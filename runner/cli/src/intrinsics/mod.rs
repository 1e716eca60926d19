//! A machine's intrinsics, as WebAssembly sees them.

mod header;

pub(crate) use header::header;

use crate::messages::did_you_mean;
use ccgen_analysis::{
    INTRINSIC_PREFIX, Intrinsic, Parameter, Value, intrinsic_named, intrinsic_names,
};
use ccgen_model::{FileId, InstructionId};
use ccgen_tables::Machine;
use ccgen_wasm::{IntrinsicType, ValueType};
use std::sync::{Arc, OnceLock};

/// The width of WebAssembly's vectors.
const VECTOR_BITS: u32 = 128;

/// The intrinsics of one machine. Each is worked out when it is asked for.
pub(crate) struct Catalogue {
    machine: Arc<Machine>,
    control_files: OnceLock<Vec<FileId>>,
}

impl std::fmt::Debug for Catalogue {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Catalogue").field(&self.machine.isa.name).finish()
    }
}

fn value_type(value: &Value) -> Result<IntrinsicType, &'static str> {
    Ok(IntrinsicType::Scalar(match (value.bits(), value.is_float) {
        (VECTOR_BITS, _) => return Ok(IntrinsicType::Vector),
        _ if value.ty.is_vector() => return Err("only CLIF has vectors of its width"),
        _ if value.is_address => return Ok(IntrinsicType::Address),
        (16, _) => return Ok(IntrinsicType::Short),
        (32, false) => ValueType::I32,
        (32, true) => ValueType::F32,
        (_, false) => ValueType::I64,
        (_, true) => ValueType::F64,
    }))
}

fn parameter_type(parameter: &Parameter) -> Result<IntrinsicType, &'static str> {
    match parameter {
        Parameter::Value(value) => value_type(value),
        Parameter::Constant { bits: ..=32, .. } => Ok(IntrinsicType::Scalar(ValueType::I32)),
        Parameter::Constant { .. } => Ok(IntrinsicType::Scalar(ValueType::I64)),
    }
}

impl Catalogue {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self { machine, control_files: OnceLock::new() }
    }

    /// The intrinsic for an instruction and its import, or why a module cannot call it.
    fn import(
        &self,
        id: InstructionId,
        name: &str,
    ) -> Result<(Intrinsic, ccgen_wasm::Intrinsic), &'static str> {
        let (machine, mut import) = (&*self.machine, ccgen_wasm::Intrinsic::default());
        let intrinsic = Intrinsic::of(machine, id)?;
        import.symbol = format!("{INTRINSIC_PREFIX}{name}");
        import.parameters =
            intrinsic.parameters.iter().map(parameter_type).collect::<Result<_, _>>()?;
        import.results = intrinsic.results.iter().map(value_type).collect::<Result<_, _>>()?;
        let control_files =
            self.control_files.get_or_init(|| ccgen_analysis::control_files(machine));
        import.hazard = intrinsic.hazard(&machine.isa, control_files);
        Ok((intrinsic, import))
    }
}

impl ccgen_wasm::Intrinsics for Catalogue {
    fn find(&self, name: &str) -> Result<ccgen_wasm::Intrinsic, String> {
        let isa = &self.machine.isa;
        let id = intrinsic_named(isa, name).ok_or_else(|| {
            let help = did_you_mean(name, intrinsic_names(isa).iter().map(String::as_str));
            let help = help.unwrap_or_else(|| "`ccgen intrinsics` lists those that it has".into());
            format!("`{}` has no such instruction\n  = help: {help}", isa.name)
        })?;
        Ok(self.import(id, name)?.1)
    }
}
