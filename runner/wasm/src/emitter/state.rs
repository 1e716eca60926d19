//! Reaching an instance: its fields, and the base and size of its memories.

use super::{Anchor, Emitter, FieldAddress, Region, Values};
use crate::layout::{Field, Pinned, Slot};
use crate::plan::Datum;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Inst, InstBuilder, Type, Value};

impl Emitter<'_> {
    /// The end of the state.
    fn state(&mut self) -> Anchor {
        self.state_at(0)
    }

    /// The address at `offset` from the end of the state.
    fn state_at(&mut self, offset: i64) -> Anchor {
        let layout = &self.plan.layout;
        let from_start = i64::from(layout.state_bytes) + offset;
        match self.base {
            Some(base) if layout.state_before_memory || layout.pinned != Some(Pinned::Memory) => {
                Anchor::Value(base, offset)
            }
            _ if layout.state_before_memory => self.anchor(Datum::Memory(0), from_start),
            _ => self.anchor(Datum::State, from_start),
        }
    }

    pub fn reach(&mut self, anchor: Anchor) -> Value {
        let word = self.word_type();
        anchor.value(self.ins(), word)
    }

    /// Finds the instance at the start of a function that an entry has called.
    pub fn find_instance(&mut self) {
        let word = self.word_type();
        if matches!(self.plan.layout.pinned, Some(Pinned::Memory | Pinned::State)) {
            self.base = Some(self.ins().get_pinned_reg(word));
        } else if self.plan.embedding.instances {
            let (place, flags) = (self.address_of(Datum::Current, 0), self.flags(Region::State));
            self.base = Some(self.load_word(flags, place));
        }
    }

    /// Takes the instance from the first parameter of an entry, if that has it. Gives the others.
    pub fn take_instance(&mut self) -> Values {
        let mut parameters = self.parameters.clone();
        if self.plan.embedding.instances {
            let offset = self.plan.layout.state_end as i64;
            self.base = Some(self.ins().iadd_imm_s(parameters.remove(0), offset));
        }
        parameters
    }

    /// The instance as its owner knows it, if there are several.
    pub fn instance(&mut self) -> Option<Value> {
        let base = self.base.filter(|_| self.plan.embedding.instances)?;
        Some(self.reach(Anchor::Value(base, -(self.plan.layout.state_end as i64))))
    }

    /// Lets the functions that an entry calls find the instance.
    pub fn select_instance(&mut self) {
        let anchor = match self.plan.layout.pinned {
            None if !self.plan.embedding.instances => return,
            None | Some(Pinned::State) => self.state(),
            Some(Pinned::Memory) => self.memory_base(0).expect("a memory at 0 is not pinned"),
            Some(Pinned::Global(global)) => {
                let value = self.load_field(I32, Field::Global(global));
                Anchor::Value(self.widen_small(value), 0)
            }
        };
        let value = self.reach(anchor);
        self.restore_selection(value);
    }

    /// What [`Self::select_instance`] overwrites.
    pub fn selection(&mut self) -> Option<Value> {
        let word = self.word_type();
        if self.plan.layout.pinned.is_some() {
            return Some(self.ins().get_pinned_reg(word));
        }
        self.plan.embedding.instances.then(|| {
            let (place, flags) = (self.address_of(Datum::Current, 0), self.flags(Region::State));
            self.load_word(flags, place)
        })
    }

    pub fn restore_selection(&mut self, value: Value) {
        if self.plan.layout.pinned.is_some() {
            self.ins().set_pinned_reg(value);
        } else {
            let (place, flags) = (self.address_of(Datum::Current, 0), self.flags(Region::State));
            let value = self.stored(value);
            self.ins().store(flags, value, place, 0);
        }
    }

    /// The address of a memory, unless that is 0.
    pub fn memory_base(&mut self, memory: u32) -> Option<Anchor> {
        let plan = self.plan;
        let is_own = plan.wasm.memories[memory as usize].foreign.is_none();
        let pinned = self.base.filter(|_| plan.layout.pinned == Some(Pinned::Memory));
        Some(match (plan.options.memory_base.filter(|_| is_own), pinned) {
            _ if memory > 0 => self.anchor(Datum::Memory(memory), 0),
            (Some(0), _) => return None,
            (_, Some(base)) => Anchor::Value(base, 0),
            (Some(base), _) => Anchor::Constant(base),
            _ if plan.layout.state_before_memory => self.state(),
            _ => self.anchor(Datum::Memory(0), 0),
        })
    }

    /// The machine's address of a place in a memory.
    pub fn memory_address(&mut self, memory: u32, address: Value) -> Value {
        let address = self.widen_small(address);
        let base = self.memory_base(memory).map(|base| self.reach(base));
        base.map_or(address, |base| self.ins().iadd(base, address))
    }

    pub fn field(&mut self, field: Field) -> FieldAddress {
        let flags = match field {
            Field::MemorySize(_) | Field::SafeLimit => self.flags(Region::Size),
            Field::Global(index) => {
                self.state_flags(self.plan.wasm.globals[index as usize].ty.clif())
            }
            _ => self.flags(Region::State),
        };
        let Slot { offset, bytes } = self.plan.layout.fields[&field];
        // A small machine's loads take a whole address, or an offset that is short and not negative.
        let (anchor, offset) = match self.plan.is_small() {
            true => (self.state_at(offset.into()), 0),
            false => (self.state(), offset),
        };
        FieldAddress { anchor, offset, flags, is_short: bytes == 2 }
    }

    pub fn load_field(&mut self, ty: Type, field: Field) -> Value {
        let place = self.field(field);
        let anchor = self.reach(place.anchor);
        let value = place.load(self.ins(), ty, anchor);
        self.note_access(field, self.func.dfg.value_def(value).unwrap_inst());
        value
    }

    pub fn store_field(&mut self, field: Field, value: Value) {
        let place = self.field(field);
        let anchor = self.reach(place.anchor);
        let store = place.store(self.ins(), value, anchor);
        self.note_access(field, store);
    }

    fn note_access(&mut self, field: Field, inst: Inst) {
        if let Field::Global(global) = field {
            self.global_accesses.push((inst, global));
        }
    }

    /// Stores an `i32` constant.
    pub fn set_field(&mut self, field: Field, number: u32) {
        let value = self.int(number);
        self.store_field(field, value);
    }

    /// The bytes of a memory that exist.
    pub fn memory_size(&mut self, memory: u32) -> Value {
        let layout = &self.plan.layout.memories[memory as usize];
        if layout.grows() {
            self.load_field(I32, Field::MemorySize(memory))
        } else {
            self.int(layout.initial_bytes as u32)
        }
    }
}
