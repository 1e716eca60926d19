//! Runs random programs on a target, and shrinks those that go wrong.

use super::{Program, RUNS, Upstream};
use crate::targets::pointer_type;
use crate::{Run, ccgen};
use cranelift_codegen::ir::{Type, types};

/// One way to compile and run programs, to be compared with an oracle.
pub struct Subject {
    /// The arguments of `ccgen test`.
    arguments: Vec<String>,
    pointer: Type,
    upstream: Option<Upstream>,
}

/// A program that went wrong.
#[derive(Debug)]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// A run test that shows the failure, with the complaint in a comment.
    pub clif: String,
}

impl Subject {
    /// A target with further arguments for `ccgen test`. Upstream's back end, if it is given, runs
    /// every portable program as well.
    pub fn new(target: &str, arguments: &[&str], upstream: Option<Upstream>) -> Self {
        let arguments =
            ["test", "--isa", target].iter().chain(arguments).map(|&word| word.into()).collect();
        Self { arguments, pointer: pointer_type(target), upstream }
    }

    /// The programs as run tests. The interpreter gives the results, or for vectors upstream does.
    fn run_tests(&self, programs: &[Program]) -> String {
        let results = match programs[0].has_vectors() {
            true => {
                Upstream::for_vectors().expect("its tools are installed").run(programs).unwrap()
            }
            false => programs.iter().map(Program::interpret).collect(),
        };
        programs
            .iter()
            .zip(results)
            .map(|(program, results)| program.run_test(self.pointer, results))
            .collect()
    }

    /// What is wrong with any of the programs.
    fn complaint(&self, programs: &[Program]) -> Option<String> {
        let file = tempfile::Builder::new().suffix(".clif").tempfile().unwrap();
        std::fs::write(&file, self.run_tests(programs)).unwrap();
        let finished = ccgen().args(&self.arguments).arg(file.path()).finish();
        let clean = format!("{} passed, 0 failed, 0 skipped", RUNS * programs.len());
        if finished.stdout.lines().last() != Some(&clean) {
            return Some(finished.stdout + &finished.stderr);
        }
        let portable: Vec<Program> = programs
            .iter()
            .filter(|program| program.portable && !program.has_vectors())
            .cloned()
            .collect();
        match self.upstream.as_ref().filter(|_| !portable.is_empty())?.run(&portable) {
            Ok(results) if portable.iter().map(Program::interpret).eq(results.iter().copied()) => {
                None
            }
            Ok(results) => {
                Some(format!("ccgen agrees with the interpreter, but upstream gives {results:?}"))
            }
            Err(error) => Some(format!("upstream fails: {error}")),
        }
    }

    /// The first of the programs that goes wrong, made as small as it can be.
    pub fn first_failure(&self, mut programs: &[Program]) -> Option<Failure> {
        let together = self.complaint(programs)?;
        while programs.len() > 1 {
            let (first, second) = programs.split_at(programs.len() / 2);
            programs = if self.complaint(first).is_some() { first } else { second };
        }
        let complaint = |program: &Program| self.complaint(std::slice::from_ref(program));
        let small = programs[0].clone().shrink(|program| complaint(program).is_some());
        let said = format!(
            "ccgen {}\n{}",
            self.arguments.join(" "),
            complaint(&small).unwrap_or(together)
        );
        let comment: String = said.lines().map(|line| format!(";; {line}\n")).collect();
        Some(Failure { seed: small.seed, clif: comment + &self.run_tests(&[small]) })
    }
}

/// Programs from `seed` onwards with at least this many functions. Every other one is portable.
pub fn programs(seed: u64, functions: usize) -> Vec<Program> {
    enough((seed..).map(|seed| Program::new(seed, seed % 2 == 0)), functions)
}

/// The same for a machine with 16-bit addresses: those that are short enough to fit it.
pub fn small_programs(seed: u64, functions: usize) -> Vec<Program> {
    const MOST_LINES: usize = 500;
    let all = (seed..).map(|seed| Program::new(seed, seed % 2 == 0));
    enough(all.filter(|it| it.clif(types::I32).lines().count() <= MOST_LINES), functions)
}

/// The same, with vectors. Running them needs [`Upstream::for_vectors`].
pub fn vector_programs(seed: u64, functions: usize) -> Vec<Program> {
    enough((seed..).map(Program::with_vectors), functions)
}

fn enough(programs: impl Iterator<Item = Program>, functions: usize) -> Vec<Program> {
    let mut count = 0;
    let wanted = |program: &Program| {
        let before = count;
        count += program.function_count();
        before < functions
    };
    programs.take_while(wanted).collect()
}
