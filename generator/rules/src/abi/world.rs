//! A whole machine state, for experiments with calls and address sequences.

use ccgen_model::{Environment, ExprId, FieldId, Instruction, Isa, Register, State, Terms, mask};

/// Registers and memory that hold arbitrary, aligned values until they are written.
#[derive(Clone)]
pub struct World<'a> {
    start: Start<'a>,
    terms: Terms,
    state: State,
    pub pc: u64,
}

/// The state before anything ran, and the instruction that runs now. All of it is constant.
#[derive(Clone, Copy)]
struct Start<'a> {
    isa: &'a Isa,
    seed: u64,
    fields: &'a [u64],
    pc: u64,
}

impl Start<'_> {
    fn noise(&self, key: u64) -> u64 {
        fastrand::Rng::with_seed(key ^ self.seed << 40).u64(..)
    }

    fn initial(&self, register: Register) -> u128 {
        let key = u64::from(register.file.0) << 16 | u64::from(register.index);
        u128::from(self.noise(key) & 0x7fff_ff00) & mask(self.isa[register.file].width)
    }
}

impl Environment for Start<'_> {
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        terms.constant(self.fields[field.index()].into(), width)
    }

    fn pc(&mut self, terms: &mut Terms, width: u8) -> ExprId {
        terms.constant(self.pc.into(), width)
    }

    fn register(&mut self, terms: &mut Terms, register: Register, width: u8) -> ExprId {
        terms.constant(self.initial(register), width)
    }

    fn memory(&mut self, terms: &mut Terms, address: ExprId, width: u8) -> ExprId {
        terms.constant(self.noise(terms.value(address).unwrap_or(0) as u64).into(), width)
    }
}

impl<'a> World<'a> {
    pub fn new(isa: &'a Isa, seed: u64, pc: u64) -> Self {
        let (terms, state) = Default::default();
        Self { start: Start { isa, seed, fields: &[], pc }, terms, state, pc }
    }

    pub fn get(&self, register: Register) -> u128 {
        let written = self.state.written(register).and_then(|value| self.terms.value(value));
        written.unwrap_or_else(|| self.start.initial(register))
    }

    pub fn set(&mut self, register: Register, value: u128) {
        self.state.write(register, self.terms.constant(value, self.start.isa[register.file].width));
    }

    /// The registers that have been written.
    pub fn written(&self) -> Vec<Register> {
        self.state.writes.iter().map(|write| write.0).collect()
    }

    /// The lowest address that has been stored at.
    pub fn lowest_store(&self) -> Option<u128> {
        self.state.stores.iter().filter_map(|it| self.terms.value(it.address)).min()
    }

    /// Runs an instruction, and says whether it was defined and raised no exception.
    pub fn run(&mut self, instruction: &Instruction, fields: &[u64]) -> bool {
        let mut now = Start { fields, pc: self.pc, ..self.start };
        self.state.run(now.isa, &mut self.terms, instruction, &mut now);
        let target =
            self.state.jumps.drain(..).next_back().and_then(|jump| self.terms.value(jump.1));
        self.pc = target.map_or(self.pc.wrapping_add(instruction.bytes.into()), |it| it as u64);
        self.state.raises.is_empty() && self.state.undefined.is_empty()
    }
}
