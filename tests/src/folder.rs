//! A temporary folder for a test to work in.

use crate::{ccgen, repository};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder that is removed when it is dropped.
pub struct Folder(tempfile::TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder can be made"))
    }
}

impl Folder {
    /// A folder with these files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self::default();
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    /// The path of a file in it.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("it is in the folder"))
            .expect("it is writable");
        std::fs::write(path, bytes).expect("it is writable");
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).expect("the file exists")
    }

    /// Copies in a file or folder of the repository, under the same relative path.
    pub fn copy(&self, relative: impl AsRef<Path>) {
        let source = repository().join(&relative);
        let Ok(entries) = source.read_dir() else {
            return self.write(relative, std::fs::read(source).expect("the repository has it"));
        };
        entries.flatten().for_each(|entry| self.copy(relative.as_ref().join(entry.file_name())));
    }

    /// The names at its top level, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().expect("it exists").flatten();
        let mut names =
            Vec::from_iter(entries.map(|it| it.file_name().to_string_lossy().into_owned()));
        names.sort();
        names
    }

    /// ccgen, run here with the words of `line`.
    pub fn ccgen(&self, line: &str) -> Command {
        let mut command = ccgen();
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// A shell script, run here with `ccgen` defined.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.current_dir(self.0.path()).env("CCGEN", ccgen().get_program());
        command.arg("-c").arg(format!("ccgen() {{ \"$CCGEN\" \"$@\"; }}\n{script}"));
        command
    }
}
