//! Choosing among the encodings of one instruction that read alike.
//!
//! A rotated constant, for one, can be encoded with several rotations, which may leave different
//! flags. The format's encoding functions decide. Without any, the lowest instruction word does.

use super::Syntax;
use super::solve::Equation;
use ccgen_model::{Expr, ExprId, FieldValues, Instruction, InstructionId, Placed};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The most bits of fields whose values are all tried.
const MOST_BITS: u32 = 16;

/// For an instruction and the expressions that its text shows, the fields that share them, and the
/// lowest bits of the word for each list of values.
pub(super) type Cache = RefCell<FxHashMap<(InstructionId, Vec<ExprId>), (u128, Lowest)>>;
type Lowest = FxHashMap<Vec<u64>, u128>;

fn lowest(instruction: &Instruction, shown: &[ExprId], bits: u128) -> Lowest {
    let (graph, roots) = instruction.graph.extract(shown.iter().copied());
    let (mut table, mut values, mut word) = (Lowest::default(), Vec::new(), 0);
    loop {
        graph
            .evaluate_all(&mut Placed { fields: &instruction.fields_of(word), pc: 0 }, &mut values);
        table.entry(roots.iter().map(|it| values[it.index()] as u64).collect()).or_insert(word);
        // The next larger word that has no other bits set.
        word = (word | !bits).wrapping_add(1) & bits;
        if word == 0 {
            return table;
        }
    }
}

impl Syntax<'_> {
    /// The preferred fields among those that satisfy the equations, as `fields` do.
    pub(super) fn preferred(
        &self,
        id: InstructionId,
        equations: &[Equation],
        fields: FieldValues,
    ) -> FieldValues {
        let (instruction, graph) =
            (&self.format.description()[id], &self.format.description()[id].graph);
        let value = |it, fields: &[u64]| graph.evaluate(it, &mut Placed { fields, pc: 0 }) as u64;
        let satisfies =
            |fields: &FieldValues| equations.iter().all(|it| value(it.0, fields) == it.1);
        if !instruction.encoders.is_empty() {
            let mut chosen = fields.clone();
            instruction
                .encoders
                .iter()
                .for_each(|&(field, it)| chosen[field.index()] = value(it, &fields));
            if satisfies(&chosen) {
                return chosen;
            }
        }
        // A single field already has its lowest value.
        let is_computed =
            |it: &&Equation| graph[it.0].width > 1 && !matches!(graph[it.0].expr, Expr::Field(_));
        let joint = equations.iter().filter(is_computed).map(|it| graph.fields_read(it.0));
        let involved = joint.filter(|it| it.count_ones() > 1).fold(0, |all, it| all | it);
        if involved == 0 {
            return fields;
        }
        let related = equations.iter().filter(|it| graph.fields_read(it.0) & !involved == 0);
        let (shown, wanted): (Vec<_>, Vec<_>) = related.copied().unzip();
        let mut cache = self.alike.borrow_mut();
        let (bits, table) = cache.entry((id, shown)).or_insert_with_key(|(_, shown)| {
            let bits = shown.iter().fold(0, |all, &it| all | instruction.bits_read(it));
            let is_small = bits.count_ones() <= MOST_BITS;
            (bits, if is_small { lowest(instruction, shown, bits) } else { Lowest::default() })
        });
        let chosen = table
            .get(&wanted)
            .map(|low| instruction.fields_of(instruction.word(&fields) & !*bits | low));
        chosen.filter(satisfies).unwrap_or(fields)
    }
}
