//! Optimisations of a floating function.
//!
//! They also find what splitting wide values has exposed, and what depends on the machine's widths and
//! addressing modes. None runs at `OptLevel::None`.

mod bits;
mod counted;
mod edges;
mod induction;
mod invariants;
mod sibling_calls;
mod simplify;

pub(crate) use counted::count_loops;
pub(crate) use edges::{add_preheaders, merge_returns, pass_tested_values};
pub(crate) use induction::simplify_induction;
pub(crate) use invariants::group_invariants;
pub(crate) use sibling_calls::jump_to_siblings;
pub(crate) use simplify::simplify;
