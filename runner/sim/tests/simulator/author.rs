//! Random descriptions, each of which is also a program.

use ccgen_model::{
    Action, BinaryOp, Effect, Expr, ExprId, FileId, FloatOp, Graph, Instruction, Isa, Pipeline,
    Register, RegisterFile, UnaryOp, mask,
};
use fastrand::Rng;

pub const FILE_WIDTHS: [u8; 5] = [1, 32, 64, 128, 40];
pub const REGISTERS: u16 = 3;
pub const CODE: u64 = 0x1000;
/// The data straddles two pages.
pub const DATA: u64 = 0x8fe0;
pub const DATA_BYTES: usize = 96;

pub fn number(rng: &mut Rng, width: u8) -> u128 {
    let power = 1u128 << rng.u8(..width);
    let choices = [0, 1, !0, power, power - 1, !power, rng.u128(..70), rng.u128(..), rng.u128(..)];
    choices[rng.usize(..choices.len())] & mask(width)
}

struct Author<'a> {
    rng: &'a mut Rng,
    graph: Graph,
    /// One in so many addresses and effects may fault.
    fault_odds: Option<u32>,
}

impl Author<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn dares(&mut self) -> bool {
        self.fault_odds.is_some_and(|odds| self.rng.u32(..odds) == 0)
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
        let width = if self.dares() { self.pick(&[13, 14, 31]) } else { 6 };
        let offset = self.expression(width, depth);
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
                use FloatOp as F;
                let op = self.pick(&[
                    F::Add,
                    F::Sub,
                    F::Mul,
                    F::Div,
                    F::Sqrt,
                    F::MulAdd,
                    F::Eq,
                    F::Lt,
                    F::Le,
                ]);
                let of = self.pick(&[32, 64]);
                let made = if matches!(op, F::Eq | F::Lt | F::Le) { 1 } else { of };
                (Expr::Float(op, [of; 3].map(|width| self.expression(width, 0))), made)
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
        if self.dares() {
            let sides = [self.expression(7, 1), self.expression(7, 0)];
            let guard = self.graph.push(Expr::Binary(BinaryOp::Eq, sides[0], sides[1]), 1);
            return Effect { guard: Some(guard), action: Action::Raise { name: "fault".into() } };
        }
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
pub fn random_isa(rng: &mut Rng, length: u64, fault_odds: Option<u32>) -> Isa {
    let mut instruction = |opcode: u64| {
        let mut author = Author { rng, graph: Graph::default(), fault_odds };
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

pub fn all_registers() -> impl Iterator<Item = Register> {
    let of_file =
        |file| (0..REGISTERS).map(move |index| Register { file: FileId::new(file), index });
    (0..FILE_WIDTHS.len()).flat_map(of_file)
}

/// Gives a description interlocks, or else an exposed pipeline, and perhaps rules of alignment.
pub fn add_timing(rng: &mut Rng, isa: &mut Isa) {
    let is_exposed = rng.u8(..3) == 0;
    isa.pipeline = Pipeline {
        slots: vec![("unit".into(), 1)],
        issue_width: (!is_exposed).then(|| rng.u8(1..4)),
        loads_ready_after: (!is_exposed).then(|| rng.u8(1..5)),
        branch_penalty: (!is_exposed).then(|| rng.u8(..3)),
        ..Pipeline::default()
    };
    let one_in = |rng: &mut Rng, odds: u8| rng.u8(..odds) == 0;
    for Instruction { timing, traits, graph, .. } in &mut isa.instructions {
        traits.alignment = one_in(rng, 40).then(|| 1 << rng.u8(1..3));
        if is_exposed {
            timing.result_delay = if one_in(rng, 8) { rng.u8(1..3) } else { 0 };
            timing.branch_delay = rng.u8(..2);
        } else {
            timing.ready_after = rng.bool().then(|| rng.u8(1..6));
            (timing.slot, timing.busy) = (rng.bool().then_some(0), Some(rng.u8(1..4)));
        }
        let count = graph.push(Expr::Const(rng.u128(1..5)), 3);
        let varying = graph.push(Expr::Register(FileId::new(0), count), 1);
        timing.cycles = one_in(rng, 4).then_some(if one_in(rng, 10) { varying } else { count });
    }
}
