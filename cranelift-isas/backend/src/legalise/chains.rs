//! Joins the sums and carries of the parts of wide values into carry chains.
//!
//! A carry lives in a flag, so all the instructions that pass it on must be one node to code motion
//! and one group to the allocator. Each node that reads a carry for its value ends a chain. That
//! chain also *adopts* the results of its earlier links, provided that all its operands come before
//! such a result and are there wherever the result is needed. A result that it cannot adopt is
//! computed apart, which is only slower. A chain that would take too many registers is cut, and
//! the carry crosses the cut in a register.

use super::bounds::{Bounds, ProgramPoint};
use crate::Reason;
use crate::context::Context;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Builder, Cfg, Cond, Function, LinkResult, Node, Value};
use ccgen_tables::{Chains, SecondValue};
use rustc_hash::{FxHashMap, FxHashSet};

/// An operand, as far as two nodes must agree on it to be the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operand {
    Value(Value),
    Constant(u64),
}

const ABSENT: Operand = Operand::Value(Value::NONE);

/// One instruction of a chain. `op` is the operation that gives its carry.
#[derive(Clone, Copy)]
struct Link {
    op: Op,
    x: Operand,
    y: Operand,
    /// The node whose value it gives, if any.
    result: Option<Value>,
}

struct Chain {
    /// The node that reads the last link.
    end: Value,
    links: Vec<Link>,
    /// Whether a carry comes into it from a register.
    has_carry_in: bool,
}

struct Joiner<'a> {
    table: &'a Chains,
    graph: Builder,
    /// For each carry, the number of links up to its own.
    lengths: FxHashMap<Value, u8>,
    /// The live nodes that a link might give, by their operation and operands.
    results: FxHashMap<(Op, [Operand; 3]), Value>,
}

pub(crate) fn join_chains(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    let table = &context.machine.chains;
    if table.is_empty() || function.nodes.iter().all(|it| it.op.carried_by().is_none()) {
        return Ok(());
    }
    cfg.find_loops(function);
    let bounds = Bounds::new(function, cfg);
    let graph = Builder::resume(function);
    let mut joiner =
        Joiner { table, graph, lengths: FxHashMap::default(), results: FxHashMap::default() };
    bounds.order.iter().for_each(|&value| joiner.survey(value));
    let mut chains = joiner.propose(&bounds);
    joiner.release_early_results(&mut chains, bounds, cfg);
    chains.into_iter().for_each(|chain| joiner.build(chain));
    joiner.graph.finish(function);
    Ok(())
}

impl Joiner<'_> {
    fn operand(&self, value: Value) -> Operand {
        self.graph.as_constant(value).map_or(Operand::Value(value), Operand::Constant)
    }

    /// Records a node in `lengths` or in `results`. Its operands have been surveyed before it.
    fn survey(&mut self, value: Value) {
        let node = self.graph[value];
        if node.op.is_link() {
            // A chain that goes on needs room for this link, and for one that takes its carry to a
            // register. One that starts here needs a link more if a carry comes in.
            let before = match self.earlier_link(value, 2) {
                Some(earlier) => self.lengths[&earlier],
                None => (self.operand(node.carry()) != Operand::Constant(0)).into(),
            };
            self.lengths.insert(value, before + 1);
        } else if matches!(node.op, Iadd | Isub | Ishl | Ushr | Sshr)
            || node.op.carried_by().is_some()
        {
            self.results.insert((node.op, node.args.map(|it| self.operand(it))), value);
        }
    }

    /// The link whose flag a node reads, if the chain then has `room` for so many more links.
    fn earlier_link(&self, value: Value, room: u8) -> Option<Value> {
        let node = &self.graph[value];
        let is_alike = Some(self.graph[node.carry()].op) == node.op.carried_by();
        (is_alike && self.lengths[&node.carry()] + room <= self.table.most_links)
            .then(|| node.carry())
    }

    /// The live node for `x op k`. If `x` is `y op j`, the simplifier has made it `y op (j + k)`.
    fn with_constant(&self, op: Op, x: Value, k: u64) -> Option<Value> {
        let (x, first) = self.graph.as_with_constant(op, x).unwrap_or((x, 0));
        let total = first.wrapping_add(k) & self.graph[x].ty.mask();
        self.results.get(&(op, [Operand::Value(x), Operand::Constant(total), ABSENT])).copied()
    }

    /// The live node for the sum, difference or shift that comes with `carry`, in whichever form the
    /// simplifier has left it.
    fn result_with(&self, carry: Value) -> Option<Value> {
        let node = &self.graph[carry];
        let ([x, y, z], first) = (node.args.map(|it| self.operand(it)), node.args[0]);
        let find = |op, operands| self.results.get(&(op, operands)).copied();
        let shifts = |result| self.table.link(ShiftOut, result, false, SecondValue::Same).is_some();
        match (node.op, y, self.operand(node.carry())) {
            // The simplifier has turned `!x + 1` into `0 - x`.
            (Carry, Operand::Constant(1), zero @ Operand::Constant(0))
                if let Some((inverted, mask)) = self.graph.as_with_constant(Bxor, first)
                    && mask == node.ty.mask() =>
            {
                find(Isub, [zero, Operand::Value(inverted), ABSENT])
            }
            (Carry, Operand::Constant(k), Operand::Constant(0)) => {
                self.with_constant(Iadd, first, k)
            }
            (Borrow, Operand::Constant(k), Operand::Constant(0)) => {
                self.with_constant(Iadd, first, k.wrapping_neg())
            }
            (Carry, _, Operand::Constant(0)) => {
                let doubled = self.with_constant(Ishl, first, 1).filter(|_| x == y);
                doubled.or(find(Iadd, [x, y, ABSENT])).or(find(Iadd, [y, x, ABSENT]))
            }
            (Borrow, _, Operand::Constant(0)) => find(Isub, [x, y, ABSENT]),
            (ShiftOut, _, Operand::Constant(0)) => {
                let is_positive = self.graph.known(first).non_negative(node.ty);
                let logical = shifts(LinkResult::Plain) || is_positive;
                let signed =
                    self.with_constant(Sshr, first, 1).filter(|_| shifts(LinkResult::Signed));
                self.with_constant(Ushr, first, 1).filter(|_| logical).or(signed)
            }
            (Carry, ..) => find(AddCarry, [x, y, z]).or(find(AddCarry, [y, x, z])),
            (Borrow, ..) => find(SubBorrow, [x, y, z]),
            (ShiftOut, ..) => find(ShiftIn, [x, y, z]),
            _ => None,
        }
    }

    /// The carry that a node compares with zero, if the machine can branch on it.
    fn tested_carry(&self, value: Value) -> Option<Value> {
        let Node { op: Icmp(Cond::Eq | Cond::Ne), args: [x, y, _], .. } = self.graph[value] else {
            return None;
        };
        (self.graph.as_constant(y) == Some(0) && self.table.branch(self.graph[x].op).is_some())
            .then_some(x)
    }

    /// The chain that gives the value of `end`. `adopt` says whether it may take a result over.
    fn chain(&self, end: Value, mut adopt: impl FnMut(Value) -> bool) -> Chain {
        let (last, zero) = (self.tested_carry(end).unwrap_or(end), Operand::Constant(0));
        let (op, mut links) = (self.graph[last].op, Vec::new());
        let kind = op.carried_by().expect("only what reads a carry ends a chain");
        // A carry gets into a register as the result of one more link, on zeros.
        let needs_register = end == last && op.is_link() && op != SignedBorrow;
        links.extend(needs_register.then_some(Link {
            op: kind,
            x: zero,
            y: zero,
            result: Some(end),
        }));
        let (mut next, mut room) = (last, 1 + u8::from(needs_register));
        loop {
            let node = &self.graph[next];
            let result = match node.op.is_link() {
                true => self
                    .result_with(next)
                    .filter(|&it| end == last && op != SignedBorrow && adopt(it)),
                false => Some(next),
            };
            let [x, y, _] = node.args.map(|it| self.operand(it));
            let op = if node.op == SignedBorrow { SignedBorrow } else { kind };
            links.push(Link { op, x, y: if kind == ShiftOut { x } else { y }, result });
            let Some(earlier) = self.earlier_link(next, room) else { break };
            (next, room) = (earlier, 2);
        }
        // A carry in a register gets into the flag by one more link at the start: `carry + !0`,
        // `0 - carry` or `carry >> 1`.
        let (carry, ones) =
            (self.operand(self.graph[next].carry()), Operand::Constant(self.graph[next].ty.mask()));
        let (x, y) = match kind {
            Carry => (carry, ones),
            Borrow => (zero, carry),
            _ => (carry, carry),
        };
        links.extend((carry != zero).then_some(Link { op: kind, x, y, result: None }));
        links.reverse();
        Chain { end, links, has_carry_in: carry != zero }
    }

    /// The chains, users first, so that the longest has the first right to a result.
    fn propose(&self, bounds: &Bounds) -> Vec<Chain> {
        let mut in_registers = FxHashSet::from_iter(bounds.roots.iter().copied());
        let (mut adopted, mut chains) = (FxHashSet::default(), Vec::new());
        for &value in bounds.order.iter().rev() {
            let node = &self.graph[value];
            if node.op.carried_by().is_none() && self.tested_carry(value).is_none() {
                in_registers.extend(node.operands().filter(|&it| self.graph[it].op.is_link()));
            } else if (!node.op.is_link() || in_registers.contains(&value)) && adopted.insert(value)
            {
                let chain = self.chain(value, |result| adopted.insert(result));
                in_registers.extend(chain.operands());
                chains.push(chain);
            }
        }
        chains
    }

    /// Takes from each chain the results that are needed before all its operands are there. One that
    /// reads a carry then gets a chain of its own.
    fn release_early_results(&self, chains: &mut Vec<Chain>, bounds: Bounds, cfg: &Cfg) {
        let mut owners = FxHashMap::default();
        for (number, chain) in chains.iter().enumerate() {
            let results =
                chain.links.iter().filter_map(|it| it.result).filter(|&it| it != chain.end);
            owners.extend(results.map(|it| (it, number)));
        }
        // The earliest point for each node. It is `None` until the node has been visited, so that no
        // chain adopts a result on which one of its own operands depends.
        let mut ready = Vec::from_iter(bounds.defined.into_iter().map(Some));
        bounds.order.iter().for_each(|it| ready[it.index()] = None);
        for value in bounds.order {
            let all_ready = |operands: &mut dyn Iterator<Item = Value>| {
                let mut each = operands.map(|it| ready[it.index()]);
                each.try_fold(ProgramPoint::default(), |all, it| Some(all.later(it?, cfg)))
            };
            let mut point = all_ready(&mut self.graph[value].operands());
            if let Some(&owner) = owners.get(&value) {
                let is_in_time = |it: &ProgramPoint| {
                    bounds.needed[value.index()].is_some_and(|by| it.dominates(by, cfg))
                };
                let together = all_ready(&mut chains[owner].operands()).filter(is_in_time);
                point = together.or(point);
                if together.is_none() {
                    chains[owner]
                        .links
                        .iter_mut()
                        .for_each(|link| _ = link.result.take_if(|it| *it == value));
                    let is_carried = self.graph[value].op.carried_by().is_some();
                    chains.extend(is_carried.then(|| self.chain(value, |_| false)));
                }
            }
            ready[value.index()] = point;
        }
    }

    /// Turns the addition of a constant into the subtraction of its negation, if more links then take
    /// an immediate. Each borrow is the complement of the carry that it replaces.
    fn subtract_constants(&self, chain: &mut Chain) {
        let mask = self.graph[chain.end].ty.mask();
        let negated = chain.links.iter().enumerate().map(|(position, link)| match link.y {
            Operand::Constant(k) if link.op == Carry && (k != 0 || position > 0) => Some(Link {
                op: Borrow,
                y: Operand::Constant((!k).wrapping_add((position == 0).into()) & mask),
                ..*link
            }),
            _ => None,
        });
        let takes_immediate = |&(position, link): &(usize, &Link)| {
            let Operand::Constant(k) = link.y else { return false };
            let second = SecondValue::Constant(k);
            self.table.link(link.op, LinkResult::Plain, position > 0, second).is_some()
        };
        let immediates = |links: &[Link]| links.iter().enumerate().filter(takes_immediate).count();
        if let Some(negated) = negated.collect::<Option<Vec<_>>>()
            && !chain.has_carry_in
            && immediates(&negated) > immediates(&chain.links)
        {
            chain.links = negated;
        }
    }

    /// What a link must give for its result.
    fn link_result(&self, link: &Link) -> LinkResult {
        let Some(result) = link.result else { return LinkResult::None };
        let is_positive = match link.x {
            Operand::Value(x) => self.graph.known(x).non_negative(self.graph[x].ty),
            Operand::Constant(_) => false,
        };
        let has_signed =
            self.table.link(ShiftOut, LinkResult::Signed, false, SecondValue::Same).is_some();
        match self.graph[result].op {
            Sshr => LinkResult::Signed,
            Ushr if is_positive && has_signed => LinkResult::Signed,
            _ => LinkResult::Plain,
        }
    }

    /// Adds the nodes of a chain, and redefines its end and its results in terms of them.
    fn build(&mut self, mut chain: Chain) {
        let Node { op: end_op, ty, .. } = self.graph[chain.end];
        if !end_op.is_comparison() {
            self.subtract_constants(&mut chain);
        }
        let (zero, one) = (self.graph.constant(ty, 0), self.graph.constant(ty, 1));
        let mut last = zero;
        for link in &chain.links {
            let [x, y] = [link.x, link.y].map(|operand| match operand {
                Operand::Value(value) => value,
                Operand::Constant(k) => self.graph.constant(ty, k),
            });
            let operands = &[x, y, last][3 - link.op.arity()..];
            last =
                self.graph.unique(Node::new(link.op, ty, operands, self.link_result(link) as u64));
        }
        if end_op.is_comparison() {
            return self.graph.redefine(chain.end, Node::new(end_op, ty, &[last, zero], 0));
        } else if end_op == SignedBorrow {
            return self.graph.redefine(chain.end, Node::new(Icmp(Cond::Ne), ty, &[last, zero], 0));
        }
        let whole = self.graph.unique(Node::new(Op::Chain, ty, &[last], 0));
        for (number, link) in (0..).zip(&chain.links) {
            let Some(result) = link.result else { continue };
            let mut node = Node::new(ChainResult, ty, &[whole], number);
            // From zeros, a borrow leaves all ones, and a shift its highest bit.
            match self.graph[result].op {
                Borrow => node = Node::new(Band, ty, &[self.graph.unique(node), one], 0),
                ShiftOut => {
                    node = Node::new(Icmp(Cond::Ne), ty, &[self.graph.unique(node), zero], 0)
                }
                _ => {}
            }
            self.graph.redefine(result, node);
        }
    }
}

impl Chain {
    fn operands(&self) -> impl Iterator<Item = Value> {
        self.links.iter().flat_map(|it| [it.x, it.y]).filter_map(|operand| match operand {
            Operand::Value(value) => Some(value),
            Operand::Constant(_) => None,
        })
    }
}
