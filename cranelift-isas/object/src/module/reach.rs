//! Finding the functions whose calls do not reach, and those whose calls could be shorter.

use super::{Calls, Code, ElfModule, Item, Job};
use crate::Format;
use ccgen_backend::{OptLevel, Relocation, RelocationKind, RelocationTarget};
use ccgen_model::{Site, mask};
use cranelift_module::{Linkage, ModuleResult};
use rustc_hash::FxHashMap;

/// What is added to a distance for the length of the call, and for a reach that is longer one way.
const SLACK: u64 = 16;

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

    pub(super) fn out_of_reach(&self) -> ModuleResult<Vec<Job<'a>>> {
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
            let Code::Compiled { function, source, calls } = code else { continue };
            if self.options.far_calls || matches!(calls, Calls::Far) {
                continue;
            }
            for relocation in &function.relocations {
                if is_short(item, &function.bytes, relocation)? {
                    jobs.push((item.clone(), source.clone(), Calls::Far));
                    break;
                }
            }
        }
        Ok(jobs)
    }

    /// Shorter calls bring all code closer, so a distance that is measured now holds afterwards.
    pub(super) fn within_short_reach(&self) -> ModuleResult<Vec<Job<'a>>> {
        let (most, mut jobs) = (u64::from(self.backend.near_distance()), Vec::new());
        if self.options.opt_level != OptLevel::Size || most == 0 {
            return Ok(jobs);
        }
        let offsets = self.lay_out().0;
        for (item, code) in &self.code {
            let Code::Compiled { function, source, calls: Calls::Usual } = code else { continue };
            let mut distances = FxHashMap::default();
            for relocation in &function.relocations {
                let RelocationTarget::Symbol(symbol) = &relocation.target else { continue };
                let callee = self.resolve(item, &relocation.target)?.0;
                if let Some(to) =
                    offsets.get(&callee).filter(|_| self.linkage(&callee) == Linkage::Local)
                {
                    let distance =
                        to.abs_diff(offsets[item] + u64::from(relocation.offset)) + SLACK;
                    let longest = distances.entry(&symbol.name).or_insert(distance);
                    *longest = distance.max(*longest);
                }
            }
            let near = distances.into_iter().filter(|it| it.1 <= most);
            let near = Vec::from_iter(near.map(|(name, distance)| (name.clone(), distance as u32)));
            if !near.is_empty() {
                jobs.push((item.clone(), source.clone(), Calls::Shortened(near)));
            }
        }
        Ok(jobs)
    }
}
