//! The functions of `VADL::`, against the host's arithmetic.

use crate::support::*;

const BYTES: [u8; 14] = [0, 1, 2, 3, 7, 8, 9, 0x55, 0x7e, 0x7f, 0x80, 0x81, 0xfe, 0xff];

fn cases() -> impl Iterator<Item = (u8, u8, bool)> {
    BYTES
        .into_iter()
        .flat_map(|a| BYTES.into_iter().flat_map(move |b| [(a, b, false), (a, b, true)]))
}

#[test]
fn operators_by_name() {
    type Oracle = fn(u8, u8) -> Option<u8>;
    let oracles: &[(&str, Oracle)] = &[
        ("neg(A)", |a, _| Some(a.wrapping_neg())),
        ("not(A)", |a, _| Some(!a)),
        ("add(A, B)", |a, b| Some(a.wrapping_add(b))),
        ("sub(A, B)", |a, b| Some(a.wrapping_sub(b))),
        ("mul(A, B)", |a, b| Some(a.wrapping_mul(b))),
        ("smull(A, B)(15..8)", |a, b| Some(((a as i8 as i32 * b as i8 as i32) >> 8) as u8)),
        ("umull(A as SInt, B)(15..8)", |a, b| Some(((a as i32 * b as i32) >> 8) as u8)),
        ("sumull(A, B)(15..8)", |a, b| Some(((a as i8 as i32 * b as i32) >> 8) as u8)),
        ("sdiv(A, B)", |a, b| Some((a as i8).checked_div(b as i8)? as u8)),
        ("smod(A, B)", |a, b| Some((a as i8).checked_rem(b as i8)? as u8)),
        ("udiv(A as SInt, B)", u8::checked_div),
        ("umod(A, B)", u8::checked_rem),
        ("div(A as SInt, B)", |a, b| Some((a as i8).checked_div(b as i8)? as u8)),
        ("mod(A, B)", u8::checked_rem),
        ("and(A, B)", |a, b| Some(a & b)),
        ("or(A, B)", |a, b| Some(a | b)),
        ("xor(A, B)", |a, b| Some(a ^ b)),
        ("equ(A, B)", |a, b| Some((a == b).into())),
        ("neq(A, B)", |a, b| Some((a != b).into())),
        ("slth(A, B)", |a, b| Some(((a as i8) < b as i8).into())),
        ("sleq(A, B)", |a, b| Some((a as i8 <= b as i8).into())),
        ("sgth(A, B)", |a, b| Some((a as i8 > b as i8).into())),
        ("sgeq(A, B)", |a, b| Some((a as i8 >= b as i8).into())),
        ("ulth(A as SInt, B)", |a, b| Some((a < b).into())),
        ("uleq(A, B)", |a, b| Some((a <= b).into())),
        ("ugth(A, B)", |a, b| Some((a > b).into())),
        ("ugeq(A, B)", |a, b| Some((a >= b).into())),
        ("lsl(A, B)", |a, b| Some(a.wrapping_shl(b.into()))),
        ("lsr(A as SInt, B)", |a, b| Some(a.wrapping_shr(b.into()))),
        ("asr(A, B)", |a, b| Some((a as i8).wrapping_shr(b.into()) as u8)),
        ("rol(A, B)", |a, b| Some(a.rotate_left(b.into()))),
        ("ror(A, B)", |a, b| Some(a.rotate_right(b.into()))),
        ("rrx(A, 1, true)", |a, _| Some(a >> 1 | 0x80)),
        ("ssatadd(A, B)", |a, b| Some((a as i8).saturating_add(b as i8) as u8)),
        ("ssatsub(A, B)", |a, b| Some((a as i8).saturating_sub(b as i8) as u8)),
        ("usatadd(A, B)", |a, b| Some(a.saturating_add(b))),
        ("usatsub(A, B)", |a, b| Some(a.saturating_sub(b))),
        ("cob(A)", |a, _| Some(a.count_ones() as u8)),
        ("czb(A)", |a, _| Some(a.count_zeros() as u8)),
        ("clz(A)", |a, _| Some(a.leading_zeros() as u8)),
        ("clo(A)", |a, _| Some(a.leading_ones() as u8)),
        ("ctz(A)", |a, _| Some(a.trailing_zeros() as u8)),
        ("cto(A)", |a, _| Some(a.trailing_ones() as u8)),
        ("cls(A)", |a, _| Some(a.leading_ones().max(a.leading_zeros()) as u8 - 1)),
    ];
    for (call, oracle) in oracles {
        let function = function_of("", &format!("VADL::{call}"));
        for (a, b, c) in cases().filter(|&(a, b, _)| oracle(a, b).is_some()) {
            assert_eq!(Some(function(a, b, c) as u8), oracle(a, b), "{call} of {a}, {b}");
        }
    }
}

#[test]
fn status_forms() {
    /// From the unsigned operands and the carry: the result, and whether it carries. The same
    /// function of the signed operands gives the exact signed result.
    type Oracle = fn(i32, i32, i32) -> (i32, bool);
    let oracles: &[(&str, bool, Oracle)] = &[
        ("adds(A, B)", true, |a, b, _| (a + b, a + b >= 256)),
        ("addc(A, B, C)", true, |a, b, c| (a + b + c, a + b + c >= 256)),
        ("subsc(A, B)", true, |a, b, _| (a - b, a >= b)),
        ("subc(A, B, C)", true, |a, b, c| (a - b - 1 + c, a + (255 - b) + c >= 256)),
        ("subsb(A as SInt, B as UInt)", true, |a, b, _| (a - b, a < b)),
        ("subb(A, B, C)", true, |a, b, c| (a - b - c, a < b + c)),
        ("muls(A, B)", true, |a, b, _| (a * b, false)),
        ("ands(A, B)", false, |a, b, _| (a & b, false)),
        ("ors(A, B)", false, |a, b, _| (a | b, false)),
        ("xors(A, B)", false, |a, b, _| (a ^ b, false)),
        ("lsls(A, B)", false, |a, b, _| (a << (b % 8), a << (b % 8) & 256 != 0)),
        ("lsrs(A, B)", false, |a, b, _| (a >> (b % 8), a << 1 >> (b % 8) & 1 != 0)),
        ("lslc(A, B, C)", false, |a, b, c| (a << (b % 8), (c << 8 | a) << (b % 8) & 256 != 0)),
    ];
    for &(call, can_overflow, oracle) in oracles {
        let text =
            format!("let r, s = VADL::{call} in (r, s.negative, s.zero, s.carry, s.overflow)");
        let function = function_of("", &text);
        for (a, b, c) in cases() {
            let (result, carry) = oracle(a.into(), b.into(), c.into());
            let fits =
                || i8::try_from(oracle((a as i8).into(), (b as i8).into(), c.into()).0).is_ok();
            let flags = [result & 128 != 0, result & 255 == 0, carry, can_overflow && !fits()];
            let expected = flags.iter().fold(result & 255, |all, &flag| all << 1 | i32::from(flag));
            assert_eq!(function(a, b, c), expected.into(), "{call} of {a}, {b}, {c}");
        }
    }
}

#[test]
fn floats() {
    let single = |value: f32| value.to_bits().into();
    let definitions = format!(
        "[IEEE : 32] float-type F32  [IEEE : 64] float-type F64
         constant X : Word = {}  constant Y : Word = {}  constant NaN : Word = 0x7fc00000",
        (-2.5f32).to_bits(),
        4f32.to_bits()
    );
    assert_values(
        &definitions,
        &[
            ("VADL::fadd(X as F32, Y as F32, 0) as Word", single(1.5)),
            ("VADL::fsub(X, Y)", single(-6.5)),
            ("VADL::fmul(X, Y)", single(-10.0)),
            ("VADL::fdiv(X, Y)", single(-0.625)),
            ("VADL::fsqrt(Y)", single(2.0)),
            ("VADL::fmadd(X, Y, Y)", single(-6.0)),
            ("VADL::fmin(NaN, Y)", single(4.0)),
            ("VADL::fmax(X, NaN)", single(-2.5)),
            ("VADL::fmax(X, Y)", single(4.0)),
            ("VADL::fminimum(X, Y)", single(-2.5)),
            ("VADL::fmaximum(X, NaN)", 0x7fc0_0000),
            ("(VADL::feq(X, X), VADL::flt(X, Y), VADL::fle(Y, X), VADL::fle(NaN, NaN))", 0b1100),
            ("(VADL::fisnan(NaN), VADL::fisnan(X), VADL::fisinf(0xff800000 as Word))", 0b101),
            ("VADL::fceil(X)", single(-2.0)),
            ("VADL::ffloor(X)", single(-3.0)),
            ("VADL::ftrunc(X)", single(-2.0)),
            ("VADL::fnearest(X)", single(-2.0)),
            ("VADL::fcvt<F64>(X, 0)", (-2.5f64).to_bits().into()),
            ("VADL::fromsint<32>(A as SInt<32>)", single(-16.0)),
            ("VADL::fromuint<64>(A as Word)", 240f64.to_bits().into()),
            ("VADL::tosint<64>(X)", -2),
            ("VADL::tosint<32>(X, 2)", -3),
            ("VADL::touint<32>(X)", 0),
        ],
    );
    assert_error(&description(&instruction("A := VADL::fadd(A, B)")), &["32 or 64 bits, not 8"]);
    assert_error(&description(&instruction("R(0) := VADL::fcvt(R(1))")), &["width of its result"]);
}

#[test]
fn only_rounding_to_nearest_is_defined() {
    let mode = "if d = 7 then A(3..0) else d";
    let isa = load(&instruction(&format!("R(0) := VADL::fadd(R(1), R(2), {mode})")));
    let found = named(&isa, "I");
    let state = State::default().with("A", 0, 1);
    let undefined =
        |d| found.graph.evaluate(found.undefined_when.unwrap(), &mut Before(&isa, &state, &[d, 0]));
    assert_eq!([0, 1, 7].map(undefined), [0, 1, 0]);
}
