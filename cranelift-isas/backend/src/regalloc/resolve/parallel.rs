//! Writes each parallel move as a sequence, in which no move overwrites what a later one reads.
//!
//! A cycle needs a place for one value, and a move between two slots needs a register. Each takes a
//! free register if there is one. Otherwise the cycle goes through a spare slot, and the move borrows
//! a register, whose value waits in a second spare slot.

use super::{ParallelMove, Phase, Resolver};
use crate::regalloc::numbering::point;
use crate::regalloc::{Home, Move};
use ccgen_ir::BankId;
use smallvec::SmallVec;

impl Resolver<'_> {
    fn spare_slot(&mut self, bank: BankId, which: usize) -> Home {
        let bytes = self.slot_bytes[bank.index()];
        *self.spare_slots[bank.index()][which]
            .get_or_insert_with(|| Home::Slot(self.slots.private(bytes)))
    }

    /// Whether a move needs no register on its way.
    fn is_direct(&self, from: Home, to: Home) -> bool {
        let is_copied = |home| matches!(home, Home::Register(_) | Home::Aside(_));
        let is_ordinary = |home| matches!(home, Home::Register(it) if !self.copy_only.contains(it));
        is_ordinary(from) || is_ordinary(to) || is_copied(from) && is_copied(to)
    }

    /// Writes moves that happen at once as moves that happen in turn.
    pub(super) fn sequence(&mut self, set: &[ParallelMove]) {
        let ParallelMove { when: (group, phase), bank, .. } = set[0];
        let is_after = phase >= Phase::Outputs;
        if let [ParallelMove { from, to, .. }] = *set
            && self.is_direct(from, to)
        {
            return self.out.moves.push(Move { group, is_after, from, to });
        }
        let mut pending: SmallVec<[(Home, Home); 8]> =
            set.iter().map(|it| (it.from, it.to)).collect();
        // An instruction may read one value twice from one register.
        if phase == Phase::Inputs {
            pending.sort_by_key(|it| it.1);
            pending.dedup();
        }
        let free = self.free_registers(set, is_after);
        let has_memory_moves = set.iter().any(|it| !self.is_direct(it.from, it.to));
        let (between, for_cycles) = match free[..] {
            [only] if has_memory_moves => (Some(only), None),
            _ => (free.first().copied(), free.last().copied()),
        };
        let victim = Home::Register(self.colouring.order[bank.index()][0]);
        for (from, to) in order_moves(pending) {
            let [from, to] =
                [from, to].map(|it| it.or(for_cycles).unwrap_or_else(|| self.spare_slot(bank, 0)));
            let steps: SmallVec<[_; 4]> = match between.filter(|&it| Some(it) != for_cycles) {
                _ if self.is_direct(from, to) => [(from, to)].into_iter().collect(),
                Some(between) => [(from, between), (between, to)].into_iter().collect(),
                None => {
                    let saved = self.spare_slot(bank, 1);
                    [(victim, saved), (from, victim), (victim, to), (saved, victim)].into()
                }
            };
            self.out.moves.extend(steps.into_iter().map(|(from, to)| Move {
                group,
                is_after,
                from,
                to,
            }));
        }
    }

    /// Up to two registers that hold nothing while these moves are made.
    fn free_registers(&self, set: &[ParallelMove], is_after: bool) -> SmallVec<[Home; 2]> {
        let (ParallelMove { when: (group, _), bank, .. }, colouring) = (set[0], &self.colouring);
        let meanwhile = [match is_after {
            true => (point::after(group), point::before(group + 1)),
            false => (point::before(group), point::late(group)),
        }];
        let ends = set.iter().flat_map(|it| [it.from, it.to]);
        let moved =
            ends.filter_map(|it| if let Home::Register(preg) = it { Some(preg) } else { None });
        let candidates = colouring.cheap - moved.collect();
        let registers = colouring.order[bank.index()].iter().copied();
        let free = registers
            .filter(|&it| candidates.contains(it) && colouring.taken.is_free(it, &meanwhile));
        free.take(2).map(Home::Register).collect()
    }
}

/// Puts a parallel move in order, in time linear in its size. `None` stands for a place that holds
/// one value while a cycle is broken.
///
/// A move is ready once nothing is left to read its destination, and making it may ready the one
/// that writes its source. When none is ready, only cycles are left.
fn order_moves(moves: SmallVec<[(Home, Home); 8]>) -> SmallVec<[(Option<Home>, Option<Home>); 8]> {
    let mut by_destination: SmallVec<[(Home, usize); 8]> =
        moves.iter().map(|it| it.1).zip(0..).collect();
    by_destination.sort_unstable();
    let writer_of = |home: Home| {
        by_destination.binary_search_by_key(&home, |it| it.0).ok().map(|at| by_destination[at].1)
    };
    let mut readers: SmallVec<[u32; 8]> = smallvec::smallvec![0; moves.len()];
    moves.iter().filter_map(|it| writer_of(it.0)).for_each(|writer| readers[writer] += 1);
    let mut is_done: SmallVec<[bool; 8]> = smallvec::smallvec![false; moves.len()];
    let mut ordered = SmallVec::new();
    for first in 0..moves.len() {
        let mut next = Some(first);
        while let Some(at) = next.filter(|&at| !is_done[at] && readers[at] == 0) {
            is_done[at] = true;
            ordered.push((Some(moves[at].0), Some(moves[at].1)));
            next = writer_of(moves[at].0);
            next.into_iter().for_each(|writer| readers[writer] -= 1);
        }
    }
    // A cycle is best broken at a register, whose value can go to a slot in one step.
    let starts = (0..moves.len()).filter(|&at| moves[at].0.is_register()).chain(0..moves.len());
    for first in starts {
        if std::mem::replace(&mut is_done[first], true) {
            continue;
        }
        ordered.push((Some(moves[first].0), None));
        let mut next = writer_of(moves[first].0);
        while let Some(at) = next.filter(|&at| at != first) {
            is_done[at] = true;
            ordered.push((Some(moves[at].0), Some(moves[at].1)));
            next = writer_of(moves[at].0);
        }
        ordered.push((None, Some(moves[first].1)));
    }
    ordered
}
