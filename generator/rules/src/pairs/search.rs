//! Finds the instructions that fill the slots of a recipe, and those that work on pairs by themselves.

use super::Bytes;
use super::goals;
use super::primitives::Primitive;
use super::recipes::{Check, Constant, Goal, Recipe, Slot, shifted, was};
use super::run::{Half, Operand, Run, Step};
use ccgen_model::{Action, Expr, ExprId, FieldId};

/// The constants that are tried in a step which holds none of the compound's.
const SMALL: [i64; 10] = [0, 1, -1, 2, 3, 4, 5, 6, 7, 15];
/// The most runs of a recipe that are carried from one slot to the next.
const MOST_RUNS: usize = 48;

/// Every way to give each port one of its `choices`. The ports of one field are one operand's.
fn bindings(primitive: &Primitive, choices: impl Fn(usize) -> Vec<Half>) -> Vec<Vec<Half>> {
    let mut all = vec![Vec::new()];
    for (at, port) in primitive.ports.iter().enumerate() {
        let fits = |bound: &[Half], half: Half| {
            primitive.ports.iter().zip(bound).all(|(other, &taken)| match port.field {
                _ if port.is_written && other.is_written && taken == half => false,
                Some(_) if other.field == port.field => taken.0 == half.0 && taken != half,
                _ => true,
            })
        };
        let choices = choices(at);
        let extended = |bound: &Vec<Half>| {
            let fitting = choices.iter().filter(|&&half| fits(bound, half));
            Vec::from_iter(fitting.map(|&half| [&bound[..], &[half]].concat()))
        };
        all = all.iter().flat_map(extended).collect();
    }
    all
}

/// The ways in which an instruction has the registers and the accesses of a slot.
fn placements(bytes: &Bytes, primitive: &Primitive, slot: &Slot) -> Vec<Vec<Half>> {
    let accesses = (usize::from(slot.loads), usize::from(slot.stores));
    if (primitive.loads, primitive.stores) != accesses || primitive.jumps {
        return Vec::new();
    }
    let zero = bytes.zero.map(|it| (Operand::Reserved, it.1));
    let mut all = bindings(primitive, |at| {
        let port = &primitive.ports[at];
        let mut halves = [&slot.writes[..], &slot.base].concat();
        if !port.is_written {
            halves.extend(slot.reads.iter().copied().chain(zero));
        }
        halves.retain(|it| (it.0 == Operand::Wide) == (port.file != bytes.file));
        halves.sort_by_key(|it| (it.0 as u8, it.1));
        halves.dedup();
        halves
    });
    all.retain(|halves| {
        let is_written = |half: &Half| {
            primitive.ports.iter().zip(halves).any(|(port, it)| port.is_written && it == half)
        };
        slot.writes.iter().all(is_written) && slot.base.iter().all(|it| halves.contains(it))
    });
    all
}

/// The ways to fill in the constant of an instruction in a slot.
fn constants(bytes: &Bytes, primitive: &Primitive, slot: &Slot, run: &mut Run) -> Vec<Vec<ExprId>> {
    let width = |field: FieldId| bytes.isa[primitive.instruction].fields[field.index()].width();
    match (&primitive.constants[..], slot.constant) {
        ([], Constant::Open) | ([_, _, ..], _) => Vec::new(),
        ([], _) => vec![Vec::new()],
        (&[field], Constant::Open | Constant::Optional) => {
            vec![vec![run.open_constant(width(field))]]
        }
        (&[field], Constant::Following) if run.constants == [width(field)] => {
            let first = run.terms.node(Expr::Field(FieldId(0)), width(field));
            [1, -1, 0].map(|step| vec![run.terms.plus(first, step)]).into()
        }
        (&[field], _) => SMALL.map(|it| vec![run.terms.constant(it as u128, width(field))]).into(),
    }
}

/// The half that a slot is checked by, and what it must hold after `run`.
fn expectation(bytes: &Bytes, recipe: &Recipe, at: usize, run: &mut Run) -> Option<Option<ExprId>> {
    let slot = &recipe.slots[at];
    let Some(&half) = slot.writes.first() else { return Some(None) };
    let is_final = half.0 == recipe.result
        && recipe.slots[at + 1..].iter().all(|it| !it.writes.contains(&half));
    let has_value = !matches!(
        recipe.goal,
        Goal::Compare { .. } | Goal::Test(_) | Goal::Load { bytes: 2 } | Goal::ToWide
    );
    Some(match slot.check {
        Check::Was(from) => Some(was(run, from)),
        Check::Shifted(from, op, count) => Some(shifted(run, from, op, count)),
        Check::Value(value) => Some(value(run)),
        Check::Goal if is_final && has_value => {
            let whole = goals::value(bytes, recipe, run)?;
            Some(run.terms.slice(whole, 8 * u8::from(half.1), 8))
        }
        Check::Goal => None,
    })
}

/// The run with only a step's write to `half` done, which is enough to reject most.
fn glance<'a>(run: &Run<'a>, step: &Step<'a>, half: Half) -> Option<Run<'a>> {
    let primitive = step.primitive;
    let port =
        primitive.ports.iter().zip(&step.halves).find(|it| it.0.is_written && *it.1 == half)?.0;
    let mut writes = primitive.case.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, value, .. } if (file, index) == (port.file, port.index) => {
            Some((effect.guard, value))
        }
        _ => None,
    });
    let (None, value) = writes.next().filter(|_| writes.next().is_none())? else { return None };
    (primitive.terms.width(value) == 8).then_some(())?;
    let mut run = run.clone();
    let value = run.import(step, &[value])[0];
    let whole = &mut run.values[half.0 as usize];
    *whole = run.terms.insert(*whole, 8 * u8::from(half.1), value);
    Some(run)
}

/// Whether `a` is as short as `b`, takes all its constants and registers, and changes no more.
pub fn is_as_good(a: &Run, b: &Run) -> bool {
    let takes_registers = |&it: &Operand| {
        !a.names(it) || b.names(it) && b.classes[it as usize] & !a.classes[it as usize] == 0
    };
    a.length <= b.length
        && a.constants.iter().sum::<u8>() >= b.constants.iter().sum()
        && Operand::ALL.iter().filter(|&&it| it != Operand::Reserved).all(takes_registers)
        && a.written
            .iter()
            .all(|it| it.0 == Operand::Result || b.written.iter().any(|other| other.0 == it.0))
        && a.state.iter().all(|it| b.state.iter().any(|other| other.0 == it.0))
}

/// The runs that meet a recipe's goal, the shortest first.
pub fn follow<'a>(bytes: &Bytes, primitives: &'a [Primitive<'a>], recipe: &Recipe) -> Vec<Run<'a>> {
    let mut runs = vec![Run::new(bytes)];
    for (at, slot) in recipe.slots.iter().enumerate() {
        let holds = |run: &mut Run| match expectation(bytes, recipe, at, run) {
            Some(Some(wanted)) => {
                let actual = run.half(slot.writes[0]);
                run.proves(actual, wanted)
            }
            other => other.is_some(),
        };
        let mut next = Vec::new();
        for primitive in primitives {
            for halves in placements(bytes, primitive, slot) {
                for run in &runs {
                    let mut run = run.clone();
                    for constants in constants(bytes, primitive, slot, &mut run) {
                        let step = Step { primitive, halves: halves.clone(), constants };
                        let first = slot
                            .writes
                            .first()
                            .filter(|_| !slot.loads && primitive.conditions.is_empty());
                        if first
                            .and_then(|&it| glance(&run, &step, it))
                            .is_some_and(|mut it| !holds(&mut it))
                        {
                            continue;
                        }
                        let mut run = run.clone();
                        next.extend(
                            run.push(bytes, step).filter(|()| holds(&mut run)).map(|()| run),
                        );
                    }
                }
            }
        }
        if at + 1 == recipe.slots.len() {
            next.retain_mut(|run| {
                goals::conclude(bytes, recipe, run).is_some() && keeps_zero(bytes, run)
            });
        }
        let freedom = |run: &Run| run.classes.iter().map(|it| it.count_zeros()).sum::<u32>();
        next.sort_by_key(|run| (run.length, run.state.len(), freedom(run)));
        next.truncate(MOST_RUNS);
        runs = next;
    }
    runs
}

/// Whether a run leaves the zero register at zero.
fn keeps_zero(bytes: &Bytes, run: &mut Run) -> bool {
    bytes.zero.is_none_or(|(_, is_high)| {
        let (now, zero) = (run.half((Operand::Reserved, is_high)), run.terms.constant(0, 8));
        run.proves(now, zero)
    })
}

/// An instruction as a compound of its own, if it treats its bytes as whole pairs.
pub fn alone<'a>(bytes: &Bytes, primitive: &'a Primitive<'a>) -> Vec<Run<'a>> {
    const ORDER: [Operand; 3] = [Operand::Left, Operand::Right, Operand::Result];
    let mut all = bindings(primitive, |at| match primitive.ports[at].file == bytes.file {
        true => ORDER.into_iter().flat_map(|it| [(it, false), (it, true)]).collect(),
        false => vec![(Operand::Wide, false)],
    });
    all.retain(|halves| {
        let mut used = Vec::new();
        for half in halves.iter().filter(|it| it.0 != Operand::Wide) {
            used.extend((!used.contains(&half.0)).then_some(half.0));
        }
        let count = |half: Half| halves.iter().filter(|&&it| it == half).count();
        ORDER.starts_with(&used)
            && count((Operand::Wide, false)) <= 1
            && used.iter().all(|&it| count((it, false)) == 1 && count((it, true)) == 1)
    });
    let run_with = |halves| {
        let mut run = Run::new(bytes);
        let fields = &bytes.isa[primitive.instruction].fields;
        let constants =
            primitive.constants.iter().map(|it| run.open_constant(fields[it.index()].width()));
        let step = Step { primitive, halves, constants: constants.collect() };
        run.push(bytes, step)?;
        let stores = run.stores.iter().map(|it| it.address);
        let jump = run.jump.map(|it| it.1);
        let mut roots = Vec::from_iter(stores.chain(jump).chain(run.loads.iter().copied()));
        let results = ORDER.into_iter().chain([Operand::Wide]).map(|it| run.values[it as usize]);
        roots.extend(results);
        let is_whole = run.takes_whole_pairs(roots);
        // Flags are made of single bits, but come of an operation on a whole pair.
        let flags = run.terms.graph.reachable(run.state.iter().map(|it| it.1));
        let is_on_pair = |&id: &ExprId| {
            !matches!(run.terms[id].expr, Expr::Slice(..))
                && run.terms[id]
                    .expr
                    .operands()
                    .any(|it| matches!(run.terms[it].expr, Expr::Param(_)))
        };
        let only_sets_flags = run.written.is_empty() && run.stores.is_empty() && run.jump.is_none();
        let copies = run.state.iter().any(|it| matches!(run.terms[it.1].expr, Expr::Param(_)));
        (is_whole && (!only_sets_flags || copies || flags.iter().any(is_on_pair))).then_some(run)
    };
    all.into_iter().filter_map(run_with).collect()
}
