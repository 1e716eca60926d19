//! Making a fresh instance. Nothing is assumed of what the state held before.

use crate::bounds::GUARD;
use crate::constant::{Constant, Term};
use crate::emitter::{Emitter, Region};
use crate::layout::{Field, Pinned};
use crate::module::Mode;
use crate::plan::{Datum, Routine};
use crate::translate::storage::Area;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

/// Leaves the pinned register set. In a library, the entry has set it.
pub fn instantiate(e: &mut Emitter) {
    set_fields(e);
    // Where traps return, the limit already leaves room for its frame and for the first that it calls.
    crate::stack::limit(e, false);
    if !e.plan.is_library() && !matches!(e.plan.layout.pinned, Some(Pinned::Global(_))) {
        e.select_instance();
    }
    clear_storage(e);
    place_segments(e);
    for function in e.plan.start_functions() {
        e.call(Routine::Function(function), &[]);
        e.finish_outermost_call(function);
    }
}

fn set_fields(e: &mut Emitter) {
    let (plan, wasm) = (e.plan, &e.plan.wasm);
    let mut fields: Vec<_> = plan.layout.fields.iter().collect();
    fields.sort_by_key(|&(_, slot)| slot.offset);
    for (&field, _) in fields {
        let number = match field {
            Field::MemorySize(index) => match &plan.layout.memories[index as usize] {
                memory if plan.is_checked() && !plan.is_small() || memory.grows() => {
                    memory.initial_bytes
                }
                _ => continue,
            },
            Field::SafeLimit if plan.is_checked() => {
                plan.layout.memories[0].initial_bytes.saturating_sub(GUARD as u64)
            }
            Field::Trap | Field::NextBox | Field::ClosedStreams | Field::ExitStatus => 0,
            Field::TableSize(table) => wasm.tables[table as usize].size.initial,
            Field::DataLength(segment) => wasm.data[segment as usize].items.len() as u64,
            Field::ElementsLength(segment) => wasm.elements[segment as usize].items.len() as u64,
            Field::Global(index) => {
                let global = &wasm.globals[index as usize];
                let value = e.evaluate(&global.initial, global.ty.clif());
                match plan.layout.pinned == Some(Pinned::Global(index)) {
                    true => e.set_global(index, value),
                    false => e.store_field(field, value),
                }
                continue;
            }
            _ => continue,
        };
        e.set_field(field, number as u32);
    }
}

/// Imported memories and tables keep what the firmware put in them.
fn clear_storage(e: &mut Emitter) {
    let (plan, zero) = (e.plan, e.int(0));
    for (index, memory) in (0..).zip(&plan.layout.memories).filter(|it| plan.clears_memory(it.0)) {
        let start = e.int(memory.absent_bytes as u32);
        let bytes = e.int((memory.initial_bytes - memory.absent_bytes) as u32);
        e.fill(Area::Memory(index), start, zero, bytes);
    }
    for (index, table) in (0..).zip(&plan.wasm.tables) {
        if !plan.has_table_code(index) && table.foreign.is_none() {
            let (value, count) =
                (e.evaluate(&table.initial, table.element), e.int(table.size.initial as u32));
            e.fill(Area::Table(index), zero, value, count);
        }
    }
}

fn place_segments(e: &mut Emitter) {
    let plan = e.plan;
    for (index, segment) in (0..).zip(&plan.wasm.elements).filter(|&(i, _)| plan.has_elements(i)) {
        for (slot, item) in (0..).zip(&segment.items).filter(|(_, item)| item.known().is_none()) {
            let (reference, flags) = (e.evaluate(item, segment.item), e.flags(Region::Tables));
            let address =
                e.address_of(Datum::Elements(index), slot * i64::from(segment.item.bytes()));
            e.ins().store(flags, reference, address, 0);
        }
        if let Mode::Active(table, offset) = &segment.mode {
            let initial = plan.wasm.tables[*table as usize].size.initial;
            let from = (Datum::Elements(index), segment.items.len() as u64);
            place(e, from, (Area::Table(*table), initial), offset);
        }
    }
    for (index, segment) in (0..).zip(&plan.wasm.data) {
        if let Mode::Active(memory, offset) = &segment.mode {
            let from = (Datum::Data(index), segment.items.len() as u64);
            let initial = plan.layout.memories[*memory as usize].initial_bytes;
            place(e, from, (Area::Memory(*memory), initial), offset);
        }
    }
}

/// Copies a segment of some length into an area of some size.
fn place(e: &mut Emitter, from: (Datum, u64), to: (Area, u64), offset: &Constant) {
    let ((segment, length), (area, size)) = (from, to);
    let (start, count) = (e.evaluate(offset, I32), e.int(length as u32));
    let start = e.saturate(start);
    if offset.offset().is_none_or(|start| start.saturating_add(length) > size) {
        e.check_area(area, start, count);
    }
    let source = e.address_of(segment, 0);
    e.copy(area, start, source, count);
}

impl Emitter<'_> {
    /// The value of a constant expression of this type.
    pub fn evaluate(&mut self, constant: &Constant, ty: Type) -> Value {
        let mut stack: Vec<Value> = Vec::new();
        for &term in &constant.0 {
            let value = match term {
                Term::I32(bits) => self.constant(if ty.is_float() { ty } else { I32 }, bits.into()),
                Term::I64(bits) => self.constant(if ty.is_float() { ty } else { I64 }, bits),
                Term::V128(bytes) => self.vector(bytes),
                Term::Function(function) => self.int(self.plan.layout.references[&function]),
                Term::Global(global) => self.global(global),
                Term::Add | Term::Subtract | Term::Multiply => {
                    let operands = stack.split_off(stack.len() - 2);
                    let (x, y) = (operands[0], operands[1]);
                    match term {
                        Term::Add => self.ins().iadd(x, y),
                        Term::Subtract => self.ins().isub(x, y),
                        _ => self.ins().imul(x, y),
                    }
                }
            };
            stack.push(value);
        }
        stack[0]
    }
}
