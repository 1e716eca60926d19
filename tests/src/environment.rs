//! What tests need from outside the repository. In CI a missing thing is a failure; elsewhere the
//! test says that it was skipped: `let Some(z3) = tool("z3") else { return };`.

use std::io::Write;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the workspace")
}

/// Where Cargo builds the crates that are not in the workspace, which share their dependencies.
pub fn outside_target() -> PathBuf {
    repository().join("target/outside")
}

/// A program that `scripts/install-tools` installs.
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(repository().join("target/tools/bin"));
    let mut candidates = folders.chain(std::env::split_paths(&path)).map(|at| at.join(name));
    candidates.find(|candidate| candidate.is_file()).or_else(|| {
        skip(&format!("`{name}` is missing; scripts/install-tools installs it"));
        None
    })
}

/// A file or folder of the reference material, which lies beside the checkout in `shared`.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(relative);
    if !path.exists() {
        skip(&format!("../shared/{relative} is missing"));
        return None;
    }
    Some(path)
}

/// Says why the current test does not run, or fails it in CI.
pub fn skip(reason: &str) {
    assert!(!std::env::var("CI").is_ok_and(|value| value == "true"), "{reason}");
    // Written directly, as the harness hides what a passing test prints with `eprintln!`.
    let thread = std::thread::current();
    let _ = writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test"));
}
