//! The value that a sequence of computing forms gives for some operands.

use crate::forms::Forms;
use ccgen_model::{FieldId, FieldValues, FileId, Leaves, Register};
use ccgen_tables::{Source, Step};
use smallvec::SmallVec;

#[derive(Default)]
struct Inputs {
    fields: FieldValues,
    registers: SmallVec<[u128; 4]>,
    flags: SmallVec<[(Register, u128); 4]>,
}

impl Leaves for Inputs {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn param(&mut self, index: u8) -> u128 {
        self.registers[usize::from(index)]
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let register = Register { file, index: index as u16 };
        self.flags.iter().rfind(|flag| flag.0 == register).map_or(0, |flag| flag.1)
    }
}

/// What the last step yields. `values` is scratch space.
pub fn result_of(forms: &Forms, code: &[Step], operands: &[u128], values: &mut Vec<u128>) -> u128 {
    let mut results: SmallVec<[u128; 4]> = SmallVec::new();
    let mut inputs = Inputs::default();
    for step in code {
        let packed = step.inputs.iter().filter_map(|source| match *source {
            Source::Fields(packed) => Some(packed),
            _ => None,
        });
        inputs.fields = forms.fields(step.form, packed);
        let registers = step.inputs.iter().map_while(|source| match *source {
            Source::Operand(n) => Some(operands[usize::from(n)]),
            Source::Step(n) => Some(results[usize::from(n)]),
            _ => None,
        });
        inputs.registers = registers.collect();
        let behaviour = forms.behaviour(step.form);
        behaviour.terms.graph.evaluate_all(&mut inputs, values);
        results.push(behaviour.result.map_or(0, |id| values[id.index()]));
        inputs.flags.extend(behaviour.flags.iter().map(|flag| (flag.0, values[flag.1.index()])));
    }
    results.last().copied().unwrap_or(0)
}
