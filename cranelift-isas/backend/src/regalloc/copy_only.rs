//! Spills to the registers that only a copy can name, such as Thumb's high ones.
//!
//! Such a register is no better than a stack slot for colouring, as each operand still needs an
//! ordinary one. But a copy is quicker than an access, so the hottest spilled webs get them.

use super::colour::Colouring;
use super::ranges::Need;
use crate::mir::{PReg, RegSet, Registers};
use ccgen_ir::BankId;

/// The spills and reloads for which such a register is worth saving, which takes four instructions.
const WORTH_SAVING: f32 = 64.0;

/// The register that stands in for the slot of each of the `spilled` webs that gets one.
pub(super) fn assign(
    registers: &Registers,
    banks: &[BankId],
    colouring: &mut Colouring<'_>,
    mut candidates: RegSet,
    spilled: impl Iterator<Item = usize>,
) -> Vec<(usize, PReg)> {
    let ranges = colouring.ranges;
    // The order of parallel moves would not know that the slot and the register are one.
    for occurrence in &ranges.occurrences {
        if let Need::Fixed(preg) = occurrence.need {
            candidates.remove(preg);
        }
    }
    let mut weights = vec![0.0; ranges.webs.len()];
    for interval in colouring.intervals.iter().filter(|it| it.is_spilled()) {
        weights[interval.web as usize] += interval.weight;
    }
    let may_leave_stack = |&web: &usize| {
        let mut needs = ranges.webs[web].occurrences.iter();
        !ranges.webs[web].is_untraced
            && needs.all(|&it| ranges.occurrences[it as usize].need != Need::Stack)
    };
    let mut webs = Vec::from_iter(spilled.filter(may_leave_stack));
    webs.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));

    // A function that spills saves other registers anyway, and the link goes with those.
    let mut cheap = (candidates - registers.preserved) | (candidates & registers.link);
    let mut chosen = Vec::new();
    for web in webs {
        let segments = &ranges.webs[web].segments;
        let dear = if weights[web] >= WORTH_SAVING { candidates - cheap } else { RegSet::EMPTY };
        let mut choices = cheap.iter().chain(dear.iter());
        let fits = |&it: &PReg| it.bank() == banks[web] && colouring.taken.is_free(it, segments);
        if let Some(preg) = choices.find(fits) {
            colouring.taken.mark(preg, segments, true);
            cheap.insert(preg);
            chosen.push((web, preg));
        }
    }
    chosen
}
