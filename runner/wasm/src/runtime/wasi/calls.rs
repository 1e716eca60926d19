//! The calls of WASI: their types, and what the image does for each by itself.

use super::lists::List::{self, Arguments, Environment};
use crate::ValueType::{self, I32 as Int, I64 as Long};
use crate::runtime::host::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errno {
    Success = 0,
    Again = 6,
    BadFile = 8,
    Quota = 19,
    TooBig = 22,
    Interrupted = 27,
    Invalid = 28,
    Io = 29,
    IsFolder = 31,
    NoSpace = 51,
    NotImplemented = 52,
    NotSupported = 58,
    BrokenPipe = 64,
    IllegalSeek = 70,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Transfer(Host),
    Sizes(List),
    Strings(List),
    Time,
    Resolution,
    Random,
    Exit,
    Close,
    Status,
    FileStatus,
    Poll,
    /// Gives this for a standard stream, and `BadFile` for any other.
    OnStream(Errno),
    Answer(Errno),
    /// Says that no thread can be started.
    Spawn,
}

/// When a call is offered to a host that has files, before the image answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Never,
    /// If the module has a call that is always offered. Without one, it only knows the streams.
    WithFiles,
    Always,
}

type Row = (&'static str, &'static [ValueType], Offer, Action);

const NO_FILE: Action = Action::Answer(Errno::BadFile);
const NO_SEEK: Action = Action::OnStream(Errno::IllegalSeek);

#[rustfmt::skip]
pub const CALLS: [Row; 42] = {
    use Action::*;
    use Offer::*;
    [
        ("args_sizes_get", &[Int; 2], Never, Sizes(Arguments)),
        ("args_get", &[Int; 2], Never, Strings(Arguments)),
        ("environ_sizes_get", &[Int; 2], Never, Sizes(Environment)),
        ("environ_get", &[Int; 2], Never, Strings(Environment)),
        ("clock_time_get", &[Int, Long, Int], Never, Time),
        ("clock_res_get", &[Int; 2], Never, Resolution),
        ("random_get", &[Int; 2], Never, Random),
        ("proc_exit", &[Int], Never, Exit),
        ("proc_raise", &[Int], Never, Answer(Errno::NotSupported)),
        ("sched_yield", &[], Never, Answer(Errno::Success)),
        ("poll_oneoff", &[Int; 4], WithFiles, Poll),
        ("fd_write", &[Int; 4], WithFiles, Transfer(Host::Write)),
        ("fd_read", &[Int; 4], WithFiles, Transfer(Host::Read)),
        ("fd_fdstat_get", &[Int; 2], WithFiles, Status),
        ("fd_filestat_get", &[Int; 2], WithFiles, FileStatus),
        ("fd_close", &[Int], WithFiles, Close),
        ("fd_seek", &[Int, Long, Int, Int], WithFiles, NO_SEEK),
        ("fd_tell", &[Int; 2], WithFiles, NO_SEEK),
        ("fd_pread", &[Int, Int, Int, Long, Int], WithFiles, NO_SEEK),
        ("fd_pwrite", &[Int, Int, Int, Long, Int], WithFiles, NO_SEEK),
        ("fd_advise", &[Int, Long, Long, Int], WithFiles, NO_FILE),
        ("fd_allocate", &[Int, Long, Long], WithFiles, NO_FILE),
        ("fd_datasync", &[Int], WithFiles, NO_FILE),
        ("fd_sync", &[Int], WithFiles, NO_FILE),
        ("fd_fdstat_set_flags", &[Int; 2], WithFiles, NO_FILE),
        ("fd_fdstat_set_rights", &[Int, Long, Long], WithFiles, OnStream(Errno::NotSupported)),
        ("fd_filestat_set_size", &[Int, Long], WithFiles, NO_FILE),
        ("fd_filestat_set_times", &[Int, Long, Long, Int], WithFiles, NO_FILE),
        ("fd_renumber", &[Int; 2], Always, OnStream(Errno::NotSupported)),
        // The C library looks for open folders until it gets `BadFile`.
        ("fd_prestat_get", &[Int; 2], Always, NO_FILE),
        ("fd_prestat_dir_name", &[Int; 3], Always, NO_FILE),
        ("fd_readdir", &[Int, Int, Int, Long, Int], Always, NO_FILE),
        ("path_open", &[Int, Int, Int, Int, Int, Long, Long, Int, Int], Always, NO_FILE),
        ("path_create_directory", &[Int; 3], Always, NO_FILE),
        ("path_remove_directory", &[Int; 3], Always, NO_FILE),
        ("path_unlink_file", &[Int; 3], Always, NO_FILE),
        ("path_filestat_get", &[Int; 5], Always, NO_FILE),
        ("path_filestat_set_times", &[Int, Int, Int, Int, Long, Long, Int], Always, NO_FILE),
        ("path_link", &[Int; 7], Always, NO_FILE),
        ("path_symlink", &[Int; 5], Always, NO_FILE),
        ("path_readlink", &[Int; 6], Always, NO_FILE),
        ("path_rename", &[Int; 6], Always, NO_FILE),
    ]
};
