//! Legalises the few nodes of a spill or a frame, after allocation.

use super::expand::check;
use crate::Reason;
use ccgen_expand::{Expander, Legality as Plan};
use ccgen_ir::{Exit, Function, Node, Op, Value};
use ccgen_tables::BankId;

pub(crate) fn legalise(mut function: Function, plan: &Plan) -> Result<Function, Reason> {
    let mut expander = Expander::new(plan, 16);
    let (mut values, mut banks) = (Vec::<Value>::new(), Vec::new());
    for (node, &bank) in function.nodes.iter().zip(&function.banks) {
        let get = |position: usize| values[node.args[position].index()];
        let address = |position: usize| match function.nodes[node.args[position].index()] {
            Node { op: Op::Iadd, args: [base, offset, _], .. } => {
                (values[base.index()], function.nodes[offset.index()].imm)
            }
            _ => (get(position), 0),
        };
        let value = match node.op {
            Op::Param => expander.opaque(node.ty),
            Op::Iconst => expander.constant(node.ty, node.imm),
            Op::Load(kind) => {
                expander.load(kind, node.ty, address(0).0, address(0).1, node.imm.into())
            }
            Op::Store(kind) => {
                expander.store(kind, get(0), address(1).0, address(1).1, node.imm.into());
                Value::NONE
            }
            op => expander.binary(op, get(0), get(1)),
        };
        values.push(value);
        banks.extend((value != Value::NONE && node.op != Op::Iconst).then_some((value, bank)));
    }
    let block = &mut function.blocks[0];
    let mut roots = expander.effects.clone();
    if let Exit::Return(results) = &mut block.exit {
        for (_, value) in results {
            let bank = function.banks[value.index()];
            *value = expander.register(values[value.index()]);
            banks.push((*value, bank));
            roots.push(*value);
        }
    }
    check(&mut expander)?;
    block.parameters.iter_mut().for_each(|value| *value = values[value.index()]);
    function.nodes = expander.graph.nodes().to_vec();
    function.locations = vec![0; function.nodes.len()];
    function.banks = vec![BankId::GENERAL; function.nodes.len()];
    banks.into_iter().for_each(|(value, bank)| function.banks[value.index()] = bank);
    let mut is_live = vec![false; function.nodes.len()];
    while let Some(value) = roots.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            roots.extend(function.nodes[value.index()].operands());
        }
    }
    let is_body = |&index: &usize| is_live[index] && function.nodes[index].op != Op::Param;
    block.body = (0..is_live.len()).filter(is_body).map(Value::new).collect();
    // A sum on the way to an address stays in the bank of its base.
    for value in &block.body {
        let node = function.nodes[value.index()];
        if node.op == Op::Iadd && function.banks[value.index()] == BankId::GENERAL {
            let banks = node.operands().map(|operand| function.banks[operand.index()]);
            function.banks[value.index()] = banks.max().unwrap_or(BankId::GENERAL);
        }
    }
    Ok(function)
}
