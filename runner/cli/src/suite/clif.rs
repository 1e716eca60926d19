//! The `; run:` lines of a CLIF file. They share executables as far as the machine has room.

use super::{Bench, Outcome, Verdict};
use crate::clif::driver::{self, Call, Caller};
use crate::clif::{ClifFile, ClifFunction, values};
use crate::fit::ADDRESS_SPACE;
use crate::simulate::OnTrap;
use anyhow::Result;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_reader::{Comparison, RunCommand};

struct Case {
    line: usize,
    function: usize,
    command: RunCommand,
}

impl Case {
    fn judge(&self, results: &[DataValue]) -> Verdict {
        let shown = DisplayDataValues(results);
        let (comparison, expected) = match &self.command {
            RunCommand::Print(call) => return Verdict::Printed(format!("{call} -> {shown}")),
            RunCommand::Run(_, comparison, expected) => (comparison, expected),
        };
        // A bare `; run` expects an `i8` whatever the function returns, so only bits are compared.
        let same = results.iter().map(values::to_bits).eq(expected.iter().map(values::to_bits));
        if same == (*comparison == Comparison::Equals) {
            return Verdict::Passed;
        }
        Verdict::Failed(format!("{}, but the result is {shown}", self.command))
    }
}

pub fn run(bench: Bench, file: &ClifFile) -> Result<Vec<Outcome>> {
    let target = bench.build.target;
    let obstacle = |function: &ClifFunction| match function.foreign_address(target.pointer()) {
        Some(ty) => Some(format!("it needs {}-bit addresses", ty.bits())),
        None if !target.is_small() => None,
        None if function.has_vectors() => Some(super::NO_VECTORS.into()),
        None => (function.slot_bytes() >= ADDRESS_SPACE / 2)
            .then(|| format!("a frame of {} bytes needs 32-bit addresses", function.slot_bytes())),
    };
    let obstacles = Vec::from_iter(file.functions.iter().map(obstacle));
    let (mut outcomes, mut cases) = (Vec::new(), Vec::new());
    for crate::clif::Assertion { line, function, command } in file.assertions() {
        let obstacle = file.reachable([function]).into_iter().find_map(|it| obstacles[it].clone());
        match (command, obstacle) {
            (Err(message), _) => outcomes.push((line, Verdict::Failed(message))),
            (_, Some(reason)) => outcomes.push((line, Verdict::Skipped(reason))),
            (Ok(command), None) => cases.push(Case { line, function, command }),
        }
    }
    let size = |case: &Case| driver::record_bytes(&file.functions[case.function].ir.signature);
    for batch in super::batches(&cases, bench.most_table_bytes(), size) {
        run_batch(bench, file, &cases[batch], &mut outcomes);
    }
    outcomes.sort_by_key(|outcome| outcome.0);
    Ok(outcomes)
}

/// Adds an outcome for every case. One that is too large, or whose function cannot be compiled, does
/// not take the others with it.
fn run_batch(bench: Bench, file: &ClifFile, cases: &[Case], all: &mut Vec<Outcome>) {
    if cases.is_empty() {
        return;
    }
    let Err(error) = run_cases(bench, file, cases, all) else { return };
    let verdict = Verdict::unbuilt(&error, bench.executor);
    let is_too_large = matches!(verdict, Verdict::Skipped(_));
    let groups = Vec::from_iter(cases.chunk_by(|x, y| x.function == y.function));
    let parts = match cases {
        _ if groups.len() > 1 && !is_too_large => groups,
        _ if groups.len() > 1 => {
            let middle = groups[..groups.len() / 2].iter().map(|group| group.len()).sum();
            vec![&cases[..middle], &cases[middle..]]
        }
        // The calls of one function are of one size, so if the first does not fit alone, none does.
        [_, rest @ ..]
            if is_too_large
                && !rest.is_empty()
                && run_cases(bench, file, &cases[..1], all).is_ok() =>
        {
            vec![&rest[..rest.len() / 2], &rest[rest.len() / 2..]]
        }
        _ => return all.extend(cases.iter().map(|case| (case.line, verdict.clone()))),
    };
    parts.into_iter().for_each(|part| run_batch(bench, file, part, all));
}

/// Adds an outcome for every case, or for none.
fn run_cases(bench: Bench, file: &ClifFile, cases: &[Case], all: &mut Vec<Outcome>) -> Result<()> {
    let target = bench.build.target;
    let calls: Vec<Call> =
        cases.iter().map(|case| Call::of(case.function, &case.command)).collect();
    let mut caller = Caller::build(bench.build, file, &calls, driver::Results::Written)?;
    let mut outcomes = Vec::new();
    while outcomes.len() < cases.len() {
        caller.start_at(outcomes.len());
        let captured = bench.executor.run(target, &caller.executable, OnTrap::Stop)?;
        let mut output = captured.stdout.as_slice();
        for case in &cases[outcomes.len()..] {
            let signature = &file.functions[case.function].ir.signature;
            let Some(bytes) = output.split_off(..driver::output_bytes(signature)) else {
                let reason = format!("{}, but {}", case.command, captured.ending);
                outcomes.push((case.line, Verdict::Failed(reason)));
                break;
            };
            let results = values::read_cells(
                &values::types(&signature.returns),
                bytes,
                target.backend.description().big_endian,
            );
            outcomes.push((case.line, case.judge(&results)));
        }
    }
    all.extend(outcomes);
    Ok(())
}
