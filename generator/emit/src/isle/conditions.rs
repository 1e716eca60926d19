//! Merges the rules that differ only in their condition.
//!
//! Such a family has one flag writer, and a reader for each condition. It becomes one rule that
//! passes the condition to a helper term, whose rules are the table of readers. Families share
//! tables, also the other way round, and one that lacks some conditions tests for those it has.

use super::Helpers;
use super::line::{Line, condition, is_comparison};
use super::syntax::{Kind, Syntax, term, word};
use crate::declarations::{citation, signature};
use ccgen_ir::{Cond, FloatCond, Op};
use ccgen_rules::Derived;
use ccgen_tables::{FormId, Input, Source};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::Write;

/// A table has at least this many conditions.
const FEWEST_CONDITIONS: usize = 4;

/// The reader for each comparison.
type Readers = BTreeMap<Op, FormId>;

#[derive(Default)]
struct Family {
    /// The positions of its lines.
    members: Vec<usize>,
    readers: Readers,
}

/// Every comparison of the same kind as `op`.
fn all_like(op: Op) -> Vec<Op> {
    use FloatCond::{Eq, Le, Lt, One, Ord};
    let half = match op {
        Op::Icmp(_) => [Cond::Eq, Cond::Slt, Cond::Ult].map(Op::Icmp).to_vec(),
        _ => [Eq, Lt, Le, Ord, One].map(Op::Fcmp).to_vec(),
    };
    half.into_iter().flat_map(|op| [Some(op), op.inverse()]).flatten().collect()
}

fn inverted(readers: &Readers) -> Readers {
    readers.iter().filter_map(|(op, &form)| Some((op.inverse()?, form))).collect()
}

fn printed(op: Op) -> Syntax {
    condition(op).unwrap_or_else(|| word("_"))
}

/// The type of a comparison's condition, and its own name there.
fn type_and_name(op: Op) -> (String, String) {
    let printed = printed(op);
    let (ty, name) = printed.name().split_once('.').unwrap_or_default();
    (ty.into(), name.to_lowercase())
}

/// The line's pattern with a variable for its condition.
fn opened(line: &Line) -> Syntax {
    let mut left = line.left.clone();
    left.rewrite(&mut |part| {
        if is_comparison(part) {
            part.arguments_mut()[1] = word("cond");
        }
    });
    left
}

fn families(derived: &Derived, lines: &[Line]) -> Vec<Family> {
    let (mut families, mut numbers) = (Vec::<Family>::new(), FxHashMap::default());
    for (position, line) in lines.iter().enumerate() {
        let Some(op) = line.comparison(&derived.machine) else { continue };
        let reader = line.rule.code[1].form;
        let types = signature(&derived.machine, &derived.types, reader);
        let key = (opened(line), &line.guards, line.right.arguments(), types, line.rule.rank);
        let number = *numbers.entry(key).or_insert_with(|| {
            families.push(Family::default());
            families.len() - 1
        });
        families[number].members.push(position);
        families[number].readers.entry(op).or_insert(reader);
    }
    families.retain(|family| family.readers.len() > 1);
    families.sort_by_key(|family| std::cmp::Reverse(family.readers.len()));
    families
}

/// Writes the helper terms, each when it is first needed.
struct Writer<'a> {
    derived: &'a Derived,
    helpers: &'a mut Helpers,
    /// The name that each inverter and guard got, by the name that it wanted.
    written: FxHashMap<String, String>,
}

impl Writer<'_> {
    /// A pure term of a condition, with a rule for each pair of an argument and a result.
    fn function(
        &mut self,
        wanted: String,
        comment: &str,
        result: &str,
        rows: &[(Op, Syntax)],
    ) -> String {
        let write = || {
            let (name, (ty, _)) = (self.helpers.fresh(&wanted), type_and_name(rows[0].0));
            let partial = if rows.len() < all_like(rows[0].0).len() { " partial" } else { "" };
            let _ = writeln!(
                self.helpers.text,
                "\n;; {comment}\n(decl pure{partial} {name} ({ty}) {result})"
            );
            for (op, value) in rows {
                let _ = writeln!(self.helpers.text, "(rule ({name} {}) {value})", printed(*op));
            }
            name
        };
        self.written.entry(wanted.clone()).or_insert_with(write).clone()
    }

    fn inverter(&mut self, op: Op) -> String {
        let rows = all_like(op).into_iter().filter_map(|op| Some((op, printed(op.inverse()?))));
        let wanted = if op.reads_floats() { "invert_float" } else { "invert" };
        let comment = "The condition that holds exactly when this one does not.";
        self.function(wanted.into(), comment, &type_and_name(op).0, &Vec::from_iter(rows))
    }

    /// The guard that lets only these conditions pass, unless they are all that there are.
    fn guard(&mut self, ops: &[Op]) -> Option<Syntax> {
        let others = Vec::from_iter(all_like(ops[0]).into_iter().filter(|op| !ops.contains(op)));
        let (not, listed) =
            if others.len() < ops.len() { ("not_", &others[..]) } else { ("", ops) };
        let listed = Vec::from_iter(listed.iter().map(|&op| type_and_name(op).1)).join("_");
        let float = if ops[0].reads_floats() { "float_" } else { "" };
        let rows = Vec::from_iter(ops.iter().map(|&op| (op, word("true"))));
        others.first()?;
        let name = self.function(
            format!("is_{float}{not}{listed}"),
            "Matches only these conditions.",
            "bool",
            &rows,
        );
        Some(term("if-let", [word("true"), term(name, [word("cond")])]))
    }

    /// The term that dispatches on a condition. `user` is a rule that needs it.
    fn table(&mut self, readers: &Readers, user: &Line) -> String {
        let (machine, rows) = (&self.derived.machine, Vec::from_iter(readers.iter()));
        let (&op, &first) = rows[0];
        let form = |id: FormId| &machine.forms[id.index()];
        let own = &form(first).name;
        let shared = |end: &usize| {
            2 * readers.values().filter(|&&id| form(id).name.starts_with(&own[..=*end])).count()
                > rows.len()
        };
        let stem = own
            .match_indices('_')
            .map(|found| found.0)
            .rfind(shared)
            .map_or(&own[..], |end| &own[..end]);
        let operands = user.rule.code[0].inputs.iter().filter_map(|source| match source {
            Source::Operand(n) => Some(n),
            _ => None,
        });
        let (kind, when) = match (op.reads_floats(), operands.is_sorted()) {
            (true, _) => ("_float", "two floats"),
            (false, true) => ("", "two integers"),
            (false, false) => ("_swapped", "two integers, the second with the first"),
        };
        let mut wanted = format!("{stem}_if{kind}");
        // Tables of one instruction agree on equality, so their last rows tell them apart.
        if self.helpers.names.contains(&wanted) {
            let last = rows[rows.len() - 2..].iter().map(|row| &form(*row.1).name);
            wanted.extend(last.filter_map(|name| name.strip_prefix(stem)));
        }
        let name = self.helpers.fresh(&wanted);
        let mut cited = Vec::from_iter(
            readers.values().map(|&id| citation(&machine.isa[form(id).instruction])),
        );
        cited.sort_unstable();
        cited.dedup();
        let (inputs, result) = signature(machine, &self.derived.types, first);
        let partial = if readers.len() < all_like(op).len() { " partial" } else { "" };
        let (out, ty) = (&mut self.helpers.text, type_and_name(op).0);
        let _ = writeln!(out, "\n;; {}, after comparing {when}", cited.join(", "));
        let _ = writeln!(out, "(decl{partial} {name} ({ty} {}) {result})", inputs.join(" "));
        let mut parameters =
            Vec::from_iter(form(first).inputs.iter().enumerate().map(|(n, input)| match input {
                Input::Register(_) => Syntax::Variable(Kind::Register, n),
                Input::Immediate(_) => Syntax::Variable(Kind::Fields, n),
                Input::Flags => word("flags"),
                Input::Target(_) => word("target"),
            }));
        super::syntax::renumber(&mut parameters);
        for (&op, &id) in rows {
            let left = term(&name, [printed(op)].into_iter().chain(parameters.clone()));
            let _ = writeln!(out, "(rule {left} {})", term(&form(id).name, parameters.clone()));
        }
        name
    }
}

/// The tables that the families need, and for each family its table and whether it is inverted.
fn share_tables(
    derived: &Derived,
    families: &[Family],
) -> (Vec<Readers>, Vec<Option<(usize, bool)>>) {
    let mut tables: Vec<Readers> = Vec::new();
    let first_name = |readers: &Readers| {
        readers.values().next().map(|id| &derived.machine.forms[id.index()].name)
    };
    let choose = |family: &Family| {
        let ways = [family.readers.clone(), inverted(&family.readers)];
        let holds =
            |table: &Readers, way: &Readers| way.iter().all(|(op, id)| table.get(op) == Some(id));
        let known = [false, true].into_iter().find_map(|inverts| {
            Some((
                tables.iter().position(|table| holds(table, &ways[usize::from(inverts)]))?,
                inverts,
            ))
        });
        known.or_else(|| {
            (family.readers.len() >= FEWEST_CONDITIONS).then_some(())?;
            // "eq" sorts before "ne", so the table reads the right way round.
            let inverts =
                ways[0].keys().eq(ways[1].keys()) && first_name(&ways[1]) < first_name(&ways[0]);
            tables.push(ways[usize::from(inverts)].clone());
            Some((tables.len() - 1, inverts))
        })
    };
    let mut uses = Vec::from_iter(families.iter().map(choose));
    // A table for one family would only move its rules.
    for number in 0..tables.len() {
        let mut users =
            Vec::from_iter(uses.iter_mut().filter(|it| it.is_some_and(|it| it.0 == number)));
        if let [only] = &mut users[..] {
            **only = None;
        }
    }
    (tables, uses)
}

pub fn factor<'a>(derived: &Derived, lines: Vec<Line<'a>>, helpers: &mut Helpers) -> Vec<Line<'a>> {
    let families = families(derived, &lines);
    let (tables, uses) = share_tables(derived, &families);
    let mut names = vec![None; tables.len()];
    let mut writer = Writer { derived, helpers, written: FxHashMap::default() };
    let mut lines = Vec::from_iter(lines.into_iter().map(Some));
    for (family, table) in families.iter().zip(uses) {
        let Some((table, inverts)) = table else { continue };
        let members = Vec::from_iter(family.members.iter().filter_map(|&at| lines[at].take()));
        let (mut line, ops) = (members[0].clone(), Vec::from_iter(family.readers.keys().copied()));
        let name = names[table].get_or_insert_with(|| writer.table(&tables[table], &line));
        let cond =
            if inverts { term(writer.inverter(ops[0]), [word("cond")]) } else { word("cond") };
        line.left = opened(&line);
        line.guards.extend(writer.guard(&ops));
        line.right = term(&*name, [cond].into_iter().chain(line.right.arguments().to_vec()));
        for id in members.iter().flat_map(|member| &member.cited) {
            line.cited.extend((!line.cited.contains(id)).then_some(id));
        }
        lines[family.members[0]] = Some(line);
    }
    lines.into_iter().flatten().collect()
}
