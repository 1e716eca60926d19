//! Collects the runs that are worth a compound.

use super::bytes::Bytes;
use super::primitives::Primitive;
use super::recipes::{self, Goal, Recipe};
use super::run::{Operand, Run};
use super::{native, search};
use ccgen_model::{BinaryOp, Expr};
use rayon::prelude::*;

/// A run that is to become a compound.
pub struct Candidate<'a> {
    pub run: Run<'a>,
    /// The operands whose new values rules may use. Any other that it writes is a temporary.
    pub results: Vec<Operand>,
}

impl Candidate<'_> {
    /// Whether it loads from an address in a pair, or in a 16-bit register.
    pub fn loads_through_register(&self) -> bool {
        let run = &self.run;
        !run.loads.is_empty() && (run.names(Operand::Left) || run.wide_file.is_some())
    }

    /// Whether it adds or subtracts 16 bits, and not just for an address.
    pub fn adds(&self) -> bool {
        let run = &self.run;
        let is_sum = |id| {
            matches!(run.terms[id].expr, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
                && run.terms.width(id) >= 16
        };
        run.loads.is_empty()
            && run.stores.is_empty()
            && run.terms.graph.reachable(run.values).into_iter().any(is_sum)
    }

    /// Whether some register is left for each of its operands.
    pub fn has_registers(&self) -> bool {
        Operand::ALL.iter().all(|&it| !self.run.names(it) || self.run.classes[it as usize] != 0)
    }
}

/// Whether `a` is as short as `b`, takes all its constants and registers, and changes no more.
fn is_as_good(a: &Run, b: &Run) -> bool {
    let takes_registers = |&it: &Operand| {
        !a.names(it) || b.names(it) && b.classes[it as usize] & !a.classes[it as usize] == 0
    };
    a.length <= b.length
        && a.constants.iter().sum::<u8>() >= b.constants.iter().sum()
        && Operand::ALL.iter().filter(|&&it| it != Operand::Reserved).all(takes_registers)
        && a.written.iter().all(|it| {
            it.operand == Operand::Result
                || b.written.iter().any(|other| other.operand == it.operand)
        })
        && a.state.iter().all(|it| b.state.iter().any(|other| other.0 == it.0))
}

fn results(recipe: &Recipe) -> Vec<Operand> {
    match recipe.goal {
        // An access may step its base.
        Goal::Load { .. } | Goal::Store { .. } | Goal::ToWide => {
            vec![Operand::Result, Operand::Left, Operand::Wide]
        }
        Goal::Compare { .. } | Goal::CompareByte(_) | Goal::Test(_) | Goal::Sign => Vec::new(),
        _ => vec![recipe.result],
    }
}

/// The instructions that work on pairs by themselves, and for each goal the runs that no other is as
/// good as.
pub fn find<'a>(bytes: &Bytes, primitives: &'a [Primitive<'a>]) -> Vec<Candidate<'a>> {
    let recipes = recipes::all();
    let by_recipe: Vec<_> =
        recipes.par_iter().map(|it| search::follow(bytes, primitives, it)).collect();
    let mut found = Vec::new();
    for (recipe, runs) in recipes.iter().zip(by_recipe) {
        found.extend(runs.into_iter().map(|run| (recipe, run)));
    }
    found.sort_by_key(|(_, run)| run.length);
    let mut kept: Vec<(&Recipe, Run)> = Vec::new();
    for (recipe, run) in found {
        if !kept.iter().any(|(other, rival)| other.goal == recipe.goal && is_as_good(rival, &run)) {
            kept.push((recipe, run));
        }
    }
    let native = primitives.iter().flat_map(|it| native::runs(bytes, it));
    let native = native.map(|run| Candidate { run, results: Operand::ALL.to_vec() });
    let composed =
        kept.into_iter().map(|(recipe, run)| Candidate { run, results: results(recipe) });
    native.chain(composed).collect()
}
