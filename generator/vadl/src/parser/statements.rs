//! Statements, and the forms that they share with expressions.

use super::models::{Fragment, Sort};
use super::{BRACES, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::Lexeme;
use crate::source::Span;
use crate::syntax::{Kind, Tree};

/// Parses an arm or a body: an expression or a statement.
type Part<'a> = fn(&mut Parser<'a>) -> Checked<Tree>;

impl<'a> Parser<'a> {
    /// Statements up to a closing bracket or `;`, as one block.
    pub(super) fn statements(&mut self) -> Checked<Tree> {
        let start = self.span();
        let mut statements = Vec::new();
        while !self.at_list_end() {
            statements.push(self.statement()?);
        }
        Ok(match statements[..] {
            [only] => only,
            _ => self.node(Kind::Block, start, &statements),
        })
    }

    pub(super) fn statement(&mut self) -> Checked<Tree> {
        self.nested(|this| this.with_in_ending(false, Self::one_statement))
    }

    fn one_statement(&mut self) -> Checked<Tree> {
        let start = self.span();
        if matches!(self.upcoming_sort(), Some(Sort::Stat | Sort::Stats)) {
            return match self.macro_use()? {
                Fragment::Statement(tree) => Ok(tree),
                other => Err(other.misplaced(self.since(start), "a statement")),
            };
        }
        let name_follows = matches!(self.token(1).lexeme, Lexeme::Name(_) | Lexeme::Mark("$"));
        match self.spelling(0) {
            "{" => {
                self.advance(1);
                let block = self.statements()?;
                self.expect("}").map_err(|problem| problem.related(start, "to match this"))?;
                Ok(block)
            }
            "if" => self.conditional(Self::statement, false),
            "let" => self.binding(Self::statement),
            "match" if self.spelling(1) != ":" => self.selection(Self::statement),
            "raise" => {
                self.advance(1);
                let raised = self.statement()?;
                Ok(self.node(Kind::Raise, start, &[raised]))
            }
            "forall" if name_follows => self.quantified(Self::statement),
            "lock" if name_follows => {
                let keyword = self.word()?;
                self.with_in_ending(true, Self::expression)?;
                self.expect("in")?;
                self.statement()?;
                Ok(self.syntax.add(Kind::Unsupported(keyword.symbol), start, &[]))
            }
            _ if matches!(self.peek(), Lexeme::Name(_) | Lexeme::Mark("$" | "(")) => {
                let target = self.call_expression()?;
                if self.at("=") {
                    return Err(self.unexpected("`:=`").help("`=` compares, and `:=` assigns"));
                }
                if self.at("{") && self.syntax.name(target).is_some() {
                    return self.issue(start, target);
                }
                let value = self.after(":=", Self::expression)?;
                Ok(value.map_or(target, |value| self.node(Kind::Assign, start, &[target, value])))
            }
            _ => Err(self.unexpected("a statement")),
        }
    }

    /// The rest of `I{a = x, b = y}`.
    fn issue(&mut self, start: Span, instruction: Tree) -> Checked<Tree> {
        let mut parts = vec![instruction];
        for (field, value) in self.braced_encodings()? {
            parts.extend([self.syntax.add(Kind::Name(field.symbol), field.span, &[]), value]);
        }
        Ok(self.node(Kind::Issue, start, &parts))
    }

    /// `if c then a else b`
    pub(super) fn conditional(&mut self, arm: Part<'a>, needs_else: bool) -> Checked<Tree> {
        let start = self.span();
        self.advance(1);
        let mut parts = vec![self.with_in_ending(false, Self::expression)?];
        self.expect("then")?;
        parts.push(arm(self)?);
        if needs_else || self.at("else") {
            self.expect("else")?;
            parts.push(arm(self)?);
        }
        Ok(self.node(Kind::If, start, &parts))
    }

    /// `let x = e in body`
    pub(super) fn binding(&mut self, body: Part<'a>) -> Checked<Tree> {
        let start = self.span();
        self.advance(1);
        let name = self.name()?.symbol;
        let status = self.after(",", Self::name)?.map(|name| name.symbol);
        self.expect("=")?;
        let value = self.with_in_ending(true, Self::expression)?;
        self.expect("in")?;
        let body = body(self)?;
        Ok(self.node(Kind::Let(name, status), start, &[value, body]))
    }

    /// `match e with { p => a, {q, r} => b, _ => c }`
    pub(super) fn selection(&mut self, result: Part<'a>) -> Checked<Tree> {
        let start = self.span();
        self.advance(1);
        let value = self.expression()?;
        self.expect("with")?;
        let arm = |this: &mut Self| {
            let start = this.span();
            let patterns = match this.spelling(0) {
                "_" => this.expect("_").map(|()| Vec::new())?,
                "{" if this.spelling(1) == "}" => {
                    return Err(Problem::new(start, "this arm lists no value"));
                }
                "{" => this.list(BRACES, Self::expression)?,
                _ => vec![this.expression()?],
            };
            this.expect("=>")?;
            let result = result(this)?;
            Ok(this.node(Kind::Arm, start, &[&[result], &patterns[..]].concat()))
        };
        let arms = self.with_in_ending(false, |this| this.list(BRACES, arm))?;
        Ok(self.node(Kind::Match, start, &[&[value], &arms[..]].concat()))
    }

    /// `forall` and `exists`, of which only the extent matters.
    pub(super) fn quantified(&mut self, body: Part<'a>) -> Checked<Tree> {
        let keyword = self.word()?;
        let binds_name = !self.at("in");
        self.commas(|this| {
            if !this.at("in") {
                this.name()?;
                this.after(":", Self::declared_type)?;
            }
            this.expect("in")?;
            if this.at("{") { this.skip_bracketed(BRACES) } else { this.range().map(drop) }
        })?;
        if self.eat("fold") {
            self.fragment(&Sort::BinOp)?;
            self.expect("with")?;
            body(self)?;
        } else if binds_name && ["do", "then", "tensor", "append"].iter().any(|w| self.eat(w)) {
            body(self)?;
        }
        Ok(self.syntax.add(Kind::Unsupported(keyword.symbol), keyword.span, &[]))
    }
}
