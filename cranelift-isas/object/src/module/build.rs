//! From a module's functions and data to an object.

use super::{Code, ElfModule, Item, backend_error, frames};
use crate::embed::patch_of;
use crate::{Binding, Format, Object, Patch, Place, Reference, Section, SectionKind};
use crate::{Symbol, SymbolKind};
use anyhow::anyhow;
use ccgen_backend::{CompiledFunction, RelocationTarget};
use ccgen_model::{RelocationKind, mask};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, GlobalValueData};
use cranelift_module::{DataDescription, DataId, Init, Linkage, ModuleError, ModuleReloc};
use cranelift_module::{ModuleRelocTarget, ModuleResult};
use rustc_hash::FxHashMap;

/// Constant zeros beyond this size are not stored in the file.
const MOST_STORED_ZEROS: usize = 1 << 16;
const MOST_ALIGNMENT: u64 = 1 << 24;
const CODE: usize = 0;
const RELOCATED_CONSTANTS: &str = ".data.rel.ro";

struct Builder<'m, 'a> {
    module: &'m ElfModule<'a>,
    format: Format<'m>,
    object: Object,
    symbols: FxHashMap<Item, usize>,
    labels: FxHashMap<(usize, u64), usize>,
}

pub(super) fn object(module: &ElfModule) -> ModuleResult<Object> {
    let format = Format::for_tables(module.backend.tables());
    let code =
        Section { alignment: format.code_alignment(), ..Section::new(".text", SectionKind::Code) };
    let object = Object { sections: vec![code], symbols: Vec::new() };
    let mut builder = Builder {
        module,
        format,
        object,
        symbols: FxHashMap::default(),
        labels: FxHashMap::default(),
    };
    for (item, code) in &module.code {
        builder.define(item.clone(), CODE, code.alignment(), code.bytes(), code.bytes().len())?;
    }
    for (&id, data) in &module.data {
        builder.define_data(id, data)?;
    }
    let mut described = Vec::new();
    for (item, code) in &module.code {
        match code {
            Code::Compiled { function, .. } => {
                builder.refer_from_code(item, function)?;
                described.push((builder.place(item).1, &**function));
            }
            Code::Given { relocations, .. } => {
                builder.refer_from(item, relocations.iter().cloned())?
            }
        }
    }
    let pointer = if module.backend.tables().word.bits() == 64 { Reloc::Abs8 } else { Reloc::Abs4 };
    for (&id, data) in &module.data {
        builder.refer_from(&Item::Data(id), data.all_relocs(pointer))?;
    }
    let Builder { format, mut object, .. } = builder;
    for section in &mut object.sections {
        section.references.sort_by_key(|reference| reference.offset);
    }
    object.resolve_local_distances(&format);
    frames::describe(&mut object, &format, module.backend.tables(), &described)
        .map_err(backend_error)?;
    Ok(object)
}

/// For each relocation that is paired, the offset of the latest first part with its target.
pub(crate) fn partners(
    format: &Format,
    function: &CompiledFunction,
) -> ModuleResult<Vec<Option<u32>>> {
    let kind = |relocation| format.function_kind(patch_of(relocation));
    let found = function.relocations.iter().enumerate().map(|(index, second)| {
        if kind(second) != Some(RelocationKind::Paired) {
            return Ok(None);
        }
        let mut earlier = function.relocations[..index].iter();
        let first = earlier.rfind(|it| {
            it.target == second.target
                && matches!(kind(it), Some(RelocationKind::Relative | RelocationKind::GlobalOffset))
        });
        Ok(Some(
            first
                .ok_or_else(|| backend_error(anyhow!("a paired relocation has no first part")))?
                .offset,
        ))
    });
    found.collect()
}

impl Builder<'_, '_> {
    fn define(
        &mut self,
        item: Item,
        index: usize,
        alignment: u64,
        bytes: &[u8],
        size: usize,
    ) -> ModuleResult<()> {
        let name = self.module.name(&item);
        if !alignment.is_power_of_two() || alignment > MOST_ALIGNMENT {
            return Err(backend_error(anyhow!("`{name}` cannot be aligned to {alignment} bytes")));
        }
        let section = &mut self.object.sections[index];
        let start = section.size().next_multiple_of(alignment);
        let most = mask(self.format.description().address_width.min(62));
        if u128::from(start) + size as u128 > most + 1 {
            return Err(backend_error(anyhow!("`{name}` does not fit in the address space")));
        }
        section.alignment = section.alignment.max(alignment);
        section.add_island(section.size()..start);
        section.grow_to(start);
        section.bytes.extend(bytes);
        section.grow_to(start + size as u64);
        let kind = if index == CODE { SymbolKind::Function } else { SymbolKind::Data };
        if let Some(Code::Compiled { function, .. }) = self.module.code.get(&item) {
            for pool in &function.literal_pools {
                section.add_island(start + u64::from(pool.start)..start + u64::from(pool.end));
            }
            section.add_island(start + u64::from(function.code_size)..section.size());
        }
        let binding = match self.module.linkage(&item) {
            Linkage::Local => Binding::Local,
            Linkage::Hidden => Binding::Hidden,
            Linkage::Preemptible => Binding::Weak,
            Linkage::Export | Linkage::Import => Binding::Global,
        };
        self.symbols.insert(item, self.object.symbols.len());
        let place = Place::Section(index, start);
        self.object.symbols.push(Symbol { name, binding, kind, place, size: size as u64 });
        Ok(())
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        let has_pointers = !(data.function_relocs.is_empty() && data.data_relocs.is_empty());
        // A loader writes the pointers of position-independent data.
        let is_relocated = has_pointers && self.module.options.pic;
        let writable = self.module.declarations.get_data_decl(id).writable;
        let (bytes, size) = match &data.init {
            Init::Bytes { contents } => (&contents[..], contents.len()),
            Init::Zeros { size } => (&[][..], *size),
            Init::Uninitialized => {
                let name = self.module.name(&Item::Data(id));
                return Err(backend_error(anyhow!("`{name}` is defined without contents")));
            }
        };
        let is_zeros = matches!(data.init, Init::Zeros { .. }) && !has_pointers;
        let kind = match writable {
            _ if is_zeros && (writable || size > MOST_STORED_ZEROS) => SectionKind::Zeros,
            false if !is_relocated => SectionKind::ReadOnly,
            _ => SectionKind::Data,
        };
        let customary =
            if is_relocated && !writable { RELOCATED_CONSTANTS } else { kind.default_name() };
        let name = data.custom_section.as_deref().unwrap_or(customary);
        let index = self.section(name, kind);
        if data.used {
            self.object.retain(index);
        }
        // Compiled code assumes natural alignment, and some machines trap without it.
        let natural = (size as u64).clamp(1, 8).next_power_of_two();
        self.define(Item::Data(id), index, data.align.unwrap_or(natural), bytes, size)
    }

    fn section(&mut self, name: &str, kind: SectionKind) -> usize {
        let sections = &mut self.object.sections;
        sections.iter().position(|it| it.name == name && it.kind == kind).unwrap_or_else(|| {
            sections.push(Section::new(name, kind));
            sections.len() - 1
        })
    }

    fn define_slot(&mut self, slot: &Item, of: &Item) -> ModuleResult<usize> {
        let (section, size) = (
            self.section(RELOCATED_CONSTANTS, SectionKind::Data),
            self.module.stand_in.pointer_bytes(),
        );
        self.define(slot.clone(), section, size.into(), &[], size.into())?;
        let (offset, symbol) = (self.place(slot).1, self.symbol(of.clone())?);
        let reference =
            Reference { offset, patch: Patch::Address(size), symbol, addend: 0, partner: None };
        self.object.sections[section].references.push(reference);
        Ok(self.symbols[slot])
    }

    /// The symbol by which code refers to an item. A linker that makes a shared library refuses
    /// a distance to a name that it exports, so such code uses a label there instead.
    fn symbol_for_code(&mut self, item: Item) -> ModuleResult<usize> {
        let symbol = self.symbol(item)?;
        Ok(match self.object.symbols[symbol] {
            Symbol { binding: Binding::Global, place: Place::Section(section, offset), .. }
                if self.module.options.pic =>
            {
                *self
                    .labels
                    .entry((section, offset))
                    .or_insert_with(|| self.object.add_label(section, offset))
            }
            _ => symbol,
        })
    }

    fn place(&self, defined: &Item) -> (usize, u64) {
        match self.object.symbols[self.symbols[defined]].place {
            Place::Section(index, offset) => (index, offset),
            _ => unreachable!("every definition is in a section"),
        }
    }

    fn symbol(&mut self, item: Item) -> ModuleResult<usize> {
        if let Some(&index) = self.symbols.get(&item) {
            return Ok(index);
        }
        if let Item::Slot(of) = &item {
            return self.define_slot(&item, of);
        }
        let name = self.module.name(&item);
        let binding = match self.module.linkage(&item) {
            Linkage::Import => Binding::Global,
            Linkage::Preemptible => Binding::Weak,
            _ => return Err(backend_error(anyhow!("`{name}` is used, but never defined"))),
        };
        self.symbols.insert(item, self.object.symbols.len());
        self.object.symbols.push(Symbol { name, binding, ..Symbol::default() });
        Ok(self.object.symbols.len() - 1)
    }

    /// How `own` holds the address of `item`, given how it would hold that of data.
    fn patch_for(&self, patch: Patch, item: &Item, own: &Item) -> ModuleResult<Patch> {
        let shifted = self.format.for_function(patch);
        if shifted == Some(patch) || !self.is_function(item, own)? {
            return Ok(patch);
        }
        shifted.ok_or_else(|| {
            let [own, item] = [own, item].map(|it| self.module.name(it));
            backend_error(anyhow!(
                "`{own}` needs the address of the function `{item}`, and no relocation shifts it as this machine's code addresses are"
            ))
        })
    }

    /// A name that was never declared is a function's, unless `own` has it as a global value.
    fn is_function(&self, item: &Item, own: &Item) -> ModuleResult<bool> {
        let (Item::Foreign(name), &Item::Function(id), Some(Code::Compiled { source, .. })) =
            (item, own, self.module.code.get(own))
        else {
            return Ok(!matches!(item, Item::Data(_) | Item::Slot(_)));
        };
        let is_it = |value: &GlobalValueData| matches!(value, GlobalValueData::Symbol { name: ExternalName::TestCase(it), .. } if it.raw() == name.as_bytes());
        Ok(!source(id).map_err(backend_error)?.global_values.values().any(is_it))
    }

    fn refer_from_code(&mut self, own: &Item, function: &CompiledFunction) -> ModuleResult<()> {
        let start = self.place(own).1;
        for (relocation, partner) in
            function.relocations.iter().zip(partners(&self.format, function)?)
        {
            let mut patch = patch_of(relocation);
            let (symbol, addend) = match relocation.target {
                RelocationTarget::Local(to) => {
                    // A label with the mode bits would lie inside an instruction.
                    let mode = u64::from(to) & self.format.description().mode_bits();
                    let to = start + u64::from(to) - mode;
                    let label = self.labels.entry((CODE, to));
                    (*label.or_insert_with(|| self.object.add_label(CODE, to)), mode as i64)
                }
                RelocationTarget::Symbol(_) => {
                    let (item, addend) = self.module.resolve(own, &relocation.target)?;
                    patch = self.patch_for(patch, &item, own)?;
                    (self.symbol_for_code(item)?, addend)
                }
            };
            let offset = start + u64::from(relocation.offset);
            let partner = partner.map(|at| start + u64::from(at));
            self.object.sections[CODE].references.push(Reference {
                offset,
                patch,
                symbol,
                addend,
                partner,
            });
        }
        Ok(())
    }

    fn refer_from(
        &mut self,
        own: &Item,
        relocations: impl Iterator<Item = ModuleReloc>,
    ) -> ModuleResult<()> {
        let (section, start) = self.place(own);
        for ModuleReloc { offset, kind, name, addend } in relocations {
            let refuse =
                |why| backend_error(anyhow!("a relocation in `{}` {why}", self.module.name(own)));
            let bytes = match kind {
                Reloc::Abs4 if self.format.description().has_small_addresses() => 2,
                Reloc::Abs4 => 4,
                Reloc::Abs8 => 8,
                _ => return Err(refuse("is not a plain address")),
            };
            if u64::from(offset) + u64::from(bytes) > self.object.symbols[self.symbols[own]].size {
                return Err(refuse("lies past its end"));
            }
            let (item, within) = match name {
                ModuleRelocTarget::User { namespace, index } => {
                    (self.module.user_item(namespace, index)?, 0)
                }
                ModuleRelocTarget::FunctionOffset(id, at) => {
                    (self.module.user_item(0, id.as_u32())?, at)
                }
                ModuleRelocTarget::LibCall(call) => {
                    (self.module.named_item(&cranelift_module::default_libcall_names()(call)), 0)
                }
                ModuleRelocTarget::KnownSymbol(known) => {
                    return Err(ModuleError::Undeclared(known.to_string()));
                }
            };
            let patch = self.patch_for(Patch::Address(bytes), &item, own)?;
            let offset = start + u64::from(offset);
            let (symbol, addend) = (self.symbol(item)?, addend.wrapping_add(within.into()));
            let section = &mut self.object.sections[section];
            section.bytes[offset as usize..][..bytes.into()].fill(0);
            section.references.push(Reference { offset, patch, symbol, addend, partner: None });
        }
        Ok(())
    }
}
