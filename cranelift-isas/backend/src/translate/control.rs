//! Branches, traps and selections.

use super::{Parts, Translator};
use ccgen_ir::{BlockId, Cond, Edge, Exit, Node, Op, Value};
use cranelift_codegen::ir::{self as clif, BlockArg, InstructionData, Opcode, TrapCode};

/// The most branches in a row that one condition becomes.
const MOST_LEVELS: u8 = 3;

impl Translator<'_> {
    /// Translates a branch or a trap. Gives `false` for any other instruction.
    pub(super) fn control(&mut self, data: &InstructionData) -> bool {
        match *data {
            InstructionData::Jump { destination, .. } => {
                let edge = self.edge(destination, &[], &[]);
                self.finish(Exit::Jump(edge));
            }
            InstructionData::Brif { arg, blocks, .. } => {
                let (taken, otherwise) =
                    (self.edge(blocks[0], &[], &[]), self.edge(blocks[1], &[], &[]));
                let condition = self.truth(arg);
                let is_split = self.as_branches(condition).is_some() && self.is_only_tested(arg);
                self.branch_within(
                    condition,
                    taken,
                    otherwise,
                    if is_split { MOST_LEVELS } else { 0 },
                );
            }
            InstructionData::BranchTable { arg, table, .. } => self.branch_table(arg, table),
            InstructionData::Trap { code, .. } => self.finish(Exit::Trap(code.as_raw())),
            InstructionData::CondTrap { opcode, arg, code } => {
                let truth = self.truth(arg);
                let condition = self.with(Op::Bxor, truth, (opcode == Opcode::Trapz).into());
                self.trap_if(condition, code);
            }
            _ => return false,
        }
        true
    }

    pub(super) fn edge(
        &mut self,
        call: clif::BlockCall,
        results: &[Parts],
        payloads: &[Parts],
    ) -> Edge {
        let pool = &self.source.dfg.value_lists;
        let mut args = Vec::with_capacity(call.len(pool));
        for (arg, &parameter) in call.args(pool).zip(self.source.dfg.block_params(call.block(pool)))
        {
            let is_vector = self.has_vectors && self.type_of(parameter).is_vector();
            let parts = match arg {
                BlockArg::Value(value) if is_vector => &self.vector_argument(parameter, value),
                BlockArg::TryCallRet(n) if is_vector => {
                    &self.result_argument(parameter, &results[n as usize])
                }
                BlockArg::Value(value) => self.parts_of(value),
                BlockArg::TryCallRet(n) => &results[n as usize],
                BlockArg::TryCallExn(n) => &payloads[n as usize],
            };
            if self.is_double(self.type_of(parameter)) {
                let parts = Parts::from_slice(parts);
                args.push(self.whole(&parts));
                continue;
            }
            parts.iter().for_each(|&part| args.push(part));
        }
        Edge { block: self.block(call.block(pool)), args }
    }

    /// The comparison that holds if a value is not zero.
    pub(super) fn truth(&mut self, value: clif::Value) -> Value {
        if let [only] = *self.parts_of(value)
            && self.program.graph[only].op.is_comparison()
        {
            return only;
        }
        let parts = self.extended(self.type_of(value), &self.get(value), false);
        let any = parts[1..].iter().fold(parts[0], |any, &part| self.op(Op::Bor, any, part));
        self.with(Op::Icmp(Cond::Ne), any, 0)
    }

    fn selects_natively(&self) -> bool {
        self.context.legality.has_select()
    }

    /// Ends the block with a branch on a comparison or a constant.
    pub(super) fn branch(&mut self, condition: Value, taken: Edge, otherwise: Edge) {
        self.branch_within(condition, taken, otherwise, MOST_LEVELS);
    }

    /// Whether nothing but one branch needs a condition, or the truth that it only passes on.
    fn is_only_tested(&mut self, mut value: clif::Value) -> bool {
        let dfg = &self.source.dfg;
        for _ in 0..3 {
            value = dfg.resolve_aliases(value);
            let Some(inst) = dfg.value_def(value).inst() else { return true };
            let opcode = dfg.insts[inst].opcode();
            let is_wide = opcode == Opcode::Icmp && self.get(dfg.inst_args(inst)[0]).len() > 1;
            if is_wide || matches!(opcode, Opcode::Band | Opcode::Bor | Opcode::Select) {
                return self.is_used_once(value);
            }
            let Some(&first) = dfg.inst_args(inst).first() else { return true };
            value = first;
        }
        true
    }

    /// A truth made of two others, as a choice: its test, its value if that holds, and if not.
    fn as_choice(&mut self, value: Value) -> Option<[Value; 3]> {
        let (graph, node) = (&self.program.graph, self.program.graph[value]);
        let [x, y, _] = node.args;
        if self.context.has_slow_branches {
            return None;
        } else if graph.known(value).most(node.ty) != 1 {
            // Each part of a wide test for equality is one comparison, where it would be a copy, an
            // exclusive or and an or.
            (node.op == Op::Bor && self.is_small()).then_some(())?;
            let (first, rest) = if graph[x].op == Op::Bor { (y, x) } else { (x, y) };
            return Some([self.with(Op::Icmp(Cond::Ne), first, 0), self.number(node.ty, 1), rest]);
        }
        let is_pair = matches!(node.op, Op::Band | Op::Bor)
            && node.operands().all(|it| graph.known(it).most(node.ty) == 1);
        let (first, second) = match node.op {
            Op::Select if !self.selects_natively() => return Some(node.args),
            _ if is_pair && graph[x].op.is_comparison() => (x, y),
            _ if is_pair && graph[y].op.is_comparison() => (y, x),
            _ => return None,
        };
        let settled = self.number(node.ty, (node.op == Op::Bor).into());
        Some(if node.op == Op::Bor { [first, settled, second] } else { [first, second, settled] })
    }

    /// For a test of a choice against zero: how it is tested, and the choice.
    fn as_branches(&mut self, condition: Value) -> Option<(Cond, [Value; 3])> {
        let graph = &self.program.graph;
        let Node { op: Op::Icmp(cond @ (Cond::Eq | Cond::Ne)), args: [value, zero, _], .. } =
            graph[condition]
        else {
            return None;
        };
        (graph.as_constant(zero)? == 0).then_some(())?;
        Some((cond, self.as_choice(value)?))
    }

    /// A condition made of comparisons becomes up to `depth` levels of branches.
    fn branch_within(&mut self, condition: Value, taken: Edge, otherwise: Edge, depth: u8) {
        if let Some(holds) = self.as_number(condition) {
            return self.finish(Exit::Jump(if holds != 0 { taken } else { otherwise }));
        }
        if depth > 0
            && let Some((cond, [first, yes, no])) = self.as_branches(condition)
        {
            let blocks = [self.next_block(), self.next_block()];
            self.branch_within(first, Edge::to(blocks[0]), Edge::to(blocks[1]), 0);
            for (block, arm) in blocks.into_iter().zip([yes, no]) {
                self.current = block;
                let second = self.with(Op::Icmp(cond), arm, 0);
                self.branch_within(second, taken.clone(), otherwise.clone(), depth - 1);
            }
            return;
        }
        self.finish(Exit::Branch { condition, taken, otherwise });
    }

    pub(super) fn trap_block(&mut self, code: TrapCode) -> BlockId {
        if let Some(&block) = self.traps.get(&(code, self.location)) {
            return block;
        }
        let (block, current) = (self.new_block(true), self.current);
        self.traps.insert((code, self.location), block);
        self.current = block;
        self.finish(Exit::Trap(code.as_raw()));
        self.current = current;
        block
    }

    /// Traps if `condition`, which is 0 or 1, holds.
    pub(super) fn trap_if(&mut self, condition: Value, code: TrapCode) {
        let condition = self.with(Op::Icmp(Cond::Ne), condition, 0);
        if self.as_number(condition) != Some(0) {
            let (trap, next) = (self.trap_block(code), self.next_block());
            self.branch(condition, Edge::to(trap), Edge::to(next));
            self.current = next;
        }
    }

    /// Gives `usual`, or what `rare` computes out of line if `condition` holds.
    pub(super) fn rarely(
        &mut self,
        condition: Value,
        usual: &[Value],
        imm: u64,
        rare: impl FnOnce(&mut Self) -> Parts,
    ) -> Parts {
        let (aside, join) = (self.new_block(true), self.next_block());
        self.branch(condition, Edge::to(aside), Edge { block: join, args: usual.to_vec() });
        self.current = aside;
        let args = rare(self).to_vec();
        self.finish(Exit::jump(join, args));
        self.current = join;
        usual.iter().map(|&part| self.program.parameter(join, self.ty(part), imm)).collect()
    }

    /// Where selection takes a branch, all the parts share one.
    pub(super) fn select(&mut self, condition: Value, yes: &[Value], no: &[Value]) -> Parts {
        let differing = yes.iter().zip(no).filter(|(yes, no)| yes != no).count();
        if differing < 2 || self.as_number(condition).is_some() || self.selects_natively() {
            return yes.iter().zip(no).map(|(&yes, &no)| self.choose(condition, yes, no)).collect();
        }
        self.select_by_branch(condition, yes, no)
    }

    /// For a condition that is not constant.
    pub(super) fn select_by_branch(
        &mut self,
        condition: Value,
        yes: &[Value],
        no: &[Value],
    ) -> Parts {
        let condition = self.with(Op::Icmp(Cond::Ne), condition, 0);
        let [first, second, join] = [(); 3].map(|()| self.next_block());
        self.branch(condition, Edge::to(first), Edge::to(second));
        for (block, args) in [(first, yes), (second, no)] {
            self.current = block;
            self.finish(Exit::jump(join, args.to_vec()));
        }
        self.current = join;
        yes.iter().map(|&part| self.program.parameter(join, self.ty(part), 0)).collect()
    }
}
