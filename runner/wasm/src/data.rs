//! The contents of the image's data objects.

use crate::constant::Term;
use crate::emitter::Symbols;
use crate::plan::{Datum, Plan, Routine};
use crate::runtime::{command, script, wasi};
use crate::{Entry, MEMORY_SECTION};
use cranelift_codegen::ir::Endianness;
use cranelift_codegen::ir::types::I32;
use cranelift_module::{DataDescription, ModuleRelocTarget};

pub fn is_writable(plan: &Plan, datum: Datum) -> bool {
    match datum {
        Datum::Memory(_)
        | Datum::State
        | Datum::Boxes
        | Datum::Current
        | Datum::Results
        | Datum::StackBottom => true,
        Datum::ForeignGlobal(global) => plan.wasm.globals[global as usize].mutable,
        Datum::Table(table) => !plan.has_table_code(table),
        Datum::Elements(segment) => {
            plan.wasm.elements[segment as usize].items.iter().any(|item| item.known().is_none())
        }
        _ => false,
    }
}

pub fn describe(plan: &Plan, symbols: &Symbols, datum: Datum) -> DataDescription {
    let (layout, word) = (&plan.layout, plan.stored_pointer().bytes());
    let mut data = DataDescription::new();
    data.set_align(word.into());
    let mut point_at = |routines: &mut dyn Iterator<Item = (u32, Routine)>| {
        for (offset, routine) in routines {
            let index = symbols.routines[&routine].0.as_u32();
            let function = data.import_function(ModuleRelocTarget::user(0, index));
            data.write_function_addr(offset, function);
        }
    };
    let code_of = |(slot, reference): (u32, u32)| {
        let function = layout.referenced[reference.checked_sub(1)? as usize];
        Some((slot * word, Routine::Function(function)))
    };
    let zeros = |bytes: u64| {
        let mut data = DataDescription::new();
        data.define_zeroinit(bytes as usize);
        data.set_align(if plan.is_small() { 8 } else { 16 });
        data
    };
    let contents = match datum {
        Datum::Memory(0) => {
            let state = if layout.state_before_memory { layout.state_bytes } else { 0 };
            let mut memory = zeros(u64::from(state) + layout.memories[0].capacity_bytes);
            if plan.options.memory_section {
                memory.set_custom_section(MEMORY_SECTION);
            }
            memory.set_align(plan.memory_alignment());
            return memory;
        }
        Datum::Memory(memory) => return zeros(layout.memories[memory as usize].capacity_bytes),
        Datum::Boxes => return zeros(layout.boxes.map_or(0, |boxes| boxes.bytes())),
        Datum::Current => return zeros(word.into()),
        Datum::State => return zeros(layout.state_bytes.into()),
        Datum::Results => {
            return zeros(8 * plan.wasm.export_type(plan.used_exports[0]).results.len() as u64);
        }
        Datum::Data(segment) => plan.wasm.data[segment as usize].items.to_vec(),
        // The only constant exception is null.
        Datum::Elements(segment) if plan.wasm.elements[segment as usize].item != I32 => {
            data.set_align(8);
            vec![0; 8 * plan.wasm.elements[segment as usize].items.len()]
        }
        Datum::Elements(segment) => {
            let items = &plan.wasm.elements[segment as usize].items;
            let references = items.iter().map(|item| match item.known() {
                Some(Term::Function(function)) => layout.references[&function],
                Some(Term::I32(reference)) => reference,
                _ => 0,
            });
            reference_bytes(plan, references)
        }
        Datum::Table(table) => {
            let element = plan.wasm.tables[table as usize].element;
            let table = &layout.tables[table as usize];
            let Some(references) = &table.constant else {
                return zeros(table.capacity * u64::from(element.bytes()));
            };
            reference_bytes(plan, references.iter().copied())
        }
        Datum::TableCode(table) => {
            let references = layout.tables[table as usize].constant.as_deref().unwrap_or_default();
            point_at(&mut (0..).zip(references.iter().copied()).filter_map(code_of));
            vec![0; references.len() * word as usize]
        }
        Datum::ReferenceCode => {
            let count = layout.referenced.len() as u32 + 1;
            point_at(&mut (0..count).zip(0..).filter_map(code_of));
            vec![0; (count * word) as usize]
        }
        Datum::Script => {
            let Entry::Script(calls) = &plan.options.entry else { unreachable!("not a script") };
            let (bytes, steps) = script::table(plan, calls);
            point_at(&mut steps.into_iter());
            data.set_align(8);
            bytes
        }
        Datum::ErrorNumbers => wasi::error_table(),
        Datum::TrapMessages => command::trap_messages(plan),
        Datum::ForeignGlobal(_) | Datum::StackBottom => unreachable!("{datum:?} is imported"),
    };
    data.define(contents.into());
    data
}

fn reference_bytes(plan: &Plan, references: impl Iterator<Item = u32>) -> Vec<u8> {
    match plan.options.target.endianness {
        Endianness::Little => references.flat_map(u32::to_le_bytes).collect(),
        Endianness::Big => references.flat_map(u32::to_be_bytes).collect(),
    }
}
