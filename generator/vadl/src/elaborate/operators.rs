//! Unary and binary operators.

use super::Elaborator;
use super::dialect::Construct;
use super::values::{Class, Type, Typed, Value};
use crate::diagnostics::Checked;
use crate::syntax::{Operator, Tree, UnaryOperator};
use ccgen_model::{BinaryOp, ExprId, UnaryOp, mask};

impl Elaborator<'_> {
    pub(super) fn unary(
        &mut self,
        operator: UnaryOperator,
        value: Value,
        tree: Tree,
    ) -> Checked<Value> {
        let op = match (operator, &value) {
            (UnaryOperator::Not, _) => {
                let condition = self.convert(value, Type::BOOL, tree)?;
                return Ok(Value::typed(self.build.not(condition), Type::BOOL));
            }
            (UnaryOperator::Invert, Value::Tensor(parts, ty)) => {
                return Ok(ty.holding(parts.iter().map(|&part| self.build.not(part)).collect()));
            }
            (UnaryOperator::Negate, _)
                if value.is_unsized() || matches!(value, Value::Tensor(..)) =>
            {
                return self.binary(Operator::Subtract, [Value::Exact(0), value], None, tree);
            }
            (UnaryOperator::Negate, _) => UnaryOp::Neg,
            (UnaryOperator::Invert, _) => UnaryOp::Not,
        };
        let Typed { id, ty } = self.sized(value, tree)?;
        Ok(Value::typed(self.build.unary(op, id), ty))
    }

    /// Applies an operator. `signed` overrides what the types say.
    pub(super) fn binary(
        &mut self,
        operator: Operator,
        operands: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<Value> {
        use Operator::*;
        match (operator, &operands) {
            (LogicalAnd | LogicalOr, _) => {
                let [a, b] = operands.map(|operand| self.convert(operand, Type::BOOL, tree));
                let op = if operator == LogicalAnd { BinaryOp::And } else { BinaryOp::Or };
                Ok(Value::typed(self.build.binary(op, a?, b?), Type::BOOL))
            }
            (Add, [Value::Text(_), _] | [_, Value::Text(_)]) => {
                self.join_text(operands.into(), tree)
            }
            (ShiftLeft | ShiftRight | RotateLeft | RotateRight, &[_, Value::Tensor(_, count)]) => {
                Err(self.too_wide(tree, count))
            }
            (_, [Value::Tensor(..), _] | [_, Value::Tensor(..)]) => {
                self.binary_parts(operator, operands, signed, tree)
            }
            (_, &[Value::Exact(a), Value::Exact(b)]) => self.exact(operator, a, b, tree),
            (_, [Value::Choice(a), b]) if b.is_unsized() => self
                .distribute(a, tree, |this, a| this.binary(operator, [a, b.clone()], signed, tree)),
            (_, [a, Value::Choice(b)]) if a.is_unsized() => self
                .distribute(b, tree, |this, b| this.binary(operator, [a.clone(), b], signed, tree)),
            (ShiftLeft | ShiftRight | RotateLeft | RotateRight, _) => {
                self.shift(operator, operands, signed, tree)
            }
            (MultiplyLong, _) => self.multiply_long(operands, signed.map(|both| [both; 2]), tree),
            (Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual, _) => {
                Ok(Value::typed(self.compare(operator, operands, signed, tree)?, Type::BOOL))
            }
            _ => self.arithmetic(operator, operands, signed, tree),
        }
    }

    fn exact(&mut self, operator: Operator, a: i128, b: i128, tree: Tree) -> Checked<Value> {
        use Operator::*;
        let mut truth = |holds| Ok(Value::typed(self.build.truth(holds), Type::BOOL));
        let result = match operator {
            Less => return truth(a < b),
            LessOrEqual => return truth(a <= b),
            Greater => return truth(a > b),
            GreaterOrEqual => return truth(a >= b),
            Equal => return truth(a == b),
            NotEqual => return truth(a != b),
            Divide | Remainder if b == 0 => return Err(self.fault(tree, "this divides by zero")),
            ShiftLeft | ShiftRight if b < 0 => {
                return Err(self.fault(tree, "this shifts by a negative amount"));
            }
            RotateLeft | RotateRight => {
                return Err(self.mismatch(tree, "a value with a width", &Value::Exact(a)));
            }
            Add | AddSaturating => a.checked_add(b),
            Subtract | SubtractSaturating => a.checked_sub(b),
            Multiply | MultiplyLong => a.checked_mul(b),
            Divide => a.checked_div(b),
            Remainder => a.checked_rem(b).map(|formerly| {
                let openvadl = a.rem_euclid(b);
                let follows = openvadl != formerly
                    && self.follows_openvadl(Construct::Remainder { openvadl, formerly }, tree);
                if follows { openvadl } else { formerly }
            }),
            ShiftLeft => {
                Some(a << b.min(127)).filter(|&shifted| a == 0 || b < 128 && shifted >> b == a)
            }
            ShiftRight => Some(a >> b.min(127)),
            And | LogicalAnd => Some(a & b),
            Or | LogicalOr => Some(a | b),
            Xor => Some(a ^ b),
        };
        result.map(Value::Exact).ok_or_else(|| {
            self.fault(tree, "this constant needs over 127 bits and a sign")
                .help("cast an operand to `Bits<128>`")
        })
    }

    fn arithmetic(
        &mut self,
        operator: Operator,
        operands: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<Value> {
        let ([a, b], ty) = self.unify(operands, signed.is_none(), tree)?;
        let signed = signed.unwrap_or(ty.is_signed());
        let ty = Type::new(if ty.class == Class::Bool { Class::Bits } else { ty.class }, ty.width);
        let op = match (operator, signed) {
            (Operator::AddSaturating | Operator::SubtractSaturating, _) => {
                let subtracts = operator == Operator::SubtractSaturating;
                return Ok(Value::typed(self.saturating(subtracts, signed, a, b), ty));
            }
            (Operator::Add, _) => BinaryOp::Add,
            (Operator::Subtract, _) => BinaryOp::Sub,
            (Operator::Divide, true) => BinaryOp::SDiv,
            (Operator::Divide, false) => BinaryOp::UDiv,
            (Operator::Remainder, true) => BinaryOp::SRem,
            (Operator::Remainder, false) => BinaryOp::URem,
            (Operator::And, _) => BinaryOp::And,
            (Operator::Or, _) => BinaryOp::Or,
            (Operator::Xor, _) => BinaryOp::Xor,
            _ => BinaryOp::Mul,
        };
        Ok(Value::typed(self.build.binary(op, a, b), ty))
    }

    fn saturating(&mut self, subtracts: bool, signed: bool, a: ExprId, b: ExprId) -> ExprId {
        let width = self.build.width(a);
        let (result, status) = self.sum(a, b, subtracts, None);
        if !signed {
            let bound = self.build.constant(if subtracts { 0 } else { u128::MAX }, width);
            return self.build.select(status.carry, bound, result);
        }
        let most = mask(width) >> 1;
        let (least, most) = (self.build.constant(!most, width), self.build.constant(most, width));
        let negative = self.build.sign(a);
        let bound = self.build.select(negative, least, most);
        self.build.select(status.overflow, bound, result)
    }

    pub(super) fn compare(
        &mut self,
        operator: Operator,
        mut operands: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<ExprId> {
        // A constant that is too large is compared as it is, as in `index < 32`.
        if let [Value::Typed(typed), Value::Exact(value)]
        | [Value::Exact(value), Value::Typed(typed)] = &mut operands
            && !typed.ty.holds(*value)
        {
            let width = (129 - (*value ^ *value >> 127).leading_zeros()).min(128) as u8;
            typed.id = self.build.resize(typed.id, width, signed.unwrap_or(typed.ty.is_signed()));
            typed.ty = Type::new(Class::SInt, width);
        }
        let ([a, b], ty) = self.unify(operands, signed.is_none(), tree)?;
        let less = if signed.unwrap_or(ty.is_signed()) { BinaryOp::SLt } else { BinaryOp::ULt };
        let (op, a, b, inverts) = match operator {
            Operator::Less => (less, a, b, false),
            Operator::Greater => (less, b, a, false),
            Operator::LessOrEqual => (less, b, a, true),
            Operator::GreaterOrEqual => (less, a, b, true),
            _ => (BinaryOp::Eq, a, b, operator == Operator::NotEqual),
        };
        let holds = self.build.binary(op, a, b);
        Ok(if inverts { self.build.not(holds) } else { holds })
    }

    fn shift(
        &mut self,
        operator: Operator,
        [value, count]: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<Value> {
        let Typed { id, ty } = match &count {
            // The type of a narrow count would make `1 << n` lose most of its values.
            Value::Typed(typed) if value.is_unsized() && typed.ty.width >= 16 => {
                let ([id, _], ty) = self.unify([value, count.clone()], true, tree)?;
                Typed { id, ty }
            }
            _ => self.sized(value, tree)?,
        };
        let count = self.shift_count(count, ty.width, tree)?;
        let op = match operator {
            Operator::ShiftLeft => BinaryOp::Shl,
            Operator::RotateLeft => BinaryOp::Rotl,
            Operator::RotateRight => BinaryOp::Rotr,
            _ if signed.unwrap_or(ty.is_signed()) => BinaryOp::AShr,
            _ => BinaryOp::LShr,
        };
        Ok(Value::typed(self.build.binary(op, id, count), Type::new(ty.class, ty.width)))
    }

    pub(super) fn shift_count(&mut self, count: Value, width: u8, tree: Tree) -> Checked<ExprId> {
        if count.any_constant(&|count| count < 0) {
            return Err(self.fault(tree, "this shifts by a negative amount"));
        }
        if !count.is_unsized() {
            return Ok(self.sized(count, tree)?.id);
        }
        let count =
            self.binary(Operator::Remainder, [count, Value::Exact(width.into())], None, tree)?;
        self.convert(count, Type::bits(width), tree)
    }

    /// `a *# b`. `signs` overrides what the types say.
    pub(super) fn multiply_long(
        &mut self,
        operands: [Value; 2],
        signs: Option<[bool; 2]>,
        tree: Tree,
    ) -> Checked<Value> {
        let own = operands.each_ref().map(|operand| match operand {
            Value::Typed(typed) => Some(typed.ty.is_signed()),
            _ => None,
        });
        let ([a, b], ty) = self.unify(operands, false, tree)?;
        let signs = signs.unwrap_or(own.map(|sign| sign.unwrap_or(ty.is_signed())));
        let width = self.width_within_limit(2 * i128::from(ty.width), tree)?;
        let (a, b) = (self.build.resize(a, width, signs[0]), self.build.resize(b, width, signs[1]));
        let class = match ty.class {
            _ if signs.contains(&true) => Class::SInt,
            Class::Bits | Class::Bool => Class::Bits,
            _ => Class::UInt,
        };
        Ok(Value::typed(self.build.binary(BinaryOp::Mul, a, b), Type::new(class, width)))
    }
}
