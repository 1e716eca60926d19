//! Loads and stores of any size, alignment and offset.

use crate::Expander;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Access, Known, LoadKind, Node, StoreKind, Ty, Value, low_bits};
use ccgen_tables::Operation;

pub(crate) const ALIGNED: Access = Access { trap: None, aligned: true, readonly: false };

/// Some bytes of memory.
#[derive(Clone, Copy)]
struct Span {
    base: Value,
    offset: u64,
    bytes: u8,
    access: Access,
}

impl Expander<'_> {
    /// A load from `base + offset`.
    pub fn load(
        &mut self,
        kind: LoadKind,
        ty: Ty,
        base: Value,
        offset: u64,
        access: Access,
    ) -> Value {
        let span = Span { base, offset, bytes: kind.bytes(ty), access };
        if self.legality.covers(Load(kind), ty) && self.is_allowed(ty, span) {
            let address = self.address(Load(kind), ty, base, offset);
            return self.effect(Load(kind), ty, &[address], access.into());
        }
        let mut value = self.read(span, kind.is_signed(), ty);
        if kind.is_reversed() {
            value = self.reversed(value, span.bytes);
        }
        self.learn(value, Known::fitting(ty, span.bytes * 8, kind.is_signed()));
        value
    }

    /// A store of `value` at `base + offset`.
    pub fn store(
        &mut self,
        kind: StoreKind,
        value: Value,
        base: Value,
        offset: u64,
        access: Access,
    ) {
        let ty = self.graph[value].ty;
        let span = Span { base, offset, bytes: kind.bytes(ty), access };
        match self.legality.covers(Store(kind), ty) && self.is_allowed(ty, span) {
            true => self.store_by_rule(kind, value, span),
            false if kind.is_reversed() => {
                let value = self.reversed(value, span.bytes);
                self.write(span, value)
            }
            false => self.write(span, value),
        }
    }

    /// The low `bytes` of a value in the other order, with zeros above them.
    fn reversed(&mut self, value: Value, bytes: u8) -> Value {
        let swapped = self.unary(Bswap, value);
        self.with(Ushr, swapped, (self.graph[value].ty.bits() - 8 * bytes).into())
    }

    fn store_by_rule(&mut self, kind: StoreKind, value: Value, span: Span) {
        let ty = self.graph[value].ty;
        let operands =
            [self.register(value), self.address(Store(kind), ty, span.base, span.offset)];
        self.effect(Store(kind), ty, &operands, span.access.into());
    }

    /// An operand for the access `op` that a rule takes as the address `base + offset`.
    pub fn address(&mut self, op: Op, ty: Ty, base: Value, offset: u64) -> Value {
        let (legality, key, word) = (self.legality, Operation::plain(op, ty), self.legality.word);
        let (base, offset) = match self.graph.as_constant(base) {
            Some(k) => match k.wrapping_add(offset) & word.mask() {
                whole if legality.holds_address(op, ty, whole) => {
                    return self.immediate(word, whole);
                }
                whole => (self.constant(word, 0), whole),
            },
            None => (base, offset & word.mask()),
        };
        let held = legality.held_offset(op, ty, offset);
        if held.is_none()
            && legality.register_cost(key).is_some()
            && (offset != 0 || !legality.takes_bare_address(key))
        {
            let index = self.constant(word, offset);
            let operands = [self.register(base), self.register(index)];
            return self.part(Iadd, word, &operands);
        }
        let held = held.unwrap_or(0);
        let base =
            if held == offset { base } else { self.with(Iadd, base, offset.wrapping_sub(held)) };
        // An access that could start from a zero register would hold the whole address. So zero is
        // an ordinary constant here, which its neighbours can share.
        let is_zero = self.graph.as_constant(base) == Some(0) && legality.covers_constant(word, 0);
        let base = if is_zero { self.constant(word, 0) } else { self.register(base) };
        if held == 0
            && (legality.takes_bare_address(key) || legality.immediate_cost(key, 0).is_none())
        {
            return base;
        }
        let held = self.immediate(word, held);
        self.part(Iadd, word, &[base, held])
    }

    /// Adds a node that is not pure, with its operands as they are.
    #[inline]
    pub fn effect(&mut self, op: Op, ty: Ty, operands: &[Value], imm: u64) -> Value {
        let value = self.graph.unique(Node::new(op, ty, operands, imm));
        self.effects.push(value);
        value
    }

    /// The greatest power of two, up to its size, that a span's address is known to be a multiple of.
    fn alignment(&self, span: Span) -> u8 {
        let zeros = self.graph.known(span.base).zeros.trailing_ones();
        let known = 1 << zeros.min(span.offset.trailing_zeros()).min(3);
        if span.access.aligned { span.bytes } else { span.bytes.min(known) }
    }

    /// Translation has seen to the alignment of a vector.
    fn is_allowed(&self, ty: Ty, span: Span) -> bool {
        self.legality.alignment == 1
            || ty.is_vector()
            || self.alignment(span) >= span.bytes.min(self.legality.alignment)
    }

    /// The types to try an access in, the wanted one first.
    fn access_types(&self, ty: Ty, bytes: u8) -> impl Iterator<Item = Ty> + use<> {
        let word = self.legality.word;
        [ty, word, word.narrowest()].into_iter().filter(move |ty| bytes * 8 <= ty.bits())
    }

    fn covered_load(&self, bytes: u8, signed: bool, ty: Ty) -> Option<(LoadKind, Ty)> {
        let kinds = [signed, !signed].into_iter().flat_map(|signed| {
            self.access_types(ty, bytes).map(move |ty| (LoadKind::of(bytes, signed, ty), ty))
        });
        kinds.into_iter().find(|&(kind, ty)| self.legality.covers(Load(kind), ty))
    }

    fn covered_store(&self, bytes: u8, ty: Ty) -> Option<(StoreKind, Ty)> {
        let mut kinds = self.access_types(ty, bytes).map(|ty| (StoreKind::of(bytes, ty), ty));
        kinds.find(|&(kind, ty)| self.legality.covers(Store(kind), ty))
    }

    /// The less and the more significant half of a span.
    fn halves(&self, span: Span) -> [Span; 2] {
        let bytes = span.bytes / 2;
        let first = Span { bytes, ..span };
        let second = Span { offset: span.offset.wrapping_add(bytes.into()), ..first };
        if self.legality.big_endian { [second, first] } else { [first, second] }
    }

    /// The aligned word around an aligned span, and the bit at which the span starts in it.
    fn enclosing(&mut self, span: Span) -> (Span, Value) {
        let bytes = self.legality.word.bits() / 8;
        let within = u64::from(bytes) - 1;
        let address = self.with(Iadd, span.base, span.offset);
        let base = self.with(Band, address, !within);
        let mut byte = self.with(Band, address, within);
        if self.legality.big_endian {
            byte = self.subtracted_from((bytes - span.bytes).into(), byte);
        }
        let access = Access { aligned: true, ..span.access };
        (Span { base, offset: 0, bytes, access }, self.with(Ishl, byte, 3))
    }

    pub(crate) fn extended(&mut self, value: Value, bits: u8, signed: bool) -> Value {
        if !signed {
            return self.with(Band, value, low_bits(bits.into()));
        }
        let unused = u64::from(self.graph[value].ty.bits() - bits);
        if let Some(extended) = self.sign_extension_by_tile(value, unused) {
            return extended;
        }
        let raised = self.with(Ishl, value, unused);
        self.with(Sshr, raised, unused)
    }

    fn read(&mut self, span: Span, signed: bool, ty: Ty) -> Value {
        let (bytes, word) = (span.bytes, self.legality.word);
        let extension = if signed { Sextend } else { Uextend };
        let covered = self.covered_load(bytes, signed, ty);
        if let Some((kind, loaded_ty)) = covered.filter(|_| self.is_allowed(ty, span)) {
            let address = self.address(Load(kind), loaded_ty, span.base, span.offset);
            let value = self.effect(Load(kind), loaded_ty, &[address], span.access.into());
            let value = self.resize(value, ty, extension);
            let exact =
                kind == LoadKind::Full || kind.is_signed() == signed || bytes * 8 == ty.bits();
            return if exact { value } else { self.extended(value, bytes * 8, signed) };
        }
        let misaligned = self.alignment(span) < bytes;
        if bytes > 1 && (misaligned || self.covered_load(bytes / 2, false, ty).is_some()) {
            let [low, high] = self.halves(span);
            let (low, high) = (self.read(low, false, ty), self.read(high, signed, ty));
            let high = self.with(Ishl, high, u64::from(bytes) * 4);
            return self.binary(Bor, low, high);
        }
        if bytes * 8 == word.bits() {
            return self.fail(Load(LoadKind::Full), word);
        }
        let (whole, start) = self.enclosing(span);
        let whole = self.read(whole, false, word);
        let lowered = self.binary(Ushr, whole, start);
        let value = self.extended(lowered, bytes * 8, signed);
        self.resize(value, ty, extension)
    }

    fn write(&mut self, span: Span, value: Value) {
        let (bytes, word, ty) = (span.bytes, self.legality.word, self.graph[value].ty);
        let free = self.legality.free_extension();
        if let Some((kind, ty)) =
            self.covered_store(bytes, ty).filter(|_| self.is_allowed(ty, span))
        {
            let value = self.resize(value, ty, free);
            return self.store_by_rule(kind, value, span);
        }
        let misaligned = self.alignment(span) < bytes;
        if bytes > 1 && (misaligned || self.covered_store(bytes / 2, ty).is_some()) {
            let [low, high] = self.halves(span);
            let upper = self.with(Ushr, value, u64::from(bytes) * 4);
            self.write(low, value);
            return self.write(high, upper);
        }
        if bytes * 8 == word.bits() {
            self.fail(Store(StoreKind::Full), word);
            return;
        }
        let (whole, start) = self.enclosing(span);
        let (old, value) = (self.read(whole, false, word), self.resize(value, word, free));
        let lowered = self.binary(Ushr, old, start);
        let change = self.binary(Bxor, lowered, value);
        let change = self.extended(change, bytes * 8, false);
        let change = self.binary(Ishl, change, start);
        let new = self.binary(Bxor, old, change);
        self.write(whole, new);
    }
}
