//! What is known of a loop's first value and limit from the way into it.

use super::Counter;
use super::rounds::{MOST_DEPTH, Test, facts, on_edge};
use ccgen_ir::{BlockId, Cond, Node, Op, Value};

/// No block with more ways in is looked through.
const MOST_WAYS_IN: usize = 4;

impl Counter<'_> {
    /// The same test, in terms that the guards before the loop have in common with it.
    pub(super) fn on_entry(&mut self, preheader: BlockId, test: Test) -> Test {
        let [first, limit] = [test.first, test.limit]
            .map(|it| self.restated(preheader, it, test.step & 3 == 2, MOST_DEPTH));
        Test { first, limit, ..test }
    }

    /// What the edge from a block passes for a parameter.
    fn argument(&self, from: BlockId, to: BlockId, parameter: Value) -> Option<Value> {
        let position = self.function[to].parameters.iter().position(|&it| it == parameter)?;
        let mut edges = self.function[from].exit.edges().filter(|it| it.block == to);
        edges.next().filter(|_| edges.next().is_none())?.args.get(position).copied()
    }

    fn restated(&mut self, preheader: BlockId, value: Value, by_twos: bool, depth: u8) -> Value {
        let Node { op, ty, args: [x, y, _], .. } = self.graph[value];
        match op {
            Op::Param
                if let &[from] = self.cfg.predecessors(preheader)
                    && let Some(argument) = self.argument(from, preheader, value) =>
            {
                self.restated(preheader, argument, by_twos, depth)
            }
            Op::Param if by_twos && self.is_even(value) => {
                self.graph.with_constant(Op::Band, value, !1)
            }
            Op::Iadd | Op::Isub | Op::Band | Op::Ishl | Op::Imul if depth > 0 => {
                let operands = [x, y].map(|it| self.restated(preheader, it, by_twos, depth - 1));
                if operands == [x, y] { value } else { self.graph.node(op, ty, &operands, 0) }
            }
            _ => value,
        }
    }

    /// Whether a test of the lowest bit makes a parameter even on each way in. So it is when a
    /// compiler has unrolled a loop twice, and put the odd round before it.
    fn is_even(&self, parameter: Value) -> bool {
        let graph = &self.graph;
        let Some(block) = self.survey.earliest(parameter) else { return false };
        let is_even_from = |&from: &BlockId| {
            let Some(argument) = self.argument(from, block, parameter) else { return false };
            let (value, added) =
                graph.as_with_constant(Op::Iadd, argument).unwrap_or((argument, 0));
            let cond = if added & 1 == 0 { Cond::Eq } else { Cond::Ne };
            let mut known = facts(self.function, graph, self.cfg, from);
            known.extend(on_edge(self.function, graph, from, block));
            known.iter().any(|&(own, [x, y])| {
                (own, graph.as_with_constant(Op::Band, x), graph.as_constant(y))
                    == (cond, Some((value, 1)), Some(0))
            })
        };
        let ways = self.cfg.predecessors(block);
        (1..=MOST_WAYS_IN).contains(&ways.len()) && ways.iter().all(is_even_from)
    }
}
