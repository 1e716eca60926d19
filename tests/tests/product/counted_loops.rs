//! Loops that go round by the machine's own loop instructions.

use ccgen_tests::programs::CLANG;
use ccgen_tests::{Folder, Run, repository, shared, tool};
use serde_json::Value;
use std::fmt::Write;

const ZERO_OVERHEAD: &str = "tests/machines/extensions/zero_overhead.vadl";

/// A random loop, which goes on while `cond` holds of its variable and a limit.
struct Shape {
    cond: &'static str,
    step: i32,
    /// Whether the test is of the variable's next value.
    tests_next: bool,
    /// Whether the same test of the first value skips the loop.
    is_guarded: bool,
    first: Option<i32>,
    limit: Option<i32>,
    /// Whether the second parameter is the limit's distance in steps, and not the limit.
    is_counted: bool,
    body: Body,
}

#[derive(Clone, Copy, PartialEq)]
enum Body {
    Plain,
    ReadsVariable,
    LeavesEarly,
    SkipsItsEnd,
    Calls,
    Divides,
    HasInnerLoop,
    /// It also needs the sum of the round before, so the way back has copies.
    Remembers,
}

fn holds(cond: &str, x: i32, y: i32) -> bool {
    let order = if cond.starts_with('s') { x.cmp(&y) } else { (x as u32).cmp(&(y as u32)) };
    match &cond[cond.len() - 2..] {
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        _ => order.is_ge(),
    }
}

/// A value near one at which a comparison or a count wraps.
fn edge(rng: &mut fastrand::Rng) -> i32 {
    rng.choice([0, 0, 0, i32::MIN]).unwrap().wrapping_add(rng.i32(-12..12))
}

impl Shape {
    fn random(rng: &mut fastrand::Rng) -> Self {
        use Body::*;
        let step = rng.choice([1, 1, 1, -1, -1, 4, -8, 3]).unwrap();
        let ordered =
            if step > 0 { ["slt", "ult", "sle", "ule"] } else { ["sgt", "ugt", "sge", "uge"] };
        let cond = if rng.bool() { "ne" } else { rng.choice(ordered).unwrap() };
        let near = edge(rng);
        let first = rng.bool().then_some(near);
        let limit = (rng.u8(..3) == 0).then(|| near.wrapping_add(step * rng.i32(0..40)));
        let bodies = [
            Plain,
            Plain,
            ReadsVariable,
            LeavesEarly,
            SkipsItsEnd,
            Calls,
            Divides,
            HasInnerLoop,
            Remembers,
            Remembers,
        ];
        let (tests_next, is_guarded, is_counted) =
            (rng.u8(..4) > 0, rng.bool(), limit.is_none() && rng.bool());
        Self {
            cond,
            step,
            tests_next,
            is_guarded,
            first,
            limit,
            is_counted,
            body: rng.choice(bodies).unwrap(),
        }
    }

    /// The result, unless the loop is long.
    fn run(&self, [x, y]: [i32; 2]) -> Option<i32> {
        let mut variable = self.first.unwrap_or(x);
        let limit = if self.is_counted {
            variable.wrapping_add(y.wrapping_mul(self.step))
        } else {
            self.limit.unwrap_or(y)
        };
        let mut sum = 1i32;
        if self.is_guarded && !holds(self.cond, variable, limit) {
            return Some(sum);
        }
        let mut earlier = 1;
        for _ in 0..200 {
            let old = std::mem::replace(&mut earlier, sum);
            sum = sum.wrapping_mul(3).wrapping_add(1);
            match self.body {
                Body::Plain => {}
                Body::Remembers => sum ^= old,
                Body::ReadsVariable => sum ^= variable,
                Body::LeavesEarly if sum & 15 == 9 => return Some(sum),
                Body::SkipsItsEnd if sum & 4 != 0 => sum = (sum as u32 % 1000) as i32,
                Body::LeavesEarly | Body::SkipsItsEnd => {}
                Body::Calls | Body::HasInnerLoop => {
                    (0..11).for_each(|_| sum = sum.wrapping_mul(5) ^ 1)
                }
                Body::Divides => sum = (sum as f32 / 3.0).to_bits() as i32,
            }
            let next = variable.wrapping_add(self.step);
            if !holds(self.cond, if self.tests_next { next } else { variable }, limit) {
                return Some(if self.body == Body::Remembers { sum ^ earlier } else { sum });
            }
            variable = next;
        }
        None
    }

    fn text(&self, name: usize) -> String {
        let Self { cond, step, .. } = self;
        let value = |constant: Option<i32>, parameter| {
            constant.map_or(format!("iadd v{parameter}, v10"), |it| format!("iconst.i32 {it}"))
        };
        let limit = if self.is_counted { "iadd v2, v9".into() } else { value(self.limit, 1) };
        let entry = match self.is_guarded {
            true => format!("v4 = icmp {cond} v2, v3\nbrif v4, block1(v2, v11, v11), block3(v11)"),
            false => "jump block1(v2, v11, v11)".into(),
        };
        let body = match self.body {
            Body::Plain => "jump block2(v23)",
            Body::Remembers => "v24 = bxor v23, v19\njump block2(v24)",
            Body::ReadsVariable => "v24 = bxor v23, v20\njump block2(v24)",
            Body::LeavesEarly => {
                "v24 = iconst.i32 15\nv25 = band v23, v24\nv26 = iconst.i32 9\nv27 = icmp eq v25, v26
                 brif v27, block3(v23), block2(v23)"
            }
            Body::SkipsItsEnd => {
                "v24 = iconst.i32 4\nv25 = band v23, v24\nbrif v25, block4, block2(v23)
                 block4:\nv26 = iconst.i32 1000\nv27 = urem v23, v26\njump block2(v27)"
            }
            Body::Calls => "v24 = call fn0(v23)\njump block2(v24)",
            Body::Divides => {
                "v24 = fcvt_from_sint.f32 v23\nv25 = f32const 0x3.0\nv26 = fdiv v24, v25
                 v27 = bitcast.i32 v26\njump block2(v27)"
            }
            Body::HasInnerLoop => &format!("{INNER}, block2(v44)"),
        };
        let last = if self.body == Body::Remembers { "v21" } else { "v10" };
        let tested = if self.tests_next { "v31" } else { "v20" };
        format!(
            "function %f{name}(i32, i32) -> i32 {{\nfn0 = colocated %inner(i32) -> i32\nblock0(v0: i32, v1: i32):
             {CONSTANTS}\nv8 = iconst.i32 {step}\nv9 = imul v1, v8\nv2 = {}\nv3 = {limit}\n{entry}
             block1(v20: i32, v21: i32, v19: i32):\nv22 = imul v21, v12\nv23 = iadd v22, v11\n{body}
             block2(v30: i32):\nv31 = iadd v20, v8\nv32 = icmp {cond} {tested}, v3
             brif v32, block1(v31, v30, v21), block6\nblock6:\nv34 = bxor v30, {last}\njump block3(v34)\nblock3(v33: i32):\nreturn v33\n}}\n",
            value(self.first, 0)
        )
    }
}

const CONSTANTS: &str = "v10 = iconst.i32 0\nv11 = iconst.i32 1\nv12 = iconst.i32 3\nv13 = iconst.i32 5\nv14 = iconst.i32 11";
/// Eleven rounds on `v23`, up to the way out.
const INNER: &str = "jump block5(v10, v23)\nblock5(v40: i32, v41: i32):\nv42 = iadd v40, v11
    v43 = imul v41, v13\nv44 = bxor v43, v11\nv45 = icmp ne v42, v14\nbrif v45, block5(v42, v44)";

/// Random loops, each with assertions at the edges of its range, and the number of those.
fn random_loops(count: usize) -> (String, usize) {
    let mut text = format!(
        "function %inner(i32) -> i32 {{\nblock0(v23: i32):\n{CONSTANTS}\n{INNER}, block1\nblock1:\nreturn v44\n}}\n"
    );
    let (mut rng, mut assertions) = (fastrand::Rng::with_seed(7), 0);
    for name in 0..count {
        let shape = Shape::random(&mut rng);
        text += &shape.text(name);
        let arguments = (0..40).map(|_| [edge(&mut rng), edge(&mut rng)]);
        for ([x, y], result) in arguments.filter_map(|it| Some((it, shape.run(it)?))).take(8) {
            writeln!(text, "; run: %f{name}({x}, {y}) == {result}").unwrap();
            assertions += 1;
        }
    }
    (text, assertions)
}

fn report(folder: &Folder, isa: &str, words: &str) -> Value {
    folder.ccgen(&format!("run --isa {isa} --report r.json {words}")).succeeds();
    serde_json::from_slice(&folder.read("r.json")).unwrap()
}

/// The loops give the right results, and at least so many of them use each instruction.
#[track_caller]
fn assert_counts(isa: &str, emulator: Option<&str>, mnemonics: &[(&str, usize)]) {
    let (text, assertions) = random_loops(160);
    let folder = Folder::with(&[("a.clif", &text)]);
    let summary = format!("{assertions} passed, 0 failed, 0 skipped\n");
    for options in ["", "--opt size"] {
        assert_eq!(folder.ccgen(&format!("test --isa {isa} a.clif {options}")).succeeds(), summary);
    }
    if let Some(emulator) = emulator.filter(|it| tool(it).is_some()) {
        let mut test = folder.ccgen(&format!("test --isa {isa} a.clif --on qemu"));
        test.args(isa.ends_with(".vadl").then_some(["--emulator", emulator]).into_iter().flatten());
        assert_eq!(test.succeeds(), summary);
    }
    let assembly = folder.ccgen(&format!("lower --isa {isa} a.clif")).succeeds();
    for &(mnemonic, least) in mnemonics {
        let count =
            assembly.lines().filter(|it| it.split_whitespace().next() == Some(mnemonic)).count();
        assert!(count >= least, "{count} of `{mnemonic}`");
    }
    // What the assembler reads back is the same program.
    folder.write("a.s", assembly);
    let objects = format!("ccgen asm --isa {isa} a.s -o a.o && ccgen disasm --isa {isa} a.o");
    assert_eq!(folder.shell(&objects).succeeds().as_bytes(), folder.read("a.s"));
}

fn path(relative: &str) -> String {
    repository().join(relative).to_str().unwrap().into()
}

fn with_end() -> Option<String> {
    Some(shared("cases/machines/hwloop.vadl")?.to_str()?.into())
}

#[test]
fn tricore_counts_in_an_address_register() {
    assert_counts("tricore", Some("qemu-system-tricore"), &[("loop", 50)]);
}

#[test]
fn power_counts_in_a_special_register() {
    assert_counts(&path("tests/machines/power.vadl"), Some("qemu-ppc"), &[("bdnz", 50)]);
}

#[test]
fn power_compares_before_the_loop_what_the_loop_does_not_change() {
    let (isa, mut text) = (
        path("tests/machines/power.vadl"),
        String::from(
            "function %f(i32, i32, i32) -> i32 {
        block0(v0: i32, v1: i32, v2: i32):
            jump block1(v2, v2)
        block1(v3: i32, v4: i32):
            v5 = imul v4, v4
            v6 = icmp slt v0, v1
            brif v6, block2, block3(v5)
        block2:
            v7 = iadd v5, v3
            jump block3(v7)
        block3(v8: i32):
            v9 = icmp ult v0, v1
            brif v9, block4, block5(v8)
        block4:
            v10 = bxor v8, v1
            jump block5(v10)
        block5(v11: i32):
            v12 = iconst.i32 1
            v13 = ushr v3, v12
            brif v13, block1(v13, v11), block6
        block6:
            return v11
        }\n",
        ),
    );
    for (x, y) in [(1, 2), (2, 1), (-1, 5), (5, -1)] {
        let round = |sum: i32, left: i32| {
            let sum = sum.wrapping_mul(sum).wrapping_add(if x < y { left } else { 0 });
            sum ^ if (x as u32) < y as u32 { y } else { 0 }
        };
        let result = [11, 5, 2, 1].into_iter().fold(11, round);
        writeln!(text, "; run: %f({x}, {y}, 11) == {result}").unwrap();
    }
    let folder = Folder::with(&[("a.clif", &text)]);
    let emulated = tool("qemu-ppc").map(|_| "--on qemu --emulator qemu-ppc");
    for on in [""].into_iter().chain(emulated) {
        assert!(
            folder
                .ccgen(&format!("test --isa {isa} a.clif {on}"))
                .succeeds()
                .starts_with("4 passed")
        );
    }
    let assembly = folder.ccgen(&format!("lower --isa {isa} a.clif")).succeeds();
    let (before, inside) = assembly.split_once("mullw").unwrap();
    for spare in ["%cr1", "%cr5"] {
        let has = |text: &str, start| {
            text.lines().any(|it| it.trim().starts_with(start) && it.contains(spare))
        };
        assert!(has(before, "cmp") && has(inside, "b") && !has(inside, "cmp"), "{assembly}");
    }
}

#[test]
fn an_instruction_ends_the_inner_loops_and_a_register_counts_the_others() {
    let Some(isa) = with_end() else { return };
    assert_counts(&isa, None, &[("lp.setup", 40), ("lp.end", 40), ("dbnz", 10)]);
}

#[test]
fn a_zero_overhead_loop_has_no_end() {
    assert_counts(&path(ZERO_OVERHEAD), None, &[("lp.setup", 30)]);
}

#[test]
fn its_registers_may_be_set_one_by_one_and_its_count_be_narrow() {
    let text = std::fs::read_to_string(path(ZERO_OVERHEAD)).unwrap();
    let text = text.replace("LPCOUNT : Bits<1> -> Word", "LPCOUNT : Bits<1> -> Bits<5>");
    let text = text.replace(":= X(rs1)", ":= X(rs1)(4..0)");
    let folder = Folder::with(&[(
        "a.vadl",
        &format!("{}  remove LP_SETUP }}", text.trim_end().trim_end_matches('}')),
    )]);
    assert_counts(
        folder.path("a.vadl").to_str().unwrap(),
        None,
        &[("lp.start", 15), ("lp.count", 15)],
    );
}

#[test]
fn a_loop_with_delay_cycles_is_scheduled() {
    let text = "import rv32im::{RV32IM}
        instruction set architecture Delayed extending RV32IM = {
          [delay cycles : 1] instruction DBNZ : Btype = { X(rs1) := X(rs1) - 1  if X(rs1) != 1 then PC := PC + offset }
          encoding DBNZ = { opcode = 0x2b, funct3 = 5, rs2 = 0 }
          assembly DBNZ = (\"dbnz \", register(rs1), \", \", decimal(offset))
        }";
    let folder = Folder::with(&[("a.vadl", text)]);
    assert_counts(folder.path("a.vadl").to_str().unwrap(), None, &[("dbnz", 15)]);
}

/// Sums 100 words, `rounds` times.
const SUM: &str = r#"(module (memory 1) (func (export "sum") (param $rounds i32) (result i32) (local $at i32) (local $sum i32)
    (loop $outer (local.set $at (i32.const 0))
      (loop $inner (local.set $sum (i32.add (local.get $sum) (i32.load (local.get $at))))
        (br_if $inner (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 400))))
      (br_if $outer (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
    (local.get $sum)))"#;

#[test]
fn they_are_used_only_where_they_save_cycles() {
    let Some(with_end) = with_end() else { return };
    let only_register = "import with_end::{HwLoop}
        instruction set architecture Less extending HwLoop = { remove LP_SETUP, LP_END }";
    let folder = Folder::with(&[("a.wat", SUM), ("less.vadl", only_register)]);
    folder.write("with_end.vadl", std::fs::read(&with_end).unwrap());
    let run =
        |isa: &str| report(&folder, isa, "a.wat --memory flat --memory-base 0 --invoke sum -- 10");
    let [plain, less, with_end, without] =
        ["rv32im", "less.vadl", &with_end, &path(ZERO_OVERHEAD)].map(run);
    let cycles = [&plain, &less, &with_end, &without].map(|it| it["cycles"].as_u64().unwrap());
    assert!(cycles.is_sorted_by(|a, b| a > b), "{cycles:?}");
    // The inner loop steps a pointer, so a counter would save nothing there.
    assert_eq!(less["by_instruction"]["DBNZ"], 10);
    assert_eq!(with_end["by_instruction"]["LP_END"], 1000);
    assert_eq!(without["by_instruction"]["LP_SETUP"], 10);
    assert!(folder.ccgen("explain --isa less.vadl DBNZ").succeeds().contains("counted loops"));
}

#[test]
fn copies_on_the_way_back_do_not_keep_a_loop_from_being_counted() {
    let text = "function %fibonacci(i32) -> i32, i32 {
        block0(v0: i32):
            v1 = iconst.i32 1
            brif v0, block1(v0, v1, v1), block3
        block3:
            return v0, v1
        block1(v2: i32, v3: i32, v4: i32):
            v5 = iadd v3, v4
            v6 = isub v2, v1
            brif v6, block1(v6, v4, v5), block2
        block2:
            return v3, v5
        }
        ; run: %fibonacci(1) == [1, 2]
        ; run: %fibonacci(10) == [55, 144]";
    let folder = Folder::with(&[("a.clif", text)]);
    let power = path("tests/machines/power.vadl");
    for (isa, mnemonic) in
        [("tricore", "loop "), (&power, "bdnz "), (&path(ZERO_OVERHEAD), "lp.setup ")]
    {
        assert!(
            folder.ccgen(&format!("test --isa {isa} a.clif")).succeeds().starts_with("2 passed")
        );
        let assembly = folder.ccgen(&format!("lower --isa {isa} a.clif")).succeeds();
        assert!(assembly.contains(mnemonic), "{assembly}");
    }
}

/// clang guards each loop, and unrolls some twice with the odd round first.
#[test]
fn the_usual_loops_of_c_are_counted() {
    let text = "#define APART __attribute__((noinline))
        unsigned char bytes[64]; unsigned words[64]; volatile int lengths[] = {0, 1, 2, 3, 8, 37};
        APART void fill(unsigned char *to, unsigned n, unsigned x) {
            while (n--) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; *to++ = x >> 11; }
        }
        APART void widen(unsigned *to, unsigned char *from, int n) {
            _Pragma(\"nounroll\") for (int i = 0; i < n; i++) to[i] += from[i];
        }
        APART unsigned hash(unsigned *from, int n, unsigned sum) {
            _Pragma(\"nounroll\") while (n-- > 0) sum = sum * 33 + *from++;
            return sum;
        }
        int main(void) {
            unsigned sum = 1;
            for (int at = 0; at < 6; at++) {
                fill(bytes, lengths[at], sum);
                widen(words, bytes, lengths[at]);
                sum = hash(words, lengths[at], sum);
            }
            return __builtin_printf(\"%u\\n\", sum) < 0;
        }";
    let (Some(_), folder) = (tool(CLANG), Folder::with(&[("a.c", text)])) else { return };
    folder
        .shell(&format!(
            "{CLANG} --target=wasm32-wasi -O2 -c a.c && {CLANG} --target=wasm32-wasi a.o -o a.wasm"
        ))
        .succeeds();
    let isa = path(ZERO_OVERHEAD);
    let run = |isa| folder.ccgen(&format!("run --isa {isa} a.wasm")).succeeds();
    assert_eq!(run(&*isa), run("rv32im"));
    let assembly = folder.ccgen(&format!("lower --isa {isa} a.wasm --memory flat")).succeeds();
    for name in ["fill", "widen", "hash"] {
        let body =
            assembly.split_once(&format!("\n{name}:")).unwrap().1.split_once(".size").unwrap().0;
        assert!(body.contains("lp.setup"), "{name}:{body}");
    }
}

#[test]
fn hand_written_zero_overhead_loops_nest() {
    let text = ".globl _start\n_start:\nli a0, 0\nli t0, 3\nli t1, 4
        lp.setup 1, t0, 16\naddi a0, a0, 10\nlp.setup 0, t1, 8\naddi a0, a0, 1
        lp.setup 0, zero, 8\naddi a0, a0, 1\n.globl __ccgen_exit\n__ccgen_exit:\nret\n";
    let (folder, isa) = (Folder::with(&[("a.s", text)]), path(ZERO_OVERHEAD));
    let link = format!("ccgen asm --isa {isa} a.s -o a.o && ccgen link --isa {isa} a.o -o a");
    folder.shell(&format!("{link} && ccgen run --isa {isa} a")).fails(3 * (10 + 4) + 1);
}

/// The body runs once as plain code, so the simulator has translated it before it is a loop.
#[test]
fn code_that_has_run_may_become_a_loop() {
    let text = std::fs::read_to_string(path(ZERO_OVERHEAD)).unwrap();
    let computed = text.replace("LPEND(l) := PC + span\n", "LPEND(l) := PC + span + X(6)\n");
    assert_ne!(text, computed);
    let program = ".globl _start\n_start:\nli a0, 0\nli t0, 5000\nli t1, 0\nli t2, 2
        again:\nli t3, 2\nbeq t2, t3, body
        lp.start 0, 16\nlp.end 0, 16\nlp.count 0, t0\nbne a0, zero, body
        body:\naddi a0, a0, 1\naddi t2, t2, -1\nbne t2, zero, again\n.globl __ccgen_exit\n__ccgen_exit:\nret\n";
    for description in [text, computed] {
        let folder = Folder::with(&[("a.s", program), ("a.vadl", &description)]);
        folder
            .shell("ccgen asm --isa a.vadl a.s -o a.o && ccgen link --isa a.vadl a.o -o a")
            .succeeds();
        for options in ["", "--no-jit"] {
            folder.ccgen(&format!("run --isa a.vadl a {options}")).fails(5001 % 256);
        }
    }
}
