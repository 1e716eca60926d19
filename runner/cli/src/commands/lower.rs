//! `ccgen lower`.

use crate::build::{Build, Purpose};
use crate::clif::{self, ClifFile, driver};
use crate::input::Input;
use crate::output::{self, Permission};
use crate::settings::{EVERY_PHASE, MemoryMode, Settings};
use crate::source::Source;
use crate::target::TargetArgs;
use anyhow::{Context, Result, bail};
use ccgen_backend::Backend;
use ccgen_object::{ElfModule, Executable, Object};
use ccgen_wasm::Program;
use clap::builder::PossibleValuesParser;
use cranelift_codegen::ir::UserExternalName;
use cranelift_module::{DataId, FuncId, Module};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

/// Compiles CLIF or WebAssembly
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ccgen lower --isa rv32im add.clif\n  \
                        ccgen lower --isa aarch64 program.wasm --emit exe -o program")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A .clif, .wasm or .wat file, or - for standard input
    input: PathBuf,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value = "asm")]
    emit: Emit,
    /// Make assembly or an object that runs at any address
    #[arg(long)]
    pic: bool,
    /// Also write the C declarations of a WebAssembly module's imports and exports
    #[arg(long, value_name = "FILE")]
    header: Option<PathBuf>,
    /// The start of a WebAssembly library's C names
    #[arg(long, value_name = "NAME", default_value = "wasm")]
    prefix: String,
    /// The start of the symbol of every import, so that a module reaches only what is defined for it
    #[arg(long, value_name = "TEXT")]
    import_prefix: Option<String>,
    /// Let a WebAssembly library have several instances, each in memory that its caller supplies
    #[arg(long)]
    instances: bool,
    /// The bytes of its caller's stack that a call into a WebAssembly library may use [default: 64K, or 512 with 16-bit addresses]
    #[arg(long, value_name = "SIZE", value_parser = parse_stack)]
    library_stack: Option<u32>,
    /// Print each function after this phase; the code is then written only with -o
    #[arg(long, value_name = "PHASE", value_parser = phases())]
    dump: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Emit {
    /// Assembly, which `ccgen asm` accepts
    Asm,
    /// A relocatable ELF object
    Obj,
    /// A static ELF executable
    Exe,
    /// The bytes of a ROM
    Bin,
    /// The Cranelift IR that the back end is given
    Clif,
}

fn phases() -> PossibleValuesParser {
    PossibleValuesParser::new(Backend::phases().chain([EVERY_PHASE]))
}

fn parse_stack(text: &str) -> Result<u32, String> {
    let bytes = crate::settings::parse_size(text)?;
    (bytes <= 1 << 30).then_some(bytes as u32).ok_or_else(|| "the most is 1G".into())
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if args.dump.is_some() && args.emit == Emit::Clif {
        super::usage_error("`--dump` cannot go with `--emit clif`");
    }
    let writes_code = args.dump.is_none() || args.output.is_some();
    args.settings.dump = args.dump;
    let purpose = match args.emit {
        Emit::Asm | Emit::Obj | Emit::Clif => Purpose::Object { pic: args.pic },
        _ if args.pic => super::usage_error("`--pic` needs `--emit asm` or `--emit obj`"),
        Emit::Exe => Purpose::Executable,
        Emit::Bin => Purpose::Rom,
    };
    output::refuse_to_replace(
        args.output.as_deref(),
        [&args.input, &args.target.isa.clone().into()],
    )?;
    args.settings.start_threads()?;
    let input = Input::read(&args.input)?;
    let name = input.name.clone();
    let source = Source::parse(input)?;
    let build = Build { target: &args.target.target()?, settings: &args.settings, purpose };
    let (bytes, header) = match source {
        Source::Clif(_) if args.header.is_some() => bail!("`--header` needs WebAssembly"),
        Source::Clif(_) if args.instances => bail!("`--instances` needs WebAssembly"),
        Source::Clif(_) if args.import_prefix.is_some() => {
            bail!("`--import-prefix` needs WebAssembly")
        }
        Source::Clif(file) => (lower_clif(build, &file, args.emit)?, None),
        Source::Wasm(wasm) => {
            let mut options = ccgen_wasm::Options { prefix: args.prefix, ..build.wasm_options() };
            options.library_stack = args.library_stack.unwrap_or(options.library_stack);
            let is_exposed =
                args.import_prefix.is_none() && args.settings.memory == MemoryMode::Checked;
            let mut embedding = build.embedding();
            (embedding.import_prefix, embedding.instances) = (args.import_prefix, args.instances);
            let program = Program::embedded(&wasm, options, embedding)
                .with_context(|| format!("in `{name}`"))?;
            let (bytes, header) = lower_wasm(build, &name, &program, args.emit)?;
            if is_exposed {
                warn_of_bare_symbols(&name, &program);
            }
            (bytes, args.header.map(|path| (path, header)))
        }
        Source::Elf(_) => bail!(
            "`{name}` is an ELF file, which is compiled already\n  = help: `ccgen run`, `ccgen \
             disasm` and `ccgen link` take one"
        ),
    };
    if writes_code && matches!(args.emit, Emit::Obj | Emit::Exe | Emit::Bin) {
        output::refuse_terminal(args.output.as_deref())?;
    }
    let permission = if args.emit == Emit::Exe { Permission::Executable } else { Permission::Data };
    if let Some((path, text)) = header {
        output::write(Some(&path), text.as_bytes(), Permission::Data)?;
    }
    if writes_code {
        output::write(args.output.as_deref(), &bytes, permission)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A module chooses the names of its imports, and so could pick any symbol of the firmware.
fn warn_of_bare_symbols(name: &str, program: &Program) {
    let symbols = BTreeSet::from_iter(program.imports().into_iter().map(|import| import.symbol));
    for (index, symbol) in symbols.iter().enumerate() {
        let help =
            "\n  = help: with `--import-prefix TEXT`, it reaches only symbols that start with TEXT";
        let help = if index + 1 == symbols.len() { help } else { "" };
        output::warning(format!(
            "`{name}` is linked to whatever the firmware calls `{symbol}`{help}"
        ));
    }
}

fn lower_clif(build: Build, file: &ClifFile, emit: Emit) -> Result<Vec<u8>> {
    match emit {
        Emit::Asm | Emit::Obj => write_object(build, &build.clif_object(file)?, emit),
        Emit::Exe | Emit::Bin => {
            let executable = driver::program(build, file)?;
            if !driver::has_entry(file) {
                output::warning(format!(
                    "`{}` has no `%main`, so the program only exits",
                    file.name
                ));
            }
            write_executable(build, &executable, emit)
        }
        Emit::Clif => {
            // Compiling is what finds out whether the IR is valid.
            build.clif_object(file)?;
            Ok(Vec::from_iter(file.functions.iter().map(|it| it.ir.to_string())).join("\n").into())
        }
    }
}

/// The output, and the C header that goes with it.
fn lower_wasm(
    build: Build,
    name: &str,
    program: &Program,
    emit: Emit,
) -> Result<(Vec<u8>, String)> {
    let bytes = match emit {
        Emit::Asm | Emit::Obj => {
            let (object, header) =
                build.wasm_object(program).with_context(|| format!("in `{name}`"))?;
            return Ok((write_object(build, &object, emit)?, header));
        }
        Emit::Exe | Emit::Bin => {
            write_executable(build, &build.wasm_executable(name, program)?, emit)?
        }
        Emit::Clif => wasm_as_clif(build, program)?.into_bytes(),
    };
    Ok((bytes, program.c_header()))
}

fn wasm_as_clif(build: Build, program: &Program) -> Result<String> {
    let mut module = ElfModule::new(build.target.backend.clone(), Default::default());
    let declared = program.declare(&mut module)?;
    let symbol_of = |name: &UserExternalName| {
        let symbol = match name.namespace {
            0 => &module.declarations().get_function_decl(FuncId::from_u32(name.index)).name,
            _ => &module.declarations().get_data_decl(DataId::from_u32(name.index)).name,
        };
        let is_plain = |it: &String| it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        symbol.clone().filter(is_plain).unwrap_or_else(|| clif::numbered_symbol(name))
    };
    let mut text = String::new();
    for index in 0..declared.functions().len() {
        let mut function = declared.translate(index)?;
        clif::name_by_symbol(&mut function, symbol_of);
        text += &format!("{function}\n");
    }
    Ok(text)
}

fn write_object(build: Build, object: &Object, emit: Emit) -> Result<Vec<u8>> {
    let format = build.target.format();
    Ok(match emit {
        Emit::Asm => ccgen_link::disassemble(&format, object).into_bytes(),
        _ => object.to_elf(&format)?,
    })
}

fn write_executable(build: Build, executable: &Executable, emit: Emit) -> Result<Vec<u8>> {
    Ok(match emit {
        Emit::Bin => ccgen_link::raw_image(executable)?,
        _ => executable.to_elf(&build.target.format())?,
    })
}
