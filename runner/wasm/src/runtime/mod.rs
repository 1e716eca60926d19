//! The functions of an image that are not the module's own, built as IR for any machine.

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
use crate::unwind::StackBudget;
use cranelift_codegen::ir::InstBuilder;

/// Builds a routine that has no body in the module.
pub fn build(mut emitter: Emitter, routine: Routine, stack: StackBudget) {
    let e = &mut emitter;
    match routine {
        Routine::Main if matches!(e.plan.options.entry, Entry::Script(_)) => script::main(e, stack),
        Routine::Main => command::main(e),
        Routine::TrapHandler => command::trap_handler(e),
        Routine::Step(export) => script::step(e, export),
        Routine::LibraryInit => library::init(e, stack),
        Routine::LibraryMemory => library::memory(e),
        Routine::Export(export) => library::export(e, export, stack),
        Routine::Instantiate => {
            instantiate::instantiate(e);
            e.ins().return_(&[]);
        }
        Routine::Copy => bulk::copy(e),
        Routine::Fill => bulk::fill(e),
        Routine::FillReferences => bulk::fill_references(e),
        Routine::Grow => bulk::grow(e),
        Routine::Function(function) => import(e, function),
        Routine::Foreign(_) | Routine::Host(_) => unreachable!("{routine:?} is imported"),
    }
    emitter.finish();
}

fn import(e: &mut Emitter, function: u32) {
    let arguments = e.parameters.clone();
    let results = match e.plan.wasm.functions[function as usize].code {
        Code::Wasi(call) => return call.build(e),
        Code::Foreign(_) => e.call(Routine::Foreign(function), &arguments),
        Code::Nothing | Code::Body(_) => Default::default(),
    };
    e.ins().return_(&results);
}
