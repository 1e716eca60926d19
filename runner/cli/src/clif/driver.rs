//! The entry point that makes an executable of a CLIF file. It is CLIF too, so it runs alike on
//! every target, in the simulator and under an emulator.
//!
//! Calls come from a table, so the optimiser never sees their arguments. Each record there is the
//! address of a thunk followed by the arguments; the thunk returns the next record's address.

use super::values::{self, CELL};
use super::{ClifFile, ClifFunction};
use crate::build::{Build, Data};
use crate::target::Target;
use anyhow::{Result, bail};
use ccgen_object::{Executable, Place};
use ccgen_sim::{MAIN_SYMBOL, TRAP_SYMBOL};
use ccgen_wasm::RESULTS_SYMBOL;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Signature, Type, types};
use cranelift_reader::RunCommand;
use std::collections::BTreeSet;

const CALLS_SYMBOL: &str = "__ccgen_calls";

/// The exit status of a program that traps.
pub const TRAP_STATUS: u8 = 134;

/// A call of a function of the file.
pub struct Call<'a> {
    /// An index into [`ClifFile::functions`].
    pub function: usize,
    /// Its arguments.
    pub arguments: &'a [DataValue],
}

impl<'a> Call<'a> {
    /// The call that a `run` or `print` line makes.
    pub fn of(function: usize, command: &'a RunCommand) -> Self {
        let (RunCommand::Run(invocation, ..) | RunCommand::Print(invocation)) = command;
        Self { function, arguments: &invocation.args }
    }
}

/// What becomes of a call's results, which are stored as cells at [`RESULTS_SYMBOL`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Results {
    /// They stay there.
    Kept,
    /// [`output_bytes`] bytes from there go to standard output.
    Written,
}

/// An executable that makes calls in turn.
pub struct Caller {
    /// The executable.
    pub executable: Executable,
    /// Where each call's record is in the table.
    records: Vec<usize>,
    big_endian: bool,
}

/// The two types of an address, which differ on a small machine.
#[derive(Clone, Copy)]
struct Widths {
    /// As an operand.
    pointer: Type,
    /// In memory, and to and from the host and the start-up code.
    word: Type,
}

impl Widths {
    fn of(target: &Target) -> Self {
        Self { pointer: target.pointer(), word: target.word() }
    }

    fn widen(self, result: &str, word: &str) -> String {
        resize(result, word, self.word, self.pointer)
    }

    fn narrow(self, result: &str, pointer: &str) -> String {
        resize(result, pointer, self.pointer, self.word)
    }
}

/// The bytes that a call takes in the table.
pub fn record_bytes(signature: &Signature) -> usize {
    CELL + values::cell_bytes(&values::types(&signature.params))
}

/// One more than the results take, so that a call without any is seen to return.
pub fn output_bytes(signature: &Signature) -> usize {
    values::cell_bytes(&values::types(&signature.returns)) + 1
}

impl Caller {
    /// Compiles the functions that `calls` need, and links them with the driver.
    pub fn build(build: Build, file: &ClifFile, calls: &[Call], results: Results) -> Result<Self> {
        let (widths, big_endian) =
            (Widths::of(build.target), build.target.backend.description().big_endian);
        let called: BTreeSet<usize> = calls.iter().map(|call| call.function).collect();
        let mut text = call_loop(widths);
        for &index in &called {
            text += &thunk(index, &file.functions[index], widths, results)?;
        }
        // The first cell says where to start.
        let mut table = Data { symbol: CALLS_SYMBOL, bytes: vec![0; CELL], ..Data::default() };
        let mut records = Vec::new();
        for call in calls {
            records.push(table.bytes.len());
            table.addresses.push((table.bytes.len(), format!("__ccgen_thunk_{}", call.function)));
            table.bytes.extend([0; CELL]);
            call.arguments
                .iter()
                .for_each(|it| values::write_cells(it, big_endian, &mut table.bytes));
        }
        records.push(table.bytes.len());
        table.bytes.extend([0; CELL]);
        let sizes = called.iter().map(|&index| output_bytes(&file.functions[index].ir.signature));
        let bytes = vec![0; sizes.max().unwrap_or(1)];
        let results = Data { symbol: RESULTS_SYMBOL, bytes, writable: true, ..Data::default() };
        let executable =
            link_with(build, file, file.reachable(called), text, vec![table, results])?;
        let mut caller = Self { executable, records, big_endian };
        caller.start_at(0);
        Ok(caller)
    }

    /// Makes the executable leave out the calls before this one, as after one that trapped.
    pub fn start_at(&mut self, call: usize) {
        let mut cell = Vec::new();
        values::write_cells(&DataValue::I32(self.records[call] as i32), self.big_endian, &mut cell);
        let object = &mut self.executable.object;
        let table = object.symbols.iter().find(|symbol| symbol.name == CALLS_SYMBOL);
        let Some(Place::Section(section, offset)) = table.map(|symbol| symbol.place) else {
            unreachable!("the driver defines its table");
        };
        object.sections[section].bytes[offset as usize..][..CELL].copy_from_slice(&cell);
    }
}

/// Whether the file is a whole program.
pub fn has_entry(file: &ClifFile) -> bool {
    [MAIN_SYMBOL, "main"].iter().any(|name| file.position(name).is_some())
}

/// An executable of the whole file. It starts at `%__ccgen_main`, or exits with what `%main`
/// returns; with neither, it just exits.
pub fn program(build: Build, file: &ClifFile) -> Result<Executable> {
    let widths = Widths::of(build.target);
    let text = match (file.position(MAIN_SYMBOL), file.position("main")) {
        (Some(_), _) => String::new(),
        (None, Some(main)) => call_main(&file.functions[main].ir.signature, widths)?,
        (None, None) => entry(widths.word, "", &format!("v9 = iconst.{} 0", widths.word)),
    };
    link_with(build, file, (0..file.functions.len()).collect(), text, Vec::new())
}

fn link_with(
    build: Build,
    file: &ClifFile,
    needed: BTreeSet<usize>,
    mut driver: String,
    data: Vec<Data>,
) -> Result<Executable> {
    let word = build.target.word();
    driver += &format!(
        "function %{TRAP_SYMBOL}({word}) {{
            fn0 = %__ccgen_exit({word})
        block0(v0: {word}):
            jump block1
        block1:
            v1 = iconst.{word} {TRAP_STATUS}
            call fn0(v1)
            jump block1
        }}"
    );
    let driver = ClifFile::parse("<driver>", &driver)?;
    let own: Vec<_> = needed.into_iter().map(|index| &file.functions[index]).collect();
    let is_missing = |added: &&ClifFunction| own.iter().all(|it| it.symbol != added.symbol);
    let added = driver.functions.iter().filter(is_missing);
    let functions: Vec<_> = own.iter().copied().chain(added).collect();
    build.link_compiled(&file.name, build.compile_clif(file, &functions, data)?)
}

/// `__ccgen_main`, whose argument is `v0` and whose `body` leaves the exit status in `v9`.
fn entry(word: Type, declarations: &str, body: &str) -> String {
    format!(
        "function %{MAIN_SYMBOL}({word}) {{
            fn0 = %__ccgen_exit({word})
            {declarations}
        block0(v0: {word}):
            {body}
            call fn0(v9)
            return
        }}\n"
    )
}

/// Defines `result` as `value`, an integer of type `from`, made as wide as `to`.
fn resize(result: &str, value: &str, from: Type, to: Type) -> String {
    match from.bits().cmp(&to.bits()) {
        std::cmp::Ordering::Less => format!("{result} = uextend.{to} {value}"),
        std::cmp::Ordering::Equal => format!("{result} -> {value}"),
        std::cmp::Ordering::Greater => format!("{result} = ireduce.{to} {value}"),
    }
}

fn call_main(signature: &Signature, widths: Widths) -> Result<String> {
    let Widths { pointer, word } = widths;
    let (setup, arguments) = match values::types(&signature.params)[..] {
        [] => (String::new(), ""),
        [count, words] if count.is_int() && [pointer, word].contains(&words) => {
            let lines = [
                widths.widen("v6", "v0"),
                format!("v1 = load.{word} notrap aligned v6"),
                resize("v2", "v1", word, count),
                format!("v3 = iconst.{word} {}\n v4 = iadd v0, v3", word.bytes()),
                resize("v5", "v4", word, words),
            ];
            (lines.join("\n"), "v2, v5")
        }
        _ => bail!(
            "`%main` must take nothing, or a count and a pointer\n  = help: use `--invoke main`"
        ),
    };
    let call = match values::types(&signature.returns)[..] {
        [] => format!("call fn1({arguments})\n v9 = iconst.{word} 0"),
        [ty] if ty.is_int() => {
            format!("v8 = call fn1({arguments})\n{}", resize("v9", "v8", ty, word))
        }
        _ => bail!("`%main` must return nothing, or one integer\n  = help: use `--invoke main`"),
    };
    Ok(entry(word, &format!("fn1 = colocated %main{signature}"), &format!("{setup}\n{call}")))
}

fn call_loop(widths: Widths) -> String {
    let Widths { pointer, word } = widths;
    let declarations =
        format!("gv0 = symbol colocated %{CALLS_SYMBOL}\n sig1 = ({pointer}) -> {pointer}");
    let (start, thunk) = (resize("v3", "v2", types::I32, pointer), widths.widen("v8", "v6"));
    let body = format!(
        "   v1 = symbol_value.{pointer} gv0
            v2 = load.i32 notrap aligned v1
            {start}
            v4 = iadd v1, v3
            jump block1(v4)
        block1(v5: {pointer}):
            v6 = load.{word} notrap aligned v5
            brif v6, block2, block3
        block2:
            {thunk}
            v7 = call_indirect sig1, v8(v5)
            jump block1(v7)
        block3:
            v9 = iconst.{word} 0"
    );
    entry(word, &declarations, &body)
}

fn thunk(index: usize, callee: &ClifFunction, widths: Widths, handling: Results) -> Result<String> {
    let Widths { pointer, word } = widths;
    let (symbol, signature) = (&callee.symbol, &callee.ir.signature);
    let mut types = signature.params.iter().chain(&signature.returns).map(|it| it.value_type);
    if let Some(ty) = types.find(|&ty| !values::is_passable(ty)) {
        bail!("cannot call `{symbol}`: values of type {ty} are not supported");
    }
    let mut numbers = (10..).map(|number| format!("v{number}"));
    let mut fresh = || numbers.next().unwrap_or_default();
    let (mut loads, mut arguments, mut record_bytes) = (String::new(), Vec::new(), CELL);
    for parameter in &signature.params {
        for ty in values::cells(parameter.value_type) {
            let value = fresh();
            loads += &format!("{value} = load.{ty} {} v0+{record_bytes}\n", values::flags(ty));
            arguments.push(value);
            record_bytes += values::stride(ty);
        }
        if parameter.value_type == types::I128 {
            let (halves, whole) = (arguments.split_off(arguments.len() - 2).join(", "), fresh());
            loads += &format!("{whole} = iconcat {halves}\n");
            arguments.push(whole);
        }
    }
    let (mut stores, mut results, mut offset) = (String::new(), Vec::new(), 0);
    for result in &signature.returns {
        let whole = fresh();
        let mut parts = vec![whole.clone()];
        if result.value_type == types::I128 {
            parts = vec![fresh(), fresh()];
            stores += &format!("{} = isplit {whole}\n", parts.join(", "));
        }
        for (part, ty) in parts.iter().zip(values::cells(result.value_type)) {
            stores += &format!("store {} {part}, v1+{offset}\n", values::flags(ty));
            offset += values::stride(ty);
        }
        results.push(whole);
    }
    let results = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
    let write = if handling == Results::Written { "v4 = call fn1(v2, v7, v3)" } else { "" };
    let buffer = widths.narrow("v7", "v1");
    let (arguments, output) = (arguments.join(", "), output_bytes(signature));
    Ok(format!(
        "function %__ccgen_thunk_{index}({pointer}) -> {pointer} {{
            gv0 = symbol colocated %{RESULTS_SYMBOL}
            fn0 = colocated %{symbol}{signature}
            fn1 = %__ccgen_write({word}, {word}, {word}) -> {word}
        block0(v0: {pointer}):
            {loads}
            {results}call fn0({arguments})
            v1 = symbol_value.{pointer} gv0
            {stores}
            v2 = iconst.{word} 1
            v3 = iconst.{word} {output}
            {buffer}
            {write}
            v5 = iconst.{pointer} {record_bytes}
            v6 = iadd v0, v5
            return v6
        }}\n"
    ))
}
