//! Replaces each operation by what the machine's rules cover.

use super::Target;
use super::cfg::Cfg;
use super::program::{Program, call_operands, edges_mut, exit_operands};
use crate::Reason;
use ccgen_expand::Expander;
use ccgen_ir::{Builder, Exit, Function, Node, Op, Ty, Value};
use rustc_hash::FxHashMap;

/// As a [`Program`], with its nodes in an expander.
pub(super) struct Lowered<'a> {
    pub expander: Expander<'a>,
    pub function: Function,
}

struct Lowerer<'a, 'b> {
    old: &'b Builder,
    target: Target<'a>,
    expander: Expander<'a>,
    /// Whether a node is wanted as a value, and not only as a condition or an address.
    needed: Vec<bool>,
    /// For the base of an address, the one address that it is in, if there are no others.
    only_address: FxHashMap<Value, Option<Value>>,

    values: Vec<Value>,
}

pub(super) fn check(expander: &mut Expander) -> Result<(), Reason> {
    let Some((op, ty)) = expander.take_failure() else { return Ok(()) };
    let operation = format!("{op:?}.{ty:?}").to_lowercase();
    Err(Reason::Unsupported(format!("no instructions of this machine can supply `{operation}`")))
}

/// The nodes, each after its operands.
fn topological_order(graph: &Builder) -> Vec<Value> {
    let count = graph.nodes().len();
    let (mut order, mut is_done, mut stack) =
        (Vec::with_capacity(count), vec![false; count], Vec::new());
    for root in (0..count).map(Value::new) {
        stack.push(root);
        while let Some(&value) = stack.last() {
            if let Some(operand) = graph[value].operands().find(|it| !is_done[it.index()]) {
                stack.push(operand);
                continue;
            }
            stack.pop();
            if !std::mem::replace(&mut is_done[value.index()], true) {
                order.push(value);
            }
        }
    }
    order
}

pub(super) fn lower<'a>(
    program: Program,
    is_reordered: bool,
    cfg: &Cfg,
    target: Target<'a>,
) -> Result<Lowered<'a>, Reason> {
    let Program { graph: old, mut function } = program;
    let count = old.nodes().len();
    let expander = Expander::new(target.plan, count * 5 / 4);
    let (needed, values) = (vec![false; count], vec![Value::NONE; count]);
    let mut lowerer =
        Lowerer { old: &old, target, expander, needed, only_address: FxHashMap::default(), values };
    let order =
        if is_reordered { topological_order(&old) } else { (0..count).map(Value::new).collect() };
    let in_loop = lowerer.mark(&mut function, &order, cfg);
    // For each effect, the range of the expander's effects that it became.
    let mut effects = vec![0..0; count];
    for index in order.into_iter().map(Value::index) {
        if lowerer.needed[index] {
            lowerer.expander.in_loop = in_loop[index];
            let start = lowerer.expander.effects.len() as u32;
            lowerer.values[index] = lowerer.node(Value::new(index));
            effects[index] = start..lowerer.expander.effects.len() as u32;
        }
    }
    let old_locations = std::mem::take(&mut function.locations);
    function.locations.resize(lowerer.expander.graph.nodes().len(), 0);
    for &id in &cfg.order {
        lowerer.expander.in_loop = cfg[id].header.is_some();
        let block = &mut function.blocks[id.index()];
        block.parameters.iter_mut().for_each(|value| *value = lowerer.values[value.index()]);
        for effect in std::mem::take(&mut block.body) {
            if old[effect].op == Op::Call {
                call_operands(&mut function.calls[old[effect].imm as usize], |it| {
                    lowerer.in_register(it)
                });
            }
            for position in effects[effect.index()].clone() {
                let new = lowerer.expander.effects[position as usize];
                function.locations[new.index()] = old_locations[effect.index()];
                block.body.push(new);
            }
        }
        edges_mut(&mut block.exit)
            .flat_map(|edge| &mut edge.args)
            .for_each(|it| lowerer.in_register(it));
        match &mut block.exit {
            Exit::Branch { condition, .. } => *condition = lowerer.condition(*condition),
            exit => exit_operands(exit, &mut function.calls, |it| lowerer.in_register(it)),
        }
    }
    check(&mut lowerer.expander)?;
    Ok(Lowered { expander: lowerer.expander, function })
}

impl Lowerer<'_, '_> {
    /// Finds the needed nodes, and says for each whether a loop uses it.
    fn mark(&mut self, function: &mut Function, order: &[Value], cfg: &Cfg) -> Vec<bool> {
        let (old, needed) = (self.old, &mut self.needed);
        let mut in_loop = vec![false; needed.len()];
        for &id in &cfg.order {
            let block = &mut function.blocks[id.index()];
            let is_hot = cfg[id].header.is_some() && !block.cold;
            let mut need = |value: Value| {
                needed[value.index()] = true;
                in_loop[value.index()] |= is_hot;
            };
            block.parameters.iter().chain(&block.body).copied().for_each(&mut need);
            for node in block.body.iter().map(|&it| &old[it]).filter(|node| node.op == Op::Call) {
                call_operands(&mut function.calls[node.imm as usize], |it| need(*it));
            }
            edges_mut(&mut block.exit).flat_map(|edge| &edge.args).copied().for_each(&mut need);
            match &mut block.exit {
                Exit::Branch { condition, .. } => old[*condition].operands().for_each(need),
                exit => exit_operands(exit, &mut function.calls, |it| need(*it)),
            }
        }
        for (index, node) in order.iter().rev().map(|&it| (it.index(), &old[it])) {
            if !needed[index] {
                continue;
            }
            for (position, operand) in node.operands().enumerate() {
                let is_part = node.op == Op::Select && position == 0
                    || node.op.address_operand() == Some(position)
                        && old.as_with_constant(Op::Iadd, operand).is_some();
                if is_part && node.op != Op::Select && self.target.plan.has_indexed_loads() {
                    let only =
                        self.only_address.entry(old[operand].args[0]).or_insert(Some(operand));
                    *only = only.filter(|&address| address == operand);
                }
                let whole = if is_part { old[operand].args } else { [operand; 3] };
                for value in whole.into_iter().filter(|&value| value != Value::NONE) {
                    needed[value.index()] = true;
                    in_loop[value.index()] |= in_loop[index];
                }
            }
        }
        in_loop
    }

    fn get(&self, value: Value) -> Value {
        self.values.get(value.index()).copied().unwrap_or(Value::NONE)
    }

    fn in_register(&mut self, value: &mut Value) {
        *value = self.expander.register(self.get(*value));
    }

    fn condition(&mut self, comparison: Value) -> Value {
        let Node { op, args: [x, y, _], .. } = self.old[comparison];
        self.expander.condition(op, self.get(x), self.get(y))
    }

    /// An address as a base and an offset.
    fn address(&mut self, address: Value, op: Op, ty: Ty) -> (Value, u64) {
        let Some((base, k)) = self.old.as_with_constant(Op::Iadd, address) else {
            return (self.get(address), 0);
        };
        if self.target.plan.holds_offset(op, ty, k) {
            return (self.get(base), k);
        }
        if self.needed[address.index()] {
            return (self.get(address), 0);
        }
        // With no neighbour to share a part of it, a far offset is best held in an index register.
        if self.expander.in_loop && self.only_address.get(&base) == Some(&Some(address)) {
            let (word, base) = (self.target.machine.word, self.get(base));
            let offset = self.expander.constant(word, k);
            let operands = [offset, base].map(|it| self.expander.register(it));
            return (self.expander.graph.exact(Node::new(Op::Iadd, word, &operands, 0)), 0);
        }
        (self.get(base), k)
    }

    fn node(&mut self, value: Value) -> Value {
        let Node { op, ty, args, imm } = self.old[value];
        let mut operands = args.map(|arg| self.get(arg));
        let address =
            op.address_operand().map(|position| (position, self.address(args[position], op, ty)));
        let e = &mut self.expander;
        let new = match (op, address) {
            (Op::Iconst, _) => return e.constant(ty, imm),
            (Op::Param, _) => e.opaque(ty),
            (Op::Load(kind), Some((_, (base, offset)))) => {
                e.load(kind, ty, base, offset, imm.into())
            }
            (Op::Store(kind), Some((_, (base, offset)))) => {
                e.store(kind, operands[0], base, offset, imm.into());
                return Value::NONE;
            }
            (Op::Select, _) => {
                let Node { op, args: [x, y, _], .. } = self.old[args[0]];
                let [x, y] = [x, y].map(|it| self.values[it.index()]);
                e.select(op, x, y, operands[1], operands[2])
            }
            _ if !op.is_pure() => {
                if let Some((position, (base, offset))) = address {
                    operands[position] = e.with(Op::Iadd, base, offset);
                }
                let operands = operands.map(|operand| e.register(operand));
                e.effect(op, ty, &operands, imm)
            }
            _ if args[0] == Value::NONE => e.graph.exact(self.old[value]),
            _ => e.operation(op, ty, &operands),
        };
        self.expander.learn(new, self.old.known(value));
        new
    }
}
