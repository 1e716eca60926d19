//! Chooses among the rules: drops those that others beat, adds the other spellings of each
//! pattern, and orders what is left.

use crate::catalogue::{Catalogue, INSTRUCTION};
use crate::confirm::RECOGNISED;
use crate::inverses::includes;
use crate::pattern::{Pattern, is_constant};
use crate::rule::{Constants, Operand, Rule};
use crate::spellings::spellings;
use ccgen_ir::{Node, Op, Ty, Value};
use ccgen_model::Method;
use ccgen_tables::{BankId, Extension, Input, Target};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

type Key = (Pattern, Vec<Operand>, BankId);

fn key(rule: &Rule) -> Key {
    (rule.pattern.clone(), rule.operands.clone(), rule.bank)
}

/// Whether `wide` takes every set of constants that `narrow` does.
fn takes_all(wide: &Rule, narrow: &Rule) -> bool {
    wide.constants.iter().all(|group| {
        let same = narrow.constants.iter().find(|other| other.leaves == group.leaves);
        same.is_some_and(|other| {
            group.encoder == other.encoder || includes(&group.encoder, &other.encoder)
        })
    })
}

/// Whether `wide` has an immediate that takes the constant for which `narrow` is written.
fn shadows(wide: &Rule, narrow: &Rule) -> bool {
    let ([constants], true) = (&wide.constants[..], narrow.constants.is_empty()) else {
        return false;
    };
    let (general, special) = (&wide.pattern.nodes, &narrow.pattern.nodes);
    general.len() == special.len()
        && wide.operands == narrow.operands
        && constants.leaves.len() == 1
        && general.iter().zip(special).all(|(a, b)| match (a.op, b.op) {
            (Op::Immediate, Op::Iconst) => {
                a.ty == b.ty && constants.encoder.solve(&[b.imm]).is_some()
            }
            _ => a == b,
        })
}

/// The number of bytes that a target operand spans, as a power of two.
pub fn span(target: &Target) -> u32 {
    match &target.reach.method {
        Method::Linear(lines) => {
            lines.first().map_or(0, |line| line.flips.len() as u32 + line.step.ilog2())
        }
        Method::Table(_) => 0,
    }
}

/// Whether the operand can only be in the bank where the rule reads it: a float, or an address.
fn belongs(pattern: &Pattern, operand: Value, under_address: bool, at: Value) -> bool {
    let node = pattern[at];
    node.operands().enumerate().any(|(position, child)| {
        let address = under_address || node.op.address_operand() == Some(position);
        (child == operand && (address || node.op.reads_floats()))
            || belongs(pattern, operand, address, child)
    })
}

impl Catalogue {
    pub fn target(&self, rule: &Rule) -> Option<&Target> {
        let mut inputs = self[rule.code.last()?.form].inputs.iter();
        inputs.find_map(|input| if let Input::Target(target) = input { Some(target) } else { None })
    }

    /// What a rule costs, then how short its reach is, then its size. A branch that must often be
    /// lengthened, or that only the linker can aim, costs more.
    fn price(&self, rule: &Rule) -> (i32, Reverse<u32>, u32) {
        let (cost, bytes) = self.expense(&rule.code);
        let target = self.target(rule);
        let awkward = target
            .map_or(0, |target| 4 * i32::from(!target.relative) + 3 * i32::from(span(target) < 8));
        (
            cost + awkward + 64 * i32::from(rule.inexact_float),
            Reverse(target.map_or(0, span)),
            bytes,
        )
    }

    /// The rules that no other with the same pattern beats.
    pub fn cheapest(&self, mut rules: Vec<Rule>) -> Vec<Rule> {
        rules.sort_by_cached_key(|rule| self.price(rule));
        let mut kept: Vec<Rule> = Vec::new();
        let mut rivals: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
        for rule in rules {
            let rivals = rivals.entry(key(&rule)).or_default();
            if !rivals.iter().any(|&rival| takes_all(&kept[rival], &rule)) {
                rivals.push(kept.len());
                kept.push(rule);
            }
        }
        kept
    }

    /// What the pattern would cost one operation at a time.
    fn worth(&self, rule: &Rule) -> i32 {
        let free = if self.machine.narrow == Extension::Sign { Op::Sextend } else { Op::Uextend };
        let pattern = &rule.pattern;
        // A constant is saved once for each use.
        let constants =
            pattern.nodes.iter().flat_map(Node::operands).map(|operand| &pattern[operand]);
        let others =
            pattern.nodes.iter().filter(|node| !is_constant(node.op) || pattern.nodes.len() == 1);
        let nodes =
            constants.filter(|node| is_constant(node.op)).chain(others).map(|node| match node.op {
                Op::Param => 0,
                op if op == free => 1,
                Op::Iconst | Op::Immediate => INSTRUCTION - 1,
                Op::Imul | Op::Umulhi | Op::Smulhi => INSTRUCTION + 3,
                Op::Udiv | Op::Sdiv | Op::Urem | Op::Srem => INSTRUCTION + 6,
                _ => INSTRUCTION,
            });
        nodes.sum::<i32>()
            + (INSTRUCTION - 2)
                * rule.operands.iter().filter(|operand| operand.at_home).count() as i32
    }

    /// A 32-bit instruction that ignores the upper half of a register needs no `ireduce` before it.
    fn on_wide_operands(&self, rule: &Rule) -> Vec<Rule> {
        use Op::{Band, Bor, Bxor, Iadd, Imul, Ishl, Isub, Sshr, Ushr};
        let top = rule.pattern.top();
        let is_simple =
            matches!(top.op, Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Ushr | Sshr)
                && (top.ty, self.machine.word, rule.bank) == (Ty::I32, Ty::I64, BankId::GENERAL)
                && (rule.pattern.nodes.len(), rule.code.len()) == (3, 1)
                && top
                    .operands()
                    .all(|it| matches!(rule.pattern[it].op, Op::Param | Op::Immediate));
        let widened = |operands: &[Value]| {
            let pattern = rule.pattern.edited(|nodes| {
                for operand in operands {
                    nodes.push(Node { ty: Ty::I64, ..nodes[operand.index()] });
                    nodes[operand.index()] =
                        Node::new(Op::Ireduce, Ty::I32, &[Value::new(nodes.len() - 1)], 0);
                }
            });
            let are_registers = operands.iter().all(|&it| rule.pattern[it].op == Op::Param);
            are_registers
                .then(|| rule.with_pattern(pattern))?
                .filter(|it| self.confirm(it, RECOGNISED))
        };
        let choices = [&top.args[..1], &top.args[1..2], &top.args[..2]];
        choices.into_iter().filter(|_| is_simple).filter_map(widened).collect()
    }

    /// Keeps a rule from pulling values into another bank merely because it could compute there.
    fn guard_banks(rules: &mut [Rule]) {
        let mut siblings: FxHashMap<(Pattern, BankId), Vec<Vec<Operand>>> = FxHashMap::default();
        for rule in rules.iter() {
            siblings
                .entry((rule.pattern.clone(), rule.bank))
                .or_default()
                .push(rule.operands.clone());
        }
        for rule in rules {
            let siblings = &siblings[&(rule.pattern.clone(), rule.bank)];
            let has_result = !matches!(rule.pattern.top().op, Op::Store(_) | Op::Brif);
            for (at, node) in
                rule.pattern.nodes.iter().enumerate().filter(|entry| entry.1.op == Op::Param)
            {
                let number = node.imm as usize;
                let operand = &mut rule.operands[number];
                let alternative =
                    siblings.iter().any(|other| other[number].bank == BankId::GENERAL);
                let needed = belongs(&rule.pattern, Value::new(at), false, rule.pattern.root())
                    || (has_result && operand.bank == rule.bank);
                operand.at_home = operand.bank != BankId::GENERAL && (alternative || !needed);
            }
        }
    }

    /// The rules to ship, grouped by operation, each with a priority of its own in its group.
    pub fn rank(&self, rules: Vec<Rule>) -> Vec<Rule> {
        let mut rules = self.cheapest(rules);
        rules.extend(Vec::from_iter(rules.iter().flat_map(|rule| self.on_wide_operands(rule))));
        let all = rules.into_iter().flat_map(spellings).collect();
        let mut rules = self.cheapest(all);
        Self::guard_banks(&mut rules);
        let group = |rule: &Rule| {
            let top = rule.pattern.top();
            let op = if top.op == Op::Immediate { Op::Iconst } else { top.op };
            let has_result = !matches!(op, Op::Store(_) | Op::Brif);
            let tested = (op == Op::Brif).then(|| rule.pattern[top.args[0]].op);
            (op, tested, top.ty, Some(rule.bank).filter(|_| has_result))
        };
        rules.sort_by_cached_key(|rule| {
            let (cost, reach, bytes) = self.price(rule);
            // Between constant loads of one size, the one for small numbers is the natural choice.
            let is_upper = |constants: &Constants| constants.encoder.solve(&[1]).is_none();
            let upper =
                rule.pattern.top().op == Op::Immediate && rule.constants.iter().any(is_upper);
            (group(rule), cost - self.worth(rule), reach, bytes >> 8, upper, bytes)
        });
        let mut rules: Vec<Rule> = (rules.chunk_by(|a, b| group(a) == group(b)))
            .flat_map(|rivals| {
                let wins = |&(at, rule): &(usize, &Rule)| {
                    !rivals[..at].iter().any(|better| shadows(better, rule))
                };
                rivals.iter().enumerate().filter(wins).map(|entry| entry.1.clone())
            })
            .collect();
        for rivals in rules.chunk_by_mut(|a, b| group(a) == group(b)) {
            rivals.iter_mut().zip(0..).for_each(|(rule, place)| rule.priority = -place);
        }
        rules
    }
}
