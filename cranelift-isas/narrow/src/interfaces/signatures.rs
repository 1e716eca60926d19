//! Takes the upper half out of each cell that is not wide.
//!
//! Its writers pass the low half, and its readers extend that with zeros. No reader demands the upper
//! half, so none can tell. Caller and callee go by the same set of wide cells, so their signatures agree.

use super::{Cell, Cells, Interfaces};
use crate::rewrite::{before, low_half};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I16, I32};
use cranelift_codegen::ir::{AbiParam, Function, Inst, InstBuilder, Signature};

impl Interfaces {
    pub(super) fn narrow_cells(&self, function: &mut Function, cells: &Cells) {
        let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
        let insts = Vec::from_iter(insts);
        self.narrow_parameters(function, cells);
        for callee in Vec::from_iter(function.dfg.ext_funcs.keys()) {
            if let Some(number) = self.private.callee(function, callee) {
                // Other callees may share the old signature.
                let old = &function.dfg.signatures[function.dfg.ext_funcs[callee].signature];
                let new = self.signature(number, old);
                function.dfg.ext_funcs[callee].signature = function.import_signature(new);
            }
        }
        for inst in insts {
            self.narrow_accesses(function, cells, inst);
        }
    }

    fn is_narrow(&self, cell: Option<Cell>) -> bool {
        cell.is_some_and(|cell| !self.wide.contains(&cell))
    }

    /// Gives a private function its new signature.
    fn narrow_parameters(&self, function: &mut Function, cells: &Cells) {
        let Some((own, entry)) = self.private.own(function).zip(function.layout.entry_block())
        else {
            return;
        };
        function.signature = self.signature(own, &function.signature);
        for old in function.dfg.block_params(entry).to_vec() {
            if self.is_narrow(cells.source(old)) {
                let new = function.dfg.replace_block_param(old, I16);
                let mut cursor = FuncCursor::new(function).at_first_insertion_point(entry);
                cursor.ins().with_result(old).uextend(I32, new);
            }
        }
    }

    /// Narrows what a call, a return, a load or a store writes to cells and reads from them.
    fn narrow_accesses(&self, function: &mut Function, cells: &Cells, inst: Inst) {
        let cursor = &mut before(function, inst);
        for (index, value) in cursor.func.dfg.inst_args(inst).to_vec().into_iter().enumerate() {
            if self.is_narrow(cells.sink(inst, index)) {
                cursor.func.dfg.inst_args_mut(inst)[index] = low_half(cursor, value);
            }
        }
        for old in cursor.func.dfg.inst_results(inst).to_vec() {
            if self.is_narrow(cells.source(old)) {
                let new = cursor.func.dfg.replace_result(old, I16);
                cursor.goto_after_inst(inst);
                cursor.ins().with_result(old).uextend(I32, new);
            }
        }
    }

    fn signature(&self, function: usize, old: &Signature) -> Signature {
        let narrowed = |list: &[AbiParam], cell: &dyn Fn(usize) -> Option<Cell>| {
            let item = |(index, &old): (usize, &AbiParam)| {
                let is_narrow = old.value_type == I32 && self.is_narrow(cell(index));
                if is_narrow { AbiParam::new(I16) } else { old }
            };
            list.iter().enumerate().map(item).collect()
        };
        Signature {
            params: narrowed(&old.params, &|index| Some(Cell::Parameter { function, index })),
            returns: narrowed(&old.returns, &|index| self.private.result(function, index)),
            call_conv: old.call_conv,
        }
    }
}
