//! Finds the instructions that fill the slots of a recipe, and those that work on pairs by themselves.

use super::Bytes;
use super::goals;
use super::primitives::Primitive;
use super::probe::Probe;
use super::recipes::{Check, Constant, Goal, Recipe, Slot, shifted, was};
use super::run::{Half, Operand, Run, Step};
use ccgen_model::{Expr, ExprId};

/// The constants that are tried in a step which holds none of the compound's.
const SMALL: [i64; 4] = [0, 1, -1, 7];
/// Those that are tried beside in a step that shifts: the other counts, and the mask of a nibble.
const COUNTS: [i64; 6] = [2, 3, 4, 5, 6, 15];
/// The one that is tried beside in a step with a value of its own.
const BELOW_SIGN: i64 = 0x7f;
/// The most runs of a recipe that are carried from one slot to the next.
const MOST_RUNS: usize = 48;
/// The same after a slot with a value of its own, whose runs differ only in their flags and classes.
const MOST_CHECKED_RUNS: usize = 4;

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
    if (primitive.loads, primitive.stores) != accesses || primitive.jumps != slot.jumps {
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

/// What a step's constant is.
#[derive(Clone, Copy)]
enum Filling {
    Fixed(i64),
    Open,
    /// As `Open`, with one bit less, so that each of its values has neighbours.
    Halved,
    /// The compound's constant plus this.
    Following(i64),
}

impl Filling {
    fn term(self, run: &mut Run, width: u8) -> Option<ExprId> {
        Some(match self {
            Self::Fixed(value) => run.terms.constant(value as u128, width),
            Self::Open => run.open_constant(width),
            Self::Halved => {
                let half = run.open_constant(Some(width - 1).filter(|&it| it > 0)?);
                run.terms.resize(half, width, true)
            }
            Self::Following(step) => {
                let first = *run.steps.first()?.constants.first()?;
                (run.terms.width(first) == width).then_some(())?;
                run.terms.plus(first, step)
            }
        })
    }
}

/// The ways to fill in the constant of an instruction in a slot, or to have none.
fn constants(primitive: &Primitive, slot: &Slot, run: &Run) -> Vec<Option<Filling>> {
    match (primitive.constants.len(), slot.constant) {
        (0, Constant::Open) | (2.., _) => Vec::new(),
        (0, _) => vec![None],
        (_, Constant::Open) if slot.jumps => vec![Some(Filling::Open), Some(Filling::Halved)],
        (_, Constant::Open | Constant::Optional) => vec![Some(Filling::Open)],
        (_, Constant::Following) if !run.constants.is_empty() => {
            // A second branch is nearer to its target by the first one's length.
            let steps = if slot.jumps { -4..=0 } else { -1..=1 };
            steps.map(|it| Some(Filling::Following(it))).collect()
        }
        _ => {
            let further: &[i64] = match slot.check {
                Check::Shifted(..) => &COUNTS,
                Check::Value(_) => &[BELOW_SIGN],
                _ => &[],
            };
            SMALL.iter().chain(further).map(|&it| Some(Filling::Fixed(it))).collect()
        }
    }
}

/// What the first half that a slot writes must hold after `run`, if anything. There is no answer for a
/// run that cannot meet the goal.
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

/// The runs that fill the slot numbered `at` after `run`.
fn extend<'a>(
    bytes: &Bytes,
    recipe: &Recipe,
    at: usize,
    mut run: Run<'a>,
    steps: &[(&'a Primitive<'a>, Vec<Half>)],
) -> Vec<Run<'a>> {
    let slot = &recipe.slots[at];
    // A goal that depends on the step, by its constant or its carry, is not known beforehand.
    let is_known = slot.constant == Constant::Fixed && !slot.loads;
    let wanted = is_known.then(|| expectation(bytes, recipe, at, &mut run)).flatten().flatten();
    let probe = wanted.filter(|_| at > 0 || !recipe.goal.carries()).map(|it| Probe::new(&run, it));
    let holds = |run: &mut Run| match expectation(bytes, recipe, at, run) {
        Some(Some(wanted)) => {
            let actual = run.half(slot.writes[0]);
            run.proves(actual, wanted)
        }
        other => other.is_some(),
    };
    let mut found = Vec::new();
    for (primitive, halves) in steps {
        for constant in constants(primitive, slot, &run) {
            let value = if let Some(Filling::Fixed(value)) = constant { value as u128 } else { 0 };
            if probe
                .as_ref()
                .is_some_and(|it| it.rejects(&run, primitive, halves, slot.writes[0], value))
            {
                continue;
            }
            let mut run = run.clone();
            let constants =
                constant.zip(primitive.constants.first()).and_then(|(filling, field)| {
                    filling.term(
                        &mut run,
                        bytes.isa[primitive.instruction].fields[field.index()].width(),
                    )
                });
            let step =
                Step { primitive, halves: halves.clone(), constants: Vec::from_iter(constants) };
            if step.constants.len() == primitive.constants.len()
                && run.push(bytes, step).is_some()
                && holds(&mut run)
            {
                found.push(run);
            }
        }
    }
    found
}

/// The runs that meet a recipe's goal, the shortest first.
pub fn follow<'a>(bytes: &Bytes, primitives: &'a [Primitive<'a>], recipe: &Recipe) -> Vec<Run<'a>> {
    let placed = |slot: &Slot| {
        let of = |it: &'a Primitive<'a>| {
            placements(bytes, it, slot).into_iter().map(move |halves| (it, halves))
        };
        Some(Vec::from_iter(primitives.iter().flat_map(of))).filter(|it| !it.is_empty())
    };
    let Some(steps) = recipe.slots.iter().map(placed).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let mut runs = vec![Run::new(bytes)];
    for (at, steps) in steps.iter().enumerate() {
        runs = runs.into_iter().flat_map(|run| extend(bytes, recipe, at, run, steps)).collect();
        if at + 1 == recipe.slots.len() {
            runs.retain_mut(|run| {
                goals::conclude(bytes, recipe, run).is_some() && keeps_zero(bytes, run)
            });
        }
        let freedom = |run: &Run| run.classes.iter().map(|it| it.count_zeros()).sum::<u32>();
        runs.sort_by_key(|run| (run.length, run.state.len(), freedom(run)));
        let is_checked = !matches!(recipe.slots[at].check, Check::Goal);
        runs.truncate(if is_checked { MOST_CHECKED_RUNS } else { MOST_RUNS });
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
        let jump = run.jumps.iter().flat_map(|it| it.0.into_iter().chain([it.1]));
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
        let only_sets_flags =
            run.written.is_empty() && run.stores.is_empty() && run.jumps.is_empty();
        let copies = run.state.iter().any(|it| matches!(run.terms[it.1].expr, Expr::Param(_)));
        (is_whole && (!only_sets_flags || copies || flags.iter().any(is_on_pair))).then_some(run)
    };
    all.into_iter().filter_map(run_with).collect()
}
