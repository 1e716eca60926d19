//! The rules for operations on lanes, in vector registers and packed in general ones.
//!
//! Lanes can be spelt in too many ways to be read off a behaviour: by `forall`, by slices and
//! concatenation, by masks. So this phase works from the other end. It runs each form on some samples,
//! looks the results up among those of the [`goals`], and proves what it finds.

mod goals;
mod memory;
mod recognise;

use crate::Gap;
use crate::forms::Forms;
use crate::rule::Rule;
use ccgen_ir::{LaneOp, LoadKind, Op, StoreKind};
use ccgen_tables::{CallingConvention, Transfer, VectorUnit};

/// The rules for vector registers, and those for lanes in general registers.
pub fn match_lanes(forms: &Forms) -> Vec<Rule> {
    let mut rules = recognise::in_general_registers(forms);
    if let Some((bank, ty)) = forms.datapath.vectors {
        rules.extend(recognise::in_vector_registers(forms, bank, ty));
        rules.extend(memory::accesses(forms, bank, ty));
    }
    rules
}

/// What the back end needs to know of the vector registers, or else what they lack to be of use.
pub fn vector_unit(
    forms: &Forms,
    rules: &[Rule],
    copies: &[Transfer],
    convention: &CallingConvention,
) -> Result<Option<VectorUnit>, Gap> {
    let Some((bank, ty)) = forms.datapath.vectors else { return Ok(None) };
    let (isa, file) = (forms.isa, forms.datapath.banks[bank.index()].file);
    let tops = || rules.iter().map(|rule| rule.pattern.top()).filter(|top| top.ty == ty);
    let alignment = rules.iter().map(|rule| rule.vector_alignment).max().unwrap_or(1);
    let lack = if [Op::Load(LoadKind::Full), Op::Store(StoreKind::Full)]
        .iter()
        .any(|&op| tops().all(|top| top.op != op))
    {
        "no instruction loads a whole one, or none stores one"
    } else if copies.iter().all(|copy| copy.ty != ty) {
        "no instruction copies a whole one"
    } else if u32::from(alignment) > convention.stack_alignment {
        "their loads and stores need more alignment than the stack pointer has, so they cannot be spilled"
    } else if !tops().any(|top| matches!(top.op, Op::Lanes(op, _) if op < LaneOp::Splat)) {
        "no instruction does one of Cranelift's operations on their lanes"
    } else if isa.big_endian && ty.bytes() > 16 {
        "on a big-endian machine they may have at most 128 bits"
    } else {
        let whole = 8 * u16::from(ty.bytes());
        let saved = convention.callee_saved.iter().filter(|register| register.file == file);
        let kept = Vec::from_iter(
            saved.map(|&it| isa.abi.as_ref().and_then(|abi| abi.saved_bits(it)).unwrap_or(whole)),
        );
        let saved_bits = kept.iter().copied().max().unwrap_or(0);
        return Ok(Some(VectorUnit {
            bank,
            ty,
            alignment,
            saved_bits,
            partly_saved: kept.iter().any(|&it| it < whole),
        }));
    };
    let message = format!(
        "the registers `{}` cannot hold vectors, which are computed lane by lane",
        isa[file].name
    );
    Err(Gap::new(isa, message).note(lack))
}
