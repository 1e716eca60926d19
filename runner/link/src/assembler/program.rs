//! A file that has been read, but not yet given addresses.

use crate::syntax::Reading;
use crate::syntax::expression::{Expression, Name, Scope};
use ccgen_object::{Section, SectionKind, SymbolKind};
use rustc_hash::FxHashMap;

/// The symbol whose address is zero, against which a constant address is relocated.
pub(super) const ORIGIN: usize = 0;

pub(super) enum Action {
    Label(usize),
    Equate(usize, Expression),
    Size(usize, Expression),
    /// Instructions that are already encoded.
    Code(Vec<u8>),
    /// An instruction that needs the value of a symbol.
    Instruction(Vec<Reading>),
    Bytes(Vec<u8>),
    Datum(u8, Expression),
    /// Two bytes with a code address, shifted as the machine holds it.
    CodeAddress(Expression),
    Fill {
        count: Expression,
        unit: Vec<u8>,
    },
    Align {
        to: u64,
        fill: Option<u8>,
        most: u64,
    },
    Origin(Expression, u8),
    Relocation {
        at: Expression,
        number: u32,
        target: Expression,
    },
}

pub(super) struct Statement {
    pub line: usize,
    pub section: usize,
    pub action: Action,
}

#[derive(Default)]
pub(super) struct Declaration {
    pub name: String,
    pub global: bool,
    pub weak: bool,
    pub hidden: bool,
    /// Whether `.local` has named it.
    pub local: bool,
    pub kind: SymbolKind,
    /// The line that defines it.
    pub defined: Option<usize>,
    /// Its value from here on, if `.set` has made it a constant.
    pub constant: Option<i128>,
}

pub(super) struct Program {
    pub statements: Vec<Statement>,
    /// The sections, still empty.
    pub sections: Vec<Section>,
    pub symbols: Vec<Declaration>,
    /// The line and section that new statements belong to.
    pub line: usize,
    pub section: usize,
    /// While `.` is the address after the statement that is being read, the labels that stand for it.
    pub labels_after: Option<Vec<usize>>,
    by_name: FxHashMap<String, usize>,
    section_by_name: FxHashMap<String, usize>,
    /// How often each numbered label has been defined.
    numbered: FxHashMap<String, usize>,
}

impl Program {
    pub fn new() -> Self {
        let (statements, sections, symbols, by_name, section_by_name, numbered) =
            Default::default();
        let mut program = Self {
            statements,
            sections,
            symbols,
            line: 1,
            section: 0,
            labels_after: None,
            by_name,
            section_by_name,
            numbered,
        };
        let origin = program.unnamed(".Lorigin".into());
        program.symbols[origin].defined = Some(1);
        program.section_named(".text", SectionKind::Code);
        program
    }

    pub fn push(&mut self, action: Action) {
        let last = self.statements.last_mut().filter(|last| last.section == self.section);
        let holds_bytes = self.sections[self.section].kind != SectionKind::Zeros;
        match (last.map(|last| &mut last.action).filter(|_| holds_bytes), action) {
            (Some(Action::Code(bytes)), Action::Code(more))
            | (Some(Action::Bytes(bytes)), Action::Bytes(more)) => {
                bytes.extend(more);
            }
            (_, action) => {
                self.statements.push(Statement { line: self.line, section: self.section, action })
            }
        }
    }

    pub fn section_named(&mut self, name: &str, kind: SectionKind) -> usize {
        *self.section_by_name.entry(name.to_owned()).or_insert_with(|| {
            self.sections.push(Section::new(name, kind));
            self.sections.len() - 1
        })
    }

    fn unnamed(&mut self, name: String) -> usize {
        self.symbols.push(Declaration { name, ..Declaration::default() });
        self.symbols.len() - 1
    }

    pub fn symbol(&mut self, name: &str) -> usize {
        self.find(name).unwrap_or_else(|| {
            self.by_name.insert(name.to_owned(), self.symbols.len());
            self.unnamed(name.to_owned())
        })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The symbol for a definition of a numbered label: the next, or so many before it.
    fn numbered(&mut self, digits: &str, back: usize) -> usize {
        let count = self.numbered.get(digits).copied().unwrap_or(0);
        self.symbol(&format!(".L{digits}^{}", count + 1 - back))
    }

    pub fn define_numbered(&mut self, digits: &str) -> Result<(), String> {
        let symbol = self.numbered(digits, 0);
        *self.numbered.entry(digits.to_owned()).or_default() += 1;
        self.define(symbol, Action::Label(symbol))
    }

    pub fn define(&mut self, symbol: usize, action: Action) -> Result<(), String> {
        let declaration = &mut self.symbols[symbol];
        if let Some(line) = declaration.defined {
            return Err(format!(
                "duplicate symbol `{}`, first defined on line {line}",
                declaration.name
            ));
        }
        declaration.defined = Some(self.line);
        self.push(action);
        Ok(())
    }

    /// Gives a symbol a value. A constant may be given another later.
    pub fn equate(&mut self, symbol: usize, value: Expression) -> Result<(), String> {
        let declaration = &mut self.symbols[symbol];
        match value.constant() {
            Some(constant) if declaration.defined.is_none() || declaration.constant.is_some() => {
                (declaration.defined, declaration.constant) = (Some(self.line), Some(constant));
                Ok(())
            }
            _ => self.define(symbol, Action::Equate(symbol, value)),
        }
    }
}

impl Scope for Program {
    fn lookup(&mut self, name: Name) -> Expression {
        let symbol = match name {
            Name::Symbol(name) => self.symbol(name),
            Name::Numbered(digits, ahead) => self.numbered(digits, usize::from(!ahead)),
            Name::Here => {
                let symbol = self.unnamed(format!(".L^{}", self.symbols.len()));
                self.symbols[symbol].defined = Some(self.line);
                match &mut self.labels_after {
                    Some(labels) => labels.push(symbol),
                    None => self.push(Action::Label(symbol)),
                }
                symbol
            }
        };
        self.symbols[symbol].constant.map_or(Expression::Symbol(symbol), Expression::Number)
    }
}

impl Declaration {
    /// Its name as it was written.
    pub fn written(&self) -> &str {
        match self.name.strip_prefix(".L").and_then(|name| name.split_once('^')) {
            Some(("", _)) => ".",
            Some((digits, _)) => digits,
            None => &self.name,
        }
    }
}
