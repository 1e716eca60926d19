//! The instructions and bytes of one benchmark, by every route.

use anyhow::{Context, Result, ensure};
use ccgen::target::Description;
use ccgen_backend::Backend;
use ccgen_tests::TARGETS;
use ccgen_tests::counting::{self, FLAT, Profile};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS, NATIVE_TARGETS};
use ccgen_tests::upstream::{SameClif, UPSTREAM_TARGETS};

/// Compilers for [`UPSTREAM_TARGETS`]. They interpret their rules, so that the compiled crates
/// remember nothing of the programs when they are timed.
pub struct Compilers(Vec<Backend>);

impl Compilers {
    pub fn load() -> Result<Self> {
        UPSTREAM_TARGETS
            .iter()
            .map(|name| Ok(Description::load(name, None)?.derive()?.backend))
            .collect::<Result<_>>()
            .map(Self)
    }
}

/// A figure of ccgen's, and the one that it is compared with.
#[derive(Clone, Copy)]
pub struct Pair(pub u64, pub u64);

impl Pair {
    pub fn ratio(self) -> f64 {
        self.0 as f64 / self.1 as f64
    }
}

pub struct Figures {
    pub name: String,
    pub uses_floats: bool,
    /// Against native code, for each of [`NATIVE_TARGETS`].
    pub flat: Vec<Pair>,
    pub checked: Pair,
    pub bytes: Pair,
    /// The same, of only the functions that both executables have.
    pub common_bytes: Pair,
    /// For each of [`UPSTREAM_TARGETS`]; none for floats where only upstream has an FPU.
    pub same_clif: Vec<Option<Pair>>,
    /// In the simulator, for each of [`simulated_targets`].
    pub simulated: Vec<Profile>,
}

/// The first native target, and then those that have no other compiler.
pub fn simulated_targets() -> impl Iterator<Item = &'static str> {
    TARGETS.into_iter().filter(|target| !NATIVE_TARGETS[1..].contains(target))
}

impl Figures {
    pub fn measure(name: &str, compilers: &Compilers) -> Result<Self> {
        eprintln!("measuring {name}");
        Self::try_measure(name, compilers).with_context(|| format!("in the benchmark {name}"))
    }

    fn try_measure(name: &str, compilers: &Compilers) -> Result<Self> {
        let (small, uses_floats) = (NATIVE_TARGETS[0], FLOAT_PROGRAMS.contains(&name));
        let native = |target, level| {
            counting::under_qemu(target, &programs::benchmark(name, Some(target), level)?)
        };
        let reference = native(small, "-O3")?;
        let right = |route: &str, profile: Profile| {
            ensure!(profile.output == reference.output, "{route} prints {:?}", profile.output);
            Ok(profile)
        };
        let scratch = tempfile::tempdir()?;
        let executable = scratch.path().join(name);
        let ours = |target, level, options: &[&str]| {
            counting::lower(
                target,
                &programs::benchmark(name, None, level)?,
                options,
                &executable,
            )?;
            right(target, counting::under_qemu(target, &executable)?)
        };
        let flat = |target| {
            let theirs = right("native code", native(target, "-O3")?)?;
            Ok(Pair(ours(target, "-O3", &FLAT)?.instructions, theirs.instructions))
        };
        let module = programs::benchmark(name, None, "-O3")?;
        let wasm = std::fs::read(&module)?;
        let same_clif = |(target, ours): (&str, &Backend)| {
            if uses_floats && ours.tables().banks.len() == 1 {
                return Ok(None);
            }
            let clif = SameClif::new(target, &wasm)?;
            let theirs = right("upstream", clif.run_upstream()?)?;
            Ok(Some(Pair(right(target, clif.run_ours(ours)?)?.instructions, theirs.instructions)))
        };
        let for_size = [&FLAT[..], &["--opt", "size"]].concat();
        let (compact, native_compact) = (ours(small, "-Os", &for_size)?, native(small, "-Os")?);
        let simulate = |target| right(target, counting::in_simulator(target, &module, &FLAT)?);
        Ok(Self {
            name: name.into(),
            uses_floats,
            flat: NATIVE_TARGETS.into_iter().map(flat).collect::<Result<_>>()?,
            checked: Pair(ours(small, "-O3", &[])?.instructions, reference.instructions),
            bytes: Pair(compact.code_bytes, native_compact.code_bytes),
            common_bytes: common_bytes(&compact, &native_compact),
            same_clif: UPSTREAM_TARGETS
                .into_iter()
                .zip(&compilers.0)
                .map(same_clif)
                .collect::<Result<_>>()?,
            simulated: simulated_targets().map(simulate).collect::<Result<_>>()?,
        })
    }
}

fn common_bytes(ours: &Profile, native: &Profile) -> Pair {
    let both = ours.function_bytes.iter().filter_map(|(name, bytes)| {
        Some((bytes, native.function_bytes.get(crate::profile::native_name(name))?))
    });
    both.fold(Pair(0, 0), |sum, (ours, theirs)| Pair(sum.0 + ours, sum.1 + theirs))
}
