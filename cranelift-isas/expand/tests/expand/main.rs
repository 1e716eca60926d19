//! Checks the expansions against the evaluator, on seeded random input.

#[path = "../../../ir/tests/ir/random.rs"]
mod random;

use ccgen_expand::{Expander, Legality, missing};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Access, LoadKind, Node, Role, StoreKind, Ty, Value, evaluate};
use ccgen_model::{Inverse, Linear, Method};
use ccgen_tables::{BankId, Extension, Immediate, ImmediateId, Machine, Right, Shape};
use fastrand::Rng;
use random::{BINARY, COMPARISONS, UNARY, is_shift, number, pick};

const LOADS: [LoadKind; 7] = {
    use LoadKind::*;
    [Full, U8, S8, U16, S16, U32, S32]
};
const STORES: [StoreKind; 4] =
    [StoreKind::Full, StoreKind::Low8, StoreKind::Low16, StoreKind::Low32];

fn signed_immediate(machine: &mut Machine, ty: Ty, bits: u8) -> Right {
    let line = Linear {
        first: !0 << (bits - 1) & ty.mask(),
        step: 1,
        base: 0,
        flips: (0..bits).collect(),
    };
    let encoder =
        Inverse { fields: Vec::new(), widths: vec![ty.bits()], method: Method::Linear(vec![line]) };
    machine.immediates.push(Immediate { name: String::new(), encoder });
    Right::Immediate(ImmediateId::new(machine.immediates.len() - 1))
}

/// A machine with the base that every one has, and a random share of everything else.
fn random_machine(rng: &mut Rng) -> Machine {
    let word = pick(rng, &Ty::SCALARS);
    let mut machine = Machine {
        word,
        narrow: pick(rng, &[Extension::Sign, Extension::Zero]),
        ..Machine::default()
    };
    machine.isa.big_endian = rng.bool();
    machine.isa.platform.access_alignment = pick(rng, &[None, Some(2), Some(8)]);
    let (share, mut shapes) = (rng.f64() * 0.7 + 0.15, Vec::new());
    for from in word.scalars() {
        let immediate = signed_immediate(&mut machine, from, rng.u8(4..16));
        let mut offer = |op, ty, on, right, is_base: bool| {
            if is_base && from == word || rng.f64() < share {
                let bank = BankId::GENERAL;
                shapes.push(Shape {
                    op,
                    ty,
                    operand_ty: from,
                    on,
                    right,
                    bank,
                    cost: 1,
                    extra_cycles: 0,
                    inexact_float: false,
                });
            }
        };
        offer(Iconst, from, None, immediate, true);
        [Ushr, Sshr].into_iter().for_each(|op| offer(op, from, None, Right::Constant(1), false));
        UNARY.into_iter().for_each(|op| offer(op, from, None, Right::Any, false));
        for right in [Right::Any, immediate] {
            BINARY
                .into_iter()
                .for_each(|op| offer(op, from, None, right, op == Iadd && right == Right::Any));
        }
        for (on, right) in
            COMPARISONS.into_iter().flat_map(|on| [(on, Right::Any), (on, Right::Constant(0))])
        {
            offer(on, word.narrowest(), None, right, false);
            offer(Brif, word.narrowest(), Some(on), right, false);
            offer(Select, from, Some(on), right, false);
        }
        for op in LOADS.map(Load).into_iter().chain(STORES.map(Store)) {
            let is_base = matches!(op, Load(LoadKind::Full) | Store(StoreKind::Full));
            offer(op, from, None, Right::Constant(0), is_base);
        }
    }
    let offset = signed_immediate(&mut machine, word, rng.u8(3..13));
    let accesses = shapes.iter().filter(|shape| shape.op.address_operand().is_some());
    let with_offsets: Vec<_> =
        accesses.map(|shape| Shape { right: offset, ..shape.clone() }).collect();
    machine.coverage.shapes = [shapes, with_offsets].concat();
    machine
}

/// Runs legal nodes, and fails on any that the machine's shapes do not cover.
struct Run<'a> {
    machine: &'a Machine,
    expander: &'a Expander<'a>,
    values: Vec<Option<u64>>,
    memory: [u8; 32],
}

impl Run<'_> {
    fn new<'a>(machine: &'a Machine, expander: &'a Expander, inputs: &[(Value, u64)]) -> Run<'a> {
        let mut values = vec![None; expander.graph.nodes().len()];
        inputs.iter().for_each(|&(value, number)| values[value.index()] = Some(number));
        Run { machine, expander, values, memory: std::array::from_fn(|n| (n * 73 + 41) as u8) }
    }

    fn has(&self, op: Op, ty: Ty, on: Option<Op>, from: Ty, constant: Option<u64>) -> bool {
        let fits = |shape: &Shape| match (shape.right, constant) {
            (Right::Any, None) => true,
            (Right::Constant(only), Some(k)) => only == k,
            (Right::Immediate(id), Some(k)) => {
                self.machine.immediates[id.index()].encoder.solve(&[k]).is_some()
            }
            _ => false,
        };
        let mut shapes = self.machine.coverage.shapes.iter();
        shapes.any(|it| (it.op, it.ty, it.on, it.operand_ty) == (op, ty, on, from) && fits(it))
    }

    fn immediate(&self, value: Value) -> Option<u64> {
        self.expander.graph.as_constant(value).filter(|_| self.expander.role(value) == Role::Part)
    }

    fn is_condition(&self, condition: Value, op: Op, ty: Ty) -> bool {
        let Node { op: on, args: [x, y, _], .. } = self.expander.graph[condition];
        let has = |on| self.has(op, ty, on, self.expander.graph[x].ty, self.immediate(y));
        has(Some(on)) || op == Brif && has(on.inverse())
    }

    fn is_legal(&self, value: Value) -> bool {
        let Node { op, ty, args: [x, y, _], imm } = self.expander.graph[value];
        match op {
            _ if self.expander.role(value) == Role::Part
                || self.expander.role(value) == Role::Helper =>
            {
                true
            }
            Iconst => self.has(op, ty, None, ty, Some(imm)),
            Retype => true,
            Uextend | Sextend => (op == Sextend) == (self.machine.narrow == Extension::Sign),
            Select if self.expander.role(value) == Role::Branching => {
                self.is_condition(x, Brif, ty.narrowest())
            }
            Select => self.is_condition(x, Select, ty),
            _ => self.has(op, ty, None, self.expander.graph[x].ty, self.immediate(y)),
        }
    }

    fn value(&mut self, value: Value) -> u64 {
        if let Some(known) = self.values.get(value.index()).copied().unwrap_or(Some(0)) {
            return known;
        }
        let graph = &self.expander.graph;
        let node = graph[value];
        assert!(self.is_legal(value), "no rule covers {node:?}");
        let operands = node.args.map(|arg| self.value(arg));
        let result = match node.op {
            Iconst => node.imm,
            Retype => {
                let extension =
                    if self.machine.narrow == Extension::Sign { Sextend } else { Uextend };
                assert_eq!(evaluate(extension, Ty::I64, Ty::I32, operands), Some(operands[0]));
                operands[0] & Ty::I32.mask()
            }
            op => evaluate(op, node.ty, graph[node.args[0]].ty, operands).unwrap_or(0xbad),
        };
        self.values[value.index()] = Some(result);
        result
    }

    fn places(&self, address: u64, bytes: u8) -> Vec<usize> {
        let mut places: Vec<_> = (address as usize..).take(bytes.into()).collect();
        if self.machine.isa.big_endian {
            places.reverse();
        }
        places
    }

    fn load(&self, kind: LoadKind, ty: Ty, address: u64) -> u64 {
        let places = self.places(address, kind.bytes(ty));
        let raised =
            places.iter().fold(0, |value, &at| value >> 8 | u64::from(self.memory[at]) << 56);
        let unused = 64 - 8 * places.len();
        (if kind.is_signed() { (raised as i64 >> unused) as u64 } else { raised >> unused })
            & ty.mask()
    }

    fn store(&mut self, bytes: u8, value: u64, address: u64) {
        for (at, byte) in self.places(address, bytes).into_iter().zip(value.to_le_bytes()) {
            self.memory[at] = byte;
        }
    }

    fn effects(&mut self) {
        for &effect in &self.expander.effects {
            let Node { op, ty, args, .. } = self.expander.graph[effect];
            let operand = args[op.address_operand().unwrap()];
            let offset = (self.expander.role(operand) == Role::Part)
                .then(|| self.immediate(self.expander.graph[operand].args[1]));
            assert!(self.has(op, ty, None, ty, offset.unwrap_or(Some(0))), "no rule covers {op:?}");
            let (address, first) = (self.value(operand), self.value(args[0]));
            let bytes = match op {
                Load(kind) => {
                    self.values[effect.index()] = Some(self.load(kind, ty, address));
                    kind.bytes(ty)
                }
                Store(kind) => {
                    self.store(kind.bytes(ty), first, address);
                    kind.bytes(ty)
                }
                _ => unreachable!(),
            };
            let alignment = bytes.min(self.machine.isa.platform.access_alignment.unwrap_or(1));
            assert_eq!(address % u64::from(alignment), 0, "{op:?} is misaligned");
        }
    }
}

/// Checks every random machine that is not refused; most must not be.
fn for_each_machine(count: u64, check: impl Fn(&Machine, &Legality, &mut Rng)) {
    let mut accepted = 0;
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let machine = random_machine(&mut rng);
        if missing(&machine).is_empty() {
            println!("machine {seed}");
            check(&machine, &Legality::new(&machine, false), &mut rng);
            accepted += 1;
        }
    }
    assert!(accepted > count / 2, "only {accepted} of {count} machines are complete");
}

fn check_operation(
    machine: &Machine,
    legality: &Legality,
    rng: &mut Rng,
    op: Op,
    ty: Ty,
    from: Ty,
) {
    let count =
        if UNARY.contains(&op) || matches!(op, Uextend | Sextend | Ireduce) { 1 } else { 2 };
    let right = |rng: &mut Rng| {
        if is_shift(op) { rng.u64(..u64::from(from.bits())) } else { number(rng, from) }
    };
    for constant in [None, Some(right(rng)), Some(right(rng))] {
        let mut e = Expander::new(legality, 0);
        e.in_loop = rng.bool();
        let (x, y) = (e.opaque(from), constant.map_or(Value::NONE, |k| e.constant(from, k)));
        let y = if constant.is_some() { y } else { e.opaque(from) };
        let value = e.operation(op, ty, &[x, y][..count]);
        let value = e.register(value);
        let condition = op.is_comparison().then(|| e.condition(op, x, y));
        assert_eq!(e.take_failure(), None, "{op:?} on {from:?}");
        for _ in 0..8 {
            let b = constant.unwrap_or_else(|| right(rng));
            let a = if rng.u8(..6) == 0 { b } else { number(rng, from) };
            let Some(wanted) = evaluate(op, ty, from, [a, b, 0]) else { continue };
            let mut run =
                Run::new(machine, &e, &[(x, a), (y, b)][..2 - usize::from(constant.is_some())]);
            assert_eq!(run.value(value), wanted, "{op:?} on {from:?} {a:#x}, {b:#x}");
            if let Some(condition) = condition {
                assert!(run.is_condition(condition, Brif, ty), "no branch for {op:?}");
                assert_eq!(run.value(condition), wanted, "a branch on {op:?} {a:#x}, {b:#x}");
            }
        }
    }
}

#[test]
fn a_machine_that_is_not_refused_computes_every_integer_operation() {
    for_each_machine(200, |machine, legality, rng| {
        for ty in machine.word.scalars() {
            BINARY
                .into_iter()
                .chain(UNARY)
                .for_each(|op| check_operation(machine, legality, rng, op, ty, ty));
            COMPARISONS
                .into_iter()
                .for_each(|op| check_operation(machine, legality, rng, op, ty.narrowest(), ty));
        }
        if machine.word == Ty::I64 {
            check_operation(machine, legality, rng, Uextend, Ty::I64, Ty::I32);
            check_operation(machine, legality, rng, Sextend, Ty::I64, Ty::I32);
            check_operation(machine, legality, rng, Ireduce, Ty::I32, Ty::I64);
        }
    });
}

fn check_access(machine: &Machine, legality: &Legality, rng: &mut Rng, op: Op, ty: Ty, bytes: u8) {
    let (mut e, word) = (Expander::new(legality, 0), machine.word);
    let (base, stored, offset) = (e.opaque(word), e.opaque(ty), number(rng, word));
    let access = Access { aligned: rng.bool(), ..Access::default() };
    let address = rng.u64(8..16).next_multiple_of(if access.aligned { bytes.into() } else { 1 });
    let loaded = match op {
        Load(kind) => Some((kind, e.load(kind, ty, base, offset, access))),
        _ => {
            e.store(StoreKind::of(bytes, ty), stored, base, offset, access);
            None
        }
    };
    assert_eq!(e.take_failure(), None, "{op:?} on {ty:?}");
    let inputs = [(base, address.wrapping_sub(offset) & word.mask()), (stored, number(rng, ty))];
    let [mut run, mut reference] = [(); 2].map(|()| Run::new(machine, &e, &inputs));
    run.effects();
    match loaded {
        Some((kind, value)) => {
            assert_eq!(run.value(value), reference.load(kind, ty, address), "{op:?} on {ty:?}")
        }
        None => reference.store(bytes, inputs[1].1, address),
    }
    assert_eq!(run.memory, reference.memory, "{op:?} on {ty:?}");
}

#[test]
fn a_machine_that_is_not_refused_reaches_every_byte() {
    for_each_machine(100, |machine, legality, rng| {
        for ty in machine.word.scalars().flat_map(|ty| [ty; 4]) {
            for bytes in [1, 2, 4, 8].into_iter().filter(|bytes| bytes * 8 <= ty.bits()) {
                let loads = [false, true].map(|signed| Load(LoadKind::of(bytes, signed, ty)));
                for op in loads.into_iter().chain([Store(StoreKind::of(bytes, ty))]) {
                    check_access(machine, legality, rng, op, ty, bytes);
                }
            }
        }
    });
}

#[test]
fn a_machine_with_no_way_to_shift_right_is_refused() {
    let mut machine = random_machine(&mut Rng::with_seed(1));
    let lowers_bits = |op| matches!(op, Ushr | Sshr | Rotl | Rotr | Umulhi | Udiv);
    machine.coverage.shapes.retain(|shape| !lowers_bits(shape.op));
    assert!(missing(&machine).iter().any(|it| it.op == Ushr));
}
