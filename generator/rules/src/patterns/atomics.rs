//! Rules for the instructions that are annotated as atomic, or as fences.
//!
//! Each atomic operation is tried on each such form, with its registers in each order.

use crate::forms::Forms;
use crate::pattern::Pattern;
use crate::prove::proved;
use crate::rule::{Operand, Rule};
use ccgen_ir::{LoadKind, Op, Rmw, StoreKind, Ty};
use ccgen_model::Expr;
use ccgen_tables::{FormId, Input, Source, Step};

const RMWS: [Rmw; 10] = {
    use Rmw::*;
    [Add, Clear, And, Or, Xor, Swap, Smin, Smax, Umin, Umax]
};

fn atomic_patterns(forms: &Forms) -> Vec<Pattern> {
    let word = forms.datapath.word;
    let mut patterns = Vec::new();
    let least = word.narrowest();
    for (ty, bytes) in [(least, 1), (least, 2), (Ty::I32, 4), (Ty::I64, 8)] {
        let kind = StoreKind::of(bytes, ty);
        let mut add = |op, operands: &[Ty]| {
            patterns.extend((ty <= word).then(|| Pattern::single(op, ty, operands)))
        };
        add(Op::AtomicLoad(LoadKind::of(bytes, false, ty)), &[word]);
        add(Op::AtomicStore(kind), &[ty, word]);
        add(Op::AtomicCas(kind), &[word, ty, ty]);
        RMWS.into_iter().for_each(|rmw| add(Op::AtomicRmw(rmw, kind), &[word, ty]));
    }
    patterns
}

/// Whether a form accesses as many bytes as a pattern does, which rules out most pairs at once.
fn has_access(forms: &Forms, id: FormId, pattern: &Pattern) -> bool {
    let (top, behaviour) = (pattern.top(), forms.behaviour(id));
    let bytes = match top.op {
        Op::AtomicLoad(kind) => kind.bytes(top.ty),
        Op::AtomicStore(kind) | Op::AtomicCas(kind) | Op::AtomicRmw(_, kind) => kind.bytes(top.ty),
        _ => 0,
    };
    let load = behaviour.terms.graph.nodes.iter().find(|node| matches!(node.expr, Expr::Memory(_)));
    let stored = behaviour.store.map(|store| behaviour.terms.width(store.value));
    stored.or(load.map(|node| node.width)) == Some(8 * bytes)
}

/// The step that gives a form's registers the operands in `order`, and its immediates zeros.
fn ordered(forms: &Forms, id: FormId, order: [u8; 3]) -> Option<Step> {
    let inputs = forms[id].inputs.iter().enumerate().map(|(at, input)| match input {
        Input::Register(_) => order.get(at).map(|&n| Source::Operand(n)),
        Input::Immediate(_) => Some(Source::Fields(0)),
        Input::Flags | Input::Target(_) => None,
    });
    Some(Step { form: id, inputs: inputs.collect::<Option<_>>()? })
}

pub fn ordered_accesses(forms: &Forms) -> Vec<Rule> {
    const ORDERS: [[u8; 3]; 6] = [[0, 1, 2], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let patterns = atomic_patterns(forms);
    let mut rules = Vec::new();
    for id in forms.ids().filter(|&id| forms.is_usable(id)) {
        let (traits, count) = (&forms.instruction(id).traits, forms.registers(id).count());
        if traits.fence && count == 0 && forms[id].outputs.is_empty() {
            let pattern = Pattern::single(Op::Fence, forms.datapath.word.narrowest(), &[]);
            let code = Vec::from_iter(ordered(forms, id, ORDERS[0]));
            rules.extend((!code.is_empty()).then(|| Rule { pattern, code, ..Rule::default() }));
        }
        if !traits.atomic || count > 3 {
            continue;
        }
        let orders = ORDERS
            .into_iter()
            .filter(|order| order[..count].iter().all(|&n| usize::from(n) < count));
        let codes = orders.filter_map(|order| {
            let mut operands = vec![Operand::default(); count];
            for (input, n) in forms.registers(id).zip(order) {
                operands[usize::from(n)].bank = forms.bank(input);
            }
            let bank = forms.result_bank(id).unwrap_or_default();
            Some(Rule {
                code: vec![ordered(forms, id, order)?],
                operands,
                bank,
                searched: true,
                ..Rule::default()
            })
        });
        for rule in codes {
            let fitting = patterns.iter().filter(|pattern| pattern.nodes.len() == count + 1);
            let fitting = fitting.filter(|pattern| has_access(forms, id, pattern));
            let candidates = fitting.filter_map(|pattern| rule.with_pattern(pattern.clone()));
            rules.extend(candidates.filter_map(|rule| proved(forms, rule)));
        }
    }
    rules
}
