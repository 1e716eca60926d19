//! Parameters, calls and returns: moves values to and from the locations that [`abi`] assigns.
//!
//! All that a convention asks beyond a location is spelt out here as ordinary IR: extensions, copies
//! of structures and of indirect arguments, and results in memory. Later phases see only
//! register-sized values bound to registers, and whole words bound to stack slots.

use super::abi::{self, Assignment, Layout, PassMode};

use super::intrinsic::intrinsic_name;
use super::{Parts, Translator, integer_type};
use crate::Reason;
use crate::helpers::Routine;
use ccgen_ir::{BlockId, Call, Callee, Exit, Handler, Location, Op, Ty, Value};
use ccgen_model::Register;
use ccgen_tables::Extension;
use cranelift_codegen::ir::{
    self as clif, AbiParam, ArgumentExtension, ExceptionTableItem, ExternalName, InstructionData,
    MemFlagsData, Opcode, Signature, types,
};
use smallvec::smallvec;
use std::rc::Rc;

/// The alignment of a value in a call's temporaries. It is that of the widest, an `i128`.
const TEMPORARY_ALIGNMENT: u32 = 16;

/// How a vector that is passed by reference is accessed. It is less aligned than its size.
const VECTOR_COPY: MemFlagsData = MemFlagsData::new().with_notrap();

/// A call that is ready to be made.
struct Prepared {
    index: u32,
    layout: Rc<Layout>,
    /// Whether another compiler may have made the callee.
    is_foreign: bool,
    result_area: Value,
}

/// The offset in a call's temporaries at which the copies of indirect arguments start.
fn first_copy(layout: &Layout) -> u64 {
    layout.result_area.map_or(0, |(_, bytes)| bytes.next_multiple_of(TEMPORARY_ALIGNMENT).into())
}

impl Translator<'_> {
    /// The type in which a part arrives. An `I32` in a wider register must be extended in the
    /// machine's own way, so one that foreign code need not have extended arrives as a whole word,
    /// and is then reduced. So is everything on the stack.
    fn arriving_type(&self, value: &AbiParam, location: Location, is_foreign: bool) -> Ty {
        let machine = self.context.machine;
        let is_whole = match location {
            Location::Stack(_) => true,
            Location::Register(register) => {
                is_foreign
                    && register.file == machine.banks[0].file
                    && !abi::arrives_extended(value, machine)
            }
        };
        if is_whole { self.word } else { self.passed_type(value, location) }
    }

    /// The type of the part of a value that travels at `location`.
    fn passed_type(&self, value: &AbiParam, location: Location) -> Ty {
        let machine = self.context.machine;
        match (machine.vectors, location) {
            (Some(unit), Location::Register(register))
                if value.value_type.is_vector()
                    && register.file == machine.banks[unit.bank.index()].file =>
            {
                unit.ty
            }
            (_, Location::Register(register))
                if self.is_double(value.value_type) && register.file != machine.banks[0].file =>
            {
                Ty::I64
            }
            _ => self.split(value.value_type).0,
        }
    }

    /// The parts of the values that a call or a return passes.
    fn passed(
        &mut self,
        values: &[clif::Value],
        list: &[AbiParam],
        assigned: &[Assignment],
    ) -> Vec<Parts> {
        let all = values.iter().zip(list).zip(assigned).map(|((&value, described), assigned)| {
            match described.value_type.is_vector() {
                true => self.vector_parts(value, self.passed_type(described, assigned[0])),
                false if assigned.locations.len() == 1 && self.is_double(described.value_type) => {
                    smallvec![self.whole(&self.get(value))]
                }
                false => self.get(value),
            }
        });
        all.collect()
    }

    /// The whole stack slot around a location. On a big-endian machine a narrow value is at its end.
    fn whole_slot(&self, location: Location) -> Location {
        match location {
            Location::Stack(at) if self.word == Ty::I64 => Location::Stack(at - at % 8),
            _ => location,
        }
    }

    /// How far above the low bits of its word a value is, where the stack is packed by bytes.
    fn packed_shift(&self, layout: &Layout, value: &AbiParam, location: Location) -> u64 {
        let is_packed = layout.packs_bytes && matches!(location, Location::Stack(_));
        if is_packed && self.context.machine.isa.big_endian {
            self.unused_bits(value.value_type).into()
        } else {
            0
        }
    }

    fn receive(&mut self, location: Location, ty: Ty) -> Value {
        let location = self.whole_slot(location);
        self.program.function.parameters.push(location);
        self.program.parameter(BlockId(0), ty, 0)
    }

    pub(super) fn receive_parameters(&mut self, entry: clif::Block) {
        let (source, layout) = (self.source, self.signature);
        self.program.function.convention = layout.convention;
        self.program.function.incoming_bytes = layout.stack_bytes;
        if let Some((location, _)) = layout.result_area {
            self.result_area = self.receive(location, self.word);
        }
        // Only a register wider than an `I32` can hold one wrongly.
        let is_foreign = layout.is_public && self.word == Ty::I64 && !self.is_helper;
        let described = source.signature.params.iter().zip(&layout.parameters);
        for (&value, (parameter, assigned)) in source.dfg.block_params(entry).iter().zip(described)
        {
            let parts = match assigned.mode {
                PassMode::Direct => {
                    let ty = self.passed_type(parameter, assigned[0]);
                    let parts = assigned.iter().map(|&location| {
                        let arriving = self.arriving_type(parameter, location, is_foreign);
                        let mut part = self.receive(location, arriving);
                        if let shift @ 1.. = self.packed_shift(layout, parameter, location) {
                            part = self.with(Op::Ushr, part, shift);
                        }
                        self.resize(part, ty, false)
                    });
                    parts.collect()
                }
                PassMode::Indirect => {
                    let address = self.receive(assigned[0], self.word);
                    match parameter.value_type {
                        ty if ty.is_vector() => self.read_vector(ty, VECTOR_COPY, address),
                        ty => self.read(ty, false, MemFlagsData::trusted(), address, 0),
                    }
                }
                PassMode::Structure { offset, .. } => {
                    let start = self.leaf(Op::IncomingArguments, 0);
                    smallvec![self.with(Op::Iadd, start, offset.into())]
                }
            };
            let parts = self.with_upper_zeros(parameter, parts);
            self.define(value, parts);
        }
    }

    /// Completes a pointer that has crossed a call as one 16-bit word.
    fn with_upper_zeros(&mut self, value: &AbiParam, mut parts: Parts) -> Parts {
        if self.is_small() {
            parts.resize(self.split(value.value_type).1, self.number(self.word, 0));
        }
        parts
    }

    /// Extends a value to the narrowest type as its flag asks. The machine's way of holding an `I32`
    /// does the rest, flag or no flag.
    fn leaving(&mut self, value: &AbiParam, parts: &[Value]) -> Parts {
        match value.extension {
            _ if value.value_type.is_vector() => Parts::from_slice(parts),
            ArgumentExtension::None => Parts::from_slice(parts),
            kind => self.extended(value.value_type, parts, kind == ArgumentExtension::Sext),
        }
    }

    /// Binds a part to its location. A stack slot is filled as a register would be, since a C callee
    /// may load all of it and rely on the extension.
    fn send(&mut self, location: Location, part: Value) -> (Location, Value) {
        let Location::Stack(_) = location else { return (location, part) };
        let is_signed = self.context.machine.narrow == Extension::Sign;
        (self.whole_slot(location), self.resize(part, self.word, is_signed))
    }

    /// Passes a structure as words, without reading past its last byte.
    fn copy_structure(&mut self, from: Value, bytes: u32, start: u32, call: &mut Call) {
        let (flags, word) = (MemFlagsData::new().with_notrap(), integer_type(self.word));
        for offset in (0..bytes).step_by(word.bytes() as usize) {
            let count = word.bytes().min(bytes - offset);
            let value = if count == word.bytes() {
                self.read(word, false, flags, from, offset.into())[0]
            } else {
                (0..count).fold(self.number(self.word, 0), |value, n| {
                    let byte = self.read(types::I8, false, flags, from, (offset + n).into())[0];
                    let byte = self.resize(byte, self.word, false);
                    let place =
                        if self.context.machine.isa.big_endian { word.bytes() - 1 - n } else { n };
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
        let layout = Rc::new(abi::lay_out(signature, self.context.machine)?);
        self.layouts.insert(signature.clone(), layout.clone());
        Ok(layout)
    }

    /// The address of a call's temporaries: its result area, then a copy of each indirect argument.
    fn temporaries(&mut self, layout: &Layout, signature: &Signature) -> Value {
        let offset = *layout.temporaries.get_or_init(|| {
            let described = signature.params.iter().zip(&layout.parameters);
            let copies = described.filter(|(_, assigned)| assigned.mode == PassMode::Indirect);
            let copies = copies.map(|(parameter, _)| u64::from(parameter.value_type.bytes()));
            let alignment =
                TEMPORARY_ALIGNMENT.min(self.context.machine.convention.stack_alignment);
            let bytes = first_copy(layout) + copies.sum::<u64>();
            self.frame.allocate(bytes, alignment.max(1).into())
        });
        self.stack_address(offset)
    }

    fn pass_arguments(
        &mut self,
        layout: &Layout,
        signature: &Signature,
        args: &[Parts],
        call: &mut Call,
    ) {
        let mut next_copy = first_copy(layout);
        let described = signature.params.iter().zip(&layout.parameters);
        for ((parameter, assigned), parts) in described.zip(args) {
            match assigned.mode {
                PassMode::Direct => {
                    for (&location, mut part) in assigned.iter().zip(self.leaving(parameter, parts))
                    {
                        if let shift @ 1.. = self.packed_shift(layout, parameter, location) {
                            part = self.with(Op::Ishl, part, shift);
                        }
                        call.args.push(self.send(location, part));
                    }
                }
                PassMode::Indirect => {
                    let temporaries = self.temporaries(layout, signature);
                    let address = self.with(Op::Iadd, temporaries, next_copy);
                    match parameter.value_type {
                        ty if ty.is_vector() => self.write_vector(ty, parts, VECTOR_COPY, address),
                        ty => self.write(ty, parts, MemFlagsData::trusted(), address, 0),
                    }
                    next_copy += u64::from(parameter.value_type.bytes());
                    call.args.push((assigned[0], address));
                }
                PassMode::Structure { bytes, offset } => {
                    self.copy_structure(parts[0], bytes, offset, call);
                }
            }
        }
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

    fn leave(&mut self, values: &[Parts]) {
        let described = self.source.signature.returns.iter().zip(&self.signature.results);
        let mut results: Vec<(Register, Value)> = Vec::new();
        for ((result, assigned), parts) in described.zip(values) {
            for (&location, part) in assigned.iter().zip(self.leaving(result, parts)) {
                match location {
                    Location::Register(register) => results.push((register, part)),
                    Location::Stack(offset) => {
                        let (ty, flags) = (integer_type(self.ty(part)), MemFlagsData::trusted());
                        self.write(ty, &[part], flags, self.result_area, offset.into());
                    }
                }
            }
        }
        let convention = &self.context.machine.convention;
        if convention.passing.returns_struct_address
            && self.signature.is_public
            && values.is_empty()
            && let Some(address) = self.source.special_param(clif::ArgumentPurpose::StructReturn)
            && let Some(&register) = convention.results[0].first()
        {
            results.push((register, self.get(address)[0]));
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
            let payloads = [(); 2].map(|()| {
                let word = self.parameters(self.current, integer_type(self.word));
                self.with_upper_zeros(&AbiParam::new(types::I32), word)
            });
            let edge = self.edge(target, &[], &payloads);
            self.finish(Exit::Jump(edge));
            handlers.push(Handler::Catch(tag, self.current));
        }
        self.current = normal;
        let signature = &source.dfg.signatures[table.signature()];
        let results =
            self.results(&call, signature, |this, ty, _| this.program.parameter(normal, ty, 0));
        let edge = self.edge(*table.normal_return(), &results, &[]);
        self.finish(Exit::Jump(edge));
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
        if let InstructionData::Call { opcode, func_ref, .. } = *data
            && opcode == Opcode::Call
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
