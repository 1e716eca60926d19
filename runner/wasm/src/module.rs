//! A validated module, read into plain data.

use crate::Error;
use crate::constant::{Constant, Term};
use crate::runtime::wasi;
use cranelift_codegen::ir::{Type, types};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, Export, ExternalKind, FunctionBody,
    KnownCustom, Name, NameSectionReader, Parser, Payload, TypeRef, ValType, ValidPayload,
    Validator, WasmFeatures,
};

const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::SIMD)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::EXTENDED_CONST);

/// The type of a value. A reference is a 32-bit number, and 0 if it is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ValueType {
    I32,
    I64,
    F32,
    F64,
    FuncRef,
    ExternRef,
}

impl ValueType {
    pub(crate) fn of(ty: ValType) -> Self {
        match ty {
            ValType::I32 => Self::I32,
            ValType::I64 => Self::I64,
            ValType::F32 => Self::F32,
            ValType::F64 => Self::F64,
            ValType::FUNCREF => Self::FuncRef,
            _ => Self::ExternRef,
        }
    }

    pub(crate) fn clif(self) -> Type {
        match self {
            Self::I32 | Self::FuncRef | Self::ExternRef => types::I32,
            Self::I64 => types::I64,
            Self::F32 => types::F32,
            Self::F64 => types::F64,
        }
    }
}

/// The type of a function. A global counts as a function that gives its value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct ExportType {
    pub parameters: Vec<ValueType>,
    pub results: Vec<ValueType>,
}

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

/// Gives, for each body, the most values that its locals and its operand stack hold at once.
fn validate(wasm: &[u8]) -> Result<Vec<u32>, Error> {
    if Parser::is_component(wasm) {
        return Err(Error::Component);
    }
    let (mut validator, mut parser) = (Validator::new_with_features(FEATURES), Parser::new(0));
    parser.set_features(FEATURES);
    let mut most_values = Vec::new();
    for payload in parser.parse_all(wasm) {
        let ValidPayload::Func(function, body) = validator.payload(&payload?)? else { continue };
        let (mut function, mut height) = (function.into_validator(Default::default()), 0);
        let mut reader = body.get_binary_reader();
        function.read_locals(&mut reader)?;
        while !reader.eof() {
            let offset = reader.original_position();
            reader.visit_operator(&mut function.visitor(offset))??;
            height = height.max(function.operand_stack_height());
        }
        reader.finish_expression(&function.visitor(reader.original_position()))?;
        most_values.push(function.len_locals() + height);
    }
    Ok(most_values)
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
    Nothing,
}

pub(crate) struct Function<'a> {
    /// The first index of its type, so that equal types have equal numbers.
    pub ty: u32,
    pub code: Code<'a>,
    /// The most values that its locals and its operand stack hold at once.
    pub most_values: u32,
}

/// A memory or a table.
pub(crate) struct Storage<'a> {
    pub size: Size,
    pub foreign: Option<Foreign<'a>>,
}

pub(crate) struct Global<'a> {
    pub ty: ValueType,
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
    pub items: T,
}

#[derive(Default)]
pub(crate) struct Wasm<'a> {
    pub types: Vec<ExportType>,
    /// For each type, the first index of an equal one.
    pub canonical_types: Vec<u32>,
    pub functions: Vec<Function<'a>>,
    pub tables: Vec<Storage<'a>>,
    pub memory: Option<Storage<'a>>,
    pub globals: Vec<Global<'a>>,
    pub exports: Vec<Export<'a>>,
    pub start: Option<u32>,
    pub elements: Vec<Segment<Vec<Constant>>>,
    pub data: Vec<Segment<&'a [u8]>>,
    pub function_names: FxHashMap<u32, &'a str>,
    export_indices: FxHashMap<&'a str, u32>,
}

type Providers = BTreeMap<(String, String), Provided>;

impl<'a> Wasm<'a> {
    pub fn read(bytes: &'a [u8], provided: &Providers) -> Result<Self, Error> {
        let most_values = validate(bytes)?;
        let mut module = Self::default();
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
                let mut first = FxHashMap::default();
                for (index, ty) in (0..).zip(types.into_iter_err_on_gc_types()) {
                    let ty = ty?;
                    let list = |list: &[ValType]| list.iter().copied().map(ValueType::of).collect();
                    let (parameters, results) = (list(ty.params()), list(ty.results()));
                    self.types.push(ExportType { parameters, results });
                    self.canonical_types.push(*first.entry(ty).or_insert(index));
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
                    let wasmparser::TableType { initial, maximum, .. } = table?.ty;
                    self.tables.push(Storage { size: Size { initial, maximum }, foreign: None });
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    let wasmparser::MemoryType { initial, maximum, .. } = memory?;
                    self.memory = Some(Storage { size: Size { initial, maximum }, foreign: None });
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let wasmparser::Global { ty, init_expr } = global?;
                    let (mutable, initial) = (ty.mutable, self.constant(&init_expr)?);
                    let ty = ValueType::of(ty.content_type);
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
                        DataKind::Active { offset_expr, .. } => {
                            Mode::Active(0, self.constant(&offset_expr)?)
                        }
                    };
                    self.data.push(Segment { mode, items: data });
                }
            }
            // Only an object has both: a module linked with `--emit-relocs` has its own memory.
            Payload::CustomSection(section) if section.name() == "linking" => {
                let foreign = self.memory.as_ref().and_then(|memory| memory.foreign);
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
            if let Name::Function(map) = subsection {
                let names = map.into_iter().map_while(Result::ok);
                self.function_names.extend(names.map(|naming| (naming.index, naming.name)));
            }
        }
    }

    /// Adds an import, or gives `None` if what the image supplies for it has another type.
    fn import(&mut self, at: Foreign<'a>, ty: TypeRef, provided: Option<&Provided>) -> Option<()> {
        let storage = |wanted, supplied: Option<Size>| match supplied {
            Some(size) => size.satisfies(wanted).then_some(Storage { size, foreign: None }),
            None => provided.is_none().then_some(Storage { size: wanted, foreign: Some(at) }),
        };
        match ty {
            TypeRef::Func(index) => {
                let ty = &self.types[index as usize];
                let code = match provided {
                    Some(Provided::Function(parameters)) => (*parameters == ty.parameters
                        && ty.results.is_empty())
                    .then_some(Code::Nothing)?,
                    Some(_) => return None,
                    None if at.0 == wasi::MODULE => Code::Wasi(wasi::Call::find(at.1, ty)?),
                    None => Code::Foreign(at),
                };
                let most_values = ty.parameters.len() as u32;
                let ty = self.canonical_types[index as usize];
                self.functions.push(Function { ty, code, most_values });
            }
            TypeRef::Table(wasmparser::TableType { initial, maximum, element_type, .. }) => {
                let supplied = match provided {
                    Some(&Provided::Table(size)) if element_type.is_func_ref() => Some(size),
                    _ => None,
                };
                self.tables.push(storage(Size { initial, maximum }, supplied)?);
            }
            TypeRef::Memory(wasmparser::MemoryType { initial, maximum, .. }) => {
                let supplied = match provided {
                    Some(&Provided::Memory(size)) => Some(size),
                    _ => None,
                };
                self.memory = Some(storage(Size { initial, maximum }, supplied)?);
            }
            TypeRef::Global(global) => {
                let (ty, mutable) = (ValueType::of(global.content_type), global.mutable);
                let (term, foreign) = match provided {
                    Some(&Provided::Global(supplied, bits)) if supplied == ty && !mutable => {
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
        let items: Result<_, Error> = match element.items {
            ElementItems::Functions(functions) => {
                functions.into_iter().map(|f| Ok(Constant::of(Term::Function(f?)))).collect()
            }
            ElementItems::Expressions(_, items) => {
                items.into_iter().map(|item| self.constant(&item?)).collect()
            }
        };
        Ok(Segment { mode, items: items? })
    }

    pub fn function_type(&self, function: u32) -> &ExportType {
        &self.types[self.functions[function as usize].ty as usize]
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
        match self.exported_function(export) {
            Some(function) => self.function_type(function).clone(),
            None => {
                let global = &self.globals[self.exports[export as usize].index as usize];
                ExportType { parameters: Vec::new(), results: vec![global.ty] }
            }
        }
    }
}
