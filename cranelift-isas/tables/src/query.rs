//! Questions about classes and sequences that several users of the tables ask.

use crate::{ClassId, Input, Machine, Source, Step};
use ccgen_model::Register;

impl Machine {
    /// Whether float registers hold doubles, though a general register does not.
    #[inline]
    pub fn has_wide_floats(&self) -> bool {
        self.banks.get(self.float_bank.index()).is_some_and(|bank| bank.ty > self.word)
    }

    /// Whether an operand of a class can name a register.
    #[inline]
    pub fn holds(&self, class: ClassId, register: Register) -> bool {
        let class = &self.classes[class.index()];
        self.banks[class.bank.index()].file == register.file
            && class.encodings.get(usize::from(register.index)).is_some_and(Option::is_some)
    }

    /// The registers of a class, allocatable or not.
    pub fn members(&self, class: ClassId) -> impl Iterator<Item = Register> {
        let class = &self.classes[class.index()];
        let file = self.banks[class.bank.index()].file;
        let named = class.encodings.iter().enumerate().filter(|(_, encoding)| encoding.is_some());
        named.map(move |(index, _)| Register { file, index: index as u16 })
    }

    /// The class of the first input in `steps` that takes `source`.
    pub fn reader_class(&self, steps: &[Step], source: Source) -> Option<ClassId> {
        steps.iter().find_map(|step| {
            let position = step.inputs.iter().position(|&input| input == source)?;
            match self.forms[step.form.index()].inputs[position] {
                Input::Register(operand) => Some(operand.class),
                _ => None,
            }
        })
    }

    /// The class of a sequence's operand 0.
    pub fn operand_class(&self, steps: &[Step]) -> Option<ClassId> {
        self.reader_class(steps, Source::Operand(0))
    }

    /// The class of a sequence's result.
    pub fn result_class(&self, steps: &[Step]) -> Option<ClassId> {
        Some(self.forms[steps.last()?.form.index()].outputs.first()?.register.class)
    }
}
