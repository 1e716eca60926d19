//! Statements, and the places that they write.

use crate::support::*;

fn after(definitions: &str, behaviour: &str, fields: [u64; 2], before: State) -> State {
    run(&load(&(instruction(behaviour) + definitions)), "I", &fields, &before)
}

fn bytes(a: u128, b: u128) -> State {
    State::default().with("A", 0, a).with("B", 0, b)
}

#[test]
fn reads_see_the_state_before_the_instruction() {
    let state = after("", "{ A := B  {} B := A }", [0, 0], bytes(1, 2));
    assert_eq!((state.get("A", 0), state.get("B", 0)), (2, 1));
}

#[test]
fn else_belongs_to_the_nearest_if() {
    let result = |a, b| {
        after("", "if A = 1 then if B = 1 then R(0) := 1 else R(0) := 2", [0, 0], bytes(a, b))
    };
    assert_eq!(
        [result(1, 1), result(1, 0), result(0, 0)].map(|state| state.get("R", 0)),
        [1, 2, 0]
    );
}

#[test]
fn match_takes_the_first_hit() {
    let with_default = "match A with { 1 => R(0) := 1, {1, 2} => { R(0) := 2 }, _ => R(0) := 3 }";
    let result = |behaviour, a| after("", behaviour, [0, 0], bytes(a, 0)).get("R", 0);
    assert_eq!([1, 2, 9].map(|a| result(with_default, a)), [1, 2, 3]);
    assert_eq!(result("match A with { 1 => R(0) := 1 }", 9), 0);
}

#[test]
fn raise_runs_its_statement_and_ends_the_instruction() {
    let trap = "exception Trap(c : Word) = { R(1) := c  PC := 64 }  exception Plain = R(1) := 5";
    let behaviour = "{ R(2) := 1  if A = 1 then raise Trap(7)  if A = 2 then raise Plain
                       if A = 3 then raise R(1) := 9  R(3) := 1 }";
    let outcome = |a| {
        let state = after(trap, behaviour, [0, 0], bytes(a, 0));
        ([1, 2, 3].map(|n| state.get("R", n)), state.pc, state.raised.unwrap_or_default())
    };
    assert_eq!(outcome(0), ([0, 1, 1], 2, String::new()));
    assert_eq!(outcome(1), ([7, 1, 0], 64, "Trap".to_owned()));
    assert_eq!(outcome(2), ([5, 1, 0], 2, "Plain".to_owned()));
    assert_eq!(outcome(3), ([9, 1, 0], 2, "exception".to_owned()));
}

#[test]
fn slices_and_fields_are_targets() {
    let definitions =
        "format G : Bits<8> = { x [0, 7..6], y [5..1], twice = y << 1 }  register St : G";
    let behaviour =
        "{ St.x := 0b101  A(1, 0) := St.y(1..0)  B := St.twice as Bits<8>  R(d)(15..8) := n }";
    let state = after(
        definitions,
        behaviour,
        [2, 0xab],
        bytes(0xfc, 0).with("St", 0, 0b1000_0100).with("R", 2, 0xff_ffff),
    );
    assert_eq!(
        [("St", 0), ("A", 0), ("B", 0), ("R", 2)].map(|(f, n)| state.get(f, n)),
        [0b0100_0101, 0xfe, 4, 0xff_abff]
    );
}

#[test]
fn the_counter_moves_by_the_instruction_s_own_length() {
    let behaviour =
        instruction("{ R(0) := PC  R(1) := PC.current  R(2) := PC.next  R(3) := PC.nextnext }");
    for (annotation, plain) in [("", 100), ("[next]", 102), ("[next next]", 104)] {
        let text = description(&behaviour)
            .replace("program counter", &format!("{annotation} program counter"));
        let mut before = State::default();
        before.pc = 100;
        let state = run(&load_whole(&text), "I", &[0, 0], &before);
        assert_eq!([0, 1, 2, 3].map(|n| state.get("R", n)), [plain, 100, 102, 104]);
    }
}

#[test]
fn the_counter_may_be_a_register() {
    let text = description(&instruction("R(d) := R(15) + 8"))
        .replace("program counter PC : Word", "alias program counter PC : Word = R(15)");
    let (isa, mut before) = (load_whole(&text), State::default());
    before.pc = 100;
    assert_eq!(run(&isa, "I", &[3, 0], &before).get("R", 3), 108);
    assert_eq!(run(&isa, "I", &[15, 0], &before).pc, 108);
}

#[test]
fn memory_has_either_byte_order() {
    let behaviour =
        instruction("{ M<2>(8) := 0x1234  M<2>(4)(15..8) := 0x56  A := M<2>(0)(7..0) }");
    for (annotation, big) in [
        ("", false),
        ("[little endian]", false),
        ("[bigEndian]", true),
        ("[big endian]", true),
        ("[big endian : 1 = 2]", false),
    ] {
        let isa = load_whole(
            &description(&behaviour).replace("memory M", &format!("{annotation} memory M")),
        );
        let mut before = State::default();
        before.memory.extend([(0, 1), (1, 2)]);
        let state = run(&isa, "I", &[0, 0], &before);
        assert_eq!(isa.big_endian, big);
        assert_eq!(state.memory[&8], if big { 0x12 } else { 0x34 });
        assert_eq!(state.memory[&if big { 4 } else { 5 }], 0x56);
        assert_eq!(state.get("A", 0), if big { 2 } else { 1 });
    }
    let changing = description("").replace("memory M", "[little endian : C = 1] memory M");
    assert!(assert_warning(&changing, "can change").big_endian);
}

#[test]
fn a_register_is_constant_only_through_the_name_that_says_so() {
    let definitions = "[zero : Z(15)] [const : Z(1) = 7] alias register Z = R";
    let before = State::default().with("R", 15, 5).with("R", 2, 3);
    let result = |behaviour, d| after(definitions, behaviour, [d, 0], before.clone());
    assert_eq!([15, 1, 2].map(|d| result("R(0) := Z(d)", d).get("R", 0)), [0, 7, 3]);
    assert_eq!(result("R(0) := R(d)", 15).get("R", 0), 5);
    assert_eq!([15, 2].map(|d| result("Z(d) := 9", d).get("R", d.into())), [5, 9]);
    let older = after(
        "[Q(0) = 4] register file Q : Bits<4> -> Word",
        "R(0) := Q(d)",
        [0, 0],
        State::default(),
    );
    assert_eq!(older.get("R", 0), 4);
}

#[test]
fn aliases_name_registers_and_their_parts() {
    let definitions = "function six -> Bits<4> = 6
        alias register Lk : Word = R(six)
        alias register Fields : F = R(1)(15..0)
        [overwrite source : zero] alias register Zero = R(2)(7..0)
        [overwrite source : sign] alias register Sign = R(*)(7..0)";
    let before = (1..4).fold(State::default(), |state, n| state.with("R", n, 0x1234_5678));
    let state = after(
        definitions,
        "{ Lk := 1  Fields.d := 0  Zero := 0x80  Sign(d) := 0x80 }",
        [3, 0],
        before,
    );
    assert_eq!([6, 1, 2, 3].map(|n| state.get("R", n)), [1, 0x1234_5078, 0x80, 0xffff_ff80]);
}

#[test]
fn aliases_reshape_files() {
    let definitions = "register V : Word<8>
        alias register Pair : Bits<2> -> Bits<64> = V
        alias register Half : Bits<16><16> = V";
    let behaviour =
        "{ Pair(1) := 0x1'0000'0002  Half(d) := 0xabcd  Out := (Pair(0), Half(1)) as Bits<128> }";
    let state = after(
        definitions,
        behaviour,
        [9, 0],
        State::default().with("V", 0, 0x5_0006).with("V", 1, 7),
    );
    assert_eq!([2, 3, 4].map(|n| state.get("V", n)), [2, 1, 0xabcd_0000]);
    assert_eq!(state.get("Out", 0), 0x7_0005_0006_0005);
}

#[test]
fn an_instruction_that_has_no_meaning_is_left_out() {
    for behaviour in [
        "lock M(0) in M(0) := 1",
        "C := exists in {Alu}",
        "C := forall x in {Alu} then true",
        "Port(1) := 0",
    ] {
        let text = description(&(instruction(behaviour) + "memory Port : Bits<8> -> Word"));
        assert!(assert_warning(&text, "so `I` is left out").instructions.is_empty());
    }
}
