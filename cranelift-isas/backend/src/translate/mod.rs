//! Translates Cranelift IR into operations on register-sized values.
//!
//! A value wider than a register becomes several parts. One that is narrower than the machine's
//! narrowest type has that type, with upper bits that mean nothing, and is extended where they would
//! matter. Vectors have a module of their own.

pub(crate) mod abi;
mod accumulate;
mod atomic;
mod call;
mod control;
mod doubles;
mod float;
mod frame;
mod integer;
mod intrinsic;
mod library;
mod limit;
mod loads;
mod memory;
mod prepare;
mod scalar;
mod shift;
mod switch;
mod vector;
mod wide;

use crate::context::Context;
use crate::helpers::Int;
use crate::{OptLevel, Reason};
use abi::Layout;
use ccgen_ir::{
    Block, BlockId, Builder, Exit, Function, Known, Node, Op, Stage, Symbol, Ty, Value,
};
use ccgen_tables::Machine;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode, TrapCode, Type};
use cranelift_codegen::traversals::Dfs;
use frame::Frame;
pub(crate) use frame::SlotRecords;
use integer::Division;
use prepare::Optimiser;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use vector::Vectors;

/// The register-sized parts of a value, the least significant first.
type Parts = SmallVec<[Value; 4]>;

/// The most parts of a scalar: those of an `i128` in 16-bit registers.
const MOST_PARTS: usize = 8;

/// Quicker than `collect`, for as many as most machines need.
fn parts(count: usize, mut part: impl FnMut(usize) -> Value) -> Parts {
    if count > 4 {
        return (0..count).map(part).collect();
    }
    let mut all = [Value::NONE; 4];
    (0..count).for_each(|n| all[n] = part(n));
    Parts::from_buf_and_len(all, count)
}

/// The CLIF integer that is as wide as a part.
fn integer_type(part: Ty) -> Type {
    match part {
        Ty::I16 => clif::types::I16,
        Ty::I32 => clif::types::I32,
        _ => clif::types::I64,
    }
}

/// The function so far, and its nodes.
struct Program {
    graph: Builder,
    function: Function,
}

impl Program {
    fn parameter(&mut self, block: BlockId, ty: Ty, imm: u64) -> Value {
        let value = self.graph.unique_knowing(Node::new(Op::Param, ty, &[], imm), Known::NOTHING);
        self.function[block].parameters.push(value);
        value
    }

    fn finish(mut self) -> Function {
        self.graph.finish(&mut self.function);
        Function { stage: Stage::Floating, ..self.function }
    }
}

struct Translator<'a> {
    context: Context<'a>,
    word: Ty,
    /// The type of a comparison's result, and of any value that is no wider.
    narrowest: Ty,
    source: &'a clif::Function,
    signature: &'a Layout,
    program: Program,
    /// The parts of each scalar.
    values: PrimaryMap<clif::Value, Parts>,
    /// Whether the source is one of the helpers, which only our own code calls.
    is_helper: bool,
    has_vectors: bool,
    vectors: Vectors,
    blocks: SecondaryMap<clif::Block, Option<BlockId>>,
    /// How often each value is used, once something asks.
    uses: Option<SecondaryMap<clif::Value, u8>>,
    /// Only while optimising.
    contents: Option<loads::Contents>,
    current: BlockId,
    location: u32,
    frame: Frame,
    /// Where this function leaves the results that no register holds.
    result_area: Value,
    layouts: FxHashMap<clif::Signature, std::rc::Rc<Layout>>,
    symbols: FxHashMap<Symbol, u32>,
    intrinsics: FxHashMap<clif::FuncRef, std::rc::Rc<ccgen_analysis::Intrinsic>>,
    /// The number of each sum of products, by the low word of its latest value.
    chains: FxHashMap<Value, usize>,
    traps: FxHashMap<(TrapCode, u32), BlockId>,
    handlers: FxHashMap<(clif::Block, usize), BlockId>,
    /// The divisors that have been checked in this CLIF block.
    divisors: FxHashMap<Division, Parts>,
    /// The quotient and the remainder that a call in this block has given.
    divisions: FxHashMap<Division, Vec<Parts>>,
}

/// What translation works out once for a machine.
pub(crate) struct Frontend {
    optimiser: Optimiser,
    helper_argument_bytes: [u32; 3],
}

impl Frontend {
    pub fn new(machine: &Machine) -> Self {
        Self {
            optimiser: Optimiser::new(machine),
            helper_argument_bytes: frame::helper_argument_bytes(machine),
        }
    }

    /// Checks a function, and gives it as a floating function.
    pub fn translate(
        &self,
        source: &clif::Function,
        context: Context,
    ) -> Result<(Function, SlotRecords), Reason> {
        let types = self.optimiser.check(source, context.options)?;
        if context.machine.word == Ty::I16 && types.has_vectors {
            prepare::refuse_vectors(source)?;
        }
        self.optimiser.with_optimised(source, types, context.options, |source| {
            let signature = abi::lay_out(&source.signature, context.machine)?;
            let mut translator = Translator::new(source, &signature, context);
            translator.has_vectors = types.has_vectors;
            translator
                .reserve_outgoing(self.helper_argument_bytes[Int::holding(types.widest) as usize]);
            translator.body()?;
            let frame_bytes = translator.frame.bytes()?;
            Ok((Function { frame_bytes, ..translator.program.finish() }, translator.frame.records))
        })
    }
}

impl<'a> Translator<'a> {
    fn new(source: &'a clif::Function, signature: &'a Layout, context: Context<'a>) -> Self {
        let nodes = source.dfg.num_insts() * 5 / 4 + 16;
        Self {
            context,
            word: context.machine.word,
            narrowest: context.machine.word.narrowest(),
            source,
            signature,
            program: Program { graph: Builder::for_program(nodes), function: Function::default() },
            values: crate::lists::defaults(source.dfg.num_values()).into(),
            is_helper: library::is_helper(source),
            has_vectors: false,
            vectors: Vectors::default(),
            blocks: SecondaryMap::with_capacity(source.dfg.num_blocks()),
            uses: None,
            contents: (context.options.opt_level != OptLevel::None)
                .then(|| loads::Contents::new(source)),
            current: BlockId(0),
            location: clif::SourceLoc::default().bits(),
            frame: Frame::default(),
            result_area: Value::NONE,
            layouts: FxHashMap::default(),
            symbols: FxHashMap::default(),
            intrinsics: FxHashMap::default(),
            chains: FxHashMap::default(),
            traps: FxHashMap::default(),
            handlers: FxHashMap::default(),
            divisors: FxHashMap::default(),
            divisions: FxHashMap::default(),
        }
    }

    fn body(&mut self) -> Result<(), Reason> {
        let source = self.source;
        let order: Vec<_> = Dfs::new().post_order_iter(source).collect();
        self.program.function.blocks.reserve(2 * order.len() + 4);
        self.program.function.locations.reserve(source.dfg.num_insts() * 5 / 4);
        self.current = self.new_block(false);
        for &block in order.iter().rev() {
            self.blocks[block] = Some(self.new_block(source.layout.is_cold(block)));
        }
        if self.has_vectors {
            self.survey_vectors(&order);
        }
        let mut checks_stack_in = None;
        for (position, &block) in order.iter().rev().enumerate() {
            let id = self.block(block);
            if position == 0 {
                self.lay_out_slots();
                self.receive_parameters(block);
                checks_stack_in = self.place_stack_check()?;
                self.finish(Exit::jump(id, Vec::new()));
            }
            self.current = id;
            for &parameter in source.dfg.block_params(block).iter().filter(|_| position > 0) {
                match self.type_of(parameter) {
                    ty if ty.is_vector() => self.vector_parameter(id, parameter),
                    ty => self.values[parameter] = self.scalar_parameter(id, ty),
                }
            }
            self.divisors.clear();
            self.divisions.clear();
            self.contents.iter_mut().for_each(|it| it.enter(block));
            if checks_stack_in == Some(block) {
                self.check_stack_limit()?;
            }
            for inst in source.layout.block_insts(block) {
                self.location = source.srcloc(inst).bits();
                if !(self.forwards(inst)
                    || self.has_vectors && self.vector(inst)?
                    || self.scalar(inst))
                {
                    self.instruction(inst, block)?;
                }
            }
        }
        self.finish_vectors();
        Ok(())
    }

    fn instruction(&mut self, inst: clif::Inst, block: clif::Block) -> Result<(), Reason> {
        use InstructionData as Data;
        let source = self.source;
        let (data, args) = (&source.dfg.insts[inst], source.dfg.inst_args(inst));
        let (opcode, results) = (data.opcode(), source.dfg.inst_results(inst));
        if opcode.is_call() || opcode == Opcode::Return {
            return self.call_or_return(inst, block);
        }
        let ty = results.first().map_or(clif::types::INVALID, |&result| self.type_of(result));
        let parts = match *data {
            _ if self.control(data) => return Ok(()),
            Data::UnaryImm { imm, .. } => Some(self.constant(ty, imm.bits() as u128)),
            Data::UnaryIeee32 { imm, .. } => Some(self.constant(ty, imm.bits().into())),
            Data::UnaryIeee64 { imm, .. } => Some(self.constant(ty, imm.bits().into())),
            Data::IntCompare { cond, args: [x, y], .. } => {
                Some(smallvec![self.compare(cond, self.type_of(x), &self.get(x), &self.get(y))])
            }
            Data::FloatCompare { cond, args: [x, y], .. } => {
                Some(self.compare_floats(cond, self.type_of(x), self.get(x), self.get(y))?)
            }
            Data::IntAddTrap { args: [x, y], code, .. } => {
                let (sum, carry) = self.overflowing(Opcode::UaddOverflow, ty, &[x, y])?;
                self.trap_if(carry, code);
                Some(sum)
            }
            Data::Load { arg, flags, offset, .. } => {
                self.load(opcode, ty, flags, arg, offset.into())
            }
            Data::Store { args: [value, address], flags, offset, .. } => {
                self.store(opcode, flags, value, address, offset.into());
                return Ok(());
            }
            Data::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => Some(self.get(arg)),
            Data::LoadNoOffset { flags, .. }
            | Data::StoreNoOffset { flags, .. }
            | Data::AtomicRmw { flags, .. }
            | Data::AtomicCas { flags, .. } => Some(self.atomic(data, ty, flags, args)?),
            Data::Binary { .. } | Data::Ternary { .. } if results.len() == 2 => {
                let (value, overflow) = self.overflowing(opcode, ty, args)?;
                self.values[results[1]] = smallvec![overflow];
                Some(value)
            }
            Data::Binary { .. } if let Some(sum) = self.accumulate(inst) => Some(sum),
            Data::Unary { opcode: Opcode::Isplit, arg } => {
                let [low, high] = self.halves(arg);
                self.values[results[1]] = high;
                Some(low)
            }
            _ => match self.integer(opcode, ty, args)? {
                Some(parts) => Some(parts),
                None => match self.float(opcode, ty, args)? {
                    Some(parts) => Some(parts),
                    None => self.special(data, ty)?,
                },
            },
        };
        let unsupported =
            || Reason::Unsupported(format!("`{}` is not supported", source.dfg.display_inst(inst)));
        let parts = parts.ok_or_else(unsupported)?;
        if let Some(&result) = results.first() {
            self.values[result] = parts;
        }
        Ok(())
    }

    fn is_used_once(&mut self, value: clif::Value) -> bool {
        let (dfg, layout) = (&self.source.dfg, &self.source.layout);
        let uses = self.uses.get_or_insert_with(|| {
            let mut uses = SecondaryMap::<_, u8>::new();
            let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
            for used in insts.flat_map(|inst| dfg.inst_values(inst)) {
                let count = &mut uses[dfg.resolve_aliases(used)];
                *count = count.saturating_add(1);
            }
            uses
        });
        uses[value] == 1
    }

    fn type_of(&self, value: clif::Value) -> Type {
        self.source.dfg.value_type(value)
    }

    #[inline]
    fn parts_of(&self, value: clif::Value) -> &[Value] {
        // Only an alias has no parts of its own.
        match &self.values[value][..] {
            [] => &self.values[self.source.dfg.resolve_aliases(value)],
            parts => parts,
        }
    }

    fn get(&self, value: clif::Value) -> Parts {
        Parts::from_slice(self.parts_of(value))
    }

    /// Defines a value by the parts in which a calling convention passes it.
    fn define(&mut self, value: clif::Value, parts: Parts) {
        match self.type_of(value).is_vector() {
            true => self.receive_vector(value, &parts),
            false if parts.len() == 1 => self.values[value] = self.in_parts(parts[0]),
            false => self.values[value] = parts,
        }
    }

    /// Whether the registers have only 16 bits. Wide values are then the rule, and memory is scarce.
    fn is_small(&self) -> bool {
        self.word == Ty::I16
    }

    /// The bits of its part that a value of this type leaves unused.
    fn unused_bits(&self, ty: Type) -> u32 {
        u32::from(self.narrowest.bits()).saturating_sub(ty.bits())
    }

    /// An integer type, or the narrowest that fills a part if it does not.
    fn filled(&self, ty: Type) -> Type {
        if self.unused_bits(ty) > 0 { integer_type(self.narrowest) } else { ty }
    }

    fn split(&self, ty: Type) -> (Ty, usize) {
        abi::split(ty, self.word)
    }

    fn block(&self, block: clif::Block) -> BlockId {
        self.blocks[block].expect("a reachable block leads only to reachable ones")
    }

    fn new_block(&mut self, cold: bool) -> BlockId {
        self.program.function.add_block(Block { cold, ..Block::default() })
    }

    /// A new block that is as cold as the current one.
    fn next_block(&mut self) -> BlockId {
        self.new_block(self.program.function.blocks[self.current.index()].cold)
    }

    fn parameters(&mut self, block: BlockId, ty: Type) -> Parts {
        let (ty, count) = self.split(ty);
        parts(count, |_| self.program.parameter(block, ty, 0))
    }

    fn finish(&mut self, exit: Exit) {
        let block = &mut self.program.function.blocks[self.current.index()];
        (block.exit, block.exit_location) = (exit, self.location);
    }

    #[inline]
    fn effect(&mut self, op: Op, ty: Ty, operands: &[Value], imm: u64) -> Value {
        let value = self.program.graph.unique(Node::new(op, ty, operands, imm));
        let function = &mut self.program.function;
        function.blocks[self.current.index()].body.push(value);
        function.locations.resize(value.index() + 1, self.location);
        value
    }

    fn ty(&self, value: Value) -> Ty {
        self.program.graph[value].ty
    }

    fn node(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        self.program.graph.node(op, ty, operands, 0)
    }

    fn leaf(&mut self, op: Op, imm: u64) -> Value {
        self.program.graph.node(op, self.word, &[], imm)
    }

    fn number(&mut self, ty: Ty, value: u64) -> Value {
        self.program.graph.constant(ty, value)
    }

    fn as_number(&self, value: Value) -> Option<u64> {
        self.program.graph.as_constant(value)
    }

    fn op(&mut self, op: Op, x: Value, y: Value) -> Value {
        self.program.graph.binary(op, x, y)
    }

    fn with(&mut self, op: Op, x: Value, k: u64) -> Value {
        self.program.graph.with_constant(op, x, k)
    }

    fn unary(&mut self, op: Op, x: Value) -> Value {
        self.node(op, self.ty(x), &[x])
    }

    fn choose(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.node(Op::Select, self.ty(yes), &[condition, yes, no])
    }

    /// One part as a `ty`, with or without its sign.
    fn resize(&mut self, x: Value, ty: Ty, signed: bool) -> Value {
        match (self.ty(x), ty) {
            (Ty::I32, Ty::I64) => {
                self.node(if signed { Op::Sextend } else { Op::Uextend }, ty, &[x])
            }
            (Ty::I64, Ty::I32) => self.node(Op::Ireduce, ty, &[x]),
            _ => x,
        }
    }

    fn constant(&mut self, ty: Type, value: u128) -> Parts {
        let value = value & u128::MAX >> (128 - ty.bits());
        let (ty, count) = self.split(ty);
        parts(count, |n| self.number(ty, (value >> (n * usize::from(ty.bits()))) as u64))
    }
}
