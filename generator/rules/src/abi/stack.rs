//! The instructions for frames on a machine whose ordinary loads cannot name the stack pointer.
//!
//! No selection rule uses them, as no value can be given that register. They are read off their
//! behaviours and proved as rules are, and then become frame templates.

use crate::forms::Forms;
use crate::pattern::Pattern;
use crate::patterns::rules_of;
use crate::rule::Rule;
use ccgen_ir::{LoadKind, Op, StoreKind};
use ccgen_model::Register;
use ccgen_tables::{FormId, Job, RegisterOperand, Source, Yield};

/// What a pattern does for a frame, and which of its operands is the base.
fn job_of(pattern: &Pattern) -> Option<(Job, u8)> {
    use Op::{Iadd, Immediate, Load, Param, Store};
    match Vec::from_iter(pattern.nodes.iter().map(|node| node.op))[..] {
        [Param, Immediate | Param, Iadd] => Some((Job::Add, 0)),
        [Param, Immediate, Iadd, Load(LoadKind::Full)] => Some((Job::Load, 0)),
        [Param, Param, Immediate, Iadd, Store(StoreKind::Full)] => Some((Job::Store, 1)),
        _ => None,
    }
}

/// The rules that add to the stack pointer, or load or store through it, each with the base as its
/// operand 0. There are none if ordinary rules can do that.
pub fn stack_rules(forms: &Forms, pointer: Register) -> Vec<(Job, Rule)> {
    let names_pointer = |operand| forms.encoding(operand, pointer).is_some();
    let reads_pointer = |&id: &FormId| forms.registers(id).any(names_pointer);
    let ids = Vec::from_iter(forms.ids().filter(reads_pointer));
    if ids.iter().any(|&id| forms[id].loads && forms.is_usable(id)) {
        return Vec::new();
    }
    let is_plain = |&id: &FormId| {
        let form = &forms[id];
        form.outputs.len() == usize::from(form.yields == Yield::Register)
            && form.yields != Yield::Flags
            && form.distinct.is_empty()
            && forms.behaviour(id).jump.is_none()
            && !forms.reads_flags(id)
    };
    let as_template = |mut rule: Rule| {
        let (job, base) = job_of(&rule.pattern)?;
        for source in rule.sources() {
            if let Source::Operand(number) = source {
                *number ^= base;
            }
        }
        let step = &rule.code[0];
        let suits = |(operand, &source): (RegisterOperand, &Source)| match source {
            Source::Operand(0) => names_pointer(operand),
            _ => forms.members(operand).any(|it| forms.is_allocatable(it)),
        };
        let is_sound = forms.registers(step.form).zip(&step.inputs).all(suits)
            && rule.pattern.top().ty == forms.datapath.word
            && !rule.needs_alignment;
        is_sound.then_some((job, rule))
    };
    let rules = ids.into_iter().filter(is_plain).flat_map(|id| rules_of(forms, id));
    let mut found = Vec::from_iter(rules.filter_map(as_template));
    found.sort_by_cached_key(|it| (it.0, forms.expense(&it.1.code)));
    found
}
