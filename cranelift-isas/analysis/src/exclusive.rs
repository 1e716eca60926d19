//! Finds the pairs of an exclusive load and store, from which a compare-and-swap can be made.
//!
//! The two are run one after the other, on unknown registers and memory. They are a pair if the store
//! then always happens, at the load's address, and leaves a constant to say so.

use ccgen_ir::Ty;
use ccgen_model::{
    Action, Expr, FieldId, FieldValues, InstructionId, Register, State, Store, Terms, WithFields,
};
use ccgen_tables::{Exclusive, ExclusivePair, Extension, Machine};

pub fn find(machine: &Machine) -> Vec<ExclusivePair> {
    let all = (0..machine.isa.instructions.len()).map(InstructionId::new);
    let all = Vec::from_iter(all.filter(|&id| machine.isa[id].traits.exclusive));
    let pairs = all.iter().flat_map(|&load| all.iter().map(move |&store| (load, store)));
    pairs.filter_map(|(load, store)| pair(machine, load, store)).collect()
}

/// The fields that name general registers: those that are read, and those that are written. Each must
/// hold any register's own number.
fn register_fields(machine: &Machine, id: InstructionId) -> Option<[Vec<FieldId>; 2]> {
    let (instruction, bank) = (&machine.isa[id], machine.banks.first()?);
    let read = instruction.graph.nodes.iter().filter_map(|node| match node.expr {
        Expr::Register(file, index) if file == bank.file => Some(index),
        _ => None,
    });
    let written = instruction.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, .. } if file == bank.file => Some(index),
        _ => None,
    });
    let most = bank.allocatable.iter().copied().max()?;
    let fields = |indices: Vec<_>| {
        let field = |index| match instruction.graph[index] {
            ccgen_model::Node { expr: Expr::Field(field), width }
                if most.ilog2() < width.into() =>
            {
                Some(field)
            }
            _ => None,
        };
        let mut fields = indices.into_iter().map(field).collect::<Option<Vec<_>>>()?;
        fields.sort_unstable();
        fields.dedup();
        Some(fields)
    };
    Some([fields(read.collect())?, fields(written.collect())?])
}

fn pair(machine: &Machine, load: InstructionId, store: InstructionId) -> Option<ExclusivePair> {
    let ([loads_from, loads_to], [stores_from, stores_to]) =
        (register_fields(machine, load)?, register_fields(machine, store)?);
    let (&[address], &[value], &[x, y], &[status]) =
        (&loads_from[..], &loads_to[..], &stores_from[..], &stores_to[..])
    else {
        return None;
    };
    let load = Exclusive { instruction: load, address, value };
    [[x, y], [y, x]].into_iter().find_map(|[address, value]| {
        let store = Exclusive { instruction: store, address, value };
        let (ty, success) = run(machine, load, store, status)?;
        Some(ExclusivePair { ty, load, store, status, success })
    })
}

/// The type that the two swap, and the status of a store that has happened.
fn run(machine: &Machine, load: Exclusive, store: Exclusive, status: FieldId) -> Option<(Ty, u8)> {
    let (isa, bank, word) = (&machine.isa, &machine.banks[0], machine.word.bits());
    let registers =
        bank.allocatable.first_chunk()?.map(|index| Register { file: bank.file, index });
    let [address, found, new, own_status] = registers;
    let outcome = if status == store.value { new } else { own_status };
    let (mut terms, mut state) = (Terms::normalising(), State::default());
    let steps = [
        (load.instruction, vec![(load.address, address), (load.value, found)]),
        (store.instruction, vec![(store.address, address), (store.value, new), (status, outcome)]),
    ];
    for (id, operands) in steps {
        let mut fields: FieldValues = isa[id].fields.iter().map(|_| 0).collect();
        operands.into_iter().for_each(|(field, it)| fields[field.index()] = it.index.into());
        isa[id].is_selected(&fields).then_some(())?;
        state.run(isa, &mut terms, &isa[id], &mut WithFields(&fields));
    }
    let (&[loaded], [stored]) = (&state.loads[..], &state.stores[..]) else { return None };
    let ty = [Ty::I32, machine.word].into_iter().find(|it| it.bits() == terms.width(loaded))?;
    let [address, new] = [address, new].map(|register| terms.register(register, word));
    let wanted = Store { guard: None, address, value: terms.resize(new, ty.bits(), false) };
    // The value must come back as the machine holds any other of its type.
    let held = terms.resize(loaded, word, machine.narrow == Extension::Sign);
    let success = terms.value(state.written(outcome)?).filter(|&it| it <= 1)?;
    let is_right = terms[loaded].expr == Expr::Memory(address)
        && *stored == wanted
        && state.written(found) == Some(held)
        && state.writes.iter().filter(|it| it.0.file == bank.file).count() == 2;
    is_right.then_some((ty, success as u8))
}
