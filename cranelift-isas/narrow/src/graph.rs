//! A function's control flow, places in it, and the forms of values that the analyses look for.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;

/// How often trivial parameters are looked for. Each round peels one level of nested loops.
const MOST_ROUNDS: usize = 8;

/// A place at which values are used.
#[derive(Clone, Copy)]
pub struct Point {
    pub block: Block,
    /// Just before the instruction with this position. The first in a block has 0.
    pub position: u32,
    /// Which way a `brif` or a `select` there goes: 0 if its condition holds.
    pub way: Option<(Inst, usize)>,
}

/// A way into a block.
pub struct Edge {
    pub from: Point,
    /// None stands for a result of a call or the payload of an exception.
    pub arguments: Vec<Option<Value>>,
}

/// The reachable part of a function.
pub struct Graph {
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    edges: FxHashMap<Block, Vec<Edge>>,
    tree: DominatorTree,
    ranks: SecondaryMap<Block, u32>,
    positions: SecondaryMap<Inst, u32>,
}

impl Graph {
    pub fn new(function: &Function) -> Self {
        let tree =
            DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
        let blocks = Vec::from_iter(tree.cfg_rpo().copied());
        let (mut ranks, mut positions) = (SecondaryMap::new(), SecondaryMap::new());
        let (dfg, mut edges) = (&function.dfg, FxHashMap::<_, Vec<_>>::default());
        for (&block, rank) in blocks.iter().zip(0..) {
            ranks[block] = rank;
            for (inst, position) in function.layout.block_insts(block).zip(0..) {
                positions[inst] = position;
                let calls =
                    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                for (way, call) in calls.iter().enumerate() {
                    let from = Point { block, position, way: Some((inst, way)) };
                    let arguments = call.args(&dfg.value_lists).map(|it| it.as_value()).collect();
                    edges
                        .entry(call.block(&dfg.value_lists))
                        .or_default()
                        .push(Edge { from, arguments });
                }
            }
        }
        Self { blocks, edges, tree, ranks, positions }
    }

    /// The edges into a block.
    pub fn edges(&self, to: Block) -> &[Edge] {
        self.edges.get(&to).map_or(&[], Vec::as_slice)
    }

    pub fn dominates(&self, x: Block, y: Block) -> bool {
        self.tree.block_dominates(x, y)
    }

    /// Whether an edge comes to it from a block that is no earlier. Every cycle has such a block.
    pub fn closes_cycle(&self, block: Block) -> bool {
        self.edges(block).iter().any(|edge| self.ranks[edge.from.block] >= self.ranks[block])
    }

    /// Whether a branch is one back to the header of a loop.
    pub fn is_back(&self, edge: &Edge, header: Block) -> bool {
        self.dominates(header, edge.from.block)
    }

    /// Each instruction that can be reached, with its place.
    pub fn insts<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = (Inst, Point)> + 'a {
        let of = |&block: &Block| function.layout.block_insts(block);
        self.blocks.iter().flat_map(of).map(|inst| (inst, self.before(function, inst)))
    }

    pub fn before(&self, function: &Function, inst: Inst) -> Point {
        let block = function.layout.inst_block(inst).expect("the instruction is in the function");
        Point { block, position: self.positions[inst], way: None }
    }

    /// The first place at which a value exists.
    pub fn birth(&self, function: &Function, value: Value) -> Point {
        match function.dfg.value_def(value) {
            ValueDef::Result(inst, _) => {
                Point { position: self.positions[inst] + 1, ..self.before(function, inst) }
            }
            other => Point { block: other.unwrap_block(), position: 0, way: None },
        }
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.tree.is_reachable(block)
    }
}

/// Replaces each use of a parameter that only passes one value on, so that facts about the value reach it.
/// Gives each parameter's replacement. The function has no aliases afterwards.
pub fn bypass_trivial_parameters(function: &mut Function) -> impl Fn(Value) -> Value + use<> {
    function.dfg.resolve_all_aliases();
    let (graph, mut sources) = (Graph::new(function), FxHashMap::<Value, Value>::default());
    let follow = |sources: &FxHashMap<Value, Value>, mut value| {
        while let Some(&source) = sources.get(&value) {
            value = source;
        }
        value
    };
    for _ in 0..MOST_ROUNDS {
        let known = sources.len();
        for &block in &graph.blocks {
            for (index, &parameter) in function.dfg.block_params(block).iter().enumerate() {
                let brought = graph.edges(block).iter().map(|edge| edge.arguments[index]);
                let brought = brought.map(|it| it.map(|it| follow(&sources, it)));
                let mut others = brought.filter(|&it| it != Some(parameter));
                if let Some(Some(first)) = others.next()
                    && others.all(|it| it == Some(first))
                {
                    sources.entry(parameter).or_insert(first);
                }
            }
        }
        if sources.len() == known {
            break;
        }
    }
    for inst in Vec::from_iter(graph.insts(function).map(|it| it.0)) {
        function.dfg.map_inst_values(inst, |value| follow(&sources, value));
    }
    move |value| follow(&sources, value)
}

/// The width of a value, if it is an integer whose range is followed.
pub fn width(function: &Function, value: Value) -> Option<u32> {
    let ty = function.dfg.value_type(value);
    (ty.is_int() && ty.bits() <= 32).then(|| ty.bits())
}

pub fn definition(function: &Function, value: Value) -> Option<InstructionData> {
    function.dfg.value_def(value).inst().map(|inst| function.dfg.insts[inst])
}

/// The signed value of a constant.
pub fn constant(function: &Function, value: Value) -> Option<i128> {
    let InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } = definition(function, value)?
    else {
        return None;
    };
    let unused = 64 - function.dfg.value_type(value).bits();
    Some((imm.bits() << unused >> unused).into())
}

/// A value as another times a constant, if it is a shift or a product.
pub fn as_multiple(function: &Function, value: Value) -> Option<(Value, i128)> {
    let InstructionData::Binary { opcode, args: [x, y] } = definition(function, value)? else {
        return None;
    };
    match opcode {
        Opcode::Ishl => {
            Some((x, 1 << (constant(function, y)? & i128::from(width(function, x)? - 1))))
        }
        Opcode::Imul => Some((x, constant(function, y)?)),
        _ => None,
    }
}

/// A value as the low bits of another, with their number, if it is such a `band`.
pub fn as_masked(function: &Function, value: Value) -> Option<(Value, u32)> {
    let InstructionData::Binary { opcode: Opcode::Band, args: [x, y] } =
        definition(function, value)?
    else {
        return None;
    };
    Some((x, crate::operations::mask_bits(constant(function, y)?)?))
}
