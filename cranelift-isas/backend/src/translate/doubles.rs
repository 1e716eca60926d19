//! Doubles on a machine whose float registers are wider than its general ones.
//!
//! A double is two parts here as on any such machine, so whatever works on its bits needs no special
//! case. But each operation that the float registers offer joins its operands and splits its result,
//! and so do loads, stores, block parameters and calls. The simplifier cancels a split that is
//! joined again, which leaves a trip between the banks only where the program looks at the bits.

use super::memory::access;
use super::{Parts, Translator};
use ccgen_expand::Action;
use ccgen_ir::{BlockId, LoadKind, Op, StoreKind, Ty, Value};
use cranelift_codegen::ir::{MemFlagsData, Type, types};
use smallvec::smallvec;

impl Translator<'_> {
    /// Whether a value of this type is kept whole in a float register, though it has two parts.
    #[inline]
    pub(super) fn is_double(&self, ty: Type) -> bool {
        ty == types::F64 && self.context.machine.has_wide_floats()
    }

    /// The one value that some parts make.
    pub(super) fn whole(&mut self, parts: &[Value]) -> Value {
        match *parts {
            [low, high] => self.node(Op::Iconcat, Ty::I64, &[low, high]),
            _ => parts[0],
        }
    }

    /// The parts of a scalar that may be wider than a general register.
    pub(super) fn in_parts(&mut self, value: Value) -> Parts {
        match self.ty(value) > self.word {
            true => {
                [Op::LowHalf, Op::HighHalf].map(|op| self.node(op, Ty::I32, &[value]))[..].into()
            }
            false => smallvec![value],
        }
    }

    /// A block's parameter for a scalar.
    pub(super) fn scalar_parameter(&mut self, block: BlockId, ty: Type) -> Parts {
        if !self.is_double(ty) {
            return self.parameters(block, ty);
        }
        let whole = self.program.parameter(block, Ty::I64, 0);
        self.in_parts(whole)
    }

    /// A float operation with a double among its operands or as its result, if it needs no helper.
    pub(super) fn on_doubles(
        &mut self,
        op: Op,
        ty: Type,
        from: Type,
        operands: &[Parts],
    ) -> Option<Parts> {
        (self.is_double(ty) || self.is_double(from)).then_some(())?;
        let held = |ty: Type| match ty {
            types::F64 => Some(Ty::I64),
            _ => (ty.bits() <= 32).then_some(Ty::I32),
        };
        let (ty, from) = (held(ty)?, held(from)?);
        self.context.legality.action(op, ty, from).filter(|&it| it != Action::Helper)?;
        let operands: Parts = operands.iter().map(|parts| self.whole(parts)).collect();
        let result = self.node(op, ty, &operands);
        Some(self.in_parts(result))
    }

    /// No rule selects between doubles, and two selections of halves would split them.
    pub(super) fn select_double(&mut self, condition: Value, yes: &[Value], no: &[Value]) -> Parts {
        if let Some(holds) = self.as_number(condition) {
            return Parts::from_slice(if holds != 0 { yes } else { no });
        }
        let [yes, no] = [yes, no].map(|parts| self.whole(parts));
        let chosen = self.select_by_branch(condition, &[yes], &[no])[0];
        self.in_parts(chosen)
    }

    fn moves_whole(&self, ty: Type, flags: MemFlagsData) -> bool {
        self.is_double(ty) && !self.is_swapped(flags) && self.may_access_whole(flags)
    }

    pub(super) fn read_double(
        &mut self,
        ty: Type,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Option<Parts> {
        self.moves_whole(ty, flags).then_some(())?;
        let address = self.with(Op::Iadd, base, offset as u64);
        let whole =
            self.effect(Op::Load(LoadKind::Full), Ty::I64, &[address], access(flags).into());
        Some(self.in_parts(whole))
    }

    /// Stores a double that is in a float register. Any other is better stored in parts.
    pub(super) fn write_double(
        &mut self,
        ty: Type,
        parts: &[Value],
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Option<Value> {
        self.moves_whole(ty, flags).then_some(())?;
        let whole = self.whole(parts);
        (!matches!(self.program.graph[whole].op, Op::Iconcat | Op::Iconst)).then_some(())?;
        let operands = [whole, self.with(Op::Iadd, base, offset as u64)];
        Some(self.effect(Op::Store(StoreKind::Full), Ty::I64, &operands, access(flags).into()))
    }
}
