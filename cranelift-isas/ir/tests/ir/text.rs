//! The printer, the parser and the verifier.

use ccgen_ir::{Function, Op};

/// Every kind of line, as the printer writes it.
const EVERYTHING: &str = r"function floating tail incoming=16 frame=32 {
    symbol0 = %two\20\words offset=-4 colocated
    symbol1 = u1.2
    table0 = (block3, block4, block3)
block0(v0: i32 in=r0.10, v1: i32 in=sp+8 known=0x3/0x0/1):
    v2 = iconst.i32 -4
    v3 = iadd.i32 v0, v2
    v4 = load.u8.i32 v3 trap=3 aligned readonly at=0x10
    v5 = call.i32 symbol0(r0.10=v4, sp+0=v1) -> (r0.10) preserve_all stack=16
    v6 = call_result.i32 v5, 0
    v7 = icmp.ult.i32 v6, v4 part
    branch v7, block1(v6), block2 at=0x14
block1(v8: i32 checked):
    v9 = atomic_rmw.add.full.i32 v0, v8 aligned
    jump_table v9, table0
block3:
    tail_call v0() -> () tail
block4 cold:
    trap 7
block2:
    try_call symbol1() -> (r0.10), block5, context v0, catch 9 block6, catch all block7
block5(v10: i32):
    v11 = udiv.i32 v10, v1 helper
    return r0.10=v11, r0.11=v0
block6 cold:
    return
block7 cold:
    unreachable
}
";

const SCHEDULED: &str = "function laid_out {
block0(v0: i32 in=r0.10, v1: i64 in=r1.0 bank=1):
    v2 = icmp.eq.i32 v0, v0
    branch v2, block1, block2(v0)
block1 depth=1:
    v3 = ireduce.i32 v1
    jump block2(v3)
block2(v4: i32):
    return r0.10=v4
}
";

#[test]
fn a_function_is_printed_as_it_was_written() {
    for text in [EVERYTHING, SCHEDULED] {
        let function: Function = text.parse().unwrap();
        function.verify().unwrap();
        assert_eq!(function.to_string(), text);
    }
}

#[test]
fn operations_are_numbered_in_the_order_that_they_are_listed() {
    assert!(Op::all().map(Op::index).eq(0..Op::COUNT));
    assert!(Op::all().all(|op| op.is_comparison() == (op.index() < Op::COMPARISONS)));
}

fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}

#[test]
fn a_syntax_error_names_its_line() {
    for (old, new, message) in [
        (
            "ireduce.i32",
            "reduce.i32",
            "line 6: expected an operation and its type, found `reduce.i32`",
        ),
        ("v0, v0", "v0", "line 3: expected `,`, found the end of the line"),
        ("v3 =", "v2 =", "line 6: v2 is defined twice"),
        ("block2(v3)", "block2(v9)", "line 10: v9 is not defined"),
        ("jump block2", "jump block9", "line 10: block9 is not defined"),
        ("}", "", "line 9: the function does not end"),
    ] {
        assert_eq!(
            edited(SCHEDULED, old, new).parse::<Function>().unwrap_err().to_string(),
            message
        );
    }
}

#[test]
fn the_verifier_names_what_is_broken() {
    for (text, old, new, message) in [
        (SCHEDULED, "r0.10=v4", "r0.10=v3", "v3 does not dominate its use in block2"),
        (SCHEDULED, "ireduce.i32 v1", "ireduce.i32 v0", "do not suit `ireduce.i32`"),
        (SCHEDULED, "block2(v3)", "block2(v1)", "do not fit the parameters of block2"),
        (SCHEDULED, "branch v2", "branch v0", "branches on no comparison"),
        (SCHEDULED, "jump block2(v3)", "jump block0(v3, v1)", "an edge leads to the entry"),
        (SCHEDULED, "v2, block1,", "v2, block2(v0),", "the layout is not"),
        (EVERYTHING, "iadd.i32 v0, v2", "iadd.i32 v0, v3", "v3 depends on itself"),
        (EVERYTHING, "iadd.i32 v0, v2", "iadd.i32 v0, v6", "v3 does not dominate"),
        (EVERYTHING, "udiv.i32 v10, v1", "udiv.i32 v10, v8", "never both available"),
        (EVERYTHING, "v5, 0", "v5, 1", "v5 has no result 1"),
        (EVERYTHING, "block4, block3)", "block4, block6)", "follows more than a call"),
    ] {
        let error = edited(text, old, new).parse::<Function>().unwrap().verify().unwrap_err();
        assert!(error.to_string().contains(message), "{new}: {error}");
    }
}

#[test]
fn damaged_text_is_refused_or_read_back() {
    let (mut rng, mut parsed) = (fastrand::Rng::with_seed(1), 0);
    for text in [EVERYTHING, SCHEDULED].into_iter().cycle().take(2000) {
        let mut words: Vec<_> =
            text.split_inclusive([' ', '\n', '(', '.', '=', 'v', 'k']).collect();
        let (from, to) = (rng.usize(..words.len()), rng.usize(..words.len()));
        words[to] = words[from];
        let Ok(function) = words.concat().parse::<Function>() else { continue };
        if function.verify().is_ok() {
            let printed = function.to_string();
            assert_eq!(printed.parse::<Function>().unwrap().to_string(), printed);
            parsed += 1;
        }
    }
    assert!(parsed > 10, "only {parsed} texts were still functions");
}
