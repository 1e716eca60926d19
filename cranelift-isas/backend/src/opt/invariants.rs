//! Regroups the terms of addresses in loops, so that the invariant ones can be summed outside.
//!
//! `(base + index) + row` takes two additions in each round, and `index + (base + row)` one. Sums
//! wrap, so the two are equal. The part of an offset that the access cannot hold is such a term too.

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{BlockId, Builder, Cfg, Function, Node, Op, Value};

/// How deep an expression is followed to show that it is invariant.
const MOST_DEPTH: u8 = 3;

/// What is looked up only if some address has three terms.
struct Survey {
    /// The block of each parameter and effect.
    blocks: Vec<BlockId>,
    /// How many nodes read each, up to 255.
    uses: Vec<u8>,
}

/// It may leave a node before one of its operands.
pub(crate) fn group_invariants(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    let (mut candidates, mut far) = (Vec::new(), Vec::new());
    for &id in cfg.order().iter().filter(|&&id| !function[id].cold) {
        let Some(header) = cfg[id].header else { continue };
        for access in function[id].body.iter().map(|&it| &function[it]) {
            let Some(address) = access.op.address_operand().map(|it| access.args[it]) else {
                continue;
            };
            let sum = function.as_with_constant(Op::Iadd, address).map_or(address, |it| it.0);
            let is_sum = |value: Value| function[value].op == Op::Iadd;
            if is_sum(sum) && function[sum].operands().any(is_sum) {
                candidates.push((sum, header));
            }
            if let Some((_, offset)) =
                function.as_with_constant(Op::Iadd, address).filter(|_| is_sum(sum))
                && let Some(held) = context.legality.held_offset(access.op, access.ty, offset)
                && held != offset
            {
                far.push((address, held, header));
            }
        }
    }
    if candidates.is_empty() && far.is_empty() {
        return Ok(());
    }
    let (survey, mut graph) = (Survey::new(function, cfg), Builder::resume(function));
    for (sum, header) in candidates {
        let Node { ty, args: [x, y, _], .. } = graph[sum];
        let is_fixed = |value: Value| {
            graph[value].op != Op::Iconst
                && survey.is_invariant(&graph, cfg, header, value, MOST_DEPTH)
        };
        let terms = [(x, y), (y, x)].into_iter().find_map(|(inner, outer)| {
            let Node { op: Op::Iadd, args: [a, b, _], .. } = graph[inner] else { return None };
            (survey.uses.get(inner.index()) == Some(&1) && is_fixed(outer)).then_some(())?;
            match (is_fixed(a), is_fixed(b)) {
                (true, false) if graph[b].op != Op::Iconst => Some((b, a, outer)),
                (false, true) => Some((a, b, outer)),
                _ => None,
            }
        });
        if let Some((varying, first, second)) = terms {
            let both =
                graph.exact(Node::new(Op::Iadd, ty, &[first.min(second), first.max(second)], 0));
            graph.redefine(sum, Node::new(Op::Iadd, ty, &[varying, both], 0));
        }
    }
    for (address, held, header) in far {
        let Some((sum, offset)) =
            graph.as_with_constant(Op::Iadd, address).filter(|it| it.1 != held)
        else {
            continue;
        };
        let Node { ty, args: [x, y, _], .. } = graph[sum];
        let is_fixed = |value| survey.is_invariant(&graph, cfg, header, value, MOST_DEPTH);
        let (varying, fixed) = match (is_fixed(x), is_fixed(y)) {
            (true, false) => (y, x),
            (false, true) => (x, y),
            _ => continue,
        };
        let [rest, held] = [offset.wrapping_sub(held), held].map(|it| graph.constant(ty, it));
        let base = graph.exact(Node::new(Op::Iadd, ty, &[fixed, rest], 0));
        let sum = graph.exact(Node::new(Op::Iadd, ty, &[varying, base], 0));
        graph.redefine(address, Node::new(Op::Iadd, ty, &[sum, held], 0));
    }
    graph.finish(function);
    Ok(())
}

impl Survey {
    fn new(function: &Function, cfg: &Cfg) -> Self {
        let count = function.nodes.len();
        let (mut blocks, mut uses) = (vec![BlockId::ENTRY; count], vec![0u8; count]);
        let mut count = |value: Value| uses[value.index()] = uses[value.index()].saturating_add(1);
        function.nodes.iter().for_each(|node| node.for_each_operand(&mut count));
        for &id in cfg.order() {
            function.for_each_exit_operand(id, &mut count);
            let pinned = function[id].parameters.iter().chain(&function[id].body);
            pinned.for_each(|value| blocks[value.index()] = id);
        }
        Self { blocks, uses }
    }

    fn is_invariant(
        &self,
        graph: &Builder,
        cfg: &Cfg,
        header: BlockId,
        value: Value,
        depth: u8,
    ) -> bool {
        let node = &graph[value];
        if node.op == Op::Param || !node.op.is_pure() {
            return !cfg.is_in_loop(self.blocks[value.index()], header);
        }
        node.operands().all(|it| depth > 0 && self.is_invariant(graph, cfg, header, it, depth - 1))
    }
}
