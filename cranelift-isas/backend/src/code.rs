//! Machine code after register allocation, before it has addresses.

use ccgen_model::{FieldValues, Fixup, InstructionId, Register, index_type};
use ccgen_tables::FormId;
use std::num::NonZeroU8;

index_type! {
    /// The start of a block or of a jump table.
    Label(u32)
}

/// The instructions of a function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    /// The blocks in their final order. Each falls into the next unless it ends in a
    /// [`Flow::Jump`] or a [`Flow::Leave`].
    pub blocks: Vec<Block>,
    /// Each jump table's own label, and its entries.
    pub tables: Vec<(Label, Vec<Label>)>,
    /// The labels that exceptions are caught at, which no instruction names.
    pub handlers: Vec<Label>,
    /// The number of labels in use.
    pub labels: u32,
    /// Filled in only on a machine whose code is scheduled.
    pub boundary: Boundary,
}

/// The allocatable registers that code outside the function may read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Boundary {
    /// At any of its calls and exits.
    pub passed: Vec<Register>,
    /// At its exits.
    pub preserved: Vec<Register>,
    /// At any time.
    pub reserved: Vec<Register>,
}

impl Code {
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }
}

/// Instructions that are entered only at the top. Branches may stand anywhere in them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub label: Label,
    pub insts: Vec<Inst>,
}

/// One instruction.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inst {
    pub instruction: InstructionId,
    /// Its fields. Those that `reference` decides are filled in by the layout or the linker.
    pub fields: FieldValues,
    /// The form that it was made from. A pass that changes `instruction` clears this.
    pub form: Option<FormId>,
    pub reference: Option<Reference>,
    pub flow: Flow,
    /// The code to record if it may trap. Such instructions keep their order.
    pub trap: Option<NonZeroU8>,
    /// The bits of its source location.
    pub location: u32,
    /// The index of the function's frame state that holds when it starts.
    pub frame: u16,
}

/// An operand that names a place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reference {
    pub fixup: Fixup,
    pub place: Place,
    /// Set by the layout, which finds the instruction by it after scheduling.
    pub id: u32,
}

/// What a [`Reference`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Label(Label),
    /// The function's symbol with this index.
    Symbol(u32),
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Flow {
    #[default]
    Next,
    /// Perhaps to the label of its reference.
    Branch,
    /// To a label: that of its reference or, if it jumps through a register, any.
    Jump,
    /// To a function, and back to the next block: a call ends its block.
    Call,
    /// Out of the function: a return, a tail call or a trap.
    Leave,
}
