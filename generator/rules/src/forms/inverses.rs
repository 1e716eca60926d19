//! The sets of constants that operands hold.

use ccgen_model::Terms;
use ccgen_model::{ExprId, FieldId, Inverse, Method, Node, mask, unpack};
use fastrand::Rng;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

type Question = (Vec<Node>, Vec<ExprId>, bool);
type Answer = OnceLock<Option<Arc<Inverse>>>;

/// Remembers inverses, since many instructions share an access function that is slow to invert.
#[derive(Default)]
pub struct Inverses(Mutex<FxHashMap<Question, Arc<Answer>>>);

impl Inverses {
    pub fn get(
        &self,
        terms: &Terms,
        values: &[ExprId],
        condition: Option<ExprId>,
    ) -> Option<Arc<Inverse>> {
        let (graph, roots) = terms.graph.extract(values.iter().copied().chain(condition));
        let question = (graph.nodes.clone(), roots.clone(), condition.is_some());
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = known.entry(question).or_default().clone();
        drop(known);
        let (values, condition) = roots.split_at(values.len());
        let invert = || Inverse::new(&graph, values, condition.first().copied()).map(Arc::new);
        answer.get_or_init(invert).clone()
    }
}

/// Packs the fields of `group` from their values; any others are zero.
pub fn pack(group: &[(FieldId, u8)], values: impl IntoIterator<Item = (FieldId, u64)>) -> u64 {
    let placed = values.into_iter().filter_map(|(field, value)| {
        let at = group.iter().position(|member| member.0 == field)?;
        Some(value << group[..at].iter().map(|member| u32::from(member.1)).sum::<u32>())
    });
    placed.fold(0, |packed, bits| packed | bits)
}

/// The same inverse, packing all the fields of `group`.
pub fn over_group(inverse: Arc<Inverse>, group: &[(FieldId, u8)]) -> Arc<Inverse> {
    if inverse.fields == group {
        return inverse;
    }
    let repack = |packed: u64| pack(group, unpack(&inverse.fields, packed));
    let mut method = inverse.method.clone();
    match &mut method {
        Method::Table(rows) => {
            let stride = inverse.widths.len() + 1;
            rows.iter_mut().skip(stride - 1).step_by(stride).for_each(|at| *at = repack(*at));
        }
        Method::Linear(lines) => {
            for line in lines {
                line.base = repack(line.base);
                line.flips
                    .iter_mut()
                    .for_each(|bit| *bit = repack(1 << *bit).trailing_zeros() as u8);
            }
        }
    }
    Arc::new(Inverse { fields: group.to_vec(), widths: inverse.widths.clone(), method })
}

/// Some values that fit, often at the ends of their range, followed by their packed fields.
pub fn sample(inverse: &Inverse, rng: &mut Rng) -> Option<Vec<u64>> {
    match &inverse.method {
        Method::Table(rows) => {
            rng.choice(rows.chunks(inverse.widths.len() + 1)).map(<[u64]>::to_vec)
        }
        Method::Linear(lines) => {
            let line = rng.choice(lines)?;
            let middle = line.last() / 2;
            let n = *[0, 1, middle, middle + 1, middle + 2, line.last()]
                .get(rng.usize(..12))
                .unwrap_or(&rng.u64(..));
            let value = line.first.wrapping_add(line.step.wrapping_mul(n & line.last()));
            let value = value & mask(inverse.widths[0]) as u64;
            Some(vec![value, inverse.solve(&[value])?])
        }
    }
}

/// Whether `wide` seems to hold whatever `narrow` does. A wrong answer only loses a rule.
pub fn includes(wide: &Inverse, narrow: &Inverse) -> bool {
    let mut rng = Rng::with_seed(2);
    let holds = |row: &[u64]| wide.solve(&row[..row.len() - 1]).is_some();
    match &narrow.method {
        _ if wide.widths != narrow.widths => false,
        Method::Table(rows) => rows.chunks(narrow.widths.len() + 1).all(holds),
        Method::Linear(_) => {
            (0..96).filter_map(|_| sample(narrow, &mut rng)).all(|row| holds(&row))
        }
    }
}

/// The rest of a joint inverse when its value numbered `which` is `value`.
pub fn given(inverse: &Inverse, which: usize, value: u64) -> Option<Inverse> {
    let Method::Table(rows) = &inverse.method else { return None };
    let mut widths = inverse.widths.clone();
    widths.remove(which);
    let kept = rows.chunks(widths.len() + 2).filter(|row| row[which] == value);
    let rows: Vec<u64> = kept.flat_map(|row| [&row[..which], &row[which + 1..]].concat()).collect();
    let fields = inverse.fields.clone();
    (!rows.is_empty()).then_some(Inverse { fields, widths, method: Method::Table(rows) })
}
