//! Our back ends inside Wasmtime, `cranelift-jit` and `cranelift-object`.

use ccgen_tests::wasmtime::board;
use ccgen_tests::wasmtime::in_process::{ARCHITECTURES, Embedder};
use ccgen_tests::wasmtime::precompiled::Runtime;
use ccgen_tests::{Run, programs, skip, tool};
use rayon::prelude::*;

#[test]
fn the_stock_runtime_runs_what_wasmtime_compiles_with_our_back_end() {
    let tools = [
        programs::CLANG,
        "qemu-aarch64",
        "aarch64-linux-gnu-gcc",
        "riscv64-linux-gnu-gcc",
        "python3",
    ];
    if tools.iter().any(|name| tool(name).is_none()) {
        return;
    }
    let runtime = Runtime::build().unwrap();
    runtime.check_origin().unwrap();
    runtime.check_adapter();
    ARCHITECTURES.iter().for_each(|it| runtime.check_objects(it).expect(it));
    runtime.check_traps().unwrap();
    // `ccgen-lab wasmtime programs` runs them all.
    let all = [("interpreter", "-O3"), ("json", "-O3"), ("nbody", "-O3"), ("wide", "-O3")];
    all.par_iter()
        .with_max_len(1)
        .for_each(|(name, level)| runtime.check_program(name, level).expect(name));
}

/// `ccgen-lab wasmtime spec` runs every script, on both architectures.
#[test]
fn wasmtime_and_the_jit_compile_in_process_with_our_back_end() {
    if ["qemu-riscv64", "riscv64-linux-gnu-gcc"].iter().any(|name| tool(name).is_none())
        || !has_rust_source()
    {
        return;
    }
    let slice = [
        "wasm-v3/fac.wast",
        "exceptions/throw_ref.wast",
        "gc/i31.wast",
        "simd/simd_load_zero.wast",
        "tail-call/return_call.wast",
    ];
    let embedder = Embedder::build("riscv64", false).unwrap();
    embedder.check_runtime().unwrap();
    embedder.run_specification(|name| slice.contains(&name)).assert_passed(slice.len());
}

#[test]
fn wasmtime_runs_a_module_from_flash_on_32_bit_risc_v() {
    let tools = ["qemu-system-riscv32", "riscv64-unknown-elf-objcopy", "wat2wasm"];
    if tools.iter().any(|name| tool(name).is_none()) || !has_rust_source() {
        return;
    }
    let printed = board::run_example().unwrap();
    let expected = "\
the mean of 8 is 3875 thousandths
peek: wasm trap: out of bounds memory access
divide: wasm trap: integer divide by zero
recurse: wasm trap: call stack exhausted
spin: wasm trap: all fuel consumed by WebAssembly
the mean of 3 is 2666 thousandths
heap: ";
    assert!(printed.starts_with(expected), "{printed}");
}

/// Cross-building needs the standard library's source.
fn has_rust_source() -> bool {
    let sysroot = std::process::Command::new("rustc").args(["--print", "sysroot"]).succeeds();
    let is_there =
        std::path::Path::new(sysroot.trim()).join("lib/rustlib/src/rust/library").exists();
    if !is_there {
        skip("`rust-src` is missing; scripts/install-tools installs it");
    }
    is_there
}
