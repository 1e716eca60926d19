//! Strings, which become assembly syntax.

use super::Elaborator;
use super::values::{Type, Typed, Value};
use crate::diagnostics::Checked;
use crate::limits;
use crate::syntax::Tree;
use ccgen_model::{Expr, ExprId, FileId, Text};
use std::rc::Rc;

/// A string's parts, with no two literals in a row.
#[derive(Clone)]
pub struct Phrase {
    parts: Rc<[Text]>,
    /// Its bytes and placeholders, in all alternatives.
    size: usize,
}

impl Phrase {
    pub fn to_text(&self) -> Text {
        match &self.parts[..] {
            [only] => only.clone(),
            parts => Text::Sequence(parts.to_vec()),
        }
    }

    /// Its characters, if they depend on nothing.
    pub fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Text::Literal(text)] => Some(text),
            _ => None,
        }
    }
}

/// Collects the expressions that a text reads.
pub fn text_roots<'t>(text: &'t mut Text, roots: &mut Vec<&'t mut ExprId>) {
    match text {
        Text::Literal(_) => {}
        Text::Number { value: root, .. } | Text::Register { index: root, .. } => roots.push(root),
        Text::Sequence(parts) => parts.iter_mut().for_each(|part| text_roots(part, roots)),
        Text::Choice { condition, then, otherwise } => {
            roots.push(condition);
            text_roots(then, roots);
            text_roots(otherwise, roots);
        }
    }
}

impl Elaborator<'_> {
    fn phrase(&mut self, parts: Vec<Text>, size: usize, tree: Tree) -> Checked<Value> {
        self.charge(self.syntax.span(tree), size / 4)?;
        if size > limits::TEXT_BYTES {
            return Err(
                self.fault(tree, format!("this text has over {} bytes", limits::TEXT_BYTES))
            );
        }
        Ok(Value::Text(Phrase { parts: parts.into(), size }))
    }

    pub(super) fn literal_text(&mut self, text: &str, tree: Tree) -> Checked<Value> {
        let parts = if text.is_empty() { Vec::new() } else { vec![Text::Literal(text.to_owned())] };
        self.phrase(parts, text.len(), tree)
    }

    pub(super) fn evaluate_text(&mut self, tree: Tree) -> Checked<Phrase> {
        match self.evaluate(tree)? {
            Value::Text(phrase) => Ok(phrase),
            other => Err(self.mismatch(tree, "a `String`", &other)),
        }
    }

    pub(super) fn join_text(&mut self, values: Vec<Value>, tree: Tree) -> Checked<Value> {
        let (mut parts, mut size) = (Vec::new(), 0);
        for value in values {
            let Value::Text(phrase) = value else {
                return Err(self
                    .fault(tree, format!("a string is joined with {}", value.described()))
                    .help("`decimal(x)`, `hex(x)` and `register(x)` make strings"));
            };
            size += phrase.size;
            if size > limits::TEXT_BYTES {
                break;
            }
            for part in phrase.parts.iter() {
                match (parts.last_mut(), part) {
                    (Some(Text::Literal(text)), Text::Literal(more)) => *text += more,
                    _ => parts.push(part.clone()),
                }
            }
        }
        self.phrase(parts, size, tree)
    }

    pub(super) fn choose_text(
        &mut self,
        condition: ExprId,
        a: Phrase,
        b: Phrase,
        tree: Tree,
    ) -> Checked<Value> {
        let choice =
            Text::Choice { condition, then: a.to_text().into(), otherwise: b.to_text().into() };
        self.phrase(vec![choice], a.size + b.size + 4, tree)
    }

    /// Calls `decimal`, `register` and the like, if `name` is one of them.
    pub(super) fn text_function(
        &mut self,
        name: &str,
        arguments: &[Tree],
        tree: Tree,
    ) -> Checked<Option<Value>> {
        let radix = match name {
            "decimal" | "sdec" | "udec" => 10,
            "hex" => 16,
            "octal" => 8,
            "binary" => 2,
            "register" => 0,
            _ => return Ok(None),
        };
        let &[argument] = arguments else { return Err(self.wrong_count(tree, 1, arguments.len())) };
        if radix == 0 {
            let (file, index) = self.named_register(argument)?;
            return self.phrase(vec![Text::Register { file, index }], 4, tree).map(Some);
        }
        let (value, signed) = match self.evaluate(argument)? {
            Value::Typed(Typed { id, ty }) => (id, ty.is_signed()),
            other => (self.convert(other, Type::bits(128), argument)?, true),
        };
        let signed = radix == 10 && name != "udec" && (signed || name == "sdec");
        let digits = self.build.value(value).map(|bits| match radix {
            _ if signed => ccgen_model::signed(bits, self.build.width(value)).to_string(),
            16 => format!("{bits:x}"),
            8 => format!("{bits:o}"),
            2 => format!("{bits:b}"),
            _ => bits.to_string(),
        });
        match digits {
            Some(digits) => self.literal_text(&digits, tree).map(Some),
            None => self.phrase(vec![Text::Number { value, signed, radix }], 4, tree).map(Some),
        }
    }

    /// The register that `register(argument)` names: the one that is written out, or else the one
    /// that the behaviour indexes with that value, or with a function of it.
    fn named_register(&mut self, argument: Tree) -> Checked<(FileId, ExprId)> {
        if let Some(register) =
            self.locate(argument)?.and_then(|location| location.place.register())
        {
            return Ok(register);
        }
        let index = match self.evaluate(argument)? {
            Value::Typed(typed) => typed.id,
            other => self.convert(other, Type::bits(16), argument)?,
        };
        self.charge(self.syntax.span(argument), self.frame.indexed.len() / 8)?;
        let (graph, indexed) = (&self.build.graph, &self.frame.indexed);
        let in_a_file = || indexed.iter().filter(|access| self.isa[access.0].names.len() > 1);
        if let Some(&exact) = in_a_file().find(|access| access.1 == index) {
            return Ok(exact);
        }
        let is_operand = |&id: &ExprId| matches!(graph[id].expr, Expr::Field(_) | Expr::Param(_));
        let operands =
            |root| graph.reachable([root]).into_iter().filter(is_operand).collect::<Vec<_>>();
        let wanted = operands(index);
        let related =
            in_a_file().take(16).find(|access| !wanted.is_empty() && operands(access.1) == wanted);
        if let Some(&(file, derived)) = related {
            // A value that is computed from the field is an index already.
            return Ok((file, if is_operand(&index) { derived } else { index }));
        }
        let fitting = 1usize << self.build.width(index).min(30);
        let files = self.isa.files.iter().enumerate().rev().filter(|it| it.1.part_of.is_none());
        let likeliest =
            files.max_by_key(|(_, file)| (file.names.len() == fitting, file.names.len()));
        let likeliest = likeliest.ok_or_else(|| self.fault(argument, "there are no registers"))?;
        Ok((FileId::new(likeliest.0), index))
    }
}
