//! Taking from library archives the objects that a program needs.

use super::{Input, LinkError};
use ccgen_object::{Binding, Format, Object, Place};
use object::read::archive::{ArchiveFile, ArchiveOffset};
use rustc_hash::{FxHashMap, FxHashSet};

/// A library in the format of `ar`, and the name by which messages call it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Archive {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Archive {
    /// Whether a file is an archive.
    pub fn starts(bytes: &[u8]) -> bool {
        [object::archive::MAGIC, object::archive::THIN_MAGIC].iter().any(|it| bytes.starts_with(it))
    }

    fn fault(&self, why: impl ToString) -> LinkError {
        LinkError::Archive { name: self.name.clone(), why: why.to_string() }
    }

    /// Its table of members, and the member that defines each name.
    fn open(&self) -> Result<(ArchiveFile<'_>, FxHashMap<&[u8], u64>), LinkError> {
        let file = ArchiveFile::parse(&*self.bytes).map_err(|error| self.fault(error))?;
        let symbols = file.symbols().map_err(|error| self.fault(error))?;
        if file.is_thin() {
            return Err(self.fault("it is a thin archive\n  = help: name its objects themselves"));
        } else if symbols.is_none() && file.members().next().is_some() {
            return Err(self.fault("it has no index of symbols\n  = help: add one with `ranlib`"));
        }
        let mut index = FxHashMap::default();
        for symbol in symbols.into_iter().flatten() {
            let symbol = symbol.map_err(|error| self.fault(error))?;
            index.entry(symbol.name()).or_insert(symbol.offset().0);
        }
        Ok((file, index))
    }

    fn member(&self, format: &Format, file: &ArchiveFile, offset: u64) -> Result<Input, LinkError> {
        let member = file.member(ArchiveOffset(offset)).map_err(|error| self.fault(error))?;
        let bytes = member.data(&*self.bytes).map_err(|error| self.fault(error))?;
        let name = format!("{}({})", self.name, String::from_utf8_lossy(member.name()));
        match Object::from_elf(format, bytes) {
            Ok(object) => Ok(Input { name, object }),
            Err(error) => Err(LinkError::Archive { name, why: error.to_string() }),
        }
    }
}

/// Adds to `inputs` each member that defines a name which they need, or which `wanted` is, and then
/// those that the members need. Any archive may supply any other, and the first that has a name wins.
/// A weak use takes no member.
pub fn add_members(
    format: &Format,
    inputs: &mut Vec<Input>,
    archives: &[Archive],
    wanted: Option<&str>,
) -> Result<(), LinkError> {
    let opened: Vec<_> = archives.iter().map(Archive::open).collect::<Result<_, _>>()?;
    let (mut defined, mut taken) = (FxHashSet::default(), FxHashSet::default());
    let (mut needed, mut surveyed) = (Vec::from_iter(wanted.map(String::from)), 0);
    for next in 0.. {
        for symbol in inputs[surveyed..].iter().flat_map(|input| &input.object.symbols) {
            match symbol.place {
                _ if symbol.binding == Binding::Local => {}
                Place::Undefined if symbol.binding.is_weak() => {}
                Place::Undefined => needed.push(symbol.name.clone()),
                _ => _ = defined.insert(symbol.name.clone()),
            }
        }
        surveyed = inputs.len();
        let Some(name) = needed.get(next) else { break };
        let mut homes = opened.iter().enumerate();
        let home = homes.find_map(|(at, (_, index))| Some((at, *index.get(name.as_bytes())?)));
        if let Some((at, offset)) = home.filter(|&it| !defined.contains(name) && taken.insert(it)) {
            inputs.push(archives[at].member(format, &opened[at].0, offset)?);
        }
    }
    Ok(())
}
