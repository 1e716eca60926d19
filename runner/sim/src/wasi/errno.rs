//! How a call of WASI fails.

use crate::Cause;
use std::io::{self, ErrorKind};

/// An error number of WASI.
pub type Errno = u16;

pub const ACCES: Errno = 2;
pub const BADF: Errno = 8;
pub const EXIST: Errno = 20;
pub const ILSEQ: Errno = 25;
pub const INVAL: Errno = 28;
pub const IO: Errno = 29;
pub const ISDIR: Errno = 31;
pub const NAMETOOLONG: Errno = 37;
pub const NOENT: Errno = 44;
pub const NOTDIR: Errno = 54;
pub const NOTEMPTY: Errno = 55;
pub const NOTSUP: Errno = 58;
pub const OVERFLOW: Errno = 61;
pub const PERM: Errno = 63;
pub const SPIPE: Errno = 70;

pub enum Failure {
    Errno(Errno),
    /// A pointer is outside the module's memory.
    Pointer,
    /// The memory is not where the program says.
    Fault(Cause),
    /// Whoever read standard output or error has gone.
    ClosedPipe(io::Error),
}

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn fail<T>(errno: Errno) -> Outcome<T> {
    Err(Failure::Errno(errno))
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self::Fault(cause)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Errno(of_system(&error).unwrap_or(match error.kind() {
            // This is how `cap-std` refuses a path that leaves its folder.
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => PERM,
            ErrorKind::PermissionDenied => ACCES,
            ErrorKind::NotFound => NOENT,
            ErrorKind::AlreadyExists => EXIST,
            ErrorKind::InvalidInput => INVAL,
            ErrorKind::IsADirectory => ISDIR,
            ErrorKind::NotADirectory => NOTDIR,
            ErrorKind::DirectoryNotEmpty => NOTEMPTY,
            ErrorKind::Unsupported => NOTSUP,
            _ => IO,
        }))
    }
}

#[cfg(unix)]
fn of_system(error: &io::Error) -> Option<Errno> {
    use rustix::io::Errno as System;
    Some(match System::from_io_error(error)? {
        System::AGAIN => 6,
        System::BADF => BADF,
        System::BUSY => 10,
        System::DQUOT => 19,
        System::FBIG => 22,
        System::ILSEQ => ILSEQ,
        System::INTR => 27,
        System::LOOP => 32,
        System::MFILE => 33,
        System::MLINK => 34,
        System::NAMETOOLONG => NAMETOOLONG,
        System::NFILE => 41,
        System::NODEV => 43,
        System::NOMEM => 48,
        System::NOSPC => 51,
        System::NOTSUP => NOTSUP,
        System::NXIO => 60,
        System::OVERFLOW => OVERFLOW,
        System::PERM => PERM,
        System::PIPE => 64,
        System::ROFS => 69,
        System::SPIPE => SPIPE,
        System::TXTBSY => 74,
        System::XDEV => 75,
        _ => return None,
    })
}

#[cfg(not(unix))]
fn of_system(_: &io::Error) -> Option<Errno> {
    None
}
