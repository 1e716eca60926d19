//! From the values that a line shows to the fields that give them.

use super::Syntax;
use ccgen_model::{BinaryOp, Expr, ExprId, FieldValues, Graph, Inverse, Placed, Solver, UnaryOp};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// An expression of a template, and the value that it must have.
pub(crate) type Equation = (ExprId, u64);

type Memo<K, V> = RefCell<FxHashMap<(usize, K), Option<Rc<V>>>>;

#[derive(Default)]
pub(super) struct Cache {
    single: Memo<ExprId, Solver>,
    joint: Memo<Vec<ExprId>, Inverse>,
}

/// Adds the equations that follow from the truth of a condition.
fn unfold(graph: &Graph, (id, value): Equation, found: &mut Vec<Equation>) {
    let mut pending = vec![(id, value)];
    while let Some((id, value)) = pending.pop().filter(|_| found.len() + pending.len() < 64) {
        match (graph[id].expr, value) {
            _ if graph[id].width > 1 => found.push((id, value)),
            (Expr::Field(_), _) => found.push((id, value)),
            (Expr::Unary(UnaryOp::Not, a), _) => pending.push((a, value ^ 1)),
            (Expr::Binary(BinaryOp::And, a, b), 1) | (Expr::Binary(BinaryOp::Or, a, b), 0)
                if a != b =>
            {
                pending.extend([(a, value), (b, value)]);
            }
            (Expr::Binary(BinaryOp::Eq, a, b), 1) => match (graph[a].expr, graph[b].expr) {
                (_, Expr::Const(constant)) => pending.push((a, constant as u64)),
                (Expr::Const(constant), _) => pending.push((b, constant as u64)),
                _ => found.push((id, value)),
            },
            _ => found.push((id, value)),
        }
    }
}

impl Syntax<'_> {
    pub fn solver(&self, template: usize, id: ExprId) -> Option<Rc<Solver>> {
        let make = || Solver::new(&self.templates[template].graph, id).map(Rc::new);
        self.solvers.single.borrow_mut().entry((template, id)).or_insert_with(make).clone()
    }

    /// Fields that satisfy every equation. Those that none mentions are zero.
    pub fn solve(&self, template: usize, equations: &[Equation]) -> Option<FieldValues> {
        let graph = &*self.templates[template].graph;
        let mut fields = FieldValues::from_elem(0, self.templates[template].field_count);
        let mut simple = Vec::new();
        equations.iter().for_each(|&equation| unfold(graph, equation, &mut simple));
        for &(id, value) in &simple {
            let is_condition = graph[id].width == 1 && !matches!(graph[id].expr, Expr::Field(_));
            match graph[id].expr {
                _ if u128::from(value) > ccgen_model::mask(graph[id].width) => return None,
                Expr::Field(field) => fields[field.index()] = value,
                _ if is_condition => {}
                _ if self.solver(template, id).is_none_or(|it| it.solve(value, &mut fields, 0)) => {
                }
                _ => return None,
            }
        }
        let mut values = Vec::with_capacity(graph.nodes.len());
        for _ in 0..=equations.len() {
            graph.evaluate_all(&mut Placed { fields: &fields, pc: 0 }, &mut values);
            let wrong = equations.iter().find(|(id, value)| values[id.index()] != (*value).into());
            let Some(&wrong) = wrong else { return Some(fields) };
            self.solve_together(template, equations, wrong, &mut fields)?;
        }
        None
    }

    /// Solves an equation together with those that share its fields, or else by itself.
    fn solve_together(
        &self,
        template: usize,
        all: &[Equation],
        wrong: Equation,
        fields: &mut [u64],
    ) -> Option<()> {
        let graph = &*self.templates[template].graph;
        let reads: Vec<u128> = all.iter().map(|equation| graph.fields_read(equation.0)).collect();
        let mut involved = graph.fields_read(wrong.0);
        for _ in all {
            involved = reads
                .iter()
                .fold(involved, |set, read| if set & read != 0 { set | read } else { set });
        }
        let related = all.iter().zip(&reads).filter(|it| it.1 & involved != 0).map(|it| *it.0);
        let (ids, values): (Vec<_>, Vec<_>) = related.unzip();
        let make = || Inverse::new(graph, &ids, None).map(Rc::new);
        let mut cache = self.solvers.joint.borrow_mut();
        match cache.entry((template, ids.clone())).or_insert_with(make) {
            Some(inverse) if !ids.is_empty() => {
                inverse.solve(&values).map(|packed| inverse.store(packed, fields))
            }
            _ => self.solver(template, wrong.0)?.solve(wrong.1, fields, 0).then_some(()),
        }
    }
}
