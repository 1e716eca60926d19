//! What a directive expects of a call, and whether the call met it.

use crate::suite::Verdict;
use ccgen_wasm::{ValueType, trap_name};
use wast::core::{NanPattern, V128Pattern, WastArgCore, WastRetCore};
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
    /// Vectors, which are two results, whose bits under the mask are these.
    Vector {
        mask: u128,
        bits: u128,
    },
    Null,
    NotNull(ValueType),
    Either(Vec<Pattern>),
}

/// The types and bits of the numbers that an argument is, unless its type is not compiled. The host's
/// reference `n` is the number `n + 1`.
pub fn argument(argument: &WastArg) -> Option<Vec<(ValueType, u64)>> {
    use wast::core::AbstractHeapType::{Exn, Extern, Func};
    use wast::core::HeapType::{Abstract, Concrete};
    let WastArg::Core(argument) = argument else { return None };
    Some(vec![match argument {
        &WastArgCore::I32(value) => (ValueType::I32, (value as u32).into()),
        &WastArgCore::I64(value) => (ValueType::I64, value as u64),
        WastArgCore::F32(value) => (ValueType::F32, value.bits.into()),
        WastArgCore::F64(value) => (ValueType::F64, value.bits),
        WastArgCore::V128(value) => {
            let bits = u128::from_le_bytes(value.to_le_bytes());
            return Some([bits, bits >> 64].map(|half| (ValueType::I64, half as u64)).into());
        }
        WastArgCore::RefNull(Abstract { ty: Func, .. } | Concrete(_)) => (ValueType::FuncRef, 0),
        WastArgCore::RefNull(Abstract { ty: Extern, .. }) => (ValueType::ExternRef, 0),
        WastArgCore::RefNull(Abstract { ty: Exn, .. }) => (ValueType::I64, 0),
        WastArgCore::RefExtern(host) => (ValueType::ExternRef, host.checked_add(1)?.into()),
        _ => return None,
    }])
}

/// The mask and the bits of a float's pattern.
fn float_bits<T>(pattern: &NanPattern<T>, width: u32, bits: impl Fn(&T) -> u64) -> (u64, u64) {
    let (all, nan) =
        if width == 32 { (u32::MAX.into(), CANONICAL_F32) } else { (u64::MAX, CANONICAL_F64) };
    match pattern {
        NanPattern::Value(value) => (all, bits(value)),
        NanPattern::CanonicalNan => (all >> 1, nan),
        NanPattern::ArithmeticNan => (nan, nan),
    }
}

fn vector(pattern: &V128Pattern) -> Pattern {
    let exact = |lane: i64| (u64::MAX, lane as u64);
    let lanes: Vec<(u64, u64)> = match pattern {
        V128Pattern::I8x16(lanes) => lanes.map(|lane| exact(lane.into())).into(),
        V128Pattern::I16x8(lanes) => lanes.map(|lane| exact(lane.into())).into(),
        V128Pattern::I32x4(lanes) => lanes.map(|lane| exact(lane.into())).into(),
        V128Pattern::I64x2(lanes) => lanes.map(exact).into(),
        V128Pattern::F32x4(lanes) => {
            lanes.iter().map(|it| float_bits(it, 32, |x| x.bits.into())).collect()
        }
        V128Pattern::F64x2(lanes) => {
            lanes.iter().map(|it| float_bits(it, 64, |x| x.bits)).collect()
        }
    };
    let width = 128 / lanes.len();
    let place = |lane: u64, index: usize| {
        u128::from(lane << (64 - width) >> (64 - width)) << (index * width)
    };
    let join = |part: fn(&(u64, u64)) -> u64| {
        lanes.iter().map(part).zip(0..).map(|(it, at)| place(it, at)).sum()
    };
    Pattern::Vector { mask: join(|lane| lane.0), bits: join(|lane| lane.1) }
}

impl Pattern {
    /// The pattern of an expected result, unless its type is not compiled.
    pub fn of(result: &WastRet) -> Option<Self> {
        let WastRet::Core(result) = result else { return None };
        Self::of_core(result)
    }

    fn of_core(result: &WastRetCore) -> Option<Self> {
        let exactly = |ty, bits| Self::Bits { ty, mask: u64::MAX, bits };
        let float = |ty, (mask, bits)| Self::Bits { ty, mask, bits };
        Some(match result {
            &WastRetCore::I32(value) => exactly(ValueType::I32, (value as u32).into()),
            &WastRetCore::I64(value) => exactly(ValueType::I64, value as u64),
            WastRetCore::F32(it) => float(ValueType::F32, float_bits(it, 32, |x| x.bits.into())),
            WastRetCore::F64(it) => float(ValueType::F64, float_bits(it, 64, |x| x.bits)),
            WastRetCore::V128(lanes) => vector(lanes),
            WastRetCore::RefNull(Some(wast::core::HeapType::Abstract {
                ty: wast::core::AbstractHeapType::Exn,
                ..
            })) => exactly(ValueType::I64, 0),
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

    /// The number of results that it is about.
    fn width(&self) -> usize {
        match self {
            Self::Vector { .. } => 2,
            Self::Either(all) => all.first().map_or(1, Self::width),
            _ => 1,
        }
    }

    fn holds(&self, results: &[(ValueType, u64)]) -> bool {
        match (self, results) {
            (&Self::Bits { ty, mask, bits }, &[(actual, value)]) => {
                ty == actual && value & mask == bits
            }
            (&Self::Vector { mask, bits }, &[(ValueType::I64, low), (ValueType::I64, high)]) => {
                (u128::from(high) << 64 | u128::from(low)) & mask == bits
            }
            (Self::Null, [(ValueType::FuncRef | ValueType::ExternRef, 0)]) => true,
            (&Self::NotNull(ty), &[(actual, value)]) => ty == actual && value != 0,
            (Self::Either(all), _) => all.iter().any(|pattern| pattern.holds(results)),
            _ => false,
        }
    }

    fn describe(&self) -> String {
        match *self {
            Self::Bits { ty, mask: u64::MAX | 0xffff_ffff, bits } => describe_value(ty, bits),
            Self::Vector { mask: u128::MAX, bits } => format!("v128 {bits:#034x}"),
            Self::Vector { mask, bits } => format!("v128 {bits:#034x} under the mask {mask:#034x}"),
            Self::Bits { mask, bits, .. } if mask == bits => "an arithmetic NaN".into(),
            Self::Bits { .. } => "a canonical NaN".into(),
            Self::Null => "null".into(),
            Self::NotNull(_) => "a reference".into(),
            Self::Either(ref all) => Vec::from_iter(all.iter().map(Self::describe)).join(" or "),
        }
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

/// The specification's tests have several names for some traps.
fn is_named(trap: &str, text: &str) -> bool {
    let text = text.replace("undefined element", "out of bounds table access");
    let text = text.replace("null function", "null").replace("null exception", "null");
    let text = text
        .replace("expected shared memory", "wait")
        .replace("indirect call signature", "indirect call type");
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
        let typed = Vec::from_iter(self.result_types.iter().copied().zip(results.iter().copied()));
        let all_hold = |patterns: &[Pattern]| {
            let mut rest = &typed[..];
            let holds =
                |it: &Pattern| rest.split_off(..it.width()).is_some_and(|own| it.holds(own));
            patterns.iter().all(holds) && rest.is_empty()
        };
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let wanted = match (&self.wanted, trap) {
            (Wanted::Return, None) => return Verdict::Passed,
            (Wanted::Trap(text), Some(trap)) if is_named(trap, text) => return Verdict::Passed,
            (Wanted::Results(patterns), None) if all_hold(patterns) => return Verdict::Passed,
            (Wanted::Return, _) => "no trap".into(),
            (Wanted::Trap(text), _) => format!("the trap {text:?}"),
            (Wanted::Results(patterns), _) => {
                list(patterns.iter().map(Pattern::describe).collect())
            }
        };
        let wants_vector =
            matches!(&self.wanted, Wanted::Results(it) if it.len() == 1 && it[0].width() == 2);
        let got = match (trap, results) {
            (Some(trap), _) => format!("the trap {trap:?}"),
            (None, [low, high]) if wants_vector => format!("[v128 {high:#018x}{low:016x}]"),
            _ => list(typed.iter().map(|&(ty, bits)| describe_value(ty, bits)).collect()),
        };
        Verdict::Failed(format!("expected {wanted}, but got {got}"))
    }
}
