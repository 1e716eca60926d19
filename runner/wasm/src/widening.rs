//! Addresses on a 64-bit machine where only zero extension is free.
//!
//! Wasm's sums wrap at 32 bits and an addressing mode's do not. A sum may be made in 64 bits if one
//! term is known to be small: it is then congruent to the true address, which is below 2^30, and
//! too near to be anything else. A value is small if its bits show that, or if it was an address.

use crate::MAX_MEMORY_BYTES;
use crate::access::{Access, address_operand};
use crate::range::{constant, definition, split_address, upper_bound};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use rustc_hash::FxHashMap;

/// With a displacement under 2^29, terms under this keep a sum within 2^32 of any address.
const SMALL: i64 = MAX_MEMORY_BYTES as i64 / 4;
/// How many of a value's uses as an address are remembered.
const MAX_USES: usize = 12;

/// A stretch of one block that runs whole or not at all, numbered within it.
type Stretch = (Block, u32);

pub struct Widener {
    tree: DominatorTree,
    loops: LoopAnalysis,
    stretches: FxHashMap<Inst, Stretch>,
    /// Where each value is itself an address.
    uses: FxHashMap<Value, Vec<Stretch>>,
    /// Whether an addressing mode has both of its registers free.
    splits_sums: bool,
}

impl Widener {
    /// Any checks must be in place.
    pub fn new(function: &Function, accesses: &[Access], splits_sums: bool) -> Self {
        let graph = ControlFlowGraph::with_function(function);
        let (tree, mut loops) =
            (DominatorTree::with_function(function, &graph), LoopAnalysis::new());
        loops.compute(function, &graph, &tree);
        let mut stretches = FxHashMap::default();
        for block in function.layout.blocks() {
            let mut number = 0;
            for inst in function.layout.block_insts(block) {
                let opcode = function.dfg.insts[inst].opcode();
                number += u32::from(opcode.is_call() || opcode.can_trap());
                if opcode.can_load() || opcode.can_store() {
                    stretches.insert(inst, (block, number));
                }
            }
        }
        let mut uses: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for access in accesses {
            let places = uses.entry(address_operand(&function.dfg, access.inst)).or_default();
            let stretch = stretches[&access.inst];
            if places.len() < MAX_USES && places.last() != Some(&stretch) {
                places.push(stretch);
            }
        }
        Self { tree, loops, stretches, uses, splits_sums }
    }

    /// A word that, with `added`, makes the address of the access `at`.
    pub fn widen(&self, cursor: &mut FuncCursor, at: Inst, root: Value, added: i64) -> Value {
        let here = self.stretches[&at];
        if let Some(sum) = self.split_sum(cursor, here, root) {
            sum
        } else if self.is_small(cursor.func, here, root) {
            scaled(cursor, root)
        } else if added <= 0 {
            cursor.ins().uextend(I64, root)
        } else {
            cursor.ins().sextend(I64, root)
        }
    }

    /// A base and an index, if the base costs nothing to extend each time.
    fn split_sum(&self, cursor: &mut FuncCursor, here: Stretch, sum: Value) -> Option<Value> {
        let function = &*cursor.func;
        let InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] } =
            definition(&function.dfg, sum).filter(|_| self.splits_sums)?
        else {
            return None;
        };
        // A sum that is the root of several accesses is better made once.
        if self.uses.get(&sum).is_some_and(|uses| uses.len() > 1) {
            return None;
        }
        let is_shifted = |value| shift(function, value).is_some();
        let is_bounded = |value| upper_bound(&function.dfg, value) < SMALL;
        let orders = if is_shifted(x) { [(y, x), (x, y)] } else { [(x, y), (y, x)] };
        let (base, index, is_small) = orders.into_iter().find_map(|(base, index)| {
            let is_small = self.is_small(function, here, base);
            let fits = match is_bounded(index) {
                true => is_small || self.is_invariant(function, here.0, base),
                false => is_small && !is_shifted(index),
            };
            fits.then_some((base, index, is_small))
        })?;
        let index = if is_bounded(index) {
            scaled(cursor, index)
        } else {
            cursor.ins().sextend(I64, index)
        };
        let base = if is_small {
            cursor.ins().uextend(I64, base)
        } else {
            cursor.ins().sextend(I64, base)
        };
        Some(cursor.ins().iadd(base, index))
    }

    /// Whether the value is in `0..2^30` if the accesses of this stretch are made.
    fn is_small(&self, function: &Function, here: Stretch, value: Value) -> bool {
        let precedes = |&(block, number): &Stretch| match block == here.0 {
            true => number <= here.1,
            false => self.tree.is_reachable(here.0) && self.tree.block_dominates(block, here.0),
        };
        upper_bound(&function.dfg, value) < SMALL
            || self.uses.get(&value).is_some_and(|uses| uses.iter().any(precedes))
    }

    /// Whether the block is in a loop, out of which the value can be hoisted.
    fn is_invariant(&self, function: &Function, block: Block, value: Value) -> bool {
        let home = match function.dfg.value_def(split_address(&function.dfg, value).0) {
            ValueDef::Result(inst, _) => function.layout.inst_block(inst),
            ValueDef::Param(block, _) => Some(block),
            ValueDef::Union(..) => None,
        };
        let inner = self.loops.innermost_loop(block);
        home.zip(inner).is_some_and(|(home, inner)| !self.loops.is_in_loop(home, inner))
    }
}

fn shift(function: &Function, value: Value) -> Option<(Value, i64)> {
    match definition(&function.dfg, value)? {
        InstructionData::Binary { opcode: Opcode::Ishl, args: [x, count] } => {
            Some((x, constant(&function.dfg, count)? & 31))
        }
        _ => None,
    }
}

/// The zero extension of a value, with a shift that cannot overflow outside it.
fn scaled(cursor: &mut FuncCursor, value: Value) -> Value {
    let fits = |&(x, count): &(Value, i64)| upper_bound(&cursor.func.dfg, x) << count < SMALL;
    let (x, count) = shift(cursor.func, value).filter(fits).unwrap_or((value, 0));
    let wide = cursor.ins().uextend(I64, x);
    if count == 0 { wide } else { cursor.ins().ishl_imm_u(wide, count) }
}
