//! Writing a crate to a folder without harm to what else is there.

use super::Package;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The file that lists what was written, with a checksum for each.
const RECORD: &str = ".generated";
/// The one file that a crate may have had, and no longer has.
const OPTIONAL: &str = "isle/hand_written.isle";

/// Why a crate was not written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// A file that is in the way was made or changed by someone else.
    #[error("`{}` is not as ccgen wrote it; move it away, or choose another folder", .0.display())]
    Foreign(PathBuf),
    /// The file system refused.
    #[error("cannot write `{}`", .0.display())]
    Io(PathBuf, #[source] io::Error),
}

/// FNV-1a, blind to the carriage returns that a checkout may add.
fn checksum(bytes: &[u8]) -> String {
    let bytes = bytes.iter().filter(|&&byte| byte != b'\r');
    let sum = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |sum, &byte| {
        (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{sum:016x}")
}

impl Package {
    /// The paths of the files that `folder` lacks, or has with other contents.
    pub fn differences(&self, folder: &Path) -> Vec<&str> {
        let differs = |path: &str, text: &str| {
            !fs::read(folder.join(path))
                .is_ok_and(|old| checksum(&old) == checksum(text.as_bytes()))
        };
        self.files.iter().filter(|file| differs(file.0, file.1)).map(|file| &**file.0).collect()
    }

    /// Writes the crate. It replaces only files that an earlier call wrote, and that nobody has
    /// changed since. Every file is complete before any is put in its place.
    pub fn write(&self, folder: &Path) -> Result<(), WriteError> {
        let record = fs::read_to_string(folder.join(RECORD)).unwrap_or_default();
        let recorded: BTreeMap<_, _> =
            record.lines().filter_map(|line| line.split_once(' ')).collect();
        let is_ours = |path: &str, old: &[u8]| recorded.get(path) == Some(&&*checksum(old));
        if !record.is_empty() && !recorded.contains_key("Cargo.toml") {
            return Err(WriteError::Foreign(folder.join(RECORD)));
        }
        for path in self.differences(folder) {
            match fs::read(folder.join(path)) {
                Ok(old) if !is_ours(path, &old) => {
                    return Err(WriteError::Foreign(folder.join(path)));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(WriteError::Io(folder.join(path), error));
                }
                _ => {}
            }
        }
        let sums =
            self.files.iter().map(|(path, text)| format!("{path} {}\n", checksum(text.as_bytes())));
        let mut recording = self.clone();
        recording.files.insert(RECORD.into(), sums.collect());
        recording.overwrite(folder)?;
        let stale = fs::read(folder.join(OPTIONAL)).is_ok_and(|old| is_ours(OPTIONAL, &old));
        if stale && !self.files.contains_key(OPTIONAL) {
            let path = folder.join(OPTIONAL);
            fs::remove_file(&path).map_err(|error| WriteError::Io(path, error))?;
        }
        Ok(())
    }

    /// Writes the files that differ, whoever made the old ones.
    pub fn overwrite(&self, folder: &Path) -> Result<(), WriteError> {
        self.stage_and_move(folder).map_err(|error| WriteError::Io(folder.into(), error))
    }

    fn stage_and_move(&self, folder: &Path) -> io::Result<()> {
        let folder = std::path::absolute(folder)?;
        let nearest = folder.ancestors().find(|path| path.is_dir()).unwrap_or(&folder);
        let staging = tempfile::Builder::new().prefix(".ccgen").tempdir_in(nearest)?;
        let staged = staging.path().join("crate");
        let make_parent = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all);
        let changed = self.differences(&folder);
        for &path in &changed {
            make_parent(&staged.join(path))?;
            fs::write(staged.join(path), &self.files[path])?;
        }
        if !folder.exists() {
            make_parent(&folder)?;
            return fs::rename(staged, &folder);
        }
        // The record sorts first. It goes last, so that an interrupted run can be repeated.
        for path in changed.into_iter().rev() {
            make_parent(&folder.join(path))?;
            fs::rename(staged.join(path), folder.join(path))?;
        }
        Ok(())
    }
}
