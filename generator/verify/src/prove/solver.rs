//! Z3, as a pool of child processes.

use super::smt::Query;
use crate::Error;
use rustc_hash::FxHashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// Ends a search that its resource limit somehow does not.
const LONGEST_MILLISECONDS: u32 = 120_000;
/// Longer queries are too rarely repeated to be worth keeping.
const LONGEST_CACHED: usize = 20_000;

#[derive(Clone)]
pub enum Answer {
    Impossible,
    /// Values of the query's variables that meet its condition.
    Possible(Vec<(u8, u128)>),
    Unknown,
}

/// How hard to try.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effort {
    Full,
    /// For a question whose answer would only help.
    Slight,
}

pub struct Solver {
    program: PathBuf,
    effort: u32,
    idle: Mutex<Vec<Process>>,
    answers: Mutex<FxHashMap<(Query, Effort), Answer>>,
}

impl Solver {
    /// Starts one process, to see that the program is there and answers.
    pub fn new(program: &Path, effort: u32) -> Result<Self, Error> {
        let solver = Self {
            program: program.to_owned(),
            effort,
            idle: Mutex::default(),
            answers: Mutex::default(),
        };
        let query = Query { text: "(assert false)\n".to_owned(), variables: 0 };
        match solver.ask(query, Effort::Full)? {
            Answer::Impossible => Ok(solver),
            _ => Err(Error::Solver("it does not answer as Z3 does".to_owned())),
        }
    }

    pub fn ask(&self, query: Query, effort: Effort) -> Result<Answer, Error> {
        let query = (query, effort);
        if let Some(known) = self.answers.lock().unwrap_or_else(PoisonError::into_inner).get(&query)
        {
            return Ok(known.clone());
        }
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut process = idle.map_or_else(|| Process::start(&self.program), Ok)?;
        let units = if effort == Effort::Full { self.effort } else { self.effort.div_ceil(20) };
        let answer = process.ask(&query.0, units).map_err(|why| Error::Solver(why.to_string()))?;
        // Z3 can stay cancelled after it has given up.
        if !matches!(answer, Answer::Unknown) {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(process);
        }
        if query.0.text.len() <= LONGEST_CACHED {
            self.answers
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(query, answer.clone());
        }
        Ok(answer)
    }
}

struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    fn start(program: &Path) -> Result<Self, Error> {
        let mut command = Command::new(program);
        command
            .args(["-in", "-smt2"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command
            .spawn()
            .map_err(|cause| Error::NoSolver { program: program.to_owned(), cause })?;
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        Ok(Self { child, output })
    }

    /// Sends commands, and gives all that they print.
    fn run(&mut self, commands: &str) -> std::io::Result<String> {
        let input = self.child.stdin.as_mut().expect("the input is piped");
        input.write_all(format!("{commands}\n(echo \"end\")\n").as_bytes())?;
        let mut reply = String::new();
        while !reply.ends_with("end\n") {
            if self.output.read_line(&mut reply)? == 0 {
                return Err(std::io::Error::other("it stopped before it answered"));
            }
        }
        reply.truncate(reply.len() - "end\n".len());
        Ok(reply)
    }

    fn ask(&mut self, query: &Query, effort: u32) -> std::io::Result<Answer> {
        let limits =
            format!("(set-option :rlimit {effort}) (set-option :timeout {LONGEST_MILLISECONDS})");
        let check = format!("{limits} (check-sat-using {TACTIC}) (set-option :rlimit 0)");
        let reply = self.run(&format!("(push)\n{}{check}", query.text))?;
        let answer = match reply.trim() {
            "unsat" => Answer::Impossible,
            "sat" => Answer::Possible(
                (0..query.variables as u8)
                    .map(|number| Ok((number, self.value(number)?)))
                    .collect::<std::io::Result<_>>()?,
            ),
            other
                if ["unknown", "resource limit", "canceled"]
                    .iter()
                    .any(|word| other.contains(word))
                    && !other.contains("unknown constant") =>
            {
                return Ok(Answer::Unknown);
            }
            other => {
                return Err(std::io::Error::other(format!(
                    "it answered `{}`",
                    other.lines().next().unwrap_or("")
                )));
            }
        };
        self.run("(pop)")?;
        Ok(answer)
    }

    fn value(&mut self, number: u8) -> std::io::Result<u128> {
        let reply = self.run(&format!("(get-value (v{number}))"))?;
        let literal =
            reply.split_once('#').map_or("", |(_, rest)| rest.trim_end_matches([')', '\n']));
        let value = match literal.split_at_checked(1) {
            Some(("x", digits)) => u128::from_str_radix(digits, 16).ok(),
            Some(("b", digits)) => u128::from_str_radix(digits, 2).ok(),
            _ => None,
        };
        value.ok_or_else(|| std::io::Error::other(format!("it gave the value `{}`", reply.trim())))
    }
}

/// Z3's own tactic for bit vectors takes longer to set up than most of our queries take to solve.
const TACTIC: &str = "(then simplify propagate-values simplify bit-blast sat)";

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
