//! Writes mutations into a description's text.
//!
//! Models define most instructions, so every definition is wrapped in a macro `match` on its name.
//! All reads see the state before an instruction and the last write wins, so a statement that is
//! added at the end can change anything.

use super::mutation::{Change, Mutation};

const KEYWORDS: [&str; 3] = ["instruction ", "encoding ", "assembly "];

/// The text with these mutations, which are of different instructions.
pub fn apply(text: &str, mutations: &[Mutation]) -> String {
    let mut lines =
        Vec::from_iter(text.lines().map(|line| line.split("//").next().unwrap_or(line).to_owned()));
    // An annotation before the use of a model holds for all that it defines.
    for Mutation { change, line, .. } in mutations {
        if let (Change::Latency(cycles), line) = (change, &mut lines[line - 1])
            && !line.contains("[latency")
        {
            line.insert_str(0, &format!("[latency : {cycles}]"));
        }
    }
    let text = lines.join("\n") + "\n";
    let (mut mutated, mut rest) = (String::new(), &text[..]);
    while let Some((before, after)) = rest.split_once("instruction ") {
        mutated += before;
        let is_other = ["pseudo ", "compiler "].iter().any(|word| before.ends_with(word))
            || after.starts_with('=')
            || after.starts_with("set ");
        let definition = after
            .split_once(" = ")
            .and_then(|(head, body)| Some((head, head.split_once(" : ")?.0, body)));
        let Some((head, name, body)) = definition.filter(|_| !is_other) else {
            mutated += "instruction ";
            rest = after;
            continue;
        };
        let mut end =
            KEYWORDS.iter().filter_map(|word| body.find(word)).min().expect("an encoding follows");
        // The next definition's annotations are not part of this one.
        end = body[..end].find("\n  [").unwrap_or(end);
        mutated += &wrapped(head, name, &body[..end], mutations);
        rest = &body[end..];
    }
    mutated + rest
}

fn wrapped(head: &str, name: &str, body: &str, mutations: &[Mutation]) -> String {
    let (mut annotations, mut statements) = (String::new(), String::new());
    for Mutation { instruction, change, .. } in mutations {
        let only_there = |kind: &str, text: &str, otherwise: &str| match name.contains('$') {
            true => format!("match : {kind} ({name} = {instruction} => {text}; _ => {otherwise})"),
            false => (if name == instruction { text } else { otherwise }).to_owned(),
        };
        match change {
            Change::Undefined(condition) => {
                annotations +=
                    &format!("[undefined when : {}] ", only_there("Ex", condition, "false"))
            }
            Change::Then(statement) => {
                statements +=
                    &format!(" {}", only_there("Stat", &format!("{{ {statement} }}"), "{ }"))
            }
            Change::Latency(_) => {}
        }
    }
    format!("{annotations}instruction {head} = {{ {}{statements} }}\n  ", body.trim_end())
}
