//! The comparisons that are known to hold at places in a function: past a branch or a trap, in an arm of
//! a `select`, or by assumption.
//!
//! A fact is listed under the value that it compares, and under the values that this was computed from by
//! steps that can be undone. It holds of their present instances wherever it dominates: a definition that
//! dominates the test cannot run again without the test running again before such a place.

use crate::Assumption;
use crate::graph::{Graph, Point, as_masked, as_multiple, constant, definition, width};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// Bounds on the facts about one value, on the steps from a compared value, and on the parts of a condition.
const MOST_FACTS: usize = 32;
const MOST_STEPS: usize = 4;
const MOST_NESTING: u32 = 4;

/// What a value is compared with.
#[derive(Clone, Copy)]
pub enum Bound {
    Value(Value),
    Number(i128),
}

/// That `path[0]` compares with `bound` as `condition` says.
#[derive(Clone)]
pub struct Fact {
    /// From there on it holds. If that is a way of an instruction, it holds only on that way.
    from: Point,
    /// The compared value, and then each operand on the way to the one that the fact is listed under.
    pub path: SmallVec<[Value; 4]>,
    pub condition: IntCC,
    pub bound: Bound,
}

impl Fact {
    pub fn holds(&self, graph: &Graph, at: Point) -> bool {
        match self.from.way {
            Some(_) => self.from.way == at.way,
            None if self.from.block == at.block => self.from.position <= at.position,
            None => graph.dominates(self.from.block, at.block),
        }
    }
}

pub struct Facts<'a> {
    function: &'a Function,
    by_value: FxHashMap<Value, Vec<Fact>>,
}

impl<'a> Facts<'a> {
    pub fn new(function: &'a Function, graph: &Graph, assumptions: &[Assumption]) -> Self {
        let mut facts = Self { function, by_value: FxHashMap::default() };
        // For each instruction, the first position from which control is certain to reach it.
        let (mut certain, mut start) = (FxHashMap::default(), 0);
        for (inst, at) in graph.insts(function) {
            start = if at.position == 0 { 0 } else { start };
            certain.insert(inst, start);
            let opcode = function.dfg.insts[inst].opcode();
            if opcode.is_call() || opcode.can_trap() {
                start = at.position + 1;
            }
            facts.add_tests_of(graph, inst, at);
        }
        // A value does not change, so an assumption holds as soon as its instruction is sure to be reached.
        for &Assumption { inst, value, most } in assumptions {
            let Some(&position) = certain.get(&inst) else { continue };
            let (block, birth) = (graph.before(function, inst).block, graph.birth(function, value));
            let position =
                if birth.block == block { position.max(birth.position) } else { position };
            let from = Point { block, position, way: None };
            facts.add(from, value, IntCC::UnsignedLessThanOrEqual, Bound::Number(most.into()));
        }
        facts
    }

    /// Adds what follows from the outcome of a conditional trap, a `select` or a `brif`.
    fn add_tests_of(&mut self, graph: &Graph, inst: Inst, at: Point) {
        let dfg = &self.function.dfg;
        match dfg.insts[inst] {
            InstructionData::CondTrap { opcode, arg, .. } => {
                let after = Point { position: at.position + 1, ..at };
                self.add_test(after, arg, opcode == Opcode::Trapz, 0);
            }
            InstructionData::Ternary { opcode: Opcode::Select, args: [test, ..] } => {
                for way in [0, 1] {
                    self.add_test(Point { way: Some((inst, way)), ..at }, test, way == 0, 0);
                }
            }
            InstructionData::Brif { arg, blocks, .. } => {
                for (way, call) in blocks.iter().enumerate() {
                    self.add_test(Point { way: Some((inst, way)), ..at }, arg, way == 0, 0);
                    // What holds on an edge holds in its block only if there is no other edge.
                    let block = call.block(&dfg.value_lists);
                    if graph.edges(block).len() == 1 {
                        self.add_test(Point { block, position: 0, way: None }, arg, way == 0, 0);
                    }
                }
            }
            _ => {}
        }
    }

    /// The facts that are listed under a value, wherever they hold.
    pub fn about(&self, value: Value) -> &[Fact] {
        self.by_value.get(&value).map_or(&[], Vec::as_slice)
    }

    /// Adds what follows from `test` being other than zero, or with `is_set` false from its being zero.
    fn add_test(&mut self, from: Point, test: Value, is_set: bool, nesting: u32) {
        let function = self.function;
        let parts: &[(Value, bool)] = match definition(function, test) {
            _ if nesting > MOST_NESTING => &[],
            Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) => {
                return self.add_test(from, arg, is_set, nesting + 1);
            }
            Some(InstructionData::IntCompare { cond, args: [x, y], .. }) => {
                let condition = if is_set { cond } else { cond.complement() };
                if matches!(cond, IntCC::Equal | IntCC::NotEqual)
                    && constant(function, y) == Some(0)
                {
                    return self.add_test(from, x, condition == IntCC::NotEqual, nesting + 1);
                }
                self.add(from, x, condition, Bound::Value(y));
                return self.add(from, y, condition.swap_args(), Bound::Value(x));
            }
            // Neither operand of a nonzero `band` is zero, and both of a zero `bor` are.
            Some(InstructionData::Binary { opcode, args: [x, y] })
                if opcode == if is_set { Opcode::Band } else { Opcode::Bor } =>
            {
                &[(x, is_set), (y, is_set)]
            }
            _ => &[],
        };
        parts.iter().for_each(|&(part, is_set)| self.add_test(from, part, is_set, nesting + 1));
        self.add(from, test, if is_set { IntCC::NotEqual } else { IntCC::Equal }, Bound::Number(0));
    }

    fn add(&mut self, from: Point, value: Value, condition: IntCC, bound: Bound) {
        self.list(Fact { from, path: smallvec![value], condition, bound });
    }

    /// Lists a fact under the last value of its path, and under the operands that this can be undone to.
    /// [`Ranges`](crate::solve::Ranges) must know how to undo each kind of step.
    fn list(&mut self, fact: Fact) {
        let (function, value) = (self.function, fact.path[fact.path.len() - 1]);
        if width(function, value).is_none() || constant(function, value).is_some() {
            return;
        }
        let operands: &[Value] = match definition(function, value) {
            _ if fact.path.len() > MOST_STEPS => &[],
            _ if let Some((x, 1..)) = as_multiple(function, value) => &[x],
            _ if let Some((x, _)) = as_masked(function, value) => &[x],
            Some(InstructionData::Binary { opcode: Opcode::Iadd | Opcode::Isub, args: [x, y] }) => {
                &[x, y]
            }
            Some(InstructionData::Binary { opcode: Opcode::Bor, args: [x, _] }) => &[x],
            Some(InstructionData::Unary {
                opcode: Opcode::Ireduce | Opcode::Uextend | Opcode::Sextend,
                arg,
            }) => &[arg],
            _ => &[],
        };
        for &operand in operands {
            let path = fact.path.iter().copied().chain([operand]).collect();
            self.list(Fact { path, ..fact.clone() });
        }
        let facts = self.by_value.entry(value).or_default();
        facts.extend((facts.len() < MOST_FACTS).then_some(fact));
    }
}
