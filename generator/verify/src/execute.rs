//! Executes one form on terms, by its instruction's behaviour in the description.

use crate::claim::{Access, Claim, Store};
use crate::encoder;
use crate::meaning::in_register;
use crate::placement::Placement;
use crate::terms::Term;
use ccgen_model::{Action, BinaryOp, Expr, FieldId, FileId, Register};
use ccgen_tables::{BankId, Form, Input, Link, Machine, Region, Target};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const OVERWRITES: &str = "whether it changes a register that is no output";
const UNDEFINED: &str = "whether its behaviour is undefined";
const RAISES: &str = "whether it raises an exception";

/// The registers that are not operands, as far as they have been read or written.
pub type State = BTreeMap<Register, Term>;

/// The value of one of a form's inputs.
#[derive(Clone, Copy)]
pub enum Argument {
    /// All bits of a register.
    Register(Term),
    /// Packed fields, in 64 bits.
    Packed(Term),
    /// They are in the [`State`].
    Flags,
    /// The packed fields, and the address that they stand for.
    Target(Term, Term),
}

/// A register of a bank that holds a value. What is above that may be anything, unless the bank says.
pub fn held(claim: &mut Claim, machine: &Machine, bank: BankId, value: Term) -> Term {
    let value = in_register(&mut claim.terms, value, bank, machine);
    claim.terms.under_noise(value, machine.isa[machine.banks[bank.index()].file].width)
}

/// What a form does.
#[derive(Default)]
pub struct Outcome {
    pub outputs: Vec<Term>,
    /// What it writes outside the banks.
    pub flags: State,
    pub loads: Vec<Access>,
    pub stores: Vec<Store>,
    /// The condition and the destination of each jump.
    pub jumps: Vec<(Term, Term)>,
    /// Conditions under which it may not be used as it is, each with the reason.
    pub faults: Vec<(&'static str, Term)>,
}

/// What a form finds when it starts, beside its inputs.
#[derive(Clone)]
pub struct Surroundings {
    pub pc: Term,
    pub state: State,
    /// What earlier instructions have stored.
    pub stores: Vec<Store>,
    /// What each output held before.
    earlier: FxHashMap<(usize, u8), Term>,
}

impl Surroundings {
    /// At any address that an instruction can have.
    pub fn new(claim: &mut Claim, machine: &Machine) -> Self {
        let lengths =
            machine.isa.instructions.iter().fold(0, |all, instruction| all | instruction.bytes);
        let anywhere = claim.terms.variable(machine.isa.address_width);
        let pc = claim.terms.with(BinaryOp::And, anywhere, u128::MAX << lengths.trailing_zeros());
        Self { pc, state: State::new(), stores: Vec::new(), earlier: FxHashMap::default() }
    }

    /// Any place that a target can name.
    pub fn target<'m>(&self, claim: &mut Claim<'m>, target: &'m Target) -> Argument {
        let value = claim.input(if target.relative { "distance" } else { "target" }, 64);
        let packed = encoder::assume_fit(claim, &target.reach, &[value]);
        let terms = &mut claim.terms;
        let value = terms.slice(value, 0, terms.width(self.pc));
        let origin = match target.region {
            Some(Region { bits, ahead }) => {
                let inside = terms.with(BinaryOp::Add, self.pc, ahead.into());
                terms.with(
                    BinaryOp::And,
                    inside,
                    ccgen_model::mask(terms.width(inside)) >> bits << bits,
                )
            }
            None if target.relative => self.pc,
            None => return Argument::Target(packed, value),
        };
        Argument::Target(packed, terms.binary(BinaryOp::Add, origin, value))
    }
}

pub struct Execution<'a, 'm> {
    pub machine: &'m Machine,
    pub form: &'m Form,
    pub arguments: &'a [Argument],
    pub placement: &'a Placement,
}

impl Execution<'_, '_> {
    pub fn run(&self, claim: &mut Claim, around: &mut Surroundings) -> Outcome {
        let (isa, mut outcome) = (&self.machine.isa, Outcome::default());
        let instruction = &isa[self.form.instruction];
        let fields = self.fields(claim, &mut outcome);
        let mut values: Vec<Term> = Vec::with_capacity(instruction.graph.nodes.len());
        for node in &instruction.graph.nodes {
            values.push(match node.expr.map(|operand| values[operand.index()]) {
                Expr::Field(field) => fields[field.index()],
                Expr::Pc => around.pc,
                Expr::Register(file, index) => match self.register(claim, file, index) {
                    Some(register) => self.read(claim, around, register),
                    None => claim.terms.variable(node.width),
                },
                Expr::Memory(address) => {
                    let value = claim.read(&around.stores, address, node.width, isa.big_endian);
                    outcome.loads.push(Access { address, value });
                    value
                }
                expr => claim.terms.make(expr, node.width),
            });
        }
        let value = |id: Term| values[id.index()];
        outcome.faults.extend(instruction.undefined_when.map(|when| (UNDEFINED, value(when))));
        outcome.faults.extend(instruction.selected_when.map(|when| {
            ("whether its bits are another instruction", claim.terms.not(value(when)))
        }));
        for (place, (output, register)) in
            self.form.outputs.iter().zip(&self.placement.outputs).enumerate()
        {
            let width = isa[register.file].width;
            outcome.outputs.push(match output.tied {
                Some(_) => self.read(claim, around, *register),
                None => *around
                    .earlier
                    .entry((place, width))
                    .or_insert_with(|| claim.terms.variable(width)),
            });
        }
        // The parts of each output, until they are all written.
        let parts = outcome.outputs.iter().zip(&self.placement.outputs).map(|(&old, register)| {
            Vec::from_iter((0..isa.parts(register.file).count()).map(|n| claim.part(old, n)))
        });
        let mut outputs = Vec::from_iter(parts);
        for effect in &instruction.effects {
            let guard = effect.guard.map_or_else(|| claim.terms.truth(true), value);
            match effect.action {
                _ if claim.terms.value(guard) == Some(0) => {}
                Action::Register { file, index, low, value: written } => {
                    let register = self.register(claim, file, value(index));
                    self.write(
                        claim,
                        around,
                        (&mut outcome, &mut outputs),
                        register,
                        (guard, low, value(written)),
                    );
                }
                Action::Memory { address, value: written } => {
                    outcome.stores.push(Store {
                        guard,
                        access: Access { address: value(address), value: value(written) },
                    });
                }
                Action::Jump { target } => outcome.jumps.push((guard, value(target))),
                Action::Raise { .. } => outcome.faults.push((RAISES, guard)),
            }
        }
        outcome.outputs = outputs.iter().map(|parts| claim.with_parts(parts)).collect();
        self.excuse_misalignment(claim, &mut outcome);
        // To write a register's own value back does no harm.
        for (register, new) in std::mem::take(&mut outcome.flags) {
            if self.form.writes_flags && !self.is_protected(register) {
                outcome.flags.insert(register, new);
            } else {
                let old = self.read(claim, around, register);
                outcome.faults.push((OVERWRITES, claim.terms.differ(old, new)));
            }
        }
        let stores = claim.terms.any(outcome.stores.iter().map(|store| store.guard));
        let loads = claim.terms.truth(!outcome.loads.is_empty());
        for (declared, does) in [(self.form.loads, loads), (self.form.stores, stores)] {
            let what = "whether it touches memory unknown to the scheduler";
            outcome.faults.extend((!declared).then_some((what, does)));
        }
        outcome
    }

    /// On a machine that needs alignment, compiled code makes no misaligned access, so one may fault.
    fn excuse_misalignment(&self, claim: &mut Claim, outcome: &mut Outcome) {
        let Some(limit) = self.machine.isa.platform.access_alignment else { return };
        let terms = &mut claim.terms;
        let mut aligned = terms.truth(true);
        for access in outcome.loads.iter().chain(outcome.stores.iter().map(|it| &it.access)) {
            let bytes = (terms.width(access.value) / 8).min(limit).max(1);
            let low = terms.with(BinaryOp::And, access.address, (bytes - 1).into());
            let is_zero = terms.with(BinaryOp::Eq, low, 0);
            aligned = terms.and(aligned, is_zero);
        }
        for fault in outcome.faults.iter_mut().filter(|it| [UNDEFINED, RAISES].contains(&it.0)) {
            fault.1 = terms.and(fault.1, aligned);
        }
    }

    /// Whether compiled code keeps something in a register, so that it is no flag.
    fn is_protected(&self, register: Register) -> bool {
        let Machine { banks, convention, .. } = self.machine;
        let file = self.machine.isa.whole(register.file);
        banks.iter().any(|it| it.file == file && it.allocatable.contains(&register.index))
            || [convention.stack_pointer, convention.pushed_on()].contains(&register)
            || convention.link == Link::Special(register)
    }

    /// The value of each field.
    fn fields(&self, claim: &mut Claim, outcome: &mut Outcome) -> Vec<Term> {
        let (terms, form) = (&mut claim.terms, self.form);
        let declared = self.machine.isa[form.instruction].fields.iter().zip(&form.fields);
        let mut fields: Vec<Term> =
            declared.map(|(field, &value)| terms.constant(value.into(), field.width())).collect();
        let mut named = Vec::from_iter(
            form.outputs
                .iter()
                .map(|output| output.register)
                .zip(self.placement.outputs.iter().copied()),
        );
        for ((input, argument), register) in
            form.inputs.iter().zip(self.arguments).zip(&self.placement.inputs)
        {
            let (parts, packed): (&[(FieldId, u8)], Term) = match (input, *argument) {
                (Input::Immediate(parts), Argument::Packed(packed)) => (parts, packed),
                (Input::Target(target), Argument::Target(packed, _)) => {
                    (&target.reach.fields, packed)
                }
                (Input::Register(operand), _) => {
                    named.extend(register.map(|register| (*operand, register)));
                    continue;
                }
                _ => continue,
            };
            let mut low = 0;
            for &(field, width) in parts {
                fields[field.index()] = terms.slice(packed, low, width);
                low += width;
            }
            if low < 64 {
                let excess = terms.slice(packed, low, 64 - low);
                let fits = terms.with(BinaryOp::Eq, excess, 0);
                outcome.faults.push(("whether an immediate overflows its fields", terms.not(fits)));
            }
        }
        for (operand, register) in named {
            let encodings = &self.machine.classes[operand.class.index()].encodings;
            match (operand.field, encodings.get(usize::from(register.index)).copied().flatten()) {
                (_, None) => {
                    outcome.faults.push(("whether an operand has no register", terms.truth(true)))
                }
                (Some(field), Some(code)) => {
                    fields[field.index()] =
                        terms.constant(code.into(), terms.width(fields[field.index()]))
                }
                (None, Some(_)) => {}
            }
        }
        fields
    }

    fn register(&self, claim: &Claim, file: FileId, index: Term) -> Option<Register> {
        let count = self.machine.isa[file].names.len() as u128;
        Some(Register { file, index: (claim.terms.value(index)? % count) as u16 })
    }

    /// The register of which one of the model's is a part, and that part's number.
    fn within(&self, Register { file, index }: Register) -> (Register, usize) {
        let isa = &self.machine.isa;
        (
            Register { file: isa.whole(file), index },
            isa.parts(file).take_while(|&it| it != file).count(),
        )
    }

    fn read(&self, claim: &mut Claim, around: &mut Surroundings, register: Register) -> Term {
        let (isa, (whole, part)) = (&self.machine.isa, self.within(register));
        match self.placement.inputs.iter().zip(self.arguments).find(|input| *input.0 == Some(whole))
        {
            Some((_, &Argument::Register(value))) => claim.part(value, part),
            _ => *around
                .state
                .entry(register)
                .or_insert_with(|| claim.terms.variable(isa[register.file].width)),
        }
    }

    fn write(
        &self,
        claim: &mut Claim,
        around: &mut Surroundings,
        (outcome, outputs): (&mut Outcome, &mut [Vec<Term>]),
        register: Option<Register>,
        (guard, low, value): (Term, u8, Term),
    ) {
        let Some(register) = register else { return outcome.faults.push((OVERWRITES, guard)) };
        let (whole, part) = self.within(register);
        let old = match self.placement.outputs.iter().position(|&output| output == whole) {
            Some(place) => &mut outputs[place][part],
            None => {
                outcome.flags.entry(register).or_insert_with(|| self.read(claim, around, register))
            }
        };
        let new = claim.terms.overwritten(*old, low, value);
        *old = claim.terms.select(guard, new, *old);
    }
}

impl Outcome {
    /// Adds the goals that the form has no fault, and that any jump goes to `destination`. Gives the
    /// condition under which it jumps.
    pub fn expect_sound(&self, claim: &mut Claim, destination: Option<Term>) -> Term {
        for &(what, condition) in &self.faults {
            claim.expect_truth(what, false, condition);
        }
        let jumps = self.jumps(claim);
        if let Some(destination) = destination {
            let actual = self.destination(claim, destination);
            claim.expect("where it jumps", destination, actual);
        } else {
            claim.expect_truth("whether it jumps", false, jumps);
        }
        jumps
    }

    pub fn jumps(&self, claim: &mut Claim) -> Term {
        claim.terms.any(self.jumps.iter().map(|jump| jump.0))
    }

    /// Where it jumps, or else `otherwise`.
    pub fn destination(&self, claim: &mut Claim, otherwise: Term) -> Term {
        self.jumps
            .iter()
            .fold(otherwise, |earlier, &(guard, target)| claim.terms.select(guard, target, earlier))
    }
}
