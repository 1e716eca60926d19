//! Machine code for the host. This is the only file of ccgen with `unsafe` code.

use super::emit::{self, Tables};
use super::helpers::Helpers;
use super::region::Region;
use crate::cache::Cache;
use crate::slots::Slots;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

type Entry = unsafe extern "C" fn(&mut Slots, *mut u64, &mut Helpers, u32);

/// The host's Cranelift, if it has one and lays out its memory as the emitted code assumes.
pub fn host(verifies: bool) -> Option<OwnedTargetIsa> {
    if !cfg!(all(target_endian = "little", target_pointer_width = "64")) {
        return None;
    }
    let mut flags = settings::builder();
    flags.set("enable_verifier", if verifies { "true" } else { "false" }).ok()?;
    flags.set("unwind_info", "false").ok()?;
    // A large frame must not step over the guard page of the host's stack.
    flags.set("enable_probestack", "true").ok()?;
    flags.set("probestack_strategy", "inline").ok()?;
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
}

/// The function that [`emit`] makes of a region, ready to run.
pub struct Native {
    pub cells: Box<[u64]>,
    code: usize,
    _memory: CodeMemory,
}

struct CodeMemory(Option<JITModule>);

impl Native {
    /// Fails if the host refuses to make memory executable.
    pub fn compile(
        host: &OwnedTargetIsa,
        region: &Region,
        cache: &Cache,
    ) -> Option<(Self, Tables)> {
        let mut memory = CodeMemory(None);
        let builder = JITBuilder::with_isa(host.clone(), default_libcall_names());
        let module = memory.0.insert(JITModule::new(builder));
        let mut context = module.make_context();
        let tables = emit::emit(&mut context.func, region, cache);
        let id = module.declare_anonymous_function(&context.func.signature).ok()?;
        module.define_function(id, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        let code = module.get_finalized_function(id).expose_provenance();
        Some((Self { cells: vec![0; tables.cells].into(), code, _memory: memory }, tables))
    }

    /// Runs from a head. The cells then tell where the code has left.
    #[allow(unsafe_code)]
    pub fn run(&mut self, slots: &mut Slots, helpers: &mut Helpers, head: u32) {
        // SAFETY: `emit` gave the function this signature, and `_memory` keeps its code. It touches
        // the slots, at offsets that a `Slot` can name; its own cells; and bytes that a check has found
        // in a window of the guest's memory. Only `Check::refill` opens a window. That stays valid while
        // the memory lives, and the simulator drops all code before it lends the memory to anyone.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(std::ptr::with_exposed_provenance(
                self.code,
            ));
            entry(slots, self.cells.as_mut_ptr(), helpers, head);
        }
    }
}

impl Drop for CodeMemory {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: the only pointer to the code is in the `Native` that goes with this.
            unsafe { module.free_memory() }
        }
    }
}
