//! The text form of a function.
//!
//! ```text
//! function floating frame=16 {
//!     symbol0 = %puts colocated
//! block0(v0: i32 in=r0.10):
//!     v1 = iconst.i32 4
//!     v2 = iadd.i32 v0, v1
//!     v3 = load.full.i32 v2 aligned
//!     v4 = call.i32 symbol0(r0.10=v3) -> (r0.10)
//!     v5 = call_result.i32 v4, 0
//!     return r0.10=v5
//! }
//! ```
//!
//! A register is `r`, its file and its index; a place among the stack arguments is `sp+8`. A
//! floating node is printed before its first use, but belongs to no block. What has its default is
//! left out, and so are dead nodes. `;` starts a comment.

mod parse;
mod print;

pub use parse::ParseError;

use crate::{Convention, Op, Role};

/// The bits of Cranelift's default source location.
const NOWHERE: u32 = u32::MAX;

const ROLES: [(Role, &str); 5] = [
    (Role::Part, "part"),
    (Role::Helper, "helper"),
    (Role::Branching, "branching"),
    (Role::Fused, "fused"),
    (Role::TileRoot, "tile"),
];

const CONVENTIONS: [(Convention, &str); 2] =
    [(Convention::Tail, "tail"), (Convention::PreserveAll, "preserve_all")];

/// An operation's name with its payload, such as `icmp.ult`.
fn mnemonic(op: Op) -> String {
    let spelt = format!("{op:?}").to_lowercase();
    let payload = spelt
        .split(['(', ',', ' ', ')'])
        .skip(1 + usize::from(matches!(op, Op::Lanes(..))))
        .filter(|word| !word.is_empty());
    payload.fold(op.name(), |name, word| name + "." + word)
}

/// Whether the text shows a node's `imm` as a number after its operands.
fn shows_number(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Iconst | Immediate | Symbol | TableAddress | BlockAddress | CallResult | ChainResult
    ) || op.is_link()
}
