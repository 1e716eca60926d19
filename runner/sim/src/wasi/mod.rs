//! The calls of WASI preview 1 that may concern files.
//!
//! A program reaches the host's files only through the folders that it was given. Each is a
//! `cap-std` capability, which no `..`, absolute path or symbolic link can leave. Where the
//! specification leaves an answer open, it is Wasmtime's.

mod descriptors;
mod errno;
mod guest;
mod paths;
mod poll;
mod status;

pub use errno::Failure;
pub use guest::Guest;
pub use poll::clock;

use crate::Host;
use cap_std::fs::{Dir, File};
use errno::{BADF, NOTDIR, Outcome, fail};
use std::collections::BTreeMap;
use std::time::Instant;

/// What a program has open.
enum Descriptor {
    /// Standard input, output or error, by its usual number.
    Stream(usize),
    File {
        file: File,
        reads: bool,
        writes: bool,
        flags: u64,
    },
    Folder {
        folder: Dir,
        /// The name under which the program was given it.
        given_as: Option<String>,
        /// Its entries, as they were when the program started to read them.
        listing: Vec<Vec<u8>>,
    },
}

/// A program's descriptors.
pub struct Files {
    open: BTreeMap<u64, Descriptor>,
    /// Which of the standard streams are terminals.
    pub terminals: [bool; 3],
}

impl Default for Files {
    fn default() -> Self {
        let open = (0..3).map(|stream| (stream as u64, Descriptor::Stream(stream))).collect();
        Self { open, terminals: [false; 3] }
    }
}

impl Files {
    pub fn give(&mut self, folder: &std::path::Path, name: &str) -> std::io::Result<()> {
        let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        self.add(Descriptor::Folder { folder, given_as: Some(name.into()), listing: Vec::new() });
        Ok(())
    }

    fn add(&mut self, descriptor: Descriptor) -> u64 {
        let free = (0..).zip(self.open.keys()).find(|(number, taken)| number != *taken);
        let number = free.map_or(self.open.len() as u64, |(number, _)| number);
        self.open.insert(number, descriptor);
        number
    }

    fn get(&mut self, number: u64) -> Outcome<&mut Descriptor> {
        self.open.get_mut(&number).map_or(fail(BADF), Ok)
    }

    fn file(&mut self, number: u64) -> Outcome<&mut File> {
        match self.get(number)? {
            Descriptor::File { file, .. } => Ok(file),
            _ => fail(BADF),
        }
    }

    fn folder(&self, number: u64) -> Outcome<&Dir> {
        match self.open.get(&number) {
            Some(Descriptor::Folder { folder, .. }) => Ok(folder),
            Some(Descriptor::File { .. }) => fail(NOTDIR),
            _ => fail(BADF),
        }
    }
}

/// A call in progress.
pub struct Call<'a, 'h> {
    pub guest: Guest<'a>,
    pub files: &'a mut Files,
    pub host: &'a mut Host<'h>,
    /// When the program started.
    pub started: Instant,
}

/// Takes as many arguments as its call has.
type Handler = fn(&mut Call, &[u64]) -> Outcome;

/// The host call of each function, with the number of its arguments.
#[rustfmt::skip]
pub const CALLS: [(&str, usize, Handler); 32] = [
    ("__ccgen_wasi_fd_read", 4, |c, a| descriptors::read(c, a[0], [a[1], a[2]], None, a[3])),
    ("__ccgen_wasi_fd_pread", 5, |c, a| descriptors::read(c, a[0], [a[1], a[2]], Some(a[3]), a[4])),
    ("__ccgen_wasi_fd_write", 4, |c, a| descriptors::write(c, a[0], [a[1], a[2]], None, a[3])),
    ("__ccgen_wasi_fd_pwrite", 5, |c, a| descriptors::write(c, a[0], [a[1], a[2]], Some(a[3]), a[4])),
    ("__ccgen_wasi_fd_seek", 4, |c, a| descriptors::seek(c, a[0], a[1] as i64, a[2], a[3])),
    ("__ccgen_wasi_fd_tell", 2, |c, a| descriptors::seek(c, a[0], 0, descriptors::FROM_HERE, a[1])),
    ("__ccgen_wasi_fd_close", 1, |c, a| descriptors::close(c, a[0])),
    ("__ccgen_wasi_fd_renumber", 2, |c, a| descriptors::renumber(c, a[0], a[1])),
    ("__ccgen_wasi_fd_advise", 4, |c, a| descriptors::advise(c, a[0], a[3])),
    ("__ccgen_wasi_fd_allocate", 3, |c, a| descriptors::allocate(c, a[0], a[1], a[2])),
    ("__ccgen_wasi_fd_datasync", 1, |c, a| descriptors::sync(c, a[0])),
    ("__ccgen_wasi_fd_sync", 1, |c, a| descriptors::sync(c, a[0])),
    ("__ccgen_wasi_fd_fdstat_get", 2, |c, a| status::of_descriptor(c, a[0], a[1])),
    ("__ccgen_wasi_fd_fdstat_set_flags", 2, |c, a| status::set_flags(c, a[0], a[1])),
    ("__ccgen_wasi_fd_fdstat_set_rights", 3, |c, a| c.files.get(a[0]).and(fail(errno::NOTSUP))),
    ("__ccgen_wasi_fd_filestat_get", 2, |c, a| status::of_file(c, a[0], a[1])),
    ("__ccgen_wasi_fd_filestat_set_size", 2, |c, a| Ok(c.files.file(a[0])?.set_len(a[1])?)),
    ("__ccgen_wasi_fd_filestat_set_times", 4, |c, a| status::set_times(c, a[0], [a[1], a[2], a[3]])),
    ("__ccgen_wasi_fd_prestat_get", 2, |c, a| paths::given(c, a[0], a[1])),
    ("__ccgen_wasi_fd_prestat_dir_name", 3, |c, a| paths::given_name(c, a[0], [a[1], a[2]])),
    ("__ccgen_wasi_fd_readdir", 5, |c, a| paths::list(c, a[0], [a[1], a[2]], a[3], a[4])),
    ("__ccgen_wasi_path_open", 9, |c, a| paths::open(c, [a[0], a[2], a[3]], a[1], [a[4], a[5], a[7]], a[8])),
    ("__ccgen_wasi_path_create_directory", 3, |c, a| paths::act(c, [a[0], a[1], a[2]], |at, path| at.create_dir(path))),
    ("__ccgen_wasi_path_remove_directory", 3, |c, a| paths::act(c, [a[0], a[1], a[2]], |at, path| at.remove_dir(path))),
    ("__ccgen_wasi_path_unlink_file", 3, |c, a| paths::unlink(c, [a[0], a[1], a[2]])),
    ("__ccgen_wasi_path_filestat_get", 5, |c, a| status::of_path(c, [a[0], a[2], a[3]], a[1], a[4])),
    ("__ccgen_wasi_path_filestat_set_times", 7, |c, a| status::set_path_times(c, [a[0], a[2], a[3]], a[1], [a[4], a[5], a[6]])),
    ("__ccgen_wasi_path_link", 7, |c, a| paths::link(c, [a[0], a[2], a[3]], a[1], [a[4], a[5], a[6]])),
    ("__ccgen_wasi_path_symlink", 5, |c, a| paths::symlink(c, [a[0], a[1]], [a[2], a[3], a[4]])),
    ("__ccgen_wasi_path_readlink", 6, |c, a| paths::read_link(c, [a[0], a[1], a[2]], [a[3], a[4]], a[5])),
    ("__ccgen_wasi_path_rename", 6, |c, a| paths::rename(c, [a[0], a[1], a[2]], [a[3], a[4], a[5]])),
    ("__ccgen_wasi_poll_oneoff", 4, |c, a| poll::poll(c, a[0], a[1], a[2], a[3])),
];
