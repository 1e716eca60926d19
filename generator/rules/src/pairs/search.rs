//! Finds the instructions that fill the slots of a recipe.
//!
//! This is a beam search. Each run so far is extended by every instruction that has the next slot's
//! registers, and is kept if it is proved to leave what the slot expects. Only the best few go on to the
//! next slot. That may lose a compound but cannot admit a wrong one, as a finished run is proved
//! to meet its goal.

use super::bytes::Bytes;
use super::goals;
use super::primitives::Primitive;
use super::probe::Probe;
use super::recipes::{Check, Constant, Goal, Recipe, Slot, shifted, was};
use super::run::{Half, Operand, Run, Step};
use ccgen_model::ExprId;

/// The constants that are tried in a step which holds none of the compound's.
const SMALL: [i64; 4] = [0, 1, -1, 7];
/// Those that are also tried in a step that shifts: the other counts, and the mask of a nibble.
const COUNTS: [i64; 6] = [2, 3, 4, 5, 6, 15];
/// The one that is also tried in a step with a value of its own.
const BELOW_SIGN: i64 = 0x7f;
/// The most runs of a recipe that are carried from one slot to the next.
const MOST_RUNS: usize = 48;
/// The same after a slot with a value of its own, whose runs differ only in their flags and classes.
const MOST_CHECKED_RUNS: usize = 4;

/// Every way to give each port one of its `choices`. The ports of one field are one operand's.
pub fn bindings(primitive: &Primitive, choices: impl Fn(usize) -> Vec<Half>) -> Vec<Vec<Half>> {
    let mut all = vec![Vec::new()];
    for (at, port) in primitive.ports.iter().enumerate() {
        let fits = |bound: &[Half], half: Half| {
            primitive.ports.iter().zip(bound).all(|(other, &taken)| match port.field {
                _ if port.is_written && other.is_written && taken == half => false,
                Some(_) if other.field == port.field => {
                    taken.operand == half.operand && taken != half
                }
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
    let zero = bytes.zero.map(|it| it.half);
    let mut all = bindings(primitive, |at| {
        let port = &primitive.ports[at];
        let mut halves = [&slot.writes[..], &slot.base].concat();
        if !port.is_written {
            halves.extend(slot.reads.iter().copied().chain(zero));
        }
        halves.retain(|it| (it.operand == Operand::Wide) == (port.file != bytes.file));
        halves.sort();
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

/// What the first half that a slot writes must hold.
enum Expectation {
    Anything,
    Value(ExprId),
    /// The run cannot meet its goal.
    Hopeless,
}

/// That for the slot numbered `at`, as far as `run` has come.
fn expectation(bytes: &Bytes, recipe: &Recipe, at: usize, run: &mut Run) -> Expectation {
    let slot = &recipe.slots[at];
    let Some(&half) = slot.writes.first() else { return Expectation::Anything };
    let is_final = half.operand == recipe.result
        && recipe.slots[at + 1..].iter().all(|it| !it.writes.contains(&half));
    let has_value = !matches!(
        recipe.goal,
        Goal::Compare { .. } | Goal::Test(_) | Goal::Load { bytes: 2 } | Goal::ToWide
    );
    Expectation::Value(match slot.check {
        Check::Was(from) => was(run, from),
        Check::Shifted(from, op, count) => shifted(run, from, op, count),
        Check::Value(value) => value(run),
        Check::Goal if is_final && has_value => match goals::value(bytes, recipe, run) {
            Some(whole) => run.terms.slice(whole, half.low_bit(), 8),
            None => return Expectation::Hopeless,
        },
        Check::Goal => return Expectation::Anything,
    })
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
    let probe = match is_known.then(|| expectation(bytes, recipe, at, &mut run)) {
        Some(Expectation::Value(wanted)) if at > 0 || !recipe.goal.carries() => {
            Some(Probe::new(&run, wanted))
        }
        _ => None,
    };
    let holds = |run: &mut Run| match expectation(bytes, recipe, at, run) {
        Expectation::Anything => true,
        Expectation::Value(wanted) => {
            let actual = run.half(slot.writes[0]);
            run.proves(actual, wanted)
        }
        Expectation::Hopeless => false,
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
        let excluded = |run: &Run| run.classes.iter().map(|it| it.count_zeros()).sum::<u32>();
        runs.sort_by_key(|run| (run.length, run.state.len(), excluded(run)));
        let is_checked = !matches!(recipe.slots[at].check, Check::Goal);
        runs.truncate(if is_checked { MOST_CHECKED_RUNS } else { MOST_RUNS });
    }
    runs
}

/// Whether a run leaves the zero register at zero.
fn keeps_zero(bytes: &Bytes, run: &mut Run) -> bool {
    bytes.zero.is_none_or(|register| {
        let (now, zero) = (run.half(register.half), run.terms.constant(0, 8));
        run.proves(now, zero)
    })
}
