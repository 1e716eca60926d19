//! Everything that is decided about an image before any code is made.

use crate::layout::Layout;
use crate::module::{Code, ExportType, Mode, Wasm};
use crate::runtime::host::Host;
use crate::survey::Survey;
use crate::{Entry, Error, Invocation, MemoryMode, Options};
use cranelift_codegen::ir::{AbiParam, Signature, Type, types::I32};
use cranelift_codegen::isa::CallConv;
use std::collections::BTreeSet;

/// A function of the image.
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
    Grow,
    /// The firmware's function for an import.
    Foreign(u32),
    Host(Host),
}

/// A data object of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum {
    Memory,
    State,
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
}

pub struct Plan<'a> {
    pub wasm: Wasm<'a>,
    /// Its entry is never `Detect`.
    pub options: Options,
    pub survey: Survey,
    pub layout: Layout,
    /// The exports that the entry uses: for a script, one for each call.
    pub used_exports: Vec<u32>,
}

impl<'a> Plan<'a> {
    pub fn new(bytes: &'a [u8], mut options: Options) -> Result<Self, Error> {
        let wasm = Wasm::read(bytes, &options.provided)?;
        if options.entry == Entry::Detect {
            let is_command = wasm.find_export("_start").is_ok();
            options.entry = if is_command { Entry::Command } else { Entry::Library };
        }
        let used_exports = used_exports(&wasm, &options.entry)?;
        let exported = used_exports.iter().filter_map(|&export| wasm.exported_function(export));
        let reactor = reactor_initialiser(&wasm, &options.entry);
        let roots: Vec<u32> = exported.chain(wasm.start).chain(reactor).collect();
        let survey = Survey::new(&wasm, &options, &roots)?;
        let layout = Layout::new(&wasm, &survey, &options, options.entry == Entry::Library)?;
        Ok(Self { wasm, options, survey, layout, used_exports })
    }

    pub fn pointer(&self) -> Type {
        self.options.target.pointer
    }

    pub fn is_checked(&self) -> bool {
        self.options.memory == MemoryMode::Checked
    }

    pub fn is_library(&self) -> bool {
        self.options.entry == Entry::Library
    }

    /// Whether a trap returns to the entry, after which the instance can still be seen.
    pub fn returns_traps(&self) -> bool {
        matches!(self.options.entry, Entry::Library | Entry::Script(_))
    }

    /// Whether new memory has to be cleared by code.
    pub fn clears_memory(&self) -> bool {
        let is_own = self.wasm.memory.as_ref().is_some_and(|memory| memory.foreign.is_none());
        is_own && (self.is_library() || !self.options.zeroed_by_loader)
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

    pub fn internal_signature(&self, ty: &ExportType) -> Signature {
        let convention = if self.survey.makes_tail_calls { CallConv::Tail } else { CallConv::Fast };
        wasm_signature(ty, convention)
    }

    pub fn signature(&self, routine: Routine) -> Signature {
        let word = self.pointer();
        let c = |parameters: &[Type], results: &[Type]| {
            extended(signature(
                parameters.iter().copied(),
                results.iter().copied(),
                CallConv::SystemV,
            ))
        };
        // `uext` marks a pointer, which some conventions pass in an address register.
        let pointer = AbiParam::new(word).uext();
        match routine {
            Routine::Function(index) => self.internal_signature(self.wasm.function_type(index)),
            Routine::Foreign(index) => {
                extended(wasm_signature(self.wasm.function_type(index), CallConv::SystemV))
            }
            Routine::Export(export) => {
                let ty = self.wasm.export_type(export);
                let parameters = Vec::from_iter(ty.parameters.iter().map(|ty| ty.clif()));
                let mut signature = c(&parameters, &[I32]);
                signature.params.extend(ty.results.iter().map(|_| pointer));
                signature
            }
            Routine::LibraryMemory => {
                Signature { params: vec![pointer], returns: vec![pointer], ..c(&[], &[]) }
            }
            Routine::Main | Routine::TrapHandler => c(&[word], &[]),
            Routine::LibraryInit => c(&[], &[I32]),
            Routine::Step(_) => c(&[word], &[word]),
            Routine::Instantiate => c(&[], &[]),
            Routine::Copy => c(&[word, word, word], &[]),
            Routine::Fill | Routine::FillReferences => c(&[word, I32, word], &[]),
            Routine::Grow => c(&[I32], &[I32]),
            Routine::Host(host) => {
                let results = if host.returns() { &[word][..] } else { &[] };
                c(&vec![word; host.parameters().len()], results)
            }
        }
    }

    /// The functions that the image defines or refers to.
    pub fn routines(&self) -> BTreeSet<Routine> {
        let mut routines =
            BTreeSet::from_iter(self.returns_traps().then_some(Routine::Instantiate));
        let exports = self.used_exports.iter().copied();
        if self.is_library() {
            routines.insert(Routine::LibraryInit);
            routines.extend(self.wasm.memory.as_ref().map(|_| Routine::LibraryMemory));
            routines.extend(exports.map(Routine::Export));
        } else {
            routines.extend([Routine::Main, Routine::TrapHandler]);
            routines.extend([Host::Write, Host::Exit].map(Routine::Host));
            routines.extend(exports.filter(|_| self.returns_traps()).map(Routine::Step));
        }
        for &function in &self.survey.compiled {
            routines.insert(Routine::Function(function));
            match &self.wasm.functions[function as usize].code {
                Code::Foreign(_) => routines.extend([Routine::Foreign(function)]),
                Code::Wasi(call) => routines.extend(call.host().map(Routine::Host)),
                Code::Body(_) | Code::Nothing => {}
            }
        }
        let has_variable_table = self.layout.tables.iter().any(|table| table.constant.is_none());
        let helpers = [
            (Routine::Copy, self.survey.copies || !self.wasm.data.is_empty() || has_variable_table),
            (Routine::Fill, self.survey.fills_memory || self.clears_memory()),
            (Routine::FillReferences, has_variable_table),
            (Routine::Grow, self.survey.grows_memory),
        ];
        routines.extend(helpers.into_iter().filter_map(|(helper, used)| used.then_some(helper)));
        routines
    }

    /// The data that the image defines or refers to.
    pub fn data(&self) -> BTreeSet<Datum> {
        let count = |length: usize| 0..length as u32;
        let mut data = BTreeSet::new();
        data.extend(self.wasm.memory.as_ref().map(|_| Datum::Memory));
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
        if !self.is_library() {
            data.insert(Datum::TrapMessages);
            data.extend(self.is_checked().then_some(Datum::StackBottom));
        }
        match self.options.entry {
            Entry::Invoke(_) => data.extend([Datum::Results]),
            Entry::Script(_) => data.extend([Datum::Script]),
            _ => {}
        }
        data
    }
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
    (is_wanted && *wasm.function_type(function) == ExportType::default()).then_some(function)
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

fn wasm_signature(ty: &ExportType, convention: CallConv) -> Signature {
    let results = ty.results.iter().map(|ty| ty.clif());
    signature(ty.parameters.iter().map(|ty| ty.clif()), results, convention)
}

/// C sees an `i32` as an `int32_t`.
fn extended(mut signature: Signature) -> Signature {
    let values = signature.params.iter_mut().chain(&mut signature.returns);
    values.filter(|value| value.value_type == I32).for_each(|value| *value = value.sext());
    signature
}
