//! Calls: direct, inlined and through tables.

use super::Translator;
use crate::emitter::{Region, Values};
use crate::module::Code;
use crate::plan::{Datum, Routine};
use crate::{Error, trap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, SigRef, Value};

impl Translator<'_> {
    pub(super) fn call(&mut self, callee: u32) -> Result<(), Error> {
        let plan = self.e.plan;
        let arguments = self.pop_many(plan.wasm.function_type(callee).parameters.len());
        if plan.survey.inlines(&plan.options, self.function, callee, self.in_loop())
            && let Code::Body(body) = &plan.wasm.functions[callee as usize].code
        {
            self.inlined_frame = Some(self.frames.len());
            self.body(callee, body, &arguments)?;
            self.inlined_frame = None;
        } else {
            let results = self.e.call(Routine::Function(callee), &arguments);
            self.after_call(&results);
        }
        Ok(())
    }

    pub(super) fn tail_call(&mut self, callee: u32) {
        let arguments = self.pop_many(self.e.plan.wasm.function_type(callee).parameters.len());
        let callee = self.e.function_ref(Routine::Function(callee));
        self.e.ins().return_call(callee, &arguments);
        self.dead = Some(0);
    }

    pub(super) fn call_indirect(&mut self, ty: u32, table: u32) {
        let (signature, code, arguments) = self.indirect_callee(ty, table);
        let call = self.e.ins().call_indirect(signature, code, &arguments);
        let results: Values = self.e.inst_results(call).into();
        self.after_call(&results);
    }

    pub(super) fn tail_call_indirect(&mut self, ty: u32, table: u32) {
        let (signature, code, arguments) = self.indirect_callee(ty, table);
        self.e.ins().return_call_indirect(signature, code, &arguments);
        self.dead = Some(0);
    }

    fn after_call(&mut self, results: &[Value]) {
        self.e.pass_on_trap();
        self.stack.extend(results);
        self.reload_safe_limit();
    }

    fn indirect_callee(&mut self, ty: u32, table: u32) -> (SigRef, Value, Values) {
        let plan = self.e.plan;
        let ty = plan.wasm.canonical_types[ty as usize];
        let function_type = &plan.wasm.types[ty as usize];
        let index = self.pop();
        let arguments = self.pop_many(function_type.parameters.len());
        let signature = *(self.signatures.entry(ty))
            .or_insert_with(|| self.e.import_signature(plan.internal_signature(function_type)));

        let mut slot = (Datum::TableCode(table), index);
        if plan.is_checked() || !plan.has_table_code(table) {
            if plan.is_checked() {
                self.e.check_element(table, index);
            }
            let reference = self.e.load_element(table, index);
            if plan.is_checked() {
                self.check_type(reference, ty);
            }
            if !plan.has_table_code(table) {
                slot = (Datum::ReferenceCode, reference);
            }
        }
        let word = self.e.word_type();
        let address = self.e.item_address(slot.0, slot.1, word.bytes().into());
        let flags = self.e.flags(Region::Tables);
        (signature, self.e.ins().load(word, flags, address, 0), arguments)
    }

    /// Traps unless the reference is to a function of this type.
    fn check_type(&mut self, reference: Value, ty: u32) {
        let plan = self.e.plan;
        let type_of = |&function: &u32| plan.wasm.functions[function as usize].ty;
        let before = plan.layout.referenced.partition_point(|f| type_of(f) < ty) as u32;
        let count = plan.layout.referenced.partition_point(|f| type_of(f) <= ty) as u32 - before;
        let (first, count) = (self.e.int(before + 1), self.e.int(count));
        let rank = self.e.ins().isub(reference, first);
        let is_wrong = self.e.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, rank, count);
        let wrong = self.e.create_block();
        self.e.set_cold_block(wrong);
        let right = self.e.create_block();
        self.e.ins().brif(is_wrong, wrong, &[], right, &[]);
        self.e.seal_block(wrong);
        self.e.seal_block(right);
        self.e.switch_to_block(wrong);
        self.e.ins().trapz(reference, trap::NULL_ELEMENT);
        self.e.ins().trap(trap::BAD_SIGNATURE);
        self.e.switch_to_block(right);
    }
}
