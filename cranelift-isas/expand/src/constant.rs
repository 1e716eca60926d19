//! Builds any constant from those that instructions hold.

use crate::Expander;
use crate::legality::{INSTRUCTION, Legality};
use ccgen_ir::{Known, Node, Op, Ty, Value, low_bits};
use ccgen_tables::{Extension, LowPart, Operation};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
enum Step {
    Immediate(Op, u64),
    /// With a constant that one rule loads.
    Register(Op, u64),
    Double,
    /// Replaces the bits of a mask.
    Insert(u64, u64),
}

/// A constant that one rule loads, and what is then done to it. One register holds every result.
#[derive(Clone)]
struct Steps {
    first: u64,
    then: SmallVec<[Step; 2]>,
    cost: u32,
}

impl Steps {
    fn and(mut self, (step, cost): (Step, u32)) -> Self {
        self.then.push(step);
        self.cost += cost;
        self
    }
}

fn sign_extended(k: u64, bits: u32) -> u64 {
    ((k << (64 - bits)) as i64 >> (64 - bits)) as u64
}

/// The operand with which `part` gives the low bits of `k`.
fn low_operand(part: LowPart, k: u64) -> u64 {
    if part.signed { sign_extended(k, part.bits) } else { k & low_bits(part.bits) }
}

/// The widest low parts with a sign and without, as immediates and, if wider still, through a
/// register. They only guide the search, which checks each step that it takes.
pub(crate) fn low_parts(legality: &Legality, ty: Ty) -> Vec<LowPart> {
    let search = Search { legality, ty, found: FxHashMap::default() };
    let mut parts: Vec<LowPart> = Vec::new();
    for in_register in [false, true] {
        for (signed, ops) in [(true, [Op::Iadd, Op::Bxor]), (false, [Op::Iadd, Op::Bor])] {
            let is_whole = |part: &LowPart| {
                let top = 1 << (part.bits - 1);
                [top, top - 1, !0, 0x9e37_79b9_7f4a_7c15 | top].into_iter().all(|k| {
                    match search.step(part.op, low_operand(*part, k)) {
                        Some((step, _)) => in_register || matches!(step, Step::Immediate(..)),
                        None => low_operand(*part, k) == 0,
                    }
                })
            };
            let widths = (1..u32::from(ty.bits())).rev();
            let widest = widths
                .flat_map(|bits| ops.map(|op| LowPart { ty, op, bits, signed }))
                .find(is_whole);
            parts.extend(widest.filter(|new| parts.iter().all(|old| old.bits < new.bits)));
        }
    }
    parts
}

fn best(options: impl IntoIterator<Item = Option<Steps>>) -> Option<Steps> {
    options.into_iter().flatten().min_by_key(|steps| steps.cost)
}

struct Search<'a> {
    legality: &'a Legality,
    ty: Ty,

    found: FxHashMap<u64, Option<Steps>>,
}

impl Search<'_> {
    fn direct(&self, k: u64) -> Option<Steps> {
        let first = k & self.ty.mask();
        let cost = self.legality.immediate_cost(Operation::plain(Op::Iconst, self.ty), first)?;
        Some(Steps { first, then: SmallVec::new(), cost })
    }

    fn step(&self, op: Op, k: u64) -> Option<(Step, u32)> {
        let (key, k) = (Operation::plain(op, self.ty), k & self.ty.mask());
        if let Some(cost) = self.legality.immediate_cost(key, k) {
            return Some((Step::Immediate(op, k), cost));
        }
        // The second register that this takes counts against it.
        Some((Step::Register(op, k), self.legality.register_cost(key)? + self.direct(k)?.cost + 1))
    }

    fn doubled(&self, mut steps: Steps, mut count: u32) -> Option<Steps> {
        while count > 0 {
            let shift = (1..=count).rev().find_map(|n| Some((n, self.step(Op::Ishl, n.into())?)));
            let add = || {
                Some((
                    Step::Double,
                    self.legality.register_cost(Operation::plain(Op::Iadd, self.ty))?,
                ))
            };
            let (done, step) = shift.or_else(|| Some((1, add()?)))?;
            (steps, count) = (steps.and(step), count - done);
        }
        Some(steps)
    }

    fn by_inserts(&self, k: u64) -> Option<Steps> {
        let masks = || self.legality.inserts.iter().filter(|it| it.0 == self.ty).map(|it| it.1);
        let starts = masks().flat_map(|mask| [k & mask, k | !mask]);
        best(starts.map(|start| {
            let mut steps = self.direct(start)?;
            let mut value = steps.first;
            for mask in masks() {
                if (value ^ k) & mask != 0 {
                    steps = steps.and((Step::Insert(mask, k & mask), INSTRUCTION));
                    value = value & !mask | k & mask;
                }
            }
            (value == k).then_some(steps)
        }))
    }

    /// The bits of a constant below its sign.
    fn width(&self, k: u64) -> u32 {
        let signed = self.ty.signed(k);
        64 - (signed ^ signed >> 63).leading_zeros()
    }

    /// A constant whose last step, if it has any, is a left shift. The search goes on only with
    /// constants narrower than `width`, so it ends.
    fn shifted(&mut self, k: u64, width: u32) -> Option<Steps> {
        let (ty, k) = (self.ty, k & self.ty.mask());
        let direct = self.direct(k);
        if direct.is_some() || k == 0 || k & 1 == 1 {
            return direct;
        }
        let zeros = k.trailing_zeros();
        let signed = |n| (ty.signed(k) >> n) as u64 & ty.mask();
        let at_once = (1..=zeros).rev().find_map(|n| self.doubled(self.direct(signed(n))?, n));
        at_once.or_else(|| {
            let starts = [signed(zeros), k >> zeros].map(|start| match self.width(start) < width {
                true => self.any(start),
                false => self.direct(start),
            });
            self.doubled(best(starts)?, zeros)
        })
    }

    /// A constant whose last step supplies its low bits.
    fn with_low_bits(&mut self, k: u64) -> Option<Steps> {
        let (legality, ty) = (self.legality, self.ty);
        best(legality.low_parts.iter().filter(|part| part.ty == ty).map(|part| {
            let low = low_operand(*part, k);
            let step = self.step(part.op, low).filter(|_| low != 0)?;
            let rest = if part.op == Op::Iadd { k.wrapping_sub(low) } else { k ^ low };
            Some(self.shifted(rest, self.width(k))?.and(step))
        }))
    }

    fn any(&mut self, k: u64) -> Option<Steps> {
        if let Some(direct) = self.direct(k).filter(|steps| steps.cost <= INSTRUCTION) {
            return Some(direct);
        }
        if let Some(found) = self.found.get(&k) {
            return found.clone();
        }

        let mut steps = best([self.direct(k), self.by_inserts(k)]);
        if steps.as_ref().is_none_or(|steps| steps.then.is_empty()) {
            let unused = k.leading_zeros() + u32::from(self.ty.bits()) - 64;
            let lowered = |fill: u64| {
                let start =
                    self.direct(k.unbounded_shl(unused) | fill).filter(|_| k != 0 && unused > 0)?;
                Some(start.and(self.step(Op::Ushr, unused.into())?))
            };
            let inverted = self.direct(!k).zip(self.step(Op::Bxor, !0)).map(|(a, b)| a.and(b));
            let short = best([steps, lowered(0), lowered(low_bits(unused)), inverted]);
            steps = best([self.with_low_bits(k), self.shifted(k, self.width(k)), short]);
        }
        self.found.insert(k, steps.clone());
        steps
    }
}

impl Expander<'_> {
    /// Legal nodes for a constant, and their cost.
    pub(crate) fn build_constant(&mut self, ty: Ty, k: u64) -> (Value, u32) {
        match self.legality.immediate_cost(Operation::plain(Op::Iconst, ty), k) {
            Some(0) => return (self.immediate(ty, k), 0),
            Some(INSTRUCTION) => return (self.constant(ty, k), INSTRUCTION),
            _ if self.planning => return (self.constant(ty, k), 2 * INSTRUCTION),
            _ => {}
        }
        if let Some(&built) = self.constants.get(&(ty, k)) {
            return built;
        }
        let legality = self.legality;
        if ty > legality.word {
            let built = self.build_double(k);
            self.constants.insert((ty, k), built);
            return built;
        }
        let Some(steps) = (Search { legality, ty, found: FxHashMap::default() }).any(k) else {
            if ty == legality.word {
                return (self.fail(Op::Iconst, ty), 0);
            }
            let wide = if legality.narrow == Extension::Sign { ty.signed(k) as u64 } else { k };
            let (wide, cost) = self.build_constant(legality.word, wide);
            return (self.retype(wide), cost);
        };
        let mut value = self.loaded(ty, steps.first);
        for step in steps.then {
            let (op, operands) = match step {
                Step::Immediate(op, k) => (op, [value, self.immediate(ty, k)]),
                Step::Register(op, k) => (op, [value, self.loaded(ty, k)]),
                Step::Double => (Op::Iadd, [value, value]),
                Step::Insert(mask, bits) => {
                    let kept = self.immediate(ty, !mask & ty.mask());
                    (Op::Bor, [self.part(Op::Band, ty, &[value, kept]), self.immediate(ty, bits)])
                }
            };
            value = self.graph.exact(Node::new(op, ty, &operands, 0));
        }
        self.graph.assume(value, Known::constant(ty, k));
        self.constants.insert((ty, k), (value, steps.cost));
        (value, steps.cost)
    }

    /// A double in a float register that is wider than the general ones: from a single if it is
    /// one, and else from its halves.
    fn build_double(&mut self, k: u64) -> (Value, u32) {
        let single = f64::from_bits(k) as f32;
        let promotion = Operation { op: Op::Fpromote, ty: Ty::I64, operand_ty: Ty::I32, on: None };
        // An instruction that departs from IEEE 754 may flush a subnormal.
        let is_single = (single.is_normal() || single == 0.0) && f64::from(single).to_bits() == k;
        let (op, halves, cost) = match self.legality.register_cost(promotion) {
            Some(cost) if is_single => {
                (Op::Fpromote, &[single.to_bits().into()][..], cost + INSTRUCTION)
            }
            _ => (Op::Iconcat, &[k & low_bits(32), k >> 32][..], 3 * INSTRUCTION),
        };
        let built: SmallVec<[_; 2]> =
            halves.iter().map(|&it| self.build_constant(Ty::I32, it)).collect();
        let operands: SmallVec<[Value; 2]> = built.iter().map(|it| it.0).collect();
        let value = self.graph.exact(Node::new(op, Ty::I64, &operands, 0));
        (value, cost + built.iter().map(|it| it.1).sum::<u32>())
    }

    fn loaded(&mut self, ty: Ty, k: u64) -> Value {
        match self.legality.immediate_cost(Operation::plain(Op::Iconst, ty), k) {
            Some(0) => self.immediate(ty, k),
            _ => self.constant(ty, k),
        }
    }
}
