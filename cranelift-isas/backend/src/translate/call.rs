//! Parameters, calls and returns.

use super::abi::{self, Layout};
use super::frame::library_helper;
use super::{Parts, Translator};
use crate::Reason;
use crate::helpers::Helper;
use crate::legalise::program::helper_symbol;
use ccgen_ir::{BlockId, Call, Callee, Exit, Handler, Location, Op, Ty, Value};
use ccgen_model::Register;
use ccgen_tables::Extension;
use cranelift_codegen::ir::{
    self as clif, AbiParam, ArgumentExtension, ArgumentPurpose, ExceptionTableItem, ExternalName,
    InstructionData, MemFlagsData, Opcode, Signature, types,
};
use smallvec::smallvec;
use std::rc::Rc;

/// A call that is ready to be made.
struct Prepared {
    index: u32,
    layout: Rc<Layout>,
    result_area: Value,
}

impl Translator<'_> {
    /// The type in which a part arrives. Foreign code need not clear the upper half of a 32-bit
    /// value, nor extend a float.
    fn arriving_type(&self, value: &AbiParam, place: Location, layout: &Layout) -> Ty {
        let machine = self.target.machine;
        let in_general =
            matches!(place, Location::Register(it) if it.file == machine.banks[0].file);
        let is_loose = machine.narrow == Extension::Zero || value.value_type.is_float();
        if layout.is_public && in_general && is_loose {
            self.word
        } else {
            self.split(value.value_type).0
        }
    }

    pub(super) fn receive_parameters(&mut self, entry: clif::Block) {
        let (source, layout) = (self.source, self.signature);
        self.program.function.convention = layout.convention;
        self.program.function.incoming_bytes = layout.stack_bytes;
        let receive = |this: &mut Self, place, ty| {
            this.program.function.parameters.push(place);
            this.program.parameter(BlockId(0), ty, 0)
        };
        if let Some((place, _)) = layout.result_area {
            self.result_area = receive(self, place, self.word);
        }
        let described = source.signature.params.iter().zip(&layout.parameters);
        for (&value, (parameter, places)) in source.dfg.block_params(entry).iter().zip(described) {
            let ty = self.split(parameter.value_type).0;
            self.values[value] = match (parameter.purpose, places[0]) {
                (ArgumentPurpose::StructArgument(_), Location::Stack(offset)) => {
                    let start = self.leaf(Op::IncomingArguments, 0);
                    smallvec![self.with(Op::Iadd, start, offset.into())]
                }
                _ => (places.iter().map(|&place| {
                    let part = receive(self, place, self.arriving_type(parameter, place, layout));
                    self.resize(part, ty, false)
                }))
                .collect(),
            };
        }
    }

    fn leaving(&mut self, value: &AbiParam, parts: &[Value]) -> Parts {
        match value.extension {
            ArgumentExtension::None => Parts::from_slice(parts),
            kind => self.extended(value.value_type, parts, kind == ArgumentExtension::Sext),
        }
    }

    fn part_type(&self, part: Ty) -> clif::Type {
        if part == Ty::I32 { types::I32 } else { types::I64 }
    }

    fn copy_structure(&mut self, from: Value, bytes: u32, start: u32, call: &mut Call) {
        let (flags, word) = (MemFlagsData::new().with_notrap(), self.part_type(self.word));
        for offset in (0..bytes).step_by(word.bytes() as usize) {
            let count = word.bytes().min(bytes - offset);
            let value = if count == word.bytes() {
                self.read(word, false, flags, from, offset.into())[0]
            } else {
                (0..count).fold(self.number(self.word, 0), |value, n| {
                    let byte = self.read(types::I8, false, flags, from, (offset + n).into())[0];
                    let byte = self.resize(byte, self.word, false);
                    let place =
                        if self.target.machine.isa.big_endian { word.bytes() - 1 - n } else { n };
                    let byte = self.with(Op::Ishl, byte, u64::from(place) * 8);
                    self.op(Op::Bor, value, byte)
                })
            };
            call.args.push((Location::Stack(start + offset), value));
        }
    }

    fn layout(&mut self, signature: &Signature) -> Result<Rc<Layout>, Reason> {
        if let Some(layout) = self.layouts.get(signature) {
            return Ok(layout.clone());
        }
        let layout = Rc::new(abi::lay_out(signature, self.target.machine)?);
        self.layouts.insert(signature.clone(), layout.clone());
        Ok(layout)
    }

    fn prepare(
        &mut self,
        callee: Callee,
        signature: &Signature,
        args: &[Parts],
        is_tail: bool,
    ) -> Result<Prepared, Reason> {
        let layout = self.layout(signature)?;
        let in_registers = layout.results.iter().flatten().filter_map(|place| match place {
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
        let mut result_area = self.result_area;
        if let Some((place, bytes)) = layout.result_area {
            if !is_tail {
                let offset = self.frame.allocate(bytes.into(), 8);
                result_area = self.stack_address(offset);
            }
            call.args.push((place, result_area));
        }
        for ((parameter, places), parts) in
            signature.params.iter().zip(&layout.parameters).zip(args)
        {
            match (parameter.purpose, places[0]) {
                (ArgumentPurpose::StructArgument(bytes), Location::Stack(start)) => {
                    self.copy_structure(parts[0], bytes, start, &mut call);
                }
                _ => call.args.extend(places.iter().copied().zip(self.leaving(parameter, parts))),
            }
        }
        if !is_tail {
            self.frame.outgoing = self.frame.outgoing.max(layout.stack_bytes);
        }
        let calls = &mut self.program.function.calls;
        calls.push(call);
        Ok(Prepared { index: calls.len() as u32 - 1, layout, result_area })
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
        for (result, places) in described() {
            for &place in places.iter().filter(|place| matches!(place, Location::Register(_))) {
                let ty = self.arriving_type(result, place, &call.layout);
                received.push(receive(self, ty, received.len() as u64));
            }
        }
        let mut received = received.into_iter();
        let mut results = Vec::new();
        for (result, places) in described() {
            let ty = self.split(result.value_type).0;
            let parts = places.iter().filter_map(|&place| match place {
                Location::Register(_) => Some(self.resize(received.next()?, ty, false)),
                Location::Stack(offset) => {
                    let (ty, flags) = (self.part_type(ty), MemFlagsData::trusted());
                    Some(self.read(ty, false, flags, call.result_area, offset.into())[0])
                }
            });
            results.push(parts.collect());
        }
        results
    }

    fn call(
        &mut self,
        callee: Callee,
        signature: &Signature,
        args: &[Parts],
    ) -> Result<Vec<Parts>, Reason> {
        let prepared = self.prepare(callee, signature, args, false)?;
        let call = self.effect(Op::Call, Ty::I32, &[], prepared.index.into());
        Ok(self.results(&prepared, signature, |this, ty, n| {
            this.effect(Op::CallResult, ty, &[call], n)
        }))
    }

    pub(super) fn call_helper(&mut self, helper: Helper, args: &[Parts]) -> Result<Parts, Reason> {
        let callee = Callee::Symbol(self.symbol_index(helper_symbol(helper)));
        Ok(self.call(callee, &helper.signature(self.word), args)?.swap_remove(0))
    }

    fn leave(&mut self, values: &[Parts]) {
        let described = self.source.signature.returns.iter().zip(&self.signature.results);
        let mut results: Vec<(Register, Value)> = Vec::new();
        for ((result, places), parts) in described.zip(values) {
            for (&place, part) in places.iter().zip(self.leaving(result, parts)) {
                match place {
                    Location::Register(register) => results.push((register, part)),
                    Location::Stack(offset) => {
                        let (ty, flags) = (self.part_type(self.ty(part)), MemFlagsData::trusted());
                        self.write(ty, &[part], flags, self.result_area, offset.into());
                    }
                }
            }
        }
        self.finish(Exit::Return(results));
    }

    /// The block to which handler number `index` of the `try_call` that ends `block` unwinds.
    pub(super) fn handler_block(&mut self, block: clif::Block, index: usize) -> BlockId {
        if let Some(&handler) = self.handlers.get(&(block, index)) {
            return handler;
        }
        let handler = self.new_block(true);
        self.handlers.insert((block, index), handler);
        handler
    }

    fn try_call(&mut self, call: Prepared, table: clif::ExceptionTable, block: clif::Block) {
        let source = self.source;
        let (table, from) = (&source.dfg.exception_tables[table], self.current);
        let normal = self.next_block();
        let (mut handlers, mut count) = (Vec::new(), 0);
        for item in table.items() {
            let (tag, target) = match item {
                ExceptionTableItem::Tag(tag, target) => (Some(tag.as_u32()), target),
                ExceptionTableItem::Default(target) => (None, target),
                ExceptionTableItem::Context(value) => {
                    handlers.push(Handler::Context(self.get(value)[0]));
                    continue;
                }
            };
            self.current = self.handler_block(block, count);
            count += 1;
            let payloads =
                [(); 2].map(|()| self.parameters(self.current, self.part_type(self.word)));
            self.finish(Exit::Jump(self.edge(target, &[], &payloads)));
            handlers.push(Handler::Catch(tag, self.current));
        }
        self.current = normal;
        let signature = &source.dfg.signatures[table.signature()];
        let results =
            self.results(&call, signature, |this, ty, _| this.program.parameter(normal, ty, 0));
        self.finish(Exit::Jump(self.edge(*table.normal_return(), &results, &[])));
        self.current = from;
        self.finish(Exit::TryCall { call: call.index, normal, handlers });
    }

    pub(super) fn call_or_return(
        &mut self,
        inst: clif::Inst,
        block: clif::Block,
    ) -> Result<(), Reason> {
        let dfg = &self.source.dfg;
        let data = &dfg.insts[inst];
        let mut args: Vec<_> = dfg.inst_args(inst).iter().map(|&arg| self.get(arg)).collect();
        let Some(signature) = dfg.call_signature(inst).map(|it| &dfg.signatures[it]) else {
            if data.opcode() != Opcode::Return {
                return Err(Reason::Unsupported(format!(
                    "`{}` is not supported",
                    dfg.display_inst(inst)
                )));
            }
            self.leave(&args);
            return Ok(());
        };
        let callee = match *data {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                let callee = &dfg.ext_funcs[func_ref];
                if let ExternalName::LibCall(name) = callee.name {
                    self.check_library_call(name, signature)?;
                }
                Callee::Symbol(self.symbol(&callee.name, 0, callee.colocated)?)
            }
            _ => Callee::Address(self.resize(args.remove(0)[0], self.word, false)),
        };
        if let Some(table) = data.exception_table() {
            let call = self.prepare(callee, signature, &args, false)?;
            self.try_call(call, table, block);
        } else if data.opcode().is_return() {
            let call = self.prepare(callee, signature, &args, true)?.index;
            self.finish(Exit::TailCall { call });
        } else {
            for (&result, parts) in
                dfg.inst_results(inst).iter().zip(self.call(callee, signature, &args)?)
            {
                self.values[result] = parts;
            }
        }
        Ok(())
    }

    /// A helper stands in for the library, so the caller must pass what the helper expects.
    fn check_library_call(&self, name: clif::LibCall, signature: &Signature) -> Result<(), Reason> {
        let Some(expected) = library_helper(name).map(|it| it.signature(self.word)) else {
            return Ok(());
        };
        let machine = self.target.machine;
        let (ours, theirs) = (abi::lay_out(&expected, machine)?, abi::lay_out(signature, machine)?);
        if ours.parameters == theirs.parameters && ours.results.starts_with(&theirs.results) {
            return Ok(());
        }
        Err(Reason::Invalid(format!("`%{name}` is declared as `{signature}`, but is `{expected}`")))
    }
}
