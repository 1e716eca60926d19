//! Finding the functions whose short calls do not reach.

use super::{Code, ElfModule, Item, Source};
use crate::Format;
use ccgen_backend::{Relocation, RelocationKind, RelocationTarget};
use ccgen_model::{Site, mask};
use cranelift_module::ModuleResult;
use rustc_hash::FxHashMap;

/// What a module may assume of the program that it becomes part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The highest address at which the program's code may start.
    pub code_address: u64,
    /// How many bytes of other code may lie on either side of the module's.
    pub other_code: u64,
}

impl Placement {
    /// Where code starts if the description has no memory map. Linux maps nothing lower.
    pub const DEFAULT_CODE_ADDRESS: u64 = 0x1_0000;

    /// For an object that others will link into this memory, with up to 8 MiB of code.
    pub(crate) fn within(code_memory: Option<(u64, u64)>) -> Self {
        let (code_address, room) = code_memory.unwrap_or((Self::DEFAULT_CODE_ADDRESS, u64::MAX));
        Self { code_address, other_code: room.min(8 << 20) }
    }
}

impl<'a> ElfModule<'a> {
    /// The offset of each function in the code section, and that section's size.
    pub(super) fn lay_out(&self) -> (FxHashMap<&Item, u64>, u64) {
        let mut end = 0u64;
        let offsets = self.code.iter().map(|(item, code)| {
            let start = end.next_multiple_of(code.alignment());
            end = start + code.bytes().len() as u64;
            (item, start)
        });
        (offsets.collect(), end)
    }

    pub(super) fn out_of_reach(&self) -> ModuleResult<Vec<(Item, Source<'a>)>> {
        let format = Format::for_tables(self.backend.tables());
        let isa = format.description();
        let (offsets, size) = self.lay_out();
        let other = self.placement.other_code.next_multiple_of(16);
        let base = self.placement.code_address.wrapping_add(other);
        let is_short = |own: &Item, bytes: &[u8], relocation: &Relocation| -> ModuleResult<bool> {
            let RelocationKind::Instruction(fixup) = relocation.kind else { return Ok(false) };
            if fixup.relocation.is_some() || matches!(relocation.target, RelocationTarget::Local(_))
            {
                return Ok(false);
            }
            let (item, addend) = self.resolve(own, &relocation.target)?;
            let targets = match offsets.get(&item).filter(|_| self.linkage(&item).is_final()) {
                Some(offset) => [offset.wrapping_add_signed(addend); 2],
                None if matches!(item, Item::Data(_) | Item::Slot(_)) => return Ok(false),
                None => [other.wrapping_neg(), size.next_multiple_of(16) + other],
            };
            let instruction = &isa[fixup.instruction];
            let word = instruction.read_word(&bytes[relocation.offset as usize..], isa.big_endian);
            let address = |offset: u64| base.wrapping_add(offset) & mask(isa.address_width) as u64;
            let pc = address(offsets[own] + u64::from(relocation.offset));
            let reaches = |target| {
                let mut fields = instruction.fields_of(word.unwrap_or(0));
                format
                    .patcher_for(fixup)
                    .is_some_and(|it| it.fill(isa, &mut fields, Site::new(address(target), pc)))
            };
            Ok(!targets.into_iter().all(reaches))
        };
        let mut jobs = Vec::new();
        for (item, code) in &self.code {
            let Code::Compiled { function, source, far_calls: false } = code else { continue };
            for relocation in &function.relocations {
                if is_short(item, &function.bytes, relocation)? {
                    jobs.push((item.clone(), source.clone()));
                    break;
                }
            }
        }
        Ok(jobs)
    }
}
