//! Runs a sequence of forms on given values.

use crate::catalogue::Catalogue;
use ccgen_model::{FieldId, FieldValues, FileId, Leaves, Register, mask, unpack};
use ccgen_tables::{FormId, Input, Source, Step};
use smallvec::SmallVec;

/// What a sequence did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub result: u128,
    /// The address and size of each load.
    pub loads: SmallVec<[(u64, u8); 1]>,
    /// The address, size and value.
    pub store: Option<(u64, u8, u128)>,
    pub jump: Option<u64>,
    pub undefined: bool,
}

/// The state in which a sequence starts.
#[derive(Clone, Default)]
pub struct Start<'a> {
    pub operands: &'a [u128],
    /// The packed fields of each [`Source::Immediate`].
    pub immediates: &'a [u64],
    /// What any load reads.
    pub memory: u128,
    /// What the registers outside the banks hold.
    pub flags: u128,
    pub pc: u64,
}

struct State<'a> {
    start: &'a Start<'a>,
    pc: u64,
    fields: FieldValues,
    registers: SmallVec<[u128; 4]>,
    flags: SmallVec<[(Register, u128); 4]>,
    loads: SmallVec<[(u64, u8); 1]>,
}

impl Leaves for State<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn param(&mut self, index: u8) -> u128 {
        self.registers[usize::from(index)]
    }

    fn pc(&mut self) -> u128 {
        self.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let register = Register { file, index: index as u16 };
        let written = self.flags.iter().rev().find(|flag| flag.0 == register);
        written
            .map_or(self.start.flags.rotate_right(u32::from(file.0) * 5 + index as u32), |flag| {
                flag.1
            })
    }

    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        self.loads.push((address, bytes));
        self.start.memory
    }
}

impl Catalogue {
    /// The fields of a form whose immediates are `packed`, given in order.
    pub fn fields(&self, id: FormId, mut packed: impl Iterator<Item = u64>) -> FieldValues {
        let mut fields = self[id].fields.clone();
        for input in &self[id].inputs {
            if let Input::Immediate(group) = input {
                for (field, value) in unpack(group, packed.next().unwrap_or(0)) {
                    fields[field.index()] = value;
                }
            }
        }
        fields
    }

    pub fn execute(&self, code: &[Step], start: &Start, values: &mut Vec<u128>) -> Outcome {
        let mut outcome = Outcome::default();
        let mut results: SmallVec<[u128; 4]> = SmallVec::new();
        let (fields, registers, flags, loads) = Default::default();
        let mut state = State { start, pc: start.pc, fields, registers, flags, loads };
        for step in code {
            let packed = step.inputs.iter().filter_map(|source| match *source {
                Source::Fields(packed) => Some(packed),
                Source::Immediate(n) => Some(start.immediates[usize::from(n)]),
                _ => None,
            });
            state.fields = self.fields(step.form, packed);
            let registers = step.inputs.iter().map_while(|source| match *source {
                Source::Operand(n) => Some(start.operands[usize::from(n)]),
                Source::Step(n) => Some(results[usize::from(n)]),
                _ => None,
            });
            state.registers = registers.collect();
            let behaviour = self.behaviour(step.form);
            let terms = &behaviour.terms;
            terms.graph.evaluate_all(&mut state, values);
            let value = |id: ccgen_model::ExprId| values[id.index()];
            let holds = |guard: Option<_>| guard.is_none_or(|guard| value(guard) != 0);
            outcome.undefined |= value(behaviour.undefined) != 0
                || behaviour.constraints.iter().any(|&constraint| value(constraint) == 0);
            results.push(behaviour.result.map_or(0, value));
            state.flags.extend(behaviour.flags.iter().map(|flag| (flag.0, value(flag.1))));
            if let Some(store) = behaviour.store.filter(|store| holds(store.guard)) {
                let bytes = terms[store.value].width / 8;
                outcome.store = Some((value(store.address) as u64, bytes, value(store.value)));
            }
            if let Some((_, target)) = behaviour.jump.filter(|jump| holds(jump.0)) {
                outcome.jump = Some(value(target) as u64);
            }
            state.pc = state.pc.wrapping_add(self.instruction(step.form).bytes.into());
            state.pc &= mask(self.machine.isa.address_width) as u64;
        }
        Outcome { result: results.last().copied().unwrap_or(0), loads: state.loads, ..outcome }
    }
}
