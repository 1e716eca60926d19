//! Builds a symbol's address from the machine's constant rules, where its ABI gives no way.
//!
//! The search runs backwards, breadth first, over which bits of the address are still to be built.
//! A step takes a field's worth of bits off either end, or shifts the rest down. It ends when one
//! load of a constant holds what is left. Each field gets a relocation that is made up for it.

use super::address::AddressStep;
use super::reach::{address_bits, reaches_anywhere};
use crate::forms::Forms;
use crate::rule::Rule;
use ccgen_ir::Op;
use ccgen_model::{
    BinaryOp, Expr, ExprId, FieldId, Fixup, Inverse, Isa, Method, Relocation, RelocationId, Terms,
    mask,
};
use ccgen_tables::{BankId, Source};
use std::collections::VecDeque;

/// A rule that sets, or adds, the bits of one field at some position.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    rule: &'a Rule,
    field: FieldId,
    /// The packed fields around it.
    base: u64,
    low: u8,
    width: u8,
    signed: bool,
}

#[derive(Clone)]
enum Move<'a> {
    /// With the value of its field.
    Chunk(Chunk<'a>, ExprId),
    Shift(Rule),
}

/// The last moves of a sequence, last first, and what the earlier ones must compute.
#[derive(Clone)]
struct Plan<'a> {
    moves: Vec<Move<'a>>,
    rest: ExprId,
    /// The bits of `rest` that may be set.
    bits: (u8, u8),
}

fn chunks(rule: &Rule) -> Vec<Chunk<'_>> {
    let [constants] = &rule.constants[..] else { return Vec::new() };
    let encoder = &constants.encoder;
    let Method::Linear(lines) = &encoder.method else { return movable_chunks(rule, encoder) };
    let chunk = |line: &ccgen_model::Linear| {
        let mut start = 0;
        let &(field, width) = encoder.fields.iter().find(|field| {
            start += field.1;
            line.flips.iter().copied().eq(start - field.1..start)
        })?;
        let (low, own) =
            (line.step.trailing_zeros() as u8, (mask(width) as u64) << (start - width));
        let least = (line.step << (width - 1)).wrapping_neg() & mask(encoder.widths[0]) as u64;
        let signed = line.base & own == 1 << (start - 1) && line.first == least;
        let plain = signed || (line.base & own == 0 && line.first == 0);
        (plain && line.step.is_power_of_two()).then_some(Chunk {
            rule,
            field,
            base: line.base & !own,
            low,
            width,
            signed,
        })
    };
    lines.iter().filter_map(chunk).collect()
}

/// The positions to which other fields can move the widest, as in a rotated immediate.
fn movable_chunks<'a>(rule: &'a Rule, encoder: &Inverse) -> Vec<Chunk<'a>> {
    let (Some(&(field, width)), &[bits]) =
        (encoder.fields.iter().max_by_key(|it| it.1), &encoder.widths[..])
    else {
        return Vec::new();
    };
    let start: u8 = encoder.fields.iter().take_while(|it| it.0 != field).map(|it| it.1).sum();
    let (ones, own) = (mask(width) as u64, (mask(width) as u64) << start);
    let chunk = |low: u8| {
        let packed = encoder.solve(&[ones << low]).filter(|packed| packed & own == own)?;
        Some(Chunk { rule, field, base: packed & !own, low, width, signed: false })
    };
    (0..=bits.saturating_sub(width)).filter_map(chunk).collect()
}

/// The rule, if it can shift a register left by `count`.
fn shift_by(rule: &Rule, count: u8) -> Option<Rule> {
    let nodes = &rule.pattern.nodes;
    match Vec::from_iter(nodes.iter().map(|node| node.op))[..] {
        [Op::Param, Op::Immediate, Op::Ishl] => rule.pinned(0, count.into()),
        [Op::Param, Op::Iconst, Op::Ishl] => (nodes[1].imm == count.into()).then(|| rule.clone()),
        // Every operand of a move is the result of the one before.
        [Op::Param, Op::Param, Op::Iadd] => (count == 1).then(|| rule.clone()),
        _ => None,
    }
}

/// The operation with which a rule joins a constant to a register, counting insertion as `Bor`.
fn joins(rule: &Rule) -> Option<Op> {
    let ops: Vec<Op> = rule.pattern.nodes.iter().map(|node| node.op).collect();
    match ops[..] {
        [Op::Param, Op::Immediate, op] => Some(op),
        [Op::Param, Op::Iconst, Op::Band, Op::Immediate, Op::Bor] => Some(Op::Bor),
        _ => None,
    }
}

/// The code of a plan, with a relocation made up for each field.
fn realise(forms: &Forms, terms: &Terms, moves: &[Move]) -> (Isa, Vec<AddressStep>) {
    let (mut isa, mut code) = (forms.isa.clone(), Vec::new());
    for (at, next) in moves.iter().rev().enumerate() {
        let mut step = match next {
            Move::Chunk(chunk, _) => chunk.rule.code[0].clone(),
            Move::Shift(rule) => rule.code[0].clone(),
        };
        let (mut fields, mut part) = (forms[step.form].fields.clone(), Source::Fields(0));
        if let Move::Chunk(chunk, value) = *next {
            chunk.rule.constants[0].encoder.store(chunk.base, &mut fields);
            let instruction = forms[step.form].instruction;
            let (graph, roots) = terms.graph.extract([value]);
            let mut name = format!("part{at}");
            while isa.relocations.iter().any(|relocation| relocation.name == name) {
                name.push('_');
            }
            let is_whole = matches!(terms[value].expr, Expr::Param(_));
            let relocation = (!is_whole).then(|| {
                isa.relocations.push(Relocation {
                    name,
                    graph,
                    value: roots[0],
                    ..Relocation::default()
                });
                RelocationId::new(isa.relocations.len() - 1)
            });
            let graph = &mut isa.instructions[instruction.index()].graph;
            let known = graph.nodes.iter().position(|node| node.expr == Expr::Field(chunk.field));
            let operand = known
                .map_or_else(|| graph.push(Expr::Field(chunk.field), chunk.width), ExprId::new);

            part = Source::Part(Fixup { instruction, operand, relocation });
        }
        for source in &mut step.inputs {
            match source {
                Source::Operand(_) => *source = Source::Step(at as u8 - 1),
                Source::Immediate(_) => *source = part,
                _ => {}
            }
        }
        code.push(AddressStep { form: step.form, fields, inputs: step.inputs });
    }
    (isa, code)
}

/// The shortest chain of constant rules that builds any address, a field at a time.
pub fn synthesised_address(forms: &Forms, rules: &[Rule]) -> Option<(Isa, Vec<AddressStep>)> {
    let word = forms.datapath.word;
    let general = |rule: &&Rule| {
        rule.code.len() == 1
            && rule.bank == BankId::GENERAL
            && rule.pattern.top().ty == word
            && rule.operands.iter().all(|operand| operand.bank == BankId::GENERAL)
            // One register serves for the whole chain.
 && matches!(forms[rule.code[0].form].outputs[..], [output] if !output.early)
 && forms[rule.code[0].form].distinct.is_empty()
            && forms.operands(rule.code[0].form).all(|operand| operand.field.is_some())
    };
    let rules: Vec<&Rule> = rules.iter().filter(general).collect();
    let of = |wanted: &dyn Fn(&Rule) -> bool| -> Vec<Chunk> {
        rules.iter().filter(|rule| wanted(rule)).flat_map(|rule| chunks(rule)).collect()
    };
    let starts = of(&|rule| rule.pattern.top().op == Op::Immediate);
    let mut steps = of(&|rule| matches!(joins(rule), Some(Op::Iadd | Op::Bor | Op::Bxor)));
    steps.retain(|chunk| !chunk.signed || joins(chunk.rule) == Some(Op::Iadd));
    let mut shifts = rules.clone();
    shifts.sort_by_key(|rule| (rule.pattern.top().op != Op::Ishl, rule.constants.is_empty()));

    let mut terms = Terms::normalising();
    let symbol = terms.node(Expr::Param(0), word.bits());
    let mut seen = vec![(0, address_bits(forms))];
    let mut queue = VecDeque::from([Plan { moves: Vec::new(), rest: symbol, bits: seen[0] }]);
    while let Some(Plan { moves, rest, bits: (low, high) }) = queue.pop_front() {
        let field = |terms: &mut Terms, chunk: &Chunk| {
            let shifted = terms.with_constant(BinaryOp::LShr, rest, chunk.low.into());
            terms.resize(shifted, chunk.width, false)
        };
        let with = |next| [&moves[..], &[next]].concat();
        for start in
            starts.iter().filter(|start| start.low <= low && start.low + start.width >= high)
        {
            let moves = with(Move::Chunk(*start, field(&mut terms, start)));
            let (isa, code) = realise(forms, &terms, &moves);
            if reaches_anywhere(forms, &isa, &code) {
                return Some((isa, code));
            }
        }
        let mut next = Vec::new();
        for chunk in &steps {
            let end = chunk.low + chunk.width;
            let bits = match (
                chunk.low <= low && low < end && end < high,
                chunk.low < high && end >= high,
            ) {
                (true, _) => (end, high),
                (_, true) if chunk.low > low && !chunk.signed => (low, chunk.low),
                _ => continue,
            };
            let value = field(&mut terms, chunk);
            let part = terms.resize(value, word.bits(), chunk.signed);
            let part = terms.with_constant(BinaryOp::Shl, part, chunk.low.into());
            let rest = terms.binary(BinaryOp::Sub, rest, part);
            next.push(Plan { moves: with(Move::Chunk(*chunk, value)), rest, bits });
        }
        for count in (1..=low).rev() {
            if let Some(shift) = shifts.iter().find_map(|rule| shift_by(rule, count)) {
                let rest = terms.with_constant(BinaryOp::LShr, rest, count.into());
                next.push(Plan {
                    moves: with(Move::Shift(shift)),
                    rest,
                    bits: (low - count, high - count),
                });
            }
        }
        for plan in next {
            if !seen.contains(&plan.bits) {
                seen.push(plan.bits);
                queue.push_back(plan);
            }
        }
    }
    None
}
