//! The edges and loops of code that is laid out, by the positions of its blocks.

use crate::mir::{Function, Label};
use rustc_hash::FxHashSet;

pub(super) struct Flowgraph {
    positions: Vec<u32>,
    /// For each block, one entry for each edge into it.
    pub predecessors: Vec<Vec<usize>>,
}

impl Flowgraph {
    pub fn new(function: &Function) -> Self {
        let positions = function.positions();
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for (position, block) in function.blocks.iter().enumerate() {
            let mut reach =
                |label: Label| predecessors[positions[label.index()] as usize].push(position);
            block.insts.iter().for_each(|inst| function.for_each_target(inst, &mut reach));
            block.next.into_iter().for_each(reach);
        }
        Self { positions, predecessors }
    }

    pub fn position(&self, label: Label) -> usize {
        self.positions[label.index()] as usize
    }

    /// The blocks of the loop that goes back from `latches`, if it is entered only at its header and
    /// `admits` takes the others.
    pub fn body(
        &self,
        header: usize,
        mut latches: Vec<usize>,
        admits: impl Fn(usize) -> bool,
    ) -> Option<FxHashSet<usize>> {
        let mut body = FxHashSet::from_iter([header]);
        while let Some(block) = latches.pop() {
            if body.insert(block) {
                (block != 0 && admits(block)).then_some(())?;
                latches.extend(&self.predecessors[block]);
            }
        }
        Some(body)
    }
}
