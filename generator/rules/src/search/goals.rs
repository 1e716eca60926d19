//! The operations that are worth a search.

use crate::forms::{Datapath, Forms};
use crate::pattern::Pattern;
use crate::patterns::conditions::{CONDS, FLOAT_CONDS};
use crate::rule::Rule;
use ccgen_ir::{Op, Ty};
use ccgen_tables::{BankId, Extension};

/// An operation to find. Goals with equal operands are searched for together.
pub struct Goal {
    pub pattern: Pattern,
    pub operands: Operands,
    /// Whether pairs are worth trying, or the shared expansions do as well.
    pub paired: bool,
}

impl Goal {
    pub fn is_met_by(&self, forms: &Forms, rule: &Rule) -> bool {
        rule.pattern == self.pattern
            && rule.operands.iter().all(|operand| operand.bank == self.operands.bank)
            && (self.operands.float || rule.bank == BankId::GENERAL)
            && (!rule.is_copy() || rule.bank == self.operands.bank && rule.is_plain_copy(forms))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Operands {
    pub bank: BankId,
    pub ty: Ty,
    float: bool,
}

impl Operands {
    /// A register that holds `value`.
    pub fn held(self, datapath: &Datapath, value: u64) -> u128 {
        if let Some(upper) = datapath.float_box.filter(|_| self.float && self.ty == Ty::I32) {
            return u128::from(upper) << 32 | u128::from(value);
        }
        match self.bank == BankId::GENERAL && datapath.narrow == Extension::Sign {
            true => (self.ty.signed(value) as u64 & datapath.word.mask()).into(),
            false => value.into(),
        }
    }

    /// Inputs that meet every operation's precondition, and tell the operations apart.
    pub fn probes(self) -> [[u64; 2]; 4] {
        let bits =
            |x: f64| if self.ty == Ty::I32 { (x as f32).to_bits().into() } else { x.to_bits() };
        let count = if self.ty == Ty::I16 { 13 } else { 26 };
        let integers =
            [[0xd3a5_9c17_e4b1_6a58, 11], [0x0123_4567_0076_5431, 5], [7, 7], [3, count]];
        match self.float {
            true => {
                [[-7.75, 2.5], [1.25, 90.0], [3.0, 3.0], [-0.75, -6.5]].map(|row| row.map(bits))
            }
            false => integers.map(|row| row.map(|value| value & self.ty.mask())),
        }
    }
}

fn goals(forms: &Forms) -> Vec<Goal> {
    use Op::*;
    let datapath = &forms.datapath;
    let mut goals = Vec::new();
    let mut add = |op: Op, ty, from, count: usize, paired| {
        let float = op.reads_floats();
        let bank = if float { datapath.float_bank } else { BankId::GENERAL };
        let pattern = Pattern::single(op, ty, &[from; 2][..count]);
        goals.push(Goal { pattern, operands: Operands { bank, ty: from, float }, paired });
    };
    for ty in datapath.word.scalars() {
        for op in [Iadd, Isub, Band, Bor, Bxor, Ishl, Ushr, Sshr, Imul, Umulhi, Smulhi, Udiv, Sdiv]
        {
            add(op, ty, ty, 2, ty == datapath.word);
        }
        for op in [Urem, Srem, Rotl, Rotr] {
            add(
                op,
                ty,
                ty,
                2,
                datapath.word <= Ty::I32 && forms.ids().any(|id| forms[id].writes_flags),
            );
        }
        let compares = CONDS.map(Icmp).into_iter().chain(FLOAT_CONDS.map(Fcmp));
        compares.for_each(|op| add(op, ty.narrowest(), ty, 2, false));
        [Smin, Smax, Umin, Umax, Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax]
            .into_iter()
            .for_each(|op| add(op, ty, ty, 2, false));
        [Iabs, Clz, Ctz, Cls, Popcnt, Bswap, Bitrev, Fneg, Fabs]
            .into_iter()
            .for_each(|op| add(op, ty, ty, 1, false));
    }
    if datapath.widest() > datapath.word {
        FLOAT_CONDS.map(Fcmp).into_iter().for_each(|op| add(op, Ty::I32, Ty::I64, 2, false));
        for (op, count) in [(Fadd, 2), (Fsub, 2), (Fmin, 2), (Fmax, 2), (Fneg, 1), (Fabs, 1)] {
            add(op, Ty::I64, Ty::I64, count, false);
        }
    }
    if datapath.word == Ty::I64 {
        add(Ireduce, Ty::I32, Ty::I64, 1, true);
        add(
            if datapath.narrow == Extension::Sign { Uextend } else { Sextend },
            Ty::I64,
            Ty::I32,
            1,
            true,
        );
    }
    let operands = Operands { bank: BankId::GENERAL, ty: datapath.word, float: false };
    let copy = Pattern::single(Param, datapath.word, &[]);
    goals.push(Goal { pattern: copy, operands, paired: true });
    if datapath.float_bank != BankId::GENERAL {
        let (bank, ty) = (datapath.float_bank, datapath.banks[datapath.float_bank.index()].ty);
        let (pattern, operands) =
            (Pattern::single(Param, ty, &[]), Operands { bank, ty, float: true });
        goals.push(Goal { pattern, operands, paired: false });
    }
    goals
}

/// The goals that no rule meets. Floats are sought only on a machine that has some.
pub fn missing(forms: &Forms, known: &[Rule]) -> Vec<Goal> {
    let has_floats = known.iter().any(|rule| rule.pattern.top().op.gives_float());
    let mut goals = goals(forms);
    goals.retain(|goal| {
        (has_floats || !goal.operands.float)
            && !known.iter().any(|rule| goal.is_met_by(forms, rule))
    });
    goals
}
