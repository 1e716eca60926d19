//! Builds the program again, with what is known across blocks and without what is not needed.

use super::cfg::Cfg;
use super::facts::Facts;
use super::program::{GUARD, Program, call_operands, edges_mut, exit_operands};
use super::{Target, tidy};
use ccgen_ir::{BlockId, Builder, Exit, Function, LoadKind, Node, Op, StoreKind, Ty, Value};
use rustc_hash::FxHashMap;

const MOST_ROUNDS: usize = 3;

pub(super) fn simplify(mut program: Program, target: Target) -> Program {
    for _ in 0..MOST_ROUNDS {
        let cfg = Cfg::with_dominators(&program.function);
        let facts = Facts::new(&mut program, &cfg);
        program = rebuild(program, &facts, &cfg, target);
        let folded = fold_branches(&mut program, &cfg);
        tidy::merge_blocks(&mut program.function);
        if !folded {
            break;
        }
    }
    program
}

struct Rebuilder<'a> {
    old: &'a Builder,
    new: Builder,
    facts: &'a Facts,
    target: Target<'a>,
    values: Vec<Value>,
    /// Whether a value is still a parameter or an effect.
    stays: Vec<bool>,
    /// The loads that take on the extension which is their only use.
    extended: FxHashMap<Value, (LoadKind, Value)>,
    in_address: Vec<bool>,
}

fn rebuild(program: Program, facts: &Facts, cfg: &Cfg, target: Target) -> Program {
    let Program { graph: old, mut function } = program;
    let count = old.nodes().len();
    let mut rebuilder = Rebuilder {
        old: &old,
        new: Builder::for_program(count),
        facts,
        target,
        values: vec![Value::NONE; count],
        stays: vec![false; count],
        extended: FxHashMap::default(),
        in_address: vec![false; count],
    };
    let live = || (0..count).filter(|&index| facts.demanded[index] != 0).map(Value::new);
    live().rev().for_each(|value| rebuilder.survey(value));
    live().for_each(|value| rebuilder.value(value));
    rebuilder.patch(&mut function, cfg);
    Program { graph: rebuilder.new, function }
}

impl Rebuilder<'_> {
    fn is_single(&self, value: Value) -> bool {
        self.facts.uses[value.index()] == 1
    }

    /// Notes what a node's operands should know of their use.
    fn survey(&mut self, value: Value) {
        let (old, node) = (self.old, self.old[value]);
        if let Some(position) = node.op.address_operand() {
            self.in_address[node.args[position].index()] = true;
        } else if self.in_address[value.index()] && matches!(node.op, Op::Iadd | Op::Ishl) {
            node.operands().for_each(|operand| self.in_address[operand.index()] = true);
        }
        let (load, signed, bits) = match node.op {
            Op::Uextend | Op::Sextend => (node.args[0], node.op == Op::Sextend, 32),
            Op::Sshr
                if let Some((raised, count @ (16 | 24))) =
                    old.as_with_constant(Op::Sshr, value)
                    && let Some((load, up)) = old.as_with_constant(Op::Ishl, raised)
                    && up == count
                    && node.ty == Ty::I32
                    && self.is_single(raised) =>
            {
                (load, true, 32 - count as u8)
            }
            _ => return,
        };
        let Op::Load(kind) = old[load].op else { return };
        let bytes = kind.bytes(old[load].ty);
        let wider = LoadKind::of(bytes, signed, node.ty);
        let is_same = bytes * 8 == bits || bits == 32 && kind.is_signed() == signed;
        if is_same && self.is_single(load) && self.target.plan.covers(Op::Load(wider), node.ty) {
            self.extended.insert(load, (wider, value));
        }
    }

    fn value(&mut self, value: Value) {
        let (index, old) = (value.index(), self.old[value]);
        if self.values[index] != Value::NONE {
            return;
        }
        let args = old.args.map(|arg| self.values.get(arg.index()).copied().unwrap_or(Value::NONE));
        let (node, first_new) = (Node { args, ..old }, self.new.nodes().len());
        let new = match old.op {
            Op::Param => self.parameter(value),
            Op::Load(_) if let Some(&(kind, user)) = self.extended.get(&value) => {
                self.stays[index] = true;
                let load =
                    self.new.unique(Node { op: Op::Load(kind), ty: self.old[user].ty, ..node });
                self.values[user.index()] = load;
                load
            }
            Op::Store(kind) => {
                self.stays[index] = true;
                let node = self.narrow_store(kind, node);
                self.new.unique(node)
            }
            _ if !old.op.is_pure() || args[0] == Value::NONE => {
                self.stays[index] = true;
                let new = self.new.exact(node);
                self.new.assume(new, self.old.known(value));
                new
            }
            _ => match self.without_needless_bits(node, self.facts.demanded[index]) {
                Some(simpler) => simpler,
                None => self.new.simplified(node),
            },
        };
        let is_own = new.index() >= first_new && self.is_single(value) && self.may_dissolve(value);
        self.new.set_shared(new, !is_own);
        self.values[index] = new;
    }

    /// A store cuts its value down by itself.
    fn narrow_store(&self, kind: StoreKind, mut node: Node) -> Node {
        let (bytes, stored) = (kind.bytes(node.ty), self.new[node.args[0]]);
        let wide = Op::Store(StoreKind::of(bytes, Ty::I64));
        if stored.op == Op::Ireduce && self.target.plan.covers(wide, Ty::I64) {
            (node.op, node.ty, node.args[0]) = (wide, Ty::I64, stored.args[0]);
        }
        node
    }

    /// A constant moves outwards in a sum only where an access can then hold it.
    fn may_dissolve(&self, value: Value) -> bool {
        let Some((_, k)) = self.old.as_with_constant(Op::Iadd, value) else { return true };
        let k = self.old[value].ty.signed(k);
        self.in_address[value.index()] && self.target.plan.prefers_offset(k)
    }

    fn parameter(&mut self, value: Value) -> Value {
        let (node, facts) = (self.old[value], self.facts);
        let mut others = facts.arguments.iter(value.index()).filter(|&arg| arg != value);
        let first = others.next();
        if let Some(k) = first.and(facts.known[value.index()].value(node.ty)) {
            return self.new.constant(node.ty, k);
        }
        if let Some(only) = first.filter(|&it| it < value && others.all(|other| other == it))
            && node.imm != GUARD
        {
            return self.values[only.index()];
        }
        let new = self.new.unique(node);
        self.new.assume(new, facts.lasting(value, node.ty));
        self.stays[value.index()] = true;
        new
    }

    /// A simpler value that has the same `demanded` bits as `node`.
    fn without_needless_bits(&mut self, node: Node, demanded: u64) -> Option<Value> {
        let [x, y, _] = node.args;
        match (node.op, self.new.as_constant(y)) {
            (Op::Band, Some(k)) => {
                (demanded & !k & self.new.known(x).most(node.ty) == 0).then_some(x)
            }
            (Op::Bor | Op::Bxor, Some(k)) => (demanded & k == 0).then_some(x),
            (Op::Sshr, Some(n)) if demanded & !node.ty.mask().unbounded_shr(n as u32) == 0 => {
                self.new.as_with_constant(Op::Ishl, x).filter(|it| it.1 == n).map(|it| it.0)
            }
            (Op::Uextend | Op::Sextend, _) if demanded >> 32 == 0 => Some(match self.new[x] {
                Node { op: Op::Ireduce, args: [wide, ..], .. } => wide,
                _ => self.new.node(self.target.plan.free_extension(), node.ty, &[x], 0),
            }),
            _ => None,
        }
    }

    /// Puts the new values in the blocks, and drops the parameters that have gone.
    fn patch(&mut self, function: &mut Function, cfg: &Cfg) {
        let old_locations = std::mem::take(&mut function.locations);
        let rename = |value: &mut Value| *value = self.values[value.index()];
        for &id in &cfg.order {
            let mut exit = std::mem::take(&mut function.blocks[id.index()].exit);
            for edge in edges_mut(&mut exit) {
                let mut parameters = function.blocks[edge.block.index()].parameters.iter();
                edge.args.retain(|_| parameters.next().is_some_and(|it| self.stays[it.index()]));
                edge.args.iter_mut().for_each(rename);
            }
            exit_operands(&mut exit, &mut function.calls, rename);
            function.blocks[id.index()].exit = exit;
        }
        let mut fixed = Vec::new();
        function.locations.resize(self.new.nodes().len(), 0);
        for &id in &cfg.order {
            let block = &mut function.blocks[id.index()];
            block.body.retain(|effect| self.stays[effect.index()]);
            for effect in &mut block.body {
                if self.old[*effect].op == Op::Call {
                    call_operands(&mut function.calls[self.old[*effect].imm as usize], rename);
                }
                function.locations[self.values[effect.index()].index()] =
                    old_locations[effect.index()];
                rename(effect);
            }
            // What no edge defines has a fixed place among the parameters, used or not.
            if block
                .parameters
                .first()
                .is_some_and(|it| self.facts.arguments.iter(it.index()).next().is_none())
            {
                fixed.push(id);
            } else {
                block.parameters.retain(|parameter| self.stays[parameter.index()]);
                block.parameters.iter_mut().for_each(rename);
            }
        }
        for id in fixed {
            for parameter in &mut function.blocks[id.index()].parameters {
                *parameter = match self.values[parameter.index()] {
                    Value::NONE => self.new.unique(self.old[*parameter]),
                    new => new,
                };
            }
        }
    }
}

/// Removes the branches whose condition is constant or was tested on the way. Says if there were any.
fn fold_branches(program: &mut Program, cfg: &Cfg) -> bool {
    // For a comparison and its operands, the latest block that only its holding leads to.
    let mut holds_in: FxHashMap<(Op, Value, Value), BlockId> = FxHashMap::default();
    let mut folded = false;
    for id in cfg.tree_order() {
        let graph = &program.graph;
        if let [from] = cfg[id].predecessors[..]
            && let Exit::Branch { condition, taken, .. } =
                &program.function.blocks[from.index()].exit
        {
            let Node { op, args: [x, y, _], .. } = graph[*condition];
            let op = if taken.block == id { Some(op) } else { op.inverse() };
            holds_in.extend(op.map(|op| ((op, x, y), id)));
        }
        let exit = &mut program.function.blocks[id.index()].exit;
        let Exit::Branch { condition, taken, otherwise } = exit else { continue };
        let Node { op, args: [x, y, _], imm, .. } = graph[*condition];
        let holds = |op: Option<Op>| {
            op.and_then(|op| holds_in.get(&(op, x, y))).is_some_and(|&it| cfg.dominates(it, id))
        };
        let is_constant = op == Op::Iconst;
        let is_moot = taken.block == otherwise.block && taken.args == otherwise.args;
        let edge = if is_moot || is_constant && imm != 0 || holds(Some(op)) {
            taken
        } else if is_constant || holds(op.inverse()) {
            otherwise
        } else {
            continue;
        };
        (*exit, folded) = (Exit::Jump(std::mem::take(edge)), true);
    }
    folded
}
