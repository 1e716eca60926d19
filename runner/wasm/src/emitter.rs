//! A function builder that knows the image: its symbols and its regions of memory.

mod state;

use crate::plan::{Datum, Plan, Routine};
use crate::value::VECTOR;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I16, I32, I64};
use cranelift_codegen::ir::{
    AliasRegionData, Block, BlockArg, Endianness, ExtFuncData, ExternalName, FuncRef, Function,
    GlobalValue, GlobalValueData, Inst, InstBuilder, MemFlagsData, TrapCode, Type,
    UserExternalName, Value,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{DataId, FuncId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::{Deref, DerefMut};
use target_lexicon::PointerWidth;

pub type Values = SmallVec<[Value; 4]>;

/// Each symbol's number in the `Module`, and whether the image defines it.
#[derive(Clone, Default)]
pub struct Symbols {
    pub routines: FxHashMap<Routine, (FuncId, bool)>,
    pub data: FxHashMap<Datum, (DataId, bool)>,
}

/// Parts of the machine's memory that never overlap.
#[derive(Clone, Copy, Debug)]
pub enum Region {
    Memory,
    Tables,
    /// The memory's size, which only calls change.
    Size,
    State,
}

/// An address that is at hand anywhere in a function.
#[derive(Clone, Copy)]
pub enum Anchor {
    /// A value, and a distance from it.
    Value(Value, i64),
    Symbol(GlobalValue),
    Constant(u64),
}

impl Anchor {
    pub fn value<'f>(self, at: impl InstBuilder<'f>, word: Type) -> Value {
        match self {
            Self::Value(value, 0) => value,
            Self::Value(value, offset) => at.iadd_imm_s(value, offset),
            Self::Symbol(symbol) => at.symbol_value(word, symbol),
            Self::Constant(address) => at.iconst(word, address as i64),
        }
    }
}

/// How code reaches a field of the state.
#[derive(Clone, Copy)]
pub struct FieldAddress {
    pub anchor: Anchor,
    pub offset: i32,
    pub flags: MemFlagsData,
    /// Whether only the low half of an `i32` is kept there.
    pub is_short: bool,
}

impl FieldAddress {
    /// Loads it, given its anchor's value.
    pub fn load<'f>(self, at: impl InstBuilder<'f>, ty: Type, anchor: Value) -> Value {
        match self.is_short {
            true => at.uload16(ty, self.flags, anchor, self.offset),
            false => at.load(ty, self.flags, anchor, self.offset),
        }
    }

    /// Stores to it, given its anchor's value.
    pub fn store<'f>(self, at: impl InstBuilder<'f>, value: Value, anchor: Value) -> Inst {
        match self.is_short {
            true => at.istore16(self.flags, value, anchor, self.offset),
            false => at.store(self.flags, value, anchor, self.offset),
        }
    }
}

pub struct Emitter<'a> {
    pub plan: &'a Plan<'a>,
    pub builder: FunctionBuilder<'a>,
    pub parameters: Values,
    symbols: &'a Symbols,
    /// Each load and store of a global in the state, with the global.
    global_accesses: &'a mut Vec<(Inst, u32)>,
    functions: FxHashMap<Routine, FuncRef>,
    data: FxHashMap<(Datum, i64), GlobalValue>,
    /// The address that the pinned register holds, or the end of the instance's state.
    base: Option<Value>,
    /// The block that returns its `i32` parameter, so that there is one epilogue.
    exit: Option<Block>,
}

impl<'a> Deref for Emitter<'a> {
    type Target = FunctionBuilder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl<'a> Emitter<'a> {
    /// Starts the entry block of an empty function.
    pub fn new(
        plan: &'a Plan<'a>,
        symbols: &'a Symbols,
        function: &'a mut Function,
        context: &'a mut FunctionBuilderContext,
        global_accesses: &'a mut Vec<(Inst, u32)>,
    ) -> Self {
        let mut builder = FunctionBuilder::new(function, context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        builder.seal_block(entry);
        let mut parameters: Values = builder.block_params(entry).into();
        // WebAssembly has no `i16`, so one in a signature is always a word of a small machine's C.
        for parameter in &mut parameters {
            if builder.func.dfg.value_type(*parameter) == I16 {
                *parameter = builder.ins().uextend(I32, *parameter);
            }
        }
        let (functions, data) = Default::default();
        Self {
            plan,
            builder,
            parameters,
            symbols,
            global_accesses,
            functions,
            data,
            base: None,
            exit: None,
        }
    }

    pub fn finish(mut self) {
        let is_wide = self.plan.options.target.is_wide();
        self.seal_all_blocks();
        self.builder.finalize(TargetFrontendConfig {
            default_call_conv: CallConv::SystemV,
            pointer_width: if is_wide { PointerWidth::U64 } else { PointerWidth::U32 },
            page_size_align_log2: 12,
        });
    }

    pub fn word_type(&self) -> Type {
        self.plan.pointer()
    }

    pub fn int(&mut self, value: u32) -> Value {
        self.ins().iconst(I32, i64::from(value))
    }

    pub fn word(&mut self, value: i64) -> Value {
        let ty = self.word_type();
        self.constant(ty, value as u64)
    }

    /// The value of any type that has these bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
        if ty.is_vector() {
            return self.vector(u128::from(bits).to_le_bytes());
        }
        match (ty.is_float(), ty.bits()) {
            (true, 32) => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            (true, _) => self.ins().f64const(Ieee64::with_bits(bits)),
            (false, 32) => self.int(bits as u32),
            (false, _) => self.ins().iconst(ty, bits as i64),
        }
    }

    pub fn vector(&mut self, bytes: [u8; 16]) -> Value {
        let constant = self.func.dfg.constants.insert(bytes[..].into());
        self.ins().vconst(VECTOR, constant)
    }

    /// A vector's bits as other lanes.
    pub fn relane(&mut self, ty: Type, vector: Value) -> Value {
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), vector)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    /// An index or a count as an `i32`. One that does not fit is past the end of everything.
    pub fn saturate(&mut self, index: Value) -> Value {
        if self.type_of(index) == I32 {
            return index;
        }
        let (high, most) = (self.ins().ushr_imm_u(index, 32), self.int(u32::MAX));
        let low = self.ins().ireduce(I32, index);
        self.ins().select(high, most, low)
    }

    /// An unsigned `i32` as a word.
    pub fn widen(&mut self, value: Value) -> Value {
        if self.word_type() == I64 { self.ins().uextend(I64, value) } else { value }
    }

    /// An `i32` that is not negative as a word, by the extension that costs nothing.
    pub fn widen_small(&mut self, value: Value) -> Value {
        let target = &self.plan.options.target;
        if target.is_wide() && target.sign_extends {
            self.ins().sextend(I64, value)
        } else {
            self.widen(value)
        }
    }

    /// The low 32 bits of a word.
    pub fn narrow(&mut self, word: Value) -> Value {
        if self.word_type() == I64 { self.ins().ireduce(I32, word) } else { word }
    }

    pub fn function_ref(&mut self, routine: Routine) -> FuncRef {
        let function = &mut *self.builder.func;
        *self.functions.entry(routine).or_insert_with(|| {
            let (id, colocated) = self.symbols.routines[&routine];
            let name = user_name(function, 0, id.as_u32());
            let signature = function.import_signature(self.plan.signature(routine));
            function.import_function(ExtFuncData { name, signature, colocated, patchable: false })
        })
    }

    pub fn call(&mut self, routine: Routine, arguments: &[Value]) -> Values {
        let callee = self.function_ref(routine);
        let signature = self.func.dfg.ext_funcs[callee].signature;
        let mut arguments = Values::from_slice(arguments);
        for (index, argument) in arguments.iter_mut().enumerate() {
            if self.func.dfg.signatures[signature].params[index].value_type == I16 {
                *argument = self.stored(*argument);
            }
        }
        let call = self.ins().call(callee, &arguments);
        let results = Values::from_slice(self.inst_results(call));
        // Only a host call gives an `i16`, which is negative for an error.
        let widened = |it| if self.type_of(it) == I16 { self.ins().sextend(I32, it) } else { it };
        results.into_iter().map(widened).collect()
    }

    /// A word as data and C have it: on a small machine, only its low half.
    pub fn stored(&mut self, word: Value) -> Value {
        if self.plan.is_small() { self.ins().ireduce(I16, word) } else { word }
    }

    /// Loads a word from data.
    pub fn load_word(&mut self, flags: MemFlagsData, address: Value) -> Value {
        let word = self.word_type();
        match self.plan.is_small() {
            true => self.ins().uload16(word, flags, address, 0),
            false => self.ins().load(word, flags, address, 0),
        }
    }

    /// Compares as many bits of two words as an address has.
    pub fn compare_words(&mut self, condition: IntCC, x: Value, y: Value) -> Value {
        let (x, y) = (self.stored(x), self.stored(y));
        self.ins().icmp(condition, x, y)
    }

    pub fn symbol(&mut self, datum: Datum, offset: i64) -> GlobalValue {
        let function = &mut *self.builder.func;
        *self.data.entry((datum, offset)).or_insert_with(|| {
            let (id, colocated) = self.symbols.data[&datum];
            let (name, offset) = (user_name(function, 1, id.as_u32()), offset.into());
            let symbol = GlobalValueData::Symbol { name, offset, colocated, tls: false };
            function.create_global_value(symbol)
        })
    }

    pub fn address_of(&mut self, datum: Datum, offset: i64) -> Value {
        let anchor = self.anchor(datum, offset);
        self.reach(anchor)
    }

    fn anchor(&mut self, datum: Datum, offset: i64) -> Anchor {
        match self.plan.layout.in_instance.get(&datum) {
            Some(start) => Anchor::Value(self.base.expect("the instance is known"), start + offset),
            None => Anchor::Symbol(self.symbol(datum, offset)),
        }
    }

    /// The flags of an access to a value in the state. A vector there need not be aligned, and its
    /// bytes are in wasm's order, since it may be stored and loaded as different lanes.
    pub fn state_flags(&mut self, ty: Type) -> MemFlagsData {
        let flags = self.flags(Region::State);
        let loose = MemFlagsData::new().with_notrap().with_alias_region(flags.alias_region());
        if ty.is_vector() { self.little_endian(loose) } else { flags }
    }

    /// The flags of an aligned access, in the machine's byte order, that cannot fault.
    pub fn flags(&mut self, region: Region) -> MemFlagsData {
        let description = ["memory", "tables", "size", "state"][region as usize].into();
        let data = AliasRegionData { user_id: region as u32, description };
        MemFlagsData::trusted().with_alias_region(Some(self.func.dfg.alias_regions.insert(data)))
    }

    /// The flags of an access to wasm's memory that is known to be within bounds.
    pub fn memory_flags(&mut self, aligned: bool) -> MemFlagsData {
        let region = self.flags(Region::Memory).alias_region();
        let flags = if aligned { MemFlagsData::trusted() } else { MemFlagsData::new() };
        self.little_endian(flags.with_notrap().with_alias_region(region))
    }

    pub fn little_endian(&self, flags: MemFlagsData) -> MemFlagsData {
        match self.plan.options.target.endianness {
            Endianness::Little => flags,
            Endianness::Big => flags.with_endianness(Endianness::Little),
        }
    }

    pub fn trap_if(&mut self, condition: IntCC, x: Value, y: Value, code: TrapCode) {
        let holds = self.ins().icmp(condition, x, y);
        self.ins().trapnz(holds, code);
    }

    /// Traps unless `length` items from `start` are among the first `size`.
    pub fn check_range(&mut self, start: Value, length: Value, size: Value, code: TrapCode) {
        self.trap_if(IntCC::UnsignedGreaterThan, length, size, code);
        let last_start = self.ins().isub(size, length);
        self.trap_if(IntCC::UnsignedGreaterThan, start, last_start, code);
    }

    pub fn jump(&mut self, block: Block, arguments: &[Value]) {
        self.ins().jump(block, &block_arguments(arguments));
    }

    /// Goes to `block` if `condition` holds, and else on in a new block.
    pub fn branch(&mut self, condition: Value, block: Block, arguments: &[Value]) {
        let next = self.create_block();
        self.ins().brif(condition, block, &block_arguments(arguments), next, &[]);
        self.seal_block(next);
        self.switch_to_block(next);
    }

    fn exit_block(&mut self) -> Block {
        *self.exit.get_or_insert_with(|| {
            let block = self.builder.create_block();
            self.builder.append_block_param(block, I32);
            block
        })
    }

    /// Returns an `i32` if `condition` holds. The function must end in [`Self::return_through_exit`].
    pub fn return_if(&mut self, condition: Value, result: Value) {
        let exit = self.exit_block();
        self.branch(condition, exit, &[result]);
    }

    /// Ends the block in the same way.
    pub fn leave_with(&mut self, result: Value) {
        let exit = self.exit_block();
        self.jump(exit, &[result]);
    }

    pub fn return_through_exit(&mut self, result: Value) {
        self.leave_with(result);
        let exit = self.exit_block();
        self.switch_to_block(exit);
        let result = self.block_params(exit)[0];
        self.ins().return_(&[result]);
    }

    /// Runs `body`, which must end its last block, if `condition` holds.
    pub fn leave_if(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (then, next) = (self.create_block(), self.create_block());
        self.ins().brif(condition, then, &[], next, &[]);
        self.switch_to_block(then);
        body(self);
        self.switch_to_block(next);
    }

    /// Runs `body` if `condition` holds, and then goes on.
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (then, next) = (self.create_block(), self.create_block());
        self.ins().brif(condition, then, &[], next, &[]);
        self.seal_block(then);
        self.switch_to_block(then);
        body(self);
        self.jump(next, &[]);
        self.seal_block(next);
        self.switch_to_block(next);
    }

    /// A loop over `N` values, tested at its top and its bottom. Gives their last state.
    pub fn repeat<const N: usize>(
        &mut self,
        start: [Value; N],
        goes_on: impl Fn(&mut Self, [Value; N]) -> Value,
        body: impl FnOnce(&mut Self, [Value; N]) -> [Value; N],
    ) -> [Value; N] {
        let (head, end) = (self.create_block(), self.create_block());
        let types = start.map(|value| self.func.dfg.value_type(value));
        let test = |emitter: &mut Self, state: [Value; N]| {
            let (condition, state) = (goes_on(emitter, state), block_arguments(&state));
            emitter.ins().brif(condition, head, &state, end, &state);
        };
        let state = types.map(|ty| self.append_block_param(head, ty));
        let last = types.map(|ty| self.append_block_param(end, ty));
        test(self, start);
        self.switch_to_block(head);
        let next = body(self, state);
        test(self, next);
        self.switch_to_block(end);
        last
    }
}

pub fn block_arguments(values: &[Value]) -> SmallVec<[BlockArg; 4]> {
    values.iter().map(|&value| value.into()).collect()
}

fn user_name(function: &mut Function, namespace: u32, index: u32) -> ExternalName {
    let name = UserExternalName { namespace, index };
    ExternalName::user(function.declare_imported_user_function(name))
}
