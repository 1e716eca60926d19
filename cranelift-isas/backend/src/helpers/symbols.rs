//! Which helper stands for an operation, and the symbol by which it is called.

use super::{Float, Helper, Int, Library, Routine};
use ccgen_ir::{FloatCond, Op, Symbol};

impl Int {
    /// The narrowest that has this many bits.
    pub(crate) fn holding(bits: u32) -> Self {
        match bits {
            ..=32 => Self::I32,
            33..=64 => Self::I64,
            _ => Self::I128,
        }
    }
}

impl Helper {
    /// The helper for an operation whose result has `to` bits and whose operands have `from`.
    pub(crate) fn for_operation(op: Op, to: u32, from: u32) -> Option<Self> {
        let float = |bits| if bits == 32 { Float::F32 } else { Float::F64 };
        let int = Int::holding;
        use Op::*;
        let on_floats = match op {
            Fadd => Self::Fadd,
            Fsub => Self::Fsub,
            Fmul => Self::Fmul,
            Fdiv => Self::Fdiv,
            Sqrt => Self::Sqrt,
            Fma => Self::Fma,
            Fmin => Self::Fmin,
            Fmax => Self::Fmax,
            Ceil => Self::Ceil,
            Floor => Self::Floor,
            Trunc => Self::Trunc,
            Nearest => Self::Nearest,
            Fcmp(FloatCond::Eq) => Self::Feq,
            Fcmp(FloatCond::Lt) => Self::Flt,
            Fcmp(FloatCond::Le) => Self::Fle,
            Fcmp(FloatCond::One) => Self::Fone,
            Fcmp(FloatCond::Ord) => Self::Ford,
            Fpromote => return Some(Self::Fpromote),
            Fdemote => return Some(Self::Fdemote),
            FcvtFromSint => return Some(Self::FromSint(int(from), float(to))),
            FcvtFromUint => return Some(Self::FromUint(int(from), float(to))),
            FcvtToSintSat => return Some(Self::ToSintSat(float(from), int(to))),
            FcvtToUintSat => return Some(Self::ToUintSat(float(from), int(to))),
            Imul => return Some(Self::Imul(int(to))),
            Udiv => return Some(Self::Udiv(int(to))),
            Sdiv => return Some(Self::Sdiv(int(to))),
            Urem => return Some(Self::Urem(int(to))),
            Srem => return Some(Self::Srem(int(to))),
            _ => return None,
        };
        Some(on_floats(float(from)))
    }

    pub(crate) fn symbol(self) -> Symbol {
        Routine::Helper(self).symbol()
    }

    /// The names are constants, so that no table has to be built and shared.
    pub(super) fn constant_name(self) -> &'static str {
        macro_rules! float {
            ($stem:literal, $float:expr) => {
                match $float {
                    Float::F32 => concat!("__ccgen_", $stem, "_f32"),
                    Float::F64 => concat!("__ccgen_", $stem, "_f64"),
                }
            };
        }
        macro_rules! int {
            ($stem:literal, $int:expr, $end:literal) => {
                match $int {
                    Int::I32 => concat!("__ccgen_", $stem, "_i32", $end),
                    Int::I64 => concat!("__ccgen_", $stem, "_i64", $end),
                    Int::I128 => concat!("__ccgen_", $stem, "_i128", $end),
                }
            };
        }
        match self {
            Self::Fadd(f) => float!("fadd", f),
            Self::Fsub(f) => float!("fsub", f),
            Self::Fmul(f) => float!("fmul", f),
            Self::Fdiv(f) => float!("fdiv", f),
            Self::Sqrt(f) => float!("sqrt", f),
            Self::Fma(f) => float!("fma", f),
            Self::Fmin(f) => float!("fmin", f),
            Self::Fmax(f) => float!("fmax", f),
            Self::Ceil(f) => float!("ceil", f),
            Self::Floor(f) => float!("floor", f),
            Self::Trunc(f) => float!("trunc", f),
            Self::Nearest(f) => float!("nearest", f),
            Self::Feq(f) => float!("feq", f),
            Self::Flt(f) => float!("flt", f),
            Self::Fle(f) => float!("fle", f),
            Self::Fone(f) => float!("fone", f),
            Self::Ford(f) => float!("ford", f),
            Self::Imul(i) => int!("imul", i, ""),
            Self::Udiv(i) => int!("udiv", i, ""),
            Self::Sdiv(i) => int!("sdiv", i, ""),
            Self::Urem(i) => int!("urem", i, ""),
            Self::Srem(i) => int!("srem", i, ""),
            Self::Fpromote => "__ccgen_fpromote",
            Self::Fdemote => "__ccgen_fdemote",
            Self::Memcpy => "__ccgen_memcpy",
            Self::Memmove => "__ccgen_memmove",
            Self::Memset => "__ccgen_memset",
            Self::Memcmp => "__ccgen_memcmp",
            Self::FromSint(i, Float::F32) => int!("fromsint", i, "_f32"),
            Self::FromSint(i, Float::F64) => int!("fromsint", i, "_f64"),
            Self::FromUint(i, Float::F32) => int!("fromuint", i, "_f32"),
            Self::FromUint(i, Float::F64) => int!("fromuint", i, "_f64"),
            Self::ToSintSat(Float::F32, i) => int!("tosintsat_f32", i, ""),
            Self::ToSintSat(Float::F64, i) => int!("tosintsat_f64", i, ""),
            Self::ToUintSat(Float::F32, i) => int!("touintsat_f32", i, ""),
            Self::ToUintSat(Float::F64, i) => int!("touintsat_f64", i, ""),
            Self::Library(Library::Ceil, f) => float!("library_ceil", f),
            Self::Library(Library::Floor, f) => float!("library_floor", f),
            Self::Library(Library::Trunc, f) => float!("library_trunc", f),
            Self::Library(Library::Nearest, f) => float!("library_nearest", f),
            Self::Library(Library::Fma, f) => float!("library_fma", f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Helper;

    #[test]
    fn a_helper_is_called_by_its_name() {
        for helper in Helper::all() {
            assert_eq!(helper.constant_name(), helper.name());
        }
    }
}
