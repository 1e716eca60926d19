//! Calls: direct, inlined and through tables or references.

use super::Translator;
use crate::emitter::{Region, Values};
use crate::module::Code;
use crate::plan::{Datum, Routine};
use crate::{Error, trap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, SigRef, TrapCode, Value};

impl Translator<'_> {
    pub(super) fn call(&mut self, callee: u32) -> Result<(), Error> {
        let plan = self.e.plan;
        if let Code::Intrinsic(import) = &plan.wasm.functions[callee as usize].code {
            return self.call_intrinsic(import);
        }
        let arguments = self.pop_many(plan.wasm.function_type(callee).parameters.len());
        if plan.survey.inlines(&plan.options, self.function, callee, self.in_loop())
            && let Code::Body(body) = &plan.wasm.functions[callee as usize].code
        {
            self.inlined_frame = Some(self.frames.len());
            self.body(callee, body, &arguments)?;
            self.inlined_frame = None;
        } else {
            let is_metered = self.lend_fuel(Some(callee));
            let results = self.e.call(Routine::Function(callee), &arguments);
            self.after_call(&results, is_metered, plan.survey.functions[&callee].throws);
        }
        Ok(())
    }

    pub(super) fn tail_call(&mut self, callee: u32) -> Result<(), Error> {
        if let Code::Intrinsic(import) = &self.e.plan.wasm.functions[callee as usize].code {
            return self.call_intrinsic(import).map(|()| self.return_results());
        }
        let arguments = self.pop_many(self.e.plan.wasm.function_type(callee).parameters.len());
        self.lend_fuel(Some(callee));
        self.close_account();
        let callee = self.e.function_ref(Routine::Function(callee));
        self.e.ins().return_call(callee, &arguments);
        self.dead = Some(0);
        Ok(())
    }

    /// Calls an element of a table, or with no table a reference.
    pub(super) fn call_indirect(&mut self, ty: u32, table: Option<u32>) {
        let (signature, code, arguments) = self.indirect_callee(ty, table);
        let is_metered = self.lend_fuel(None);
        let call = self.e.ins().call_indirect(signature, code, &arguments);
        let results: Values = self.e.inst_results(call).into();
        self.after_call(&results, is_metered, self.e.plan.survey.referenced_throws);
    }

    pub(super) fn tail_call_indirect(&mut self, ty: u32, table: Option<u32>) {
        let (signature, code, arguments) = self.indirect_callee(ty, table);
        self.close_account();
        self.e.ins().return_call_indirect(signature, code, &arguments);
        self.dead = Some(0);
    }

    fn after_call(&mut self, results: &[Value], is_metered: bool, may_throw: bool) {
        self.pass_on_trap(may_throw);
        if is_metered {
            self.reload_fuel();
        }
        self.reload_safe_limit();
        self.stack.extend(results);
    }

    fn indirect_callee(&mut self, ty: u32, table: Option<u32>) -> (SigRef, Value, Values) {
        let plan = self.e.plan;
        let ty = plan.wasm.canonical_types[ty as usize];
        let function_type = &plan.wasm.types[ty as usize];
        let index = self.pop();
        let index = self.e.saturate(index);
        let arguments = self.pop_many(function_type.parameters.len());
        let signature = *(self.signatures.entry(ty))
            .or_insert_with(|| self.e.import_signature(plan.internal_signature(function_type)));
        let (array, index) = match table {
            Some(table) => self.code_slot(ty, table, index),
            None => {
                // Its type is certain, unless it is null or the firmware made it up.
                if plan.is_checked() {
                    self.check_type(index, ty, trap::NULL_REFERENCE);
                }
                (Datum::ReferenceCode, index)
            }
        };
        let address = self.e.item_address(array, index, plan.stored_pointer());
        let flags = self.e.flags(Region::Tables);
        (signature, self.e.load_word(flags, address), arguments)
    }

    /// The array that holds the address of an element's function, and the place in it.
    fn code_slot(&mut self, ty: u32, table: u32, index: Value) -> (Datum, Value) {
        let plan = self.e.plan;
        let mut slot = (Datum::TableCode(table), index);
        if plan.is_checked() || !plan.has_table_code(table) {
            if plan.is_checked() {
                self.e.check_element(table, index);
            }
            let reference = self.e.load_element(table, index);
            if plan.is_checked() {
                self.check_type(reference, ty, trap::NULL_ELEMENT);
            }
            if !plan.has_table_code(table) {
                slot = (Datum::ReferenceCode, reference);
            }
        }
        slot
    }

    /// Traps unless the reference is to a function of this type.
    fn check_type(&mut self, reference: Value, ty: u32, if_null: TrapCode) {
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
        self.e.ins().trapz(reference, if_null);
        self.e.ins().trap(trap::BAD_SIGNATURE);
        self.e.switch_to_block(right);
    }
}
