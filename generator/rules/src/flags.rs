//! Composes each form that writes flags with each that reads them.

use crate::catalogue::Catalogue;
use crate::confirm::{RECOGNISED, TRANSLATED};
use crate::lift::{FLAGS_PARAM, Lifter};
use crate::pattern::{Pattern, is_constant};
use crate::rule::Rule;
use ccgen_ir::{Builder, Cond, Op, Ty, Value};
use ccgen_model::Terms;
use ccgen_model::{Expr, ExprId, Graph, Register};
use ccgen_tables::{FormId, Input, Source};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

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
            let hole = behaviour.terms.node(Expr::Param(FLAGS_PARAM), 1);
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
            .filter(|&id| self.computes_flags(id) && self.is_allocatable_form(id))
            .collect();
        let discarding: FxHashSet<_> = all
            .iter()
            .filter(|&&id| self[id].outputs.is_empty())
            .map(|&id| self[id].instruction)
            .collect();
        let best = |&id: &FormId| {
            self[id].outputs.is_empty() || !discarding.contains(&self[id].instruction)
        };
        all.into_iter().filter(best).collect()
    }

    /// The rules that compare, and then branch on or compute with the flags; and all the
    /// comparisons that they were chosen from.
    pub fn compose_flags(&self) -> (Vec<Rule>, Vec<Rule>) {
        let mut tests = Vec::new();
        let readers = self.readers(&mut tests);
        if readers.is_empty() {
            return Default::default();
        }
        let writers =
            self.writers().into_par_iter().flat_map_iter(|id| self.comparisons(id, &tests));
        let mut by_test = vec![Vec::new(); tests.len()];
        let mut comparisons = Vec::new();
        for (test, rule) in writers.collect::<Vec<_>>() {
            comparisons.push(rule.clone());
            by_test[test].push(rule);
        }
        // A comparison was only recognised by its values, so it is tested hard, but just once.
        let sound = |(test, writers): (usize, Vec<Rule>)| {
            let mut own: Vec<&Reader> =
                readers.iter().filter(|reader| reader.test == test).collect();
            own.sort_by_key(|reader| {
                (reader.rule.pattern.top().op != Op::Brif, reader.rule.pattern.size())
            });
            let holds = |writer: &Rule| {
                let mut composed = own.iter().take(3).filter_map(|reader| compose(writer, reader));
                composed.any(|rule| self.confirm(&rule, RECOGNISED))
            };
            self.cheapest(
                writers
                    .into_iter()
                    .filter(|writer| writer.pattern.size() <= 2 && holds(writer))
                    .collect(),
            )
        };
        let by_test: Vec<Vec<Rule>> = by_test.into_par_iter().enumerate().map(sound).collect();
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
        let sound =
            composed.filter(|rule| self.is_useful(&rule.pattern) && self.confirm(rule, TRANSLATED));
        (sound.collect(), comparisons)
    }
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
