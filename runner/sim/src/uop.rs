//! Micro-operations. A value always has zeros above its width.

use crate::slots::{Slot, ZERO};
use ccgen_model::{BinaryOp, FloatOp, Register, UnaryOp, evaluate_float};

/// Most compute `slots[d] = (slots[a] op (slots[b] + imm)) & mask`. With a zero slot for `b`, one
/// code serves for registers and constants, and the mask gives every width and many an `and`.
#[derive(Clone, Copy, Debug)]
pub struct Uop {
    pub code: Code,
    /// For comparisons, signed operations and rotations, 64 less the width. For memory, the address bits that
    /// must be clear.
    pub extra: u8,
    pub d: Slot,
    pub a: Slot,
    pub b: Slot,
    pub imm: u64,
    pub mask: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Add,
    /// Adds, and extends the sign of the low 32 bits.
    AddSigned32,
    Sub,
    Mul,
    MulHigh,
    UDiv,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    Rotr,
    /// Rotates the low 32 bits, whatever is above them.
    Rotr32,
    Eq,
    ULt,
    SLt,
    /// Reverses the bytes of a value.
    Swap,
    /// These five take [`Uop::shifted`] as their second operand.
    AddShifted,
    SubShifted,
    AndShifted,
    OrShifted,
    XorShifted,
    /// `slots[b]` if `slots[a]` is set, else the slot `imm`.
    Select,
    /// Loads from `slots[a] + slots[b] + imm`, masked to the width of an address.
    Load8,
    Load16,
    Load32,
    Load64,
    /// Loads likewise, extends the sign, and masks the result.
    LoadSigned8,
    LoadSigned16,
    LoadSigned32,
    /// Stores `slots[b]` at `slots[a] + imm`.
    Store8,
    Store16,
    Store32,
    Store64,
    /// Unless `slots[a]` is set, skips the next operation and clears its result.
    Guard,
    /// The [`Rare`] operation numbered `mask`, on `a`, `b` and the two slots in `imm`.
    Rare,
}

impl Uop {
    /// `b` rotated right by `extra` and masked by `imm`, which is any shift by a constant.
    #[inline(always)]
    pub fn shifted(&self, b: u64) -> u64 {
        b.rotate_right(self.extra.into()) & self.imm
    }

    /// The slots that it reads, and [`ZERO`] for the rest.
    pub fn reads(&self) -> [Slot; 4] {
        match self.code {
            Code::Select | Code::Rare => {
                [self.a, self.b, self.imm as Slot, (self.imm >> 16) as Slot]
            }
            _ => [self.a, self.b, ZERO, ZERO],
        }
    }
}

impl Code {
    /// The code that also shifts its second operand.
    pub fn with_shift(self) -> Option<Self> {
        Some(match self {
            Self::Add => Self::AddShifted,
            Self::Sub => Self::SubShifted,
            Self::And => Self::AndShifted,
            Self::Or => Self::OrShifted,
            Self::Xor => Self::XorShifted,
            _ => return None,
        })
    }

    /// The code that does the same to an operand that is already shifted.
    pub fn without_shift(self) -> Option<Self> {
        let plain = [Self::Add, Self::Sub, Self::And, Self::Or, Self::Xor];
        plain.into_iter().find(|code| code.with_shift() == Some(self))
    }

    /// The size of a load or a store.
    pub fn bytes(self) -> Option<u8> {
        Some(match self {
            Self::Load8 | Self::LoadSigned8 | Self::Store8 => 1,
            Self::Load16 | Self::LoadSigned16 | Self::Store16 => 2,
            Self::Load32 | Self::LoadSigned32 | Self::Store32 => 4,
            Self::Load64 | Self::Store64 => 8,
            _ => return None,
        })
    }

    /// The result, before masking, of an operation on two values.
    #[inline(always)]
    pub fn compute(self, a: u64, b: u64, extra: u8) -> u64 {
        let unused = u32::from(extra);
        match self {
            Self::Add => a.wrapping_add(b),
            Self::AddSigned32 => a.wrapping_add(b) as i32 as u64,
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            Self::UDiv => a.checked_div(b).unwrap_or(u64::MAX),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::LShr => a.wrapping_shr(b as u32),
            Self::AShr => (a.wrapping_shl(unused) as i64).wrapping_shr(unused + b as u32) as u64,
            Self::Rotr => a.wrapping_shr(b as u32) | a.wrapping_shl(64 - unused - b as u32),
            Self::Rotr32 => (a as u32).rotate_right(b as u32).into(),
            Self::Eq => ((a ^ b).wrapping_shl(unused) == 0).into(),
            Self::ULt => (a.wrapping_shl(unused) < b.wrapping_shl(unused)).into(),
            Self::SLt => ((a.wrapping_shl(unused) as i64) < b.wrapping_shl(unused) as i64).into(),
            Self::Swap => a.swap_bytes().wrapping_shr(unused),
            _ => unreachable!("{self:?} is not a function of two values"),
        }
    }

    /// Whether [`Self::compute`] gives its result.
    pub fn is_arithmetic(self) -> bool {
        self as u8 <= Self::Swap as u8
    }

    pub fn is_load(self) -> bool {
        (Self::Load8 as u8..=Self::LoadSigned32 as u8).contains(&(self as u8))
    }

    pub fn is_store(self) -> bool {
        (Self::Store8 as u8..=Self::Store64 as u8).contains(&(self as u8))
    }
}

/// What is too rare to deserve a [`Code`].
#[derive(Clone, Debug)]
pub enum Rare {
    Compute(Reference),
    /// If the first operand is set, gives the byte at the second in the memory for code.
    LoadCode,
    /// Stops if the first operand is set.
    Fail(crate::Cause),
    /// If the first operand is set, a jump ends the last bundle this many cycles early.
    CutShort(u64),
    /// If the first operand is set, the bundle at this place takes as many cycles as the second says.
    Takes(usize),
    /// If the first operand is set, a result is on its way to a place until the given cycle.
    Promise(Access),
    /// Stops if the first operand is set and a result reaches the place after the given cycle.
    Await {
        access: Access,
        writing: bool,
    },
}

/// A place, and a cycle counted from the start of the block.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub place: Place,
    pub cycle: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(Register),
    /// This many bytes at the address in the second operand.
    Memory(u8),
}

/// An operation left to the model's evaluator. Integers come as low and high halves.
#[derive(Clone, Copy, Debug)]
pub enum Reference {
    Unary { op: UnaryOp, width: u8, high: bool },
    Binary { op: BinaryOp, width: u8, high: bool },
    Float { op: FloatOp, from: u8, to: u8 },
}

impl Reference {
    pub fn compute(self, [a, b, c, d]: [u64; 4]) -> u64 {
        let join = |low, high| u128::from(high) << 64 | u128::from(low);
        let half = |value: u128, high| (if high { value >> 64 } else { value }) as u64;
        match self {
            Self::Unary { op, width, high } => half(op.apply(join(a, b), width), high),
            Self::Binary { op, width, high } => half(op.apply(join(a, b), join(c, d), width), high),
            Self::Float { op, from, to } => evaluate_float(op, [a, b, c], from, to),
        }
    }
}
