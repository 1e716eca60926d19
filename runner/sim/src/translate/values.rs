//! A block's computation as a list of operations on 64-bit values, simplified as it is built.

use crate::slots::Slot;
use crate::uop::{Code, Rare, Reference};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Const(u64),
    Node(usize),
}

pub const FALSE: Value = Value::Const(0);
pub const TRUE: Value = Value::Const(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What a slot holds when the block starts.
    Input(Slot),
    Code(Code),
    /// An index into [`Values::rare`].
    Rare(usize),
}

/// Loads and stores have the operands address, value and guard.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub kind: Kind,
    pub operands: [Value; 4],
    pub extra: u8,
    /// No other bit of the result is set.
    pub mask: u64,
    /// Whether it runs even if nothing reads its result.
    pub kept: bool,
    pub instruction: u16,
}

#[derive(Default)]
pub struct Values {
    pub nodes: Vec<Node>,
    pub rare: Vec<Rare>,
    /// The instruction that new nodes belong to.
    pub instruction: u16,
}

pub fn low_bits(width: u8) -> u64 {
    ccgen_model::mask(width) as u64
}

impl Values {
    pub fn push(&mut self, kind: Kind, given: &[Value], extra: u8, mask: u64) -> Value {
        let mut operands = [FALSE; 4];
        operands[..given.len()].copy_from_slice(given);
        let kept = matches!(kind, Kind::Code(code) if code.is_load() || code.is_store());
        self.nodes.push(Node { kind, operands, extra, mask, kept, instruction: self.instruction });
        Value::Node(self.nodes.len() - 1)
    }

    /// Adds an operation that has no result, and returns its node.
    pub fn effect(&mut self, rare: Rare, operands: &[Value], kept: bool) -> usize {
        self.rare.push(rare);
        self.push(Kind::Rare(self.rare.len() - 1), operands, 0, 0);
        let index = self.nodes.len() - 1;
        self.nodes[index].kept = kept;
        index
    }

    pub fn reference(&mut self, reference: Reference, operands: [Value; 4], mask: u64) -> Value {
        use Value::Const;
        if let [Const(a), Const(b), Const(c), Const(d)] = operands {
            return Const(reference.compute([a, b, c, d]));
        }
        if mask == 0 {
            return FALSE;
        }
        self.rare.push(Rare::Compute(reference));
        self.push(Kind::Rare(self.rare.len() - 1), &operands, 0, mask)
    }

    /// The bits that may be set.
    pub fn possible(&self, value: Value) -> u64 {
        match value {
            Value::Const(constant) => constant,
            Value::Node(index) => self.nodes[index].mask,
        }
    }

    /// The operation behind a value, if this instruction made it. Looking further back would keep
    /// old register values alive, and cost more copies than it saves.
    fn recent(&self, value: Value) -> Option<(Code, Node)> {
        let Value::Node(index) = value else { return None };
        let node = self.nodes[index];
        let Kind::Code(code) = node.kind else { return None };
        (node.instruction == self.instruction && code.is_arithmetic()).then_some((code, node))
    }

    /// `value`, or an earlier one that agrees with it in the bits `needed`.
    pub fn agreeing(&self, value: Value, needed: u64) -> Value {
        match self.recent(value) {
            Some((Code::Add, Node { operands: [inner, FALSE, ..], mask, .. }))
                if needed & self.possible(inner) & !mask == 0 =>
            {
                inner
            }
            _ => value,
        }
    }

    pub fn op(&mut self, code: Code, a: Value, b: Value, mask: u64) -> Value {
        self.sized(code, a, b, 64, mask)
    }

    /// An operation whose result depends on the width of its operands.
    pub fn sized(&mut self, code: Code, a: Value, b: Value, width: u8, mask: u64) -> Value {
        use {Code::*, Value::Const};
        let extra = 64 - width;
        let up_to_top = u64::MAX.unbounded_shr(mask.leading_zeros());
        let (a, b) = match code {
            Add | AddSigned32 | Sub | Mul | And | Or | Xor => {
                let needed = if code == AddSigned32 { low_bits(32) } else { up_to_top };
                (self.agreeing(a, needed), self.agreeing(b, needed))
            }
            Shl => (self.agreeing(a, up_to_top), b),
            AShr => (self.agreeing(a, low_bits(width)), b),
            SLt => (self.agreeing(a, low_bits(width)), self.agreeing(b, low_bits(width))),
            _ => (a, b),
        };
        let (bits_a, bits_b) = (self.possible(a), self.possible(b));
        let mask = mask
            & match (code, b) {
                (And, _) => bits_a & bits_b,
                (Or | Xor, _) => bits_a | bits_b,
                (Shl | LShr, Const(count)) => code.compute(bits_a, count, 0),
                (Add, _) if bits_a & bits_b == 0 => bits_a | bits_b,
                (Eq | ULt | SLt, _) => 1,
                _ => u64::MAX,
            };
        match (code, a, b) {
            _ if mask == 0 => FALSE,
            (_, Const(a), Const(b)) => Const(code.compute(a, b, extra) & mask),
            (Add | Mul | MulHigh | And | Or | Xor | Eq, Const(_), _) => self.op(code, b, a, mask),
            (Mul | MulHigh | ULt, _, FALSE) | (Shl | LShr | AShr, FALSE, _) => FALSE,
            (Add | Sub | Or | Xor | Shl | LShr | Rotr, _, FALSE)
            | (Mul, _, TRUE)
            | (And, _, Const(_)) => self.masked(a, mask),
            (Sub, _, Const(k)) => self.op(Add, a, Const(k.wrapping_neg()), mask),
            (Eq, _, Const(k)) if k & !bits_a != 0 => FALSE,
            (Eq, _, TRUE) if bits_a == 1 => a,
            (Eq, _, FALSE) if bits_a == 1 => self.not(a),
            (AShr, ..) if bits_a >> (width - 1) == 0 => self.op(LShr, a, b, mask),
            _ => self.combined(code, a, b, extra, mask),
        }
    }

    /// Merges an operation with the one that computes its first operand, where one code does both.
    fn combined(&mut self, code: Code, a: Value, b: Value, extra: u8, mask: u64) -> Value {
        use {Code::*, Value::Const};
        let unused = (self.possible(a) | self.possible(b)).leading_zeros().min(63) as u8;
        let (code, extra, needed) = match code {
            Eq | ULt => (code, unused, u64::MAX >> unused),
            Rotr if extra == 32 => (Rotr32, 0, low_bits(32)),
            _ => (code, extra, u64::MAX),
        };
        let (a, b) = (self.agreeing(a, needed), self.agreeing(b, needed));
        if let Some((inner, node)) = self.recent(a) {
            let [x, y, ..] = node.operands;
            let covers = |bits: u64| bits & !node.mask == 0;
            match (code, inner, y, b) {
                (AShr, Add, _, FALSE) if extra == 32 && covers(low_bits(32)) => {
                    return self.op(AddSigned32, x, y, mask);
                }
                (Add, Add, Const(j), Const(k)) | (Xor, Xor, Const(j), Const(k))
                    if covers(u64::MAX >> mask.leading_zeros()) =>
                {
                    return self.op(code, x, Const(code.compute(j, k, 0)), mask);
                }
                _ => {}
            }
        }
        self.push(Kind::Code(code), &[a, b], extra, mask)
    }

    pub fn masked(&mut self, value: Value, mask: u64) -> Value {
        let possible = self.possible(value);
        match (value, self.recent(value)) {
            _ if possible & !mask == 0 => value,
            _ if possible & mask == 0 => FALSE,
            (Value::Const(constant), _) => Value::Const(constant & mask),
            (_, Some((code, Node { operands: [a, b, ..], extra, .. }))) => {
                self.sized(code, a, b, 64 - extra, possible & mask)
            }
            _ => self.push(Kind::Code(Code::Add), &[value, FALSE], 0, possible & mask),
        }
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.op(Code::Xor, condition, TRUE, 1)
    }

    pub fn both(&mut self, a: Value, b: Value) -> Value {
        self.op(Code::And, a, b, 1)
    }

    /// The condition of which `condition` is the opposite.
    pub fn negated(&self, condition: Value) -> Option<Value> {
        let Value::Node(index) = condition else { return None };
        let Node { kind, operands: [inner, flipped, ..], mask, .. } = self.nodes[index];
        let is_not = kind == Kind::Code(Code::Xor) && flipped == TRUE;
        (is_not && mask == 1 && self.possible(inner) == 1).then_some(inner)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        match (condition, yes, no) {
            (FALSE, ..) => no,
            (Value::Const(_), ..) => yes,
            _ if yes == no => yes,
            (_, TRUE, FALSE) => condition,
            (_, FALSE, TRUE) => self.not(condition),
            _ => match self.negated(condition) {
                Some(inner) => self.select(inner, no, yes),
                None => {
                    let mask = self.possible(yes) | self.possible(no);
                    self.push(Kind::Code(Code::Select), &[condition, yes, no], 0, mask)
                }
            },
        }
    }
}
