//! Hands out the registers and the stack space for one signature.
//!
//! Each value is first classified: passed directly in a bank, split over general registers, or
//! replaced by an address. An [`Assigner`] then hands out each bank's registers in order, and word
//! slots on the stack once they run out. Results are assigned first, because any that overflow
//! their registers add a hidden argument: the address of the memory that receives them.

use super::{Assignment, Layout, Locations, PassMode, split, unsaved_jump_registers};
use crate::Reason;
use ccgen_ir::{Convention, Location, Ty};
use ccgen_model::Register;
use ccgen_tables::{BankId, Job, Link, Machine};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, Signature};
use smallvec::{SmallVec, smallvec};
use std::cell::OnceCell;

/// How many caller-saved registers carry nothing, unless the description names them. Far calls and
/// frame code use them.
const SPARE_REGISTERS: usize = 4;
/// The temporaries of a load that puts a word together from narrower ones.
const LOAD_TEMPORARIES: usize = 2;
/// The most bytes of arguments, or of results, in memory.
const MOST_BYTES: u32 = 1 << 20;

/// As [`split`], for a value that crosses a call. What is known to be a pointer takes one word.
fn split_passed(value: &AbiParam, word: Ty) -> (Ty, usize) {
    match (split(value.value_type, word), value.purpose) {
        ((Ty::I16, _), ArgumentPurpose::VMContext | ArgumentPurpose::StructReturn) => (word, 1),
        (parts, _) => parts,
    }
}

/// The registers in which any convention may pass an argument.
pub(crate) fn argument_registers(machine: &Machine) -> impl Iterator<Item = Register> {
    let mut assigner = Assigner::new(machine, true, &machine.convention.arguments, &[]);
    assigner.add_caller_saved();
    assigner.registers.into_iter().flatten().flatten()
}

/// Hands out registers and stack space in order.
struct Assigner<'a> {
    machine: &'a Machine,
    is_public: bool,
    /// The registers of each bank, with `None` for one that is taken or skipped.
    registers: SmallVec<[SmallVec<[Option<Register>; 16]>; 3]>,
    /// The offset of the first free byte in memory.
    stack: u32,
    /// Whether a value takes only its own bytes there.
    packs_bytes: bool,
}

impl<'a> Assigner<'a> {
    /// Prepares to assign `values` to the registers in `lists`, which has one list for each bank.
    fn new(
        machine: &'a Machine,
        is_public: bool,
        lists: &[Vec<Register>],
        values: &[AbiParam],
    ) -> Self {
        // An epilogue would restore a callee-saved register over the argument of a tail call.
        let is_usable =
            |register: &Register| is_public || !machine.convention.callee_saved.contains(register);
        let list = |bank| {
            lists
                .get(bank)
                .into_iter()
                .flat_map(|list: &Vec<_>| list.iter().copied())
                .filter(is_usable)
        };
        let registers = (0..machine.banks.len().max(1)).map(|bank| list(bank).map(Some).collect());
        let mut assigner = Self {
            machine,
            is_public,
            registers: registers.collect(),
            stack: 0,
            packs_bytes: false,
        };
        let parts = values.iter().map(|value| split_passed(value, machine.word).1);
        if !is_public && parts.sum::<usize>() > assigner.registers[0].len() {
            assigner.add_caller_saved();
        }
        assigner
    }

    /// Adds the general registers that a call destroys anyway, apart from the spare ones.
    fn add_caller_saved(&mut self) {
        let (convention, list) = (&self.machine.convention, &mut self.registers[0]);
        let Some(bank) = self.machine.banks.first() else { return };
        let is_free = |register: &Register| {
            !list.contains(&Some(*register))
                && !convention.callee_saved.contains(register)
                && !convention.saved_by_call.contains(register)
                && convention.link != Link::Register(*register)
                && ![convention.struct_return, convention.frame_pointer].contains(&Some(*register))
        };
        let all = bank.allocatable.iter().map(|&index| Register { file: bank.file, index });
        let mut free: SmallVec<[_; 32]> = all.filter(is_free).collect();
        free.sort_unstable();
        match &convention.spare {
            Some(spare) => free.retain(|register| !spare.contains(register)),
            None => free.truncate(free.len().saturating_sub(SPARE_REGISTERS)),
        }
        list.extend(free.into_iter().map(Some));
    }

    /// Takes registers from the arguments until a tail call has those that it needs beside them, and
    /// that its epilogue does not restore: one for the address, and any that restoring itself takes.
    fn leave_room_for_a_tail_call(&mut self) {
        let machine = self.machine;
        let loads_whole_words = machine.frame.templates.iter().any(|it| {
            (it.job, it.ty, it.bank, it.code.len()) == (Job::Load, machine.word, BankId::GENERAL, 1)
        });
        let wanted = if loads_whole_words { 1 } else { 1 + LOAD_TEMPORARIES };
        let is_listed = |it: &_| self.registers.iter().any(|list| list.contains(&Some(*it)));
        let (listed, free): (SmallVec<[_; 32]>, SmallVec<[_; 32]>) =
            unsaved_jump_registers(machine).partition(is_listed);
        for &register in listed.iter().rev().take(wanted.saturating_sub(free.len())) {
            self.registers.iter_mut().for_each(|list| list.retain(|it| *it != Some(register)));
        }
    }

    /// Takes `register` out of turn.
    fn claim(&mut self, register: Register) -> Location {
        let listed = self.registers.iter_mut().flatten().filter(|it| **it == Some(register));
        listed.for_each(|it| *it = None);
        Location::Register(register)
    }

    fn word_bytes(&self) -> u32 {
        u32::from(self.machine.word.bits() / 8)
    }

    /// Takes `bytes` of memory, and gives their offset.
    fn memory(&mut self, bytes: u32, alignment: u32) -> u32 {
        let start = self.stack.next_multiple_of(if self.packs_bytes { 1 } else { alignment });
        // Saturating keeps an absurd signature in range until `lay_out` refuses it.
        self.stack = start.saturating_add(bytes).min(2 * MOST_BYTES);
        start
    }

    /// A value of one register. It travels as an integer if `bank` has no registers for it.
    fn single(&mut self, bank: BankId, ty: Ty) -> Location {
        let (machine, list) = (self.machine, &self.registers[bank.index()]);
        let falls_back = bank == machine.float_bank && machine.convention.passing.float_fallback;
        let has_room = if falls_back { list.iter().any(Option::is_some) } else { !list.is_empty() };
        let is_usable = has_room && machine.banks[bank.index()].ty >= ty;
        let bank = if is_usable { bank } else { BankId::GENERAL };
        match self.registers[bank.index()].iter_mut().find_map(Option::take) {
            Some(register) => Location::Register(register),
            None => {
                // A narrow value lies where the low-order bytes of a whole word would.
                let (word, bytes) = (self.word_bytes(), u32::from(ty.bits() / 8));
                let padding = if self.machine.isa.big_endian { word - bytes } else { 0 };
                Location::Stack(self.memory(word, word) + padding)
            }
        }
    }

    fn pointer(&mut self) -> Location {
        self.single(self.machine.address_bank, self.machine.word)
    }

    /// Whether a wide value may take the last registers, and the stack for the rest.
    fn may_split(&self, count: usize) -> bool {
        let convention = &self.machine.convention;
        match &convention.passing {
            _ if convention.wide.even => false,
            rules if rules.split_pairs && self.is_public => {
                count == 2 && self.stack <= convention.linkage_bytes
            }
            rules => !(rules.unsplit && self.is_public),
        }
    }

    /// Takes up to `count` consecutive general registers for a wide value.
    fn consecutive(&mut self, count: usize) -> Locations {
        let needed = if self.may_split(count) { 1 } else { count };
        let (rules, list) = (self.machine.convention.wide, &mut self.registers[0]);
        let step = if rules.even { 2 } else { 1 };
        let is_run = |start: &usize| {
            list.get(*start..start + needed).is_some_and(|run| run.iter().all(Option::is_some))
        };
        let start = (0..list.len()).step_by(step).find(is_run).unwrap_or(list.len());
        if !rules.backfill {
            list[..start].fill(None);
        }
        let run = list[start..].iter_mut().take(count).filter_map(Option::take);
        run.map(Location::Register).collect()
    }

    /// Completes a wide value in memory. Its parts follow one another in the machine's byte order.
    fn overflow(&mut self, mut locations: Locations, count: usize) -> Locations {
        let (convention, word) = (&self.machine.convention, self.word_bytes());
        if locations.is_empty() && !convention.wide.packed {
            self.memory(0, (2 * word).min(convention.stack_alignment.max(word)));
        }
        while locations.len() < count {
            locations.push(Location::Stack(self.memory(word, word)));
        }
        let is_in_registers = matches!(locations.last(), Some(Location::Register(_)));
        if self.machine.isa.big_endian || convention.passing.high_part_first && is_in_registers {
            locations.reverse();
        }
        locations
    }

    /// Whether the convention keeps a value out of registers for its size.
    fn is_oversized(&self, value: &AbiParam) -> bool {
        let ty = value.value_type;
        let has_limit = self.machine.convention.passing.wide_by_reference || ty.bytes() > 16;
        self.is_public
            && has_limit
            && split(ty, self.machine.word).1 > 2
            && self.vector_bank(value).is_none()
    }

    /// The bank for a vector, if the convention passes such in vector registers. Any other travels as
    /// an integer of its size would.
    fn vector_bank(&self, value: &AbiParam) -> Option<BankId> {
        let (unit, ty) = (self.machine.vectors?, value.value_type);
        let fits = ty.is_vector() && (8..=unit.ty.bytes().into()).contains(&ty.bytes());
        (fits && !self.registers[unit.bank.index()].is_empty()).then_some(unit.bank)
    }

    /// The bank for a value of one register. Cranelift has no pointer type, so `uext` on a whole
    /// word, where it can mean nothing else, marks one.
    fn bank(&self, value: &AbiParam) -> BankId {
        let machine = self.machine;
        let is_word = value.value_type.bits() == u32::from(machine.word.bits());
        match value.purpose {
            ArgumentPurpose::StructReturn | ArgumentPurpose::VMContext => machine.address_bank,
            _ if value.value_type.is_float() => {
                let limit = machine.convention.passing.float_width.filter(|_| self.is_public);
                let fits = limit.is_none_or(|bits| value.value_type.bits() <= bits.into());
                if fits { machine.float_bank } else { BankId::GENERAL }
            }
            _ if is_word && value.extension == ArgumentExtension::Uext => machine.address_bank,
            _ => BankId::GENERAL,
        }
    }

    /// A double of two words, unless it travels as an integer would.
    fn double(&mut self, value: &AbiParam) -> Option<Locations> {
        let (machine, bank) = (self.machine, self.bank(value));
        let list = &mut self.registers[bank.index()];
        (machine.has_wide_floats() && bank == machine.float_bank && !list.is_empty())
            .then_some(())?;
        match list.iter_mut().find_map(Option::take) {
            Some(register) => Some(smallvec![Location::Register(register)]),
            None if machine.convention.passing.float_fallback => None,
            None => Some(self.overflow(Locations::new(), 2)),
        }
    }

    fn direct(&mut self, value: &AbiParam) -> Assignment {
        let locations = match split_passed(value, self.machine.word) {
            (_, count) if let Some(bank) = self.vector_bank(value) => {
                match self.registers[bank.index()].iter_mut().find_map(Option::take) {
                    Some(register) => smallvec![Location::Register(register)],
                    None if count == 1 => {
                        smallvec![Location::Stack(
                            self.memory(self.word_bytes(), self.word_bytes())
                        )]
                    }
                    None => self.overflow(Locations::new(), count),
                }
            }
            (ty, 1) => {
                let location = self.single(self.bank(value), ty);
                // `single` has taken a whole word, of which a byte gives half back.
                if self.packs_bytes && matches!(location, Location::Stack(_)) {
                    self.stack -= self.word_bytes().saturating_sub(value.value_type.bytes());
                }
                smallvec![location]
            }
            (_, 2) if let Some(locations) = self.double(value) => locations,
            (_, count) if self.is_oversized(value) => self.overflow(Locations::new(), count),
            (_, count) => {
                let registers = self.consecutive(count);
                self.overflow(registers, count)
            }
        };
        Assignment { mode: PassMode::Direct, locations }
    }

    fn argument(&mut self, value: &AbiParam) -> Result<Assignment, Reason> {
        let (mode, location) = match value.purpose {
            ArgumentPurpose::StructArgument(bytes) => {
                if self.is_public && self.machine.convention.passing.no_stack_structures {
                    return Err(Reason::Unsupported(format!(
                        "`sarg({bytes})` copies a structure onto the stack, which is not how this \
                         machine's C convention passes one; pass its fields or its address instead"
                    )));
                }
                let word = self.word_bytes();
                let unit = if self.packs_bytes { 1 } else { word };
                let offset = self.memory(bytes.min(2 * MOST_BYTES).next_multiple_of(unit), word);
                (PassMode::Structure { bytes, offset }, Location::Stack(offset))
            }
            _ if self.is_oversized(value) => (PassMode::Indirect, self.pointer()),
            _ => return Ok(self.direct(value)),
        };
        Ok(Assignment { mode, locations: smallvec![location] })
    }
}

/// The layout of a signature. See [`Layout::is_public`].
pub(super) fn assign(
    signature: &Signature,
    machine: &Machine,
    convention: Convention,
    is_public: bool,
) -> Result<Layout, Reason> {
    let rules = &machine.convention;
    let mut returned = Assigner::new(machine, is_public, &rules.results, &signature.returns);
    let results = signature.returns.iter().map(|result| returned.direct(result)).collect();

    let mut arguments = Assigner::new(machine, is_public, &rules.arguments, &signature.params);
    if is_public {
        (arguments.stack, arguments.packs_bytes) = (rules.linkage_bytes, rules.passing.byte_stack);
    }
    if convention == Convention::Tail {
        arguments.leave_room_for_a_tail_call();
    }
    // The register for a structure result may also be an argument register, so it is claimed before
    // any argument is assigned. The result area has the first right to it.
    let returns_in_memory = returned.stack > 0;
    let is_wanted =
        returns_in_memory || signature.uses_special_param(ArgumentPurpose::StructReturn);
    let mut struct_return =
        rules.struct_return.filter(|_| is_wanted).map(|register| arguments.claim(register));
    let result_area = returns_in_memory
        .then(|| (struct_return.take().unwrap_or_else(|| arguments.pointer()), returned.stack));
    let parameters = signature.params.iter().map(|parameter| {
        match struct_return.take_if(|_| parameter.purpose == ArgumentPurpose::StructReturn) {
            Some(at) => Ok(Assignment { mode: PassMode::Direct, locations: smallvec![at] }),
            None => arguments.argument(parameter),
        }
    });
    let parameters = parameters.collect::<Result<_, _>>()?;

    let packs_bytes = arguments.packs_bytes && arguments.stack > rules.linkage_bytes;
    if packs_bytes {
        if machine.word != Ty::I16 || machine.isa.platform.access_alignment > Some(1) {
            return Err(Reason::Unsupported(
                "`[byte stack]` needs registers of 8 or 16 bits, and accesses at any address"
                    .into(),
            ));
        }
        // A byte is stored as a word, and the next argument overwrites the excess. The last one needs
        // room for its own.
        arguments.stack += 1;
    }
    if arguments.stack.max(returned.stack) > MOST_BYTES {
        return Err(Reason::TooLarge(
            "a call passes more than 1 MiB of arguments or results".into(),
        ));
    }
    Ok(Layout {
        convention,
        is_public,
        packs_bytes,
        parameters,
        results,
        result_area,
        stack_bytes: arguments.stack.next_multiple_of(rules.stack_alignment.max(1)),
        temporaries: OnceCell::new(),
    })
}
