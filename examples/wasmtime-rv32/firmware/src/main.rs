//! Runs `module.wat` from flash, and carries on after each kind of trap.

#![no_std]
#![no_main]

use board::Serial;
use core::fmt::Write;
use wasmtime::{Engine, Linker, Module, Result, Store, Trap};

#[repr(align(16))]
struct Aligned<T: ?Sized>(T);

static MODULE: &Aligned<[u8]> = &Aligned(*include_bytes!("../../module.cwasm"));

#[unsafe(no_mangle)]
fn firmware_main() -> Result<()> {
    let engine = Engine::new(board::config().consume_fuel(true).max_wasm_stack(8 << 10))?;
    // SAFETY: `precompile-rv32` made these bytes, and they never change.
    let module = unsafe { Module::deserialize_raw(&engine, (&MODULE.0).into())? };
    let mut linker = Linker::new(&engine);
    linker.func_wrap("board", "report", |count: u32, mean: f64| {
        let _ = writeln!(Serial, "the mean of {count} is {} thousandths", (mean * 1000.0) as u32);
    })?;
    let mut store = Store::new(&engine, ());
    store.set_fuel(100_000)?;
    let instance = linker.instantiate(&mut store, &module)?;
    let calls =
        [("mean", 8), ("peek", 65533), ("divide", 0), ("recurse", 0), ("spin", 0), ("mean", 3)];
    for (name, argument) in calls {
        store.set_fuel(100_000)?;
        let function = instance.get_typed_func::<u32, ()>(&mut store, name)?;
        if let Err(error) = function.call(&mut store, argument) {
            writeln!(Serial, "{name}: {}", error.downcast::<Trap>()?)?;
        }
    }
    Ok(writeln!(Serial, "heap: {} KiB", board::heap_in_use().div_ceil(1024))?)
}
