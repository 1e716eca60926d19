//! Sorts the registers of one instruction into operands that an allocator can fill.

mod ports;

use crate::cases::{Case, Cases, Domain, MOST_TRACKED_BITS};
use crate::formula::tabulate;
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, FieldValues, FileId, Instruction, InstructionId,
    Register, Terms, fields_in, unpack,
};
use ccgen_tables::{BankId, Enabled, Machine, Port, Primitive, SideEffects, Written};

/// An instruction that names more registers without a field has a list of them.
const MOST_IMPLICIT: usize = 4;

/// Why an instruction's registers cannot be operands.
pub type Unfit = &'static str;

/// A register of a bank that an instruction reads or writes.
#[derive(Clone, Copy)]
pub struct Slot {
    pub file: FileId,
    pub index: ExprId,
    pub field: Option<FieldId>,
    pub is_read: bool,
    pub is_written: bool,
    pub port: Port,
}

/// How pinned fields get their values.
#[derive(Clone, Copy, Default)]
pub struct Pinning {
    /// Whether a result had best take the registers of an argument.
    pub shares: bool,
    /// The number of better values that each field passes over.
    pub skips: usize,
}

/// An instruction that always takes effect, with ordinary registers for operands.
pub struct Operands<'a> {
    pub machine: &'a Machine,
    pub id: InstructionId,
    pub terms: Terms,
    /// What it does in each of its modes, if it raises no exception.
    pub cases: Vec<Case>,
    /// When it raises one; `None` is always.
    pub raises: Vec<Option<ExprId>>,
    /// The values of the fields that are settled or pinned. The others are zero.
    pub fields: FieldValues,
    /// The fields that are neither a register's nor a constant's: predicates, and the presets.
    pub settled: u128,
    pub register_fields: u128,
    pub slots: Vec<Slot>,
    /// What the other fields must satisfy.
    pub conditions: Vec<ExprId>,
    /// The instructions that some values of the other fields would encode.
    pub shadows: Vec<InstructionId>,
    /// Whether it is undefined in some states.
    pub is_partial: bool,
    /// Whether it names a register of a bank that holds no values, such as the stack pointer.
    pub touches_reserved: bool,
    is_apart: bool,
}

pub fn bank_of(machine: &Machine, file: FileId) -> Option<BankId> {
    machine.banks.iter().position(|bank| bank.file == machine.isa.whole(file)).map(BankId::new)
}

fn is_allocatable(machine: &Machine, register: Register) -> bool {
    let mut banks = machine.banks.iter();
    banks.any(|bank| bank.file == register.file && bank.allocatable.contains(&register.index))
}

/// The values with which an instruction takes effect whatever the state, and starts a bundle.
fn unconditional(machine: &Machine, id: InstructionId) -> Vec<(FieldId, u64)> {
    let use_def = &machine.use_defs[id.index()];
    let guard = use_def.guard.map(|it| machine.predication.guard(it));
    let always = guard.and_then(|guard| {
        let packed = guard.settings.iter().position(|&it| it == Enabled::Always)?;
        Some(unpack(&guard.fields, packed as u64))
    });
    always.into_iter().flatten().chain(use_def.bundle_field.map(|it| (it, 0))).collect()
}

/// Takes the exceptions out of a case, with their bodies, and gives their conditions.
fn drop_exceptions(case: &mut Case, terms: &mut Terms) -> Vec<Option<ExprId>> {
    let mut guards = Vec::new();
    while let Some(at) =
        case.effects.iter().position(|it| matches!(it.action, Action::Raise { .. }))
    {
        let guard = case.effects[at].guard;
        guards.push(guard);
        let later = case.effects.split_off(at);
        if let Some(guard) = guard {
            case.effects.extend(later.into_iter().filter(|it| it.guard != Some(guard)));
            let (condition, holds) = terms.negated(guard).map_or((guard, false), |it| (it, true));
            case.rewrite(terms, |terms, id| (id == condition).then(|| terms.truth(holds)));
        }
    }
    guards
}

/// Splits the claim that `condition` is `holds` into claims that must all be true.
fn conjuncts(terms: &mut Terms, condition: ExprId, holds: bool) -> Vec<ExprId> {
    let (mut pending, mut found) = (vec![(condition, holds)], Vec::new());
    while let Some((id, holds)) = pending.pop() {
        match (terms[id].expr, holds) {
            _ if let Some(inner) = terms.negated(id) => pending.push((inner, !holds)),
            (Expr::Binary(BinaryOp::And, a, b), true)
            | (Expr::Binary(BinaryOp::Or, a, b), false) => pending.extend([(a, holds), (b, holds)]),
            _ => found.push(if holds { id } else { terms.not(id) }),
        }
    }
    found.retain(|&id| terms.value(id) != Some(1));
    found
}

impl<'a> Operands<'a> {
    /// The operands of an instruction, some of whose fields have `presets`.
    pub fn of(
        machine: &'a Machine,
        id: InstructionId,
        presets: &[(FieldId, u64)],
        pinning: Pinning,
    ) -> Result<Self, Unfit> {
        let Cases { terms, cases, .. } = Cases::of(&machine.isa[id]);
        let mut this = Self {
            machine,
            id,
            terms,
            cases,
            raises: Vec::new(),
            fields: machine.isa[id].fields.iter().map(|_| 0).collect(),
            settled: 0,
            register_fields: 0,
            slots: Vec::new(),
            conditions: Vec::new(),
            shadows: Vec::new(),
            is_partial: false,
            touches_reserved: false,
            is_apart: false,
        };
        for &(field, value) in unconditional(machine, id).iter().chain(presets) {
            if this.settled >> field.0 & 1 == 0 {
                this.settle(field, value);
            }
        }
        for case in &mut this.cases {
            this.raises.extend(drop_exceptions(case, &mut this.terms));
        }
        let mut domains = this.register_domains()?;
        this.cases.retain(|case| {
            let meets =
                |it: &(FieldId, Domain)| case.domains.0[it.0.index()].zip(it.1, |a, b| a & b);
            domains.iter().all(|it| meets(it).len() > 0)
        });
        this.find_slots()?;
        let coupled = this.sort_conditions(&mut domains);
        this.avoid_shadows(&mut domains);
        this.choose(domains, coupled, pinning)?;
        Ok(this)
    }

    pub fn instruction(&self) -> &'a Instruction {
        &self.machine.isa[self.id]
    }

    fn settle(&mut self, field: FieldId, value: u64) {
        self.cases.retain(|case| case.domains.0[field.index()].contains(value));
        for case in &mut self.cases {
            *case = case.settled(&mut self.terms, field, value);
        }
        self.fields[field.index()] = value;
        self.settled |= 1 << field.0;
    }

    /// One of the instruction's own expressions as a term, with the settled fields filled in.
    pub fn import(&mut self, root: ExprId) -> ExprId {
        let (settled, fields) = (self.settled, &self.fields);
        self.terms.import(&self.machine.isa[self.id].graph, &[root], |terms, node| {
            let Expr::Field(field) = node.expr else { return None };
            (settled >> field.0 & 1 == 1)
                .then(|| terms.constant(fields[field.index()].into(), node.width))
        })[0]
    }

    /// Each register that a case reads, and then each that it writes, by its file and index.
    pub fn accesses(&mut self, case: usize) -> [Vec<(FileId, ExprId)>; 2] {
        let (isa, case) = (&self.machine.isa, &self.cases[case]);
        let writes = case.writes(&mut self.terms, isa);
        let mut roots = Vec::from_iter(writes.iter().flat_map(|it| [it.index, it.value]));
        roots.extend(self.raises.iter().flatten());
        for effect in &case.effects {
            match effect.action {
                Action::Register { .. } | Action::Raise { .. } => continue,
                Action::Memory { address, value } => roots.extend([address, value]),
                Action::Jump { target } => roots.push(target),
            }
            roots.extend(effect.guard);
        }
        let register = |id: ExprId| match self.terms[id].expr {
            Expr::Register(file, index) => Some((isa.whole(file), index)),
            _ => None,
        };
        let mut read =
            Vec::from_iter(self.terms.graph.reachable(roots).into_iter().filter_map(register));
        let written = Vec::from_iter(writes.iter().map(|it| (isa.whole(it.file), it.index)));
        // A wide register of which some part stays as it was is read too.
        read.extend(written.iter().filter(|&&(file, index)| {
            !isa.parts(file)
                .all(|part| writes.iter().any(|it| (it.file, it.index) == (part, index)))
        }));
        [read, written]
    }

    /// The fields that name registers of the banks, each with the values that make no special case.
    fn register_domains(&mut self) -> Result<Vec<(FieldId, Domain)>, Unfit> {
        if self.cases.is_empty() {
            return Err("no operands satisfy its encoding's conditions");
        }
        for case in 0..self.cases.len() {
            for (file, index) in self.accesses(case).concat() {
                if bank_of(self.machine, file).is_none() {
                    continue;
                }
                let fields = self.terms.reads(index).fields;
                let is_wide =
                    |it: FieldId| self.instruction().fields[it.index()].width() > MOST_TRACKED_BITS;
                if !self.terms.is_static(index)
                    || fields.count_ones() > 1
                    || fields_in(fields).any(is_wide)
                {
                    return Err("it names a register by something other than one narrow field");
                }
                self.register_fields |= fields;
            }
        }
        let domain = |field: FieldId| match self.renamable(field) {
            Some(it) => (field, it.ranges.iter().flat_map(|&(first, last)| first..=last).collect()),
            None => (field, self.cases[0].domains.0[field.index()]),
        };
        Ok(fields_in(self.register_fields).map(domain).collect())
    }

    fn renamable(&self, field: FieldId) -> Option<&'a ccgen_tables::FieldRanges> {
        self.machine.use_defs[self.id.index()].renamable.iter().find(|it| it.field == field)
    }

    /// The register that a term names, for each of `values` of its field.
    fn named(
        &self,
        file: FileId,
        index: ExprId,
        values: impl Iterator<Item = u64>,
    ) -> Vec<Register> {
        let count = self.machine.isa[file].names.len() as u128;
        let indices = tabulate(&self.terms, index, values).into_iter();
        indices.map(|it| Register { file, index: (it % count) as u16 }).collect()
    }

    /// The position of the slot for a register.
    pub fn slot(&self, file: FileId, index: ExprId) -> Option<usize> {
        let file = self.machine.isa.whole(file);
        let fixed = self.terms.value(index).map(|_| self.named(file, index, 0..1)[0]);
        self.slots.iter().position(|it| match fixed {
            Some(register) => it.field.is_none() && it.port == Port::Fixed(register),
            None => (it.file, it.index) == (file, index),
        })
    }

    /// The position of the slot that a term reads whole.
    pub fn slot_read(&self, value: ExprId) -> Option<usize> {
        let Expr::Register(file, index) = self.terms[value].expr else { return None };
        self.slot(file, index)
    }

    fn find_slots(&mut self) -> Result<(), Unfit> {
        let mut writers = Vec::new();
        for case in 0..self.cases.len() {
            for (places, is_write) in self.accesses(case).into_iter().zip([false, true]) {
                for (file, index) in places {
                    if bank_of(self.machine, file).is_none() {
                        continue;
                    }
                    let field = fields_in(self.terms.reads(index).fields).next();
                    let register = self.named(file, index, 0..1)[0];
                    if field.is_none() && !is_allocatable(self.machine, register) {
                        self.touches_reserved = true;
                        continue;
                    }
                    let at = self.slot(file, index).unwrap_or_else(|| {
                        let (is_read, is_written, port) = (false, false, Port::Fixed(register));
                        self.slots.push(Slot { file, index, field, is_read, is_written, port });
                        writers.push(Vec::new());
                        self.slots.len() - 1
                    });
                    self.slots[at].is_read |= !is_write;
                    self.slots[at].is_written |= is_write;
                    writers[at].extend(is_write.then_some(case));
                }
            }
        }
        // In a mode that does not write it, a result is what the register held.
        for (slot, mut cases) in self.slots.iter_mut().zip(writers) {
            cases.dedup();
            slot.is_read |= slot.is_written && cases.len() < self.cases.len();
        }
        // Two writes could meet in one register, also where one of them changes nothing.
        let is_in_bank = |it: &&ccgen_model::Effect| matches!(it.action, Action::Register { file, .. } if bank_of(self.machine, file).is_some());
        let indices =
            self.instruction().effects.iter().filter(is_in_bank).map(|it| match it.action {
                Action::Register { index, .. } => self.instruction().graph.fields_read(index),
                _ => 0,
            });
        let writes_several = indices.fold(0, |all, fields| all | fields).count_ones() > 1;
        self.is_apart = writes_several
            && (self.slots.iter().any(|it| it.is_read && it.is_written)
                || self.slots.iter().filter(|it| it.is_written).count() < 2);
        match self.slots.iter().filter(|it| it.field.is_none()).count() > MOST_IMPLICIT {
            true => Err("it takes a list of registers"),
            false => Ok(()),
        }
    }

    /// Narrows the domains by the encoding's conditions, and keeps the others. Gives the register
    /// fields that those read.
    fn sort_conditions(&mut self, domains: &mut [(FieldId, Domain)]) -> u128 {
        let instruction = self.instruction();
        // `[assembly only]` is stored as a condition that always holds.
        let undefined = instruction.undefined_when.filter(|_| !instruction.traits.assembly_only);
        let (mut all, mut coupled) = (Vec::new(), 0);
        for (condition, holds) in [(instruction.selected_when, true), (undefined, false)] {
            let Some(condition) = condition.map(|it| self.import(it)) else { continue };
            all.extend(conjuncts(&mut self.terms, condition, holds));
        }
        for whole in all {
            let apart = self.if_apart(whole);
            let is_possible = self.terms.value(apart) != Some(0);
            self.is_apart |= apart != whole && is_possible;
            for part in conjuncts(&mut self.terms, if is_possible { apart } else { whole }, true) {
                let fields = self.terms.reads(part).fields;
                match domains.iter_mut().find(|it| fields == 1 << it.0.0) {
                    _ if !self.terms.is_static(part) => self.is_partial = true,
                    Some((_, domain)) => {
                        let outcomes =
                            domain.values().zip(tabulate(&self.terms, part, domain.values()));
                        *domain = outcomes.filter(|it| it.1 != 0).map(|it| it.0).collect();
                    }
                    None => {
                        coupled |= fields & self.register_fields;
                        self.conditions.push(part);
                    }
                }
            }
        }
        coupled
    }

    /// What a condition becomes if the registers of one file are all different.
    fn if_apart(&mut self, condition: ExprId) -> ExprId {
        let (mut roots, slots) = ([condition], &self.slots);
        let file_of = |index| slots.iter().find(|it| it.field.is_some() && it.index == index);
        self.terms.substitute(&mut roots, |terms, id| {
            let Expr::Binary(BinaryOp::Eq, a, b) = terms[id].expr else { return None };
            (file_of(a)?.file == file_of(b)?.file).then(|| terms.truth(false))
        });
        roots[0]
    }

    /// Keeps register fields from the values with which the word could be another instruction.
    fn avoid_shadows(&mut self, domains: &mut [(FieldId, Domain)]) {
        let (instruction, isa) = (self.instruction(), &self.machine.isa);
        for &id in &self.machine.use_defs[self.id.index()].shadowed_by {
            let touches = |field: FieldId| {
                instruction.fields[field.index()].place(u64::MAX) & isa[id].fixed_mask != 0
            };
            let differs = |field: FieldId, value: u64| {
                let field = &instruction.fields[field.index()];
                (field.place(value) ^ isa[id].fixed_bits)
                    & isa[id].fixed_mask
                    & field.place(u64::MAX)
                    != 0
            };
            let is_avoided = fields_in(self.settled).any(|it| differs(it, self.fields[it.index()]))
                || domains.iter().any(|it| it.1.values().all(|value| differs(it.0, value)));
            match domains.iter_mut().find(|it| touches(it.0)) {
                _ if is_avoided => {}
                Some((field, domain)) => {
                    *domain = domain.values().filter(|&it| differs(*field, it)).collect()
                }
                None => self.shadows.push(id),
            }
        }
    }

    /// The files outside the banks that it reads or writes.
    pub fn state(&mut self) -> Vec<FileId> {
        let mut files = Vec::from_iter(self.instruction().traits.clobbers.iter().map(|it| it.file));
        for case in 0..self.cases.len() {
            files.extend(self.accesses(case).concat().iter().map(|it| it.0));
        }
        files.retain(|&file| bank_of(self.machine, file).is_none());
        files.sort_unstable();
        files.dedup();
        files
    }

    /// The primitive that takes and gives the slots at these positions, each with its number.
    pub fn primitive(
        &self,
        arguments: &[(u8, usize)],
        results: &[(u8, usize)],
        side_effects: SideEffects,
    ) -> Primitive {
        let written = results.iter().map(|&(number, at)| Written {
            result: Some(number),
            register: self.slots[at].port,
            tied: arguments.iter().position(|it| it.1 == at).map(|it| it as u8),
        });
        let clobbers = self.instruction().traits.clobbers.iter().copied();
        let clobbers = clobbers.filter(|&it| is_allocatable(self.machine, it)).map(Port::Fixed);
        let clobbers =
            clobbers.filter(|&it| results.iter().all(|own| self.slots[own.1].port != it));
        let clobbered = clobbers.map(|register| Written { result: None, register, tied: None });
        Primitive {
            instruction: self.id,
            fields: self.fields.clone(),
            inputs: arguments.iter().map(|&(number, at)| (number, self.slots[at].port)).collect(),
            outputs: written.chain(clobbered).collect(),
            is_apart: self.is_apart,
            side_effects,
        }
    }
}

/// The settings of an instruction's modes. A field that chooses among special registers takes the first.
pub fn presets(machine: &Machine, id: InstructionId) -> Vec<Vec<(FieldId, u64)>> {
    const MOST_SETTINGS: usize = 64;
    let Cases { terms, whole, cases } = Cases::of(&machine.isa[id]);
    let (mut in_banks, mut special) = (0, 0);
    let written = whole.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, .. } => Some(Expr::Register(file, index)),
        _ => None,
    });
    for expr in terms.graph.nodes.iter().map(|node| node.expr).chain(written) {
        if let Expr::Register(file, index) = expr {
            let set = if bank_of(machine, file).is_some() { &mut in_banks } else { &mut special };
            *set |= terms.reads(index).fields;
        }
    }
    let guards = unconditional(machine, id).iter().fold(0, |set, it| set | 1u128 << it.0.0);
    let mut all = Vec::new();
    for case in &cases {
        let is_mode = |it: &FieldId| {
            special >> it.0 & 1 == 1 || case.domains.0[it.index()] != whole.domains.0[it.index()]
        };
        let fields = (0..case.domains.0.len().min(128)).map(FieldId::new);
        let modes = fields.filter(|it| (in_banks | guards) >> it.0 & 1 == 0).filter(is_mode);
        let first = |it: FieldId| Some((it, case.domains.0[it.index()].values().next()?));
        let setting = Vec::from_iter(modes.filter_map(first));
        if !all.contains(&setting) && all.len() < MOST_SETTINGS {
            all.push(setting);
        }
    }
    all
}
