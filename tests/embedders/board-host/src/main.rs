//! `board-host ours|pulley FILE.wasm...` writes a `FILE.cwasm` for each.

#[path = "../../../../tests/embedders/proposals.rs"]
mod proposals;
#[path = "../../../../examples/wasmtime-rv32/settings.rs"]
mod settings;

use std::path::PathBuf;
use wasmtime::{Engine, Result};

fn main() -> Result<()> {
    ccgen_isa_rv32im::target().register();
    let (mut arguments, mut config) = (std::env::args().skip(1), settings::bare_metal());
    proposals::configure(&mut config, arguments.next().as_deref() == Some("pulley"))?;
    let engine = Engine::new(config.native_unwind_info(false))?;
    arguments.map(PathBuf::from).try_for_each(|path| {
        let code = engine.precompile_module(&std::fs::read(&path)?)?;
        Ok(std::fs::write(path.with_extension("cwasm"), code)?)
    })
}
