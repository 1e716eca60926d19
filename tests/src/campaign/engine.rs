//! Wasmtime, as the engine to compare with.

use crate::programs::{CLANG, cached, output, source_folder};
use crate::{Finished, Folder, ccgen, repository};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Wasmtime's library, which `scripts/install-tools` installs.
pub fn library() -> PathBuf {
    let folder = format!("target/tools/wasmtime/wasmtime/linux-{}", std::env::consts::ARCH);
    repository().join(folder).join("_libwasmtime.so")
}

/// The program of `wasi_engine.c`, which says how it is used.
pub fn command() -> Result<Command> {
    let (source, library) = (source_folder().join("wasi_engine.c"), library());
    let engine = cached("engine", &(fs::read(&source)?, &library), "host", |out| {
        output(Command::new(CLANG).arg(&source).arg(&library).arg("-o").arg(out)).map(drop)
    })?;
    let mut command = Command::new(engine);
    command.env("LD_LIBRARY_PATH", library.with_file_name(""));
    Ok(command)
}

/// What a program printed, and the files that it left.
#[derive(PartialEq, Eq)]
pub struct Effects {
    /// Its output and status.
    pub finished: Finished,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Effects {
    /// Runs a WASI program in Wasmtime, in a folder that `prepare` has filled.
    pub fn in_wasmtime(wasm: &Path, arguments: &[&str], prepare: impl Fn(&Folder)) -> Result<Self> {
        Self::of(command()?.arg(wasm).args(arguments), prepare)
    }

    /// The same with `ccgen run` and these options.
    pub fn in_ccgen(
        options: &[&str],
        wasm: &Path,
        arguments: &[&str],
        prepare: impl Fn(&Folder),
    ) -> Result<Self> {
        let mut run = ccgen();
        Self::of(
            run.args(["run", "--dir", ".::/"]).args(options).arg(wasm).arg("--").args(arguments),
            prepare,
        )
    }

    fn of(command: &mut Command, prepare: impl Fn(&Folder)) -> Result<Self> {
        let folder = Folder::default();
        prepare(&folder);
        let done = command.current_dir(folder.path("")).stdin(Stdio::null()).output()?;
        // Output need not be text, and every byte counts.
        let [stdout, stderr] =
            [done.stdout, done.stderr].map(|it| it.into_iter().map(char::from).collect());
        let finished = Finished { status: done.status.code(), stdout, stderr };
        let (mut files, mut pending) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(name) = pending.pop() {
            let path = folder.path(&name);
            let contents = match fs::symlink_metadata(&path)?.file_type() {
                ty if ty.is_symlink() => fs::read_link(path)?.into_os_string().into_encoded_bytes(),
                ty if ty.is_file() => fs::read(path)?,
                _ => {
                    pending.extend(path.read_dir()?.flatten().map(|it| name.join(it.file_name())));
                    Vec::new()
                }
            };
            files.insert(name, contents);
        }
        Ok(Self { finished, files })
    }

    /// The contents of a file that it left.
    pub fn file(&self, name: &str) -> Option<&[u8]> {
        self.files.get(Path::new(name)).map(Vec::as_slice)
    }

    /// Fails with the first difference from Wasmtime's.
    pub fn compare(&self, wanted: &Self) -> Result<()> {
        let (own, other) = (&self.finished, &wanted.finished);
        ensure!(
            own.status == other.status,
            "status {:?}, not {:?}: {:.500}",
            own.status,
            other.status,
            own.stderr
        );
        for (own, other) in [(&own.stdout, &other.stdout), (&own.stderr, &other.stderr)] {
            let differing =
                Vec::from_iter(own.lines().zip(other.lines()).filter(|it| it.0 != it.1).take(20));
            ensure!(own == other, "the output differs; ours comes first: {differing:#?}");
        }
        let mut names = self.files.keys().chain(wanted.files.keys());
        let differing = names.find(|&name| self.files.get(name) != wanted.files.get(name));
        ensure!(differing.is_none(), "the file {differing:?} differs");
        Ok(())
    }
}
