//! The stack that a program needs, from its frames and its call graph.
//!
//! A function calls those whose symbols it names. A depth-first walk gives each function its frame and
//! the most that any of its callees takes. A callee that is still on the path counts as nothing, so
//! recursion is followed once.

use super::RETURN_ADDRESS_BYTES;
use ccgen_backend::{CompiledFunction, RelocationTarget, SymbolName};
use ccgen_object::ElfModule;
use cranelift_module::{FuncId, Module};
use std::collections::HashMap;

/// The stack that the deepest chain of calls takes, among the functions that are compiled so far.
pub fn deepest_stack(module: &ElfModule) -> u64 {
    let functions: Vec<(String, &CompiledFunction)> = module.compiled().collect();
    let indices: HashMap<&str, usize> = functions.iter().map(|it| it.0.as_str()).zip(0..).collect();
    let callee = |target: &RelocationTarget| {
        let RelocationTarget::Symbol(symbol) = target else { return None };
        indices.get(match &symbol.name {
            &SymbolName::User { namespace: 0, index } => {
                module.declarations().get_function_decl(FuncId::from_u32(index)).name.as_deref()?
            }
            SymbolName::User { .. } => return None,
            SymbolName::Named(name) => name.as_str(),
            SymbolName::Helper(name) => name,
        })
    };
    let graph = functions.iter().map(|(_, function)| Node {
        frame: u64::from(function.frame_size + RETURN_ADDRESS_BYTES),
        callees: function.relocations.iter().filter_map(|it| callee(&it.target)).copied().collect(),
    });
    deepest(&Vec::from_iter(graph), indices.get(ccgen_sim::MAIN_SYMBOL).copied())
}

/// A function of the call graph.
struct Node {
    frame: u64,
    callees: Vec<usize>,
}

/// A function that the entry does not lead to may be called through data, from any depth.
fn deepest(graph: &[Node], entry: Option<usize>) -> u64 {
    let (mut depths, mut is_seen) = (vec![0; graph.len()], vec![false; graph.len()]);
    let mut depth_from = |root: usize| {
        if std::mem::replace(&mut is_seen[root], true) {
            return 0;
        }
        let mut path = vec![(root, graph[root].callees.iter())];
        while let Some((function, callees)) = path.last_mut() {
            match callees.find(|&&callee| !std::mem::replace(&mut is_seen[callee], true)) {
                Some(&callee) => path.push((callee, graph[callee].callees.iter())),
                None => {
                    let Node { frame, callees } = &graph[*function];
                    depths[*function] =
                        frame + callees.iter().map(|&it| depths[it]).max().unwrap_or(0);
                    path.pop();
                }
            }
        }
        depths[root]
    };
    entry.map_or(0, &mut depth_from) + (0..graph.len()).map(depth_from).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_chain_goes_once_round_a_cycle_and_then_through_data() {
        let graph: [(u64, &[usize]); 6] =
            [(10, &[1, 2]), (20, &[3]), (5, &[3]), (100, &[1]), (7, &[]), (1000, &[4])];
        let graph = graph.map(|(frame, callees)| Node { frame, callees: callees.into() });
        assert_eq!(deepest(&graph[..4], Some(0)), 130);
        assert_eq!(deepest(&graph, Some(0)), 130 + 1007);
    }
}
