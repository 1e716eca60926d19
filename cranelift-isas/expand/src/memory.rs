//! Loads and stores of any size, alignment and offset.

use crate::Expander;
use crate::plan::Key;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Access, Known, LoadKind, Node, StoreKind, Ty, Value, low_bits};

pub(crate) const ALIGNED: Access = Access { trap: None, aligned: true, readonly: false };

/// Some bytes of memory.
#[derive(Clone, Copy)]
struct Place {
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
        let place = Place { base, offset, bytes: kind.bytes(ty), access };
        let value = self.read(place, kind.is_signed(), ty);
        self.learn(value, Known::fitting(ty, place.bytes * 8, kind.is_signed()));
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
        let bytes = kind.bytes(self.graph[value].ty);
        self.write(Place { base, offset, bytes, access }, value);
    }

    /// An operand for the access `op` that a rule takes as the address `base + offset`.
    pub fn address(&mut self, op: Op, ty: Ty, base: Value, offset: u64) -> Value {
        let (plan, key, word) = (self.plan, Key::plain(op, ty), self.plan.word);
        let (base, offset) = match self.graph.as_constant(base) {
            Some(k) => match k.wrapping_add(offset) & word.mask() {
                whole if plan.holds_address(op, ty, whole) => return self.immediate(word, whole),
                whole => (self.constant(word, 0), whole),
            },
            None => (base, offset & word.mask()),
        };
        // The part that the access does not hold is round, so that its neighbours share it.
        let lows = (1..=16).rev().flat_map(|bits| {
            let signed = ((offset << (64 - bits)) as i64 >> (64 - bits)) as u64 & word.mask();
            [signed, offset & low_bits(bits)]
        });
        let held = plan.first_held(key, [offset].into_iter().chain(lows));
        if held.is_none()
            && plan.register_cost(key).is_some()
            && (offset != 0 || !plan.takes_bare_address(key))
        {
            let index = self.constant(word, offset);
            let operands = [self.register(base), self.register(index)];
            return self.part(Iadd, word, &operands);
        }
        let held = held.unwrap_or(0);
        let base =
            if held == offset { base } else { self.with(Iadd, base, offset.wrapping_sub(held)) };
        let base = self.register(base);
        if held == 0 && (plan.takes_bare_address(key) || plan.immediate_cost(key, 0).is_none()) {
            return base;
        }
        let held = self.immediate(word, held);
        self.part(Iadd, word, &[base, held])
    }

    /// Adds a node that is not pure, with its operands as they are.
    pub fn effect(&mut self, op: Op, ty: Ty, operands: &[Value], imm: u64) -> Value {
        let value = self.graph.unique(Node::new(op, ty, operands, imm));
        self.effects.push(value);
        value
    }

    /// The greatest power of two, up to its size, that a place's address is known to be a multiple of.
    fn alignment(&self, place: Place) -> u8 {
        let zeros = self.graph.known(place.base).zeros.trailing_ones();
        let known = 1 << zeros.min(place.offset.trailing_zeros()).min(3);
        if place.access.aligned { place.bytes } else { place.bytes.min(known) }
    }

    fn is_allowed(&self, place: Place) -> bool {
        self.alignment(place) >= place.bytes.min(self.plan.alignment)
    }

    /// The types to try an access in, the wanted one first.
    fn access_types(&self, ty: Ty, bytes: u8) -> impl Iterator<Item = Ty> + use<> {
        let word = self.plan.word;
        [ty, word, Ty::I32].into_iter().filter(move |ty| bytes * 8 <= ty.bits())
    }

    fn covered_load(&self, bytes: u8, signed: bool, ty: Ty) -> Option<(LoadKind, Ty)> {
        let kinds = [signed, !signed].into_iter().flat_map(|signed| {
            self.access_types(ty, bytes).map(move |ty| (LoadKind::of(bytes, signed, ty), ty))
        });
        kinds.into_iter().find(|&(kind, ty)| self.plan.covers(Load(kind), ty))
    }

    fn covered_store(&self, bytes: u8, ty: Ty) -> Option<(StoreKind, Ty)> {
        let mut kinds = self.access_types(ty, bytes).map(|ty| (StoreKind::of(bytes, ty), ty));
        kinds.find(|&(kind, ty)| self.plan.covers(Store(kind), ty))
    }

    /// The less and the more significant half of a place.
    fn halves(&self, place: Place) -> [Place; 2] {
        let bytes = place.bytes / 2;
        let first = Place { bytes, ..place };
        let second = Place { offset: place.offset.wrapping_add(bytes.into()), ..first };
        if self.plan.big_endian { [second, first] } else { [first, second] }
    }

    /// The aligned word around an aligned place, and the bit at which the place starts in it.
    fn enclosing(&mut self, place: Place) -> (Place, Value) {
        let bytes = self.plan.word.bits() / 8;
        let within = u64::from(bytes) - 1;
        let address = self.with(Iadd, place.base, place.offset);
        let base = self.with(Band, address, !within);
        let mut byte = self.with(Band, address, within);
        if self.plan.big_endian {
            byte = self.subtracted_from((bytes - place.bytes).into(), byte);
        }
        let access = Access { aligned: true, ..place.access };
        (Place { base, offset: 0, bytes, access }, self.with(Ishl, byte, 3))
    }

    fn extended(&mut self, value: Value, bits: u8, signed: bool) -> Value {
        if !signed {
            return self.with(Band, value, low_bits(bits.into()));
        }
        let unused = u64::from(self.graph[value].ty.bits() - bits);
        let raised = self.with(Ishl, value, unused);
        self.with(Sshr, raised, unused)
    }

    fn read(&mut self, place: Place, signed: bool, ty: Ty) -> Value {
        let (bytes, word) = (place.bytes, self.plan.word);
        let extension = if signed { Sextend } else { Uextend };
        let covered = self.covered_load(bytes, signed, ty);
        if let Some((kind, loaded_ty)) = covered.filter(|_| self.is_allowed(place)) {
            let address = self.address(Load(kind), loaded_ty, place.base, place.offset);
            let value = self.effect(Load(kind), loaded_ty, &[address], place.access.into());
            let value = self.resize(value, ty, extension);
            let exact =
                kind == LoadKind::Full || kind.is_signed() == signed || bytes * 8 == ty.bits();
            return if exact { value } else { self.extended(value, bytes * 8, signed) };
        }
        let misaligned = self.alignment(place) < bytes;
        if bytes > 1 && (misaligned || self.covered_load(bytes / 2, false, ty).is_some()) {
            let [low, high] = self.halves(place);
            let (low, high) = (self.read(low, false, ty), self.read(high, signed, ty));
            let high = self.with(Ishl, high, u64::from(bytes) * 4);
            return self.binary(Bor, low, high);
        }
        if bytes * 8 == word.bits() {
            return self.fail(Load(LoadKind::Full), word);
        }
        let (whole, start) = self.enclosing(place);
        let whole = self.read(whole, false, word);
        let lowered = self.binary(Ushr, whole, start);
        let value = self.extended(lowered, bytes * 8, signed);
        self.resize(value, ty, extension)
    }

    fn write(&mut self, place: Place, value: Value) {
        let (bytes, word, ty) = (place.bytes, self.plan.word, self.graph[value].ty);
        let free = self.plan.free_extension();
        if let Some((kind, ty)) = self.covered_store(bytes, ty).filter(|_| self.is_allowed(place)) {
            let value = self.resize(value, ty, free);
            let operands =
                [self.register(value), self.address(Store(kind), ty, place.base, place.offset)];
            self.effect(Store(kind), ty, &operands, place.access.into());
            return;
        }
        let misaligned = self.alignment(place) < bytes;
        if bytes > 1 && (misaligned || self.covered_store(bytes / 2, ty).is_some()) {
            let [low, high] = self.halves(place);
            let upper = self.with(Ushr, value, u64::from(bytes) * 4);
            self.write(low, value);
            return self.write(high, upper);
        }
        if bytes * 8 == word.bits() {
            self.fail(Store(StoreKind::Full), word);
            return;
        }
        let (whole, start) = self.enclosing(place);
        let (old, value) = (self.read(whole, false, word), self.resize(value, word, free));
        let lowered = self.binary(Ushr, old, start);
        let change = self.binary(Bxor, lowered, value);
        let change = self.extended(change, bytes * 8, false);
        let change = self.binary(Ishl, change, start);
        let new = self.binary(Bxor, old, change);
        self.write(whole, new);
    }
}
