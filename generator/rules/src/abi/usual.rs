//! Of the many ways to copy a register or to do nothing, the ones that a reader of the code expects.
//!
//! Hardware often knows those too, and renames or drops them. A description tells which they are by
//! giving them names of their own, as pseudo instructions.

use crate::forms::Forms;
use crate::rule::Rule;
use ccgen_model::{
    Action, Arguments, Effect, Expr, FieldValues, Instruction, InstructionId, Isa, Pseudo, Solver,
    State, Terms, WithFields,
};
use ccgen_tables::{Form, Source, Step, Transfer, Yield};

/// The instruction and the fields of a pseudo instruction that stands for just one.
fn expand(isa: &Isa, pseudo: &Pseudo, arguments: &[u128]) -> Option<(InstructionId, FieldValues)> {
    let [step] = &pseudo.body[..] else { return None };
    (pseudo.parameters.len() == arguments.len()).then_some(())?;
    let instruction = &isa[step.instruction];
    let mut fields: FieldValues = instruction.fields.iter().map(|_| 0).collect();
    for &(operand, value) in &step.arguments {
        let value = pseudo.graph.evaluate(value, &mut Arguments(arguments));
        Solver::new(&instruction.graph, operand)?
            .solve(value as u64, &mut fields, 0)
            .then_some(())?;
    }
    Some((step.instruction, fields))
}

/// The fields of a copy from the register with one index to that with another.
fn copying(forms: &Forms, step: &Step, [to, from]: [u16; 2]) -> Option<FieldValues> {
    let packed = step.inputs.iter().filter_map(|source| match source {
        Source::Fields(packed) => Some(*packed),
        _ => None,
    });
    let mut fields = forms.fields(step.form, packed);
    let inputs = forms.registers(step.form).map(|operand| (operand, from));
    for (operand, index) in inputs.chain([(forms[step.form].outputs.first()?.register, to)]) {
        let register = forms.members(operand).find(|it| it.index == index)?;
        fields[operand.field?.index()] = forms.encoding(operand, register)?.into();
    }
    Some(fields)
}

/// Lower for a copy that has a name, and then for an instruction that does nothing else.
fn oddness(forms: &Forms, step: &Step) -> u8 {
    let (isa, form) = (forms.isa, &forms[step.form]);
    let is_named = || {
        let mut registers = forms.members(form.outputs[0].register).map(|it| it.index).skip(1);
        let [to, from] = [registers.next()?, registers.next()?];
        let own = Some((form.instruction, copying(forms, step, [to, from])?));
        let mut named = isa
            .pseudos
            .iter()
            .filter(|it| it.body.iter().all(|it| it.instruction == form.instruction));
        let orders = [[to, from], [from, to]].map(|order| order.map(u128::from));
        named.any(|pseudo| orders.iter().any(|it| expand(isa, pseudo, it) == own)).then_some(())
    };
    let (instruction, behaviour) = (forms.instruction(step.form), forms.behaviour(step.form));
    let reads_one = |effect: &Effect| {
        let Action::Register { value, .. } = effect.action else { return false };
        let cone = instruction.graph.reachable([value]).into_iter();
        cone.filter(|&id| matches!(instruction.graph[id].expr, Expr::Register(..))).count() == 1
    };
    let is_bare = instruction.effects.iter().any(reads_one)
        && behaviour.result.is_some_and(|it| behaviour.terms[it].expr == Expr::Param(0));
    if is_named().is_some() { 0 } else { 2 - u8::from(is_bare && !form.writes_flags) }
}

/// Replaces each copy by the most usual of those that serve the same registers at the same cost.
pub fn usual_copies(forms: &Forms, rules: &[Rule], mut copies: Vec<Transfer>) -> Vec<Transfer> {
    let rules =
        Vec::from_iter(rules.iter().filter(|it| it.code.len() == 1 && it.is_plain_copy(forms)));
    for copy in copies.iter_mut().filter(|copy| copy.code.len() == 1) {
        let terms = |step: &Step| {
            let mut read = forms.registers(step.form).map(|it| it.class);
            let (first, form) = (read.next(), &forms[step.form]);
            let classes = (first, read.all(|it| Some(it) == first), form.outputs[0].register.class);
            (classes, forms.cost(step.form), forms.instruction(step.form).bytes, form.writes_flags)
        };
        let own = terms(&copy.code[0]);
        // A zero register in another operand's place leaves it out of this one's class.
        let serves = |step: &Step| {
            let ((read, is_alike, written), cost, bytes, flags) = terms(step);
            let [new, old] = [(read, written), (own.0.0, own.0.2)].map(|(read, written)| {
                let classes =
                    read.into_iter().chain([written]).map(|it| &forms.classes[it.index()]);
                Vec::from_iter(classes.flat_map(|it| it.encodings.iter().map(Option::is_some)))
            });
            is_alike && new == old && (cost, bytes, flags) <= (own.1, own.2, own.3)
        };
        let rivals = rules.iter().filter(|rule| {
            (rule.operands[0].bank, rule.bank, rule.pattern.top().ty)
                == (copy.from, copy.to, copy.ty)
                && serves(&rule.code[0])
        });
        let all = [&copy.code].into_iter().chain(rivals.map(|rule| &rule.code));
        if let Some(best) = all.min_by_key(|code| oddness(forms, &code[0])).cloned() {
            copy.code = best;
        }
    }
    // Of those that can name two registers, the first is used.
    copies.sort_by_cached_key(|copy| {
        let bytes: u8 = copy.code.iter().map(|step| forms.instruction(step.form).bytes).sum();
        let is_named = matches!(&copy.code[..], [only] if oddness(forms, only) == 0);
        (copy.code.iter().map(|step| forms.cost(step.form)).sum::<i32>(), bytes, !is_named)
    });
    copies
}

/// The no-op: an instruction that is there for that, else one that has a name, else any that was
/// `found`.
pub fn usual_nop(isa: &Isa, found: Option<Form>) -> Option<Form> {
    let idle = |(instruction, fields): (InstructionId, FieldValues)| {
        let (mut terms, mut state) = (Terms::normalising(), State::default());
        state.run(isa, &mut terms, &isa[instruction], &mut WithFields(&fields));
        let is_kept = |&(register, value): &(_, _)| terms.as_register(value) == Some(register);
        let does_nothing = state.writes.iter().all(is_kept)
            && state.stores.is_empty()
            && state.jumps.is_empty()
            && state.loads.is_empty()
            && state.raises.is_empty()
            && state.undefined.is_empty()
            && !state.opaque
            && !isa[instruction].effects.is_empty()
            && isa[instruction].timing.branch_delay == 0;
        does_nothing.then(|| Form { instruction, fields, yields: Yield::Effect, ..Form::default() })
    };
    let named = || isa.pseudos.iter().filter_map(|it| expand(isa, it, &[])).find_map(idle);
    let is_dedicated = |form: &Form| isa[form.instruction].effects.is_empty();
    // A system call may have an empty body too, so only its name tells.
    let is_called_so = |it: &Instruction| {
        it.name.eq_ignore_ascii_case("nop")
            && it.effects.is_empty()
            && it.fields.is_empty()
            && it.timing.branch_delay == 0
    };
    let called_so = || {
        let instruction = InstructionId::new(isa.instructions.iter().position(is_called_so)?);
        Some(Form { instruction, yields: Yield::Effect, ..Form::default() })
    };
    found.clone().filter(is_dedicated).or_else(named).or_else(called_so).or(found)
}
