//! Tests a rule: runs its code and evaluates its pattern on the same values.

use crate::catalogue::Catalogue;
use crate::execute::{Outcome, Start};
use crate::inverses::sample;
use crate::rule::Rule;
use crate::samples::{interesting, near};
use ccgen_ir::{Node, Op, Rmw, Ty, evaluate};
use ccgen_model::{mask, signed};
use ccgen_tables::{BankId, Extension, Machine};
use fastrand::Rng;

/// How many valid samples confirm a rule that is a translation of its behaviour.
pub const TRANSLATED: usize = 24;
/// How many confirm one that was recognised by its values.
pub const RECOGNISED: usize = 400;

/// A register of `bank` that holds `value`. Bits that mean nothing come from `noise`.
pub fn held(machine: &Machine, bank: BankId, ty: Ty, value: u64, noise: u128) -> u128 {
    match (bank == BankId::GENERAL, machine.narrow) {
        (true, Extension::Sign) => u128::from(ty.signed(value) as u64 & machine.word.mask()),
        (true, Extension::Zero) => value.into(),
        (false, _) => noise << ty.bits() | u128::from(value),
    }
}

fn modified(rmw: Rmw, old: u128, operand: u128, width: u8) -> u128 {
    let by_sign = |value: &u128| signed(*value, width);
    mask(width)
        & match rmw {
            Rmw::Add => old + operand,
            Rmw::Clear => old & !operand,
            Rmw::And => old & operand,
            Rmw::Or => old | operand,
            Rmw::Xor => old ^ operand,
            Rmw::Swap => operand,
            Rmw::Smin => std::cmp::min_by_key(old, operand, by_sign),
            Rmw::Smax => std::cmp::max_by_key(old, operand, by_sign),
            Rmw::Umin => old.min(operand),
            Rmw::Umax => old.max(operand),
        }
}

/// The values of a pattern's leaves.
#[derive(Default)]
struct Trial {
    operands: Vec<u64>,
    constants: [u64; 8],
    memory: u128,
}

/// What the pattern means, unless an operation's precondition fails.
fn expect(rule: &Rule, trial: &Trial, address_mask: u64, values: &mut Vec<u64>) -> Option<Outcome> {
    let mut outcome = Outcome::default();
    values.clear();
    for node in &rule.pattern.nodes {
        let operands = node.args.map(|a| values.get(a.index()).copied().unwrap_or(0));
        let [a, b, c] = operands;
        let low = |value: u128, bytes: u8| value & mask(bytes * 8);
        let mut load = |bytes| {
            outcome.loads.push((a & address_mask, bytes));
            low(trial.memory, bytes)
        };
        let value = match node.op {
            Op::Iconst => node.imm,
            Op::Param => trial.operands[node.imm as usize],
            Op::Immediate => *trial.constants.get(node.imm as usize)?,
            Op::Load(kind) | Op::AtomicLoad(kind) => {
                let (bytes, value) = (kind.bytes(node.ty), load(kind.bytes(node.ty)));
                if kind.is_signed() { signed(value, bytes * 8) as u64 } else { value as u64 }
            }
            Op::Store(kind) | Op::AtomicStore(kind) => {
                let bytes = kind.bytes(node.ty);
                outcome.store = Some((b & address_mask, bytes, low(a.into(), bytes)));
                0
            }
            Op::AtomicRmw(rmw, kind) => {
                let (bytes, old) = (kind.bytes(node.ty), load(kind.bytes(node.ty)));
                let new = modified(rmw, old, low(b.into(), bytes), bytes * 8);
                outcome.store = Some((a & address_mask, bytes, new));
                old as u64
            }
            Op::AtomicCas(kind) => {
                let (bytes, old) = (kind.bytes(node.ty), load(kind.bytes(node.ty)));
                let new = (a & address_mask, bytes, low(c.into(), bytes));
                outcome.store = (old == low(b.into(), bytes)).then_some(new);
                old as u64
            }
            Op::Brif => {
                outcome.jump = (a != 0).then_some(0);
                0
            }
            Op::Fence => 0,
            Op::Select => {
                if a != 0 {
                    b
                } else {
                    c
                }
            }
            op => evaluate(op, node.ty, rule.pattern[node.args[0]].ty, operands)?,
        };
        values.push(value & node.ty.mask());
    }
    outcome.result = values.last().copied()?.into();
    Some(outcome)
}

fn float_class(ty: Ty, bits: u64) -> std::num::FpCategory {
    match ty {
        Ty::I32 => f32::from_bits(bits as u32).classify(),
        Ty::I64 => f64::from_bits(bits).classify(),
    }
}

/// Whether only ordinary numbers went in and came out, as a machine that flushes must get right.
fn ordinary_floats(rule: &Rule, values: &[u64]) -> bool {
    let normal = |node: &Node, bits| float_class(node.ty, bits) == std::num::FpCategory::Normal;
    rule.pattern.nodes.iter().zip(values).all(|(node, &value)| {
        let operands = || node.operands().all(|a| normal(&rule.pattern[a], values[a.index()]));
        (!node.op.gives_float() || normal(node, value)) && (!node.op.reads_floats() || operands())
    })
}

impl Catalogue {
    fn agrees(&self, rule: &Rule, wanted: &Outcome, got: &Outcome) -> bool {
        let Node { op, ty, .. } = rule.pattern.top();
        let (expected, low) = (wanted.result as u64, got.result as u64 & ty.mask());
        let is_nan = |bits| float_class(ty, bits) == std::num::FpCategory::Nan;
        let computes_nan =
            op.gives_float() && !matches!(op, Op::Fneg | Op::Fabs) && is_nan(expected);
        let in_form = rule.bank != BankId::GENERAL
            || got.result == held(&self.machine, rule.bank, ty, low, 0);
        let has_result = !matches!(op, Op::Store(_) | Op::AtomicStore(_) | Op::Brif | Op::Fence);
        (!has_result || (in_form && if computes_nan { is_nan(low) } else { low == expected }))
            && (&wanted.loads, wanted.store) == (&got.loads, got.store)
            && wanted.jump.is_some() == got.jump.is_some()
    }

    /// Whether the rule holds on `count` samples that meet its preconditions.
    pub fn confirm(&self, rule: &Rule, count: usize) -> bool {
        let mut rng = Rng::with_seed(3);
        let address_mask = mask(self.machine.isa.address_width) as u64;
        let types: Option<Vec<Ty>> =
            (0..rule.operands.len() as u64).map(|n| rule.operand_ty(n)).collect();
        let Some(types) = types else { return false };
        let (mut values, mut scratch, mut passed) = (Vec::new(), Vec::new(), 0);
        // A behaviour may treat one particular value specially, which chance would never hit.
        let terms = rule.code.iter().map(|step| &self.behaviour(step.form).terms);
        let special: Vec<u128> = (terms.flat_map(|terms| &terms.graph.nodes))
            .filter_map(
                |node| if let ccgen_model::Expr::Const(k) = node.expr { Some(k) } else { None },
            )
            .collect();
        let (mut trial, mut immediates, mut registers) = (Trial::default(), Vec::new(), Vec::new());
        for _ in 0..count * 40 {
            immediates.clear();
            for group in &rule.constants {
                let Some(row) = sample(&group.encoder, &mut rng) else { return false };
                for (&leaf, &value) in group.leaves.iter().zip(&row) {
                    let Some(constant) = trial.constants.get_mut(usize::from(leaf)) else {
                        return false;
                    };
                    *constant = value;
                }
                immediates.extend(row.last());
            }
            trial.memory = interesting(&mut rng, 64);
            trial.operands.clear();
            trial.operands.extend(types.iter().map(|ty| interesting(&mut rng, ty.bits()) as u64));
            if !types.is_empty() && rng.bool() {
                expect(rule, &trial, address_mask, &mut values);
                let known = values.iter().map(|&value| value.into()).chain([trial.memory]);
                let pool: Vec<u128> =
                    if rng.u8(..4) == 0 { special.clone() } else { known.collect() };
                let (at, other) = (rng.usize(..types.len()), rng.choice(pool).unwrap_or(0));
                trial.operands[at] = near(&mut rng, other) as u64 & types[at].mask();
            }
            let Some(wanted) = expect(rule, &trial, address_mask, &mut values) else { continue };
            registers.clear();
            for ((operand, &ty), &value) in rule.operands.iter().zip(&types).zip(&trial.operands) {
                registers.push(held(&self.machine, operand.bank, ty, value, rng.u128(..)));
            }
            let (memory, flags) = (trial.memory, rng.u128(..));
            let start =
                Start { operands: &registers, immediates: &immediates, memory, flags, pc: 0x4000 };
            let got = self.execute(&rule.code, &start, &mut scratch);
            let accesses = wanted.loads.iter().copied().chain(wanted.store.map(|s| (s.0, s.1)));
            let misaligned = accesses.into_iter().any(|(at, bytes)| at % u64::from(bytes) != 0);
            if (got.undefined && misaligned)
                || (rule.inexact_float && !ordinary_floats(rule, &values))
            {
                continue;
            }
            if got.undefined || !self.agrees(rule, &wanted, &got) {
                return false;
            }
            passed += 1;
            if passed == count {
                break;
            }
        }
        passed * 4 >= count
    }
}
