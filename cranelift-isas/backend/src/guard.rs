//! The check of a stack limit that runs before a large frame is made.
//!
//! A function's own check follows its prologue, which is in time only if the frame is small. The size
//! is known once registers are allocated, so the earlier check is compiled apart and put in front.

use crate::code::{Label, Place};
use crate::expand::Expanded;

/// The largest frame that may be made before the stack's limit is checked.
pub(crate) const UNGUARDED_BYTES: u32 = 1024;

/// Where a guard goes on to, until it is joined to its function.
pub(crate) const BODY: Label = Label(u32::MAX);

/// Puts `guard` in front of `body`, with its labels, symbols and frame states after the body's.
pub(crate) fn prepend(mut guard: Expanded, body: &mut Expanded) {
    let (start, labels, records) = (body.pieces[0].label, body.labels, &mut body.records);
    let (symbols, states) = (records.symbols.len() as u32, records.states.len() as u16);
    let rename =
        |label: &mut Label| *label = if *label == BODY { start } else { Label(label.0 + labels) };
    for piece in &mut guard.pieces {
        [&mut piece.label].into_iter().chain(&mut piece.next).for_each(rename);
        piece.frame += states;
        for inst in &mut piece.insts {
            inst.frame += states;
            match inst.reference.as_mut().map(|reference| &mut reference.place) {
                Some(Place::Label(label)) => rename(label),
                Some(Place::Symbol(index)) => *index += symbols,
                None => {}
            }
        }
    }
    guard.records.sites.iter_mut().for_each(|site| rename(&mut site.returns_to));
    records.sites.append(&mut guard.records.sites);
    records.symbols.append(&mut guard.records.symbols);
    records.states.append(&mut guard.records.states);
    body.labels += guard.labels;
    body.pieces.splice(..0, guard.pieces);
}
