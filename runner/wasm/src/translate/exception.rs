//! Throwing and catching. An exception passes through callers [as a trap does](crate::unwind).
//!
//! An exception is an `i64`, which is also its `exnref`, so there is nothing to allocate or free. The
//! low half is the tag's index plus one, and 0 for null. The high half is the payload if that is one
//! 32-bit value or none, as it is for C++, Rust and `longjmp`.
//!
//! Any other payload is put in a box, and the high half is the box's serial number. The boxes are a
//! ring, which moves on only when a handler takes a reference to the newest. To throw a reference
//! whose box has been used again is a trap.

use super::Translator;
use crate::emitter::Values;
use crate::layout::Field;
use crate::module::Wasm;
use crate::plan::Datum;
use crate::survey::Survey;
use crate::trap;
use crate::unwind::PASSED_ON;
use crate::value::Ty;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};
use wasmparser::Catch;

/// The bit of the low half that marks a payload in a box.
const BOXED: u32 = 1 << 31;
const FEW_BOXES: u32 = 16;
const MANY_BOXES: u32 = 1024;

/// The ring of boxes.
#[derive(Clone, Copy)]
pub struct Boxes {
    /// A power of two.
    count: u32,
    size: u32,
}

impl Boxes {
    pub fn new(wasm: &Wasm, survey: &Survey, is_cramped: bool) -> Option<Self> {
        let payloads = survey.thrown_tags.iter().map(|&tag| wasm.payload(tag));
        let boxed = payloads.filter(|payload| is_boxed(payload));
        let size = boxed.map(|payload| payload.iter().map(|&ty| slot_bytes(ty)).sum()).max()?;
        Some(Self { count: if is_cramped { FEW_BOXES } else { MANY_BOXES }, size })
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.count) * u64::from(self.size)
    }
}

fn is_boxed(payload: &[Ty]) -> bool {
    payload.iter().map(|ty| ty.clif().bytes()).sum::<u32>() > 4
}

fn slot_bytes(ty: Ty) -> u32 {
    ty.clif().bytes().max(8)
}

/// The low half of an exception with this tag.
fn label(wasm: &Wasm, tag: u32) -> u32 {
    (wasm.tags[tag as usize].identity + 1) | if is_boxed(wasm.payload(tag)) { BOXED } else { 0 }
}

impl Translator<'_> {
    pub(super) fn throw(&mut self, tag: u32) {
        let wasm = &self.e.plan.wasm;
        let types = wasm.payload(tag);
        let payload = self.pop_many(types.len());
        let high = match payload[..] {
            _ if is_boxed(types) => {
                let serial = self.e.load_field(I32, Field::NextBox);
                let (address, mut offset) = (self.box_address(serial), 0);
                for (&value, &ty) in payload.iter().zip(types) {
                    let flags = self.e.state_flags(ty.clif());
                    self.e.ins().store(flags, value, address, offset);
                    offset += slot_bytes(ty) as i32;
                }
                serial
            }
            [value] if self.e.type_of(value) == I32 => value,
            [value] => self.e.ins().bitcast(I32, MemFlagsData::new(), value),
            _ => self.e.int(0),
        };
        let high = self.e.ins().uextend(I64, high);
        let high = self.e.ins().ishl_imm_u(high, 32);
        let exception = self.e.ins().bor_imm_u(high, i64::from(label(wasm, tag)));
        self.raise(exception);
    }

    pub(super) fn throw_reference(&mut self) {
        let exception = self.pop();
        let [low, serial] = self.halves(exception);
        self.e.ins().trapz(low, trap::NULL_REFERENCE);
        if let Some(boxes) = self.e.plan.layout.boxes {
            let has_box = self.e.ins().icmp_imm_s(IntCC::SignedLessThan, low, 0);
            let next = self.e.load_field(I32, Field::NextBox);
            let age = self.e.ins().isub(next, serial);
            let is_old = self.e.ins().icmp_imm_u(
                IntCC::UnsignedGreaterThanOrEqual,
                age,
                i64::from(boxes.count),
            );
            let has_expired = self.e.ins().band(has_box, is_old);
            self.e.ins().trapnz(has_expired, trap::EXPIRED);
        }
        self.raise(exception);
    }

    fn raise(&mut self, exception: Value) {
        self.lend_fuel(None);
        self.e.store_field(Field::Exception, exception);
        self.e.set_field(Field::Trap, trap::number(trap::EXCEPTION));
        self.pass_on(self.frames.len() - 1);
    }

    /// Ends the block by going to the innermost handler of a frame, or else to the caller.
    fn pass_on(&mut self, frame: usize) {
        match self.landing_pad(frame) {
            Some(pad) => self.e.jump(pad, &[]),
            None => _ = self.e.ins().trap(PASSED_ON),
        }
        self.dead = Some(0);
    }

    /// Follows a call.
    pub(super) fn pass_on_trap(&mut self, may_throw: bool) {
        match may_throw.then(|| self.landing_pad(self.frames.len() - 1)).flatten() {
            Some(pad) => {
                let code = self.e.load_field(I32, Field::Trap);
                self.e.branch(code, pad, &[]);
            }
            None => self.e.pass_on_trap(may_throw),
        }
    }

    /// Writes the landing pad of the `try_table` that is the innermost frame, and is about to close.
    pub(super) fn handle(&mut self, pad: Block, catches: &[Catch]) {
        let plan = self.e.plan;
        self.e.seal_block(pad);
        self.e.set_cold_block(pad);
        self.e.switch_to_block(pad);
        if plan.returns_traps() {
            let code = self.e.load_field(I32, Field::Trap);
            let thrown = self.e.int(trap::number(trap::EXCEPTION));
            self.e.trap_if(IntCC::NotEqual, code, thrown, PASSED_ON);
        }
        self.reload_fuel();
        self.reload_safe_limit();
        let exception = self.e.load_field(I64, Field::Exception);
        let [low, high] = self.halves(exception);
        for catch in catches {
            let (tag, depth, takes_reference) = match *catch {
                Catch::One { tag, label } => (Some(tag), label, false),
                Catch::OneRef { tag, label } => (Some(tag), label, true),
                Catch::All { label } => (None, label, false),
                Catch::AllRef { label } => (None, label, true),
            };
            let next = tag.map(|tag| {
                let (wanted, next) = (self.e.int(label(&plan.wasm, tag)), self.e.create_block());
                let differs = self.e.ins().icmp(IntCC::NotEqual, low, wanted);
                self.e.branch(differs, next, &[]);
                self.e.seal_block(next);
                next
            });
            self.e.set_field(Field::Trap, 0);
            let payload = tag.map(|tag| self.payload(tag, high)).unwrap_or_default();
            self.stack.extend(payload);
            if takes_reference {
                self.keep_box(low, high);
                self.stack.push(exception);
            }
            self.account = self.handler_account();
            // A handler's labels are counted from outside its `try_table`.
            self.jump(depth + 1);
            let Some(next) = next else { return };
            self.e.switch_to_block(next);
        }
        self.pass_on(self.frames.len() - 2);
    }

    fn halves(&mut self, exception: Value) -> [Value; 2] {
        let high = self.e.ins().ushr_imm_u(exception, 32);
        [exception, high].map(|half| self.e.ins().ireduce(I32, half))
    }

    fn payload(&mut self, tag: u32, high: Value) -> Values {
        let plan = self.e.plan;
        let types = plan.wasm.payload(tag);
        if !is_boxed(types) {
            let cast = |ty: &Ty| match ty.clif() {
                I32 => high,
                ty => self.e.ins().bitcast(ty, MemFlagsData::new(), high),
            };
            return types.iter().map(cast).collect();
        }
        if plan.layout.boxes.is_none() {
            // Nothing throws it.
            return types.iter().map(|ty| self.e.constant(ty.clif(), 0)).collect();
        }
        let (address, mut offset) = (self.box_address(high), 0);
        let load = |&ty: &Ty| {
            let (flags, at) = (self.e.state_flags(ty.clif()), offset);
            offset += slot_bytes(ty) as i32;
            self.e.ins().load(ty.clif(), flags, address, at)
        };
        types.iter().map(load).collect()
    }

    /// Moves the ring on, if this exception has the newest box.
    fn keep_box(&mut self, low: Value, serial: Value) {
        if self.e.plan.layout.boxes.is_none() {
            return;
        }
        let has_box = self.e.ins().icmp_imm_s(IntCC::SignedLessThan, low, 0);
        let next = self.e.load_field(I32, Field::NextBox);
        let is_newest = self.e.ins().icmp(IntCC::Equal, serial, next);
        let moves = self.e.ins().band(has_box, is_newest);
        let step = self.e.ins().uextend(I32, moves);
        let moved = self.e.ins().iadd(next, step);
        // A serial number that came round again would revive old references.
        self.e.trap_if(IntCC::UnsignedLessThan, moved, next, trap::EXPIRED);
        self.e.store_field(Field::NextBox, moved);
    }

    fn box_address(&mut self, serial: Value) -> Value {
        let Boxes { count, size } = self.e.plan.layout.boxes.expect("a thrown tag has boxes");
        let index = self.e.ins().band_imm_u(serial, i64::from(count - 1));
        let offset = self.e.ins().imul_imm_u(index, i64::from(size));
        let (start, offset) = (self.e.address_of(Datum::Boxes, 0), self.e.widen_small(offset));
        self.e.ins().iadd(start, offset)
    }
}
