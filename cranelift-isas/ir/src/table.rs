//! The hash table that finds a node equal to a new one.

use crate::{Node, Value};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};

/// An open-addressed set of values, compared by their nodes. Every pure node of a function passes
/// through one three times, and a general-purpose table takes twice the instructions.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeTable {
    /// A power of two of them, at most half in use. A slot holds a value's number plus one, or 0.
    slots: Vec<u32>,
    used: usize,
}

/// The free slot at which a search ended.
pub(crate) struct Vacancy(usize);

#[inline(always)]
fn hash(node: &Node) -> usize {
    let [x, y, z] = node.args.map(|arg| u64::from(arg.0));
    let mut kind = FxHasher::default();
    std::mem::discriminant(&node.op).hash(&mut kind);
    let mix = |bits: u64| {
        let product = u128::from(bits) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    mix(mix((x << 32 | y) ^ node.imm) ^ z ^ kind.finish()) as usize
}

impl NodeTable {
    pub fn with_capacity(values: usize) -> Self {
        Self { slots: vec![0; (2 * values).next_power_of_two()], used: 0 }
    }

    /// The value whose node equals `node`, or else the place for one.
    #[inline(always)]
    pub fn find(&mut self, nodes: &[Node], node: &Node) -> Result<Value, Vacancy> {
        if 2 * self.used >= self.slots.len() {
            self.grow(nodes);
        }
        let (mut slot, mask) = (hash(node), self.slots.len() - 1);
        loop {
            slot &= mask;
            let Some(number) = self.slots[slot].checked_sub(1) else { return Err(Vacancy(slot)) };
            let other = &nodes[number as usize];
            if other.imm == node.imm
                && other.args == node.args
                && (other.ty, other.op) == (node.ty, node.op)
            {
                return Ok(Value(number));
            }
            slot += 1;
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, vacancy: Vacancy, value: Value) {
        self.slots[vacancy.0] = value.0 + 1;
        self.used += 1;
    }

    #[cold]
    fn grow(&mut self, nodes: &[Node]) {
        let larger = vec![0; (4 * self.slots.len()).max(64)];
        let mask = larger.len() - 1;
        for entry in std::mem::replace(&mut self.slots, larger).into_iter().filter(|&it| it != 0) {
            let mut slot = hash(&nodes[entry as usize - 1]) & mask;
            while self.slots[slot] != 0 {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = entry;
        }
    }
}
