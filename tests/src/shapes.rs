//! WebAssembly programs of any size, as text. Each exits with 0 only if it computes what Rust does.

use anyhow::{Result, bail};
use ccgen::input::Input;
use ccgen::source::Source;
use std::ops::Range;

/// The binary form of a module's text.
pub fn binary(text: &str) -> Result<Vec<u8>> {
    match Source::parse(Input { name: "module".into(), bytes: text.into() })? {
        Source::Wasm(bytes) => Ok(bytes),
        _ => bail!("the text is not WebAssembly"),
    }
}

fn program(functions: &str, body: &str, expected: u32) -> String {
    format!(
        "(module (import \"wasi_snapshot_preview1\" \"proc_exit\" (func $exit (param i32)))
           (memory 2) (global $seed (mut i32) (i32.const 7)) {functions}
           (func (export \"_start\") (global.set $seed (global.get $seed))
             (call $exit (i32.ne {body} (i32.const {expected})))))"
    )
}

const SEED: u32 = 7;

/// Code that changes the local 0 through a branch, a store and a load for each number.
fn steps(numbers: Range<usize>) -> String {
    let step = |n| {
        format!(
            "(if (i32.and (local.get 0) (i32.const {})) (then
               (i32.store offset={} (i32.and (local.get 0) (i32.const 1020)) (local.get 0))
               (local.set 0 (i32.xor (local.get 0) (i32.const {n})))))
             (local.set 0 (i32.add (i32.mul (local.get 0) (i32.const 33)) (i32.load (i32.const {}))))\n",
            1 << (n % 9),
            n % 16 * 4,
            n % 64 * 4,
        )
    };
    numbers.map(step).collect()
}

fn after_steps(numbers: impl Iterator<Item = usize>) -> u32 {
    let mut memory = [0; 512];
    numbers.fold(SEED, |mut x, n| {
        if x & 1 << (n % 9) != 0 {
            memory[(x as usize & 1020) / 4 + n % 16] = x;
            x ^= n as u32;
        }
        x.wrapping_mul(33).wrapping_add(memory[n % 64])
    })
}

/// One function of this many branches, in a loop that runs twice, with a call across all of it.
pub fn long_function(branches: usize) -> String {
    let functions = format!(
        "(func $before (param i32) (result i32) (if (local.get 0) (then (return (local.get 0))))
           unreachable)
         (func $long (param i32) (result i32) (local $again i32)
           (loop $top {} (br_if $top (local.tee $again (i32.eqz (local.get $again)))))
           (call $before (local.get 0)))",
        steps(0..branches)
    );
    let expected = after_steps((0..branches).chain(0..branches));
    program(&functions, "(call $before (call $long (global.get $seed)))", expected)
}

/// This many functions of four branches, called through a table.
pub fn many_functions(count: usize) -> String {
    let function = |n| format!("(func $f{n} (type $t) {} (local.get 0))", steps(4 * n..4 * n + 4));
    let functions = format!(
        "(type $t (func (param i32) (result i32))) (table funcref (elem {})) {}
         (func $all (param i32) (result i32) (local $n i32)
           (loop $top (local.set 0 (call_indirect (type $t) (local.get 0) (local.get $n)))
             (br_if $top (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const {count}))))
           (local.get 0))",
        String::from_iter((0..count).map(|n| format!("$f{n} "))),
        String::from_iter((0..count).map(function)),
    );
    program(&functions, "(call $all (global.get $seed))", after_steps(0..4 * count))
}

/// A `br_table` with this many different targets, each taken once, and its default.
pub fn wide_switch(ways: usize) -> String {
    let result = |way: usize| (way * way) as u32 ^ 0x5a5a;
    let functions = format!(
        "(func $pick (param i32) (result i32) {} local.get 0 br_table {} {})
         (func $all (param i32) (result i32) (local $n i32)
           (loop $top (local.set 0 (i32.add (i32.mul (local.get 0) (i32.const 3)) (call $pick (local.get $n))))
             (br_if $top (i32.le_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const {}))))
           (local.get 0))",
        "block ".repeat(ways + 1),
        String::from_iter((0..=ways).map(|way| format!("{way} "))),
        String::from_iter((0..=ways).map(|way| format!("end i32.const {} return\n", result(way)))),
        ways + 1,
    );
    let picks = (0..=ways + 1).map(|n| result(n.min(ways)));
    let expected = picks.fold(SEED, |x, picked| x.wrapping_mul(3).wrapping_add(picked));
    program(&functions, "(call $all (global.get $seed))", expected)
}

/// A function that keeps this many 64-bit locals across a call.
pub fn large_frame(locals: usize) -> String {
    let each = |text: &dyn Fn(usize) -> String| String::from_iter((0..locals).map(text));
    let functions = format!(
        "(func $fill (param i32) (result i32) (local $at i32)
           (loop $top (i32.store (local.get $at) (i32.mul (local.get $at) (local.get 0)))
             (br_if $top (i32.and (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 0x1ffff))))
           (if (local.get 0) (then (return (local.get 0)))) unreachable)
         (func $keep (result i32) (local {}) (drop (call $fill (global.get $seed))) {}
           (i64.extend_i32_u (call $fill (i32.const 1))) {}
           (i64.rotl (i64.const 16)) i32.wrap_i64)",
        "i64 ".repeat(locals),
        each(&|n| format!("(local.set {n} (i64.load (i32.const {})))\n", 8 * n)),
        each(&|n| format!("(i64.rotl (i64.const 1)) (i64.add (local.get {n}))\n")),
    );
    let word = |at: usize| at as u64 * u64::from(SEED);
    let add = |sum: u64, n| sum.rotate_left(1).wrapping_add(word(8 * n) | word(8 * n + 4) << 32);
    program(&functions, "(call $keep)", (0..locals).fold(1, add).rotate_left(16) as u32)
}

/// A call, and then a tail call in the other order, with this many arguments of the four types.
pub fn many_arguments(count: usize) -> String {
    let ty = |n: usize| ["i32", "f64", "i64", "f32"][n % 4];
    let each = |text: &dyn Fn(usize) -> String| String::from_iter((0..count).map(text));
    let to_int = ["", "i32.trunc_f64_s", "i32.wrap_i64", "i32.trunc_f32_s"];
    let functions = format!(
        "(func $weigh (param {}) (result i32) (global.get $seed) {})
         (func $reverse (param {}) (result i32) {} return_call $weigh)",
        each(&|n| format!("{} ", ty(count - 1 - n))),
        each(&|n| format!(
            "(i32.mul (i32.const 5)) local.get {n} {} i32.add\n",
            to_int[(count - 1 - n) % 4]
        )),
        each(&|n| format!("{} ", ty(n))),
        each(&|n| format!("local.get {} ", count - 1 - n)),
    );
    let call = format!("(call $reverse {})", each(&|n| format!("({}.const {})", ty(n), 100 + n)));
    let expected =
        (0..count).rev().fold(SEED, |x, n| x.wrapping_mul(5).wrapping_add(100 + n as u32));
    program(&functions, &call, expected)
}
