//! The rewrites that find byte swaps, and that make them needless.
//!
//! A program for the other byte order swaps all that it loads and stores. But a copy, a test for
//! equality, a logic operation and the choice of a byte work as well on the bytes in either order.

use crate::Op::*;
use crate::{Builder, Cond, Node, Ty, Value};

/// The most operations between a byte and its place in a swap.
const DEEPEST_SWAP: u8 = 12;

impl Builder {
    fn swapped(&self, value: Value) -> Option<Value> {
        (self[value].op == Bswap).then(|| self[value].args[0])
    }

    fn swap(&mut self, value: Value) -> Value {
        self.node(Bswap, self[value].ty, &[value], 0)
    }

    /// Whether swapping a value again takes no instruction, and leaves it no other user.
    fn unswaps_freely(&self, value: Value) -> bool {
        self[value].op == Iconst || self[value].op == Bswap && !self.is_shared(value)
    }

    /// The byte `from` of `value`, counted from the lowest.
    fn byte(&mut self, value: Value, from: u64) -> Value {
        let lowered = self.with_constant(Ushr, value, 8 * from);
        self.with_constant(Band, lowered, 0xff)
    }

    /// The value and the byte of it that byte `at` of `value` is, through shifts, masks and ors.
    fn origin(&self, value: Value, at: u64, depth: u8) -> Option<(Value, u64)> {
        let Node { op, ty, args: [x, y, _], .. } = self[value];
        let (byte, bytes) = (|bits: u64| bits >> (8 * at) & 0xff, u64::from(ty.bytes()));
        let is_clear = |it: Value| byte(self.known(it).zeros) == 0xff;
        let (next, at) = match (op, self.as_constant(y)) {
            (Bor, None) if is_clear(y) => (x, at),
            (Bor, None) if is_clear(x) => (y, at),
            (Band, Some(mask)) if byte(mask) == 0xff => (x, at),
            (Ishl, Some(count)) if count % 8 == 0 => (x, at.checked_sub(count / 8)?),
            (Ushr, Some(count)) if count % 8 == 0 && at + count / 8 < bytes => (x, at + count / 8),
            _ => return Some((value, at)),
        };
        self.origin(next, at, depth.checked_sub(1)?)
    }

    /// The swap that the or of two values amounts to. WebAssembly has no instruction for one.
    pub(crate) fn as_swap(&mut self, ty: Ty, x: Value, y: Value) -> Option<Value> {
        let (first, second) = (self.known(x).most(ty), self.known(y).most(ty));
        if first ^ second != ty.mask() {
            return None;
        }
        let last = u64::from(ty.bytes()) - 1;
        let source = |at: u64| {
            let half = match first >> (8 * at) & 0xff {
                0xff => x,
                0 => y,
                _ => return None,
            };
            self.origin(half, at, DEEPEST_SWAP).filter(|it| it.1 == last - at).map(|it| it.0)
        };
        let whole = source(0).filter(|&it| (1..=last).all(|at| source(at) == Some(it)))?;
        Some(self.swap(whole))
    }

    /// A node with fewer swaps in or below it, if there is one.
    pub(crate) fn without_swap(&mut self, node: &Node) -> Option<Value> {
        let ([x, y, _], ty) = (node.args, node.ty);
        if node.op == Bswap {
            return self.swap_of(x, ty);
        }
        let last = u64::from(self[x].ty.bytes()) - 1;
        if let (Band, Some(0xff), Some((whole, count))) =
            (node.op, self.as_constant(y), self.as_with_constant(Ushr, x))
            && count % 8 == 0
            && count / 8 <= last
            && let Some(source) = self.swapped(whole)
        {
            return Some(self.byte(source, last - count / 8));
        }
        let source = self.swapped(x)?;
        match (node.op, self.as_constant(y)) {
            (Band, Some(0xff)) => Some(self.byte(source, last)),
            (Ushr, Some(count)) if count == 8 * last => Some(self.byte(source, 0)),
            (Icmp(Cond::Eq | Cond::Ne), constant) => {
                let gains = constant == Some(0)
                    || matches!(self[y].op, Iconst | Bswap) && self.unswaps_freely(x)
                    || self[y].op == Bswap && self.unswaps_freely(y);
                let other = gains.then(|| self.swap(y))?;
                Some(self.binary(node.op, source, other))
            }
            (Band | Bor | Bxor, None) if self.unswaps_freely(x) && self.unswaps_freely(y) => {
                let other = self.swap(y);
                let joined = self.binary(node.op, source, other);
                Some(self.swap(joined))
            }
            _ => None,
        }
    }

    fn swap_of(&mut self, value: Value, ty: Ty) -> Option<Value> {
        let Node { op, args: [x, y, _], .. } = self[value];
        match op {
            Bswap => Some(x),
            Rotr => {
                let count =
                    self.as_constant(y).filter(|&it| it % 8 == 0 && it < ty.bits().into())?;
                Some(self.with_constant(Rotl, self.swapped(x)?, count))
            }
            Band | Bor | Bxor if !self.is_shared(value) => {
                let is_swap = |it: Value| self[it].op == Bswap;
                let is_free = |it: Value| is_swap(it) || self[it].op == Iconst;
                let cancels = is_free(x) && is_free(y)
                    || [x, y].into_iter().any(|it| is_swap(it) && !self.is_shared(it));
                let [x, y] = cancels.then(|| [x, y].map(|it| self.swap(it)))?;
                // Were both still swaps, the operation would move them out again.
                (self[x].op != Bswap || self[y].op != Bswap).then(|| self.binary(op, x, y))
            }
            _ => None,
        }
    }
}
