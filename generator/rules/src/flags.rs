//! Composes each form that writes flags with each that reads them.

use crate::catalogue::Catalogue;
use crate::confirm::{RECOGNISED, TRANSLATED};
use crate::lift::{FLAGS_PARAM, Lifter};
use crate::pattern::{Pattern, is_constant};
use crate::rule::Rule;
use crate::terms::Terms;
use ccgen_ir::machine::{FormId, Input, Source, Yield};
use ccgen_ir::{Builder, Cond, Op, Value};
use ccgen_model::{Expr, ExprId, Graph, Register};
use rayon::prelude::*;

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

impl Catalogue {
    fn readers(&self, tests: &mut Vec<Graph>) -> Vec<Reader> {
        let reads =
            |&id: &FormId| self[id].inputs.contains(&Input::Flags) && self.is_allocatable_form(id);
        let of_form = |id: FormId| {
            let mut behaviour = self.behaviour(id).clone();
            let root = behaviour
                .result
                .as_mut()
                .or(behaviour.jump.as_mut().and_then(|jump| jump.0.as_mut()))?;
            let test = flag_test(&behaviour.terms, *root)?;
            let graph = behaviour.terms.graph.extract([test]).0;
            let hole = behaviour.terms.make(Expr::Param(FLAGS_PARAM), 1);
            behaviour
                .terms
                .substitute(std::slice::from_mut(root), |_, id| (id == test).then_some(hole));
            let translations = self.translations(id, &behaviour).into_iter();
            Some((graph, translations.flat_map(|rule| self.specialised(rule)).collect::<Vec<_>>()))
        };
        let ids: Vec<FormId> = self.ids().filter(reads).collect();
        let mut readers = Vec::new();
        for (graph, rules) in ids.into_par_iter().filter_map(of_form).collect::<Vec<_>>() {
            if !tests.contains(&graph) {
                tests.push(graph.clone());
            }
            let test = tests.iter().take_while(|known| **known != graph).count();
            for mut rule in rules {
                let count = rule.operands.len() as u8;
                let hole = (0..count)
                    .find(|&n| rule.sources().all(|source| *source != Source::Operand(n)));
                readers.extend(hole.map(|hole| Reader { test, rule, hole: hole.into() }));
            }
        }
        readers
    }

    /// For each test, the comparisons that it makes after the form `id`.
    fn comparisons(&self, id: FormId, tests: &[Graph]) -> Vec<(usize, Rule)> {
        let behaviour = self.behaviour(id);
        let mut lifter =
            Lifter::new(behaviour.terms.clone(), behaviour.constraints.clone(), self.machine.word);
        let mut found = Vec::new();
        for (number, test) in tests.iter().enumerate() {
            let mut written = true;
            let root = ExprId::new(test.nodes.len() - 1);
            let condition = lifter.terms.import(test, &[root], |terms, node| {
                let Expr::Register(file, index) = node.expr else { return None };
                let register = Register { file, index: terms.value(index)? as u16 };
                let value =
                    behaviour.flags.iter().find(|flag| flag.0 == register).map(|flag| flag.1);
                written &= value.is_some();
                value
            })[0];
            lifter.restart(&behaviour.constraints);
            let rule = (written.then(|| lifter.recognise(condition)).flatten())
                .and_then(|comparison| lifter.comparison(comparison))
                .and_then(|root| self.rule_for(id, &mut lifter, root));
            let rules = rule.into_iter().flat_map(|rule| self.specialised(rule));
            found.extend(
                rules
                    .filter(|rule| rule.pattern.top().op.is_comparison())
                    .map(|rule| (number, rule)),
            );
        }
        found
    }

    /// The forms worth using for their flags: not those with a result that a twin discards.
    fn writers(&self) -> Vec<FormId> {
        let all: Vec<FormId> = self
            .ids()
            .filter(|&id| self[id].yields == Yield::Flags && self.is_allocatable_form(id))
            .collect();
        let discarding: rustc_hash::FxHashSet<_> = all
            .iter()
            .filter(|&&id| self[id].outputs.is_empty())
            .map(|&id| self[id].instruction)
            .collect();
        let best = |&id: &FormId| {
            self[id].outputs.is_empty() || !discarding.contains(&self[id].instruction)
        };
        all.into_iter().filter(best).collect()
    }

    /// The rules that compare, and then branch on or compute with the flags.
    pub fn compose_flags(&self) -> Vec<Rule> {
        let mut tests = Vec::new();
        let readers = self.readers(&mut tests);
        if readers.is_empty() {
            return Vec::new();
        }
        let writers =
            self.writers().into_par_iter().flat_map_iter(|id| self.comparisons(id, &tests));
        let mut by_test = vec![Vec::new(); tests.len()];
        for (test, rule) in writers.collect::<Vec<_>>() {
            by_test[test].push(rule);
        }
        let by_test: Vec<_> = by_test.into_iter().map(|rules| self.cheapest(rules)).collect();
        let of_reader = |reader: &Reader| -> Vec<Rule> {
            let writers =
                by_test[reader.test].iter().filter(|writer| worth_composing(writer, reader));
            writers.filter_map(|writer| compose(writer, reader)).collect()
        };
        let composed = readers
            .par_iter()
            .flat_map_iter(of_reader)
            .filter(|rule| self.is_useful(&rule.pattern));
        let confirmed = |rule: &Rule| {
            let simple = matches!(rule.pattern.top().op, Op::Brif) || rule.pattern.size() <= 2;
            self.confirm(rule, if simple { RECOGNISED } else { 4 * TRANSLATED })
        };
        // A rule that fails must not have displaced a dearer one that holds.
        let composed = composed.filter(|rule| self.confirm(rule, TRANSLATED)).collect();
        self.cheapest(composed).into_par_iter().filter(confirmed).collect()
    }
}

/// Every product would be thousands of rules. Branches take every comparison, plain selects the
/// plain comparisons, and other readers only integer ones of their own width.
fn worth_composing(writer: &Rule, reader: &Reader) -> bool {
    let pattern = &reader.rule.pattern;
    let top = pattern.top();
    let arms_are_registers =
        top.args[1..].iter().all(|&a| a == Value::NONE || !is_constant(pattern[a].op));
    match top.op {
        Op::Brif => writer.pattern.size() <= 3,
        _ if !compares_leaves(writer) => false,
        Op::Icmp(_) => true,
        Op::Select if pattern.size() == 2 && arms_are_registers => true,
        _ => matches!(writer.pattern.top().op, Op::Icmp(_)) && writer.pattern.nodes[0].ty == top.ty,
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
