//! Finds the instructions that add the full product of two words to a value of two words.
//!
//! A rule has one result, so no rule can select them. The value may be in any two registers, in a
//! pair, or in two special registers that other instructions copy to and from.

use crate::operands::{Operands, Pinning, bank_of, presets};
use ccgen_model::{Action, BinaryOp, Expr, ExprId, FileId, InstructionId};
use ccgen_tables::{Accumulation, BankId, Machine, Port, Primitive, SideEffects};

/// The number of pairs for which an instruction is listed, so that sums can run side by side.
const PAIRS: usize = 3;

pub fn find(machine: &Machine) -> Vec<Accumulation> {
    let mut found = Vec::<Accumulation>::new();
    for id in (0..machine.isa.instructions.len()).map(InstructionId::new) {
        if !may_accumulate(machine, id) {
            continue;
        }
        for preset in presets(machine, id) {
            let with = |skips| {
                let pinning = Pinning { shares: true, skips };
                accumulation(&mut plain(Operands::of(machine, id, &preset, pinning).ok()?)?)
            };
            let Some(first) = with(0) else { continue };
            let job = |it: &Accumulation| (it.is_signed, it.subtracts);
            if found.iter().all(|it| job(it) != job(&first)) {
                let mut outputs = first.primitive.outputs.iter();
                let is_pinned = outputs.any(|it| matches!(it.register, Port::Fixed(_)));
                found.push(first);
                found.extend((1..PAIRS).filter(|_| is_pinned).filter_map(with));
                found.dedup();
            }
        }
    }
    found
}

fn only_computes(machine: &Machine, id: InstructionId) -> bool {
    let (traits, use_def) = (&machine.isa[id].traits, &machine.use_defs[id.index()]);
    use_def.accesses.is_empty()
        && !(use_def.is_barrier || use_def.is_opaque || traits.assembly_only)
        && traits.clobbers.is_empty()
        && traits.cranelift_needs.is_none()
}

/// A quick test: it has a wide product, and reads and writes enough registers.
fn may_accumulate(machine: &Machine, id: InstructionId) -> bool {
    let use_def = &machine.use_defs[id.index()];
    let is_wide_product = |node: &ccgen_model::Node| {
        matches!(node.expr, Expr::Binary(BinaryOp::Mul, ..))
            && node.width == 2 * machine.word.bits()
    };
    use_def.defs.len() >= 2
        && use_def.uses.len() >= 4
        && machine.isa[id].graph.nodes.iter().any(is_wide_product)
        && only_computes(machine, id)
}

/// The same operands, if they have one meaning and are all in general registers.
fn plain(operands: Operands) -> Option<Operands> {
    let general = operands.machine.banks[BankId::GENERAL.index()].file;
    let is_plain = matches!(&operands.cases[..], [case] if case.effects.iter().all(|it| matches!(it.action, Action::Register { .. })))
        && operands.slots.iter().all(|it| it.file == general)
        && operands.conditions.is_empty()
        && operands.shadows.is_empty()
        && operands.raises.is_empty()
        && !(operands.is_partial || operands.touches_reserved);
    is_plain.then_some(operands)
}

/// The product of two extended registers among `roots`, those, and whether they have signs.
fn product(operands: &Operands, roots: [ExprId; 2]) -> Option<(ExprId, [usize; 2], bool)> {
    let terms = &operands.terms;
    terms.graph.reachable(roots).into_iter().find_map(|id| {
        let Expr::Binary(BinaryOp::Mul, a, b) = terms[id].expr else { return None };
        let (a, b, is_signed) = match (terms[a].expr, terms[b].expr) {
            (Expr::SignExtend(a), Expr::SignExtend(b)) => (a, b, true),
            (Expr::ZeroExtend(a), Expr::ZeroExtend(b)) => (a, b, false),
            _ => return None,
        };
        let factors = [operands.slot_read(a)?, operands.slot_read(b)?];
        let is_full = terms.width(id) == 2 * terms.width(a) && factors[0] != factors[1];
        is_full.then_some((id, factors, is_signed))
    })
}

fn accumulation(operands: &mut Operands) -> Option<Accumulation> {
    let (machine, word) = (operands.machine, operands.machine.word.bits());
    let writes = operands.cases[0].writes(&mut operands.terms, &machine.isa);
    let [first, second] = writes[..] else { return None };
    let (product, factors, is_signed) = product(operands, [first.value, second.value])?;
    let [mut read, _] = operands.accesses(0);
    read.retain(|it| operands.slot(it.0, it.1).is_none_or(|at| !factors.contains(&at)));
    let [x, y] = read[..] else { return None };
    let files = [x.0, y.0, first.file, second.file];
    files.iter().all(|&it| machine.isa.register_bits(it) == word.into()).then_some(())?;

    let terms = &mut operands.terms;
    let orders = [[x, y], [y, x]].into_iter();
    let orders = orders.flat_map(|it| [(it, [first, second]), (it, [second, first])]);
    let mut ways = orders.flat_map(|it| [(it, BinaryOp::Add), (it, BinaryOp::Sub)]);
    let ((old, new), op) = ways.find(|&((old, new), op)| {
        let [low, high] = old.map(|it| terms.node(Expr::Register(it.0, it.1), word));
        let whole = terms.concat(high, low);
        let sum = terms.binary(op, whole, product);
        let pairs = [0, 1].map(|half| (new[half].value, terms.slice(sum, half as u8 * word, word)));
        terms.graph.proves(None, &pairs)
    })?;

    let subtracts = op == BinaryOp::Sub;
    let new = new.map(|it| (it.file, it.index));
    let slots = |places: [(FileId, ExprId); 2]| places.map(|it| operands.slot(it.0, it.1));
    let [a, b] = [(2, factors[0]), (3, factors[1])];
    if let ([Some(low), Some(high)], [Some(new_low), Some(new_high)]) = (slots(old), slots(new)) {
        let (arguments, results) = ([(0, low), (1, high), a, b], [(0, new_low), (1, new_high)]);
        let primitive = operands.primitive(&arguments, &results, SideEffects::None);
        let (moves_in, moves_out) = (Vec::new(), Vec::new());
        return Some(Accumulation { is_signed, subtracts, moves_in, primitive, moves_out });
    }
    let special = |(file, index): (FileId, ExprId)| {
        Some((file, operands.terms.value(index).filter(|_| bank_of(machine, file).is_none())?))
    };
    let halves = [special(old[0])?, special(old[1])?];
    (new.map(special) == halves.map(Some)).then_some(())?;
    let moves = |is_in| {
        (0..)
            .zip(halves)
            .map(|(number, half)| copy(machine, half, number, is_in))
            .collect::<Option<_>>()
    };
    let primitive = operands.primitive(&[a, b], &[], SideEffects::State);
    Some(Accumulation {
        is_signed,
        subtracts,
        moves_in: moves(true)?,
        primitive,
        moves_out: moves(false)?,
    })
}

/// The instruction that copies the argument with `number` into a special register, or else that
/// register to the result with `number`.
fn copy(machine: &Machine, half: (FileId, u128), number: u8, is_in: bool) -> Option<Primitive> {
    let may_copy = |&id: &InstructionId| {
        let use_def = &machine.use_defs[id.index()];
        let names_file = match is_in {
            true => use_def.defs.iter().any(|it| it.register.0 == half.0),
            false => use_def.uses.iter().any(|it| it.register.0 == half.0),
        };
        names_file && only_computes(machine, id)
    };
    let ids = (0..machine.isa.instructions.len()).map(InstructionId::new).filter(may_copy);
    let mut all = ids.flat_map(|id| presets(machine, id).into_iter().map(move |it| (id, it)));
    all.find_map(|(id, preset)| {
        let mut operands = plain(Operands::of(machine, id, &preset, Pinning::default()).ok()?)?;
        let writes = operands.cases[0].writes(&mut operands.terms, &machine.isa);
        let ([write], [_]) = (&writes[..], &operands.slots[..]) else { return None };
        let Expr::Register(file, index) = operands.terms[write.value].expr else { return None };
        let (from, to) = ((file, index), (write.file, write.index));
        let (special, general) = if is_in { (to, from) } else { (from, to) };
        let operand = [(number, operands.slot(general.0, general.1)?)];
        let (arguments, results) =
            if is_in { (&operand[..], &[][..]) } else { (&[][..], &operand[..]) };
        ((special.0, operands.terms.value(special.1)?) == half)
            .then(|| operands.primitive(arguments, results, SideEffects::State))
    })
}
