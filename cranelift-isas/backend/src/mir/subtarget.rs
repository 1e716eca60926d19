//! A machine's tables with the indices that make them quick to use, and instructions made from them.

use super::equivalents::EquivalenceIndex;
use super::registers::MOST_BANKS;
use super::{Inst, Label, Place, Reference, RegSet, Registers};
use ccgen_model::{FieldId, Fixup, Instruction, InstructionId, Inverse, Placed, Register, unpack};
use ccgen_tables::{
    BankId, FormId, Input, Job, Machine, RegisterOperand, Target, Template, UseDef, field_of,
    with_field,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// What every phase from selection on may consult. Nothing in it changes once it is made.
pub(crate) struct Subtarget {
    pub machine: Arc<Machine>,
    pub registers: Registers,
    /// Whether the pipeline does not interlock, so that code must be scheduled.
    pub is_exposed: bool,
    /// The largest power of two that divides the length of every instruction.
    pub code_alignment: u32,
    /// See [`ccgen_model::Isa::mode_bits`].
    pub mode_bits: u32,
    pub(super) equivalents: EquivalenceIndex,
    /// The word of each form, with the fields of its operands clear.
    words: Vec<u128>,
    /// The frame templates of each job and bank, cheapest first.
    templates: Vec<[SmallVec<[u16; 7]>; MOST_BANKS]>,
    /// The operands that name a place in the code.
    targets: FxHashMap<Fixup, Target>,
    /// The allocatable registers that each push and pop reads, and those that it writes.
    pub(super) lists: FxHashMap<(InstructionId, u128), [RegSet; 2]>,
}

/// What an input of a form is given.
#[derive(Clone, Copy)]
pub(crate) enum Arg {
    Register(Register),
    Fields(u64),
    Place(Place),
    /// A part of a place's address, which the linker puts in an immediate.
    Part(Fixup, Place),
}

impl Subtarget {
    /// The widest type of each bank, vectors aside where they share one with floats.
    pub fn bank_types(&self) -> [ccgen_ir::Ty; 3] {
        std::array::from_fn(|bank| self.machine.banks.get(bank).map(|it| it.ty).unwrap_or_default())
    }

    pub fn new(machine: Arc<Machine>) -> Self {
        let inputs = machine.forms.iter().flat_map(|form| &form.inputs);
        let targets = inputs.filter_map(|input| match input {
            Input::Target(target) => Some((target.fixup, target.clone())),
            _ => None,
        });
        let steps = machine.counted_loops.iter().flat_map(|it| it.setup.iter().chain(&it.end));
        let boundaries = steps.filter_map(|it| it.target.as_ref());
        let targets = boundaries.map(|it| (it.1.fixup, it.1.clone())).chain(targets);
        let words = machine.forms.iter().map(|form| {
            let mut fields = form.fields.clone();
            let mut clear = |field: FieldId| fields[field.index()] = 0;
            for input in &form.inputs {
                match input {
                    Input::Register(operand) => operand.field.into_iter().for_each(&mut clear),
                    Input::Immediate(layout) => layout.iter().for_each(|field| clear(field.0)),
                    Input::Flags | Input::Target(_) => {}
                }
            }
            form.outputs.iter().filter_map(|output| output.register.field).for_each(clear);
            machine.isa[form.instruction].word(&fields)
        });
        let has_delays =
            |it: &Instruction| it.timing.result_delay > 0 || it.timing.branch_delay > 0;
        let mut templates =
            vec![<[SmallVec<[u16; 7]>; MOST_BANKS]>::default(); Job::BranchUnequal as usize + 1];
        for (index, it) in (0..).zip(&machine.frame.templates) {
            templates[it.job as usize][it.bank.index()].push(index);
        }
        let (registers, frame) = (Registers::new(&machine), &machine.frame);
        let mut lists = FxHashMap::default();
        for (all, is_push, lost) in [
            (&frame.pushes, true, RegSet::EMPTY),
            (&frame.pops, false, RegSet::EMPTY),
            (&frame.returns, false, registers.link),
        ] {
            lists.extend(all.iter().map(|list| {
                let moved = registers.set(list.registers.iter().copied()) - lost;
                let key = (list.instruction, machine.isa[list.instruction].word(&list.fields));
                (key, if is_push { [moved, RegSet::EMPTY] } else { [RegSet::EMPTY, moved] })
            }));
        }
        Self {
            lists,
            templates,
            code_alignment: machine.isa.code_alignment() as u32,
            mode_bits: machine.isa.mode_bits() as u32,
            equivalents: EquivalenceIndex::new(&machine),
            registers,
            is_exposed: machine.isa.pipeline.bundle_field.is_some()
                || machine.isa.instructions.iter().any(has_delays),
            words: words.collect(),
            targets: targets.collect(),
            machine,
        }
    }

    pub fn instruction(&self, inst: &Inst) -> &Instruction {
        &self.machine.isa[inst.instruction]
    }

    pub fn use_def(&self, inst: &Inst) -> &UseDef {
        &self.machine.use_defs[inst.instruction.index()]
    }

    pub fn templates(&self, job: Job, bank: BankId) -> impl Iterator<Item = &Template> {
        let indices = self.templates[job as usize][bank.index()].iter();
        indices.map(|&index| &self.machine.frame.templates[usize::from(index)])
    }

    /// An instruction of a form, whose operands are still to be filled in.
    pub fn blank(&self, form: FormId) -> Inst {
        let instruction = self.machine.forms[form.index()].instruction;
        Inst { word: self.words[form.index()], instruction, form: Some(form), ..Inst::default() }
    }

    /// Names a register in an operand's field, which is clear or names it already.
    pub fn name(&self, inst: &mut Inst, operand: RegisterOperand, register: Register) {
        let class = &self.machine.classes[operand.class.index()];
        let encoding = class.encodings[usize::from(register.index)];
        debug_assert!(encoding.is_some(), "{operand:?} cannot name {register:?}");
        if let (Some(field), Some(encoding)) = (operand.field, encoding) {
            inst.word |= self.instruction(inst).fields[field.index()].place(encoding.into());
        }
    }

    /// Sets the clear fields of an immediate.
    pub fn set_immediate(&self, inst: &mut Inst, layout: &[(FieldId, u8)], packed: u64) {
        let fields = &self.instruction(inst).fields;
        unpack(layout, packed).for_each(|(field, it)| inst.word |= fields[field.index()].place(it));
    }

    /// The packed fields of an immediate.
    pub fn immediate(&self, inst: &Inst, layout: &[(FieldId, u8)]) -> u64 {
        layout.iter().rev().fold(0, |packed, &(field, width)| {
            packed.unbounded_shl(width.into()) | field_of(self.instruction(inst), inst.word, field)
        })
    }

    /// An instruction of a form with all its operands.
    pub fn instantiate(&self, id: FormId, args: &[Arg], outputs: &[Register]) -> Inst {
        let (form, mut inst) = (&self.machine.forms[id.index()], self.blank(id));
        for (output, &register) in form.outputs.iter().zip(outputs) {
            self.name(&mut inst, output.register, register);
        }
        for (input, &arg) in form.inputs.iter().zip(args) {
            match (input, arg) {
                (Input::Register(operand), Arg::Register(register)) => {
                    self.name(&mut inst, *operand, register);
                }
                (Input::Immediate(layout), Arg::Fields(packed)) => {
                    self.set_immediate(&mut inst, layout, packed);
                }
                (Input::Target(target), Arg::Place(place)) => {
                    inst.reference = Some(Reference { fixup: target.fixup, place });
                }
                (input, Arg::Part(fixup, place)) => {
                    inst.reference = Some(Reference { fixup, place });
                    // The linker fills one field of the immediate. The form says what the rest hold.
                    if let Input::Immediate(layout) = input {
                        let fields = &self.instruction(&inst).fields;
                        let place = |field: FieldId| {
                            fields[field.index()].place(form.fields[field.index()])
                        };
                        inst.word |= layout.iter().fold(0, |word, it| word | place(it.0));
                    }
                }
                _ => {}
            }
        }
        inst
    }

    /// The register that an instruction names for an operand of its form.
    pub fn named(&self, inst: &Inst, operand: RegisterOperand) -> Option<Register> {
        let encodings = &self.machine.classes[operand.class.index()].encodings;
        let value = operand.field.map(|field| field_of(self.instruction(inst), inst.word, field));
        self.machine.members(operand.class).find(|register| {
            value.is_none() || encodings[usize::from(register.index)].map(u64::from) == value
        })
    }

    /// For a compound, the instructions that it stands for. The last has its flow.
    pub fn parts(&self, inst: &Inst) -> Option<impl Iterator<Item = Inst>> {
        self.machine.pairing.as_ref()?;
        let compound = self.instruction(inst);
        let fields = compound.fields_of(inst.word);
        let parts = self.machine.parts(inst.instruction, &fields)?;
        Some(parts.iter().enumerate().map(move |(at, part)| {
            let (instruction, is_last) = (part.instruction, at + 1 == parts.len());
            let shared = |Reference { fixup, place }| {
                Some(Reference { fixup: part.fixups.iter().find(|it| it.0 == fixup)?.1, place })
            };
            let accesses = !self.machine.use_defs[instruction.index()].accesses.is_empty();
            Inst {
                word: self.machine.isa[instruction].word(&part.fields(compound, &fields)),
                instruction,
                form: None,
                reference: inst.reference.and_then(shared),
                flow: if is_last { inst.flow } else { super::Flow::Next },
                trap: inst.trap.filter(|_| accesses),
                glued: inst.glued || at > 0,
                ..*inst
            }
        }))
    }

    /// The branch to `label` that is taken exactly when this one is not.
    pub fn inverted(&self, inst: &Inst, label: Label) -> Option<Inst> {
        let form = &self.machine.forms[inst.form?.index()];
        let inverse = form.inverse?;
        let args = form.inputs.iter().map(|input| match input {
            Input::Register(operand) => self.named(inst, *operand).map(Arg::Register),
            Input::Immediate(layout) => Some(Arg::Fields(self.immediate(inst, layout))),
            Input::Flags => Some(Arg::Fields(0)),
            Input::Target(_) => Some(Arg::Place(Place::Label(label))),
        });
        let args: SmallVec<[Arg; 4]> = args.collect::<Option<_>>()?;
        let outputs = form.outputs.iter().map(|output| self.named(inst, output.register));
        let outputs: SmallVec<[Register; 2]> = outputs.collect::<Option<_>>()?;
        let Inst { word, instruction, form, reference, .. } =
            self.instantiate(inverse, &args, &outputs);
        Some(Inst { word, instruction, form, reference, ..*inst })
    }

    /// For an instruction that holds the distance to a label, the fields for each distance.
    pub fn reach(&self, inst: &Inst) -> Option<&Inverse> {
        inst.label()?;
        let target = self.targets.get(&inst.reference?.fixup)?;
        target.relative.then_some(&target.reach)
    }

    /// For a load from a literal pool, what its entry holds.
    pub fn literal(&self, inst: &Inst) -> Option<Place> {
        let is_load = inst.form == Some(self.machine.frame.literals?.form);
        Some(inst.reference.filter(|_| is_load)?.place)
    }

    /// The jump that passes a literal pool.
    pub fn jump_over_pool(&self) -> Option<Inst> {
        let [step] = &self.machine.glue.jumps.first()?[..] else { return None };
        Some(self.instantiate(step.form, &[Arg::Place(Place::Constant(0))], &[]))
    }

    /// That jump, or a load from a pool, with its distance filled in.
    pub fn with_distance(&self, inst: &Inst, distance: u64) -> Option<Inst> {
        let Input::Target(target) = self.machine.forms[inst.form?.index()].inputs.last()? else {
            return None;
        };
        Some(self.with_fields(inst, &target.reach.fields, target.reach.solve(&[distance])?))
    }

    /// `inst` with packed values in some of its fields.
    pub fn with_fields(&self, inst: &Inst, layout: &[(FieldId, u8)], packed: u64) -> Inst {
        let instruction = self.instruction(inst);
        let set = |word, (field, value)| with_field(instruction, word, field, value);
        Inst { word: unpack(layout, packed).fold(inst.word, set), ..*inst }
    }

    /// Whether a word is this instruction, and one with a defined behaviour in every state.
    pub fn is_valid(&self, id: InstructionId, word: u128) -> bool {
        let (isa, use_def) = (&self.machine.isa, &self.machine.use_defs[id.index()]);
        let (instruction, fields) = (&isa[id], isa[id].fields_of(word));
        let is_undefined = |condition| {
            instruction.graph.evaluate(condition, &mut Placed { fields: &fields, pc: 0 }) != 0
        };
        let is_shadowed = use_def.shadowed_by.iter().map(|&other| &isa[other]).any(|other| {
            word & other.fixed_mask == other.fixed_bits && other.is_selected(&other.fields_of(word))
        });
        !use_def.is_partial
            && !is_shadowed
            && instruction.is_selected(&fields)
            && !instruction.undefined_when.is_some_and(is_undefined)
    }
}
