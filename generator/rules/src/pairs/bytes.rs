//! The byte registers of a machine, how they pair up, and the ABI in terms of pairs.

use super::run::{Half, Operand};
use crate::Gap;
use ccgen_model::{Abi, FileId, Isa, Register};

/// A class of pairs is a mask in one word.
const MOST_PAIRS: usize = 63;

/// How many pairs a file of bytes gives.
pub fn pair_count(isa: &Isa, file: FileId) -> u16 {
    (isa[file].names.len() / 2).min(MOST_PAIRS) as u16
}

/// Refuses an ABI that gives a role to a byte which is in no pair.
pub fn check_roles(isa: &Isa, file: FileId) -> Result<(), Gap> {
    let Some(abi) = &isa.abi else { return Ok(()) };
    let pairs = pair_count(isa, file);
    let single = [abi.stack_pointer, abi.frame_pointer, abi.return_address, abi.struct_return];
    let listed = abi.arguments.iter().chain(&abi.results).copied();
    let mut roles = single.into_iter().flatten().chain(abi.zero).chain(listed);
    let Some(stray) = roles.find(|it| it.file == file && it.index / 2 >= pairs) else {
        return Ok(());
    };
    let message =
        format!("`{}` is in no pair that compiled code can use", isa.register_name(stray));
    Err(Gap { origin: abi.origin.clone(), ..Gap::new(isa, message) }
        .help(format!("give its role to one of the first {} registers", 2 * pairs)))
}

/// The register that the ABI keeps at zero.
#[derive(Clone, Copy)]
pub struct ZeroRegister {
    pub pair: u16,
    /// Which half of [`Operand::Reserved`] it is.
    pub half: Half,
}

/// The byte registers of a machine, and how they pair up.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub isa: &'a Isa,
    pub file: FileId,
    pub pairs: FileId,
    /// The file whose one register stands for whatever a compound leaves in a temporary.
    pub unknown: FileId,
    pub high_first: bool,
    /// The pairs that an operand may be, as a mask.
    pub usable: u64,
    pub zero: Option<ZeroRegister>,
    /// The stack pointer, if it is a 16-bit register of its own.
    pub stack_pointer: Option<Register>,
}

impl<'a> Bytes<'a> {
    pub fn new(isa: &'a Isa, file: FileId, high_first: bool) -> Self {
        let abi = isa.abi.as_ref();
        let zero = abi.and_then(|abi| abi.zero).filter(|it| it.file == file);
        let zero = zero.map(|it| ZeroRegister {
            pair: it.index / 2,
            half: Operand::Reserved.half((it.index % 2 == 1) != high_first),
        });
        let all = (1 << pair_count(isa, file)) - 1;
        Self {
            isa,
            file,
            pairs: FileId::new(isa.files.len()),
            unknown: FileId::new(isa.files.len() + 1),
            high_first,
            usable: all & !zero.map_or(0, |it| 1u64.unbounded_shl(it.pair.into())),
            zero: zero.filter(|it| usize::from(it.pair) < MOST_PAIRS),
            stack_pointer: abi
                .and_then(|abi| abi.stack_pointer)
                .filter(|it| isa[it.file].width == 16),
        }
    }

    /// The index of a half of a pair.
    pub fn half(&self, pair: u16, is_high: bool) -> u16 {
        2 * pair + u16::from(is_high != self.high_first)
    }

    /// The pair that a register is in, if it is a byte.
    fn paired(&self, register: Register) -> Register {
        match register.file == self.file {
            true => Register { file: self.pairs, index: register.index / 2 },
            false => register,
        }
    }

    /// The ABI, with each byte replaced by its pair.
    pub fn paired_abi(&self, mut abi: Abi) -> Abi {
        // A pair survives a call only if both halves do, but an ABI may name it by its low one.
        let is_lost = |pair: Register| abi.caller_saved.iter().any(|&it| self.paired(it) == pair);
        let kept = abi.callee_saved.iter().copied().filter(|&it| !is_lost(self.paired(it)));
        abi.callee_saved = kept.collect();
        abi.reserved.extend(abi.zero.take());
        let Abi { reserved, arguments, results, callee_saved, caller_saved, spare, .. } = &mut abi;
        for list in
            [reserved, arguments, results, callee_saved, caller_saved].into_iter().chain(spare)
        {
            let mut seen = Vec::new();
            list.iter_mut().for_each(|it| *it = self.paired(*it));
            list.retain(|it| (!seen.contains(it)).then(|| seen.push(*it)).is_some());
        }
        let Abi { stack_pointer, frame_pointer, return_address, struct_return, .. } = &mut abi;
        for register in
            [stack_pointer, frame_pointer, return_address, struct_return].into_iter().flatten()
        {
            *register = self.paired(*register);
        }
        // Its sequences for addresses work on bytes, so new ones are derived from compounds.
        (abi.absolute_address, abi.local_address, abi.global_address) = (None, None, None);
        abi
    }
}
