//! Tensors and values of over 128 bits: their types, conversions and operators.

use super::Elaborator;
use super::parts::{PART, PartTerms, Parts};
use super::values::{Class, Declared, Type, Typed, Value};
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::syntax::{DefinitionId, Kind, Operator, Tree};
use ccgen_model::{BinaryOp, ExprId};
use std::fmt;

/// The type of anything that has bits. Without dimensions it is a plain value, of any width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tensor {
    pub class: Class,
    /// The bits of an innermost element.
    lane: u32,
    format: Option<DefinitionId>,
    /// The outermost first, then zeros.
    dimensions: [u16; limits::DIMENSIONS],
}

impl From<Type> for Tensor {
    fn from(Type { class, width, format }: Type) -> Self {
        Self { format, ..Self::plain(class, width.into()) }
    }
}

impl Tensor {
    pub fn plain(class: Class, width: u32) -> Self {
        Self { class, lane: width, format: None, dimensions: [0; limits::DIMENSIONS] }
    }

    pub fn bits(width: u32) -> Self {
        Self::plain(Class::Bits, width)
    }

    fn counts(self) -> impl Iterator<Item = u32> {
        self.dimensions.into_iter().take_while(|&count| count > 0).map(u32::from)
    }

    pub fn width(self) -> u32 {
        self.lane * self.counts().product::<u32>()
    }

    /// The number of its elements, and their type.
    pub fn elements(mut self) -> Option<(u32, Self)> {
        let count = self.counts().next()?;
        self.dimensions[0] = 0;
        self.dimensions.rotate_left(1);
        Some((count, self))
    }

    /// The same type, if it is plain and one term can hold it.
    pub fn narrow(self) -> Option<Type> {
        let Self { class, lane, format, .. } = self;
        (lane <= PART && self.elements().is_none()).then_some(Type {
            class,
            width: lane as u8,
            format,
        })
    }

    /// A tensor is read as `Bits` wherever it is taken whole.
    fn whole_class(self) -> Class {
        if self.elements().is_some() { Class::Bits } else { self.class }
    }

    pub fn declared(self) -> Declared {
        self.narrow().map_or(Declared::Tensor(self), Declared::Sized)
    }

    pub fn holding(self, parts: Parts) -> Value {
        match self.narrow() {
            Some(ty) => Value::typed(parts[0], ty),
            None => Value::Tensor(parts.into(), self),
        }
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(ty) = self.narrow() {
            return ty.fmt(f);
        }
        let sizes = self.counts().chain((self.class != Class::Bool).then_some(self.lane));
        write!(f, "`{:?}{}`", self.class, sizes.map(|size| format!("<{size}>")).collect::<String>())
    }
}

impl Elaborator<'_> {
    /// The width of any value.
    pub(super) fn total_within_limit(&self, width: i128, tree: Tree) -> Checked<u32> {
        if !(1..=limits::WIDTH.into()).contains(&width) {
            let text = format!("this has {width} bits, but a value has 1 to {}", limits::WIDTH);
            return Err(self.fault(tree, text));
        }
        Ok(width as u32)
    }

    /// The type of `count` elements.
    pub(super) fn repeated(&self, mut element: Tensor, count: i128, tree: Tree) -> Checked<Tensor> {
        self.total_within_limit(count.saturating_mul(element.width().into()), tree)?;
        if element.counts().count() == limits::DIMENSIONS {
            let text = format!("a tensor has at most {} dimensions", limits::DIMENSIONS);
            return Err(self.fault(tree, text));
        }
        element.dimensions.rotate_right(1);
        element.dimensions[0] = count as u16;
        Ok(element)
    }

    /// What a type's sizes follow, and those sizes, outermost first.
    pub(super) fn sizes(&mut self, mut tree: Tree) -> Checked<(Declared, Vec<i128>)> {
        let mut sizes = Vec::new();
        while let (Kind::Sized, &[base, size]) = self.syntax.parts(tree) {
            sizes.push(self.number(size)?);
            tree = base;
        }
        sizes.reverse();
        Ok((self.declared(tree)?, sizes))
    }

    /// The type `base<a><b>...`. The last size is the width, unless the base has one.
    pub(super) fn with_sizes(&self, base: Declared, sizes: &[i128], tree: Tree) -> Checked<Tensor> {
        let (element, counts) = match (base, sizes) {
            (Declared::Unsized(class), &[ref counts @ .., width]) => {
                (Tensor::plain(class, self.total_within_limit(width, tree)?), counts)
            }
            (Declared::Sized(element), _) => (element.into(), sizes),
            (Declared::Tensor(element), _) => (element, sizes),
            (Declared::String, [_, ..]) => return Err(self.fault(tree, "a `String` has no size")),
            _ => return Err(self.fault(tree, "this type needs a width, as in `Bits<32>`")),
        };
        counts.iter().try_rfold(element, |element, &count| self.repeated(element, count, tree))
    }

    /// Any type that has a width.
    pub(super) fn tensor_type(&mut self, tree: Tree) -> Checked<Tensor> {
        let declared = self.declared(tree)?;
        self.with_sizes(declared, &[], tree)
    }

    pub(super) fn too_wide(&self, tree: Tree, found: Tensor) -> Problem {
        let text = format!("this needs a plain value of at most {PART} bits, not {found}");
        self.fault(tree, text).help(match found.elements() {
            Some(_) => "work on its elements with `forall`, or cast it to `Bits`",
            None => "cast it to a tensor, and work on the elements with `forall`",
        })
    }

    /// The bits of a value that must have a width already.
    pub(super) fn parts_of(&mut self, value: Value, tree: Tree) -> Checked<(Parts, Tensor)> {
        if let Value::Tensor(parts, ty) = value {
            self.charge(self.syntax.span(tree), parts.len())?;
            return Ok((parts.to_vec(), ty));
        }
        self.sized(value, tree).map(|Typed { id, ty }| (vec![id], ty.into()))
    }

    /// `value as to`, where either is a tensor or wide. Only plain values change their width.
    pub(super) fn recast(&mut self, value: Value, to: Tensor, tree: Tree) -> Checked<Value> {
        let (parts, from) = match value {
            Value::Exact(value) => {
                let parts = [self.build.constant(value as u128, PART as u8)];
                return Ok(to.holding(self.build.refit(&parts, to.width(), true)));
            }
            Value::Choice(choice) => {
                return self.distribute(&choice, tree, |this, arm| this.recast(arm, to, tree));
            }
            value => self.parts_of(value, tree)?,
        };
        if to == Type::BOOL.into() {
            return self.binary(
                Operator::NotEqual,
                [from.holding(parts), Value::Exact(0)],
                None,
                tree,
            );
        }
        if from.width() != to.width() && (from.elements().is_some() || to.elements().is_some()) {
            let text = format!("{from} has {} bits, but {to} has {}", from.width(), to.width());
            return Err(self
                .fault(tree, text)
                .help("a tensor casts only to and from its own size"));
        }
        let signed =
            from.class == Class::SInt || (from.class, to.class) == (Class::Bits, Class::SInt);
        Ok(to.holding(self.build.refit(&parts, to.width(), signed)))
    }

    /// The conversion that needs no cast, to any type.
    pub(super) fn convert_parts(&mut self, value: Value, to: Tensor, tree: Tree) -> Checked<Parts> {
        if let Some(to) = to.narrow() {
            return Ok(vec![self.convert(value, to, tree)?]);
        }
        let value = match value {
            _ if value.is_unsized() && to.width() <= PART => {
                return Ok(vec![self.convert(value, Type::bits(to.width() as u8), tree)?]);
            }
            _ if value.is_unsized() => self.recast(value, to, tree)?,
            _ => value,
        };
        let (parts, from) = self.parts_of(value.clone(), tree)?;
        let is_reshaped = from.counts().next().is_some()
            && to.counts().next().is_some()
            && from.dimensions != to.dimensions;
        if from.width() != to.width() || is_reshaped {
            let problem = self.mismatch(tree, &to.to_string(), &value);
            return Err(
                problem.help("nothing changes its width or shape by itself; cast it with `as`")
            );
        }
        Ok(parts)
    }

    /// Brings two values, at least one a tensor or wide, to one type.
    pub(super) fn unify_parts(
        &mut self,
        [a, b]: [Value; 2],
        tree: Tree,
    ) -> Checked<([Parts; 2], Tensor)> {
        let ty = match (&a, &b) {
            (&Value::Tensor(_, x), &Value::Tensor(_, y)) => {
                match (x.whole_class(), y.whole_class()) {
                    (Class::SInt, Class::UInt) | (Class::UInt, Class::SInt) => {
                        let text = format!("the signs differ: one side is {x} and the other {y}");
                        return Err(self.fault(tree, text));
                    }
                    (Class::Bits, Class::SInt | Class::UInt) => y,
                    _ => x,
                }
            }
            (&Value::Tensor(_, ty), other) | (other, &Value::Tensor(_, ty)) => {
                let is_negative = other.any_constant(&|value| value < 0);
                if is_negative && ty.elements().is_none() {
                    Tensor::plain(Class::SInt, ty.lane)
                } else {
                    ty
                }
            }
            _ => return Err(self.mismatch(tree, "a tensor", &a)),
        };
        Ok(([self.convert_parts(a, ty, tree)?, self.convert_parts(b, ty, tree)?], ty))
    }

    /// The index of one of `count` elements. One that is not a constant wraps around.
    pub(super) fn element_index(
        &mut self,
        arguments: &[Tree],
        count: u32,
        tree: Tree,
    ) -> Checked<ExprId> {
        let index = match *arguments {
            [index] if self.syntax.kind(index) != Kind::Range => index,
            _ => {
                return Err(self
                    .fault(tree, "a tensor takes one index at a time, as in `x(i)(j)`")
                    .help("to pick bits, cast it to `Bits` first"));
            }
        };
        let value = self.evaluate(index)?;
        if value.any_constant(&|index| !(0..count.into()).contains(&index)) {
            return Err(self.fault(index, format!("the elements are numbered 0 to {}", count - 1)));
        }
        let index = match value {
            Value::Typed(index) => index.id,
            other => self.convert(other, Type::bits(16), index)?,
        };
        let width = self.build.width(index);
        Ok(match count.ilog2() as u8 {
            _ if ccgen_model::mask(width) < count.into() => index,
            bits @ 1.. if count.is_power_of_two() => self.build.slice(index, 0, bits),
            _ => self.build.with_constant(BinaryOp::URem, index, count.into()),
        })
    }

    /// An element of a tensor, or some bits of a plain value.
    pub(super) fn pick(&mut self, whole: Value, arguments: &[Tree], tree: Tree) -> Checked<Value> {
        let (parts, ty) = self.parts_of(whole, tree)?;
        if let Some((count, element)) = ty.elements() {
            let index = self.element_index(arguments, count, tree)?;
            return Ok(element.holding(self.build.element(&parts, index, element.width())));
        }
        let ranges = self.bit_ranges(arguments, ty.width(), tree)?;
        let mut pieces = Vec::new();
        for &(low, width) in &ranges {
            pieces.splice(0..0, self.build.extract(&parts, low, width));
        }
        Ok(Tensor::bits(self.build.total(&pieces)).holding(self.build.join(&pieces)))
    }

    /// An operator of which an operand is a tensor or wide.
    pub(super) fn binary_parts(
        &mut self,
        operator: Operator,
        operands: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<Value> {
        use Operator::*;
        if matches!(operator, ShiftLeft | ShiftRight | RotateLeft | RotateRight) {
            return self.shift_parts(operator, operands, signed, tree);
        }
        let ([a, b], ty) = self.unify_parts(operands, tree)?;
        let mut each =
            |op| Parts::from_iter(a.iter().zip(&b).map(|(&a, &b)| self.build.binary(op, a, b)));
        let (holds, inverts) = match operator {
            And => return Ok(ty.holding(each(BinaryOp::And))),
            Or => return Ok(ty.holding(each(BinaryOp::Or))),
            Xor => return Ok(ty.holding(each(BinaryOp::Xor))),
            Equal | NotEqual => {
                let equal = each(BinaryOp::Eq);
                (self.build.all(equal).unwrap_or_default(), operator == NotEqual)
            }
            _ if ty.elements().is_some() => return Err(self.too_wide(tree, ty)),
            Add | Subtract => return Ok(ty.holding(self.ripple(&a, &b, operator == Subtract).0)),
            Less | GreaterOrEqual | Greater | LessOrEqual => {
                let (a, b) =
                    if matches!(operator, Less | GreaterOrEqual) { (a, b) } else { (b, a) };
                let [unsigned_less, signed_less] = self.ripple(&a, &b, true).1;
                let is_signed = signed.unwrap_or(ty.class == Class::SInt);
                let less = if is_signed { signed_less } else { unsigned_less };
                (less, matches!(operator, GreaterOrEqual | LessOrEqual))
            }
            _ => return Err(self.too_wide(tree, ty)),
        };
        Ok(Value::typed(if inverts { self.build.not(holds) } else { holds }, Type::BOOL))
    }

    /// A sum or difference, its carry or borrow, and the sign that it would have with one more bit.
    fn ripple(&mut self, a: &[ExprId], b: &[ExprId], subtracts: bool) -> (Parts, [ExprId; 2]) {
        let (mut parts, mut carry, mut sign) = (Vec::new(), None, ExprId::default());
        for (&a, &b) in a.iter().zip(b) {
            let (part, status) = self.sum(a, b, subtracts, carry);
            parts.push(part);
            carry = Some(status.carry);
            sign = self.build.binary(BinaryOp::Xor, status.negative, status.overflow);
        }
        (parts, [carry.unwrap_or_default(), sign])
    }

    fn shift_parts(
        &mut self,
        operator: Operator,
        [value, count]: [Value; 2],
        signed: Option<bool>,
        tree: Tree,
    ) -> Checked<Value> {
        let (mut parts, ty) = self.parts_of(value, tree)?;
        if ty.elements().is_some() {
            return Err(self.too_wide(tree, ty));
        }
        if count.any_constant(&|count| count < 0) {
            return Err(self.fault(tree, "this shifts by a negative amount"));
        }
        let count = match count.is_unsized() {
            true => self.convert(count, Type::bits(PART as u8), tree)?,
            false => self.sized(count, tree)?.id,
        };
        let op = match operator {
            Operator::ShiftLeft => BinaryOp::Shl,
            Operator::RotateLeft => BinaryOp::Rotl,
            Operator::RotateRight => BinaryOp::Rotr,
            _ if signed.unwrap_or(ty.class == Class::SInt) => BinaryOp::AShr,
            _ => BinaryOp::LShr,
        };
        let (width, count) =
            (ty.width(), self.build.resize(count, self.build.width(count).max(16), false));
        let count = match width.is_power_of_two() {
            true => self.build.with_constant(BinaryOp::And, count, (width - 1).into()),
            false => self.build.with_constant(BinaryOp::URem, count, width.into()),
        };
        if let Some(count) = self.build.value(count) {
            return Ok(ty.holding(self.build.shifted(op, &parts, count as u32)));
        }
        // A barrel shifter, with one stage for each bit of the count.
        for bit in 0..=(width - 1).ilog2() as u8 {
            self.charge(self.syntax.span(tree), 4 * parts.len())?;
            let (is_set, moved) =
                (self.build.slice(count, bit, 1), self.build.shifted(op, &parts, 1 << bit));
            parts = self.build.choose(is_set, &moved, &parts);
        }
        Ok(ty.holding(parts))
    }
}
