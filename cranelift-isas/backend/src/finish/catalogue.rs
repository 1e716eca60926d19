//! Finds the instructions that have a given behaviour.
//!
//! Each instruction is filed under the outlines that its behaviour takes for a few sample
//! operands. A search fills the operands of those with the right outline from the registers and
//! constants of what is wanted, and keeps what then has exactly the same terms. So sampling can
//! miss an instruction, but never finds a wrong one.

use super::behaviour::{Behaviour, Translation, is_valid};
use super::operands::Operands;
use super::terms::Terms;
use ccgen_model::{ExprId, FieldId, FieldValues, FileId, Instruction, InstructionId, Isa, unpack};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The most operand combinations that are tried for one template.
const MOST_TRIES: usize = 512;

/// An instruction with some of its fields settled.
#[derive(PartialEq)]
struct Template {
    entry: usize,
    fields: FieldValues,
    /// The register operands that are still to choose, as a mask.
    open: u32,
}

/// An instruction with the behaviour that was asked for.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub instruction: InstructionId,
    pub fields: FieldValues,
    /// Its jump target, which is still to fill in.
    pub target: Option<ExprId>,
}

/// A question for a [`Catalogue`].
pub(super) struct Wanted<'a> {
    pub behaviour: &'a Behaviour,
    /// Whether nothing reads the status that it leaves.
    pub status_is_dead: bool,
    /// The instructions to consider.
    pub admits: &'a dyn Fn(&Instruction) -> bool,
}

/// Some of a machine's instructions, by outline.
pub(super) struct Catalogue {
    status: Vec<FileId>,
    entries: Vec<(InstructionId, Operands)>,
    templates: FxHashMap<u64, Vec<Template>>,
    /// The most memory accesses that an instruction without a jump makes.
    pub most_accesses: usize,
    /// Whether any has several results and no access.
    pub has_plain_results: bool,
}

/// Settings of some fields.
type Choice = SmallVec<[(FieldId, u64); 2]>;

/// `start` with each combination of one choice from every list.
fn combinations(start: &FieldValues, lists: &[Vec<Choice>]) -> impl Iterator<Item = FieldValues> {
    let count = lists.iter().fold(1usize, |count, list| count.saturating_mul(list.len()));
    (0..count).map(move |mut number| {
        let mut fields = start.clone();
        for list in lists {
            for &(field, value) in &list[number % list.len()] {
                fields[field.index()] = value;
            }
            number /= list.len();
        }
        fields
    })
}

impl Catalogue {
    pub fn new(isa: &Isa, status: &[FileId], includes: impl Fn(&Instruction) -> bool) -> Self {
        let mut catalogue = Self {
            status: status.to_vec(),
            entries: Vec::new(),
            templates: FxHashMap::default(),
            most_accesses: 0,
            has_plain_results: false,
        };
        for (index, instruction) in isa.instructions.iter().enumerate() {
            if includes(instruction) {
                catalogue.file(isa, InstructionId::new(index));
            }
        }
        for templates in catalogue.templates.values_mut() {
            templates.sort_by_key(|template| isa[catalogue.entries[template.entry].0].bytes);
        }
        catalogue
    }

    pub fn is_empty(&self) -> bool {
        self.templates.is_empty()
    }

    fn file(&mut self, isa: &Isa, id: InstructionId) {
        let instruction = &isa[id];
        let operands = Operands::of(isa, instruction);
        let lists: Vec<Vec<Choice>> = (operands.samples.iter())
            .map(|(field, values)| values.iter().map(|&value| smallvec![(*field, value)]).collect())
            .collect();
        let terms = &mut Terms::default();
        let zeros = smallvec![0; instruction.fields.len()];
        for mut fields in combinations(&zeros, &lists).take(2 * MOST_TRIES) {
            let mut behaviour = Behaviour::default();
            behaviour.run(terms, Translation::new(isa, instruction, &fields, operands.target));
            if behaviour.opaque || behaviour.roots().next().is_none() {
                continue;
            }
            if behaviour.jumps.is_empty() {
                let accesses = behaviour.loads.len() + behaviour.stores.len();
                self.most_accesses = self.most_accesses.max(accesses);
                self.has_plain_results |=
                    accesses == 0 && behaviour.results(&self.status).count() > 1;
            }
            let mut open = 0;
            for (position, operand) in operands.registers.iter().enumerate().take(32) {
                let value = &mut fields[operand.field.index()];
                let register = operand.registers[*value as usize];
                if behaviour.reads.contains(&register) || behaviour.written(register).is_some() {
                    open |= 1 << position;
                    *value = 0;
                } else if *value == operand.ordinary {
                    *value = 0;
                }
            }
            for immediate in &operands.immediates {
                immediate.fields.iter().for_each(|field| fields[field.index()] = 0);
            }
            let template = Template { entry: self.entries.len(), fields, open };
            let filed = self.templates.entry(behaviour.outline(terms, &self.status)).or_default();
            if !filed.contains(&template) {
                filed.push(template);
            }
        }
        self.entries.push((id, operands));
    }

    /// Calls `keep` with each instruction that does what is wanted, shortest first, while it
    /// returns true.
    pub fn search(
        &self,
        isa: &Isa,
        terms: &mut Terms,
        wanted: &Wanted,
        mut keep: impl FnMut(Found) -> bool,
    ) {
        let behaviour = wanted.behaviour;
        let Some(templates) = self.templates.get(&behaviour.outline(terms, &self.status)) else {
            return;
        };
        let only_status = behaviour.results(&self.status).next().is_none()
            && behaviour.stores.is_empty()
            && behaviour.jumps.is_empty();
        let ignored = if wanted.status_is_dead && !only_status { &self.status[..] } else { &[] };
        let mut constants = vec![0];
        terms.constants(behaviour.roots(), &mut constants);
        constants.extend(constants.clone().into_iter().map(u64::wrapping_neg));
        constants.sort_unstable();
        constants.dedup();
        for template in templates {
            let (id, operands) = &self.entries[template.entry];
            let instruction = &isa[*id];
            if !(wanted.admits)(instruction) {
                continue;
            }
            let lists = choices(instruction, operands, template.open, behaviour, &constants);
            let fields = combinations(&template.fields, &lists).take(MOST_TRIES).find(|fields| {
                let mut candidate = Behaviour::default();
                candidate.run(terms, Translation::new(isa, instruction, fields, operands.target));
                candidate.equals(behaviour, ignored) && is_valid(isa, instruction, fields)
            });
            if let Some(fields) = fields
                && !keep(Found { instruction: *id, fields, target: operands.target })
            {
                return;
            }
        }
    }

    /// The shortest instruction that does what is wanted.
    pub fn shortest(&self, isa: &Isa, terms: &mut Terms, wanted: &Wanted) -> Option<Found> {
        let mut shortest = None;
        self.search(isa, terms, wanted, |found| {
            shortest = Some(found);
            false
        });
        shortest
    }
}

/// For each open operand, the settings that name something in `wanted`.
fn choices(
    instruction: &Instruction,
    operands: &Operands,
    open: u32,
    wanted: &Behaviour,
    constants: &[u64],
) -> Vec<Vec<Choice>> {
    let registers =
        operands.registers.iter().enumerate().take(32).filter(|it| open >> it.0 & 1 == 1);
    let registers = registers.map(|(_, operand)| {
        let fits = |register| match operand.written {
            true => wanted.written(register).is_some(),
            false => wanted.reads.contains(&register),
        };
        let values = operand.registers.iter().enumerate().filter(|it| fits(*it.1));
        values.map(|it| smallvec![(operand.field, it.0 as u64)]).collect()
    });
    let immediates = operands.immediates.iter().map(|immediate| {
        let mut list: Vec<Choice> = Vec::new();
        for inverse in immediate.inverses(instruction) {
            for packed in constants.iter().filter_map(|&constant| inverse.solve(&[constant])) {
                let choice = unpack(&inverse.fields, packed).collect();
                if !list.contains(&choice) {
                    list.push(choice);
                }
            }
        }
        list
    });
    registers.chain(immediates).collect()
}
