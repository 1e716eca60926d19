//! The integer functions of `VADL::`.

use super::Elaborator;
use super::dialect::Construct;
use super::floats::FLOAT_FUNCTIONS;
use super::values::{Class, Status, Type, Typed, Value};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{Operator, Tree, UnaryOperator};
use ccgen_model::{BinaryOp, ExprId, UnaryOp};

#[derive(Clone, Copy)]
enum Function {
    Unary(UnaryOperator),
    /// With the signedness that the name fixes.
    Binary(Operator, Option<bool>),
    SignedByUnsigned,
    /// Whether it counts in the inverted value.
    Count(UnaryOp, bool),
    Sum {
        subtracts: bool,
        carries_in: bool,
        carry_is_borrow: bool,
    },
    RotateThroughCarry,
}

const FUNCTIONS: &[(&str, Function)] = {
    use Function::{Binary, Count, Sum, Unary};
    use Operator::*;
    const SIGNED: Option<bool> = Some(true);
    const UNSIGNED: Option<bool> = Some(false);
    &[
        ("neg", Unary(UnaryOperator::Negate)),
        ("not", Unary(UnaryOperator::Invert)),
        ("add", Binary(Add, UNSIGNED)),
        ("sub", Binary(Subtract, UNSIGNED)),
        ("mul", Binary(Multiply, UNSIGNED)),
        ("smull", Binary(MultiplyLong, SIGNED)),
        ("umull", Binary(MultiplyLong, UNSIGNED)),
        ("sumull", Function::SignedByUnsigned),
        ("sdiv", Binary(Divide, SIGNED)),
        ("udiv", Binary(Divide, UNSIGNED)),
        ("smod", Binary(Remainder, SIGNED)),
        ("umod", Binary(Remainder, UNSIGNED)),
        ("div", Binary(Divide, None)),
        ("mod", Binary(Remainder, None)),
        ("and", Binary(And, UNSIGNED)),
        ("or", Binary(Or, UNSIGNED)),
        ("xor", Binary(Xor, UNSIGNED)),
        ("equ", Binary(Equal, UNSIGNED)),
        ("neq", Binary(NotEqual, UNSIGNED)),
        ("slth", Binary(Less, SIGNED)),
        ("ulth", Binary(Less, UNSIGNED)),
        ("sleq", Binary(LessOrEqual, SIGNED)),
        ("uleq", Binary(LessOrEqual, UNSIGNED)),
        ("sgth", Binary(Greater, SIGNED)),
        ("ugth", Binary(Greater, UNSIGNED)),
        ("sgeq", Binary(GreaterOrEqual, SIGNED)),
        ("ugeq", Binary(GreaterOrEqual, UNSIGNED)),
        ("lsl", Binary(ShiftLeft, UNSIGNED)),
        ("lsr", Binary(ShiftRight, UNSIGNED)),
        ("asr", Binary(ShiftRight, SIGNED)),
        ("rol", Binary(RotateLeft, UNSIGNED)),
        ("ror", Binary(RotateRight, UNSIGNED)),
        ("ssatadd", Binary(AddSaturating, SIGNED)),
        ("usatadd", Binary(AddSaturating, UNSIGNED)),
        ("ssatsub", Binary(SubtractSaturating, SIGNED)),
        ("usatsub", Binary(SubtractSaturating, UNSIGNED)),
        ("cob", Count(UnaryOp::CountOnes, false)),
        ("czb", Count(UnaryOp::CountOnes, true)),
        ("clz", Count(UnaryOp::LeadingZeros, false)),
        ("clo", Count(UnaryOp::LeadingZeros, true)),
        ("ctz", Count(UnaryOp::TrailingZeros, false)),
        ("cto", Count(UnaryOp::TrailingZeros, true)),
        ("cls", Count(UnaryOp::LeadingSigns, false)),
        ("adds", Sum { subtracts: false, carries_in: false, carry_is_borrow: true }),
        ("addc", Sum { subtracts: false, carries_in: true, carry_is_borrow: true }),
        ("subsc", Sum { subtracts: true, carries_in: false, carry_is_borrow: false }),
        ("subc", Sum { subtracts: true, carries_in: true, carry_is_borrow: false }),
        ("subsb", Sum { subtracts: true, carries_in: false, carry_is_borrow: true }),
        ("subb", Sum { subtracts: true, carries_in: true, carry_is_borrow: true }),
        ("rrx", Function::RotateThroughCarry),
    ]
};

fn function(name: &str) -> Option<Function> {
    FUNCTIONS.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

impl Elaborator<'_> {
    /// The arguments of a call that takes `N`.
    pub(super) fn exactly<const N: usize>(
        &self,
        arguments: Vec<Value>,
        tree: Tree,
    ) -> Checked<[Value; N]> {
        let given = arguments.len();
        arguments.try_into().map_err(|_| self.wrong_count(tree, N, given))
    }

    pub(super) fn wrong_count(&self, tree: Tree, wanted: usize, given: usize) -> Problem {
        let plural = if wanted == 1 { "" } else { "s" };
        self.fault(tree, format!("this takes {wanted} argument{plural}, but is given {given}"))
    }

    /// `VADL::name<size>(arguments)`
    pub(super) fn builtin(
        &mut self,
        name: &str,
        size: Option<Tree>,
        arguments: Vec<Value>,
        tree: Tree,
    ) -> Checked<Value> {
        if let Some(function) = function(name) {
            return self.apply(function, arguments, tree);
        }
        if FLOAT_FUNCTIONS.iter().any(|entry| entry.0 == name) {
            return self.float(name, size, arguments, tree);
        }
        use Operator::{RotateLeft, RotateRight, ShiftLeft, ShiftRight};
        let stem = |suffix| function(name.strip_suffix(suffix)?);
        match (stem('s'), stem('c')) {
            (Some(function @ (Function::Binary(..) | Function::SignedByUnsigned)), _) => {
                self.with_status(function, arguments, None, tree)
            }
            (
                _,
                Some(
                    function @ Function::Binary(
                        ShiftLeft | ShiftRight | RotateLeft | RotateRight,
                        _,
                    ),
                ),
            ) => {
                let [value, count, carry] = self.exactly(arguments, tree)?;
                let carry = self.convert(carry, Type::BOOL, tree)?;
                self.with_status(function, vec![value, count], Some(carry), tree)
            }
            _ => {
                let known = FUNCTIONS.iter().map(|entry| entry.0).chain(["ands", "ors", "xors"]);
                Err(self
                    .fault(tree, format!("there is no built-in function `{name}`"))
                    .suggest(name, known.chain(FLOAT_FUNCTIONS.iter().map(|entry| entry.0))))
            }
        }
    }

    fn apply(
        &mut self,
        function: Function,
        mut arguments: Vec<Value>,
        tree: Tree,
    ) -> Checked<Value> {
        match function {
            Function::Unary(operator) => {
                let [value] = self.exactly(arguments, tree)?;
                self.unary(operator, value, tree)
            }
            Function::Binary(operator, signed) => {
                self.binary(operator, self.exactly(arguments, tree)?, signed, tree)
            }
            Function::SignedByUnsigned => {
                self.multiply_long(self.exactly(arguments, tree)?, Some([true, false]), tree)
            }
            Function::Count(op, inverts) => {
                let [value] = self.exactly(arguments, tree)?;
                let Typed { id, ty } = self.sized(value, tree)?;
                let id = if inverts { self.build.not(id) } else { id };
                Ok(Value::typed(self.build.unary(op, id), Type::new(Class::UInt, ty.width)))
            }
            Function::Sum { subtracts, carries_in, carry_is_borrow } => {
                let mut carry = None;
                if carries_in {
                    let [a, b, c] = self.exactly(arguments, tree)?;
                    let c = self.convert(c, Type::BOOL, tree)?;
                    carry = Some(if carry_is_borrow { c } else { self.build.not(c) });
                    arguments = vec![a, b];
                }
                let ([a, b], ty) = self.unify(self.exactly(arguments, tree)?, false, tree)?;
                let (id, mut status) = self.sum(a, b, subtracts, carry);
                if !carry_is_borrow {
                    status.carry = self.build.not(status.carry);
                }
                Ok(Value::WithStatus(Typed { id, ty: Type::bits(ty.width) }, status))
            }
            Function::RotateThroughCarry => {
                let [value, count, carry] = self.exactly(arguments, tree)?;
                let Typed { id, ty } = self.sized(value, tree)?;
                let carry = self.convert(carry, Type::BOOL, tree)?;
                if self.number_of(&count) != Some(1)
                    && self.follows_openvadl(Construct::RotateThroughCarry, tree)
                {
                    // A logical shift brings in zeros, so ones come in between two complements.
                    let count = self.shift_count(count, ty.width, tree)?;
                    let fill = self.build.resize(carry, ty.width, true);
                    let flipped = self.build.binary(BinaryOp::Xor, id, fill);
                    let shifted = self.build.binary(BinaryOp::LShr, flipped, count);
                    let result = self.build.binary(BinaryOp::Xor, shifted, fill);
                    return Ok(Value::typed(result, Type::bits(ty.width)));
                }
                let width = self.width_within_limit(i128::from(ty.width) + 1, tree)?;
                let (ring, count) =
                    (self.build.concat(carry, id), self.shift_count(count, width, tree)?);
                let rotated = self.build.binary(BinaryOp::Rotr, ring, count);
                Ok(Value::typed(self.build.slice(rotated, 0, ty.width), Type::bits(ty.width)))
            }
        }
    }

    /// The status of a result that can neither carry nor overflow.
    fn plain_status(&mut self, result: ExprId) -> Status {
        let never = self.build.truth(false);
        let (negative, zero) = (self.build.sign(result), self.build.equals(result, 0));
        Status { negative, zero, carry: never, overflow: never }
    }

    /// `a + b + extra` or `a - b - extra`. The status of a subtraction has the borrow as its carry.
    pub(super) fn sum(
        &mut self,
        a: ExprId,
        b: ExprId,
        subtracts: bool,
        extra: Option<ExprId>,
    ) -> (ExprId, Status) {
        let op = if subtracts { BinaryOp::Sub } else { BinaryOp::Add };
        let build = &mut self.build;
        let mut result = build.binary(op, a, b);
        if let Some(extra) = extra {
            let extra = build.resize(extra, build.width(a), false);
            result = build.binary(op, result, extra);
        }
        let (lesser, greater) = if subtracts { (a, b) } else { (result, a) };
        let mut carry = build.binary(BinaryOp::ULt, lesser, greater);
        if let Some(extra) = extra {
            let equal = build.binary(BinaryOp::Eq, lesser, greater);
            let tipped = build.and(extra, equal);
            carry = build.or(carry, tipped);
        }
        let changed = build.binary(BinaryOp::Xor, a, result);
        let opposed = build.binary(BinaryOp::Xor, b, if subtracts { a } else { result });
        let both = build.and(changed, opposed);
        let overflow = build.sign(both);
        (result, Status { carry, overflow, ..self.plain_status(result) })
    }

    /// The status form of a plain function. A shift by zero leaves `carry_in` as its carry.
    fn with_status(
        &mut self,
        function: Function,
        arguments: Vec<Value>,
        carry_in: Option<ExprId>,
        tree: Tree,
    ) -> Checked<Value> {
        use Operator::*;
        let result = self.apply(function, arguments.clone(), tree)?;
        let Typed { id, ty } = self.sized(result, tree)?;
        let mut status = self.plain_status(id);
        let operands: [Value; 2] = self.exactly(arguments, tree)?;
        match function {
            Function::Binary(operator @ (ShiftLeft | ShiftRight | RotateLeft | RotateRight), _) => {
                let [value, count] = operands;
                let value = self.convert(value, ty, tree)?;
                let count = self.shift_count(count, ty.width, tree)?;
                let (back, end) = match operator {
                    ShiftLeft | RotateLeft => (BinaryOp::Rotl, 0),
                    _ => (BinaryOp::Rotr, ty.width - 1),
                };
                let rotated = self.build.binary(back, value, count);
                let last_out = self.build.slice(rotated, end, 1);
                let one = self.build.constant(1, ty.width);
                let moved = self.build.binary(BinaryOp::Shl, one, count);
                let unmoved = self.build.equals(moved, 1);
                status.carry =
                    self.build.select(unmoved, carry_in.unwrap_or(status.carry), last_out);
            }
            Function::Binary(operator @ (AddSaturating | SubtractSaturating), _) => {
                let ([a, b], _) = self.unify(operands, false, tree)?;
                let exact = self.sum(a, b, operator == SubtractSaturating, None).1;
                (status.carry, status.overflow) = (exact.carry, exact.overflow);
            }
            Function::Binary(Multiply, _) => {
                let exact = self.multiply_long(operands, Some([true; 2]), tree)?;
                let exact = self.sized(exact, tree)?;
                let kept = self.build.resize(id, exact.ty.width, true);
                let fits = self.build.binary(BinaryOp::Eq, kept, exact.id);
                status.overflow = self.build.not(fits);
            }
            Function::Binary(Divide, Some(true)) => {
                let ([a, b], _) = self.unify(operands, false, tree)?;
                let least = self.build.equals(a, 1 << (ty.width - 1));
                let minus_one = self.build.equals(b, ccgen_model::mask(ty.width));
                status.overflow = self.build.and(least, minus_one);
            }
            _ => {}
        }
        Ok(Value::WithStatus(Typed { id, ty: Type::bits(ty.width) }, status))
    }
}
