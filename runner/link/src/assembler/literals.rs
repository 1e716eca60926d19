//! Fills in the loads that count from a rounded address, as Thumb's from a literal pool do.
//!
//! Such an operand is no plain distance, so encoding leaves it to the linker. But once its section
//! is aligned at least as coarsely as it rounds, the linker could give it only one value.

use ccgen_model::Site;
use ccgen_object::{Binding, Format, Object, Patch, Place, Section};

/// Multiples of a section's alignment by which it is moved, to see whether an operand changes.
const SHIFTS: [u64; 4] = [0, 1, 3, 0x1_0005];

pub(super) fn resolve(format: &Format, object: &mut Object) {
    for (index, Section { references, bytes, alignment, .. }) in
        object.sections.iter_mut().enumerate()
    {
        references.retain(|reference| {
            let symbol = &object.symbols[reference.symbol];
            let (Patch::Instruction(fixup), Place::Section(home, offset)) =
                (reference.patch, symbol.place)
            else {
                return true;
            };
            let is_local = home == index && symbol.binding == Binding::Local;
            if !is_local || fixup.relocation.is_some() || format.is_distance(reference.patch) {
                return true;
            }
            let place =
                &mut bytes[reference.offset as usize..][..format.patch_bytes(reference.patch)];
            let [first, others @ ..] = SHIFTS.map(|shift| {
                let (start, mut word) = (shift.wrapping_mul(*alignment), place.to_vec());
                let target = start.wrapping_add(offset).wrapping_add_signed(reference.addend);
                let site = Site::new(target, start.wrapping_add(reference.offset));
                format.apply(reference.patch, &mut word, site).then_some(word)
            });
            let settled = first.as_ref().filter(|_| others.iter().all(|other| *other == first));
            settled.map(|word| place.copy_from_slice(word)).is_none()
        });
    }
}
