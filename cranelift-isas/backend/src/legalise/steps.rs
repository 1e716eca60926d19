//! Lets the accesses that follow a pointer's step use its new value, so that one register holds both.

use super::Target;
use super::cfg::Cfg;
use super::program::edges;
use ccgen_ir::{Function, Node, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn follow_steps(function: &mut Function, cfg: &Cfg, target: Target) {
    // Each parameter with a value that an edge gives it.
    let mut passed = FxHashSet::default();
    let in_loops = || cfg.order.iter().copied().filter(|&id| cfg[id].header.is_some());
    for edge in in_loops().flat_map(|id| edges(&function.blocks[id.index()].exit)) {
        let parameters = &function.blocks[edge.block.index()].parameters;
        passed.extend(parameters.iter().copied().zip(edge.args.iter().copied()));
    }
    let mut stepped = FxHashMap::default();
    for id in in_loops() {
        stepped.clear();
        for value in std::mem::take(&mut function.blocks[id.index()].body) {
            let node = function.nodes[value.index()];
            let (base, k) = as_sum(function, value);
            if base != value && passed.contains(&(base, value)) {
                stepped.insert(base, (value, k));
            } else if let (Op::Load(_) | Op::Store(_), Some(position)) =
                (node.op, node.op.address_operand())
                && let (base, offset) = as_sum(function, node.args[position])
                && let Some(&(next, step)) =
                    stepped.get(&base).filter(|it| it.0 != node.args[position])
                && target.plan.holds_offset(node.op, node.ty, offset.wrapping_sub(step))
            {
                let ty = target.machine.word;
                let mut add = |node| {
                    function.nodes.push(node);
                    function.locations.push(function.locations[value.index()]);
                    let new = Value::new(function.nodes.len() - 1);
                    function.blocks[id.index()].body.push(new);
                    new
                };
                let offset =
                    add(Node::new(Op::Iconst, ty, &[], offset.wrapping_sub(step) & ty.mask()));
                let address = add(Node::new(Op::Iadd, ty, &[next, offset], 0));
                function.nodes[value.index()].args[position] = address;
            }
            function.blocks[id.index()].body.push(value);
        }
    }
}

/// A value as another plus a constant, which may be zero.
fn as_sum(function: &Function, value: Value) -> (Value, u64) {
    match function.nodes[value.index()] {
        Node { op: Op::Iadd, args: [x, y, _], .. }
            if function.nodes[y.index()].op == Op::Iconst =>
        {
            (x, function.nodes[y.index()].imm)
        }
        _ => (value, 0),
    }
}
