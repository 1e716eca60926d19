//! What the passes before instruction selection may consult.

use crate::Options;
use ccgen_expand::Legality;
use ccgen_tables::Machine;

/// The machine and the settings of one compilation.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub machine: &'a Machine,
    pub legality: &'a Legality,
    pub options: &'a Options,
    /// Whether a branch has delay cycles.
    pub has_slow_branches: bool,
}
