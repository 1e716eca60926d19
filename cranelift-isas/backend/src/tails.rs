//! Keeps one copy of the instructions with which several blocks end on their way to one place.

use crate::arrange::Piece;
use crate::code::{Flow, Inst, Label};
use ccgen_tables::{Input, Machine};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The most blocks that each is compared with, which keeps the work linear.
const MOST_COMPARED: usize = 24;

/// The number of instructions at the end of `piece` that a jump into `other` can stand for.
fn common_length(machine: &Machine, piece: &[Inst], other: &[Inst]) -> usize {
    let is_same = |(a, b): &(&Inst, &Inst)| {
        (a.instruction, &a.fields, a.frame) == (b.instruction, &b.fields, b.frame)
            && [a, b]
                .iter()
                .all(|it| it.flow == Flow::Next && it.reference.is_none() && it.trap.is_none())
    };
    let reads_flags = |inst: &Inst| {
        inst.form.is_none_or(|form| machine.forms[form.index()].inputs.contains(&Input::Flags))
    };
    let same = piece.iter().rev().zip(other.iter().rev()).take_while(is_same).count();
    // Flags never live across a label.
    (1..=same).rev().find(|length| !reads_flags(&piece[piece.len() - length])).unwrap_or(0)
}

pub(crate) fn share_tails(
    machine: &Machine,
    mut pieces: Vec<Piece>,
    labels: &mut u32,
) -> Vec<Piece> {
    let falls = |at: usize| pieces.get(at + 1).map(|next| next.label) == pieces[at].next;
    let (falling, jumping): (Vec<_>, Vec<_>) = (0..pieces.len()).partition(|&at| falls(at));
    // For each place, the pieces that keep their way to it. One that falls there needs no jump.
    let mut kept: FxHashMap<Label, Vec<usize>> = FxHashMap::default();
    kept.extend(falling.into_iter().filter_map(|at| Some((pieces[at].next?, vec![at]))));
    // The labels to put in each piece, by the number of instructions after them.
    let mut entries: Vec<BTreeMap<usize, Label>> = vec![BTreeMap::new(); pieces.len()];
    for at in jumping {
        let Some(next) = pieces[at].next else { continue };
        let rivals = kept.entry(next).or_default();
        let common = |&rival: &usize| {
            (common_length(machine, &pieces[at].insts, &pieces[rival].insts), rival)
        };
        match rivals.iter().take(MOST_COMPARED).map(common).max().filter(|best| best.0 > 0) {
            Some((length, rival)) => {
                let label = *entries[rival].entry(length).or_insert_with(|| {
                    *labels += 1;
                    Label(*labels - 1)
                });
                let piece = &mut pieces[at];
                let start = piece.insts.len() - length;
                (piece.next, piece.frame) = (Some(label), piece.insts[start].frame);
                piece.insts.truncate(start);
            }
            None => rivals.push(at),
        }
    }
    let mut cut = Vec::with_capacity(pieces.len());
    for (mut piece, entries) in pieces.into_iter().zip(entries) {
        for (length, label) in entries.into_iter().rev() {
            let insts = piece.insts.split_off(piece.insts.len() - length);
            let rest = Piece { label, insts, after_call: false, ..piece };
            cut.push(Piece { next: Some(label), ..piece });
            piece = rest;
        }
        cut.push(piece);
    }
    cut
}
