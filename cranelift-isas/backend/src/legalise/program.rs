//! A function whose pure nodes are not yet in blocks, and ways to walk over functions.

use crate::helpers::Helper;
use ccgen_ir::{
    BlockId, Builder, Call, Callee, Edge, Exit, Function, Handler, Node, Op, Symbol, SymbolName,
    Ty, Value,
};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The `imm` of a `Param` that stands for a checked divisor. It stays a parameter until placement,
/// so that no division moves above its check.
pub(crate) const GUARD: u64 = 1;

/// The nodes are in `graph`; the blocks of `function` hold only parameters and effects.
pub(crate) struct Program {
    pub graph: Builder,
    pub function: Function,
}

impl Program {
    pub fn parameter(&mut self, block: BlockId, ty: Ty, imm: u64) -> Value {
        let value = self.graph.unique(Node::new(Op::Param, ty, &[], imm));
        self.function.blocks[block.index()].parameters.push(value);
        value
    }
}

pub(crate) fn helper_symbol(helper: Helper) -> Symbol {
    static NAMES: LazyLock<BTreeMap<Helper, String>> =
        LazyLock::new(|| Helper::all().into_iter().map(|it| (it, it.name())).collect());
    Symbol { name: SymbolName::Helper(&NAMES[&helper]), offset: 0, colocated: true }
}

pub(crate) fn jump(block: BlockId, args: Vec<Value>) -> Exit {
    Exit::Jump(Edge { block, args })
}

/// The edges that carry arguments.
pub(crate) fn edges(exit: &Exit) -> impl Iterator<Item = &Edge> {
    let pair = match exit {
        Exit::Jump(edge) => [Some(edge), None],
        Exit::Branch { taken, otherwise, .. } => [Some(taken), Some(otherwise)],
        _ => [None, None],
    };
    pair.into_iter().flatten()
}

pub(crate) fn edges_mut(exit: &mut Exit) -> impl Iterator<Item = &mut Edge> {
    let pair = match exit {
        Exit::Jump(edge) => [Some(edge), None],
        Exit::Branch { taken, otherwise, .. } => [Some(taken), Some(otherwise)],
        _ => [None, None],
    };
    pair.into_iter().flatten()
}

/// The blocks that may run next: one for each edge, and each target of a table once.
pub(crate) fn successors(function: &Function, block: BlockId) -> SmallVec<[BlockId; 4]> {
    match &function.blocks[block.index()].exit {
        Exit::Table { table, .. } => {
            let mut targets = SmallVec::from_slice(&function.tables[*table as usize]);
            targets.sort_unstable();
            targets.dedup();
            targets
        }
        Exit::TryCall { normal, handlers, .. } => {
            let caught = handlers.iter().filter_map(|handler| match handler {
                Handler::Catch(_, block) => Some(*block),
                Handler::Context(_) => None,
            });
            [*normal].into_iter().chain(caught).collect()
        }
        Exit::Jump(edge) => SmallVec::from_slice(&[edge.block]),
        Exit::Branch { taken, otherwise, .. } => {
            SmallVec::from_slice(&[taken.block, otherwise.block])
        }
        _ => SmallVec::new(),
    }
}

pub(crate) fn call_operands(call: &mut Call, mut visit: impl FnMut(&mut Value)) {
    call.args.iter_mut().for_each(|(_, value)| visit(value));
    if let Callee::Address(value) = &mut call.callee {
        visit(value);
    }
}

/// Visits what an exit reads itself, which leaves out the arguments of its edges.
pub(crate) fn exit_operands(
    exit: &mut Exit,
    calls: &mut [Call],
    mut visit: impl FnMut(&mut Value),
) {
    match exit {
        Exit::Branch { condition: value, .. } | Exit::Table { address: value, .. } => visit(value),
        Exit::Return(results) => results.iter_mut().for_each(|(_, value)| visit(value)),
        Exit::TailCall { call } => call_operands(&mut calls[*call as usize], visit),
        Exit::TryCall { call, handlers, .. } => {
            call_operands(&mut calls[*call as usize], &mut visit);
            for handler in handlers {
                if let Handler::Context(value) = handler {
                    visit(value);
                }
            }
        }
        Exit::Jump(_) | Exit::Trap(_) | Exit::Unreachable => {}
    }
}

/// Visits everything that an exit reads.
pub(crate) fn exit_values(exit: &mut Exit, calls: &mut [Call], mut visit: impl FnMut(&mut Value)) {
    edges_mut(exit).flat_map(|edge| &mut edge.args).for_each(&mut visit);
    exit_operands(exit, calls, visit);
}

/// Whether an effect may be dropped when nothing uses it, and may wait until something does.
pub(crate) fn is_plain_load(node: &Node) -> bool {
    matches!(node.op, Op::Load(_)) && ccgen_ir::Access::from(node.imm).trap.is_none()
}
