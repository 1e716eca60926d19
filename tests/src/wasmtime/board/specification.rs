//! The specification's scripts, as steps for the board.

use super::steps::{Answer, Kind, Step};
use super::{Board, Job};
use crate::campaign::Tally;
use crate::wasmtime::{parse_buffer, scripts};
use anyhow::{Context, Result};
use ccgen::suite::Verdict;
use ccgen::suite::wast::expectation::{Expectation, Pattern, Wanted, argument};
use ccgen_wasm::ValueType;
use rayon::prelude::*;
use std::collections::HashMap;
use wast::token::Id;
use wast::{QuoteWat, Wast, WastDirective, WastExecute, WastInvoke};

/// What the specification's scripts import.
const SPECTEST: &str = r#"(module
  (func (export "print")) (func (export "print_i32") (param i32)) (func (export "print_i64") (param i64))
  (func (export "print_f32") (param f32)) (func (export "print_f64") (param f64))
  (func (export "print_i32_f32") (param i32 f32)) (func (export "print_f64_f64") (param f64 f64))
  (global (export "global_i32") i32 (i32.const 666)) (global (export "global_i64") i64 (i64.const 666))
  (global (export "global_f32") f32 (f32.const 666.6)) (global (export "global_f64") f64 (f64.const 666.6))
  (table (export "table") 10 20 funcref) (table (export "table64") i64 10 20 funcref)
  (memory (export "memory") 1 2))
  (register "spectest")"#;

impl Board {
    /// Runs scripts of the specification, and counts their assertions.
    pub fn run_specification(&self, is_wanted: impl Fn(&str) -> bool) -> Tally {
        let run = |(name, text): &(String, &str)| {
            let failed = |error| Tally::of(name, Verdict::Failed(format!("{error:#}")));
            if name.starts_with("threads/") || name.starts_with("custom-descriptors/") {
                let reason = "Wasmtime lacks the script's proposal on bare metal";
                return Tally::of(name, Verdict::Skipped(reason.into()));
            }
            self.run_script(name, text).unwrap_or_else(failed)
        };
        scripts(is_wanted).par_iter().with_max_len(1).map(run).sum()
    }

    fn run_script(&self, name: &str, text: &str) -> Result<Tally> {
        let mut script = Script::default();
        for text in [SPECTEST, text] {
            let buffer = parse_buffer(text)?;
            for directive in wast::parser::parse::<Wast>(&buffer)?.directives {
                let line = directive.span().linecol_in(text).0 + 1;
                script.add(directive, line)?;
            }
        }
        let answers = self.run(script.job, false)?;
        let judged = script.expected.into_iter().zip(answers).filter_map(|((line, wanted), it)| {
            Some(Tally::of(&format!("{name}:{line}"), judge(wanted, it)?))
        });
        let skipped =
            script.skipped.into_iter().map(|it| Tally::of(name, Verdict::Skipped(it.into())));
        Ok(judged.chain(skipped).sum())
    }
}

/// A script, as steps.
#[derive(Default)]
struct Script {
    job: Job,
    /// For each step, its line and what it is to give.
    expected: Vec<(usize, Wanted)>,
    skipped: Vec<&'static str>,
    instances: usize,
    current: usize,
    /// The numbers of the named instances, and of the named definitions of modules.
    names: HashMap<String, usize>,
    definitions: HashMap<String, usize>,
}

impl Script {
    fn push(&mut self, step: Step, line: usize, wanted: Wanted) {
        self.job.steps.push(step);
        self.expected.push((line, wanted));
    }

    fn define(&mut self, mut module: QuoteWat) -> Result<usize> {
        self.job.modules.push(module.encode()?);
        Ok(self.job.modules.len() - 1)
    }

    fn instantiate(&mut self, module: usize, name: Option<Id>, line: usize, wanted: Wanted) {
        if let Wanted::Return = wanted {
            self.current = self.instances;
            self.names.extend(name.map(|it| (it.name().into(), self.instances)));
        }
        self.instances += 1;
        self.push(Step::Instantiate { start: module, bytes: 0 }, line, wanted);
    }

    fn instance(&self, name: Option<Id>) -> usize {
        name.map_or(self.current, |it| self.names[it.name()])
    }

    fn execute(&mut self, action: WastExecute, line: usize, wanted: Wanted) -> Result<()> {
        let (module, export, arguments) = match action {
            WastExecute::Invoke(WastInvoke { module, name, args, .. }) => (module, name, args),
            WastExecute::Get { module, global, .. } => (module, global, Vec::new()),
            WastExecute::Wat(module) => {
                let module = self.define(QuoteWat::Wat(module))?;
                self.instantiate(module, None, line, wanted);
                return Ok(());
            }
        };
        let Some(arguments) = arguments.iter().map(argument).collect::<Option<Vec<_>>>() else {
            self.skipped.push("the harness cannot pass a collected reference");
            return Ok(());
        };
        let arguments = arguments.into_iter().flatten().map(|it| it.1).collect();
        let step = Step::Use { instance: self.instance(module), export: export.into(), arguments };
        self.push(step, line, wanted);
        Ok(())
    }

    fn add(&mut self, directive: WastDirective, line: usize) -> Result<()> {
        let trap = |message: &str| Wanted::Trap(message.into());
        let (action, wanted) = match directive {
            WastDirective::Module(module) => {
                let (name, module) = (module.name(), self.define(module)?);
                self.instantiate(module, name, line, Wanted::Return);
                return Ok(());
            }
            WastDirective::ModuleDefinition(module) => {
                let (name, module) = (module.name(), self.define(module)?);
                self.definitions.extend(name.map(|it| (it.name().into(), module)));
                return Ok(());
            }
            WastDirective::ModuleInstance { instance, module, .. } => {
                let module = self.definitions[module.context("an unnamed definition")?.name()];
                self.instantiate(module, instance, line, Wanted::Return);
                return Ok(());
            }
            WastDirective::Register { name, module, .. } => {
                let step = Step::Register { instance: self.instance(module), name: name.into() };
                self.push(step, line, Wanted::Return);
                return Ok(());
            }
            WastDirective::Invoke(call) => (WastExecute::Invoke(call), Wanted::Return),
            WastDirective::AssertTrap { exec, message, .. } => (exec, trap(message)),
            WastDirective::AssertException { exec, .. } => (exec, trap("thrown Wasm exception")),
            WastDirective::AssertExhaustion { call, message, .. } => {
                (WastExecute::Invoke(call), trap(message))
            }
            WastDirective::AssertReturn { exec, results, .. } => {
                let patterns: Option<_> = results.iter().map(Pattern::of).collect();
                self.skipped.extend(
                    patterns.is_none().then_some("the harness cannot judge a collected reference"),
                );
                (exec, patterns.map_or(Wanted::Return, Wanted::Results))
            }
            // The rest are about modules that are refused before any of their code runs.
            _ => return Ok(()),
        };
        self.execute(action, line, wanted)
    }
}

/// Wasmtime's words for a trap, where they are not the specification's.
fn wording(trap: &str) -> &str {
    match trap {
        _ if trap.starts_with("uninitialized element") => "uninitialized element",
        _ if trap.starts_with("null") => "null",
        "cast failure" => "cast",
        _ => trap,
    }
}

/// Gives nothing for a step that went well and is no assertion.
fn judge(wanted: Wanted, answer: Answer) -> Option<Verdict> {
    let results = match (&wanted, answer.results) {
        (Wanted::Return, Ok(_)) => return None,
        (Wanted::Trap(trap), Err(message)) if message.contains(wording(trap)) => {
            return Some(Verdict::Passed);
        }
        (_, Err(message)) => return Some(Verdict::Failed(message)),
        (_, Ok(results)) => results,
    };
    // Only the pattern `ref.null exn` takes a null exception for a number.
    let is_null = |it: &Pattern| matches!(it, Pattern::Null);
    let wants_null = matches!(&wanted, Wanted::Results(all) if all.iter().any(is_null));
    let ty = |kind| match kind {
        Kind::Exception if wants_null => ValueType::FuncRef,
        Kind::Exception => ValueType::I64,
        Kind::I32 => ValueType::I32,
        Kind::I64 => ValueType::I64,
        Kind::F32 => ValueType::F32,
        Kind::F64 => ValueType::F64,
        Kind::External => ValueType::ExternRef,
        Kind::Reference => ValueType::FuncRef,
    };
    let (result_types, words): (_, Vec<_>) = results.into_iter().map(|it| (ty(it.0), it.1)).unzip();
    Some(Expectation { line: 0, wanted, result_types }.judge(0, &words))
}
