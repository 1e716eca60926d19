//! Meanings as text, for whoever reads the stored tables.

use ccgen_model::{BinaryOp, Expr, ExprId, Isa};
use ccgen_tables::{Hole, Meaning, Outcome};

/// The depth past which a term is left out.
const MOST_DEPTH: u8 = 6;

fn hole(isa: &Isa, meaning: &Meaning, number: u8) -> String {
    match meaning.operands[usize::from(number)] {
        Hole::Register(file) => format!("{}[r{number}]", isa[file].name),
        Hole::Constant(_) => format!("k{number}"),
        Hole::Target => "target".into(),
    }
}

fn term(isa: &Isa, meaning: &Meaning, id: ExprId, depth: u8) -> String {
    let node = meaning.nodes[id.index()];
    let (of, width) = (|id| term(isa, meaning, id, depth + 1), node.width);
    let call = |name: String| {
        format!(
            "{}({})",
            name.to_lowercase(),
            node.expr.operands().map(of).collect::<Vec<_>>().join(", ")
        )
    };
    match node.expr {
        Expr::Param(number) => hole(isa, meaning, number),
        Expr::Pc => "next".into(),
        _ if depth == MOST_DEPTH => "...".into(),
        Expr::Memory(address) => format!("mem{width}{}", of(address)),
        Expr::Binary(BinaryOp::Add, a, b) => format!("({} + {})", of(a), of(b)),
        Expr::Binary(op, ..) => call(format!("{op:?}")),
        Expr::Unary(op, _) => call(format!("{op:?}")),
        Expr::Float(op, _) => call(format!("f{op:?}")),
        Expr::Slice(a, low) => format!("{}({}..{low})", of(a), low + width - 1),
        Expr::Concat(..) => call(String::new()),
        Expr::ZeroExtend(_) => call(format!("zext{width}")),
        Expr::SignExtend(_) => call(format!("sext{width}")),
        Expr::Select(..) => call("select".into()),
        expr => format!("{expr:?}"),
    }
}

pub fn describe(isa: &Isa, meaning: &Meaning) -> String {
    let of = |id| term(isa, meaning, id, 0);
    let guarded = |guard: Option<ExprId>, text: String| {
        guard.map_or(text.clone(), |guard| format!("if {} then {text}", of(guard)))
    };
    let effects = meaning.effects.iter().map(|effect| match *effect {
        Outcome::Write { operand, value } => {
            format!("{} := {}", hole(isa, meaning, operand), of(value))
        }
        Outcome::Store { guard, address, value } => guarded(
            guard,
            format!("mem{}{} := {}", meaning.nodes[value.index()].width, of(address), of(value)),
        ),
        Outcome::Jump { guard, target } => guarded(guard, format!("jump {}", of(target))),
    });
    effects.collect::<Vec<_>>().join("; ")
}
