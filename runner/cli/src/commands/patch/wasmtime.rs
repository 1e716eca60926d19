//! `ccgen patch-wasmtime`: copies of Wasmtime's crates that take native code for 32-bit RISC-V.
//!
//! Wasmtime keeps three lists of the architectures that it runs native code on. Little else in it
//! stands in the way, since Pulley has made it ready for 32-bit pointers.

use super::copies::{Edit, Patch, Workspace};
use super::cranelift::CODEGEN;
use crate::output;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;

const VERSIONS: &str = "48.0.";
const MARK: &str = "PATCHED-BY-CCGEN";
const MARKED: Edit = Edit::Write { file: MARK, text: "`ccgen patch-wasmtime` made this copy.\n" };

const RUNTIME: Patch = Patch {
    package: "wasmtime",
    versions: VERSIONS,
    mark: MARK,
    edits: &[
        MARKED,
        Edit::Replace {
            file: "build.rs",
            old: r#""x86_64" | "riscv64" |"#,
            new: r#""x86_64" | "riscv32" | "riscv64" |"#,
        },
    ],
};

/// The loader reads only 64-bit ELF, so the object gets the label of the wider machine. The triple
/// in its metadata is what a runtime checks.
const ENVIRON: Patch = Patch {
    package: "wasmtime-environ",
    versions: VERSIONS,
    mark: MARK,
    edits: &[
        MARKED,
        Edit::Replace {
            file: "src/compile/mod.rs",
            old: "Riscv64(_) =>",
            new: "Riscv32(_) | Riscv64(_) =>",
        },
    ],
};

/// A frame record is two pointers, and its end is what the stack's alignment applies to.
const UNWINDER: Patch = Patch {
    package: "wasmtime-internal-unwinder",
    versions: VERSIONS,
    mark: MARK,
    edits: &[
        MARKED,
        Edit::Replace {
            file: "src/arch/mod.rs",
            old: r#"target_arch = "riscv64" =>"#,
            new: r#"any(target_arch = "riscv32", target_arch = "riscv64") =>"#,
        },
        Edit::Replace {
            file: "src/arch/mod.rs",
            old: "target_arch = \"riscv64\",\n",
            new: "target_arch = \"riscv32\",\n        target_arch = \"riscv64\",\n",
        },
        Edit::Replace {
            file: "src/arch/riscv64.rs",
            old: "SP_FROM_FP_OFFSET: usize = 16;",
            new: "SP_FROM_FP_OFFSET: usize = 2 * size_of::<usize>();",
        },
        Edit::Replace {
            file: "src/arch/riscv64.rs",
            old: "(fp % 16,",
            new: "((fp + NEXT_OLDER_SP_FROM_FP_OFFSET) % 16,",
        },
    ],
};

/// Wasmtime checks the upper half of a 64-bit address with a trap instruction, even where it has no
/// signal handler to catch that. A guest could stop the device, so a proper check goes first.
const COMPILER: Patch = Patch {
    package: "wasmtime-internal-cranelift",
    versions: VERSIONS,
    mark: MARK,
    edits: &[
        MARKED,
        Edit::Replace {
            file: "src/bounds_checks.rs",
            old: "    let pointer_bit_width =",
            new: "    if heap.index_type().bits() > env.pointer_type().bits() {
        let count = builder.ins().iconst(ir::types::I32, 32);
        let upper = builder.ins().ushr(index, count);
        env.trapnz(builder, upper, trap);
    }
    let pointer_bit_width =",
        },
    ],
};

/// Makes the patched Wasmtime that runs native code on 32-bit RISC-V
///
/// Run it in the crate that precompiles modules and in the firmware, or in a workspace of both. It
/// copies the versions in your Cargo.lock, cranelift-codegen too if that is there, and prints the
/// lines that make Cargo use the copies.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen patch-wasmtime >> Cargo.toml")]
pub struct Args {
    /// The folder to put the copies in [default: the workspace's root]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let workspace = Workspace::here()?;
    // Every version is checked before anything is written.
    let runtime = workspace.locked(&RUNTIME)?.context(
        "this crate does not depend on wasmtime\n  = help: run `cargo add wasmtime@48` first",
    )?;
    let mut all = vec![(&RUNTIME, runtime)];
    for patch in [&ENVIRON, &UNWINDER, &COMPILER, &CODEGEN] {
        all.extend(workspace.locked(patch)?.map(|locked| (patch, locked)));
    }
    let mut lines = String::new();
    for (Patch { package, .. }, locked) in all {
        let folder = args.output.as_ref().map(|it| it.join(format!("{package}-patched")));
        if let Some(path) = workspace.patch(&locked, folder)? {
            // A table for each crate can follow a `[patch.crates-io]` that is there already.
            lines += &format!("\n[patch.crates-io.{package}]\npath = {path}\n");
        }
    }
    output::print(lines)?;
    Ok(ExitCode::SUCCESS)
}
