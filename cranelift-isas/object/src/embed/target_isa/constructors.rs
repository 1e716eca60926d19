//! The values that only a patched Cranelift can make.
//!
//! A copy that the first release patched lacks `outside::Constructors`, and must still build. So each
//! function imports all of `outside`, which hides the stand-in below exactly if the patch is new.

#![allow(unused_imports, dead_code, reason = "one of the two `Constructors` is always unused")]

use cranelift_codegen::gimli::write::CallFrameInstruction;
use cranelift_codegen::ir::Type;
use cranelift_codegen::isa::IsaFlagsHashKey;
use cranelift_codegen::isa::outside::{self, CompiledCodeStencil};
use cranelift_codegen::isa::unwind::systemv::UnwindInfo;
use cranelift_codegen::settings::Value;

type Rows = Vec<(u32, CallFrameInstruction)>;

struct Constructors;

impl Constructors {
    fn flag(_: &'static str, _: bool) -> Option<Value> {
        None
    }

    fn hash_key(_: &[u8]) -> Option<IsaFlagsHashKey<'_>> {
        None
    }

    fn stack_map(_: &mut CompiledCodeStencil, _: u32, _: u32, _: &[(Type, u32)]) -> Option<()> {
        None
    }

    fn unwind_info(_: Rows, _: u32) -> Option<UnwindInfo> {
        None
    }
}

pub fn flag(name: &'static str, is_on: bool) -> Option<Value> {
    use outside::*;
    Constructors::flag(name, is_on)
}

pub fn hash_key(settings: &[u8]) -> Option<IsaFlagsHashKey<'_>> {
    use outside::*;
    Constructors::hash_key(settings)
}

pub fn stack_map(
    code: &mut CompiledCodeStencil,
    return_address: u32,
    span: u32,
    references: &[(Type, u32)],
) -> Option<()> {
    use outside::*;
    Constructors::stack_map(code, return_address, span, references)
}

pub fn unwind_info(rows: Rows, bytes: u32) -> Option<UnwindInfo> {
    use outside::*;
    Constructors::unwind_info(rows, bytes)
}
