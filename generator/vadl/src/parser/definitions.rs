//! Single definitions.

use super::sections::KEYWORDS;
use super::{BRACES, BRACKETS, PARENS, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::Lexeme;
use crate::limits;
use crate::syntax::{Binding, Body, FormatEntry, Name, PseudoRole, RegisterType, Tree};

impl Parser<'_> {
    /// One definition; `assembly A, B = ...` counts as several.
    pub(super) fn definition(&mut self) -> Checked<Vec<(Name, Body)>> {
        let skipped: [&[&str]; 4] = [
            &["processor"],
            &["micro", "processor"],
            &["micro", "architecture"],
            &["assembly", "description"],
        ];
        let one = if self.eat_all(&["instruction", "set", "architecture"]) {
            self.instruction_set()?
        } else if self.eat_all(&["application", "binary", "interface"]) {
            self.abi()?
        } else if self.spelling(2) != "=" && skipped.iter().any(|words| self.eat_all(words)) {
            self.skipped_section()?
        } else if self.eat("assembly") {
            let names = self.commas(Self::name)?;
            let text = self.value()?;
            return Ok(names.into_iter().map(|name| (name, Body::Assembly(text))).collect());
        } else if !self.in_abi && (self.at("annotate") || self.at("remove")) {
            let body = if self.at("remove") { Body::Remove } else { Body::Annotate };
            if self.syntax.scopes[self.scope].parent.is_none() {
                return Err(Problem::new(self.span(), "this belongs inside an instruction set"));
            }
            self.advance(1);
            return Ok(self
                .commas(Self::name)?
                .into_iter()
                .map(|name| (name, body.clone()))
                .collect());
        } else if self.in_abi && self.at_all(&["constant", "sequence", "("]) {
            (self.words()?, self.pseudo(PseudoRole::Constant)?)
        } else if self.in_abi && self.at_all(&["register", "adjustment", "sequence"]) {
            (self.words()?, self.pseudo(PseudoRole::Adjustment)?)
        } else if self.in_abi && self.at_convention() {
            self.convention()?
        } else {
            self.named_definition()?
        };
        Ok(vec![one])
    }

    fn at_convention(&self) -> bool {
        let defines = KEYWORDS.contains(&self.spelling(0))
            && !self.at_all(&["function", "argument", "="])
            && !(self.at("pseudo") && self.spelling(1) != "instruction");
        !defines && matches!(self.peek(), Lexeme::Name(_))
    }

    fn named_definition(&mut self) -> Checked<(Name, Body)> {
        type Rest<'a> = fn(&mut Parser<'a>) -> Checked<Body>;
        let spellings = [0, 1, 2].map(|ahead| self.spelling(ahead));
        let (keywords, rest): (usize, Rest) = match spellings {
            ["constant", ..] => (1, Self::constant),
            ["using", ..] => (1, |this| {
                this.expect("=")?;
                this.declared_type().map(Body::Using)
            }),
            ["float-type", ..] => (1, |_| Ok(Body::FloatType)),
            ["function", ..] => (1, |this| {
                let (parameters, result, value) = this.function()?;
                Ok(Body::Function { parameters, result, value })
            }),
            ["relocation", ..] => (1, |this| {
                let (parameters, result, value) = this.function()?;
                Ok(Body::Relocation { parameters, result, value })
            }),
            ["enumeration", ..] => (1, Self::enumeration),
            ["format", ..] => (1, Self::format),
            ["register", "file", name] if name != ":" => (2, Self::register),
            ["register", ..] => (1, Self::register),
            ["alias", "register", "file"] if !matches!(self.spelling(3), ":" | "=") => {
                (3, Self::alias)
            }
            ["alias", "register", _] => (2, Self::alias),
            ["alias", "program", "counter"] => (3, Self::counter),
            ["program", "counter", _] => (2, Self::counter),
            ["memory", ..] => (1, Self::memory),
            ["exception", ..] => (1, Self::exception),
            ["instruction", ..] => (1, Self::instruction),
            ["encoding", ..] => (1, |this| {
                this.expect("=")?;
                this.braced_encodings().map(Body::Encoding)
            }),
            ["pseudo", "instruction", _] => (2, |this| this.pseudo(PseudoRole::Pseudo)),
            ["compiler", "instruction", _] => (2, |this| this.pseudo(PseudoRole::Compiler)),
            ["operation", ..] => (1, Self::bundle_pattern),
            ["group", "counter", name] if name != "=" => {
                (2, |this| this.counter().map(|_| Body::Ignored))
            }
            ["group", ..] => (1, Self::bundle_pattern),
            ["process", ..] => (1, Self::process),
            [word, ..] => return Err(self.unexpected("a definition").suggest(word, KEYWORDS)),
        };
        self.advance(keywords);
        Ok((self.name()?, rest(self)?))
    }

    /// `= expression`
    fn value(&mut self) -> Checked<Tree> {
        self.expect("=")?;
        self.expression()
    }

    /// `: type`
    fn typing(&mut self) -> Checked<Tree> {
        self.expect(":")?;
        self.declared_type()
    }

    fn parameters(&mut self) -> Checked<Vec<Binding>> {
        if !self.at("(") {
            return Ok(Vec::new());
        }
        let parameters = self.list(PARENS, |this| Ok((this.name()?, this.typing()?)))?;
        match parameters.get(limits::LIST) {
            Some((name, _)) => {
                Err(Problem::new(name.span, format!("this is past {} parameters", limits::LIST)))
            }
            None => Ok(parameters),
        }
    }

    fn constant(&mut self) -> Checked<Body> {
        Ok(Body::Constant { ty: self.after(":", Self::declared_type)?, value: self.value()? })
    }

    fn function(&mut self) -> Checked<(Vec<Binding>, Tree, Tree)> {
        let parameters = self.parameters()?;
        self.expect("->")?;
        Ok((parameters, self.declared_type()?, self.value()?))
    }

    fn enumeration(&mut self) -> Checked<Body> {
        let ty = self.after(":", Self::declared_type)?;
        self.expect("=")?;
        let entry = |this: &mut Self| Ok((this.name()?, this.after("=", Self::expression)?));
        Ok(Body::Enumeration { ty, entries: self.list(BRACES, entry)? })
    }

    fn format(&mut self) -> Checked<Body> {
        let ty = self.typing()?;
        self.expect("=")?;
        let entries = self.list(BRACES, |this| Ok((this.name()?, this.format_entry()?)))?;
        Ok(Body::Format { ty, entries })
    }

    fn format_entry(&mut self) -> Checked<FormatEntry> {
        let kind = match self.spelling(0) {
            ":" => return self.typing().map(FormatEntry::Next),
            "[" => {
                let ranges = self.list(BRACKETS, Self::range)?;
                return Ok(FormatEntry::Ranged(ranges, self.after(":", Self::declared_type)?));
            }
            "=" => FormatEntry::Access,
            ":=" => FormatEntry::Encoder,
            ":-" => FormatEntry::Predicate,
            _ => return Err(self.unexpected("`:` and a type, or `[` and a range of bits")),
        };
        self.advance(1);
        self.expression().map(kind)
    }

    fn register_type(&mut self) -> Checked<RegisterType> {
        let first = self.typing()?;
        Ok(match self.after("->", Self::declared_type)? {
            Some(element) => RegisterType { index: Some(first), element },
            None => RegisterType { index: None, element: first },
        })
    }

    fn register(&mut self) -> Checked<Body> {
        self.register_type().map(Body::Register)
    }

    fn alias(&mut self) -> Checked<Body> {
        let ty = if self.at(":") { Some(self.register_type()?) } else { None };
        Ok(Body::Alias { ty, target: self.value()? })
    }

    fn counter(&mut self) -> Checked<Body> {
        let ty = self.after(":", Self::declared_type)?;
        let target = if ty.is_none() || self.at("=") { Some(self.value()?) } else { None };
        Ok(Body::Counter { ty, target })
    }

    fn memory(&mut self) -> Checked<Body> {
        let address = self.typing()?;
        self.expect("->")?;
        Ok(Body::Memory { address, cell: self.declared_type()? })
    }

    fn exception(&mut self) -> Checked<Body> {
        let parameters = self.parameters()?;
        self.expect("=")?;
        Ok(Body::Exception { parameters, body: self.statement()? })
    }

    fn instruction(&mut self) -> Checked<Body> {
        let written = self.span();
        self.expect(":")?;
        let format = self.name()?;
        self.expect("=")?;
        Ok(Body::Instruction { format, behaviour: self.statement()?, written })
    }

    pub(super) fn braced_encodings(&mut self) -> Checked<Vec<Binding>> {
        self.expect("{")?;
        let entries = self.encodings()?;
        if self.eat("}") { Ok(entries) } else { Err(self.unexpected("`,` or `}`")) }
    }

    fn pseudo(&mut self, role: PseudoRole) -> Checked<Body> {
        let parameters = self.parameters()?;
        self.expect("=")?;
        let body = self.statement()?;
        Ok(Body::Pseudo { role, parameters, body })
    }

    /// What follows the name of an `operation` or a `group`. Bundles are described by annotations.
    fn bundle_pattern(&mut self) -> Checked<Body> {
        self.after(":", Self::declared_type)?;
        self.expect("=")?;
        loop {
            match self.spelling(0) {
                "(" => self.skip_bracketed(PARENS)?,
                "{" => self.skip_bracketed(BRACES)?,
                _ => drop(self.name()?),
            }
            if self.eat("<") {
                self.skip_to(&[">"]);
                self.expect(">")?;
            }
            if !self.eat(".") && !self.eat("|") {
                return Ok(Body::Ignored);
            }
        }
    }

    fn process(&mut self) -> Checked<Body> {
        if self.eat("<") {
            self.skip_to(&[">"]);
        }
        self.skip_to(&["="]);
        self.expect("=")?;
        self.statement().map(|_| Body::Ignored)
    }
}
