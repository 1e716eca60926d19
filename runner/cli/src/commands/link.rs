//! `ccgen link`.

use crate::input::Input;
use crate::output::{self, Permission};
use crate::settings::parse_size;
use crate::target::TargetArgs;
use crate::toolchain::{self, Toolchain};
use anyhow::Result;
use ccgen_link::{Archive, LinkOptions, Region};
use ccgen_object::{Binding, Format, Object, Place};
use std::path::PathBuf;
use std::process::ExitCode;

/// Links objects into a static executable
///
/// Unless an input defines `_start` or --entry is given, the target's start-up code is added, and
/// calls `__ccgen_main`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ccgen link --isa rv32im start.o main.o -o program\n  \
    ccgen link --isa rv32im main.o --code-memory 0x20000000,64K --data-memory 0x80000000,16K \
    --emit bin -o rom.bin")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// ELF objects, library archives or assembly files
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value = "exe")]
    emit: Emit,
    /// The symbol to start at [default: _start]
    #[arg(short, long, value_name = "SYMBOL")]
    entry: Option<String>,
    /// The memory for code and constants [default: the description's]
    #[arg(long, value_name = "START,SIZE", value_parser = parse_region)]
    code_memory: Option<Region>,
    /// The memory for variables and the stack [default: the description's]
    #[arg(long, value_name = "START,SIZE", value_parser = parse_region)]
    data_memory: Option<Region>,
    /// The size of the stack [default: 8M, or what is left of the memory for data]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    stack_size: Option<u64>,
    /// Store initial values after the code, for start-up code to copy from __data_load
    #[arg(long)]
    rom: bool,
    /// Leave out sections such as .text.NAME that nothing uses
    #[arg(long)]
    gc_sections: bool,
    /// Put a section at an address; may be repeated
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = parse_placement)]
    section_start: Vec<(String, u64)>,
    /// Put WebAssembly's memory at this address [default: the one that `lower` was given]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_size)]
    memory_base: Option<u64>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Emit {
    /// A static ELF executable
    Exe,
    /// The bytes from the lowest load address to the highest
    Bin,
}

fn parse_region(text: &str) -> Result<Region, String> {
    let (start, size) = text.split_once(',').ok_or("write a start, a comma and a size")?;
    Ok((parse_size(start)?, parse_size(size)?))
}

fn parse_placement(text: &str) -> Result<(String, u64), String> {
    let (name, address) = text.rsplit_once('=').ok_or("write a name, `=` and an address")?;
    Ok((name.to_owned(), parse_size(address)?))
}

fn read(format: &Format, input: Input) -> Result<ccgen_link::Input> {
    let object = match input.bytes.starts_with(b"\x7fELF") {
        true => Object::from_elf(format, &input.bytes)
            .map_err(|error| toolchain::unreadable(&input.name, &error))?,
        false => toolchain::assemble(format, &input)?,
    };
    Ok(ccgen_link::Input { name: input.name, object })
}

fn warn_of_constructors(input: &ccgen_link::Input) {
    const LISTS: [&str; 5] = [".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors"];
    let mut sections = input.object.sections.iter().filter(|section| section.size() > 0);
    if let Some(list) = sections.find(|it| LISTS.iter().any(|name| it.name.starts_with(name))) {
        output::warning(format!(
            "nothing will call the functions in `{}` of {}: call them from the program",
            list.name, input.name
        ));
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let description = args.target.isa.clone().into();
    args.inputs.iter().try_for_each(|input| {
        output::refuse_to_replace(args.output.as_deref(), [input, &description])
    })?;
    let toolchain = Toolchain::load(&args.target)?;
    let format = toolchain.format();
    let (mut inputs, mut archives) = (Vec::new(), Vec::new());
    for path in &args.inputs {
        let input = Input::read(path)?;
        ccgen_link::other_convention(&format, &input.name, &input.bytes)
            .inspect(|it| output::warning(it));
        match input {
            Input { name, bytes, .. } if Archive::starts(&bytes) => {
                archives.push(Archive { name, bytes })
            }
            input => inputs.push(read(&format, input)?),
        }
    }
    // A library may have the start-up code.
    ccgen_link::add_members(
        &format,
        &mut inputs,
        &archives,
        args.entry.as_deref().or(Some("_start")),
    )?;
    let mut symbols = inputs.iter().flat_map(|input| &input.object.symbols);
    let has_start = symbols.any(|it| it.name == "_start" && it.place != Place::Undefined);
    if let Some(startup) = toolchain.startup.as_ref().filter(|_| !has_start && args.entry.is_none())
    {
        let mut object = ccgen_link::assemble(&format, &startup.name, &startup.text)?;
        // A program may bring host calls of its own.
        let defined = object.symbols.iter_mut().filter(|it| it.place != Place::Undefined);
        defined
            .filter(|it| it.binding == Binding::Global)
            .for_each(|it| it.binding = Binding::Weak);
        inputs.insert(0, ccgen_link::Input { name: startup.name.clone(), object });
        ccgen_link::add_members(&format, &mut inputs, &archives, None)?;
    }
    inputs.iter().for_each(warn_of_constructors);
    let mut section_addresses = args.section_start;
    section_addresses
        .extend(args.memory_base.map(|base| (ccgen_wasm::MEMORY_SECTION.into(), base)));
    let options = LinkOptions {
        entry: args.entry,
        stack_size: args.stack_size,
        code_memory: args.code_memory,
        data_memory: args.data_memory,
        unbounded: false,
        rom: args.rom,
        drop_unused: args.gc_sections,
        section_addresses,
        host_stubs: toolchain
            .startup
            .as_ref()
            .map_or(ccgen_sim::HOST_SYMBOLS.map(String::from).into(), |_| Vec::new()),
    };
    let executable = ccgen_link::link(&format, inputs, &options)?;
    let (bytes, permission) = match args.emit {
        Emit::Exe => (executable.to_elf(&format)?, Permission::Executable),
        Emit::Bin => (ccgen_link::raw_image(&executable)?, Permission::Data),
    };
    output::refuse_terminal(args.output.as_deref())?;
    output::write(args.output.as_deref(), &bytes, permission)?;
    Ok(ExitCode::SUCCESS)
}
