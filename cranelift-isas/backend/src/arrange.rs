//! Removes the blocks that allocation left empty, and makes as many as possible fall through.

use crate::OptLevel;
use crate::code::{Block, Code, Flow, Inst, Label, Place};
use crate::expand::{Expanded, SiteHandler};
use crate::tails::share_tails;
use crate::writer::{Stop, Writer, inverted};
use regalloc2::PRegSet;

/// The longest block that is copied to save a jump to it.
const MOST_COPIED: usize = 4;

/// A block whose last jump is not yet written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Piece {
    pub label: Label,
    pub insts: Vec<Inst>,
    /// Where control goes after the last instruction, if anywhere.
    pub next: Option<Label>,
    /// The frame state and the source location at its end.
    pub frame: u16,
    pub location: u32,
    pub cold: bool,
    /// Whether it was made to split an edge, and so may go anywhere.
    pub edge: bool,
    /// Whether a call returns to it.
    pub after_call: bool,
}

impl Piece {
    fn branch(&self) -> Option<Label> {
        let last = self.insts.last().filter(|inst| inst.flow == Flow::Branch)?;
        match last.reference?.place {
            Place::Label(label) => Some(label),
            Place::Symbol(_) => None,
        }
    }
}

pub(crate) fn arrange(
    writer: &mut Writer<'_>,
    expanded: &mut Expanded,
    mut tables: Vec<(Label, Vec<Label>)>,
) -> Result<Code, Stop> {
    bypass_empty(expanded, &mut tables);
    let mut pieces = place_edges(std::mem::take(&mut expanded.pieces), expanded.labels);
    match writer.options.opt_level {
        OptLevel::Speed => copy_tails(&mut pieces, expanded.labels),
        // A far jump would destroy what a scratch register holds in the middle of a sequence.
        OptLevel::Size if writer.free == PRegSet::empty() => {
            pieces = share_tails(writer.machine, pieces, &mut expanded.labels);
        }
        _ => {}
    }
    let mut blocks = Vec::with_capacity(pieces.len());
    let mut pieces = pieces.into_iter().peekable();
    while let Some(mut piece) = pieces.next() {
        let following = pieces.peek().map(|piece| piece.label);
        let mut jump = piece.next.filter(|&next| Some(next) != following);
        if let Some(target) = jump
            && following.is_some()
            && piece.branch() == following
            && let Some(last) = piece.insts.last_mut()
            && let Some(inverse) = inverted(writer.machine, last, Place::Label(target))
        {
            (*last, jump) = (inverse, None);
        }
        writer.insts = piece.insts;
        if let Some(target) = jump {
            (writer.frame, writer.location) = (piece.frame, piece.location);
            writer.jump(Place::Label(target), 0, Flow::Jump)?;
        }
        blocks.push(Block { label: piece.label, insts: std::mem::take(&mut writer.insts) });
    }
    let handlers = expanded.records.sites.iter().flat_map(|site| &site.handlers);
    let handlers = handlers.filter_map(|handler| match *handler {
        SiteHandler::Catch(_, label) => Some(label),
        SiteHandler::Context(_) => None,
    });
    Ok(Code {
        blocks,
        tables,
        handlers: handlers.collect(),
        labels: expanded.labels,
        ..Code::default()
    })
}

/// Sends every reference to an empty piece on to where that leads, and drops the piece.
fn bypass_empty(expanded: &mut Expanded, tables: &mut [(Label, Vec<Label>)]) {
    let mut forward: Vec<Label> = (0..expanded.labels).map(Label).collect();
    fn find(forward: &mut [Label], mut label: Label) -> Label {
        while forward[label.index()] != label {
            forward[label.index()] = forward[forward[label.index()].index()];
            label = forward[label.index()];
        }
        label
    }
    for piece in &expanded.pieces[1..] {
        if let (Some(next), true, false) = (piece.next, piece.insts.is_empty(), piece.after_call) {
            forward[piece.label.index()] = find(&mut forward, next);
        }
    }
    expanded.pieces.retain(|piece| forward[piece.label.index()] == piece.label);
    let mut redirect = |label: &mut Label| *label = find(&mut forward, *label);
    for piece in &mut expanded.pieces {
        piece.next.iter_mut().for_each(&mut redirect);
        for reference in piece.insts.iter_mut().filter_map(|inst| inst.reference.as_mut()) {
            if let Place::Label(label) = &mut reference.place {
                redirect(label);
            }
        }
    }
    tables.iter_mut().flat_map(|table| &mut table.1).for_each(&mut redirect);
    for handler in expanded.records.sites.iter_mut().flat_map(|site| &mut site.handlers) {
        if let SiteHandler::Catch(_, label) = handler {
            redirect(label);
        }
    }
}

fn positions(pieces: &[Piece], labels: u32) -> Vec<usize> {
    let mut positions = vec![usize::MAX; labels as usize];
    (0..).zip(pieces).for_each(|(position, piece)| positions[piece.label.index()] = position);
    positions
}

/// Puts the moves of an edge right before their target, where that saves a jump.
fn place_edges(pieces: Vec<Piece>, labels: u32) -> Vec<Piece> {
    if !pieces.iter().any(|piece| piece.edge) {
        return pieces;
    }
    let positions = positions(&pieces, labels);
    let mut keys: Vec<(usize, u8)> = (0..pieces.len()).map(|position| (position, 1)).collect();
    let mut has_guest = vec![false; pieces.len()];
    // The piece before each that stays where it is.
    let mut anchors = vec![0; pieces.len()];
    for position in 1..pieces.len() {
        anchors[position] =
            if pieces[position - 1].edge { anchors[position - 1] } else { position - 1 };
    }
    for (position, piece) in pieces.iter().enumerate().rev().filter(|piece| piece.1.edge) {
        let Some(target) = piece.next.map(|next| positions[next.index()]) else { continue };
        let (source, before) = (anchors[position], &pieces[anchors[target]]);
        let falls_in = before.next == piece.next || before.branch() == piece.next;
        let is_back_edge = target <= source && !piece.cold;
        let is_adjacent = anchors[target] == source && target > source;
        if piece.cold && !pieces[source].cold && !pieces[target].cold {
            keys[position] = (pieces.len(), 1);
        } else if is_adjacent {
            keys[position] = (target, 0);
            has_guest[target] = true;
        } else if (is_back_edge || !falls_in) && !has_guest[target] && !pieces[target].edge {
            let beside_edges = target > 0 && pieces[target - 1].edge;
            if is_back_edge || !beside_edges {
                keys[position] = (target, 0);
                has_guest[target] = true;
            }
        }
    }
    let mut keyed: Vec<_> = keys.into_iter().zip(pieces).collect();
    keyed.sort_by_key(|piece| piece.0);
    keyed.into_iter().map(|piece| piece.1).collect()
}

/// Replaces a jump to a short return, or to a short test that leads back here, by a copy.
fn copy_tails(pieces: &mut [Piece], labels: u32) {
    let positions = positions(pieces, labels);
    for position in 0..pieces.len() {
        let following = pieces.get(position + 1).map(|piece| piece.label);
        let piece = &pieces[position];
        let Some(next) = piece.next.filter(|&next| Some(next) != following) else { continue };
        if piece.cold || piece.branch().is_some() {
            continue;
        }
        let tail = &pieces[positions[next.index()]];
        let leaves = tail.next.is_none() && !tail.insts.is_empty();
        let returns_here = following.is_some()
            && tail.branch().is_some()
            && (tail.branch() == following || tail.next == following);
        if (leaves || returns_here) && tail.insts.len() <= MOST_COPIED {
            let Piece { insts, next, frame, .. } = tail.clone();
            let piece = &mut pieces[position];
            piece.insts.extend(insts);
            (piece.next, piece.frame) = (next, frame);
        }
    }
}
