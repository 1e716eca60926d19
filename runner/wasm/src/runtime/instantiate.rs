//! Making a fresh instance. Nothing is assumed of what the state held before.

use crate::bounds::GUARD;
use crate::constant::{Constant, Term};
use crate::emitter::{Emitter, Region};
use crate::layout::{Field, Pinned, REFERENCE};
use crate::module::Mode;
use crate::plan::{Datum, Routine};
use crate::translate::storage::Area;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

/// Leaves the pinned register set.
pub fn instantiate(e: &mut Emitter) {
    set_fields(e);
    crate::unwind::limit_stack(e, true);
    if !matches!(e.plan.layout.pinned, Some(Pinned::Global(_))) {
        e.set_up_pinned();
    }
    clear_storage(e);
    place_segments(e);
    for function in e.plan.start_functions() {
        e.call(Routine::Function(function), &[]);
        e.pass_on_trap();
    }
}

fn set_fields(e: &mut Emitter) {
    let (plan, wasm) = (e.plan, &e.plan.wasm);
    let mut fields: Vec<_> = plan.layout.fields.iter().collect();
    fields.sort_by_key(|&(_, offset)| offset);
    for (&field, _) in fields {
        let number = match field {
            Field::MemorySize if plan.is_checked() || plan.layout.memory_grows() => {
                plan.layout.initial_bytes
            }
            Field::SafeLimit if plan.is_checked() => {
                plan.layout.initial_bytes.saturating_sub(GUARD as u64)
            }
            Field::Trap if plan.returns_traps() => 0,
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
        let value = e.int(number as u32);
        e.store_field(field, value);
    }
}

/// Imported memories and tables keep what the firmware put in them.
fn clear_storage(e: &mut Emitter) {
    let (plan, zero) = (e.plan, e.int(0));
    if plan.clears_memory() {
        let (start, bytes) = (e.memory_address(zero), e.word(plan.layout.initial_bytes as i64));
        e.call(Routine::Fill, &[start, zero, bytes]);
    }
    for (index, table) in (0..).zip(&plan.wasm.tables) {
        if !plan.has_table_code(index) && table.foreign.is_none() {
            let start = e.address_of(Datum::Table(index), 0);
            let count = e.word(table.size.initial as i64);
            e.call(Routine::FillReferences, &[start, zero, count]);
        }
    }
}

fn place_segments(e: &mut Emitter) {
    let plan = e.plan;
    for (index, segment) in (0..).zip(&plan.wasm.elements).filter(|&(i, _)| plan.has_elements(i)) {
        for (slot, item) in (0..).zip(&segment.items).filter(|(_, item)| item.known().is_none()) {
            let (reference, flags) = (e.evaluate(item, I32), e.flags(Region::Tables));
            let address = e.address_of(Datum::Elements(index), slot * REFERENCE);
            e.ins().store(flags, reference, address, 0);
        }
        if let Mode::Active(table, offset) = &segment.mode {
            let initial = plan.wasm.tables[*table as usize].size.initial;
            let from = (Datum::Elements(index), segment.items.len() as u64);
            place(e, from, (Area::Table(*table), initial), offset);
        }
    }
    for (index, segment) in (0..).zip(&plan.wasm.data) {
        if let Mode::Active(_, offset) = &segment.mode {
            let from = (Datum::Data(index), segment.items.len() as u64);
            place(e, from, (Area::Memory, plan.layout.initial_bytes), offset);
        }
    }
}

/// Copies a segment of some length into an area of some size.
fn place(e: &mut Emitter, from: (Datum, u64), to: (Area, u64), offset: &Constant) {
    let ((segment, length), (area, size)) = (from, to);
    let (start, count) = (e.evaluate(offset, I32), e.int(length as u32));
    if offset.offset().is_none_or(|start| start + length > size) {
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
