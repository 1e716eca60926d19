//! Checks the invariants of a function: its edges, its types, and that definitions dominate uses.
//!
//! A floating node counts as defined where the last of its operands is, so one rule of dominance
//! serves both stages.

use crate::{BlockId, Callee, Cfg, Exit, Function, Node, Op, Stage, Ty, Value};

/// The invariant that a function breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

type Checked = Result<(), VerifyError>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(VerifyError(format!($($message)*)));
        }
    };
}

/// A place in a block. Parameters are at 0, and the body follows.
#[derive(Clone, Copy)]
struct Point {
    block: BlockId,
    position: usize,
}

#[derive(Clone, Copy)]
enum State {
    Unseen,
    /// Its operands are being checked.
    Open,
    Defined(Point),
}

struct Verifier<'a> {
    function: &'a Function,
    cfg: Cfg,
    states: Vec<State>,
}

impl Function {
    /// Checks all that can be checked without a machine.
    pub fn verify(&self) -> Checked {
        self.verify_references()?;
        let mut cfg = Cfg::new(self);
        cfg.find_dominators(self);
        ensure!(cfg.predecessors(BlockId::ENTRY).is_empty(), "an edge leads to the entry");
        let received = self[BlockId::ENTRY].parameters.len();
        ensure!(received == self.parameters.len(), "not every parameter has a place to arrive in");
        if !self.layout.is_empty() {
            let [mut laid_out, mut reached] = [&self.layout[..], cfg.order()].map(<[_]>::to_vec);
            ensure!(laid_out[0] == BlockId::ENTRY, "the layout does not start with the entry");
            laid_out.sort_unstable();
            reached.sort_unstable();
            ensure!(laid_out == reached, "the layout is not that of the reachable blocks");
        }
        let order = cfg.order().to_vec();
        let states = vec![State::Unseen; self.nodes.len()];
        let mut verifier = Verifier { function: self, cfg, states };
        order.iter().try_for_each(|&block| verifier.definitions(block))?;
        order.iter().try_for_each(|&block| verifier.block(block))
    }

    /// Checks the indices that the other checks follow.
    fn verify_references(&self) -> Checked {
        ensure!(!self.blocks.is_empty(), "there is no entry");
        for id in (0..self.blocks.len()).map(BlockId::new) {
            match self[id].exit {
                Exit::Table { table, .. } => {
                    ensure!((table as usize) < self.tables.len(), "{id} names no table")
                }
                Exit::TailCall { call } | Exit::TryCall { call, .. } => {
                    self.verify_call(call.into())?
                }
                _ => {}
            }
            let is_known = |next: &BlockId| next.index() < self.blocks.len();
            ensure!(self.successors(id).iter().all(is_known), "{id} leads to no block");
        }
        Ok(())
    }

    fn verify_call(&self, index: u64) -> Checked {
        let callee = self.calls.get(index as usize).map(|call| call.callee);
        ensure!(callee.is_some(), "call {index} is not described");
        if let Some(Callee::Symbol(symbol)) = callee {
            ensure!((symbol as usize) < self.symbols.len(), "symbol{symbol} is not declared");
        }
        Ok(())
    }
}

impl Verifier<'_> {
    fn node(&self, value: Value) -> Result<&Node, VerifyError> {
        let node = self.function.nodes.get(value.index());
        node.ok_or_else(|| VerifyError(format!("{value} does not exist")))
    }

    fn floats(&self, node: &Node) -> bool {
        self.function.stage == Stage::Floating && node.op.is_pure() && node.op != Op::Param
    }

    fn definitions(&mut self, block: BlockId) -> Checked {
        let parameters = self.function[block].parameters.iter().map(|&value| (0, value));
        for (position, value) in
            parameters.chain((1..).zip(self.function[block].body.iter().copied()))
        {
            let node = self.node(value)?;
            ensure!((node.op == Op::Param) == (position == 0), "{value} is misplaced in {block}");
            ensure!(!self.floats(node), "{value} should float, but is in {block}");
            let state = &mut self.states[value.index()];
            ensure!(matches!(state, State::Unseen), "{value} is defined twice");
            *state = State::Defined(Point { block, position });
        }
        Ok(())
    }

    fn precedes(&self, first: Point, second: Point) -> bool {
        match first.block == second.block {
            true => first.position <= second.position,
            false => self.cfg.dominates(first.block, second.block),
        }
    }

    /// The point from which a value is available. Checks the floating nodes that it meets.
    fn definition(&mut self, root: Value) -> Result<Point, VerifyError> {
        let mut stack = vec![root];
        let mut point = Point { block: BlockId::ENTRY, position: 0 };
        while let Some(&value) = stack.last() {
            let node = *self.node(value)?;
            match self.states[value.index()] {
                State::Unseen => {
                    ensure!(self.floats(&node), "{value} is in no reachable block");
                    self.states[value.index()] = State::Open;
                    for operand in node.operands() {
                        let is_open = matches!(self.states.get(operand.index()), Some(State::Open));
                        ensure!(!is_open, "{operand} depends on itself");
                        stack.push(operand);
                    }
                }
                State::Open => {
                    self.function.verify_types(value)?;
                    let mut last = Point { block: BlockId::ENTRY, position: 0 };
                    for operand in node.operands() {
                        let State::Defined(at) = self.states[operand.index()] else { continue };
                        let is_ordered = self.precedes(last, at) || self.precedes(at, last);
                        ensure!(is_ordered, "the operands of {value} are never both available");
                        last = if self.precedes(last, at) { at } else { last };
                    }
                    self.states[value.index()] = State::Defined(last);
                }
                State::Defined(at) => {
                    point = at;
                    stack.pop();
                }
            }
        }
        Ok(point)
    }

    /// Checks that values are available after `position` nodes of a block.
    fn available(&mut self, uses: &mut Vec<Value>, block: BlockId, position: usize) -> Checked {
        for value in uses.drain(..) {
            let defined = self.definition(value)?;
            let is_there = self.precedes(defined, Point { block, position });
            ensure!(is_there, "{value} does not dominate its use in {block}");
        }
        Ok(())
    }

    fn block(&mut self, id: BlockId) -> Checked {
        let (function, block, mut uses) = (self.function, &self.function[id], Vec::new());
        let mut last_call = Value::NONE;
        for (position, &value) in block.body.iter().enumerate() {
            let node = &function[value];
            if node.op == Op::Call {
                function.verify_call(node.imm)?;
            }
            function.for_each_operand(value, |operand| uses.push(operand));
            self.available(&mut uses, id, position)?;
            self.function.verify_types(value)?;
            last_call = match node.op {
                Op::Call => value,
                Op::CallResult => {
                    ensure!(node.args[0] == last_call, "{value} does not follow its call");
                    let results = function.calls[function[last_call].imm as usize].results.len();
                    ensure!(node.imm < results as u64, "{last_call} has no result {}", node.imm);
                    last_call
                }
                _ => Value::NONE,
            };
        }
        function.for_each_exit_operand(id, |operand| uses.push(operand));
        self.available(&mut uses, id, block.body.len())?;
        self.exit(id)
    }

    fn exit(&self, id: BlockId) -> Checked {
        let (function, exit) = (self.function, &self.function[id].exit);
        let types = |values: &[Value]| values.iter().map(|&it| function[it].ty).collect::<Vec<_>>();
        for edge in exit.edges() {
            let fits = types(&edge.args) == types(&function[edge.block].parameters);
            ensure!(fits, "the arguments from {id} do not fit the parameters of {}", edge.block);
        }
        match *exit {
            Exit::Branch { condition, .. } => {
                let op = function[condition].op;
                let is_settled = op == Op::Iconst && function.layout.is_empty();
                ensure!(op.is_comparison() || is_settled, "{id} branches on no comparison");
            }
            Exit::Table { .. } => {
                for &next in self.cfg.successors(id) {
                    ensure!(function[next].parameters.is_empty(), "a table leads to parameters");
                }
            }
            Exit::TryCall { .. } => {
                for &next in self.cfg.successors(id) {
                    ensure!(self.cfg.predecessors(next) == [id], "{next} follows more than a call");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Function {
    /// Checks a node whose operands exist.
    pub(crate) fn verify_types(&self, value: Value) -> Checked {
        use Op::*;
        let (function, node) = (self, &self[value]);
        let count = node.operands().count();
        ensure!(count == node.op.arity(), "{value} has {count} operands for `{}`", node.op);
        let of = |position: usize| function[node.args[position]].ty;
        let all_from = |first: usize| (first..count).all(|position| of(position) == node.ty);
        let is_right = match node.op {
            Iconst => node.imm & !node.ty.mask() == 0,
            Symbol => node.imm < function.symbols.len() as u64,
            TableAddress => node.imm < function.tables.len() as u64,
            BlockAddress => node.imm < function.blocks.len() as u64,
            Immediate | Brif => false,
            Lanes(op, lane) => {
                let extracts = op == crate::LaneOp::Extractlane;
                let register = if extracts { of(0) } else { node.ty };
                op.suits(lane, register.bytes())
                    && (0..count).map(of).eq(op.operand_types(lane, register))
                    && (!extracts || node.ty == lane.scalar())
            }
            Uextend | Sextend | Fpromote => of(0) < node.ty,
            Ireduce | Retype | Fdemote | LowHalf | HighHalf => of(0) > node.ty,
            Iconcat => (of(0), of(1), node.ty) == (Ty::I32, Ty::I32, Ty::I64),
            Icmp(_) | Fcmp(_) => node.ty == of(0).narrowest() && of(0) == of(1),
            Select => function[node.args[0]].op.is_comparison() && all_from(1),
            Store(_) | AtomicStore(_) => of(0) == node.ty,
            AtomicRmw(..) | AtomicCas(_) | ExclusiveCas => all_from(1),
            FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat => true,
            Load(_) | AtomicLoad(_) | CallResult => true,
            Param => true,
            _ => all_from(0) && !node.ty.is_vector(),
        };
        ensure!(is_right, "the operands of {value} do not suit `{}.{}`", node.op, node.ty);
        Ok(())
    }
}
