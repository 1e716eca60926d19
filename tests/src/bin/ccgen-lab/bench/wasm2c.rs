//! A checked library against wasm2c's C with bounds checks, as firmware would use each; and the cost
//! of fuel.

use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::{Context, Result, ensure};
use ccgen::build::{Build, Purpose};
use ccgen::settings::Settings;
use ccgen::target::Target;
use ccgen_tests::programs::{self, CLANG, NATIVE_TARGETS, cached, output, source_folder};
use ccgen_tests::{Folder, counting};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use rayon::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use wasmparser::{Parser, Payload};

const TARGET: &str = NATIVE_TARGETS[0];
const MEMORY_BYTES: u64 = 64 << 20;
const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";
/// WebAssembly loads and stores at any address, and so may wasm2c's code.
const FLAGS: &str = "--target=riscv32-unknown-elf -march=rv32im -mabi=ilp32 -mno-strict-align -O2 -flto \
                     -DNDEBUG -w -ffp-contract=off -fno-math-errno -fno-asynchronous-unwind-tables \
                     -ffunction-sections -fdata-sections -nostdlib -fuse-ld=lld-19 -Wl,--gc-sections";

/// What a firmware image printed, and its instructions, flash and RAM.
struct Cost(String, [u64; 3]);

impl Cost {
    /// RAM is variables and the stack that was used. The module's memory is alike on both sides.
    fn of(executable: &Path) -> Result<Self> {
        let run = counting::under_qemu(TARGET, executable)?;
        let (printed, stack) = run.output.rsplit_once('\n').context("it gave no size of stack")?;
        let bytes = fs::read(executable)?;
        let file = object::File::parse(&*bytes)?;
        let total = |kinds: &[SectionKind]| -> u64 {
            file.sections().filter(|it| kinds.contains(&it.kind())).map(|it| it.size()).sum()
        };
        let size_of = |name| file.symbol_by_name(name).map_or(0, |symbol| symbol.size());
        // Our state shares a symbol with the memory, whose size is a number of pages.
        let memory = size_of("memory") + (size_of("__ccgen_wasm_memory") & !0xffff);
        let variables = total(&[SectionKind::Data, SectionKind::UninitializedData]);
        let ram = variables - memory - size_of("board_stack") + stack.parse::<u64>()?;
        let flash = total(&[
            SectionKind::Text,
            SectionKind::ReadOnlyData,
            SectionKind::ReadOnlyString,
            SectionKind::Data,
        ]);
        let instructions = run.instructions - run.by_function["board_report"];
        Ok(Self(printed.into(), [instructions, flash, ram]))
    }
}

fn link(folder: &Folder, side: &str, module: &str, flags: &[String], out: &Path) -> Result<()> {
    let sources = source_folder().join("wasm2c");
    let mut gcc = Command::new("riscv64-unknown-elf-gcc");
    let support = output(gcc.args(["-march=rv32im", "-mabi=ilp32", "-print-libgcc-file-name"]))?;
    let mut clang = Command::new(CLANG);
    clang.current_dir(folder.path("")).args(FLAGS.split_whitespace()).args(flags);
    clang.args(["-I.", &format!("-I{PICOLIBC}/include")]);
    clang.arg(sources.join("board.c")).arg(sources.join(side)).arg(module);
    clang.args([&format!("{PICOLIBC}/lib/rv32im/ilp32/libc.a"), support.trim()]);
    output(clang.arg("-o").arg(out)).map(drop)
}

fn ours(target: &Target, wasm: &[u8], fuel: Option<u64>) -> Result<Cost> {
    let settings = &Settings { max_memory: Some(MEMORY_BYTES), fuel, ..Settings::default() };
    let build = Build { target, settings, purpose: Purpose::Object { pic: false } };
    let options = ccgen_wasm::Options {
        entry: ccgen_wasm::Entry::Library,
        library_stack: 128 << 10,
        ..build.wasm_options()
    };
    let (object, header) = build.wasm_object(&build.wasm_program(wasm, options)?)?;
    let folder = Folder::with(&[("module.h", &header)]);
    folder.write("module.o", object.to_elf(&target.format())?);
    link(&folder, "ours.c", "module.o", &[], &folder.path("it"))?;
    Cost::of(&folder.path("it"))
}

fn theirs(name: &str, module: &Path, wasm: &[u8]) -> Result<PathBuf> {
    let sources =
        ["board.c", "theirs.c"].map(|it| fs::read(source_folder().join("wasm2c").join(it)).ok());
    cached(name, &(wasm, sources, FLAGS), "wasm2c", |out| {
        let folder = Folder::default();
        folder.write("wasm-rt.h", fs::read("/usr/include/wasm-rt.h")?);
        let mut wasm2c = Command::new("wasm2c");
        output(
            wasm2c.arg(module).args(["-n", "m", "-o", "module.c"]).current_dir(folder.path("")),
        )?;
        let mut elements = 0;
        for payload in Parser::new(0).parse_all(wasm) {
            if let Payload::TableSection(tables) = payload? {
                elements = tables.into_iter().next().context("no table")??.ty.initial;
            }
        }
        let sizes =
            [format!("-DTABLE_ELEMENTS={elements}"), format!("-DMEMORY_BYTES={MEMORY_BYTES}")];
        link(&folder, "theirs.c", "module.c", &sizes, out)
    })
}

/// The figures of one program, each ours over another.
const HEADINGS: [&str; 4] = [
    "instructions, over wasm2c",
    "flash, over wasm2c",
    "RAM, over wasm2c",
    "instructions with `--fuel`, over those without",
];

fn ratios(target: &Target, name: &str) -> Result<Vec<f64>> {
    let module = programs::whole_program(name, None, "-O3")?;
    let wasm = fs::read(&module)?;
    let other = Cost::of(&theirs(name, &module, &wasm)?)?;
    let run = |fuel| {
        let Cost(printed, figures) = ours(target, &wasm, fuel)?;
        ensure!(printed == other.0, "{name} prints {printed:?}, and not {:?}", other.0);
        Ok(figures)
    };
    let (plain, metered) = (run(None)?, run(Some(i32::MAX as u64))?);
    let pairs = plain.into_iter().zip(other.1).chain([(metered[0], plain[0])]);
    let ratios = Vec::from_iter(pairs.map(|(own, other)| own as f64 / other as f64));
    eprintln!("{name}: {ratios:.2?}");
    Ok(ratios)
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let target = &Target::load(TARGET, None)?;
    let all = names
        .par_iter()
        .with_max_len(1)
        .map(|name| ratios(target, name))
        .collect::<Result<Vec<_>>>()?;
    let summarise = |(index, heading): (usize, &str)| -> Row {
        let column = Vec::from_iter(all.iter().map(|ratios| ratios[index]));
        let mut ranked = Vec::from_iter(column.iter().copied().zip(names));
        ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
        let named = |(it, name): (f64, &String)| format!("{} (`{name}`)", ratio(it));
        row![
            heading,
            ratio(geometric_mean(&column)),
            named(ranked[0]),
            named(ranked[ranked.len() - 1])
        ]
    };
    let header = row![format!("{} programs", names.len()), "geometric mean", "best", "worst"];
    let text = table(header, HEADINGS.into_iter().enumerate().map(summarise));
    Ok(vec![Part::of_page("docs/embedding.md", "wasm2c", text)])
}
