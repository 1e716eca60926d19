//! Top down: tries short sequences for each core operation that no tree gave.

use crate::catalogue::Catalogue;
use crate::conditions::{CONDS, FLOAT_CONDS};
use crate::confirm::{RECOGNISED, held};
use crate::execute::Start;
use crate::pattern::Pattern;
use crate::rule::{Operand, Rule};
use ccgen_ir::{Op, Ty, evaluate};
use ccgen_model::mask;
use ccgen_tables::{BankId, Extension, FormId, Input, Sequence, Source, Step, Yield};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// How many of the simplest forms may start a pair. Four times as many may end one.
const MOST_FIRSTS: usize = 96;
/// How many sequences with the right fingerprint are tested for one goal.
const MOST_TRIES: usize = 24;

/// An operation to find. Goals with equal operands are searched for together.
struct Goal {
    pattern: Pattern,
    operands: Operands,
    /// Whether pairs are worth trying, or the shared expansions do as well.
    paired: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Operands {
    bank: BankId,
    ty: Ty,
    float: bool,
}

impl Operands {
    /// Inputs that meet every operation's precondition, and tell the operations apart.
    fn probes(self) -> [[u64; 2]; 4] {
        let bits =
            |x: f64| if self.ty == Ty::I32 { (x as f32).to_bits().into() } else { x.to_bits() };
        let integers = [[0xd3a5_9c17_e4b1_6a58, 11], [0x0123_4567_0076_5431, 5], [7, 7], [3, 26]];
        match self.float {
            true => {
                [[-7.75, 2.5], [1.25, 90.0], [3.0, 3.0], [-0.75, -6.5]].map(|row| row.map(bits))
            }
            false => integers.map(|row| row.map(|value| value & self.ty.mask())),
        }
    }
}

impl Catalogue {
    fn goals(&self) -> Vec<Goal> {
        use Op::*;
        let machine = &self.machine;
        let mut goals = Vec::new();
        let mut add = |op: Op, ty, from, count: usize, paired| {
            let float = op.reads_floats();
            let bank = if float { machine.float_bank } else { BankId::GENERAL };
            let pattern = Pattern::single(op, ty, &[from; 2][..count]);
            goals.push(Goal { pattern, operands: Operands { bank, ty: from, float }, paired });
        };
        for ty in [Ty::I32, Ty::I64].into_iter().filter(|&ty| ty <= machine.word) {
            for op in
                [Iadd, Isub, Band, Bor, Bxor, Ishl, Ushr, Sshr, Imul, Umulhi, Smulhi, Udiv, Sdiv]
            {
                add(op, ty, ty, 2, ty == machine.word);
            }
            for op in [Urem, Srem, Rotl, Rotr] {
                add(
                    op,
                    ty,
                    ty,
                    2,
                    machine.word == Ty::I32 && self.ids().any(|id| self[id].writes_flags),
                );
            }
            let compares = CONDS.map(Icmp).into_iter().chain(FLOAT_CONDS.map(Fcmp));
            compares.for_each(|op| add(op, Ty::I32, ty, 2, false));
            [Smin, Smax, Umin, Umax, Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax]
                .into_iter()
                .for_each(|op| add(op, ty, ty, 2, false));
            [Iabs, Clz, Ctz, Cls, Popcnt, Bswap, Bitrev, Fneg, Fabs]
                .into_iter()
                .for_each(|op| add(op, ty, ty, 1, false));
        }
        if machine.word == Ty::I64 {
            add(Ireduce, Ty::I32, Ty::I64, 1, true);
            add(
                if machine.narrow == Extension::Sign { Uextend } else { Sextend },
                Ty::I64,
                Ty::I32,
                1,
                true,
            );
        }
        let operands = Operands { bank: BankId::GENERAL, ty: machine.word, float: false };
        let copy = Pattern::single(Param, machine.word, &[]);
        goals.push(Goal { pattern: copy, operands, paired: true });
        goals
    }

    /// The forms that only compute, each with a few values for its immediates.
    fn moves(&self) -> Vec<Step> {
        let computes = |&id: &FormId| {
            let form = &self[id];
            let reads_pc =
                self.behaviour(id).result.is_some_and(|r| self.behaviour(id).terms.reads(r).pc);
            (form.yields == Yield::Register || (self.computes_flags(id) && form.outputs.is_empty()))
                && !form.loads
                && !form.stores
                && !reads_pc
                && self.registers(id).count() <= 3
                && self.is_allocatable_form(id)
        };
        let mut ids: Vec<FormId> = self.ids().filter(computes).collect();
        ids.sort_by_cached_key(|&id| (self.cost(id), self.instruction(id).bytes));
        let mut moves = Vec::new();
        for id in ids {
            let mut variants = vec![Vec::new()];
            for input in &self[id].inputs {
                let mut choices = vec![Source::Step(0)];
                if let Input::Immediate(group) = input {
                    let all = mask(group.iter().map(|field| field.1).sum()) as u64;
                    let pool: &[u64] =
                        if variants.len() > 1 { &[0] } else { &[0, 1, 32, u64::MAX] };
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
    fn fed(&self, step: &Step, sources: &[(Source, BankId)]) -> Vec<Step> {
        let mut steps = vec![step.clone()];
        for (at, operand) in self.registers(step.form).enumerate() {
            let fitting = sources.iter().filter(|source| source.1 == self.bank(operand));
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

    fn search_among(&self, goals: &[&Goal], moves: &[Step]) -> Vec<Rule> {
        let operands = goals[0].operands;
        let probes = operands.probes();
        let registers =
            probes.map(|row| row.map(|v| held(&self.machine, operands.bank, operands.ty, v, 0)));
        // One more row, outside every precondition, tells apart forms that agree on the probes.
        let registers = [
            &registers[..],
            &[registers[0].map(|value| !value & u128::from(self.machine.word.mask()))],
        ]
        .concat();
        let mut scratch = Vec::new();
        let mut run = |code: &[Step], row: usize| {
            let start = Start { operands: &registers[row], ..Start::default() };
            self.execute(code, &start, &mut scratch).result as u64
        };
        let wanted = |goal: &&Goal| {
            let top = goal.pattern.top();
            probes.map(|[x, y]| {
                if top.op == Op::Param {
                    Some(x)
                } else {
                    evaluate(top.op, top.ty, operands.ty, [x, y, 0])
                }
            })
        };
        let wanted: Vec<_> = goals.iter().map(wanted).collect();
        let mut candidates: Vec<Vec<Sequence>> = vec![Vec::new(); goals.len()];
        let leaves = [0, 1].map(|n| (Source::Operand(n), operands.bank));
        let reads_flags = |step: &Step| self[step.form].inputs.contains(&Input::Flags);
        let mut offer = |code: &[Step], run: &mut dyn FnMut(&[Step], usize) -> u64| {
            let first = run(code, 0);
            for ((goal, wanted), found) in goals.iter().zip(&wanted).zip(&mut candidates) {
                let fits = |row: usize, value: u64| {
                    wanted[row] == Some(value & goal.pattern.top().ty.mask())
                };
                if fits(0, first)
                    && (code.len() == 1 || goal.paired)
                    && found.len() < MOST_TRIES
                    && (1..4).all(|row| fits(row, run(code, row)))
                {
                    found.push(code.to_vec());
                }
            }
        };
        let gives_register = |step: &&Step| self[step.form].yields == Yield::Register;
        for step in moves.iter().filter(gives_register).filter(|step| !reads_flags(step)) {
            self.fed(step, &leaves).into_iter().for_each(|step| offer(&[step], &mut run));
        }
        if goals.iter().any(|goal| goal.paired) {
            let mut simple: Vec<&Step> =
                moves.iter().filter(|step| self.registers(step.form).count() <= 2).collect();
            let size = |step: &&Step| self.behaviour(step.form).terms.graph.nodes.len();
            simple.sort_by_key(size);
            // Of the forms that do the same, the cheapest stands for all.
            let mut seen = FxHashSet::default();
            simple.retain(|step| {
                let plain = self[step.form].yields == Yield::Register && !reads_flags(step);
                let fed = self.fed(step, &leaves).into_iter().filter(|_| plain);
                let print: Vec<_> = fed
                    .flat_map(|step| [0, 1, 4].map(|row| run(std::slice::from_ref(&step), row)))
                    .collect();
                !plain || (!print.is_empty() && seen.insert((print, self.result_bank(step.form))))
            });
            simple.truncate(4 * MOST_FIRSTS);
            let firsts = simple
                .iter()
                .filter(|step| !reads_flags(step))
                .take(MOST_FIRSTS)
                .flat_map(|step| self.fed(step, &leaves));
            for first in firsts {
                let result = self
                    .result_bank(first.form)
                    .filter(|_| self[first.form].yields == Yield::Register);
                let sources: Vec<_> =
                    leaves.into_iter().chain(result.map(|bank| (Source::Step(0), bank))).collect();
                let seconds = simple
                    .iter()
                    .copied()
                    .filter(gives_register)
                    .filter(|step| reads_flags(step) == result.is_none());
                for second in seconds.flat_map(|step| self.fed(step, &sources)) {
                    if second.inputs.contains(&Source::Step(0)) {
                        offer(&[first.clone(), second], &mut run);
                    }
                }
            }
        }
        let best = |(goal, mut found): (&&Goal, Vec<Sequence>)| {
            found.sort_by_cached_key(|code| self.expense(code));
            found.into_iter().find_map(|code| {
                let rule = Rule {
                    operands: vec![Operand { bank: operands.bank, at_home: false }; 2],
                    bank: self.result_bank(code.last()?.form)?,
                    inexact_float: code
                        .iter()
                        .any(|step| self.instruction(step.form).traits.inexact_float),
                    searched: true,
                    code,
                    ..Rule::default()
                };
                let home = if goal.pattern.top().op.gives_float() {
                    self.machine.float_bank
                } else {
                    BankId::GENERAL
                };
                rule.with_pattern(goal.pattern.clone())
                    .filter(|rule| rule.bank == home && self.confirm(rule, 3 * RECOGNISED))
            })
        };
        goals.iter().zip(candidates).filter_map(best).collect()
    }

    /// Rules for the core operations that `known` lacks.
    pub fn search_missing(&self, known: &[Rule]) -> Vec<Rule> {
        let has_floats = known.iter().any(|rule| rule.pattern.top().op.gives_float());
        let mut goals = self.goals();
        goals.retain(|goal| {
            let in_place = |rule: &Rule| {
                rule.operands.iter().all(|operand| operand.bank == goal.operands.bank)
            };
            let covers = |rule: &Rule| {
                rule.pattern == goal.pattern
                    && in_place(rule)
                    && (goal.operands.float || rule.bank == BankId::GENERAL)
            };
            (has_floats || !goal.operands.float) && !known.iter().any(covers)
        });
        let mut groups: Vec<Vec<&Goal>> = Vec::new();
        for goal in &goals {
            match groups.iter_mut().find(|group| group[0].operands == goal.operands) {
                Some(group) => group.push(goal),
                None => groups.push(vec![goal]),
            }
        }
        let moves = self.moves();
        groups.par_iter().flat_map_iter(|goals| self.search_among(goals, &moves)).collect()
    }
}
