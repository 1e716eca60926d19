//! ELF relocation numbers: the annotated ones, and private ones for everything else.
//!
//! A number does not name the instruction, which is found by decoding the bytes at its offset.

use crate::{Format, Patch};
use ccgen_model::{Fixup, RelocationId, ShortDatum, signed};

const DATA_PATCHES: [Patch; 8] = {
    use Patch::{Address, Distance};
    [
        Address(4),
        Address(8),
        Distance(4),
        Address(2),
        Address(1),
        Distance(8),
        Distance(2),
        Distance(1),
    ]
};

/// How many operands of one instruction each relocation has numbers for.
const OPERANDS: usize = 3;
/// The place of [`Patch::CODE_ADDRESS`] among the private numbers, which leaves the others as they
/// were released.
const CODE_ADDRESS_RANK: usize = 200;

impl Format<'_> {
    /// Private numbers count down from the largest that 32-bit ELF holds, past the annotated ones.
    fn private_number(&self, rank: usize) -> Option<u32> {
        let (isa, platform) = (self.description(), &self.description().platform);
        let data = [platform.elf_absolute_32, platform.elf_absolute_64, platform.elf_relative_32];
        let branches = isa.instructions.iter().map(|it| it.traits.elf_relocation);
        let functions = isa.relocations.iter().flat_map(|it| &it.elf).map(|entry| entry.1);
        let functions = functions.chain(platform.elf_foreign.iter().map(|entry| entry.0));
        let functions = functions.chain(platform.elf_short_data.iter().map(|entry| entry.1));
        let mut taken = [false; 256];
        for number in data.into_iter().chain(branches).flatten().chain(functions) {
            taken[number.min(256) as usize % 256] = true;
        }
        (1..=255).rev().filter(|&number| !taken[number as usize]).nth(rank)
    }

    /// The number that the description gives to a patch.
    pub fn annotated_number(&self, patch: Patch) -> Option<u32> {
        let platform = &self.description().platform;
        let short = |datum| platform.elf_short_data.iter().find(|it| it.0 == datum).map(|it| it.1);
        match patch {
            Patch::Address(1) => short(ShortDatum::Absolute8),
            Patch::Address(2) => short(ShortDatum::Absolute16),
            Patch::Distance(2) => short(ShortDatum::Relative16),
            Patch::CODE_ADDRESS => short(ShortDatum::Code16),
            Patch::Address(4) => platform.elf_absolute_32,
            Patch::Address(8) => platform.elf_absolute_64,
            Patch::Distance(4) => platform.elf_relative_32,
            Patch::Address(_) | Patch::Distance(_) => None,
            Patch::Instruction(fixup) => {
                let instruction = &self.description()[fixup.instruction];
                let Some(id) = fixup.relocation else { return instruction.traits.elf_relocation };
                let numbers = &self.description().relocations[id.index()].elf;
                let of = |name| numbers.iter().find(|entry| entry.0.as_ref() == name);
                let names = [Some(&instruction.name), Some(&instruction.format), None];
                names.into_iter().find_map(of).map(|entry| entry.1)
            }
        }
    }

    /// The ELF relocation number of a patch.
    pub fn number(&self, patch: Patch) -> Option<u32> {
        let (rank, is_first) = self.rank(patch)?;
        self.annotated_number(patch).filter(|_| is_first).or_else(|| self.private_number(rank))
    }

    /// What a RELA entry's addend has beyond its reference's. If it lies inside its instruction, or
    /// the platform is one of REL, it gives the bare distance from the place that it points at.
    pub(crate) fn addend_bias(&self, patch: Patch, number: u32) -> i64 {
        let isa = self.description();
        let (layout, Patch::Instruction(fixup)) = (&isa.platform.elf_layout, patch) else {
            return 0;
        };
        let inside = layout.offset(number);
        if inside == 0 && !layout.rel || !self.is_movable(patch) {
            return 0;
        }
        let patcher = self.patcher_for(fixup).filter(|_| fixup.relocation.is_none());
        let ahead = patcher.and_then(|it| it.operand(isa, &[0; 16])).unwrap_or(0);
        i64::from(inside) - signed(ahead.into(), isa.address_width) as i64
    }

    /// A patch's place among the private numbers, and whether it is its function's first in the instruction.
    fn rank(&self, patch: Patch) -> Option<(usize, bool)> {
        if patch == Patch::CODE_ADDRESS {
            return (self.code_shift() > 0).then_some((CODE_ADDRESS_RANK, true));
        }
        let Patch::Instruction(fixup) = patch else {
            return Some((DATA_PATCHES.iter().position(|&other| other == patch)?, true));
        };
        let fixups = self.fixups(fixup.instruction, fixup.relocation);
        let operand = fixups.iter().take(OPERANDS).position(|&it| self.act_alike(it, fixup))?;
        let function = fixup.relocation.map_or(0, |id| id.index() + 1);
        Some((DATA_PATCHES.len() + function * OPERANDS + operand, operand == 0))
    }

    /// The patch that an ELF relocation number means for the instruction or datum at `bytes`.
    pub fn patch(&self, number: u32, bytes: &[u8]) -> Option<Patch> {
        // An object may be older than the annotation that has since replaced a private number.
        let numbered = |patch: &Patch| {
            self.number(*patch) == Some(number)
                || self.rank(*patch).and_then(|it| self.private_number(it.0)) == Some(number)
        };
        let isa = self.description();
        let functions = (0..isa.relocations.len()).map(|index| Some(RelocationId::new(index)));
        let in_instruction = |id| {
            let all = [None].into_iter().chain(functions.clone());
            let fixups = all.flat_map(|relocation| self.fixups(id, relocation).to_vec());
            let mut fitting: Vec<Fixup> =
                fixups.filter(|&it| numbered(&Patch::Instruction(it))).collect();
            fitting.sort_by_key(|it| !self.is_known(id, it.relocation));
            fitting.first().copied().map(Patch::Instruction)
        };
        DATA_PATCHES.into_iter().chain([Patch::CODE_ADDRESS]).find(numbered).or_else(|| {
            // The fields to be filled are still zero, which an encoding's condition may exclude.
            let mut found: Vec<_> = self.instruction_decoder().matches(isa, bytes).collect();
            found.sort_by_key(|it| !isa[it.instruction].is_selected(&it.fields));
            found.iter().find_map(|it| in_instruction(it.instruction))
        })
    }
}
