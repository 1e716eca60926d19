//! What follows from a helper term's rule being reached: that no rule of higher priority matched.
//!
//! Whether a rule matches depends on values, which are terms, and on the parts of the program that
//! nothing has looked at, which may be anything. So matching has three outcomes here. A [`Match`]
//! holds a condition under which it surely succeeds and one under which it surely fails, and both may
//! be false. Assuming that a rule did not *surely* match never rules out a case that can arise.

use super::Value;
use super::interpret::{Bindings, Run, compared_with, numbers};
use super::program::ROOT;
use crate::encoder;
use crate::isle::Role;
use crate::terms::{Term, Terms};
use ccgen_ir::Op;
use cranelift_isle::sema::{Expr, Pattern, Rule, TermId};

/// The most calls of helper terms that are followed to tell whether one rule matches.
const MOST_CALLS: u32 = 200;

/// A rule, and what it is tried on.
pub(super) struct Call<'f> {
    pub rule: &'f Rule,
    pub arguments: Vec<Value>,
}

#[derive(Clone, Copy)]
struct Match {
    succeeds: Term,
    fails: Term,
}

/// The rules of a term that might be taken, highest priority first, and whether one surely is.
pub(super) fn candidates<'f>(
    run: &mut Run<'f, '_>,
    term: TermId,
    arguments: &[Value],
) -> (Vec<&'f Rule>, bool) {
    let (files, mut found, mut certain) = (run.files, Vec::new(), None);
    for rule in files.rules_of(term) {
        if certain.is_some_and(|priority| priority > rule.prio) {
            break;
        }
        let outcome = Oracle::new(run, false).bind(rule, arguments).0;
        if run.claim.terms.value(outcome.succeeds) == Some(1) {
            certain = Some(rule.prio);
        }
        found.extend(Some(rule).filter(|_| run.claim.terms.value(outcome.fails) != Some(1)));
    }
    (found, certain.is_some())
}

/// Adds to a finished run's claim that none of the rules passed over matched. Gives whether that is
/// all that follows, so that a counterexample is real.
pub(super) fn assume_passed_over(run: &mut Run) -> bool {
    let mut exact = true;
    for Call { rule, arguments } in std::mem::take(&mut run.passed_over) {
        let mut oracle = Oracle::new(run, true);
        let outcome = oracle.bind(rule, &arguments).0;
        exact &= oracle.exact;
        run.claim.assumptions.push(run.claim.terms.not(outcome.succeeds));
    }
    exact
}

/// Tries rules without deciding anything about the program.
struct Oracle<'r, 'f, 'm> {
    run: &'r mut Run<'f, 'm>,
    /// Whether the run is over. Until then only constant answers are of use, and it is not known
    /// which nodes the rule will ask for in registers.
    finished: bool,
    exact: bool,
    calls: u32,
}

impl<'r, 'f, 'm> Oracle<'r, 'f, 'm> {
    fn new(run: &'r mut Run<'f, 'm>, finished: bool) -> Self {
        Self { run, finished, exact: true, calls: 0 }
    }

    fn terms(&mut self) -> &mut Terms {
        &mut self.run.claim.terms
    }

    fn when(&mut self, succeeds: Term) -> Match {
        Match { succeeds, fails: self.terms().not(succeeds) }
    }

    fn known(&mut self, succeeds: bool) -> Match {
        let succeeds = self.terms().truth(succeeds);
        self.when(succeeds)
    }

    fn unknown(&mut self) -> Match {
        let never = self.terms().truth(false);
        Match { succeeds: never, fails: never }
    }

    /// Two tests of one pattern.
    fn both(&mut self, a: Match, b: Match) -> Match {
        let terms = self.terms();
        Match { succeeds: terms.and(a.succeeds, b.succeeds), fails: terms.or(a.fails, b.fails) }
    }

    /// A test of what an expression gave, which is known only where that surely succeeded.
    fn then(&mut self, a: Match, b: Match) -> Match {
        let fails = self.terms().and(a.succeeds, b.fails);
        self.both(a, Match { fails, ..b })
    }

    fn bind(&mut self, rule: &Rule, arguments: &[Value]) -> (Match, Vec<Option<Value>>) {
        let mut bindings = vec![None; rule.vars.len()];
        let mut outcome = self.match_all(&rule.args, arguments, &mut bindings);
        for condition in &rule.iflets {
            if self.terms().value(outcome.fails) == Some(1) {
                break;
            }
            let (evaluated, value) = self.evaluate(&condition.rhs, &mut bindings);
            let matched = match value {
                Some(value) => self.matches(&condition.lhs, &value, &mut bindings),
                None => self.unknown(),
            };
            let tested = self.then(evaluated, matched);
            outcome = self.then(outcome, tested);
        }
        (outcome, bindings)
    }

    fn match_all(
        &mut self,
        patterns: &[Pattern],
        values: &[Value],
        bindings: &mut Bindings,
    ) -> Match {
        let mut all = self.known(true);
        for (pattern, value) in patterns.iter().zip(values) {
            let next = self.matches(pattern, value, bindings);
            all = self.both(all, next);
        }
        all
    }

    fn matches(&mut self, pattern: &Pattern, value: &Value, bindings: &mut Bindings) -> Match {
        match pattern {
            Pattern::Wildcard(_) => self.known(true),
            Pattern::BindPattern(_, variable, inner) => {
                bindings[variable.index()] = Some(value.clone());
                self.matches(inner, value, bindings)
            }
            Pattern::And(_, all) => self.match_all(all, &vec![value.clone(); all.len()], bindings),
            Pattern::Term(_, term, patterns) => {
                let (extracted, parts) = self.extract(*term, value);
                let inner = self.match_all(patterns, &parts, bindings);
                self.both(extracted, inner)
            }
            _ => match self.run.leaf(&compared_with(pattern), bindings) {
                Some(other) => self.same(value, &other),
                None => self.unknown(),
            },
        }
    }

    fn same(&mut self, a: &Value, b: &Value) -> Match {
        match (a, b) {
            _ if a == b => self.known(true),
            (&Value::Bits(a), &Value::Bits(b)) => {
                let equal = self.terms().equal(a, b);
                self.when(equal)
            }
            (Value::Variant(a, fields), Value::Variant(b, others)) if a == b => {
                let mut all = self.known(true);
                for (field, other) in fields.iter().zip(others) {
                    let next = self.same(field, other);
                    all = self.both(all, next);
                }
                all
            }
            // They may be one value under two names, or two values that are equal.
            (Value::Node(_), Value::Node(_)) | (Value::Register(_), Value::Register(_)) => {
                self.unknown()
            }
            _ => self.known(false),
        }
    }

    /// Gives no parts unless the extractor might succeed and they are known.
    fn extract(&mut self, term: TermId, value: &Value) -> (Match, Vec<Value>) {
        let Run { files, program, claim, .. } = &mut *self.run;
        match (files.roles[term.index()], value) {
            (Role::Variant, Value::Variant(own, fields)) if *own == term => {
                (self.known(true), fields.clone())
            }
            (Role::Variant, _) | (Role::Node | Role::InBank(_), Value::Absent) => {
                (self.known(false), Vec::new())
            }
            (Role::Node, &Value::Node(node)) => {
                let Some(parts) = program.parts(node) else { return (self.unknown(), Vec::new()) };
                // A node that was taken apart once always is, until it is asked for in a register.
                let opens = node == ROOT
                    || program.operation(node) == Some(Op::Iconst)
                    || self.finished && !program[node].in_register;
                (if opens { self.known(true) } else { self.unknown() }, parts)
            }
            (Role::Typed, &Value::Node(node)) => {
                let ty = program[node].ty;
                (self.known(true), vec![Value::Type(ty), value.clone()])
            }
            (Role::InBank(bank), &Value::Node(node)) if self.finished => {
                let holds = program.is_in_bank(claim, node, bank);
                (self.when(holds), vec![value.clone()])
            }
            (Role::Immediate(_) | Role::Cast, _) => {
                let (outcome, value) = self.construct(term, vec![value.clone()]);
                (outcome, Vec::from_iter(value))
            }
            _ => (self.unknown(), Vec::new()),
        }
    }

    /// The value holds where the match succeeds. Without one, that is nowhere.
    fn evaluate(&mut self, expr: &Expr, bindings: &mut Bindings) -> (Match, Option<Value>) {
        let mut all = self.known(true);
        let (last, value) = match expr {
            Expr::Let { bindings: lets, body, .. } => {
                for (variable, _, value) in lets {
                    let (next, value) = self.evaluate(value, bindings);
                    (all, bindings[variable.index()]) = (self.then(all, next), value);
                }
                self.evaluate(body, bindings)
            }
            Expr::Term(_, term, arguments) => {
                let mut values = Vec::new();
                for argument in arguments {
                    let (next, value) = self.evaluate(argument, bindings);
                    all = self.then(all, next);
                    let Some(value) = value else { return (all, None) };
                    values.push(value);
                }
                self.construct(*term, values)
            }
            _ => match self.run.leaf(expr, bindings) {
                Some(value) => (all, Some(value)),
                None => (self.unknown(), None),
            },
        };
        (self.then(all, last), value)
    }

    /// Only pure terms can stand in a condition, so nothing here emits code.
    fn construct(&mut self, term: TermId, mut arguments: Vec<Value>) -> (Match, Option<Value>) {
        match (self.run.files.roles[term.index()], numbers(&arguments)) {
            (Role::Variant, _) => (self.known(true), Some(Value::Variant(term, arguments))),
            (Role::Cast, _) => (self.known(true), arguments.pop()),
            (Role::Immediate(inverse), Some(constants)) if self.finished => {
                let (fits, packed) = encoder::solve(self.terms(), inverse, &constants);
                (self.when(fits), Some(Value::Bits(packed)))
            }
            (Role::InexactFloats, _) if self.finished => {
                let asked = self.run.program.inexact_floats(&mut self.run.claim);
                (self.known(true), Some(Value::Bits(asked)))
            }
            (Role::Helper, _) if self.calls < MOST_CALLS => self.call(term, &arguments),
            _ => {
                self.exact = false;
                (self.unknown(), None)
            }
        }
    }

    fn call(&mut self, term: TermId, arguments: &[Value]) -> (Match, Option<Value>) {
        self.calls += 1;
        let (mut outcome, mut result) = (self.unknown(), None);
        // Where all the rules so far surely fail. Those of one priority never overlap.
        let mut reached = self.terms().truth(true);
        for rule in self.run.files.rules_of(term) {
            let (matched, mut bindings) = self.bind(rule, arguments);
            let taken = self.terms().and(reached, matched.succeeds);
            reached = self.terms().and(reached, matched.fails);
            if self.terms().value(taken) == Some(0) {
                continue;
            }
            let (evaluated, value) = self.evaluate(&rule.rhs, &mut bindings);
            let [succeeds, fails] =
                [evaluated.succeeds, evaluated.fails].map(|it| self.terms().and(taken, it));
            outcome.fails = self.terms().or(outcome.fails, fails);
            result = match (result, value) {
                (Some(Value::Bits(earlier)), Some(Value::Bits(own))) => {
                    Some(Value::Bits(self.terms().select(succeeds, own, earlier)))
                }
                // No term stands for a choice between two nodes, types or variants.
                (Some(earlier), Some(own)) if earlier != own => {
                    self.exact = false;
                    result = Some(earlier);
                    continue;
                }
                (earlier, own) => earlier.or(own),
            };
            outcome.succeeds = self.terms().or(outcome.succeeds, succeeds);
        }
        outcome.fails = self.terms().or(outcome.fails, reached);
        (outcome, result)
    }
}
