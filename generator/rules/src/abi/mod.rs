//! What no selection rule asks for: the calling convention, jumps, calls, copies and addresses.

mod address;
mod address_chain;
mod control;
mod convention;
mod copies;
mod idle;
mod literals;
mod pushes;
mod reach;
mod special;
mod stack;
mod uniform;
mod usual;
mod world;

pub use address::{AddressStep, Addresses, find_addresses};
pub use control::{Control, Indirect};
pub use convention::{Calling, describe_convention, settle_convention};
pub use copies::{cannot_copy, find_copies, stranded_bank, stranded_doubles};
pub use idle::{find_nop, find_trap};
pub use literals::LiteralLoad;
pub use stack::stack_rules;
pub use usual::{usual_copies, usual_nop};
