//! Rules for the memory operations that are not plain trees: merging loads, atomics and fences.

use crate::catalogue::Catalogue;
use crate::confirm::RECOGNISED;
use crate::execute::Start;
use crate::pattern::Pattern;
use crate::rule::{Operand, Rule};
use ccgen_ir::{LoadKind, Op, Rmw, StoreKind, Ty};
use ccgen_tables::{BankId, FormId, Input, Source, Step};

const RMWS: [Rmw; 10] = {
    use Rmw::*;
    [Add, Clear, And, Or, Xor, Swap, Smin, Smax, Umin, Umax]
};

impl Catalogue {
    /// A load that keeps the rest of its register extends with zeros once that is cleared.
    pub fn cleared_loads(&self, known: &[Rule]) -> Vec<Rule> {
        let general = known.iter().filter(|rule| rule.bank == BankId::GENERAL);
        let zeros = general.clone().filter_map(|rule| match rule.pattern.top() {
            top if top.op == Op::Immediate => rule.pinned(0, 0),
            top => (top.op == Op::Iconst && top.imm == 0).then(|| rule.clone()),
        });
        let Some(zero) = zeros.min_by_key(|rule| self.expense(&rule.code)) else {
            return Vec::new();
        };
        let cleared = |rule: &Rule| {
            let step = rule.code.first().filter(|step| self[step.form].loads)?;
            let tied = self[step.form].outputs.first()?.tied?;
            let Source::Operand(old) = step.inputs[usize::from(tied)] else { return None };
            let mut rule = rule.after(&zero);
            rule.sources()
                .filter(|s| **s == Source::Operand(old))
                .for_each(|s| *s = Source::Step(0));
            let pattern = rule.pattern.rewritten(|builder, _, node| {
                (node.op == Op::Param && node.imm == old.into())
                    .then(|| builder.constant(node.ty, 0))
            });
            let narrow = matches!(pattern.top().op, Op::Load(kind) if kind != LoadKind::Full);
            rule.with_pattern(pattern).filter(|rule| narrow && self.confirm(rule, RECOGNISED))
        };
        general.filter_map(cleared).collect()
    }

    /// Records that accesses must be aligned, if a plain one is undefined or raises otherwise.
    pub fn note_alignment_faults(&mut self) {
        let word_bytes = self.machine.word.bits() / 8;
        let faults_at = |id: FormId, address: u128| {
            let start = Start { operands: &[address, 0, 0], ..Start::default() };
            let orders =
                [[0, 1, 2], [1, 0, 2]].into_iter().filter_map(|order| self.ordered(id, order));
            orders.into_iter().any(|step| self.execute(&[step], &start, &mut Vec::new()).undefined)
        };
        let accesses = |&id: &FormId| {
            (self[id].loads || self[id].stores)
                && self.behaviour(id).jump.is_none()
                && !self.instruction(id).traits.atomic
        };
        if self.ids().filter(accesses).any(|id| faults_at(id, 0x1001) && !faults_at(id, 0x1000)) {
            self.machine.isa.platform.access_alignment.get_or_insert(word_bytes);
        }
    }

    fn atomic_patterns(&self) -> Vec<Pattern> {
        let word = self.machine.word;
        let mut patterns = Vec::new();
        for (ty, bytes) in [(Ty::I32, 1), (Ty::I32, 2), (Ty::I32, 4), (Ty::I64, 8)] {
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

    /// The step that gives a form's registers the operands in `order`, and its immediates zeros.
    fn ordered(&self, id: FormId, order: [u8; 3]) -> Option<Step> {
        let inputs = self[id].inputs.iter().enumerate().map(|(at, input)| match input {
            Input::Register(_) => order.get(at).map(|&n| Source::Operand(n)),
            Input::Immediate(_) => Some(Source::Fields(0)),
            Input::Flags | Input::Target(_) => None,
        });
        Some(Step { form: id, inputs: inputs.collect::<Option<_>>()? })
    }

    /// The rules of the instructions that are annotated as atomic, or as fences.
    pub fn ordered_accesses(&self) -> Vec<Rule> {
        const ORDERS: [[u8; 3]; 6] =
            [[0, 1, 2], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let patterns = self.atomic_patterns();
        let mut rules = Vec::new();
        for id in self.ids().filter(|&id| self.is_allocatable_form(id)) {
            let (traits, count) = (&self.instruction(id).traits, self.registers(id).count());
            if traits.fence && count == 0 && self[id].outputs.is_empty() {
                let pattern = Pattern::single(Op::Fence, Ty::I32, &[]);
                let code = Vec::from_iter(self.ordered(id, ORDERS[0]));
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
                for (input, n) in self.registers(id).zip(order) {
                    operands[usize::from(n)].bank = self.bank(input);
                }
                let bank = self.result_bank(id).unwrap_or_default();
                Some(Rule {
                    code: vec![self.ordered(id, order)?],
                    operands,
                    bank,
                    searched: true,
                    ..Rule::default()
                })
            });
            for rule in codes {
                let fitting = patterns.iter().filter(|pattern| pattern.nodes.len() == count + 1);
                let candidates = fitting.filter_map(|pattern| rule.with_pattern(pattern.clone()));
                rules.extend(candidates.filter(|rule| self.confirm(rule, RECOGNISED)));
            }
        }
        rules
    }
}
