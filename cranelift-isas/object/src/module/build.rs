//! From a module's functions and data to an object.

use super::{Code, ElfModule, Item, backend_error, frames};
use crate::{Binding, Format, Object, Patch, Place, Reference, Section, SectionKind};
use crate::{Symbol, SymbolKind};
use anyhow::anyhow;
use ccgen_backend::{CompiledFunction, RelocationKind, RelocationTarget};
use ccgen_model::RelocationKind as Function;
use ccgen_model::mask;
use cranelift_codegen::binemit::Reloc;
use cranelift_module::{DataDescription, DataId, Init, Linkage, ModuleError, ModuleReloc};
use cranelift_module::{ModuleRelocTarget, ModuleResult};
use rustc_hash::FxHashMap;

/// Constant zeros beyond this size are not stored in the file.
const MOST_STORED_ZEROS: usize = 1 << 16;
const MOST_ALIGNMENT: u64 = 1 << 24;
const CODE: usize = 0;

struct Builder<'m, 'a> {
    module: &'m ElfModule<'a>,
    format: Format<'m>,
    object: Object,
    symbols: FxHashMap<Item, usize>,
}

pub(super) fn object(module: &ElfModule) -> ModuleResult<Object> {
    let format = Format::for_machine(module.backend.machine());
    let code =
        Section { alignment: format.code_alignment(), ..Section::new(".text", SectionKind::Code) };
    let object = Object { sections: vec![code], symbols: Vec::new() };
    let mut builder = Builder { module, format, object, symbols: FxHashMap::default() };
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
    let pointer =
        if module.backend.machine().word.bits() == 64 { Reloc::Abs8 } else { Reloc::Abs4 };
    for (&id, data) in &module.data {
        builder.refer_from(&Item::Data(id), data.all_relocs(pointer))?;
    }
    let Builder { format, mut object, .. } = builder;
    for section in &mut object.sections {
        section.references.sort_by_key(|reference| reference.offset);
    }
    object.resolve_local_distances(&format);
    frames::describe(&mut object, &format, module.backend.machine(), &described)
        .map_err(backend_error)?;
    Ok(object)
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
        let most = mask(self.format.isa().address_width.min(62));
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
            if is_relocated && !writable { ".data.rel.ro" } else { kind.default_name() };
        let name = data.custom_section.as_deref().unwrap_or(customary);
        let sections = &mut self.object.sections;
        let index = sections.iter().position(|it| it.name == name && it.kind == kind);
        let index = index.unwrap_or_else(|| {
            sections.push(Section::new(name, kind));
            sections.len() - 1
        });
        // Compiled code assumes natural alignment, and some machines trap without it.
        let natural = (size as u64).clamp(1, 8).next_power_of_two();
        self.define(Item::Data(id), index, data.align.unwrap_or(natural), bytes, size)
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

    fn refer_from_code(&mut self, own: &Item, function: &CompiledFunction) -> ModuleResult<()> {
        let start = self.place(own).1;
        let mut labels = FxHashMap::default();
        let mut first_parts = FxHashMap::default();
        for relocation in &function.relocations {
            let offset = start + u64::from(relocation.offset);
            let (symbol, addend) = match relocation.target {
                RelocationTarget::Local(to) => {
                    let label = || self.object.add_label(CODE, start + u64::from(to));
                    (*labels.entry(to).or_insert_with(label), 0)
                }
                RelocationTarget::Symbol(_) => {
                    let (item, addend) = self.module.resolve(own, &relocation.target)?;
                    (self.symbol(item)?, addend)
                }
            };
            let (patch, function) = match relocation.kind {
                RelocationKind::Instruction(fixup) => (Patch::Instruction(fixup), fixup.relocation),
                RelocationKind::Address32 => (Patch::Address(4), None),
            };
            let mut partner = None;
            match function.map(|id| self.format.isa().relocations[id.index()].kind) {
                Some(Function::Paired) => {
                    let lost =
                        || anyhow!("a relocation in `{}` has no first part", self.module.name(own));
                    partner = Some(
                        *first_parts
                            .get(&(symbol, addend))
                            .ok_or_else(lost)
                            .map_err(backend_error)?,
                    );
                }
                Some(Function::Relative | Function::GlobalOffset) => {
                    first_parts.insert((symbol, addend), offset);
                }
                _ => {}
            }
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
            let (offset, patch) = (start + u64::from(offset), Patch::Address(bytes));
            let (symbol, addend) = (self.symbol(item)?, addend.wrapping_add(within.into()));
            let section = &mut self.object.sections[section];
            section.bytes[offset as usize..][..bytes.into()].fill(0);
            section.references.push(Reference { offset, patch, symbol, addend, partner: None });
        }
        Ok(())
    }
}
