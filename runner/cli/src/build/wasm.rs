//! Compiling a WebAssembly module.

use super::{Build, Compiled, Purpose, define, unwrapped};
use crate::fit;
use crate::intrinsics::Catalogue;
use crate::settings::{MemoryMode, Opt};
use anyhow::{Context, Result, bail};
use ccgen_backend::{Options, RelocationTarget, Symbol, SymbolName, TRAP_SYMBOL, Traps};
use ccgen_debug::lines::{self, LineTable};
use ccgen_object::{ElfModule, Executable, Object};
use ccgen_tables::Extension;
use ccgen_wasm::{Embedding, Frames, Goal, Program};
use cranelift_codegen::ir::Endianness;
use cranelift_module::FuncId;
use std::collections::HashMap;
use std::sync::Arc;

/// A machine with fewer general registers cannot spare one for wasm's memory or stack.
const REGISTERS_TO_PIN_ONE: usize = 12;

impl Build<'_> {
    /// The options for translating WebAssembly, for the caller to choose the entry in.
    pub fn wasm_options(&self) -> ccgen_wasm::Options {
        let machine = self.target.backend.tables();
        let isa = &machine.isa;
        let mut alignments = isa.instructions.iter().map(|it| it.traits.alignment);
        let needs_alignment = |bytes: Option<u8>| bytes.is_some_and(|bytes| bytes > 1);
        let mut options = ccgen_wasm::Options::new(ccgen_wasm::Target {
            pointer: self.target.word(),
            endianness: if isa.big_endian { Endianness::Big } else { Endianness::Little },
            sign_extends: machine.narrow == Extension::Sign,
            unaligned_access: !needs_alignment(isa.platform.access_alignment)
                && !alignments.any(needs_alignment),
            pinned_register: self.target.backend.pinned_register().is_some()
                && machine.banks[0].allocatable.len() >= REGISTERS_TO_PIN_ONE,
        });
        options.memory = match self.settings.memory {
            MemoryMode::Checked => ccgen_wasm::MemoryMode::Checked,
            MemoryMode::Flat => ccgen_wasm::MemoryMode::Flat,
        };
        options.goal = match self.settings.opt {
            Opt::None => Goal::None,
            Opt::Speed => Goal::Speed,
            Opt::Size => Goal::Size,
        };
        // A board's memory also holds the stack and the tables.
        options.memory_limit = self.settings.max_memory.or(self.data_bytes().map(|it| it / 4 * 3));
        options.memory_base = self.settings.memory_base;
        // The tool that puts an ELF file on a microcontroller writes only its flash, and clears no RAM.
        options.zeroed_by_loader = self.purpose == Purpose::Simulation
            || self.purpose == Purpose::Executable && !self.target.is_small();
        options
    }

    /// What the settings ask of a module beyond its options, for the caller to add to.
    pub fn embedding(&self) -> Embedding {
        let mut embedding = Embedding::default();
        embedding.fuel = self.settings.fuel;
        embedding.partial_memory = self.settings.max_memory.is_some();
        if let Some((start, _)) = self.board().filter(|_| self.target.is_small()) {
            embedding.first_ram_address = start;
        }
        embedding.intrinsics = Some(Arc::new(Catalogue::new(self.target.backend.tables().clone())));
        embedding
    }

    /// Plans the image of a module, with these options and the rest of the settings.
    pub fn wasm_program<'w>(
        &self,
        wasm: &'w [u8],
        options: ccgen_wasm::Options,
    ) -> Result<Program<'w>> {
        Ok(Program::embedded(wasm, options, self.embedding())?)
    }

    /// An object with a module's functions and data, and its C header.
    pub fn wasm_object(&self, program: &Program) -> Result<(Object, String)> {
        self.compile_wasm(program).map(|(compiled, header)| (compiled.object, header))
    }

    fn compile_wasm(&self, program: &Program) -> Result<(Compiled, String)> {
        let pinned_register = program.uses_pinned_register();
        // A library returns its traps, and has no handler.
        let traps = if program.is_library() { Traps::Instruction } else { Traps::Call };
        let options = Options {
            pinned_register,
            calls_keep_pinned_register: program.keeps_pinned_register(),
            small_addresses: program.has_small_addresses(),
            traps,
            verify: cfg!(debug_assertions),
            ..self.options()
        };
        let mut module = self.module(options);
        let declared = program.declare(&mut module)?;
        let places: &HashMap<FuncId, usize> =
            &declared.functions().iter().copied().zip(0..).collect();
        // The stack's limit depends on the other functions' frames, so those that set it come last.
        let (entries, bodies): (Vec<FuncId>, Vec<FuncId>) =
            declared.functions().iter().partition(|id| declared.sets_stack_limit(places[id]));
        let mut module: ElfModule = module;
        define(&mut module, &bodies, |id| Ok(declared.translate(places[&id])?))?;
        let is_small = self.target.is_small();
        if program.is_library() || is_small {
            module.settle().map_err(unwrapped)?;
        }
        let measured = declared
            .with_frames(frames(&module, if is_small { fit::RETURN_ADDRESS_BYTES } else { 0 }));
        let header = measured.c_header();
        define(&mut module, &entries, move |id| Ok(measured.translate(places[&id])?))?;
        let stack = self.deepest_stack(&mut module)?;
        Ok((Compiled { object: self.with_lines(module, program.binary())?, stack }, header))
    }

    /// The object of a module, with a line table if the binary that it was compiled from has one.
    fn with_lines(&self, mut module: ElfModule, wasm: &[u8]) -> Result<Object> {
        let source = LineTable::of_module(wasm).unwrap_or_else(|error| {
            crate::output::warning(format!(
                "the module's DWARF cannot be read, and is left out: {error}"
            ));
            LineTable::default()
        });
        if source.is_empty() {
            return module.into_object().map_err(unwrapped);
        }
        module.settle().map_err(unwrapped)?;
        let functions = Vec::from_iter(module.compiled().map(|(name, function)| {
            let origins =
                function.locations.iter().map(|(code, origin)| (code.start, origin.bits()));
            lines::Function { name, size: function.code_size, origins: origins.collect() }
        }));
        let mut object = module.into_object().map_err(unwrapped)?;
        lines::describe(&mut object, &self.target.format(), &source, &functions)?;
        Ok(object)
    }

    /// An executable of a module. `name` is for messages.
    pub fn wasm_executable(&self, name: &str, program: &Program) -> Result<Executable> {
        if program.is_library() {
            bail!(
                "`{name}` does not export `_start`, so it is not a program\n  = help: call an \
                 export with `ccgen run --invoke NAME`, or make an object with `--emit obj`"
            );
        }
        if let Some(import) = program.imports().first() {
            bail!(
                "`{name}` imports `{}` from `{}`, which nothing supplies\n  = help: use `--emit \
                 obj`, and link with code that defines `{}`",
                import.name,
                import.module,
                import.symbol
            );
        }
        let (compiled, _) = self.compile_wasm(program).with_context(|| format!("in `{name}`"))?;
        self.link_compiled(name, compiled)
    }
}

/// What the functions that are compiled so far need of the stack and the firmware, if a call of each
/// pushes so many bytes.
fn frames(module: &ElfModule, pushed: u32) -> Frames {
    let mut frames = Frames::default();
    for (name, function) in module.compiled() {
        let bytes = function.frame_size + pushed;
        frames.largest = frames.largest.max(bytes);
        frames.helpers += if name.starts_with("__ccgen") { bytes } else { 0 };
        frames.call_trap_handler |= function.relocations.iter().any(|relocation| {
            matches!(&relocation.target, RelocationTarget::Symbol(Symbol { name: SymbolName::Named(name), .. }) if &**name == TRAP_SYMBOL)
        });
    }
    frames
}
