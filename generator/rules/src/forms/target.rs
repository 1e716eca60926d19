//! The operands that name a place in the code, and the conditions on an operand's fields.

use super::cases::Case;
use super::inverses::Inverses;
use ccgen_model::{
    BinaryOp, Expr, ExprId, FieldId, Fixup, Instruction, InstructionId, Isa, Method, Terms,
    fields_in,
};
use ccgen_tables::{Region, Target};

/// An operand with coarser steps than this names pages, not places.
const COARSEST_STEP: u64 = 16;

/// The condition that a field of `width` bits has one of `values`.
fn membership(terms: &mut Terms, field: FieldId, width: u8, values: &[u16]) -> ExprId {
    let field = terms.node(Expr::Field(field), width);
    let [low, high] = [0, 1].map(|half| {
        let in_half = values.iter().filter(|&&value| value >> 7 == half);
        let set = terms.constant(in_half.fold(0, |set, value| set | 1 << (value & 127)), 128);
        let shifted = terms.binary(BinaryOp::LShr, set, field);
        terms.slice(shifted, 0, 1)
    });
    if width < 8 {
        return low;
    }
    let top = terms.slice(field, 7, 1);
    terms.node(Expr::Select(top, high, low), 1)
}

/// The conditions that a case puts on the fields in `set`.
pub fn conditions_on(
    instruction: &Instruction,
    case: &Case,
    terms: &mut Terms,
    set: u128,
) -> Vec<ExprId> {
    let mut all = case.constraints.clone();
    all.retain(|&constraint| terms.reads(constraint).fields & set != 0);
    for field in fields_in(set) {
        let width = instruction.fields[field.index()].width();
        if let Some(values) = &case.domains[field.index()]
            && values.len() < 1 << width
        {
            all.push(membership(terms, field, width, values));
        }
    }
    all
}

/// The instruction's own first expression that equals `place` under the condition, which is what
/// the linker evaluates. The fields that `place` does not read have their values in `fields`.
fn own_expression(
    instruction: &Instruction,
    terms: &mut Terms,
    place: ExprId,
    condition: Option<ExprId>,
    fields: &[u64],
) -> Option<ExprId> {
    let (graph, reads, width) = (&instruction.graph, terms.reads(place), terms.width(place));
    let stateful = graph.dependents(|expr| matches!(expr, Expr::Register(..) | Expr::Memory(_)));
    let all = (0..graph.nodes.len()).map(ExprId::new);
    let candidates =
        Vec::from_iter(all.filter(|&id| !stateful[id.index()] && graph[id].width == width));
    let copies = terms.import(graph, &candidates, |terms, node| match node.expr {
        Expr::Field(field) if reads.fields >> field.0 & 1 == 0 => {
            Some(terms.constant(fields[field.index()].into(), node.width))
        }
        _ => None,
    });
    let equal = |&copy: &ExprId| {
        terms.reads(copy) == reads && terms.graph.proves(condition, &[(copy, place)])
    };
    Some(candidates[copies.iter().position(equal)?])
}

/// What `place` is for an instruction at address zero.
fn at_zero(terms: &mut Terms, place: ExprId) -> ExprId {
    let mut roots = [place];
    terms.substitute(&mut roots, |terms, id| {
        (terms[id].expr == Expr::Pc).then(|| terms.constant(0, terms.width(id)))
    });
    roots[0]
}

/// The region, if `place` takes all but its low `bits` from the instruction's address or the next.
fn region(isa: &Isa, terms: &mut Terms, place: ExprId, bits: u32, bytes: u8) -> Option<Region> {
    let (low, pc) = (at_zero(terms, place), terms.node(Expr::Pc, isa.address_width));
    let pc = terms.resize(pc, terms.width(place), false);
    let ahead = [0, bytes].into_iter().find(|&ahead| {
        let inside = terms.plus(pc, ahead.into());
        let start = terms.with_constant(BinaryOp::And, inside, u128::MAX << bits);
        let whole = terms.binary(BinaryOp::Add, start, low);
        terms.graph.proves(None, &[(place, whole)])
    });
    Some(Region { bits: bits as u8, ahead: ahead? })
}

/// Whether `place` is the same distance from the instruction wherever that is.
fn is_relative(isa: &Isa, terms: &mut Terms, place: ExprId) -> bool {
    let distance = at_zero(terms, place);
    let pc = terms.node(Expr::Pc, isa.address_width);
    let (aligned, pc) =
        (is_code_address(isa, terms, pc), terms.resize(pc, terms.width(place), false));
    let moved = terms.binary(BinaryOp::Add, pc, distance);
    terms.graph.proves(Some(aligned), &[(place, moved)])
}

/// The condition that an address is aligned as every instruction's is.
pub fn is_code_address(isa: &Isa, terms: &mut Terms, address: ExprId) -> ExprId {
    let zeros = isa.instructions.iter().map(|it| it.bytes.trailing_zeros()).min().unwrap_or(0);
    let low = terms.with_constant(BinaryOp::And, address, (1 << zeros) - 1);
    terms.equals(low, 0)
}

/// The operand that names `place`, if fields and the program counter alone decide it.
pub fn target(
    isa: &Isa,
    instruction: InstructionId,
    case: &Case,
    terms: &Terms,
    place: ExprId,
    fields: &[u64],
    inverses: &Inverses,
) -> Option<Target> {
    let reads = terms.reads(place);
    if reads.state || reads.fields == 0 {
        return None;
    }
    let mut terms = terms.clone();
    let conditions = conditions_on(&isa[instruction], case, &mut terms, reads.fields);
    let condition = terms.all(conditions);
    let reach = inverses.get(&terms, &[place], condition)?;
    let Method::Linear(lines) = &reach.method else { return None };
    (lines.first()?.step <= COARSEST_STEP).then_some(())?;
    let operand = own_expression(&isa[instruction], &mut terms, place, condition, fields)?;
    let mut target = Target {
        fixup: Fixup { instruction, operand, relocation: None },
        relative: reads.pc && is_relative(isa, &mut terms, place),
        reach: (*reach).clone(),
        region: None,
    };
    if reads.pc && !target.relative {
        target.region = region(isa, &mut terms, place, span(&target), isa[instruction].bytes);
    }
    Some(target)
}

/// The number of bytes that a target operand spans, as a power of two.
pub fn span(target: &Target) -> u32 {
    let Method::Linear(lines) = &target.reach.method else { return 0 };
    lines.first().map_or(0, |line| line.flips.len() as u32 + line.step.ilog2())
}
