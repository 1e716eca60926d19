//! Changes to control flow that leave the computation alone.

use super::cfg::Cfg;
use super::program::{Program, call_operands, edges_mut, exit_values, jump};
use ccgen_ir::{Block, BlockId, Cond, Edge, Exit, Function, Node, Op, Value};

/// Joins each block to the one that alone jumps to it.
pub(super) fn merge_blocks(function: &mut Function) {
    let cfg = Cfg::edges_only(function);
    for &id in &cfg.order {
        while let Exit::Jump(edge) = &function.blocks[id.index()].exit
            && edge.args.is_empty()
            && cfg[edge.block].predecessors.len() == 1
        {
            let next = edge.block.index();
            let next = std::mem::take(&mut function.blocks[next]);
            let block = &mut function.blocks[id.index()];
            block.body.extend(next.body);
            block.cold |= next.cold && id != BlockId(0);
            (block.exit, block.exit_location) = (next.exit, next.exit_location);
        }
    }
}

fn add_block(function: &mut Function, exit: Exit, cold: bool) -> BlockId {
    function.blocks.push(Block { exit, cold, ..Block::default() });
    BlockId::new(function.blocks.len() - 1)
}

/// Gives each loop a block that runs once before it, and each exit with arguments one of its own.
/// Loops are entered by edges alone, as tables and calls lead to blocks of their own.
pub(super) fn prepare_loops(program: &mut Program) -> Cfg {
    let cfg = Cfg::new(&program.function);
    let before = program.function.blocks.len();
    let mut preheaders = vec![None; before];
    for &header in cfg.order.iter().filter(|&&block| cfg[block].header == Some(block)) {
        let mut entries =
            cfg[header].predecessors.iter().filter(|&&from| !cfg.dominates(header, from));
        let is_ready = entries.next().is_some_and(|&from| cfg[from].successors.len() == 1);
        if !is_ready || entries.next().is_some() {
            let block = &program.function.blocks[header.index()];
            let (parameters, cold) = (block.parameters.clone(), block.cold);
            let preheader = add_block(&mut program.function, Exit::Unreachable, cold);
            let args =
                parameters.iter().map(|&it| program.parameter(preheader, program.graph[it].ty, 0));
            let exit = jump(header, args.collect());
            program.function.blocks[preheader.index()].exit = exit;
            preheaders[header.index()] = Some(preheader);
        }
    }
    let function = &mut program.function;
    for &from in &cfg.order {
        let mut exit = std::mem::take(&mut function.blocks[from.index()].exit);
        for edge in edges_mut(&mut exit) {
            let to = edge.block;
            if let Some(preheader) = preheaders[to.index()].filter(|_| !cfg.dominates(to, from)) {
                edge.block = preheader;
            }
            if !edge.args.is_empty()
                && cfg[from].successors.len() > 1
                && cfg.leaves_loop(from, to)
                && !cfg.dominates(to, from)
            {
                let cold = function.blocks[to.index()].cold;
                let block = add_block(function, Exit::Jump(std::mem::take(edge)), cold);
                *edge = Edge { block, args: Vec::new() };
            }
        }
        function.blocks[from.index()].exit = exit;
    }
    if function.blocks.len() == before { cfg } else { Cfg::new(function) }
}

/// Replaces the parameters of each block that one edge leads to by that edge's arguments.
fn forward_arguments(function: &mut Function, cfg: &Cfg) {
    let mut names: Vec<_> = (0..function.nodes.len()).map(Value::new).collect();
    let mut any = false;
    for &id in &cfg.order {
        let mut exit = std::mem::take(&mut function.blocks[id.index()].exit);
        for edge in edges_mut(&mut exit).filter(|edge| cfg[edge.block].predecessors.len() == 1) {
            let parameters = std::mem::take(&mut function.blocks[edge.block.index()].parameters);
            for (parameter, arg) in parameters.into_iter().zip(edge.args.drain(..)) {
                (names[parameter.index()], any) = (names[arg.index()], true);
            }
        }
        function.blocks[id.index()].exit = exit;
    }
    let rename = |value: &mut Value| *value = names.get(value.index()).copied().unwrap_or(*value);
    for &id in cfg.order.iter().filter(|_| any) {
        let block = &mut function.blocks[id.index()];
        for value in &block.body {
            let node = &mut function.nodes[value.index()];
            node.args.iter_mut().for_each(rename);
            if node.op == Op::Call {
                call_operands(&mut function.calls[node.imm as usize], rename);
            }
        }
        exit_values(&mut block.exit, &mut function.calls, rename);
    }
}

/// Has every return go through one block, so that the frame is taken down in one place.
pub(super) fn merge_returns(program: &mut Program) {
    let cfg = Cfg::edges_only(&program.function);
    let results = |id: &BlockId| match &program.function.blocks[id.index()].exit {
        Exit::Return(results) => Some((*id, results.clone())),
        _ => None,
    };
    let returns: Vec<_> = cfg.order.iter().filter_map(results).collect();
    let [(first, results), _, ..] = &returns[..] else { return };
    let common = add_block(&mut program.function, Exit::Unreachable, false);
    let merged = results.iter().map(|&(register, value)| {
        (register, program.parameter(common, program.graph[value].ty, 0))
    });
    let exit = Exit::Return(merged.collect());
    let blocks = &mut program.function.blocks;
    (blocks[common.index()].exit, blocks[common.index()].exit_location) =
        (exit, blocks[first.index()].exit_location);
    for (id, results) in returns {
        blocks[id.index()].exit =
            jump(common, results.into_iter().map(|result| result.1).collect());
    }
}

/// Where an edge passes the constant that a value was just found to equal, passes the value, which
/// may be in the right register already.
pub(super) fn pass_tested_values(program: &mut Program, cfg: &Cfg) {
    let Program { graph, function } = program;
    for &id in &cfg.order {
        let Exit::Branch { condition, taken, otherwise } = &mut function.blocks[id.index()].exit
        else {
            continue;
        };
        let Node { op, args: [tested, constant, _], .. } = graph[*condition];
        let edge = match op {
            _ if graph.as_constant(constant).is_none() => continue,
            Op::Icmp(Cond::Eq) => taken,
            Op::Icmp(Cond::Ne) => otherwise,
            _ => continue,
        };
        let pass = |args: &mut [Value]| {
            args.iter_mut().filter(|arg| **arg == constant).take(1).for_each(|arg| *arg = tested)
        };
        pass(&mut edge.args);
        let next = edge.block;
        if let Block { exit: Exit::Jump(edge), body, .. } = &mut function.blocks[next.index()]
            && body.is_empty()
            && cfg[next].predecessors.len() == 1
            && cfg[id].header == cfg[edge.block].header
        {
            pass(&mut edge.args);
        }
    }
}

/// Leads edges past the blocks that only jump.
pub(super) fn remove_empty_blocks(function: &mut Function) {
    let cfg = Cfg::edges_only(function);
    forward_arguments(function, &cfg);
    let onward = |blocks: &[Block], id: BlockId| match &blocks[id.index()] {
        Block { exit: Exit::Jump(edge), body, parameters, .. }
            if body.is_empty() && parameters.is_empty() =>
        {
            Some(edge.clone())
        }
        _ => None,
    };
    for &id in cfg.order.iter().rev() {
        let mut exit = std::mem::take(&mut function.blocks[id.index()].exit);
        let is_jump = matches!(exit, Exit::Jump(_));
        for edge in edges_mut(&mut exit) {
            // A block that passes arguments is where a branch's copies go, so it stays.
            if let Some(next) = onward(&function.blocks, edge.block).filter(|it| {
                is_jump || it.args.is_empty() || cfg[edge.block].predecessors.len() == 1
            }) {
                *edge = next;
            }
        }
        if let Exit::Table { table, .. } = exit {
            for entry in &mut function.tables[table as usize] {
                *entry = onward(&function.blocks, *entry)
                    .filter(|it| it.args.is_empty())
                    .map_or(*entry, |it| it.block);
            }
        }
        function.blocks[id.index()].exit = exit;
    }
    merge_blocks(function);
}

/// Empties the blocks outside the layout, whose bodies still name nodes from before placement.
pub(super) fn clear_unreachable(function: &mut Function) {
    let mut reachable = vec![false; function.blocks.len()];
    function.layout.iter().for_each(|block| reachable[block.index()] = true);
    for (block, _) in function.blocks.iter_mut().zip(reachable).filter(|entry| !entry.1) {
        *block = Default::default();
    }
}
