//! The floating-point functions of `VADL::`, which work on bit patterns.

use super::Elaborator;
use super::values::{Class, Type, Value};
use crate::diagnostics::Checked;
use crate::syntax::Tree;
use ccgen_model::{Expr, ExprId, FloatOp, Rounding, mask};

#[derive(Clone, Copy)]
pub enum FloatFunction {
    /// With its number of operands.
    Plain(FloatOp, usize),
    /// `Min` or `Max`, in which a number wins over a NaN.
    PreferringNumbers(FloatOp),
    ToInteger(fn(Rounding) -> FloatOp),

    IsNan,
    IsInfinite,
}

pub const FLOAT_FUNCTIONS: &[(&str, FloatFunction)] = {
    use FloatFunction::*;
    &[
        ("fadd", Plain(FloatOp::Add, 2)),
        ("fsub", Plain(FloatOp::Sub, 2)),
        ("fmul", Plain(FloatOp::Mul, 2)),
        ("fdiv", Plain(FloatOp::Div, 2)),
        ("fsqrt", Plain(FloatOp::Sqrt, 1)),
        ("fmadd", Plain(FloatOp::MulAdd, 3)),
        ("fminimum", Plain(FloatOp::Min, 2)),
        ("fmaximum", Plain(FloatOp::Max, 2)),
        ("fmin", PreferringNumbers(FloatOp::Min)),
        ("fmax", PreferringNumbers(FloatOp::Max)),
        ("feq", Plain(FloatOp::Eq, 2)),
        ("flt", Plain(FloatOp::Lt, 2)),
        ("fle", Plain(FloatOp::Le, 2)),
        ("fisnan", IsNan),
        ("fisinf", IsInfinite),
        ("fceil", Plain(FloatOp::Round(Rounding::Up), 1)),
        ("ffloor", Plain(FloatOp::Round(Rounding::Down), 1)),
        ("ftrunc", Plain(FloatOp::Round(Rounding::TowardZero), 1)),
        ("fnearest", Plain(FloatOp::Round(Rounding::NearestEven), 1)),
        ("fcvt", Plain(FloatOp::Convert, 1)),
        ("fromsint", Plain(FloatOp::FromSigned, 1)),
        ("fromuint", Plain(FloatOp::FromUnsigned, 1)),
        ("tosint", ToInteger(FloatOp::ToSigned)),
        ("touint", ToInteger(FloatOp::ToUnsigned)),
    ]
};

/// The rounding modes, by their numbers.
const MODES: [Rounding; 4] =
    [Rounding::NearestEven, Rounding::TowardZero, Rounding::Down, Rounding::Up];

impl Elaborator<'_> {
    pub(super) fn float(
        &mut self,
        name: &str,
        size: Option<Tree>,
        mut arguments: Vec<Value>,
        tree: Tree,
    ) -> Checked<Value> {
        let Some(&(_, function)) = FLOAT_FUNCTIONS.iter().find(|entry| entry.0 == name) else {
            return Err(self.fault(tree, format!("there is no built-in function `{name}`")));
        };
        let count = match function {
            FloatFunction::Plain(_, count) => count,
            FloatFunction::PreferringNumbers(_) => 2,
            _ => 1,
        };
        let mode = if arguments.len() == count + 1 { arguments.pop() } else { None };
        let mode = mode.map(|mode| self.rounding_mode(mode, tree)).transpose()?;
        if arguments.len() != count {
            return Err(self.wrong_count(tree, count, arguments.len()));
        }
        let first = self.sized(arguments[0].clone(), tree)?;
        let width = self.float_width(first.ty.width.into(), tree)?;
        let mut operands = [first.id; 3];
        for (operand, value) in operands.iter_mut().zip(arguments) {
            *operand = self.convert(value, Type::bits(width), tree)?;
        }
        let ty = self.float_result(function, width, size, tree)?;
        let apply =
            |this: &mut Self, op, operands| this.build.node(Expr::Float(op, operands), ty.width);
        let [a, b, _] = operands;
        let id = match function {
            FloatFunction::Plain(op, _) => {
                self.allow_modes(mode, 1);
                apply(self, op, operands)
            }
            FloatFunction::PreferringNumbers(op) => {
                let (both, only_b) = (apply(self, op, operands), apply(self, op, [b; 3]));
                let (a_is_number, b_is_number) = (self.is_number(a), self.is_number(b));
                let with_a = self.build.select(b_is_number, both, a);
                self.build.select(a_is_number, with_a, only_b)
            }
            FloatFunction::ToInteger(op) => {
                self.allow_modes(mode, MODES.len() as u128);
                let mut result = apply(self, op(Rounding::TowardZero), operands);
                for (mode, (number, rounding)) in mode.into_iter().cycle().zip((0..).zip(MODES)) {
                    let (chosen, rounded) =
                        (self.build.equals(mode, number), apply(self, op(rounding), operands));
                    result = self.build.select(chosen, rounded, result);
                }
                result
            }
            FloatFunction::IsInfinite => {
                let magnitude = self.build.slice(a, 0, width - 1);
                self.build
                    .equals(magnitude, if width == 32 { mask(8) << 23 } else { mask(11) << 52 })
            }
            FloatFunction::IsNan => {
                let is_number = self.is_number(a);
                self.build.not(is_number)
            }
        };
        Ok(Value::typed(id, ty))
    }

    fn is_number(&mut self, a: ExprId) -> ExprId {
        self.build.node(Expr::Float(FloatOp::Eq, [a; 3]), 1)
    }

    pub(super) fn float_width(&self, width: i128, tree: Tree) -> Checked<u8> {
        match width {
            32 | 64 => Ok(width as u8),
            _ => {
                Err(self.fault(tree, format!("floating point works on 32 or 64 bits, not {width}")))
            }
        }
    }

    fn float_result(
        &mut self,
        function: FloatFunction,
        width: u8,
        size: Option<Tree>,
        tree: Tree,
    ) -> Checked<Type> {
        use FloatFunction::{IsInfinite, IsNan, Plain, ToInteger};
        let class = match function {
            Plain(FloatOp::Eq | FloatOp::Lt | FloatOp::Le, _) | IsNan | IsInfinite => {
                return Ok(Type::BOOL);
            }
            Plain(FloatOp::Convert | FloatOp::FromSigned | FloatOp::FromUnsigned, _) => Class::Bits,
            ToInteger(op) if matches!(op(Rounding::Up), FloatOp::ToSigned(_)) => Class::SInt,
            ToInteger(_) => Class::UInt,
            _ => return Ok(Type::bits(width)),
        };
        let size = size.ok_or_else(|| {
            self.fault(tree, "this conversion needs the width of its result")
                .help("write it after the name, as in `VADL::fcvt<64>(x)`")
        })?;
        let width = if self.is_type(size) {
            self.sized_type(size)?.width.into()
        } else {
            self.number(size)?
        };
        Ok(Type::new(class, self.float_width(width, size)?))
    }

    /// A mode that comes from a register is taken as it is after reset, when registers are zero.
    fn rounding_mode(&mut self, mode: Value, tree: Tree) -> Checked<ExprId> {
        let mode = match mode {
            Value::Typed(typed) => typed.id,
            other => self.convert(other, Type::bits(8), tree)?,
        };
        self.charge(self.syntax.span(tree), self.build.graph.nodes.len() / 4)?;
        Ok(self.build.at_reset(mode))
    }

    /// Leaves the behaviour undefined for all but the first `count` modes.
    fn allow_modes(&mut self, mode: Option<ExprId>, count: u128) {
        let Some(mode) = mode else { return };
        let mut allowed = self.build.truth(false);
        for number in 0..count {
            let chosen = self.build.equals(mode, number);
            allowed = self.build.or(allowed, chosen);
        }
        let undefined = self.build.not(allowed);
        self.frame.undefined.push(undefined);
    }
}
