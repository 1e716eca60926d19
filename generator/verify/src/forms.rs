//! A rule is proved with one choice of registers. The claim here is that the choice does not matter,
//! and that a branch's inverse is what it says.

use crate::aliasing::Placements;
use crate::claim::Claim;
use crate::execute::{Argument, Execution, Outcome, Surroundings};
use crate::placement::{Placement, candidates};
use crate::prove::{self, Solver};
use crate::{Error, Verdict};
use ccgen_tables::{Form, Input, Machine, Yield};

pub fn check(
    machine: &Machine,
    form: &Form,
    placements: &Placements,
    solver: &Solver,
) -> Result<Verdict, Error> {
    let (all, complete) = placements.of(machine, form, solver)?;
    let mut verdict = Verdict::Proved;
    // Each placement may bring unknowns of its own, of which a claim has only so many.
    for some in all.chunks(8) {
        verdict = verdict.and(prove::prove(claim(machine, form, some), solver)?);
        if let Verdict::Refuted(counterexample) = &mut verdict {
            for placement in some {
                let alone = claim(machine, form, std::slice::from_ref(placement));
                if let Verdict::Refuted(own) = prove::prove(alone, solver)? {
                    *counterexample = own;
                    counterexample.inputs.insert(0, ("registers".into(), placement.text(machine)));
                    break;
                }
            }
            return Ok(verdict);
        }
    }
    let reason = "not every choice of registers was tried".to_owned();
    Ok(if complete { verdict } else { verdict.and(Verdict::Tested { reason, samples: all.len() }) })
}

fn claim<'m>(machine: &'m Machine, form: &'m Form, placements: &[Placement]) -> Claim<'m> {
    let mut claim = Claim::default();
    let mut around = Surroundings::new(&mut claim, machine);
    let usual = Placement::distinct(machine, form);
    let argument = |(place, input): (usize, &'m Input)| match input {
        Input::Register(_) => {
            let file = usual.inputs[place].unwrap_or_default().file;
            Argument::Register(claim.input(format!("operand {place}"), machine.isa[file].width))
        }
        Input::Immediate(_) => Argument::Packed(claim.input(format!("operand {place}"), 64)),
        Input::Flags => Argument::Flags,
        Input::Target(target) => around.target(&mut claim, target),
    };
    let arguments: Vec<Argument> = form.inputs.iter().enumerate().map(argument).collect();
    let mut run = |claim: &mut Claim, form, arguments: &[Argument], placement: &Placement| {
        Execution { machine, form, arguments, placement }.run(claim, &mut around)
    };
    let expected = run(&mut claim, form, &arguments, &usual);
    for placement in placements {
        let first_in = |place: usize| {
            placement.inputs[..place]
                .iter()
                .position(|&it| it.is_some() && it == placement.inputs[place])
        };
        let shared: Vec<Argument> =
            (0..arguments.len()).map(|place| arguments[first_in(place).unwrap_or(place)]).collect();
        let actual = run(&mut claim, form, &shared, placement);
        if (0..arguments.len()).any(|place| first_in(place).is_some()) {
            let expected = run(&mut claim, form, &shared, &usual);
            expect_same(&mut claim, form, &expected, &actual);
        } else {
            expect_same(&mut claim, form, &expected, &actual);
        }
    }
    if let Some(inverse) = form.inverse.map(|id| &machine.forms[id.index()]) {
        expect_inverse(&mut claim, machine, [form, inverse], arguments, &expected, around);
    }
    claim
}

/// The inverse takes the same operands, and its own label.
fn expect_inverse<'m>(
    claim: &mut Claim<'m>,
    machine: &'m Machine,
    [form, inverse]: [&'m Form; 2],
    mut arguments: Vec<Argument>,
    original: &Outcome,
    mut around: Surroundings,
) {
    let (mut takes_them, mut destination) = (form.inputs.len() == inverse.inputs.len(), None);
    for (inputs, argument) in form.inputs.iter().zip(&inverse.inputs).zip(&mut arguments) {
        match inputs {
            (&Input::Register(own), &Input::Register(other)) => {
                let allowed = candidates(machine, other);
                takes_them &= candidates(machine, own).iter().all(|it| allowed.contains(it));
            }
            (Input::Target(_), Input::Target(target)) => {
                *argument = around.target(claim, target);
                if let Argument::Target(_, address) = *argument {
                    destination = Some(address);
                }
            }
            (Input::Immediate(_), Input::Immediate(_)) | (Input::Flags, Input::Flags) => {}
            _ => takes_them = false,
        }
    }
    let Some(destination) = destination.filter(|_| takes_them) else {
        let never = claim.terms.truth(false);
        return claim.expect_truth("whether its inverse takes the same operands", true, never);
    };
    let placement = Placement::distinct(machine, inverse);
    let opposite =
        Execution { machine, form: inverse, arguments: &arguments, placement: &placement }
            .run(claim, &mut around);
    let (jumps, opposite_jumps) = (original.jumps(claim), opposite.jumps(claim));
    let stays = claim.terms.not(jumps);
    claim.expect("whether its inverse jumps", stays, opposite_jumps);
    let reached = opposite.destination(claim, destination);
    claim.expect("where its inverse jumps", destination, reached);
    expect_usable(claim, "whether its inverse is unusable", original, &opposite);
}

/// Adds the goal that `actual` has a fault only where `expected` has one, which a rule rules out.
fn expect_usable(claim: &mut Claim, what: &'static str, expected: &Outcome, actual: &Outcome) {
    let [before, after] = [expected, actual]
        .map(|outcome| claim.terms.any(outcome.faults.iter().map(|fault| fault.1)));
    if before != after {
        let sound = claim.terms.not(before);
        let spoilt = claim.terms.and(sound, after);
        claim.expect_truth(what, false, spoilt);
    }
}

fn expect_same(claim: &mut Claim, form: &Form, expected: &Outcome, actual: &Outcome) {
    expect_usable(claim, "whether other registers make it unusable", expected, actual);
    let [expected, actual] = [expected, actual].map(|outcome| {
        let mut terms = match form.yields {
            Yield::Register => Vec::from_iter(outcome.outputs.first().copied()),
            Yield::Flags => outcome.flags.values().copied().collect(),
            Yield::Effect => Vec::new(),
        };
        // A call may save whole sets of registers, its operand among them.
        if outcome.jumps.is_empty() {
            terms.extend(outcome.loads.iter().map(|load| load.address));
            terms.extend(
                outcome
                    .stores
                    .iter()
                    .flat_map(|store| [store.guard, store.access.address, store.access.value]),
            );
        }
        terms.extend(outcome.jumps.iter().flat_map(|&(guard, target)| [guard, target]));
        terms
    });
    let widths = |terms: &[_]| Vec::from_iter(terms.iter().map(|&term| claim.terms.width(term)));
    if widths(&expected) != widths(&actual) {
        let differs = claim.terms.truth(true);
        return claim.expect_truth("whether other registers change its effects", false, differs);
    }
    for (expected, actual) in expected.into_iter().zip(actual) {
        claim.expect("an effect, with other registers", expected, actual);
    }
}
