//! The same CLIF through upstream Cranelift and through ccgen, linked and run alike.

use crate::counting::{Profile, under_qemu};
use crate::programs;
use anyhow::{Result, bail};
use ccgen_backend::Backend;
use ccgen_object::ElfModule;
use ccgen_wasm::{MemoryMode, Program, Target};
use cranelift_codegen::ir::{Function, types::I64};
use cranelift_codegen::isa::{OwnedTargetIsa, lookup_by_name};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_object::{ObjectBuilder, ObjectModule};

/// The targets for which upstream Cranelift has a back end.
pub const UPSTREAM_TARGETS: [&str; 2] = ["rv64im", "aarch64"];

/// What `host.c` sets aside at address 0.
const MEMORY_BYTES: u64 = 32 << 20;

/// Upstream's compiler for one of [`UPSTREAM_TARGETS`], at this `opt_level`.
pub fn isa(target: &str, level: &str) -> Result<OwnedTargetIsa> {
    let triple = match target {
        "rv64im" => "riscv64-unknown-linux-gnu",
        "aarch64" => "aarch64-unknown-linux-gnu",
        _ => bail!("upstream Cranelift has no {target}"),
    };
    let mut flags = settings::builder();
    flags.set("opt_level", level)?;
    flags.set("enable_verifier", "false")?;
    flags.set("unwind_info", "false")?;
    Ok(lookup_by_name(triple)?.finish(settings::Flags::new(flags))?)
}

/// A module as flat CLIF that both compilers take, and so without a pinned register.
pub struct SameClif<'a> {
    target: &'a str,
    program: Program<'a>,
    upstream: OwnedTargetIsa,
}

impl<'a> SameClif<'a> {
    /// `target` is one of [`UPSTREAM_TARGETS`].
    pub fn new(target: &'a str, wasm: &'a [u8]) -> Result<Self> {
        let (upstream, sign_extends) = (isa(target, "speed")?, target == "rv64im");
        let machine = Target { sign_extends, unaligned_access: true, ..Target::new(I64) };
        let options = ccgen_wasm::Options {
            memory: MemoryMode::Flat,
            memory_base: Some(0),
            memory_limit: Some(MEMORY_BYTES),
            memory_section: false,
            zeroed_by_loader: true,
            ..ccgen_wasm::Options::new(machine)
        };
        Ok(Self { target, program: Program::new(wasm, options)?, upstream })
    }

    fn upstream_module(&self) -> Result<ObjectModule> {
        let names = cranelift_module::default_libcall_names();
        Ok(ObjectModule::new(ObjectBuilder::new(self.upstream.clone(), "upstream", names)?))
    }

    /// Runs upstream's code.
    pub fn run_upstream(&self) -> Result<Profile> {
        let mut module = self.upstream_module()?;
        self.program.define(&mut module)?;
        self.run(&module.finish().emit()?)
    }

    /// Runs ccgen's code.
    pub fn run_ours(&self, backend: &Backend) -> Result<Profile> {
        let options = ccgen_backend::Options { verify: false, ..Default::default() };
        let mut module = ElfModule::new(backend.clone(), options);
        self.program.define(&mut module)?;
        self.run(&module.finish().emit()?)
    }

    fn run(&self, object: &[u8]) -> Result<Profile> {
        let scratch = tempfile::tempdir()?;
        let (input, executable) = (scratch.path().join("module.o"), scratch.path().join("program"));
        std::fs::write(&input, object)?;
        programs::link_with_host(self.target, &input, &executable)?;
        under_qemu(self.target, &executable)
    }

    /// The CLIF of every function.
    pub fn functions(&self) -> Result<Vec<Function>> {
        let declared = self.program.declare(&mut self.upstream_module()?)?;
        (0..declared.functions().len()).map(|index| Ok(declared.translate(index)?)).collect()
    }
}
