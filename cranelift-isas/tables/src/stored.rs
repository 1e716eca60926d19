//! A machine's tables as a generated crate stores them.

use crate::Machine;
use ccgen_model::{ExprId, Text};
use serde::{Deserialize, Serialize};

/// Raised in each release that changes the tables' shape or meaning. The back end reads every
/// earlier format through a frozen copy of its types.
const FORMAT_VERSION: u32 = 2;

/// A machine whose assembly syntax is kept flat, as it may nest deeper than JSON's reader allows.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    #[serde(deserialize_with = "current_version")]
    format_version: u32,
    machine: Machine,
    /// The syntax of each instruction, and then of each pseudo instruction that has one.
    syntax: Vec<Vec<Token>>,
}

/// A node of a [`Text`]. It comes after its children, the last of which is first.
#[derive(Serialize, Deserialize)]
enum Token {
    Leaf(Text),
    Sequence(usize),
    Choice(ExprId),
}

fn current_version<'a, D: serde::Deserializer<'a>>(source: D) -> Result<u32, D::Error> {
    match u32::deserialize(source)? {
        FORMAT_VERSION => Ok(FORMAT_VERSION),
        other => Err(serde::de::Error::custom(format!(
            "the tables have format {other}, not {FORMAT_VERSION}; run `ccgen generate` again"
        ))),
    }
}

fn texts(machine: &mut Machine) -> impl Iterator<Item = &mut Text> {
    let own = machine.isa.instructions.iter_mut().map(|instruction| &mut instruction.assembly);
    own.chain(machine.isa.pseudos.iter_mut().filter_map(|pseudo| pseudo.assembly.as_mut()))
}

fn flatten(text: &mut Text) -> Vec<Token> {
    let (mut tokens, mut pending) = (Vec::new(), vec![std::mem::take(text)]);
    while let Some(text) = pending.pop() {
        tokens.push(match text {
            Text::Sequence(parts) => {
                let token = Token::Sequence(parts.len());
                pending.extend(parts.into_iter().rev());
                token
            }
            Text::Choice { condition, then, otherwise } => {
                pending.extend([*otherwise, *then]);
                Token::Choice(condition)
            }
            leaf => Token::Leaf(leaf),
        });
    }
    tokens.reverse();
    tokens
}

fn rebuild(tokens: Vec<Token>) -> Option<Text> {
    let mut built = Vec::new();
    for token in tokens {
        let text = match token {
            Token::Leaf(leaf) => leaf,
            Token::Sequence(count) => {
                Text::Sequence((0..count).map(|_| built.pop()).collect::<Option<_>>()?)
            }
            Token::Choice(condition) => {
                let (then, otherwise) = (Box::new(built.pop()?), Box::new(built.pop()?));
                Text::Choice { condition, then, otherwise }
            }
        };
        built.push(text);
    }
    built.pop()
}

impl Stored {
    /// What to serialise for a machine.
    pub fn new(mut machine: Machine) -> Self {
        let syntax = texts(&mut machine).map(flatten).collect();
        Self { format_version: FORMAT_VERSION, machine, syntax }
    }

    /// The machine that was stored.
    pub fn into_machine(self) -> Result<Machine, String> {
        let Self { mut machine, syntax, .. } = self;
        for (text, tokens) in texts(&mut machine).zip(syntax) {
            *text = rebuild(tokens).ok_or("an instruction's syntax is cut short")?;
        }
        Ok(machine)
    }
}
