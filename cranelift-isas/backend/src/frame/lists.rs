//! Chooses the instructions that save and restore several registers at once.

use super::writer::Writer;
use crate::mir::Function;
use ccgen_model::Register;
use ccgen_tables::RegisterList;

/// A push, and what undoes it. There is at least one of the two.
#[derive(Clone, Copy)]
pub(super) struct Lists<'a> {
    pub push: &'a RegisterList,
    pub pop: Option<&'a RegisterList>,
    /// A pop that also returns.
    pub ret: Option<&'a RegisterList>,
}

/// What a frame needs of a list.
pub(super) struct Needs<'a> {
    pub saves: &'a [Register],
    /// The bytes below the saves.
    pub body: i64,
    /// What the frame's size must be a multiple of.
    pub alignment: i64,
}

/// The list that leaves the fewest instructions on the way in and out, if that is fewer than without
/// one. Beside the link, it may take in one register more than is needed.
pub(super) fn choose<'a>(
    writer: &Writer<'a>,
    function: &Function,
    needs: Needs,
) -> Option<Lists<'a>> {
    let (tables, registers) = (&writer.machine.frame, &writer.subtarget.registers);
    let Needs { saves, body, alignment } = needs;
    let (harmless, word) = (registers.preserved - function.reserved, writer.machine.word.bytes());
    let record = &saves[saves.len().saturating_sub(2)..];
    let price = |push: &'a RegisterList| {
        let extra = || push.registers.iter().copied().filter(|it| !saves.contains(it));
        let (count, extras) = (extra().count(), registers.set(extra()));
        let is_fit = extras.len() as usize == count
            && (extras - harmless).is_empty()
            && (extras - registers.link).len() <= 1
            && count < push.registers.len()
            && (function.frame.pointer.is_none() || push.registers.ends_with(record));
        is_fit.then_some(())?;
        let undoes =
            |it: &&RegisterList| (it.bytes, &it.registers) == (push.bytes, &push.registers);
        let (pop, ret) = (tables.pops.iter().find(undoes), tables.returns.iter().find(undoes));
        pop.or(ret)?;

        let (singles, bytes) = (saves.len() + count - push.registers.len(), i64::from(push.bytes));
        let room = bytes - push.registers.len() as i64 * i64::from(word);
        let moves_again = singles > 0 || body > room || bytes % alignment != 0;
        let instructions =
            2 * (1 + singles + usize::from(moves_again)) - usize::from(ret.is_some());
        Some(((instructions, push.registers.len(), bytes), Lists { push, pop, ret }))
    };
    let pushes = tables.pushes.iter().filter(|it| it.registers.len() <= saves.len() + 2);
    let best = pushes.filter_map(price).min_by_key(|it| it.0)?;
    (best.0.0 < 2 * (saves.len() + 1)).then_some(best.1)
}
