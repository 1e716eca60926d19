//! `ccgen patch-cranelift`: a copy of `cranelift-codegen` that admits an outside `TargetIsa`.

use super::copies::{Edit, Patch, Workspace};
use crate::output;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;

pub(super) const CODEGEN: Patch = Patch {
    package: "cranelift-codegen",
    versions: "0.135.",
    mark: "src/isa/outside.rs",
    edits: &[
        Edit::Write { file: "src/isa/outside.rs", text: include_str!("outside.rs.in") },
        Edit::Append { file: "src/isa/mod.rs", text: "\npub mod outside;\n" },
        Edit::Replace {
            file: "src/isa/mod.rs",
            old: "pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {\n",
            new: "pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {
    if let Some(builder) = outside::lookup(&triple) {
        return Ok(builder);
    }
",
        },
        Edit::Append {
            file: "src/isa/unwind/systemv.rs",
            text: "
impl UnwindInfo {
    pub(crate) fn outside(instructions: Vec<(u32, CallFrameInstruction)>, len: u32) -> Self {
        Self { instructions, len }
    }
}
",
        },
    ],
};

/// Makes the patched cranelift-codegen that the `target-isa` feature needs
///
/// Run it in your crate. It copies the version in your Cargo.lock, and prints the lines that make
/// Cargo use the copy. A copy from an earlier ccgen is brought up to date.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen patch-cranelift >> Cargo.toml")]
pub struct Args {
    /// Where to write the copy [default: cranelift-codegen-patched, in the workspace's root]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (workspace, package) = (Workspace::here()?, CODEGEN.package);
    let locked = workspace.locked(&CODEGEN)?.with_context(|| {
        format!("this crate does not depend on {package}\n  = help: add a ccgen ISA crate first")
    })?;
    if let Some(path) = workspace.patch(&locked, args.output)? {
        output::print(format!("\n[patch.crates-io]\n{package} = {{ path = {path} }}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}
