//! Modules, objects and executables.

use crate::ccgen_backend::Options;
use crate::ccgen_backend::cranelift_codegen::binemit::Reloc;
use crate::ccgen_object::cranelift_module::{Linkage, Module};
use crate::ccgen_object::{Binding, Object, Patch, Place, Reference, Section, SectionKind};
use crate::ccgen_object::{ElfError, ElfModule, Executable, Format, Placement, Product, Target};
use crate::ccgen_object::{PAGE_BYTES, Segment, Symbol, SymbolKind, section_at};
use crate::function;

#[test]
fn a_module() {
    let target = Target::new(ccgen_isa_rv32im::backend(), &[(1, Reloc::Abs4)]);
    assert!(target.serves(&target.triple().unwrap()));
    let mut module = ElfModule::new(target.backend().clone(), Options::default());
    let Placement { code_address, other_code } = Placement::for_object(target.backend().isa());
    assert_eq!((code_address, other_code), (Placement::DEFAULT_CODE_ADDRESS, 8 << 20));
    module.set_placement(Placement { code_address, other_code: 0 });
    let id = module.declare_function("f", Linkage::Export, &function().signature).unwrap();
    module.define_functions([id], |_| Ok::<_, std::io::Error>(function())).unwrap();
    module.settle().unwrap();
    assert!(module.compiled().any(|(name, code)| name == "f" && code.code_size > 0));
    assert!(module.into_object().unwrap().section(".text").is_some());

    let mut module = target.module(Options::default());
    let leaf = "function %leaf() {\nblock0:\nreturn\n}";
    let leaf = cranelift_reader::parse_functions(leaf).unwrap().remove(0);
    let id = module.declare_function("leaf", Linkage::Export, &leaf.signature).unwrap();
    target.define_in(&mut module, id, &leaf, &Options::default()).unwrap();
    let product: Product = module.finish();
    assert!(product.emit().unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_stored_object_and_its_relocations() {
    let backend = ccgen_isa_rv32im::backend();
    let (isa, format) = (backend.isa(), Format::for_machine(backend.machine()));
    assert!(std::ptr::eq(Format::new(isa).isa(), isa));
    let object = Object::from_elf(&format, include_bytes!("../objects/rv32im.o")).unwrap();
    let text = object.section(".text").unwrap();
    let is_high = |it: &&Reference| format.number(it.patch) == Some(23);
    let high = text.references.iter().find(is_high).unwrap();
    let &Reference { offset, patch, symbol, addend: _, partner } = high;
    assert_eq!((text.reference_at(offset), partner), (Some(high), None));
    assert!(symbol < object.symbols.len());
    let fixup = match patch {
        Patch::Instruction(fixup) => fixup,
        Patch::Address(_) | Patch::Distance(_) => panic!("{patch:?} is in code"),
    };

    let bytes = &text.bytes[offset as usize..];
    let decoded = format.decoder().decode(isa, bytes).unwrap();
    assert_eq!(format.decoder().matches(isa, bytes).next().as_ref(), Some(&decoded));
    assert_eq!((&*isa[decoded.instruction].name, decoded.fields.len()), ("AUIPC", 2));
    assert_eq!((format.patch(23, bytes), format.annotated_number(patch)), (Some(patch), Some(23)));
    let relocation = &isa.relocations[fixup.relocation.unwrap().index()];
    assert_eq!(format.function_kind(patch), Some(relocation.kind));
    assert_eq!(isa[fixup.instruction].bits_read(fixup.operand), 0xffff_f000);
    assert!(format.is_known(fixup.instruction, fixup.relocation));
    assert!(format.act_alike(fixup, format.fixups(fixup.instruction, fixup.relocation)[0]));
    assert!(!format.patcher(fixup).unwrap().is_distance(isa));
    assert!(!format.is_distance(patch) && format.is_movable(patch));
    assert_eq!((format.patch_bytes(patch), format.address_bytes()), (4, 4));
    assert_eq!((format.code_alignment(), format.nop().unwrap().len()), (4, 4));
    let mut half = [0; 2];
    format.store(0x1234, &mut half);
    assert_eq!(half, [0x34, 0x12]);
    // Its last parameter has a type that only `ccgen-model` names.
    let _ = Format::apply;

    let again = Object::from_elf(&format, &object.to_elf(&format).unwrap()).unwrap();
    assert_eq!(again.section(".text").unwrap().bytes, text.bytes);
}

#[test]
fn an_executable_that_is_built_by_hand() {
    let mut code = Section {
        name: section_at(0x1_0000),
        kind: SectionKind::Code,
        alignment: 4,
        bytes: vec![0x13, 0, 0, 0],
        zeros: 0,
        references: Vec::new(),
        islands: Vec::new(),
        address: 0x1_0000,
        load_address: 0x1_0000,
    };
    code.grow_to(8);
    code.add_island(4..8);
    assert_eq!((code.size(), code.fixed_address()), (8, Some(code.address)));
    let zeros = Section::new(SectionKind::Zeros.default_name(), SectionKind::Zeros);
    assert!(zeros.kind.is_writable());
    let start = Symbol {
        name: "_start".into(),
        binding: Binding::shared(false, false),
        kind: SymbolKind::Function,
        place: Place::Section(0, 0),
        size: 4,
    };
    assert!(!start.binding.is_weak() && !start.binding.is_hidden());
    {
        use {Binding::*, SectionKind as K};
        let (Local | Global | Hidden | Weak | WeakHidden) = start.binding;
        let (K::Code | K::ReadOnly | K::Data | K::Zeros | K::Unloaded) = zeros.kind;
        let (SymbolKind::Label | SymbolKind::Function | SymbolKind::Data) = start.kind;
        let (Place::Undefined | Place::Absolute(_) | Place::Section(_, _)) = start.place;
    }
    let mut object = Object { sections: vec![code], symbols: vec![start.clone()] };
    let label = object.add_label(0, 4);
    assert!(object.symbols[label].is_temporary());

    let backend = ccgen_isa_rv32im::backend();
    let format = Format::new(backend.isa());
    let file = Executable { entry: 0x1_0000, object }.to_elf(&format).unwrap();
    let executable = Executable::from_elf(&format, &file).unwrap();
    assert_eq!(executable.symbol("_start"), executable.address_of(&start));
    assert_eq!(executable.functions()[0], ("_start", 0x1_0000..0x1_0004));
    assert_eq!(executable.code_bytes(), 8);
    let Segment { address, load_address, bytes, size, writable, executable } =
        executable.segments().remove(0);
    assert!(address == load_address && address % PAGE_BYTES == 0 && bytes.len() as u64 == size);
    assert!(executable && !writable);

    use ElfError::*;
    let cause = |file| match Object::from_elf(&format, file).unwrap_err() {
        NotElf => "format",
        OtherMachine { isa: _, found: _, expected: _ } => "machine",
        OtherType { found: _, expected: _ } => "type",
        Damaged(_) | Unsupported(_) | TooLarge(_) | ZeroInName(_) => "contents",
        UnknownRelocation { number: _, section: _, offset: _ } => "relocation",
        Unnumbered { symbol: _, section: _, offset: _ } => "relocation",
        _ => "something new",
    };
    let files = [b"text".as_slice(), include_bytes!("../objects/tricore.o"), &file];
    assert_eq!(files.map(cause), ["format", "machine", "type"]);
}
