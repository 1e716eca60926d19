//! The code that puts the address of a symbol or a label in a register.

use super::address_chain::synthesised_address;
use super::control::Control;
use super::literals::{LiteralLoad, find_literal_load};
use super::reach::{reaches, reaches_anywhere};
use crate::Gap;
use crate::forms::Forms;
use crate::forms::inverses::pack;
use crate::rule::Rule;
use ccgen_model::{
    Arguments, Callable, Expr, ExprId, FieldValues, Fixup, Isa, Pseudo, PseudoStep, Register,
    Solver,
};
use ccgen_tables::{FormId, Input, RegisterOperand, Source, Yield};

/// An address of more instructions than this is better loaded from a literal pool.
const MOST_STEPS_WITHOUT_POOL: usize = 2;

/// A step of an address sequence: a form, with some of its fields filled in.
#[derive(Clone, PartialEq)]
pub struct AddressStep {
    pub form: FormId,
    pub fields: FieldValues,
    pub inputs: Vec<Source>,
}

/// The ways to get an address, as in [`Glue`](ccgen_tables::Glue).
pub struct Addresses {
    /// The description, with any relocations that had to be made up.
    pub isa: Isa,
    pub absolute: Option<Vec<AddressStep>>,
    pub relative: Option<Vec<AddressStep>>,
    pub label: Option<Vec<AddressStep>>,
    /// The load from a pool, which stands in for `absolute`.
    pub literal: Option<LiteralLoad>,
    pub warning: Option<Gap>,
}

/// The fields that a pseudo instruction gives one of its instructions, and its use of the symbol.
fn expand_step(
    forms: &Forms,
    pseudo: &Pseudo,
    step: &PseudoStep,
    register: Register,
) -> Option<(FieldValues, Option<Fixup>)> {
    let instruction = &forms.isa[step.instruction];
    let symbol = (0..pseudo.parameters.len()).max_by_key(|&n| pseudo.parameters[n].width)?;
    let arguments = vec![register.index.into(); pseudo.parameters.len()];
    let mut fields: FieldValues = instruction.fields.iter().map(|_| 0).collect();
    let mut fixup = None;
    for &(operand, value) in &step.arguments {
        let cone = pseudo.graph.reachable([value]);
        if cone.iter().any(|&id| pseudo.graph[id].expr == Expr::Param(symbol as u8)) {
            let relocation = pseudo.graph.relocation_in(value).map(|found| found.0);
            fixup = Some(Fixup { instruction: step.instruction, operand, relocation });
        } else {
            let value = pseudo.graph.evaluate(value, &mut Arguments(&arguments));
            Solver::new(&instruction.graph, operand)?
                .solve(value as u64, &mut fields, 0)
                .then_some(())?;
        }
    }
    Some((fields, fixup))
}

/// The step that runs the form `id` with these fields, if they are within its choices.
fn as_step(
    forms: &Forms,
    id: FormId,
    fields: &FieldValues,
    fixup: Option<Fixup>,
    at: usize,
    register: Register,
) -> Option<AddressStep> {
    let form = &forms[id];
    let named = |operand: RegisterOperand| {
        let own = forms.members(operand).find(|member| member.index == register.index)?;
        Some(
            operand.field.map(|field| fields[field.index()])
                == forms.encoding(operand, own).map(u64::from),
        )
    };
    let settled =
        forms.behaviour(id).settled.iter().all(|&(field, value)| fields[field.index()] == value);
    let plain = form.yields == Yield::Register && form.outputs.len() == 1 && !form.loads;
    (plain && settled && forms.operands(id).all(|operand| named(operand) == Some(true)))
        .then_some(())?;
    let graph = &forms.instruction(id).graph;
    let filled = graph.reachable(fixup.map(|fixup| fixup.operand));
    let source = |input: &Input| match input {
        Input::Register(_) => Some(Source::Step(at.checked_sub(1)? as u8)),
        Input::Immediate(group) => {
            let holds =
                |&id: &ExprId| group.iter().any(|member| graph[id].expr == Expr::Field(member.0));
            let values = group.iter().map(|member| (member.0, fields[member.0.index()]));
            Some(
                fixup
                    .filter(|_| filled.iter().any(holds))
                    .map_or(Source::Fields(pack(group, values)), Source::Part),
            )
        }
        Input::Target(_) => Some(Source::Target),
        Input::Flags => None,
    };
    let inputs = form.inputs.iter().map(source).collect::<Option<_>>()?;
    let mut fields = fields.clone();
    for field in forms.operands(id).filter_map(|operand| operand.field) {
        fields[field.index()] = form.fields[field.index()];
    }
    Some(AddressStep { form: id, fields, inputs })
}

/// The ABI's sequence, if it does give every address.
fn described_address(forms: &Forms, hint: Option<Callable>) -> Option<Vec<AddressStep>> {
    let Callable::Pseudo(id) = hint? else { return None };
    let pseudo = &forms.isa.pseudos[id.index()];
    let bank = &forms.datapath.banks[forms.datapath.address_bank.index()];
    let register =
        Register { file: bank.file, index: *bank.allocatable.get(bank.allocatable.len() / 2)? };
    let mut code = Vec::new();
    for (at, step) in pseudo.body.iter().enumerate() {
        let (fields, fixup) = expand_step(forms, pseudo, step, register)?;
        let ids: Vec<FormId> =
            forms.ids().filter(|&id| forms[id].instruction == step.instruction).collect();
        code.push(ids.into_iter().find_map(|id| as_step(forms, id, &fields, fixup, at, register))?);
    }
    (!code.is_empty() && reaches_anywhere(forms, forms.isa, &code)).then_some(code)
}

/// Whether a sequence works wherever the code is loaded.
fn starts_from_pc(forms: &Forms, code: &[AddressStep]) -> bool {
    let first = forms.behaviour(code[0].form);
    first.result.is_some_and(|result| first.terms.reads(result).pc)
}

/// One instruction that gives the address of a label nearby. Its result is its target operand.
fn label_address(forms: &Forms) -> Option<Vec<AddressStep>> {
    let candidates = forms.ids().filter(|&id| {
        (forms[id].yields, forms[id].outputs.len()) == (Yield::Register, 1)
            && forms.behaviour(id).is_total()
            && matches!(&forms[id].inputs[..], [Input::Target(target)] if target.relative)
    });
    let step = |form| AddressStep {
        form,
        fields: forms[form].fields.clone(),
        inputs: vec![Source::Target],
    };
    let mut codes = candidates.map(|form| vec![step(form)]);
    let (labels, place) = match forms.isa.address_width {
        ..=16 => ([0x1000, 0x1804, 0x1044], 0x1024),
        _ => ([0x1_0000, 0x1_8004, 0x1_0044], 0x1_0024),
    };
    codes.find(|code| reaches(forms, forms.isa, code, &labels, &[place]))
}

/// The ABI's sequences where they are right, and else one that is made from the rules for constants.
/// A rule that lost to a rival may suit a chain where the winner does not, so `unranked` is tried too.
pub fn find_addresses(
    forms: &Forms,
    control: &Control,
    rules: &[Rule],
    unranked: &[Rule],
) -> Addresses {
    let abi = forms.isa.abi.clone().unwrap_or_default();
    let [local, described] =
        [abi.local_address, abi.absolute_address].map(|hint| described_address(forms, hint));
    let warning = (described.is_none() && abi.absolute_address.is_some()).then(|| {
        let gap = Gap::new(forms.isa, "the ABI's address load does not give every address".into());
        Gap { origin: abi.origin, ..gap }
            .note("compiled code builds addresses from constants instead")
    });
    let relative = [&local, &described]
        .into_iter()
        .flatten()
        .find(|code| starts_from_pc(forms, code))
        .cloned();
    let synthesised =
        || [rules, unranked].into_iter().find_map(|it| synthesised_address(forms, it));
    let (isa, absolute) = match described.is_none().then(synthesised).flatten() {
        Some((isa, code)) => (isa, Some(code)),
        None => (forms.isa.clone(), described.or(relative.clone())),
    };
    let is_long = absolute.as_ref().is_none_or(|code| code.len() > MOST_STEPS_WITHOUT_POOL);
    let literal = is_long.then(|| find_literal_load(forms, control)).flatten();
    let (isa, absolute) =
        if literal.is_some() { (forms.isa.clone(), None) } else { (isa, absolute) };
    // That instruction gives a label's own address, without the mode.
    let label = label_address(forms).filter(|_| forms.isa.mode_bits() == 0);
    Addresses { isa, absolute, relative, label, literal, warning }
}

impl Addresses {
    /// Why there is no way to get a symbol's address, if there is none.
    pub fn gap(&self) -> Option<Gap> {
        (self.absolute.is_none() && self.literal.is_none()).then(|| {
            Gap::cannot(&self.isa, "symbol_value")
                .note("no chain of instructions on one register builds an address from constants")
                .help("a load of a constant, with an addition of a constant and a left shift by one, would do")
        })
    }
}
