//! Position-independent access to symbols that another shared library may define.
//!
//! Each such symbol gets a *slot*: a word of data that the loader fills with its address. Code
//! reads the slot by its distance, so a machine needs no relocation for a global offset table.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Inst, InstBuilder, InstructionData, MemFlagsData,
    Opcode, Type, Value,
};

/// What a slot's name has before its symbol's. No ELF name holds it.
pub(crate) const SLOT_PREFIX: char = '\0';

fn load_address(cursor: &mut FuncCursor, pointer: Type, symbol: &str) -> Value {
    let name = ExternalName::testcase(format!("{SLOT_PREFIX}{symbol}"));
    let slot = GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
    let slot = cursor.func.create_global_value(slot);
    let slot = cursor.ins().symbol_value(pointer, slot);
    cursor.ins().load(pointer, MemFlagsData::trusted().with_readonly(), slot, 0)
}

/// Makes `function` use a slot in each instruction whose symbol `outside` gives a name.
pub(crate) fn route_through_slots(
    function: &mut Function,
    pointer: Type,
    mut outside: impl FnMut(&Function, Inst, &ExternalName) -> Option<String>,
) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(instruction) = cursor.next_inst() {
            let function = &*cursor.func;
            let data = function.dfg.insts[instruction];
            let (name, offset, signature) = match data {
                InstructionData::FuncAddr { func_ref, .. }
                | InstructionData::Call { func_ref, .. }
                | InstructionData::TryCall { func_ref, .. }
                    if let Some(callee) = function.dfg.ext_funcs.get(func_ref) =>
                {
                    (&callee.name, 0, Some(callee.signature))
                }
                InstructionData::UnaryGlobalValue { global_value, .. }
                    if let Some(GlobalValueData::Symbol { name, offset, tls: false, .. }) =
                        function.global_values.get(global_value) =>
                {
                    (name, offset.bits(), None)
                }
                _ => continue,
            };
            let Some(symbol) = outside(function, instruction, name) else { continue };
            cursor.use_srcloc(instruction);
            let address = load_address(&mut cursor, pointer, &symbol);
            let lists = &mut cursor.func.dfg.value_lists;
            cursor.func.dfg.insts[instruction] = match (data, signature) {
                (InstructionData::Call { opcode, mut args, .. }, Some(sig_ref)) => {
                    args.insert(0, address, lists);
                    let opcode = if opcode == Opcode::Call {
                        Opcode::CallIndirect
                    } else {
                        Opcode::ReturnCallIndirect
                    };
                    InstructionData::CallIndirect { opcode, args, sig_ref }
                }
                (InstructionData::TryCall { mut args, exception, .. }, _) => {
                    args.insert(0, address, lists);
                    InstructionData::TryCallIndirect {
                        opcode: Opcode::TryCallIndirect,
                        args,
                        exception,
                    }
                }
                _ => {
                    let offset = cursor
                        .ins()
                        .iconst(pointer, offset & (u64::MAX >> (64 - pointer.bits())) as i64);
                    InstructionData::Binary { opcode: Opcode::Iadd, args: [address, offset] }
                }
            };
        }
    }
}
