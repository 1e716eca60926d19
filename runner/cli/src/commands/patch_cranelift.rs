//! `ccgen patch-cranelift`: a copy of `cranelift-codegen` that admits an outside `TargetIsa`.

use crate::output;
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const PACKAGE: &str = "cranelift-codegen";
const SUPPORTED_VERSIONS: &str = "0.135.";

/// The file that the patch adds. It also marks a folder as this command's own.
const ADDED_FILE: &str = "src/isa/outside.rs";
const ADDITION: &str = include_str!("patch_cranelift/outside.rs.in");
const LOOKUP: &str = "pub fn lookup(triple: Triple) -> Result<Builder, LookupError> {\n";
const HOOK: &str =
    "    if let Some(builder) = outside::lookup(&triple) {\n        return Ok(builder);\n    }\n";

/// Makes the patched cranelift-codegen that the `target-isa` feature needs
///
/// Run it in your crate. It copies the version in your Cargo.lock, and prints the lines that make
/// Cargo use the copy.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen patch-cranelift >> Cargo.toml")]
pub struct Args {
    /// Where to write the copy [default: cranelift-codegen-patched, in the workspace's root]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let metadata = cargo_metadata()?;
    let root = Path::new(metadata["workspace_root"].as_str().context("Cargo names no workspace")?);
    let (version, source) = locked_package(&metadata)?;
    let destination = match args.output {
        Some(folder) => std::path::absolute(folder)?,
        None => root.join("cranelift-codegen-patched"),
    };
    if source.join(ADDED_FILE).exists() {
        output::note(format!("{PACKAGE} {version} is already patched, in `{}`", source.display()));
        return Ok(ExitCode::SUCCESS);
    }
    write_copy(&source, &destination)
        .with_context(|| format!("cannot write `{}`", destination.display()))?;
    let path = serde_json::to_string(destination.strip_prefix(root).unwrap_or(&destination))?;
    output::note(format!(
        "patched {PACKAGE} {version}; add these lines to `{}`",
        root.join("Cargo.toml").display()
    ));
    output::print(format!("\n[patch.crates-io]\n{PACKAGE} = {{ path = {path} }}\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn cargo_metadata() -> Result<serde_json::Value> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    let finished =
        cargo.args(["metadata", "--format-version", "1"]).output().context("cannot run `cargo`")?;
    let complaint = String::from_utf8_lossy(&finished.stderr);
    let complaint = complaint.trim().trim_start_matches("error: ");
    ensure!(
        finished.status.success(),
        "Cargo cannot read this crate: {complaint}\n  = help: run this in the crate that embeds Cranelift"
    );
    Ok(serde_json::from_slice(&finished.stdout)?)
}

/// The version of the package that Cargo uses, and the folder of its source.
fn locked_package(metadata: &serde_json::Value) -> Result<(&str, PathBuf)> {
    let packages =
        metadata["packages"].as_array().into_iter().flatten().filter(|it| it["name"] == PACKAGE);
    let found: Vec<_> = packages
        .filter_map(|it| it["version"].as_str().zip(it["manifest_path"].as_str()))
        .collect();
    match (found.iter().find(|it| it.0.starts_with(SUPPORTED_VERSIONS)), found.first()) {
        (Some(&(version, manifest)), _) => Ok((version, Path::new(manifest).with_file_name(""))),
        (None, Some((version, _))) => {
            bail!("this crate uses {PACKAGE} {version}, and ccgen needs {SUPPORTED_VERSIONS}x")
        }
        (None, None) => {
            bail!("this crate does not depend on {PACKAGE}\n  = help: add a ccgen ISA crate first")
        }
    }
}

fn write_copy(source: &Path, destination: &Path) -> Result<()> {
    let is_empty = fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_none());
    let is_ours = is_empty || destination.join(ADDED_FILE).exists();
    ensure!(is_ours || !destination.exists(), "it exists, and this command did not make it");
    let parent = destination.parent().context("it has no parent folder")?;
    fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    let copy = staging.path().join("new");
    copy_folder(source, &copy)?;
    let isa = copy.join("src/isa/mod.rs");
    let text = fs::read_to_string(&isa)?;
    ensure!(text.contains(LOOKUP), "this version of {PACKAGE} has no `isa::lookup` to patch");
    fs::write(&isa, text.replacen(LOOKUP, &format!("{LOOKUP}{HOOK}"), 1) + "\npub mod outside;\n")?;
    fs::write(copy.join(ADDED_FILE), ADDITION)?;
    if is_ours {
        fs::rename(destination, staging.path().join("old"))?;
    }
    Ok(fs::rename(copy, destination)?)
}

fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)
        } else {
            fs::write(target, fs::read(entry.path())?)
        }
    })
}
