//! Statements, and the forms that they share with expressions.

use super::models::{Fragment, Sort};
use super::{BRACES, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::Lexeme;
use crate::source::Span;
use crate::syntax::{Combine, Kind, Tree};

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

    /// `forall` over ranges. Of `exists`, and of `forall` over sets, only the extent matters.
    pub(super) fn quantified(&mut self, body: Part<'a>) -> Checked<Tree> {
        let keyword = self.word()?;
        let binds_name = !self.at("in");
        let indices: Option<Vec<Tree>> = self.commas(Self::quantified_index)?.into_iter().collect();
        let unsupported =
            |this: &mut Self| this.syntax.add(Kind::Unsupported(keyword.symbol), keyword.span, &[]);
        let combine = if self.eat("fold") {
            let operator = self.fragment(&Sort::BinOp)?;
            self.expect("with")?;
            if let Fragment::BinOp(operator) = operator {
                Some(Combine::Fold(operator.0))
            } else {
                None
            }
        } else if !binds_name {
            return Ok(unsupported(self));
        } else if self.eat("do") {
            Some(Combine::Do)
        } else if self.eat("tensor") {
            Some(Combine::Tensor)
        } else if self.eat("then") || self.eat("append") {
            None
        } else if indices.is_some() {
            return Err(self.unexpected("`do`, `tensor` or `fold`"));
        } else {
            return Ok(unsupported(self));
        };
        let body = body(self)?;
        Ok(
            match combine.zip(indices).filter(|_| &self.syntax.symbols[keyword.symbol] == "forall")
            {
                Some((combine, indices)) => self.node(
                    Kind::Forall(combine),
                    keyword.span,
                    &[&[body], &indices[..]].concat(),
                ),
                None => unsupported(self),
            },
        )
    }

    /// `i in a..b`, or nothing for an index over a set. A single value is a range of one.
    fn quantified_index(&mut self) -> Checked<Option<Tree>> {
        let (start, mut name, mut ty) = (self.span(), None, None);
        if !self.at("in") {
            (name, ty) = (Some(self.name()?), self.after(":", Self::declared_type)?);
        }
        self.expect("in")?;
        if self.at("{") {
            return self.skip_bracketed(BRACES).map(|()| None);
        }
        let first = self.expression()?;
        let last = self.after("..", Self::expression)?.unwrap_or(first);
        let parts = Vec::from_iter([first, last].into_iter().chain(ty));
        Ok(name.map(|name| self.node(Kind::Index(name.symbol), start, &parts)))
    }
}
