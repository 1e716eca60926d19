//! What a frame holds, and where.
//!
//! From the caller's stack pointer downwards: the return address if the call pushed it, room for
//! the arguments of tail calls, the saved registers, the spill slots, the stack slots and the
//! outgoing arguments. A *depth* is a number of bytes below the caller's stack pointer, and a
//! *distance* is an offset from it.

use super::lists::{self, Lists, Needs};
use super::stacking::push_and_pop;
use super::writer::Writer;
use crate::mir::{Function, Pseudo, RegSet, StackPlace};
use crate::{OptLevel, Reason};
use ccgen_model::Register;
use ccgen_tables::{BankId, Link};

/// The largest frame, in bytes.
const MOST_BYTES: i64 = 1 << 30;

/// The largest frame that is made before the stack's limit is checked.
const UNGUARDED_BYTES: i64 = 1024;

/// The registers that the check of the limit, or a long move of the stack pointer, may need.
const LARGE_FRAME_TEMPORARIES: u32 = 4;

/// A saved register, and its slot's distance.
#[derive(Clone, Copy)]
pub(super) struct Save {
    pub register: Register,
    pub distance: i64,
}

pub(super) struct Layout<'a> {
    /// The depth of the stack pointer on entry, and in the body.
    pub entry_depth: i64,
    pub depth: i64,
    /// The depth at which the saves start.
    pub top: i64,
    /// The depth at which registers are saved, which is less than the body's if that is out of reach.
    pub save_depth: i64,
    /// By ascending address.
    pub saves: Vec<Save>,
    /// The instructions that push and pop the last of the saves.
    pub lists: Option<Lists<'a>>,
    /// Whether each save is a push of its own.
    pub pushes_singly: bool,
    /// Whether the function saves the frame base, and sets it.
    pub has_base: bool,
    /// Whether the stack's limit is checked, or its pages probed, before the body's part of the frame is made.
    pub is_guarded: bool,
    spill_distance: i64,
}

/// What a function's code asks of its frame.
struct Demands {
    written: RegSet,
    calls: bool,
    returns: bool,
    reads_link: bool,
    addresses_stack: bool,
    /// The bytes by which a tail call's arguments exceed the function's own.
    growth: i64,
}

impl Demands {
    fn of(function: &Function) -> Self {
        let mut this = Self {
            written: function.scratch,
            calls: false,
            returns: false,
            reads_link: false,
            addresses_stack: function.frame.reads_stack_pointer,
            growth: 0,
        };
        for inst in function.blocks.iter().flat_map(|block| &block.insts) {
            let defs = function.operands_of(inst).iter().filter(|operand| !operand.reads());
            defs.for_each(|operand| this.written.insert(operand.register));
            match inst.pseudo {
                None => {}
                Some(Pseudo::Call(call)) => {
                    this.calls = true;
                    this.written |= function.calls[call.index()].clobbers;
                }
                Some(Pseudo::TailCall(call)) => {
                    let bytes = i64::from(function.calls[call.index()].stack_bytes);
                    (this.returns, this.growth) =
                        (true, this.growth.max(bytes - function.frame.popped_bytes()));
                }
                Some(Pseudo::Return) => this.returns = true,
                Some(Pseudo::ReturnAddress) => {
                    (this.reads_link, this.addresses_stack) = (true, true)
                }
                Some(Pseudo::Load(_) | Pseudo::Store(_) | Pseudo::StackAddress(_)) => {
                    this.addresses_stack = true
                }
                Some(_) => {}
            }
        }
        this
    }
}

fn round(bytes: i64, unit: i64) -> i64 {
    (bytes + unit - 1) / unit * unit
}

impl<'a> Layout<'a> {
    pub fn new(writer: &Writer<'a>, function: &Function) -> Result<Self, Reason> {
        let (registers, frame) = (&writer.subtarget.registers, &function.frame);
        let (mut demands, preserved) =
            (Demands::of(function), registers.preserved_under(frame.convention));
        // Nothing is given back by a function that never returns.
        let gives_back = demands.returns || demands.reads_link || frame.pointer.is_some();
        let saves_nothing = !gives_back && writer.options.opt_level == OptLevel::Size;
        if saves_nothing {
            demands.written = RegSet::EMPTY;
        }
        // An ordinary callee keeps only the low bits of these.
        if let Some(unit) = writer.machine.vectors.filter(|it| it.partly_saved && demands.calls)
            && frame.convention == ccgen_ir::Convention::PreserveAll
        {
            demands.written |= registers.preserved.in_bank(unit.bank);
        }
        let mut saved = demands.written & preserved;
        let this = Self::with_saves(writer, function, &demands, saved, saves_nothing)?;
        if !this.is_guarded && writer.moves_directly(this.depth - this.save_depth) {
            return Ok(this);
        }
        // Nothing can be parked across a move of the stack pointer, so save more to have some to use.
        for bank in [BankId::GENERAL, writer.machine.address_bank] {
            let unsaved = preserved - saved - function.reserved;
            let usable =
                (((registers.spare - preserved) | saved) - registers.copy_only).in_bank(bank).len();
            let wanted = if bank == BankId::GENERAL { LARGE_FRAME_TEMPORARIES } else { 1 };
            let more =
                registers.order[bank.index()].iter().copied().filter(|&it| unsaved.contains(it));
            saved |= more.take(wanted.saturating_sub(usable) as usize).collect();
        }
        Self::with_saves(writer, function, &demands, saved, saves_nothing)
    }

    fn with_saves(
        writer: &Writer<'a>,
        function: &Function,
        demands: &Demands,
        saved: RegSet,
        saves_nothing: bool,
    ) -> Result<Self, Reason> {
        let (machine, registers, frame) =
            (writer.machine, &writer.subtarget.registers, &function.frame);
        let convention = &machine.convention;
        let mut order: Vec<Register> =
            (saved - registers.link).iter().map(|preg| registers.register(preg)).collect();
        order.sort_unstable();
        let has_slots = frame.local_bytes + frame.spill_bytes > 0 || frame.pointer.is_some();
        let has_base =
            convention.own_stack_pointer.is_some() && (demands.addresses_stack || has_slots);
        order.extend(has_base.then_some(convention.stack_pointer));
        // The frame pointer and the link lie side by side at the top, as unwinders expect.
        order.extend(frame.pointer);
        let mut entry_depth = 0;
        match convention.link {
            Link::Stack(bytes) => entry_depth = bytes.into(),
            Link::Register(link) | Link::Special(link) => {
                let is_lost =
                    demands.calls && !saves_nothing && !convention.saved_by_call.contains(&link);
                let is_reused = !(saved & registers.link).is_empty();
                order.extend(
                    (is_lost || is_reused || demands.reads_link || frame.pointer.is_some())
                        .then_some(link),
                );
            }
        }

        let word = i64::from(machine.word.bits() / 8);
        let align = |bytes| round(bytes, i64::from(convention.stack_alignment).max(word));
        // A slot is aligned to its size, as far as the stack is.
        let unit = |bytes: u8| i64::from(bytes).min(convention.stack_alignment.into()).max(word);
        let widest = frame.bank_types.iter().map(|ty| ty.bytes()).max().unwrap_or(0);
        let locals = round(frame.local_bytes.into(), unit(widest));
        let body = locals + round(frame.spill_bytes.into(), word);
        // A push of an odd number of words shows that only calls and slots need more alignment.
        let is_bare = body == 0 && !demands.calls;
        let alignment = if is_bare { word } else { align(1) };
        let lists = lists::choose(writer, function, Needs { saves: &order, body, alignment });
        let lists = lists.filter(|_| convention.own_stack_pointer.is_none());
        let list = lists.map(|it| it.push);
        if let Some(push) = list {
            order.retain(|register| !push.registers.contains(register));
            order.extend(&push.registers);
        }
        let is_pushed = |&register: &Register| push_and_pop(machine, register).is_some();
        let pushes_singly = convention.own_stack_pointer.is_some()
            || list.is_none() && !order.is_empty() && order.iter().all(is_pushed);
        let top = round(entry_depth + demands.growth, word);
        let mut bottom = top;
        let mut saves = Vec::from_iter(order.into_iter().rev().map(|register| {
            let bytes = writer.width(register).bytes();
            bottom = round(bottom + word.max(bytes.into()), unit(bytes));
            Save { register, distance: -bottom }
        }));
        saves.reverse();
        let pushed = top + list.map_or(0, |push| push.bytes.into());
        let mut needed = (bottom + body).max(pushed);
        // A check of the stack must also bound whatever else the machine's calls use up.
        if demands.calls && machine.isa.platform.call_depth.is_some() && frame.reads_stack_pointer {
            needed = needed.max(ccgen_model::STACK_BYTES_PER_CALL.into());
        }
        let unpadded = if list.is_some() { pushed } else { entry_depth };
        let depth = if is_bare && needed == unpadded { needed } else { align(needed) };
        if depth > MOST_BYTES {
            return Err(Reason::TooLarge(format!("its frame is over {MOST_BYTES} bytes")));
        }

        let single = &saves[..saves.len() - list.map_or(0, |push| push.registers.len())];
        let is_guarded = frame.stack_limit.is_some() && depth > UNGUARDED_BYTES
            || writer.options.stack_probes.is_some_and(|page| depth >= page.into());
        let near = if single.is_empty() { pushed } else { align(bottom.max(pushed)) };
        let in_reach = |save: &Save| {
            registers.bank(save.register).is_err()
                || writer.reaches_directly(save.register, depth + save.distance)
        };
        let moves_directly =
            |to: i64| writer.moves_directly(to - unpadded) && writer.moves_directly(unpadded - to);
        // A first, short step gains nothing if it too needs a register.
        let is_one_step = [single.first(), single.last()].into_iter().flatten().all(in_reach)
            && (moves_directly(depth) || registers.spare.len() >= 2 && !moves_directly(near));
        let save_depth = match saves.is_empty() {
            _ if pushes_singly => bottom,
            _ if is_one_step && !is_guarded => depth,
            true => entry_depth,
            false => near,
        };
        Ok(Self {
            entry_depth,
            depth,
            top,
            save_depth,
            saves,
            lists,
            pushes_singly,
            has_base,
            is_guarded,
            spill_distance: locals - depth,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.depth == self.entry_depth
    }

    /// The saves that are made one by one.
    pub fn single_saves(&self) -> &[Save] {
        &self.saves[..self.saves.len() - self.lists.map_or(0, |it| it.push.registers.len())]
    }

    pub fn distance(&self, place: StackPlace) -> i64 {
        match place {
            StackPlace::Outgoing(offset) => i64::from(offset) - self.depth,
            StackPlace::Spill(offset) => self.spill_distance + i64::from(offset),
            StackPlace::Incoming(offset) => offset.into(),
        }
    }

    /// The distance at which a register is saved.
    pub fn slot_of(&self, register: Register) -> Option<i64> {
        self.saves.iter().find(|save| save.register == register).map(|save| save.distance)
    }
}
