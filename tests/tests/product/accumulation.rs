//! Sums of full products, by one instruction with two results.

use ccgen_tests::{Folder, Run, repository, tool};
use std::fmt::Write;

const VALUES: [i32; 6] = [0, 1, -1, i32::MIN, i32::MAX, 0x1234_5678];
const START: i64 = 0x7fff_ffff_ffff_fff0;

/// `sum + x * y`, and the same in a loop of `n` rounds, for each extension of each factor.
fn functions() -> (String, usize) {
    let (mut text, mut assertions) = (String::new(), 0);
    let extend = |how, x: i32| if how == 's' { i64::from(x) } else { i64::from(x as u32) };
    for (op, a, b) in
        ["iadd", "isub"].into_iter().flat_map(|op| [(op, 's', 's'), (op, 'u', 'u'), (op, 's', 'u')])
    {
        let step = |sum: i64, x, y| {
            let product = extend(a, x).wrapping_mul(extend(b, y));
            if op == "iadd" { sum.wrapping_add(product) } else { sum.wrapping_sub(product) }
        };
        let product = |to: u32, x: &str, y: &str| {
            format!(
                "v{to}1 = {a}extend.i64 {x}\nv{to}2 = {b}extend.i64 {y}\nv{to} = imul v{to}1, v{to}2"
            )
        };
        let [first, second, third] = [(5, "v1", "v2"), (6, "v31", "v2"), (7, "v31", "v1")]
            .map(|it| product(it.0, it.1, it.2));
        let head = |name| {
            format!(
                "function %{name}_{op}_{a}{b}(i64, i32, i32) -> i64 {{\nblock0(v0: i64, v1: i32, v2: i32):"
            )
        };
        let round = "v3 = iconst.i32 5\nv4 = iconst.i32 -1\njump block1(v0, v3)\nblock1(v30: i64, v31: i32):";
        let again =
            |next| format!("v34 = iadd v31, v4\nbrif v34, block1({next}, v34), block2\nblock2:");
        type Reference<'a> = &'a dyn Fn(i32, i32) -> i64;
        let bodies: [(&str, String, Reference); 4] = [
            ("once", format!("{first}\nv8 = {op} v0, v5\nreturn v8"), &|x, y| step(START, x, y)),
            (
                "chain",
                format!(
                    "{round}\n{second}\n{third}\nv32 = {op} v30, v6\nv33 = {op} v32, v7\n{}\nreturn v33",
                    again("v33")
                ),
                &|x, y| (1..=5).rev().fold(START, |sum, n| step(step(sum, n, y), n, x)),
            ),
            (
                // The sum's old value is needed after the loop.
                "late",
                format!(
                    "{round}\n{second}\nv32 = {op} v30, v6\n{}\nv9 = bxor v30, v32\nreturn v9",
                    again("v32")
                ),
                &|_, y| {
                    let old = (2..=5).rev().fold(START, |sum, n| step(sum, n, y));
                    old ^ step(old, 1, y)
                },
            ),
            (
                // Another product takes the special registers.
                "mixed",
                format!(
                    "{round}\nv35 = imul v31, v1\n{}\nv32 = {op} v30, v6\n{}\nreturn v32",
                    product(6, "v35", "v2"),
                    again("v32")
                ),
                &|x, y| (1..=5).rev().fold(START, |sum, n| step(sum, x.wrapping_mul(n), y)),
            ),
        ];
        for (name, body, expected) in bodies {
            writeln!(text, "{}\n{body}\n}}", head(name)).unwrap();
            for (x, y) in VALUES.into_iter().flat_map(|x| VALUES.map(|y| (x, y))) {
                writeln!(
                    text,
                    "; run: %{name}_{op}_{a}{b}({START}, {x}, {y}) == {}",
                    expected(x, y)
                )
                .unwrap();
                assertions += 1;
            }
        }
    }
    (text, assertions)
}

/// The mnemonics of each function, once its assertions have passed.
fn compiled(isa: &str, emulator: Option<&str>) -> impl Fn(&str) -> Vec<String> + use<> {
    let (text, assertions) = functions();
    let folder = Folder::with(&[("a.clif", &text)]);
    let on_qemu = emulator.and_then(tool).map(|_| "--on qemu");
    for options in ["", "--opt size"].into_iter().chain(on_qemu) {
        let summary = folder.ccgen(&format!("test --isa {isa} a.clif {options}")).succeeds();
        assert_eq!(summary, format!("{assertions} passed, 0 failed, 0 skipped\n"));
    }
    let assembly = folder.ccgen(&format!("lower --isa {isa} a.clif --opt size")).succeeds();
    move |name| {
        let body = assembly.lines().skip_while(|it| it.strip_suffix(':') != Some(name));
        let words = body
            .take_while(|it| !it.contains(".size"))
            .filter_map(|it| it.split_whitespace().next());
        words.filter(|it| !it.starts_with(".cfi")).map(String::from).collect()
    }
}

fn count(words: &[String], mnemonic: &str) -> usize {
    words.iter().filter(|it| *it == mnemonic).count()
}

#[test]
fn a32_accumulates_in_any_two_registers() {
    let code = compiled(repository().join("tests/machines/a32.vadl").to_str().unwrap(), None);
    assert_eq!(code("once_iadd_ss")[1..], ["smlal", "bx"]);
    assert_eq!(count(&code("chain_iadd_uu"), "umlal"), 2);
}

#[test]
fn tricore_accumulates_in_a_pair() {
    let code = compiled("tricore", Some("qemu-system-tricore"));
    for (name, mnemonic) in
        [("iadd_ss", "madd"), ("iadd_uu", "madd.u"), ("isub_ss", "msub"), ("isub_uu", "msub.u")]
    {
        let words = code(&format!("chain_{name}"));
        let first = words.iter().position(|it| it == mnemonic).unwrap();
        assert!(words[first - 1].ends_with(':') && words[first + 1] == mnemonic, "{words:?}");
    }
}

#[test]
fn mips_keeps_the_sum_in_hi_and_lo_through_a_loop() {
    let code = compiled("mips32", Some("qemu-mips"));
    for (name, mnemonic) in [("iadd_ss", "madd"), ("iadd_uu", "maddu"), ("isub_ss", "msub")] {
        let words = code(&format!("chain_{name}"));
        let start = words.iter().position(|it| it.starts_with(".L")).unwrap();
        let end = words.iter().position(|it| it.starts_with("bne")).unwrap();
        let inside = [mnemonic, "mthi", "mfhi"].map(|it| count(&words[start..end], it));
        assert!(
            count(&words, mnemonic) == 2 && inside[0] > 0 && inside[1..] == [0, 0],
            "{words:?}"
        );
    }
}
