//! Instructions that put bytes in the other order, as they load or store or within each halfword.
//!
//! A description may spell that with slices, or with shifts and masks, and as a tree it is too large
//! for a rule. So one sample proposes it, and the rule is proved like any other.

use super::lift::{Fill, Lifter};
use super::trees::{rule_for, specialised};
use crate::forms::Forms;
use crate::prove::proved;
use crate::rule::Rule;
use ccgen_ir::{LoadKind, Op, StoreKind, Ty};
use ccgen_model::{Expr, ExprId, Leaves, Terms, mask};
use ccgen_tables::{BankId, FormId, Source};

/// The value of every register and of all memory. No two of its bytes are alike.
const SAMPLE: u64 = 0x0817_2635_4453_6271;

struct Sample;

impl Leaves for Sample {
    fn param(&mut self, _: u8) -> u128 {
        SAMPLE.into()
    }

    fn memory(&mut self, _: u64, bytes: u8) -> u128 {
        u128::from(SAMPLE) & mask(8 * bytes.min(8))
    }
}

/// The low `bits` of the sample, with their bytes reversed.
fn reversed(bits: u8) -> u128 {
    (SAMPLE.swap_bytes() >> (64 - bits)).into()
}

/// The only register or memory that a value reads, but for an address.
fn sole_source(terms: &Terms, value: ExprId) -> Option<ExprId> {
    let cone = terms.graph.reachable([value]);
    let loads = |id: &ExprId| matches!(terms[*id].expr, Expr::Memory(_));
    let reads = |id: &ExprId| matches!(terms[*id].expr, Expr::Param(_));
    let mut sources = Vec::from_iter(cone.iter().copied().filter(loads));
    if sources.is_empty() {
        sources.extend(cone.into_iter().filter(reads));
    }
    if let [only] = sources[..] { Some(only) } else { None }
}

fn proposal(forms: &Forms, id: FormId, ty: Ty) -> Option<Rule> {
    let (behaviour, word) = (forms.behaviour(id), forms.datapath.word);
    let (terms, value) =
        (&behaviour.terms, behaviour.result.or(behaviour.store.map(|it| it.value))?);
    let source = sole_source(terms, value)?;
    let sample = terms.graph.evaluate(value, &mut Sample);
    let new_lifter = || Lifter::new(terms.clone(), behaviour.constraints.clone(), word);
    let (mut lifter, root) = match (terms[source].expr, behaviour.store) {
        (Expr::Memory(address), None) => {
            let kind = LoadKind::reversed(terms.width(source) / 8, ty)?;
            let mut lifter = (sample == reversed(terms.width(source))).then(new_lifter)?;
            let address = lifter.value(address, word, Fill::Any)?;
            let root = lifter.builder.node(Op::Load(kind), ty, &[address], 0);
            (lifter, root)
        }
        (Expr::Param(number), Some(store)) => {
            let kind = StoreKind::reversed(terms.width(value) / 8, ty)?;
            let mut lifter = (sample == reversed(terms.width(value))).then(new_lifter)?;
            let address = lifter.value(store.address, word, Fill::Any)?;
            let stored = lifter.builder.node(Op::Param, ty, &[], number.into());
            let root = lifter.builder.node(Op::Store(kind), ty, &[stored, address], 0);
            (lifter, root)
        }
        (Expr::Param(number), None) if ty == Ty::I32 => {
            let swaps_halves = sample as u32 == (SAMPLE as u32).swap_bytes().rotate_right(16);
            let mut lifter = swaps_halves.then(new_lifter)?;
            let operand = lifter.builder.node(Op::Param, ty, &[], number.into());
            let swapped = lifter.builder.node(Op::Bswap, ty, &[operand], 0);
            let root = lifter.builder.with_constant(Op::Rotr, swapped, 16);
            (lifter, root)
        }
        _ => return None,
    };
    rule_for(forms, id, &mut lifter, root)
}

/// Whether a rule swaps the bytes within each half of a word.
pub fn swaps_halves(rule: &Rule) -> bool {
    let nodes = &rule.pattern.nodes;
    nodes.iter().map(|it| it.op).eq([Op::Param, Op::Bswap, Op::Iconst, Op::Rotr])
        && nodes[2].imm == 16
}

/// A whole swap, as one within the halves and a rotation that exchanges them.
pub fn whole_swap(forms: &Forms, known: &[Rule]) -> Option<Rule> {
    let halves = known.iter().find(|rule| swaps_halves(rule))?;
    let rotates = |rule: &&Rule| {
        let ops = rule.pattern.nodes.iter().map(|it| it.op);
        ops.eq([Op::Param, Op::Immediate, Op::Rotr]) && rule.pattern.top().ty == Ty::I32
    };
    let rotations = known.iter().filter(rotates).filter_map(|rule| rule.pinned(0, 16));
    let mut rule = rotations.min_by_key(|rule| forms.expense(&rule.code))?.after(halves);
    rule.sources().filter(|it| **it == Source::Operand(1)).for_each(|it| *it = Source::Step(0));
    proved(forms, rule.with_pattern(crate::Pattern::single(Op::Bswap, Ty::I32, &[Ty::I32]))?)
}

/// The rules of such instructions.
pub fn match_reversals(forms: &Forms) -> Vec<Rule> {
    let is_plain = |&id: &FormId| {
        forms.operands(id).all(|it| {
            forms.bank(it) != forms.datapath.float_bank || forms.bank(it) == BankId::GENERAL
        }) && !forms.reads_flags(id)
            && forms.is_usable(id)
            && !forms.instruction(id).traits.atomic
    };
    let types = || forms.datapath.word.scalars();
    let proposals = forms
        .ids()
        .filter(is_plain)
        .flat_map(|id| types().filter_map(move |ty| proposal(forms, id, ty)));
    let rules = proposals.flat_map(|rule| specialised(forms, rule));
    rules.filter_map(|rule| proved(forms, rule)).collect()
}
