//! Turns a case into forms: which fields are registers, constants or targets, and what the
//! instruction computes from them.

use crate::banks::{bank_of, choices};
use crate::cases::{Case, Split, constants_in};
use crate::inverses::Inverses;
use crate::pinning::{Place, pin_fields};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, FieldValues, Fixup, Graph, Method, Placed, Register,
    Text, UnaryOp,
};
use ccgen_model::{Terms, fields_in};
use ccgen_tables::{Class, Form, Input, Machine, Target, Yield};

/// What a form does. Register input `n` is `Param(n)`; other state is read as in the model.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub terms: Terms,
    /// The new value of the first output.
    pub result: Option<ExprId>,
    pub store: Option<Store>,
    /// The condition and the target.
    pub jump: Option<(Option<ExprId>, ExprId)>,
    /// The new value of each register outside the banks, if the form yields flags.
    pub flags: Vec<(Register, ExprId)>,
    /// The states in which the form must not run.
    pub undefined: ExprId,
    /// The conditions on its immediate fields.
    pub constraints: Vec<ExprId>,
    /// The fields that were given a value to make this form.
    pub settled: Vec<(FieldId, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Store {
    pub guard: Option<ExprId>,
    pub address: ExprId,
    pub value: ExprId,
}

/// A register operand whose class has no number yet.
#[derive(Clone, Debug)]
pub struct Operand {
    pub class: Class,
    pub field: Option<FieldId>,
}

/// A form whose register operands are still to be numbered.
pub struct Draft {
    /// Its register inputs come first, and are missing here.
    pub form: Form,
    pub registers: Vec<Operand>,
    /// Each with the input that it is tied to, and whether it is early.
    pub outputs: Vec<(Operand, Option<u8>, bool)>,
    pub behaviour: Behaviour,
}

/// Why a case gives no form.
pub type Unfit = &'static str;

/// A case with its writes merged, one for each register.
struct Merged<'a> {
    machine: &'a Machine,
    split: &'a Split,
    terms: Terms,
    case: Case,
    writes: Vec<(Place, ExprId)>,
    stores: Vec<Store>,
    jump: Option<(Option<ExprId>, ExprId)>,
}

/// The condition that a field of `width` bits has one of `values`.
fn membership(terms: &mut Terms, field: FieldId, width: u8, values: &[u16]) -> ExprId {
    let field = terms.node(Expr::Field(field), width);
    let [low, high] = [0, 1].map(|half| {
        let in_half = values.iter().filter(|&&value| value >> 7 == half);
        let set = terms.constant(in_half.fold(0, |set, value| set | 1 << (value & 127)), 128);
        let shifted = terms.binary(BinaryOp::LShr, set, field);
        terms.slice(shifted, 0, 1)
    });
    if width < 8 {
        return low;
    }
    let top = terms.slice(field, 7, 1);
    terms.node(Expr::Select(top, high, low), 1)
}

/// The fields in the order in which assembly shows them, which is that of a form's operands.
fn print_order(text: &Text, graph: &Graph, fields: &mut Vec<FieldId>) {
    match text {
        Text::Literal(_) => {}
        Text::Number { value, .. } | Text::Register { index: value, .. } => {
            for id in graph.reachable([*value]) {
                if let Expr::Field(field) = graph[id].expr {
                    fields.push(field);
                }
            }
        }
        Text::Sequence(parts) => parts.iter().for_each(|part| print_order(part, graph, fields)),
        Text::Choice { then, otherwise, .. } => {
            [then, otherwise].iter().for_each(|part| print_order(part, graph, fields))
        }
    }
}

/// Gathers field sets that overlap.
pub fn connected(sets: impl IntoIterator<Item = u128>) -> Vec<u128> {
    let mut groups: Vec<u128> = Vec::new();
    for set in sets.into_iter().filter(|&set| set != 0) {
        let merged = groups.iter().filter(|&group| group & set != 0).fold(set, |a, b| a | b);
        groups.retain(|group| group & set == 0);
        groups.push(merged);
    }
    groups.sort_by_key(|group| group.trailing_zeros());
    groups
}

impl<'a> Merged<'a> {
    fn new(machine: &'a Machine, split: &'a Split, case: &Case) -> Result<Self, Unfit> {
        let (mut case, mut terms) = (case.clone(), Terms::normalising());
        case.move_to(&split.terms, &mut terms);
        pin_fields(machine, &mut case, &mut terms)?;
        let (mut writes, mut stores, mut jump) = (Vec::<(Place, ExprId)>::new(), Vec::new(), None);
        for effect in &case.effects {
            let guard = effect.guard;
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let width = machine.isa[file].width;
                    let at = writes.iter().position(|write| write.0 == (file, index));
                    let at = at.unwrap_or_else(|| {
                        writes
                            .push(((file, index), terms.node(Expr::Register(file, index), width)));
                        writes.len() - 1
                    });
                    let old = writes[at].1;
                    let new = terms.insert(old, low, value);
                    writes[at].1 = guard.map_or(new, |g| terms.select(g, new, old));
                }
                Action::Memory { address, value } => stores.push(Store { guard, address, value }),
                Action::Jump { target } if jump.is_none() => jump = Some((guard, target)),
                Action::Jump { .. } => return Err("it has several jumps"),
                Action::Raise { .. } => return Err("it always raises an exception"),
            }
        }
        writes.retain(|&((file, index), value)| terms[value].expr != Expr::Register(file, index));
        Ok(Self { machine, split, terms, case, writes, stores, jump })
    }

    fn operand(&self, (file, index): Place) -> Operand {
        let mut encodings = vec![None; self.machine.isa[file].names.len()];
        let all = choices(&self.case, &self.terms, index, encodings.len());
        for (register, value) in all.into_iter().rev() {
            encodings[usize::from(register)] = Some(value);
        }
        let class = Class { bank: bank_of(self.machine, file).unwrap_or_default(), encodings };
        Operand { class, field: self.case.sole_field(&self.terms, index).map(|found| found.0) }
    }

    /// The registers that `roots` read, in the order in which they are written out.
    fn registers_read(&self, roots: &[ExprId]) -> Vec<Place> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending: Vec<ExprId> = roots.iter().rev().copied().collect();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            match self.terms[id].expr {
                _ if !seen.insert(id) => {}
                Expr::Register(file, index) => found.push((file, index)),
                expr => pending.extend(expr.operands().collect::<Vec<_>>().into_iter().rev()),
            }
        }
        found
    }

    /// The operand of the instruction itself that has the value of `place`.
    fn fixup(&self, place: ExprId, fields: &FieldValues) -> Option<Fixup> {
        let instruction = &self.machine.isa[self.split.instruction];
        let mut stateless = Vec::new();
        for node in &instruction.graph.nodes {
            let reads = matches!(node.expr, Expr::Register(..) | Expr::Memory(_));
            stateless.push(!reads && node.expr.operands().all(|a| stateless[a.index()]));
        }
        let agrees = |id: ExprId| {
            [0x1234_5678_9abc_def1u64, u64::MAX, 2].iter().all(|&pattern| {
                let mut fields = fields.clone();
                for field in fields_in(self.terms.reads(place).fields) {
                    let width = instruction.fields[field.index()].width();
                    fields[field.index()] = pattern & ccgen_model::mask(width) as u64;
                }
                let mut leaves = Placed { fields: &fields, pc: 0x3456_7894 };
                instruction.graph.evaluate(id, &mut leaves)
                    == self.terms.graph.evaluate(place, &mut leaves)
            })
        };
        let operand = (0..stateless.len()).map(ExprId::new).find(|&id| {
            stateless[id.index()]
                && instruction.graph[id].width == self.terms[place].width
                && agrees(id)
        })?;
        Some(Fixup { instruction: self.split.instruction, operand, relocation: None })
    }

    /// The operand that names `place`, if fields and the program counter alone decide it.
    fn target(&self, place: ExprId, fields: &FieldValues, inverses: &Inverses) -> Option<Target> {
        let reads = self.terms.reads(place);
        if reads.state || reads.fields == 0 {
            return None;
        }
        let at = |pc| self.terms.graph.evaluate(place, &mut Placed { fields, pc }) as u32;
        let smallest = self.machine.isa.instructions.iter().map(|i| i.bytes).min().unwrap_or(1);
        let pc = 0x1234_5000 + u64::from(smallest);
        let relative = at(pc).wrapping_sub(at(0)) == pc as u32;
        let mut terms = self.terms.clone();
        let all = self.constraints(&mut terms, reads.fields);
        let condition = terms.all(all.iter().copied());
        let reach = inverses.get(&terms, &[place], condition)?;
        let Method::Linear(lines) = &reach.method else { return None };
        (lines.first()?.step <= 16).then_some(())?;
        Some(Target { fixup: self.fixup(place, fields)?, relative, reach: (*reach).clone() })
    }

    /// The conditions that the case puts on the fields in `set`.
    fn constraints(&self, terms: &mut Terms, set: u128) -> Vec<ExprId> {
        let instruction = &self.machine.isa[self.split.instruction];
        let mut all = self.case.constraints.clone();
        all.retain(|&constraint| terms.reads(constraint).fields & set != 0);
        for field in fields_in(set) {
            let width = instruction.fields[field.index()].width();
            if let Some(values) = &self.case.domains[field.index()]
                && values.len() < 1 << width
            {
                all.push(membership(terms, field, width, values));
            }
        }
        all
    }

    /// The field of the output that a constraint keeps apart from an input.
    fn kept_apart(&self, constraint: ExprId, outputs: &[Place]) -> Option<Place> {
        let Expr::Unary(UnaryOp::Not, equal) = self.terms[constraint].expr else { return None };
        let Expr::Binary(BinaryOp::Eq, a, b) = self.terms[equal].expr else { return None };
        outputs.iter().copied().find(|output| output.1 == a || output.1 == b)
    }

    /// The form that yields the write numbered `primary`, the flags, or else its other effect.
    fn draft(
        &self,
        yields: Yield,
        primary: Option<usize>,
        inverses: &Inverses,
    ) -> Result<Draft, Unfit> {
        let instruction = &self.machine.isa[self.split.instruction];
        let in_bank = |place: &Place| bank_of(self.machine, place.0).is_some();
        let fields: FieldValues = (self.case.domains.iter())
            .map(|values| values.as_ref().map_or(0, |values| values[0].into()))
            .collect();
        let mut result = primary.map(|n| self.writes[n].1);
        let mut store = self.stores.first().copied().filter(|_| self.jump.is_none());
        let mut jump = self.jump;
        let flag_writes = self.writes.iter().filter(|write| !in_bank(&write.0));
        let register = |(file, index): Place| {
            let index = self.terms.value(index).unwrap_or(0) as usize;
            Register { file, index: (index % self.machine.isa[file].names.len()) as u16 }
        };
        let mut flags: Vec<_> = flag_writes.map(|w| (register(w.0), w.1)).collect();
        let writes_flags = !flags.is_empty();
        flags.retain(|_| yields == Yield::Flags);

        let mut roots: Vec<&mut ExprId> = result.iter_mut().collect();
        if let Some(Store { guard, address, value }) = &mut store {
            roots.extend([value, address].into_iter().chain(guard));
        }
        if let Some((guard, target)) = &mut jump {
            roots.extend(guard.iter_mut().chain([target]));
        }
        roots.extend(flags.iter_mut().map(|flag| &mut flag.1));
        let mut ids: Vec<ExprId> = roots.iter().map(|root| **root).collect();
        let (mut read, state): (Vec<Place>, Vec<Place>) =
            self.registers_read(&ids).into_iter().partition(in_bank);

        let mut printed = Vec::new();
        print_order(&instruction.assembly, &instruction.graph, &mut printed);
        read.sort_by_key(|place| {
            printed.iter().position(|field| self.terms.reads(place.1).fields >> field.0 & 1 == 1)
        });

        let mut outputs: Vec<Place> = self.writes.iter().map(|w| w.0).filter(in_bank).collect();
        if let Some(at) = primary.and_then(|n| outputs.iter().position(|&o| o == self.writes[n].0))
        {
            outputs.swap(0, at);
        }
        let field_set = |places: &[Place]| {
            places.iter().fold(0, |set, place| set | self.terms.reads(place.1).fields)
        };
        let register_fields = field_set(&read) | field_set(&outputs);
        let mut early = Vec::new();
        for &constraint in &self.case.constraints {
            if self.terms.reads(constraint).fields & register_fields != 0 {
                let free = outputs.iter().copied().filter(|output| !read.contains(output));
                let apart = self.kept_apart(constraint, &free.collect::<Vec<_>>());
                early.push(apart.ok_or("its register fields depend on each other")?);
            }
        }

        let named = self.jump.map(|jump| jump.1).or(primary.map(|n| self.writes[n].1));
        let target = named
            .filter(|&place| self.jump.is_some() || self.terms.reads(place).pc)
            .and_then(|place| self.target(place, &fields, inverses));
        let target_fields = named.filter(|_| target.is_some());
        let target_fields = target_fields.map_or(0, |place| self.terms.reads(place).fields);
        let constants = constants_in(&self.terms, &ids).into_iter();
        let sets = constants.chain(self.case.constraints.clone());
        // The counts of two shifts in a row make a bit field, and so are chosen together.
        let cone = self.terms.graph.reachable(ids.iter().copied()).into_iter();
        let bit_fields = cone.filter_map(|id| match self.terms[id].expr {
            Expr::Binary(BinaryOp::LShr, a, down) => match self.terms[a].expr {
                Expr::Binary(BinaryOp::Shl, _, up)
                    if self.terms.is_static(up) && self.terms.is_static(down) =>
                {
                    Some(self.terms.reads(up).fields | self.terms.reads(down).fields)
                }
                _ => None,
            },
            _ => None,
        });
        let groups = connected(
            sets.map(|id| self.terms.reads(id).fields)
                .chain(bit_fields)
                .filter(|set| set & (register_fields | target_fields) == 0),
        );
        let mut inputs = Vec::new();
        for &group in &groups {
            let widths: Vec<_> =
                fields_in(group).map(|f| (f, instruction.fields[f.index()].width())).collect();
            if widths.iter().map(|field| u32::from(field.1)).sum::<u32>() > 64 {
                return Err("its constant has more than 64 bits");
            }
            inputs.push(Input::Immediate(widths));
        }
        inputs.extend((yields != Yield::Flags && !state.is_empty()).then_some(Input::Flags));
        inputs.extend(target.map(Input::Target));

        let mut source = self.terms.clone();
        let constraints = self.constraints(&mut source, groups.iter().fold(0, |a, b| a | b));
        let kept = ids.len();
        ids.push(self.case.undefined);
        ids.extend(constraints);
        read.truncate(usize::from(u8::MAX));
        source.substitute(&mut ids, |terms, id| {
            let Expr::Register(file, index) = terms[id].expr else { return None };
            let at = read.iter().position(|&place| place == (file, index))?;
            Some(terms.node(Expr::Param(at as u8), terms[id].width))
        });
        let mut terms = Terms::normalising();
        let ids = terms.import(&source.graph, &ids, |_, _| None);
        roots.into_iter().zip(&ids).for_each(|(root, &id)| *root = id);

        let everything = self.terms.graph.reachable(self.case.roots());
        let form = Form {
            instruction: self.split.instruction,
            fields,
            inputs,
            yields,
            writes_flags,
            loads: everything.iter().any(|&id| matches!(self.terms[id].expr, Expr::Memory(_))),
            stores: !self.stores.is_empty(),
            ..Form::default()
        };
        let output = |&place: &Place| {
            let tied = read.iter().position(|&input| input == place).map(|at| at as u8);
            (self.operand(place), tied, early.contains(&place))
        };
        let behaviour = Behaviour {
            terms,
            result,
            store,
            jump,
            flags,
            undefined: ids[kept],
            constraints: ids[kept + 1..].to_vec(),
            settled: self.case.settled.clone(),
        };
        Ok(Draft {
            form,
            registers: read.iter().map(|&place| self.operand(place)).collect(),
            outputs: outputs.iter().map(output).collect(),
            behaviour,
        })
    }
}

/// The forms of a case: one for each thing that it can be used for.
pub fn drafts(
    machine: &Machine,
    split: &Split,
    case: &Case,
    inverses: &Inverses,
) -> Result<Vec<Draft>, Unfit> {
    let merged = Merged::new(machine, split, case)?;
    let draft = |yields, primary| merged.draft(yields, primary, inverses);
    let (results, flags): (Vec<usize>, Vec<usize>) =
        (0..merged.writes.len()).partition(|&n| bank_of(machine, merged.writes[n].0.0).is_some());
    let atomic = machine.isa[split.instruction].traits.atomic;
    match (merged.jump, merged.stores.len()) {
        (Some(_), _) => Ok(vec![draft(Yield::Effect, None)?]),
        (None, 2..) => Err("it makes several stores; it can still replace neighbouring ones"),
        (None, _) if results.len() > 2 => {
            Err("it has more than two results; it can still replace neighbouring instructions")
        }
        (None, 1) if atomic && results.len() == 1 => {
            Ok(vec![draft(Yield::Register, Some(results[0]))?])
        }
        (None, 1) => Ok(vec![draft(Yield::Effect, None)?]),
        (None, _) if merged.writes.is_empty() => Ok(vec![draft(Yield::Effect, None)?]),
        (None, _) => {
            let for_results = results.into_iter().map(|n| draft(Yield::Register, Some(n)));
            let mut all: Vec<Draft> = for_results
                .chain(flags.first().map(|_| draft(Yield::Flags, None)))
                .collect::<Result<_, _>>()?;
            // A load may fault, so a form is used only for what needs all of its loads.
            let loads = merged.terms.loads(merged.case.roots());
            all.retain(|draft| {
                let terms = &draft.behaviour.terms;
                terms.loads((0..terms.graph.nodes.len()).map(ExprId::new)) >= loads
            });
            if all.is_empty() {
                return Err("it makes several loads; it can still replace neighbouring ones");
            }
            Ok(all)
        }
    }
}
