//! The registers that short encodings can name, on a machine where those have narrower fields.

use super::{RegSet, Registers};
use ccgen_model::{Instruction, Register};
use ccgen_tables::{BankId, Formula, Hole, Machine, with_field};

/// Fewer registers than this are an instruction's own, and no class.
const FEWEST: u32 = 4;

/// The indices that a formula gives for the values of its one field.
fn indices(formula: &Formula, instruction: &Instruction) -> Vec<u16> {
    let field = match formula {
        Formula::Constant(_) => return Vec::new(),
        Formula::Field(field) | Formula::Table(field, _) => *field,
        Formula::Sum { digits, .. } => digits.first().map(|it| it.field).unwrap_or_default(),
    };
    let count = instruction.fields.get(field.index()).map_or(0, |it| 1 << it.width().min(8));
    let index = |value| formula.evaluate(instruction, with_field(instruction, 0, field, value));
    (0..count).map(|value| index(value) as u16).collect()
}

/// For each bank, the part of it that the most short encodings are held to.
pub(super) fn find(machine: &Machine, registers: &Registers) -> RegSet {
    let (isa, tables) = (&machine.isa, &machine.peepholes);
    let mut votes: Vec<(RegSet, u32)> = Vec::new();
    for same in tables.encodings.chunk_by(|a, b| a.effects.meaning == b.effects.meaning) {
        let longest = same.iter().map(|it| isa[it.instruction].bytes).max().unwrap_or(0);
        for short in same.iter().filter(|it| isa[it.instruction].bytes < longest) {
            let holes = &tables.meanings[short.effects.meaning.index()].operands;
            for (hole, formula) in holes.iter().zip(&short.effects.operands) {
                let &Hole::Register(file) = hole else { continue };
                let named = indices(formula, &isa[short.instruction]).into_iter();
                let named = named.filter(|&index| usize::from(index) < isa[file].names.len());
                let set = registers.set(named.map(|index| Register { file, index }));
                match votes.iter_mut().find(|vote| vote.0 == set) {
                    Some(vote) => vote.1 += 1,
                    None => votes.push((set, 1)),
                }
            }
        }
    }
    let of_bank = |bank: BankId| {
        let all = (registers.all - registers.copy_only).in_bank(bank);
        let is_part =
            |vote: &&(RegSet, u32)| (FEWEST..=all.len() * 3 / 4).contains(&(vote.0 & all).len());
        votes.iter().filter(is_part).max_by_key(|vote| vote.1).map(|vote| vote.0)
    };
    (0..machine.banks.len()).map(BankId::new).filter_map(of_bank).fold(RegSet::EMPTY, |a, b| a | b)
}
