//! What the operations on lanes mean, as terms, and how claims about them are cut down to one lane.

use crate::pattern::Pattern;
use ccgen_ir::LaneOp::{self, *};
use ccgen_ir::{Lane, Op, Ty};
use ccgen_model::{BinaryOp, Expr, ExprId, FloatOp, Graph, Node, Rounding, Terms, UnaryOp, mask};
use rustc_hash::FxHashSet;

/// The width of the term for a value. For a register of several parts it is that of one part.
pub fn width_of(ty: Ty) -> u8 {
    8 * ty.bytes().min(16)
}

/// The lanes of a value, the lowest first.
pub fn cut(terms: &mut Terms, value: ExprId, bits: u8) -> Vec<ExprId> {
    (0..terms.width(value) / bits).map(|n| terms.slice(value, n * bits, bits)).collect()
}

/// The reverse of [`cut`]. Halves are joined, so that finding a lane takes few steps.
pub fn join(terms: &mut Terms, lanes: &[ExprId]) -> ExprId {
    if let [only] = lanes {
        return *only;
    }
    let (low, high) = lanes.split_at(lanes.len() / 2);
    let (low, high) = (join(terms, low), join(terms, high));
    terms.concat(high, low)
}

/// A signed value, brought into a range and then cut to `bits`.
fn clamped(terms: &mut Terms, value: ExprId, bits: u8, signed: bool) -> ExprId {
    let most = mask(bits - u8::from(signed));
    let [least, most] =
        [if signed { !most } else { 0 }, most].map(|it| terms.constant(it, terms.width(value)));
    let (is_below, is_above) =
        (terms.binary(BinaryOp::SLt, value, least), terms.binary(BinaryOp::SLt, most, value));
    let lowered = terms.select(is_above, most, value);
    let fitting = terms.select(is_below, least, lowered);
    terms.slice(fitting, 0, bits)
}

fn product(terms: &mut Terms, x: ExprId, y: ExprId, bits: u8, signed: bool) -> ExprId {
    let [x, y] = [x, y].map(|factor| terms.resize(factor, bits, signed));
    terms.binary(BinaryOp::Mul, x, y)
}

fn float(terms: &mut Terms, op: LaneOp, operands @ [x, ..]: [ExprId; 3]) -> Option<ExprId> {
    let bits = terms.width(x);
    let (op, width) = match op {
        Fneg => return Some(terms.with_constant(BinaryOp::Xor, x, 1 << (bits - 1))),
        Fabs => return Some(terms.with_constant(BinaryOp::And, x, mask(bits - 1))),
        Fadd => (FloatOp::Add, bits),
        Fsub => (FloatOp::Sub, bits),
        Fmul => (FloatOp::Mul, bits),
        Fdiv => (FloatOp::Div, bits),
        Fmin => (FloatOp::Min, bits),
        Fmax => (FloatOp::Max, bits),
        Fma => (FloatOp::MulAdd, bits),
        Sqrt => (FloatOp::Sqrt, bits),
        Ceil => (FloatOp::Round(Rounding::Up), bits),
        Floor => (FloatOp::Round(Rounding::Down), bits),
        Trunc => (FloatOp::Round(Rounding::TowardZero), bits),
        Nearest => (FloatOp::Round(Rounding::NearestEven), bits),
        Feq => (FloatOp::Eq, 1),
        Flt => (FloatOp::Lt, 1),
        Fle => (FloatOp::Le, 1),
        FcvtFromSint => (FloatOp::FromSigned, bits),
        FcvtFromUint => (FloatOp::FromUnsigned, bits),
        FcvtToSintSat => (FloatOp::ToSigned(Rounding::TowardZero), bits),
        FcvtToUintSat => (FloatOp::ToUnsigned(Rounding::TowardZero), bits),
        FvpromoteLow => return Some(terms.node(Expr::Float(FloatOp::Convert, operands), 64)),
        Fvdemote => return Some(terms.node(Expr::Float(FloatOp::Convert, operands), 32)),
        _ => return None,
    };
    let result = terms.node(Expr::Float(op, operands), width);
    Some(terms.resize(result, bits, true))
}

/// One lane of an operation that keeps lanes in their places. An operand that it lacks repeats the first.
fn one_lane(terms: &mut Terms, op: LaneOp, [x, y, z]: [ExprId; 3]) -> Option<ExprId> {
    use BinaryOp as B;
    let bits = terms.width(x);
    let less = if matches!(op, Smin | Smax | Slt | Sle) { B::SLt } else { B::ULt };
    Some(match op {
        Iadd => terms.binary(B::Add, x, y),
        Isub => terms.binary(B::Sub, x, y),
        Imul => terms.binary(B::Mul, x, y),
        Band => terms.and(x, y),
        Bor => terms.or(x, y),
        Bxor => terms.binary(B::Xor, x, y),
        Bnot => terms.not(x),
        Ineg => terms.neg(x),
        Popcnt => terms.unary(UnaryOp::CountOnes, x),
        Ishl | IshlEach => terms.binary(B::Shl, x, y),
        Ushr | UshrEach => terms.binary(B::LShr, x, y),
        Sshr | SshrEach => terms.binary(B::AShr, x, y),
        Umulhi | Smulhi => {
            let whole = product(terms, x, y, 2 * bits, op == Smulhi);
            terms.slice(whole, bits, bits)
        }
        SaddSat | UaddSat | SsubSat | UsubSat => {
            let signed = matches!(op, SaddSat | SsubSat);
            let [x, y] = [x, y].map(|it| terms.resize(it, bits + 2, signed));
            let exact =
                terms.binary(if matches!(op, SaddSat | UaddSat) { B::Add } else { B::Sub }, x, y);
            clamped(terms, exact, bits, signed)
        }
        AvgRound => {
            let [x, y] = [x, y].map(|it| terms.resize(it, bits + 1, false));
            let sum = terms.binary(B::Add, x, y);
            let rounded = terms.plus(sum, 1);
            terms.slice(rounded, 1, bits)
        }
        SqmulRoundSat => {
            let whole = product(terms, x, y, 2 * bits, true);
            let whole = terms.resize(whole, 2 * bits + 1, true);
            let rounded = terms.plus(whole, 1 << (bits - 2));
            let scaled = terms.slice(rounded, bits - 1, bits + 2);
            clamped(terms, scaled, bits, true)
        }
        Smin | Umin | Smax | Umax => {
            let below = terms.binary(less, x, y);
            if matches!(op, Smin | Umin) {
                terms.select(below, x, y)
            } else {
                terms.select(below, y, x)
            }
        }
        Iabs => {
            let (negative, opposite) = (terms.sign(x), terms.neg(x));
            terms.select(negative, opposite, x)
        }
        Eq | Slt | Ult => {
            let holds = terms.binary(if op == Eq { B::Eq } else { less }, x, y);
            terms.resize(holds, bits, true)
        }
        Sle | Ule => {
            let above = terms.binary(less, y, x);
            let holds = terms.not(above);
            terms.resize(holds, bits, true)
        }
        Bitselect => {
            let clear = terms.not(x);
            let (set, clear) = (terms.and(x, y), terms.and(clear, z));
            terms.or(set, clear)
        }
        _ => return float(terms, op, [x, y, z]),
    })
}

/// The piece of `bits` bits that a variable numbers.
fn indexed(terms: &mut Terms, value: ExprId, index: ExprId, bits: u8) -> ExprId {
    let index = terms.resize(index, 8, false);
    let low = terms.with_constant(BinaryOp::Shl, index, bits.ilog2().into());
    let lowered = terms.binary(BinaryOp::LShr, value, low);
    terms.slice(lowered, 0, bits)
}

/// The result of an operation on registers of `width` bits. A scalar result may be narrower than its type.
pub fn meaning(
    terms: &mut Terms,
    op: LaneOp,
    lane: Lane,
    operands: &[ExprId],
    width: u8,
) -> Option<ExprId> {
    let (bits, count) = (lane.bits(), usize::from(width / lane.bits()));
    let [first, second, third] = [0, 1, 2].map(|n| *operands.get(n).unwrap_or(&operands[0]));
    let [x, y, z] = [first, second, third].map(|it| cut(terms, it, bits));
    let both = [&x[..], &y].concat();
    let lanes: Vec<ExprId> = match op {
        Extractlane => return Some(indexed(terms, first, second, bits)),
        Splat => vec![x[0]; count],
        ScalarToVector => return Some(terms.resize(x[0], width, false)),
        Insertlane => (0..count)
            .map(|n| {
                let is_chosen = terms.equals(third, n as u128);
                terms.select(is_chosen, y[0], x[n])
            })
            .collect(),
        Slide => (0..count)
            .map(|n| {
                (1..count).fold(x[n], |byte, start| {
                    let is_start = terms.equals(third, start as u128);
                    terms.select(is_start, both[n + start], byte)
                })
            })
            .collect(),
        Swizzle => (y.iter().map(|&index| {
            let is_within = terms.with_constant(BinaryOp::ULt, index, count as u128);
            let (byte, zero) = (indexed(terms, first, index, 8), terms.constant(0, 8));
            terms.select(is_within, byte, zero)
        }))
        .collect(),
        Ishl | Ushr | Sshr => {
            x.iter().map(|&it| one_lane(terms, op, [it, second, it])).collect::<Option<_>>()?
        }
        SwidenLow | UwidenLow | SwidenHigh | UwidenHigh => {
            let half = x.chunks(count / 2).nth(matches!(op, SwidenHigh | UwidenHigh).into())?;
            half.iter()
                .map(|&it| terms.resize(it, 2 * bits, matches!(op, SwidenLow | SwidenHigh)))
                .collect()
        }
        Snarrow | Unarrow | Uunarrow => (both.iter().map(|&it| {
            let exact = terms.resize(it, bits + 1, op != Uunarrow);
            clamped(terms, exact, bits / 2, op == Snarrow)
        }))
        .collect(),
        IaddPairwise => {
            both.chunks(2).map(|pair| terms.binary(BinaryOp::Add, pair[0], pair[1])).collect()
        }
        SaddPairs | UaddPairs | Sdot2 | Udot2 | Sdot4 | Udot4 => {
            let (group, signed) =
                (if op >= Sdot4 { 4 } else { 2 }, matches!(op, SaddPairs | Sdot2 | Sdot4));
            let addends = Vec::from_iter((0..count).map(|n| match op {
                SaddPairs | UaddPairs => terms.resize(x[n], group * bits, signed),
                _ => product(terms, x[n], y[n], group * bits, signed),
            }));
            let mut sum = |all: &[ExprId]| {
                all.iter().copied().reduce(|a, b| terms.binary(BinaryOp::Add, a, b))
            };
            addends.chunks(group.into()).map(&mut sum).collect::<Option<_>>()?
        }
        _ if op.source(0, count).is_some() => {
            (0..count).map(|n| Some(both[op.source(n, count)?])).collect::<Option<_>>()?
        }
        _ => {
            let count = if op == FvpromoteLow { count / 2 } else { count };
            (0..count).map(|n| one_lane(terms, op, [x[n], y[n], z[n]])).collect::<Option<_>>()?
        }
    };
    let all = join(terms, &lanes);
    Some(terms.resize(all, width, false))
}

/// The width of the lanes of an operation's result.
pub fn result_bits(op: LaneOp, lane: Lane) -> u8 {
    match op {
        SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | SaddPairs | UaddPairs | Sdot2 | Udot2
        | FvpromoteLow => 2 * lane.bits(),
        Sdot4 | Udot4 => 4 * lane.bits(),
        Snarrow | Unarrow | Uunarrow | Fvdemote => lane.bits() / 2,
        _ => lane.bits(),
    }
}

/// How a pattern reads its register operand `number` as lanes, if it does: their width, and how many
/// of a lane's low bits may be set.
pub fn operand_lanes(pattern: &Pattern, number: u64) -> Option<(u8, u8)> {
    pattern.nodes.iter().find_map(|node| {
        let Op::Lanes(op, lane) = node.op else { return None };
        let is_it = |value| matches!(pattern[value], ccgen_ir::Node { op: Op::Param, imm, .. } if imm == number);
        match (op, node.operands().position(is_it)?) {
            (IshlEach | UshrEach | SshrEach, 1) => Some((lane.bits(), lane.bits().ilog2() as u8)),
            (Swizzle, 0) | (Splat | ScalarToVector, _) | (Ishl | Ushr | Sshr | Insertlane, 1) => None,
            _ => Some((lane.bits(), lane.bits())),
        }
    })
}

/// A factor without its extension, and whether that has a sign.
fn unextended(terms: &Terms, factor: ExprId) -> Option<(ExprId, bool)> {
    match terms[factor].expr {
        Expr::SignExtend(narrow) => Some((narrow, true)),
        Expr::ZeroExtend(narrow) => Some((narrow, false)),
        _ => None,
    }
}

/// A product of two extended factors in one spelling, at the least width that is exact. The prover
/// does not look inside products, so it would take those of different widths for unrelated.
fn exact_product(terms: &mut Terms, node: Node) -> Option<ExprId> {
    let Expr::Binary(BinaryOp::Mul, x, y) = node.expr else { return None };
    if let Some(k) = terms.value(y).filter(|k| k.is_power_of_two()) {
        return Some(terms.with_constant(BinaryOp::Shl, x, k.ilog2().into()));
    }
    for (scaled, other) in [(x, y), (y, x)] {
        if let Expr::Binary(BinaryOp::Shl, inner, count) = terms[scaled].expr {
            let plain = exact_product(
                terms,
                Node { expr: Expr::Binary(BinaryOp::Mul, inner, other), ..node },
            )?;
            return Some(terms.binary(BinaryOp::Shl, plain, count));
        }
    }
    let ((x, signed), (y, alike)) = (unextended(terms, x)?, unextended(terms, y)?);
    let bits = terms
        .width(x)
        .checked_add(terms.width(y))
        .filter(|&it| it < node.width && signed == alike)?;
    let exact = product(terms, x, y, bits, signed);
    Some(terms.resize(exact, node.width, signed))
}

/// What is true of each exact signed product, and would be lost with its meaning: it is no further from
/// zero than the square of the least factor. A saturating multiplication may count on that.
fn product_ranges(terms: &mut Terms) -> Vec<ExprId> {
    let is_exact = |&id: &ExprId| {
        let is_half = |factor| {
            unextended(terms, factor)
                .is_some_and(|(it, signed)| signed && terms.width(it) == terms.width(id) / 2)
        };
        matches!(terms[id].expr, Expr::Binary(BinaryOp::Mul, x, y) if is_half(x) && is_half(y))
    };
    let products = Vec::from_iter((0..terms.graph.nodes.len()).map(ExprId::new).filter(is_exact));
    let ranges = products.into_iter().map(|product| {
        let most = 1 << (terms.width(product) - 2);
        let raised = terms.with_constant(BinaryOp::Add, product, most);
        terms.with_constant(BinaryOp::ULt, raised, 2 * most + 1)
    });
    ranges.collect()
}

/// Whether the terms of each pair, which are one lane each, are equal. Most lanes differ only in the
/// names of their unknowns, and so share one proof.
pub fn prove_each(graph: &Graph, assumption: Option<ExprId>, pairs: &[(ExprId, ExprId)]) -> bool {
    let mut proved = FxHashSet::default();
    pairs.iter().filter(|pair| pair.0 != pair.1).all(|&(wanted, got)| {
        let (mut lane, mut unknowns) = (Terms::normalising(), 0);
        let roots = Vec::from_iter([wanted, got].into_iter().chain(assumption));
        let roots = lane.import(graph, &roots, |terms, node| {
            let Expr::Param(_) = node.expr else { return exact_product(terms, node) };
            unknowns += 1;
            Some(terms.node(Expr::Param(unknowns), node.width))
        });
        let saturates = lane.graph.nodes.iter().any(|node| matches!(node.expr, Expr::Select(..)));
        let ranges = if saturates { product_ranges(&mut lane) } else { Vec::new() };
        let assumption = lane.all(ranges.into_iter().chain(roots.get(2).copied()));
        !proved.insert((lane.graph.nodes.clone(), roots.clone()))
            || lane.graph.proves(assumption, &[(roots[0], roots[1])])
    })
}
