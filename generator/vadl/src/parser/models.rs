//! Definitions of models, records and model types, and the values that macros pass around.

use super::{BRACES, Cursor, PARENS, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::source::Span;
use crate::syntax::{Binding, DefinitionId, Name, Operator, ScopeId, Symbol, Tree, UnaryOperator};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A syntax type, as far as it matters to parsing.
#[derive(Clone)]
pub enum Sort {
    Id,
    /// `Ex` and its other subtypes.
    Ex,
    Stat,
    Stats,
    Defs,
    Encs,
    BinOp,
    UnOp,
    Record(RecordId),
    /// A model, by the sort of its result.
    Model(Rc<Sort>),
}

const SORTS: &[(&str, Sort)] = &[
    ("Id", Sort::Id),
    ("Ex", Sort::Ex),
    ("Lit", Sort::Ex),
    ("Str", Sort::Ex),
    ("Val", Sort::Ex),
    ("Bool", Sort::Ex),
    ("Int", Sort::Ex),
    ("Bin", Sort::Ex),
    ("CallEx", Sort::Ex),
    ("SymEx", Sort::Ex),
    ("Stat", Sort::Stat),
    ("Stats", Sort::Stats),
    ("Defs", Sort::Defs),
    ("IsaDefs", Sort::Defs),
    ("Encs", Sort::Encs),
    ("BinOp", Sort::BinOp),
    ("UnOp", Sort::UnOp),
];

pub type ModelId = usize;
pub type RecordId = usize;

/// A piece of syntax.
#[derive(Clone)]
pub enum Fragment {
    Tree(Tree),
    Statement(Tree),
    Items(Rc<[Item]>),
    Encodings(Rc<[Binding]>),
    BinOp((Operator, u8)),
    UnOp(UnaryOperator),
    /// The members, as a range of [`Models::members`].
    Record(RecordId, usize),
    Model(ModelId),
    /// A member that the record's values, which are here, stop short of.
    Omitted(Span),
}

impl Fragment {
    /// The error for finding this where something else is wanted.
    pub fn misplaced(&self, span: Span, wanted: &str) -> Problem {
        let found = match self {
            Self::Tree(_) => "an expression",
            Self::Statement(_) => "a statement",
            Self::Items(_) => "a list of definitions",
            Self::Encodings(_) => "a list of encodings",
            Self::BinOp(_) | Self::UnOp(_) => "an operator",
            Self::Record(..) => "a record",
            Self::Model(_) => "a model",
            Self::Omitted(_) => "nothing",
        };
        Problem::new(span, format!("expected {wanted}, but this is {found}"))
    }
}

/// A member of a list of definitions.
#[derive(Clone)]
pub enum Item {
    Definition(DefinitionId),
    Macro(Symbol, Macro),
}

/// What a name in the macros' own name space means.
#[derive(Clone)]
pub enum Macro {
    Model(ModelId),
    Sort(Sort),
}

pub struct Model {
    pub name: Name,
    pub parameters: Rc<[(Name, Sort)]>,
    pub result: Sort,
    pub body: Cursor,
    pub scope: ScopeId,
    /// The result that an import puts in place of the body's.
    pub replaced: Option<Tree>,
}

/// The arguments of a model that is being expanded.
pub struct Bindings {
    pub model: ModelId,
    pub arguments: Vec<Fragment>,
}

/// All macros, and the names that each scope has for them.
#[derive(Default)]
pub struct Models {
    pub models: Vec<Model>,
    pub records: Vec<Rc<[(Name, Sort)]>>,
    /// The members of all record values, each record's in a row.
    pub members: Vec<Fragment>,
    pub names: FxHashMap<ScopeId, FxHashMap<Symbol, Macro>>,
    /// Those of the names that a scope does not merely inherit.
    own: rustc_hash::FxHashSet<(ScopeId, Symbol)>,
    /// How many macro arguments enclose the parser's place.
    pub argument_depth: u32,
}

impl Parser<'_> {
    /// The scopes in which the names of macros are looked up, innermost first.
    fn macro_scopes(&self) -> impl Iterator<Item = &FxHashMap<Symbol, Macro>> {
        let home = self.cursor.bindings.as_ref().map(|found| self.models.models[found.model].scope);
        let scopes = home.into_iter().chain([self.scope]);
        let scopes = scopes.flat_map(|scope| [Some(scope), self.syntax.scopes[scope].parent]);
        scopes.filter_map(|scope| self.models.names.get(&scope?))
    }

    /// The parameters that are visible, innermost first, with their arguments.
    fn arguments_in_scope(&self) -> impl Iterator<Item = (&(Name, Sort), &Fragment)> {
        let models = &self.models.models;
        let captured = |inner: &&Bindings| models[inner.model].body.bindings.as_deref();
        std::iter::successors(self.cursor.bindings.as_deref(), captured)
            .flat_map(|bindings| models[bindings.model].parameters.iter().zip(&bindings.arguments))
    }

    /// The argument or model with this name, and its sort.
    pub(super) fn find_macro(&self, name: Symbol) -> Option<(Fragment, Sort)> {
        if let Some(found) = self.arguments_in_scope().find(|found| found.0.0.symbol == name) {
            return Some((found.1.clone(), found.0.1.clone()));
        }
        match self.macro_scopes().find_map(|names| names.get(&name))? {
            &Macro::Model(id) => Some((
                Fragment::Model(id),
                Sort::Model(self.models.models[id].result.clone().into()),
            )),
            Macro::Sort(_) => None,
        }
    }

    pub(super) fn unknown_macro(&self, name: Name) -> Problem {
        let parameters = self.arguments_in_scope().map(|found| found.0.0.symbol);
        let known = parameters.chain(self.macro_scopes().flat_map(|names| names.keys().copied()));
        let text = self.text(name);
        Problem::new(name.span, format!("there is no model or parameter `{text}`"))
            .help("a model must be defined before it is used")
            .suggest(text, known.map(|symbol| &self.syntax.symbols[symbol]))
    }

    pub(super) fn named_sort(&self, name: Symbol) -> Option<Sort> {
        match self.macro_scopes().find_map(|names| names.get(&name)) {
            Some(Macro::Sort(sort)) => Some(sort.clone()),
            _ => SORTS.iter().find(|s| s.0 == &self.syntax.symbols[name]).map(|s| s.1.clone()),
        }
    }

    pub(super) fn sort(&mut self) -> Checked<Sort> {
        if self.at("(") {
            return self.nested(|this| {
                this.list(PARENS, Self::sort)?;
                this.expect("->")?;
                let start = this.span();
                match this.sort()? {
                    Sort::Model(_) => Err(Problem::new(start, "a model cannot give a model")),
                    result => Ok(Sort::Model(result.into())),
                }
            });
        }
        let name = self.word()?;
        self.named_sort(name.symbol).ok_or_else(|| {
            let declared = self.macro_scopes().flat_map(|names| names.keys());
            let declared = declared.map(|&symbol| &self.syntax.symbols[symbol]);
            let text = self.text(name);
            Problem::new(name.span, format!("there is no syntax type `{text}`"))
                .suggest(text, declared.chain(SORTS.iter().map(|sort| sort.0)))
        })
    }

    fn sorted_names(&mut self) -> Checked<Rc<[(Name, Sort)]>> {
        let start = self.span();
        let names = self.list(PARENS, |this| {
            let name = this.word()?;
            this.expect(":")?;
            Ok((name, this.sort()?))
        })?;
        if names.len() > limits::LIST {
            return Err(Problem::new(start, format!("this lists over {} names", limits::LIST)));
        }
        Ok(names.into())
    }

    /// Parses what follows `model`, `record` or `model-type`.
    pub(super) fn macro_definition(&mut self) -> Checked<Item> {
        let keyword = self.word()?;
        let name = self.name()?;
        let meaning = match self.text(keyword) {
            "model" => Macro::Model(self.model(name)?),
            "record" => {
                let members = self.sorted_names()?;
                self.models.records.push(members);
                Macro::Sort(Sort::Record(self.models.records.len() - 1))
            }
            _ => {
                self.expect("=")?;
                Macro::Sort(self.sort()?)
            }
        };
        // An extension may reuse an inherited name, so that a base can gain models without harm.
        let earlier = self.models.own.contains(&(self.scope, name.symbol));
        self.define_macro(name.symbol, meaning.clone());
        // The arguments of one macro may be alternatives that each define the name.
        if earlier && self.cursor.bindings.is_none() && self.models.argument_depth == 0 {
            return Err(Problem::new(name.span, format!("`{}` is defined twice", self.text(name))));
        }
        Ok(Item::Macro(name.symbol, meaning))
    }

    /// Names a macro in the current scope.
    pub(super) fn define_macro(&mut self, name: Symbol, meaning: Macro) {
        self.models.own.insert((self.scope, name));
        self.models.names.entry(self.scope).or_default().insert(name, meaning);
    }

    fn model(&mut self, name: Name) -> Checked<ModelId> {
        let parameters = if self.at("(") { self.sorted_names()? } else { Rc::from([]) };
        self.expect(":")?;
        let result = self.sort()?;
        self.expect("=")?;
        let body = self.cursor.clone();
        self.skip_bracketed(BRACES)?;
        self.charge(8 + self.arguments_in_scope().count())?;
        let replaced = self.replacement(name)?;
        let scope = self.scope;
        self.models.models.push(Model { name, parameters, result, body, scope, replaced });
        Ok(self.models.models.len() - 1)
    }
}
