//! Refuses the requests in a function that we do not honour, and restates what Cranelift's users
//! mean by the rest in the back end's terms.

use super::{Adapter, unsupported};
use crate::module::slots::route_through_slots;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Inst, InstBuilder, InstructionData, MemFlagsData,
    Opcode, Signature,
};
use cranelift_codegen::isa::CallConv;
use std::borrow::Cow;

pub struct Prepared<'a> {
    pub function: Cow<'a, Function>,
    /// The symbols whose addresses the code reads from slots, each named by its position here.
    pub slots: Vec<ExternalName>,
}

impl Adapter {
    pub(super) fn prepare<'a>(&self, source: &'a Function) -> CodegenResult<Prepared<'a>> {
        let (mut function, mut has_distant) = (Cow::Borrowed(source), false);
        self.check_floats(&source.signature)?;
        for inst in source.layout.blocks().flat_map(|block| source.layout.block_insts(block)) {
            self.check(source, inst)?;
            has_distant |= self.distant_symbol(source, inst).is_some();
            if let Some(flags) = distrusted_alignment(source, inst) {
                let dfg = &mut function.to_mut().dfg;
                let flags =
                    dfg.mem_flags.insert(flags).map_err(|_| unsupported("so many flags"))?;
                dfg.insts[inst].memflags_mut().into_iter().for_each(|it| *it = flags);
            }
            split_offset(&mut function, inst);
        }
        let mut slots = Vec::new();
        if has_distant {
            route_through_slots(function.to_mut(), self.stand_in.pointer_type(), |it, inst, _| {
                let name = self.distant_symbol(it, inst)?;
                let known = slots.iter().position(|other| other == name);
                slots.extend(known.is_none().then(|| name.clone()));
                Some(known.unwrap_or(slots.len() - 1).to_string())
            });
        }
        Ok(Prepared { function, slots })
    }

    fn check(&self, function: &Function, inst: Inst) -> CodegenResult<()> {
        let dfg = &function.dfg;
        let refused = match dfg.insts[inst] {
            _ if function.debug_tags.has(inst) => "debug tags",
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }
                if dfg.ext_funcs[func_ref].patchable =>
            {
                "a patchable call"
            }
            data if data.opcode() == Opcode::Debugtrap => "a breakpoint",
            _ => {
                let signature = dfg.call_signature(inst).map(|it| &dfg.signatures[it]);
                return signature.map_or(Ok(()), |it| self.check_floats(it));
            }
        };
        Err(unsupported(format!("{refused}, at `{}`", dfg.display_inst(inst))))
    }

    /// A triple may promise C code that takes floats in registers which the description lacks.
    fn check_floats(&self, signature: &Signature) -> CodegenResult<()> {
        let machine = self.target.backend.tables();
        let (bank, convention) = (machine.float_bank.index(), &machine.convention);
        let has_registers = bank != 0 && !convention.arguments[bank].is_empty();
        let values = signature.params.iter().chain(&signature.returns);
        if has_registers
            || matches!(signature.call_conv, CallConv::Fast | CallConv::Tail)
            || !values.into_iter().any(|it| it.value_type.is_float())
        {
            return Ok(());
        }
        let triple = self.triple.to_string();
        if !machine.isa.platform.hard_float_triples.iter().any(|part| triple.contains(part)) {
            return Ok(());
        }
        Err(unsupported(format!(
            "`{signature}`: C on {triple} passes floats in float registers, which `{}` lacks; \
             generate a crate for a machine that has them",
            machine.isa.name
        )))
    }

    /// The symbol that an instruction names, if that may be anywhere in the address space and no
    /// linker will bring it near. Whoever resolves a short call adds a veneer where it must.
    fn distant_symbol<'a>(&self, function: &'a Function, inst: Inst) -> Option<&'a ExternalName> {
        let callee = |it| (&function.dfg.ext_funcs[it].name, function.dfg.ext_funcs[it].colocated);
        let (name, is_near) = match function.dfg.insts[inst] {
            _ if self.flags.is_pic() || self.target.relocations.is_empty() => return None,
            InstructionData::FuncAddr { func_ref, .. } => callee(func_ref),
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }
                if self.lacks_short_call =>
            {
                callee(func_ref)
            }
            InstructionData::UnaryGlobalValue { global_value, .. } => {
                match &function.global_values[global_value] {
                    GlobalValueData::Symbol { name, colocated, .. } => (name, *colocated),
                    _ => return None,
                }
            }
            _ => return None,
        };
        // Our helpers stand in for library calls.
        Some(name).filter(|_| !is_near && !matches!(name, ExternalName::LibCall(_)))
    }
}

/// The flags for an access whose `aligned` may be false. Wasmtime sets it on the pieces of a short
/// `memory.copy`, at any address. Such an access to a guest's bytes is a vector, or states its byte order.
fn distrusted_alignment(function: &Function, inst: Inst) -> Option<MemFlagsData> {
    let dfg = &function.dfg;
    let (flags, value) = match dfg.insts[inst] {
        InstructionData::Load { flags, .. } => (dfg.mem_flags[flags], dfg.first_result(inst)),
        InstructionData::Store { flags, args, .. } => (dfg.mem_flags[flags], args[0]),
        _ => return None,
    };
    let order = flags.explicit_endianness();
    if !flags.aligned() || order.is_none() && !dfg.value_type(value).is_vector() {
        return None;
    }
    let mut plain = MemFlagsData::new().with_trap_code(flags.trap_code());
    order.into_iter().for_each(|order| plain.set_endianness(order));
    Some(if flags.readonly() { plain.with_readonly() } else { plain })
}

/// Adds a symbol's offset by an instruction. `cranelift-jit` leaves an addend out of the second of a
/// pair of relocations, and a global offset table has no entry for one.
fn split_offset(function: &mut Cow<Function>, inst: Inst) {
    let InstructionData::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } =
        function.dfg.insts[inst]
    else {
        return;
    };
    let mut symbol = function.global_values[global_value].clone();
    let GlobalValueData::Symbol { offset, .. } = &mut symbol else { return };
    let offset = std::mem::replace(offset, 0.into()).bits();
    if offset != 0 {
        let mut cursor = FuncCursor::new(function.to_mut()).at_inst(inst);
        let (ty, symbol) =
            (cursor.func.dfg.ctrl_typevar(inst), cursor.func.create_global_value(symbol));
        let start = cursor.ins().symbol_value(ty, symbol);
        let offset = cursor.ins().iconst(ty, offset & (u64::MAX >> (64 - ty.bits())) as i64);
        cursor.func.dfg.insts[inst] =
            InstructionData::Binary { opcode: Opcode::Iadd, args: [start, offset] };
    }
}
