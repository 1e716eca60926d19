//! The stack's limit.
//!
//! A function checks it after its prologue, which is in time if the frame is small. Only the frame
//! phase knows the size, so it is told how to find the limit, and checks a large frame beforehand.
//! A way through the function that makes no call and has no stack slots goes without, so it needs no frame.

use super::Translator;
use crate::{OptLevel, Reason};
use ccgen_ir::{Cond, LimitBase, LimitStep, Op, StackLimit};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, Function, GlobalValue, GlobalValueData, TrapCode,
};
use cranelift_codegen::loop_analysis::LoopAnalysis;

impl Translator<'_> {
    /// Describes the limit for the frame phase, and gives the block that is to check it, if any.
    pub(super) fn place_stack_check(&mut self) -> Result<Option<Block>, Reason> {
        let source = self.source;
        let Some(limit) = source.stack_limit else { return Ok(None) };
        self.program.function.stack_limit = Some(self.describe_limit(limit)?);
        let calls = |&block: &Block| {
            source.layout.block_insts(block).any(|inst| source.dfg.insts[inst].opcode().is_call())
        };
        let mut callers = source.layout.blocks().filter(calls).peekable();
        let is_plain = self.context.options.opt_level == OptLevel::None;
        Ok(if !source.sized_stack_slots.is_empty() || is_plain && callers.peek().is_some() {
            source.layout.entry_block()
        } else {
            callers.peek().is_some().then(|| dominator_outside_loops(source, callers)).flatten()
        })
    }

    pub(super) fn check_stack_limit(&mut self) -> Result<(), Reason> {
        let Some(limit) = self.source.stack_limit else { return Ok(()) };
        let (limit, pointer) = (self.global_value(limit)?, self.stack_address(0));
        let below = self.op(Op::Icmp(Cond::Ult), pointer, limit);
        self.trap_if(below, TrapCode::STACK_OVERFLOW);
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
                    if global_type.bits() == u32::from(self.word.bits())
                        || self.is_small() && global_type.bits() == 32 =>
                {
                    // Only the low word of a wider pointer counts.
                    let beyond = global_type.bytes() - u32::from(self.word.bytes());
                    let skipped = if self.context.machine.isa.big_endian { beyond } else { 0 };
                    steps.push(LimitStep::Load(i64::from(offset) + i64::from(skipped)));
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

/// The last block that is in no loop and dominates those of `blocks` that can be reached.
fn dominator_outside_loops(
    function: &Function,
    blocks: impl Iterator<Item = Block>,
) -> Option<Block> {
    let graph = ControlFlowGraph::with_function(function);
    let (tree, mut loops) = (DominatorTree::with_function(function, &graph), LoopAnalysis::new());
    loops.compute(function, &graph, &tree);
    let mut blocks = blocks.filter(|&it| tree.is_reachable(it));
    let mut common = blocks.next()?;
    for block in blocks.chain([common]) {
        while !tree.block_dominates(common, block) || loops.innermost_loop(common).is_some() {
            common = tree.idom(common)?;
        }
    }
    Some(common)
}
