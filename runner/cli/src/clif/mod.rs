//! Files of Cranelift IR, and their `; run:` lines.

pub mod driver;
mod prepare;
pub mod values;

use crate::messages::{at_line, did_you_mean};
use anyhow::{Result, anyhow, bail};
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, Function, GlobalValueData, InstructionData, Opcode, Type,
    UserExternalName, UserFuncName,
};
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{ParseError, ParseOptions, RunCommand};
use std::collections::{BTreeSet, HashMap};

/// The functions of a file.
pub struct ClifFile {
    /// The name by which messages call it.
    pub name: String,
    /// Its text.
    pub text: String,
    /// Its functions, in order.
    pub functions: Vec<ClifFunction>,
    /// Whether it says `set preserve_frame_pointers`.
    pub preserve_frame_pointers: bool,
    by_symbol: HashMap<String, usize>,
}

/// A function of a [`ClifFile`].
pub struct ClifFunction {
    /// Its ELF symbol: `name` for `%name`, and `u0_1` for `u0:1`.
    pub symbol: String,
    /// Its IR, which refers to everything by symbol.
    pub ir: Function,
    /// The line that it starts on.
    pub line: usize,
    /// Each `run` or `print` comment in it or after it, with its line.
    commands: Vec<(usize, String)>,
}

/// A `; run:` or `; print:` line.
pub struct Assertion {
    /// Its line.
    pub line: usize,
    /// The function that it calls, as an index into [`ClifFile::functions`].
    pub function: usize,
    /// What it says, or why that cannot be read.
    pub command: Result<RunCommand, String>,
}

impl ClifFile {
    /// Parses a file. A function with no calling convention has the target's C convention.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let (body, preserve_frame_pointers) = prepare::without_preamble(text);
        if let Some((line, name_used)) = prepare::too_sparse(&body) {
            let message =
                format!("`{name_used}` passes the limit on unused numbers; number from 0 upwards");
            bail!(at_line(name, text, line, &message));
        }
        let options =
            ParseOptions { default_calling_convention: CallConv::SystemV, ..Default::default() };
        let parsed = crate::panics::catch(|| cranelift_reader::parse_test(&body, options));
        let parsed = parsed.map_err(|panic| anyhow!("`{name}` is not valid CLIF: {panic}"))?;
        let placed = |ParseError { location, message, .. }| {
            at_line(name, text, location.line_number.max(1), &message)
        };
        let line_ends: Vec<usize> = body.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_of = |part: &str| {
            let offset = part.as_ptr().addr() - body.as_ptr().addr();
            line_ends.partition_point(|&end| end < offset) + 1
        };
        let (mut functions, mut by_symbol) = (Vec::new(), HashMap::new());
        for (mut ir, details) in parsed.map_err(placed)?.functions {
            let (symbol, line) =
                (name_by_symbol(&mut ir, numbered_symbol), details.location.line_number);
            if by_symbol.insert(symbol.clone(), functions.len()).is_some() {
                bail!(at_line(name, text, line, &format!("`{symbol}` is defined twice")));
            }
            let commands = details
                .comments
                .iter()
                .filter_map(|it| Some((line_of(it.text), command_in(it.text)?)));
            functions.push(ClifFunction { symbol, ir, line, commands: commands.collect() });
        }
        if functions.is_empty() {
            bail!("`{name}` has no function");
        }
        let (name, text) = (name.into(), text.into());
        Ok(Self { name, text, functions, preserve_frame_pointers, by_symbol })
    }

    /// The index of the function with this symbol.
    pub fn position(&self, symbol: &str) -> Option<usize> {
        self.by_symbol.get(symbol).copied()
    }

    /// The index of the function that a user calls `name`, with or without `%`.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.position(&name.trim_start_matches('%').replace(':', "_")).ok_or_else(|| {
            let help = did_you_mean(name, self.functions.iter().map(|it| it.symbol.as_str()));
            let help = help.map(|help| format!("\n  = help: {help}")).unwrap_or_default();
            anyhow!("`{}` has no function `{name}`{help}", self.name)
        })
    }

    /// The assertions, in order. As in Cranelift's tests, each is about the function above it,
    /// whatever it names; the exception is a name whose own function is followed by none.
    pub fn assertions(&self) -> Vec<Assertion> {
        let mut found = Vec::new();
        for (above, ClifFunction { commands, .. }) in self.functions.iter().enumerate() {
            for (line, command) in commands {
                let call = command.split_once('%').and_then(|(_, call)| call.split_once('('));
                let named = call.and_then(|(name, _)| self.position(name.trim()));
                let function =
                    named.filter(|&it| self.functions[it].commands.is_empty()).unwrap_or(above);
                let command =
                    values::parse_command(command, &self.functions[function].ir.signature);
                found.push(Assertion { line: *line, function, command });
            }
        }
        found
    }

    /// `roots` and the functions of this file that they refer to, however indirectly.
    pub fn reachable(&self, roots: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
        while let Some(index) = pending.pop() {
            if reached.insert(index) {
                let ir = &self.functions[index].ir;
                let callees = ir.dfg.ext_funcs.values().map(|callee| &callee.name);
                let symbols = ir.global_values.values().filter_map(|global| match global {
                    GlobalValueData::Symbol { name, .. } => Some(name),
                    _ => None,
                });
                let symbol = |name: &ExternalName| name.display(None).to_string();
                pending.extend(
                    callees.chain(symbols).filter_map(|it| self.position(&symbol(it)[1..])),
                );
            }
        }
        reached
    }
}

impl ClifFunction {
    fn instructions(&self) -> impl Iterator<Item = cranelift_codegen::ir::Inst> {
        self.ir.layout.blocks().flat_map(|block| self.ir.layout.block_insts(block))
    }

    /// Whether it reads or writes the pinned register.
    pub fn uses_pinned_register(&self) -> bool {
        let mut opcodes = self.instructions().map(|inst| self.ir.dfg.insts[inst].opcode());
        opcodes.any(|opcode| matches!(opcode, Opcode::GetPinnedReg | Opcode::SetPinnedReg))
    }

    /// Whether any of its values is a vector.
    pub fn has_vectors(&self) -> bool {
        self.ir.dfg.values().any(|value| self.ir.dfg.value_type(value).is_vector())
    }

    /// The bytes of its stack slots.
    pub fn slot_bytes(&self) -> u64 {
        self.ir.sized_stack_slots.values().map(|slot| u64::from(slot.size)).sum()
    }

    /// A type other than `pointer` that it uses for an address.
    pub fn foreign_address(&self, pointer: Type) -> Option<Type> {
        use InstructionData::*;
        let dfg = &self.ir.dfg;
        let addresses = self.instructions().filter_map(|inst| match dfg.insts[inst] {
            LoadNoOffset { opcode: Opcode::Bitcast, .. } => None,
            Load { arg, .. } | LoadNoOffset { arg, .. } => Some(arg),
            Store { args: [_, address], .. } | StoreNoOffset { args: [_, address], .. } => {
                Some(address)
            }
            AtomicRmw { .. } | AtomicCas { .. } | CallIndirect { .. } | TryCallIndirect { .. } => {
                dfg.inst_args(inst).first().copied()
            }
            StackAddr { .. } | FuncAddr { .. } | UnaryGlobalValue { .. } => {
                dfg.inst_results(inst).first().copied()
            }
            _ => None,
        });
        let parameters = self.ir.signature.params.iter();
        let contexts =
            parameters.filter(|parameter| parameter.purpose == ArgumentPurpose::VMContext);
        let valid = addresses.filter(|&value| dfg.value_is_valid(value));
        let mut types =
            valid.map(|value| dfg.value_type(value)).chain(contexts.map(|it| it.value_type));
        types.find(|&ty| ty != pointer && ty.is_int() && matches!(ty.bits(), 32 | 64))
    }
}

fn command_in(comment: &str) -> Option<String> {
    let text = comment.trim_start_matches([';', ' ', '\t']).trim_end();
    let word = text.split(':').next()?.trim_end();
    matches!(word, "run" | "print").then(|| text.into())
}

/// The symbol that stands for a numbered name when nothing more is known of it.
pub fn numbered_symbol(name: &UserExternalName) -> String {
    format!("u{}_{}", name.namespace, name.index)
}

/// Replaces numbered names by symbols, since the numbers mean nothing outside their module, and
/// returns the function's own.
pub fn name_by_symbol(
    ir: &mut Function,
    symbol_of: impl Fn(&UserExternalName) -> String,
) -> String {
    let callees = ir.stencil.dfg.ext_funcs.values_mut().map(|callee| &mut callee.name);
    let symbols = ir.stencil.global_values.values_mut().filter_map(|global| match global {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    for name in callees.chain(symbols) {
        if let ExternalName::User(reference) = *name
            && let Some(numbered) = ir.params.user_named_funcs().get(reference)
        {
            *name = ExternalName::testcase(symbol_of(numbered));
        }
    }
    if let UserFuncName::User(numbered) = &ir.name {
        ir.name = UserFuncName::testcase(symbol_of(numbered));
    }
    ir.name.to_string().trim_start_matches('%').into()
}
