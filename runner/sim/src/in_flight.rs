//! The results that an exposed pipeline has issued, and that may not be read yet.

use crate::Cause;
use crate::uop::{Access, Place};
use ccgen_model::Isa;

/// The results on their way. Each `start` is the cycle in which the current block started.
#[derive(Default)]
pub struct InFlight(Vec<Delayed>);

/// A result that may not be read before cycle `arrives`.
struct Delayed {
    place: Place,
    address: u64,
    arrives: u64,
    writer: u64,
}

impl InFlight {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Notes a result of the instruction at `writer`.
    pub fn promise(&mut self, start: u64, access: Access, address: u64, writer: u64) {
        self.0.retain(|result| result.arrives > start);
        self.0.push(Delayed {
            place: access.place,
            address,
            arrives: start + access.cycle,
            writer,
        });
    }

    fn late(&self, start: u64, access: Access, address: u64) -> Option<&Delayed> {
        let overlaps = |result: &Delayed| match (result.place, access.place) {
            (Place::Memory(stored), Place::Memory(loaded)) => {
                address.wrapping_sub(result.address) < stored.into()
                    || result.address.wrapping_sub(address) < loaded.into()
            }
            (one, other) => one == other,
        };
        self.0.iter().find(|result| result.arrives > start + access.cycle && overlaps(result))
    }

    /// Whether every result for the place of `access` is there in time.
    pub fn has_arrived(&self, start: u64, access: Access, address: u64) -> bool {
        self.late(start, access, address).is_none()
    }

    /// The same, with the fault that it is if one is not.
    pub fn check(
        &self,
        isa: &Isa,
        start: u64,
        access: Access,
        address: u64,
        writing: bool,
    ) -> Result<(), Cause> {
        let Some(&Delayed { writer, arrives, .. }) = self.late(start, access, address) else {
            return Ok(());
        };
        let place = match access.place {
            Place::Register(register) => format!("`{}`", isa.register_name(register)),
            Place::Memory(_) => format!("the memory at {address:#x}"),
        };
        Err(match writing {
            true => Cause::WritesCollide { place, writer },
            false => Cause::ReadTooEarly { place, writer, cycles: arrives - start - access.cycle },
        })
    }
}
