//! Calls of intrinsics: functions that stand for one of the machine's instructions.

use super::{Parts, Translator};
use crate::Reason;
use crate::mir::Direct;
use ccgen_analysis::{BadConstants, INTRINSIC_PREFIX, Intrinsic, Parameter, intrinsic_named};
use ccgen_ir::{Call, Callee, Convention, Location, Op, Ty, Value};
use ccgen_model::Register;
use cranelift_codegen::ir::{self as clif, ExternalName, Type, types};
use smallvec::smallvec;
use std::rc::Rc;

/// The name of the intrinsic that a function stands for.
pub(super) fn intrinsic_name(name: &ExternalName) -> Option<&str> {
    let ExternalName::TestCase(name) = name else { return None };
    str::from_utf8(name.raw()).ok()?.strip_prefix(INTRINSIC_PREFIX)
}

/// The type of an operand. A vector may have any lanes.
fn type_of_value(value: &ccgen_analysis::Value) -> Type {
    match (value.bits(), value.is_float) {
        (bits, _) if value.ty.is_vector() => types::I32.by(bits / 32).unwrap_or(types::INVALID),
        (16, _) => types::I16,
        (32, false) => types::I32,
        (32, true) => types::F32,
        (_, false) => types::I64,
        (_, true) => types::F64,
    }
}

fn type_of_parameter(parameter: &Parameter) -> Type {
    match parameter {
        Parameter::Value(value) => type_of_value(value),
        Parameter::Constant { bits: ..=32, .. } => types::I32,
        Parameter::Constant { .. } => types::I64,
    }
}

fn check_signature(
    name: &str,
    intrinsic: &Intrinsic,
    signature: &clif::Signature,
) -> Result<(), Reason> {
    let wanted: [Vec<Type>; 2] = [
        intrinsic.parameters.iter().map(type_of_parameter).collect(),
        intrinsic.results.iter().map(type_of_value).collect(),
    ];
    let given = [&signature.params, &signature.returns]
        .map(|list| Vec::from_iter(list.iter().map(|it| it.value_type)));
    let fits =
        |(a, b): (&Type, &Type)| a == b || a.is_vector() && b.is_vector() && a.bits() == b.bits();
    if wanted.iter().zip(&given).all(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(fits)) {
        return Ok(());
    }
    let [wanted, given] = [wanted, given].map(|lists| {
        let [parameters, results] =
            lists.map(|it| Vec::from_iter(it.iter().map(Type::to_string)).join(", "));
        format!("({parameters}){}{results}", if results.is_empty() { "" } else { " -> " })
    });
    Err(Reason::Invalid(format!(
        "the intrinsic `{name}` is declared as `{given}`, but is `{wanted}`"
    )))
}

impl Translator<'_> {
    fn intrinsic(&mut self, callee: clif::FuncRef, name: &str) -> Result<Rc<Intrinsic>, Reason> {
        if let Some(known) = self.intrinsics.get(&callee) {
            return Ok(known.clone());
        }
        let (machine, dfg) = (self.context.machine, &self.source.dfg);
        let id = intrinsic_named(&machine.isa, name).ok_or_else(|| {
            let (isa, name) = (&machine.isa.name, name.escape_debug());
            Reason::Invalid(format!(
                "`{isa}` has no intrinsic `{name}`; `ccgen intrinsics` lists them"
            ))
        })?;
        let intrinsic = Intrinsic::of(machine, id).map_err(|why| {
            Reason::Unsupported(format!("`{}` has no intrinsic: {why}", machine.isa[id].name))
        })?;
        check_signature(name, &intrinsic, &dfg.signatures[dfg.ext_funcs[callee].signature])?;
        Ok(self.intrinsics.entry(callee).or_insert(Rc::new(intrinsic)).clone())
    }

    /// The value of a constant of up to 64 bits, with its sign.
    fn signed_constant(&self, value: clif::Value) -> Option<i64> {
        let parts = self.parts_of(value);
        let unused = 64u32.checked_sub(parts.len() as u32 * u32::from(self.ty(parts[0]).bits()))?;
        Some((self.as_wide_number(parts)? as i64) << unused >> unused)
    }

    /// Translates a call of the intrinsic `name`.
    pub(super) fn call_intrinsic(
        &mut self,
        inst: clif::Inst,
        callee: clif::FuncRef,
        name: &str,
    ) -> Result<(), Reason> {
        let (intrinsic, dfg) = (self.intrinsic(callee, name)?, &self.source.dfg);
        let wrong = |position: usize, constant: usize, fault: String| {
            let (number, range) = (position + 1, intrinsic.range(constant));
            Reason::Invalid(format!(
                "operand {number} of the intrinsic `{name}` must be a constant {range}, but is {fault}"
            ))
        };
        let (mut arguments, mut constants, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (parameter, &arg)) in
            intrinsic.parameters.iter().zip(dfg.inst_args(inst)).enumerate()
        {
            let Parameter::Value(value) = parameter else {
                let varies =
                    || wrong(position, constants.len(), "computed when the program runs".into());
                let constant = self.signed_constant(arg).ok_or_else(varies)?;
                constants.push(constant);
                positions.push(position);
                continue;
            };
            let parts: Parts = match value.ty {
                ty if ty.is_vector() => self.vector_parts(arg, ty),
                ty if ty > self.word => smallvec![self.whole(&self.get(arg))],
                _ => self.get(arg),
            };
            arguments.extend(parts.into_iter().map(|part| (value.register, part)));
        }
        let isa = &self.context.machine.isa;
        let primitive = intrinsic.with_constants(isa, &constants).map_err(|fault| {
            let listed = Vec::from_iter(constants.iter().map(i64::to_string)).join(", ");
            Reason::Invalid(match fault {
                BadConstants::Range(at) => return wrong(positions[at], at, constants[at].to_string()),
                BadConstants::Combination => {
                    format!("the encoding of the intrinsic `{name}` does not allow the constants ({listed})")
                }
                BadConstants::Other(other) => format!(
                    "with the constants ({listed}), the intrinsic `{name}` would be the instruction `{}`",
                    isa[other].name
                ),
            })
        })?;
        let count = |value: &ccgen_analysis::Value| 1 + usize::from(value.is_pair);
        let results = intrinsic.results.iter();
        let results = results.flat_map(|it| std::iter::repeat_n((it.register, it.ty), count(it)));
        let mut parts = self.direct(Direct::Intrinsic(primitive), arguments, results).into_iter();
        for (&result, value) in dfg.inst_results(inst).iter().zip(&intrinsic.results) {
            self.define(result, parts.by_ref().take(count(value)).collect());
        }
        Ok(())
    }

    /// Has selection emit instructions on these arguments, and gives their results. Each of those
    /// comes with a register of its bank.
    pub(super) fn direct(
        &mut self,
        instructions: Direct,
        arguments: Vec<(Register, Value)>,
        results: impl Iterator<Item = (Register, Ty)>,
    ) -> Parts {
        // Selection tells a call's results apart by their registers.
        let numbered =
            |(index, (register, ty)): (u16, (Register, Ty))| (Register { index, ..register }, ty);
        let (results, types): (Vec<_>, Vec<_>) = (0..).zip(results).map(numbered).unzip();
        let (directs, calls) = (&mut self.frame.records.directs, &mut self.program.function.calls);
        calls.push(Call {
            callee: Callee::Intrinsic(directs.len() as u32),
            convention: Convention::Plain,
            args: arguments.into_iter().map(|it| (Location::Register(it.0), it.1)).collect(),
            results,
            stack_bytes: 0,
        });
        directs.push(instructions);
        let index = calls.len() as u64 - 1;
        let call = self.effect(Op::Call, self.narrowest, &[], index);
        (0..)
            .zip(types)
            .map(|(number, ty)| self.effect(Op::CallResult, ty, &[call], number))
            .collect()
    }
}
