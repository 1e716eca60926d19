//! Chooses instructions one at a time, by what they are measured to save.
//!
//! Each round mines the programs as they run with the instructions so far, so a later one may build on an
//! earlier one. Candidates are measured in the order of their estimates, until none is left that could
//! beat the best. At the end each is left out in turn, which ranks them and finds any that later ones
//! have made useless.

use crate::encoding::{Space, index_bits};
use crate::immediates::{self, Immediate};
use crate::mine::{self, Uses};
use crate::shape::Shape;
use crate::timing::Timing;
use crate::write::{LEAST_BRANCH_BITS, Writer};
use crate::{Base, Limits, NoRoom, Outcome, Proposal, Trial, cost};
use ccgen_model::Decoder;
use ccgen_sim::Counts;
use ccgen_tables::BankId;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// An instruction must save this share of what the programs ran at first.
const LEAST_SAVING: f64 = 0.0005;
/// Only so many shapes are fitted with immediates, by their savings if every constant fitted.
const MOST_FITTED: usize = 200;
/// A candidate is measured only if it promises this much more than the best so far.
const WORTH_A_TRY: f64 = 1.05;

#[derive(Clone)]
pub struct Candidate {
    pub shape: Shape,
    pub immediates: Vec<Immediate>,
    pub timing: Timing,
    /// The saving that mining expects.
    estimate: f64,
    /// The instructions and the cycles that it was last measured to save.
    saved: [f64; 2],
}

struct Search<'a, M> {
    baseline: &'a Trial,
    limits: &'a Limits,
    writer: Writer<'a>,
    measure: M,
    trials: usize,
    /// For each shape that was measured, its saving over its estimate.
    yields: FxHashMap<Shape, f64>,
}

/// Proposes instructions for the programs of `baseline`. `measure` is given the text of an instruction
/// set that extends the base, and runs the programs on it, unless it cannot.
pub fn suggest(
    base: &Base,
    baseline: &Trial,
    limits: &Limits,
    measure: impl FnMut(&str) -> Option<Trial>,
) -> Result<Outcome, NoRoom> {
    let machine = baseline.backend.tables();
    let (isa, general) =
        (baseline.backend.description(), machine.banks[BankId::GENERAL.index()].file);
    let no_room = || NoRoom { name: isa.name.clone(), count: limits.count };
    let space = &Space::find(isa, general, limits).ok_or_else(no_room)?;
    let writer = Writer { isa, base, space };
    let mut search =
        Search { baseline, limits, writer, measure, trials: 0, yields: FxHashMap::default() };
    let (mut chosen, mut trial, mut refills) = (Vec::new(), None, 1);
    loop {
        while chosen.len() < limits.count
            && let Some((candidate, better)) =
                search.round(&chosen, trial.as_ref().unwrap_or(baseline))
        {
            chosen.push(candidate);
            trial = Some(better);
        }
        let before = chosen.len();
        search.prune(&mut chosen, &mut trial);
        if chosen.len() == before || refills == 0 {
            return Ok(search.conclude(chosen, trial));
        }
        refills -= 1;
    }
}

impl<M: FnMut(&str) -> Option<Trial>> Search<'_, M> {
    fn try_out(&mut self, candidates: &[Candidate]) -> Option<Trial> {
        self.trials += 1;
        (self.measure)(&self.writer.extension(&self.writer.instructions(candidates), &[]))
    }

    /// The instructions and the cycles that `after` takes less than `before`, as mean shares of the baseline's.
    fn saving(&self, before: &Trial, after: &Trial) -> [f64; 2] {
        let measures: [fn(&Counts) -> u64; 2] = [|it| it.instructions, |it| it.cycles];
        measures.map(|of| {
            let share = |at: usize| {
                let [first, before, after] =
                    [self.baseline, before, after].map(|it| of(&it.runs[at].counts) as f64);
                (before - after) / first.max(1.0)
            };
            (0..before.runs.len()).map(share).sum::<f64>() / before.runs.len() as f64
        })
    }

    /// The candidates in a trial's runs, each with the saving that it promises, the best first.
    fn candidates(&self, trial: &Trial) -> Vec<(f64, Candidate)> {
        let (machine, limits, firsts) = (trial.backend.tables(), self.limits, &self.baseline.runs);
        let (isa, bits) = (&machine.isa, self.writer.space.bits());
        let decoder = Decoder::new(isa);
        let mined = trial.runs.par_iter().zip(firsts).map(|(run, first)| {
            let weight = 1.0 / (first.counts.instructions.max(1) as f64 * firsts.len() as f64);
            mine::mine(machine, &decoder, run, limits, weight)
        });
        let mut shapes = FxHashMap::<Shape, Uses>::default();
        for (shape, uses) in mined.collect::<Vec<_>>().into_iter().flatten() {
            shapes.entry(shape).or_default().merge(uses);
        }
        let room = |shape: &Shape| {
            let registers: u32 = shape
                .operands
                .iter()
                .copied()
                .chain(shape.results())
                .map(|it| index_bits(isa, it))
                .sum();
            bits.checked_sub(registers + if shape.is_branch() { LEAST_BRANCH_BITS } else { 0 })
        };
        let shapes = shapes
            .into_iter()
            .filter_map(|(shape, uses)| Some((uses.total(), room(&shape)?, shape, uses)));
        let mut shapes = Vec::from_iter(shapes);
        shapes.sort_by(|a, b| b.0.total_cmp(&a.0));
        shapes.truncate(MOST_FITTED);
        let yields = &self.yields;
        let fitted = shapes.into_par_iter().filter_map(|(_, room, shape, uses)| {
            let (immediates, estimate) = immediates::fit(&shape, &uses, room);
            let constants =
                Vec::from_iter(immediates.iter().map(|&it| (it != Immediate::Fixed(0)).into()));
            let timing = Timing::of(isa, &uses.example, shape.effects.len() > 1);
            let promise = estimate * yields.get(&shape).unwrap_or(&1.0);
            let is_within = shape.operations(&constants) <= limits.operations;
            is_within.then_some((
                promise,
                Candidate { shape, immediates, timing, estimate, saved: [0.0; 2] },
            ))
        });
        let mut candidates: Vec<_> = fitted.collect();
        // Of two that promise the same, the smaller is likelier to match.
        candidates.sort_by(|a, b| {
            b.0.total_cmp(&a.0).then(a.1.shape.nodes.len().cmp(&b.1.shape.nodes.len()))
        });
        candidates
    }

    /// The best instruction to add to `chosen`, and the trial with it.
    fn round(&mut self, chosen: &[Candidate], current: &Trial) -> Option<(Candidate, Trial)> {
        let (mut best, mut most) = (None, LEAST_SAVING);
        let is_new = |it: &Candidate| {
            chosen.iter().all(|old| (&old.shape, &old.immediates) != (&it.shape, &it.immediates))
        };
        for (tried, (promise, candidate)) in
            self.candidates(current).into_iter().filter(|it| is_new(&it.1)).enumerate()
        {
            // While nothing has saved anything, it is worth trying for longer.
            if promise < most * WORTH_A_TRY
                || tried >= self.limits.tries * if best.is_some() { 1 } else { 3 }
            {
                break;
            }
            let trial = self.try_out(&[chosen, std::slice::from_ref(&candidate)].concat());
            let saved @ [saving, _] =
                trial.as_ref().map_or([0.0; 2], |trial| self.saving(current, trial));
            self.yields.insert(candidate.shape.clone(), saving / candidate.estimate);
            if saving > most {
                (best, most) =
                    (trial.map(|trial| (Candidate { saved, ..candidate }, trial)), saving);
            }
        }
        best.inspect(|(candidate, _)| _ = self.yields.remove(&candidate.shape))
    }

    /// Measures what each instruction saves beside the others, and drops those that they have made useless.
    fn prune(&mut self, chosen: &mut Vec<Candidate>, trial: &mut Option<Trial>) {
        // The last was measured beside all the others when it was added.
        let (mut at, mut known) = (0, 1);
        while let Some(with) = trial.as_ref().filter(|_| at + known < chosen.len()) {
            let mut others = chosen.clone();
            let candidate = others.remove(at);
            let without = if others.is_empty() { None } else { self.try_out(&others) };
            // If the others make no machine by themselves, it keeps what it saved when it was added.
            let measured = without.as_ref().or(others.is_empty().then_some(self.baseline));
            chosen[at].saved =
                measured.map_or(candidate.saved, |without| self.saving(without, with));
            if chosen[at].saved[0] >= LEAST_SAVING {
                at += 1;
            } else {
                self.yields.insert(candidate.shape, 0.0);
                (*chosen, *trial, at, known) = (others, without, 0, 0);
            }
        }
    }

    fn conclude(self, chosen: Vec<Candidate>, trial: Option<Trial>) -> Outcome {
        let written = self.writer.instructions(&chosen);
        let proposal = |at: usize| Proposal {
            name: written[at].name.clone(),
            behaviour: written[at].summary.clone(),
            instructions_saved: chosen[at].saved[0],
            cycles_saved: chosen[at].saved[1],
            hardware: cost::estimate(&chosen[at]),
        };
        let mut proposals = Vec::from_iter((0..chosen.len()).map(proposal));
        let comment = |it: &Proposal| {
            let (saved, gates) = (100.0 * it.instructions_saved, it.hardware.gates);
            format!("Saves {saved:.1}% of the instructions, for about {gates} gates.")
        };
        let text = self.writer.extension(&written, &Vec::from_iter(proposals.iter().map(comment)));
        // The text keeps the order that was measured, as that breaks ties between rules.
        proposals.sort_by(|a, b| b.instructions_saved.total_cmp(&a.instructions_saved));
        Outcome { text, proposals, trial, trials: self.trials }
    }
}
