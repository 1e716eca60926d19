//! Chooses among the registers that are free for an interval.
//!
//! One that suits all its operands comes before one that needs a copy for some. Within each of those
//! sets a hinted register comes first, and one that the prologue would have to save comes last.

use super::{Colourer, Interval};
use crate::mir::PReg;
use crate::regalloc::ranges::Need;
use smallvec::SmallVec;

/// The most registers that an interval has hints for.
const MOST_HINTS: usize = 8;

impl Colourer<'_, '_> {
    /// The registers in which the interval would save moves, the best first.
    fn hints(&self, interval: &Interval) -> SmallVec<[(PReg, f32); MOST_HINTS]> {
        let ranges = self.out.ranges;
        let mut hints: SmallVec<[(PReg, f32); MOST_HINTS]> = SmallVec::new();
        let mut hint = |preg: Option<PReg>, weight: f32| match (preg, hints.len()) {
            (None, _) => {}
            (Some(preg), count) => match hints.iter_mut().find(|hint| hint.0 == preg) {
                Some(hint) => hint.1 += weight,
                None if count < MOST_HINTS => hints.push((preg, weight)),
                None => {}
            },
        };
        hint(self.latest[interval.web as usize], 0.75);
        let partners = &ranges.webs[interval.web as usize].partners;
        for &(partner, weight) in partners.iter().take(4 * MOST_HINTS) {
            hint(self.latest[partner as usize], weight);
        }
        for &index in &interval.occurrences {
            let it = &ranges.occurrences[index as usize];
            if let Need::Fixed(preg) = it.need {
                hint(Some(preg), self.out.numbering.frequency(it.group));
            } else if it.is_def && !self.spreads {
                // An instruction that overwrites its first input often has a shorter encoding.
                let before =
                    it.operand - self.out.numbering.groups[it.group as usize].operands.start;
                let first =
                    Some(&ranges.occurrences[(index - before) as usize]).filter(|_| before > 0);
                let register =
                    first.and_then(|it| self.latest[ranges.web_of[it.vreg as usize] as usize]);
                hint(register.filter(|&preg| !self.preserved.contains(preg)), f32::MIN_POSITIVE);
            }
        }
        if hints.len() > 1 {
            hints.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        hints
    }

    pub(super) fn free_register(&self, interval: &Interval) -> Option<PReg> {
        let (numbering, bank) = (self.out.numbering, interval.bank);
        let is_free = |&preg: &PReg| self.out.taken.is_free(preg, &interval.segments);
        let is_early = numbering.blocks[numbering.block_at(interval.segments[0].0)].is_early;
        let hints = self.hints(interval);
        let among = |mask: u64| {
            // A hint must not make the prologue save a register before the early exits.
            let hinted = mask & if is_early { !self.preserved.mask(bank) } else { !0 };
            let mut hints = hints.iter().map(|hint| hint.0);
            let cheap = self.out.cheap.mask(bank);
            hints
                .find(|hint| hint.bank() == bank && hinted & hint.bit() != 0 && is_free(hint))
                .or_else(|| self.choices(bank, mask & cheap).find(is_free))
                .or_else(|| self.choices(bank, mask & !cheap).find(is_free))
        };
        let ideal = Some(interval.ideal).filter(|&ideal| ideal != 0 && ideal != interval.allowed);
        ideal.and_then(among).or_else(|| among(interval.allowed))
    }
}
