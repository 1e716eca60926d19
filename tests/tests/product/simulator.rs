//! What stops the simulator, how it counts an exposed pipeline's cycles, and that its JIT changes neither.

use ccgen::build::{Build, Purpose};
use ccgen::input::Input as File;
use ccgen::program::{Runnable, WithoutMain};
use ccgen::simulate::{self, OnTrap};
use ccgen::target::Target;
use ccgen_link::{Format, Input, LinkOptions};
use ccgen_sim::{Cause, Compiling, Host, Simulator, Stop};
use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, programs, tool};

/// The cycles that `body` takes, or its fault. Whole blocks and single steps must agree.
fn cycles(target: &str, body: &str) -> Result<u64, Cause> {
    let isa = model(target);
    let format = Format::for_description(&isa);
    let text =
        format!(".text\n.globl _start\n_start:\n{body}\nend:\n.data\n.balign 8\ncell:\n.zero 32\n");
    let object = ccgen_link::assemble(&format, "test.s", &text).unwrap();
    let inputs = vec![Input { name: "test.o".into(), object }];
    let executable = ccgen_link::link(&format, inputs, &LinkOptions::default()).unwrap();
    // Near its limit, the simulator takes one bundle at a time.
    let [by_blocks, by_steps] = [u64::MAX, 100].map(|limit| {
        let mut simulator = Simulator::new(&isa);
        for segment in executable.segments() {
            simulator.memory_mut().map(segment.address, segment.size, segment.writable);
            simulator.memory_mut().write(segment.address, &segment.bytes).unwrap();
        }
        simulator.set_pc(executable.entry);
        simulator.set_breakpoints(vec![executable.symbol("end").unwrap()]);
        let stop = simulator.run(limit)?;
        assert_eq!(stop, Stop::Breakpoint);
        Ok::<_, ccgen_sim::Fault>(simulator.counts().cycles)
    });
    assert_eq!(by_blocks, by_steps, "{body}");
    by_blocks.map_err(|fault| fault.cause)
}

/// Takes 3 cycles to point `ar10` at writable memory.
const BASE: &str = "smovi cell, r1\nsmvaga.M1 r1, ar10\nsnop 1\n";

fn pipelined(body: &str) -> Result<u64, Cause> {
    cycles("ftmx", &format!("{BASE}{}", body.replace("; ", "\n"))).map(|cycles| cycles - 3)
}

#[test]
fn a_result_may_not_be_read_before_it_arrives() {
    assert_eq!(pipelined("sldw *+ar10[0], r2; snop 6; sor r2, r2, r3"), Ok(8));
    let early = pipelined("sldw *+ar10[0], r2; snop 4; sor r2, r2, r3");
    assert!(
        matches!(&early, Err(Cause::ReadTooEarly { place, cycles: 2, .. }) if place == "`r2`"),
        "{early:?}"
    );
    // Neither an instruction that is switched off nor one in the same bundle reads the new value.
    assert_eq!(pipelined("sldw *+ar10[0], r2; [r0] sor r2, r2, r3"), Ok(2));
    assert_eq!(pipelined("sldw *+ar10[0], r2; | sor r2, r2, r3"), Ok(1));
    assert_eq!(pipelined("[r0] sldw *+ar10[0], r2; sor r2, r2, r3"), Ok(2));
}

#[test]
fn a_result_stays_on_its_way_across_a_jump() {
    let across = |wait| {
        pipelined(&format!(
            "[!r0] sbr far; snop 5; sldw *+ar10[0], r2; far:; snop {wait}; sor r2, r2, r3"
        ))
    };
    assert_eq!(across(6), Ok(14));
    assert!(matches!(across(5), Err(Cause::ReadTooEarly { cycles: 1, .. })));
}

#[test]
fn stored_bytes_may_not_be_loaded_before_they_arrive() {
    assert_eq!(pipelined("sstw r1, *+ar10[0]; sldw *+ar10[1], r2"), Ok(2));
    assert_eq!(pipelined("sstw r1, *+ar10[0]; snop 3; sldb *+ar10[7], r2"), Ok(5));
    assert!(matches!(
        pipelined("sstw r1, *+ar10[0]; snop 2; sldb *+ar10[7], r2"),
        Err(Cause::ReadTooEarly { .. })
    ));
}

#[test]
fn writes_slots_and_jumps_may_not_collide() {
    assert!(matches!(
        pipelined("sldw *+ar10[0], r2; smovi24 1, r2"),
        Err(Cause::WritesCollide { .. })
    ));
    let two_loads = pipelined("sldw *+ar10[0], r2; | sldw *+ar10[1], r3");
    assert!(matches!(two_loads, Err(Cause::SlotOverused { available: 1, .. })));
    assert_eq!(pipelined("sbr end; sbr end; snop 6"), Err(Cause::JumpsOverlap));
    assert_eq!(pipelined("[r0] sbr _start; sbr end; snop 6; snop 9"), Ok(8));
}

#[test]
fn a_jump_cuts_short_the_wait_that_outlasts_its_delay() {
    assert_eq!(pipelined("[!r0] sbr end; snop 9"), Ok(7));
    assert_eq!(pipelined("[r0] sbr end; snop 9"), Ok(10));
}

#[test]
fn bad_accesses_and_instructions_are_faults() {
    let plain = |body: &str| cycles("rv32im", &body.replace("; ", "\n"));
    assert_eq!(plain("la a0, cell; lw a1, 1(a0)"), Ok(3));
    assert_eq!(plain("lw a0, 64(zero)"), Err(Cause::Unmapped(64)));
    assert!(matches!(plain("la a0, _start; sw a0, 0(a0)"), Err(Cause::ReadOnly(_))));
    assert_eq!(plain(".4byte -1"), Err(Cause::UnknownInstruction(vec![0xff; 4])));
    assert!(matches!(plain("ecall"), Err(Cause::Exception(_))));
    let load = |offset| {
        cycles(
            "tricore",
            &format!("movh.a a2, hi:cell\nlea a2, [a2]lo:cell\nld.w d0, [a2]{offset}"),
        )
    };
    assert_eq!(load(2), Ok(3));
    assert!(matches!(load(1), Err(Cause::Misaligned { alignment: 2, .. })));
}

#[test]
fn compiled_programs_print_and_count_what_interpreted_ones_do() {
    let Some(_) = tool(programs::CLANG) else { return };
    let file = File::read(&programs::benchmark("interpreter", None, "-O3").unwrap()).unwrap();
    // The program needs more memory than 16 bits can address.
    let names = ccgen_isa_specs::targets().map(|target| target.name);
    for name in names.filter(|name| !ccgen_tests::targets::model(name).has_small_addresses()) {
        let (target, settings) = (&Target::load(name, None).unwrap(), &Default::default());
        let build = Build { target, settings, purpose: Purpose::Simulation };
        let program = Runnable::build(build, file.clone(), None, WithoutMain::Refuse).unwrap();
        let [interpreted, compiled] = [Compiling::Never, Compiling::After(400)].map(|compiling| {
            let (mut printed, stdin, stderr) =
                (Vec::new(), &mut std::io::empty(), &mut std::io::sink());
            let (arguments, environment) = Default::default();
            let host = Host { arguments, environment, stdin, stdout: &mut printed, stderr };
            let mut process =
                simulate::load(target, &program.executable, host, OnTrap::Stop).unwrap();
            process.simulator().set_compiling(compiling);
            let ending = format!("{:?}", process.run(u64::MAX, None));
            let (counts, compiled) =
                (process.simulator().counts(), process.simulator().compiled_instructions());
            drop(process);
            ((ending, printed, counts), compiled)
        });
        assert!(interpreted.0 == compiled.0, "{name}");
        assert_eq!((compiled.0.0.as_str(), interpreted.1), ("Exit(0)", 0));
        let has_jit = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
        assert!(!has_jit || compiled.1 > compiled.0.2.instructions / 4, "{name}: {}", compiled.1);
    }
}

#[test]
fn a_long_run_ends_alike_with_and_without_the_jit() {
    let walk = r#"(module (memory 64) (func (export "_start") (local $at i32)
        (loop $next
          (i32.store8 (local.get $at) (i32.add (i32.load (local.get $at)) (local.get $at)))
          (local.set $at (i32.add (local.get $at) (i32.const 3)))
          (br $next))))"#;
    let folder = Folder::with(&[("walk.wat", walk)]);
    for (options, ending) in [
        ("", "out of bounds"),
        ("--memory flat --max-memory 4M", "there is no memory at"),
        ("--max-steps 5000001", "5000001"),
    ] {
        let [interpreted, compiled] = ["--no-jit", ""].map(|way| {
            let line = format!("run --isa rv32im walk.wat --stats {options} {way}");
            folder.ccgen(&line).finish().stderr
        });
        assert!(compiled.contains(ending), "{compiled}");
        assert_eq!(interpreted, compiled);
    }
}
