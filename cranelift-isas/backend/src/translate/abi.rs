//! Where arguments and results travel.

use crate::Reason;
use crate::glue::operand_class;
use crate::registers::members;
use ccgen_ir::{Convention, Location, Ty};
use ccgen_model::Register;
use ccgen_tables::Machine;
use ccgen_tables::{BankId, Link};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use smallvec::{SmallVec, smallvec};

/// The caller-saved registers that no convention passes values in, for far calls and frame code.
const SPARE_REGISTERS: usize = 4;
/// The most bytes of arguments, or of results, in memory.
const MOST_BYTES: u32 = 1 << 20;

/// The place of each register-sized part of a value, the least significant first.
pub(crate) type Places = SmallVec<[Location; 2]>;

/// The places of a signature's values.
pub(crate) struct Layout {
    pub convention: Convention,
    /// Whether foreign code may be at the other end.
    pub is_public: bool,
    /// A structure has one place, where its bytes start.
    pub parameters: Vec<Places>,
    /// Here `Location::Stack` is an offset in the result area.
    pub results: Vec<Places>,
    /// The place of the result area's address, and the area's size, if there is one.
    pub result_area: Option<(Location, u32)>,
    pub stack_bytes: u32,
}

/// The type of each part of a CLIF value, and their number.
pub(crate) fn split(ty: Type, word: Ty) -> (Ty, usize) {
    match ty.bits() {
        ..=32 => (Ty::I32, 1),
        bits => (word, (bits / u32::from(word.bits())) as usize),
    }
}

/// The registers that can hold the address of a jump after an epilogue.
pub(crate) fn unsaved_jump_registers(machine: &Machine) -> impl Iterator<Item = Register> {
    let convention = &machine.convention;
    operand_class(machine, &machine.glue.jump_register).into_iter().flat_map(move |class| {
        let bank = &machine.banks[machine.classes[class.index()].bank.index()];
        members(machine, class).filter(move |register| {
            bank.allocatable.contains(&register.index)
                && !convention.callee_saved.contains(register)
                && convention.link != Link::Register(*register)
        })
    })
}

/// Hands out registers and stack space in order.
struct Assigner<'a> {
    machine: &'a Machine,
    /// The registers of each bank, with `None` for one that is gone.
    registers: SmallVec<[SmallVec<[Option<Register>; 16]>; 3]>,
    stack: u32,
}

impl<'a> Assigner<'a> {
    fn new(machine: &'a Machine, lists: &[Vec<Register>]) -> Self {
        let list =
            |bank| lists.get(bank).into_iter().flat_map(|list: &Vec<_>| list.iter().copied());
        let registers = (0..machine.banks.len().max(1)).map(|bank| list(bank).map(Some).collect());
        Self { machine, registers: registers.collect(), stack: 0 }
    }

    /// Adds the registers that a call destroys anyway, apart from a few.
    fn extend_with_temporaries(&mut self) {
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
        free.truncate(free.len().saturating_sub(SPARE_REGISTERS));
        list.extend(free.into_iter().map(Some));
    }

    /// Keeps a register for the address of an indirect tail call, where arguments would take all that
    /// the epilogue does not restore.
    fn leave_one_for_a_jump(&mut self) {
        let is_taken = |register| self.registers.iter().any(|list| list.contains(&Some(register)));
        if unsaved_jump_registers(self.machine).all(is_taken) {
            let last = unsaved_jump_registers(self.machine).last();
            self.registers.iter_mut().for_each(|list| list.retain(|register| *register != last));
        }
    }

    fn word_bytes(&self) -> u32 {
        u32::from(self.machine.word.bits() / 8)
    }

    fn register(&mut self, bank: BankId) -> Option<Location> {
        self.registers[bank.index()].iter_mut().find_map(Option::take).map(Location::Register)
    }

    fn memory(&mut self, bytes: u32, alignment: u32) -> u32 {
        let start = self.stack.next_multiple_of(alignment);
        self.stack = start.saturating_add(bytes).min(2 * MOST_BYTES);
        start
    }

    fn single(&mut self, bank: BankId, ty: Ty) -> Location {
        let usable = |bank: BankId| {
            !self.registers[bank.index()].is_empty() && self.machine.banks[bank.index()].ty >= ty
        };
        let bank = if usable(bank) { bank } else { BankId::GENERAL };
        self.register(bank).unwrap_or_else(|| {
            let word = self.word_bytes();
            let padding =
                if self.machine.isa.big_endian { word - u32::from(ty.bits() / 8) } else { 0 };
            Location::Stack(self.memory(word, word) + padding)
        })
    }

    fn wide(&mut self, count: usize) -> Places {
        let (rules, word) = (self.machine.convention.wide, self.word_bytes());
        let list = &mut self.registers[0];
        let step = if rules.even { 2 } else { 1 };
        let needed = if rules.even { count } else { 1 };
        let is_run = |start: &usize| {
            list.get(*start..start + needed).is_some_and(|run| run.iter().all(Option::is_some))
        };
        let start = (0..list.len()).step_by(step).find(is_run).unwrap_or(list.len());
        let run = list[start..].iter_mut().take(count).filter_map(Option::take);
        let mut places: Places = run.map(Location::Register).collect();
        if !rules.backfill {
            list[..start].fill(None);
        }
        if places.is_empty() && !rules.packed {
            self.memory(0, (2 * word).min(self.machine.convention.stack_alignment.max(word)));
        }
        while places.len() < count {
            places.push(Location::Stack(self.memory(word, word)));
        }
        if self.machine.isa.big_endian {
            places.reverse();
        }
        places
    }

    fn value(&mut self, value: &AbiParam) -> Places {
        let machine = self.machine;
        let (ty, count) = split(value.value_type, machine.word);
        let word_sized = value.value_type.bits() == u32::from(machine.word.bits());
        let bank = match (value.purpose, machine.convention.struct_return) {
            (ArgumentPurpose::StructArgument(bytes), _) => {
                let word = self.word_bytes();
                let bytes = bytes.min(2 * MOST_BYTES).next_multiple_of(word);
                return smallvec![Location::Stack(self.memory(bytes, word))];
            }
            _ if count > 1 => return self.wide(count),
            (ArgumentPurpose::StructReturn | ArgumentPurpose::VMContext, _) => machine.address_bank,
            _ if value.value_type.is_float() => machine.float_bank,
            _ if word_sized && value.extension == ArgumentExtension::Uext => machine.address_bank,
            _ => BankId::GENERAL,
        };
        smallvec![self.single(bank, ty)]
    }
}

pub(crate) fn lay_out(signature: &Signature, machine: &Machine) -> Result<Layout, Reason> {
    let rules = &machine.convention;
    let convention = match signature.call_conv {
        CallConv::Tail => Convention::Tail,
        CallConv::PreserveAll => Convention::PreserveAll,
        _ => Convention::Plain,
    };
    let is_public = !matches!(signature.call_conv, CallConv::Fast | CallConv::Tail);
    let mut arguments = Assigner::new(machine, &rules.arguments);
    let mut returned = Assigner::new(machine, &rules.results);
    if !is_public {
        let is_short = |values: &[AbiParam], registers: &Assigner| {
            let parts = values.iter().map(|value| split(value.value_type, machine.word).1);
            parts.sum::<usize>() > registers.registers[0].len()
        };
        if is_short(&signature.params, &arguments) {
            arguments.extend_with_temporaries();
        }
        if is_short(&signature.returns, &returned) {
            returned.extend_with_temporaries();
        }
    }
    if convention == Convention::Tail {
        arguments.leave_one_for_a_jump();
    }
    let results: Vec<_> = signature.returns.iter().map(|result| returned.value(result)).collect();
    let mut struct_return = rules.struct_return.map(Location::Register);
    if let Some(register) = rules.struct_return {
        let is_wanted =
            returned.stack > 0 || signature.uses_special_param(ArgumentPurpose::StructReturn);
        let taken = arguments
            .registers
            .iter_mut()
            .flatten()
            .filter(|it| is_wanted && **it == Some(register));
        taken.for_each(|place| *place = None);
    }
    let result_area = (returned.stack > 0).then(|| {
        let place = struct_return.take();
        (
            place.unwrap_or_else(|| arguments.single(machine.address_bank, machine.word)),
            returned.stack,
        )
    });
    let mut locate = |parameter: &AbiParam| match struct_return
        .take_if(|_| parameter.purpose == ArgumentPurpose::StructReturn)
    {
        Some(place) => smallvec![place],
        None => arguments.value(parameter),
    };
    let parameters = signature.params.iter().map(&mut locate).collect();
    if arguments.stack.max(returned.stack) > MOST_BYTES {
        return Err(Reason::TooLarge(
            "a call passes more than 1 MiB of arguments or results".into(),
        ));
    }
    let stack_bytes = arguments.stack.next_multiple_of(rules.stack_alignment.max(1));
    Ok(Layout { convention, is_public, parameters, results, result_area, stack_bytes })
}
