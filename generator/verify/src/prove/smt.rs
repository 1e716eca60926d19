//! Terms as SMT-LIB text. A term of one bit is a `Bool`. No name from a description appears.

use crate::terms::Term;
use ccgen_model::{BinaryOp, Expr, Graph, UnaryOp};
use std::fmt::Write;

/// A question for the solver.
#[derive(PartialEq, Eq, Hash)]
pub struct Query {
    /// Declares the variables, each as `v` and a number, and asserts the condition. They are numbered
    /// in order of appearance, so that conditions of one shape have one text.
    pub text: String,
    pub variables: usize,
}

/// Asks whether a condition can hold. It must have no floating point. Also gives the variable that each
/// of the query's stands for.
pub fn query(graph: &Graph, condition: Term) -> (Query, Vec<u8>) {
    let (mut graph, roots) = graph.extract([condition]);
    let (mut text, mut body, mut variables) = (String::new(), String::new(), Vec::new());
    for node in &mut graph.nodes {
        if let Expr::Param(number) = &mut node.expr {
            variables.push(std::mem::replace(number, variables.len() as u8));
            let _ = writeln!(text, "(declare-const v{number} (_ BitVec {}))", node.width);
        }
    }
    for place in 0..graph.nodes.len() {
        let _ = writeln!(body, "(let ((t{place} {}))", Printer(&graph).term(Term::new(place)));
    }
    let _ =
        writeln!(text, "(assert\n{body}t{}{})", roots[0].index(), ")".repeat(graph.nodes.len()));
    (Query { text, variables: variables.len() }, variables)
}

struct Printer<'a>(&'a Graph);

fn literal(value: u128, width: u8) -> String {
    format!("(_ bv{value} {width})")
}

fn resized(value: &str, from: u8, to: u8) -> String {
    match to.checked_sub(from) {
        Some(more) => format!("((_ zero_extend {more}) {value})"),
        None => format!("((_ extract {} 0) {value})", to - 1),
    }
}

impl Printer<'_> {
    /// An operand as a bit vector.
    fn bits(&self, term: Term) -> String {
        match self.0[term].width {
            1 => format!("(ite t{} #b1 #b0)", term.0),
            _ => format!("t{}", term.0),
        }
    }

    fn term(&self, term: Term) -> String {
        use BinaryOp::{And, Eq, Or, SLt, ULt, Xor};
        match (self.0[term].expr, self.0[term].width) {
            (Expr::Select(c, a, b), _) => format!("(ite t{} t{} t{})", c.0, a.0, b.0),
            (Expr::Binary(Eq, a, b), _) => format!("(= t{} t{})", a.0, b.0),
            (Expr::Binary(ULt, a, b), _) => format!("(bvult {} {})", self.bits(a), self.bits(b)),
            (Expr::Binary(SLt, a, b), _) => format!("(bvslt {} {})", self.bits(a), self.bits(b)),
            (Expr::Binary(And, a, b), 1) => format!("(and t{} t{})", a.0, b.0),
            (Expr::Binary(Or, a, b), 1) => format!("(or t{} t{})", a.0, b.0),
            (Expr::Binary(Xor, a, b), 1) => format!("(xor t{} t{})", a.0, b.0),
            (Expr::Unary(UnaryOp::Not, a), 1) => format!("(not t{})", a.0),
            (expr, 1) => format!("(= #b1 {})", self.vector(expr, 1)),
            (expr, width) => self.vector(expr, width),
        }
    }

    fn vector(&self, expr: Expr, width: u8) -> String {
        let added = |a: Term| width - self.0[a].width;
        match expr {
            Expr::Const(value) => literal(value, width),
            Expr::Param(number) => format!("v{number}"),
            Expr::Unary(op, a) => unary(op, &self.bits(a), width),
            Expr::Binary(op, a, b) => self.binary(op, &self.bits(a), b, width),
            Expr::Slice(a, low) => {
                format!("((_ extract {} {low}) {})", low + (width - 1), self.bits(a))
            }
            Expr::Concat(a, b) => format!("(concat {} {})", self.bits(a), self.bits(b)),
            Expr::ZeroExtend(a) => format!("((_ zero_extend {}) {})", added(a), self.bits(a)),
            Expr::SignExtend(a) => format!("((_ sign_extend {}) {})", added(a), self.bits(a)),
            other => unreachable!("{other:?} is replaced before a claim is proved"),
        }
    }

    fn binary(&self, op: BinaryOp, a: &str, b: Term, width: u8) -> String {
        let name = match op {
            BinaryOp::Add => "bvadd",
            BinaryOp::Sub => "bvsub",
            BinaryOp::Mul => "bvmul",
            BinaryOp::UDiv => "bvudiv",
            BinaryOp::SDiv => "bvsdiv",
            BinaryOp::URem => "bvurem",
            BinaryOp::SRem => "bvsrem",
            BinaryOp::And => "bvand",
            BinaryOp::Or => "bvor",
            BinaryOp::Xor => "bvxor",
            _ => return shift(op, a, &self.count(b, width), width),
        };
        format!("({name} {a} {})", self.bits(b))
    }

    /// A shift count, modulo the width and of that width.
    fn count(&self, count: Term, width: u8) -> String {
        let (text, own) = (self.bits(count), self.0[count].width);
        if width > 1 && width.is_power_of_two() {
            let used = width.ilog2() as u8;
            return resized(&resized(&text, own, used), used, width);
        }
        let wide = own.max(8);
        resized(
            &format!("(bvurem {} {})", resized(&text, own, wide), literal(width.into(), wide)),
            wide,
            width,
        )
    }
}

fn shift(op: BinaryOp, a: &str, count: &str, width: u8) -> String {
    let rest = format!("(bvsub {} {count})", literal(width.into(), width));
    match op {
        BinaryOp::Shl => format!("(bvshl {a} {count})"),
        BinaryOp::LShr => format!("(bvlshr {a} {count})"),
        BinaryOp::AShr => format!("(bvashr {a} {count})"),
        BinaryOp::Rotl => format!("(bvor (bvshl {a} {count}) (bvlshr {a} {rest}))"),
        _ => format!("(bvor (bvlshr {a} {count}) (bvshl {a} {rest}))"),
    }
}

fn unary(op: UnaryOp, a: &str, width: u8) -> String {
    let bit = |n: u8| format!("((_ extract {n} {n}) {a})");
    // The number of the first of `count` tests that holds, or else `count`.
    let first = |count: u8, test: &dyn Fn(u8) -> String| {
        let arms: String =
            (0..count).map(|n| format!("(ite {} {} ", test(n), literal(n.into(), width))).collect();
        arms + &literal(count.into(), width) + &")".repeat(count.into())
    };
    match op {
        UnaryOp::Not => format!("(bvnot {a})"),
        UnaryOp::Neg => format!("(bvneg {a})"),
        UnaryOp::LeadingZeros => first(width, &|n| format!("(= #b1 {})", bit(width - 1 - n))),
        UnaryOp::TrailingZeros => first(width, &|n| format!("(= #b1 {})", bit(n))),
        UnaryOp::LeadingSigns => {
            first(width - 1, &|n| format!("(distinct {} {})", bit(width - 1), bit(width - 2 - n)))
        }
        UnaryOp::CountOnes => {
            let (ones, bits) = ones(a, 0, width);
            resized(&ones, bits, width)
        }
    }
}

/// The number of ones among some bits, and its width. Each sum is no wider than it needs to be, so
/// that the solver cannot flatten the tree, whose shape is that of the usual algorithm.
fn ones(a: &str, low: u8, count: u8) -> (String, u8) {
    if count == 1 {
        return (format!("((_ extract {low} {low}) {a})"), 1);
    }
    let halves = [ones(a, low, count / 2), ones(a, low + count / 2, count - count / 2)];
    let bits = count.ilog2() as u8 + 1;
    let [below, above] = halves.map(|(sum, own)| resized(&sum, own, bits));
    (format!("(bvadd {below} {above})"), bits)
}
