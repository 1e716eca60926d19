//! The codes of traps.

use cranelift_codegen::ir::TrapCode;

pub(crate) const UNREACHABLE: TrapCode = TrapCode::unwrap_user(1);
pub(crate) const TABLE_OUT_OF_BOUNDS: TrapCode = TrapCode::unwrap_user(2);
pub(crate) const NULL_ELEMENT: TrapCode = TrapCode::unwrap_user(3);
pub(crate) const BAD_SIGNATURE: TrapCode = TrapCode::unwrap_user(4);

/// Each trap with its name in C and its name in the specification's tests.
pub(crate) const TRAPS: [(TrapCode, &str, &str); 9] = [
    (UNREACHABLE, "UNREACHABLE", "unreachable"),
    (TABLE_OUT_OF_BOUNDS, "TABLE_BOUNDS", "out of bounds table access"),
    (NULL_ELEMENT, "NULL_ELEMENT", "uninitialized element"),
    (BAD_SIGNATURE, "SIGNATURE", "indirect call type mismatch"),
    (TrapCode::STACK_OVERFLOW, "STACK", "call stack exhausted"),
    (TrapCode::INTEGER_OVERFLOW, "OVERFLOW", "integer overflow"),
    (TrapCode::HEAP_OUT_OF_BOUNDS, "MEMORY_BOUNDS", "out of bounds memory access"),
    (TrapCode::INTEGER_DIVISION_BY_ZERO, "DIVIDE_BY_ZERO", "integer divide by zero"),
    (TrapCode::BAD_CONVERSION_TO_INTEGER, "CONVERSION", "invalid conversion to integer"),
];

/// What the specification calls the trap with this code, if WebAssembly can raise it.
pub fn trap_name(code: u8) -> Option<&'static str> {
    TRAPS.iter().find(|(trap, ..)| trap.as_raw().get() == code).map(|&(.., name)| name)
}
