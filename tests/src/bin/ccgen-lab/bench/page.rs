//! The text of `docs/performance.md`.

use super::code::{Figures, Pair, simulated_targets};
use super::cost::Cost;
use super::descriptions::Descriptions;
use super::times::Times;
use crate::profile::geometric_mean;
use ccgen_tests::programs::NATIVE_TARGETS;
use ccgen_tests::upstream::UPSTREAM_TARGETS;

const INTRODUCTION: &str = "# Performance

One command measures every figure here and writes this page:

```text
cargo run --release -p ccgen-tests --bin ccgen-lab -- bench
```
";

const METHOD: &str = "## Method

The programs are in `tests/programs`; zlib, LZ4, Zstandard, Lua and SQLite are fetched from their
crates. Each is built twice by `clang-19 -O3`, without vectorisers or fused multiply-add: natively, and
to WebAssembly, which ccgen compiles. Both builds use the small C library in `tests/programs/runtime`,
and must print the same. Native software floats are libgcc's. Counts are of the whole run, start-up
included, and come from a QEMU plugin. Flat means `--memory flat --memory-base 0`; checked is the default.

Sizes are from `-Os` builds, of all code in the executable: ours has start-up code, WASI, instantiation
and a trap handler, which weigh heavily in the smallest programs. For the comparison with upstream Cranelift
0.135, both compile the same flat CLIF, which uses no pinned register, and the same linker links them.
Upstream's riscv64 has hardware floats, so programs of floats are left out there. Compile times are
the best of three rounds over all functions, on one thread with the verifier off. A back end
remembers what it has worked out about particular instructions, which favours the later rounds. Commands are
timed whole, as the best of three runs.

Compile time is spread thinly. Cranelift's optimiser takes about a quarter of it, legalisation two fifths (it builds
the program three times: split, simplified and lowered), and register allocation a seventh.

`ccgen-lab profile --isa I PROGRAM` compares one benchmark function by function, and `--list FUNCTION`
shows both compilers' instructions with their counts. A test fails when a count in the simulator passes
`tests/programs/baseline.json` by over 2%; `ccgen-lab baseline` records new counts.
";

fn table(header: &[String], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
    let rule = vec!["---".to_owned(); header.len()];
    let rows: String = rows.into_iter().map(|row| line(&row)).collect();
    line(header) + &line(&rule) + &rows
}

fn strings<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

fn goal(measure: &str, against: &str, ratio: f64, most: f64) -> Vec<String> {
    let verdict = if ratio <= most { "met" } else { "missed" };
    strings([measure, against, &format!("{ratio:.2}"), &format!("{most:.2}, {verdict}")])
}

fn summary(all: &[Figures], times: &Times) -> String {
    let mean = |pair: &dyn Fn(&Figures) -> Option<Pair>| {
        geometric_mean(&Vec::from_iter(all.iter().filter_map(pair).map(Pair::ratio)))
    };
    let (native, small, mut rows) = ("native `-O3`", NATIVE_TARGETS[0], Vec::new());
    for (index, (target, most)) in NATIVE_TARGETS.into_iter().zip([1.05, 1.05, 1.12]).enumerate() {
        let measure = format!("instructions, flat, {target}");
        rows.push(goal(&measure, native, mean(&|f| Some(f.flat[index])), most));
        let worst =
            all.iter().map(|f| (f.flat[index].ratio(), &f.name)).max_by(|a, b| a.0.total_cmp(&b.0));
        rows.extend(
            worst.map(|(ratio, name)| {
                goal(&format!("its worst program, {name}"), native, ratio, 1.3)
            }),
        );
    }
    let floats = mean(&|f| f.uses_floats.then_some(f.flat[0]));
    rows.push(goal(
        &format!("instructions, flat, {small}, programs of floats"),
        native,
        floats,
        1.3,
    ));
    rows.push(goal(
        &format!("instructions, checked, {small}"),
        native,
        mean(&|f| Some(f.checked)),
        1.4,
    ));
    for (index, (target, most)) in UPSTREAM_TARGETS.into_iter().zip([0.85, 0.97]).enumerate() {
        let measure = format!("instructions on the same CLIF, {target}");
        rows.push(goal(&measure, "upstream Cranelift", mean(&|f| f.same_clif[index]), most));
    }
    let measure = format!("code bytes at `--opt size`, flat, {small}");
    rows.push(goal(&measure, "native `-Os`", mean(&|f| Some(f.bytes)), 1.15));
    let common = format!("{:.2}", mean(&|f| Some(f.common_bytes)));
    rows.push(strings(["the same, of the functions that both have", "native `-Os`", &common, ""]));
    for (target, &[compiled, first, interpreted]) in UPSTREAM_TARGETS.iter().zip(&times.compiling) {
        rows.push(goal(&format!("compile time, {target}"), "upstream Cranelift", compiled, 1.25));
        rows.push(strings([
            "the same, in the first round",
            "upstream Cranelift",
            &format!("{first:.2}"),
            "",
        ]));
        rows.push(goal(
            "the same through `--isa FILE.vadl`",
            "the compiled crate",
            interpreted,
            2.0,
        ));
    }
    rows.push(goal(
        &format!("simulator time on long runs, {small}"),
        "`qemu-user`",
        times.simulating,
        10.0,
    ));
    table(&strings(["measure", "against", "ratio", "goal"]), rows)
}

fn programs(all: &[Figures]) -> String {
    let mut header = strings(["program", &format!("native {} instructions", NATIVE_TARGETS[0])]);
    header.extend(NATIVE_TARGETS.map(|target| format!("flat {target}")));
    header.extend(strings(["checked", "bytes"]));
    header.extend(UPSTREAM_TARGETS.map(|target| format!("to upstream {target}")));
    let row = |f: &Figures| {
        let pairs = f.flat.iter().chain([&f.checked, &f.bytes]).map(|&pair| Some(pair));
        let cell = |pair: Option<Pair>| pair.map_or(String::new(), |p| format!("{:.2}", p.ratio()));
        let ratios = pairs.chain(f.same_clif.iter().copied()).map(cell);
        [f.name.clone(), f.checked.1.to_string()].into_iter().chain(ratios).collect()
    };
    table(&header, all.iter().map(row))
}

fn other_targets(all: &[Figures]) -> String {
    let header =
        Vec::from_iter(["program"].into_iter().chain(simulated_targets()).map(String::from));
    let numbers = |f: &Figures, index: usize| {
        let profile = &f.simulated[index];
        [profile.instructions, profile.cycles, profile.code_bytes]
    };
    let row = |f: &Figures| {
        let cell = |[a, b, c]: [u64; 3]| format!("{} / {} / {c}", a / 1000, b / 1000);
        let cells = (0..f.simulated.len()).map(|index| cell(numbers(f, index)));
        [f.name.clone()].into_iter().chain(cells).collect()
    };
    let mean = |index, which: usize| {
        let ratios =
            all.iter().map(|f| Pair(numbers(f, index)[which], numbers(f, 0)[which]).ratio());
        format!("{:.2}", geometric_mean(&Vec::from_iter(ratios)))
    };
    let means =
        (0..header.len() - 1).map(|index| [0, 1, 2].map(|which| mean(index, which)).join(" / "));
    let last = [format!("mean, to {}", header[1])].into_iter().chain(means).collect();
    table(&header, all.iter().map(row).chain([last]))
}

fn scaling(times: &Times) -> String {
    let cell = |cost: Cost| cost.to_string();
    let (name, one, two) = &times.largest;
    let faster = format!("{:.2} times as fast, the same bytes", one.0 / two.0);
    let mut rows =
        vec![strings([&format!("{name}, one thread and two"), &cell(*one), &cell(*two), &faster])];
    let shapes = ["1,000 functions and 10,000", "a function of 2,000 branches and of 20,000"];
    for (shape, (from, to)) in shapes.into_iter().zip(times.growth) {
        let change =
            format!("{:.1} times the time, {:.1} times the memory", to.0 / from.0, to.1 / from.1);
        rows.push(strings([shape, &cell(from), &cell(to), &change]));
    }
    table(&strings(["input", "first", "second", "change"]), rows)
}

fn descriptions(measured: &Descriptions) -> String {
    let (count, cost) = measured.tenfold;
    let all = measured.built_in.iter().copied().chain([(
        "aarch64, with made-up ones added",
        count,
        cost,
    )]);
    let rows =
        all.map(|(name, count, cost)| strings([name, &count.to_string(), &cost.to_string()]));
    let refusals = measured.refusals.iter().map(|(name, cost)| strings([name, &cost.to_string()]));
    format!(
        "## From a description to a running program\n\n`ccgen run --isa FILE.vadl examples/hello.wat`, which \
         keeps nothing between runs.\n\n{}\n## Refusals\n\nInputs past a [limit](limits.md).\n\n{}",
        table(&strings(["description", "instructions", "cost"]), rows),
        table(&strings(["input", "cost"]), refusals)
    )
}

fn machine() -> String {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) {
        "a development build, with its assertions"
    } else {
        "a release build"
    };
    format!(
        "{cores} cores ({}), with {build}",
        model.map_or(std::env::consts::ARCH, |model| model.1)
    )
}

pub fn write(all: &[Figures], times: &Times, measured: &Descriptions) -> String {
    format!(
        "{INTRODUCTION}\nRatios are geometric means over {} programs, and lower is better. Times were \
         taken on {}.\n\n{}\n## Each program\n\n{}\n## Targets without another compiler\n\nThousands \
         of instructions, thousands of cycles, and code bytes, flat, in the simulator.\n\n{}\n## Large \
         inputs\n\nThe time and peak memory of `ccgen lower --isa {} --emit exe`.\n\n{}\n{}\n{METHOD}",
        all.len(),
        machine(),
        summary(all, times),
        programs(all),
        other_targets(all),
        NATIVE_TARGETS[0],
        scaling(times),
        descriptions(measured),
    )
}
