//! Random descriptions run random programs, in the simulator and through the model's evaluator.

use ccgen_model::{
    Action, BinaryOp, Effect, Expr, ExprId, FileId, FloatOp, Graph, Instruction, Isa, Leaves,
    Register, RegisterFile, UnaryOp, mask,
};
use ccgen_sim::{Simulator, Stop};
use fastrand::Rng;

const FILE_WIDTHS: [u8; 5] = [1, 32, 64, 128, 40];
const REGISTERS: u16 = 3;
const CODE: u64 = 0x1000;
/// The data straddles two pages.
const DATA: u64 = 0x8fe0;
const DATA_BYTES: usize = 96;

fn number(rng: &mut Rng, width: u8) -> u128 {
    let power = 1u128 << rng.u8(..width);
    let choices = [0, 1, !0, power, power - 1, !power, rng.u128(..70), rng.u128(..), rng.u128(..)];
    choices[rng.usize(..choices.len())] & mask(width)
}

struct Author<'a> {
    rng: &'a mut Rng,
    graph: Graph,
}

impl Author<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn width(&mut self) -> u8 {
        let any = self.rng.u8(1..=128);
        self.pick(&[1, 8, 16, 32, 32, 33, 64, 64, 65, 128, any])
    }

    fn resize(&mut self, value: ExprId, width: u8) -> ExprId {
        let from = self.graph[value].width;
        let expr = match from.cmp(&width) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Less => {
                self.pick(&[Expr::ZeroExtend(value), Expr::SignExtend(value)])
            }
            std::cmp::Ordering::Greater => {
                let low = self.rng.u8(..=from - width);
                Expr::Slice(value, self.pick(&[0, 0, low, from - width]))
            }
        };
        self.graph.push(expr, width)
    }

    fn address(&mut self, depth: u8) -> ExprId {
        let offset = self.expression(6, depth);
        let offset = self.graph.push(Expr::ZeroExtend(offset), 32);
        let base = self.graph.push(Expr::Const(DATA.into()), 32);
        self.graph.push(Expr::Binary(BinaryOp::Add, offset, base), 32)
    }

    fn index(&mut self) -> ExprId {
        if self.rng.u8(..12) == 0 {
            return self.expression(4, 0);
        }
        self.graph.push(Expr::Const(self.rng.u128(..4)), 2)
    }

    fn expression(&mut self, width: u8, depth: u8) -> ExprId {
        use BinaryOp::*;
        let inner = depth.saturating_sub(1);
        let (expr, made) = match self.rng.u8(..if depth == 0 { 4 } else { 18 }) {
            0 => (Expr::Const(number(self.rng, width)), width),
            1 if !self.graph.nodes.is_empty() => {
                let shared = ExprId::new(self.rng.usize(..self.graph.nodes.len()));
                return self.resize(shared, width);
            }
            1..=3 => {
                let file = self.rng.usize(..FILE_WIDTHS.len());
                (Expr::Register(FileId::new(file), self.index()), FILE_WIDTHS[file])
            }
            4 => (Expr::Memory(self.address(inner)), 8 * self.pick(&[1, 2, 3, 4, 8, 12, 16])),
            5 => {
                use UnaryOp::*;
                let op = self.pick(&[
                    Not,
                    Not,
                    Neg,
                    LeadingZeros,
                    TrailingZeros,
                    LeadingSigns,
                    CountOnes,
                ]);
                (Expr::Unary(op, self.expression(width, inner)), width)
            }
            6..=9 => {
                let op = self
                    .pick(&[Add, Add, Sub, Mul, UDiv, SDiv, URem, SRem, And, And, Or, Xor, Xor]);
                (
                    Expr::Binary(op, self.expression(width, inner), self.expression(width, inner)),
                    width,
                )
            }
            10 | 11 => {
                let (op, count) = (self.pick(&[Shl, LShr, AShr, Rotl, Rotr]), self.width());
                (Expr::Binary(op, self.expression(width, inner), self.expression(count, 0)), width)
            }
            12 => {
                let (op, of) = (self.pick(&[Eq, ULt, SLt]), self.width());
                (Expr::Binary(op, self.expression(of, inner), self.expression(of, inner)), 1)
            }
            13 if width > 1 => {
                let low = self.rng.u8(1..width);
                (
                    Expr::Concat(self.expression(width - low, inner), self.expression(low, inner)),
                    width,
                )
            }
            14 => {
                let [test, yes, no] = [1, width, width].map(|width| self.expression(width, inner));
                (Expr::Select(test, yes, no), width)
            }
            15 => {
                let (op, of) = (self.pick(&[FloatOp::Sub, FloatOp::MulAdd]), self.pick(&[32, 64]));
                (Expr::Float(op, [of; 3].map(|width| self.expression(width, 0))), of)
            }
            _ => {
                let other = self.width();
                let value = self.expression(other, inner);
                return self.resize(value, width);
            }
        };
        let value = self.graph.push(expr, made);
        self.resize(value, width)
    }

    fn effect(&mut self, program_length: u64) -> Effect {
        let guard = (self.rng.u8(..3) == 0).then(|| self.expression(1, 2));
        let depth = self.rng.u8(..5);
        let action = match self.rng.u8(..12) {
            0 | 1 => {
                let width = 8 * self.pick(&[1, 2, 4, 5, 8, 16]);
                Action::Memory { address: self.address(1), value: self.expression(width, depth) }
            }
            2 => {
                let target = Expr::Const((CODE + self.rng.u64(..program_length)).into());
                let [one, other] = [target, Expr::Pc].map(|expr| self.graph.push(expr, 32));
                let computed = Expr::Select(self.expression(1, 1), one, other);
                let computed = self.graph.push(computed, 32);
                Action::Jump { target: self.pick(&[one, one, one, computed]) }
            }
            _ => {
                let file = self.rng.usize(..FILE_WIDTHS.len());
                let (whole, low) = (FILE_WIDTHS[file], self.rng.u8(..FILE_WIDTHS[file]));
                let part = (low, self.rng.u8(1..=whole - low));
                let (low, width) = self.pick(&[(0, whole), (0, whole), part]);
                let (index, value) = (self.index(), self.expression(width, depth));
                Action::Register { file: FileId::new(file), index, low, value }
            }
        };
        Effect { guard, action }
    }
}

/// Instruction `n` is the byte `n`, and lies at `CODE + n`. The last one goes back to the first.
fn random_isa(rng: &mut Rng, length: u64) -> Isa {
    let mut instruction = |opcode: u64| {
        let mut author = Author { rng, graph: Graph::default() };
        let mut effects: Vec<_> = (0..author.rng.u8(1..4)).map(|_| author.effect(length)).collect();
        if opcode == length - 1 {
            let target = author.graph.push(Expr::Const(CODE.into()), 32);
            effects.push(Effect { guard: None, action: Action::Jump { target } });
        }
        let (fixed_bits, graph) = (opcode.into(), author.graph);
        Instruction { bytes: 1, fixed_mask: 0xff, fixed_bits, graph, effects, ..Default::default() }
    };
    let instructions = (0..length).map(&mut instruction).collect();
    let names = vec![vec!["r".to_owned()]; REGISTERS.into()];
    let file = |width| RegisterFile { width, names: names.clone(), ..Default::default() };
    let files = FILE_WIDTHS.map(file).into();
    Isa { address_width: 32, big_endian: rng.bool(), files, instructions, ..Default::default() }
}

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

fn all_registers() -> impl Iterator<Item = Register> {
    let of_file =
        |file| (0..REGISTERS).map(move |index| Register { file: FileId::new(file), index });
    (0..FILE_WIDTHS.len()).flat_map(of_file)
}

/// Registers are compared only if no block became hot, since dead ones may then be out of date.
fn compare(seed: u64, steps: u64, with_registers: bool) {
    let rng = &mut Rng::with_seed(seed);
    let length = rng.u64(2..24);
    let isa = random_isa(rng, length);
    let mut reference = Reference {
        pc: CODE,
        registers: FILE_WIDTHS.map(|width| std::array::from_fn(|_| number(rng, width))),
        data: std::array::from_fn(|_| rng.u8(..)),
        big_endian: isa.big_endian,
    };
    let mut simulator = Simulator::new(&isa);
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
}

#[test]
fn short_runs_match_the_evaluator() {
    for seed in 0..2500 {
        compare(seed, [1, 7, 135, 200][seed as usize % 4], true);
    }
}

#[test]
fn hot_loops_match_the_evaluator() {
    for seed in 0..40 {
        compare(seed, 40_000, false);
    }
}
