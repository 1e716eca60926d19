//! Everything that is decided about an image before any code is made.

mod contents;
mod signatures;

pub use contents::{Control, Datum, Routine};

use crate::layout::{Field, Layout, Needs};
use crate::module::{Code, Mode, Wasm};
use crate::runtime::wasi;
use crate::survey::Survey;
use crate::translate::fuel::Tank;
use crate::value::FunctionType;
use crate::{Embedding, Entry, Error, Invocation, MemoryMode, Options};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::I32;

pub struct Plan<'a> {
    pub wasm: Wasm<'a>,
    /// Its entry is never `Detect`.
    pub options: Options,
    pub embedding: Embedding,
    pub survey: Survey,
    pub layout: Layout,
    /// The exports that the entry uses: for a script, one for each call.
    pub used_exports: Vec<u32>,
    /// What the imports of WASI need.
    pub wasi: wasi::Needs,
    /// Whether it is a library that calls the firmware, which may then call back.
    pub calls_out: bool,
}

impl<'a> Plan<'a> {
    pub fn new(bytes: &'a [u8], mut options: Options, embedding: Embedding) -> Result<Self, Error> {
        let mut wasm = Wasm::read(bytes, &options.provided)?;
        if options.entry == Entry::Detect {
            let is_command = wasm.find_export("_start").is_ok();
            options.entry = if is_command { Entry::Command } else { Entry::Library };
        }
        // A small machine names any address with one constant, so a pinned base would save it nothing.
        options.target.pinned_register &= !options.target.is_small();
        check_embedding(&options, &embedding)?;
        if let Some(intrinsics) = &embedding.intrinsics {
            crate::intrinsic::resolve(&mut wasm, &**intrinsics, options.memory)?;
        }
        let is_library = options.entry == Entry::Library;
        if !is_library {
            wasm.stand_alone();
        }
        let used_exports = used_exports(&wasm, &options.entry)?;
        let exported = used_exports.iter().filter_map(|&export| wasm.exported_function(export));
        let reactor = reactor_initialiser(&wasm, &options.entry);
        let roots: Vec<u32> = exported.chain(wasm.start).chain(reactor).collect();
        let survey = Survey::new(&wasm, &options, &roots)?;
        let wasi = wasi::Needs::new(&wasm, &survey, is_library);
        let is_foreign = |&f: &u32| matches!(wasm.functions[f as usize].code, Code::Foreign(_));
        let calls_out =
            is_library && (!wasi.hosts.is_empty() || survey.compiled.iter().any(is_foreign));

        let (word, returns_traps) = (options.target.pointer.bytes(), returns_traps(&options));
        let keeps_limit = returns_traps || options.target.is_small();
        // The firmware may end a call with any code.
        let trap_bytes = if calls_out { 4 } else { word.min(4) };
        let fields = [
            (Field::StackLimit, word, keeps_limit && options.memory == MemoryMode::Checked),
            (Field::CallOut, word, calls_out),
            (Field::Arguments, word, wasi.reads_arguments),
            (Field::Trap, trap_bytes, returns_traps || survey.has_exceptions),
            (Field::ExitStatus, 4, wasi.returns_on_exit),
            (Field::ClosedStreams, 4, wasi.closes),
        ];
        let fields = fields.into_iter().filter(|it| it.2).map(|it| (it.0, it.1)).collect();
        let needs = Needs {
            wasm: &wasm,
            survey: &survey,
            options: &options,
            embedding: &embedding,
            fields,
        };
        let layout = Layout::new(&needs)?;
        Ok(Self { wasm, options, embedding, survey, layout, used_exports, wasi, calls_out })
    }

    /// The type of an address in the IR.
    pub fn pointer(&self) -> Type {
        if self.is_small() { I32 } else { self.options.target.pointer }
    }

    /// The type of an address in data, and to and from C.
    pub fn stored_pointer(&self) -> Type {
        self.options.target.pointer
    }

    /// Whether addresses have 16 bits.
    pub fn is_small(&self) -> bool {
        self.options.target.is_small()
    }

    pub fn is_checked(&self) -> bool {
        self.options.memory == MemoryMode::Checked
    }

    pub fn is_library(&self) -> bool {
        self.options.entry == Entry::Library
    }

    /// Whether a trap returns to the entry, after which the instance can still be seen.
    pub fn returns_traps(&self) -> bool {
        returns_traps(&self.options)
    }

    /// Whether new memory has to be cleared by code.
    pub fn clears_memory(&self, memory: u32) -> bool {
        let is_own = self.wasm.memories[memory as usize].foreign.is_none();
        is_own && (self.is_library() || !self.options.zeroed_by_loader)
    }

    /// The bytes to which every memory is aligned.
    pub fn memory_alignment(&self) -> u64 {
        let is_placed_by_others = self.embedding.instances
            || self.wasm.memories.iter().any(|memory| memory.foreign.is_some())
            || self.options.memory_base.is_some_and(|base| !base.is_multiple_of(16));
        if self.wasm.has_vectors && !is_placed_by_others { 16 } else { 8 }
    }

    /// Whether the instance has this variable.
    pub fn has(&self, field: Field) -> bool {
        self.layout.fields.contains_key(&field)
    }

    /// The fuel that a run starts with, if it is metered.
    pub fn tank(&self) -> Option<Tank> {
        self.embedding.fuel.map(|fuel| Tank::new(fuel, &self.options.target))
    }

    /// The bytes that are set aside for the main memory.
    pub fn memory_bytes(&self) -> u64 {
        self.wasm
            .main_memory()
            .map_or(0, |index| self.layout.memories[index as usize].capacity_bytes)
    }

    /// The functions that run at the end of instantiation.
    pub fn start_functions(&self) -> impl Iterator<Item = u32> + use<> {
        self.wasm.start.into_iter().chain(reactor_initialiser(&self.wasm, &self.options.entry))
    }

    /// Whether calls through this table find their code in a table of its own.
    pub fn has_table_code(&self, table: u32) -> bool {
        self.layout.tables[table as usize].constant.is_some()
    }

    /// Whether this element segment's references are in the image.
    pub fn has_elements(&self, segment: u32) -> bool {
        match self.wasm.elements[segment as usize].mode {
            Mode::Active(table, _) => !self.has_table_code(table),
            Mode::Passive => true,
            Mode::Declared => false,
        }
    }
}

fn returns_traps(options: &Options) -> bool {
    matches!(options.entry, Entry::Library | Entry::Script(_))
}

fn check_embedding(options: &Options, embedding: &Embedding) -> Result<(), Error> {
    const LONGEST_PREFIX: usize = 64;
    let refuse = |message: &str| Err(Error::Limit(message.into()));
    let is_library = options.entry == Entry::Library;
    if let Some(prefix) = &embedding.import_prefix
        && (*prefix != crate::names::identifier(prefix)
            || prefix.len() > LONGEST_PREFIX
            || prefix.starts_with(crate::names::RUNTIME_PREFIX))
    {
        return refuse(&format!(
            "the import prefix {prefix:?} must be a C identifier of at most {LONGEST_PREFIX} characters, \
             and not one of ccgen's own"
        ));
    }
    if embedding.instances && !is_library {
        return refuse("only a library can have several instances, and this module is a program");
    }
    if embedding.instances && options.memory_base.is_some() {
        return refuse("each instance has a memory of its own, so there can be no memory base");
    }
    if options.target.is_small() && is_library && options.library_stack > u16::MAX.into() {
        return refuse(
            "a library's stack must be less than 64 KiB on a machine with 16-bit addresses",
        );
    }
    let most = Tank::most(&options.target, is_library);
    if embedding.fuel.is_some_and(|fuel| fuel > most) {
        return refuse(&format!("the fuel can be at most {most} here"));
    }
    Ok(())
}

fn used_exports(wasm: &Wasm, entry: &Entry) -> Result<Vec<u32>, Error> {
    let find = |name: &str, given: usize| {
        let export = wasm.find_export(name)?;
        match wasm.export_type(export).parameters.len() {
            wanted if wanted == given => Ok(export),
            wanted => Err(Error::Entry(format!("{name:?} takes {wanted} arguments, not {given}"))),
        }
    };
    let invoked = |call: &Invocation| find(&call.export, call.arguments.len());
    match entry {
        Entry::Detect | Entry::Command => Ok(vec![find("_start", 0)?]),
        Entry::Invoke(call) => Ok(vec![invoked(call)?]),
        Entry::Script(calls) => calls.iter().map(invoked).collect(),
        Entry::Library => {
            let reactor = reactor_initialiser(wasm, entry).map(|_| REACTOR_INITIALISER);
            let is_offered = |&export: &u32| Some(wasm.exports[export as usize].name) != reactor;
            Ok(wasm.usable_exports().filter(is_offered).collect())
        }
    }
}

/// WASI has this export of a library called once, before any other.
const REACTOR_INITIALISER: &str = "_initialize";

fn reactor_initialiser(wasm: &Wasm, entry: &Entry) -> Option<u32> {
    let is_wanted = match entry {
        Entry::Library => true,
        Entry::Invoke(call) => call.export != REACTOR_INITIALISER,
        _ => false,
    };
    let function = wasm.exported_function(wasm.find_export(REACTOR_INITIALISER).ok()?)?;
    (is_wanted && *wasm.function_type(function) == FunctionType::default()).then_some(function)
}
