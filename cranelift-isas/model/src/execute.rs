//! Runs instructions over [`Terms`].
//!
//! The [`Environment`] supplies the state before the first instruction. Where it gives unknowns
//! the run is symbolic, and where it gives constants everything folds and the run is concrete.

use crate::{Action, Expr, ExprId, FieldId, FileId, Instruction, Isa, Node, Register, Terms, mask};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A condition, or none for always.
pub type Guard = Option<ExprId>;

/// The operands of one instruction, and the state before any ran. By default each is an unknown.
#[allow(unused_variables)]
pub trait Environment {
    /// The value of a field.
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        terms.node(Expr::Field(field), width)
    }

    /// The address of the instruction.
    fn pc(&mut self, terms: &mut Terms, width: u8) -> ExprId {
        terms.node(Expr::Pc, width)
    }

    /// A term to use in place of the instruction's expression `id`, such as a branch's target.
    fn operand(&mut self, terms: &mut Terms, id: ExprId, width: u8) -> Option<ExprId> {
        None
    }

    /// What a register held at the start.
    fn register(&mut self, terms: &mut Terms, register: Register, width: u8) -> ExprId {
        terms.register(register, width)
    }

    /// What memory held at the start.
    fn memory(&mut self, terms: &mut Terms, address: ExprId, width: u8) -> ExprId {
        terms.node(Expr::Memory(address), width)
    }
}

/// An instruction with these fields, at an unknown address and in an unknown state.
pub struct WithFields<'a>(pub &'a [u64]);

impl Environment for WithFields<'_> {
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        terms.constant(self.0[field.index()].into(), width)
    }
}

/// A write to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Store {
    pub guard: Guard,
    pub address: ExprId,
    pub value: ExprId,
}

/// The combined effect of the instructions that have run, in terms of the state before them.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The new value of each register that is written, by ascending register.
    pub writes: SmallVec<[(Register, ExprId); 4]>,
    /// In order, but for neighbours that cannot overlap: those are by ascending address.
    pub stores: SmallVec<[Store; 2]>,
    /// Each write to the program counter, with its target.
    pub jumps: SmallVec<[(Guard, ExprId); 1]>,
    /// When each exception is raised.
    pub raises: Vec<Guard>,
    /// When the behaviour is undefined, or the fields make another instruction.
    pub undefined: Vec<Guard>,
    /// The value of each load, in ascending order.
    pub loads: SmallVec<[ExprId; 2]>,
    /// Every register that is read, also where its value turns out not to matter.
    pub reads: SmallVec<[Register; 4]>,
    /// The members above do not tell all: an instruction has an effect that its behaviour does not
    /// show, follows a jump, names an unknown register, or loads what may have been stored.
    pub opaque: bool,
}

/// The expressions of one instruction, each translated when it is first needed.
struct Execution<'a, E> {
    isa: &'a Isa,
    instruction: &'a Instruction,
    terms: &'a mut Terms,
    state: &'a mut State,
    environment: &'a mut E,
    done: SmallVec<[Option<ExprId>; 64]>,
}

impl<E: Environment> Execution<'_, E> {
    /// A description's expressions may nest deeper than the stack allows, so this does not recurse.
    fn term(&mut self, root: ExprId) -> ExprId {
        let mut pending: SmallVec<[ExprId; 16]> = SmallVec::from_slice(&[root]);
        while let Some(&id) = pending.last() {
            match self.done[id.index()].map_or_else(|| self.step(id), Ok) {
                Ok(term) => {
                    self.done[id.index()] = Some(term);
                    pending.pop();
                }
                Err(operand) => pending.push(operand),
            }
        }
        self.done[root.index()].unwrap_or_default()
    }

    /// The term for `id`, or an operand that must be translated first.
    fn step(&mut self, id: ExprId) -> Result<ExprId, ExprId> {
        let Node { expr, width } = self.instruction.graph[id];
        if let Some(term) = self.environment.operand(self.terms, id, width) {
            return Ok(term);
        }
        let done = |id: ExprId| self.done[id.index()].ok_or(id);
        // The arm that is not taken reads nothing.
        if let Expr::Select(condition, a, b) = expr
            && let Some(holds) = self.terms.value(done(condition)?)
        {
            return done(if holds != 0 { a } else { b });
        }
        expr.operands().try_for_each(|operand| done(operand).map(drop))?;
        Ok(match expr.map(|operand| done(operand).unwrap_or(operand)) {
            Expr::Field(field) => self.environment.field(self.terms, field, width),
            Expr::Pc => self.environment.pc(self.terms, width),
            Expr::Register(file, index) => {
                let register = self.register(file, index);
                self.state.read(self.isa, self.terms, register, self.environment)
            }
            Expr::Memory(address) => {
                self.state.load(self.isa, self.terms, address, width, self.environment)
            }
            expr => self.terms.node(expr, width),
        })
    }

    fn register(&mut self, file: FileId, index: ExprId) -> Register {
        let index = self.terms.value(index);
        self.state.opaque |= index.is_none();
        Register { file, index: (index.unwrap_or(0) % self.isa[file].names.len() as u128) as u16 }
    }

    /// The guard for a condition, unless that never holds.
    fn guard(&mut self, condition: Option<ExprId>) -> Option<Guard> {
        match condition.map(|term| self.terms.value(term)) {
            Some(Some(0)) => None,
            Some(None) => Some(condition),
            _ => Some(None),
        }
    }

    fn run(&mut self) {
        let Instruction { traits, effects, selected_when, undefined_when, .. } = self.instruction;
        self.state.opaque |= traits.trap || traits.fence || traits.atomic;
        self.state.opaque |= effects.is_empty() || !self.state.jumps.is_empty();
        let selected = selected_when.map(|id| self.term(id));
        let unselected = selected.map(|term| self.terms.not(term));
        for condition in unselected.into_iter().chain(undefined_when.map(|id| self.term(id))) {
            let guard = self.guard(Some(condition));
            self.state.undefined.extend(guard);
        }
        // Every read sees the state before the instruction, so the writes wait.
        let mut writes = SmallVec::<[_; 4]>::new();
        let mut stores = SmallVec::<[_; 2]>::new();
        for effect in effects {
            let condition = effect.guard.map(|id| self.term(id));
            let Some(guard) = self.guard(condition) else { continue };
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let index = self.term(index);
                    writes.push((guard, self.register(file, index), low, self.term(value)));
                }
                Action::Memory { address, value } => {
                    let address = self.term(address);
                    stores.push(Store { guard, address, value: self.term(value) });
                }
                Action::Jump { target } => {
                    let target = self.term(target);
                    self.state.jumps.push((guard, target));
                }
                Action::Raise { .. } => self.state.raises.push(guard),
            }
        }
        for (guard, register, low, mut value) in writes {
            if guard.is_some() || self.terms.width(value) < self.isa[register.file].width {
                let old = self.state.read(self.isa, self.terms, register, self.environment);
                value = self.terms.insert(old, low, value);
                value = guard.map_or(value, |guard| self.terms.select(guard, value, old));
            }
            self.state.write(register, value);
        }
        stores.into_iter().for_each(|store| self.state.store(self.terms, store));
    }
}

impl State {
    fn execution<'a, E>(
        &'a mut self,
        isa: &'a Isa,
        terms: &'a mut Terms,
        instruction: &'a Instruction,
        environment: &'a mut E,
    ) -> Execution<'a, E> {
        let done = SmallVec::from_elem(None, instruction.graph.nodes.len());
        Execution { isa, instruction, terms, state: self, environment, done }
    }

    /// Runs one more instruction.
    pub fn run(
        &mut self,
        isa: &Isa,
        terms: &mut Terms,
        instruction: &Instruction,
        environment: &mut impl Environment,
    ) {
        self.execution(isa, terms, instruction, environment).run();
    }

    /// The value that one of an instruction's expressions would have if it ran next.
    pub fn term(
        &mut self,
        isa: &Isa,
        terms: &mut Terms,
        instruction: &Instruction,
        id: ExprId,
        environment: &mut impl Environment,
    ) -> ExprId {
        self.execution(isa, terms, instruction, environment).term(id)
    }

    /// The new value of a register, if it has been written.
    pub fn written(&self, register: Register) -> Option<ExprId> {
        self.writes.iter().find(|write| write.0 == register).map(|write| write.1)
    }

    /// The present value of a register.
    pub fn read(
        &mut self,
        isa: &Isa,
        terms: &mut Terms,
        register: Register,
        environment: &mut impl Environment,
    ) -> ExprId {
        if !self.reads.contains(&register) {
            self.reads.push(register);
        }
        let initial = || environment.register(terms, register, isa[register.file].width);
        self.written(register).unwrap_or_else(initial)
    }

    /// Gives a whole register a value.
    pub fn write(&mut self, register: Register, value: ExprId) {
        match self.writes.binary_search_by_key(&register, |write| write.0) {
            Ok(at) => self.writes[at].1 = value,
            Err(at) => self.writes.insert(at, (register, value)),
        }
    }

    /// The present value of `width` bits of memory. It sees earlier stores only if every address
    /// is a constant, and otherwise makes the state opaque.
    pub fn load(
        &mut self,
        isa: &Isa,
        terms: &mut Terms,
        address: ExprId,
        width: u8,
        environment: &mut impl Environment,
    ) -> ExprId {
        let mut value = environment.memory(terms, address, width);
        if !self.stores.is_empty() {
            let forwarded = self.forwarded(isa, terms, address, value);
            self.opaque |= forwarded.is_none();
            value = forwarded.unwrap_or(value);
        }
        self.loads.insert(self.loads.partition_point(|&other| other < value), value);
        value
    }

    /// `value`, which was at `address`, with the bytes that have been stored over it.
    fn forwarded(
        &self,
        isa: &Isa,
        terms: &mut Terms,
        address: ExprId,
        mut value: ExprId,
    ) -> Option<ExprId> {
        // The address of each byte of a value, and its lowest bit there.
        let bytes = |terms: &Terms, address, value| {
            let (start, count) = (terms.value(address)?, terms.width(value) / 8);
            Some((0..count).map(move |n| {
                let at = (start + u128::from(n)) & mask(isa.address_width);
                (at, 8 * if isa.big_endian { count - 1 - n } else { n })
            }))
        };
        let mut stored = FxHashMap::default();
        for store in &self.stores {
            let places = bytes(terms, store.address, store.value).filter(|_| store.guard.is_none());
            stored.extend(places?.map(|(at, low)| (at, (store.value, low))));
        }
        for (at, low) in bytes(terms, address, value)? {
            if let Some(&(source, from)) = stored.get(&at) {
                let byte = terms.slice(source, from, 8);
                value = terms.insert(value, low, byte);
            }
        }
        Some(value)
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

    /// Every term that the effects name.
    pub fn roots(&self) -> impl Iterator<Item = ExprId> {
        let stores = self.stores.iter().flat_map(|it| [it.guard, Some(it.address), Some(it.value)]);
        let jumps = self.jumps.iter().flat_map(|jump| [jump.0, Some(jump.1)]);
        self.writes.iter().map(|write| write.1).chain(stores.chain(jumps).flatten())
    }
}
