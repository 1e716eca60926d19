//! Floating-point operations. A NaN result is left out, since its bits are not defined.

use super::integers::{edges, width};
use super::{Sheet, USES_OF_A_CONDITION, condition_result, each, pairs};
use ccgen_model::{FloatOp, Rounding, evaluate_float};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};

const BINARY: [(&str, FloatOp); 6] = [
    ("fadd", FloatOp::Add),
    ("fsub", FloatOp::Sub),
    ("fmul", FloatOp::Mul),
    ("fdiv", FloatOp::Div),
    ("fmin", FloatOp::Min),
    ("fmax", FloatOp::Max),
];
const UNARY: [(&str, FloatOp); 5] = [
    ("sqrt", FloatOp::Sqrt),
    ("ceil", FloatOp::Round(Rounding::Up)),
    ("floor", FloatOp::Round(Rounding::Down)),
    ("trunc", FloatOp::Round(Rounding::TowardZero)),
    ("nearest", FloatOp::Round(Rounding::NearestEven)),
];
/// Whether each condition holds when the first operand is less, equal, greater or unordered.
const CONDITIONS: [(&str, [u8; 4]); 8] = [
    ("eq", [0, 1, 0, 0]),
    ("ne", [1, 0, 1, 1]),
    ("lt", [1, 0, 0, 0]),
    ("le", [1, 1, 0, 0]),
    ("gt", [0, 0, 1, 0]),
    ("ge", [0, 1, 1, 0]),
    ("uno", [0, 0, 0, 1]),
    ("ult", [1, 0, 0, 1]),
];

fn samples(ty: Type) -> Vec<u128> {
    let numbers = [0.0, -0.0, 1.0, -2.5, 0.1, 3e9, f64::INFINITY, f64::NAN];
    let bits = |x: f64| if ty == F32 { (x as f32).to_bits().into() } else { x.to_bits().into() };
    let largest = bits(f64::INFINITY) - 1;
    let subnormal = 3;
    numbers.map(bits).into_iter().chain([largest, subnormal]).collect()
}

fn holds(op: FloatOp, a: u128, b: u128, ty: Type) -> bool {
    evaluate_float(op, [a as u64, b as u64, 0], width(ty), 1) != 0
}

fn compute(op: FloatOp, operands: [u128; 3], from: Type, to: Type) -> Option<u128> {
    let result =
        evaluate_float(op, operands.map(|bits| bits as u64), width(from), width(to)).into();
    (to.is_int() || holds(FloatOp::Eq, result, result, to)).then_some(result)
}

fn sheet(ty: Type) -> Sheet {
    let (mut sheet, values) = (Sheet::new(format!("floats-{ty}")), samples(ty));
    for (name, op) in BINARY {
        let body = format!("v2 = {name} v0, v1\nreturn v2");
        let expected = |[a, b]: [u128; 2]| compute(op, [a, b, 0], ty, ty);
        sheet.add(name, ([ty; 2], ty), &body, pairs(&values, &values), expected);
    }
    let triples = pairs(&values, &values[2..6]).map(|[a, b]| [a, b, values[3]]);
    let fused = |operands| compute(FloatOp::MulAdd, operands, ty, ty);
    sheet.add("fma", ([ty; 3], ty), "v3 = fma v0, v1, v2\nreturn v3", triples, fused);

    let mut convert = |name: &str, op, from: Type, to: Type| {
        let body = format!("v1 = {name}.{to} v0\nreturn v1");
        let values = if from.is_int() { edges(from) } else { samples(from) };
        let expected = |[a]: [u128; 1]| compute(op, [a; 3], from, to);
        sheet.add(&format!("{name}_{from}_{to}"), ([from], to), &body, each(&values), expected);
    };
    UNARY.into_iter().for_each(|(name, op)| convert(name, op, ty, ty));
    let (name, other) = if ty == F32 { ("fpromote", F64) } else { ("fdemote", F32) };
    convert(name, FloatOp::Convert, ty, other);
    for integer in [I32, I64] {
        convert("fcvt_from_sint", FloatOp::FromSigned, integer, ty);
        convert("fcvt_from_uint", FloatOp::FromUnsigned, integer, ty);
        convert("fcvt_to_sint_sat", FloatOp::ToSigned(Rounding::TowardZero), ty, integer);
        convert("fcvt_to_uint_sat", FloatOp::ToUnsigned(Rounding::TowardZero), ty, integer);
    }

    let sign = 1 << (ty.bits() - 1);
    sheet.add("fneg", ([ty], ty), "v1 = fneg v0\nreturn v1", each(&values), |[a]| Some(a ^ sign));
    sheet.add("fabs", ([ty], ty), "v1 = fabs v0\nreturn v1", each(&values), |[a]| Some(a & !sign));
    let (body, copied) =
        ("v2 = fcopysign v0, v1\nreturn v2", |[a, b]: [u128; 2]| Some(a & !sign | b & sign));
    sheet.add("fcopysign", ([ty; 2], ty), body, pairs(&values, &values[..2]), copied);

    for (name, when) in CONDITIONS {
        for (usage, ending) in USES_OF_A_CONDITION {
            let expected = |[a, b]: [u128; 2]| {
                let orders = [(FloatOp::Lt, a, b), (FloatOp::Eq, a, b), (FloatOp::Lt, b, a)];
                let order = orders.into_iter().position(|(op, x, y)| holds(op, x, y, ty));
                condition_result(usage, when[order.unwrap_or(3)] == 1)
            };
            let body = format!("v5 = fcmp {name} v0, v1\n{ending}");
            let arguments = pairs(&values[1..8], &values[..4]);
            sheet.add(&format!("{name}_{usage}"), ([ty; 2], I8), &body, arguments, expected);
        }
    }
    sheet
}

pub fn sheets() -> [Sheet; 2] {
    [F32, F64].map(sheet)
}
