//! Finds opcodes that no instruction has, and places the fields of a new one.
//!
//! New instructions follow the habits of those of their length. A bit that all of them fix stays in the
//! opcode, and keeps its value if they agree on it, as it may tell the length. The bits that fewest fix
//! go to operands, and registers lie where they most often do.

use crate::Limits;
use ccgen_model::{Action, Expr, ExprId, FileId, Instruction, Isa, mask};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The search for opcodes of one size gives up after so many steps.
const MOST_STEPS: u32 = 20_000;
/// The usual length is kept if it has this many bits beside three registers.
const ENOUGH_SPARE: u32 = 3;

/// Room for some instructions, each under an opcode of its own.
pub struct Space {
    pub bytes: u8,
    /// The bits for operands.
    open: u128,
    opcodes: Vec<u128>,
    /// The bit that joins a bundle, on a machine that has one.
    pub bundle: u128,
    /// Where instructions have their results and their operands, the most usual first.
    results: Vec<u128>,
    operands: Vec<u128>,
}

/// Where the fields of one instruction lie.
pub struct Layout {
    pub results: Vec<u128>,
    pub operands: Vec<u128>,
    pub immediates: Vec<u128>,
    /// The bits that tell the instruction, and their values.
    pub fixed_mask: u128,
    pub fixed_bits: u128,
}

/// The width of a field that names a register.
pub fn index_bits(isa: &Isa, file: FileId) -> u32 {
    (isa[file].names.len().max(2) - 1).ilog2() + 1
}

fn field_mask(instruction: &Instruction, field: usize) -> u128 {
    instruction.fields[field].pieces.iter().map(|&(low, length)| mask(length) << low).sum()
}

/// The masks of the fields that `indices` picks from each instruction, the most usual first.
fn usual_places(
    peers: &[&Instruction],
    indices: impl Fn(&Instruction) -> Vec<ExprId>,
) -> Vec<u128> {
    let mut tally = BTreeMap::<u128, usize>::new();
    for &peer in peers {
        for index in indices(peer) {
            if let Expr::Field(field) = peer.graph[index].expr {
                *tally.entry(field_mask(peer, field.index())).or_default() += 1;
            }
        }
    }
    let mut places = Vec::from_iter(tally.keys().copied());
    places.sort_by_key(|place| Reverse(tally[place]));
    places
}

/// Gives values to `bits` so that the word matches none of `taken`, which are masks with values.
struct Search<'a> {
    bits: &'a [u8],
    wanted: usize,
    found: Vec<u128>,
    steps: u32,
}

impl Search<'_> {
    fn extend(&mut self, depth: usize, word: u128, taken: &[(u128, u128)]) {
        self.steps += 1;
        let undecided: u128 = self.bits[depth..].iter().map(|bit| 1 << bit).sum();
        if self.found.len() == self.wanted
            || self.steps > MOST_STEPS
            || taken.iter().any(|it| it.0 & undecided == 0)
        {
            return;
        }
        let Some(&bit) = self.bits.get(depth) else { return self.found.push(word) };
        let mut sides = [0, 1 << bit].map(|value: u128| {
            let matching = taken.iter().filter(|it| it.0 & (it.1 ^ value) & 1 << bit == 0);
            (word | value, Vec::from_iter(matching.copied()))
        });
        sides.sort_by_key(|side| side.1.len());
        sides.iter().for_each(|side| self.extend(depth + 1, side.0, &side.1));
    }
}

impl Space {
    /// Room for the instructions, with as many bits for operands as there can be.
    pub fn find(isa: &Isa, general: FileId, limits: &Limits) -> Option<Self> {
        let mut lengths = BTreeMap::<u8, Vec<&Instruction>>::new();
        isa.instructions.iter().for_each(|it| lengths.entry(it.bytes).or_default().push(it));
        let register = index_bits(isa, general);
        let spaces = lengths
            .values()
            .filter_map(|peers| Some((peers.len(), Self::beside(isa, peers, limits)?)));
        let spaces = spaces.filter(|it| it.1.bits() >= 2 * register);
        spaces
            .max_by_key(|(peers, space)| (space.bits().min(3 * register + ENOUGH_SPARE), *peers))
            .map(|it| it.1)
    }

    fn beside(
        isa: &Isa,
        peers: &[&Instruction],
        &Limits { count, opcode, .. }: &Limits,
    ) -> Option<Self> {
        let (bytes, first) = (peers[0].bytes, peers[0].fixed_bits);
        let always = peers.iter().fold(!0, |all, it| all & it.fixed_mask);
        // A few instructions agree on much by chance. Then what matters is only that the word is free.
        let always = if peers.len() < 8 { 0 } else { always };
        let agreed = peers.iter().fold(always, |all, it| all & !(it.fixed_bits ^ first));
        let (agreed, first) = (agreed | opcode.0, first & !opcode.0 | opcode.1);
        (opcode.0 <= mask(8 * bytes)).then_some(())?;
        let bundle = peers.iter().find_map(|peer| {
            let field = peer
                .fields
                .iter()
                .position(|it| Some(&it.name) == isa.pipeline.bundle_field.as_ref())?;
            Some(field_mask(peer, field))
        });
        let bundle = bundle.unwrap_or(0) & !agreed;
        let lined_up = |other: &Instruction| {
            // Instructions of all lengths start with the same byte.
            let up =
                if isa.big_endian { 8 * (i32::from(bytes) - i32::from(other.bytes)) } else { 0 };
            let moved =
                |bits: u128| if up >= 0 { bits << up } else { bits >> -up } & mask(8 * bytes);
            (moved(other.fixed_mask), moved(other.fixed_bits))
        };
        let taken =
            isa.instructions.iter().map(lined_up).filter(|it| it.0 & agreed & (it.1 ^ first) == 0);
        let taken = Vec::from_iter(taken);
        let mut bits =
            Vec::from_iter((0..8 * bytes).filter(|bit| (agreed | bundle) >> bit & 1 == 0));
        bits.sort_by_key(|bit| {
            Reverse((always >> bit & 1, taken.iter().filter(|it| it.0 >> bit & 1 == 1).count()))
        });
        let (size, opcodes) =
            ((always & !agreed).count_ones() as usize..bits.len()).find_map(|size| {
                let mut search =
                    Search { bits: &bits[..size], wanted: count, found: Vec::new(), steps: 0 };
                search.extend(0, first & agreed, &taken);
                (search.found.len() == count).then_some((size, search.found))
            })?;
        let results = usual_places(peers, |it| {
            let index = |action: &Action| {
                if let Action::Register { index, .. } = *action { Some(index) } else { None }
            };
            it.effects.iter().filter_map(|effect| index(&effect.action)).collect()
        });
        let operands = usual_places(peers, |it| {
            let index = |expr| if let Expr::Register(_, index) = expr { Some(index) } else { None };
            it.graph.nodes.iter().filter_map(|node| index(node.expr)).collect()
        });
        let open = bits[size..].iter().map(|bit| 1 << bit).sum();
        Some(Self { bytes, open, opcodes, bundle, results, operands })
    }

    /// The number of bits for operands.
    pub fn bits(&self) -> u32 {
        self.open.count_ones()
    }

    /// Places fields of these widths, which must fit, under the opcode numbered `number`.
    pub fn lay_out(&self, number: usize, [results, operands, immediates]: [&[u32]; 3]) -> Layout {
        let mut free = self.open;
        let mut usual = |places: &[u128], width: u32| {
            let place = places.iter().find(|&&it| it & !free == 0 && it.count_ones() == width);
            free &= !place.unwrap_or(&0);
            place.copied().unwrap_or(0)
        };
        let mut placed =
            [(&self.results, results), (&self.operands, operands), (&Vec::new(), immediates)].map(
                |(places, widths)| Vec::from_iter(widths.iter().map(|&width| usual(places, width))),
            );
        // What has no usual place takes the highest bits that are left.
        for (place, &width) in
            placed.iter_mut().flatten().zip(results.iter().chain(operands).chain(immediates))
        {
            while place.count_ones() < width {
                let highest = 1 << free.ilog2();
                (*place, free) = (*place | highest, free & !highest);
            }
        }
        let [results, operands, immediates] = placed;
        let fixed_mask = mask(8 * self.bytes) & !self.bundle & (!self.open | free);
        Layout { results, operands, immediates, fixed_mask, fixed_bits: self.opcodes[number] }
    }
}
