//! Output files, which appear whole or not at all.

use super::print;
use anyhow::{Context, Result, bail};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Whether a new file may be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// It is only read.
    Data,
    /// It is a program.
    Executable,
}

/// Writes a file whole or not at all. No path, or `-`, means standard output.
pub fn write(path: Option<&Path>, bytes: &[u8], permission: Permission) -> Result<()> {
    match path.filter(|&path| path != Path::new("-")) {
        None => print(bytes),
        Some(path) => replace(path, bytes, permission)
            .with_context(|| format!("cannot write `{}`", path.display())),
    }
}

/// Fails if writing to `path` would destroy one of the command's own inputs.
pub fn refuse_to_replace<'a>(
    path: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(()) };
    let real = path.canonicalize().ok();
    if real.is_some() && inputs.into_iter().any(|input| input.canonicalize().ok() == real) {
        bail!("`{}` is an input, and would be overwritten", path.display());
    }
    Ok(())
}

/// Fails if binary output would go to a terminal.
pub fn refuse_terminal(path: Option<&Path>) -> Result<()> {
    if path.is_none_or(|path| path == Path::new("-")) && io::stdout().is_terminal() {
        bail!("the output is binary\n  = help: name a file with `-o`, or redirect it");
    }
    Ok(())
}

fn replace(path: &Path, bytes: &[u8], permission: Permission) -> io::Result<()> {
    // Renaming over a device or a pipe would remove it, and over a link would break it.
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    staged(&path, bytes, permission)?.persist(&path).map_err(|failure| failure.error)
}

/// Writes a file whole or not at all, and fails if something of that name exists.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = staged(path, bytes, Permission::Data);
    match file.and_then(|file| file.persist_noclobber(path).map_err(|failure| failure.error)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("`{}` exists already, and is left as it is", path.display())
        }
        created => created.with_context(|| format!("cannot write `{}`", path.display())),
    }
}

/// A complete temporary file beside `path`, which is removed unless it is given its name.
fn staged(path: &Path, bytes: &[u8], permission: Permission) -> io::Result<TempPath> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    // Checked first, so that the message does not name a temporary file.
    folder.metadata()?;
    let mode = if permission == Permission::Executable { 0o777 } else { 0o666 };
    #[cfg(target_os = "linux")]
    if let Some(staged) = staged_namelessly(folder, bytes, mode)? {
        return Ok(staged);
    }
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    let mut file = builder.tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file.into_temp_path())
}

/// The file has no name while it is written, so even a signal leaves nothing behind. Gives nothing
/// where the file system cannot do that.
#[cfg(target_os = "linux")]
fn staged_namelessly(folder: &Path, bytes: &[u8], mode: u32) -> io::Result<Option<TempPath>> {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    use std::os::fd::AsRawFd;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let Ok(descriptor) = open(folder, flags, Mode::from_raw_mode(mode)) else { return Ok(None) };
    let mut file = std::fs::File::from(descriptor);
    file.write_all(bytes)?;
    let source = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    Ok(tempfile::Builder::new().make_in(folder, link).ok().map(|named| named.into_temp_path()))
}
