//! Finds instructions whose encodings a decoder cannot tell apart.

use crate::limits;
use ccgen_model::{Instruction, Isa};

/// Two instructions, by their positions, that match one word while neither is the more specific.
pub struct Clash {
    pub first: usize,
    pub second: usize,
    /// They fix the same bits, do different things, and exclude no operands.
    pub identical: bool,
}

/// An instruction's fixed bits, placed so that the first bytes of all lengths line up.
#[derive(Clone, Copy)]
struct Pattern {
    position: usize,
    mask: u128,
    bits: u128,
}

/// The first few clashes.
pub fn clashes(isa: &Isa) -> Vec<Clash> {
    let unconditional =
        isa.instructions.iter().enumerate().filter(|found| found.1.selected_when.is_none());
    let patterns = unconditional.map(|(position, instruction)| {
        let shift = if isa.big_endian { 128 - 8 * u32::from(instruction.bytes) } else { 0 };
        Pattern {
            position,
            mask: instruction.fixed_mask << shift,
            bits: instruction.fixed_bits << shift,
        }
    });
    let mut found = Vec::new();
    search(isa, &mut patterns.collect::<Vec<_>>(), 0, &mut found);
    found.sort_by_key(|clash| clash.second);
    found
}

/// Splits the patterns by the bits that all of them fix, and compares those that stay together.
fn search(isa: &Isa, patterns: &mut [Pattern], settled: u128, found: &mut Vec<Clash>) {
    let common = patterns.iter().fold(u128::MAX, |common, pattern| common & pattern.mask);
    if common != settled && patterns.len() > 1 {
        patterns.sort_by_key(|pattern| pattern.bits & common);
        for group in patterns.chunk_by_mut(|a, b| (a.bits ^ b.bits) & common == 0) {
            search(isa, group, common, found);
        }
        return;
    }
    for (count, b) in patterns.iter().enumerate() {
        if found.len() >= 2 * limits::MESSAGES {
            return;
        }
        let overlapping =
            patterns[..count].iter().filter(|a| (a.bits ^ b.bits) & a.mask & b.mask == 0);
        found.extend(overlapping.filter_map(|a| clash(isa, a, b)).next());
    }
}

fn clash(isa: &Isa, a: &Pattern, b: &Pattern) -> Option<Clash> {
    let (shared, same) = (a.mask & b.mask, a.mask == b.mask);
    let (x, y) = (&isa.instructions[a.position], &isa.instructions[b.position]);
    if !same && (shared == a.mask || shared == b.mask) || same && behave_alike(x, y) {
        return None;
    }
    let identical = same && x.undefined_when.is_none() && y.undefined_when.is_none();
    Some(Clash { first: a.position, second: b.position, identical })
}

/// Whether one is only another spelling of the other.
fn behave_alike(a: &Instruction, b: &Instruction) -> bool {
    (a.bytes, &a.fields, &a.effects, &a.graph) == (b.bytes, &b.fields, &b.effects, &b.graph)
}
