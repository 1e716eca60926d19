//! From a legal floating function to one whose nodes and blocks are in the order of the code.

mod banks;
mod cleanup;
mod code_motion;
mod control;
mod dependences;
mod layout;
mod order;
mod steps;

pub(crate) use banks::assign_banks;
pub(crate) use cleanup::remove_empty_blocks;
pub(crate) use control::add_control_flow;
pub(crate) use layout::lay_out;
pub(crate) use steps::follow_steps;

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{Cfg, Function};

/// Chooses the blocks of each floating node, and then the order within each block.
pub(crate) fn schedule(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    let dependences = dependences::Dependences::new(function, cfg, context);
    let placement = code_motion::place(function, cfg, &dependences, context);
    order::order(function, cfg, &dependences, &placement);
    Ok(())
}
