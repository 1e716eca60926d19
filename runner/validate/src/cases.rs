//! Random cases that keep to their own memory and landings, and what each should give.

use crate::harness::{Harness, WINDOW_BYTES, size_of};
use crate::random::{self, Flavour};
use crate::step::{Op, Outcome, State, from_bytes, to_bytes};
use crate::{Difference, Mismatch};
use ccgen_model::{Decoder, Expr, ExprId, FloatOp, InstructionId, Isa, Register, mask};
use fastrand::Rng;

/// The most draws for one case, and the most of them that hold to a pair of edge values.
const MOST_DRAWS: usize = 1000;
const EDGE_DRAWS: usize = 20;

/// Where a case lies.
#[derive(Clone, Copy)]
pub struct Site {
    pub pc: u64,
    pub landings: [u64; 3],
    pub window: u64,
}

/// An instruction, or none for a test of the harness, and the state that it starts in.
pub struct Case {
    pub op: Option<Op>,
    pub site: Site,
    /// A value for each input of the harness.
    pub inputs: Vec<u128>,
    pub window: Vec<u8>,
    /// Which of the three landings it should reach.
    landing: usize,
}

/// Why a draw is no case. A later one is the more telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Fields,
    Undefined,
    Raises,
    Reserved(Register),
    Target,
    Address,
    Unknown(Register),
}

impl Obstacle {
    pub fn reason(self, isa: &Isa) -> String {
        match self {
            Self::Fields => random::NO_FIELDS.into(),
            Self::Undefined => "it is undefined for all the operands that were tried".into(),
            Self::Raises => "it raises an exception".into(),
            Self::Reserved(it) => {
                format!("it uses `{}`, as the harness does", isa.register_name(it))
            }
            Self::Target => "it could not be made to jump to the harness".into(),
            Self::Address => "it could not be made to keep to the harness's memory".into(),
            Self::Unknown(it) => {
                format!("it reads `{}`, which the harness cannot set", isa.register_name(it))
            }
        }
    }
}

/// Draws and judges cases.
pub struct Cases<'a> {
    pub isa: &'a Isa,
    pub decoder: &'a Decoder,
    pub harness: &'a Harness,
    /// The sites of all cases of the executable, whose landings serve for far jumps.
    pub sites: &'a [Site],
}

impl Cases<'_> {
    fn initial(&self, case: &Case) -> State {
        let mut state = self.harness.ports.initial(self.isa, &case.inputs);
        let [before, after, last] = &self.harness.landings;
        // Code is memory too, for a load that is relative to the instruction.
        state.memory = vec![
            (case.site.window, case.window.clone()),
            (case.site.landings[0], before.clone()),
            (case.site.landings[1], [&after[..], last].concat()),
        ];
        state
    }

    /// A case without an instruction, which tests the harness's own.
    pub fn telling(&self, site: Site, rng: &mut Rng) -> Case {
        let mut case = self.empty(site, rng);
        for (value, (register, _)) in case.inputs.iter_mut().zip(self.harness.ports.inputs()) {
            *value = random::integer(rng, self.isa[register.file].width);
        }
        case
    }

    /// A case without an instruction, with noise in all registers.
    fn empty(&self, site: Site, rng: &mut Rng) -> Case {
        let noise = |(it, _): (Register, _)| rng.u128(..) & mask(self.isa[it.file].width);
        let inputs = self.harness.ports.inputs().map(noise).collect();
        let mut window = vec![0; WINDOW_BYTES as usize];
        rng.fill(&mut window);
        Case { op: None, site, inputs, window, landing: 1 }
    }

    /// The case with this number. The first ones go through all pairs of edge values.
    pub fn draw(
        &self,
        id: InstructionId,
        number: usize,
        site: Site,
        rng: &mut Rng,
    ) -> Result<Case, Obstacle> {
        let mut obstacle = Obstacle::Fields;
        for draw in 0..MOST_DRAWS {
            let edges =
                (number % 2 == 1 && number < 100 && draw < EDGE_DRAWS).then_some(number / 2);
            let mut op = random::op(self.isa, self.decoder, id, rng).ok_or(obstacle)?;
            // A pair of edges is wasted on a zero register, or on one register named twice.
            for _ in 0..edges.map_or(0, |_| 6) {
                let other = random::op(self.isa, self.decoder, id, rng).ok_or(obstacle)?;
                let operands = |op: &Op| {
                    let outcome = State::default().step(self.isa, op, site.pc);
                    outcome.reads.len() + outcome.writes.len()
                };
                op = std::cmp::max_by_key(op, other, operands);
            }
            let mut case = self.empty(site, rng);
            self.fill(&mut case, &op, edges, rng);
            match self.confine(&mut case, &mut op, rng) {
                Ok(()) => return Ok(Case { op: Some(op), ..case }),
                Err(found) => obstacle = obstacle.max(found),
            }
        }
        Err(obstacle)
    }

    /// The inputs that end up unchanged in the registers which an outcome read.
    fn inputs_of(&self, outcome: &Outcome) -> Vec<usize> {
        let place = |register| self.harness.ports.inputs().position(|it| it.1 == Some(register));
        outcome.read().filter_map(place).collect()
    }

    /// Gives telling values to what the instruction reads.
    fn fill(&self, case: &mut Case, op: &Op, edges: Option<usize>, rng: &mut Rng) {
        let (isa, graph) = (self.isa, &self.isa[op.id].graph);
        let outcome = State::of_noise(rng.u64(..)).step(isa, op, case.site.pc);
        let widths = Vec::from_iter(self.harness.ports.inputs().map(|it| isa[it.0.file].width));
        let (flavour, mut last) = (Flavour::new(isa, op.id, rng), 0);
        // A setter that compares needs edges, and one that picks bits needs noise.
        let keeps_noise = rng.bool();
        for (at, _) in
            self.harness.ports.inputs().enumerate().filter(|it| it.1.1.is_none() && !keeps_noise)
        {
            last = flavour.value(rng, widths[at], last);
            case.inputs[at] = last;
        }
        // A register may be compared with an immediate, or with a bound.
        let stateful = graph.dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_)));
        let constants = outcome.values.iter().zip(stateful).filter(|it| !it.1).map(|it| *it.0);
        let constants = Vec::from_iter(constants.filter(|&it| it > 1));
        for (nth, at) in self.inputs_of(&outcome).into_iter().enumerate() {
            let width = widths[at];
            last = match (edges, rng.choice(&constants)) {
                (Some(pair), _) if nth < 2 => {
                    let lane = if pair < 25 { width } else { width.div_ceil(2) }.min(64);
                    let edge = random::edges(lane)[[pair % 5, pair / 5 % 5][nth]];
                    let above = if lane < width && rng.bool() { rng.u128(..) << lane } else { 0 };
                    edge | above
                }
                (_, Some(&constant)) if rng.u8(..6) == 0 => {
                    constant.wrapping_add_signed(rng.i128(-1..=1))
                }
                _ => flavour.value(rng, width, last),
            } & mask(width);
            case.inputs[at] = last;
        }
    }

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
                        return arrives(case);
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
        registers.is_empty()
            && op.steer(isa, graph.fields_read(expr), (wanted, isa.address_width), value)
    }

    /// Makes a case access only its own memory, and end at a landing.
    fn confine(&self, case: &mut Case, op: &mut Op, rng: &mut Rng) -> Result<(), Obstacle> {
        let (isa, site, instruction) = (self.isa, case.site, &self.isa[op.id]);
        let step = |case: &Case, op: &Op| self.initial(case).step(isa, op, site.pc);
        let alignment = instruction.traits.alignment.or(isa.platform.access_alignment).unwrap_or(1);
        let mut outcome = step(case, op);
        let first = outcome.active().next().or(outcome.accesses.first()).copied();
        if let Some(access) = first {
            let step_size = u64::from(access.bytes.min(alignment)).next_power_of_two();
            let offset = rng.u64(64..80) & !(step_size - 1);
            let literal =
                (site.landings[rng.usize(..2)] + rng.u64(..8)).next_multiple_of(step_size);
            if !self.aim(case, op, access.expr, site.window + offset) {
                self.aim(case, op, access.expr, literal);
            } else if !access.is_store {
                // Memory that repeats a register makes a comparison with it succeed now and then.
                let other = rng.choice(self.inputs_of(&outcome)).map_or(0, |at| case.inputs[at]);
                let fresh = Flavour::new(isa, op.id, rng).value(rng, access.bytes * 8, other);
                let place = &mut case.window[offset as usize..][..access.bytes.into()];
                to_bytes(isa, if rng.u8(..3) == 0 { other } else { fresh }, place);
            }
            outcome = step(case, op);
        }
        let mut reached = site.landings;
        if let Some(jump) = outcome.jump {
            // Far landings exercise the high bits of an offset.
            let own = self.sites.partition_point(|it| it.pc < site.pc);
            let far =
                own.checked_add_signed(rng.isize(..) >> rng.u32(isize::BITS - 13..isize::BITS));
            let near = far.and_then(|at| self.sites.get(at)).unwrap_or(&site).landings;
            let kind = 2 * rng.usize(..2);
            // A branch that is not taken here may be on the chip, and had better have somewhere to go.
            let stateful = instruction.graph.dependents(|it| matches!(it, Expr::Register(..)));
            let is_branch =
                !stateful[jump.expr.index()] && jump.guard.is_some_and(|it| stateful[it.index()]);
            if jump.is_taken || is_branch {
                reached[kind] = near[kind];
                if !self.aim(case, op, jump.expr, near[kind]) {
                    return Err(Obstacle::Target);
                }
                outcome = step(case, op);
            }
        }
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
                && (!it.is_store || it.address.wrapping_sub(site.window) < WINDOW_BYTES)
                && it.address.is_multiple_of(it.bytes.min(alignment).into())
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

    /// The registers that a case writes, and that the harness has no way to show.
    pub fn unseen(&self, case: &Case) -> Vec<Register> {
        let (Some(op), ports) = (&case.op, &self.harness.ports) else { return Vec::new() };
        let is_shown = |it: &Register| {
            ports.stored.contains(it)
                || ports.getters.iter().any(|getter| getter.shows.contains(it))
        };
        self.initial(case)
            .step(self.isa, op, case.site.pc)
            .written()
            .filter(|it| !is_shown(it))
            .collect()
    }

    /// A difference with the case's text and inputs, and these results.
    pub fn difference(&self, case: &Case, results: Vec<Mismatch>) -> Difference {
        let (isa, state) = (self.isa, self.initial(case));
        let Some(op) = &case.op else {
            return Difference { text: "the harness alone".into(), inputs: Vec::new(), results };
        };
        let outcome = state.step(isa, op, case.site.pc);
        let hex = |value: u128| format!("{value:#x}");
        let registers =
            outcome.read().map(|it| (isa.register_name(it).into(), hex(state.get(isa, it).value)));
        let loads = outcome.active().filter(|it| !it.is_store);
        let loads = loads.map(|it| (format!("[{:#x}]", it.address), hex(it.value)));
        let graph = &isa[op.id].graph;
        let pc = graph
            .nodes
            .iter()
            .any(|it| it.expr == Expr::Pc)
            .then(|| ("pc".into(), hex(case.site.pc.into())));
        let inputs = registers.chain(loads).chain(pc).collect();
        Difference { text: op.text(isa, case.site.pc), inputs, results }
    }

    /// Where the part of a record that the emulator wrote out is not as the description says.
    pub fn compare(&self, case: &Case, written: &[u8]) -> Vec<Mismatch> {
        let (isa, Harness { ports, record, roles, .. }) = (self.isa, self.harness);
        let mut state = self.initial(case);
        if let Some(op) = &case.op {
            state.apply(isa, &state.step(isa, op, case.site.pc));
            state.registers.retain(|register, _| !isa[op.id].traits.clobbers.contains(register));
        }
        let slot = |at: u64, size: u64| {
            from_bytes(isa, &written[(at - record.site) as usize..][..size as usize])
        };
        let word = size_of(isa, roles.base);
        let has_floats = case.op.iter().any(|op| random::float_widths(isa, op.id).any(|it| it > 0));
        let mut results = Vec::new();
        let mut check = |place: &dyn Fn() -> String, ours: u128, theirs: u128| {
            if ours != theirs && !(has_floats && differ_in_nans(ours, theirs)) {
                let [described, found] = [ours, theirs].map(|it| format!("{it:#x}"));
                results.push(Mismatch { place: place(), described, found });
            }
        };
        for (&register, &at) in ports.stored.iter().zip(&record.stored) {
            let ours = state.get(isa, register);
            let theirs = slot(at, size_of(isa, register)) & ours.known;
            check(&|| isa.register_name(register).into(), ours.value & ours.known, theirs);
        }
        for (at, ours) in state.memory[0].1.chunks(word as usize).enumerate() {
            let at = at as u64 * word;
            let place = || format!("[{:#x}]", case.site.window + at);
            check(&place, from_bytes(isa, ours), slot(record.window + at, word));
        }
        for (getter, &at) in ports.getters.iter().zip(&record.got) {
            let outcome = state.step(isa, &getter.op, 0);
            let is_known = state.unknown_read(isa, &outcome).is_none();
            state.apply(isa, &outcome);
            let place = || {
                let names = Vec::from_iter(getter.shows.iter().map(|&it| isa.register_name(it)));
                format!("{} as `{}` shows", names.join(" "), getter.op.text(isa, 0))
            };
            match getter.result {
                Some(result) if getter.is_copy => {
                    let ours = state.get(isa, getter.shows[0]);
                    check(
                        &place,
                        ours.value & ours.known,
                        slot(at, size_of(isa, result)) & ours.known,
                    );
                    state.registers.remove(&result);
                }
                Some(result) if is_known => {
                    check(&place, state.get(isa, result).value, slot(at, size_of(isa, result)))
                }
                Some(result) => drop(state.registers.remove(&result)),
                None if is_known => {
                    check(&place, outcome.target().is_some().into(), (slot(at, word) == 0).into())
                }
                None => {}
            }
        }
        let reached = record.marks.iter().position(|&at| slot(at, word) != 0);
        if reached != Some(case.landing) {
            let [described, found] = [Some(case.landing), reached].map(|landing| match landing {
                Some(1) => "the next instruction".into(),
                Some(it) if it == case.landing => "its target".into(),
                _ => "another address".into(),
            });
            results.push(Mismatch { place: "it goes to".into(), described, found });
        }
        results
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

/// Whether two values differ only in floats that are the model's one NaN in `ours`, and any in `theirs`.
fn differ_in_nans(ours: u128, theirs: u128) -> bool {
    [0, 64].into_iter().all(|low| {
        let [a, b] = [ours, theirs].map(|it| (it >> low) as u64);
        let singles = [0, 32].map(|low| [a, b].map(|it| (it >> low) as u32));
        a << 1 == 0x7ff8 << 49 && f64::from_bits(b).is_nan()
            || singles
                .iter()
                .all(|&[a, b]| a == b || a << 1 == 0x7fc << 21 && f32::from_bits(b).is_nan())
    })
}
