//! Stack slots, on a machine whose rules cannot name the stack pointer.
//!
//! A rule would have to copy it first. The frame phase has the instructions that do name it, so an
//! access to a slot, or its address, is left to that phase as a spill is.

use super::Selector;
use crate::mir::{Constraint, Operand, Pseudo, Role, StackPlace};
use ccgen_ir::{Access, BankId, LoadKind, Op, StoreKind, Value};

impl Selector<'_> {
    /// How far an address is above the stack pointer, if it is a constant distance.
    fn stack_offset(&self, address: Value) -> Option<u32> {
        let nodes = &self.function.nodes;
        let (mut node, mut offset) = (nodes[address.index()], 0u32);
        // Legalisation splits an offset that no load holds in two.
        for _ in 0..2 {
            if node.op == Op::Iadd && nodes[node.args[1].index()].op == Op::Iconst {
                offset = offset.wrapping_add(nodes[node.args[1].index()].imm as u32);
                node = nodes[node.args[0].index()];
            }
        }
        let offset = offset.wrapping_sub(self.machine.convention.stack_bias.into());
        (node.op == Op::StackPointer && offset < self.function.frame_bytes).then_some(offset)
    }

    /// Selects a node if it loads or stores a word of the frame, or gives an address in it.
    pub(super) fn on_stack(&mut self, value: Value) -> bool {
        let (node, word) = (self.function.nodes[value.index()], self.machine.word);
        let place = |address| self.stack_offset(address).map(StackPlace::Outgoing);
        let slot = |address| {
            let is_aligned = self.stack_offset(address)? % u32::from(word.bytes()) == 0;
            place(address).filter(|_| is_aligned && Access::from(node.imm).trap.is_none())
        };
        let (pseudo, stored) = match node.op {
            _ if node.ty != word => return false,
            Op::Iadd => (place(value).map(Pseudo::StackAddress), None),
            Op::Load(LoadKind::Full) => (slot(node.args[0]).map(Pseudo::Load), None),
            Op::Store(StoreKind::Full) => {
                (slot(node.args[1]).map(Pseudo::Store), Some(node.args[0]))
            }
            _ => return false,
        };
        let Some(pseudo) = pseudo else { return false };
        if let Some(stored) = stored {
            let source = self.movable(stored, BankId::GENERAL);
            self.pseudo(pseudo, [Operand::new(Role::Use, source, Constraint::Class)]);
        } else {
            let result = self.define(pseudo, BankId::GENERAL);
            self.provide(value, result);
        }
        true
    }
}
