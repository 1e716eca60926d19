//! Writes the built-in targets' crates again. It depends on none of them, so it builds even when
//! one is broken.

use ccgen_emit::Package;
use ccgen_isa_specs::TARGETS;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str = "usage: ccgen-regenerate [TARGET...], in the root of a checkout of ccgen";

fn regenerate(names: &[String]) -> Result<(), Box<dyn Error>> {
    let root = Path::new("cranelift-isas");
    let is_known = |name: &String| TARGETS.iter().any(|target| target.name == name);
    if !root.join("backend").is_dir() || !names.iter().all(is_known) {
        return Err(USAGE.into());
    }
    let write = |name: &str, package: Package| {
        let folder = root.join(name);
        eprintln!("{}: {} files changed", folder.display(), package.differences(&folder).len());
        package.overwrite(&folder)
    };
    for target in TARGETS {
        if names.is_empty() || names.iter().any(|name| name == target.name) {
            write(target.name, Package::built_in(target)?)?;
        }
    }
    if names.is_empty() {
        write("index", Package::index())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    match regenerate(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            eprintln!("error: {error}{cause}");
            ExitCode::FAILURE
        }
    }
}
