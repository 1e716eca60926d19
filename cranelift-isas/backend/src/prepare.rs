//! Completes a machine's tables, once its rules can be run. The generator does this, and so does the
//! upgrade of a crate of format 1. Compiling never does.
//!
//! The frame templates are what the rules select for tiny functions. So a machine that can compile
//! a load or a sum at all has a template for it, however many instructions that takes.

use crate::isel::{Probe, select_straight_line};
use crate::mir::Subtarget;
use crate::selection::Rules;
use ccgen_expand::{Expander, Legality};
use ccgen_ir::{
    Access, Block, BlockId, Cond, Edge, Exit, Function, LoadKind, Node, Op, StoreKind, Ty, Value,
};
use ccgen_model::{Inverse, Method};
use ccgen_tables::{BankId, ImmediateId, Job, Machine, Right, Sequence, Source, Template};
use std::sync::Arc;

const ALIGNED: Access = Access { trap: None, aligned: true, readonly: false };

/// Adds to what the rule generator found: the expansion plans, all that follows from the behaviours
/// of instructions, and the frame templates.
pub fn prepare(mut machine: Machine, rules: &dyn Rules) -> Machine {
    machine.plans =
        [false, true].map(|inexact_floats| ccgen_expand::plan(&machine, inexact_floats));
    ccgen_analysis::analyse(&mut machine);
    let legality = Legality::new(&machine, false);
    let subtarget = Subtarget::new(Arc::new(machine));
    let templates =
        Maker { subtarget: &subtarget, machine: &subtarget.machine, legality: &legality, rules }
            .all();
    let mut machine = Arc::unwrap_or_clone(subtarget.machine);
    machine.frame.templates = templates;
    machine
}

/// A job with the type and the bank of its value.
#[derive(Clone, Copy)]
struct Task {
    job: Job,
    ty: Ty,
    bank: BankId,
}

impl Task {
    fn op(self) -> Op {
        match self.job {
            Job::Constant => Op::Iconst,
            Job::Add => Op::Iadd,
            Job::Subtract => Op::Isub,
            Job::Or => Op::Bor,
            Job::ShiftLeft => Op::Ishl,
            Job::Load => Op::Load(LoadKind::Full),
            Job::Store => Op::Store(StoreKind::Full),
            Job::BranchBelow => Op::Icmp(Cond::Ult),
            Job::BranchNotBelow => Op::Icmp(Cond::Uge),
            Job::BranchUnequal => Op::Icmp(Cond::Ne),
        }
    }

    fn is_access(self) -> bool {
        matches!(self.job, Job::Load | Job::Store)
    }

    /// The constants with which any other can be built or reached, if there are no better ways.
    fn essential_constants(self) -> &'static [u64] {
        match self.job {
            Job::Constant => &[0, 1, u64::MAX],
            Job::Load | Job::Store => &[0],
            Job::BranchUnequal => &[0, 1],
            _ => &[],
        }
    }
}

/// Pairs of different constants of a kind, away from those that rules are likely to single out.
fn samples(encoder: &Inverse) -> Vec<[u64; 2]> {
    let value = |eighths: u64| match &encoder.method {
        Method::Linear(lines) => lines.first().map(|it| {
            it.first.wrapping_add(
                it.step.wrapping_mul((it.last() / 8 * eighths + eighths % 4).min(it.last())),
            )
        }),
        Method::Table(rows) => rows.get(rows.len() / 2 * eighths as usize / 8 * 2).copied(),
    };
    let cut = |value: u64| value & ccgen_model::mask(encoder.widths[0]) as u64;
    let pairs = [[5, 7], [1, 3], [2, 6], [0, 7]]
        .into_iter()
        .filter_map(|[a, b]| Some([value(a)?, value(b)?].map(cut)));
    pairs.filter(|[a, b]| a != b).collect()
}

struct Maker<'a> {
    subtarget: &'a Subtarget,
    machine: &'a Machine,
    legality: &'a Legality,
    rules: &'a dyn Rules,
}

impl Maker<'_> {
    fn all(&self) -> Vec<Template> {
        let (machine, general) = (self.machine, BankId::GENERAL);
        let on_words = |job, bank| Task { job, ty: machine.word, bank };
        let mut tasks: Vec<Task> = [
            Job::Constant,
            Job::Add,
            Job::Subtract,
            Job::Or,
            Job::ShiftLeft,
            Job::BranchBelow,
            Job::BranchNotBelow,
            Job::BranchUnequal,
        ]
        .map(|job| on_words(job, general))
        .into();
        if machine.address_bank != general {
            tasks.extend([Job::Add, Job::Subtract].map(|job| on_words(job, machine.address_bank)));
        }
        let held = machine.banks.iter().enumerate().map(|(bank, it)| (BankId::new(bank), it.ty));
        let shared = machine.vectors.filter(|unit| machine.banks[unit.bank.index()].ty != unit.ty);
        for (bank, ty) in held.chain(shared.map(|unit| (unit.bank, unit.ty))) {
            tasks.extend([Job::Load, Job::Store].map(|job| Task { job, ty, bank }));
        }
        let mut templates: Vec<Template> =
            tasks.into_iter().flat_map(|task| self.templates(task)).collect();
        let bytes = |code: &Sequence| {
            code.iter()
                .map(|step| {
                    u32::from(machine.isa[machine.forms[step.form.index()].instruction].bytes)
                })
                .sum::<u32>()
        };
        templates.sort_by_cached_key(|it| (it.job, it.bank, it.code.len(), bytes(&it.code)));
        templates
    }

    fn templates(&self, task: Task) -> Vec<Template> {
        let Task { job, ty, bank } = task;
        let shapes =
            self.machine.coverage.shapes.iter().filter(|it| (it.op, it.ty) == (task.op(), ty));
        // An access may go by way of another bank, but arithmetic is better done in two steps than that.
        let offered = shapes.filter(|it| it.bank == bank || task.is_access()).map(|it| it.right);
        let takes_constants = job != Job::Subtract && !task.op().is_comparison();
        let mut rights: Vec<Right> = offered
            .filter(|&it| takes_constants && (it != Right::Any || task.is_access()))
            .collect();
        rights.sort_by_key(|right| !matches!(right, Right::Immediate(_)));
        rights.extend(
            task.essential_constants()
                .iter()
                .map(|&k| Right::Constant(k & self.machine.word.mask())),
        );
        if matches!(job, Job::Add | Job::Subtract) || task.op().is_comparison() {
            rights.push(Right::Any);
        }
        let mut found: Vec<Template> = Vec::new();
        for (at, &right) in rights.iter().enumerate().filter(|&(at, it)| !rights[..at].contains(it))
        {
            let code = match right {
                Right::Immediate(kind) => self.for_kind(task, kind),
                _ => self.select(
                    task,
                    right,
                    None,
                    at + 1 + task.essential_constants().len() >= rights.len(),
                ),
            };
            let is_as_good = |code: &Sequence, known: &Template| match (known.right, right) {
                (Right::Immediate(kind), Right::Constant(k)) => {
                    known.code.len() <= code.len()
                        && self.machine.immediates[kind.index()].encoder.admits(k)
                }
                _ => false,
            };
            let code = code.filter(|code| !found.iter().any(|known| is_as_good(code, known)));
            found.extend(code.map(|code| Template { job, ty, bank, right, code }));
        }
        found
    }

    /// The code for every constant of a kind. Two are selected, with no other kind allowed to hold them.
    /// If the two differ just in the fields that hold them, the rule treats them all alike.
    fn for_kind(&self, task: Task, kind: ImmediateId) -> Option<Sequence> {
        let encoder = Some(&self.machine.immediates[kind.index()].encoder)
            .filter(|it| it.widths.len() == 1)?;
        samples(encoder).into_iter().find_map(|constants| {
            let [a, b] = constants.map(|constant| {
                self.select(task, Right::Constant(constant), Some(Probe { constant, kind }), false)
            });
            let (mut code, other) = (a?, b?);
            let fields = [
                Source::Fields(encoder.solve(&constants[..1])?),
                Source::Fields(encoder.solve(&constants[1..])?),
            ];
            code.iter()
                .map(|step| step.form)
                .eq(other.iter().map(|step| step.form))
                .then_some(())?;
            let sources = code
                .iter_mut()
                .flat_map(|step| &mut step.inputs)
                .zip(other.iter().flat_map(|step| &step.inputs));
            let mut holders = 0;
            for (own, &other) in sources.filter(|(own, other)| **own != **other) {
                ([*own, other] == fields).then_some(())?;
                (*own, holders) = (Source::Immediate(0), holders + 1);
            }
            (holders > 0).then_some(code)
        })
    }

    /// The code for a task. If `expands`, what no rule covers is expanded first.
    fn select(
        &self,
        task: Task,
        right: Right,
        probe: Option<Probe>,
        expands: bool,
    ) -> Option<Sequence> {
        let (Task { job, ty, bank }, word) = (task, self.machine.word);
        let mut expander = Expander::new(self.legality, 16);
        // The operands and their banks: `x`, the value that is stored, and a register for `y`.
        let mut operands: Vec<(Value, BankId)> = Vec::new();
        let mut operand = |expander: &mut Expander<'_>, ty, bank| {
            operands.push_mut((expander.opaque(ty), bank)).0
        };
        let x = (job != Job::Constant).then(|| {
            operand(
                &mut expander,
                word,
                if task.is_access() { self.machine.address_bank } else { bank },
            )
        });
        let stored = (job == Job::Store).then(|| operand(&mut expander, ty, bank));
        let y = match right {
            Right::Constant(k) => expander.constant(word, k),
            _ => operand(&mut expander, word, BankId::GENERAL),
        };
        let plain = |expander: &mut Expander<'_>, op, ty, args: &[Value], imm| {
            expander.graph.unique(Node::new(op, ty, args, imm))
        };
        let root = match (x, right, expands) {
            (None, ..) => {
                if expands {
                    expander.register(y)
                } else {
                    y
                }
            }
            (Some(x), Right::Constant(offset), true) if task.is_access() => match stored {
                Some(value) => {
                    expander.store(StoreKind::Full, value, x, offset, ALIGNED);
                    *expander.effects.last()?
                }
                None => expander.load(LoadKind::Full, ty, x, offset, ALIGNED),
            },
            (Some(x), ..) if task.is_access() => {
                let address = if right == Right::Constant(0) {
                    x
                } else {
                    plain(&mut expander, Op::Iadd, word, &[x, y], 0)
                };
                let args: Vec<Value> = stored.into_iter().chain([address]).collect();
                plain(&mut expander, task.op(), ty, &args, ALIGNED.into())
            }
            (Some(x), ..) if task.op().is_comparison() => expander.condition(task.op(), x, y),
            (Some(x), Right::Any, _) => expander.binary(task.op(), x, y),
            (Some(x), ..) => plain(&mut expander, task.op(), ty, &[x, y], 0),
        };
        expander.take_failure().is_none().then_some(())?;
        let roots = expander.effects.iter().copied().chain([root]).collect();
        select_straight_line(
            self.subtarget,
            self.rules,
            function(expander.graph.nodes(), roots, &operands, task),
            probe,
        )
    }
}

/// A function of one block with the nodes that `roots` need. It gives the last root, or branches on it.
fn function(
    nodes: &[Node],
    mut roots: Vec<Value>,
    operands: &[(Value, BankId)],
    task: Task,
) -> Function {
    let (mut is_live, mut banks) = (vec![false; nodes.len()], vec![BankId::GENERAL; nodes.len()]);
    let root = roots.last().copied().unwrap_or_default();
    while let Some(value) = roots.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            roots.extend(nodes[value.index()].operands());
        }
    }
    let body: Vec<Value> = (0..nodes.len())
        .filter(|&at| is_live[at] && nodes[at].op != Op::Param)
        .map(Value::new)
        .collect();
    operands.iter().for_each(|&(value, bank)| banks[value.index()] = bank);
    // A sum on the way to an address stays in the bank of its base.
    for value in body.iter().filter(|value| nodes[value.index()].op == Op::Iadd) {
        banks[value.index()] =
            nodes[value.index()].operands().map(|it| banks[it.index()]).max().unwrap_or_default();
    }
    banks[root.index()] = task.bank;
    let exit = match task.job {
        Job::Store => Exit::Return(Vec::new()),
        _ if task.op().is_comparison() => Exit::Branch {
            condition: root,
            taken: Edge::to(BlockId(1)),
            otherwise: Edge::to(BlockId(1)),
        },
        _ => Exit::Return(vec![(Default::default(), root)]),
    };
    let block = Block {
        parameters: operands.iter().map(|operand| operand.0).collect(),
        body,
        exit,
        ..Block::default()
    };
    let (blocks, layout) = (vec![block, Block::default()], vec![BlockId(0), BlockId(1)]);
    Function {
        nodes: nodes.to_vec(),
        locations: vec![0; nodes.len()],
        banks,
        blocks,
        layout,
        ..Function::default()
    }
}
