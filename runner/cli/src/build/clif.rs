//! Compiling CLIF functions.

use super::{Build, Compiled, Purpose, define, unwrapped};
use crate::clif::{ClifFile, ClifFunction};
use crate::messages::at_line;
use anyhow::{Result, anyhow};
use ccgen_backend::Traps;
use ccgen_object::{ElfModule, Object};
use cranelift_module::{DataDescription, FuncOrDataId, Linkage, Module};

/// Data that may hold the addresses of functions, each at an offset.
#[derive(Default)]
pub(crate) struct Data {
    pub writable: bool,
    pub symbol: &'static str,
    pub bytes: Vec<u8>,
    pub addresses: Vec<(usize, String)>,
}

impl Build<'_> {
    /// An object with the given functions, which are `file`'s or a driver's.
    pub(crate) fn compile_clif(
        &self,
        file: &ClifFile,
        functions: &[&ClifFunction],
        data: Vec<Data>,
    ) -> Result<Compiled> {
        self.refuse_fuel(&file.name)?;
        let mut options = self.options();
        options.preserve_frame_pointers = file.preserve_frame_pointers;
        options.pinned_register = functions.iter().any(|function| function.uses_pinned_register());
        if matches!(self.purpose, Purpose::Object { .. }) {
            options.traps = Traps::Instruction;
        }
        let mut module = self.module(options);
        let mut ids = Vec::new();
        for ClifFunction { symbol, ir, .. } in functions {
            ids.push(module.declare_function(symbol, Linkage::Export, &ir.signature)?);
        }
        for item in data {
            define_data(&mut module, item)?;
        }
        let defined =
            define(&mut module, &ids, |id| Ok(functions[id.as_u32() as usize].ir.clone()));
        let compiled = defined.and_then(|()| {
            let stack = self.deepest_stack(&mut module)?;
            Ok(Compiled { object: module.into_object().map_err(unwrapped)?, stack })
        });
        compiled.map_err(|error| {
            let failed = error.downcast_ref::<ccgen_backend::Error>();
            match failed.and_then(|failed| file.position(&failed.function)) {
                Some(index) => {
                    at_line(&file.name, &file.text, file.functions[index].line, &error.to_string())
                }
                None => error.context(format!("in `{}`", file.name)),
            }
        })
    }

    /// An object with all of a file's functions.
    pub fn clif_object(&self, file: &ClifFile) -> Result<Object> {
        Ok(self.compile_clif(file, &Vec::from_iter(&file.functions), Vec::new())?.object)
    }
}

fn define_data(module: &mut ElfModule, item: Data) -> Result<()> {
    let mut data = DataDescription::new();
    data.set_align(8);
    data.define(item.bytes.into());
    for (offset, name) in item.addresses {
        let Some(FuncOrDataId::Func(function)) = module.get_name(&name) else {
            return Err(anyhow!("data refers to `{name}`, which is not a function"));
        };
        let function = module.declare_func_in_data(function, &mut data);
        data.write_function_addr(offset as u32, function);
    }
    let id = module.declare_data(item.symbol, Linkage::Export, item.writable, false)?;
    Ok(module.define_data(id, &data)?)
}
