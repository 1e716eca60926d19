//! The stack's limit.
//!
//! A function checks it after its prologue, which is in time if the frame is small. Only the frame
//! phase knows the size, so it is told how to find the limit, and checks a large frame beforehand.

use super::Translator;
use crate::Reason;
use ccgen_ir::{Cond, LimitBase, LimitStep, Op, StackLimit};
use cranelift_codegen::ir::{ArgumentPurpose, GlobalValue, GlobalValueData, TrapCode};

impl Translator<'_> {
    pub(super) fn check_stack_limit(&mut self) -> Result<(), Reason> {
        let source = self.source;
        let Some(limit) = source.stack_limit else { return Ok(()) };
        self.program.function.stack_limit = Some(self.describe_limit(limit)?);
        // A leaf that only spills goes without, unless its frame is large.
        let mut insts = source.layout.blocks().flat_map(|block| source.layout.block_insts(block));
        if !source.sized_stack_slots.is_empty()
            || insts.any(|inst| source.dfg.insts[inst].opcode().is_call())
        {
            let (limit, pointer) = (self.global_value(limit)?, self.stack_address(0));
            let below = self.op(Op::Icmp(Cond::Ult), pointer, limit);
            self.trap_if(below, TrapCode::STACK_OVERFLOW);
        }
        Ok(())
    }

    fn describe_limit(&mut self, limit: GlobalValue) -> Result<StackLimit, Reason> {
        let (source, mut steps, mut global) = (self.source, Vec::new(), limit);
        let unsupported =
            || Reason::Unsupported(format!("the stack limit `{limit}` is not supported"));
        let base = loop {
            match source.global_values[global] {
                _ if steps.len() > source.global_values.len() => return Err(unsupported()),
                GlobalValueData::VMContext => {
                    let position = source.signature.special_param_index(ArgumentPurpose::VMContext);
                    let location = position.and_then(|at| self.signature.parameters[at].first());
                    break LimitBase::Parameter(*location.ok_or_else(unsupported)?);
                }
                GlobalValueData::Symbol { ref name, offset, colocated, tls: false } => {
                    break LimitBase::Symbol(self.symbol(name, offset.bits(), colocated)?);
                }
                GlobalValueData::Load { base, offset, global_type, .. }
                    if global_type.bits() == u32::from(self.word.bits()) =>
                {
                    steps.push(LimitStep::Load(offset.into()));
                    global = base;
                }
                GlobalValueData::IAddImm { base, offset, .. } => {
                    steps.push(LimitStep::Add(offset.bits()));
                    global = base;
                }
                _ => return Err(unsupported()),
            }
        };
        steps.reverse();
        Ok(StackLimit { base, steps })
    }
}
