//! Parameters, calls and returns: moves values to and from the locations that [`abi`] assigns.
//!
//! All that a convention asks beyond a location is spelt out here as ordinary IR: extensions, copies
//! of structures and of indirect arguments, and results in memory. Later phases see only
//! register-sized values bound to registers, and whole words bound to stack slots.

mod arguments;
mod callee;
mod exceptions;
mod values;

use super::abi::{self, Assignment, Layout, PassMode};
use super::intrinsic::intrinsic_name;
use super::{Parts, Translator, integer_type};
use crate::Reason;
use crate::helpers::Routine;
use ccgen_ir::{Call, Callee, Exit, Location, Op, Ty, Value};
use cranelift_codegen::ir::{
    self as clif, ExternalName, InstructionData, MemFlagsData, Opcode, Signature,
};
use std::rc::Rc;

/// How a vector that is passed by reference is accessed. It is less aligned than its size.
const VECTOR_COPY: MemFlagsData = MemFlagsData::new().with_notrap();

/// A call that is ready to be made.
struct Prepared {
    /// Its number among the function's calls.
    index: u32,
    layout: Rc<Layout>,
    /// Whether another compiler may have made the callee.
    is_foreign: bool,
    result_area: Value,
}

impl Translator<'_> {
    fn layout(&mut self, signature: &Signature) -> Result<Rc<Layout>, Reason> {
        if let Some(layout) = self.layouts.get(signature) {
            return Ok(layout.clone());
        }
        let layout = Rc::new(abi::lay_out(signature, self.context.machine)?);
        self.layouts.insert(signature.clone(), layout.clone());
        Ok(layout)
    }

    /// Passes the arguments, and records the call for an effect or an exit to make.
    fn prepare(
        &mut self,
        callee: Callee,
        signature: &Signature,
        layout: Rc<Layout>,
        args: &[Parts],
        is_tail: bool,
    ) -> Result<Prepared, Reason> {
        let is_indirect = |assigned: &Assignment| assigned.mode == PassMode::Indirect;
        if is_tail && layout.parameters.iter().any(is_indirect) {
            return Err(Reason::Invalid("a tail call cannot pass a value by reference".into()));
        }
        let locations = layout.results.iter().flat_map(|assigned| assigned.iter());
        let in_registers = locations.filter_map(|location| match location {
            Location::Register(register) => Some(*register),
            Location::Stack(_) => None,
        });
        let mut call = Call {
            callee,
            convention: layout.convention,
            args: Vec::with_capacity(args.len()),
            results: in_registers.collect(),
            stack_bytes: layout.stack_bytes,
        };
        // A tail call's results go straight to the area of our own caller.
        let mut result_area = self.result_area;
        if let Some((location, _)) = layout.result_area {
            if !is_tail {
                result_area = self.temporaries(&layout, signature);
            }
            call.args.push((location, result_area));
        }
        self.pass_arguments(&layout, signature, args, &mut call);
        if !is_tail {
            self.frame.outgoing = self.frame.outgoing.max(layout.stack_bytes);
        }
        let calls = &mut self.program.function.calls;
        calls.push(call);
        let (index, is_foreign) = (calls.len() as u32 - 1, layout.is_public);
        Ok(Prepared { index, layout, is_foreign, result_area })
    }

    /// The results of a call; `receive` defines each that is in a register, given its number.
    fn results(
        &mut self,
        call: &Prepared,
        signature: &Signature,
        mut receive: impl FnMut(&mut Self, Ty, u64) -> Value,
    ) -> Vec<Parts> {
        let described = || signature.returns.iter().zip(&call.layout.results);
        let mut received = Parts::new();
        for (result, assigned) in described() {
            for &location in
                assigned.iter().filter(|location| matches!(location, Location::Register(_)))
            {
                let ty = self.arriving_type(result, location, call.is_foreign);
                received.push(receive(self, ty, received.len() as u64));
            }
        }
        let mut received = received.into_iter();
        let mut results = Vec::new();
        for (result, assigned) in described() {
            let ty = self.passed_type(result, assigned[0]);
            let parts = assigned.iter().filter_map(|&location| match location {
                Location::Register(_) => Some(self.resize(received.next()?, ty, false)),
                Location::Stack(offset) => {
                    let (ty, flags) = (integer_type(ty), MemFlagsData::trusted());
                    Some(self.read(ty, false, flags, call.result_area, offset.into())[0])
                }
            });
            let parts = parts.collect();
            results.push(self.with_upper_zeros(result, parts));
        }
        results
    }

    fn call(&mut self, prepared: &Prepared, signature: &Signature) -> Vec<Parts> {
        let call = self.effect(Op::Call, self.narrowest, &[], prepared.index.into());
        self.results(prepared, signature, |this, ty, n| this.effect(Op::CallResult, ty, &[call], n))
    }

    pub(super) fn call_routine(
        &mut self,
        routine: Routine,
        args: &[Parts],
    ) -> Result<Vec<Parts>, Reason> {
        let callee = Callee::Symbol(self.symbol_index(routine.symbol()));
        let signature = routine.signature(self.word);
        let layout = self.layout(&signature)?;
        let prepared = self.prepare(callee, &signature, layout, args, false)?;
        Ok(self.call(&Prepared { is_foreign: false, ..prepared }, &signature))
    }

    pub(super) fn call_or_return(
        &mut self,
        inst: clif::Inst,
        block: clif::Block,
    ) -> Result<(), Reason> {
        let dfg = &self.source.dfg;
        let data = &dfg.insts[inst];
        if let InstructionData::Call { opcode: Opcode::Call, func_ref, .. } = *data
            && let Some(name) = intrinsic_name(&dfg.ext_funcs[func_ref].name)
        {
            return self.call_intrinsic(inst, func_ref, name);
        }
        let Some(signature) = dfg.call_signature(inst).map(|it| &dfg.signatures[it]) else {
            if data.opcode() != Opcode::Return {
                return Err(Reason::Unsupported(format!(
                    "`{}` is not supported",
                    dfg.display_inst(inst)
                )));
            }
            let results = self.passed(
                dfg.inst_args(inst),
                &self.source.signature.returns,
                &self.signature.results,
            );
            self.leave(&results);
            return Ok(());
        };
        if let InstructionData::Call { opcode: Opcode::Call, func_ref, .. } = *data
            && let Some(helper) = self.narrowed_library_call(&dfg.ext_funcs[func_ref].name)
        {
            return self.call_narrowed(inst, helper, signature);
        }
        let callee = match *data {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                let callee = &dfg.ext_funcs[func_ref];
                if let ExternalName::LibCall(name) = callee.name {
                    self.check_library_call(name, signature)?;
                }
                Callee::Symbol(self.symbol(&callee.name, 0, callee.colocated)?)
            }
            _ => Callee::Address(self.address(dfg.inst_args(inst)[0])),
        };
        let layout = self.layout(signature)?;
        let args = self.passed(dfg.inst_variable_args(inst), &signature.params, &layout.parameters);
        if let Some(table) = data.exception_table() {
            let call = self.prepare(callee, signature, layout, &args, false)?;
            self.note_stack_map(inst, call.index)?;
            self.try_call(call, table, block);
        } else if data.opcode().is_return() {
            let call = self.prepare(callee, signature, layout, &args, true)?.index;
            self.finish(Exit::TailCall { call });
        } else {
            let call = self.prepare(callee, signature, layout, &args, false)?;
            self.note_stack_map(inst, call.index)?;
            for (&result, parts) in dfg.inst_results(inst).iter().zip(self.call(&call, signature)) {
                self.define(result, parts);
            }
        }
        Ok(())
    }
}
