//! A generated ISA, as Cranelift's users meet it.

mod foreign;
#[cfg(feature = "target-isa")]
mod target_isa;

use crate::{ElfModule, Format, Patch};
use ccgen_backend::{Backend, Options, Relocation, RelocationKind};
use cranelift_codegen::binemit::Reloc;
use target_lexicon::Triple;

/// A back end, with what Cranelift's modules and runtimes need to know of it.
#[derive(Clone, Debug)]
pub struct Target {
    backend: Backend,
    relocations: &'static [(u32, Reloc)],
}

pub(crate) fn patch_of(relocation: &Relocation) -> Patch {
    match relocation.kind {
        RelocationKind::Instruction(fixup) => Patch::Instruction(fixup),
        RelocationKind::Address32 => Patch::Address(4),
    }
}

impl Target {
    /// `relocations` pairs ELF relocation numbers with Cranelift's names for them.
    pub fn new(backend: Backend, relocations: &'static [(u32, Reloc)]) -> Self {
        Self { backend, relocations }
    }

    /// The code generator, which compiles one function at a time.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// An empty module that writes ELF.
    pub fn module<'a>(&self, options: Options) -> ElfModule<'a> {
        ElfModule::new(self.backend.clone(), options)
    }

    /// The description's triple, if it has one that `target-lexicon` knows.
    pub fn triple(&self) -> Option<Triple> {
        self.backend.description().platform.triple.as_ref()?.parse().ok()
    }

    /// Whether `triple` has this architecture, with any extensions and any operating system.
    pub fn serves(&self, triple: &Triple) -> bool {
        let own = self.backend.description().platform.triple.as_deref();
        own.is_some_and(|own| ccgen_backend::runs_on(own, triple))
    }

    fn format(&self) -> Format<'_> {
        Format::for_tables(self.backend.tables())
    }

    /// Cranelift's name for a patch, if it has one.
    fn reloc(&self, format: &Format, patch: Patch) -> Option<Reloc> {
        if patch == Patch::Address(4) {
            return Some(Reloc::Abs4);
        }
        self.reloc_numbered(format.number(patch)?)
    }

    fn reloc_numbered(&self, number: u32) -> Option<Reloc> {
        self.relocations.iter().find(|known| known.0 == number).map(|known| known.1)
    }

    /// `options`, with long calls if Cranelift has names only for their relocations.
    fn expressible(&self, format: &Format, options: &Options) -> Options {
        let machine = self.backend.tables();
        let steps = machine.glue.calls.first().into_iter().flatten();
        let mut inputs = steps.flat_map(|step| &machine.forms[step.form.index()].inputs);
        let is_unnamed = inputs.any(|input| {
            matches!(input, ccgen_tables::Input::Target(it) if self.reloc(format, Patch::Instruction(it.fixup)).is_none())
        });
        Options {
            far_calls: options.far_calls || is_unnamed && !self.relocations.is_empty(),
            ..options.clone()
        }
    }
}
