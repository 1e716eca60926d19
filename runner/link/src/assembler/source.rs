//! From text to statements.

use super::macros::Macros;
use super::program::{Action, ORIGIN, Program};
use super::{Fault, MOST_ERRORS};
use crate::syntax::expression::{self, Expression, is_word, split_run};
use crate::syntax::{Place, Syntax, Value, dialect};
use rustc_hash::FxHashMap;

const MOST_INSTRUCTION_BYTES: usize = 16 << 10;

/// One statement's text.
#[derive(Clone)]
pub(super) struct Line {
    pub number: usize,
    pub text: String,
    /// The instruction that its comment asks for.
    pub hint: Option<String>,
}

pub(super) struct Reader<'a> {
    pub syntax: &'a Syntax<'a>,
    pub program: Program,
    pub macros: Macros,
    /// The section before the last change, and those that `.pushsection` saved.
    pub previous_section: usize,
    pub saved_sections: Vec<usize>,
    pub ended: bool,
    /// Whether `.set reorder` asks that delay slots be filled.
    pub is_reordering: bool,
    faults: Vec<Fault>,
    /// The bytes of lines that name no symbol.
    encodings: FxHashMap<String, Vec<u8>>,
}

pub(super) fn read(syntax: &Syntax, text: &str) -> Result<Program, Vec<Fault>> {
    let (macros, saved_sections, faults, encodings) = Default::default();
    let program = Program::new();
    let mut reader = Reader {
        syntax,
        program,
        macros,
        previous_section: 0,
        saved_sections,
        ended: false,
        is_reordering: false,
        faults,
        encodings,
    };
    let mut in_block = false;
    let mut block_start = 1;
    for (line, number) in text.lines().zip(1..) {
        block_start = if in_block { block_start } else { number };
        let (statements, comment) = syntax.dialect.split(line, &mut in_block);
        let hint = dialect::hinted(comment).filter(|_| statements.len() == 1);
        for text in statements {
            reader.feed(&Line { number, text, hint: hint.map(String::from) });
        }
    }
    if !reader.ended {
        reader
            .faults
            .extend(in_block.then(|| (block_start, "this comment is never closed".to_owned())));
        reader.faults.extend(reader.macros.unclosed());
    }
    if reader.faults.is_empty() { Ok(reader.program) } else { Err(reader.faults) }
}

/// The label that starts `text`, whether it is numbered, and what follows it.
pub(crate) fn label(text: &str) -> Option<(std::borrow::Cow<'_, str>, bool, &str)> {
    let (digits, after_digits) = split_run(text, |it| it.is_ascii_digit());
    let (name, rest) =
        if digits.is_empty() { expression::symbol(text)? } else { (digits.into(), after_digits) };
    Some((name, !digits.is_empty(), rest.strip_prefix(':')?.trim_start()))
}

/// Notes whether an expression has a name in it.
struct Watched<'a>(&'a mut Program, bool);

impl expression::Scope for Watched<'_> {
    fn lookup(&mut self, name: expression::Name) -> Expression {
        self.1 = true;
        self.0.lookup(name)
    }
}

impl Reader<'_> {
    pub fn feed(&mut self, line: &Line) {
        if self.ended {
            return;
        }
        self.program.line = line.number;
        if let Err(message) = self.statement(line) {
            self.faults.push((line.number, message));
            self.ended |= self.faults.len() >= MOST_ERRORS;
        }
    }

    fn statement(&mut self, line: &Line) -> Result<(), String> {
        let mut text = line.text.trim();
        let mut labels = Vec::new();
        while let Some((name, is_numbered, rest)) = label(text) {
            labels.push((name, is_numbered));
            text = rest;
        }
        let (word, operands) = split_run(text, is_word);
        let (word, operands) = (word.to_ascii_lowercase(), operands.trim_start());
        if self.is_withheld(line, &word)? {
            return Ok(());
        }
        for (name, is_numbered) in labels {
            if is_numbered {
                self.program.define_numbered(&name)?;
            } else {
                let symbol = self.program.symbol(&name);
                self.program.define(symbol, Action::Label(symbol))?;
            }
        }
        if text.is_empty() || self.macro_statement(&word, operands)? {
            return Ok(());
        }
        // The header tells other assemblers to do what we always do.
        let mut header = self.syntax.format.description().platform.outside.assembly_header.iter();
        if word.starts_with('.') && self.directive(&word, operands)?
            || header.any(|line| line.split_whitespace().eq(text.split_whitespace()))
        {
            return Ok(());
        }
        if text.len() > MOST_INSTRUCTION_BYTES {
            return Err(format!(
                "this statement is longer than the limit of {MOST_INSTRUCTION_BYTES} bytes"
            ));
        }
        let dot_is_after = self.syntax.format.description().platform.outside.dot_is_after;
        self.program.labels_after = dot_is_after.then(Vec::new);
        let is_instruction = self.instruction(text, line.hint.as_deref());
        for label in self.program.labels_after.take().into_iter().flatten() {
            self.program.push(Action::Label(label));
        }
        if is_instruction {
            let unfilled =
                "this assembler fills no delay slots: write `.set noreorder`, and fill them";
            return if self.is_reordering { Err(unfilled.into()) } else { Ok(()) };
        }
        match (expression::symbol(text), &line.hint) {
            (Some((name, rest)), _) if let Some(value) = rest.trim_start().strip_prefix('=') => {
                let (symbol, value) = (self.program.symbol(&name), self.expression(value)?);
                self.program.equate(symbol, value)
            }
            _ if word.starts_with('.') => Err(format!("unknown directive `{word}`")),
            (_, Some(name)) => Err(format!(
                "this is not how `{name}` is written; correct it, or remove `{}`",
                dialect::hint(name)
            )),
            _ => Err(self.syntax.explain(text)),
        }
    }

    /// Adds an instruction, if `text` reads as one.
    fn instruction(&mut self, text: &str, hint: Option<&str>) -> bool {
        if let Some(bytes) = self.encodings.get(text).filter(|_| hint.is_none()) {
            self.program.push(Action::Code(bytes.clone()));
            return true;
        }
        let mut scope = Watched(&mut self.program, false);
        let readings = self.syntax.read(text, hint, &mut scope);
        let has_names = scope.1;
        if readings.is_empty() {
            return false;
        }
        let evaluate = |expression: &Expression| expression.constant().map(Value::Constant);
        let place = Place { offset: 0, evaluate: &evaluate, origin: ORIGIN };
        let encoded = readings
            .iter()
            .all(|it| it.is_constant())
            .then(|| self.syntax.choose(&readings, 0, &place));
        match encoded {
            Some(Ok(encoded)) if encoded.references.is_empty() => {
                if !has_names && hint.is_none() {
                    self.encodings.insert(text.to_owned(), encoded.bytes.clone());
                }
                self.program.push(Action::Code(encoded.bytes));
            }
            _ => self.program.push(Action::Instruction(readings)),
        }
        true
    }

    pub fn expression(&mut self, text: &str) -> Result<Expression, String> {
        match expression::parse(text, &mut self.program, &|_| false) {
            Some((expression, rest)) if rest.trim().is_empty() => Ok(expression),
            _ if text.trim().is_empty() => Err("an operand is missing".to_owned()),
            _ => Err(format!(
                "expected an expression of at most 200 terms, and found `{}`",
                text.trim()
            )),
        }
    }

    pub fn constant<T: TryFrom<i128>>(&mut self, text: &str) -> Result<T, String> {
        let value = self.expression(text)?.constant();
        let value = value
            .ok_or_else(|| format!("`{}` must be a constant that is known here", text.trim()))?;
        T::try_from(value).map_err(|_| format!("{value} is out of range here"))
    }
}

/// Splits operands at the commas outside quotes and brackets.
pub(super) fn split_operands(text: &str) -> Vec<&str> {
    let (mut operands, mut start, mut depth) = (Vec::new(), 0, 0u32);
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let after = &rest[first.len_utf8()..];
        rest = match first {
            '"' => expression::string(rest).map_or("", |found| found.1),
            '\'' => expression::character(rest).map_or(after, |found| found.1),
            _ => after,
        };
        match first {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => {
                operands.push(text[std::mem::replace(&mut start, at + 1)..at].trim())
            }
            _ => {}
        }
    }
    operands.extend((!text.trim().is_empty()).then(|| text[start..].trim()));
    operands
}
