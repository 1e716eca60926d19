//! Evaluates expressions to values.

use super::Elaborator;
use super::dialect::Construct;
use super::meanings::Meaning;
use super::parts::PartTerms;
use super::tensors::Tensor;
use super::values::{Class, Type, Typed, Value};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{Binding, Body, DefinitionId, Kind, Name, Operator, Symbol, Tree};
use ccgen_model::{Expr, ExprId};

/// What two arms belong to, which decides their common type.
#[derive(Clone, Copy)]
enum Arms {
    If,
    Match,
}

impl Elaborator<'_> {
    pub(super) fn evaluate(&mut self, tree: Tree) -> Checked<Value> {
        self.nested(self.syntax.span(tree), |this| this.evaluate_node(tree))
    }

    pub(super) fn evaluate_as(&mut self, tree: Tree, ty: Type) -> Checked<ExprId> {
        let value = self.evaluate(tree)?;
        self.convert(value, ty, tree)
    }

    pub(super) fn condition(&mut self, tree: Tree) -> Checked<ExprId> {
        self.evaluate_as(tree, Type::BOOL)
    }

    /// The value of a constant expression.
    pub(super) fn number(&mut self, tree: Tree) -> Checked<i128> {
        let value = self.evaluate(tree)?;
        self.number_of(&value).ok_or_else(|| self.fault(tree, "this must be a constant number"))
    }

    fn evaluate_all(&mut self, trees: &[Tree]) -> Checked<Vec<Value>> {
        trees.iter().map(|&tree| self.evaluate(tree)).collect()
    }

    fn evaluate_node(&mut self, tree: Tree) -> Checked<Value> {
        let syntax = self.syntax;
        if let Some(location) = self.locate(tree)? {
            return self.read(location, tree);
        }
        match syntax.parts(tree) {
            (Kind::Number([high, low]), _) => {
                let value = u128::from(high) << 64 | u128::from(low);
                Ok(match value.try_into() {
                    Ok(value) => Value::Exact(value),
                    Err(_) => Value::typed(self.build.constant(value, 128), Type::bits(128)),
                })
            }
            (Kind::Bool(value), _) => Ok(Value::typed(self.build.truth(value), Type::BOOL)),
            (Kind::Text(text), _) => self.literal_text(self.spelling(text), tree),
            (Kind::Name(symbol), _) => {
                self.named_value(Name { symbol, span: syntax.span(tree) }, tree)
            }
            (Kind::Path(enumeration, entry), _) => self.entry(enumeration, entry, tree),
            (Kind::Call, &[callee, ref arguments @ ..]) => self.call(callee, arguments, tree),
            (Kind::Member(member), &[whole]) => {
                let whole = self.evaluate(whole)?;
                self.member(whole, member, tree)
            }
            (Kind::Tuple, parts) => self.tuple(parts, tree),
            (Kind::Unary(operator), &[operand]) => {
                let operand = self.evaluate(operand)?;
                self.unary(operator, operand, tree)
            }
            (Kind::Binary(operator), &[a, b]) => {
                let operands = [self.evaluate(a)?, self.evaluate(b)?];
                self.binary(operator, operands, None, tree)
            }
            (Kind::Cast, &[value, ty]) => {
                let (value, ty) = (self.evaluate(value)?, self.declared(ty)?);
                self.cast(value, ty, tree)
            }
            (Kind::In, &[value, ref members @ ..]) => {
                let value = self.evaluate(value)?;
                Ok(Value::typed(self.is_among(&value, members)?, Type::BOOL))
            }
            (Kind::If, &[condition, then, otherwise]) => {
                let condition = self.condition(condition)?;
                let arms = [self.evaluate(then), self.evaluate(otherwise)];
                self.choose(condition, arms, Arms::If, tree)
            }
            (Kind::Let(name, status), &[value, body]) => {
                self.bind(name, status, value, |this| this.evaluate(body))
            }
            (Kind::Match, &[value, ref arms @ ..]) => self.selection(value, arms, tree),
            (Kind::Forall(combine), &[body, ref indices @ ..]) => {
                self.forall(combine, indices, body, tree)
            }
            (Kind::Unsupported(keyword), _) => Err(self.unsupported(keyword, tree)),
            (Kind::Range, _) => Err(self.fault(tree, "a range can only pick bits of a value")),
            _ => Err(self.fault(tree, "this is not a value")),
        }
    }

    pub(super) fn unsupported(&self, keyword: Symbol, tree: Tree) -> Problem {
        Problem::unsupported(self.syntax.span(tree), &format!("`{}`", self.spelling(keyword)))
    }

    /// An arm that a constant condition rules out gives its type, and may have errors.
    fn choose(
        &mut self,
        condition: ExprId,
        arms: [Checked<Value>; 2],
        of: Arms,
        tree: Tree,
    ) -> Checked<Value> {
        match (self.build.value(condition), arms) {
            (Some(1), [live, Err(_)]) | (Some(0), [Err(_), live]) if !self.exhausted() => live,
            (_, [Ok(Value::Typed(a)), Ok(Value::Typed(b))]) if a.ty.class != b.ty.class => {
                let merged = self.merge(condition, Value::Typed(a), Value::Typed(b), tree)?;
                let Typed { id, ty: formerly } = self.sized(merged, tree)?;
                // An `if` converts its first arm to the type of its second if it can, and else the
                // second to that of the first. Only `Bits` and `Bool` can be converted to.
                let class = match (of, a.ty.class, b.ty.class) {
                    (Arms::Match, first, _) => first,
                    (Arms::If, Class::Bits, Class::Bool) => Class::Bool,
                    (Arms::If, Class::Bits, _) | (Arms::If, _, Class::Bits) => Class::Bits,
                    (Arms::If, ..) => formerly.class,
                };
                let openvadl = Type::new(class, formerly.width);
                let follows = class != formerly.class
                    && self.follows_openvadl(Construct::Arms { openvadl, formerly }, tree);
                Ok(Value::typed(id, if follows { openvadl } else { formerly }))
            }
            (_, [then, otherwise]) => self.merge(condition, then?, otherwise?, tree),
        }
    }

    fn selection(&mut self, value: Tree, arms: &[Tree], tree: Tree) -> Checked<Value> {
        let value = self.evaluate(value)?;
        let mut results = Vec::new();
        for &arm in arms {
            let &[result, ref patterns @ ..] = self.syntax.children(arm) else { continue };
            if patterns.is_empty() {
                let default = self.evaluate(result);
                return results.into_iter().rfold(default, |otherwise, (hit, then)| {
                    self.choose(hit, [then, otherwise], Arms::Match, tree)
                });
            }
            results.push((self.is_among(&value, patterns)?, self.evaluate(result)));
        }
        Err(self.fault(tree, "this `match` gives a value, so it needs a `_` arm"))
    }

    pub(super) fn is_among(&mut self, value: &Value, members: &[Tree]) -> Checked<ExprId> {
        let mut any = self.build.truth(false);
        for &member in members {
            let operands = [value.clone(), self.evaluate(member)?];
            let equal = self.binary(Operator::Equal, operands, None, member)?;
            let equal = self.convert(equal, Type::BOOL, member)?;
            any = self.build.or(any, equal);
        }
        Ok(any)
    }

    /// `let name, status = value in body`
    pub(super) fn bind<T>(
        &mut self,
        name: Symbol,
        status: Option<Symbol>,
        value: Tree,
        body: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let outer = self.env.locals.len();
        match (self.evaluate(value)?, status) {
            (value, None) => self.env.locals.push((name, value)),
            (Value::WithStatus(result, flags), Some(status)) => {
                self.env
                    .locals
                    .extend([(name, Value::Typed(result)), (status, Value::Status(flags))]);
            }
            (other, Some(_)) => return Err(self.mismatch(value, "a result with a status", &other)),
        }
        let result = body(self);
        self.env.locals.truncate(outer);
        result
    }

    /// The definition that a name refers to, unless a variable or field hides it.
    pub(super) fn global(&self, tree: Tree) -> Option<DefinitionId> {
        self.syntax
            .name(tree)
            .filter(|name| !self.is_local(name.symbol))
            .and_then(|name| self.lookup(name.symbol))
    }

    pub(super) fn is_local(&self, name: Symbol) -> bool {
        self.env.locals.iter().any(|local| local.0 == name)
            || self.env.instance.as_ref().is_some_and(|instance| instance.format.has(name))
    }

    fn named_value(&mut self, name: Name, tree: Tree) -> Checked<Value> {
        if let Some(local) = self.env.locals.iter().rfind(|local| local.0 == name.symbol) {
            return Ok(local.1.clone());
        }
        if let Some(instance) =
            self.env.instance.clone().filter(|found| found.format.has(name.symbol))
        {
            return self.format_member(instance, name.symbol, tree);
        }
        let text = self.spelling(name.symbol);
        if let (Some(mnemonic), "mnemonic") = (self.frame.mnemonic, text) {
            return self.literal_text(self.spelling(mnemonic), tree);
        }
        let id = self.find(name, "value")?;
        if matches!(self.definition(id).body, Body::Function { .. }) {
            return self.call_function(id, &[], tree);
        }
        match self.meaning(id)? {
            Meaning::Constant(constant) => self.instantiate(&constant, tree),
            _ => Err(self
                .fault(tree, format!("`{text}` is not a value"))
                .related(self.definition(id).name.span, "it is defined here")),
        }
    }

    fn entry(&mut self, enumeration: Symbol, entry: Symbol, tree: Tree) -> Checked<Value> {
        let id =
            self.find(Name { symbol: enumeration, span: self.syntax.span(tree) }, "enumeration")?;
        let (name, text) = (self.spelling(enumeration), self.spelling(entry));
        let Meaning::Enumeration(_, entries) = self.meaning(id)? else {
            return Err(self.fault(tree, format!("`{name}` is not an enumeration")));
        };
        match entries.get(&entry) {
            Some(constant) => self.instantiate(constant, tree),
            None => {
                self.charge(self.syntax.span(tree), entries.len())?;
                Err(self
                    .fault(tree, format!("`{name}` has no entry `{text}`"))
                    .suggest(text, entries.keys().map(|&known| self.spelling(known))))
            }
        }
    }

    fn call(&mut self, callee: Tree, arguments: &[Tree], tree: Tree) -> Checked<Value> {
        let (function, size) = match self.syntax.parts(callee) {
            (Kind::Sized, &[function, size]) => (function, Some(size)),
            _ => (callee, None),
        };
        match (self.syntax.kind(function), self.global(callee)) {
            (Kind::Path(space, name), _) if self.spelling(space) == "VADL" => {
                let arguments = self.evaluate_all(arguments)?;
                return self.builtin(self.spelling(name), size, arguments, tree);
            }
            (_, Some(id)) => match &self.definition(id).body {
                Body::Function { parameters, .. }
                    if parameters.is_empty() && !arguments.is_empty() => {}
                Body::Function { .. } | Body::Relocation { .. } => {
                    return self.call_function(id, arguments, tree);
                }
                _ => {}
            },
            (Kind::Name(name), None) if !self.is_local(name) => {
                if let Some(text) = self.text_function(self.spelling(name), arguments, tree)? {
                    return Ok(text);
                }
            }
            _ => {}
        }
        let whole = match self.evaluate(callee)? {
            Value::Exact(value) => {
                Value::typed(self.build.constant(value as u128, 128), Type::bits(128))
            }
            tensor @ Value::Tensor(..) => tensor,
            other => Value::Typed(self.sized(other, callee)?),
        };
        self.pick(whole, arguments, tree)
    }

    /// The lowest bit and the length of each range, in a value of `width` bits.
    pub(super) fn bit_ranges(
        &mut self,
        ranges: &[Tree],
        width: u32,
        tree: Tree,
    ) -> Checked<Vec<(u32, u32)>> {
        let mut pieces = Vec::new();
        for &range in ranges {
            let (high, low) = match self.syntax.parts(range) {
                (Kind::Range, &[high, low]) => (self.number(high)?, self.number(low)?),
                _ => self.number(range).map(|bit| (bit, bit))?,
            };
            if let Some(bit) = [high, low].into_iter().find(|bit| !(0..width.into()).contains(bit))
            {
                return Err(self.fault(range, format!("there is no bit {bit} among {width} bits")));
            }
            if high < low {
                let help = format!("write `{low}..{high}`");
                return Err(self.fault(range, "a range starts with its highest bit").help(help));
            }
            pieces.push((low as u32, (high - low + 1) as u32));
        }
        self.total_within_limit(pieces.iter().map(|piece| i128::from(piece.1)).sum(), tree)?;
        Ok(pieces)
    }

    /// Evaluates part of a definition with its parameters bound to `arguments`.
    pub(super) fn invoke<T>(
        &mut self,
        id: DefinitionId,
        parameters: &[Binding],
        arguments: &[Tree],
        tree: Tree,
        body: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        if arguments.len() != parameters.len() {
            let problem = self.wrong_count(tree, parameters.len(), arguments.len());
            return Err(problem.related(self.definition(id).name.span, "it is defined here"));
        }
        let values = self.evaluate_all(arguments)?;
        self.called.insert(id);
        self.inside(id, |this| {
            let mut locals = Vec::with_capacity(values.len());
            for ((&(name, ty), value), &argument) in parameters.iter().zip(values).zip(arguments) {
                let ty = this.declared(ty)?;
                locals.push((name.symbol, this.pass(value, ty, argument)?));
            }
            this.env.locals = locals;
            body(this)
        })
    }

    fn call_function(
        &mut self,
        id: DefinitionId,
        arguments: &[Tree],
        tree: Tree,
    ) -> Checked<Value> {
        let (Body::Function { parameters, result, value }
        | Body::Relocation { parameters, result, value }) = &self.definition(id).body
        else {
            return Err(self.fault(tree, "this is not a function"));
        };
        if let (true, Some(Some(Meaning::Relocation(relocation))), &[_, ..]) =
            (self.frame.in_pseudo, self.meanings.get(&id).cloned(), &parameters[..])
        {
            let symbol = &arguments[..arguments.len().min(parameters.len()).min(1)];
            return self.invoke(id, &parameters[..1], symbol, tree, |this| {
                let (symbol, ty) =
                    (this.sized(this.env.locals[0].1.clone(), tree)?, this.sized_type(*result)?);
                Ok(Value::typed(
                    this.build.node(Expr::Relocated(relocation, symbol.id), ty.width),
                    ty,
                ))
            });
        }
        self.invoke(id, parameters, arguments, tree, |this| this.result(*result, *value))
    }

    /// The value of a function's body, as its result type.
    pub(super) fn result(&mut self, ty: Tree, body: Tree) -> Checked<Value> {
        let (ty, value) = (self.declared(ty)?, self.evaluate(body)?);
        self.pass(value, ty, body)
    }

    fn tuple(&mut self, parts: &[Tree], tree: Tree) -> Checked<Value> {
        let values = self.evaluate_all(parts)?;
        if values.is_empty() || values.iter().any(|value| matches!(value, Value::Text(_))) {
            return self.join_text(values, tree);
        }
        let sized = values.into_iter().zip(parts).map(|(value, &part)| self.parts_of(value, part));
        let sized: Vec<_> = sized.collect::<Checked<_>>()?;
        let width = self
            .total_within_limit(sized.iter().map(|part| i128::from(part.1.width())).sum(), tree)?;
        let pieces = Vec::from_iter(sized.into_iter().rev().flat_map(|part| part.0));
        Ok(Tensor::bits(width).holding(self.build.join(&pieces)))
    }

    pub(super) fn member(&mut self, whole: Value, member: Symbol, tree: Tree) -> Checked<Value> {
        let name = self.spelling(member);
        match whole {
            Value::Status(status) => {
                let flags = [
                    ("negative", status.negative),
                    ("zero", status.zero),
                    ("carry", status.carry),
                    ("overflow", status.overflow),
                ];
                let flag = flags.iter().find(|flag| flag.0 == name).ok_or_else(|| {
                    let problem = self.fault(tree, format!("a status has no `{name}`"));
                    problem.suggest(name, flags.map(|flag| flag.0))
                })?;
                Ok(Value::typed(flag.1, Type::BOOL))
            }
            Value::Typed(Typed { id, ty: Type { format: Some(format), .. } }) => {
                let instance = self.instance_of(format, id, tree)?;
                self.format_member(instance, member, tree)
            }
            other => Err(self.fault(tree, format!("{} has no field `{name}`", other.described()))),
        }
    }
}
