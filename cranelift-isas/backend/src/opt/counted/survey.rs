//! Who uses the live nodes of a floating function, and which of them belong to innermost loops.

use ccgen_ir::{BlockId, Cfg, Function, Op, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
struct Usage {
    uses: u32,
    /// Those of them in which it takes no instruction, as an address does.
    folded: u32,
    /// The first block in which it could be computed.
    earliest: Option<BlockId>,
}

pub(super) struct Survey {
    values: Vec<Usage>,
    /// For each loop with no other inside, the nodes that depend on its parameters and effects.
    innermost: FxHashMap<BlockId, Vec<Value>>,
}

impl Survey {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut innermost = FxHashMap::from_iter(cfg.headers().map(|it| (it, Vec::new())));
        cfg.headers().filter_map(|it| cfg[it].outer).for_each(|it| drop(innermost.remove(&it)));
        let mut this = Self { values: vec![Usage::default(); function.nodes.len()], innermost };
        let mut roots = Vec::new();
        for &id in cfg.order() {
            let block = &function[id];
            block.parameters.iter().for_each(|it| this.values[it.index()].earliest = Some(id));
            for &effect in &block.body {
                this.place(cfg, effect, id);
                function.for_each_operand(effect, |it| roots.push(it));
                if let Some(position) = function[effect].op.address_operand() {
                    this.values[function[effect].args[position].index()].folded += 1;
                }
            }
            function.for_each_exit_operand(id, |it| roots.push(it));
        }
        // Induction variables leave some nodes before their operands, so this is a depth-first walk.
        let mut stack = Vec::from_iter(roots.into_iter().map(|it| (it, false)));
        while let Some((value, is_ready)) = stack.pop() {
            let (node, usage) = (&function[value], &mut this.values[value.index()]);
            if is_ready {
                let blocks = node.operands().filter_map(|it| this.values[it.index()].earliest);
                let deepest = blocks.max_by_key(|&it| cfg[it].depth).unwrap_or(BlockId::ENTRY);
                this.place(cfg, value, deepest);
                continue;
            }
            usage.uses += 1;
            usage.folded += u32::from(node.op == Op::CallResult);
            if usage.uses == 1 && usage.earliest.is_none() {
                stack.push((value, true));
                stack.extend(node.operands().map(|it| (it, false)));
            }
        }
        this
    }

    fn place(&mut self, cfg: &Cfg, value: Value, block: BlockId) {
        self.values[value.index()].earliest = Some(block);
        if let Some(nodes) = cfg[block].header.and_then(|it| self.innermost.get_mut(&it)) {
            nodes.push(value);
        }
    }

    /// How often a value is used. One that was made since counts as used everywhere.
    pub fn uses(&self, value: Value) -> u32 {
        self.values.get(value.index()).map_or(u32::MAX, |it| it.uses)
    }

    /// Whether a value is likely to take no instruction of its own.
    pub fn is_folded(&self, value: Value) -> bool {
        let usage = &self.values[value.index()];
        usage.uses > 0 && usage.uses == usage.folded
    }

    /// The first block in which a value could be computed. For a parameter, that is its own.
    pub fn earliest(&self, value: Value) -> Option<BlockId> {
        self.values.get(value.index())?.earliest
    }

    pub fn is_invariant(&self, cfg: &Cfg, value: Value, header: BlockId) -> bool {
        self.earliest(value).is_some_and(|it| it != header && cfg.dominates(it, header))
    }

    /// The nodes of a loop, if it has no other inside.
    pub fn innermost(&self, header: BlockId) -> Option<&[Value]> {
        self.innermost.get(&header).map(Vec::as_slice)
    }
}
