//! Globals, tables, segments, and operations on ranges of memory.

use super::Translator;
use crate::emitter::{Emitter, Region};
use crate::layout::{Field, PAGE_BITS, Pinned, REFERENCE};
use crate::plan::{Datum, Routine};
use crate::trap::TABLE_OUT_OF_BOUNDS;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, TrapCode, Value};
use wasmparser::Operator;

/// A sequence of bytes or references, of which ranges are copied or filled.
#[derive(Clone, Copy)]
pub enum Area {
    Memory,
    Table(u32),
    Data(u32),
    Elements(u32),
}

impl Translator<'_> {
    /// Translates an operator, if it is one on the instance's storage.
    pub(super) fn storage(&mut self, operator: &Operator) -> bool {
        use Operator::*;
        match *operator {
            GlobalGet { global_index } => self.stack.push(self.e.global(global_index)),
            GlobalSet { global_index } => {
                let value = self.pop();
                self.e.set_global(global_index, value);
            }
            RefFunc { function_index } => {
                let reference = self.e.plan.layout.references[&function_index];
                self.stack.push(self.e.int(reference));
            }
            MemorySize { .. } => {
                let bytes = self.e.memory_size();
                self.stack.push(self.e.ins().ushr_imm_u(bytes, PAGE_BITS));
            }
            MemoryGrow { .. } => {
                let pages = self.pop();
                self.stack.extend(self.e.call(Routine::Grow, &[pages]));
                self.reload_safe_limit();
            }
            MemoryCopy { .. } => self.copy(Area::Memory, Area::Memory),
            MemoryInit { data_index, .. } => self.copy(Area::Memory, Area::Data(data_index)),
            MemoryFill { .. } => self.fill(Area::Memory, Routine::Fill),
            DataDrop { data_index } => self.drop_segment(Field::DataLength(data_index)),
            TableSize { table } => self.stack.push(self.e.table_size(table)),
            TableGet { table } => {
                let index = self.pop();
                self.e.check_element(table, index);
                self.stack.push(self.e.load_element(table, index));
            }
            TableSet { table } => {
                let [index, reference] = self.pop_array();
                self.e.check_element(table, index);
                let address = self.e.item_address(Datum::Table(table), index, REFERENCE);
                let flags = self.e.flags(Region::Tables);
                self.e.ins().store(flags, reference, address, 0);
            }
            TableGrow { table } => self.grow_table(table),
            TableCopy { dst_table, src_table } => {
                self.copy(Area::Table(dst_table), Area::Table(src_table));
            }
            TableInit { elem_index, table } => {
                self.copy(Area::Table(table), Area::Elements(elem_index));
            }
            TableFill { table } => self.fill(Area::Table(table), Routine::FillReferences),
            ElemDrop { elem_index } => self.drop_segment(Field::ElementsLength(elem_index)),
            _ => return false,
        }
        true
    }

    fn copy(&mut self, to: Area, from: Area) {
        let [destination, source, count] = self.pop_array();
        self.check_range(to, destination, count);
        self.check_range(from, source, count);
        let source = self.e.place(from, source);
        self.e.copy(to, destination, source, count);
        self.reload_safe_limit();
    }

    fn fill(&mut self, area: Area, helper: Routine) {
        let [start, value, count] = self.pop_array();
        self.check_range(area, start, count);
        let (address, count) = (self.e.place(area, start), self.e.widen_small(count));
        self.e.call(helper, &[address, value, count]);
        self.reload_safe_limit();
    }

    fn check_range(&mut self, area: Area, start: Value, count: Value) {
        if self.e.plan.is_checked() || !matches!(area, Area::Memory) {
            self.e.check_area(area, start, count);
        }
    }

    /// Segments that are not passive have no length field, and are empty from the start.
    fn drop_segment(&mut self, length: Field) {
        if self.e.plan.layout.fields.contains_key(&length) {
            let zero = self.e.int(0);
            self.e.store_field(length, zero);
        }
    }

    fn grow_table(&mut self, table: u32) {
        let [reference, wanted] = self.pop_array();
        let size = self.e.table_size(table);
        let capacity = self.e.int(self.e.plan.layout.tables[table as usize].capacity as u32);
        let room = self.e.ins().isub(capacity, size);
        let fits = self.e.ins().icmp(IntCC::UnsignedLessThanOrEqual, wanted, room);
        let (none, failure) = (self.e.int(0), self.e.int(u32::MAX));
        let count = self.e.ins().select(fits, wanted, none);
        let grown = self.e.ins().iadd(size, count);
        self.e.store_field(Field::TableSize(table), grown);
        let (end, count) = (self.e.place(Area::Table(table), size), self.e.widen_small(count));
        self.e.call(Routine::FillReferences, &[end, reference, count]);
        self.stack.push(self.e.ins().select(fits, size, failure));
    }
}

impl Emitter<'_> {
    pub fn global(&mut self, index: u32) -> Value {
        let (plan, word) = (self.plan, self.word_type());
        let global = &plan.wasm.globals[index as usize];
        if plan.layout.pinned == Some(Pinned::Global(index)) {
            let value = self.ins().get_pinned_reg(word);
            self.narrow(value)
        } else if global.foreign.is_some() {
            let address = self.address_of(Datum::ForeignGlobal(index), 0);
            let flags = self.flags(Region::State);
            self.ins().load(global.ty.clif(), flags, address, 0)
        } else if plan.layout.fields.contains_key(&Field::Global(index)) {
            self.load_field(global.ty.clif(), Field::Global(index))
        } else {
            self.evaluate(&global.initial, global.ty.clif())
        }
    }

    pub fn set_global(&mut self, index: u32, value: Value) {
        if self.plan.layout.pinned == Some(Pinned::Global(index)) {
            let value = self.widen_small(value);
            self.ins().set_pinned_reg(value);
        } else if self.plan.wasm.globals[index as usize].foreign.is_some() {
            let address = self.address_of(Datum::ForeignGlobal(index), 0);
            let flags = self.flags(Region::State);
            self.ins().store(flags, value, address, 0);
        } else {
            self.store_field(Field::Global(index), value);
        }
    }

    fn field_or(&mut self, field: Field, otherwise: u64) -> Value {
        if self.plan.layout.fields.contains_key(&field) {
            self.load_field(I32, field)
        } else {
            self.int(otherwise as u32)
        }
    }

    fn table_size(&mut self, table: u32) -> Value {
        self.field_or(Field::TableSize(table), self.plan.wasm.tables[table as usize].size.initial)
    }

    pub fn check_element(&mut self, table: u32, index: Value) {
        let size = self.table_size(table);
        self.trap_if(IntCC::UnsignedGreaterThanOrEqual, index, size, TABLE_OUT_OF_BOUNDS);
    }

    pub fn load_element(&mut self, table: u32, index: Value) -> Value {
        let address = self.item_address(Datum::Table(table), index, REFERENCE);
        let flags = self.flags(Region::Tables);
        self.ins().load(I32, flags, address, 0)
    }

    /// The address of an item of an array. The index is within it, or just past its end.
    pub fn item_address(&mut self, array: Datum, index: Value, item_bytes: i64) -> Value {
        let (start, index) = (self.address_of(array, 0), self.widen_small(index));
        let offset = self.ins().ishl_imm_u(index, i64::from(item_bytes.ilog2()));
        self.ins().iadd(start, offset)
    }

    /// Traps unless `count` items from `start` are within the area.
    pub fn check_area(&mut self, area: Area, start: Value, count: Value) {
        let size = match area {
            Area::Memory => self.memory_size(),
            Area::Table(table) => self.table_size(table),
            Area::Data(segment) => self.field_or(Field::DataLength(segment), 0),
            Area::Elements(segment) => self.field_or(Field::ElementsLength(segment), 0),
        };
        let is_bytes = matches!(area, Area::Memory | Area::Data(_));
        let code = if is_bytes { TrapCode::HEAP_OUT_OF_BOUNDS } else { TABLE_OUT_OF_BOUNDS };
        self.check_range(start, count, size, code);
    }

    /// The machine's address of an item of the area.
    pub fn place(&mut self, area: Area, index: Value) -> Value {
        match area {
            Area::Memory => self.memory_address(index),
            Area::Table(table) => self.item_address(Datum::Table(table), index, REFERENCE),
            Area::Data(segment) => self.item_address(Datum::Data(segment), index, 1),
            Area::Elements(segment) if self.plan.has_elements(segment) => {
                self.item_address(Datum::Elements(segment), index, REFERENCE)
            }
            // Such a segment is empty by the time that code runs, so nothing is read.
            Area::Elements(_) => self.word(0),
        }
    }

    /// Copies `count` items from the machine's address `source` to `start` in the area.
    pub fn copy(&mut self, area: Area, start: Value, source: Value, count: Value) {
        let (destination, mut bytes) = (self.place(area, start), self.widen_small(count));
        if matches!(area, Area::Table(_)) {
            bytes = self.ins().imul_imm_u(bytes, REFERENCE);
        }
        self.call(Routine::Copy, &[destination, source, bytes]);
    }
}
