//! Settles the register fields that the allocator cannot choose.

use crate::banks::{bank_of, choices};
use crate::behaviour::Unfit;
use crate::cases::{Case, constants_in};
use ccgen_model::Terms;
use ccgen_model::{Action, Expr, ExprId, FileId, Register};
use ccgen_tables::Machine;

/// A register, by its file and the expression of its index.
pub type Place = (FileId, ExprId);

fn places(case: &Case, terms: &Terms) -> Vec<Place> {
    let read = terms.graph.reachable(case.roots()).into_iter().filter_map(|id| {
        if let Expr::Register(file, index) = terms[id].expr { Some((file, index)) } else { None }
    });
    let written = case.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, .. } => Some((file, index)),
        _ => None,
    });
    let mut all: Vec<Place> = read.chain(written).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Gives a value to each field that the allocator cannot choose: one that names a pair, or a
/// register outside the banks.
pub fn pin_fields(machine: &Machine, case: &mut Case, terms: &mut Terms) -> Result<(), Unfit> {
    let abi = machine.isa.abi.clone().unwrap_or_default();
    let roles = [abi.stack_pointer, abi.frame_pointer, abi.return_address];
    let mut taken: Vec<Register> = roles.into_iter().flatten().chain(abi.reserved).collect();
    loop {
        let all = places(case, terms);
        let data = constants_in(terms, &data_roots(case));
        let mut awkward = None;
        for &(file, index) in all.iter().filter(|place| terms.value(place.1).is_none()) {
            let (field, values) = case
                .sole_field(terms, index)
                .ok_or("it names a register by something other than one narrow field")?;
            let uses = |id: ExprId| terms.reads(id).fields >> field.0 & 1 == 1;
            let named: Vec<Place> = all.iter().copied().filter(|place| uses(place.1)).collect();
            if named.len() > 1 || bank_of(machine, file).is_none() || data.iter().any(|&d| uses(d))
            {
                awkward = Some((field, values.to_vec(), named));
                break;
            }
        }
        let Some((field, values, named)) = awkward else { return Ok(()) };
        let registers_for = |value: u16| -> Vec<Register> {
            let found = named.iter().filter_map(|&(file, index)| {
                let all = choices(case, terms, index, machine.isa[file].names.len());
                Some(Register { file, index: all.iter().find(|c| c.1 == value)?.0 })
            });
            found.collect()
        };
        let free = |register: &Register| {
            bank_of(machine, register.file).is_none_or(|bank| {
                machine.banks[bank.index()].allocatable.contains(&register.index)
                    && !taken.contains(register)
            })
        };
        let value = values
            .into_iter()
            .filter(|&value| registers_for(value).iter().all(free))
            .min_by_key(|&value| registers_for(value).iter().any(|r| abi.callee_saved.contains(r)))
            .ok_or("its group of registers always includes a reserved one")?;
        taken.extend(registers_for(value));
        if !case.settle(terms, field, value) {
            return Err("its register fields depend on each other");
        }
        case.settled.pop();
    }
}

/// The expressions of a case but for the indices of the registers that it writes.
fn data_roots(case: &Case) -> Vec<ExprId> {
    let roots = case.effects.iter().flat_map(|effect| {
        let (a, b) = match effect.action {
            Action::Register { value, .. } => (Some(value), None),
            Action::Memory { address, value } => (Some(value), Some(address)),
            Action::Jump { target } => (Some(target), None),
            Action::Raise { .. } => (None, None),
        };
        [effect.guard, a, b]
    });
    roots.flatten().collect()
}
