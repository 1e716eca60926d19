//! Constant expressions.

use crate::Error;
use crate::value::Ty;
use smallvec::{SmallVec, smallvec};
use wasmparser::{ConstExpr, Operator};

/// One step of a constant expression, in postfix order.
#[derive(Clone, Copy, Debug)]
pub enum Term {
    I32(u32),
    I64(u64),
    V128([u8; 16]),
    Function(u32),
    /// An imported global that only the firmware knows.
    Global(u32),
    Add,
    Subtract,
    Multiply,
}

impl Term {
    /// The null reference of a type.
    pub fn null(ty: Ty) -> Self {
        if ty == Ty::Exception { Self::I64(0) } else { Self::I32(0) }
    }
}

/// A constant expression, folded as far as it is known. Floats are their bits.
#[derive(Clone, Debug)]
pub struct Constant(pub SmallVec<[Term; 1]>);

impl Constant {
    pub fn of(term: Term) -> Self {
        Self(smallvec![term])
    }

    /// Reads a valid expression. `global` gives the value of an imported global.
    pub fn read(expression: &ConstExpr, global: impl Fn(u32) -> Term) -> Result<Self, Error> {
        let mut constant = Self(SmallVec::new());
        for operator in expression.get_operators_reader() {
            constant.push(match operator? {
                Operator::I32Const { value } => Term::I32(value as u32),
                Operator::I64Const { value } => Term::I64(value as u64),
                Operator::F32Const { value } => Term::I32(value.bits()),
                Operator::F64Const { value } => Term::I64(value.bits()),
                Operator::V128Const { value } => Term::V128(*value.bytes()),
                Operator::RefNull { hty } => Term::null(Ty::of_reference(hty)),
                Operator::RefFunc { function_index } => Term::Function(function_index),
                Operator::GlobalGet { global_index } => global(global_index),
                Operator::I32Add | Operator::I64Add => Term::Add,
                Operator::I32Sub | Operator::I64Sub => Term::Subtract,
                Operator::I32Mul | Operator::I64Mul => Term::Multiply,
                _ => continue,
            });
        }
        Ok(constant)
    }

    fn push(&mut self, term: Term) {
        let apply = match term {
            Term::Add => u64::wrapping_add,
            Term::Subtract => u64::wrapping_sub,
            Term::Multiply => u64::wrapping_mul,
            _ => return self.0.push(term),
        };
        let folded = match self.0[..] {
            [.., Term::I32(x), Term::I32(y)] => Term::I32(apply(x.into(), y.into()) as u32),
            [.., Term::I64(x), Term::I64(y)] => Term::I64(apply(x, y)),
            _ => return self.0.push(term),
        };
        self.0.truncate(self.0.len() - 2);
        self.0.push(folded);
    }

    /// The value, unless it depends on the firmware.
    pub fn known(&self) -> Option<Term> {
        match self.0[..] {
            [term @ (Term::I32(_) | Term::I64(_) | Term::V128(_) | Term::Function(_))] => {
                Some(term)
            }
            _ => None,
        }
    }

    /// The value, if it is a known integer.
    pub fn offset(&self) -> Option<u64> {
        match self.known()? {
            Term::I32(offset) => Some(offset.into()),
            Term::I64(offset) => Some(offset),
            _ => None,
        }
    }

    /// The function that it refers to.
    pub fn function(&self) -> Option<u32> {
        match self.known()? {
            Term::Function(function) => Some(function),
            _ => None,
        }
    }
}
