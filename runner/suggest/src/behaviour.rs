//! A shape as statements of VADL.
//!
//! Every value is written as `Bits`, so an operator is signed only where its operand is cast.

use crate::Base;
use crate::immediates::Immediate;
use crate::search::Candidate;
use crate::shape::Effect;
use ccgen_model::{BinaryOp, Expr, ExprId, Node, UnaryOp, signed};

/// How tightly a piece of text binds. Binary operators are always put in parentheses.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Operator,
    Cast,
    Atom,
}

struct Text(String, Binding);

impl Text {
    fn at_least(self, binding: Binding) -> String {
        if self.1 >= binding { self.0 } else { format!("({})", self.0) }
    }

    fn cast(self, kind: &str, width: u8) -> Self {
        Self(format!("{} as {kind}<{width}>", self.at_least(Binding::Cast)), Binding::Cast)
    }
}

/// Casts are in parentheses too, as a reader may not know that they bind tighter.
fn infix(a: Text, operator: &str, b: Text) -> Text {
    Text(
        format!("{} {operator} {}", a.at_least(Binding::Atom), b.at_least(Binding::Atom)),
        Binding::Operator,
    )
}

fn number(value: impl Into<i128>) -> Text {
    let value = value.into();
    match value {
        ..0 => Text(value.to_string(), Binding::Cast),
        0..255 => Text(value.to_string(), Binding::Atom),
        _ => Text(format!("{value:#x}"), Binding::Atom),
    }
}

/// The text of a candidate's behaviour, given names for its parts.
pub struct Behaviour<'a> {
    pub base: &'a Base,
    pub candidate: &'a Candidate,
    /// For each register that it reads, a name for the value.
    pub operands: &'a [String],
    /// For each constant, a name for the value, if it is a field.
    pub immediates: &'a [String],
    /// The values that are used more than once, each with a name, operands first.
    pub shared: &'a [(ExprId, String)],
}

impl Behaviour<'_> {
    /// A statement for each effect. `results` and `updated` say what is assigned, and `branch` is given a condition.
    pub fn statements(
        &self,
        results: &[String],
        updated: &[String],
        branch: impl Fn(String) -> String,
    ) -> Vec<String> {
        let mut results = results.iter();
        let statement = |effect: &Effect| match *effect {
            Effect::Result { value, .. } => {
                format!(
                    "{} := {}",
                    results.next().expect("each result has a name"),
                    self.value(value).0
                )
            }
            Effect::Update { operand, value } => {
                format!("{} := {}", updated[usize::from(operand)], self.value(value).0)
            }
            Effect::Store { address, value } => {
                format!(
                    "{} := {}",
                    self.memory(address, self.node(value).width).0,
                    self.value(value).0
                )
            }
            Effect::Branch(condition) => branch(self.condition(condition, true).0),
        };
        self.candidate.shape.effects.iter().map(statement).collect()
    }

    /// A `let` for each shared value.
    pub fn lets(&self) -> impl Iterator<Item = String> {
        self.shared.iter().map(|(id, name)| format!("let {name} = {} in", self.definition(*id).0))
    }

    fn name(&self, id: ExprId) -> Option<Text> {
        self.shared.iter().find(|it| it.0 == id).map(|it| Text(it.1.clone(), Binding::Atom))
    }

    fn value(&self, id: ExprId) -> Text {
        self.name(id).unwrap_or_else(|| self.definition(id))
    }

    /// A node, with a constant in place of a fixed immediate.
    fn node(&self, id: ExprId) -> Node {
        let node = self.candidate.shape[id];
        match node.expr {
            Expr::Field(at) => match self.candidate.immediates[at.index()] {
                Immediate::Fixed(value) => Node { expr: Expr::Const(value.into()), ..node },
                Immediate::Field { .. } => node,
            },
            _ => node,
        }
    }

    fn memory(&self, address: ExprId, width: u8) -> Text {
        Text(
            format!("{}<{}>({})", self.base.memory, width / 8, self.value(address).0),
            Binding::Atom,
        )
    }

    /// A right operand, where a literal gets its width from the left one.
    fn right(&self, id: ExprId) -> Text {
        if let Expr::Const(value) = self.node(id).expr {
            number(value as u64)
        } else {
            self.value(id)
        }
    }

    fn signed(&self, id: ExprId) -> Text {
        self.value(id).cast("SInt", self.node(id).width)
    }

    /// A `Bool` that holds if the bit is `wanted`.
    fn condition(&self, id: ExprId, wanted: bool) -> Text {
        let less = if wanted { "<" } else { ">=" };
        match self.node(id).expr {
            Expr::Unary(UnaryOp::Not, a) => self.condition(a, !wanted),
            Expr::Binary(BinaryOp::Eq, a, b) => {
                infix(self.value(a), if wanted { "=" } else { "!=" }, self.right(b))
            }
            Expr::Binary(BinaryOp::ULt, a, b) => infix(self.value(a), less, self.right(b)),
            Expr::Binary(BinaryOp::SLt, a, b) => match self.node(b) {
                Node { expr: Expr::Const(value), width } => {
                    infix(self.signed(a), less, number(signed(value, width)))
                }
                _ => infix(self.signed(a), less, self.signed(b)),
            },
            _ => infix(self.value(id), "=", number(wanted)),
        }
    }

    fn is_comparison(&self, id: ExprId) -> bool {
        match self.node(id).expr {
            Expr::Unary(UnaryOp::Not, a) => self.is_comparison(a),
            expr => matches!(expr, Expr::Binary(op, ..) if op.compares()),
        }
    }

    /// The parts of a concatenation, the highest first.
    fn parts(&self, id: ExprId) -> Vec<String> {
        let part = |id| match self.node(id).expr {
            Expr::Concat(..) if self.name(id).is_none() => self.parts(id),
            _ => vec![self.value(id).0],
        };
        self.node(id).expr.operands().flat_map(part).collect()
    }

    fn definition(&self, id: ExprId) -> Text {
        let Node { expr, width } = self.node(id);
        match expr {
            _ if self.is_comparison(id) => self.condition(id, true).cast("Bits", 1),
            Expr::Const(value) => number(value as u64).cast("Bits", width),
            Expr::Param(at) => Text(self.operands[usize::from(at)].clone(), Binding::Atom),
            Expr::Field(at) => Text(self.immediates[at.index()].clone(), Binding::Atom),
            Expr::Memory(address) => self.memory(address, width),
            Expr::Unary(op, a) => self.unary(op, self.value(a), width),
            Expr::Binary(op, a, b) => self.binary(op, a, b, width),
            Expr::Slice(a, low) => {
                let whole = self.value(a);
                let is_name = matches!(self.node(a).expr, Expr::Param(_)) || self.name(a).is_some();
                match (is_name, low) {
                    (true, _) if width == 1 => Text(format!("{}({low})", whole.0), Binding::Atom),
                    (true, _) => {
                        Text(format!("{}({}..{low})", whole.0, low + width - 1), Binding::Atom)
                    }
                    (false, 0) => whole.cast("Bits", width),
                    (false, _) => infix(whole, ">>", number(low)).cast("Bits", width),
                }
            }
            Expr::Concat(..) => Text(format!("({})", self.parts(id).join(", ")), Binding::Atom),
            Expr::ZeroExtend(a) if self.is_comparison(a) => {
                self.condition(a, true).cast("Bits", width)
            }
            Expr::ZeroExtend(a) => self.value(a).cast("Bits", width),
            Expr::SignExtend(a) => self.value(a).cast("SInt", width).cast("Bits", width),
            Expr::Select(condition, a, b) => {
                let [condition, a, b] =
                    [self.condition(condition, true), self.value(a), self.value(b)].map(|it| it.0);
                Text(format!("if {condition} then {a} else {b}"), Binding::Operator)
            }
            Expr::Pc | Expr::Register(..) | Expr::Float(..) | Expr::Relocated(..) => {
                unreachable!("no shape has {expr:?}")
            }
        }
    }

    fn unary(&self, op: UnaryOp, a: Text, width: u8) -> Text {
        let function = match op {
            UnaryOp::Not => return Text(format!("~{}", a.at_least(Binding::Atom)), Binding::Cast),
            UnaryOp::Neg => return infix(number(0), "-", a),
            UnaryOp::LeadingZeros => "clz",
            UnaryOp::TrailingZeros => "ctz",
            UnaryOp::LeadingSigns => "cls",
            UnaryOp::CountOnes => "cob",
        };
        Text(format!("VADL::{function}({})", a.0), Binding::Atom).cast("Bits", width)
    }

    fn binary(&self, op: BinaryOp, a: ExprId, b: ExprId, width: u8) -> Text {
        use BinaryOp::*;
        let operator = match (op, self.node(b).expr) {
            (Add, Expr::Const(0)) => return self.value(a),
            (Add, Expr::Const(value)) if (-4096..0).contains(&signed(value, width)) => {
                return infix(self.value(a), "-", number(-signed(value, width)));
            }
            (AShr, _) => return infix(self.signed(a), ">>", self.right(b)).cast("Bits", width),
            (Add, _) => "+",
            (Sub, _) => "-",
            (Mul, _) => "*",
            (And, _) => "&",
            (Or, _) => "|",
            (Xor, _) => "^",
            (Shl, _) => "<<",
            (LShr, _) => ">>",
            (Rotl, _) => "<<>",
            (Rotr, _) => "<>>",
            _ => unreachable!("no shape divides, and a comparison is a condition"),
        };
        let mut left = self.value(a);
        // A chain of one operator needs no parentheses.
        if op.commutes() && matches!(self.node(a).expr, Expr::Binary(inner, ..) if inner == op) {
            left.1 = Binding::Atom;
        }
        infix(left, operator, self.right(b))
    }
}
