//! The two loops that are written after allocation: stack probes, which come before the frame, and a
//! compare-and-swap from an exclusive pair, in which a spill would lose the reservation for ever.

use super::Framer;
use super::writer::{Binding, Stop, Writer};
use crate::Reason;
use crate::mir::{Flow, Inst, Label, Place, RegSet, Role, Span};
use ccgen_ir::Ty;
use ccgen_model::Register;
use ccgen_tables::{BankId, Exclusive, Job};
use std::num::NonZeroU8;

/// The most probes that are written out.
const MOST_UNROLLED: i64 = 3;

impl Writer<'_> {
    /// Branches to `label` unless `x` equals a register, or else the constant `k`.
    fn branch_unequal(
        &mut self,
        x: Register,
        y: Result<Register, u8>,
        label: Label,
    ) -> Result<(), Stop> {
        let (job, word) = (Job::BranchUnequal, self.machine.word);
        let template = match y {
            Ok(_) => self.taking_register(job, word, BankId::GENERAL).map(|it| (it, 0)),
            Err(k) => self.holding_constant(job, word, BankId::GENERAL, k.into()),
        };
        let missing = || Reason::Unsupported("the machine has no short test for equality".into());
        let (template, immediate) = template.ok_or_else(missing)?;
        let (operands, place) = (&[x, y.unwrap_or(x)], Some(Place::Label(label)));
        let binding = Binding { operands, immediate, place, flow: Flow::Branch, result: None };
        self.sequence(&template.code, binding)
    }

    /// Stores to each of `pages` pages below the stack pointer, from the top. Gives the positions at
    /// which the loop starts and ends.
    fn probe_loop(&mut self, pages: i64, page: i64, again: Label) -> Result<[usize; 2], Stop> {
        let (machine, all) = (self.machine, self.subtarget.registers.all);
        let place = self.temporary_in(all.in_bank(BankId::GENERAL))?;
        self.holding(place, |this| {
            let last = this.temporary_in(all.in_bank(BankId::GENERAL))?;
            this.holding(last, |this| {
                this.stack_address(last, -this.depth - pages * page)?;
                this.stack_address(place, -this.depth)?;
                let start = this.insts.len();
                this.add(place, place, -page)?;
                let base = match machine.address_bank {
                    BankId::GENERAL => place,
                    bank => this.temporary_in(all.in_bank(bank))?,
                };
                this.transfer(place, base)?;
                this.holding(base, |this| this.access(Job::Store, machine.word, last, base, 0))?;
                this.branch_unequal(place, Ok(last), again)?;
                Ok([start, this.insts.len()])
            })
        })
    }

    fn exclusive(
        &mut self,
        it: Exclusive,
        operands: &[(ccgen_model::FieldId, Register)],
        trap: Option<NonZeroU8>,
    ) {
        let fields = &self.machine.isa[it.instruction].fields;
        let mut values: ccgen_model::FieldValues = fields.iter().map(|_| 0).collect();
        operands
            .iter()
            .for_each(|&(field, register)| values[field.index()] = register.index.into());
        let word = self.machine.isa[it.instruction].word(&values);
        self.push(Inst { instruction: it.instruction, word, trap, ..Inst::default() });
    }
}

impl Framer<'_> {
    /// Touches every page between the stack pointer and the end of the frame, from the top, so that
    /// the frame cannot step over a guard page.
    pub(super) fn probe_stack(&mut self, known: RegSet) -> Result<(), Stop> {
        let (top, end) = (self.writer.depth, self.layout.depth);
        let Some(page) = self
            .writer
            .options
            .stack_probes
            .map(|it| i64::from(it).max(16))
            .filter(|&it| end >= it)
        else {
            return Ok(());
        };
        // Any store will do, but only an aligned one.
        let page = 1 << page.ilog2();
        let (machine, pages) = (self.writer.machine, (end - top) / page);
        let mut depths = Vec::from_iter(Some(end).filter(|_| top + pages * page < end));
        if pages <= MOST_UNROLLED {
            depths.splice(0..0, (1..=pages).map(|n| top + n * page));
        } else {
            let (again, mut positions) = (self.function.new_label(), [0; 2]);
            self.write(known, RegSet::EMPTY, &mut |it| {
                it.probe_loop(pages, page, again).map(|found| positions = found)
            })?;
            let after = self.function.new_label();
            self.start_block(positions[0], again);
            self.start_block(positions[1], after);
        }
        let general = self.writer.subtarget.registers.all.in_bank(BankId::GENERAL);
        self.write(known, RegSet::EMPTY, &mut |it| {
            let (any, pointer) = (it.temporary_in(general)?, machine.convention.stack_pointer);
            it.holding(any, |it| {
                let store = |depth| it.access(Job::Store, machine.word, any, pointer, top - depth);
                depths.iter().copied().try_for_each(store)
            })
        })
    }

    /// The operands are the old value, a temporary, the address, the expected value and the new one.
    pub(super) fn compare_and_swap(
        &mut self,
        ty: Ty,
        trap: Option<NonZeroU8>,
        operands: Span,
    ) -> Result<(), Stop> {
        let pairs = &self.writer.machine.frame.exclusive_pairs;
        let pair =
            *pairs.iter().find(|it| it.ty == ty).ok_or(Reason::internal("no exclusive pair"))?;
        let [found, status, address, expected, new] =
            std::array::from_fn(|at| self.operand(operands, at));
        let [again, matched, done] = [(); 3].map(|()| self.function.new_label());
        let ([uses, defs], start) = (self.registers_of(operands), self.writer.insts.len());
        let (load, store) = (pair.load, pair.store);

        self.start_block(start, again);
        self.writer.exclusive(load, &[(load.address, address), (load.value, found)], trap);
        self.write(RegSet::EMPTY, uses | defs, &mut |it| {
            it.branch_unequal(found, Ok(expected), done)
        })?;
        self.start_block(self.writer.insts.len(), matched);
        let stored = if pair.status == store.value { status } else { new };
        self.write(RegSet::EMPTY, uses | defs, &mut |it| it.transfer(new, stored))?;
        let fields = [(store.address, address), (store.value, stored), (pair.status, status)];
        self.writer.exclusive(store, &fields, trap);
        let tested = self.write(RegSet::EMPTY, uses | defs, &mut |it| {
            it.branch_unequal(status, Err(pair.success), again)
        });
        match tested {
            // No register is free for the constant, and a test for zero needs none.
            Err(Stop::Short(_)) => self.write(RegSet::EMPTY, uses | defs, &mut |it| {
                it.add(status, status, -i64::from(pair.success))?;
                it.branch_unequal(status, Err(0), again)
            })?,
            outcome => outcome?,
        }
        self.start_block(self.writer.insts.len(), done);

        for at in [0, 2, 3, 4] {
            let (operand, register) =
                (self.function.operands[operands.start as usize + at], self.operand(operands, at));
            debug_assert_eq!(operand.role == Role::Def, at == 0);
            self.writer.note(start, operand.role, operand.vreg, register);
        }
        Ok(())
    }
}
