//! Joining functions into one text section, for a runtime that does its own linking.

use super::Target;
use super::target_isa::UNNAMED_BRANCH;
use crate::{Format, Patch};
use ccgen_model::{RelocationKind, Site};
use cranelift_codegen::TextSectionBuilder;
use cranelift_codegen::binemit::{Addend, Reloc};
use cranelift_codegen::control::ControlPlane;

struct Use {
    offset: u64,
    kind: Reloc,
    addend: Addend,
    function: usize,
}

pub(super) struct TextSection {
    target: Target,
    bytes: Vec<u8>,
    starts: Vec<u64>,
    uses: Vec<Use>,
}

impl TextSection {
    pub fn new(target: Target) -> Self {
        Self { target, bytes: Vec::new(), starts: Vec::new(), uses: Vec::new() }
    }

    fn patch(&self, format: &Format, used: &Use) -> Option<Patch> {
        let bytes = self.bytes.get(used.offset as usize..)?;
        let mut numbers = self.target.relocations.iter().filter(|known| known.1 == used.kind);
        match used.kind == UNNAMED_BRANCH {
            false => numbers.find_map(|known| format.patch(known.0, bytes)),
            true => {
                let mut found = format.instruction_decoder().matches(format.description(), bytes);
                found
                    .find_map(|it| format.fixups(it.instruction, None).first().copied())
                    .map(Patch::Instruction)
            }
        }
    }
}

impl TextSectionBuilder for TextSection {
    fn append(&mut self, labeled: bool, data: &[u8], align: u32, _: &mut ControlPlane) -> u64 {
        let start = self.bytes.len().next_multiple_of(align.max(1) as usize);
        self.bytes.resize(start, 0);
        self.bytes.extend(data);
        self.starts.extend(labeled.then_some(start as u64));
        start as u64
    }

    fn resolve_reloc(&mut self, offset: u64, kind: Reloc, addend: Addend, function: usize) -> bool {
        let is_ours =
            kind == UNNAMED_BRANCH || self.target.relocations.iter().any(|known| known.1 == kind);
        self.uses.extend(is_ours.then_some(Use { offset, kind, addend, function }));
        is_ours
    }

    fn force_veneers(&mut self) {}

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.bytes[offset as usize..][..data.len()].copy_from_slice(data);
    }

    /// Panics if a call does not reach, since the trait has no way to say so.
    fn finish(&mut self, _: &mut ControlPlane) -> Vec<u8> {
        let target = self.target.clone();
        let format = target.format();
        let mut patches = rustc_hash::FxHashMap::default();
        let mut partner = 0;
        for used in std::mem::take(&mut self.uses) {
            let head = self.bytes[used.offset as usize..]
                .iter()
                .take(4)
                .fold(0, |all, &it| all << 8 | u32::from(it));
            let patch = *patches
                .entry((used.kind as u32, head))
                .or_insert_with(|| self.patch(&format, &used));
            let patch = patch.expect("the back end made this relocation");
            if format.function_kind(patch) != Some(RelocationKind::Paired) {
                partner = used.offset;
            }
            let site = Site {
                symbol: self.starts[used.function].wrapping_add_signed(used.addend),
                pc: used.offset,
                partner,
            };
            let reached = format.apply(patch, &mut self.bytes[used.offset as usize..], site);
            assert!(
                reached,
                "a call is out of range in a text section of {} bytes",
                self.bytes.len()
            );
        }
        std::mem::take(&mut self.bytes)
    }
}
