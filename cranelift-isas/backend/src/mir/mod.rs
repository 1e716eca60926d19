//! The machine IR: what a function is from instruction selection to encoding.
//!
//! An [`Inst`] holds its instruction word all along. Selection leaves the register fields empty and
//! lists virtual [`Operand`]s for them, and allocation fills the fields in. What cannot be written
//! until the frame is known is a [`Pseudo`], which the frame phase replaces.

mod calls;
mod compact;
mod equivalents;
mod footprint;
mod liveness;
mod print;
mod registers;
pub(crate) mod sequences;
mod special;
mod subtarget;

pub(crate) use equivalents::{Operands, Reading};
pub(crate) use footprint::{Access, Footprint};
pub(crate) use liveness::Liveness;
pub(crate) use registers::{PReg, RegSet, Registers};
pub(crate) use special::{Counted, Direct, Tag};
pub(crate) use subtarget::{Arg, Subtarget};

use crate::FrameState;
use ccgen_ir::{BankId, Convention, StackLimit, Symbol};
use ccgen_model::{FieldId, Fixup, InstructionId, Register, index_type};
use ccgen_tables::{ClassId, FormId};
use smallvec::SmallVec;
use std::num::NonZeroU8;

index_type! {
    /// The start of a block or of a jump table.
    Label(u32)
}
index_type! {
    /// A virtual register. Each has one definition.
    VReg(u32)
}
index_type! {
    /// A call of a [`Function`].
    CallId(u32)
}

/// The bits of Cranelift's source location for code that has none.
pub(crate) const NO_LOCATION: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    /// The entry first, and the trap stubs last.
    pub blocks: Vec<Block>,
    /// The operands of all instructions; see [`Inst::operands`].
    pub operands: Vec<Operand>,
    /// The bank of each virtual register.
    pub banks: Vec<BankId>,
    /// The number of labels in use.
    pub labels: u32,
    pub tables: Vec<JumpTable>,
    pub calls: Vec<Call>,
    pub symbols: Vec<Symbol>,
    pub counted: Vec<Counted>,
    /// The frame pointer and the pinned register, if they are in use. They hold no virtual register.
    pub reserved: RegSet,
    /// The registers that are kept empty for frame code and far jumps. Most functions have none.
    pub scratch: RegSet,
    pub frame: Frame,
}

/// What is known of the stack frame. Each phase up to the frame phase adds to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    pub convention: Convention,
    /// For each bank, the type that a copy or a spill of one of its registers moves.
    pub bank_types: [ccgen_ir::Ty; 3],
    /// The bytes of arguments that the function receives on the stack.
    pub incoming_bytes: u32,
    /// The bytes of outgoing arguments and stack slots, which lie at the stack pointer.
    pub local_bytes: u32,
    /// The bytes of spill slots, which lie above those.
    pub spill_bytes: u32,
    pub stack_limit: Option<StackLimit>,
    /// Whether the body computes with the stack pointer.
    pub reads_stack_pointer: bool,
    /// The frame pointer, if the function keeps one.
    pub pointer: Option<Register>,
    /// The bytes of stack that the function takes.
    pub size: u32,
    /// How far the frame pointer is above the stack pointer.
    pub pointer_offset: Option<u32>,
    /// The call-frame states that [`Inst::frame`] chooses from.
    pub states: Vec<FrameState>,
}

impl Frame {
    /// The bytes of arguments that the function takes off the stack as it leaves.
    pub fn popped_bytes(&self) -> i64 {
        if self.convention == Convention::Tail { self.incoming_bytes.into() } else { 0 }
    }
}

/// Instructions that are entered only at the top.
///
/// Until registers are allocated, only a branch to a trap stub may stand before the end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub label: Label,
    pub insts: Vec<Inst>,
    /// Where control goes after the last instruction. Layout turns this into a jump, unless that
    /// block follows.
    pub next: Option<Label>,
    pub parameters: SmallVec<[VReg; 4]>,
    /// The definitions of what is in registers as it starts: at the entry, or after a `try_call`.
    pub arrivals: Span,
    /// The values for the parameters of `next`.
    pub args: SmallVec<[VReg; 4]>,
    pub kind: BlockKind,
    pub cold: bool,
    pub loop_depth: u8,
    /// Its estimated runs for each call of the function.
    pub frequency: f32,
    /// The frame state and the source location at its end.
    pub frame: u16,
    pub location: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BlockKind {
    #[default]
    Plain,
    /// It was made to split a critical edge, and so may go anywhere.
    Edge,
    /// It only traps. It reads no register, so the allocator need not know of it.
    TrapStub,
    /// A call returns to it, so it stays right after that call.
    AfterCall,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct JumpTable {
    pub label: Label,
    pub entries: Vec<Label>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// The symbol that is called. Without one, the first operand is the address.
    pub symbol: Option<u32>,
    pub convention: Convention,
    /// The bytes of its stack arguments.
    pub stack_bytes: u32,
    /// What it changes beside its results.
    pub clobbers: RegSet,
    /// Its exception table.
    pub handlers: Vec<Handler>,
    /// Whether it ends its block, as a `try_call` does.
    pub may_throw: bool,
    /// Whether a collector looks its references up by its return address.
    pub has_stack_map: bool,
    /// Whether it reports a trap, and so never returns.
    pub is_fatal: bool,
    /// The block that it returns to, if the return address is not simply the call's end.
    pub returns_to: Option<Label>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Handler {
    Catch(Option<u32>, Label),
    /// The context for the tags that follow. The allocator sets its offset among the spill slots,
    /// and the frame phase makes that an offset from the stack pointer.
    Context(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Inst {
    /// The instruction word. The fields that `reference` decides are filled in last, or by the linker.
    pub word: u128,
    pub instruction: InstructionId,
    /// The form that it was made from. A pass that changes `instruction` clears this.
    pub form: Option<FormId>,
    /// If this is set, the three members above mean nothing.
    pub pseudo: Option<Pseudo>,
    /// Its range of [`Function::operands`]. After allocation the word says which registers a plain
    /// instruction touches, and these remain only for calls and exits, and for the checker.
    pub operands: Span,
    pub reference: Option<Reference>,
    pub flow: Flow,
    /// The code to record if it may trap. Such instructions keep their order.
    pub trap: Option<NonZeroU8>,
    /// Whether it must directly follow the one before it, whose flags it reads. The allocator takes
    /// such a *glued group* for one instruction.
    pub glued: bool,
    /// Whether it gives the same result anywhere in the body, given its virtual operands.
    pub is_movable: bool,
    pub tag: Tag,
    /// The index of the frame state that holds when it starts.
    pub frame: u16,
    /// The bits of its source location.
    pub location: u32,
}

/// An instruction that waits for the frame phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pseudo {
    /// Copies its first operand to its second.
    Copy,
    /// Copies its operand to a register that the allocator does not manage.
    CopyTo(Register),
    /// Defines a word-sized constant that no single rule builds.
    Constant(i64),
    Address(Place),
    ReturnAddress,
    StackAddress(StackPlace),
    /// Loads a whole register.
    Load(StackPlace),
    /// Stores a whole register.
    Store(StackPlace),
    Call(CallId),
    TailCall(CallId),
    Return,
    /// Jumps to its operand, which is an entry of the table with this index.
    Switch(u32),
    Trap(NonZeroU8),
    /// The loop of an exclusive load and store of this type, whose accesses may trap with this code.
    CompareAndSwap(ccgen_ir::Ty, Option<NonZeroU8>),
}

/// A place on the stack, before the frame's size is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StackPlace {
    /// At this distance from the stack pointer.
    Outgoing(u32),
    /// At this distance into the spill slots.
    Spill(u32),
    /// At this distance from the function's own stack arguments.
    Incoming(i32),
}

/// An operand that names a place in the code or data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reference {
    pub fixup: Fixup,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Label(Label),
    /// The function's symbol with this index.
    Symbol(u32),
    /// For a load from a literal pool, whose entry holds this and not an address.
    Constant(u32),
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Flow {
    #[default]
    Next,
    /// Perhaps to the label of its reference.
    Branch,
    /// To the label of its reference; a far jump has that on an earlier instruction.
    Jump,
    /// To an entry of the table with this index.
    Switch(u32),
    Call(CallId),
    /// Out of the function, by a return or a tail call.
    Leave,
    /// Nowhere: it traps.
    Stop,
}

impl Flow {
    /// Whether the next instruction may run after this one, and not only by way of a return.
    pub fn falls_through(self) -> bool {
        matches!(self, Self::Next | Self::Branch)
    }
}

/// A range of indices, which unlike `Range` is `Copy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    /// The virtual register; for the two move roles, the number of a place instead.
    pub vreg: VReg,
    pub role: Role,
    pub constraint: Constraint,
    /// The registers that it may be; without a class, any of its bank.
    pub class: Option<ClassId>,
    /// The field of the instruction word that names it.
    pub field: Option<FieldId>,
    /// For a use, that it is still needed when results are written. For a definition, that it is
    /// written while uses are still needed. Either keeps it apart from the other kind.
    pub overlaps: bool,
    /// Its register, once allocated.
    pub register: PReg,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Use,
    Def,
    /// A use of what an earlier instruction of its glued group defines.
    Forwarded,
    /// A definition that repeats another, which stays good.
    Remat,
    /// For the checker: the register's contents go to a place, which is a stack slot or a copy's way.
    MoveOut,
    /// For the checker: a place's contents go to the register.
    MoveIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constraint {
    /// Any register of its class.
    Class,
    /// As `Class`, but not the register of another use, even one of the same value.
    Apart,
    Fixed(PReg),
    /// The register of the definition that is this many operands further on.
    Tied(u8),
    /// Its spill slot, and no register.
    Stack,
}

impl VReg {
    /// Stands for the value in a move that the allocator made.
    pub const NONE: Self = Self(u32::MAX);
}

/// For the move roles, the place at this distance from the caller's stack pointer.
pub(crate) fn stack_place(distance: i64) -> VReg {
    VReg(((1 << 30) + distance) as u32)
}

/// For the move roles, the way of the copy with this number.
pub(crate) fn copy_place(number: u32) -> VReg {
    VReg(1 << 31 | number)
}

pub(crate) fn is_copy_place(place: VReg) -> bool {
    place.0 >> 31 == 1
}

impl Operand {
    pub fn new(role: Role, vreg: VReg, constraint: Constraint) -> Self {
        let register =
            if let Constraint::Fixed(preg) = constraint { preg } else { PReg::default() };
        Self { vreg, role, constraint, class: None, field: None, overlaps: false, register }
    }

    /// An operand that has its register already.
    pub fn allocated(role: Role, vreg: VReg, register: PReg) -> Self {
        Self::new(role, vreg, Constraint::Fixed(register))
    }

    pub fn reads(&self) -> bool {
        matches!(self.role, Role::Use | Role::Forwarded | Role::MoveOut)
    }
}

impl Inst {
    pub fn pseudo(pseudo: Pseudo, operands: Span, location: u32) -> Self {
        Self { pseudo: Some(pseudo), operands, location, ..Self::default() }
    }

    /// The label that it refers to.
    pub fn label(&self) -> Option<Label> {
        if let Place::Label(label) = self.reference?.place { Some(label) } else { None }
    }

    /// The label that it jumps or branches to by itself.
    pub fn target(&self) -> Option<Label> {
        let is_direct = self.reference.is_some_and(|it| it.fixup.relocation.is_none());
        self.label().filter(|_| is_direct && matches!(self.flow, Flow::Branch | Flow::Jump))
    }

    /// Points its reference at another label.
    pub fn retarget(&mut self, label: Label) {
        if let Some(reference) = &mut self.reference {
            reference.place = Place::Label(label);
        }
    }
}

impl Block {
    /// The label to which its last instruction may branch.
    pub fn branch(&self) -> Option<Label> {
        self.insts.last().filter(|inst| inst.flow == Flow::Branch)?.label()
    }
}

impl Call {
    /// The labels at which it catches exceptions.
    pub fn catches(&self) -> impl Iterator<Item = Label> {
        self.handlers.iter().filter_map(|handler| match *handler {
            Handler::Catch(_, label) => Some(label),
            Handler::Context(_) => None,
        })
    }
}

impl Function {
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn operands_of(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.operands.range()]
    }

    /// The position of each label's block.
    pub fn positions(&self) -> Vec<u32> {
        let mut positions = vec![u32::MAX; self.labels as usize];
        (0..).zip(&self.blocks).for_each(|(at, block)| positions[block.label.index()] = at);
        positions
    }

    /// Visits the labels to which an instruction may pass control, some perhaps more than once.
    pub fn for_each_target(&self, inst: &Inst, mut visit: impl FnMut(Label)) {
        match (inst.pseudo, inst.flow) {
            (Some(Pseudo::Switch(table)), _) | (_, Flow::Switch(table)) => {
                self.tables[table as usize].entries.iter().copied().for_each(visit);
            }
            (Some(Pseudo::Call(call)), _) | (_, Flow::Call(call)) => {
                self.calls[call.index()].catches().for_each(visit);
            }
            (_, Flow::Branch | Flow::Jump) => inst.label().into_iter().for_each(&mut visit),
            _ => {}
        }
    }

    /// For each label, how many instructions, table entries and handlers name it.
    pub fn count_references(&self) -> Vec<u32> {
        let mut counts = vec![0; self.labels as usize];
        let insts = self.blocks.iter().flat_map(|block| &block.insts);
        let entries = self.tables.iter().flat_map(|table| table.entries.iter().copied());
        let named = entries.chain(self.calls.iter().flat_map(Call::catches));
        insts.filter_map(Inst::label).chain(named).for_each(|label| counts[label.index()] += 1);
        counts
    }
}
