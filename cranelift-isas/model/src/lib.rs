//! A checked processor description as plain data.
//!
//! The front end produces an [`Isa`]; the rule generator, the back end, the assembler and the
//! simulator all read it. Macros, types, aliases and functions are gone by this point: what is
//! left is registers, bit fields and one expression [`Graph`] for each instruction.
//!
//! The crate also says what a description means. [`Terms`] builds and simplifies expressions,
//! [`State`] runs instructions over them, and [`Graph::proves`] decides whether two are equal.

mod abi;
mod code_space;
mod decode;
mod encode;
mod evaluate;
mod execute;
mod expr;
mod float;
mod instruction;
mod inverse;
mod isa;
mod mode;
mod outside;
mod patch;
mod print;
mod prove;
mod terms;
mod timing;

pub use abi::*;
pub use decode::*;
pub use evaluate::*;
pub use execute::*;
pub use expr::*;
pub use float::*;
pub use instruction::*;
pub use inverse::*;
pub use isa::*;
pub use outside::*;
pub use patch::*;
pub use print::*;
pub use terms::*;
pub use timing::*;

/// Declares a typed index.
#[macro_export]
#[doc(hidden)]
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $raw);

        impl $name {
            /// The index of the item at `position`.
            #[inline]
            pub fn new(position: usize) -> Self {
                Self(position as $raw)
            }

            /// The position that this index names.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
