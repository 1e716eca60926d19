//! Atomic instructions: by the machine's own, else by a loop around a compare-and-swap, else by plain
//! accesses, which are right for one core that nothing interrupts.
//!
//! The compare-and-swap is an instruction, or a loop of an exclusive load and store. That of a byte or
//! a half may be made from that of the word around it.

use super::memory::access;
use super::{Parts, Translator};
use crate::Reason;
use ccgen_ir::{Cond, Edge, Exit, LoadKind, Op, Rmw, StoreKind, Ty, Value};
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
            self.word.scalars().find(|&ty| self.context.legality.covers(Op::Fence, ty))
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
    ) -> Result<Parts, Reason> {
        let flags = self.source.dfg.mem_flags[flags].with_aligned();
        if let InstructionData::StoreNoOffset { args: [value, address], .. } = *data {
            let cell = Cell { ty: self.type_of(value), flags, address: self.address(address) };
            self.check_access(cell)?;
            // A store that the machine lacks rewrites the word around it.
            if self.covered(cell, |bytes, ty| Op::Store(StoreKind::of(bytes, ty))).is_none()
                && self.unused_bits(cell.ty) > 0
            {
                self.check_alone(cell)?;
            }
            self.atomic_store(cell, &self.get(value));
            return Ok(Parts::new());
        }
        let cell = Cell { ty, flags, address: self.address(args[0]) };
        match *data {
            InstructionData::AtomicRmw { op, .. } => self.modify(cell, op, &self.get(args[1])),
            InstructionData::AtomicCas { .. } => {
                self.exchange(cell, &self.get(args[1]), &self.get(args[2]))
            }
            _ => self.check_access(cell).map(|()| self.atomic_load(cell)),
        }
    }

    /// Refuses to do with plain accesses what another thread could interrupt.
    fn check_alone(&self, cell: Cell) -> Result<(), Reason> {
        if !self.context.options.threads {
            return Ok(());
        }
        Err(Reason::Unsupported(format!(
            "`{}` cannot make this operation on an `{}` atomic, and other threads may run",
            self.context.machine.isa.name, cell.ty
        )))
    }

    /// An aligned load or store of one register is indivisible.
    fn check_access(&self, cell: Cell) -> Result<(), Reason> {
        if self.split(cell.ty).1 == 1 { Ok(()) } else { self.check_alone(cell) }
    }

    /// Whether the rules for updates may be used. Their instructions come as one extension, if any.
    fn has_updates(&self) -> bool {
        let (options, mut all) =
            (self.context.options, self.context.machine.isa.instructions.iter());
        options.absent_flags.is_empty()
            || !all.any(|it| it.traits.atomic && options.absent_flag(it).is_some())
    }

    /// The operation that `op` gives for a size and a type, if a rule covers it in some type.
    fn covered(&self, cell: Cell, op: impl Fn(u8, Ty) -> Op) -> Option<(Op, Ty)> {
        let bytes = cell.ty.bytes() as u8;
        let fitting = self.word.scalars().filter(|ty| bytes <= ty.bytes());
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
        let fence = |this: &mut Self| (op == Op::ExclusiveCas).then(|| this.fence());
        fence(self);
        let old = self.effect(op, ty, &operands, access(cell.flags).into());
        fence(self);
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

    /// The compare-and-swap of just this size, if the machine has one.
    fn swapper(&self, cell: Cell) -> Option<(Op, Ty)> {
        let own = self.covered(cell, |bytes, ty| Op::AtomicCas(StoreKind::of(bytes, ty)));
        let mut pairs = self.context.machine.frame.exclusive_pairs.iter();
        let pair = pairs.find(|pair| u32::from(pair.ty.bits()) == cell.ty.bits());
        own.filter(|_| self.has_updates()).or(pair.map(|pair| (Op::ExclusiveCas, pair.ty)))
    }

    fn can_swap(&self, cell: Cell) -> bool {
        let word = Cell { ty: self.filled(cell.ty), ..cell };
        self.swapper(cell).is_some() || self.swapper(word).is_some()
    }

    /// Swaps a byte or a half by swapping its word, again as long as a neighbour changes meanwhile.
    fn exchange_in_word(
        &mut self,
        cell: Cell,
        expected: &[Value],
        new: &[Value],
    ) -> Result<Parts, Reason> {
        let flags = MemFlagsData::new().with_aligned().with_trap_code(cell.flags.trap_code());
        let (ty, size) = (self.filled(cell.ty), u64::from(self.narrowest.bytes()));
        let word = Cell { ty, flags, address: self.with(Op::Band, cell.address, !(size - 1)) };
        let low = self.resize(cell.address, self.narrowest, false);
        let mut bytes = self.with(Op::Band, low, size - 1);
        if self.context.machine.isa.big_endian {
            bytes = self.with(Op::Bxor, bytes, size - u64::from(cell.ty.bytes()));
        }
        let (shift, ones) = (self.with(Op::Ishl, bytes, 3), self.constant(cell.ty, u128::MAX));
        let [own, expected, new] = [&ones, expected, new].map(|parts| {
            let parts = self.in_memory_order(cell, parts);
            let value = self.extended(cell.ty, &parts, false)[0];
            self.op(Op::Ishl, value, shift)
        });
        let others = self.with(Op::Bxor, own, !0);
        let first = self.read(word.ty, false, flags, word.address, 0)[0];
        let (first, again, done) =
            (self.op(Op::Band, first, others), self.next_block(), self.next_block());
        self.finish(Exit::jump(again, vec![first]));
        self.current = again;
        let neighbours = self.parameters(again, word.ty)[0];
        let [expected, new] = [expected, new].map(|it| self.op(Op::Bor, neighbours, it));
        let found = self.exchange(word, &[expected], &[new])?[0];
        let now = self.op(Op::Band, found, others);
        let unchanged = self.op(Op::Icmp(Cond::Eq), now, neighbours);
        self.branch(unchanged, Edge::to(done), Edge { block: again, args: vec![now] });
        self.current = done;
        let old = self.op(Op::Ushr, found, shift);
        Ok(self.in_memory_order(cell, &[old]))
    }

    fn exchange(&mut self, cell: Cell, expected: &[Value], new: &[Value]) -> Result<Parts, Reason> {
        if let Some(op) = self.swapper(cell) {
            return Ok(self.by_instruction(cell, op, &[expected, new]));
        }
        if self.can_swap(cell) {
            return self.exchange_in_word(cell, expected, new);
        }
        self.check_alone(cell)?;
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
        Ok(old)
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
        let native = changes.iter().find_map(covered).filter(|_| self.has_updates())?;
        let zero = self.number(self.ty(x[0]), 0);
        let operand = match (op, native.0) {
            (AtomicRmwOp::Sub, _) => self.op(Op::Isub, zero, x[0]),
            (_, Op::AtomicRmw(Rmw::Clear, _)) => self.with(Op::Bxor, x[0], !0),
            _ => x[0],
        };
        Some(self.by_instruction(cell, native, &[&[operand]]))
    }

    fn modify(&mut self, cell: Cell, op: AtomicRmwOp, x: &[Value]) -> Result<Parts, Reason> {
        if let Some(old) = self.modify_natively(cell, op, x) {
            return Ok(old);
        }
        if !self.can_swap(cell) {
            self.check_alone(cell)?;
            let old = self.ordered_load(cell);
            let new = self.modified(op, cell.ty, &old, x);
            self.atomic_store(cell, &new);
            return Ok(old);
        }
        let (first, again, done) = (self.ordered_load(cell), self.next_block(), self.next_block());
        self.finish(Exit::jump(again, first.to_vec()));
        self.current = again;
        let old = self.parameters(again, cell.ty);
        let new = self.modified(op, cell.ty, &old, x);
        let found = self.exchange(cell, &old, &new)?;
        let unchanged = self.compare(IntCC::Equal, cell.ty, &found, &old);
        self.branch(unchanged, Edge::to(done), Edge { block: again, args: found.to_vec() });
        self.current = done;
        Ok(found)
    }
}
