//! Tells the legaliser which operations have rules.

use crate::rule::Rule;
use ccgen_ir::{Node, Op, Ty, Value};
use ccgen_model::Method;
use ccgen_tables::{BankId, Coverage, ImmediateId, Right, Shape};
use rustc_hash::FxHashSet;

fn right(rule: &Rule, value: Value) -> Option<Right> {
    if value == Value::NONE {
        return Some(Right::Any);
    }
    let node = rule.pattern[value];
    match (node.op, &rule.constants[..]) {
        (Op::Param, _) => Some(Right::Any),
        (Op::Iconst, _) => Some(Right::Constant(node.imm)),
        (Op::Immediate, [constants]) if constants.leaves.len() == 1 => {
            Some(Right::Immediate(constants.kind))
        }
        _ => None,
    }
}

/// The bank of the result, or of the value that is stored or compared.
fn bank_of(rule: &Rule) -> BankId {
    let top = rule.pattern.top();
    match top.op {
        Op::Store(_) | Op::AtomicStore(_)
            if let Node { op: Op::Param, imm, .. } = rule.pattern[top.args[0]] =>
        {
            rule.operands[imm as usize].bank
        }
        _ => rule.bank,
    }
}

/// The access and the kind of constant, if a rule takes that as a whole address.
fn absolute(rule: &Rule) -> Option<(Op, Ty, ImmediateId)> {
    let top = rule.pattern.top();
    let at = top.op.address_operand().filter(|_| matches!(top.op, Op::Load(_) | Op::Store(_)))?;
    let Right::Immediate(kind) = right(rule, top.args[at])? else { return None };
    let takes_any = top.args[..at].iter().all(|&value| rule.pattern[value].op == Op::Param);
    (takes_any && bank_of(rule) == BankId::GENERAL).then_some((top.op, top.ty, kind))
}

fn shape(rule: &Rule) -> Option<Shape> {
    let (pattern, top) = (&rule.pattern, rule.pattern.top());
    let in_register = |value: &Value| *value == Value::NONE || pattern[*value].op == Op::Param;
    let plain = |node: Node| {
        (in_register(&node.args[0]) && in_register(&node.args[2]))
            .then(|| right(rule, node.args[1]))?
    };
    let first_ty = |node: Node| node.operands().next().map_or(node.ty, |first| pattern[first].ty);
    let (mut op, mut on, mut ty, mut operand_ty) = (top.op, None, top.ty, first_ty(top));
    let right = match top.op {
        Op::Iconst | Op::Immediate => {
            op = Op::Iconst;
            right(rule, pattern.root())?
        }
        Op::Brif | Op::Select => {
            let comparison = pattern[top.args[0]];
            (on, operand_ty) = (Some(comparison.op), first_ty(comparison));
            plain(comparison).filter(|_| top.args[1..].iter().all(in_register))?
        }
        Op::Load(_) | Op::Store(_) | Op::AtomicLoad(_) | Op::AtomicStore(_) => {
            let at = top.op.address_operand()?;
            top.args[..at].iter().all(in_register).then_some(())?;
            match pattern[top.args[at]] {
                Node { op: Op::Param, .. } => Right::Constant(0),
                sum @ Node { op: Op::Iadd, .. } => plain(sum)?,
                _ => return None,
            }
        }
        Op::Lanes(lane_op, _) => {
            let (last, others) = top.args[..lane_op.arity()].split_last()?;
            // What matters is the type of the registers, whichever way a scalar goes.
            ty = ty.max(operand_ty);
            operand_ty = ty;
            right(rule, *last).filter(|_| others.iter().all(in_register))?
        }
        _ => plain(top)?,
    };
    // A rule that waits for an operand to be in some other bank covers nothing.
    let (bank, cost) = (bank_of(rule), rule.code.len() as u8);
    let unconditional = rule
        .operands
        .iter()
        .all(|operand| !operand.at_home || operand.bank == bank && !matches!(op, Op::Lanes(..)));
    (pattern.is_general() && unconditional).then_some(Shape {
        op,
        ty,
        operand_ty,
        on,
        right,
        bank,
        cost,
        extra_cycles: rule.rank.extra_cycles,
        inexact_float: rule.inexact_float,
    })
}

/// The bits that a rule replaces with any constant.
fn inserted(rule: &Rule) -> Option<(Ty, u64)> {
    let ops = rule.pattern.nodes.iter().map(|node| node.op);
    (ops.eq([Op::Param, Op::Iconst, Op::Band, Op::Immediate, Op::Bor])
        && rule.bank == BankId::GENERAL)
        .then_some(())?;
    let ty = rule.pattern.top().ty;
    let mask = !rule.pattern.nodes[1].imm & ty.mask();
    let encoder = &rule.constants[0].encoder;
    let takes_all = match &encoder.method {
        Method::Linear(lines) => lines.iter().any(|line| {
            (line.first, line.step.count_ones(), line.step.wrapping_mul(line.last()))
                == (0, 1, mask)
        }),
        Method::Table(rows) => {
            let within = rows.chunks(2).filter(|row| row[0] & !mask == 0).count();
            Some(within) == 1usize.checked_shl(mask.count_ones())
        }
    };
    takes_all.then_some((ty, mask))
}

/// The counts and the masks of a rule that rotates by one immediate, and masks with another.
fn masked_rotation(rule: &Rule) -> Option<(Ty, [ImmediateId; 2])> {
    let ops = rule.pattern.nodes.iter().map(|node| node.op);
    ops.eq([Op::Param, Op::Immediate, Op::Rotr, Op::Immediate, Op::Band]).then_some(())?;
    let kind = |leaf| rule.constants.iter().find(|it| it.leaves == [leaf]).map(|it| it.kind);
    Some((rule.pattern.top().ty, [kind(0)?, kind(1)?]))
}

/// The operation and the counts of a rule that adds or ors a register, shifted left, to another.
fn shifted_operand(rule: &Rule) -> Option<(Op, Ty, Right)> {
    let [Node { op: Op::Param, .. }, _, shift, Node { op: Op::Param, .. }, top] =
        rule.pattern.nodes[..]
    else {
        return None;
    };
    let count = right(rule, shift.args[1]).filter(|&it| it != Right::Any)?;
    (shift.op == Op::Ishl && matches!(top.op, Op::Iadd | Op::Bor))
        .then_some((top.op, top.ty, count))
}

/// The counts of such a rule, if it adds a general register to one of another bank.
fn scaled_index(rule: &Rule) -> Option<Right> {
    let [index, base] = rule.operands[..] else { return None };
    let crosses = rule.code.len() == 1 && index.bank == BankId::GENERAL && base.bank != index.bank;
    shifted_operand(rule)
        .filter(|it| crosses && base.bank == rule.bank && it.0 == Op::Iadd)
        .map(|it| it.2)
}

pub fn coverage(rules: &[Rule]) -> Coverage {
    let mut seen = FxHashSet::default();
    let shapes = rules.iter().filter_map(shape).filter(|shape| seen.insert(shape.clone()));
    let mut shapes: Vec<Shape> = shapes.collect();
    let stores_zero = |rule: &Rule| {
        let top = rule.pattern.top();
        matches!(top.op, Op::Store(_))
            && matches!(rule.pattern[top.args[0]], Node { op: Op::Iconst, imm: 0, .. })
    };
    // Where a register reads as zero, most uses of zero need no instruction.
    if rules.iter().any(stores_zero) {
        let mut zeros: Vec<Shape> = shapes
            .iter()
            .filter(|shape| (shape.op, shape.bank) == (Op::Iconst, BankId::GENERAL))
            .map(|shape| Shape { right: Right::Constant(0), cost: 0, ..shape.clone() })
            .collect();
        zeros.dedup();
        shapes.splice(0..0, zeros);
    }
    let mut inserts: Vec<_> = rules.iter().filter_map(inserted).collect();
    inserts.sort_unstable();
    inserts.dedup();
    let has_lanes = rules.iter().any(|rule| rule.pattern.has_lanes());
    let is_general = |rule: &&Rule| {
        rule.code.len() == 1
            && rule.bank == BankId::GENERAL
            && rule.operands.iter().all(|it| it.bank == BankId::GENERAL)
    };
    let singles = || rules.iter().filter(is_general);
    Coverage {
        shapes,
        inserts,
        has_lanes,
        absolute: rules.iter().filter_map(absolute).collect(),
        swaps_halves: singles().any(crate::patterns::swaps_halves),
        masked_rotations: singles().filter_map(masked_rotation).collect(),
        scaled_indices: rules.iter().filter_map(scaled_index).collect(),
        shifted_operands: singles().filter_map(shifted_operand).collect(),
    }
}
