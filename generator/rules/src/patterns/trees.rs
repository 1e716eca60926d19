//! Bottom up: each behaviour that is a tree of IR operations becomes a rule.
//!
//! So does what the tree simplifies to when an immediate is 0, 1 or -1, or when two registers are
//! one. That is how an addition of zero is found to be a copy.

use super::lift::{FLAGS_PARAM, Fill, Lifter};
use crate::forms::inverses::{over_group, sample};
use crate::forms::{Behaviour, Forms};
use crate::pattern::{Pattern, is_constant};
use crate::prove::proved;
use crate::rule::{Constants, Decoder, Operand, Rule};
use ccgen_ir::{LoadKind, Node, Op, StoreKind, Ty, Value};
use ccgen_model::{Expr, ExprId, Terms};
use ccgen_tables::{BankId, Extension, FormId, Input, Source, Step, Yield};
use rayon::prelude::*;
use std::sync::Arc;

/// No program has a tree of more operations than this often enough to pay for its rule.
const LARGEST_TREE: usize = 8;

/// How the registers of a 64-bit machine are read.
#[derive(Clone, Copy, PartialEq)]
enum View {
    /// As the behaviour does: the low half of a register is an `I32`.
    Natural,
    /// Each as an `I64`.
    Whole,
    /// Each as an `I32`, in the form in which the machine holds those.
    Narrow,
    /// As the behaviour does, given that each float register holds a single in its box.
    Boxed,
}

/// Whether a value is a 32-bit operation made wider, which programs write with an `I32`.
fn extends_arithmetic(terms: &Terms, id: ExprId) -> bool {
    matches!(terms[id].expr, Expr::ZeroExtend(a) | Expr::SignExtend(a)
        if terms[a].width == 32 && !matches!(terms[a].expr, Expr::Slice(..)) && !terms.is_static(a))
}

fn divides(op: Op) -> bool {
    matches!(op, Op::Udiv | Op::Sdiv | Op::Urem | Op::Srem)
}

/// The rule for one form, whose pattern is the lifter's tree at `root`.
pub fn rule_for(forms: &Forms, id: FormId, lifter: &mut Lifter, root: Value) -> Option<Rule> {
    let pattern = Pattern::of(lifter.builder.nodes(), root);
    let banks =
        forms.registers(id).map(|input| Operand { bank: forms.bank(input), at_home: false });
    let mut rule = Rule { operands: banks.collect(), ..Rule::default() };
    let mut inputs = Vec::new();
    for (at, input) in forms[id].inputs.iter().enumerate() {
        inputs.push(match input {
            Input::Register(_) => Source::Operand(at as u8),
            // The flag writer's step is put before this one later.
            Input::Flags => Source::Step(0),
            Input::Target(_) => Source::Target,
            Input::Immediate(group) => {
                let set = group.iter().fold(0u128, |set, field| set | 1 << field.0.0);
                let within = |id: ExprId| lifter.terms.reads(id).fields & set != 0;
                let leaves = pattern.leaves(Op::Immediate).map(|leaf| leaf as u8);
                let leaves: Vec<u8> =
                    leaves.filter(|&n| within(lifter.constants[usize::from(n)])).collect();
                let values: Vec<_> =
                    leaves.iter().map(|&n| lifter.constants[usize::from(n)]).collect();
                // An expression across two groups cannot be encoded in either.
                if values.iter().any(|&value| lifter.terms.reads(value).fields & !set != 0) {
                    return None;
                }
                let conditions: Vec<_> =
                    lifter.constraints.iter().copied().filter(|&c| within(c)).collect();
                let condition = lifter.terms.all(conditions);
                let encoder =
                    over_group(forms.inverses.get(&lifter.terms, &values, condition)?, group);
                let any = sample(&encoder, &mut fastrand::Rng::with_seed(0))?;
                if leaves.is_empty() {
                    Source::Fields(any[0])
                } else {
                    let (graph, mut values) =
                        lifter.terms.graph.extract(values.into_iter().chain(condition));
                    let conditions = values.split_off(leaves.len());
                    let decoder = Some(Arc::new(Decoder { graph, values, conditions }));
                    rule.constants.push(Constants {
                        kind: Default::default(),
                        leaves,
                        encoder,
                        decoder,
                    });
                    Source::Immediate(rule.constants.len() as u8 - 1)
                }
            }
        });
    }
    let encoded: usize = rule.constants.iter().map(|group| group.leaves.len()).sum();
    if pattern.size() > LARGEST_TREE || encoded != pattern.leaves(Op::Immediate).count() {
        return None;
    }
    // The flags are an operand that no step reads, until a writer takes their place.
    rule.operands.resize(usize::from(FLAGS_PARAM) + 1, Operand::default());
    let first = rule.operands[0].bank;
    rule.bank = if forms[id].yields == Yield::Register { forms.result_bank(id)? } else { first };
    if matches!(pattern.top().op, Op::Store(_))
        && !matches!(pattern[pattern.top().args[0]].op, Op::Param | Op::Lanes(..))
    {
        rule.bank = BankId::GENERAL;
    }
    rule.inexact_float = forms.instruction(id).traits.inexact_float;
    rule.code = vec![Step { form: id, inputs }];
    rule.with_pattern(pattern)
}

fn lift(forms: &Forms, id: FormId, behaviour: &Behaviour, ty: Ty, view: View) -> Option<Rule> {
    let word = forms.datapath.word;
    let mut lifter = Lifter::new(behaviour.terms.clone(), behaviour.constraints.clone(), word);
    (lifter.whole_registers, lifter.widest) = (view == View::Whole, forms.datapath.widest());
    let mut main = [behaviour
        .result
        .or(behaviour.store.map(|s| s.value))
        .or(behaviour.jump.and_then(|j| j.0))?];
    if view == View::Narrow {
        lifter.terms.substitute(&mut main, |terms, id| {
            let register = matches!(terms[id].expr, Expr::Param(_)) && terms[id].width == 64;
            let low = register.then(|| terms.slice(id, 0, 32))?;
            Some(terms.resize(low, 64, forms.datapath.narrow == Extension::Sign))
        });
    }
    if view == View::Boxed {
        let (upper, floats) = (forms.datapath.float_box?, forms.datapath.float_bank);
        let inputs = Vec::from_iter(forms.registers(id).map(|it| forms.bank(it)));
        lifter.terms.substitute(&mut main, |terms, id| {
            let Expr::Param(number) = terms[id].expr else { return None };
            (inputs.get(usize::from(number)) == Some(&floats)).then_some(())?;
            let (upper, single) = (terms.constant(upper.into(), 32), terms.slice(id, 0, 32));
            Some(terms.concat(upper, single))
        });
    }
    let root = match (behaviour.store, behaviour.jump) {
        (Some(store), _) => {
            let bytes = lifter.terms[main[0]].width / 8;
            let kind = StoreKind::of(bytes, ty);
            (store.guard.is_none() && behaviour.result.is_none() && kind.bytes(ty) == bytes)
                .then_some(())?;
            let address = lifter.value(store.address, word, Fill::Any)?;
            lifter.whole_registers = true;
            let operands = [lifter.value(main[0], ty, Fill::Any)?, address];
            lifter.builder.node(Op::Store(kind), ty, &operands, 0)
        }
        (None, Some(_)) => {
            let form = &forms[id];
            let plain = form.outputs.is_empty() && !form.stores;
            (plain && forms.target(id).is_some()).then_some(())?;
            let condition = lifter.condition(main[0])?;
            lifter.builder.node(Op::Brif, word.narrowest(), &[condition], 0)
        }
        (None, None) if lifter.terms[main[0]].width < ty.bits() => return None,
        (None, None) if view == View::Whole && extends_arithmetic(&lifter.terms, main[0]) => {
            return None;
        }
        (None, None) => lifter.value(main[0], ty, Fill::Any)?,
    };
    rule_for(forms, id, &mut lifter, root)
}

/// The rules that translate a behaviour, unproved.
pub fn translations(forms: &Forms, id: FormId, behaviour: &Behaviour) -> Vec<Rule> {
    let ways: &[(Ty, View)] = match (forms.datapath.word, forms[id].loads || forms[id].stores) {
        (Ty::I16, _) => &[(Ty::I16, View::Natural)],
        (Ty::I32, _) => &[(Ty::I32, View::Natural)],
        (_, true) => &[(Ty::I64, View::Natural), (Ty::I32, View::Natural)],
        (_, false) => &[
            (Ty::I64, View::Natural),
            (Ty::I64, View::Whole),
            (Ty::I32, View::Natural),
            (Ty::I32, View::Narrow),
        ],
    };
    let (datapath, mut ways) = (&forms.datapath, ways.to_vec());
    if forms.operands(id).any(|it| forms.bank(it) == datapath.float_bank) {
        ways.extend((datapath.widest() > datapath.word).then_some((Ty::I64, View::Natural)));
        let types = datapath.widest().scalars();
        ways.extend(types.filter(|_| datapath.float_box.is_some()).map(|ty| (ty, View::Boxed)));
    }
    let mut rules: Vec<Rule> = Vec::new();
    for rule in ways.iter().filter_map(|&(ty, view)| lift(forms, id, behaviour, ty, view)) {
        if rules.iter().all(|known| known.pattern != rule.pattern) {
            rules.push(rule);
        }
    }
    rules
}

/// Whether a program could hold this pattern after simplification.
pub fn is_useful(forms: &Forms, pattern: &Pattern) -> bool {
    let free = if forms.datapath.narrow == Extension::Sign { Op::Sextend } else { Op::Uextend };
    let uses = |at: usize| {
        pattern.nodes.iter().flat_map(|n| n.operands()).filter(|a| a.index() == at).count()
    };
    // What no general register holds is only moved, or computed with as a float.
    let is_wide = |node: &Node| node.ty == Ty::I64 && forms.datapath.word == Ty::I32;
    let has_its_widths = |node: &Node| {
        let reads_wide = node.operands().any(|it| is_wide(&pattern[it]));
        match node.op {
            Op::Param | Op::Iconst | Op::Load(LoadKind::Full) | Op::Store(StoreKind::Full) => true,
            op => (op.gives_float() || !is_wide(node)) && (op.reads_floats() || !reads_wide),
        }
    };
    pattern.top().op != free
        && pattern.nodes.iter().all(has_its_widths)
        && pattern.nodes.iter().enumerate().all(|(at, node)| {
            let left = node.operands().next().map(|a| pattern[a]);
            match (node.op, left) {
                (Op::Load(_), _) => uses(at) <= 1,
                // A program checks its divisor by branching, never by selecting.
                (op, _) if divides(op) && pattern.nodes.iter().any(|n| n.op == Op::Select) => false,
                (Op::Isub | Op::Store(_), _) => true,
                (Op::Select | Op::Brif, Some(left)) => left.op.is_comparison(),
                (_, Some(left)) => left.op != Op::Iconst || left.imm != 0,
                _ => true,
            }
        })
}

/// The rule for a shift inside a larger tree, without the mask on its count. A program has none
/// where the count is known to be small.
fn with_bare_count(rule: &Rule) -> Option<Rule> {
    let pattern = &rule.pattern;
    let inner = &pattern.nodes[..pattern.nodes.len() - 1];
    let shift = inner.iter().position(|node| {
        matches!(node.op, Op::Ishl | Op::Ushr | Op::Sshr) && pattern[node.args[1]].op == Op::Band
    })?;
    let Node { ty, args: [count, mask, _], .. } = pattern[inner[shift].args[1]];
    let is_whole = pattern[mask].op == Op::Iconst && pattern[mask].imm == u64::from(ty.bits()) - 1;
    let has_choice = pattern.nodes.iter().any(|node| node.op == Op::Select);
    (is_whole && !has_choice).then_some(())?;
    rule.with_pattern(pattern.edited(|nodes| nodes[shift].args[1] = count))
}

/// The rule, and those for constants and equal registers that make it another operation.
pub fn specialised(forms: &Forms, rule: Rule) -> Vec<Rule> {
    let mut rules = vec![rule];
    let shape = |rule: &Rule| -> Vec<Op> {
        rule.pattern.nodes.iter().map(|node| node.op).filter(|&op| !is_constant(op)).collect()
    };
    let mut next = 0;
    while let Some(rule) = rules.get(next).filter(|_| next < 24).cloned() {
        next += 1;
        let leaves = rule.pattern.leaves(Op::Immediate);
        let ones_matter =
            rule.pattern.nodes.iter().any(|node| node.op.is_comparison() || node.op == Op::Imul);
        let mut values = [0, u64::MAX, 1][..2 + usize::from(ones_matter)].to_vec();
        // A branch on one bit may test the sign.
        let mask = rule.pattern.nodes.iter().find(|node| node.op == Op::Band);
        let mask = mask.filter(|_| rule.pattern.top().op == Op::Brif);
        values.extend(mask.map(|it| 1 << (it.ty.bits() - 1)));
        let pins = leaves.flat_map(|leaf| values.iter().map(move |&value| (leaf as u8, value)));
        let pinned = pins.filter_map(|(leaf, value)| rule.pinned(leaf, value));
        let count = rule.operands.len() as u8;
        let pairs = (0..count).flat_map(|b| (0..b).map(move |a| (a, b)));
        let tied = pairs.filter_map(|(a, b)| rule.tied(a, b));
        let is_simple = |rule: &Rule| rule.pattern.size() <= 1 && rule.pattern.is_general();
        for variant in pinned.chain(tied.filter(is_simple)) {
            if shape(&variant) != shape(&rule)
                && rules.iter().all(|known| known.pattern != variant.pattern)
            {
                rules.push(variant);
            }
        }
    }
    rules.extend(Vec::from_iter(rules.iter().filter_map(with_bare_count)));
    rules.retain(|rule| is_useful(forms, &rule.pattern));
    rules
}

/// The proved rules of a form that needs no flags.
pub fn rules_of(forms: &Forms, id: FormId) -> Vec<Rule> {
    let all = translations(forms, id, forms.behaviour(id))
        .into_iter()
        .flat_map(|rule| specialised(forms, rule));
    // A divider is too slow to be used for its edge cases.
    let graph = &forms.instruction(id).graph;
    let is_divider = graph.nodes.iter().any(|node| match node.expr {
        Expr::Binary(op, _, by) => op.divides() && !matches!(graph[by].expr, Expr::Const(_)),
        _ => false,
    });
    let all =
        all.filter(|rule| !is_divider || rule.pattern.nodes.iter().any(|node| divides(node.op)));
    all.filter_map(|rule| proved(forms, rule)).collect()
}

/// The rules of the forms that need no flags.
pub fn match_trees(forms: &Forms) -> Vec<Rule> {
    let plain = |&id: &FormId| {
        let form = &forms[id];
        form.yields != Yield::Flags
            && !forms.reads_flags(id)
            && forms.is_usable(id)
            && !forms.instruction(id).traits.atomic
    };
    let ids: Vec<FormId> = forms.ids().filter(plain).collect();
    ids.par_iter().flat_map_iter(|&id| rules_of(forms, id)).collect()
}
