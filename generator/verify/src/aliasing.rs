//! Finds a few placements of a form's operands that stand for all that the allocator can choose.
//!
//! A behaviour sees its register fields in only two ways: in which of its accesses and operands are
//! the same register, and in the values that it computes from those fields, such as `rd = 0`. Together
//! these are a placement's *signature*, and two placements with one signature do the same. Samples
//! find most signatures. The solver is then asked for a legal placement with another, until there is
//! none.

use crate::Error;
use crate::placement::{Placement, candidates};
use crate::prove::{self, Answer, Effort, Solver};
use crate::terms::{Assignment, Term, Terms};
use ccgen_model::{Action, BinaryOp, Expr, FileId, Node, Register};
use ccgen_tables::{Form, Input, Machine, RegisterOperand};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Mutex, PoisonError};

/// The width of a register's index.
const INDEX: u8 = 16;
const SAMPLES: usize = 300;
/// The most signatures of one form.
const MOST_SIGNATURES: usize = 300;

/// The index of each operand's register in each placement, and whether they stand for all.
type Found = (Vec<Vec<u128>>, bool);

/// A question's terms, and which of them are its signature and its condition of legality.
type Shape = (Vec<Node>, Vec<Term>);

/// The answers so far. Most forms ask the same question as many others.
#[derive(Default)]
pub struct Placements(Mutex<FxHashMap<Shape, Found>>);

impl Placements {
    /// One placement for each signature, and whether that is known to be all.
    pub fn of(
        &self,
        machine: &Machine,
        form: &Form,
        solver: &Solver,
    ) -> Result<(Vec<Placement>, bool), Error> {
        let question = Question::new(machine, form);
        let roots = question.signature.iter().copied().chain([question.legal]);
        let (graph, roots) = question.terms.graph.extract(roots);
        let key = (graph.nodes, roots);
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let (found, complete) = known.map_or_else(|| question.answer(solver), Ok)?;
        let placement = |indices: &Vec<u128>| {
            let operands = question.operands.iter().zip(indices);
            let mut registers =
                operands.map(|(it, &n)| Register { file: it.file, index: n as u16 });
            let is_register = |input: &Input| matches!(input, Input::Register(_));
            let inputs = form.inputs.iter().map(|it| is_register(it).then(|| registers.next())?);
            Placement { inputs: inputs.collect(), outputs: registers.collect() }
        };
        let placements = found.iter().map(placement).collect();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key, (found, complete));
        Ok((placements, complete))
    }
}

/// A register operand, whose index is the variable of the same number.
struct Operand {
    declared: RegisterOperand,
    file: FileId,
    index: Term,
    choices: Vec<u16>,
}

struct Question {
    terms: Terms,
    /// The inputs that are registers, then the outputs.
    operands: Vec<Operand>,
    legal: Term,
    signature: Vec<Term>,
}

impl Question {
    fn new(machine: &Machine, form: &Form) -> Self {
        let mut terms = Terms::default();
        let register =
            |input: &Input| if let Input::Register(it) = input { Some(*it) } else { None };
        let declared = form.inputs.iter().filter_map(register);
        let operands = declared.chain(form.outputs.iter().map(|it| it.register)).map(|declared| {
            let file = machine.banks[machine.classes[declared.class.index()].bank.index()].file;
            let choices = candidates(machine, declared).iter().map(|it| it.index).collect();
            Operand { declared, file, index: terms.variable(INDEX), choices }
        });
        let operands = operands.collect();
        let legal = terms.truth(true);
        let mut question = Self { terms, operands, legal, signature: Vec::new() };
        question.constrain(form);
        question.observe(machine, form);
        question
    }

    /// States what the form asks of the allocator. All else is allowed.
    fn constrain(&mut self, form: &Form) {
        let (terms, mut conditions) = (&mut self.terms, Vec::new());
        for operand in &self.operands {
            let runs = operand.choices.chunk_by(|a, b| a + 1 == *b);
            let within = Vec::from_iter(runs.map(|run| in_run(terms, operand.index, run)));
            conditions.push(terms.any(within));
        }
        let (inputs, outputs) = self.operands.split_at(self.operands.len() - form.outputs.len());
        let places = form.inputs.iter().enumerate().filter(|it| matches!(it.1, Input::Register(_)));
        for (number, (output, declared)) in outputs.iter().zip(&form.outputs).enumerate() {
            for (input, (place, _)) in inputs.iter().zip(places.clone()) {
                if declared.tied == Some(place as u8) {
                    conditions.push(terms.equal(input.index, output.index));
                } else if declared.early && input.file == output.file {
                    conditions.push(terms.differ(input.index, output.index));
                }
            }
            let others = outputs[..number].iter().filter(|other| other.file == output.file);
            conditions.extend(others.map(|other| terms.differ(other.index, output.index)));
        }
        for pair in &form.distinct {
            let operands = inputs.iter().zip(places.clone());
            let named = Vec::from_iter(operands.filter(|it| pair.contains(&(it.1.0 as u8))));
            if let [(a, _), (b, _)] = named[..] {
                conditions.push(terms.differ(a.index, b.index));
            }
        }
        self.legal = terms.all(conditions);
    }

    /// The value of each field: a constant, a term of an operand's index, or an opaque immediate.
    fn fields(&mut self, machine: &Machine, form: &Form) -> Vec<Term> {
        let terms = &mut self.terms;
        let declared = machine.isa[form.instruction].fields.iter().zip(&form.fields);
        let mut fields =
            Vec::from_iter(declared.map(|(it, &n)| terms.constant(n.into(), it.width())));
        for input in &form.inputs {
            let open = match input {
                Input::Immediate(parts) => parts,
                Input::Target(target) => &target.reach.fields,
                Input::Register(_) | Input::Flags => continue,
            };
            open.iter()
                .for_each(|&(id, width)| fields[id.index()] = terms.make(Expr::Field(id), width));
        }
        for operand in &self.operands {
            let Some(field) = operand.declared.field else { continue };
            let encodings = &machine.classes[operand.declared.class.index()].encodings;
            let code = |index: u16| encodings[usize::from(index)].unwrap_or(0);
            let mut value = terms.constant(0, INDEX);
            for run in operand.choices.chunk_by(|&a, &b| a + 1 == b && code(a) + 1 == code(b)) {
                let offset = code(run[0]).wrapping_sub(run[0]);
                let own = terms.with(BinaryOp::Add, operand.index, offset.into());
                let within = in_run(terms, operand.index, run);
                value = terms.select(within, own, value);
            }
            fields[field.index()] = terms.resize(value, terms.width(fields[field.index()]), false);
        }
        fields
    }

    /// Works out the signature.
    fn observe(&mut self, machine: &Machine, form: &Form) {
        let (instruction, fields) = (&machine.isa[form.instruction], self.fields(machine, form));
        let terms = &mut self.terms;
        let values = terms.import(&instruction.graph, |_, _, node| match node.expr {
            Expr::Field(field) => Some(fields[field.index()]),
            _ => None,
        });
        let mut roots = Vec::from_iter(instruction.undefined_when);
        roots.extend(instruction.selected_when);
        let mut accesses = Vec::new();
        for effect in &instruction.effects {
            if effect.guard.is_some_and(|guard| terms.value(values[guard.index()]) == Some(0)) {
                continue;
            }
            roots.extend(effect.guard);
            match effect.action {
                Action::Register { file, index, value, .. } => {
                    accesses.push((file, values[index.index()]));
                    roots.push(value);
                }
                Action::Memory { address, value } => roots.extend([address, value]),
                Action::Jump { target } => roots.push(target),
                Action::Raise { .. } => {}
            }
        }
        let mut seen = Vec::from_iter(roots.iter().map(|root| values[root.index()]));

        // Whether each term is decided by the placement alone.
        let mut placed: Vec<bool> = Vec::new();
        for node in &terms.graph.nodes {
            let is_open = matches!(
                node.expr,
                Expr::Field(_) | Expr::Pc | Expr::Register(..) | Expr::Memory(_)
            );
            placed.push(!is_open && node.expr.operands().all(|operand| placed[operand.index()]));
        }
        let used = seen.iter().copied().chain(accesses.iter().map(|access| access.1));
        for term in terms.graph.reachable(used) {
            match terms.graph[term].expr {
                Expr::Register(file, index) => accesses.push((file, index)),
                expr if !placed[term.index()] => seen.extend(expr.operands()),
                _ => {}
            }
        }
        seen.retain(|term| placed[term.index()]);
        accesses.retain(|access| placed[access.1.index()]);
        accesses.extend(self.operands.iter().map(|operand| (operand.file, operand.index)));
        for (file, index) in accesses {
            let count = machine.isa[file].names.len() as u128;
            let wraps = terms.width(index) > INDEX || 1 << terms.width(index) > count;
            let wraps = wraps && terms.number(index).is_none();
            let index = if wraps { terms.with(BinaryOp::URem, index, count) } else { index };
            let index = terms.resize(index, INDEX, false);
            let operands =
                self.operands.iter().filter(|operand| operand.file == machine.isa.whole(file));
            let same = Vec::from_iter(operands.map(|operand| terms.equal(operand.index, index)));
            // Of a register that is no operand, it matters which one it is.
            let (is_operand, none) = (terms.any(same.iter().copied()), terms.constant(0, INDEX));
            let other = terms.value(index).is_none().then(|| terms.select(is_operand, none, index));
            seen.extend(same.into_iter().chain(other));
        }
        seen.retain(|&term| terms.value(term).is_none());
        seen.sort_unstable();
        seen.dedup();
        self.signature = seen;
    }

    fn answer(&self, solver: &Solver) -> Result<Found, Error> {
        let roots = self.signature.iter().copied().chain([self.legal]);
        let (graph, roots) = self.terms.graph.extract(roots);
        let mut terms = self.terms.emptied();
        let copied = terms.import(&graph, |_, _, _| None);
        let (legal, signature) = roots.split_last().expect("legality is among the roots");
        let (mut unseen, mut seen) = (copied[legal.index()], FxHashSet::default());
        let (mut found, mut values) = (Vec::new(), Vec::new());
        let mut rng = fastrand::Rng::with_seed(0);
        for round in 0.. {
            let mut indices = vec![0; self.operands.len()];
            if round < SAMPLES {
                for (number, operand) in self.operands.iter().enumerate() {
                    let shared = rng.choice(&indices[..number]).copied().filter(|_| rng.bool());
                    let own = rng.choice(&operand.choices).map_or(0, |&index| index.into());
                    indices[number] = shared.unwrap_or(own);
                }
            } else {
                match prove::ask(&terms, unseen, solver, Effort::Full)? {
                    Answer::Impossible => return Ok((found, true)),
                    Answer::Possible(given) if found.len() < MOST_SIGNATURES => {
                        given.into_iter().for_each(|(n, index)| indices[usize::from(n)] = index)
                    }
                    _ => break,
                }
            }
            graph.evaluate_all(&mut Assignment(&indices), &mut values);
            let own = Vec::from_iter(signature.iter().map(|term| values[term.index()]));
            if values[legal.index()] != 0 && seen.insert(own.clone()) {
                let parts = signature.iter().zip(own);
                let parts =
                    parts.map(|(it, value)| terms.with(BinaryOp::Eq, copied[it.index()], value));
                let parts: Vec<Term> = parts.collect();
                let same = terms.all(parts);
                let other = terms.not(same);
                unseen = terms.and(unseen, other);
                found.push(indices);
            } else if round >= SAMPLES {
                return Err(Error::Solver("its choice of registers does not hold".to_owned()));
            }
        }
        Ok((found, false))
    }
}

/// Whether an index is one of some consecutive ones.
fn in_run(terms: &mut Terms, index: Term, run: &[u16]) -> Term {
    let offset = terms.with(BinaryOp::Sub, index, run[0].into());
    terms.with(BinaryOp::ULt, offset, run.len() as u128)
}
