//! Putting compiled functions in another crate's module, such as `cranelift-object`'s.

use super::{Target, patch_of};
use crate::Format;
use crate::module::{backend_error, partners};
use anyhow::anyhow;
use ccgen_backend::helpers::Routine;
use ccgen_backend::{CompiledFunction, Options, RelocationTarget, SymbolName};
use cranelift_codegen::ir::Function;
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, ModuleError, ModuleReloc};
use cranelift_module::{ModuleRelocTarget, ModuleResult};

impl Target {
    /// Compiles `function` and defines it in `module`, with any helpers that are not there yet.
    ///
    /// This stands in for [`Module::define_function`], which would use the module's own ISA.
    ///
    /// ```
    /// use ccgen_object::cranelift_module::{Linkage, Module, ModuleResult};
    /// use cranelift_codegen::ir::Function;
    ///
    /// fn export(target: &ccgen_object::Target, module: &mut dyn Module, function: &Function) -> ModuleResult<()> {
    ///     let id = module.declare_function("exported", Linkage::Export, &function.signature)?;
    ///     target.define_in(module, id, function, &Default::default())
    /// }
    /// ```
    pub fn define_in(
        &self,
        module: &mut dyn Module,
        id: FuncId,
        function: &Function,
        options: &Options,
    ) -> ModuleResult<()> {
        let format = self.format();
        let options = self.expressible(&format, options);
        let mut pending =
            vec![(id, self.backend.compile(function, &options).map_err(backend_error)?)];
        while let Some((id, compiled)) = pending.pop() {
            for name in compiled.helpers() {
                let Some(helper) = Routine::named(name).filter(|_| module.get_name(name).is_none())
                else {
                    continue;
                };
                let signature = helper.signature(self.backend.tables().word);
                let declared = module.declare_function(name, Linkage::Local, &signature)?;
                pending.push((
                    declared,
                    self.backend.compile_helper(name, &options).map_err(backend_error)?,
                ));
            }
            let relocations = self.module_relocations(&format, module, id, &compiled)?;
            module.define_function_bytes(
                id,
                compiled.alignment.into(),
                &compiled.bytes,
                &relocations,
            )?;
        }
        Ok(())
    }

    fn module_relocations(
        &self,
        format: &Format,
        module: &dyn Module,
        id: FuncId,
        compiled: &CompiledFunction,
    ) -> ModuleResult<Vec<ModuleReloc>> {
        let named = |name: &str| match module.get_name(name) {
            Some(FuncOrDataId::Func(id)) => Ok(id.into()),
            Some(FuncOrDataId::Data(id)) => Ok(id.into()),
            None => Err(ModuleError::Undeclared(name.to_owned())),
        };
        let all = compiled.relocations.iter().zip(partners(format, compiled)?);
        all.map(|(relocation, partner)| {
            let kind = self.reloc(format, patch_of(relocation)).ok_or_else(|| {
                let isa = &format.description().name;
                backend_error(anyhow!("Cranelift has no name for a relocation that `{isa}` needs; use ccgen's own module"))
            })?;
            let (name, addend) = match (partner, &relocation.target) {
                (Some(at), _) | (None, &RelocationTarget::Local(at)) => (ModuleRelocTarget::FunctionOffset(id, at), 0),
                (None, RelocationTarget::Symbol(symbol)) => {
                    let name = match &symbol.name {
                        &SymbolName::User { namespace, index } => ModuleRelocTarget::user(namespace, index),
                        SymbolName::Named(name) => named(name)?,
                        SymbolName::Helper(name) => named(name)?,
                    };
                    (name, symbol.offset)
                }
            };
            Ok(ModuleReloc { offset: relocation.offset, kind, name, addend })
        })
        .collect()
    }
}
