//! Whole programs between ccgen's tools and those of GCC and LLVM, in both directions.

use crate::programs::{self, CLANG};
use crate::{Folder, Run, tool};
use object::{Object, ObjectSymbol};
use std::path::PathBuf;
use std::process::Command;

/// A target, a compiler for it, and what that must be told.
#[allow(missing_docs)]
pub struct Toolchain {
    pub isa: &'static str,
    pub compiler: &'static str,
    pub flags: &'static str,
}

const RISCV_GCC: &str = "riscv64-unknown-elf-gcc";

/// For each target, GCC comes first.
pub const TOOLCHAINS: [Toolchain; 8] = [
    Toolchain { isa: "rv32im", compiler: RISCV_GCC, flags: "-march=rv32im -mabi=ilp32" },
    Toolchain { isa: "rv64im", compiler: RISCV_GCC, flags: "-march=rv64im -mabi=lp64 -fPIC" },
    Toolchain { isa: "rv64gc", compiler: RISCV_GCC, flags: "" },
    Toolchain { isa: "aarch64", compiler: "aarch64-linux-gnu-gcc", flags: "" },
    Toolchain { isa: "rv32im", compiler: CLANG, flags: "--target=riscv32 -march=rv32im -fPIC" },
    Toolchain {
        isa: "rv64im",
        compiler: CLANG,
        flags: "--target=riscv64 -march=rv64im -mabi=lp64",
    },
    Toolchain { isa: "rv64gc", compiler: CLANG, flags: "--target=riscv64-linux-gnu" },
    Toolchain { isa: "aarch64", compiler: CLANG, flags: "--target=aarch64-linux-gnu" },
];

/// The command that runs the file `program` of a folder under the emulator of a target.
pub fn emulator(isa: &str, folder: &Folder) -> Option<Command> {
    let combined = || ccgen_isa_specs::combine(isa)?.ok()?.emulator;
    let emulator = ccgen_isa_specs::find(isa).map_or_else(combined, |it| it.emulator)?;
    let mut command = Command::new(tool(emulator.program)?);
    command.args(emulator.arguments).arg(folder.path("program"));
    Some(command)
}

fn in_folder(program: &str, folder: &Folder, words: &str) -> Option<Command> {
    let mut command = Command::new(tool(program)?);
    command.current_dir(folder.path(".")).args(words.split_whitespace());
    Some(command)
}

impl Toolchain {
    fn command(&self, folder: &Folder, words: &str) -> Option<Command> {
        let words = format!("{} -w -ffreestanding {words}", self.flags);
        let mut command = in_folder(self.compiler, folder, &words)?;
        command.arg("-I").arg(programs::source_folder().join("runtime"));
        Some(command)
    }

    /// GCC's library of software floats and wide division, which clang's code calls too.
    fn library(&self, folder: &Folder) -> Option<PathBuf> {
        let gcc = TOOLCHAINS.iter().find(|it| it.isa == self.isa)?;
        Some(gcc.command(folder, "-print-libgcc-file-name")?.succeeds().trim().into())
    }

    /// Links each benchmark from its object and from its assembly, with the runtime in an archive.
    /// Each must print what it does when lld links it. Gives nothing if a tool is missing.
    pub fn check(&self, level: &str, names: &[&str]) -> Option<()> {
        let (folder, isa) = (Folder::default(), self.isa);
        let library = self.library(&folder)?;
        let runtime = programs::files_in(&programs::source_folder().join("runtime"), "c").unwrap();
        self.command(&folder, &format!("{level} -c"))?.args(runtime).succeeds();
        folder.shell("ar rcs runtime.a *.o").succeeds();
        for name in names {
            let source = programs::source_folder().join(format!("benchmarks/{name}.c"));
            for words in ["-c -g -o main.o", "-S -o main.s"] {
                self.command(&folder, &format!("{level} {words}"))?.arg(&source).succeeds();
            }
            in_folder("ld.lld-19", &folder, "main.o runtime.a -o program")?
                .arg(&library)
                .succeeds();
            let expected = emulator(isa, &folder)?.succeeds();
            assert!(!expected.is_empty(), "{name}");
            for file in ["main.o", "main.s"] {
                let mut link =
                    folder.ccgen(&format!("link --isa {isa} runtime.a {file} -o program"));
                let finished = link.arg(&library).finish();
                assert_eq!(
                    (finished.status, &*finished.stderr),
                    (Some(0), ""),
                    "{name} {isa} {file}"
                );
                assert_eq!(emulator(isa, &folder)?.succeeds(), expected, "{name} {isa} {file}");
            }
        }
        Some(())
    }
}

/// Requires that a benchmark runs the same when `llvm-mc` assembles our text for it, and that
/// `llvm-objdump` knows each instruction of our object without being told the machine.
pub fn llvm_reads_ours(isa: &str, llvm_flags: &str, name: &str) -> Option<()> {
    let (folder, module) = (Folder::default(), programs::benchmark(name, None, "-O2").unwrap());
    let expected = folder.ccgen("run --isa rv32im").arg(&module).succeeds();
    folder.ccgen(&format!("lower --isa {isa} -o ours.s")).arg(&module).succeeds();
    in_folder("llvm-mc-19", &folder, &format!("{llvm_flags} -filetype=obj ours.s -o theirs.o"))?
        .succeeds();
    folder.ccgen(&format!("link --isa {isa} theirs.o -o program")).succeeds();
    assert_eq!(emulator(isa, &folder)?.succeeds(), expected, "{name} {isa}");

    folder.ccgen(&format!("lower --isa {isa} --emit obj -o ours.o")).arg(&module).succeeds();
    let listing = in_folder("llvm-objdump-19", &folder, "-d ours.o")?.finish();
    assert_eq!((listing.status, &*listing.stderr), (Some(0), ""), "{name} {isa}");
    // LLVM 19 heeds mapping symbols only on Arm, and elsewhere tries to decode our jump tables.
    let bytes = folder.read("ours.o");
    let file = object::File::parse(&*bytes).unwrap();
    let marks =
        file.symbols().filter_map(|it| Some((it.address(), it.name().ok()?.strip_prefix('$')?)));
    let marks = std::collections::BTreeMap::from_iter(marks);
    let is_data = |line: &str| {
        let address = u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap();
        marks.range(..=address).next_back().is_some_and(|mark| *mark.1 == "d")
    };
    let unknown = listing.stdout.lines().find(|line| line.contains("<unknown>") && !is_data(line));
    assert!(unknown.is_none() && listing.stdout.lines().count() > 100, "{name} {isa}: {unknown:?}");
    Some(())
}

/// The machines whose text and objects LLVM reads, each with what `llvm-mc` must be told.
/// The benchmarks do not fit the small machines, which have programs and such a test of their own.
pub fn machines() -> impl Iterator<Item = (&'static str, &'static str)> {
    let known = crate::validation::LLVM_FLAGS.iter().copied();
    known.filter(|it| !crate::small::TARGETS.contains(&it.0)).chain([
        ("rv64gc", "-triple=riscv64 -mattr=+m,+a,+f,+d,+c -target-abi=lp64d"),
        ("rv32imc_zba_zbb_zbs", "-triple=riscv32 -mattr=+m,+c,+zba,+zbb,+zbs"),
    ])
}
