//! The instructions, cycles and bytes of the benchmarks, against those of other compilers.

use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::{Context, Result, ensure};
use ccgen::target::Target;
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS, NATIVE_TARGETS, cached};
use ccgen_tests::upstream::{SameClif, UPSTREAM_TARGETS};
use rayon::prelude::*;
use std::fs;

/// The target on which cycles, checked memory and size are measured.
const SMALL: &str = NATIVE_TARGETS[0];
/// The same with 16-bit instructions, on which size is measured too.
const COMPRESSED: &str = "rv32imac";
/// The length of the README's bar for a ratio of 1.
const BAR: f64 = 20.0;

/// One comparison, which is made for each program.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Flat(&'static str),
    Cycles,
    Checked,
    Bytes(&'static str),
    SameClif(&'static str),
}

impl Measure {
    fn all() -> impl Iterator<Item = Self> {
        let native = NATIVE_TARGETS.map(Self::Flat).into_iter().chain([
            Self::Cycles,
            Self::Checked,
            Self::Bytes(SMALL),
            Self::Bytes(COMPRESSED),
        ]);
        native.chain(UPSTREAM_TARGETS.map(Self::SameClif))
    }

    /// The heading of its column, what it counts, and what it is compared with.
    fn names(self) -> [String; 3] {
        let (column, counts, against) = match self {
            Self::Flat(it) => (format!("flat {it}"), format!("instructions, flat, {it}"), "-O3"),
            Self::Cycles => ("cycles".into(), format!("cycles, flat, {SMALL}"), "-O3"),
            Self::Checked => ("checked".into(), format!("instructions, checked, {SMALL}"), "-O3"),
            Self::Bytes(it) => {
                (format!("bytes {it}"), format!("code bytes at `--opt size`, flat, {it}"), "-Os")
            }
            Self::SameClif(it) => {
                let counts = format!("instructions on the same CLIF, {it}");
                return [format!("to upstream {it}"), counts, "upstream Cranelift".into()];
            }
        };
        [column, counts, format!("native `{against}`")]
    }

    /// Ours over theirs; none for floats where only upstream has an FPU.
    fn take(self, name: &str) -> Result<Option<f64>> {
        let reference = Native::of(name, SMALL, "-O3")?.output;
        let check = |route: &str, output: &str| {
            ensure!(output == reference, "{route} prints {output:?}, and not {reference:?}");
            Ok(())
        };
        let against_native = |target, level, options: &[&str]| {
            let (theirs, scratch) = (Native::of(name, target, level)?, tempfile::tempdir()?);
            let (module, executable) =
                (programs::whole_program(name, None, level)?, scratch.path().join(name));
            counting::lower(target, &module, options, &executable)?;
            let ours = counting::under_qemu(target, &executable)?;
            check("native code", &theirs.output)?;
            check("our code", &ours.output)?;
            anyhow::Ok(match self {
                Self::Bytes(_) => (counting::program_bytes(&executable)?, theirs.code_bytes),
                Self::Cycles => (ours.cycles, theirs.cycles),
                _ => (ours.instructions, theirs.instructions),
            })
        };
        let (ours, theirs) = match self {
            Self::Flat(target) => against_native(target, "-O3", &FLAT)?,
            Self::Cycles => against_native(SMALL, "-O3", &FLAT)?,
            Self::Checked => against_native(SMALL, "-O3", &[])?,
            Self::Bytes(target) => {
                against_native(target, "-Os", &[&FLAT[..], &["--opt", "size"]].concat())?
            }
            Self::SameClif(target) => {
                let backend = Target::load(target, None)?.backend;
                if FLOAT_PROGRAMS.contains(&name) && backend.tables().banks.len() == 1 {
                    return Ok(None);
                }
                let wasm = fs::read(programs::whole_program(name, None, "-O3")?)?;
                let clif = SameClif::new(target, &wasm)?;
                let (ours, theirs) = (clif.run_ours(&backend)?, clif.run_upstream()?);
                check("upstream's code", &theirs.output)?;
                check("our code", &ours.output)?;
                (ours.instructions, theirs.instructions)
            }
        };
        Ok(Some(ours as f64 / theirs as f64))
    }
}

/// What a native build does.
pub struct Native {
    pub output: String,
    instructions: u64,
    cycles: u64,
    code_bytes: u64,
}

impl Native {
    /// Nothing here depends on ccgen, so it is counted once and kept beside the build.
    pub fn of(name: &str, target: &str, level: &str) -> Result<Self> {
        let executable = programs::whole_program(name, Some(target), level)?;
        let counts = cached(name, &executable.file_name(), "counts", |out| {
            let run = counting::under_qemu(target, &executable)?;
            let counts = (run.output, run.instructions, run.cycles, run.code_bytes);
            Ok(fs::write(out, serde_json::to_string(&counts)?)?)
        })?;
        let (output, instructions, cycles, code_bytes) =
            serde_json::from_slice(&fs::read(counts)?)?;
        Ok(Self { output, instructions, cycles, code_bytes })
    }
}

struct Figures {
    name: String,
    native_instructions: u64,
    ratios: Vec<(Measure, f64)>,
}

impl Figures {
    fn measure(name: &str) -> Result<Self> {
        eprintln!("measuring {name}");
        let take = |measure: Measure| {
            let taken = measure.take(name);
            let taken = taken.with_context(|| format!("{name}: {}", measure.names()[1]));
            Some(taken.transpose()?.map(|ratio| (measure, ratio)))
        };
        Ok(Self {
            name: name.into(),
            native_instructions: Native::of(name, SMALL, "-O3")?.instructions,
            ratios: Measure::all().filter_map(take).collect::<Result<_>>()?,
        })
    }

    fn ratio(&self, measure: Measure) -> Option<f64> {
        self.ratios.iter().find(|it| it.0 == measure).map(|it| it.1)
    }
}

/// One measure over some programs.
struct Summary<'a> {
    programs: usize,
    mean: f64,
    best: (f64, &'a str),
    worst: (f64, &'a str),
}

impl<'a> Summary<'a> {
    fn of(measure: Measure, group: &[&'a Figures]) -> Option<Self> {
        let each = group.iter().filter_map(|it| Some((it.ratio(measure)?, it.name.as_str())));
        let mut each = Vec::from_iter(each);
        each.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mean = geometric_mean(&Vec::from_iter(each.iter().map(|it| it.0)));
        Some(Self { programs: each.len(), mean, best: *each.first()?, worst: *each.last()? })
    }
}

fn summaries(group: &[&Figures]) -> String {
    let line = |measure: Measure| -> Option<Row> {
        let Summary { programs, mean, best, worst } = Summary::of(measure, group)?;
        let [best, worst] = [best, worst].map(|(value, name)| format!("{value:.2}, {name}"));
        let [_, counts, against] = measure.names();
        Some(row![counts, against, programs, ratio(mean), best, worst])
    };
    let header = row!["measure", "against", "programs", "mean", "best", "worst"];
    table(header, Measure::all().filter_map(line))
}

fn each_program(all: &[Figures]) -> String {
    let mut header = row!["program", format!("native {SMALL} instructions")];
    header.extend(Measure::all().map(|measure| measure.names()[0].clone()));
    let line = |figures: &Figures| {
        let ratios = Measure::all().map(|it| figures.ratio(it).map(ratio).unwrap_or_default());
        row![figures.name, figures.native_instructions].into_iter().chain(ratios).collect()
    };
    table(header, all.iter().map(line))
}

fn headline(integer: &[&Figures]) -> Option<String> {
    let bar = |label: &str, mean: f64| {
        format!("{label:26}{:30}{mean:.2}\n", "█".repeat((mean * BAR).round() as usize))
    };
    let mut chart = bar("native clang -O3", 1.0);
    for target in NATIVE_TARGETS {
        let mean = Summary::of(Measure::Flat(target), integer)?.mean;
        chart += &bar(&format!("{target}, flat memory"), mean);
    }
    chart +=
        &bar(&format!("{SMALL}, checked memory"), Summary::of(Measure::Checked, integer)?.mean);
    chart +=
        &bar(&format!("{SMALL}, flat, in cycles"), Summary::of(Measure::Cycles, integer)?.mean);
    let flat = NATIVE_TARGETS.iter().filter_map(|it| Summary::of(Measure::Flat(it), integer));
    let worst = flat.map(|it| it.worst.0).reduce(f64::max)?;
    let (count, bytes) = (integer.len(), Summary::of(Measure::Bytes(SMALL), integer)?.mean);
    Some(format!(
        "```text\n{chart}```\n\nEach is a geometric mean of {count} integer programs; the worst flat \
         one takes {worst:.2}. On {SMALL}, code is {bytes:.2} times the size of `-Os`, start-up apart.\n"
    ))
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let all = names.par_iter().with_max_len(1).map(|name| Figures::measure(name));
    let all: Vec<_> = all.collect::<Result<_>>()?;
    let (floats, integer): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| FLOAT_PROGRAMS.contains(&it.name.as_str()));
    let libraries = integer.iter().copied().filter(|it| programs::is_library(&it.name));
    let mut parts = vec![
        Part::of_performance("integer programs", summaries(&integer)),
        Part::of_performance("libraries", summaries(&Vec::from_iter(libraries))),
        Part::of_performance("float programs", summaries(&floats)),
        Part::of_performance("each program", each_program(&all)),
    ];
    parts.extend(headline(&integer).map(|text| Part::of_readme("code", text)));
    Ok(parts)
}
