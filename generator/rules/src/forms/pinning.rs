//! Settles the register fields that the allocator cannot choose.

use super::banks::{Datapath, choices};
use super::cases::{Case, constants_in};
use super::draft::{ENTANGLED, Unfit};
use ccgen_model::{Action, Expr, ExprId, FileId, Isa, Register, Terms};

/// A register, by its file and the expression of its index.
pub type Slot = (FileId, ExprId);

fn places(case: &Case, terms: &Terms) -> Vec<Slot> {
    let read = terms.graph.reachable(case.roots()).into_iter().filter_map(|id| {
        if let Expr::Register(file, index) = terms[id].expr { Some((file, index)) } else { None }
    });
    let written = case.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, .. } => Some((file, index)),
        _ => None,
    });
    let mut all: Vec<Slot> = read.chain(written).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Gives a value to each field that the allocator cannot choose: one that names a pair or a
/// register outside the banks, or that another field must repeat.
pub fn pin_fields(
    isa: &Isa,
    datapath: &Datapath,
    case: &mut Case,
    terms: &mut Terms,
) -> Result<(), Unfit> {
    let abi = isa.abi.clone().unwrap_or_default();
    let roles = [abi.stack_pointer, abi.frame_pointer, abi.return_address];
    let mut taken: Vec<Register> = roles.into_iter().flatten().chain(abi.reserved).collect();
    loop {
        let all = places(case, terms);
        let data = constants_in(terms, &data_roots(case));
        let indices = all.iter().fold(0, |set, place| set | terms.reads(place.1).fields);
        let mut awkward = None;
        for &(file, index) in all.iter().filter(|place| terms.value(place.1).is_none()) {
            let (field, values) = case
                .sole_field(terms, index)
                .ok_or("it names a register by something other than one narrow field")?;
            let uses = |id: ExprId| terms.reads(id).fields >> field.0 & 1 == 1;
            let named: Vec<Slot> = all.iter().copied().filter(|place| uses(place.1)).collect();
            // The allocator would not know to fill in a field that only has to agree with this one.
            let is_mirrored = case
                .constraints
                .iter()
                .any(|&it| uses(it) && terms.reads(it).fields & !indices != 0);
            if named.len() > 1
                || is_mirrored
                || datapath.bank_of(file).is_none()
                || data.iter().any(|&d| uses(d))
            {
                awkward = Some((field, values.to_vec(), named));
                break;
            }
        }
        let Some((field, values, named)) = awkward else { return Ok(()) };
        let registers_for = |value: u16| -> Vec<Register> {
            let found = named.iter().filter_map(|&(file, index)| {
                let all = choices(case, terms, index, isa[file].names.len());
                Some(Register { file, index: all.iter().find(|c| c.1 == value)?.0 })
            });
            found.collect()
        };
        let free = |register: &Register| {
            datapath.bank_of(register.file).is_none_or(|bank| {
                datapath.banks[bank.index()].allocatable.contains(&register.index)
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
            return Err(ENTANGLED);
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
