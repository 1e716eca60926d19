//! Turns a call whose results are returned at once into a jump.

use super::Target;
use super::cfg::Cfg;
use super::program::Program;
use crate::translate::abi::unsaved_jump_registers;
use ccgen_ir::{Block, Callee, Convention, Exit, Function, Op, Value};
use ccgen_model::Register;

pub(super) fn jump_to_siblings(program: &mut Program, target: Target) {
    let Program { graph, function } = program;
    // The frame goes before the callee runs, so nothing may point into it or walk through it.
    let sees_frame = |op| {
        matches!(
            op,
            Op::StackPointer | Op::FramePointer | Op::IncomingArguments | Op::ReturnAddress
        )
    };
    if function.calls.is_empty()
        || target.options.preserve_frame_pointers
        || function.convention != Convention::Plain
        || graph.nodes().iter().any(|node| sees_frame(node.op))
    {
        return;
    }
    for id in Cfg::edges_only(function).order {
        let block = &function.blocks[id.index()];
        let Some(position) = block.body.iter().rposition(|&it| graph[it].op != Op::CallResult)
        else {
            continue;
        };
        let node = graph[block.body[position]];
        let Some(call) = function.calls.get(node.imm as usize).filter(|_| node.op == Op::Call)
        else {
            continue;
        };
        let is_in_place = |&(register, value): &(Register, Value)| {
            block.body[position + 1..].contains(&value)
                && call.results[graph[value].imm as usize] == register
        };
        // A far jump needs a register beside the arguments and a pinned one.
        if matches!(call.callee, Callee::Symbol(_))
            && (call.convention, call.stack_bytes) == (Convention::Plain, 0)
            && returned(function, block).is_some_and(|results| results.iter().all(is_in_place))
            && call.args.len() < unsaved_jump_registers(target.machine).count().saturating_sub(1)
        {
            let block = &mut function.blocks[id.index()];
            block.exit_location = function.locations[block.body[position].index()];
            block.body.truncate(position);
            block.exit = Exit::TailCall { call: node.imm as u32 };
        }
    }
}

/// What a block returns, at its own end or through a block that does nothing else.
fn returned(function: &Function, block: &Block) -> Option<Vec<(Register, Value)>> {
    match &block.exit {
        Exit::Return(results) => Some(results.clone()),
        Exit::Jump(edge) => {
            let Block { exit: Exit::Return(results), body, parameters, .. } =
                &function.blocks[edge.block.index()]
            else {
                return None;
            };
            let passed = |value| Some(edge.args[parameters.iter().position(|&it| it == value)?]);
            body.is_empty()
                .then(|| results.iter().map(|it| Some((it.0, passed(it.1)?))).collect())?
        }
        _ => None,
    }
}
