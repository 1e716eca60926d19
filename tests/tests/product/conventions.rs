//! Calls keep the callee-saved registers and the stack's alignment, as the simulator sees them.

use ccgen::simulate::{OnTrap, load};
use ccgen::target::Target;
use ccgen_object::Executable;
use ccgen_sim::{Host, Stop};
use ccgen_tables::Link;
use ccgen_tests::{Run, TARGETS, ccgen};

/// More values than any machine has registers.
const LIVE: u32 = 70;

fn each(range: std::ops::Range<u32>, text: impl Fn(u32) -> String) -> String {
    range.map(text).collect()
}

/// `%busy` keeps integers and floats alive across calls of every kind, unless it leaves early.
fn program() -> String {
    let many = vec!["i32"; 13].join(", ");
    let same = vec!["v0"; 13].join(", ");
    let parameters: Vec<_> = (0..13).map(|n| format!("v{n}: i32")).collect();
    let parameters = parameters.join(", ");
    let make = each(0..LIVE, |n| format!("v{} = call fn0(v0)\n", 100 + n));
    let sum = each(1..LIVE, |n| format!("v{} = iadd v{}, v{}\n", 200 + n, 199 + n, 100 + n));
    format!(
        "function %probe(i32) -> i32 system_v {{
block0(v0: i32):
    return v0
}}
function %popping({many}) -> i32 tail {{
    fn0 = colocated %probe(i32) -> i32 system_v
block0({parameters}):
    v20 = call fn0(v12)
    v21 = iadd v20, v11
    return v21
}}
function %growing(i32) -> i32 tail {{
    fn0 = colocated %popping({many}) -> i32 tail
block0(v0: i32):
    return_call fn0({same})
}}
function %busy(i32) -> i32 system_v {{
    fn0 = colocated %probe(i32) -> i32 system_v
    fn1 = colocated %growing(i32) -> i32 tail
    fn2 = colocated %popping({many}) -> i32 tail
block0(v0: i32):
    brif v0, block1, block2
block1:
    v1 = fcvt_from_sint.f32 v0
    v2 = call fn0(v0)
    v3 = fcvt_from_sint.f32 v2
{make}
    v4 = call fn1(v0)
    v5 = call fn2({same})
    v200 = iadd v100, v4
{sum}
    v6 = fadd v1, v3
    v7 = bitcast.i32 v6
    v8 = iadd v7, v{}
    v9 = iadd v8, v5
    return v9
block2:
    return v0
}}
function %mark() system_v {{
block0:
    return
}}
function %__ccgen_main() system_v {{
    fn0 = colocated %busy(i32) -> i32 system_v
    fn1 = colocated %mark() system_v
block0:
    call fn1()
    v0 = iconst.i32 0
    v1 = call fn0(v0)
    call fn1()
    v2 = iconst.i32 3
    v3 = call fn0(v2)
    call fn1()
    trap user1
}}
",
        199 + LIVE
    )
}

fn check(name: &str, level: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (source, output) = (folder.path().join("calls.clif"), folder.path().join("calls"));
    std::fs::write(&source, program()).unwrap();
    let options = ["--isa", name, "--opt", level, "--check-allocation", "--emit", "exe", "-o"];
    ccgen().arg("lower").args(options).args([&output, &source]).succeeds();

    let target = Target::load(name, None).unwrap();
    let convention = &target.backend.tables().convention;
    let executable =
        Executable::from_elf(&target.format(), &std::fs::read(output).unwrap()).unwrap();
    let [main, mark, probe] =
        ["__ccgen_main", "mark", "probe"].map(|it| executable.symbol(it).unwrap());
    let (mut stdin, mut stdout, mut stderr) = (std::io::empty(), std::io::sink(), std::io::sink());
    let (stdin, stdout, stderr) = (&mut stdin, &mut stdout, &mut stderr);
    let host = Host { arguments: Vec::new(), environment: Vec::new(), stdin, stdout, stderr };
    let mut process = load(&target, &executable, host, OnTrap::Stop).unwrap();
    let simulator = process.simulator();
    simulator.set_breakpoints(vec![main, mark, probe]);

    let is_link = |register| convention.link == Link::Register(register);
    let kept = convention.callee_saved.iter().copied();
    let kept: Vec<_> = kept.filter(|&it| it != convention.stack_pointer && !is_link(it)).collect();
    let pushed = if let Link::Stack(bytes) = convention.link { bytes.into() } else { 0 };
    let planted = |position: usize| 0x5a00_0000 + 0x1_0108 * position as u128;
    let (mut marks, mut probes) = (Vec::new(), 0);
    while marks.len() < 3 {
        if ![main, mark, probe].contains(&simulator.pc()) {
            assert_eq!(simulator.run(1_000_000), Ok(Stop::Breakpoint), "{name}");
        }
        let stack = simulator.register(convention.stack_pointer);
        assert_eq!((stack + pushed) % u128::from(convention.stack_alignment), 0, "{name}");
        probes += u32::from(simulator.pc() == probe);
        for (position, &register) in kept.iter().enumerate() {
            if simulator.pc() == main {
                simulator.set_register(register, planted(position)).unwrap();
            } else if simulator.pc() == mark {
                let register_name = target.backend.description().register_name(register);
                assert_eq!(
                    simulator.register(register),
                    planted(position),
                    "{name} {register_name}"
                );
            }
        }
        marks.extend((simulator.pc() == mark).then_some(stack));
        simulator.step().unwrap();
    }
    assert_eq!(marks, [marks[0]; 3], "{name}: the stack pointer moved");
    assert_eq!(probes, LIVE + 3, "{name}");
}

#[test]
fn calls_keep_saved_registers_and_the_stacks_alignment() {
    for name in TARGETS {
        check(name, "none");
        check(name, "speed");
    }
}

#[test]
fn every_level_satisfies_the_checker_on_the_run_tests() {
    let Some(folder) = ccgen_tests::shared("runtests/any") else { return };
    for (name, level) in
        TARGETS.into_iter().zip(["speed", "none", "speed", "size", "speed", "none"])
    {
        let options = ["test", "--isa", name, "--opt", level, "--check-allocation"];
        assert!(ccgen().args(options).arg(&folder).succeeds().ends_with(" 0 failed, 0 skipped\n"));
    }
}
