//! The instructions that already work on whole pairs. Each is a compound of one part, and needs no recipe.

use super::bytes::Bytes;
use super::primitives::Primitive;
use super::run::{Half, Operand, Run, Step};
use super::search::bindings;
use ccgen_model::{Expr, ExprId};

/// The operands that an instruction's pairs become, in the order in which its ports name them.
const ORDER: [Operand; 3] = [Operand::Left, Operand::Right, Operand::Result];

/// Whether ports name each half of their operands once, and bring those in by [`ORDER`]. The order
/// leaves one of the bindings that differ only in names.
fn is_paired(halves: &[Half]) -> bool {
    let mut used = Vec::new();
    for operand in halves.iter().map(|it| it.operand).filter(|&it| it != Operand::Wide) {
        used.extend((!used.contains(&operand)).then_some(operand));
    }
    let count = |half: Half| halves.iter().filter(|&&it| it == half).count();
    ORDER.starts_with(&used)
        && count(Half::WIDE) <= 1
        && used.iter().all(|it| it.halves().map(count) == [1, 1])
}

/// Whether a run computes with its pairs as 16-bit values, and not with their bytes apart.
fn works_on_pairs(run: &Run) -> bool {
    let stores = run.stores.iter().map(|it| it.address);
    let jumps = run.jumps.iter().flat_map(|&(guard, target)| guard.into_iter().chain([target]));
    let results = ORDER.into_iter().chain([Operand::Wide]).map(|it| run.values[it as usize]);
    if !run.takes_whole_pairs(stores.chain(jumps).chain(run.loads.iter().copied()).chain(results)) {
        return false;
    }
    // Flags are made of single bits, so it is enough that they come of some operation on a whole pair.
    let is_pair = |id: ExprId| matches!(run.terms[id].expr, Expr::Param(_));
    let is_on_pair = |id: ExprId| {
        let expr = run.terms[id].expr;
        !matches!(expr, Expr::Slice(..)) && expr.operands().any(is_pair)
    };
    let state = || run.state.iter().map(|it| it.1);
    let only_sets_state = run.written.is_empty() && run.stores.is_empty() && run.jumps.is_empty();
    !only_sets_state
        || state().any(is_pair)
        || run.terms.graph.reachable(state()).into_iter().any(is_on_pair)
}

/// The runs of this one instruction in which it works on whole pairs.
pub fn runs<'a>(bytes: &Bytes, primitive: &'a Primitive<'a>) -> Vec<Run<'a>> {
    let all = bindings(primitive, |at| match primitive.ports[at].file == bytes.file {
        true => ORDER.into_iter().flat_map(Operand::halves).collect(),
        false => vec![Half::WIDE],
    });
    let run_with = |halves| {
        let mut run = Run::new(bytes);
        let fields = &bytes.isa[primitive.instruction].fields;
        let constants =
            primitive.constants.iter().map(|it| run.open_constant(fields[it.index()].width()));
        let step = Step { primitive, halves, constants: constants.collect() };
        run.push(bytes, step)?;
        Some(run).filter(works_on_pairs)
    };
    all.into_iter().filter(|it| is_paired(it)).filter_map(run_with).collect()
}
