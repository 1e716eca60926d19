//! Draws signatures that both Cranelift IR and C can express.

use super::Platform;
use cranelift_codegen::ir::{ArgumentExtension, Type, types::*};
use fastrand::Rng;

/// An argument or a result.
#[derive(Clone, Copy)]
pub struct Value {
    pub ty: Type,
    pub extension: ArgumentExtension,
    /// Its bits, below random ones.
    pub bits: u128,
}

/// A signature, with values for one call in each direction.
pub struct Case {
    pub parameters: Vec<Value>,
    /// C returns several as a structure.
    pub results: Vec<Value>,
    /// Whether the results are a structure in memory, behind an `sret` parameter.
    pub returns_in_memory: bool,
    /// Whether ccgen's call goes through a register.
    pub is_indirect: bool,
}

const TYPES: [Type; 7] = [I8, I16, I32, I64, I128, F32, F64];
/// Enough to use up the registers of two banks, and go well into the stack.
const MOST_PARAMETERS: usize = 28;

impl Value {
    fn plain(ty: Type, rng: &mut Rng) -> Self {
        Self { ty, extension: ArgumentExtension::None, bits: rng.u128(..) }
    }

    /// A value of one of `types`, which may carry a flag if it is a narrow integer.
    fn any(types: &[Type], rng: &mut Rng) -> Self {
        use ArgumentExtension::{None, Sext, Uext};
        let ty = types[rng.usize(..types.len())];
        let flags = if ty.is_int() && ty.bits() <= 32 { &[None, Sext, Uext][..] } else { &[None] };
        Self { extension: flags[rng.usize(..flags.len())], ..Self::plain(ty, rng) }
    }
}

impl Case {
    pub fn new(platform: &Platform, rng: &mut Rng) -> Self {
        // A few types at a time make long runs of one kind, which reach the end of each bank.
        let all = Vec::from_iter(TYPES.into_iter().filter(|&ty| ty != I128 || platform.has_widest));
        let mut types = all.clone();
        rng.shuffle(&mut types);
        let types = &types[..rng.usize(1..=all.len())];
        let parameters = (0..rng.usize(..=MOST_PARAMETERS)).map(|_| Value::any(types, rng));
        let mut parameters = Vec::from_iter(parameters);
        // clang 19 for AVR stores a byte further up the stack with a displacement that `std` lacks.
        while platform.byte_stack && parameters.iter().map(|it| it.ty.bytes()).sum::<u32>() > 62 {
            parameters.pop();
        }
        let shape = rng.u8(..10);
        let results = match shape {
            0 => Vec::new(),
            1 => (0..rng.usize(3..6)).map(|_| Value::plain(I64, rng)).collect(),
            2 | 3 if platform.returns_pairs => Self::register_structure(platform, rng),
            _ => vec![Value::any(&all, rng)],
        };
        Self { parameters, results, returns_in_memory: shape == 1, is_indirect: rng.bool() }
    }

    /// Results that C returns in a register each: two words, or a few floats of one type.
    fn register_structure(platform: &Platform, rng: &mut Rng) -> Vec<Value> {
        if platform.hard_float && rng.bool() {
            let ty = if rng.bool() { F32 } else { platform.widest_float };
            return (0..rng.usize(2..=platform.float_results))
                .map(|_| Value::plain(ty, rng))
                .collect();
        }
        let fits =
            |ty: &Type| ty.bits() <= platform.word_bits && (ty.is_int() || !platform.hard_float);
        let types = Vec::from_iter(TYPES.into_iter().filter(fits));
        (0..2).map(|_| Value::plain(types[rng.usize(..types.len())], rng)).collect()
    }

    /// The arguments, then the results, as they are numbered in `given` and `seen`.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.parameters.iter().chain(&self.results)
    }
}
