//! The machine's addresses of loads and stores.

use crate::emitter::{Anchor, FieldAddress};
use crate::plan::Plan;
use crate::range::{constant, split_address};
use crate::widening::Widener;
use crate::{MAX_MEMORY_BYTES, bounds};
use ccgen_narrow::Assumption;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Value};

/// A load or a store whose address operand is still wasm's, as an `i32`.
pub struct Access {
    pub inst: Inst,
    /// Wasm's offset, which does not wrap.
    pub offset: i64,
    pub bytes: i64,
    /// The value of [`Field::SafeLimit`](crate::layout::Field::SafeLimit) there.
    pub safe_limit: Option<Value>,
}

/// A function's accesses to one memory, with what it takes to resolve them.
pub struct Accesses {
    pub memory: u32,
    pub all: Vec<Access>,
    pub base: Option<Anchor>,
    pub size: FieldAddress,
}

impl Accesses {
    /// That each access is within the memory, if the program is trusted and addresses have 16 bits.
    pub fn assumptions(&self, plan: &Plan, function: &Function) -> Vec<Assumption> {
        let bytes = plan.layout.memories[self.memory as usize].capacity_bytes as i64;
        let within = |access: &Access| {
            let most = (bytes - access.offset - access.bytes).try_into().ok()?;
            Some(Assumption {
                inst: access.inst,
                value: address_operand(&function.dfg, access.inst),
                most,
            })
        };
        self.all
            .iter()
            .filter(|_| plan.is_small() && !plan.is_checked())
            .filter_map(within)
            .collect()
    }

    /// Gives each its check and its address. The function must have no aliases.
    pub fn resolve(self, plan: &Plan, function: &mut Function) {
        if plan.is_checked() {
            let memory = &plan.layout.memories[self.memory as usize];
            bounds::check(plan, memory, function, &self.all, self.size);
        }
        let target = &plan.options.target;
        let widener = (target.is_wide() && !target.sign_extends)
            .then(|| Widener::new(function, &self.all, self.base.is_none()));
        let mut cursor = FuncCursor::new(function);
        for access in &self.all {
            cursor.goto_inst(access.inst);
            cursor.set_srcloc(cursor.func.srcloc(access.inst));
            let (mut address, displacement) =
                displaced_address(plan, &mut cursor, access, widener.as_ref());
            if let Some(base) = self.base {
                let base = base.value(cursor.ins(), plan.pointer());
                address = cursor.ins().iadd(base, address);
            }
            if let InstructionData::Load { arg, offset, .. }
            | InstructionData::Store { args: [_, arg], offset, .. } =
                &mut cursor.func.dfg.insts[access.inst]
            {
                (*arg, *offset) = (address, displacement.into());
            }
        }
    }
}

/// The access's distance into the memory, as a word and a displacement.
///
/// On 64 bits, `extend(root + k)` becomes `sextend(root) + k`. Both are equal modulo 2^32, the
/// first is below 2^30, and the second is too near zero to be any other such number.
fn displaced_address(
    plan: &Plan,
    cursor: &mut FuncCursor,
    access: &Access,
    widener: Option<&Widener>,
) -> (Value, i32) {
    let (dfg, target) = (&cursor.func.dfg, &plan.options.target);
    let address = address_operand(dfg, access.inst);
    if let Some(address) = constant(dfg, address) {
        let sum = (i64::from(address as u32) + access.offset) as u32;
        return (cursor.ins().iconst(plan.pointer(), i64::from(sum)), 0);
    }
    let (root, added) = split_address(dfg, address);
    if !target.is_wide() {
        return (root, (added + access.offset) as i32);
    }
    if access.offset >= MAX_MEMORY_BYTES as i64 {
        let address = cursor.ins().uextend(I64, address);
        return (cursor.ins().iadd_imm_u(address, access.offset), 0);
    }
    let root = match widener {
        Some(widener) => widener.widen(cursor, access.inst, root, added),
        None => cursor.ins().sextend(I64, root),
    };
    (root, (added + access.offset) as i32)
}

pub fn address_operand(dfg: &DataFlowGraph, inst: Inst) -> Value {
    *dfg.inst_args(inst).last().expect("the address is the last operand")
}
