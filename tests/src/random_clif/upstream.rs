//! Runs programs through upstream Cranelift's own back ends, under QEMU.

use super::{Program, RUNS};
use crate::{Run, tool};
use cranelift_codegen::ir::{ExternalName, UserExternalName};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};
use cranelift_module::{Linkage, Module};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::path::PathBuf;
use std::process::Command;

/// Upstream's back end for one of our targets, with the tools that link and run its code.
pub struct Upstream {
    triple: &'static str,
    startup: &'static str,
    clang: PathBuf,
    emulator: PathBuf,
}

impl Upstream {
    /// Whether upstream has a back end for a built-in target.
    pub fn triple(target: &str) -> Option<&'static str> {
        match target {
            "rv64im" => Some("riscv64-unknown-linux-gnu"),
            "aarch64" => Some("aarch64-unknown-linux-gnu"),
            _ => None,
        }
    }

    /// The back end for a built-in target, if there is one and the tools are installed.
    pub fn new(target: &str) -> Option<Self> {
        let (triple, target) = (Self::triple(target)?, ccgen_isa_specs::find(target)?);
        let (clang, emulator) = (tool("clang-19")?, tool(target.emulator?.program)?);
        Some(Self { triple, startup: target.startup()?, clang, emulator })
    }

    /// The back end that is the oracle for vectors, if the tools are installed.
    pub fn for_vectors() -> Option<Self> {
        Self::new("aarch64")
    }

    /// The result of each run of each program.
    pub fn run(&self, programs: &[Program]) -> anyhow::Result<Vec<[i64; RUNS]>> {
        let text: String = programs.iter().map(|program| program.reference_clif()).collect();
        let folder = tempfile::tempdir()?;
        let [object, startup, executable] =
            ["code.o", "start.s", "run"].map(|name| folder.path().join(name));
        std::fs::write(&object, self.compile(&(text + &driver(programs)))?)?;
        std::fs::write(
            &startup,
            format!("{}\n.bss\n.balign 16\n.space 0x100000\n__stack_top:\n", self.startup),
        )?;
        let flags = ["-nostdlib", "-static", "-fuse-ld=lld", "-target", self.triple, "-o"];
        Command::new(&self.clang).args(flags).args([&executable, &startup, &object]).succeeds();
        let output = Command::new(&self.emulator).arg(&executable).output()?;
        anyhow::ensure!(
            output.stdout.len() == 8 * RUNS * programs.len(),
            "the run ended with {}",
            output.status
        );
        let sums: Vec<i64> =
            output.stdout.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        Ok(sums.as_chunks().0.to_vec())
    }

    fn compile(&self, text: &str) -> anyhow::Result<Vec<u8>> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        for flag in [
            "enable_llvm_abi_extensions",
            "enable_multi_ret_implicit_sret",
            "preserve_frame_pointers",
        ] {
            flags.enable(flag)?;
        }
        let mut isa = isa::lookup_by_name(self.triple)?;
        if self.triple.starts_with("aarch64") {
            // Without this, upstream's narrow atomic `umin` and `umax` compare dirty upper bits.
            isa.enable("has_lse")?;
        }
        let isa = isa.finish(settings::Flags::new(flags))?;
        let mut module = ObjectModule::new(ObjectBuilder::new(
            isa,
            "code",
            cranelift_module::default_libcall_names(),
        )?);
        for mut function in cranelift_reader::parse_functions(text)? {
            for (reference, callee) in function.dfg.ext_funcs.clone().iter() {
                // The reader fills gaps in the numbering with entries that have no signature.
                let Some(signature) = function.dfg.signatures.get(callee.signature) else {
                    continue;
                };
                let name = callee.name.display(None).to_string();
                let id = module.declare_function(&name[1..], Linkage::Import, signature)?;
                let name =
                    function.declare_imported_user_function(UserExternalName::new(0, id.as_u32()));
                function.dfg.ext_funcs[reference].name = ExternalName::User(name);
            }
            let id = module.declare_function(
                &function.name.to_string()[1..],
                Linkage::Export,
                &function.signature,
            )?;
            module.define_function(id, &mut Context::for_function(function))?;
        }
        Ok(module.finish().emit()?)
    }
}

/// A main function that writes out the result of every run.
fn driver(programs: &[Program]) -> String {
    let mut head = String::from(
        "function %__ccgen_main() system_v {\nss0 = explicit_slot 8, align = 8\n\
         fn0 = colocated %__ccgen_write(i64, i64, i64) system_v\nfn1 = colocated %__ccgen_exit(i64) system_v\n",
    );
    let mut body = String::from(
        "block0:\nv0 = iconst.i64 0\nv1 = iconst.i64 1\nv2 = stack_addr.i64 ss0\nv3 = iconst.i64 8\n",
    );
    let mut next = (4..).map(|number| format!("v{number}"));
    for (program, callee) in programs.iter().zip(2..) {
        head += &format!(
            "fn{callee} = colocated %{}(i64, i64, i64) -> i64 system_v\n",
            program.entry()
        );
        for arguments in program.arguments() {
            let names = [(); 4].map(|()| next.next().unwrap());
            body.extend(
                names
                    .iter()
                    .zip(arguments)
                    .map(|(name, value)| format!("{name} = iconst.i64 {value}\n")),
            );
            let [a, b, c, sum] = names;
            body += &format!(
                "{sum} = call fn{callee}({a}, {b}, {c})\nstore notrap {sum}, v2\ncall fn0(v1, v2, v3)\n"
            );
        }
    }
    head + &body + "call fn1(v0)\nreturn\n}\n"
}
