//! A whole machine state, for experiments with calls and address sequences.

use ccgen_model::{Action, FieldId, FileId, Instruction, Isa, Leaves, Register, mask};
use rustc_hash::FxHashMap;

/// Registers and memory that hold arbitrary, aligned values until they are written.
#[derive(Clone)]
pub struct World<'a> {
    isa: &'a Isa,
    seed: u64,
    registers: FxHashMap<Register, u128>,
    memory: FxHashMap<u64, u8>,
    pub pc: u64,
}

struct Running<'a>(&'a World<'a>, &'a [u64]);

impl Leaves for Running<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.1[field.index()].into()
    }

    fn pc(&mut self) -> u128 {
        self.0.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.0.get(self.0.register(file, index))
    }

    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        self.0.load(address, bytes)
    }
}

impl<'a> World<'a> {
    pub fn new(isa: &'a Isa, seed: u64, pc: u64) -> Self {
        Self { isa, seed, registers: FxHashMap::default(), memory: FxHashMap::default(), pc }
    }

    fn noise(&self, key: u64) -> u64 {
        fastrand::Rng::with_seed(key ^ self.seed << 40).u64(..)
    }

    fn register(&self, file: FileId, index: u128) -> Register {
        Register { file, index: (index % self.isa[file].names.len() as u128) as u16 }
    }

    pub fn get(&self, register: Register) -> u128 {
        let key = u64::from(register.file.0) << 16 | u64::from(register.index);
        let value = self.registers.get(&register).copied();
        value.unwrap_or_else(|| (self.noise(key) & 0x7fff_ff00).into())
            & mask(self.isa[register.file].width)
    }

    pub fn set(&mut self, register: Register, value: u128) {
        self.registers.insert(register, value);
    }

    /// The registers that have been written.
    pub fn written(&self) -> Vec<Register> {
        let mut all: Vec<Register> = self.registers.keys().copied().collect();
        all.sort_unstable();
        all
    }

    /// The address of each byte of an access, least significant first.
    fn addresses(&self, address: u64, bytes: u8) -> impl Iterator<Item = u64> + use<> {
        let (big, wrap) = (self.isa.big_endian, mask(self.isa.address_width) as u64);
        (0..bytes)
            .map(move |n| address.wrapping_add(if big { bytes - 1 - n } else { n }.into()) & wrap)
    }

    pub fn load(&self, address: u64, bytes: u8) -> u128 {
        let byte = |at: u64| self.memory.get(&at).copied().unwrap_or_else(|| self.noise(at) as u8);
        self.addresses(address, bytes).zip(0..).map(|(at, n)| u128::from(byte(at)) << (8 * n)).sum()
    }

    /// Runs an instruction, and says whether it raised no exception.
    pub fn run(&mut self, instruction: &Instruction, fields: &[u64]) -> bool {
        let mut values = Vec::new();
        instruction.graph.evaluate_all(&mut Running(self, fields), &mut values);
        let value = |id: ccgen_model::ExprId| values[id.index()];
        self.pc = self.pc.wrapping_add(instruction.bytes.into());
        for effect in instruction.effects.iter().filter(|e| e.guard.is_none_or(|g| value(g) != 0)) {
            match effect.action {
                Action::Register { file, index, low, value: new } => {
                    let register = self.register(file, value(index));
                    let kept = self.get(register) & !(mask(instruction.graph[new].width) << low);
                    self.set(register, kept | value(new) << low);
                }
                Action::Memory { address, value: new } => {
                    let places =
                        self.addresses(value(address) as u64, instruction.graph[new].width / 8);
                    self.memory.extend(places.zip(value(new).to_le_bytes()));
                }
                Action::Jump { target } => self.pc = value(target) as u64,
                Action::Raise { .. } => return false,
            }
        }
        true
    }
}
