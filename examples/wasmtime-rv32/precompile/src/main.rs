//! `precompile-rv32 IN.wasm OUT.cwasm` compiles a module for the firmware.

#[path = "../../settings.rs"]
mod settings;

use wasmtime::{Engine, Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, output] = &arguments[..] else { bail!("usage: precompile-rv32 IN.wasm OUT.cwasm") };
    ccgen_isa_rv32im::target().register();
    let mut config = settings::bare_metal();
    // The triple must be exactly that of the firmware.
    config.target("riscv32imac-unknown-none-elf")?.consume_fuel(true).native_unwind_info(false);
    std::fs::write(output, Engine::new(&config)?.precompile_module(&std::fs::read(input)?)?)?;
    Ok(())
}
