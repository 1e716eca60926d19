//! The types, rights, flags and times of files.

use super::errno::{BADF, INVAL, Outcome, fail};
use super::paths::{FOLLOWS_LINKS, Path, resolve};
use super::{Call, Descriptor};
use cap_fs_ext::{DirExt, FileTypeExt, MetadataExt, SystemTimeSpec};
use cap_std::fs::{FileType, Metadata};
use cap_std::time::SystemTime;
use std::fs::FileTimes;
use std::time::{Duration, UNIX_EPOCH};

pub const APPEND: u64 = 1;
pub const NONBLOCK: u64 = 1 << 2;
pub const ALL_FLAGS: u64 = 0x1f;

pub const RIGHT_TO_READ: u64 = 1 << 1;
pub const RIGHT_TO_WRITE: u64 = 1 << 6;
const RIGHT_TO_LIST: u64 = 1 << 14;
/// Rights are only reported: what a descriptor may do follows from how it was opened.
const ALL_RIGHTS: u64 = (1 << 28) - 1;
/// To read, seek, tell, write, allocate and resize.
const RIGHTS_OF_FILES: u64 = RIGHT_TO_READ | 1 << 2 | 1 << 5 | RIGHT_TO_WRITE | 1 << 8 | 1 << 22;

const UNKNOWN: u64 = 0;
const CHARACTER_DEVICE: u64 = 2;
pub const FOLDER: u64 = 3;

pub fn file_type(ty: FileType) -> u64 {
    let kinds = [
        (ty.is_block_device(), 1),
        (ty.is_char_device(), CHARACTER_DEVICE),
        (ty.is_dir(), FOLDER),
        (ty.is_file(), 4),
        (ty.is_symlink(), 7),
    ];
    kinds.into_iter().find(|kind| kind.0).map_or(UNKNOWN, |kind| kind.1)
}

fn stream_type(is_terminal: bool) -> u64 {
    if is_terminal { CHARACTER_DEVICE } else { UNKNOWN }
}

pub fn of_descriptor(call: &mut Call, number: u64, result: u64) -> Outcome {
    let terminals = call.files.terminals;
    let fields = match *call.files.get(number)? {
        Descriptor::Stream(stream) => {
            let rights = if stream == 0 { RIGHT_TO_READ } else { RIGHT_TO_WRITE };
            [stream_type(terminals[stream]), rights, rights]
        }
        Descriptor::File { ref file, reads, writes, flags } => {
            let lacks = |has, right| if has { 0 } else { right };
            let rights = ALL_RIGHTS
                - lacks(reads, RIGHT_TO_READ | RIGHT_TO_LIST)
                - lacks(writes, RIGHT_TO_WRITE);
            [file_type(file.metadata()?.file_type()) | flags << 16, rights, rights]
        }
        Descriptor::Folder { .. } => [FOLDER, ALL_RIGHTS - RIGHTS_OF_FILES, ALL_RIGHTS],
    };
    call.guest.put(result, &fields)
}

pub fn set_flags(call: &mut Call, number: u64, wanted: u64) -> Outcome {
    let Descriptor::File { flags, .. } = call.files.get(number)? else { return fail(BADF) };
    // Whether writes are synchronous is settled when a file is opened.
    if (wanted ^ *flags) & !(APPEND | NONBLOCK) != 0 {
        return fail(INVAL);
    }
    *flags = wanted;
    Ok(())
}

fn fields(metadata: &Metadata) -> [u64; 8] {
    let nanoseconds = |time: std::io::Result<SystemTime>| {
        let since = time.ok().and_then(|time| time.into_std().duration_since(UNIX_EPOCH).ok());
        since.map_or(0, |since| since.as_nanos() as u64)
    };
    let [accessed, modified, created] =
        [metadata.accessed(), metadata.modified(), metadata.created()].map(nanoseconds);
    let (ty, size) = (file_type(metadata.file_type()), metadata.len());
    [metadata.dev(), metadata.ino(), ty, metadata.nlink(), size, accessed, modified, created]
}

pub fn of_file(call: &mut Call, number: u64, result: u64) -> Outcome {
    let terminals = call.files.terminals;
    let fields = match call.files.get(number)? {
        Descriptor::Stream(stream) => [0, 0, stream_type(terminals[*stream]), 0, 0, 0, 0, 0],
        Descriptor::File { file, .. } => fields(&file.metadata()?),
        Descriptor::Folder { folder, .. } => fields(&folder.dir_metadata()?),
    };
    call.guest.put(result, &fields)
}

pub fn of_path(call: &mut Call, path: Path, lookup: u64, result: u64) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, path)?;
    let metadata = match lookup & FOLLOWS_LINKS {
        0 => folder.symlink_metadata(path),
        _ => folder.metadata(path),
    };
    call.guest.put(result, &fields(&metadata?))
}

/// The times of access and of modification that are to be set. Two flags go with each: to set it to
/// the number, or to now.
fn times([accessed, modified, flags]: [u64; 3]) -> Outcome<[Option<std::time::SystemTime>; 2]> {
    let time = |nanoseconds, flags| match flags {
        0 => Ok(None),
        1 => Ok(Some(UNIX_EPOCH + Duration::from_nanos(nanoseconds))),
        2 => Ok(Some(std::time::SystemTime::now())),
        _ => fail(INVAL),
    };
    Ok([time(accessed, flags & 3)?, time(modified, flags >> 2)?])
}

pub fn set_times(call: &mut Call, number: u64, wanted: [u64; 3]) -> Outcome {
    let [accessed, modified] = times(wanted)?;
    let file = match call.files.get(number)? {
        Descriptor::File { file, .. } => file.try_clone()?,
        Descriptor::Folder { folder, .. } => folder.open(".")?,
        Descriptor::Stream(_) => return fail(BADF),
    };
    let times = accessed.map_or(FileTimes::new(), |time| FileTimes::new().set_accessed(time));
    Ok(file.into_std().set_times(modified.map_or(times, |time| times.set_modified(time)))?)
}

pub fn set_path_times(call: &mut Call, path: Path, lookup: u64, wanted: [u64; 3]) -> Outcome {
    let absolute = |time| SystemTimeSpec::Absolute(SystemTime::from_std(time));
    let [accessed, modified] = times(wanted)?.map(|time| time.map(absolute));
    let (folder, path) = resolve(&mut call.guest, call.files, path)?;
    Ok(match lookup & FOLLOWS_LINKS {
        0 => folder.set_symlink_times(path, accessed, modified),
        _ => folder.set_times(path, accessed, modified),
    }?)
}
