//! The types of values: as the module has them, and as they cross the image's boundary.

use cranelift_codegen::ir::{Type, types};
use wasmparser::{AbstractHeapType, HeapType, ValType};

/// The type of a value that enters or leaves an image. A reference is a 32-bit number, and 0 if it
/// is null. A `v128` crosses as two `I64`, the low half first, and an `exnref` as one.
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

/// The type of a `v128` wherever its lanes do not matter.
pub(crate) const VECTOR: Type = types::I32X4;

/// The type of a value within the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Scalar(ValueType),
    Vector,
    /// See [`crate::translate::exception`] for its bits.
    Exception,
}

impl Ty {
    pub fn of(ty: ValType) -> Self {
        Self::Scalar(match ty {
            ValType::I32 => ValueType::I32,
            ValType::I64 => ValueType::I64,
            ValType::F32 => ValueType::F32,
            ValType::F64 => ValueType::F64,
            ValType::V128 => return Self::Vector,
            ValType::Ref(reference) => return Self::of_reference(reference.heap_type()),
        })
    }

    pub fn of_reference(heap: HeapType) -> Self {
        use AbstractHeapType::{Exn, Extern, NoExn};
        match heap {
            HeapType::Abstract { ty: Exn | NoExn, .. } => Self::Exception,
            HeapType::Abstract { ty: Extern, .. } => Self::Scalar(ValueType::ExternRef),
            _ => Self::Scalar(ValueType::FuncRef),
        }
    }

    pub fn clif(self) -> Type {
        match self {
            Self::Scalar(ty) => ty.clif(),
            Self::Vector => VECTOR,
            Self::Exception => types::I64,
        }
    }

    /// The values as which it crosses the boundary.
    pub fn outside(self) -> impl Iterator<Item = ValueType> {
        let ty = if let Self::Scalar(ty) = self { ty } else { ValueType::I64 };
        std::iter::repeat_n(ty, if self == Self::Vector { 2 } else { 1 })
    }
}

/// The type of a function within the module.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FunctionType {
    pub parameters: Vec<Ty>,
    pub results: Vec<Ty>,
}

impl FunctionType {
    pub fn outside(&self) -> ExportType {
        let list = |list: &[Ty]| list.iter().flat_map(|ty| ty.outside()).collect();
        ExportType { parameters: list(&self.parameters), results: list(&self.results) }
    }

    /// Whether an import of this type gives its results through pointers, as C cannot return halves.
    pub fn returns_by_pointer(&self) -> bool {
        self.results.contains(&Ty::Vector)
    }
}
