//! Builds the operations that a machine lacks from those that it has.
//!
//! The generator calls [`plan()`] once, to choose the cheapest expansion of each missing operation.
//! A [`Legality`] indexes that plan and the machine's coverage, and an [`Expander`] follows it.

mod arithmetic;
mod bits;
mod catalogue;
mod compare;
mod constant;
mod expander;
mod float;
mod fused;
mod lanes;
mod legality;
mod memory;
mod operand;
mod plan;

pub use expander::Expander;
pub use lanes::LaneBuilder;
pub use legality::{Action, Legality};
pub use operand::signed_digits;
pub use plan::plan;

use ccgen_ir::{Cond, LoadKind, Op, StoreKind, Ty};
use ccgen_tables::Machine;

/// An operation that programs need, and that can in no way be supplied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    /// The operation.
    pub op: Op,
    /// Its type; for a comparison or a branch, that of the values compared.
    pub ty: Ty,
    /// What would supply it.
    pub help: &'static str,
}

/// The operations from which all others, and the helpers, are built.
const ESSENTIAL: [(Op, &str); 10] = [
    (Op::Iadd, "an addition of two registers would do"),
    (Op::Isub, "a subtraction would do; so would a complement or an exclusive or"),
    (Op::Band, "a bitwise and would do; so would a bitwise or"),
    (Op::Bor, "a bitwise or would do; so would a bitwise and"),
    (Op::Bxor, "an exclusive or would do; so would a subtraction with a bitwise and, or or"),
    (Op::Ishl, "a left shift would do; so would an addition and a conditional branch"),
    (Op::Ushr, "any right shift or rotation would do, even by one bit only"),
    (Op::Sshr, "any right shift or rotation would do, even by one bit only"),
    (Op::Icmp(Cond::Ult), "a branch on any comparison of a register would do"),
    (Op::Icmp(Cond::Eq), "a branch on any comparison of a register would do"),
];

/// What keeps a machine from compiling every program. Operations that are missing only because an
/// earlier one is may be listed too.
pub fn missing(machine: &Machine) -> Vec<Missing> {
    let legality = Legality::new(machine, false);
    let ty = machine.word;
    let mut expander = Expander::new(&legality, 0);
    let x = expander.opaque(ty);
    let mut missing = Vec::new();
    let mut require = |op, help, attempt: &dyn Fn(&mut Expander)| {
        attempt(&mut expander);
        if expander.take_failure().is_some() {
            missing.push(Missing { op, ty, help });
        }
    };
    require(Op::Iconst, "a way to load zero, and to add or load one, would do", &|e| {
        for pattern in
            [0, 1, !0, 1 << 15, 1 << 31, 1 << 63, 0x9e37_79b9_7f4a_7c15, 0x5555_5555_5555_5555]
        {
            let constant = e.constant(ty, pattern);
            e.register(constant);
        }
    });
    require(Op::Load(LoadKind::Full), "a load of a whole register would do", &|e| {
        e.load(LoadKind::Full, ty, x, 0, memory::ALIGNED);
    });
    require(Op::Store(StoreKind::Full), "a store of a whole register would do", &|e| {
        e.store(StoreKind::Full, x, x, 0, memory::ALIGNED);
    });
    require(Op::Brif, "a branch on any comparison of a register would do", &|e| {
        let y = e.opaque(ty);
        for cond in [Cond::Eq, Cond::Slt, Cond::Ult] {
            e.condition(Op::Icmp(cond), x, y);
        }
    });
    for (op, help) in ESSENTIAL {
        require(op, help, &|e| {
            let y = e.opaque(ty);
            e.binary(op, x, y);
        });
    }
    missing
}
