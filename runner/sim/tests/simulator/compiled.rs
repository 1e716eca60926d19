//! Compiled code against the interpreter, and blocks against single steps, with timing and faults.

use crate::author::*;
use crate::{assert_compiled, seeds};
use ccgen_model::{
    Action, BinaryOp, Effect, Expr, FileId, Graph, Instruction, Isa, Register, RegisterFile,
};
use ccgen_sim::{Cause, Compiling, Counts, Fault, Simulator, Stop};
use fastrand::Rng;

const PAGE: u64 = 4096;

/// All that can be seen of a simulator after a run.
#[derive(Debug, PartialEq)]
struct Seen {
    outcome: Result<Stop, Fault>,
    pc: u64,
    counts: Counts,
    registers: Vec<u128>,
}

/// Runs a random program, and starts it again after each fault. Gives what it saw each time, the
/// data at the end, and the instructions that ran compiled.
fn observe(seed: u64, compiling: Compiling) -> (Vec<Seen>, Vec<u8>, u64) {
    let rng = &mut Rng::with_seed(seed);
    let length = rng.u64(2..24);
    let mut isa = random_isa(rng, length, Some(25));
    add_timing(rng, &mut isa);
    let mut simulator = Simulator::new(&isa);
    simulator.set_compiling(compiling);
    let (memory, start) = (simulator.memory_mut(), DATA - DATA % PAGE);
    memory.map(CODE, length, false);
    memory.map(start, 2 * PAGE, true);
    memory.map(start + 2 * PAGE, PAGE, false);
    let mut data = Vec::from_iter((0..3 * PAGE).map(|_| rng.u8(..)));
    memory.write(CODE, &Vec::from_iter(0..length as u8)).unwrap();
    memory.write(start, &data).unwrap();
    let mut seen = Vec::new();
    // So few instructions that no block loses its dead results, and every register can be compared.
    while seen.len() < 30 && simulator.instructions() < 1400 {
        for register in all_registers() {
            simulator.set_register(register, number(rng, 128)).unwrap();
        }
        simulator.set_pc(CODE + rng.u64(..length));
        let outcome = simulator.run(simulator.instructions() + rng.u64(200..600));
        let registers = all_registers().map(|register| simulator.register(register)).collect();
        seen.push(Seen { outcome, pc: simulator.pc(), counts: simulator.counts(), registers });
    }
    simulator.memory_mut().read(start, &mut data).unwrap();
    assert_eq!(
        simulator.counts(),
        seen[seen.len() - 1].counts,
        "seed {seed}: dropping code lost counts"
    );
    (seen, data, simulator.compiled_instructions())
}

#[test]
fn counts_and_faults_are_the_interpreters() {
    let (mut compiled, mut causes) = (0, std::collections::HashSet::new());
    for seed in seeds(300) {
        let (expected, data, none) = observe(seed, Compiling::Never);
        let found = observe(seed, Compiling::After(1 + seed % 4));
        assert_eq!(none, 0);
        for (found, expected) in found.0.iter().zip(&expected) {
            assert_eq!(found, expected, "seed {seed}");
        }
        assert!(found.1 == data, "seed {seed}: the data differs");
        compiled += found.2;
        let faults = expected.iter().filter_map(|seen| seen.outcome.as_ref().err());
        causes.extend(faults.map(|fault| std::mem::discriminant(&fault.cause)));
    }
    assert!(causes.len() >= 7, "only {} kinds of fault came up", causes.len());
    assert_compiled(compiled, 100_000);
}

#[test]
fn single_steps_take_as_many_cycles_as_blocks() {
    for seed in seeds(400) {
        let rng = &mut Rng::with_seed(seed);
        let length = rng.u64(2..24);
        let mut isa = random_isa(rng, length, None);
        add_timing(rng, &mut isa);
        let [whole, stepped] = [400, 1].map(|stride| {
            let mut simulator = Simulator::new(&isa);
            let memory = simulator.memory_mut();
            memory.map(CODE, length, false);
            memory.map(DATA, DATA_BYTES as u64, true);
            memory.write(CODE, &Vec::from_iter(0..length as u8)).unwrap();
            simulator.set_pc(CODE);
            let outcome =
                (1..=400 / stride).try_for_each(|at| simulator.run(at * stride).map(drop));
            (outcome, simulator.counts().instructions, simulator.counts().cycles)
        });
        assert_eq!(whole, stepped, "seed {seed}");
    }
}

/// A machine whose one instruction copies a word from `r0` to `r1`, steps both by `r2`, and repeats.
fn copier(width: u8) -> Isa {
    let (mut graph, file) = (Graph::default(), FileId::new(0));
    let indices = [0, 1, 2].map(|index| graph.push(Expr::Const(index), 2));
    let [from, to, step] = indices.map(|index| graph.push(Expr::Register(file, index), width));
    let copy = Action::Memory { address: to, value: graph.push(Expr::Memory(from), 32) };
    let mut actions = vec![copy, Action::Jump { target: graph.push(Expr::Pc, width) }];
    for (index, pointer) in indices.into_iter().zip([from, to]) {
        let value = graph.push(Expr::Binary(BinaryOp::Add, pointer, step), width);
        actions.push(Action::Register { file, index, low: 0, value });
    }
    let effects = actions.into_iter().map(|action| Effect { guard: None, action }).collect();
    let instructions = vec![Instruction { bytes: 1, graph, effects, ..Default::default() }];
    let names = vec![vec!["r".to_owned()]; 3];
    let files = vec![RegisterFile { width, names, ..Default::default() }];
    Isa { address_width: width, files, instructions, ..Default::default() }
}

#[test]
fn a_compiled_loop_stops_at_the_edge_of_memory() {
    for width in [32, 64] {
        let (isa, top) = (copier(width), u64::MAX >> (64 - width));
        // Writable pages lie between two that are read-only. The last page there is, is mapped too.
        let (low, high, end) = (0x5000, 0x7000, top - PAGE + 1);
        let cases = [
            (high + 1, low, 1, Cause::Unmapped(high + PAGE)),
            (low - 1, high - 4, -1_i8, Cause::Unmapped(low - PAGE - 1)),
            (low - PAGE, low + PAGE, 1, Cause::ReadOnly(high)),
            (high, low + PAGE, -1, Cause::ReadOnly(low - 1)),
            (end, low, 1, Cause::Unmapped(0)),
            (low, end, 1, Cause::Unmapped(0)),
        ];
        for (from, to, step, cause) in cases {
            let [interpreted, compiled] =
                [Compiling::Never, Compiling::After(2)].map(|compiling| {
                    let mut simulator = Simulator::new(&isa);
                    simulator.set_compiling(compiling);
                    let memory = simulator.memory_mut();
                    memory.map(CODE, 1, false);
                    memory.map(low - PAGE, high - low + 2 * PAGE, false);
                    memory.map(low, high - low, true);
                    memory.map(end, PAGE, true);
                    for (index, value) in (0..).zip([from.into(), to.into(), step as u128]) {
                        simulator
                            .set_register(Register { file: FileId::new(0), index }, value)
                            .unwrap();
                    }
                    simulator.set_pc(CODE);
                    (simulator.run(1 << 20), simulator.counts(), simulator.compiled_instructions())
                });
            assert_eq!((&compiled.0, &compiled.1), (&interpreted.0, &interpreted.1));
            assert_compiled(compiled.2, 4000);
            // A word that starts below the top of a 32-bit space ends above it.
            let cause =
                if width == 32 && from.max(to) == end { Cause::Unmapped(top + 1) } else { cause };
            assert_eq!(compiled.0, Err(Fault { pc: CODE, cause }));
        }
    }
}
