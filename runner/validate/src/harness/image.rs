//! An executable of the start-up code and two empty stretches, for code and for data.

use crate::step::to_bytes;
use anyhow::{Context, Result};
use ccgen_link::{Input, LinkOptions};
use ccgen_model::{Decoder, InstructionId, Isa, mask};
use ccgen_object::{Binding, Executable, Format, Object, Place, Section, SectionKind};
use ccgen_object::{Symbol, SymbolKind};
use std::ops::Range;

/// The stack of the start-up code and its host calls, which is the start of the data.
const STACK_BYTES: u64 = 2048;
const SMALL_STACK_BYTES: u64 = 256;
/// The bytes above the stack that the harness reaches through the stack pointer.
pub const FRAME_BYTES: u64 = 512;

/// Where things are in the executable. The code starts with `__ccgen_main`.
#[derive(Clone)]
pub struct Image {
    pub executable: Executable,
    pub code: Range<u64>,
    pub stack_top: u64,
    pub data: Range<u64>,
    pub write: u64,
    pub exit: u64,
    /// What the executable adds to an address of data.
    data_base: u64,
}

impl Image {
    pub fn link(format: &Format, startup: Input) -> Result<Self> {
        let isa = format.description();
        let room = |memory: Option<(u64, u64)>, most: u64| {
            let size = memory.map_or(mask(isa.address_width.min(32)) as u64 / 2, |it| it.1);
            (size / 2).min(most)
        };
        let code_bytes = room(isa.platform.code_memory, 1 << 17);
        let stack_bytes = if isa.has_small_addresses() { SMALL_STACK_BYTES } else { STACK_BYTES };
        let data_bytes = room(isa.platform.data_memory, 1 << 20).max(2 * stack_bytes);
        let section = |kind: SectionKind, size| Section {
            alignment: 256,
            bytes: vec![0; size as usize],
            ..Section::new(kind.default_name(), kind)
        };
        let symbol = |name: &str, kind, place| Symbol {
            name: name.into(),
            binding: Binding::Global,
            kind,
            place,
            size: 0,
        };
        // Start-up code points the stack at `__stack_top`. So by defining that, the harness finds
        // its data without an instruction for constants.
        let object = Object {
            sections: vec![
                section(SectionKind::Code, code_bytes),
                section(SectionKind::Data, data_bytes),
            ],
            symbols: vec![
                symbol("__ccgen_main", SymbolKind::Function, Place::Section(0, 0)),
                symbol("__stack_top", SymbolKind::Label, Place::Section(1, stack_bytes)),
            ],
        };
        let name = startup.name.clone();
        let inputs = vec![startup, Input { name: "the harness".into(), object }];
        let options = LinkOptions { stack_size: Some(16), ..LinkOptions::default() };
        let executable = ccgen_link::link(format, inputs, &options)?;
        let address = |symbol: &str| {
            let found = executable.symbol(symbol).map(|it| it & !(format.code_alignment() - 1));
            found.with_context(|| {
                format!("`{name}` does not define `{symbol}`, which the harness calls")
            })
        };
        let (main, stack_top) =
            (address("__ccgen_main")?, address("__stack_top")? - isa.data_base());
        Ok(Self {
            code: main..main + code_bytes,
            stack_top,
            data: stack_top + FRAME_BYTES..stack_top - stack_bytes + data_bytes,
            data_base: isa.data_base(),
            write: address("__ccgen_write")?,
            exit: address("__ccgen_exit")?,
            executable,
        })
    }

    /// The data from `address` to the end of its section.
    pub fn at(&mut self, address: u64) -> &mut [u8] {
        self.code_at(self.data_base + address)
    }

    fn code_at(&mut self, address: u64) -> &mut [u8] {
        let mut sections = self.executable.object.sections.iter_mut();
        let holder = sections.find(|it| address.wrapping_sub(it.address) < it.bytes.len() as u64);
        let holder = holder.expect("the harness keeps to its own code and data");
        &mut holder.bytes[(address - holder.address) as usize..]
    }

    pub fn put(&mut self, address: u64, bytes: &[u8]) {
        self.at(address)[..bytes.len()].copy_from_slice(bytes);
    }

    pub fn put_code(&mut self, address: u64, bytes: &[u8]) {
        self.code_at(address)[..bytes.len()].copy_from_slice(bytes);
    }

    pub fn put_number(&mut self, isa: &Isa, address: u64, bytes: u64, value: u64) {
        to_bytes(isa, value.into(), &mut self.at(address)[..bytes as usize]);
    }

    /// The instructions of the start-up code that every run needs: those at its entry and in
    /// `__ccgen_exit`, each as far as the next function.
    pub fn startup_instructions(&self, isa: &Isa, decoder: &Decoder) -> Vec<InstructionId> {
        let (mut found, functions) = (Vec::new(), self.executable.functions());
        let needed = [self.executable.entry, self.exit];
        let mut image = self.clone();
        for (_, range) in functions.iter().filter(|it| needed.iter().any(|at| it.1.contains(at))) {
            let mut at = range.start;
            while let Some(it) = decoder.decode(isa, image.code_at(at)).filter(|_| at < range.end) {
                at += u64::from(isa[it.instruction].bytes);
                found.push(it.instruction);
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}
