//! Lists of definitions: files, instruction sets, ABIs and the sections that are skipped.

use super::models::{Fragment, Item};
use super::{BRACES, BRACKETS, Parser};
use crate::annotations::{self, Site};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::Lexeme;
use crate::limits;
use crate::syntax::{Annotation, Body, Definition, Kind, Name, Scope, ScopeId, Tree};

/// The words that start a definition.
pub const KEYWORDS: &[&str] = &[
    "alias",
    "application",
    "assembly",
    "compiler",
    "constant",
    "encoding",
    "enumeration",
    "exception",
    "float-type",
    "format",
    "function",
    "group",
    "import",
    "instruction",
    "memory",
    "micro",
    "model",
    "model-type",
    "operation",
    "process",
    "processor",
    "program",
    "pseudo",
    "record",
    "register",
    "relocation",
    "using",
];

impl Parser<'_> {
    /// Fills the current scope, up to `end`. After an error it goes on at the next definition.
    pub(super) fn scope_contents(&mut self, end: Lexeme) {
        while self.peek() != end && self.peek() != Lexeme::End {
            let first = self.cursor.at;
            let mut items = Vec::new();
            if let Err(problem) = self.item(&mut items) {
                if self.exhausted() && self.problems.failed() {
                    self.cursor.at = self.cursor.tokens.len() - 1;
                    return;
                }
                self.problems.error(problem);
                self.recover(first);
            }
            for item in items {
                if let Item::Definition(id) = item {
                    self.syntax.scopes[self.scope].definitions.push(id);
                }
            }
        }
    }

    /// Moves to the first likely definition past the error, outside the brackets since `first`.
    fn recover(&mut self, first: usize) {
        let error = self.cursor.at.max(first + 1);
        self.cursor.at = if self.problems.full() { self.cursor.tokens.len() - 1 } else { first };
        let column = self.indentation().unwrap_or(usize::MAX);
        let mut depth = 0;
        while self.peek() != Lexeme::End {
            let starts = KEYWORDS.contains(&self.spelling(0)) || self.at("$") || self.at("[");
            if self.cursor.at >= error {
                let aligned =
                    || self.indentation().is_some_and(|found| depth <= 0 || found <= column);
                let misspelt =
                    || matches!(self.peek(), Lexeme::Name(_)) && self.indentation() == Some(column);
                if starts && aligned() || depth <= 0 && misspelt() || depth <= 0 && self.at("}") {
                    return;
                }
            }
            depth += i32::from(self.at("{")) - i32::from(self.at("}"));
            self.advance(1);
        }
    }

    /// The column of the next token, if it is the first of its line.
    fn indentation(&self) -> Option<usize> {
        let before =
            &self.sources.files[self.cursor.file as usize].text[..self.span().start as usize];
        let line = before.trim_end_matches([' ', '\t']);
        (line.is_empty() || line.ends_with('\n')).then_some(before.len() - line.len())
    }

    /// Definitions up to a closing bracket or `;`.
    pub(super) fn items(&mut self) -> Checked<Vec<Item>> {
        let mut items = Vec::new();
        while !self.at_list_end() {
            self.item(&mut items)?;
        }
        Ok(items)
    }

    fn item(&mut self, items: &mut Vec<Item>) -> Checked<()> {
        let mut annotations = Vec::new();
        while self.at("[") {
            annotations.push(self.annotation()?);
        }
        if self.at_macro() {
            return self.spliced_items(&annotations, items);
        }
        if matches!(self.spelling(0), "model" | "record" | "model-type") {
            items.push(self.macro_definition()?);
        } else if self.eat("import") {
            self.import()?;
        } else {
            for (name, body) in self.nested(Self::definition)? {
                let (scope, annotations) = (self.scope, annotations.clone());
                items.push(self.add_definition(Definition { name, scope, annotations, body })?);
            }
        }
        Ok(())
    }

    fn add_definition(&mut self, definition: Definition) -> Checked<Item> {
        self.charge(4 + definition.annotations.len())?;
        self.syntax.definitions.push(definition);
        Ok(Item::Definition(self.syntax.definitions.len() - 1))
    }

    /// Adds a macro's definitions. Annotations before it go to each one of the first one's kind.
    fn spliced_items(&mut self, annotations: &[Annotation], items: &mut Vec<Item>) -> Checked<()> {
        let start = self.span();
        let spliced = match self.macro_use()? {
            Fragment::Items(spliced) => spliced,
            other => return Err(other.misplaced(self.since(start), "a definition")),
        };
        self.charge(spliced.len())?;
        let mut annotated = None;
        for item in spliced.iter() {
            match item {
                Item::Macro(name, meaning) => self.define_macro(*name, meaning.clone()),
                &Item::Definition(id) => {
                    let definition = &mut self.syntax.definitions[id];
                    let site = Site::of(&definition.body);
                    if !matches!(site, Site::Other | Site::Pseudo)
                        && *annotated.get_or_insert(site) == site
                    {
                        definition.annotations.extend_from_slice(annotations);
                        self.charge(annotations.len())?;
                    }
                }
            }
            items.push(item.clone());
        }
        Ok(())
    }

    fn annotation(&mut self) -> Checked<Annotation> {
        self.expect("[")?;
        // `[R(0) = 0]` is the older way to write `[const : R(0) = 0]`.
        let bare = self.spelling(1) == "(";
        let name = match bare {
            true => Name { symbol: self.syntax.symbols.intern("const"), span: self.span() },
            false => self.words()?,
        };
        let known = annotations::lookup(self.text(name));
        let mut values = Vec::new();
        if known.is_none() {
            self.skip_to(&[]);
        } else if known == Some("reserved") && self.eat(":") {
            values = self.commas(Self::registers)?.concat();
        } else if bare || self.eat(":") || self.eat("=") {
            values = self.commas(Self::expression)?;
        }
        self.expect("]")?;
        Ok(Annotation { name, known, values: values.into() })
    }

    /// Parses `= { ... }` as a new scope, which inherits the macros of `bases`.
    fn section(&mut self, name: Name, bases: &[Name]) -> Checked<ScopeId> {
        if self.syntax.scopes[self.scope].parent.is_some() {
            return Err(Problem::new(name.span, "this section is inside another one")
                .help("a `}` may be missing before it"));
        }
        self.expect("=")?;
        let opening = self.span();
        self.expect("{")?;
        let (file, scope) = (self.scope, self.syntax.scopes.len());
        self.syntax.scopes.push(Scope { parent: Some(file), ..Scope::default() });
        for base in bases {
            let Scope { definitions, imported, .. } = &self.syntax.scopes[file];
            let mut visible =
                definitions.iter().chain(imported).map(|&id| &self.syntax.definitions[id]);
            let found = visible.find(|definition| definition.name.symbol == base.symbol);
            let mut steps = definitions.len() + imported.len();
            if let Some(Definition { body: Body::Isa { scope: base, .. }, .. }) = found {
                let inherited = self.models.names.get(base).cloned().unwrap_or_default();
                steps += inherited.len();
                self.models.names.entry(scope).or_default().extend(inherited);
            }
            self.charge(steps)?;
        }
        self.scope = scope;
        self.scope_contents(Lexeme::Mark("}"));
        self.scope = file;
        match self.expect("}") {
            Err(problem) if !self.problems.failed() => {
                Err(problem.related(opening, "to match this"))
            }
            _ => Ok(scope),
        }
    }

    pub(super) fn instruction_set(&mut self) -> Checked<(Name, Body)> {
        let name = self.name()?;
        let bases = self.after("extending", |this| this.commas(Self::name))?.unwrap_or_default();
        let scope = self.section(name, &bases)?;
        Ok((name, Body::Isa { bases, scope }))
    }

    pub(super) fn abi(&mut self) -> Checked<(Name, Body)> {
        let name = self.name()?;
        self.expect("for")?;
        let isa = self.name()?;
        let outer = std::mem::replace(&mut self.in_abi, true);
        let scope = self.section(name, &[isa]);
        self.in_abi = outer;
        Ok((name, Body::Abi { isa, scope: scope? }))
    }

    pub(super) fn skipped_section(&mut self) -> Checked<(Name, Body)> {
        let name = self.name()?;
        self.skip_to(&["="]);
        self.expect("=")?;
        self.skip_bracketed(BRACES)?;
        Ok((name, Body::Ignored))
    }

    /// A line of an ABI, such as `callee saved = [R(9), s{0..2}]`.
    pub(super) fn convention(&mut self) -> Checked<(Name, Body)> {
        let name = self.words()?;
        self.expect("=")?;
        if self.text(name).ends_with(" type") {
            let _ = self.eat("signed") || self.eat("unsigned");
            self.word()?;
            return Ok((name, Body::Ignored));
        }
        let values = match self.at("[") {
            true => self.list(BRACKETS, Self::registers)?.concat(),
            false => self.registers()?,
        };
        Ok((name, Body::Convention(values)))
    }

    /// An expression, or the names that `a{0..3}` pastes.
    fn registers(&mut self) -> Checked<Vec<Tree>> {
        let start = self.span();
        let tree = self.expression()?;
        let Some(stem) = self.syntax.name(tree).filter(|_| self.at("{")) else {
            return Ok(vec![tree]);
        };
        let mut names = Vec::new();
        for range in self.list(BRACES, Self::range)? {
            let ends = match self.syntax.parts(range) {
                (Kind::Range, &[first, last]) => [first, last],
                _ => [range; 2],
            };
            let (first, last) = match ends.map(|end| self.syntax.kind(end)) {
                [Kind::Number([0, a]), Kind::Number([0, b])]
                    if a.max(b) < limits::FILE_REGISTERS.into() =>
                {
                    (a, b)
                }
                _ => {
                    return Err(Problem::new(self.syntax.span(range), "expected register numbers"));
                }
            };
            for step in 0..=first.abs_diff(last) {
                let number = if first <= last { first + step } else { first - step };
                let name = format!("{}{number}", self.text(stem));
                self.charge(4 + name.len())?;
                let symbol = self.syntax.symbols.intern(&name);
                names.push(self.node(Kind::Name(symbol), start, &[]));
            }
        }
        Ok(names)
    }
}
