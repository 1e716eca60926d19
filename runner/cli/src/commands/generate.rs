//! `ccgen generate`.

use crate::output;
use crate::target::{Companion, TargetArgs};
use anyhow::{Context, Result, anyhow, ensure};
use ccgen_emit::{Dependency, HandWritten, Package};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Writes a target's compiler as a Rust crate
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen generate --isa my.vadl -o my-isa --backend ../ccgen")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The crate's folder; files there that ccgen did not write are never replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Where the crate finds the back end: a checkout of ccgen, or a git URL [default: the
    /// registry's release of this version]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    backend: Option<String>,
}

fn dependency(backend: Option<String>) -> Result<Dependency> {
    let Some(place) = backend else { return Ok(Dependency::Registry) };
    if place.contains("://") {
        return Ok(Dependency::Git(place));
    }
    // Cargo takes only the URL form of git's `user@host:path`.
    if let Some((host, path)) = place.split_once(':')
        && host.contains('@')
        && !Path::new(&place).exists()
    {
        return Ok(Dependency::Git(format!("ssh://{host}/{path}")));
    }
    let root =
        Path::new(&place).canonicalize().with_context(|| format!("cannot read `{place}`"))?;
    ensure!(
        root.join("cranelift-isas/backend/Cargo.toml").is_file(),
        "`{place}` is not a checkout of ccgen: it has no `cranelift-isas/backend`"
    );
    Ok(Dependency::Checkout(root))
}

pub fn run(Args { target, output: folder, backend }: Args) -> Result<ExitCode> {
    let backend = dependency(backend)?;
    let description = target.description()?;
    output::diagnostics(&description.warnings);
    let loaded = description.derive()?;
    let rules = description.rules.map(|Companion { name, text }| HandWritten { name, text });
    let machine = loaded.backend.tables();
    let package = Package::new(&description.name, machine, &loaded.isle, rules.as_ref(), &backend);
    package.map_err(|message| anyhow!(message))?.write(&folder)?;
    output::note(format!("wrote the crate in `{}`", folder.display()));
    Ok(ExitCode::SUCCESS)
}
