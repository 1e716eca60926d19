//! Imports that stand for the machine's own instructions.
//!
//! A call of one is passed on to the back end as a call of a reserved name. C cannot take several
//! results, so it imports `name.0`, which runs the instruction and gives the first, and `name.1` and so
//! on, which give the others of the latest such call.

use crate::emitter::{Emitter, Values};
use crate::module::{Code, Wasm};
use crate::value::{FunctionType, Ty, VECTOR};
use crate::{Error, MemoryMode, ValueType};
use cranelift_codegen::ir::types::{I16, I32};
use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, InstBuilder, Signature, Value};
use cranelift_codegen::isa::CallConv;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;

/// The module from which intrinsics are imported.
pub const INTRINSIC_MODULE: &str = "ccgen:isa";

/// The intrinsics of a machine.
pub trait Intrinsics: Debug + Send + Sync + RefUnwindSafe {
    /// The one with this name, or why there is none.
    fn find(&self, name: &str) -> Result<Intrinsic, String>;
}

/// An instruction that a module can call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Intrinsic {
    /// The name by which the back end knows it.
    pub symbol: String,
    /// What it takes.
    pub parameters: Vec<IntrinsicType>,
    /// What it gives.
    pub results: Vec<IntrinsicType>,
    /// Why a checked module may not call it, if it may not.
    pub hazard: Option<String>,
}

/// The type of an operand of an [`Intrinsic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IntrinsicType {
    /// A number.
    Scalar(ValueType),
    /// A register of 16 bits, which the module has as the low half of an `i32`.
    Short,
    /// A `v128`.
    Vector,
    /// A place in the module's main memory, which the instruction has as the machine's address.
    Address,
}

/// What an import does with an intrinsic.
pub(crate) struct Use {
    pub name: String,
    pub intrinsic: Intrinsic,
    /// The one result that it gives, if it does not give them all. Only for the first does it run.
    pub result: Option<usize>,
}

impl Use {
    pub fn runs(&self) -> bool {
        self.result.is_none_or(|it| it == 0)
    }
}

fn wasm_type(wasm: &Wasm, ty: IntrinsicType) -> Option<Ty> {
    Some(match ty {
        IntrinsicType::Scalar(ty) => Ty::Scalar(ty),
        IntrinsicType::Short => Ty::Scalar(ValueType::I32),
        IntrinsicType::Vector => Ty::Vector,
        IntrinsicType::Address => {
            let is_wide = wasm.memories[wasm.main_memory()? as usize].index.bits() == 64;
            Ty::Scalar(if is_wide { ValueType::I64 } else { ValueType::I32 })
        }
    })
}

/// A type as the text format writes it.
fn text(ty: &FunctionType) -> String {
    let name = |ty: &Ty| match ty {
        Ty::Scalar(ty) => format!(" {ty:?}").to_lowercase(),
        Ty::Vector => " v128".into(),
        Ty::Exception => " exnref".into(),
    };
    let lists = [("param", &ty.parameters), ("result", &ty.results)].into_iter();
    let lists = lists.filter(|it| !it.1.is_empty());
    let lists =
        lists.map(|(word, list)| format!(" ({word}{})", String::from_iter(list.iter().map(name))));
    format!("(func{})", String::from_iter(lists))
}

fn resolve_one(
    wasm: &Wasm,
    function: u32,
    name: &str,
    intrinsics: &dyn Intrinsics,
    memory: MemoryMode,
) -> Result<Use, String> {
    let numbered =
        name.split_once('.').and_then(|(name, number)| Some((name, Some(number.parse().ok()?))));
    let (name, result) = numbered.unwrap_or((name, None));
    let intrinsic = intrinsics.find(name)?;
    if let Some(hazard) = intrinsic.hazard.as_ref().filter(|_| memory == MemoryMode::Checked) {
        return Err(format!(
            "a checked module cannot call it, as {hazard}\n  = help: `--memory flat` trusts the module"
        ));
    }
    let list = |types: &[IntrinsicType]| {
        let types = types.iter().map(|&it| wasm_type(wasm, it)).collect::<Option<Vec<_>>>();
        types.ok_or("it takes an address, and the module has no memory")
    };
    let mut wanted = FunctionType {
        parameters: list(&intrinsic.parameters)?,
        results: list(&intrinsic.results)?,
    };
    let this = Use { name: name.into(), intrinsic, result };
    if let Some(result) = result {
        let count = wanted.results.len();
        let given =
            wanted.results.get(result).ok_or(format!("the instruction has {count} result(s)"))?;
        wanted.results = vec![*given];
        wanted.parameters.retain(|_| this.runs());
    }
    match wasm.function_type(function) {
        given if *given == wanted => Ok(this),
        given => Err(format!("it is imported as `{}`, but is `{}`", text(given), text(&wanted))),
    }
}

/// Makes each import from the [`INTRINSIC_MODULE`] an intrinsic.
pub(crate) fn resolve(
    wasm: &mut Wasm,
    intrinsics: &dyn Intrinsics,
    memory: MemoryMode,
) -> Result<(), Error> {
    for function in 0..wasm.functions.len() {
        if let Code::Foreign((INTRINSIC_MODULE, name)) = wasm.functions[function].code {
            let resolved = resolve_one(wasm, function as u32, name, intrinsics, memory);
            let fault = |reason| Error::Intrinsic { name: name.into(), reason };
            wasm.functions[function].code = Code::Intrinsic(resolved.map_err(fault)?);
        }
    }
    Ok(())
}

impl Emitter<'_> {
    /// Runs an instruction, and gives all its results.
    pub fn call_intrinsic(&mut self, intrinsic: &Intrinsic, arguments: &[Value]) -> Values {
        let (word, memory) = (self.word_type(), self.plan.wasm.main_memory().unwrap_or(0));
        let is_small = self.plan.is_small();
        let described = |ty: &IntrinsicType| {
            AbiParam::new(match ty {
                IntrinsicType::Scalar(ty) => ty.clif(),
                IntrinsicType::Vector => VECTOR,
                IntrinsicType::Address if !is_small => word,
                IntrinsicType::Short | IntrinsicType::Address => I16,
            })
        };
        let signature = self.import_signature(Signature {
            params: intrinsic.parameters.iter().map(described).collect(),
            returns: intrinsic.results.iter().map(described).collect(),
            call_conv: CallConv::SystemV,
        });
        let name = ExternalName::testcase(&intrinsic.symbol);
        let callee = self.import_function(ExtFuncData {
            name,
            signature,
            colocated: true,
            patchable: false,
        });
        let mut arguments = Values::from_slice(arguments);
        for (argument, _) in arguments
            .iter_mut()
            .zip(&intrinsic.parameters)
            .filter(|it| *it.1 == IntrinsicType::Address)
        {
            let offset = self.saturate(*argument);
            *argument = self.memory_address(memory, offset);
        }
        for (argument, ty) in arguments.iter_mut().zip(&intrinsic.parameters) {
            if described(ty).value_type == I16 {
                *argument = self.ins().ireduce(I16, *argument);
            }
        }
        let call = self.ins().call(callee, &arguments);
        let mut results = Values::from_slice(self.inst_results(call));
        for (result, ty) in results.iter_mut().zip(&intrinsic.results) {
            if described(ty).value_type == I16 {
                *result = self.ins().uextend(I32, *result);
            }
        }
        for (result, _) in
            results.iter_mut().zip(&intrinsic.results).filter(|it| *it.1 == IntrinsicType::Address)
        {
            let base = self.memory_base(memory).map(|base| self.reach(base));
            let offset = base.map_or(*result, |base| self.ins().isub(*result, base));
            let offset = match is_small {
                true => self.ins().band_imm_u(offset, i64::from(u16::MAX)),
                false => offset,
            };
            let (offset, index) =
                (self.narrow(offset), self.plan.wasm.memories[memory as usize].index);
            *result = if index.bits() == 64 { self.ins().uextend(index, offset) } else { offset };
        }
        results
    }
}
