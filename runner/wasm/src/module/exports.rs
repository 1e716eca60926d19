//! A module's exported functions and globals, which are all that an entry can use.

use super::Wasm;
use crate::value::FunctionType;
use crate::{Error, ExportType};
use std::collections::BTreeMap;
use wasmparser::ExternalKind;

/// The type of the function or global that a binary module exports as `name`.
pub fn export_type(wasm: &[u8], name: &str) -> Result<ExportType, Error> {
    let module = Wasm::read(wasm, &BTreeMap::new())?;
    Ok(module.export_type(module.find_export(name)?))
}

/// The name and type of each function and global that a binary module exports.
pub fn export_types(wasm: &[u8]) -> Result<Vec<(String, ExportType)>, Error> {
    let module = Wasm::read(wasm, &BTreeMap::new())?;
    let typed = |index| (module.exports[index as usize].name.into(), module.export_type(index));
    Ok(module.usable_exports().map(typed).collect())
}

impl Wasm<'_> {
    /// The indices of the exported functions and globals among the exports.
    pub fn usable_exports(&self) -> impl Iterator<Item = u32> {
        (0..self.exports.len() as u32).filter(|&index| self.is_usable(index))
    }

    fn is_usable(&self, export: u32) -> bool {
        matches!(self.exports[export as usize].kind, ExternalKind::Func | ExternalKind::Global)
    }

    pub fn find_export(&self, name: &str) -> Result<u32, Error> {
        const SHOWN: usize = 20;
        let found = self.export_indices.get(name).copied();
        found.filter(|&index| self.is_usable(index)).ok_or_else(|| {
            let names = self.usable_exports().map(|index| self.exports[index as usize].name);
            let names: Vec<_> = names.take(SHOWN).map(|name| format!("{name:?}")).collect();
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::Entry(format!("the module exports no function {name:?}; it has {others}"))
        })
    }

    pub fn exported_function(&self, export: u32) -> Option<u32> {
        let export = &self.exports[export as usize];
        (export.kind == ExternalKind::Func).then_some(export.index)
    }

    /// An export's type as callers of this crate see it.
    pub fn export_type(&self, export: u32) -> ExportType {
        self.inner_export_type(export).outside()
    }

    /// A global has the type of a function that gives its value.
    pub fn inner_export_type(&self, export: u32) -> FunctionType {
        match self.exported_function(export) {
            Some(function) => self.function_type(function).clone(),
            None => {
                let global = &self.globals[self.exports[export as usize].index as usize];
                FunctionType { parameters: Vec::new(), results: vec![global.ty] }
            }
        }
    }
}
