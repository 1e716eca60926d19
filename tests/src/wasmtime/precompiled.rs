//! Unmodified Wasmtime compiles with our aarch64 back end, and its stock runtime runs the result
//! under QEMU.

use super::{MODULE_RESULT, embedders, stage};
use crate::programs::{self, NATIVE_TARGETS};
use crate::{Run, counting, outside_target, repository};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The exports of `runtime.c` that trap, and what Wasmtime must say of each, in order.
const TRAPS: [(&str, &[&str]); 4] = [
    ("out_of_bounds", &["!inner", "!outer", "!out_of_bounds", "out of bounds memory access"]),
    ("stack_overflow", &["!recurse", "!recurse", "!recurse", "call stack exhausted"]),
    ("divide", &["!divide", "integer divide by zero"]),
    ("null_call", &["!null_call", "uninitialized element"]),
];

/// Adds `tests/embedders/adapter.rs` to the example's manifest.
const WITH_ADAPTER: &str = r#"
[[bin]]
name = "adapter"
path = "../embedders/adapter.rs"

[dependencies]
ccgen-isa-rv64gc = { path = "../embedders/rv64gc" }
ccgen-isa-rv64im = { path = "../../cranelift-isas/rv64im" }
cranelift-module = "0.135"
cranelift-object = "0.135"
cranelift-reader = "0.135"
wat = "1"
"#;

/// The example, built.
pub struct Runtime {
    folder: PathBuf,
}

impl Runtime {
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        super::command(&self.folder, program)
    }

    /// Does what docs/embedding.md tells an embedder to do, in a copy of the example.
    pub fn build() -> Result<Self> {
        let (example, folder) =
            (repository().join("examples/wasmtime"), repository().join("target/wasmtime"));
        let runtime = Self { folder: folder.clone() };
        stage("examples/wasmtime", &folder, |it| it.replace("\n[dependencies]\n", WITH_ADAPTER))?;
        runtime.command("cargo").arg("build").succeeds();
        let library = folder.join("wheel/wasmtime/linux-aarch64/_libwasmtime.so");
        if !library.exists() {
            let words = "-m pip install --no-deps --only-binary=:all: --platform manylinux2014_aarch64 --target wheel wasmtime==48.0.0";
            runtime.command("python3").args(words.split(' ')).succeeds();
        }
        runtime
            .command("aarch64-linux-gnu-gcc")
            .arg(example.join("host.c"))
            .arg(library)
            .args(["-o", "host"])
            .succeeds();
        Ok(runtime)
    }

    fn precompiler(&self) -> Command {
        self.command(outside_target().join("debug/precompile"))
    }

    fn precompile(&self, name: &str, wasm: &Path) {
        self.precompiler().arg(wasm).arg(format!("{name}.cwasm")).succeeds();
    }

    fn call(&self, name: &str, export: &str) -> Command {
        let mut qemu = self.command("qemu-aarch64");
        qemu.args(["-L", "/usr/aarch64-linux-gnu", "host", &format!("{name}.cwasm"), export]);
        qemu
    }

    /// Shows that the code is ours: without it, this Wasmtime has no back end for aarch64.
    pub fn check_origin(&self) -> Result<()> {
        if cfg!(target_arch = "aarch64") {
            crate::skip("Wasmtime always has the back end of its host");
            return Ok(());
        }
        let refusal = self.precompiler().arg("--stock").fails(1);
        ensure!(refusal.contains("Support for this target is disabled"), "{refusal}");
        Ok(())
    }

    fn adapter(&self) -> Command {
        self.command(outside_target().join("debug/adapter"))
    }

    /// Checks the adapter's settings, refusals and records.
    pub fn check_adapter(&self) {
        self.adapter().arg("checks").succeeds();
    }

    /// Links what `cranelift-object` writes through the adapter, with both linkers, and runs it.
    /// Position-independent code goes in a shared library, and finds the host's part in another.
    pub fn check_objects(&self, architecture: &str) -> Result<()> {
        let triple = architecture.replace("riscv64", "riscv64gc") + "-unknown-linux-gnu";
        let host = embedders().join("host.c");
        for (pic, linker) in [(false, "bfd"), (false, "lld-19"), (true, "bfd"), (true, "lld-19")] {
            self.adapter().args(["object", &triple, &pic.to_string(), "module.o"]).succeeds();
            let steps: &[&str] = match pic {
                false => &["-c HOST -o host.o", "-static -DMAIN HOST module.o host.o -o linked"],
                true => &[
                    "-shared -fPIC HOST -o libhost.so",
                    "-shared -Wl,-z,text module.o libhost.so -o libmodule.so",
                    "-DMAIN HOST libmodule.so libhost.so -Wl,-rpath,. -o linked",
                ],
            };
            for step in steps {
                let mut clang = self.command(programs::CLANG);
                clang.args([
                    format!("--target={architecture}-linux-gnu"),
                    format!("-fuse-ld={linker}"),
                ]);
                let word = |it| if it == "HOST" { host.as_path() } else { Path::new(it) };
                clang.args(step.split(' ').map(word)).succeeds();
            }
            let mut qemu = self.command(format!("qemu-{architecture}"));
            let printed =
                qemu.args(["-L", &format!("/usr/{architecture}-linux-gnu"), "linked"]).succeeds();
            let expected = format!("{MODULE_RESULT}, 16 pages probed\n");
            ensure!(printed == expected, "{linker}, with pic={pic}, gives {printed}");
        }
        Ok(())
    }

    /// Checks a host call, and four traps with their backtraces.
    pub fn check_traps(&self) -> Result<()> {
        let source = programs::source_folder().join("embedding/runtime.c");
        let words = "--target=wasm32 -O1 -nostdlib -Wl,--no-entry -o runtime.wasm";
        self.command(programs::CLANG).args(words.split(' ')).arg(source).succeeds();
        self.precompile("runtime", Path::new("runtime.wasm"));
        self.call("runtime", "host_call").succeeds();
        for (export, parts) in TRAPS {
            let message = self.call("runtime", export).fails(134);
            let rest = parts
                .iter()
                .try_fold(message.as_str(), |rest, part| Some(rest.split_once(part)?.1));
            ensure!(rest.is_some(), "{export} should give {parts:?}, and gives:\n{message}");
        }
        Ok(())
    }

    /// Checks that a benchmark prints what it prints natively. `level` is clang's.
    pub fn check_program(&self, name: &str, level: &str) -> Result<()> {
        self.precompile(name, &programs::benchmark(name, None, level)?);
        let native = programs::benchmark(name, Some(NATIVE_TARGETS[0]), level)?;
        let expected = counting::qemu_user(NATIVE_TARGETS[0])?.arg(native).succeeds();
        let output = self.call(name, "_start").succeeds();
        ensure!(
            !expected.is_empty() && output == expected,
            "it prints {output:?}, and natively {expected:?}"
        );
        Ok(())
    }
}
