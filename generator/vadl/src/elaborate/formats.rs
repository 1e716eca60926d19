//! Formats: the layout of their fields, and their access functions.

use super::meanings::Meaning;
use super::values::{Type, Value};
use super::{Elaborator, Environment};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{DefinitionId, FormatEntry, Name, Symbol, Tree};
use ccgen_model::{Expr, ExprId, Field, FieldId, mask};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub struct Format {
    pub definition: DefinitionId,
    pub ty: Type,
    pub fields: Vec<FormatField>,
    pub access_functions: Vec<(Name, Tree)>,
    pub predicates: Vec<(Name, Tree)>,
    pub encoders: Vec<(Name, Tree)>,
    members: FxHashMap<Symbol, Member>,
}

pub struct FormatField {
    pub name: Name,
    pub ty: Type,
    pub bits: Field,
}

#[derive(Clone, Copy)]
enum Member {
    Field(usize),
    Access(Tree),
}

impl Format {
    pub fn has(&self, name: Symbol) -> bool {
        self.members.contains_key(&name)
    }

    pub fn names(&self) -> impl Iterator<Item = Symbol> {
        self.members.keys().copied()
    }

    /// The position of a field, which an access function does not have.
    pub fn position(&self, name: Symbol) -> Option<usize> {
        if let Member::Field(position) = self.members.get(&name)? { Some(*position) } else { None }
    }
}

/// A format with a value for each field.
pub struct Instance {
    pub format: Rc<Format>,
    pub fields: Vec<ExprId>,
}

impl Elaborator<'_> {
    pub(super) fn lay_out(
        &mut self,
        id: DefinitionId,
        ty: Tree,
        entries: &[(Name, FormatEntry)],
    ) -> Checked<Format> {
        let ty = Type { format: Some(id), ..self.sized_type(ty)? };
        let mut format = Format {
            definition: id,
            ty,
            fields: Vec::new(),
            access_functions: Vec::new(),
            predicates: Vec::new(),
            encoders: Vec::new(),
            members: FxHashMap::default(),
        };
        let mut covered = 0;
        for &(name, ref entry) in entries {
            let member = match *entry {
                FormatEntry::Encoder(value) => {
                    format.encoders.push((name, value));
                    continue;
                }
                FormatEntry::Predicate(value) => {
                    format.predicates.push((name, value));
                    continue;
                }
                FormatEntry::Access(value) => {
                    format.access_functions.push((name, value));
                    Member::Access(value)
                }
                FormatEntry::Next(_) | FormatEntry::Ranged(..) => {
                    let field = self.field(name, entry, &format, &mut covered)?;
                    format.fields.push(field);
                    Member::Field(format.fields.len() - 1)
                }
            };
            if format.members.insert(name.symbol, member).is_some() {
                return Err(Problem::new(
                    name.span,
                    format!("`{}` is defined twice", self.spelling(name.symbol)),
                ));
            }
        }
        let missing = mask(ty.width) & !covered;
        if missing != 0 {
            let (bit, found) = (127 - missing.leading_zeros(), covered.count_ones());
            let text = format!("the fields have {found} of this format's {} bits", ty.width);
            return Err(Problem::new(self.definition(id).name.span, text)
                .help(format!("bit {bit} is in no field")));
        }
        Ok(format)
    }

    /// Places a field, and adds its bits to `covered`.
    fn field(
        &mut self,
        name: Name,
        entry: &FormatEntry,
        format: &Format,
        covered: &mut u128,
    ) -> Checked<FormatField> {
        let (text, width) = (self.spelling(name.symbol), format.ty.width);
        let (pieces, ty) = match *entry {
            FormatEntry::Ranged(ref ranges, ty) if !ranges.is_empty() => (
                (self.bit_ranges(ranges, width.into(), ranges[0])?.into_iter())
                    .map(|(low, length)| (low as u8, length as u8))
                    .collect(),
                ty.map(|ty| self.sized_type(ty)).transpose()?,
            ),
            FormatEntry::Next(ty) => {
                let ty = self.sized_type(ty)?;
                let top = format
                    .fields
                    .last()
                    .and_then(|last| last.bits.pieces.last())
                    .map_or(width, |piece| piece.0);
                let low = top.checked_sub(ty.width).ok_or_else(|| {
                    Problem::new(
                        name.span,
                        format!("`{text}` does not fit in this format's {width} bits"),
                    )
                })?;
                (vec![(low, ty.width)], Some(ty))
            }
            _ => return Err(Problem::new(name.span, format!("`{text}` has no bits"))),
        };
        for &(low, length) in &pieces {
            let shared = *covered & mask(length) << low;
            if shared != 0 {
                let problem = Problem::new(
                    name.span,
                    format!("bit {} is used twice", shared.trailing_zeros()),
                );
                let other = format.fields.iter().find(|other| other.bits.extract(shared) != 0);
                return Err(other
                    .into_iter()
                    .fold(problem, |p, other| p.related(other.name.span, "also by this")));
            }
            *covered |= mask(length) << low;
        }
        let bits = Field { name: text.to_owned(), pieces };
        let ty = ty.unwrap_or(Type::bits(bits.width()));
        if ty.width != bits.width() {
            return Err(Problem::new(
                name.span,
                format!("`{text}` has {} bits, but its type is {ty}", bits.width()),
            ));
        }
        Ok(FormatField { name, ty, bits })
    }

    /// Checks the types of a format's functions.
    pub(super) fn check_format(&mut self, format: Rc<Format>) -> Checked<()> {
        let fields = format.fields.iter().enumerate();
        let fields = fields
            .map(|(n, field)| self.build.node(Expr::Field(FieldId::new(n)), field.ty.width))
            .collect();
        self.env.instance = Some(Rc::new(Instance { format: format.clone(), fields }));
        for &(_, value) in &format.access_functions {
            self.evaluate(value)?;
        }
        for &(name, value) in &format.encoders {
            let field = self.field_position(&format, name)?;
            self.evaluate_as(value, format.fields[field].ty)?;
        }
        for &(name, value) in &format.predicates {
            if !format.has(name.symbol) {
                return Err(self.unknown_member(&format, name));
            }
            self.condition(value)?;
        }
        Ok(())
    }

    pub(super) fn unknown_member(&mut self, format: &Format, name: Name) -> Problem {
        self.steps += format.members.len() as u64;
        let owner = self.spelling(self.definition(format.definition).name.symbol);
        let text = self.spelling(name.symbol);
        let problem = Problem::new(name.span, format!("format `{owner}` has no field `{text}`"));
        match format.has(name.symbol) {
            true => problem
                .help(format!("`{text}` is an access function, which has no bits of its own")),
            false => problem.suggest(text, format.names().map(|known| self.spelling(known))),
        }
    }

    pub(super) fn field_position(&mut self, format: &Format, name: Name) -> Checked<usize> {
        format.position(name.symbol).ok_or_else(|| self.unknown_member(format, name))
    }

    pub(super) fn format(&mut self, id: DefinitionId, name: Name) -> Checked<Rc<Format>> {
        match self.meaning(id)? {
            Meaning::Format(format) => Ok(format),
            _ => Err(Problem::new(
                name.span,
                format!("`{}` is not a format", self.spelling(name.symbol)),
            )),
        }
    }

    /// Splits a value into the fields of its format.
    pub(super) fn instance_of(
        &mut self,
        format: DefinitionId,
        value: ExprId,
        tree: Tree,
    ) -> Checked<Rc<Instance>> {
        let format = self.format(format, self.definition(format).name)?;
        self.charge(self.syntax.span(tree), format.ty.width.into())?;
        let fields = format
            .fields
            .iter()
            .map(|field| self.build.gather(value, &field.bits.pieces))
            .collect();
        Ok(Rc::new(Instance { format, fields }))
    }

    /// The value of a field or an access function.
    pub(super) fn format_member(
        &mut self,
        instance: Rc<Instance>,
        name: Symbol,
        tree: Tree,
    ) -> Checked<Value> {
        let format = &instance.format;
        match format.members.get(&name).copied() {
            Some(Member::Field(n)) => Ok(Value::typed(instance.fields[n], format.fields[n].ty)),
            Some(Member::Access(value)) => {
                self.frame.used_access_functions.insert(name);
                self.in_format(instance, |this| this.evaluate(value))
            }
            None => {
                Err(self
                    .unknown_member(format, Name { symbol: name, span: self.syntax.span(tree) }))
            }
        }
    }

    /// Evaluates one of a format's own functions.
    pub(super) fn in_format<T>(
        &mut self,
        instance: Rc<Instance>,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let scope = self.definition(instance.format.definition).scope;
        self.within(Environment { scope, locals: Vec::new(), instance: Some(instance) }, run)
    }
}
