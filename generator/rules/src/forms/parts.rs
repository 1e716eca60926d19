//! Registers that are wider than a term can be.
//!
//! The model keeps such a register as several parts of 128 bits. A form speaks only of the lowest. It
//! stands for the whole register if the instruction does the same to every part, which is checked here.

use super::cases::Case;
use super::draft::Unfit;
use ccgen_model::{Action, Effect, Expr, ExprId, Isa, Terms};

const PART_BITS: u8 = 128;

/// What an expression of the lowest parts would be for the parts `n` above them.
fn raised(isa: &Isa, terms: &mut Terms, root: ExprId, n: usize) -> ExprId {
    let mut roots = [root];
    terms.substitute(&mut roots, |terms, id| match terms[id].expr {
        Expr::Register(file, index) => {
            Some(terms.node(Expr::Register(*isa[file].upper.get(n - 1)?, index), PART_BITS))
        }
        Expr::Memory(address) if terms.width(id) == PART_BITS => {
            let address = terms.plus(address, 16 * n as i64);
            Some(terms.node(Expr::Memory(address), PART_BITS))
        }
        _ => None,
    });
    roots[0]
}

/// The effects on the upper parts that would go with one on the lowest.
fn counterparts(isa: &Isa, terms: &mut Terms, effect: &Effect) -> Vec<Effect> {
    let file = match effect.action {
        Action::Register { file, .. } => Some(file),
        Action::Memory { value, .. } if let Expr::Register(file, _) = terms[value].expr => {
            Some(file)
        }
        _ => None,
    };
    let upper = file.map_or(&[][..], |file| &isa[file].upper);
    let all = (1..).zip(upper).map(|(n, &part)| {
        let action = match effect.action {
            Action::Register { index, low, value, .. } => {
                Action::Register { file: part, index, low, value: raised(isa, terms, value, n) }
            }
            Action::Memory { address, value } => Action::Memory {
                address: terms.plus(address, 16 * n as i64),
                value: raised(isa, terms, value, n),
            },
            _ => unreachable!("nothing else has parts"),
        };
        Effect { guard: effect.guard, action }
    });
    all.collect()
}

fn is_same(terms: &Terms, a: &Effect, b: &Effect) -> bool {
    let pairs = match (&a.action, &b.action) {
        (
            &Action::Register { file, index, low, value },
            &Action::Register { file: other, index: place, low: start, value: written },
        ) if (file, index, low) == (other, place, start) => vec![(value, written)],
        (
            &Action::Memory { address, value },
            &Action::Memory { address: place, value: written },
        ) if value == written => {
            vec![(address, place)]
        }
        _ => return false,
    };
    a.guard == b.guard
        && pairs.iter().all(|pair| terms.width(pair.0) == terms.width(pair.1))
        && terms.graph.proves(None, &pairs)
}

/// Drops what a case does to upper parts, and says whether that was the same as to the lowest.
pub fn keep_lowest(isa: &Isa, case: &mut Case, terms: &mut Terms) -> Result<bool, Unfit> {
    let is_upper = |file: ccgen_model::FileId| isa[file].part_of.is_some();
    let reads_upper = |terms: &Terms, roots: Vec<ExprId>| {
        terms
            .graph
            .reachable(roots)
            .into_iter()
            .any(|id| matches!(terms[id].expr, Expr::Register(file, _) if is_upper(file)))
    };
    if isa.files.iter().all(|file| file.upper.is_empty()) {
        return Ok(true);
    }
    let is_of_upper = |effect: &mut Effect| match effect.action {
        Action::Register { file, .. } => is_upper(file),
        Action::Memory { value, .. } => reads_upper(terms, vec![value]),
        _ => false,
    };
    let upper = Vec::from_iter(case.effects.extract_if(.., is_of_upper));
    let expected =
        Vec::from_iter(case.effects.iter().flat_map(|effect| counterparts(isa, terms, effect)));
    let is_alike = expected.len() == upper.len()
        && expected.iter().all(|it| upper.iter().any(|other| is_same(terms, it, other)));
    let accompanies = |effect: &Effect| {
        let Action::Register { file, index, .. } = effect.action else { return false };
        case.effects.iter().any(|it| matches!(it.action, Action::Register { file: own, index: place, .. } if (Some(own), place) == (isa[file].part_of, index)))
    };
    if reads_upper(terms, case.roots()) || !is_alike && !upper.iter().all(accompanies) {
        return Err("it moves data between the 128-bit parts of a register");
    }
    Ok(is_alike)
}
