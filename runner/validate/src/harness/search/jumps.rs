//! Finding jumps and calls.

use super::{PC, Search};
use crate::random;
use crate::step::{Op, Outcome, State};
use ccgen_model::{Expr, FileId, Register};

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

/// What a jump to a register does about a link.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Jump,
    Call,
    /// A jump that has to write one, and so overwrites the register with its target.
    Linking,
}

impl Search<'_> {
    /// A jump that changes nothing else, and reaches from each of `ends` to the other.
    pub fn jump_between(&self, [first, last]: [u64; 2]) -> Option<Op> {
        let jumps = |_: &State, it: &Outcome| {
            it.target().is_some()
                && it.reads.is_empty()
                && it.writes.is_empty()
                && it.accesses.is_empty()
        };
        let mut ops = self.jumping().flat_map(|id| self.attempts(id));
        ops.find(|op| {
            self.always(op, jumps)
                && self.aim(&mut op.clone(), first, last)
                && self.aim(&mut op.clone(), last, first)
        })
    }

    /// Points a jump or branch at `pc` to `target`, if its fields alone say where it goes.
    pub fn aim(&self, op: &mut Op, pc: u64, target: u64) -> bool {
        op.aim(self.isa, pc, target) && random::is_valid(self.isa, self.decoder, op)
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
        let kind = if is_call { Transfer::Call } else { Transfer::Jump };
        let through_special = || {
            let files = (0..self.isa.files.len()).map(FileId::new);
            let singles = files.filter(|&file| self.isa[file].names.len() == 1);
            let mut specials = singles.map(|file| Register { file, index: 0 });
            specials.find_map(|special| {
                let jump = self.jump_through(special, kind, true)?;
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
        let exact = self.jump_through(register, kind, true).or_else(through_special);
        let found = exact.or_else(|| self.jump_through(register, kind, false));
        // A description that is wrong about a register may have lost the way to drop a link.
        let linking = |is_exact| self.jump_through(register, Transfer::Linking, is_exact);
        found.or_else(|| [true, false].into_iter().filter(|_| !is_call).find_map(linking))
    }

    fn jump_through(&self, register: Register, kind: Transfer, is_exact: bool) -> Option<Indirect> {
        let is_call = kind == Transfer::Call;
        let link = match kind {
            Transfer::Jump => None,
            Transfer::Call => self.link_pin(),
            Transfer::Linking => Some((register, true)),
        };
        let pins = Vec::from_iter(link.into_iter().chain([(register, false)]));
        let mut ops = self.jumping().flat_map(|id| self.pinned(id, &pins));
        ops.find_map(|op| {
            let arrives = |tag: u64, noise: u64| {
                let (mut state, target) = (State::of_noise(noise), 0x2340 + 16 * noise);
                state.set(self.isa, register, (target + tag).into());
                let it = state.step(self.isa, &op, PC);
                let links = match kind {
                    Transfer::Call => self.links(&it),
                    Transfer::Jump => it.writes.is_empty(),
                    Transfer::Linking => it.written().eq([register]),
                };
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
