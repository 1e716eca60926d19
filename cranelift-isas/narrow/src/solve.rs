//! The ranges of one function's values.
//!
//! This is abstract interpretation in the usual two phases. Sweeps start from empty ranges, and widen the
//! parameters on cycles until one changes nothing, so that every range holds. A few more sweeps then take
//! back what widening overshot: each works out ranges from ones that hold, so its results hold too.

use crate::Unit;
use crate::facts::{Bound, Fact, Facts};
use crate::graph::{Edge, Graph, Point, as_masked, as_multiple, constant, definition, width};
use crate::interfaces::{Cell, Cells};
use crate::operations::{are_disjoint, binary, satisfying};
use crate::range::{Range, join_all};
use crate::{WORD_BITS, loops};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

/// How often a parameter may grow before it is widened, and before nothing is known of it.
const GROWTHS_TO_WIDEN: u8 = 2;
const MOST_GROWTHS: u8 = 16;
/// A function that has not settled after this many sweeps is given up on.
const MOST_SWEEPS: u32 = 100;
const DESCENDING_SWEEPS: u32 = 4;
/// How many values deep the facts at a place are followed.
const DEPTH: u32 = 2;

/// Wherever a range is an `Option`, `None` is the empty one: no run gets there with such a value.
pub struct Ranges<'a> {
    pub function: &'a Function,
    pub graph: Graph,
    pub facts: Facts<'a>,
    values: SecondaryMap<Value, Option<Range>>,
}

/// What comes into a function through its cells.
pub type Inputs<'a> = &'a dyn Fn(Cell) -> Option<Range>;

impl<'a> Ranges<'a> {
    /// The function must have no aliases.
    pub fn solve(unit: &'a Unit, cells: &Cells, inputs: Inputs) -> Self {
        let (function, graph) = (&unit.function, Graph::new(&unit.function));
        let facts = Facts::new(function, &graph, &unit.assumptions);
        let mut ranges = Self { function, graph, facts, values: SecondaryMap::new() };
        let given = |value: Value| cells.source(value).map(inputs);
        let mut growths = SecondaryMap::<Value, u8>::new();
        let mut grow = |value: Value, old: Option<Range>, new: Option<Range>, bits| {
            let joined = join_all([old, new], bits);
            let (Some(old), Some(grown)) = (old, joined.filter(|_| joined != old)) else {
                return joined;
            };
            growths[value] = growths[value].saturating_add(1);
            Some(match growths[value] {
                ..GROWTHS_TO_WIDEN => grown,
                GROWTHS_TO_WIDEN..MOST_GROWTHS => grown.widened(old, bits),
                _ => Range::any(bits),
            })
        };
        if (0..MOST_SWEEPS).all(|_| ranges.sweep(&given, &mut grow)) {
            for value in function.dfg.values() {
                ranges.values[value] = width(function, value).map(Range::any);
            }
        }
        let mut shrink = |_, old: Option<Range>, new: Option<Range>, bits| old?.meet(new?, bits);
        for _ in 0..DESCENDING_SWEEPS {
            if !ranges.sweep(&given, &mut shrink) {
                break;
            }
        }
        ranges
    }

    /// Works out every range anew, and says whether any has changed. `update` makes that of a parameter on
    /// a cycle from its old one and the one that its edges now bring.
    fn sweep(
        &mut self,
        given: &dyn Fn(Value) -> Option<Option<Range>>,
        update: &mut dyn FnMut(Value, Option<Range>, Option<Range>, u32) -> Option<Range>,
    ) -> bool {
        let (function, mut has_changed) = (self.function, false);
        for rank in 0..self.graph.blocks.len() {
            let block = self.graph.blocks[rank];
            let closes_cycle = self.graph.closes_cycle(block);
            let limits = if closes_cycle { loops::limits(self, block) } else { Vec::new() };
            for (index, &value) in function.dfg.block_params(block).iter().enumerate() {
                let Some(bits) = width(function, value) else { continue };
                let mut new = match rank {
                    0 => given(value).unwrap_or(Some(Range::any(bits))),
                    _ => self.brought(self.graph.edges(block), index, bits),
                };
                if closes_cycle {
                    let limited = limits[index].map_or(new, |limit| new?.meet(limit, bits));
                    new = update(value, self.values[value], limited, bits);
                }
                has_changed |= std::mem::replace(&mut self.values[value], new) != new;
            }
            for inst in function.layout.block_insts(block) {
                for &value in function.dfg.inst_results(inst) {
                    let Some(bits) = width(function, value) else { continue };
                    let new = given(value).unwrap_or_else(|| self.result(inst, bits));
                    has_changed |= std::mem::replace(&mut self.values[value], new) != new;
                }
            }
        }
        has_changed
    }

    /// What these edges bring to a parameter.
    pub fn brought<'e>(
        &self,
        edges: impl IntoIterator<Item = &'e Edge>,
        index: usize,
        bits: u32,
    ) -> Option<Range> {
        let of = |edge: &Edge| {
            edge.arguments[index].map_or(Some(Range::any(bits)), |it| self.at(it, edge.from))
        };
        join_all(edges.into_iter().map(of), bits)
    }

    fn result(&self, inst: Inst, bits: u32) -> Option<Range> {
        use Opcode::*;
        let (function, at) = (self.function, self.graph.before(self.function, inst));
        let (opcode, args) = (function.dfg.insts[inst].opcode(), function.dfg.inst_args(inst));
        let results = function.dfg.inst_results(inst);
        let range = match opcode {
            Iconst => Range::single(constant(function, results[0])?),
            Icmp | Fcmp => Range::between(0, 1),
            Uload8 | Uload16 => Range::any(if opcode == Uload8 { 8 } else { 16 }),
            Sload8 => Range::any(8).signed(8),
            Sload16 => Range::any(16).signed(16),
            SymbolValue | StackAddr | FuncAddr | GetStackPointer => Range::any(WORD_BITS),
            Clz | Ctz | Popcnt => Range::between(0, bits.into()),
            Select => {
                let arm =
                    |way: usize| self.at(args[1 + way], Point { way: Some((inst, way)), ..at });
                return join_all([0, 1].map(arm), bits);
            }
            _ if results.len() > 1 || args.iter().any(|&it| width(function, it).is_none()) => {
                Range::any(bits)
            }
            Ireduce => self.at(args[0], at)?,
            Uextend => self.at(args[0], at)?.unsigned(width(function, args[0])?),
            Sextend => self.at(args[0], at)?.signed(width(function, args[0])?),
            Ineg => self.at(args[0], at)?.scaled(-1),
            Bnot => Range::single(-1).minus(self.at(args[0], at)?),
            _ if let InstructionData::Binary { args: [x, y], .. } = function.dfg.insts[inst] => {
                binary(opcode, self.at(x, at)?, self.at(y, at)?, bits)
            }
            _ => Range::any(bits),
        };
        Some(range.wrapped(bits))
    }

    /// The range of a value wherever it is used.
    pub fn of(&self, value: Value) -> Option<Range> {
        self.values[value]
    }

    /// The range of a value at a place that its definition dominates.
    pub fn at(&self, value: Value, at: Point) -> Option<Range> {
        self.refined(value, at, DEPTH)
    }

    pub fn bound_at(&self, bound: Bound, at: Point) -> Option<Range> {
        self.refined_bound(bound, at, DEPTH)
    }

    fn refined_bound(&self, bound: Bound, at: Point, depth: u32) -> Option<Range> {
        match bound {
            Bound::Value(value) => self.refined(value, at, depth),
            Bound::Number(number) => Some(Range::single(number)),
        }
    }

    fn refined(&self, value: Value, at: Point, depth: u32) -> Option<Range> {
        let (mut range, bits) = (self.values[value]?, width(self.function, value)?);
        if depth == 0 || range.stride == 0 {
            return Some(range);
        }
        // More may be known here of an operand than was where the value was computed. The overflow flag
        // of a sum has an operand of another width, which may have no range at all.
        if let Some(InstructionData::Binary { opcode, args: [x, y] }) =
            definition(self.function, value)
            && width(self.function, x) == Some(bits)
            && let Some(y) = constant(self.function, y)
        {
            range = range.meet(
                binary(opcode, self.refined(x, at, depth - 1)?, Range::single(y), bits),
                bits,
            )?;
        }
        for fact in self.facts.about(value).iter().filter(|fact| fact.holds(&self.graph, at)) {
            range = self.follow(fact, range, at, depth - 1)?;
        }
        Some(range)
    }

    /// What a fact leaves of `range`, which is that of the last value on its path.
    fn follow(&self, fact: &Fact, range: Range, at: Point, depth: u32) -> Option<Range> {
        let (function, path) = (self.function, &fact.path);
        let own = |step: usize| {
            if step + 1 == path.len() { Some(range) } else { self.values[path[step]] }
        };
        let bound = self.refined_bound(fact.bound, at, depth)?;
        let mut known = satisfying(own(0)?, fact.condition, bound, width(function, path[0])?)?;
        for step in 1..path.len() {
            let (result, operand, own) = (path[step - 1], path[step], own(step)?);
            let (result_bits, bits) = (width(function, result)?, width(function, operand)?);
            known = match definition(function, result)? {
                _ if let Some((_, factor)) = as_multiple(function, result) => {
                    own.scaled(factor).trimmed(known, bits)?.divided(factor)
                }
                _ if let Some((_, kept)) = as_masked(function, result) => {
                    own.trimmed(known, kept)?
                }
                InstructionData::Binary { opcode, args: [x, y] } => {
                    let other = self.refined(if operand == x { y } else { x }, at, depth)?;
                    let undone = match (opcode, operand == x) {
                        (Opcode::Bor, _) if !are_disjoint(own, other, bits) => own,
                        (Opcode::Iadd | Opcode::Bor, _) => known.minus(other),
                        (_, true) => known.plus(other),
                        (_, false) => other.minus(known),
                    };
                    own.meet(undone.wrapped(bits), bits)?
                }
                _ if result_bits < bits => own.trimmed(known, result_bits)?,
                _ => own.meet(known.wrapped(bits), bits)?,
            }
            .wrapped(bits);
        }
        Some(known)
    }

    /// Whether a value is computed before the loop with this header is entered.
    pub fn is_invariant(&self, value: Value, header: Block) -> bool {
        let home = self.graph.birth(self.function, value).block;
        home != header && self.graph.dominates(home, header)
    }
}
