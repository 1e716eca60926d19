//! Types, values, and the conversions between them.

use super::Elaborator;
use super::parts::{PART, PartTerms};
use super::tensors::Tensor;
use super::text::Phrase;
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::syntax::{DefinitionId, Tree};
use ccgen_model::{ExprId, mask, signed};
use std::fmt;
use std::rc::Rc;

/// How the bits of a value are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bool,
    Bits,
    UInt,
    SInt,
}

/// A plain type of at most 128 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub width: u8,
    pub format: Option<DefinitionId>,
}

impl Type {
    pub const BOOL: Self = Self::new(Class::Bool, 1);

    pub const fn new(class: Class, width: u8) -> Self {
        Self { class, width, format: None }
    }

    pub fn bits(width: u8) -> Self {
        Self::new(Class::Bits, width)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::SInt
    }

    /// Whether the constant fits, read as signed or as unsigned.
    pub fn holds(self, value: i128) -> bool {
        signed(value as u128, self.width) == value
            || value >= 0 && value as u128 <= mask(self.width)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.class {
            Class::Bool => write!(f, "`Bool`"),
            class => write!(f, "`{class:?}<{}>`", self.width),
        }
    }
}

/// Any type that can be written.
#[derive(Clone, Copy)]
pub enum Declared {
    Sized(Type),
    /// A tensor, or a plain type of over 128 bits.
    Tensor(Tensor),
    /// `SInt` and the like, without a width.
    Unsized(Class),
    String,
}

/// An expression and its type.
#[derive(Clone, Copy)]
pub struct Typed {
    pub id: ExprId,
    pub ty: Type,
}

/// The conditions that a status form gives.
#[derive(Clone, Copy)]
pub struct Status {
    pub negative: ExprId,
    pub zero: ExprId,
    pub carry: ExprId,
    pub overflow: ExprId,
}

#[derive(Clone)]
pub enum Value {
    /// A constant that has no width yet.
    Exact(i128),
    /// Such constants, of which a condition picks one.
    Choice(Rc<Choice>),
    Typed(Typed),
    /// A tensor, or a plain value of over 128 bits, in its parts.
    Tensor(Rc<[ExprId]>, Tensor),
    Text(Phrase),
    Status(Status),
    WithStatus(Typed, Status),
}

pub struct Choice {
    pub condition: ExprId,
    pub then: Value,
    pub otherwise: Value,
    constants: usize,
}

impl Value {
    pub fn typed(id: ExprId, ty: Type) -> Self {
        Self::Typed(Typed { id, ty })
    }

    pub fn is_unsized(&self) -> bool {
        matches!(self, Self::Exact(_) | Self::Choice(_))
    }

    /// The number of unsized constants among which it chooses.
    pub fn constants(&self) -> usize {
        if let Self::Choice(choice) = self { choice.constants } else { 1 }
    }

    /// Whether any of those passes the test.
    pub fn any_constant(&self, test: &impl Fn(i128) -> bool) -> bool {
        match self {
            Self::Exact(value) => test(*value),
            Self::Choice(choice) => {
                choice.then.any_constant(test) || choice.otherwise.any_constant(test)
            }
            _ => false,
        }
    }

    pub fn described(&self) -> String {
        match self {
            Self::Exact(_) | Self::Choice(_) => "a constant without a width".to_owned(),
            Self::Typed(typed) => typed.ty.to_string(),
            Self::Tensor(_, ty) => ty.to_string(),
            Self::Text(_) => "a `String`".to_owned(),
            Self::Status(_) => "a status".to_owned(),
            Self::WithStatus(..) => "a result with a status".to_owned(),
        }
    }
}

impl Elaborator<'_> {
    pub(super) fn mismatch(&self, tree: Tree, wanted: &str, found: &Value) -> Problem {
        let problem =
            self.fault(tree, format!("expected {wanted}, but this is {}", found.described()));
        match found {
            Value::Exact(_) | Value::Choice(_) => problem.help("give it one with `as`"),
            Value::WithStatus(..) => problem.help("name both: `let result, status = ... in`"),
            _ => problem,
        }
    }

    /// A value that must have a width already.
    pub(super) fn sized(&self, value: Value, tree: Tree) -> Checked<Typed> {
        match value {
            Value::Typed(typed) => Ok(typed),
            Value::Tensor(_, ty) => Err(self.too_wide(tree, ty)),
            other => Err(self.mismatch(tree, "a value with a width", &other)),
        }
    }

    /// The width of a value that one term must hold.
    pub(super) fn width_within_limit(&self, width: i128, tree: Tree) -> Checked<u8> {
        if self.total_within_limit(width, tree)? > PART {
            return Err(
                self.fault(tree, format!("this has {width} bits, but can have at most {PART}"))
            );
        }
        Ok(width as u8)
    }

    /// `value as target`
    pub(super) fn cast(&mut self, value: Value, target: Declared, tree: Tree) -> Checked<Value> {
        let (from, to) = match (value, target) {
            (text @ Value::Text(_), Declared::String) => return Ok(text),
            (value, Declared::Unsized(_)) if value.is_unsized() => return Ok(value),
            (value, Declared::Tensor(to)) => return self.recast(value, to, tree),
            (value @ Value::Tensor(..), Declared::Sized(to)) => {
                return self.recast(value, to.into(), tree);
            }
            (Value::Tensor(parts, from), Declared::Unsized(class)) => {
                return Ok(Tensor::plain(class, from.width()).holding(parts.to_vec()));
            }
            (Value::Exact(value), Declared::Sized(to)) => {
                let bits =
                    if to.class == Class::Bool { (value != 0).into() } else { value as u128 };
                return Ok(Value::typed(self.build.constant(bits, to.width), to));
            }
            (Value::Choice(choice), Declared::Sized(_)) => {
                return self.distribute(&choice, tree, |this, arm| this.cast(arm, target, tree));
            }
            (Value::Typed(from), Declared::Sized(to)) => (from, to),
            (Value::Typed(from), Declared::Unsized(class)) => {
                (from, Type::new(class, from.ty.width))
            }
            (other, _) => {
                return Err(self.fault(tree, format!("{} cannot be cast so", other.described())));
            }
        };
        let id = if to.class == Class::Bool {
            let zero = self.build.equals(from.id, 0);
            self.build.not(zero)
        } else {
            let signed = from.ty.is_signed() || from.ty.class == Class::Bits && to.is_signed();
            self.build.resize(from.id, to.width, signed)
        };
        Ok(Value::typed(id, to))
    }

    /// Applies an operation to both arms of a choice.
    pub(super) fn distribute(
        &mut self,
        choice: &Choice,
        tree: Tree,
        mut apply: impl FnMut(&mut Self, Value) -> Checked<Value>,
    ) -> Checked<Value> {
        self.charge(self.syntax.span(tree), 1)?;
        let then = apply(self, choice.then.clone())?;
        let otherwise = apply(self, choice.otherwise.clone())?;
        self.merge(choice.condition, then, otherwise, tree)
    }

    /// The conversion that needs no cast.
    pub(super) fn convert(&mut self, value: Value, to: Type, tree: Tree) -> Checked<ExprId> {
        let from = match value {
            Value::Typed(from) => from,
            Value::Tensor(parts, from) if from.width() == to.width.into() => return Ok(parts[0]),
            Value::Exact(value) if !to.holds(value) => {
                return Err(self.fault(tree, format!("{value} does not fit in {to}")));
            }
            Value::Exact(value) => return Ok(self.build.constant(value as u128, to.width)),
            Value::Choice(choice) => {
                self.charge(self.syntax.span(tree), 1)?;
                let then = self.convert(choice.then.clone(), to, tree)?;
                let otherwise = self.convert(choice.otherwise.clone(), to, tree)?;
                return Ok(self.build.select(choice.condition, then, otherwise));
            }
            other => return Err(self.mismatch(tree, &to.to_string(), &other)),
        };
        if from.ty.width == to.width {
            return Ok(from.id);
        }
        let problem = self.mismatch(tree, &to.to_string(), &value).help(match to.class {
            Class::Bool => "compare it with 0",
            _ => "nothing widens or narrows by itself; cast it with `as`",
        });
        // OpenVADL lets this pass, so published descriptions may have it.
        if from.ty.class == Class::UInt && to.class == Class::Bits {
            self.problems.warn(problem);
            return Ok(self.build.resize(from.id, to.width, false));
        }
        Err(problem)
    }

    /// [`Self::convert`] for a parameter or result, which may be a string.
    pub(super) fn pass(&mut self, value: Value, to: Declared, tree: Tree) -> Checked<Value> {
        match (value, to) {
            (value, Declared::Sized(to)) => Ok(Value::typed(self.convert(value, to, tree)?, to)),
            (value, Declared::Tensor(to)) => Ok(to.holding(self.convert_parts(value, to, tree)?)),
            (text @ Value::Text(_), Declared::String) => Ok(text),
            (other, Declared::String) => Err(self.mismatch(tree, "a `String`", &other)),
            (value, Declared::Unsized(_)) => self.cast(value, to, tree),
        }
    }

    /// Brings two values, at least one with a width, to one type. It is an error to mix `SInt` with
    /// `UInt` only if `signs_matter`.
    pub(super) fn unify(
        &mut self,
        [a, b]: [Value; 2],
        signs_matter: bool,
        tree: Tree,
    ) -> Checked<([ExprId; 2], Type)> {
        let ty = match (&a, &b) {
            (Value::Typed(x), Value::Typed(y)) => {
                self.common_type(x.ty, y.ty, signs_matter, tree)?
            }
            (Value::Typed(typed), constant) | (constant, Value::Typed(typed))
                if constant.is_unsized() =>
            {
                let negative = constant.any_constant(&|value| value < 0);
                if negative { Type::new(Class::SInt, typed.ty.width) } else { typed.ty }
            }
            (&Value::Tensor(_, ty), _) | (_, &Value::Tensor(_, ty)) => {
                return Err(self.too_wide(tree, ty));
            }
            (Value::Typed(_), other) | (other, _) => {
                return Err(self.mismatch(tree, "a value with a width", other));
            }
        };
        Ok(([self.convert(a, ty, tree)?, self.convert(b, ty, tree)?], ty))
    }

    fn common_type(&self, a: Type, b: Type, signs_matter: bool, tree: Tree) -> Checked<Type> {
        let differ = |what: &str, help: &str| {
            self.fault(tree, format!("the {what} differ: one side is {a} and the other {b}"))
                .help(help)
        };
        let class = match (a.class, b.class) {
            _ if a == b => return Ok(a),
            _ if a.width != b.width => return Err(differ("widths", "cast one side with `as`")),
            (Class::SInt, Class::UInt) | (Class::UInt, Class::SInt) if signs_matter => {
                return Err(differ("signs", "cast one side with `as SInt` or `as UInt`"));
            }
            (Class::SInt, _) | (_, Class::SInt) => Class::SInt,
            (Class::UInt, _) | (_, Class::UInt) => Class::UInt,
            _ => Class::Bits,
        };
        Ok(Type::new(class, a.width))
    }

    /// `if condition then a else b`
    pub(super) fn merge(
        &mut self,
        condition: ExprId,
        a: Value,
        b: Value,
        tree: Tree,
    ) -> Checked<Value> {
        let known = self.build.value(condition).map(|value| value != 0);
        match (a, b) {
            (Value::Text(a), Value::Text(b)) => match known {
                Some(holds) => Ok(Value::Text(if holds { a } else { b })),
                None => self.choose_text(condition, a, b, tree),
            },
            (Value::WithStatus(a, s), Value::WithStatus(b, t)) => {
                let result = self.merge(condition, Value::Typed(a), Value::Typed(b), tree)?;
                Ok(Value::WithStatus(self.sized(result, tree)?, self.merge_status(condition, s, t)))
            }
            (Value::Status(s), Value::Status(t)) => {
                Ok(Value::Status(self.merge_status(condition, s, t)))
            }
            (then, otherwise) if then.is_unsized() && otherwise.is_unsized() => {
                let constants = then.constants() + otherwise.constants();
                if constants > limits::NESTING as usize {
                    let text = format!("this chooses among over {} constants", limits::NESTING);
                    return Err(self.fault(tree, text).help("give one of them a type"));
                }
                Ok(match known {
                    Some(true) => then,
                    Some(false) => otherwise,
                    None => {
                        Value::Choice(Rc::new(Choice { condition, then, otherwise, constants }))
                    }
                })
            }
            (a @ Value::Tensor(..), b) | (a, b @ Value::Tensor(..)) => {
                let ([a, b], ty) = self.unify_parts([a, b], tree)?;
                Ok(ty.holding(self.build.choose(condition, &a, &b)))
            }
            (a, b) => {
                let ([a, b], ty) = self.unify([a, b], true, tree)?;
                Ok(Value::typed(self.build.select(condition, a, b), ty))
            }
        }
    }

    fn merge_status(&mut self, condition: ExprId, a: Status, b: Status) -> Status {
        Status {
            negative: self.build.select(condition, a.negative, b.negative),
            zero: self.build.select(condition, a.zero, b.zero),
            carry: self.build.select(condition, a.carry, b.carry),
            overflow: self.build.select(condition, a.overflow, b.overflow),
        }
    }

    /// The number that a value is, if it is known now.
    pub(super) fn number_of(&self, value: &Value) -> Option<i128> {
        match *value {
            Value::Exact(value) => Some(value),
            Value::Typed(Typed { id, ty }) if ty.is_signed() => {
                Some(signed(self.build.value(id)?, ty.width))
            }
            Value::Typed(Typed { id, .. }) => self.build.value(id)?.try_into().ok(),
            _ => None,
        }
    }
}
