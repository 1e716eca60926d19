//! Compiles functions that ask the most of a machine, so that `check` refuses what the back end would.
//!
//! The generator knows that each operation has a rule or an expansion. Whether the registers suffice
//! for them, with the stack out of reach and every other register taken, shows only in compiling.

use crate::build::{Build, Purpose};
use crate::clif::ClifFile;
use crate::settings::Settings;
use crate::target::Target;
use ccgen_rules::Gap;
use std::fmt::Write;

/// What each probe does to the `i64` values `v0` and `v1` and the address `v2`, to give `v9`.
const PROBES: [(&str, &str); 9] = [
    (
        "arithmetic",
        "v3 = imul v0, v1\nv4 = isub v3, v0\nv5 = bxor v4, v1\nv6 = band v5, v3\nv9 = bor v6, v4",
    ),
    ("division", "v3 = sdiv v0, v1\nv4 = urem v3, v1\nv5 = smulhi v3, v4\nv9 = umulhi v5, v0"),
    ("shifts", "v3 = ishl v0, v1\nv4 = sshr v3, v0\nv5 = rotr v4, v1\nv9 = ushr v5, v3"),
    ("bit counts", "v3 = clz v0\nv4 = popcnt v1\nv5 = bswap v3\nv6 = ctz v5\nv9 = iadd v4, v6"),
    (
        "comparisons",
        "v3 = icmp slt v0, v1\nv4 = select v3, v0, v1\nv5 = umax v4, v0\nv6 = icmp eq v5, v1\nv9 = select v6, v4, v5",
    ),
    (
        "loads and stores",
        "store v0, v2+1\nistore8 v1, v2+70000\nistore16 v1, v2-70001\nistore32 v0, v2+9\nv3 = sload8.i64 v2+80000\n\
         v4 = sload16.i64 v2+3\nv5 = uload32.i64 v2-80000\nv6 = iadd v3, v4\nv9 = iadd v5, v6",
    ),
    (
        "floats",
        "v3 = bitcast.f64 v0\nv4 = fcvt_from_sint.f64 v1\nv5 = fdiv v3, v4\nv6 = fma v5, v3, v4\nv7 = fdemote.f32 v6\n\
         v8 = sqrt v7\nv9 = fcvt_to_uint_sat.i64 v8",
    ),
    (
        "calls",
        "v3 = func_addr.POINTER fn0\nv4 = call fn0(v0, v1, v0, v1, v0, v1, v0, v1, v0, v1)\nv9 = call_indirect sig0, v3(v4, v1, v0, v1, v0, v1, v0, v1, v0, v4)",
    ),
    (
        "branches",
        "v3 = ireduce.i32 v0\nbr_table v3, block1(v0), [block1(v1), block2, block1(v1), block2, block1(v0)]\n\
         block2:\nv4 = icmp ult v0, v1\nbrif v4, block1(v1), block1(v0)\nblock1(v9: i64):",
    ),
];

/// A function that keeps `live` more values across `body`, in a frame of a megabyte, or of 4 KiB on a
/// small machine.
fn under_pressure(body: &str, target: &Target, live: usize) -> String {
    let (pointer, word) = (target.pointer(), target.word());
    let frame = if target.is_small() { 1 << 12 } else { 1 << 20 };
    let middle = frame / 2 + 4;
    let arguments = ["i64"; 10].join(", ");
    let mut text = format!(
        "function %probe(i64, i64, {pointer}) -> i64 {{\nss0 = explicit_slot {frame}\nsig0 = ({arguments}) -> i64\n\
         fn0 = %callee sig0\nblock0(v0: i64, v1: i64, v2: {pointer}):\nv10 = stack_addr.{pointer} ss0+{middle}\nstore v10, v2\n"
    );
    let values = || (0..live).map(|n| (100 + n, 8 * n));
    values().for_each(|(value, offset)| _ = writeln!(text, "v{value} = load.{word} v2+{offset}"));
    let _ = writeln!(text, "store v0, v10\n{}", body.replace("POINTER", &pointer.to_string()));
    values().for_each(|(value, offset)| _ = writeln!(text, "store v{value}, v10+{offset}"));
    text + "return v9\n}\n"
}

/// Why the first probe that fails does not compile.
pub fn first_failure(target: &Target) -> Option<Gap> {
    let machine = target.backend.tables();
    let live = machine.banks.iter().map(|bank| bank.allocatable.len()).sum::<usize>() + 2;
    let build =
        Build { target, settings: &Settings::default(), purpose: Purpose::Object { pic: false } };
    PROBES.iter().find_map(|(what, body)| {
        let file = ClifFile::parse("probe", &under_pressure(body, target, live));
        let error = file.and_then(|file| build.clif_object(&file)).err()?;
        Some(Gap {
            message: format!("`{}` cannot compile {what} in a large frame with many live values", machine.isa.name),
            origin: machine.isa.origin.clone(),
            notes: vec![error.root_cause().to_string()],
            help: Some("more registers would do; so would loads, stores and additions with no limits on their operands".into()),
        })
    })
}
