//! Call-frame information, in DWARF's form.

use crate::elf::UNWIND_SECTION;
use crate::{Format, Object, Patch, Reference, Section, SectionKind};
use ccgen_backend::{CompiledFunction, FrameState};
use ccgen_model::{Isa, Register};
use ccgen_tables::{Link, Machine};
use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, DebugFrame, EhFrame, EndianVec,
    FrameDescriptionEntry, FrameTable, RelocateWriter, Relocation, RelocationTarget,
};
use gimli::{Encoding, RunTimeEndian};

struct Output {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Output {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// The number after those of the first `files` register files, when none is annotated.
fn registers_in(isa: &Isa, files: usize) -> u16 {
    isa.files[..files].iter().map(|file| file.names.len()).sum::<usize>() as u16
}

fn number(isa: &Isa, register: Register) -> gimli::Register {
    let base =
        isa[register.file].dwarf_base.unwrap_or_else(|| registers_in(isa, register.file.index()));
    gimli::Register(base.wrapping_add(register.index))
}

/// The bytes that a call pushes.
fn pushed_bytes(machine: &Machine) -> i32 {
    if let Link::Stack(bytes) = machine.convention.link { bytes.into() } else { 0 }
}

/// DWARF counts from the caller's stack pointer, and the top of its stack is this far above that.
fn bias(machine: &Machine) -> i32 {
    machine.convention.stack_bias.into()
}

/// How a function's frame changes from each of its states to the next.
pub(crate) fn rows(
    machine: &Machine,
    states: &[(u32, FrameState)],
) -> Vec<(u32, CallFrameInstruction)> {
    let (isa, mut rows) = (&machine.isa, Vec::new());
    let mut last = &FrameState { depth: pushed_bytes(machine), saved: Vec::new() };
    for (offset, state) in states {
        let mut add = |instruction| rows.push((*offset, instruction));
        if state.depth != last.depth {
            add(CallFrameInstruction::CfaOffset(state.depth));
        }
        for &(register, _) in &last.saved {
            if state.saved.iter().all(|saved| saved.0 != register) {
                let own = machine.described_registers(register);
                own.for_each(|it| add(CallFrameInstruction::Restore(number(isa, it))));
            }
        }
        for &(register, slot) in state.saved.iter().filter(|saved| !last.saved.contains(saved)) {
            let mut own = Vec::from_iter(machine.described_registers(register));
            if isa.big_endian {
                own.reverse();
            }
            for (register, slot) in own.into_iter().zip(slot + bias(machine)..) {
                add(CallFrameInstruction::Offset(number(isa, register), slot));
            }
        }
        last = state;
    }
    rows
}

fn link_number(machine: &Machine) -> gimli::Register {
    let isa = machine.description();
    match machine.described_convention().link {
        Link::Register(register) | Link::Special(register) => number(isa, register),
        Link::Stack(_) => gimli::Register(registers_in(isa, isa.files.len())),
    }
}

/// What holds on entry to every function, for `.eh_frame` if it `unwinds`. There is none where a call
/// saves registers by itself, since they are not on the stack for DWARF to find.
pub(crate) fn common_entry(
    format: &Format,
    machine: &Machine,
    unwinds: bool,
) -> Option<CommonInformationEntry> {
    let (convention, link, pushed) =
        (&machine.convention, link_number(machine), pushed_bytes(machine));
    if !convention.saved_by_call.is_empty() {
        return None;
    }
    let version = if unwinds { 1 } else { 3 };
    let encoding =
        Encoding { address_size: format.address_bytes(), format: gimli::Format::Dwarf32, version };
    let mut common = CommonInformationEntry::new(encoding, 1, -1, link);
    let pointer = number(&machine.isa, machine.described_convention().stack_pointer);
    common.add_instruction(CallFrameInstruction::Cfa(pointer, pushed));
    if pushed != 0 {
        common.add_instruction(CallFrameInstruction::Offset(link, bias(machine) - pushed));
    }
    Some(common)
}

/// Adds a section that describes the frames of `functions`, each at an offset in section 0.
pub(super) fn describe(
    object: &mut Object,
    format: &Format,
    machine: &Machine,
    functions: &[(u64, &CompiledFunction)],
) -> gimli::write::Result<()> {
    let isa = format.description();
    // `.eh_frame` serves unwinders as well as debuggers, but needs a relocation for a distance.
    let unwinds = isa.platform.elf_relative_32.is_some() && link_number(machine).0 < 128;
    let common = common_entry(format, machine, unwinds).filter(|_| !functions.is_empty());
    let Some(mut common) = common else { return Ok(()) };
    if unwinds {
        common.fde_address_encoding =
            gimli::DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);
    }
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for &(start, function) in functions {
        let address = Address::Symbol { symbol: 0, addend: start as i64 };
        let mut entry = FrameDescriptionEntry::new(address, function.code_size);
        let rows = rows(machine, &function.frames).into_iter();
        for (offset, row) in rows.filter(|row| row.0 < function.code_size) {
            entry.add_instruction(offset, row);
        }
        table.add_fde(common, entry);
    }

    let endian = if isa.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let output = Output { bytes: EndianVec::new(endian), relocations: Vec::new() };
    let (name, output) = if unwinds {
        let mut section = EhFrame(output);
        table.write_eh_frame(&mut section)?;
        (UNWIND_SECTION, section.0)
    } else {
        let mut section = DebugFrame(output);
        table.write_debug_frame(&mut section)?;
        (".debug_frame", section.0)
    };
    let (code, own) = (object.add_label(0, 0), object.add_label(object.sections.len(), 0));
    let references = output.relocations.iter().map(|relocation| Reference {
        offset: relocation.offset as u64,
        patch: if unwinds {
            Patch::Distance(relocation.size)
        } else {
            Patch::Address(relocation.size)
        },
        symbol: if let RelocationTarget::Section(_) = relocation.target { own } else { code },
        addend: relocation.addend,
        partner: None,
    });
    object.sections.push(Section {
        alignment: format.address_bytes().into(),
        references: references.collect(),
        bytes: output.bytes.into_vec(),
        ..Section::new(name, SectionKind::Unloaded)
    });
    Ok(())
}
