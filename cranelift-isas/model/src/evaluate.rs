//! The reference meaning of expressions.

use crate::float::evaluate_float;
use crate::{BinaryOp, Expr, ExprId, FieldId, FileId, Graph, Node, RelocationId, UnaryOp};
use crate::{mask, signed};

/// The values of an expression's leaves. Whatever is not supplied reads as zero.
#[allow(unused_variables)]
pub trait Leaves {
    /// The value of a field.
    fn field(&mut self, field: FieldId) -> u128 {
        0
    }
    /// The value of a parameter.
    fn param(&mut self, index: u8) -> u128 {
        0
    }
    /// The address of the instruction.
    fn pc(&mut self) -> u128 {
        0
    }
    /// The value of a register.
    fn register(&mut self, file: FileId, index: u128) -> u128 {
        0
    }
    /// The value of `bytes` bytes of memory.
    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        0
    }
    /// The value of a relocation for a symbol at `address`.
    fn relocated(&mut self, relocation: RelocationId, address: u128) -> u128 {
        0
    }
}

/// The leaves of an instruction with known fields at a known address.
pub struct Placed<'a> {
    /// The values of its fields.
    pub fields: &'a [u64],
    /// Its address.
    pub pc: u64,
}

impl Leaves for Placed<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn pc(&mut self) -> u128 {
        self.pc.into()
    }
}

impl UnaryOp {
    /// The result for a value of `width` bits.
    pub fn apply(self, a: u128, width: u8) -> u128 {
        let unused = 128 - u32::from(width);
        let result = match self {
            Self::Not => !a,
            Self::Neg => a.wrapping_neg(),
            Self::LeadingZeros => (a.leading_zeros() - unused).into(),
            Self::TrailingZeros => a.trailing_zeros().min(width.into()).into(),
            Self::LeadingSigns => {
                let a = signed(a, width);
                ((a ^ a >> 127).leading_zeros() - unused - 1).into()
            }
            Self::CountOnes => a.count_ones().into(),
        };
        result & mask(width)
    }
}

impl BinaryOp {
    /// The result when the first operand has `width` bits.
    pub fn apply(self, a: u128, b: u128, width: u8) -> u128 {
        let count = || (b % u128::from(width)) as u32;
        let rest = || u32::from(width) - count();
        let (sa, sb) = (signed(a, width), signed(b, width));
        let result = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::UDiv => a.checked_div(b).unwrap_or(u128::MAX),
            Self::URem => a.checked_rem(b).unwrap_or(a),
            Self::SDiv if b == 0 => (if sa < 0 { 1 } else { -1i128 }) as u128,
            Self::SDiv => sa.wrapping_div(sb) as u128,
            Self::SRem if b == 0 => a,
            Self::SRem => sa.wrapping_rem(sb) as u128,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << count(),
            Self::LShr => a >> count(),
            Self::AShr => (sa >> count()) as u128,
            Self::Rotl => a << count() | a.unbounded_shr(rest()),
            Self::Rotr => a >> count() | a.unbounded_shl(rest()),
            Self::Eq => (a == b).into(),
            Self::ULt => (a < b).into(),
            Self::SLt => (sa < sb).into(),
        };
        result & mask(width)
    }
}

impl Graph {
    /// The value of `node`, given those of its operands.
    pub fn apply(
        &self,
        node: Node,
        value: impl Fn(ExprId) -> u128,
        leaves: &mut impl Leaves,
    ) -> u128 {
        let result = match node.expr {
            Expr::Const(constant) => constant,
            Expr::Field(field) => leaves.field(field),
            Expr::Param(index) => leaves.param(index),
            Expr::Pc => leaves.pc(),
            Expr::Register(file, index) => leaves.register(file, value(index)),
            Expr::Memory(address) => leaves.memory(value(address) as u64, node.width / 8),
            Expr::Unary(op, a) => op.apply(value(a), node.width),
            Expr::Binary(op, a, b) => op.apply(value(a), value(b), self[a].width),
            Expr::Slice(a, low) => value(a) >> low,
            Expr::Concat(high, low) => value(high) << self[low].width | value(low),
            Expr::ZeroExtend(a) => value(a),
            Expr::SignExtend(a) => signed(value(a), self[a].width) as u128,
            Expr::Select(condition, a, b) => value(if value(condition) != 0 { a } else { b }),
            Expr::Float(op, operands) => {
                let bits = operands.map(|operand| value(operand) as u64);
                evaluate_float(op, bits, self[operands[0]].width, node.width).into()
            }
            Expr::Relocated(relocation, a) => leaves.relocated(relocation, value(a)),
        };
        result & mask(node.width)
    }

    /// Puts the value of every expression in `values`, indexed by [`ExprId`]. Both arms of a
    /// `Select` are evaluated, so reading a leaf must do no harm.
    pub fn evaluate_all(&self, leaves: &mut impl Leaves, values: &mut Vec<u128>) {
        values.clear();
        for &node in &self.nodes {
            let value = self.apply(node, |id| values[id.index()], leaves);
            values.push(value);
        }
    }

    /// The value of one expression.
    pub fn evaluate(&self, root: ExprId, leaves: &mut impl Leaves) -> u128 {
        let mut values = vec![0; root.index() + 1];
        for id in self.reachable([root]) {
            values[id.index()] = self.apply(self[id], |id| values[id.index()], leaves);
        }
        values[root.index()]
    }

    /// A graph of only what `roots` depend on, and their places in it.
    pub fn extract(&self, roots: impl IntoIterator<Item = ExprId>) -> (Graph, Vec<ExprId>) {
        let roots: Vec<ExprId> = roots.into_iter().collect();
        let kept = self.reachable(roots.iter().copied());
        let place = |id| ExprId::new(kept.partition_point(|&other| other < id));
        let nodes = kept.iter().map(|&id| Node { expr: self[id].expr.map(place), ..self[id] });
        (Graph { nodes: nodes.collect() }, roots.into_iter().map(place).collect())
    }
}
