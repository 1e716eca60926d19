//! Names a form as its assembly reads.
//!
//! The form is printed, and printed again with one settled field changed. The words that go missing
//! are what that field says: a condition, a kind of shift, a zero register or another mnemonic.

use ccgen_model::{Action, Expr, FieldId, FieldValues, Instruction, Isa, mask};
use ccgen_tables::{Form, Input};

/// The words of an instruction's assembly, without its numbers.
fn words(isa: &Isa, form: &Form, fields: &[u64]) -> Vec<String> {
    let text = isa.print(form.instruction, fields, 0).to_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()))
        .map(Into::into)
        .collect()
}

/// The form's fields with no operand at zero, since syntax often leaves that out.
fn typical_fields(form: &Form) -> FieldValues {
    let mut fields = form.fields.clone();
    for input in &form.inputs {
        if let Input::Immediate(group) = input {
            group.iter().for_each(|field| fields[field.0.index()] |= 1);
        }
    }
    fields
}

pub fn names_register(instruction: &Instruction, field: FieldId) -> bool {
    let graph = &instruction.graph;
    let read = graph.nodes.iter().filter_map(|node| match node.expr {
        Expr::Register(_, index) => Some(index),
        _ => None,
    });
    let written = instruction.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { index, .. } => Some(index),
        _ => None,
    });
    read.chain(written).any(|index| graph[index].expr == Expr::Field(field))
}

/// Names for a form that was made by settling these fields, the most telling first.
pub fn spelled(isa: &Isa, form: &Form, settled: &[(FieldId, u64)]) -> Vec<String> {
    let instruction = &isa[form.instruction];
    let plain = instruction.name.to_lowercase();
    let fields = typical_fields(form);
    let own = if settled.is_empty() { Vec::new() } else { words(isa, form, &fields) };
    let Some(mnemonic) = own.first() else { return Vec::new() };
    let mut modes = Vec::from_iter(
        settled.iter().map(|&(field, value)| (!names_register(instruction, field), field, value)),
    );
    modes.sort_unstable();
    // The name under the form's own mnemonic, and under the instruction's.
    let (mut stem, mut short, mut long) = (plain.clone(), String::new(), String::new());
    for (is_mode, field, value) in modes {
        let (name, width) =
            (&instruction.fields[field.index()].name, instruction.fields[field.index()].width());
        let others = Vec::from_iter((0..width.min(3)).map(|bit| {
            let mut fields = fields.clone();
            fields[field.index()] = (value ^ 1 << bit) & mask(width) as u64;
            words(isa, form, &fields)
        }));
        let count =
            |words: &[String], word: &String| words.iter().filter(|other| *other == word).count();
        let missing = |word: &&String| {
            others.iter().filter(|other| count(other, word) < count(&own, word)).count()
        };
        let said = own[1..].iter().rev().max_by_key(missing).filter(|word| missing(word) > 0);
        // Of a single bit's two settings, syntax often shows only one.
        let both_show = width > 1 || others[0].len() == own.len();
        let word = match said.filter(|_| both_show) {
            Some(word) if is_mode => format!("_{word}"),
            Some(word) => format!("_{name}_{word}"),
            None if width == 1 => format!("_{}{name}", if value == 0 { "no_" } else { "" }),
            None => format!("_{name}{value}"),
        };
        long += &word;
        let mut replaced = others
            .iter()
            .flat_map(|other| other.first())
            .filter(|other| *other != mnemonic)
            .peekable();
        if replaced.peek().is_none() || mnemonic.ends_with(|c: char| c.is_ascii_digit()) {
            short += &word;
        } else if let Some(rest) = replaced.find_map(|other| plain.strip_prefix(other.as_str())) {
            stem = format!("{mnemonic}{rest}");
        } else {
            stem = if mnemonic.starts_with(&plain) || plain.starts_with(mnemonic) {
                stem.max(mnemonic.clone())
            } else {
                format!("{plain}_{mnemonic}")
            };
        }
    }
    vec![stem + &short, plain + &long]
}
