//! The stub through which a short call gets a relocation that Cranelift has a name for.
//!
//! On some machines Cranelift names only the pair of instructions that reaches far, as `[elf pair]`
//! states it. A function then has one such jump after its code for each callee.

use crate::{Format, Patch, Target};
use ccgen_backend::{CompiledFunction, RelocationKind};
use ccgen_model::{Arguments, FieldValues, Fixup, ForeignRelocation, Pseudo, PseudoStep, Solver};
use cranelift_codegen::binemit::Reloc;

pub struct Stub {
    pub bytes: Vec<u8>,
    pub kind: Reloc,
}

/// The fields that a pseudo instruction fixes in one of its steps, and that step's use of the symbol.
fn expand(format: &Format, pseudo: &Pseudo, step: &PseudoStep) -> Option<(FieldValues, Fixup)> {
    let instruction = &format.description()[step.instruction];
    let (mut fields, mut fixup) =
        (instruction.fields.iter().map(|_| 0).collect::<FieldValues>(), None);
    for &(operand, value) in &step.arguments {
        if let Some((relocation, _)) = pseudo.graph.relocation_in(value) {
            fixup = Some(Fixup {
                instruction: step.instruction,
                operand,
                relocation: Some(relocation),
            });
        } else {
            let value = pseudo.graph.evaluate(value, &mut Arguments(&[0])) as u64;
            Solver::new(&instruction.graph, operand)?.solve(value, &mut fields, 0).then_some(())?;
        }
    }
    Some((fields, fixup?))
}

/// The position of the only field that is not zero.
fn only_set(fields: &[u64]) -> Option<usize> {
    let mut set = (0..fields.len()).filter(|&at| fields[at] != 0);
    set.next().filter(|_| set.next().is_none())
}

impl Stub {
    /// Finds the description's jump of two instructions, the first of which hands the second a
    /// register. That register may carry arguments in our conventions, so the veneer's takes its place.
    pub fn of(target: &Target, format: &Format, veneer: &CompiledFunction) -> Option<Self> {
        let (isa, start) = (format.description(), veneer.relocations.first()?);
        let RelocationKind::Instruction(own) = start.kind else { return None };
        let word = isa[own.instruction]
            .read_word(&veneer.bytes[start.offset as usize..], isa.big_endian)?;
        let own_fields = isa[own.instruction].fields_of(word);
        isa.pseudos.iter().filter(|it| it.parameters.len() == 1).find_map(|pseudo| {
            let [first, second] = &pseudo.body[..] else { return None };
            let ((fields, high), (mut jump, low)) =
                (expand(format, pseudo, first)?, expand(format, pseudo, second)?);
            let (written, read) = (only_set(&fields)?, only_set(&jump)?);
            let is_jump = format.jumps_with(Patch::Instruction(low));
            (is_jump && high.instruction == own.instruction && fields[written] == jump[read])
                .then_some(())?;
            let [high_number, low_number] =
                [high, low].map(|it| format.number(Patch::Instruction(it)));
            let pair = ForeignRelocation::Pair(high_number?, low_number?);
            let mut numbers = isa.platform.elf_foreign.iter().filter(|it| it.1 == pair);
            let kind = numbers.find_map(|it| target.reloc_numbered(it.0))?;
            jump[read] = own_fields[written];
            let mut bytes = Vec::new();
            isa[high.instruction].encode(&own_fields, isa.big_endian, &mut bytes);
            isa[low.instruction].encode(&jump, isa.big_endian, &mut bytes);
            Some(Self { bytes, kind })
        })
    }
}

impl Format<'_> {
    /// Whether a patch is in an instruction that jumps or calls.
    pub(super) fn jumps_with(&self, patch: Patch) -> bool {
        let Patch::Instruction(fixup) = patch else { return false };
        let effects = &self.description()[fixup.instruction].effects;
        effects.iter().any(|effect| matches!(effect.action, ccgen_model::Action::Jump { .. }))
    }
}
