//! Loads and stores of each size and byte order, near to and far from their base.

use super::integers::{MIXED_BITS, width};
use super::{Sheet, pairs};
use ccgen_model::{mask, signed};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};

const OFFSETS: [i32; 4] = [0, 24, -264, 4104];

/// Sets `v4` to an address `offset` bytes below a slot that holds `v0`. Adding `v2`, which is zero,
/// keeps the optimiser from knowing what is there.
fn start(order: &str, offset: i32) -> String {
    format!(
        "ss0 = explicit_slot 8, align = 8\n\nv3 = stack_addr.iPTR ss0\n\
         store notrap aligned {order} v0, v3\nv9 = ireduce.i8 v2\nv10 = uextend.iPTR v9\n\
         v11 = iconst.iPTR {offset}\nv12 = isub v10, v11\nv4 = iadd v3, v12\n"
    )
}

fn sheet(order: &str) -> Sheet {
    let mut sheet = Sheet::new(format!("memory-{order}-endian"));
    let words = [MIXED_BITS & mask(64), !MIXED_BITS & mask(64)];
    let arguments = || pairs(&words, &words).map(|[old, new]| [old, new, 0]);
    for (turn, ty) in [I8, I16, I32, I64].into_iter().enumerate() {
        for (number, offset) in OFFSETS.into_iter().enumerate() {
            let (start, bits) = (start(order, offset), width(ty));
            let byte = (number + turn) as u8 * (bits / 8) % 8;
            let low = if order == "big" { 64 - bits - 8 * byte } else { 8 * byte };
            let place = format!("v4{:+}", offset + i32::from(byte));
            let (flags, signature) = (format!("notrap aligned {order}"), ([I64; 3], I64));
            let size = if ty == I64 { String::new() } else { bits.to_string() };
            let loads: &[&str] = if ty == I64 { &["load"] } else { &["uload", "sload"] };
            for &load in loads {
                let body = format!("{start}v5 = {load}{size}.i64 {flags} {place}\nreturn v5");
                let body = body.replace("load32.i64", "load32");
                let expected = |[old, ..]: [u128; 3]| {
                    Some(if load == "sload" {
                        signed(old >> low, bits) as u128
                    } else {
                        old >> low & mask(bits)
                    })
                };
                sheet.add(
                    &format!("{load}{size}_{number}"),
                    signature,
                    &body,
                    arguments(),
                    expected,
                );
            }
            let store = if ty == I64 { "store".into() } else { format!("istore{size}") };
            let body =
                format!("{start}{store} {flags} v1, {place}\nv5 = load.i64 {flags} v3\nreturn v5");
            let expected = |[old, new, _]: [u128; 3]| {
                Some(old & !(mask(bits) << low) | (new & mask(bits)) << low)
            };
            sheet.add(&format!("{store}_{number}"), signature, &body, arguments(), expected);
        }
    }
    sheet
}

pub fn sheets() -> [Sheet; 2] {
    ["little", "big"].map(sheet)
}
