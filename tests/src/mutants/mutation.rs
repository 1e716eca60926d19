//! The ways in which an instruction is changed.

use ccgen_model::{Action, Expr, ExprId, Instruction, InstructionId, Register, mask};
use ccgen_rules::Derived;
use ccgen_tables::Link;
use fastrand::Rng;

#[derive(Clone)]
pub enum Change {
    /// It is undefined under this condition.
    Undefined(String),
    /// It ends with this statement.
    Then(String),
    Latency(u8),
}

#[derive(Clone)]
pub struct Mutation {
    pub instruction: String,
    /// The line that defines it, or that uses the model which does.
    pub line: usize,
    pub change: Change,
    /// Whether the instruction is sure to remain of use.
    pub is_harmless: bool,
}

impl std::fmt::Display for Mutation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.change {
            Change::Undefined(condition) => {
                write!(f, "{} is undefined when {condition}", self.instruction)
            }
            Change::Then(statement) => write!(f, "{} ends with {statement}", self.instruction),
            Change::Latency(cycles) => write!(f, "{} has latency {cycles}", self.instruction),
        }
    }
}

/// What a mutation can name in an instruction.
struct Operands<'a> {
    /// The general file.
    file: &'a str,
    bits: u8,
    /// The fields that name general registers.
    read: Vec<&'a str>,
    written: Vec<&'a str>,
    /// The field of an address's base.
    base: Option<&'a str>,
    /// The widest field that holds a constant, and its width.
    constant: Option<(&'a str, u8)>,
    jumps: bool,
    /// A register that holds only temporaries.
    temporary: Option<u16>,
}

impl<'a> Operands<'a> {
    fn new(derived: &'a Derived, instruction: &'a Instruction, rng: &mut Rng) -> Self {
        let (machine, graph) = (&derived.machine, &instruction.graph);
        let (bank, convention) = (&machine.banks[0], &machine.convention);
        let field = |id: ExprId| match graph[id].expr {
            Expr::Field(field) => Some(&*instruction.fields[field.index()].name),
            _ => None,
        };
        let read_under = |roots: Vec<ExprId>| {
            let indices =
                graph.reachable(roots).into_iter().filter_map(|id| match graph[id].expr {
                    Expr::Register(file, index) if file == bank.file => field(index),
                    _ => None,
                });
            Vec::from_iter(indices)
        };
        let (mut written, mut data, mut addresses) = (Vec::new(), Vec::new(), Vec::new());
        for effect in &instruction.effects {
            data.extend(effect.guard);
            match effect.action {
                Action::Register { file, index, value, .. } => {
                    written.extend(field(index).filter(|_| file == bank.file));
                    data.push(value);
                }
                Action::Memory { address, value } => {
                    addresses.push(address);
                    data.extend([address, value]);
                }
                Action::Jump { target } => data.push(target),
                Action::Raise { .. } => {}
            }
        }
        addresses.extend(
            graph
                .nodes
                .iter()
                .filter_map(|node| if let Expr::Memory(at) = node.expr { Some(at) } else { None }),
        );
        let used = data.iter().fold(0, |set, &id| set | graph.fields_read(id));
        let read = read_under(data);
        let constants = instruction.fields.iter().enumerate().filter(|(n, field)| {
            used >> n & 1 == 1
                && field.width() >= 5
                && !read.iter().chain(&written).any(|name| *name == field.name)
        });
        let roles = [
            convention.arguments.concat(),
            convention.results.concat(),
            convention.callee_saved.clone(),
        ]
        .concat();
        let temporaries = bank.allocatable.iter().copied().filter(|&index| {
            let register = Register { file: bank.file, index };
            !roles.contains(&register) && convention.link != Link::Register(register)
        });
        Self {
            file: &machine.isa[bank.file].name,
            bits: machine.word.bits(),
            base: read_under(addresses).first().copied(),
            constant: constants
                .map(|(_, field)| (&*field.name, field.width()))
                .max_by_key(|it| it.1),
            jumps: instruction
                .effects
                .iter()
                .any(|effect| matches!(effect.action, Action::Jump { .. })),
            temporary: rng.choice(Vec::from_iter(temporaries)),
            read,
            written,
        }
    }

    /// A change of one kind, if the instruction has the operands for it, and whether it is harmless.
    fn change(&self, rng: &mut Rng) -> Option<(Change, bool)> {
        let Self { file, bits, .. } = *self;
        let (read, written) = (rng.choice(&self.read).copied(), self.written.first().copied());
        let other = |name: &str, rng: &mut Rng| {
            rng.choice(Vec::from_iter(self.read.iter().copied().filter(|it| *it != name)))
        };
        // Programs often have the first few of these, and only a proof finds the last.
        let special = |width: u8, rng: &mut Rng| {
            [1, u128::MAX, 1 << (width - 1), 7, rng.u128(..), rng.u128(..)][rng.usize(..6)]
                & mask(width)
        };
        let equals = |value: &str, width: u8, rng: &mut Rng| {
            format!("{value} as Bits<{width}> = {:#x}", special(width, rng))
        };
        let (undefined, then) = (Change::Undefined, Change::Then);
        Some(match rng.u8(..13) {
            // Write-back, of a new value and of the old.
            0 | 1 => (then(format!("{file}({0}) := {file}({0}) + 4", self.base?)), true),
            2 => {
                let input = other(written?, rng)?;
                (then(format!("{file}({input}) := {file}({input})")), true)
            }
            // Tied and forbidden operands.
            3 => (
                undefined(format!("{} != {}", written?, other(written?, rng)?)),
                self.read.iter().all(|it| Some(*it) != written),
            ),
            4 => (undefined(format!("{} = {}", written?, other(written?, rng)?)), true),
            5 => (undefined(format!("{} = {}", read?, other(read?, rng)?)), true),
            6 => (
                undefined(format!(
                    "{} = {}",
                    written.filter(|_| rng.bool()).or(read)?,
                    self.temporary?
                )),
                true,
            ),
            // Special values, of a constant and of a register.
            7 => {
                let (name, width) = self.constant?;
                let test = equals(name, width, rng);
                (
                    written.map_or(undefined(test.clone()), |it| {
                        then(format!("if {test} then {file}({it}) := 0x55"))
                    }),
                    !self.jumps,
                )
            }
            8 => (
                then(format!(
                    "if {} then {file}({}) := 0x55",
                    equals(&format!("{file}({})", read?), bits, rng),
                    written?
                )),
                false,
            ),
            9 => (undefined(equals(&format!("{file}({})", read?), bits, rng)), false),
            // Side effects, on a fixed register and on an input.
            10 => (then(format!("{file}({}) := 0x55", self.temporary?)), !self.jumps),
            11 => (
                then(format!("{file}({}) := 0x55", other(written.unwrap_or(""), rng)?)),
                !self.jumps,
            ),
            _ => (Change::Latency(written.map(|_| rng.u8(2..=4)).filter(|_| !self.jumps)?), true),
        })
    }
}

/// The instructions that copy, jump, call and build addresses. They must stay plain for that.
fn glue_instructions(derived: &Derived) -> Vec<InstructionId> {
    let (forms, glue) = (&derived.machine.forms, &derived.machine.glue);
    let copies = glue.copies.iter().map(|copy| &copy.code);
    let optional = [&glue.call_register, &glue.read_link, &glue.write_link].into_iter().flatten();
    let all = copies.chain(optional).chain(&glue.jumps).chain(&glue.calls);
    let steps = all.chain([&glue.jump_register, &glue.ret, &glue.address]).flatten();
    steps.map(|step| forms[step.form.index()].instruction).collect()
}

/// Mutations of one or two of the instructions that compiled code holds.
pub fn draw(derived: &Derived, rng: &mut Rng) -> Vec<Mutation> {
    let (isa, glue) = (&derived.machine.isa, glue_instructions(derived));
    let (count, mut mutations) = (rng.usize(1..=2), Vec::<Mutation>::new());
    while mutations.len() < count {
        let id = InstructionId::new(rng.usize(..isa.instructions.len()));
        let Instruction { name, origin, timing, .. } = &isa[id];
        let Some((change, is_harmless)) = Operands::new(derived, &isa[id], rng).change(rng) else {
            continue;
        };
        let is_timing = matches!(change, Change::Latency(_));
        // A machine with delays states its loads' latencies already.
        let is_stated = is_timing
            && (timing.result_delay > 0
                || isa.instructions.iter().any(|it| it.timing.branch_delay > 0));
        let is_unused = derived.report.unused.iter().any(|unused| unused.0 == id);
        if !is_stated && !is_unused && mutations.iter().all(|other| other.instruction != *name) {
            let is_harmless = is_harmless && (is_timing || !glue.contains(&id));
            mutations.push(Mutation {
                instruction: name.clone(),
                line: origin.line as usize,
                change,
                is_harmless,
            });
        }
    }
    mutations
}
