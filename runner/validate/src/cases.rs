//! Random cases that keep to their own memory and landings, and what each should give.

use crate::harness::{Harness, WINDOW_BYTES, size_of};
use crate::random::{self, Flavour};
use crate::step::{Op, Outcome, State, from_bytes};
use crate::{Difference, Mismatch};
use ccgen_model::{Decoder, Expr, InstructionId, Isa, Register, mask};
use fastrand::Rng;
use std::sync::Arc;

/// The most draws for one case, and the most of them that hold to a pair of edge values.
const MOST_DRAWS: usize = 1000;
const EDGE_DRAWS: usize = 20;

/// Where a case lies.
#[derive(Clone)]
pub struct Site {
    pub pc: u64,
    pub landings: [u64; 3],
    /// The code at each landing.
    pub code: Arc<[Vec<u8>; 3]>,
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
    pub landing: usize,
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
    /// What the description adds to an address in order to read code there.
    pub fn code_mark(&self) -> u64 {
        if self.isa.code_is_apart() { 1 << self.isa.address_width } else { 0 }
    }

    pub fn initial(&self, case: &Case) -> State {
        let mut state = self.harness.ports.initial(self.isa, &case.inputs);
        let [before, after, last] = &*case.site.code;
        // Code is memory too, for a load that is relative to the instruction.
        state.memory = vec![
            (case.site.window, case.window.clone()),
            (self.code_mark() + case.site.landings[0], before.clone()),
            (self.code_mark() + case.site.landings[1], [&after[..], last].concat()),
        ];
        state
    }

    /// A case without an instruction, which tests the harness's own.
    pub fn telling(&self, site: &Site, rng: &mut Rng) -> Case {
        let mut case = self.empty(site, rng);
        for (value, (register, _)) in case.inputs.iter_mut().zip(self.harness.ports.inputs()) {
            *value = random::integer(rng, self.isa[register.file].width);
        }
        case
    }

    /// A case without an instruction, with noise in all registers.
    fn empty(&self, site: &Site, rng: &mut Rng) -> Case {
        let noise = |(it, _): (Register, _)| rng.u128(..) & mask(self.isa[it.file].width);
        let inputs = self.harness.ports.inputs().map(noise).collect();
        let mut window = vec![0; WINDOW_BYTES as usize];
        rng.fill(&mut window);
        Case { op: None, site: site.clone(), inputs, window, landing: 1 }
    }

    /// The case with this number. The first ones go through all pairs of edge values.
    pub fn draw(
        &self,
        id: InstructionId,
        number: usize,
        site: &Site,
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
    pub fn inputs_of(&self, outcome: &Outcome) -> Vec<usize> {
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
        let (isa, Harness { ports, record, .. }) = (self.isa, self.harness);
        let mut state = self.initial(case);
        if let Some(op) = &case.op {
            state.apply(isa, &state.step(isa, op, case.site.pc));
            state.registers.retain(|register, _| !isa[op.id].traits.clobbers.contains(register));
        }
        let slot = |at: u64, size: u64| {
            from_bytes(isa, &written[(at - record.site) as usize..][..size as usize])
        };
        let word = self.harness.word;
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
