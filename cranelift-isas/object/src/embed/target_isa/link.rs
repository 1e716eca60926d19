//! Links a function as far as it can be on its own, and gives the rest Cranelift's relocations.
//!
//! After the code come the helpers that it carries, the slots that hold distant addresses, the stubs
//! and the footer. References to those, and to its own labels, are filled in here.

use super::helpers::{self, HelperCall};
use super::text_section::{self, UNNAMED_BRANCH};
use super::{Adapter, unsupported};
use crate::embed::patch_of;
use crate::module::partners;
use crate::module::slots::SLOT_PREFIX;
use crate::{Format, Patch};
use ccgen_backend::{CompiledFunction, FrameState, Relocation, RelocationTarget, SymbolName};
use ccgen_model::Site;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self, ExternalName, Function};
use cranelift_codegen::{CodegenError, CodegenResult};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A function whose references depend on where it lies within a page is aligned to one.
const PAGE_BYTES: u32 = 4096;

pub struct Linked {
    /// Its own `relocations` are spent.
    pub code: CompiledFunction,
    pub relocations: Vec<Unresolved>,
}

/// A relocation in Cranelift's terms.
pub struct Unresolved {
    pub offset: u32,
    pub kind: Reloc,
    pub target: Destination,
    pub addend: i64,
}

#[derive(Clone)]
pub enum Destination {
    Symbol(ExternalName),
    /// An offset in the function.
    Label(u32),
    /// A helper in the text section.
    Helper(&'static str),
}

/// A relocation of the function or of one of its helpers, at its place in the whole.
#[derive(Clone, Copy)]
struct Reference {
    offset: u32,
    patch: Patch,
    /// The first of its pair, if it is the second.
    partner: Option<(u32, Patch)>,
}

struct Linker<'a> {
    adapter: &'a Adapter,
    format: &'a Format<'static>,
    function: &'a Function,
    slots: &'a [ExternalName],
    is_for_wasmtime: bool,
    /// This takes in its trampolines too, where they have no stub to call through.
    is_for_text_section: bool,
    out: Linked,
    /// Where each helper, slot and stub has been put.
    places: BTreeMap<String, u32>,
    /// The parts whose relocations are still to be seen to, each with its start.
    pending: Vec<(u32, Arc<CompiledFunction>)>,
    /// The references to helpers in the text section.
    unresolved_helpers: Vec<Reference>,
}

impl Adapter {
    pub(super) fn link(
        &self,
        function: &Function,
        slots: &[ExternalName],
        mut code: CompiledFunction,
    ) -> CodegenResult<Linked> {
        let mut own = CompiledFunction::default();
        own.relocations = std::mem::take(&mut code.relocations);
        let mut out = Linked { code, relocations: Vec::new() };
        if !own.relocations.is_empty() {
            let is_for_wasmtime = self.is_for_wasmtime(function);
            let mut linker = Linker {
                adapter: self,
                format: &self.format,
                function,
                slots,
                is_for_wasmtime,
                is_for_text_section: is_for_wasmtime
                    || self.stub.is_none() && helpers::are_wasmtimes(&self.flags),
                out,
                places: BTreeMap::new(),
                pending: vec![(0, Arc::new(own))],
                unresolved_helpers: Vec::new(),
            };
            while let Some((start, part)) = linker.pending.pop() {
                linker.part(start, &part)?;
            }
            linker.check_reach()?;
            linker.add_footer()?;
            out = linker.out;
        }
        Ok(out)
    }
}

impl Linker<'_> {
    fn part(&mut self, start: u32, part: &CompiledFunction) -> CodegenResult<()> {
        let partners = partners(self.format, part).map_err(unsupported)?;
        let patch_at = |offset| {
            let at = part.relocations.partition_point(|it| it.offset < offset);
            (start + offset, patch_of(&part.relocations[at]))
        };
        let mut firsts: Vec<u32> = partners.iter().flatten().copied().collect();
        firsts.sort_unstable();
        for (relocation, partner) in part.relocations.iter().zip(partners) {
            // A pair is seen to at its second part.
            if firsts.binary_search(&relocation.offset).is_err() {
                let (offset, patch) = (start + relocation.offset, patch_of(relocation));
                let reference = Reference { offset, patch, partner: partner.map(patch_at) };
                self.refer(reference, start, relocation)?;
            }
        }
        Ok(())
    }

    fn refer(&mut self, mut from: Reference, start: u32, to: &Relocation) -> CodegenResult<()> {
        let symbol = match &to.target {
            RelocationTarget::Local(offset) => return self.resolve(from, start + offset),
            RelocationTarget::Symbol(symbol) => symbol,
        };
        let name = match &symbol.name {
            &SymbolName::Helper(name)
                if self.is_for_wasmtime && self.format.jumps_with(from.patch) =>
            {
                self.adapter.helpers.get(name)?;
                self.unresolved_helpers.push(from);
                return self.leave(from, Destination::Helper(name), 0);
            }
            SymbolName::Helper(name) => {
                let place = self.helper(name)?;
                return self.resolve(from, place);
            }
            SymbolName::Named(name) if let Some(number) = name.strip_prefix(SLOT_PREFIX) => {
                let place = self.slot(number)?;
                return match self.is_self_relative() {
                    true => self.resolve(from, place),
                    false => self.leave(from, Destination::Label(place), 0),
                };
            }
            SymbolName::Named(name) => ExternalName::testcase(name),
            &SymbolName::User { namespace, index } => {
                let mut names = self.function.params.user_named_funcs().iter();
                let found = names.find(|it| *it.1 == ir::UserExternalName { namespace, index });
                ExternalName::User(found.ok_or_else(|| unsupported("an undeclared function"))?.0)
            }
        };
        if let Some(stub) = &self.adapter.stub
            && !self.is_for_wasmtime
            && self.format.jumps_with(from.patch)
        {
            let key = format!("{symbol:?}");
            if !self.places.contains_key(&key) {
                let offset = self.append(&stub.bytes, self.format.code_alignment() as u32);
                // It is reached by a call, so its caller's frame is all that there is.
                self.out.code.frames.push((offset, FrameState::default()));
                let target = Destination::Symbol(name);
                self.out.relocations.push(Unresolved {
                    offset,
                    kind: stub.kind,
                    target,
                    addend: symbol.offset,
                });
                self.places.insert(key.clone(), offset);
            }
            return self.resolve(from, self.places[&key]);
        }
        if let Some(table) = &self.adapter.offset_table
            && !symbol.colocated
            && !self.format.jumps_with(from.patch)
        {
            let partner = from.partner.as_mut().map(|(offset, patch)| (*offset, patch));
            for (offset, patch) in partner.into_iter().chain([(from.offset, &mut from.patch)]) {
                let bytes = &mut self.out.code.bytes[offset as usize..];
                let converted = table.convert(self.adapter.target.backend.tables(), *patch, bytes);
                *patch = converted.filter(|_| symbol.offset == 0).ok_or_else(|| {
                    unsupported("this use of another library's symbol in position-independent code")
                })?;
            }
        }
        self.leave(from, Destination::Symbol(name), symbol.offset)
    }

    fn append(&mut self, bytes: &[u8], alignment: u32) -> u32 {
        let code = &mut self.out.code;
        let start = code.bytes.len().next_multiple_of(alignment.max(1) as usize);
        code.bytes.resize(start, 0);
        code.bytes.extend(bytes);
        code.alignment = code.alignment.max(alignment);
        start as u32
    }

    fn helper(&mut self, name: &str) -> CodegenResult<u32> {
        if let Some(&start) = self.places.get(name) {
            return Ok(start);
        }
        let helper = self.adapter.helpers.get(name)?;
        let start = self.append(&helper.bytes, helper.alignment);
        let frames = helper.frames.iter().map(|(offset, state)| (start + offset, state.clone()));
        self.out.code.frames.extend(frames);
        self.places.insert(name.into(), start);
        self.pending.push((start, helper));
        Ok(start)
    }

    fn slot(&mut self, number: &str) -> CodegenResult<u32> {
        if let Some(&offset) = self.places.get(number) {
            return Ok(offset);
        }
        let name = number.parse().ok().and_then(|at: usize| self.slots.get(at));
        let target = Destination::Symbol(name.ok_or_else(|| unsupported("this name"))?.clone());
        let bytes = self.adapter.stand_in.pointer_bytes();
        let offset = self.append(&[0; 8][..bytes.into()], bytes.into());
        let kind = if bytes == 8 { Reloc::Abs8 } else { Reloc::Abs4 };
        self.out.relocations.push(Unresolved { offset, kind, target, addend: 0 });
        self.places.insert(number.into(), offset);
        Ok(offset)
    }

    /// Whether the machine's way to an address works at any alignment of the function.
    fn is_self_relative(&self) -> bool {
        let steps = self.adapter.target.backend.tables().glue.relative_address.iter().flatten();
        steps.flat_map(|step| &step.inputs).all(|source| match *source {
            ccgen_tables::Source::Part(fixup) => self.format.is_movable(Patch::Instruction(fixup)),
            _ => true,
        })
    }

    /// Fills in a reference to an offset in the function.
    fn resolve(&mut self, from: Reference, target: u32) -> CodegenResult<()> {
        let (format, code) = (self.format, &mut self.out.code);
        let partner = u64::from(from.partner.map_or(from.offset, |it| it.0));
        for (offset, patch) in from.partner.into_iter().chain([(from.offset, from.patch)]) {
            let place = &mut code.bytes[offset as usize..][..format.patch_bytes(patch)];
            let patched_at = |base: u64| {
                let (symbol, pc) = (base + u64::from(target), base + u64::from(offset));
                let mut bytes = place.to_vec();
                let site = Site { symbol, pc, partner: base + partner };
                format.apply(patch, &mut bytes, site).then_some(bytes)
            };
            let bytes = patched_at(0).ok_or(CodegenError::CodeTooLarge)?;
            if !format.is_movable(patch) {
                // This address has every bit set that a page's may have, below 2 GiB.
                if patched_at(((1 << 31) - PAGE_BYTES).into()).as_ref() != Some(&bytes) {
                    return Err(CodegenError::CodeTooLarge);
                }
                code.alignment = code.alignment.max(PAGE_BYTES);
            }
            place.copy_from_slice(&bytes);
        }
        Ok(())
    }

    /// Leaves a reference to whoever links the function.
    fn leave(&mut self, from: Reference, target: Destination, addend: i64) -> CodegenResult<()> {
        let name = |patch| {
            let is_branch = self.format.jumps_with(patch) && self.format.is_distance(patch);
            let kind = self.adapter.target.reloc(self.format, patch);
            kind.or(is_branch.then_some(UNNAMED_BRANCH)).ok_or_else(|| {
                unsupported("the address of a symbol, for which Cranelift has no relocation")
            })
        };
        let at = |offset, kind| Unresolved { offset, kind, target: target.clone(), addend };
        let all = match from.partner {
            None => vec![at(from.offset, name(from.patch)?)],
            Some((offset, first)) => {
                let second = at(from.offset, name(from.patch)?);
                // Wasmtime knows no labels, so our text section finds the first part by itself.
                let labelled =
                    || Unresolved { target: Destination::Label(offset), addend: 0, ..second };
                vec![
                    at(offset, name(first)?),
                    if self.is_for_text_section { second } else { labelled() },
                ]
            }
        };
        self.out.relocations.extend(all);
        Ok(())
    }

    /// Every short call must reach a veneer after the function.
    fn check_reach(&self) -> CodegenResult<()> {
        let Linked { code, relocations } = &self.out;
        let end = code.bytes.len() as u64
            + relocations.len() as u64 * self.adapter.helpers.veneer_bytes();
        if end < text_section::LEAST_REACH {
            return Ok(());
        }
        let target = &self.adapter.target;
        let reaches = |it: &Unresolved| {
            let patches = text_section::patches(
                target,
                self.format,
                it.kind,
                &code.bytes[it.offset as usize..],
            );
            let [patch] = patches[..] else { return true };
            u64::from(it.offset) + text_section::reach(self.format, patch) >= end
        };
        relocations.iter().all(reaches).then_some(()).ok_or(CodegenError::CodeTooLarge)
    }

    fn add_footer(&mut self) -> CodegenResult<()> {
        let names = self.adapter.target.relocations;
        let mut calls = Vec::new();
        self.out.relocations.retain(|&Unresolved { offset, kind, ref target, .. }| {
            let Destination::Helper(name) = target else { return true };
            let kind = names.iter().position(|it| it.1 == kind).unwrap_or(names.len()) as u8;
            calls.push(HelperCall { offset, kind, helper: name.to_string() });
            false
        });
        if !calls.is_empty() {
            let start = self.append(&[], self.format.code_alignment() as u32);
            helpers::write_footer(&calls, &mut self.out.code.bytes);
            for from in std::mem::take(&mut self.unresolved_helpers) {
                self.resolve(from, start)?;
            }
        }
        Ok(())
    }
}
