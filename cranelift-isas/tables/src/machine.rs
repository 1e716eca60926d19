//! What the back end knows of a machine, beside its selection rules. The rule generator fills
//! these tables in, and a generated crate stores them.

use crate::CallingConvention;
use ccgen_ir::{BankId, Op, Ty};
use ccgen_model::{FieldId, FieldValues, FileId, Fixup, InstructionId, Inverse, Isa, index_type};
use serde::{Deserialize, Serialize};

index_type! {
    /// A form of a [`Machine`].
    FormId(u32)
}
index_type! {
    /// A kind of immediate of a [`Machine`].
    ImmediateId(u32)
}
index_type! {
    /// A register class of a [`Machine`].
    ClassId(u16)
}

/// A machine, as the back end sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The description, with any relocations that had to be made up for it.
    pub isa: Isa,
    /// The type of a general register, and of an address.
    pub word: Ty,
    /// How a 64-bit general register holds an `I32`. Every rule may rely on this, and keeps it.
    pub narrow: Extension,
    /// The register files that hold values, at most three.
    pub banks: Vec<Bank>,
    /// The bank that holds the addresses of loads and stores, and the stack pointer.
    pub address_bank: BankId,
    /// The bank in which floats are computed.
    pub float_bank: BankId,
    /// What lies above an `I32` in a wider register of that bank, if its instructions look there.
    /// Every rule may rely on this, and keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub float_box: Option<u32>,
    /// The vector registers, if the machine has any that compiled code can use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vectors: Option<VectorUnit>,
    /// The sets of registers that operands choose from.
    pub classes: Vec<Class>,
    /// The instructions, with their mode fields settled.
    pub forms: Vec<Form>,
    /// The sets of constants that operands hold.
    pub immediates: Vec<Immediate>,
    /// The calling convention.
    pub convention: CallingConvention,
    /// Which operations have rules.
    pub coverage: Coverage,
    /// The patterns of rules that have in them an operation with no shape, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiles: Vec<crate::Tile>,
    /// The code that no selection rule asks for.
    pub glue: Glue,
    /// How missing operations are expanded: without inexact float instructions, and with them.
    #[serde(default)]
    pub plans: [crate::Plan; 2],
    /// The uses and definitions of each instruction.
    #[serde(default)]
    pub use_defs: Vec<crate::UseDef>,
    /// The short forms, alternate opcodes and fusions.
    #[serde(default)]
    pub peepholes: crate::Peepholes,
    /// The ways to make instructions conditional.
    #[serde(default)]
    pub predication: crate::Predication,
    /// The instruction with which a scheduler lets time pass.
    #[serde(default)]
    pub wait: Option<crate::Wait>,
    /// The code for frames and spills.
    #[serde(default)]
    pub frame: crate::FrameTemplates,
    /// The ways to count a loop's rounds, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted_loops: Vec<crate::CountedLoop>,
    /// The ways to multiply and accumulate into two words. Several for one job differ in their registers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accumulations: Vec<crate::Accumulation>,
    /// What carry chains are made of.
    #[serde(default, skip_serializing_if = "crate::Chains::is_empty")]
    pub chains: crate::Chains,
    /// The files outside the banks that compiled code writes, and that any call may therefore change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scratch_files: Vec<FileId>,
    /// On an 8-bit machine, the pairs and compounds that `isa` has beyond the description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairing: Option<crate::Pairing>,
}

/// How a value fills a wider register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Extension {
    #[default]
    Sign,
    Zero,
}

/// A register file that holds values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bank {
    /// The name of its ISLE type.
    pub name: String,
    /// The file.
    pub file: FileId,
    /// The widest type that it holds.
    pub ty: Ty,
    /// The indices of the registers that values may take, at most 63. It includes the frame
    /// pointer, and the return address if that is an ordinary register.
    pub allocatable: Vec<u16>,
}

/// The registers that hold vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VectorUnit {
    /// Their bank. If floats live there too, [`Bank::ty`] is theirs, and a function without vectors
    /// copies and spills only that much.
    pub bank: BankId,
    /// The type of a whole register.
    pub ty: Ty,
    /// What the address of a load or a store of one must be a multiple of.
    pub alignment: u8,
    /// The most bits of one that a callee must keep.
    pub saved_bits: u16,
    /// Whether it need keep only the low bits of some callee-saved ones.
    pub partly_saved: bool,
}

/// The registers that an operand may name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Class {
    /// Their bank.
    pub bank: BankId,
    /// For each register of the bank's file, the value of the field that names it, if any does.
    pub encodings: Vec<Option<u16>>,
}

/// A register that a [`Form`] reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RegisterOperand {
    /// The registers that it may be.
    pub class: ClassId,
    /// The field that chooses. Without one, the class has a single register.
    pub field: Option<FieldId>,
}

/// An instruction with its mode fields settled: one ISLE constructor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Form {
    /// The name of the constructor.
    pub name: String,
    /// The instruction.
    pub instruction: InstructionId,
    /// The values of its fields, before the operands fill theirs in.
    pub fields: FieldValues,
    /// The constructor's parameters.
    pub inputs: Vec<Input>,
    /// The registers that it writes. The first is the constructor's result, unless
    /// [`Form::yields`] says otherwise; nothing reads the others. They are all different.
    pub outputs: Vec<Output>,
    /// The pairs of register inputs that must be different registers, even for one value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub distinct: Vec<[u8; 2]>,
    /// What the constructor returns.
    pub yields: Yield,
    /// Whether it changes state outside the banks, such as flags.
    pub writes_flags: bool,
    /// Whether it reads memory.
    pub loads: bool,
    /// Whether it writes memory.
    pub stores: bool,
    /// For a conditional branch, the form that branches exactly when this one does not, given
    /// the same inputs.
    pub inverse: Option<FormId>,
}

/// What a constructor returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Yield {
    /// The first output.
    #[default]
    Register,
    /// The flags, for an [`Input::Flags`].
    Flags,
    /// Nothing: it stores, branches or orders memory.
    Effect,
}

/// A parameter of a [`Form`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Input {
    /// A register that it reads.
    Register(RegisterOperand),
    /// Fields with their widths, given packed as by [`Inverse`].
    Immediate(Vec<(FieldId, u8)>),
    /// The flags that an earlier instruction yielded. Nothing may come between the two.
    Flags,
    /// The code that it jumps to, or whose address it computes.
    Target(Target),
}

/// An operand that names a place in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// How the linker fills it in.
    pub fixup: Fixup,
    /// Whether it holds a distance from the instruction; otherwise only the linker can fill it in.
    pub relative: bool,
    /// The fields for a distance, or for an address.
    pub reach: Inverse,
    /// If it holds only the low bits of an address, where the others come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
}

/// The aligned block of addresses around a jump, within which that names a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    /// The number of an address's low bits that differ within it.
    pub bits: u8,
    /// It is the block that holds the address this many bytes after the jump's own.
    pub ahead: u8,
}

/// A register that a [`Form`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Output {
    /// The register.
    pub register: RegisterOperand,
    /// The input that must be the same register.
    pub tied: Option<u8>,
    /// Whether it must differ from every input.
    pub early: bool,
}

/// The constants that fit an [`Input::Immediate`]: one ISLE extractor or, if it relates several
/// constants, one partial constructor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Immediate {
    /// The name of the ISLE term.
    pub name: String,
    /// From the `imm` of each `Iconst` to the packed fields.
    pub encoder: Inverse,
}

/// Instructions that together compute one value or have one effect.
pub type Sequence = Vec<Step>;

/// One instruction of a [`Sequence`]. The last step gives the sequence's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    /// The form.
    pub form: FormId,
    /// A source for each of its inputs.
    pub inputs: Vec<Source>,
}

/// Where an input of a [`Step`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// The sequence's register operand with this number.
    Operand(u8),
    /// What the step with this number yields.
    Step(u8),
    /// These packed fields.
    Fields(u64),
    /// In a rule, the packed fields of its immediate with this number.
    Immediate(u8),
    /// The sequence's label or symbol, for an [`Input::Target`].
    Target,
    /// A part of the sequence's label or symbol, for an [`Input::Immediate`].
    Part(Fixup),
}

/// Code for what no selection rule asks for. Every step of these sequences but the last writes
/// only what the next one reads, so that one register serves for all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Glue {
    /// The ways to copy a register, cheapest first. Take the first whose classes hold the two
    /// registers; if none does, go through a general register.
    pub copies: Vec<Transfer>,
    /// Jumps to [`Source::Target`], shortest first.
    pub jumps: Vec<Sequence>,
    /// Calls of [`Source::Target`], shortest first. The link register is an output.
    pub calls: Vec<Sequence>,
    /// A jump to the address in operand 0.
    pub jump_register: Sequence,
    /// A call of the address in operand 0. Without one, put the address of the next instruction
    /// in the link register and jump.
    pub call_register: Option<Sequence>,
    /// The return. Operand 0, if it has one, is the link register.
    pub ret: Sequence,
    /// Copies a [`Link::Special`](crate::Link::Special) register into a bank.
    pub read_link: Option<Sequence>,
    /// Copies operand 0 into a [`Link::Special`](crate::Link::Special) register.
    pub write_link: Option<Sequence>,
    /// Copies [`CallingConvention::own_stack_pointer`] to the frame base, and back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_moves: Option<[Sequence; 2]>,
    /// The address of a symbol, in whichever bank the last step writes.
    pub address: Sequence,
    /// The same, in code that may be loaded anywhere.
    pub relative_address: Option<Sequence>,
    /// The address of a label nearby, through an [`Input::Target`] that needs no linker.
    pub label_address: Option<Sequence>,
    /// An instruction that traps.
    pub trap: Option<Sequence>,
    /// An instruction that does nothing.
    pub nop: Option<Sequence>,
}

/// A way to copy operand 0 to the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Transfer {
    pub from: BankId,
    pub to: BankId,
    /// What is copied. Within a bank it is the bank's type; between banks there is one for each.
    pub ty: Ty,
    pub code: Sequence,
}

/// Which operations have rules, for the legaliser to aim at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// One entry for each rule whose pattern is a single operation, or a single operation on a
    /// comparison or an address.
    pub shapes: Vec<Shape>,
    /// Each mask for which one instruction computes `bor (band x !mask) k`, for every `k` within
    /// the mask, zero included.
    pub inserts: Vec<(Ty, u64)>,
    /// Each access that takes a constant as its whole address, with the constant's kind.
    pub absolute: Vec<(Op, Ty, ImmediateId)>,
    /// Whether any rule has an operation on lanes, alone or in a tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lanes: bool,
    /// Whether one instruction swaps the bytes within each half of an `I32`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub swaps_halves: bool,
    /// The counts and the masks for which one instruction computes `band (rotr x count) mask`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked_rotations: Vec<(Ty, [ImmediateId; 2])>,
    /// The additions and ors for which one instruction also shifts an operand left, with the counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shifted_operands: Vec<(Op, Ty, Right)>,
    /// The counts by which one instruction shifts a general register, as it adds it to an address register.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scaled_indices: Vec<Right>,
}

/// An operation that a rule covers, and the operands that it takes.
///
/// For `Brif` and `Select`, `on` is the comparison and `right` describes that comparison's second
/// operand. For a load or a store, `right` describes what is added to a register to give the
/// address, where `Constant(0)` is the register alone. For `Iconst` it describes the constant.
/// For `Lanes` it describes the last operand, and both types are that of the registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// The operation.
    pub op: Op,
    /// The type of the node; the narrowest for `Brif`.
    pub ty: Ty,
    /// The type of its first operand, or of the comparison's; else the node's own.
    pub operand_ty: Ty,
    /// The comparison that a `Brif` or a `Select` depends on.
    pub on: Option<Op>,
    /// The second operand. Every other operand is any value in a register.
    pub right: Right,
    /// The bank of the result, or of the value stored or compared.
    pub bank: BankId,
    /// The number of instructions.
    pub cost: u8,
    /// The cycles that they take beyond one each.
    #[serde(default, skip_serializing_if = "crate::formula::is_default")]
    pub extra_cycles: u8,
    /// Whether the rule gives other results than IEEE 754's, and is used only on request.
    pub inexact_float: bool,
}

/// The second operand of a [`Shape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Right {
    /// Any value in a register, or there is no such operand.
    Any,
    /// A constant of this kind.
    Immediate(ImmediateId),
    /// This constant.
    Constant(u64),
}
