//! Folders, and the files in them by name.

use super::errno::{BADF, ILSEQ, INVAL, ISDIR, NAMETOOLONG, NOTDIR, Outcome, fail};
use super::status::{self, ALL_FLAGS, FOLDER, NONBLOCK, RIGHT_TO_READ, RIGHT_TO_WRITE};
use super::{Call, Descriptor, Files, Guest};
use cap_fs_ext::{
    DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsMaybeDirExt,
    OpenOptionsSyncExt,
};
use cap_std::fs::{Dir, OpenOptions};

/// The descriptor of a folder, and the address and length of a path from there.
pub type Path = [u64; 3];

pub const FOLLOWS_LINKS: u64 = 1;

/// The ways to open.
const CREATE: u64 = 1;
const ONLY_FOLDER: u64 = 1 << 1;
const EXCLUSIVE: u64 = 1 << 2;
const TRUNCATE: u64 = 1 << 3;
/// The flags that ask for synchronous writes of some kind.
const SYNCHRONOUS: u64 = 0b11010;

pub fn resolve<'a>(guest: &mut Guest, files: &'a Files, path: Path) -> Outcome<(&'a Dir, String)> {
    Ok((files.folder(path[0])?, guest.path(path[1], path[2])?))
}

pub fn act(
    call: &mut Call,
    path: Path,
    act: impl FnOnce(&Dir, String) -> std::io::Result<()>,
) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, path)?;
    Ok(act(folder, path)?)
}

fn name_of(files: &mut Files, number: u64) -> Outcome<&str> {
    match files.get(number)? {
        Descriptor::Folder { given_as: Some(name), .. } => Ok(name),
        _ => fail(BADF),
    }
}

pub fn given(call: &mut Call, number: u64, result: u64) -> Outcome {
    let length = name_of(call.files, number)?.len() as u64;
    call.guest.put(result, &[length << 32])
}

pub fn given_name(call: &mut Call, number: u64, [buffer, room]: [u64; 2]) -> Outcome {
    match name_of(call.files, number)? {
        name if name.len() as u64 > room => fail(NAMETOOLONG),
        name => call.guest.write(buffer, name.as_bytes()),
    }
}

pub fn open(
    call: &mut Call,
    path: Path,
    lookup: u64,
    [how, rights, flags]: [u64; 3],
    result: u64,
) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, path)?;
    call.guest.check(result, 4)?;
    let has = |bit| how & bit != 0;
    if how >= 2 * TRUNCATE || flags > ALL_FLAGS || has(ONLY_FOLDER) && how != ONLY_FOLDER {
        return fail(INVAL);
    }
    let writes = rights & RIGHT_TO_WRITE != 0;
    let reads = rights & RIGHT_TO_READ != 0 || !writes;
    let follows = lookup & FOLLOWS_LINKS != 0;
    let mut options = OpenOptions::new();
    options.read(reads).write(writes || has(CREATE) || has(TRUNCATE)).truncate(has(TRUNCATE));
    options.create(has(CREATE)).create_new(has(CREATE) && has(EXCLUSIVE)).maybe_dir(true);
    options.follow(if follows { FollowSymlinks::Yes } else { FollowSymlinks::No });
    options.sync(flags & SYNCHRONOUS != 0).nonblock(flags & NONBLOCK != 0);
    let file = folder.open_with(path, &options)?;
    let descriptor = match file.metadata()?.is_dir() {
        true if writes => return fail(ISDIR),
        true => {
            let folder = Dir::from_std_file(file.into_std());
            Descriptor::Folder { folder, given_as: None, listing: Vec::new() }
        }
        false if has(ONLY_FOLDER) => return fail(NOTDIR),
        false => Descriptor::File { file, reads, writes, flags },
    };
    let number = call.files.add(descriptor);
    call.guest.put_u32(result, number as usize)
}

/// Each entry as the program gets it: the place of the next, its inode, the length of its name, its
/// type and its name.
fn entries(folder: &Dir) -> Outcome<Vec<Vec<u8>>> {
    // What lies above the folder is none of the program's business.
    let own = folder.dir_metadata()?.ino();
    let mut found = vec![(".".to_owned(), own, FOLDER), ("..".to_owned(), own, FOLDER)];
    for entry in folder.entries()? {
        let entry = entry?;
        // An entry may vanish meanwhile, and WASI has no name that is not UTF-8.
        if let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) {
            found.push((name, metadata.ino(), status::file_type(metadata.file_type())));
        }
    }
    let encode = |(next, (name, inode, ty)): (u64, (String, u64, u64))| {
        let head = [next, inode, name.len() as u64 | ty << 32].map(u64::to_le_bytes);
        [head.as_flattened(), name.as_bytes()].concat()
    };
    Ok((1..).zip(found).map(encode).collect())
}

pub fn list(
    call: &mut Call,
    number: u64,
    [buffer, room]: [u64; 2],
    first: u64,
    result: u64,
) -> Outcome {
    let Descriptor::Folder { folder, listing, .. } = call.files.get(number)? else {
        return fail(BADF);
    };
    if first == 0 || listing.is_empty() {
        *listing = entries(folder)?;
    }
    // A buffer that is filled to its end tells the program that there is more.
    let rest = listing.iter().skip(usize::try_from(first).unwrap_or(usize::MAX));
    let bytes = Vec::from_iter(rest.flatten().copied().take(room as usize));
    call.guest.write(buffer, &bytes)?;
    call.guest.put_u32(result, bytes.len())
}

pub fn unlink(call: &mut Call, path: Path) -> Outcome {
    act(call, path, |folder, path| folder.remove_file_or_symlink(path))
}

pub fn link(call: &mut Call, from: Path, lookup: u64, to: Path) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, from)?;
    let (new_folder, new_path) = resolve(&mut call.guest, call.files, to)?;
    if lookup & FOLLOWS_LINKS != 0 {
        return fail(INVAL);
    }
    Ok(folder.hard_link(path, new_folder, new_path)?)
}

pub fn symlink(call: &mut Call, [target, length]: [u64; 2], path: Path) -> Outcome {
    let target = call.guest.path(target, length)?;
    act(call, path, |folder, path| DirExt::symlink(folder, target, path))
}

pub fn read_link(call: &mut Call, path: Path, [buffer, room]: [u64; 2], result: u64) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, path)?;
    let target = folder.read_link(path)?.into_os_string().into_string().or(fail(ILSEQ))?;
    let bytes = &target.as_bytes()[..target.len().min(room as usize)];
    call.guest.write(buffer, bytes)?;
    call.guest.put_u32(result, bytes.len())
}

pub fn rename(call: &mut Call, from: Path, to: Path) -> Outcome {
    let (folder, path) = resolve(&mut call.guest, call.files, from)?;
    let (new_folder, new_path) = resolve(&mut call.guest, call.files, to)?;
    Ok(folder.rename(path, new_folder, new_path)?)
}
