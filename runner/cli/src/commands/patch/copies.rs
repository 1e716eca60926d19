//! Edited copies of the crates in a user's lock file. No crate's source is ever stored in ccgen.

use crate::output;
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The changes to one crate.
pub struct Patch {
    pub package: &'static str,
    /// How the versions start for which it was written.
    pub versions: &'static str,
    /// A file that only a patched copy has.
    pub mark: &'static str,
    pub edits: &'static [Edit],
}

/// A change to one file. Each leaves alone what it has changed before, so that a copy from an
/// earlier release can be brought up to date.
pub enum Edit {
    Write { file: &'static str, text: &'static str },
    Append { file: &'static str, text: &'static str },
    Replace { file: &'static str, old: &'static str, new: &'static str },
}

impl Edit {
    fn file(&self) -> &'static str {
        let (Self::Write { file, .. } | Self::Append { file, .. } | Self::Replace { file, .. }) =
            self;
        file
    }

    /// What the file in `folder` should hold, unless it does so already.
    fn outcome(&self, folder: &Path) -> Result<Option<String>> {
        let present = fs::read_to_string(folder.join(self.file())).unwrap_or_default();
        Ok(match *self {
            Self::Write { text, .. } => (present != text).then(|| text.to_owned()),
            Self::Append { text, .. } => (!present.contains(text)).then(|| present + text),
            Self::Replace { new, .. } if present.contains(new) => None,
            Self::Replace { file, old, new } => {
                ensure!(present.contains(old), "its `{file}` lacks `{}`", old.trim());
                Some(present.replacen(old, new, 1))
            }
        })
    }
}

/// The user's workspace, as Cargo sees it.
pub struct Workspace {
    pub root: PathBuf,
    metadata: serde_json::Value,
}

/// The crate that Cargo uses for a patch.
pub struct Locked {
    patch: &'static Patch,
    version: String,
    source: PathBuf,
}

impl Workspace {
    pub fn here() -> Result<Self> {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        let finished = cargo.args(["metadata", "--format-version", "1"]).output();
        let finished = finished.context("cannot run `cargo`")?;
        let complaint = String::from_utf8_lossy(&finished.stderr);
        let complaint = complaint.trim().trim_start_matches("error: ");
        ensure!(
            finished.status.success(),
            "Cargo cannot read this crate: {complaint}\n  = help: run this in the crate that embeds Cranelift or Wasmtime"
        );
        let metadata: serde_json::Value = serde_json::from_slice(&finished.stdout)?;
        let root = metadata["workspace_root"].as_str().context("Cargo names no workspace")?;
        Ok(Self { root: root.into(), metadata })
    }

    /// The crate to patch, if the workspace has it and the patch fits it.
    pub fn locked(&self, patch: &'static Patch) -> Result<Option<Locked>> {
        let Patch { package, versions, .. } = patch;
        let packages = self.metadata["packages"].as_array().into_iter().flatten();
        let found: Vec<_> = packages
            .filter(|it| it["name"] == *package)
            .filter_map(|it| it["version"].as_str().zip(it["manifest_path"].as_str()))
            .collect();
        let (version, manifest) =
            match (found.iter().find(|it| it.0.starts_with(versions)), found.first()) {
                (Some(&known), _) => known,
                (None, Some((version, _))) => {
                    bail!("this crate uses {package} {version}, and ccgen needs {versions}x")
                }
                (None, None) => return Ok(None),
            };
        let source = Path::new(manifest).with_file_name("");
        for edit in patch.edits {
            let unknown = || format!("this {package} {version} is not as ccgen knows it");
            edit.outcome(&source).with_context(unknown)?;
        }
        Ok(Some(Locked { patch, version: version.into(), source }))
    }

    /// Writes the patched copy, and gives its path as a TOML string. If Cargo uses a patched copy
    /// already, that is brought up to date, and there is no new path to give.
    pub fn patch(&self, locked: &Locked, destination: Option<PathBuf>) -> Result<Option<String>> {
        let Locked { patch, version, source } = locked;
        let (package, is_in_use) = (patch.package, source.join(patch.mark).exists());
        let is_done = |edit: &Edit| matches!(edit.outcome(source), Ok(None));
        if is_in_use && patch.edits.iter().all(is_done) {
            let place = source.display();
            output::note(format!("{package} {version} is already patched, in `{place}`"));
            return Ok(None);
        }
        let destination = match destination {
            _ if is_in_use => source.components().collect(),
            Some(folder) => std::path::absolute(folder)?,
            None => self.root.join(format!("{package}-patched")),
        };
        write_copy(patch, source, &destination)
            .with_context(|| format!("cannot write `{}`", destination.display()))?;
        if is_in_use {
            output::note(format!("updated the patch in `{}`", destination.display()));
            return Ok(None);
        }
        let manifest = self.root.join("Cargo.toml");
        output::note(format!(
            "patched {package} {version}; add these lines to `{}`",
            manifest.display()
        ));
        let path = destination.strip_prefix(&self.root).unwrap_or(&destination);
        Ok(Some(serde_json::to_string(path)?))
    }
}

fn write_copy(patch: &Patch, source: &Path, destination: &Path) -> Result<()> {
    let is_empty = fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_none());
    let is_ours = is_empty || destination.join(patch.mark).exists();
    ensure!(is_ours || !destination.exists(), "it exists, and this command did not make it");
    let parent = destination.parent().context("it has no parent folder")?;
    fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    let copy = staging.path().join("new");
    copy_folder(source, &copy)?;
    for edit in patch.edits {
        if let Some(text) = edit.outcome(&copy)? {
            let path = copy.join(edit.file());
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, text)?;
        }
    }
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
