//! Sibling calls: turns a call whose results are returned at once into a jump.

use crate::Reason;
use crate::context::Context;
use crate::translate::abi::unsaved_jump_registers;
use ccgen_ir::{Block, Callee, Cfg, Convention, Exit, Function, Location, Op, Value};
use ccgen_model::Register;
use ccgen_tables::Machine;

pub(crate) fn jump_to_siblings(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    if function.calls.is_empty()
        || context.options.preserve_frame_pointers
        || function.convention != Convention::Plain
        || is_slower_than_a_call(context.machine)
    {
        return Ok(());
    }
    cfg.find_edges(function);
    let found = cfg
        .order()
        .iter()
        .filter_map(|&id| Some((id, final_call(function, &function[id], context)?)));
    let found: Vec<_> = found.collect();
    // The frame goes before the callee runs, so nothing may point into it or walk through it.
    let sees_frame = |op| {
        matches!(
            op,
            Op::StackPointer | Op::FramePointer | Op::IncomingArguments | Op::ReturnAddress
        )
    };
    if found.is_empty() || function.nodes.iter().any(|node| sees_frame(node.op)) {
        return Ok(());
    }
    for (id, position) in found {
        let value = function[id].body[position];
        let (call, location) = (function[value].imm as u32, function.locations[value.index()]);
        let block = &mut function[id];
        block.body.truncate(position);
        (block.exit, block.exit_location) = (Exit::TailCall { call }, location);
    }
    cfg.invalidate();
    Ok(())
}

/// Whether the pop that returns has no twin that restores the link. Leaving by a jump then means
/// restoring the registers one by one.
fn is_slower_than_a_call(machine: &Machine) -> bool {
    let (pops, last) = (&machine.frame.pops, machine.frame.returns.last());
    last.is_some_and(|list| pops.iter().all(|pop| pop.registers != list.registers))
}

/// The position of a block's last call, if that can become a jump.
fn final_call(function: &Function, block: &Block, context: Context) -> Option<usize> {
    let position = block.body.iter().rposition(|&it| function[it].op != Op::CallResult)?;
    let node = Some(&function[block.body[position]]).filter(|node| node.op == Op::Call)?;
    let call = &function.calls[node.imm as usize];
    let is_in_place = |&(register, value): &(Register, Value)| {
        block.body[position + 1..].contains(&value)
            && call.results[function[value].imm as usize] == register
    };
    // The epilogue would restore a callee-saved register over an argument.
    let saved = &context.machine.convention.callee_saved;
    let is_restored = |place| matches!(place, Location::Register(it) if saved.contains(&it));
    let can_jump = matches!(call.callee, Callee::Symbol(_))
        && (call.convention, call.stack_bytes) == (Convention::Plain, 0)
        && !call.args.iter().any(|it| is_restored(it.0))
        && returned(function, block)?.iter().all(is_in_place)
        // A far jump needs a register beside the arguments and a pinned one.
        && call.args.len() + 1 < unsaved_jump_registers(context.machine).count();
    can_jump.then_some(position)
}

/// What a block returns, at its own end or through a block that does nothing else.
fn returned(function: &Function, block: &Block) -> Option<Vec<(Register, Value)>> {
    match &block.exit {
        Exit::Return(results) => Some(results.clone()),
        Exit::Jump(edge) => {
            let Block { exit: Exit::Return(results), body, parameters, .. } = &function[edge.block]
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
