//! The codes of traps.

use cranelift_codegen::ir::TrapCode;

pub(crate) const UNREACHABLE: TrapCode = TrapCode::unwrap_user(1);
pub(crate) const TABLE_OUT_OF_BOUNDS: TrapCode = TrapCode::unwrap_user(2);
pub(crate) const NULL_ELEMENT: TrapCode = TrapCode::unwrap_user(3);
pub(crate) const BAD_SIGNATURE: TrapCode = TrapCode::unwrap_user(4);
pub(crate) const NULL_REFERENCE: TrapCode = TrapCode::unwrap_user(21);
/// While it is being returned, a handler may still catch it.
pub(crate) const EXCEPTION: TrapCode = TrapCode::unwrap_user(22);
pub(crate) const OUT_OF_FUEL: TrapCode = TrapCode::unwrap_user(23);
pub(crate) const UNALIGNED: TrapCode = TrapCode::unwrap_user(24);
pub(crate) const BAD_WAIT: TrapCode = TrapCode::unwrap_user(25);
pub(crate) const EXPIRED: TrapCode = TrapCode::unwrap_user(26);
pub(crate) const EXIT: TrapCode = TrapCode::unwrap_user(32);
pub(crate) const IMPORT: TrapCode = TrapCode::unwrap_user(33);

/// Each trap with its name in C and its name in messages, which is that of the specification's
/// tests where they have one. The traps of a program differ in their low four bits.
pub(crate) const TRAPS: [(TrapCode, &str, &str); 17] = [
    (UNREACHABLE, "UNREACHABLE", "unreachable"),
    (TABLE_OUT_OF_BOUNDS, "TABLE_BOUNDS", "out of bounds table access"),
    (NULL_ELEMENT, "NULL_ELEMENT", "uninitialized element"),
    (BAD_SIGNATURE, "SIGNATURE", "indirect call type mismatch"),
    (NULL_REFERENCE, "NULL_REFERENCE", "null reference"),
    (EXCEPTION, "EXCEPTION", "uncaught exception"),
    (OUT_OF_FUEL, "FUEL", "out of fuel"),
    (UNALIGNED, "UNALIGNED", "unaligned atomic"),
    (BAD_WAIT, "WAIT", "wait that no thread can end"),
    (EXPIRED, "EXPIRED", "expired exception reference"),
    (EXIT, "EXIT", "exit"),
    (IMPORT, "IMPORT", "trap in an import"),
    (TrapCode::STACK_OVERFLOW, "STACK", "call stack exhausted"),
    (TrapCode::INTEGER_OVERFLOW, "OVERFLOW", "integer overflow"),
    (TrapCode::HEAP_OUT_OF_BOUNDS, "MEMORY_BOUNDS", "out of bounds memory access"),
    (TrapCode::INTEGER_DIVISION_BY_ZERO, "DIVIDE_BY_ZERO", "integer divide by zero"),
    (TrapCode::BAD_CONVERSION_TO_INTEGER, "CONVERSION", "invalid conversion to integer"),
];

pub(crate) fn number(code: TrapCode) -> u32 {
    code.as_raw().get().into()
}

/// What the specification calls the trap with this code, if WebAssembly can raise it.
pub fn trap_name(code: u8) -> Option<&'static str> {
    TRAPS.iter().find(|(trap, ..)| trap.as_raw().get() == code).map(|&(.., name)| name)
}
