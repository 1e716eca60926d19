//! Removes the parameters and the blocks that code motion had no use for.

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{Block, BlockId, Cfg, Edge, Exit, Function, Op, Value};

/// Leads edges past the blocks that only jump, and joins the blocks that then follow one another.
pub(crate) fn remove_empty_blocks(
    function: &mut Function,
    cfg: &mut Cfg,
    _: Context,
) -> Result<(), Reason> {
    cfg.find_edges(function);
    forward_arguments(function, cfg);
    let mut is_changed = false;
    // Later blocks come first, so that one step passes a whole chain.
    for &id in cfg.order().iter().rev() {
        if cfg.successors(id).iter().all(|&next| onward(&function.blocks, next).is_none()) {
            continue;
        }
        let mut exit = std::mem::take(&mut function[id].exit);
        let is_jump = matches!(exit, Exit::Jump(_));
        for edge in exit.edges_mut() {
            // A block that passes arguments is where a branch's copies go, so it stays.
            if let Some(next) = onward(&function.blocks, edge.block)
                && (is_jump || next.args.is_empty() || cfg.predecessors(edge.block).len() == 1)
            {
                (*edge, is_changed) = (next.clone(), true);
            }
        }
        if let Exit::Table { table, .. } = exit {
            for entry in &mut function.tables[table as usize] {
                if let Some(next) = onward(&function.blocks, *entry).filter(|it| it.args.is_empty())
                {
                    (*entry, is_changed) = (next.block, true);
                }
            }
        }
        function[id].exit = exit;
    }
    if is_changed {
        cfg.invalidate();
    }
    function.merge_blocks(cfg);
    Ok(())
}

/// The jump of a block that does nothing else.
fn onward(blocks: &[Block], id: BlockId) -> Option<&Edge> {
    match &blocks[id.index()] {
        Block { exit: Exit::Jump(edge), body, parameters, .. }
            if body.is_empty() && parameters.is_empty() =>
        {
            Some(edge)
        }
        _ => None,
    }
}

/// Replaces the parameters of each block that one edge leads to by that edge's arguments.
fn forward_arguments(function: &mut Function, cfg: &Cfg) {
    let Function { nodes, blocks, calls, .. } = function;
    let mut names: Vec<Value> = Vec::new();
    for &id in cfg.order() {
        let ([from], false) = (cfg.predecessors(id), blocks[id.index()].parameters.is_empty())
        else {
            continue;
        };
        let Some(edge) = blocks[from.index()].exit.edges_mut().find(|edge| edge.block == id) else {
            continue;
        };
        let args = std::mem::take(&mut edge.args);
        names.extend((names.len()..nodes.len()).map(Value::new));
        for (parameter, arg) in blocks[id.index()].parameters.drain(..).zip(args) {
            names[parameter.index()] = names[arg.index()];
        }
    }
    if names.is_empty() {
        return;
    }
    let rename = |value: &mut Value| *value = names.get(value.index()).copied().unwrap_or(*value);
    for &id in cfg.order() {
        let block = &mut blocks[id.index()];
        for value in &block.body {
            let node = &mut nodes[value.index()];
            node.args.iter_mut().for_each(rename);
            if node.op == Op::Call {
                calls[node.imm as usize].for_each_operand_mut(rename);
            }
        }
        block.exit.for_each_use_mut(calls, rename);
    }
}
