//! The interface and the stored tables of the first release, frozen.
//!
//! Programs and generated crates that were written against that release name these types, so
//! nothing here ever changes its shape, and its serde form is format 1. The compiler has types of
//! its own, which are free to change: tables of format 1 are upgraded to them on the way in, and
//! viewed through these on the way out. No phase of the compiler imports this module.
//!
//! The few types that are re-exported here are not copies. They also appear in
//! [`CompiledFunction`](crate::CompiledFunction) and in objects, so they are frozen where they are.

mod convert;
mod description;
mod expr;
mod instruction;
mod machine;
mod methods;
mod op;
mod selection;
mod stored;

pub use ccgen_model::{Decoded, FieldValues, Fixup, Register, RelocationKind, Site};
pub use ccgen_model::{ExprId, FieldId, FileId, InstructionId, PseudoId, RelocationId};
pub use description::*;
pub use expr::*;
pub use instruction::*;
pub use machine::*;
pub use methods::{Decoder, Patcher};
pub use op::*;
pub use selection::{Entry, Rules, Selector};
pub use stored::Stored;

use crate::Backend;
use crate::helpers::Helper;
use cranelift_codegen::ir::{Function, Signature};
use std::sync::{Arc, OnceLock};

/// A back end's tables in format 1. They are made only if a program asks for them.
pub(crate) type View = Arc<OnceLock<Arc<Machine>>>;

impl Backend {
    /// Joins a machine of format 1 with the rules that were generated for it.
    pub fn new(machine: Arc<Machine>, rules: Arc<dyn Rules>) -> Self {
        let rules = Arc::new(selection::Upgraded(rules));
        let tables = crate::prepare(machine.upgrade(), &*rules);
        let mut backend = Self::from_tables(Arc::new(tables), rules);
        backend.1 = Arc::new(machine.into());
        backend
    }

    /// The machine's tables, as far as format 1 has them.
    pub fn machine(&self) -> &Arc<Machine> {
        self.1.get_or_init(|| Arc::new(Machine::view(self.tables())))
    }

    /// The machine's description, as far as format 1 has it.
    pub fn isa(&self) -> &Isa {
        &self.machine().isa
    }
}

impl Helper {
    /// Its signature, in the C convention, on a machine whose registers have the type `word`.
    pub fn signature(self, word: Ty) -> Signature {
        self.signature_on(word.into())
    }

    /// Its body, for a machine whose registers have the type `word`.
    pub fn build(self, word: Ty) -> Function {
        self.build_on(word.into())
    }
}
