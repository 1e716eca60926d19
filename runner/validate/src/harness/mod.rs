//! The program that runs cases under an emulator, derived from the description.
//!
//! Each case has a *record* in memory, and a *site* in the code with its instruction between
//! *landings*. The harness loads all registers from the record and jumps to the site. Whichever
//! landing control reaches marks the record and jumps back. The harness then stores all registers,
//! writes the record out, and goes on to the next.
//!
//! The description under test may be wrong about any instruction, so the harness needs very few: a
//! load, a store, a jump to a register and a call. It neither adds nor compares, since the records
//! are a linked list. [`bring_up`] tests those few before anything is concluded from them.
//!
//! A small machine on which that cannot be done gets an [`unrolled`] harness instead.

pub mod bring_up;
mod image;
mod ports;
mod search;
mod unrolled;
mod writer;

pub use image::Image;
pub use writer::size_of;

use crate::Difference;
use crate::step::Op;
use anyhow::{Context, Result, ensure};
use ccgen_model::{InstructionId, Register};
use ports::Ports;
use rustc_hash::FxHashMap;
use search::Direction::{Load, Store};
use search::Search;
use unrolled::Unrolled;
use writer::{Roles, Writer};

/// The bytes at the end of a record that a case may load and store.
pub const WINDOW_BYTES: u64 = 160;

/// The code, and where it keeps what in a record.
pub struct Harness {
    pub dispatch: Dispatch,
    /// The size of an address in a record.
    pub word: u64,
    pub ports: Ports,
    /// The registers that no case may touch.
    pub reserved: Vec<Register>,
    pub code: Vec<u8>,
    /// The code that must follow each instruction, where there is any.
    pub padding: FxHashMap<InstructionId, Vec<u8>>,
    pub used: Vec<InstructionId>,
    /// What a code address is given in order to be jumped to.
    pub tag: u64,
    /// The mistakes in the description that came to light in making it work.
    pub findings: Vec<(InstructionId, Difference)>,
    pub record: Record,
}

/// How the code gets from one case to the next.
pub enum Dispatch {
    /// One piece of code follows the list of records.
    Linked {
        roles: Roles,
        /// The landing before a case's instruction, the one after it, and the one after that.
        landings: [Vec<u8>; 3],
    },
    Unrolled(Unrolled),
}

/// Offsets in a record.
#[derive(Default)]
pub struct Record {
    pub pages: Vec<u64>,
    /// The slot of each of [`Ports::inputs`].
    pub inputs: Vec<u64>,
    /// Words that are the same in every record.
    pub constants: Vec<(u64, u64)>,
    /// The address of the instruction. The part that is written out starts here.
    pub site: u64,
    /// For each landing, a word that is zero until it is reached.
    pub marks: [u64; 3],
    /// The slot of each of [`Ports::stored`].
    pub stored: Vec<u64>,
    /// The slot of each of [`Ports::getters`]. That of a branch stays zero if it is taken.
    pub got: Vec<u64>,
    /// The address of the next record, and of the code to go on with.
    pub next: [u64; 2],
    /// The address of the part that is written out.
    pub buffer: u64,
    pub window: u64,
    pub bytes: u64,
}

impl Harness {
    /// A harness that sets and shows as many of `registers` as it can.
    fn build(
        search: &Search,
        roles: &Roles,
        image: &Image,
        registers: &[Register],
    ) -> Result<Self> {
        let &Roles { base, scratch, stack_pointer, arguments, frame } = roles;
        let (isa, mut code) = (search.isa, Writer::new(search, roles, image));
        let (jump, word) = (code.indirect()?, size_of(isa, base));
        let reserved = Vec::from_iter([base, scratch].into_iter().chain(jump.special));
        let registers =
            Vec::from_iter(registers.iter().copied().filter(|it| !reserved.contains(it)));
        let ports = Ports::find(search, &registers, |direction, register| {
            let size = size_of(isa, register);
            size.is_power_of_two()
                && code.find((direction, register), base, size.max(word)).is_some()
        });
        let mut record = Record::default();

        code.access((Load, base), stack_pointer, frame)?;
        for setter in &ports.setters {
            for &input in &setter.inputs {
                record.inputs.push(code.transfer(Load, input)?);
            }
            code.emit(&setter.op)?;
        }
        for &register in &ports.loaded {
            record.inputs.push(code.transfer(Load, register)?);
        }
        code.turn_page()?;
        let page = code.page();
        record.site = code.transfer(Load, scratch)?;
        code.jump()?;

        let (back, resume) = (code.pc(), code.reserve((Load, scratch))?);
        record.constants.push((resume.0, back + jump.tag));
        let mut landings = <[Vec<u8>; 3]>::default();
        for (landing, mark) in landings.iter_mut().zip(&mut record.marks) {
            *mark = code.transfer(Store, base)?;
            code.emit(&resume.1)?;
            code.jump()?;
            *landing = code.split_off(back);
        }
        ensure!(code.page() == page, "the offset of a load does not reach six words");

        for &register in &ports.stored {
            record.stored.push(code.transfer(Store, register)?);
        }
        for getter in &ports.getters {
            let (slot, store) = code.reserve((Store, getter.result.unwrap_or(base)))?;
            let mut op = getter.op.clone();
            if getter.result.is_none() {
                let length = |op: &Op| {
                    Ok::<_, anyhow::Error>(op.bytes(isa).len() + code.padding(op.id)?.len())
                };
                let past = code.pc() + (length(&op)? + length(&store)?) as u64;
                ensure!(
                    search.aim(&mut op, code.pc(), past),
                    "`{}` cannot skip a store",
                    isa[op.id].name
                );
            }
            code.emit(&op)?;
            code.emit(&store)?;
            record.got.push(slot);
        }

        // A call keeps nothing but the stack pointer, so the way on is left in the frame.
        let stack_slot = if code.find((Load, stack_pointer), base, word).is_some() {
            code.transfer(Load, stack_pointer)?
        } else {
            let copy =
                search.copy((stack_pointer, true), |it| it == scratch || arguments.contains(&it));
            let (copy, from) = copy.context("no instruction sets the stack pointer")?;
            let slot = code.transfer(Load, from)?;
            code.emit(&copy).map(|()| slot)?
        };
        for (slot, offset) in record.next.iter_mut().zip([frame, frame + word]) {
            *slot = code.transfer(Load, scratch)?;
            code.access((Store, scratch), stack_pointer, offset)?;
        }
        let stream = code.transfer(Load, arguments[0])?;
        record.buffer = code.transfer(Load, arguments[1])?;
        let length = code.transfer(Load, arguments[2])?;
        record.constants.extend(code.call(image.write)?);
        code.access((Load, scratch), stack_pointer, frame + word)?;
        code.jump()?;

        record.window = code.end.next_multiple_of(16);
        record.bytes = record.window + WINDOW_BYTES;
        let constants =
            [(stack_slot, image.stack_top), (stream, 1), (length, record.bytes - record.site)];
        record.constants.extend(constants);
        let (mut padding, mut by_delay) = (FxHashMap::default(), FxHashMap::default());
        for (id, it) in
            isa.instructions.iter().enumerate().map(|it| (InstructionId::new(it.0), it.1))
        {
            let delay = it.timing.result_delay.max(it.timing.branch_delay);
            if delay > 0 && !by_delay.contains_key(&delay) {
                by_delay.insert(delay, code.padding(id)?);
            }
            padding.extend(by_delay.get(&delay).map(|bytes| (id, bytes.clone())));
        }
        let (used, tag) = (code.used(), jump.tag);
        let findings = Vec::from_iter(jump.ops.last().filter(|_| !jump.is_exact).map(|op| {
            let found = format!("the address in `{}`", isa.register_name(scratch));
            (op.id, Difference::single(op.text(isa, 0), "it goes to", "another address", &found))
        }));
        let Writer { code, pages, .. } = code;
        let record = Record { pages, ..record };
        Ok(Self {
            dispatch: Dispatch::Linked { roles: roles.clone(), landings },
            word,
            ports,
            reserved,
            code,
            padding,
            used,
            tag,
            findings,
            record,
        })
    }
}
