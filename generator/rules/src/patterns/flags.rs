//! Composes each form that writes flags with each that reads them.
//!
//! A reader makes one test of the flags, such as "negative differs from overflow". Its rule has a
//! hole for that bit. After a writer, the test is a function of the writer's operands, which may be
//! a comparison. The two halves are proved apart, so their composition needs no proof.

use super::lift::{FLAGS_PARAM, Lifter};
use super::trees::{is_useful, rule_for, specialised, translations};
use crate::forms::Forms;
use crate::pattern::{Pattern, is_constant};
use crate::prove::{proved, proved_reader, proved_writer};
use crate::rank::by_price;
use crate::rule::Rule;
use ccgen_ir::{Builder, Cond, Op, Ty, Value};
use ccgen_model::{Expr, ExprId, Graph, Register, Terms};
use ccgen_tables::{FormId, Input, Source, Step};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The rules that go through flags.
#[derive(Default)]
pub struct Composed {
    /// Each compares, and then branches on or computes with the flags.
    pub rules: Vec<Rule>,
    /// The forms whose flags are some comparison, whether or not a rule uses them.
    pub writers: Vec<FormId>,
}

/// A rule with a hole where its form tests the flags.
struct Reader {
    /// Which test it makes.
    test: usize,
    rule: Rule,
    /// The operand that stands for the test.
    hole: u64,
}

/// The one bit that `root` computes from registers outside the banks, if it reads no more of them.
fn flag_test(terms: &Terms, root: ExprId) -> Option<ExprId> {
    let only_flags = |id: ExprId| {
        let mut cone = terms.graph.reachable([id]).into_iter().map(|part| terms[part].expr);
        terms.reads(id).state
            && terms.reads(id).fields == 0
            && cone.all(|expr| !matches!(expr, Expr::Param(_) | Expr::Memory(_) | Expr::Pc))
    };
    let cone = terms.graph.reachable([root]);
    cone.into_iter().rfind(|&id| terms[id].width == 1 && only_flags(id))
}

/// Whether a comparison's operands are registers or constants.
fn compares_leaves(rule: &Rule) -> bool {
    rule.pattern.size() == 1
}

/// Whether a comparison's operands are the low bytes of registers, or constants.
fn compares_bytes(rule: &Rule) -> bool {
    let pattern = &rule.pattern;
    pattern.top().operands().map(|it| pattern[it]).all(|it| {
        let masks = || (pattern[it.args[0]].op, pattern[it.args[1]].op, pattern[it.args[1]].imm);
        it.ty == Ty::I16
            && (is_constant(it.op) || it.op == Op::Band && masks() == (Op::Param, Op::Iconst, 0xff))
    })
}

fn readers(forms: &Forms, tests: &mut Vec<Graph>) -> Vec<Reader> {
    let reads = |&id: &FormId| forms.reads_flags(id) && forms.is_usable(id);
    let of_form = |id: FormId| {
        let mut behaviour = forms.behaviour(id).clone();
        let root = behaviour
            .result
            .as_mut()
            .or(behaviour.jump.as_mut().and_then(|jump| jump.0.as_mut()))?;
        let test = flag_test(&behaviour.terms, *root)?;
        let graph = behaviour.terms.graph.extract([test]).0;
        let hole = behaviour.terms.node(Expr::Param(FLAGS_PARAM), 1);
        behaviour
            .terms
            .substitute(std::slice::from_mut(root), |_, id| (id == test).then_some(hole));
        let translations = translations(forms, id, &behaviour).into_iter();
        let with_hole = |mut rule: Rule| {
            let mut operands = 0..rule.operands.len() as u8;
            let hole =
                operands.find(|&n| rule.sources().all(|source| *source != Source::Operand(n)))?;
            Some((proved_reader(forms, rule, hole, &graph)?, hole))
        };
        let rules = translations.flat_map(|rule| specialised(forms, rule));
        let rules: Vec<_> = rules.filter_map(with_hole).collect();
        Some((graph, rules))
    };
    let ids: Vec<FormId> = forms.ids().filter(reads).collect();
    let mut readers = Vec::new();
    for (graph, rules) in ids.into_par_iter().filter_map(of_form).collect::<Vec<_>>() {
        if !tests.contains(&graph) {
            tests.push(graph.clone());
        }
        let test = tests.iter().take_while(|known| **known != graph).count();
        readers.extend(rules.into_iter().map(|(rule, hole)| Reader {
            test,
            rule,
            hole: hole.into(),
        }));
    }
    readers
}

/// What a test gives after the form `id`, if that writes all the flags that it reads. `terms` are the form's.
fn outcome(forms: &Forms, id: FormId, terms: &mut Terms, test: &Graph) -> Option<ExprId> {
    let (mut written, root) = (true, ExprId::new(test.nodes.len() - 1));
    let condition = terms.import(test, &[root], |terms, node| {
        let Expr::Register(file, index) = node.expr else { return None };
        let register = Register { file, index: terms.value(index)? as u16 };
        let flags = &forms.behaviour(id).flags;
        let value = flags.iter().find(|flag| flag.0 == register).map(|flag| flag.1);
        written &= value.is_some();
        value
    })[0];
    written.then_some(condition)
}

/// For each test, the comparisons that it makes after the form `id`.
fn comparisons(forms: &Forms, id: FormId, tests: &[Graph]) -> Vec<(usize, Rule)> {
    let behaviour = forms.behaviour(id);
    let mut lifter =
        Lifter::new(behaviour.terms.clone(), behaviour.constraints.clone(), forms.datapath.word);
    lifter.widest = forms.datapath.widest();
    let mut found = Vec::new();
    for (number, test) in tests.iter().enumerate() {
        let condition = outcome(forms, id, &mut lifter.terms, test);
        lifter.restart(&behaviour.constraints);
        let rule = (condition.and_then(|it| lifter.recognise(it)))
            .and_then(|comparison| lifter.comparison(comparison))
            .and_then(|root| rule_for(forms, id, &mut lifter, root));
        // Bytes have both orders alike, and only the first was recognised.
        let unsigned = rule.as_ref().filter(|it| compares_bytes(it)).and_then(|rule| {
            let cond = match rule.pattern.top().op {
                Op::Icmp(Cond::Slt) => Cond::Ult,
                Op::Icmp(Cond::Sge) => Cond::Uge,
                _ => return None,
            };
            let root = rule.pattern.root().index();
            rule.with_pattern(rule.pattern.edited(|nodes| nodes[root].op = Op::Icmp(cond)))
        });
        let rules = rule.into_iter().chain(unsigned).flat_map(|rule| specialised(forms, rule));
        found.extend(
            rules.filter(|rule| rule.pattern.top().op.is_comparison()).map(|rule| (number, rule)),
        );
    }
    found
}

/// The forms worth using for their flags: not those with a result that a twin discards.
fn writers(forms: &Forms) -> Vec<FormId> {
    let all: Vec<FormId> =
        forms.ids().filter(|&id| forms.computes_flags(id) && forms.is_usable(id)).collect();
    let discarding: FxHashSet<_> = all
        .iter()
        .filter(|&&id| forms[id].outputs.is_empty())
        .map(|&id| forms[id].instruction)
        .collect();
    let best =
        |&id: &FormId| forms[id].outputs.is_empty() || !discarding.contains(&forms[id].instruction);
    all.into_iter().filter(best).collect()
}

pub fn compose_flags(forms: &Forms) -> Composed {
    let mut tests = Vec::new();
    let readers = readers(forms, &mut tests);
    if readers.is_empty() {
        return Default::default();
    }
    let found = writers(forms).into_par_iter().flat_map_iter(|id| comparisons(forms, id, &tests));
    let mut by_test = vec![Vec::new(); tests.len()];
    let mut writers = Vec::new();
    for (test, rule) in found.collect::<Vec<_>>() {
        writers.push(rule.code[0].form);
        by_test[test].extend((rule.pattern.size() <= 2 || compares_bytes(&rule)).then_some(rule));
    }
    let sound = |(found, test)| by_price(forms, found, |rule| proved_writer(forms, rule, test));
    let by_test: Vec<Vec<Rule>> = by_test.into_par_iter().zip(&tests).map(sound).collect();
    let mut best = FxHashMap::default();
    for writer in by_test.iter().flatten() {
        let known = best.entry(family(writer)).or_insert(0);
        *known = breadth(writer).max(*known);
    }
    let of_reader = |reader: &Reader| -> Vec<Rule> {
        let wanted = |writer: &&Rule| {
            worth_composing(writer, reader, breadth(writer) == best[&family(writer)])
        };
        by_test[reader.test]
            .iter()
            .filter(wanted)
            .filter_map(|writer| compose(writer, reader))
            .collect()
    };
    let composed = readers.par_iter().flat_map_iter(of_reader);
    let mut rules: Vec<Rule> = composed.collect();
    rules.extend(readers.iter().filter_map(|it| after_clear(forms, it, &tests[it.test])));
    rules.retain(|rule| is_useful(forms, &rule.pattern));
    Composed { rules, writers }
}

/// A shift right by one, as a rotation through a flag that the instruction before it clears. That
/// has no operands if the machine has such a one. Otherwise it works on the value to be shifted, as a
/// comparison with itself or a sum with zero does.
fn after_clear(forms: &Forms, reader: &Reader, test: &Graph) -> Option<Rule> {
    let pattern = &reader.rule.pattern;
    (pattern.top().op == Op::Bor && pattern.nodes.iter().any(|it| it.op == Op::Ushr))
        .then_some(())?;
    let mut builder = Builder::new();
    let root = pattern.build(&mut builder, |builder, _, node| {
        (node.op == Op::Param && node.imm == reader.hole).then(|| builder.constant(node.ty, 0))
    });
    let shift = reader.rule.with_pattern(Pattern::of(builder.nodes(), root));
    let shift = shift.filter(|it| it.pattern.size() == 1)?;
    let after = |form: FormId, inputs: Vec<Source>| {
        let mut rule = shift.clone();
        rule.code.insert(0, Step { form, inputs });
        rule
    };
    let clears = |&id: &FormId| {
        let (form, behaviour) = (&forms[id], forms.behaviour(id));
        let is_bare = form.inputs.is_empty() && form.outputs.is_empty() && behaviour.is_total();
        let mut terms = if is_bare { behaviour.terms.clone() } else { return false };
        outcome(forms, id, &mut terms, test).is_some_and(|it| terms.value(it) == Some(0))
    };
    if let Some(bare) = forms.ids().find(clears) {
        return Some(after(bare, Vec::new()));
    }
    let bank = shift.operands.first()?.bank;
    let fed = |id: FormId| {
        let source = |input: &Input| match *input {
            Input::Register(operand) if forms.bank(operand) == bank => Some(Source::Operand(0)),
            Input::Immediate(_) => Some(Source::Fields(0)),
            _ => None,
        };
        forms[id].distinct.is_empty().then_some(())?;
        Some(after(id, forms[id].inputs.iter().map(source).collect::<Option<_>>()?))
    };
    let mut rules = Vec::from_iter(writers(forms).into_iter().filter_map(fed));
    rules.sort_by_cached_key(|it| (forms[it.code[0].form].outputs.len(), forms.expense(&it.code)));
    rules.into_iter().find_map(|rule| proved(forms, rule))
}

/// What a comparison tests, at which type, and whether against a constant.
fn family(writer: &Rule) -> (Op, Ty, usize, bool) {
    let (pattern, top) = (&writer.pattern, writer.pattern.top());
    (top.op, pattern[top.args[0]].ty, pattern.size(), is_constant(pattern[top.args[1]].op))
}

/// How many of the commonest constants a comparison takes.
fn breadth(writer: &Rule) -> usize {
    let [constants] = &writer.constants[..] else { return 0 };
    let common = [0, 1, 2, 7, 100, u64::MAX].into_iter().filter(|_| constants.leaves.len() == 1);
    common.filter(|&value| constants.encoder.solve(&[value]).is_some()).count()
}

/// Every product would be thousands of rules. Branches take every comparison, plain selects the
/// broadest of each family, and other readers only integer ones of their own width.
fn worth_composing(writer: &Rule, reader: &Reader, is_broadest: bool) -> bool {
    let pattern = &reader.rule.pattern;
    let top = pattern.top();
    let arms_are_registers =
        top.args[1..].iter().all(|&a| a == Value::NONE || !is_constant(pattern[a].op));
    let extends = pattern.nodes.iter().any(|node| {
        matches!(node.op, Op::Uextend | Op::Sextend | Op::Band)
            || (node.ty, node.imm) == (Ty::I64, u32::MAX.into())
    });
    match top.op {
        Op::Brif => true,
        // The carry of a sum, added to the next.
        Op::Iadd
            if writer
                .pattern
                .nodes
                .iter()
                .map(|node| node.op)
                .filter(|&op| op != Op::Param)
                .eq([Op::Iadd, Op::Icmp(Cond::Ult)]) =>
        {
            writer.pattern.nodes[0].ty == top.ty && !extends
        }
        _ if !compares_leaves(writer) => false,
        Op::Icmp(_) => true,
        _ if !is_broadest => false,
        Op::Select if pattern.size() == 2 && arms_are_registers => true,
        _ => {
            matches!(writer.pattern.top().op, Op::Icmp(_))
                && writer.pattern.nodes[0].ty == top.ty
                && !extends
                && pattern.nodes.iter().filter(|node| node.op != Op::Param).count() <= 5
        }
    }
}

fn compose(writer: &Rule, reader: &Reader) -> Option<Rule> {
    let mut rule = reader.rule.after(writer);
    // The reader's flags came from "step 0", which is now numbered as the reader itself.
    let own = Source::Step(writer.code.len() as u8);
    rule.sources().filter(|source| **source == own).for_each(|source| *source = Source::Step(0));
    let hole = reader.hole + writer.operands.len() as u64;
    let mut builder = Builder::new();
    let comparison = writer.pattern.build(&mut builder, |_, _, _| None);
    let root = rule.pattern.build(&mut builder, |builder, _, node| {
        let Op::Icmp(cond @ (Cond::Eq | Cond::Ne)) = node.op else { return None };
        let tested = builder[node.args[0]];
        (tested.op == Op::Param && tested.imm == hole).then_some(())?;
        let made = builder[comparison];
        let op = if cond == Cond::Ne { made.op } else { made.op.inverse()? };
        Some(builder.node(op, made.ty, &made.args[..2], 0))
    });
    rule.pattern = Pattern::of(builder.nodes(), root);
    if rule.pattern.top().op == Op::Brif {
        rule.bank = writer.bank;
    }
    let filled = rule.pattern.leaves(Op::Param).all(|operand| operand != hole);
    rule.tidied().filter(|_| filled)
}
