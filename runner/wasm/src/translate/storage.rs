//! Globals, tables, segments, and operations on ranges of memory.

use super::Translator;
use crate::emitter::{Emitter, Region};
use crate::layout::{Field, Pinned};
use crate::plan::{Datum, Routine};
use crate::trap::TABLE_OUT_OF_BOUNDS;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32};
use cranelift_codegen::ir::{InstBuilder, TrapCode, Type, Value};
use wasmparser::Operator;

/// A sequence of bytes or references, of which ranges are copied or filled.
#[derive(Clone, Copy)]
pub enum Area {
    Memory(u32),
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
            MemorySize { mem } => {
                let pages = self.e.memory_pages(mem);
                self.push_size(pages, self.e.plan.wasm.memories[mem as usize].index);
            }
            MemoryGrow { mem } => {
                let [pages] = self.pop_indices();
                let old = self.e.call(Routine::Grow(mem), &[pages])[0];
                self.push_size(old, self.e.plan.wasm.memories[mem as usize].index);
                self.reload_safe_limit();
            }
            MemoryCopy { dst_mem, src_mem } => {
                self.copy(Area::Memory(dst_mem), Area::Memory(src_mem))
            }
            MemoryInit { data_index, mem } => self.copy(Area::Memory(mem), Area::Data(data_index)),
            MemoryFill { mem } => self.fill(Area::Memory(mem)),
            DataDrop { data_index } => self.drop_segment(Field::DataLength(data_index)),
            TableSize { table } => {
                let size = self.e.table_size(table);
                self.push_size(size, self.e.plan.wasm.tables[table as usize].index);
            }
            TableGet { table } => {
                let [index] = self.pop_indices();
                self.e.check_element(table, index);
                self.stack.push(self.e.load_element(table, index));
            }
            TableSet { table } => {
                let (reference, [index]) = (self.pop(), self.pop_indices());
                self.e.check_element(table, index);
                let address = self.e.place(Area::Table(table), index);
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
            TableFill { table } => self.fill(Area::Table(table)),
            ElemDrop { elem_index } => self.drop_segment(Field::ElementsLength(elem_index)),
            _ => return false,
        }
        true
    }

    fn pop_indices<const N: usize>(&mut self) -> [Value; N] {
        self.pop_array().map(|index| self.e.saturate(index))
    }

    /// Pushes a size or -1 as an index of this type. The size of a partial memory may pass 2^31.
    fn push_size(&mut self, size: Value, ty: Type) {
        let size = if ty == I32 {
            size
        } else {
            let next = self.e.ins().iadd_imm_u(size, 1);
            let next = self.e.ins().uextend(ty, next);
            self.e.ins().iadd_imm_s(next, -1)
        };
        self.stack.push(size);
    }

    fn copy(&mut self, to: Area, from: Area) {
        let [destination, source, count] = self.pop_indices();
        self.check_range(to, destination, count);
        self.check_range(from, source, count);
        self.pay_for_range(count);
        let source = self.e.place(from, source);
        self.e.copy(to, destination, source, count);
        self.reload_safe_limit();
    }

    fn fill(&mut self, area: Area) {
        let ([count], value, [start]) = (self.pop_indices(), self.pop(), self.pop_indices());
        self.check_range(area, start, count);
        self.pay_for_range(count);
        self.e.fill(area, start, value, count);
        self.reload_safe_limit();
    }

    fn check_range(&mut self, area: Area, start: Value, count: Value) {
        if self.e.plan.is_checked() || !matches!(area, Area::Memory(_)) {
            self.e.check_area(area, start, count);
        }
    }

    /// Segments that are not passive have no length field, and are empty from the start.
    fn drop_segment(&mut self, length: Field) {
        if self.e.plan.has(length) {
            self.e.set_field(length, 0);
        }
    }

    fn grow_table(&mut self, table: u32) {
        let ([wanted], reference) = (self.pop_indices(), self.pop());
        let size = self.e.table_size(table);
        let capacity = self.e.int(self.e.plan.layout.tables[table as usize].capacity as u32);
        let room = self.e.ins().isub(capacity, size);
        let fits = self.e.ins().icmp(IntCC::UnsignedLessThanOrEqual, wanted, room);
        let (none, failure) = (self.e.int(0), self.e.int(u32::MAX));
        let count = self.e.ins().select(fits, wanted, none);
        let grown = self.e.ins().iadd(size, count);
        self.e.store_field(Field::TableSize(table), grown);
        self.e.fill(Area::Table(table), size, reference, count);
        let old = self.e.ins().select(fits, size, failure);
        self.push_size(old, self.e.plan.wasm.tables[table as usize].index);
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
            let flags = self.state_flags(global.ty.clif());
            self.ins().load(global.ty.clif(), flags, address, 0)
        } else if plan.has(Field::Global(index)) {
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
            let flags = self.state_flags(self.type_of(value));
            self.ins().store(flags, value, address, 0);
        } else {
            self.store_field(Field::Global(index), value);
        }
    }

    fn field_or(&mut self, field: Field, otherwise: u64) -> Value {
        if self.plan.has(field) { self.load_field(I32, field) } else { self.int(otherwise as u32) }
    }

    /// The pages that a memory has, whether or not all of them exist.
    pub fn memory_pages(&mut self, index: u32) -> Value {
        let memory = &self.plan.wasm.memories[index as usize];
        if !self.plan.layout.memories[index as usize].grows() {
            return self.int(memory.size.initial as u32);
        }
        let bytes = self.memory_size(index);
        self.ins().ushr_imm_u(bytes, i64::from(memory.page_bits))
    }

    fn table_size(&mut self, table: u32) -> Value {
        self.field_or(Field::TableSize(table), self.plan.wasm.tables[table as usize].size.initial)
    }

    pub fn check_element(&mut self, table: u32, index: Value) {
        let size = self.table_size(table);
        self.trap_if(IntCC::UnsignedGreaterThanOrEqual, index, size, TABLE_OUT_OF_BOUNDS);
    }

    pub fn load_element(&mut self, table: u32, index: Value) -> Value {
        let address = self.place(Area::Table(table), index);
        let (ty, flags) = (self.item_type(Area::Table(table)), self.flags(Region::Tables));
        self.ins().load(ty, flags, address, 0)
    }

    /// The address of an item of an array. The index is within it, or just past its end.
    pub fn item_address(&mut self, array: Datum, index: Value, item: Type) -> Value {
        let (start, index) = (self.address_of(array, 0), self.widen_small(index));
        let offset = self.ins().ishl_imm_u(index, i64::from(item.bytes().ilog2()));
        self.ins().iadd(start, offset)
    }

    /// Traps unless `count` items from `start` are within the area.
    pub fn check_area(&mut self, area: Area, start: Value, count: Value) {
        let size = match area {
            Area::Memory(memory) => self.memory_size(memory),
            Area::Table(table) => self.table_size(table),
            Area::Data(segment) => self.field_or(Field::DataLength(segment), 0),
            Area::Elements(segment) => self.field_or(Field::ElementsLength(segment), 0),
        };
        let is_bytes = self.item_type(area) == I8;
        let code = if is_bytes { TrapCode::HEAP_OUT_OF_BOUNDS } else { TABLE_OUT_OF_BOUNDS };
        self.check_range(start, count, size, code);
    }

    /// The machine's address of an item of the area.
    pub fn place(&mut self, area: Area, index: Value) -> Value {
        let array = match area {
            Area::Memory(memory) => return self.memory_address(memory, index),
            Area::Table(table) => Datum::Table(table),
            Area::Data(segment) => Datum::Data(segment),
            Area::Elements(segment) if self.plan.has_elements(segment) => Datum::Elements(segment),
            // Such a segment is empty by the time that code runs, so nothing is read.
            Area::Elements(_) => return self.word(0),
        };
        self.item_address(array, index, self.item_type(area))
    }

    fn item_type(&self, area: Area) -> Type {
        match area {
            Area::Memory(_) | Area::Data(_) => I8,
            Area::Table(table) => self.plan.wasm.tables[table as usize].element,
            Area::Elements(segment) => self.plan.wasm.elements[segment as usize].item,
        }
    }

    /// Copies `count` items from the machine's address `source` to `start` in the area.
    pub fn copy(&mut self, area: Area, start: Value, source: Value, count: Value) {
        let (destination, mut bytes) = (self.place(area, start), self.widen_small(count));
        if let size @ 2.. = self.item_type(area).bytes() {
            bytes = self.ins().imul_imm_u(bytes, i64::from(size));
        }
        self.call(Routine::Copy, &[destination, source, bytes]);
    }

    /// Gives `count` items from `start` in the area one value.
    pub fn fill(&mut self, area: Area, start: Value, value: Value, count: Value) {
        let helper = match self.item_type(area) {
            I8 => Routine::Fill,
            I32 => Routine::FillReferences,
            _ => Routine::FillExceptions,
        };
        let arguments = [self.place(area, start), value, self.widen_small(count)];
        self.call(helper, &arguments);
    }
}
