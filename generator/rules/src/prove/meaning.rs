//! What a pattern means, as terms.

use super::{Claim, Effects, lanes, width_of};
use crate::rule::Rule;
use ccgen_ir::{Cond, FloatCond, LaneOp, Op, Rmw};
use ccgen_model::{BinaryOp, Expr, ExprId, FloatOp, Rounding, Store, Terms, UnaryOp};

impl Claim<'_> {
    /// The effects of a rule's pattern. Its preconditions join the assumptions.
    pub(super) fn meaning(&mut self, rule: &Rule) -> Option<Effects> {
        let (mut effects, mut values) = (Effects::default(), Vec::<ExprId>::new());
        for node in &rule.pattern.nodes {
            let (terms, bits) = (&mut self.terms, width_of(node.ty));
            let operands = Vec::from_iter(node.operands().map(|operand| values[operand.index()]));
            let address = (node.op.address_operand())
                .map(|at| terms.resize(operands[at], self.forms.isa.address_width, false));
            let mut load = |terms: &mut Terms, bytes: u8| {
                effects.loads.push((address?, 8 * bytes));
                Some(terms.node(Expr::Memory(address?), 8 * bytes))
            };
            let value = match node.op {
                Op::Iconst => terms.constant(node.imm.into(), bits),
                Op::Param => self.operands[node.imm as usize],
                Op::Immediate => self.constants[node.imm as usize],
                Op::Load(kind) | Op::AtomicLoad(kind) => {
                    let loaded = load(terms, kind.bytes(node.ty).min(bits / 8))?;
                    let loaded = if kind.is_reversed() { swapped(terms, loaded) } else { loaded };
                    terms.resize(loaded, bits, kind.is_signed())
                }
                Op::Store(kind) | Op::AtomicStore(kind) => {
                    let value = terms.slice(operands[0], 0, 8 * kind.bytes(node.ty).min(bits / 8));
                    let value = if kind.is_reversed() { swapped(terms, value) } else { value };
                    return Some(Effects {
                        store: Some(Store { guard: None, address: address?, value }),
                        ..effects
                    });
                }
                Op::AtomicRmw(_, kind) | Op::AtomicCas(kind) => {
                    let old = load(terms, kind.bytes(node.ty))?;
                    let [first, last] = [1, operands.len() - 1]
                        .map(|n| terms.slice(operands[n], 0, terms.width(old)));
                    let (guard, value) = match node.op {
                        Op::AtomicRmw(rmw, _) => (None, modified(terms, rmw, old, first)),
                        _ => (Some(terms.binary(BinaryOp::Eq, old, first)), last),
                    };
                    effects.store = Some(Store { guard, address: address?, value });
                    old
                }
                Op::Brif => {
                    return Some(Effects {
                        branch: Some(Some(terms.slice(operands[0], 0, 1))),
                        ..effects
                    });
                }
                Op::Lanes(op, lane) => {
                    if matches!(op, LaneOp::Ishl | LaneOp::Ushr | LaneOp::Sshr) {
                        self.assumptions.push(terms.with_constant(
                            BinaryOp::ULt,
                            operands[1],
                            lane.bits().into(),
                        ));
                    }
                    lanes::meaning(terms, op, lane, &operands, bits.max(terms.width(operands[0])))?
                }
                op if op.reads_floats() || op.gives_float() => {
                    let value = float(terms, op, bits, &operands)?;
                    // An instruction that departs from IEEE 754 must still get ordinary numbers right.
                    let read = operands.iter().filter(|_| op.reads_floats());
                    let floats = read
                        .chain(op.gives_float().then_some(&value))
                        .filter(|_| rule.inexact_float);
                    self.assumptions.extend(floats.map(|&float| is_normal(terms, float)));
                    value
                }
                op => {
                    self.assumptions.extend(precondition(terms, op, &operands));
                    integer(terms, op, bits, &operands)?
                }
            };
            values.push(terms.resize(value, bits, false));
        }
        Some(Effects { result: values.pop(), ..effects })
    }
}

fn swapped(terms: &mut Terms, value: ExprId) -> ExprId {
    let bytes = Vec::from_iter((0..terms.width(value)).step_by(8).map(|low| (low, 8)));
    terms.gather(value, &bytes)
}

pub(super) fn is_nan(terms: &mut Terms, value: ExprId) -> ExprId {
    let ordered = terms.node(Expr::Float(FloatOp::Eq, [value; 3]), 1);
    terms.not(ordered)
}

fn is_normal(terms: &mut Terms, value: ExprId) -> ExprId {
    let (low, width) = if terms.width(value) == 32 { (23, 8) } else { (52, 11) };
    let exponent = terms.slice(value, low, width);
    let [least, greatest] = [0, (1 << width) - 1].map(|it| terms.equals(exponent, it));
    let special = terms.or(least, greatest);
    terms.not(special)
}

/// `x` if it is below `y`, else `y`; or the other way round.
fn extreme(terms: &mut Terms, less: BinaryOp, least: bool, x: ExprId, y: ExprId) -> ExprId {
    let below = terms.binary(less, x, y);
    if least { terms.select(below, x, y) } else { terms.select(below, y, x) }
}

fn modified(terms: &mut Terms, rmw: Rmw, old: ExprId, operand: ExprId) -> ExprId {
    match rmw {
        Rmw::Add => terms.binary(BinaryOp::Add, old, operand),
        Rmw::Clear => {
            let kept = terms.not(operand);
            terms.and(old, kept)
        }
        Rmw::And => terms.and(old, operand),
        Rmw::Or => terms.or(old, operand),
        Rmw::Xor => terms.binary(BinaryOp::Xor, old, operand),
        Rmw::Swap => operand,
        Rmw::Smin | Rmw::Smax => extreme(terms, BinaryOp::SLt, rmw == Rmw::Smin, old, operand),
        Rmw::Umin | Rmw::Umax => extreme(terms, BinaryOp::ULt, rmw == Rmw::Umin, old, operand),
    }
}

/// What the legaliser sees to before an operation.
fn precondition(terms: &mut Terms, op: Op, operands: &[ExprId]) -> Option<ExprId> {
    let &[x, y] = operands else { return None };
    let bits = terms.width(x);
    let excluded = match op {
        Op::Ishl | Op::Ushr | Op::Sshr | Op::Rotl | Op::Rotr => {
            return Some(terms.with_constant(BinaryOp::ULt, y, bits.into()));
        }
        Op::Udiv | Op::Urem => terms.equals(y, 0),
        Op::Sdiv | Op::Srem => {
            let (least, minus_one) =
                (terms.equals(x, 1 << (bits - 1)), terms.with_constant(BinaryOp::Eq, y, u128::MAX));
            let (overflows, zero) = (terms.and(least, minus_one), terms.equals(y, 0));
            terms.or(overflows, zero)
        }
        _ => return None,
    };
    Some(terms.not(excluded))
}

/// The value of an operation, which may be narrower than its `bits`.
fn integer(terms: &mut Terms, op: Op, bits: u8, operands: &[ExprId]) -> Option<ExprId> {
    let (x, y) = (*operands.first()?, *operands.last()?);
    let binary = match op {
        Op::Iadd => BinaryOp::Add,
        Op::Isub => BinaryOp::Sub,
        Op::Imul => BinaryOp::Mul,
        Op::Udiv => BinaryOp::UDiv,
        Op::Sdiv => BinaryOp::SDiv,
        Op::Urem => BinaryOp::URem,
        Op::Srem => BinaryOp::SRem,
        Op::Band => BinaryOp::And,
        Op::Bor => BinaryOp::Or,
        Op::Bxor => BinaryOp::Xor,
        Op::Ishl => BinaryOp::Shl,
        Op::Ushr => BinaryOp::LShr,
        Op::Sshr => BinaryOp::AShr,
        Op::Rotl => BinaryOp::Rotl,
        Op::Rotr => BinaryOp::Rotr,
        Op::Icmp(Cond::Eq) => BinaryOp::Eq,
        Op::Icmp(Cond::Slt) => BinaryOp::SLt,
        Op::Icmp(Cond::Ult) => BinaryOp::ULt,
        _ => {
            return Some(match op {
                Op::Icmp(cond) => {
                    let opposite = integer(terms, Op::Icmp(cond.inverse()), bits, operands)?;
                    terms.not(opposite)
                }
                Op::Select => {
                    let zero = terms.equals(x, 0);
                    terms.select(zero, operands[2], operands[1])
                }
                Op::Umulhi | Op::Smulhi => {
                    let [x, y] =
                        [x, y].map(|factor| terms.resize(factor, 2 * bits, op == Op::Smulhi));
                    let product = terms.binary(BinaryOp::Mul, x, y);
                    terms.slice(product, bits, bits)
                }
                Op::Smin | Op::Smax => extreme(terms, BinaryOp::SLt, op == Op::Smin, x, y),
                Op::Umin | Op::Umax => extreme(terms, BinaryOp::ULt, op == Op::Umin, x, y),
                Op::Iabs => {
                    let (negative, opposite) = (terms.sign(x), terms.neg(x));
                    terms.select(negative, opposite, x)
                }
                Op::Clz => terms.unary(UnaryOp::LeadingZeros, x),
                Op::Ctz => terms.unary(UnaryOp::TrailingZeros, x),
                Op::Cls => terms.unary(UnaryOp::LeadingSigns, x),
                Op::Popcnt => terms.unary(UnaryOp::CountOnes, x),
                Op::Bswap => swapped(terms, x),
                Op::Bitrev => terms.gather(x, &Vec::from_iter((0..bits).map(|bit| (bit, 1)))),
                Op::Uextend | Op::Sextend | Op::Ireduce => terms.resize(x, bits, op == Op::Sextend),
                _ => return None,
            });
        }
    };
    Some(terms.binary(binary, x, y))
}

fn float_comparison(terms: &mut Terms, cond: FloatCond, x: ExprId, y: ExprId) -> ExprId {
    let mut test = |op, x, y| terms.node(Expr::Float(op, [x, y, x]), 1);
    match cond {
        FloatCond::Eq => test(FloatOp::Eq, x, y),
        FloatCond::Lt => test(FloatOp::Lt, x, y),
        FloatCond::Le => test(FloatOp::Le, x, y),
        FloatCond::Ord => {
            let (first, second) = (test(FloatOp::Eq, x, x), test(FloatOp::Eq, y, y));
            terms.and(first, second)
        }
        FloatCond::One => {
            let (below, above) = (test(FloatOp::Lt, x, y), test(FloatOp::Lt, y, x));
            terms.or(below, above)
        }
        _ => {
            let opposite = float_comparison(terms, cond.inverse(), x, y);
            terms.not(opposite)
        }
    }
}

fn float(terms: &mut Terms, op: Op, bits: u8, operands: &[ExprId]) -> Option<ExprId> {
    let all @ [x, y, _] = std::array::from_fn(|n| *operands.get(n).unwrap_or(&operands[0]));
    let sign = 1 << (bits - 1);
    let op = match op {
        Op::Fneg => return Some(terms.with_constant(BinaryOp::Xor, x, sign)),
        Op::Fabs => return Some(terms.with_constant(BinaryOp::And, x, sign - 1)),
        Op::Fcmp(cond) => return Some(float_comparison(terms, cond, x, y)),
        Op::Fadd => FloatOp::Add,
        Op::Fsub => FloatOp::Sub,
        Op::Fmul => FloatOp::Mul,
        Op::Fdiv => FloatOp::Div,
        Op::Sqrt => FloatOp::Sqrt,
        Op::Fma => FloatOp::MulAdd,
        Op::Fmin => FloatOp::Min,
        Op::Fmax => FloatOp::Max,
        Op::Ceil => FloatOp::Round(Rounding::Up),
        Op::Floor => FloatOp::Round(Rounding::Down),
        Op::Trunc => FloatOp::Round(Rounding::TowardZero),
        Op::Nearest => FloatOp::Round(Rounding::NearestEven),
        Op::Fpromote | Op::Fdemote => FloatOp::Convert,
        Op::FcvtFromSint => FloatOp::FromSigned,
        Op::FcvtFromUint => FloatOp::FromUnsigned,
        Op::FcvtToSintSat => FloatOp::ToSigned(Rounding::TowardZero),
        Op::FcvtToUintSat => FloatOp::ToUnsigned(Rounding::TowardZero),
        _ => return None,
    };
    Some(terms.node(Expr::Float(op, all), bits))
}
