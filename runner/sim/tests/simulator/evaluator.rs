//! The simulator against the model's evaluator.

use crate::author::*;
use crate::{assert_compiled, seeds};
use ccgen_model::{Action, ExprId, FileId, Instruction, Isa, Leaves, mask};
use ccgen_sim::{Compiling, Simulator, Stop};
use fastrand::Rng;

#[derive(Debug, PartialEq)]
struct Reference {
    pc: u64,
    registers: [[u128; REGISTERS as usize]; FILE_WIDTHS.len()],
    data: [u8; DATA_BYTES],
    big_endian: bool,
}

impl Leaves for Reference {
    fn pc(&mut self) -> u128 {
        self.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.registers[file.index()][(index % u128::from(REGISTERS)) as usize]
    }

    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        (0..bytes).map(|at| u128::from(*self.byte(address, bytes, at)) << (8 * at)).sum()
    }
}

impl Reference {
    fn byte(&mut self, address: u64, bytes: u8, significance: u8) -> &mut u8 {
        let offset = if self.big_endian { bytes - 1 - significance } else { significance };
        &mut self.data[(address - DATA) as usize + usize::from(offset)]
    }

    fn step(&mut self, isa: &Isa) {
        let Instruction { graph, effects, .. } = &isa.instructions[(self.pc - CODE) as usize];
        let mut values = Vec::new();
        graph.evaluate_all(self, &mut values);
        let of = |id: ExprId| values[id.index()];
        self.pc += 1;
        for effect in effects.iter().filter(|effect| effect.guard.is_none_or(|id| of(id) != 0)) {
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let index = (of(index) % u128::from(REGISTERS)) as usize;
                    let register = &mut self.registers[file.index()][index];
                    *register = *register & !(mask(graph[value].width) << low) | of(value) << low;
                }
                Action::Memory { address, value } => {
                    let bytes = graph[value].width / 8;
                    for at in 0..bytes {
                        *self.byte(of(address) as u64, bytes, at) = (of(value) >> (8 * at)) as u8;
                    }
                }
                Action::Jump { target } => self.pc = of(target) as u64,
                Action::Raise { .. } => unreachable!("none is generated"),
            }
        }
    }
}

/// Registers are compared only if no block became hot, since dead ones may then be out of date.
/// Gives the number of instructions that ran as compiled code.
fn compare(seed: u64, steps: u64, compiling: Compiling, with_registers: bool) -> u64 {
    let rng = &mut Rng::with_seed(seed);
    let length = rng.u64(2..24);
    let isa = random_isa(rng, length, None);
    let mut reference = Reference {
        pc: CODE,
        registers: FILE_WIDTHS.map(|width| std::array::from_fn(|_| number(rng, width))),
        data: std::array::from_fn(|_| rng.u8(..)),
        big_endian: isa.big_endian,
    };
    let mut simulator = Simulator::new(&isa);
    simulator.set_compiling(compiling);
    simulator.set_pc(CODE);
    let memory = simulator.memory_mut();
    memory.map(CODE, length, false);
    memory.map(DATA, DATA_BYTES as u64, true);
    memory.write(CODE, &Vec::from_iter(0..length as u8)).unwrap();
    memory.write(DATA, &reference.data).unwrap();
    for register in all_registers() {
        let value = reference.register(register.file, register.index.into());
        simulator.set_register(register, value).unwrap();
    }

    let mut runs = vec![0; length as usize];
    for _ in 0..steps {
        runs[(reference.pc - CODE) as usize] += 1;
        reference.step(&isa);
    }
    assert_eq!(simulator.run(steps), Ok(Stop::Limit), "seed {seed}");

    let mut data = [0; DATA_BYTES];
    simulator.memory_mut().read(DATA, &mut data).unwrap();
    assert_eq!((simulator.pc(), data), (reference.pc, reference.data), "seed {seed}");
    for register in all_registers().filter(|_| with_registers) {
        let expected = reference.register(register.file, register.index.into());
        assert_eq!(simulator.register(register), expected, "seed {seed}, {register:?}");
    }
    let counts = simulator.counts();
    assert_eq!((counts.instructions, counts.cycles), (steps, steps));
    runs.retain(|&count| count > 0);
    assert_eq!(Vec::from_iter(counts.by_address.iter().map(|run| run.2)), runs, "seed {seed}");
    simulator.compiled_instructions()
}

#[test]
fn short_runs_match_the_evaluator() {
    for seed in 0..2500 {
        compare(seed, [1, 7, 135, 200][seed as usize % 4], Compiling::Never, true);
    }
}

#[test]
fn hot_loops_match_the_evaluator() {
    for seed in 0..40 {
        compare(seed, 40_000, Compiling::After(2100), false);
    }
}

#[test]
fn compiled_code_matches_the_evaluator() {
    let (seeds, steps) = (seeds(200), 600);
    let all = seeds.end * steps;
    assert_compiled(
        seeds.map(|seed| compare(seed, steps, Compiling::After(1 + seed % 3), true)).sum(),
        all / 3,
    );
}
