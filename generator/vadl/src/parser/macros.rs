//! Macro expansion: `$x`, `$M(a; b)`, `match : Type (...)`, `AsId` and `AsStr`.

use super::models::{Bindings, Fragment, ModelId, RecordId, Sort};
use super::{Cursor, PARENS, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::Lexeme;
use crate::limits;
use crate::source::Span;
use crate::syntax::{Binding, Kind, Name, Tree};
use std::rc::Rc;

impl Parser<'_> {
    pub(super) fn at_macro(&self) -> bool {
        match self.spelling(0) {
            "$" => true,
            "match" => self.spelling(1) == ":",
            "AsId" | "AsStr" | "ExtendId" | "IdToStr" => self.spelling(1) == "(",
            _ => false,
        }
    }

    /// The sort of the macro use that starts here, if one does.
    pub(super) fn upcoming_sort(&self) -> Option<Sort> {
        if !self.at_macro() {
            return None;
        }
        let word = |ahead| match self.token(ahead).lexeme {
            Lexeme::Name(symbol) => Some(symbol),
            _ => None,
        };
        let mut sort = match self.spelling(0) {
            "$" => self.find_macro(word(1)?)?.1,
            "match" => return self.named_sort(word(2)?),
            _ => return Some(Sort::Ex),
        };
        let mut ahead = 2;
        while let (Sort::Record(record), ".") = (&sort, self.spelling(ahead)) {
            let member = word(ahead + 1)?;
            sort = self.models.records[*record].iter().find(|m| m.0.symbol == member)?.1.clone();
            ahead += 2;
        }
        Some(if let Sort::Model(result) = sort { Sort::clone(&result) } else { sort })
    }

    /// Expands the macro use that starts here.
    pub(super) fn macro_use(&mut self) -> Checked<Fragment> {
        self.nested(|this| {
            this.with_in_ending(false, |this| match this.spelling(0) {
                "$" => this.substitution(true),
                "match" => this.macro_match(),
                _ => this.joined_text().map(Fragment::Tree),
            })
        })
    }

    /// `$x`, with the members and arguments that its sort calls for. A model that is given no
    /// arguments is expanded only if `expands`.
    fn substitution(&mut self, expands: bool) -> Checked<Fragment> {
        let start = self.span();
        self.expect("$")?;
        let mut fragment = self.macro_by_name()?;
        loop {
            fragment = match fragment {
                Fragment::Record(record, first) if self.eat(".") => {
                    let member = self.member_index(record)?;
                    match self.models.members[first + member].clone() {
                        Fragment::Omitted(values) => {
                            let text = "this member was given no value";
                            return Err(Problem::new(self.since(start), text)
                                .related(values, "these values stop before it"));
                        }
                        given => given,
                    }
                }
                Fragment::Model(model) if expands || self.at("(") => {
                    match self.expand(model, start)? {
                        record @ Fragment::Record(..) => record,
                        result => return Ok(result),
                    }
                }
                _ => return Ok(fragment),
            };
        }
    }

    fn macro_by_name(&mut self) -> Checked<Fragment> {
        let name = self.word()?;
        let fragment = self.find_macro(name.symbol).ok_or_else(|| self.unknown_macro(name))?.0;
        if let (Fragment::Model(model), Some(bindings)) = (&fragment, &self.cursor.bindings)
            && bindings.model == *model
            && self.models.models[*model].name.symbol == name.symbol
        {
            return Err(Problem::new(
                name.span,
                format!("model `{}` uses itself", self.text(name)),
            ));
        }
        Ok(fragment)
    }

    fn member_index(&mut self, record: RecordId) -> Checked<usize> {
        let name = self.word()?;
        let members = &self.models.records[record];
        members.iter().position(|member| member.0.symbol == name.symbol).ok_or_else(|| {
            let text = self.text(name);
            Problem::new(name.span, format!("this record has no member `{text}`"))
                .suggest(text, members.iter().map(|member| self.text(member.0)))
        })
    }

    /// Values of at least the first `least` sorts, in parentheses and with `;` between them.
    fn macro_arguments(&mut self, sorts: &[(Name, Sort)], least: usize) -> Checked<Vec<Fragment>> {
        let mut arguments = Vec::with_capacity(sorts.len());
        let declared = |this: &Self, wanted: &str, name: Name, label: &str| {
            let problem = this.unexpected(wanted).related(name.span, label);
            if this.at(",") {
                problem.help("macro arguments are separated by `;`")
            } else {
                problem
            }
        };
        self.expect("(")?;
        for (name, sort) in sorts {
            if arguments.len() >= least && self.at(")") {
                break;
            }
            if !arguments.is_empty() && !self.eat(";") {
                return Err(declared(self, "`;`", *name, "a value for this should follow"));
            }
            self.models.argument_depth += 1;
            let argument = self.fragment(sort);
            self.models.argument_depth -= 1;
            arguments.push(argument?);
        }
        match sorts.last() {
            Some(last) if !self.at(")") => Err(declared(self, "`)`", last.0, "this is the last")),
            _ => self.expect(")").map(|()| arguments),
        }
    }

    fn expand(&mut self, model: ModelId, start: Span) -> Checked<Fragment> {
        let parameters = self.models.models[model].parameters.clone();
        let bare = parameters.is_empty() && !self.at_all(&["(", ")"]);
        let arguments =
            if bare { Vec::new() } else { self.macro_arguments(&parameters, parameters.len())? };
        let definition = &self.models.models[model];
        if let Some(tree) = definition.replaced {
            return Ok(Fragment::Tree(tree));
        }
        let result = definition.result.clone();
        let body = Cursor {
            expansion: self.sources.expansions.len() as u32 + 1,
            bindings: Some(Rc::new(Bindings { model, arguments })),
            ..definition.body.clone()
        };
        self.sources.expansions.push(self.since(start));
        let caller = std::mem::replace(&mut self.cursor, body);
        self.advance(1);
        let fragment = self.fragment(&result).and_then(|found| self.expect("}").map(|()| found));
        self.cursor = caller;
        fragment
    }

    /// Parses syntax of a sort.
    pub(super) fn fragment(&mut self, sort: &Sort) -> Checked<Fragment> {
        let start = self.span();
        Ok(match sort {
            Sort::Id => Fragment::Tree(self.atom("a name")?),
            Sort::Ex => Fragment::Tree(self.expression()?),
            Sort::Stat => Fragment::Statement(self.statement()?),
            Sort::Stats => Fragment::Statement(self.statements()?),
            Sort::Defs => Fragment::Items(self.items()?.into()),
            Sort::Encs => Fragment::Encodings(self.encodings()?.into()),
            Sort::BinOp | Sort::UnOp if self.at_macro() => match (self.macro_use()?, sort) {
                (found @ Fragment::BinOp(_), Sort::BinOp) => found,
                (found @ Fragment::UnOp(_), Sort::UnOp) => found,
                (other, _) => return Err(other.misplaced(self.since(start), "another operator")),
            },
            Sort::BinOp => {
                let found = self.written_operator();
                let (operator, tokens) = found.ok_or_else(|| self.unexpected("an operator"))?;
                self.advance(tokens);
                Fragment::BinOp(operator)
            }
            Sort::UnOp => {
                let found = self.written_unary_operator();
                Fragment::UnOp(found.ok_or_else(|| self.unexpected("`-`, `~` or `!`"))?)
            }
            &Sort::Record(record) => self.nested(|this| this.record(record))?,
            Sort::Model(_) => {
                let found = match self.spelling(0) {
                    "$" => self.substitution(false)?,
                    _ if self.at_macro() => self.macro_use()?,
                    _ => self.macro_by_name()?,
                };
                if !matches!(found, Fragment::Model(_)) {
                    return Err(found.misplaced(self.since(start), "a model"));
                }
                found
            }
        })
    }

    fn record(&mut self, record: RecordId) -> Checked<Fragment> {
        let start = self.span();
        let sorts = self.models.records[record].clone();
        if !self.at_macro() {
            // OpenVADL lets the last members go without a value as long as nothing reads them.
            let mut members = self.macro_arguments(&sorts, 1)?;
            members.resize(sorts.len(), Fragment::Omitted(self.since(start)));

            let first = self.models.members.len();
            self.models.members.extend(members);
            return Ok(Fragment::Record(record, first));
        }
        match self.macro_use()? {
            // Records are compatible by position.
            Fragment::Record(other, first) if self.models.records[other].len() == sorts.len() => {
                Ok(Fragment::Record(record, first))
            }
            other => {
                let wanted = format!("a record of {} members", sorts.len());
                Err(other.misplaced(self.since(start), &wanted))
            }
        }
    }

    /// `a = 1, none, $more`
    pub(super) fn encodings(&mut self) -> Checked<Vec<Binding>> {
        let mut entries = Vec::new();
        if self.at_list_end() {
            return Ok(entries);
        }
        self.commas(|this| {
            if matches!(this.upcoming_sort(), Some(Sort::Encs)) {
                let start = this.span();
                let more = match this.macro_use()? {
                    Fragment::Encodings(more) => more,
                    other => return Err(other.misplaced(start, "a list of encodings")),
                };
                this.charge(more.len())?;
                entries.extend(more.iter());
            } else if this.spelling(1) == "=" || !this.eat("none") {
                let field = this.name()?;
                this.expect("=")?;
                entries.push((field, this.expression()?));
            }
            Ok(())
        })?;
        Ok(entries)
    }

    /// `match : Type ($a = X => body; _ => body)`
    fn macro_match(&mut self) -> Checked<Fragment> {
        let start = self.span();
        self.advance(2);
        let sort = self.sort()?;
        self.expect("(")?;
        let mut chosen = None;
        loop {
            let default = self.eat("_");
            let holds = default || self.commas(Self::macro_condition)?.contains(&true);
            self.expect("=>")?;
            if holds && chosen.is_none() {
                chosen = Some(self.fragment(&sort)?);
            } else {
                self.skip_to(&[";"]);
            }
            match chosen {
                Some(chosen) if default => {
                    self.eat(";");
                    return self.expect(")").map(|()| chosen);
                }
                _ if self.at(")") => {
                    return Err(Problem::new(self.since(start), "this `match` has no `_` arm"));
                }
                _ => self.expect(";")?,
            }
        }
    }

    fn macro_condition(&mut self) -> Checked<bool> {
        let start = self.span();
        if !self.at_macro() {
            return Err(self.unexpected("a macro use such as `$x`, or `_`"));
        }
        let left = self.macro_use()?;
        let wanted = !self.eat("!=");
        if wanted {
            self.expect("=")?;
        }
        let sort = match left {
            Fragment::Tree(_) => Sort::Ex,
            Fragment::Statement(_) => Sort::Stat,
            Fragment::Encodings(_) => Sort::Encs,
            Fragment::BinOp(_) => Sort::BinOp,
            Fragment::UnOp(_) => Sort::UnOp,
            Fragment::Record(record, _) => Sort::Record(record),
            _ => return Err(left.misplaced(start, "syntax that can be compared")),
        };
        let right = if matches!(sort, Sort::Encs) && self.eat("none") {
            Fragment::Encodings(Rc::from([]))
        } else {
            self.fragment(&sort)?
        };
        Ok(self.same_syntax(left, right)? == wanted)
    }

    fn same_syntax(&mut self, left: Fragment, right: Fragment) -> Checked<bool> {
        use Fragment::{BinOp, Encodings, Model, Omitted, Record, Statement, Tree, UnOp};
        let mut pending = vec![(left, right)];
        while let Some(pair) = pending.pop() {
            let before = pending.len();
            let same = match pair {
                (Tree(a) | Statement(a), Tree(b) | Statement(b)) => {
                    let ((kind, these), (other, those)) =
                        (self.syntax.parts(a), self.syntax.parts(b));
                    pending.extend(these.iter().zip(those).map(|(&a, &b)| (Tree(a), Tree(b))));
                    kind == other && these.len() == those.len()
                }
                (Encodings(a), Encodings(b)) => {
                    pending.extend(a.iter().zip(&*b).map(|(a, b)| (Tree(a.1), Tree(b.1))));
                    a.iter().map(|entry| entry.0.symbol).eq(b.iter().map(|entry| entry.0.symbol))
                }
                (Record(record, a), Record(other, b)) => {
                    let members = |record: RecordId, first: usize| {
                        self.models.members[first..][..self.models.records[record].len()].to_vec()
                    };
                    pending.extend(members(record, a).into_iter().zip(members(other, b)));
                    true
                }
                (BinOp(a), BinOp(b)) => a == b,
                (UnOp(a), UnOp(b)) => a == b,
                (Model(a), Model(b)) => a == b,
                (Omitted(_), Omitted(_)) => true,

                _ => false,
            };
            self.charge(pending.len() - before)?;
            if !same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `AsId(...)` and `AsStr(...)`
    fn joined_text(&mut self) -> Checked<Tree> {
        let keyword = self.word()?;
        let mut joined = String::new();
        for part in self.list(PARENS, Self::term)? {
            match self.syntax.kind(part) {
                Kind::Name(text) | Kind::Text(text) => joined += &self.syntax.symbols[text],
                Kind::Number([0, value]) => joined += &value.to_string(),
                _ => {
                    return Err(Problem::new(
                        self.syntax.span(part),
                        "expected a name or a string",
                    ));
                }
            }
            if joined.len() > limits::TEXT_BYTES {
                let text = format!("this builds a text of over {} bytes", limits::TEXT_BYTES);
                return Err(Problem::new(keyword.span, text));
            }
        }
        self.charge(joined.len() / 8)?;
        let symbol = self.syntax.symbols.intern(&joined);
        if matches!(self.text(keyword), "AsStr" | "IdToStr") {
            return Ok(self.node(Kind::Text(symbol), keyword.span, &[]));
        }
        // An empty name is harmless: it may only be a part of a longer one.
        if !joined.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Problem::new(
                self.since(keyword.span),
                format!("`{joined}` is not a name"),
            ));
        }
        Ok(self.node(Kind::Name(symbol), keyword.span, &[]))
    }
}
