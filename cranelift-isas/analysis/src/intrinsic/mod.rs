//! An instruction as a function that a program calls by name.
//!
//! It takes the registers that the instruction reads and its constants, in the order of its assembly
//! syntax, and gives the registers that it writes. Registers outside the banks are no operands: they
//! keep their values from one call to the next.

mod constants;
mod kinds;
mod syntax;

pub use constants::BadConstants;

use crate::operands::{Operands, Pinning, Unfit, bank_of};
use ccgen_ir::Ty;
use ccgen_model::{Action, Expr, ExprId, FileId, InstructionId, Isa, Register, Terms};
use ccgen_tables::{Link, Machine, Port, Primitive, SideEffects};
use constants::Encoder;
use syntax::Mention;

/// What the name of a function starts with, if it stands for an instruction.
pub const INTRINSIC_PREFIX: &str = "__ccgen_isa_";

/// How to call one instruction.
#[derive(Clone, Debug)]
pub struct Intrinsic {
    /// What it takes.
    pub parameters: Vec<Parameter>,
    /// What it gives.
    pub results: Vec<Value>,
    /// Its arguments are the registers of the parameters, and its constants are yet to be filled in.
    primitive: Primitive,
    encoder: Encoder,
    /// What it does that a sandbox cannot allow, the files in `state` aside.
    hazard: Option<&'static str>,
    state: Vec<FileId>,
}

/// A parameter of an [`Intrinsic`].
#[derive(Clone, Debug)]
pub enum Parameter {
    /// A value in registers.
    Value(Value),
    /// A number that the instruction holds, as its assembly syntax shows it.
    #[allow(missing_docs)]
    Constant { name: String, bits: u8, is_signed: bool },
}

/// An operand in a register, or in a pair of them.
#[derive(Clone, Debug)]
pub struct Value {
    /// The name of its field, or else of its register.
    pub name: String,
    /// The type of a register.
    pub ty: Ty,
    /// Whether it is two words, of which the register with the lower number has the low one.
    pub is_pair: bool,
    /// Whether it is a float.
    pub is_float: bool,
    /// Whether it is the base address of an access, or that address moved on.
    pub is_address: bool,
    /// A register of its bank.
    pub register: Register,
}

impl Value {
    /// Its width in bits.
    pub fn bits(&self) -> u32 {
        (8 * u32::from(self.ty.bytes())) << u32::from(self.is_pair)
    }
}

/// The name of each instruction's intrinsic: its own in lower case, unless two would share that.
pub fn intrinsic_names(isa: &Isa) -> Vec<String> {
    let lower = Vec::from_iter(isa.instructions.iter().map(|it| it.name.to_ascii_lowercase()));
    let mut counts = rustc_hash::FxHashMap::<&str, u32>::default();
    lower.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let names = isa.instructions.iter().zip(&lower);
    names.map(|(it, lower)| if counts[&**lower] > 1 { &it.name } else { lower }.clone()).collect()
}

/// The instruction that has this one of the [`intrinsic_names`].
pub fn intrinsic_named(isa: &Isa, name: &str) -> Option<InstructionId> {
    let all = isa.instructions.iter().enumerate();
    let alike = Vec::from_iter(all.filter(|it| it.1.name.eq_ignore_ascii_case(name)));
    match alike[..] {
        [(at, _)] => (name == name.to_ascii_lowercase()).then_some(at),
        _ => alike.iter().find(|it| it.1.name == name).map(|it| it.0),
    }
    .map(InstructionId::new)
}

/// The files outside the banks that decide where some instruction jumps to or accesses memory, or
/// whether it raises an exception.
pub fn control_files(machine: &Machine) -> Vec<FileId> {
    let mut files = Vec::new();
    files.extend(machine.convention.own_stack_pointer.map(|it| it.file));
    if let Link::Special(link) = machine.convention.link {
        files.push(link.file);
    }
    let loops = machine.isa.pipeline.hardware_loops.iter();
    files.extend(loops.flat_map(|it| [it.start.file, it.end.file, it.count.file]));
    for instruction in &machine.isa.instructions {
        let graph = &instruction.graph;
        let loaded = graph.nodes.iter().filter_map(|node| match node.expr {
            Expr::Memory(address) => Some(address),
            _ => None,
        });
        let mut roots = Vec::from_iter(loaded);
        for effect in &instruction.effects {
            match effect.action {
                Action::Memory { address, .. } => roots.push(address),
                // A branch may be written as a choice between two places. Flags only make that choice.
                Action::Jump { target } => match graph[target].expr {
                    Expr::Select(_, taken, otherwise) => roots.extend([taken, otherwise]),
                    _ => roots.push(target),
                },
                Action::Raise { .. } => {
                    let read = graph.reachable(effect.guard).into_iter().map(|it| graph[it].expr);
                    // A predicate is part of every guard, and compiled code sets its flags anew.
                    files.extend(read.filter_map(|expr| match expr {
                        Expr::Register(file, _) if !machine.scratch_files.contains(&file) => {
                            Some(file)
                        }
                        _ => None,
                    }));
                }
                Action::Register { .. } => {}
            }
        }
        files.extend(graph.reachable(roots).into_iter().filter_map(|id| match graph[id].expr {
            Expr::Register(file, _) => Some(file),
            _ => None,
        }));
    }
    files.iter_mut().for_each(|file| *file = machine.isa.whole(*file));
    files.retain(|&file| bank_of(machine, file).is_none());
    files.sort_unstable();
    files.dedup();
    files
}

/// The terms of a sum that are added, looking through changes of width.
fn addends(terms: &Terms, sum: ExprId) -> Vec<ExprId> {
    use ccgen_model::BinaryOp::{Add, Sub};
    const MOST_TERMS: usize = 16;
    let (mut pending, mut found) = (vec![sum], Vec::new());
    while let Some(id) = pending.pop().filter(|_| found.len() < MOST_TERMS) {
        match terms[id].expr {
            Expr::Binary(Add, a, b) => pending.extend([a, b]),
            Expr::Binary(Sub, a, _) | Expr::Slice(a, 0) | Expr::ZeroExtend(a) => pending.push(a),
            _ => found.push(id),
        }
    }
    found
}

/// The addresses of an instruction's accesses.
fn addresses(operands: &Operands) -> Vec<ExprId> {
    let terms = &operands.terms;
    let roots = operands.cases.iter().flat_map(|case| case.roots());
    let loads = terms.graph.reachable(roots).into_iter().filter_map(|id| match terms[id].expr {
        Expr::Memory(address) => Some(address),
        _ => None,
    });
    let effects = operands.cases.iter().flat_map(|case| &case.effects);
    let stores = effects.filter_map(|effect| match effect.action {
        Action::Memory { address, .. } => Some(address),
        _ => None,
    });
    loads.chain(stores).collect()
}

/// What an instruction does beyond computing with registers.
fn hazard(operands: &Operands) -> Result<Option<&'static str>, Unfit> {
    let (instruction, terms) = (operands.instruction(), &operands.terms);
    let effects = operands.cases.iter().flat_map(|case| &case.effects);
    let mut jumps = false;
    for effect in effects {
        let Action::Jump { target } = effect.action else { continue };
        if !terms.reads(target).state || terms.reads(target).pc {
            return Err("it branches to a place in the code, which only the compiler can name");
        } else if instruction.timing.branch_delay > 0 {
            return Err("it jumps after delay cycles, which only the compiler can fill");
        }
        jumps = true;
    }
    let mut roots = operands.cases.iter().flat_map(|case| case.roots());
    let traits = &instruction.traits;
    Ok(match () {
        _ if jumps => Some("it jumps"),
        _ if !operands.raises.is_empty() || traits.trap => Some("it may raise an exception"),
        _ if !addresses(operands).is_empty() || traits.fence => Some("it touches memory"),
        _ if operands.touches_reserved => Some("it touches a reserved register"),
        _ if roots.any(|it| terms.reads(it).pc) => Some("it reads the program counter"),
        _ if operands.is_partial => Some("it is undefined for some operands"),
        _ if instruction.effects.is_empty() => Some("its behaviour does not say what it does"),
        _ => None,
    })
}

/// Makes the slots at `positions` values, two of them one where they are a pair.
fn values(
    operands: &mut Operands,
    mut positions: Vec<usize>,
    is_result: bool,
) -> Result<Vec<(Value, Vec<usize>)>, Unfit> {
    let machine = operands.machine;
    let register = |operands: &Operands, at: usize| match operands.slots[at].port {
        Port::Fixed(register) => register,
        Port::Any(_) => Register { file: operands.slots[at].file, index: 0 },
    };
    let mut all = Vec::new();
    while let Some(&first) = positions.first() {
        let slot = operands.slots[first];
        let shares_field = |at: &mut usize| {
            *at == first || slot.field.is_some() && operands.slots[*at].field == slot.field
        };
        let mut group = Vec::from_iter(positions.extract_if(.., shares_field));
        group.sort_by_key(|&at| register(operands, at));
        let is_pair = matches!(group[..], [a, b] if operands.slots[a].file == operands.slots[b].file)
            && machine.word == Ty::I32
            && slot.file == machine.banks[0].file;
        for parts in group.chunks(1 + usize::from(is_pair)) {
            let register = register(operands, parts[0]);
            let (ty, is_float) = kinds::of(operands, parts[0], is_result)?;
            let name = match slot.field {
                Some(field) => &operands.instruction().fields[field.index()].name,
                None => machine.isa.register_name(register),
            };
            let (name, is_float) = (name.into(), is_float && !is_pair);
            let value = Value { name, ty, is_pair, is_float, is_address: false, register };
            all.push((value, parts.to_vec()));
        }
    }
    Ok(all)
}

/// Marks the first argument in each address, and the results that are one of those moved on.
fn mark_addresses(
    operands: &mut Operands,
    arguments: &mut [(Value, Vec<usize>)],
    results: &mut [(Value, Vec<usize>)],
) {
    let machine = operands.machine;
    let position = |operands: &Operands, arguments: &[(Value, Vec<usize>)], sum: ExprId| {
        let added = addends(&operands.terms, sum);
        let slots = Vec::from_iter(added.into_iter().filter_map(|it| operands.slot_read(it)));
        arguments.iter().position(|(value, parts)| {
            let is_word = !value.is_pair && value.ty == machine.word;
            is_word
                && slots.contains(&parts[0])
                && bank_of(machine, value.register.file) == Some(machine.address_bank)
        })
    };
    for address in addresses(operands) {
        if let Some(at) = position(operands, arguments, address) {
            arguments[at].0.is_address = true;
        }
    }
    for case in 0..operands.cases.len() {
        for write in operands.cases[case].writes(&mut operands.terms, &machine.isa) {
            let moved = position(operands, arguments, write.value);
            let slot = operands.slot(write.file, write.index);
            if let Some((result, _)) = results.iter_mut().find(|it| Some(it.1[0]) == slot) {
                result.is_address |= moved.is_some_and(|at| arguments[at].0.is_address);
            }
        }
    }
}

impl Intrinsic {
    /// The intrinsic for an instruction, or why it has none.
    pub fn of(machine: &Machine, id: InstructionId) -> Result<Self, &'static str> {
        if machine.isa[id].name.contains(|it: char| !it.is_ascii_alphanumeric() && it != '_') {
            return Err("its name is no identifier");
        } else if machine.isa[id].fields.len() > 128 {
            return Err("it has too many fields");
        } else if let Some(pairing) = &machine.pairing
            && (machine.variants(id).is_some() || machine.isa[id].names_file(pairing.bytes))
        {
            return Err(
                "it names 8-bit registers, and compiled code keeps its values in pairs of those",
            );
        }
        let mut operands = Operands::of(machine, id, &[], Pinning::default())?;
        let (hazard, state) = (hazard(&operands)?, operands.state());
        let mentions = syntax::mentions(&mut operands);
        // What the syntax leaves out comes last.
        let rank = |at: usize| {
            let named = mentions.iter().position(|it| matches!(*it, Mention::Slot(it) if it == at));
            named.unwrap_or(mentions.len())
        };
        let mut order = Vec::from_iter(0..operands.slots.len());
        order.sort_by_key(|&at| rank(at));
        let [read, written] = [false, true].map(|writes| {
            let slots = &operands.slots;
            let counts =
                |&at: &usize| if writes { slots[at].is_written } else { slots[at].is_read };
            Vec::from_iter(order.iter().copied().filter(counts))
        });
        let mut arguments = values(&mut operands, read, false)?;
        let mut results = values(&mut operands, written, true)?;
        mark_addresses(&mut operands, &mut arguments, &mut results);

        let side_effects = match hazard {
            Some(_) => SideEffects::Any,
            None if state.is_empty() => SideEffects::None,
            None => SideEffects::State,
        };
        let numbered = |values: &[(Value, Vec<usize>)]| {
            Vec::from_iter((0..).zip(values.iter().flat_map(|it| it.1.iter().copied())))
        };
        let primitive =
            operands.primitive(&numbered(&arguments), &numbered(&results), side_effects);

        let (encoder, constants) = Encoder::new(&mut operands, &mentions)?;
        let first_rank = |parts: &[usize]| parts.iter().map(|&at| rank(at)).min().unwrap_or(0);
        let arguments = arguments.into_iter().map(|it| (first_rank(&it.1), Parameter::Value(it.0)));
        let mut parameters = Vec::from_iter(arguments.chain(constants));
        parameters.sort_by_key(|it| it.0);
        Ok(Self {
            parameters: parameters.into_iter().map(|it| it.1).collect(),
            results: results.into_iter().map(|it| it.0).collect(),
            primitive,
            encoder,
            hazard,
            state,
        })
    }

    /// The instruction with these values for its [`Parameter::Constant`]s, each extended by its sign.
    pub fn with_constants(&self, isa: &Isa, constants: &[i64]) -> Result<Primitive, BadConstants> {
        let mut primitive = self.primitive.clone();
        self.encoder.fill(isa, primitive.instruction, constants, &mut primitive.fields)?;
        Ok(primitive)
    }

    /// Whether it only gives its results, which depend on its operands alone.
    pub fn is_pure(&self) -> bool {
        self.primitive.side_effects == SideEffects::None
    }

    /// The values that the constant with this number may have, in words.
    pub fn range(&self, constant: usize) -> String {
        self.encoder.range(constant)
    }

    /// Why sandboxed code may not call it, given the machine's [`control_files`].
    pub fn hazard(&self, isa: &Isa, control_files: &[FileId]) -> Option<String> {
        let control = self.state.iter().find(|file| control_files.contains(file));
        self.hazard.map(String::from).or_else(|| {
            Some(format!("it touches `{}`, which steers jumps or accesses", isa[*control?].name))
        })
    }
}
