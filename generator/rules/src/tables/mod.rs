//! The last phase: keeps the forms worth having, names them, and fills in the machine's tables.

mod branches;
mod chains;
mod coverage;
mod flag_setters;
pub mod glue;
mod immediates;
mod names;
mod spelling;

pub use immediates::ImmediateTypes;

use crate::Dialect;
use crate::forms::Forms;
use crate::rank::prioritise;
use crate::rule::Rule;
use ccgen_model::{InstructionId, Isa};
use ccgen_tables::{
    BankId, CallingConvention, Chains, FlagSetter, Form, FormId, FrameTemplates, Input, Job,
    Literals, Machine, Output, Peepholes, Right, Template,
};
use glue::Written;
use names::Names;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// An instruction's general forms get constructors for hand-written rules, up to this many.
const MOST_SPARE_FORMS: usize = 16;

/// A machine, with its rules renumbered to match.
pub struct Tables {
    pub machine: Machine,
    pub rules: Vec<Rule>,
    pub types: ImmediateTypes,
    /// The instructions that compiled code may hold.
    pub used: FxHashSet<InstructionId>,
}

/// The most general forms of each instruction, which a hand-written rule may want.
fn spare_forms(forms: &Forms, dialect: Dialect) -> Vec<FormId> {
    let offered = |&id: &FormId| {
        let behaviour = forms.behaviour(id);
        // Nothing would hold a hand-written rule to a condition on the form's immediates.
        forms.has_registers(id)
            && (behaviour.is_alike_in_parts || !behaviour.is_for_vectors)
            && !matches!(behaviour.jump, Some((None, _)))
            && behaviour.constraints.is_empty()
    };
    let mut ids = Vec::from_iter(forms.ids().filter(offered));
    // Forms whose register fields depend on each other are offered beside the others.
    let family = |id: FormId| {
        let Form { instruction, distinct, outputs, .. } = &forms[id];
        let ties_two_fields = |output: &Output| {
            output.tied.is_some_and(|at| {
                forms[id].inputs[usize::from(at)] != Input::Register(output.register)
            })
        };
        (*instruction, distinct.is_empty() && !outputs.iter().any(ties_two_fields))
    };
    let settled = |id: FormId| {
        let settled = &forms.behaviour(id).settled;
        // A zero register for an operand makes the form degenerate, however few modes it leaves.
        let registers =
            settled.iter().filter(|mode| spelling::names_register(forms.instruction(id), mode.0));
        (if dialect == Dialect::Current { registers.count() } else { 0 }, settled.len())
    };
    ids.sort_by_cached_key(|&id| (family(id), settled(id)));
    let families = ids.chunk_by(|&a, &b| family(a) == family(b));
    let general = |ids: &[FormId]| {
        Vec::from_iter(
            ids.iter()
                .copied()
                .take_while(|&id| settled(id) == settled(ids[0]))
                .take(MOST_SPARE_FORMS),
        )
    };
    families.flat_map(general).collect()
}

/// `isa` is the description with the relocations that the glue needs.
pub fn tabulate(
    forms: &Forms,
    mut isa: Isa,
    convention: CallingConvention,
    Written { mut glue, literals, variants, classes }: Written,
    mut rules: Vec<Rule>,
    stack: Vec<(Job, Rule)>,
    dialect: Dialect,
) -> Tables {
    // The rules for the stack are numbered with the others, and then become templates.
    let (jobs, stack): (Vec<Job>, Vec<Rule>) = stack.into_iter().unzip();
    rules.extend(stack);
    let variant = |id: FormId| id.index().checked_sub(forms.ids().len()).map(|n| &variants[n]);
    let form = |id: FormId| variant(id).map_or_else(|| &forms[id], |variant| &variant.form);
    let inverses = branches::inverse_branches(forms);
    let with_inverses = |ids: &[FormId]| {
        Vec::from_iter(ids.iter().flat_map(|id| inverses.get(id).into_iter().chain([id])).copied())
    };
    let steps = rules.iter_mut().flat_map(|rule| &mut rule.code).chain(glue::steps(&mut glue));
    // More forms would change the names that a rule file of format 1 knows.
    let mut chains = if dialect == Dialect::Current {
        chains::find(forms, &inverses)
    } else {
        Chains::default()
    };
    let mut steps = Vec::from_iter(steps.map(|step| &mut step.form));
    let outside_chains = with_inverses(&Vec::from_iter(steps.iter().map(|id| **id)));
    steps.extend(chains::forms_in(&mut chains));
    let mut kept = with_inverses(&Vec::from_iter(steps.iter().map(|id| **id)));
    let used = kept.iter().map(|&id| form(id).instruction).collect();
    let mut emitted = kept.clone();
    emitted.sort_unstable();
    let bases = emitted.iter().filter_map(|&id| variant(id).map_or(Some(id), |it| it.base));
    let clobbers = bases.flat_map(|id| &forms.behaviour(id).clobbers);
    let scratch_files = Vec::from_iter(BTreeSet::from_iter(clobbers.map(|it| it.file)));
    let spare = with_inverses(&spare_forms(forms, dialect));
    let named_first = FxHashSet::from_iter(with_inverses(&[&outside_chains[..], &spare].concat()));
    kept.extend(spare);
    kept = with_inverses(&kept);
    // A form that only a carry chain needs must not take the name of one that rule files know.
    kept.sort_by_key(|&id| (!named_first.contains(&id), form(id).instruction, id));
    kept.dedup();
    let numbers: FxHashMap<FormId, FormId> =
        kept.iter().enumerate().map(|(at, &id)| (id, FormId::new(at))).collect();
    steps.iter_mut().for_each(|id| **id = numbers[id]);

    let renumbered = |FlagSetter { flags, result, both, commutes }| {
        let [flags, result, both] = [flags, result, both].map(|id| numbers[&id]);
        FlagSetter { flags, result, both, commutes }
    };
    let mut flag_setters =
        Vec::from_iter(flag_setters::find(forms, &kept, &emitted).into_iter().map(renumbered));
    flag_setters.sort_unstable();
    let mut names = Names::new(forms.isa, dialect);
    let named = kept.iter().map(|&id| {
        let base = variant(id).map_or(Some(id), |variant| variant.base);
        Form {
            name: names.form(form(id), base.map_or(&[], |base| &forms.behaviour(base).settled)),
            inverse: inverses.get(&id).and_then(|inverse| numbers.get(inverse).copied()),
            ..form(id).clone()
        }
    });
    let kept = Vec::from_iter(named);
    let immediates = immediates::number(forms.isa, &mut rules, &kept, &mut names);
    let stack = rules.split_off(rules.len() - jobs.len());
    let coverage = coverage::coverage(&rules);
    let rules = prioritise(rules, &coverage);
    let tiles =
        rules.iter().filter(|rule| rule.rank.covers_more()).filter_map(Rule::tile).collect();
    let mut datapath = forms.datapath.clone();
    let general = &mut datapath.banks[BankId::GENERAL.index()];
    general.allocatable.extend(forms.copy_only.iter().map(|it| it.index));
    let template = |(job, rule): (Job, &Rule)| Template {
        job,
        ty: datapath.word,
        bank: rule.bank,
        right: rule.constants.first().map_or(Right::Any, |it| Right::Immediate(it.kind)),
        code: rule.code.clone(),
    };
    let frame = FrameTemplates {
        stack_templates: jobs.into_iter().zip(&stack).map(template).collect(),
        copy_only: forms.copy_only.clone(),
        literals: literals.map(|it| Literals { form: numbers[&it.form], ..it }),
        ..FrameTemplates::default()
    };
    if rules.iter().any(|rule| rule.needs_alignment) {
        isa.platform.access_alignment = Some(datapath.word.bits() / 8);
    }
    let machine = Machine {
        isa,
        word: datapath.word,
        narrow: datapath.narrow,
        banks: datapath.banks,
        address_bank: datapath.address_bank,
        float_bank: datapath.float_bank,
        float_box: datapath.float_box,
        classes,
        forms: kept,
        immediates,
        convention,
        coverage,
        tiles,
        glue,
        frame,
        scratch_files,
        chains,
        peepholes: Peepholes { flag_setters, ..Peepholes::default() },
        ..Machine::default()
    };
    let types = match dialect {
        Dialect::Current => ImmediateTypes::new(&machine, &[&rules[..], &stack].concat()),
        Dialect::Format1 => ImmediateTypes::default(),
    };
    Tables { machine, rules, types, used }
}
