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
    let each = |text: &dyn Fn(usize) -> String| each(locals, text);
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
    let each = |text: &dyn Fn(usize) -> String| each(count, text);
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

/// A shape that is hard to compile in linear time.
pub struct Growing {
    /// What there is more of as it grows.
    pub name: &'static str,
    /// The program of a size.
    pub text: fn(usize) -> String,
    /// A size at which the cost of compiling is that of the shape, and not of starting up.
    pub size: usize,
}

/// The shapes whose cost is measured at their size, and at ten times that.
pub const GROWING: [Growing; 6] = [
    Growing { name: "branches", text: long_function, size: 1000 },
    Growing { name: "values live across calls", text: live_across_calls, size: 500 },
    Growing { name: "constants in a loop", text: constants_in_loop, size: 1000 },
    Growing { name: "early exits", text: early_exits, size: 1000 },
    Growing { name: "accesses through one pointer", text: one_pointer, size: 1000 },
    Growing { name: "nested loops", text: nested_loops, size: 90 },
];

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

/// A constant that no instruction holds, and that differs for each `n`.
fn scattered(n: usize) -> u32 {
    (n as u32 + 1).wrapping_mul(0x9e37_79b9)
}

/// A function that makes this many calls, and keeps every result until after the last.
pub fn live_across_calls(calls: usize) -> String {
    let functions = format!(
        "(type $t (func (param i32) (result i32))) (table funcref (elem $next))
         (func $next (type $t) (i32.add (i32.mul (local.get 0) (i32.const 5)) (i32.const 1)))
         (func $keep (param i32) (result i32) (local {}) {} (i32.const 0) {})",
        "i32 ".repeat(calls),
        each(calls, |n| format!("(local.set {} (call $next (local.get {n})))\n", n + 1)),
        each(calls, |n| format!("(i32.rotl (i32.const 3)) (i32.xor (local.get {}))\n", n + 1)),
    );
    let results = std::iter::successors(Some(SEED), |x| Some(x.wrapping_mul(5).wrapping_add(1)));
    let expected = results.skip(1).take(calls).fold(0u32, |sum, x| sum.rotate_left(3) ^ x);
    program(&functions, "(call $keep (global.get $seed))", expected)
}

/// A loop that runs three times, and uses this many large constants.
pub fn constants_in_loop(constants: usize) -> String {
    let step = |n| {
        let k = scattered(n);
        format!(
            "(local.set 0 (i32.add (i32.xor (local.get 0) (i32.const {k})) (i32.shr_u (local.get 0) (i32.const 3))))\n"
        )
    };
    let functions = format!(
        "(func $mix (param i32) (result i32) (local $n i32)
           (loop $top {}
             (br_if $top (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 3))))
           (local.get 0))",
        each(constants, step)
    );
    let rounds = (0..3).flat_map(|_| 0..constants);
    let expected = rounds.fold(SEED, |x, n| (x ^ scattered(n)).wrapping_add(x >> 3));
    program(&functions, "(call $mix (global.get $seed))", expected)
}

/// A function with this many tests in a row, each of which may return or leave through one block.
pub fn early_exits(exits: usize) -> String {
    let step = |n| {
        let test = format!("(i32.eq (local.get 0) (i32.const {}))", scattered(n));
        let leave = match n % 2 {
            0 => format!("(br_if $out {test})"),
            _ => format!("(if {test} (then (return (i32.const {n}))))"),
        };
        format!(
            "{leave} (local.set 0 (i32.add (i32.mul (local.get 0) (i32.const 33)) (i32.const 1)))\n"
        )
    };
    let functions = format!(
        "(func $sift (param i32) (result i32) (block $out {}) (local.get 0))",
        each(exits, step)
    );
    let step = |x: u32, n| match x == scattered(n) {
        true => Err(if n % 2 == 0 { x } else { n as u32 }),
        false => Ok(x.wrapping_mul(33).wrapping_add(1)),
    };
    let (Ok(expected) | Err(expected)) = (0..exits).try_fold(SEED, step);
    program(&functions, "(call $sift (global.get $seed))", expected)
}

/// One block with this many loads and as many stores, all at offsets from one pointer.
pub fn one_pointer(accesses: usize) -> String {
    const WORDS: usize = 30_000;
    let (read, written) = (|n: usize| n / 2 % WORDS, |n: usize| n % WORDS);
    let step = |n| {
        format!(
            "(local.set 1 (i32.add (i32.rotl (local.get 1) (i32.const 1)) (i32.load offset={} (local.get 0))))
             (i32.store offset={} (local.get 0) (local.get 1))\n",
            4 * read(n),
            4 * written(n),
        )
    };
    let functions =
        format!("(func $walk (param i32 i32) (result i32) {} (local.get 1))", each(accesses, step));
    let mut memory = vec![0; WORDS];
    let expected = (0..accesses).fold(SEED, |x, n| {
        memory[written(n)] = x.rotate_left(1).wrapping_add(memory[read(n)]);
        memory[written(n)]
    });
    let pointer = "(i32.shl (global.get $seed) (i32.const 2))";
    program(&functions, &format!("(call $walk {pointer} (global.get $seed))"), expected)
}

/// This many loops within one another. Each repeats only if a value is zero, which it never is.
pub fn nested_loops(depth: usize) -> String {
    let enter = |n| {
        format!(
            "loop (local.set 0 (i32.add (i32.mul (local.get 0) (i32.const 3)) (i32.const {})))\n",
            2 * n
        )
    };
    let leave = "(br_if 0 (i32.eqz (local.tee 0 (i32.xor (local.get 0) (i32.shl (local.get 0) (i32.const 2)))))) end\n";
    let functions = format!(
        "(func $nest (param i32) (result i32) {} {} (local.get 0))",
        each(depth, enter),
        leave.repeat(depth)
    );
    let entered = (0..depth).fold(SEED, |x, n| x.wrapping_mul(3).wrapping_add(2 * n as u32));
    let expected = (0..depth).fold(entered, |x, _| x ^ x << 2);
    program(&functions, "(call $nest (global.get $seed))", expected)
}
