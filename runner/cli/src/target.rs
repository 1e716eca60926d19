//! What `--isa` names: a description, and the compiler that is made from it.

use crate::inherit::{Imports, inherit};
use crate::input::Input;
use crate::{messages, output};
use anyhow::{Result, anyhow};
use ccgen_backend::Backend;
use ccgen_emit::{HandWritten, LoadError};
use ccgen_isa_specs::{COMBINATIONS, Combination, Emulator};
use ccgen_model::Isa;
use ccgen_object::Format;
use ccgen_vadl::Diagnostics;
use cranelift_codegen::ir::{Type, types};
use std::path::Path;

/// The options that choose a target.
#[derive(clap::Args, Clone, Debug)]
pub struct TargetArgs {
    /// A built-in target (see `ccgen isas`), or a .vadl file
    #[arg(long, value_name = "NAME|FILE")]
    pub isa: String,
    /// The ABI section to use, if the description has several
    #[arg(long, value_name = "NAME")]
    pub abi: Option<String>,
}

impl TargetArgs {
    /// Reads the description.
    pub fn description(&self) -> Result<Description> {
        Description::load(&self.isa, self.abi.as_deref())
    }

    /// Makes the compiler.
    pub fn target(&self) -> Result<Target> {
        Target::load(&self.isa, self.abi.as_deref())
    }
}

/// A file that goes with a description.
#[derive(Clone, Debug)]
pub struct Companion {
    /// The name by which messages call it.
    pub name: String,
    /// Its contents.
    pub text: String,
}

/// A checked description, with the files beside it.
pub struct Description {
    /// The built-in target's name, or the file's without its extension.
    pub name: String,
    /// The model.
    pub isa: Isa,
    /// What is doubtful in it.
    pub warnings: Diagnostics,
    /// Its start-up assembly.
    pub startup: Option<Companion>,
    /// Its hand-written rules, joined with those that it inherits.
    pub rules: Option<Companion>,
    /// The outside program that runs its executables.
    pub emulator: Option<Emulator>,
    /// The start-up code and the emulator of a base of which it has only redefined instructions. They
    /// no longer suit the description, but still suit the machine that it is to be compared with.
    pub(crate) of_redefined_base: Option<(Companion, Option<Emulator>)>,
}

/// A compiler, and what it takes to run its programs.
#[derive(Clone)]
pub struct Target {
    /// The built-in target's name, or the file's without its extension.
    pub name: String,
    /// The compiler.
    pub backend: Backend,
    /// Its start-up assembly.
    pub startup: Option<Companion>,
    /// The outside program that runs its executables.
    pub emulator: Option<Emulator>,
}

fn built_in_companion(target: &ccgen_isa_specs::Target, extension: &str) -> Option<Companion> {
    let name = format!("{}.{extension}", target.name);
    Some(Companion { text: target.file(&name)?.to_owned(), name })
}

fn companion(description: &Path, extension: &str) -> Result<Option<Companion>> {
    let spellings = [extension.to_owned(), extension.to_uppercase()];
    let mut paths = spellings.into_iter().map(|spelling| description.with_extension(spelling));
    let Some(path) = paths.find(|path| path.is_file() && path != description) else {
        return Ok(None);
    };
    let input = Input::read(&path)?;
    Ok(Some(Companion { text: input.text()?, name: input.name }))
}

/// The start-up code and the rule file beside a description.
pub(crate) fn companions(description: &Path) -> Result<[Option<Companion>; 2]> {
    Ok([companion(description, "s")?, companion(description, "isle")?])
}

/// Reads a description's file, which may import the built-in ones.
pub(crate) fn read(path: &Path, abi: Option<&str>) -> Result<ccgen_vadl::Loaded, Diagnostics> {
    ccgen_vadl::load_path_with_library(path, &library(), abi)
}

fn library() -> Vec<(&'static str, &'static str)> {
    ccgen_isa_specs::library().map(|file| (file.name, file.text)).collect()
}

fn unknown_target(name: &str, why: Option<String>) -> anyhow::Error {
    let names = || ccgen_isa_specs::targets().map(|target| target.name);
    let list = || {
        let targets = Vec::from_iter(names()).join(", ");
        format!("the built-in targets are {targets}, and combinations such as {COMBINATIONS}")
    };
    let hints = Vec::from_iter(messages::did_you_mean(name, names()).into_iter().chain(why));
    let help = if hints.is_empty() { list() } else { hints.join("\n  = help: ") };
    anyhow!("`{name}` is neither a built-in target nor a file\n  = help: {help}")
}

impl Description {
    /// Reads a built-in description or a file. An error in it is a [`Diagnostics`].
    pub fn load(isa: &str, abi: Option<&str>) -> Result<Self> {
        if let Some(target) = ccgen_isa_specs::find(isa) {
            return Self::built_in(target, abi);
        }
        let path = Path::new(isa);
        if path.extension().is_none() && !path.exists() {
            return match ccgen_isa_specs::combine(isa) {
                Some(Ok(combination)) => Self::combined(combination, abi),
                Some(Err(why)) => Err(unknown_target(isa, Some(why))),
                None => Err(unknown_target(isa, None)),
            };
        }
        let ccgen_vadl::Loaded { isa, warnings, files, library_files, lineage, .. } =
            read(path, abi)?;
        let mut description = Self { warnings, ..Self::new(path, isa, companions(path)?) };
        let imports =
            Imports { files: &files[1..], library_files: &library_files, lineage: &lineage };
        inherit(&mut description, imports)?;
        Ok(description)
    }

    pub(crate) fn new(path: &Path, isa: Isa, [startup, rules]: [Option<Companion>; 2]) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            name,
            isa,
            warnings: Diagnostics::default(),
            startup,
            rules,
            emulator: None,
            of_redefined_base: None,
        }
    }

    pub(crate) fn built_in(target: &ccgen_isa_specs::Target, abi: Option<&str>) -> Result<Self> {
        let files = Vec::from_iter(target.files.iter().map(|file| (file.name, file.text)));
        let ccgen_vadl::Loaded { isa, warnings, .. } =
            ccgen_vadl::load_files(target.description().name, &files, abi)?;
        let [startup, rules] = ["s", "isle"].map(|it| built_in_companion(target, it));
        Ok(Self {
            name: target.name.into(),
            isa,
            warnings,
            startup,
            rules,
            emulator: target.emulator,
            of_redefined_base: None,
        })
    }

    fn combined(combination: Combination, abi: Option<&str>) -> Result<Self> {
        let Combination { name, text, startup, emulator, .. } = combination;
        let (root, mut files) = (format!("{name}.vadl"), library());
        files.push((&root, &text));
        let ccgen_vadl::Loaded { isa, warnings, .. } = ccgen_vadl::load_files(&root, &files, abi)?;
        let startup = Some(Companion { name: format!("{name}.s"), text: startup });
        Ok(Self { name, isa, warnings, startup, rules: None, emulator, of_redefined_base: None })
    }

    /// Derives the rules. An error in doing so is a [`LoadError`].
    pub fn derive(&self) -> Result<ccgen_emit::Loaded, LoadError> {
        self.derive_quietly().inspect(|loaded| loaded.warnings.iter().for_each(output::warning))
    }

    /// The same, without showing the warnings.
    pub(crate) fn derive_quietly(&self) -> Result<ccgen_emit::Loaded, LoadError> {
        let rules = self.rules.clone().map(|Companion { name, text }| HandWritten { name, text });
        ccgen_emit::load(self.isa.clone(), rules.as_ref())
    }
}

impl Target {
    /// Makes the compiler for a built-in target or a description's file, and shows any warnings.
    pub fn load(isa: &str, abi: Option<&str>) -> Result<Self> {
        #[cfg(feature = "compiled-targets")]
        if let (Some(target), None) = (ccgen_isa_specs::find(isa), abi)
            && let Some(backend) = ccgen_isas::lookup(target.name)
        {
            let (name, startup) = (target.name.into(), built_in_companion(target, "s"));
            return Ok(Self { name, backend, startup, emulator: target.emulator });
        }
        let description = Description::load(isa, abi)?;
        output::diagnostics(&description.warnings);
        let backend = description.derive()?.backend;
        let Description { name, startup, emulator, .. } = description;
        Ok(Self { name, backend, startup, emulator })
    }

    /// How its objects are written.
    pub fn format(&self) -> Format<'_> {
        Format::for_tables(self.backend.tables())
    }

    /// The type of an address in CLIF.
    pub fn pointer(&self) -> Type {
        if self.is_small() { types::I32 } else { self.word() }
    }

    /// The type of an address in data, and to and from C.
    pub fn word(&self) -> Type {
        match self.backend.tables().word.bits() {
            16 => types::I16,
            32 => types::I32,
            _ => types::I64,
        }
    }

    /// Whether its addresses have 16 bits.
    pub fn is_small(&self) -> bool {
        self.word() == types::I16
    }
}
