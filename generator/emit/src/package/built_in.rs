//! The crates that are checked in under `cranelift-isas/`.

use super::{Dependency, Package};
use crate::HandWritten;
use ccgen_isa_specs::{TARGETS, Target};

impl Package {
    /// The crate of a built-in target, as a member of ccgen's workspace.
    pub fn built_in(target: &Target) -> Result<Self, String> {
        let files: Vec<_> = target.files.iter().map(|file| (file.name, file.text)).collect();
        let described = ccgen_vadl::load_files(target.description().name, &files, None);
        let isa = described.map_err(|errors| errors.to_string())?.isa;
        let name = format!("{}.isle", target.name);
        let rules = target.rules().map(|text| HandWritten { name, text: text.into() });
        let loaded = crate::load(isa, rules.as_ref()).map_err(|error| error.to_string())?;
        let machine = loaded.backend.tables();
        Self::new(target.name, machine, &loaded.isle, rules.as_ref(), &Dependency::Workspace)
    }

    /// The crate `ccgen-isas`, which finds the built-in targets by name and by triple.
    pub fn index() -> Self {
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        let row = |name: &&str| {
            let path = format!("ccgen_isa_{}", name.replace('-', "_"));
            let condition = format!("    #[cfg(feature = \"{name}\")]");
            format!("{condition}\n    ({path}::NAME, {path}::TRIPLE, {path}::backend),\n")
        };
        let rows: String = names.iter().map(row).collect();
        let library = include_str!("templates/index.rs.txt").replace("@ROWS@", &rows);
        let files = [("Cargo.toml", super::manifest::for_index(&names)), ("src/lib.rs", library)];
        Self { files: files.into_iter().map(|(path, text)| (path.into(), text)).collect() }
    }
}
