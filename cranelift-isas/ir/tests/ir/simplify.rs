use crate::random::{BINARY, COMPARISONS, UNARY, is_shift, number, pick};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Builder, Cond, Node, Ty, Value, evaluate};
use fastrand::Rng;

/// The value of every node, or `None` where a precondition is broken.
fn run(graph: &Builder, parameters: &[u64]) -> Vec<Option<u64>> {
    let mut values: Vec<Option<u64>> = Vec::new();
    for node in graph.nodes() {
        let operands = node.args.map(|arg| values.get(arg.index()).copied().unwrap_or(Some(0)));
        values.push(match (node.op, operands) {
            (Iconst, _) => Some(node.imm),
            (Param, _) => Some(parameters[node.imm as usize] & node.ty.mask()),
            (op, [Some(x), Some(y), Some(z)]) => {
                evaluate(op, node.ty, graph[node.args[0]].ty, [x, y, z])
            }
            _ => None,
        });
    }
    values
}

/// One graph as it was asked for and as it was simplified.
#[derive(Default)]
struct Twins {
    plain: Builder,
    simplified: Builder,
    pairs: Vec<(Value, Value)>,
}

impl Twins {
    fn add(&mut self, op: Op, ty: Ty, operands: &[(Value, Value)], imm: u64) -> (Value, Value) {
        let (plain, simplified): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
        let pair = (
            self.plain.unique(Node::new(op, ty, &plain, imm)),
            self.simplified.node(op, ty, &simplified, imm),
        );
        self.pairs.push(pair);
        pair
    }

    fn operand(&mut self, rng: &mut Rng, ty: Ty) -> (Value, Value) {
        if rng.u8(..3) == 0 {
            return self.add(Iconst, ty, &[], number(rng, ty));
        }
        let is_fit =
            |pair: &&(Value, Value)| self.plain[pair.0].ty == ty && self.plain[pair.0].op != Iconst;
        let recent: Vec<_> = self.pairs.iter().rev().filter(is_fit).take(3).copied().collect();
        pick(rng, &recent)
    }

    fn grow(&mut self, rng: &mut Rng, ty: Ty) {
        let (x, mut y) = (self.operand(rng, ty), self.operand(rng, ty));
        let common = [Iadd, Isub, Band, Band, Bor, Bxor, Ishl, Ushr, Sshr];
        let op = if rng.u8(..4) == 0 { pick(rng, &BINARY) } else { pick(rng, &common) };
        match rng.u8(..14) {
            12 | 13 if ty != Ty::I64 => {
                let op = pick(
                    rng,
                    &[AddCarry, Carry, SubBorrow, Borrow, SignedBorrow, ShiftIn, ShiftOut],
                );
                let (any, one) = (self.operand(rng, ty), self.add(Iconst, ty, &[], 1));
                let carry = self.add(Band, ty, &[any, one], 0);
                self.add(op, ty, &[x, y, carry][3 - op.arity()..], 0)
            }
            0 => self.add(pick(rng, &UNARY), ty, &[x], 0),
            1 if ty == Ty::I32 => self.add(pick(rng, &[Uextend, Sextend]), Ty::I64, &[x], 0),
            1 | 2 if ty == Ty::I64 => self.add(Ireduce, Ty::I32, &[x], 0),
            3 | 4 => self.add(pick(rng, &COMPARISONS), ty.narrowest(), &[x, y], 0),
            5 | 6 => {
                let test = self.add(pick(rng, &COMPARISONS), ty.narrowest(), &[x, y], 0);
                let arms = [x, y, self.operand(rng, ty)];
                self.add(Select, ty, &[test, pick(rng, &arms), pick(rng, &arms)], 0)
            }
            _ => {
                if is_shift(op) {
                    let bits = u64::from(ty.bits());
                    let count = [1, 8, bits / 2, bits - 8, bits - 1, rng.u64(..bits)];
                    y = self.add(Iconst, ty, &[], pick(rng, &count));
                }
                self.add(op, ty, &[x, y], 0)
            }
        };
    }
}

#[test]
fn keeps_every_value_and_claims_only_true_bits() {
    for seed in 0..20_000 {
        let (mut rng, mut twins) = (Rng::with_seed(seed), Twins::default());
        let types = if seed % 4 == 0 { [Ty::I16; 4] } else { [Ty::I32, Ty::I32, Ty::I64, Ty::I64] };
        for (n, ty) in types.into_iter().enumerate() {
            twins.add(Param, ty, &[], n as u64);
        }
        for _ in 0..12 {
            let ty = pick(&mut rng, &types);
            twins.grow(&mut rng, ty);
        }
        for _ in 0..6 {
            let parameters = types.map(|ty| number(&mut rng, ty));
            let (wanted, got) =
                (run(&twins.plain, &parameters), run(&twins.simplified, &parameters));
            for &(plain, simplified) in &twins.pairs {
                let Some(wanted) = wanted[plain.index()] else { continue };
                let (node, known) = (twins.plain[plain], twins.simplified.known(simplified));
                assert_eq!(got[simplified.index()], Some(wanted), "seed {seed}: {node:?}");
                let signs = evaluate(Cls, node.ty, node.ty, [wanted, 0, 0]).unwrap() + 1;
                let holds = known.zeros & wanted == 0
                    && known.ones & !wanted == 0
                    && u64::from(known.signs) <= signs;
                assert!(holds, "seed {seed}: {node:?} is {wanted:#x}, not {known:x?}");
            }
        }
    }
}

#[test]
fn spellings_of_one_computation_meet() {
    let mut b = Builder::new();
    let [x, y] = [0, 1].map(|n| b.node(Param, Ty::I32, &[], n));
    assert_eq!(b.binary(Iadd, x, y), b.binary(Iadd, y, x));
    assert_eq!(b.with_constant(Isub, x, 5), b.with_constant(Iadd, x, -5i64 as u64));
    assert_eq!(b.with_constant(Icmp(Cond::Ult), x, 1), b.with_constant(Icmp(Cond::Eq), x, 0));
    let (raised, lowered) = (b.with_constant(Ishl, x, 8), b.with_constant(Ushr, x, 24));
    assert_eq!(b.binary(Bor, raised, lowered), b.with_constant(Rotl, x, 8));
    assert_eq!(b.with_constant(Ushr, raised, 8), b.with_constant(Band, x, 0xff_ffff));
    let below = b.binary(Icmp(Cond::Slt), x, y);
    assert_eq!(b.node(Select, Ty::I32, &[below, x, y], 0), b.binary(Smin, x, y));
}
