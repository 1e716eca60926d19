//! Writing instructions once registers are allocated.

use crate::backend::Tables;
use crate::code::{Flow, Inst, Place, Reference};
use crate::glue::{self, operand_class, reader_class, result_class};
use crate::registers::{holds, members};
use crate::{Options, Reason};
use ccgen_model::{FieldValues, Fixup, Register, unpack};
use ccgen_tables::{BankId, ClassId, FormId, Input, Machine, RegisterOperand, Sequence, Source};
use regalloc2::PRegSet;
use smallvec::SmallVec;

/// Why code could not be written.
#[derive(Debug)]
pub(crate) enum Stop {
    /// It needs one more free register of this set. The function is allocated again without one.
    Scratch(PRegSet),
    Failed(Reason),
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

/// What an input of a form is given.
#[derive(Clone, Copy)]
pub(crate) enum Arg {
    Register(Register),
    Fields(u64),
    Place(Place),
    Part(Fixup, Place),
}

/// What a sequence is applied to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Applied {
    pub operand: Option<Register>,
    pub result: Option<Register>,
    pub place: Option<Place>,
    /// The flow of its last instruction.
    pub flow: Flow,
}

/// Makes an instruction of a form.
pub(crate) fn instantiate(machine: &Machine, id: FormId, args: &[Arg], out: &[Register]) -> Inst {
    let form = &machine.forms[id.index()];
    let mut fields = FieldValues::from_slice(&form.fields);
    let mut name = |operand: &RegisterOperand, register: Register| {
        let encoding =
            machine.classes[operand.class.index()].encodings[usize::from(register.index)];
        debug_assert!(encoding.is_some(), "`{}` cannot name {register:?}", form.name);
        if let (Some(field), Some(encoding)) = (operand.field, encoding) {
            fields[field.index()] = encoding.into();
        }
    };
    for (output, &register) in form.outputs.iter().zip(out) {
        name(&output.register, register);
    }
    for (input, arg) in form.inputs.iter().zip(args) {
        if let (Input::Register(operand), Arg::Register(register)) = (input, arg) {
            name(operand, *register);
        }
    }
    let mut reference = None;
    for (input, &arg) in form.inputs.iter().zip(args) {
        match (input, arg) {
            (Input::Immediate(layout), Arg::Fields(packed)) => {
                unpack(layout, packed).for_each(|(field, value)| fields[field.index()] = value);
            }
            (Input::Target(target), Arg::Place(place)) => {
                reference = Some(Reference { fixup: target.fixup, place, id: 0 });
            }
            (_, Arg::Part(fixup, place)) => reference = Some(Reference { fixup, place, id: 0 }),
            _ => {}
        }
    }
    Inst { instruction: form.instruction, fields, form: Some(id), reference, ..Inst::default() }
}

/// The register that an instruction names for an operand of its form.
pub(crate) fn named(machine: &Machine, inst: &Inst, operand: &RegisterOperand) -> Option<Register> {
    let encodings = &machine.classes[operand.class.index()].encodings;
    members(machine, operand.class).find(|register| {
        let encoding = encodings[usize::from(register.index)].map(u64::from);
        operand.field.is_none_or(|field| encoding == Some(inst.fields[field.index()]))
    })
}

/// The branch that is taken exactly when this one is not.
pub(crate) fn inverted(machine: &Machine, inst: &Inst, place: Place) -> Option<Inst> {
    let form = &machine.forms[inst.form?.index()];
    let inverse = form.inverse?;
    let args = form.inputs.iter().map(|input| match input {
        Input::Register(operand) => named(machine, inst, operand).map(Arg::Register),
        Input::Immediate(layout) => {
            let fields = layout.iter().rev();
            Some(Arg::Fields(fields.fold(0, |packed, &(field, width)| {
                packed.unbounded_shl(width.into()) | inst.fields[field.index()]
            })))
        }
        Input::Flags => Some(Arg::Fields(0)),
        Input::Target(_) => Some(Arg::Place(place)),
    });
    let args: SmallVec<[Arg; 4]> = args.collect::<Option<_>>()?;
    let outputs = form.outputs.iter().map(|output| named(machine, inst, &output.register));
    let outputs: SmallVec<[Register; 2]> = outputs.collect::<Option<_>>()?;
    let Inst { flow, trap, location, frame, .. } = *inst;
    Some(Inst { flow, trap, location, frame, ..instantiate(machine, inverse, &args, &outputs) })
}

pub(crate) struct Writer<'a> {
    pub tables: &'a Tables,
    pub machine: &'a Machine,
    pub options: &'a Options,
    pub insts: Vec<Inst>,
    pub location: u32,
    pub frame: u16,
    /// The registers that hold nothing here.
    pub free: PRegSet,
}

impl<'a> Writer<'a> {
    pub fn new(tables: &'a Tables, options: &'a Options, free: PRegSet) -> Self {
        let location = cranelift_codegen::ir::SourceLoc::default().bits();
        let machine = &tables.machine;
        Self { tables, machine, options, insts: Vec::new(), location, frame: 0, free }
    }

    pub fn push(&mut self, form: FormId, args: &[Arg], outputs: &[Register]) -> &mut Inst {
        let inst = instantiate(self.machine, form, args, outputs);
        self.insts.push_mut(Inst { location: self.location, frame: self.frame, ..inst })
    }

    /// Runs `write` with other registers free.
    pub fn with_free<T>(&mut self, free: PRegSet, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.free, free);
        let result = write(self);
        self.free = before;
        result
    }

    /// A free register of `class`.
    pub fn temporary(&self, class: Option<ClassId>) -> Result<Register, Stop> {
        let class = class.ok_or_else(|| Reason::internal("a sequence lacks a register"))?;
        self.temporary_in(self.tables.registers.allocatable(class))
    }

    pub fn temporary_in(&self, set: PRegSet) -> Result<Register, Stop> {
        let found = (set & self.free).into_iter().next().ok_or(Stop::Scratch(set))?;
        Ok(self.tables.registers.register(found))
    }

    /// Runs `write` while `register` holds something.
    pub fn holding<T>(&mut self, register: Register, write: impl FnOnce(&mut Self) -> T) -> T {
        self.with_free(self.free & self.tables.registers.set([&register]).invert(), write)
    }

    pub fn sequence(&mut self, steps: &Sequence, applied: Applied) -> Result<(), Stop> {
        let (machine, registers) = (self.machine, &self.tables.registers);
        let mut yielded: SmallVec<[Option<Register>; 4]> = SmallVec::new();
        for (position, step) in steps.iter().enumerate() {
            let args = step.inputs.iter().map(|source| match *source {
                Source::Operand(_) => applied.operand.map(Arg::Register),
                Source::Step(step) => {
                    Some(yielded[usize::from(step)].map_or(Arg::Fields(0), Arg::Register))
                }
                Source::Fields(packed) => Some(Arg::Fields(packed)),
                Source::Target => applied.place.map(Arg::Place),
                Source::Part(fixup) => applied.place.map(|place| Arg::Part(fixup, place)),
                Source::Immediate(_) => None,
            });
            let args: Option<SmallVec<[Arg; 4]>> = args.collect();
            let args = args.ok_or_else(|| Reason::internal("a sequence lacks an operand"))?;
            let reader = reader_class(machine, steps, Source::Step(position as u8));
            let read_later =
                |later: &ccgen_tables::Step| later.inputs.contains(&Source::Operand(0));
            let is_live = steps[position + 1..].iter().any(read_later);
            let mut outputs: SmallVec<[Register; 2]> = SmallVec::new();
            for output in &machine.forms[step.form.index()].outputs {
                let class = output.register.class;
                let reader = reader.filter(|_| outputs.is_empty());
                let fits = |&register: &Register| {
                    holds(machine, class, register)
                        && reader.is_none_or(|reader| holds(machine, reader, register))
                        && !(is_live && applied.operand == Some(register))
                        && !outputs.contains(&register)
                };
                let choices = registers.allocatable(class);
                let free = self.free.into_iter().map(|preg| registers.register(preg));
                let unmanaged = members(machine, class).filter(|_| choices == PRegSet::empty());
                let register = match output.tied.map(|input| args[usize::from(input)]) {
                    Some(Arg::Register(register)) => Some(register),
                    _ => applied.result.into_iter().chain(free).chain(unmanaged).find(fits),
                };
                let wanted = reader.map_or(choices, |id| choices & registers.allocatable(id));
                outputs.push(register.ok_or(Stop::Scratch(wanted))?);
            }
            yielded.push(outputs.first().copied());
            let is_last = position + 1 == steps.len();
            self.push(step.form, &args, &outputs).flow =
                if is_last { applied.flow } else { Flow::Next };
        }
        match (yielded.last(), applied.result) {
            (Some(&Some(last)), Some(result)) if applied.flow == Flow::Next => {
                self.copy(last, result)
            }
            _ => Ok(()),
        }
    }

    /// Copies a whole register.
    pub fn copy(&mut self, from: Register, to: Register) -> Result<(), Stop> {
        if from == to {
            return Ok(());
        }
        let (machine, registers) = (self.machine, &self.tables.registers);
        let way = |from, to| {
            let narrowest = [from, to].map(|register| registers.bank(register).unwrap_or_default());
            let ty = narrowest.map(|bank| machine.banks[bank.index()].ty).into_iter().min();
            machine.glue.copies.iter().find(|copy| {
                let names = |class: Option<_>, r| class.is_some_and(|id| holds(machine, id, r));
                Some(copy.ty) == ty
                    && names(operand_class(machine, &copy.code), from)
                    && names(result_class(machine, &copy.code), to)
            })
        };
        if let Some(copy) = way(from, to) {
            let applied = Applied { operand: Some(from), result: Some(to), ..Applied::default() };
            return self.sequence(&copy.code, applied);
        }
        let stopovers = registers.in_bank(BankId::GENERAL).into_iter().filter(|&preg| {
            let between = registers.register(preg);
            way(from, between).is_some() && way(between, to).is_some()
        });
        let between = self.temporary_in(stopovers.collect())?;
        self.copy(from, between)?;
        self.holding(between, |this| this.copy(between, to))
    }

    pub fn address(&mut self, place: Place, to: Register) -> Result<(), Stop> {
        let steps = glue::address(self.machine, self.options, place)?;
        self.sequence(steps, Applied { result: Some(to), place: Some(place), ..Applied::default() })
    }

    /// Jumps to a place, or calls it, by way of its address.
    pub fn through_register(
        &mut self,
        steps: &Sequence,
        place: Place,
        applied: Applied,
    ) -> Result<(), Stop> {
        let holder = self.temporary(operand_class(self.machine, steps))?;
        let address = glue::far_address(self.machine, self.options)?;
        let result = Some(holder);
        self.sequence(address, Applied { result, place: Some(place), ..Applied::default() })?;
        self.holding(holder, |this| this.sequence(steps, Applied { operand: result, ..applied }))
    }

    /// Jumps within the function, with the first of the machine's jumps from number `first` on.
    pub fn jump(&mut self, place: Place, first: usize, flow: Flow) -> Result<(), Stop> {
        let (machine, options) = (self.machine, self.options);
        let mut jumps = machine.glue.jumps.iter().skip(first);
        let applied = Applied { place: Some(place), flow, ..Applied::default() };
        match jumps.find(|steps| glue::is_usable(machine, options, steps)) {
            Some(steps) => self.sequence(steps, applied),
            None => self.through_register(&machine.glue.jump_register, place, applied),
        }
    }
}
