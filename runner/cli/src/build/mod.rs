//! From parsed programs to objects and executables.

mod clif;
mod wasm;

pub(crate) use clif::Data;

use crate::fit::{self, Sizes};
use crate::settings::{EVERY_PHASE, Opt, Settings};
use crate::target::Target;
use anyhow::{Result, bail};
use ccgen_backend::{OptLevel, Options, Traps};
use ccgen_link::{Input, LinkOptions};
use ccgen_object::{ElfModule, Executable, Object};
use cranelift_codegen::ir::Function;
use cranelift_module::{FuncId, ModuleError};

/// What the code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// An object for any linker.
    Object {
        /// Whether it must run at any address.
        pic: bool,
    },
    /// An ELF executable within the description's memory map.
    Executable,
    /// An image in ROM, whose start-up code initialises its data.
    Rom,
    /// An executable for the simulator, which no board's size binds.
    Simulation,
}

/// A way of compiling.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Build<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub purpose: Purpose,
}

/// An object, and on a small machine the stack that its deepest chain of calls takes.
pub(crate) struct Compiled {
    object: Object,
    stack: Option<u64>,
}

/// Compiles the functions that `translate` builds.
fn define<'m>(
    module: &mut ElfModule<'m>,
    ids: &[FuncId],
    translate: impl Fn(FuncId) -> Result<Function> + Send + Sync + 'm,
) -> Result<()> {
    let progress = crate::output::progress("compiling", ids.len(), 200);
    let counter = progress.clone();
    let counted = move |id| translate(id).inspect(|_| counter.inc(1));
    let result = module.define_functions(ids.iter().copied(), counted);
    progress.finish_and_clear();
    result.map_err(unwrapped)
}

fn unwrapped(error: ModuleError) -> anyhow::Error {
    match error {
        ModuleError::Backend(inner) => inner,
        other => other.into(),
    }
}

impl Build<'_> {
    fn options(&self) -> Options {
        let Settings { opt, inexact_floats, no_schedule, check_allocation, .. } = *self.settings;
        Options {
            opt_level: match opt {
                Opt::None => OptLevel::None,
                Opt::Speed => OptLevel::Speed,
                Opt::Size => OptLevel::Size,
            },
            pic: self.purpose == Purpose::Object { pic: true },
            traps: Traps::Call,
            inexact_floats,
            schedule: !no_schedule,
            check_allocation,
            ..Options::default()
        }
    }

    /// Refuses a setting that only WebAssembly can honour, for the input `name`, which is not that.
    pub(crate) fn refuse_fuel(&self, name: &str) -> Result<()> {
        if self.settings.fuel.is_some() {
            bail!(
                "`--fuel` is compiled into WebAssembly, which `{name}` is not\n  = help: `ccgen run --max-steps` bounds any program"
            );
        }
        Ok(())
    }

    fn link_options(&self) -> LinkOptions {
        let base = self.settings.memory_base;
        LinkOptions {
            unbounded: self.purpose == Purpose::Simulation,
            rom: self.purpose == Purpose::Rom,
            drop_unused: true,
            section_addresses: Vec::from_iter(
                base.map(|at| (ccgen_wasm::MEMORY_SECTION.into(), at)),
            ),
            host_stubs: ccgen_sim::HOST_SYMBOLS.map(String::from).into(),
            ..LinkOptions::default()
        }
    }

    /// The bytes of the memory for data, if anything bounds them but 32 or 64 bits of address.
    pub(crate) fn data_bytes(&self) -> Option<u64> {
        self.board().map(|(_, size)| size).or(self.target.is_small().then_some(fit::ADDRESS_SPACE))
    }

    /// The start and the size of the board's memory for data, if the program must keep to that. On a
    /// small machine, data may share the memory for code.
    fn board(&self) -> Option<(u64, u64)> {
        let isa = self.target.backend.description();
        let shared =
            isa.platform.code_memory.filter(|_| self.target.is_small() && !isa.code_is_apart());
        isa.platform.data_memory.or(shared).filter(|_| self.purpose != Purpose::Simulation)
    }

    /// On a small machine, refuses too much code, and gives the stack that the deepest calls take.
    fn deepest_stack(&self, module: &mut ElfModule) -> Result<Option<u64>> {
        if !self.target.is_small() {
            return Ok(None);
        }
        module.settle().map_err(unwrapped)?;
        fit::check_code(module)?;
        Ok(Some(fit::deepest_stack(module)))
    }

    fn module<'m>(&self, options: Options) -> ElfModule<'m> {
        let mut module = ElfModule::new(self.target.backend.clone(), options);
        if !matches!(self.purpose, Purpose::Object { .. }) {
            module.set_placement(self.link_options().placement(&self.target.format()));
        }
        if let Some(wanted) = self.settings.dump.clone() {
            module.set_observer(move |name, phase, function| {
                if wanted == phase || wanted == EVERY_PHASE {
                    // A closed pipe must not stop the object from being written.
                    let name = crate::output::printable(name);
                    crate::output::print(format!("; {name} after {phase}\n{function}\n")).ok();
                }
            });
        }
        module
    }

    /// As [`Self::link`], but a program that a small machine has no room for is refused with its sizes.
    pub(crate) fn link_compiled(&self, name: &str, compiled: Compiled) -> Result<Executable> {
        match compiled.stack.map(|stack| Sizes::new(&compiled.object, stack)) {
            Some(sizes) => sizes.check(name, self.link(name, compiled.object)),
            None => self.link(name, compiled.object),
        }
    }

    /// Links an object with the target's start-up code.
    pub fn link(&self, name: &str, object: Object) -> Result<Executable> {
        let format = self.target.format();
        let mut inputs = Vec::new();
        if let Some(startup) = &self.target.startup {
            let object = ccgen_link::assemble(&format, &startup.name, &startup.text)?;
            inputs.push(Input { name: startup.name.clone(), object });
        }
        inputs.push(Input { name: name.into(), object });
        Ok(ccgen_link::link(&format, inputs, &self.link_options())?)
    }
}
