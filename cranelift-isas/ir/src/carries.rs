//! The operations that carry from one part of a wide value to the next.
//!
//! Each part's result and its carry are separate pure nodes, so a part that is dead or known goes as
//! any other node would. Only what is left is joined into a carry chain, just before legalisation.

use crate::Op::*;
use crate::{Builder, Cond, Known, Node, Op, Ty, Value};

/// What a link of a carry chain gives beside its carry; the `imm` of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkResult {
    /// Its sum or difference, or its operand shifted right with the carry or a zero.
    Plain,
    /// Its operand shifted right with its sign.
    Signed,
    /// Nothing.
    None,
}

impl From<u64> for LinkResult {
    fn from(imm: u64) -> Self {
        *[Self::Plain, Self::Signed].get(imm as usize).unwrap_or(&Self::None)
    }
}

impl Op {
    /// Whether it gives a carry. In a legal function such a node is a *link*: one instruction of a
    /// carry chain, and a part of the next link, of a `Chain`, or of a comparison with zero.
    #[inline]
    pub fn is_link(self) -> bool {
        matches!(self, Carry | Borrow | SignedBorrow | ShiftOut)
    }

    /// If its last operand is a carry, the operation that passes one on in the same way.
    #[inline]
    pub fn carried_by(self) -> Option<Self> {
        match self {
            AddCarry | Carry => Some(Carry),
            SubBorrow | Borrow | SignedBorrow => Some(Borrow),
            ShiftIn | ShiftOut => Some(ShiftOut),
            _ => None,
        }
    }
}

impl Node {
    /// The last operand, of an operation that [takes a carry](Op::carried_by).
    #[inline]
    pub fn carry(&self) -> Value {
        self.args[self.op.arity() - 1]
    }
}

/// The meaning of an operation that takes a carry.
pub(crate) fn evaluate(op: Op, ty: Ty, [x, y, z]: [u64; 3]) -> Option<u64> {
    let carry = i128::from(Some(if op.arity() == 2 { y } else { z }).filter(|&it| it <= 1)?);
    let (sum, difference) =
        (i128::from(x) + i128::from(y) + carry, i128::from(x) - i128::from(y) - carry);
    Some(match op {
        AddCarry => sum as u64,
        Carry => (sum >> ty.bits()) as u64,
        SubBorrow => difference as u64,
        Borrow => (difference < 0).into(),
        SignedBorrow => (i128::from(ty.signed(x)) - i128::from(ty.signed(y)) < carry).into(),
        ShiftIn => x >> 1 | y << (ty.bits() - 1),
        _ => x & 1,
    })
}

/// The facts of such an operation, from those of its operands.
pub(crate) fn known(node: &Node, [x, y, z]: [Known; 3]) -> Known {
    let ty = node.ty;
    let of = |op, a, b| Known::of(&Node { op, ..*node }, [a, b, Known::NOTHING]);
    let (one, bit) = (Known::constant(ty, 1), Known::fitting(ty, 1, false));
    let carry = if node.op.arity() == 2 { y } else { z }.and(bit);
    // A carry only grows with some operands and shrinks with the others.
    let between =
        |least: [u64; 3], most: [u64; 3]| match [least, most].map(|it| evaluate(node.op, ty, it)) {
            [Some(a), Some(b)] if a == b => Known::constant(ty, a),
            _ => bit,
        };
    let (least, most) = (carry.ones & 1, carry.most(ty));
    match node.op {
        AddCarry if node.args[0] == node.args[1] => of(Bor, of(Ishl, x, one), carry),
        AddCarry => of(Iadd, of(Iadd, x, y), carry),
        SubBorrow => of(Isub, of(Isub, x, y), carry),
        ShiftIn => of(Bor, of(Ushr, x, one), of(Rotr, carry, one)),
        Carry => between([x.ones, y.ones, least], [x.most(ty), y.most(ty), most]),
        Borrow => between([x.most(ty), y.ones, least], [x.ones, y.most(ty), most]),
        SignedBorrow => {
            let ((x_least, x_most), (y_least, y_most)) = (x.signed_range(ty), y.signed_range(ty));
            let cut = |it: i64| it as u64 & ty.mask();
            between([cut(x_most), cut(y_least), least], [cut(x_least), cut(y_most), most])
        }
        _ => of(Band, x, one),
    }
}

impl Builder {
    /// A simpler value for a node that takes a carry, if there is one.
    pub(crate) fn without_carry(&mut self, node: &Node) -> Option<Value> {
        let ([x, y, _], carry) = (node.args, node.carry());
        let is_zero = |it| self.as_constant(it) == Some(0);
        Some(match (node.op, self.as_constant(carry)) {
            (AddCarry, Some(0)) if x == y => self.with_constant(Ishl, x, 1),
            (AddCarry | SubBorrow, Some(k)) => {
                let op = if node.op == AddCarry { Iadd } else { Isub };
                let partly = self.binary(op, x, y);
                self.with_constant(op, partly, k)
            }
            (AddCarry, None) if is_zero(x) && is_zero(y) => carry,
            (Borrow | SignedBorrow, _) if x == y => carry,
            (SignedBorrow, Some(0)) => self.binary(Icmp(Cond::Slt), x, y),
            (SignedBorrow, Some(1)) => self.binary(Icmp(Cond::Sge), y, x),
            (ShiftIn, Some(k)) => {
                let halved = self.with_constant(Ushr, x, 1);
                self.with_constant(Bor, halved, k << (node.ty.bits() - 1))
            }
            (ShiftOut, Some(1..)) => self.with_constant(ShiftOut, x, 0),
            _ => return None,
        })
    }

    /// The plain comparison for a test of a borrow against zero, if no borrow comes before that.
    pub(crate) fn as_order(&mut self, test: Cond, borrow: &Node) -> Option<Value> {
        let [x, y, carry] = borrow.args;
        let (cond, x, y) = match self.as_constant(carry)? {
            0 => (Cond::Ult, x, y),
            _ => (Cond::Uge, y, x),
        };
        Some(self.binary(Icmp(if test == Cond::Ne { cond } else { cond.inverse() }), x, y))
    }
}
