//! What the description says that one instruction does to a concrete state.
//!
//! The state may be partly unknown, since no code can set some registers. So a step also tells
//! which bits it needed, and a caller trusts the outcome only if all of those were known.

use ccgen_model::{Action, Expr, ExprId, FieldId, FieldValues, FileId, InstructionId, Isa};
use ccgen_model::{BinaryOp, Instruction, Leaves, Register, mask};
use rustc_hash::FxHashMap;

/// An instruction with its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    pub id: InstructionId,
    pub fields: FieldValues,
}

impl Op {
    pub fn bytes(&self, isa: &Isa) -> Vec<u8> {
        let mut bytes = Vec::new();
        isa[self.id].encode(&self.fields, isa.big_endian, &mut bytes);
        bytes
    }

    pub fn text(&self, isa: &Isa, pc: u64) -> String {
        isa.print(self.id, &self.fields, pc)
    }

    /// Flips bits of the fields in the set `free` until the low bits of `value` are `wanted`, and
    /// says whether that worked.
    pub fn steer(
        &mut self,
        isa: &Isa,
        free: u128,
        wanted: (u64, u8),
        value: impl Fn(&Self) -> u64,
    ) -> bool {
        let fields = isa[self.id].fields.iter().enumerate().filter(|it| free >> it.0 & 1 == 1);
        let bits = fields.flat_map(|(at, it)| (0..it.width()).map(move |bit| (at, bit)));
        steer(self, bits, |op, (field, bit)| op.fields[field] ^= 1 << bit, wanted, value)
    }

    /// Points a jump or a branch at `pc` to `target`, if fields that name no register say where it goes.
    pub fn aim(&mut self, isa: &Isa, pc: u64, target: u64) -> bool {
        let state = State::of_noise(1);
        let Some(jump) = state.step(isa, self, pc).jump else { return false };
        let graph = &isa[self.id].graph;
        let indices = graph.nodes.iter().filter_map(|node| match node.expr {
            Expr::Register(_, index) => Some(index),
            _ => None,
        });
        let free =
            indices.fold(graph.fields_read(jump.expr), |free, it| free & !graph.fields_read(it));
        let value = |op: &Self| state.value(isa, op, pc, jump.expr) as u64;
        self.steer(isa, free, (target, isa.address_width), value)
    }
}

/// Flips some of `bits` in `subject` until the low `width` bits of `value` are `wanted`, and says
/// whether that worked.
///
/// However an operand is scattered, scaled or signed, each of its bits adds an odd multiple of some
/// power of two. So the bit with the least power alone decides the lowest bit of the sum, the next
/// decides the next, and so on.
pub fn steer<T, B: Copy + Ord>(
    subject: &mut T,
    bits: impl Iterator<Item = B>,
    flip: impl Fn(&mut T, B),
    (wanted, width): (u64, u8),
    value: impl Fn(&T) -> u64,
) -> bool {
    let miss = |subject: &T| wanted.wrapping_sub(value(subject)) & mask(width.min(64)) as u64;
    let (start, mut effective) = (miss(subject), Vec::new());
    if start == 0 {
        return true;
    }
    for bit in bits {
        flip(subject, bit);
        let changed = miss(subject) ^ start;
        flip(subject, bit);
        if changed != 0 {
            effective.push((changed.trailing_zeros(), changed.count_ones(), bit));
        }
    }
    effective.sort_unstable();
    for (power, _, bit) in effective {
        if miss(subject) >> power & 1 == 1 {
            flip(subject, bit);
        }
    }
    miss(subject) == 0
}

/// The value of a register, and which bits of it are certain.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    pub value: u128,
    pub known: u128,
}

/// Registers and memory. Whatever is not listed is unknown, and reads as noise.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub registers: FxHashMap<Register, Bits>,
    /// Stretches of memory, each with its address.
    pub memory: Vec<(u64, Vec<u8>)>,
    /// Chooses the noise.
    pub noise: u64,
}

/// A change to the bits `mask` of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub register: Register,
    pub mask: u128,
    pub value: u128,
}

/// A load or a store.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub expr: ExprId,
    pub address: u64,
    pub bytes: u8,
    pub is_store: bool,
    pub value: u128,
    /// Whether it counts. A chip may make it even so, as for a load into a zero register.
    pub is_active: bool,
}

/// A write to the program counter.
#[derive(Clone, Copy, Debug)]
pub struct Jump {
    pub expr: ExprId,
    pub guard: Option<ExprId>,
    pub target: u64,
    pub is_taken: bool,
}

/// All that an instruction needed and did.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The registers on which it depends, each with the bits that matter.
    pub reads: Vec<(Register, u128)>,
    pub writes: Vec<Write>,
    pub accesses: Vec<Access>,
    /// The jump that is taken, or else one that is not.
    pub jump: Option<Jump>,
    pub raises: bool,
    pub is_undefined: bool,
    /// The value of each of its expressions.
    pub values: Vec<u128>,
}

impl Outcome {
    pub fn target(&self) -> Option<u64> {
        self.jump.filter(|jump| jump.is_taken).map(|jump| jump.target)
    }

    pub fn active(&self) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(|access| access.is_active)
    }

    pub fn read(&self) -> impl Iterator<Item = Register> + Clone {
        self.reads.iter().map(|read| read.0)
    }

    pub fn written(&self) -> impl Iterator<Item = Register> + Clone {
        self.writes.iter().map(|write| write.register)
    }

    pub fn is_defined(&self) -> bool {
        !self.raises && !self.is_undefined
    }

    /// Whether it does nothing but write registers.
    pub fn only_computes(&self) -> bool {
        self.is_defined() && self.accesses.is_empty() && self.target().is_none()
    }
}

/// The condition under which the chip leaves an instruction undefined. For one that only assembly
/// may use, the front end writes `1 | condition`, so that no rule is derived from it, or just `1`.
pub fn undefined_when(instruction: &Instruction) -> Option<ExprId> {
    let condition = instruction.undefined_when?;
    match instruction.graph[condition].expr {
        _ if !instruction.traits.assembly_only => Some(condition),
        Expr::Binary(BinaryOp::Or, _, own) => Some(own),
        _ => None,
    }
}

/// The number that `bytes` hold, in the machine's order.
pub fn from_bytes(isa: &Isa, bytes: &[u8]) -> u128 {
    let join = |value: u128, &byte: &u8| value << 8 | u128::from(byte);
    if isa.big_endian { bytes.iter().fold(0, join) } else { bytes.iter().rev().fold(0, join) }
}

/// Fills `bytes` with the low bytes of `value`, in the machine's order.
pub fn to_bytes(isa: &Isa, value: u128, bytes: &mut [u8]) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    if isa.big_endian {
        bytes.reverse();
    }
}

fn register_at(isa: &Isa, file: FileId, index: u128) -> Register {
    Register { file, index: (index % isa[file].names.len() as u128) as u16 }
}

struct Reader<'a> {
    isa: &'a Isa,
    state: &'a State,
    op: &'a Op,
    pc: u64,
}

impl Leaves for Reader<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.op.fields[field.index()].into()
    }

    fn pc(&mut self) -> u128 {
        self.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.state.get(self.isa, register_at(self.isa, file, index)).value
    }

    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        match self.state.bytes(address, bytes) {
            Some(bytes) => from_bytes(self.isa, bytes),
            None => self.state.noise_at(!address),
        }
    }
}

impl State {
    pub fn of_noise(noise: u64) -> Self {
        Self { noise, ..Self::default() }
    }

    fn noise_at(&self, place: u64) -> u128 {
        fastrand::Rng::with_seed(place.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.noise).u128(..)
    }

    pub fn get(&self, isa: &Isa, register: Register) -> Bits {
        self.registers.get(&register).copied().unwrap_or_else(|| {
            let noise = self.noise_at(u64::from(register.file.0) << 16 | u64::from(register.index));
            Bits { value: noise & mask(isa[register.file].width), known: 0 }
        })
    }

    pub fn set(&mut self, isa: &Isa, register: Register, value: u128) {
        let known = mask(isa[register.file].width);
        self.registers.insert(register, Bits { value: value & known, known });
    }

    /// The memory at `address`, if all of it is known.
    pub fn bytes(&self, address: u64, count: u8) -> Option<&[u8]> {
        self.memory.iter().find_map(|(start, bytes)| {
            bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?.get(..count.into())
        })
    }

    /// A register of which an outcome needed bits that are not known.
    pub fn unknown_read(&self, isa: &Isa, outcome: &Outcome) -> Option<Register> {
        let mut reads = outcome.reads.iter();
        reads.find(|read| read.1 & !self.get(isa, read.0).known != 0).map(|read| read.0)
    }

    /// The value of one expression of an instruction.
    pub fn value(&self, isa: &Isa, op: &Op, pc: u64, expr: ExprId) -> u128 {
        let (graph, reader) = (&isa[op.id].graph, &mut Reader { isa, state: self, op, pc });
        let mut values: Vec<u128> = Vec::with_capacity(expr.index() + 1);
        for &node in &graph.nodes[..=expr.index()] {
            values.push(graph.apply(node, |id| values[id.index()], reader));
        }
        values[expr.index()]
    }

    /// What an instruction at `pc` would do.
    pub fn step(&self, isa: &Isa, op: &Op, pc: u64) -> Outcome {
        let (instruction, graph) = (&isa[op.id], &isa[op.id].graph);
        let (mut outcome, mut values) = (Outcome::default(), Vec::new());
        graph.evaluate_all(&mut Reader { isa, state: self, op, pc }, &mut values);
        let value = |id: ExprId| values[id.index()];
        let access = |expr, data: ExprId, is_store, is_active| {
            let (address, bytes) = (value(expr) as u64, graph[data].width / 8);
            Access { expr, address, bytes, is_store, value: value(data), is_active }
        };
        let mut roots = Vec::new();
        if let Some(id) = undefined_when(instruction) {
            outcome.is_undefined = value(id) != 0;
            roots.push(id);
        }
        for effect in &instruction.effects {
            let holds = effect.guard.is_none_or(|guard| value(guard) != 0);
            roots.extend(effect.guard);
            match effect.action {
                Action::Register { file, index, low, value: data } if holds => {
                    let register = register_at(isa, file, value(index));
                    let (mask, value) = (mask(graph[data].width) << low, value(data) << low);
                    outcome.writes.push(Write { register, mask, value });
                    roots.extend([index, data]);
                }
                Action::Register { .. } => {}
                Action::Memory { address, value: data } => {
                    outcome.accesses.push(access(address, data, true, holds));
                    roots.extend([address].into_iter().chain(holds.then_some(data)));
                }
                Action::Jump { target: expr } if holds || outcome.jump.is_none() => {
                    outcome.jump = Some(Jump {
                        expr,
                        guard: effect.guard,
                        target: value(expr) as u64,
                        is_taken: holds,
                    });
                    roots.extend(holds.then_some(expr));
                }
                Action::Jump { .. } => {}
                Action::Raise { .. } => outcome.raises |= holds,
            }
        }
        // Users follow their operands, so one pass backwards finds the bits that each is needed for.
        let mut needed = vec![0u128; values.len()];
        roots.into_iter().for_each(|root| needed[root.index()] = u128::MAX);
        for (at, node) in graph.nodes.iter().enumerate().rev() {
            let bits = needed[at] & mask(node.width);
            if let Expr::Memory(address) = node.expr {
                outcome.accesses.insert(0, access(address, ExprId::new(at), false, bits != 0));
                needed[address.index()] = u128::MAX;
            }
            match node.expr {
                _ if bits == 0 => {}
                Expr::Slice(whole, low) => needed[whole.index()] |= bits << low,
                Expr::Select(condition, a, b) => {
                    needed[condition.index()] = 1;
                    needed[if value(condition) != 0 { a } else { b }.index()] |= bits;
                }
                expr => expr.operands().for_each(|operand| needed[operand.index()] = u128::MAX),
            }
            if let (Expr::Register(file, index), 1..) = (node.expr, bits) {
                let register = register_at(isa, file, value(index));
                match outcome.reads.iter_mut().find(|read| read.0 == register) {
                    Some(read) => read.1 |= bits,
                    None => outcome.reads.insert(0, (register, bits)),
                }
            }
        }
        Outcome { values, ..outcome }
    }

    /// Makes the changes of an outcome. A store outside the known memory is dropped.
    pub fn apply(&mut self, isa: &Isa, outcome: &Outcome) {
        for &Write { register, mask, value } in &outcome.writes {
            let old = self.get(isa, register);
            let new = Bits { value: old.value & !mask | value, known: old.known | mask };
            self.registers.insert(register, new);
        }
        for store in outcome.active().filter(|access| access.is_store) {
            for (start, bytes) in &mut self.memory {
                let rest = bytes.get_mut(store.address.wrapping_sub(*start) as usize..);
                if let Some(place) = rest.and_then(|rest| rest.get_mut(..store.bytes.into())) {
                    to_bytes(isa, store.value, place);
                }
            }
        }
    }
}
