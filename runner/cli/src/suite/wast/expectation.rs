//! What a directive expects of a call, and whether the call met it.

use crate::suite::Verdict;
use ccgen_wasm::{ValueType, trap_name};
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastRet};

const CANONICAL_F32: u64 = 0x7fc0_0000;
const CANONICAL_F64: u64 = 0x7ff8 << 48;

pub struct Expectation {
    pub line: usize,
    pub wanted: Wanted,
    pub result_types: Vec<ValueType>,
}

pub enum Wanted {
    /// Any results, but no trap.
    Return,
    Results(Vec<Pattern>),
    /// A trap whose name is the start of this text, or starts with it.
    Trap(String),
}

/// A set of values of one type.
#[derive(Debug)]
pub enum Pattern {
    /// Those whose bits under the mask are these.
    Bits {
        ty: ValueType,
        mask: u64,
        bits: u64,
    },
    Null,
    NotNull(ValueType),
    Either(Vec<Pattern>),
}

/// The type and bits of an argument, unless its type is not compiled. The host's reference `n` is
/// the number `n + 1`.
pub fn argument(argument: &WastArg) -> Option<(ValueType, u64)> {
    let WastArg::Core(argument) = argument else { return None };
    Some(match argument {
        &WastArgCore::I32(value) => (ValueType::I32, (value as u32).into()),
        &WastArgCore::I64(value) => (ValueType::I64, value as u64),
        WastArgCore::F32(value) => (ValueType::F32, value.bits.into()),
        WastArgCore::F64(value) => (ValueType::F64, value.bits),
        WastArgCore::RefNull(wast::core::HeapType::Abstract {
            ty: wast::core::AbstractHeapType::Func,
            ..
        }) => (ValueType::FuncRef, 0),
        WastArgCore::RefNull(_) => (ValueType::ExternRef, 0),
        WastArgCore::RefExtern(host) => (ValueType::ExternRef, host.checked_add(1)?.into()),
        _ => return None,
    })
}

impl Pattern {
    /// The pattern of an expected result, unless its type is not compiled.
    pub fn of(result: &WastRet) -> Option<Self> {
        let WastRet::Core(result) = result else { return None };
        Self::of_core(result)
    }

    fn of_core(result: &WastRetCore) -> Option<Self> {
        let exactly = |ty, bits| Self::Bits { ty, mask: u64::MAX, bits };
        let float = |ty, pattern: NanPattern<u64>, sign: u64, nan| match pattern {
            NanPattern::Value(bits) => exactly(ty, bits),
            NanPattern::CanonicalNan => Self::Bits { ty, mask: !sign, bits: nan },
            NanPattern::ArithmeticNan => Self::Bits { ty, mask: nan, bits: nan },
        };
        Some(match result {
            &WastRetCore::I32(value) => exactly(ValueType::I32, (value as u32).into()),
            &WastRetCore::I64(value) => exactly(ValueType::I64, value as u64),
            WastRetCore::F32(nan) => {
                float(ValueType::F32, to_bits(nan, |x| x.bits.into()), 1 << 31, CANONICAL_F32)
            }
            WastRetCore::F64(nan) => {
                float(ValueType::F64, to_bits(nan, |x| x.bits), 1 << 63, CANONICAL_F64)
            }
            WastRetCore::RefNull(_) => Self::Null,
            &WastRetCore::RefExtern(Some(host)) => {
                exactly(ValueType::ExternRef, u64::from(host) + 1)
            }
            WastRetCore::RefExtern(None) => Self::NotNull(ValueType::ExternRef),
            WastRetCore::RefFunc(None) => Self::NotNull(ValueType::FuncRef),
            WastRetCore::Either(all) => {
                Self::Either(all.iter().map(Self::of_core).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    fn holds(&self, actual: ValueType, value: u64) -> bool {
        match *self {
            Self::Bits { ty, mask, bits } => ty == actual && value & mask == bits,
            Self::Null => matches!(actual, ValueType::FuncRef | ValueType::ExternRef) && value == 0,
            Self::NotNull(ty) => ty == actual && value != 0,
            Self::Either(ref all) => all.iter().any(|pattern| pattern.holds(actual, value)),
        }
    }

    fn describe(&self) -> String {
        match *self {
            Self::Bits { ty, mask: u64::MAX, bits } => describe_value(ty, bits),
            Self::Bits { mask, bits, .. } if mask == bits => "an arithmetic NaN".into(),
            Self::Bits { .. } => "a canonical NaN".into(),
            Self::Null => "null".into(),
            Self::NotNull(_) => "a reference".into(),
            Self::Either(ref all) => Vec::from_iter(all.iter().map(Self::describe)).join(" or "),
        }
    }
}

fn to_bits<T>(pattern: &NanPattern<T>, bits: impl Fn(&T) -> u64) -> NanPattern<u64> {
    match pattern {
        NanPattern::CanonicalNan => NanPattern::CanonicalNan,
        NanPattern::ArithmeticNan => NanPattern::ArithmeticNan,
        NanPattern::Value(value) => NanPattern::Value(bits(value)),
    }
}

fn describe_value(ty: ValueType, bits: u64) -> String {
    match ty {
        ValueType::I32 => format!("i32 {}", bits as i32),
        ValueType::I64 => format!("i64 {}", bits as i64),
        ValueType::F32 => format!("f32 {:?} ({bits:#x})", f32::from_bits(bits as u32)),
        ValueType::F64 => format!("f64 {:?} ({bits:#x})", f64::from_bits(bits)),
        ValueType::FuncRef | ValueType::ExternRef => {
            bits.checked_sub(1).map_or("null".into(), |host| format!("reference {host}"))
        }
    }
}

/// The specification's tests have two names for an index past a table's end.
fn is_named(trap: &str, text: &str) -> bool {
    let text = text.replace("undefined element", "out of bounds table access");
    text.starts_with(trap)
        || trap.starts_with(&text)
        || trap.contains("table") && text == "undefined"
}

impl Expectation {
    pub fn is_assertion(&self) -> bool {
        !matches!(self.wanted, Wanted::Return)
    }

    /// `code` is that of the call's trap, or 0.
    pub fn judge(&self, code: u64, results: &[u64]) -> Verdict {
        let name = |code| u8::try_from(code).ok().and_then(trap_name).unwrap_or("unknown");
        let trap = (code != 0).then(|| name(code));
        let typed = || self.result_types.iter().copied().zip(results.iter().copied());
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let wanted = match (&self.wanted, trap) {
            (Wanted::Return, None) => return Verdict::Passed,
            (Wanted::Trap(text), Some(trap)) if is_named(trap, text) => return Verdict::Passed,
            (Wanted::Results(patterns), None)
                if patterns.len() == results.len()
                    && patterns.iter().zip(typed()).all(|(p, (ty, bits))| p.holds(ty, bits)) =>
            {
                return Verdict::Passed;
            }
            (Wanted::Return, _) => "no trap".into(),
            (Wanted::Trap(text), _) => format!("the trap {text:?}"),
            (Wanted::Results(patterns), _) => {
                list(patterns.iter().map(Pattern::describe).collect())
            }
        };
        let got = match trap {
            Some(trap) => format!("the trap {trap:?}"),
            None => list(typed().map(|(ty, bits)| describe_value(ty, bits)).collect()),
        };
        Verdict::Failed(format!("expected {wanted}, but got {got}"))
    }
}
