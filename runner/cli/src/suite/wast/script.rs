//! A `.wast` file as a list of modules, each with its calls.

use super::expectation::{self, Expectation, Pattern, Wanted};
use super::{HARNESS, harness};
use crate::messages::at_line;
use crate::suite::{Outcome, Verdict};
use anyhow::Result;
use ccgen_wasm::{Error, ExportType, Invocation, Options, Program, Target};
use std::collections::HashMap;
use wasmparser::{Validator, WasmFeatures};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{Wast, WastArg, WastDirective, WastExecute};

const WASI: &str = "wasi_snapshot_preview1";
const LINKS: &str = "it links one module to another";
/// What version 1.0 or 2.0 calls faults in modules that a later version allows.
const OUTDATED_FAULTS: [&str; 6] = [
    "multiple memories",
    "multiple tables",
    "zero byte expected",
    "integer representation too long",
    "i32 constant",
    "malformed memop flags",
];
/// The starts of the names of the traps that flat memory does not raise.
const UNCHECKED_TRAPS: [&str; 7] = [
    "null function",
    "unaligned",
    "out of bounds memory",
    "call stack",
    "undefined",
    "uninitialized",
    "indirect call",
];

/// A module to instantiate, and the calls to make in it.
pub struct Instance {
    pub binary: Vec<u8>,
    pub start: Expectation,
    pub calls: Vec<Invocation>,
    pub expectations: Vec<Expectation>,
    types: HashMap<String, ExportType>,
}

pub struct Script {
    pub instances: Vec<Instance>,
    /// The verdicts that need no run.
    pub outcomes: Vec<Outcome>,
}

/// A module's place among the instances, or the verdict on every assertion about it.
type Module = Result<usize, Verdict>;

struct Reader<'a> {
    script: Script,
    is_flat: bool,
    line: usize,
    modules: Vec<Module>,
    definitions: Vec<(Option<&'a str>, Vec<u8>)>,
    named: HashMap<&'a str, usize>,
    registered: HashMap<&'a str, usize>,
}

impl Script {
    pub fn read(name: &str, text: &str, is_flat: bool) -> Result<Self> {
        let starts: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_of = |span: wast::token::Span| 1 + starts.partition_point(|&n| n < span.offset());
        let placed = |e: wast::Error| at_line(name, text, line_of(e.span()), &e.message());
        let mut lexer = Lexer::new(text);
        lexer.allow_confusing_unicode(true);
        let buffer = ParseBuffer::new_with_lexer(lexer).map_err(placed)?;
        let mut reader = Reader {
            script: Self { instances: Vec::new(), outcomes: Vec::new() },
            is_flat,
            line: 0,
            modules: Vec::new(),
            definitions: Vec::new(),
            named: HashMap::new(),
            registered: HashMap::new(),
        };
        for directive in parser::parse::<Wast>(&buffer).map_err(placed)?.directives {
            reader.line = line_of(directive.span());
            let is_assertion = !matches!(
                directive,
                WastDirective::Module(_)
                    | WastDirective::ModuleDefinition(_)
                    | WastDirective::ModuleInstance { .. }
                    | WastDirective::Invoke(_)
            );
            match reader.directive(directive) {
                Err(Verdict::Skipped(_)) if !is_assertion => {}
                Err(verdict) => reader.script.outcomes.push((reader.line, verdict)),
                Ok(()) => {}
            }
        }
        Ok(reader.script)
    }
}

fn skipped<T>(reason: &str) -> Result<T, Verdict> {
    Err(Verdict::Skipped(reason.into()))
}

fn failed(reason: impl ToString) -> Verdict {
    Verdict::Failed(reason.to_string())
}

fn refused(error: Error) -> Verdict {
    match error {
        Error::Unsupported { message, .. } if message.contains("(GC)") => {
            Verdict::Skipped("it uses garbage collection".into())
        }
        error => failed(error),
    }
}

/// The verdict on a module that should be refused for `fault`.
fn judge_refusal(binary: Result<Vec<u8>, wast::Error>, fault: &str) -> Verdict {
    let Some(binary) = binary.ok().filter(|it| ccgen_wasm::import_names(it).is_ok()) else {
        return Verdict::Passed;
    };
    let before = match fault {
        "multiple tables" => WasmFeatures::WASM1,
        _ => WasmFeatures::WASM2 | WasmFeatures::THREADS,
    };
    let was_refused = Validator::new_with_features(before).validate_all(&binary).is_err();
    if was_refused && OUTDATED_FAULTS.iter().any(|it| fault.starts_with(it)) {
        return Verdict::Skipped("a later version of WebAssembly allows this module".into());
    }
    failed(format!("the module was accepted despite {fault:?}"))
}

impl<'a> Reader<'a> {
    /// Gives the verdict as an error, if the directive has one without a run.
    fn directive(&mut self, directive: WastDirective<'a>) -> Result<(), Verdict> {
        match directive {
            WastDirective::Module(mut module) => self.add_module(module.name(), module.encode()),
            WastDirective::ModuleDefinition(mut module) => {
                let binary = module.encode().map_err(|error| failed(error.message()))?;
                let validity = ccgen_wasm::import_names(&binary).map(drop).map_err(refused);
                self.definitions.push((module.name().map(|id| id.name()), binary));
                validity
            }
            WastDirective::ModuleInstance { instance, module, .. } => {
                let wanted = module.map(|id| id.name());
                let found = self.definitions.iter().rfind(|it| wanted.is_none() || it.0 == wanted);
                let binary = found.ok_or_else(|| failed("there is no such module"))?.1.clone();
                self.add_module(instance, Ok(binary))
            }
            WastDirective::Register { name, module, .. } => {
                self.registered.insert(name, self.find(module)?);
                Ok(())
            }
            WastDirective::AssertMalformed { mut module, message, .. }
            | WastDirective::AssertInvalid { mut module, message, .. } => {
                Err(judge_refusal(module.encode(), message))
            }
            WastDirective::AssertUnlinkable { mut module, message, .. } => {
                Err(self.judge_unlinkable(&module.encode().map_err(failed)?, message)?)
            }
            WastDirective::Invoke(call) => self.execute(WastExecute::Invoke(call), Wanted::Return),
            WastDirective::AssertReturn { exec, results, .. } => {
                let patterns = results.iter().map(Pattern::of).collect::<Option<_>>();
                self.execute(exec, Wanted::Results(patterns.map_or_else(unknown_value, Ok)?))
            }
            WastDirective::AssertTrap { exec, message, .. } => {
                self.execute(exec, Wanted::Trap(message.into()))
            }
            WastDirective::AssertExhaustion { call, message, .. } => {
                self.execute(WastExecute::Invoke(call), Wanted::Trap(message.into()))
            }
            WastDirective::AssertException { exec, .. } => {
                self.execute(exec, Wanted::Trap("uncaught exception".into()))
            }
            WastDirective::Thread(_) | WastDirective::Wait { .. } => {
                skipped("it needs several threads")
            }
            _ => Err(failed("this directive is not one of WebAssembly 3.0")),
        }
    }

    fn add_module(
        &mut self,
        id: Option<Id<'a>>,
        binary: Result<Vec<u8>, wast::Error>,
    ) -> Result<(), Verdict> {
        self.named.extend(id.map(|id| (id.name(), self.modules.len())));
        let added = self.instantiate(binary, Wanted::Return);
        self.modules.push(added.clone());
        added.map(drop)
    }

    fn find(&self, id: Option<Id>) -> Result<usize, Verdict> {
        let found = match id {
            Some(id) => self.named.get(id.name()).copied(),
            None => self.modules.len().checked_sub(1),
        };
        found.ok_or_else(|| failed("there is no such module"))
    }

    fn instantiate(&mut self, binary: Result<Vec<u8>, wast::Error>, wanted: Wanted) -> Module {
        let binary = binary.map_err(|error| failed(error.message()))?;
        let imports = ccgen_wasm::import_names(&binary).map_err(refused)?;
        let exporters = imports.iter().filter_map(|(module, _)| self.registered.get(module));
        let exporters: Vec<usize> = exporters.copied().collect();
        if !exporters.is_empty() {
            // From here on, their state depends on a module that does not run.
            exporters.into_iter().for_each(|exporter| self.modules[exporter] = skipped(LINKS));
            return skipped(LINKS);
        }
        let types = ccgen_wasm::export_types(&binary).map_err(refused)?.into_iter().collect();
        let start = Expectation { line: self.line, wanted, result_types: Vec::new() };
        let (calls, expectations) = Default::default();
        self.script.instances.push(Instance { binary, start, calls, expectations, types });
        Ok(self.script.instances.len() - 1)
    }

    fn judge_unlinkable(&self, binary: &[u8], message: &str) -> Result<Verdict, Verdict> {
        let imports = ccgen_wasm::import_names(binary).map_err(refused)?;
        if imports.iter().any(|(module, _)| self.registered.contains_key(module)) {
            return skipped(LINKS);
        }
        let mut options = Options::new(Target::new(cranelift_codegen::ir::types::I32));
        options.provided = harness();
        let is_known = |&(module, name): &(&str, &str)| {
            module == WASI
                || options.provided.contains_key(&(HARNESS.into(), name.into()))
                    && module == HARNESS
        };
        let is_missing = !imports.iter().all(is_known);
        Ok(match Program::new(binary, options) {
            Err(Error::ImportType { .. }) => Verdict::Passed,
            _ if is_missing => Verdict::Passed,
            _ => failed(format!("the module was linked despite {message:?}")),
        })
    }

    fn execute(&mut self, action: WastExecute, wanted: Wanted) -> Result<(), Verdict> {
        if let Wanted::Trap(text) = &wanted
            && self.is_flat
            && UNCHECKED_TRAPS.iter().any(|trap| text.starts_with(trap))
        {
            return skipped("flat memory does not check for this trap");
        }
        match action {
            WastExecute::Wat(mut module) => self.instantiate(module.encode(), wanted).map(drop),
            WastExecute::Invoke(call) => self.call(call.module, call.name, &call.args, wanted),
            WastExecute::Get { module, global, .. } => self.call(module, global, &[], wanted),
        }
    }

    fn call(
        &mut self,
        module: Option<Id>,
        export: &str,
        arguments: &[WastArg],
        wanted: Wanted,
    ) -> Result<(), Verdict> {
        let index = self.modules[self.find(module)?].clone()?;
        let instance = &mut self.script.instances[index];
        let ty = instance.types.get(export);
        let ty = ty.ok_or_else(|| failed(format!("the module does not export {export:?}")))?;
        let arguments = arguments.iter().map(expectation::argument).collect::<Option<Vec<_>>>();
        let arguments = arguments.map_or_else(unknown_value, Ok)?;
        let (types, arguments): (Vec<_>, _) = arguments.into_iter().flatten().unzip();
        if types != ty.parameters {
            return Err(failed(format!("{export:?} takes {:?}, not {types:?}", ty.parameters)));
        }
        let result_types = ty.results.clone();
        instance.calls.push(Invocation { export: export.into(), arguments });
        instance.expectations.push(Expectation { line: self.line, wanted, result_types });
        Ok(())
    }
}

fn unknown_value<T>() -> Result<T, Verdict> {
    skipped("it has a value of garbage collection or of a component")
}
