//! Calls of [intrinsics](crate::intrinsic). They are no calls in the image, so they need no fuel, no
//! check of the stack and no test for a trap.

use super::Translator;
use crate::Error;
use crate::intrinsic::Use;

impl Translator<'_> {
    pub(super) fn call_intrinsic(&mut self, import: &Use) -> Result<(), Error> {
        let Use { name, intrinsic, result } = import;
        if import.runs() {
            let arguments = self.pop_many(intrinsic.parameters.len());
            let results = self.e.call_intrinsic(intrinsic, &arguments);
            if result.is_none() {
                self.stack.extend(results);
                return Ok(());
            }
            let variables =
                self.intrinsic_results.entry(intrinsic.symbol.clone()).or_insert_with(|| {
                    let types = Vec::from_iter(results.iter().map(|&it| self.e.type_of(it)));
                    types.into_iter().map(|ty| self.e.declare_var(ty)).collect()
                });
            variables
                .iter()
                .zip(results)
                .for_each(|(&variable, value)| self.e.def_var(variable, value));
        }
        let variables = self.intrinsic_results.get(&intrinsic.symbol);
        let variable =
            variables.zip(*result).map(|(all, result)| all[result]).ok_or_else(|| {
                let reason =
                    "one of its later results is asked for, and the function has not run it yet"
                        .into();
                Error::Intrinsic { name: name.clone(), reason }
            })?;
        self.stack.push(self.e.use_var(variable));
        Ok(())
    }
}
