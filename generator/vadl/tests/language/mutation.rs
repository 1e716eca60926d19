//! Damaged descriptions give an error or a well-formed model, and never a panic.
//!
//! `MUTANTS=n` sets the number of descriptions, for a longer run.

use crate::support::try_load;
use ccgen_model::{BinaryOp, Expr, Graph};

/// Uses the constructs that the template does not.
const RARE: &str = r#"
instruction set architecture Rare = {
  record Op (id : Id, code : Int, m : (Ex) -> Ex)
  model Same (e : Ex) : Ex = { match : Ex ($e = A => ~$e; _ => $e) }
  format G : Bits<16> = { op [15..12], n [0, 11..5] : Bits<8>, d [4..1], off = n as SInt<32> << 1, n := off(8..1), off :- off(0) = 0 }
  [zero : R(0)] [name prefix : "r"] register R : Bits<4> -> Bits<32>
  register St : G  register A : Bits<8>
  alias register Pair : Bits<3> -> Bits<64> = R  alias register Half : Bits<16><32> = R
  [overwrite source : sign] alias register Low = R(*)(7..0)
  [next] alias program counter PC : Bits<32> = R(15)
  [big endian] memory M : Bits<32> -> Bits<8>
  enumeration E : Bits<2> = { X, Y = 2, Z }
  exception Trap(c : Bits<8>) = { Low(1) := c  PC := 64 }
  function f(x : Bits<8>) -> Bits<8> = match x with { 1 => x +| 3, {2, 3} => VADL::clz(x), _ => x <>> 1 }
  model Make (o : Op, u : UnOp) : IsaDefs = {
    [undefined when : d in {1, 2}] [cycles : 2] instruction AsId($o.id, "I") : G = let r, s = VADL::subb(A, $u $o.m(A), St.op(1)) in {
      if s.carry then raise Trap(f(r)) else M<2>(off)(11..4) := n
      match d with { 0 => Pair(d(2..0)) := R(1) *# VADL::fadd(R(2), R(3), d), _ => St.n := Half((d, true))(7..0) } }
    encoding AsId($o.id, "I") = { op = $o.code, none }
    assembly AsId($o.id, "I") = (mnemonic, register(d), if n = 0 then "" else hex(n), decimal(E::Z)) }
  $Make((P; 1; Same); -)
  [relative] relocation top(s : Bits<32>) -> Bits<8> = s(15..8)
  pseudo instruction Up(r : Bits<4>, s : Bits<32>) = { PI{d = r, n = top(s)} }  assembly Up = register(r)
}
application binary interface Abi for Rare = {
  alias register a0 = R(2)  alias register a1 = R(3)  function argument = a{0..1}  stack pointer = R(1)
  special call instruction = Up  constant sequence (d : Bits<4>, v : SInt<32>) = { Up(d, v) }
}"#;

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

#[test]
fn damaged_descriptions() {
    let count = std::env::var("MUTANTS").map_or(3000, |count| count.parse().unwrap());
    let originals = [RARE.to_owned(), RARE.to_owned(), ccgen_vadl::template("T", 64, true)];
    let originals = originals.each_ref().map(|text| try_load(text).map(|_| words(text)).unwrap());
    let mut accepted = 0;
    for seed in 0..count {
        let text = mutate(&mut fastrand::Rng::with_seed(seed), &originals[seed as usize % 3]);
        let outcome = std::panic::catch_unwind(|| match try_load(&text) {
            Ok(loaded) => {
                loaded.isa.instructions.iter().for_each(|found| assert_well_formed(&found.graph));
                true
            }
            Err(errors) => {
                assert!(errors.render(false).contains("error"));
                false
            }
        });
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")));
    }
    assert!((count / 20..count / 2).contains(&accepted), "{accepted} of {count} load");
}
