//! Writes the machine's sequences with real registers.
//!
//! A sequence says nothing of where its intermediate values go. The writer takes registers for them
//! from those that it is told are free, and stops with the set that it is short of if there are none.

use crate::mir::{
    Arg, Flow, Inst, NO_LOCATION, Operand, Place, RegSet, Role, Span, Subtarget, VReg, copy_place,
};
use crate::{Options, Reason};
use ccgen_model::Register;
use ccgen_tables::{BankId, ClassId, Form, Input, Machine, Source, Step, Yield};
use smallvec::SmallVec;

/// Why code could not be written.
#[derive(Debug)]
pub(crate) enum Stop {
    /// It needs one more free register of this set.
    Short(RegSet),
    Failed(Reason),
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

impl From<Stop> for Reason {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Short(_) => {
                Self::Unsupported("no register is left for its frame or a far jump".into())
            }
            Stop::Failed(reason) => reason,
        }
    }
}

/// What a sequence is applied to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Binding<'a> {
    /// They keep their values, unless they are free or are the result.
    pub operands: &'a [Register],
    /// The packed fields of its immediate.
    pub immediate: u64,
    pub place: Option<Place>,
    pub result: Option<Register>,
    /// The flow of its last instruction.
    pub flow: Flow,
}

/// The operands that the checker will need for the new instructions.
pub(super) struct Notes {
    /// The index that the first will have among the function's.
    pub first: usize,
    pub operands: Vec<Operand>,
    pub copies: u32,
}

pub(crate) struct Writer<'a> {
    pub subtarget: &'a Subtarget,
    pub machine: &'a Machine,
    pub options: &'a Options,
    pub insts: Vec<Inst>,
    pub location: u32,
    pub frame: u16,
    /// How far the stack pointer is below the caller's.
    pub depth: i64,
    /// The same for the frame base, while the function has set that.
    pub base_depth: Option<i64>,
    /// The registers that hold nothing here.
    pub free: RegSet,
    /// See [`Frame::bank_types`](crate::mir::Frame::bank_types).
    pub bank_types: [ccgen_ir::Ty; 3],
    pub(super) notes: Option<Notes>,
}

/// A sequence while it is written.
struct Progress<'a> {
    steps: &'a [Step],
    binding: Binding<'a>,
    /// The registers that it may overwrite, once it has read them.
    pool: RegSet,
    /// The first output of each step so far.
    yielded: SmallVec<[Option<Register>; 8]>,
}

impl Progress<'_> {
    fn register(&self, source: Source) -> Option<Register> {
        match source {
            Source::Operand(number) => self.binding.operands.get(usize::from(number)).copied(),
            Source::Step(number) => *self.yielded.get(usize::from(number))?,
            _ => None,
        }
    }

    /// The registers that the steps from `position` on read.
    fn read_from(&self, position: usize) -> impl Iterator<Item = Register> {
        self.steps[position..]
            .iter()
            .flat_map(|step| &step.inputs)
            .filter_map(|&it| self.register(it))
    }
}

fn malformed() -> Reason {
    Reason::internal("a sequence lacks an operand")
}

impl<'a> Writer<'a> {
    pub fn new(subtarget: &'a Subtarget, options: &'a Options, free: RegSet) -> Self {
        let (machine, insts, location) = (&subtarget.machine, Vec::new(), NO_LOCATION);
        Self {
            subtarget,
            machine,
            options,
            insts,
            location,
            frame: 0,
            depth: 0,
            base_depth: None,
            free,
            bank_types: subtarget.bank_types(),
            notes: None,
        }
    }

    pub fn push(&mut self, inst: Inst) {
        self.insts.push(Inst { location: self.location, frame: self.frame, ..inst });
    }

    /// Runs `write` with other registers free.
    pub fn with_free<T>(&mut self, free: RegSet, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.free, free);
        let result = write(self);
        self.free = before;
        result
    }

    /// Runs `write` while `register` holds something.
    pub fn holding<T>(&mut self, register: Register, write: impl FnOnce(&mut Self) -> T) -> T {
        self.with_free(self.free - self.subtarget.registers.set([register]), write)
    }

    /// A free register of `set`.
    pub fn temporary_in(&self, set: RegSet) -> Result<Register, Stop> {
        let found = (set & self.free).iter().next().ok_or(Stop::Short(set))?;
        Ok(self.subtarget.registers.register(found))
    }

    /// A free register of `class`.
    pub fn temporary(&self, class: Option<ClassId>) -> Result<Register, Stop> {
        self.temporary_in(self.subtarget.registers.class(class.ok_or_else(malformed)?))
    }

    /// Writes a sequence. If it has a result and does not jump, that ends up in `binding.result`.
    pub fn sequence(&mut self, steps: &[Step], binding: Binding<'_>) -> Result<(), Stop> {
        if let [step] = steps
            && let Some(inst) = self.single(step, &binding)
        {
            self.push(Inst { flow: binding.flow, ..inst });
            return Ok(());
        }
        let pool = self.free | self.subtarget.registers.set(binding.result);
        let mut progress = Progress { steps, binding, pool, yielded: SmallVec::new() };
        self.with_free(pool, |this| {
            (0..steps.len()).try_for_each(|at| this.step(&mut progress, at))
        })?;
        match (progress.yielded.last(), binding.result) {
            (Some(&Some(last)), Some(result)) if binding.flow == Flow::Next => {
                self.transfer(last, result)
            }
            _ => Ok(()),
        }
    }

    /// The usual case: one instruction that takes its operands and its result as they are.
    fn single(&self, step: &Step, binding: &Binding<'_>) -> Option<Inst> {
        let (subtarget, form) = (self.subtarget, &self.machine.forms[step.form.index()]);
        let result = match form.outputs[..] {
            _ if !form.distinct.is_empty() => return None,
            [] => None,
            [output] if !output.early => Some((output, binding.result?)),
            _ => return None,
        };
        let mut inst = subtarget.blank(step.form);
        let name = |inst: &mut Inst, operand: ccgen_tables::RegisterOperand, register| {
            self.machine
                .holds(operand.class, register)
                .then(|| subtarget.name(inst, operand, register))
        };
        for (position, (input, &source)) in (0..).zip(form.inputs.iter().zip(&step.inputs)) {
            match (input, source) {
                (&Input::Register(operand), Source::Operand(number)) => {
                    let register = *binding.operands.get(usize::from(number))?;
                    let is_lost = |(output, result): (ccgen_tables::Output, _)| {
                        output.tied == Some(position) && result != register
                    };
                    name(&mut inst, operand, register).filter(|()| !result.is_some_and(is_lost))?;
                }
                (Input::Immediate(layout), Source::Fields(packed)) => {
                    subtarget.set_immediate(&mut inst, layout, packed)
                }
                (Input::Immediate(layout), Source::Immediate(_)) => {
                    subtarget.set_immediate(&mut inst, layout, binding.immediate);
                }
                (Input::Target(target), Source::Target) => {
                    inst.reference =
                        Some(crate::mir::Reference { fixup: target.fixup, place: binding.place? });
                }
                _ => return None,
            }
        }
        if let Some((output, result)) = result {
            name(&mut inst, output.register, result)?;
        }
        Some(inst)
    }

    fn step(&mut self, progress: &mut Progress<'_>, position: usize) -> Result<(), Stop> {
        let (registers, step) = (&self.subtarget.registers, &progress.steps[position]);
        let form = &self.machine.forms[step.form.index()];
        let is_last = position + 1 == progress.steps.len();
        self.free = progress.pool - registers.set(progress.read_from(position));
        let args = self.arguments(progress, position)?;
        let inputs = args
            .iter()
            .filter_map(|arg| if let Arg::Register(it) = *arg { Some(it) } else { None });
        let inputs: SmallVec<[Register; 4]> = inputs.collect();

        let mut available = progress.pool - registers.set(progress.read_from(position + 1));
        let clobbers = self.clobbers(form, |_| true);
        // No copy can follow a jump, or stand between the flags and their reader.
        let is_straight = (!is_last || progress.binding.flow == Flow::Next)
            && form.yields != Yield::Flags
            && !form.inputs.iter().any(|it| matches!(it, Input::Flags | Input::Target(_)));
        let endangered = if is_straight { clobbers - available } else { RegSet::EMPTY };
        let kept = self.keep(endangered, clobbers | registers.set(progress.binding.result))?;
        available = (available | endangered) - registers.set(kept.iter().map(|it| it.keeper));
        let tied = |input: u8| {
            if let Arg::Register(it) = args[usize::from(input)] { Some(it) } else { None }
        };
        let overwritten: SmallVec<[Register; 2]> =
            form.outputs.iter().filter_map(|it| tied(it.tied?)).collect();
        let reader = self.machine.reader_class(progress.steps, Source::Step(position as u8));
        let mut outputs: SmallVec<[Register; 2]> = SmallVec::new();
        for output in &form.outputs {
            let (class, reader) = (output.register.class, reader.filter(|_| outputs.is_empty()));
            let fits = |&register: &Register| {
                let is_left_for_clobber = registers.class(class).len() > 1
                    && registers.preg(register).is_some_and(|preg| clobbers.contains(preg));
                let is_taken = outputs.contains(&register)
                    || overwritten.contains(&register)
                    || is_left_for_clobber;
                self.machine.holds(class, register)
                    && reader.is_none_or(|reader| self.machine.holds(reader, register))
                    && !(is_taken || output.early && inputs.contains(&register))
            };
            // The stack pointer may take the final result, but nothing on the way to it.
            let may_take = |&result: &Register| match registers.preg(result) {
                _ if is_last => outputs.is_empty(),
                preg => preg.is_some_and(|preg| available.contains(preg)),
            };
            let result = progress.binding.result.filter(may_take);
            let free = available.iter().map(|preg| registers.register(preg));
            let choices = registers.class(class);
            let unmanaged = self.machine.members(class).filter(|_| choices.is_empty());
            let register = output
                .tied
                .map_or_else(|| result.into_iter().chain(free).chain(unmanaged).find(fits), tied);
            outputs.push(
                register.ok_or(Stop::Short(
                    reader.map_or(choices, |it| choices & registers.class(it)),
                ))?,
            );
        }
        progress.yielded.push(outputs.first().copied());
        let flow = match step.inputs.contains(&Source::Target) {
            _ if is_last => progress.binding.flow,
            true if progress.binding.flow == Flow::Branch => Flow::Branch,
            _ => Flow::Next,
        };
        self.push(Inst { flow, ..self.subtarget.instantiate(step.form, &args, &outputs) });
        self.free = self.free - registers.set(outputs);
        self.give_back(&kept)
    }

    /// A step's arguments. A register that it cannot name, or would destroy, is copied first.
    fn arguments(
        &mut self,
        progress: &Progress<'_>,
        position: usize,
    ) -> Result<SmallVec<[Arg; 4]>, Stop> {
        let (machine, registers, binding) =
            (self.machine, &self.subtarget.registers, progress.binding);
        let (step, is_last) = (&progress.steps[position], position + 1 == progress.steps.len());
        let form: &Form = &machine.forms[step.form.index()];
        let mut args: SmallVec<[Arg; 4]> = SmallVec::new();
        for (index, (input, &source)) in (0..).zip(form.inputs.iter().zip(&step.inputs)) {
            let Input::Register(operand) = input else {
                args.push(match source {
                    Source::Fields(packed) => Arg::Fields(packed),
                    Source::Target => Arg::Place(binding.place.ok_or_else(malformed)?),
                    Source::Part(fixup) => Arg::Part(fixup, binding.place.ok_or_else(malformed)?),
                    Source::Immediate(_) | Source::Step(_) | Source::Operand(_) => {
                        Arg::Fields(binding.immediate)
                    }
                });
                continue;
            };
            let mut register = progress.register(source).ok_or_else(malformed)?;
            let is_shared_with = |other: u8| {
                other != index
                    && progress.register(step.inputs[usize::from(other)]) == Some(register)
            };
            let tie = form.outputs.iter().position(|output| output.tied == Some(index));
            let is_expendable = || {
                let is_result = is_last && tie == Some(0) && binding.result == Some(register);
                let is_ours =
                    registers.preg(register).is_some_and(|preg| progress.pool.contains(preg));
                (is_ours || is_result)
                    && progress.read_from(position + 1).all(|later| later != register)
            };
            let must_differ =
                form.distinct.iter().any(|pair| pair[1] == index && is_shared_with(pair[0]))
                    || tie.is_some() && (0..step.inputs.len() as u8).any(is_shared_with);
            let clobbers = self.clobbers(form, |output| output.early || tie.is_some());
            let mut choices = registers.class(operand.class) - clobbers;
            let mut fits = machine.holds(operand.class, register)
                && (clobbers & registers.set([register])).is_empty();
            if let Some(class) = tie.map(|at| form.outputs[at].register.class) {
                choices = choices & registers.class(class);
                fits &= machine.holds(class, register) && is_expendable();
            }
            if !fits || must_differ {
                if form.inputs.contains(&Input::Flags) {
                    return Err(Reason::Unsupported(
                        "frame code would need a copy while flags are live".into(),
                    )
                    .into());
                }
                // A step that leaves its result in this operand is best given the result's register.
                let result = registers.set(binding.result.filter(|_| tie.is_none_or(|at| at == 0)));
                let others = if tie.is_some_and(|at| at > 0) {
                    registers.set(binding.result)
                } else {
                    RegSet::EMPTY
                };
                let copy = self
                    .temporary_in(choices & result)
                    .or_else(|_| self.temporary_in(choices - others))?;
                self.free = self.free - registers.set([copy]);
                self.transfer(register, copy)?;
                register = copy;
            }
            args.push(Arg::Register(register));
        }
        Ok(args)
    }

    /// Copies a whole register.
    pub fn copy(&mut self, from: Register, to: Register) -> Result<(), Stop> {
        let start = self.insts.len();
        self.holding(from, |this| this.transfer(from, to))?;
        if let Some(notes) = &mut self.notes {
            notes.copies += 1;
            let way = copy_place(notes.copies);
            self.note(start, Role::MoveOut, way, from);
            self.note(start, Role::MoveIn, way, to);
        }
        Ok(())
    }

    /// As [`Writer::copy`], for a value of which the checker need not know.
    pub(super) fn transfer(&mut self, from: Register, to: Register) -> Result<(), Stop> {
        if from == to {
            return Ok(());
        }
        let (machine, registers) = (self.machine, &self.subtarget.registers);
        let way = |from: Register, to: Register| {
            let banks = [from, to].map(|register| registers.bank(register).unwrap_or_default());
            let ty = banks.map(|bank| self.bank_types[bank.index()]).into_iter().min();
            machine.glue.copies.iter().find(|copy| {
                let names = |class: Option<_>, it| class.is_some_and(|id| machine.holds(id, it));
                [copy.from, copy.to] == banks
                    && Some(copy.ty) == ty
                    && names(machine.operand_class(&copy.code), from)
                    && names(machine.result_class(&copy.code), to)
            })
        };
        if let Some(copy) = way(from, to) {
            return self.sequence(
                &copy.code,
                Binding { operands: &[from], result: Some(to), ..<_>::default() },
            );
        }
        let stopovers = registers.all.in_bank(BankId::GENERAL).iter().filter(|&preg| {
            let between = registers.register(preg);
            way(from, between).is_some() && way(between, to).is_some()
        });
        let between = self.temporary_in(stopovers.collect())?;
        self.transfer(from, between)?;
        self.holding(between, |this| this.transfer(between, to))
    }

    /// Tells the checker of an operand of the instructions from `start` on. It goes with the first
    /// that reads the register, or the last that writes it.
    pub(super) fn note(&mut self, start: usize, role: Role, vreg: VReg, register: Register) {
        let subtarget = self.subtarget;
        let (Some(notes), Some(preg)) = (&mut self.notes, subtarget.registers.preg(register))
        else {
            return;
        };
        let (operand, mut insts) =
            (Operand::allocated(role, vreg, preg), self.insts[start..].iter_mut());
        let inst = match operand.reads() {
            true => insts.find(|inst| subtarget.uses(inst).any(|it| it == register)),
            false => insts.rfind(|inst| subtarget.defs(inst).any(|it| it == register)),
        };
        let Some(inst) = inst else { return };
        let (old, first) = (inst.operands.range(), notes.operands.len());
        if !old.is_empty() {
            notes.operands.extend_from_within(old.start - notes.first..old.end - notes.first);
        }
        // What an instruction reads must be checked before what it writes is noted.
        notes.operands.insert(if operand.reads() { first } else { notes.operands.len() }, operand);
        inst.operands = Span::new(notes.first + first, notes.first + notes.operands.len());
    }
}
