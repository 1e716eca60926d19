//! The kinds of immediate, and their types in ISLE.

use super::names::{Names, range_name};
use crate::rule::{Constants, Rule};
use ccgen_model::{FieldId, InstructionId, Isa, Method};
use ccgen_tables::{Form, FormId, Immediate, ImmediateId, Input, Machine, Source, Step};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Gives each distinct encoder a number and a name, and tells the rules.
pub fn number(isa: &Isa, rules: &mut [Rule], forms: &[Form], names: &mut Names) -> Vec<Immediate> {
    let (mut immediates, mut kinds) = (Vec::new(), FxHashMap::default());
    // Rule files use these names, which must not move when a machine gains vectors or instructions.
    let is_added = |step: &Step| isa[forms[step.form.index()].instruction].traits.replaceable;
    let mut rules = Vec::from_iter(rules);
    rules.sort_by_key(|rule| rule.pattern.has_lanes() || rule.code.iter().any(is_added));
    for rule in rules {
        for (constants, number) in rule.constants.iter_mut().zip(0..) {
            constants.kind = *kinds.entry(constants.encoder.clone()).or_insert_with(|| {
                let user =
                    rule.code.iter().find(|step| step.inputs.contains(&Source::Immediate(number)));
                let name = names.immediate(
                    &forms[user.unwrap_or(&rule.code[0]).form.index()],
                    &constants.encoder,
                );
                immediates.push(Immediate { name, encoder: (*constants.encoder).clone() });
                ImmediateId::new(immediates.len() - 1)
            });
        }
    }
    immediates
}

/// An immediate operand, in whichever form of its instruction.
type Operand = (InstructionId, Vec<(FieldId, u8)>);

fn operand(form: &Form, position: usize) -> Option<Operand> {
    let Input::Immediate(fields) = &form.inputs[position] else { return None };
    Some((form.instruction, fields.clone()))
}

/// The ISLE type of each immediate operand, so that a count cannot be passed for an offset, nor an
/// offset for one of another scale.
#[derive(Clone, Debug, Default)]
pub struct ImmediateTypes {
    names: Vec<String>,
    of_kind: Vec<usize>,
    of_operand: FxHashMap<Operand, usize>,
}

fn camel_case(words: &str) -> String {
    let words = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// An operand's fields as a name, such as `Imm12` or `RotationTop10`.
fn layout(machine: &Machine, (instruction, fields): &Operand) -> String {
    let names = fields.iter().map(|field| &machine.isa[*instruction].fields[field.0.index()].name);
    let bits: u32 = fields.iter().map(|field| u32::from(field.1)).sum();
    format!("{}{bits}", String::from_iter(names.map(|name| camel_case(name))))
}

/// Sorts the kinds of immediate into sets, and gives the set of each kind and of each operand that
/// a rule fills in. Two kinds go together if they serve one operand, if they hold the same range, or
/// if both are tables over the same fields.
fn sets(machine: &Machine, rules: &[Rule]) -> (Vec<usize>, FxHashMap<Operand, usize>) {
    let mut sets = Vec::from_iter(0..machine.immediates.len());
    let (mut by_operand, mut by_name) = (FxHashMap::default(), FxHashMap::default());
    for (rule, step) in rules.iter().flat_map(|rule| rule.code.iter().map(move |step| (rule, step)))
    {
        for (position, &source) in step.inputs.iter().enumerate() {
            let Source::Immediate(n) = source else { continue };
            let Some(operand) = operand(&machine.forms[step.form.index()], position) else {
                continue;
            };
            let Constants { kind, encoder, .. } = &rule.constants[usize::from(n)];
            let is_table = matches!(encoder.method, Method::Table(_));
            let name = range_name(encoder).or_else(|| is_table.then(|| layout(machine, &operand)));
            let alike = name.map(|name| *by_name.entry(name).or_insert(kind.index()));
            for other in
                alike.into_iter().chain([*by_operand.entry(operand).or_insert(kind.index())])
            {
                let (from, to) = (sets[kind.index()], sets[other]);
                sets.iter_mut().filter(|set| **set == from).for_each(|set| *set = to);
            }
        }
    }
    by_operand.values_mut().for_each(|kind| *kind = sets[*kind]);
    (sets, by_operand)
}

impl ImmediateTypes {
    pub(super) fn new(machine: &Machine, rules: &[Rule]) -> Self {
        let (sets, set_of) = sets(machine, rules);
        let mut with_layout: FxHashMap<String, BTreeSet<usize>> = FxHashMap::default();
        for (operand, &set) in &set_of {
            with_layout.entry(layout(machine, operand)).or_default().insert(set);
        }
        let (mut types, mut numbers) = (Self::default(), FxHashMap::default());
        let inputs =
            machine.forms.iter().flat_map(|form| (0..form.inputs.len()).map(move |at| (form, at)));
        for operand in inputs.filter_map(|(form, at)| operand(form, at)) {
            let layout = layout(machine, &operand);
            let only =
                with_layout.get(&layout).filter(|sets| sets.len() == 1).and_then(BTreeSet::first);
            // An operand that no rule fills in goes by its fields alone.
            let set = set_of.get(&operand).or(only).copied().ok_or(layout.clone());
            let number = *numbers.entry(set.clone()).or_insert_with(|| {
                let members = machine.immediates.iter().zip(&sets).filter(|it| Ok(*it.1) == set);
                let range =
                    members.filter_map(|it| range_name(&it.0.encoder)).min_by_key(String::len);
                let range = range
                    .map(|range| camel_case(&range.replace("_x", "x")).replacen("imm", "Imm", 1));
                let by_user = camel_case(&machine.isa[operand.0].name.to_lowercase()) + &layout;
                let by_layout = (only.is_some() || set.is_err()).then_some(layout);
                types.add(range.into_iter().chain(by_layout).chain([by_user]).collect())
            });
            types.of_operand.insert(operand, number);
        }
        types.of_kind = sets.iter().map(|&set| numbers[&Ok(set)]).collect();
        types
    }

    /// Adds a type under the first free name. Each has a digit, which no type of the prelude does.
    fn add(&mut self, wanted: Vec<String>) -> usize {
        let valid = wanted.iter().map(|name| {
            match name.starts_with(char::is_alphabetic) && name.len() > 3 {
                true => name.clone(),
                false => format!("Field{name}"),
            }
        });
        let numbered = (2..).map(|n| format!("Imm{}V{n}", wanted[0]));
        let name = valid.chain(numbered).find(|name| !self.names.contains(name));
        self.names.extend(name);
        self.names.len() - 1
    }

    /// Every type. Without any, each immediate is a `u64`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The type of the fields that an encoder gives.
    pub fn of_kind(&self, kind: ImmediateId) -> &str {
        self.of_kind.get(kind.index()).map_or("u64", |&number| &self.names[number])
    }

    /// The type of a form's input, which is an immediate.
    pub fn of_input(&self, machine: &Machine, form: FormId, position: usize) -> &str {
        let operand = operand(&machine.forms[form.index()], position);
        operand.and_then(|it| self.of_operand.get(&it)).map_or("u64", |&number| &self.names[number])
    }
}
