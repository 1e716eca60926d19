//! Comparing the calling convention that an object's ELF header names with the description's.

use ccgen_object::Format;
use object::read::archive::ArchiveFile;
use object::{FileFlags, Object, ObjectSection, SectionKind};

/// What is wrong with linking an ELF object or an archive whose code follows another convention.
///
/// It is no error, since the conventions of one machine differ in few values, such as floats, and code
/// that passes none of those works.
pub fn other_convention(format: &Format, name: &str, bytes: &[u8]) -> Option<String> {
    let isa = format.description();
    let (mask, ours) = (isa.platform.outside.abi_flags, isa.platform.elf_flags);
    let differs = |name: &str, bytes: &[u8]| {
        let file = object::File::parse(bytes).ok()?;
        let FileFlags::Elf { e_flags: theirs, .. } = file.flags() else { return None };
        let has_code = file.sections().any(|it| it.kind() == SectionKind::Text && it.size() > 0);
        (has_code && (ours ^ theirs) & mask != 0).then(|| {
            format!(
                "`{name}` follows another calling convention than `{}`: its ELF flags say {:#x}, not {:#x}\n  \
                 = help: calls between the two may pass wrong values; compile it for this ABI, or give `--isa` its own",
                isa.name,
                theirs & mask,
                ours & mask
            )
        })
    };
    let Ok(archive) = ArchiveFile::parse(bytes) else { return differs(name, bytes) };
    archive.members().map_while(Result::ok).find_map(|member| {
        differs(
            &format!("{name}({})", String::from_utf8_lossy(member.name())),
            member.data(bytes).ok()?,
        )
    })
}
