//! Replaces two instructions by one that has the effects of both, such as an access with the update
//! of its base, or two neighbouring accesses.
//!
//! The tables say what two instructions in a row amount to. The two may also stand a little apart, if
//! one of them commutes with all that is between.

use super::{flags_are_dead, inherit};
use crate::mir::{Flow, Footprint, Inst, Operand, Operands, Reading, Subtarget};
use crate::{OptLevel, Options};
use ccgen_model::signed;
use ccgen_tables::{Fusion, Hole, MeaningId, Requirement};

/// How far apart the two may stand.
const WINDOW: usize = 12;

/// An instruction that some fusion could take.
struct Candidate {
    position: usize,
    meaning: MeaningId,
    operands: Operands,
}

pub(super) struct Fuser<'a> {
    subtarget: &'a Subtarget,
    options: &'a Options,
    /// Those of the present block, in order.
    candidates: Vec<Candidate>,
    /// The positions that fell vacant.
    vacant: Vec<usize>,
}

impl<'a> Fuser<'a> {
    pub fn new(subtarget: &'a Subtarget, options: &'a Options) -> Self {
        Self { subtarget, options, candidates: Vec::new(), vacant: Vec::new() }
    }

    fn candidate(&self, inst: &Inst, position: usize) -> Option<Candidate> {
        let Reading { encoding, operands } = self.subtarget.readings(inst).next()?;
        Some(Candidate { position, meaning: encoding.effects.meaning, operands })
    }

    pub fn fuse(&mut self, insts: &mut Vec<Inst>, operands: &mut Vec<Operand>) {
        let subtarget = self.subtarget;
        let is_fusable = |inst: &Inst| subtarget.is_fusable(inst) && inst.flow == Flow::Next;
        if insts.iter().filter(|inst| is_fusable(inst)).nth(1).is_none() {
            return;
        }
        self.candidates.clear();
        for (position, inst) in insts.iter().enumerate().filter(|it| is_fusable(it.1)) {
            self.candidates.extend(self.candidate(inst, position));
        }
        let mut first = 0;
        while first < self.candidates.len() {
            let near = |&second: &usize| {
                self.candidates[second].position <= self.candidates[first].position + WINDOW
            };
            let mut seconds = (first + 1..self.candidates.len()).take_while(near);
            let Some((second, kept, mut fused)) =
                seconds.find_map(|second| self.try_pair(insts, first, second))
            else {
                first += 1;
                continue;
            };
            let positions = [first, second].map(|at| self.candidates[at].position);
            if self.options.checks_itself() {
                fused.operands = inherit(subtarget, &positions.map(|at| insts[at]), operands);
            }
            let (position, gone) =
                if kept == first { (positions[0], second) } else { (positions[1], first) };
            insts[position] = fused;
            self.vacant.push(self.candidates[gone].position);
            // Taking the candidate out by moving the others up would make a long block quadratic.
            self.candidates[first..=gone].rotate_right(1);
            let kept = if kept == first { first + 1 } else { second };
            match self.candidate(&fused, position) {
                Some(candidate) => self.candidates[kept] = candidate,
                None => {
                    self.candidates[first + 1..=kept].rotate_right(1);
                    first += 1;
                }
            }
            first += 1;
        }
        if !self.vacant.is_empty() {
            self.vacant.sort_unstable_by(|a, b| b.cmp(a));
            let mut positions = 0..;
            insts.retain(|_| {
                let position = positions.next();
                self.vacant.pop_if(|it| Some(*it) == position).is_none()
            });
        }
    }

    /// Fuses two candidates: gives the second, the one whose place the result takes, and the result.
    fn try_pair(
        &self,
        insts: &[Inst],
        first: usize,
        second: usize,
    ) -> Option<(usize, usize, Inst)> {
        let (a, b) = (&self.candidates[first], &self.candidates[second]);
        let operand = |at: u8| match usize::from(at).checked_sub(a.operands.len()) {
            Some(at) => b.operands[at],
            None => a.operands[usize::from(at)],
        };
        let holds = |requirement: &Requirement| match *requirement {
            Requirement::Same(x, y) => operand(x) == operand(y),
            Requirement::Different(x, y) => operand(x) != operand(y),
            Requirement::Apart(x, y, distance) => operand(y).wrapping_sub(operand(x)) == distance,
        };
        let fusions = self.subtarget.fusions(a.meaning, b.meaning).iter();
        let mut fusions = fusions.filter(|it| it.requires.iter().all(holds));
        let (start, end) = (a.position, b.position);
        let fused =
            fusions.find_map(|fusion| self.fused(fusion, operand, [&insts[start], &insts[end]]))?;
        if ![start, end].iter().all(|&at| flags_are_dead(self.subtarget, insts, at)) {
            return None;
        }
        let is_vacant = |at: &usize| self.vacant.iter().rev().take(2 * WINDOW).any(|it| it == at);
        let between: Vec<(&Inst, Footprint)> = (start + 1..end)
            .filter(|at| !is_vacant(at))
            .map(|at| (&insts[at], self.subtarget.footprint(&insts[at])))
            .collect();
        let kept = match () {
            _ if self.can_pass(&insts[end], &between) => first,
            _ if self.can_pass(&insts[start], &between) => second,
            _ => return None,
        };
        Some((second, kept, Inst { frame: insts[self.candidates[kept].position].frame, ..fused }))
    }

    /// Whether `moved` may change places with each of `others`.
    fn can_pass(&self, moved: &Inst, others: &[(&Inst, Footprint)]) -> bool {
        if others.is_empty() {
            return true;
        }
        let (own, pointer) =
            (self.subtarget.footprint(moved), self.subtarget.machine.convention.stack_pointer);
        // A trap sees the stores before it, and an interrupt may overwrite what is below the stack pointer.
        let shows = |inst: &Inst, footprint: &Footprint| inst.trap.is_some() || footprint.stores();
        others.iter().all(|(inst, other)| {
            let reorders_trap = moved.trap.is_some() && shows(inst, other)
                || inst.trap.is_some() && shows(moved, &own);
            let moves_stack = own.defs.contains(&pointer) || other.defs.contains(&pointer);
            inst.flow == Flow::Next && !reorders_trap && !moves_stack && own.commutes(other)
        })
    }

    fn fused(
        &self,
        fusion: &Fusion,
        operand: impl Fn(u8) -> i64,
        pair: [&Inst; 2],
    ) -> Option<Inst> {
        let subtarget = self.subtarget;
        let [first, second] = pair.map(|inst| &subtarget.use_def(inst).accesses);
        // If the second of two accesses traps, a first that stores must have happened.
        let is_observable = pair[0].trap != pair[1].trap
            || pair[0].trap.is_some() && first.iter().any(|it| it.writes);
        if !first.is_empty() && !second.is_empty() && is_observable {
            return None;
        }
        let holes = &subtarget.machine.peepholes.meanings[fusion.fused.index()].operands;
        let operands = fusion.operands.iter().zip(holes).map(|(parts, hole)| {
            let sum = parts.iter().fold(0i64, |sum, &part| sum.wrapping_add(operand(part)));
            if let Hole::Constant(width) = *hole { signed(sum as u128, width) as i64 } else { sum }
        });
        let operands: Operands = operands.collect();
        let main = pair[usize::from(first.is_empty() && pair[0].trap.is_none())];
        let bytes: u8 = pair.iter().map(|inst| subtarget.instruction(inst).bytes).sum();
        let is_short_enough = |id: ccgen_model::InstructionId| {
            self.options.opt_level != OptLevel::Size || subtarget.machine.isa[id].bytes <= bytes
        };
        let encodings =
            subtarget.encodings(fusion.fused).iter().filter(|it| is_short_enough(it.instruction));
        let mut insts =
            encodings.filter_map(|encoding| subtarget.encode(encoding, &operands, main));
        let fused = insts.find(|new| pair.iter().all(|old| subtarget.may_replace(new, old)))?;
        let cycles = |inst: &Inst| {
            let formula = subtarget.use_def(inst).cycles.as_ref();
            formula.map_or(1, |it| it.evaluate(subtarget.instruction(inst), inst.word))
        };
        let slows = self.options.opt_level == OptLevel::Speed
            && cycles(&fused) > pair.map(cycles).iter().sum();
        (!slows).then_some(Inst { trap: pair[0].trap.or(pair[1].trap), ..fused })
    }
}
