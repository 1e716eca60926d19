//! Gives a fused instruction a constant operand that makes a part of it vanish: a multiply-add to
//! zero is a product, and a load that merges into zero is one that extends.

use super::goals::Goal;
use crate::forms::Forms;
use crate::prove::proved;
use crate::rule::Rule;
use ccgen_ir::{LoadKind, Op};
use ccgen_tables::{BankId, Source};

/// The cheapest rule that puts `value` in a general register.
fn load_of(forms: &Forms, known: &[Rule], value: u64) -> Option<Rule> {
    let general = known.iter().filter(|rule| rule.bank == BankId::GENERAL);
    let loads = general.filter_map(|rule| match rule.pattern.top() {
        top if top.op == Op::Immediate => rule.pinned(0, value),
        top => (top.op == Op::Iconst && top.imm == value & top.ty.mask()).then(|| rule.clone()),
    });
    loads.min_by_key(|rule| forms.expense(&rule.code))
}

/// The rule with `value`, which `load` gives, for one operand. It is not yet proved.
fn fed_constant(rule: &Rule, operand: u8, load: &Rule, value: u64) -> Option<Rule> {
    (rule.operands[usize::from(operand)].bank == load.bank).then_some(())?;
    let mut rule = rule.after(load);
    let uses = rule.sources().filter(|source| **source == Source::Operand(operand));
    uses.for_each(|source| *source = Source::Step(0));
    rule.with_pattern(rule.pattern.rewritten(|builder, _, node| {
        (node.op == Op::Param && node.imm == operand.into())
            .then(|| builder.constant(node.ty, value))
    }))
}

/// A load that keeps the rest of its register extends with zeros once that is cleared.
pub fn cleared_loads(forms: &Forms, known: &[Rule]) -> Vec<Rule> {
    let Some(zero) = load_of(forms, known, 0) else { return Vec::new() };
    let cleared = |rule: &Rule| {
        let step = rule.code.first().filter(|step| forms[step.form].loads)?;
        let tied = forms[step.form].outputs.first()?.tied?;
        let Source::Operand(old) = step.inputs[usize::from(tied)] else { return None };
        let rule = fed_constant(rule, old, &zero, 0)?;
        let narrow = matches!(rule.pattern.top().op, Op::Load(kind) if kind != LoadKind::Full);
        narrow.then(|| proved(forms, rule))?
    };
    known.iter().filter(|rule| rule.bank == BankId::GENERAL).filter_map(cleared).collect()
}

/// The rules that meet a goal once 0, 1 or -1 stands for one of their three operands.
pub fn degenerate(forms: &Forms, known: &[Rule], goals: &[Goal]) -> Vec<Rule> {
    let is_wanted = |op: Op| goals.iter().any(|goal| goal.paired && goal.pattern.top().op == op);
    let fused = known.iter().filter(|rule| {
        (rule.code.len(), rule.operands.len(), rule.constants.len()) == (1, 3, 0)
            && rule.pattern.nodes.iter().any(|node| node.op != Op::Param && is_wanted(node.op))
    });
    let mut found = Vec::new();
    for value in [0, 1, u64::MAX] {
        let Some(load) = load_of(forms, known, value) else { continue };
        let fed = fused.clone().flat_map(|rule| (0..3).map(move |operand| (rule, operand)));
        let fed = fed.filter_map(|(rule, operand)| fed_constant(rule, operand, &load, value));
        let wanted =
            fed.filter(|rule| goals.iter().any(|goal| goal.paired && goal.is_met_by(forms, rule)));
        found.extend(wanted.filter_map(|rule| proved(forms, Rule { searched: true, ..rule })));
    }
    found
}
