//! What the passes must know of the instructions that no rule has selected.

use super::{Inst, Label};
use ccgen_tables::{Primitive, SideEffects};

/// What a [`Callee::Intrinsic`](ccgen_ir::Callee::Intrinsic) stands for.
pub(crate) enum Direct {
    Intrinsic(Primitive),
    /// The machine's accumulation with the number `first`, or one after it for the same job. The
    /// steps of one sum are in one `chain`, and take the same registers.
    Accumulation {
        first: usize,
        chain: usize,
    },
}

/// Why an instruction is special.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tag {
    #[default]
    None,
    /// The program asked for it by name.
    Intrinsic(SideEffects),
    /// It multiplies and accumulates, or moves the sum to or from the special registers.
    Accumulation,
    /// It is part of the branch that goes round the [`Counted`] loop with this number, unless the
    /// counter is zero.
    Counts(u16),
}

/// A loop whose counter goes down by one in each round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counted {
    pub header: Label,
    /// Which of the machine's counted loops suits it.
    pub kind: u8,
    /// Whether that needs nothing before the loop, which may then have several ways back.
    pub is_in_place: bool,
}

impl Inst {
    /// Whether it is a [`Primitive`]. Its special registers are no flags that die at the next
    /// instruction, so nothing else may stand in for it.
    #[inline]
    pub fn is_primitive(&self) -> bool {
        matches!(self.tag, Tag::Intrinsic(_) | Tag::Accumulation)
    }

    /// Whether it is part of a counted loop's test.
    #[inline]
    pub fn counts(&self) -> bool {
        matches!(self.tag, Tag::Counts(_))
    }

    /// Whether it is part of a loop's test, and a copy of it would spoil the loop.
    pub fn counts_alone(&self, loops: &[Counted]) -> bool {
        matches!(self.tag, Tag::Counts(it) if !loops[usize::from(it)].is_in_place)
    }
}
