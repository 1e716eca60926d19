//! How float registers hold values that are not of the general registers' width.

use super::cases::Split;
use ccgen_model::{Action, Expr, ExprId, FileId, FloatOp, Terms};

/// Every value that some instruction writes to a register, with the register's file.
fn results(splits: &[Split]) -> impl Iterator<Item = (&Terms, FileId, ExprId)> {
    splits.iter().flat_map(|Split { terms, cases, .. }| {
        let effects = cases.iter().take(1).flat_map(|case| &case.effects);
        effects.filter_map(move |effect| match effect.action {
            Action::Register { file, value, .. } => Some((terms, file, value)),
            _ => None,
        })
    })
}

/// Whether an instruction adds doubles into a register of `file`.
pub fn computes_doubles(splits: &[Split], file: FileId) -> bool {
    results(splits).filter(|it| it.1 == file).any(|(terms, _, value)| {
        let is_sum = |id: ExprId| matches!(terms[id].expr, Expr::Float(FloatOp::Add, _));
        terms.graph.reachable([value]).into_iter().any(|id| is_sum(id) && terms.width(id) == 64)
    })
}

/// The bits that an addition of singles leaves above its result in a 64-bit register of `file`, if
/// it also chooses its operands by what is above them. RISC-V calls that NaN-boxing.
pub fn single_box(splits: &[Split], file: FileId) -> Option<u32> {
    results(splits).filter(|it| it.1 == file).find_map(|(terms, _, value)| {
        let Expr::Concat(upper, sum) = terms[value].expr else { return None };
        let Expr::Float(FloatOp::Add, [operand, ..]) = terms[sum].expr else { return None };
        let is_checked = matches!(terms[operand].expr, Expr::Select(..));
        let fits = (terms.width(upper), terms.width(sum)) == (32, 32);
        terms.value(upper).filter(|_| is_checked && fits).map(|bits| bits as u32)
    })
}
