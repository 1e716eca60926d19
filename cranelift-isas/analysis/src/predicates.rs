//! Finds the fields that make instructions conditional, and the conditions that they stand for.
//!
//! A field counts if it is read only by a condition that all of an instruction's effects share.

use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, Instruction, Isa, Register, State, Terms, WithFields,
    fields_in, unpack,
};
use ccgen_tables::{Enabled, Guard, GuardId, Predicate, Predication, Test, TestId};
use rayon::prelude::*;

/// The most bits of fields whose settings are all tried.
const MOST_GUARD_BITS: u32 = 8;

/// The conditions that must all hold for `guard` to.
fn conjuncts(instruction: &Instruction, guard: Option<ExprId>) -> Vec<ExprId> {
    let (mut pending, mut found) = (Vec::from_iter(guard), Vec::new());
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some(id) = pending.pop() {
        match instruction.graph[id].expr {
            _ if !seen.insert(id) => {}
            Expr::Binary(BinaryOp::And, a, b) => pending.extend([b, a]),
            _ => found.push(id),
        }
    }
    found
}

/// The conditions that all of an instruction's effects share, and whose fields do nothing else.
fn shared_conditions(instruction: &Instruction) -> Vec<ExprId> {
    let read =
        |ids: &[ExprId]| ids.iter().fold(0, |all, &id| all | instruction.graph.fields_read(id));
    let guards: Vec<_> =
        instruction.effects.iter().map(|it| conjuncts(instruction, it.guard)).collect();
    if guards.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let busy = instruction.effects.iter().fold(0, |all, effect| {
        all | match effect.action {
            Action::Register { index: a, value: b, .. }
            | Action::Memory { address: a, value: b } => read(&[a, b]),
            Action::Jump { target } => read(&[target]),
            Action::Raise { .. } => 0,
        }
    });
    let is_shared =
        |part: &ExprId| read(&[*part]) & busy == 0 && guards.iter().all(|list| list.contains(part));
    let (mut shared, rest): (Vec<ExprId>, Vec<ExprId>) =
        guards.iter().flatten().copied().partition(is_shared);
    shared.sort_unstable();
    shared.dedup();
    if read(&shared) & read(&rest) == 0 { shared } else { Vec::new() }
}

/// What one setting of a guard's fields means, before tests have numbers.
enum Setting {
    Always,
    If(Test, bool),
    Other,
}

fn setting(isa: &Isa, instruction: &Instruction, conditions: &[ExprId], fields: &[u64]) -> Setting {
    let (terms, mut state) = (&mut Terms::canonical(), State::default());
    let parts: Vec<ExprId> = conditions
        .iter()
        .map(|&it| state.term(isa, terms, instruction, it, &mut WithFields(fields)))
        .collect();
    let Some(all) = terms.all(parts) else { return Setting::Always };
    match terms.value(all) {
        Some(1) => Setting::Always,
        None if state.loads.is_empty() && !state.opaque && !terms.reads(all).pc => {
            let inner = terms.negated(all);
            let graph = terms.graph.extract([inner.unwrap_or(all)]).0;
            let whole = |it: &Register| Register { file: isa.whole(it.file), ..*it };
            Setting::If(
                Test { reads: state.reads.iter().map(whole).collect(), graph },
                inner.is_none(),
            )
        }
        _ => Setting::Other,
    }
}

/// The position of `item` in a list, to which it is added if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// The machine's predication, and each instruction's guard.
pub fn find(isa: &Isa) -> (Predication, Vec<Option<GuardId>>) {
    let settings_of = |instruction: &Instruction| {
        let conditions = shared_conditions(instruction);
        let read = conditions.iter().fold(0, |all, &it| all | instruction.graph.fields_read(it));
        let layout: Vec<_> = fields_in(read)
            .map(|field| (field, instruction.fields[field.index()].width()))
            .collect();
        let bits: u32 = layout.iter().map(|field| u32::from(field.1)).sum();
        let mut fields = vec![0; instruction.fields.len()];
        let settings = Some(0..1u64 << bits.min(MOST_GUARD_BITS))
            .filter(|_| !conditions.is_empty() && bits <= MOST_GUARD_BITS)?;
        let settings = settings.map(|packed| {
            unpack(&layout, packed).for_each(|(field, value)| fields[field.index()] = value);
            setting(isa, instruction, &conditions, &fields)
        });
        Some((settings.collect::<Vec<_>>(), layout))
    };
    let all: Vec<_> = isa.instructions.par_iter().map(settings_of).collect();
    let mut out = Predication::default();
    let guards = all.into_iter().map(|found| {
        let (settings, fields) = found?;
        let settings = settings.into_iter().map(|setting| match setting {
            Setting::Always => Some(Enabled::Always),
            Setting::If(test, holds) => Some(Enabled::If(Predicate {
                test: TestId(intern(&mut out.tests, test).try_into().ok()?),
                holds,
            })),
            Setting::Other => Some(Enabled::Other),
        });
        let guard = Guard { fields, settings: settings.collect::<Option<_>>()? };
        Some(GuardId(intern(&mut out.guards, guard).try_into().ok()?))
    });
    let guards = guards.collect();
    (out, guards)
}
