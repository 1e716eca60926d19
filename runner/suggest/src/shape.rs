//! What a group of instructions computes, with holes for its registers and constants.

use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, FileId, Node, Terms, UnaryOp};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// What an instruction changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Writes a register that an operand of its own names.
    Result {
        file: FileId,
        value: ExprId,
    },
    /// Writes back one of the registers that it reads.
    Update {
        operand: u8,
        value: ExprId,
    },
    Store {
        address: ExprId,
        value: ExprId,
    },
    /// Jumps to a label if the condition holds or, with a bit of its encoding set, if it does not. The
    /// order of a program's blocks decides which is needed.
    Branch(ExprId),
}

impl Effect {
    pub fn map(self, mut convert: impl FnMut(ExprId, bool) -> ExprId) -> Self {
        match self {
            Self::Result { file, value } => Self::Result { file, value: convert(value, false) },
            Self::Update { operand, value } => {
                Self::Update { operand, value: convert(value, false) }
            }
            Self::Store { address, value } => {
                Self::Store { address: convert(address, true), value: convert(value, false) }
            }
            Self::Branch(condition) => Self::Branch(convert(condition, false)),
        }
    }
}

/// Groups that differ only in their registers, their constants and the order of commuting operands
/// have equal shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Operands come first. `Param(n)` is a register, and `Field(n)` a constant.
    pub nodes: Vec<Node>,
    /// The file of each register that it reads.
    pub operands: Vec<FileId>,
    pub effects: Vec<Effect>,
}

impl std::ops::Index<ExprId> for Shape {
    type Output = Node;

    fn index(&self, id: ExprId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Shape {
    /// The shape of an effect over `terms`, in which `Param(n)` is a register of `files[n]`, and its
    /// constants. It is none if that holds what no proposal may.
    pub fn of(terms: &Terms, files: &[FileId], effect: Effect) -> Option<(Self, Vec<u64>)> {
        let (shape, constants, done) = Default::default();
        let mut builder = Builder { terms, files, shape, constants, done, is_possible: true };
        let effect = effect.map(|id, is_address| builder.operand(id, is_address));
        builder.shape.effects.push(effect);
        builder.is_possible.then_some((builder.shape, builder.constants))
    }

    pub fn push(&mut self, expr: Expr, width: u8) -> ExprId {
        self.nodes.push(Node { expr, width });
        ExprId::new(self.nodes.len() - 1)
    }

    /// The node that reads a constant, and the constant's own.
    pub fn user_of(&self, constant: usize) -> (Option<Expr>, Node) {
        let own = self.nodes.iter().position(|it| it.expr == Expr::Field(FieldId::new(constant)));
        let own = ExprId::new(own.expect("every constant has a node"));
        let mut exprs = self.nodes.iter().map(|node| node.expr);
        (exprs.find(|expr| expr.operands().any(|operand| operand == own)), self[own])
    }

    /// The computed values that are used more than once, operands first. A slice of a register is not worth a name.
    pub fn shared(&self) -> Vec<ExprId> {
        let mut uses = vec![0; self.nodes.len()];
        let mut count = |id: ExprId, _| {
            uses[id.index()] += 1;
            id
        };
        self.nodes.iter().for_each(|node| _ = node.expr.map(|id| count(id, false)));
        self.effects.iter().for_each(|effect| _ = effect.map(&mut count));
        let is_computed = |id: ExprId| match self[id].expr {
            Expr::Slice(whole, _) => !matches!(self[whole].expr, Expr::Param(_)),
            expr => self[id].width > 1 && expr.operands().next().is_some(),
        };
        (0..uses.len())
            .map(ExprId::new)
            .filter(|&id| uses[id.index()] > 1 && is_computed(id))
            .collect()
    }

    pub fn is_branch(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Branch(_)))
    }

    /// The files of the registers that it writes, and does not read.
    pub fn results(&self) -> impl Iterator<Item = FileId> {
        self.effects.iter().filter_map(|effect| match *effect {
            Effect::Result { file, .. } => Some(file),
            _ => None,
        })
    }

    /// The number of its loads, stores, arithmetic and choices, with these constants.
    pub fn operations(&self, constants: &[u64]) -> usize {
        let is_zero = |id| matches!(self[id].expr, Expr::Field(at) if constants[at.index()] == 0);
        let counts = |node: &&Node| match node.expr {
            Expr::Binary(BinaryOp::Add, _, offset) => !is_zero(offset),
            Expr::Unary(UnaryOp::Not, _) => node.width > 1,
            Expr::Binary(..) | Expr::Unary(..) | Expr::Select(..) | Expr::Memory(_) => true,
            _ => false,
        };
        let stores = self.effects.iter().filter(|it| matches!(it, Effect::Store { .. })).count();
        self.nodes.iter().filter(counts).count() + stores
    }
}

struct Builder<'a> {
    terms: &'a Terms,
    files: &'a [FileId],
    shape: Shape,
    constants: Vec<u64>,
    done: FxHashMap<ExprId, ExprId>,
    is_possible: bool,
}

impl Builder<'_> {
    /// Orders commuting operands: by their shapes, then by their constants. A constant goes last.
    fn rank(&self, id: ExprId) -> (bool, u64, u128) {
        let Node { expr, width } = self.terms[id];
        let mut operands = Vec::from_iter(expr.operands().map(|operand| self.rank(operand)));
        if matches!(expr, Expr::Binary(op, ..) if op.commutes()) {
            operands.sort_unstable();
        }
        let (kind, own) = match expr {
            Expr::Const(value) => (Expr::Const(0), value),
            Expr::Param(_) => (Expr::Param(0), 0),
            _ => (expr.map(|_| ExprId::default()), 0),
        };
        let hash =
            FxBuildHasher.hash_one((kind, width, Vec::from_iter(operands.iter().map(|it| it.1))));
        let constants = operands.iter().fold(own, |sum, it| sum.wrapping_add(it.2));
        // A register goes after what is computed, so that the text reads as a chain.
        let hash = if matches!(expr, Expr::Param(_)) { u64::MAX } else { hash };
        (matches!(expr, Expr::Const(_)), hash, constants)
    }

    fn constant(&mut self, value: u128, width: u8) -> ExprId {
        self.is_possible &= width <= 64 && self.constants.len() < u8::MAX.into();
        self.constants.push(value as u64);
        self.shape.push(Expr::Field(FieldId::new(self.constants.len() - 1)), width)
    }

    /// Every address has an offset, so that those with none count toward the same instruction.
    fn operand(&mut self, id: ExprId, is_address: bool) -> ExprId {
        let (converted, width) = (self.convert(id), self.terms[id].width);
        let has_offset = matches!(self.terms[id].expr, Expr::Binary(BinaryOp::Add, _, k) if self.terms.value(k).is_some());
        if !is_address || has_offset {
            return converted;
        }
        let zero = self.constant(0, width);
        self.shape.push(Expr::Binary(BinaryOp::Add, converted, zero), width)
    }

    fn convert(&mut self, id: ExprId) -> ExprId {
        if let Some(&converted) = self.done.get(&id) {
            return converted;
        }
        let Node { expr, width } = self.terms[id];
        let expr = match expr {
            Expr::Const(value) => return self.constant(value, width),
            Expr::Param(number) => {
                self.shape.operands.push(self.files[usize::from(number)]);
                Expr::Param(self.shape.operands.len() as u8 - 1)
            }
            Expr::Memory(address) => Expr::Memory(self.operand(address, true)),
            Expr::Binary(op, a, b) => {
                // A divider is no small addition, and programs guard it by branches.
                self.is_possible &= !op.divides();
                let swaps = op.commutes() && self.rank(b) < self.rank(a);
                let (a, b) = if swaps { (b, a) } else { (a, b) };
                Expr::Binary(op, self.convert(a), self.convert(b))
            }
            _ => {
                self.is_possible &= !matches!(expr, Expr::Float(..) | Expr::Relocated(..));
                expr.map(|operand| self.convert(operand))
            }
        };
        let converted = self.shape.push(expr, width);
        self.done.insert(id, converted);
        converted
    }
}
