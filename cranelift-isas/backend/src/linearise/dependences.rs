//! What each node of a legal floating function reads, in terms of registers.
//!
//! An immediate, an address or a free extension takes no register, so code motion looks through it.
//! One forward sweep flattens those away, and later sweeps read a node's inputs as a slice.

use crate::context::Context;
use ccgen_ir::{BankId, BlockId, Cfg, Function, Node, Op, Role, Value};

/// The most instructions in a computation that still counts as a constant.
const DEAREST_CONSTANT: u8 = 16;

/// How a node is placed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A parameter or an effect, which has its block.
    Pinned,
    /// Made anew for each user, as it takes no instruction of its own.
    Part,
    /// Made of constants alone, in this many instructions, so it can be rematerialised anywhere.
    Constant(u8),
    Floating,
}

#[derive(Clone, Copy)]
pub(super) struct Dependence {
    pub kind: Kind,
    /// The first block in which all its inputs are available.
    pub earliest: BlockId,
    /// The length of the longest chain of floating nodes that ends in it.
    pub height: u32,
    /// Where its inputs start in the pool, where the constants after them do, and where they end.
    start: u32,
    middle: u32,
    end: u32,
}

pub(super) struct Dependences {
    nodes: Vec<Dependence>,
    pool: Vec<Value>,
}

impl std::ops::Index<Value> for Dependences {
    type Output = Dependence;

    #[inline]
    fn index(&self, value: Value) -> &Dependence {
        &self.nodes[value.index()]
    }
}

impl Dependences {
    /// Legalisation leaves each node after its operands, but a call's arguments may come later.
    pub fn new(function: &Function, cfg: &Cfg, context: Context) -> Self {
        let count = function.nodes.len();
        let leaf = Dependence {
            kind: Kind::Part,
            earliest: BlockId::ENTRY,
            height: 0,
            start: 0,
            middle: 0,
            end: 0,
        };
        let mut this = Self { nodes: vec![leaf; count], pool: Vec::with_capacity(2 * count) };
        for &id in cfg.order() {
            let block = &function[id];
            block.parameters.iter().for_each(|value| this.nodes[value.index()].earliest = id);
            block.body.iter().for_each(|value| this.nodes[value.index()].earliest = id);
        }
        // Where addresses have a bank of their own, an extension's users should share its copy there.
        let has_one_bank = context.machine.address_bank == BankId::GENERAL;
        let free_extension = context.legality.free_extension();
        let (mut constants, mut calls) = (Vec::new(), Vec::new());
        for (index, node) in function.nodes.iter().enumerate() {
            let value = Value::new(index);
            let is_part = matches!(function.role(value), Role::Part | Role::Fused);
            this.nodes[index].kind = match node.op {
                Op::Iconst if is_part => continue,
                Op::StackPointer | Op::FramePointer => continue,
                Op::Call => {
                    calls.push(value);
                    Kind::Pinned
                }
                Op::Param => Kind::Pinned,
                Op::Symbol | Op::TableAddress | Op::BlockAddress => Kind::Constant(2),
                op if node.args[0] == Value::NONE && op.is_pure() => Kind::Constant(1),
                op => {
                    this.flatten(function, value, &mut constants);
                    let is_free = op == Op::Retype || has_one_bank && op == free_extension;
                    match op.is_pure() {
                        false => Kind::Pinned,
                        true if is_part || is_free => Kind::Part,
                        true => this.place_earliest(function, cfg, value),
                    }
                }
            };
        }
        calls.into_iter().for_each(|call| this.flatten(function, call, &mut constants));
        this
    }

    /// The values in registers that a node reads, through its parts and without the constants.
    #[inline]
    pub fn inputs(&self, value: Value) -> &[Value] {
        let node = &self[value];
        &self.pool[node.start as usize..node.middle as usize]
    }

    /// The same, followed by the constants.
    #[inline]
    pub fn inputs_and_constants(&self, value: Value) -> &[Value] {
        let node = &self[value];
        &self.pool[node.start as usize..node.end as usize]
    }

    /// Visits the values in registers that reading `value` reads, without the constants.
    #[inline]
    pub fn for_each_register(&self, value: Value, mut visit: impl FnMut(Value)) {
        match self[value].kind {
            Kind::Part => self.inputs(value).iter().for_each(|&input| visit(input)),
            Kind::Constant(_) => {}
            Kind::Pinned | Kind::Floating => visit(value),
        }
    }

    /// Records a node's inputs. `constants` is empty before and after.
    #[inline(always)]
    fn flatten(&mut self, function: &Function, value: Value, constants: &mut Vec<Value>) {
        let Self { nodes, pool } = self;
        let start = pool.len() as u32;
        function.for_each_operand(value, |operand| {
            let Dependence { kind, start, middle, end, .. } = nodes[operand.index()];
            match kind {
                Kind::Part => {
                    for position in start..end {
                        let input = pool[position as usize];
                        if position < middle { pool.push(input) } else { constants.push(input) }
                    }
                }
                Kind::Constant(_) => constants.push(operand),
                Kind::Pinned | Kind::Floating => pool.push(operand),
            }
        });
        let middle = pool.len() as u32;
        if !constants.is_empty() {
            pool.append(constants);
        }
        let node = &mut nodes[value.index()];
        (node.start, node.middle, node.end) = (start, middle, pool.len() as u32);
    }

    /// Finds the earliest block and the height of a pure node, and gives its kind.
    #[inline]
    fn place_earliest(&mut self, function: &Function, cfg: &Cfg, value: Value) -> Kind {
        let inputs = self.inputs(value);
        if inputs.is_empty()
            && let Some(cost) = self.constant_cost(function, &function[value])
        {
            return Kind::Constant(cost);
        }
        // The inputs' blocks all dominate the node's uses, so the deepest is below the others.
        let (mut earliest, mut height) = (BlockId::ENTRY, 0);
        for &input in inputs {
            let input = &self[input];
            if cfg[input.earliest].depth > cfg[earliest].depth {
                earliest = input.earliest;
            }
            height = height.max(input.height);
        }
        let node = &mut self.nodes[value.index()];
        (node.earliest, node.height) = (earliest, height + 1);
        Kind::Floating
    }

    /// The number of instructions in a node without inputs, if it is a step in building a constant.
    fn constant_cost(&self, function: &Function, node: &Node) -> Option<u8> {
        let cost = |total: u8, value: Value| match self[value].kind {
            Kind::Constant(cost) => total.checked_add(cost),
            _ => (function[value].op == Op::Iconst).then_some(total),
        };
        let through_part = |total, operand: Value| match self[operand].kind {
            Kind::Part => function[operand].operands().try_fold(total, cost),
            _ => cost(total, operand),
        };
        let is_cheap = matches!(node.op, Op::Iadd | Op::Bor | Op::Bxor | Op::Ishl | Op::Ushr);
        node.operands().try_fold(1, through_part).filter(|&it| is_cheap && it <= DEAREST_CONSTANT)
    }
}
