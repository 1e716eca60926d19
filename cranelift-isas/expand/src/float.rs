//! Expansions of float operations. What has none calls a helper.

use crate::Expander;
use crate::expander::Site;
use ccgen_ir::FloatCond::{self, *};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Ty, Value};
use ccgen_tables::Tree;

pub(crate) fn sign_by_mask(e: &mut Expander, s: Site) -> Value {
    if s.op == Fneg { e.with(Bxor, s.x, s.sign()) } else { e.with(Band, s.x, !s.sign()) }
}

pub(crate) fn sum_by_negation(e: &mut Expander, s: Site) -> Value {
    let negated = e.unary(Fneg, s.y);
    e.binary(if s.op == Fadd { Fsub } else { Fadd }, s.x, negated)
}

pub(crate) fn compare_by_pair(e: &mut Expander, s: Site) -> Value {
    match s.op {
        Fcmp(Ord) => joined(e, Band, (Eq, s.x, s.x), (Eq, s.y, s.y)),
        Fcmp(One) => joined(e, Bor, (Lt, s.x, s.y), (Lt, s.y, s.x)),
        Fcmp(Eq) => joined(e, Band, (Le, s.x, s.y), (Le, s.y, s.x)),
        Fcmp(Le) => joined(e, Bor, (Lt, s.x, s.y), (Eq, s.x, s.y)),
        Fcmp(Lt) => joined(e, Band, (Le, s.x, s.y), (Ne, s.x, s.y)),
        _ => e.fail(s.op, s.ty),
    }
}

type Test = (FloatCond, Value, Value);

fn joined(e: &mut Expander, join: Op, first: Test, second: Test) -> Value {
    let [first, second] = [first, second].map(|(cond, x, y)| e.binary(Fcmp(cond), x, y));
    e.binary(join, first, second)
}

pub(crate) fn extreme_by_select(e: &mut Expander, s: Site) -> Value {
    // Equal operands differ at most in the sign of zero; a sum passes a NaN on, made quiet.
    let (merge, first, second) = if s.op == Fmin { (Bor, s.x, s.y) } else { (Band, s.y, s.x) };
    let (merged, nan) = (e.binary(merge, s.x, s.y), e.binary(Fadd, s.x, s.y));
    let neither = e.select(Fcmp(Eq), s.x, s.y, merged, nan);
    let not_below = e.select(Fcmp(Lt), s.y, s.x, second, neither);
    e.select(Fcmp(Lt), s.x, s.y, first, not_below)
}

/// A tile for the conversion of its operand if that is a number, and a constant if it is a NaN.
fn converts_numbers(tree: &Tree, s: Site) -> bool {
    let Tree::Operation(Select, ty, operands) = tree else { return false };
    let [Tree::Operation(Fcmp(Ord), _, compared), converted, Tree::Constant(..)] = &operands[..]
    else {
        return false;
    };
    let operand = Tree::Operand(s.from, 0);
    let conversion = match converted {
        Tree::Operation(op, result, from) => {
            (*op, *result) == (s.op, s.ty) && from[..] == [operand.clone()]
        }
        _ => false,
    };
    *ty == s.ty
        && conversion
        && compared[0] == operand
        && (compared[1] == operand || compared[1] == Tree::Constant(s.from, 0))
}

pub(crate) fn conversion_by_masking(e: &mut Expander, s: Site) -> Value {
    let mut tiles = e.legality.tiles(Select).iter();
    let Some(tile) = tiles.find(|tile| converts_numbers(&tile.tree, s)) else {
        return e.fail(s.op, s.ty);
    };
    let x = e.register(s.x);
    let converted = e.by_tile(&tile.tree, x);
    let is_number = e.binary(Fcmp(Eq), x, x);
    let is_number = e.resize(is_number, s.ty, Uextend);
    let mask = e.subtracted_from(0, is_number);
    e.binary(Band, converted, mask)
}

pub(crate) fn conversion_by_clamping(e: &mut Expander, s: Site) -> Value {
    if s.ty == e.legality.word {
        return e.fail(s.op, s.ty);
    }
    let wide = e.operation(FcvtToSintSat, Ty::I64, &[s.x]);
    let (least, most): (i64, i64) = match s.op {
        FcvtToSintSat => (i32::MIN.into(), i32::MAX.into()),
        _ => (0, u32::MAX.into()),
    };
    let raised = e.with(Smax, wide, least as u64);
    let clamped = e.with(Smin, raised, most as u64);
    e.resize(clamped, Ty::I32, Uextend)
}
