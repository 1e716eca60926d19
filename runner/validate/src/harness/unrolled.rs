//! A harness for a small machine whose addresses fit no register, or whose jumps shift them.
//!
//! Each case has code of its own, which names every address outright. So it needs only a load and a
//! store at a constant address, a direct jump and a call, and it leaves all registers to the cases.
//! A landing is one jump, so that an instruction which skips the next reaches the landing after it.

use super::ports::Ports;
use super::search::Direction::{self, Load, Store};
use super::search::Search;
use super::{Dispatch, Harness, Image, Record, WINDOW_BYTES, size_of};
use crate::step::{Op, State, steer};
use anyhow::{Context, Result, ensure};
use ccgen_model::{InstructionId, Isa, Register};
use rustc_hash::FxHashMap;

/// The size of an address.
const WORD: u64 = 2;
/// Longer than any instruction.
const BODY_BYTES: u64 = 16;

/// Where the code of each case is. Its record has the same number.
pub struct Unrolled {
    jump: Op,
    pub slots: Vec<Slot>,
}

/// The addresses in the code of one case.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    start: u64,
    /// The instruction under test.
    pub pc: u64,
    /// Where each landing leads.
    tails: [u64; 3],
    /// The jump to the next case.
    end: u64,
}

/// The code of `jump` at `pc`, pointed at `target`. It reaches across the whole harness.
fn jump_code(isa: &Isa, jump: &Op, pc: u64, target: u64) -> Vec<u8> {
    let mut op = jump.clone();
    op.aim(isa, pc, target);
    op.bytes(isa)
}

impl Unrolled {
    /// The address and the code of each landing, round an instruction of so many bytes.
    pub fn landings(&self, isa: &Isa, slot: Slot, body: u64) -> [(u64, Vec<u8>); 3] {
        let size = u64::from(isa[self.jump.id].bytes);
        let places = [slot.pc - size, slot.pc + body, slot.pc + body + size];
        [0, 1, 2].map(|at| (places[at], jump_code(isa, &self.jump, places[at], slot.tails[at])))
    }

    /// Makes the program run the cases whose instructions are at these addresses, and then exit.
    pub fn chain(&self, isa: &Isa, image: &mut Image, sites: impl Iterator<Item = u64>) {
        let mut from = image.code.start;
        for slot in sites.filter_map(|pc| self.slots.iter().find(|slot| slot.pc == pc)) {
            image.put_code(from, &jump_code(isa, &self.jump, from, slot.start));
            from = slot.end;
        }
        let exit = image.exit;
        image.put_code(from, &jump_code(isa, &self.jump, from, exit));
    }
}

/// The registers that hold a word, the lowest bits first, of which the ABI names only `low`.
fn group(isa: &Isa, low: Register) -> impl Iterator<Item = Register> + use<> {
    let count = WORD / size_of(isa, low).clamp(1, WORD);
    (low.index..low.index + count as u16).map(move |index| Register { index, ..low })
}

/// Writes the code of one case after another.
struct Writer<'a> {
    search: &'a Search<'a>,
    accesses: &'a FxHashMap<(Direction, Register), Op>,
    jump: &'a Op,
    code: Vec<u8>,
    start: u64,
    used: Vec<InstructionId>,
    /// The address of the present case's record, and how much of it is given out.
    base: u64,
    end: u64,
}

impl Writer<'_> {
    fn pc(&self) -> u64 {
        self.start + self.code.len() as u64
    }

    fn emit(&mut self, op: &Op) {
        self.used.extend((!self.used.contains(&op.id)).then_some(op.id));
        self.code.extend(op.bytes(self.search.isa));
    }

    fn emit_aimed(&mut self, op: &Op, target: u64) -> Result<()> {
        let (mut op, isa) = (op.clone(), self.search.isa);
        ensure!(op.aim(isa, self.pc(), target), "`{}` does not reach", isa[op.id].name);
        self.emit(&op);
        Ok(())
    }

    /// Gives out the next bytes of the record.
    fn reserve(&mut self, size: u64) -> u64 {
        self.end = self.end.next_multiple_of(size) + size;
        self.end - size
    }

    fn access(&mut self, access: (Direction, Register), offset: u64) -> Result<()> {
        let (isa, name) = (self.search.isa, self.search.isa.register_name(access.1));
        let missing = || format!("no instruction loads and stores `{name}` at a constant address");
        let mut op = self.accesses.get(&access).with_context(missing)?.clone();
        ensure!(
            self.search.point_access(&mut op, self.base + offset),
            "`{}` does not reach",
            isa[op.id].name
        );
        self.emit(&op);
        Ok(())
    }

    /// Loads or stores a register at a new offset of the record, and gives that.
    fn transfer(&mut self, direction: Direction, register: Register) -> Result<u64> {
        let offset = self.reserve(size_of(self.search.isa, register));
        self.access((direction, register), offset).map(|()| offset)
    }

    /// Loads the word at `offset` into a register of the ABI.
    fn load_word(&mut self, low: Register, offset: u64) -> Result<()> {
        let (isa, size) = (self.search.isa, size_of(self.search.isa, low));
        group(isa, low).zip((0..WORD).step_by(size as usize)).try_for_each(|(register, at)| {
            self.access(
                (Load, register),
                offset + if isa.big_endian { WORD - size - at } else { at },
            )
        })
    }

    /// Makes the word at `offset` nonzero unless `branch` is taken, and leaves all registers as they were.
    fn mark(&mut self, offset: u64, spare: Spare, branch: Option<&Op>) -> Result<()> {
        self.access((Store, spare.register), spare.saved)?;
        self.access((Load, spare.register), spare.ones)?;
        if let Some(branch) = branch {
            let ops = [branch, &self.accesses[&(Store, spare.register)]];
            let length: u8 = ops.iter().map(|op| self.search.isa[op.id].bytes).sum();
            self.emit_aimed(branch, self.pc() + u64::from(length))?;
        }
        self.access((Store, spare.register), offset)?;
        self.access((Load, spare.register), spare.saved)
    }

    /// Leaves room for so many bytes, and gives their address.
    fn skip(&mut self, bytes: u64) -> u64 {
        self.code.resize(self.code.len() + bytes as usize, 0);
        self.pc() - bytes
    }

    /// Writes the code of one case, and lays out its record.
    fn case(&mut self, plan: &Plan, image: &Image) -> Result<(Slot, Record)> {
        let (mut slot, mut record) =
            (Slot { start: self.pc(), ..Slot::default() }, Record::default());
        record.inputs = self.load_inputs(plan.ports)?;
        // A jump passes the first landing. The instruction and all three landings are filled in later.
        let jump_bytes = self.jump_bytes();
        self.emit_aimed(self.jump, self.pc() + 2 * jump_bytes)?;
        slot.pc = self.skip(3 * jump_bytes + BODY_BYTES) + jump_bytes;

        let [saved, ones, zero, stream, length, buffer, next, onward, site] =
            [(); 9].map(|()| self.reserve(WORD));
        (record.buffer, record.next, record.site) = (buffer, [next, onward], site);
        let spare = Spare { register: plan.arguments[0], saved, ones };
        slot.tails = self.write_tails(spare, &mut record)?;
        self.store_outputs(plan.ports, spare, &mut record)?;

        self.prepare_call(plan, zero, &mut record)?;
        for (register, at) in plan.arguments.into_iter().zip([stream, buffer, length]) {
            self.load_word(register, at)?;
        }
        self.emit_aimed(plan.call, image.write)?;
        slot.end = self.skip(jump_bytes);

        record.window = self.end.next_multiple_of(16);
        record.bytes = record.window + WINDOW_BYTES;
        record.constants.extend([(ones, u64::MAX), (stream, 1), (length, record.bytes - site)]);
        Ok((slot, record))
    }

    fn jump_bytes(&self) -> u64 {
        self.search.isa[self.jump.id].bytes.into()
    }

    /// Sets all registers from the record, and gives the offset of each of [`Ports::inputs`].
    fn load_inputs(&mut self, ports: &Ports) -> Result<Vec<u64>> {
        let mut offsets = Vec::new();
        for setter in &ports.setters {
            for &input in &setter.inputs {
                offsets.push(self.transfer(Load, input)?);
            }
            self.emit(&setter.op);
        }
        for &register in &ports.loaded {
            offsets.push(self.transfer(Load, register)?);
        }
        Ok(offsets)
    }

    /// For each landing, writes code that sets its mark and jumps to what follows all three. It gives
    /// their addresses.
    fn write_tails(&mut self, spare: Spare, record: &mut Record) -> Result<[u64; 3]> {
        let (mut tails, mut joins) = ([0; 3], Vec::new());
        for (tail, mark) in tails.iter_mut().zip(&mut record.marks) {
            (*tail, *mark) = (self.pc(), self.reserve(WORD));
            self.mark(*mark, spare, None)?;
            joins.push(self.skip(self.jump_bytes()));
        }
        for join in joins {
            let bytes = jump_code(self.search.isa, self.jump, join, self.pc());
            self.code[(join - self.start) as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(tails)
    }

    /// Puts all registers in the record.
    fn store_outputs(&mut self, ports: &Ports, spare: Spare, record: &mut Record) -> Result<()> {
        for &register in &ports.stored {
            record.stored.push(self.transfer(Store, register)?);
        }
        for getter in &ports.getters {
            record.got.push(match getter.result {
                Some(result) => {
                    self.emit(&getter.op);
                    self.transfer(Store, result)?
                }
                None => {
                    let mark = self.reserve(WORD);
                    self.mark(mark, spare, Some(&getter.op)).map(|()| mark)?
                }
            });
        }
        Ok(())
    }

    /// Sets the stack pointer, which the case has overwritten. It also clears the registers that the
    /// ABI reserves, from the word at `zero`, as a callee may count on that.
    fn prepare_call(&mut self, plan: &Plan, zero: u64, record: &mut Record) -> Result<()> {
        let (isa, ports) = (self.search.isa, plan.ports);
        let mut values = plan.stack_inputs.iter();
        for setter in ports.setters.iter().filter(|it| it.sets(isa, plan.stack_pointer)) {
            for (&input, &value) in setter.inputs.iter().zip(&mut values) {
                let at = self.reserve(WORD);
                record.constants.push((at, value as u64));
                let low_part = if isa.big_endian { WORD - size_of(isa, input) } else { 0 };
                self.access((Load, input), at + low_part)?;
            }
            self.emit(&setter.op);
        }
        if ports.loaded.contains(&plan.stack_pointer) {
            let at = self.reserve(WORD);
            record.constants.push((at, plan.stack_top));
            self.load_word(plan.stack_pointer, at)?;
        }
        let reserved = isa.abi.iter().flat_map(|abi| &abi.reserved);
        for &register in reserved.filter(|it| ports.loaded.contains(it)) {
            self.access((Load, register), zero)?;
        }
        Ok(())
    }
}

/// A register that marks are made with, the offset at which it is saved meanwhile, and that of a word of ones.
#[derive(Clone, Copy)]
struct Spare {
    register: Register,
    saved: u64,
    ones: u64,
}

/// What is the same for every case.
struct Plan<'a> {
    ports: &'a Ports,
    call: &'a Op,
    arguments: [Register; 3],
    stack_pointer: Register,
    stack_top: u64,
    /// The inputs with which the stack pointer's setters make it `stack_top`.
    stack_inputs: Vec<u128>,
}

/// The inputs with which the setters of the stack pointer make it `top`, if any do.
fn stack_inputs(isa: &Isa, ports: &Ports, pointer: Register, top: u64) -> Option<Vec<u128>> {
    let mut setters = ports.setters.clone();
    setters.retain(|it| it.sets(isa, pointer));
    let own = Ports { setters, ..Ports::default() };
    let widths = Vec::from_iter(own.inputs().map(|it| isa[it.0.file].width));
    let bits =
        widths.iter().enumerate().flat_map(|(at, &width)| (0..width).map(move |bit| (at, bit)));
    let mut inputs = vec![0; widths.len()];
    let value =
        |inputs: &Vec<u128>| State::get(&own.initial(isa, inputs), isa, pointer).value as u64;
    let flip = |inputs: &mut Vec<u128>, (at, bit): (usize, u8)| inputs[at] ^= 1 << bit;
    (ports.loaded.contains(&pointer) || steer(&mut inputs, bits, flip, (top, 16), value))
        .then_some(inputs)
}

/// A harness for as many cases as the image has room for, which sets and shows what it can of `registers`.
pub(super) fn build(search: &Search, image: &Image, registers: &[Register]) -> Result<Harness> {
    let (isa, abi) = (search.isa, search.isa.abi.as_ref().context("the description has no ABI")?);
    let stack_pointer = abi.stack_pointer.context("the ABI names no stack pointer")?;
    let arguments = *abi
        .arguments
        .first_chunk()
        .context("the ABI does not pass three arguments in registers")?;
    let is_exposed =
        |it: &ccgen_model::Instruction| it.timing.result_delay + it.timing.branch_delay > 0;
    ensure!(!isa.instructions.iter().any(is_exposed), "the pipeline is exposed");
    let mut accesses = FxHashMap::default();
    for access in registers.iter().flat_map(|&it| [(Load, it), (Store, it)]) {
        accesses.extend(search.absolute(access, image.data.end - WORD).map(|op| (access, op)));
    }
    let ports =
        Ports::find(search, registers, |direction, it| accesses.contains_key(&(direction, it)));
    let ends = [image.code.start, image.code.end - BODY_BYTES];
    let jump = search.jump_between(ends).context("no jump reaches across the harness")?;
    let call = search.call(ends[1], image.write, true).context("no instruction makes a call")?;
    // The stack pointer may name the byte that the next push writes.
    let stack_top = image.stack_top - 16;
    let stack_inputs = stack_inputs(isa, &ports, stack_pointer, stack_top);
    let stack_inputs = stack_inputs.context("no instruction sets the stack pointer")?;
    let plan =
        Plan { ports: &ports, call: &call, arguments, stack_pointer, stack_top, stack_inputs };

    let (code, used, start, base) = (Vec::new(), Vec::new(), image.code.start, image.data.start);
    let mut writer =
        Writer { search, accesses: &accesses, jump: &jump, code, start, used, base, end: 0 };
    // The first jump is left for `Unrolled::chain`. The first case shows how much room each takes.
    writer.skip(writer.jump_bytes());
    let (first, record) = writer.case(&plan, image)?;
    let room = (image.code.end - BODY_BYTES - start) / (writer.pc() - start);
    let mut slots = vec![first];
    for number in 1..room.min((image.data.end - image.data.start) / record.bytes) {
        (writer.base, writer.end) = (base + number * record.bytes, 0);
        slots.push(writer.case(&plan, image)?.0);
    }
    ensure!(writer.pc() <= image.code.end, "the machine's memory is too small for the harness");
    let Writer { code, used, .. } = writer;
    let (reserved, padding, findings) = Default::default();
    let dispatch = Dispatch::Unrolled(Unrolled { jump, slots });
    Ok(Harness {
        dispatch,
        word: WORD,
        ports,
        reserved,
        code,
        padding,
        used,
        tag: 0,
        findings,
        record,
    })
}
