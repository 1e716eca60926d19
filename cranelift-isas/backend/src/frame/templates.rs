//! Stack accesses, stack adjustments and arithmetic, from the machine's frame templates.
//!
//! A template takes only the constants that its instructions hold. Any other is split into parts
//! that they do hold, or else is built in a register.

use super::stacking::push_and_pop;
use super::writer::{Binding, Stop, Writer};
use crate::Reason;
use crate::mir::{Flow, Label, Place, Role, stack_place};
use ccgen_ir::Ty;
use ccgen_model::Register;
use ccgen_tables::{BankId, Job, Right, Template};

/// The most additions by which the stack pointer moves when no register is free.
const MOST_STRIDES: i64 = 64;

/// The sign-extended and the zero-extended low bits of `k`, for each width from `most` down.
pub(super) fn low_parts(k: i64, most: u32) -> impl Iterator<Item = i64> + Clone {
    (1..=most).rev().flat_map(move |bits| [k << (64 - bits) >> (64 - bits), k & ((1 << bits) - 1)])
}

fn no_template(job: Job) -> Stop {
    Reason::Unsupported(format!("the machine has no code for a frame's `{job:?}`")).into()
}

impl<'a> Writer<'a> {
    pub fn bank(&self, register: Register) -> BankId {
        self.subtarget.registers.bank(register).unwrap_or_default()
    }

    /// The type that fills a register.
    pub fn width(&self, register: Register) -> Ty {
        self.bank_types[self.bank(register).index()]
    }

    /// The cheapest template that takes `k` as its constant, and the fields for that.
    pub(super) fn holding_constant(
        &self,
        job: Job,
        ty: Ty,
        bank: BankId,
        k: i64,
    ) -> Option<(&'a Template, u64)> {
        self.first_holding(self.subtarget.templates(job, bank).filter(|it| it.ty == ty), k)
    }

    /// The templates for a job on the stack pointer, if it has its own and `base` is it. A sum goes to `to`.
    fn stack_templates(
        &self,
        job: Job,
        base: Register,
        to: Option<Register>,
    ) -> Option<impl Iterator<Item = &'a Template> + use<'a>> {
        let (machine, registers) = (self.machine, &self.subtarget.registers);
        let (all, pointer) = (&machine.frame.stack_templates, machine.convention.stack_pointer);
        let gives = move |it: &Template| match to.zip(machine.result_class(&it.code)) {
            Some((to, class)) if to == pointer => machine.holds(class, to),
            Some((_, class)) => !registers.class(class).is_empty(),
            None => true,
        };
        (base == pointer && !all.is_empty())
            .then(|| all.iter().filter(move |it| it.job == job && gives(it)))
    }

    /// The cheapest template for `to = from + k`.
    fn adding(&self, to: Register, from: Register, k: i64) -> Option<(&'a Template, u64)> {
        match self.stack_templates(Job::Add, from, Some(to)) {
            Some(own) => self.first_holding(own, k),
            None => self.holding_constant(Job::Add, self.machine.word, self.bank(to), k),
        }
    }

    /// The cheapest template for an access at `base + k`.
    fn accessing(
        &self,
        job: Job,
        ty: Ty,
        bank: BankId,
        base: Register,
        k: i64,
    ) -> Option<(&'a Template, u64)> {
        let own = self.stack_templates(job, base, None);
        own.and_then(|own| self.first_holding(own.filter(|it| (it.ty, it.bank) == (ty, bank)), k))
            .or_else(|| self.holding_constant(job, ty, bank, k))
    }

    fn first_holding(
        &self,
        mut templates: impl Iterator<Item = &'a Template>,
        k: i64,
    ) -> Option<(&'a Template, u64)> {
        let (machine, k) = (self.machine, k as u64 & self.machine.word.mask());
        templates.find_map(|it| match it.right {
            Right::Immediate(kind) => {
                Some((it, machine.immediates[kind.index()].encoder.solve(&[k])?))
            }
            Right::Constant(own) => (own == k).then_some((it, 0)),
            Right::Any => None,
        })
    }

    /// The cheapest template that takes a register in place of a constant.
    pub(super) fn taking_register(&self, job: Job, ty: Ty, bank: BankId) -> Option<&'a Template> {
        self.subtarget.templates(job, bank).find(|it| it.ty == ty && it.right == Right::Any)
    }

    pub(super) fn apply(
        &mut self,
        (template, immediate): (&Template, u64),
        operands: &[Register],
        result: Option<Register>,
    ) -> Result<(), Stop> {
        self.sequence(&template.code, Binding { operands, immediate, result, ..Binding::default() })
    }

    /// `to = x job y`, on words.
    pub fn combine(
        &mut self,
        job: Job,
        to: Register,
        x: Register,
        y: Register,
    ) -> Result<(), Stop> {
        let template = self
            .taking_register(job, self.machine.word, self.bank(to))
            .ok_or_else(|| no_template(job))?;
        self.apply((template, 0), &[x, y], Some(to))
    }

    /// A register of `bank` for a value on the way to `to`: that itself, if it will do.
    fn stopover(
        &self,
        bank: BankId,
        to: Option<Register>,
        inputs: &[Register],
    ) -> Result<Register, Stop> {
        let registers = &self.subtarget.registers;
        let is_fit = |&to: &Register| {
            registers.preg(to).is_some_and(|it| it.bank() == bank) && !inputs.contains(&to)
        };
        to.filter(is_fit).map_or_else(
            || {
                self.temporary_in(
                    registers.all.in_bank(bank) - registers.set(inputs.iter().copied()),
                )
            },
            Ok,
        )
    }

    /// Two constants with the sum `k`, each of which one instruction adds.
    fn two_additions(&self, to: Register, from: Register, k: i64, unit: i64) -> Option<[i64; 2]> {
        let is_single = |from, k| self.adding(to, from, k).is_some_and(|it| it.0.code.len() == 1);
        let lows = low_parts(k.abs(), 16).map(|low| low * k.signum()).chain([k / 2 / unit * unit]);
        // Both go the same way, so that the stack pointer never lies above live data between them.
        let mut parts =
            lows.filter(|low| low.signum() == k.signum() && low.abs() < k.abs() && low % unit == 0);
        parts.find(|&low| is_single(to, low) && is_single(from, k - low)).map(|low| [k - low, low])
    }

    /// Whether adding `k` to the stack pointer takes one instruction, and no other register.
    pub fn moves_directly(&self, k: i64) -> bool {
        let pointer = self.machine.convention.stack_pointer;
        let is_direct = |(template, _): (&Template, u64)| match &template.code[..] {
            [step] => self.machine.forms[step.form.index()].outputs.len() == 1,
            _ => false,
        };
        k == 0 || self.adding(pointer, pointer, k).is_some_and(is_direct)
    }

    /// Whether storing a register at this offset from the stack pointer takes one instruction.
    pub fn reaches_directly(&self, register: Register, offset: i64) -> bool {
        let (ty, pointer) = (self.width(register), self.machine.convention.stack_pointer);
        let template = self.accessing(Job::Store, ty, self.bank(register), pointer, offset);
        template.is_some_and(|it| it.0.code.len() == 1)
    }

    /// `to = from + k`, for two registers of one bank.
    pub fn add(&mut self, to: Register, from: Register, k: i64) -> Result<(), Stop> {
        let (word, bank) = (self.machine.word, self.bank(to));
        if k == 0 {
            return self.transfer(from, to);
        }
        if let Some(template) = self.adding(to, from, k) {
            return self.apply(template, &[from], Some(to));
        }
        let is_stack_pointer = to == self.machine.convention.stack_pointer;
        let unit = if is_stack_pointer {
            self.machine.convention.stack_alignment.max(1).into()
        } else {
            1
        };
        if let Some([first, second]) = self.two_additions(to, from, k, unit) {
            self.add(to, from, first)?;
            return self.add(to, to, second);
        }
        let holder = match self.stopover(BankId::GENERAL, Some(to), &[from]) {
            Err(short) if to == from => return self.stride(to, k, unit).unwrap_or(Err(short)),
            holder => holder?,
        };
        let own = self.stack_templates(Job::Add, from, Some(to));
        if let Some(template) = own.and_then(|mut own| own.find(|it| it.right == Right::Any)) {
            self.holding(from, |this| this.constant(holder, k))?;
            // The sum may overwrite its first operand.
            let operands = if to == from { [from, holder] } else { [holder, from] };
            return self.apply((template, 0), &operands, Some(to));
        }
        let subtracts = self.taking_register(Job::Subtract, word, bank).is_some()
            && (self.taking_register(Job::Add, word, bank).is_none()
                || self.constant_cost(-k) < self.constant_cost(k));
        let (job, k) = if subtracts { (Job::Subtract, -k) } else { (Job::Add, k) };
        self.holding(from, |this| this.constant(holder, k))?;
        self.combine(job, to, from, holder)
    }

    /// Adds `k` in several equal strides and a rest, which needs no second register.
    fn stride(&mut self, register: Register, k: i64, unit: i64) -> Option<Result<(), Stop>> {
        let adds = |k: i64| self.adding(register, register, k).is_some();
        let strides = (0..31)
            .rev()
            .flat_map(|bits| [1 << bits, (1 << bits) - unit])
            .map(|it: i64| it * k.signum());
        let mut strides = strides
            .filter(|&it| it % unit == 0 && it.signum() == k.signum() && it.abs() <= k.abs());
        let stride = strides
            .find(|&it| adds(it) && (k % it == 0 || adds(k % it)))
            .filter(|it| k / it <= MOST_STRIDES)?;
        let mut parts = std::iter::repeat_n(stride, (k / stride) as usize).chain([k % stride]);
        Some(parts.try_for_each(|part| self.add(register, register, part)))
    }

    /// Gives `to` the address that is `distance` bytes from the caller's stack pointer.
    pub fn stack_address(&mut self, to: Register, distance: i64) -> Result<(), Stop> {
        let pointer = self.machine.convention.stack_pointer;
        let sum = if self.bank(to) == self.bank(pointer) {
            to
        } else {
            self.stopover(self.bank(pointer), None, &[])?
        };
        self.add(sum, pointer, self.offset(distance))?;
        self.transfer(sum, to)
    }

    /// Loads or stores `register` at `base + offset`.
    pub fn access(
        &mut self,
        job: Job,
        ty: Ty,
        register: Register,
        base: Register,
        offset: i64,
    ) -> Result<(), Stop> {
        let (bank, address_bank, word) =
            (self.bank(register), self.machine.address_bank, self.machine.word);
        let result = Some(register).filter(|_| job == Job::Load);
        let (both, count) = ([base, register], if result.is_some() { 1 } else { 2 });
        let inputs = &both[..count];
        if let Some(template) = self.accessing(job, ty, bank, base, offset) {
            return self.apply(template, inputs, result);
        }
        let holds = |low: i64| self.holding_constant(job, ty, bank, low);
        let mut splits =
            low_parts(offset, 16).chain([0]).filter_map(|low| Some((offset - low, holds(low)?)));
        // Nothing but the function's own code sees a frame base, so that can go to the slot and back.
        if self.base_depth.is_some() && base == self.machine.convention.stack_pointer {
            let (high, template) = splits.next().ok_or_else(|| no_template(job))?;
            self.holding(register, |this| this.add(base, base, high))?;
            self.apply(template, inputs, result)?;
            return self.holding(register, |this| this.add(base, base, -high));
        }
        let has_own = self.stack_templates(Job::Add, base, None).is_some();
        let is_added = |high: i64| match has_own {
            true => self.adding(register, base, high).is_some(),
            false => self.holding_constant(Job::Add, word, address_bank, high).is_some(),
        };
        let quick = splits.clone().find(|split| is_added(split.0));
        let busy = self.subtarget.registers.set(inputs.iter().copied());
        if let (None, Some(indexed), false) = (quick, self.taking_register(job, ty, bank), has_own)
        {
            let index = self.stopover(BankId::GENERAL, result, inputs)?;
            self.with_free(self.free - busy, |this| this.constant(index, offset))?;
            let operands: smallvec::SmallVec<[Register; 3]> =
                inputs.iter().copied().chain([index]).collect();
            return self.apply((indexed, 0), &operands, result);
        }
        let (high, template) = quick.or_else(|| splits.next()).ok_or_else(|| no_template(job))?;
        let address = self.stopover(address_bank, result, &inputs[1..])?;
        let spare = self.subtarget.registers.set(result.filter(|&it| it != base));
        self.with_free((self.free | spare) - busy, |this| this.add(address, base, high))?;
        self.apply(template, &[address, register][..count], result)
    }

    /// Loads a whole register from `distance` bytes above the caller's stack pointer.
    pub fn load(&mut self, register: Register, distance: i64) -> Result<(), Stop> {
        let (start, pointer) = (self.insts.len(), self.machine.convention.stack_pointer);
        self.access(Job::Load, self.width(register), register, pointer, self.offset(distance))?;
        self.note(start, Role::MoveIn, stack_place(distance), register);
        Ok(())
    }

    /// Stores a whole register at `distance` bytes above the caller's stack pointer.
    pub fn store(&mut self, register: Register, distance: i64) -> Result<(), Stop> {
        let (start, pointer) = (self.insts.len(), self.machine.convention.stack_pointer);
        let (ty, offset) = (self.width(register), self.offset(distance));
        self.holding(register, |this| this.access(Job::Store, ty, register, pointer, offset))?;
        self.note(start, Role::MoveOut, stack_place(distance), register);
        Ok(())
    }

    /// Branches to `label` if `x < y`, and on some machines also if they are equal. Both are general
    /// registers, and stay as they are.
    pub fn branch_below(&mut self, x: Register, y: Register, label: Label) -> Result<(), Stop> {
        let template = |job, operands| {
            Some((self.taking_register(job, self.machine.word, BankId::GENERAL)?, operands))
        };
        let either = template(Job::BranchBelow, [x, y]).or(template(Job::BranchNotBelow, [y, x]));
        let (template, operands) = either.ok_or_else(|| no_template(Job::BranchBelow))?;
        let (place, flow) = (Some(Place::Label(label)), Flow::Branch);
        self.sequence(
            &template.code,
            Binding { operands: &operands, place, flow, ..Binding::default() },
        )
    }

    /// Lowers the stack pointer and stores `victim` there, so that it is free for a while.
    pub fn park(&mut self, victim: Register) -> Result<(), Stop> {
        if push_and_pop(self.machine, victim).is_some() || self.machine.glue.stack_moves.is_some() {
            self.push_register(victim)?;
        } else {
            self.move_stack_pointer(self.depth + self.parking_bytes(victim))?;
            self.store(victim, -self.depth)?;
        }
        self.free |= self.subtarget.registers.set([victim]);
        Ok(())
    }

    /// Undoes the last [`Writer::park`].
    pub fn unpark(&mut self, victim: Register) -> Result<(), Stop> {
        let is_pushed = push_and_pop(self.machine, victim).is_some();
        if is_pushed { self.pop_register(victim) } else { self.load(victim, -self.depth) }?;
        self.free = self.free - self.subtarget.registers.set([victim]);
        if is_pushed {
            Ok(())
        } else {
            self.move_stack_pointer(self.depth - self.parking_bytes(victim))
        }
    }

    fn parking_bytes(&self, victim: Register) -> i64 {
        let bytes = u32::from(self.width(victim).max(self.machine.word).bytes());
        bytes.next_multiple_of(self.machine.convention.stack_alignment.max(1)).into()
    }
}
