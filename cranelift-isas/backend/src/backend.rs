//! The handle through which functions are compiled.

use crate::rules::Rules;
use crate::{CompiledFunction, Error, Machine, Options, Reason};
use cranelift_codegen::ir::Function;
use std::sync::Arc;

/// A code generator for one machine. Clones share their tables.
#[derive(Clone)]
pub struct Backend {
    machine: Arc<Machine>,
    _rules: Arc<dyn Rules>,
}

impl Backend {
    /// Joins a machine with the rules that were generated for it.
    pub fn new(machine: Arc<Machine>, rules: Arc<dyn Rules>) -> Self {
        Self { machine, _rules: rules }
    }

    /// The machine's tables.
    pub fn machine(&self) -> &Arc<Machine> {
        &self.machine
    }

    /// The machine's description.
    pub fn isa(&self) -> &ccgen_model::Isa {
        &self.machine.isa
    }

    /// Optimises and compiles a function.
    pub fn compile(&self, function: &Function, _: &Options) -> Result<CompiledFunction, Error> {
        let reason = Reason::Unsupported("instruction selection is not written yet".into());
        Err(Error { function: function.name.to_string(), reason })
    }
}
