//! What the scheduler works out once for a machine: how to wait, and how to predicate.

use crate::code::Inst;
use crate::finish::behaviour::{Behaviour, Translation, action_roots, conjuncts, is_valid};
use crate::finish::operands::{MOST_MODE_BITS, Operands, RegisterField, fields_in};
use crate::finish::terms::Terms;
use ccgen_model::{
    BinaryOp, Expr, ExprId, FieldId, FieldValues, Instruction, InstructionId, Inverse, Isa, Node,
    Register, unpack,
};
use ccgen_tables::Machine;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A condition on registers that instructions can be made to depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Predicate {
    condition: usize,
    holds: bool,
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}

/// The fields that decide only whether an instruction takes effect.
#[derive(Default)]
struct Guards {
    fields: Vec<(FieldId, u8)>,
    /// Their packed values, with the predicate that each stands for; none is "always".
    cases: Vec<(u64, Option<Predicate>)>,
}

/// An instruction that only lets time pass.
struct Nop {
    instruction: InstructionId,
    fields: FieldValues,
    /// The fields for a number of cycles.
    cycles: Option<Inverse>,
}

pub(in crate::finish) struct Tables {
    guards: Vec<Guards>,
    /// The registers that each condition reads.
    conditions: Vec<SmallVec<[Register; 4]>>,
    /// For each instruction, the field that joins it to the bundle before it.
    bundle_fields: Vec<Option<FieldId>>,
    register_fields: Vec<Vec<RegisterField>>,
    nop: Option<Nop>,
}

/// The conditions that all of an instruction's effects share, and whose fields do nothing else.
fn shared_conditions(instruction: &Instruction) -> Vec<ExprId> {
    let graph = &instruction.graph;
    let parts: Vec<_> =
        instruction.effects.iter().map(|it| conjuncts(instruction, it.guard)).collect();
    let actions = instruction.effects.iter().flat_map(|effect| action_roots(&effect.action));
    let busy = actions.fold(0, |all, root| all | graph.fields_read(root));
    let (shared, rest): (Vec<ExprId>, Vec<ExprId>) = parts.iter().flatten().partition(|part| {
        graph.fields_read(**part) & busy == 0 && parts.iter().all(|list| list.contains(part))
    });
    let read = |ids: &[ExprId]| ids.iter().fold(0, |all, &id| all | graph.fields_read(id));
    if read(&shared) & read(&rest) != 0 {
        return Vec::new();
    }
    let mut shared = shared;
    shared.sort_unstable();
    shared.dedup();
    shared
}

fn find_nop(machine: &Machine) -> Option<Nop> {
    let isa = &machine.isa;
    let all = || {
        let ordinary = |it: &&Instruction| !(it.traits.trap || it.traits.fence || it.traits.atomic);
        isa.instructions.iter().enumerate().filter(move |it| ordinary(&it.1)).map(|(index, it)| {
            (InstructionId::new(index), it, FieldValues::from_elem(0, it.fields.len()))
        })
    };
    let counting = all().filter(|it| it.1.effects.is_empty()).find_map(|(id, it, fields)| {
        let cycles = Inverse::new(&it.graph, &[it.timing.cycles?], None)?;
        cycles.solve(&[1])?;
        Some(Nop { instruction: id, fields, cycles: Some(cycles) })
    });
    // An empty body may stand for anything, but effects that come to nothing are a proof.
    let proved = || {
        all().find_map(|(instruction, it, fields)| {
            let mut does = Behaviour::default();
            does.run(&mut Terms::default(), Translation::new(isa, it, &fields, None));
            let idle =
                does.roots().next().is_none() && does.reads.is_empty() && does.loads.is_empty();
            let plain = !does.opaque && does.raises.is_empty() && it.timing.cycles.is_none();
            (idle && plain && it.timing.branch_delay == 0 && is_valid(isa, it, &fields))
                .then_some(Nop { instruction, fields, cycles: None })
        })
    };
    let derived = || {
        let [step] = &machine.glue.nop.as_ref()?[..] else { return None };
        let form = &machine.forms[step.form.index()];
        let nop = Nop { instruction: form.instruction, fields: form.fields.clone(), cycles: None };
        (step.inputs.is_empty() && form.outputs.is_empty()).then_some(nop)
    };
    counting.or_else(proved).or_else(derived)
}

impl Tables {
    pub fn new(machine: &Machine) -> Self {
        let isa = &machine.isa;
        let bundle_field = |instruction: &Instruction| {
            let name = isa.pipeline.bundle_field.as_ref()?;
            instruction.fields.iter().position(|field| field.name == *name).map(FieldId::new)
        };
        let mut tables = Self {
            guards: Vec::new(),
            conditions: Vec::new(),
            bundle_fields: isa.instructions.iter().map(bundle_field).collect(),
            register_fields: isa
                .instructions
                .iter()
                .map(|it| Operands::of(isa, it).registers)
                .collect(),
            nop: find_nop(machine),
        };
        let mut numbers = FxHashMap::default();
        for instruction in &isa.instructions {
            let guards = tables.guards_of(isa, instruction, &mut numbers);
            tables.guards.push(guards);
        }
        tables
    }

    fn guards_of(
        &mut self,
        isa: &Isa,
        instruction: &Instruction,
        numbers: &mut FxHashMap<Vec<Node>, usize>,
    ) -> Guards {
        let parts = shared_conditions(instruction);
        let read = parts.iter().fold(0, |all, &part| all | instruction.graph.fields_read(part));
        let fields: Vec<_> = fields_in(read)
            .map(|field| (field, instruction.fields[field.index()].width()))
            .collect();
        let bits: u32 = fields.iter().map(|field| u32::from(field.1)).sum();
        if parts.is_empty() || bits > MOST_MODE_BITS {
            return Guards::default();
        }
        let mut values = vec![0; instruction.fields.len()];
        let mut cases = Vec::new();
        for packed in 0..1 << bits {
            unpack(&fields, packed).for_each(|(field, value)| values[field.index()] = value);
            let (terms, state) = (&mut Terms::default(), &mut Behaviour::default());
            let mut from = Translation::new(isa, instruction, &values, None);
            let mut all = terms.constant(1, 1);
            for &part in &parts {
                let part = from.term(part, terms, state);
                all = terms.make(Expr::Binary(BinaryOp::And, all, part), 1);
            }
            if terms.value(all) == Some(1) {
                cases.push((packed, None));
            } else if terms.value(all).is_none() && state.loads.is_empty() && !state.opaque {
                let inner = terms.negated(all);
                let key = terms.graph.extract([inner.unwrap_or(all)]).0.nodes;
                let condition = *numbers.entry(key).or_insert_with(|| {
                    self.conditions.push(state.reads.clone());
                    self.conditions.len() - 1
                });
                cases.push((packed, Some(Predicate { condition, holds: inner.is_none() })));
            }
        }
        Guards { fields, cases }
    }

    /// What `inst` is predicated on, if its guard fields say: none if it always takes effect.
    pub(super) fn predicate(&self, inst: &Inst) -> Option<Option<Predicate>> {
        let guards = &self.guards[inst.instruction.index()];
        let is_set = |packed| {
            unpack(&guards.fields, packed).all(|(field, value)| inst.fields[field.index()] == value)
        };
        guards.cases.iter().find(|case| is_set(case.0)).map(|case| case.1)
    }

    /// `inst`, taking effect only on `predicate`. It must have no other.
    pub(super) fn predicated(&self, isa: &Isa, inst: &Inst, predicate: Predicate) -> Option<Inst> {
        let guards = &self.guards[inst.instruction.index()];
        if let Some(present) = self.predicate(inst)? {
            return (present == predicate).then(|| inst.clone());
        }
        guards.cases.iter().filter(|case| case.1 == Some(predicate)).find_map(|case| {
            let mut inst = Inst { form: None, ..inst.clone() };
            unpack(&guards.fields, case.0).for_each(|(field, it)| inst.fields[field.index()] = it);
            is_valid(isa, &isa[inst.instruction], &inst.fields).then_some(inst)
        })
    }

    pub(super) fn reads(&self, predicate: Predicate) -> &[Register] {
        &self.conditions[predicate.condition]
    }

    /// Whether some predicate reads `register`.
    pub(super) fn is_condition(&self, register: Register) -> bool {
        self.conditions.iter().any(|reads| reads.contains(&register))
    }

    pub(super) fn register_fields(&self, instruction: InstructionId) -> &[RegisterField] {
        &self.register_fields[instruction.index()]
    }

    pub(super) fn bundle_field(&self, instruction: InstructionId) -> Option<FieldId> {
        self.bundle_fields[instruction.index()]
    }

    /// An instruction that waits for at most `cycles`, and for how many it does.
    pub(super) fn wait(&self, cycles: usize) -> Option<(Inst, usize)> {
        let nop = self.nop.as_ref()?;
        let mut inst =
            Inst { instruction: nop.instruction, fields: nop.fields.clone(), ..<_>::default() };
        let Some(inverse) = &nop.cycles else { return Some((inst, 1)) };
        let most = cycles.min(ccgen_model::mask(inverse.widths[0].min(8)) as usize);
        let (packed, count) =
            (1..=most).rev().find_map(|count| Some((inverse.solve(&[count as u64])?, count)))?;
        inverse.store(packed, &mut inst.fields);
        Some((inst, count))
    }
}
