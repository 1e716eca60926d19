//! A validated module, read into plain data.

use crate::constant::{Constant, Term};
use crate::runtime::wasi;
use crate::validate::{Validated, validate};
use crate::value::{FunctionType, Ty};
use crate::{Error, ExportType, ValueType};
use cranelift_codegen::ir::{Type, types};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, Export, ExternalKind, FunctionBody,
    KnownCustom, MemoryType, Name, NameSectionReader, Parser, Payload, TableInit, TableType,
    TypeRef, ValType,
};

/// The base-2 logarithm of a page's size, unless the memory gives another.
const PAGE_BITS: u32 = 16;

/// The type of the function or global that a binary module exports as `name`.
pub fn export_type(wasm: &[u8], name: &str) -> Result<ExportType, Error> {
    let module = Wasm::read(wasm, &BTreeMap::new())?;
    Ok(module.export_type(module.find_export(name)?))
}

/// The name and type of each function and global that a binary module exports.
pub fn export_types(wasm: &[u8]) -> Result<Vec<(String, ExportType)>, Error> {
    let module = Wasm::read(wasm, &BTreeMap::new())?;
    let typed = |index| (module.exports[index as usize].name.into(), module.export_type(index));
    Ok(module.usable_exports().map(typed).collect())
}

/// Validates a binary module, and gives the module and name of each of its imports.
pub fn import_names(wasm: &[u8]) -> Result<Vec<(&str, &str)>, Error> {
    validate(wasm)?;
    for payload in Parser::new(0).parse_all(wasm) {
        if let Payload::ImportSection(imports) = payload? {
            return imports.into_imports().map(|i| Ok(i.map(|i| (i.module, i.name))?)).collect();
        }
    }
    Ok(Vec::new())
}

/// The size of a memory in pages, or of a table in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Size {
    pub initial: u64,
    pub maximum: Option<u64>,
}

impl Size {
    fn satisfies(self, wanted: Self) -> bool {
        let within = |most| self.maximum.is_some_and(|maximum| maximum <= most);
        self.initial >= wanted.initial && wanted.maximum.is_none_or(within)
    }
}

/// Something that the image supplies for an import.
#[derive(Clone, Debug)]
pub enum Provided {
    /// A function with these parameters that does nothing.
    Function(Vec<ValueType>),
    /// An immutable global with these bits.
    Global(ValueType, u64),
    /// A fresh memory.
    Memory(Size),
    /// A fresh table of functions.
    Table(Size),
}

/// The module and name of an import that stays an undefined symbol.
pub(crate) type Foreign<'a> = (&'a str, &'a str);

pub(crate) enum Code<'a> {
    Body(FunctionBody<'a>),
    Foreign(Foreign<'a>),
    Wasi(wasi::Call),
    Intrinsic(crate::intrinsic::Use),
    Nothing,
}

pub(crate) struct Function<'a> {
    /// The first index of its type, so that equal types have equal numbers.
    pub ty: u32,
    pub code: Code<'a>,
    /// The most values that its locals and its operand stack hold at once.
    pub most_values: u32,
}

pub(crate) struct Memory<'a> {
    pub size: Size,
    /// The type of its addresses.
    pub index: Type,
    /// The base-2 logarithm of its page size.
    pub page_bits: u32,
    pub shared: bool,
    pub foreign: Option<Foreign<'a>>,
}

impl Memory<'_> {
    fn new(ty: MemoryType) -> Self {
        Self {
            size: Size { initial: ty.initial, maximum: ty.maximum },
            index: if ty.memory64 { types::I64 } else { types::I32 },
            page_bits: ty.page_size_log2.unwrap_or(PAGE_BITS),
            shared: ty.shared,
            foreign: None,
        }
    }
}

pub(crate) struct Table<'a> {
    pub size: Size,
    /// The type of its indices.
    pub index: Type,
    pub element: Type,
    /// What each element holds at first.
    pub initial: Constant,
    pub foreign: Option<Foreign<'a>>,
}

impl Table<'_> {
    fn new(ty: TableType) -> Self {
        let element = Ty::of_reference(ty.element_type.heap_type());
        Self {
            size: Size { initial: ty.initial, maximum: ty.maximum },
            index: if ty.table64 { types::I64 } else { types::I32 },
            element: element.clif(),
            initial: Constant::of(Term::null(element)),
            foreign: None,
        }
    }
}

pub(crate) struct Tag {
    pub ty: u32,
    /// Its own index, or that of an earlier import of the same tag.
    pub identity: u32,
}

pub(crate) struct Global<'a> {
    pub ty: Ty,
    pub mutable: bool,
    pub initial: Constant,
    pub foreign: Option<Foreign<'a>>,
}

pub(crate) enum Mode {
    /// Copied at instantiation into the table or memory with this index, at this offset.
    Active(u32, Constant),
    Passive,
    Declared,
}

pub(crate) struct Segment<T> {
    pub mode: Mode,
    /// The type of an item.
    pub item: Type,
    pub items: T,
}

#[derive(Default)]
pub(crate) struct Wasm<'a> {
    pub types: Vec<FunctionType>,
    /// For each type, the first index of an equal one.
    pub canonical_types: Vec<u32>,
    pub functions: Vec<Function<'a>>,
    pub tables: Vec<Table<'a>>,
    pub memories: Vec<Memory<'a>>,
    pub tags: Vec<Tag>,
    pub globals: Vec<Global<'a>>,
    pub exports: Vec<Export<'a>>,
    pub start: Option<u32>,
    pub has_vectors: bool,
    pub elements: Vec<Segment<Vec<Constant>>>,
    pub data: Vec<Segment<&'a [u8]>>,
    pub function_names: FxHashMap<u32, &'a str>,
    /// The global that the name section calls `__stack_pointer`, as LLVM's linker does.
    pub stack_pointer: Option<u32>,
    export_indices: FxHashMap<&'a str, u32>,
    imported_tags: FxHashMap<(Foreign<'a>, u32), u32>,
}

type Providers = BTreeMap<(String, String), Provided>;

impl<'a> Wasm<'a> {
    pub fn read(bytes: &'a [u8], provided: &Providers) -> Result<Self, Error> {
        let Validated { most_values, canonical_types, has_vectors } = validate(bytes)?;
        let mut module = Self { canonical_types, has_vectors, ..Self::default() };
        let mut bodies = Vec::new();
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::CodeSectionEntry(body) => bodies.push(body),
                payload => module.read_section(payload, provided)?,
            }
        }
        let defined = bodies.into_iter().zip(most_values).rev();
        for (function, (body, values)) in module.functions.iter_mut().rev().zip(defined) {
            (function.code, function.most_values) = (Code::Body(body), values);
        }
        Ok(module)
    }

    fn read_section(&mut self, payload: Payload<'a>, provided: &Providers) -> Result<(), Error> {
        match payload {
            Payload::TypeSection(types) => {
                for ty in types.into_iter_err_on_gc_types() {
                    let ty = ty?;
                    let list = |list: &[ValType]| list.iter().copied().map(Ty::of).collect();
                    let (parameters, results) = (list(ty.params()), list(ty.results()));
                    self.types.push(FunctionType { parameters, results });
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let wasmparser::Import { module, name, ty } = import?;
                    let provided = provided.get(&(module.into(), name.into()));
                    self.import((module, name), ty, provided).ok_or_else(|| Error::ImportType {
                        module: module.into(),
                        name: name.into(),
                    })?;
                }
            }
            Payload::FunctionSection(functions) => {
                for ty in functions {
                    let ty = self.canonical_types[ty? as usize];
                    self.functions.push(Function { ty, code: Code::Nothing, most_values: 0 });
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    let wasmparser::Table { ty, init } = table?;
                    let mut table = Table::new(ty);
                    if let TableInit::Expr(initial) = init {
                        table.initial = self.constant(&initial)?;
                    }
                    self.tables.push(table);
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    self.memories.push(Memory::new(memory?));
                }
            }
            Payload::TagSection(tags) => {
                for tag in tags {
                    self.tags
                        .push(Tag { ty: tag?.func_type_idx, identity: self.tags.len() as u32 });
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let wasmparser::Global { ty, init_expr } = global?;
                    let (mutable, initial) = (ty.mutable, self.constant(&init_expr)?);
                    let ty = Ty::of(ty.content_type);
                    self.globals.push(Global { ty, mutable, initial, foreign: None });
                }
            }
            Payload::ExportSection(exports) => {
                self.exports = exports.into_iter().collect::<Result<_, _>>()?;
                self.export_indices = self.exports.iter().map(|e| e.name).zip(0..).collect();
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(elements) => {
                for element in elements {
                    self.elements.push(self.element(element?)?);
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    let wasmparser::Data { kind, data, .. } = segment?;
                    let mode = match kind {
                        DataKind::Passive => Mode::Passive,
                        DataKind::Active { memory_index, offset_expr } => {
                            Mode::Active(memory_index, self.constant(&offset_expr)?)
                        }
                    };
                    self.data.push(Segment { mode, item: types::I8, items: data });
                }
            }
            // Only an object has both: a module linked with `--emit-relocs` has its own memory.
            Payload::CustomSection(section) if section.name() == "linking" => {
                let foreign = self.memories.first().and_then(|memory| memory.foreign);
                if foreign == Some(("env", "__linear_memory")) {
                    return Err(Error::Unlinked);
                }
            }
            Payload::CustomSection(section) => {
                if let KnownCustom::Name(names) = section.as_known() {
                    self.read_names(names);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A fault in a custom section does not make a module invalid, so it only ends the names.
    fn read_names(&mut self, names: NameSectionReader<'a>) {
        for subsection in names.into_iter().map_while(Result::ok) {
            match subsection {
                Name::Function(map) => {
                    let names = map.into_iter().map_while(Result::ok);
                    self.function_names.extend(names.map(|naming| (naming.index, naming.name)));
                }
                Name::Global(map) => {
                    let mut names = map.into_iter().map_while(Result::ok);
                    self.stack_pointer =
                        names.find(|it| it.name == "__stack_pointer").map(|it| it.index);
                }
                _ => {}
            }
        }
    }

    /// Adds an import, or gives `None` if what the image supplies for it has another type.
    fn import(&mut self, at: Foreign<'a>, ty: TypeRef, provided: Option<&Provided>) -> Option<()> {
        match ty {
            TypeRef::Func(index) => {
                let ty = &self.types[index as usize].outside();
                let code = match provided {
                    Some(Provided::Function(parameters)) => (*parameters == ty.parameters
                        && ty.results.is_empty())
                    .then_some(Code::Nothing)?,
                    Some(_) => return None,
                    None if at.0 == wasi::MODULE => {
                        let inside = &self.types[index as usize];
                        let is_scalar = !inside.parameters.contains(&Ty::Vector);
                        Code::Wasi(wasi::Call::find(at.1, ty).filter(|_| is_scalar)?)
                    }
                    None => Code::Foreign(at),
                };
                let most_values = ty.parameters.len() as u32;
                let ty = self.canonical_types[index as usize];
                self.functions.push(Function { ty, code, most_values });
            }
            TypeRef::Table(ty) => {
                let mut table = Table::new(ty);
                let is_plain = ty.element_type == wasmparser::RefType::FUNCREF && !ty.table64;
                match provided {
                    Some(&Provided::Table(size)) if is_plain && size.satisfies(table.size) => {
                        table.size = size;
                    }
                    Some(_) => return None,
                    None => table.foreign = Some(at),
                }
                self.tables.push(table);
            }
            TypeRef::Memory(ty) => {
                let mut memory = Memory::new(ty);
                let is_plain = !ty.memory64 && !ty.shared && memory.page_bits == PAGE_BITS;
                match provided {
                    Some(&Provided::Memory(size)) if is_plain && size.satisfies(memory.size) => {
                        memory.size = size;
                    }
                    Some(_) => return None,
                    None => memory.foreign = Some(at),
                }
                self.memories.push(memory);
            }
            TypeRef::Tag(tag) if provided.is_none() => {
                // No exception enters or leaves the image, so nothing outside has to know the tag.
                let ty = self.canonical_types[tag.func_type_idx as usize];
                let identity =
                    *self.imported_tags.entry((at, ty)).or_insert(self.tags.len() as u32);
                self.tags.push(Tag { ty, identity });
            }
            TypeRef::Global(global) => {
                let (ty, mutable) = (Ty::of(global.content_type), global.mutable);
                let (term, foreign) = match provided {
                    Some(&Provided::Global(given, bits)) if Ty::Scalar(given) == ty && !mutable => {
                        let wide = ty.clif().bits() == 64;
                        (if wide { Term::I64(bits) } else { Term::I32(bits as u32) }, None)
                    }
                    Some(_) => return None,
                    None => (Term::Global(self.globals.len() as u32), Some(at)),
                };
                self.globals.push(Global { ty, mutable, initial: Constant::of(term), foreign });
            }
            TypeRef::Tag(_) | TypeRef::FuncExact(_) => return None,
        }
        Some(())
    }

    fn constant(&self, expression: &ConstExpr) -> Result<Constant, Error> {
        Constant::read(expression, |global| self.globals[global as usize].initial.0[0])
    }

    fn element(&self, element: wasmparser::Element) -> Result<Segment<Vec<Constant>>, Error> {
        let mode = match element.kind {
            ElementKind::Passive => Mode::Passive,
            ElementKind::Declared => Mode::Declared,
            ElementKind::Active { table_index, offset_expr } => {
                Mode::Active(table_index.unwrap_or(0), self.constant(&offset_expr)?)
            }
        };
        let item = match element.items {
            ElementItems::Functions(_) => types::I32,
            ElementItems::Expressions(ty, _) => Ty::of_reference(ty.heap_type()).clif(),
        };
        let items: Result<_, Error> = match element.items {
            ElementItems::Functions(functions) => {
                functions.into_iter().map(|f| Ok(Constant::of(Term::Function(f?)))).collect()
            }
            ElementItems::Expressions(_, items) => {
                items.into_iter().map(|item| self.constant(&item?)).collect()
            }
        };
        Ok(Segment { mode, item, items: items? })
    }

    pub fn function_type(&self, function: u32) -> &FunctionType {
        &self.types[self.functions[function as usize].ty as usize]
    }

    /// Supplies what a module that was built for threads expects of its host, where there is no
    /// firmware to ask: its shared memory, and the answer that no thread can be started.
    pub fn stand_alone(&mut self) {
        self.memories.iter_mut().filter(|memory| memory.shared).for_each(|it| it.foreign = None);
        for function in &mut self.functions {
            if let Code::Foreign(("wasi", "thread-spawn")) = function.code
                && let Some(call) = wasi::Call::spawn(&self.types[function.ty as usize].outside())
            {
                function.code = Code::Wasi(call);
            }
        }
    }

    /// The types of the values that an exception with this tag carries.
    pub fn payload(&self, tag: u32) -> &[Ty] {
        &self.types[self.tags[tag as usize].ty as usize].parameters
    }

    /// The memory that WASI and C see: the export `memory`, or else the first.
    pub fn main_memory(&self) -> Option<u32> {
        let export = self.export_indices.get("memory").map(|&index| &self.exports[index as usize]);
        let exported = export.filter(|export| export.kind == ExternalKind::Memory);
        exported.map(|export| export.index).or((!self.memories.is_empty()).then_some(0))
    }

    /// The indices of the exported functions and globals among the exports.
    pub fn usable_exports(&self) -> impl Iterator<Item = u32> {
        (0..self.exports.len() as u32).filter(|&index| self.is_usable(index))
    }

    fn is_usable(&self, export: u32) -> bool {
        matches!(self.exports[export as usize].kind, ExternalKind::Func | ExternalKind::Global)
    }

    pub fn find_export(&self, name: &str) -> Result<u32, Error> {
        const SHOWN: usize = 20;
        let found = self.export_indices.get(name).copied();
        found.filter(|&index| self.is_usable(index)).ok_or_else(|| {
            let names = self.usable_exports().map(|index| self.exports[index as usize].name);
            let names: Vec<_> = names.take(SHOWN).map(|name| format!("{name:?}")).collect();
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::Entry(format!("the module exports no function {name:?}; it has {others}"))
        })
    }

    pub fn exported_function(&self, export: u32) -> Option<u32> {
        let export = &self.exports[export as usize];
        (export.kind == ExternalKind::Func).then_some(export.index)
    }

    pub fn export_type(&self, export: u32) -> ExportType {
        self.inner_export_type(export).outside()
    }

    pub fn inner_export_type(&self, export: u32) -> FunctionType {
        match self.exported_function(export) {
            Some(function) => self.function_type(function).clone(),
            None => {
                let global = &self.globals[self.exports[export as usize].index as usize];
                FunctionType { parameters: Vec::new(), results: vec![global.ty] }
            }
        }
    }
}
