//! Turns a case into forms: which fields are registers, constants or targets, and what the
//! instruction computes from them.
//!
//! A behaviour is read as if each register field named a register of its own. That is safe for
//! reads, which see the state before the instruction. Where two writes could meet in one register
//! the later would win, so the form tells the allocator to keep them apart.

use super::banks::{Datapath, choices, exceeds_scalar};
use super::behaviour::Behaviour;
use super::cases::{Case, Split, constants_in};
use super::inverses::Inverses;
use super::parts::keep_lowest;
use super::pinning::{Slot, pin_fields};
use super::target::{conditions_on, target};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, FieldValues, Graph, Guard, Isa, Register, Store,
    Terms, Text, fields_in,
};
use ccgen_tables::{Class, Form, Input, Yield};

/// A register operand whose class has no number yet.
#[derive(Clone, Debug)]
pub struct Operand {
    pub class: Class,
    pub field: Option<FieldId>,
}

/// An [`Output`](ccgen_tables::Output) whose class has no number yet.
pub struct Written {
    pub register: Operand,
    pub tied: Option<u8>,
    pub early: bool,
}

/// Which of a form's registers must differ, beside its outputs, which always do, and which must not.
#[derive(Default)]
struct Apart {
    /// An output, and the input with another field that must be the same register.
    tied: Vec<(Slot, Slot)>,
    early: Vec<Slot>,
    inputs: Vec<[u8; 2]>,
}

impl Apart {
    /// The position among the inputs of the register that `slot` names, if that is read.
    fn input(&self, read: &[Slot], slot: Slot) -> Option<u8> {
        let slot = self.tied.iter().find(|tie| tie.0 == slot).map_or(slot, |tie| tie.1);
        read.iter().position(|&input| input == slot).map(|at| at as u8)
    }
}

/// A form whose register operands are still to be numbered.
pub struct Draft {
    /// Its register inputs come first, and are missing here.
    pub form: Form,
    pub registers: Vec<Operand>,
    pub outputs: Vec<Written>,
    pub behaviour: Behaviour,
}

/// Why a case gives no form.
pub type Unfit = &'static str;

pub const ENTANGLED: Unfit = "its register fields depend on each other";

/// A case with its writes merged, one for each register.
struct Merged<'a> {
    isa: &'a Isa,
    datapath: &'a Datapath,
    split: &'a Split,
    terms: Terms,
    case: Case,
    writes: Vec<(Slot, ExprId)>,
    /// The registers that are written with the value that they had.
    rewritten: Vec<Slot>,
    stores: Vec<Store>,
    jump: Option<(Guard, ExprId)>,
    is_alike_in_parts: bool,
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
fn connected(sets: impl IntoIterator<Item = u128>) -> Vec<u128> {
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
    fn new(
        isa: &'a Isa,
        datapath: &'a Datapath,
        split: &'a Split,
        case: &Case,
    ) -> Result<Self, Unfit> {
        let (mut case, mut terms) = (case.clone(), Terms::normalising());
        case.move_to(&split.terms, &mut terms);
        let is_alike_in_parts = keep_lowest(isa, &mut case, &mut terms)?;
        pin_fields(isa, datapath, &mut case, &mut terms)?;
        let (mut writes, mut stores, mut jump) = (Vec::<(Slot, ExprId)>::new(), Vec::new(), None);
        for effect in &case.effects {
            let guard = effect.guard;
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let width = isa[file].width;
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
        let is_unchanged = |&mut ((file, index), value): &mut (Slot, ExprId)| {
            terms[value].expr == Expr::Register(file, index)
        };
        let rewritten = writes.extract_if(.., is_unchanged).map(|write| write.0).collect();
        Ok(Self {
            isa,
            datapath,
            split,
            terms,
            case,
            writes,
            rewritten,
            stores,
            jump,
            is_alike_in_parts,
        })
    }

    fn operand(&self, (file, index): Slot) -> Operand {
        let mut encodings = vec![None; self.isa[file].names.len()];
        let all = choices(&self.case, &self.terms, index, encodings.len());
        for (register, value) in all.into_iter().rev() {
            encodings[usize::from(register)] = Some(value);
        }
        let class = Class { bank: self.datapath.bank_of(file).unwrap_or_default(), encodings };
        Operand { class, field: self.case.sole_field(&self.terms, index).map(|found| found.0) }
    }

    /// The registers that `roots` read, in the order in which they are written out.
    fn registers_read(&self, roots: &[ExprId]) -> Vec<Slot> {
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

    /// What keeps the case's conditions on register fields, and keeps writes from meeting. A
    /// register that is only rewritten becomes a last output if it is no input.
    fn apart(&self, read: &[Slot], outputs: &mut Vec<Slot>) -> Result<Apart, Unfit> {
        let terms = &self.terms;
        let operands = [read, outputs].concat();
        let fields = operands.iter().fold(0, |set, slot| set | terms.reads(slot.1).fields);
        let (mut apart, mut pairs) = (Apart::default(), Vec::new());
        for &constraint in
            self.case.constraints.iter().filter(|&&c| terms.reads(c).fields & fields != 0)
        {
            let named = |index| operands.iter().copied().find(|slot| slot.1 == index);
            let equality = terms.negated(constraint).unwrap_or(constraint);
            let pair = match terms[equality].expr {
                Expr::Binary(BinaryOp::Eq, a, b) => named(a).zip(named(b)),
                _ => None,
            };
            let (a, b) = pair.filter(|(a, b)| a.0 == b.0).ok_or(ENTANGLED)?;
            let (output, input) = if read.contains(&a) { (b, a) } else { (a, b) };
            let is_free =
                |slot| apart.tied.iter().all(|tie: &(Slot, Slot)| tie.0 != slot && tie.1 != slot);
            if equality != constraint {
                pairs.push((a, b));
            } else if read.contains(&input)
                && !read.contains(&output)
                && !outputs.contains(&input)
                && is_free(input)
                && is_free(output)
            {
                apart.tied.push((output, input));
            } else {
                return Err(ENTANGLED);
            }
        }
        // The return address of a call is kept apart from its target anyway.
        let rewritten = self.rewritten.iter().filter(|_| self.jump.is_none());
        let may_meet =
            |a: Slot, b: Slot| a.0 == b.0 && [a, b].iter().any(|s| terms.value(s.1).is_none());
        for &slot in rewritten {
            let rivals =
                Vec::from_iter(outputs.iter().copied().filter(|&output| may_meet(output, slot)));
            outputs.extend((!rivals.is_empty() && !read.contains(&slot)).then_some(slot));
            pairs.extend(rivals.into_iter().map(|output| (output, slot)));
        }
        for &tied in outputs.iter().filter(|output| read.contains(output)) {
            let free =
                outputs.iter().filter(|&&other| !read.contains(&other) && may_meet(other, tied));
            pairs.extend(free.map(|&other| (other, tied)));
        }
        for (a, b) in pairs {
            match [a, b].map(|slot| apart.input(read, slot)) {
                [Some(a), Some(b)] if a == b => return Err(ENTANGLED),
                [Some(a), Some(b)] => apart.inputs.push([a, b]),
                [Some(_), None] => apart.early.push(b),
                [None, Some(_)] => apart.early.push(a),
                [None, None] => {}
            }
        }
        Ok(apart)
    }

    /// The sets of fields that make one immediate each. Fields go together if one constant or
    /// one constraint reads them.
    fn immediate_groups(&self, roots: &[ExprId], taken: u128) -> Vec<u128> {
        let terms = &self.terms;
        let constants = constants_in(terms, roots).into_iter().chain(self.case.constraints.clone());
        // The counts of two shifts in a row make a bit field, and so are chosen together.
        let bit_field = |id: ExprId| {
            let Expr::Binary(BinaryOp::LShr, a, down) = terms[id].expr else { return None };
            let Expr::Binary(BinaryOp::Shl, _, up) = terms[a].expr else { return None };
            (terms.is_static(up) && terms.is_static(down))
                .then(|| terms.reads(up).fields | terms.reads(down).fields)
        };
        let bit_fields =
            terms.graph.reachable(roots.iter().copied()).into_iter().filter_map(bit_field);
        let sets = constants.map(|id| terms.reads(id).fields).chain(bit_fields);
        connected(sets.filter(|set| set & taken == 0))
    }

    /// The form that yields the write numbered `primary`, the flags, or else its other effect.
    fn draft(
        &self,
        yields: Yield,
        primary: Option<usize>,
        inverses: &Inverses,
    ) -> Result<Draft, Unfit> {
        let instruction = &self.isa[self.split.instruction];
        let in_bank = |place: &Slot| self.datapath.bank_of(place.0).is_some();
        let fields: FieldValues = (self.case.domains.iter())
            .map(|values| values.as_ref().map_or(0, |values| values[0].into()))
            .collect();
        let mut result = primary.map(|n| self.writes[n].1);
        let mut store = self.stores.first().copied().filter(|_| self.jump.is_none());
        let mut jump = self.jump;
        let flag_writes = self.writes.iter().filter(|write| !in_bank(&write.0));
        let register = |(file, index): Slot| {
            let index = self.terms.value(index).unwrap_or(0) as usize;
            Register { file, index: (index % self.isa[file].names.len()) as u16 }
        };
        let mut flags: Vec<_> = flag_writes.map(|w| (register(w.0), w.1)).collect();
        let spoilt = instruction.traits.clobbers.iter().copied();
        if spoilt.clone().any(|it| self.datapath.bank_of(it.file).is_some()) {
            return Err("it clobbers a register that may hold a value; write that as a result");
        }
        let clobbers = Vec::from_iter(flags.iter().map(|flag| flag.0).chain(spoilt));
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
        let (mut read, state): (Vec<Slot>, Vec<Slot>) =
            self.registers_read(&ids).into_iter().partition(in_bank);

        let mut printed = Vec::new();
        print_order(&instruction.assembly, &instruction.graph, &mut printed);
        read.sort_by_key(|place| {
            printed.iter().position(|field| self.terms.reads(place.1).fields >> field.0 & 1 == 1)
        });

        let mut outputs: Vec<Slot> = self.writes.iter().map(|w| w.0).filter(in_bank).collect();
        if let Some(at) = primary.and_then(|n| outputs.iter().position(|&o| o == self.writes[n].0))
        {
            outputs.swap(0, at);
        }
        let apart = self.apart(&read, &mut outputs)?;
        let field_set = |places: &[Slot]| {
            places.iter().fold(0, |set, place| set | self.terms.reads(place.1).fields)
        };
        let register_fields = field_set(&read) | field_set(&outputs);

        let named = self.jump.map(|jump| jump.1).or(primary.map(|n| self.writes[n].1));
        let target = named
            .filter(|&place| self.jump.is_some() || self.terms.reads(place).pc)
            .and_then(|place| {
                target(
                    self.isa,
                    self.split.instruction,
                    &self.case,
                    &self.terms,
                    place,
                    &fields,
                    inverses,
                )
            });
        let target_fields = named.filter(|_| target.is_some());
        let target_fields = target_fields.map_or(0, |place| self.terms.reads(place).fields);
        let groups = self.immediate_groups(&ids, register_fields | target_fields);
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
        let constraints = conditions_on(
            instruction,
            &self.case,
            &mut source,
            groups.iter().fold(0, |a, b| a | b),
        );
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
            writes_flags: !clobbers.is_empty(),
            distinct: apart.inputs.clone(),
            loads: everything.iter().any(|&id| matches!(self.terms[id].expr, Expr::Memory(_))),
            stores: !self.stores.is_empty(),
            ..Form::default()
        };
        let output = |&place: &Slot| {
            let tied = apart.input(&read, place);
            Written { register: self.operand(place), tied, early: apart.early.contains(&place) }
        };
        let vector_bank = self.datapath.vectors.map(|it| &self.datapath.banks[it.0.index()]);
        let vector_bank =
            vector_bank.filter(|bank| read.iter().chain(&outputs).any(|it| it.0 == bank.file));
        let value = result.or(store.map(|it| it.value));
        let behaviour = Behaviour {
            is_for_vectors: vector_bank.is_some_and(|bank| {
                bank.ty.is_vector() || value.is_some_and(|it| exceeds_scalar(&terms, it))
            }),
            is_alike_in_parts: self.is_alike_in_parts,
            terms,
            result,
            store,
            jump,
            flags,
            clobbers,
            hides_loads: false,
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
    isa: &Isa,
    datapath: &Datapath,
    split: &Split,
    case: &Case,
    inverses: &Inverses,
) -> Result<Vec<Draft>, Unfit> {
    let merged = Merged::new(isa, datapath, split, case)?;
    let draft = |yields, primary| merged.draft(yields, primary, inverses);
    let (results, flags): (Vec<usize>, Vec<usize>) =
        (0..merged.writes.len()).partition(|&n| datapath.bank_of(merged.writes[n].0.0).is_some());
    let atomic = isa[split.instruction].traits.atomic;
    let mut all = match (merged.jump, merged.stores.len()) {
        (Some(_), _) => return Ok(vec![draft(Yield::Effect, None)?]),
        (None, 2..) => {
            return Err(
                "it makes several stores, and stands for no two neighbouring ones; it would if they were at one base, side by side",
            );
        }
        (None, _) if results.len() > 2 => {
            return Err(
                "it has more than two results; it would be used if two instructions in a row did just the same",
            );
        }
        (None, 1) if atomic && results.len() == 1 => {
            vec![draft(Yield::Register, Some(results[0]))?]
        }
        (None, 1) => vec![draft(Yield::Effect, None)?],
        (None, _) if merged.writes.is_empty() => return Ok(vec![draft(Yield::Effect, None)?]),
        (None, _) => {
            let for_results = results.into_iter().map(|n| draft(Yield::Register, Some(n)));
            // Flags that ignore an operand cannot keep it apart from a result, which is no loss.
            let for_flags = flags.first().map(|_| draft(Yield::Flags, None));
            let for_flags = for_flags.filter(|it| it.is_ok() || for_results.len() == 0);
            for_results.chain(for_flags).collect::<Result<_, _>>()?
        }
    };
    let loads = merged.terms.loads(merged.case.roots());
    for Draft { behaviour, .. } in &mut all {
        let terms = &behaviour.terms;
        behaviour.hides_loads = terms.loads((0..terms.graph.nodes.len()).map(ExprId::new)) < loads;
    }
    all.retain(|draft| draft.form.stores || !draft.behaviour.hides_loads);
    if all.is_empty() {
        return Err(
            "it makes several loads, and stands for no two neighbouring ones; it would if they were at one base, side by side",
        );
    }
    Ok(all)
}
