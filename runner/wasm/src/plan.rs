//! Everything that is decided about an image before any code is made.

use crate::layout::{Field, Layout, Needs};
use crate::module::{Code, Mode, Wasm};
use crate::runtime::host::Host;
use crate::runtime::wasi;
use crate::survey::Survey;
use crate::translate::fuel::Tank;
use crate::value::FunctionType;
use crate::{Embedding, Entry, Error, Invocation, MemoryMode, Options, ValueType};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Signature, Type};
use cranelift_codegen::isa::CallConv;
use std::collections::BTreeSet;

/// A function of the image. Where C names clash, the earlier one keeps its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Routine {
    Main,
    TrapHandler,
    LibraryInit,
    LibraryMemory,
    /// An export as C calls it.
    Export(u32),
    /// An export as a script calls it.
    Step(u32),
    Instantiate,
    /// One of the module's functions. For an import, this has the internal convention.
    Function(u32),
    Copy,
    Fill,
    FillReferences,
    FillExceptions,
    Grow(u32),
    /// The firmware's function for an import.
    Foreign(u32),
    Host(Host),
    Control(Control),
}

/// A function by which the firmware governs a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Control {
    /// Like [`Routine::LibraryMemory`], for a memory other than the main one.
    Memory(u32),
    Trap,
    ExitStatus,
    SetFuel,
    Fuel,
}

/// A data object of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum {
    Memory(u32),
    State,
    /// The payloads of exceptions that do not fit in their references.
    Boxes,
    /// The instance that is running, on a machine with no register to keep it in.
    Current,
    Data(u32),
    /// The references of an element segment.
    Elements(u32),
    /// The references of a table.
    Table(u32),
    /// The addresses of a constant table's functions.
    TableCode(u32),
    /// The address of each reference's function.
    ReferenceCode,
    ForeignGlobal(u32),
    StackBottom,
    Results,
    Script,
    TrapMessages,
    ErrorNumbers,
}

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
        // Where any address is one constant, a register is worth more.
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

    pub fn internal_signature(&self, ty: &FunctionType) -> Signature {
        let convention = if self.survey.makes_tail_calls { CallConv::Tail } else { CallConv::Fast };
        let results = ty.results.iter().map(|ty| ty.clif());
        signature(ty.parameters.iter().map(|ty| ty.clif()), results, convention)
    }

    pub fn signature(&self, routine: Routine) -> Signature {
        let (word, stored) = (self.pointer(), self.stored_pointer());
        let c = |parameters: &[Type], results: &[Type]| {
            extended(signature(
                parameters.iter().copied(),
                results.iter().copied(),
                CallConv::SystemV,
            ))
        };
        // `uext` marks a pointer, which some conventions pass in an address register.
        let pointer = AbiParam::new(stored).uext();
        let clif = |types: &[ValueType]| Vec::from_iter(types.iter().map(|ty| ty.clif()));
        let of_instance = |mut signature: Signature, pointers: usize| {
            signature.params.splice(..0, self.embedding.instances.then_some(pointer));
            signature.params.extend(std::iter::repeat_n(pointer, pointers));
            signature
        };
        match routine {
            Routine::Function(index) => self.internal_signature(self.wasm.function_type(index)),
            Routine::Foreign(index) => {
                let inside = self.wasm.function_type(index);
                let ty = inside.outside();
                match inside.returns_by_pointer() {
                    true => of_instance(c(&clif(&ty.parameters), &[]), ty.results.len()),
                    false => of_instance(c(&clif(&ty.parameters), &clif(&ty.results)), 0),
                }
            }
            Routine::Export(export) => {
                let ty = self.wasm.export_type(export);
                of_instance(c(&clif(&ty.parameters), &[I32]), ty.results.len())
            }
            Routine::LibraryMemory | Routine::Control(Control::Memory(_)) => {
                of_instance(Signature { returns: vec![pointer], ..c(&[], &[]) }, 1)
            }
            Routine::Control(Control::Trap) => of_instance(c(&[I32], &[]), 0),
            Routine::Control(Control::SetFuel) => of_instance(c(&[word], &[]), 0),
            Routine::Control(Control::Fuel) => of_instance(c(&[], &[word]), 0),
            Routine::Main | Routine::TrapHandler => c(&[stored], &[]),
            Routine::LibraryInit | Routine::Control(Control::ExitStatus) => {
                of_instance(c(&[], &[I32]), 0)
            }
            Routine::Step(_) => c(&[word], &[word]),
            Routine::Instantiate => c(&[], &[]),
            Routine::Copy => c(&[word, word, word], &[]),
            Routine::Fill | Routine::FillReferences => c(&[word, I32, word], &[]),
            Routine::FillExceptions => c(&[word, I64, word], &[]),
            Routine::Grow(_) => c(&[I32], &[I32]),
            Routine::Host(host) => {
                let results = if host.returns() { &[stored][..] } else { &[] };
                c(&vec![stored; host.parameters().len()], results)
            }
        }
    }

    /// The functions that the image defines or refers to.
    pub fn routines(&self) -> BTreeSet<Routine> {
        let mut routines =
            BTreeSet::from_iter(self.returns_traps().then_some(Routine::Instantiate));
        let exports = self.used_exports.iter().copied();
        let memories = 0..self.wasm.memories.len() as u32;
        if self.is_library() {
            routines.insert(Routine::LibraryInit);
            routines.extend(self.wasm.main_memory().map(|_| Routine::LibraryMemory));
            routines.extend(exports.map(Routine::Export));
            let others = memories.clone().filter(|&index| Some(index) != self.wasm.main_memory());
            routines.extend(others.map(|index| Routine::Control(Control::Memory(index))));
            let is_metered = self.embedding.fuel.is_some();
            let controls = [
                (Control::Trap, self.calls_out),
                (Control::ExitStatus, self.wasi.returns_on_exit),
                (Control::SetFuel, is_metered),
                (Control::Fuel, is_metered),
            ];
            routines.extend(controls.iter().filter(|it| it.1).map(|it| Routine::Control(it.0)));
        } else {
            routines.extend([Routine::Main, Routine::TrapHandler]);
            routines.extend([Host::Write, Host::Exit].map(Routine::Host));
            routines.extend(exports.filter(|_| self.returns_traps()).map(Routine::Step));
        }
        for &function in &self.survey.compiled {
            routines.insert(Routine::Function(function));
            if let Code::Foreign(_) = self.wasm.functions[function as usize].code {
                routines.insert(Routine::Foreign(function));
            }
        }
        routines.extend(self.wasi.hosts.iter().copied().map(Routine::Host));
        routines.extend(self.survey.grown_memories.iter().copied().map(Routine::Grow));
        let tables = || self.wasm.tables.iter().zip(&self.layout.tables);
        let varies = |ty| tables().any(|(it, table)| it.element == ty && table.constant.is_none());
        let copies_segments = !self.wasm.data.is_empty() || varies(I32) || varies(I64);
        let clears = memories.clone().any(|memory| self.clears_memory(memory));
        let helpers = [
            (Routine::Copy, self.survey.copies || copies_segments),
            (Routine::Fill, self.survey.fills_memory || clears),
            (Routine::FillReferences, varies(I32)),
            (Routine::FillExceptions, varies(I64)),
        ];
        routines.extend(helpers.into_iter().filter_map(|(helper, used)| used.then_some(helper)));
        routines
    }

    /// The data that the image defines or refers to.
    pub fn data(&self) -> BTreeSet<Datum> {
        let count = |length: usize| 0..length as u32;
        let mut data = BTreeSet::new();
        data.extend(count(self.wasm.memories.len()).map(Datum::Memory));
        data.extend(self.layout.boxes.map(|_| Datum::Boxes));
        data.extend(self.survey.calls_references.then_some(Datum::ReferenceCode));
        data.extend((!self.layout.state_before_memory).then_some(Datum::State));
        data.extend(count(self.wasm.data.len()).map(Datum::Data));
        let elements = count(self.wasm.elements.len());
        data.extend(elements.filter(|&index| self.has_elements(index)).map(Datum::Elements));
        for table in count(self.wasm.tables.len()) {
            let is_called = self.survey.called_tables.contains(&table);
            let is_constant = self.has_table_code(table);
            let is_read = self.survey.read_tables.contains(&table);
            if !is_constant || is_read || is_called && self.is_checked() {
                data.insert(Datum::Table(table));
            }
            if is_called {
                data.insert(if is_constant {
                    Datum::TableCode(table)
                } else {
                    Datum::ReferenceCode
                });
            }
        }
        let foreign = (0..).zip(&self.wasm.globals).filter(|(_, global)| global.foreign.is_some());
        data.extend(foreign.map(|(index, _)| Datum::ForeignGlobal(index)));
        let transfers = [Host::Write, Host::Read].iter().any(|it| self.wasi.hosts.contains(it));
        data.extend(transfers.then_some(Datum::ErrorNumbers));
        if !self.is_library() {
            data.insert(Datum::TrapMessages);
            data.extend(self.is_checked().then_some(Datum::StackBottom));
        }
        match self.options.entry {
            Entry::Invoke(_) => data.extend([Datum::Results]),
            Entry::Script(_) => data.extend([Datum::Script]),
            _ => {}
        }
        if self.embedding.instances {
            let is_supplied = |datum: &Datum| match datum {
                Datum::State => true,
                Datum::Memory(0) => self.layout.state_before_memory,
                _ => self.layout.in_instance.contains_key(datum),
            };
            data.retain(|datum| !is_supplied(datum));
            data.extend(self.layout.pinned.is_none().then_some(Datum::Current));
        }
        data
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

fn signature(
    parameters: impl IntoIterator<Item = Type>,
    results: impl IntoIterator<Item = Type>,
    call_conv: CallConv,
) -> Signature {
    Signature {
        params: parameters.into_iter().map(AbiParam::new).collect(),
        returns: results.into_iter().map(AbiParam::new).collect(),
        call_conv,
    }
}

/// C sees an `i32` as an `int32_t`.
fn extended(mut signature: Signature) -> Signature {
    let values = signature.params.iter_mut().chain(&mut signature.returns);
    values.filter(|value| value.value_type == I32).for_each(|value| *value = value.sext());
    signature
}
