//! The patterns that are looked for: each operation on lanes, and the trees of them that machines
//! commonly do in one instruction.

use crate::pattern::Pattern;
use ccgen_ir::LaneOp::{self, *};
use ccgen_ir::{Lane, Node, Op, Ty, Value};
use std::ops::Range;

/// A pattern, with the values that each of its `Immediate`s can have.
pub struct Goal {
    pub pattern: Pattern,
    pub domains: Vec<Range<u64>>,
}

/// A pattern under construction.
#[derive(Clone)]
enum Tree {
    /// The next operand of the goal.
    Operand,
    /// An operand that has appeared before.
    Again(u64),
    Immediate(Range<u64>),
    Constant(u64),
    Lanes(LaneOp, Lane, Vec<Tree>),
    Scalar(Op, Vec<Tree>),
}

use Tree::{Again, Immediate, Operand};

fn on<const N: usize>(op: LaneOp, lane: Lane, operands: [Tree; N]) -> Tree {
    Tree::Lanes(op, lane, operands.into())
}

fn plain(op: LaneOp, lane: Lane) -> Tree {
    Tree::Lanes(op, lane, vec![Operand; op.arity()])
}

struct Builder {
    register: Ty,
    nodes: Vec<Node>,
    operands: u64,
    domains: Vec<Range<u64>>,
}

impl Builder {
    fn add(&mut self, tree: &Tree, ty: Ty) -> Option<Value> {
        let node = match *tree {
            Operand => {
                self.operands += 1;
                Node::new(Op::Param, ty, &[], self.operands - 1)
            }
            Again(number) => {
                return self
                    .nodes
                    .iter()
                    .position(|it| (it.op, it.imm) == (Op::Param, number))
                    .map(Value::new);
            }
            Immediate(ref domain) => {
                self.domains.push(domain.clone());
                Node::new(Op::Immediate, ty, &[], self.domains.len() as u64 - 1)
            }
            Tree::Constant(k) => Node::new(Op::Iconst, ty, &[], k),
            Tree::Scalar(op, ref operands) => {
                let operands: Vec<Value> =
                    operands.iter().map(|it| self.add(it, ty)).collect::<Option<_>>()?;
                Node::new(op, ty, &operands, 0)
            }
            Tree::Lanes(op, lane, ref operands) => {
                // In a general register, ordinary instructions move lanes and do logic.
                let is_wanted = match self.register {
                    Ty::I32 | Ty::I64 => !(Band..=Bitselect).contains(&op) && op < ZipLow,
                    register => register.bytes() <= 16 || op.is_local(),
                };
                (is_wanted && op.suits(lane, self.register.bytes())).then_some(())?;
                let typed = operands.iter().zip(op.operand_types(lane, self.register));
                let operands: Vec<Value> =
                    typed.map(|(it, ty)| self.add(it, ty)).collect::<Option<_>>()?;
                Node::new(Op::Lanes(op, lane), ty, &operands, 0)
            }
        };
        self.nodes.push(node);
        Some(Value::new(self.nodes.len() - 1))
    }
}

/// `x + addend`, for lanes that may be a whole general register.
fn accumulated(register: Ty, lane: Lane, addend: Tree) -> Tree {
    match lane.scalar() == register && lane >= Lane::B32 {
        true => Tree::Scalar(Op::Iadd, vec![Operand, addend]),
        false => on(Iadd, lane, [Operand, addend]),
    }
}

/// The trees that give a whole register.
fn trees(register: Ty, lane: Lane) -> Vec<Tree> {
    let (count, bits) =
        (u64::from(register.bytes()) * 8 / u64::from(lane.bits()), u64::from(lane.bits()));
    let (index, extracted) =
        (|| Immediate(0..count), || on(Extractlane, lane, [Operand, Immediate(0..count)]));
    let in_registers =
        LaneOp::ALL.iter().filter(|op| !matches!(op, Slide | Insertlane | Extractlane));
    let mut all = Vec::from_iter(in_registers.map(|&op| plain(op, lane)));
    all.extend([
        on(Slide, lane, [Operand, Operand, Immediate(1..count)]),
        on(Insertlane, lane, [Operand, Operand, index()]),
        on(Insertlane, lane, [Operand, extracted(), index()]),
        on(Splat, lane, [extracted()]),
        on(Iadd, lane, [Operand, plain(Imul, lane)]),
        on(Isub, lane, [Operand, plain(Imul, lane)]),
        on(Band, lane, [Operand, plain(Bnot, lane)]),
        on(Bor, lane, [Operand, plain(Bnot, lane)]),
        on(Fma, lane, [plain(Fneg, lane), Operand, Operand]),
        on(Fma, lane, [Operand, Operand, plain(Fneg, lane)]),
        on(Fabs, lane, [plain(Fsub, lane)]),
        on(Bor, Lane::B8, [plain(UsubSat, lane), on(UsubSat, lane, [Again(1), Again(0)])]),
    ]);
    for (greatest, least) in [(Smax, Smin), (Umax, Umin)] {
        all.push(on(Isub, lane, [plain(greatest, lane), on(least, lane, [Again(0), Again(1)])]));
    }
    for op in [Ishl, Ushr, Sshr] {
        let shifted = on(op, lane, [Operand, Immediate(1..bits)]);
        all.extend((op != Ishl).then(|| on(Iadd, lane, [Operand, shifted.clone()])));
        all.push(shifted);
    }
    let Some(wide) = lane.wider() else { return all };
    for widen in [SwidenLow, SwidenHigh, UwidenLow, UwidenHigh] {
        let both = |op| on(op, wide, [plain(widen, lane), plain(widen, lane)]);
        all.extend([Iadd, Isub, Imul].map(both));
        all.push(on(Ishl, wide, [plain(widen, lane), Immediate(1..bits + 1)]));
        for op in [Iadd, Isub] {
            all.extend([plain(widen, lane), both(Imul)].map(|it| on(op, wide, [Operand, it])));
        }
    }
    all.extend(
        [SaddPairs, UaddPairs, Sdot2, Udot2].map(|op| accumulated(register, wide, plain(op, lane))),
    );
    all.extend(
        wide.wider()
            .into_iter()
            .flat_map(|it| [Sdot4, Udot4].map(|op| accumulated(register, it, plain(op, lane)))),
    );
    all
}

/// Every goal for registers of a type, on a machine with this word.
pub fn goals(register: Ty, word: Ty) -> Vec<Goal> {
    let mut typed = Vec::from_iter(register.is_vector().then_some((Operand, register)));
    for lane in Lane::ALL {
        typed.extend(trees(register, lane).into_iter().map(|tree| (tree, register)));
        let count = u64::from(register.bytes()) * 8 / u64::from(lane.bits());
        let extracted = on(Extractlane, lane, [Operand, Immediate(0..count)]);
        if lane < Lane::B32 {
            let spare = || Tree::Constant(32 - u64::from(lane.bits()));
            let raised = Tree::Scalar(Op::Ishl, vec![extracted.clone(), spare()]);
            typed.push((Tree::Scalar(Op::Sshr, vec![raised, spare()]), Ty::I32));
        }
        typed.push((extracted, lane.scalar()));
    }
    let built = typed.iter().filter_map(|(tree, ty)| {
        let mut builder = Builder { register, nodes: Vec::new(), operands: 0, domains: Vec::new() };
        let root = builder.add(tree, *ty)?;
        let fits = builder.nodes.iter().all(|node| node.ty.is_vector() || node.ty <= word);
        fits.then(|| Goal { pattern: Pattern::of(&builder.nodes, root), domains: builder.domains })
    });
    built.collect()
}

/// The other spellings of a pattern, with the operands of commutative operations swapped. The
/// simplifier leaves those of lanes as the program has them.
pub fn commuted(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = vec![pattern.clone()];
    for (at, node) in pattern.nodes.iter().enumerate() {
        let commutes = matches!(
            node.op,
            Op::Lanes(Iadd | Imul | Band | Bor | Smin | Smax | Umin | Umax | Fma, _)
        );
        let [x, y, _] = node.args;
        let is_symmetric = |x: Value, y: Value| {
            let is_repeated = |it: Value| {
                pattern.nodes.iter().flat_map(Node::operands).filter(|&of| of == it).count() > 1
            };
            pattern[x].op == pattern[y].op && !is_repeated(x)
        };
        if commutes && !is_symmetric(x, y) {
            for mut other in all.clone() {
                other.nodes[at].args.swap(0, 1);
                all.push(other);
            }
        }
    }
    all.iter().map(|it| Pattern::of(&it.nodes, it.root())).collect()
}
