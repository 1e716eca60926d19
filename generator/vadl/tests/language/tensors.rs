//! Tensors, `forall`, and values of over 128 bits.

use crate::support::*;
use ccgen_model::{Action, Expr, FileId, Isa};

const VECTORS: &str = "
  register V : Bits<4> -> Bits<4><32>
  register W : Bits<4> -> Bits<1024>
  alias register Lanes : Bits<4> -> Bits<16><64> = W
  register Odd : Bits<200>  register Other : Bits<200>
";

fn vectors(behaviour: &str) -> Isa {
    load(&(instruction(behaviour) + VECTORS))
}

fn lanes(values: [u128; 4]) -> u128 {
    values.iter().rev().fold(0, |all, lane| all << 32 | lane)
}

fn part(file: &str, number: usize) -> String {
    if number == 0 { file.to_owned() } else { format!("{file}@{}", 128 * number) }
}

/// A state in which lane `n` of `W(1)` holds `100 + n`.
fn counting() -> State {
    let value = |n: u128| (101 + 2 * n) << 64 | (100 + 2 * n);
    (0..8).fold(State::default(), |state, n| state.with(&part("W", n), 1, value(n as u128)))
}

fn wide_lanes(state: &State, index: u128) -> Vec<u64> {
    (0..16).map(|n| (state.get(&part("W", n / 2), index) >> (64 * (n % 2))) as u64).collect()
}

#[test]
fn element_zero_is_lowest_and_dimensions_are_outermost_first() {
    assert_values(
        "using Nibble = Bits<4>  constant T : Nibble<3> = (1 as Nibble, 2 as Nibble, 3 as Nibble)",
        &[
            ("let t = A as Nibble<2> in t(1)", 15),
            ("let t = (A, B) as Bits<2><4><2> in t(0)(0)", 3),
            ("let t = (A, B) as SInt<2><8> in t(1)", -16),
            ("T(0)", 3),
            ("T(B)", 3),
            ("T(B - 1)", 1),
            ("(forall i in 3..0 tensor i as Nibble) as Bits", 0x3210),
            ("(forall i in 0..1, j in 1..2 tensor (4 * i + j) as Nibble) as Bits", 0x6521),
            ("(forall i : Nibble in 1..2 tensor i) as Bits", 0x21),
            ("forall i in 0..7 fold + with A(i) as Bits<8>", 4),
            ("forall i in 9..8, j in 0..1 fold - with 10 * i + j", 90 - 91 - 80 - 81),
        ],
    );
}

#[test]
fn lane_writes_merge_into_one_write_that_reads_nothing_old() {
    for range in ["0..3", "3..0"] {
        let isa = vectors(&format!("forall i in {range} do V(d)(i) := V(0)(3 - i) + i"));
        let instruction = named(&isa, "I");
        assert_eq!(instruction.effects.len(), 1);
        let reads =
            instruction.graph.nodes.iter().filter(|it| matches!(it.expr, Expr::Register(..)));
        assert_eq!(reads.count(), 1);
        let after =
            run(&isa, "I", &[0, 0], &State::default().with("V", 0, lanes([10, 20, 30, 40])));
        assert_eq!(after.get("V", 0), lanes([40, 31, 22, 13]));
    }
}

#[test]
fn merging_keeps_guards_and_the_order_of_writes() {
    let before =
        State::default().with("V", 2, lanes([1, 2, 3, 4])).with("A", 0, 0b0110).with("C", 0, 1);
    for (behaviour, effects, expected) in [
        ("if C then forall i in 0..3 do if A(i) then V(d)(i) := 9", 1, [1, 9, 9, 4]),
        ("if !C then forall i in 0..3 do V(d)(i) := 9", 1, [1, 2, 3, 4]),
        ("{ V(d) := 0  V(d)(A) := 7 }", 1, [0, 0, 7, 0]),
        ("forall i in 0..3 do { V(d)(i) := 5  V(n(3..0))(i) := i }", 2, [0, 1, 2, 3]),
        ("forall i in 0..3 do { V(d)(i) := 5  V(n(3..0))(3 - i) := i }", 8, [3, 2, 5, 5]),
    ] {
        let isa = vectors(behaviour);
        assert_eq!(named(&isa, "I").effects.len(), effects, "{behaviour}");
        assert_eq!(run(&isa, "I", &[2, 2], &before).get("V", 2), lanes(expected), "{behaviour}");
    }
}

#[test]
fn a_wide_file_is_several_files_and_each_part_is_written_once() {
    let isa = vectors("forall i in 0..15 do Lanes(d)(i) := Lanes(1)(15 - i) * 2");
    let first = FileId::new(isa.files.iter().position(|file| file.name == "W").unwrap());
    assert_eq!((isa[first].upper.len(), isa.register_bits(first)), (7, 1024));
    assert!(isa.parts(first).all(|part| isa.whole(part) == first && isa[part].names.len() == 16));
    let written = named(&isa, "I").effects.iter().map(|effect| match effect.action {
        Action::Register { file, low: 0, .. } => file,
        _ => panic!("{effect:?}"),
    });
    assert!(written.eq(isa.parts(first)));
    let expected = Vec::from_iter((100..116).rev().map(|lane| 2 * lane));
    assert_eq!(wide_lanes(&run(&isa, "I", &[3, 0], &counting()), 3), expected);
}

#[test]
fn a_lane_is_chosen_by_a_field_or_a_register() {
    let isa = vectors("Lanes(1)(d) := Lanes(1)(A)");
    for (to, from) in [(0, 15), (7, 2), (14, 16 + 5)] {
        let mut expected = Vec::from_iter(100..116);
        expected[to] = 100 + from % 16;
        let after = run(&isa, "I", &[to as u64, 0], &counting().with("A", 0, from.into()));
        assert_eq!(wide_lanes(&after, 1), expected);
    }
}

#[test]
fn a_wide_access_keeps_the_byte_order() {
    let text = description(&(instruction("{ M<128>(64) := W(1)  W(2) := M<128>(64) }") + VECTORS));
    for (annotation, lowest, highest) in [("", 64, 184), ("[big endian]", 191, 71)] {
        let isa = load_whole(&text.replace("memory M", &format!("{annotation} memory M")));
        let stored = run(&isa, "I", &[0, 0], &counting());
        assert_eq!((stored.memory[&lowest], stored.memory[&highest]), (100, 115));
        assert_eq!(wide_lanes(&run(&isa, "I", &[0, 0], &stored), 2), Vec::from_iter(100..116));
    }
}

/// The reference is a list of bits, the lowest first.
#[test]
fn wide_operators_agree_with_arithmetic_on_bits() {
    type Bits = Vec<bool>;
    fn sum(a: &Bits, b: &Bits, mut carry: bool) -> Bits {
        let add = |(&a, &b): (&bool, &bool)| {
            let bit = a ^ b ^ carry;
            carry = a & b | carry & (a ^ b);
            bit
        };
        a.iter().zip(b).map(add).collect()
    }
    let not = |a: &Bits| Bits::from_iter(a.iter().map(|bit| !bit));
    let each = |bit: &dyn Fn(usize) -> bool| Bits::from_iter((0..200).map(bit));
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..8 {
        let (a, n) = (Bits::from_iter((0..200).map(|_| rng.bool())), rng.usize(..200));
        let b = Bits::from_iter(
            (0..200).map(|at| if at < 128 || round % 2 == 0 { rng.bool() } else { a[at] }),
        );
        let less = a.iter().rev().lt(b.iter().rev());
        let cases = [
            ("Odd + Other".to_owned(), sum(&a, &b, false)),
            ("Odd - Other".into(), sum(&a, &not(&b), true)),
            ("Odd ^ ~Other".into(), each(&|at| a[at] == b[at])),
            (format!("Odd << {n}"), each(&|at| at >= n && a[at - n])),
            ("Odd as SInt >> A".into(), each(&|at| a[(at + n).min(199)])),
            ("Odd <<> A".into(), each(&|at| a[(at + 200 - n) % 200])),
            ("(Odd(149..100), Other(199..50))".into(), [&b[50..], &a[100..150]].concat()),
            ("Odd(69..0) as SInt<200>".into(), each(&|at| a[at.min(69)])),
            ("if Odd < Other then Odd else -1".into(), each(&|at| !less || a[at])),
            (
                "if Odd as SInt < Other then 0 else Odd".into(),
                each(&|at| less == (a[199] != b[199]) && a[at]),
            ),
            ("(Odd != Other) as Bits<200>".into(), each(&|at| at == 0)),
        ];
        let number =
            |bits: &[bool]| bits.iter().rev().fold(0, |all, &bit| all << 1 | u128::from(bit));
        let with = |state: State, file, bits: &Bits| {
            state.with(file, 0, number(&bits[..128])).with(&part(file, 1), 0, number(&bits[128..]))
        };
        let before = with(with(State::default().with("A", 0, n as u128), "Odd", &a), "Other", &b);
        for (text, expected) in cases {
            let after = run(&vectors(&format!("Odd := {text}")), "I", &[0, 0], &before);
            assert_eq!(after, with(after.clone(), "Odd", &expected), "{text}");
        }
    }
}

#[test]
fn mistakes_are_named() {
    for (behaviour, message) in [
        ("V(0) := V(1) + V(2)", "work on its elements with `forall`"),
        ("W(0) := W(1) * W(2)", "at most 128 bits, not `Bits<1024>`"),
        ("W(0) := VADL::clz(W(1))", "at most 128 bits, not `Bits<1024>`"),
        ("V(0)(4) := 0", "the elements are numbered 0 to 3"),
        ("A := V(0)(7..0)", "one index at a time"),
        ("V(0) := A as Bits<4><32>", "a tensor casts only to and from its own size"),
        ("V(0) := forall i in 0..15 tensor A", "expected `Bits<4><32>`, but this is `Bits<16><8>`"),
        ("V(0) := forall i in 0..3 tensor i", "give it one with `as`"),
        ("forall i in 0..A do C := 1", "this must be a constant number"),
        ("forall i in 0..4096 do C := 1", "a range has at most 4096 values"),
        ("forall i in 0..3 C := 1", "`do`, `tensor` or `fold`"),
        ("C := Out as Bits<1><1><1><1><1><128>", "at most 4 dimensions"),
    ] {
        assert_error(&description(&(instruction(behaviour) + VECTORS)), &[message]);
    }
}

#[test]
fn an_abi_says_how_much_of_a_register_is_saved() {
    let text = |width: u32| {
        description(VECTORS)
            + &format!(
                "[saved width : {width}, V(8)] application binary interface Abi for Test = {{ callee saved = [V(8), V(9)] }}"
            )
    };
    let abi = load_whole(&text(64)).abi.unwrap();
    assert!(abi.callee_saved.iter().map(|&it| abi.saved_bits(it)).eq([Some(64), None]));
    assert_error(&text(256), &["from 8 to the register's 128 bits"]);
}
