//! Integer operations, between registers and with constants.

use super::{Sheet, USES_OF_A_CONDITION, condition_result, each, pairs};
use ccgen_model::{BinaryOp, UnaryOp, mask, signed};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I8, I16, I32, I64, I128};

pub const TYPES: [Type; 5] = [I8, I16, I32, I64, I128];
pub const MIXED_BITS: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c834;

/// On both sides of the sizes that immediate fields tend to have.
const CONSTANTS: [i64; 7] = [-1, 3, 31, 255, -2048, 4096, 0x1234_8765];

const BINARY: [&str; 21] = [
    "iadd", "isub", "imul", "band", "bor", "bxor", "ishl", "ushr", "sshr", "rotl", "rotr", "smin",
    "smax", "umin", "umax", "umulhi", "smulhi", "udiv", "sdiv", "urem", "srem",
];
/// The operations from this one on do not exist for `i128`.
const FIRST_NARROW_ONLY: usize = 15;
const UNARY: [&str; 9] = ["ineg", "bnot", "iabs", "clz", "ctz", "cls", "popcnt", "bitrev", "bswap"];
const CONDITIONS: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];

pub fn width(ty: Type) -> u8 {
    ty.bits() as u8
}

pub fn edges(ty: Type) -> Vec<u128> {
    let top = 1 << (ty.bits() - 1);
    let all = [
        0,
        1,
        !0,
        top,
        top - 1,
        1 << (ty.bits() / 2 - 1),
        u128::from(ty.bits() / 2 + 5),
        MIXED_BITS,
    ];
    all.map(|value| value & mask(width(ty))).into()
}

fn binary(name: &str, a: u128, b: u128, width: u8) -> Option<u128> {
    use BinaryOp::*;
    let (sa, sb) = (signed(a, width), signed(b, width));
    let op = match name {
        "udiv" | "sdiv" | "urem" | "srem" if b == 0 => return None,
        "sdiv" if sb == -1 && a == 1 << (width - 1) => return None,
        "smin" => return Some(sa.min(sb) as u128),
        "smax" => return Some(sa.max(sb) as u128),
        "umin" => return Some(a.min(b)),
        "umax" => return Some(a.max(b)),
        "umulhi" => return Some((a * b) >> width),
        "smulhi" => return Some(((sa * sb) >> width) as u128),
        "iadd" => Add,
        "isub" => Sub,
        "imul" => Mul,
        "band" => And,
        "bor" => Or,
        "bxor" => Xor,
        "ishl" => Shl,
        "ushr" => LShr,
        "sshr" => AShr,
        "rotl" => Rotl,
        "rotr" => Rotr,
        "udiv" => UDiv,
        "sdiv" => SDiv,
        "urem" => URem,
        "srem" => SRem,
        _ => unreachable!("`{name}` is not in the list"),
    };
    Some(op.apply(a, b, width))
}

fn unary(name: &str, a: u128, width: u8) -> u128 {
    match name {
        "ineg" => a.wrapping_neg(),
        "bnot" => !a,
        "iabs" => signed(a, width).unsigned_abs(),
        "clz" => UnaryOp::LeadingZeros.apply(a, width),
        "ctz" => UnaryOp::TrailingZeros.apply(a, width),
        "cls" => UnaryOp::LeadingSigns.apply(a, width),
        "popcnt" => a.count_ones().into(),
        "bitrev" => a.reverse_bits() >> (128 - width),
        "bswap" => a.swap_bytes() >> (128 - width),
        _ => unreachable!("`{name}` is not in the list"),
    }
}

fn compare(name: &str, a: u128, b: u128, width: u8) -> bool {
    let order =
        if name.starts_with('s') { signed(a, width).cmp(&signed(b, width)) } else { a.cmp(&b) };
    match name.trim_start_matches(['s', 'u']) {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        _ => order.is_ge(),
    }
}

fn between_registers(ty: Type) -> Sheet {
    let (mut sheet, values, bits) = (Sheet::new(format!("arithmetic-{ty}")), edges(ty), width(ty));
    for name in &BINARY[..if ty == I128 { FIRST_NARROW_ONLY } else { BINARY.len() }] {
        let body = format!("v2 = {name} v0, v1\nreturn v2");
        sheet.add(name, ([ty; 2], ty), &body, pairs(&values, &values), |[a, b]| {
            binary(name, a, b, bits)
        });
    }
    for name in UNARY.into_iter().filter(|&name| name != "bswap" || ty != I8) {
        let body = format!("v1 = {name} v0\nreturn v1");
        sheet.add(name, ([ty], ty), &body, each(&values), |[a]| Some(unary(name, a, bits)));
    }
    for wider in TYPES.into_iter().filter(|wider| wider.bits() > ty.bits()) {
        for name in ["uextend", "sextend"] {
            // Narrowing first leaves other bits in the register for the extension to remove.
            let body = format!("v1 = ireduce.{ty} v0\nv2 = {name}.{wider} v1\nreturn v2");
            let extend = |[a]: [u128; 1]| {
                Some(if name == "sextend" { signed(a, bits) as u128 } else { a & mask(bits) })
            };
            sheet.add(
                &format!("{name}_{wider}"),
                ([wider], wider),
                &body,
                each(&edges(wider)),
                extend,
            );
        }
    }
    sheet
}

fn comparisons(ty: Type) -> Sheet {
    let (mut sheet, values, bits) = (Sheet::new(format!("comparisons-{ty}")), edges(ty), width(ty));
    for name in CONDITIONS {
        for (usage, ending) in USES_OF_A_CONDITION {
            let body = format!("v5 = icmp {name} v0, v1\n{ending}");
            let expected = |[a, b]: [u128; 2]| condition_result(usage, compare(name, a, b, bits));
            let arguments = pairs(&values[..6], &values[..6]);
            sheet.add(&format!("{name}_{usage}"), ([ty; 2], I8), &body, arguments, expected);
        }
    }
    sheet
}

fn with_constants(ty: Type) -> Sheet {
    let (mut sheet, bits) = (Sheet::new(format!("constants-{ty}")), width(ty));
    let constant = |k: i64| (k as u128 & mask(bits), format!("v1 = iconst.{ty} {k}\n"));
    // Each operation takes every other constant, so that neighbours in the lists cover them all.
    let share = |turn: usize| CONSTANTS.into_iter().enumerate().skip(turn % 2).step_by(2);
    for (turn, name) in BINARY.into_iter().enumerate() {
        for (number, (k, start)) in share(turn).map(|(number, k)| (number, constant(k))) {
            let body = format!("{start}v2 = {name} v0, v1\nreturn v2");
            let expected = |[a]: [u128; 1]| binary(name, a, k, bits);
            sheet.add(&format!("{name}_{number}"), ([ty], ty), &body, each(&edges(ty)), expected);
        }
    }
    for (turn, name) in CONDITIONS.into_iter().enumerate() {
        for (number, k) in share(turn).chain([(CONSTANTS.len(), 0)]) {
            let ((k, start), (usage, ending)) =
                (constant(k), USES_OF_A_CONDITION[(number + turn) % 3]);
            let body = format!("{start}v5 = icmp {name} v0, v1\n{ending}");
            let mut values = edges(ty);
            values.extend([k.wrapping_sub(1), k, k + 1].map(|near| near & mask(bits)));
            let expected = |[a]: [u128; 1]| condition_result(usage, compare(name, a, k, bits));
            sheet.add(&format!("{name}_{number}"), ([ty], I8), &body, each(&values), expected);
        }
    }
    let powers =
        [7, 11, 12, 15, 16, 20, 23, 31, 32, 47, 63].into_iter().filter(|&power| power < bits);
    let near_powers = powers.flat_map(|power| [1 << power, (1 << power) - 1, !(1 << power)]);
    for value in near_powers.chain([MIXED_BITS, 0x5555_5555_5555_5555, 0xffff_0000_ffff_0000]) {
        let value = value & mask(bits);
        let name = format!("iconst_{value:x}");
        if !sheet.text.contains(&format!("%{name}(")) {
            let body = format!("v0 = iconst.{ty} {value:#x}\nreturn v0");
            sheet.add(&name, ([], ty), &body, [[]], |[]| Some(value));
        }
    }
    sheet
}

pub fn sheets() -> Vec<Sheet> {
    let in_registers = TYPES.into_iter().flat_map(|ty| [between_registers(ty), comparisons(ty)]);
    in_registers.chain([I32, I64].map(with_constants)).collect()
}
