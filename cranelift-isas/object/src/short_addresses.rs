//! References on a machine with 16-bit addresses.

use crate::{Format, Patch};
use ccgen_model::{Fixup, Site, mask};

impl Format<'_> {
    /// The patch that holds a function's address where `patch` holds that of data, if there is one.
    pub(crate) fn for_function(&self, patch: Patch) -> Option<Patch> {
        let (isa, shift) = (self.description(), self.code_shift());
        match patch {
            _ if shift == 0 => Some(patch),
            Patch::Address(2) => Some(Patch::CODE_ADDRESS),
            Patch::Instruction(fixup) if isa.jumps_directly(fixup) => Some(patch),
            Patch::Instruction(fixup) if !self.is_distance(patch) => {
                let relocation = Some(isa.shifted_relocation(fixup.relocation, shift)?);
                Some(Patch::Instruction(Fixup { relocation, ..fixup }))
            }
            _ => None,
        }
    }

    /// For an operand that is simply two bytes of its instruction, their offset and the patch of
    /// data that fills them alike. Other tools have no further relocation for such an operand.
    #[doc(hidden)]
    pub fn as_datum(&self, fixup: Fixup) -> Option<(u8, Patch)> {
        let (isa, own) = (self.description(), Patch::Instruction(fixup));
        let instruction = &isa[fixup.instruction];
        let mut blank = Vec::new();
        instruction.encode(&vec![0; instruction.fields.len()], isa.big_endian, &mut blank);
        let patcher = self.patcher_for(fixup)?;
        // Both are applied to a blank instruction, for a few addresses, and must give the same bytes.
        let is_alike = |&(offset, datum): &(u8, Patch)| {
            [0x7654, 0x89aa, 0xfffe].into_iter().all(|symbol| {
                let (symbol, pc) = (symbol & mask(isa.address_width) as u64, 0x120);
                let (mut whole, mut part) = (blank.clone(), blank.clone());
                // The other fields are zero, which the encoding's condition may exclude.
                let value = match fixup.relocation {
                    Some(id) => isa.relocations[id.index()].value_at(Site::new(symbol, pc)),
                    None if patcher.is_distance(isa) => symbol.wrapping_sub(pc).into(),
                    None => symbol.into(),
                };
                let site = Site::new(symbol, pc + u64::from(offset));
                patcher.set_operand(isa, &mut whole, value, isa.address_width)
                    && self.apply(datum, &mut part[offset.into()..], site)
                    && whole == part
            })
        };
        let data = [Patch::Address(2), Patch::Distance(2), Patch::CODE_ADDRESS];
        let is_wanted = |datum: &Patch| {
            self.annotated_number(*datum).is_some() && self.annotated_number(own).is_none()
        };
        let data = data.into_iter().filter(is_wanted);
        data.flat_map(|datum| (0..instruction.bytes - 1).map(move |at| (at, datum))).find(is_alike)
    }
}
