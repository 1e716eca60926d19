//! Reads a binary module, and binds its imports to what the image supplies.

use super::{
    Code, Foreign, Function, Global, Memory, Mode, Provided, Segment, Size, Table, Tag, Wasm,
};
use crate::Error;
use crate::constant::{Constant, Term};
use crate::runtime::wasi;
use crate::validate::{Validated, validate};
use crate::value::{FunctionType, Ty};
use cranelift_codegen::ir::types;
use std::collections::BTreeMap;
use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, KnownCustom, MemoryType, Name,
    NameSectionReader, Parser, Payload, TableInit, TableType, TypeRef, ValType,
};

/// The base-2 logarithm of a page's size, unless the memory gives another.
const PAGE_BITS: u32 = 16;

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

impl Size {
    fn satisfies(self, wanted: Self) -> bool {
        let within = |most| self.maximum.is_some_and(|maximum| maximum <= most);
        self.initial >= wanted.initial && wanted.maximum.is_none_or(within)
    }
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
        // Imports come first, so the bodies are those of the last functions.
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
}
