//! Lets the accesses that follow a pointer's step use its new value, so that one register holds both.
//!
//! After `next = p + 4`, an access to `p + 8` becomes one to `next + 4`, and `p` dies at its step.
//! A 32-bit pointer that cannot wrap is stepped in 64 bits, so that its access can make the step.

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{BlockId, Cfg, Function, Node, Op, Role, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The sum that moves a parameter on.
#[derive(Clone, Copy)]
struct Step {
    next: Value,
    distance: u64,
}

pub(crate) fn follow_steps(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    let in_loops = || cfg.order().iter().copied().filter(|&id| cfg[id].header.is_some());
    let mut is_step = Vec::new();
    for id in in_loops() {
        for edge in function[id].exit.edges() {
            for (&parameter, &arg) in function[edge.block].parameters.iter().zip(&edge.args) {
                if function.as_with_constant(Op::Iadd, arg).is_some_and(|sum| sum.0 == parameter) {
                    is_step.resize(function.nodes.len(), false);
                    is_step[arg.index()] = true;
                }
            }
        }
    }
    for id in in_loops().filter(|_| !is_step.is_empty()) {
        let body = &function[id].body;
        let is_access = |&value: &Value| matches!(function[value].op, Op::Load(_) | Op::Store(_));
        if let Some(first) = body.iter().position(|value| is_step.get(value.index()) == Some(&true))
            && body[first..].iter().any(is_access)
        {
            rebase_accesses(function, id, first, &is_step, context);
        }
        if context.options.small_addresses
            && context.legality.free_extension() == Op::Uextend
            && context.machine.word == Ty::I64
        {
            widen_steps(function, id, &is_step, context);
        }
    }
    Ok(())
}

fn rebase_accesses(
    function: &mut Function,
    id: BlockId,
    first: usize,
    is_step: &[bool],
    context: Context,
) {
    let as_sum = |function: &Function, value| {
        function.as_with_constant(Op::Iadd, value).unwrap_or((value, 0))
    };
    let mut steps = FxHashMap::default();
    for value in function[id].body.split_off(first) {
        let node = function[value];
        if is_step[value.index()] {
            let (pointer, distance) = as_sum(function, value);
            steps.insert(pointer, Step { next: value, distance });
        } else if let (Op::Load(_) | Op::Store(_), Some(position)) =
            (node.op, node.op.address_operand())
            && let address = node.args[position]
            && function.role(address) != Role::TileRoot
            && let (pointer, offset) = as_sum(function, address)
            && let Some(step) = steps.get(&pointer).filter(|step| step.next != address)
            && let offset = offset.wrapping_sub(step.distance)
            && context.legality.holds_offset(node.op, node.ty, offset)
        {
            let (ty, location) = (context.machine.word, function.locations[value.index()]);
            let offset =
                function.add_node(Node::new(Op::Iconst, ty, &[], offset & ty.mask()), location);
            let address =
                function.add_node(Node::new(Op::Iadd, ty, &[step.next, offset], 0), location);
            function[id].body.extend([offset, address]);
            function.nodes[value.index()].args[position] = address;
        }
        function[id].body.push(value);
    }
}

/// Makes each upward step of a pointer that the block has used as an address in the width of addresses.
fn widen_steps(function: &mut Function, id: BlockId, is_step: &[bool], context: Context) {
    let (extension, mut used) = (context.legality.free_extension(), FxHashSet::default());
    for value in std::mem::take(&mut function[id].body) {
        let (node, location) = (function[value], function.locations[value.index()]);
        if let Some(address) = node.op.address_operand().map(|it| function[node.args[it]]) {
            used.extend((address.op == extension).then_some(address.args[0]));
        } else if is_step.get(value.index()) == Some(&true)
            && function.role(value) == Role::Instruction
            && let Some((pointer, distance @ ..0x8000_0000)) =
                function.as_with_constant(Op::Iadd, value)
            && used.contains(&pointer)
            && context.legality.holds_offset(Op::Iadd, Ty::I64, distance)
        {
            let mut add = |op, operands: &[Value], imm| {
                function.add_node(Node::new(op, Ty::I64, operands, imm), location)
            };
            let operands = [add(extension, &[pointer], 0), add(Op::Iconst, &[], distance)];
            let sum = add(Op::Iadd, &operands, 0);
            function[id].body.extend([operands[0], operands[1], sum]);
            function.nodes[value.index()] = Node::new(Op::Retype, Ty::I32, &[sum], 0);
        }
        function[id].body.push(value);
    }
}
