//! Merges the rules that differ only in how the compared values reach the flag writer.
//!
//! Such a family becomes its most general rule, which takes any two values and leaves them to a
//! helper term. A helper cannot fail over to another rule, so it must end with that general case.
//! The special cases thereby drop to the general one's priority. That changes nothing only if each
//! rule that they drop past either matches other values, or has the same helper.

use super::Helpers;
use super::line::{Line, is_comparison};
use super::syntax::{Kind, Syntax, renumber, term};
use ccgen_tables::{Input, Machine};
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// A rule of a helper: the patterns of the two values, and the flag writer.
type Case = [Syntax; 3];

/// The lines that are alike but for their [`Case`], in order of priority.
struct Family<'a> {
    /// What they share. It calls a helper that has no name yet.
    frame: Line<'a>,
    members: Vec<usize>,
    cases: Vec<Case>,
}

/// A line as its frame and its case, if the two share no variable.
fn split<'a>(machine: &Machine, line: &Line<'a>) -> Option<(Line<'a>, Case)> {
    line.comparison(machine)?;
    let holes = [usize::MAX - 1, usize::MAX].map(|n| Syntax::Variable(Kind::Register, n));
    let (mut frame, mut compared) = (line.clone(), holes.clone());
    frame.left.rewrite(&mut |part| {
        if is_comparison(part) {
            part.arguments_mut()[2..].swap_with_slice(&mut compared);
        }
    });
    let inputs = &machine.forms[line.rule.code[1].form.index()].inputs;
    let after = inputs.iter().rev().position(|input| *input == Input::Flags)?;
    let writer = frame.right.arguments_mut().iter_mut().rev().nth(after)?;
    let [a, b] = compared;
    let mut case = [a, b, std::mem::replace(writer, term("", holes))];
    let shared =
        [&frame.left, &frame.right].into_iter().chain(&frame.guards).flat_map(Syntax::variables);
    let shared = Vec::from_iter(shared);
    case.iter().flat_map(Syntax::variables).all(|own| !shared.contains(&own)).then_some(())?;
    renumber(&mut case);
    renumber([&mut frame.left].into_iter().chain(&mut frame.guards).chain([&mut frame.right]));
    Some((frame, case))
}

fn is_general([a, b, _]: &Case) -> bool {
    a != b && [a, b].iter().all(|value| matches!(value, Syntax::Variable(..)))
}

fn families<'a>(machine: &Machine, lines: &[Line<'a>]) -> Vec<Family<'a>> {
    let (mut families, mut numbers) = (Vec::<Family>::new(), FxHashMap::default());
    for (position, line) in lines.iter().enumerate() {
        let Some((frame, case)) = split(machine, line) else { continue };
        let key = (frame.left.clone(), frame.guards.clone(), frame.right.clone());
        let number = *numbers.entry(key).or_insert(families.len());
        if number == families.len() {
            families.push(Family { frame: frame.clone(), members: Vec::new(), cases: Vec::new() });
        }
        let family = &mut families[number];
        if !family.cases.last().is_some_and(is_general) {
            family.frame = frame;
            family.members.push(position);
            family.cases.push(case);
        }
    }
    families.retain(|family| family.cases.len() > 1 && family.cases.last().is_some_and(is_general));
    families
}

/// Whether another family has the same helper, and the special cases may drop to the general one.
fn may_merge(family: &Family, all: &[Family], lines: &[Line]) -> bool {
    let alike = Vec::from_iter(all.iter().filter(|other| other.cases == family.cases));
    let general = family.members[family.members.len() - 1];
    let may_drop = |&member: &usize| {
        (member + 1..general).all(|between| {
            alike.iter().any(|other| other.members.contains(&between))
                || !lines[member].left.may_overlap(&lines[between].left)
        })
    };
    alike.len() > 1 && family.members.iter().all(may_drop)
}

fn write_helper(
    machine: &Machine,
    family: &Family,
    lines: &[Line],
    helpers: &mut Helpers,
) -> String {
    let comparison = family.frame.left.parts().into_iter().find(|part| is_comparison(part));
    let letter = comparison.map_or("", |it| &it.name()[..1]);
    let ty = comparison.map(|it| it.arguments()[0].to_string()).unwrap_or_default();
    let name = helpers.fresh(&format!("compare_{letter}{}", ty.trim_start_matches("$I")));
    let _ = writeln!(helpers.text, "\n;; The flags of the first value compared with the second.");
    let _ = writeln!(helpers.text, "(decl {name} (Value Value) Flags)");
    for ((&member, [a, b, writer]), place) in
        family.members.iter().zip(family.cases.clone()).zip(0..)
    {
        let line = &lines[member];
        let line = Line {
            left: term(&name, [a, b]),
            guards: Vec::new(),
            right: writer,
            cited: line.cited[..1].to_vec(),
            ..*line
        };
        helpers.text += &line.text(machine, -place);
    }
    name
}

/// The lines are in order of priority.
pub fn factor<'a>(machine: &Machine, lines: Vec<Line<'a>>, helpers: &mut Helpers) -> Vec<Line<'a>> {
    let mut families = families(machine, &lines);
    while let Some(at) = families.iter().position(|family| !may_merge(family, &families, &lines)) {
        families.remove(at);
    }
    let mut names = FxHashMap::default();
    let mut merged = Vec::from_iter(lines.iter().cloned().map(Some));
    for family in &families {
        let name = names
            .entry(&family.cases)
            .or_insert_with(|| write_helper(machine, family, &lines, helpers));
        let mut line = family.frame.clone();
        line.cited.remove(0);
        line.right.rewrite(&mut |part| {
            if let Syntax::Term(unnamed, _) = part
                && unnamed.is_empty()
            {
                unnamed.clone_from(name);
            }
        });
        family.members.iter().for_each(|&member| merged[member] = None);
        merged[family.members[family.members.len() - 1]] = Some(line);
    }
    merged.into_iter().flatten().collect()
}
