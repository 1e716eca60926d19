//! What the passes need to know in order to move an instruction.

use super::behaviour::{Behaviour, Translation};
use super::terms::Terms;
use crate::code::Inst;
use ccgen_model::{Expr, ExprId, Isa, Register};
use smallvec::SmallVec;

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    /// The register that `offset` is added to, if the address has that form.
    pub base: Option<Register>,
    pub offset: i64,
    pub bytes: u8,
    pub writes: bool,
}

impl Access {
    /// Whether the two share a byte, given that their bases have one value.
    pub fn overlaps(&self, other: &Self) -> bool {
        // Addresses wrap, so only what is near is known to be apart.
        let distance = i128::from(other.offset) - i128::from(self.offset);
        distance.abs() >= 1 << 15
            || (-i128::from(other.bytes) < distance && distance < self.bytes.into())
    }
}

/// What an instruction touches.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// A register that is written only in part, or on a condition, is also read.
    pub reads: SmallVec<[Register; 4]>,
    pub writes: SmallVec<[Register; 2]>,
    pub accesses: SmallVec<[Access; 1]>,
    /// The registers that become another plus a constant.
    pub sums: SmallVec<[(Register, Register, i64); 1]>,
    /// The registers that it stores.
    pub stored: SmallVec<[Register; 1]>,
    /// For a call, how far past its own end the return address that it writes is.
    pub link_offset: Option<i64>,
    /// It may have effects beyond these.
    pub opaque: bool,
    /// It depends on its own address.
    pub anchored: bool,
}

impl Facts {
    pub fn of(isa: &Isa, inst: &Inst) -> Self {
        let terms = &mut Terms::default();
        let mut behaviour = Behaviour::default();
        behaviour.run(terms, Translation::of(isa, inst));
        let access = |address: ExprId, width: u8, writes| {
            let (base, offset) = terms.split(address);
            Access { base: terms.as_register(base), offset, bytes: width / 8, writes }
        };
        let loads = behaviour.loads.iter().flat_map(|&load| {
            terms.graph[load].expr.operands().map(move |address| (address, load, false))
        });
        let stores = behaviour.stores.iter().map(|store| (store.address, store.value, true));
        let accesses = loads.chain(stores).map(|it| access(it.0, terms.width(it.1), it.2));
        let split_writes = || behaviour.writes.iter().map(|write| (write.0, terms.split(write.1)));
        let sums = split_writes()
            .filter_map(|(to, (from, offset))| Some((to, terms.as_register(from)?, offset)));
        let values = split_writes().map(|it| it.1);
        let link_offset = (values.chain(behaviour.stores.iter().map(|it| terms.split(it.value))))
            .find(|sum| terms.graph[sum.0].expr == Expr::Pc && !behaviour.jumps.is_empty())
            .map(|sum| sum.1);
        let reads_pc = terms.graph.nodes.iter().any(|node| node.expr == Expr::Pc);
        Self {
            writes: behaviour.writes.iter().map(|write| write.0).collect(),
            accesses: accesses.collect(),
            sums: sums.collect(),
            stored: behaviour.stores.iter().filter_map(|it| terms.as_register(it.value)).collect(),
            link_offset,
            opaque: behaviour.opaque || !behaviour.raises.is_empty(),
            anchored: reads_pc && behaviour.jumps.is_empty(),
            reads: behaviour.reads.clone(),
        }
    }

    pub fn loads(&self) -> bool {
        self.accesses.iter().any(|access| !access.writes)
    }

    pub fn stores(&self) -> bool {
        self.accesses.iter().any(|access| access.writes)
    }

    pub fn touches(&self, register: Register) -> bool {
        self.reads.contains(&register) || self.writes.contains(&register)
    }

    /// Whether one of the two writes a register that the other touches.
    pub fn shares_registers(&self, other: &Self) -> bool {
        self.writes.iter().any(|&register| other.touches(register))
            || other.writes.iter().any(|register| self.reads.contains(register))
    }

    /// Whether the two may change places.
    pub fn commutes(&self, other: &Self) -> bool {
        let apart = |a: &Access, b: &Access| {
            !(a.writes || b.writes) || (a.base.is_some() && a.base == b.base && !a.overlaps(b))
        };
        let fixed = self.opaque || other.opaque || self.anchored || other.anchored;
        !fixed
            && !self.shares_registers(other)
            && self.accesses.iter().all(|a| other.accesses.iter().all(|b| apart(a, b)))
    }
}
