//! Checking that the parts of an address add up to it.
//!
//! A low part keeps only its own bits, so it fits whatever the address is. It is right only if the
//! high part that it is added to is also the high part of its own target, which an addend on the
//! low part alone can spoil. The top part drops any bits above its own in the same silence.

use ccgen_model::{Expr, Fixup, Isa, Relocation, RelocationId, RelocationKind, Site, mask, signed};
use ccgen_object::{Format, Patch, Reference};
use rustc_hash::FxHashSet;

/// A reference whose symbol has an address.
pub(super) struct Resolved<'a> {
    pub section: usize,
    pub reference: &'a Reference,
    pub site: Site,
}

impl Resolved<'_> {
    fn function(&self) -> Option<RelocationId> {
        let Patch::Instruction(fixup) = self.reference.patch else { return None };
        fixup.relocation
    }
}

pub(super) struct Parts<'a> {
    isa: &'a Isa,
    /// For each absolute relocation function, those that give the bits just above its own.
    above: Vec<Vec<RelocationId>>,
    /// For each that is the top part of an address but stops short of its last bit, the number of
    /// bits that the parts below it give.
    short_top: Vec<Option<u8>>,
}

/// The lowest and the highest bit of an address that change an absolute function's value.
fn span(function: &Relocation, address_width: u8) -> Option<(u8, u8)> {
    let at = |symbol| function.value_at(Site::new(symbol, 0));
    let mut bits = (0..address_width).filter(|bit| at(1 << bit) != at(0));
    let lowest = bits.next().filter(|_| function.kind == RelocationKind::Absolute)?;
    Some((lowest, bits.next_back().unwrap_or(lowest)))
}

impl<'a> Parts<'a> {
    pub fn new(format: &'a Format) -> Self {
        let isa = format.description();
        let spans = Vec::from_iter(isa.relocations.iter().map(|it| span(it, isa.address_width)));
        let continues = |low: Option<(u8, u8)>, high: Option<(u8, u8)>| {
            // A high part that rounds for a signed low part also reads that part's top bit.
            low.zip(high)
                .is_some_and(|(low, high)| high.1 > low.1 && (low.1..=low.1 + 1).contains(&high.0))
        };
        let above = spans.iter().map(|&low| {
            (0..spans.len())
                .filter(|&it| continues(low, spans[it]))
                .map(RelocationId::new)
                .collect()
        });
        let above: Vec<Vec<_>> = above.collect();
        let short_top = isa.relocations.iter().enumerate().map(|(index, function)| {
            let (_, highest) = spans[index]?;
            let below = (highest + 1).checked_sub(function.graph[function.value].width)?;
            let is_top =
                above[index].is_empty() && above.concat().contains(&RelocationId::new(index));
            let is_slice = function.value_at(Site::new(5 << below, 0)) == 5;
            (is_top && is_slice && highest + 1 < isa.address_width).then_some(below)
        });
        Self { isa, short_top: short_top.collect(), above }
    }

    /// Whether a reference is the top part of an address that is too large for all its parts.
    pub fn overflows(&self, top: &Resolved) -> bool {
        let Patch::Instruction(fixup) = top.reference.patch else { return false };
        let Some(id) = fixup.relocation else { return false };
        let Some(below) = self.short_top[id.index()] else { return false };
        let (function, value) = (&self.isa.relocations[id.index()], self.value(id, top.site));
        let width = function.graph[function.value].width;
        let extended = if self.extends_sign(fixup) { signed(value, width) as u128 } else { value };
        // The lower parts move the address by less than one step of this one, in either direction.
        let miss = top.site.symbol.wrapping_sub((extended << below) as u64);
        miss.wrapping_add(1 << below) & mask(self.isa.address_width) as u64 >= 2 << below
    }

    fn extends_sign(&self, fixup: Fixup) -> bool {
        let graph = &self.isa[fixup.instruction].graph;
        let fields = graph.fields_read(fixup.operand);
        graph.nodes.iter().any(
            |node| matches!(node.expr, Expr::SignExtend(it) if graph.fields_read(it) & fields != 0),
        )
    }

    fn value(&self, function: RelocationId, site: Site) -> u128 {
        self.isa.relocations[function.index()].value_at(site)
    }

    /// The low parts among one object's references that no high part fits. The references are in
    /// order of section and offset.
    pub fn mismatched<'r>(&self, all: &'r [Resolved<'r>]) -> Vec<&'r Resolved<'r>> {
        let (mut symbols, mut values) = (FxHashSet::default(), FxHashSet::default());
        let absolute = |function, it: &Resolved| self.value(function, Site::new(it.site.symbol, 0));
        let highs = FxHashSet::from_iter(self.above.iter().flatten());
        for high in all {
            if let Some(function) = high.function().filter(|it| highs.contains(it)) {
                symbols.insert((function, high.reference.symbol));
                values.insert((function, absolute(function, high)));
            }
        }
        let is_mismatched = |low: &&Resolved| {
            let Some(function) = low.function() else { return false };
            if self.isa.relocations[function.index()].kind == RelocationKind::Paired {
                return !self.fits_partner(all, low);
            }
            // ELF does not say which absolute parts go together. So any high part of the object
            // will do, and a symbol that has none is taken to be used for its low bits alone.
            let above = &self.above[function.index()];
            above.iter().any(|&high| symbols.contains(&(high, low.reference.symbol)))
                && !above.iter().any(|&high| values.contains(&(high, absolute(high, low))))
        };
        all.iter().filter(is_mismatched).collect()
    }

    fn fits_partner(&self, all: &[Resolved], low: &Resolved) -> bool {
        let place = |it: &Resolved| (it.section, Some(it.reference.offset));
        let found = all.binary_search_by_key(&(low.section, low.reference.partner), place);
        let Ok(high) = found.map(|index| &all[index]) else { return false };
        let for_low = Site { symbol: low.site.symbol, ..high.site };
        high.function().is_some_and(|function| {
            for_low == high.site || self.value(function, for_low) == self.value(function, high.site)
        })
    }
}
