//! Finding loads and stores.

use super::{Direction, PC, Search};
use crate::random;
use crate::step::{Op, Outcome, State, Write};
use ccgen_model::{Action, Expr, ExprId, InstructionId, Register, Text, mask};

impl Search<'_> {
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
            // Most instructions of a machine that computes in memory are ruled out without a trial.
            let mut certain = isa[id].effects.iter().filter(|it| it.guard.is_none());
            let does_more = certain.any(|effect| match effect.action {
                Action::Register { file, .. } => !is_load || file != register.file,
                Action::Memory { .. } => is_load,
                Action::Jump { .. } | Action::Raise { .. } => true,
            });
            !does_more
                && self
                    .access_widths(id)
                    .any(|it| it.0 == direction && (it.1 == width || !is_exact))
        };
        let pins = [(register, is_load), (base, false)];
        let mut ids = Vec::from_iter(self.ids.iter().copied().filter(is_candidate));
        ids.sort_by_cached_key(|&id| self.access_widths(id).all(|it| it.1 != width));
        let described = ids.iter().find_map(|&id| {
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
                // An offset that no field gives is more likely a mistake than a way to address.
                ((free != 0 || offset == 0) && self.always(&op, is_right)).then_some(op)
            })
        });
        let written = |&id| self.access_as_written(id, (direction, register), (base, offset));
        described.or_else(|| ids.iter().filter(|_| !is_exact).find_map(written))
    }

    /// An access whose text shows `register`, `base` and `offset`, whatever its behaviour makes of them.
    fn access_as_written(
        &self,
        id: InstructionId,
        (direction, register): (Direction, Register),
        (base, offset): (Register, u64),
    ) -> Option<Op> {
        let (isa, state) = (self.isa, State::of_noise(1));
        let (mut indices, mut numbers) = (Vec::new(), Vec::new());
        isa[id].assembly.visit(&mut |text| match *text {
            Text::Register { file, index } if file == base.file => indices.push(index),
            Text::Number { value, .. } => numbers.push(value),
            _ => {}
        });
        let (&[first, second], &[number]) = (&indices[..], &numbers[..]) else { return None };
        let graph = &isa[id].graph;
        // One mistake leaves at least one of the two registers in its place.
        let evidence = |&[data, address]: &[ExprId; 2]| {
            let uses = |root, index| graph.fields_read(root) & graph.fields_read(index) != 0;
            let of_effects = isa[id].effects.iter().map(|effect| match effect.action {
                Action::Register { index, .. } => 2 * u8::from(uses(index, data)),
                Action::Memory { address: at, value } => {
                    u8::from(uses(value, data)) + u8::from(uses(at, address))
                }
                _ => 0,
            });
            let of_loads = graph
                .nodes
                .iter()
                .filter(|it| matches!(it.expr, Expr::Memory(at) if uses(at, address)));
            (of_effects.max(), of_loads.count())
        };
        let [data, address] =
            [[second, first], [first, second]].into_iter().max_by_key(evidence)?;
        let mut op = random::with_fields(isa, id, |_, _| 0);
        let wanted =
            [(data, register.index.into()), (address, base.index.into()), (number, offset)];
        let is_shown = wanted.into_iter().all(|(expr, value)| {
            op.steer(isa, graph.fields_read(expr), (value, 64), |op| {
                state.value(isa, op, PC, expr) as u64
            })
        });
        let is_plain =
            state.step(isa, &op, PC).writes.len() <= usize::from(direction == Direction::Load);
        (is_shown
            && is_plain
            && register.file == base.file
            && random::is_valid(isa, self.decoder, &op))
        .then_some(op)
    }

    /// A load or a store of all of `register` at a constant address, such as `address`.
    pub fn absolute(
        &self,
        (direction, register): (Direction, Register),
        address: u64,
    ) -> Option<Op> {
        let (width, is_load) = (self.isa[register.file].width, direction == Direction::Load);
        let is_right = |state: &State, it: &Outcome| {
            let &[access] = &it.accesses[..] else { return false };
            let whole = Write { register, mask: mask(width), value: access.value };
            (access.address, access.is_active, it.target()) == (address, true, None)
                && it.read().eq((!is_load).then_some(register))
                && it.writes.iter().eq(is_load.then_some(&whole))
                && (is_load || access.value == state.get(self.isa, register).value)
        };
        let ids =
            self.ids.iter().copied().filter(|&id| self.access_widths(id).eq([(direction, width)]));
        let pins = [(register, is_load)];
        let mut ops = ids.flat_map(|id| self.pinned(id, &pins).take(1));
        ops.find_map(|mut op| {
            (self.point_access(&mut op, address) && self.always(&op, is_right)).then_some(op)
        })
    }

    /// Points an access to `address`, if fields that name no register can.
    pub fn point_access(&self, op: &mut Op, address: u64) -> bool {
        let (isa, state) = (self.isa, State::default());
        let Some(&access) = state.step(isa, op, PC).accesses.first() else { return false };
        let free = isa[op.id].graph.fields_read(access.expr) & !self.register_fields(op.id);
        op.steer(isa, free, (address, isa.address_width), |op| {
            state.value(isa, op, PC, access.expr) as u64
        })
    }
}
