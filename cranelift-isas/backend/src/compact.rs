//! Makes the callee-saved registers that a function uses neighbours, for machines on which one
//! instruction saves a range.

use crate::backend::Tables;
use crate::vcode::VCode;
use ccgen_tables::ClassId;
use regalloc2::{Allocation, Edit, OperandConstraint, Output, PReg, PRegSet};

/// Swaps the used ones for the highest that nothing in the function can tell from them. The link
/// register is saved above them all, and so continues the range.
pub(crate) fn compact_saves(tables: &Tables, code: &VCode, reserved: PRegSet, output: &mut Output) {
    let registers = &tables.registers;
    let moves = output.edits.iter_mut().flat_map(|(_, Edit::Move { from, to })| [from, to]);
    let mut places: Vec<&mut Allocation> = output.allocs.iter_mut().chain(moves).collect();
    let used: PRegSet = places.iter().filter_map(|place| place.as_reg()).collect();
    let fixed = code.operands.iter().filter_map(|operand| match operand.constraint() {
        OperandConstraint::FixedReg(preg) => Some(preg),
        _ => None,
    });
    let movable = registers.preserved & (reserved | registers.link | fixed.collect()).invert();
    let mut movable: Vec<PReg> = movable.into_iter().collect();
    movable.sort_by_key(|&preg| std::cmp::Reverse(registers.register(preg)));
    let classes =
        (0..tables.machine.classes.len()).map(|id| registers.allocatable(ClassId::new(id)));
    // An operand of a class of one is fixed, so such a class counts only where it is used.
    let classes = classes.filter(|class| class.len() > 1);
    let sets: Vec<PRegSet> = classes.chain(code.clobbers.iter().copied()).collect();
    let alike = |a: PReg, b: PReg| {
        a.class() == b.class() && sets.iter().all(|set| set.contains(a) == set.contains(b))
    };
    let mut vacant = movable.clone();
    let mut renamed = Vec::new();
    for &preg in movable.iter().filter(|&&preg| used.contains(preg)) {
        if let Some(position) = vacant.iter().position(|&other| alike(preg, other)) {
            renamed.push((Allocation::reg(preg), Allocation::reg(vacant.remove(position))));
        }
    }
    for place in &mut places {
        if let Some(change) = renamed.iter().find(|change| change.0 == **place) {
            **place = change.1;
        }
    }
}
