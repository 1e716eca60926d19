//! Small changes to edges, which leave the computation alone.

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{Block, BlockId, Cfg, Cond, Edge, Exit, Function, Node, Op, Value};
use rustc_hash::FxHashSet;

/// Gives each loop a preheader, for code to be hoisted to, and each exit with arguments a block of
/// its own, so that the arguments are not computed in the loop. Loops are entered by edges alone, as
/// tables and calls lead to blocks of their own.
pub(crate) fn add_preheaders(
    function: &mut Function,
    cfg: &mut Cfg,
    _: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    let before = function.blocks.len();
    let mut preheaders = Vec::new();
    for header in cfg.headers() {
        let mut entries = cfg.predecessors(header).iter().filter(|&&it| !cfg.dominates(header, it));
        let is_ready = entries.next().is_some_and(|&from| cfg.successors(from).len() == 1);
        if !is_ready || entries.next().is_some() {
            let preheader =
                function.add_block(Block { cold: function[header].cold, ..Block::default() });
            let mut args = function[header].parameters.clone();
            args.iter_mut()
                .for_each(|it| *it = function.add_parameter(preheader, function[*it].ty));
            function[preheader].exit = Exit::jump(header, args);
            preheaders.resize(before, None);
            preheaders[header.index()] = Some(preheader);
        }
    }
    for &from in cfg.order() {
        if preheaders.is_empty() && cfg[from].header.is_none() {
            continue;
        }
        let mut exit = std::mem::take(&mut function[from].exit);
        for edge in exit.edges_mut().filter(|edge| !cfg.dominates(edge.block, from)) {
            let to = edge.block;
            edge.block = preheaders.get(to.index()).copied().flatten().unwrap_or(to);
            if !edge.args.is_empty() && cfg.successors(from).len() > 1 && cfg.leaves_loop(from, to)
            {
                let (exit, cold) = (Exit::Jump(std::mem::take(edge)), function[to].cold);
                *edge = Edge::to(function.add_block(Block { exit, cold, ..Block::default() }));
            }
        }
        function[from].exit = exit;
    }
    if function.blocks.len() > before {
        cfg.invalidate();
    }
    Ok(())
}

/// Has every return of a function that calls go through one block, so that there is one epilogue.
pub(crate) fn merge_returns(
    function: &mut Function,
    cfg: &mut Cfg,
    _: Context,
) -> Result<(), Reason> {
    cfg.find_edges(function);
    let calls = function.calls.iter().any(|call| call.leaves());
    let results = |&id: &BlockId| match &function[id].exit {
        Exit::Return(results) if calls => Some((id, results.clone())),
        _ => None,
    };
    let returns: Vec<_> = cfg.order().iter().filter_map(results).collect();
    let [(first, results), _, ..] = &returns[..] else { return Ok(()) };
    let exit_location = function[*first].exit_location;
    let common = function.add_block(Block { exit_location, ..Block::default() });
    let merged = results
        .iter()
        .map(|&(register, value)| (register, function.add_parameter(common, function[value].ty)));
    function[common].exit = Exit::Return(merged.collect());
    for (id, results) in returns {
        function[id].exit = Exit::jump(common, results.into_iter().map(|it| it.1).collect());
    }
    cfg.invalidate();
    Ok(())
}

/// Has a branch on equality compare its operands in the order in which they are compared for size, so
/// that the flags of one comparison serve both.
fn align_comparisons(function: &mut Function, cfg: &Cfg) {
    // Equality has its earlier operand first.
    let is_turned = |it: &&Node| matches!(it.op, Op::Icmp(_)) && it.args[0] > it.args[1];
    let turned: FxHashSet<_> = function.nodes.iter().filter(is_turned).map(|it| it.args).collect();
    for &id in cfg.order().iter().filter(|_| !turned.is_empty()) {
        if let Exit::Branch { condition, .. } = function[id].exit
            && let Node { op: Op::Icmp(Cond::Eq | Cond::Ne), args: [x, y, z], .. } =
                function[condition]
            && function[y].op != Op::Iconst
            && turned.contains(&[y, x, z])
        {
            function.nodes[condition.index()].args = [y, x, z];
        }
    }
}

/// Where an edge passes the constant that a value was just found to equal, passes the value, which
/// may be in the right register already.
pub(crate) fn pass_tested_values(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    if !context.machine.peepholes.flag_files.is_empty() {
        align_comparisons(function, cfg);
    }
    let Function { nodes, blocks, .. } = function;
    for &id in cfg.order() {
        let Exit::Branch { condition, taken, otherwise } = &mut blocks[id.index()].exit else {
            continue;
        };
        let Node { op, args: [tested, constant, _], .. } = nodes[condition.index()];
        let edge = match op {
            Op::Icmp(Cond::Eq) if nodes[constant.index()].op == Op::Iconst => taken,
            Op::Icmp(Cond::Ne) if nodes[constant.index()].op == Op::Iconst => otherwise,
            _ => continue,
        };
        let pass = |args: &mut [Value]| {
            if let Some(arg) =
                args.iter_mut().find(|it| nodes[it.index()] == nodes[constant.index()])
            {
                *arg = tested;
            }
        };
        pass(&mut edge.args);
        let next = edge.block;
        if let Block { exit: Exit::Jump(edge), body, .. } = &mut blocks[next.index()]
            && body.is_empty()
            && cfg.predecessors(next).len() == 1
            && cfg[id].header == cfg[edge.block].header
        {
            pass(&mut edge.args);
        }
    }
    Ok(())
}
