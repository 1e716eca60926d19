//! `cranelift-jit`, with the host's functions and data out of reach of any relative address.

use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use wasmtime::{Result, ensure};

static HOST_TABLE: [i64; 2] = [1, 7_000_000];

extern "C" fn host_triple(x: i64) -> i64 {
    3 * x
}

extern "C" fn host_scale(x: i64, by: f64) -> f64 {
    x as f64 * by
}

pub fn check() -> Result<()> {
    for level in ["none", "speed"] {
        let _gap = ArenaMemoryProvider::new_with_size(16 << 30)?;
        let names = cranelift_module::default_libcall_names();
        let mut builder = JITBuilder::with_flags(&[("opt_level", level)], names)?;
        builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(1 << 20)?));
        builder.symbol("host_table", HOST_TABLE.as_ptr().cast());
        builder.symbol("host_triple", host_triple as *const u8);
        builder.symbol("host_scale", host_scale as *const u8);
        let mut module = JITModule::new(builder);
        let entry = crate::module::define(&mut module);
        module.finalize_definitions()?;
        let entry = module.get_finalized_function(entry);
        ensure!(entry.addr().abs_diff((host_triple as *const u8).addr()) > 1 << 32, "it is near");
        // SAFETY: the function has this signature, and its module is never freed.
        let entry: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(entry) };
        println!("{}", entry(2));
    }
    Ok(())
}
