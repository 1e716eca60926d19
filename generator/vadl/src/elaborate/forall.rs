//! Unrolls `forall`, and merges the writes to one register's lanes.

use super::Elaborator;
use super::parts::PartTerms;
use super::values::Value;
use crate::diagnostics::Checked;
use crate::limits;
use crate::syntax::{Combine, Kind, Tree};
use ccgen_model::{Action, BinaryOp, Effect, Expr, ExprId, FileId, Terms};

/// A write to some bits of a register.
#[derive(Clone, Copy)]
struct LaneWrite {
    guard: Option<ExprId>,
    index: ExprId,
    low: u8,
    end: u8,
    value: ExprId,
}

impl Elaborator<'_> {
    /// Calls `body` with an index bound to each of its values, in the written order.
    fn each_index<T>(
        &mut self,
        index: Tree,
        mut body: impl FnMut(&mut Self) -> Checked<T>,
    ) -> Checked<Vec<(i128, T)>> {
        let (Kind::Index(name), &[first, last, ref ty @ ..]) = self.syntax.parts(index) else {
            return Err(self.fault(index, "expected a name, `in` and a range"));
        };
        let (first, last) = (self.number(first)?, self.number(last)?);
        if first.abs_diff(last) >= limits::WIDTH.into() {
            return Err(self.fault(index, format!("a range has at most {} values", limits::WIDTH)));
        }
        let ty = ty.first().map(|&ty| self.declared(ty)).transpose()?;
        let numbers =
            (0..=first.abs_diff(last) as i128).map(|n| first + n * (last - first).signum());
        let run = |number| {
            let value = Value::Exact(number);
            let value = ty.map_or(Ok(value.clone()), |ty| self.pass(value, ty, index))?;
            self.env.locals.push((name, value));
            let result = self.nested(self.syntax.span(index), &mut body);
            self.env.locals.pop();
            Ok((number, result?))
        };
        numbers.map(run).collect()
    }

    /// Calls `body` for every combination of the indices' values.
    pub(super) fn unroll(
        &mut self,
        indices: &[Tree],
        body: &mut dyn FnMut(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        match *indices {
            [] => body(self),
            [first, ref rest @ ..] => {
                self.each_index(first, |this| this.unroll(rest, body)).map(drop)
            }
        }
    }

    /// The value of `forall ... tensor` or `forall ... fold`.
    pub(super) fn forall(
        &mut self,
        combine: Combine,
        indices: &[Tree],
        body: Tree,
        tree: Tree,
    ) -> Checked<Value> {
        let operator = match combine {
            Combine::Do => {
                return Err(self
                    .fault(tree, "`forall` with `do` gives no value")
                    .help("write `tensor` or `fold`"));
            }
            Combine::Tensor => return self.tensor(indices, body, tree),
            Combine::Fold(operator) => operator,
        };
        let mut joined = None;
        self.unroll(indices, &mut |this| {
            let next = this.evaluate(body)?;
            joined = Some(match joined.take() {
                Some(joined) => this.binary(operator, [joined, next], None, tree)?,
                None => next,
            });
            Ok(())
        })?;
        joined.ok_or_else(|| self.fault(tree, "this folds no values"))
    }

    fn tensor(&mut self, indices: &[Tree], body: Tree, tree: Tree) -> Checked<Value> {
        let [first, ref rest @ ..] = *indices else { return self.evaluate(body) };
        let mut elements = self.each_index(first, |this| this.tensor(rest, body, tree))?;
        elements.sort_by_key(|element| element.0);
        // A constant takes the type of its neighbours.
        let typical =
            elements.iter().find(|element| !element.1.is_unsized()).unwrap_or(&elements[0]);
        let element = self.parts_of(typical.1.clone(), body)?.1;
        let ty = self.repeated(element, elements.len() as i128, tree)?;
        let mut pieces = Vec::new();
        for (_, value) in elements {
            pieces.extend(self.convert_parts(value, element, body)?);
        }
        Ok(ty.holding(self.build.join(&pieces)))
    }

    /// Notes that the effects from `first` on write lanes.
    pub(super) fn note_lanes(&mut self, first: usize) {
        for effect in &self.frame.effects[first..] {
            if let Action::Register { file, .. } = effect.action
                && !self.frame.lane_files.contains(&file)
            {
                self.frame.lane_files.push(file);
            }
        }
    }

    /// Replaces the writes to the lanes of a register by one write, so that a behaviour is the
    /// same whether it is written with `do` or with `tensor`.
    pub(super) fn merge_lanes(&mut self) {
        for file in std::mem::take(&mut self.frame.lane_files) {
            let as_write = |effect: &Effect| match effect.action {
                Action::Register { file: own, index, low, value } if own == file => {
                    let end = low + self.build.width(value);
                    Some(LaneWrite { guard: effect.guard, index, low, end, value })
                }
                _ => None,
            };
            let writes = Vec::from_iter(self.frame.effects.iter().filter_map(as_write));
            let others = Vec::from_iter(
                self.frame.effects.iter().filter(|it| as_write(it).is_none()).cloned(),
            );
            let mut registers: Vec<Vec<LaneWrite>> = Vec::new();
            let mut places = rustc_hash::FxHashMap::default();
            for write in &writes {
                let place = *places.entry(write.index).or_insert(registers.len());
                registers.resize(registers.len().max(place + 1), Vec::new());
                registers[place].push(*write);
            }
            let width = self.isa[file].width;
            let count = self.isa[file].names.len() as u128;
            let is_fixed =
                |write: &LaneWrite| self.build.value(write.index).is_some_and(|it| it < count);
            if registers.len() == 1
                || writes.iter().all(is_fixed)
                || in_lockstep(&writes, &registers, width)
            {
                let merged =
                    registers.iter().map(|writes| merge(&mut self.build, file, width, writes));
                self.frame.effects = others.into_iter().chain(merged).collect();
            }
        }
    }
}

/// Whether registers that may turn out to be one are each written whole, and in the same order in
/// every lane. Only then does the later write still win after merging.
fn in_lockstep(writes: &[LaneWrite], registers: &[Vec<LaneWrite>], width: u8) -> bool {
    let is_whole = |writes: &Vec<LaneWrite>| {
        let covered =
            writes.iter().fold(0, |all, it| all | ccgen_model::mask(it.end - it.low) << it.low);
        covered == ccgen_model::mask(width) && writes.iter().all(|it| it.guard == writes[0].guard)
    };
    let is_round = |round: &[LaneWrite]| {
        round.len() == registers.len()
            && round.iter().zip(registers).all(|(write, register)| {
                (write.index, write.low, write.end)
                    == (register[0].index, round[0].low, round[0].end)
            })
    };
    registers.iter().all(is_whole) && writes.chunks(registers.len()).all(is_round)
}

/// A guard, and then each guard of the statements around it.
fn enclosing(terms: &Terms, guard: Option<ExprId>) -> impl Iterator<Item = ExprId> {
    std::iter::successors(guard, |&guard| match terms[guard].expr {
        Expr::Binary(BinaryOp::And, outer, _) => Some(outer),
        _ => None,
    })
}

/// One effect for all the writes to a register. The condition that they share stays its guard.
fn merge(terms: &mut Terms, file: FileId, width: u8, writes: &[LaneWrite]) -> Effect {
    const MOST_DEPTH: usize = 8;
    let is_shared = |outer: &ExprId| {
        writes
            .iter()
            .all(|write| enclosing(terms, write.guard).take(MOST_DEPTH).any(|it| it == *outer))
    };
    let guard = enclosing(terms, writes[0].guard).take(MOST_DEPTH).find(is_shared);
    let mut conditions =
        Vec::from_iter(writes.iter().map(|it| it.guard.unwrap_or_else(|| terms.truth(true))));
    terms.substitute(&mut conditions, |terms, id| (Some(id) == guard).then(|| terms.truth(true)));

    let mut cuts = Vec::from_iter(writes.iter().flat_map(|write| [write.low, write.end]));
    cuts.sort_unstable();
    cuts.dedup();
    let index = writes[0].index;
    let old = terms.node(Expr::Register(file, index), width);
    let lane = |cut: &[u8]| {
        let (low, length) = (cut[0], cut[1] - cut[0]);
        let covering =
            writes.iter().zip(&conditions).filter(|it| (it.0.low..it.0.end).contains(&low));
        let kept = terms.slice(old, low, length);
        covering.fold(kept, |kept, (write, &condition)| {
            let new = terms.slice(write.value, low - write.low, length);
            terms.select(condition, new, kept)
        })
    };
    let lanes = Vec::from_iter(cuts.windows(2).map(lane));
    Effect {
        guard,
        action: Action::Register { file, index, low: cuts[0], value: terms.join(&lanes)[0] },
    }
}
