//! What each operation of a pattern means, written from Cranelift's definitions.

use crate::claim::{Access, Store};
use crate::terms::{Term, Terms};
use ccgen_ir::{Cond, FloatCond, Lane, LaneOp, LoadKind, Op, Rmw, StoreKind, Ty};
use ccgen_model::{BinaryOp, Expr, FloatOp, Rounding, UnaryOp, mask};
use ccgen_tables::{BankId, Extension, Machine};

const CONDS: [Cond; 6] = [Cond::Eq, Cond::Ne, Cond::Slt, Cond::Sge, Cond::Ult, Cond::Uge];

/// Every operation that a rule can match.
pub fn operations() -> Vec<Op> {
    use {FloatCond as F, LoadKind as L, Op::*, Rmw as R, StoreKind as S};
    let mut all =
        vec![Iconst, Iadd, Isub, Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem, Band, Bor, Bxor];
    all.extend([Ishl, Ushr, Sshr, Rotl, Rotr, Smin, Smax, Umin, Umax, Iabs, Clz, Ctz, Cls, Popcnt]);
    all.extend([Bswap, Bitrev, Uextend, Sextend, Ireduce, Retype, Select, Fence, Fadd, Fsub, Fmul]);
    all.extend([Fdiv, Sqrt, Fma, Fneg, Fabs, Fmin, Fmax, Ceil, Floor, Trunc, Nearest, Fpromote]);
    all.extend([Fdemote, FcvtFromSint, FcvtFromUint, FcvtToSintSat, FcvtToUintSat]);
    all.extend(CONDS.map(Icmp));
    all.extend(
        [F::Eq, F::Ne, F::Lt, F::Uge, F::Le, F::Ugt, F::Ord, F::Uno, F::One, F::Ueq].map(Fcmp),
    );
    all.extend([L::Full, L::U8, L::S8, L::U16, L::S16, L::U32, L::S32].map(Load));
    all.extend([L::Reversed, L::ReversedU16].map(Load));
    all.extend([S::Reversed, S::ReversedLow16].map(Store));
    all.extend([L::Full, L::U8, L::U16, L::U32].map(AtomicLoad));
    for kind in [S::Full, S::Low8, S::Low16, S::Low32] {
        all.extend([Store(kind), AtomicStore(kind), AtomicCas(kind)]);
        let changes =
            [R::Add, R::Clear, R::And, R::Or, R::Xor, R::Swap, R::Smin, R::Smax, R::Umin, R::Umax];
        all.extend(changes.map(|change| AtomicRmw(change, kind)));
    }
    all.extend(LaneOp::ALL.iter().flat_map(|&op| Lane::ALL.map(|lane| Lanes(op, lane))));
    all
}

/// The types of a machine's values.
pub fn all_types(machine: &Machine) -> Vec<Ty> {
    float_types(machine).iter().copied().chain(machine.vectors.map(|unit| unit.ty)).collect()
}

/// The types of a machine's floats.
fn float_types(machine: &Machine) -> &'static [Ty] {
    if machine.has_wide_floats() { &[Ty::I32, Ty::I64] } else { types(machine) }
}

/// The types of a machine's integers.
pub fn types(machine: &Machine) -> &'static [Ty] {
    match machine.word {
        Ty::I16 => &[Ty::I16],
        Ty::I32 => &[Ty::I32],
        _ => &[Ty::I32, Ty::I64],
    }
}

pub fn is_float(op: Op) -> bool {
    op.reads_floats() || op.gives_float() || matches!(op, Op::Lanes(op, _) if op.is_float())
}

/// The lists of operand types with which an operation gives `ty`.
pub fn signatures(op: Op, ty: Ty, machine: &Machine) -> Vec<Vec<Ty>> {
    use Op::*;
    let (word, least) = (machine.word, machine.word.narrowest());
    let sources = if op.reads_floats() { float_types(machine) } else { types(machine) };
    let for_each_type = |count: usize| sources.iter().map(|&from| vec![from; count]).collect();
    vec![match (op, ty) {
        (Lanes(op, lane), _) => {
            let register = match op {
                LaneOp::Extractlane => {
                    machine.vectors.map(|it| it.ty).filter(|_| ty == lane.scalar())
                }
                _ => Some(ty)
                    .filter(|_| machine.coverage.has_lanes && (ty.is_vector() || ty == word)),
            };
            let occurs =
                |it: &Ty| op.suits(lane, it.bytes()) && (it.bytes() <= 16 || op.is_local());
            let types = register.filter(occurs).map(|register| op.operand_types(lane, register));
            return Vec::from_iter(
                types.filter(|all| all.iter().all(|&it| it.is_vector() || it <= word)),
            );
        }
        (Load(LoadKind::Full), _) => vec![word],
        (Store(StoreKind::Full), _) => vec![ty, word],
        _ if ty.is_vector() => return vec![],
        (Iconst, _) => vec![],
        (Fence, _) if ty == least => vec![],
        _ if word == Ty::I16 && is_float(op) => return vec![],
        _ if ty > word && !op.gives_float() => return vec![],
        (Fdemote, Ty::I32) if machine.has_wide_floats() => vec![Ty::I64],
        (Icmp(_) | Fcmp(_), _) if ty == least => return for_each_type(2),
        (FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat, _) => {
            return for_each_type(1);
        }
        (Uextend | Sextend | Fpromote | Retype, Ty::I64) => vec![Ty::I32],
        (Ireduce | Fdemote | Retype, Ty::I32) if word == Ty::I64 => vec![Ty::I64],
        (
            Icmp(_) | Fcmp(_) | Fence | Uextend | Sextend | Fpromote | Ireduce | Fdemote | Retype,
            _,
        ) => return vec![],
        (Iabs | Clz | Ctz | Cls | Popcnt | Bswap | Bitrev, _) => vec![ty],
        (Sqrt | Fneg | Fabs | Ceil | Floor | Trunc | Nearest, _) => vec![ty],
        (Select, _) => vec![least, ty, ty],
        (Fma, _) => vec![ty; 3],
        (Load(_) | AtomicLoad(_), _) => vec![word],
        (Store(_) | AtomicStore(_), _) => vec![ty, word],
        (AtomicRmw(..), _) => vec![word, ty],
        (AtomicCas(_), _) => vec![word, ty, ty],
        _ => vec![ty; 2],
    }]
}

/// The condition under which an operation has a meaning.
pub fn precondition(terms: &mut Terms, op: Op, operands: &[Term], machine: &Machine) -> Term {
    match (op, operands) {
        (Op::Ishl | Op::Ushr | Op::Sshr | Op::Rotl | Op::Rotr, &[a, count]) => {
            terms.with(BinaryOp::ULt, count, terms.width(a).into())
        }
        (Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem, &[a, b]) => {
            let mut undefined = terms.with(BinaryOp::Eq, b, 0);
            if matches!(op, Op::Sdiv | Op::Srem) {
                let least = terms.with(BinaryOp::Eq, a, 1 << (terms.width(a) - 1));
                let minus_one = terms.with(BinaryOp::Eq, b, u128::MAX);
                let overflows = terms.and(least, minus_one);
                undefined = terms.or(undefined, overflows);
            }
            terms.not(undefined)
        }
        (Op::Retype, &[a]) if terms.width(a) == 64 => {
            let low = terms.slice(a, 0, 32);
            let held = in_general_register(terms, low, machine);
            terms.equal(held, a)
        }
        _ => terms.truth(true),
    }
}

/// A value as a general register holds it.
pub fn in_general_register(terms: &mut Terms, value: Term, machine: &Machine) -> Term {
    terms.resize(value, machine.word.bits(), machine.narrow == Extension::Sign)
}

/// A value as a register of `bank` holds it, as far as that is settled.
pub fn in_register(terms: &mut Terms, value: Term, bank: BankId, machine: &Machine) -> Term {
    match machine.float_box {
        _ if bank == BankId::GENERAL => in_general_register(terms, value, machine),
        Some(upper) if bank == machine.float_bank && terms.width(value) == 32 => {
            let wide = terms.resize(value, 64, false);
            terms.with(BinaryOp::Or, wide, u128::from(upper) << 32)
        }
        _ => value,
    }
}

/// The result of an operation on scalars that does not touch memory.
pub fn value(
    terms: &mut Terms,
    op: Op,
    ty: Ty,
    operands: &[Term],
    machine: &Machine,
) -> Option<Term> {
    match op {
        Op::Retype => Some(terms.resize(operands[0], ty.bits(), machine.narrow == Extension::Sign)),
        _ => of_width(terms, op, ty.bits(), operands),
    }
}

/// The same for a result of any width, such as a lane's.
pub fn of_width(terms: &mut Terms, op: Op, width: u8, operands: &[Term]) -> Option<Term> {
    let a = *operands.first()?;
    let [b, c] = [1, 2].map(|place| operands.get(place).copied().unwrap_or(a));
    let pieces = |terms: &mut Terms, size: u8| {
        let pieces: Vec<Term> = (0..width / size).map(|n| terms.slice(a, n * size, size)).collect();
        terms.join(&pieces)
    };
    Some(match op {
        Op::Umulhi | Op::Smulhi => {
            let [a, b] = [a, b].map(|factor| terms.resize(factor, 2 * width, op == Op::Smulhi));
            let product = terms.binary(BinaryOp::Mul, a, b);
            terms.slice(product, width, width)
        }
        Op::Smin | Op::Smax | Op::Umin | Op::Umax => extreme(terms, op, a, b),
        Op::Iabs => {
            let (negative, opposite) =
                (terms.with(BinaryOp::SLt, a, 0), terms.unary(UnaryOp::Neg, a));
            terms.select(negative, opposite, a)
        }
        Op::Clz => terms.unary(UnaryOp::LeadingZeros, a),
        Op::Ctz => terms.unary(UnaryOp::TrailingZeros, a),
        Op::Cls => terms.unary(UnaryOp::LeadingSigns, a),
        Op::Popcnt => terms.unary(UnaryOp::CountOnes, a),
        Op::Bswap => pieces(terms, 8),
        Op::Bitrev => pieces(terms, 1),
        Op::Uextend | Op::Sextend | Op::Ireduce => terms.resize(a, width, op == Op::Sextend),
        Op::Icmp(_) | Op::Fcmp(_) => {
            let holds = comparison(terms, op, a, b)?;
            terms.resize(holds, width, false)
        }
        Op::Select => {
            let fails = terms.with(BinaryOp::Eq, a, 0);
            terms.select(fails, c, b)
        }
        Op::Fneg => terms.with(BinaryOp::Xor, a, 1 << (width - 1)),
        Op::Fabs => terms.with(BinaryOp::And, a, mask(width - 1)),
        _ if is_float(op) => terms.make(Expr::Float(float_operation(op)?, [a, b, c]), width),
        _ => terms.binary(integer_operation(op)?, a, b),
    })
}

fn extreme(terms: &mut Terms, op: Op, a: Term, b: Term) -> Term {
    let order = if matches!(op, Op::Smin | Op::Smax) { BinaryOp::SLt } else { BinaryOp::ULt };
    let less = terms.binary(order, a, b);
    if matches!(op, Op::Smin | Op::Umin) {
        terms.select(less, a, b)
    } else {
        terms.select(less, b, a)
    }
}

fn integer_operation(op: Op) -> Option<BinaryOp> {
    Some(match op {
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
        _ => return None,
    })
}

fn float_operation(op: Op) -> Option<FloatOp> {
    Some(match op {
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
    })
}

pub fn is_nan(terms: &mut Terms, a: Term) -> Term {
    let is_number = terms.make(Expr::Float(FloatOp::Eq, [a; 3]), 1);
    terms.not(is_number)
}

fn comparison(terms: &mut Terms, op: Op, a: Term, b: Term) -> Option<Term> {
    use {
        Cond as C, FloatCond as F,
        Op::{Fcmp, Icmp},
    };
    let mut float = |op, a, b| terms.make(Expr::Float(op, [a, b, a]), 1);
    let positive = match op {
        Fcmp(F::Eq | F::Ne) => float(FloatOp::Eq, a, b),
        Fcmp(F::Lt | F::Uge) => float(FloatOp::Lt, a, b),
        Fcmp(F::Le | F::Ugt) => float(FloatOp::Le, a, b),
        Fcmp(F::Ord | F::Uno | F::One | F::Ueq) => {
            let order = if matches!(op, Fcmp(F::Ord | F::Uno)) { FloatOp::Le } else { FloatOp::Lt };
            let (below, above) = (float(order, a, b), float(order, b, a));
            terms.or(below, above)
        }
        Icmp(C::Eq | C::Ne) => terms.equal(a, b),
        Icmp(C::Slt | C::Sge) => terms.binary(BinaryOp::SLt, a, b),
        Icmp(C::Ult | C::Uge) => terms.binary(BinaryOp::ULt, a, b),
        _ => return None,
    };
    let negates = matches!(
        op,
        Icmp(C::Ne | C::Sge | C::Uge) | Fcmp(F::Ne | F::Uge | F::Ugt | F::Uno | F::Ueq)
    );
    Some(if negates { terms.not(positive) } else { positive })
}

/// The result of an operation on memory, and what it writes. `old` is what it reads.
pub fn access(
    terms: &mut Terms,
    op: Op,
    ty: Ty,
    operands: &[Term],
    old: Option<Term>,
) -> (Option<Term>, Option<Store>) {
    let signed = matches!(op, Op::Load(LoadKind::S8 | LoadKind::S16 | LoadKind::S32));
    let reverses = matches!(
        op,
        Op::Load(LoadKind::Reversed | LoadKind::ReversedU16)
            | Op::Store(StoreKind::Reversed | StoreKind::ReversedLow16)
    );
    let ordered = |terms: &mut Terms, value: Term| {
        let swapped = reverses.then(|| of_width(terms, Op::Bswap, terms.width(value), &[value]));
        swapped.flatten().unwrap_or(value)
    };
    let result = old.map(|old| ordered(terms, old)).map(|old| terms.resize(old, ty.bits(), signed));
    let width = access_width(op, ty).unwrap_or(ty.bits());
    let low: Vec<Term> =
        operands.iter().map(|&operand| terms.resize(operand, width, false)).collect();
    let (guard, address, value) = match (op, old) {
        (Op::Store(_) | Op::AtomicStore(_), _) => {
            (terms.truth(true), operands[1], ordered(terms, low[0]))
        }
        (Op::AtomicRmw(change, _), Some(old)) => {
            (terms.truth(true), operands[0], changed(terms, change, old, low[1]))
        }
        (Op::AtomicCas(_), Some(old)) => (terms.equal(old, low[1]), operands[0], low[2]),
        _ => return (result, None),
    };
    (result, Some(Store { guard, access: Access { address, value } }))
}

/// The bits of memory that an operation touches, if it touches any.
pub fn access_width(op: Op, ty: Ty) -> Option<u8> {
    use {LoadKind as L, StoreKind as S};
    Some(match op {
        Op::Load(kind) | Op::AtomicLoad(kind) => match kind {
            L::Full | L::Reversed => ty.bits(),
            L::U8 | L::S8 => 8,
            L::U16 | L::S16 | L::ReversedU16 => 16,
            L::U32 | L::S32 => 32,
        },
        Op::Store(kind) | Op::AtomicStore(kind) | Op::AtomicRmw(_, kind) | Op::AtomicCas(kind) => {
            match kind {
                S::Full | S::Reversed => ty.bits(),
                S::Low8 => 8,
                S::Low16 | S::ReversedLow16 => 16,
                S::Low32 => 32,
            }
        }
        _ => return None,
    })
}

/// Whether an operation writes memory or orders it, and has no result.
pub fn is_effect(op: Op) -> bool {
    matches!(op, Op::Store(_) | Op::AtomicStore(_) | Op::Fence)
}

fn changed(terms: &mut Terms, change: Rmw, old: Term, operand: Term) -> Term {
    match change {
        Rmw::Add => terms.binary(BinaryOp::Add, old, operand),
        Rmw::Clear => {
            let kept = terms.not(operand);
            terms.and(old, kept)
        }
        Rmw::And => terms.and(old, operand),
        Rmw::Or => terms.or(old, operand),
        Rmw::Xor => terms.binary(BinaryOp::Xor, old, operand),
        Rmw::Swap => operand,
        Rmw::Smin => extreme(terms, Op::Smin, old, operand),
        Rmw::Smax => extreme(terms, Op::Smax, old, operand),
        Rmw::Umin => extreme(terms, Op::Umin, old, operand),
        Rmw::Umax => extreme(terms, Op::Umax, old, operand),
    }
}
