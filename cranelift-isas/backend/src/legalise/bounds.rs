//! The bounds on where a floating node can be computed: after its operands, and before all its uses.

use ccgen_ir::{BlockId, Cfg, Function, Op, Value};

/// The point in a block after so many of its effects.
#[derive(Clone, Copy, Default)]
pub(super) struct ProgramPoint {
    block: BlockId,
    effects: usize,
}

impl ProgramPoint {
    /// Whether every path to `other` goes through it.
    pub fn dominates(self, other: Self, cfg: &Cfg) -> bool {
        match self.block == other.block {
            true => self.effects <= other.effects,
            false => cfg.dominates(self.block, other.block),
        }
    }

    /// Of two points of which one dominates the other, the other.
    pub fn later(self, other: Self, cfg: &Cfg) -> Self {
        if self.dominates(other, cfg) { other } else { self }
    }

    /// The last point that dominates both.
    fn common(self, other: Self, cfg: &Cfg) -> Self {
        let block = cfg.common_dominator(self.block, other.block);
        let within = [self, other].into_iter().filter(|it| it.block == block);
        Self { block, effects: within.map(|it| it.effects).min().unwrap_or(usize::MAX) }
    }
}

pub(super) struct Bounds {
    /// The live floating nodes that have operands, each after those. It is close to the order of
    /// their creation.
    pub order: Vec<Value>,
    /// Where each parameter and effect is defined. Any other node has the entry.
    pub defined: Vec<ProgramPoint>,
    /// For each live node, the last point that dominates all its uses.
    pub needed: Vec<Option<ProgramPoint>>,
    /// The values that effects and exits read.
    pub roots: Vec<Value>,
}

impl Bounds {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let count = function.nodes.len();
        let (mut defined, mut roots) = (vec![ProgramPoint::default(); count], Vec::new());
        let mut needed = vec![None::<ProgramPoint>; count];
        let need = |needed: &mut [Option<ProgramPoint>], value: Value, point: ProgramPoint| {
            let old = &mut needed[value.index()];
            *old = Some(old.map_or(point, |it| it.common(point, cfg)));
        };
        for &block in cfg.order() {
            let (at, body) = (|effects| ProgramPoint { block, effects }, &function[block].body);
            let mut read = |value, effects| {
                need(&mut needed, value, at(effects));
                roots.push(value);
            };
            function[block].parameters.iter().for_each(|it| defined[it.index()] = at(0));
            for (position, &effect) in body.iter().enumerate() {
                defined[effect.index()] = at(position + 1);
                function.for_each_operand(effect, |operand| read(operand, position));
            }
            function.for_each_exit_operand(block, |operand| read(operand, body.len()));
        }
        let mut order = topological_order(function);
        for &value in order.iter().rev() {
            if let Some(point) = needed[value.index()] {
                function[value].for_each_operand(|operand| need(&mut needed, operand, point));
            }
        }
        order.retain(|it| needed[it.index()].is_some());
        Self { order, defined, needed, roots }
    }
}

/// The floating nodes, each after its operands. Their numbers will not do, as the pass on induction
/// variables may give a node an operand that is newer than itself.
fn topological_order(function: &Function) -> Vec<Value> {
    let floats =
        |node: &ccgen_ir::Node| node.op.is_pure() && node.op != Op::Param && node.op.arity() > 0;
    let mut is_open = Vec::from_iter(function.nodes.iter().map(floats));
    let (mut order, mut waiting) = (Vec::new(), Vec::new());
    for first in (0..function.nodes.len()).map(Value::new) {
        waiting.extend(is_open[first.index()].then_some(first));
        while let Some(&value) = waiting.last() {
            match function[value].operands().find(|it| is_open[it.index()]) {
                Some(operand) => waiting.push(operand),
                None => {
                    is_open[value.index()] = false;
                    order.extend(waiting.pop());
                }
            }
        }
    }
    order
}
