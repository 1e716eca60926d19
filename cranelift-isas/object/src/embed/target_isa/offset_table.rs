//! Addresses from the global offset table, for position-independent code that a linker will finish.
//!
//! The back end computes an address in two steps, the second of which adds its low part. With that
//! addition turned into a load, and the table's relocations in place of the symbol's, the two steps
//! read the address instead. A linker does the reverse when it relaxes them.

use crate::{Format, Patch, Target};
use ccgen_model::{Fixup, InstructionId, Register, RelocationId, RelocationKind};
use ccgen_tables::{Form, Input, Job, Machine, RegisterOperand, Right, Source, Step};

pub struct OffsetTable {
    /// The symbol's two relocations, and what takes the place of each.
    symbol: [Fixup; 2],
    entry: [Patch; 2],
    addition: Form,
    load: Form,
}

fn part(step: &Step) -> Option<Fixup> {
    step.inputs.iter().find_map(|it| if let Source::Part(fixup) = *it { Some(fixup) } else { None })
}

/// The register that a form reads, and the one that it writes.
fn operands(form: &Form) -> Option<[RegisterOperand; 2]> {
    let read = |it: &Input| if let Input::Register(operand) = *it { Some(operand) } else { None };
    Some([form.inputs.iter().find_map(read)?, form.outputs.first()?.register])
}

impl OffsetTable {
    /// Gives nothing unless Cranelift has names for the relocations.
    pub fn of(target: &Target, format: &Format) -> Option<Self> {
        let machine = target.backend.tables();
        let (isa, [first, second]) = (&machine.isa, &machine.glue.relative_address.as_ref()?[..])
        else {
            return None;
        };
        let (symbol, addition) =
            ([part(first)?, part(second)?], &machine.forms[second.form.index()]);
        let named = |instruction: InstructionId, kind| {
            let all = (0..isa.relocations.len()).filter(|&it| isa.relocations[it].kind == kind);
            let fixups = all.map(|it| format.fixups(instruction, Some(RelocationId::new(it))));
            let mut patches = fixups.filter_map(|it| it.first().copied().map(Patch::Instruction));
            patches.rfind(|&it| target.reloc(format, it).is_some())
        };
        let templates = machine.frame.templates.iter().filter(|it| {
            (it.job, it.ty, it.bank) == (Job::Load, machine.word, machine.address_bank)
                && matches!(it.right, Right::Immediate(_))
        });
        let high = named(symbol[0].instruction, RelocationKind::GlobalOffset)?;
        let is_paired =
            format.function_kind(Patch::Instruction(symbol[1])) == Some(RelocationKind::Paired);
        let kind = if is_paired { RelocationKind::Paired } else { RelocationKind::GlobalOffset };
        templates.into_iter().find_map(|template| {
            let [step] = &template.code[..] else { return None };
            let load = &machine.forms[step.form.index()];
            let [own, other] = [load, addition].map(|it| &isa[it.instruction]);
            // The load must fit in the addition's place, and in its schedule.
            (own.bytes == other.bytes && own.timing.result_delay <= other.timing.result_delay)
                .then_some(())?;
            let low = named(load.instruction, kind)
                .filter(|&it| format.number(it) != format.number(high))?;
            Some(Self {
                symbol,
                entry: [high, low],
                addition: addition.clone(),
                load: load.clone(),
            })
        })
    }

    /// Makes the instruction at `bytes` do its part for the symbol's entry, and gives its new patch.
    pub fn convert(&self, machine: &Machine, patch: Patch, bytes: &mut [u8]) -> Option<Patch> {
        let isa = &machine.isa;
        let step = self.symbol.iter().position(|&it| Patch::Instruction(it) == patch)?;
        if step == 1 {
            let (addition, mut fields) =
                (&isa[self.addition.instruction], self.load.fields.clone());
            let old = addition.fields_of(addition.read_word(bytes, isa.big_endian)?);
            let encoding = |operand: RegisterOperand, register: Register| {
                let encodings = &machine.classes[operand.class.index()].encodings;
                encodings[usize::from(register.index)].map(u64::from)
            };
            for (from, to) in operands(&self.addition)?.into_iter().zip(operands(&self.load)?) {
                let value = Some(old[from.field?.index()]);
                let register =
                    machine.members(from.class).find(|&it| encoding(from, it) == value)?;
                fields[to.field?.index()] = encoding(to, register)?;
            }
            for input in &self.load.inputs {
                if let Input::Immediate(layout) = input {
                    layout.iter().for_each(|(field, _)| fields[field.index()] = 0);
                }
            }
            let mut encoded = Vec::new();
            isa[self.load.instruction].encode(&fields, isa.big_endian, &mut encoded);
            bytes[..encoded.len()].copy_from_slice(&encoded);
        }
        Some(self.entry[step])
    }
}
