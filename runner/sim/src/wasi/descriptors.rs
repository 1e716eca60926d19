//! Reading, writing and moving about in what is open.

use super::errno::{BADF, Failure, INVAL, Outcome, SPIPE, fail};
use super::status::APPEND;
use super::{Call, Descriptor, Guest};
use crate::process::MOST_TRANSFERRED;
use cap_std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

pub const FROM_HERE: u64 = 1;
const LAST_ADVICE: u64 = 5;
/// As under POSIX, a call takes only so many buffers. The rest make for a short count.
const MOST_BUFFERS: u64 = 1024;

/// The start and length of each buffer of a list that is not empty, cut to what one call moves.
fn buffers(guest: &mut Guest, [list, count]: [u64; 2]) -> Outcome<Vec<[u64; 2]>> {
    guest.check(list, count.saturating_mul(8))?;
    let (mut buffers, mut left) = (Vec::new(), MOST_TRANSFERRED);
    for at in (0..count).map(|index| list + 8 * index) {
        let (start, length) = (guest.number(at, 4)?, guest.number(at + 4, 4)?);
        guest.check(start, length)?;
        buffers.extend((length > 0).then_some([start, length.min(left)]));
        left -= length.min(left);
        if left == 0 || buffers.len() as u64 == MOST_BUFFERS {
            break;
        }
    }
    Ok(buffers)
}

/// Acts at a position in a file, if one is given, and then goes back.
fn at_position<T>(
    file: &mut File,
    position: Option<u64>,
    act: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let Some(position) = position else { return act(file) };
    let before = file.stream_position()?;
    file.seek(SeekFrom::Start(position))?;
    let result = act(file);
    file.seek(SeekFrom::Start(before)).and(result)
}

pub fn read(
    call: &mut Call,
    number: u64,
    list: [u64; 2],
    position: Option<u64>,
    result: u64,
) -> Outcome {
    let descriptor = call.files.get(number)?;
    let mut buffers = buffers(&mut call.guest, list)?;
    if let Descriptor::Stream(_) = descriptor {
        // To fill a second might block.
        buffers.truncate(1);
    }
    let mut bytes = vec![0; buffers.iter().map(|buffer| buffer[1] as usize).sum()];
    let count = match descriptor {
        Descriptor::Stream(0) if position.is_some() => return fail(SPIPE),
        Descriptor::Stream(0) if bytes.is_empty() => 0,
        Descriptor::Stream(0) => call.host.stdin.read(&mut bytes)?,
        Descriptor::File { file, reads: true, .. } => {
            at_position(file, position, |file| file.read(&mut bytes))?
        }
        _ => return fail(BADF),
    };
    let mut rest = &bytes[..count];
    for [start, length] in buffers {
        let (own, later) = rest.split_at(rest.len().min(length as usize));
        call.guest.write(start, own)?;
        rest = later;
    }
    call.guest.put_u32(result, count)
}

pub fn write(
    call: &mut Call,
    number: u64,
    list: [u64; 2],
    position: Option<u64>,
    result: u64,
) -> Outcome {
    let descriptor = call.files.get(number)?;
    let mut bytes = Vec::new();
    for [start, length] in buffers(&mut call.guest, list)? {
        bytes.extend(call.guest.read(start, length)?);
    }
    let count = match descriptor {
        Descriptor::Stream(1 | 2) if position.is_some() => return fail(SPIPE),
        &mut Descriptor::Stream(stream @ (1 | 2)) => {
            let out = if stream == 1 { &mut call.host.stdout } else { &mut call.host.stderr };
            out.write_all(&bytes).and_then(|()| out.flush()).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::BrokenPipe => Failure::ClosedPipe(error),
                    _ => error.into(),
                }
            })?;
            bytes.len()
        }
        Descriptor::File { file, writes: true, flags, .. } => {
            // The flag can change while the file is open, so the system is not asked to keep it.
            if *flags & APPEND != 0 && position.is_none() {
                file.seek(SeekFrom::End(0))?;
            }
            at_position(file, position, |file| file.write(&bytes))?
        }
        _ => return fail(BADF),
    };
    call.guest.put_u32(result, count)
}

pub fn seek(call: &mut Call, number: u64, offset: i64, whence: u64, result: u64) -> Outcome {
    if let Descriptor::Stream(_) = call.files.get(number)? {
        return fail(SPIPE);
    }
    let to = match whence {
        0 => SeekFrom::Start(u64::try_from(offset).or(fail(INVAL))?),
        FROM_HERE => SeekFrom::Current(offset),
        2 => SeekFrom::End(offset),
        _ => return fail(INVAL),
    };
    let position = call.files.file(number)?.seek(to)?;
    call.guest.put(result, &[position])
}

pub fn close(call: &mut Call, number: u64) -> Outcome {
    call.files.open.remove(&number).map_or(fail(BADF), |_| Ok(()))
}

pub fn renumber(call: &mut Call, from: u64, to: u64) -> Outcome {
    call.files.get(to)?;
    let descriptor = call.files.open.remove(&from).map_or(fail(BADF), Ok)?;
    call.files.open.insert(to, descriptor);
    Ok(())
}

/// Advice changes nothing that a program can see.
pub fn advise(call: &mut Call, number: u64, advice: u64) -> Outcome {
    call.files.file(number)?;
    if advice > LAST_ADVICE { fail(INVAL) } else { Ok(()) }
}

pub fn allocate(call: &mut Call, number: u64, offset: u64, length: u64) -> Outcome {
    let file = call.files.file(number)?;
    let end = offset.checked_add(length).map_or(fail(INVAL), Ok)?;
    if end > file.metadata()?.len() {
        file.set_len(end)?;
    }
    Ok(())
}

pub fn sync(call: &mut Call, number: u64) -> Outcome {
    match call.files.get(number)? {
        Descriptor::File { file, .. } => Ok(file.sync_all()?),
        Descriptor::Folder { folder, .. } => Ok(folder.open(".")?.sync_all()?),
        Descriptor::Stream(_) => fail(BADF),
    }
}
