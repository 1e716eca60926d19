//! Runs ISLE's patterns and expressions along one path, assuming that every test on it succeeds.

use super::code::Code;
use super::paths::Path;
use super::priority::{self, Call};
use super::program::{NodeId, Program, ROOT};
use super::{Step, Stop, Value, require};
use crate::claim::Claim;
use crate::execute::held;
use crate::isle::{Entry, Role, RuleFiles};
use crate::terms::Term;
use crate::{encoder, meaning};
use ccgen_ir::Ty;
use ccgen_tables::BankId;
use cranelift_isle::sema::{Expr, Pattern, Rule, TermId};

/// The most patterns and expressions that one run visits.
const MOST_STEPS: u32 = 2000;
/// How deeply terms may call each other; the interpreter of rules has the same limit.
const DEEPEST_CALL: usize = 100;
/// How many levels of the program a recursive term is followed down.
pub const DEEPEST_RECURSION: usize = 3;

const ILL_TYPED: Stop = Stop::Unsupported("it passes a value that has no meaning there");

/// The value of each variable of a rule.
pub(super) type Bindings = [Option<Value>];

pub(super) struct Run<'f, 'm> {
    pub files: &'f RuleFiles<'m>,
    pub path: Path,
    pub claim: Claim<'m>,
    pub program: Program<'f, 'm>,
    /// The rules that would have been taken first, had they matched.
    pub passed_over: Vec<Call<'f>>,
    code: Code<'m>,
    /// The helper terms that are being evaluated, with their arguments.
    stack: Vec<(TermId, Vec<Value>)>,
    taken: Vec<&'f Rule>,
    /// The helper term for which no rule was left.
    unmatched: Option<TermId>,
    steps: u32,
}

impl<'f, 'm> Run<'f, 'm> {
    pub fn new(files: &'f RuleFiles<'m>, entry: Entry, path: Path) -> Self {
        Self {
            files,
            path,
            claim: Claim::default(),
            program: Program::new(files, entry),
            passed_over: Vec::new(),
            code: Code::new(files.machine),
            stack: Vec::new(),
            taken: Vec::new(),
            unmatched: None,
            steps: 0,
        }
    }

    /// Runs a rule of the entry term, and adds the goals.
    pub fn fire(&mut self, rule: &Rule) -> Step<()> {
        let entry = self.program.entry;
        let ty = match entry {
            Entry::Branch => self.files.machine.word.narrowest(),
            _ => self.path.choose(&meaning::all_types(self.files.machine))?,
        };
        self.program.add(&mut self.claim, ty, entry == Entry::Branch);
        // A vector lives in no other bank.
        let unit = self.files.machine.vectors.filter(|unit| unit.ty == ty);
        require(
            unit.is_none_or(|unit| entry == Entry::Effect || entry == Entry::Value(unit.bank)),
        )?;
        let result = self.apply(rule, &[Value::Node(ROOT), Value::Token])?;
        match (entry, result) {
            (Entry::Value(bank), Value::Register(register)) => {
                self.code.expect_result(&mut self.claim, &self.program, bank, register)
            }
            (Entry::Value(_), _) => return Err(ILL_TYPED),
            (Entry::Branch, _) => self.code.expect_branch(&mut self.claim, &self.program),
            // A rule that never looks at its store has to be right for every one.
            (Entry::Effect, _) => {
                self.program.define(&mut self.claim, &mut self.path, ROOT, None)?
            }
        }
        self.code.expect_accesses(&mut self.claim, &mut self.program);
        Ok(())
    }

    /// Where the helper rules on this path are, for a counterexample.
    pub fn helper_rules(&self) -> Vec<String> {
        let mut places: Vec<String> = Vec::new();
        for place in self.taken.iter().map(|rule| self.files.place(rule)) {
            places.extend(Some(place).filter(|place| !places.contains(place)));
        }
        places.extend(self.unmatched.map(|term| format!("no rule of `{}`", self.files.name(term))));
        places
    }

    fn count_step(&mut self) -> Step<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS { Err(Stop::Unsupported("it is too long")) } else { Ok(()) }
    }

    /// Adds the goal that this point is never reached.
    fn forbid(&mut self, what: &'static str) {
        let reached = self.claim.terms.truth(true);
        self.claim.expect_truth(what, false, reached);
    }

    /// Matches a rule's patterns and conditions, and evaluates its right-hand side.
    fn apply(&mut self, rule: &Rule, arguments: &[Value]) -> Step<Value> {
        let mut bindings = vec![None; rule.vars.len()];
        self.match_all(&rule.args, arguments, &mut bindings)?;
        for condition in &rule.iflets {
            let value = self.evaluate(&condition.rhs, &mut bindings)?;
            self.matches(&condition.lhs, &value, &mut bindings)?;
        }
        for (variable, value) in rule.vars.iter().zip(&bindings) {
            if let &Some(Value::Node(node)) = value
                && !std::mem::replace(&mut self.program[node].named, true)
            {
                let name = self.files.text(variable.name).to_owned();
                self.claim.inputs.push((name, self.program[node].value));
            }
        }
        self.evaluate(&rule.rhs, &mut bindings)
    }

    fn match_all(
        &mut self,
        patterns: &[Pattern],
        values: &[Value],
        bindings: &mut Bindings,
    ) -> Step<()> {
        let mut pairs = patterns.iter().zip(values);
        pairs.try_for_each(|(pattern, value)| self.matches(pattern, value, bindings))
    }

    fn matches(&mut self, pattern: &Pattern, value: &Value, bindings: &mut Bindings) -> Step<()> {
        self.count_step()?;
        match pattern {
            Pattern::Wildcard(_) => Ok(()),
            Pattern::BindPattern(_, variable, inner) => {
                bindings[variable.index()] = Some(value.clone());
                self.matches(inner, value, bindings)
            }
            Pattern::And(_, all) => all.iter().try_for_each(|it| self.matches(it, value, bindings)),
            Pattern::Term(_, term, patterns) => {
                let parts = self.extract(*term, patterns, value)?;
                self.match_all(patterns, &parts, bindings)
            }
            _ => {
                let other = self.evaluate(&compared_with(pattern), bindings)?;
                self.assume_same(value, &other)
            }
        }
    }

    fn assume_same(&mut self, a: &Value, b: &Value) -> Step<()> {
        match (a, b) {
            _ if a == b => Ok(()),
            // No value is an operand of itself.
            (Value::Node(ROOT), _) | (_, Value::Node(ROOT)) => Err(Stop::NoMatch),
            (&Value::Node(a), &Value::Node(b)) => {
                require(self.program[a].ty == self.program[b].ty)?;
                for n in 1..crate::wide::parts_of(self.program[a].ty) {
                    let [a, b] = [a, b].map(|node| self.claim.part(self.program[node].value, n));
                    self.claim.equate(a, b);
                }
                (self.program[a].in_register, self.program[b].in_register) = (true, true);
                self.assume_equal(self.program[a].value, self.program[b].value)
            }
            (&Value::Bits(a), &Value::Bits(b)) | (&Value::Register(a), &Value::Register(b)) => {
                self.assume_equal(a, b)
            }
            (Value::Variant(a, fields), Value::Variant(b, others)) => {
                require(a == b)?;
                fields.iter().zip(others).try_for_each(|(a, b)| self.assume_same(a, b))
            }
            _ => Err(Stop::NoMatch),
        }
    }

    fn assume_equal(&mut self, a: Term, b: Term) -> Step<()> {
        match self.claim.terms.value(a).zip(self.claim.terms.value(b)) {
            Some((a, b)) => require(a == b)?,
            None => self.claim.equate(a, b),
        }
        Ok(())
    }

    /// What an extractor makes of a value.
    fn extract(&mut self, term: TermId, patterns: &[Pattern], value: &Value) -> Step<Vec<Value>> {
        Ok(match (self.files.roles[term.index()], value) {
            (Role::Variant, Value::Variant(own, fields)) => {
                require(*own == term)?;
                fields.clone()
            }
            (Role::Node, &Value::Node(node)) => {
                let defines = self.program.operation(node).is_none();
                if defines && self.recursion() > DEEPEST_RECURSION {
                    return Err(Stop::TooDeep);
                }
                self.program.define(&mut self.claim, &mut self.path, node, patterns.first())?;
                self.program.parts(node).ok_or(ILL_TYPED)?
            }
            (Role::Typed, &Value::Node(node)) => {
                vec![Value::Type(self.program[node].ty), value.clone()]
            }
            (Role::Typed, Value::Absent) => vec![Value::Type(Ty::I32), Value::Absent],
            (Role::InBank(bank), &Value::Node(node)) => {
                let holds = self.program.is_in_bank(&mut self.claim, node, bank);
                self.claim.assumptions.push(holds);
                vec![value.clone()]
            }
            (Role::Node | Role::InBank(_), Value::Absent) => return Err(Stop::NoMatch),
            (Role::Immediate(_) | Role::Cast, _) => {
                vec![self.construct(term, vec![value.clone()])?]
            }
            _ => return Err(ILL_TYPED),
        })
    }

    fn evaluate(&mut self, expr: &Expr, bindings: &mut Bindings) -> Step<Value> {
        self.count_step()?;
        match expr {
            Expr::Let { bindings: lets, body, .. } => {
                for (variable, _, value) in lets {
                    bindings[variable.index()] = Some(self.evaluate(value, bindings)?);
                }
                self.evaluate(body, bindings)
            }
            Expr::Term(_, term, arguments) => {
                let arguments = arguments.iter().map(|argument| self.evaluate(argument, bindings));
                let arguments = arguments.collect::<Step<_>>()?;
                self.construct(*term, arguments)
            }
            _ => self.leaf(expr, bindings).ok_or(ILL_TYPED),
        }
    }

    /// The value of a variable or a constant.
    pub fn leaf(&mut self, expr: &Expr, bindings: &Bindings) -> Option<Value> {
        let terms = &mut self.claim.terms;
        match *expr {
            Expr::Var(_, variable) => bindings[variable.index()].clone(),
            Expr::ConstBool(_, constant) => Some(Value::Bits(terms.truth(constant))),
            Expr::ConstInt(_, constant) => Some(Value::Bits(terms.constant(constant as u128, 64))),
            Expr::ConstPrim(_, name) => self.files.type_named(name).map(Value::Type),
            Expr::Let { .. } | Expr::Term(..) => None,
        }
    }

    fn construct(&mut self, term: TermId, arguments: Vec<Value>) -> Step<Value> {
        Ok(match (self.files.roles[term.index()], &arguments[..]) {
            (Role::ToBank(_) | Role::Entry(_), [Value::Absent, ..]) => {
                self.forbid("whether it uses an operand that its node lacks");
                return Err(Stop::Fault);
            }
            (Role::ToBank(bank), &[Value::Node(node)]) => {
                // A branch is not the comparison that it tests, which can be computed before it.
                if node == ROOT && self.program.entry != Entry::Branch {
                    self.forbid("whether it reads the value that it lowers");
                }
                self.program[node].in_register = true;
                self.register(bank, node)
            }
            // Its own rules are proved, and ISLE lets none of them come back to this one.
            (Role::Entry(Entry::Value(bank)), &[Value::Node(node)]) => {
                self.code.delegated += usize::from(node == ROOT);
                self.register(bank, node)
            }
            (Role::Immediate(inverse), _) => {
                let constants = numbers(&arguments).ok_or(ILL_TYPED)?;
                Value::Bits(encoder::assume_fit(&mut self.claim, inverse, &constants))
            }
            (Role::Cast, [value]) => value.clone(),
            (Role::Variant, _) => Value::Variant(term, arguments),
            (Role::InexactFloats, _) => Value::Bits(self.program.inexact_floats(&mut self.claim)),
            (Role::Emit(form), _) => {
                self.code.emit(&mut self.claim, form, arguments).ok_or(ILL_TYPED)?
            }
            (Role::Helper, _) => self.call(term, arguments)?,
            (Role::Unknown, _) => {
                return Err(Stop::Unsupported("it uses an extern term whose meaning is not known"));
            }
            _ => return Err(ILL_TYPED),
        })
    }

    fn register(&mut self, bank: BankId, node: NodeId) -> Value {
        Value::Register(held(&mut self.claim, self.files.machine, bank, self.program[node].value))
    }

    /// How often the innermost call is on the stack, with other nodes but otherwise the same.
    fn recursion(&self) -> usize {
        let depth = |(term, arguments): &(TermId, Vec<Value>)| {
            let alike = |pair: (&Value, &Value)| match pair {
                (Value::Variant(a, _), Value::Variant(b, _)) => a == b,
                (&Value::Bits(a), &Value::Bits(b)) => {
                    self.claim.terms.value(a) == self.claim.terms.value(b)
                }
                _ => true,
            };
            let calls = self.stack.iter().filter(|call| call.0 == *term);
            calls.filter(|call| call.1.iter().zip(arguments).all(alike)).count()
        };
        self.stack.last().map_or(0, depth)
    }

    /// Takes one of a helper term's rules or, if the term must not fail, also none of them.
    fn call(&mut self, term: TermId, arguments: Vec<Value>) -> Step<Value> {
        let repeats = self.stack.iter().any(|call| call.0 == term && call.1 == arguments);
        if repeats || self.stack.len() >= DEEPEST_CALL {
            self.forbid("whether its helper terms call each other without end");
            return Err(Stop::Fault);
        }
        let (candidates, is_total) = priority::candidates(self, term, &arguments);
        let mut options: Vec<Option<&Rule>> = candidates.iter().copied().map(Some).collect();
        if !is_total && !self.files.terms.terms[term.index()].is_partial() {
            options.push(None);
        }
        let taken = self.path.choose(&options)?;
        let earlier =
            candidates.into_iter().filter(|it| taken.is_none_or(|own| it.prio > own.prio));
        self.passed_over.extend(earlier.map(|rule| Call { rule, arguments: arguments.clone() }));
        let Some(rule) = taken else {
            self.unmatched = Some(term);
            self.forbid("whether a helper term has no rule for it");
            return Err(Stop::Fault);
        };
        self.taken.push(rule);
        self.stack.push((term, arguments.clone()));
        let result = self.apply(rule, &arguments)?;
        self.stack.pop();
        Ok(result)
    }
}

/// What a pattern that is a bound variable or a constant must be equal to.
pub(super) fn compared_with(pattern: &Pattern) -> Expr {
    match *pattern {
        Pattern::Var(ty, variable) => Expr::Var(ty, variable),
        Pattern::ConstBool(ty, constant) => Expr::ConstBool(ty, constant),
        Pattern::ConstInt(ty, constant) => Expr::ConstInt(ty, constant),
        Pattern::ConstPrim(ty, name) => Expr::ConstPrim(ty, name),
        _ => unreachable!("the other patterns bind or extract"),
    }
}

/// The terms of values that are all numbers.
pub(super) fn numbers(values: &[Value]) -> Option<Vec<Term>> {
    values.iter().map(|it| if let Value::Bits(term) = it { Some(*term) } else { None }).collect()
}
