//! Random expressions of vectors.
//!
//! Cranelift's interpreter gets many of these wrong, so the oracle is upstream's AArch64 back end. That
//! takes only 128 bits at a time, so an operation on any other size is written twice: as it is, and in
//! the *reference* text as the same operation on each 128 bits.

use super::expression::{one_of, pick};
use super::program::VECTORS;
use super::text::{Value, Writer};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::*;
use fastrand::Rng;

fn with_lanes(lane: Type) -> Type {
    lane.by(128 / lane.bits()).unwrap()
}

fn hex(bytes: impl DoubleEndedIterator<Item = u8>) -> String {
    "0x".to_owned() + &String::from_iter(bytes.rev().map(|byte| format!("{byte:02x}")))
}

impl Writer<'_> {
    pub fn cast(&mut self, value: Value, from: Type, to: Type) -> Value {
        if from == to { value } else { self.define(format!("bitcast.{to} little {value}")) }
    }

    pub fn vector_constant(&mut self, ty: Type, rng: &mut Rng) -> Value {
        if rng.bool() {
            let lane = self.constant(ty.lane_type(), rng);
            return self.define(format!("splat.{ty} {lane}"));
        }
        let bytes =
            [(); 16].map(|()| [0, 0x7f, 0x80, 0xff, rng.u8(..20), rng.u8(..)][rng.usize(..6)]);
        self.define(format!("vconst.{ty} {}", hex(bytes.into_iter())))
    }

    /// The same floats, with every NaN all ones.
    pub fn without_nan_payloads(&mut self, ty: Type, value: Value) -> Value {
        let unordered = self.define(format!("fcmp ne {value}, {value}"));
        let mask = self.cast(unordered, ty.as_int(), ty);
        self.define(format!("bor {value}, {mask}"))
    }

    /// A scalar from a vector.
    pub fn reduction(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        if ty == I128 {
            let vector = self.operand(I64X2, depth, rng);
            return self.cast(vector, I64X2, ty);
        }
        let (any, own) = (one_of(rng, &VECTORS[..4]), with_lanes(ty));
        match rng.u8(..if ty.is_int() { 6 } else { 1 }) {
            1 => {
                let (vector, opcode) =
                    (self.operand(any, depth, rng), pick(rng, "vany_true vall_true"));
                let truth = self.define(format!("{opcode} {vector}"));
                self.resize(truth, I8, ty, "uextend")
            }
            2 => {
                let vector = self.operand(any, depth, rng);
                let signs = self.define(format!("vhigh_bits.i32 {vector}"));
                self.resize(signs, I32, ty, "uextend")
            }
            3 | 4 if ty == I32 => self.horizontal_sum(depth, rng),
            _ => {
                let vector = self.operand(own, depth, rng);
                self.define(format!("extractlane {vector}, {}", rng.u32(..own.lane_count())))
            }
        }
    }

    /// The sum of the lanes of a product, as vectorisers write it. Some leave a lane out.
    fn horizontal_sum(&mut self, depth: u8, rng: &mut Rng) -> Value {
        let (mut sum, narrow) = (self.operand(I32X4, 0, rng), one_of(rng, &[I8X16, I16X8]));
        let steps = [(); 2].map(|()| pick(rng, "swiden_low swiden_low swiden_high uwiden_low"));
        let [x, y] = [(); 2].map(|()| {
            let first = self.operand(narrow, depth, rng);
            let steps = &steps[usize::from(narrow == I16X8)..];
            steps.iter().fold(first, |value, step| self.define(format!("{step} {value}")))
        });
        let product = self.define(format!("imul {x}, {y}"));
        sum = self.define(format!("iadd {sum}, {product}"));
        for lanes in [[2, if rng.u8(..4) == 0 { 2 } else { 3 }, 0, 0], [1, 0, 0, 0]] {
            let (bytes, mask) =
                (self.cast(sum, I32X4, I8X16), (0..16).map(|n| 4 * lanes[n / 4] + n as u8 % 4));
            let moved = self.define(format!("shuffle {bytes}, {bytes}, {}", hex(mask)));
            let moved = self.cast(moved, I8X16, I32X4);
            sum = self.define(format!("iadd {sum}, {moved}"));
        }
        self.define(format!("extractlane {sum}, 0"))
    }

    pub fn vector(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let lane = ty.lane_type();
        let text = match rng.u8(..24) {
            0 => format!("splat.{ty} {}", self.operand(lane, depth, rng)),
            1 => format!("scalar_to_vector.{ty} {}", self.operand(lane, depth, rng)),
            2 => {
                let (vector, scalar) =
                    (self.operand(ty, depth, rng), self.operand(lane, depth, rng));
                format!("insertlane {vector}, {scalar}, {}", rng.u32(..ty.lane_count()))
            }
            3 => {
                let other = one_of(rng, &VECTORS);
                let value = self.settled(other, depth, rng);
                return self.cast(value, other, ty);
            }
            4 | 5 => {
                let extends = lane.is_int() && lane != I8 && rng.bool();
                let (flags, base, offset) = self.address(16, rng.bool(), depth, rng);
                let opcode = match extends {
                    true => format!(
                        "{}{}x{}",
                        pick(rng, "uload sload"),
                        lane.bits() / 2,
                        ty.lane_count()
                    ),
                    false => format!("load.{ty}"),
                };
                format!("{opcode} {flags} {base}+{offset}")
            }
            6..9 => {
                let bytes = self.shuffle(depth, rng);
                return self.cast(bytes, I8X16, ty);
            }
            9..12 => return self.resizing(ty, depth, rng),
            14 if lane.is_int() => return self.idiom(ty, depth, rng),
            12 | 13 => return self.of_other_size(ty, depth, rng),
            _ => {
                let (operation, types) = self.lanewise(ty, depth, rng);
                let operands = Vec::from_iter(types.iter().map(|&ty| self.settled(ty, depth, rng)));
                operation(ty, &operands)
            }
        };
        self.define(text)
    }

    /// An operation that keeps each lane in its place, as text for a type and operands, and their types.
    fn lanewise(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> (Operation, Vec<Type>) {
        let (bits, lane) = (ty.lane_bits(), ty.lane_type());
        let float = if bits == 32 { F32X4 } else { F64X2 };
        let mut count = None;
        let (opcode, types) = match rng.u8(..12) {
            0 => ("bitselect".into(), vec![ty; 3]),
            1 if lane.is_float() => ("fma".into(), vec![ty; 3]),
            2 | 3 if lane.is_float() => {
                (pick(rng, "fcvt_from_sint. fcvt_from_uint.").into(), vec![ty.as_int()])
            }
            4..7 if lane.is_float() => {
                (pick(rng, "fneg fabs sqrt ceil floor trunc nearest").into(), vec![ty])
            }
            _ if lane.is_float() => {
                (pick(rng, "fadd fsub fmul fdiv fmin fmax fcopysign").into(), vec![ty; 2])
            }
            1 => (
                format!("icmp {}", pick(rng, "eq ne slt sle sgt sge ult ule ugt uge")),
                vec![ty; 2],
            ),
            2 if bits >= 32 => (format!("fcmp {}", pick(rng, "eq ne lt le gt ge")), vec![float; 2]),
            3 if bits >= 32 => {
                (pick(rng, "fcvt_to_sint_sat. fcvt_to_uint_sat.").into(), vec![float])
            }
            2..6 => {
                count = Some(match rng.bool() {
                    true => self.number(I32, rng.i64(0..bits.into())),
                    false => self.operand(I32, depth, rng),
                });
                (pick(rng, "ishl ushr sshr").into(), vec![ty])
            }
            6 => (
                pick(rng, if bits == 8 { "ineg iabs bnot popcnt" } else { "ineg iabs bnot" })
                    .into(),
                vec![ty],
            ),
            7 => (pick(rng, "sadd_sat uadd_sat ssub_sat usub_sat avg_round").into(), vec![ty; 2]),
            8 => (pick(rng, "smin smax umin umax").into(), vec![ty; 2]),
            _ => (pick(rng, "iadd iadd isub imul imul band bor bxor").into(), vec![ty; 2]),
        };
        let text = move |ty: Type, operands: &[Value]| {
            let opcode: &String = &opcode;
            let suffix = if opcode.ends_with('.') { ty.to_string() } else { String::new() };
            format!("{opcode}{suffix} {}", super::text::list(operands.iter().chain(&count)))
        };
        (Box::new(text), types)
    }

    /// What compilers write for a rotation or a truncation, or something close to that.
    fn idiom(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let bits = i64::from(ty.lane_bits());
        let text = if let Some(wide) = ty.merge_lanes().filter(|_| ty != I64X2 && rng.bool()) {
            let [x, y] = [(); 2].map(|()| {
                let (value, kept) =
                    (self.operand(wide, depth, rng), bits + i64::from(rng.u8(..4) == 0));
                let (mask, count) = (
                    self.number(wide.lane_type(), (1 << kept) - 1),
                    self.number(I32, 2 * bits - kept),
                );
                let mask = self.define(format!("splat.{wide} {mask}"));
                self.define(if rng.bool() {
                    format!("band {value}, {mask}")
                } else {
                    format!("ushr {value}, {count}")
                })
            });
            format!("{} {x}, {y}", pick(rng, "unarrow uunarrow"))
        } else {
            let (x, up) = (
                self.operand(ty, depth, rng),
                if rng.bool() { bits / 2 } else { rng.i64(1..bits) },
            );
            let [up, down] =
                [up, bits - up - i64::from(rng.u8(..4) == 0)].map(|it| self.number(I32, it));
            let halves =
                [self.define(format!("ishl {x}, {up}")), self.define(format!("ushr {x}, {down}"))];
            format!("{} {}, {}", pick(rng, "bor bxor"), halves[0], halves[1])
        };
        self.define(text)
    }

    fn shuffle(&mut self, depth: u8, rng: &mut Rng) -> Value {
        let [x, y] = [(); 2].map(|()| self.right(I8X16, depth, rng));
        let (size, start) = (1 << rng.u8(..4), rng.u8(..16));
        let (count, kind, lanes) = (16 / size, rng.u8(..10), [(); 16].map(|()| rng.u8(..)));
        let source = |n: u8| match kind {
            0 => n / 2 + n % 2 * count + start % 2 * count / 2,
            1 => 2 * n + start % 2,
            2 => (n & !1) + n % 2 * count + start % 2,
            3 => n + start % count,
            4 => n ^ (1 + start % 2 * 2),
            5 => start,
            6 if n != start % count => n,
            7 => lanes[usize::from(n)] % count,
            _ => lanes[usize::from(n)],
        };
        let mask = hex((0..16).map(|n| source(n / size) % (2 * count) * size + n % size));
        self.define(if kind == 9 {
            format!("swizzle {x}, {y}")
        } else {
            format!("shuffle {x}, {y}, {mask}")
        })
    }

    /// An operation that Cranelift has for only some sizes.
    fn resizing(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let text = match (ty, rng.u8(..6)) {
            (F32X4, _) => format!("fvdemote {}", self.operand(F64X2, depth, rng)),
            (F64X2, _) => format!("fvpromote_low {}", self.operand(F32X4, depth, rng)),
            (I8X16, _) | (I16X8 | I32X4, 0) => {
                let [x, y] = [(); 2].map(|()| self.operand(ty.merge_lanes().unwrap(), depth, rng));
                format!("{} {x}, {y}", pick(rng, "snarrow unarrow uunarrow"))
            }
            (I16X8 | I32X4, 1) => {
                let [x, y] = [(); 2].map(|()| self.operand(ty, depth, rng));
                format!("{} {x}, {y}", pick(rng, "iadd_pairwise sqmul_round_sat"))
            }
            (_, choice) => {
                let [x, y] = [(); 2].map(|()| self.operand(ty.split_lanes().unwrap(), depth, rng));
                let (sign, opcode) = (pick(rng, "s u"), pick(rng, "widen iadd isub imul imul"));
                let [low, high] = ["low", "high"].map(|half| {
                    let [x, y] = [x, y].map(|it| self.define(format!("{sign}widen_{half} {it}")));
                    if opcode == "widen" { x } else { self.define(format!("{opcode} {x}, {y}")) }
                });
                match choice {
                    2 | 3 if ty != I64X2 => format!("iadd_pairwise {low}, {high}"),
                    4 => format!("iadd {}, {high}", self.operand(ty, 0, rng)),
                    _ => return if rng.bool() { low } else { high },
                }
            }
        };
        self.define(text)
    }

    /// An operation on 16 to 1,024 bits, which reach it through memory, and leave through a block's
    /// parameter. What it gives is folded to 128 bits.
    fn of_other_size(&mut self, ty: Type, depth: u8, rng: &mut Rng) -> Value {
        let (operation, types) = self.lanewise(ty, depth, rng);
        let bytes = (2 << rng.u32(..7)).max(2 * ty.lane_type().bytes());
        let sized = |ty: Type| ty.lane_type().by(bytes / ty.lane_type().bytes()).unwrap();
        let (slot, chunks) =
            (self.define(format!("stack_addr.{} ss1", self.pointer)), bytes.div_ceil(16));
        let mut chunk = |n: u32| {
            Vec::from_iter(types.iter().map(|&it| self.settled(it, depth * u8::from(n == 0), rng)))
        };
        let operands = Vec::from_iter((0..chunks).map(&mut chunk));
        let flags = pick(rng, "notrap,little notrap,aligned,little").replace(',', " ");
        let store = |this: &mut Self, value, n: u32| {
            this.line(format!("store {flags} {value}, {slot}+{}", 16 * n))
        };
        if self.is_reference {
            for (n, operands) in (0..).zip(&operands) {
                let result = self.define(operation(ty, operands));
                store(self, result, n);
            }
        } else {
            let whole = types.iter().enumerate().map(|(at, &ty)| {
                (0..).zip(&operands).for_each(|(n, operands)| store(self, operands[at], n));
                self.define(format!("load.{} {flags} {slot}", sized(ty)))
            });
            let whole = Vec::from_iter(whole);
            let result = self.define(operation(sized(ty), &whole));
            let result = self.through_block(result, sized(ty));
            store(self, result, 0);
        }
        let mask = hex((0..16).map(|n| if n < bytes { 0xff } else { 0 }));
        let mask = self.define(format!("vconst.{ty} {mask}"));
        let results = Vec::from_iter((0..chunks).map(|n| {
            let result = self.define(format!("load.{ty} {flags} {slot}+{}", 16 * n));
            if ty.lane_type().is_float() { self.without_nan_payloads(ty, result) } else { result }
        }));
        let folded = results[1..]
            .iter()
            .fold(results[0], |all, it| self.define(format!("bxor {all}, {it}")));
        self.define(format!("band {folded}, {mask}"))
    }
}

type Operation = Box<dyn Fn(Type, &[Value]) -> String>;
