//! Checks of the stack's limit.

use super::Translator;
use crate::Reason;
use ccgen_ir::{Cond, Convention, Exit, Location, Op};
use cranelift_codegen::ir::TrapCode;

impl Translator<'_> {
    /// The check after the prologue. A leaf that only spills goes without.
    pub(super) fn check_stack_limit(&mut self) -> Result<(), Reason> {
        let source = self.source;
        let Some(limit) = source.stack_limit else { return Ok(()) };
        let mut insts = source.layout.blocks().flat_map(|block| source.layout.block_insts(block));
        if !source.sized_stack_slots.is_empty()
            || insts.any(|inst| source.dfg.insts[inst].opcode().is_call())
        {
            let (limit, pointer) = (self.global_value(limit)?, self.stack_address(0));
            let below = self.op(Op::Icmp(Cond::Ult), pointer, limit);
            self.trap_if(below, TrapCode::STACK_OVERFLOW);
        }
        Ok(())
    }

    /// The check before a large frame, as a function whose results are its own arguments.
    pub(super) fn guard(&mut self, frame_size: u32) -> Result<(), Reason> {
        let source = self.source;
        let (Some(entry), Some(limit)) = (source.layout.entry_block(), source.stack_limit) else {
            return Err(Reason::internal("there is no stack limit to guard"));
        };
        self.current = self.new_block(false);
        self.receive_parameters(entry);
        let (limit, pointer) = (self.global_value(limit)?, self.stack_address(0));
        let (room, wanted) =
            (self.op(Op::Isub, pointer, limit), self.number(self.word, frame_size.into()));
        for (small, large) in [(pointer, limit), (room, wanted)] {
            let below = self.op(Op::Icmp(Cond::Ult), small, large);
            self.trap_if(below, TrapCode::STACK_OVERFLOW);
        }
        let function = &mut self.program.function;
        function.is_guard = true;
        if function.convention == Convention::Tail {
            function.convention = Convention::Plain;
        }
        let received = function.parameters.iter().zip(&function.blocks[0].parameters);
        let kept = received.filter_map(|(&place, &value)| match place {
            Location::Register(register) => Some((register, value)),
            Location::Stack(_) => None,
        });
        let exit = Exit::Return(kept.collect());
        self.finish(exit);
        Ok(())
    }
}
