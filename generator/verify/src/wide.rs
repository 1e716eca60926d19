//! Values of more than 128 bits.
//!
//! A term has at most 128, so such a value goes by the term for its lowest part. The claim remembers
//! the other parts that belong with that term, and makes up an unknown for any that nothing has defined.

use crate::claim::{Access, Claim, Store};
use crate::terms::Term;
use ccgen_ir::Ty;
use ccgen_model::BinaryOp;

/// The width of the term for a value of a type.
pub fn width_of(ty: Ty) -> u8 {
    8 * ty.bytes().min(16)
}

/// The number of parts of a value of a type.
pub fn parts_of(ty: Ty) -> usize {
    usize::from(ty.bytes()).div_ceil(16)
}

impl Claim<'_> {
    /// Part `n` of a value.
    pub fn part(&mut self, value: Term, n: usize) -> Term {
        if n == 0 {
            return value;
        }
        *self.upper_parts.entry((value, n)).or_insert_with(|| self.terms.variable(128))
    }

    /// The value that has these parts, the lowest first.
    pub fn with_parts(&mut self, parts: &[Term]) -> Term {
        let [lowest, upper @ ..] = parts else { unreachable!("a value has a part") };
        if upper.is_empty() {
            return *lowest;
        }
        // Values that differ may have one lowest part, so this one gets a name of its own.
        let name = self.terms.variable(128);
        self.define(name, *lowest);
        self.upper_parts.extend((1..).zip(upper).map(|(n, &part)| ((name, n), part)));
        name
    }

    /// The access of each part of a value of type `ty` that lies at an address.
    pub fn accesses(&mut self, ty: Ty, address: Term, value: Term) -> Vec<Access> {
        let part = |n| Access {
            address: self.terms.with(BinaryOp::Add, address, 16 * n as u128),
            value: self.part(value, n),
        };
        (0..parts_of(ty)).map(part).collect()
    }

    /// The stores that write a value of type `ty` at an address.
    pub fn stores(&mut self, ty: Ty, address: Term, value: Term) -> Vec<Store> {
        let guard = self.terms.truth(true);
        self.accesses(ty, address, value)
            .into_iter()
            .map(|access| Store { guard, access })
            .collect()
    }

    /// The value of type `ty` that is at an address to start with.
    pub fn load(&mut self, ty: Ty, address: Term, big_endian: bool) -> Term {
        let part = |n| {
            let address = self.terms.with(BinaryOp::Add, address, 16 * n as u128);
            self.read(&[], address, width_of(ty), big_endian)
        };
        let parts = Vec::from_iter((0..parts_of(ty)).map(part));
        self.with_parts(&parts)
    }

    /// Adds the goals that two values of a type have the same parts above the lowest.
    pub fn expect_upper_parts(&mut self, ty: Ty, expected: Term, actual: Term) {
        for n in 1..parts_of(ty) {
            let (expected, actual) = (self.part(expected, n), self.part(actual, n));
            self.expect("an upper part of the result", expected, actual);
        }
    }
}
