//! Whether a program fits a machine with 16-bit addresses.
//!
//! Nothing there catches a stack that runs into the data, so an executable must also have room for its
//! deepest chain of calls. Recursion is followed once.

use ccgen_backend::{CompiledFunction, RelocationTarget, SymbolName};
use ccgen_link::{LinkError, LinkErrors};
use ccgen_object::{ElfModule, Executable, Object, SectionKind};
use cranelift_module::{FuncId, Module};
use std::collections::HashMap;

/// All that 16 bits address.
pub const ADDRESS_SPACE: u64 = 1 << 16;
/// The most that a call pushes besides the callee's frame.
pub const RETURN_ADDRESS_BYTES: u32 = 4;

const LESS_CODE: &str = "`--opt size` gives less code";

/// A program is too large for its machine.
#[derive(Debug)]
pub struct DoesNotFit(String);

impl std::fmt::Display for DoesNotFit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for DoesNotFit {}

/// Whether the linker found a memory full.
pub fn overflows(error: &anyhow::Error) -> bool {
    let errors = error.downcast_ref::<LinkErrors>().map_or(&[][..], |errors| &errors.0);
    errors.iter().any(|error| matches!(error, LinkError::DoesNotFit { .. }))
}

/// The bytes that a program takes.
pub struct Sizes {
    code: u64,
    data: u64,
    /// WebAssembly's first memory, with the instance's state.
    memory: u64,
    stack: u64,
}

impl Sizes {
    pub fn new(object: &Object, stack: u64) -> Self {
        let mut sizes = Self { code: 0, data: 0, memory: 0, stack };
        for section in &object.sections {
            match section.kind {
                SectionKind::Unloaded => {}
                SectionKind::Code => sizes.code += section.size(),
                _ if section.name.starts_with(ccgen_wasm::MEMORY_SECTION) => {
                    sizes.memory += section.size()
                }
                _ => sizes.data += section.size(),
            }
        }
        sizes
    }

    /// Passes on the result of linking the program `name`, unless that has too little room.
    pub fn check(
        &self,
        name: &str,
        linked: anyhow::Result<Executable>,
    ) -> anyhow::Result<Executable> {
        let stack = |executable: &Executable| {
            Some(executable.symbol("__stack_top")? - executable.symbol("__stack_bottom")?)
        };
        let why = match &linked {
            Ok(executable) => match stack(executable) {
                Some(bytes) if bytes < self.stack => {
                    format!("{bytes} bytes are left for the stack")
                }
                _ => return linked,
            },
            // The linker's note on sizes knows less than ours.
            Err(error) if overflows(error) => error.to_string().lines().take(1).collect(),
            Err(_) => return linked,
        };
        let Self { code, data, memory, stack } = *self;
        let (memory, help) = match memory {
            0 => (String::new(), ""),
            _ => (
                format!("{memory} of WebAssembly's memory, "),
                "; `--max-memory` cuts the memory, once the module is linked with a small `--global-base` \
                 and `-z stack-size`",
            ),
        };
        Err(DoesNotFit(format!(
            "`{name}` does not fit the machine: {why}\n  = it has {code} bytes of code and {data} of data, \
             {memory}and needs {stack} of stack\n  = help: {LESS_CODE}{help}"
        ))
        .into())
    }
}

/// Refuses the functions that are compiled so far if not even an object can hold them.
pub fn check_code(module: &ElfModule) -> Result<(), DoesNotFit> {
    let sizes = module.compiled().map(|(name, function)| {
        ((function.bytes.len() as u64).next_multiple_of(function.alignment.max(1).into()), name)
    });
    let sizes = Vec::from_iter(sizes);
    let total: u64 = sizes.iter().map(|it| it.0).sum();
    match sizes.iter().max() {
        Some((bytes, name)) if total > ADDRESS_SPACE => Err(DoesNotFit(format!(
            "the code does not fit the machine: it has {total} bytes, of which `{name}` takes {bytes}, and there \
             are {ADDRESS_SPACE} addresses\n  = help: {LESS_CODE}"
        ))),
        _ => Ok(()),
    }
}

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
