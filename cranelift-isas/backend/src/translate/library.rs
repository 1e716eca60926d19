//! Calls of helpers, and the library calls that those stand in for.

use super::frame::library_helper;
use super::{Parts, Translator, abi};
use crate::Reason;
use crate::helpers::{Helper, Routine};
use cranelift_codegen::ir::{self as clif, ExternalName, Signature, UserFuncName, types};

pub(super) fn is_helper(function: &clif::Function) -> bool {
    let UserFuncName::Testcase(name) = &function.name else { return false };
    str::from_utf8(name.raw()).is_ok_and(|name| Routine::named(name).is_some())
}

impl Translator<'_> {
    pub(super) fn call_helper(&mut self, helper: Helper, args: &[Parts]) -> Result<Parts, Reason> {
        Ok(self.call_routine(Routine::Helper(helper), args)?.swap_remove(0))
    }

    /// The helper for a library call on memory, if its pointers and sizes are narrower than CLIF's.
    pub(super) fn narrowed_library_call(&self, name: &ExternalName) -> Option<Helper> {
        let ExternalName::LibCall(name) = *name else { return None };
        library_helper(name).filter(|it| self.is_small() && !matches!(it, Helper::Library(..)))
    }

    /// Passes the low word of each operand, whatever width it is declared with.
    pub(super) fn call_narrowed(
        &mut self,
        inst: clif::Inst,
        helper: Helper,
        signature: &Signature,
    ) -> Result<(), Reason> {
        let (dfg, mut all) = (&self.source.dfg, signature.params.iter().chain(&signature.returns));
        if signature.params.len() != 3
            || signature.returns.len() > 1
            || !all.all(|it| it.value_type.is_int())
        {
            return Err(Reason::Invalid(format!(
                "`%{helper:?}` is declared as `{signature}`, but takes three integers and gives one"
            )));
        }
        let args = dfg
            .inst_args(inst)
            .iter()
            .map(|&arg| self.convert(self.type_of(arg), &self.get(arg), types::I16, false));
        let args = Vec::from_iter(args);
        let word = self.call_helper(helper, &args)?;
        for &result in dfg.inst_results(inst) {
            self.values[result] =
                self.convert(types::I16, &word, self.type_of(result), helper == Helper::Memcmp);
        }
        Ok(())
    }

    /// A helper stands in for the library, so the caller must pass what the helper expects.
    pub(super) fn check_library_call(
        &self,
        name: clif::LibCall,
        signature: &Signature,
    ) -> Result<(), Reason> {
        let Some(expected) = library_helper(name).map(|it| it.signature_on(self.word)) else {
            return Ok(());
        };
        let machine = self.context.machine;
        let (ours, theirs) = (abi::lay_out(&expected, machine)?, abi::lay_out(signature, machine)?);
        if ours.parameters == theirs.parameters && ours.results.starts_with(&theirs.results) {
            return Ok(());
        }
        Err(Reason::Invalid(format!("`%{name}` is declared as `{signature}`, but is `{expected}`")))
    }
}
