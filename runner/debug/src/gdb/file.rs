//! Lets gdb fetch the executable, which may exist only in memory. No file of the host is reachable.

use super::Debuggee;
use gdbstub::common::Pid;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::{self as io, HostIoErrno, HostIoError, HostIoResult};

const PATH: &[u8] = b"/ccgen/program";

/// Copies what fits of `bytes` from `offset`, and returns how much that is.
fn copy(bytes: &[u8], offset: u64, most: usize, buffer: &mut [u8]) -> usize {
    let rest = usize::try_from(offset).ok().and_then(|at| bytes.get(at..)).unwrap_or_default();
    let count = rest.len().min(most).min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    count
}

impl ExecFile for Debuggee<'_, '_> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        most: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(copy(PATH, offset, most, buffer))
    }
}

impl io::HostIo for Debuggee<'_, '_> {
    fn support_open(&mut self) -> Option<io::HostIoOpenOps<'_, Self>> {
        Some(self)
    }

    fn support_close(&mut self) -> Option<io::HostIoCloseOps<'_, Self>> {
        Some(self)
    }

    fn support_pread(&mut self) -> Option<io::HostIoPreadOps<'_, Self>> {
        Some(self)
    }

    fn support_fstat(&mut self) -> Option<io::HostIoFstatOps<'_, Self>> {
        Some(self)
    }
}

impl io::HostIoOpen for Debuggee<'_, '_> {
    fn open(
        &mut self,
        path: &[u8],
        _: io::HostIoOpenFlags,
        _: io::HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        if path == PATH { Ok(1) } else { Err(HostIoError::Errno(HostIoErrno::ENOENT)) }
    }
}

impl io::HostIoClose for Debuggee<'_, '_> {
    fn close(&mut self, _: u32) -> HostIoResult<(), Self> {
        Ok(())
    }
}

impl io::HostIoPread for Debuggee<'_, '_> {
    fn pread(
        &mut self,
        _: u32,
        most: usize,
        offset: u64,
        buffer: &mut [u8],
    ) -> HostIoResult<usize, Self> {
        Ok(copy(self.elf, offset, most, buffer))
    }
}

impl io::HostIoFstat for Debuggee<'_, '_> {
    fn fstat(&mut self, _: u32) -> HostIoResult<io::HostIoStat, Self> {
        let size = self.elf.len() as u64;
        Ok(io::HostIoStat {
            st_dev: 0,
            st_ino: 0,
            st_mode: io::HostIoOpenMode::S_IFREG | io::HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: size,
            st_blksize: 512,
            st_blocks: size.div_ceil(512),
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}
