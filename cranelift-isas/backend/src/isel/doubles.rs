//! Moves a double between a float register and two general ones, through eight bytes of the frame.
//!
//! Each trip is stores and then loads with nothing between them, so all can share one place.

use super::{Reg, Selector};
use crate::mir::{Constraint, Operand, Pseudo, Role, StackPlace};
use ccgen_ir::{BankId, Node, Op, Value};

impl Selector<'_> {
    /// Selects an `Iconcat`, a `LowHalf` or a `HighHalf`.
    pub(super) fn change_banks(&mut self, node: Node) -> Reg {
        let start = self.function.frame_bytes.next_multiple_of(8);
        self.code.frame.local_bytes = start + 8;
        let (floats, [x, y, _]) = (self.machine.float_bank, node.args);
        let [low, high] = if self.machine.isa.big_endian { [4, 0] } else { [0, 4] };
        let load = |offset: u32| Pseudo::Load(StackPlace::Outgoing(start + offset));
        if node.op == Op::Iconcat {
            self.leave_at(x, BankId::GENERAL, start + low);
            self.leave_at(y, BankId::GENERAL, start + high);
            return self.define(load(0), floats);
        }
        self.leave_at(x, floats, start);
        self.define(load(if node.op == Op::LowHalf { low } else { high }), BankId::GENERAL)
    }

    fn leave_at(&mut self, value: Value, bank: BankId, offset: u32) {
        let source = Operand::new(Role::Use, self.movable(value, bank), Constraint::Class);
        self.pseudo(Pseudo::Store(StackPlace::Outgoing(offset)), [source]);
    }
}
