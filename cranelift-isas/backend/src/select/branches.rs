//! The exits of blocks, and the blocks that split their edges.

use super::Selector;
use super::usage::successors;
use crate::code::Label;
use crate::glue::operand_class;
use crate::selection::Entry;
use crate::vcode::{Block, Kind, Step};
use crate::{OptLevel, Traps};
use ccgen_ir::{BlockId, Edge, Exit, Node, Value};
use ccgen_tables::Input;
use regalloc2::{Operand, OperandKind, OperandPos, PRegSet};
use rustc_hash::FxHashMap;

fn successor(label: Label) -> regalloc2::Block {
    regalloc2::Block(label.0)
}

impl Selector<'_> {
    /// Selects an exit, and gives the position at which the block's own units start.
    pub(super) fn exit(&mut self, exit: &Exit, part: &mut Block) -> usize {
        // The blocks on edges are made first, so that each block's units lie together.
        match exit {
            Exit::Branch { condition, taken, otherwise } => {
                return self.branch(*condition, [taken, otherwise], part);
            }
            Exit::Table { table, .. } => self.table_edges(exit, *table, part),
            Exit::TryCall { .. } => {
                let blocks = successors(self.function, exit);
                part.successors.extend(blocks.into_iter().map(|block| regalloc2::Block(block.0)));
            }
            _ => {}
        }
        let start = self.code.units.len();
        self.backwards(|this| match exit {
            Exit::Jump(edge) => this.jump(edge, part),
            Exit::Table { address, .. } => this.jump_register(*address),
            Exit::Return(results) => this.ret(results),
            Exit::TailCall { call } => this.tail_call(*call),
            Exit::TryCall { call, handlers, .. } => this.try_call(*call, handlers),
            Exit::Trap(code) => this.unit(Kind::Trap(*code), []),
            Exit::Unreachable | Exit::Branch { .. } => this.unit(Kind::Unreachable, []),
        });
        start
    }

    /// Whether a block that only returns is better copied than jumped to: a way out that has made
    /// no call then needs no frame.
    fn returns_early(&self, target: BlockId) -> bool {
        let after_call = |block: BlockId| self.usage.after_call[block.index()];
        self.options.opt_level == OptLevel::Speed
            && self.usage.only_returns[target.index()]
            && after_call(target)
            && !after_call(self.block)
    }

    fn jump(&mut self, edge: &Edge, part: &mut Block) {
        let target = &self.function.blocks[edge.block.index()];
        if let (Exit::Return(results), true) = (&target.exit, self.returns_early(edge.block)) {
            let passed = |value| target.parameters.iter().position(|&parameter| parameter == value);
            let results = results.iter().map(|&(register, value)| {
                (register, passed(value).map_or(value, |position| edge.args[position]))
            });
            return self.ret(&results.collect::<Vec<_>>());
        }
        for (position, &arg) in edge.args.iter().enumerate() {
            let parameter = self.function.blocks[edge.block.index()].parameters[position];
            part.args.push(self.movable(arg, self.home(parameter)));
        }
        part.successors.push(regalloc2::Block(edge.block.0));
        self.unit(Kind::Jump, []);
    }

    /// Where one of several edges out of `from` leads: its target, or a block made for it.
    fn split(&mut self, edge: &Edge, from: &Block) -> Label {
        if edge.args.is_empty() && self.usage.predecessors[edge.block.index()] == 1 {
            return Label(edge.block.0);
        }
        let target = &self.function.blocks[edge.block.index()];
        let (cold, loop_depth) = (from.cold || target.cold, from.loop_depth.min(target.loop_depth));
        let label = self.new_label();
        let mut part = Block { label, cold, loop_depth, edge: true, ..Block::default() };
        let start = self.code.units.len() as u32;
        self.jump(edge, &mut part);
        part.units = start..self.code.units.len() as u32;
        self.code.blocks[label.index()] = part;
        label
    }

    fn table_edges(&mut self, exit: &Exit, table: u32, part: &mut Block) {
        let mut labels = FxHashMap::default();
        let blocks = successors(self.function, exit);
        for &block in &blocks {
            let label = self.split(&Edge { block, args: Vec::new() }, part);
            labels.insert(block.0, label);
            part.successors.push(successor(label));
        }
        for entry in &mut self.code.tables[table as usize].1 {
            *entry = labels.get(&entry.0).copied().unwrap_or(*entry);
        }
    }

    fn jump_register(&mut self, address: Value) {
        let Some(class) = operand_class(self.machine, &self.machine.glue.jump_register) else {
            return self.refuse("the jump through a register has no operand");
        };
        let address = self.movable(address, self.machine.classes[class.index()].bank);
        let constraint = self.constraint(class, &mut PRegSet::empty());
        let operand = Operand::new(address, constraint, OperandKind::Use, OperandPos::Early);
        self.unit(Kind::Table, [operand]);
    }

    /// The label of the trap that an edge leads straight to, which needs no allocated block.
    fn trap_label(&mut self, edge: &Edge) -> Option<Label> {
        let block = &self.function.blocks[edge.block.index()];
        let Exit::Trap(code) = block.exit else { return None };
        if !self.usage.only_traps[edge.block.index()] {
            return None;
        }
        let location = block.exit_location;
        let key = (code, if self.options.traps == Traps::Call { 0 } else { location });
        if !self.traps.contains_key(&key) {
            let label = self.new_label();
            self.traps.insert(key, label);
            self.code.traps.push((label, code, location));
        }
        Some(self.traps[&key])
    }

    fn branch(&mut self, test: Value, edges: [&Edge; 2], part: &mut Block) -> usize {
        let [mut taken, mut otherwise] = edges;
        let traps = |edge: &Edge| self.usage.only_traps[edge.block.index()];
        let is_next = self.usage.next[self.block.index()] == Some(taken.block);
        let reverse = !traps(taken) && (traps(otherwise) || is_next);
        if self.compare(test, reverse) {
            (taken, otherwise) = (otherwise, taken);
        }
        let trap = self.settle_access(test);
        let mut steps = std::mem::take(&mut self.body);
        let guard = self.trap_label(taken);
        let target = guard.unwrap_or_else(|| self.split(taken, part));
        if guard.is_none() {
            let other = self.split(otherwise, part);
            part.successors.extend([target, other].map(successor));
        }
        for step in &mut steps {
            if let Some(position) = self.target_input(step) {
                step.args[position] = target.0.into();
            }
        }
        self.body = steps;
        let start = self.code.units.len();
        self.backwards(|this| {
            this.flush(trap, guard.is_none());
            if guard.is_some() {
                this.jump(otherwise, part);
            }
        });
        start
    }

    fn target_input(&self, step: &Step) -> Option<usize> {
        let inputs = &self.machine.forms[step.form.index()].inputs;
        inputs.iter().position(|input| matches!(input, Input::Target(_)))
    }

    /// Emits a branch on `test` or, if `reverse` and that costs no more than a jump, on its
    /// complement. Tells which.
    fn compare(&mut self, test: Value, reverse: bool) -> bool {
        let direct = self.run(Entry::Branch(0), test).is_some();
        if direct && !reverse {
            return false;
        }
        let branches = self.body.iter().filter(|step| self.target_input(step).is_some()).count();
        if let (1, Some(last)) = (branches, self.body.last_mut())
            && let Some(inverse) = self.machine.forms[last.form.index()].inverse
        {
            last.form = inverse;
            return true;
        }
        let (steps, taken) = (std::mem::take(&mut self.body), self.taken.clone());
        let node = self.function.nodes[test.index()];
        self.function.nodes[test.index()] =
            Node { op: node.op.inverse().unwrap_or(node.op), ..node };
        let found = node.op.is_comparison() && self.run(Entry::Branch(0), test).is_some();
        self.function.nodes[test.index()] = node;
        if found && (!direct || self.body.len() <= steps.len() + 1) {
            return true;
        }
        if !direct {
            self.no_rule(test);
        }
        (self.body, self.taken, self.barred) = (steps, taken, Value::NONE);
        false
    }
}
