//! Whether a program fits a machine with 16-bit addresses.
//!
//! Nothing there catches a stack that runs into the data, so an executable must also have room for its
//! deepest chain of calls. Recursion is followed once.

mod stack;

pub use stack::deepest_stack;

use ccgen_link::{LinkError, LinkErrors};
use ccgen_object::{ElfModule, Executable, Object, SectionKind};

/// All that 16 bits address.
pub const ADDRESS_SPACE: u64 = 1 << 16;
/// The most that a call pushes besides the callee's frame.
pub const RETURN_ADDRESS_BYTES: u32 = 4;

const LESS_CODE: &str = "`--opt size` gives less code";

/// A program is too large for its machine.
#[derive(Debug)]
pub struct DoesNotFit(String);

impl std::fmt::Display for DoesNotFit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for DoesNotFit {}

/// Whether the linker found a memory full.
pub fn overflows(error: &anyhow::Error) -> bool {
    let errors = error.downcast_ref::<LinkErrors>().map_or(&[][..], |errors| &errors.0);
    errors.iter().any(|error| matches!(error, LinkError::DoesNotFit { .. }))
}

/// The bytes that a program takes.
pub struct Sizes {
    code: u64,
    data: u64,
    /// WebAssembly's first memory, with the instance's state.
    memory: u64,
    stack: u64,
}

impl Sizes {
    pub fn new(object: &Object, stack: u64) -> Self {
        let mut sizes = Self { code: 0, data: 0, memory: 0, stack };
        for section in &object.sections {
            match section.kind {
                SectionKind::Unloaded => {}
                SectionKind::Code => sizes.code += section.size(),
                _ if section.name.starts_with(ccgen_wasm::MEMORY_SECTION) => {
                    sizes.memory += section.size()
                }
                _ => sizes.data += section.size(),
            }
        }
        sizes
    }

    /// Passes on the result of linking the program `name`, unless that has too little room.
    pub fn check(
        &self,
        name: &str,
        linked: anyhow::Result<Executable>,
    ) -> anyhow::Result<Executable> {
        let stack = |executable: &Executable| {
            Some(executable.symbol("__stack_top")? - executable.symbol("__stack_bottom")?)
        };
        let why = match &linked {
            Ok(executable) => match stack(executable) {
                Some(bytes) if bytes < self.stack => {
                    format!("{bytes} bytes are left for the stack")
                }
                _ => return linked,
            },
            // The linker's note on sizes knows less than ours.
            Err(error) if overflows(error) => error.to_string().lines().take(1).collect(),
            Err(_) => return linked,
        };
        let Self { code, data, memory, stack } = *self;
        let (memory, help) = match memory {
            0 => (String::new(), ""),
            _ => (
                format!("{memory} of WebAssembly's memory, "),
                "; `--max-memory` cuts the memory, once the module is linked with a small `--global-base` \
                 and `-z stack-size`",
            ),
        };
        Err(DoesNotFit(format!(
            "`{name}` does not fit the machine: {why}\n  = it has {code} bytes of code and {data} of data, \
             {memory}and needs {stack} of stack\n  = help: {LESS_CODE}{help}"
        ))
        .into())
    }
}

/// Refuses the functions that are compiled so far if not even an object can hold them.
pub fn check_code(module: &ElfModule) -> Result<(), DoesNotFit> {
    let sizes = module.compiled().map(|(name, function)| {
        ((function.bytes.len() as u64).next_multiple_of(function.alignment.max(1).into()), name)
    });
    let sizes = Vec::from_iter(sizes);
    let total: u64 = sizes.iter().map(|it| it.0).sum();
    match sizes.iter().max() {
        Some((bytes, name)) if total > ADDRESS_SPACE => Err(DoesNotFit(format!(
            "the code does not fit the machine: it has {total} bytes, of which `{name}` takes {bytes}, and there \
             are {ADDRESS_SPACE} addresses\n  = help: {LESS_CODE}"
        ))),
        _ => Ok(()),
    }
}
