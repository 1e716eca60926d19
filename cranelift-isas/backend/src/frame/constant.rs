//! Builds any constant in a register, from the frame templates.
//!
//! A constant that no template loads is taken apart as `(high << shift) + low`, where the machine can
//! add or set `low`, and `high` is built in the same way. Each round leaves a narrower constant, so
//! a machine that can only load 0, add 1 and double still gets there.

use super::templates::low_parts;
use super::writer::{Binding, Stop, Writer};
use crate::mir::Place;
use crate::{OptLevel, Reason};
use ccgen_model::Register;
use ccgen_tables::{BankId, Job, LITERAL_BYTES};

/// The widest part of a constant that is looked for in one instruction.
const MOST_LOW_BITS: u32 = 32;

/// What is done to the register that holds the constant so far.
#[derive(Clone, Copy)]
enum Action {
    Load(i64),
    Immediate(Job, i64),
    /// Adds a constant that is loaded into a second register.
    AddLoaded(i64),
    Double,
}

impl Writer<'_> {
    fn holds(&self, job: Job, k: i64) -> bool {
        self.holding_constant(job, self.machine.word, BankId::GENERAL, k).is_some()
    }

    /// The ways to supply the low bits of `k`, best first, each with what is left.
    fn low_steps(&self, k: i64) -> impl Iterator<Item = (Action, i64)> {
        let lows = low_parts(k, MOST_LOW_BITS).filter(|&low| low != 0);
        let immediates = lows.clone().filter_map(move |low| {
            let is_unsigned = k & low == low && low > 0;
            let job = [Job::Add, Job::Or]
                .into_iter()
                .find(|&it| (it == Job::Add || is_unsigned) && self.holds(it, low));
            Some((Action::Immediate(job?, low), k.wrapping_sub(low)))
        });
        let loaded = lows.filter(|&low| self.holds(Job::Constant, low));
        immediates.chain(loaded.map(move |low| (Action::AddLoaded(low), k.wrapping_sub(low))))
    }

    fn shift(&self, mut count: u32, actions: &mut Vec<Action>) {
        while count > 0 {
            let most = (1..=count).rev().find(|&n| self.holds(Job::ShiftLeft, n.into()));
            actions
                .push(most.map_or(Action::Double, |n| Action::Immediate(Job::ShiftLeft, n.into())));
            count -= most.unwrap_or(1);
        }
    }

    /// The actions for `k`, last first. With `is_signed`, the sign is shifted down as well.
    fn plan(&self, k: i64, is_signed: bool) -> Option<Vec<Action>> {
        let word = self.machine.word;
        let read = |k: i64| {
            if is_signed {
                word.signed(k as u64 & word.mask())
            } else {
                (k as u64 & word.mask()) as i64
            }
        };
        let lowered = |k: i64| match is_signed {
            true => k >> k.trailing_zeros().min(63),
            false => (k as u64).unbounded_shr(k.trailing_zeros()) as i64,
        };
        let size = |k: i64| if is_signed { k.unsigned_abs() } else { k as u64 };
        let (mut k, mut actions) = (read(k), Vec::new());
        while !self.holds(Job::Constant, k) {
            let last = self.low_steps(k).find(|step| self.holds(Job::Constant, step.1));
            let smaller = || self.low_steps(k).find(|step| size(lowered(read(step.1))) < size(k));
            let is_round = k != 0 && k % 2 == 0 && self.holds(Job::Constant, lowered(k));
            match last.or_else(smaller).filter(|_| !is_round || last.is_some_and(|it| it.1 == 0)) {
                Some((action, rest)) => {
                    actions.push(action);
                    k = read(rest);
                }
                None if k % 2 != 0 || k == 0 => return None,
                None => {}
            }
            if k != 0 && !self.holds(Job::Constant, k) {
                self.shift(k.trailing_zeros(), &mut actions);
                k = lowered(k);
            }
        }
        actions.push(Action::Load(k));
        Some(actions)
    }

    fn best_plan(&self, k: i64) -> Option<Vec<Action>> {
        self.plan(k, true).or_else(|| self.plan(k, false))
    }

    /// The entry of a literal pool from which a constant is best loaded, if no one instruction holds it.
    fn literal(&self, k: i64) -> Option<Place> {
        let load = &self.machine.forms[self.machine.frame.literals?.form.index()];
        let is_shorter = |actions: Vec<Action>| {
            let bytes = u32::from(self.machine.isa[load.instruction].bytes) + LITERAL_BYTES;
            actions.len() as u32 * self.subtarget.code_alignment < bytes
                && !actions.iter().any(|it| matches!(it, Action::AddLoaded(_)))
        };
        let is_built =
            self.options.opt_level == OptLevel::Size && self.best_plan(k).is_some_and(is_shorter);
        (!is_built).then_some(Place::Constant(k as u32))
    }

    /// About how many instructions a constant takes.
    pub(super) fn constant_cost(&self, k: i64) -> usize {
        if self.literal(k).is_some() {
            return 1;
        }
        self.best_plan(k).map_or(usize::MAX, |actions| actions.len())
    }

    /// Gives a general register the value `k`.
    pub fn constant(&mut self, to: Register, k: i64) -> Result<(), Stop> {
        let (word, general) = (self.machine.word, BankId::GENERAL);
        if let Some(template) = self.holding_constant(Job::Constant, word, general, k) {
            return self.apply(template, &[], Some(to));
        }
        if let Some(literal) = self.literal(k) {
            let binding = Binding { result: Some(to), place: Some(literal), ..Binding::default() };
            return self.sequence(&self.machine.glue.address, binding);
        }
        let unbuildable =
            || Reason::Unsupported(format!("no frame template builds the constant {k}"));
        let actions = self.best_plan(k).ok_or_else(unbuildable)?;
        self.holding(to, |this| {
            actions.into_iter().rev().try_for_each(|action| match action {
                Action::Load(k) => this.constant(to, k),
                Action::Immediate(job, k) => {
                    let template =
                        this.holding_constant(job, word, general, k).ok_or_else(unbuildable)?;
                    this.apply(template, &[to], Some(to))
                }
                Action::AddLoaded(k) => {
                    let second =
                        this.temporary_in(this.subtarget.registers.all.in_bank(general))?;
                    this.constant(second, k)?;
                    this.combine(Job::Add, to, to, second)
                }
                Action::Double => this.combine(Job::Add, to, to, to),
            })
        })
    }
}
