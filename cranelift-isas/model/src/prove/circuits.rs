//! The operations on words of [`Bit`]s whose diagrams stay small. The lowest bit is first.

use super::bdd::{Bit, Diagrams, FALSE, TRUE};
use crate::BinaryOp;

pub(super) type Word = Vec<Bit>;

pub(super) fn constant(value: u128, width: usize) -> Word {
    (0..width).map(|bit| if value >> bit & 1 == 1 { TRUE } else { FALSE }).collect()
}

pub(super) fn value_of(word: &[Bit]) -> Option<u128> {
    let push =
        |value: u128, &bit: &Bit| (bit <= TRUE).then(|| value << 1 | u128::from(bit == TRUE));
    word.iter().rev().try_fold(0, push)
}

pub(super) fn extended(word: &[Bit], width: usize, signed: bool) -> Word {
    let mut wider = word.to_vec();
    wider.resize(width, if signed { word[word.len() - 1] } else { FALSE });
    wider
}

pub(super) fn complement(word: &[Bit]) -> Word {
    word.iter().map(|&bit| !bit).collect()
}

/// A shift or rotation by a count that is below the width.
pub(super) fn shifted(op: BinaryOp, a: &[Bit], count: usize) -> Word {
    let width = a.len();
    let bit = |at: usize| match op {
        BinaryOp::Shl => at.checked_sub(count).map_or(FALSE, |from| a[from]),
        BinaryOp::LShr => a.get(at + count).copied().unwrap_or(FALSE),
        BinaryOp::AShr => a[(at + count).min(width - 1)],
        BinaryOp::Rotl => a[(at + width - count) % width],
        _ => a[(at + count) % width],
    };
    (0..width).map(bit).collect()
}

impl Diagrams {
    pub fn bitwise(&mut self, op: fn(&mut Self, Bit, Bit) -> Bit, a: &[Bit], b: &[Bit]) -> Word {
        a.iter().zip(b).map(|(&a, &b)| op(self, a, b)).collect()
    }

    pub fn select(&mut self, test: Bit, yes: &[Bit], no: &[Bit]) -> Word {
        yes.iter().zip(no).map(|(&yes, &no)| self.choose(test, yes, no)).collect()
    }

    pub fn add(&mut self, a: &[Bit], b: &[Bit], mut carry: Bit) -> Word {
        let bit = |(&a, &b): (&Bit, &Bit)| {
            let differ = self.xor(a, b);
            let sum = self.xor(differ, carry);
            carry = self.choose(differ, carry, a);
            sum
        };
        a.iter().zip(b).map(bit).collect()
    }

    pub fn subtract(&mut self, a: &[Bit], b: &[Bit]) -> Word {
        self.add(a, &complement(b), TRUE)
    }

    /// Adds a shifted copy of `a` for each bit of `b`.
    pub fn multiply(&mut self, a: &[Bit], b: &[Bit]) -> Word {
        let zero = constant(0, a.len());
        // A negative constant has many bits set, and its negation few.
        if value_of(b).is_some_and(|k| k.count_ones() as usize > b.len() / 2 + 1) {
            let positive = self.subtract(&zero, b);
            let product = self.multiply(a, &positive);
            return self.subtract(&zero, &product);
        }
        let rows = b.iter().enumerate().filter(|row| *row.1 != FALSE);
        rows.fold(zero.clone(), |sum, (at, &bit)| {
            let row = self.select(bit, &shifted(BinaryOp::Shl, a, at), &zero);
            self.add(&sum, &row, FALSE)
        })
    }

    pub fn equal(&mut self, a: &[Bit], b: &[Bit]) -> Bit {
        a.iter().zip(b).fold(TRUE, |rest, (&a, &b)| {
            let differ = self.xor(a, b);
            self.choose(differ, FALSE, rest)
        })
    }

    pub fn is(&mut self, a: &[Bit], value: u128) -> Bit {
        self.equal(a, &constant(value, a.len()))
    }

    /// The highest bit that differs decides.
    pub fn less(&mut self, a: &[Bit], b: &[Bit], signed: bool) -> Bit {
        (0..a.len()).fold(FALSE, |rest, at| {
            let differ = self.xor(a[at], b[at]);
            self.choose(differ, if signed && at + 1 == a.len() { a[at] } else { b[at] }, rest)
        })
    }

    /// A barrel shifter. The count has no more bits than it needs to be below the width.
    pub fn shift(&mut self, op: BinaryOp, a: &[Bit], count: &[Bit]) -> Word {
        count.iter().enumerate().fold(a.to_vec(), |word, (stage, &bit)| {
            self.select(bit, &shifted(op, &word, 1 << stage), &word)
        })
    }

    /// The number of clear bits before the first set one, as a word of `width` bits.
    pub fn zeros_before_one(&mut self, bits: &[Bit], width: usize) -> Word {
        let none = constant(bits.len() as u128, width);
        let ones = bits.iter().enumerate().rev();
        ones.fold(none, |later, (at, &bit)| self.select(bit, &constant(at as u128, width), &later))
    }

    pub fn count_ones(&mut self, a: &[Bit]) -> Word {
        let zero = constant(0, a.len().min(8));
        let count = a.iter().fold(zero.clone(), |count, &bit| self.add(&count, &zero, bit));
        extended(&count, a.len(), false)
    }

    pub fn is_nan(&mut self, a: &[Bit]) -> Bit {
        let infinity = if a.len() == 32 { 0xff << 23 } else { 0x7ff << 52 };
        self.less(&constant(infinity, a.len() - 1), &a[..a.len() - 1], false)
    }

    /// Whether `a` comes before `b` among the floats that are not NaNs, with -0 before +0.
    pub fn float_precedes(&mut self, a: &[Bit], b: &[Bit]) -> Bit {
        let top = a.len() - 1;
        let [below, above] = [(a, b), (b, a)].map(|(x, y)| self.less(&x[..top], &y[..top], false));
        let alike = self.choose(a[top], above, below);
        let signs_differ = self.xor(a[top], b[top]);
        self.choose(signs_differ, a[top], alike)
    }
}
