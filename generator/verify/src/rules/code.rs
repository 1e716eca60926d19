//! The instructions that a rule emits, and the goals that hold them to the meaning of its pattern.

use super::Value;
use super::program::{Accesses, Program, ROOT};
use crate::claim::Claim;
use crate::execute::{Argument, Execution, State, Surroundings};
use crate::isle::Entry;
use crate::lanes::result_width;
use crate::meaning;
use crate::placement::Placement;
use crate::terms::Term;
use crate::wide::{parts_of, width_of};
use ccgen_ir::Op;
use ccgen_model::Traits;
use ccgen_tables::{BankId, Form, Input, Machine, Yield};

pub struct Code<'m> {
    machine: &'m Machine,
    /// The writers of flags, with their arguments. Each is emitted right before each of its readers.
    waiting: Vec<(&'m Form, Vec<Value>)>,
    accesses: Accesses,
    /// The condition under which each instruction jumps to the label.
    jumps: Vec<Term>,
    /// The traits of each instruction, and whether it touches memory.
    emitted: Vec<(&'m Traits, bool)>,
    /// How often the rule hands its root to another entry term.
    pub delegated: usize,
}

impl<'m> Code<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        let (waiting, jumps, emitted) = Default::default();
        Self { machine, waiting, accesses: Accesses::default(), jumps, emitted, delegated: 0 }
    }

    /// What a constructor gives, if its arguments are of the kinds that it takes.
    pub(super) fn emit(
        &mut self,
        claim: &mut Claim<'m>,
        form: &'m Form,
        values: Vec<Value>,
    ) -> Option<Value> {
        if form.yields == Yield::Flags {
            self.waiting.push((form, values));
            return Some(Value::Flags(self.waiting.len() - 1));
        }
        let (result, _) = self.execute(claim, form, values)?;
        Some(
            result.filter(|_| form.yields == Yield::Register).map_or(Value::Token, Value::Register),
        )
    }

    /// Gives the first output, and what is known of the state outside the banks afterwards.
    fn execute(
        &mut self,
        claim: &mut Claim<'m>,
        form: &'m Form,
        values: Vec<Value>,
    ) -> Option<(Option<Term>, State)> {
        let machine = self.machine;
        let mut around = Surroundings::new(claim, machine);
        let (mut arguments, mut destination) = (Vec::new(), None);
        for (input, value) in form.inputs.iter().zip(values) {
            arguments.push(match (input, value) {
                (Input::Register(_), Value::Register(register)) => Argument::Register(register),
                (Input::Immediate(_), Value::Bits(packed)) => Argument::Packed(packed),
                (Input::Flags, Value::Flags(writer)) => {
                    let (writer, values) = self.waiting[writer].clone();
                    around.state = self.execute(claim, writer, values)?.1;
                    Argument::Flags
                }
                (Input::Target(target), Value::Token) => around.target(claim, target),
                _ => return None,
            });
            if let Some(&Argument::Target(_, address)) = arguments.last() {
                destination = Some(address);
            }
        }
        around.stores.clone_from(&self.accesses.stores);
        let placement = Placement::distinct(machine, form);
        let execution = Execution { machine, form, arguments: &arguments, placement: &placement };
        let outcome = execution.run(claim, &mut around);
        self.jumps.push(outcome.expect_sound(claim, destination));
        let touches_memory = !(outcome.loads.is_empty() && outcome.stores.is_empty());
        self.emitted.push((&machine.isa[form.instruction].traits, touches_memory));
        self.accesses.loads.extend(outcome.loads);
        self.accesses.stores.extend(outcome.stores);
        around.state.retain(|it, _| machine.banks.iter().all(|bank| bank.file != it.file));
        around.state.extend(outcome.flags);
        Some((outcome.outputs.first().copied(), around.state))
    }

    pub fn expect_result(
        &self,
        claim: &mut Claim,
        program: &Program,
        bank: BankId,
        register: Term,
    ) {
        let (value, ty) = (program[ROOT].value, program[ROOT].ty);
        let (width, low) = (width_of(ty), claim.terms.resize(register, width_of(ty), false));
        let (lane, is_arithmetic) = match program.operation(ROOT) {
            Some(Op::Lanes(op, lane)) if op.float_result(lane).is_some() => {
                (result_width(op, lane), true)
            }
            op => {
                (width, op.is_some_and(|op| op.gives_float() && !matches!(op, Op::Fneg | Op::Fabs)))
            }
        };
        for (part, start) in (0..parts_of(ty))
            .flat_map(|part| (0..width).step_by(lane.into()).map(move |it| (part, it)))
        {
            let [mut meant, given] = [value, low].map(|whole| {
                let part = claim.part(whole, part);
                claim.terms.slice(part, start, lane)
            });
            // Cranelift leaves open which NaN arithmetic gives.
            if is_arithmetic {
                let nans = [meant, given].map(|it| meaning::is_nan(&mut claim.terms, it));
                let both = claim.terms.all(nans);
                meant = claim.terms.select(both, given, meant);
            }
            claim.expect("the result", meant, given);
        }
        let extended = meaning::in_register(&mut claim.terms, low, bank, self.machine);
        if extended != low {
            let whole = claim.terms.resize(register, claim.terms.width(extended), false);
            claim.expect("the whole register", extended, whole);
        }
    }

    pub fn expect_branch(&self, claim: &mut Claim, program: &Program) {
        let holds = claim.terms.slice(program[ROOT].value, 0, 1);
        let jumps = claim.terms.any(self.jumps.iter().copied());
        claim.expect("whether it branches", holds, jumps);
    }

    /// Adds the goals on all but the result: memory, ordering, and the exactness of floats.
    pub fn expect_accesses(&self, claim: &mut Claim, program: &mut Program) {
        if self.emitted.iter().any(|it| it.0.inexact_float) {
            let asked = program.inexact_floats(claim);
            claim.expect_truth("whether inexact floats were asked for", true, asked);
        }
        let op = program.operation(ROOT);
        let expect = |claim: &mut Claim, what, holds| {
            let holds = claim.terms.truth(holds);
            claim.expect_truth(what, true, holds);
        };
        let is_pure = op.is_some_and(Op::is_pure) || program.entry == Entry::Branch;
        if self.delegated > 0 && !is_pure {
            // The other entry term's rule makes the root's access, so this one must make none.
            let once = self.delegated == 1 && program.entry != Entry::Effect;
            let alone = self.emitted.iter().all(|it| !it.1);
            return expect(claim, "whether it makes its access exactly once", once && alone);
        }
        let meant = &program.accesses;
        claim.expect_stores(&meant.stores, &self.accesses.stores, self.machine.isa.big_endian);
        claim.expect_loads(&meant.loads, &self.accesses.loads);

        let fenced = self.emitted.iter().any(|it| it.0.fence);
        let accessing = Vec::from_iter(self.emitted.iter().filter(|it| it.1));
        let atomic = |or_else| matches!(accessing[..], [only] if only.0.atomic || or_else);
        match op {
            Some(Op::Fence) => expect(claim, "whether it is a fence", fenced),
            Some(Op::AtomicLoad(_) | Op::AtomicStore(_)) => {
                expect(claim, "whether it is atomic, or has a fence", atomic(fenced))
            }
            Some(Op::AtomicRmw(..) | Op::AtomicCas(_)) => {
                expect(claim, "whether it is atomic", atomic(false))
            }
            _ => {}
        }
    }
}
