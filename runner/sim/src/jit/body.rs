//! The micro-operations of one block, as CLIF.
//!
//! A register's slot is written when the interpreter would write it. So the interpreter can take over
//! at any micro-operation, once it has the temporaries that are still to be read.

use super::arithmetic::{LOW_HALF, Term, type_for};
use super::checks::{self, Check, Covered};
use super::emit::{CYCLE, Emitter, LeafKind, Visit};
use super::helpers::{self, Call};
use crate::block::Block;
use crate::slots::{FIRST_STATE, Slot, ZERO};
use crate::uop::{Code, Rare, Uop};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Value};
use smallvec::SmallVec;

/// A host has few registers. Beyond these, reading a slot again is cheaper than a spill.
const MOST_KNOWN: usize = 8;
/// A temporary is saved on so many ways out, and then once on the way that goes on.
const MOST_SAVES: u8 = 2;

/// The registers' slots whose contents are at hand, the last used last.
#[derive(Clone, Default)]
pub struct Known(SmallVec<[(Slot, Term); MOST_KNOWN]>);

impl Known {
    fn take(&mut self, slot: Slot) -> Option<Term> {
        self.0.iter().position(|it| it.0 == slot).map(|at| self.0.remove(at).1)
    }

    fn add(&mut self, slot: Slot, term: Term) {
        if self.0.len() == MOST_KNOWN {
            self.0.remove(0);
        }
        self.0.push((slot, term));
    }
}

#[derive(Clone, Copy)]
struct Temporary {
    term: Term,
    last_read: usize,
    saves: u8,
}

pub struct Body<'e, 'a> {
    emitter: &'e mut Emitter<'a>,
    visit: &'e mut Visit,
    block: &'e Block,
    /// The place of the micro-operation in hand.
    at: usize,
    temporaries: Vec<Temporary>,
    /// The temporaries that have values, which their slots do not hold.
    unsaved: Vec<Slot>,
    checks: Vec<Check>,
    covered: Vec<Covered>,
    /// For each check that has been made, the host's address of the first byte that it covers.
    pointers: Vec<Value>,
}

impl<'e, 'a> Body<'e, 'a> {
    /// Gives the two sides of the block's test, and the targets of its exits.
    pub fn emit(
        emitter: &'e mut Emitter<'a>,
        visit: &'e mut Visit,
        block: &'e Block,
    ) -> ([Term; 2], [Term; 2]) {
        let (checks, covered) = checks::plan(&block.uops, emitter.cache.processor.address_mask());
        let (temporaries, unsaved, pointers) = (temporaries(block), Vec::new(), Vec::new());
        let mut body =
            Self { emitter, visit, block, at: 0, temporaries, unsaved, checks, covered, pointers };
        while let Some(uop) = block.uops.get(body.at) {
            let result = body.operation(uop);
            body.write(uop.d, result);
            body.at += 1;
        }
        let test = [body.read(block.test.a), body.plus(block.test.b, block.test.imm)];
        (test, block.exits.map(|exit| body.plus(exit.base, exit.offset)))
    }

    fn read(&mut self, slot: Slot) -> Term {
        if slot < FIRST_STATE {
            return self.temporaries[usize::from(slot)].term;
        }
        let term = self.visit.known.take(slot).unwrap_or_else(|| {
            let Emitter { builder, narrow, slots, .. } = &mut *self.emitter;
            let ty = if narrow.contains(&slot) { I32 } else { I64 };
            let flags = MemFlagsData::trusted();
            let value = builder.cursor.ins().load(ty, flags, *slots, 8 * i32::from(slot));
            builder.term(value)
        });
        self.visit.known.add(slot, term);
        term
    }

    fn plus(&mut self, slot: Slot, constant: u64) -> Term {
        let term = self.read(slot);
        self.emitter.builder.compute(Code::Add, term, Term::Const(constant), 0, u64::MAX)
    }

    fn save(&mut self, slot: Slot, term: Term) {
        let Emitter { builder, narrow, slots, .. } = &mut *self.emitter;
        let value = builder.value(if narrow.contains(&slot) { I32 } else { I64 }, term);
        builder.cursor.ins().store(MemFlagsData::trusted(), value, *slots, 8 * i32::from(slot));
    }

    fn write(&mut self, slot: Slot, term: Term) {
        if slot < FIRST_STATE {
            self.temporaries[usize::from(slot)].term = term;
            return self.unsaved.push(slot);
        }
        self.save(slot, term);
        self.visit.known.take(slot);
        self.visit.known.add(slot, term);
    }

    fn operation(&mut self, uop: &Uop) -> Term {
        let Uop { code, extra, imm, mask, .. } = *uop;
        if code.bytes().is_some() {
            return self.access(uop);
        }
        let a = self.read(uop.a);
        if code.is_arithmetic() {
            let b = self.plus(uop.b, imm);
            return self.emitter.builder.compute(code, a, b, extra, mask);
        }
        let b = self.read(uop.b);
        if let Some(code) = code.without_shift() {
            let needed = u64::MAX.unbounded_shr(mask.leading_zeros());
            let b = self.emitter.builder.shifted(b, extra, imm & needed);
            return self.emitter.builder.compute(code, a, b, 0, mask);
        }
        match code {
            Code::Select => {
                let otherwise = self.read(imm as Slot);
                let chosen = self.emitter.builder.select(a, b, otherwise);
                self.emitter.builder.masked(chosen, mask)
            }
            Code::Guard => self.guarded(a),
            _ => {
                let [c, d] = [imm, imm >> 16].map(|slot| self.read(slot as Slot));
                self.rare(&self.block.details.rare[mask as usize], [a, b, c, d])
            }
        }
    }

    /// Hands the block to the interpreter at the current micro-operation, if `condition` is set.
    fn leave_if(&mut self, condition: Value, failed: Option<Box<(Check, usize)>>) {
        let mut unsaved = std::mem::take(&mut self.unsaved);
        unsaved.retain(|&slot| {
            let temporary = &mut self.temporaries[usize::from(slot)];
            temporary.saves += 1;
            let Temporary { term, last_read, saves } = *temporary;
            if last_read >= self.at && saves > MOST_SAVES {
                self.save(slot, term);
            }
            last_read >= self.at && saves <= MOST_SAVES
        });
        let usual = self.emitter.builder.rarely(condition);
        for &slot in &unsaved {
            self.save(slot, self.temporaries[usize::from(slot)].term);
        }
        self.emitter.leave(self.visit, LeafKind::Within { uop: self.at, failed });
        let [] = self.emitter.builder.start(usual);
        self.unsaved = unsaved;
    }

    /// The result of `then` if `guard` is set, or else zero.
    fn only_if(&mut self, guard: Term, bits: u64, then: impl FnOnce(&mut Self) -> Term) -> Term {
        let Term::Computed { value: guard, .. } = guard else {
            return if guard == Term::Const(0) { guard } else { then(self) };
        };
        let (builder, ty) = (&mut self.emitter.builder, type_for(bits));
        let (inside, after, zero) =
            (builder.block(&[]), builder.block(&[ty]), builder.constant(ty, 0));
        builder.cursor.ins().brif(guard, inside, &[], after, &[zero.into()]);
        let [] = builder.start(inside);
        // What is read or saved inside is not so afterwards.
        let outside = (self.visit.known.clone(), self.unsaved.clone(), self.temporaries.clone());
        let result = then(self);
        (self.visit.known, self.unsaved, self.temporaries) = outside;
        let builder = &mut self.emitter.builder;
        let result = builder.value(ty, result);
        builder.cursor.ins().jump(after, &[result.into()]);
        let [value] = builder.start(after);
        Term::Computed { value, bits }
    }

    fn guarded(&mut self, guard: Term) -> Term {
        self.at += 1;
        let uop = &self.block.uops[self.at];
        self.only_if(guard, uop.mask, |this| this.access(uop))
    }

    /// Makes the check that `uop` leads, and gives the host's address of its first byte.
    fn check(&mut self, uop: &Uop, check: Check) -> Value {
        let [a, b] = check.base.map(|slot| self.read(slot));
        let mask = self.emitter.cache.processor.address_mask();
        let builder = &mut self.emitter.builder;
        let base = builder.compute(Code::Add, a, b, 0, mask);
        if uop.extra != 0 {
            let low = builder.compute(Code::Add, base, Term::Const(uop.imm), 0, uop.extra.into());
            if low != Term::Const(0) {
                let low = builder.value(I32, low);
                self.leave_if(low, None);
            }
        }
        let cells = self.emitter.new_cells(checks::CELLS);
        let builder = &mut self.emitter.builder;
        let start = builder.compute(Code::Add, base, Term::Const(check.start as u64), 0, mask);
        let start = builder.value(I64, start);
        let first = self.emitter.cell(cells + checks::FIRST);
        let offset = self.emitter.builder.cursor.ins().isub(start, first);
        let count = self.emitter.cell(cells + checks::COUNT);
        let beyond = IntCC::UnsignedGreaterThanOrEqual;
        let is_outside = self.emitter.builder.cursor.ins().icmp(beyond, offset, count);
        self.leave_if(is_outside, Some(Box::new((check, cells))));
        let addend = self.emitter.cell(cells + checks::ADDEND);
        self.emitter.builder.cursor.ins().iadd(addend, start)
    }

    fn access(&mut self, uop: &Uop) -> Term {
        let Covered { check, offset } = self.covered[self.at];
        if self.checks[check].leader == self.at {
            let pointer = self.check(uop, self.checks[check]);
            // A check whose guard is never set is not made, and covers nothing else.
            self.pointers.resize(check + 1, pointer);
        }
        let (pointer, flags) = (self.pointers[check], MemFlagsData::new().with_notrap());
        if uop.code.is_store() {
            let term = self.read(uop.b);
            let builder = &mut self.emitter.builder;
            let value = builder.value(if uop.code == Code::Store64 { I64 } else { I32 }, term);
            match uop.code {
                Code::Store8 => builder.cursor.ins().istore8(flags, value, pointer, offset),
                Code::Store16 => builder.cursor.ins().istore16(flags, value, pointer, offset),
                _ => builder.cursor.ins().store(flags, value, pointer, offset),
            };
            return Term::Const(0);
        }
        let (builder, ty) = (&mut self.emitter.builder, type_for(uop.mask));
        let (ins, signed) = (builder.cursor.ins(), if ty == I32 { LOW_HALF } else { u64::MAX });
        let (value, bits) = match uop.code {
            Code::Load8 => (ins.uload8(I32, flags, pointer, offset), 0xff),
            Code::Load16 => (ins.uload16(I32, flags, pointer, offset), 0xffff),
            Code::Load64 => (ins.load(I64, flags, pointer, offset), u64::MAX),
            Code::LoadSigned8 => (ins.sload8(ty, flags, pointer, offset), signed),
            Code::LoadSigned16 => (ins.sload16(ty, flags, pointer, offset), signed),
            Code::LoadSigned32 if ty == I64 => (ins.sload32(flags, pointer, offset), signed),
            _ => (ins.load(I32, flags, pointer, offset), LOW_HALF),
        };
        builder.masked(Term::Computed { value, bits }, uop.mask)
    }

    fn rare(&mut self, rare: &Rare, operands @ [guard, address, ..]: [Term; 4]) -> Term {
        let stops = match rare {
            &Rare::Compute(reference) => {
                let inline = self.emitter.builder.reference(reference, operands);
                return inline.unwrap_or_else(|| self.call(Call::Compute(reference), operands));
            }
            &Rare::Promise(access) => {
                let instruction = usize::from(self.block.details.sources[self.at]);
                let writer = self.block.instructions[instruction].0;
                self.call_pipeline(Call::Promise { access, writer }, guard, address);
                Term::Const(0)
            }
            &Rare::Await { access, .. } => self.call_pipeline(Call::IsLate(access), guard, address),
            Rare::LoadCode | Rare::Fail(_) | Rare::CutShort(_) | Rare::Takes(_) => guard,
        };
        if stops != Term::Const(0) {
            let stops = self.emitter.builder.value(type_for(stops.bits()), stops);
            self.leave_if(stops, None);
        }
        Term::Const(0)
    }

    fn call_pipeline(&mut self, call: Call, guard: Term, address: Term) -> Term {
        let at_head = self.emitter.cell(CYCLE);
        let (builder, since) = (&mut self.emitter.builder, Term::Const(self.visit.spent.cycles));
        let start = builder.compute(Code::Add, builder.term(at_head), since, 0, u64::MAX);
        self.only_if(guard, 1, |this| {
            this.call(call, [start, address, Term::Const(0), Term::Const(0)])
        })
    }

    fn call(&mut self, call: Call, operands: [Term; 4]) -> Term {
        let helpers = self.emitter.helpers();
        let Emitter { builder, tables, .. } = &mut *self.emitter;
        let mut signature = Signature::new(builder.cursor.func.signature.call_conv);
        (signature.params, signature.returns) =
            (vec![AbiParam::new(I64); 6], vec![AbiParam::new(I64)]);
        let signature = builder.cursor.func.import_signature(signature);
        let mut arguments = vec![helpers, builder.constant(I64, tables.calls.len() as u64)];
        arguments.extend(operands.map(|term| builder.value(I64, term)));
        tables.calls.push(call);
        let address = builder.constant(I64, helpers::serve as *const () as u64);
        let call = builder.cursor.ins().call_indirect(signature, address, &arguments);
        builder.term(builder.cursor.func.dfg.first_result(call))
    }
}

/// The temporaries of a block, with the last place at which each is read. The first is [`ZERO`].
fn temporaries(block: &Block) -> Vec<Temporary> {
    let written = block.uops.iter().map(|uop| uop.d).filter(|&slot| slot < FIRST_STATE);
    let unset = Temporary { term: Term::Const(0), last_read: 0, saves: 0 };
    let mut temporaries = vec![unset; usize::from(written.max().unwrap_or(ZERO)) + 1];
    let ending = [block.test.a, block.test.b, block.exits[0].base, block.exits[1].base];
    for (at, slots) in block.uops.iter().map(Uop::reads).chain([ending]).enumerate() {
        for slot in slots.into_iter().filter(|&slot| slot < FIRST_STATE) {
            temporaries[usize::from(slot)].last_read = at;
        }
    }
    temporaries
}
