//! From bytes to instructions.

use crate::{FieldValues, Instruction, InstructionId, Isa, Placed, mask};
use std::cmp::Reverse;

/// A list this short is searched rather than split.
const MOST_IN_LEAF: usize = 3;

/// An instruction read from memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decoded {
    /// Which instruction it is.
    pub instruction: InstructionId,
    /// The values of its open fields.
    pub fields: FieldValues,
}

/// A decision tree over the encodings of one [`Isa`].
#[derive(Clone, Debug)]
pub struct Decoder {
    nodes: Vec<Branch>,
}

#[derive(Clone, Debug)]
enum Branch {
    Test { bit: u32, next: [usize; 2] },
    Leaf(Vec<Pattern>),
}

/// An encoding with its first byte lowest, so that all lengths and byte orders line up.
#[derive(Clone, Copy, Debug)]
struct Pattern {
    mask: u128,
    bits: u128,
    instruction: InstructionId,
}

impl Instruction {
    /// The instruction word at the start of `bytes`, if there are enough of them.
    pub fn read_word(&self, bytes: &[u8], big_endian: bool) -> Option<u128> {
        let bytes = bytes.get(..usize::from(self.bytes))?;
        Some(self.in_memory_order(first_byte_lowest(bytes), big_endian))
    }

    /// Whether the encoding's condition holds for these fields.
    pub fn is_selected(&self, fields: &[u64]) -> bool {
        let holds = |condition| self.graph.evaluate(condition, &mut Placed { fields, pc: 0 }) != 0;
        self.selected_when.is_none_or(holds)
    }

    fn in_memory_order(&self, word: u128, big_endian: bool) -> u128 {
        let word = word & mask(self.bytes * 8);
        let unused = 128 - 8 * u32::from(self.bytes);
        if big_endian { word.swap_bytes().unbounded_shr(unused) } else { word }
    }
}

fn first_byte_lowest(bytes: &[u8]) -> u128 {
    let mut padded = [0; 16];
    let length = bytes.len().min(16);
    padded[..length].copy_from_slice(&bytes[..length]);
    u128::from_le_bytes(padded)
}

impl Decoder {
    /// Builds the tree. Every other method must be given the same `isa`.
    pub fn new(isa: &Isa) -> Self {
        let pattern = |(index, instruction): (usize, &Instruction)| Pattern {
            mask: instruction.in_memory_order(instruction.fixed_mask, isa.big_endian),
            bits: instruction.in_memory_order(instruction.fixed_bits, isa.big_endian),
            instruction: InstructionId::new(index),
        };
        let mut patterns: Vec<_> = isa.instructions.iter().enumerate().map(pattern).collect();
        patterns.sort_by_key(|pattern| {
            (Reverse(pattern.mask.count_ones()), isa[pattern.instruction].selected_when.is_none())
        });
        let mut decoder = Self { nodes: Vec::new() };
        let mut spare_copies = 4 * patterns.len();
        decoder.grow(patterns, &mut spare_copies);
        decoder
    }

    /// A pattern that leaves the tested bit open goes down both sides; `spare_copies` bounds that.
    fn grow(&mut self, patterns: Vec<Pattern>, spare_copies: &mut usize) -> usize {
        let goes = |pattern: &Pattern, bit: u32, side: u128| {
            pattern.mask >> bit & 1 == 0 || pattern.bits >> bit & 1 == side
        };
        let fixed_as =
            |flip: u128| patterns.iter().fold(0, |all, p| all | p.mask & (p.bits ^ flip));
        let telling = if patterns.len() > MOST_IN_LEAF { fixed_as(0) & fixed_as(!0) } else { 0 };
        let cost = |bit| {
            let [a, b] = [0, 1].map(|side| patterns.iter().filter(|p| goes(p, bit, side)).count());
            (a + b - patterns.len(), a.max(b), bit)
        };
        let node = match (0..128).filter(|bit| telling >> bit & 1 == 1).map(cost).min() {
            Some((copies, _, bit)) if copies <= *spare_copies => {
                *spare_copies -= copies;
                let next = [0, 1].map(|side| {
                    let kept = patterns.iter().filter(|p| goes(p, bit, side)).copied().collect();
                    self.grow(kept, spare_copies)
                });
                Branch::Test { bit, next }
            }
            _ => Branch::Leaf(patterns),
        };
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The instruction at the start of `bytes`. Where encodings overlap, the one with the most
    /// fixed bits wins, then one with a condition, then the first defined.
    pub fn decode(&self, isa: &Isa, bytes: &[u8]) -> Option<Decoded> {
        self.matches(isa, bytes).find(|found| isa[found.instruction].is_selected(&found.fields))
    }

    /// Every instruction whose fixed bits start `bytes`, best first, whatever its condition says.
    pub fn matches(&self, isa: &Isa, bytes: &[u8]) -> impl Iterator<Item = Decoded> {
        let stream = first_byte_lowest(bytes);
        let mut at = self.nodes.len() - 1;
        let patterns = loop {
            match &self.nodes[at] {
                Branch::Test { bit, next } => at = next[(stream >> bit & 1) as usize],
                Branch::Leaf(patterns) => break patterns,
            }
        };
        patterns.iter().filter(move |p| stream & p.mask == p.bits).filter_map(move |pattern| {
            let instruction = &isa[pattern.instruction];
            let fields = instruction.fields_of(instruction.read_word(bytes, isa.big_endian)?);
            Some(Decoded { instruction: pattern.instruction, fields })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_isa(rng: &mut fastrand::Rng) -> Isa {
        let big_endian = rng.bool();
        let instruction = |_| {
            let bytes = rng.u8(1..=6);
            let fixed_mask = rng.u128(..) & rng.u128(..) & mask(bytes * 8);
            let fixed_bits = rng.u128(..) & fixed_mask;
            Instruction { bytes, fixed_mask, fixed_bits, ..Instruction::default() }
        };
        Isa { big_endian, instructions: (0..60).map(instruction).collect(), ..Isa::default() }
    }

    #[test]
    fn the_tree_agrees_with_a_search_for_the_most_specific_encoding() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..30 {
            let isa = random_isa(&mut rng);
            let decoder = Decoder::new(&isa);
            for source in &isa.instructions {
                let mut bytes = Vec::new();
                source.encode(&[], isa.big_endian, &mut bytes);
                bytes.extend((0..rng.usize(..4)).map(|_| rng.u8(..)));
                let fits = |other: &Instruction| {
                    let word = other.read_word(&bytes, isa.big_endian);
                    word.is_some_and(|word| word & other.fixed_mask == other.fixed_bits)
                };
                assert!(fits(source));
                let all = isa.instructions.iter().enumerate().filter(|other| fits(other.1));
                let best = all.min_by_key(|other| Reverse(other.1.fixed_mask.count_ones()));
                let found = decoder.decode(&isa, &bytes).map(|found| found.instruction.index());
                assert_eq!(found, best.map(|best| best.0));
            }
        }
    }
}
