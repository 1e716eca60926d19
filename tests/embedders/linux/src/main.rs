//! `embedder ours|upstream COMMAND`: Wasmtime and `cranelift-jit`, with one back end or the other.

mod jit;
#[path = "../../module.rs"]
mod module;
mod runtime;

#[cfg(target_arch = "aarch64")]
use ccgen_isa_aarch64 as isa;
#[cfg(target_arch = "riscv64")]
use ccgen_isa_rv64gc as isa;
use std::io::Write;
use wasmtime::{Caller, Config, Engine, Linker, Module, Result, Store, bail, ensure};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [side @ ("ours" | "upstream"), command @ ..] = &arguments[..] else { bail!("no side") };
    if *side == "ours" {
        isa::target().register();
    }
    let name = isa::cranelift_codegen::isa::lookup_by_name(std::env::consts::ARCH)?;
    let flags = isa::cranelift_codegen::settings::builder();
    let name = name.finish(isa::cranelift_codegen::settings::Flags::new(flags))?.name();
    ensure!((name == "ccgen") == (*side == "ours"), "the back end is `{name}`");
    match *command {
        ["wast", ref scripts @ ..] => scripts.iter().try_for_each(|it| script(it)),
        ["runtime"] => runtime::check(),
        ["jit"] => jit::check(),
        ["compile", wasm, out] => {
            let code = Engine::default().precompile_module(&std::fs::read(wasm)?)?;
            Ok(std::fs::write(out, code)?)
        }
        ["load", code] => run(code, false),
        ["run", code] => run(code, true),
        _ => bail!("no such command"),
    }
}

/// Runs a script of the specification, and prints one line on how it ended.
fn script(path: &str) -> Result<()> {
    // These are the proposals of the suite that the default leaves off.
    let mut config = Config::default();
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true);
    config.wasm_custom_page_sizes(true).wasm_wide_arithmetic(true).shared_memory(true);
    let mut context = WastContext::new(&Engine::new(&config)?, Async::No, |_| {});
    context
        .register_spectest(&SpectestConfig { use_shared_memory: true, suppress_prints: true })?;
    match context.run_file(path.as_ref()) {
        Ok(()) => println!("passed"),
        Err(error) => println!("{}", format!("{error:#}").replace('\n', " ")),
    }
    Ok(())
}

/// Loads a benchmark, and with `starts` runs it. Of WASI it needs only output and an exit.
fn run(path: &str, starts: bool) -> Result<()> {
    let engine = Engine::default();
    // SAFETY: `compile` wrote the file.
    let module = unsafe { Module::deserialize_file(&engine, path)? };
    let mut linker = Linker::new(&engine);
    let write = |mut caller: Caller<()>, _: u32, vector: u32, _: u32, written: u32| {
        let memory = caller.get_export("memory").unwrap().into_memory().unwrap();
        let memory = memory.data_mut(&mut caller);
        let word = |at: u32| u32::from_le_bytes(*memory[at as usize..].first_chunk().unwrap());
        let (start, length) = (word(vector) as usize, word(vector + 4));
        std::io::stdout().write_all(&memory[start..][..length as usize]).unwrap();
        memory[written as usize..][..4].copy_from_slice(&length.to_le_bytes());
        0
    };
    linker.func_wrap("wasi_snapshot_preview1", "fd_write", write)?;
    linker.func_wrap("wasi_snapshot_preview1", "proc_exit", |status: i32| -> () {
        std::process::exit(status)
    })?;
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate(&mut store, &module)?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
    if starts { start.call(&mut store, ()) } else { Ok(()) }
}
