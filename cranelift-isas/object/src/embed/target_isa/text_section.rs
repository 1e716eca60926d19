//! Joining functions into one text section, for a runtime that does its own linking.
//!
//! A short call waits until its callee has an address. If it is about to fall out of reach of the
//! section's end, an island is put there first. That has a *veneer*, a far jump, for each callee
//! that is too far away or still to come. The helpers go last, once each.

use super::helpers::{Helpers, read_footer};
use crate::embed::patch_of;
use crate::module::partners;
use crate::{Format, Patch, Target};
use ccgen_backend::{CompiledFunction, RelocationTarget, SymbolName};
use ccgen_model::{ForeignRelocation, RelocationKind, Site};
use cranelift_codegen::TextSectionBuilder;
use cranelift_codegen::binemit::{Addend, Reloc};
use cranelift_codegen::control::ControlPlane;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Stands for a call that Cranelift has no relocation for. Our text section resolves it, and
/// Cranelift's modules refuse it.
pub const UNNAMED_BRANCH: Reloc = Reloc::PulleyCallIndirectHost;

/// The back end takes no call that reaches less far.
pub const LEAST_REACH: u64 = 1 << 18;

/// A reference that reaches this far is never given a veneer.
const FAR: u64 = 1 << 30;

/// The patches of a relocation that applies to `bytes`: one, or two for adjacent instructions.
pub fn patches(target: &Target, format: &Format, kind: Reloc, bytes: &[u8]) -> Vec<Patch> {
    let isa = format.description();
    if kind == UNNAMED_BRANCH {
        let found = format.instruction_decoder().matches(isa, bytes);
        let fixups = found.filter_map(|it| format.fixups(it.instruction, None).first().copied());
        return fixups.take(1).map(Patch::Instruction).collect();
    }
    let mut numbers = target.relocations.iter().filter(|it| it.1 == kind).map(|it| it.0);
    let found = numbers.find_map(|number| {
        match isa.platform.elf_foreign.iter().find(|it| it.0 == number) {
            Some(&(_, ForeignRelocation::Pair(first, second))) => {
                let first = format.patch(first, bytes)?;
                Some(vec![first, format.patch(second, bytes.get(format.patch_bytes(first)..)?)?])
            }
            _ => Some(vec![format.patch(number, bytes)?]),
        }
    });
    found.unwrap_or_default()
}

/// How far ahead a branch reaches. That is [`FAR`] for a long one, and for a part of an address.
pub fn reach(format: &Format, patch: Patch) -> u64 {
    let holds = |bytes| format.apply(patch, &mut [0; 16], Site::new(bytes, 0));
    if format.function_kind(patch).is_some() || holds(FAR) {
        return FAR;
    }
    (5..FAR.ilog2()).map(|bits| (1 << bits) - 16).take_while(|&it| holds(it)).last().unwrap_or(0)
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Callee {
    /// The section itself.
    Start,
    Function(usize),
    Helper(String),
}

/// A place that waits for an address.
struct Use {
    offset: u64,
    patch: Patch,
    /// The offset of the first of its pair, or its own.
    partner: u64,
    callee: Callee,
    addend: Addend,
}

pub struct TextSection {
    target: Target,
    format: Arc<Format<'static>>,
    helpers: Arc<Helpers>,
    bytes: Vec<u8>,
    starts: FxHashMap<Callee, u64>,
    functions: usize,
    /// The uses that reach the whole section, and those that may need a veneer.
    far: Vec<Use>,
    short: Vec<Use>,
    /// The last offset that all of `short` reach.
    deadline: u64,
    /// The offset of the last relocation that was not the second of a pair.
    partner: u64,
    reaches: FxHashMap<Patch, u64>,
    forces_veneers: bool,
}

impl TextSection {
    pub fn new(target: Target, format: Arc<Format<'static>>, helpers: Arc<Helpers>) -> Self {
        Self {
            target,
            format,
            helpers,
            bytes: Vec::new(),
            starts: FxHashMap::from_iter([(Callee::Start, 0)]),
            functions: 0,
            far: Vec::new(),
            short: Vec::new(),
            deadline: u64::MAX,
            partner: 0,
            reaches: FxHashMap::default(),
            forces_veneers: false,
        }
    }

    fn put(&mut self, data: &[u8], alignment: u32) -> u64 {
        let start = self.bytes.len().next_multiple_of(alignment.max(1) as usize);
        self.bytes.resize(start, 0);
        self.bytes.extend(data);
        start as u64
    }

    /// Adds bytes with at most so many `calls`, after an island if one beyond them would be too late.
    fn put_in_reach(&mut self, data: &[u8], calls: usize, alignment: u32) -> u64 {
        let island = (self.short.len() + calls) as u64 * self.helpers.veneer_bytes();
        if (self.bytes.len() + data.len()) as u64 + u64::from(alignment) + island > self.deadline {
            self.island();
        }
        self.put(data, alignment)
    }

    /// Takes a relocation in Cranelift's terms, if it is one of this machine's.
    fn take(&mut self, mut offset: u64, kind: Reloc, callee: Callee, addend: Addend) -> bool {
        let bytes = self.bytes.get(offset as usize..).unwrap_or_default();
        let patches = patches(&self.target, &self.format, kind, bytes);
        for &patch in &patches {
            if self.format.function_kind(patch) != Some(RelocationKind::Paired) {
                self.partner = offset;
            }
            self.wait(Use { offset, patch, partner: self.partner, callee: callee.clone(), addend });
            offset += self.format.patch_bytes(patch) as u64;
        }
        !patches.is_empty()
    }

    fn wait(&mut self, used: Use) {
        let own =
            *self.reaches.entry(used.patch).or_insert_with(|| reach(&self.format, used.patch));
        match own {
            FAR => self.far.push(used),
            _ if !self.forces_veneers && self.resolve(&used) => {}
            reach => {
                self.deadline = self.deadline.min(used.offset + reach);
                self.short.push(used);
            }
        }
    }

    fn apply(&mut self, used: &Use, symbol: u64) -> bool {
        let site = Site { symbol, pc: used.offset, partner: used.partner };
        self.format.apply(used.patch, &mut self.bytes[used.offset as usize..], site)
    }

    /// Fills in a use, if its callee has an address and that is in reach.
    fn resolve(&mut self, used: &Use) -> bool {
        let start = self.starts.get(&used.callee).copied();
        start.is_some_and(|start| self.apply(used, start.wrapping_add_signed(used.addend)))
    }

    /// Waits for the relocations of a helper at `start`, or of the veneer for a use.
    fn wait_for(&mut self, code: &CompiledFunction, start: u64, veneered: Option<&Use>) {
        let partners = partners(&self.format, code).expect("the back end pairs its relocations");
        for (relocation, partner) in code.relocations.iter().zip(partners) {
            let (offset, patch) = (start + u64::from(relocation.offset), patch_of(relocation));
            let partner = partner.map_or(offset, |it| start + u64::from(it));
            let (callee, addend) = match (&relocation.target, veneered) {
                (_, Some(used)) => (used.callee.clone(), used.addend),
                (RelocationTarget::Symbol(it), _) if let SymbolName::Helper(name) = it.name => {
                    (Callee::Helper(name.into()), it.offset)
                }
                (&RelocationTarget::Local(label), _) => {
                    (Callee::Start, (start + u64::from(label)) as i64)
                }
                (target, _) => unreachable!("a helper refers to {target:?}"),
            };
            self.wait(Use { offset, patch, partner, callee, addend });
        }
    }

    /// Resolves every short use, through a veneer where it must.
    fn island(&mut self) {
        let (mut veneers, helpers) = (FxHashMap::default(), self.helpers.clone());
        self.deadline = u64::MAX;
        for used in std::mem::take(&mut self.short) {
            if !self.forces_veneers && self.resolve(&used) {
                continue;
            }
            let start = *veneers.entry((used.callee.clone(), used.addend)).or_insert_with(|| {
                let code = helpers
                    .veneer
                    .as_ref()
                    .expect("a call that does not reach has a far jump to take");
                let start = self.put(&code.bytes, code.alignment);
                self.wait_for(code, start, Some(&used));
                start
            });
            assert!(self.apply(&used, start), "an island comes in time");
        }
    }

    /// Adds the helpers that are called, and those that they call.
    fn add_helpers(&mut self) {
        let callees = self.far.iter().chain(&self.short).map(|it| &it.callee);
        let mut pending =
            Vec::from_iter(callees.filter(|it| matches!(it, Callee::Helper(_))).cloned());
        while let Some(callee) = pending.pop() {
            if let (Callee::Helper(name), None) = (&callee, self.starts.get(&callee)) {
                let code = self.helpers.get(name).expect("its caller has been compiled");
                let start = self.put_in_reach(&code.bytes, code.relocations.len(), code.alignment);
                self.starts.insert(callee, start);
                self.wait_for(&code, start, None);
                pending.extend(code.helpers().map(|name| Callee::Helper(name.into())));
            }
        }
    }
}

impl TextSectionBuilder for TextSection {
    fn append(&mut self, labeled: bool, data: &[u8], align: u32, _: &mut ControlPlane) -> u64 {
        if !labeled {
            return self.put_in_reach(data, 0, align);
        }
        let most_calls = data.len() / self.format.code_alignment() as usize;
        let start = self.put_in_reach(data, most_calls, align);
        self.starts.insert(Callee::Function(self.functions), start);
        self.functions += 1;
        for call in read_footer(data).into_iter().flatten() {
            let named = self.target.relocations.get(usize::from(call.kind));
            let kind = named.map_or(UNNAMED_BRANCH, |it| it.1);
            let is_taken =
                self.take(start + u64::from(call.offset), kind, Callee::Helper(call.helper), 0);
            assert!(is_taken, "a footer lists only calls");
        }
        start
    }

    fn resolve_reloc(&mut self, offset: u64, kind: Reloc, addend: Addend, function: usize) -> bool {
        self.take(offset, kind, Callee::Function(function), addend)
    }

    fn force_veneers(&mut self) {
        self.forces_veneers = true;
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.bytes[offset as usize..][..data.len()].copy_from_slice(data);
    }

    /// Panics, as Cranelift's own does, if a callee was never appended or is past a far jump's reach.
    fn finish(&mut self, _: &mut ControlPlane) -> Vec<u8> {
        self.add_helpers();
        self.island();
        for used in std::mem::take(&mut self.far) {
            let offset = used.offset;
            assert!(self.resolve(&used), "the call at {offset:#x} cannot reach its callee");
        }
        std::mem::take(&mut self.bytes)
    }
}
