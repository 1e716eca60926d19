//! Proves that a rule's code does what its pattern means. No rule is kept without a proof.
//!
//! Both sides become terms over the same unknowns: the operands, the fields of each immediate, and
//! memory. The claim is that they load, store, branch and yield alike, and that the code is defined,
//! wherever the pattern's preconditions hold. [`Graph::proves`] decides it. A rule that is too hard
//! for that is dropped, which costs speed at worst. `ccgen verify` checks the outcome by other means.

mod lanes;
mod meaning;

pub use lanes::width_of;

use crate::forms::Forms;
use crate::pattern::Pattern;
use crate::rule::Rule;
use ccgen_ir::{LaneOp, Node, Op, Ty};
use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, Graph, Guard, Register, Store, Terms, unpack};
use ccgen_tables::{BankId, Extension, Input, Source, Step};

/// What a pattern or a sequence does.
#[derive(Default)]
struct Effects {
    result: Option<ExprId>,
    /// The address and the width of each load.
    loads: Vec<(ExprId, u8)>,
    store: Option<Store>,
    /// When it branches.
    branch: Option<Guard>,
}

/// A rule's two sides, under construction.
struct Claim<'a> {
    forms: &'a Forms<'a>,
    terms: Terms,
    unknowns: u8,
    /// Each register operand as the pattern sees it, and as its register holds it.
    operands: Vec<ExprId>,
    registers: Vec<ExprId>,
    /// The value of each `Immediate` of the pattern, and the fields of each of the code's.
    constants: Vec<ExprId>,
    fields: Vec<Vec<(FieldId, ExprId)>>,
    assumptions: Vec<ExprId>,
    /// The flags that the steps so far have yielded.
    flags: Vec<(Register, ExprId)>,
    /// When some step must not run.
    undefined: ExprId,
    /// Whether the pairs to be proved are one lane each.
    by_lanes: bool,
}

impl<'a> Claim<'a> {
    fn empty(forms: &'a Forms<'a>, pattern: &Pattern) -> Self {
        let mut terms = Terms::normalising();
        let undefined = terms.truth(false);
        let constants = vec![undefined; pattern.leaves(Op::Immediate).count()];
        let (operands, registers, fields, assumptions, flags) = Default::default();
        Self {
            by_lanes: pattern.has_lanes(),
            forms,
            terms,
            unknowns: 0,
            operands,
            registers,
            constants,
            fields,
            assumptions,
            flags,
            undefined,
        }
    }

    fn new(forms: &'a Forms<'a>, rule: &Rule) -> Option<Self> {
        let mut claim = Self::empty(forms, &rule.pattern);
        for (number, operand) in (0..).zip(&rule.operands) {
            let ty = rule.operand_ty(number)?;
            match lanes::operand_lanes(&rule.pattern, number) {
                Some((bits, used)) => claim.add_lanes(ty, bits, used)?,
                None => claim.add_operand(operand.bank, ty)?,
            }
        }
        for constants in &rule.constants {
            let decoder = constants.decoder.as_ref()?;
            let mut fields = Vec::new();
            for &(field, width) in &constants.encoder.fields {
                // The encoder leaves at zero the fields that make no difference to it.
                let is_read =
                    decoder.graph.nodes.iter().any(|node| node.expr == Expr::Field(field));
                fields.push((
                    field,
                    if is_read { claim.unknown(width)? } else { claim.terms.constant(0, width) },
                ));
            }
            let roots = [&decoder.values[..], &decoder.conditions].concat();
            let mut values = claim.terms.import(&decoder.graph, &roots, |_, node| {
                fields.iter().find(|field| node.expr == Expr::Field(field.0)).map(|field| field.1)
            });
            claim.assumptions.extend(values.drain(decoder.values.len()..));
            for (&leaf, value) in constants.leaves.iter().zip(values) {
                claim.constants[usize::from(leaf)] = value;
            }
            claim.fields.push(fields);
        }
        Some(claim)
    }

    fn unknown(&mut self, width: u8) -> Option<ExprId> {
        self.unknowns = self.unknowns.checked_add(1)?;
        Some(self.terms.node(Expr::Param(self.unknowns), width))
    }

    /// A general register that holds `value`.
    fn held(&mut self, value: ExprId) -> ExprId {
        let datapath = &self.forms.datapath;
        self.terms.resize(value, datapath.word.bits(), datapath.narrow == Extension::Sign)
    }

    /// A float register that holds the single `value`, if the machine has a box for those.
    fn boxed(&mut self, bank: BankId, value: ExprId) -> Option<ExprId> {
        let datapath = &self.forms.datapath;
        let is_single = bank == datapath.float_bank && self.terms.width(value) == 32;
        let upper = self.terms.constant(datapath.float_box.filter(|_| is_single)?.into(), 32);
        Some(self.terms.concat(upper, value))
    }

    /// Outside the general bank, the bits above a value may be anything but for a box.
    fn add_operand(&mut self, bank: BankId, ty: Ty) -> Option<()> {
        let width = self.forms.isa[self.forms.datapath.banks[bank.index()].file].width;
        let register = self.unknown(if bank == BankId::GENERAL { ty.bits() } else { width })?;
        (width_of(ty) <= width).then_some(())?;
        (ty.is_vector()
            || ty <= self.forms.datapath.banks[bank.index()].ty.max(self.forms.datapath.word))
        .then_some(())?;
        let value = self.terms.slice(register, 0, width_of(ty));
        self.operands.push(value);
        let register = match bank {
            BankId::GENERAL => self.held(register),
            _ => self.boxed(bank, value).unwrap_or(register),
        };
        self.registers.push(register);
        Some(())
    }

    /// A whole register whose lanes are unknowns of their own, of `used` bits each.
    fn add_lanes(&mut self, ty: Ty, bits: u8, used: u8) -> Option<()> {
        let lane = |_| self.unknown(used).map(|it| self.terms.resize(it, bits, false));
        let all: Vec<ExprId> = (0..width_of(ty) / bits).map(lane).collect::<Option<_>>()?;
        let register = lanes::join(&mut self.terms, &all);
        self.operands.push(register);
        self.registers.push(register);
        Some(())
    }

    /// The value of a test of the flags as they are now.
    fn tested(&mut self, test: &Graph) -> ExprId {
        let (flags, root) = (&self.flags, ExprId::new(test.nodes.len() - 1));
        self.terms.import(test, &[root], |terms, node| flag(flags, terms, node.expr))[0]
    }

    fn run(&mut self, code: &[Step]) -> Option<Effects> {
        let (mut effects, mut results) = (Effects::default(), Vec::new());
        for step in code {
            self.step(step, &results, &mut effects)?;
            results.push(effects.result);
        }
        Some(effects)
    }

    fn step(
        &mut self,
        step: &Step,
        results: &[Option<ExprId>],
        effects: &mut Effects,
    ) -> Option<()> {
        let (form, behaviour) = (&self.forms[step.form], self.forms.behaviour(step.form));
        if behaviour.hides_loads || self.forms.changes_protected(step.form) {
            return None;
        }
        let (mut registers, mut values, mut open) = (Vec::new(), form.fields.clone(), Vec::new());
        for (input, &source) in form.inputs.iter().zip(&step.inputs) {
            match (input, source) {
                (Input::Register(_), Source::Operand(n)) => {
                    registers.push(self.registers[usize::from(n)])
                }
                (Input::Register(_), Source::Step(n)) => registers.push(results[usize::from(n)]?),
                (Input::Immediate(_), Source::Immediate(n)) => {
                    open.extend(&self.fields[usize::from(n)])
                }
                (Input::Immediate(group), Source::Fields(packed)) => {
                    unpack(group, packed).for_each(|(field, value)| values[field.index()] = value);
                }
                _ => {}
            }
        }
        let graph = &behaviour.terms.graph;
        let mut copies: Vec<ExprId> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let (terms, expr) = (&mut self.terms, node.expr.map(|operand| copies[operand.index()]));
            copies.push(match expr {
                Expr::Param(n) => registers[usize::from(n)],
                Expr::Field(field) => {
                    match open.iter().find(|it: &&(FieldId, ExprId)| it.0 == field) {
                        Some(known) => known.1,
                        None => terms.constant(values[field.index()].into(), node.width),
                    }
                }
                _ => flag(&self.flags, terms, expr).unwrap_or_else(|| terms.node(expr, node.width)),
            });
            if let Expr::Memory(address) = expr {
                effects.loads.push((address, node.width));
            }
        }
        let copy = |id: ExprId| copies[id.index()];
        self.undefined = self.terms.or(self.undefined, copy(behaviour.undefined));
        for &constraint in &behaviour.constraints {
            let broken = self.terms.not(copy(constraint));
            self.undefined = self.terms.or(self.undefined, broken);
        }
        self.flags.extend(behaviour.flags.iter().map(|flag| (flag.0, copy(flag.1))));
        effects.result = behaviour.result.map(copy);
        if let Some(Store { guard, address, value }) = behaviour.store {
            let store =
                Store { guard: guard.map(copy), address: copy(address), value: copy(value) };
            effects.store.replace(store).is_none().then_some(())?;
        }
        effects.branch = behaviour.jump.map(|jump| jump.0.map(copy)).or(effects.branch);
        Some(())
    }

    /// The pairs of terms that are equal if the effects but for the results are.
    fn alike(&mut self, wanted: &Effects, got: &Effects) -> Option<Vec<(ExprId, ExprId)>> {
        let widths = |effects: &Effects| Vec::from_iter(effects.loads.iter().map(|load| load.1));
        (widths(wanted) == widths(got)).then_some(())?;
        let mut pairs =
            Vec::from_iter(wanted.loads.iter().zip(&got.loads).map(|(a, b)| (a.0, b.0)));
        let (terms, yes) = (&mut self.terms, |terms: &mut Terms, guard: Guard| {
            guard.unwrap_or_else(|| terms.truth(true))
        });
        match (wanted.branch, got.branch) {
            (Some(a), Some(b)) => pairs.push((yes(terms, a), yes(terms, b))),
            (a, b) => a.or(b).is_none().then_some(())?,
        }
        match (wanted.store, got.store) {
            (Some(a), Some(b)) if terms.width(a.value) == terms.width(b.value) => {
                let guard = yes(terms, a.guard);
                let value = terms.select(guard, b.value, a.value);
                pairs.extend([
                    (guard, yes(terms, b.guard)),
                    (a.address, b.address),
                    (a.value, value),
                ]);
            }
            (a, b) => a.or(b).is_none().then_some(())?,
        }
        Some(pairs)
    }

    /// `wanted`, or `got` if both are NaNs: arithmetic may give any.
    fn but_for_nans(&mut self, wanted: ExprId, got: ExprId) -> ExprId {
        if wanted == got {
            return wanted;
        }
        let nans = [wanted, got].map(|value| meaning::is_nan(&mut self.terms, value));
        let both = self.terms.and(nans[0], nans[1]);
        self.terms.select(both, got, wanted)
    }

    /// The pairs of terms that are equal if `register` holds the rule's result.
    fn holds_result(
        &mut self,
        rule: &Rule,
        mut wanted: ExprId,
        register: ExprId,
    ) -> Vec<(ExprId, ExprId)> {
        let top = rule.pattern.top();
        let low = self.terms.resize(register, width_of(top.ty), false);
        match top.op {
            Op::Lanes(op, lane) if op != LaneOp::Extractlane => {
                let [wanted, got] = [wanted, low]
                    .map(|it| lanes::cut(&mut self.terms, it, lanes::result_bits(op, lane)));
                let is_arithmetic = op.float_result(lane).is_some();
                let pairs = wanted.into_iter().zip(got);
                return pairs
                    .map(|(wanted, got)| {
                        (if is_arithmetic { self.but_for_nans(wanted, got) } else { wanted }, got)
                    })
                    .collect();
            }
            Op::Fneg | Op::Fabs => {}
            op if op.gives_float() => wanted = self.but_for_nans(wanted, low),
            _ => {}
        }
        vec![if rule.bank == BankId::GENERAL {
            (self.held(wanted), register)
        } else {
            self.boxed(rule.bank, wanted).map_or((wanted, low), |boxed| (boxed, register))
        }]
    }

    /// The condition that each access is aligned to its size, or to `limit` bytes if that is less.
    fn aligned(&mut self, effects: &Effects, limit: u8) -> Option<ExprId> {
        let stored = effects.store.map(|store| (store.address, self.terms.width(store.value)));
        let each =
            Vec::from_iter(effects.loads.iter().copied().chain(stored).map(|(address, width)| {
                let low = self.terms.with_constant(
                    BinaryOp::And,
                    address,
                    ((width / 8).min(limit).max(1) - 1).into(),
                );
                self.terms.equals(low, 0)
            }));
        self.terms.all(each)
    }

    fn shows(&mut self, also: Option<ExprId>, pairs: &[(ExprId, ExprId)]) -> bool {
        let assumption = self.terms.all(self.assumptions.iter().copied().chain(also));
        match self.by_lanes {
            true => lanes::prove_each(&self.terms.graph, assumption, pairs),
            false => self.terms.graph.proves(assumption, pairs),
        }
    }

    /// The rule, if the pairs are equal and its code is defined. An access may need alignment.
    fn concluded(
        mut self,
        mut rule: Rule,
        wanted: &Effects,
        pairs: &[(ExprId, ExprId)],
    ) -> Option<Rule> {
        let never = [(self.undefined, self.terms.truth(false))];
        let mut defined = None;
        if let Node { op: Op::Load(_) | Op::Store(_), ty, .. } = rule.pattern.top()
            && ty.is_vector()
        {
            let address =
                wanted.store.map(|it| it.address).or(wanted.loads.first().map(|it| it.0))?;
            let stated = self.forms.instruction(rule.code[0].form).traits.alignment;
            let stated = stated.or(self.forms.isa.platform.access_alignment).unwrap_or(1);
            let mut alignments = (stated.max(1).ilog2()..8).map(|power| 1 << power);
            rule.vector_alignment = alignments.find(|&bytes| {
                let rest = self.terms.with_constant(BinaryOp::And, address, u128::from(bytes) - 1);
                defined = Some(self.terms.equals(rest, 0));
                self.shows(defined, &never)
            })?;
        } else if !self.shows(None, &never) {
            let stated = self.forms.isa.platform.access_alignment.unwrap_or(1);
            let [as_stated, fully] = [stated, u8::MAX].map(|limit| self.aligned(wanted, limit));
            if !self.shows(as_stated, &never) {
                self.shows(Some(fully?), &never).then_some(())?;
                let is_atomic = |step: &Step| self.forms.instruction(step.form).traits.atomic;
                rule.needs_alignment = !rule.code.iter().any(is_atomic);
            }
            defined = Some(self.terms.not(self.undefined));
        }
        self.shows(defined, pairs).then_some(rule)
    }

    fn decided(mut self, rule: Rule) -> Option<Rule> {
        let (wanted, got) = (self.meaning(&rule)?, self.run(&rule.code)?);
        let mut pairs = self.alike(&wanted, &got)?;
        if let Some(result) = wanted.result {
            pairs.extend(self.holds_result(&rule, result, got.result?));
        }
        self.concluded(rule, &wanted, &pairs)
    }
}

/// The value of the register that `expr` reads, if it is among the flags.
fn flag(flags: &[(Register, ExprId)], terms: &Terms, expr: Expr) -> Option<ExprId> {
    let Expr::Register(file, index) = expr else { return None };
    let register = Register { file, index: terms.value(index)? as u16 };
    flags.iter().rfind(|flag| flag.0 == register).map(|flag| flag.1)
}

/// The value of a pure pattern, as the last node of a graph. Its operands are the first parameters,
/// and its `Immediate`s those from `first_constant` on.
pub fn pattern_graph(forms: &Forms, pattern: &Pattern, first_constant: u8) -> Option<Graph> {
    let mut claim = Claim::empty(forms, pattern);
    claim.operands = vec![claim.undefined; first_constant.into()];
    for node in &pattern.nodes {
        let (leaves, first) = match node.op {
            Op::Param => (&mut claim.operands, 0),
            Op::Immediate => (&mut claim.constants, first_constant),
            _ => continue,
        };
        leaves[node.imm as usize] =
            claim.terms.node(Expr::Param(first + node.imm as u8), width_of(node.ty));
    }
    let result = claim.meaning(&Rule { pattern: pattern.clone(), ..Rule::default() })?.result;
    Some(claim.terms.graph.extract(result).0)
}

/// The rule, if it holds.
pub fn proved(forms: &Forms, rule: Rule) -> Option<Rule> {
    Claim::new(forms, &rule)?.decided(rule)
}

/// The rule of a form that reads flags, if it holds when its operand `hole` is the test's outcome.
pub fn proved_reader(forms: &Forms, rule: Rule, hole: u8, test: &Graph) -> Option<Rule> {
    let mut claim = Claim::new(forms, &rule)?;
    let outcome = claim.tested(test);
    claim.operands[usize::from(hole)] =
        claim.terms.resize(outcome, forms.datapath.word.narrowest().bits(), false);
    claim.decided(rule)
}

/// The rule of a form that writes flags, if the test's outcome after it is the rule's comparison.
pub fn proved_writer(forms: &Forms, rule: Rule, test: &Graph) -> Option<Rule> {
    let mut claim = Claim::new(forms, &rule)?;
    let (wanted, got) = (claim.meaning(&rule)?, claim.run(&rule.code)?);
    let mut pairs = claim.alike(&wanted, &got)?;
    pairs.push((claim.terms.slice(wanted.result?, 0, 1), claim.tested(test)));
    claim.concluded(rule, &wanted, &pairs)
}
