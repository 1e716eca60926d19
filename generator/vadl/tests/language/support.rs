//! Small descriptions, and an interpreter for what they come to.

use ccgen_model::{Action, FileId, Instruction, Isa, Leaves, Text, mask, signed};
use ccgen_vadl::{Diagnostics, Loaded};
use std::collections::BTreeMap;

/// A machine to which a test adds its own definitions.
pub fn description(definitions: &str) -> String {
    format!(
        "instruction set architecture Test = {{
  using Word = Bits<32>
  register R : Bits<4> -> Word
  register A : Bits<8>  register B : Bits<8>  register C : Bits<1>  register Out : Bits<128>
  program counter PC : Word
  memory M : Word -> Bits<8>
  format F : Bits<16> = {{ op : Bits<4>, d : Bits<4>, n : SInt<8> }}
{definitions}
}}"
    )
}

/// The definitions of an instruction `I` of format `F`.
pub fn instruction(behaviour: &str) -> String {
    format!("instruction I : F = {behaviour}\nencoding I = {{ op = 1 }}\nassembly I = mnemonic\n")
}

pub fn try_load(text: &str) -> Result<Loaded, Diagnostics> {
    ccgen_vadl::load_text("test.vadl", text)
}

/// Loads a whole text that must give no warning.
#[track_caller]
pub fn load_whole(text: &str) -> Isa {
    let loaded = try_load(text).unwrap();
    assert!(loaded.warnings.is_empty(), "{}", loaded.warnings);
    loaded.isa
}

#[track_caller]
pub fn load(definitions: &str) -> Isa {
    load_whole(&description(definitions))
}

#[track_caller]
pub fn assert_error(text: &str, expected: &[&str]) {
    let Err(errors) = try_load(text) else { panic!("no error, though {expected:?} was due") };
    let shown = errors.render(false);
    assert!(errors.messages().iter().any(|message| message.is_error), "{shown}");
    assert!(expected.iter().all(|part| shown.contains(part)), "{expected:?} is not in:\n{shown}");
}

#[track_caller]
pub fn assert_warning(text: &str, expected: &str) -> Isa {
    let loaded = try_load(text).unwrap();
    let shown = loaded.warnings.render(false);
    assert!(shown.contains(expected), "{expected:?} is not in:\n{shown}");
    loaded.isa
}

/// The state of a machine. What was never written is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    registers: BTreeMap<(String, u128), u128>,
    pub memory: BTreeMap<u64, u8>,
    pub pc: u64,
    pub raised: Option<String>,
}

impl State {
    pub fn with(mut self, file: &str, index: u128, value: u128) -> Self {
        self.registers.insert((file.to_owned(), index), value);
        self
    }

    pub fn get(&self, file: &str, index: u128) -> u128 {
        self.registers.get(&(file.to_owned(), index)).copied().unwrap_or(0)
    }
}

pub struct Before<'a>(pub &'a Isa, pub &'a State, pub &'a [u64]);

impl Leaves for Before<'_> {
    fn field(&mut self, field: ccgen_model::FieldId) -> u128 {
        self.2[field.index()].into()
    }

    fn param(&mut self, index: u8) -> u128 {
        self.2[usize::from(index)].into()
    }

    fn pc(&mut self) -> u128 {
        self.1.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.1.get(&self.0[file].name, index)
    }

    fn memory(&mut self, address: u64, bytes: u8) -> u128 {
        let cells = byte_addresses(self.0, address, bytes).rev();
        cells.fold(0, |value, at| value << 8 | u128::from(*self.1.memory.get(&at).unwrap_or(&0)))
    }
}

/// The lowest byte's address comes first.
fn byte_addresses(isa: &Isa, start: u64, bytes: u8) -> impl DoubleEndedIterator<Item = u64> {
    (0..bytes).map(move |n| start + u64::from(if isa.big_endian { bytes - 1 - n } else { n }))
}

#[track_caller]
pub fn named<'a>(isa: &'a Isa, name: &str) -> &'a Instruction {
    isa.instructions.iter().find(|found| found.name == name).expect("no such instruction")
}

/// Executes one instruction with these open fields.
pub fn run(isa: &Isa, name: &str, fields: &[u64], before: &State) -> State {
    let (instruction, mut values) = (named(isa, name), Vec::new());
    instruction.graph.evaluate_all(&mut Before(isa, before, fields), &mut values);
    let mut after = State { pc: before.pc + u64::from(instruction.bytes), ..before.clone() };
    for effect in &instruction.effects {
        match effect.action {
            _ if effect.guard.is_some_and(|guard| values[guard.index()] == 0) => {}
            Action::Register { file, index, low, value } => {
                let (name, index) = (&isa[file].name, values[index.index()]);
                let kept = after.get(name, index) & !(mask(instruction.graph[value].width) << low);
                after = after.with(name, index, kept | values[value.index()] << low);
            }
            Action::Memory { address, value } => {
                let bytes = instruction.graph[value].width / 8;
                let addresses = byte_addresses(isa, values[address.index()] as u64, bytes);
                after.memory.extend(addresses.zip(values[value.index()].to_le_bytes()));
            }
            Action::Jump { target } => after.pc = values[target.index()] as u64,
            Action::Raise { ref name } => after.raised = Some(name.clone()),
        }
    }
    after
}

/// An expression of the bytes `A` and `B` and the bit `C`, widened to 128 bits by its own sign.
#[track_caller]
pub fn function_of(definitions: &str, expression: &str) -> impl Fn(u8, u8, bool) -> i128 + use<> {
    let isa = load(&(instruction(&format!("Out := ({expression}) as Bits<128>")) + definitions));
    move |a, b, c| {
        let state = State::default().with("A", 0, a.into()).with("B", 0, b.into());
        run(&isa, "I", &[0, 0], &state.with("C", 0, c.into())).get("Out", 0) as i128
    }
}

/// Checks expressions with `A` = 0xF0, `B` = 3 and `C` set.
#[track_caller]
pub fn assert_values(definitions: &str, cases: &[(&str, i128)]) {
    for &(expression, expected) in cases {
        assert_eq!(function_of(definitions, expression)(0xf0, 3, true), expected, "{expression}");
    }
}

/// The assembly of an instruction with these open fields.
pub fn printed(isa: &Isa, name: &str, fields: &[u64]) -> String {
    let (instruction, mut values) = (named(isa, name), Vec::new());
    instruction.graph.evaluate_all(&mut Before(isa, &State::default(), fields), &mut values);
    let (mut out, mut pending) = (String::new(), vec![&instruction.assembly]);
    while let Some(text) = pending.pop() {
        match *text {
            Text::Literal(ref text) => out += text,
            Text::Sequence(ref parts) => pending.extend(parts.iter().rev()),
            Text::Choice { condition, ref then, ref otherwise } => {
                pending.push(if values[condition.index()] != 0 { then } else { otherwise });
            }
            Text::Register { file, index } => {
                out += &isa[file].names[values[index.index()] as usize][0]
            }
            Text::Number { value, signed: true, .. } => {
                out += &signed(values[value.index()], instruction.graph[value].width).to_string();
            }
            Text::Number { value, radix, .. } => {
                out += &format!("{}r{radix}", values[value.index()])
            }
        }
    }
    out
}
