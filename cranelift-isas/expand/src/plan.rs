//! The choice of how each operation is supplied.

use crate::constant::LowPart;
use crate::{Expander, arithmetic, bits, compare, float};
use ccgen_ir::{Cond, FloatCond, Op, Ty, Value};
use ccgen_model::Inverse;
use ccgen_tables::{BankId, Extension, ImmediateId, Machine, Right};
use rustc_hash::FxHashMap;

/// The cost of an instruction. A recipe adds one to the sum of its parts.
pub(crate) const INSTRUCTION: u32 = 16;
/// Dearer than any recipe, so an operation that has a helper never goes through another helper.
/// A helper can therefore use simpler operations without ever reaching itself.
const HELPER: u32 = 1 << 20;
pub(crate) const IMPOSSIBLE: u32 = u32::MAX;

/// An operation, as a [`Shape`](ccgen_tables::Shape) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub op: Op,
    pub ty: Ty,
    pub from: Ty,
    pub on: Option<Op>,
}

impl Key {
    pub fn plain(op: Op, ty: Ty) -> Self {
        Self { op, ty, from: ty, on: None }
    }

    pub fn branch(on: Op, from: Ty) -> Self {
        Self { op: Op::Brif, ty: Ty::I32, from, on: Some(on) }
    }
}

/// An operation with its operands. Those of a `Brif` are its comparison's.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub op: Op,
    pub ty: Ty,
    pub from: Ty,
    pub on: Option<Op>,
    pub x: Value,
    pub y: Value,
    pub z: Value,
}

pub(crate) type Recipe = fn(&mut Expander, Site) -> Value;

#[derive(Clone, Copy)]
pub(crate) enum Way {
    Recipe(Recipe),
    Helper,
}

/// How a machine gets an operation on registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// A rule covers it.
    Rule,
    /// It is built from other operations.
    Expansion,
    /// The expander leaves the node as it is, and it must become a call.
    Helper,
}

/// What a machine's rules cover, and the cheapest way to get everything else.
pub struct Plan {
    pub(crate) word: Ty,
    pub(crate) narrow: Extension,
    pub(crate) big_endian: bool,
    pub(crate) alignment: u8,
    pub(crate) inserts: Vec<(Ty, u64)>,
    pub(crate) low_parts: Vec<LowPart>,
    has_select: bool,
    absolute: Vec<(Op, Ty, ImmediateId)>,
    /// The cheapest first.
    shapes: FxHashMap<Key, Vec<(Right, u8)>>,
    immediates: Vec<Inverse>,
    /// By operation and, where it has recipes of its own, constant second operand.
    ways: FxHashMap<(Key, Option<u64>), (Way, u32)>,
}

impl Plan {
    /// Plans for a machine, with or without its float instructions that depart from IEEE 754.
    pub fn new(machine: &Machine, inexact_floats: bool) -> Self {
        let mut shapes = FxHashMap::<_, Vec<_>>::default();
        for shape in &machine.coverage.shapes {
            let floats = |op: Op| op.reads_floats() || op.gives_float();
            let on_floats =
                floats(shape.op) || shape.op == Op::Brif && shape.on.is_some_and(floats);
            if (on_floats || shape.bank == BankId::GENERAL)
                && (inexact_floats || !shape.inexact_float)
            {
                let from =
                    if shape.op.address_operand().is_some() { shape.ty } else { shape.operand_ty };
                let key = Key { op: shape.op, ty: shape.ty, from, on: shape.on };
                shapes.entry(key).or_default().push((shape.right, shape.cost));
            }
        }
        for list in shapes.values_mut() {
            list.sort_by_key(|shape| shape.1);
        }
        let mut plan = Self {
            word: machine.word,
            narrow: machine.narrow,
            big_endian: machine.isa.big_endian,
            alignment: machine.isa.platform.access_alignment.unwrap_or(1).max(1),
            inserts: machine.coverage.inserts.clone(),
            low_parts: Vec::new(),
            absolute: machine.coverage.absolute.clone(),
            has_select: shapes.keys().any(|key| key.op == Op::Select),
            shapes,
            immediates: machine.immediates.iter().map(|it| it.encoder.clone()).collect(),
            ways: FxHashMap::default(),
        };
        let free = Key { op: plan.free_extension(), ty: Ty::I64, from: Ty::I32, on: None };
        plan.shapes.insert(free, vec![(Right::Any, 0)]);
        plan.low_parts =
            [Ty::I32, Ty::I64].into_iter().flat_map(|ty| LowPart::find(&plan, ty)).collect();
        plan.choose_ways();
        plan
    }

    /// The extension from `I32` to `I64` that needs no instruction.
    #[inline]
    pub fn free_extension(&self) -> Op {
        match self.narrow {
            Extension::Sign => Op::Sextend,
            Extension::Zero => Op::Uextend,
        }
    }

    /// How `op` of type `ty`, on registers of type `operand_ty`, is supplied, if at all.
    pub fn supply(&self, op: Op, ty: Ty, operand_ty: Ty) -> Option<Supply> {
        let key = Key { op, ty, from: operand_ty, on: None };
        if self.register_cost(key).is_some() {
            return Some(Supply::Rule);
        }
        self.way(key, None).map(|(way, _)| match way {
            Way::Recipe(_) => Supply::Expansion,
            Way::Helper => Supply::Helper,
        })
    }

    /// Whether some rule covers `op` of type `ty`, whatever its operands must be.
    pub fn covers(&self, op: Op, ty: Ty) -> bool {
        self.shapes.contains_key(&Key::plain(op, ty))
    }

    /// Whether any rule selects between two integers without a branch.
    pub fn has_select(&self) -> bool {
        self.has_select
    }

    /// Whether a rule for the access `op` adds this offset to a register.
    pub fn holds_offset(&self, op: Op, ty: Ty, offset: u64) -> bool {
        self.immediate_cost(Key::plain(op, ty), offset & self.word.mask()).is_some()
    }

    /// Whether a rule for the access `op` holds the whole of this address.
    pub(crate) fn holds_address(&self, op: Op, ty: Ty, address: u64) -> bool {
        let mut kinds = self.absolute.iter().filter(|it| (it.0, it.1) == (op, ty));
        kinds.any(|it| self.holds(op, Right::Immediate(it.2), address))
    }

    /// Whether a load can add two registers.
    pub fn has_indexed_loads(&self) -> bool {
        self.register_cost(Key::plain(Op::Load(ccgen_ir::LoadKind::Full), self.word)).is_some()
    }

    /// Whether a load is better off adding this offset than a second register.
    pub fn prefers_offset(&self, offset: i64) -> bool {
        let op = Op::Load(ccgen_ir::LoadKind::Full);
        !self.has_indexed_loads() && self.holds_offset(op, self.word, offset as u64)
    }

    /// Whether one rule loads this constant.
    pub fn covers_constant(&self, ty: Ty, k: u64) -> bool {
        self.immediate_cost(Key::plain(Op::Iconst, ty), k).is_some()
    }

    /// Whether the machine branches on this comparison, and not only on its inverse.
    pub fn branches_on(&self, on: Op, operand_ty: Ty, constant: Option<u64>) -> bool {
        self.native_cost(Key::branch(on, operand_ty), constant).is_some()
    }

    fn cheapest(&self, key: Key, fits: impl Fn(Right) -> bool) -> Option<u32> {
        let shape = self.shapes.get(&key)?.iter().find(|shape| fits(shape.0))?;
        Some(u32::from(shape.1) * INSTRUCTION)
    }

    pub(crate) fn register_cost(&self, key: Key) -> Option<u32> {
        self.cheapest(key, |right| right == Right::Any)
    }

    pub(crate) fn immediate_cost(&self, key: Key, k: u64) -> Option<u32> {
        self.cheapest(key, |right| self.holds(key.op, right, k))
    }

    /// The first of some constants that a rule for `key` holds.
    pub(crate) fn first_held(
        &self,
        key: Key,
        mut constants: impl Iterator<Item = u64>,
    ) -> Option<u64> {
        let shapes = self.shapes.get(&key)?;
        constants.find(|&k| shapes.iter().any(|shape| self.holds(key.op, shape.0, k)))
    }

    fn holds(&self, op: Op, right: Right, k: u64) -> bool {
        match right {
            Right::Any => op == Op::Iconst,
            Right::Constant(only) => only == k,
            Right::Immediate(id) => self.immediates[id.index()].admits(k),
        }
    }

    /// Whether a rule for an access takes a register alone as its address.
    pub(crate) fn takes_bare_address(&self, key: Key) -> bool {
        self.cheapest(key, |right| right == Right::Constant(0)).is_some()
    }

    pub(crate) fn native_cost(&self, key: Key, constant: Option<u64>) -> Option<u32> {
        constant.and_then(|k| self.immediate_cost(key, k)).or_else(|| self.register_cost(key))
    }

    pub(crate) fn way(&self, key: Key, constant: Option<u64>) -> Option<(Way, u32)> {
        let special = constant.and_then(|_| self.ways.get(&(key, constant)));
        special.into_iter().chain(self.ways.get(&(key, None))).min_by_key(|way| way.1).copied()
    }

    /// Lowers the costs until none improves, as for shortest paths.
    fn choose_ways(&mut self) {
        let mut wanted = self.operations();
        wanted.retain(|&(key, constant)| self.native_cost(key, constant).is_none());
        for &(key, constant) in &wanted {
            if constant.is_none() && has_helper(key.op) {
                self.ways.insert((key, None), (Way::Helper, HELPER));
            }
        }
        let mut improved = true;
        while std::mem::take(&mut improved) {
            for &(key, constant) in &wanted {
                let current = self.ways.get(&(key, constant)).map_or(IMPOSSIBLE, |way| way.1);
                let mut expander = Expander::for_planning(self);
                let priced = recipes(key.op).map(|it| (it, expander.price(it, key, constant)));
                let best = priced.min_by_key(|found| found.1);
                if let Some((recipe, cost)) = best.filter(|found| found.1 < current) {
                    self.ways.insert((key, constant), (Way::Recipe(recipe), cost));
                    improved = true;
                }
            }
        }
    }

    /// Every operation that a program may ask for, the simplest first.
    fn operations(&self) -> Vec<(Key, Option<u64>)> {
        use {Cond as C, FloatCond as F, Op::*};
        let types: &[Ty] = if self.word == Ty::I64 { &[Ty::I64, Ty::I32] } else { &[Ty::I32] };
        let mut all = Vec::new();
        let convert = |op, ty, from| (Key { op, ty, from, on: None }, None);
        if self.word == Ty::I64 {
            all.extend([Uextend, Sextend, Fpromote].map(|op| convert(op, Ty::I64, Ty::I32)));
            all.extend([Ireduce, Fdemote].map(|op| convert(op, Ty::I32, Ty::I64)));
        }
        for &ty in types {
            let plain = |op| (Key::plain(op, ty), None);
            all.push((Key::plain(Bxor, ty), Some(ty.mask())));
            all.extend([Iadd, Isub, Band, Bor, Bxor].map(plain));
            for op in [Ishl, Ushr, Sshr, Rotr] {
                all.extend((1..ty.bits()).map(|n| (Key::plain(op, ty), Some(n.into()))));
            }
            let integers = [C::Eq, C::Ne, C::Slt, C::Sge, C::Ult, C::Uge].map(Icmp);
            let floats = [F::Eq, F::Lt, F::Le, F::Ord, F::One].map(Fcmp);
            let floats = floats.into_iter().flat_map(|op| [Some(op), op.inverse()]).flatten();
            let tests = integers.into_iter().flat_map(|op| [(op, Some(0)), (op, None)]);
            for (op, constant) in tests.chain(floats.map(|op| (op, None))) {
                all.extend([
                    (Key::branch(op, ty), constant),
                    (convert(op, Ty::I32, ty).0, constant),
                ]);
            }
            all.extend([Ishl, Ushr, Sshr, Rotl, Rotr, Smin, Smax, Umin, Umax, Iabs].map(plain));
            all.extend([Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem].map(plain));
            all.extend([Popcnt, Bswap, Bitrev, Clz, Ctz, Cls].map(plain));
            all.extend([Fneg, Fabs, Fadd, Fsub, Fmul, Fdiv, Sqrt, Fma, Fmin, Fmax].map(plain));
            all.extend([Ceil, Floor, Trunc, Nearest].map(plain));
            for &from in types {
                let ops = [FcvtFromSint, FcvtFromUint, FcvtToSintSat, FcvtToUintSat];
                all.extend(ops.map(|op| convert(op, ty, from)));
            }
        }
        all
    }
}

fn has_helper(op: Op) -> bool {
    use {FloatCond as F, Op::*};
    match op {
        Imul | Udiv | Sdiv | Urem | Srem | Fcmp(F::Eq | F::Lt | F::Le | F::One | F::Ord) => true,
        Fneg | Fabs | Fcmp(_) => false,
        _ => op.reads_floats() || op.gives_float(),
    }
}

fn recipes(op: Op) -> impl Iterator<Item = Recipe> {
    let lists = [arithmetic::recipes, bits::recipes, compare::recipes, float::recipes];
    lists.into_iter().flat_map(move |list| list(op)).copied().chain([arithmetic::widened as Recipe])
}
