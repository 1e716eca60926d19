//! The built-in targets of ccgen, each behind a feature of its name. Generated; do not edit.
//!
//! ```
//! for name in ccgen_isas::names() {
//!     let backend = ccgen_isas::lookup(&name.to_uppercase()).unwrap();
//!     let triple = backend.isa().platform.triple.as_deref();
//!     if let Some(Ok(triple)) = triple.map(str::parse) {
//!         assert_eq!(ccgen_isas::lookup_triple(&triple).unwrap().isa().name, backend.isa().name);
//!     }
//! }
//! assert!(ccgen_isas::lookup("no such target").is_none());
//! ```

pub use ccgen_backend::{self, Backend, CompiledFunction, Error, Options};
use target_lexicon::Triple;

type Target = (&'static str, Option<&'static str>, fn() -> Backend);

const TARGETS: &[Target] = &[
    #[cfg(feature = "rv32im")]
    (ccgen_isa_rv32im::NAME, ccgen_isa_rv32im::TRIPLE, ccgen_isa_rv32im::backend),
    #[cfg(feature = "rv64im")]
    (ccgen_isa_rv64im::NAME, ccgen_isa_rv64im::TRIPLE, ccgen_isa_rv64im::backend),
    #[cfg(feature = "aarch64")]
    (ccgen_isa_aarch64::NAME, ccgen_isa_aarch64::TRIPLE, ccgen_isa_aarch64::backend),
    #[cfg(feature = "tricore")]
    (ccgen_isa_tricore::NAME, ccgen_isa_tricore::TRIPLE, ccgen_isa_tricore::backend),
    #[cfg(feature = "reisc")]
    (ccgen_isa_reisc::NAME, ccgen_isa_reisc::TRIPLE, ccgen_isa_reisc::backend),
    #[cfg(feature = "ftmx")]
    (ccgen_isa_ftmx::NAME, ccgen_isa_ftmx::TRIPLE, ccgen_isa_ftmx::backend),
];

/// The names of the targets whose features are on.
pub fn names() -> impl Iterator<Item = &'static str> {
    TARGETS.iter().map(|target| target.0)
}

/// The target of this name, in any letter case.
pub fn lookup(name: &str) -> Option<Backend> {
    TARGETS.iter().find(|target| target.0.eq_ignore_ascii_case(name)).map(|target| target.2())
}

/// The target whose code runs on a triple's architecture.
pub fn lookup_triple(triple: &Triple) -> Option<Backend> {
    let serves = |own: &str| ccgen_backend::runs_on(own, triple);
    TARGETS.iter().find(|target| target.1.is_some_and(serves)).map(|target| target.2())
}
