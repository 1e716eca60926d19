//! FT_MX against what the listings of its vendor's compiler show.

use ccgen_tests::{Folder, Run};

fn lower(clif: &str) -> String {
    Folder::with(&[("f.clif", clif)]).ccgen("lower --isa ftmx f.clif").succeeds()
}

/// The exit status of compiled code and assembly, linked together.
fn status(clif: &str, assembly: &str) -> Option<i32> {
    let folder = Folder::with(&[("ours.clif", clif), ("theirs.s", assembly)]);
    folder.ccgen("lower --isa ftmx ours.clif --emit obj -o ours.o").succeeds();
    folder.ccgen("link --isa ftmx ours.o theirs.s -o program").succeeds();
    let finished = folder.ccgen("run --isa ftmx program").finish();
    assert_eq!(finished.stderr, "");
    finished.status
}

#[test]
fn the_word_at_the_stack_pointer_is_the_callees() {
    let clif = "function %__ccgen_main() -> i64 {
        ss0 = explicit_slot 8
        fn0 = colocated %callee(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64
    block0:
        v0 = iconst.i64 21
        v1 = stack_addr.i64 ss0
        store v0, v1
        v2 = call fn0(v1, v1, v1, v1, v1, v1, v1, v1, v0)
        v3 = load.i64 v1
        v4 = iadd v2, v3
        return v4
    }";
    let callee = ".globl callee\ncallee:\nsmovi24 -1, r61\nsstw r61,*+ar9\nsnop 3\n\
                  sldw *+ar9[1],r10\nsbr r63\nsnop 6\n";
    assert_eq!(status(clif, callee), Some(42));
}

#[test]
fn the_receiver_of_an_int_extends_it() {
    for flag in ["", "sext"] {
        let clif = format!(
            "function %is_minus_one(i32 {flag}) -> i64 {{
                fn0 = %dirty() -> i32 {flag}
            block0(v0: i32):
                v1 = call fn0()
                v2 = sextend.i64 v0
                v3 = sextend.i64 v1
                v4 = band v2, v3
                v5 = iconst.i64 58
                v6 = ushr v4, v5
                return v6
            }}"
        );
        let assembly = ".globl __ccgen_main, dirty\n\
            __ccgen_main:\nsmovi.M1 0xffffffff, r10\nsbr is_minus_one\nsnop 6\n\
            dirty:\nsmovi.M1 0xffffffff, r10\nsbr r63\nsnop 6\n";
        assert_eq!(status(&clif, assembly), Some(63), "{flag}");
    }
}

#[test]
fn constants_are_written_as_the_chip_reads_them() {
    for (constant, wanted) in
        [(40i64, "saddu.M1 40,"), (-32, "sadd.M1 -32,"), (1 << 40, "smovi.M1 1099511627776,")]
    {
        let body = format!("v1 = iconst.i64 {constant}\nv2 = iadd v0, v1\nreturn v2");
        let text = lower(&format!("function %f(i64) -> i64 {{\nblock0(v0: i64):\n{body}\n}}"));
        assert!(text.contains(wanted), "{text}");
    }
    let folder = Folder::with(&[("f.s", "sadd.M1 40,r10, r10\n")]);
    assert!(folder.ccgen("asm --isa ftmx f.s -o f.o").fails(1).contains("40"));
}

/// With `.M1` busy, the encoding that is kept for stored objects would make a shorter schedule.
#[test]
fn a_long_move_never_takes_the_logic_slot() {
    let body = "v0 = iconst.i64 0x100000001\nv1 = iconst.i64 0x7654321098\nreturn v0, v1";
    let text = lower(&format!("function %f() -> i64, i64 {{\nblock0:\n{body}\n}}"));
    assert_eq!(text.matches("smovi.M1 ").count(), 2, "{text}");
}

#[test]
fn sadda_takes_a_signed_constant() {
    let clif = "function %__ccgen_main() -> i64 {
        fn0 = %moved(i64) -> i64
    block0:
        v0 = iconst.i64 43
        v1 = call fn0(v0)
        return v1
    }";
    let moved = ".globl moved\nmoved:\nsmvaga.M1 r10, ar10\nsnop 1\nsadda.M1 -32,ar10, ar11\nsnop 1\n\
                 sadda.M2 31,ar11, ar10\nsnop 1\nsmvaag.M1 ar10, r10\nsbr r63\nsnop 6\n";
    assert_eq!(status(clif, moved), Some(42));
}

#[test]
fn a_zero_offset_has_three_spellings() {
    let [plus, bare, indexed] = ["*+ar9", "*AR9", "*+ar9[0]"].map(|address| {
        let folder = Folder::with(&[("f.s", &format!("snop 1\n| [!r2] sstw r5,{address}\n"))]);
        folder.ccgen("asm --isa ftmx f.s -o f.o").succeeds();
        folder.ccgen("disasm --isa ftmx f.o").succeeds()
    });
    assert!(plus.contains("| [!r2] sstw r5,*+ar9\n"), "{plus}");
    assert_eq!((&plus, &plus), (&bare, &indexed));
}

/// Format 1 compiled `(x + 40) | 1 << 32` to these bytes: a sum with an unsigned constant on `.M1`,
/// and a long move in the same bundle.
#[test]
fn stored_encodings_keep_their_meaning_and_their_slot() {
    let clif = "function %__ccgen_main() -> i64 {
        fn0 = %stored(i64) -> i64
    block0:
        v0 = iconst.i64 2
        v1 = call fn0(v0)
        v2 = iconst.i64 0x100000000
        v3 = isub v1, v2
        v4 = iconst.i64 100
        v5 = umin v3, v4
        return v5
    }";
    let stored = ".globl stored\nstored:
        .byte 0x10, 0x43, 0xa8, 0x02, 0x00
        .byte 0x02, 0x00, 0x00, 0x80, 0x80, 0x00, 0x01, 0x00, 0x00, 0x00
        .byte 0x07, 0x00, 0xc0, 0x0f, 0x80
        .byte 0x40, 0xe6, 0x08, 0xa0, 0x00
        .byte 0x48, 0x00, 0x00, 0x00, 0x00
        .byte 0x08, 0x00, 0x00, 0x00, 0x00\n";
    assert_eq!(status(clif, stored), Some(42));
}

/// Vectors go to memory through a moving base and come back, and the very last lane is the status.
#[test]
fn the_vector_unit_loads_multiplies_and_stores() {
    let assembly = |wait: u32| {
        format!(
            ".data\nbuffer: .space 384\n.text\n.globl __ccgen_main\n__ccgen_main:
            smovi.M1 buffer, r10\n| smovi24 16, r11\n| vmovi 3, vr1
            smvaga.M1 r10, ar0\n| smvaga.M2 r11, or1\n| vmovi 4, vr2\n| smovi24 5, r12
            svbcast.M1 r12, vr3\n| smvaga.M2 r10, ar10\n| vfintd.M1 vr1, vr1
            vfintd.M1 vr2, vr2\nsnop 6\nvfintd.M1 vr3, vr3\nsnop 2
            vfmulad.M1 vr1,vr2,vr3, vr4\n| vfmulbd.M2 vr1,vr2,vr3, vr5\nsnop {wait}
            vstw vr4,*ar0++[or1]\nsnop 3\nvstw vr5,*+ar0[0]\nsnop 3
            vldw *+ar0[0],vr6\nsnop 8\nvfmulad.M3 vr6,vr1,vr4, vr6\nsnop 5
            vfdtru.M1 vr6, vr6\nsnop 2\nvstw vr6,*+ar0[16]\nsnop 3
            sldw *+ar10[47],r10\nsbr r63\nsnop 6\n"
        )
    };
    let run = |wait| {
        let folder = Folder::with(&[("v.s", &assembly(wait))]);
        folder.ccgen("link --isa ftmx v.s -o program").succeeds();
        folder.ccgen("run --isa ftmx program").finish()
    };
    let finished = run(5);
    assert_eq!(finished.status, Some((3 * 4 - 5) * 3 + (3 * 4 + 5)), "{}", finished.stderr);
    assert!(run(4).stderr.contains("vr4"));
}
