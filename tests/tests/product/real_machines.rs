//! The shared code finds what real machines offer. Each test names all the instructions of a function.

use ccgen_tests::{Folder, Run, repository};

/// The mnemonics of a function of two words, up to its first return.
fn mnemonics(isa: &str, body: &str) -> String {
    let clif = format!("function %f(i32, i32) -> i32 {{\nblock0(v0: i32, v1: i32):\n{body}\n}}");
    let path = repository().join(format!("tests/machines/{isa}.vadl"));
    let folder = Folder::with(&[("f.clif", &clif.replace(';', "\n"))]);
    let mut lower = folder.ccgen("lower f.clif --isa");
    let text = if path.exists() { lower.arg(path) } else { lower.arg(isa) }.succeeds();
    let words =
        text.lines().filter(|it| it.starts_with(' ')).filter_map(|it| it.split_whitespace().next());
    let is_work =
        |word: &&str| !word.starts_with('.') && !["jr", "blr", "ret", "nop"].contains(word);
    Vec::from_iter(words.filter(is_work)).join(" ")
}

const LOAD: &str = "v2 = load.i32 little aligned v0; return v2";
const LOAD_HALF: &str = "v2 = uload16.i32 little aligned v0; return v2";
const STORE: &str = "store little aligned v0, v1; return v0";
const STORE_HALF: &str = "istore16 little aligned v0, v1; return v0";

#[test]
fn the_other_byte_order_takes_a_reversing_access() {
    for (body, expected) in
        [(LOAD, "lwbrx"), (LOAD_HALF, "lhbrx"), (STORE, "stwbrx"), (STORE_HALF, "sthbrx")]
    {
        assert_eq!(mnemonics("power", body), expected);
    }
}

#[test]
fn or_else_a_swap_that_is_left_out_where_it_can_be() {
    let two = "v2 = load.i32 little aligned v0; v3 = load.i32 little aligned v1";
    for (body, expected) in [
        (LOAD, "lw wsbh rotr"),
        (LOAD_HALF, "lhu wsbh"),
        (&format!("{two}; v4 = bxor v2, v3; return v4"), "lw lw xor wsbh rotr"),
        (&format!("{two}; v4 = icmp eq v2, v3; v5 = uextend.i32 v4; return v5"), "lw lw xor sltiu"),
        (
            "v2 = load.i32 little aligned v0; v3 = iconst.i32 24; v4 = ushr v2, v3; return v4",
            "lw andi",
        ),
        (
            "v2 = load.i32 little aligned v0; store little aligned v2, v1; v3 = iconst.i32 1; return v3",
            "lw sw li",
        ),
    ] {
        assert_eq!(mnemonics("mips32", body), expected, "{body}");
    }
}

#[test]
fn a_shift_and_a_mask_are_one_rotation() {
    for shift in ["ishl", "ushr"] {
        let shifted = format!("v2 = iconst.i32 6; v3 = {shift} v0, v2");
        assert_eq!(mnemonics("power", &format!("{shifted}; return v3")), "rlwinm");
        let masked = format!("{shifted}; v4 = iconst.i32 0x3fc0; v5 = band v3, v4; return v5");
        assert_eq!(mnemonics("power", &masked), "rlwinm");
    }
}

#[test]
fn one_division_gives_the_quotient_and_the_remainder() {
    let body = "v2 = udiv v0, v1; v3 = urem v0, v1; v4 = bxor v2, v3; return v4";
    for (isa, division) in [("mips32", "divu"), ("tricore", "div.u")] {
        let all = mnemonics(isa, body);
        assert_eq!(all.split(' ').filter(|&it| it == division).count(), 1, "{all}");
        assert!(!all.contains("mul"), "{all}");
    }
}

#[test]
fn a_field_that_repeats_a_register_is_filled_in() {
    assert!(mnemonics("mips32", "v2 = clz v0; return v2").starts_with("clz"));
}

#[test]
fn an_index_is_scaled_by_the_addition() {
    let body = "v2 = iconst.i32 3; v3 = ushr v0, v2; v4 = iconst.i32 0x1ffffffc; v5 = band v3, v4;\
                v6 = iadd v5, v1; return v6";
    assert_eq!(mnemonics("rv32im_zba", body), "srli sh2add");
}

#[test]
fn a_small_count_needs_no_mask_to_extract_a_bit() {
    let body = "v2 = iconst.i32 7; v3 = band v1, v2; v4 = ushr v0, v3; v5 = iconst.i32 1;\
                v6 = band v4, v5; return v6";
    assert_eq!(mnemonics("rv32im_zbs", body), "andi bext");
}
