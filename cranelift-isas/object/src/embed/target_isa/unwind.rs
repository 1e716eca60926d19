//! Call-frame information, which Cranelift asks for only after a function is compiled.
//!
//! The one place to keep it meanwhile is the buffer's list of `UnwindInst`, which only the ISA reads.
//! Those were made for prologues, and cannot undo a save. Ours is exact at every instruction, so
//! three of the variants serve as plain containers for its three kinds of row.

use super::constructors;
use crate::module::frames;
use ccgen_backend::CompiledFunction;
use ccgen_tables::Machine;
use cranelift_codegen::CompiledCode;
use cranelift_codegen::gimli::Register;
use cranelift_codegen::gimli::write::CallFrameInstruction::{CfaOffset, Offset, Restore};
use cranelift_codegen::isa::unwind::UnwindInst::{self, DefineNewFrame, PushFrameRegs, StackAlloc};
use cranelift_codegen::isa::unwind::systemv::UnwindInfo;

pub fn stow(machine: &Machine, code: &CompiledFunction) -> impl Iterator<Item = (u32, UnwindInst)> {
    frames::rows(machine, &code.frames).into_iter().map(|(offset, row)| {
        let container = match row {
            CfaOffset(depth) => StackAlloc { size: depth.cast_unsigned() },
            Offset(register, slot) => DefineNewFrame {
                offset_upward_to_caller_sp: register.0.into(),
                offset_downward_to_clobbers: slot.cast_unsigned(),
            },
            Restore(register) => PushFrameRegs { offset_upward_to_caller_sp: register.0.into() },
            _ => unreachable!("a frame has no other kind of row"),
        };
        (offset, container)
    })
}

pub fn retrieve(code: &CompiledCode) -> Option<UnwindInfo> {
    let rows = code.buffer.unwind_info.iter().filter_map(|(offset, container)| {
        let row = match *container {
            StackAlloc { size } => CfaOffset(size.cast_signed()),
            DefineNewFrame {
                offset_upward_to_caller_sp: register,
                offset_downward_to_clobbers: slot,
            } => Offset(Register(register as u16), slot.cast_signed()),
            PushFrameRegs { offset_upward_to_caller_sp: it } => Restore(Register(it as u16)),
            _ => return None,
        };
        Some((*offset, row))
    });
    constructors::unwind_info(rows.collect(), code.buffer.total_size())
}
