//! Splits an instruction on every condition that its fields alone decide: mode fields, condition
//! codes, predicates and zero registers alike.
//!
//! A case is the behaviour with some conditions assumed. Each split assumes one condition both ways
//! and simplifies, until only data steers what is left. An assumption about one narrow field shrinks
//! the set of its values, and any other is kept as a constraint, so a case is exact for its fields.

use ccgen_model::{
    Action, BinaryOp, Effect, Expr, ExprId, FieldId, FileId, Instruction, InstructionId, Isa,
    Leaves, UnaryOp,
};
use ccgen_model::{Terms, fields_in};
use rustc_hash::FxHashSet;

/// Fields up to this width have their values tracked one by one.
const MOST_TRACKED_BITS: u8 = 8;
/// A register up to this width holds conditions, not values.
const MOST_CONDITION_BITS: u8 = 8;
/// No instruction is split into more cases than this.
const MOST_CASES: usize = 768;

/// An instruction under some assumptions about its fields.
#[derive(Clone, Debug)]
pub struct Case {
    pub effects: Vec<Effect>,
    /// The values left to each narrow field.
    pub domains: Vec<Option<Vec<u16>>>,
    /// The fields that have been given a value.
    pub settled: Vec<(FieldId, u64)>,
    /// The assumptions that `domains` cannot express.
    pub constraints: Vec<ExprId>,
    /// The states in which it raises an exception or is undefined.
    pub undefined: ExprId,
}

/// The cases of one instruction.
pub struct Split {
    pub instruction: InstructionId,
    pub terms: Terms,
    pub cases: Vec<Case>,
}

struct OneField(u16);

impl Leaves for OneField {
    fn field(&mut self, _: FieldId) -> u128 {
        self.0.into()
    }
}

/// The value of `root`, which reads one field, for each of that field's `values`.
pub fn tabulate(terms: &Terms, root: ExprId, values: &[u16]) -> Vec<u128> {
    if matches!(terms[root].expr, Expr::Field(_)) {
        return values.iter().map(|&value| value.into()).collect();
    }
    let (graph, _) = terms.graph.extract([root]);
    let mut scratch = Vec::new();
    let at = |&value: &u16| {
        graph.evaluate_all(&mut OneField(value), &mut scratch);
        scratch.last().copied().unwrap_or(0)
    };
    values.iter().map(at).collect()
}

fn effect_roots(effects: &mut [Effect]) -> Vec<&mut ExprId> {
    let mut roots = Vec::new();
    for Effect { guard, action } in effects {
        roots.extend(guard);
        match action {
            Action::Register { index: a, value: b, .. }
            | Action::Memory { address: a, value: b } => roots.extend([a, b]),
            Action::Jump { target } => roots.push(target),
            Action::Raise { .. } => {}
        }
    }
    roots
}

impl Case {
    /// The expressions of its effects.
    pub fn roots(&self) -> Vec<ExprId> {
        effect_roots(&mut self.effects.clone()).into_iter().map(|root| *root).collect()
    }

    /// Copies its expressions into another graph.
    pub fn move_to(&mut self, from: &Terms, to: &mut Terms) {
        let mut places = effect_roots(&mut self.effects);
        places.push(&mut self.undefined);
        places.extend(&mut self.constraints);
        let roots: Vec<ExprId> = places.iter().map(|place| **place).collect();
        let copies = to.import(&from.graph, &roots, |_, _| None);
        places.into_iter().zip(copies).for_each(|(place, copy)| *place = copy);
    }

    /// Rewrites the behaviour. Returns whether the assumptions can still hold.
    fn rewrite(
        &mut self,
        terms: &mut Terms,
        constraints_too: bool,
        replace: impl FnMut(&mut Terms, ExprId) -> Option<ExprId>,
    ) -> bool {
        let mut places = effect_roots(&mut self.effects);
        places.push(&mut self.undefined);
        if constraints_too {
            places.extend(&mut self.constraints);
        }
        let mut roots: Vec<ExprId> = places.iter().map(|place| **place).collect();
        terms.substitute(&mut roots, replace);
        places.into_iter().zip(roots).for_each(|(place, root)| *place = root);
        self.effects.retain_mut(|effect| {
            let decided = effect.guard.and_then(|guard| terms.value(guard));
            effect.guard = effect.guard.filter(|_| decided.is_none());
            decided != Some(0)
        });
        self.constraints.retain(|&constraint| terms.value(constraint) != Some(1));
        self.constraints.iter().all(|&constraint| terms.value(constraint).is_none())
    }

    /// Gives a field a value. Returns whether the assumptions can still hold.
    pub fn settle(&mut self, terms: &mut Terms, field: FieldId, value: u16) -> bool {
        self.settled.push((field, value.into()));
        self.domains[field.index()] = Some(vec![value]);
        let possible = self.rewrite(terms, true, |terms, id| {
            (terms[id].expr == Expr::Field(field))
                .then(|| terms.constant(value.into(), terms[id].width))
        });
        // A constraint on two fields may now be one on a single field.
        let constraints = std::mem::take(&mut self.constraints);
        possible && constraints.into_iter().all(|constraint| self.require(terms, constraint, true))
    }

    /// The narrow field that is all that `id` reads.
    pub fn sole_field(&self, terms: &Terms, id: ExprId) -> Option<(FieldId, &[u16])> {
        let fields = terms.reads(id).fields;
        let field = fields_in(fields).next().filter(|_| fields.count_ones() == 1)?;
        Some((field, self.domains[field.index()].as_deref()?)).filter(|_| terms.is_static(id))
    }

    fn replace_condition(&mut self, terms: &mut Terms, condition: ExprId, holds: bool) -> bool {
        let (condition, holds) = match terms[condition].expr {
            Expr::Unary(UnaryOp::Not, inner) => (inner, !holds),
            _ => (condition, holds),
        };
        self.rewrite(terms, false, |terms, id| {
            (id == condition).then(|| terms.constant(holds.into(), 1))
        })
    }

    /// Assumes a condition on the fields. Returns whether it can hold.
    fn assume(&mut self, terms: &mut Terms, condition: ExprId, holds: bool) -> bool {
        match (terms[condition].expr, holds) {
            (Expr::Const(value), _) => return (value != 0) == holds,
            (Expr::Unary(UnaryOp::Not, inner), _) => return self.assume(terms, inner, !holds),
            _ => {}
        }
        if let Some((field, domain)) = self.sole_field(terms, condition) {
            let outcomes = domain.iter().zip(tabulate(terms, condition, domain));
            let left: Vec<u16> = outcomes.filter(|o| (o.1 != 0) == holds).map(|o| *o.0).collect();
            match left[..] {
                [] => return false,
                [value] => return self.settle(terms, field, value),
                _ => self.domains[field.index()] = Some(left),
            }
            let mut constraints = std::mem::take(&mut self.constraints);
            terms.substitute(&mut constraints, |terms, id| {
                (id == condition).then(|| terms.constant(holds.into(), 1))
            });
            if !constraints.into_iter().all(|constraint| self.require(terms, constraint, true)) {
                return false;
            }
        } else {
            let wanted = if holds { condition } else { terms.not(condition) };
            let opposite = terms.not(wanted);
            if self.constraints.contains(&opposite) {
                return false;
            }
            self.constraints.push(wanted);
        }
        self.replace_condition(terms, condition, holds)
    }

    /// Assumes each part of a conjunction by itself.
    fn require(&mut self, terms: &mut Terms, condition: ExprId, holds: bool) -> bool {
        let mut roots = [condition];
        terms.substitute(&mut roots, |terms, id| {
            let Expr::Field(field) = terms[id].expr else { return None };
            let value = self.settled.iter().find(|settled| settled.0 == field)?.1;
            Some(terms.constant(value.into(), terms[id].width))
        });
        match (terms[roots[0]].expr, holds) {
            (Expr::Unary(UnaryOp::Not, inner), _) => self.require(terms, inner, !holds),
            (Expr::Binary(BinaryOp::And, a, b), true)
            | (Expr::Binary(BinaryOp::Or, a, b), false) => {
                self.require(terms, a, holds) && self.require(terms, b, holds)
            }
            _ if terms.is_static(roots[0]) => self.assume(terms, roots[0], holds),
            _ => {
                let broken = if holds { terms.not(roots[0]) } else { roots[0] };
                self.undefined = terms.binary(BinaryOp::Or, self.undefined, broken);
                true
            }
        }
    }

    /// A condition on the fields that steers what the instruction does with its data.
    fn open_condition(&self, isa: &Isa, terms: &Terms) -> Option<ExprId> {
        // The manuals of small machines compute flags from single bits of a constant operand.
        let constants =
            if isa.address_width <= 16 { constants_in(terms, &self.roots()) } else { Vec::new() };
        let wide = constants.into_iter().filter(|&id| terms.width(id) > 1);
        let data = wide.fold(0, |set, id| set | terms.reads(id).fields);
        let guards = self.effects.iter().filter_map(|effect| effect.guard);
        let cone = terms.graph.reachable(self.roots());
        let steering = cone.into_iter().filter(|&id| !terms.is_static(id)).flat_map(|id| {
            let count = match terms[id].expr {
                Expr::Select(..) => 1,
                Expr::Binary(_, a, _)
                    if terms[a].width == 1 && terms.reads(id).fields & data == 0 =>
                {
                    2
                }
                _ => 0,
            };
            terms[id].expr.operands().take(count)
        });
        let open = |id: &ExprId| terms.is_static(*id) && terms.value(*id).is_none();
        let mut condition = guards.chain(steering).find(open)?;
        // Parts that read one field each keep register operands apart.
        while terms.reads(condition).fields.count_ones() > 1 {
            match terms[condition].expr.operands().find(|a| terms[*a].width == 1 && open(a)) {
                Some(part) => condition = part,
                None => break,
            }
        }
        Some(condition)
    }

    /// A mode field that several constants share, as in "replace this half with that value".
    fn shared_mode_field(&self, terms: &Terms) -> Option<(FieldId, Vec<u16>)> {
        let (mut once, mut twice) = (0, 0);
        for id in constants_in(terms, &self.roots()) {
            twice |= once & terms.reads(id).fields;
            once |= terms.reads(id).fields;
        }
        let has_wide_field = fields_in(once).any(|field| self.domains[field.index()].is_none());
        fields_in(twice).filter(|_| has_wide_field).find_map(|field| {
            Some((field, self.domains[field.index()].clone().filter(|values| values.len() <= 8)?))
        })
    }

    /// A field that chooses among condition registers, or among the bits of one. Only one
    /// comparison is in flight at a time, so the first register is enough.
    fn condition_field(
        &self,
        isa: &Isa,
        terms: &Terms,
        values: Option<FileId>,
    ) -> Option<(FieldId, Vec<u16>)> {
        let is_narrow =
            |file: FileId| isa[file].width <= MOST_CONDITION_BITS && Some(file) != values;
        let cone = terms.graph.reachable(self.roots());
        let written = self.effects.iter().filter_map(|effect| match effect.action {
            Action::Register { file, index, .. } => Some((file, index)),
            _ => None,
        });
        let read = cone.iter().filter_map(|&id| match terms[id].expr {
            Expr::Register(file, index) => Some((file, index)),
            _ => None,
        });
        let mut indices = written.chain(read).filter(|access| is_narrow(access.0));
        let register = indices.find_map(|access| self.sole_field(terms, access.1));
        let bit = || {
            cone.iter().find_map(|&id| match terms[id].expr {
                Expr::Binary(BinaryOp::LShr, value, count)
                    if matches!(terms[value].expr, Expr::Register(file, _) if is_narrow(file)) =>
                {
                    self.sole_field(terms, count)
                }
                _ => None,
            })
        };
        let first = register.map(|(field, values)| (field, &values[..values.len().min(1)]));
        first.or_else(bit).map(|(field, values)| (field, values.to_vec()))
    }

    /// The fields that name a register which is loaded from memory.
    fn load_destinations(&self, terms: &Terms) -> u128 {
        self.effects.iter().fold(0, |set, effect| match effect.action {
            Action::Register { index, value, .. } if terms.loads([value]) > 0 => {
                set | terms.reads(index).fields
            }
            _ => set,
        })
    }

    /// Assumes that no exception is raised, and records when one would be.
    fn drop_exceptions(&mut self, terms: &mut Terms) {
        while let Some(guard) = self.effects.iter().find_map(|effect| {
            effect.guard.filter(|_| matches!(effect.action, Action::Raise { .. }))
        }) {
            let undefined = terms.binary(BinaryOp::Or, self.undefined, guard);
            self.effects.retain(|effect| effect.guard != Some(guard));
            self.replace_condition(terms, guard, false);
            self.undefined = undefined;
        }
    }

    /// Turns a choice between a target and the next instruction into a guarded jump.
    fn guard_jumps(&mut self, terms: &mut Terms, bytes: u8) {
        self.effects.retain_mut(|effect| {
            let Action::Jump { target } = &mut effect.action else { return true };
            let pc = terms.node(Expr::Pc, terms[*target].width);
            let next = terms.with_constant(BinaryOp::Add, pc, bytes.into());
            if let (None, Expr::Select(condition, a, b)) = (effect.guard, terms[*target].expr)
                && (a == next || b == next)
            {
                effect.guard = Some(if b == next { condition } else { terms.not(condition) });
                *target = if b == next { a } else { b };
            }
            *target != next
        });
    }
}

/// The largest expressions of fields alone that `roots` use as data.
pub fn constants_in(terms: &Terms, roots: &[ExprId]) -> Vec<ExprId> {
    let mut found = Vec::new();
    let mut seen = FxHashSet::default();
    let mut pending = roots.to_vec();
    while let Some(id) = pending.pop() {
        if !seen.insert(id) || terms.value(id).is_some() {
            continue;
        }
        match terms[id].expr {
            _ if terms.is_static(id) => found.push(id),
            Expr::Register(..) => {}
            expr => pending.extend(expr.operands()),
        }
    }
    found.sort_unstable();
    found
}

/// Removes the values of narrow fields that would make the word decode as another instruction.
fn exclude_overlaps(isa: &Isa, own: &Instruction, case: &mut Case) {
    for other in &isa.instructions {
        let extra = other.fixed_mask & !own.fixed_mask;
        let refines = other.bytes == own.bytes
            && extra != 0
            && other.fixed_mask & own.fixed_mask == own.fixed_mask
            && other.fixed_bits & own.fixed_mask == own.fixed_bits
            && other.selected_when.is_none();
        for (field, domain) in own.fields.iter().zip(&mut case.domains).filter(|_| refines) {
            if let Some(values) = domain.as_mut().filter(|_| extra & !field.place(u64::MAX) == 0) {
                values.retain(|&value| (field.place(value.into()) ^ other.fixed_bits) & extra != 0);
            }
        }
    }
}

fn whole_instruction(isa: &Isa, instruction: &Instruction, terms: &mut Terms) -> Option<Case> {
    let mut effects = instruction.effects.clone();
    let mut places = effect_roots(&mut effects);
    let mut conditions = [instruction.selected_when, instruction.undefined_when];
    places.extend(conditions.iter_mut().flatten());
    let roots: Vec<ExprId> = places.iter().map(|place| **place).collect();
    let copies = terms.import(&instruction.graph, &roots, |_, _| None);
    places.into_iter().zip(copies).for_each(|(place, copy)| *place = copy);
    let domains = instruction.fields.iter().map(|field| {
        (field.width() <= MOST_TRACKED_BITS).then(|| (0..1 << field.width()).collect())
    });
    let mut case = Case {
        effects,
        domains: domains.collect(),
        settled: Vec::new(),
        constraints: Vec::new(),
        undefined: terms.constant(0, 1),
    };
    exclude_overlaps(isa, instruction, &mut case);
    let possible = case.domains.iter().flatten().all(|values| !values.is_empty())
        && case.rewrite(terms, false, |_, _| None)
        && conditions.into_iter().zip([true, false]).all(|(condition, holds)| {
            condition.is_none_or(|condition| case.require(terms, condition, holds))
        });
    // What the encoding itself demands is no specialisation, and has no place in a form's name.
    case.settled.clear();
    possible.then_some(case)
}

/// The cases of an instruction, the most general first. The file `values` holds no conditions,
/// however narrow it is.
pub fn split(isa: &Isa, id: InstructionId, values: Option<FileId>) -> Split {
    let mut terms = Terms::normalising();
    let mut pending = Vec::from_iter(whole_instruction(isa, &isa[id], &mut terms));
    let mut cases = Vec::new();
    let whole =
        pending.first().map(|whole| (whole.load_destinations(&terms), terms.loads(whole.roots())));
    let (destinations, loads) = whole.unwrap_or_default();
    for _ in 0..4 * MOST_CASES {
        let Some(mut case) = pending.pop().filter(|_| cases.len() < MOST_CASES) else { break };
        if let Some(condition) = case.open_condition(isa, &terms) {
            let mut halves = Vec::new();
            for holds in [true, false] {
                let mut half = case.clone();
                if half.assume(&mut terms, condition, holds) {
                    halves.push(half);
                }
            }
            halves.sort_by_key(|half| std::cmp::Reverse(half.settled.len()));
            pending.extend(halves);
        } else if let Some((field, values)) =
            case.condition_field(isa, &terms, values).or_else(|| case.shared_mode_field(&terms))
        {
            for &value in values.iter().rev() {
                let mut part = case.clone();
                if part.settle(&mut terms, field, value) {
                    pending.push(part);
                }
            }
        } else {
            case.drop_exceptions(&mut terms);
            case.guard_jumps(&mut terms, isa[id].bytes);
            // A load into a zero register may still fault, though its behaviour has lost it.
            let discards = case.settled.iter().any(|settled| destinations >> settled.0.0 & 1 == 1)
                && terms.loads(case.roots()) < loads;
            cases.extend((!discards).then_some(case));
        }
    }
    cases.sort_by_key(|case| case.settled.len());
    Split { instruction: id, terms, cases }
}
