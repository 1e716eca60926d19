//! From values to micro-operations: drops what is dead, folds addresses, shifts and the
//! branch's comparison into their users, and gives each value a slot.

use super::values::{FALSE, Kind, Node, TRUE, Value, Values};
use crate::Cause;
use crate::block::{Block, Comparison, Details, Exit, NO_BLOCK, Test};
use crate::slots::{FIRST_STATE, Slot, ZERO};
use crate::timing::Passage;
use crate::uop::{Code, Uop};

pub const TOO_LARGE: Cause = Cause::Unsupported("a behaviour of over 16,000 operations");

/// What must hold when a block ends.
pub struct Ending<'a> {
    /// The condition that chooses between the exits.
    pub taken: Value,
    pub exits: [Value; 2],
    /// The new content of each slot that the block writes.
    pub written: Vec<(Slot, Value)>,
    /// The slots whose new contents nothing will read.
    pub dead: &'a [Slot],
}

/// An operand for `a`, and one for `b` plus a constant.
type Operands = (Value, Value, u64);

pub fn allocate(mut values: Values, ending: Ending, address_mask: u64) -> Result<Block, Cause> {
    let Ending { mut taken, mut exits, mut written, dead } = ending;
    let writes = written.iter().map(|write| write.0).collect();
    written.retain(|write| !dead.contains(&write.0));
    // A negated condition costs nothing if the exits change places. `jump` follows the one that jumps.
    let mut jump = 1;
    while let Some(inner) = values.negated(taken) {
        (taken, jump) = (inner, 1 - jump);
        exits.reverse();
    }
    let results = written.iter().map(|write| write.1);
    let mut uses = count_uses(&values.nodes, results.chain(exits).chain([taken]));
    let (comparison, extra, [left, right]) = fold_comparison(&values.nodes, &mut uses, taken);
    let addresses = fold_addresses(&values.nodes, &mut uses, address_mask);
    fold_shifts(&mut values.nodes, &mut uses);

    // The ending is worked out after the slots are written, so it needs copies of old contents.
    let [left, right, exits @ ..] = [left, right, exits[0], exits[1]].map(|value| {
        let Value::Node(index) = value else { return value };
        let Node { kind, mask, .. } = values.nodes[index];
        if !written.iter().any(|write| kind == Kind::Input(write.0)) {
            return value;
        }
        uses.push(1);
        values.push(Kind::Code(Code::Add), &[value, FALSE], 0, mask)
    });

    let mut emitter = Emitter::new(&values.nodes, &uses, &addresses, &written);
    for (index, node) in values.nodes.iter().enumerate().filter(|node| uses[node.0] > 0) {
        emitter.emit(index, node, addresses.get(index).copied().flatten(), address_mask)?;
    }
    for &(slot, value) in &written {
        let from = emitter.slot(value)?;
        if from != slot {
            emitter.push(Uop { d: slot, a: from, ..COPY });
        }
    }
    let (a, (b, imm)) = (emitter.slot(left)?, emitter.slot_or_constant(right));
    let exits = [0, 1].map(|way| {
        let (base, offset) = emitter.slot_or_constant(exits[way]);
        let (is_jump, passage) = (way == jump, Passage::NONE);
        Exit { base, offset, last: (offset, NO_BLOCK), is_jump, passage }
    });
    let Emitter { uops, sources, reads, .. } = emitter;
    let details = Details { rare: values.rare, sources, reads, writes, ..Details::default() };
    Ok(Block {
        uops: uops.into(),
        test: Test { comparison, extra, a, b, imm },
        exits,
        runs: 0,
        due: u64::MAX,
        is_compiled: false,
        cycles: 0,
        instructions: Box::default(),
        details: Box::new(details),
    })
}

fn node_index(value: Value) -> Option<usize> {
    if let Value::Node(index) = value { Some(index) } else { None }
}

/// How often each node is read by what is live. A node with an effect counts as read.
fn count_uses(nodes: &[Node], roots: impl Iterator<Item = Value>) -> Vec<u32> {
    let mut uses: Vec<u32> = nodes.iter().map(|node| node.kept.into()).collect();
    roots.filter_map(node_index).for_each(|root| uses[root] += 1);
    for (index, node) in nodes.iter().enumerate().rev() {
        if uses[index] > 0 {
            node.operands.into_iter().filter_map(node_index).for_each(|read| uses[read] += 1);
        }
    }
    uses
}

/// The test that ends the block, with its `extra` and its operands. It takes over a comparison that
/// nothing else reads, and is otherwise `0 < taken`.
fn fold_comparison(nodes: &[Node], uses: &mut [u32], taken: Value) -> (Comparison, u8, [Value; 2]) {
    if let Some(index) = node_index(taken).filter(|&index| uses[index] == 1) {
        let Node { kind, operands: [a, b, ..], extra, .. } = nodes[index];
        let comparison = match kind {
            Kind::Code(Code::Eq) => Some(Comparison::Eq),
            Kind::Code(Code::ULt) => Some(Comparison::ULt),
            Kind::Code(Code::SLt) => Some(Comparison::SLt),
            _ => None,
        };
        if let Some(comparison) = comparison {
            uses[index] = 0;
            return (comparison, extra, [a, b]);
        }
    }
    (Comparison::ULt, 0, [FALSE, taken])
}

/// For each load or store, the sum that it takes over from its address's node.
fn fold_addresses(nodes: &[Node], uses: &mut [u32], address_mask: u64) -> Vec<Option<Operands>> {
    let fold = |node: &Node| {
        let Kind::Code(code) = node.kind else { return None };
        let index = node_index(node.operands[0]).filter(|_| code.is_load() || code.is_store())?;
        let Node { kind, operands: [a, b, ..], mask, .. } = nodes[index];
        let folded = match b {
            _ if kind != Kind::Code(Code::Add) || mask != address_mask || uses[index] != 1 => None,
            Value::Const(offset) => Some((a, node.operands[1], offset)),
            _ => code.is_load().then_some((a, b, 0)),
        }?;
        uses[index] = 0;
        Some(folded)
    };
    nodes.iter().map(fold).collect()
}

/// Merges a shift by a constant into the operation that is its only reader.
fn fold_shifts(nodes: &mut [Node], uses: &mut [u32]) {
    for index in (0..nodes.len()).rev() {
        let Node { kind: Kind::Code(code), operands: [Value::Node(a), Value::Node(b), ..], .. } =
            nodes[index]
        else {
            continue;
        };
        let Some(merged) = code.with_shift().filter(|_| uses[index] > 0) else { continue };
        let as_shift = |(other, shift): (usize, usize)| {
            let Node { kind, operands: [source, Value::Const(count), ..], mask, .. } = nodes[shift]
            else {
                return None;
            };
            // The merged operation rotates right and masks, which can do any shift, or only the mask.
            let rotation = match kind {
                Kind::Code(Code::LShr) => count,
                Kind::Code(Code::Shl) => 64 - count,
                Kind::Code(Code::Add) if count == 0 => 0,
                _ => return None,
            };
            let operands = [Value::Node(other), source, Value::Const(mask), FALSE];
            (uses[shift] == 1).then_some((shift, operands, rotation as u8))
        };
        let orders = [(a, b), (b, a)].into_iter().take(if code == Code::Sub { 1 } else { 2 });
        if let Some((shift, operands, extra)) = orders.filter_map(as_shift).next() {
            uses[shift] = 0;
            nodes[index] = Node { kind: Kind::Code(merged), operands, extra, ..nodes[index] };
        }
    }
}

const COPY: Uop =
    Uop { code: Code::Add, extra: 0, d: ZERO, a: ZERO, b: ZERO, imm: 0, mask: u64::MAX };

struct Emitter {
    uops: Vec<Uop>,
    sources: Vec<u16>,
    reads: Vec<Slot>,
    /// The slot of each node, or `ZERO` while it has none.
    slots: Vec<Slot>,
    last_temporary: Slot,
    instruction: u16,
}

impl Emitter {
    /// A slot's new content is computed into it, unless the old one is still to be read.
    fn new(
        nodes: &[Node],
        uses: &[u32],
        addresses: &[Option<Operands>],
        written: &[(Slot, Value)],
    ) -> Self {
        let mut last_read = rustc_hash::FxHashMap::default();
        for (index, node) in nodes.iter().enumerate().filter(|node| uses[node.0] > 0) {
            let folded = addresses.get(index).copied().flatten().map(|(a, b, _)| [a, b]);
            let operands = node.operands.into_iter().chain(folded.into_iter().flatten());
            for operand in operands.filter_map(node_index) {
                if let Kind::Input(slot) = nodes[operand].kind {
                    last_read.insert(slot, index);
                }
            }
        }
        let mut slots = vec![ZERO; nodes.len()];
        for &(slot, value) in written {
            if let Some(index) = node_index(value)
                && last_read.get(&slot).is_none_or(|&last| last <= index)
            {
                slots[index] = slot;
            }
        }
        let (uops, sources, reads) = Default::default();
        Self { uops, sources, reads, slots, last_temporary: ZERO, instruction: 0 }
    }

    fn push(&mut self, uop: Uop) {
        self.uops.push(uop);
        self.sources.push(self.instruction);
    }

    fn temporary(&mut self) -> Result<Slot, Cause> {
        self.last_temporary += 1;
        if self.last_temporary < FIRST_STATE { Ok(self.last_temporary) } else { Err(TOO_LARGE) }
    }

    fn slot_or_constant(&self, value: Value) -> (Slot, u64) {
        match value {
            Value::Const(constant) => (ZERO, constant),
            Value::Node(index) => (self.slots[index], 0),
        }
    }

    fn slot(&mut self, value: Value) -> Result<Slot, Cause> {
        match self.slot_or_constant(value) {
            (slot, 0) => Ok(slot),
            (_, imm) => {
                let d = self.temporary()?;
                self.push(Uop { d, imm, ..COPY });
                Ok(d)
            }
        }
    }

    fn emit(
        &mut self,
        index: usize,
        node: &Node,
        address: Option<Operands>,
        address_mask: u64,
    ) -> Result<(), Cause> {
        let Node { kind, operands: [first, second, third, fourth], extra, mut mask, .. } = *node;
        self.instruction = node.instruction;
        let mut guard = TRUE;
        let (code, a, (b, imm)) = match kind {
            Kind::Input(slot) => {
                self.slots[index] = slot;
                self.reads.push(slot);
                return Ok(());
            }
            Kind::Rare(number) => {
                mask = number as u64;
                let more = u64::from(self.slot(fourth)?) << 16 | u64::from(self.slot(third)?);
                (Code::Rare, self.slot(first)?, (self.slot(second)?, more))
            }
            Kind::Code(Code::Select) => {
                (Code::Select, self.slot(first)?, (self.slot(second)?, self.slot(third)?.into()))
            }
            Kind::Code(code) if code.is_arithmetic() => {
                (code, self.slot(first)?, self.slot_or_constant(second))
            }
            Kind::Code(code) if !code.is_load() && !code.is_store() => {
                (code, self.slot(first)?, (self.slot(second)?, self.slot_or_constant(third).1))
            }
            Kind::Code(code) => {
                let (base, other, offset) = address.unwrap_or((first, second, 0));
                let (a, more) = self.slot_or_constant(base);
                guard = third;
                (code, a, (self.slot(other)?, offset.wrapping_add(more) & address_mask))
            }
        };
        if self.slots[index] == ZERO {
            self.slots[index] = self.temporary()?;
        }
        let d = self.slots[index];
        if guard != TRUE {
            let a = self.slot(guard)?;
            self.push(Uop { code: Code::Guard, d, a, ..COPY });
        }
        self.push(Uop { code, extra, d, a, b, imm, mask });
        Ok(())
    }
}
