//! Static branch prediction, after Ball and Larus.
//!
//! Each heuristic gives the odds of an edge against one of which nothing is known. The odds of all
//! that apply are multiplied, as in the method of Wu and Larus.

use super::{Cfg, span};
use crate::{BlockId, Cond, Edge, Exit, Function, Node, Op, Value};

/// For an edge into cold code, or to a trap.
const COLD: f64 = 1e-4;
const LEAVES_LOOP: f64 = 1.0 / 9.0;
const ENTERS_LOOP: f64 = 2.0;
/// For a way that makes a call where the other need not. It is often the slow path.
const CALLS: f64 = 0.2;
const SETS_RECORD: f64 = 0.25;
/// For a comparison's holding.
const EQUALS_VARIABLE: f64 = 0.3;
const EQUALS_CONSTANT: f64 = 0.5;
const IS_NEGATIVE: f64 = 0.6;

/// The most nodes in an arm that is looked into.
const SHORT: usize = 8;

impl Cfg {
    /// Gives each edge its share of its source's runs.
    pub(super) fn predict_branches(&mut self, function: &Function) {
        let mut chances = std::mem::take(&mut self.chances);
        chances.clear();
        chances.resize(self.successors.len(), 1.0);
        let calls = self.bound_to_call(function);
        for &block in self.order.iter().filter(|&&it| self.successors(it).len() > 1) {
            let chances = &mut chances[span(&self[block].successors)];
            for (chance, &to) in chances.iter_mut().zip(self.successors(block)) {
                *chance = self.by_loops(function, block, to);
            }
            if let Exit::Branch { condition, taken, otherwise } = &function[block].exit
                && chances == [1.0, 1.0]
            {
                let (test, ways) = (&function[*condition], [taken, otherwise]);
                chances[0] = by_comparison(function, test);
                for (chance, edge) in chances.iter_mut().zip(ways) {
                    *chance *= self.by_destination(function, &calls, test, edge);
                }
            }
            let total: f64 = chances.iter().sum();
            chances.iter_mut().for_each(|chance| *chance /= total);
        }
        self.chances = chances;
    }

    /// For each block, whether every usual path from it makes a call before it joins another's.
    fn bound_to_call(&self, function: &Function) -> Vec<bool> {
        let mut calls = vec![false; if function.calls.is_empty() { 0 } else { self.blocks.len() }];
        for &block in self.order.iter().rev().filter(|_| !function.calls.is_empty()) {
            let mut usual =
                self.successors(block).iter().filter(|&&it| !function[it].cold).peekable();
            calls[block.index()] = usual.peek().is_some()
                && usual.all(|&it| calls[it.index()] && self[it].dominator == block)
                || function[block].body.iter().any(|&it| function[it].op == Op::Call);
        }
        calls
    }

    fn by_loops(&self, function: &Function, from: BlockId, to: BlockId) -> f64 {
        let enters = |block| self.is_header(block) && !self.dominates(block, from);
        if function[to].exit.is_fatal() || function[to].cold && !function[from].cold {
            COLD
        } else if self.leaves_loop(from, to) {
            LEAVES_LOOP
        } else if enters(to) || matches!(*self.successors(to), [only] if enters(only)) {
            ENTERS_LOOP
        } else {
            1.0
        }
    }

    fn by_destination(&self, function: &Function, calls: &[bool], test: &Node, edge: &Edge) -> f64 {
        let is_own = self.predecessors(edge.block).len() == 1;
        if self.sets_record(function, test, edge) {
            SETS_RECORD
        } else if is_own && calls.get(edge.block.index()) == Some(&true) {
            CALLS
        } else {
            1.0
        }
    }

    /// Whether a way replaces a value by the limit that it has passed, or replaces the best so far
    /// by a value that beats it. Among n values in random order, only about ln n beat all before.
    fn sets_record(&self, function: &Function, test: &Node, edge: &Edge) -> bool {
        let Node { op: Op::Icmp(cond), args: [x, y, _], .. } = *test else { return false };
        let arm = &function[edge.block];
        let is_arm = arm.body.len() <= SHORT && self.predecessors(edge.block).len() == 1;
        let passed = match &arm.exit {
            _ if matches!(cond, Cond::Eq | Cond::Ne) => return false,
            Exit::Jump(onward) if is_arm => &onward.args,
            _ => &edge.args,
        };
        let is_limit = |&arg: &Value| {
            let both = function.as_constant(arg).zip(function.as_constant(y));
            both.is_some_and(|(k, limit)| k.abs_diff(limit) <= 1 && limit > 1)
        };
        let is_carried = |value: Value| {
            self[edge.block].header.is_some_and(|it| function[it].parameters.contains(&value))
        };
        let is_stored = |value: Value| {
            let mut body = arm.body.iter().map(|&it| &function[it]);
            is_arm && body.any(|it| matches!(it.op, Op::Store(_)) && it.args[0] == value)
        };
        let beats = |new: Value, best: Value| match (function[new].op, function[best].op) {
            (Op::Param | Op::Iconst, _) | (Op::Load(_), Op::Load(_)) => false,
            (_, Op::Load(_)) => is_stored(new),
            (_, Op::Param) => passed.contains(&new) && is_carried(best),
            _ => false,
        };
        passed.iter().any(is_limit) || beats(x, y) || beats(y, x)
    }
}

/// The odds that a comparison holds. Two things are seldom equal, and a negative number tends to mean
/// an error. Tests of zero go either way too often to be predicted.
fn by_comparison(function: &Function, test: &Node) -> f64 {
    let Node { op: Op::Icmp(cond), args: [_, y, _], .. } = *test else { return 1.0 };
    let odds = match (cond, function.as_constant(y)) {
        (Cond::Eq | Cond::Ne, Some(0)) => 1.0,
        (Cond::Eq | Cond::Ne, Some(_)) => EQUALS_CONSTANT,
        (Cond::Eq | Cond::Ne, None) => EQUALS_VARIABLE,
        (Cond::Slt | Cond::Sge, Some(0)) => IS_NEGATIVE,
        _ => 1.0,
    };
    if matches!(cond, Cond::Eq | Cond::Slt) { odds } else { 1.0 / odds }
}
