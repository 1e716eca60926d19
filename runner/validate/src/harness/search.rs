//! Finding instructions for the harness's few jobs, by trying them on noise.
//!
//! A guess from samples is enough, since the harness is tested under the emulator before it is used.

use crate::random;
use crate::step::{Op, Outcome, State, Write};
use ccgen_model::{
    Action, Decoder, Expr, ExprId, FileId, InstructionId, Isa, Register, Text, mask,
};
use fastrand::Rng;

/// Where instructions are tried.
const PC: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq)]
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

/// A jump to the address in a register.
#[derive(Clone)]
pub struct Indirect {
    /// The jump, after a copy to a special register if the machine needs one.
    pub ops: Vec<Op>,
    /// That special register.
    pub special: Option<Register>,
    /// What the register must hold above the address, such as a mode bit.
    pub tag: u64,
    /// Whether the description says that it goes there.
    pub is_exact: bool,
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
        let is_nop = |op: &Op| {
            self.isa[op.id].timing.branch_delay == 0
                && self.always(op, |_, it| {
                    it.only_computes() && it.reads.is_empty() && it.writes.is_empty()
                })
        };
        self.computing().filter_map(|id| self.attempts(id).next()).find(is_nop)
    }

    /// A load or a store of all of `register`, at `offset` from `base`. Unless `is_exact`, it need
    /// only have those operands: the description may be wrong about what it transfers.
    pub fn access(
        &self,
        (direction, register): (Direction, Register),
        (base, offset): (Register, u64),
        is_exact: bool,
    ) -> Option<Op> {
        let (isa, state) = (self.isa, State::of_noise(1));
        let (width, is_load) = (isa[register.file].width, direction == Direction::Load);
        let address = |state: &State| {
            (state.get(isa, base).value as u64).wrapping_add(offset)
                & mask(isa.address_width) as u64
        };
        let has_shape = |state: &State, it: &Outcome| {
            let accesses = Vec::from_iter(it.active());
            let Some(access) = accesses.first().filter(|_| accesses.len() == 1 || !is_exact) else {
                return false;
            };
            let whole = Write { register, mask: mask(width), value: access.value };
            it.target().is_none()
                && access.is_store != is_load
                && it.read().all(|read| read == base || !is_load && read == register)
                && it.written().eq(is_load.then_some(register))
                && match direction {
                    Direction::Load => !is_exact || it.writes == [whole],
                    Direction::Store if is_exact => access.value == state.get(isa, register).value,
                    Direction::Store => access.value != 0 && it.read().any(|read| read == register),
                }
        };
        let is_right = |state: &State, it: &Outcome| {
            has_shape(state, it)
                && it.active().take(1).all(|access| access.address == address(state))
        };
        let is_candidate = |&id: &InstructionId| {
            self.access_widths(id).any(|it| it.0 == direction && (it.1 == width || !is_exact))
        };
        self.ids.iter().copied().filter(is_candidate).find_map(|id| {
            let pins = [(register, is_load), (base, false)];
            let mut shaped = self.pinned(id, &pins).filter_map(|op| {
                let outcome = state.step(isa, &op, PC);
                let expr = outcome.active().next()?.expr;
                has_shape(&state, &outcome).then_some((op, expr))
            });
            // A handful of modes of the right shape show whether the offset is in reach.
            shaped.by_ref().take(8).find_map(|(mut op, expr)| {
                let free = isa[id].graph.fields_read(expr) & !self.register_fields(id);
                let wanted = (address(&state), isa.address_width);
                op.steer(isa, free, wanted, |op| state.value(isa, op, PC, expr) as u64);
                self.always(&op, is_right).then_some(op)
            })
        })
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

    /// Points a jump or branch at `pc` to `target`, if its fields alone say where it goes.
    pub fn aim(&self, op: &mut Op, pc: u64, target: u64) -> bool {
        let (isa, state) = (self.isa, State::of_noise(1));
        let Some(jump) = state.step(isa, op, pc).jump else { return false };
        let free = isa[op.id].graph.fields_read(jump.expr) & !self.register_fields(op.id);
        let value = |op: &Op| state.value(isa, op, pc, jump.expr) as u64;
        op.steer(isa, free, (target, isa.address_width), value)
            && random::is_valid(isa, self.decoder, op)
    }

    /// Whether an outcome leaves a return address where the ABI says, or else somewhere.
    fn links(&self, outcome: &Outcome) -> bool {
        match self.isa.abi.as_ref().and_then(|abi| abi.return_address) {
            Some(link) => outcome.written().any(|it| it == link),
            None => !outcome.writes.is_empty(),
        }
    }

    fn link_pin(&self) -> Option<(Register, bool)> {
        Some((self.isa.abi.as_ref()?.return_address?, true))
    }

    /// A call at `pc` of `target`. Unless `is_exact`, it need only name the register for the link.
    pub fn call(&self, pc: u64, target: u64, is_exact: bool) -> Option<Op> {
        let pins = Vec::from_iter(self.link_pin());
        let mut ids = Vec::from_iter(self.jumping());
        let hint = self.isa.abi.as_ref().and_then(|abi| abi.call);
        ids.sort_by_key(|&id| hint != Some(ccgen_model::Callable::Instruction(id)));
        let mut ops = ids.into_iter().flat_map(|id| self.pinned(id, &pins));
        ops.find_map(|mut op| {
            let calls = |noise| {
                let outcome = State::of_noise(noise).step(self.isa, &op, pc);
                outcome.is_defined()
                    && outcome.target().is_some()
                    && (self.links(&outcome) || !is_exact && !pins.is_empty())
            };
            let is_call = (0..16).all(calls) && self.aim(&mut op, pc, target);
            let arrives = State::of_noise(2).step(self.isa, &op, pc).target() == Some(target);
            (is_call && arrives).then_some(op)
        })
    }

    /// A jump, or with `is_call` a call, to the address in `register`.
    pub fn indirect(&self, register: Register, is_call: bool) -> Option<Indirect> {
        let through_special = || {
            let files = (0..self.isa.files.len()).map(FileId::new);
            let singles = files.filter(|&file| self.isa[file].names.len() == 1);
            let mut specials = singles.map(|file| Register { file, index: 0 });
            specials.find_map(|special| {
                let jump = self.jump_through(special, is_call, true)?;
                let pins = [(special, true), (register, false)];
                let copies = |state: &State, it: &Outcome| {
                    let value = state.get(self.isa, register).value;
                    it.only_computes() && it.writes.iter().map(|it| it.value).eq([value])
                };
                let mut ops = self.computing().flat_map(|id| self.pinned(id, &pins));
                let ops = [vec![ops.find(|op| self.always(op, copies))?], jump.ops].concat();
                Some(Indirect { ops, special: Some(special), ..jump })
            })
        };
        let exact = self.jump_through(register, is_call, true).or_else(through_special);
        exact.or_else(|| self.jump_through(register, is_call, false))
    }

    fn jump_through(&self, register: Register, is_call: bool, is_exact: bool) -> Option<Indirect> {
        let pins = Vec::from_iter(
            self.link_pin().filter(|_| is_call).into_iter().chain([(register, false)]),
        );
        let mut ops = self.jumping().flat_map(|id| self.pinned(id, &pins));
        ops.find_map(|op| {
            let arrives = |tag: u64, noise: u64| {
                let (mut state, target) = (State::of_noise(noise), 0x2340 + 16 * noise);
                state.set(self.isa, register, (target + tag).into());
                let it = state.step(self.isa, &op, PC);
                let links = if is_call { self.links(&it) } else { it.writes.is_empty() };
                let is_indirect =
                    it.jump.is_some_and(|it| !self.isa[op.id].graph.reads(it.expr, Expr::Pc));
                it.is_defined()
                    && links
                    && (is_call || it.accesses.is_empty() && it.read().all(|it| it == register))
                    && it.target().is_some_and(|to| to == target || !is_exact && is_indirect)
            };
            let tag = (0..2).find(|&tag| (0..16).all(|noise| arrives(tag, noise)))?;
            let is_valid = random::is_valid(self.isa, self.decoder, &op);
            is_valid.then(|| Indirect { ops: vec![op], special: None, tag, is_exact })
        })
    }
}
