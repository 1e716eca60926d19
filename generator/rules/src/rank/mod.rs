//! Chooses among the rules: drops those that others beat, adds the other spellings of each
//! pattern, and orders what is left.
//!
//! Selection is greedy, so the rule that saves most goes first. What a rule saves is what its
//! pattern would cost one operation at a time, less what its code costs. Cycles decide only
//! among the rules for one pattern. A slow rule for a larger one keeps its rank, as it saves bytes,
//! and the selector passes it over when it aims at speed.

mod spellings;

use crate::Dialect;
use crate::forms::inverses::includes;
use crate::forms::{Forms, INSTRUCTION, span};
use crate::pattern::{Pattern, is_constant};
use crate::prove::proved;
use crate::rule::{Constants, Operand, Rule};
use ccgen_ir::{Node, Op, Ty, Value};
use ccgen_model::{FieldValues, InstructionId};
use ccgen_tables::{BankId, Coverage, Extension, FormId, Source};
use rustc_hash::FxHashMap;
use spellings::spellings;
use std::cmp::Reverse;

/// Of two rules that match, the one with the lower rank goes first. Equal ranks save the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    /// How many operations of the pattern have no rule of their own.
    uncovered: Reverse<usize>,
    /// What the code costs, less what the pattern is worth.
    loss: i32,
    reach: Reverse<u32>,
    bytes: u32,
    /// Between constant loads of one size, the one for small numbers is the natural choice.
    upper: bool,
    /// The cycles that the code takes beyond one for each instruction.
    pub(crate) extra_cycles: u8,
}

impl Rank {
    /// Whether the rule covers an operation that has no rule of its own.
    pub(crate) fn covers_more(self) -> bool {
        self.uncovered.0 > 0
    }
}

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

/// Whether the operand can only be in the bank where the rule reads it: a float, or an address.
fn belongs(pattern: &Pattern, operand: Value, under_address: bool, at: Value) -> bool {
    let node = pattern[at];
    node.operands().enumerate().any(|(position, child)| {
        let address = under_address || node.op.address_operand() == Some(position);
        (child == operand && (address || node.op.reads_floats()))
            || belongs(pattern, operand, address, child)
    })
}

/// What a rule costs, then how short its reach is, then its size. A branch that must often be
/// lengthened, or that only the linker can aim, costs more.
fn price(forms: &Forms, rule: &Rule) -> (i32, Reverse<u32>, u32) {
    let (cost, bytes) = forms.expense(&rule.code);
    let target = rule.code.last().and_then(|step| forms.target(step.form));
    let awkward = target
        .map_or(0, |target| 4 * i32::from(!target.relative) + 3 * i32::from(span(target) < 8));
    let cost = cost + forms.slowness(&rule.code);
    (cost + awkward + 64 * i32::from(rule.inexact_float), Reverse(target.map_or(0, span)), bytes)
}

/// How a rule passes its operands through the flags, whichever condition it tests. Breaking ties by
/// this gives all six comparisons the same shape of code, so that one rule of ISLE serves for them.
fn plumbing(forms: &Forms, rule: &Rule) -> Option<(Vec<u8>, FormId, InstructionId, FieldValues)> {
    let [writer, reader] = &rule.code[..] else { return None };
    let operands =
        rule.code.iter().flat_map(|step| &step.inputs).filter_map(|source| match source {
            Source::Operand(n) => Some(*n),
            _ => None,
        });
    forms.reads_flags(reader.form).then(|| {
        (
            operands.collect(),
            writer.form,
            forms[reader.form].instruction,
            forms[reader.form].fields.clone(),
        )
    })
}

/// The rules that no earlier one with the same pattern makes needless, and that `accept` keeps.
fn unbeaten(rules: Vec<Rule>, accept: impl Fn(Rule) -> Option<Rule>) -> Vec<Rule> {
    let mut kept: Vec<Rule> = Vec::new();
    let mut rivals: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
    for rule in rules {
        let rivals = rivals.entry(key(&rule)).or_default();
        if !rivals.iter().any(|&rival| takes_all(&kept[rival], &rule))
            && let Some(rule) = accept(rule)
        {
            rivals.push(kept.len());
            kept.push(rule);
        }
    }
    kept
}

/// The cheapest rules for each pattern among those that `accept` keeps. It is asked only about
/// those that would win.
pub fn by_price(
    forms: &Forms,
    mut rules: Vec<Rule>,
    accept: impl Fn(Rule) -> Option<Rule>,
) -> Vec<Rule> {
    rules.sort_by_cached_key(|rule| price(forms, rule));
    unbeaten(rules, accept)
}

fn cheapest(forms: &Forms, mut rules: Vec<Rule>, dialect: Dialect) -> Vec<Rule> {
    let regular = dialect == Dialect::Current;
    rules.sort_by_cached_key(|rule| (price(forms, rule), regular.then(|| plumbing(forms, rule))));
    unbeaten(rules, Some)
}

/// What the pattern would cost one operation at a time.
fn worth(forms: &Forms, rule: &Rule) -> i32 {
    let free = if forms.datapath.narrow == Extension::Sign { Op::Sextend } else { Op::Uextend };
    let pattern = &rule.pattern;
    // A constant is saved once for each use.
    let constants = pattern.nodes.iter().flat_map(Node::operands).map(|operand| &pattern[operand]);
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
        + (INSTRUCTION - 2) * rule.operands.iter().filter(|operand| operand.at_home).count() as i32
}

/// A 32-bit instruction that ignores the upper half of a register needs no `ireduce` before it.
fn on_wide_operands(forms: &Forms, rule: &Rule) -> Vec<Rule> {
    use Op::{Band, Bor, Bxor, Iadd, Imul, Ishl, Isub, Sshr, Ushr};
    let top = rule.pattern.top();
    let is_simple = matches!(top.op, Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Ushr | Sshr)
        && (top.ty, forms.datapath.word, rule.bank) == (Ty::I32, Ty::I64, BankId::GENERAL)
        && (rule.pattern.nodes.len(), rule.code.len()) == (3, 1)
        && top.operands().all(|it| matches!(rule.pattern[it].op, Op::Param | Op::Immediate));
    let widened = |operands: &[Value]| {
        let pattern = rule.pattern.edited(|nodes| {
            for operand in operands {
                nodes.push(Node { ty: Ty::I64, ..nodes[operand.index()] });
                nodes[operand.index()] =
                    Node::new(Op::Ireduce, Ty::I32, &[Value::new(nodes.len() - 1)], 0);
            }
        });
        let are_registers = operands.iter().all(|&it| rule.pattern[it].op == Op::Param);
        proved(forms, are_registers.then(|| rule.with_pattern(pattern))??)
    };
    let choices = [&top.args[..1], &top.args[1..2], &top.args[..2]];
    choices.into_iter().filter(|_| is_simple).filter_map(widened).collect()
}

/// Keeps a rule from pulling values into another bank merely because it could compute there.
fn guard_banks(rules: &mut [Rule]) {
    let mut siblings: FxHashMap<(Pattern, BankId), Vec<Vec<Operand>>> = FxHashMap::default();
    for rule in rules.iter() {
        siblings.entry((rule.pattern.clone(), rule.bank)).or_default().push(rule.operands.clone());
    }
    for rule in rules {
        let siblings = &siblings[&(rule.pattern.clone(), rule.bank)];
        let has_result = !matches!(rule.pattern.top().op, Op::Store(_) | Op::Brif);
        for (at, node) in
            rule.pattern.nodes.iter().enumerate().filter(|entry| entry.1.op == Op::Param)
        {
            let number = node.imm as usize;
            let operand = &mut rule.operands[number];
            let alternative = siblings.iter().any(|other| other[number].bank == BankId::GENERAL);
            let needed = belongs(&rule.pattern, Value::new(at), false, rule.pattern.root())
                || (has_result && operand.bank == rule.bank);
            operand.at_home =
                operand.bank != BankId::GENERAL && !node.ty.is_vector() && (alternative || !needed);
        }
    }
}

/// The rules to ship, grouped by operation and best first.
pub fn rank(forms: &Forms, mut rules: Vec<Rule>, dialect: Dialect) -> Vec<Rule> {
    rules.retain(|rule| !rule.is_copy());
    // Which of a plain selection's ties is the regular one shows only once its inverse is spelled.
    let is_plain_select = |rule: &mut Rule| {
        (rule.pattern.top().op, rule.pattern.size(), dialect) == (Op::Select, 2, Dialect::Current)
    };
    let selects = Vec::from_iter(rules.extract_if(.., is_plain_select));
    let mut rules = cheapest(forms, rules, dialect);
    rules.extend(selects);
    rules.extend(Vec::from_iter(rules.iter().flat_map(|rule| on_wide_operands(forms, rule))));
    let all = rules.into_iter().flat_map(spellings).collect();
    let mut rules = cheapest(forms, all, dialect);
    guard_banks(&mut rules);
    for rule in &mut rules {
        let (cost, reach, bytes) = price(forms, rule);
        let is_upper = |constants: &Constants| constants.encoder.solve(&[1]).is_none();
        let upper = rule.pattern.top().op == Op::Immediate && rule.constants.iter().any(is_upper);
        rule.rank = Rank {
            uncovered: Reverse(0),
            loss: cost - forms.slowness(&rule.code) - worth(forms, rule),
            reach,
            bytes: bytes >> 8,
            upper,
            extra_cycles: forms.extra_cycles(&rule.code),
        };
    }
    rules.sort_by_cached_key(|rule| (group(rule), rule.rank, price(forms, rule).2));
    let winners = rules.chunk_by(|a, b| group(a) == group(b)).flat_map(|rivals| {
        let wins =
            |&(at, rule): &(usize, &Rule)| !rivals[..at].iter().any(|better| better.shadows(rule));
        rivals.iter().enumerate().filter(wins).map(|entry| entry.1.clone())
    });
    winners.collect()
}

/// Gives each rule a priority of its own in its group.
///
/// The legaliser leaves an operation that has no rule of its own wherever a larger pattern covers
/// it. So that pattern must go before any that would need the operation in a register.
pub fn prioritise(mut rules: Vec<Rule>, coverage: &Coverage) -> Vec<Rule> {
    for rule in &mut rules {
        rule.rank.uncovered = Reverse(rule.tile().map_or(0, |tile| {
            // Programs do not extend factors that are narrow already, and only a tile sees past that.
            let is_fixed_point = rule.pattern.top().op == Op::Sshr
                && rule.code.len() == 1
                && tile.tree.has_narrow_product();
            coverage.uncovered(&tile.tree).max(is_fixed_point.into())
        }));
    }
    for rivals in rules.chunk_by_mut(|a, b| group(a) == group(b)) {
        rivals.sort_by_key(|rule| rule.rank);
        rivals.iter_mut().zip(0..).for_each(|(rule, place)| rule.priority = -place);
    }
    rules
}

/// What the rules that compete for a value have in common.
fn group(rule: &Rule) -> impl Ord + use<> {
    let top = rule.pattern.top();
    let op = if top.op == Op::Immediate { Op::Iconst } else { top.op };
    let has_result = !matches!(op, Op::Store(_) | Op::Brif);
    let tested = (op == Op::Brif).then(|| rule.pattern[top.args[0]].op);
    (op, tested, top.ty, Some(rule.bank).filter(|_| has_result))
}
