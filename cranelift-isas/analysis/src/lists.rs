//! Finds the instructions that push or pop a list of the registers that functions save.

use crate::cases::{Case, Cases};
use ccgen_model::{
    Action, Expr, ExprId, FieldId, FieldValues, FileId, InstructionId, Isa, Placed, Register, Terms,
};
use ccgen_tables::{Link, Machine, RegisterList, UseDef};

pub struct Found {
    pub is_push: bool,
    pub list: RegisterList,
}

/// Whether these fields make this instruction, and one with a defined behaviour in every state.
pub fn is_valid(isa: &Isa, id: InstructionId, use_def: &UseDef, fields: &[u64]) -> bool {
    let (instruction, word) = (&isa[id], isa[id].word(fields));
    let is_shadowed = use_def.shadowed_by.iter().map(|&other| &isa[other]).any(|other| {
        word & other.fixed_mask == other.fixed_bits && other.is_selected(&other.fields_of(word))
    });
    let is_undefined =
        |condition| instruction.graph.evaluate(condition, &mut Placed { fields, pc: 0 }) != 0;
    !use_def.is_partial
        && !is_shadowed
        && instruction.is_selected(fields)
        && !instruction.undefined_when.is_some_and(is_undefined)
}

pub fn find(
    machine: &Machine,
    id: InstructionId,
    use_def: &UseDef,
    flag_files: &[FileId],
    cases: &mut Cases,
) -> Vec<Found> {
    let (instruction, word) = (&machine.isa[id], machine.word.bits() / 8);
    // An instruction that moves only one or two registers is found by fusing, with any offset.
    let is_list =
        use_def.accesses.len() > 2 && use_def.accesses.iter().all(|access| access.bytes == word);
    if !is_list
        || instruction.traits.assembly_only
        || use_def.is_opaque
        || instruction.traits.alignment.is_some_and(|it| it > word)
    {
        return Vec::new();
    }
    let Cases { terms, cases, .. } = cases;
    let found = cases.iter().filter_map(|case| {
        // A field that is still free can only add to the bytes that are moved, so it stays at its least.
        let fields: FieldValues =
            case.domains.0.iter().map(|domain| domain.values().next().unwrap_or(0)).collect();
        let settle = |case: Case, (field, &value): (usize, &u64)| {
            case.settled(terms, FieldId::new(field), value)
        };
        let case = fields.iter().enumerate().fold(case.clone(), settle);
        let (is_push, registers, bytes) = recognise(machine, flag_files, terms, &case)?;
        is_valid(&machine.isa, id, use_def, &fields).then_some(Found {
            is_push,
            list: RegisterList { instruction: id, fields, registers, bytes },
        })
    });
    found.collect()
}

/// Whether a case without free fields pushes, the registers by ascending address, and the bytes.
fn recognise(
    machine: &Machine,
    flag_files: &[FileId],
    terms: &mut Terms,
    case: &Case,
) -> Option<(bool, Vec<Register>, u32)> {
    let (isa, convention, word) =
        (&machine.isa, &machine.convention, i64::from(machine.word.bits() / 8));
    let writes = case.writes(terms, isa);
    let register = |file: FileId, index: ExprId| {
        Some(Register { file, index: (terms.value(index)? % isa[file].names.len() as u128) as u16 })
    };
    let read = |id: ExprId| {
        if let Expr::Register(file, index) = terms[id].expr { register(file, index) } else { None }
    };
    let offset = |id: ExprId| {
        Some(terms.split(id))
            .filter(|sum| read(sum.0) == Some(convention.stack_pointer))
            .map(|sum| sum.1)
    };

    let (mut amount, mut loaded, mut stored) = (None, Vec::new(), Vec::new());
    for write in writes.iter().filter(|write| !flag_files.contains(&write.file)) {
        match (register(write.file, write.index)?, terms[write.value].expr) {
            (to, _) if to == convention.stack_pointer => amount = Some(offset(write.value)?),
            (to, Expr::Memory(address)) => loaded.push((offset(address)?, to)),
            _ => return None,
        }
    }
    for effect in &case.effects {
        match effect.action {
            Action::Register { .. } => {}
            Action::Memory { address, value } if effect.guard.is_none() => {
                stored.push((offset(address)?, read(value)?))
            }
            _ => return None,
        }
    }
    let (amount, is_push) = (amount?, loaded.is_empty());
    let (mut slots, others, top) =
        if is_push { (stored, loaded, 0) } else { (loaded, stored, amount) };
    slots.sort_unstable();
    let bytes = if is_push { amount.checked_neg()? } else { amount };
    let fills_top = slots.iter().rev().zip(1..).all(|(slot, n)| slot.0 == top - n * word)
        && bytes >= slots.len() as i64 * word;
    let is_saved = |register: &Register| {
        convention.callee_saved.contains(register)
            || matches!(convention.link, Link::Register(link) | Link::Special(link) if link == *register)
    };
    let registers: Vec<Register> = slots.into_iter().map(|slot| slot.1).collect();
    let is_list =
        !registers.is_empty() && others.is_empty() && fills_top && registers.iter().all(is_saved);
    Some((is_push, registers, u32::try_from(bytes).ok()?)).filter(|_| is_list)
}
