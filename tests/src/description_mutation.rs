//! Feeds damaged descriptions to the front end, the generator and the compiler that comes of them.

use ccgen_backend::Options;
use ccgen_model::{BinaryOp, Expr, Graph, Isa};

const ORIGINALS: [&str; 11] = [
    include_str!("../programs/rare.vadl"),
    include_str!("../machines/backwards.vadl"),
    include_str!("../machines/delayed.vadl"),
    include_str!("../machines/eight.vadl"),
    include_str!("../machines/lengths.vadl"),
    include_str!("../machines/status.vadl"),
    include_str!("../machines/upper.vadl"),
    include_str!("../machines/views.vadl"),
    include_str!("../machines/small/bitwise.vadl"),
    include_str!("../machines/small/plain8.vadl"),
    include_str!("../../isa-specs/avr/avr.vadl"),
];

/// Has a frame, a call, a table, a wide division and a loop.
const PROGRAM: &str = "function %f(i32, i64) -> i64 {
    ss0 = explicit_slot 5000
    fn0 = colocated %f(i32, i64) -> i64
block0(v0: i32, v1: i64):
    br_table v0, block1(v1), [block2, block1(v1), block2]
block1(v2: i64):
    v3 = iconst.i64 0x1234_5678_9abc
    v4 = sdiv v2, v3
    v5 = call fn0(v0, v4)
    v6 = icmp slt v5, v1
    v7 = rotl v5, v0
    brif v6, block1(v7), block2
block2:
    return v1
}";

/// How far a damaged description got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The front end refused it.
    Text,
    /// It loaded.
    Model,
    /// It gave a compiler.
    Compiler,
}

const EXTREMES: &[&str] =
    &["0", "1", "7", "64", "65", "127", "128", "255", "65536", "(-1)", "(1 << 126)", "()", "''"];

fn words(text: &str) -> Vec<&str> {
    let bytes =
        text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    bytes.map(|word| str::from_utf8(word).unwrap()).collect()
}

fn mutate(rng: &mut fastrand::Rng, original: &[&str]) -> String {
    let mut words = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..words.len()), rng.usize(..original.len()));
        let kind = |word: &str| {
            word.bytes()
                .next()
                .map(|b| (b.is_ascii_digit(), b.is_ascii_alphabetic(), b.is_ascii_whitespace()))
        };
        let alike = original[other..].iter().find(|word| kind(word) == kind(words[at]));
        let number =
            words[at..].iter().position(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        match rng.u8(..8) {
            0 => drop(words.drain(at..(at + rng.usize(1..6)).min(words.len()))),
            1 => words.insert(at, original[other]),
            2..5 => words[at + number.unwrap_or(0)] = rng.choice(EXTREMES).unwrap(),
            _ => words[at] = alike.unwrap_or(&""),
        }
    }
    words.concat()
}

fn assert_well_formed(graph: &Graph) {
    for (index, node) in graph.nodes.iter().enumerate() {
        assert!(node.expr.operands().all(|operand| operand.index() < index));
        let (own, of) = (node.width, |id| graph[id].width);
        let fits = match node.expr {
            Expr::Const(value) => value <= ccgen_model::mask(own),
            Expr::Binary(BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt, a, b) => {
                own == 1 && of(a) == of(b)
            }
            Expr::Binary(
                BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr | BinaryOp::Rotl | BinaryOp::Rotr,
                a,
                _,
            )
            | Expr::Unary(_, a) => of(a) == own,
            Expr::Binary(_, a, b) => of(a) == own && of(b) == own,
            Expr::Select(condition, a, b) => of(condition) == 1 && of(a) == own && of(b) == own,
            Expr::Slice(a, low) => low + own <= of(a),
            Expr::Concat(a, b) => of(a) + of(b) == own,
            Expr::ZeroExtend(a) | Expr::SignExtend(a) => of(a) < own,
            Expr::Memory(_) => own.is_multiple_of(8),
            _ => true,
        };
        assert!(fits && (1..=128).contains(&own), "{node:?}");
    }
}

/// The damaged description of a seed.
pub fn mutant(seed: u64) -> String {
    let original = ORIGINALS[seed as usize % ORIGINALS.len()];
    let code: String = original
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(|line| [line, "\n"])
        .collect();
    mutate(&mut fastrand::Rng::with_seed(seed), &words(&code))
}

/// Takes a description as far as it goes, but no farther than `last`.
pub fn exercise(text: &str, last: Stage) -> Stage {
    match ccgen_vadl::load_text("mutant.vadl", text) {
        Err(errors) => {
            assert!(errors.render(false).contains("error"));
            Stage::Text
        }
        Ok(loaded) => {
            loaded.isa.instructions.iter().for_each(|found| assert_well_formed(&found.graph));
            if last == Stage::Compiler && compiles(loaded.isa) {
                Stage::Compiler
            } else {
                Stage::Model
            }
        }
    }
}

fn compiles(isa: Isa) -> bool {
    let Ok(loaded) = ccgen_emit::load(isa, None) else { return false };
    let functions = cranelift_reader::parse_functions(PROGRAM).expect("it is valid");
    loaded.backend.compile(&functions[0], &Options::default()).is_ok()
}
