//! Every function that the back end supplies. [`Helper`] cannot grow, as programs match on it.

use super::code::Code;
use super::integer::Part::{Quotient, Remainder};
use super::{Helper, small};
use ccgen_ir::{Op, Symbol, SymbolName, Ty};
use ccgen_tables::{Machine, Right};
use cranelift_codegen::ir::{AbiParam, Function, Signature, UserFuncName, types};
use cranelift_codegen::isa::CallConv;

/// A helper on `i16`s, which only a 16-bit machine calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Short {
    Imul,
    Udiv,
    Sdiv,
    Urem,
    Srem,
}

/// Each with its operation and its ELF symbol, in the order of the variants.
const SHORT: [(Short, Op, &str); 5] = [
    (Short::Imul, Op::Imul, "__ccgen_imul_i16"),
    (Short::Udiv, Op::Udiv, "__ccgen_udiv_i16"),
    (Short::Sdiv, Op::Sdiv, "__ccgen_sdiv_i16"),
    (Short::Urem, Op::Urem, "__ccgen_urem_i16"),
    (Short::Srem, Op::Srem, "__ccgen_srem_i16"),
];

/// A helper of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Routine {
    Helper(Helper),
    Short(Short),
    /// The unsigned quotient and remainder of two `i32`s, on a 16-bit machine.
    Divide,
}

impl Routine {
    /// Every one.
    pub fn all() -> impl Iterator<Item = Self> {
        Helper::all()
            .into_iter()
            .map(Self::Helper)
            .chain(SHORT.map(|it| Self::Short(it.0)))
            .chain([Self::Divide])
    }

    /// The one with this ELF symbol.
    pub fn named(name: &str) -> Option<Self> {
        name.starts_with("__ccgen_").then(Self::all)?.find(|it| it.name() == name)
    }

    /// Its ELF symbol.
    pub fn name(self) -> &'static str {
        match self {
            Self::Helper(helper) => helper.constant_name(),
            Self::Short(short) => SHORT[short as usize].2,
            Self::Divide => "__ccgen_udivrem_i32",
        }
    }

    /// The one for an operation whose result has `to` bits and whose operands have `from`.
    pub(crate) fn for_operation(op: Op, to: u32, from: u32) -> Option<Self> {
        match to {
            16 => SHORT.iter().find(|it| it.1 == op).map(|it| Self::Short(it.0)),
            _ => Helper::for_operation(op, to, from).map(Self::Helper),
        }
    }

    pub(crate) fn symbol(self) -> Symbol {
        Symbol { name: SymbolName::Helper(self.name()), offset: 0, colocated: true }
    }

    /// Its signature on a machine whose registers have the type `word`.
    pub fn signature(self, word: Ty) -> Signature {
        let (ty, results) = match self {
            Self::Helper(helper) => return helper.signature_on(word),
            Self::Short(_) => (types::I16, 1),
            Self::Divide => (types::I32, 2),
        };
        let value = AbiParam::new(ty);
        Signature {
            params: vec![value; 2],
            returns: vec![value; results],
            call_conv: CallConv::SystemV,
        }
    }

    /// Its body.
    pub fn build(self, machine: &Machine) -> Function {
        let has =
            |op| machine.coverage.shapes.iter().any(|it| it.op == op && it.right == Right::Any);
        let hardware =
            small::Hardware { multiplies: has(Op::Imul), divides: has(Op::Udiv) || has(Op::Sdiv) };
        let name = UserFuncName::testcase(self.name());
        let code = Code::new(
            Function::with_name_signature(name, self.signature(machine.word)),
            machine.word,
        );
        match self {
            Self::Helper(helper) => return helper.build_for(machine.word, hardware),
            Self::Short(Short::Imul) => small::multiply(&code),
            Self::Short(Short::Udiv) => small::unsigned(&code, &[Quotient], false),
            Self::Short(Short::Urem) => small::unsigned(&code, &[Remainder], false),
            Self::Short(Short::Sdiv) => small::signed(&code, Quotient),
            Self::Short(Short::Srem) => small::signed(&code, Remainder),
            Self::Divide => small::unsigned(&code, &[Quotient, Remainder], hardware.divides),
        }
        code.finish()
    }
}
