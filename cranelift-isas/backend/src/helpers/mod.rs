//! Functions that compiled code calls for what its machine lacks.
//!
//! Each is integer CLIF, compiled by the same back end as its caller. A float is its bits. A helper
//! names no other function, but its operations may lower to calls of simpler helpers.

// Bit manipulation reads best with Rust's own precedence.
#![allow(clippy::precedence)]

mod arithmetic;
mod code;
mod compare;
mod convert;
mod format;
mod integer;
mod library;
mod memory;
mod quotient;
mod routine;
mod small;
mod symbols;

use ccgen_ir::Ty;
use ccgen_model::Rounding;
use code::Code;
use cranelift_codegen::ir::{AbiParam, Function, Signature, Type, UserFuncName, types};
use cranelift_codegen::isa::CallConv;
use format::Format;
pub use library::Library;
#[doc(hidden)]
pub use routine::{Routine, Short};

/// An IEEE 754 format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Float {
    F32,
    F64,
}

/// The width of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Int {
    I32,
    I64,
    I128,
}

impl Float {
    /// The integer type that holds the format's bits.
    pub fn bits_type(self) -> Type {
        match self {
            Self::F32 => types::I32,
            Self::F64 => types::I64,
        }
    }
}

impl Int {
    /// The CLIF type.
    pub fn clif_type(self) -> Type {
        match self {
            Self::I32 => types::I32,
            Self::I64 => types::I64,
            Self::I128 => types::I128,
        }
    }
}

/// A helper. Unless it says otherwise, it does what Cranelift's instruction of that name does.
///
/// None traps: the caller rules out a zero divisor, and the least value divided by -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Helper {
    Fadd(Float),
    Fsub(Float),
    Fmul(Float),
    Fdiv(Float),
    Sqrt(Float),
    Fma(Float),
    Fmin(Float),
    Fmax(Float),
    Ceil(Float),
    Floor(Float),
    Trunc(Float),
    Nearest(Float),
    /// The comparisons give 0 or 1, and 0 if either operand is a NaN. That is an `i32`, or on a
    /// 16-bit machine an `i16`.
    Feq(Float),
    Flt(Float),
    Fle(Float),
    /// Less or greater.
    Fone(Float),
    /// Neither operand is a NaN.
    Ford(Float),
    Fpromote,
    Fdemote,
    FromSint(Int, Float),
    FromUint(Int, Float),
    ToSintSat(Float, Int),
    ToUintSat(Float, Int),
    /// By shifts and additions, for a machine that cannot multiply.
    Imul(Int),
    Udiv(Int),
    Sdiv(Int),
    Urem(Int),
    Srem(Int),
    /// The memory helpers have C's parameters and results.
    Memcpy,
    Memmove,
    Memset,
    Memcmp,
    /// As C has it, with floats in the registers that the convention gives them.
    Library(Library, Float),
}

impl Helper {
    /// Every helper.
    pub fn all() -> Vec<Self> {
        use Helper::*;
        let ints = [Int::I32, Int::I64, Int::I128];
        let mut all = vec![Fpromote, Fdemote, Memcpy, Memmove, Memset, Memcmp];
        for float in [Float::F32, Float::F64] {
            all.extend([Fadd, Fsub, Fmul, Fdiv, Sqrt, Fma, Fmin, Fmax].map(|op| op(float)));
            all.extend(
                [Ceil, Floor, Trunc, Nearest, Feq, Flt, Fle, Fone, Ford].map(|op| op(float)),
            );
            all.extend(library::Library::ALL.map(|it| Library(it, float)));
            for int in ints {
                all.extend([FromSint(int, float), FromUint(int, float)]);
                all.extend([ToSintSat(float, int), ToUintSat(float, int)]);
            }
        }
        all.extend(
            ints.into_iter().flat_map(|int| [Imul, Udiv, Sdiv, Urem, Srem].map(|op| op(int))),
        );
        all
    }

    /// Its ELF symbol, such as `__ccgen_fadd_f32`.
    pub fn name(self) -> String {
        let spelt = format!("{self:?}").to_lowercase();
        let words = spelt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.fold(String::from("__ccgen"), |name, word| name + "_" + word)
    }

    /// The helper with this ELF symbol.
    pub fn named(name: &str) -> Option<Self> {
        name.starts_with("__ccgen_").then(Self::all)?.into_iter().find(|it| it.name() == name)
    }

    /// As [`Helper::signature`], with the compiler's own types.
    #[doc(hidden)]
    pub fn signature_on(self, word: Ty) -> Signature {
        use Helper::*;
        use types::{I32, I64};
        let (size, int) = (word_type(word), word_type(word.narrowest()));
        let uniform = |ty: Type, count: usize| (vec![ty; count], ty);
        let (parameters, result) = match self {
            Sqrt(f) | Ceil(f) | Floor(f) | Trunc(f) | Nearest(f) => uniform(f.bits_type(), 1),
            Fadd(f) | Fsub(f) | Fmul(f) | Fdiv(f) | Fmin(f) | Fmax(f) => uniform(f.bits_type(), 2),
            Fma(f) => uniform(f.bits_type(), 3),
            Feq(f) | Flt(f) | Fle(f) | Fone(f) | Ford(f) => (vec![f.bits_type(); 2], int),
            Fpromote => (vec![I32], I64),
            Fdemote => (vec![I64], I32),
            FromSint(i, f) | FromUint(i, f) => (vec![i.clif_type()], f.bits_type()),
            ToSintSat(f, i) | ToUintSat(f, i) => (vec![f.bits_type()], i.clif_type()),
            Imul(i) | Udiv(i) | Sdiv(i) | Urem(i) | Srem(i) => uniform(i.clif_type(), 2),
            Memcpy | Memmove => uniform(size, 3),
            Memset => (vec![size, int, size], size),
            Memcmp => (vec![size; 3], int),
            Library(function, f) => function.types(f),
        };
        Signature {
            params: parameters.into_iter().map(AbiParam::new).collect(),
            returns: vec![AbiParam::new(result)],
            call_conv: CallConv::SystemV,
        }
    }

    /// As [`Helper::build`], with the compiler's own types.
    #[doc(hidden)]
    pub fn build_on(self, word: Ty) -> Function {
        self.build_for(word, small::Hardware::default())
    }

    /// Only the helpers of a 16-bit machine depend on its `hardware`.
    fn build_for(self, word: Ty, hardware: small::Hardware) -> Function {
        let name = UserFuncName::testcase(self.name());
        let empty = Function::with_name_signature(name, self.signature_on(word));
        if let Self::Library(function, _) = self {
            return function.write(empty);
        }
        let code = Code::new(empty, word);
        if !(code.is_small && small::write(self, &code, hardware)) {
            self.write(&code);
        }
        code.finish()
    }

    fn write(self, c: &Code) {
        use Helper::*;
        use integer::Part::{Quotient, Remainder};
        let format = |float| Format::new(c, float);
        match self {
            Fadd(f) => arithmetic::add(format(f), false),
            Fsub(f) => arithmetic::add(format(f), true),
            Fmul(f) => arithmetic::multiply(format(f)),
            Fma(f) => arithmetic::multiply_add(format(f)),
            Fdiv(f) => quotient::divide(format(f)),
            Sqrt(f) => quotient::square_root(format(f)),
            Fmin(f) => compare::extreme(format(f), false),
            Fmax(f) => compare::extreme(format(f), true),
            Feq(f) => compare::equal(format(f)),
            Flt(f) => compare::less(format(f), false),
            Fle(f) => compare::less(format(f), true),
            Fone(f) => compare::less_or_greater(format(f)),
            Ford(f) => compare::ordered(format(f)),
            Ceil(f) => convert::round(format(f), Rounding::Up),
            Floor(f) => convert::round(format(f), Rounding::Down),
            Trunc(f) => convert::round(format(f), Rounding::TowardZero),
            Nearest(f) => convert::round(format(f), Rounding::NearestEven),
            Fpromote => convert::reformat(format(Float::F32), format(Float::F64)),
            Fdemote => convert::reformat(format(Float::F64), format(Float::F32)),
            FromSint(_, f) => convert::from_integer(format(f), true),
            FromUint(_, f) => convert::from_integer(format(f), false),
            ToSintSat(f, i) => convert::to_integer(format(f), i.clif_type(), true),
            ToUintSat(f, i) => convert::to_integer(format(f), i.clif_type(), false),
            Imul(_) => integer::multiply(c),
            Udiv(_) => integer::unsigned(c, Quotient),
            Urem(_) => integer::unsigned(c, Remainder),
            Sdiv(_) => integer::signed(c, Quotient),
            Srem(_) => integer::signed(c, Remainder),
            Memcpy => memory::copy(c, false),
            Memmove => memory::copy(c, true),
            Memset => memory::fill(c),
            Memcmp => memory::compare(c),
            Library(..) => unreachable!("it is not integer code"),
        }
    }
}

fn word_type(word: Ty) -> Type {
    match word {
        Ty::I16 => types::I16,
        Ty::I32 => types::I32,
        _ => types::I64,
    }
}
