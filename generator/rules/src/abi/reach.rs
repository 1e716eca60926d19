//! Checks that a sequence gives the address of any symbol.
//!
//! It is linked and run for symbols at the edges of the range, which shows that the linker can fill
//! it in. Then it is run on an unknown symbol at an unknown place, and its result is proved.

use super::address::AddressStep;
use super::world::World;
use crate::forms::{Forms, is_code_address};
use ccgen_model::{
    BinaryOp, Environment, Expr, ExprId, FieldId, FieldValues, Fixup, Isa, Patcher, Register,
    RelocationKind, Site, State, Terms, mask, unpack,
};
use ccgen_tables::{BankId, Input, Source};

/// A step with its registers chosen, and the operand that is left to the linker.
struct Assembled {
    fields: FieldValues,
    fixup: Option<Fixup>,
}

/// The widest address that a symbol can have. Above 2 GiB only if the memory map says so.
pub fn address_bits(forms: &Forms) -> u8 {
    let platform = &forms.isa.platform;
    let regions = [platform.code_memory, platform.data_memory].into_iter().flatten();
    let last = regions.map(|(start, size)| start.saturating_add(size).max(2) - 1).max();
    let needed = last.map_or(0, |last| last.ilog2() + 1);
    Some(forms.datapath.word.bits()).filter(|&bits| bits <= 32).unwrap_or(needed.max(31) as u8)
}

/// The steps with one register of each bank for all their operands, and the register of the result.
fn assemble(forms: &Forms, code: &[AddressStep]) -> Option<(Vec<Assembled>, Register)> {
    let pick = |bank: BankId| {
        let operands = code.iter().flat_map(|step| forms.operands(step.form));
        let operands = Vec::from_iter(operands.filter(|&operand| forms.bank(operand) == bank));
        forms.members(*operands.first()?).find(|&register| {
            forms.is_allocatable(register)
                && operands.iter().all(|&it| forms.encoding(it, register).is_some())
        })
    };
    let assembled = |step: &AddressStep| {
        let (mut fields, mut fixup) = (step.fields.clone(), None);
        for (input, source) in forms[step.form].inputs.iter().zip(&step.inputs) {
            match (input, *source) {
                (Input::Immediate(group), Source::Fields(packed)) => {
                    unpack(group, packed).for_each(|(field, value)| fields[field.index()] = value);
                }
                (Input::Target(target), _) => fixup = Some(target.fixup),
                (_, Source::Part(part)) => fixup = Some(part),
                _ => {}
            }
        }
        for operand in forms.operands(step.form) {
            let encoding = forms.encoding(operand, pick(forms.bank(operand))?)?;
            operand.field.into_iter().for_each(|field| fields[field.index()] = encoding.into());
        }
        Some(Assembled { fields, fixup })
    };
    Some((
        code.iter().map(assembled).collect::<Option<_>>()?,
        pick(forms.result_bank(code.last()?.form)?)?,
    ))
}

/// Whether `code`, at each of `places`, gives each of `symbols`. Its relocations are in `isa`.
pub fn reaches(
    forms: &Forms,
    isa: &Isa,
    code: &[AddressStep],
    symbols: &[u64],
    places: &[u64],
) -> bool {
    let Some((steps, result)) = assemble(forms, code) else { return false };
    let patchers = Vec::from_iter(steps.iter().map(|step| Some(Patcher::new(isa, step.fixup?))));
    let gives = |symbol: u64, pc: u64| {
        let (mut world, mut partner) = (World::new(isa, symbol, pc), pc);
        code.iter().zip(&steps).zip(&patchers).all(|((step, assembled), patcher)| {
            let (mut fields, site) =
                (assembled.fields.clone(), Site { symbol, pc: world.pc, partner });
            partner = world.pc;
            let fills = |patcher: &Option<Patcher>| {
                patcher.as_ref().is_some_and(|it| it.fill(isa, &mut fields, site))
            };
            patcher.as_ref().is_none_or(fills)
                && world.run(&isa[forms[step.form].instruction], &fields)
        }) && world.get(result) == symbol.into()
    };
    places.iter().all(|&pc| symbols.iter().all(|&symbol| gives(symbol, pc)))
}

/// A step at an unknown place, whose operand has the value that the linker gives it.
struct Linked<'a> {
    fields: &'a [u64],
    /// The fields that the linker fills in. Nothing is known of them but through the operand.
    filled: u128,
    pc: ExprId,
    operand: Option<(ExprId, ExprId)>,
    extends_sign: bool,
}

impl Environment for Linked<'_> {
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        match self.filled >> field.0 & 1 {
            0 => terms.constant(self.fields[field.index()].into(), width),
            _ => terms.node(Expr::Field(field), width),
        }
    }

    fn pc(&mut self, _: &mut Terms, _: u8) -> ExprId {
        self.pc
    }

    fn operand(&mut self, terms: &mut Terms, id: ExprId, width: u8) -> Option<ExprId> {
        let (_, value) = self.operand.filter(|operand| operand.0 == id)?;
        Some(terms.resize(value, width, self.extends_sign))
    }
}

/// Whether `code` gives every symbol up to `last`, from every place up to there. The linker may
/// widen a relocation's value either way, and refuses what does not fit.
fn is_proved(
    forms: &Forms,
    isa: &Isa,
    code: &[AddressStep],
    last: u64,
    extends_sign: bool,
) -> bool {
    let Some((steps, result)) = assemble(forms, code) else { return false };
    let (mut terms, mut state) = (Terms::normalising(), State::default());
    let [symbol, start] = [0, 1].map(|n| terms.node(Expr::Param(n), isa.address_width));
    let (mut pc, mut partner) = (start, start);
    for (step, Assembled { fields, fixup }) in code.iter().zip(&steps) {
        let instruction = &isa[forms[step.form].instruction];
        let operand = fixup.map(|fixup| {
            let Some(id) = fixup.relocation else { return (fixup.operand, symbol) };
            let relocation = &isa.relocations[id.index()];
            let argument = match relocation.kind {
                RelocationKind::Absolute | RelocationKind::GlobalOffset => symbol,
                RelocationKind::Relative => terms.binary(BinaryOp::Sub, symbol, pc),
                RelocationKind::Paired => terms.binary(BinaryOp::Sub, symbol, partner),
            };
            let value = terms.import(&relocation.graph, &[relocation.value], |terms, node| {
                let Expr::Param(n) = node.expr else { return None };
                Some(terms.resize(if n == 0 { argument } else { pc }, node.width, true))
            });
            (fixup.operand, value[0])
        });
        let filled = fixup.map_or(0, |fixup| instruction.graph.fields_read(fixup.operand));
        state.run(
            isa,
            &mut terms,
            instruction,
            &mut Linked { fields, filled, pc, operand, extends_sign },
        );
        (partner, pc) = (pc, terms.plus(pc, instruction.bytes.into()));
    }
    let mut assumptions = vec![is_code_address(isa, &mut terms, start)];
    for address in [symbol, start] {
        let last = terms.constant(last.into(), isa.address_width);
        let beyond = terms.binary(BinaryOp::ULt, last, address);
        assumptions.push(terms.not(beyond));
    }
    let Some(value) = state.written(result) else { return false };
    let mut pairs = vec![(value, terms.resize(symbol, terms.width(value), false))];
    for fault in state.raises.iter().chain(&state.undefined) {
        pairs.push((fault.unwrap_or_else(|| terms.truth(true)), terms.truth(false)));
    }
    let assumption = terms.all(assumptions);
    terms.graph.proves(assumption, &pairs)
}

/// Whether `code` gives the address of any symbol. Its relocations are in `isa`.
pub fn reaches_anywhere(forms: &Forms, isa: &Isa, code: &[AddressStep]) -> bool {
    let bits = address_bits(forms);
    let top = mask(bits) as u64;
    // On a 64-bit machine the last bytes below the limit are beyond a rounded upper part.
    let last = if bits < forms.datapath.word.bits() { top - 0x1_0000 } else { top };
    let symbols =
        Vec::from_iter((0..bits).flat_map(|bit| [1 << bit, (1 << bit) - 1]).chain([last]));
    let home = isa.platform.code_memory.map_or(0x1_0000 & top, |memory| memory.0);
    reaches(forms, isa, code, &symbols, &[home + 0x20, home + 0x1ffc])
        && [false, true].into_iter().any(|signed| is_proved(forms, isa, code, last, signed))
}
