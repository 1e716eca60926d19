//! A region as one CLIF function: its entry, the branches of its trees, and their leaves.
//!
//! The function is `fn(slots, cells, helpers, head)`. Its *cells* are words of its own, for
//! counts and checks. One holds its *fuel*, a number of instructions. That is tested only on a jump to an
//! earlier head or the same, and on a computed one, so no node runs twice after it has run out.

use super::Head;
use super::arithmetic::{Builder, Term};
use super::body::{Body, Known};
use super::checks::Check;
use super::helpers::Call;
use super::region::{Destination, Node, Region};
use crate::block::Entry;
use crate::cache::Cache;
use crate::slots::{Slot, State};
use crate::uop::Code;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, JumpTableData, MemFlagsData, StackSlot, StackSlotData,
    StackSlotKind, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The cells for the fuel, the last leaf, the target of a computed jump, and an exposed pipeline's cycle.
/// As parameters of blocks with so many predecessors, they would make Cranelift's allocator quadratic.
pub const FUEL: usize = 0;
pub const LEAF: usize = 1;
pub const PC: usize = 2;
pub const CYCLE: usize = 3;
const FIXED_CELLS: usize = 4;

/// A region is large with more nodes than this.
const LARGE: usize = 64;
/// An edge that is taken less than once in so many runs is laid out of the way.
const RARELY: u64 = 64;

/// A way out of a tree, with all that the caller needs to go on.
pub struct Leaf {
    pub node: u32,
    /// The number of that node's block.
    pub block: u32,
    /// The state of the pipeline.
    pub state: u32,
    /// The cell that counts how often it was reached.
    pub counter: u32,
    /// What the path to it took, if the code has left the counting to its caller.
    pub uncounted: Option<Spent>,
    pub kind: LeafKind,
}

pub enum LeafKind {
    /// The block is done, and was left by exit `way`.
    Exit {
        way: u8,
        /// Whether the address is in the cell [`PC`]. Then `next` has the one before.
        is_computed: bool,
        next: Entry,
        /// The head at `next`, once the caller has found it.
        link: Option<Head>,
    },
    /// The interpreter must go on from this micro-operation, perhaps as a check with these cells failed.
    Within { uop: usize, failed: Option<Box<(Check, usize)>> },
}

/// What the blocks on a path from a head take.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub instructions: u32,
    pub cycles: u64,
}

/// What the caller must know of a function.
pub struct Tables {
    pub leaves: Vec<Leaf>,
    pub calls: Vec<Call>,
    pub cells: usize,
}

/// A node that is still to be written.
pub struct Visit {
    pub node: usize,
    pub known: Known,
    pub spent: Spent,
}

pub struct Emitter<'a> {
    pub builder: Builder<'a>,
    pub cache: &'a Cache<'a>,
    pub region: &'a Region,
    pub tables: Tables,
    /// The function's first two parameters.
    pub slots: Value,
    pub cells: Value,
    /// Holds the first three.
    pointers: StackSlot,
    /// Whether each tree reads them from there. Cranelift's allocator is quadratic in the uses of one value.
    is_large: bool,
    /// The slots whose upper halves are always zero.
    pub narrow: FxHashSet<Slot>,
    /// Each head's node and block.
    heads: FxHashMap<Destination, (usize, Block)>,
    /// For each `jumps_due` and state, the block that computed jumps go to.
    dispatchers: FxHashMap<(u64, u32), Block>,
    epilogue: Block,
}

pub fn emit(function: &mut Function, region: &Region, cache: &Cache) -> Tables {
    let parameters = [I64, I64, I64, I32];
    function.signature.params = parameters.map(AbiParam::new).into();
    let mut builder = Builder { cursor: FuncCursor::new(function) };
    let (entry, epilogue) = (builder.block(&parameters), builder.block(&[]));
    let [slots, cells, helpers, head] = builder.start(entry);
    let pointers = StackSlotData::new(StackSlotKind::ExplicitSlot, 24, 3);
    let pointers = builder.cursor.func.create_sized_stack_slot(pointers);
    for (pointer, offset) in [(slots, 0), (cells, 8), (helpers, 16)] {
        builder.cursor.ins().stack_store(I64, pointer, pointers, offset);
    }
    let heads = Vec::from_iter(region.heads().map(|node| (node, builder.block(&[]))));
    let isa = cache.processor.isa;
    let is_narrow = |state| matches!(state, State::Low(register) if isa[register.file].width <= 32);
    let mut emitter = Emitter {
        builder,
        cache,
        region,
        tables: Tables { leaves: Vec::new(), calls: Vec::new(), cells: FIXED_CELLS },
        slots,
        cells,
        pointers,
        is_large: region.nodes.len() > LARGE,
        narrow: cache.layout.all().filter(|it| is_narrow(it.0)).map(|it| it.1).collect(),
        heads: heads.iter().map(|&head| (region.start(head.0, cache), head)).collect(),
        dispatchers: FxHashMap::default(),
        epilogue,
    };
    emitter.builder.switch(head, &Vec::from_iter(heads.iter().map(|it| it.1)));
    for (node, block) in heads {
        emitter.tree(node, block);
    }
    for (key, block) in std::mem::take(&mut emitter.dispatchers) {
        emitter.dispatcher(key, block);
    }
    let [] = emitter.builder.start(epilogue);
    emitter.builder.cursor.ins().return_(&[]);
    emitter.tables
}

impl Builder<'_> {
    pub fn block(&mut self, parameters: &[Type]) -> Block {
        let dfg = &mut self.cursor.func.dfg;
        let block = dfg.make_block();
        for &ty in parameters {
            dfg.append_block_param(block, ty);
        }
        block
    }

    /// Goes on in a block that is still empty, and gives its parameters.
    pub fn start<const N: usize>(&mut self, block: Block) -> [Value; N] {
        self.cursor.func.layout.append_block(block);
        self.cursor.goto_bottom(block);
        std::array::from_fn(|at| self.cursor.func.dfg.block_params(block)[at])
    }

    /// Goes on in a block that runs only if `condition` is set, and gives the one that runs otherwise.
    pub fn rarely(&mut self, condition: Value) -> Block {
        let (rare, usual) = (self.block(&[]), self.block(&[]));
        self.cursor.ins().brif(condition, rare, &[], usual, &[]);
        let [] = self.start(rare);
        self.cursor.func.layout.set_cold(rare);
        usual
    }

    fn switch(&mut self, index: Value, blocks: &[Block]) {
        if let [only] = *blocks {
            self.cursor.ins().jump(only, &[]);
            return;
        }
        let function = &mut *self.cursor.func;
        let calls = Vec::from_iter(blocks.iter().map(|&it| function.dfg.block_call(it, &[])));
        let (last, others) = calls.split_last().expect("there is a block to go to");
        let table = function.create_jump_table(JumpTableData::new(*last, others));
        self.cursor.ins().br_table(index, table);
    }
}

impl Emitter<'_> {
    pub fn helpers(&mut self) -> Value {
        self.builder.cursor.ins().stack_load(I64, I64, self.pointers, 16)
    }

    /// Goes on in a block that is reached from many places.
    fn start<const N: usize>(&mut self, block: Block) -> [Value; N] {
        let parameters = self.builder.start(block);
        if self.is_large {
            let load =
                |offset| self.builder.cursor.ins().stack_load(I64, I64, self.pointers, offset);
            [self.slots, self.cells] = [0, 8].map(load);
        }
        parameters
    }

    pub fn new_cells(&mut self, count: usize) -> usize {
        self.tables.cells += count;
        self.tables.cells - count
    }

    pub fn cell(&mut self, cell: usize) -> Value {
        self.builder.cursor.ins().load(I64, MemFlagsData::trusted(), self.cells, 8 * cell as i32)
    }

    fn set_cell(&mut self, cell: usize, value: Value) {
        self.builder.cursor.ins().store(
            MemFlagsData::trusted(),
            value,
            self.cells,
            8 * cell as i32,
        );
    }

    fn add_to_cell(&mut self, cell: usize, more: u64) {
        let (old, more) = (self.cell(cell), self.builder.constant(I64, more));
        let new = self.builder.cursor.ins().iadd(old, more);
        self.set_cell(cell, new);
    }

    fn tree(&mut self, head: usize, block: Block) {
        let [] = self.start(block);
        let root = Visit { node: head, known: Known::default(), spent: Spent::default() };
        let mut waiting = vec![(block, root)];
        while let Some((start, mut visit)) = waiting.pop() {
            self.builder.cursor.goto_bottom(start);
            let node = &self.region.nodes[visit.node];
            let block = &self.cache.blocks[node.version.block];
            let ([a, b], targets) = Body::emit(self, &mut visit, block);
            visit.spent.instructions += block.instructions.len() as u32;
            visit.spent.cycles += block.cycles;
            for (way, start) in self.branch(visit.node, block.test.code(), [a, b], block.test.extra)
            {
                let is_child =
                    |&to: &usize| self.region.nodes[to].parent == Some((visit.node, way));
                if let Some(node) = node.edges[way].to.filter(is_child) {
                    waiting.push((start, Visit { node, known: visit.known.clone(), ..visit }));
                } else {
                    self.builder.cursor.goto_bottom(start);
                    self.leaf(head, &visit, way, targets[way]);
                }
            }
        }
    }

    /// Ends a node with its test. Gives each exit that can be taken, with a block for it.
    fn branch(
        &mut self,
        node: usize,
        code: Code,
        [a, b]: [Term; 2],
        extra: u8,
    ) -> Vec<(usize, Block)> {
        let builder = &mut self.builder;
        if let [Term::Const(a), Term::Const(b)] = [a, b] {
            let here = builder.cursor.current_block().expect("the cursor is in a block");
            return vec![(code.compute(a, b, extra) as usize, here)];
        }
        let runs = self.region.nodes[node].edges.map(|edge| edge.runs);
        let likely = usize::from(runs[1] > runs[0]);
        let (usual, other) = (builder.block(&[]), builder.block(&[]));
        // Cranelift falls through to the second successor.
        let is_other = builder.compare(code, a, b, extra, likely == 0);
        builder.cursor.ins().brif(is_other, other, &[], usual, &[]);
        let [[], []] = [usual, other].map(|block| builder.start(block));
        if runs[1 - likely] < runs[likely] / RARELY {
            builder.cursor.func.layout.set_cold(other);
        }
        vec![(1 - likely, other), (likely, usual)]
    }

    fn add_leaf(&mut self, node: usize, kind: LeafKind, uncounted: Option<Spent>) -> u64 {
        let Node { version, edges, .. } = self.region.nodes[node];
        let state = match kind {
            LeafKind::Exit { way, .. } => edges[usize::from(way)].after,
            LeafKind::Within { .. } => version.state,
        };
        let [node, block, counter] = [node, version.block, self.new_cells(1)].map(|it| it as u32);
        self.tables.leaves.push(Leaf { node, block, state, counter, uncounted, kind });
        self.tables.leaves.len() as u64 - 1
    }

    /// Returns to the caller, who counts the path.
    pub fn leave(&mut self, visit: &Visit, kind: LeafKind) {
        let leaf = self.add_leaf(visit.node, kind, Some(visit.spent));
        self.jump_from(leaf, self.epilogue);
    }

    fn jump_from(&mut self, leaf: u64, to: Block) {
        let leaf = self.builder.constant(I64, leaf);
        self.set_cell(LEAF, leaf);
        self.builder.cursor.ins().jump(to, &[]);
    }

    fn leaf(&mut self, own_head: usize, visit: &Visit, way: usize, target: Term) {
        let node = &self.region.nodes[visit.node];
        let jumps_due = self.cache.blocks[node.version.block].details.jumps_due;
        let state = node.edges[way].after;
        let pc = if let Term::Const(pc) = target { Some(pc) } else { None };
        let next = Entry { pc: pc.unwrap_or(0), jumps_due };
        let head = pc.and_then(|_| self.heads.get(&(next, state)).copied());
        let kind = LeafKind::Exit { way: way as u8, is_computed: pc.is_none(), next, link: None };
        if pc.is_some() && head.is_none() {
            return self.leave(visit, kind);
        }
        let leaf = self.add_leaf(visit.node, kind, None);
        self.add_to_cell(self.tables.leaves[leaf as usize].counter as usize, 1);
        if self.cache.processor.is_exposed() {
            self.add_to_cell(CYCLE, visit.spent.cycles);
        }
        self.add_to_cell(FUEL, u64::from(visit.spent.instructions).wrapping_neg());
        match head {
            Some((node, block)) => {
                if node <= own_head {
                    let is_spent = self.is_spent();
                    let usual = self.builder.rarely(is_spent);
                    self.jump_from(leaf, self.epilogue);
                    let [] = self.builder.start(usual);
                }
                self.builder.cursor.ins().jump(block, &[]);
            }
            None => {
                let pc = self.builder.value(I64, target);
                self.set_cell(PC, pc);
                let new = || self.builder.block(&[]);
                let block = *self.dispatchers.entry((jumps_due, state)).or_insert_with(new);
                self.jump_from(leaf, block);
            }
        }
    }

    fn is_spent(&mut self) -> Value {
        let (fuel, zero) = (self.cell(FUEL), self.builder.constant(I64, 0));
        self.builder.cursor.ins().icmp(IntCC::SignedLessThan, fuel, zero)
    }

    /// Finds the head at a computed address, through a hash table that is a jump table.
    fn dispatcher(&mut self, (jumps_due, state): (u64, u32), block: Block) {
        let [] = self.start(block);
        let (is_spent, usual) = (self.is_spent(), self.builder.block(&[]));
        self.builder.cursor.ins().brif(is_spent, self.epilogue, &[], usual, &[]);
        let [] = self.builder.start(usual);
        let pc = self.cell(PC);
        let mut targets = Vec::new();
        for (&(entry, wanted), &(node, block)) in &self.heads {
            if (entry.jumps_due, wanted) == (jumps_due, state) && self.region.nodes[node].is_entered
            {
                targets.push((node, entry.pc, block));
            }
        }
        targets.sort_unstable();
        let alignment = targets.iter().map(|it| it.1.trailing_zeros()).min().unwrap_or(0).min(8);
        let size = if targets.len() <= 2 { 1 } else { (2 * targets.len()).next_power_of_two() };
        let mut buckets = vec![Vec::new(); size];
        for (_, address, head) in targets {
            buckets[(address >> alignment) as usize % size].push((address, head));
        }
        let builder = &mut self.builder;
        let (pc, unknown) = (builder.term(pc), self.epilogue);
        let starts =
            buckets.iter().map(|it| if it.is_empty() { unknown } else { builder.block(&[]) });
        let starts = Vec::from_iter(starts);
        let hash =
            builder.compute(Code::LShr, pc, Term::Const(alignment.into()), 0, size as u64 - 1);
        let hash = builder.value(I32, hash);
        builder.switch(hash, &starts);
        for (bucket, mut start) in buckets.iter().zip(starts) {
            for (at, &(address, head)) in bucket.iter().enumerate() {
                let [] = builder.start(start);
                start = if at + 1 == bucket.len() { unknown } else { builder.block(&[]) };
                let differs = builder.compare(Code::Eq, pc, Term::Const(address), 0, false);
                builder.cursor.ins().brif(differs, start, &[], head, &[]);
            }
        }
    }
}
