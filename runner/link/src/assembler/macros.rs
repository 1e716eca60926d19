//! Macros, repetition and conditions.

use super::Fault;
use super::source::{Line, Reader, split_operands};
use crate::syntax::expression::split_run;
use rustc_hash::FxHashMap;
use std::rc::Rc;

const MOST_DEPTH: usize = 64;
/// The most text that expansion may make. Each line counts as at least [`LINE_BYTES`].
const MOST_EXPANDED_BYTES: usize = 16 << 20;
const LINE_BYTES: usize = 32;

/// Parameters and their values.
type Bindings = Vec<(String, String)>;

enum Purpose {
    Define(String, Bindings),
    Repeat(usize),
    ForEach(String, Vec<String>),
}

struct Recording {
    purpose: Purpose,
    line: usize,
    depth: usize,
    body: Vec<Line>,
}

struct Condition {
    line: usize,
    active: bool,
    /// Whether no later arm may be taken.
    settled: bool,
}

#[derive(Default)]
pub(super) struct Macros {
    defined: FxHashMap<String, Rc<(Bindings, Vec<Line>)>>,
    recording: Option<Recording>,
    conditions: Vec<Condition>,
    depth: usize,
    expansions: usize,
    expanded_bytes: usize,
}

impl Macros {
    pub fn unclosed(&self) -> Option<Fault> {
        let recording = self.recording.as_ref().map(|recording| recording.line);
        let line = recording.or(self.conditions.last().map(|condition| condition.line))?;
        Some((line, "this block is never closed".to_owned()))
    }
}

fn is_parameter(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl Reader<'_> {
    /// Says whether a line is being recorded or skipped, and so has no effect now.
    pub fn is_withheld(&mut self, line: &Line, word: &str) -> Result<bool, String> {
        if let Some(mut recording) = self.macros.recording.take() {
            match word {
                ".macro" | ".rept" | ".irp" => recording.depth += 1,
                ".endm" | ".endr" if recording.depth == 0 => {
                    return self.finish(recording).map(|()| true);
                }
                ".endm" | ".endr" => recording.depth -= 1,
                _ => {}
            }
            recording.body.push(line.clone());
            self.macros.recording = Some(recording);
            return Ok(true);
        }
        let is_skipped = self.macros.conditions.last().is_some_and(|condition| !condition.active);
        if is_skipped && word.starts_with(".if") {
            self.macros.conditions.push(Condition {
                line: line.number,
                active: false,
                settled: true,
            });
        }
        Ok(is_skipped && !matches!(word, ".else" | ".elseif" | ".endif"))
    }

    /// Acts on a statement, and says so, if it is a use of a macro or one of these directives.
    pub fn macro_statement(&mut self, word: &str, operands: &str) -> Result<bool, String> {
        let line = self.program.line;
        let stray = || format!("`{word}` has nothing to close");
        let purpose = match word {
            ".macro" => {
                let (name, rest) = split_run(operands, crate::syntax::expression::is_word);
                let parameters =
                    rest.split([',', ' ', '\t']).filter(|it| !it.is_empty()).map(|it| {
                        let (name, default) = it.split_once('=').unwrap_or((it, ""));
                        (split_run(name, is_parameter).0.to_owned(), default.to_owned())
                    });
                Purpose::Define(name.to_ascii_lowercase(), parameters.take(256).collect())
            }
            ".rept" => Purpose::Repeat(self.constant(operands)?),
            ".irp" => {
                let mut all = split_operands(operands).into_iter().map(String::from);
                Purpose::ForEach(all.next().ok_or("`.irp` needs a parameter")?, all.collect())
            }
            ".endm" | ".endr" => return Err(stray()),
            ".if" | ".ifdef" | ".ifndef" => {
                let symbol = self.program.find(operands);
                let is_defined =
                    symbol.is_some_and(|it| self.program.symbols[it].defined.is_some());
                let active = if word == ".if" {
                    self.constant::<i128>(operands)? != 0
                } else {
                    is_defined == (word == ".ifdef")
                };
                self.macros.conditions.push(Condition { line, active, settled: active });
                return Ok(true);
            }
            ".else" | ".elseif" => {
                let last = self.macros.conditions.pop().ok_or_else(stray)?;
                let active =
                    !last.settled && (word == ".else" || self.constant::<i128>(operands)? != 0);
                self.macros.conditions.push(Condition {
                    active,
                    settled: last.settled || active,
                    ..last
                });
                return Ok(true);
            }
            ".endif" => return self.macros.conditions.pop().map(|_| true).ok_or_else(stray),
            _ => return self.call(word, operands),
        };
        self.macros.recording = Some(Recording { purpose, line, depth: 0, body: Vec::new() });
        Ok(true)
    }

    fn call(&mut self, name: &str, operands: &str) -> Result<bool, String> {
        let Some(definition) = self.macros.defined.get(name).cloned() else { return Ok(false) };
        let mut bindings = definition.0.clone();
        for (place, argument) in split_operands(operands).into_iter().enumerate() {
            let named = argument.split_once('=').and_then(|(name, value)| {
                Some((bindings.iter().position(|it| it.0 == name.trim())?, value))
            });
            let (place, value) = named.unwrap_or((place, argument));
            let binding = bindings
                .get_mut(place)
                .ok_or_else(|| format!("`{name}` is given too many arguments"))?;
            if !value.is_empty() {
                binding.1 = value.to_owned();
            }
        }
        self.spend(bindings.iter().map(|it| it.0.len() + it.1.len() + 1).sum())?;
        self.expand(&definition.1, &bindings).map(|()| true)
    }

    fn finish(&mut self, recording: Recording) -> Result<(), String> {
        match recording.purpose {
            Purpose::Define(name, parameters) => {
                self.macros.defined.insert(name, Rc::new((parameters, recording.body)));
                Ok(())
            }
            Purpose::Repeat(count) => {
                (0..count).try_for_each(|_| self.expand(&recording.body, &[]))
            }
            Purpose::ForEach(name, values) => values
                .into_iter()
                .try_for_each(|value| self.expand(&recording.body, &[(name.clone(), value)])),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.macros.expanded_bytes += bytes;
        if self.macros.expanded_bytes <= MOST_EXPANDED_BYTES && self.macros.depth < MOST_DEPTH {
            return Ok(());
        }
        self.ended = true;
        Err(format!(
            "expansion passes the limit of {MOST_DEPTH} levels or {} MiB",
            MOST_EXPANDED_BYTES >> 20
        ))
    }

    fn expand(&mut self, body: &[Line], bindings: &[(String, String)]) -> Result<(), String> {
        self.spend(1)?;
        self.macros.expansions += 1;
        let serial = self.macros.expansions.to_string();
        for line in body {
            if self.ended {
                break;
            }
            self.spend(line.text.len().max(LINE_BYTES))?;
            let mut parts = line.text.split('\\');
            let mut text = parts.next().unwrap_or_default().to_owned();
            for part in parts {
                let (name, after) = split_run(part, is_parameter);
                let (value, rest) = match bindings.iter().find(|binding| binding.0 == name) {
                    Some(binding) => (binding.1.as_str(), after),
                    None if part.starts_with('@') => (serial.as_str(), &part[1..]),
                    None => part.strip_prefix("()").map_or(("\\", part), |rest| ("", rest)),
                };
                self.spend(value.len())?;
                text.extend([value, rest]);
            }
            self.macros.depth += 1;
            self.feed(&Line { text, hint: line.hint.clone(), ..*line });
            self.macros.depth -= 1;
        }
        Ok(())
    }
}
