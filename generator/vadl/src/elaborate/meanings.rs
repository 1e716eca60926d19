//! Constants, types and enumerations, each evaluated once.

use super::Elaborator;
use super::formats::Format;
use super::registers::Shape;
use super::tensors::Tensor;
use super::values::{Class, Declared, Type, Typed, Value};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{Body, DefinitionId, Kind, Name, Symbol, Tree};
use ccgen_model::{Expr, RelocationId};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A constant, apart from any graph.
#[derive(Clone)]
pub enum Constant {
    Exact(i128),
    Typed(u128, Type),
    /// The value of each part.
    Tensor(Rc<[u128]>, Tensor),
    Text(Rc<str>),
}

/// What a definition comes to.
#[derive(Clone)]
pub enum Meaning {
    Constant(Constant),
    Type(Declared),
    Enumeration(Option<Type>, Rc<FxHashMap<Symbol, Constant>>),
    Format(Rc<Format>),
    Storage(Rc<Shape>),
    Relocation(RelocationId),
    Other,
}

impl Elaborator<'_> {
    /// Evaluates a definition, or recalls it. An error in it is reported here, once.
    pub(super) fn meaning(&mut self, id: DefinitionId) -> Checked<Meaning> {
        if let Some(known) = self.meanings.get(&id) {
            return known.clone().ok_or_else(Problem::reported);
        }
        self.declaring += 1;
        let found = self.inside(id, |this| this.work_out(id));
        self.declaring -= 1;
        let found = found.map_err(|problem| self.problems.error(problem)).ok();
        self.meanings.insert(id, found.clone());
        found.ok_or_else(Problem::reported)
    }

    fn work_out(&mut self, id: DefinitionId) -> Checked<Meaning> {
        let definition = self.definition(id);
        Ok(match &definition.body {
            &Body::Constant { ty, value } => {
                let found = match ty {
                    Some(ty) => self.result(ty, value)?,
                    None => self.evaluate(value)?,
                };
                Meaning::Constant(self.freeze(found, value)?)
            }
            &Body::Using(ty) => Meaning::Type(self.declared(ty)?),
            Body::FloatType => {
                let width = self.annotation_value(definition, "IEEE").ok_or_else(|| {
                    Problem::new(
                        definition.name.span,
                        "a `float-type` needs `[IEEE : 32]` or `[IEEE : 64]`",
                    )
                })?;
                let bits = self.number(width)?;
                Meaning::Type(Declared::Sized(Type::bits(self.width_within_limit(bits, width)?)))
            }
            Body::Enumeration { ty, entries } => self.enumeration(*ty, entries)?,
            Body::Format { ty, entries } => Meaning::Format(self.lay_out(id, *ty, entries)?.into()),
            Body::Register(_) | Body::Alias { .. } | Body::Counter { .. } | Body::Memory { .. } => {
                Meaning::Storage(self.shape(id)?.into())
            }
            _ => Meaning::Other,
        })
    }

    /// Evaluates every declaration, so that errors in unused ones are found too.
    pub(super) fn declarations(&mut self) {
        let outside = self.syntax.scopes[0].definitions.iter().copied();
        for id in outside.chain(self.names.members.clone()) {
            if !matches!(
                self.definition(id).body,
                Body::Instruction { .. } | Body::Encoding(_) | Body::Assembly(_)
            ) {
                self.attempt(id, |this| match this.meaning(id)? {
                    Meaning::Format(format) => this.check_format(format),
                    _ => Ok(()),
                });
            }
        }
    }

    /// Warns of errors in functions and exceptions that nothing uses.
    pub(super) fn check_uncalled(&mut self) {
        let outside = self.syntax.scopes[0].definitions.iter().copied();
        for id in outside.chain(self.names.members.clone()) {
            let (parameters, result, body) = match &self.definition(id).body {
                _ if self.called.contains(&id) || self.problems.failed() => continue,
                Body::Function { parameters, result, value } => (parameters, Some(*result), *value),
                Body::Exception { parameters, body } => (parameters, None, *body),
                _ => continue,
            };
            self.attempt(id, |this| {
                this.frame.mnemonic = Some(this.definition(id).name.symbol);
                let checked = this.inside(id, |this| {
                    for (number, &(name, ty)) in parameters.iter().enumerate() {
                        let value = match this.declared(ty)? {
                            Declared::Sized(ty) => Value::typed(
                                this.build.node(Expr::Param(number as u8), ty.width),
                                ty,
                            ),
                            _ => return Ok(()),
                        };
                        this.env.locals.push((name.symbol, value));
                    }
                    match result {
                        Some(result) => this.result(result, body).map(drop),
                        None => this.perform(body),
                    }
                });
                match checked {
                    Err(problem) if !this.exhausted() => this.problems.warn(problem),
                    other => return other,
                }
                Ok(())
            });
        }
    }

    fn freeze(&self, value: Value, tree: Tree) -> Checked<Constant> {
        let constant = match value {
            Value::Exact(value) => Some(Constant::Exact(value)),
            Value::Typed(Typed { id, ty }) => {
                self.build.value(id).map(|bits| Constant::Typed(bits, ty))
            }
            Value::Tensor(parts, ty) => {
                let values: Option<_> = parts.iter().map(|&part| self.build.value(part)).collect();
                values.map(|values| Constant::Tensor(values, ty))
            }
            Value::Text(phrase) => phrase.literal().map(|text| Constant::Text(text.into())),
            _ => None,
        };
        constant.ok_or_else(|| self.fault(tree, "this must be a constant"))
    }

    pub(super) fn instantiate(&mut self, constant: &Constant, tree: Tree) -> Checked<Value> {
        match *constant {
            Constant::Exact(value) => Ok(Value::Exact(value)),
            Constant::Typed(bits, ty) => Ok(Value::typed(self.build.constant(bits, ty.width), ty)),
            Constant::Tensor(ref values, ty) => {
                let parts = values.iter().zip(super::parts::spans(ty.width()));
                Ok(ty.holding(
                    parts.map(|(&bits, span)| self.build.constant(bits, span.1)).collect(),
                ))
            }
            Constant::Text(ref text) => self.literal_text(text, tree),
        }
    }

    fn enumeration(
        &mut self,
        ty: Option<Tree>,
        entries: &[(Name, Option<Tree>)],
    ) -> Checked<Meaning> {
        let ty = ty.map(|ty| self.sized_type(ty)).transpose()?;
        let (mut constants, mut next) = (FxHashMap::default(), 0);
        for &(name, value) in entries {
            let number = value.map_or(Ok(next), |value| self.number(value))?;
            let text = self.spelling(name.symbol);
            let constant = match ty {
                Some(ty) if !ty.holds(number) => {
                    return Err(Problem::new(
                        name.span,
                        format!("`{text}` is {number}, which does not fit in {ty}"),
                    ));
                }
                Some(ty) => Constant::Typed(number as u128 & ccgen_model::mask(ty.width), ty),
                None => Constant::Exact(number),
            };
            if constants.insert(name.symbol, constant).is_some() {
                return Err(Problem::new(name.span, format!("`{text}` is listed twice")));
            }
            next = number.saturating_add(1);
        }
        Ok(Meaning::Enumeration(ty, constants.into()))
    }

    /// Whether a size is written as a type.
    pub(super) fn is_type(&self, tree: Tree) -> bool {
        let body = self.global(tree).map(|id| &self.definition(id).body);
        self.syntax.kind(tree) == Kind::Sized
            || matches!(body, Some(Body::Using(_) | Body::FloatType))
    }

    /// The type that a tree names.
    pub(super) fn declared(&mut self, tree: Tree) -> Checked<Declared> {
        if self.syntax.kind(tree) == Kind::Sized {
            let (base, sizes) = self.sizes(tree)?;
            return Ok(self.with_sizes(base, &sizes, tree)?.declared());
        }
        let name = self.syntax.name(tree).ok_or_else(|| self.fault(tree, "this is not a type"))?;
        Ok(match self.spelling(name.symbol) {
            "Bits" => Declared::Unsized(Class::Bits),
            "UInt" => Declared::Unsized(Class::UInt),
            "SInt" => Declared::Unsized(Class::SInt),
            "Bool" => Declared::Sized(Type::BOOL),
            "String" => Declared::String,
            text => match self.find(name, "type").and_then(|id| self.meaning(id))? {
                Meaning::Type(ty) => ty,
                Meaning::Format(format) => Declared::Sized(format.ty),
                Meaning::Enumeration(Some(ty), _) => Declared::Sized(ty),
                _ => return Err(self.fault(tree, format!("`{text}` is not a type"))),
            },
        })
    }

    pub(super) fn sized_type(&mut self, tree: Tree) -> Checked<Type> {
        let ty = self.tensor_type(tree)?;
        ty.narrow().ok_or_else(|| {
            self.fault(tree, format!("expected a plain type of at most 128 bits, but this is {ty}"))
        })
    }
}
