//! Finds the forms that do the work of a computation and of a comparison of its operands at once.
//!
//! The behaviours are built in one graph, in which equal terms are one node. So two forms give the
//! same result, or the same flags, if they have the same nodes for them.

use crate::forms::Forms;
use ccgen_model::{Expr, ExprId, Register, Terms};
use ccgen_tables::{BankId, FlagSetter, FormId, Input, Yield};
use rustc_hash::FxHashMap;

/// The parameter that stands for the first field of an immediate.
const FIRST_FIELD: u8 = 128;

/// An input, as far as two forms must agree on it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Register(BankId),
    Immediate(Vec<u8>),
}

/// What a form gives for its inputs: its result, or else each flag.
#[derive(PartialEq, Eq, Hash)]
struct Function {
    inputs: Vec<Kind>,
    values: Vec<(Option<Register>, ExprId)>,
}

fn function(forms: &Forms, id: FormId, terms: &mut Terms) -> Option<Function> {
    let (form, behaviour) = (&forms[id], forms.behaviour(id));
    let is_plain = behaviour.is_total()
        && !(form.loads || form.stores || behaviour.is_for_vectors)
        && form.distinct.is_empty()
        && form.outputs.len() <= 1
        && form.yields != Yield::Effect;
    is_plain.then_some(())?;
    let mut fields = Vec::new();
    let kind = |input: &Input| match input {
        Input::Register(operand) => Some(Kind::Register(forms.bank(*operand))),
        Input::Immediate(group) => {
            fields.extend(group.iter().map(|field| field.0));
            Some(Kind::Immediate(group.iter().map(|field| field.1).collect()))
        }
        Input::Flags | Input::Target(_) => None,
    };
    let inputs = form.inputs.iter().map(kind).collect::<Option<_>>()?;
    let flags = behaviour.flags.iter().map(|&(register, value)| (Some(register), value));
    let mut values = Vec::from_iter(flags.chain(behaviour.result.map(|value| (None, value))));
    values.sort_unstable();
    let (roots, mut is_pure) = (Vec::from_iter(values.iter().map(|it| it.1)), true);
    let copies = terms.import(&behaviour.terms.graph, &roots, |terms, node| {
        let position = match node.expr {
            Expr::Field(field) => fields.iter().position(|&it| it == field),
            Expr::Register(..) | Expr::Pc => None,
            _ => return None,
        };
        is_pure &= position.is_some();
        Some(terms.node(Expr::Param(FIRST_FIELD + position? as u8), node.width))
    });
    values.iter_mut().zip(copies).for_each(|(value, copy)| value.1 = copy);
    is_pure.then_some(Function { inputs, values })
}

fn commutes(forms: &Forms, id: FormId) -> bool {
    let (behaviour, banks) = (forms.behaviour(id), forms.registers(id).map(|it| forms.bank(it)));
    let is_pair =
        forms[id].inputs.len() == 2 && matches!(Vec::from_iter(banks)[..], [a, b] if a == b);
    let Some(result) = behaviour.result.filter(|_| is_pair) else { return false };
    let mut terms = Terms::normalising();
    let [plain, swapped] = [0, 1].map(|flip| {
        terms.import(&behaviour.terms.graph, &[result], |terms, node| match node.expr {
            Expr::Param(number) => Some(terms.node(Expr::Param(number ^ flip), node.width)),
            _ => None,
        })[0]
    });
    terms.graph.proves(None, &[(plain, swapped)])
}

/// The setters among the `kept` forms, for the forms that rules have `used`.
pub fn find(forms: &Forms, kept: &[FormId], used: &[FormId]) -> Vec<FlagSetter> {
    let is_own = |id: &FormId| id.index() < forms.ids().len();
    let gives_both =
        |&id: &FormId| forms[id].yields == Yield::Flags && forms[id].outputs.len() == 1;
    let mut candidates = Vec::from_iter(kept.iter().copied().filter(is_own).filter(gives_both));
    candidates.sort_by_key(|&id| forms.cost(id));
    if candidates.is_empty() {
        return Vec::new();
    }
    let (mut terms, mut users) = (Terms::normalising(), FxHashMap::<_, Vec<FormId>>::default());
    for id in kept.iter().copied().filter(|id| is_own(id) && used.binary_search(id).is_ok()) {
        if let Some(function) = function(forms, id, &mut terms) {
            users.entry(function).or_default().push(id);
        }
    }
    let mut found = Vec::new();
    for both in candidates {
        // The same case has a form for its result, just before this one.
        let Some(twin) = both.index().checked_sub(1).map(FormId::new).filter(|&twin| {
            let [a, b] = [&forms[twin], &forms[both]];
            a.yields == Yield::Register
                && (a.instruction, &a.fields, &a.inputs) == (b.instruction, &b.fields, &b.inputs)
        }) else {
            continue;
        };
        let [writers, results] = [both, twin].map(|id| {
            function(forms, id, &mut terms).and_then(|it| users.get(&it)).map_or(&[][..], |it| it)
        });
        let alike = results.iter().filter(|&&id| forms.result_bank(id) == forms.result_bank(both));
        for &result in alike {
            let commutes = commutes(forms, result);
            found.extend(writers.iter().map(|&flags| FlagSetter { flags, result, both, commutes }));
        }
    }
    found.sort_by_key(|it| (it.flags, it.result));
    found.dedup_by_key(|it| (it.flags, it.result));
    found
}
