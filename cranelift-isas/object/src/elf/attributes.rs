//! The section of build attributes, from which other tools learn which instructions a file may hold.

use crate::{Section, SectionKind};
use ccgen_model::{Attribute, Isa};
use gimli::write::{EndianVec, Result, Writer};

/// The section's type, on every machine that has one.
pub(super) const SECTION_TYPE: u32 = object::elf::SHT_LOPROC + 3;
const FORMAT_VERSION: u8 = b'A';
/// The tag of attributes that hold for the whole file.
const WHOLE_FILE: u8 = 1;

/// The section, if the description gives it a name.
pub(super) fn section(isa: &Isa) -> Option<Section> {
    let (name, vendor) = isa.platform.outside.attribute_section.as_ref()?;
    let endian =
        if isa.big_endian { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little };
    let write = || -> Result<Vec<u8>> {
        let (mut list, mut out) = (EndianVec::new(endian), EndianVec::new(endian));
        for (tag, value) in &isa.platform.outside.attributes {
            list.write_uleb128((*tag).into())?;
            match value {
                Attribute::Number(number) => list.write_uleb128((*number).into())?,
                Attribute::Text(text) => list.write(&[text.as_bytes(), &[0]].concat())?,
            }
        }
        // Each length counts its own bytes, and the inner one its tag too.
        let inner = list.len() + 5;
        out.write_u8(FORMAT_VERSION)?;
        out.write_u32((4 + vendor.len() + 1 + inner) as u32)?;
        out.write(&[vendor.as_bytes(), &[0, WHOLE_FILE]].concat())?;
        out.write_u32(inner as u32)?;
        out.write(list.slice())?;
        Ok(out.into_vec())
    };
    Some(Section { bytes: write().ok()?, ..Section::new(name, SectionKind::Unloaded) })
}
