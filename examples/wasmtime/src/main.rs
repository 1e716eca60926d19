//! `precompile IN.wasm OUT.cwasm` compiles a module for Wasmtime on 64-bit Arm Linux.
//!
//! Cranelift's own Arm back end is not in this program, unless it is built on Arm. So with
//! `--stock` in place of the files, which leaves ccgen's out, Wasmtime refuses the target.

use wasmtime::{Config, Engine, Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments != ["--stock"] {
        ccgen_isa_aarch64::target().register();
    }
    let mut config = Config::new();
    config.target("aarch64-unknown-linux-gnu")?;
    let engine = Engine::new(&config)?;
    let [input, output] = &arguments[..] else { bail!("usage: precompile IN.wasm OUT.cwasm") };
    std::fs::write(output, engine.precompile_module(&std::fs::read(input)?)?)?;
    Ok(())
}
