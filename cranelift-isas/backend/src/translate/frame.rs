//! Stack slots, symbols and the special registers.

use super::{Parts, Translator, abi, integer_type};
use crate::Reason;
use crate::helpers::{Float, Helper, Int, Library};
use ccgen_ir::{Known, Op, Symbol, SymbolName, Ty, Value};
use ccgen_tables::Machine;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    self as clif, ArgumentPurpose, ExternalName, GlobalValueData, InstructionData, LibCall, Opcode,
    Type,
};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::rc::Rc;

const MOST_FRAME_BYTES: u64 = 1 << 30;

/// The bytes at the stack pointer: outgoing arguments, then slots.
#[derive(Default)]
pub(super) struct Frame {
    /// The bytes left for outgoing arguments below the slots.
    reserved: u32,
    /// The bytes of outgoing arguments that the calls so far need.
    pub outgoing: u32,
    end: u64,
    slots: SecondaryMap<clif::StackSlot, u64>,
    pub records: SlotRecords,
}

/// What a runtime is told about a function's stack slots, as offsets from the stack pointer. No pass
/// moves a slot or renumbers a call, so this goes straight to emission.
#[derive(Default)]
pub(crate) struct SlotRecords {
    /// See [`CompiledFunction::stack_slots`](crate::CompiledFunction::stack_slots).
    pub offsets: Vec<Option<u32>>,
    /// The stack map of each call that has one, by its index.
    pub stack_maps: FxHashMap<u32, Vec<(Type, u32)>>,
    /// For selection, what each [`Callee::Intrinsic`](ccgen_ir::Callee::Intrinsic) stands for.
    pub directs: Vec<crate::mir::Direct>,
}

impl Frame {
    pub fn allocate(&mut self, bytes: u64, alignment: u64) -> u64 {
        let start = self.end.next_multiple_of(alignment);
        self.end = start + bytes;
        start
    }

    /// The size. Without slots, it is only what the calls turned out to need.
    pub fn bytes(&self) -> Result<u32, Reason> {
        match self.end {
            end if end > MOST_FRAME_BYTES => {
                Err(Reason::TooLarge("its stack slots take over 1 GiB".into()))
            }
            end if end == u64::from(self.reserved) => Ok(self.outgoing),
            end if self.outgoing <= self.reserved => Ok(end as u32),
            _ => Err(Reason::internal("outgoing arguments overlap a stack slot")),
        }
    }
}

/// The most bytes of stack arguments that a helper takes, for operands of each [`Int`] width or less.
pub(super) fn helper_argument_bytes(machine: &Machine) -> [u32; 3] {
    let mut most = 0;
    // These have the most bits of arguments and results for their width.
    let widest = match machine.word {
        // The upper half of a product comes from one of twice the width.
        Ty::I16 => [Int::I64, Int::I128, Int::I128].map(Helper::Imul),
        _ => [Helper::Fma(Float::F32), Helper::Fma(Float::F64), Helper::Udiv(Int::I128)],
    };
    widest.map(|helper| {
        let layout = abi::lay_out(&helper.signature_on(machine.word), machine);
        most = layout.map_or(0, |layout| layout.stack_bytes).max(most);
        most
    })
}

pub(super) fn library_helper(call: LibCall) -> Option<Helper> {
    use {Float::*, Library::*};
    Some(match call {
        LibCall::CeilF32 => Helper::Library(Ceil, F32),
        LibCall::CeilF64 => Helper::Library(Ceil, F64),
        LibCall::FloorF32 => Helper::Library(Floor, F32),
        LibCall::FloorF64 => Helper::Library(Floor, F64),
        LibCall::TruncF32 => Helper::Library(Trunc, F32),
        LibCall::TruncF64 => Helper::Library(Trunc, F64),
        LibCall::NearestF32 => Helper::Library(Nearest, F32),
        LibCall::NearestF64 => Helper::Library(Nearest, F64),
        LibCall::FmaF32 => Helper::Library(Fma, F32),
        LibCall::FmaF64 => Helper::Library(Fma, F64),
        LibCall::Memcpy => Helper::Memcpy,
        LibCall::Memmove => Helper::Memmove,
        LibCall::Memset => Helper::Memset,
        LibCall::Memcmp => Helper::Memcmp,
        _ => return None,
    })
}

impl Translator<'_> {
    /// The alignment of the frame's lowest byte. The convention aligns the stack pointer, which on
    /// some machines points below that.
    pub(super) fn stack_alignment(&self) -> u64 {
        let convention = &self.context.machine.convention;
        1 << (convention.stack_alignment.max(1) | u32::from(convention.stack_bias)).trailing_zeros()
    }

    /// Leaves room below the slots for the arguments of any call, before the first slot has an
    /// address. A signature that cannot be laid out is reported if it is called.
    pub(super) fn reserve_outgoing(&mut self, helper_bytes: u32) {
        let mut most = helper_bytes;
        for signature in self.source.dfg.signatures.values() {
            if !self.layouts.contains_key(signature)
                && let Ok(layout) = abi::lay_out(signature, self.context.machine)
            {
                most = most.max(layout.stack_bytes);
                self.layouts.insert(signature.clone(), Rc::new(layout));
            }
        }
        (self.frame.reserved, self.frame.end) = (most, most.into());
    }

    /// Small slots come first, where short offsets reach them.
    pub(super) fn lay_out_slots(&mut self) {
        let mut slots: Vec<_> = self.source.sized_stack_slots.iter().collect();
        slots.sort_by_key(|(_, data)| data.size);
        self.frame.records.offsets.resize(slots.len(), None);
        let (most, word) = (self.stack_alignment(), u64::from(self.word.bits() / 8));
        for (slot, data) in slots {
            let alignment = 1u64 << data.align_shift.min(40);
            let slack = alignment.saturating_sub(most);
            let natural = if data.size >= 8 { 8 } else { word };
            let bytes = u64::from(data.size) + slack;
            self.frame.slots[slot] = self.frame.allocate(bytes, alignment.max(natural).min(most));
            self.frame.records.offsets[slot.as_u32() as usize] =
                (slack == 0).then_some(self.frame.slots[slot] as u32);
        }
    }

    /// Records the stack map of a call, if it has one.
    pub(super) fn note_stack_map(&mut self, inst: clif::Inst, call: u32) -> Result<(), Reason> {
        let Some(entries) = self.source.dfg.user_stack_map_entries(inst) else { return Ok(()) };
        let records = &mut self.frame.records;
        let reference = |entry: &clif::UserStackMapEntry| {
            let slot = records.offsets.get(entry.slot.as_u32() as usize).copied().flatten();
            let offset = slot.and_then(|it| it.checked_add(entry.offset)).ok_or_else(|| {
                Reason::Unsupported(format!(
                    "a stack map names `{}`, which has no fixed place",
                    entry.slot
                ))
            })?;
            Ok((entry.ty, offset))
        };
        let references = entries.iter().map(reference).collect::<Result<_, Reason>>()?;
        records.stack_maps.insert(call, references);
        // The collector reads the frame during the call, so that must not become a jump.
        self.stack_address(0);
        Ok(())
    }

    pub(super) fn stack_address(&mut self, offset: u64) -> Value {
        let pointer = self.leaf(Op::StackPointer, 0);
        let bias = u64::from(self.context.machine.convention.stack_bias);
        let zeros = if bias == 0 { self.stack_alignment() - 1 } else { 0 };
        self.program.graph.assume(pointer, Known { zeros, ..Known::NOTHING });
        self.with(Op::Iadd, pointer, offset + bias)
    }

    fn slot_address(&mut self, slot: clif::StackSlot, offset: i64) -> Value {
        let alignment = 1u64 << self.source.sized_stack_slots[slot].align_shift.min(40);
        let mut start = self.stack_address(self.frame.slots[slot]);
        if alignment > self.stack_alignment() {
            let raised = self.with(Op::Iadd, start, alignment - 1);
            start = self.with(Op::Band, raised, alignment.wrapping_neg());
        }
        self.with(Op::Iadd, start, offset as u64)
    }

    pub(super) fn symbol_index(&mut self, symbol: Symbol) -> u32 {
        let all = &mut self.program.function.symbols;
        *self.symbols.entry(symbol).or_insert_with_key(|symbol| {
            all.push(symbol.clone());
            all.len() as u32 - 1
        })
    }

    pub(super) fn symbol(
        &mut self,
        name: &ExternalName,
        offset: i64,
        colocated: bool,
    ) -> Result<u32, Reason> {
        let name = match name {
            _ if let Some(name) = super::intrinsic::intrinsic_name(name) => {
                return Err(Reason::Invalid(format!(
                    "the intrinsic `{name}` is an instruction, so only `call` can name it"
                )));
            }
            ExternalName::User(reference) => {
                let undeclared = || Reason::Invalid(format!("`{reference}` is not declared"));
                let user =
                    self.source.params.user_named_funcs().get(*reference).ok_or_else(undeclared)?;
                SymbolName::User { namespace: user.namespace, index: user.index }
            }
            ExternalName::TestCase(name) => {
                SymbolName::Named(String::from_utf8_lossy(name.raw()).into())
            }
            ExternalName::LibCall(call) if let Some(helper) = library_helper(*call) => {
                return Ok(self.symbol_index(Symbol { offset, ..helper.symbol() }));
            }
            _ => {
                return Err(Reason::Unsupported(format!(
                    "`{}` is not supported",
                    name.display(None)
                )));
            }
        };
        Ok(self.symbol_index(Symbol { name, offset, colocated }))
    }

    pub(super) fn global_value(&mut self, global: clif::GlobalValue) -> Result<Value, Reason> {
        let source = self.source;
        let base_of = |data: &&GlobalValueData| match **data {
            GlobalValueData::Load { base, .. } | GlobalValueData::IAddImm { base, .. } => {
                Some(&source.global_values[base])
            }
            _ => None,
        };
        let chain = std::iter::successors(Some(&source.global_values[global]), base_of);
        let chain: Vec<_> = chain.take(source.global_values.len()).collect();
        let mut value = Value::NONE;
        for &data in chain.iter().rev() {
            value = match *data {
                GlobalValueData::VMContext => {
                    let missing = || Reason::Invalid("it has no `vmctx` parameter".into());
                    self.get(source.special_param(ArgumentPurpose::VMContext).ok_or_else(missing)?)
                        [0]
                }
                GlobalValueData::Symbol { ref name, offset, colocated, tls: false } => {
                    let index = self.symbol(name, offset.bits(), colocated)?;
                    self.leaf(Op::Symbol, index.into())
                }
                GlobalValueData::Load { offset, global_type, flags, .. }
                    if value != Value::NONE =>
                {
                    let flags = source.dfg.mem_flags[flags];
                    let base = self.resize(value, self.word, false);
                    self.read(global_type, false, flags, base, offset.into())[0]
                }
                GlobalValueData::IAddImm { offset, .. } if value != Value::NONE => {
                    self.with(Op::Iadd, value, offset.bits() as u64)
                }
                _ => {
                    return Err(Reason::Unsupported(format!(
                        "`{global} = {data}` is not supported"
                    )));
                }
            };
        }
        Ok(self.resize(value, self.word, false))
    }

    /// Translates what gives an address, or touches a special register.
    pub(super) fn special(
        &mut self,
        data: &InstructionData,
        ty: Type,
    ) -> Result<Option<Parts>, Reason> {
        let source = self.source;
        let pinned = matches!(data.opcode(), Opcode::GetPinnedReg | Opcode::SetPinnedReg);
        if pinned && !self.context.options.pinned_register {
            let message =
                format!("`{}` needs the option that sets a register aside", data.opcode());
            return Err(Reason::Unsupported(message));
        }
        let address = match (*data, data.opcode()) {
            (InstructionData::StackAddr { stack_slot, offset, .. }, _) => {
                self.slot_address(stack_slot, offset.into())
            }
            (InstructionData::UnaryGlobalValue { global_value, .. }, Opcode::SymbolValue) => {
                self.global_value(global_value)?
            }
            (InstructionData::FuncAddr { func_ref, .. }, _) => {
                let callee = &source.dfg.ext_funcs[func_ref];
                if self.narrowed_library_call(&callee.name).is_some() {
                    return Err(Reason::Unsupported(format!(
                        "`{}` takes 16-bit operands on this machine, so only `call` can name it",
                        callee.name.display(None)
                    )));
                }
                let index = self.symbol(&callee.name, 0, callee.colocated)?;
                self.leaf(Op::Symbol, index.into())
            }
            (InstructionData::ExceptionHandlerAddress { block, imm, .. }, _) => {
                if self.context.machine.isa.code_is_apart() {
                    return Err(Reason::Unsupported("the address of a handler cannot be taken where code has a memory of its own".into()));
                }
                let handler = self.handler_block(block, imm.bits() as usize);
                self.leaf(Op::BlockAddress, handler.0.into())
            }
            (InstructionData::Unary { arg, .. }, Opcode::SetPinnedReg) => {
                let value = self.resize(self.get(arg)[0], self.word, false);
                self.effect(Op::SetPinned, self.word, &[value], 0);
                return Ok(Some(smallvec![]));
            }
            (_, Opcode::GetPinnedReg) => {
                // The number tells selection that no call changes the register.
                let is_kept = self.context.options.calls_keep_pinned_register;
                self.effect(Op::GetPinned, self.word, &[], is_kept.into())
            }
            (_, Opcode::GetStackPointer) => self.stack_address(0),
            (_, Opcode::GetFramePointer) => self.leaf(Op::FramePointer, 0),
            (_, Opcode::GetReturnAddress) => self.leaf(Op::ReturnAddress, 0),
            (_, Opcode::Fence) => {
                self.fence();
                return Ok(Some(smallvec![]));
            }
            (_, Opcode::Nop | Opcode::SequencePoint | Opcode::Debugtrap) => {
                return Ok(Some(smallvec![]));
            }
            _ => return Ok(None),
        };
        Ok(Some(self.convert(integer_type(self.word), &[address], ty, false)))
    }
}
