//! Finding instructions for the harness's few jobs, by trying them on noise.
//!
//! A guess from samples is enough, since the harness is tested under the emulator before it is used.

mod accesses;
mod jumps;

pub use jumps::Indirect;

use crate::random;
use crate::step::{Op, Outcome, State, Write};
use ccgen_model::{
    Action, Decoder, Expr, ExprId, FileId, InstructionId, Isa, Register, Text, mask,
};
use fastrand::Rng;

/// Where instructions are tried.
const PC: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Load,
    Store,
}

/// A register that an instruction names.
#[derive(Clone, Copy)]
struct Operand {
    file: FileId,
    index: ExprId,
    is_written: bool,
}

/// Searches the instructions that are not distrusted.
pub struct Search<'a> {
    pub isa: &'a Isa,
    decoder: &'a Decoder,
    ids: Vec<InstructionId>,
}

impl<'a> Search<'a> {
    pub fn new(isa: &'a Isa, decoder: &'a Decoder, distrusted: &[InstructionId]) -> Self {
        let is_plain = |id: &InstructionId| {
            let traits = &isa[*id].traits;
            !(traits.trap || traits.fence || traits.atomic || distrusted.contains(id))
        };
        let ids = (0..isa.instructions.len()).map(InstructionId::new).filter(is_plain);
        Self { isa, decoder, ids: ids.collect() }
    }

    fn operands(&self, id: InstructionId) -> Vec<Operand> {
        let written = self.isa[id].effects.iter().filter_map(|effect| match effect.action {
            Action::Register { file, index, .. } => Some(Operand { file, index, is_written: true }),
            _ => None,
        });
        let read = self.isa[id].graph.nodes.iter().filter_map(|node| match node.expr {
            Expr::Register(file, index) => Some(Operand { file, index, is_written: false }),
            _ => None,
        });
        let mut operands = Vec::from_iter(written.chain(read));
        // The text still names a register that a wrong behaviour has lost.
        self.isa[id].assembly.visit(&mut |text| {
            if let &Text::Register { file, index } = text
                && operands.iter().all(|it| (it.file, it.index) != (file, index))
            {
                operands.push(Operand { file, index, is_written: false });
            }
        });
        operands
    }

    /// How many instructions use a register without naming it in a field.
    pub fn implicit_uses(&self, register: Register) -> usize {
        let uses = |&&id: &&InstructionId| {
            let is_it =
                |index| self.isa[id].graph[index].expr == Expr::Const(register.index.into());
            self.operands(id).iter().any(|it| it.file == register.file && is_it(it.index))
        };
        self.ids.iter().filter(uses).count()
    }

    fn register_fields(&self, id: InstructionId) -> u128 {
        let fields = |operand: &Operand| self.isa[id].graph.fields_read(operand.index);
        self.operands(id).iter().map(fields).fold(0, |all, it| all | it)
    }

    /// The fields to try: first zeros, then random registers and modes, with immediates mostly zero.
    fn attempts(&self, id: InstructionId) -> impl Iterator<Item = Op> {
        let registers = self.register_fields(id);
        let fields = self.isa[id].fields.iter().enumerate();
        let modes = fields.filter(|it| registers >> it.0 & 1 == 0 && it.1.width() <= 6);
        let mode_bits: u32 = modes.map(|it| u32::from(it.1.width())).sum();
        let mut rng = Rng::with_seed(id.0.into());
        (0..16 << mode_bits.min(6)).map(move |attempt| {
            random::with_fields(self.isa, id, |at, width| match width {
                _ if attempt == 0 => 0,
                _ if width <= 4 || registers >> at & 1 == 1 => rng.u128(..),
                5 | 6 if rng.bool() => rng.u128(..),
                _ if attempt % 8 == 7 => u128::MAX,
                _ => 0,
            })
        })
    }

    /// The attempts in which each of `pins` is an operand, written or read as it says.
    fn pinned(&self, id: InstructionId, pins: &[(Register, bool)]) -> impl Iterator<Item = Op> {
        let (isa, operands, state) = (self.isa, self.operands(id), State::default());
        let point = move |op: &mut Op, index: ExprId, register: Register| {
            let (graph, wanted) = (&isa[id].graph, (register.index.into(), 16));
            op.steer(isa, graph.fields_read(index), wanted, |op| {
                state.value(isa, op, PC, index) as u64
            })
        };
        let mut choices: Vec<Vec<(ExprId, Register)>> = vec![Vec::new()];
        for &(register, is_written) in pins {
            let fits = |it: &&Operand| (it.file, it.is_written) == (register.file, is_written);
            let mut indices = Vec::from_iter(operands.iter().filter(fits).map(|it| it.index));
            indices.dedup();
            indices.retain(|&it| point(&mut random::with_fields(isa, id, |_, _| 0), it, register));
            let longer = |start: Vec<_>| {
                Vec::from_iter(indices.iter().map(|&it| [&start[..], &[(it, register)]].concat()))
            };
            choices = choices.into_iter().flat_map(longer).take(16).collect();
        }
        choices.into_iter().flat_map(move |choice| {
            let point = point.clone();
            self.attempts(id).filter_map(move |mut op| {
                choice.iter().all(|it| point(&mut op, it.0, it.1)).then_some(op)
            })
        })
    }

    /// Whether an instruction is valid, and does what `expected` says in a few random states.
    fn always(&self, op: &Op, expected: impl Fn(&State, &Outcome) -> bool) -> bool {
        let holds = |state: State| {
            let outcome = state.step(self.isa, op, PC);
            outcome.is_defined() && expected(&state, &outcome)
        };
        (1..=4).map(State::of_noise).all(holds) && random::is_valid(self.isa, self.decoder, op)
    }

    /// The instructions that have an effect, and none of them on memory or control.
    fn computing(&self) -> impl Iterator<Item = InstructionId> {
        self.ids.iter().copied().filter(|&id| self.access_widths(id).next().is_none())
    }

    fn access_widths(&self, id: InstructionId) -> impl Iterator<Item = (Direction, u8)> {
        let instruction = &self.isa[id];
        let loads = instruction.graph.nodes.iter().filter(|it| matches!(it.expr, Expr::Memory(_)));
        let stores = instruction.effects.iter().filter_map(|effect| match effect.action {
            Action::Memory { value, .. } => {
                Some((Direction::Store, instruction.graph[value].width))
            }
            _ => None,
        });
        stores.chain(loads.map(|node| (Direction::Load, node.width)))
    }

    fn jumping(&self) -> impl Iterator<Item = InstructionId> {
        self.ids.iter().copied().filter(|&id| {
            self.isa[id].effects.iter().any(|it| matches!(it.action, Action::Jump { .. }))
        })
    }

    /// An instruction that changes nothing.
    pub fn nop(&self) -> Option<Op> {
        let firsts = || self.computing().filter_map(|id| self.attempts(id).next());
        let ops = || firsts().filter(|op| self.isa[op.id].timing.branch_delay == 0);
        let is_empty = |_: &State, it: &Outcome| {
            it.only_computes() && it.reads.is_empty() && it.writes.is_empty()
        };
        let copies_back = |state: &State, it: &Outcome| {
            let is_same = |write: &Write| {
                state.get(self.isa, write.register).value & write.mask == write.value
            };
            it.only_computes() && it.writes.iter().all(is_same)
        };
        let empty = ops().find(|op| self.always(op, is_empty));
        empty.or_else(|| ops().find(|op| self.always(op, copies_back)))
    }

    /// A copy of one register to another, and that other one. `known` is the source or, if
    /// `is_written`, the destination.
    pub fn copy(
        &self,
        (known, is_written): (Register, bool),
        other_may_be: impl Fn(Register) -> bool,
    ) -> Option<(Op, Register)> {
        let (isa, state) = (self.isa, State::of_noise(1));
        let pins = [(known, is_written)];
        let mut ops = self.computing().flat_map(|id| self.pinned(id, &pins).take(64));
        ops.find_map(|op| {
            let outcome = state.step(isa, &op, PC);
            let (&[(from, _)], &[write]) = (&outcome.reads[..], &outcome.writes[..]) else {
                return None;
            };
            let to = write.register;
            let (this, other) = if is_written { (to, from) } else { (from, to) };
            let copies = |state: &State, it: &Outcome| {
                let (mask, value) = (mask(isa[to.file].width), state.get(isa, from).value);
                it.only_computes() && it.writes == [Write { register: to, mask, value }]
            };
            (this == known && other_may_be(other) && self.always(&op, copies))
                .then_some((op, other))
        })
    }

    /// Instructions that compute bits of `register` from registers that `may_read`, one of each kind.
    pub fn writers(&self, register: Register, may_read: impl Fn(Register) -> bool) -> Vec<Op> {
        let writes = |_: &State, it: &Outcome| {
            it.only_computes() && it.read().all(&may_read) && it.written().any(|it| it == register)
        };
        let pins = [(register, true)];
        let first = |id| self.pinned(id, &pins).find(|op| self.always(op, writes));
        self.computing().filter_map(first).collect()
    }

    /// Instructions that read `register`, and either write one that `may_write` or only branch.
    pub fn readers(&self, register: Register, may_write: impl Fn(Register) -> bool) -> Vec<Op> {
        let reads = |_: &State, it: &Outcome| {
            let is_branch = it.writes.is_empty() && it.jump.is_some() && it.accesses.is_empty();
            let is_move =
                it.only_computes() && it.writes.len() == 1 && it.written().all(&may_write);
            it.read().any(|it| it == register) && (is_branch || is_move)
        };
        let pins = [(register, false)];
        let some = |id| self.pinned(id, &pins).filter(|op| self.always(op, reads)).take(64);
        self.computing().flat_map(some).collect()
    }
}
