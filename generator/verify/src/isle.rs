//! The rule files, as `cranelift-isle` understands them, and what their extern terms stand for.

use crate::meaning::operations;
use crate::{Error, Source};
use ccgen_ir::Op;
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
    InBank,
    ToBank(BankId),
    Immediate(&'m Inverse),
    Emit(&'m Form),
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
        let mut files =
            Self { machine, sources, types, terms, roles: Vec::new(), operations: Vec::new() };
        files.roles = files.find_roles();
        let by_name: FxHashMap<&str, TermId> =
            files.terms.terms.iter().map(|term| (files.text(term.name), term.id)).collect();
        let spelt =
            operations().into_iter().filter_map(|op| Some((op, files.spell(op, &by_name)?)));
        files.operations = spelt.collect();
        Ok(files)
    }

    pub fn text(&self, symbol: Sym) -> &str {
        &self.types.syms[symbol.index()]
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
                (format!("in_{name}"), Role::InBank),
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
            } => externs.get(self.text(*name)).copied().unwrap_or(Role::Unknown),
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

    /// A rule's file and line, and its text on one line.
    pub fn quote(&self, rule: &Rule) -> (String, String) {
        let Source { name, text } = self.sources[rule.pos.file];
        let before = &text[..text.floor_char_boundary(rule.pos.offset + 1)];
        let start = before.rfind('(').unwrap_or(0);
        let mut depth = 0;
        let end = text[start..].find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        });
        let words: Vec<&str> =
            text[start..][..end.map_or(0, |end| end + 1)].split_whitespace().collect();
        (
            format!("{name}:{}", before.bytes().filter(|&byte| byte == b'\n').count() + 1),
            words.join(" "),
        )
    }
}
