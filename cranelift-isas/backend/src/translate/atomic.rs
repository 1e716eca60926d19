//! Atomic instructions: by the machine's own, else by a loop around its compare-and-swap, else by
//! plain accesses, which are right for one core that nothing interrupts.

use super::memory::access;
use super::{Parts, Translator};
use ccgen_ir::{Edge, Exit, LoadKind, Op, Rmw, StoreKind, Ty, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstructionData, MemFlagsData, Type};
use smallvec::smallvec;

/// The memory that an atomic instruction works on.
#[derive(Clone, Copy)]
struct Cell {
    ty: Type,
    flags: MemFlagsData,
    address: Value,
}

impl Translator<'_> {
    pub(super) fn fence(&mut self) {
        if let Some(ty) =
            [Ty::I32, Ty::I64].into_iter().find(|&ty| self.context.legality.covers(Op::Fence, ty))
        {
            self.effect(Op::Fence, ty, &[], 0);
        }
    }

    pub(super) fn atomic(
        &mut self,
        data: &InstructionData,
        ty: Type,
        flags: clif::MemFlags,
        args: &[clif::Value],
    ) -> Parts {
        let flags = self.source.dfg.mem_flags[flags].with_aligned();
        if let InstructionData::StoreNoOffset { args: [value, address], .. } = *data {
            let cell = Cell { ty: self.type_of(value), flags, address: self.address(address) };
            self.atomic_store(cell, &self.get(value));
            return Parts::new();
        }
        let cell = Cell { ty, flags, address: self.address(args[0]) };
        match *data {
            InstructionData::AtomicRmw { op, .. } => self.modify(cell, op, &self.get(args[1])),
            InstructionData::AtomicCas { .. } => {
                self.exchange(cell, &self.get(args[1]), &self.get(args[2]))
            }
            _ => self.atomic_load(cell),
        }
    }

    /// The operation that `op` gives for a size and a type, if a rule covers it in some type.
    fn covered(&self, cell: Cell, op: impl Fn(u8, Ty) -> Op) -> Option<(Op, Ty)> {
        let bytes = cell.ty.bytes() as u8;
        let fitting = [Ty::I32, self.word].into_iter().filter(|ty| bytes * 8 <= ty.bits());
        fitting.map(|ty| (op(bytes, ty), ty)).find(|&(op, ty)| self.context.legality.covers(op, ty))
    }

    /// Converts between a value and its bytes as the machine reads them.
    fn in_memory_order(&mut self, cell: Cell, parts: &[Value]) -> Parts {
        if self.is_swapped(cell.flags) {
            self.reversed(Op::Bswap, cell.ty, parts)
        } else {
            Parts::from_slice(parts)
        }
    }

    fn by_instruction(&mut self, cell: Cell, (op, ty): (Op, Ty), values: &[&[Value]]) -> Parts {
        let mut operands: Parts = smallvec![cell.address];
        for parts in values {
            let parts = self.in_memory_order(cell, parts);
            let value = if matches!(op, Op::AtomicCas(_)) {
                self.extended(cell.ty, &parts, false)[0]
            } else {
                parts[0]
            };
            operands.push(self.resize(value, ty, false));
        }
        if matches!(op, Op::AtomicStore(_)) {
            operands.reverse();
        }
        let old = self.effect(op, ty, &operands, access(cell.flags).into());
        let old = self.resize(old, self.split(cell.ty).0, false);
        self.in_memory_order(cell, &[old])
    }

    /// A plain load that comes before every later access.
    fn ordered_load(&mut self, cell: Cell) -> Parts {
        let parts = self.read(cell.ty, false, cell.flags, cell.address, 0);
        self.fence();
        parts
    }

    fn atomic_load(&mut self, cell: Cell) -> Parts {
        if let Some(op) =
            self.covered(cell, |bytes, ty| Op::AtomicLoad(LoadKind::of(bytes, false, ty)))
        {
            return self.by_instruction(cell, op, &[]);
        }
        self.fence();
        self.ordered_load(cell)
    }

    fn atomic_store(&mut self, cell: Cell, value: &[Value]) {
        if let Some(op) = self.covered(cell, |bytes, ty| Op::AtomicStore(StoreKind::of(bytes, ty)))
        {
            self.by_instruction(cell, op, &[value]);
            return;
        }
        self.fence();
        self.write(cell.ty, value, cell.flags, cell.address, 0);
        self.fence();
    }

    fn swapper(&self, cell: Cell) -> Option<(Op, Ty)> {
        self.covered(cell, |bytes, ty| Op::AtomicCas(StoreKind::of(bytes, ty)))
    }

    fn exchange(&mut self, cell: Cell, expected: &[Value], new: &[Value]) -> Parts {
        if let Some(op) = self.swapper(cell) {
            return self.by_instruction(cell, op, &[expected, new]);
        }
        let old = self.ordered_load(cell);
        let (matches, store, done) = (
            self.compare(IntCC::Equal, cell.ty, &old, expected),
            self.next_block(),
            self.next_block(),
        );
        self.branch(matches, Edge::to(store), Edge::to(done));
        self.current = store;
        self.atomic_store(cell, new);
        self.finish(Exit::jump(done, Vec::new()));
        self.current = done;
        old
    }

    fn modified(&mut self, op: AtomicRmwOp, ty: Type, old: &[Value], x: &[Value]) -> Parts {
        match op {
            AtomicRmwOp::Add => self.sum(Op::Iadd, old, x),
            AtomicRmwOp::Sub => self.sum(Op::Isub, old, x),
            AtomicRmwOp::And => self.each(Op::Band, old, x),
            AtomicRmwOp::Or => self.each(Op::Bor, old, x),
            AtomicRmwOp::Xor => self.each(Op::Bxor, old, x),
            AtomicRmwOp::Nand => {
                self.each(Op::Band, old, x).iter().map(|&it| self.with(Op::Bxor, it, !0)).collect()
            }
            AtomicRmwOp::Xchg => Parts::from_slice(x),
            AtomicRmwOp::Umin => self.extreme(Op::Umin, IntCC::UnsignedLessThan, ty, old, x),
            AtomicRmwOp::Umax => self.extreme(Op::Umax, IntCC::UnsignedGreaterThan, ty, old, x),
            AtomicRmwOp::Smin => self.extreme(Op::Smin, IntCC::SignedLessThan, ty, old, x),
            AtomicRmwOp::Smax => self.extreme(Op::Smax, IntCC::SignedGreaterThan, ty, old, x),
        }
    }

    fn modify_natively(&mut self, cell: Cell, op: AtomicRmwOp, x: &[Value]) -> Option<Parts> {
        let changes: &[Rmw] = match op {
            AtomicRmwOp::And => &[Rmw::And, Rmw::Clear],
            AtomicRmwOp::Or => &[Rmw::Or],
            AtomicRmwOp::Xor => &[Rmw::Xor],
            AtomicRmwOp::Xchg => &[Rmw::Swap],
            _ if self.is_swapped(cell.flags) => &[],
            AtomicRmwOp::Add | AtomicRmwOp::Sub => &[Rmw::Add],
            AtomicRmwOp::Umin => &[Rmw::Umin],
            AtomicRmwOp::Umax => &[Rmw::Umax],
            AtomicRmwOp::Smin => &[Rmw::Smin],
            AtomicRmwOp::Smax => &[Rmw::Smax],
            AtomicRmwOp::Nand => &[],
        };
        let covered = |&change| {
            self.covered(cell, |bytes, ty| Op::AtomicRmw(change, StoreKind::of(bytes, ty)))
        };
        let native = changes.iter().find_map(covered)?;
        let zero = self.number(self.ty(x[0]), 0);
        let operand = match (op, native.0) {
            (AtomicRmwOp::Sub, _) => self.op(Op::Isub, zero, x[0]),
            (_, Op::AtomicRmw(Rmw::Clear, _)) => self.with(Op::Bxor, x[0], !0),
            _ => x[0],
        };
        Some(self.by_instruction(cell, native, &[&[operand]]))
    }

    fn modify(&mut self, cell: Cell, op: AtomicRmwOp, x: &[Value]) -> Parts {
        if let Some(old) = self.modify_natively(cell, op, x) {
            return old;
        }
        let Some(swapper) = self.swapper(cell) else {
            let old = self.ordered_load(cell);
            let new = self.modified(op, cell.ty, &old, x);
            self.atomic_store(cell, &new);
            return old;
        };
        let (first, again, done) = (self.ordered_load(cell), self.next_block(), self.next_block());
        self.finish(Exit::jump(again, first.to_vec()));
        self.current = again;
        let old = self.parameters(again, cell.ty);
        let new = self.modified(op, cell.ty, &old, x);
        let found = self.by_instruction(cell, swapper, &[&old, &new]);
        let unchanged = self.compare(IntCC::Equal, cell.ty, &found, &old);
        self.branch(unchanged, Edge::to(done), Edge { block: again, args: found.to_vec() });
        self.current = done;
        found
    }
}
