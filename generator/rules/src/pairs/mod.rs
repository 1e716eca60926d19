//! The first phase on an 8-bit machine, which makes a 16-bit machine of it.
//!
//! Neighbouring registers become pairs, and short runs of instructions become *compounds* on those,
//! each with the behaviour that running its parts gives. Every later phase takes the result for an
//! ordinary description, in which the instructions on single bytes have no use.
//!
//! The steps of a run are [`primitives`]. A [`recipe`](recipes) gives the shape of a run, [`search`]
//! fills that in, and [`goals`] proves that the run does its job. Of the [`candidates`] that are left,
//! [`compound`] writes each as an instruction, and [`extend`] adds those to the description.

mod bytes;
mod candidates;
mod compound;
mod extend;
mod fixups;
mod goals;
mod native;
mod primitives;
mod probe;
mod recipes;
mod run;
mod search;
mod stack_pointer;

pub use fixups::share_fixups;

use crate::Gap;
use crate::forms::{byte_file, split};
use bytes::{Bytes, check_roles};
use candidates::Candidate;
use ccgen_model::Isa;
use ccgen_tables::Pairing;

/// The description with pairs and compounds added, if its general registers are bytes.
pub fn pair(isa: &Isa) -> Result<Option<(Isa, Pairing)>, Gap> {
    let Some(file) = byte_file(isa) else { return Ok(None) };
    check_roles(isa, file)?;
    let splits = split(isa, Some(file));
    let primitives = primitives::find(isa, file, &splits);
    // The pairs that addresses are in show which register is the low one.
    let with_order = |high_first| {
        let bytes = Bytes::new(isa, file, high_first);
        let found = candidates::find(&bytes, &primitives);
        found.iter().any(Candidate::loads_through_register).then_some((bytes, found))
    };
    let (bytes, mut found) = with_order(false).or_else(|| with_order(true)).ok_or_else(|| {
        Gap::cannot(isa, "load")
            .note("no load takes its address from two neighbouring registers, of which the first is even")
            .help("a load through such a pair would do; so would one through a file of four 16-bit registers")
    })?;
    if !found.iter().any(Candidate::adds) {
        return Err(Gap::cannot(isa, "iadd")
            .note("no run of instructions adds or subtracts two pairs of registers")
            .help("an addition that takes in a carry flag would do; so would a comparison that gives 0 or 1"));
    }
    stack_pointer::forbid_byte_writes(&bytes, &mut found);
    found.retain(Candidate::has_registers);
    let drafts = found.iter().map(|it| compound::draft(&bytes, &it.run, &it.results));
    let drafts = stack_pointer::with_described_write(&bytes, drafts.collect());
    Ok(Some(extend::with_compounds(&bytes, drafts)))
}

/// Why an instruction on bytes is unused, if it is in no compound.
pub const UNPAIRED: &str = "compiled code works on pairs of registers, and no way to do that takes this instruction; it would be used if it did one byte of an operation on a pair, and no other did so in as few bytes";
