//! Finds the instructions that push or pop a list of the registers that functions save.

use crate::cases::{Case, Cases, MOST_TRACKED_BITS};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldValues, FileId, InstructionId, Isa, Placed, Register,
    Terms,
};
use ccgen_tables::{Link, Machine, RegisterList, UseDef};

/// The most settings of a case's other fields that are tried, such as those that add to the frame.
const MOST_SETTINGS: usize = 16;
/// The widest field that is tried as a mask of registers.
const MOST_MASK_BITS: u8 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Push,
    Pop,
    /// A pop that jumps to the return address.
    Return,
}

pub struct Found {
    pub kind: Kind,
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
    let stores = instruction.effects.iter().filter(|it| matches!(it.action, Action::Memory { .. }));
    let loads = instruction.graph.nodes.iter().filter(|it| matches!(it.expr, Expr::Memory(_)));
    let is_list = use_def.accesses.len().max(stores.count() + loads.count()) > 2
        && use_def.accesses.iter().all(|access| access.bytes == word);
    if !is_list
        || instruction.traits.assembly_only
        || use_def.is_opaque
        || instruction.traits.alignment.is_some_and(|it| it > word)
    {
        return Vec::new();
    }
    let Cases { terms, cases, .. } = cases;
    let mut finder = Finder { machine, id, use_def, flag_files, terms, found: Vec::new() };
    let widths = instruction.fields.iter().map(|field| field.width());
    let mask =
        widths.enumerate().find(|it| (MOST_TRACKED_BITS + 1..=MOST_MASK_BITS).contains(&it.1));
    for case in cases.iter() {
        for fields in settings(case) {
            match mask {
                Some((field, width)) => finder.try_masks(case, fields, field, width),
                None => finder.keep(case, fields),
            }
        }
    }
    finder.found
}

/// Values for the fields of a case. Of those that are too many to try, each stays at its least.
fn settings(case: &Case) -> Vec<FieldValues> {
    let mut all = vec![FieldValues::new()];
    for domain in &case.domains.0 {
        let count = if all.len() * domain.len() as usize > MOST_SETTINGS { 1 } else { usize::MAX };
        let extended = |fields: &FieldValues| {
            let with = |value| fields.iter().copied().chain([value]).collect();
            Vec::from_iter(domain.values().take(count).map(with))
        };
        all = all.iter().flat_map(extended).collect();
    }
    all
}

struct Finder<'a> {
    machine: &'a Machine,
    id: InstructionId,
    use_def: &'a UseDef,
    flag_files: &'a [FileId],
    terms: &'a mut Terms,
    found: Vec<Found>,
}

impl Finder<'_> {
    fn list(&mut self, case: &Case, fields: FieldValues) -> Option<Found> {
        is_valid(&self.machine.isa, self.id, self.use_def, &fields).then_some(())?;
        let case = case.with_fields(self.terms, &fields);
        let (kind, registers, bytes) = recognise(self.machine, self.flag_files, self.terms, &case)?;
        Some(Found { kind, list: RegisterList { instruction: self.id, fields, registers, bytes } })
    }

    fn keep(&mut self, case: &Case, fields: FieldValues) {
        let is_same = |a: &Found, b: &Found| {
            (a.kind, a.list.bytes, &a.list.registers) == (b.kind, b.list.bytes, &b.list.registers)
        };
        let new =
            self.list(case, fields).filter(|new| !self.found.iter().any(|it| is_same(it, new)));
        self.found.extend(new);
    }

    /// A wide mask has too many values to try. The allocator takes saved registers in order, so
    /// each run from the first will do, alone and with each bit that stands for the link.
    fn try_masks(&mut self, case: &Case, fields: FieldValues, field: usize, width: u8) {
        let with = |mask: u64| {
            let mut fields = fields.clone();
            fields[field] = mask;
            fields
        };
        // Most settings name another base or a condition, which one probe shows.
        let whole = case.with_fields(self.terms, &with(1));
        let writes = whole.writes(self.terms, &self.machine.isa);
        let pointer = self.machine.convention.stack_pointer;
        let moves_pointer = writes.iter().any(|it| {
            (it.file, self.terms.value(it.index)) == (pointer.file, Some(pointer.index.into()))
                && !matches!(self.terms[it.value].expr, Expr::Select(..))
        });
        let (mut runs, mut links) = (vec![0], vec![0]);
        for bit in (0..width).map(|it| 1 << it).filter(|_| moves_pointer) {
            match self.list(case, with(bit)).as_ref().map(|it| &it.list.registers[..]) {
                Some(&[only]) if Some(only) == link_of(self.machine) => links.push(bit),
                Some([_]) => runs.push(runs[runs.len() - 1] | bit),
                _ => {}
            }
        }
        for mask in runs.iter().flat_map(|run| links.iter().map(move |link| run | link)) {
            self.keep(case, with(mask));
        }
    }
}

fn link_of(machine: &Machine) -> Option<Register> {
    match machine.convention.link {
        Link::Register(link) | Link::Special(link) => Some(link),
        Link::Stack(_) => None,
    }
}

/// The address of the word to which a case jumps, if it does so without an exception whenever that
/// word is the address of some code.
fn return_slot(isa: &Isa, terms: &mut Terms, case: &Case) -> Option<ExprId> {
    let mut jumps = case.effects.iter().filter_map(|effect| match effect.action {
        Action::Jump { target } => Some((effect.guard, target)),
        _ => None,
    });
    let (guard, target) = jumps.next().filter(|_| jumps.next().is_none())?;
    let (word, address) = terms.graph.reachable([target]).into_iter().find_map(|id| {
        if let Expr::Memory(address) = terms[id].expr { Some((id, address)) } else { None }
    })?;
    let low = u128::from(isa.code_alignment() - 1);
    let mode = terms.with_constant(BinaryOp::And, word, low);
    let is_code = terms.equals(mode, isa.mode_bits().into());
    let place = terms.with_constant(BinaryOp::And, word, !low);
    let [yes, no] = [true, false].map(|it| terms.truth(it));
    let raises = case.effects.iter().filter(|it| matches!(it.action, Action::Raise { .. }));
    let mut pairs = Vec::from_iter(raises.map(|it| (it.guard.unwrap_or(yes), no)));
    pairs.extend([(guard.unwrap_or(yes), yes), (target, place)]);
    (terms.width(target) == terms.width(word) && terms.graph.proves(Some(is_code), &pairs))
        .then_some(address)
}

/// What a case without free fields does, the registers by ascending address, and the bytes.
fn recognise(
    machine: &Machine,
    flag_files: &[FileId],
    terms: &mut Terms,
    case: &Case,
) -> Option<(Kind, Vec<Register>, u32)> {
    let (isa, convention, word) =
        (&machine.isa, &machine.convention, i64::from(machine.word.bits() / 8));
    let writes = case.writes(terms, isa);
    let is_saved = |register: Register| {
        convention.callee_saved.contains(&register) || Some(register) == link_of(machine)
    };
    let register = |terms: &Terms, file: FileId, index: ExprId| {
        Some(Register { file, index: (terms.value(index)? % isa[file].names.len() as u128) as u16 })
    };
    let read = |terms: &Terms, id: ExprId| match terms[id].expr {
        Expr::Register(file, index) => register(terms, file, index),
        _ => None,
    };
    let offset = |terms: &Terms, id: ExprId| {
        let (base, offset) = terms.split(id);
        (read(terms, base) == Some(convention.stack_pointer)).then_some(offset)
    };
    let (mut amount, mut loaded, mut stored) = (None, Vec::new(), Vec::new());
    for write in writes.iter().filter(|write| !flag_files.contains(&write.file)) {
        match (register(terms, write.file, write.index)?, terms[write.value].expr) {
            (to, _) if to == convention.stack_pointer => amount = Some(offset(terms, write.value)?),
            (to, Expr::Memory(address)) if is_saved(to) => {
                loaded.push((offset(terms, address)?, to))
            }
            _ => return None,
        }
    }
    let mut leaves = false;
    for effect in &case.effects {
        match effect.action {
            Action::Register { .. } => {}
            Action::Memory { address, value } if effect.guard.is_none() => {
                let from = read(terms, value).filter(|&it| is_saved(it))?;
                stored.push((offset(terms, address)?, from))
            }
            Action::Memory { .. } => return None,
            Action::Jump { .. } | Action::Raise { .. } => leaves = true,
        }
    }
    let amount = amount?;
    if leaves {
        let link = link_of(machine).filter(|&link| loaded.iter().all(|it| it.1 != link))?;
        let slot = return_slot(isa, terms, case)?;
        loaded.push((offset(terms, slot)?, link));
    }
    let (kind, mut slots, top, bytes) = match (loaded.is_empty(), stored.is_empty()) {
        (true, false) => (Kind::Push, stored, 0, amount.checked_neg()?),
        (false, true) => (if leaves { Kind::Return } else { Kind::Pop }, loaded, amount, amount),
        _ => return None,
    };
    slots.sort_unstable();
    let fills_top = slots.iter().rev().zip(1..).all(|(slot, n)| slot.0 == top - n * word)
        && bytes >= slots.len() as i64 * word;
    let registers = slots.into_iter().map(|slot| slot.1).collect();
    Some((kind, registers, u32::try_from(bytes).ok()?)).filter(|_| fills_top)
}
