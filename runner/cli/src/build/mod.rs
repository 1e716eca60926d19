//! From parsed programs to objects and executables.

use crate::clif::{ClifFile, ClifFunction};
use crate::fit::{self, Sizes};
use crate::intrinsics::Catalogue;
use crate::messages::at_line;
use crate::settings::{EVERY_PHASE, MemoryMode, Opt, Settings};
use crate::target::Target;
use anyhow::{Context, Result, anyhow, bail};
use ccgen_backend::{OptLevel, Options, RelocationTarget, Symbol, SymbolName, TRAP_SYMBOL, Traps};
use ccgen_debug::lines::{self, LineTable};
use ccgen_link::{Input, LinkOptions};
use ccgen_object::{ElfModule, Executable, Object};
use ccgen_tables::Extension;
use ccgen_wasm::{Embedding, Frames, Goal, Program};
use cranelift_codegen::ir::{Endianness, Function};
use cranelift_module::{DataDescription, FuncId, FuncOrDataId, Linkage, Module, ModuleError};
use std::collections::HashMap;
use std::sync::Arc;

/// A machine with fewer general registers cannot spare one for wasm's memory or stack.
const REGISTERS_TO_PIN_ONE: usize = 12;

/// What the code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// An object for any linker.
    Object {
        /// Whether it must run at any address.
        pic: bool,
    },
    /// An ELF executable within the description's memory map.
    Executable,
    /// An image in ROM, whose start-up code initialises its data.
    Rom,
    /// An executable for the simulator, which no board's size binds.
    Simulation,
}

/// A way of compiling.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Build<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub purpose: Purpose,
}

/// Data that may hold the addresses of functions, each at an offset.
#[derive(Default)]
pub(crate) struct Data {
    pub writable: bool,
    pub symbol: &'static str,
    pub bytes: Vec<u8>,
    pub addresses: Vec<(usize, String)>,
}

/// An object, and on a small machine the stack that its deepest chain of calls takes.
pub(crate) struct Compiled {
    object: Object,
    stack: Option<u64>,
}

/// Compiles the functions that `translate` builds.
fn define<'m>(
    module: &mut ElfModule<'m>,
    ids: &[FuncId],
    translate: impl Fn(FuncId) -> Result<Function> + Send + Sync + 'm,
) -> Result<()> {
    let progress = crate::output::progress("compiling", ids.len(), 200);
    let counter = progress.clone();
    let counted = move |id| translate(id).inspect(|_| counter.inc(1));
    let result = module.define_functions(ids.iter().copied(), counted);
    progress.finish_and_clear();
    result.map_err(unwrapped)
}

fn unwrapped(error: ModuleError) -> anyhow::Error {
    match error {
        ModuleError::Backend(inner) => inner,
        other => other.into(),
    }
}

impl Build<'_> {
    fn options(&self) -> Options {
        let Settings { opt, inexact_floats, no_schedule, check_allocation, .. } = *self.settings;
        Options {
            opt_level: match opt {
                Opt::None => OptLevel::None,
                Opt::Speed => OptLevel::Speed,
                Opt::Size => OptLevel::Size,
            },
            pic: self.purpose == Purpose::Object { pic: true },
            traps: Traps::Call,
            inexact_floats,
            schedule: !no_schedule,
            check_allocation,
            ..Options::default()
        }
    }

    /// Refuses a setting that only WebAssembly can honour, for the input `name`, which is not that.
    pub(crate) fn refuse_fuel(&self, name: &str) -> Result<()> {
        if self.settings.fuel.is_some() {
            bail!(
                "`--fuel` is compiled into WebAssembly, which `{name}` is not\n  = help: `ccgen run --max-steps` bounds any program"
            );
        }
        Ok(())
    }

    fn link_options(&self) -> LinkOptions {
        let base = self.settings.memory_base;
        LinkOptions {
            unbounded: self.purpose == Purpose::Simulation,
            rom: self.purpose == Purpose::Rom,
            drop_unused: true,
            section_addresses: Vec::from_iter(
                base.map(|at| (ccgen_wasm::MEMORY_SECTION.into(), at)),
            ),
            host_stubs: ccgen_sim::HOST_SYMBOLS.map(String::from).into(),
            ..LinkOptions::default()
        }
    }

    /// The bytes of the memory for data, if anything bounds them but 32 or 64 bits of address.
    pub(crate) fn data_bytes(&self) -> Option<u64> {
        self.board().map(|(_, size)| size).or(self.target.is_small().then_some(fit::ADDRESS_SPACE))
    }

    /// The start and the size of the memory for data, if the description's binds the program.
    fn board(&self) -> Option<(u64, u64)> {
        let isa = self.target.backend.description();
        let shared =
            isa.platform.code_memory.filter(|_| self.target.is_small() && !isa.code_is_apart());
        isa.platform.data_memory.or(shared).filter(|_| self.purpose != Purpose::Simulation)
    }

    fn deepest_stack(&self, module: &mut ElfModule) -> Result<Option<u64>> {
        if !self.target.is_small() {
            return Ok(None);
        }
        module.settle().map_err(unwrapped)?;
        fit::check_code(module)?;
        Ok(Some(fit::deepest_stack(module)))
    }

    fn module<'m>(&self, options: Options) -> ElfModule<'m> {
        let mut module = ElfModule::new(self.target.backend.clone(), options);
        if !matches!(self.purpose, Purpose::Object { .. }) {
            module.set_placement(self.link_options().placement(&self.target.format()));
        }
        if let Some(wanted) = self.settings.dump.clone() {
            module.set_observer(move |name, phase, function| {
                if wanted == phase || wanted == EVERY_PHASE {
                    // A closed pipe must not stop the object from being written.
                    let name = crate::output::printable(name);
                    crate::output::print(format!("; {name} after {phase}\n{function}\n")).ok();
                }
            });
        }
        module
    }

    /// An object with the given functions, which are `file`'s or a driver's.
    pub(crate) fn compile_clif(
        &self,
        file: &ClifFile,
        functions: &[&ClifFunction],
        data: Vec<Data>,
    ) -> Result<Compiled> {
        self.refuse_fuel(&file.name)?;
        let mut options = self.options();
        options.preserve_frame_pointers = file.preserve_frame_pointers;
        options.pinned_register = functions.iter().any(|function| function.uses_pinned_register());
        if matches!(self.purpose, Purpose::Object { .. }) {
            options.traps = Traps::Instruction;
        }
        let mut module = self.module(options);
        let mut ids = Vec::new();
        for ClifFunction { symbol, ir, .. } in functions {
            ids.push(module.declare_function(symbol, Linkage::Export, &ir.signature)?);
        }
        for item in data {
            define_data(&mut module, item)?;
        }
        let defined =
            define(&mut module, &ids, |id| Ok(functions[id.as_u32() as usize].ir.clone()));
        let compiled = defined.and_then(|()| {
            let stack = self.deepest_stack(&mut module)?;
            Ok(Compiled { object: module.into_object().map_err(unwrapped)?, stack })
        });
        compiled.map_err(|error| {
            let failed = error.downcast_ref::<ccgen_backend::Error>();
            match failed.and_then(|failed| file.position(&failed.function)) {
                Some(index) => {
                    at_line(&file.name, &file.text, file.functions[index].line, &error.to_string())
                }
                None => error.context(format!("in `{}`", file.name)),
            }
        })
    }

    /// An object with all of a file's functions.
    pub fn clif_object(&self, file: &ClifFile) -> Result<Object> {
        Ok(self.compile_clif(file, &Vec::from_iter(&file.functions), Vec::new())?.object)
    }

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
        // What programs a microcontroller from an ELF file writes only its flash.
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
        self.link_compiled(
            name,
            self.compile_wasm(program).with_context(|| format!("in `{name}`"))?.0,
        )
    }

    /// As [`Self::link`], but a program that a small machine has no room for is refused with its sizes.
    pub(crate) fn link_compiled(&self, name: &str, compiled: Compiled) -> Result<Executable> {
        match compiled.stack.map(|stack| Sizes::new(&compiled.object, stack)) {
            Some(sizes) => sizes.check(name, self.link(name, compiled.object)),
            None => self.link(name, compiled.object),
        }
    }

    /// Links an object with the target's start-up code.
    pub fn link(&self, name: &str, object: Object) -> Result<Executable> {
        let format = self.target.format();
        let mut inputs = Vec::new();
        if let Some(startup) = &self.target.startup {
            let object = ccgen_link::assemble(&format, &startup.name, &startup.text)?;
            inputs.push(Input { name: startup.name.clone(), object });
        }
        inputs.push(Input { name: name.into(), object });
        Ok(ccgen_link::link(&format, inputs, &self.link_options())?)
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

fn define_data(module: &mut ElfModule, item: Data) -> Result<()> {
    let mut data = DataDescription::new();
    data.set_align(8);
    data.define(item.bytes.into());
    for (offset, name) in item.addresses {
        let Some(FuncOrDataId::Func(function)) = module.get_name(&name) else {
            return Err(anyhow!("data refers to `{name}`, which is not a function"));
        };
        let function = module.declare_func_in_data(function, &mut data);
        data.write_function_addr(offset as u32, function);
    }
    let id = module.declare_data(item.symbol, Linkage::Export, item.writable, false)?;
    Ok(module.define_data(id, &data)?)
}
