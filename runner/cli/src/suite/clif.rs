//! The `; run:` lines of a CLIF file.

use super::{Bench, Outcome, Verdict};
use crate::clif::driver::{self, Call, Caller};
use crate::clif::{ClifFile, values};
use crate::simulate::OnTrap;
use anyhow::Result;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_reader::{Comparison, RunCommand};
use std::collections::BTreeMap;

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
    let pointer = bench.build.target.pointer();
    let foreign = Vec::from_iter(file.functions.iter().map(|it| it.foreign_address(pointer)));
    let mut outcomes = Vec::new();
    let mut by_function = BTreeMap::<usize, Vec<Case>>::new();
    for crate::clif::Assertion { line, function, command } in file.assertions() {
        let other_width = file.reachable([function]).into_iter().find_map(|index| foreign[index]);
        match (command, other_width) {
            (Err(message), _) => outcomes.push((line, Verdict::Failed(message))),
            (_, Some(ty)) => {
                let reason = format!("it needs {}-bit addresses", ty.bits());
                outcomes.push((line, Verdict::Skipped(reason)));
            }
            (Ok(command), None) => {
                by_function.entry(function).or_default().push(Case { line, function, command });
            }
        }
    }
    let mut all: Vec<&Case> = by_function.values().flatten().collect();
    all.sort_by_key(|case| case.line);
    if !all.is_empty() && run_cases(bench, file, &all, &mut outcomes).is_err() {
        // One function that cannot be compiled does not take the others with it.
        for cases in by_function.values() {
            if let Err(error) = run_cases(bench, file, &Vec::from_iter(cases), &mut outcomes) {
                let verdict = Verdict::unbuilt(&error, bench.executor);
                outcomes.extend(cases.iter().map(|case| (case.line, verdict.clone())));
            }
        }
    }
    outcomes.sort_by_key(|outcome| outcome.0);
    Ok(outcomes)
}

/// Adds an outcome for every case, or for none.
fn run_cases(bench: Bench, file: &ClifFile, cases: &[&Case], all: &mut Vec<Outcome>) -> Result<()> {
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
