//! A rule is proved with one choice of registers. The claim here is that the choice does not matter,
//! and that a branch's inverse is what it says.

use crate::claim::Claim;
use crate::execute::{Argument, Execution, Outcome, Placement, Surroundings, candidates};
use ccgen_model::Register;
use ccgen_tables::{Form, Input, Machine, RegisterOperand, Yield};

pub fn claim<'m>(machine: &'m Machine, form: &'m Form) -> Claim<'m> {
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
    for placement in variants(machine, form, &usual) {
        let first_in = |place: usize| {
            placement.inputs[..place]
                .iter()
                .position(|&it| it.is_some() && it == placement.inputs[place])
        };
        let shared: Vec<Argument> =
            (0..arguments.len()).map(|place| arguments[first_in(place).unwrap_or(place)]).collect();
        let actual = run(&mut claim, form, &shared, &placement);
        if (0..arguments.len()).any(|place| first_in(place).is_some()) {
            let expected = run(&mut claim, form, &shared, &usual);
            expect_same(&mut claim, form, &expected, &actual);
        } else {
            expect_same(&mut claim, form, &expected, &actual);
        }
    }
    if let Some(inverse) = form.inverse.map(|id| &machine.forms[id.index()]) {
        let opposite = run(&mut claim, inverse, &arguments, &Placement::distinct(machine, inverse))
            .jumps(&mut claim);
        let jumps = expected.jumps(&mut claim);
        let stays = claim.terms.not(jumps);
        claim.expect("whether its inverse jumps", stays, opposite);
    }
    claim
}

/// Each placement that moves one operand, with any output that is tied to it, to another register
/// that the allocator may give it.
fn variants(machine: &Machine, form: &Form, usual: &Placement) -> Vec<Placement> {
    let tied_to =
        |input: usize| form.outputs.iter().position(|output| output.tied == Some(input as u8));
    let may_share = |input: usize, output: usize| {
        !form.outputs[output].early
            && form.outputs[output].tied.is_none()
            && tied_to(input).is_none()
    };
    let holders = |register: Register| {
        (0..usual.inputs.len()).filter(move |&input| usual.inputs[input] == Some(register))
    };
    let choices = |operand: RegisterOperand| candidates(machine, operand).into_iter();
    let mut found = Vec::new();
    for (input, operand) in form.inputs.iter().enumerate() {
        let &Input::Register(operand) = operand else { continue };
        let own = tied_to(input);
        for register in choices(operand) {
            let output = usual.outputs.iter().position(|&output| output == register);
            let fits_output =
                own.is_none_or(|own| choices(form.outputs[own].register).any(|it| it == register));
            if fits_output
                && output.is_none_or(|output| may_share(input, output))
                && (own.is_none() || holders(register).count() == 0)
            {
                let mut placement = usual.clone();
                placement.inputs[input] = Some(register);
                own.into_iter().for_each(|own| placement.outputs[own] = register);
                found.push(placement);
            }
        }
    }
    for (output, declared) in
        form.outputs.iter().enumerate().filter(|output| output.1.tied.is_none())
    {
        for register in
            choices(declared.register).filter(|register| !usual.outputs.contains(register))
        {
            if holders(register).all(|input| may_share(input, output)) {
                let mut placement = usual.clone();
                placement.outputs[output] = register;
                found.push(placement);
            }
        }
    }
    found.retain(|placement| placement != usual);
    found
}

fn expect_same(claim: &mut Claim, form: &Form, expected: &Outcome, actual: &Outcome) {
    let [before, after] = [expected, actual]
        .map(|outcome| claim.terms.any(outcome.faults.iter().map(|fault| fault.1)));
    if before != after {
        let sound = claim.terms.not(before);
        let spoilt = claim.terms.and(sound, after);
        claim.expect_truth("whether other registers make it unusable", false, spoilt);
    }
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
