//! What compiled code calls for the operations that it does not do itself.

use crate::in_flight::InFlight;
use crate::uop::{Access, Reference};

/// What one call in the code is for. The last two take the block's first cycle and an address.
#[derive(Clone, Copy)]
pub enum Call {
    Compute(Reference),
    Promise { access: Access, writer: u64 },
    IsLate(Access),
}

/// What those calls work on. The code only passes it on.
pub struct Helpers<'a> {
    pub calls: &'a [Call],
    pub in_flight: &'a mut InFlight,
}

pub extern "C" fn serve(helpers: &mut Helpers, call: usize, a: u64, b: u64, c: u64, d: u64) -> u64 {
    match helpers.calls[call] {
        Call::Compute(reference) => reference.compute([a, b, c, d]),
        Call::Promise { access, writer } => {
            helpers.in_flight.promise(a, access, b, writer);
            0
        }
        Call::IsLate(access) => (!helpers.in_flight.has_arrived(a, access, b)).into(),
    }
}
