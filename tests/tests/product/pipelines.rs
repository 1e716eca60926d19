//! Pipelines that interlock: how the simulator counts their cycles, and how code is scheduled for them.

use ccgen_link::{Format, Input, LinkOptions};
use ccgen_sim::{Cost, Counts, Simulator, Stop};
use ccgen_tests::counting::{self, FIVE_STAGE_TARGETS, FLAT};
use ccgen_tests::{Folder, Run, programs, repository, tool};

const DUAL: &str = "tests/machines/dual.vadl";

/// Runs `body`, whose lines end in `;`, with the address of writable memory in `s0`.
fn run(description: &str, body: &str) -> Counts {
    let text = std::fs::read_to_string(repository().join(description)).unwrap();
    let mut files = vec![("machine.vadl", &text[..])];
    files.extend(ccgen_isa_specs::library().map(|file| (file.name, file.text)));
    let isa = ccgen_vadl::load_files(files[0].0, &files, None).unwrap().isa;
    let format = Format::for_description(&isa);
    let text = format!(".globl _start\n_start:\n{}\nend:\nnop\n", body.replace("; ", "\n"));
    let object = ccgen_link::assemble(&format, "test.s", &text).unwrap();
    let inputs = vec![Input { name: "test.o".into(), object }];
    let executable = ccgen_link::link(&format, inputs, &LinkOptions::default()).unwrap();
    let [by_blocks, by_steps] = [false, true].map(|is_stepped| {
        let (mut simulator, end) = (Simulator::new(&isa), executable.symbol("end").unwrap());
        for segment in executable.segments() {
            simulator.memory_mut().map(segment.address, segment.size, segment.writable);
            simulator.memory_mut().write(segment.address, &segment.bytes).unwrap();
        }
        simulator.memory_mut().map(0x7000_0000, 64, true);
        let s0 = ccgen_model::Register { file: Default::default(), index: 8 };
        simulator.set_register(s0, 0x7000_0000).unwrap();
        simulator.set_pc(executable.entry);
        simulator.set_breakpoints(vec![end]);
        while is_stepped && simulator.pc() != end {
            simulator.step().unwrap();
        }
        assert_eq!(simulator.run(u64::MAX), Ok(Stop::Breakpoint));
        simulator.counts()
    });
    assert_eq!(by_blocks, by_steps, "{body}");
    by_blocks
}

fn five_stage(body: &str) -> Counts {
    run("isa-specs/riscv/rv32im.vadl", body)
}

#[test]
fn the_five_stage_core_stalls_as_it_is_described() {
    for (body, cycles) in [
        ("lw a0, 0(s0); add a1, a0, a0", 3),
        ("lw a0, 0(s0); nop; add a1, a0, a0", 3),
        ("lw a0, 0(s0); li a0, 1; add a1, a0, a0", 3),
        ("lw zero, 0(s0); add a1, zero, zero", 2),
        ("mul a0, a1, a1; sw a0, 0(s0)", 4),
        ("mul a0, a1, a1; div a2, a1, a1; add a3, a0, a2", 18),
        ("mul a0, a1, a1; j 1f; 1: add a1, a0, a0", 5),
        ("beqz a0, 1f; 1: bnez a0, end", 4),
        // The product is still on its way in the next block.
        ("mul a0, a1, a1; bnez a1, end; add a1, a0, a0", 4),
    ] {
        assert_eq!(five_stage(body).cycles, cycles, "{body}");
    }
}

/// The loop runs long enough to be translated again, and is entered in two states of the pipeline.
#[test]
fn cycles_are_charged_to_the_instruction_that_waits_or_jumps() {
    let counts = five_stage(
        "li a0, 1500; slli a0, a0, 1; lw a1, 0(s0); 1: add a2, a1, a1; lw a3, 0(s0); \
                             add a2, a3, a3; addi a0, a0, -1; bnez a0, 1b",
    );
    let cost = |cycles, stalls, branch_penalties| Cost { cycles, stalls, branch_penalties };
    let in_loop = Vec::from_iter(counts.costs[3..].iter().map(|it| it.1));
    let (plain, branch) = (cost(3000, 0, 0), cost(3000 + 5998, 0, 5998));
    assert_eq!(in_loop, [cost(3001, 1, 0), plain, cost(6000, 3000, 0), plain, branch]);
}

#[test]
fn a_wide_core_pairs_what_is_independent_and_has_a_slot() {
    for (body, cycles) in [
        ("li a0, 1; li a1, 1; li a2, 1; li a3, 1", 2),
        ("li a0, 1; addi a1, a0, 1; li a2, 1", 2),
        ("lw a0, 0(s0); lw a1, 4(s0); lw a2, 8(s0)", 3),
        ("lw a0, 0(s0); add a1, a0, a0", 4),
        ("mul a0, a1, a1; mul a2, a1, a1", 3),
        ("mul a0, a1, a1; nop; nop; nop; mul a2, a1, a1", 3),
        ("j 1f; 1: nop", 3),
        ("la a0, end; nop; jr a0", 7),
    ] {
        assert_eq!(run(DUAL, body).cycles, cycles, "{body}");
    }
}

#[test]
fn cycles_may_depend_on_registers() {
    // 255 dividends are short and 45 are not. Each branch but the last loses a cycle.
    let counts = run(DUAL, "li a0, 300; 1: divu a1, a0, a0; addi a0, a0, -1; bnez a0, 1b");
    assert_eq!(counts.cycles, 1 + 255 * 10 + 45 * 34 + 300 * 2 + 299);
}

#[test]
fn the_simulator_agrees_with_a_count_under_qemu() {
    let Some(_) = tool(programs::CLANG).and(tool("qemu-riscv32")) else { return };
    for target in FIVE_STAGE_TARGETS {
        for name in ["image", "lists", "protocol"] {
            let (module, folder) =
                (programs::benchmark(name, None, "-O3").unwrap(), Folder::default());
            counting::lower(target, &module, &FLAT, &folder.path("a")).unwrap();
            let counted = counting::under_qemu(target, &folder.path("a")).unwrap();
            folder.ccgen(&format!("run --isa {target} a --report r.json")).succeeds();
            let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
            for (key, theirs) in [
                ("cycles", counted.cycles),
                ("stall_cycles", counted.lost.operands),
                ("branch_penalty_cycles", counted.lost.jumps),
            ] {
                // Only the host calls differ.
                let ours = report[key].as_u64().unwrap();
                assert!(
                    ours.abs_diff(theirs) <= 100,
                    "{name}, {target}: {ours} {key}, not {theirs}"
                );
            }
        }
    }
}

#[test]
fn scheduling_saves_cycles_and_changes_no_result() {
    let Some(_) = tool(programs::CLANG) else { return };
    let dual = repository().join(DUAL).display().to_string();
    for (target, most) in [("rv32im", 0.88), (&dual, 0.8)] {
        let cycles = |name| ccgen_tests::scheduling::cycles(target, name, &FLAT).unwrap();
        let rows = ["aes", "bignum", "fir", "viterbi"].map(cycles);
        assert!(ccgen_tests::scheduling::mean_ratio(&rows) <= most, "{target}: {rows:?}");
    }
}

#[test]
fn timing_that_contradicts_itself_is_refused() {
    for (outside, inside, message) in [
        ("[issue width : 0]", "", "`[issue width]` is at least 1"),
        ("[issue width : 2] [bundle field : \"rd\"]", "", "issues one bundle a cycle"),
        ("", "[busy : 4] annotate DIV", "has no issue slot to keep busy"),
        ("", "[ready after : 256] annotate DIV", "256 is not an unsigned number of 8 bits"),
    ] {
        let text = format!(
            "import rv32im::{{RV32IM}}\n{outside} instruction set architecture X extending RV32IM = {{ {inside} }}"
        );
        let errors = Folder::with(&[("x.vadl", &text)]).ccgen("check --isa x.vadl").fails(1);
        assert!(errors.contains(message), "{errors}");
    }
}
