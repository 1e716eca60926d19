//! What instructions with known fields do, as [`Terms`].

use super::terms::{Terms, digest};
use crate::code::Inst;
use ccgen_model::{Action, BinaryOp, Expr, ExprId, FileId, Instruction, Isa, Register};
use smallvec::SmallVec;

/// A condition, or none for always.
pub(super) type Guard = Option<ExprId>;

/// A write to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Store {
    pub guard: Guard,
    pub address: ExprId,
    pub value: ExprId,
}

/// The combined effect of some instructions.
#[derive(Clone, Debug, Default)]
pub(super) struct Behaviour {
    /// The new value of each register that is written, by ascending register.
    pub writes: SmallVec<[(Register, ExprId); 4]>,
    /// In order, but for neighbours that cannot overlap: those are by ascending address.
    pub stores: SmallVec<[Store; 2]>,
    pub jumps: SmallVec<[(Guard, ExprId); 1]>,
    pub raises: Vec<Guard>,
    /// The [`Expr::Memory`] terms, in ascending order.
    pub loads: SmallVec<[ExprId; 2]>,
    /// Every register that is read, also where its value turns out not to matter.
    pub reads: SmallVec<[Register; 4]>,
    /// The members above do not tell all.
    pub opaque: bool,
}

/// One instruction's expressions, translated on demand.
pub(super) struct Translation<'a> {
    isa: &'a Isa,
    instruction: &'a Instruction,
    fields: &'a [u64],
    /// The operand that names a place, and its fields.
    place: Option<(ExprId, u128)>,
    done: SmallVec<[Option<ExprId>; 64]>,
}

impl<'a> Translation<'a> {
    pub fn new(
        isa: &'a Isa,
        instruction: &'a Instruction,
        fields: &'a [u64],
        place: Option<ExprId>,
    ) -> Self {
        let place = place.map(|operand| (operand, instruction.graph.fields_read(operand)));
        let done = SmallVec::from_elem(None, instruction.graph.nodes.len());
        Self { isa, instruction, fields, place, done }
    }

    pub fn of(isa: &'a Isa, inst: &'a Inst) -> Self {
        let place = inst.reference.map(|reference| reference.fixup.operand);
        Self::new(isa, &isa[inst.instruction], &inst.fields, place)
    }

    /// The term for `id`, after what `state` holds.
    pub fn term(&mut self, id: ExprId, terms: &mut Terms, state: &mut Behaviour) -> ExprId {
        if let Some(term) = self.done[id.index()] {
            return term;
        }
        let node = self.instruction.graph[id];
        let term = match node.expr {
            _ if self.place.is_some_and(|place| place.0 == id) => {
                terms.make(Expr::Param(0), node.width)
            }
            Expr::Field(field) if self.place.is_none_or(|place| place.1 >> field.0 & 1 == 0) => {
                terms.constant(self.fields[field.index()].into(), node.width)
            }
            Expr::Pc => {
                let next = terms.make(Expr::Pc, node.width);
                terms.plus(next, -i64::from(self.instruction.bytes))
            }
            Expr::Register(file, index) => {
                let register = self.register(file, index, terms, state);
                state.read(self.isa, terms, register)
            }
            Expr::Select(condition, a, b) => {
                let condition = self.term(condition, terms, state);
                match terms.value(condition) {
                    Some(holds) => self.term(if holds != 0 { a } else { b }, terms, state),
                    None => {
                        let (a, b) = (self.term(a, terms, state), self.term(b, terms, state));
                        terms.make(Expr::Select(condition, a, b), node.width)
                    }
                }
            }
            expr => {
                let expr = expr.map(|operand| self.term(operand, terms, state));
                let term = terms.make(expr, node.width);
                if matches!(expr, Expr::Memory(_)) {
                    // A term names memory as it was at the start.
                    state.opaque |= !state.stores.is_empty();
                    state.loads.insert(state.loads.partition_point(|&it| it < term), term);
                }
                term
            }
        };
        self.done[id.index()] = Some(term);
        term
    }

    fn register(
        &mut self,
        file: FileId,
        index: ExprId,
        terms: &mut Terms,
        state: &mut Behaviour,
    ) -> Register {
        let index = self.term(index, terms, state);
        let index = terms.value(index);
        state.opaque |= index.is_none();
        Register { file, index: (index.unwrap_or(0) % self.isa[file].names.len() as u128) as u16 }
    }
}

impl Behaviour {
    pub fn of<'a>(isa: &Isa, terms: &mut Terms, insts: impl IntoIterator<Item = &'a Inst>) -> Self {
        let mut behaviour = Self::default();
        for inst in insts {
            behaviour.run(terms, Translation::of(isa, inst));
        }
        behaviour
    }

    fn read(&mut self, isa: &Isa, terms: &mut Terms, register: Register) -> ExprId {
        if !self.reads.contains(&register) {
            self.reads.push(register);
        }
        self.written(register).unwrap_or_else(|| terms.register(register, isa[register.file].width))
    }

    pub fn written(&self, register: Register) -> Option<ExprId> {
        self.writes.iter().find(|write| write.0 == register).map(|write| write.1)
    }

    fn write(&mut self, register: Register, value: ExprId) {
        match self.writes.binary_search_by_key(&register, |write| write.0) {
            Ok(at) => self.writes[at].1 = value,
            Err(at) => self.writes.insert(at, (register, value)),
        }
    }

    /// Appends the addition of a constant to a register.
    pub fn add_to(&mut self, isa: &Isa, terms: &mut Terms, register: Register, amount: i64) {
        let old = self.read(isa, terms, register);
        self.write(register, terms.plus(old, amount));
    }

    /// Appends an instruction.
    pub fn run(&mut self, terms: &mut Terms, mut from: Translation) {
        let (isa, instruction) = (from.isa, from.instruction);
        let traits = &instruction.traits;
        self.opaque |= traits.trap || traits.fence || traits.atomic;
        self.opaque |= instruction.effects.is_empty() || !self.jumps.is_empty();
        let mut writes = SmallVec::<[_; 4]>::new();
        let mut stores = SmallVec::<[_; 2]>::new();
        for effect in &instruction.effects {
            let guard = effect.guard.map(|guard| from.term(guard, terms, self));
            let guard = match guard.and_then(|guard| terms.value(guard)) {
                Some(0) => continue,
                Some(_) => None,
                None => guard,
            };
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let register = from.register(file, index, terms, self);
                    writes.push((guard, register, low, from.term(value, terms, self)));
                }
                Action::Memory { address, value } => {
                    let address = from.term(address, terms, self);
                    stores.push(Store { guard, address, value: from.term(value, terms, self) });
                }
                Action::Jump { target } => {
                    let target = from.term(target, terms, self);
                    self.jumps.push((guard, target));
                }
                Action::Raise { .. } => self.raises.push(guard),
            }
        }
        for (guard, register, low, value) in writes {
            let value = self.merge(isa, terms, register, guard, (low, value));
            self.write(register, value);
        }
        stores.into_iter().for_each(|store| self.store(terms, store));
    }

    /// The whole value of a register after a guarded write of some of its bits.
    fn merge(
        &mut self,
        isa: &Isa,
        terms: &mut Terms,
        register: Register,
        guard: Guard,
        (low, mut value): (u8, ExprId),
    ) -> ExprId {
        let width = isa[register.file].width;
        if guard.is_none() && terms.width(value) == width {
            return value;
        }
        let old = self.read(isa, terms, register);
        let top = low + terms.width(value);
        if low > 0 {
            let below = terms.make(Expr::Slice(old, 0), low);
            value = terms.make(Expr::Concat(value, below), top);
        }
        if top < width {
            let above = terms.make(Expr::Slice(old, top), width - top);
            value = terms.make(Expr::Concat(above, value), width);
        }
        guard.map_or(value, |guard| terms.make(Expr::Select(guard, value, old), width))
    }

    fn store(&mut self, terms: &Terms, store: Store) {
        let (base, offset) = terms.split(store.address);
        let end = offset.saturating_add((terms.width(store.value) / 8).into());
        let lies_above = |other: &Store| {
            let (other_base, start) = terms.split(other.address);
            other_base == base && start >= end && start.abs_diff(offset) < 1 << 15
        };
        let above = self.stores.iter().rev().take_while(|other| lies_above(other)).count();
        self.stores.insert(self.stores.len() - above, store);
    }

    /// The writes to registers outside the `status` files.
    pub fn results(&self, status: &[FileId]) -> impl Iterator<Item = &(Register, ExprId)> {
        self.writes.iter().filter(|write| !status.contains(&write.0.file))
    }

    /// Whether the two do the same, but for what they leave in the `ignored` files.
    pub fn equals(&self, other: &Self, ignored: &[FileId]) -> bool {
        !self.opaque
            && !other.opaque
            && self.results(ignored).eq(other.results(ignored))
            && self.stores == other.stores
            && self.jumps == other.jumps
            && self.raises == other.raises
            && self.loads == other.loads
    }

    /// A hash that equal behaviours share, whatever their registers, constants and status.
    pub fn outline(&self, terms: &Terms, status: &[FileId]) -> u64 {
        let of = |term| terms.outline(term);
        let writes = self.results(status).map(|write| digest((write.0.file, of(write.1))));
        let stores = self.stores.iter().map(|it| {
            digest((it.guard.map(of), of(it.address), of(it.value), terms.width(it.value)))
        });
        let jumps = self.jumps.iter().map(|jump| digest((jump.0.map(of), of(jump.1), 'j')));
        writes.chain(stores).chain(jumps).fold(0, u64::wrapping_add)
    }

    /// Every term that the effects name.
    pub fn roots(&self) -> impl Iterator<Item = ExprId> {
        let stores = self.stores.iter().flat_map(|it| [it.guard, Some(it.address), Some(it.value)]);
        let jumps = self.jumps.iter().flat_map(|jump| [jump.0, Some(jump.1)]);
        self.writes.iter().map(|write| write.1).chain(stores.chain(jumps).flatten())
    }
}

/// The expressions that an action names.
pub(super) fn action_roots(action: &Action) -> SmallVec<[ExprId; 2]> {
    match *action {
        Action::Register { index, value, .. } => [index, value].into(),
        Action::Memory { address, value } => [address, value].into(),
        Action::Jump { target } => SmallVec::from_slice(&[target]),
        Action::Raise { .. } => SmallVec::new(),
    }
}

/// The expressions that an instruction's effects name.
pub(super) fn effect_roots(instruction: &Instruction) -> impl Iterator<Item = ExprId> {
    instruction.effects.iter().flat_map(|it| action_roots(&it.action).into_iter().chain(it.guard))
}

/// The conditions that must all hold for `guard` to.
pub(super) fn conjuncts(instruction: &Instruction, guard: Guard) -> Vec<ExprId> {
    match guard.map(|guard| instruction.graph[guard].expr) {
        Some(Expr::Binary(BinaryOp::And, a, b)) => {
            [conjuncts(instruction, Some(a)), conjuncts(instruction, Some(b))].concat()
        }
        _ => guard.into_iter().collect(),
    }
}

/// Whether these fields make this instruction, and one with a defined behaviour in every state.
pub(super) fn is_valid(isa: &Isa, instruction: &Instruction, fields: &[u64]) -> bool {
    let word = instruction.word(fields);
    // Where encodings overlap, the one that fixes more bits is what the processor decodes.
    let shadows = |other: &Instruction| {
        word & other.fixed_mask == other.fixed_bits
            && other.bytes == instruction.bytes
            && other.fixed_mask.count_ones() > instruction.fixed_mask.count_ones()
            && other.is_selected(&other.fields_of(word))
    };
    instruction.is_selected(fields)
        && !isa.instructions.iter().any(shadows)
        && instruction.undefined_when.is_none_or(|undefined| {
            let terms = &mut Terms::default();
            let mut from = Translation::new(isa, instruction, fields, None);
            let undefined = from.term(undefined, terms, &mut Behaviour::default());
            terms.value(undefined) == Some(0)
        })
}
