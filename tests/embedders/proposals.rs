//! The settings that the host and the board add to the example's.

/// Turns on the proposals of the specification's tests that need no threads, and chooses the target.
pub fn configure(config: &mut wasmtime::Config, is_pulley: bool) -> wasmtime::Result<()> {
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true);
    config.wasm_custom_page_sizes(true).wasm_wide_arithmetic(true);
    config.target(if is_pulley { "pulley32" } else { "riscv32imac-unknown-none-elf" }).map(drop)
}
