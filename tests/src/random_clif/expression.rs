//! Random expressions that never trap, and whose results do not depend on a NaN's bits.

use super::program::TYPES;
use super::random_bits;
use super::text::{MEMORY, Value, Writer};
use crate::helper_oracle::Kind;
use ccgen_backend::helpers::Float;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use fastrand::Rng;

/// One of the words of a list.
pub fn pick(rng: &mut Rng, words: &'static str) -> &'static str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

pub fn one_of(rng: &mut Rng, types: &[Type]) -> Type {
    types[rng.usize(..types.len())]
}

impl Writer<'_> {
    pub fn number(&mut self, ty: Type, value: i64) -> Value {
        if ty == I128 {
            let low = self.number(I64, value);
            return self.define(format!("sextend.i128 {low}"));
        }
        let unused = 64 - ty.bits();
        self.define(format!("iconst.{ty} {}", value << unused >> unused))
    }

    pub fn constant(&mut self, ty: Type, rng: &mut Rng) -> Value {
        if ty.is_vector() {
            return self.vector_constant(ty, rng);
        }
        if ty.is_float() {
            let kind = Kind::Float(if ty == F32 { Float::F32 } else { Float::F64 });
            let small = f64::from(rng.i8(..)) / 4.0;
            let bits = match rng.u8(..3) {
                0 => rng.choice(kind.edges()).unwrap(),
                1 => kind.random(rng, 0),
                _ if ty == F32 => (small as f32).to_bits().into(),
                _ => small.to_bits().into(),
            };
            return self.define(match ty {
                F32 => format!("f32const {}", Ieee32::with_bits(bits as u32)),
                _ => format!("f64const {}", Ieee64::with_bits(bits as u64)),
            });
        }
        if ty == I128 && rng.bool() {
            let (low, high) = (self.constant(I64, rng), self.constant(I64, rng));
            return self.define(format!("iconcat {low}, {high}"));
        }
        let width = ty.bits().min(64);
        let run = u64::MAX >> (64 - rng.u32(1..=width));
        let value = match rng.u8(..6) {
            0 => run,
            1 => run << rng.u32(..width),
            2 => rng.u64(..70),
            _ => random_bits(rng, width as u8),
        };
        self.number(ty, value as i64)
    }

    /// An expression whose bits are the same on every machine.
    pub fn settled(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let value = self.operand(ty, depth, rng);
        if ty.lane_type().is_int() {
            return value;
        }
        if ty.is_vector() {
            return self.without_nan_payloads(ty, value);
        }
        let unordered = self.define(format!("fcmp uno {value}, {value}"));
        let nan = self.define(format!("{ty}const +NaN"));
        self.define(format!("select {unordered}, {nan}, {value}"))
    }

    /// Each operand has a generator of its own, so that a change of depth keeps its neighbours.
    pub fn operand(&mut self, ty: Type, depth: u8, parent: &mut Rng) -> Value {
        let rng = &mut parent.fork();
        let (leaf, choice) = (rng.u8(..4), rng.usize(..));
        if depth > 0 && rng.u8(..5) > 0 {
            return match rng.u8(..14) {
                0 | 1 => self.selection(ty, depth - 1, rng),
                _ if ty.is_vector() => self.vector(ty, depth - 1, rng),
                3..6 if self.function.has_vectors() => self.reduction(ty, depth - 1, rng),
                2 if ty.is_int() => self.load(ty, depth - 1, rng),
                _ if ty.is_int() => self.integer(ty, depth - 1, rng),
                _ => self.float(ty, depth - 1, rng),
            };
        }
        if leaf == 0 {
            return self.constant(ty, rng);
        }
        let variables = &self.function.variables;
        let fitting: Vec<usize> = (0..variables.len()).filter(|&at| variables[at] == ty).collect();
        self.values[fitting[choice % fitting.len()]]
    }

    /// A second operand, which is often a constant.
    pub fn right(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        if rng.u8(..3) == 0 { self.constant(ty, rng) } else { self.operand(ty, depth, rng) }
    }

    fn comparison(&mut self, depth: u8, rng: &mut Rng) -> Value {
        let ty = one_of(rng, &TYPES);
        let (a, b) = (self.operand(ty, depth, rng), self.right(ty, depth, rng));
        let (opcode, conditions) = match ty {
            F32 | F64 if self.portable => ("fcmp", "eq ne lt le gt ge ord uno"),
            F32 | F64 => ("fcmp", "eq ne lt le gt ge ord uno one ueq ult ule ugt uge"),
            _ => ("icmp", "eq ne slt sle sgt sge ult ule ugt uge"),
        };
        self.define(format!("{opcode} {} {a}, {b}", pick(rng, conditions)))
    }

    pub fn condition(&mut self, depth: u8, rng: &mut Rng) -> Value {
        let ty = one_of(rng, &TYPES[..5]);
        match rng.u8(..6) {
            0 => self.operand(ty, depth, rng),
            1 => {
                let (value, bit) = (
                    self.operand(ty, depth, rng),
                    self.number(ty, 1 << rng.u32(..ty.bits().min(64))),
                );
                self.define(format!("band {value}, {bit}"))
            }
            2 => {
                let (a, b) = (self.comparison(depth, rng), self.comparison(depth, rng));
                self.define(format!("{} {a}, {b}", pick(rng, "band bor")))
            }
            _ => self.comparison(depth, rng),
        }
    }

    fn selection(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let condition = self.condition(depth, rng);
        let (a, b) = (self.right(ty, depth, rng), self.right(ty, depth, rng));
        self.define(format!("select {condition}, {a}, {b}"))
    }

    /// The flags of an access of `bytes` bytes within the program's memory, and its address.
    pub fn address(
        &mut self,
        bytes: u32,
        aligned: bool,
        depth: u8,
        rng: &mut Rng,
    ) -> (String, Value, u32) {
        let step = if aligned { bytes } else { 1 };
        let (mut base, pointer) = (self.memory, self.pointer);
        if rng.bool() {
            let index = self.operand(I32, depth, rng);
            let (limit, scale) = (
                self.number(I32, (MEMORY / 2 / step - 1).into()),
                self.number(I32, step.ilog2().into()),
            );
            let index = self.define(format!("band {index}, {limit}"));
            let index = self.resize(index, I32, pointer, pick(rng, "uextend sextend"));
            let offset = self.define(format!("ishl {index}, {scale}"));
            base = self.define(format!("iadd {base}, {offset}"));
        }
        let offset = if rng.bool() { 0 } else { rng.u32(..=(MEMORY / 2 - bytes) / step) * step };
        let order = if !self.portable && rng.u8(..8) == 0 { "big" } else { "little" };
        (format!("{order} notrap{}", if aligned { " aligned" } else { "" }), base, offset)
    }

    fn load(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let read = one_of(rng, &TYPES[..4]);
        let extends = read.bits() < ty.bits() && ty != I128;
        let (flags, base, offset) =
            self.address(if extends { read } else { ty }.bytes(), rng.bool(), depth, rng);
        let opcode = match extends {
            true if read == I32 => format!("{}32", pick(rng, "uload sload")),
            true => format!("{}{}.{ty}", pick(rng, "uload sload"), read.bits()),
            false => format!("load.{ty}"),
        };
        self.define(format!("{opcode} {flags} {base}+{offset}"))
    }

    pub fn resize(&mut self, value: Value, from: Type, to: Type, extension: &str) -> Value {
        match to.bits().cmp(&from.bits()) {
            std::cmp::Ordering::Less => self.define(format!("ireduce.{to} {value}")),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.define(format!("{extension}.{to} {value}")),
        }
    }

    fn integer(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let (other, float) = (one_of(rng, &TYPES[..5]), one_of(rng, &TYPES[5..]));
        let wide = ty == I128;
        let (opcode, a) = match rng.u8(..24) {
            0..3 => {
                let value = self.operand(other, depth, rng);
                return self.resize(value, other, ty, pick(rng, "uextend sextend"));
            }
            3 => {
                let truth = self.comparison(depth, rng);
                return self.resize(truth, I8, ty, "uextend");
            }
            4 if ty == float.as_int() => (format!("bitcast.{ty}"), self.settled(float, depth, rng)),
            5 if !wide && (ty.bits() >= 32 || !self.portable) => {
                let opcode = pick(rng, "fcvt_to_sint_sat fcvt_to_uint_sat");
                (format!("{opcode}.{ty}"), self.operand(float, depth, rng))
            }
            6 => (format!("bmask.{ty}"), self.operand(other, depth, rng)),
            7 | 8 => {
                let opcode = pick(rng, "ineg bnot iabs clz ctz cls popcnt bitrev bswap");
                let missing =
                    ty == I8 && opcode == "bswap" || wide && self.portable && opcode == "iabs";
                (if missing { "bnot" } else { opcode }.to_owned(), self.operand(ty, depth, rng))
            }
            _ => return self.integer_pair(ty, depth, rng),
        };
        self.define(format!("{opcode} {a}"))
    }

    fn integer_pair(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let (choice, a) = (rng.u8(..16), self.operand(ty, depth, rng));
        if choice < 4 {
            let count_type = one_of(rng, &TYPES[..4]);
            let count = match rng.bool() {
                true => self.number(count_type, rng.i64(0..ty.bits().into())),
                false => self.operand(count_type, depth, rng),
            };
            return self.define(format!(
                "{} {a}, {count}",
                pick(rng, "ishl ishl ushr ushr sshr rotl rotr")
            ));
        }
        let b = self.right(ty, depth, rng);
        let opcode = match choice {
            4 if ty != I128 || !self.portable => {
                // Neither 0 nor -1 divides.
                let (one, two) = (self.number(ty, 1), self.number(ty, 2));
                let next = self.define(format!("iadd {b}, {one}"));
                let traps = self.define(format!("icmp ult {next}, {two}"));
                let divisor = self.define(format!("select {traps}, {two}, {b}"));
                return self.define(format!("{} {a}, {divisor}", pick(rng, "udiv sdiv urem srem")));
            }
            5 if !self.portable => {
                let opcode = pick(
                    rng,
                    if ty == I128 {
                        "uadd sadd usub ssub"
                    } else {
                        "uadd sadd usub ssub umul smul"
                    },
                );
                let (result, flag) = (self.fresh(), self.fresh());
                self.line(format!("{result}, {flag} = {opcode}_overflow {a}, {b}"));
                let flag = self.resize(flag, I8, ty, "uextend");
                return self.define(format!("bxor {result}, {flag}"));
            }
            6 if ty != I128 || !self.portable => {
                let mask = self.right(ty, depth, rng);
                return self.define(format!("bitselect {mask}, {a}, {b}"));
            }
            7 if ty != I128 => pick(rng, "umulhi smulhi"),
            8 if ty != I128 || !self.portable => pick(rng, "smin smax umin umax"),
            _ => pick(rng, "iadd iadd isub imul band band bor bxor"),
        };
        self.define(format!("{opcode} {a}, {b}"))
    }

    fn float(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let text = match rng.u8(..12) {
            0 | 1 => {
                let from = one_of(rng, &[I8, I16, I32, I64]);
                let opcode = pick(rng, "fcvt_from_sint fcvt_from_uint");
                format!("{opcode}.{ty} {}", self.operand(from, depth, rng))
            }
            2 if ty == F32 => format!("fdemote.f32 {}", self.operand(F64, depth, rng)),
            2 => format!("fpromote.f64 {}", self.operand(F32, depth, rng)),
            3 => format!("bitcast.{ty} {}", self.operand(ty.as_int(), depth, rng)),
            4 => {
                let (flags, base, offset) = self.address(ty.bytes(), rng.bool(), depth, rng);
                format!("load.{ty} {flags} {base}+{offset}")
            }
            5 | 6 => {
                let opcode = pick(rng, "fneg fabs sqrt ceil floor trunc nearest");
                format!("{opcode} {}", self.operand(ty, depth, rng))
            }
            7 if rng.bool() => format!(
                "fcopysign {}, {}",
                self.operand(ty, depth, rng),
                self.settled(ty, depth, rng)
            ),
            7 => {
                let [a, b, c] = [(); 3].map(|()| self.operand(ty, depth, rng));
                format!("fma {a}, {b}, {c}")
            }
            _ => {
                let opcode = pick(rng, "fadd fsub fmul fdiv fmin fmax");
                format!(
                    "{opcode} {}, {}",
                    self.operand(ty, depth, rng),
                    self.operand(ty, depth, rng)
                )
            }
        };
        self.define(text)
    }
}
