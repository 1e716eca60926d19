//! The functions of an image that are not the module's own, built as IR for any machine.

mod boundary;
mod bulk;
pub mod command;
pub mod host;
mod instantiate;
mod library;
pub mod script;
pub mod wasi;

use crate::Entry;
use crate::emitter::Emitter;
use crate::module::Code;
use crate::plan::Routine;
use crate::stack::StackBudget;
use cranelift_codegen::ir::InstBuilder;

/// Builds a routine that has no body in the module.
pub fn build(mut emitter: Emitter, routine: Routine, stack: StackBudget) {
    let e = &mut emitter;
    match routine {
        Routine::Main if matches!(e.plan.options.entry, Entry::Script(_)) => script::main(e, stack),
        Routine::Main => command::main(e, stack),
        Routine::TrapHandler => command::trap_handler(e),
        Routine::Step(export) => script::step(e, export),
        Routine::LibraryInit => library::init(e, stack),
        Routine::LibraryMemory => library::memory(e, e.plan.wasm.main_memory().unwrap_or(0)),
        Routine::Control(control) => library::control(e, control),
        Routine::Export(export) => library::export(e, export, stack),
        Routine::Instantiate => {
            instantiate::instantiate(e);
            e.ins().return_(&[]);
        }
        Routine::Copy => bulk::copy(e),
        Routine::Fill => bulk::fill(e),
        Routine::FillReferences | Routine::FillExceptions => bulk::fill_references(e),
        Routine::Grow(memory) => bulk::grow(e, memory),
        Routine::Function(function) => match e.plan.wasm.functions[function as usize].code {
            Code::Wasi(call) => call.build(e),
            Code::Foreign(_) => e.call_import(function),
            Code::Intrinsic(ref import) => {
                let results = e.call_intrinsic(&import.intrinsic, &e.parameters.clone());
                e.ins().return_(&results);
            }
            Code::Nothing | Code::Body(_) => _ = e.ins().return_(&[]),
        },
        Routine::Host(_) => {
            let unserved = e.word(host::UNSERVED);
            let unserved = e.stored(unserved);
            e.ins().return_(&[unserved]);
        }
        Routine::Foreign(_) => unreachable!("{routine:?} is imported"),
    }
    emitter.finish();
}
