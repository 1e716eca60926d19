//! A validated module, as plain data.

mod exports;
mod read;

pub use exports::{export_type, export_types};
pub use read::import_names;

use crate::ValueType;
use crate::constant::Constant;
use crate::runtime::wasi;
use crate::value::{FunctionType, Ty};
use cranelift_codegen::ir::Type;
use rustc_hash::FxHashMap;
use wasmparser::{Export, ExternalKind, FunctionBody};

/// The size of a memory in pages, or of a table in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Size {
    pub initial: u64,
    pub maximum: Option<u64>,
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

pub(crate) struct Table<'a> {
    pub size: Size,
    /// The type of its indices.
    pub index: Type,
    pub element: Type,
    /// What each element holds at first.
    pub initial: Constant,
    pub foreign: Option<Foreign<'a>>,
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

impl Wasm<'_> {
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
}
