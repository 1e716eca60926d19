//! Any input as something that the simulator can run.

use crate::build::Build;
use crate::clif::{Assertion, ClifFile, driver, values};
use crate::input::Input;
use crate::messages::at_line;
use crate::source::Source;
use anyhow::{Context, Result, bail};
use ccgen_model::Isa;
use ccgen_object::Executable;
use ccgen_sim::Memory;
use ccgen_wasm::{Entry, Invocation, RESULTS_SYMBOL, ValueType};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Type, types};

/// The name of a function, and its arguments as they were typed.
pub type TypedCall<'a> = (&'a str, &'a [String]);

/// What to do with CLIF that has no `%main`, when no function is named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutMain {
    /// Give an error.
    Refuse,
    /// Make the calls of its `; run:` lines.
    RunAssertions,
}

/// An executable, and the results that it leaves at [`RESULTS_SYMBOL`].
pub struct Runnable {
    /// The executable.
    pub executable: Executable,
    results: Vec<Type>,
    /// Whether the results are in the machine's byte order, and not always little-endian.
    native_order: bool,
}

impl Runnable {
    /// Builds a whole program, or one that makes a single call.
    pub fn build(
        build: Build,
        input: Input,
        call: Option<TypedCall>,
        without_main: WithoutMain,
    ) -> Result<Self> {
        let name = input.name.clone();
        match Source::parse(input)? {
            Source::Clif(file)
                if without_main == WithoutMain::RunAssertions
                    && call.is_none()
                    && !driver::has_entry(&file)
                    && !file.assertions().is_empty() =>
            {
                Self::from_assertions(build, &file)
            }
            Source::Clif(file) => Self::from_clif(build, &file, call),
            Source::Wasm(wasm) => Self::from_wasm(build, &name, &wasm, call),
            Source::Elf(_) if call.is_some() => {
                bail!(
                    "`--invoke` needs CLIF or WebAssembly: `{name}` does not hold its functions' types"
                )
            }
            Source::Elf(elf) => {
                build.refuse_fuel(&name)?;
                let loaded = Executable::from_elf(&build.target.format(), &elf);
                Ok(Self::whole(loaded.with_context(|| format!("cannot run `{name}`"))?))
            }
        }
    }

    fn whole(executable: Executable) -> Self {
        Self { executable, results: Vec::new(), native_order: false }
    }

    fn from_clif(build: Build, file: &ClifFile, call: Option<TypedCall>) -> Result<Self> {
        let Some((name, words)) = call else {
            if !driver::has_entry(file) {
                bail!(
                    "`{}` has no `%main`\n  = help: call a function with `--invoke {}`, or run its \
                     `; run:` lines with `ccgen test`",
                    file.name,
                    file.functions[0].symbol
                );
            }
            return driver::program(build, file).map(Self::whole);
        };
        let function = file.find(name)?;
        let signature = &file.functions[function].ir.signature;
        let arguments = &values::parse_arguments(name, &values::types(&signature.params), words)?;
        let calls = [driver::Call { function, arguments }];
        let executable =
            driver::Caller::build(build, file, &calls, driver::Results::Kept)?.executable;
        Ok(Self { executable, results: values::types(&signature.returns), native_order: true })
    }

    fn from_assertions(build: Build, file: &ClifFile) -> Result<Self> {
        let assertions = file.assertions();
        let mut calls = Vec::new();
        for Assertion { line, function, command } in &assertions {
            let placed = |message: &String| at_line(&file.name, &file.text, *line, message);
            calls.push(driver::Call::of(*function, command.as_ref().map_err(placed)?));
        }
        Ok(Self::whole(
            driver::Caller::build(build, file, &calls, driver::Results::Kept)?.executable,
        ))
    }

    fn from_wasm(build: Build, name: &str, wasm: &[u8], call: Option<TypedCall>) -> Result<Self> {
        let place = || format!("in `{name}`");
        let mut options = build.wasm_options();
        if let Some((export, words)) = call {
            let parameters = ccgen_wasm::export_type(wasm, export).with_context(place)?.parameters;
            let arguments = values::parse_arguments(export, &clif_types(&parameters), words)?;
            let arguments = arguments.iter().map(|value| values::to_bits(value) as u64).collect();
            options.entry = Entry::Invoke(Invocation { export: export.into(), arguments });
        }
        let program = build.wasm_program(wasm, options).with_context(place)?;
        let executable = build.wasm_executable(name, &program)?;
        Ok(Self { results: clif_types(&program.results()), ..Self::whole(executable) })
    }

    /// The results of the call, once the program has exited.
    pub fn results(&self, isa: &Isa, memory: &mut Memory) -> Result<Vec<DataValue>> {
        let mut bytes = vec![0; values::cell_bytes(&self.results)];
        let (memory, at) =
            memory.locate(self.executable.symbol(RESULTS_SYMBOL).unwrap_or_default());
        memory.read(at, &mut bytes)?;
        Ok(values::read_cells(&self.results, &bytes, self.native_order && isa.big_endian))
    }
}

/// A reference is shown as a number, with 0 for null.
fn clif_types(types: &[ValueType]) -> Vec<Type> {
    let clif_type = |ty: &ValueType| match ty {
        ValueType::I32 => types::I32,
        ValueType::I64 | ValueType::FuncRef | ValueType::ExternRef => types::I64,
        ValueType::F32 => types::F32,
        ValueType::F64 => types::F64,
    };
    types.iter().map(clif_type).collect()
}
