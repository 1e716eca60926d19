//! Functions in SSA form.

use crate::{Access, Known, Op, Ty};
use ccgen_model::{Register, index_type};

index_type! {
    /// A node of a [`Function`], and the value that it computes.
    Value(u32)
}
index_type! {
    /// A block of a [`Function`].
    BlockId(u32)
}
index_type! {
    /// One of the register files in which a machine keeps values.
    BankId(u8)
}

impl BankId {
    /// The bank in which integer arithmetic is done.
    pub const GENERAL: Self = Self(0);
}

impl Value {
    /// Stands for an operand that an operation does not have.
    pub const NONE: Self = Self(u32::MAX);
}

/// One operation with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// The operation.
    pub op: Op,
    /// The type of its result.
    pub ty: Ty,
    /// Its operands, padded with [`Value::NONE`].
    pub args: [Value; 3],
    /// A number whose meaning depends on the operation.
    pub imm: u64,
}

impl std::hash::Hash for Node {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let [x, y, z] = self.args.map(|arg| u64::from(arg.0));
        std::mem::discriminant(&self.op).hash(state);
        state.write_u64((x << 32 | y) ^ z << 16 ^ self.imm.rotate_left(8));
    }
}

impl Node {
    /// The `imm` of a `Param` that stands for a checked divisor. It stays a parameter while nodes
    /// float, even if it has one argument only, so that no division moves above its check.
    pub const CHECKED: u64 = 1;

    /// A node with up to three operands.
    #[inline]
    pub fn new(op: Op, ty: Ty, operands: &[Value], imm: u64) -> Self {
        let args = std::array::from_fn(|n| operands.get(n).copied().unwrap_or(Value::NONE));
        Self { op, ty, args, imm }
    }

    /// The operands that the operation has.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        self.args.into_iter().take_while(|&value| value != Value::NONE)
    }

    /// Calls `visit` with each operand. Hot loops use it, as it compiles to three tests.
    #[inline(always)]
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let [x, y, z] = self.args;
        if x != Value::NONE {
            visit(x);
            if y != Value::NONE {
                visit(y);
                if z != Value::NONE {
                    visit(z);
                }
            }
        }
    }

    /// Whether it is a load that cannot trap, which may wait for its first user, or be dropped.
    #[inline]
    pub fn is_plain_load(&self) -> bool {
        matches!(self.op, Op::Load(_)) && Access::from(self.imm).trap.is_none()
    }

    /// Whether it must be carried out, and in its place, even if nothing uses its value.
    #[inline]
    pub fn has_effect(&self) -> bool {
        !self.op.is_pure()
            && !self.is_plain_load()
            && !matches!(self.op, Op::GetPinned | Op::CallResult | Op::Brif)
    }
}

/// Where the pure nodes of a [`Function`] are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// In no block. A body lists only the nodes that are not pure, and a pure node stands for its
    /// value wherever its operands are available.
    Floating,
    /// Each in a block's body, before its users.
    #[default]
    Scheduled,
}

/// What legalisation has settled about a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Nothing: a rule selects it, alone or together with its user.
    #[default]
    Instruction,
    /// It belongs in its user's instruction, as an immediate, an address or a condition.
    Part,
    /// It must become a call of a helper.
    Helper,
    /// It is a `Select` that must become a branch.
    Branching,
    /// It lies inside a tile, and may have no rule of its own. Selection must fold it.
    Fused,
    /// It is the top of a tile. Selection must not fold it, or the tile's rule would not be tried.
    TileRoot,
}

/// A function in SSA form, from translation to instruction selection. The entry is block 0.
///
/// What is known of each node is kept in vectors beside [`Function::nodes`]. A vector that no pass
/// has filled in yet is empty.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Whether the pure nodes have been given blocks.
    pub stage: Stage,
    /// The nodes, indexed by [`Value`]. Those that no block holds or needs are dead.
    pub nodes: Vec<Node>,
    /// What is known of each node's bits, while nodes float.
    pub known: Vec<Known>,
    /// The role of each node; read it with [`Function::role`].
    pub roles: Vec<Role>,
    /// The bits of each node's Cranelift source location. A floating node has none.
    pub locations: Vec<u32>,
    /// The bank in which each node's value is best kept.
    pub banks: Vec<BankId>,
    /// The blocks, indexed by [`BlockId`].
    pub blocks: Vec<Block>,
    /// The reachable blocks in the order of the final code: the entry first, cold blocks last.
    pub layout: Vec<BlockId>,
    /// Where each parameter of the entry block arrives. Nothing jumps to the entry block.
    pub parameters: Vec<Location>,
    /// The function's own convention.
    pub convention: Convention,
    /// How to find the limit of its stack, if it has one.
    pub stack_limit: Option<StackLimit>,
    /// The bytes of arguments that it receives on the stack, rounded to the stack's alignment.
    pub incoming_bytes: u32,
    /// The bytes at the stack pointer that the body uses: outgoing arguments, then stack slots.
    pub frame_bytes: u32,
    /// The symbols that it refers to.
    pub symbols: Vec<Symbol>,
    /// The calls that it makes.
    pub calls: Vec<Call>,
    /// Its jump tables. Their blocks have no parameters.
    pub tables: Vec<Vec<BlockId>>,
}

/// A basic block.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Its `Param` nodes.
    pub parameters: Vec<Value>,
    /// Its other nodes in order; see [`Stage`]. Selection drops the pure ones that it folds away.
    pub body: Vec<Value>,
    /// How it ends.
    pub exit: Exit,
    /// The bits of the exit's source location.
    pub exit_location: u32,
    /// The number of loops around it.
    pub loop_depth: u8,
    /// Whether it is expected to run rarely.
    pub cold: bool,
    /// For the header of a loop that counts down to zero, which of the machine's counted loops suits it.
    pub counted: Option<u8>,
}

/// A jump to a block, with the values of its parameters.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Edge {
    pub block: BlockId,
    pub args: Vec<Value>,
}

/// The end of a block. Edges may be critical.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub enum Exit {
    Jump(Edge),
    /// The condition is an `Icmp` or an `Fcmp`; before layout it may also be a constant.
    Branch {
        condition: Value,
        taken: Edge,
        otherwise: Edge,
    },
    /// Jumps to `address`, which is that of a block in `Function::tables[table]`.
    Table {
        address: Value,
        table: u32,
    },
    Return(Vec<(Register, Value)>),
    /// Makes `Function::calls[call]` in place of returning.
    TailCall {
        call: u32,
    },
    /// Makes `Function::calls[call]`. The parameters of `normal` are the call's results, and
    /// those of each handler the exception's payloads. Nothing else leads to these blocks.
    TryCall {
        call: u32,
        normal: BlockId,
        handlers: Vec<Handler>,
    },
    /// Traps with Cranelift's code.
    Trap(std::num::NonZeroU8),
    /// Is never reached.
    #[default]
    Unreachable,
}

/// An entry in the exception table of a call.
#[derive(Clone, Debug)]
pub enum Handler {
    /// Catches exceptions with this tag, or all.
    Catch(Option<u32>, BlockId),
    /// The context in which the tags after it are read.
    Context(Value),
}

/// Where a register-sized part of an argument travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In a register.
    Register(Register),
    /// On the stack, this many bytes into the arguments there.
    Stack(u32),
}

/// The lowest address of the stack, as a prologue can work it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackLimit {
    /// The value to start from.
    pub base: LimitBase,
    /// What is done to it, in order.
    pub steps: Vec<LimitStep>,
}

/// Where the way to a [`StackLimit`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitBase {
    /// At the parameter that arrives here.
    Parameter(Location),
    /// At the address of `Function::symbols` at this index.
    Symbol(u32),
}

/// A step on the way to a [`StackLimit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitStep {
    /// Adds a constant.
    Add(i64),
    /// Loads the word at this offset.
    Load(i64),
}

/// Who cleans up after a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Convention {
    /// The caller owns the stack arguments.
    #[default]
    Plain,
    /// The callee pops the stack arguments, so that it may make tail calls.
    Tail,
    /// As `Plain`, and the callee preserves every register.
    PreserveAll,
}

/// A call.
#[derive(Clone, Debug)]
pub struct Call {
    /// What is called.
    pub callee: Callee,
    /// The callee's convention.
    pub convention: Convention,
    /// The arguments.
    pub args: Vec<(Location, Value)>,
    /// The registers of the results. Any further results come back through memory.
    pub results: Vec<Register>,
    /// The bytes of stack arguments, rounded to the stack's alignment.
    pub stack_bytes: u32,
}

impl Call {
    /// Whether control leaves the function, so that the caller-saved registers are lost.
    #[inline]
    pub fn leaves(&self) -> bool {
        !matches!(self.callee, Callee::Intrinsic(_))
    }
}

impl Function {
    /// Whether a node is a call that [leaves](Call::leaves) the function.
    #[inline]
    pub fn is_real_call(&self, value: Value) -> bool {
        let node = &self.nodes[value.index()];
        node.op == Op::Call && self.calls[node.imm as usize].leaves()
    }
}

/// What a [`Call`] calls.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    /// `Function::symbols` at this index.
    Symbol(u32),
    /// The function at this address.
    Address(Value),
    /// No function, but the machine's own instructions, by their number in a list that translation
    /// hands to selection. The registers of the arguments and results stand only for their banks.
    Intrinsic(u32),
}

/// An address that the linker knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// What it is called.
    pub name: SymbolName,
    /// The distance past it in bytes.
    pub offset: i64,
    /// Whether it is in the same object as the function.
    pub colocated: bool,
}

/// The name of a [`Symbol`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SymbolName {
    /// Cranelift's `UserExternalName`.
    #[allow(missing_docs)]
    User { namespace: u32, index: u32 },
    /// An ELF symbol.
    Named(String),
    /// A function that the back end supplies, under this ELF name.
    Helper(&'static str),
}
