//! `br_table`, as comparisons, tests of bits or a jump table.
//!
//! Producers of WebAssembly write a table even for two cases that lie far apart. Its entries are first
//! gathered into cases again: runs of indices with one destination, other than the default.

use super::Translator;
use crate::OptLevel;
use ccgen_ir::{Access, BlockId, Cond, Edge, Exit, LoadKind, Op, Ty, Value};
use cranelift_codegen::ir as clif;
use rustc_hash::FxHashMap;

/// The most cases that are tested in a row. More are first halved by a comparison.
const MOST_IN_ROW: usize = 3;
/// About how many instructions it takes to test a case, a mask, and to go through a table.
const CASE_LENGTH: usize = 2;
const MASK_LENGTH: usize = 4;
const TABLE_LENGTH: usize = 8;
/// A table of this many entries would fill a quarter of the addresses of a 16-bit machine.
const MOST_SMALL_ENTRIES: usize = 1 << 13;

/// The indices from `first` to `last`, which all lead to `block`.
#[derive(Clone, Copy)]
struct Case {
    first: u32,
    last: u32,
    block: BlockId,
}

/// An index, with all that it may still be.
#[derive(Clone, Copy)]
struct Index {
    value: Value,
    least: u32,
    most: u32,
}

impl Translator<'_> {
    pub(super) fn branch_table(&mut self, index: clif::Value, table: clif::JumpTable) {
        let (parts, head) = (self.get(index), self.current);
        // Each destination gets a block that passes its arguments, which neither a table nor a case holds.
        let mut stubs = FxHashMap::default();
        let mut entries = Vec::new();
        for &call in self.source.dfg.jump_tables[table].all_branches() {
            let edge = self.edge(call, &[], &[]);
            entries.push(*stubs.entry((edge.block, edge.args.clone())).or_insert_with(|| {
                self.current = self.new_block(self.program.function[edge.block].cold);
                self.finish(Exit::Jump(edge));
                std::mem::replace(&mut self.current, head)
            }));
        }
        let default = entries.remove(0);
        let value = parts[0];
        if let [_, high] = parts[..] {
            let outside = self.with(Op::Icmp(Cond::Ne), high, 0);
            self.leave_if(outside, default);
            // No index that is left reaches further.
            entries.truncate(1 << self.word.bits());
        }
        let most = self.program.graph.known(value).most(self.narrowest) as u32;
        let (index, cases) = (Index { value, least: 0, most }, cases(&entries, default));

        let by_cases: usize =
            cases.iter().map(|it| CASE_LENGTH + usize::from(it.first < it.last)).sum();
        let by_masks = (entries.len() <= self.narrowest.bits().into()
            && !self.shifts_in_loop(Op::Ushr, value))
        .then(|| CASE_LENGTH + MASK_LENGTH * (stubs.len() - 1));
        // For size an entry counts as an instruction. For speed, not every test is made.
        let by_table = match self.context.options.opt_level {
            OptLevel::Size => TABLE_LENGTH + entries.len(),
            _ if self.context.has_slow_branches => TABLE_LENGTH,
            _ => TABLE_LENGTH + CASE_LENGTH,
        };
        let by_table = if self.has_room_for_table(entries.len()) { by_table } else { usize::MAX };
        if by_cases <= by_table && by_masks.is_none_or(|it| by_cases <= it + 1) {
            return self.search(index, &cases, default);
        }
        let outside = self.with(Op::Icmp(Cond::Uge), value, entries.len() as u64);
        self.leave_if(outside, default);
        match by_masks {
            Some(length) if length < by_table => self.test_masks(value, &cases, default),
            _ => self.jump_through_table(value, entries),
        }
    }

    /// A table lies in the code, where a load must be able to reach it.
    fn has_room_for_table(&self, entries: usize) -> bool {
        !self.context.machine.isa.code_is_apart()
            && (!self.is_small() || entries < MOST_SMALL_ENTRIES)
    }

    /// Goes to `block` if `condition` holds, and otherwise on in a new block.
    fn leave_if(&mut self, condition: Value, block: BlockId) {
        let next = self.next_block();
        self.branch(condition, Edge::to(block), Edge::to(next));
        self.current = next;
    }

    /// A binary search that ends in short rows of tests.
    fn search(&mut self, mut index: Index, cases: &[Case], default: BlockId) {
        if cases.len() > MOST_IN_ROW && self.context.options.opt_level != OptLevel::Size {
            let (low, high) = cases.split_at(cases.len() / 2);
            let (pivot, below) = (high[0].first, self.next_block());
            let is_below = self.with(Op::Icmp(Cond::Ult), index.value, pivot.into());
            self.leave_if(is_below, below);
            self.search(Index { least: pivot, ..index }, high, default);
            self.current = below;
            return self.search(Index { most: index.most.min(pivot - 1), ..index }, low, default);
        }
        // A table starts at its first case. Tests for equality do as well without that subtraction.
        let unbiased = self.program.graph.as_with_constant(Op::Iadd, index.value);
        let (operand, bias) = unbiased.unwrap_or((index.value, 0));
        for &Case { first, last, block } in cases {
            let holds = match (first <= index.least, last >= index.most) {
                (true, true) => return self.finish(Exit::jump(block, Vec::new())),
                _ if first == last => {
                    self.with(Op::Icmp(Cond::Eq), operand, u64::from(first).wrapping_sub(bias))
                }
                (true, false) => self.with(Op::Icmp(Cond::Ult), index.value, u64::from(last) + 1),
                (false, true) => self.with(Op::Icmp(Cond::Uge), index.value, first.into()),
                (false, false) => {
                    let past = self.with(Op::Isub, index.value, first.into());
                    self.with(Op::Icmp(Cond::Ult), past, u64::from(last - first) + 1)
                }
            };
            self.leave_if(holds, block);
            if first <= index.least {
                index.least = last + 1;
            }
        }
        self.finish(Exit::jump(default, Vec::new()));
    }

    /// Tests an index below the width against the set of each destination.
    fn test_masks(&mut self, index: Value, cases: &[Case], default: BlockId) {
        let mut masks: Vec<(BlockId, u64)> = Vec::new();
        for &Case { first, last, block } in cases {
            let bits = (2 << last) - (1 << first);
            match masks.iter_mut().find(|it| it.0 == block) {
                Some(mask) => mask.1 |= bits,
                None => masks.push((block, bits)),
            }
        }
        for (block, mask) in masks {
            // The shift floats, and so must be defined wherever it is made.
            let (mask, count) = (
                self.number(self.narrowest, mask),
                self.with(Op::Band, index, (self.narrowest.bits() - 1).into()),
            );
            let lowered = self.op(Op::Ushr, mask, count);
            let bit = self.with(Op::Band, lowered, 1);
            let is_set = self.with(Op::Icmp(Cond::Ne), bit, 0);
            self.leave_if(is_set, block);
        }
        self.finish(Exit::jump(default, Vec::new()));
    }

    fn jump_through_table(&mut self, index: Value, entries: Vec<BlockId>) {
        let table = self.program.function.tables.len() as u32;
        self.program.function.tables.push(entries);
        let start = self.leaf(Op::TableAddress, table.into());
        let index =
            self.resize(index, self.word, self.context.legality.free_extension() == Op::Sextend);
        let offset = self.with(Op::Ishl, index, self.narrowest.bytes().ilog2().into());
        let entry = self.op(Op::Iadd, start, offset);
        let access = Access { trap: None, aligned: true, readonly: true };
        let kind = if self.word != Ty::I64 { LoadKind::Full } else { LoadKind::S32 };
        let mut address = self.effect(Op::Load(kind), self.word, &[entry], access.into());
        if !self.context.options.absolute_tables(self.context.machine) {
            address = self.op(Op::Iadd, start, address);
        }
        self.finish(Exit::Table { address, table });
    }
}

fn cases(entries: &[BlockId], default: BlockId) -> Vec<Case> {
    let (mut cases, mut first) = (Vec::new(), 0);
    for run in entries.chunk_by(|a, b| a == b) {
        let last = first + run.len() as u32 - 1;
        cases.extend((run[0] != default).then_some(Case { first, last, block: run[0] }));
        first = last + 1;
    }
    cases
}
