//! Code past the reach of a machine's short offsets and branches.

use ccgen_tests::{Run, TARGETS, ccgen};
use std::fmt::Write;

/// Runs a file's `; run:` lines, of which there must be some.
fn passes(targets: &[&str], level: &str, clif: &str) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.clif");
    std::fs::write(&path, clif).unwrap();
    let expected = format!("{} passed, 0 failed, 0 skipped", clif.matches("; run:").count());
    assert!(!expected.starts_with('0'));
    for target in targets {
        let output = ccgen().args(["test", "--isa", target, "--opt", level]).arg(&path).succeeds();
        assert_eq!(output.lines().last(), Some(&*expected), "{target}");
    }
}

fn each(range: std::ops::Range<u32>, text: impl Fn(u32) -> String) -> String {
    range.map(text).collect()
}

fn listed(range: std::ops::Range<u32>, item: impl Fn(u32) -> String) -> String {
    range.map(item).collect::<Vec<_>>().join(", ")
}

/// `count` instructions or more that no optimiser removes, as each feeds the next. They lead from
/// `v100` to the value that is named, and the function gives their result.
fn filler(count: u32) -> (String, String, impl Fn(u32, u32) -> u32) {
    let op = |n: u32| ["iadd", "bxor"][n as usize % 2];
    let text = each(0..count, |n| format!("v{} = {} v{}, v1\n", 101 + n, op(n), 100 + n));
    let step =
        |y: u32| move |x: u32, n: u32| if n.is_multiple_of(2) { x.wrapping_add(y) } else { x ^ y };
    (text, format!("v{}", 100 + count), move |x, y| (0..count).fold(x, step(y)))
}

/// A loop of `v0` rounds over `count` instructions, with a branch past it and one back.
fn long_loop(count: u32) -> String {
    let (body, last, apply) = filler(count);
    format!(
        "function %loop{count}(i32, i32) -> i32 {{
block0(v0: i32, v1: i32):
    brif v0, block1(v0, v1), block2(v1)
block1(v2: i32, v100: i32):
{body}
    v3 = iconst.i32 1
    v4 = isub v2, v3
    brif v4, block1(v4, {last}), block2({last})
block2(v5: i32):
    return v5
}}
; run: %loop{count}(0, 77) == 77
; run: %loop{count}(2, 77) == {:#x}
",
        apply(apply(77, 77), 77)
    )
}

#[test]
fn branches_reach_their_labels_on_both_sides_of_each_limit() {
    let around = |limit: u32| limit - 6..limit + 2;
    let counts = (0..20).chain([32, 64, 128, 256, 1024].into_iter().flat_map(around));
    passes(&TARGETS, "none", &counts.chain([8200, 17000]).map(long_loop).collect::<String>());
}

#[test]
fn a_function_of_a_megabyte_runs_and_calls_reach_across_it() {
    let count = 270_000;
    let near = "function %near(i32) -> i32 {\nblock0(v0: i32):\n v1 = iadd v0, v0\n return v1\n}\n";
    let far = "function %far(i32) -> i32 {
    fn0 = colocated %near(i32) -> i32
block0(v0: i32):
    v1 = call fn0(v0)
    return v1
}
; run: %far(21) == 42
";
    passes(&["rv32im", "rv64im", "aarch64"], "none", &format!("{near}{}{far}", long_loop(count)));
}

#[test]
fn a_table_has_ten_thousand_ways() {
    let ways = 10_000;
    let mut clif = format!(
        "function %pick(i32) -> i32 {{\nblock0(v0: i32):\n br_table v0, block{}, [{}]\n",
        ways + 1,
        listed(1..ways + 1, |n| format!("block{n}"))
    );
    clif +=
        &each(1..ways + 2, |n| format!("block{n}:\n v{n} = iconst.i32 {}\n return v{n}\n", n * 7));
    clif += "}\n";
    for index in [0, 1, 4999, ways - 1, ways, u32::MAX] {
        writeln!(clif, "; run: %pick({index:#x}) == {}", (index.min(ways) + 1) * 7).unwrap();
    }
    passes(&TARGETS, "speed", &clif);
}

/// A function that weighs its `count` parameters, so that no two can be swapped unnoticed.
fn weigher(name: &str, count: u32, convention: &str) -> String {
    let step = |n| {
        let (sum, next) = (100 + 2 * n, 101 + 2 * n);
        format!("v{next} = iadd v{sum}, v{sum}\nv{} = bxor v{next}, v{n}\n", sum + 2)
    };
    format!(
        "function %{name}({}) -> i64 {convention} {{\nblock0({}):\nv100 = iconst.i64 0\n{}return v{}\n}}\n",
        listed(0..count, |_| "i64".into()),
        listed(0..count, |n| format!("v{n}: i64")),
        each(0..count, step),
        100 + 2 * count
    )
}

fn weight(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |sum, value| sum.wrapping_mul(2) ^ value)
}

#[test]
fn forty_values_live_across_calls_in_a_frame_of_a_hundred_kilobytes() {
    let (types, values) =
        (listed(0..40, |_| "i64".into()), listed(0..40, |n| format!("v{}", 200 + n)));
    let mut clif = weigher("plain", 40, "system_v") + &weigher("popping", 40, "tail");
    let squares = each(0..40, |n| {
        let previous = if n == 0 { 0 } else { 199 + n };
        format!(
            "v{} = iconst.i64 {n}\nv{} = bxor v{previous}, v{}\nv{} = iadd v{}, v0\n",
            300 + n,
            400 + n,
            300 + n,
            200 + n,
            400 + n
        )
    });
    write!(
        clif,
        "function %growing(i64) -> i64 tail {{
    fn0 = colocated %popping({types}) -> i64 tail
block0(v0: i64):
{squares}
    return_call fn0({values})
}}
function %wide(i64) -> i64 {{
    ss0 = explicit_slot 102400
    fn0 = colocated %plain({types}) -> i64 system_v
    fn1 = colocated %popping({types}) -> i64 tail
    fn2 = colocated %growing(i64) -> i64 tail
block0(v0: i64):
{squares}
    v10 = stack_addr.POINTER ss0+102392
    v11 = stack_addr.POINTER ss0
    store notrap v0, v10
    store notrap v239, v11
    v1 = call fn0({values})
    v2 = call fn1({values})
    v3 = call fn2(v0)
    v4 = load.i64 notrap v10
    v5 = load.i64 notrap v11
    v6 = iadd v1, v2
    v7 = iadd v6, v3
    v8 = iadd v7, v4
    v9 = iadd v8, v5
    return v9
}}
"
    )
    .unwrap();
    let seed = 0x1234_5678_9abc_def1_u64;
    let chain = (0..40_u64).scan(seed, |last, n| {
        *last = (*last ^ n).wrapping_add(seed);
        Some(*last)
    });
    let ends = seed.wrapping_add(chain.clone().last().unwrap());
    let expected = weight(chain).wrapping_mul(3).wrapping_add(ends);
    writeln!(clif, "; run: %wide({seed:#x}) == {expected:#x}").unwrap();
    for target in TARGETS {
        let pointer = format!(
            "i{}",
            ccgen::target::Description::load(target, None).unwrap().isa.address_width
        );
        passes(&[target], "speed", &clif.replace("POINTER", &pointer));
    }
}
