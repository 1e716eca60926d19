//! Runs a fixed sequence of forms, whose registers are chosen after allocation.

use crate::claim::{Access, Claim, Store};
use crate::execute::{Argument, Execution, State, Surroundings, held};
use crate::placement::Placement;
use crate::terms::Term;
use ccgen_ir::Ty;
use ccgen_model::BinaryOp;
use ccgen_tables::{BankId, Input, Machine, Source, Step};

pub struct Sequence<'m> {
    machine: &'m Machine,
    pub claim: Claim<'m>,
    around: Surroundings,
    /// The values in its register operands.
    pub operands: Vec<Term>,
    /// The packed fields of its constant.
    pub immediate: Option<Term>,
    /// Where it may jump: to its label, once a step has that as an input.
    pub destination: Option<Term>,
}

/// What a sequence does.
pub struct Done {
    /// The last step's first output, and its bank.
    pub result: Option<Term>,
    pub bank: Option<BankId>,
    /// Whether it jumps.
    pub jumps: Term,
    pub loads: Vec<Access>,
    pub stores: Vec<Store>,
}

/// The names of a sequence's forms.
pub fn names(machine: &Machine, code: &[Step]) -> String {
    Vec::from_iter(code.iter().map(|step| &*machine.forms[step.form.index()].name)).join(", ")
}

impl<'m> Sequence<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        let mut claim = Claim::default();
        let around = Surroundings::new(&mut claim, machine);
        claim.inputs.push(("pc".to_owned(), around.pc));
        Self { machine, claim, around, operands: Vec::new(), immediate: None, destination: None }
    }

    /// The flags as the steps have left them. Later steps find them unknown.
    pub fn take_state(&mut self) -> State {
        std::mem::take(&mut self.around.state)
    }

    /// The flags as the next step will find them.
    pub fn state(&mut self) -> &mut State {
        &mut self.around.state
    }

    /// The address of the next step.
    pub fn pc(&self) -> Term {
        self.around.pc
    }

    /// Also adds the goals that no step has a fault, or jumps anywhere but to the destination.
    pub fn run(&mut self, code: &[Step]) -> Done {
        let (machine, jumps) = (self.machine, self.claim.terms.truth(false));
        let mut done =
            Done { result: None, bank: None, jumps, loads: Vec::new(), stores: Vec::new() };
        // What each step left, and each operand that a step overwrote.
        let mut registers: Vec<(Source, Term)> = Vec::new();
        for (number, step) in code.iter().enumerate() {
            let form = &machine.forms[step.form.index()];
            let inputs = form.inputs.iter().zip(&step.inputs);
            let arguments =
                Vec::from_iter(inputs.map(|(it, &source)| self.argument(it, source, &registers)));
            let placement = Placement::distinct(machine, form);
            let execution =
                Execution { machine, form, arguments: &arguments, placement: &placement };
            self.around.stores.clone_from(&done.stores);
            let outcome = execution.run(&mut self.claim, &mut self.around);
            let jumps = outcome.expect_sound(&mut self.claim, self.destination);
            done.jumps = self.claim.terms.or(done.jumps, jumps);
            for (output, &value) in form.outputs.iter().zip(&outcome.outputs) {
                registers.extend(output.tied.map(|input| (step.inputs[usize::from(input)], value)));
            }
            done.result = outcome.outputs.first().copied();
            done.bank =
                form.outputs.first().map(|it| machine.classes[it.register.class.index()].bank);
            registers.extend(done.result.map(|result| (Source::Step(number as u8), result)));
            done.loads.extend(outcome.loads);
            done.stores.extend(outcome.stores);
            self.around.state.extend(outcome.flags);
            let bytes = machine.isa[form.instruction].bytes;
            self.around.pc = self.claim.terms.with(BinaryOp::Add, self.around.pc, bytes.into());
        }
        done
    }

    /// An input for which the sequence has no value may be anything.
    fn argument(
        &mut self,
        input: &'m Input,
        source: Source,
        registers: &[(Source, Term)],
    ) -> Argument {
        match (input, source) {
            (Input::Register(operand), _) => {
                if let Some(&(_, value)) = registers.iter().rfind(|it| it.0 == source) {
                    return Argument::Register(value);
                }
                let value = match source {
                    Source::Operand(number) => self.operands.get(usize::from(number)).copied(),
                    _ => None,
                };
                let value =
                    value.unwrap_or_else(|| self.claim.terms.variable(self.machine.word.bits()));
                let bank = self.machine.classes[operand.class.index()].bank;
                Argument::Register(held(&mut self.claim, self.machine, bank, value))
            }
            (Input::Flags, _) => Argument::Flags,
            (Input::Target(target), _) => {
                let argument = self.around.target(&mut self.claim, target);
                if let Argument::Target(_, address) = argument {
                    self.destination = Some(address);
                }
                argument
            }
            (Input::Immediate(_), Source::Fields(packed)) => {
                Argument::Packed(self.claim.terms.constant(packed.into(), 64))
            }
            (Input::Immediate(_), _) => {
                let packed = self.immediate.filter(|_| source == Source::Immediate(0));
                Argument::Packed(packed.unwrap_or_else(|| self.claim.input("fields", 64)))
            }
        }
    }
}

impl Done {
    /// Adds the goal that the result's low bits are these.
    pub fn expect_result(&self, claim: &mut Claim, ty: Ty, expected: Term) {
        let width = claim.terms.width(expected);
        let result = self.result.unwrap_or_else(|| claim.terms.variable(width));
        let result = claim.terms.resize(result, width, false);
        claim.expect("the result", expected, result);
        claim.expect_upper_parts(ty, expected, result);
    }
}
