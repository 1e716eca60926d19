//! Checks the described calling convention against the instructions, and infers what it omits.

use crate::Gap;
use crate::catalogue::Catalogue;
use crate::control::Linkage;
use ccgen_model::{Abi, Register};
use ccgen_tables::{BankId, CallingConvention, Link};

/// Enough for every machine whose description does not say.
const DEFAULT_STACK_ALIGNMENT: u32 = 16;
/// A store with an index, or a selection, needs this many registers at once, and a scratch.
const FEWEST_REGISTERS: usize = 4;

impl Catalogue {
    fn allocatable(&self, bank: BankId) -> Vec<Register> {
        let bank = &self.machine.banks[bank.index()];
        bank.allocatable.iter().map(|&index| Register { file: bank.file, index }).collect()
    }

    fn reserve(&mut self, register: Register) {
        for bank in self.machine.banks.iter_mut().filter(|bank| bank.file == register.file) {
            bank.allocatable.retain(|&index| index != register.index);
        }
    }

    fn can_address(&self, register: Register) -> bool {
        let mut loads =
            self.ids().filter(|&id| self[id].loads && self.behaviour(id).result.is_some());
        register.file == self.machine.banks[self.machine.address_bank.index()].file
            && loads
                .any(|id| self.registers(id).any(|base| self.encoding(base, register).is_some()))
    }

    /// A register that loads can use and some instruction can write, but that is no use for values.
    fn set_apart_for_stack(&self) -> Option<Register> {
        let written = self.ids().flat_map(|id| self[id].outputs.iter());
        let named = written.filter(|output| output.register.field.is_some());
        let mut members = named.flat_map(|output| self.members(output.register));
        members.find(|&register| !self.is_allocatable(register) && self.can_address(register))
    }

    /// The last register that can hold an address, and that no instruction needs for itself.
    fn spare_register(&self, link: Link) -> Option<Register> {
        let fixed: Vec<Register> = (self.ids().flat_map(|id| self.operands(id)))
            .filter(|operand| operand.field.is_none())
            .flat_map(|operand| self.members(operand))
            .collect();
        let free = self.allocatable(self.machine.address_bank).into_iter();
        free.filter(|&r| link != Link::Register(r) && self.can_address(r))
            .max_by_key(|r| !fixed.contains(r))
    }

    fn names(&self, registers: &[Register]) -> String {
        let names: Vec<_> = registers.iter().map(|&r| self.machine.isa.register_name(r)).collect();
        if names.is_empty() { "none".into() } else { names.join(" ") }
    }

    /// Assigns the registers of each bank their roles.
    fn assign(&self, abi: &Abi, linkage: &Linkage, convention: &mut CallingConvention) {
        for bank in (0..self.machine.banks.len()).map(BankId::new) {
            let mut usable = self.allocatable(bank);
            usable.retain(|&register| linkage.link != Link::Register(register));
            let among = |listed: &[Register], excluded: &[Register]| {
                let mut found: Vec<Register> = Vec::new();
                for register in
                    listed.iter().filter(|r| usable.contains(r) && !excluded.contains(r))
                {
                    found.extend((!found.contains(register)).then_some(*register));
                }
                found
            };
            let (mut arguments, mut results) =
                (among(&abi.arguments, &[]), among(&abi.results, &linkage.saved));
            let volatile = among(&usable, &[&linkage.saved[..], &abi.callee_saved].concat());
            if bank == BankId::GENERAL && arguments.is_empty() {
                arguments = volatile.iter().copied().take((usable.len() / 2).clamp(2, 8)).collect();
            }
            if bank == BankId::GENERAL && results.is_empty() {
                results = among(&arguments, &linkage.saved).into_iter().take(2).collect();
            }
            let mut saved = among(&abi.callee_saved, &results);
            if abi.callee_saved.is_empty() && linkage.saved.is_empty() {
                let taken = [&arguments[..], &results, &abi.caller_saved].concat();
                saved = among(&usable, &taken);
                saved
                    .drain(..if abi.caller_saved.is_empty() { saved.len().div_ceil(3) } else { 0 });
            }
            let frame_pointer =
                among(&Vec::from_iter(abi.frame_pointer), &[&arguments[..], &results].concat());
            convention
                .callee_saved
                .extend(among(&[saved, frame_pointer, linkage.saved.clone()].concat(), &[]));
            convention.arguments.push(arguments);
            convention.results.push(results);
        }
        let kept = convention.callee_saved.iter().copied();
        let kept =
            kept.filter(|&r| self.can_address(r) && !convention.arguments.concat().contains(&r));
        convention.frame_pointer = kept.max_by_key(|&r| Some(r) == abi.frame_pointer);
    }

    fn contradictions(&self, abi: &Abi) -> Vec<Gap> {
        let (isa, convention) = (&self.machine.isa, &self.machine.convention);
        let warning =
            |message: String| Gap { origin: abi.origin.clone(), ..Gap::new(isa, message) };
        let mut warnings = Vec::new();
        if let Some(described) = abi.return_address.filter(|&r| {
            !matches!(convention.link, Link::Register(link) | Link::Special(link) if link == r)
        }) {
            let name = isa.register_name(described);
            warnings.push(
                warning(format!("the ABI names `{name}` as the return address, but calls do not put it there"))
                    .note(format!("compiled code follows the instructions: it is {}", self.describe_link())),
            );
        }
        if let Link::Register(link) = convention.link
            && abi.callee_saved.contains(&link)
            && !convention.saved_by_call.contains(&link)
        {
            let name = isa.register_name(link);
            warnings.push(
                warning(format!(
                    "the ABI lists `{name}` as callee saved, but every call overwrites it"
                ))
                .note("compiled code treats it as caller saved"),
            );
        }
        warnings
    }

    fn describe_link(&self) -> String {
        match self.machine.convention.link {
            Link::Register(r) | Link::Special(r) => format!("in {}", self.names(&[r])),
            Link::Stack(_) => "on the stack".into(),
        }
    }

    /// The convention in the user's terms.
    pub fn describe_convention(&self) -> Vec<String> {
        let convention = &self.machine.convention;
        let (stack, alignment) =
            (self.names(&[convention.stack_pointer]), convention.stack_alignment);
        let mut lines = vec![
            format!("stack pointer: {stack}, aligned to {alignment} bytes"),
            format!("return address: {}", self.describe_link()),
            format!("arguments: {}", self.names(&convention.arguments.concat())),
            format!("results: {}", self.names(&convention.results.concat())),
            format!("callee saved: {}", self.names(&convention.callee_saved)),
        ];
        if convention.linkage_bytes > 0 {
            lines.push(format!("linkage area: {} bytes", convention.linkage_bytes));
        }
        lines
    }

    /// Fills in the calling convention and the control glue. Returns the warnings.
    pub fn settle_convention(&mut self) -> Result<Vec<Gap>, Gap> {
        let abi = self.machine.isa.abi.clone().unwrap_or_default();
        let set_apart = self.set_apart_for_stack().filter(|stack| !abi.reserved.contains(stack));
        abi.reserved.iter().for_each(|&register| self.reserve(register));

        if let Some(stack) = abi.stack_pointer.filter(|&stack| !self.can_address(stack)) {
            let name = self.names(&[stack]);
            let gap = Gap::new(
                &self.machine.isa,
                format!("no load can use the stack pointer `{name}` as it uses any other address"),
            );
            return Err(Gap { origin: abi.origin, ..gap }.help(
                "make it a register of the file that holds addresses, which a load can name",
            ));
        }
        let known = abi.stack_pointer.or_else(|| self.pushed_on()).or(set_apart);
        let linkage = self.find_control(known)?;
        let stack_pointer =
            known.or_else(|| self.spare_register(linkage.link)).ok_or_else(|| {
                Gap::cannot(&self.machine.isa, "load")
                    .help("a load of a whole register, from an address in a register, would do")
            })?;
        self.reserve(stack_pointer);
        if self.allocatable(BankId::GENERAL).len() < FEWEST_REGISTERS {
            let isa = &self.machine.isa;
            return Err(Gap::new(isa, format!("`{}` has too few general registers", isa.name))
                .note(format!("compiled code needs {FEWEST_REGISTERS} beside the stack pointer and the reserved ones")));
        }
        let word_bytes = u32::from(self.machine.word.bits() / 8);
        let mut convention = CallingConvention {
            stack_pointer,
            stack_alignment: abi.stack_alignment.unwrap_or(DEFAULT_STACK_ALIGNMENT).max(word_bytes),
            link: linkage.link,
            wide: abi.wide,
            struct_return: abi.struct_return.filter(|&register| self.is_allocatable(register)),
            linkage_bytes: abi.linkage_bytes,
            spare: abi.spare.clone(),
            passing: abi.passing.clone(),
            saved_by_call: linkage.saved.clone(),
            ..CallingConvention::default()
        };
        self.assign(&abi, &linkage, &mut convention);
        self.machine.convention = convention;
        Ok(self.contradictions(&abi))
    }
}
