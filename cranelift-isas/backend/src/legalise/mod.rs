//! From Cranelift IR to the register-width IR.

use crate::{Machine, Options, Reason};
use ccgen_ir::Function;
use cranelift_codegen::ir;

pub(crate) struct Legaliser;

impl Legaliser {
    pub fn new(_: &Machine) -> Self {
        Self
    }

    pub fn legalise(&self, _: &ir::Function, _: &Machine, _: &Options) -> Result<Function, Reason> {
        Err(Reason::Unsupported("legalisation is not written yet".into()))
    }

    pub fn snippet(&self, _: &Machine, function: Function) -> Result<Function, Reason> {
        Ok(function)
    }
}
