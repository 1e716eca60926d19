//! Stack accesses, stack adjustments and constants after allocation. Each is a tiny function that
//! goes through the same legaliser and rules as any other, so no machine needs code of its own.

use crate::backend::Tables;
use crate::memo::Memo;
use crate::registers::{holds, members};
use crate::select::{Selector, StraightLine};
use crate::vcode::Reg;
use crate::writer::{Arg, Stop, Writer};
use crate::{Options, Reason};
use ccgen_ir::{Access, Block, BlockId, Exit, Function, LoadKind, Node, Op, StoreKind, Ty, Value};
use ccgen_model::Register;
use ccgen_tables::{BankId, Input};
use regalloc2::PRegSet;
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Load(Ty),
    Store(Ty),
    /// The stack pointer plus the number.
    Offset,
    Constant(Ty),
}

type Key = (Job, BankId, i64);

pub(crate) type Snippets = Memo<Key, Result<Arc<StraightLine>, Reason>>;

impl Tables {
    pub(crate) fn snippet(
        &self,
        job: Job,
        with: Register,
        number: i64,
    ) -> Result<Arc<StraightLine>, Reason> {
        let key = (job, self.registers.bank(with)?, number);
        self.snippets.get(&key, || {
            let mut function =
                self.legaliser.snippet(&self.machine, self.function_for(key, with)?)?;
            let options = Options::default();
            Selector::new(self, &options, PRegSet::empty(), &mut function)
                .straight_line()
                .map(Arc::new)
        })
    }

    /// The job as a function of the stack pointer and the value to store.
    fn function_for(&self, (job, bank, number): Key, with: Register) -> Result<Function, Reason> {
        let word = self.machine.word;
        let stack_bank = self.registers.bank(self.machine.convention.stack_pointer)?;
        let mut function = Function { layout: vec![BlockId(0)], ..Function::default() };
        let mut block = Block::default();
        let mut add = |op, ty, operands: &[Value], imm, bank| {
            let value = Value::new(function.nodes.len());
            let args = [0, 1, 2].map(|n| operands.get(n).copied().unwrap_or(Value::NONE));
            function.nodes.push(Node { op, ty, args, imm });
            function.locations.push(0);
            function.banks.push(bank);
            if op == Op::Param {
                block.parameters.push(value)
            } else {
                block.body.push(value)
            }
            value
        };
        let mut address = add(Op::Param, word, &[], 0, stack_bank);
        if number != 0 && !matches!(job, Job::Constant(_)) {
            let offset = add(Op::Iconst, word, &[], number as u64 & word.mask(), BankId::GENERAL);
            address = add(Op::Iadd, word, &[address, offset], 0, stack_bank);
        }
        let access = Access { aligned: true, ..Access::default() }.into();
        let result = match job {
            Job::Load(ty) => Some(add(Op::Load(LoadKind::Full), ty, &[address], access, bank)),
            Job::Store(ty) => {
                let value = add(Op::Param, ty, &[], 1, bank);
                add(Op::Store(StoreKind::Full), ty, &[value, address], access, bank);
                None
            }
            Job::Offset => Some(address),
            Job::Constant(ty) => Some(add(Op::Iconst, ty, &[], number as u64 & ty.mask(), bank)),
        };
        block.exit = Exit::Return(result.map(|value| (with, value)).into_iter().collect());
        function.blocks.push(block);
        Ok(function)
    }
}

impl Writer<'_> {
    /// Does `job` with `register`, at `number` bytes from the stack pointer.
    pub fn snippet(&mut self, job: Job, register: Register, number: i64) -> Result<(), Stop> {
        let code = self.tables.snippet(job, register, number)?;
        let stack_pointer = self.machine.convention.stack_pointer;
        let mut places: SmallVec<[(u32, Register); 8]> = SmallVec::new();
        for (parameter, register) in code.parameters.iter().zip([stack_pointer, register]) {
            places.extend(parameter.map(|number| (number, register)));
        }
        let own = self.tables.registers.set([&register]);
        let free = if code.result.is_some() { self.free | own } else { self.free & own.invert() };
        self.with_free(free, |this| this.place(&code, places, register))
    }

    /// Whether the job takes a single instruction.
    pub fn is_direct(&self, job: Job, register: Register, number: i64) -> bool {
        self.tables.snippet(job, register, number).is_ok_and(|code| code.steps.len() == 1)
    }

    pub fn move_stack_pointer(&mut self, distance: i64) -> Result<(), Stop> {
        match distance {
            0 => Ok(()),
            _ => self.snippet(Job::Offset, self.machine.convention.stack_pointer, distance),
        }
    }

    /// Writes the steps, taking their registers from the free ones.
    fn place(
        &mut self,
        code: &StraightLine,
        mut places: SmallVec<[(u32, Register); 8]>,
        destination: Register,
    ) -> Result<(), Stop> {
        let (machine, registers, pool) = (self.machine, &self.tables.registers, self.free);
        let lost = || Reason::internal("frame code reads a register that nothing wrote");
        for (position, step) in code.steps.iter().enumerate() {
            let form = &machine.forms[step.form.index()];
            let is_last = position + 1 == code.steps.len();
            let lives_on = |number: u32| {
                let reads = |later: &crate::vcode::Step| {
                    let mut inputs =
                        machine.forms[later.form.index()].inputs.iter().zip(&later.args);
                    inputs.any(|(input, &arg)| {
                        matches!(input, Input::Register(_)) && arg == u64::from(number)
                    })
                };
                code.result == Some(number) || code.steps[position + 1..].iter().any(reads)
            };
            let mut args: SmallVec<[Arg; 4]> = SmallVec::new();
            for (index, (input, &arg)) in form.inputs.iter().zip(&step.args).enumerate() {
                let Input::Register(operand) = input else {
                    args.push(Arg::Fields(arg));
                    continue;
                };
                let (mut register, dies) = match Reg::from(arg) {
                    Reg::Fixed(register) => (register, false),
                    Reg::Virtual(number) => {
                        let place = places.iter().find(|place| place.0 == number);
                        (place.ok_or_else(lost)?.1, !lives_on(number))
                    }
                };
                let ours = registers.preg(register).is_some_and(|preg| pool.contains(preg))
                    || is_last && register == destination && code.result == Some(step.outputs);
                let tied = form.outputs.iter().any(|output| output.tied == Some(index as u8));
                if !holds(machine, operand.class, register) || tied && !(ours && dies) {
                    let copy = self.take(operand.class, destination)?;
                    self.copy(register, copy)?;
                    register = copy;
                }
                args.push(Arg::Register(register));
            }
            places.retain(|place| lives_on(place.0));
            let live = |places: &[(u32, Register)]| registers.set(places.iter().map(|p| &p.1));
            if form.outputs.iter().all(|output| !output.early && output.tied.is_none()) {
                self.free = pool & live(&places).invert();
            }
            let mut outputs: SmallVec<[Register; 2]> = SmallVec::new();
            for (number, output) in (step.outputs..).zip(&form.outputs) {
                let class = output.register.class;
                let direct = is_last && code.result == Some(number) && !output.early;
                let register = match output.tied.map(|input| args[usize::from(input)]) {
                    Some(Arg::Register(register)) => register,
                    _ if direct && holds(machine, class, destination) => destination,
                    _ if registers.allocatable(class) == PRegSet::empty() => {
                        members(machine, class).next().ok_or_else(lost)?
                    }
                    _ => self.take(class, destination)?,
                };
                outputs.push(register);
                places.extend(lives_on(number).then_some((number, register)));
            }
            self.push(step.form, &args, &outputs);
            self.free = pool & live(&places).invert();
        }
        match code.result {
            Some(result) => {
                let place = places.iter().find(|place| place.0 == result).ok_or_else(lost)?;
                self.copy(place.1, destination)
            }
            None => Ok(()),
        }
    }

    /// Takes a free register of `class`, if possible `preferred`.
    fn take(
        &mut self,
        class: ccgen_tables::ClassId,
        preferred: Register,
    ) -> Result<Register, Stop> {
        let registers = &self.tables.registers;
        let register = self
            .temporary_in(registers.allocatable(class) & registers.set([&preferred]))
            .or_else(|_| self.temporary(Some(class)))?;
        self.free.intersect_from(registers.set([&register]).invert());
        Ok(register)
    }
}
