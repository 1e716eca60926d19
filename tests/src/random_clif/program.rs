//! The shape of a random program. Every variable always has a value, and each expression is drawn
//! from a seed of its own, so any statement can be removed and the rest stays as it was.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::*;
use fastrand::Rng;

/// The types of variables. A function's first variables have these, in order.
pub const TYPES: [Type; 7] = [I8, I16, I32, I64, I128, F32, F64];
/// The types of the variables that follow those, in a program with vectors.
pub const VECTORS: [Type; 6] = [I8X16, I16X8, I32X4, I64X2, F32X4, F64X2];

/// Functions that call only those before them. The last takes three `i64` and gives a checksum.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// What it was drawn from, and part of its functions' names.
    pub seed: u64,
    /// Whether it keeps to what upstream's RISC-V and AArch64 back ends compile.
    pub portable: bool,
    pub(super) functions: Vec<Function>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Function {
    pub variables: Vec<Type>,
    /// The variables that start as parameters, and those that are returned.
    pub parameters: Vec<usize>,
    pub results: Vec<usize>,
    /// The variables that go into the checksum.
    pub observed: Vec<usize>,
    pub tail_convention: bool,
    pub body: Vec<Statement>,
}

/// A seed, and how deep an expression may grow from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Draw {
    pub seed: u64,
    pub depth: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Statement {
    pub kind: Kind,
    pub draw: Draw,
    /// The variables that it sets, apart from those that its arms do.
    pub sets: Vec<usize>,
    pub arms: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Assign,
    Store,
    Atomic,
    Call(usize),
    If,
    Switch,
    Loop,
    /// Returns if a condition holds.
    Leave,
}

impl Function {
    pub fn has_vectors(&self) -> bool {
        self.variables.contains(&I8X16)
    }
}

impl Statement {
    /// Every variable that it may change.
    pub fn changes(&self) -> Vec<usize> {
        let inner = self.arms.iter().flatten().flat_map(Self::changes);
        let mut all: Vec<usize> = inner.chain(self.sets.iter().copied()).collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl Program {
    /// The program for a seed.
    pub fn new(seed: u64, portable: bool) -> Self {
        Self::of_types(seed, portable, &TYPES)
    }

    /// The program with vectors for a seed.
    pub fn with_vectors(seed: u64) -> Self {
        Self::of_types(seed, true, &[&TYPES[..], &VECTORS].concat())
    }

    /// Whether it computes with vectors.
    pub fn has_vectors(&self) -> bool {
        self.functions[0].has_vectors()
    }

    fn of_types(seed: u64, portable: bool, types: &[Type]) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut functions = Vec::new();
        for _ in 0..rng.usize(1..=4) {
            functions.push(function(rng, types, &functions));
        }
        Self { seed, portable, functions }
    }

    /// The number of functions that its entry can reach, itself included.
    pub fn function_count(&self) -> usize {
        self.clif(I64).matches("\nfunction ").count()
    }

    /// The name of the function to run.
    pub fn entry(&self) -> String {
        format!("p{}_{}", self.seed, self.functions.len() - 1)
    }

    /// Removes and simplifies for as long as the program `still_fails`.
    pub fn shrink(mut self, mut still_fails: impl FnMut(&Self) -> bool) -> Self {
        loop {
            let before = self.clone();
            for function in (0..self.functions.len()).rev() {
                let mut edit = 0;
                while let Some(smaller) = self.edited(function, edit) {
                    if still_fails(&smaller) { self = smaller } else { edit += 1 }
                }
            }
            if self == before {
                return self;
            }
        }
    }

    /// The program after one of a function's simplifying edits, which are numbered.
    fn edited(&self, function: usize, edit: usize) -> Option<Self> {
        let mut copy = self.clone();
        let Function { body, observed, .. } = &mut copy.functions[function];
        let mut left = edit;
        (simplify(body, &mut left) || remove_run(observed, &mut left)).then_some(copy)
    }
}

/// Counts down to the edit that is to be made.
fn is_next(left: &mut usize) -> bool {
    let next = *left == 0;
    *left = left.saturating_sub(1);
    next
}

/// Removes all items, a half, a quarter and so on.
fn remove_run<T>(items: &mut Vec<T>, left: &mut usize) -> bool {
    let count = items.len();
    let lengths =
        std::iter::successors(Some(count), |length| Some(length / 2)).take_while(|&n| n > 0);
    let mut runs = lengths.flat_map(|n| (0..count).step_by(n).map(move |at| at..count.min(at + n)));
    runs.find(|_| is_next(left)).map(|run| drop(items.drain(run))).is_some()
}

fn simplify(body: &mut Vec<Statement>, left: &mut usize) -> bool {
    if remove_run(body, left) {
        return true;
    }
    for at in 0..body.len() {
        if let Some(arm) = body[at].arms.iter().find(|_| is_next(left)).cloned() {
            body.splice(at..=at, arm);
            return true;
        }
        if body[at].draw.depth > 0 && is_next(left) {
            body[at].draw.depth -= 1;
            return true;
        }
        if body[at].arms.iter_mut().any(|arm| simplify(arm, left)) {
            return true;
        }
    }
    false
}

fn function(rng: &mut Rng, types: &[Type], earlier: &[Function]) -> Function {
    // Some functions have more live values than any machine has registers.
    let extra = [2, 6, 14, 44][rng.usize(..4)];
    let (first, second) = if types == TYPES { (I32, I64) } else { (I32X4, I8X16) };
    let common = [first, second, types[rng.usize(..types.len())]];
    let more: Vec<Type> = (0..extra).map(|_| common[rng.usize(..3)]).collect();
    let variables = [types, &more].concat();
    let mut some = |most: usize| {
        let mut all: Vec<usize> = (0..variables.len()).collect();
        rng.shuffle(&mut all);
        all.truncate(rng.usize(..=most));
        all
    };
    let (parameters, results) = (some(20), some(3));
    let (length, tail_convention) = (rng.usize(4..24), rng.u8(..4) == 0);
    let body = statements(rng, &variables, earlier, length, 2);
    let observed = (0..variables.len()).collect();
    Function { variables, parameters, results, observed, tail_convention, body }
}

fn statements(
    rng: &mut Rng,
    variables: &[Type],
    earlier: &[Function],
    count: usize,
    nesting: u8,
) -> Vec<Statement> {
    let statement = |_| {
        let (kind, arms) = match rng.u8(..24) {
            0..3 => (Kind::Store, 0),
            3 => (Kind::Atomic, 0),
            4 | 5 if !earlier.is_empty() => (Kind::Call(rng.usize(..earlier.len())), 0),
            6 | 7 if nesting > 0 => (Kind::If, 2),
            8 if nesting > 0 => (Kind::Switch, rng.usize(1..5)),
            9 if nesting > 0 => (Kind::Loop, 1),
            10 if nesting < 2 => (Kind::Leave, 0),
            _ => (Kind::Assign, 0),
        };
        let mut of_type = |ty: Type| {
            let fitting: Vec<usize> =
                (0..variables.len()).filter(|&at| variables[at] == ty).collect();
            fitting[rng.usize(..fitting.len())]
        };
        let sets = match kind {
            Kind::Call(callee) => earlier[callee]
                .results
                .iter()
                .map(|&at| of_type(earlier[callee].variables[at]))
                .collect(),
            Kind::Assign => vec![rng.usize(..variables.len())],
            Kind::Atomic => vec![rng.usize(..4)],
            _ => Vec::new(),
        };
        let draw = Draw { seed: rng.u64(..), depth: rng.u8(1..=3) };
        let arm = |_| {
            let length = rng.usize(..4);
            statements(rng, variables, earlier, length, nesting - 1)
        };
        Statement { kind, draw, sets, arms: (0..arms).map(arm).collect() }
    };
    (0..count).map(statement).collect()
}
