//! Expressions and types.

use super::models::{Fragment, Sort};
use super::{BRACES, PARENS, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::{Lexeme, number};
use crate::syntax::{Kind, Name, Operator, Tree, UnaryOperator};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Checked<Tree> {
        self.binary(0)
    }

    /// Parses with `in` as the end of an expression, or as an operator.
    pub(super) fn with_in_ending<T>(
        &mut self,
        ends: bool,
        parse: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let outer = std::mem::replace(&mut self.in_ends_expression, ends);
        let result = parse(self);
        self.in_ends_expression = outer;
        result
    }

    /// The written operator that starts here, its precedence and its number of tokens.
    pub(super) fn written_operator(&self) -> Option<((Operator, u8), usize)> {
        let Lexeme::Mark(mark) = self.peek() else { return None };
        let (mark, tokens) = match (mark, self.token(1).lexeme) {
            (">", Lexeme::Mark(">")) if self.touches_next(0) => (">>", 2),
            (">", Lexeme::Mark("=")) if self.touches_next(0) => (">=", 2),
            _ => (mark, 1),
        };
        Some((Operator::from_mark(mark)?, tokens))
    }

    fn touches_next(&self, ahead: usize) -> bool {
        self.token(ahead).end == self.token(ahead + 1).start
    }

    /// Reads an operator, if one follows that binds at least so tightly.
    fn operator(&mut self, least: u8) -> Checked<Option<(Operator, u8)>> {
        let before = self.cursor.at;
        let found = if let Some((operator, tokens)) = self.written_operator() {
            self.advance(tokens);
            operator
        } else if matches!(self.upcoming_sort(), Some(Sort::BinOp))
            && let Fragment::BinOp(operator) = self.macro_use()?
        {
            operator
        } else {
            return Ok(None);
        };
        if found.1 < least {
            self.cursor.at = before;
            return Ok(None);
        }
        Ok(Some(found))
    }

    fn binary(&mut self, least: u8) -> Checked<Tree> {
        let start = self.span();
        let mut left = self.unary()?;
        while self.eat("as") {
            let ty = self.type_name(false)?;
            left = self.node(Kind::Cast, start, &[left, ty]);
        }
        loop {
            if let Some((operator, precedence)) = self.operator(least)? {
                let right = self.binary(precedence + 1)?;
                left = self.node(Kind::Binary(operator), start, &[left, right]);
            } else if least <= Operator::IN_PRECEDENCE
                && let Some(wanted) = self.membership()
            {
                let members = self.list(BRACES, Self::expression)?;
                left = self.node(Kind::In, start, &[&[left], &members[..]].concat());
                if !wanted {
                    left = self.node(Kind::Unary(UnaryOperator::Not), start, &[left]);
                }
            } else {
                return Ok(left);
            }
        }
    }

    /// Reads `in` (true) or `!in` (false).
    fn membership(&mut self) -> Option<bool> {
        if self.eat("∈") || !self.in_ends_expression && self.at_all(&["in", "{"]) && self.eat("in")
        {
            return Some(true);
        }
        (self.eat("∉") || self.eat_all(&["!", "in"])).then_some(false)
    }

    pub(super) fn written_unary_operator(&mut self) -> Option<UnaryOperator> {
        let operator = match self.peek() {
            Lexeme::Mark("-") => UnaryOperator::Negate,
            Lexeme::Mark("~") => UnaryOperator::Invert,
            Lexeme::Mark("!") => UnaryOperator::Not,
            _ => return None,
        };
        self.advance(1);
        Some(operator)
    }

    fn unary(&mut self) -> Checked<Tree> {
        self.nested(|this| {
            let start = this.span();
            let operator = if let Some(operator) = this.written_unary_operator() {
                operator
            } else if matches!(this.upcoming_sort(), Some(Sort::UnOp))
                && let Fragment::UnOp(operator) = this.macro_use()?
            {
                operator
            } else {
                return this.term();
            };
            let operand = this.unary()?;
            Ok(this.node(Kind::Unary(operator), start, &[operand]))
        })
    }

    pub(super) fn term(&mut self) -> Checked<Tree> {
        let start = self.span();
        let literal = match self.peek() {
            Lexeme::Number => {
                self.steps += u64::from(start.end - start.start) / 16;
                let value = number(self.source_text()).map_err(|why| Problem::new(start, why))?;
                Kind::Number([(value >> 64) as u64, value as u64])
            }
            Lexeme::Text(text) => Kind::Text(text),
            _ => match self.spelling(0) {
                "true" => Kind::Bool(true),
                "false" => Kind::Bool(false),
                "if" => return self.conditional(Self::expression, true),
                "let" => return self.binding(Self::expression),
                "match" if self.spelling(1) != ":" => return self.selection(Self::expression),
                "forall" | "exists" if matches!(self.token(1).lexeme, Lexeme::Name(_)) => {
                    return self.quantified(Self::expression);
                }
                _ => return self.call_expression(),
            },
        };
        self.advance(1);
        Ok(self.node(literal, start, &[]))
    }

    /// A name or parentheses, with any size, calls, slices and members.
    pub(super) fn call_expression(&mut self) -> Checked<Tree> {
        let start = self.span();
        let mut tree = self.with_in_ending(false, Self::callee)?;
        loop {
            if self.at("(") {
                let arguments =
                    self.with_in_ending(false, |this| this.list(PARENS, Self::range))?;
                tree = self.node(Kind::Call, start, &[&[tree], &arguments[..]].concat());
            } else if self.eat(".") {
                let member = self.name()?;
                tree = self.node(Kind::Member(member.symbol), start, &[tree]);
            } else {
                return Ok(tree);
            }
        }
    }

    fn callee(&mut self) -> Checked<Tree> {
        let start = self.span();
        if self.at("(") {
            return Ok(match self.list(PARENS, Self::expression)?[..] {
                [only] => only,
                ref parts => self.node(Kind::Tuple, start, parts),
            });
        }
        let mut tree = self.atom("an expression")?;
        let Some(mut name) = self.syntax.name(tree) else { return Ok(tree) };
        while self.eat("::") {
            let last = self.name()?;
            tree = self.node(Kind::Path(name.symbol, last.symbol), start, &[]);
            name = last;
        }
        if self.size_follows() {
            let size = self.size()?;
            tree = self.node(Kind::Sized, start, &[tree, size]);
        }
        Ok(tree)
    }

    /// A written name, or whatever expression a macro gives.
    pub(super) fn atom(&mut self, wanted: &str) -> Checked<Tree> {
        let start = self.span();
        if self.at_macro() {
            return match self.macro_use()? {
                Fragment::Tree(tree) => Ok(tree),
                other => Err(other.misplaced(self.since(start), wanted)),
            };
        }
        let Lexeme::Name(symbol) = self.peek() else { return Err(self.unexpected(wanted)) };
        self.advance(1);
        Ok(self.node(Kind::Name(symbol), start, &[]))
    }

    /// A name, written or built.
    pub(super) fn name(&mut self) -> Checked<Name> {
        if !self.at_macro() {
            return self.word();
        }
        let start = self.span();
        let tree = self.atom("a name")?;
        self.syntax.name(tree).ok_or_else(|| {
            Problem::new(self.since(start), "expected a name, but this is another expression")
                .related(self.syntax.span(tree), "it is this")
        })
    }

    /// An argument, which may be a range of bits.
    pub(super) fn range(&mut self) -> Checked<Tree> {
        let start = self.span();
        if self.at_all(&["*", ")"]) {
            self.advance(1);
            return Ok(self.node(Kind::Every, start, &[]));
        }
        let first = self.expression()?;
        let last = self.after("..", Self::expression)?;
        Ok(last.map_or(first, |last| self.node(Kind::Range, start, &[first, last])))
    }

    /// A type in a declaration, where `<` can only start a size.
    pub(super) fn declared_type(&mut self) -> Checked<Tree> {
        self.type_name(true)
    }

    fn type_name(&mut self, declared: bool) -> Checked<Tree> {
        let start = self.span();
        let mut tree = self.atom("a type")?;
        if let Some(first) = self.syntax.name(tree)
            && let Some(last) = self.after("::", Self::name)?
        {
            tree = self.node(Kind::Path(first.symbol, last.symbol), start, &[]);
        }
        while declared && self.at("<") || self.size_follows() {
            let size = self.size()?;
            tree = self.node(Kind::Sized, start, &[tree, size]);
        }
        Ok(tree)
    }

    fn size(&mut self) -> Checked<Tree> {
        self.expect("<")?;
        let size = self.binary(Operator::ADD_PRECEDENCE)?;
        self.expect(">")?;
        Ok(size)
    }

    /// Whether the `<` that may follow starts a size, and so is no comparison.
    fn size_follows(&self) -> bool {
        const FARTHEST: usize = 200;
        if !self.at("<") {
            return false;
        }
        let (mut depth, mut wants_term) = (0, true);
        for ahead in 1..FARTHEST {
            match (self.token(ahead).lexeme, self.spelling(ahead)) {
                (Lexeme::End, _) => break,
                (_, "(") => (depth, wants_term) = (depth + 1, false),
                (_, ")") if depth > 0 => depth -= 1,
                _ if depth > 0 => {}
                (_, "$") if wants_term => {}
                (Lexeme::Name(_) | Lexeme::Number, _) if wants_term => wants_term = false,
                (_, "::" | "." | ":" | "+" | "-" | "*" | "/") if !wants_term => wants_term = true,
                (_, ">") if !wants_term => {
                    let doubled = |at| self.touches_next(at) && self.spelling(at + 1) == ">";
                    return !doubled(ahead) || doubled(ahead + 1);
                }
                _ => break,
            }
        }
        false
    }
}
