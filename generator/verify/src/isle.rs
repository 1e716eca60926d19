//! The rule files, as `cranelift-isle` understands them, and what their extern terms stand for.

use crate::meaning::operations;
use crate::{Error, Source};
use ccgen_ir::{Op, Ty};
use ccgen_model::Inverse;
use ccgen_tables::{BankId, Form, Machine};
use cranelift_isle::sema::{
    ConstructorKind, ExtractorKind, Rule, Sym, TermEnv, TermId, TermKind, TypeEnv,
};
use cranelift_isle::{lexer::Lexer, parser};
use rustc_hash::FxHashMap;

/// Where selection starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Value(BankId),
    Effect,
    Branch,
}

/// What a term does.
#[derive(Clone, Copy)]
pub enum Role<'m> {
    Entry(Entry),
    Node,
    Typed,
    InBank(BankId),
    ToBank(BankId),
    Immediate(&'m Inverse),
    Emit(&'m Form),
    /// It gives a number another type.
    Cast,
    InexactFloats,
    Variant,
    /// It has rules of its own.
    Helper,
    Unknown,
}

/// A variant of an enum, with the variants in its fields.
#[derive(Clone, PartialEq)]
pub struct Variant(pub TermId, pub Vec<Variant>);

pub struct RuleFiles<'m> {
    pub machine: &'m Machine,
    pub sources: &'m [Source<'m>],
    pub types: TypeEnv,
    pub terms: TermEnv,
    /// By term.
    pub roles: Vec<Role<'m>>,
    /// Each operation, as the prelude spells it.
    pub operations: Vec<(Op, Variant)>,
    /// The prelude's operations that are not among those.
    pub meaningless: Vec<TermId>,
    /// By term, the places of its rules, highest priority first.
    rules: Vec<Vec<usize>>,
}

impl<'m> RuleFiles<'m> {
    pub fn new(machine: &'m Machine, sources: &'m [Source<'m>]) -> Result<Self, Error> {
        let invalid = |_| Error::Rules;
        let mut definitions = Vec::new();
        for (file, source) in sources.iter().enumerate() {
            definitions.extend(
                Lexer::new(file, source.text).and_then(parser::parse).map_err(|_| Error::Rules)?,
            );
        }
        let mut types = TypeEnv::from_ast(&definitions).map_err(invalid)?;
        let terms = TermEnv::from_ast(&mut types, &definitions, true).map_err(invalid)?;
        let mut rules = vec![Vec::new(); terms.terms.len()];
        for (place, rule) in terms.rules.iter().enumerate() {
            rules[rule.root_term.index()].push(place);
        }
        for own in &mut rules {
            own.sort_by_key(|&place| std::cmp::Reverse(terms.rules[place].prio));
        }
        let (roles, operations_spelt, meaningless) = Default::default();
        let mut files = Self {
            machine,
            sources,
            types,
            terms,
            roles,
            operations: operations_spelt,
            meaningless,
            rules,
        };
        files.roles = files.find_roles();
        let by_name: FxHashMap<&str, TermId> =
            files.terms.terms.iter().map(|term| (files.text(term.name), term.id)).collect();
        let spelt =
            operations().into_iter().filter_map(|op| Some((op, files.spell(op, &by_name)?)));
        let spelt: Vec<(Op, Variant)> = spelt.collect();
        let declared = by_name.iter().filter(|term| term.0.starts_with("Op.")).map(|term| *term.1);
        let meaningless = declared.filter(|&term| spelt.iter().all(|it| it.1.0 != term)).collect();
        (files.operations, files.meaningless) = (spelt, meaningless);
        Ok(files)
    }

    pub fn text(&self, symbol: Sym) -> &str {
        &self.types.syms[symbol.index()]
    }

    pub fn name(&self, term: TermId) -> &str {
        self.text(self.terms.terms[term.index()].name)
    }

    /// The type that a constant such as `$I32` stands for.
    pub fn type_named(&self, name: Sym) -> Option<Ty> {
        Ty::named(self.text(name).trim_start_matches('$'))
    }

    /// A term's rules, highest priority first.
    pub fn rules_of(&self, term: TermId) -> impl Iterator<Item = &Rule> {
        self.rules[term.index()].iter().map(|&place| &self.terms.rules[place])
    }

    fn find_roles(&self) -> Vec<Role<'m>> {
        let machine = self.machine;
        let mut externs = FxHashMap::from_iter(
            [("node", Role::Node), ("typed", Role::Typed), ("inexact_floats", Role::InexactFloats)]
                .map(|(name, role)| (name.to_owned(), role)),
        );
        let mut entries = FxHashMap::from_iter([
            ("lower_effect".to_owned(), Entry::Effect),
            ("lower_branch".to_owned(), Entry::Branch),
        ]);
        for (place, bank) in machine.banks.iter().enumerate() {
            let (id, name) = (BankId::new(place), bank.name.to_lowercase());
            externs.extend([
                (format!("in_{name}"), Role::InBank(id)),
                (format!("copy_to_{name}"), Role::ToBank(id)),
            ]);
            entries.insert(
                if id == BankId::GENERAL { "lower".to_owned() } else { format!("lower_{name}") },
                Entry::Value(id),
            );
        }
        externs.extend(
            machine.forms.iter().map(|form| (format!("emit_{}", form.name), Role::Emit(form))),
        );
        for immediate in &machine.immediates {
            externs.extend(["fits", "pack"].map(|verb| {
                (format!("{verb}_{}", immediate.name), Role::Immediate(&immediate.encoder))
            }));
        }
        let role = |term: &cranelift_isle::sema::Term| match &term.kind {
            TermKind::EnumVariant { .. } => Role::Variant,
            TermKind::Decl {
                constructor_kind: Some(ConstructorKind::ExternalConstructor { name }),
                ..
            }
            | TermKind::Decl {
                extractor_kind: Some(ExtractorKind::ExternalExtractor { name, .. }),
                ..
            } => match self.text(*name) {
                name if name.starts_with("cast_") => Role::Cast,
                name => externs.get(name).copied().unwrap_or(Role::Unknown),
            },
            _ => {
                entries.get(self.text(term.name)).map_or(Role::Helper, |&entry| Role::Entry(entry))
            }
        };
        self.terms.terms.iter().map(role).collect()
    }

    /// The prelude's enums are the Rust ones, so `Debug` gives the names of their variants.
    fn spell(&self, op: Op, by_name: &FxHashMap<&str, TermId>) -> Option<Variant> {
        let text = format!("{op:?}");
        let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let term = *by_name.get(&*format!("Op.{}", words.next()?))?;
        let fields = self.terms.terms[term.index()].arg_tys.iter().zip(words).map(|(ty, word)| {
            let name = format!("{}.{word}", self.types.types[ty.index()].name(&self.types));
            Some(Variant(*by_name.get(&*name)?, Vec::new()))
        });
        Some(Variant(term, fields.collect::<Option<_>>()?))
    }

    /// The rules with which selection starts.
    pub fn entry_rules(&self) -> impl Iterator<Item = (&Rule, Entry)> {
        self.terms.rules.iter().filter_map(|rule| match self.roles[rule.root_term.index()] {
            Role::Entry(entry) => Some((rule, entry)),
            _ => None,
        })
    }

    /// The text of a rule's file, and where the rule starts in it.
    fn start(&self, rule: &Rule) -> (&str, usize) {
        let text = self.sources[rule.pos.file].text;
        (text, text[..text.floor_char_boundary(rule.pos.offset + 1)].rfind('(').unwrap_or(0))
    }

    /// A rule's file and line.
    pub fn place(&self, rule: &Rule) -> String {
        let (text, start) = self.start(rule);
        let line = text[..start].bytes().filter(|&byte| byte == b'\n').count() + 1;
        format!("{}:{line}", self.sources[rule.pos.file].name)
    }

    /// A rule's text on one line, without its comments.
    pub fn quote(&self, rule: &Rule) -> String {
        let (text, start) = self.start(rule);
        let (mut depth, mut words) = (0, Vec::new());
        for line in text[start..].lines() {
            let code = line.split(';').next().unwrap_or(line);
            let end = code.find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0
            });
            words.extend(code[..end.map_or(code.len(), |end| end + 1)].split_whitespace());
            if end.is_some() {
                break;
            }
        }
        words.join(" ")
    }
}
