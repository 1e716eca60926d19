//! Tokens to syntax.
//!
//! A model is kept as a place in the token stream and parsed anew at each use, with its arguments
//! bound to trees. So its declared types direct the parsing, and an operator that it is given has
//! its real precedence.

mod definitions;
mod expressions;
mod files;
mod macros;
mod models;
mod sections;
mod statements;

use crate::diagnostics::{Checked, Problem, Problems};
use crate::lexer::{Lexeme, Token};
use crate::limits;
use crate::source::{Sources, Span, Store};
use crate::syntax::{Kind, Name, ScopeId, Syntax, Tree};
use files::Files;
use models::{Bindings, Models};
use std::path::Path;
use std::rc::Rc;

/// Parses the file at `path` and all that it imports.
pub fn parse(store: Store, path: &Path, sources: &mut Sources, problems: &mut Problems) -> Syntax {
    let mut parser = Parser {
        syntax: Syntax::default(),
        sources,
        problems,
        files: Files::new(store),
        models: Models::default(),
        cursor: Cursor::start(0, Rc::new([Token { lexeme: Lexeme::End, start: 0, end: 0 }])),
        scope: 0,
        depth: 0,
        steps: 0,
        in_ends_expression: false,
        in_abi: false,
    };
    if let Err(problem) = parser.root_file(path) {
        parser.problems.error(problem);
    }
    parser.syntax
}

/// A place in a token stream, with the macro arguments that are visible there.
#[derive(Clone)]
struct Cursor {
    file: u32,
    tokens: Rc<[Token]>,
    at: usize,
    expansion: u32,
    bindings: Option<Rc<Bindings>>,
}

impl Cursor {
    fn start(file: u32, tokens: Rc<[Token]>) -> Self {
        Self { file, tokens, at: 0, expansion: 0, bindings: None }
    }
}

struct Parser<'a> {
    syntax: Syntax,
    sources: &'a mut Sources,
    problems: &'a mut Problems,
    files: Files<'a>,
    models: Models,
    cursor: Cursor,
    /// The scope that receives definitions.
    scope: ScopeId,
    depth: u32,
    steps: u64,
    /// Set within the value of a `let`.
    in_ends_expression: bool,
    in_abi: bool,
}

impl Parser<'_> {
    fn token(&self, ahead: usize) -> Token {
        let tokens = &self.cursor.tokens;
        tokens[(self.cursor.at + ahead).min(tokens.len() - 1)]
    }

    fn peek(&self) -> Lexeme {
        self.token(0).lexeme
    }

    /// The spelling of a name or mark; empty for anything else.
    fn spelling(&self, ahead: usize) -> &str {
        match self.token(ahead).lexeme {
            Lexeme::Name(symbol) => &self.syntax.symbols[symbol],
            Lexeme::Mark(mark) => mark,
            _ => "",
        }
    }

    fn source_text(&self) -> &str {
        let Token { start, end, .. } = self.token(0);
        &self.sources.files[self.cursor.file as usize].text[start as usize..end as usize]
    }

    fn span(&self) -> Span {
        let Token { start, end, .. } = self.token(0);
        Span { file: self.cursor.file, start, end, expansion: self.cursor.expansion }
    }

    /// From `start` to the last token read.
    fn since(&self, start: Span) -> Span {
        let end = self.cursor.tokens[self.cursor.at.saturating_sub(1)].end;
        Span { end: end.max(start.end), ..start }
    }

    fn advance(&mut self, tokens: usize) {
        self.cursor.at = (self.cursor.at + tokens).min(self.cursor.tokens.len() - 1);
        self.steps += tokens as u64;
    }

    fn at(&self, spelling: &str) -> bool {
        self.spelling(0) == spelling
    }

    fn at_all(&self, spellings: &[&str]) -> bool {
        spellings.iter().enumerate().all(|(ahead, &spelling)| self.spelling(ahead) == spelling)
    }

    /// Whether a list of statements or definitions ends here.
    fn at_list_end(&self) -> bool {
        matches!(self.peek(), Lexeme::End | Lexeme::Mark("}" | ")" | ";"))
    }

    fn eat(&mut self, spelling: &str) -> bool {
        self.eat_all(&[spelling])
    }

    fn eat_all(&mut self, spellings: &[&str]) -> bool {
        let found = self.at_all(spellings);
        if found {
            self.advance(spellings.len());
        }
        found
    }

    fn expect(&mut self, spelling: &str) -> Checked<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected(&format!("`{spelling}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Problem {
        let found = match self.peek() {
            Lexeme::End => "the end of the file".to_owned(),
            _ => format!("`{}`", self.source_text().chars().take(40).collect::<String>()),
        };
        Problem::new(self.span(), format!("expected {wanted}, but found {found}"))
    }

    /// A name that is written out, and so not built by a macro.
    fn word(&mut self) -> Checked<Name> {
        let Lexeme::Name(symbol) = self.peek() else { return Err(self.unexpected("a name")) };
        let name = Name { symbol, span: self.span() };
        self.advance(1);
        Ok(name)
    }

    /// Names up to the next mark, as one name with spaces.
    fn words(&mut self) -> Checked<Name> {
        let first = self.word()?;
        let mut joined = self.text(first).to_owned();
        while matches!(self.peek(), Lexeme::Name(_)) && joined.len() < 80 {
            let word = self.word()?;
            joined = format!("{joined} {}", self.text(word));
        }
        Ok(Name { symbol: self.syntax.symbols.intern(&joined), span: self.since(first.span) })
    }

    fn text(&self, name: Name) -> &str {
        &self.syntax.symbols[name.symbol]
    }

    fn node(&mut self, kind: Kind, start: Span, children: &[Tree]) -> Tree {
        let span = self.since(start);
        self.syntax.add(kind, span, children)
    }

    /// Parses something if `mark` comes first.
    fn after<T>(
        &mut self,
        mark: &str,
        parse: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<Option<T>> {
        if self.eat(mark) { parse(self).map(Some) } else { Ok(None) }
    }

    /// One or more items with commas between them.
    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") && !self.at("}") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items with commas between them, in brackets.
    fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        item: impl FnMut(&mut Self) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        self.expect(open)?;
        let items = if self.at(close) { Vec::new() } else { self.commas(item)? };
        if self.eat(close) { Ok(items) } else { Err(self.unexpected(&format!("`,` or `{close}`"))) }
    }

    /// Passes over tokens up to a closing bracket or one of `stops`, outside all inner brackets.
    fn skip_to(&mut self, stops: &[&str]) {
        let mut depth = 0;
        loop {
            match self.peek() {
                Lexeme::End => return,
                Lexeme::Mark(mark) if depth == 0 && stops.contains(&mark) => return,
                Lexeme::Mark("(" | "[" | "{") => depth += 1,
                Lexeme::Mark(")" | "]" | "}") if depth == 0 => return,
                Lexeme::Mark(")" | "]" | "}") => depth -= 1,
                _ => {}
            }
            self.advance(1);
        }
    }

    /// Passes over a pair of brackets and what they hold.
    fn skip_bracketed(&mut self, [open, close]: [&str; 2]) -> Checked<()> {
        let opening = self.span();
        self.expect(open)?;
        self.skip_to(&[]);
        self.expect(close).map_err(|problem| problem.related(opening, "to match this"))
    }

    fn exhausted(&self) -> bool {
        self.steps > limits::EXPANSION_STEPS
    }

    /// Counts work that reads no tokens, such as copying a list.
    fn charge(&mut self, steps: usize) -> Checked<()> {
        self.steps += steps as u64;
        if self.exhausted() {
            let most = limits::EXPANSION_STEPS;
            let text = format!("the description has more than {most} tokens, with macros expanded");
            return Err(Problem::new(self.span(), text));
        }
        Ok(())
    }

    /// Runs one level of a recursive descent.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.charge(0)?;
        if self.depth >= limits::NESTING {
            let text = format!("this is nested more than {} deep", limits::NESTING);
            return Err(Problem::new(self.span(), text));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }
}

const PARENS: [&str; 2] = ["(", ")"];
const BRACKETS: [&str; 2] = ["[", "]"];
const BRACES: [&str; 2] = ["{", "}"];
