//! The C programs of `tests/programs`, built for WebAssembly or natively and kept under `target`.

use crate::repository;
use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The compiler of every C program.
pub const CLANG: &str = "clang-19";

/// The targets for which clang and QEMU exist, so that there is a native build to compare with.
pub const NATIVE_TARGETS: [&str; 3] = ["rv32im", "rv64im", "aarch64"];

/// The benchmarks that spend their time on floats.
pub const FLOAT_PROGRAMS: [&str; 3] = ["control", "nbody", "solve"];

/// The headers that stand for `runtime/libc.h`.
const STANDARD_HEADERS: &str =
    "assert ctype errno fcntl locale math setjmp signal stdio stdlib string sys/types time";

/// The files of the runtime that define functions which clang knows.
const DEFINE_BUILTINS: [&str; 2] = ["malloc.c", "string.c"];

/// What `-fno-vectorize -fno-slp-vectorize` are to the linker's optimiser.
const NO_VECTORISERS: &str = "-mllvm -vectorize-loops=false -mllvm -vectorize-slp=false";

const ELF64_FLAGS: std::ops::Range<usize> = 48..52;

/// Someone else's C, from a package on crates.io.
struct Library {
    name: &'static str,
    package: &'static str,
    version: &'static str,
    folder: &'static str,
    /// Files without their extension, or folders.
    sources: &'static str,
    flags: &'static str,
}

const LIBRARIES: [Library; 5] = [
    Library {
        name: "zlib",
        package: "libz-sys",
        version: "1.1.33",
        folder: "src/zlib",
        sources: "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil",
        flags: "-DNO_GZIP -DNO_GZCOMPRESS -Doff_t=long",
    },
    Library {
        name: "lz4",
        package: "lz4-sys",
        version: "1.11.1",
        folder: "liblz4/lib",
        sources: "lz4",
        flags: "",
    },
    Library {
        name: "zstd",
        package: "zstd-sys",
        version: "2.2.1",
        folder: "zstd/lib",
        sources: "common compress decompress",
        flags: "-DZSTD_NO_INTRINSICS -DZSTD_TRACE=0 -DXXH_VECTOR=0 \
                -DZSTD_EXCLUDE_GREEDY_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_LAZY_BLOCK_COMPRESSOR \
                -DZSTD_EXCLUDE_LAZY2_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTLAZY2_BLOCK_COMPRESSOR \
                -DZSTD_EXCLUDE_BTOPT_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTULTRA_BLOCK_COMPRESSOR",
    },
    Library {
        name: "lua",
        package: "lua-src",
        version: "551.1.1",
        folder: "lua-5.4.9",
        sources: "lapi lauxlib lbaselib lcode lctype ldebug ldo ldump lfunc lgc llex lmem lobject \
                  lopcodes lparser lstate lstring lstrlib ltable ltablib ltm lundump lvm lzio",
        flags: "-include lua_config.h",
    },
    Library {
        name: "sqlite",
        package: "libsqlite3-sys",
        version: "0.41.0",
        folder: "sqlite3",
        sources: "sqlite3",
        flags: "-DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 \
                -DSQLITE_OMIT_LOCALTIME -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_WAL \
                -DINFINITY=__builtin_inf() -Dsignbit=__builtin_signbit -Dfabs=__builtin_fabs \
                -D__atomic_load_n(at,order)=(*(at)) -D__atomic_store_n(at,x,order)=(*(at)=(x))",
    },
];

/// The folder of the programs' sources.
pub fn source_folder() -> PathBuf {
    repository().join("tests/programs")
}

/// Where builds and downloads are kept.
pub fn cache_folder() -> PathBuf {
    repository().join("target/programs")
}

/// The names of the C files in a folder of `tests/programs`, in order.
pub fn programs_in(folder: &str) -> Result<Vec<String>> {
    let files = files_in(&source_folder().join(folder), "c")?;
    Ok(files.iter().filter_map(|file| Some(file.file_stem()?.to_str()?.into())).collect())
}

/// The names of all benchmarks: our own, and then the libraries.
pub fn benchmarks() -> Result<Vec<String>> {
    let mut names = programs_in("benchmarks")?;
    names.extend(LIBRARIES.iter().map(|library| library.name.into()));
    Ok(names)
}

/// Whether a benchmark is someone else's library.
pub fn is_library(name: &str) -> bool {
    LIBRARIES.iter().any(|library| library.name == name)
}

/// A benchmark as a module, or as an executable for one of [`NATIVE_TARGETS`]. `level` is clang's
/// option for optimising, and it sees one file at a time.
pub fn benchmark(name: &str, target: Option<&str>, level: &str) -> Result<PathBuf> {
    build(name, target, level, Way::FileByFile)
}

/// The same, optimised as a whole when it is linked. ccgen sees all of a module, so this is the
/// build with which to compare it.
pub fn whole_program(name: &str, target: Option<&str>, level: &str) -> Result<PathBuf> {
    build(name, target, level, Way::Whole)
}

/// A benchmark as a module that runs its `main` many times.
pub fn repeated_benchmark(name: &str, runs: u64) -> Result<PathBuf> {
    build(name, None, "-O3", Way::Repeated(runs))
}

/// Where the vectors of a program in `tests/programs/vectors` come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    /// Its source spells them out.
    Explicit,
    /// clang finds them in plain loops.
    Automatic,
}

/// A vector program at `-O3`, optimised as a whole. The vectorisers are on, for every target.
pub fn vector_program(name: &str, target: Option<&str>, vectors: Vectors) -> Result<PathBuf> {
    build(name, target, "-O3", Way::Vectorised(vectors))
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    FileByFile,
    Whole,
    Repeated(u64),
    Vectorised(Vectors),
}

fn build(name: &str, target: Option<&str>, level: &str, way: Way) -> Result<PathBuf> {
    let (runtime, libraries) = (source_folder().join("runtime"), source_folder().join("libraries"));
    let mut headers = vec![runtime.join("libc.h")];
    let mut flags = vec![level.to_owned()];
    flags.extend(words(target_flags(target)?));
    flags.extend(words("-nostdlibinc -ffunction-sections -fdata-sections -ffp-contract=off -w"));
    flags.extend(words(match (way, target) {
        (Way::Vectorised(_), None) => "-msimd128",
        (Way::Vectorised(_), _) => "",
        _ => "-fno-vectorize -fno-slp-vectorize",
    }));
    flags.push("-fno-asynchronous-unwind-tables".into());
    let is_whole = matches!(way, Way::Whole | Way::Vectorised(_));
    flags.extend(is_whole.then(|| "-flto".into()));
    let mut folders = vec![runtime.clone(), standard_headers()?];
    // Otherwise clang turns `printf` into `puts` and `putchar`, which the runtime lacks.
    flags.push("-fno-builtin-printf".into());
    let mut objects = Vec::new();
    for file in files_in(&runtime, "c")? {
        let mut flags = flags.clone();
        // LLVM inlines a function that has `-fno-builtin` only into another such, so a whole
        // program has it only where clang would make a function call itself.
        if !is_whole || DEFINE_BUILTINS.iter().any(|name| file.ends_with(name)) {
            flags.push("-fno-builtin".into());
        }
        if let Way::Repeated(runs) = way {
            flags.push(format!("-DRUNS={runs}"));
        }
        objects.push(compile(&file, &flags, &folders, &headers)?);
    }

    let mut sources = Vec::new();
    if let Some(library) = LIBRARIES.iter().find(|library| library.name == name) {
        let root = fetch(library)?.join(library.folder);
        for part in library.sources.split_whitespace().map(|part| root.join(part)) {
            let is_folder = part.is_dir();
            sources.extend(if is_folder {
                files_in(&part, "c")?
            } else {
                vec![part.with_extension("c")]
            });
        }
        sources.push(libraries.join(format!("{name}.c")));
        headers.extend(files_in(&libraries, "h")?);
        flags.extend(words(library.flags));
        folders.extend([root, libraries]);
    } else if let Way::Vectorised(vectors) = way {
        let folder = source_folder().join("vectors");
        sources.push(folder.join(format!("{name}.c")));
        headers.extend(files_in(&folder, "h")?);
        flags.extend((vectors == Vectors::Explicit).then(|| "-DEXPLICIT".into()));
    } else {
        sources.push(source_folder().join(format!("benchmarks/{name}.c")));
    }
    let compiled = sources.par_iter().map(|file| compile(file, &flags, &folders, &headers));
    objects.extend(compiled.collect::<Result<Vec<_>>>()?);
    let optimising = match (way, level) {
        (Way::Whole, "-O3") => format!("--lto-O3 {NO_VECTORISERS}"),
        (Way::Whole, _) => NO_VECTORISERS.into(),
        (Way::Vectorised(_), _) => "--lto-O3".into(),
        _ => String::new(),
    };
    link(name, target, &objects, &optimising)
}

/// WebAssembly loads and stores at any address, and so may native code.
fn target_flags(target: Option<&str>) -> Result<&'static str> {
    Ok(match target {
        None => "--target=wasm32",
        Some("rv32im") => {
            "--target=riscv32-unknown-elf -march=rv32im -mabi=ilp32 -mno-strict-align"
        }
        Some("rv32imac") => {
            "--target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32 -mno-strict-align"
        }
        Some("rv64im") => "--target=riscv64-unknown-elf -march=rv64im -mabi=lp64 -mno-strict-align",
        Some("aarch64") => "--target=aarch64-none-elf -fomit-frame-pointer -mno-strict-align",
        Some("rv32im_zba_zbb_zbs") => {
            "--target=riscv32-unknown-elf -march=rv32im_zba_zbb_zbs -mabi=ilp32 -mno-strict-align"
        }
        Some("rv64im_zba_zbb_zbs") => {
            "--target=riscv64-unknown-elf -march=rv64im_zba_zbb_zbs -mabi=lp64 -mno-strict-align"
        }
        // Debian's libgcc, which has the wide divisions, links only with this float convention.
        Some("mips32") => "--target=mips-unknown-elf -march=mips32r2 -mfpxx -mno-abicalls -G0",
        Some("power") => "--target=powerpc-unknown-elf -fno-pic",
        // With these triples clang calls `memcpy` by that name, and also a `bcmp` that the runtime lacks.
        Some("armv6m") => {
            "--target=thumbv6m-linux-gnueabi -mfloat-abi=soft -fno-pic -fomit-frame-pointer -fno-builtin-bcmp"
        }
        Some("a32") => {
            "--target=armv7-linux-gnueabi -mcpu=cortex-a7 -mfloat-abi=soft -fno-pic -fomit-frame-pointer -fno-builtin-bcmp"
        }
        Some(other) => bail!("clang cannot compile for {other}"),
    })
}

/// The compiler's own library: software floats, wide division and the like.
fn support_library(target: Option<&str>) -> Result<String> {
    let (compiler, flags) = match target {
        None => (CLANG, "--target=wasm32-wasi"),
        Some("rv32imac") => ("riscv64-unknown-elf-gcc", "-march=rv32imac -mabi=ilp32"),
        Some(it) if it.starts_with("rv32") => {
            ("riscv64-unknown-elf-gcc", "-march=rv32im -mabi=ilp32")
        }
        Some(it) if it.starts_with("rv64") => {
            ("riscv64-unknown-elf-gcc", "-march=rv64im -mabi=lp64")
        }
        // clang finds the libraries of libgcc-12-dev-mips-cross and libgcc-12-dev-powerpc-cross.
        Some("mips32") => (CLANG, "--target=mips-linux-gnu"),
        Some("power") => (CLANG, "--target=powerpc-linux-gnu"),
        Some("armv6m") => ("arm-none-eabi-gcc", "-mcpu=cortex-m0"),
        Some("a32") => ("arm-none-eabi-gcc", "-mcpu=cortex-a7 -mfloat-abi=soft"),
        Some(_) => ("aarch64-linux-gnu-gcc", ""),
    };
    let path = output(Command::new(compiler).args(words(flags)).arg("-print-libgcc-file-name"))?;
    Ok(path.trim().into())
}

fn link(name: &str, target: Option<&str>, objects: &[PathBuf], flags: &str) -> Result<PathBuf> {
    let extension = target.unwrap_or("wasm");
    let names: Vec<_> = objects.iter().map(|object| object.file_name()).collect();
    cached(name, &(names, flags), extension, |out| {
        let mut linker = Command::new(if target.is_some() { "ld.lld-19" } else { "wasm-ld-19" });
        linker
            .args(["--gc-sections", "--entry=_start"])
            .args(words(flags))
            .args(objects)
            .arg(support_library(target)?)
            .arg("-o")
            .arg(out);
        output(&mut linker).map(drop)
    })
}

/// Links an object of `ccgen_wasm`'s with the host calls, and a memory at address 0.
pub fn link_with_host(target: &str, object: &Path, out: &Path) -> Result<()> {
    let (runtime, mut flags) =
        (source_folder().join("runtime"), words(target_flags(Some(target))?));
    flags.extend(words("-O2 -nostdlibinc -fno-builtin"));
    let mut linker = Command::new("ld.lld-19");
    for source in [runtime.join("start.c"), source_folder().join("host.c")] {
        linker.arg(compile(&source, &flags, std::slice::from_ref(&runtime), &[])?);
    }
    // Upstream's objects name a convention for floats, which no host call passes.
    let mut bytes = fs::read(object)?;
    bytes[ELF64_FLAGS].fill(0);
    fs::write(object, bytes)?;
    output(linker.arg(object).arg("-T").arg(source_folder().join("host.ld")).arg("-o").arg(out))
        .map(drop)
}

fn compile(
    file: &Path,
    flags: &[String],
    folders: &[PathBuf],
    headers: &[PathBuf],
) -> Result<PathBuf> {
    let read = |file: &Path| fs::read(file).with_context(|| file.display().to_string());
    let headers = headers.iter().map(|header| read(header)).collect::<Result<Vec<_>>>()?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    cached(&stem, &(read(file)?, flags, headers), "o", |out| {
        let mut clang = Command::new(CLANG);
        clang.args(flags).args(folders.iter().flat_map(|folder| [Path::new("-I"), folder]));
        output(clang.arg("-c").arg(file).arg("-o").arg(out)).map(drop)
    })
}

/// One C file, built with the usual C library: as a WASI program, or else for the host.
pub fn hosted(file: &Path, wasi: bool, flags: &[&str]) -> Result<PathBuf> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    // Debugging information names the file.
    cached(&stem, &(file, fs::read(file)?, flags), if wasi { "wasm" } else { "host" }, |out| {
        let mut clang = Command::new(CLANG);
        clang.args(wasi.then_some("--target=wasm32-wasi")).arg(file).args(flags);
        output(clang.args(["-lm", "-o"]).arg(out)).map(drop)
    })
}

/// The file that `make` writes, which is made again only when `inputs` differ.
pub fn cached(
    stem: &str,
    inputs: &impl Hash,
    extension: &str,
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let path = cache_folder().join(format!("{stem}-{:016x}.{extension}", hasher.finish()));
    if !path.exists() {
        fs::create_dir_all(cache_folder())?;
        let scratch = tempfile::tempdir_in(cache_folder())?;
        let made = scratch.path().join(format!("{stem}.{extension}"));
        make(&made)?;
        // Another thread may have made the same folder meanwhile.
        fs::rename(&made, &path)
            .or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(path)
}

fn standard_headers() -> Result<PathBuf> {
    cached("include", &STANDARD_HEADERS, "d", |folder| {
        fs::create_dir_all(folder.join("sys"))?;
        for name in STANDARD_HEADERS.split(' ') {
            fs::write(folder.join(format!("{name}.h")), "#include \"libc.h\"\n")?;
        }
        Ok(())
    })
}

/// The folder of a library's package, which Cargo downloads.
fn fetch(library: &Library) -> Result<PathBuf> {
    let Library { package, version, .. } = library;
    let project = tempfile::tempdir()?;
    let manifest = format!(
        "[workspace]\n[package]\nname = 'fetch'\nedition = '2024'\n[lib]\npath = 'Cargo.toml'\n\
         [dependencies]\n{package} = {{ version = '={version}', default-features = false }}\n"
    );
    fs::write(project.path().join("Cargo.toml"), manifest)?;
    let ask = |flags: &str| output(Command::new("cargo").args(words(flags)).current_dir(&project));
    let metadata = ask("metadata --format-version 1 --offline")
        .or_else(|_| ask("metadata --format-version 1"))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let found = packages.find(|found| found["name"] == *package);
    let manifest = found.and_then(|found| found["manifest_path"].as_str());
    Ok(Path::new(manifest.context("Cargo did not list the package")?).with_file_name(""))
}

/// The files of a folder that have this extension, in order.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut files: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    Ok(files)
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let done = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let complaint = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{command:?} ended with {}\n{complaint}", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).into())
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}
