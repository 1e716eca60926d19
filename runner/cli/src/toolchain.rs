//! What `asm`, `disasm` and `link` share. They work even where no compiler can be made.

use crate::input::Input;
use crate::output;
use crate::target::{Companion, TargetArgs};
use anyhow::{Result, anyhow, bail};
use ccgen_backend::Backend;
use ccgen_model::Isa;
use ccgen_object::{ElfError, Format, Object};

enum Source {
    /// The compiler, which may have relocations that the description lacks.
    Compiler(Backend),
    Description(Box<Isa>),
}

pub(crate) struct Toolchain {
    source: Source,
    pub startup: Option<Companion>,
}

impl Toolchain {
    pub fn load(args: &TargetArgs) -> Result<Self> {
        if ccgen_isa_specs::find(&args.isa).is_some()
            && let Ok(target) = args.target()
        {
            return Ok(Self { source: Source::Compiler(target.backend), startup: target.startup });
        }
        let description = args.description()?;
        output::diagnostics(&description.warnings);
        let source = match description.derive() {
            Ok(loaded) => Source::Compiler(loaded.backend),
            Err(_) => Source::Description(Box::new(description.isa)),
        };
        Ok(Self { source, startup: description.startup })
    }

    pub fn format(&self) -> Format<'_> {
        match &self.source {
            Source::Compiler(backend) => Format::for_tables(backend.tables()),
            Source::Description(isa) => Format::for_description(isa),
        }
    }
}

/// Assembles an input, unless it is plainly something else.
pub(crate) fn assemble(format: &Format, input: &Input) -> Result<Object> {
    let name = &input.name;
    let compile = "compile it with `ccgen lower --emit obj`";
    let other = match input.bytes.as_slice() {
        [0x7f, b'E', b'L', b'F', ..] => {
            Some(("an ELF file", "`ccgen link` and `ccgen disasm` take one"))
        }
        [0, b'a', b's', b'm', ..] => Some(("WebAssembly", compile)),
        bytes if bytes.starts_with(b"!<arch>\n") => {
            Some(("a library archive", "`ccgen link` takes one"))
        }
        _ => None,
    };
    if let Some((what, help)) = other {
        bail!("`{name}` is {what}, not assembly\n  = help: {help}");
    }
    let text = input.text()?;
    ccgen_link::assemble(format, name, &text).map_err(|errors| {
        let starts =
            |words: &[&str]| text.lines().any(|line| words.iter().any(|it| line.starts_with(it)));
        let (what, help) = match () {
            () if starts(&["function %", "function u"]) => ("CLIF", compile),
            () if starts(&["(module"]) => ("WebAssembly", compile),
            () if starts(&["#include", "#define", "int main"]) => {
                ("C, or assembly for C's preprocessor", "run it through a C compiler first")
            }
            () => return errors.into(),
        };
        anyhow!("`{name}` looks like {what}\n  = help: {help}")
    })
}

/// Says why an ELF file cannot be used, and what to do.
pub(crate) fn unreadable(name: &str, error: &ElfError) -> anyhow::Error {
    let help = match error {
        ElfError::NotElf => "\n  = help: `ccgen disasm --raw` takes bare instructions",
        ElfError::OtherMachine { .. } => "\n  = help: give `--isa` the target that it was made for",
        ElfError::UnknownRelocation { .. } => {
            "\n  = help: annotate the description with that number, or use the linker of the toolchain that made the file"
        }
        _ => "",
    };
    anyhow!("cannot use `{name}`: {error}{help}")
}
