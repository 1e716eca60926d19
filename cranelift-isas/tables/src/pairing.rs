//! How a machine with 8-bit registers is compiled as one with 16-bit registers.
//!
//! Its [`Machine::isa`] has a file of register *pairs* more than its description, and *compound*
//! instructions on those. Each compound stands for a few of the machine's own, its *parts*.

use crate::formula::is_default;
use crate::{CallingConvention, Link, Machine};
use ccgen_model::{
    ExprId, FieldId, FieldValues, FileId, Fixup, Instruction, InstructionId, Isa, Placed, Register,
};
use serde::{Deserialize, Serialize};

/// What was added to the description of an 8-bit machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    /// The machine's own registers.
    pub bytes: FileId,
    /// The first added file. Its register `n` is bytes `2n` and `2n + 1`. The one after it has a
    /// register whose value stands for whatever a compound leaves in a temporary.
    pub pairs: FileId,
    /// Whether the even register of a pair is its high byte.
    pub high_first: bool,
    /// The register that compiled code keeps at zero. The rest of its pair is scratch.
    pub zero: Option<u16>,
    /// The ways to write each compound. They are the last of the instructions.
    pub compounds: Vec<Vec<Variant>>,
    /// The description without them. What the two share has the same numbers in both.
    pub description: Isa,
}

/// The parts of a compound, for some of the registers that it can name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// For each of the compound's first fields, the mask of the values that this variant takes.
    pub classes: Vec<u64>,
    /// The instructions, in order.
    pub parts: Vec<Part>,
}

/// One instruction of a compound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The instruction.
    pub instruction: InstructionId,
    /// What fills each of its fields.
    pub fields: Vec<PartField>,
    /// Each way in which the compound refers to a symbol, with this part's share of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixups: Vec<(Fixup, Fixup)>,
}

/// What fills a field of a [`Part`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum PartField {
    Fixed(u64),
    /// The encoding for the pair in this field of the compound.
    Register {
        operand: FieldId,
        encodings: Vec<u16>,
    },
    /// An expression of the compound's fields.
    Computed(ExprId),
}

impl Part {
    /// Its fields in a compound that has `fields`.
    pub fn fields(&self, compound: &Instruction, fields: &[u64]) -> FieldValues {
        let value = |field: &PartField| match *field {
            PartField::Fixed(value) => value,
            PartField::Register { operand, ref encodings } => {
                encodings[fields[operand.index()] as usize].into()
            }
            PartField::Computed(id) => {
                compound.graph.evaluate(id, &mut Placed { fields, pc: 0 }) as u64
            }
        };
        self.fields.iter().map(value).collect()
    }
}

impl Pairing {
    /// The low byte of a pair, and its high byte.
    pub fn halves(&self, pair: u16) -> [Register; 2] {
        [false, true].map(|is_high| Register {
            file: self.bytes,
            index: 2 * pair + u16::from(is_high != self.high_first),
        })
    }
}

impl Machine {
    /// The ways to write an instruction, if it is a compound.
    pub fn variants(&self, id: InstructionId) -> Option<&[Variant]> {
        let compounds = &self.pairing.as_ref()?.compounds;
        Some(&compounds[(id.index() + compounds.len()).checked_sub(self.isa.instructions.len())?])
    }

    /// The parts of a compound with these fields.
    pub fn parts(&self, id: InstructionId, fields: &[u64]) -> Option<&[Part]> {
        let takes =
            |it: &&Variant| it.classes.iter().zip(fields).all(|(class, n)| class >> n & 1 == 1);
        Some(&self.variants(id)?.iter().find(takes)?.parts)
    }

    /// The registers of the description that one of the tables is: both halves of a pair, the low one first.
    pub fn described_registers(
        &self,
        register: Register,
    ) -> impl Iterator<Item = Register> + use<> {
        let pairing = self.pairing.as_ref().filter(|it| it.pairs == register.file);
        let halves = pairing.map(|it| it.halves(register.index));
        halves.map_or([Some(register), None], |it| it.map(Some)).into_iter().flatten()
    }

    /// The description, without pairs and compounds.
    pub fn description(&self) -> &Isa {
        self.pairing.as_ref().map_or(&self.isa, |it| &it.description)
    }

    /// What a linker sees of a reference: the shares of a compound's parts, or else itself.
    pub fn described_fixups(&self, fixup: Fixup) -> impl Iterator<Item = Fixup> {
        let variants = self.variants(fixup.instruction);
        let shares =
            variants.into_iter().flatten().flat_map(|it| &it.parts).flat_map(|it| &it.fixups);
        let shares = shares.filter(move |it| it.0 == fixup).map(|it| it.1);
        shares.chain(variants.is_none().then_some(fixup))
    }

    /// The convention in the description's registers: the machine's own stack pointer, and each pair
    /// as its low byte.
    pub fn described_convention(&self) -> CallingConvention {
        let mut convention = self.convention.clone();
        convention.stack_pointer = convention.pushed_on();
        let CallingConvention { stack_pointer, link, arguments, results, callee_saved, .. } =
            &mut convention;
        let link = if let Link::Register(link) = link { Some(link) } else { None };
        let lists = arguments.iter_mut().chain(results).chain([callee_saved]).flatten();
        for register in lists.chain(link).chain([stack_pointer]) {
            *register = self.described_registers(*register).next().unwrap_or(*register);
        }
        convention
    }
}
