//! Finds the goals that a form, or a pair of forms, computes.

use super::goals::{Goal, commuted, goals};
use crate::forms::Forms;
use crate::pattern::Pattern;
use crate::prove::{pattern_graph, proved, width_of};
use crate::rule::{Constants, Operand, Rule};
use ccgen_ir::{Lane, LaneOp, Node, Op, Ty, Value};
use ccgen_model::{BinaryOp, Expr, FieldId, Inverse, Leaves, Method, mask, unpack};
use ccgen_tables::{BankId, FormId, Input, Source, Step, Yield};
use fastrand::Rng;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The values of a form's immediate fields are tried one by one, if they have at most this many bits.
const MOST_FIELD_BITS: u32 = 12;
const SAMPLES: usize = 5;
/// Where the constants of a goal are among the parameters of its graph.
const FIRST_CONSTANT: u8 = 3;

/// The values of three operands.
type Sample = [u128; 3];

/// Two sets of samples. In the second, the second operand is a small count in lanes of any width.
fn samples() -> [[Sample; SAMPLES]; 2] {
    let rng = &mut Rng::with_seed(0);
    // No lane is a NaN, whose bits would be open.
    let mut any = || rng.u128(..) & !(0x0100_0000 * (u128::MAX / u128::from(u32::MAX)));
    let mut plain = [(); SAMPLES].map(|()| [any(), any(), any()]);
    // Some lanes are equal, and some are small enough to be indices, to fit a narrower lane or to be rounded.
    plain[1][1] = plain[1][0] & mask(64) | plain[1][1] & !mask(64);
    plain[2][1] = plain[2][0] & mask(16) | plain[2][1] & !mask(16);
    plain[3] = plain[3].map(|it| it & (0x1f * (u128::MAX / 0xff)));
    plain[4][0] = 0xc004_0000_4020_0000_400c_0000_bfc0_0000;
    let mut counts = plain;
    (1..).zip(&mut counts).for_each(|(n, sample)| sample[1] = (7 - n) << 64 | (2 + n));
    [plain, counts]
}

struct Values<'a> {
    parameters: &'a [u128],
    fields: &'a [u64],
}

impl Leaves for Values<'_> {
    fn param(&mut self, index: u8) -> u128 {
        self.parameters[usize::from(index)]
    }

    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }
}

/// A goal with values for its constants, and what it gives for each sample of its set.
struct Instance {
    goal: usize,
    constants: Vec<u64>,
    results: [u128; SAMPLES],
}

/// The goals for one kind of register, by what they give.
struct Index<'a> {
    forms: &'a Forms<'a>,
    bank: BankId,
    ty: Ty,
    samples: [[Sample; SAMPLES]; 2],
    goals: Vec<Goal>,
    /// For each set of samples, by the low 32 bits of the first result.
    instances: [FxHashMap<u32, Vec<Instance>>; 2],
}

/// The ways to pass a goal's operands to so many inputs. The last for two is of use for a copy.
fn orders(inputs: usize) -> &'static [&'static [u8]] {
    match inputs {
        1 => &[&[0]],
        2 => &[&[0, 1], &[1, 0], &[0, 0]],
        3 => &[&[0, 1, 2], &[0, 2, 1], &[1, 0, 2], &[1, 2, 0], &[2, 0, 1], &[2, 1, 0]],
        _ => &[],
    }
}

impl<'a> Index<'a> {
    fn new(forms: &'a Forms<'a>, bank: BankId, ty: Ty) -> Self {
        let (samples, goals) = (samples(), goals(ty, forms.datapath.word));
        let of_goal = |(goal, Goal { pattern, domains }): (usize, &Goal)| {
            let shifts = |node: &Node| {
                matches!(node.op, Op::Lanes(op, _) if (LaneOp::Ishl..=LaneOp::SshrEach).contains(&op))
                    && pattern[node.args[1]].op == Op::Param
            };
            let set = usize::from(pattern.nodes.iter().any(shifts));
            let combinations = domains.iter().fold(vec![Vec::new()], |all, domain| {
                Vec::from_iter(
                    all.iter()
                        .flat_map(|known| domain.clone().map(move |k| [&known[..], &[k]].concat())),
                )
            });
            let graph =
                pattern_graph(forms, pattern, FIRST_CONSTANT).expect("every goal has a meaning");
            let mut scratch = Vec::new();
            let instances = combinations.into_iter().map(|constants| {
                let results = samples[set].map(|sample| {
                    let parameters = Vec::from_iter(
                        sample.into_iter().chain(constants.iter().map(|&k| k.into())),
                    );
                    graph.evaluate_all(
                        &mut Values { parameters: &parameters, fields: &[] },
                        &mut scratch,
                    );
                    scratch[scratch.len() - 1]
                });
                (set, Instance { goal, constants, results })
            });
            Vec::from_iter(instances)
        };
        let mut instances: [FxHashMap<_, Vec<_>>; 2] = Default::default();
        for (set, instance) in
            goals.par_iter().enumerate().flat_map_iter(of_goal).collect::<Vec<_>>()
        {
            instances[set].entry(instance.results[0] as u32).or_default().push(instance);
        }
        Self { forms, bank, ty, samples, goals, instances }
    }

    /// The instances that give what `run` does for each sample.
    fn matching(&self, mut run: impl FnMut(Sample) -> u128) -> Vec<&Instance> {
        let mut found = Vec::new();
        for (samples, instances) in self.samples.iter().zip(&self.instances) {
            let Some(candidates) = instances.get(&(run(samples[0]) as u32)) else { continue };
            let results = samples.map(&mut run);
            found.extend(candidates.iter().filter(|it| {
                let bits = mask(width_of(self.goals[it.goal].pattern.top().ty));
                results.map(|result| result & bits) == it.results
            }));
        }
        found
    }

    /// What a form gives, unless its fields are not allowed.
    fn run(
        &self,
        id: FormId,
        parameters: &[u128],
        fields: &[u64],
        scratch: &mut Vec<u128>,
    ) -> Option<u128> {
        let behaviour = self.forms.behaviour(id);
        behaviour.terms.graph.evaluate_all(&mut Values { parameters, fields }, scratch);
        behaviour
            .constraints
            .iter()
            .all(|it| scratch[it.index()] != 0)
            .then_some(scratch[behaviour.result?.index()])
    }

    /// The rule with this code for a pattern, if its registers can hold the pattern's values.
    fn rule(&self, pattern: &Pattern, code: Vec<Step>) -> Option<Rule> {
        let forms = self.forms;
        let holds = |bank: BankId, ty: Ty| match ty.is_vector() {
            true => bank == self.bank,
            false => {
                bank == BankId::GENERAL
                    || bank == forms.datapath.float_bank
                        && ty <= forms.datapath.banks[bank.index()].ty
            }
        };
        let operand = |node: &Node| {
            let inputs = code.iter().flat_map(|step| forms.registers(step.form).zip(&step.inputs));
            let own = inputs.filter(|input| *input.1 == Source::Operand(node.imm as u8));
            let banks = Vec::from_iter(own.map(|input| forms.bank(input.0)));
            let bank = *banks.first().filter(|&first| banks.iter().all(|it| it == first))?;
            holds(bank, node.ty).then_some((node.imm, Operand { bank, at_home: false }))
        };
        let operands: BTreeMap<_, _> = pattern
            .nodes
            .iter()
            .filter(|it| it.op == Op::Param)
            .map(operand)
            .collect::<Option<_>>()?;
        let mut sources = code.iter().flat_map(|step| &step.inputs);
        let is_given = sources
            .all(|it| !matches!(*it, Source::Operand(n) if usize::from(n) >= operands.len()));
        let bank = forms
            .result_bank(code.last()?.form)
            .filter(|&it| is_given && holds(it, pattern.top().ty))?;
        let inexact_float =
            code.iter().any(|step| forms.instruction(step.form).traits.inexact_float);
        // The back end chooses a vector's registers before it knows of inexact results.
        (!inexact_float).then(|| Rule {
            pattern: pattern.clone(),
            operands: operands.into_values().collect(),
            code,
            bank,
            ..Rule::default()
        })
    }

    /// The step that passes a form these registers, and the packed fields of all its immediates.
    fn step(
        &self,
        form: FormId,
        registers: impl IntoIterator<Item = Source>,
        mut packed: u64,
    ) -> Step {
        let immediates = self.forms[form].inputs.iter().filter_map(|input| {
            let Input::Immediate(group) = input else { return None };
            let bits = group.iter().map(|field| field.1).sum();
            let own = packed & mask(bits) as u64;
            packed >>= bits;
            Some(Source::Fields(own))
        });
        Step { form, inputs: registers.into_iter().chain(immediates).collect() }
    }

    /// The fields of a form's immediates, in order.
    fn immediate_fields(&self, id: FormId) -> Vec<(FieldId, u8)> {
        let groups = self.forms[id]
            .inputs
            .iter()
            .filter_map(|it| if let Input::Immediate(group) = it { Some(group) } else { None });
        groups.flatten().copied().collect()
    }

    /// Each allowed value of a form's immediates: packed, and as the values of all its fields.
    fn settings(&self, id: FormId) -> Vec<(u64, Vec<u64>)> {
        let (open, behaviour) = (self.immediate_fields(id), self.forms.behaviour(id));
        let bits: u32 = open.iter().map(|field| u32::from(field.1)).sum();
        let (conditions, roots) =
            behaviour.terms.graph.extract(behaviour.constraints.iter().copied());
        let mut scratch = Vec::new();
        let all = (0..if bits <= MOST_FIELD_BITS { 1 << bits } else { 0 }).filter_map(|packed| {
            let mut fields = self.forms[id].fields.to_vec();
            unpack(&open, packed).for_each(|(field, value)| fields[field.index()] = value);
            conditions.evaluate_all(&mut Values { parameters: &[], fields: &fields }, &mut scratch);
            roots.iter().all(|it| scratch[it.index()] != 0).then_some((packed, fields))
        });
        all.collect()
    }

    /// The rules for one goal, given the steps that compute it for various constants. Each is proved
    /// by itself. Those of a form with one immediate then become one rule, with a table.
    fn tabulated(&self, pattern: &Pattern, rows: BTreeMap<Vec<u64>, Step>) -> Vec<Rule> {
        let pinned = rows.into_iter().filter_map(|(constants, step)| {
            let mut nodes = pattern.nodes.clone();
            for node in nodes.iter_mut().filter(|it| it.op == Op::Immediate) {
                (node.op, node.imm) = (Op::Iconst, constants[node.imm as usize]);
            }
            Some((constants, proved(self.forms, self.rule(&Pattern { nodes }, vec![step])?)?))
        });
        let pinned = Vec::from_iter(pinned);
        let [(constants, first), _, ..] = &pinned[..] else {
            return pinned.into_iter().map(|it| it.1).collect();
        };
        let at = self.forms.registers(first.code[0].form).count();
        let [Input::Immediate(fields)] = &self.forms[first.code[0].form].inputs[at..] else {
            return pinned.into_iter().map(|it| it.1).collect();
        };
        let cells = pinned.iter().flat_map(|(constants, rule)| {
            let Source::Fields(packed) = rule.code[0].inputs[at] else {
                unreachable!("it is an immediate")
            };
            constants.iter().copied().chain([packed])
        });
        let widths = pattern
            .nodes
            .iter()
            .filter(|it| it.op == Op::Immediate)
            .map(|it| it.ty.bits())
            .collect();
        let encoder = Arc::new(Inverse {
            fields: fields.clone(),
            widths,
            method: Method::Table(cells.collect()),
        });
        let leaves = (0..constants.len() as u8).collect();
        let mut rule = Rule { pattern: pattern.clone(), ..first.clone() };
        rule.constants.push(Constants { kind: Default::default(), leaves, encoder, decoder: None });
        rule.code[0].inputs[at] = Source::Immediate(0);
        vec![rule]
    }

    /// The rules for a form without register inputs: a constant in every lane.
    fn splats(&self, id: FormId) -> Vec<Rule> {
        let (mut rows, mut scratch) = (BTreeMap::<Lane, BTreeMap<_, _>>::new(), Vec::new());
        for (packed, fields) in self.settings(id) {
            let Some(value) = self.run(id, &[], &fields, &mut scratch) else { continue };
            let repeats = |lane: &Lane| {
                (u128::from(lane.repeated(value as u64)) * (1 + (1 << 64)))
                    & mask(width_of(self.ty))
                    == value
                    && lane.scalar() <= self.forms.datapath.word
            };
            if let Some(lane) = Lane::ALL.into_iter().find(repeats) {
                let row = rows.entry(lane).or_default().entry(vec![value as u64 & lane.mask()]);
                row.or_insert_with(|| self.step(id, [], packed));
            }
        }
        let rules = rows.into_iter().flat_map(|(lane, rows)| {
            let constant = Node::new(Op::Immediate, lane.scalar(), &[], 0);
            let splat = Node::new(Op::Lanes(LaneOp::Splat, lane), self.ty, &[Value(0)], 0);
            self.tabulated(&Pattern { nodes: vec![constant, splat] }, rows)
        });
        rules.collect()
    }

    fn rules_of(&self, id: FormId) -> Vec<Rule> {
        let (inputs, mut scratch) = (self.forms.registers(id).count(), Vec::new());
        if inputs == 0 {
            return self.splats(id);
        }
        // For each goal and order of operands, a step for each of the goal's constants.
        let mut found = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (packed, fields) in self.settings(id) {
            for &order in orders(inputs) {
                let run = |sample: Sample| {
                    let parameters =
                        [0, 1, 2].map(|n| order.get(n).map_or(0, |&it| sample[usize::from(it)]));
                    self.run(id, &parameters, &fields, &mut scratch).unwrap_or(0)
                };
                let is_copy = |it: &&Instance| self.goals[it.goal].pattern.size() == 0;
                for it in self.matching(run).into_iter().filter(|it| order != [0, 0] || is_copy(it))
                {
                    let step = || self.step(id, order.iter().map(|&n| Source::Operand(n)), packed);
                    found
                        .entry((it.goal, order))
                        .or_default()
                        .entry(it.constants.clone())
                        .or_insert_with(step);
                }
            }
        }
        let (mut rules, mut done) = (Vec::new(), None);
        for ((goal, _), rows) in found {
            if done != Some(goal) {
                let own = self.tabulated(&self.goals[goal].pattern, rows);
                done = done.filter(|_| own.is_empty()).or((!own.is_empty()).then_some(goal));
                rules.extend(own);
            }
        }
        rules
    }

    /// The rules that do a missing operation as `outer(inner(x), y)`. This is how machines narrow two
    /// registers into one, and shift to the right by a negated count.
    fn pairs(&self, ids: &[FormId], known: &[Rule]) -> Vec<Rule> {
        let forms = self.forms;
        let has_inputs = |id: FormId, count| {
            forms[id].inputs.len() == count
                && forms.operands(id).filter(|&it| forms.bank(it) == self.bank).count() == count + 1
        };
        let does = |id: FormId| {
            known
                .iter()
                .filter(move |rule| rule.code[0].form == id)
                .map(|rule| rule.pattern.top().op)
        };
        let is_missing = |pattern: &Pattern| {
            pattern.size() == 1 && known.iter().all(|rule| rule.pattern != *pattern)
        };
        let inners = ids.iter().filter(|&&id| {
            has_inputs(id, 1) && does(id).all(|op| matches!(op, Op::Lanes(LaneOp::Ineg, _)))
        });
        let outers = ids.iter().filter(|&&id| {
            has_inputs(id, 2) && does(id).all(|op| matches!(op, Op::Lanes(LaneOp::IshlEach, _)))
        });
        let outers = Vec::from_iter(outers.copied());
        let of_inner = |&inner: &FormId| {
            let (mut rules, mut scratch, mut results) =
                (Vec::new(), Vec::new(), FxHashMap::default());
            for (&outer, (through, position)) in
                outers.iter().flat_map(|it| [(0, 0), (0, 1), (1, 0), (1, 1)].map(|way| (it, way)))
            {
                let run = |sample: Sample| {
                    let mut parameters = [sample[1 - through]; 2];
                    let first = || {
                        self.run(inner, &[sample[through]], &forms[inner].fields, &mut scratch)
                            .unwrap_or(0)
                    };
                    parameters[position] = *results.entry(sample[through]).or_insert_with(first);
                    self.run(outer, &parameters, &forms[outer].fields, &mut scratch).unwrap_or(0)
                };
                for pattern in self
                    .matching(run)
                    .into_iter()
                    .map(|it| &self.goals[it.goal].pattern)
                    .filter(|it| is_missing(it))
                {
                    // A negation of narrower lanes may do, but is not what a reader expects.
                    let lane_of =
                        |op: Op| if let Op::Lanes(_, lane) = op { Some(lane) } else { None };
                    if does(inner).any(|op| lane_of(op) != lane_of(pattern.top().op)) {
                        continue;
                    }
                    let mut sources = [Source::Operand(1 - through as u8); 2];
                    sources[position] = Source::Step(0);
                    let code = vec![
                        self.step(inner, [Source::Operand(through as u8)], 0),
                        self.step(outer, sources, 0),
                    ];
                    let rule = self.rule(pattern, code).and_then(|rule| proved(forms, rule));
                    rules.extend(rule.map(|rule| Rule { searched: true, ..rule }));
                }
            }
            rules
        };
        Vec::from_iter(inners.copied()).par_iter().flat_map_iter(of_inner).collect()
    }

    fn rules(&self, ids: &[FormId]) -> Vec<Rule> {
        let mut rules: Vec<Rule> = ids.par_iter().flat_map_iter(|&id| self.rules_of(id)).collect();
        rules.extend(self.pairs(ids, &rules));
        // An instruction that is meant for an operation beats one that happens to do a case of it.
        let tables =
            Vec::from_iter(rules.iter().filter(|rule| !rule.constants.is_empty()).cloned());
        rules.retain(|rule| {
            !tables.iter().any(|table| table.bank == rule.bank && table.shadows(rule))
        });
        // Of the instructions that copy by reading one register twice, the usual one is an `or`.
        rules.sort_by_key(|rule| {
            let behaviour = self.forms.behaviour(rule.code[0].form);
            let is_or = |it: ccgen_model::ExprId| {
                matches!(behaviour.terms[it].expr, Expr::Binary(BinaryOp::Or, ..) | Expr::Param(_))
            };
            rule.is_copy() && !behaviour.result.is_some_and(is_or)
        });
        let spelt = rules.iter().flat_map(|rule| {
            commuted(&rule.pattern).into_iter().filter_map(|it| rule.with_pattern(it))
        });
        spelt.collect()
    }
}

fn only_computes(forms: &Forms, id: FormId) -> bool {
    let form = &forms[id];
    let is_data = |input: &Input| matches!(input, Input::Register(_) | Input::Immediate(_));
    form.yields == Yield::Register
        && !(form.loads || form.stores)
        && form.inputs.iter().all(is_data)
        && forms.behaviour(id).is_alike_in_parts
        && forms.has_registers(id)
}

/// The rules that compute on the vector registers, which are the bank `bank`.
pub fn in_vector_registers(forms: &Forms, bank: BankId, ty: Ty) -> Vec<Rule> {
    let is_wanted = |&id: &FormId| {
        only_computes(forms, id) && forms.operands(id).any(|it| forms.bank(it) == bank)
    };
    Index::new(forms, bank, ty).rules(&Vec::from_iter(forms.ids().filter(is_wanted)))
}

/// The rules that compute on lanes packed in general registers.
pub fn in_general_registers(forms: &Forms) -> Vec<Rule> {
    let is_wanted = |&id: &FormId| {
        let general = forms.operands(id).all(|it| forms.bank(it) == BankId::GENERAL);
        general && forms.behaviour(id).may_have_lanes() && only_computes(forms, id)
    };
    match &Vec::from_iter(forms.ids().filter(is_wanted))[..] {
        [] => Vec::new(),
        ids => Index::new(forms, BankId::GENERAL, forms.datapath.word).rules(ids),
    }
}
