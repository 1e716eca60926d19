//! The float functions that Cranelift's library calls name. Unlike the other helpers, they take and
//! give floats, so each uses the machine's instruction if there is one.

use super::Float;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, Type, types};

/// A function of the C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Library {
    Ceil,
    Floor,
    Trunc,
    Nearest,
    Fma,
}

impl Library {
    pub(super) const ALL: [Self; 5] =
        [Self::Ceil, Self::Floor, Self::Trunc, Self::Nearest, Self::Fma];

    /// The types of its parameters and of its result.
    pub(super) fn types(self, float: Float) -> (Vec<Type>, Type) {
        let ty = if float == Float::F32 { types::F32 } else { types::F64 };
        (vec![ty; if self == Self::Fma { 3 } else { 1 }], ty)
    }

    pub(super) fn write(self, mut function: Function) -> Function {
        let entry = function.dfg.make_block();
        function.layout.append_block(entry);
        let parameters = function.signature.params.clone().into_iter();
        let x: Vec<_> =
            parameters.map(|it| function.dfg.append_block_param(entry, it.value_type)).collect();
        let mut at = FuncCursor::new(&mut function).at_bottom(entry);
        let result = match self {
            Self::Ceil => at.ins().ceil(x[0]),
            Self::Floor => at.ins().floor(x[0]),
            Self::Trunc => at.ins().trunc(x[0]),
            Self::Nearest => at.ins().nearest(x[0]),
            Self::Fma => at.ins().fma(x[0], x[1], x[2]),
        };
        at.ins().return_(&[result]);
        function
    }
}
