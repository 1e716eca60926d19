//! The exits of blocks, and the blocks that split their edges.

use super::Selector;
use crate::mir::{Block, BlockKind, Constraint, Inst, Label, Operand, Pseudo, Role, Span};
use crate::selection::Entry;
use crate::{OptLevel, Traps};
use ccgen_ir::{BlockId, Edge, Exit, Handler, Node, Value};
use rustc_hash::FxHashMap;

impl Selector<'_> {
    /// `chances` are those of the block's successors.
    pub(super) fn exit(&mut self, exit: &Exit, chances: &[f64], block: &mut Block) {
        match exit {
            Exit::Branch { condition, taken, otherwise } => {
                self.branch(*condition, [taken, otherwise], chances[0] as f32, block);
            }
            Exit::Table { address, table } => {
                self.table_edges(*table, block);
                self.backwards(|this| this.switch(*address, *table));
            }
            Exit::TryCall { call, normal, handlers } => {
                block.next = Some(self.enter(*normal));
                for handler in handlers {
                    if let Handler::Catch(_, catcher) = *handler {
                        self.enter(catcher);
                    }
                }
                self.backwards(|this| this.try_call(*call, handlers));
            }
            Exit::Jump(edge) => {
                self.links[self.block.index()].ends_in_jump = true;
                self.backwards(|this| this.jump(edge, block));
            }
            Exit::Return(results) => self.backwards(|this| this.ret(results)),
            Exit::TailCall { call } => self.backwards(|this| this.tail_call(*call)),
            Exit::Trap(code) => self.pseudo(Pseudo::Trap(*code), []),
            Exit::Unreachable => {}
        }
    }

    /// Counts an edge into one of the function's own blocks.
    fn enter(&mut self, block: BlockId) -> Label {
        self.links[block.index()].entries += 1;
        Label(block.0)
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

    fn jump(&mut self, edge: &Edge, block: &mut Block) {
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
            block.args.push(self.movable(arg, self.home(parameter)));
        }
        block.next = Some(self.enter(edge.block));
    }

    /// Where one of several edges out of `from` leads: its target, or a block made for it. It gets
    /// this `share` of the runs.
    fn split(&mut self, edge: &Edge, from: &Block, share: f32) -> Label {
        if edge.args.is_empty() && self.usage.predecessors[edge.block.index()] == 1 {
            return self.enter(edge.block);
        }
        let target = &self.function.blocks[edge.block.index()];
        let (cold, loop_depth) = (from.cold || target.cold, from.loop_depth.min(target.loop_depth));
        let (label, kind, location) = (self.new_label(), BlockKind::Edge, self.location);
        let frequency = from.frequency * share;
        let mut block =
            Block { label, kind, cold, loop_depth, frequency, location, ..Block::default() };
        let start = self.insts.len();
        self.jump(edge, &mut block);
        self.flush(None);
        block.insts.extend(self.insts.drain(start..));
        self.code.blocks[label.index()] = block;
        label
    }

    fn table_edges(&mut self, table: u32, from: &Block) {
        let mut targets = self.function.tables[table as usize].clone();
        targets.sort_unstable();
        targets.dedup();
        let share = (targets.len() as f32).recip();
        let split = |block: BlockId| (block.0, self.split(&Edge::to(block), from, share));
        let labels: FxHashMap<u32, Label> = targets.into_iter().map(split).collect();
        for entry in &mut self.code.tables[table as usize].entries {
            *entry = labels[&entry.0];
        }
    }

    fn switch(&mut self, address: Value, table: u32) {
        let Some(class) = self.machine.operand_class(&self.machine.glue.jump_register) else {
            return self.refuse("the jump through a register has no operand");
        };
        let address = self.movable(address, self.machine.classes[class.index()].bank);
        let operand = Operand::new(Role::Use, address, Constraint::Class);
        self.pseudo(Pseudo::Switch(table), [Operand { class: Some(class), ..operand }]);
    }

    /// The stub for the trap that an edge leads straight to. Such an edge needs no splitting.
    fn trap_stub(&mut self, edge: &Edge) -> Option<Label> {
        let block = &self.function.blocks[edge.block.index()];
        let Exit::Trap(code) = block.exit else { return None };
        if !self.usage.only_traps[edge.block.index()] {
            return None;
        }
        // A call reports no address, so all of one code can share a stub.
        let location = block.exit_location;
        let key = (code, if self.options.traps == Traps::Call { 0 } else { location });
        if !self.stubs.contains_key(&key) {
            let (label, kind) = (self.new_label(), BlockKind::TrapStub);
            let insts = vec![Inst::pseudo(Pseudo::Trap(code), Span::default(), location)];
            self.code.blocks[label.index()] =
                Block { label, insts, kind, cold: true, location, ..Block::default() };
            self.stubs.insert(key, label);
        }
        Some(self.stubs[&key])
    }

    /// `share` is the chance of the first edge.
    fn branch(&mut self, test: Value, edges: [&Edge; 2], mut share: f32, block: &mut Block) {
        let [mut taken, mut otherwise] = edges;
        let traps = |edge: &Edge| self.usage.only_traps[edge.block.index()];
        let is_next = self.usage.next[self.block.index()] == Some(taken.block);
        let reverse = !traps(taken) && (traps(otherwise) || is_next);
        if self.compare(test, reverse) {
            (taken, otherwise, share) = (otherwise, taken, 1.0 - share);
        }
        let trap = self.settle_access(test);
        let mut body = std::mem::take(&mut self.body);
        let stub = self.trap_stub(taken);
        let target = stub.unwrap_or_else(|| self.split(taken, block, share));
        if stub.is_none() {
            block.next = Some(self.split(otherwise, block, 1.0 - share));
        }
        self.links[self.block.index()].ends_in_jump = stub.is_some();
        for pending in &mut body {
            if let Some(position) = self.target_input(pending) {
                pending.args[position] = target.0.into();
            }
        }
        self.body = body;
        self.backwards(|this| {
            this.flush(trap);
            if stub.is_some() {
                this.jump(otherwise, block);
            }
        });
    }

    /// Emits a branch on `test` or, if `reverse` and that costs no more than a jump, on its
    /// complement. Tells which.
    fn compare(&mut self, test: Value, reverse: bool) -> bool {
        if self.branch_on_carry(test, reverse) {
            return reverse;
        }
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
