//! Making a random case keep to its own memory, and end at a landing.
//!
//! The description is run on the case, to see where it would load, store or jump. The inputs or the
//! fields that such an address comes from are then changed until it is a wanted one. Aiming may fail, or
//! undo an earlier aim, so the finished case is run once more and refused if it strays.

use crate::cases::{Case, Cases, Obstacle};
use crate::harness::{Dispatch, WINDOW_BYTES};
use crate::random::{self, Flavour};
use crate::step::{Access, Op, Outcome, State, steer, to_bytes};
use ccgen_model::{Expr, ExprId, FloatOp, Isa, Node, Register, mask};
use fastrand::Rng;

/// A byte of a case that an address may come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Byte {
    Input(usize),
    Window(usize),
}

impl Cases<'_> {
    /// Moves an input or a loaded word, or else changes fields, so that `expr` is `wanted`.
    fn aim(&self, case: &mut Case, op: &mut Op, expr: ExprId, wanted: u64) -> bool {
        let (isa, pc, state) = (self.isa, case.site.pc, self.initial(case));
        let outcome = state.step(isa, op, pc);
        let miss = u128::from(wanted).wrapping_sub(outcome.values[expr.index()]);
        let graph = &isa[op.id].graph;
        let mut registers = Vec::new();
        let arrives = |case: &Case| self.initial(case).value(isa, op, pc, expr) as u64 == wanted;
        for id in graph.reachable([expr]) {
            match graph[id].expr {
                Expr::Register(file, index) => {
                    registers.push(Register { file, index: outcome.values[index.index()] as u16 })
                }
                Expr::Memory(address) => {
                    let offset =
                        (outcome.values[address.index()] as u64).wrapping_sub(case.site.window);
                    let rest = case.window.get_mut(offset as usize..);
                    if let Some(place) =
                        rest.and_then(|it| it.get_mut(..usize::from(graph[id].width / 8)))
                    {
                        to_bytes(isa, outcome.values[id.index()].wrapping_add(miss), place);
                        return arrives(case) || self.aim_bytes(case, op, expr, wanted);
                    }
                }
                _ => {}
            }
        }
        for (at, (loaded, ends_in)) in self.harness.ports.inputs().enumerate() {
            if ends_in.is_some_and(|it| registers.contains(&it)) {
                let old = case.inputs[at];
                case.inputs[at] =
                    old.wrapping_add(miss) & mask(isa[loaded.file].width.min(isa.address_width));
                if arrives(case) {
                    return true;
                }
                case.inputs[at] = old;
            }
        }
        let value = |op: &Op| state.value(isa, op, pc, expr) as u64;
        match registers.is_empty() {
            true => op.steer(isa, graph.fields_read(expr), (wanted, graph[expr].width), value),
            false => self.aim_bytes(case, op, expr, wanted),
        }
    }

    /// The same for a machine that puts an address together from bytes. It clears those, and sets one bit at a time.
    fn aim_bytes(&self, case: &mut Case, op: &Op, expr: ExprId, wanted: u64) -> bool {
        let (isa, ports, pc) = (self.isa, &self.harness.ports, case.site.pc);
        if !matches!(self.harness.dispatch, Dispatch::Unrolled(_)) {
            return false;
        }
        let (graph, outcome) = (&isa[op.id].graph, self.outcome(case, op));
        let (mut bytes, mut pending) = (Vec::new(), vec![expr]);
        while let Some(id) = pending.pop() {
            match graph[id].expr {
                Expr::Register(file, index) => {
                    let register = Register { file, index: outcome.values[index.index()] as u16 };
                    bytes.extend(ports.sources(isa, register).map(Byte::Input));
                }
                Expr::Memory(address) => {
                    let at =
                        (outcome.values[address.index()] as u64).wrapping_sub(case.site.window);
                    let places = (at..WINDOW_BYTES).take((graph[id].width / 8).into());
                    bytes.extend(places.map(|at| Byte::Window(at as usize)));
                }
                other if bytes.len() < 16 => pending.extend(other.operands()),
                _ => {}
            }
        }
        // A bit that a shifted code address loses would count on a chip with more memory.
        for &byte in &bytes {
            match byte {
                Byte::Input(at) => case.inputs[at] = 0,
                Byte::Window(at) => case.window[at] = 0,
            }
        }
        let widths = Vec::from_iter(ports.inputs().map(|it| isa[it.0.file].width));
        let bits = bytes.into_iter().flat_map(|byte| {
            let width = if let Byte::Input(at) = byte { widths[at] } else { 8 };
            (0..width).map(move |bit| (byte, bit))
        });
        let flip = |case: &mut Case, (byte, bit): (Byte, u8)| match byte {
            Byte::Input(at) => case.inputs[at] ^= 1 << bit,
            Byte::Window(at) => case.window[at] ^= 1 << bit,
        };
        let value = |case: &Case| self.initial(case).value(isa, op, pc, expr) as u64;
        steer(case, bits, flip, (wanted, graph[expr].width), value)
    }

    /// The input that an access takes its address from, if the instruction itself sees to the low
    /// bits of that: it drops them, or chooses bytes by them. Then no address is misaligned for it.
    fn takes_any_address(
        &self,
        case: &Case,
        op: &Op,
        access: &Access,
        alignment: u64,
    ) -> Option<usize> {
        let (isa, graph, pc) = (self.isa, &self.isa[op.id].graph, case.site.pc);
        let mut state = self.initial(case);
        let outcome = state.step(isa, op, pc);
        let register_in = |node: &Node| match node.expr {
            Expr::Register(file, index) => {
                Some(Register { file, index: outcome.values[index.index()] as u16 })
            }
            _ => None,
        };
        let parts = graph.reachable([access.expr]).into_iter();
        let [base] = Vec::from_iter(parts.filter_map(|id| register_in(&graph[id])))[..] else {
            return None;
        };
        if graph.nodes.iter().filter(|it| register_in(it) == Some(base)).count() > 1 {
            return None;
        }
        let input = self.harness.ports.inputs().position(|it| it.1 == Some(base))?;
        // With the same byte everywhere, what a plain access transfers is the same at each address.
        state.memory[0].1.fill(0xa5);
        let with_low_bits = |state: &mut State, bits: u64| {
            state.set(isa, base, case.inputs[input] ^ u128::from(bits));
            let it = state.step(isa, op, pc);
            let address = it.values[access.expr.index()];
            // A stepped base or a reservation follows the address, and says nothing of its low bits.
            let is_data = |to: Register| to != base && to.file == base.file;
            let writes =
                it.writes.iter().filter(|write| is_data(write.register)).map(|it| it.value);
            let stored = it.active().filter(|it| it.is_store).map(|it| it.value);
            it.is_defined().then(|| (address, Vec::from_iter(writes.chain(stored))))
        };
        let (address, results) = with_low_bits(&mut state, 0)?;
        let is_seen_to = |other: (u128, Vec<u128>)| other.0 == address || other.1 != results;
        (1..alignment)
            .filter_map(|bits| with_low_bits(&mut state, bits))
            .any(is_seen_to)
            .then_some(input)
    }

    /// Points an access into the case's window, or else at its code. It says whether the address
    /// may be misaligned.
    fn place_access(
        &self,
        case: &mut Case,
        op: &mut Op,
        access: &Access,
        alignment: u64,
        rng: &mut Rng,
    ) -> bool {
        let (isa, site) = (self.isa, case.site.clone());
        let offset = rng.u64(64..80) & !(alignment - 1);
        let literal = (site.landings[rng.usize(..2)] + rng.u64(..8)).next_multiple_of(alignment);
        let is_code = access.address & self.code_mark() != 0;
        if is_code || !self.aim(case, op, access.expr, site.window + offset) {
            self.aim(case, op, access.expr, self.code_mark() + literal);
            return false;
        }
        let base =
            (alignment > 1).then(|| self.takes_any_address(case, op, access, alignment)).flatten();
        base.inspect(|&at| case.inputs[at] ^= u128::from(rng.u64(..alignment)));
        if !access.is_store {
            // Memory that repeats a register makes a comparison with it succeed now and then.
            let outcome = self.outcome(case, op);
            let other = rng.choice(self.inputs_of(&outcome)).map_or(0, |at| case.inputs[at]);
            let fresh = Flavour::new(isa, op.id, rng).value(rng, access.bytes * 8, other);
            let place = &mut case.window[offset as usize..][..access.bytes.into()];
            to_bytes(isa, if rng.u8(..3) == 0 { other } else { fresh }, place);
        }
        base.is_some()
    }

    /// Places the accesses of a case. It says whether the first may be misaligned.
    fn place_accesses(&self, case: &mut Case, op: &mut Op, rng: &mut Rng) -> bool {
        let most = self.most_alignment(op);
        let alignment = |access: &Access| u64::from(access.bytes.min(most)).next_power_of_two();
        let outcome = self.outcome(case, op);
        let Some(&first) = outcome.active().next().or(outcome.accesses.first()) else {
            return false;
        };
        let may_be_misaligned = self.place_access(case, op, &first, alignment(&first), rng);
        // An instruction from memory to memory has a second address.
        let (state, outcome) = (self.initial(case), self.outcome(case, op));
        let stray = outcome.active().find(|it| state.bytes(it.address, it.bytes).is_none());
        if let Some(&other) = stray.filter(|it| it.expr != first.expr) {
            self.place_access(case, op, &other, alignment(&other), rng);
        }
        may_be_misaligned
    }

    /// Points a case's jump at a landing, if it has one. It gives the landings that the case may reach.
    fn place_jump(
        &self,
        case: &mut Case,
        op: &mut Op,
        rng: &mut Rng,
    ) -> Result<[u64; 3], Obstacle> {
        let mut reached = case.site.landings;
        let Some(jump) = self.outcome(case, op).jump else { return Ok(reached) };
        // Far landings exercise the high bits of an offset.
        let own = self.sites.partition_point(|it| it.pc < case.site.pc);
        let far = own.checked_add_signed(rng.isize(..) >> rng.u32(isize::BITS - 13..isize::BITS));
        // In an unrolled harness, a landing leads on to its own case.
        let far = far.filter(|_| matches!(self.harness.dispatch, Dispatch::Linked { .. }));
        let landings = far.and_then(|at| self.sites.get(at)).unwrap_or(&case.site).landings;
        // The middle landing is where an instruction that does not jump goes.
        let kind = 2 * rng.usize(..2);
        // A branch that is not taken here may be on the chip, and had better have somewhere to go.
        let stateful = self.isa[op.id].graph.dependents(|it| matches!(it, Expr::Register(..)));
        let is_branch =
            !stateful[jump.expr.index()] && jump.guard.is_some_and(|it| stateful[it.index()]);
        if jump.is_taken || is_branch {
            reached[kind] = landings[kind];
            if !self.aim(case, op, jump.expr, landings[kind]) {
                return Err(Obstacle::Target);
            }
        }
        Ok(reached)
    }

    /// What the description says that `op` does in a case.
    fn outcome(&self, case: &Case, op: &Op) -> Outcome {
        self.initial(case).step(self.isa, op, case.site.pc)
    }

    /// An access of `op` must be aligned to its size or to this, whichever is less.
    fn most_alignment(&self, op: &Op) -> u8 {
        self.isa[op.id].traits.alignment.or(self.isa.platform.access_alignment).unwrap_or(1)
    }

    /// Makes a case access only its own memory, and end at a landing.
    pub fn confine(&self, case: &mut Case, op: &mut Op, rng: &mut Rng) -> Result<(), Obstacle> {
        let (isa, instruction, alignment) = (self.isa, &self.isa[op.id], self.most_alignment(op));
        let may_be_misaligned = self.place_accesses(case, op, rng);
        let reached = self.place_jump(case, op, rng)?;
        let (outcome, window) = (self.outcome(case, op), case.site.window);
        let state = self.initial(case);
        let mut touched = outcome.read().chain(outcome.written());
        if let Some(register) = touched.find(|it| self.harness.reserved.contains(it)) {
            return Err(Obstacle::Reserved(register));
        }
        if let Some(register) = state.unknown_read(isa, &outcome) {
            return Err(Obstacle::Unknown(register));
        }
        let any_active = outcome.active().next().is_some();
        let mut accesses = outcome.accesses.iter().filter(|it| it.is_active || !any_active);
        let is_confined = accesses.all(|it| {
            state.bytes(it.address, it.bytes).is_some()
                && (!it.is_store || it.address.wrapping_sub(window) < WINDOW_BYTES)
                && (may_be_misaligned || it.address.is_multiple_of(it.bytes.min(alignment).into()))
        });
        let landing =
            outcome.target().map_or(Some(1), |to| reached.iter().position(|&it| it == to));
        match landing {
            _ if outcome.raises => return Err(Obstacle::Raises),
            _ if outcome.is_undefined || !random::is_valid(isa, self.decoder, op) => {
                return Err(Obstacle::Undefined);
            }
            _ if instruction.traits.inexact_float && !has_ordinary_floats(isa, op, &outcome) => {
                return Err(Obstacle::Undefined);
            }
            _ if !is_confined => return Err(Obstacle::Address),
            Some(landing) => case.landing = landing,
            None => return Err(Obstacle::Target),
        }
        Ok(())
    }
}

/// Whether all floats that an instruction takes and gives are normal. Those that depart from IEEE 754
/// do so for the others, and the description cannot say how.
fn has_ordinary_floats(isa: &Isa, op: &Op, outcome: &Outcome) -> bool {
    let graph = &isa[op.id].graph;
    // The least normal number may be a subnormal one that was rounded up.
    let is_normal = |id: ExprId| match (graph[id].width, outcome.values[id.index()]) {
        (32, bits) => (f32::from_bits(bits as u32) / 2.0).is_normal(),
        (64, bits) => (f64::from_bits(bits as u64) / 2.0).is_normal(),
        _ => true,
    };
    graph.nodes.iter().enumerate().all(|(at, node)| match node.expr {
        Expr::Float(FloatOp::FromSigned | FloatOp::FromUnsigned, _) => true,
        Expr::Float(FloatOp::ToSigned(_) | FloatOp::ToUnsigned(_), operands) => {
            is_normal(operands[0])
        }
        Expr::Float(_, operands) => operands.into_iter().chain([ExprId::new(at)]).all(is_normal),
        _ => true,
    })
}
