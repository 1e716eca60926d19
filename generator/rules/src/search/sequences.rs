//! Tries every instruction, and pairs of the simplest, for each goal.
//!
//! A sequence is run on a few probes, and those that give a goal's values are its candidates. The
//! cheapest candidate that can be proved becomes the rule.

use super::evaluate::result_of;
use super::goals::Goal;
use crate::forms::Forms;
use crate::prove::proved;
use crate::rule::{Operand, Rule};
use ccgen_ir::{Op, evaluate};
use ccgen_model::{Expr, mask};
use ccgen_tables::{BankId, FormId, Input, Sequence, Source, Step, Yield};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// How many of the simplest forms may start a pair. Four times as many may end one.
const MOST_FIRSTS: usize = 96;
/// How many sequences with the right fingerprint are kept for one goal.
const MOST_TRIES: usize = 24;

/// The forms that only compute, each with a few values for its immediates.
fn moves(forms: &Forms) -> Vec<Step> {
    let computes = |&id: &FormId| {
        let form = &forms[id];
        let reads_pc =
            forms.behaviour(id).result.is_some_and(|r| forms.behaviour(id).terms.reads(r).pc);
        (form.yields == Yield::Register || (forms.computes_flags(id) && form.outputs.is_empty()))
            && !form.loads
            && !form.stores
            && !reads_pc
            && forms.registers(id).count() <= 3
            && forms.is_usable(id)
    };
    let mut ids: Vec<FormId> = forms.ids().filter(computes).collect();
    ids.sort_by_cached_key(|&id| (forms.cost(id), forms.instruction(id).bytes));
    let mut moves = Vec::new();
    for id in ids {
        let mut variants = vec![Vec::new()];
        for input in &forms[id].inputs {
            let mut choices = vec![Source::Step(0)];
            if let Input::Immediate(group) = input {
                let all = mask(group.iter().map(|field| field.1).sum()) as u64;
                let pool: &[u64] = if variants.len() > 1 { &[0] } else { &[0, 1, 32, u64::MAX] };
                choices = pool.iter().map(|raw| Source::Fields(raw & all)).collect();
                choices.dedup();
            }
            let extended = |before: &Vec<Source>| -> Vec<Vec<Source>> {
                choices.iter().map(|&choice| [&before[..], &[choice]].concat()).collect()
            };
            variants = variants.iter().flat_map(extended).collect();
        }
        moves.extend(variants.into_iter().map(|inputs| Step { form: id, inputs }));
    }
    moves
}

/// Every way to feed a step's registers from `sources`, each of which is in some bank.
fn fed(forms: &Forms, step: &Step, sources: &[(Source, BankId)]) -> Vec<Step> {
    let mut steps = vec![step.clone()];
    for (at, operand) in forms.registers(step.form).enumerate() {
        let fitting = sources.iter().filter(|source| source.1 == forms.bank(operand));
        let with = |&(source, _): &(Source, BankId)| {
            steps.clone().into_iter().map(move |mut step| {
                step.inputs[at] = source;
                step
            })
        };
        steps = fitting.flat_map(with).collect();
    }
    steps
}

/// The registers that hold the probes, and one more row, outside every precondition, that tells
/// apart forms which agree on them.
struct Probes<'a> {
    forms: &'a Forms<'a>,
    rows: [[u128; 2]; 5],
    leaves: [(Source, BankId); 2],
    scratch: Vec<u128>,
}

impl Probes<'_> {
    fn run(&mut self, code: &[Step], row: usize) -> u64 {
        result_of(self.forms, code, &self.rows[row], &mut self.scratch) as u64
    }

    /// The simplest moves. Of those that do the same, the cheapest stands for all.
    fn simplest<'m>(&mut self, moves: &'m [Step]) -> Vec<&'m Step> {
        let forms = self.forms;
        let mut simple =
            Vec::from_iter(moves.iter().filter(|step| forms.registers(step.form).count() <= 2));
        simple.sort_by_key(|step| forms.behaviour(step.form).terms.graph.nodes.len());
        let mut seen = FxHashSet::default();
        simple.retain(|step| {
            let plain = forms[step.form].yields == Yield::Register && !forms.reads_flags(step.form);
            let fed = fed(forms, step, &self.leaves).into_iter().filter(|_| plain);
            let print: Vec<_> = fed
                .flat_map(|step| [0, 1, 4].map(|row| self.run(std::slice::from_ref(&step), row)))
                .collect();
            // The probes do not show a special value, so a form with a condition stands for no other.
            let alone = has_condition(forms, step.form).then_some(forms[step.form].instruction);
            !plain
                || (!print.is_empty() && seen.insert((print, forms.result_bank(step.form), alone)))
        });
        simple.truncate(4 * MOST_FIRSTS);
        simple
    }
}

fn has_condition(forms: &Forms, id: FormId) -> bool {
    let behaviour = forms.behaviour(id);
    let mut nodes = behaviour.terms.graph.nodes.iter();
    behaviour.terms.value(behaviour.undefined).is_none()
        || nodes.any(|node| matches!(node.expr, Expr::Select(..)))
}

/// For each goal, the sequences that give its values on the probes. The goals have equal operands.
fn candidates(forms: &Forms, goals: &[&Goal], moves: &[Step]) -> Vec<Vec<Sequence>> {
    let operands = goals[0].operands;
    let values = operands.probes();
    let [a, b, c, d] = values.map(|row| row.map(|value| operands.held(&forms.datapath, value)));
    let rows = [a, b, c, d, a.map(|value| !value & u128::from(forms.datapath.word.mask()))];
    let leaves = [0, 1].map(|n| (Source::Operand(n), operands.bank));
    let mut probes = Probes { forms, rows, leaves, scratch: Vec::new() };
    let simple =
        if goals.iter().any(|goal| goal.paired) { probes.simplest(moves) } else { Vec::new() };
    let wanted = Vec::from_iter(goals.iter().map(|goal| {
        let top = goal.pattern.top();
        values.map(|[x, y]| {
            if top.op == Op::Param {
                Some(x)
            } else {
                evaluate(top.op, top.ty, operands.ty, [x, y, 0])
            }
        })
    }));
    let mut found: Vec<Vec<Sequence>> = vec![Vec::new(); goals.len()];
    let mut offer = |code: &[Step]| {
        let first = probes.run(code, 0);
        for ((goal, wanted), found) in goals.iter().zip(&wanted).zip(&mut found) {
            let fits =
                |row: usize, value: u64| wanted[row] == Some(value & goal.pattern.top().ty.mask());
            if fits(0, first)
                && (code.len() == 1 || goal.paired)
                && found.len() < MOST_TRIES
                && (1..4).all(|row| fits(row, probes.run(code, row)))
            {
                found.push(code.to_vec());
            }
        }
    };
    let gives_register = |step: &&Step| forms[step.form].yields == Yield::Register;
    let starts = |step: &&Step| !forms.reads_flags(step.form);
    for step in moves.iter().filter(gives_register).filter(starts) {
        fed(forms, step, &leaves).into_iter().for_each(|step| offer(&[step]));
    }
    let firsts = simple.iter().copied().filter(starts).take(MOST_FIRSTS);
    for first in firsts.flat_map(|step| fed(forms, step, &leaves)) {
        let result = forms.result_bank(first.form).filter(|_| gives_register(&&first));
        let sources =
            Vec::from_iter(leaves.into_iter().chain(result.map(|bank| (Source::Step(0), bank))));
        let seconds = simple.iter().copied().filter(gives_register);
        let seconds = seconds.filter(|step| forms.reads_flags(step.form) == result.is_none());
        for second in seconds.flat_map(|step| fed(forms, step, &sources)) {
            if second.inputs.contains(&Source::Step(0)) {
                offer(&[first.clone(), second]);
            }
        }
    }
    found
}

/// The rule for the cheapest candidate that holds.
fn best(forms: &Forms, goal: &Goal, mut candidates: Vec<Sequence>) -> Option<Rule> {
    let home = match goal.pattern.top().op {
        Op::Param => goal.operands.bank,
        op if op.gives_float() => forms.datapath.float_bank,
        _ => BankId::GENERAL,
    };
    candidates.sort_by_cached_key(|code| forms.expense(code));
    candidates.into_iter().find_map(|code| {
        let rule = Rule {
            operands: vec![Operand { bank: goal.operands.bank, at_home: false }; 2],
            bank: forms.result_bank(code.last()?.form).filter(|&bank| bank == home)?,
            inexact_float: code
                .iter()
                .any(|step| forms.instruction(step.form).traits.inexact_float),
            searched: true,
            code,
            ..Rule::default()
        };
        proved(
            forms,
            rule.with_pattern(goal.pattern.clone()).filter(|rule| goal.is_met_by(forms, rule))?,
        )
    })
}

/// A rule for each goal that one or two instructions meet.
pub fn search(forms: &Forms, goals: &[Goal]) -> Vec<Rule> {
    let mut groups: Vec<Vec<&Goal>> = Vec::new();
    for goal in goals {
        match groups.iter_mut().find(|group| group[0].operands == goal.operands) {
            Some(group) => group.push(goal),
            None => groups.push(vec![goal]),
        }
    }
    let moves = moves(forms);
    let of_group = |goals: &Vec<&Goal>| -> Vec<Rule> {
        let found = goals.par_iter().zip(candidates(forms, goals, &moves));
        found.filter_map(|(goal, candidates)| best(forms, goal, candidates)).collect()
    };
    groups.par_iter().flat_map_iter(of_group).collect()
}
