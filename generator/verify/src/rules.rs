//! From an ISLE rule to claims.
//!
//! The rule is run on an unknown program: a pattern decides what a node is, where the back end would
//! look at it. Where a pattern leaves an operation or a type open, the rule is run once for each.

use crate::claim::{Access, Claim, Store};
use crate::execute::{Argument, Execution, Placement, State, Surroundings, held};
use crate::isle::{Entry, Role, RuleFiles, Variant};
use crate::meaning;
use crate::terms::Term;
use ccgen_ir::{Op, Ty};
use ccgen_tables::{BankId, Form, Input, Machine, Yield};
use cranelift_isle::sema::{Expr, Pattern, Rule, TermId};

/// The most runs of one rule, those that match nothing included.
const MOST_RUNS: usize = 4096;
/// The most patterns and expressions that one run visits.
const MOST_STEPS: u32 = 2000;

/// One way for a rule to fire.
pub struct Case<'m> {
    pub claim: Claim<'m>,
    /// The operation at the root, and its type or that of the values compared.
    pub operation: Option<(Op, Ty)>,
    pub has_floats: bool,
}

/// Every way for a rule to fire, or why they cannot be listed.
pub fn cases<'m>(
    files: &RuleFiles<'m>,
    rule: &Rule,
    entry: Entry,
) -> Result<Vec<Case<'m>>, &'static str> {
    let (mut cases, mut script) = (Vec::new(), Vec::new());
    for _ in 0..MOST_RUNS {
        let mut run = Run::new(files, script);
        let outcome = run.entry(rule, entry);
        script = std::mem::take(&mut run.script);
        match outcome {
            Ok(operation) => {
                cases.push(Case { claim: run.claim, operation, has_floats: run.has_floats })
            }
            Err(Stop::NoMatch) => {}
            Err(Stop::Unsupported(reason)) => return Err(reason),
        }
        while script.pop_if(|choice| choice.taken + 1 == choice.among).is_some() {}
        match script.last_mut() {
            Some(choice) => choice.taken += 1,
            None => return Ok(cases),
        }
    }
    Err("it matches too many different programs")
}

#[derive(Clone, Copy)]
struct Choice {
    taken: usize,
    among: usize,
}

enum Stop {
    NoMatch,
    Unsupported(&'static str),
}

type Step<T> = Result<T, Stop>;

fn require(holds: bool) -> Step<()> {
    if holds { Ok(()) } else { Err(Stop::NoMatch) }
}

const ILL_TYPED: Stop = Stop::Unsupported("it passes a value that has no meaning there");

/// The value of an ISLE expression.
#[derive(Clone)]
enum Value {
    /// An index into [`Run::nodes`].
    Node(usize),
    /// In 64 bits.
    Integer(Term),
    Bool(bool),
    Type(Ty),
    Variant(Variant),
    Register(Term),
    Flags(State),
    /// A label, an effect, or an operand that a node does not have.
    Opaque,
}

#[derive(Clone)]
struct Node {
    ty: Ty,
    value: Term,
    is_comparison: bool,
    /// The place of its operation in [`RuleFiles::operations`], its constant and its operands.
    parts: Option<(usize, Term, Vec<usize>)>,
}

/// What a pattern means, or what code does, beside giving a result.
#[derive(Clone, Default)]
struct Effects {
    loads: Vec<Access>,
    stores: Vec<Store>,
}

#[derive(Clone)]
struct Run<'f, 'm> {
    files: &'f RuleFiles<'m>,
    machine: &'m Machine,
    /// The choices to make; past its end, each is the first.
    script: Vec<Choice>,
    choices_made: usize,
    /// Counts the decisions about the unknown program.
    decisions: usize,
    steps: u32,
    claim: Claim<'m>,
    nodes: Vec<Node>,
    has_floats: bool,
    meant: Effects,
    done: Effects,
    jumps: Vec<Term>,
    emitted: Vec<&'m Form>,
}

impl<'f, 'm> Run<'f, 'm> {
    fn new(files: &'f RuleFiles<'m>, script: Vec<Choice>) -> Self {
        Self {
            files,
            machine: files.machine,
            script,
            choices_made: 0,
            decisions: 0,
            steps: 0,
            claim: Claim::default(),
            nodes: Vec::new(),
            has_floats: false,
            meant: Effects::default(),
            done: Effects::default(),
            jumps: Vec::new(),
            emitted: Vec::new(),
        }
    }

    fn choose<T: Clone>(&mut self, options: &[T]) -> Step<T> {
        self.decisions += 1;
        require(!options.is_empty())?;
        if self.choices_made == self.script.len() {
            self.script.push(Choice { taken: 0, among: options.len() });
        }
        self.choices_made += 1;
        Ok(options[self.script[self.choices_made - 1].taken].clone())
    }

    fn count_step(&mut self) -> Step<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            Err(Stop::Unsupported("it is too long, or recurs"))
        } else {
            Ok(())
        }
    }

    fn add_node(&mut self, ty: Ty, is_comparison: bool) -> usize {
        let variable = self.claim.terms.variable(if is_comparison { 1 } else { ty.bits() });
        let value = self.claim.terms.resize(variable, ty.bits(), false);
        self.nodes.push(Node { ty, value, is_comparison, parts: None });
        self.nodes.len() - 1
    }

    fn operation(&self, node: usize) -> Option<Op> {
        self.nodes[node].parts.as_ref().map(|parts| self.files.operations[parts.0].0)
    }

    /// Runs a rule from its entry term, and adds the goals.
    fn entry(&mut self, rule: &Rule, entry: Entry) -> Step<Option<(Op, Ty)>> {
        let ty = if entry == Entry::Branch {
            Ty::I32
        } else {
            self.choose(meaning::types(self.machine))?
        };
        let root = self.add_node(ty, entry == Entry::Branch);
        let mut bindings = self.bind(rule, &[Value::Node(root), Value::Opaque])?;
        let op = self.operation(root);
        require(op.is_none_or(|op| meaning::is_effect(op) == (entry == Entry::Effect)))?;
        for (variable, value) in rule.vars.iter().zip(&bindings) {
            if let Some(Value::Node(node)) = value {
                self.claim
                    .inputs
                    .push((self.files.text(variable.name).to_owned(), self.nodes[*node].value));
            }
        }
        let result = self.evaluate(&rule.rhs, &mut bindings)?;
        let value = self.nodes[root].value;
        match (entry, result) {
            (Entry::Value(bank), Value::Register(register)) => {
                self.expect_result(bank, op, value, register)
            }
            (Entry::Branch, _) => {
                let (holds, jumps) =
                    (self.claim.terms.slice(value, 0, 1), self.claim.terms.any(self.jumps.clone()));
                self.claim.expect("whether it branches", holds, jumps);
            }
            (Entry::Effect, _) if op.is_some() => {}
            _ => return Err(Stop::Unsupported("it does not say what it matches")),
        }
        self.expect_effects(op);
        let compared = self.nodes[root].parts.as_ref().and_then(|parts| parts.2.first());
        let ty = compared
            .filter(|_| op.is_some_and(Op::is_comparison))
            .map_or(ty, |&node| self.nodes[node].ty);
        Ok(if entry == Entry::Branch { Some((Op::Brif, ty)) } else { op.map(|op| (op, ty)) })
    }

    fn expect_result(&mut self, bank: BankId, op: Option<Op>, mut value: Term, register: Term) {
        let terms = &mut self.claim.terms;
        let low = terms.resize(register, terms.width(value), false);
        // Cranelift leaves open which NaN arithmetic gives.
        if op.is_some_and(|op| op.gives_float() && !matches!(op, Op::Fneg | Op::Fabs)) {
            let (meant, given) = (meaning::is_nan(terms, value), meaning::is_nan(terms, low));
            let both = terms.and(meant, given);
            value = terms.select(both, low, value);
        }
        self.claim.expect("the result", value, low);
        if bank == BankId::GENERAL {
            let terms = &mut self.claim.terms;
            let extended = meaning::in_general_register(terms, low, self.machine);
            let whole = terms.resize(register, self.machine.word.bits(), false);
            self.claim.expect("the whole register", extended, whole);
        }
    }

    fn expect_effects(&mut self, op: Option<Op>) {
        self.claim.expect_stores(
            &self.meant.stores,
            &self.done.stores,
            self.machine.isa.big_endian,
        );
        for load in &self.done.loads {
            let terms = &mut self.claim.terms;
            let mut alike = self.meant.loads.clone();
            alike.retain(|meant| terms.width(meant.value) == terms.width(load.value));
            let Some(first) = alike.first() else {
                let reads = terms.truth(true);
                self.claim.expect_truth(
                    "whether it reads other bytes than its pattern",
                    false,
                    reads,
                );
                continue;
            };
            let nearest = alike[1..].iter().fold(first.address, |nearest, other| {
                let same = terms.equal(other.address, load.address);
                terms.select(same, other.address, nearest)
            });
            self.claim.expect("the address read", nearest, load.address);
        }
        let mut traits = self.emitted.iter().map(|form| &self.machine.isa[form.instruction].traits);
        let (what, holds) = match op {
            Some(Op::Fence) => ("whether it is a fence", traits.any(|traits| traits.fence)),
            Some(Op::AtomicRmw(..) | Op::AtomicCas(_)) => {
                ("whether it is atomic", traits.any(|traits| traits.atomic))
            }
            _ => return,
        };
        let holds = self.claim.terms.truth(holds);
        self.claim.expect_truth(what, true, holds);
    }

    /// Matches a rule's patterns and conditions, and gives its variables' values.
    fn bind(&mut self, rule: &Rule, arguments: &[Value]) -> Step<Vec<Option<Value>>> {
        let mut bindings = vec![None; rule.vars.len()];
        self.match_all(&rule.args, arguments, &mut bindings)?;
        for condition in &rule.iflets {
            let value = self.evaluate(&condition.rhs, &mut bindings)?;
            self.matches(&condition.lhs, &value, &mut bindings)?;
        }
        Ok(bindings)
    }

    fn match_all(
        &mut self,
        patterns: &[Pattern],
        values: &[Value],
        bindings: &mut [Option<Value>],
    ) -> Step<()> {
        patterns
            .iter()
            .zip(values)
            .try_for_each(|(pattern, value)| self.matches(pattern, value, bindings))
    }

    fn matches(
        &mut self,
        pattern: &Pattern,
        value: &Value,
        bindings: &mut [Option<Value>],
    ) -> Step<()> {
        self.count_step()?;
        let other = match pattern {
            Pattern::Wildcard(_) => return Ok(()),
            Pattern::BindPattern(_, variable, inner) => {
                bindings[variable.index()] = Some(value.clone());
                return self.matches(inner, value, bindings);
            }
            Pattern::And(_, all) => {
                return all.iter().try_for_each(|inner| self.matches(inner, value, bindings));
            }
            Pattern::Term(_, term, patterns) => {
                let parts = self.extract(*term, patterns, value)?;
                return self.match_all(patterns, &parts, bindings);
            }
            Pattern::Var(ty, variable) => Expr::Var(*ty, *variable),
            Pattern::ConstBool(ty, constant) => Expr::ConstBool(*ty, *constant),
            Pattern::ConstInt(ty, constant) => Expr::ConstInt(*ty, *constant),
            Pattern::ConstPrim(ty, name) => Expr::ConstPrim(*ty, *name),
        };
        match (value, &self.evaluate(&other, bindings)?) {
            (&Value::Node(a), &Value::Node(b)) => {
                require(self.nodes[a].ty == self.nodes[b].ty)?;
                self.equate(self.nodes[a].value, self.nodes[b].value)
            }
            (&Value::Integer(a), &Value::Integer(b)) => self.equate(a, b),
            (Value::Bool(a), Value::Bool(b)) => require(a == b),
            (Value::Type(a), Value::Type(b)) => require(a == b),
            (Value::Variant(a), Value::Variant(b)) => require(a == b),
            _ => Err(ILL_TYPED),
        }
    }

    fn equate(&mut self, a: Term, b: Term) -> Step<()> {
        if let Some((a, b)) = self.claim.terms.value(a).zip(self.claim.terms.value(b)) {
            return require(a == b);
        }
        self.decisions += 1;
        self.claim.equate(a, b);
        Ok(())
    }

    /// What an extractor makes of a value.
    fn extract(&mut self, term: TermId, patterns: &[Pattern], value: &Value) -> Step<Vec<Value>> {
        Ok(match (self.files.roles[term.index()], value) {
            (Role::Variant, Value::Variant(Variant(own, fields))) => {
                require(*own == term)?;
                fields.iter().cloned().map(Value::Variant).collect()
            }
            (Role::Node, &Value::Node(node)) => {
                let (operation, constant, operands) = match self.nodes[node].parts.clone() {
                    Some(parts) => parts,
                    None => self.decide(node, &patterns[0])?,
                };
                // The back end may decline to take a node apart.
                self.decisions += 1;
                let op = Value::Variant(self.files.operations[operation].1.clone());
                let operands = (0..3).map(|place| {
                    operands.get(place).map_or(Value::Opaque, |&node| Value::Node(node))
                });
                [op, Value::Type(self.nodes[node].ty), Value::Integer(constant)]
                    .into_iter()
                    .chain(operands)
                    .collect()
            }
            (Role::Typed, &Value::Node(node)) => {
                vec![Value::Type(self.nodes[node].ty), value.clone()]
            }
            (Role::InBank, Value::Node(_)) => {
                self.decisions += 1;
                vec![value.clone()]
            }
            (Role::Immediate(_), _) => vec![self.construct(term, vec![value.clone()])?],
            (Role::Node | Role::InBank, Value::Opaque) => return Err(Stop::NoMatch),
            _ => return Err(ILL_TYPED),
        })
    }

    /// Makes a node one of the operations that a pattern allows, on unknown operands.
    fn decide(&mut self, node: usize, pattern: &Pattern) -> Step<(usize, Term, Vec<usize>)> {
        let Node { ty, value, is_comparison, .. } = self.nodes[node];
        let mut options = Vec::new();
        for (place, (op, spelling)) in self.files.operations.iter().enumerate() {
            if allows(pattern, spelling)
                && (op.is_comparison() || !is_comparison)
                && (node == 0 || op.is_pure() || matches!(op, Op::Load(_)))
            {
                options.extend(
                    meaning::signatures(*op, ty, self.machine)
                        .into_iter()
                        .map(|types| (place, *op, types)),
                );
            }
        }
        let (place, op, types) = self.choose(&options)?;
        let operands = types
            .iter()
            .enumerate()
            .map(|(place, &ty)| self.add_node(ty, op == Op::Select && place == 0));
        let operands: Vec<usize> = operands.collect();
        let values: Vec<Term> = operands.iter().map(|&operand| self.nodes[operand].value).collect();
        self.has_floats |= meaning::is_float(op);
        self.claim.assumptions.push(meaning::precondition(
            &mut self.claim.terms,
            op,
            &values,
            self.machine,
        ));
        let meant = match meaning::access_width(op, ty) {
            Some(width) => self.access(op, ty, width, &values)?,
            None => meaning::value(&mut self.claim.terms, op, ty, &values, self.machine),
        };
        meant.into_iter().for_each(|meant| self.claim.equate(value, meant));
        let constant = if op == Op::Iconst {
            self.claim.inputs.push(("constant".to_owned(), value));
            self.claim.terms.resize(value, 64, false)
        } else {
            self.claim.terms.variable(64)
        };
        Ok(self.nodes[node].parts.insert((place, constant, operands)).clone())
    }

    fn access(&mut self, op: Op, ty: Ty, width: u8, operands: &[Term]) -> Step<Option<Term>> {
        require(width <= ty.bits())?;
        let (mut operands, place) = (operands.to_vec(), usize::from(meaning::is_effect(op)));
        operands[place] =
            self.claim.terms.resize(operands[place], self.machine.isa.address_width, false);
        let old = (!meaning::is_effect(op)).then(|| self.claim.read(operands[place], width));
        self.meant.loads.extend(old.map(|value| Access { address: operands[place], value }));
        let (result, store) = meaning::access(&mut self.claim.terms, op, ty, &operands, old);
        self.meant.stores.extend(store);
        Ok(result)
    }

    fn evaluate(&mut self, expr: &Expr, bindings: &mut [Option<Value>]) -> Step<Value> {
        self.count_step()?;
        Ok(match expr {
            Expr::Var(_, variable) => bindings[variable.index()].clone().ok_or(ILL_TYPED)?,
            Expr::ConstBool(_, constant) => Value::Bool(*constant),
            Expr::ConstInt(_, constant) => {
                Value::Integer(self.claim.terms.constant(*constant as u128, 64))
            }
            Expr::ConstPrim(_, name) => {
                Value::Type(if self.files.text(*name).ends_with("I64") { Ty::I64 } else { Ty::I32 })
            }
            Expr::Let { bindings: lets, body, .. } => {
                for (variable, _, value) in lets {
                    bindings[variable.index()] = Some(self.evaluate(value, bindings)?);
                }
                self.evaluate(body, bindings)?
            }
            Expr::Term(_, term, arguments) => {
                let arguments = arguments.iter().map(|argument| self.evaluate(argument, bindings));
                let arguments = arguments.collect::<Step<_>>()?;
                self.construct(*term, arguments)?
            }
        })
    }

    fn construct(&mut self, term: TermId, arguments: Vec<Value>) -> Step<Value> {
        Ok(match (self.files.roles[term.index()], &arguments[..]) {
            // A use of an entry term is right if all the rules are.
            (Role::ToBank(bank) | Role::Entry(Entry::Value(bank)), &[Value::Node(node)]) => {
                Value::Register(held(&mut self.claim, self.machine, bank, self.nodes[node].value))
            }
            (Role::Immediate(encoder), _) => {
                let constants = arguments.iter().map(|it| {
                    if let Value::Integer(term) = it { Ok(*term) } else { Err(ILL_TYPED) }
                });
                self.decisions += 1;
                Value::Integer(self.claim.encode(encoder, &constants.collect::<Step<Vec<_>>>()?))
            }
            (Role::Variant, _) => {
                let fields = arguments.into_iter().map(|it| {
                    if let Value::Variant(field) = it { Ok(field) } else { Err(ILL_TYPED) }
                });
                Value::Variant(Variant(term, fields.collect::<Step<_>>()?))
            }
            (Role::InexactFloats, _) => Value::Bool(self.choose(&[true, false])?),
            (Role::Emit(form), _) => self.emit(form, arguments)?,
            (Role::Helper, _) => self.helper(term, &arguments)?,
            _ => return Err(ILL_TYPED),
        })
    }

    /// Tries a term's own rules by priority. One that may or may not match is run both ways.
    fn helper(&mut self, term: TermId, arguments: &[Value]) -> Step<Value> {
        let mut rules: Vec<&Rule> =
            self.files.terms.rules.iter().filter(|rule| rule.root_term == term).collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.prio));
        let mut passed_over = None;
        for rule in rules {
            let mut trial = Self { script: Vec::new(), choices_made: 0, ..self.clone() };
            let matched = trial.bind(rule, arguments).is_ok();
            self.steps = trial.steps;
            self.count_step()?;
            let is_certain = trial.decisions == self.decisions;
            if if is_certain { matched } else { self.choose(&[true, false])? } {
                self.claim.approximate |= passed_over.is_some_and(|priority| priority > rule.prio);
                let mut bindings = self.bind(rule, arguments)?;
                return self.evaluate(&rule.rhs, &mut bindings);
            }
            passed_over = passed_over.or((!is_certain).then_some(rule.prio));
        }
        Err(Stop::NoMatch)
    }

    fn emit(&mut self, form: &'m Form, values: Vec<Value>) -> Step<Value> {
        let mut around = Surroundings::new(&mut self.claim, self.machine);
        let (mut arguments, mut destination) = (Vec::new(), None);
        for (input, value) in form.inputs.iter().zip(values) {
            arguments.push(match (input, value) {
                (Input::Register(_), Value::Register(register)) => Argument::Register(register),
                (Input::Immediate(_), Value::Integer(packed)) => Argument::Packed(packed),
                (Input::Flags, Value::Flags(state)) => {
                    around.state = state;
                    Argument::Flags
                }
                (Input::Target(target), _) => around.target(&mut self.claim, target),
                _ => return Err(ILL_TYPED),
            });
            if let Some(&Argument::Target(_, address)) = arguments.last() {
                destination = Some(address);
            }
        }
        let placement = Placement::distinct(self.machine, form);
        let execution =
            Execution { machine: self.machine, form, arguments: &arguments, placement: &placement };
        let outcome = execution.run(&mut self.claim, &mut around);
        if !(outcome.loads.is_empty() || self.done.stores.is_empty()) {
            return Err(Stop::Unsupported("it reads memory after writing it"));
        }
        self.jumps.push(outcome.expect_sound(&mut self.claim, destination));
        self.done.loads.extend(outcome.loads);
        self.done.stores.extend(outcome.stores);
        self.emitted.push(form);
        Ok(match (form.yields, outcome.outputs.first()) {
            (Yield::Register, Some(&result)) => Value::Register(result),
            (Yield::Flags, _) => {
                around.state.retain(|register, _| {
                    self.machine.banks.iter().all(|bank| bank.file != register.file)
                });
                around.state.extend(outcome.flags);
                Value::Flags(around.state)
            }
            _ => Value::Opaque,
        })
    }
}

/// Whether a pattern might match a variant.
fn allows(pattern: &Pattern, variant: &Variant) -> bool {
    match pattern {
        Pattern::BindPattern(_, _, inner) => allows(inner, variant),
        Pattern::And(_, all) => all.iter().all(|inner| allows(inner, variant)),
        Pattern::Term(_, term, fields) => {
            *term == variant.0 && fields.iter().zip(&variant.1).all(|(a, b)| allows(a, b))
        }
        _ => true,
    }
}
