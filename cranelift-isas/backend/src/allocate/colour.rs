//! Gives each web one register for its whole life, the longest webs first.
//!
//! A web that finds none takes one from webs that make less use of it, or else is cut at the
//! borders of cold code and of loops. What still finds none lives on the stack, and each of its
//! operands gets a register for the length of one instruction.

use super::lives::{Lives, Need, Span, Spans, append, point};
use super::occupancy::{Owners, Timetable};
use super::shape::{Cut, Shape};
use crate::registers::{Registers, class_of};
use crate::vcode::{Kind, VCode};
use regalloc2::{PReg, PRegSet};
use smallvec::SmallVec;
use std::collections::BinaryHeap;

/// The instructions that it takes to save a register and to restore it.
const COST_OF_SAVING: f32 = 2.0;
/// Added to a piece's length, so that very short ones do not count as endlessly dense.
const LEAST_LENGTH: f32 = 60.0;
/// The most wishes for particular registers that a piece has heard.
const MOST_HINTS: usize = 8;

/// A part of a web that stays in one place.
pub(super) struct Piece {
    pub web: u32,
    pub spans: Spans,
    pub mentions: SmallVec<[u32; 4]>,
    pub register: Option<PReg>,
    pub role: Role,
    /// The loads and stores that it would cost on the stack, and the same for each point.
    weight: f32,
    density: f32,
    /// The loads that it would cost in a register, were the rest of its web on the stack.
    border: f32,
    limit: u8,
    cut: Cut,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Whole,
    /// A web within some blocks.
    Part,
    /// The register of one operand whose value lives on the stack.
    Operand,
    /// It was cut up.
    Gone,
}

pub(super) struct Colouring<'a> {
    pub code: &'a VCode,
    pub shape: &'a Shape,
    pub lives: &'a Lives,
    /// Whether each web is made afresh in place of being loaded.
    pub remade: &'a [bool],
    pub pieces: Vec<Piece>,
    pub taken: Timetable,
    /// The registers that cost nothing more to use.
    pub cheap: PRegSet,
    /// The registers of each bank, in order of preference.
    pub order: [Vec<PReg>; 3],
    usable: PRegSet,
    preserved: PRegSet,
    /// What calls and operands claim.
    fixed: Timetable,
    /// Kept only from the first shortage on.
    owners: Option<Owners>,
    /// The register that each web was last given.
    latest: Vec<Option<PReg>>,
    queue: BinaryHeap<(u32, std::cmp::Reverse<u32>)>,
    /// Whether to use the registers in turn, which leaves a scheduler free to reorder.
    spreads: bool,
}

impl<'a> Colouring<'a> {
    pub fn new(
        registers: &Registers,
        usable: PRegSet,
        (code, shape, lives): (&'a VCode, &'a Shape, &'a Lives),
        remade: &'a [bool],
    ) -> Self {
        let points = point::before(code.units.len() as u32);
        let mut fixed = Timetable::new(usable, points);
        let mut claim = |preg, span| fixed.mark(preg, &[span], true);
        for mention in &lives.mentions {
            if let Need::Fixed(preg) = mention.need {
                claim(preg, mention.span);
            }
        }
        for &at in &shape.calls {
            if let Kind::Call(call) = code.units[point::unit(at)].kind {
                code.clobbers[call as usize].into_iter().for_each(|preg| claim(preg, (at, at + 1)));
            }
        }
        let (preserved, spare) = (registers.preserved, registers.spare);
        let mut order: [Vec<PReg>; 3] = std::array::from_fn(|_| Vec::with_capacity(32));
        let passing: SmallVec<[PReg; 32]> =
            (usable & (preserved | spare).invert()).into_iter().collect();
        // The first argument registers are the likeliest to be wished for.
        let all =
            (usable & spare).into_iter().chain(passing.into_iter().rev()).chain(usable & preserved);
        all.for_each(|preg| order[preg.class() as usize].push(preg));
        let saved_anyway = if shape.calls.is_empty() { PRegSet::empty() } else { registers.link };
        Self {
            code,
            shape,
            lives,
            remade,
            pieces: Vec::with_capacity(lives.webs.len() + 8),
            taken: fixed.clone(),
            cheap: usable & (preserved.invert() | saved_anyway),
            order,
            usable,
            preserved,
            fixed,
            owners: None,
            latest: vec![None; lives.webs.len()],
            queue: BinaryHeap::with_capacity(lives.webs.len()),
            spreads: registers.spreads,
        }
    }

    /// Fails if some instruction's operands cannot all have registers.
    pub fn run(&mut self) -> Option<()> {
        for (index, web) in (0..).zip(&self.lives.webs).filter(|web| !web.1.spans.is_empty()) {
            let (spans, mentions) =
                (Spans::from_slice(&web.spans), SmallVec::from_slice(&web.mentions));
            let id = self.add(index, spans, mentions, Role::Whole, Cut::Cold);
            // What a call will need saved must not be saved before the early exits.
            let is_early = || self.shape.early[self.shape.block_at(web.spans[0].0)];
            if self.shape.early[0] && is_early() && self.shape.crosses_call(&web.spans) {
                self.pieces[id as usize].cut = Cut::EarlyExits;
                self.divide(id, Role::Whole);
            }
        }
        while let Some((_, std::cmp::Reverse(id))) = self.queue.pop() {
            let piece = &self.pieces[id as usize];
            if piece.role == Role::Gone {
                continue;
            }
            let is_operand = piece.role == Role::Operand;
            if piece.role == Role::Part && piece.weight <= piece.border {
                if !self.divide(id, Role::Part) {
                    self.spill(id);
                }
                continue;
            }
            match self.free_register(piece) {
                Some(preg) if is_operand || self.pays(piece, preg) => self.assign(id, preg),
                Some(_) => self.spill(id),
                None if self.evict_for(id) => {}
                None if is_operand => return None,
                None if self.divide(id, Role::Part) => {}
                None => self.spill(id),
            }
        }
        Some(())
    }

    fn add(
        &mut self,
        web: u32,
        spans: Spans,
        mentions: SmallVec<[u32; 4]>,
        role: Role,
        cut: Cut,
    ) -> u32 {
        let (mut weight, mut limit) = (0.0, u8::MAX);
        for mention in mentions.iter().map(|&index| &self.lives.mentions[index as usize]) {
            limit = limit.min(mention.limit);
            // A constant that is made afresh is never stored, and making it may replace a move.
            weight += self.shape.frequency(mention.unit)
                * match (self.remade[web as usize], mention.is_def, mention.need) {
                    (true, false, Need::Register) => 0.9,
                    (true, ..) => 0.01,
                    (false, _, Need::Register) => 1.0,
                    (false, ..) => 0.5,
                };
        }
        let length: u32 = spans.iter().map(|span| span.1 - span.0).sum();
        let density = match role {
            Role::Operand => f32::INFINITY,
            _ => weight / (length as f32 + LEAST_LENGTH),
        };
        self.pieces.push(Piece {
            web,
            spans,
            mentions,
            register: None,
            border: 0.0,
            role,
            weight,
            density,
            limit,
            cut,
        });
        self.enqueue(self.pieces.len() as u32 - 1);
        self.pieces.len() as u32 - 1
    }

    fn enqueue(&mut self, id: u32) {
        let piece = &self.pieces[id as usize];
        let (first, last) = (piece.spans[0].0, piece.spans[piece.spans.len() - 1].1 - 1);
        let is_local = self.shape.block_at(first) == self.shape.block_at(last);
        let is_fixed =
            |&index: &u32| matches!(self.lives.mentions[index as usize].need, Need::Fixed(_));
        // Within a block, colouring in order of birth wastes no register.
        let priority = match piece.role {
            Role::Operand => 1 << 30,
            _ if is_local
                && !piece.mentions.iter().any(is_fixed)
                && !self.shape.crosses_call(&piece.spans) =>
            {
                (1 << 29) - first
            }
            _ => (1 << 29) + piece.spans.iter().map(|span| span.1 - span.0).sum::<u32>(),
        };
        self.queue.push((priority, std::cmp::Reverse(id)));
    }

    fn choices(&self, piece: &Piece) -> impl Iterator<Item = PReg> + Clone {
        let class = class_of(self.code.banks[piece.web as usize]);
        let limit = usize::from(piece.limit);
        self.order[class as usize].iter().copied().filter(move |preg| preg.hw_enc() < limit)
    }

    /// The registers in which the piece would save moves, the best first.
    fn hints(&self, piece: &Piece) -> SmallVec<[(PReg, f32); MOST_HINTS]> {
        let mut hints: SmallVec<[(PReg, f32); MOST_HINTS]> = SmallVec::new();
        let mut wish = |preg: Option<PReg>, weight: f32| match (preg, hints.len()) {
            (None, _) => {}
            (Some(preg), heard) => match hints.iter_mut().find(|hint| hint.0 == preg) {
                Some(hint) => hint.1 += weight,
                None if heard < MOST_HINTS => hints.push((preg, weight)),
                None => {}
            },
        };
        wish(self.latest[piece.web as usize], 0.75);
        for &(partner, weight) in
            self.lives.webs[piece.web as usize].partners.iter().take(4 * MOST_HINTS)
        {
            wish(self.latest[partner as usize], weight);
        }
        for &index in &piece.mentions {
            let mention = &self.lives.mentions[index as usize];
            if let Need::Fixed(preg) = mention.need {
                wish(Some(preg), self.shape.frequency(mention.unit));
            } else if mention.is_def && !self.spreads {
                // An instruction that overwrites its first input often has a shorter encoding.
                let own = self.lives.mentions[..index as usize].iter().rev();
                let first = own.take_while(|input| input.unit == mention.unit).last();
                let web = first.map(|input| self.lives.web_of[input.vreg as usize]);
                let register = web.and_then(|web| self.latest[web as usize]);
                wish(register.filter(|&preg| !self.preserved.contains(preg)), f32::MIN_POSITIVE);
            }
        }
        if hints.len() > 1 {
            hints.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        hints
    }

    fn free_register(&self, piece: &Piece) -> Option<PReg> {
        let is_free = |&preg: &PReg| self.taken.is_free(preg, &piece.spans);
        let is_early = self.shape.early[self.shape.block_at(piece.spans[0].0)];
        let hints = self.hints(piece).into_iter().map(|hint| hint.0).filter(|&hint| {
            self.usable.contains(hint)
                && hint.class() == class_of(self.code.banks[piece.web as usize])
                && hint.hw_enc() < usize::from(piece.limit)
                && !(is_early && self.preserved.contains(hint))
        });
        let (cheap, choices) = (|preg: &PReg| self.cheap.contains(*preg), self.choices(piece));
        let dear = choices.clone().filter(|preg| !cheap(preg));
        hints.chain(choices.filter(cheap)).chain(dear).find(is_free)
    }

    /// Whether a register is worth what it costs to save.
    fn pays(&self, piece: &Piece, preg: PReg) -> bool {
        self.cheap.contains(preg)
            || piece.weight > COST_OF_SAVING * 0.6
            || !self.lives.webs[piece.web as usize].partners.is_empty()
            || !self.shape.crosses_call(&piece.spans)
    }

    fn assign(&mut self, id: u32, preg: PReg) {
        let piece = &mut self.pieces[id as usize];
        piece.register = Some(preg);
        self.taken.mark(preg, &piece.spans, true);
        self.owners.iter_mut().for_each(|owners| owners.insert(preg, &piece.spans, id));
        self.latest[piece.web as usize] = Some(preg);
        self.cheap.add(preg);
        if self.spreads && !self.preserved.contains(preg) {
            let order = &mut self.order[preg.class() as usize];
            let turning = order.partition_point(|&other| !self.preserved.contains(other));
            let position = order.iter().position(|&other| other == preg).unwrap_or(0);
            order[position..turning].rotate_left(1);
        }
    }

    /// Takes the register whose holders use it least, if they all use it less than this piece.
    fn evict_for(&mut self, id: u32) -> bool {
        let pieces = &self.pieces;
        let owners = self.owners.take().unwrap_or_else(|| {
            let mut owners = Owners::new(&self.taken);
            for (id, piece) in (0..).zip(pieces) {
                piece.register.into_iter().for_each(|preg| owners.insert(preg, &piece.spans, id));
            }
            owners
        });
        let piece = &pieces[id as usize];
        let (mut best, mut least) = (None, piece.density);
        for preg in self.choices(piece).filter(|&preg| self.fixed.is_free(preg, &piece.spans)) {
            let mut densest = 0f32;
            let yields = |owner: u32| {
                densest = densest.max(pieces[owner as usize].density);
                densest < least
            };
            if owners.all(preg, &piece.spans, yields) && densest < least {
                (best, least) = (Some(preg), densest);
            }
        }
        let mut evicted = SmallVec::<[u32; 16]>::new();
        if let Some(preg) = best {
            owners.all(preg, &piece.spans, |owner| {
                evicted.push(owner);
                true
            });
        }
        self.owners = Some(owners);
        let Some(preg) = best else { return false };
        for other in evicted {
            let piece = &mut self.pieces[other as usize];
            if piece.register.take().is_some() {
                self.taken.mark(preg, &piece.spans, false);
                self.owners.iter_mut().for_each(|owners| owners.remove(preg, &piece.spans));
                self.enqueue(other);
            }
        }
        self.assign(id, preg);
        true
    }

    /// Replaces a piece by its parts under the next cut that gives several, if there is one.
    fn divide(&mut self, id: u32, role: Role) -> bool {
        let (shape, piece) = (self.shape, &mut self.pieces[id as usize]);
        while piece.cut != Cut::None {
            type Part = (u32, Spans, SmallVec<[u32; 4]>, Cut);
            // By group. After the first, the groups come up in order.
            let mut parts: SmallVec<[Part; 4]> = SmallVec::new();
            for &(from, to) in &piece.spans {
                for block in shape.block_at(from)..=shape.block_at(to - 1) {
                    let ((group, next), (start, end)) =
                        (shape.group(piece.cut, block), shape.spans[block]);
                    let at =
                        parts.binary_search_by_key(&group, |part| part.0).unwrap_or_else(|at| {
                            parts.insert(at, (group, Spans::new(), SmallVec::new(), next));
                            at
                        });
                    append(&mut parts[at].1, (from.max(start), to.min(end)));
                }
            }
            if parts.len() == 1 {
                let was = piece.cut;
                piece.cut = shape.group(was, shape.block_at(piece.spans[0].0)).1;
                if was == Cut::EarlyExits {
                    return false;
                }
                continue;
            }
            for &index in &piece.mentions {
                let block = shape.block_of[self.lives.mentions[index as usize].unit as usize];
                let group = shape.group(piece.cut, block as usize).0;
                if let Ok(at) = parts.binary_search_by_key(&group, |part| part.0) {
                    parts[at].2.push(index);
                }
            }
            piece.role = Role::Gone;
            let web = piece.web;
            for (_, spans, mentions, cut) in parts {
                let border = self.border(web, &spans);
                let part = self.add(web, spans, mentions, role, cut);
                self.pieces[part as usize].border = border;
            }
            return true;
        }
        false
    }

    /// How often control enters `spans` from elsewhere in the web.
    fn border(&self, web: u32, spans: &[Span]) -> f32 {
        let shape = self.shape;
        let covers = |spans: &[Span], at: u32| {
            spans.get(spans.partition_point(|span| span.1 <= at)).is_some_and(|span| span.0 <= at)
        };
        let blocks =
            spans.iter().flat_map(|span| shape.block_at(span.0)..=shape.block_at(span.1 - 1));
        let mut often = 0.0;
        for block in blocks.filter(|&block| covers(spans, shape.spans[block].0)) {
            for before in self.code.blocks[block].predecessors.iter().map(|before| before.index()) {
                let end = shape.spans[before].1 - 1;
                if !covers(spans, end) && covers(&self.lives.webs[web as usize].spans, end) {
                    often += shape.frequencies[before].min(shape.frequencies[block]);
                }
            }
        }
        often
    }

    fn spill(&mut self, id: u32) {
        let web = self.pieces[id as usize].web;
        for index in self.pieces[id as usize].mentions.clone() {
            let mention = self.lives.mentions[index as usize];
            if mention.need == Need::Register {
                let spans = Spans::from_slice(&[mention.span]);
                self.add(web, spans, SmallVec::from_slice(&[index]), Role::Operand, Cut::None);
            }
        }
    }
}
