//! In checked mode no module reaches outside its memory, tables or stack.

use ccgen::settings::Opt;
use ccgen_tests::campaign::{Subject, Way};
use ccgen_tests::{TARGETS, shapes};
use fastrand::Rng;
use rayon::prelude::*;
use std::fmt::Write;

const PAGE: u64 = 65536;
const TRAPPED: Option<i32> = Some(134);

#[test]
fn pointers_to_wasi_and_ranges_are_checked() {
    TARGETS.par_iter().for_each(|target| {
        let subject = Subject::new(target, Way::default()).unwrap();
        subject
            .run_script("sandbox", include_str!("../../programs/sandbox.wast"))
            .assert_passed(55);
    });
}

/// An access at `root + added`, which wraps, plus `offset`, which does not.
#[derive(Clone, Copy)]
struct Access {
    added: i32,
    offset: u32,
    bytes: u64,
}

impl Access {
    fn random(random: &mut Rng) -> Self {
        let added = [0, 0, 0, 1, 8, -4, -16, 1020, 5000, -70000, i32::MIN, 1 << 29];
        let offsets = [0, 0, 0, 1, 4, 12, 1016, 1021, 4096, 65532, 70000, 1 << 31, u32::MAX - 2];
        let most = if random.u8(..4) == 0 { usize::MAX } else { 8 };
        Self {
            added: added[random.usize(..most.min(added.len()))],
            offset: offsets[random.usize(..most.min(offsets.len()))],
            bytes: 1 << random.u8(..4),
        }
    }

    fn end(self, root: u32) -> u64 {
        u64::from(root.wrapping_add_signed(self.added)) + u64::from(self.offset) + self.bytes
    }

    /// Roots that put it just inside and just outside each end of the memory.
    fn edges(self, size: u64) -> [u32; 4] {
        let last = size.wrapping_sub(u64::from(self.offset) + self.bytes) as u32;
        [0, u32::MAX, last, last.wrapping_add(1)].map(|at| at.wrapping_sub(self.added as u32))
    }

    fn text(self, random: &mut Rng) -> String {
        let width = ["8", "16", "32", ""][self.bytes.ilog2() as usize];
        let place =
            format!("offset={} (i32.add (local.get 0) (i32.const {}))", self.offset, self.added);
        let unsigned = if width.is_empty() { "" } else { "_u" };
        let access = match random.bool() {
            true => format!("(i64.store{width} {place} (i64.const 0))"),
            false => format!("(drop (i64.load{width}{unsigned} {place}))"),
        };
        // A branch that is never taken ends the block in which checks are merged.
        if random.u8(..3) == 0 { access + "(br_if 0 (local.get 1))" } else { access }
    }
}

/// A module's start, the pages of its memory, and the accesses of each of its functions.
fn random_module(random: &mut Rng, functions: usize) -> (String, u64, Vec<Vec<Access>>) {
    let (initial, grown) = [(2, 0), (1, 1), (0, 2), (1, 0)][random.usize(..4)];
    let mut text = format!("(module (memory {initial})");
    if grown > 0 {
        write!(text, "(func $grow (drop (memory.grow (i32.const {grown})))) (start $grow)")
            .unwrap();
    }
    let mut function = |index| {
        let accesses = Vec::from_iter((0..random.usize(1..4)).map(|_| Access::random(random)));
        let body = String::from_iter(accesses.iter().map(|access| access.text(random)));
        write!(text, "(func $f{index} (export \"f{index}\") (param i32 i32) {body})").unwrap();
        accesses
    };
    let functions = (0..functions).map(&mut function).collect();
    (text, initial + grown, functions)
}

#[test]
fn merged_checks_trap_exactly_when_an_access_is_outside() {
    let ways = [
        ("rv32im", Opt::Speed),
        ("rv32im", Opt::Size),
        ("rv64im", Opt::Speed),
        ("aarch64", Opt::Speed),
    ];
    ways.into_par_iter().enumerate().for_each(|(seed, (target, opt))| {
        let (random, mut script) = (&mut Rng::with_seed(seed as u64), String::new());
        for _ in 0..8 {
            let (module, pages, functions) = random_module(random, 12);
            writeln!(script, "{module})").unwrap();
            for (index, accesses) in functions.iter().enumerate() {
                for root in accesses.iter().flat_map(|access| access.edges(pages * PAGE)) {
                    let call = format!("(invoke \"f{index}\" (i32.const {root}) (i32.const 0))");
                    script += &match accesses.iter().all(|access| access.end(root) <= pages * PAGE)
                    {
                        true => format!("(assert_return {call})\n"),
                        false => format!("(assert_trap {call} \"out of bounds memory access\")\n"),
                    };
                }
            }
        }
        let subject = Subject::new(target, Way { opt, ..Way::default() }).unwrap();
        subject.run_script("edges", &script).assert_passed(8 * 12 * 4);
    });
}

/// Where a trap ends the program, checks are merged across stores too.
#[test]
fn a_program_ends_exactly_when_an_access_is_outside() {
    let (subject, random) =
        (Subject::new("rv32im", Way::default()).unwrap(), &mut Rng::with_seed(9));
    for _ in 0..60 {
        let (module, pages, functions) = random_module(random, 1);
        let root =
            functions[0][random.usize(..functions[0].len())].edges(pages * PAGE)[random.usize(..4)];
        let text = format!(
            "{module} (func (export \"_start\") (call $f0 (i32.const {root}) (i32.const 0))))"
        );
        let is_inside = functions[0].iter().all(|access| access.end(root) <= pages * PAGE);
        let done = subject.run_program(&shapes::binary(&text).unwrap()).unwrap();
        assert_eq!(done.status, if is_inside { Some(0) } else { TRAPPED }, "{text}");
    }
}

#[test]
fn recursion_with_large_frames_traps_before_it_leaves_the_stack() {
    let each = |text: &dyn Fn(usize) -> String| String::from_iter((1..1500).map(text));
    let text = format!(
        "(module (memory 1) (func $down (export \"_start\") (local {}) {} (call $down) {}))",
        "i64 ".repeat(1500),
        each(&|n| format!("(local.set {n} (i64.load (i32.const {n})))")),
        each(&|n| format!("(i64.store (i32.const {}) (local.get {n}))", 8 * n)),
    );
    for target in ["rv64im", "tricore"] {
        let subject = Subject::new(target, Way::default()).unwrap();
        let done = subject.run_program(&shapes::binary(&text).unwrap()).unwrap();
        assert_eq!((done.status, &*done.stderr), (TRAPPED, &b"trap: call stack exhausted\n"[..]));
    }
}

/// Checks are dropped in counted loops, whose accesses here end just inside or just outside.
#[test]
fn counted_loops_trap_exactly_when_an_access_is_outside() {
    type Test = fn(u32, u32) -> bool;
    let tests: [(&str, Test); 6] = [
        ("ne", |x, y| x != y),
        ("lt_u", |x, y| x < y),
        ("le_s", |x, y| x as i32 <= y as i32),
        ("gt_s", |x, y| x as i32 > y as i32),
        ("ge_u", |x, y| x >= y),
        ("lt_s", |x, y| (x as i32) < y as i32),
    ];
    let (random, mut module, mut calls) = (&mut Rng::with_seed(4), String::new(), String::new());
    let mut outcomes = [0, 0];
    for index in 0..400 {
        let (name, goes_on) = tests[random.usize(..tests.len())];
        let (start, step, scale) =
            (random.i32(-9..9), [-3, -1, 1, 2][random.usize(..4)], random.i32(-4..9));
        let (bound, tests_next) =
            (start + step * random.i32(0..9) + random.i32(0..4) / 3, random.bool());
        // Each address but for a constant, until the loop ends or has surely left the memory.
        let (mut counter, mut addresses) = (start, Vec::new());
        while addresses.len() < 70_000 {
            addresses.push(counter * scale + 7 * addresses.len() as i32);
            counter += step;
            if !goes_on(if tests_next { counter } else { counter - step } as u32, bound as u32) {
                break;
            }
        }
        let (least, most) = (*addresses.iter().min().unwrap(), *addresses.iter().max().unwrap());
        if addresses.len() == 70_000 && least == most {
            continue;
        }
        let added = [-least, -least - 1, 65532 - most, 65533 - most][random.usize(..4)];
        let tested = if tests_next { "(local.get $i)" } else { "(local.get $old)" };
        writeln!(module, "(func (export \"f{index}\") (local $i i32) (local $j i32) (local $old i32)
            (local.set $i (i32.const {start})) (local.set $j (i32.const {added}))
            (loop (i32.store (i32.add (i32.mul (local.get $i) (i32.const {scale})) (local.get $j)) (local.get $i))
              (local.set $j (i32.add (local.get $j) (i32.const 7)))
              (local.set $i (i32.add (local.tee $old (local.get $i)) (i32.const {step})))
              (br_if 0 (i32.{name} {tested} (i32.const {bound})))))").unwrap();
        let is_inside = least + added >= 0 && most + added <= 65532;
        outcomes[usize::from(is_inside)] += 1;
        calls += &match is_inside {
            true => format!("(assert_return (invoke \"f{index}\"))\n"),
            false => {
                format!("(assert_trap (invoke \"f{index}\") \"out of bounds memory access\")\n")
            }
        };
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
    for (target, fuel) in [("rv32im", None), ("aarch64", Some(1 << 40))] {
        let subject = Subject::new(target, Way { fuel, ..Way::default() }).unwrap();
        subject
            .run_script("loops", &format!("(module (memory 1) {module}) {calls}"))
            .assert_passed(outcomes.iter().sum());
    }
}
